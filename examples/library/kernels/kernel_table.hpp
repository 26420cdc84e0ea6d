// Every section of the kernel table, for one instruction set.
#pragma once

#include <requant/kernels/table/bytes.hpp>
#include <requant/kernels/table/conversion.hpp>
#include <requant/kernels/table/dense.hpp>
#include <requant/kernels/table/elementwise.hpp>
#include <requant/kernels/table/float_dense.hpp>
#include <requant/kernels/table/gates.hpp>
#include <requant/kernels/table/pooling.hpp>
#include <requant/kernels/table/rows.hpp>
#include <requant/kernels/table/statistics.hpp>
#include <requant/kernels/table/vectors.hpp>
#include <requant/kernels/table/wide.hpp>

namespace requant::detail {

template <class... Sections>
struct joined_sections : Sections... {
  template <class Arch>
  static constexpr joined_sections of() noexcept {
    return {filled_section<Sections, Arch>()...};
  }

  /// The other sections are left empty.
  template <class Arch, class... Filled>
  static constexpr joined_sections with_only() noexcept {
    joined_sections table{};
    (fill_section<Arch>(static_cast<Filled&>(table)), ...);
    return table;
  }
};

using kernel_table = joined_sections<copy_kernels, repeat_kernels, nan_kernels, quantize_kernels, dequantize_kernels,
                                     requantize_kernels, lookup_kernels, dense_kernels, product_kernels, binary_kernels,
                                     float_binary_kernels, activation_kernels, comparison_kernels, float_dense_kernels,
                                     gate_kernels, max_pool_kernels, average_kernels, resize_kernels, softmax_kernels,
                                     normalisation_kernels, statistics_kernels, vector_kernels, wide_kernels>;

/// Whether the CPU has all that a set's flags allow, and the operating system saves its registers.
bool cpu_can_run(isa set) noexcept;

/// Whether the integer kernels of `table` give the bits of `reference` on a few small problems.
bool gives_known_answers(const kernel_table& table, const kernel_table& reference);

}  // namespace requant::detail
