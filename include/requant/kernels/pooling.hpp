// Max and average pooling over channel-last tensors.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <requant/kernels/block_stages.hpp>
#include <requant/kernels/window_fold.hpp>
#include <requant/quant/encoding.hpp>

namespace requant {
namespace detail {

/// Calls `action(first, count, real, counted)` for each run of an output row's elements whose windows have the same
/// numbers of real and of counted taps.
template <class Action>
void for_each_divisor(const pooling_shape& pool, const window& counted, const row_position& at, const Action& action) {
  const auto area = [&](const window& space) {
    return tap_range::of(space.depth, at.depth).size() * tap_range::of(space.height, at.height).size();
  };
  const auto widths = [&](std::size_t pixel) {
    return std::array{tap_range::of(pool.space.width, pixel).size(), tap_range::of(counted.width, pixel).size()};
  };
  for (std::size_t first = 0, end = 0; first < pool.space.width.output; first = end) {
    const auto run = widths(first);
    while (end < pool.space.width.output && widths(end) == run) {
      ++end;
    }
    action(first * pool.channels, (end - first) * pool.channels, static_cast<std::int64_t>(area(pool.space) * run[0]),
           static_cast<std::int64_t>(std::max<std::size_t>(area(counted) * run[1], 1)));
  }
}

/// Whether there is one window, which takes every pixel once.
constexpr bool is_whole_image(const window& space) noexcept {
  const auto is_whole = [](const window_axis& axis) {
    return axis.output == 1 && axis.kernel == axis.input && axis.padding == 0 && axis.dilation == 1;
  };
  return is_whole(space.depth) && is_whole(space.height) && is_whole(space.width);
}

inline namespace REQUANT_TARGET {

/// One output row. A window that lies wholly in the padding gives `lowest`.
template <class T, architecture Arch>
void max_pool_row(const pooling_shape& pool, std::size_t row, const T* x, T lowest, T* y,
                  std::span<T> scratch) noexcept {
  const auto maxima = fold_windows<fold_maximum, Arch>(pool, row_position::of(pool.space, row), x, lowest, scratch);
  std::ranges::copy(maxima, y + row * maxima.size());
}

template <architecture Arch>
void average_float_row(const pooling_shape& pool, const window& counted, std::size_t row, const float* x, float* y,
                       std::span<float> scratch) noexcept {
  const auto at = row_position::of(pool.space, row);
  const std::span<float> sums = fold_windows<fold_sum, Arch>(pool, at, x, 0.0F, scratch);
  for_each_divisor(pool, counted, at, [&](std::size_t first, std::size_t count, std::int64_t, std::int64_t divisor) {
    std::ranges::transform(sums.subspan(first, count), y + row * sums.size() + first,
                           [=](float sum) { return sum / static_cast<float>(divisor); });
  });
}

/// `Sum` is int32 if `sums_fit_int32`; otherwise it is int64, on `scalar`.
template <class Sum, architecture Arch>
void average_code_row(const pooling_shape& pool, const mean_parameters& mean, std::size_t row, code_source x,
                      code_target y, std::span<Sum> scratch) noexcept {
  const auto at = row_position::of(pool.space, row);
  const std::span<Sum> sums = visit_quantized(x.type, [&]<class Q>(Q) {
    const auto* codes = reinterpret_cast<const storage_t<Q>*>(x.bytes);
    if constexpr (vector_architecture<Arch>) {
      if (is_whole_image(pool.space) && pool.channels % int32_lanes<Arch>::size == 0) {
        const std::size_t pixels = pool.space.taps();
        sum_image<Arch>(codes + row * pixels * pool.channels, pixels, scratch.first(pool.channels));
        return scratch.first(pool.channels);
      }
    }
    return fold_windows<fold_sum, Arch>(pool, at, codes, Sum{0}, scratch);
  });
  const output_codes output{mean.recipe.output_zero, mean.codes};
  y = y + row * sums.size();

  const auto divide = [&](std::size_t first, std::size_t count, std::int64_t real, std::int64_t divisor) {
    const auto offset = static_cast<Sum>((divisor - real) * mean.zero_point - divisor * mean.recipe.input_zero);
    const multiplier scale = mean.recipe.for_count(divisor);
    for (std::size_t i = first; i < first + count; ++i) {
      sums[i] += offset;
      if constexpr (sizeof(Sum) == 8) {
        const std::int32_t value = rescale(sums[i], scale, mean.recipe.rounds);
        encode_block<scalar>({&value, 1}, output, y + i);
      }
    }
    if constexpr (sizeof(Sum) == 4) rescale_block<Arch>(sums.subspan(first, count), scale, mean.recipe.rounds);
  };
  for_each_divisor(pool, mean.counted, at, divide);
  if constexpr (sizeof(Sum) == 4) encode_block<Arch>(sums, output, y);
}

}  // namespace REQUANT_TARGET
}  // namespace detail

/// The integers that average codes of one encoding into another.
class averaging {
 public:
  constexpr averaging(const encoding& x, const encoding& y, arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : averaging(detail::mean_extent::window, x, y, kind) {}

  /// For the mean of whole axes, which some arithmetics round otherwise than that of a window.
  static constexpr averaging global(const encoding& x, const encoding& y,
                                    arithmetic_kind kind = arithmetic_kind::exact) noexcept {
    return {detail::mean_extent::whole, x, y, kind};
  }

  detail::mean_parameters parameters;  ///< for the kernel only

 private:
  constexpr averaging(detail::mean_extent extent, const encoding& x, const encoding& y, arithmetic_kind kind) noexcept
      : parameters{{}, {kind, extent, x.map, y.map}, x.map.zero_point, y.codes} {}
};

namespace kernels::inline REQUANT_TARGET {

/// The largest code in each window. Padding never wins. `scratch` has `pool.scratch_size()` elements.
template <quantized_type Q, architecture Arch = best_arch>
void max_pool(const pooling_shape& pool, std::span<const storage_t<Q>> x, std::span<storage_t<Q>> y,
              std::span<storage_t<Q>> scratch) noexcept {
  REQUANT_ASSERT(x.size() == pool.input_size() && y.size() == pool.output_size());
  for (std::size_t row = 0; row < pool.output_rows(); ++row) {
    detail::max_pool_row<storage_t<Q>, Arch>(pool, row, x.data(), saturate<Q>(Q::codes.min), y.data(), scratch);
  }
}

/// The mean of each window, which has at most 2^23 taps of 8-bit codes, or 2^15 of 16-bit ones. Padding is left out,
/// but for what lies inside `counted`, the same window over the padded input: that counts as zeros.
template <quantized_type In, quantized_type Out = In, architecture Arch = best_arch>
void average_pool(const pooling_shape& pool, std::span<const storage_t<In>> x, const averaging& how,
                  std::span<storage_t<Out>> y, std::span<std::int32_t> scratch,
                  const std::optional<window>& counted = {}) noexcept {
  REQUANT_ASSERT(x.size() == pool.input_size() && y.size() == pool.output_size());
  REQUANT_ASSERT(detail::sums_fit_int32(pool, sizeof(storage_t<In>)));
  detail::mean_parameters mean = how.parameters;
  mean.counted = counted.value_or(pool.space);
  for (std::size_t row = 0; row < pool.output_rows(); ++row) {
    detail::average_code_row<std::int32_t, Arch>(pool, mean, row, detail::source_of(x), detail::target_of(y), scratch);
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
