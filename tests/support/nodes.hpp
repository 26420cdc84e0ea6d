// Running a single node, for the tests of operators.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/runtime/session.hpp>

namespace requant::test {

/// An input of the node under test.
struct argument {
  std::optional<tensor> contents;  ///< left out if empty
  std::optional<quantization> quantized;
  bool is_constant = false;
};

inline argument fed(tensor contents, std::optional<quantization> quantized = {}) {
  return {std::move(contents), std::move(quantized), false};
}

inline argument stored(tensor contents, std::optional<quantization> quantized = {}) {
  return {std::move(contents), std::move(quantized), true};
}

/// All the codes of `Q`, with one scale.
template <quantized_integer Q>
quantization codes_of(float scale, std::int32_t zero_point = 0) {
  return {{affine{scale, zero_point}}, Q::codes};
}

struct node_case {
  std::string op;
  attribute_map attributes{};
  std::vector<argument> inputs{};
  std::vector<std::optional<quantization>> outputs{std::nullopt};
  arithmetic_kind arithmetic = arithmetic_kind::exact;
  plan_options options{};

  graph make_graph() const {
    graph model;
    model.arithmetic = arithmetic;
    node subject{.name = "subject", .op = op, .attributes = attributes};
    for (const argument& given : inputs) {
      const std::string name = detail::text("x", subject.inputs.size());
      value_id id = no_value;
      if (given.contents) {
        id = given.is_constant ? model.add_constant(name, *given.contents)
                               : model.add_input(name, given.contents->type(), given.contents->extents());
        model.values[id].quantized = given.quantized;
      }
      subject.inputs.push_back(id);
    }
    for (const std::optional<quantization>& quantized : outputs) {
      subject.outputs.push_back(
          model.add_value({.name = detail::text("y", subject.outputs.size()), .quantized = quantized}));
    }
    model.outputs = subject.outputs;
    model.nodes.push_back(std::move(subject));
    return model;
  }

  std::vector<tensor> fed_inputs() const {
    std::vector<tensor> tensors;
    for (const argument& given : inputs) {
      if (given.contents && !given.is_constant) tensors.push_back(*given.contents);
    }
    return tensors;
  }

  std::vector<tensor> run() const { return session(make_graph(), options).run(fed_inputs()); }
};

/// The first output of one node.
inline tensor run_node(std::string op, attribute_map attributes, std::vector<argument> inputs,
                       std::optional<quantization> output = {}) {
  return node_case{std::move(op), std::move(attributes), std::move(inputs), {std::move(output)}}.run().front();
}

}  // namespace requant::test
