// Lowering keeps the precision that a model was given, and quantizing for a target stays within the target's.
#include <doctest/doctest.h>

#include <string>

#include <requant/evaluate/noise_meter.hpp>
#include <requant/for_target.hpp>
#include <requant/formats/tflite/write.hpp>
#include <requant/quantize/quantize.hpp>

#include "support/networks.hpp"

namespace requant::test::lowering_tests {
namespace {

struct small_classifier {
  network net;
  value_id hidden = net.model.add_node("hidden", "Linear", {net.input({dynamic_extent, 8}), net.weights({8, 8})});
  value_id last = net.model.add_node("last", "Linear", {hidden, net.weights({4, 8})});
  graph model = net.ending_in({net.add("Sigmoid", {last})});
  sample_list data = net.samples(32, {1, 8});

  graph with(const std::string& setting) {
    return quantize(model, data, {.layers = {layer_settings_called(setting)}}).model;
  }
};

}  // namespace

TEST_CASE_FIXTURE(small_classifier, "lowering refuses to narrow what is wide inside, and says what to do") {
  using doctest::Contains;
  CHECK(lower(with("hidden=a16"), ethos_u_target()).refused.empty());
  CHECK_THROWS_WITH(lower(with("last=w16"), ethos_u_target()), Contains("quantize --target ethos-u"));
  CHECK(lower(with("hidden=a16"), circle_target()).refused.empty());
  CHECK(lower(with("hidden=a16"), cadence_target()).refused.empty());
  CHECK(lower(with("last=w16"), circle_target()).refused.empty());
  CHECK_THROWS_WITH(lower(with("last=w16"), cadence_target()), Contains("'last (weights)'"));
  CHECK(lower(quantize(model, data).model, ethos_u_target()).refused.empty());
}

TEST_CASE_FIXTURE(small_classifier, "a model that is quantized for a device is lowered, and measured as it then is") {
  for (const lowering_target& target : device_targets(builtin_operators())) {
    INFO(target.name);
    sample_list few = net.samples(3, {1, 8});  // so few that all of them are judged
    const quantize_result result = quantize(model, few, for_target(target.name));
    CHECK(result.model.arithmetic == target.arithmetic);
    CHECK(lower(result.model, target).refused.empty());
    detail::noise_meter meter;
    for (std::size_t index = 0; index < few.size(); ++index) {
      meter.add(session(model).run(few.sample(index)), session(result.model).run(few.sample(index)));
    }
    CHECK(result.sqnr_db == doctest::Approx(meter.sqnr_db()));
    CHECK(result.sqnr_db > 30);
  }
}

TEST_CASE("for a target that has 16x8, the default widens the activations that 8 bits would wreck, and no weights") {
  network net;
  const value_id x = net.input({1, 16});
  const value_id offsets = net.add("Slice", {x, net.integers({0}), net.integers({8}), net.integers({1})});
  const value_id raised = net.add("Slice", {x, net.integers({8}), net.integers({16}), net.integers({1})});
  const graph model = net.ending_in({net.add("Linear", {net.add("Sub", {raised, offsets}), net.weights({8, 8})})});
  std::vector<std::vector<tensor>> rows(64);
  for (std::vector<tensor>& row : rows) {
    const auto numbers = row.emplace_back(net.noise({1, 16})).values<float>();
    for (std::size_t i = 0; i < 8; ++i) {
      numbers[8 + i] = numbers[i] + numbers[8 + i] / 100;
    }
  }
  sample_list samples(std::move(rows));
  for (const std::string target : {"litert", "ethos-u"}) {
    INFO(target);
    CHECK(quantize(model, samples, for_target(target, {.scheme = "w8a8"})).sqnr_db < 12);
    const graph widened = quantize(model, samples, for_target(target)).model;
    CHECK(pooled_db(model, widened, samples) > 30);
    CHECK_FALSE(to_tflite(widened).empty());
  }
}

TEST_CASE("options that a target cannot follow are refused") {
  CHECK_THROWS_WITH(for_target("cadence", {.scheme = "w16a16"}), "cadence takes weights of at most 8 bits");
  CHECK_THROWS_WITH(for_target("ethos-u", {.scheme = "w16a16"}), "ethos-u takes weights of at most 8 bits");
  CHECK_THROWS_WITH(for_target("Circle", {.arithmetic = arithmetic_kind::onnx}),
                    "circle has the arithmetic tflite, not onnx");
  CHECK_THROWS_WITH(for_target("tpu"), doctest::Contains("'tpu' is not one of"));
}

}  // namespace requant::test::lowering_tests
