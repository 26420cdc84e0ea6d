// The types and the kernels of Cadence's DSPs. record_cadence.py recorded what ExecuTorch's reference gives.
#include <filesystem>

#include <requant/data/numpy.hpp>
#include <requant/for_target.hpp>
#include <requant/quantize/quantize.hpp>

#include "lowering/rows.hpp"

namespace requant::test::lowering_tests::cadence_kernels {
namespace {

std::string lowered_operators(const graph& model, int opt_level = 3) {
  const lower_result result = lower(model, cadence_target(), {.opt_level = opt_level});
  CHECK(result.refused.empty());
  return operators_of(result.model);
}

TEST_CASE("cadence: a lowered layer gives the codes of ExecuTorch's reference") {
  const std::filesystem::path recorded = "tests/lowering/cadence_reference.npz";
  for (const std::string name :
       {"Linear-int8", "Linear-int16", "Conv-int8", "Conv-int16", "MatMul-int8", "Add-int8", "Mul-int8"}) {
    INFO(name);
    const auto array = [&](const char* key) { return load_array(recorded, name + key); };
    const std::vector<float> maps = detail::to_vector<float>(array("/maps"));
    const auto codes_for = [&](std::size_t operand, const tensor& stored) {
      return quantization{{{maps[2 * operand], static_cast<std::int32_t>(maps[2 * operand + 1])}},
                          stored.type() == dtype::int8 ? qint<8>::codes : qint<16>::codes};
    };
    const std::string op = name.substr(0, name.find('-'));
    const tensor x = array("/x");
    const tensor w = array("/w");
    const tensor expected = array("/y");
    coded_network net;
    std::vector operands{net.codes(x.extents(), codes_for(0, x)), net.label(net.constant(w), codes_for(1, w))};
    if (op == "Linear" || op == "Conv") operands.push_back(net.constant(array("/bias")));
    attribute_map window;
    if (op == "Conv") {
      window = {{"strides", shape{2, 1}}, {"pads", shape{1, 1, 1, 1}}, {"group", x.extents()[3] / w.extents()[3]}};
    }
    const value_id y = net.label(net.add(op, operands, window), codes_for(2, expected));
    lowering_target target = cadence_target();
    std::erase_if(target.passes, [](const pass& listed) { return listed.name == "narrow-to-8-bits"; });
    const lower_result result = lower(net.giving(y), target);
    CHECK(result.refused.empty());
    CHECK(result.model.nodes.size() == 1);

    CHECK(session(result.model).run({x})[0] == expected);
  }
}

TEST_CASE("cadence: only Linear takes a scale for each channel") {
  coded_network net;
  const value_id x = net.codes({1, 6, 6, 2});
  const graph pointwise = net.giving(net.layer("Conv", x, {3, 1, 1, 2}));
  CHECK(row{cadence_target(), "channel-scales-to-linear"}(pointwise) == "Linear");
  CHECK(lowered_operators(net.giving(net.layer("Conv", x, {3, 3, 3, 2})), 0) == "Im2Row Linear");
  const graph depthwise = net.giving(net.layer("Conv", x, {2, 3, 3, 1}, {{"group", 2}}));
  CHECK(lowered_operators(depthwise) == "Dequantize Conv Quantize");
  CHECK(largest_change(depthwise, lower(depthwise, cadence_target()).model) <= 1);
}

TEST_CASE("cadence: codes keep to the types of each kernel") {
  coded_network net;
  const value_id x = net.codes({1, 4, 4, 2});
  CHECK(lowered_operators(net.giving(net.layer("ConvTranspose", x, {3, 2, 2, 2}))) ==
        "Requantize TransposedIm2Row Requantize Linear");
  CHECK(lowered_operators(net.giving(net.compute("Div", {x, x}))) == "Dequantize Dequantize Div Quantize");

  const value_id term = net.label(net.constant(tensor({2}, std::vector<std::int8_t>{-128, 127})), bytes_of(0.01F, 3));
  const graph difference = net.giving(net.compute("Sub", {x, term}));
  CHECK(lowered_operators(difference) == "Add");
  CHECK(largest_change(difference, lower(difference, cadence_target()).model) <= 1);
}

TEST_CASE("cadence: a Linear whose sums could pass 32 bits is computed in floats") {
  const auto with_depth = [](std::int64_t depth) {
    coded_network net;
    const quantization words = codes_of<qint<16>>(1e-4F);
    const tensor weights = detail::broadcast_to(detail::scalar_tensor(std::int8_t{127}), {1, depth});
    const value_id x = net.keep("Requantize", {net.codes({2, depth}, codes_of<qint<16>>(2e-4F))});
    const value_id y = net.add("Linear", {net.label(x, words), net.label(net.constant(weights), bytes_of(0.01F))});
    return lowered_operators(net.giving(net.label(y, words)));
  };
  // 32768 * 127 * 516 is just below 2^31.
  CHECK(with_depth(516) == "Requantize Linear");
  CHECK(with_depth(517) == "Requantize Dequantize Linear Quantize");
}

TEST_CASE("cadence: what ExecuTorch has no kernel for is refused") {
  network net;
  CHECK(refusals(cadence_target(), net.ending_in({net.add("Det", {net.input({2, 2})})})) ==
        "Det: the target has no such operator");

  network other;
  const graph recurrent =
      other.ending_in({other.add("GRU", {other.input({3, 1, 4}), other.weights({1, 9, 4}), other.weights({1, 9, 3})})});
  sample_list samples = other.samples(8, {3, 1, 4});
  CHECK(refusals(cadence_target(), quantize(recurrent, samples, {.scheme = "w8a8"}).model) ==
        "GRU: it has no kernel for its codes");
  CHECK(pooled_db(recurrent, quantize(recurrent, samples, for_target("cadence")).model, samples) > 30);
}

TEST_CASE("cadence: a model that is quantized for it has int8 or int16 throughout") {
  network net;
  const value_id first = net.conv(net.input({1, 3, 8, 8}), {4, 3, 3, 3});
  const value_id second = net.conv(net.add("Relu", {first}), {4, 3, 3, 1}, {{"group", 4}});
  const graph model = net.ending_in({net.conv(second, {2, 1, 1, 4})});
  sample_list samples = net.samples(16, {1, 3, 8, 8});
  for (const auto& [scheme, type] : {std::pair{"", dtype::int8}, std::pair{"w8a16", dtype::int16}}) {
    const graph result = quantize(model, samples, for_target("cadence", {.scheme = scheme})).model;
    CHECK(std::ranges::count(result.nodes, "Dequantize", &node::op) == (type == dtype::int8 ? 1 : 2));  // for Im2Row
    for (const value& held : result.values) {
      if (held.quantized && !held.constant) CHECK(held.type == type);
    }
    CHECK(pooled_db(model, result, samples) > 28);
  }
}

}  // namespace
}  // namespace requant::test::lowering_tests::cadence_kernels
