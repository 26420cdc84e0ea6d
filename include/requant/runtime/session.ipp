// A session's runs and profiles.
#pragma once

#include <chrono>
#include <ranges>
#include <utility>

#include <requant/runtime/nan_inputs.hpp>
#include <requant/runtime/runner.hpp>
#include <requant/runtime/session.hpp>

namespace requant {
namespace detail {

class profiler final : public observer {
 public:
  void start() { last_ = clock::now(); }

  void finished(const instruction& done, const frame&) override {
    const std::chrono::duration<double> elapsed = clock::now() - last_;
    layer_time& line = lines.emplace_back(layer_time{done.source->name, done.source->op, done.kernel, elapsed.count()});
    for (const instruction& stage : std::views::reverse(done.earlier)) {
      line.op = stage.source->op + "+" + line.op;
    }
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

// The copy is made here, since it takes long to compile.
REQUANT_API session::session(const graph& model, const plan_options& options, const registry& operators)
    : session(graph(model), options, operators) {}

REQUANT_API session::session(graph&& model, const plan_options& options, const registry& operators)
    : runner_(std::make_unique<detail::runner>(std::move(model), detail::settings_for(options, operators),
                                               options.threads)),
      threads_(options.threads),
      refuses_nan_(detail::loses_nan(runner_->model())) {}

REQUANT_API_MEMBER session::session(session&&) noexcept = default;
REQUANT_API_MEMBER session& session::operator=(session&&) noexcept = default;
REQUANT_API_MEMBER session::~session() = default;

REQUANT_API const graph& session::model() const noexcept { return runner_->model(); }

REQUANT_API std::vector<tensor> session::run(std::span<const tensor> inputs) {
  detail::interpreter& prepared = runner_->prepare(inputs);
  for (std::size_t i = 0; refuses_nan_ && i < inputs.size(); ++i) {
    detail::refuse_nan(model(), i, inputs[i].bytes(), prepared.code().settings.instruction_set);
  }
  return prepared.run(inputs, threads_, nullptr);
}

REQUANT_API std::vector<layer_time> session::profile(std::span<const tensor> inputs) {
  detail::interpreter& prepared = runner_->prepare(inputs);
  prepared.set_inputs(inputs);
  detail::profiler timer;
  timer.start();
  prepared.run(threads_, &timer);
  return std::move(timer.lines);
}

REQUANT_API void session::reset() { runner_->reset(); }

}  // namespace requant
