// Arrays for the tests of data files.
#pragma once

#include <filesystem>
#include <numeric>
#include <string>
#include <vector>

#include <requant/data/numpy.hpp>

namespace requant::data_tests {

namespace fs = std::filesystem;
using floats = std::vector<float>;

inline const fs::path fixtures = "tests/data/fixtures";

inline tensor counting(const shape& extents, float first = 0) {
  tensor numbers(dtype::float32, extents);
  std::iota(numbers.values<float>().begin(), numbers.values<float>().end(), first);
  return numbers;
}

inline void save(const fs::path& path, const std::vector<std::string>& names,
                 const std::vector<std::vector<tensor>>& samples) {
  array_writer writer(path, names, samples.size());
  for (const auto& sample : samples) {
    writer.append(sample);
  }
  writer.commit();
}

}  // namespace requant::data_tests
