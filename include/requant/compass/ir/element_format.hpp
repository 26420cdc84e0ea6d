// The element types of Compass IR.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include <requant/compass/ir/syntax.hpp>
#include <requant/core/dtype.hpp>

namespace requant::detail::compass {

struct element_format {
  std::string_view name = "float32";
  dtype storage = dtype::float32;
  int bits = 32;

  constexpr bool is_float() const noexcept { return is_floating(storage); }

  constexpr bool is_signed() const noexcept {
    return storage != dtype::uint8 && storage != dtype::uint16 && storage != dtype::uint32 && storage != dtype::uint64;
  }

  /// Of an integer type. Those of uint64 end where int64's do.
  constexpr code_range codes() const noexcept {
    using limits = std::numeric_limits<std::int64_t>;
    return bits < 64 ? code_range::of_width(bits, is_signed())
                     : code_range{is_signed() ? limits::min() : 0, limits::max()};
  }

  friend constexpr bool operator==(const element_format&, const element_format&) = default;
};

/// Integers come first, from narrow to wide. The aligned ones are not packed.
inline constexpr auto element_formats = std::to_array<element_format>({
    {"aligned_int4", dtype::int8, 4},
    {"aligned_uint4", dtype::uint8, 4},
    {"int8", dtype::int8, 8},
    {"uint8", dtype::uint8, 8},
    {"bool", dtype::uint8, 8},
    {"aligned_int12", dtype::int16, 12},
    {"aligned_uint12", dtype::uint16, 12},
    {"int16", dtype::int16, 16},
    {"uint16", dtype::uint16, 16},
    {"int32", dtype::int32, 32},
    {"uint32", dtype::uint32, 32},
    {"int64", dtype::int64, 64},
    {"uint64", dtype::uint64, 64},
    {"float16", dtype::float16, 16},
    {"bfloat16", dtype::bfloat16, 16},
    {"float32", dtype::float32, 32},
    {"float64", dtype::float64, 64},
});

/// The weights of a float layer may be small floats, which are kept as their bit patterns.
inline constexpr element_format float8_weights{"float8_e4m3fn", dtype::uint8, 8};
inline constexpr element_format float4_weights{"float4_e2m1fn", dtype::uint8, 4};

REQUANT_LAZY element_format to_format(std::string_view spelt) {
  std::string name = spelling::lower(spelt);
  if (name.starts_with("dtype.")) name.erase(0, name.find('.') + 1);
  const auto* const found = std::ranges::find(element_formats, name, &element_format::name);
  if (found == element_formats.end()) fail("the type ", excerpt(spelt), " is not supported");
  return *found;
}

REQUANT_LAZY element_format to_weight_format(std::string_view spelt) {
  if (spelling::same(spelt, float8_weights.name)) return float8_weights;
  return spelling::same(spelt, float4_weights.name) ? float4_weights : to_format(spelt);
}

/// Booleans are uint8.
REQUANT_LAZY element_format format_of(dtype type) {
  return to_format(type == dtype::boolean ? "uint8" : to_string(type));
}

/// The narrowest type that holds `codes`.
REQUANT_LAZY element_format format_of(code_range codes) {
  return *std::ranges::find_if(element_formats, [&](const element_format& format) {
    return format.is_signed() == codes.is_signed() && format.bits >= codes.bits();
  });
}

}  // namespace requant::detail::compass
