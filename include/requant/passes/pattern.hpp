// Local rewrites, and the driver that applies them until none fits.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include <requant/core/function_ref.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/runtime/registry.hpp>

namespace requant {

/// What a pattern changes a graph through. It knows the operators, and who computes and who reads each value, and
/// erases a node as soon as nothing reads it. docs/targets.md lists its members.
class graph_editor : public detail::rewriter {
 public:
  graph_editor(graph& model, const registry& operators) : rewriter(model), operators_(operators) {}

  const registry& operators() const noexcept { return operators_; }

  REQUANT_LAZY bool has(const node& subject, trait wanted) const { return operators_.has(subject, wanted); }

  /// Whether a value is a plain float, so that moving arithmetic across it changes nothing but rounding.
  bool is_float(value_id id) const { return !(*this)[id].quantized && is_floating((*this)[id].type); }

  REQUANT_LAZY std::optional<std::size_t> rank(value_id id) const {
    const std::optional<shape>& extents = (*this)[id].extents;
    return extents ? std::optional(extents->size()) : std::nullopt;
  }

  /// The number in a float constant of one element.
  REQUANT_API std::optional<float> scalar(value_id id) const;

  /// The elements of a node's constant input; none if it is left out or is computed.
  REQUANT_API std::optional<shape> integers(const node& subject, std::size_t index) const;

  /// A description of a new value that is like `model` in all but its name.
  REQUANT_API value like(value_id model, std::string_view suffix) const;

  /// Makes the readers of a node's one output read `source`, which holds the same. An output of the graph keeps its
  /// name, so there the producer of `source` takes it over, if it can.
  REQUANT_API bool bypass(node& subject, value_id source);

 private:
  const registry& operators_;
};

namespace detail {

/// Tries to rewrite the graph around `root`, and tells whether it did. It finishes matching before it changes anything.
using pattern = bool (*)(node& root, graph_editor& edit);

/// Whether a node has exactly `inputs` inputs and one output, none of them left out.
REQUANT_API bool has_form(const node& subject, std::size_t inputs);

/// Whether a node has a fused clamp.
REQUANT_API bool is_clamped(const node& subject);

/// Whether a node's operator has the attributes of a fused clamp.
REQUANT_API bool takes_clamp(const node& subject, const registry& operators);

/// One sweep over the nodes in order, of those that have a first input and output. Tells whether anything changed.
REQUANT_API bool sweep_nodes(graph& model, const registry& operators, function_ref<bool(node&, graph_editor&)> rule);

/// One sweep, in which each node gets the first pattern that fits it.
REQUANT_API bool apply_patterns(graph& model, const registry& operators, std::span<const pattern> patterns);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/pattern.ipp>
#endif
