#include <doctest/doctest.h>

#include <cmath>
#include <string_view>
#include <vector>

#include <requant/pipeline/metrics.hpp>

namespace requant {
namespace {

using floats = std::vector<float>;
using doctest::Approx;
using doctest::Contains;

double score(std::string_view name, const std::vector<tensor>& outputs, const std::vector<tensor>& reference,
             const floats& labels = {}) {
  const auto figure = make_metric(name);
  const tensor label = detail::vector_tensor(labels);
  figure->add({outputs, reference, labels.empty() ? nullptr : &label});
  return figure->result();
}

TEST_CASE("top-k breaks ties towards the lower class, and never counts NaN as a hit") {
  const tensor scores({4, 3}, floats{5, 5, 1, 5, 5, 1, 0, 1, 2, std::nanf(""), 0, 0});
  const floats labels{0, 1, 0, 0};
  CHECK(score("top1", {scores}, {}, labels) == 25);
  CHECK(score("top-2", {scores}, {}, labels) == 50);
  CHECK(score("top5", {scores}, {}, labels) == 75);
}

TEST_CASE("top-k finds the classes before trailing axes of 1, and refuses labels that are not classes") {
  const tensor scores({1, 3, 1, 1}, floats{0, 9, 1});
  CHECK(score("top1", {scores}, {}, {1}) == 100);
  CHECK_THROWS_WITH(score("top1", {scores}, {}, {3}), Contains("the label 3 is not one of the classes 0 to 2"));
  CHECK_THROWS_WITH(score("top1", {scores}, {}, {0, 1, 0}), Contains("a label is the index of a class"));
  CHECK_THROWS_WITH(score("top1", {scores}, {}), Contains("needs labels"));
}

TEST_CASE("SQNR and cosine join all outputs, and agreement reads the first") {
  const auto outputs = [](const floats& first, float second) {
    return std::vector{detail::vector_tensor(first), detail::scalar_tensor(second)};
  };
  const std::vector<tensor> reference = outputs({3, 4}, 12);
  CHECK(score("sqnr", outputs({3, 4}, 12 + 1.3F), reference) == Approx(20));
  CHECK(std::isinf(score("sqnr", reference, reference)));
  CHECK(score("cosine", outputs({4, 3}, 12), reference) == Approx(168.0 / 169));
  CHECK(score("agreement", outputs({4, 3}, 12), reference) == 0);
  CHECK(score("agreement", outputs({0, 1}, 0), reference) == 100);
}

}  // namespace
}  // namespace requant
