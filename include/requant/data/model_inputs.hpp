// Making numbers from outside fit the inputs of a model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/analysis/symbolic.hpp>
#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant::detail {

/// A shape for a message, with "?" for a symbolic axis.
inline std::string describe_extents(const shape& extents) {
  std::vector<std::string> axes;
  for (const std::int64_t extent : extents) {
    axes.push_back(extent == dynamic_extent ? "?" : text(extent));
  }
  return text(axes);
}

inline bool accepts_shape(const value& input, const shape& extents) {
  return !input.extents || std::ranges::equal(*input.extents, extents, [](std::int64_t wanted, std::int64_t given) {
    return wanted == dynamic_extent || wanted == given;
  });
}

/// The input's shape with every symbolic axis 1.
inline shape smallest_extents(const value& input) {
  require(input.extents.has_value(), "the model does not give the shape of input '", input.name, "'");
  shape extents = *input.extents;
  std::ranges::replace(extents, dynamic_extent, 1);
  return extents;
}

/// The shape of an input before the first sample, if an output feeds it later. A symbolic axis along which the model
/// appends to it is empty, as a cache's is. Any other, such as a batch, is 1.
inline shape starting_extents(const value& input, const std::vector<std::size_t>& joined) {
  shape extents = smallest_extents(input);
  for (const std::size_t axis : joined) {
    extents[axis] = 0;
  }
  return extents;
}

/// An input of a model, and what it is where the data lacks it: zeros of the shape `start`, if it has one.
struct fed_input {
  value declared;
  bool is_optional = false;
  std::optional<shape> start;

  tensor zeros() const { return {declared.type, start ? *start : smallest_extents(declared)}; }
};

inline std::vector<fed_input> fed_inputs(const graph& model, const std::vector<std::string>& optional_inputs) {
  std::vector<std::vector<std::size_t>> joined;
  if (!optional_inputs.empty()) joined = joined_axes(model, builtin_operators());
  std::vector<fed_input> inputs;
  for (const value_id id : model.inputs) {
    fed_input input{model.values[id], std::ranges::count(optional_inputs, model.values[id].name) > 0};
    if (input.is_optional && input.declared.extents)
      input.start = starting_extents(input.declared, joined[inputs.size()]);
    inputs.push_back(std::move(input));
  }
  return inputs;
}

/// `numbers` as `type`. Floats may round, but an integer type must hold every value exactly.
inline tensor converted_exactly(tensor numbers, dtype type) {
  if (numbers.type() == type) return numbers;
  tensor result = converted(numbers, type);
  if (is_floating(type)) return result;
  const std::vector<double> before = to_vector<double>(numbers);
  const std::vector<double> after = to_vector<double>(result);
  const auto changed = std::ranges::mismatch(before, after).in1;
  if (changed != before.end()) fail("the value ", *changed, " is fractional or out of range for ", type);
  return result;
}

}  // namespace requant::detail
