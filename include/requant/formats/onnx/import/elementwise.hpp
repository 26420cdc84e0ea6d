// Import rules for arithmetic, logic, activations and changes of type.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// Before opset 7 broadcasting was asked for. Without an `axis`, which is refused, it followed today's rule.
REQUANT_LAZY void import_broadcasting(node_import& in) {
  in.attributes.erase("broadcast");
  in.keep();
}

/// op(op(x0, x1), x2) ...
REQUANT_LAZY value_id chain(node_import& in, std::string_view op) {
  value_id result = in.input(0);
  for (std::size_t index = 1; index < in.inputs.size(); ++index) {
    result = in.add_main(op, {result, in.input(index)});
  }
  return result;
}

REQUANT_LAZY void import_extremum(node_import& in) { in.set_output(0, chain(in, in.op)); }
REQUANT_LAZY void import_sum(node_import& in) { in.set_output(0, chain(in, ops::add::name)); }

REQUANT_LAZY void import_mean(node_import& in) {
  const value_id count = in.add_constant("count", scalar_tensor(static_cast<float>(in.inputs.size())));
  in.set_output(0, in.add(ops::div::name, {chain(in, ops::add::name), count}));
}

/// Bounds that are constant, and that a float holds, become attributes. Others take a Max and a Min.
REQUANT_LAZY void import_clip(node_import& in) {
  const auto fits_attribute = [&](std::size_t index) {
    const tensor* bound = in.constant(index);
    if (bound == nullptr) return !in.has_input(index);
    return bound->size() == 1 && converted(converted(*bound, dtype::float32), bound->type()) == *bound;
  };
  if (fits_attribute(1) && fits_attribute(2)) {
    if (in.has_input(1)) in.attributes["min"] = to_vector<float>(*in.constant(1))[0];
    if (in.has_input(2)) in.attributes["max"] = to_vector<float>(*in.constant(2))[0];
    in.inputs = {in.input(0)};
    in.keep();
    return;
  }
  value_id result = in.input(0);
  if (in.has_input(1)) result = in.add_main(ops::max::name, {result, in.input(1)});
  if (in.has_input(2)) result = in.add_main(ops::min::name, {result, in.input(2)});
  in.set_output(0, result);
}

/// Before opset 7 the slopes were one for each channel.
REQUANT_LAZY void import_prelu(node_import& in) {
  const tensor* slopes = in.constant(1);
  const bool is_per_channel = in.opset < 7 && slopes != nullptr && slopes->rank() == 1 && slopes->size() > 1;
  is_per_channel ? in.keep_channels_last() : in.keep();
}

/// Turns an attribute that names an ONNX element type into the number of the dtype to compute in.
REQUANT_LAZY void translate_type(node_import& in, const std::string& attribute_name) {
  if (!in.attributes.contains(attribute_name)) return;
  const dtype type = widened(native_dtype(in.take(attribute_name, std::int64_t{0})));
  in.attributes[attribute_name] = static_cast<std::int64_t>(type);
}

REQUANT_LAZY void import_cast_like(node_import& in) {
  in.attributes.erase("saturate");  // these two concern 8-bit floats alone
  in.attributes.erase("round_mode");
  translate_type(in, "to");
  in.keep();
}

REQUANT_LAZY void import_cast(node_import& in) {
  require(in.attributes.contains("to"), "attribute 'to' is missing");
  import_cast_like(in);
}

/// In inference Dropout does nothing, and its mask is all true.
REQUANT_LAZY void import_dropout(node_import& in) {
  const tensor* training = in.constant(2);
  require(!in.has_input(2) || (training != nullptr && to_vector<float>(*training) == std::vector{0.0F}),
          "training mode is not supported");
  in.set_output(0, in.input(0));
  if (!in.has_output(1)) return;
  const tensor kept = converted(vector_tensor(shape{1}), in.opset < 10 ? dtype::float32 : dtype::boolean);
  in.set_output(1, in.add_main(ops::constant_of_shape::name, {in.add(ops::shape_of::name, {in.input(0)})},
                               {{"value", share(kept)}}));
}

REQUANT_LAZY void import_pack(node_import& in) {
  translate_type(in, "output_type");
  in.keep();
}

REQUANT_LAZY rule_table<node_reader> elementwise_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"Add", import_broadcasting},   {"Cast", import_cast},
      {"CastLike", import_cast_like}, {"And", import_broadcasting},
      {"Equal", import_broadcasting}, {"Greater", import_broadcasting},
      {"Clip", import_clip},          {"Div", import_broadcasting},
      {"Dropout", import_dropout},    {"Less", import_broadcasting},
      {"Or", import_broadcasting},    {"Pack", import_pack},
      {"Max", import_extremum},       {"Mean", import_mean},
      {"Min", import_extremum},       {"Mul", import_broadcasting},
      {"PRelu", import_prelu},        {"Pow", import_broadcasting},
      {"Sub", import_broadcasting},   {"Sum", import_sum},
      {"Xor", import_broadcasting},
  };
  return rules;
}

}  // namespace requant::detail::onnx
