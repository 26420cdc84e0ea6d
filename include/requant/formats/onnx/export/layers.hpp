// Export rules for the weighted layers, pooling, normalisation and other channel-last operators.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <requant/formats/onnx/export/resize.hpp>
#include <requant/formats/onnx/node_export.hpp>

namespace requant::detail::onnx {

REQUANT_LAZY shape channel_last_order(std::size_t rank) { return composed({}, order_moving(1, -1, rank)); }

REQUANT_LAZY void drop_default_padding(node_export& out) {
  out.drop({out.as<window_attributes>().auto_pad == "NOTSET" ? "auto_pad" : "pads"});
}

/// ONNX Runtime does not pad a dilated window to the same size by itself. So the amounts are stated, if they are known.
REQUANT_LAZY void state_dilated_padding(node_export& out, const shape& kernel) {
  const auto given = out.as<window_attributes>();
  if (!given.pads_to_same() || std::ranges::count(given.dilations, 1) == std::ssize(given.dilations)) return;
  const std::size_t rank = kernel.size();
  const shape x = out.input(0).extents.value_or(shape(rank + 2, dynamic_extent));
  const shape strides = window_attributes::checked("strides", given.strides, rank, 1);
  shape pads(2 * rank);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t extent = strides[axis] == 1 ? 1 : x.at(axis + 1);
    if (extent == dynamic_extent) return;
    const std::int64_t past_last_start = (extent - 1) % strides[axis];
    const std::int64_t total =
        std::max<std::int64_t>((kernel[axis] - 1) * given.dilations.at(axis) - past_last_start, 0);
    pads[axis] = given.auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    pads[rank + axis] = total - pads[axis];
  }
  out.drop({"auto_pad"});
  out.attributes["pads"] = pads;
}

REQUANT_LAZY void export_channel_last(node_export& out) {
  out.order = channel_last_order(out.rank(0));
  out.finish(out.add_main(out.source.op, {out.real(0, out.order), out.real(1), out.real(2)}));
}

REQUANT_LAZY void export_sliding_pool(node_export& out) {
  const auto pool = out.as<sliding_pool>();
  if (pool.ceil_mode) out.need_opset(22);  // which drops a window of mere padding
  out.order = channel_last_order(out.rank(0));
  drop_default_padding(out);
  std::string x = out.real(0, out.order);
  // ONNX Runtime's quantized AveragePool does not know the attribute, even as ones.
  if (std::ranges::count(pool.dilations, 1) == std::ssize(pool.dilations)) {
    out.drop({"dilations"});
  } else if (out.source.is<ops::average_pool>() && out.writer.has_codes()) {
    x = out.writer.kept_from_fusion(x);
  }
  out.finish(out.add_main(out.source.op, {x}));
}

REQUANT_LAZY void export_max_pool(node_export& out) {
  require(out.as<ops::max_pool>().flatten == "NCHW", "ONNX's MaxPool counts positions through NCHW");
  out.drop({"flatten"});
  export_sliding_pool(out);
}

REQUANT_LAZY void export_region_pool(node_export& out) {
  require(!out.source.is<ops::roi_align>() || out.source.has_input(2),
          "ONNX needs the images' numbers apart from the regions");
  for (const char* const extension : {"width_sampling_ratio", "round_half_up"}) {
    require(!out.attributes.contains(extension), "ONNX has no attribute '", extension, "'");
  }
  export_channel_last(out);
}

/// ONNX Runtime takes a group's variance from the mean of its squares, which loses digits; an instance's it does not.
REQUANT_LAZY void export_group_normalisation(node_export& out) {
  const std::optional<shape> channels(shape{out.as<ops::group_normalization>().num_groups});
  const shape x = out.input(0).extents.value_or(shape{});
  const bool has_bias = out.source.has_input(2);
  const bool has_instances = x.size() > 2 && x.back() == channels->front() && out.input(1).extents == channels &&
                             (!has_bias || out.input(2).extents == channels);
  if (has_instances) out.drop({"num_groups"});
  out.order = channel_last_order(out.rank(0));
  const auto zeros = [&] { return out.add_constant("bias", tensor(dtype::float32, out.input(1).extents.value())); };
  out.finish(out.add_main(has_instances ? "InstanceNormalization" : out.source.op,
                          {out.real(0, out.order), out.real(1), has_bias ? out.real(2) : zeros()}));
}

REQUANT_LAZY void export_rms_normalisation(node_export& out) {
  const std::string scaled = out.add_main(out.source.op, out.operands(2)).at(0);
  out.finish({out.source.has_input(2) ? out.add("Add", {scaled, out.real(2)}) : scaled});
}

/// Input 0 of a product. Between quantized tensors, ONNX Runtime would round weights that were kept in float to int8.
REQUANT_LAZY std::string layer_input(node_export& out, const shape& order = {}) {
  const std::string x = out.real(0, order);
  const bool has_float_weights = out.input(1).constant && !out.input(1).quantized;
  return has_float_weights && out.writer.has_codes() ? out.writer.kept_from_fusion(x) : x;
}

/// [O, k..., C / groups] to ONNX's [C, O / groups, k...].
REQUANT_LAZY std::string transposed_weights(node_export& out, std::int64_t groups) {
  const std::size_t rank = out.rank(1);
  if (groups == 1) return out.real(1, order_moving(0, -1, rank));
  const shape w = out.input(1).extents.value_or(shape{dynamic_extent});
  require(is_static(w) && groups > 0, "the shape of grouped weights must be known");
  const auto reshaped_to = [&](const std::string& x, shape leading) {
    leading.insert(leading.end(), w.begin() + 1, w.end() - 1);
    return out.add("Reshape", {x, out.add_constant("shape", vector_tensor(leading))});
  };
  const std::string grouped =
      reshaped_to(out.real(1, channel_last_order(rank)), {groups, w.front() / groups, w.back()});
  const std::string swapped = out.add("Transpose", {grouped}, {{"perm", order_moving(1, 2, rank + 1)}});
  return reshaped_to(swapped, {groups * w.back(), w.front() / groups});
}

REQUANT_LAZY void export_conv(node_export& out) {
  const real_range bounds = out.take_clamp();
  out.order = channel_last_order(out.rank(1));
  drop_default_padding(out);
  if (const auto& w = out.input(1).extents; w && is_static(*w)) {
    const shape kernel(w->begin() + 1, w->end() - 1);
    out.attributes["kernel_shape"] = kernel;
    if (out.source.is<ops::conv>()) state_dilated_padding(out, kernel);
  }
  const std::string weights = out.source.is<ops::conv>()
                                  ? out.real(1, out.order)
                                  : transposed_weights(out, out.as<convolution_attributes>().group);
  out.finish_clamped(out.add_main(out.source.op, {layer_input(out, out.order), weights, out.real(2)}).at(0), bounds);
}

REQUANT_LAZY void export_linear(node_export& out) {
  const real_range bounds = out.take_clamp();
  if (out.writer.rank_of(out.input_id(0)) == 2) {
    out.attributes["transB"] = std::int64_t{1};
    out.finish_clamped(out.add_main("Gemm", {layer_input(out), out.real(1), out.real(2)}).at(0), bounds);
    return;
  }
  const std::string product = out.add_main("MatMul", {layer_input(out), out.real(1, {1, 0})}).at(0);
  out.finish_clamped(out.source.has_input(2) ? out.add("Add", {product, out.real(2)}) : product, bounds);
}

REQUANT_LAZY void export_matmul(node_export& out) {
  const auto op = out.as<ops::matmul>();
  out.drop({"transpose_b", "alpha"});
  const shape layout = op.transpose_b ? order_moving(-1, -2, out.rank(1)) : shape{};
  const std::string product = out.add_main("MatMul", {out.real(0), out.real(1, layout)}).at(0);
  out.finish({op.alpha == 1 ? product : out.add("Mul", {product, out.add_constant("alpha", scalar_tensor(op.alpha))})});
}

REQUANT_LAZY void export_add_mm(node_export& out) { out.finish(out.add_main("Gemm", out.operands())); }

/// The integer form has one more operand and one more attribute than ONNX's.
REQUANT_LAZY void export_recurrent(node_export& out) {
  constexpr std::size_t standard_inputs = 8;
  const auto op = out.as<recurrent_attributes>();
  out.drop({"state_bound", "layout"});
  require(!out.attributes.contains("cell_clip"), "ONNX has no attribute 'cell_clip'");
  for (const std::string& function : op.activations) {
    require(function != "Clip" && function != "SignBit", "ONNX has no activation '", function, "'");
  }
  if (const auto& r = out.input(2).extents; r && !r->empty() && r->back() > 0)
    out.attributes["hidden_size"] = r->back();
  if (!op.layout) return out.finish(out.add_main(out.source.op, out.operands(standard_inputs)));

  // ONNX Runtime takes only sequences whose first axis is time.
  const shape batch_first{1, 0, 2};
  const std::vector<std::string> results =
      out.add_main(out.source.op, {out.real(0, batch_first), out.real(1), out.real(2), out.real(3), out.real(4),
                                   out.real(5, batch_first), out.real(6, batch_first), out.real(7)});
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (!out.source.has_output(index)) continue;
    out.writer.set_real(out.source.outputs[index], {results[index], index == 0 ? shape{2, 0, 1, 3} : batch_first});
  }
}

REQUANT_LAZY rule_table<node_writer> layer_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {ops::add_mm::name, export_add_mm},
      {ops::average_pool::name, export_sliding_pool},
      {each_of<ops::conv, ops::conv_transpose>, export_conv},
      {each_of<ops::global_average_pool, ops::global_max_pool, ops::grid_sample>, export_channel_last},
      {ops::group_normalization::name, export_group_normalisation},
      {each_of<ops::gru, ops::lstm, ops::rnn>, export_recurrent},
      {each_of<ops::linear, ops::fully_connected>, export_linear},
      {ops::matmul::name, export_matmul},
      {ops::max_pool::name, export_max_pool},
      {each_of<ops::max_roi_pool, ops::roi_align>, export_region_pool},
      {ops::resize::name, export_resize},
      {ops::rms_normalization::name, since<23, export_rms_normalisation<>>},
  };
  return rules;
}

}  // namespace requant::detail::onnx
