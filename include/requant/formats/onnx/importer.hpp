// From ONNX's messages to a graph: names become values, subgraphs become bodies, and functions are inlined.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include <requant/formats/onnx/decode_tensor.hpp>
#include <requant/formats/onnx/import_rules.hpp>
#include <requant/formats/onnx/node_import.hpp>
#include <requant/formats/onnx/node_order.hpp>
#include <requant/formats/onnx/survey.hpp>
#include <requant/graph/structure.hpp>

namespace requant::detail::onnx {

/// A graph or the body of a function: the place in which names have a meaning.
struct scope {
  graph_builder& builder;
  const opset_versions& opsets;
  std::string prefix{};  ///< of the names in an inlined function
  std::size_t depth = 0;
  std::map<std::string_view, const attribute_proto*> arguments{};  ///< the attributes that a function was called with
  std::unordered_map<std::string_view, value_id> values{};

  REQUANT_LAZY value_id find(std::string_view name) const {
    const auto found = values.find(name);
    require(found != values.end(), "nothing computes '", name, "'");
    return found->second;
  }

  /// Null for a reference to an attribute that the function's caller left out.
  REQUANT_LAZY const attribute_proto* resolve(const attribute_proto& setting) const {
    if (setting.ref_attr_name.empty()) return &setting;
    const auto found = arguments.find(setting.ref_attr_name);
    return found == arguments.end() ? nullptr : found->second;
  }
};

class importer {
 public:
  REQUANT_LAZY importer(const model_proto& model, const std::filesystem::path& path, const registry& operators)
      : model_(model), operators_(operators), survey_(model, operators), files_(path) {}

  REQUANT_LAZY graph run() {
    graph_builder builder(operators_);
    scope top{builder, model_.opsets};
    add_initializers(top, model_.graph);
    for (const value_info_proto& input : model_.graph.inputs) {
      if (!top.values.contains(input.name)) within(text("input '", input.name, "'"), [&] { add_input(top, input); });
    }
    add_nodes(top, model_.graph.nodes);
    std::unordered_set<std::string_view> seen;
    for (const value_info_proto& output : model_.graph.outputs) {
      if (seen.insert(output.name).second) within(text("output '", output.name, "'"), [&] { add_output(top, output); });
    }
    return finished(std::move(builder.model));
  }

 private:
  REQUANT_LAZY graph finished(graph result) const {
    for_each_graph(result, [](graph& part) {
      sort_nodes(part);
      compact_values(part);
    });
    missing_operators missing;  // those that rules need, which a registry of the user's own may lack
    note_missing_rules(result, [&](const node& added) { return operators_.contains(added.op); }, missing);
    missing.report();
    make_names_unique(result);
    return result;
  }

  // ---- The edges of the model, where values have the types that the file declares ----

  REQUANT_LAZY static std::optional<shape> extents_of(const value_info_proto& declared) {
    if (!declared.dims) return std::nullopt;
    shape extents;
    for (const dimension_proto& axis : *declared.dims) {
      extents.push_back(axis.extent);
    }
    check_declared_shape(extents);
    return extents;
  }

  REQUANT_LAZY static value_id add_cast(scope& place, value_id source, dtype type, std::string name) {
    graph& model = place.builder.model;
    const value_id result = model.add_value({.name = name, .type = type, .extents = model.values[source].extents});
    const attribute_map attributes{{"to", static_cast<std::int64_t>(type)}};
    place.builder.add({std::move(name), std::string(ops::cast::name), {source}, {result}, attributes, {}});
    return result;
  }

  REQUANT_LAZY static void add_input(scope& top, const value_info_proto& declared) {
    require(declared.elem_type != 0, "only tensors are supported, not sequences, maps or optional values");
    const dtype type = native_dtype(declared.elem_type);
    const value_id input = top.builder.model.add_input(std::string(declared.name), type, extents_of(declared));
    top.values[declared.name] =
        widened(type) == type ? input : add_cast(top, input, widened(type), text(declared.name, "/float32"));
  }

  REQUANT_LAZY static void add_output(scope& top, const value_info_proto& declared) {
    graph& model = top.builder.model;
    const std::string name(declared.name);
    const dtype type = declared.elem_type == 0 ? dtype::float32 : native_dtype(declared.elem_type);
    value_id result = top.find(name);
    if (widened(type) != type) {
      if (model.values[result].name == name) model.values[result].name += "/float32";
      result = add_cast(top, result, type, name);
    } else if (model.values[result].name != name || model.values[result].constant) {
      result = model.add_node(name, ops::identity::name, {result});
    }
    if (!model.values[result].extents) model.values[result].extents = extents_of(declared);
    model.values[result].type = type;
    model.outputs.push_back(result);
  }

  // ---- Constants and attributes ----

  template <class Encoded>
  tensor load(const Encoded& source) {
    tensor contents = decode(source, files_);
    if (widened(contents.type()) != contents.type()) return converted(contents, dtype::float32);
    return contents;
  }

  REQUANT_LAZY void add_initializers(scope& place, const graph_proto& source) {
    const auto add = [&](const tensor_proto& elements, tensor contents) {
      const value_id id = place.builder.model.add_constant(text(place.prefix, elements.name), std::move(contents));
      place.values[elements.name] = id;
      place.builder.note_type(id, data_type_numbered(elements.data_type));
    };
    for (const tensor_proto& initializer : source.initializers) {
      add(initializer, load(initializer));
    }
    for (const sparse_tensor_proto& initializer : source.sparse_initializers) {
      add(initializer.values, load(initializer));
    }
  }

  REQUANT_LAZY attribute to_attribute(const attribute_proto& source) {
    if (source.tensor) return share(load(*source.tensor));
    if (source.sparse_tensor) return share(load(*source.sparse_tensor));
    switch (source.type) {
      case attribute_type::real: return source.real;
      case attribute_type::integer: return source.integer;
      case attribute_type::text: return std::string(source.text);
      case attribute_type::reals: return source.reals;
      case attribute_type::integers: return source.integers;
      case attribute_type::texts: return std::vector<std::string>(source.texts.begin(), source.texts.end());
      default: fail("attribute '", source.name, "' has a type that is not supported");
    }
  }

  // ---- Nodes ----

  REQUANT_LAZY void add_nodes(scope& place, std::span<const node_proto> nodes) {
    require_nesting(place.depth);
    for (const node_proto* source : sorted_nodes(nodes)) {
      const std::string name = place.prefix + name_of(*source);
      within(text("node '", name, "' (", source->op_type, ")"), [&] { add_node(place, *source, name); });
    }
  }

  REQUANT_LAZY void add_node(scope& place, const node_proto& source, const std::string& name) {
    graph& model = place.builder.model;
    const std::size_t first_new_value = model.values.size();
    if (!place.prefix.empty()) count_bytes(sizeof(value) + name.size() + source.encoded_bytes);
    std::vector<value_id> inputs;
    for (const std::string_view input : source.inputs) {
      inputs.push_back(input.empty() ? no_value : place.find(input));
    }
    const function_proto* function = survey_.function_for(source);
    const std::vector<value_id> outputs = function != nullptr ? inline_call(place, source, name, inputs, *function)
                                                              : apply_rule(place, source, name, std::move(inputs));
    for (std::size_t index = 0; index < source.outputs.size(); ++index) {
      const std::string_view output = source.outputs[index];
      if (output.empty()) continue;
      require(index < outputs.size() && outputs[index] != no_value, "output ", index, " is not supported");
      const bool is_new = place.values.insert_or_assign(output, outputs[index]).second;
      require(is_new, "it writes '", output, "', which is already an input or a constant");
      if (outputs[index] >= first_new_value) model.values[outputs[index]].name = text(place.prefix, output);
    }
  }

  /// Functions are copied for each call, and sequences for each change, so the file's size does not bound the graph's.
  REQUANT_LAZY void count_bytes(std::uint64_t bytes) {
    graph_bytes_ += bytes;
    require_memory(graph_bytes_, 1, "the graph");
  }

  REQUANT_LAZY void count_nodes_from(std::size_t first, const graph& model) {
    for (std::size_t position = first; position < model.nodes.size(); ++position) {
      const node& added = model.nodes[position];
      count_bytes(sizeof(node) + added.name.size() + added.inputs.size() * sizeof(value_id));
      count_bytes(std::uint64_t{added.outputs.size()} * (sizeof(value) + added.name.size()));
    }
  }

  REQUANT_LAZY std::vector<value_id> apply_rule(scope& place, const node_proto& source, const std::string& name,
                                                std::vector<value_id> inputs) {
    const auto opset = place.opsets.find(source.domain);
    require(opset != place.opsets.end() || !source.domain.empty(), "the model names no opset for it");
    node_import in(place.builder, source, name, opset == place.opsets.end() ? 1 : opset->second);
    in.inputs = std::move(inputs);

    std::map<std::string_view, const graph_proto*> subgraphs;
    for (const attribute_proto& setting : source.attributes) {
      const attribute_proto* given = place.resolve(setting);
      if (given == nullptr || setting.name == "consumed_inputs") continue;  // a hint of the first opsets
      if (given != &setting) count_bytes(given->encoded_bytes);
      if (given->graph) {
        subgraphs[setting.name] = given->graph.get();
      } else {
        in.attributes[std::string(setting.name)] = to_attribute(*given);
      }
      if (given->tensor) in.tensor_type = &data_type_numbered(given->tensor->data_type);
    }
    add_bodies(place, subgraphs, in);

    const std::size_t first_new_node = place.builder.model.nodes.size();
    if (const node_reader rule = find_import_rule(qualified_op(source))) {
      rule(in);
    } else {
      in.op = qualified_op(source);
      import_unchanged(in);
    }
    count_nodes_from(first_new_node, place.builder.model);
    require(in.bodies.empty(), "it takes no subgraph");
    return std::move(in.outputs);
  }

  REQUANT_LAZY std::vector<value_id> inline_call(scope& caller, const node_proto& call, const std::string& name,
                                                 std::span<const value_id> inputs, const function_proto& function) {
    require(inputs.size() <= function.inputs.size(), "its function takes only ", function.inputs.size(), " inputs");
    opset_versions opsets = function.opsets;
    opsets.insert(caller.opsets.begin(), caller.opsets.end());
    scope callee{caller.builder, opsets, name + "/", caller.depth + 1};
    for (std::size_t index = 0; index < function.inputs.size(); ++index) {
      callee.values[function.inputs[index]] = index < inputs.size() ? inputs[index] : no_value;
    }
    for (const attribute_proto& fallback : function.defaults) {
      callee.arguments[fallback.name] = &fallback;
    }
    for (const attribute_proto& setting : call.attributes) {
      const attribute_proto* given = caller.resolve(setting);
      if (given == nullptr) continue;
      require(!given->graph, "a subgraph cannot be passed to a function");
      callee.arguments[setting.name] = given;
    }
    add_nodes(callee, function.nodes);

    std::vector<value_id> outputs;
    for (const std::string_view output : function.outputs) {
      outputs.push_back(callee.find(output));
    }
    return outputs;
  }

  // ---- Subgraphs, which see their surroundings in ONNX but only their inputs here ----

  REQUANT_LAZY void add_bodies(scope& outer, const std::map<std::string_view, const graph_proto*>& subgraphs,
                               node_import& in) {
    std::unordered_set<value_id> captured;
    for (const auto& named : subgraphs) {
      for (const std::string_view name : outer_names(*named.second)) {
        const value_id id = outer.find(name);
        if (id == no_value || outer.builder.model.values[id].constant) continue;
        if (captured.insert(id).second) in.captures.push_back(id);
      }
    }
    for (const auto& named : subgraphs) {
      in.bodies[named.first] = within(named.first, [&] { return import_body(outer, *named.second, in.captures); });
    }
  }

  REQUANT_LAZY graph import_body(const scope& outer, const graph_proto& source, std::span<const value_id> captures) {
    graph_builder builder(operators_);
    graph& body = builder.model;
    scope inner{builder, outer.opsets, outer.prefix, outer.depth + 1, outer.arguments};
    add_initializers(inner, source);
    for (const value_info_proto& input : source.inputs) {
      const dtype type = input.elem_type == 0 ? dtype::float32 : widened(native_dtype(input.elem_type));
      inner.values[input.name] = body.add_input(text(inner.prefix, input.name), type, std::nullopt);
    }

    std::unordered_map<value_id, value_id> passed{{no_value, no_value}};
    for (const value_id id : captures) {
      const value& original = outer.builder.model.values[id];
      passed[id] = body.add_input(original.name, original.type, std::nullopt);
      if (const auto rank = outer.builder.rank(id)) builder.note_rank(passed[id], *rank);
    }
    for (const std::string_view name : outer_names(source)) {
      const value_id id = outer.find(name);
      inner.values[name] = passed.contains(id) ? passed[id] : body.add_value(outer.builder.model.values[id]);
      const auto narrow = outer.builder.narrow_types.find(id);
      if (narrow != outer.builder.narrow_types.end()) builder.narrow_types[inner.values[name]] = narrow->second;
    }

    add_nodes(inner, source.nodes);
    // Each output gets a value of its own, even one that repeats an input, a constant or another output.
    std::unordered_set<value_id> taken(body.inputs.begin(), body.inputs.end());
    for (const value_info_proto& output : source.outputs) {
      const value_id id = inner.find(output.name);
      require(id != no_value, "output '", output.name, "' is left out");
      const bool is_own = !body.values[id].constant && taken.insert(id).second;
      body.outputs.push_back(is_own ? id : body.add_node(text(inner.prefix, output.name), ops::identity::name, {id}));
    }
    return std::move(body);
  }

  const model_proto& model_;
  const registry& operators_;
  survey survey_;
  external_files files_;
  std::uint64_t graph_bytes_ = 0;
};

}  // namespace requant::detail::onnx
