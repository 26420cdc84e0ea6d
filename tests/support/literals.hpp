// Small tensors written in place, and their comparison.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <requant/graph/tensor_algorithms.hpp>

namespace requant::test {

inline tensor floats(shape extents, const std::vector<float>& elements) { return {std::move(extents), elements}; }
inline tensor longs(shape extents, const std::vector<std::int64_t>& elements) { return {std::move(extents), elements}; }
inline tensor truths(shape extents, const std::vector<bool>& elements) { return {std::move(extents), elements}; }

template <element_type T>
tensor list(const std::vector<T>& elements) {
  return detail::vector_tensor(elements);
}

inline void check_close(const tensor& actual, const tensor& expected, double tolerance = 1e-5) {
  REQUIRE(detail::text(actual.extents()) == detail::text(expected.extents()));
  const std::vector<double> got = detail::to_vector<double>(actual);
  const std::vector<double> wanted = detail::to_vector<double>(expected);
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= tolerance) continue;
    FAIL_CHECK("element ", i, " is ", got[i], ", not ", wanted[i]);
    return;
  }
}

}  // namespace requant::test
