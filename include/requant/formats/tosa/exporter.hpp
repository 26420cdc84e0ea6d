// From a graph to the operators of a .tosa file.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <requant/analysis/annotate.hpp>
#include <requant/analysis/infer.hpp>
#include <requant/formats/tflite/export/ends.hpp>
#include <requant/formats/tosa/movement.hpp>
#include <requant/formats/tosa/products.hpp>
#include <requant/formats/tosa/reductions.hpp>
#include <requant/formats/tosa/resize.hpp>
#include <requant/formats/tosa/softmax.hpp>
#include <requant/graph/structure.hpp>

namespace requant::detail::tosa {

/// Why a node cannot be written; empty if it was.
REQUANT_LAZY std::string write_node(const graph& model, const node& subject, program& written, tensor_ids& ids) {
  const auto attempt = [&] {
    const auto* rule = find_rule<node_writer>({product_writers(), reduction_writers(), elementwise_writers(),
                                               softmax_writers(), movement_writers(), resize_writers()},
                                              subject.op);
    require(rule != nullptr, "the target has no such operator");
    require(subject.as<stated_multipliers>().empty(), "it states its own multipliers");
    rule->action(node_export(model, subject, written, ids));
    return std::string();
  };
  return catching<error>(attempt, [](const error& cause) { return std::string(cause.what()); });
}

/// The file takes and gives what a .tflite file would: codes, and pictures with their channels last.
REQUANT_LAZY class exporter {
 public:
  exporter(graph model, const registry& operators) : model_(prepared(std::move(model), operators)), edit_(model_) {
    for (const value_id id : model_.inputs) {
      tflite::writing::take_channels_last(edit_, id);
    }
    for (const value_id id : model_.outputs) {
      tflite::writing::give_channels_last(edit_, id);
    }
  }

  value stored_input(value_id id) const { return stored(id, tflite::writing::stored_input(edit_, id)); }
  value stored_output(value_id id) const { return stored(id, tflite::writing::stored_output(edit_, id)); }

  program run() && {
    for (const value_id id : model_.inputs) {
      declare_input(id);
    }
    write_nodes();
    for (const value_id id : model_.outputs) {
      declare_output(id);
    }
    program_ = std::move(program_).in_order_of_use();
    name_tensors();
    return std::move(program_);
  }

 private:
  static constexpr const char* advice = "start from the float model, with 'requant quantize --target tosa'";

  static graph prepared(graph model, const registry& operators) {
    check_structure(model);
    require(model.arithmetic == arithmetic_kind::tosa, "the model is not quantized in the arithmetic tosa; ", advice);
    tflite::writing::fix_batch(model);
    const auto is_open = [&](value_id id) { return !has_static_shape(model.values[id]); };
    if (const auto open = std::ranges::find_if(model.inputs, is_open); open != model.inputs.end()) {
      fail("the shape of input '", model.values[*open].name, "' is not fixed; 'requant export --input' fixes it");
    }
    sort_nodes(model);
    if (const std::optional<std::string> misfit = annotate(model, operators)) fail(*misfit);
    return model;
  }

  /// `held`, under the name of the input or output `end`.
  value stored(value_id end, value_id held) const {
    value result = edit_[held];
    result.name = edit_[end].name;
    if (result.type == dtype::int64) result.type = dtype::int32;
    return result;
  }

  void declare_input(value_id id) {
    const value declared = stored_input(id);
    const auto add = [&] {
      return builder<>(program_, declared.name).emit(opcode::none, {}, type_of(declared), declared.extents.value());
    };
    program_.inputs.push_back(ids_[tflite::writing::stored_input(edit_, id)] =
                                  within(text("input '", declared.name, "'"), add));
  }

  bool only_dequantizes_output(const node& subject) const {
    return subject.is<ops::dequantize>() && edit_.users(subject.outputs[0]).empty();
  }

  /// Every node that cannot be written is named in one message.
  void write_nodes() {
    std::string lines;
    for (const node& current : model_.nodes) {
      if (rewriter::is_erased(current) || only_dequantizes_output(current)) continue;
      if (current.has_output(0) && ids_.contains(current.outputs[0])) continue;
      const std::string objection = write_node(model_, current, program_, ids_);
      if (!objection.empty()) lines += text("\n  ", describe(current), ": ", objection);
    }
    require(lines.empty(), "these nodes cannot be written as .tosa (", advice, "):", lines);
  }

  /// An output is computed, and is a tensor of its own.
  void declare_output(value_id id) {
    const value_id held = tflite::writing::stored_output(edit_, id);
    const builder<> make(program_, edit_[id].name);
    tensor_id result =
        edit_[held].constant ? make.constant(*edit_[held].constant, type_of(edit_[held])) : ids_.at(held);
    const opcode code = program_.operations[result].code;
    if (code == opcode::none || code == opcode::constant || std::ranges::count(program_.outputs, result) > 0) {
      result = make.combine(opcode::identity, {result});
    }
    program_.operations[result].name = edit_[id].name;
    program_.outputs.push_back(result);
  }

  /// Inputs and outputs keep their names, and any other tensor gets its number too.
  void name_tensors() {
    std::set<tensor_id> ends;
    std::set<std::string> taken;
    for (const auto* ids : {&program_.inputs, &program_.outputs}) {
      for (const tensor_id id : *ids) {
        if (taken.insert(program_.operations[id].name).second) ends.insert(id);
      }
    }
    for (tensor_id id = 0; id < program_.operations.size(); ++id) {
      std::string& name = program_.operations[id].name;
      for (bool is_named = ends.contains(id); !is_named; is_named = taken.insert(name).second) {
        name += text("#", id);
      }
    }
  }

  graph model_;
  rewriter edit_;
  program program_;
  tensor_ids ids_;
};

}  // namespace requant::detail::tosa
