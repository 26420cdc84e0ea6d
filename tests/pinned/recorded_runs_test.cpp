// Quantized models of every operator family and width, with the results that release 0.1 gave. See record.cpp.
#include <cstddef>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <requant/analysis/summary.hpp>
#include <requant/data/numpy.hpp>
#include <requant/data/numpy/array_file.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/session.hpp>

#include "generated/networks.hpp"
#include "support/float_flags.hpp"
#include "support/recorded_run.hpp"

namespace requant::test::pinned_tests {
namespace {

template <class Check>
void for_each_run(const Check& check) {
  const detail::array_file archive("tests/pinned/runs.npz");
  REQUIRE(archive.names().size() > 100);
  for (std::size_t index = 0; index < archive.names().size(); ++index) {
    INFO("model: ", archive.names()[index]);
    check(recorded_run(from_rq(archive.open(index).whole().bytes())));
  }
}

}  // namespace

TEST_CASE("stored models give their recorded bits on every instruction set") {
  for_each_run([](const recorded_run& run) {
    if (!float_nodes(run.model, float_use::operands).empty()) return;  // float operators follow the CPU and its libm
    for (const isa set : available_isas()) {
      INFO("isa: ", to_string(set));
      CHECK(session(run.model, {.instruction_set = set}).run(run.inputs) == run.expected);
    }
  });
}

TEST_CASE("integer operators raise no floating-point flag") {
  const graph in_float = attention();
  const std::vector sample{network().noise(declared_shapes(in_float).front())};
  REQUIRE(operators_that_round(in_float, sample, isa::scalar).find("Linear") != std::string::npos);

  for_each_run([](const recorded_run& run) {
    if (!float_nodes(run.model, float_use::operands).empty()) return;
    // This arithmetic rescales in float, as ONNX Runtime does; see docs/arithmetics.md.
    const bool is_integer_only = run.model.arithmetic != arithmetic_kind::onnx;
    for (const isa set : available_isas()) {
      const std::string rounding = operators_that_round(run.model, run.inputs, set);
      INFO("isa: ", to_string(set), ", operators: ", rounding);
      CHECK(rounding.empty() == is_integer_only);
    }
  });
}

}  // namespace requant::test::pinned_tests
