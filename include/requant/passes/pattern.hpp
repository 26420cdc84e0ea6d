// Local rewrites, and the driver that applies them until none fits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/core/function_ref.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

/// A rewriter that knows the operators.
class pattern_rewriter : public rewriter {
 public:
  pattern_rewriter(graph& model, const registry& operators) : rewriter(model), operators_(operators) {}

  const registry& operators() const noexcept { return operators_; }

  bool has(const node& subject, trait wanted) const { return operators_.has(subject, wanted); }

  /// Whether a value is a plain float, so that moving arithmetic across it changes nothing but rounding.
  bool is_float(value_id id) const { return !(*this)[id].quantized && is_floating((*this)[id].type); }

  std::optional<std::size_t> rank(value_id id) const {
    const std::optional<shape>& extents = (*this)[id].extents;
    return extents ? std::optional(extents->size()) : std::nullopt;
  }

  /// The number in a float constant of one element.
  std::optional<float> scalar(value_id id) const {
    if (constant(id) == nullptr || constant(id)->size() != 1 || !is_float(id)) return std::nullopt;
    return to_vector<float>(*constant(id)).front();
  }

  /// The elements of a node's constant input; none if it is left out or is computed.
  std::optional<shape> integers(const node& subject, std::size_t index) const {
    if (!subject.has_input(index) || constant(subject.inputs[index]) == nullptr) return std::nullopt;
    return to_vector<std::int64_t>(*constant(subject.inputs[index]));
  }

  /// A description of a new value that is like `model` in all but its name.
  value like(value_id model, std::string_view suffix) const {
    const value& original = (*this)[model];
    return {text(original.name, suffix), original.type, original.extents, original.quantized, nullptr};
  }

  /// Makes the readers of a node's one output read `source`, which holds the same. An output of the graph keeps its
  /// name, so there the producer of `source` takes it over, if it can.
  bool bypass(node& subject, value_id source) {
    if (!is_output(subject.outputs[0])) {
      redirect_users(subject.outputs[0], source);
      return true;
    }
    if (!subject.is<ops::identity>()) {
      replace(subject, ops::identity::name, {source});
      return true;
    }
    node* writer = producer(source);
    if (writer == nullptr || writer->outputs.size() != 1 || sole_user(source) != &subject) return false;
    absorb(*writer, subject);
    return true;
  }

 private:
  const registry& operators_;
};

/// Tries to rewrite the graph around `root`, and tells whether it did. It finishes matching before it changes anything.
using pattern = bool (*)(node& root, pattern_rewriter& edit);

/// Whether a node has exactly `inputs` inputs and one output, none of them left out.
inline bool has_form(const node& subject, std::size_t inputs) {
  return subject.inputs.size() == inputs && std::ranges::count(subject.inputs, no_value) == 0 &&
         subject.outputs.size() == 1 && subject.has_output(0);
}

/// Whether a node has a fused clamp.
inline bool is_clamped(const node& subject) {
  return std::isfinite(attribute_or(subject.attributes, "min", NAN)) ||
         std::isfinite(attribute_or(subject.attributes, "max", NAN));
}

/// One sweep over the nodes in order, of those that have a first input and output. Tells whether anything changed.
inline bool sweep_nodes(graph& model, const registry& operators, function_ref<bool(node&, pattern_rewriter&)> rule) {
  pattern_rewriter edit(model, operators);
  bool changed = false;
  for (node& root : edit.present_nodes()) {
    if (root.has_input(0) && root.has_output(0)) changed |= rule(root, edit);
  }
  edit.finish();
  return changed;
}

/// One sweep, in which each node gets the first pattern that fits it.
inline bool apply_patterns(graph& model, const registry& operators, std::span<const pattern> patterns) {
  return sweep_nodes(model, operators, [&](node& root, pattern_rewriter& edit) {
    return std::ranges::any_of(patterns, [&](pattern rule) { return !rewriter::is_erased(root) && rule(root, edit); });
  });
}

}  // namespace requant::detail
