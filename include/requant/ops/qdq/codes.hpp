// The codes that a plain integer tensor can hold, and the numbers that they span.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include <requant/core/dtype.hpp>
#include <requant/core/error.hpp>
#include <requant/graph/quantization.hpp>

namespace requant::detail {

/// Whether a type can be that of quantized weights or activations.
constexpr bool holds_codes(dtype type) noexcept { return dtype::int8 <= type && type <= dtype::uint16; }

/// All the codes of such a type, or those of its lowest `bits` bits.
REQUANT_LAZY code_range codes_in(dtype type, std::optional<std::int64_t> bits = {}) {
  const auto width = static_cast<std::int64_t>(8 * size_of(type));
  require(!bits || (*bits >= 2 && *bits <= width && *bits > width - 8), type, " does not hold codes of ",
          bits.value_or(0), " bits");
  return code_range::of_width(static_cast<int>(bits.value_or(width)), type == dtype::int8 || type == dtype::int16);
}

/// The least and the greatest number that the codes of a value stand for.
REQUANT_LAZY real_range range_of(const quantization& quantized) {
  real_range range;
  for (const affine& map : quantized.maps) {
    range.min = std::min(range.min, static_cast<float>(map.dequantize(quantized.codes.min)));
    range.max = std::max(range.max, static_cast<float>(map.dequantize(quantized.codes.max)));
  }
  return range;
}

/// A positive number whose sum with what any code but zero's stands for, in float32, is that number again.
REQUANT_LAZY float divisor_guard(float scale) noexcept {
  return std::max(scale * 0x1p-30F, std::numeric_limits<float>::min());
}

}  // namespace requant::detail
