// The nodes that use floating point though none of their operands is a float.
#include <doctest/doctest.h>

#include <cstdint>
#include <string>
#include <vector>

#include <requant/analysis/annotate.hpp>
#include <requant/analysis/summary.hpp>
#include <requant/quantize/quantize.hpp>

#include "support/networks.hpp"

namespace requant::test::float_node_tests {
namespace {

using names = std::vector<std::string>;

value_id as_bytes(network& net, value_id id, float scale = 0.5F) {
  net.model.values[id].quantized = quantization{{{scale, 0}}, qint<8>::codes};
  net.model.values[id].type = dtype::int8;
  return id;
}

graph annotated(graph model) {
  REQUIRE_FALSE(annotate(model).has_value());
  return model;
}

TEST_CASE("an AveragePool is a float node under the onnx arithmetic, unless its window is the whole input") {
  const auto pooled = [](arithmetic_kind arithmetic, std::int64_t side) {
    network net;
    net.model.arithmetic = arithmetic;
    const value_id x = as_bytes(net, net.input({dynamic_extent, 4, 4, 1}));
    const value_id y = net.model.add_node("mean", "AveragePool", {x}, {{"kernel_shape", shape{side, side}}});
    return annotated(net.ending_in({as_bytes(net, y)}));
  };
  CHECK(float_nodes(pooled(arithmetic_kind::onnx, 2)) == names{"mean"});
  CHECK(float_nodes(pooled(arithmetic_kind::onnx, 2), float_use::inside) == names{"mean"});
  CHECK(float_nodes(pooled(arithmetic_kind::onnx, 2), float_use::operands).empty());
  CHECK(float_nodes(pooled(arithmetic_kind::onnx, 4)).empty());
  CHECK(float_nodes(pooled(arithmetic_kind::exact, 2)).empty());
}

TEST_CASE("a node whose shapes depend on data is a float node if what follows it is planned from scales") {
  const auto compressed = [](const std::string& op, bool is_mask_given) {
    network net;
    const value_id x = as_bytes(net, net.input({dynamic_extent, 2}));
    const value_id mask =
        is_mask_given ? net.input({2}, dtype::boolean) : net.constant(tensor({2}, std::vector{true, false}));
    const value_id kept = as_bytes(net, net.model.add_node("kept", "Compress", {x, mask}, {{"axis", std::int64_t{1}}}));
    return annotated(net.ending_in({as_bytes(net, net.add(op, {kept, kept}))}));
  };
  CHECK(float_nodes(compressed("Mul", true)) == names{"kept"});
  CHECK(float_nodes(compressed("Mul", true), float_use::replanning) == names{"kept"});
  CHECK(float_nodes(compressed("Mul", true), float_use::operands).empty());
  CHECK(float_nodes(compressed("Mul", false)).empty());
  CHECK(float_nodes(compressed("Concat", true)).empty());
}

TEST_CASE("the quantizer does not say that a node which only computes in floats has no integer form") {
  network net;
  const shape image{1, 4, 4, 1};
  const graph model =
      net.ending_in({net.model.add_node("mean", "AveragePool", {net.input(image)}, {{"kernel_shape", shape{2, 2}}})});
  sample_list data = net.samples(8, image);
  const quantize_result result = quantize(model, data, {.scheme = "w8a8", .arithmetic = arithmetic_kind::onnx});
  CHECK(detail::text(result.warnings).find("no integer form") == std::string::npos);
  CHECK(detail::text(result.notes).find("but compute in floating point: 'mean'") != std::string::npos);
}

}  // namespace
}  // namespace requant::test::float_node_tests
