// Export rules for movement and indexing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include <requant/formats/onnx/node_export.hpp>

namespace requant::detail::onnx {

/// Writes no node: the value only lies in another layout.
REQUANT_LAZY void note_transposed(node_export& out, const shape& perm) {
  const shape order = out.writer.order_of(out.input_id(0));
  out.writer.set_stored(out.output_id(), {out.writer.stored(out.input_id(0), order), composed(order, perm)});
}

REQUANT_LAZY void export_transpose(node_export& out) {
  shape perm = out.as<ops::transpose>().perm.value_or(shape{});
  if (perm.empty()) {
    perm = first_axes(out.rank(0));
    std::ranges::reverse(perm);
  }
  note_transposed(out, perm);
}

REQUANT_LAZY void export_move_axis(node_export& out) {
  const auto op = out.as<ops::move_axis>();
  note_transposed(out, order_moving(op.from, op.to, out.rank(0)));
}

REQUANT_LAZY void export_split(node_export& out) {
  const std::vector<std::string> inputs = out.operands();
  if (!out.source.has_input(1)) out.attributes["num_outputs"] = std::ssize(out.source.outputs);
  out.finish(out.add_main("Split", inputs));
}

REQUANT_LAZY void export_space_to_depth(node_export& out) {
  if (out.as<ops::space_to_depth>().mode == "CRD") {
    out.need_opset(28);
  } else {
    out.drop({"mode"});
  }
  export_unchanged(out);
}

REQUANT_LAZY void export_by_index(node_export& out) {
  out.drop({"outside_is_last"});  // in ONNX such an index is an error
  std::vector<std::string> inputs = out.operands();
  if (out.input(1).type != dtype::int64) inputs[1] = out.writer.cast(inputs[1], dtype::int64);
  out.finish(out.add_main(out.source.op, inputs));
}

REQUANT_LAZY void export_scatter(node_export& out) {
  if (out.as<ops::scatter_nd>().reduction == "mean") out.need_opset(29);
  export_by_index(out);
}

/// An operator whose later inputs are extents, axes or bounds. Here those may be any integers; ONNX wants int64.
REQUANT_LAZY void export_with_extents(node_export& out) {
  std::vector<std::string> inputs = out.operands();
  const bool has_own_value = out.source.is<ops::pad>();
  for (std::size_t index = out.source.is<ops::constant_of_shape>() ? 0 : 1; index < inputs.size(); ++index) {
    if (!out.source.has_input(index) || out.input(index).type == dtype::int64 || (has_own_value && index == 2))
      continue;
    inputs[index] = out.writer.cast(inputs[index], dtype::int64);
  }
  out.finish(out.add_main(out.source.op, inputs));
}

/// Fixed pads are listed for every axis, since ONNX Runtime moves a Transpose across a Pad as if they were.
REQUANT_LAZY void export_pad(node_export& out) {
  const bool has_fixed_axes = out.source.has_input(3) && out.input(1).constant && out.input(3).constant;
  if (!has_fixed_axes || !out.writer.rank_of(out.input_id(0))) {
    export_with_extents(out);
    return;
  }
  const std::size_t rank = out.rank(0);
  const shape pads = out.integers(1);
  const shape axes = out.integers(3);
  require(pads.size() == 2 * axes.size(), "there must be two pads for each axis");
  out.order = out.writer.order_of(out.input_id(0));
  const shape stored_axes = out.order.empty() ? first_axes(rank) : out.order;
  shape all(2 * rank, 0);
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const auto axis = static_cast<std::size_t>(stored_axes[resolve_axis(axes[index], rank)]);
    all[axis] = pads[index];
    all[rank + axis] = pads[axes.size() + index];
  }
  out.finish(out.add_main("Pad", {out.real(0, out.order), out.add_constant("pads", vector_tensor(all)), out.real(2)}));
}

/// Here an operand may be a list of one number; ONNX wants scalars.
REQUANT_LAZY void export_range(node_export& out) {
  std::vector<std::string> inputs = out.operands();
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (out.writer.rank_of(out.input_id(index)) == 0) continue;
    inputs[index] = out.add("Reshape", {inputs[index], out.add_constant("scalar", vector_tensor(shape{}))});
  }
  out.finish(out.add_main("Range", inputs));
}

REQUANT_LAZY void export_compress(node_export& out) {
  std::vector<std::string> inputs = out.operands();
  if (out.input(1).type != dtype::boolean) inputs.at(1) = out.writer.cast(inputs.at(1), dtype::boolean);
  out.finish(out.add_main("Compress", inputs));
}

REQUANT_LAZY void export_batch_gather(node_export& out) {
  require(out.as<ops::batch_gather>().batch_dims == 0, "ONNX's Gather has no batch axes");
  out.drop({"batch_dims"});
  out.finish(out.add_main("Gather", out.operands()));
}

REQUANT_LAZY rule_table<node_writer> movement_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {ops::batch_gather::name, export_batch_gather},
      {each_of<ops::col2im, ops::constant_of_shape, ops::expand, ops::reshape, ops::reverse_sequence, ops::slice,
               ops::squeeze, ops::tile, ops::trilu, ops::unsqueeze>,
       export_with_extents},
      {ops::compress::name, export_compress},
      {each_of<ops::gather_elements, ops::gather_nd>, export_by_index},
      {ops::move_axis::name, export_move_axis},
      {ops::pad::name, export_pad},
      {ops::range::name, export_range},
      {each_of<ops::scatter_elements, ops::scatter_nd>, export_scatter},
      {ops::space_to_depth::name, export_space_to_depth},
      {ops::split::name, export_split},
      {ops::transpose::name, export_transpose},
  };
  return rules;
}

}  // namespace requant::detail::onnx
