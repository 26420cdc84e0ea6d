// Products whose sums are not rescaled: those of codes, of plain integers and of wide numbers. They go one sum at a
// time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <type_traits>

#include <requant/core/config.hpp>
#include <requant/core/wide_real.hpp>
#include <requant/kernels/pooling_shape.hpp>

namespace requant {
namespace detail {

/// The sum of (x - x_zero) * (w - w_zero), for zero points within their types. Weights of a byte are summed in 32 bits,
/// a run at a time.
template <class In, class Weight>
std::int64_t centred_dot(const In* x, std::int32_t x_zero, const Weight* w, std::int32_t w_zero,
                         std::size_t count) noexcept {
  using partial = std::conditional_t<sizeof(Weight) == 1, std::int32_t, std::int64_t>;
  constexpr std::size_t run = 128;
  std::int64_t sum = 0;
  for (std::size_t first = 0; first < count; first += run) {
    partial part = 0;
    for (std::size_t i = first, end = std::min(first + run, count); i < end; ++i) {
      part += partial{x[i] - x_zero} * (w[i] - w_zero);
    }
    sum += part;
  }
  return sum;
}

/// Calls `action(first input, first weight)` for each tap of element `output`. Each stands for `group_inputs()` terms.
template <class Action>
void for_each_run_of_terms(const convolution_shape& shape, std::size_t output, const Action& action) noexcept {
  const std::size_t channel = output % shape.output_channels;
  const std::size_t group_start = channel / shape.group_outputs() * shape.group_inputs();
  for_each_tap(shape.space, output / shape.output_channels, [&](std::size_t tap, std::size_t source) {
    action(source * shape.input_channels + group_start, channel * shape.terms() + tap * shape.group_inputs());
  });
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// The sums of a convolution of codes. `weight_zeros` has one for each output channel, and so has `bias` unless it is
/// empty.
template <class In, class Weight>
void convolution_sums(const convolution_shape& shape, std::span<const In> x, std::int32_t input_zero,
                      std::span<const Weight> weights, std::span<const std::int32_t> weight_zeros,
                      std::span<const std::int64_t> bias, std::span<std::int64_t> y) noexcept {
  REQUANT_ASSERT(x.size() == shape.input_size() && weights.size() == shape.weight_size());
  REQUANT_ASSERT(y.size() == shape.output_size() && weight_zeros.size() == shape.output_channels);
  for (std::size_t i = 0; i < y.size(); ++i) {
    const std::size_t channel = i % shape.output_channels;
    y[i] = bias.empty() ? 0 : bias[channel];
    detail::for_each_run_of_terms(shape, i, [&](std::size_t input, std::size_t weight) {
      y[i] += detail::centred_dot(x.data() + input, input_zero, weights.data() + weight, weight_zeros[channel],
                                  shape.group_inputs());
    });
  }
}

/// A convolution of plain integers, modulo 2^32.
REQUANT_LAZY void integer_convolution(const convolution_shape& shape, std::span<const std::int32_t> x,
                                      std::span<const std::int32_t> weights, std::span<std::int32_t> y) noexcept {
  for (std::size_t i = 0; i < y.size(); ++i) {
    std::uint32_t sum = 0;
    detail::for_each_run_of_terms(shape, i, [&](std::size_t input, std::size_t weight) {
      for (std::size_t k = 0; k < shape.group_inputs(); ++k) {
        sum += static_cast<std::uint32_t>(x[input + k]) * static_cast<std::uint32_t>(weights[weight + k]);
      }
    });
    y[i] = static_cast<std::int32_t>(sum);
  }
}

/// y[rows, columns] = factor * a[rows, depth] b[depth, columns], or with `is_b_transposed` b[columns, depth]. `T` is
/// `wide_real`, or uint64 for plain integers, which wrap.
template <class T>
void matrix_product(std::size_t rows, std::size_t depth, std::size_t columns, bool is_b_transposed, T factor,
                    const T* a, const T* b, T* y) noexcept {
  const std::size_t depth_stride = is_b_transposed ? 1 : columns;
  const std::size_t column_stride = is_b_transposed ? depth : 1;
  for (std::size_t i = 0; i < rows * columns; ++i) {
    T sum = 0;
    for (std::size_t k = 0; k < depth; ++k) {
      sum = sum + a[i / columns * depth + k] * b[k * depth_stride + i % columns * column_stride];
    }
    y[i] = sum * factor;
  }
}

/// y = clamp(x[rows, depth] weights[columns, depth] + bias, low, high). `bias` may be empty.
REQUANT_LAZY void wide_linear(std::size_t depth, std::size_t columns, std::span<const wide_real> x,
                              std::span<const wide_real> weights, std::span<const wide_real> bias, wide_real low,
                              wide_real high, std::span<wide_real> y) noexcept {
  for (std::size_t i = 0; i < y.size(); ++i) {
    const std::span row = x.subspan(i / columns * depth, depth);
    const wide_real start = bias.empty() ? 0 : bias[i % columns];
    const wide_real sum = std::inner_product(row.begin(), row.end(), weights.data() + i % columns * depth, start);
    y[i] = std::min(std::max(sum, low), high);
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
