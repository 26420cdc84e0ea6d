// Collapsing chains of pointwise operators into Table nodes. A chain may fork and join, as x * sigmoid(x) does, so the
// spelt-out forms of GELU, SiLU and hard-swish need no pattern of their own.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include <requant/runtime/registry.hpp>

namespace requant::detail {

REQUANT_API void fuse_tables(graph& model, const registry& operators);

/// The body of a Table, as a function in double precision.
struct table_function {
  /// Each step of a body waits for the one before, so this many numbers at once take far less than as many calls.
  static constexpr std::size_t batch = 8;

  /// Replaces each number with its result.
  std::function<void(std::span<double>)> in_place;

  double operator()(double x) const {
    in_place({&x, 1});
    return x;
  }
};

REQUANT_API table_function function_of_body(const graph& body, const registry& operators);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/tables.ipp>
#endif
