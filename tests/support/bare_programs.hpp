// For programs that run models where there are no exceptions, and perhaps no <filesystem>.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <requant/graph/graph.hpp>

namespace requant::test {

/// Ends the program if there is no such file.
inline std::vector<std::byte> contents_of(const char* path) {
  std::FILE* file = std::fopen(path, "rb");
  if (file == nullptr) {
    std::perror(path);
    std::exit(EXIT_FAILURE);
  }
  std::vector<std::byte> bytes;
  for (int next = std::fgetc(file); next != EOF; next = std::fgetc(file)) {
    bytes.push_back(static_cast<std::byte>(next));
  }
  std::fclose(file);
  return bytes;
}

/// A sample for a model: floats are scattered over [-1, 1), and other inputs are zeros. A symbolic batch is 1, and any
/// other symbolic axis 64.
inline std::vector<tensor> scattered_sample(const graph& model) {
  std::vector<tensor> sample;
  for (const value_id input : model.inputs) {
    shape extents = model.values[input].extents.value_or(shape{});
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] == dynamic_extent) extents[axis] = axis == 0 ? 1 : 64;
    }
    tensor& made = sample.emplace_back(model.values[input].type, extents);
    if (made.type() != dtype::float32) continue;
    std::uint32_t state = 1;
    for (float& number : made.values<float>()) {
      state = state * 1'664'525 + 1'013'904'223;
      number = static_cast<float>(state >> 8) * 0x1p-23F - 1;
    }
  }
  return sample;
}

}  // namespace requant::test
