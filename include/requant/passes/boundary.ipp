// Constants in place of inputs, and stored integers in place of floats.
#pragma once

#include <algorithm>
#include <utility>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/boundary.hpp>

namespace requant {

REQUANT_API void set_input(graph& model, std::string_view name, const tensor& contents) {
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

REQUANT_API void strip_conversions(graph& model, const registry& operators) {
  detail::rewriter edit(model);
  for (value_id& input : model.inputs) {
    node* conversion = edit.sole_user(input);
    if (conversion == nullptr || !operators.has(*conversion, trait::quantizes) || !is_floating(edit[input].type))
      continue;
    const value_id codes = conversion->outputs[0];
    edit[codes].name = edit[input].name;
    edit[codes].extents = edit[input].extents;
    edit.erase(*conversion);
    input = codes;
  }
  for (value_id& output : model.outputs) {
    const node* conversion = edit.producer(output);
    if (conversion != nullptr && operators.has(*conversion, trait::dequantizes)) {
      value codes = edit[output];
      codes.type = edit[conversion->inputs[0]].type;
      codes.quantized = edit[conversion->inputs[0]].quantized;
      output = edit.add_node(ops::identity::name, {conversion->inputs[0]}, {}, std::move(codes));
    }
  }
  edit.finish();
}

}  // namespace requant
