// From the fields of a configuration to the options of `quantize`.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/job/float_mode.hpp>
#include <requant/compass/job/source_model.hpp>
#include <requant/evaluate/metrics.hpp>
#include <requant/evaluate/metrics/arguments.hpp>
#include <requant/quantize/calibrate/methods.hpp>

namespace requant::detail::cfg {

/// "per_channel_symmetric_full_range" and the like.
REQUANT_LAZY scheme scheme_called(const std::string& method, const std::string& bits) {
  constexpr std::array grains{granularity::per_tensor, granularity::per_channel, granularity::per_block};
  constexpr std::array balances{symmetry::restricted, symmetry::full_range, symmetry::asymmetric};
  std::vector<std::string> names;
  for (const char* grain : {"per_tensor_", "per_channel_", "per_block_"}) {
    for (const char* balance : {"symmetric_restricted_range", "symmetric_full_range", "asymmetric"}) {
      names.push_back(text(grain, balance));
    }
  }
  const auto index = static_cast<std::size_t>(std::ranges::find(names, method) - names.begin());
  require(index < names.size(), "there is no method '", method, "'", spelling::suggestion(method, names));
  return {.bits = spelling::number<int>(bits), .balance = balances.at(index % 3), .scales = grains.at(index / 3)};
}

/// Compass's "percentile" scales the extrema, and its "mean" and "kld" take parameters from other fields.
REQUANT_LAZY calibrator strategy_called(const std::string& strategy, const std::string& momentum,
                                        const std::string& bins, const std::string& batch_size) {
  const std::size_t digits = std::min(strategy.find_first_not_of("0123456789."), strategy.size());
  const std::string number = strategy.substr(0, digits);
  const std::string name = strategy.substr(digits);
  if (strategy == "mean") return calibrator_called(text("mean:", momentum, ",", batch_size));
  if (name == "percentile") return calibrator_called(text("scaled-extrema:", number.empty() ? "1" : number));
  if (name == "kld") return calibrator_called(text("kld:", number.empty() ? "10" : number, ",", bins));
  return calibrator_called(strategy);
}

/// A part of a layer's settings, and the fields that decide it. The first is the one that messages name.
struct aspect {
  std::vector<std::string_view> fields;
  void (*set)(const word_list& values, configuration& config, layer_settings& settings);
};

/// Only a weight-only layer has blocks.
REQUANT_LAZY void set_weights(const word_list& values, configuration&, layer_settings& settings) {
  scheme& chosen = settings.weights.emplace(scheme_called(values[0], values[1]));
  if (chosen.scales != granularity::per_block) return;
  if (within("trigger_float_op", [&] { return float_mode(values[3]); }).weights == weight_kind::floats) {
    chosen.scales = granularity::per_channel;
  } else {
    chosen.block_size = spelling::number<int>(values[2]);
  }
}

REQUANT_LAZY void set_activations(const word_list& values, configuration& config, layer_settings& settings) {
  scheme chosen = scheme_called(values[0], values[1]);
  if (std::exchange(chosen.scales, granularity::per_tensor) != granularity::per_tensor) {
    config.warn(text("quantize_method_for_activation = ", values[0], " is applied per tensor, as in Compass 1.3"));
  }
  if (chosen.bits > 8 && chosen.balance == symmetry::asymmetric) chosen.balance = symmetry::restricted;
  chosen.is_signed = values[2] == "true" || chosen.balance == symmetry::asymmetric;
  settings.activations = chosen;
}

/// Whether the X2's compression saves a tenth of these weights. It stores a code in 5/8 or 3/4 of its bits, and one
/// that does not fit in three times as many.
REQUANT_LAZY bool compresses(std::span<const float> weights, const scheme& codes, real_range range) {
  const affine map = codes.fit(range);
  return std::ranges::any_of(std::array{codes.bits * 5 / 8, codes.bits * 3 / 4}, [&](int kept) {
    const auto misfits = std::ranges::count_if(weights, [&](float weight) {
      return !code_range::of_width(kept, true).contains(map.quantize(weight, codes.codes()));
    });
    return 10 * kept * (std::ssize(weights) + 2 * misfits) < 9 * codes.bits * std::ssize(weights);
  });
}

/// From the strategy, its momentum and its bins, and `optimize_wdc_for_x2`.
REQUANT_LAZY calibrator weight_calibrator_called(const word_list& values) {
  calibrator method = strategy_called(values[0], values[1], values[2], "1");
  if (values[3] == "false") return method;
  method.choose = [choose = method.choose](const distribution& numbers, const scheme& codes) {
    const int most_doublings = codes.bits % 8 == 0 ? 4 : 0;  // other widths are not compressed
    real_range range = choose(numbers, codes);
    for (int done = 0; done < most_doublings && !compresses(numbers.weights, codes, range); ++done) {
      range = {2 * range.min, 2 * range.max};
    }
    return range;
  };
  return method;
}

REQUANT_LAZY void set_weight_calibration(const word_list& values, configuration&, layer_settings& settings) {
  settings.weight_calibration = weight_calibrator_called(values);
}

REQUANT_LAZY void set_calibration(const word_list& values, configuration& config, layer_settings& settings) {
  settings.calibration = strategy_called(values[0], values[1], values[2], config["calibration_batch_size"]);
  const real_range bounds = within("trim_infinity_before_statistic", [&] {
    const spelling::call trim(values[3]);
    const bool is_second = spelling::choice(trim.name, {"clip", "second"}) == 1;
    if (is_second) config.warn(text("trim_infinity_before_statistic = ", values[3], " is applied as clip"));
    require(trim.arguments.size() == 2, "expected two bounds in '", values[3], "'");
    const real_range given{spelling::number<float>(trim.arguments[0]), spelling::number<float>(trim.arguments[1])};
    require(given.min <= 0 && given.max >= 0, "the bounds of '", values[3], "' must have 0 between them");
    return given;
  });
  settings.calibration.choose = [choose = settings.calibration.choose, bounds](const auto& numbers, const auto& codes) {
    const real_range range = choose(numbers, codes);
    return real_range{std::max(range.min, bounds.min), std::min(range.max, bounds.max)};
  };
}

inline void set_table_size(const word_list& values, configuration&, layer_settings& settings) {
  settings.table_bits = spelling::number<int>(values[0]);
}

REQUANT_LAZY void set_float(const word_list& values, configuration&, layer_settings& settings) {
  settings.keep_in_float = float_mode(values[0]).is_float;
}

REQUANT_LAZY std::vector<aspect> aspects() {
  return {{{"quantize_method_for_weight", "weight_bits", "weight_block_size", "trigger_float_op"}, set_weights<>},
          {{"quantize_method_for_activation", "activation_bits", "force_dtype_int"}, set_activations<>},
          {{"calibration_strategy_for_weight", "running_statistic_momentum", "histc_bins", "optimize_wdc_for_x2"},
           set_weight_calibration<>},
          {{"calibration_strategy_for_activation", "running_statistic_momentum", "histc_bins",
            "trim_infinity_before_statistic"},
           set_calibration<>},
          {{"lut_items_in_bits"}, set_table_size},
          {{"trigger_float_op"}, set_float<>}};
}

/// The settings of all layers, and then those of each group of layers that differs from them in an aspect.
REQUANT_LAZY std::vector<layer_settings> settings_by_layer(configuration& config, const source_model& source) {
  std::vector<layer_settings> all(1);
  for (const aspect& part : aspects()) {
    word_list usual;
    std::ranges::transform(part.fields, std::back_inserter(usual), [&](std::string_view name) { return config[name]; });
    std::map<word_list, std::set<const layer*>> groups;
    for (const layer* each : source.layers()) {
      word_list own(usual.size());
      std::ranges::transform(part.fields, own.begin(), [&](std::string_view name) { return config.of(*each, name); });
      if (own != usual) groups[own].insert(each);
    }
    within(part.fields.front(), [&] {
      part.set(usual, config, all.front());
      for (const auto& group : groups) {
        part.set(group.first, config, all.emplace_back(layer_settings{.layers = source.filter_for(group.second)}));
      }
    });
  }
  return all;
}

}  // namespace requant::detail::cfg
