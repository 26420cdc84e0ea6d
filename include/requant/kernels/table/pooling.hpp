// Pooling and interpolation, a row at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>

#include <requant/kernels/code_operands.hpp>
#include <requant/kernels/pooling_shape.hpp>
#include <requant/kernels/table/section.hpp>
#include <requant/quant/rounding.hpp>

namespace requant::detail {

template <class T>
using max_pool_kernel = void (*)(const pooling_shape&, std::size_t row, const T* x, T lowest, T* y,
                                 std::span<T> scratch) noexcept;

struct max_pool_kernels {
  template <class... T>
  using for_each_of = std::tuple<max_pool_kernel<T>...>;

  for_each_of<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int64_t, float> rows;
};

template <class Sum>
using average_kernel = void (*)(const pooling_shape&, const mean_parameters&, std::size_t row, code_source x,
                                code_target y, std::span<Sum> scratch) noexcept;

struct average_kernels {
  average_kernel<std::int32_t> codes;  ///< if `sums_fit_int32`
  average_kernel<std::int64_t> wide_codes;
  void (*floats)(const pooling_shape&, const window& counted, std::size_t row, const float* x, float* y,
                 std::span<float> scratch) noexcept;
};

inline constexpr int resize_weight_bits = 24;

/// y = the sum over taps of weights[tap] * row `sources[tap]` of x, for rows of `inner` elements.
template <class T>
using blend_kernel = void (*)(const T* x, const std::int64_t* sources, std::span<const std::int32_t> weights,
                              std::size_t inner, T* y) noexcept;

struct resize_kernels {
  blend_kernel<float> blend_floats;
  blend_kernel<std::int32_t> blend_fixed;
  /// values = (x - zero_point) * 2^fraction_bits
  void (*to_fixed)(code_source x, std::int32_t zero_point, int fraction_bits, std::span<std::int32_t> values) noexcept;
  /// Overwrites `values`.
  void (*to_codes)(std::span<std::int32_t> values, multiplier, output_codes, code_target y) noexcept;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/pooling.ipp>
#endif
