// Functions that an exporter has spelt out are found by what they compute.
#include <doctest/doctest.h>

#include <algorithm>
#include <string>

#include <requant/formats/onnx.hpp>

#include "precision/models.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::precision_tests {
namespace {

struct spelling {
  explicit spelling(const shape& extents = {2, 6, 5, 4}) : example(extents), x(net.input(extents)) {}

  value_id over(const std::string& reduction, value_id operand, const shape& axes) {
    return net.add(reduction, {operand, net.integers(axes)});
  }

  value_id plus(value_id operand, float term) { return net.add("Add", {operand, net.number(term)}); }
  value_id square(value_id operand) { return net.add("Mul", {operand, operand}); }
  value_id centred(const shape& axes) { return net.add("Sub", {x, over("ReduceMean", x, axes)}); }

  /// The operators that `quantize` makes of the model, without its transposes. They must compute what it did, also on
  /// numbers far from those of calibration.
  std::string becomes(value_id result) {
    const graph model = net.ending_in({result});
    sample_list data = net.samples(2, example);
    graph rewritten = quantize(model, data, {.scheme = "w8a8"}).reference;
    CHECK(agreement_db(model, rewritten, {net.noise(example, -3, 3)}) > 70);
    CHECK(agreement_db(model, rewritten, {net.noise(example, -9, -4)}) > 70);
    std::erase_if(rewritten.nodes, [](const node& current) { return current.op == "Transpose"; });
    return operators_of(rewritten);
  }

  /// Whether no Softmax, LogSoftmax or normalisation takes the place of the model's nodes.
  bool stays_spelt_out(value_id result) {
    const std::string operators = becomes(result);
    return operators.find("Softmax") == std::string::npos && operators.find("Normalization") == std::string::npos;
  }

  network net;
  shape example;
  value_id x;
};

}  // namespace

TEST_CASE_FIXTURE(spelling, "a softmax is recognised over any axis, with or without its shift") {
  SUBCASE("shifted by the maximum") {
    const value_id powers = net.add("Exp", {net.add("Sub", {x, over("ReduceMax", x, {-1})})});
    CHECK(becomes(net.add("Div", {powers, over("ReduceSum", powers, {-1})})) == "Softmax");
  }
  SUBCASE("as a product with a reciprocal") {
    const value_id powers = net.add("Exp", {x});
    CHECK(becomes(net.add("Mul", {net.add("Reciprocal", {over("ReduceSum", powers, {1})}), powers})) == "Softmax");
  }
  SUBCASE("with a guard against a sum of zero") {
    const value_id powers = net.add("Exp", {net.add("Sub", {x, over("ReduceMax", x, {2})})});
    CHECK(becomes(net.add("Div", {powers, plus(over("ReduceSum", powers, {2}), 1e-9F)})) == "Softmax");
  }
}

TEST_CASE_FIXTURE(spelling, "a log-softmax is recognised") {
  SUBCASE("as a difference") {
    const value_id shifted = net.add("Sub", {x, over("ReduceMax", x, {1})});
    const value_id total = over("ReduceSum", net.add("Exp", {shifted}), {1});
    CHECK(becomes(net.add("Sub", {shifted, net.add("Log", {total})})) == "LogSoftmax");
  }
  SUBCASE("as the logarithm of a Softmax") {
    CHECK(becomes(net.add("Log", {net.add("Softmax", {x})})) == "LogSoftmax");
  }
  SUBCASE("as the logarithm of a quotient") {
    const value_id powers = net.add("Exp", {x});
    CHECK(becomes(net.add("Log", {net.add("Div", {powers, over("ReduceSum", powers, {-1})})})) == "LogSoftmax");
  }
}

TEST_CASE_FIXTURE(spelling, "a layer normalisation is recognised over other axes than the last") {
  SUBCASE("over the channels, with a gain and an offset") {
    const value_id deviations = centred({1});
    const value_id spread = net.add("Sqrt", {plus(over("ReduceMean", square(deviations), {1}), 1e-5F)});
    const value_id scaled = net.add("Mul", {net.add("Div", {deviations, spread}), net.weights({6, 1, 1}, 0.5, 2)});
    CHECK(becomes(net.add("Add", {scaled, net.weights({6, 1, 1})})) == "LayerNormalization");
  }
  SUBCASE("over three axes, with the variance as a difference of means") {
    const shape axes{1, 2, 3};
    const value_id variance =
        net.add("Sub", {over("ReduceMean", square(x), axes), square(over("ReduceMean", x, axes))});
    const value_id factor = net.add("Pow", {plus(variance, 1e-3F), net.number(-0.5F)});
    CHECK(becomes(net.add("Mul", {centred(axes), factor})) == "LayerNormalization");
  }
  SUBCASE("over each channel's picture") {
    const value_id deviations = centred({2, 3});
    const value_id spread = net.add("Sqrt", {plus(over("ReduceMean", square(deviations), {2, 3}), 1e-5F)});
    CHECK(becomes(net.add("Div", {deviations, spread})) == "GroupNormalization");
  }
}

TEST_CASE_FIXTURE(spelling, "a normalisation that has a gain and no offset is written as ONNX, which needs both") {
  const value_id deviations = centred({2, 3});
  const value_id spread = net.add("Sqrt", {plus(over("ReduceMean", square(deviations), {2, 3}), 1e-5F)});
  const graph model =
      net.ending_in({net.add("Mul", {net.add("Div", {deviations, spread}), net.weights({6, 1, 1}, 0.5, 2)})});
  sample_list data = net.samples(8, example);
  const temporary_folder folder;
  write_onnx(quantize(model, data).model, folder / "model.onnx");
  const graph written = read_onnx(folder / "model.onnx");
  const auto normalisation = std::ranges::find(written.nodes, "GroupNormalization", &node::op);
  REQUIRE(normalisation != written.nodes.end());
  CHECK(normalisation->has_input(2));
  CHECK(agreement_db(model, written, data.sample(0)) > 30);
}

TEST_CASE_FIXTURE(spelling, "RMS and L2 normalisations are recognised") {
  SUBCASE("RMS over a middle axis") {
    const value_id root = net.add("Sqrt", {plus(over("ReduceMean", square(x), {2}), 1e-6F)});
    CHECK(becomes(net.add("Mul", {x, net.add("Reciprocal", {root})})) == "RMSNormalization");
  }
  SUBCASE("L2 with a floor after the root") {
    const value_id length = net.add("Max", {over("ReduceL2", x, {1}), net.number(1e-12F)});
    CHECK(becomes(net.add("Div", {x, length})) == "RMSNormalization");
  }
  SUBCASE("L2 with a floor under the root") {
    const value_id squares = net.add("Max", {over("ReduceSum", square(x), {-1}), net.number(1e-12F)});
    CHECK(becomes(net.add("Mul", {x, net.add("Reciprocal", {net.add("Sqrt", {squares})})})) == "RMSNormalization");
  }
}

TEST_CASE_FIXTURE(spelling, "what only resembles a known function is left as it is") {
  SUBCASE("exponentials over the sum of others") {
    const value_id others = net.add("Exp", {net.add("Mul", {x, net.number(1.01F)})});
    CHECK(stays_spelt_out(net.add("Div", {net.add("Exp", {x}), over("ReduceSum", others, {-1})})));
  }
  SUBCASE("deviations over their mean magnitude") {
    const value_id deviations = centred({1});
    CHECK(stays_spelt_out(net.add("Div", {deviations, over("ReduceMean", net.add("Abs", {deviations}), {1})})));
  }
  SUBCASE("a mean over one axis, and a variance over another") {
    const value_id deviations = centred({1});
    const value_id spread = net.add("Sqrt", {plus(over("ReduceMean", square(deviations), {2}), 1e-5F)});
    CHECK(becomes(net.add("Div", {deviations, spread})) == "ReduceMean Sub RMSNormalization");
  }
  SUBCASE("a vector over its greatest magnitude") {
    CHECK(stays_spelt_out(net.add("Div", {x, over("ReduceMax", net.add("Abs", {x}), {1})})));
  }
  SUBCASE("a vector over one plus its length") {
    CHECK(stays_spelt_out(net.add("Div", {x, plus(over("ReduceL2", x, {1}), 1)})));
  }
  SUBCASE("a vector whose length is only capped") {
    CHECK(stays_spelt_out(net.add("Div", {x, net.add("Max", {over("ReduceL2", x, {1}), net.number(1)})})));
  }
}

TEST_CASE("a softmax with one more in its divisor is no Softmax, however long its rows") {
  for (const std::int64_t length : {4, 512}) {
    CAPTURE(length);
    spelling quiet({2, length});
    const value_id powers = quiet.net.add("Exp", {quiet.x});
    CHECK(quiet.stays_spelt_out(quiet.net.add("Div", {powers, quiet.plus(quiet.over("ReduceSum", powers, {1}), 1)})));
  }
}

TEST_CASE("an L1 normalisation is no RMS normalisation, however long its rows") {
  for (const std::int64_t length : {4, 4096}) {
    CAPTURE(length);
    spelling shares({1, length});
    CHECK(shares.stays_spelt_out(shares.net.add("Div", {shares.x, shares.over("ReduceL1", shares.x, {1})})));
  }
}

TEST_CASE("an L2 normalisation over a symbolic axis stays right at other lengths") {
  network net;
  const value_id x = net.input({2, dynamic_extent});
  const graph model = net.ending_in({net.add("Div", {x, net.add("ReduceL2", {x, net.integers({1})})})});
  sample_list data = net.samples(16, {2, 8});
  const quantize_result result = quantize(model, data);
  const std::vector longer{net.noise({2, 80})};
  CHECK(agreement_db(model, result.reference, longer) > 70);
  CHECK(agreement_db(model, result.model, longer) > 30);
}

TEST_CASE("a mean over a symbolic axis is kept where the samples have one element along it") {
  network net;
  const value_id x = net.input({dynamic_extent, 8});
  const value_id mean = net.add("ReduceMean", {x, net.integers({0})});
  const graph model = net.ending_in({net.add("Div", {mean, net.add("ReduceL2", {mean, net.integers({1})})})});
  sample_list data = net.samples(16, {1, 8});
  const quantize_result result = quantize(model, data);
  const std::vector three{net.noise({3, 8})};
  REQUIRE(session(result.model).run(three).front().extents() == shape{1, 8});
  CHECK(agreement_db(model, result.reference, three) > 70);
}

}  // namespace requant::test::precision_tests
