// requant inspect
#include <algorithm>
#include <cstddef>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include <requant/analysis/summary.hpp>
#include <requant/formats/dot.hpp>

#include "commands.hpp"
#include "json.hpp"
#include "models.hpp"
#include "words.hpp"

namespace cli {
namespace {

json describe_value(const requant::value& subject) {
  json entry{{"name", subject.name}, {"type", to_string(subject.type)}, {"shape", nullptr}};
  for (const std::int64_t extent : subject.extents.value_or(requant::shape{})) {
    entry["shape"].push_back(extent == requant::dynamic_extent ? json() : json(extent));
  }
  if (subject.extents && subject.extents->empty()) entry["shape"] = json::array();
  if (subject.quantized) {
    entry["bits"] = subject.quantized->codes.bits();
    if (subject.quantized->is_per_tensor()) {
      entry["scale"] = subject.quantized->per_tensor().scale;
      entry["zero_point"] = subject.quantized->per_tensor().zero_point;
    }
  }
  return entry;
}

json describe_values(const requant::graph& model, const std::vector<requant::value_id>& ids) {
  json entries = json::array();
  for (const requant::value_id id : ids) {
    entries.push_back(id == requant::no_value ? json() : describe_value(model.values[id]));
  }
  return entries;
}

/// The nodes of branches and loop bodies come after those of the graph that holds them.
void describe_nodes(const requant::graph& part, json& nodes) {
  for (const requant::node& current : part.nodes) {
    nodes.push_back({{"name", current.name},
                     {"op", current.op},
                     {"inputs", describe_values(part, current.inputs)},
                     {"outputs", describe_values(part, current.outputs)}});
  }
  for (const requant::node& current : part.nodes) {
    for (const requant::graph& body : current.bodies) {
      describe_nodes(body, nodes);
    }
  }
}

json describe_model(const requant::graph& model) {
  const auto in_float = requant::float_nodes(model);
  json nodes = json::array();
  describe_nodes(model, nodes);
  return {{"inputs", describe_values(model, model.inputs)}, {"outputs", describe_values(model, model.outputs)},
          {"arithmetic", to_string(model.arithmetic)},      {"float_nodes", in_float.size()},
          {"weight_bytes", requant::weight_bytes(model)},   {"nodes", nodes}};
}

/// Such as "uint8 [?, 3, 224, 224]".
std::string type_and_shape(const json& entry) {
  if (entry.is_null()) return "";
  if (entry["shape"].is_null()) return text_of(entry["type"]);
  std::vector<std::string> axes;
  for (const json& extent : entry["shape"]) {
    axes.push_back(extent.is_null() ? "?" : extent.dump());
  }
  return text(text_of(entry["type"]), " ", axes);
}

void print_line(const std::string& kind, const json& entry, const json& name) {
  std::cout << std::left << std::setw(20) << kind << ' ' << std::setw(30) << type_and_shape(entry) << ' '
            << text_of(name) << '\n';
}

void print_summary(const json& model) {
  for (const json& input : model["inputs"]) {
    print_line("input", input, input["name"]);
  }
  for (const json& node : model["nodes"]) {
    print_line("  " + text_of(node["op"]), node["outputs"].empty() ? json() : node["outputs"][0], node["name"]);
  }
  for (const json& output : model["outputs"]) {
    print_line("output", output, output["name"]);
  }
  std::cout << "\nnodes       " << model["nodes"].size() << ", of which " << model["float_nodes"]
            << " in floating point\n"
            << "weights     " << describe_bytes(model["weight_bytes"].get<std::size_t>()) << '\n'
            << "arithmetic  " << text_of(model["arithmetic"]) << '\n';
}

}  // namespace

void inspect(const arguments& given) {
  const requant::graph model = load(given.model);
  if (given.dot) {
    std::cout << requant::to_dot(model);
    return;
  }
  const json description = within(given.model.path.string(), [&] { return describe_model(model); });
  (given.json ? print_json : print_summary)(description);
}

}  // namespace cli
