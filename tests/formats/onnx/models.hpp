// Small ONNX files, written by the tests that read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <requant/files/output_file.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/formats/onnx/decode_tensor.hpp>
#include <requant/formats/onnx/encode.hpp>
#include <requant/formats/onnx/parse.hpp>
#include <requant/runtime/session.hpp>

#include "support/temporary_folder.hpp"

namespace requant::test {

using namespace detail::onnx;

struct onnx_model {
  std::int64_t opset = 21;
  message<graph_field> contents{};
  std::vector<message<function_field>> functions{};

  onnx_model& input(std::string_view name, const std::optional<shape>& extents, dtype type = dtype::float32) {
    contents.add(graph_field::input, encode_value_info(name, type, extents));
    return *this;
  }

  onnx_model& output(std::string_view name, dtype type = dtype::float32) {
    contents.add(graph_field::output, encode_value_info(name, type, std::nullopt));
    return *this;
  }

  onnx_model& add(const message<tensor_field>& initializer) {
    contents.add(graph_field::initializer, initializer);
    return *this;
  }

  onnx_model& add(const message<node_field>& encoded) {
    contents.add(graph_field::node, encoded);
    return *this;
  }

  onnx_model& constant(std::string_view name, const tensor& elements) { return add(encode_tensor(name, elements)); }

  /// The node has no name.
  onnx_model& node(std::string_view op, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                   const attribute_map& attributes = {}) {
    return add(encode_node("", op, inputs, outputs, attributes));
  }

  std::string bytes() const {
    return std::string(encode_model(contents, opset).add(model_field::functions, functions).bytes());
  }

  graph read(const temporary_folder& folder = {}) const {
    write_file(folder / "model.onnx", bytes());
    return read_onnx(folder / "model.onnx");
  }

  tensor run(const std::vector<tensor>& inputs = {}) const { return session(read()).run(inputs).front(); }
};

inline tensor reals(shape extents, const std::vector<float>& elements) { return {std::move(extents), elements}; }

/// The operators of a graph's nodes, in order.
inline std::string ops_of(const graph& model) {
  std::string ops;
  for (const node& current : model.nodes) {
    ops += (ops.empty() ? "" : " ") + current.op;
  }
  return ops;
}

}  // namespace requant::test
