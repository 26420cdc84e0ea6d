// ONNX's element types, and the dtype that holds each of them here.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string_view>

#include <requant/core/dtype.hpp>
#include <requant/core/error.hpp>

namespace requant::detail::onnx {

/// The number that a pattern of bits means in a float format of 8 bits or fewer.
using float_decoder = float (*)(std::uint8_t pattern);

template <small_float_type Format>
float decode_float(std::uint8_t pattern) {
  return static_cast<float>(Format::from_bits(pattern));
}

/// The "fnuz" formats have a bias one higher than usual, no infinity, and their one NaN in place of -0.
template <int ExponentBits, int MantissaBits>
float decode_fnuz(std::uint8_t pattern) {
  if (pattern == 0x80) return std::numeric_limits<float>::quiet_NaN();
  return decode_float<small_float<ExponentBits, MantissaBits, float_specials::none>>(pattern) / 2;
}

REQUANT_LAZY float decode_e8m0(std::uint8_t pattern) {
  return pattern == 0xFF ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>(power_of_two(pattern - 127));
}

struct data_type {
  std::int64_t number;  ///< in TensorProto.DataType
  std::string_view name;
  int bits;
  dtype held_as;
  float_decoder decode = nullptr;

  /// Whether `held_as` is this very type, and not a wider one.
  constexpr bool is_native() const { return bits == static_cast<int>(8 * size_of(held_as)); }

  constexpr std::size_t bytes_for(std::uint64_t count) const {
    return static_cast<std::size_t>((count * static_cast<std::uint64_t>(bits) + 7) / 8);
  }

  /// The codes of an integer type of at most 32 bits.
  constexpr code_range codes() const { return code_range::of_width(bits, name.starts_with("int")); }
};

inline constexpr auto data_types = std::to_array<data_type>({
    {1, "float", 32, dtype::float32},
    {2, "uint8", 8, dtype::uint8},
    {3, "int8", 8, dtype::int8},
    {4, "uint16", 16, dtype::uint16},
    {5, "int16", 16, dtype::int16},
    {6, "int32", 32, dtype::int32},
    {7, "int64", 64, dtype::int64},
    {9, "bool", 8, dtype::boolean},
    {10, "float16", 16, dtype::float16},
    {11, "double", 64, dtype::float64},
    {12, "uint32", 32, dtype::uint32},
    {13, "uint64", 64, dtype::uint64},
    {16, "bfloat16", 16, dtype::bfloat16},
    {17, "float8e4m3fn", 8, dtype::float32, decode_float<float8_e4m3>},
    {18, "float8e4m3fnuz", 8, dtype::float32, decode_fnuz<4, 3>},
    {19, "float8e5m2", 8, dtype::float32, decode_float<float8_e5m2>},
    {20, "float8e5m2fnuz", 8, dtype::float32, decode_fnuz<5, 2>},
    {21, "uint4", 4, dtype::uint8},
    {22, "int4", 4, dtype::int8},
    {23, "float4e2m1", 4, dtype::float32, decode_float<float4_e2m1>},
    {24, "float8e8m0", 8, dtype::float32, decode_e8m0},
    {25, "uint2", 2, dtype::uint8},
    {26, "int2", 2, dtype::int8},
    {27, "float6e2m3", 6, dtype::float32, decode_float<small_float<2, 3, float_specials::none>>},
    {28, "float6e3m2", 6, dtype::float32, decode_float<small_float<3, 2, float_specials::none>>},
});

REQUANT_LAZY const data_type& data_type_numbered(std::int64_t number) {
  const auto* const found = std::ranges::find(data_types, number, &data_type::number);
  require(number != 8, "strings are not supported");
  require(number != 14 && number != 15, "complex numbers are not supported");
  require(found != data_types.end(), "the element type ", number, " is unknown");
  return *found;
}

REQUANT_LAZY const data_type& data_type_of(dtype type) {
  return *std::ranges::find(data_types, type, &data_type::held_as);
}

REQUANT_LAZY const data_type& four_bit_type(bool is_signed) { return data_type_numbered(is_signed ? 22 : 21); }

/// The dtype of a tensor that is computed or handed over. Only constants may have a type that is held wider.
REQUANT_LAZY dtype native_dtype(std::int64_t number) {
  const data_type& type = data_type_numbered(number);
  require(type.is_native(), type.name, " is supported only for constants");
  return type.held_as;
}

/// A model computes in float32 where its file says float16 or bfloat16.
constexpr dtype widened(dtype type) noexcept {
  return type == dtype::float16 || type == dtype::bfloat16 ? dtype::float32 : type;
}

}  // namespace requant::detail::onnx
