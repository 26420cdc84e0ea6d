// From floats to codes, between codes, and back to floats.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/kernels/code_operands.hpp>
#include <requant/kernels/table/section.hpp>
#include <requant/quant/affine.hpp>
#include <requant/quant/rounding.hpp>
#include <requant/quant/table_view.hpp>

namespace requant::detail {

struct quantize_kernels {
  void (*quantize)(const float* x, affine, code_range, code_target y, std::size_t count) noexcept;
};

struct dequantize_kernels {
  /// `x` may also hold sums, of int32 or int64.
  void (*dequantize)(code_source x, affine, float* y, std::size_t count) noexcept;
};

struct requantize_kernels {
  void (*requantize)(code_source x, std::int32_t zero_point, multiplier, rounding, output_codes, code_target y,
                     std::size_t count) noexcept;
};

/// A `direct_view` whose entries have the type of the output.
struct direct_table {
  const void* entries;
  std::size_t size;
  std::int32_t first;
};

struct lookup_kernels {
  void (*direct)(code_source x, const direct_table&, code_target y, std::size_t count) noexcept;
  void (*interpolated)(code_source x, const interpolated_view&, code_target y, std::size_t count) noexcept;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/conversion.ipp>
#endif
