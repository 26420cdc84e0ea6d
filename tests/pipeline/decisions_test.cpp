// Models that decide: by the highest score, or by whether a row of attention is empty.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include <requant/quantize/quantize.hpp>

#include "support/networks.hpp"

namespace requant::test::pipeline_tests {
namespace {

/// Where(IsNaN(s), 0, s), for the softmax s of [2, 2] scores plus a mask: that input, or `hidden` where it is false.
graph guarded_softmax(dtype mask_type, float hidden) {
  network net;
  const value_id scores = net.input({2, 2});
  value_id mask = net.input({2, 2}, mask_type);
  if (mask_type == dtype::boolean) mask = net.add("Where", {mask, net.number(0), net.number(hidden)});
  const value_id shares = net.add("Softmax", {net.add("Add", {scores, mask})});
  return net.ending_in({net.add("Where", {net.add("IsNaN", {shares}), net.number(0), shares})});
}

}  // namespace

TEST_CASE("the warning tells when a target's rewrites made the result poor") {
  network net;
  const graph model = net.ending_in({net.add("Linear", {net.input({1, 16}), net.weights({10, 16})})});
  sample_list data = net.samples(16, {1, 16});
  const graph coarse = quantize(model, data, {.scheme = "w2a3", .arithmetic = arithmetic_kind::tflite}).model;
  quantize_options options{.scheme = "w8a8"};
  options.target.lower = [&](const auto&...) { return graph(coarse); };
  CHECK(quantize(model, data, options).warnings.at(0).ends_with(" dB before the target's own layers and rewrites"));
}

TEST_CASE("a model that ends in ArgMax is judged by its scores, and keeps its own outputs") {
  network net;
  const value_id scores = net.add("Linear", {net.input({1, 16}), net.weights({10, 16})});
  const value_id chosen = net.add("ArgMax", {scores}, {{"axis", std::int64_t{1}}});
  sample_list data = net.samples(16, {1, 16});
  const quantize_options coarse{.scheme = "w2a3", .arithmetic = arithmetic_kind::tflite};
  const double of_scores = quantize(net.ending_in({scores}), data, coarse).sqnr_db;
  REQUIRE(of_scores < 15);

  const graph model = net.ending_in({chosen});
  const quantize_result result = quantize(model, data, coarse);
  CHECK(result.sqnr_db <= of_scores);  // the winners' leads count too
  CHECK(result.warnings.at(0).starts_with("the result is poor"));
  CHECK(operators_of(result.model) == "Quantize Linear ArgMax");
  CHECK(result.reference.outputs.size() == 1);
  CHECK(result.model.values[result.model.nodes[1].outputs[0]].name == model.values[scores].name);
  CHECK(quantize(model, calibrate(model, data, {.kept_samples = 16}), coarse).sqnr_db == result.sqnr_db);

  const value_id passes =
      net.add("Cast", {net.add("Greater", {scores, net.number(0)})}, {{"to", static_cast<std::int64_t>(dtype::int32)}});
  CHECK(quantize(net.ending_in({passes}), data, coarse).sqnr_db == of_scores);
}

TEST_CASE("a guard of IsNaN fires for a row of minus infinities, and not for one of finite numbers") {
  const float ln3 = 1.0986123F;
  const tensor scores({2, 2}, std::vector<float>{0, ln3, 1, 1});
  for (const dtype mask_type : {dtype::boolean, dtype::float32}) {
    for (const float hidden : {-std::numeric_limits<float>::infinity(), std::numeric_limits<float>::lowest()}) {
      const tensor mask = mask_type == dtype::boolean ? tensor({2, 2}, std::vector{true, true, false, false})
                                                      : tensor({2, 2}, std::vector<float>{0, 0, hidden, hidden});
      const float share = std::isinf(hidden) ? 0 : 0.5F;
      const tensor expected({2, 2}, std::vector{0.25F, 0.75F, share, share});
      const graph model = guarded_softmax(mask_type, hidden);
      CHECK(sqnr_db(expected, session(model).run({scores, mask})[0]) > 100);

      sample_list data({{scores, mask}});
      const graph integers = quantize(model, data).model;
      CHECK(float_nodes(integers).empty());
      CHECK(sqnr_db(expected, session(integers).run({scores, mask})[0]) > 35);
    }
  }
}

}  // namespace requant::test::pipeline_tests
