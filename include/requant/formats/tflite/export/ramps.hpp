// Any function of codes as two 1 x 1 convolutions, for a device that looks up no table of a file's own.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/formats/tflite/export/layers.hpp>

namespace requant::detail::tflite::writing {

/// The first layer makes ramps: each channel rises through all its codes over one stretch of the input, and saturates
/// outside it. The second adds them up, each times what the function gains over that stretch. For int8 the result is
/// the table's entry exactly. For int16 it is within about 16 codes, and a jump is spread over 8 codes of the input.
REQUANT_LAZY class ramp_layers {
 public:
  /// `entries` has one for each code of the type of `x`, from the lowest up. `y` has that type too.
  ramp_layers(const shape& entries, const value& x, const value& y)
      : codes_(codes_of_type(x)), x_(map_of(x)), y_(map_of(y)), first_entry_(entries.front()) {
    std::int64_t level = first_entry_;
    for (std::int64_t start = 0; start + 1 < std::ssize(entries);) {
      const ramp next = longest_ramp(entries, start, level);
      for (std::int64_t left = next.rise; left != 0; left -= ramps_.back().rise) {
        ramps_.push_back({start, next.length, std::clamp(left, -largest_weight, largest_weight)});
      }
      start += next.length;
      level += next.rise * unit();
    }
    if (ramps_.empty()) ramps_.push_back({0, shortest(), 0});
  }

  /// A tensor as an image of one channel, whose rows the device can work through in stripes.
  static shape image_of(const shape& extents) {
    const std::int64_t width = extents.empty() ? 1 : extents.back();
    return {1, static_cast<std::int64_t>(element_count(extents)) / width, width, 1};
  }

  /// The codes between the two layers.
  quantization ramp_codes() const { return {{{static_cast<float>(1 / span()), is_wide() ? 0 : INT8_MIN}}, codes_}; }

  layer_operands rising() const {
    std::vector<double> scales;
    std::vector<double> biases;
    for (const ramp& each : ramps_) {
      const double ratio = span() / static_cast<double>(largest_weight * each.length);
      const std::int64_t first_step = codes_.min + each.start - x_.zero_point;
      scales.push_back(ratio / span() / x_.scale);
      biases.push_back(foot() / ratio - static_cast<double>(largest_weight * first_step));
    }
    return layer(tensor({std::ssize(ramps_), 1, 1, 1}, shape(ramps_.size(), largest_weight)), scales, biases, x_.scale);
  }

  layer_operands summing() const {
    shape rises;
    double bias = static_cast<double>(first_entry_ - y_.zero_point) * span() / static_cast<double>(unit());
    for (const ramp& each : ramps_) {
      rises.push_back(each.rise);
      bias -= static_cast<double>(each.rise) * foot();
    }
    return layer(tensor({1, 1, 1, std::ssize(rises)}, rises), {static_cast<double>(unit()) * y_.scale}, {bias},
                 ramp_codes().per_tensor().scale);
  }

 private:
  static constexpr std::int64_t largest_weight = INT8_MAX;

  struct ramp {
    std::int64_t start;  ///< an index into the entries
    std::int64_t length;
    std::int64_t rise;  ///< in units
  };

  bool is_wide() const noexcept { return codes_.bits() > 8; }
  double span() const noexcept { return static_cast<double>(codes_.max - codes_.min); }

  /// The lowest code of a ramp, less its zero point.
  double foot() const noexcept { return is_wide() ? INT16_MIN : 0; }

  /// The codes of the result that a weight of 1 stands for.
  std::int64_t unit() const noexcept { return is_wide() ? 16 : 1; }

  /// A steeper ramp of int16 would need a multiplier above 128, which LiteRT does not take.
  std::int64_t shortest() const noexcept { return is_wide() ? 8 : 1; }

  /// The longest line from `level` that ends on a whole unit and stays close to the entries. A ramp of int8 is off by
  /// up to 3/4 of its 255 codes, so one that rises by 16 adds less than 0.05: the sum still rounds to the entry.
  ramp longest_ramp(const shape& entries, std::int64_t start, std::int64_t level) const {
    const double tolerance = is_wide() ? 16 : 0.44;
    const std::int64_t steepest = is_wide() ? largest_weight : 16;
    const auto gain_at = [&](std::int64_t length) {
      return static_cast<double>(entries[std::min(start + length, std::ssize(entries) - 1)] - level);
    };
    const auto rise_at = [&](std::int64_t length) {
      return std::llround(gain_at(length) / static_cast<double>(unit()));
    };

    ramp best{start, shortest(), rise_at(shortest())};
    double least_slope = -HUGE_VAL;
    double most_slope = HUGE_VAL;
    for (std::int64_t length = 1; start + length < std::ssize(entries) && least_slope <= most_slope; ++length) {
      const auto run = static_cast<double>(length);
      least_slope = std::max(least_slope, (gain_at(length) - tolerance) / run);
      most_slope = std::min(most_slope, (gain_at(length) + tolerance) / run);
      const std::int64_t rise = rise_at(length);
      const double slope = static_cast<double>(rise * unit()) / run;
      if (length > shortest() && std::abs(rise) <= steepest && least_slope <= slope && slope <= most_slope) {
        best = {start, length, rise};
      }
    }
    return best;
  }

  layer_operands layer(const tensor& weights, const std::vector<double>& scales, const std::vector<double>& biases,
                       float input_scale) const {
    quantization of_weights{.codes = qint<8>::codes};
    quantization of_sums{.codes = is_wide() ? qint<48>::codes : qint<32>::codes};
    shape sums;
    for (std::size_t channel = 0; channel < scales.size(); ++channel) {
      of_weights.maps.push_back({static_cast<float>(scales[channel])});
      of_sums.maps.push_back({input_scale * of_weights.maps.back().scale});
      sums.push_back(std::llround(biases[channel]));
    }
    return {converted(weights, dtype::int8), converted(vector_tensor(sums), of_sums.storage()), of_weights, of_sums};
  }

  code_range codes_;
  affine x_;
  affine y_;
  std::int64_t first_entry_;
  std::vector<ramp> ramps_;
};

REQUANT_LAZY void write_ramps(const node_export& table, const tensor& entries) {
  const auto& make = table.make;
  const auto convolved = [&](tensor_id x, const layer_operands& layer, const quantization& codes) {
    value result = make.like(x);
    result.extents.value().back() = layer.weights.extents().front();
    result.quantized = codes;
    const tensor_id weights = make.constant(layer.weights, layer.weight_scales);
    const tensor_id bias = make.constant(layer.bias, layer.bias_scales);
    return make.emit(builtin::conv_2d, {x, weights, bias}, result,
                     window_options<conv_2d_options>({}, padding_kind::valid, activation_kind::none));
  };
  const tensor_id image = make.reshape(table.real_in(0), ramp_layers<>::image_of(table.extents(0)));
  const ramp_layers<> layers(to_vector<std::int64_t>(entries), table.input(0), table.output());
  const tensor_id ramps = convolved(image, layers.rising(), layers.ramp_codes());
  table.give(convolved(ramps, layers.summing(), quantization_of(table.output())));
}

}  // namespace requant::detail::tflite::writing
