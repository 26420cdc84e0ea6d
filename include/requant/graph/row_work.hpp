// Nodes that compute their output a few rows at a time, so that a chain of them needs no whole tensor in between.
#pragma once

#include <cstddef>

#include <requant/graph/frame.hpp>
#include <requant/graph/shared_function.hpp>

namespace requant::detail {

/// Neighbouring rows of one sheet.
struct row_block {
  const std::byte* x;  ///< the same rows of input 0, or null if that is where the frame says
  std::byte* y;
  std::size_t first;
  std::size_t count;
  std::size_t worker;
  bool continues;  ///< this worker's last block ended at `first`, in this run
};

struct row_work {
  std::size_t rows = 0;
  std::size_t sheet_rows = 0;  ///< divides `rows`
  double row_cost = 0;         ///< see `plan_context::threads_for`
  bool takes_rows = false;     ///< whether a row needs no more of input 0 than the same row
  shared_function<void(const frame&, const row_block&)> compute{};
};

}  // namespace requant::detail
