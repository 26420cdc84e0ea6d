// Inputs for a model of which nothing is known.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::fuzz {

/// Floats lie between -1 and 1, codes within their range, and other integers are 0 or 1, so that they serve as indices.
inline tensor sample_of(const value& declared) {
  shape extents = declared.extents.value_or(shape{2, 3});
  std::ranges::replace(extents, dynamic_extent, 2);
  tensor numbers(dtype::float32, extents);
  std::size_t index = 0;
  for (float& number : numbers.values<float>()) {
    const auto step = static_cast<std::int64_t>(index++ * 7 % 17) - 8;
    if (declared.quantized) {
      number = static_cast<float>(declared.quantized->codes.clamp(step * 16));
    } else {
      number = is_floating(declared.type) ? static_cast<float>(step) / 8 : static_cast<float>(step & 1);
    }
  }
  return detail::converted(numbers, declared.type);
}

inline std::vector<tensor> sample_for(const graph& model) {
  std::vector<tensor> sample;
  for (const value_id id : model.inputs) {
    sample.push_back(sample_of(model.values[id]));
  }
  return sample;
}

}  // namespace requant::fuzz
