// The fields that change the float model as it is read.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/ir/parse.hpp>
#include <requant/compass/job/configuration.hpp>
#include <requant/graph/structure.hpp>

namespace requant::detail::cfg {

/// The ids of `set_qinvariant_for_start_nodes`.
REQUANT_LAZY std::set<std::int64_t> ids_in(const std::string& list) {
  std::set<std::int64_t> ids;
  for (const std::string& item : spelling::split(list)) {
    if (!item.empty()) ids.insert(spelling::number<std::int64_t>(item));
  }
  return ids;
}

/// Input and Constant layers that are declared as integers keep a scale of 1.
REQUANT_LAZY void declare_whole(compass::network& part, const std::set<std::int64_t>& ids) {
  for (const std::int64_t id : ids) {
    const auto start = std::ranges::find(part.layers, id, &layer::id);
    require(start != part.layers.end() && (start->is_input() || spelling::same(start->type, "Constant")),
            "there is no Input or Constant with the id ", id);
    compass::port& top = start->tops.front();
    if (!top.is_float()) continue;
    top = {
        .name = top.name, .format = compass::format_of(dtype::int32), .extents = top.extents, .codes = qint<32>::codes};
    if (start->is_input()) continue;
    const auto is_whole = [](double number) { return number == std::trunc(number) && std::abs(number) < 0x1p31; };
    require(std::ranges::all_of(to_vector<double>(start->constant("weights")), is_whole), compass::describe(*start),
            " holds numbers that are not integers of 32 bits");
    start->set_constant("weights", start->constant("weights"), top.format);
  }
  if (!ids.empty()) compass::connect_layers(part);
}

/// The same for the inputs of a graph, whose ids are their positions.
REQUANT_LAZY void declare_whole(graph& model, const std::set<std::int64_t>& ids) {
  for (const std::int64_t id : ids) {
    require(0 <= id && id < std::ssize(model.inputs), "there is no input with the id ", id);
    value_id& input = model.inputs[static_cast<std::size_t>(id)];
    value& reals = model.values[input];
    if (!is_floating(reals.type)) continue;
    const value_id whole = model.add_value({reals.name, dtype::int32, reals.extents});
    const attribute_map to{{"to", static_cast<std::int64_t>(reals.type)}};
    model.nodes.push_front({reals.name + "/Cast", std::string(ops::cast::name), {whole}, {input}, to});
    reals.name += ":real";
    input = whole;
  }
}

/// The tensors of these names, or else the first outputs of the nodes that have them.
REQUANT_LAZY std::vector<value_id> tensors_called(const graph& model, const std::string& list) {
  std::vector<value_id> ids;
  for (const std::string& name : spelling::split(list)) {
    const auto held = std::ranges::find(model.values, name, &value::name);
    const auto producer = std::ranges::find(model.nodes, name, &node::name);
    require(held != model.values.end() || (producer != model.nodes.end() && producer->has_output(0)),
            "the model has no tensor or node '", name, "'");
    ids.push_back(held != model.values.end() ? static_cast<value_id>(held - model.values.begin())
                                             : producer->outputs[0]);
  }
  return ids;
}

/// "[1,3],[1]", with or without brackets around it.
REQUANT_LAZY void set_input_shapes(graph& model, const std::string& list) {
  const std::vector<std::string> shapes = list.starts_with("[[") ? spelling::items(list) : spelling::split(list);
  require(shapes.size() == model.inputs.size(), "there are ", shapes.size(), " shapes for ", model.inputs.size(),
          " inputs");
  for (value& held : model.values) {
    if (!held.constant) held.extents.reset();
  }
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    shape& extents = model.values[model.inputs[i]].extents.emplace();
    for (const std::string& extent : spelling::items(shapes[i])) {
      extents.push_back(spelling::number_within<std::int64_t>(extent, 1, max_elements));
    }
    element_count(extents);
  }
}

/// Cuts the model at the inputs and outputs that the section [Parser] names, and fixes its shapes.
REQUANT_LAZY void follow_parser(graph& model, const configuration& config) {
  if (!config["parser_output"].empty()) {
    model.outputs = within("parser_output", [&] { return tensors_called(model, config["parser_output"]); });
  }
  if (!config["parser_input"].empty()) {
    model.inputs = within("parser_input", [&] { return tensors_called(model, config["parser_input"]); });
    const auto is_input = [&](value_id id) { return std::ranges::count(model.inputs, id) > 0; };
    for (node& each : model.nodes) {
      std::ranges::replace_if(each.outputs, is_input, no_value);
    }
  }
  if (!config["parser_input_shape"].empty()) {
    within("parser_input_shape", [&] { set_input_shapes(model, config["parser_input_shape"]); });
  }
  if (config["parser_input"].empty() && config["parser_output"].empty()) return;
  within("parser_input and parser_output", [&] {
    sort_nodes(model);
    check_structure(model);
  });
}

}  // namespace requant::detail::cfg
