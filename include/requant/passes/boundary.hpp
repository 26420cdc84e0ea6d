// Changing what a graph takes and gives.
#pragma once

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/ops/builtin.hpp>

namespace requant {
namespace detail {

// ONNX's own operators remain where a model's input or output has a scale for each channel.
inline bool quantizes(const node& subject) { return subject.is<ops::quantize, ops::quantize_linear>(); }
inline bool dequantizes(const node& subject) { return subject.is<ops::dequantize, ops::dequantize_linear>(); }

}  // namespace detail

/// Turns the input called `name` into a constant. `contents` is converted to the input's type, and repeated to fill
/// its declared shape. `optimize` can then fold what follows from it.
inline void set_input(graph& model, std::string_view name, const tensor& contents) {
  const auto found = std::ranges::find_if(model.inputs, [&](value_id id) { return model.values[id].name == name; });
  detail::require(found != model.inputs.end(), "the model has no input '", name, "'");
  value& input = model.values[*found];
  detail::within(detail::text("input '", name, "'"), [&] {
    tensor stored =
        input.quantized ? detail::quantize_tensor(contents, *input.quantized) : detail::converted(contents, input.type);
    const bool is_exact =
        input.quantized || is_floating(input.type) || detail::converted(stored, contents.type()) == contents;
    detail::require(is_exact, "the value is fractional or out of range for ", input.type);
    if (input.extents) {
      shape least = *input.extents;
      std::ranges::replace(least, dynamic_extent, 1);
      if (stored.size() == 1) stored.reshape({});
      stored = detail::broadcast_to(stored, detail::broadcast(stored.extents(), least));
    }
    input.extents = stored.extents();
    input.constant = detail::share(std::move(stored));
  });
  model.inputs.erase(found);
}

/// Makes a quantized model take and give its stored integers: the conversions at its inputs and outputs go, and the
/// scales stay on those values. An output whose parts have different scales stays in floats.
inline void strip_conversions(graph& model) {
  detail::rewriter edit(model);
  for (value_id& input : model.inputs) {
    node* conversion = edit.sole_user(input);
    if (conversion == nullptr || !detail::quantizes(*conversion) || !is_floating(edit[input].type)) continue;
    const value_id codes = conversion->outputs[0];
    edit[codes].name = edit[input].name;
    edit[codes].extents = edit[input].extents;
    edit.erase(*conversion);
    input = codes;
  }
  for (value_id& output : model.outputs) {
    if (const node* conversion = edit.producer(output); conversion != nullptr && detail::dequantizes(*conversion)) {
      value codes = edit[output];
      codes.type = edit[conversion->inputs[0]].type;
      codes.quantized = edit[conversion->inputs[0]].quantized;
      output = edit.add_node(ops::identity::name, {conversion->inputs[0]}, {}, std::move(codes));
    }
  }
  edit.finish();
}

}  // namespace requant
