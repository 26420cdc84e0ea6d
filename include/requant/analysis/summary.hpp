// Facts about a model as a whole.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <requant/runtime/builtin.hpp>

namespace requant {

/// Why a node is a float node.
enum class float_use : std::uint8_t {
  operands,    ///< it takes or gives floats
  inside,      ///< its operands are integers, but it computes in floating point
  replanning,  ///< its shapes depend on data, so a run plans again, and derives integers from scales as it does
};

/// The names of the nodes that compute in floating point while the model runs. Converting and rearranging the model's
/// own inputs and outputs does not count, nor does what the planner folds. A model with none is integer-only.
REQUANT_API std::vector<std::string> float_nodes(const graph& model, const registry& operators = builtin_operators());

/// Those among them that have this reason, and none that `float_use` lists before it.
REQUANT_API std::vector<std::string> float_nodes(const graph& model, float_use reason,
                                                 const registry& operators = builtin_operators());

/// What the parameters take once packed: weights at their width, biases, tables, and a 32-bit multiplier with its shift
/// for each scale of a weight.
REQUANT_API std::size_t weight_bytes(const graph& model);

namespace detail {

/// `weight_bytes` in a file that rounds each width up to a power of two, and to at least `least_bits` if that is set.
REQUANT_API std::size_t weight_bytes_in_file(const graph& model, std::optional<int> least_bits);

/// The part of `weight_bytes` that one node reads.
REQUANT_API std::size_t parameter_bytes(const node& subject, const graph& model);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/analysis/summary.ipp>
#endif
