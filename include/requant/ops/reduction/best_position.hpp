// The order in which elements are ranked.
#pragma once

#include <cstddef>
#include <utility>

#include <requant/core/config.hpp>
#include <requant/ops/lines.hpp>

namespace requant::detail {

/// Whether `a` comes strictly before `b`. NaN counts as the largest number, which makes the order total.
template <class T>
bool outranks(T a, T b, bool largest_first) noexcept {
  if (largest_first) std::swap(a, b);
  return a < b || (b != b && a == a);
}

template <class T>
std::size_t position_of_best(line<const T> x, std::size_t length, bool largest, bool prefers_last) noexcept {
  std::size_t position = 0;
  T best = x[0];
  for (std::size_t i = 1; i < length; ++i) {
    if (prefers_last ? !outranks(best, x[i], largest) : outranks(x[i], best, largest)) {
      position = i;
      best = x[i];
    }
  }
  return position;
}

}  // namespace requant::detail
