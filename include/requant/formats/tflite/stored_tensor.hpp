// A file's tensors as values: their types, scales and constants.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include <requant/core/limits.hpp>
#include <requant/formats/tflite/verified_table.hpp>
#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail::tflite::reading {

struct element_format {
  tensor_type stored;
  dtype type;
  int packed_bits = 0;  ///< if several share a byte, the first in its lowest bits
};

REQUANT_LAZY element_format format_of(tensor_type stored) {
  static constexpr element_format formats[] = {
      {tensor_type::float32, dtype::float32},   {tensor_type::float16, dtype::float16},
      {tensor_type::bfloat16, dtype::bfloat16}, {tensor_type::int8, dtype::int8},
      {tensor_type::uint8, dtype::uint8},       {tensor_type::int16, dtype::int16},
      {tensor_type::uint16, dtype::uint16},     {tensor_type::int32, dtype::int32},
      {tensor_type::uint32, dtype::uint32},     {tensor_type::int64, dtype::int64},
      {tensor_type::boolean, dtype::boolean},   {tensor_type::int4, dtype::int8, 4},
      {tensor_type::int2, dtype::int8, 2}};
  const auto* found = std::ranges::find(formats, stored, &element_format::stored);
  require(found != std::end(formats), "its type, number ", static_cast<int>(stored),
          ", is not supported: only booleans, integers and floats of up to 32 bits are, and int64");
  return *found;
}

REQUANT_LAZY shape as_shape(const std::vector<std::int32_t>& numbers) { return {numbers.begin(), numbers.end()}; }

/// What a tensor of integers says of its scales, if anything.
REQUANT_LAZY std::optional<quantization> quantization_of(const table& source) {
  const element_format format = format_of(source[tensor_fields::type]);
  if (is_floating(format.type) || format.type == dtype::boolean) return std::nullopt;
  const table given = source[tensor_fields::quantization];
  require(given[quantization_fields::details_type] == 0, "scales for blocks, and custom ones, are not supported");
  const std::vector<float> scales = given[quantization_fields::scale];
  const std::vector<std::int64_t> zero_points = given[quantization_fields::zero_point];
  if (scales.empty() || scales == std::vector{0.0F}) return std::nullopt;
  require(zero_points.size() <= 1 || zero_points.size() == scales.size(), "it has ", scales.size(), " scales but ",
          zero_points.size(), " zero points");

  const int bits = format.packed_bits > 0 ? format.packed_bits : 8 * static_cast<int>(size_of(format.type));
  const bool is_signed = format.type != dtype::uint8 && format.type != dtype::uint16;
  quantization stated{.codes = code_range::of_width(std::min(bits, 32), is_signed)};
  if (scales.size() > 1) stated.axis = given[quantization_fields::quantized_dimension];
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const std::int64_t zero_point = zero_points.empty() ? 0 : zero_points[i % zero_points.size()];
    require(std::isfinite(scales[i]) && scales[i] >= 0, "it has the scale ", scales[i]);
    require(stated.codes.contains(zero_point), "its zero point ", zero_point, " is not one of its codes");
    stated.maps.push_back(
        {std::max(scales[i], std::numeric_limits<float>::min()), static_cast<std::int32_t>(zero_point)});
  }
  return stated;
}

/// Without its elements. Integers of 32 bits and more are plain, since most operators ignore their scales.
REQUANT_LAZY value declared_value(const table& source) {
  value declared{.name = source[tensor_fields::name], .extents = as_shape(source[tensor_fields::shape])};
  within(text("tensor '", declared.name, "'"), [&] {
    require(!source[tensor_fields::sparsity], "sparse tensors are not supported");
    if (source.is_of_circle()) {
      require(source[circle_fields::compression_type] == 0, "compressed constants are not supported");
    } else {
      require(source[tensor_fields::external_buffer] == 0, "constants in other files are not supported");
    }
    declared.type = format_of(source[tensor_fields::type]).type;
    if (size_of(declared.type) <= 2) declared.quantized = quantization_of(source);
  });
  return declared;
}

REQUANT_LAZY tensor decoded_tensor(std::span<const std::byte> bytes, const element_format& format,
                                   const shape& extents) {
  const std::uint64_t count = element_count(extents);
  const std::uint64_t bits = format.packed_bits > 0 ? format.packed_bits : 8 * size_of(format.type);
  require(bytes.size() == ceil_div(count * bits, 8), bytes.size(), " bytes do not fill the shape ", extents);
  tensor contents(format.type, extents);
  if (format.packed_bits > 0) {
    const std::span codes = contents.values<std::int8_t>();
    const int sign = 1 << (bits - 1);
    for (std::size_t i = 0; i < codes.size(); ++i) {
      const int field = std::to_integer<int>(bytes[i * bits / 8] >> (i * bits % 8)) & (2 * sign - 1);
      codes[i] = static_cast<std::int8_t>((field ^ sign) - sign);
    }
  } else if (format.type == dtype::boolean) {
    std::ranges::transform(bytes, contents.values<bool>().begin(), [](std::byte byte) { return byte != std::byte{0}; });
  } else {
    std::ranges::copy(bytes, contents.bytes().begin());
  }
  return contents;
}

}  // namespace requant::detail::tflite::reading
