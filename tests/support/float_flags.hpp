// Watching the CPU's floating-point exception flags while a model runs.
#pragma once

#include <cfenv>
#include <set>
#include <string>
#include <vector>

#include <requant/runtime/runner.hpp>
#include <requant/runtime/session.hpp>

namespace requant::test {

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
inline std::string operators_that_round(const graph& model, const std::vector<tensor>& inputs, isa set) {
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

}  // namespace requant::test
