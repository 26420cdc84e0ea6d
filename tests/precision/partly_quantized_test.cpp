// ONNX files with QuantizeLinear and DequantizeLinear only in places, as training leaves them.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/structure.hpp>
#include <requant/model_files.hpp>

#include "formats/onnx/models.hpp"
#include "precision/models.hpp"

namespace requant::test::precision_tests {
namespace {

/// Far coarser than calibration would choose. Rounding numbers within +-1 to it leaves 20 log10(2 / 0.25) = 18 dB, so a
/// model that lost it is no nearer than that to the file.
constexpr float trained_step = 0.25F;
constexpr float weight_step = 0.015625F;

struct trained_file {
  trained_file() {
    file.input("x", extents).output("y");
    file.constant("step", detail::scalar_tensor(trained_step)).constant("zero", detail::scalar_tensor(std::int8_t{0}));
    file.constant("weight_step", detail::scalar_tensor(weight_step));
    file.constant("weight_codes", tensor({8, 8}, random_source(7).codes<qint<6>>(64)));
    file.constant("head", net.noise({8, 4}));
  }

  /// Adds to `part` a product whose operands were both rounded in training.
  static onnx_model& add_trained_layer(onnx_model& part, const std::string& from, const std::string& to) {
    part.node("QuantizeLinear", {from, "step", "zero"}, {"codes"});
    part.node("DequantizeLinear", {"codes", "step", "zero"}, {"rounded"});
    part.node("DequantizeLinear", {"weight_codes", "weight_step", "zero"}, {"weights"});
    return part.node("MatMul", {"rounded", "weights"}, {to});
  }

  /// Ends the file with float layers that read "hidden", and quantizes it as the command would.
  graph quantized(sample_list& data) {
    file.node("Tanh", {"hidden"}, {"squashed"}).node("MatMul", {"squashed", "head"}, {"y"});
    const temporary_folder folder;
    write_file(folder / "trained.onnx", file.bytes());
    return quantize(load_model(folder / "trained.onnx"), data, {.integer_only = true}).model;
  }

  /// Whether a layer reads codes of the trained step, and its weights are still multiples of theirs.
  static bool is_trained_layer(const node& layer, const graph& part) {
    if (layer.op != "Linear" || part.values[layer.inputs[0]].quantized->per_tensor().scale != trained_step)
      return false;
    const value& weights = part.values[layer.inputs[1]];
    const tensor reals = detail::dequantize_tensor(*weights.constant, *weights.quantized);
    return std::ranges::all_of(reals.values<float>(),
                               [](float weight) { return std::abs(std::remainder(weight, weight_step)) < 1e-6F; });
  }

  static bool keeps_scales(const graph& model) {
    std::ptrdiff_t layers = 0;
    detail::for_each_graph(model, [&](const graph& part) {
      layers += std::ranges::count_if(part.nodes, [&](const node& layer) { return is_trained_layer(layer, part); });
    });
    return layers == 1;
  }

  const shape extents{16, 8};
  network net;
  onnx_model file;
};

}  // namespace

TEST_CASE_FIXTURE(trained_file, "a partly quantized model keeps its scales, and the rest is calibrated") {
  add_trained_layer(file, "x", "hidden");
  sample_list data = net.samples(16, extents);
  const graph model = quantized(data);
  CHECK(keeps_scales(model));
  CHECK(agreement_db(file.read(), model, {net.noise(extents)}) > 30);
}

TEST_CASE_FIXTURE(trained_file, "scales are kept inside a branch of If") {
  onnx_model trained;
  add_trained_layer(trained, "x", "product").output("product");
  onnx_model plain;
  plain.node("Neg", {"x"}, {"negated"}).output("negated");
  file.input("takes_layer", shape{}, dtype::boolean);
  file.add(encode_node("", "If", {"takes_layer"}, {"hidden"})
               .add(node_field::attribute, encode_attribute("then_branch", trained.contents))
               .add(node_field::attribute, encode_attribute("else_branch", plain.contents)));
  const auto sample = [&](bool takes_layer) {
    return std::vector{net.noise(extents), detail::scalar_tensor(takes_layer)};
  };
  sample_list data = drawn(16, [&, draws = 0]() mutable { return sample(draws++ % 2 == 0); });

  const graph model = quantized(data);
  CHECK(keeps_scales(model));
  CHECK(agreement_db(file.read(), model, sample(true)) > 30);
  CHECK(agreement_db(file.read(), model, sample(false)) > 30);
}

TEST_CASE_FIXTURE(trained_file, "scales are kept inside the body of a Loop") {
  onnx_model body;
  body.input("trip", shape{}, dtype::int64).input("go", shape{}, dtype::boolean).input("sum", extents);
  add_trained_layer(body, "x", "product").node("Add", {"sum", "product"}, {"next"});
  body.output("go", dtype::boolean).output("next");
  file.constant("trips", detail::scalar_tensor(std::int64_t{2}));
  file.add(encode_node("", "Loop", {"trips", "", "x"}, {"hidden"})
               .add(node_field::attribute, encode_attribute("body", body.contents)));
  sample_list data = net.samples(16, extents);

  const graph model = quantized(data);
  CHECK(keeps_scales(model));
  // The Loop takes codes of its own, so a number beside a tie may round to the trained step's other side.
  sample_list unseen = net.samples(32, extents);
  CHECK(pooled_db(file.read(), model, unseen) > 24);
}

}  // namespace requant::test::precision_tests
