#include <doctest/doctest.h>

#include <cmath>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include <requant/data/numpy.hpp>
#include <requant/evaluate/evaluate.hpp>

namespace requant::pipeline_tests {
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
  CHECK(score("top1", {scores}, {}, {0, 1, 0}) == 100);
  CHECK(score("top1", {scores}, {}, {0, 0, 1}) == 0);
  CHECK_THROWS_WITH(score("top1", {scores}, {}, {0, 1, 1}), Contains("must be one-hot"));
  CHECK_THROWS_WITH(score("top1", {scores}, {}, {0, 1}), Contains("a label is the index of a class"));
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

TEST_CASE("metrics agree with the libraries that record_metrics.py asks") {
  const auto array = [](const std::string& name) { return load_array("tests/pipeline/fixtures/metrics.npz", name); };
  std::ifstream recorded("tests/pipeline/fixtures/metrics.txt");
  std::string example;
  std::string name;
  std::size_t output_count = 0;
  std::size_t checked = 0;
  for (double expected = 0; recorded >> example >> output_count >> name >> expected; ++checked) {
    const auto figure = make_metric(name);
    const tensor labels = array(example + ".label");
    for (std::size_t sample = 0; std::cmp_less(sample, labels.extents().front()); ++sample) {
      std::vector<tensor> outputs;
      for (std::size_t i = 0; i < output_count; ++i) {
        outputs.push_back(detail::row_of(array(detail::text(example, ".", i)), sample));
      }
      const tensor label = detail::row_of(labels, sample);
      figure->add({outputs, {}, &label});
    }
    INFO(example, " ", name);
    CHECK(figure->result() == Approx(expected).epsilon(1e-6));
  }
  CHECK(checked == 26);
}

double score_against(std::string_view name, const tensor& output, const tensor& label) {
  const auto figure = make_metric(name);
  figure->add({{&output, 1}, {}, &label});
  return figure->result();
}

TEST_CASE("delta1 skips unknown depths, and a negative guess is wrong") {
  CHECK(score("delta1", {detail::vector_tensor(floats{4.9F, 5, 3.3F, -4, 1})}, {}, {4, 4, 4, 4, 0}) == 50);
}

TEST_CASE("the cosine of each output weighs a small output like a large one") {
  const std::vector outputs{detail::vector_tensor(floats{30, 40}), detail::vector_tensor(floats{1, 0})};
  const std::vector reference{detail::vector_tensor(floats{30, 40}), detail::vector_tensor(floats{0, 1})};
  CHECK(score("output-cosine", outputs, reference) == Approx(0.5));
  CHECK(score("sample-cosine", outputs, reference) == Approx(2500.0 / 2501));
}

TEST_CASE("PCKh reads coordinates or the peaks of heat maps, and skips joints without a label") {
  const tensor joints({3, 3}, floats{2, 0, 1, 0, 0, 1.9F, 9, 9, 0});
  const tensor heat({1, 3, 2, 3}, floats{0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0});  // (2,0) (0,1) (0,0)
  CHECK(score_against("pckh(0.5, NCHW)", heat, joints) == 50);
  CHECK(score_against("pckh(0.6)", detail::transposed(heat, {0, 2, 3, 1}), joints) == 100);
  CHECK(score_against("pckh", tensor({1, 3, 2}, floats{2, 0.6F, 0, 0, 0, 0}), joints) == 50);
  CHECK_THROWS_WITH(score_against("pckh", tensor({2, 2}, floats(4)), joints), Contains("each of 3 joints"));
}

TEST_CASE("VOC counts a second find of an object as wrong, and a find of a difficult one not at all") {
  const tensor objects({3, 6}, floats{0, 0, 0, 2, 2, 0, 0, 4, 4, 6, 6, 0, 0, 8, 8, 9, 9, 1});
  const tensor finds({4, 6}, floats{0, 0, 2, 2, 9, 0, 0, 0, 2, 2, 8, 0, 8, 8, 9, 9, 7, 0, 4, 4, 6, 6, 6, 0});
  CHECK(score_against("voc-map", finds, objects) == Approx(100 * (1 + 2.0 / 3) / 2));
}

TEST_CASE("a metric's name and arguments are checked, and outputs that it cannot read are refused") {
  CHECK_THROWS_WITH(make_metric("perplexty"), Contains("did you mean 'perplexity'?"));
  CHECK_THROWS_WITH(make_metric("psnr(high)"), Contains("psnr(high): 'high' is not a number"));
  CHECK_THROWS_WITH(make_metric("rmse(1)"), Contains("at most 0 arguments"));
  CHECK_THROWS_WITH(make_metric("voc-map(yolo9)"), Contains("not one of [yolov5"));
  CHECK_THROWS_WITH(make_metric("bleu(2"), Contains("expected (...)"));
  const tensor logits({2, 3}, floats{0.5F, 0, 0, 0, 0, 0});
  CHECK_THROWS_WITH(score("perplexity", {logits}, {}, {0, 3}), Contains("outside a vocabulary of 3"));
  CHECK_THROWS_WITH(score("wer", {logits}, {}, {0}), Contains("holds 0.5 where a whole number"));
  CHECK_THROWS_WITH(score("rmse", {logits}, {}, {0}), Contains("compared with has [1]"));
}

}  // namespace
}  // namespace requant::pipeline_tests
