// Each refinement gains, on samples that it has not seen, on a network with the flaw that it mends.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <requant/runtime/rq.hpp>

#include "refine/models.hpp"

namespace requant::test::refine_tests {
namespace {

const node& node_with(const graph& model, std::string_view op) {
  return *std::ranges::find(model.nodes, op, &node::op);
}

const value& operand_of(const graph& model, std::string_view layer, std::size_t index) {
  return model.values[std::ranges::find(model.nodes, layer, &node::name)->inputs[index]];
}

bool has_note(const quantize_result& result, std::string_view words) {
  return std::ranges::any_of(result.notes,
                             [&](const std::string& note) { return note.find(words) != std::string::npos; });
}

/// Between two products lie bell-shaped numbers, whose tails a narrow range does better to clip.
refinement_case bell_shaped() {
  network net;
  const shape rows{16, 16};
  const value_id x = net.add("Linear", {net.input(rows), net.weights({32, 16})});
  return case_of(net, net.add("Linear", {x, net.weights({8, 32})}), rows);
}

}  // namespace

TEST_CASE("GPTQ gains on products and on every kind of convolution, whatever the scales' granularity") {
  refinement_case products = perceptron();
  CHECK(products.gain_db("w4a8", "gptq") > 6);
  CHECK(products.gain_db("w4b16a16", "gptq") > 6);
  CHECK(products.gain_db("w4a8", "gptq[0.01, 0]") > 6);
  CHECK(products.gain_db("w4a8", "gptq", {.arithmetic = arithmetic_kind::tflite}) > 6);
  CHECK(convolutions().gain_db("w3a8", "gptq") > 2);
}

TEST_CASE("GPTQ lets a layer absorb the error of those before it") {
  quantize_options options;
  options.layers = {layer_settings_called("first=w3a16")};
  CHECK(perceptron().gain_db("w16a16", "gptq{*d}", options) > 3);
}

TEST_CASE("bias correction takes out the mean error") { CHECK(perceptron().gain_db("w4a8", "bias-correction") > 1); }

TEST_CASE("equalisation evens out channels through a ReLU and a pool, and keeps the function") {
  refinement_case unlike = unlike_channels();
  CHECK(unlike.gain_db("w8a8", "equalise") > 6);
  CHECK(unlike.unseen_db(unlike.refined("w8a8", "equalise").reference) > 100);
}

TEST_CASE("equalisation leaves a layer with an upper clamp alone") {
  refinement_case clamped = unlike_channels({{"min", 0.0F}, {"max", 0.5F}});
  CHECK(to_rq(clamped.refined("w8a8", "equalise").model) == to_rq(clamped.refined("w8a8", "").model));
}

TEST_CASE("SmoothQuant moves an outlier channel into the weights, and keeps the function") {
  refinement_case outlier = outlier_channel(0.025);
  CHECK(outlier.gain_db("w8a8", "smoothquant") > 6);
  CHECK(outlier.gain_db("w8a8", "smooth_quant[0, 1, 0, 1, 5]") > 6);
  CHECK(outlier.unseen_db(outlier.refined("w8a8", "smoothquant").reference) > 100);

  refinement_case unnormalised = perceptron();
  const graph everywhere = unnormalised.refined("w8a8", "smoothquant[0.5, 0, 0, 1, 1, 1]").reference;
  CHECK(operators_of(everywhere) == "Linear Mul Linear Mul Linear");
  CHECK(unnormalised.unseen_db(everywhere) > 100);
}

TEST_CASE("AWQ protects the weights that meet a large channel, and may clip the rest") {
  CHECK(outlier_channel(0.3).gain_db("w4a16", "awq") > 4);
  CHECK(long_tailed_weights().gain_db("w3a16", "awq[1, 0.7]") > 1);
}

TEST_CASE("EasyQuant finds better scales for weights and for inputs") {
  CHECK(long_tailed_weights().gain_db("w3a16", "easyquant") > 1);
  CHECK(bell_shaped().gain_db("w8a4", "easyquant") > 0.5);
}

TEST_CASE("the spectrum finds better ranges for tensors and for weights") {
  CHECK(bell_shaped().gain_db("w8a4", "svd_quant") > 0.5);
  CHECK(long_tailed_weights().gain_db("w3a16", "svd_quant[3]") > 0.5);
}

TEST_CASE("a range leaves out what lies along the weakest singular direction") {
  // The first channel is +-1 on 200 rows; the second is 0, but for one 10, and so has half the energy.
  network net;
  std::vector<float> numbers(402);
  for (std::size_t row = 0; row < 200; ++row) {
    numbers[2 * row] = row % 2 == 0 ? 1 : -1;
  }
  numbers.back() = 10;
  const value_id same = net.model.add_node("same", "Mul", {net.input({201, 2}), net.weights({201, 2}, 1, 1)});
  const graph model = net.ending_in({net.model.add_node("last", "Mul", {same, same})});
  sample_list samples({{tensor({201, 2}, numbers)}});
  const graph integer =
      quantize(model, samples, {.scheme = "w8a8", .refine = parse_refinements("svd_quant[2,1,1,1,0.5]")}).model;
  CHECK(operand_of(integer, "last", 0).quantized->per_tensor().scale == doctest::Approx(2.0 / 255).epsilon(0.01));
}

TEST_CASE("the normalisation correction gives its input the geometric mean of the two steps, over alpha") {
  network net;
  const shape rows{16, 8};
  const value_id x = net.add("Linear", {net.input(rows), net.weights({8, 8}, -50, 50)});
  const value_id normalised = net.add("LayerNormalization", {x, net.weights({8}, 1, 2)});
  refinement_case large = case_of(net, net.add("Linear", {normalised, net.weights({8, 8})}), rows);
  const auto codes_around = [&](std::string_view chain) {
    const graph integer = large.refined("w8a8", chain).model;
    const node& layer = node_with(integer, "LayerNormalization");
    return std::pair(*integer.values[layer.inputs[0]].quantized, *integer.values[layer.outputs[0]].quantized);
  };
  const auto [input, output] = codes_around("");
  const double wanted = std::sqrt(input.per_tensor().scale * output.per_tensor().scale) / 0.5;
  REQUIRE(wanted < input.per_tensor().scale / 2);
  CHECK(codes_around("mvn_correction").first.per_tensor().scale / wanted == doctest::Approx(1));
  CHECK(codes_around("mvn_correction[1, 0]").first.codes.bits() == 16);
  CHECK(large.gain_db("w8a8", "mvn_correction[1, 0]") > 2);
}

TEST_CASE("headroom widens ranges that the samples held aside overrun") {
  quantize_options too_narrow;
  too_narrow.layers = {{.layers = layers_matching("first"), .calibration = calibrator_called("scaled-extrema:0.5")}};
  CHECK(perceptron().gain_db("w8a8", "headroom{first}", too_narrow) > 6);
}

TEST_CASE("a refinement changes only the layers that it is given") {
  refinement_case products = perceptron();
  const graph plain = products.refined("w4a8", "").model;
  const graph scoped = products.refined("w4a8", "gptq{sec*}").model;
  const auto is_same = [&](std::string_view layer) {
    return *operand_of(plain, layer, 1).constant == *operand_of(scoped, layer, 1).constant;
  };
  CHECK(is_same("first"));
  CHECK_FALSE(is_same("second"));
  CHECK(is_same("third"));
}

TEST_CASE("best beats GPTQ alone within 0.7 of the bytes, says what it kept, and repeats itself") {
  refinement_case products = perceptron();
  const quantize_result best = products.refined("w4a8", "best");
  CHECK(products.unseen_db(best.model) > products.unseen_db(products.refined("w4a8", "gptq").model) + 1);
  CHECK(10 * weight_bytes(best.model) <= 7 * weight_bytes(products.refined("w8a8", "").model));
  CHECK(float_nodes(best.model).empty());
  CHECK(has_note(best, "left at 8 bits"));
  CHECK(has_note(best, "GPTQ"));
  CHECK(to_rq(products.refined("w4a8", "best").model) == to_rq(best.model));
}

TEST_CASE("best picks the rewrite that suits the model, and respects widths that are fixed") {
  CHECK(has_note(unlike_channels().refined("", "best"), "equalised"));
  CHECK(has_note(outlier_channel(0.025).refined("w8a8", "best"), "smoothed"));

  quantize_options fixed;
  fixed.layers = {layer_settings_called("first=w4a8")};
  CHECK(operand_of(perceptron().refined("w4a8", "best", fixed).model, "first", 1).quantized->codes.bits() == 4);
}

TEST_CASE("every method copes with one sample, and with a layer that reads only zeros") {
  network net;
  const shape rows{1, 4};
  const value_id dead = net.add("Linear", {net.input(rows), net.weights({4, 4}, 0, 0)}, rectified);
  refinement_case barren = case_of(net, net.add("Linear", {dead, net.weights({4, 4}), net.weights({4})}), rows, 1);
  for (const char* chain :
       {"best", "gptq[0]", "equalise,bias-correction,headroom", "easyquant,svd-quant[1],awq[3,0.5,1]"}) {
    CAPTURE(chain);
    CHECK(barren.unseen_db(barren.refined("w4a8", chain).model) > 40);
  }
}

}  // namespace requant::test::refine_tests
