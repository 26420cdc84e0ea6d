// Merging transposes, and moving them past other nodes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/passes/transposes.hpp>

namespace requant::detail {

REQUANT_API std::optional<shape> transposed_by(const graph_editor& edit, value_id id) {
  const node* source = edit.producer<ops::transpose>(id);
  if (source == nullptr || !has_form(*source, 1)) return std::nullopt;
  const std::optional<quantization>& quantized = edit[source->inputs[0]].quantized;
  if (quantized != edit[id].quantized || (quantized && !quantized->is_per_tensor())) return std::nullopt;
  shape order = source->as<ops::transpose>().perm.value_or(shape{});
  if (order.empty() || !std::ranges::is_permutation(order, first_axes(order.size()))) return std::nullopt;
  return order;
}

REQUANT_API bool merge_transposes(node& root, graph_editor& edit) {
  std::optional<shape> order = transposed_by(edit, root.outputs[0]);
  if (!order) return false;
  value_id source = root.inputs[0];
  if (const auto inner = transposed_by(edit, source); inner && inner->size() == order->size()) {
    order = permuted(*inner, *order);
    source = before_transpose(edit, source);
  }
  if (std::ranges::is_sorted(*order)) return edit.bypass(root, source);
  if (source == root.inputs[0]) return false;
  edit.replace(root, ops::transpose::name, {source}, {{"perm", *order}});
  return true;
}

REQUANT_API bool shape_of_transpose(node& root, graph_editor& edit) {
  if (!root.is<ops::shape_of>() || !root.attributes.empty() || !edit.operators().contains(ops::gather::name))
    return false;
  const std::optional<shape> order = transposed_by(edit, root.inputs[0]);
  if (!order) return false;
  const value_id source = before_transpose(edit, root.inputs[0]);
  const value_id extents = edit.add_node(ops::shape_of::name, {source}, {}, edit.like(root.outputs[0], ":source"));
  edit.replace(root, ops::gather::name, {extents, edit.add_constant(root.name + ":order", vector_tensor(*order))});
  return true;
}

REQUANT_API bool can_untranspose(const graph_editor& edit, value_id id, const shape& order) {
  const bool is_constant = edit.constant(id) != nullptr && edit.constant(id)->rank() <= order.size();
  return (is_constant && has_one_scale(edit[id])) || edit.rank(id) == 0 || transposed_by(edit, id) == order;
}

REQUANT_API value_id untransposed(graph_editor& edit, value_id id, const shape& order) {
  if (edit.rank(id) == 0) return id;
  const tensor* contents = edit.constant(id);
  if (contents == nullptr) return before_transpose(edit, id);
  const tensor full_rank = reshaped(*contents, with_rank(contents->extents(), order.size()));
  return edit.add_constant(edit[id].name, transposed(full_rank, inverse_permutation(order)), edit[id].quantized);
}

REQUANT_API bool sink_transpose(node& root, graph_editor& edit) {
  const operator_entry* entry = edit.operators().find(root.op);
  const auto leader =
      std::ranges::find_if(root.inputs, [&](value_id id) { return transposed_by(edit, id).has_value(); });
  if (entry == nullptr || entry->permute == nullptr || leader == root.inputs.end()) return false;
  const auto is_known = [&](const auto& setting) { return entry->has_attribute(setting.first); };
  const auto can_move = [&](value_id id) { return id == no_value || has_one_scale(edit[id]); };
  if (!std::ranges::all_of(root.attributes, is_known) || !std::ranges::all_of(root.outputs, can_move)) return false;

  const shape order = *transposed_by(edit, *leader);
  layout_context layout(edit.model(), root, order);
  attribute_map attributes = root.attributes;
  if (!within(describe(root), [&] { return entry->permute(attributes, layout); })) return false;
  if (!layout.is_data(static_cast<std::size_t>(leader - root.inputs.begin()))) return false;
  for (std::size_t i = 0; i < root.inputs.size(); ++i) {
    if (layout.is_data(i) && !can_untranspose(edit, root.inputs[i], order)) return false;
  }

  std::vector<value_id> inputs = root.inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (layout.is_data(i)) inputs[i] = untransposed(edit, inputs[i], order);
  }
  for (const auto& [index, contents] : layout.new_constants()) {
    inputs.resize(std::max(inputs.size(), index + 1), no_value);
    inputs[index] = edit.add_constant(text(root.name, ":operand", index), contents);
  }
  root.attributes = std::move(attributes);
  edit.set_inputs(root, std::move(inputs));
  for (std::size_t i = 0; i < root.outputs.size(); ++i) {
    const value_id result = root.outputs[i];
    if (result == no_value) continue;
    value moved = edit.like(result, ":t");
    moved.extents = moved.extents && moved.extents->size() == order.size()
                        ? permuted(*moved.extents, inverse_permutation(order))
                        : shape(order.size(), dynamic_extent);
    edit.set_output(root, i, edit.add_value(std::move(moved)));
    edit.add_node({edit[result].name + ":transpose",
                   std::string(ops::transpose::name),
                   {root.outputs[i]},
                   {result},
                   {{"perm", order}},
                   {}});
  }
  return true;
}

}  // namespace requant::detail
