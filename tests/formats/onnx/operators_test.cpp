// Imported operators against outside references, in float and quantized.
#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <requant/analysis/summary.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/formats/onnx/import/einsum.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/session.hpp>

#include "support/literals.hpp"
#include "support/nodes.hpp"
#include "support/recorded_run.hpp"

namespace requant::formats_onnx_tests {
namespace {

void check_results(const graph& candidate, const test::recorded_run& reference, double tolerance) {
  const std::vector<tensor> results = session(candidate).run(reference.inputs);
  REQUIRE(results.size() == reference.expected.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    test::check_close(results[i], reference.expected[i], tolerance);
  }
}

}  // namespace

TEST_CASE("imported operators give the reference results, in float and in integers") {
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("tests/formats/onnx/fixtures/operators")) {
    const std::string name = entry.path().stem().string();
    ++count;
    SUBCASE(name.c_str()) {
      const test::recorded_run subject(read_onnx(entry.path()));  // as make_operator_fixtures.py wrote it
      check_results(subject.model, subject, 2e-5);

      sample_list samples({subject.inputs});
      const graph quantized = quantize(subject.model, samples, {.scheme = "w16a16"}).model;
      check_results(quantized, subject, 1e-2);
      CHECK(float_nodes(quantized, float_use::operands).empty() != name.ends_with("_float"));
      CHECK(float_nodes(quantized, float_use::inside).empty());
      CHECK(float_nodes(quantized, float_use::replanning).size() == (name == "suppression" ? 1 : 0));
    }
  }
  CHECK(count > 0);
}

TEST_CASE("an Einsum equation implies its output, and is refused if it makes no sense") {
  using detail::onnx::einsum_equation;
  CHECK(einsum_equation("k...j, jA").output == ".Ak");
  CHECK_THROWS_WITH(einsum_equation("ij->k"), doctest::Contains("label 'k'"));
  CHECK_THROWS_WITH(einsum_equation("...i..."), doctest::Contains("no list of axes"));
  CHECK_THROWS_WITH(einsum_equation("...i->i"), doctest::Contains("lacks the inputs' '...'"));
}

TEST_CASE("samplers refuse regions and grids that do not fit their images") {
  using namespace test;
  const argument image = fed(floats({1, 2, 2, 1}, {1, 2, 3, 4}));
  const argument box = fed(floats({1, 4}, {0, 0, 1, 1}));
  CHECK_THROWS_WITH(run_node("RoiAlign", {}, {image, box, fed(longs({1}, {1}))}),
                    doctest::Contains("image 1 of a batch of 1"));
  CHECK_THROWS_WITH(run_node("RoiAlign", {}, {image, fed(floats({1, 4}, {0, 0, 1e30F, 1})), fed(longs({1}, {0}))}),
                    doctest::Contains("more than 1024 samples"));
  CHECK_THROWS_WITH(run_node("GridSample", {}, {image, box}), doctest::Contains("does not fit an image"));
  CHECK_THROWS_WITH(run_node("NonMaxSuppression", {}, {box, image}), doctest::Contains("do not fit scores"));
}

TEST_CASE("a branch is quantized from the samples that take it, and refused if none does") {
  const auto branch = [](const std::string& op) {
    graph body;
    const value_id x = body.add_input(op + " input", dtype::float32, std::nullopt);
    body.outputs = {body.add_node(op + " in a branch", op, {x, x})};
    return body;
  };
  graph model;
  const value_id condition = model.add_input("condition", dtype::boolean, shape{});
  model.outputs = {model.add_node("choice", "If", {condition, model.add_input("x", dtype::float32, shape{2})})};
  model.nodes.back().bodies = {branch("Add"), branch("Mul")};
  const std::vector doubling{test::truths({}, {true}), test::floats({2}, {-1, 3})};
  const std::vector squaring{test::truths({}, {false}), test::floats({2}, {-1, 3})};

  sample_list both({doubling, squaring});
  const graph quantized = quantize(model, both, {.scheme = "w8a8"}).model;
  CHECK(float_nodes(quantized).empty());
  test::check_close(session(quantized).run(doubling)[0], test::floats({2}, {-2, 6}), 0.1);
  test::check_close(session(quantized).run(squaring)[0], test::floats({2}, {1, 9}), 0.1);

  sample_list one({doubling});
  CHECK_THROWS_WITH(quantize(model, one), doctest::Contains("calibration never reached 'Mul in a branch'"));
}

}  // namespace requant::formats_onnx_tests
