// Import rules for softmax and the normalisations.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// Before opset 13, `axis` and all the axes after it counted as one.
REQUANT_LAZY void import_softmax(node_import& in) {
  const auto axis = in.take<std::int64_t>("axis", in.opset < 13 ? 1 : -1);
  const value_id x = in.input(0);
  const std::optional<std::size_t> rank = in.builder().rank(x);
  if (in.opset >= 13 || axis == -1 || (rank && std::cmp_equal(*rank - 1, axis))) {
    in.set_output(0, in.add_main(in.op, {x}, {{"axis", axis}}));
    return;
  }
  const value_id rows =
      in.add_main(in.op, {in.add(ops::flatten::name, {x}, {{"axis", axis}})}, {{"axis", std::int64_t{-1}}});
  in.set_output(0,
                in.add(ops::reshape::name, {rows, in.add(ops::shape_of::name, {x})}, {{"allowzero", std::int64_t{1}}}));
}

/// x * factor + (bias - mean * factor), where factor = scale / sqrt(variance + epsilon). A scale that is left out is 1,
/// and a bias 0.
REQUANT_LAZY void import_batch_normalisation(node_import& in) {
  require(!in.take("training_mode", false) && !in.has_output(1), "training mode is not supported");
  require(in.take("spatial", true), "attribute 'spatial' must be 1");
  const value_id epsilon = in.add_constant("epsilon", scalar_tensor(in.take("epsilon", 1e-5F)));
  const value_id scale = in.has_input(1) ? in.input(1) : in.add_constant("scale", scalar_tensor(1.0F));
  const value_id bias = in.has_input(2) ? in.input(2) : in.add_constant("bias", scalar_tensor(0.0F));
  const value_id factor =
      in.add(ops::div::name, {scale, in.add(ops::sqrt::name, {in.add(ops::add::name, {in.input(4), epsilon})})});
  const value_id offset = in.add(ops::sub::name, {bias, in.add(ops::mul::name, {in.input(3), factor})});
  in.builder().note_rank(factor, 1);
  in.builder().note_rank(offset, 1);
  const value_id scaled = in.add_main(ops::mul::name, {in.channels_last(in.input(0)), factor});
  in.set_output(0, in.channels_first(in.add(ops::add::name, {scaled, offset})));
}

/// Sums are wide here whatever `stash_type` asks for.
REQUANT_LAZY void import_without_stash_type(node_import& in) {
  in.attributes.erase("stash_type");
  in.keep();
}

/// Before opset 21 a whole group shared a scale and a bias.
REQUANT_LAZY void import_group_normalisation(node_import& in) {
  in.attributes.erase("stash_type");
  if (in.opset < 21) {
    const value_id channels =
        in.add(ops::gather::name, {in.add(ops::shape_of::name, {in.input(0)}), in.add_integers("axis", {1})});
    const value_id groups = in.add_integers("groups", {attribute_or<std::int64_t>(in.attributes, "num_groups", 1)});
    const value_id group_size = in.add(ops::div::name, {channels, groups});
    for (const std::size_t index : {1, 2}) {
      const value_id column = in.add(ops::reshape::name, {in.input(index), in.add_integers("shape", {-1, 1})});
      in.set_input(index, in.add(ops::reshape::name, {in.add(ops::expand::name, {column, group_size}), channels}));
    }
  }
  in.keep_channels_last();
}

/// Each channel is a group. In a quantized model the scales come from a DequantizeLinear.
REQUANT_LAZY void import_instance_normalisation(node_import& in) {
  const graph& model = in.builder().model;
  value_id stored = in.input(1);
  if (!model.values[stored].extents) {
    const auto computes_scales = [&](const node& source) { return source.outputs == std::vector{stored}; };
    const auto source = std::find_if(model.nodes.rbegin(), model.nodes.rend(), computes_scales);
    if (source != model.nodes.rend() && source->template is<ops::dequantize_linear>() && source->has_input(0))
      stored = source->inputs[0];
  }
  const std::optional<shape>& scales = model.values[stored].extents;
  require(scales && is_static(*scales), "the number of scales must be known");
  in.op = ops::group_normalization::name;
  in.attributes["num_groups"] = static_cast<std::int64_t>(element_count(*scales));
  in.keep_channels_last();
}

REQUANT_LAZY rule_table<node_reader> normalisation_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"BatchNormalization", import_batch_normalisation},
      {"GroupNormalization", import_group_normalisation},
      {"Hardmax", import_softmax},
      {"InstanceNormalization", import_instance_normalisation},
      {"LayerNormalization", import_without_stash_type},
      {"LogSoftmax", import_softmax},
      {"RMSNormalization", import_without_stash_type},
      {"Softmax", import_softmax},
  };
  return rules;
}

}  // namespace requant::detail::onnx
