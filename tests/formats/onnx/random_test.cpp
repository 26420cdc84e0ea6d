// The operators for random numbers.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <requant/analysis/summary.hpp>
#include <requant/quantize/quantize.hpp>

#include "formats/onnx/models.hpp"
#include "support/literals.hpp"
#include "support/nodes.hpp"

namespace requant::test::formats_onnx_tests {
namespace {

/// The share of a tensor's elements that are below `bound`.
double share_below(const tensor& numbers, double bound) {
  const auto count = std::ranges::count_if(detail::to_vector<double>(numbers), [&](double x) { return x < bound; });
  return static_cast<double>(count) / static_cast<double>(numbers.size());
}

/// The results of a model on one sample, in float and then in integers.
std::vector<tensor> in_float_and_integers(const graph& model, const tensor& input) {
  const std::vector sample{input};
  sample_list samples({sample});
  const graph quantized = quantize(model, samples).model;
  CHECK(float_nodes(quantized).empty());
  return {session(model).run(sample).front(), session(quantized).run(sample).front()};
}

}  // namespace

TEST_CASE("noise follows from SplitMix64") {
  // From its first outputs for the seed 0, which begin with 0xE220A8397B1DCDAF, by the formulas in double precision.
  const auto drawn = [](const std::string& distribution) {
    return run_node("Noise", {{"distribution", distribution}}, {stored(longs({1}, {4}))});
  };
  CHECK(drawn("uniform") == reals({4}, {0xE220A8p-24F, 0x6E789Ep-24F, 0x06C45Dp-24F, 0xF88BB8p-24F}));
  check_close(drawn("normal"), reals({4}, {1.02736846F, -1.01639972F, -0.46611705F, 0.45999735F}), 2e-7);
  check_close(drawn("gumbel"), reals({4}, {2.08684368F, 0.17385008F, -1.29008982F, 3.52165919F}), 3e-7);
  CHECK_THROWS_WITH(drawn("cauchy"), doctest::Contains("distribution"));
}

TEST_CASE("random numbers have their distribution, and follow from the seed or else from the node's name") {
  const auto drawn = [](std::string_view op, const std::string& name, attribute_map attributes) {
    attributes["shape"] = shape{100, 200};
    return onnx_model().node(op, {}, {name}, attributes).output(name).run();
  };
  const tensor normal = drawn("RandomNormal", "y", {{"mean", 3.0F}, {"scale", 2.0F}});
  CHECK(normal.extents() == shape{100, 200});
  CHECK(std::abs(share_below(normal, 3) - 0.5) < 0.015);
  CHECK(std::abs(share_below(normal, 5) - 0.8413) < 0.01);
  CHECK(std::abs(share_below(normal, -1) - 0.0228) < 0.004);
  const tensor uniform = drawn("RandomUniform", "y", {{"low", -1.0F}, {"high", 3.0F}});
  CHECK(share_below(uniform, -1) == 0);
  CHECK(share_below(uniform, 3) == 1);
  CHECK(std::abs(share_below(uniform, 0) - 0.25) < 0.015);

  CHECK(drawn("RandomNormal", "y", {}) == drawn("RandomNormal", "y", {}));
  CHECK(drawn("RandomNormal", "y", {}) != drawn("RandomNormal", "z", {}));
  CHECK(drawn("RandomNormal", "y", {{"seed", 7.0F}}) == drawn("RandomNormal", "z", {{"seed", 7.0F}}));
  CHECK(drawn("RandomNormal", "y", {{"seed", 7.0F}}) != drawn("RandomNormal", "y", {{"seed", 8.0F}}));
  CHECK_THROWS_WITH(drawn("RandomNormal", "y", {{"dtype", 7}}), doctest::Contains("'dtype' cannot be int64"));
}

TEST_CASE("noise in the shape of a symbolic input is quantized and exported") {
  for (const std::string_view op : {"RandomNormalLike", "RandomUniformLike"}) {
    onnx_model file;
    file.input("x", shape{dynamic_extent}).node(op, {"x"}, {"noise"}).node("Add", {"x", "noise"}, {"y"}).output("y");
    const graph model = file.read();
    const tensor x = reals({4}, {-1, 0, 1, 2});
    const std::vector<tensor> results = in_float_and_integers(model, x);
    CHECK(results[0] != x);
    check_close(results[1], results[0], 0.05);

    const temporary_folder folder;
    write_onnx(model, folder / "written.onnx");
    CHECK(session(read_onnx(folder / "written.onnx")).run(std::vector{x}).front() == results[0]);
  }
}

TEST_CASE("Bernoulli and Multinomial follow the probabilities that they are given") {
  std::vector<float> chances(10000, 0.3F);
  chances.front() = 0;
  chances.back() = 1;
  const graph coins = onnx_model().input("x", shape{dynamic_extent}).node("Bernoulli", {"x"}, {"y"}).output("y").read();
  for (const tensor& tosses : in_float_and_integers(coins, list(chances))) {
    CHECK(std::abs(share_below(tosses, 0.5) - 0.7) < 0.02);
    CHECK(tosses.values<float>().front() == 0);
    CHECK(tosses.values<float>().back() == 1);
  }

  onnx_model die;
  die.input("x", shape{1, 3}).node("Multinomial", {"x"}, {"y"}, {{"sample_size", 10000}}).output("y", dtype::int32);
  const tensor logits = reals({1, 3}, {0, std::log(3.0F), std::log(6.0F)});
  for (const tensor& throws : in_float_and_integers(die.read(), logits)) {
    CHECK(throws.type() == dtype::int32);
    CHECK(throws.extents() == shape{1, 10000});
    CHECK(std::abs(share_below(throws, 1) - 0.1) < 0.015);
    CHECK(std::abs(share_below(throws, 2) - 0.4) < 0.02);
  }
}

}  // namespace requant::test::formats_onnx_tests
