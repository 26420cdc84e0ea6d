// From the bytes of a `.rq` file to a plan, with no exception.
#pragma once

#include <cstddef>
#include <span>

#include <requant/core/outcome.hpp>
#include <requant/runtime/plan.hpp>
#include <requant/runtime/rq.hpp>

namespace requant {

/// Reads a `.rq` model and plans it for `input_shapes` or, if there are none, for its `declared_shapes`.
///
/// In a program that is built without exceptions it still reports a file that is damaged, cut short, of another kind
/// or too new, and operators that the registry lacks. Any other error then prints its message and aborts.
REQUANT_API outcome<plan> try_load(std::span<const std::byte> bytes, const registry& operators,
                                   const plan_options& options = {}, std::span<const shape> input_shapes = {}) noexcept;

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/loading.ipp>
#endif
