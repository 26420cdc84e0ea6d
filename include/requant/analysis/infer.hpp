// The types and shapes of one node's results, for formats and passes alike.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include <requant/core/function_ref.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

REQUANT_LAZY bool has_static_shape(const value& subject) { return subject.extents && is_static(*subject.extents); }

/// A value as an operand. It must be a constant or have a static shape.
REQUANT_API operand operand_of(const value& subject);

/// Whether a node whose inputs are all constant is computed at once.
enum class folding : bool { off, on };

/// Applies a node's shape rule to `inputs`, which are empty where one is left out. A result holds its elements if the
/// rule gives them or the node is folded. Gives nothing if the shapes depend on data, and throws if the inputs misfit.
REQUANT_API std::optional<std::vector<operand>> infer_node(const graph& model, const node& subject,
                                                           std::vector<std::optional<operand>> inputs,
                                                           const registry& operators, folding folds = folding::on);

/// `infer_node` from the notes on a node's inputs to those on its outputs, which become constants if all are known.
/// Returns false, and notes nothing, if an input has no static shape or the outputs' shapes depend on data.
REQUANT_API bool settle(graph& model, const node& subject, const registry& operators);

/// Drops the nodes whose outputs have all become constants, and those that no output needs.
REQUANT_API void drop_idle_nodes(graph& model);

/// The rank of a node's output 0, where it follows from the ranks of its inputs alone.
REQUANT_API std::optional<std::size_t> result_rank(const node& subject,
                                                   function_ref<std::optional<std::size_t>(value_id)> rank_of,
                                                   const registry& operators);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/analysis/infer.ipp>
#endif
