// Import rules for constants, movement and indexing. Most turn an old opset's attributes into today's inputs.
#pragma once

#include <cstdint>
#include <type_traits>
#include <variant>

#include <requant/formats/onnx/import/elementwise.hpp>
#include <requant/formats/onnx/import/normalisation.hpp>
#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// Its one attribute is a tensor, a number or a list of numbers.
REQUANT_LAZY void import_constant(node_import& in) {
  require(in.attributes.size() == 1, "expected one attribute but found ", in.attributes.size());
  const auto as_tensor = []<class Held>(const Held& held) -> shared_tensor {
    if constexpr (std::is_same_v<Held, shared_tensor>) {
      return held;
    } else if constexpr (std::is_arithmetic_v<Held>) {
      return share(scalar_tensor(held));
    } else if constexpr (std::is_same_v<Held, shape> || std::is_same_v<Held, std::vector<float>>) {
      return share(vector_tensor(held));
    } else {
      fail("strings are not supported");
    }
  };
  const shared_tensor contents = std::visit(as_tensor, in.attributes.begin()->second);
  const value_id id = in.builder().model.add_value({in.name, contents->type(), contents->extents(), {}, contents});
  if (in.tensor_type != nullptr) in.builder().note_type(id, *in.tensor_type);
  in.set_output(0, id);
}

REQUANT_LAZY void import_with_axes(node_import& in) {
  in.attribute_to_input("axes", 1);
  in.keep();
}

REQUANT_LAZY void import_split(node_import& in) {
  in.attribute_to_input("split", 1);
  const auto parts = static_cast<std::int64_t>(in.outputs.size());
  require(in.take("num_outputs", parts) == parts, "attribute 'num_outputs' is not the number of outputs");
  in.keep();
}

REQUANT_LAZY void import_slice(node_import& in) {
  in.attribute_to_input("starts", 1);
  in.attribute_to_input("ends", 2);
  in.attribute_to_input("axes", 3);
  in.keep();
}

REQUANT_LAZY void import_pad(node_import& in) {
  in.attribute_to_input("pads", 1);
  if (in.attributes.contains("value")) in.set_input(2, in.add_constant("value", scalar_tensor(in.take("value", 0.0F))));
  in.keep();
}

REQUANT_LAZY void import_scatter(node_import& in) {
  in.op = ops::scatter_elements::name;
  in.keep();
}

REQUANT_LAZY void import_eye_like(node_import& in) {
  translate_type(in, "dtype");
  in.keep();
}

/// Half-width floats are held as float32, so bits that become one are widened afterwards.
REQUANT_LAZY void import_bit_cast(node_import& in) {
  const dtype type = native_dtype(in.take("to", std::int64_t{0}));
  const value_id bits = in.add_main(ops::bit_cast::name, {in.input(0)}, {{"to", static_cast<std::int64_t>(type)}});
  const attribute_map to_float32{{"to", static_cast<std::int64_t>(dtype::float32)}};
  in.set_output(0, widened(type) == type ? bits : in.add(ops::cast::name, {bits}, to_float32));
}

REQUANT_LAZY rule_table<node_reader> movement_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"BitCast", import_bit_cast},
      {"Constant", import_constant},
      {"EyeLike", import_eye_like},
      {"Pad", import_pad},
      {"Range", import_without_stash_type},
      {"Scatter", import_scatter},
      {"Slice", import_slice},
      {"Split", import_split},
      {"Squeeze", import_with_axes},
      {"Unsqueeze", import_with_axes},
  };
  return rules;
}

}  // namespace requant::detail::onnx
