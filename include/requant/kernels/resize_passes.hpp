// Linear and cubic interpolation, one axis at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/lines.hpp>
#include <requant/kernels/table/pooling.hpp>
#include <requant/quant/encoding.hpp>

namespace requant {

/// Resizes one axis. Each output is a weighted sum of `taps` inputs.
struct resize_pass {
  /// Stands for a sample outside the input, which takes the extrapolation value.
  static constexpr std::int64_t outside = -1;

  line_shape around;  ///< of the input
  std::size_t taps = 1;
  std::span<const std::int64_t> sources;  ///< [outputs, taps]; `outside` throughout for an extrapolated output
  std::span<const std::int32_t> weights;  ///< likewise, with 24 fraction bits

  constexpr std::size_t output_size() const noexcept { return around.lines() * (sources.size() / taps); }
};

/// The integers that take codes of one encoding through the passes to another.
struct resizing {
  static constexpr int fraction_bits = 11;  ///< leaves a 16-bit code room to overshoot sixteenfold

  constexpr resizing(const affine& x, const encoding& y, float extrapolation = 0) noexcept
      : input_zero(x.zero_point), output{y.map.zero_point, y.codes} {
    const double unit = x.scale * detail::power_of_two(-fraction_bits);
    scale = multiplier::nearest(unit / y.map.scale);
    fill = saturate<qint<31>>(detail::round_half_even(extrapolation / unit));
  }

  std::int32_t input_zero;  ///< this and the rest are for the kernel only
  detail::output_codes output;
  multiplier scale;
  std::int32_t fill = 0;
};

namespace detail {

/// Goes back and forth between two buffers, each of which can hold any stage. x may be buffer 1, and y may be the
/// buffer that the last pass does not read.
template <class T>
void interpolate(blend_kernel<T> blend, std::span<const resize_pass> passes, const T* x, T fill, T* y,
                 const std::array<std::span<T>, 2>& buffers) noexcept {
  for (std::size_t i = 0; i < passes.size(); ++i) {
    const auto& [around, taps, sources, weights] = passes[i];
    T* const results = i + 1 == passes.size() ? y : buffers[i % 2].data();
    T* row = results;
    for (std::size_t outer = 0; outer < around.outer; ++outer, x += around.extent * around.inner) {
      for (std::size_t first = 0; first < sources.size(); first += taps, row += around.inner) {
        if (sources[first] == resize_pass::outside) {
          std::fill_n(row, around.inner, fill);
        } else {
          blend(x, &sources[first], weights.subspan(first, taps), around.inner, row);
        }
      }
    }
    x = results;
  }
}

REQUANT_LAZY void resize_codes(const resize_kernels& loops, std::span<const resize_pass> passes, const resizing& how,
                               code_source x, code_target y,
                               const std::array<std::span<std::int32_t>, 2>& buffers) noexcept {
  const std::span values = buffers[1].first(passes.front().around.size());
  const std::span results = buffers[(passes.size() - 1) % 2].first(passes.back().output_size());
  loops.to_fixed(x, how.input_zero, resizing::fraction_bits, values);
  interpolate<std::int32_t>(loops.blend_fixed, passes, values.data(), how.fill, results.data(), buffers);
  loops.to_codes(results, how.scale, how.output, y);
}

}  // namespace detail
}  // namespace requant
