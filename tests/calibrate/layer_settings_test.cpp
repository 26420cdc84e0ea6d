#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <iterator>
#include <string>

#include "models.hpp"

namespace requant::test::calibrate_tests {
namespace {

struct layered {
  network net;
  graph model = named_layers(net);
  sample_list data = net.samples(8, rows);

  quantize_result with(const quantize_options& options) { return quantize(model, data, options); }

  graph with_layers(std::initializer_list<const char*> settings, const std::string& scheme = "w8a8") {
    quantize_options options{.scheme = scheme};
    std::ranges::transform(settings, std::back_inserter(options.layers), layer_settings_called);
    return with(options).model;
  }
};

}  // namespace

TEST_CASE("wildcards stand for any run of characters, or for one") {
  CHECK(detail::fits_wildcards("*", ""));
  CHECK(detail::fits_wildcards("/a*/c?", "/ab/c/ab/c1"));
  CHECK(detail::fits_wildcards("a[0].b", "a[0].b"));
  CHECK_FALSE(detail::fits_wildcards("a*c", "abcd"));
  CHECK_FALSE(detail::fits_wildcards("b*", "ab"));
  CHECK_FALSE(detail::fits_wildcards("a?", "a"));
}

TEST_CASE_FIXTURE(layered, "layers are picked by name, pattern or type, and later settings win") {
  const graph mixed = with_layers({"LINEAR=w6", " block.* = W4A16 ", "block.middle=a8", "Tanh=a4", "x0=a12"});
  CHECK(widths_of(mixed, "block.first") == "w4a16");
  CHECK(widths_of(mixed, "block.middle") == "w4a8");
  CHECK(widths_of(mixed, "last") == "w6a16");
  CHECK(output_of(mixed, "squash").codes.bits() == 4);
  CHECK(mixed.values[layer_called(mixed, "block.first").inputs[0]].quantized->codes.bits() == 12);
  CHECK(float_nodes(mixed).empty());
  CHECK(agreement_db(model, mixed, data.sample(0)) > 12);

  CHECK(weights_of(with_layers({"last=w4b16"}), "last").block_size == 16);
  CHECK(widths_of(with_layers({"turn=a16"}), "block.middle") == "w8a16");  // whose codes it hands on
}

TEST_CASE_FIXTURE(layered, "a width that was asked for is not widened") {
  const graph fixed = with_layers({"block.first=w2a3", "last=a8"}, "");
  CHECK(widths_of(fixed, "block.first") == "w2a3");
  CHECK(output_of(fixed, "last").codes.bits() == 8);
}

TEST_CASE_FIXTURE(layered, "a layer can stay in floating point") {
  const quantize_result result = with({.scheme = "w4a8", .layers = {layer_settings_called("block.*=float")}});
  CHECK(std::ranges::count(float_nodes(result.model), "block.middle") == 1);
  CHECK(result.notes.back() == "kept in floating point: 'block.first', 'block.middle'");
  CHECK(result.warnings.empty());
  CHECK(result.sqnr_db > with({.scheme = "w4a8"}).sqnr_db + 3);
  CHECK(float_nodes(with_layers({"last=float", "last=w8"})).empty());
}

TEST_CASE_FIXTURE(layered, "whole schemes, powers of two and table sizes are honoured") {
  const scheme symmetric{.is_signed = false, .balance = symmetry::full_range};
  const graph made =
      with({.scheme = "w8a8", .layers = {{.weights = scheme{}, .activations = symmetric, .table_bits = 5}}}).model;
  CHECK(weights_of(made, "last").is_per_tensor());
  CHECK(output_of(made, "block.first").codes == code_range{0, 255});
  CHECK(output_of(made, "block.middle").codes == code_range{-128, 127});
  CHECK(output_of(made, "block.middle").per_tensor().zero_point == 0);
  CHECK(std::get<shared_tensor>(layer_called(made, "squash").attributes.at("entries"))->size() == 33);
  CHECK(agreement_db(model, made, data.sample(0)) > 28);

  const scheme asymmetric{.balance = symmetry::asymmetric, .scales = granularity::per_channel};
  const graph shifted = with({.layers = {{.weights = asymmetric}}, .power_of_two = true}).model;
  CHECK(std::ranges::any_of(weights_of(shifted, "last").maps, [](affine map) { return map.zero_point != 0; }));
  int exponent = 0;
  CHECK(std::frexp(output_of(shifted, "block.middle").per_tensor().scale, &exponent) == 0.5F);
  CHECK(agreement_db(model, shifted, data.sample(0)) > 28);
}

TEST_CASE_FIXTURE(layered, "calibrators reach activations and weights, but not what was widened") {
  const calibrator fixed{"fixed", [](const distribution&, const scheme&) { return real_range{-1.27F, 1.28F}; }};
  const graph made = with({.scheme = "w8a8",
                           .calibration = fixed,
                           .layers = {{.layers = layers_matching("squash"), .calibration = calibrator_called("given")},
                                      {.layers = layers_matching("last"), .weight_calibration = fixed}},
                           .given_ranges = {{"squash", {0, 2.55F}}}})
                         .model;
  CHECK(output_of(made, "block.middle").per_tensor().scale == doctest::Approx(0.01));
  CHECK(output_of(made, "block.middle").per_tensor().zero_point == 127);
  CHECK(output_of(made, "squash").per_tensor().zero_point == 0);
  CHECK(weights_of(made, "last").of_channel(3).scale == doctest::Approx(1.28 / 127));
  CHECK(weights_of(made, "block.first").of_channel(3).scale <= 0.3 / 127);
  CHECK(output_of(made, "last") == output_of(with({.scheme = "w8a8"}).model, "last"));

  const calibrator least_error = calibrator_called("mse");
  const auto figure = [&](const quantize_options& options) { return pooled_db(model, with(options).model, data); };
  CHECK(figure({.scheme = "w8a4", .calibration = least_error}) > figure({.scheme = "w8a4"}) + 1);
  CHECK(figure({.scheme = "w2a8", .weight_calibration = least_error}) > figure({.scheme = "w2a8"}) + 1);
}

TEST_CASE_FIXTURE(layered, "a calibrator of one's own sees each activation's histogram") {
  quantize_options options{.scheme = "w8a8"};
  options.calibration = {"all but one bin", [](const distribution& numbers, const scheme&) {
                           const std::vector<histogram_bin> bins = numbers.bins();
                           return real_range{bins.front().high, bins.back().low};
                         }};
  options.layers.push_back(layer_settings_called("block.*=w4"));
  options.layers.push_back({.layers = layers_matching("Tanh"), .calibration = calibrator_called("extrema")});

  const graph made = with(options).model;
  options.calibration = calibrator_called("extrema");
  const graph whole = with(options).model;
  CHECK(output_of(made, "squash") == output_of(whole, "squash"));
  const float ratio = output_of(made, "block.middle").maps[0].scale / output_of(whole, "block.middle").maps[0].scale;
  CHECK((ratio > 0.99 && ratio < 1));
}

TEST_CASE_FIXTURE(layered, "settings that cannot be meant are refused") {
  using doctest::Contains;
  CHECK_THROWS_WITH(with_layers({"block.midle=w4"}), Contains("matches 'block.midle'; the nearest is 'block.middle'"));
  CHECK_THROWS_WITH(with_layers({"first*=w4"}), Contains("the nearest is 'block.first'"));
  CHECK_THROWS_WITH(with_layers({"squash=w4"}), Contains("none of the layers that match 'squash' has weights"));
  for (const char* setting :
       {"last", "=w4", "last=", "last=4", "last=w", "last=a8w8", "last=b32", "last=w1", "a=a17"}) {
    CHECK_THROWS_WITH(layer_settings_called(setting), Contains(setting));
  }
  const calibrator broken{"broken", [](const distribution&, const scheme&) { return real_range{1, -1}; }};
  CHECK_THROWS_WITH(with({.calibration = broken}), Contains("the calibrator 'broken' gave 'x0' the range 1 to -1"));
  CHECK_THROWS_WITH(with({.calibration = calibrator_called("in_ir")}), Contains("this one gives none"));
  CHECK_THROWS_WITH(with_layers({"last=w4"}, "fp8"), Contains("need an integer scheme"));
}

}  // namespace requant::test::calibrate_tests
