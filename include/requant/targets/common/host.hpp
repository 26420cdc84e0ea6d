// The conversions of type and layout at a graph's inputs and outputs, which stay with the host.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <vector>

#include <requant/formats/common/export_context.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/targets/common/editing.hpp>

namespace requant::detail {

REQUANT_LAZY bool converts_type_or_layout(const node& subject) {
  return subject.has_input(0) && subject.has_output(0) &&
         subject.is<ops::cast, ops::dequantize, ops::flatten, ops::identity, ops::quantize, ops::reshape, ops::squeeze,
                    ops::swap_axes, ops::transpose, ops::unsqueeze>();
}

/// Whether a value is an input of the graph, at most converted.
REQUANT_LAZY bool is_converted_input(const rewriter& edit, value_id id) {
  while (edit.producer(id) != nullptr && converts_type_or_layout(*edit.producer(id))) {
    id = edit.producer(id)->inputs[0];
  }
  return edit.is_input(id);
}

/// Whether a value is at most converted on its way out of the graph. Parts with scales of their own are joined there.
REQUANT_LAZY bool is_converted_output(const rewriter& edit, value_id id) {
  std::set<value_id> seen{id};
  for (std::vector pending{id}; !pending.empty();) {
    const value_id read = pending.back();
    pending.pop_back();
    for (const node* user : edit.users(read)) {
      const bool joins_floats = user->is<ops::concat>() && user->has_output(0) && is_floating(edit[read].type);
      if (!converts_type_or_layout(*user) && !joins_floats) return false;
      if (seen.insert(user->outputs[0]).second) pending.push_back(user->outputs[0]);
    }
  }
  return true;
}

REQUANT_LAZY bool stays_with_host(const node& subject, const rewriter& edit) {
  if (subject.is<ops::concat>()) {
    return is_floating(edit[subject.outputs[0]].type) && is_converted_output(edit, subject.outputs[0]);
  }
  return converts_type_or_layout(subject) &&
         (is_converted_input(edit, subject.inputs[0]) || is_converted_output(edit, subject.outputs[0]));
}

/// An input has one scale in the file. Where it is quantized several times, the others follow from the widest.
REQUANT_LAZY bool share_input_codes(node& root, graph_editor& edit) {
  if (!root.is<ops::quantize>() || !edit.is_input(root.inputs[0])) return false;
  const auto readers = edit.users(root.inputs[0]);
  if (!std::ranges::all_of(readers, [](const node* reader) { return reader->is<ops::quantize>(); })) return false;
  const node* widest = std::ranges::max(readers, {}, [&](const node* reader) {
    const quantization& codes = quantization_of(edit[reader->outputs[0]]);
    return codes.per_tensor().scale * static_cast<double>(codes.codes.max - codes.codes.min);
  });
  if (widest == &root) return false;
  edit.replace(root, ops::requantize::name, {widest->outputs[0]});
  return true;
}

/// The one operand of an elementwise node that is not constant, if the others can follow it into another layout.
REQUANT_LAZY std::optional<std::size_t> sole_live_operand(const node& subject, const graph_editor& edit,
                                                          const shape& order) {
  std::optional<std::size_t> live;
  if (!edit.has(subject, trait::elementwise) || !has_one_scale(edit[subject.outputs[0]])) return std::nullopt;
  for (std::size_t i = 0; i < subject.inputs.size(); ++i) {
    const value_id id = subject.inputs[i];
    if (edit.constant(id) != nullptr && can_untranspose(edit, id, order)) continue;
    if (live || id == no_value || edit.rank(id) != order.size() || !has_one_scale(edit[id])) return std::nullopt;
    live = i;
  }
  return live;
}

/// A Transpose behind elementwise work on an input, such as subtracting a mean, moves in front of it, to the host.
REQUANT_LAZY bool raise_transpose(node& root, graph_editor& edit) {
  const std::optional<shape> order = transposed_by(edit, root.outputs[0]);
  if (!order) return false;
  std::vector<std::pair<node*, std::size_t>> chain;  // from the Transpose up: a node and its live operand
  value_id top = root.inputs[0];
  while (!is_converted_input(edit, top)) {
    node* source = edit.sole_user(top) != nullptr ? edit.producer(top) : nullptr;
    const auto live = source != nullptr ? sole_live_operand(*source, edit, *order) : std::nullopt;
    if (!live) return false;
    chain.emplace_back(source, *live);
    top = source->inputs[*live];
  }
  if (chain.empty()) return false;

  for (const auto& [link, live] : chain) {
    edit[link->outputs[0]].extents.reset();
    for (std::size_t i = 0; i < link->inputs.size(); ++i) {
      if (i != live) edit.set_input(*link, i, untransposed(edit, link->inputs[i], inverse_permutation(*order)));
    }
  }
  edit.set_input(*chain.back().first, chain.back().second,
                 add_mover(edit, ops::transpose::name, {top}, root.attributes, ":transposed"));
  edit.absorb(*chain.front().first, root);
  return true;
}

}  // namespace requant::detail
