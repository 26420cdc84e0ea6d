// The options and limits that each consumer implies.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include <requant/analysis/symbolic.hpp>
#include <requant/compass/layers.hpp>
#include <requant/compass/zhouyi/target.hpp>
#include <requant/core/spelling.hpp>
#include <requant/for_target.hpp>
#include <requant/quantize/refinements.hpp>
#include <requant/quantize/scheme_name.hpp>
#include <requant/targets/akida/target.hpp>
#include <requant/targets/tosa/target.hpp>

namespace requant {

REQUANT_API std::vector<lowering_target> device_targets(const registry& operators) {
  return {litert_target(),
          ethos_u_target(),
          ethos_u_target(ethos_u_npu::u55),
          ethos_u_target(ethos_u_npu::u65),
          ethos_u_target(ethos_u_npu::u85),
          circle_target(),
          cadence_target(),
          tosa_target(),
          akida_target(),
          zhouyi_target({}, operators)};
}

REQUANT_API std::optional<lowering_target> device_called(std::string_view name, const registry& operators) {
  for (const lowering_target& target : device_targets(operators)) {
    if (target.name == name) return target;
  }
  return std::nullopt;
}

REQUANT_API std::optional<onnx_consumer> consumer_called(std::string_view name) {
  const auto* found = std::ranges::find(detail::onnx_consumer_names, name);
  if (found == detail::onnx_consumer_names.end()) return std::nullopt;
  return static_cast<onnx_consumer>(found - detail::onnx_consumer_names.begin());
}

namespace detail {

/// Symbolic axes stay so where the target can take them.
REQUANT_LAZY graph lowered_for(const lowering_target& target, graph model, std::span<const shape> example,
                               std::vector<std::string>& notes, const registry& operators) {
  if (has_symbolic_inputs(model)) {
    const auto attempt = [&] { return std::optional(lower_and_narrow(model, target, {}, operators)); };
    auto kept =
        target.needs_fixed_shapes ? std::nullopt : catching<error>(attempt, [](const error&) { return std::nullopt; });
    if (kept && kept->refused.empty()) return std::move(kept->model);
    for (std::size_t i = 0; i < model.inputs.size(); ++i) {
      model.values[model.inputs[i]].extents = example[i];
    }
    notes.push_back(text("fixed the inputs' shapes for ", target.name,
                         " to those of the first sample: ", std::vector(example.begin(), example.end())));
  }
  lower_result result = lower_and_narrow(std::move(model), target, {}, operators);
  require_accepted(target, result.refused);
  return std::move(result.model);
}

/// Refuses widths above `most_weight_bits` and `most_activation_bits`, in the scheme and in the settings for layers.
REQUANT_LAZY void require_widths(const quantize_options& options, int most_weight_bits, int most_activation_bits) {
  std::vector<layer_settings> asked = options.layers;
  if (!options.scheme.empty()) {
    const model_scheme named = parse_scheme(options.scheme);
    require(!named.simulated, options.target.name, " needs an integer scheme, not ", options.scheme);
    asked.push_back({.weight_bits = named.weights.bits, .activation_bits = named.activations.bits});
  }
  for (const layer_settings& each : asked) {
    require(each.weight_bits.value_or(0) <= most_weight_bits, options.target.name, " takes weights of at most ",
            most_weight_bits, " bits");
    require(each.activation_bits.value_or(0) <= most_activation_bits, options.target.name,
            " takes activations of at most ", most_activation_bits, " bits");
  }
}

/// Settings that keep to a target's kernels. They come first, so that a user's own win.
REQUANT_LAZY void prefer_kernels(quantize_options& options, const lowering_target& target, bool may_widen) {
  if (target.needs_one_weight_scale) {
    const scheme whole{.bits = options.scheme.empty() ? 8 : parse_scheme(options.scheme).weights.bits};
    options.layers.insert(options.layers.begin(), {.layers = target.needs_one_weight_scale, .weights = whole});
  }
  if (target.prefers_bytes && options.scheme.empty() && !may_widen) {
    options.layers.insert(options.layers.begin(), {.layers = [](const node&) { return true; }, .activation_bits = 8});
  }
}

REQUANT_LAZY void aim_at_device(quantize_options& options, const lowering_target& target, const registry& operators) {
  require(options.arithmetic == arithmetic_kind::exact || options.arithmetic == target.arithmetic, target.name,
          " has the arithmetic ", target.arithmetic, ", not ", options.arithmetic);
  require_widths(options, target.weight_bits, target.activation_bits);
  const bool may_widen = options.budget.max_drop || options.budget.min_sqnr_db;
  require(!may_widen || std::min(target.weight_bits, target.activation_bits) > 8,
          "a budget of accuracy may widen weights and activations to 16 bits, and ", target.name, " takes ",
          target.weight_bits <= 8 ? "weights" : "activations", " of at most 8");
  options.target.least_stored_bits = 8;
  options.arithmetic = target.arithmetic;
  options.target.takes_only_codes = true;
  options.target.float_rewrites = target.float_rewrites;
  options.target.has_16x8 = target.price_of_16x8.has_value();
  options.target.price_of_width = target.price_of_16x8.value_or(1);
  if (options.scheme.empty() && target.activation_bits <= 8 && !target.searches_bytes) options.scheme = "w8a8";
  prefer_kernels(options, target, may_widen);
  if (!target.float_operators.empty()) {
    const auto needs_floats = [names = target.float_operators](const node& layer) {
      return std::ranges::count(names, layer.op) > 0;
    };
    options.layers.push_back({.layers = needs_floats, .keep_in_float = true});
  }
  options.target.lower = [target, &operators](graph model, std::span<const shape> example,
                                              std::vector<std::string>& notes) {
    return lowered_for(target, std::move(model), example, notes, operators);
  };
}

/// On a CPU without VNNI, OpenVINO adds two products of bytes in 16 bits, which only weights of 7 bits are sure to fit.
/// TensorRT has no zero points, so the result of a ReLU uses half the codes. Two refinements win back the lost bit.
REQUANT_LAZY void aim_at_runtime(quantize_options& options, onnx_consumer consumer, bool has_samples) {
  options.target.least_stored_bits = 4;
  if (consumer == onnx_consumer::onnxruntime) return;
  // A layer in float takes about four times as long as in bytes, where 16 bits add about three fifths here.
  options.target.price_of_width = 5;
  if (consumer == onnx_consumer::openvino) {
    options.target.weight_bits = 7;
  } else {
    options.target.activations = scheme{.is_signed = true, .balance = symmetry::restricted};
  }
  require_widths(options, options.target.weight_bits, 8);
  if (has_samples && options.scheme.empty() && options.refine.empty())
    options.refine = parse_refinements("equalise,gptq");
}

}  // namespace detail

REQUANT_API std::vector<std::string> target_names() {
  std::vector<std::string> names(detail::onnx_consumer_names.begin(), detail::onnx_consumer_names.end());
  for (const lowering_target& target : device_targets(builtin_operators())) {
    names.push_back(target.name);
  }
  return names;
}

REQUANT_API quantize_options for_target(std::string_view name, quantize_options options, bool has_samples,
                                        const registry& operators) {
  const std::vector<std::string> names = target_names();
  options.target = {.name = names[detail::spelling::choice(name, names)]};
  if (const std::optional<onnx_consumer> consumer = consumer_called(options.target.name)) {
    detail::aim_at_runtime(options, *consumer, has_samples);
  }
  if (const std::optional<lowering_target> device = device_called(options.target.name, operators)) {
    detail::aim_at_device(options, *device, operators);
  }
  return with_compass_layers(std::move(options));
}

}  // namespace requant
