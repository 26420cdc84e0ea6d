// What the editor knows of constants, and the sweep over a graph.
#pragma once

#include <algorithm>
#include <cmath>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/pattern.hpp>

namespace requant {

REQUANT_API std::optional<float> graph_editor::scalar(value_id id) const {
  if (constant(id) == nullptr || constant(id)->size() != 1 || !is_float(id)) return std::nullopt;
  return detail::to_vector<float>(*constant(id)).front();
}

REQUANT_API std::optional<shape> graph_editor::integers(const node& subject, std::size_t index) const {
  if (!subject.has_input(index) || constant(subject.inputs[index]) == nullptr) return std::nullopt;
  return detail::to_vector<std::int64_t>(*constant(subject.inputs[index]));
}

REQUANT_API value graph_editor::like(value_id model, std::string_view suffix) const {
  const value& original = (*this)[model];
  return {detail::text(original.name, suffix), original.type, original.extents, original.quantized, nullptr};
}

REQUANT_API bool graph_editor::bypass(node& subject, value_id source) {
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

namespace detail {

REQUANT_API bool has_form(const node& subject, std::size_t inputs) {
  return subject.inputs.size() == inputs && std::ranges::count(subject.inputs, no_value) == 0 &&
         subject.outputs.size() == 1 && subject.has_output(0);
}

REQUANT_API bool is_clamped(const node& subject) {
  const auto bounds = subject.as<layer_clamp>();
  return std::isfinite(bounds.min) || std::isfinite(bounds.max);
}

REQUANT_API bool takes_clamp(const node& subject, const registry& operators) {
  const operator_entry* entry = operators.find(subject.op);
  return entry != nullptr && entry->has_attribute("min") && entry->has_attribute("max");
}

REQUANT_API bool sweep_nodes(graph& model, const registry& operators, function_ref<bool(node&, graph_editor&)> rule) {
  graph_editor edit(model, operators);
  bool changed = false;
  for (node& root : edit.present_nodes()) {
    if (root.has_input(0) && root.has_output(0)) changed |= rule(root, edit);
  }
  edit.finish();
  return changed;
}

REQUANT_API bool apply_patterns(graph& model, const registry& operators, std::span<const pattern> patterns) {
  return sweep_nodes(model, operators, [&](node& root, graph_editor& edit) {
    return std::ranges::any_of(patterns, [&](pattern rule) { return !rewriter::is_erased(root) && rule(root, edit); });
  });
}

}  // namespace detail
}  // namespace requant
