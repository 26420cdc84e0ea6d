// From a graph to the tensors and the builtin operators of a .tflite file.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <requant/analysis/annotate.hpp>
#include <requant/analysis/infer.hpp>
#include <requant/formats/tflite/export/ends.hpp>
#include <requant/formats/tflite/export/ethos_u.hpp>
#include <requant/formats/tflite/export/functions.hpp>
#include <requant/formats/tflite/export/movement.hpp>
#include <requant/formats/tflite/export/resize.hpp>
#include <requant/formats/tflite/export/shared_memory.hpp>
#include <requant/formats/tflite/export/state.hpp>
#include <requant/graph/structure.hpp>

namespace requant::detail::tflite::writing {

REQUANT_LAZY void write_node(const node_export& subject) {
  const auto* rule = find_rule<node_writer>({layer_writers(), arithmetic_writers(), function_writers(),
                                             movement_writers(), resize_writers(), state_writers(), ethos_u_writers()},
                                            subject.source.op);
  require(rule != nullptr, "the target has no such operator");
  rule->action(subject);
}

REQUANT_LAZY void write_in_dialect(const node_export& subject) {
  subject.file.dialect.write != nullptr ? subject.file.dialect.write(subject) : write_node(subject);
}

/// What one node becomes, by itself. It throws if the node cannot be written.
REQUANT_LAZY file_graph builtins_for(const node& subject, const graph& model, const file_dialect& dialect = {}) {
  file_model file{dialect};
  tensor_ids ids;
  write_in_dialect(node_export(model, subject, file, ids));
  for (const value_id id : subject.outputs) {
    if (ids.contains(id)) file.main.outputs.push_back(ids.at(id));
  }
  drop_unused(file.main);
  return std::move(file.main);
}

REQUANT_LAZY bool computes_codes(const graph& model) {
  return std::ranges::any_of(model.values, [](const value& held) { return held.quantized && !held.constant; });
}

REQUANT_LAZY class exporter {
 public:
  exporter(graph model, const registry& operators, const file_dialect& dialect = {})
      : model_(prepared(std::move(model), operators, dialect)), edit_(model_), file_{dialect} {}

  file_model run() && {
    fit_ends(edit_);
    std::ranges::for_each(model_.inputs, [&](value_id id) { declare_input(id); });
    write_nodes();
    std::ranges::for_each(model_.outputs, [&](value_id id) { declare_output(id); });
    if (!file_.start.operators.empty()) {
      const auto options = file_options{call_once_options::type}.set(call_once_options::init_subgraph_index, 1);
      file_.main.operators.insert(file_.main.operators.begin(), {builtin::call_once, {}, {}, options});
    }
    if (file_.dialect.finish != nullptr) file_.dialect.finish(file_.main);
    drop_unused(file_.main);
    copy_views_that_are_overwritten(file_.main);
    if (model_.arithmetic == arithmetic_kind::ethos_u) shield_long_strides(file_.main);
    name_tensors();
    return std::move(file_);
  }

 private:
  static std::string advice(const file_dialect& dialect) {
    return text("start from the float model, with 'requant quantize --target ", dialect.target, "'");
  }

  static graph prepared(graph model, const registry& operators, const file_dialect& dialect) {
    check_structure(model);
    const bool has_own_bits =
        model.arithmetic == arithmetic_kind::tflite || model.arithmetic == arithmetic_kind::ethos_u;
    require(has_own_bits || !computes_codes(model), "the model has the arithmetic ", model.arithmetic, ", so ",
            dialect.runtime, " would compute something else; ", advice(dialect));
    fix_batch(model);
    for (const value_id id : model.inputs) {
      require(has_static_shape(model.values[id]), "the shape of input '", model.values[id].name,
              "' is not fixed; a sample fixes it, as in 'requant export --input'");
    }
    sort_nodes(model);
    if (const std::optional<std::string> misfit = annotate(model, operators)) fail(*misfit);
    return model;
  }

  void declare_input(value_id id) {
    const value_id stored = stored_input(edit_, id);
    value declared = edit_[stored];
    declared.name = edit_[id].name;
    file_type_of(declared);
    file_.main.inputs.push_back(ids_[stored] = file_.main.add(std::move(declared)));
  }

  /// Every node that cannot be written is named in one message.
  void write_nodes() {
    std::string lines;
    for (const node& current : model_.nodes) {
      if (rewriter::is_erased(current) || (current.has_output(0) && ids_.contains(current.outputs[0]))) continue;
      catching<error>([&] { write_in_dialect(node_export(model_, current, file_, ids_)); },
                      [&](const error& cause) { lines += text("\n  ", describe(current), ": ", cause.what()); });
    }
    require(lines.empty(), "these nodes cannot be written as ", file_.dialect.format.extension,
            computes_codes(model_) ? text(" (", advice(file_.dialect), ")") : "", ":", lines);
  }

  /// An output is computed, and is a tensor of its own.
  void declare_output(value_id id) {
    const value_id stored = stored_output(edit_, id);
    file_graph& part = file_.main;
    tensor_id result = ids_.contains(stored) ? ids_.at(stored) : part.add(edit_[stored]);
    if (part[result].constant ||
        std::ranges::count(part.inputs, result) + std::ranges::count(part.outputs, result) > 0) {
      result = file_builder<>(part, edit_[id].name).copy(result, part[result].dims());
    }
    part[result].name = edit_[id].name;
    part.outputs.push_back(result);
  }

  /// Inputs and outputs keep their names, and any other tensor gets a number if its name is taken.
  void name_tensors() {
    file_graph& part = file_.main;
    std::set<tensor_id> ends(part.inputs.begin(), part.inputs.end());
    ends.insert(part.outputs.begin(), part.outputs.end());
    std::set<std::string> taken;
    std::ranges::for_each(ends, [&](tensor_id id) { taken.insert(part[id].name); });
    for (tensor_id id = 0; std::cmp_less(id, part.tensors.size()); ++id) {
      while (!ends.contains(id) && !taken.insert(part[id].name).second) {
        part[id].name += text("#", id);
      }
    }
  }

  graph model_;
  rewriter edit_;
  file_model file_;
  tensor_ids ids_;
};

}  // namespace requant::detail::tflite::writing
