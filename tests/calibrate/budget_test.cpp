#include <doctest/doctest.h>
#include <requant/for_target.hpp>
#include <requant/quantize/precision/steps.hpp>
#include <requant/quantize/refine/refinement_job.hpp>

#include <algorithm>
#include <string>
#include <vector>

#include "models.hpp"

namespace requant::test::calibrate_tests {
namespace {

/// The sum of three branches, of which "loud" outweighs the others thirty times.
struct budgeted {
  network net;
  graph model = build();
  sample_list data = net.samples(8, rows);

  graph build() {
    const value_id x = net.input(rows);
    const auto branch = [&](const std::string& name, double size) {
      return net.model.add_node(name, "Linear", {x, net.weights({32, 32}, -size, size)});
    };
    const value_id quiet = net.add("Add", {branch("quiet", 1), branch("quieter", 0.5)});
    return net.ending_in({net.add("Add", {quiet, branch("loud", 30)})});
  }

  quantize_result within(const quantize_budget& budget, const std::string& scheme = "w4a8") {
    return quantize(model, data, {.scheme = scheme, .budget = budget});
  }

  static std::vector<int> weight_bits(const graph& made) {
    return {weights_of(made, "loud").codes.bits(), weights_of(made, "quiet").codes.bits(),
            weights_of(made, "quieter").codes.bits()};
  }
};

constexpr std::size_t bytes_at_4_bits = 3 * (32 * 32 / 2 + 32 * (4 + 5));
constexpr std::size_t bytes_of_widening = 32 * 32 / 2;

}  // namespace

TEST_CASE("the search finds the fewest steps, also where one in the middle is idle") {
  const std::vector<detail::rounding_site> sites(20);
  detail::widening_steps steps;
  for (const detail::rounding_site& site : sites) {
    steps.push_back({&site, 8, 0, 0});
  }
  const auto fewest_with = [&](std::vector<std::size_t> needed) {
    return detail::fewest_steps(steps, [&](const detail::widening_steps& taken) {
      return std::ranges::all_of(needed, [&](std::size_t i) {
        return std::ranges::count(taken, &sites[i], &detail::widening_step::site) > 0;
      });
    });
  };
  CHECK(fewest_with({}).value().empty());
  CHECK(fewest_with({0, 1, 2}).value().size() == 3);
  CHECK(fewest_with({1, 6}).value().size() == 2);
  CHECK_FALSE(detail::fewest_steps(steps, [](const detail::widening_steps&) { return false; }).has_value());
}

TEST_CASE_FIXTURE(budgeted, "an SQNR is reached by widening only the layer that matters") {
  CHECK(weight_bits(within({.min_sqnr_db = 15}).model) == std::vector{4, 4, 4});
  const quantize_result result = within({.min_sqnr_db = 32});
  CHECK(weight_bits(result.model) == std::vector{8, 4, 4});
  CHECK(result.sqnr_db >= 32);
  CHECK(result.notes.back().ends_with("from w4a8 with 1 widened: 'loud (weights)'"));
  CHECK(within({.min_sqnr_db = 60}).sqnr_db >= 60);
}

TEST_CASE_FIXTURE(budgeted, "a drop is measured from the float model's score") {
  const auto score = [&](const graph& candidate) {
    return std::min(agreement_db(model, candidate, data.sample(0)), 40.0);
  };
  CHECK(weight_bits(within({.max_drop = 25, .score = score}).model) == std::vector{4, 4, 4});
  CHECK(weight_bits(within({.max_drop = 8, .score = score}).model) == std::vector{8, 4, 4});
}

TEST_CASE_FIXTURE(budgeted, "bytes go to the layers that gain most from them") {
  for (const char* scheme : {"", "w8a8", "w4a8"}) {
    const graph made = within({.max_bytes = bytes_at_4_bits + bytes_of_widening + 100}, scheme).model;
    CHECK(weight_bits(made) == std::vector{8, 4, 4});
    CHECK(weight_bytes(made) == bytes_at_4_bits + bytes_of_widening);
  }
  CHECK(weight_bits(within({.max_bytes = bytes_at_4_bits + 2 * bytes_of_widening}).model) == std::vector{8, 8, 4});
  CHECK(weight_bits(within({.max_bytes = bytes_at_4_bits - 1}).model) == std::vector{3, 3, 3});
  CHECK(weight_bits(within({.max_bytes = 1'000'000}, "").model) == std::vector{8, 8, 8});
}

TEST_CASE_FIXTURE(budgeted, "a budget counts the bytes that the target's file stores") {
  using doctest::Contains;
  const auto aimed = [&](const char* target, std::size_t bytes) {
    return quantize(model, data, for_target(target, {.scheme = "w4a8", .budget = {.max_bytes = bytes}}));
  };
  // 3 * (1024 + 32 * 9) bytes with a byte for each weight, and 3 * (512 + 32 * 9) with half of one.
  CHECK_THROWS_WITH(aimed("litert", 3935), Contains("each weight in at least 8 bits, so the model takes 3936"));
  CHECK_THROWS_WITH(aimed("onnxruntime", 2399), Contains("each weight in at least 4 bits, so the model takes 2400"));
  CHECK(weight_bits(aimed("onnxruntime", 2400).model) == std::vector{4, 4, 4});
}

TEST_CASE_FIXTURE(budgeted, "the search follows the refinements, and keeps their work on the layers that stay narrow") {
  const refinement one_scale{"one_scale", [](detail::refinement_job& job) {
                               for (const char* name : {"loud", "quieter"}) {
                                 const graph& fused = job.calibrated.fused();
                                 const shared_tensor weights =
                                     fused.values[layer_called(fused, name).inputs[1]].constant;
                                 quantization grid = job.choices.fit_weights_of(name, *weights);
                                 std::ranges::fill(grid.maps, affine{0.0625F});
                                 job.choices.tuned_layers[name] = {weights, std::vector<float>(32), grid};
                               }
                             }};
  const quantize_result result =
      quantize(model, data, {.scheme = "w4a8", .refine = {one_scale}, .budget = {.min_sqnr_db = 32}});
  CHECK(weight_bits(result.model) == std::vector{8, 4, 4});
  CHECK(weights_of(result.model, "quieter").of_channel(0).scale == 0.0625F);
  CHECK(result.warnings.at(0).starts_with("the SQNR was judged on the samples that the refinements were fitted to"));
}

TEST_CASE_FIXTURE(budgeted, "a budget that cannot be met says how near it came") {
  using doctest::Contains;
  CHECK_THROWS_WITH(within({.min_sqnr_db = 150}),
                    Contains("cannot be met: with every layer as wide as it may be, the"));
  CHECK_THROWS_WITH(within({.max_bytes = 100}), Contains("with 2-bit weights the model still takes 1632"));
  CHECK_THROWS_WITH(within({.min_sqnr_db = 32, .max_bytes = bytes_at_4_bits}), Contains("as wide as the bytes allow"));
  const quantize_options fixed{.layers = {layer_settings_called("loud=w4")}, .budget = {.min_sqnr_db = 32}};
  CHECK_THROWS_WITH(quantize(model, data, fixed), Contains("cannot be met"));
  CHECK_THROWS_WITH(within({.max_drop = 1}), Contains("needs that score"));
}

}  // namespace requant::test::calibrate_tests
