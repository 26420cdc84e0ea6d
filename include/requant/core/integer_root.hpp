// The square root of an integer, without floating point.
#pragma once

#include <bit>
#include <cstdint>

namespace requant::detail {

/// floor(sqrt(n)). Newton's steps fall towards it from any start above it.
constexpr std::int64_t integer_root(std::uint64_t n) noexcept {
  if (n == 0) return 0;
  std::uint64_t root = std::uint64_t{1} << ((std::bit_width(n) + 1) / 2);
  for (std::uint64_t next = (root + n / root) / 2; next < root; next = (root + n / root) / 2) {
    root = next;
  }
  return static_cast<std::int64_t>(root);
}

}  // namespace requant::detail
