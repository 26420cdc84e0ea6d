// Import rules for pooling and resizing.
#pragma once

#include <string>

#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

REQUANT_LAZY void import_pool(node_import& in) {
  const shape kernel = attribute_or(in.attributes, "kernel_shape", shape{});
  if (!kernel.empty()) in.builder().note_rank(in.input(0), kernel.size() + 2);
  in.keep_channels_last();
}

REQUANT_LAZY void import_max_pool(node_import& in) {
  in.builder().note_rank(in.input(0), attribute_or(in.attributes, "kernel_shape", shape{}).size() + 2);
  in.set_input(0, in.channels_last(in.input(0)));
  in.keep();
  for (value_id& output : in.outputs) {
    if (output != no_value) output = in.channels_first(output);
  }
}

/// Upsample, and Resize in opset 10: input x = output x / scale, whose nearest pixel is the one towards the corner
/// when enlarging and away from it when shrinking.
REQUANT_LAZY void import_upsample(node_import& in) {
  in.attribute_to_input<float>("scales", 1);
  const auto mode = in.take<std::string>("mode", "nearest");
  in.op = ops::resize::name;
  in.inputs = {in.input(0), no_value, in.input(1)};
  in.attributes["mode"] = mode == "bilinear" ? "linear" : mode;
  in.attributes["coordinate_transformation_mode"] = "asymmetric";
  in.attributes["nearest_mode"] = "simple";
  in.keep();
}

REQUANT_LAZY void import_resize(node_import& in) {
  if (in.opset < 11) {
    import_upsample(in);
    return;
  }
  // Opset 11 cannot leave an operand out, and passes an empty one.
  for (const std::size_t index : {1, 2, 3}) {
    if (in.constant(index) != nullptr && in.constant(index)->size() == 0) in.inputs[index] = no_value;
  }
  in.keep();
}

REQUANT_LAZY rule_table<node_reader> pooling_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"AveragePool", import_pool}, {"GlobalAveragePool", import_pool}, {"GlobalMaxPool", import_pool},
      {"MaxPool", import_max_pool}, {"Resize", import_resize},          {"Upsample", import_upsample},
  };
  return rules;
}

}  // namespace requant::detail::onnx
