// Labels that mark their class with a 1 among zeros.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include <requant/core/error.hpp>

namespace requant::detail {

/// The index of the 1 in each run of `classes` numbers.
REQUANT_LAZY std::vector<double> classes_of_one_hot(std::span<const double> marks, std::size_t classes) {
  std::vector<double> indices;
  for (; !marks.empty(); marks = marks.subspan(classes)) {
    const std::span<const double> row = marks.first(classes);
    const bool is_one_hot = std::ranges::count(row, 1.0) == 1 && std::ranges::count(row, 0.0) + 1 == std::ssize(row);
    require(is_one_hot, "a label of ", classes, " numbers must be one-hot: a 1 for its class, and 0 for the others");
    indices.push_back(static_cast<double>(std::ranges::find(row, 1.0) - row.begin()));
  }
  return indices;
}

}  // namespace requant::detail
