// Finding the largest or smallest elements along an axis, and counting those between bounds. Codes and wide numbers
// are ranked as they are stored.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include <requant/core/config.hpp>
#include <requant/kernels/lines.hpp>

namespace requant {

struct ranking_order {
  bool largest = true;        ///< or else the smallest element is the best
  bool prefers_last = false;  ///< of two equals
};

namespace detail {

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

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// The position of the best element of each line, which is not empty: ArgMax and ArgMin.
template <class T>
void best_positions(const line_shape& around, ranking_order order, std::span<const T> x,
                    std::span<std::int64_t> y) noexcept {
  REQUANT_ASSERT(x.size() == around.size() && y.size() == around.lines());
  for (std::size_t index = 0; index < y.size(); ++index) {
    const detail::line elements(x, around, index);
    y[index] =
        static_cast<std::int64_t>(detail::position_of_best(elements, around.extent, order.largest, order.prefers_last));
  }
}

/// `on` at the first largest element of each line, and `off` elsewhere.
template <class In, class Out>
void hardmax(const line_shape& around, std::span<const In> x, Out off, Out on, std::span<Out> y) noexcept {
  REQUANT_ASSERT(x.size() == around.size() && y.size() == x.size());
  std::ranges::fill(y, off);
  for (std::size_t index = 0; index < around.lines(); ++index) {
    const detail::line results(y, around, index);
    results[detail::position_of_best(detail::line(x, around, index), around.extent, true, false)] = on;
  }
}

/// The `count` best elements of each line, the best first, and their positions. `scratch` is as long as a line.
template <class T>
void top_k(const line_shape& around, std::size_t count, ranking_order order, std::span<const T> x, std::span<T> values,
           std::span<std::int64_t> positions, std::span<std::size_t> scratch) noexcept {
  const line_shape taken = around.with_extent(count);
  REQUANT_ASSERT(x.size() == around.size() && values.size() == taken.size() && positions.size() == taken.size());
  REQUANT_ASSERT(count <= around.extent && scratch.size() == around.extent);
  for (std::size_t index = 0; index < around.lines(); ++index) {
    const detail::line elements(x, around, index);
    const auto precedes = [&](std::size_t a, std::size_t b) {
      const bool wins_tie = order.prefers_last ? a > b : a < b;
      return wins_tie ? !detail::outranks(elements[b], elements[a], order.largest)
                      : detail::outranks(elements[a], elements[b], order.largest);
    };
    std::iota(scratch.begin(), scratch.end(), std::size_t{0});
    std::partial_sort(scratch.data(), scratch.data() + count, scratch.data() + scratch.size(), precedes);

    const detail::line best(values, taken, index);
    const detail::line places(positions, taken, index);
    for (std::size_t i = 0; i < count; ++i) {
      best[i] = elements[scratch[i]];
      places[i] = static_cast<std::int64_t>(scratch[i]);
    }
  }
}

/// Counts the elements of each sample of x into its row of `bins` counts. One whose `bin_of` is no bin is dropped.
template <class T, class Locate>
void histogram(std::size_t bins, const Locate& bin_of, std::span<const T> x, std::span<std::int64_t> counts) noexcept {
  const std::size_t sample_size = x.size() / (counts.size() / bins);
  std::ranges::fill(counts, 0);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::int64_t bin = bin_of(x[i]);
    if (bin >= 0 && std::cmp_less(bin, bins)) ++counts[i / sample_size * bins + static_cast<std::size_t>(bin)];
  }
}

}  // namespace kernels::inline REQUANT_TARGET

/// For `kernels::histogram`.
struct integer_bins {
  std::span<const std::int64_t> edges;  ///< the least integer of each bin, and then the least above them all

  constexpr std::int64_t operator()(std::int64_t number) const noexcept {
    return std::ranges::upper_bound(edges, number) - edges.begin() - 1;
  }
};

}  // namespace requant
