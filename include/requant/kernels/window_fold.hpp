// The maximum or the sum of every window along one output row. The input rows under it are folded into one, which is a
// dense loop however few the channels; that row is then folded across.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <requant/kernels/pooling_shape.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// A register of `T`, or one `T` where there is none. It loads narrower codes too.
template <class T, class Arch>
struct fold_lanes {
  using type = T;
  static constexpr std::size_t count = 1;

  static T filled(T number) noexcept { return number; }
  static T load(const auto* source) noexcept { return *source; }
  static void store(T* target, T lane) noexcept { *target = lane; }
};

template <class T, vector_architecture Arch>
struct fold_lanes<T, Arch> {
  using type = batch<T, Arch>;
  static constexpr std::size_t count = type::size;

  REQUANT_ALWAYS_INLINE static type filled(T number) noexcept { return type(number); }

  template <class In>
  REQUANT_ALWAYS_INLINE static type load(const In* source) noexcept {
    if constexpr (std::is_same_v<In, T>) {
      return type::load_unaligned(source);
    } else {
      return load_int32(source, Arch{});
    }
  }

  REQUANT_ALWAYS_INLINE static void store(T* target, type lanes) noexcept { lanes.store_unaligned(target); }
};

template <cortex_m_architecture Arch>
struct fold_lanes<std::int32_t, Arch> : Arch::words {};

template <code_storage T, cortex_m_architecture Arch>
struct fold_lanes<T, Arch> : Arch::template codes<T> {
  static void store(T* target, typename Arch::template codes<T> lanes) noexcept { lanes.store(target); }
};

/// Passes over NaN.
struct fold_maximum {
  template <class Lanes>
  REQUANT_ALWAYS_INLINE Lanes operator()(Lanes best, Lanes next) const noexcept {
    if constexpr (std::is_arithmetic_v<Lanes>) {
      return best < next ? next : best;
    } else if constexpr (requires { best.larger(next); }) {
      return best.larger(next);
    } else if constexpr (std::is_integral_v<typename Lanes::value_type>) {
      return xsimd::max(best, next);
    } else {
      return xsimd::select(best < next, next, best);
    }
  }
};

struct fold_sum {
  template <class Lanes>
  REQUANT_ALWAYS_INLINE Lanes operator()(Lanes sum, Lanes next) const noexcept {
    return sum + next;
  }
};

/// totals[i] = fold(totals[i], rows[0][i], rows[1][i], ...) for whole vectors from `first`. Returns where it stopped.
template <class Fold, class Arch, class In, class Total>
std::size_t fold_down(std::span<const In* const> rows, Total* totals, std::size_t first, std::size_t length) noexcept {
  using lanes = fold_lanes<Total, Arch>;
  for (; first + lanes::count <= length; first += lanes::count) {
    auto total = lanes::load(totals + first);
    for (const In* row : rows) {
      total = Fold{}(total, lanes::load(row + first));
    }
    lanes::store(totals + first, total);
  }
  return first;
}

/// Folds each window of `line` into `totals`. A pixel's last vector may run into the next pixel, which overwrites it.
template <class Fold, class Arch, class Total>
void fold_across(const Total* line, window_axis axis, std::size_t channels, Total start, Total* totals) noexcept {
  using lanes = fold_lanes<Total, Arch>;
  for (std::size_t pixel = 0; pixel < axis.output; ++pixel, totals += channels) {
    const auto taps = tap_range::of(axis, pixel);
    for (std::size_t channel = 0; channel < channels; channel += lanes::count) {
      auto total = lanes::filled(start);
      for (std::size_t tap = taps.first; tap < taps.end; ++tap) {
        total = Fold{}(total, lanes::load(line + axis.source(pixel, tap) * channels + channel));
      }
      lanes::store(totals + channel, total);
    }
  }
}

/// The sums of all `pixels` of an image, for a whole number of vectors of channels.
template <class Arch, class In>
void sum_image(const In* x, std::size_t pixels, std::span<std::int32_t> totals) noexcept {
  using lanes = fold_lanes<std::int32_t, Arch>;
  constexpr std::size_t band = 32;  // pixels that stay in the cache while each vector of channels passes over them
  const std::size_t channels = totals.size();
  std::ranges::fill(totals, 0);
  for (std::size_t first = 0; first < pixels; first += band) {
    const In* const end = x + std::min(first + band, pixels) * channels;
    for (std::size_t channel = 0; channel < channels; channel += lanes::count) {
      auto total = lanes::load(&totals[channel]);
      REQUANT_UNROLL(4)
      for (const In* pixel = x + first * channels; pixel != end; pixel += channels) {
        total = total + lanes::load(pixel + channel);
      }
      lanes::store(&totals[channel], total);
    }
  }
}

/// The folded windows of one output row, in `scratch`. Each starts from `start`, and padding adds nothing.
template <class Fold, architecture Arch, class In, class Total>
std::span<Total> fold_windows(const pooling_shape& pool, const row_position& at, const In* x, Total start,
                              std::span<Total> scratch) noexcept {
  REQUANT_ASSERT(scratch.size() >= pool.scratch_size());
  const std::size_t length = pool.space.width.input * pool.channels;
  Total* const line = scratch.data();
  std::fill_n(line, pool.output_row_offset(), start);

  std::array<const In*, 8> rows{};
  std::size_t gathered = 0;
  const auto flush = [&] {
    const std::span<const In* const> group(rows.data(), gathered);
    fold_down<Fold, scalar>(group, line, fold_down<Fold, Arch>(group, line, 0, length), length);
    gathered = 0;
  };
  for_each_input_row(pool.space, at, [&](std::size_t row) {
    if (gathered == rows.size()) flush();
    rows[gathered++] = x + row * length;
  });
  flush();

  const std::span<Total> totals = scratch.subspan(pool.output_row_offset(), pool.output_row_size());
  fold_across<Fold, Arch>(line, pool.space.width, pool.channels, start, totals.data());
  return totals;
}

}  // namespace requant::detail::inline REQUANT_TARGET
