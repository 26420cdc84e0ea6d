// Comparing a model with the one that is read back from its file.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "support/networks.hpp"

namespace requant::test::formats_tflite_tests {

inline tensor in_layout(const tensor& given, const shape& wanted) {
  return given.extents() == wanted ? given : detail::transposed(given, {0, 2, 3, 1});
}

inline double largest_difference(const tensor& found, const tensor& expected) {
  REQUIRE(expected.extents() == found.extents());
  const auto wanted = detail::to_vector<double>(expected);
  const auto given = detail::to_vector<double>(found);
  double largest = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    largest = std::max(largest, std::isnan(given[i]) ? HUGE_VAL : std::abs(wanted[i] - given[i]));
  }
  return largest;
}

/// Over a stream of samples. `read` may have its channels last.
inline double largest_change(const graph& model, const graph& read, data_source& samples) {
  session before(model);
  session after(read);
  double largest = 0;
  for (std::size_t index = 0; index < samples.size(); ++index) {
    const tensor x = samples.sample(index)[0];
    const tensor found = after.run({in_layout(x, read.values[read.inputs[0]].extents.value_or(shape{}))})[0];
    largest = std::max(largest, largest_difference(found, in_layout(before.run({x})[0], found.extents())));
  }
  return largest;
}

}  // namespace requant::test::formats_tflite_tests
