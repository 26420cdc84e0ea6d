// Copies, and the search for NaN. They are plain C++, which the compiler vectorises for each set.
#pragma once

#include <cstddef>
#include <span>

#include <requant/core/dtype.hpp>
#include <requant/kernels/copy_plan.hpp>
#include <requant/kernels/table/section.hpp>

namespace requant::detail {

struct copy_kernels {
  plane_loops loops;
};

struct repeat_kernels {
  /// Writes `count` copies of an element of 1, 2, 4 or 8 bytes.
  void (*repeat)(const std::byte* element, std::size_t width, std::size_t count, std::byte* target) noexcept;
};

struct nan_kernels {
  bool (*holds_nan)(dtype, std::span<const std::byte> elements) noexcept;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/bytes.ipp>
#endif
