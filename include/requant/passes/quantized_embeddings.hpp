// Embedding tables that are stored as codes, in a model that is otherwise computed in float.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/passes/code_paths.hpp>
#include <requant/passes/inline_branches.hpp>
#include <requant/passes/lift_qdq.hpp>

namespace requant::detail {

/// DequantizeLinear(Gather(codes)) becomes Gather(floats).
REQUANT_LAZY bool dequantize_embedding(node& root, graph_editor& edit) {
  if (!root.is<ops::dequantize_linear>() || edit.constant(root.inputs[0]) != nullptr) return false;
  const code_path path = code_path::to(root.inputs[0], edit);
  if (!path.is_stored(edit)) return false;
  const std::optional<quantization> stated = stated_quantization(root, edit[path.source].type, edit);
  if (!stated || !stated->is_per_tensor()) return false;
  edit.replace(root, ops::identity::name, {path.dequantized(stated->per_tensor(), edit)});
  return true;
}

/// Whether a node gives codes, or plain integers, another meaning.
REQUANT_LAZY bool relabels(const node& subject, const graph_editor& edit) {
  if (!subject.is<ops::identity>() || !has_form(subject, 1)) return false;
  const std::optional<quantization>& result = edit[subject.outputs[0]].quantized;
  return result && result != edit[subject.inputs[0]].quantized;
}

/// Loading a model keeps the rows of such a table as codes, through any pointwise arithmetic on them. This tells
/// whether it did, and whether there is no other integer arithmetic on real numbers.
REQUANT_LAZY bool has_only_embedding_codes(const graph_editor& edit) {
  const graph& model = edit.model();
  const auto is_codes = [&](value_id id) { return id != no_value && edit[id].quantized.has_value(); };
  const auto is_implied = [&](const node& current) {
    if (std::ranges::none_of(current.outputs, is_codes)) {
      const bool bares_codes = current.is<ops::identity>() && std::ranges::any_of(current.inputs, is_codes);
      return !bares_codes;
    }
    return !current.is<ops::quantize>() &&
           (edit.has(current, trait::elementwise) || edit.has(current, trait::moves_data) ||
            edit.operators().at(current).rule == quantize_rule::pass_through);
  };
  const auto labels_rows = [&](const node& current) {
    return relabels(current, edit) && code_path::to(current.inputs[0], edit).is_stored(edit);
  };
  return std::ranges::any_of(model.nodes, labels_rows) && std::ranges::all_of(model.nodes, is_implied) &&
         std::ranges::none_of(model.inputs, is_codes) && std::ranges::none_of(model.outputs, is_codes);
}

/// Turns an Identity that `relabels` into the float arithmetic that it stands for.
REQUANT_LAZY void spell_out_relabelling(node& subject, graph_editor& edit) {
  value_id x = subject.inputs[0];
  const affine after = edit[subject.outputs[0]].quantized->per_tensor();
  if (const code_path path = code_path::to(x, edit); path.is_stored(edit)) {
    edit.set_input(subject, 0, path.dequantized(after, edit));
    return;
  }
  const affine before = edit[x].quantized ? edit[x].quantized->per_tensor() : affine{};
  if (!edit[x].quantized) {
    x = edit.add_node(ops::cast::name, {x}, {{"to", static_cast<std::int64_t>(dtype::float32)}},
                      {.name = subject.name + ":real"});
  }
  const value_id factor = edit.add_constant(subject.name + ":factor", scalar_tensor(after.scale / before.scale));
  const auto steps = static_cast<float>(before.zero_point - after.zero_point);
  const value_id offset = edit.add_constant(subject.name + ":offset", scalar_tensor(steps * after.scale));
  edit.replace(subject, ops::add::name,
               {edit.add_node(ops::mul::name, {x, factor}, {}, {.name = subject.name + ":scaled"}), offset});
}

/// Makes all the codes of a model floats again, if it `has_only_embedding_codes`.
REQUANT_LAZY void unfold_embeddings(graph& model, const registry& operators) {
  graph_editor edit(model, operators);
  if (!has_only_embedding_codes(edit)) return;
  for (node& current : edit.present_nodes()) {
    if (relabels(current, edit)) {
      spell_out_relabelling(current, edit);
    } else if (current.is<ops::dequantize>()) {
      edit.replace(current, ops::cast::name, current.inputs, {{"to", current.as<ops::dequantize>().to}});
    } else if (current.is<ops::requantize>()) {
      edit.replace(current, ops::identity::name, current.inputs);
    } else if (current.is<ops::table>() && has_form(current, 1)) {
      edit.set_inputs(current, {no_value, current.inputs[0]});  // as a branch that needs no condition
      inline_branch(edit, current, std::move(current.bodies.at(0)));
    }
  }
  for (value& held : model.values) {
    if (!held.quantized) continue;
    if (held.constant) held.constant = share(dequantize_tensor(*held.constant, *held.quantized));
    held.quantized.reset();
    held.type = dtype::float32;
  }
  edit.finish();
}

}  // namespace requant::detail
