// Models of ONNX's operators on their way to integer IR. check_in_compass.py runs such files in Compass itself.
#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <requant/compass/ir.hpp>
#include <requant/compass/layers.hpp>
#include <requant/for_target.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/targets/common/unroll.hpp>

#include "support/literals.hpp"
#include "support/networks.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::whole_models {
namespace {

/// `model`, quantized for Zhouyi, written and read again.
graph as_zhouyi_ir(const graph& model, data_source& samples, const std::string& scheme = "w8a16") {
  const temporary_folder folder;
  const quantize_options options = for_target("zhouyi", {.scheme = scheme, .allows_constant_data = true});
  write_compass(quantize(model, samples, options).model, folder / "model.txt");
  return read_compass(folder / "model.txt");
}

struct recurrent_case {
  std::string op;
  attribute_map attributes{};
  bool has_states = false;  ///< and an LSTM its peepholes
};

/// 5 steps of a batch of 2, with 3 inputs and 4 cells.
graph recurrent_model(network& net, const recurrent_case& given) {
  const bool is_lstm = given.op == "LSTM";
  const std::int64_t rows = std::int64_t{4} * (is_lstm ? 4 : given.op == "GRU" ? 3 : 1);
  const std::int64_t directions =
      detail::attribute_or<std::string>(given.attributes, "direction", "") == "bidirectional" ? 2 : 1;
  const bool is_batch_first = given.attributes.contains("layout");
  const shape state = is_batch_first ? shape{2, directions, 4} : shape{directions, 2, 4};
  node layer{.name = "layer", .op = given.op, .attributes = given.attributes};
  layer.inputs = {net.input(is_batch_first ? shape{2, 5, 3} : shape{5, 2, 3}), net.weights({directions, rows, 3}),
                  net.weights({directions, rows, 4}), net.weights({directions, 2 * rows})};
  if (given.has_states) layer.inputs.insert(layer.inputs.end(), {no_value, net.weights(state)});
  if (given.has_states && is_lstm)
    layer.inputs.insert(layer.inputs.end(), {net.weights(state), net.weights({directions, 12})});
  for (int output = 0; output < (is_lstm ? 3 : 2); ++output) {
    layer.outputs.push_back(net.model.add_value({.name = detail::text("y", output)}));
  }
  net.model.nodes.push_back(layer);
  return net.ending_in(layer.outputs);
}

TEST_CASE("a recurrent layer is the same when it is spelt out step by step, and so reaches integer IR") {
  using names = std::vector<std::string>;
  const std::vector<recurrent_case> cases{
      {"LSTM"},
      {"LSTM", {{"direction", "bidirectional"}, {"layout", 1}}, true},
      {"LSTM", {{"direction", "reverse"}, {"input_forget", 1}, {"clip", 0.75F}, {"cell_clip", 0.5F}}, true},
      {"LSTM", {{"activations", names{"HardSigmoid", "Softsign", "Elu"}}}},
      {"GRU", {{"direction", "bidirectional"}}},
      {"GRU", {{"layout", 1}}, true},
      {"GRU", {{"linear_before_reset", 1}}},
      {"GRU", {{"linear_before_reset", 1}, {"direction", "reverse"}}, true},
      {"RNN", {{"direction", "bidirectional"}, {"activations", names{"Relu", "LeakyRelu"}}}, true}};
  for (const recurrent_case& given : cases) {
    INFO("case ", &given - cases.data());
    network net;
    const graph model = recurrent_model(net, given);
    sample_list samples = net.samples(16, *model.values[model.inputs[0]].extents);
    graph unrolled = model;
    CHECK(detail::unroll_recurrent(unrolled) == "spelt out each step of 'layer'");
    const graph integers = as_zhouyi_ir(model, samples);
    CHECK(float_nodes(integers).empty());
    for (std::size_t output = 0; output < model.outputs.size(); ++output) {
      CHECK(pooled_db(model, unrolled, samples, output) > 110);
      CHECK(pooled_db(model, integers, samples, output) > 35);
    }
  }
}

TEST_CASE("Ethos-U and TOSA take a recurrent layer in the same way") {
  for (const char* const target : {"ethos-u", "tosa"}) {
    CAPTURE(target);
    network net;
    const graph model = recurrent_model(net, {"LSTM"});
    sample_list samples = net.samples(16, {5, 2, 3});
    const graph integers = quantize(model, samples, for_target(target, {.scheme = "w8a8"})).model;
    CHECK(float_nodes(integers).empty());
    CHECK(pooled_db(model, integers, samples) > 25);
  }
}

TEST_CASE("a recurrent layer that was quantized whole is written in floats") {
  network net;
  const graph model = recurrent_model(net, {"GRU", {}, true});
  sample_list samples = net.samples(16, {5, 2, 3});
  const temporary_folder folder;
  const graph whole = quantize(model, samples, {.scheme = "w8a8"}).model;
  write_compass(lower(whole, *device_called("zhouyi")).model, folder / "model.txt");
  const graph written = read_compass(folder / "model.txt");
  CHECK(!float_nodes(written).empty());
  CHECK(pooled_db(whole, written, samples) > 35);
}

TEST_CASE("NonMaxSuppression reaches integer IR with room for all its rows, and their count") {
  // Boxes 0 and 1 share 9 / 11 of their area. In class 0 box 1 wins, and in class 1 only box 0 passes the threshold.
  const tensor corners = floats({1, 3, 4}, {0, 0, 10, 10, 0, 1, 10, 11, 20, 20, 30, 30});
  const tensor centres = floats({1, 3, 4}, {5, 5, 10, 10, 5, 6, 10, 10, 25, 25, 10, 10});
  const tensor scores = floats({1, 2, 3}, {0.8F, 0.9F, 0.5F, 0.7F, 0.1F, 0.2F});
  for (const bool has_centres : {false, true}) {
    network net;
    const value_id rows =
        net.add("NonMaxSuppression",
                {net.input({1, 3, 4}), net.input({1, 2, 3}), net.integers({2}), net.number(0.5F), net.number(0.3F)},
                {{"center_point_box", has_centres ? 1 : 0}});
    const std::vector inputs{has_centres ? centres : corners, scores};
    sample_list samples({inputs});
    const graph written = as_zhouyi_ir(net.ending_in({rows}), samples, "w8a8");
    CHECK(float_nodes(written).empty());
    const std::vector<tensor> results = session(written).run(inputs);
    REQUIRE(results.size() == 2);
    check_close(results[0], longs({4, 3}, {0, 0, 1, 0, 0, 2, 0, 1, 0, 0, 0, 0}), 0);
    check_close(results[1], longs({1}, {3}), 0);
  }
}

TEST_CASE("a masked Softmax and a Hypot are written as other layers") {
  network net;
  const value_id x = net.input({1, 2, 3});
  const value_id masked =
      net.add("Softmax", {x, net.constant(truths({2, 3}, {true, false, true, false, false, true}))});
  const graph model = net.ending_in({masked, net.add("Hypot", {x, net.weights({1, 2, 3})})});
  sample_list samples = net.samples(32, {1, 2, 3}, -2, 2);
  const graph written = as_zhouyi_ir(model, samples);
  CHECK(float_nodes(written).empty());
  CHECK(pooled_db(model, written, samples, 0) > 50);
  CHECK(pooled_db(model, written, samples, 1) > 50);  // a quarter of a percent is 52 dB
}

TEST_CASE("outliers leave LayerNorm and Softmax right in the other rows") {
  network net;
  const value_id x = net.input({-1, 2, 64});
  const graph model =
      net.ending_in({net.add("LayerNormalization", {x, net.weights({64}, 0.5, 1.5)}, {{"epsilon", 1e-12F}}),
                     net.add("Softmax", {x})});
  std::vector<std::vector<tensor>> all(32);
  for (std::vector<tensor>& sample : all) {
    sample = {net.noise({1, 2, 64}, -2, 2)};
    sample[0].values<float>()[0] = 500;
  }
  sample_list samples(all);
  // The range has room for 1000, and Compass drops the lowest bit. Steps of 2000 / 32767 on a deviation of 1.15 allow
  // 36 dB. The batch is symbolic, and becomes fixed.
  const graph integers =
      quantize(model, samples, with_compass_layers({.scheme = "w8a16", .arithmetic = arithmetic_kind::compass})).model;
  sample_list quiet = net.samples(8, {1, 2, 64}, -2, 2);
  CHECK(pooled_db(model, integers, quiet, 0) > 33);
  CHECK(pooled_db(model, integers, quiet, 1) > 36);
}

TEST_CASE("a quantized normalisation keeps its epsilon, in rows far quieter than the range") {
  // Beside a peak of 1, the other row has a variance of 0.001^2 / 3. Without epsilon it comes out 5.6 times too loud.
  network net;
  const graph model = net.ending_in(
      {net.add("LayerNormalization", {net.input({1, 2, 64}), net.weights({64}, 0.5, 1.5)}, {{"epsilon", 1e-5F}})});
  std::vector<std::vector<tensor>> all(32);
  for (std::vector<tensor>& sample : all) {
    sample = {net.noise({1, 2, 64})};
    std::ranges::for_each(sample[0].values<float>().first(64), [](float& number) { number /= 1000; });
  }
  sample_list samples(all);
  const quantize_options words{.scheme = "w8a16", .arithmetic = arithmetic_kind::compass};
  CHECK(pooled_db(model, quantize(model, samples, with_compass_layers(words)).model, samples, 0) > 30);
  CHECK(pooled_db(model, as_zhouyi_ir(model, samples), samples, 0) > 30);
}

TEST_CASE("a transposed output is converted by the host") {
  network net;
  const value_id y = net.conv(net.input({1, 3, 4, 4}), {2, 1, 1, 3});
  const graph model = net.ending_in(
      {net.add("Transpose", {net.add("Reshape", {y, net.integers({1, 2, 16})})}, {{"perm", shape{0, 2, 1}}})});
  sample_list samples = net.samples(8, {1, 3, 4, 4});
  CHECK(float_nodes(as_zhouyi_ir(model, samples)).empty());
}

TEST_CASE("RoiAlign in integer IR pools a region that touches the map's edges, in any image") {
  network net;
  const value_id regions = net.constant(floats({2, 4}, {0, 0, 3, 3, 4, 2, 16, 12}));
  const graph model = net.ending_in(
      {net.add("RoiAlign", {net.input({2, 6, 8, 3}), regions, net.integers({1, 0})},
               {{"output_height", 2}, {"output_width", 3}, {"sampling_ratio", 2}, {"spatial_scale", 0.5F}})});
  sample_list samples = net.samples(8, {2, 6, 8, 3});
  CHECK(pooled_db(model, as_zhouyi_ir(model, samples), samples) > 40);
}

}  // namespace
}  // namespace requant::test::whole_models
