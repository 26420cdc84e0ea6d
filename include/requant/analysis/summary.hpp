// Facts about a model as a whole.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <requant/runtime/builtin.hpp>

namespace requant {

/// The names of the nodes that compute in floating point while the model runs. Converting and rearranging the model's
/// own inputs and outputs does not count, nor does what the planner folds. A model with none is integer-only.
REQUANT_API std::vector<std::string> float_nodes(const graph& model, const registry& operators = builtin_operators());

/// What the parameters take once packed: weights at their width, biases, tables, and a 32-bit multiplier with its shift
/// for each scale of a weight.
REQUANT_API std::size_t weight_bytes(const graph& model);

namespace detail {

/// The part of `weight_bytes` that one node reads.
REQUANT_API std::size_t parameter_bytes(const node& subject, const graph& model);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/analysis/summary.ipp>
#endif
