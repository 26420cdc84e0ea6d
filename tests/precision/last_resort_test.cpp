// A region that no integer form holds stays in float32.
#include <doctest/doctest.h>

#include <algorithm>
#include <string>
#include <vector>

#include <requant/formats/onnx.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/rq.hpp>

#include "precision/models.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::precision_tests {

TEST_CASE_FIXTURE(pooled_powers, "only the node that needs floats stays in them, and it is named and counted") {
  const quantize_result result = quantize(model, data);
  CHECK(agreement_db(model, result.model, sample()) > 30);
  CHECK(result.warnings == std::vector<std::string>{
                               "no integer form holds these nodes' numbers, so they stay in floating point: 'smooth'"});
  const std::vector<std::string> counted = float_nodes(result.model);
  CHECK(std::ranges::count(counted, "smooth") == 1);
  CHECK(std::ranges::count(counted, "level") == 0);
  CHECK(std::ranges::count(counted, "head") == 0);
}

TEST_CASE_FIXTURE(pooled_powers, "a region in floats gives the same bits on every instruction set, and once saved") {
  const graph quantized = quantize(model, data).model;
  const std::vector inputs = sample();
  const std::vector<tensor> expected = session(quantized, {isa::scalar}).run(inputs);
  for (const isa set : available_isas()) {
    CHECK(session(from_rq(to_rq(quantized)), {set}).run(inputs) == expected);
  }
}

TEST_CASE_FIXTURE(pooled_powers, "a model with a region in floats is written as ONNX") {
  const temporary_folder folder;
  write_onnx(quantize(model, data).model, folder / "model.onnx");
  CHECK(agreement_db(model, read_onnx(folder / "model.onnx"), sample()) > 30);
}

TEST_CASE_FIXTURE(pooled_powers, "where a model must be integer-only, a node in floats is an error that names it") {
  using doctest::Contains;
  CHECK_THROWS_WITH_AS(quantize(model, data, {.integer_only = true}),
                       "the model cannot be integer-only: no integer form holds these nodes' numbers, so they stay in "
                       "floating point: 'smooth'",
                       error);
  const quantize_options asked{.scheme = "w8a8", .layers = {layer_settings_called("head=float")}, .integer_only = true};
  CHECK_THROWS_WITH_AS(quantize(model, data, asked), Contains("kept in floating point: 'head'"), error);
  CHECK_THROWS_WITH_AS(quantize(model, data, {.scheme = "fp8", .integer_only = true}), Contains("fp8 is simulated"),
                       error);
}

TEST_CASE_FIXTURE(pooled_powers, "a target that takes only codes refuses a model that 16 bits cannot hold") {
  CHECK_THROWS_WITH_AS(quantize(model, data, {.target = {.takes_only_codes = true}}),
                       doctest::Contains("no range of 16 bits holds, and the target takes nothing wider"), error);
}

TEST_CASE_FIXTURE(pooled_powers, "a named scheme takes no floats, and warns that its result is poor") {
  const quantize_result result = quantize(model, data, {.scheme = "w8a8"});
  CHECK(float_nodes(result.model).empty());
  CHECK(mentions(result.warnings, "the result is poor"));
}

TEST_CASE_FIXTURE(pooled_powers, "tensors that wreck a model only when they are rounded together are left unrounded") {
  // Where one of two equal powers rounds to zero, the logarithm of their sum falls by 0.7. Where both do, by 20 or
  // more.
  network pair;
  const auto pooled = [&] { return pair.add("AveragePool", {pair.input({1, 9, 8})}, {{"kernel_shape", shape{2}}}); };
  const value_id sum = pair.add("Add", {pooled(), pooled()});
  const graph joined = pair.ending_in({pair.add("Log", {pair.add("Add", {sum, pair.number(1e-20F)})})});
  const auto equal_powers = [&] { return std::vector(2, sample().front()); };
  sample_list pairs = drawn(32, equal_powers);
  CHECK(agreement_db(joined, quantize(joined, pairs).model, equal_powers()) > 30);
}

TEST_CASE_FIXTURE(pooled_powers, "no floats are taken where wide numbers will do") {
  network direct;
  const value_id level = direct.add("Log", {direct.input({1, 9, 8})});
  const graph unpooled = direct.ending_in({direct.add("Linear", {level, direct.weights({4, 8})})});
  const graph quantized = quantize(unpooled, data, {.integer_only = true}).model;
  CHECK(has_wide_numbers(quantized));
  CHECK(agreement_db(unpooled, quantized, sample()) > 30);
}

}  // namespace requant::test::precision_tests
