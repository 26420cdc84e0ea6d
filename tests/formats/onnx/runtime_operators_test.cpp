// ONNX Runtime's own operators and its dynamic quantization. The results of the former are in operators_test.cpp.
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <requant/analysis/summary.hpp>
#include <requant/passes/dynamic_quantization.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/quantize/convert/ready_models.hpp>
#include <requant/quantize/quantize.hpp>

#include "formats/onnx/models.hpp"
#include "support/literals.hpp"
#include "support/recorded_run.hpp"

namespace requant::test::formats_onnx_tests {

using doctest::Contains;

namespace {

/// Adds a node of ONNX Runtime's domain, whose output is the model's.
onnx_model ending_in(onnx_model model, std::string_view op, const std::vector<std::string>& inputs,
                     const attribute_map& attributes) {
  return model.add(encode_node("last", op, inputs, {"y"}, attributes).add(node_field::domain, "com.microsoft"))
      .output("y");
}

tensor bytes_of(shape extents, const std::vector<std::uint8_t>& elements) { return {std::move(extents), elements}; }

}  // namespace

TEST_CASE("dynamically quantized models give ONNX Runtime's results, and become integer-only") {
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("tests/formats/onnx/fixtures/dynamic")) {
    const std::string name = entry.path().stem().string();
    ++count;
    SUBCASE(name.c_str()) {
      const recorded_run subject(read_onnx(entry.path()));  // as make_runtime_fixtures.py wrote it
      const auto check_result = [&](const graph& model, double tolerance) {
        check_close(session(model).run(subject.inputs).front(), subject.expected.front(), tolerance);
      };
      constexpr double rounding_of_activations = 2e-2;
      check_result(subject.model, name == "lstm" ? rounding_of_activations : 1e-5);

      graph loaded = subject.model;
      detail::tidy_onnx(loaded, builtin_operators());
      for (const graph& source : {subject.model, loaded}) {
        sample_list samples({subject.inputs});
        const graph quantized = quantize(source, samples, {.scheme = "w16a16"}).model;
        CHECK(float_nodes(quantized).empty());
        check_result(quantized, rounding_of_activations);
      }
    }
  }
  CHECK(count > 0);
}

TEST_CASE("an integer product is restated in float only together with its dynamic scale") {
  const auto restated = [](const std::string& factor) {
    onnx_model file;
    file.input("x", shape{1, 2}).output("y");
    file.constant("w", bytes_of({2, 2}, {12, 8, 14, 10})).constant("w_zero", bytes_of({}, {10}));
    file.constant("w_scale", reals({2}, {0.5F, 2})).constant("other", reals({}, {3}));
    file.node("DynamicQuantizeLinear", {"x"}, {"codes", "scale", "zero"});
    file.node("MatMulInteger", {"codes", "w", "zero", "w_zero"}, {"sums"});
    file.node("Cast", {"sums"}, {"reals"}, {{"to", 1}});
    file.node("Mul", {"reals", "w_scale"}, {"scaled"}).node("Mul", {factor, "scaled"}, {"y"});
    graph model = file.read();
    detail::undo_dynamic_quantization(model, builtin_operators());
    optimize(model);
    return model;
  };
  const graph layer = restated("scale");  // the weights are [[1, -4], [2, 0]]
  CHECK(ops_of(layer) == "Linear");
  check_close(session(layer).run(std::vector{reals({1, 2}, {0.001F, 10})}).front(), reals({1, 2}, {20.001F, -0.004F}));
  CHECK(ops_of(restated("other")).starts_with("DynamicQuantizeLinear"));
}

TEST_CASE("MatMulNBits takes each column's block from g_idx, and checks its operands") {
  const auto layer = [](std::int64_t last_block, const attribute_map& changed = {}) {
    std::vector<std::int32_t> blocks(16, 1);
    blocks.back() = static_cast<std::int32_t>(last_block);
    onnx_model model;
    model.input("x", shape{1, 16}).constant("w", bytes_of({1, 2, 4}, std::vector<std::uint8_t>(8, 0x53)));
    model.constant("scales", reals({2}, {10, 1})).constant("zeros", bytes_of({1}, {0x21})).constant("g", list(blocks));
    attribute_map attributes = changed;
    attributes.insert({{"K", 16}, {"N", 1}, {"bits", 4}, {"block_size", 8}});
    return ending_in(model, "MatMulNBits", {"x", "w", "scales", "zeros", "g"}, attributes);
  };
  // Eight codes of 3 and seven of 5 have the zero point 2. The last 5 has the zero point 1 and the scale 10.
  CHECK(layer(0).run({reals({1, 16}, std::vector<float>(16, 1))}) == reals({1, 1}, {8 * 1 + 7 * 3 + 4 * 10}));
  CHECK_THROWS_WITH(layer(2).read(), Contains("input 'g_idx' names block 2 of 2"));
  CHECK_THROWS_WITH(layer(0, {{"N", 2}}).read(), Contains("input 'B' has 8 elements, not 16"));
  CHECK_THROWS_WITH(layer(0, {{"bits", 3}}).read(), Contains("attribute 'bits' cannot be 3"));
  CHECK_THROWS_WITH(layer(0, {{"block_size", 0}}).read(), Contains("attribute 'block_size' cannot be 0"));
}

TEST_CASE("what a fused operator cannot do is refused by name") {
  const auto read = [](std::string_view op, const std::vector<std::string>& inputs, const attribute_map& attributes) {
    return ending_in(onnx_model().input("x", shape{1, 2, 6}), op, inputs, attributes).read();
  };
  CHECK_THROWS_WITH(read("Attention", {"x", "x"}, {{"num_heads", 1}, {"do_rotary", 1}}), Contains("'do_rotary'"));
  CHECK_THROWS_WITH(read("Attention", {"x", "x"}, {{"num_heads", 4}}), Contains("6 columns do not split"));
  CHECK_THROWS_WITH(read("MultiHeadAttention", {"x", "x", "x"}, {}), Contains("'num_heads' cannot be 0"));
  CHECK_THROWS_WITH(read("MultiHeadAttention", {"x"}, {{"num_heads", 1}}), Contains("not packed"));
  CHECK_THROWS_WITH(read("GroupQueryAttention", std::vector<std::string>(12, "x"), {}), Contains("'head_sink'"));
  CHECK_THROWS_WITH(read("FusedGemm", {"x", "x"}, {{"activation", std::string("ScaledTanh")}}), Contains("ScaledTanh"));
  CHECK_THROWS_WITH(read("FusedConv", {"x", "x"}, {{"activation", std::string("Clip")}}), Contains("lacks 'min'"));
  CHECK_THROWS_WITH(read("BiasGelu", {"x", "x"}, {{"novel", 1}}), Contains("attribute 'novel' is not supported"));
}

TEST_CASE("attention over a symbolic length is integer-only, and is exported with scalar ranges") {
  onnx_model file;
  file.input("x", shape{1, dynamic_extent, dynamic_extent});
  const graph model =
      ending_in(file, "MultiHeadAttention", {"x", "x", "x"}, {{"num_heads", 1}, {"unidirectional", 1}}).read();
  const std::vector sample{reals({1, 2, 1}, {1, 0})};
  sample_list samples({sample});
  const graph quantized = quantize(model, samples).model;
  CHECK(float_nodes(quantized).empty());
  check_close(session(quantized).run(sample).front(), reals({1, 2, 1}, {1, 0.5F}), 0.02);

  const temporary_folder folder;
  write_onnx(quantized, folder / "written.onnx");
  graph written = read_onnx(folder / "written.onnx");
  optimize(written);
  std::size_t ranges = 0;
  for (const node& current : written.nodes) {
    if (!current.is<ops::range>()) continue;
    ++ranges;
    CHECK(written.values[current.inputs[1]].extents == shape{});
  }
  CHECK(ranges > 0);
}

}  // namespace requant::test::formats_onnx_tests
