// Running and writing models that have nodes in wide numbers.
#include <doctest/doctest.h>

#include <filesystem>
#include <string>
#include <vector>

#include <requant/compass/ir.hpp>
#include <requant/formats/cpp.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/rq.hpp>

#include "precision/models.hpp"
#include "support/float_flags.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::precision_tests {
namespace {

struct with_wide_nodes : positioned_layer {
  with_wide_nodes() { REQUIRE(has_wide_numbers(result.model)); }

  quantize_result result = quantize(model, data);
  std::vector<tensor> inputs = sample(1000, 16);
  temporary_folder folder;
};

/// The sines of given positions and nothing else, so that no value is rounded to codes.
graph wide_throughout() {
  network net;
  const graph model = net.ending_in({sines_of(net, net.input({4}, dtype::int64))});
  sample_list data = drawn(8, [first = 0]() mutable { return std::vector{positions_from(first++, 4)}; });
  graph quantized = quantize(model, data).model;
  REQUIRE(has_wide_numbers(quantized));
  REQUIRE(std::ranges::none_of(quantized.values, [](const value& held) { return held.quantized.has_value(); }));
  return quantized;
}

}  // namespace

TEST_CASE_FIXTURE(with_wide_nodes, "wide nodes are named, are no float nodes, and raise no floating-point flag") {
  CHECK(mentions(result.notes, "left unrounded, in wide integers: "));
  CHECK(mentions(result.notes, "'angles'"));
  CHECK(float_nodes(result.model).empty());
  REQUIRE(operators_that_round(model, inputs, isa::scalar).find("Sin") != std::string::npos);
  for (const isa set : available_isas()) {
    const std::string rounding = operators_that_round(result.model, inputs, set);
    CHECK_MESSAGE(rounding.empty(), rounding);
  }
}

TEST_CASE_FIXTURE(with_wide_nodes, "wide nodes give the same bits on every instruction set, and once saved") {
  const std::vector<tensor> expected = session(result.model, {isa::scalar}).run(inputs);
  const graph loaded = from_rq(to_rq(result.model));
  CHECK(to_rq(loaded) == to_rq(result.model));
  for (const isa set : available_isas()) {
    CHECK(session(loaded, {set}).run(inputs) == expected);
  }
}

TEST_CASE_FIXTURE(with_wide_nodes, "in an ONNX file, floats take the place of wide numbers") {
  write_onnx(result.model, folder / "model.onnx");
  const graph written = read_onnx(folder / "model.onnx");
  CHECK_FALSE(has_wide_numbers(written));
  CHECK(agreement_db(result.model, written, inputs) > 45);
}

TEST_CASE_FIXTURE(with_wide_nodes, "a C++ header holds wide nodes, and Compass IR refuses them by name") {
  using doctest::Contains;
  CHECK(to_cpp(result.model, "model").find("wide_real") != std::string::npos);
  CHECK_THROWS_WITH_AS(write_compass(result.model, folder / "model.txt"), Contains("quantize it for 'compass'"), error);

  const graph without_codes = wide_throughout();
  CHECK(to_cpp(without_codes, "model").find("wide_real") != std::string::npos);
  CHECK_THROWS_WITH_AS(write_compass(without_codes, folder / "model.txt"), Contains("(Cast): the type 'wide'"), error);
  CHECK(std::filesystem::is_empty(folder.path()));
}

TEST_CASE("a model in wide numbers counts as quantized") {
  sample_list data({{positions_from(0, 4)}, {positions_from(4, 4)}});
  CHECK_THROWS_WITH_AS(quantize(wide_throughout(), data), "the model is already quantized", error);
}

TEST_CASE_FIXTURE(positioned_layer, "a target that takes only codes gets no wide node") {
  CHECK_FALSE(has_wide_numbers(quantize(model, data, {.target = {.takes_only_codes = true}}).model));
}

}  // namespace requant::test::precision_tests
