// The simplest way to run a model: tensors in, tensors out.
#pragma once

#include <chrono>
#include <initializer_list>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/runtime/nan_inputs.hpp>
#include <requant/runtime/runner.hpp>

namespace requant {

/// One line of a profile.
struct layer_time {
  std::string name;
  std::string op;      ///< with the operators fused into it, as in "Conv+Add"
  std::string kernel;  ///< the one that the planner chose, if there was a choice
  double seconds = 0;
};

namespace detail {

class profiler final : public observer {
 public:
  void start() { last_ = clock::now(); }

  void finished(const instruction& done, const frame&) override {
    const std::chrono::duration<double> elapsed = clock::now() - last_;
    layer_time& line = lines.emplace_back(layer_time{done.source->name, done.source->op, done.kernel, elapsed.count()});
    for (const instruction& fused : done.epilogues) {
      line.op += "+" + fused.source->op;
    }
    start();
  }

  std::vector<layer_time> lines;

 private:
  using clock = std::chrono::steady_clock;

  clock::time_point last_;
};

}  // namespace detail

/// Plans a float or quantized model for each new set of input shapes, and runs it. For one thread at a time; `plan`
/// and `context` share a model among threads, and copy nothing.
class session {
 public:
  explicit session(graph model, const plan_options& options = {}, const registry& operators = builtin_operators())
      : runner_(std::move(model), detail::settings_for(options, operators), options.threads),
        threads_(options.threads),
        refuses_nan_(detail::loses_nan(runner_.model())) {}

  const graph& model() const noexcept { return runner_.model(); }

  /// Takes one tensor for each of the model's inputs, in its order and types, and gives one for each output. A
  /// quantized model refuses NaN.
  std::vector<tensor> run(std::span<const tensor> inputs) {
    detail::interpreter& prepared = runner_.prepare(inputs);
    for (std::size_t i = 0; refuses_nan_ && i < inputs.size(); ++i) {
      detail::refuse_nan(model(), i, inputs[i].bytes());
    }
    return prepared.run(inputs, threads_, nullptr);
  }

  std::vector<tensor> run(std::initializer_list<tensor> inputs) { return run(std::span(inputs)); }

  /// Runs once, and tells how long each layer took.
  std::vector<layer_time> profile(std::span<const tensor> inputs) {
    detail::interpreter& prepared = runner_.prepare(inputs);
    prepared.set_inputs(inputs);
    detail::profiler timer;
    timer.start();
    prepared.run(threads_, &timer);
    return std::move(timer.lines);
  }

  /// Forgets what streaming operators remember.
  void reset() { runner_.reset(); }

 private:
  detail::runner runner_;
  executor* threads_;
  bool refuses_nan_;
};

}  // namespace requant
