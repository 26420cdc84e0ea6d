// A written .tosa file computes what its model does. record_tosa.py has the reference model run the files.
#include <algorithm>
#include <cmath>

#include <requant/formats/tosa/write.hpp>
#include <requant/targets/tosa/target.hpp>

#include "formats/accelerators/records.hpp"

namespace requant::test::formats_accelerators_tests::tosa {
namespace {

using doctest::Contains;

const std::vector<record>& records() {
  static const std::vector<record> all = records_in("tosa.npz");
  return all;
}

/// Rows of `length` numbers, each with a deviation that is half of that of the row before.
tensor fading_rows(network& net, std::int64_t rows, std::int64_t length) {
  tensor numbers = net.noise({rows, length});
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers.values<float>()[i] *= 8 / static_cast<float>(1 << (i / static_cast<std::size_t>(length)));
  }
  return numbers;
}

}  // namespace

TEST_CASE("TOSA's reference model gave a model's bits from the file that is written for it") {
  for (const record& each : records()) {
    INFO(each.name);
    CHECK_MESSAGE(detail::crc32_of(to_tosa(each.lowered)) == each.crc, "the file has changed: run record_tosa.py");
    session running(each.lowered);
    for (std::size_t index = 0; index < each.samples.size(); ++index) {
      CHECK(running.run({each.samples[index]})[0] == each.results[index]);
    }
  }
}

TEST_CASE("a model that is quantized for TOSA follows the float one, and can be written") {
  for (const record& each : records()) {
    INFO(each.name);
    sample_list samples = each.calibration();
    const graph model = quantized_for("tosa", each.source, samples, each.scheme()).model;
    CHECK(float_nodes(model).empty());
    CHECK_NOTHROW(to_tosa(model));
    CHECK(pooled_db(model, lower(model, tosa_target()).model, samples) > 150);  // lowering again moves no bit
    const bool picks =
        each.name.starts_with("arg_") || each.name.starts_with("lookup") || each.name.starts_with("selection");
    CHECK(pooled_db(each.source, model, samples) > (picks ? 10 : each.scheme() == "w8a8" ? 20 : 30));
  }
}

TEST_CASE("a normalisation for TOSA is right for rows of very different sizes") {
  for (const std::string op : {"LayerNormalization", "RMSNormalization"}) {
    network net;
    const graph model =
        net.ending_in({net.add(op, {net.input({12, 96}), net.weights({96}, 0.5, 1.5)}, {{"epsilon", 1e-8F}})});
    sample_list samples({{fading_rows(net, 12, 96)}, {fading_rows(net, 12, 96)}, {fading_rows(net, 12, 96)}});
    const graph lowered = quantized_for("tosa", model, samples, "w8a16").model;
    const std::vector<tensor> expected = unstacked(session(model).run(samples.sample(0))[0]);
    const std::vector<tensor> found = unstacked(session(lowered).run(samples.sample(0))[0]);
    const double step = tosa_interface_of(lowered).inputs.at(0).quantized.value().per_tensor().scale;
    double deviation = 8 / std::sqrt(3.0);
    for (std::size_t row = 0; row < expected.size(); ++row, deviation /= 2) {
      INFO(op, " of row ", row);
      // A difference from the mean has steps of twice the input's, and may be off by one of them.
      CHECK(sqnr_db(expected[row], found[row]) > std::min(45.0, 20 * std::log10(deviation / (2 * step))));
    }
  }
}

TEST_CASE("a hidden score has no share of a Softmax for TOSA") {
  network net;
  const value_id mask = net.constant(tensor({4}, std::vector{true, false, true, false}));
  const graph model = net.ending_in({net.add("Softmax", {net.input({1, 4}), mask})});
  sample_list samples = net.samples(8, {1, 4}, -3, 3);
  const graph lowered = quantized_for("tosa", model, samples).model;
  const auto shares =
      detail::to_vector<float>(session(lowered).run({tensor({1, 4}, std::vector{-3.F, 3.F, -3.F, 3.F})})[0]);
  CHECK(shares[0] == doctest::Approx(0.5).epsilon(0.01));
  CHECK(shares[1] == 0);
  CHECK(shares[3] == 0);
}

TEST_CASE("a .tosa file takes codes with their channels last") {
  network net;
  const graph model = net.ending_in({net.conv(net.input({dynamic_extent, 3, 5, 7}), {4, 1, 1, 3})});
  sample_list samples = net.samples(4, {1, 3, 5, 7});
  const graph lowered = quantize(model, samples, for_target("tosa")).model;
  const tosa_interface ends = tosa_interface_of(lowered);
  CHECK(ends.inputs.at(0).name == "x0");
  CHECK(ends.inputs.at(0).type == dtype::int8);
  CHECK(ends.inputs.at(0).extents == shape{1, 5, 7, 3});
  CHECK(ends.inputs.at(0).quantized.value().per_tensor().scale == doctest::Approx(2.0 / 255).epsilon(0.002));
  CHECK(ends.outputs.at(0).extents == shape{1, 5, 7, 4});
}

TEST_CASE("one message names all that TOSA cannot take") {
  network net;
  const value_id x = net.input({2, 6});
  const value_id quotient = net.add("Div", {x, net.add("Exp", {net.add("Linear", {x, net.weights({6, 6})})})});
  const graph model = net.ending_in({net.add("CumSum", {quotient, net.integers({1})})});
  sample_list samples = net.samples(4, {2, 6});
  CHECK_THROWS_WITH(quantized_for("tosa", model, samples), Contains("(Div): the target has no such operator\n"));
  CHECK_THROWS_WITH(quantized_for("tosa", model, samples), Contains("(CumSum): the target has no such operator"));
  CHECK_THROWS_WITH(to_tosa(model), Contains("quantize --target tosa"));
  CHECK_THROWS_WITH(for_target("tosa", {.scheme = "w16a16"}), "tosa takes weights of at most 8 bits");
}

}  // namespace requant::test::formats_accelerators_tests::tosa
