// The grammar of refinements, and the parts that the methods share.
#include <doctest/doctest.h>

#include <algorithm>
#include <vector>

#include <requant/quantize/refine/input_model.hpp>
#include <requant/quantize/refine/layer_sweep.hpp>

#include "refine/models.hpp"

namespace requant::test::refine_tests {

TEST_CASE("a chain is read as people type it") {
  const std::vector<refinement> steps =
      parse_refinements(" Equalize , GPTQ [ +1e-2 ] {conv*}&bias_correction[],awq_zy ");
  REQUIRE(steps.size() == 4);
  CHECK(steps[0].name == "equalise");
  CHECK(steps[1].name == "gptq");
  CHECK(steps[2].name == "bias-correction");
  CHECK(steps[3].name == "awq");
  CHECK(steps[1].layers({.name = "conv1"}));
  CHECK_FALSE(steps[1].layers({.name = "head"}));
  CHECK_FALSE(steps[2].layers);
}

TEST_CASE("a mistake in a chain is named") {
  const auto refuses = [](const char* chain, const char* words) {
    CHECK_THROWS_WITH_AS(parse_refinements(chain), doctest::Contains(words), error);
  };
  refuses("gtpq", "'gtpq' is not one of best, ");
  refuses("gptq,", "expected a name at the end of 'gptq,'");
  refuses("gptq[x]", "expected a number before 'x]'");
  refuses("gptq[1", "expected ']'");
  refuses("gptq{conv", "expected '}'");
  refuses("gptq equalise", "expected a comma before 'equalise'");
  refuses("gptq[nan]", "gptq: 'damping' must be a number from 0 to 100");
  refuses("best[1]", "best: it takes no numbers");
}

TEST_CASE("weights on twin inputs are rounded so that their errors cancel") {
  // Rounding each 0.4 to the nearest whole number gives a sum of 0, where 0.8 is wanted and 1 can be had.
  const detail::matrix inputs = detail::matrix_of(std::vector<float>{1, 1, -1, -1}, 2).replicate(1, 200);
  detail::matrix weights = detail::matrix::Constant(2, 1, 0.4F);
  detail::input_model(inputs, inputs, {}).round(weights, 0, 1, {{affine{}}, qint<4>::codes});
  CHECK(weights.minCoeff() == 0);
  CHECK(weights.maxCoeff() == 1);
}

TEST_CASE("weights are refitted to inputs that have shrunk") {
  const detail::matrix inputs = detail::matrix_of(std::vector<float>{1, 2, -1, 2, 1, -2, -1, -2}, 2).replicate(1, 200);
  const detail::matrix halved = inputs / 2;
  const detail::matrix refitted = detail::input_model(inputs, halved, {0}).refitted(detail::matrix::Ones(2, 1));
  CHECK(refitted(0) == doctest::Approx(2).epsilon(0.01));
  CHECK(refitted(1) == doctest::Approx(2).epsilon(0.01));
}

TEST_CASE("patches times weights are the convolution") {
  network net;
  const shape volume{2, 4, 5, 6, 4};
  const shape filter{6, 2, 3, 2, 2};
  const value_id weights = net.weights(filter);
  const graph model = net.ending_in({net.add("Conv", {net.input(volume), weights},
                                             {{"group", std::int64_t{2}},
                                              {"strides", shape{1, 2, 3}},
                                              {"dilations", shape{2, 1, 2}},
                                              {"pads", shape{1, 2, 0, 0, 1, 1}}})});
  const tensor input = net.noise(volume);
  const tensor expected = session(model).run({input})[0];

  const detail::patch_reader reader(model.nodes[0], filter, volume);
  detail::layer_patches patches{
      .exact = detail::matrix::Zero(48, static_cast<detail::matrix_index>(reader.positions())), .groups = 2};
  for (detail::matrix_index position = 0; position < patches.exact.cols(); ++position) {
    reader.read(input.values<float>(), static_cast<std::size_t>(position), patches.exact.col(position).data());
  }
  const detail::matrix found = patches.response(detail::matrix_of(*model.values[weights].constant), patches.exact);
  REQUIRE(std::cmp_equal(found.size(), expected.size()));
  CHECK(sqnr_db(expected, detail::tensor_of(found, expected.extents())) > 100);
}

TEST_CASE("a walk with stops gives the bits of one run") {
  refinement_case network_case = convolutions();
  const quantize_options options;
  const detail::calibration calibrated(network_case.model, network_case.calibration, options, builtin_operators());
  const graph integer = network_case.refined("w8a8", "").model;
  detail::graph_walk walk(integer, network_case.unseen, calibrated);
  for (const node& layer : integer.nodes) {
    walk.reach(layer.inputs[0]);
  }
  const tensor whole = session(integer).run(network_case.unseen.sample(3))[0];
  CHECK(walk.reals(integer.nodes.back().inputs[0], 3) == whole);
}

TEST_CASE("the seed picks the samples that are held aside, and the rest are all the others") {
  std::vector<std::vector<tensor>> numbered;
  for (std::int32_t number = 0; number < 40; ++number) {
    numbered.push_back({detail::scalar_tensor(number)});
  }
  sample_list all(numbered);
  const auto numbers_in = [](detail::sample_subset subset) {
    std::vector<std::int32_t> numbers;
    for (std::size_t index = 0; index < subset.size(); ++index) {
      numbers.push_back(subset.sample(index)[0].values<std::int32_t>()[0]);
    }
    return numbers;
  };
  const detail::sample_subset aside(all, 10, 1);
  CHECK(numbers_in(aside) == numbers_in({all, 10, 1}));
  CHECK(numbers_in(aside) != numbers_in({all, 10, 2}));
  const std::vector<std::int32_t> rest = numbers_in(aside.others());
  CHECK(rest.size() == 30);
  CHECK(std::ranges::none_of(numbers_in(aside),
                             [&](std::int32_t number) { return std::ranges::count(rest, number) > 0; }));
}

}  // namespace requant::test::refine_tests
