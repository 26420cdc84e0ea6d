// Making numbers from outside fit the inputs of a model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>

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
