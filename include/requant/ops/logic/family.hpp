// Truth values and bits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <requant/core/dtype.hpp>
#include <requant/graph/family.hpp>

namespace requant {
namespace detail {

/// The base of Pack and Unpack. Either `bits` is set, or `radix` and `group_size` are.
struct packing {
  std::int64_t axis = -1;
  std::optional<std::int64_t> bits;
  std::optional<std::int64_t> radix;
  std::optional<std::int64_t> group_size;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("bits", bits);
    visit("radix", radix);
    visit("group_size", group_size);
  }
};

}  // namespace detail

namespace ops {

struct equal {
  static constexpr std::string_view name = "Equal";
};

struct less {
  static constexpr std::string_view name = "Less";
};

struct less_or_equal {
  static constexpr std::string_view name = "LessOrEqual";
};

struct greater {
  static constexpr std::string_view name = "Greater";
};

struct greater_or_equal {
  static constexpr std::string_view name = "GreaterOrEqual";
};

struct is_nan {
  static constexpr std::string_view name = "IsNaN";
};

struct is_inf {
  static constexpr std::string_view name = "IsInf";

  bool detect_negative = true;
  bool detect_positive = true;

  void fields(auto& visit) {
    visit("detect_negative", detect_negative);
    visit("detect_positive", detect_positive);
  }
};

struct logical_and {
  static constexpr std::string_view name = "And";
};

struct logical_or {
  static constexpr std::string_view name = "Or";
};

struct logical_xor {
  static constexpr std::string_view name = "Xor";
};

struct logical_not {
  static constexpr std::string_view name = "Not";
};

struct bitwise_and {
  static constexpr std::string_view name = "BitwiseAnd";
};

struct bitwise_or {
  static constexpr std::string_view name = "BitwiseOr";
};

struct bitwise_xor {
  static constexpr std::string_view name = "BitwiseXor";
};

struct bitwise_not {
  static constexpr std::string_view name = "BitwiseNot";
};

/// A shift to the right keeps the sign. A distance that is negative, or at least the width, shifts every bit out.
struct bit_shift {
  static constexpr std::string_view name = "BitShift";

  std::string direction;

  void fields(auto& visit) { visit("direction", direction); }
};

/// uint8 codes to words of the dtype numbered `output_type`.
struct pack : detail::packing {
  static constexpr std::string_view name = "Pack";

  std::int64_t output_type = static_cast<std::int64_t>(dtype::uint8);

  void fields(auto& visit) {
    packing::fields(visit);
    visit("output_type", output_type);
  }
};

/// Words to as many uint8 codes as input 1 says.
struct unpack : detail::packing {
  static constexpr std::string_view name = "Unpack";
};

/// y = condition ? a : b. Quantized, all three share their codes, so that choosing is copying.
struct where {
  static constexpr std::string_view name = "Where";
};

using logic_family =
    family<equal, less, less_or_equal, greater, greater_or_equal, is_nan, is_inf, logical_and, logical_or, logical_xor,
           logical_not, bitwise_and, bitwise_or, bitwise_xor, bitwise_not, bit_shift, pack, unpack, where>;

}  // namespace ops
}  // namespace requant
