// A float model that has seen its samples, from which integer models can be made and judged.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/calibrate/observers.hpp>
#include <requant/passes/embeddings.hpp>
#include <requant/passes/masks.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/passes/rotary.hpp>
#include <requant/passes/tables.hpp>
#include <requant/pipeline/converter.hpp>
#include <requant/pipeline/noise_meter.hpp>
#include <requant/pipeline/quantize_options.hpp>
#include <requant/pipeline/smoothing.hpp>
#include <requant/runtime/runner.hpp>

namespace requant::detail {

class calibration {
 public:
  /// A sample on which models are judged, with the float model's outputs.
  struct check {
    std::vector<tensor> inputs;
    std::vector<tensor> outputs;
  };

  calibration(graph model, data_source& data, const quantize_options& options, const registry& operators)
      : options_(options), operators_(operators), samples_(data.size()), reference_(prepare(std::move(model), data)) {
    observe(data);
  }

  /// Another model or other samples under the settings of `like`. The model is taken as it is, with no passes.
  calibration(const calibration& like, graph prepared, data_source& data)
      : options_(like.options_),
        operators_(like.operators_),
        samples_(data.size()),
        reference_(runner::observed(std::move(prepared), options_.running, operators_, relay_)) {
    observe(data);
  }

  /// Starts again from a rewritten `reference()`.
  void recalibrate(graph rewritten, data_source& data) {
    reference_ = runner::observed(std::move(rewritten), options_.running, operators_, relay_);
    samples_ = data.size();
    collector_.statistics.clear();
    checks_.clear();
    observe(data);
  }

  calibration(const calibration&) = delete;
  calibration& operator=(const calibration&) = delete;

  const quantize_options& options() const noexcept { return options_; }
  const registry& operators() const noexcept { return operators_; }
  const model_statistics& statistics() const noexcept { return collector_.statistics; }
  std::size_t samples() const noexcept { return samples_; }
  std::span<const check> checks() const noexcept { return checks_; }

  /// The float graph that is run, optimised.
  const graph& reference() const noexcept { return reference_.model(); }

  /// The float graph that recipes refer to: the same, with its pointwise chains as tables.
  const graph& fused() const noexcept { return fused_; }

  graph convert(const recipe& choices) const { return detail::convert(fused_, operators_, statistics(), choices); }

  /// Runs the float model, showing every value to `watcher`.
  std::vector<tensor> run_watched(std::span<const tensor> inputs, observer& watcher) {
    relay_.target = &watcher;
    return reference_.run(inputs);
  }

  /// How all the outputs of `model` together differ from the float model's.
  noise_meter output_noise(const graph& model, std::span<const check> samples) const {
    runner candidate(model, settings_for(options_.running, operators_), options_.running.threads);
    noise_meter meter;
    for (const check& sample : samples) {
      compare(sample.outputs, candidate.run(sample.inputs), meter);
    }
    return meter;
  }

  static void compare(std::span<const tensor> expected, std::span<const tensor> actual, noise_meter& meter) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (is_floating(expected[i].type())) meter.add(to_vector<float>(expected[i]), to_vector<float>(actual[i]));
    }
  }

  void report(std::string_view stage, std::size_t done, std::size_t total) const {
    if (options_.progress) options_.progress(stage, done, total);
  }

 private:
  static constexpr std::size_t most_checks = 16;
  static constexpr std::size_t most_check_bytes = std::size_t{64} << 20;

  /// Lets one planned float model serve one observer after another.
  struct relay final : observer {
    observer* target = nullptr;

    void finished(const instruction& done, const frame& operands) override { target->finished(done, operands); }
  };

  static std::size_t bytes_of(std::span<const tensor> tensors) {
    std::size_t bytes = 0;
    for (const tensor& held : tensors) {
      bytes += held.bytes().size();
    }
    return bytes;
  }

  void observe(data_source& data) {
    const std::size_t stride = ceil_div(data.size(), most_checks);
    std::size_t check_bytes = 0;
    for (std::size_t index = 0; index < data.size(); ++index) {
      check ran{checked_sample(data, index, reference_.model())};
      ran.outputs = run_watched(ran.inputs, collector_);
      if (index % stride == 0 && check_bytes < most_check_bytes) {
        check_bytes += bytes_of(ran.inputs) + bytes_of(ran.outputs);
        checks_.push_back(std::move(ran));
      }
      report("calibrating", index + 1, data.size());
    }
    fused_ = reference_.model();
    note_real_values(fused_);
    fuse_tables(fused_, operators_);
  }

  runner prepare(graph model, data_source& data) {
    check_structure(model);
    require(std::ranges::none_of(model.values, [](const value& held) { return held.quantized.has_value(); }),
            "the model is already quantized");
    require(data.size() > 0, data.name(), ": there are no samples");
    std::vector<shape> example;
    for (const tensor& input : checked_sample(data, 0, model)) {
      check_input_shape(model.values[model.inputs[example.size()]], input.extents());
      example.push_back(input.extents());
    }
    optimize_graph(model, operators_, example);
    extract_masks(model, operators_, [&](const std::string& name) {
      const auto input = std::ranges::find(model.inputs, name, [&](value_id id) { return model.values[id].name; });
      return holds_masks(data, static_cast<std::size_t>(input - model.inputs.begin()));
    });
    optimize_graph(model, operators_, example);
    if (apply_patterns(model, operators_, std::to_array<pattern>({scale_embedding_rows, move_rotary_sign}))) {
      annotate(model, operators_, example);
    }
    make_names_unique(model);
    if (options_.scheme.empty()) smooth_channels(model, data);
    return runner::observed(std::move(model), options_.running, operators_, relay_);
  }

  /// Whether an input is zero in every sample, but for some numbers that hide.
  static bool holds_masks(data_source& data, std::size_t input) {
    bool hides_any = false;
    for (std::size_t index = 0; index < data.size(); ++index) {
      for (const float number : to_vector<float>(data.sample(index).at(input))) {
        if (number != 0 && !hides(number)) return false;
        hides_any = hides_any || hides(number);
      }
    }
    return hides_any;
  }

  void smooth_channels(graph& model, data_source& data) const {
    constexpr std::size_t most_samples = 8;
    channel_smoother smoother(model, operators_);
    if (!smoother.has_work()) return;
    runner unsmoothed = runner::observed(model, options_.running, operators_, smoother);
    for (std::size_t index = 0; index < data.size(); index += ceil_div(data.size(), most_samples)) {
      unsmoothed.run(checked_sample(data, index, model));
    }
    smoother.apply(model, operators_);
    make_names_unique(model);
  }

  /// Where shapes depend on data, only a run tells whether a value is real.
  void note_real_values(graph& model) const {
    for_each_graph(model, [&](graph& part) {
      for (value& held : part.values) {
        const auto found = statistics().find(held.name);
        if (held.constant || found == statistics().end() || found->second.is_real == is_floating(held.type)) continue;
        held.type = found->second.is_real ? dtype::float32 : dtype::int64;
      }
    });
  }

  const quantize_options& options_;
  const registry& operators_;
  std::size_t samples_;
  relay relay_;
  statistics_collector collector_;
  runner reference_;
  graph fused_;
  std::vector<check> checks_;
};

}  // namespace requant::detail
