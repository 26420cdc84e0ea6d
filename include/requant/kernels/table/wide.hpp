// The operations on wide numbers that a transformer's residual stream passes through.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/core/wide_real.hpp>
#include <requant/kernels/code_operands.hpp>
#include <requant/kernels/normalisation_shape.hpp>
#include <requant/kernels/table/section.hpp>

namespace requant::detail {

using wide_pair_kernel = void (*)(const wide_real* a, const wide_real* b, wide_real* y, std::size_t count) noexcept;

struct wide_kernels {
  wide_pair_kernel add;
  wide_pair_kernel subtract;
  wide_pair_kernel multiply;
  void (*quantize)(const wide_real* x, wide_real steps_in_one, output_codes, code_target y, std::size_t count) noexcept;
  void (*dequantize)(code_source x, std::int32_t zero_point, wide_real scale, wide_real* y, std::size_t count) noexcept;
  /// One item that is one row. `bias` may be null.
  void (*normalise_row)(const normalisation_shape&, const wide_real* x, const wide_real* scale, const wide_real* bias,
                        wide_real* y) noexcept;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/wide.ipp>
#endif
