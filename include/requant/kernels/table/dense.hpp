// Integer convolutions and matrix products.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/table/section.hpp>

namespace requant::detail {

/// A kernel with its output stage, and what a caller needs to know of them.
struct dense_kernel {
  kernel_state state;
  std::string_view name;
  std::size_t packed_bytes = 0;
  std::size_t scratch_bytes = 0;
  std::size_t tasks = 0;
};

/// Constant weights. The entries are the members of `dense::engine`.
struct dense_kernels {
  dense_kernel (*choose)(const dense::layer&, const dense::layer_bounds&, const dense::output_format&) noexcept;
  dense_kernel (*with_rows)(const dense_kernel&, std::size_t rows, std::size_t threads) noexcept;
  void (*pack)(const dense_kernel&, const dense::layer&, std::span<const multiplier> scales,
               std::byte* packed) noexcept;
  void (*run)(const dense_kernel&, std::size_t task, const dense::task_memory&, std::byte* y,
              function_ref<void(const dense::output_region&)> finish) noexcept;
  void (*run_sums)(const dense_kernel&, std::size_t task, const dense::task_memory&,
                   function_ref<void(const dense::sum_block&)> store) noexcept;
};

/// Two activations. The caller makes the tasks. A depth of zero needs the section of `scalar`.
struct product_kernels {
  dense_kernel (*choose)(const dense::product_operands&, const dense::output_format&) noexcept;
  void (*pack)(const dense_kernel&, multiplier scale, std::byte* packed) noexcept;
  void (*run)(const dense_kernel&, const dense::product_task&, const std::byte* packed, std::byte* y) noexcept;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/dense.ipp>
#endif
