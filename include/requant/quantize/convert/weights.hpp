// Choosing the scales of weights and biases.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/quant/scheme.hpp>
#include <requant/quantize/calibrate/calibrator.hpp>
#include <requant/quantize/calibrate/statistics.hpp>
#include <requant/quantize/convert/weight_bounds.hpp>

namespace requant::detail {

/// The scales of a row's blocks are whole multiples of one unit, this share of the largest, so that sums over several
/// blocks are still exact integers.
inline constexpr float block_scale_steps = 128;

/// The scales that `wanted` gives to float32 `weights`. A channel or block of zeros gets a scale of 0, for the caller
/// to replace.
REQUANT_LAZY quantization fit_weights(const tensor& weights, const scheme& wanted, std::size_t channel_axis,
                                      const calibrator& method = {}, std::string_view layer_name = {}) {
  const std::span<const float> numbers = weights.values<float>();
  require(std::ranges::all_of(numbers, [](float x) { return std::isfinite(x); }), "a weight is NaN or infinite");
  quantization fitted{{affine{}}, wanted.codes(), static_cast<std::int64_t>(channel_axis)};
  if (wanted.scales != granularity::per_tensor && weights.size() > 0) {
    const bool has_blocks = wanted.scales == granularity::per_block && weights.rank() == 2 && channel_axis == 0 &&
                            weights.extents()[1] > wanted.block_size;
    const std::int64_t blocks = has_blocks ? ceil_div(weights.extents()[1], wanted.block_size) : 1;
    fitted.block_size = has_blocks ? wanted.block_size : 0;
    fitted.maps.resize(static_cast<std::size_t>(weights.extents().at(channel_axis) * blocks));
  }
  std::vector<float_summary> extents(fitted.maps.size());
  std::vector<std::vector<float>> groups(method.choose ? fitted.maps.size() : 0);
  for_each_run(fitted, weights.extents(), [&](const affine& map, std::size_t first, std::size_t count) {
    const auto index = static_cast<std::size_t>(&map - fitted.maps.data());
    const std::span<const float> run = numbers.subspan(first, count);
    extents[index].merge(summarise(run));
    if (method.choose) groups[index].insert(groups[index].end(), run.begin(), run.end());
  });
  for (std::size_t index = 0; index < extents.size(); ++index) {
    real_range range{extents[index].min, extents[index].max};
    if (extents[index].peak() == 0) {
      fitted.maps[index] = {0, 0};
      continue;
    }
    if (method.choose) range = chosen_range(method, {layer_name, range, range, {}, groups[index]}, wanted);
    fitted.maps[index] = wanted.fit(range);
  }
  return fitted;
}

/// Makes the scales of a row whole multiples of a unit, and tells the unit: what one step of the row's sum is
/// worth for each step of the input.
REQUANT_LAZY float settle_row(std::span<affine> maps, float least_unit, bool has_blocks) {
  const float steps = has_blocks ? block_scale_steps : 1;
  const float unit = std::max(std::ranges::max(maps, {}, &affine::scale).scale / steps, least_unit);
  for (affine& map : maps) {
    constexpr float slack = 0x1p-12F;  // so that scales which are settled already stay as they are
    map.scale = unit * std::max(std::ceil(map.scale / unit - slack), 1.0F);
  }
  if (has_blocks) std::ranges::max_element(maps, {}, &affine::scale)->scale = unit * steps;
  return unit;
}

/// The final scales of weights that would like `fitted`, and have no bias to fit.
REQUANT_LAZY quantization settle_alone(quantization fitted, const tensor& weights) {
  const std::size_t rows = fitted.block_size > 0 ? static_cast<std::size_t>(weights.extents()[0]) : fitted.maps.size();
  const std::size_t row_length = fitted.maps.size() / rows;
  const float largest = std::ranges::max(fitted.maps, {}, &affine::scale).scale;
  for (std::size_t row = 0; row < rows; ++row) {
    settle_row(std::span(fitted.maps).subspan(row * row_length, row_length), largest > 0 ? largest * 0x1p-24F : 1,
               fitted.block_size > 0);
  }
  return fitted;
}

struct layer_parameters {
  quantization weights;
  quantization bias;
  tensor bias_codes{};
};

/// The final scales of a layer whose weights have the output channel first and would like `grid`, and its bias on the
/// scale of its sums.
///
/// Where weights are tiny or zero, their scale is raised until the bias fits in half of the sum's range, and until a
/// step of the sum is worth no less than 2^-24 steps of the output. What that costs the weights cannot show in the
/// output.
REQUANT_LAZY layer_parameters fit_layer(quantization grid, std::span<const float> bias, const quantization& input,
                                        const quantization& output) {
  require(std::ranges::all_of(bias, [](float x) { return std::isfinite(x); }), "a bias is NaN or infinite");
  const bool is_narrow = input.codes.bits() <= 8 && grid.codes.bits() <= 8;
  layer_parameters layer{std::move(grid), {{}, is_narrow ? qint<32>::codes : qint<48>::codes}};
  const double input_scale = input.per_tensor().scale;
  const double finest_step = output.per_tensor().scale * (is_narrow ? 0x1p-24 : 0x1p-30);
  // One dead channel's bias must not be what makes a layer's sums wider than 32 bits, and so several times slower.
  const bool has_fast_sums = input.codes.bits() + layer.weights.codes.bits() <= 24;
  const auto most_steps = static_cast<double>(has_fast_sums ? qint<32>::codes.max : layer.bias.codes.max);
  const auto least_unit = [&](float offset) {
    const double step = std::max(finest_step, 2.0 * std::abs(offset) / most_steps);
    return static_cast<float>(std::clamp(step / input_scale, 1e-30, 1e30));
  };

  const std::size_t rows = layer.weights.is_per_tensor() ? 1 : bias.size();
  const std::size_t row_length = layer.weights.maps.size() / rows;
  const std::size_t channels_in_row = bias.size() / rows;
  std::vector<std::int64_t> codes;
  for (std::size_t row = 0; row < rows; ++row) {
    const std::span<const float> offsets = bias.subspan(row * channels_in_row, channels_in_row);
    const float_summary extent = summarise(offsets);
    const float unit = settle_row(std::span(layer.weights.maps).subspan(row * row_length, row_length),
                                  least_unit(std::max({0.0F, -extent.min, extent.max})), layer.weights.block_size > 0);
    layer.bias.maps.push_back({std::max(static_cast<float>(input_scale * unit), std::numeric_limits<float>::min())});
    for (const float offset : offsets) {
      codes.push_back(layer.bias.codes.clamp(round_half_even(offset / (input_scale * unit))));
    }
  }
  layer.bias_codes = converted(vector_tensor(codes), layer.bias.storage());
  return layer;
}

}  // namespace requant::detail
