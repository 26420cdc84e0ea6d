// Substitutes for layers, conversions and functions. Those on codes keep every bit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <requant/formats/common/rows.hpp>
#include <requant/formats/tflite/export/circle/substitute.hpp>
#include <requant/ops/transposed_window.hpp>

namespace requant::detail::tflite::writing::for_circle {

/// CONV_2D with a stride of 1 and no padding.
REQUANT_LAZY tensor_id slide(const file_builder<>& make, const std::vector<tensor_id>& operands, const value& result,
                             activation_kind fused) {
  const shape& x = make.dims(operands[0]);
  const shape& filter = make.dims(operands[1]);
  return make.emit(builtin::conv_2d, operands,
                   make.like(result, {x[0], x[1] - filter[1] + 1, x[2] - filter[2] + 1, filter[0]}),
                   window_options<conv_2d_options>({}, padding_kind::valid, fused));
}

REQUANT_LAZY std::optional<tensor_id> convolve_rows(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  const shape& filter = lacking.input(1).dims();
  const tensor_id x = make.reshape(lacking.in(0), {1, 1, lacking.output().dims().front(), filter[1]});
  return slide(make, {x, make.reshape(lacking.in(1), {filter[0], 1, 1, filter[1]}), lacking.in(2)}, lacking.output(),
               lacking.step.options.get(fully_connected_options::activation));
}

/// The weights or the biases of some output channels.
REQUANT_LAZY tensor_id channels_of(const file_builder<>& make, const file_tensor& all, std::int64_t first,
                                   std::int64_t count) {
  std::optional<quantization> scales = all.quantized;
  if (scales) scales->maps = std::vector(scales->maps.begin() + first, scales->maps.begin() + first + count);
  return make.constant(rows_of(*all.constant, first, count), std::move(scales));
}

REQUANT_LAZY std::optional<tensor_id> convolve_each_group(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  const std::int64_t depth = lacking.input(1).dims().back();
  const std::int64_t groups = lacking.input(0).dims().back() / depth;
  if (groups == 1) return std::nullopt;
  shape extents = lacking.output().dims();
  const std::int64_t width = extents.back() /= groups;
  std::vector<tensor_id> parts;
  for (std::int64_t group = 0; group < groups; ++group) {
    const std::vector operands{make.part_of(lacking.in(0), 3, group * depth, depth),
                               channels_of(make, lacking.input(1), group * width, width),
                               channels_of(make, lacking.input(2), group * width, width)};
    parts.push_back(make.emit(builtin::conv_2d, operands, make.like(lacking.output(), extents), lacking.step.options));
  }
  return make.concat(parts, 3);
}

/// A transposed convolution is a plain one, with its kernel flipped, over pixels that zeros keep a stride apart.
REQUANT_LAZY std::optional<tensor_id> convolve_spread_pixels(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  const file_options& options = lacking.step.options;
  const file_tensor& weights = lacking.input(1);
  tensor_id x = lacking.in(2);
  shape before(4);
  shape after(4);
  for (const std::size_t axis : {1U, 2U}) {
    const std::int64_t stride =
        options.get(axis == 1 ? transpose_conv_options::stride_h : transpose_conv_options::stride_w);
    const std::int64_t taps = weights.dims()[axis];
    const std::int64_t pixels = make.dims(x)[axis];
    const std::int64_t wanted = lacking.output().dims()[axis];
    const std::int64_t cropped = std::max<std::int64_t>((pixels - 1) * stride + taps - wanted, 0) / 2;
    x = along_axis(make, x, axis,
                   [&](tensor_id columns) { return make.pad(columns, shape(4), {0, 0, stride - 1, 0}); });
    x = make.part_of(x, axis, 0, std::min(pixels * stride, wanted + cropped));
    before[axis] = taps - 1 - cropped;
    after[axis] = wanted + cropped - make.dims(x)[axis];
  }
  const tensor_id flipped = make.constant(flipped_kernel(*weights.constant), weights.quantized);
  return slide(make, {make.pad(x, before, after), flipped, lacking.in(3)}, lacking.output(),
               options.get(transpose_conv_options::activation));
}

/// Bytes get another scale from a convolution with weights of 1, which rounds as QUANTIZE does.
REQUANT_LAZY std::optional<tensor_id> rescale_by_convolution(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  const file_tensor& x = lacking.input(0);
  if (type_bit_of(x) != bytes || type_bit_of(lacking.output()) != bytes) return std::nullopt;
  const std::int64_t channels = x.dims().empty() ? 1 : x.dims().back();
  const shape image{1, 1, static_cast<std::int64_t>(element_count(x.dims())) / channels, channels};
  const tensor_id ones = make.constant(broadcast_to(scalar_tensor(std::int8_t{1}), {1, 1, 1, channels}),
                                       quantization{{affine{}}, qint<8>::codes});
  const tensor_id zeros =
      make.constant(tensor(dtype::int32, {channels}), quantization{{affine{map_of(x).scale}}, qint<32>::codes});
  file_options options = window_options<depthwise_conv_2d_options>({}, padding_kind::valid, activation_kind::none);
  return make.emit(builtin::depthwise_conv_2d, {make.reshape(lacking.in(0), image), ones, zeros},
                   make.like(lacking.output(), image), options.set(depthwise_conv_2d_options::depth_multiplier, 1));
}

/// A mean over one axis becomes one over the height and the width of images.
REQUANT_LAZY std::optional<tensor_id> average_columns(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  const shape axes = lacking.integers(1);
  if (axes.size() != 1) return std::nullopt;
  const tensor_id x = as_columns(make, lacking.in(0), static_cast<std::size_t>(axes.front()));
  return make.emit(builtin::mean, {x, make.integers({1, 2})},
                   make.like(lacking.output(), {make.dims(x)[0], 1, 1, make.dims(x)[3]}), lacking.step.options);
}

// ---- Floats ----

/// A constant times a matrix is the transpose of the product of their transposes, in which the constant comes second.
REQUANT_LAZY std::optional<tensor_id> swap_factors(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  if (!is_float32(lacking.input(0)) || !lacking.input(0).constant || lacking.input(1).constant) return std::nullopt;
  const auto flipped = [&](tensor_id x) { return make.transpose(x, order_moving(-1, -2, make.dims(x).size())); };
  const tensor_id b = lacking.step.options.get(batch_matmul_options::adj_y) ? lacking.in(1) : flipped(lacking.in(1));
  shape extents = lacking.output().dims();
  std::iter_swap(extents.end() - 2, extents.end() - 1);
  return flipped(make.emit(builtin::batch_matmul, {b, lacking.in(0)}, make.like(lacking.output(), extents),
                           file_options{batch_matmul_options::type}.set(batch_matmul_options::adj_y, true)));
}

/// CEIL and REDUCE_MIN, as their opposites of the negated numbers.
template <builtin Opposite>
std::optional<tensor_id> mirror(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  if (!is_float32(lacking.input(0))) return std::nullopt;
  std::vector<tensor_id> operands = lacking.step.inputs;
  operands[0] = make.unary(builtin::neg, operands[0]);
  return make.unary(builtin::neg,
                    make.emit(Opposite, operands, make.like(lacking.step.outputs[0]), lacking.step.options));
}

REQUANT_LAZY std::optional<tensor_id> spell_out_sign(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  const tensor_id x = lacking.in(0);
  const auto counted = [&](builtin test) {
    const value truth = make.like({.type = dtype::boolean}, make.dims(x));
    return make.cast(make.emit(test, {x, make.element(0, make[x])}, truth), dtype::float32);
  };
  const tensor_id above = counted(builtin::greater);
  return make.binary(builtin::sub, above, counted(builtin::less));
}

REQUANT_LAZY std::optional<tensor_id> spell_out_hard_swish(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  if (!is_float32(lacking.input(0))) return std::nullopt;
  const tensor_id gate = make.unary(builtin::relu6, make.with_number(builtin::add, lacking.in(0), 3));
  return make.with_number(builtin::div, make.binary(builtin::mul, lacking.in(0), gate), 6);
}

REQUANT_LAZY std::optional<tensor_id> spell_out_prelu(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  if (!is_float32(lacking.input(0))) return std::nullopt;
  const tensor_id below =
      make.binary(builtin::mul, make.with_number(builtin::minimum, lacking.in(0), 0), lacking.in(1));
  return make.binary(builtin::add, make.unary(builtin::relu, lacking.in(0)), below);
}

}  // namespace requant::detail::tflite::writing::for_circle
