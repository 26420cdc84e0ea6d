#include <requant/compass/zhouyi/passes.hpp>
#include <requant/compass/zhouyi/target.hpp>
#include <requant/passes/batch.hpp>

#include "lowering/rows.hpp"

namespace requant::test::lowering_tests {
namespace {

using doctest::Contains;

row zhouyi_row(const std::string& name, const zhouyi_options& options = {}) { return {zhouyi_target(options), name}; }

bool picks_all(const node&) { return true; }

std::ptrdiff_t count_of(const graph& model, const std::string& op) {
  return std::ranges::count(model.nodes, op, &node::op);
}

/// Two padded convolutions with a shortcut, then a pool, on 16 x 12 pixels of 4 channels.
graph residual_block() {
  coded_network net;
  const attribute_map same{{"pads", shape{1, 1, 1, 1}}};
  const value_id x = net.codes({-1, 16, 12, 4});
  const value_id sum =
      net.compute("Add", {x, net.layer("Conv", net.layer("Conv", x, {4, 3, 3, 4}, same), {4, 3, 3, 4}, same)});
  graph model = net.giving(net.keep("MaxPool", {sum}, {{"kernel_shape", shape{2, 2}}, {"strides", shape{2, 2}}}));
  for (std::size_t i = 0; i < model.nodes.size(); ++i) {
    model.nodes[i].name = std::string(1, static_cast<char>('a' + i));
  }
  return model;
}

graph tiled_block(const tiling_options& tiling) {
  return zhouyi_row("tile-feature-maps", {.tiling = tiling}).apply(residual_block());
}

TEST_CASE("zhouyi: a named span is copied for each tile, with the rows that its windows need") {
  const graph tiled = tiled_block({.spans = {{"a", "c", 2, 1}}});
  CHECK(operators_of(tiled) == "Slice Slice Conv Conv Add Slice Slice Conv Conv Add Concat MaxPool");
  CHECK(tiled.values[tiled.nodes[2].inputs[0]].extents == shape{-1, 10, 12, 4});
  CHECK(std::get<shape>(tiled.nodes[2].attributes.at("pads")) == shape{1, 1, 0, 1});
  CHECK(operators_of(tiled_block({})) == "Conv Conv Add MaxPool");
}

TEST_CASE("zhouyi: a span that cannot be tiled is named") {
  CHECK_THROWS_WITH(tiled_block({.spans = {{"a", "z", 2, 2}}}), Contains("there is no node 'z'"));
  CHECK_THROWS_WITH(tiled_block({.spans = {{"b", "a", 2, 2}}}), Contains("node 'a' comes before 'b'"));
  CHECK_THROWS_WITH(tiled_block({.spans = {{"a", "b", 2, 2}, {"b", "c", 2, 2}}}), Contains("in two spans"));
  CHECK_THROWS_WITH(tiled_block({.spans = {{"a", "b", 0, 2}}}), Contains("there cannot be 0 x 2 tiles"));
  coded_network net;
  const graph softmax = net.giving(net.add("Softmax", {net.input({1, 4, 4, 2})}));
  CHECK_THROWS_WITH(zhouyi_row("tile-feature-maps", {.tiling = {.spans = {{"Softmax_1", "Softmax_1", 2, 2}}}})(softmax),
                    Contains("(Softmax) cannot be tiled"));
}

TEST_CASE("zhouyi: a run of tiles ends where its overlap would pass the cap") {
  // Two tiles of 16 rows share 2 rows behind one convolution, and 4 behind two.
  CHECK(count_of(tiled_block({.rows = 2, .most_overlap = 0.25}), "Concat") == 1);
  CHECK(count_of(tiled_block({.rows = 2, .most_overlap = 0.2}), "Concat") == 2);
  CHECK(count_of(tiled_block({.rows = 2, .most_overlap = 0.1}), "Conv") == 2);
}

TEST_CASE("zhouyi: tiles are joined a few at a time") {
  const graph tiled = tiled_block({.rows = 5, .columns = 4, .most_overlap = 9, .most_joined = 2});
  CHECK(count_of(tiled, "MaxPool") == 20);
  CHECK(count_of(tiled, "Concat") == 19);
}

TEST_CASE("zhouyi: layers are tiled until their feature maps fit the SRAM") {
  constexpr std::size_t sram = 700;
  const graph tiled = tiled_block({.sram_bytes = sram});
  for (const node& layer : tiled.nodes) {
    std::size_t bytes = 0;
    for (const value_id id : {layer.inputs[0], layer.outputs[0], layer.op == "Add" ? layer.inputs[1] : no_value}) {
      if (id != no_value) bytes += detail::element_count(std::span(*tiled.values[id].extents).subspan(1));
    }
    if (layer.op != "Slice" && layer.op != "Concat") CHECK(bytes <= sram);
  }
  CHECK(operators_of(tiled_block({.sram_bytes = 3 * 16 * 12 * 4})) == "Conv Conv Add MaxPool");
  CHECK_THROWS_WITH(tiled_block({.sram_bytes = 30}), Contains("node 'a' (Conv) does not fit in 30 bytes"));
}

TEST_CASE("zhouyi: tiles pass through matrix products and broadcast operands") {
  coded_network net;
  const value_id scores = net.add("MatMul", {net.input({1, 4, 6, 3}), net.input({1, 4, 3, 5})});
  const graph model = net.giving(net.layer("Linear", net.add("Mul", {scores, net.weights({6, 1})}), {2, 5}));
  CHECK(count_of(zhouyi_row("tile-feature-maps", {.tiling = {.rows = 2, .columns = 3}}).apply(model), "MatMul") == 6);
}

TEST_CASE("zhouyi: the producers of an operator's inputs take one scale") {
  coded_network net;
  const value_id x = net.codes({1, 4, 4, 3});
  const value_id fine = net.label(net.layer("Conv", x, {3, 1, 1, 3}), bytes_of(0.04F));
  const value_id coarse = net.label(net.layer("Conv", x, {3, 1, 1, 3}), bytes_of(0.06F));
  const value_id pooled = net.keep("MaxPool", {fine}, {{"kernel_shape", shape{1, 1}}});
  const graph model = net.giving(net.label(net.add("Add", {pooled, coarse}), bytes_of(0.08F)));
  const auto unified = [&](const unified_scales& rule) {
    return zhouyi_row("unify-scales", {.unify = {rule}}).apply(model);
  };
  const auto scales = [&](const unified_scales& rule) {
    const graph changed = unified(rule);
    const auto scale_of = [&](std::size_t i) {
      return changed.values[changed.nodes.back().inputs[i]].quantized->per_tensor().scale;
    };
    return std::vector{scale_of(0), scale_of(1)};
  };
  CHECK(scales({}) == std::vector{0.06F, 0.06F});
  CHECK(scales({.choice = shared_scale::smallest}) == std::vector{0.04F, 0.04F});
  CHECK(scales({.choice = shared_scale::mean}) == std::vector(2, (0.04F + 0.06F) / 2));
  CHECK(scales({.choice = shared_scale::output}) == std::vector{0.08F, 0.08F});
  CHECK(scales({.threshold = 1.6}) == std::vector{0.04F, 0.06F});
  CHECK(scales({.layers = [](const node& subject) { return subject.op == "Mul"; }}) == std::vector{0.04F, 0.06F});

  CHECK(operators_of(unified({})) == "Conv Conv MaxPool Add");
  CHECK(operators_of(unified({.depth = 0})) == "Conv Conv MaxPool Requantize Add");
  CHECK(largest_change(model, unified({})) <= 1);
}

TEST_CASE("zhouyi: a uniform exponent becomes one number") {
  coded_network net;
  const auto exponent_after = [&](const shape& x, const tensor& given) {
    const graph power = net.giving(net.add("Pow", {net.input(x), net.constant(given)}));
    return operand_of(zhouyi_row("shrink-exponent").apply(power), "Pow", 1).size();
  };
  CHECK(exponent_after({3, 2}, floats({2}, {2, 2})) == 1);
  CHECK(exponent_after({3, 2}, floats({2}, {2, 3})) == 2);
  CHECK(exponent_after({3, 1}, floats({2}, {2, 2})) == 2);  // it gives the result its shape
}

TEST_CASE("zhouyi: a uniform factor beside a MatMul joins it") {
  const row rewrite = zhouyi_row("merge-matmul-factor");
  coded_network net;
  const value_id x = net.input({3, 3});
  const value_id product = net.add("MatMul", {net.add("Mul", {net.number(2), x}), x});
  CHECK(rewrite(net.giving(net.add("Div", {product, net.number(8)}))) == "MatMul");
  CHECK(rewrite(net.giving(net.add("Mul", {net.add("MatMul", {x, x}), net.weights({3})}))) == "MatMul Mul");
}

TEST_CASE("zhouyi: a Linear whose channels are split becomes one for each part") {
  const row rewrite = zhouyi_row("split-linear", {.split_qkv_fc = true});
  coded_network net;
  const value_id x = net.input({4, 5});
  CHECK(rewrite(net.ending_in(net.split(net.layer("Linear", x, {6, 5}), -1, {3, 2, 1}))) == "Linear Linear Linear");
  CHECK(rewrite(net.ending_in(net.split(net.layer("Linear", x, {6, 5}), 0, {3, 1}))) == "Linear Split");
}

TEST_CASE("zhouyi: a large activation that dips becomes its input times a gate") {
  const auto activation = [](const std::string& op, const shape& extents) {
    coded_network net;
    return net.giving(net.function(op, net.codes(extents, bytes_of(0.025F))));
  };
  const auto ops_after = [](graph model) {
    const lowering_target target = zhouyi_target({.decomposed_activations = picks_all});
    run_passes(model, {*std::ranges::find(target.passes, "decompose-activation", &pass::name)});
    return operators_of(model);
  };
  CHECK(ops_after(activation("Gelu", {1 << 21})) == "Table Mul");
  CHECK(ops_after(activation("Gelu", {1 << 20})) == "Table");
  CHECK(ops_after(activation("Relu", {1 << 21})) == "Table");

  graph small = activation("HardSwish", {500});
  run_passes(small, {pattern_pass("decompose", 0, detail::zhouyi::decompose_activation)});
  CHECK(operators_of(small) == "Table Mul");
  CHECK(largest_change(activation("HardSwish", {500}), small) <= 1);
}

TEST_CASE("zhouyi: a bilinear resize becomes a convolution, within one code") {
  const row rewrite = zhouyi_row("resize-to-convolution", {.resizes_as_convolutions = picks_all});
  coded_network net;
  const value_id x = net.codes({1, 3, 4, 2});
  for (const float factor : {2.0F, 3.0F, 4.0F}) {
    const graph model = net.giving(net.resize(x, factor, {{"mode", "linear"}}));
    CHECK(rewrite(model) == "Pad ConvTranspose");
    CHECK(largest_change(model, rewrite.apply(model)) <= 1);
  }
  CHECK(rewrite(net.giving(net.resize(x, 2))) == "Resize");
  CHECK(zhouyi_row("resize-to-convolution")(net.giving(net.resize(x, 2, {{"mode", "linear"}}))) == "Resize");
}

TEST_CASE("zhouyi: counted padding with a zero point is written out where the pool rounds its size up") {
  const auto pool = [](std::int32_t zero_point) {
    coded_network net;
    const attribute_map window{{"kernel_shape", shape{3, 3}},
                               {"strides", shape{2, 2}},
                               {"pads", shape{1, 1, 1, 1}},
                               {"ceil_mode", whole(1)},
                               {"count_include_pad", whole(1)}};
    return net.giving(net.keep("AveragePool", {net.codes({1, 6, 6, 2}, bytes_of(1, zero_point))}, window));
  };
  CHECK(zhouyi_row("split-pool-padding")(pool(5)) == "Pad AveragePool");
  CHECK(zhouyi_row("split-pool-padding")(pool(0)) == "AveragePool");
}

TEST_CASE("zhouyi: equal conversions are shared, and idle nodes go") {
  coded_network net;
  const value_id x = net.codes({2, 3});
  const auto rescaled = [&](float scale) { return net.label(net.add("Requantize", {x}), bytes_of(scale)); };
  const row sharing = zhouyi_row("share-conversion");
  CHECK(sharing(net.giving(net.compute("Add", {rescaled(1), rescaled(1)}))) == "Requantize Add");
  CHECK(sharing(net.giving(net.compute("Add", {rescaled(1), rescaled(2)}))) == "Requantize Requantize Add");

  const auto summed = [&](value_id id) {
    return zhouyi_row("remove-idle-node")(net.giving(net.compute("Add", {id, id})));
  };
  CHECK(summed(net.keep("Requantize", {net.keep("Reshape", {net.slice(x, 1, 0, 9), net.integers({2, 3})})})) == "Add");
  CHECK(summed(net.slice(x, 1, 9, -9, -1)) == "Slice Add");
}

TEST_CASE("zhouyi: 16-bit codes lose their zero point") {
  coded_network net;
  const value_id x = net.codes({2, 8});
  const auto zero_point_after = [&](const quantization& y) {
    const graph model = net.giving(net.add("Dequantize", {net.label(net.layer("Linear", x, {3, 8}), y)}));
    const graph centred = zhouyi_row("centre-16-bit-codes").apply(model);
    CHECK(largest_change(model, centred) < 0.03);
    return centred.values[centred.nodes[0].outputs[0]].quantized->per_tensor().zero_point;
  };
  CHECK(zero_point_after(codes_of<quint<16>>(1e-4F, 30000)) == 0);
  CHECK(zero_point_after(bytes_of(0.02F, 9)) == 9);
}

TEST_CASE("zhouyi: it accepts what the Compass writer does") {
  coded_network net;
  CHECK(refusals(zhouyi_target(), net.giving(net.add("Det", {net.input({2, 2})}))) == "Det: Compass has no such layer");
  const value_id rescaled = net.compute("Requantize", {net.codes({-1, 3})});
  CHECK(refusals(zhouyi_target(), net.giving(rescaled)) == "");
}

TEST_CASE("zhouyi: a node that Compass rounds in another way becomes Compass's layer") {
  coded_network net;
  const value_id x = net.codes({1, 4, 4, 3});
  const attribute_map window{{"kernel_shape", shape{2, 2}}};
  graph rescaling = net.giving(net.compute("AveragePool", {x}, window));
  rescaling.arithmetic = arithmetic_kind::compass;
  const lowering_target target = zhouyi_target();
  CHECK(refusals({"", target.arithmetic, {}, target.types, target.operators}, rescaling) ==
        "AveragePool: Compass would round it differently");
  CHECK(refusals(target, rescaling) == "");
  CHECK(largest_change(rescaling, lower(rescaling, target).model) <= 1);
  CHECK(zhouyi_row("use-compass-layers")(net.giving(net.keep("AveragePool", {x}, window))) == "AveragePool");
}

TEST_CASE("multipliers that a model came with are derived anew in another arithmetic") {
  coded_network net;
  const value_id x = net.codes({2, 6});
  graph plain = net.giving(net.layer("Linear", x, {3, 6}));
  graph stated = plain;
  stated.arithmetic = arithmetic_kind::compass;
  stated.nodes[0].attributes = {{"mantissas", shape{1}}, {"shifts", shape{3}}};
  plain.arithmetic = arithmetic_kind::tflite;
  CHECK(largest_change(plain, stated) > 10);
  CHECK(largest_change(plain, lower(stated, circle_target()).model) == 0);
}

TEST_CASE("the batch size changes, and constant shapes follow it") {
  coded_network net;
  const value_id rows = net.add("Reshape", {net.add("Neg", {net.input({1, 2, 3})}), net.integers({1, 6})});
  graph model = net.giving(rows);
  set_batch(model, 4);
  CHECK(session(model).run({tensor(dtype::float32, {4, 2, 3})})[0].extents() == shape{4, 6});

  graph joined = net.giving(net.add("Concat", {rows, net.weights({1, 2})}, {{"axis", whole(1)}}));
  CHECK_THROWS_WITH(set_batch(joined, 4), Contains("with a batch of 4: node 'Concat"));
}

TEST_CASE("parallel copies run side by side and share their constants") {
  coded_network net;
  const graph model = parallel_copies(net.giving(net.add("Mul", {net.input({1}), net.number(2)})), 3);
  CHECK(session(model).run({floats({1}, {1}), floats({1}, {2}), floats({1}, {3})}) ==
        std::vector{floats({1}, {2}), floats({1}, {4}), floats({1}, {6})});
  CHECK(model.values[model.inputs[2]].name == "x0/copy2");
  CHECK(model.values.size() == 7);
}

TEST_CASE("zhouyi: epsilon keeps its effect on rows so quiet that it matters") {
  for (const std::string op : {"LayerNormalization", "GroupNormalization"}) {
    const auto lowered = [&](float step) {
      coded_network net;
      const value_id x = net.codes({1, 2, 2}, codes_of<qint<16>>(step));
      attribute_map attributes{{"epsilon", 3.0F}};
      if (op == "LayerNormalization") attributes["axis"] = whole(1);
      const value_id y = net.add(op, {x, net.constant(floats({2}, {1, 1}))}, attributes);
      return lower(net.giving(net.label(y, codes_of<qint<16>>(1e-4F))), zhouyi_target());
    };
    // The numbers are -1 and 1, whose variance is 1. So they become -1 / sqrt(1 + 3) and its opposite.
    const lower_result quiet = lowered(1e-3F);
    CHECK(quiet.refused.empty());
    const tensor x({1, 2, 2}, std::vector<std::int16_t>{-1000, 1000, 1000, -1000});
    CHECK(sqnr_db(floats({1, 2, 2}, {-5000, 5000, 5000, -5000}), session(quiet.model).run({x})[0]) > 35);
    CHECK(std::ranges::count(lowered(1).passes, "spell-out-epsilon", &applied_pass::name) == 0);
  }
}

}  // namespace
}  // namespace requant::test::lowering_tests
