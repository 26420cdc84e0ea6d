// The messages of onnx.proto that inference needs, as plain structs. Their views point into the file's bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <requant/core/shape.hpp>

namespace requant::detail::onnx {

// The field numbers of each message, for reading and for writing.
enum class model_field : std::uint32_t {
  ir_version = 1,
  producer_name = 2,
  producer_version = 3,
  graph = 7,
  opset_import = 8,
  functions = 25,
};
enum class opset_field : std::uint32_t { domain = 1, version = 2 };
enum class function_field : std::uint32_t {
  name = 1,
  input = 4,
  output = 5,
  node = 7,
  opset_import = 9,
  domain = 10,
  attribute_proto = 11,
  overload = 13,
};
enum class graph_field : std::uint32_t {
  node = 1,
  name = 2,
  initializer = 5,
  input = 11,
  output = 12,
  sparse_initializer = 15,
};
enum class node_field : std::uint32_t {
  input = 1,
  output = 2,
  name = 3,
  op_type = 4,
  attribute = 5,
  domain = 7,
  overload = 8,
};
enum class attribute_field : std::uint32_t {
  name = 1,
  real = 2,
  integer = 3,
  text = 4,
  tensor = 5,
  graph = 6,
  reals = 7,
  integers = 8,
  texts = 9,
  type = 20,
  ref_attr_name = 21,
  sparse_tensor = 22,
};
enum class tensor_field : std::uint32_t {
  dims = 1,
  data_type = 2,
  float_data = 4,
  int32_data = 5,
  int64_data = 7,
  name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  external_data = 13,
  data_location = 14,
};
enum class sparse_tensor_field : std::uint32_t { values = 1, indices = 2, dims = 3 };
enum class entry_field : std::uint32_t { key = 1, value = 2 };
enum class value_info_field : std::uint32_t { name = 1, type = 2 };
enum class type_field : std::uint32_t { tensor_type = 1 };
enum class tensor_type_field : std::uint32_t { elem_type = 1, shape = 2 };
enum class shape_field : std::uint32_t { dim = 1 };
enum class dimension_field : std::uint32_t { dim_value = 1, dim_param = 2 };

enum class attribute_type : std::int32_t {
  undefined = 0,
  real = 1,
  integer = 2,
  text = 3,
  tensor = 4,
  graph = 5,
  reals = 6,
  integers = 7,
  texts = 8,
  sparse_tensor = 11,
};

/// A tensor whose elements are still encoded.
struct tensor_proto {
  std::string_view name;
  std::int64_t data_type = 0;
  shape dims;
  std::optional<std::string_view> raw_data;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external_data;
  std::string_view message;  ///< all of it: `float_data` and its like are read from here, when they are needed
};

struct sparse_tensor_proto {
  tensor_proto values;
  tensor_proto indices;
  shape dims;
};

struct dimension_proto {
  std::int64_t extent = dynamic_extent;
  std::string_view symbol;
};

struct value_info_proto {
  std::string_view name;
  std::int64_t elem_type = 0;  ///< 0 unless the value is declared as a tensor
  std::optional<std::vector<dimension_proto>> dims;
};

struct graph_proto;

struct attribute_proto {
  std::string_view name{};
  std::string_view ref_attr_name{};  ///< within a function: the caller's attribute that gives the value
  attribute_type type = attribute_type::undefined;
  float real = 0;
  std::int64_t integer = 0;
  std::string_view text{};
  std::vector<float> reals{};
  std::vector<std::int64_t> integers{};
  std::vector<std::string_view> texts{};
  std::shared_ptr<const tensor_proto> tensor{};
  std::shared_ptr<const sparse_tensor_proto> sparse_tensor{};
  std::shared_ptr<const graph_proto> graph{};
  std::size_t encoded_bytes = 0;
};

struct node_proto {
  std::string_view name{};
  std::string_view op_type{};
  std::string_view domain{};  ///< empty for the default domain, however the file spells it
  std::string_view overload{};
  std::vector<std::string_view> inputs{};  ///< an empty name is an optional operand that is left out
  std::vector<std::string_view> outputs{};
  std::vector<attribute_proto> attributes{};
  std::size_t encoded_bytes = 0;
};

struct graph_proto {
  std::string_view name;
  std::vector<node_proto> nodes;
  std::vector<tensor_proto> initializers;
  std::vector<sparse_tensor_proto> sparse_initializers;
  std::vector<value_info_proto> inputs;
  std::vector<value_info_proto> outputs;
};

/// The version of each domain's operators.
using opset_versions = std::map<std::string_view, std::int64_t>;

struct function_proto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<attribute_proto> defaults;
  std::vector<node_proto> nodes;
  opset_versions opsets;
};

struct model_proto {
  opset_versions opsets;
  graph_proto graph;
  std::vector<function_proto> functions;
};

}  // namespace requant::detail::onnx
