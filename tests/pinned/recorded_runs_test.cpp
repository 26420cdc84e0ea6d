// Quantized models of every operator family and width, with the results that release 0.1 gave. See record.cpp.
#include <cfenv>
#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include <requant/analysis/summary.hpp>
#include <requant/data/numpy.hpp>
#include <requant/data/numpy/array_file.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/runner.hpp>
#include <requant/runtime/session.hpp>

#include "generated/networks.hpp"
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

/// Notes each operator that raises a floating-point exception flag, as any rounded operation does.
class flag_watcher final : public detail::observer {
 public:
  void finished(const detail::instruction& done, const frame&) override {
    if (std::fetestexcept(FE_ALL_EXCEPT) != 0) operators.insert(done.source->op);
    std::feclearexcept(FE_ALL_EXCEPT);
  }

  std::set<std::string> operators;
};

/// In a second run, which needs no new plan. The conversions of inputs and outputs do not count.
std::string operators_that_round(const graph& model, const std::vector<tensor>& inputs, isa set) {
  detail::runner runner(model, detail::settings_for({.instruction_set = set}, builtin_operators()), nullptr);
  detail::interpreter& prepared = runner.prepare(inputs);
  prepared.run(inputs, nullptr, nullptr);
  flag_watcher watcher;
  std::feclearexcept(FE_ALL_EXCEPT);
  prepared.run(inputs, nullptr, &watcher);

  std::string list;
  for (const std::string& op : watcher.operators) {
    if (op != "Quantize" && op != "Dequantize") list += (list.empty() ? "" : " ") + op;
  }
  return list;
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
