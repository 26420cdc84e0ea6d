// The grammar of refinements, and the parts that the methods share.
#include <doctest/doctest.h>

#include <algorithm>
#include <vector>

#include <requant/quantize/refine/input_model.hpp>
#include <requant/quantize/refine/layer_sweep.hpp>

#include "refine/models.hpp"

namespace requant::test::refine_tests {

TEST_CASE("a chain is read as people type it") {
  const std::vector<refinement> steps = parse_refinements(" Equalize , GPTQ [ +1e-2 ] {conv*}&bias_correction[],awq ");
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

/// A matrix of two rows, in which these columns come 200 times.
detail::matrix repeated_pairs(const std::vector<float>& columns) {
  std::vector<float> all;
  for (int time = 0; time < 200; ++time) {
    all.insert(all.end(), columns.begin(), columns.end());
  }
  return detail::matrix_of(all, 2);
}

TEST_CASE("parts of matrices are multiplied, and a system is solved") {
  using numbers = std::vector<float>;
  const detail::matrix x{3, 2, {9, 1, 2, 9, 3, 4}};
  const detail::matrix_view part = x.view().row_range(1, 2);  // [1 3; 2 4]
  CHECK(detail::product(part, part).numbers == numbers{7, 10, 15, 22});
  CHECK(detail::lower_gram(part).numbers == numbers{10, 14, 0, 20});
  CHECK(detail::product(part.col_range(0, 0), part.row_range(0, 0)).numbers == numbers{0, 0, 0, 0});

  // Several bands of rows and slices of terms. With x(i, j) = i + 1, the sum over j is 300 (i + 1) (k + 1).
  detail::matrix ramp{70, 300};
  for (std::size_t index = 0; index < ramp.numbers.size(); ++index) {
    ramp.numbers[index] = static_cast<float>(index % 70 + 1);
  }
  const detail::matrix gram = detail::lower_gram(ramp);
  for (int i = 0; i < 70; ++i) {
    for (int k = 0; k < 70; ++k) {
      REQUIRE(gram(i, k) == (k <= i ? static_cast<float>(300 * (i + 1) * (k + 1)) : 0));
    }
  }

  detail::matrix system{2, 2, {4, 2, 0, 17}};  // L L' for L = [2 0; 1 4]
  REQUIRE(detail::factorise(system));
  detail::matrix sums{2, 1, {8, 36}};
  detail::solve_in_place(system, sums);
  CHECK(sums.numbers == numbers{1, 2});
  detail::matrix singular{2, 2, {1, 1, 0, 1}};
  CHECK_FALSE(detail::factorise(singular));
}

TEST_CASE("weights on twin inputs are rounded so that their errors cancel") {
  // Rounding each 0.4 to the nearest whole number gives a sum of 0, where 0.8 is wanted and 1 can be had.
  const detail::matrix inputs = repeated_pairs({1, 1, -1, -1});
  detail::matrix weights{2, 1, {0.4F, 0.4F}};
  detail::input_model(inputs, inputs, {}).round(weights, 0, 1, {{affine{}}, qint<4>::codes});
  CHECK(detail::range_of(weights) == real_range{0, 1});
}

TEST_CASE("weights are refitted to inputs that have shrunk") {
  const detail::matrix inputs = repeated_pairs({1, 2, -1, 2, 1, -2, -1, -2});
  const detail::matrix halved = repeated_pairs({0.5F, 1, -0.5F, 1, 0.5F, -1, -0.5F, -1});
  const detail::matrix refitted = detail::input_model(inputs, halved, {0}).refitted(detail::matrix{2, 1, {1, 1}});
  CHECK(refitted(0, 0) == doctest::Approx(2).epsilon(0.01));
  CHECK(refitted(1, 0) == doctest::Approx(2).epsilon(0.01));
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
  detail::layer_patches patches{.exact = {48, static_cast<detail::matrix_index>(reader.positions())}, .groups = 2};
  for (detail::matrix_index position = 0; position < patches.exact.cols; ++position) {
    reader.read(input.values<float>(), static_cast<std::size_t>(position), patches.exact.col(position).data());
  }
  const detail::matrix found = patches.response(detail::matrix_of(*model.values[weights].constant), patches.exact);
  REQUIRE(std::cmp_equal(found.numbers.size(), expected.size()));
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
