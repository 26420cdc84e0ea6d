// What a writer's rule sees of the node that it writes, whatever the format.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail {

/// Each format derives its own context from this one, and adds the means to write. A rule refuses a node with
/// `require`, and the writer calls it `within(describe(source), ...)`, so that the message names the node.
class export_context {
 public:
  export_context(const graph& whole, const node& subject) noexcept : model(whole), source(subject) {}

  const graph& model;
  const node& source;

  /// The attributes as the members of an operator, or of a part that operators share.
  template <class Operator>
  Operator as() const {
    return source.as<Operator>();
  }

  REQUANT_LAZY value_id input_id(std::size_t index) const {
    require(source.has_input(index), "input ", index, " is missing");
    return source.inputs[index];
  }

  REQUANT_LAZY value_id output_id(std::size_t index = 0) const {
    require(source.has_output(index), "output ", index, " is missing");
    return source.outputs[index];
  }

  REQUANT_LAZY const value& input(std::size_t index) const { return model.values[input_id(index)]; }
  const value& output(std::size_t index = 0) const { return model.values[output_id(index)]; }

  /// The elements of an input that must be constant.
  REQUANT_LAZY const tensor& constant(std::size_t index) const {
    require(input(index).constant != nullptr, "input '", input(index).name, "' is not constant");
    return *input(index).constant;
  }

  REQUANT_LAZY shape integers(std::size_t index) const { return to_vector<std::int64_t>(constant(index)); }

  /// The shape of an input whose rank must be known. It may hold `dynamic_extent`.
  REQUANT_LAZY const shape& extents(std::size_t index) const {
    require(input(index).extents.has_value(), "the rank of '", input(index).name, "' is not known");
    return *input(index).extents;
  }
};

/// The quantization of a value that must have one.
REQUANT_LAZY const quantization& quantization_of(const value& codes) {
  if (!codes.quantized) fail("'", codes.name, "' has no scale");
  return *codes.quantized;
}

}  // namespace requant::detail
