// Import rules for pooling and resizing.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include <requant/io/onnx/node_import.hpp>

namespace requant::detail::onnx {

inline void import_pool(node_import& in) {
  const shape kernel = attribute_or(in.attributes, "kernel_shape", shape{});
  if (!kernel.empty()) in.builder().note_rank(in.input(0), kernel.size() + 2);
  in.keep_channels_last();
}

inline void import_max_pool(node_import& in) {
  if (in.has_output(1)) in.set_output(1, in.add("MaxPoolIndices", {in.input(0)}, in.attributes));
  in.attributes.erase("storage_order");
  import_pool(in);
}

/// Upsample, and Resize in opset 10: input x = output x / scale, whose nearest pixel is the one towards the corner
/// when enlarging and away from it when shrinking.
inline void import_upsample(node_import& in) {
  in.attribute_to_input<float>("scales", 1);
  const tensor* scales = in.constant(1);
  const bool shrinks =
      scales != nullptr && std::ranges::all_of(to_vector<float>(*scales), [](float scale) { return scale <= 1; });
  const std::string mode = in.take<std::string>("mode", "nearest");
  in.op = "Resize";
  in.inputs = {in.input(0), no_value, in.input(1)};
  in.attributes["mode"] = mode == "bilinear" ? "linear" : mode;
  in.attributes["coordinate_transformation_mode"] = "asymmetric";
  in.attributes["nearest_mode"] = shrinks ? "ceil" : "floor";
  in.keep();
}

inline void import_resize(node_import& in) {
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

inline constexpr auto pooling_rules = std::to_array<import_rule>({
    {"AveragePool", import_pool},
    {"GlobalAveragePool", import_pool},
    {"GlobalMaxPool", import_pool},
    {"MaxPool", import_max_pool},
    {"Resize", import_resize},
    {"Upsample", import_upsample},
});

}  // namespace requant::detail::onnx
