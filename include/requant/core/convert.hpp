// Conversion of elements between dtypes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <requant/core/config.hpp>
#include <requant/core/dtype.hpp>

namespace requant::detail {

/// `static_cast`, but defined everywhere: a float becomes an integer by truncating and saturating, NaN giving 0.
/// Integers wrap.
template <class To, class From>
constexpr To convert_element(From value) noexcept {
  if constexpr (small_float_type<From>) {
    return convert_element<To>(static_cast<float>(value));
  } else if constexpr (small_float_type<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(limits::max())) return limits::max();
    if (value > static_cast<From>(limits::min())) return static_cast<To>(value);
    return value < 0 ? limits::min() : To{0};
  } else {
    return static_cast<To>(value);
  }
}

/// Applies `convert_element` to `count` elements. Between integer and wide types it runs no floating-point instruction.
REQUANT_API void convert_elements(dtype from, const std::byte* source, dtype to, std::byte* target,
                                  std::size_t count) noexcept;

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/core/convert.ipp>
#endif
