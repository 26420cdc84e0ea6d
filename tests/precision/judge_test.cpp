// The figures that `quantize` gives for each output.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "precision/models.hpp"

namespace requant::test::precision_tests {

TEST_CASE_FIXTURE(unlike_outputs, "a small output has a figure of its own, which a large one does not hide") {
  const quantize_result result = quantize(model, data, {.scheme = "w8a8"});
  REQUIRE(result.outputs.size() == 2);
  CHECK(result.outputs[0].name == "pixels");
  CHECK(result.outputs[1].name == "angle");
  CHECK(std::abs(result.outputs[0].sqnr_db - unseen_db(result.model, 0)) < 2);
  // Weights within +-1 in steps of 40 / 127: 20 log10(2 * 127 / 40) = 16 dB.
  CHECK(std::abs(result.outputs[1].sqnr_db - 16) < 1);
  CHECK(result.sqnr_db == result.outputs[1].sqnr_db);
  CHECK_FALSE(result.outputs[1].other_lengths_db.has_value());
}

TEST_CASE_FIXTURE(unlike_outputs, "the default scheme mends a small output beside a large one") {
  const quantize_result result = quantize(model, data);
  CHECK(unseen_db(result.model, 1) > 30);
  CHECK(std::abs(result.outputs.at(1).sqnr_db - unseen_db(result.model, 1)) < 2);
}

TEST_CASE_FIXTURE(unlike_outputs, "advice is given only if it is asked for, and following it gives what it says") {
  CHECK(quantize(model, data, {.scheme = "w8a8"}).advice.empty());
  const quantize_result result = quantize(model, data, {.scheme = "w8a8", .measures_advice = true});
  REQUIRE(result.advice.size() == 1);
  CHECK(result.advice[0].setting == "angle=w16");
  const quantize_options followed{.scheme = "w8a8", .layers = {layer_settings_called(result.advice[0].setting)}};
  CHECK(std::abs(quantize(model, data, followed).sqnr_db - result.advice[0].sqnr_db) < 0.5);
}

TEST_CASE_FIXTURE(unlike_outputs, "a quarter of the samples are held aside, unless there are too few") {
  const quantize_result many = quantize(model, data);
  CHECK(many.judged_samples == 8);
  CHECK(many.were_held_aside);
  sample_list three = net.samples(3, {16, 32});
  const quantize_result few = quantize(model, three);
  CHECK(few.judged_samples == 3);
  CHECK_FALSE(few.were_held_aside);
}

TEST_CASE("an offset that all samples share does not count as signal") {
  network net;
  const graph model =
      net.ending_in({net.add("Linear", {net.input({16, 8}), net.weights({8, 8}), net.weights({8}, 99, 101)})});
  sample_list data = net.samples(32, {16, 8});
  const quantize_result result = quantize(model, data, {.scheme = "w8a8"});
  // Each output varies by sqrt(8 / 9) around 100, which is 40.5 dB more.
  CHECK(std::abs(agreement_db(model, result.model, data.sample(0)) - result.sqnr_db - 40.5) < 2);
}

TEST_CASE("an output of ArgMax is judged by the lead of its winners, and the default scheme keeps them") {
  // The scores 2 c x - c^2 peak at the centre c that is nearest to x. Neighbours differ by at most (2 / 63)^2.
  constexpr std::int64_t centres = 64;
  tensor slopes(dtype::float32, {centres, 1});
  tensor offsets(dtype::float32, {centres});
  for (std::size_t index = 0; index < centres; ++index) {
    const float centre = 2 * static_cast<float>(index) / (centres - 1) - 1;
    slopes.values<float>()[index] = 2 * centre;
    offsets.values<float>()[index] = -centre * centre;
  }
  network net;
  const value_id scores = net.add("Linear", {net.input({32, 1}), net.constant(slopes), net.constant(offsets)});
  const graph model = net.ending_in({net.model.add_node("nearest", "ArgMax", {scores}, {{"axis", std::int64_t{1}}})});
  sample_list data = net.samples(16, {32, 1});

  const quantize_result plain = quantize(model, data, {.scheme = "w8a8"});
  REQUIRE(plain.outputs.size() == 1);
  CHECK(plain.outputs[0].name == "nearest");
  CHECK(plain.sqnr_db < 6);
  CHECK(mentions(plain.warnings, "the result is poor"));

  const graph mended = quantize(model, data).model;
  REQUIRE(mended.outputs.size() == 1);
  const std::vector inputs{net.noise({32, 1})};
  const std::vector expected = detail::to_vector<int>(session(model).run(inputs)[0]);
  const std::vector found = detail::to_vector<int>(session(mended).run(inputs)[0]);
  CHECK(std::ranges::equal(found, expected, [](int a, int b) { return std::abs(a - b) <= 1; }));
}

TEST_CASE("a model that fails only on longer inputs says so") {
  // This arithmetic has no wide numbers, so the sum keeps its calibrated range.
  network net;
  const graph model = net.ending_in({net.add("ReduceSum", {net.input({dynamic_extent, 4}), net.integers({0})})});
  sample_list data = net.samples(32, {12, 4}, 0, 1);
  const quantize_result result = quantize(model, data, {.scheme = "w8a8", .arithmetic = arithmetic_kind::tflite});
  CHECK(result.sqnr_db > 20);
  CHECK(result.outputs.at(0).other_lengths_db.value() < 3);
  CHECK(mentions(result.warnings, "on longer or shorter inputs"));
}

TEST_CASE("a value of which calibration saw few numbers has room beyond them") {
  network net;
  const graph model =
      net.ending_in({net.add("Linear", {net.add("Softplus", {net.input({1, 4})}), net.weights({4, 4})})});
  sample_list data = net.samples(16, {1, 4});
  CHECK(agreement_db(model, quantize(model, data).model, {tensor({1, 4}, std::vector{1.2F, -1.0F, 1.2F, 0.0F})}) > 35);
}

}  // namespace requant::test::precision_tests
