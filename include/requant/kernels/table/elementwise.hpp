// Arithmetic on two operands of one length.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/binary_parameters.hpp>
#include <requant/kernels/float_operands.hpp>
#include <requant/kernels/table/section.hpp>

namespace requant::detail {

struct binary_kernels {
  void (*add)(code_source a, code_source b, const sum_parameters&, code_target y, std::size_t count) noexcept;
  void (*multiply)(code_source a, code_source b, const product_parameters&, code_target y, std::size_t count) noexcept;
  void (*prelu)(code_source x, code_source slopes, multiplier positive, const product_parameters& negative,
                code_target y, std::size_t count) noexcept;
  void (*combine)(code_source a, code_source b, const binary_codes&, code_target y, std::size_t count,
                  block_combiner) noexcept;
  /// For `combine`: a = sqrt(a^2 + b^2).
  void (*hypotenuse)(std::span<std::int32_t> a, std::span<const std::int32_t> b, hypotenuse_parameters) noexcept;
};

/// y = clamp(a function of a and b)
using float_pair_kernel = void (*)(const float* a, const float* b, float* y, std::size_t count, float_clamp) noexcept;

struct float_binary_kernels {
  float_pair_kernel add;
  float_pair_kernel subtract;
  float_pair_kernel multiply;
  float_pair_kernel divide;
  float_pair_kernel prelu;
  float_pair_kernel hypotenuse;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/elementwise.ipp>
#endif
