// Watching the float values of a run.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/data_source.hpp>
#include <requant/quantize/calibrate/statistics.hpp>
#include <requant/runtime/runner.hpp>

namespace requant::detail {

/// An observer that is shown each value by name, its real numbers as float32 whatever their type.
class value_observer : public observer {
 public:
  void finished(const instruction& done, const frame& operands) final {
    for (std::size_t i = 0; i < done.output_ids.size(); ++i) {
      if (done.output_ids[i] == no_value) continue;
      const operand& result = done.results[i];
      std::span<float> reals;
      if (result.type == dtype::float32 && !result.constant) {
        reals = operands.output<float>(i);
      } else if (is_floating(result.type)) {
        copy_.resize(result.size());
        convert_elements(result.type, operands.output(i).data(), dtype::float32,
                         reinterpret_cast<std::byte*>(copy_.data()), copy_.size());
        reals = copy_;
      }
      see(done.model->values[done.output_ids[i]].name, result, reals);
    }
  }

 private:
  /// `reals` is empty unless the value is floating-point. Changing a float32 value changes the rest of the run.
  virtual void see(const std::string& name, const operand& described, std::span<float> reals) = 0;

  std::vector<float> copy_;
};

/// What is kept beyond each value's extremes.
struct wanted_statistics {
  bool histograms = false;
  bool recent = false;
  std::map<std::string, std::size_t, std::less<>> channels{};  ///< how many there are, by the name of a value
};

REQUANT_LAZY class statistics_collector final : public value_observer {
 public:
  explicit statistics_collector(wanted_statistics wanted = {}) : wanted_(std::move(wanted)) {}

  model_statistics statistics;
  std::uint64_t sample = 0;  ///< the number of the one that is running

 private:
  void see(const std::string& name, const operand& described, std::span<float> reals) override {
    value_statistics& seen = statistics[name];
    seen.is_real = is_floating(described.type);
    seen.samples += 1;
    seen.elements += described.size();
    const float_summary extent = summarise(reals);
    if (extent.is_empty()) return;
    seen.add(extent);
    if (wanted_.histograms) seen.spread.add(reals, extent.peak());
    if (wanted_.recent) seen.add_recent({sample, extent});
    if (const auto found = wanted_.channels.find(name); found != wanted_.channels.end()) {
      seen.channels.resize(found->second);
      seen.add_to_channels(reals);
    }
  }

  wanted_statistics wanted_;
};

/// A float model, planned once, that serves one observer after another.
class watched_model {
 public:
  REQUANT_LAZY watched_model(graph model, const plan_options& options, const registry& operators)
      : relay_(std::make_unique<relay>()), runner_(runner::observed(std::move(model), options, operators, *relay_)) {}

  const graph& model() const noexcept { return runner_.model(); }

  REQUANT_LAZY std::vector<tensor> run(std::span<const tensor> inputs, observer& watcher) {
    relay_->target = &watcher;
    return runner_.run(inputs);
  }

  /// Whether a run depends on the runs before it.
  REQUANT_LAZY bool has_state(std::span<const tensor> inputs) { return runner_.prepare(inputs).code().state_bytes > 0; }

  REQUANT_LAZY void reset() { runner_.reset(); }

 private:
  struct relay final : observer {
    observer* target = nullptr;

    void finished(const instruction& done, const frame& operands) override { target->finished(done, operands); }
  };

  std::unique_ptr<relay> relay_;
  runner runner_;
};

/// A sample for calibration. A NaN in it is refused: it would spoil every range that it reaches.
REQUANT_LAZY std::vector<tensor> checked_sample(data_source& data, std::size_t index, const graph& model) {
  std::vector<tensor> sample = data.sample(index);
  require(sample.size() == model.inputs.size(), data.name(), ": sample ", index, " has ", sample.size(),
          " tensors, but the model takes ", model.inputs.size());
  for (std::size_t i = 0; i < sample.size(); ++i) {
    if (!is_floating(sample[i].type())) continue;
    const bool has_nan = std::ranges::any_of(to_vector<float>(sample[i]), [](float x) { return std::isnan(x); });
    require(!has_nan, data.name(), ": input '", model.values[model.inputs[i]].name, "' holds NaN in sample ", index);
  }
  return sample;
}

}  // namespace requant::detail
