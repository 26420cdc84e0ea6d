// Conversion of elements between dtypes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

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

/// Converts in blocks by way of `Wide`, which holds every source value, so that n types need 2n loops and not n * n.
template <class Wide>
void convert_through(dtype from, const std::byte* source, dtype to, std::byte* target, std::size_t count) noexcept {
  std::array<Wide, 256> block;
  for (std::size_t first = 0; first < count; first += block.size()) {
    const std::size_t length = std::min(block.size(), count - first);
    visit_dtype(from, [&]<class From>(std::type_identity<From>) {
      std::ranges::transform(reinterpret_cast<const From*>(source) + first,
                             reinterpret_cast<const From*>(source) + first + length, block.begin(),
                             [](From value) { return convert_element<Wide>(value); });
    });
    visit_dtype(to, [&]<class To>(std::type_identity<To>) {
      std::ranges::transform(block.begin(), block.begin() + length, reinterpret_cast<To*>(target) + first,
                             [](Wide value) { return convert_element<To>(value); });
    });
  }
}

/// Applies `convert_element` to `count` elements. Between integer types it runs no floating-point instruction.
inline void convert_elements(dtype from, const std::byte* source, dtype to, std::byte* target,
                             std::size_t count) noexcept {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(target, source, count * size_of(to));
  } else if (is_floating(from) || is_floating(to)) {
    convert_through<double>(from, source, to, target, count);
  } else {
    convert_through<std::int64_t>(from, source, to, target, count);
  }
}

}  // namespace requant::detail
