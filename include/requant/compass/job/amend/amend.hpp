// All that a job does to the layers of its IR, and the graph that computes what they then do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include <requant/compass/ir/importer.hpp>
#include <requant/compass/job/amend/attention.hpp>
#include <requant/compass/job/amend/biases.hpp>
#include <requant/compass/job/amend/dynamic_shapes.hpp>
#include <requant/compass/job/amend/float_types.hpp>
#include <requant/compass/job/amend/multipliers.hpp>
#include <requant/compass/job/amend/softmax_forms.hpp>
#include <requant/compass/job/amend/weight_only.hpp>

namespace requant::detail::cfg {

REQUANT_LAZY void degrade_resize(layer& subject, draft& written) {
  const bool interpolates = subject.type == "Resize" && !subject.is_float() && subject.word("method") != "NEAREST";
  if (!interpolates || !written.flag(subject, "resize_degrade_to_nearest")) return;
  subject.set("method", "NEAREST");
  subject.set("nearest_mode", "ROUND_PREFER_FLOOR");
  subject.set("interp_shift_value", 0);
  subject.entries.erase("antialias");
  subject.entries.erase("exclude_outside");
  subject.constants.clear();
  written.computes_otherwise = true;
}

REQUANT_LAZY void amend(draft& written, std::span<const refined_weights> refined) {
  merge_attention(written);
  compass::for_each_layer(written.file, [&](layer& subject) {
    within(compass::describe(subject), [&] {
      amend_weights(subject, refined, written);
      amend_biases(subject, written);
      amend_softmax(subject, written);
      amend_multipliers(subject, written);
      degrade_resize(subject, written);
    });
  });
  amend_float_types(written);
  amend_dynamic_shapes(written);
  compass::for_each_layer(written.file, [&](layer& subject) {
    const bool needs_table = subject.type == "SDPAttention" && subject.is_float();  // for its fast form
    subject.set("is_perf_mode", !needs_table && written.flag(subject, "perf_mode_for_lib"));
  });
}

/// Makes an input of `model` take numbers of `type`. Codes with a scale of 1 were read as plain integers.
REQUANT_LAZY void take_reals(graph& model, value_id& input, dtype type) {
  const value stored = model.values[input];
  const value_id inner = std::exchange(input, model.add_value({stored.name, type, stored.extents}));
  model.values[inner].name += ":stored";
  if (!is_floating(stored.type)) {
    const quantization whole{{affine{}}, compass::format_of(stored.type).codes()};
    const value_id given =
        model.add_value({.name = stored.name + ":codes", .extents = stored.extents, .quantized = whole});
    model.nodes.push_back({stored.name + "/Quantize", std::string(ops::quantize::name), {input}, {given}});
    model.nodes.push_back({stored.name + "/Identity", std::string(ops::identity::name), {given}, {inner}});
    return;
  }
  const attribute_map to{{"to", static_cast<std::int64_t>(stored.type)}};
  model.nodes.push_back({stored.name + "/Cast", std::string(ops::cast::name), {input}, {inner}, to});
}

/// The graph of `file`, with the names and the types of the inputs and outputs of `like`.
REQUANT_LAZY graph graph_of(const compass::document& file, const graph& like, const registry& operators) {
  graph model = compass::import_document(file, operators);
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const value& wanted = like.values[like.inputs[i]];
    if (is_floating(wanted.type) && model.values[model.inputs[i]].type != wanted.type) {
      take_reals(model, model.inputs[i], wanted.type);
    }
    model.values[model.inputs[i]].name = wanted.name;
  }
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    const value& wanted = like.values[like.outputs[i]];
    value_id& output = model.outputs[i];
    if (model.values[output].type != wanted.type) {
      model.values[output].name += ":stored";
      output = model.add_node(wanted.name + "/Cast", ops::cast::name, {output},
                              {{"to", static_cast<std::int64_t>(wanted.type)}});
      model.values[output].type = wanted.type;
    }
    model.values[output].name = wanted.name;
  }
  sort_nodes(model);
  make_names_unique(model);
  return model;
}

}  // namespace requant::detail::cfg
