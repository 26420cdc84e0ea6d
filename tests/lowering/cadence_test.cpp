#include <limits>

#include "lowering/rows.hpp"

namespace requant::test::lowering_tests {
namespace {

/// A row of the pipeline, which must have the given level.
row cadence_row(const std::string& name, int level) {
  const lowering_target target = cadence_target();
  const auto found = std::ranges::find(target.passes, name, &pass::name);
  CHECK((found != target.passes.end() && found->level == level));
  return {target, name};
}

graph transposition(const shape& extents, const shape& order) {
  coded_network net;
  return net.giving(net.add("Neg", {net.add("Transpose", {net.input(extents)}, {{"perm", order}})}));
}

graph padding(const shape& extents, const shape& amounts, const attribute_map& attributes = {}) {
  coded_network net;
  return net.giving(net.keep("Pad", {net.codes(extents), net.integers(amounts)}, attributes));
}

/// One layer on floats and the same on codes must both become `expected`.
void check_layer(const row& rewrite, const std::string& op, const shape& x, const shape& filter,
                 const attribute_map& attributes, const std::string& expected, bool has_bias = true) {
  coded_network net;
  for (const value_id input : {net.input(x), net.codes(x)}) {
    CHECK(rewrite(net.giving(net.layer(op, input, filter, attributes, has_bias))) == expected);
  }
}

TEST_CASE("cadence: the transpose of a matrix swaps two axes, and that of a vector goes") {
  const row rewrite = cadence_row("matrix-transpose-to-swap", 0);
  CHECK(rewrite(transposition({2, 3}, {1, 0})) == "SwapAxes Neg");
  CHECK(rewrite(transposition({3}, {0})) == "Neg");
  CHECK(rewrite(transposition({2, 3, 4}, {0, 2, 1})) == "Transpose Neg");
}

TEST_CASE("cadence: a permutation of two axes swaps them") {
  const row rewrite = cadence_row("transpose-to-swap", 1);
  CHECK(rewrite(transposition({2, 3, 4}, {2, 1, 0})) == "SwapAxes Neg");
  CHECK(rewrite(transposition({2, 3, 4}, {1, 2, 0})) == "Transpose Neg");
}

TEST_CASE("cadence: a convolution without a bias gets zeros") {
  const row rewrite = cadence_row("add-zero-bias", 0);
  coded_network net;
  const value_id x = net.codes({1, 5, 2});
  CHECK(operand_of(rewrite.apply(net.giving(net.layer("Conv", x, {3, 2, 2}, {}, false))), "Conv", 2) ==
        tensor(dtype::int32, {3}));
  const graph transposed = net.giving(net.layer("ConvTranspose", net.input({1, 5, 2}), {3, 2, 2}, {}, false));
  CHECK(operand_of(rewrite.apply(transposed), "ConvTranspose", 2) == tensor(dtype::float32, {3}));
  const graph biased = net.giving(net.layer("Conv", x, {3, 2, 2}));
  CHECK(operand_of(rewrite.apply(biased), "Conv", 2) == *biased.values[biased.nodes.back().inputs[2]].constant);
}

TEST_CASE("cadence: a product of matrices becomes an addmm with a zero bias") {
  const row rewrite = cadence_row("matmul-to-addmm", 0);
  coded_network net;
  const value_id a = net.input({2, 3});
  const graph product = net.giving(net.add("MatMul", {a, net.input({3, 4})}, {{"alpha", 2.0F}}));
  CHECK(operand_of(rewrite.apply(product), "AddMm", 2) == floats({1}, {0}));
  CHECK(rewrite(net.giving(net.add("MatMul", {a, a}, {{"transpose_b", whole(1)}}))) == "SwapAxes AddMm");
  CHECK(rewrite(net.giving(net.add("MatMul", {a, net.input({5, 3, 4})}))) == "MatMul");
}

TEST_CASE("cadence: squeeze and unsqueeze become a view, if one shape says it") {
  const row rewrite = cadence_row("squeeze-to-view", 0);
  coded_network net;
  const value_id one = net.integers({1});
  CHECK(rewrite(net.giving(net.add("Squeeze", {net.input({2, 1, 3}), one}))) == "Reshape");
  CHECK(rewrite(net.giving(net.add("Unsqueeze", {net.input({-1, 3}), one}))) == "Reshape");
  CHECK(rewrite(net.giving(net.add("Unsqueeze", {net.input({-1, -1}), one}))) == "Unsqueeze");
}

TEST_CASE("cadence: addmm becomes linear where its factors can be folded") {
  const row rewrite = cadence_row("addmm-to-linear", 1);
  coded_network net;
  const value_id a = net.input({2, 3});
  const value_id live_bias = net.input({4});
  const value_id swapped = net.add("SwapAxes", {net.input({4, 3})});
  const auto addmm = [&](value_id b, value_id c, float alpha, float beta) {
    return rewrite(net.giving(net.add("AddMm", {a, b, c}, {{"alpha", alpha}, {"beta", beta}})));
  };
  CHECK(addmm(net.weights({3, 4}), net.weights({1, 4}), 2, 3) == "Linear");
  CHECK(addmm(net.weights({3, 4}), live_bias, 2, 1) == "Linear");
  CHECK(addmm(swapped, net.number(5), 1, 3) == "Linear");

  CHECK(addmm(net.weights({3, 4}), live_bias, 2, 3) == "AddMm");
  CHECK(addmm(net.weights({3, 4}), net.weights({2, 4}), 1, 1) == "AddMm");
  CHECK(addmm(swapped, live_bias, 2, 1) == "SwapAxes AddMm");
  CHECK(addmm(net.input({3, 4}), live_bias, 1, 1) == "AddMm");
}

TEST_CASE("cadence: a select that changes nothing goes, and one on an axis of 1 is a view") {
  const row rewrite = cadence_row("simplify-select", 1);
  coded_network net;
  const value_id x = net.input({2, 1, 3});
  const auto select = [&](std::int64_t axis, const tensor& indices) {
    return rewrite(net.giving(net.add("Neg", {net.add("Gather", {x, net.constant(indices)}, {{"axis", axis}})})));
  };
  CHECK(select(1, longs({1}, {0})) == "Neg");
  CHECK(select(1, longs({}, {-1})) == "Reshape Neg");
  CHECK(select(0, longs({}, {0})) == "Gather Neg");
  CHECK(select(0, longs({2}, {1, 0})) == "Gather Neg");
}

TEST_CASE("cadence: repeat becomes a concat for each axis") {
  const row rewrite = cadence_row("tile-to-concats", 0);
  coded_network net;
  const value_id x = net.input({2, 1, 3});
  CHECK(rewrite(net.giving(net.add("Neg", {net.add("Tile", {x, net.integers({2, 1, 3})})}))) == "Concat Concat Neg");
  const value_id repeats = net.add("Shape", {net.input({-1, 1, 1})});
  CHECK(rewrite(net.giving(net.add("Tile", {x, repeats}))) == "Shape Tile");
  CHECK(refusals(cadence_target(), net.giving(net.add("Tile", {x, repeats}))) ==
        "Tile: its repeats are not constants from 1 to 65536");
  CHECK(rewrite(net.giving(net.add("Tile", {x, net.integers({1, 65537, 1})}))) == "Tile");
}

TEST_CASE("cadence: constant padding of one axis becomes a concat") {
  const row rewrite = cadence_row("pad-to-concat", 1);
  CHECK(operand_of(rewrite.apply(padding({2, 3}, {0, 1, 0, 2})), "Concat", 0) ==
        tensor({2, 1}, std::vector<std::int8_t>{-9, -9}));
  coded_network net;
  CHECK(rewrite(net.giving(
            net.add("Pad", {net.input({2, 3}), net.integers({0, 2}), net.number(5), net.integers({-1})}))) == "Concat");
  CHECK(rewrite(padding({2, 3}, {1, 1, 0, 0})) == "Pad");
  CHECK(rewrite(padding({2, 3}, {0, 1, 0, -1})) == "Pad");
  CHECK(rewrite(padding({2, 3}, {0, 1, 0, 1}, {{"mode", "edge"}})) == "Pad");
  CHECK(rewrite(padding({-1, 3}, {0, 1, 0, 1})) == "Pad");
}

TEST_CASE("cadence: negative padding of one axis becomes a slice") {
  const row rewrite = cadence_row("pad-to-slice", 1);
  CHECK(rewrite(padding({-1, 5}, {0, -1, 0, -2})) == "Slice");
  CHECK(rewrite(padding({2, 5}, {0, -1, 0, 0})) == "Slice");
  CHECK(rewrite(padding({2, 5}, {0, -1, 0, 1})) == "Pad");
  CHECK(rewrite(padding({2, 5}, {-1, -1, 0, 0})) == "Pad");
}

TEST_CASE("cadence: a transposed convolution is flipped, and a plain one drops its idle strides") {
  const row rewrite = cadence_row("conv-to-target-form", 0);
  check_layer(rewrite, "ConvTranspose", {1, 3, 4, 4}, {6, 2, 3, 2}, {{"strides", shape{2, 2}}, {"group", whole(2)}},
              "FlippedConvTranspose");
  check_layer(rewrite, "Conv", {1, 4, 9, 2}, {3, 3, 3, 2}, {{"strides", shape{2, 2}}}, "Slice Conv");

  coded_network net;
  const auto strides_after = [&](const shape& x) {
    const graph model = net.giving(net.layer("Conv", net.codes(x), {3, 3, 3, 2}, {{"strides", shape{2, 2}}}));
    return std::get<shape>(rewrite.apply(model).nodes.at(0).attributes.at("strides"));
  };
  CHECK(strides_after({1, 3, 9, 2}) == shape{1, 2});
  CHECK(strides_after({1, 5, 9, 2}) == shape{2, 2});
}

TEST_CASE("cadence: a convolution that covers its input becomes linear") {
  const row rewrite = cadence_row("whole-conv-to-linear", 1);
  check_layer(rewrite, "Conv", {-1, 3, 2, 4}, {5, 3, 2, 4}, {{"min", 0.0F}}, "Reshape Linear");
  check_layer(rewrite, "Conv", {1, 3, 3, 4}, {5, 3, 2, 4}, {}, "Conv");
  check_layer(rewrite, "Conv", {1, 3, 2, 4}, {5, 3, 2, 4}, {{"pads", shape{1, 0, 0, 0}}}, "Conv");
  check_layer(rewrite, "Conv", {1, 3, 2, 4}, {6, 3, 2, 2}, {{"group", whole(2)}}, "Conv");
}

TEST_CASE("cadence: a convolution becomes im2row and linear, unless it is pointwise or has groups") {
  const row rewrite = cadence_row("conv-to-im2row", 1);
  const attribute_map window{{"strides", shape{2, 1}}, {"dilations", shape{1, 2}}, {"pads", shape{1, 2, 0, 1}}};
  check_layer(rewrite, "Conv", {-1, 6, 5, 3}, {4, 3, 2, 3}, window, "Im2Row Linear");
  check_layer(rewrite, "Conv", {2, 3, 4, 3, 2}, {4, 2, 3, 2, 2}, {{"auto_pad", "SAME_LOWER"}}, "Im2Row Linear");
  check_layer(rewrite, "Conv", {1, 6, 5, 3}, {4, 1, 1, 3}, {}, "Conv");
  check_layer(rewrite, "Conv", {1, 6, 5, 3}, {3, 3, 3, 1}, {{"group", whole(3)}}, "Conv");
}

TEST_CASE("cadence: a transposed convolution of one group becomes transposed im2row and linear") {
  const row rewrite = cadence_row("transposed-conv-to-im2row", 1);
  const attribute_map window{{"strides", shape{2, 3}},
                             {"dilations", shape{2, 1}},
                             {"pads", shape{1, 0, 0, 1}},
                             {"output_padding", shape{1, 0}}};
  check_layer(rewrite, "FlippedConvTranspose", {2, 3, 4, 3}, {4, 3, 2, 3}, window, "TransposedIm2Row Linear");
  check_layer(rewrite, "FlippedConvTranspose", {1, 3, 4, 4}, {4, 3, 2, 2}, {{"group", whole(2)}},
              "FlippedConvTranspose");
}

TEST_CASE("cadence: im2row of the whole input is a view") {
  const row rewrite = cadence_row("im2row-to-view", 1);
  coded_network net;
  const value_id x = net.codes({2, 3, 2, 4});
  CHECK(rewrite(net.giving(net.keep("Im2Row", {x}, {{"kernel_shape", shape{3, 2}}}))) == "Reshape");
  CHECK(rewrite(net.giving(net.keep("Im2Row", {x}, {{"kernel_shape", shape{2, 2}}, {"dilations", shape{2, 1}}}))) ==
        "Im2Row");
  CHECK(rewrite(net.giving(net.keep("Im2Row", {x}, {{"kernel_shape", shape{3, 2}}, {"pads", shape{0, 0, 1, 0}}}))) ==
        "Im2Row");
}

TEST_CASE("cadence: slice and concat move to the outermost axis, unless the earlier ones are all 1") {
  const row rewrite = cadence_row("move-to-outermost-axis", 3);
  coded_network net;
  const value_id x = net.codes({1, 3, 6});
  CHECK(rewrite(net.giving(net.slice(x, -1, 1, 6, 2))) == "SwapAxes Slice SwapAxes");
  CHECK(rewrite(net.giving(net.keep("Concat", {x, net.codes({1, 3, 2})}, {{"axis", whole(2)}}))) ==
        "SwapAxes SwapAxes Concat SwapAxes");
  CHECK(rewrite(net.giving(net.slice(x, 1, 1, 3))) == "Slice");
  CHECK(rewrite(net.giving(net.keep("Concat", {x, x}, {{"axis", whole(1)}}))) == "Concat");
}

TEST_CASE("cadence: a transpose that keeps the order of the bytes is a view") {
  const row rewrite = cadence_row("transpose-to-view", 1);
  CHECK(rewrite(transposition({-1, 1, 1, 4}, {0, 3, 1, 2})) == "Reshape Neg");
  CHECK(rewrite(transposition({2, 1, 4}, {2, 1, 0})) == "Transpose Neg");
}

TEST_CASE("cadence: linear of one vector is fully-connected, unless it has a scale for each channel") {
  const row rewrite = cadence_row("linear-to-fully-connected", 1);
  coded_network net;
  CHECK(rewrite(net.giving(net.layer("Linear", net.input({1, 1, 6}), {4, 6}))) == "FullyConnected");
  CHECK(rewrite(net.giving(net.layer("Linear", net.codes({1, 6}), {1, 6}))) == "FullyConnected");
  CHECK(rewrite(net.giving(net.layer("Linear", net.codes({1, 6}), {4, 6}))) == "Linear");
  CHECK(rewrite(net.giving(net.layer("Linear", net.input({-1, 6}), {4, 6}))) == "Linear");
}

TEST_CASE("cadence: one number in the shape of another tensor is a fill") {
  const row rewrite = cadence_row("expand-to-full", 0);
  coded_network net;
  const value_id like = net.add("Shape", {net.input({-1, 3})});
  CHECK(rewrite(net.giving(net.add("Expand", {net.number(2), like}))) == "Shape ConstantOfShape");
  CHECK(rewrite(net.giving(net.add("Expand", {net.weights({3}), like}))) == "Shape Expand");
}

TEST_CASE("cadence: an infinite fill becomes the type's finite extreme") {
  using limits = std::numeric_limits<float>;
  const row rewrite = cadence_row("make-fill-finite", 0);
  coded_network net;
  const value_id x = net.input({-1, 2});
  const auto after = [&](const tensor& given) {
    return operand_of(rewrite.apply(net.giving(net.add("Max", {x, net.constant(given)}))), "Max", 1);
  };
  CHECK(after(floats({2}, {-limits::infinity(), -limits::infinity()})) ==
        floats({2}, {limits::lowest(), limits::lowest()}));
  CHECK(after(floats({2}, {-limits::infinity(), 0})) == floats({2}, {-limits::infinity(), 0}));

  const tensor infinite = detail::converted(floats({1}, {limits::infinity()}), dtype::float16);
  const graph filled = rewrite.apply(
      net.giving(net.add("ConstantOfShape", {net.add("Shape", {x})}, {{"value", detail::share(infinite)}})));
  CHECK(detail::to_vector<float>(*std::get<shared_tensor>(filled.nodes[1].attributes.at("value"))) ==
        std::vector{65504.0F});
}

TEST_CASE("cadence: where of a negated condition swaps its choices") {
  const row rewrite = cadence_row("swap-negated-where", 0);
  coded_network net;
  const value_id a = net.input({16});
  const value_id b = net.input({16});
  const value_id condition = net.add("Less", {a, b});
  CHECK(rewrite(net.giving(net.add("Where", {net.add("Not", {condition}), a, b}))) == "Less Where");
  CHECK(rewrite.apply(net.giving(net.add("Where", {condition, a, b}))).nodes[1].inputs[1] == a);
}

TEST_CASE("cadence: quantize and dequantize with one scale take the target's form") {
  const row rewrite = cadence_row("lift-per-tensor-conversion", 0);
  coded_network net;
  const value_id x = net.input({4, 2});
  const auto round_trip = [&](const tensor& scales) {
    const value_id scale = net.constant(scales);
    const value_id zero = net.constant(tensor(dtype::int8, scales.extents()));
    return rewrite(net.giving(net.add("DequantizeLinear", {net.add("QuantizeLinear", {x, scale, zero}), scale, zero})));
  };
  CHECK(round_trip(floats({}, {0.125F})) == "Quantize Dequantize");
  CHECK(round_trip(floats({2}, {0.125F, 0.25F})) == "QuantizeLinear DequantizeLinear");
}

TEST_CASE("cadence: an average pool has two axes, and pads with the zero point") {
  const row rewrite = cadence_row("average-pool-to-image", 0);
  coded_network net;
  const attribute_map window{
      {"kernel_shape", shape{3}}, {"strides", shape{2}}, {"pads", shape{1, 1}}, {"count_include_pad", whole(1)}};
  CHECK(rewrite(net.giving(net.compute("AveragePool", {net.codes({2, 9, 3})}, window))) ==
        "Unsqueeze AveragePool Squeeze");
  CHECK(rewrite(net.giving(net.compute("AveragePool", {net.codes({2, 4, 4, 3})}, {{"kernel_shape", shape{2, 2}}}))) ==
        "AveragePool");
}

TEST_CASE("cadence: a norm with default arguments takes the target's form") {
  const row rewrite = cadence_row("norm-to-vector-norm", 0);
  coded_network net;
  const value_id x = net.input({3, 4});
  const attribute_map drops_axes{{"keepdims", whole(0)}};
  CHECK(rewrite(net.giving(net.add("ReduceL2", {x}, drops_axes))) == "VectorNorm");
  CHECK(rewrite(net.giving(net.label(net.add("ReduceL2", {net.codes({3, 4})}, drops_axes), bytes_of(0.1F)))) ==
        "VectorNorm");
  CHECK(rewrite(net.giving(net.add("ReduceL2", {x}))) == "ReduceL2");
  CHECK(rewrite(net.giving(net.add("ReduceL2", {x, net.integers({1})}, drops_axes))) == "ReduceL2");
}

TEST_CASE("cadence: a safe softmax becomes a softmax") {
  const row rewrite = cadence_row("safe-softmax-to-softmax", 0);
  coded_network net;
  const value_id softmax = net.add("Softmax", {net.input({3, 4})});
  const auto guarded = [&](float fill) {
    return rewrite(
        net.giving(net.add("Neg", {net.add("Where", {net.add("IsNaN", {softmax}), net.number(fill), softmax})})));
  };
  CHECK(guarded(0) == "Softmax Neg");
  CHECK(guarded(1) == "Softmax IsNaN Where Neg");
}

TEST_CASE("cadence: the levels decide how far a convolution is taken") {
  coded_network net;
  const graph model = net.giving(net.layer("Conv", net.input({1, 6, 6, 2}), {3, 3, 3, 2}, {}, false));
  CHECK(operators_of(lower(model, cadence_target(), {.opt_level = 0}).model) == "Conv");
  CHECK(operators_of(lower(model, cadence_target(), {.opt_level = 1}).model) == "Im2Row Linear");
  CHECK(refusals(cadence_target(), model, 0) == "");
  CHECK(refusals({.types = {dtype::float32}, .operators = cadence_target().operators}, model) ==
        "Conv: it has no bias");
}

}  // namespace
}  // namespace requant::test::lowering_tests
