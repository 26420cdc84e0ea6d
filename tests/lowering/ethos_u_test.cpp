#include <requant/formats/tflite/read.hpp>
#include <requant/formats/tflite/write.hpp>
#include <requant/passes/boundary.hpp>

#include "lowering/rows.hpp"

namespace requant::test::lowering_tests {
namespace {

row ethos_u_row(const std::string& name) { return {ethos_u_target(), name}; }

/// Quantize(op(Dequantize(x)))
graph between_conversions(const std::string& op, const quantization& x, const quantization& y,
                          attribute_map attributes = {}) {
  coded_network net;
  const value_id reals = net.add(op, {net.add("Dequantize", {net.codes({2, 128}, x)})}, std::move(attributes));
  return net.giving(net.label(net.add("Quantize", {reals}), y));
}

graph resized_image(float factor, const attribute_map& attributes) {
  coded_network net;
  return net.giving(net.resize(net.codes({-1, 3, 4, 2}), factor, attributes));
}

TEST_CASE("ethos-u: dequantize, f, quantize becomes an identity with a table") {
  const row rewrite = ethos_u_row("function-to-identity");
  for (const char* op : {"Tanh", "Sigmoid", "HardSwish"}) {
    const graph model = between_conversions(op, bytes_of(0.03F, 5), bytes_of(0.011F, -7));
    CHECK(rewrite(model) == "EthosuIdentity");
    CHECK(largest_change(model, rewrite.apply(model)) == 0);
  }
  CHECK(rewrite(between_conversions("Softmax", bytes_of(1), bytes_of(1))) == "Dequantize Softmax Quantize");
  CHECK(rewrite(between_conversions("Tanh", codes_of<qint<16>>(1), bytes_of(1))) == "Dequantize Tanh Quantize");
}

TEST_CASE("ethos-u: a table starts at the type's lowest code, rounds ties away from zero and does the rescale") {
  const graph model =
      ethos_u_row("function-to-identity")
          .apply(between_conversions("LeakyRelu", bytes_of(1, 2), bytes_of(0.5F, 1), {{"alpha", 0.25F}}));
  const attribute_map& attributes = model.nodes[0].attributes;
  const auto entries = std::get<shared_tensor>(attributes.at("table"))->values<std::int8_t>();
  CHECK(entries[0] == -64);        // 1 - 130 / 2
  CHECK(entries[128 - 5] == -3);   // 1 - 7 / 2
  CHECK(entries[128 + 1] == 1);    // 1 - 1 / 2
  CHECK(entries[128 + 12] == 21);  // 1 + 10 * 2
  CHECK(entries[255] == 127);
  CHECK(std::get<float>(attributes.at("scale")) == 1);
  CHECK(std::get<std::int64_t>(attributes.at("zero_point")) == 2);
}

TEST_CASE("ethos-u: a Table of bytes becomes an identity with the same entries") {
  const row rewrite = ethos_u_row("table-to-identity");
  const auto table_of = [](const quantization& codes) {
    coded_network net;
    return net.giving(net.function("Tanh", net.codes({200}, codes)));
  };
  CHECK(rewrite(table_of(bytes_of(0.02F, 3))) == "EthosuIdentity");
  CHECK(rewrite(table_of(codes_of<quint<6>>(0.1F, 30))) == "EthosuIdentity");
  CHECK(rewrite(table_of(codes_of<qint<10>>(0.01F))) == "Table");
}

TEST_CASE("ethos-u: a requantize of bytes becomes an identity without a table") {
  const row rewrite = ethos_u_row("requantize-to-identity");
  coded_network net;
  const value_id y = net.compute("Requantize", {net.codes({200})});
  CHECK(rewrite(net.giving(y)) == "EthosuIdentity");
  CHECK(rewrite.apply(net.giving(y)).nodes[0].attributes.empty());
  CHECK(rewrite(net.giving(net.label(y, codes_of<qint<16>>(0.001F)))) == "Requantize");
}

TEST_CASE("ethos-u: a resize to the same size becomes an identity") {
  const row rewrite = ethos_u_row("idle-resize-to-identity");
  CHECK(rewrite(resized_image(1, {{"mode", "linear"}})) == "EthosuIdentity");
  CHECK(rewrite(resized_image(1.1F, {{"mode", "linear"}})) == "Resize");  // the same size, but other positions
  CHECK(rewrite(resized_image(2, {})) == "Resize");
}

TEST_CASE("ethos-u: a nearest resize by 2 becomes a 1 x 1 pool") {
  const row rewrite = ethos_u_row("nearest-resize-to-pool");
  const graph pooled = rewrite.apply(resized_image(2, {}));
  CHECK(pooled.nodes[0].op == "EthosuUpscalePool");
  CHECK(pooled.nodes[0].attributes == attribute_map{{"kernel_shape", shape{1, 1}}, {"rounding", "TFL"}});
  coded_network net;
  CHECK(rewrite(net.giving(net.resize(net.codes({1, -1, -1, 2}), 2))) == "EthosuUpscalePool");
  CHECK(rewrite(resized_image(3, {})) == "Resize");
  CHECK(rewrite(resized_image(2, {{"nearest_mode", "floor"}})) == "Resize");  // which repeats the first pixel thrice
}

TEST_CASE("ethos-u: a bilinear resize by 2 becomes a 2 x 2 pool, within one code") {
  const row rewrite = ethos_u_row("bilinear-resize-to-pool");
  const auto bilinear = [](const char* coordinates, const shape& sizes) {
    coded_network net;
    return net.giving(net.keep("Resize", {net.codes({2, 3, 4, 5}), no_value, no_value, net.integers(sizes)},
                               {{"mode", "linear"}, {"coordinate_transformation_mode", coordinates}}));
  };
  for (const auto& [model, pads] : {std::pair{bilinear("asymmetric", {2, 6, 8, 5}), shape{0, 0, 1, 1}},
                                    std::pair{bilinear("align_corners", {2, 5, 7, 5}), shape{0, 0, 0, 0}}}) {
    const graph pooled = rewrite.apply(model);
    CHECK(pooled.nodes[0].attributes ==
          attribute_map{{"kernel_shape", shape{2, 2}}, {"pads", pads}, {"rounding", "NATURAL"}});
    CHECK(largest_change(model, pooled) <= 1);
  }
  CHECK(rewrite(bilinear("half_pixel", {2, 6, 8, 5})) == "Resize");
  CHECK(rewrite(bilinear("align_corners", {2, 6, 8, 5})) == "Resize");
}

TEST_CASE("ethos-u: an identity follows each node that only moves data") {
  const row rewrite = ethos_u_row("add-identity-after-move");
  coded_network net;
  const value_id sliced = net.slice(net.codes({4, 6}), 1, 0, 3);
  const value_id reshaped = net.keep("Reshape", {sliced, net.integers({12})});
  CHECK(rewrite(net.giving(net.compute("Add", {reshaped, reshaped}))) ==
        "Slice EthosuIdentity Reshape EthosuIdentity Add");
  CHECK(rewrite(net.giving(net.compute("EthosuIdentity", {sliced}))) == "Slice EthosuIdentity");
  CHECK(rewrite(net.giving(reshaped)) == "Slice EthosuIdentity Reshape");  // the host's own
  CHECK(rewrite(net.giving(net.slice(net.input({4}, dtype::int32), 0, 1, 3))) == "Slice");
}

TEST_CASE("ethos-u: a fully-connected layer becomes a 1 x 1 convolution") {
  const row rewrite = ethos_u_row("linear-to-conv");
  coded_network net;
  CHECK(rewrite(net.giving(net.layer("Linear", net.codes({-1, 3, 6}), {5, 6}))) == "Reshape Conv Reshape");
  CHECK(rewrite(net.giving(net.layer("Linear", net.codes({1, 2, 3, 6}), {5, 6}))) == "Conv");
  CHECK(rewrite(net.giving(net.layer("Linear", net.input({2, 6}), {5, 6}))) == "Linear");
}

TEST_CASE("ethos-u: a Transpose before a classifier goes into its weights") {
  const auto classifier = [](const shape& order) {
    coded_network net;
    const value_id flat = net.keep("Flatten", {net.keep("Transpose", {net.codes({3, 2, 3, 4})}, {{"perm", order}})});
    return ethos_u_row("fold-transpose-into-linear")(net.giving(net.layer("Linear", flat, {5, 24})));
  };
  CHECK(classifier({0, 3, 1, 2}) == "Reshape Linear");
  CHECK(classifier({2, 1, 0, 3}) == "Transpose Flatten Linear");
}

TEST_CASE("ethos-u: a Transpose moves up to the input, through elementwise work") {
  const row rewrite = ethos_u_row("raise-transpose");
  coded_network net;
  const value_id x = net.input({-1, 3, 4, 5});
  const attribute_map to_channel_last{{"perm", shape{0, 2, 3, 1}}};
  const value_id centred = net.add("Sigmoid", {net.add("Sub", {x, net.weights({3, 1, 1})})});
  CHECK(rewrite(net.giving(net.add("Transpose", {centred}, to_channel_last))) == "Transpose Sub Sigmoid");
  CHECK(rewrite(net.giving(net.add("Transpose", {net.add("Softmax", {x})}, to_channel_last))) == "Softmax Transpose");
}

TEST_CASE("ethos-u: a mean that rescales becomes a global one, or is followed by the rescale") {
  coded_network net;
  const value_id x = net.codes({1, 5, 3, 4});
  const auto pool = [&](const shape& kernel) { return net.compute("AveragePool", {x}, {{"kernel_shape", kernel}}); };
  CHECK(ethos_u_row("pool-to-mean")(net.giving(pool({5, 3}))) == "GlobalAveragePool");
  CHECK(ethos_u_row("pool-to-mean")(net.giving(pool({2, 2}))) == "AveragePool");
  CHECK(ethos_u_row("split-rescaling-mean")(net.giving(pool({2, 2}))) == "AveragePool Requantize");
  CHECK(ethos_u_row("split-rescaling-mean")(
            net.giving(net.keep("AveragePool", {x}, {{"kernel_shape", shape{2, 2}}}))) == "AveragePool");
}

TEST_CASE("ethos-u: the NPU's own operators end a lowering, and can be written as .tflite") {
  coded_network net;
  const value_id larger = net.resize(net.function("Mish", net.codes({1, 3, 4, 2})), 2);
  const value_id part = net.slice(net.compute("Requantize", {larger}), 1, 1, 5);
  const lower_result result = lower(net.giving(net.layer("Linear", part, {5, 2})), ethos_u_target());
  CHECK(result.refused.empty());
  CHECK(operators_of(result.model) == "EthosuIdentity EthosuUpscalePool EthosuIdentity Slice EthosuIdentity Conv");
  graph file = from_tflite(to_tflite(result.model));
  strip_conversions(file);
  CHECK(largest_change(result.model, file) == 0);
}

TEST_CASE("ethos-u: what is beyond the device is named") {
  const lowering_target target = ethos_u_target();
  coded_network net;
  const value_id x = net.codes({1, 12, 12, 4});
  const value_id larger = net.resize(x, 4, {{"mode", "linear"}});
  CHECK(refusals(target, net.giving(larger)) == "Resize: it does not grow an image by 2");
  CHECK(refusals(ethos_u_target(ethos_u_npu::u85), net.giving(larger)) == "");
  CHECK(refusals(target, net.giving(net.compute("Softmax", {x}))) == "");
  CHECK(refusals(target, net.giving(net.compute("CumSum", {x, net.integers({1})}))) ==
        "CumSum: the target has no such operator");
  const value_id reals = net.input({4});
  CHECK(refusals(target, net.giving(net.add("Add", {reals, reals}))) == "Add: 'x1' is float32");
}

TEST_CASE("narrowing and signing keep what the codes stand for, and the model's own inputs and outputs") {
  coded_network net;
  const value_id x = net.codes({1, 6, 6, 3}, codes_of<quint<8>>(0.02F, 120));
  const value_id hidden = net.label(net.layer("Conv", x, {4, 3, 3, 3}), codes_of<quint<8>>(0.03F, 100));
  const value_id curved = net.function("Tanh", hidden);
  const graph unsigned_model = net.giving(curved);
  const graph signed_model = ethos_u_row("uint8-to-int8").apply(unsigned_model);
  CHECK(operators_of(signed_model) == "Requantize Conv Table");
  CHECK(signed_model.values[signed_model.nodes[1].outputs[0]].quantized == bytes_of(0.03F, -28));
  graph reference = unsigned_model;
  reference.arithmetic = arithmetic_kind::ethos_u;
  CHECK(largest_change(reference, signed_model) == 0);

  const value_id wide = net.label(net.layer("Linear", curved, {5, 4}), codes_of<qint<16>>(3.0F / 32767));
  const graph wide_model = net.giving(net.add("Dequantize", {net.layer("Linear", wide, {2, 5})}));
  const graph narrow_model = row{{.passes = {detail::narrowing_pass()}}, "narrow-to-8-bits"}.apply(wide_model);
  CHECK(operators_of(narrow_model) == operators_of(wide_model));
  CHECK(narrow_model.values[narrow_model.nodes[2].outputs[0]].quantized->per_tensor().scale ==
        doctest::Approx(3.0 / 127));
  CHECK(narrow_model.values[narrow_model.nodes[3].inputs[2]].type == dtype::int32);
  CHECK(largest_change(wide_model, narrow_model) < 0.07);  // two steps of the output
}

}  // namespace
}  // namespace requant::test::lowering_tests
