// From the bytes of an ONNX file to its messages. Nothing is allocated on the word of a size in the file.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include <requant/formats/onnx/messages.hpp>
#include <requant/formats/onnx/wire.hpp>

namespace requant::detail::onnx {

inline std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

REQUANT_LAZY void parse_opset(std::string_view message, opset_versions& opsets) {
  std::string_view domain;
  std::int64_t version = 0;
  for (field_reader<opset_field> in(message); in.next();) {
    if (in.field() == opset_field::domain) domain = canonical_domain(in.bytes());
    if (in.field() == opset_field::version) version = in.integer();
  }
  opsets[domain] = version;
}

REQUANT_LAZY void parse_external_entry(std::string_view message, tensor_proto& result) {
  std::string_view key;
  std::string_view value;
  for (field_reader<entry_field> in(message); in.next();) {
    if (in.field() == entry_field::key) key = in.bytes();
    if (in.field() == entry_field::value) value = in.bytes();
  }
  result.external_data[key] = value;
}

REQUANT_LAZY tensor_proto parse_tensor(std::string_view message) {
  tensor_proto result;
  result.message = message;
  for (field_reader<tensor_field> in(message); in.next();) {
    switch (in.field()) {
      case tensor_field::name: result.name = in.bytes(); break;
      case tensor_field::data_type: result.data_type = in.integer(); break;
      case tensor_field::dims: in.append_to(result.dims); break;
      case tensor_field::raw_data: result.raw_data = in.bytes(); break;
      case tensor_field::data_location: result.is_external = in.integer() == 1; break;
      case tensor_field::external_data: parse_external_entry(in.bytes(), result); break;
      default: break;
    }
  }
  return result;
}

REQUANT_LAZY sparse_tensor_proto parse_sparse_tensor(std::string_view message) {
  sparse_tensor_proto result;
  for (field_reader<sparse_tensor_field> in(message); in.next();) {
    switch (in.field()) {
      case sparse_tensor_field::values: result.values = parse_tensor(in.bytes()); break;
      case sparse_tensor_field::indices: result.indices = parse_tensor(in.bytes()); break;
      case sparse_tensor_field::dims: in.append_to(result.dims); break;
    }
  }
  return result;
}

REQUANT_LAZY dimension_proto parse_dimension(std::string_view message) {
  dimension_proto result;
  for (field_reader<dimension_field> in(message); in.next();) {
    // Some exporters write a negative extent for a symbolic axis.
    if (in.field() == dimension_field::dim_value && in.integer() >= 0) result.extent = in.integer();
    if (in.field() == dimension_field::dim_param) result.symbol = in.bytes();
  }
  return result;
}

REQUANT_LAZY std::vector<dimension_proto> parse_shape(std::string_view message) {
  std::vector<dimension_proto> dims;
  for (field_reader<shape_field> in(message); in.next();) {
    if (in.field() == shape_field::dim) dims.push_back(parse_dimension(in.bytes()));
  }
  return dims;
}

REQUANT_LAZY void parse_type(std::string_view message, value_info_proto& result) {
  for (field_reader<type_field> kind(message); kind.next();) {
    if (kind.field() != type_field::tensor_type) continue;
    for (field_reader<tensor_type_field> in(kind.bytes()); in.next();) {
      if (in.field() == tensor_type_field::elem_type) result.elem_type = in.integer();
      if (in.field() == tensor_type_field::shape) result.dims = parse_shape(in.bytes());
    }
  }
}

REQUANT_LAZY value_info_proto parse_value_info(std::string_view message) {
  value_info_proto result;
  for (field_reader<value_info_field> in(message); in.next();) {
    if (in.field() == value_info_field::name) result.name = in.bytes();
    if (in.field() == value_info_field::type) parse_type(in.bytes(), result);
  }
  return result;
}

REQUANT_LAZY graph_proto parse_graph(std::string_view message, std::size_t depth);

REQUANT_LAZY attribute_proto parse_attribute(std::string_view message, std::size_t depth) {
  attribute_proto result{.encoded_bytes = message.size()};
  for (field_reader<attribute_field> in(message); in.next();) {
    switch (in.field()) {
      case attribute_field::name: result.name = in.bytes(); break;
      case attribute_field::ref_attr_name: result.ref_attr_name = in.bytes(); break;
      case attribute_field::type: result.type = static_cast<attribute_type>(in.integer()); break;
      case attribute_field::real: result.real = in.real(); break;
      case attribute_field::integer: result.integer = in.integer(); break;
      case attribute_field::text: result.text = in.bytes(); break;
      case attribute_field::reals: in.append_to(result.reals); break;
      case attribute_field::integers: in.append_to(result.integers); break;
      case attribute_field::texts: result.texts.push_back(in.bytes()); break;
      case attribute_field::tensor: result.tensor = std::make_shared<tensor_proto>(parse_tensor(in.bytes())); break;
      case attribute_field::sparse_tensor:
        result.sparse_tensor = std::make_shared<sparse_tensor_proto>(parse_sparse_tensor(in.bytes()));
        break;
      case attribute_field::graph:
        result.graph = std::make_shared<graph_proto>(parse_graph(in.bytes(), depth + 1));
        break;
    }
  }
  return result;
}

REQUANT_LAZY node_proto parse_node(std::string_view message, std::size_t depth) {
  node_proto result{.encoded_bytes = message.size()};
  for (field_reader<node_field> in(message); in.next();) {
    switch (in.field()) {
      case node_field::name: result.name = in.bytes(); break;
      case node_field::op_type: result.op_type = in.bytes(); break;
      case node_field::domain: result.domain = canonical_domain(in.bytes()); break;
      case node_field::overload: result.overload = in.bytes(); break;
      case node_field::input: result.inputs.push_back(in.bytes()); break;
      case node_field::output: result.outputs.push_back(in.bytes()); break;
      case node_field::attribute: result.attributes.push_back(parse_attribute(in.bytes(), depth)); break;
    }
  }
  require(!result.op_type.empty(), "node '", result.name, "' has no operator");
  return result;
}

REQUANT_LAZY graph_proto parse_graph(std::string_view message, std::size_t depth) {
  require_nesting(depth);
  graph_proto result;
  for (field_reader<graph_field> in(message); in.next();) {
    switch (in.field()) {
      case graph_field::name: result.name = in.bytes(); break;
      case graph_field::node: result.nodes.push_back(parse_node(in.bytes(), depth)); break;
      case graph_field::initializer: result.initializers.push_back(parse_tensor(in.bytes())); break;
      case graph_field::sparse_initializer:
        result.sparse_initializers.push_back(parse_sparse_tensor(in.bytes()));
        break;
      case graph_field::input: result.inputs.push_back(parse_value_info(in.bytes())); break;
      case graph_field::output: result.outputs.push_back(parse_value_info(in.bytes())); break;
    }
  }
  return result;
}

REQUANT_LAZY function_proto parse_function(std::string_view message) {
  function_proto result;
  for (field_reader<function_field> in(message); in.next();) {
    switch (in.field()) {
      case function_field::name: result.name = in.bytes(); break;
      case function_field::domain: result.domain = canonical_domain(in.bytes()); break;
      case function_field::overload: result.overload = in.bytes(); break;
      case function_field::input: result.inputs.push_back(in.bytes()); break;
      case function_field::output: result.outputs.push_back(in.bytes()); break;
      case function_field::attribute_proto: result.defaults.push_back(parse_attribute(in.bytes(), 0)); break;
      case function_field::node: result.nodes.push_back(parse_node(in.bytes(), 0)); break;
      case function_field::opset_import: parse_opset(in.bytes(), result.opsets); break;
    }
  }
  return result;
}

/// The result refers to `file`, which must outlive it.
REQUANT_LAZY model_proto parse_model(std::string_view file) {
  model_proto result;
  decoding([&] {
    for (field_reader<model_field> in(file); in.next();) {
      switch (in.field()) {
        case model_field::graph: result.graph = parse_graph(in.bytes(), 0); break;
        case model_field::opset_import: parse_opset(in.bytes(), result.opsets); break;
        case model_field::functions: result.functions.push_back(parse_function(in.bytes())); break;
        default: break;
      }
    }
  });
  require(!result.graph.outputs.empty(), "the file holds no ONNX graph with an output");
  require(!result.opsets.empty(), "the model names no opset: the file may be cut short");
  return result;
}

}  // namespace requant::detail::onnx
