// A file for Akida computes what its model does. record_akida.py has BrainChip's tools convert and run the files.
#include <requant/formats/akida/layer.hpp>
#include <requant/formats/akida/write.hpp>
#include <requant/targets/akida/target.hpp>

#include "formats/accelerators/records.hpp"

namespace requant::test::formats_accelerators_tests::akida {
namespace {

using doctest::Contains;

const std::vector<record>& records() {
  static const std::vector<record> all = records_in("akida.npz");
  return all;
}

/// Dequantizing and a Softmax round in float32, far below one code.
constexpr double same_codes_db = 110;

bool mentions(const std::string& file, std::string_view name) { return file.find(name) != std::string::npos; }

/// As `checksum` in judging.py: every release counts as 0.1.0, so that records outlive it.
std::uint32_t checksum_of(std::string file) {
  const auto as_stored = [](std::string_view version) {
    return static_cast<char>(version.size()) + std::string(version);
  };
  const std::string version = as_stored(REQUANT_VERSION);
  file.replace(file.find(version), version.size(), as_stored("0.1.0"));
  return detail::crc32_of(std::as_bytes(std::span(file)));
}

std::string file_for(const graph& model, const shape& extents, quantize_options options = {.scheme = "w8a8"}) {
  sample_list samples = network().samples(8, extents);
  return to_akida_onnx(quantize(model, samples, for_target("akida", std::move(options))).model);
}

}  // namespace

TEST_CASE("Akida's simulator and quantizeml gave a model's integers from the file that is written for it") {
  for (const record& each : records()) {
    INFO(each.name);
    CHECK_MESSAGE(checksum_of(to_akida_onnx(each.lowered)) == each.crc, "the file has changed: run record_akida.py");
    session running(each.lowered);
    for (std::size_t index = 0; index < each.samples.size(); ++index) {
      CHECK(sqnr_db(each.results[index], running.run({each.samples[index]})[0]) > same_codes_db);
    }
  }
}

TEST_CASE("a model that is quantized for Akida follows the float one, and its file reads back with the same integers") {
  for (const record& each : records()) {
    INFO(each.name);
    if (each.name.ends_with("--power-of-two")) continue;
    sample_list samples = each.calibration();
    const graph model = quantized_for("akida", each.source, samples).model;
    CHECK(pooled_db(each.source, model, samples) > 24);
    const std::string file = to_akida_onnx(model);

    const graph read = model_in(std::as_bytes(std::span(file)), ".onnx");
    shape stored = read.values[read.inputs[0]].extents.value();
    stored.front() = 1;
    session before(model);
    session after(read);
    for (const tensor& x : each.samples) {
      const tensor expected = before.run({x})[0];
      CHECK(sqnr_db(expected, detail::reshaped(after.run({detail::reshaped(x, stored)})[0], expected.extents())) >
            same_codes_db);
    }
  }
}

TEST_CASE("a bias for Akida is a signed byte times a power of two") {
  using detail::akida::nearest_bias;
  CHECK(nearest_bias(127) == 127);
  CHECK(nearest_bias(-128) == -128);
  CHECK(nearest_bias(255) == 256);
  CHECK(nearest_bias(1003) == 125 * 8);
  CHECK(nearest_bias(-1005) == -126 * 8);
}

TEST_CASE("pooling and a table join the convolution before them") {
  network net;
  const value_id image = net.add("Conv", {net.input({1, 6, 8, 2}), net.weights({4, 3, 3, 2})}, {{"pads", shape(4, 1)}});
  const value_id pooled = net.add("MaxPool", {image}, {{"kernel_shape", shape{2, 2}}, {"strides", shape{2, 2}}});
  const graph model = net.ending_in({net.add("Tanh", {net.add("Conv", {pooled, net.weights({3, 1, 1, 4})})})});
  const std::string file = file_for(model, {1, 6, 8, 2});
  CHECK(mentions(file, "QuantizedConv2DMaxPoolScaled"));
  CHECK(mentions(file, "QuantizedConv2DLUTScaled"));
  CHECK_FALSE(mentions(file, "QuantizedConv2DScaled"));
}

TEST_CASE("the means of a picture go into its first convolution") {
  const record& picture = *std::ranges::find(records(), "bytes_less_means w8a8", &record::name);
  sample_list samples = picture.calibration();
  const graph model = quantized_for("akida", picture.source, samples).model;
  const std::string file = to_akida_onnx(model);
  CHECK(lower(model, akida_target()).refused.empty());  // the ninth bit of the differences is no given precision
  CHECK(mentions(file, "QuantizedInputConv2D"));
  CHECK_FALSE(mentions(file, "QuantizedConv2D"));
}

TEST_CASE("one message names all that Akida cannot take") {
  network net;
  const value_id x = net.input({1, 9, 9, 2});
  const value_id strided = net.add("Conv", {x, net.weights({4, 3, 3, 2})}, {{"strides", shape{3, 3}}});
  const graph model = net.ending_in({net.add("Mul", {strided, net.add("GlobalAveragePool", {strided})})});
  CHECK_THROWS_WITH(file_for(model, {1, 9, 9, 2}), Contains("(Conv): its stride is 3\n"));
  CHECK_THROWS_WITH(file_for(model, {1, 9, 9, 2}), Contains("(Mul): the target has no such operator"));
  CHECK_THROWS_WITH(to_akida_onnx(model), Contains("quantize --target akida"));
}

TEST_CASE("Akida takes one output, and a buffer of up to ten frames") {
  network net;
  const value_id x = net.input({1, 4});
  const value_id near = net.add("BufferTempConv", {x, net.weights({3, 10, 4})});
  const value_id far = net.add("BufferTempConv", {x, net.weights({3, 6, 4})}, {{"dilation", std::int64_t{2}}});
  CHECK(mentions(file_for(net.ending_in({near}), {1, 4}), "QuantizedBufferTempConv"));
  CHECK_THROWS_WITH(file_for(net.ending_in({far}), {1, 4}), Contains("it spans 11 frames, and a buffer holds 10"));
  CHECK_THROWS_WITH(file_for(net.ending_in({near, net.add("Relu", {near})}), {1, 4}), Contains("has 1 and 2"));
}

}  // namespace requant::test::formats_accelerators_tests::akida
