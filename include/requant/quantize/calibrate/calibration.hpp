// A float model that has seen its samples, from which integer models can be made and judged.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/evaluate/noise_meter.hpp>
#include <requant/passes/tables.hpp>
#include <requant/quantize/calibrate/preparation.hpp>
#include <requant/quantize/calibrate/recording.hpp>
#include <requant/quantize/calibrate/scores.hpp>
#include <requant/quantize/calibrate/smoothing.hpp>
#include <requant/quantize/calibrate/variation.hpp>
#include <requant/quantize/convert/converter.hpp>
#include <requant/quantize/layer_settings.hpp>
#include <requant/quantize/quantize_options.hpp>
#include <requant/runtime/runner.hpp>

namespace requant::detail {

class calibration {
 public:
  using check = check_sample;

  calibration(graph model, data_source& data, const quantize_options& options, const registry& operators)
      : options_(options),
        operators_(operators),
        own_outputs_(model.outputs.size()),
        reference_(prepare(std::move(model), &data)) {
    if (!options.allows_constant_data && !needs(calibrator_needs::given_ranges)) {
      require_variation(data, reference(), facts_.masks);
    }
    observe(data, options.scheme.empty());
    finish(options.scheme.empty());
  }

  /// From the record of a run. With the same samples to check on, from the record or from `data`, which may be null,
  /// the result is that run's.
  calibration(graph model, input_facts facts, sample_record record, data_source* data, const quantize_options& options,
              const registry& operators)
      : options_(options),
        operators_(operators),
        own_outputs_(model.outputs.size()),
        facts_(std::move(facts)),
        reference_(prepare(std::move(model), nullptr)),
        record_(std::move(record)) {
    complete_checks(data);
    finish(options.scheme.empty());
  }

  /// Another model or other samples under the settings of `like`. The model is taken as it is, with no passes.
  calibration(const calibration& like, graph prepared_model, data_source& data)
      : options_(like.options_),
        operators_(like.operators_),
        own_outputs_(prepared_model.outputs.size()),
        reference_(watched(std::move(prepared_model))) {
    observe(data, false);
    finish(false);
  }

  /// Starts again from a rewritten `reference()`.
  void recalibrate(graph rewritten, data_source& data) {
    reference_ = watched(std::move(rewritten));
    observe(data, false);
    finish(false);
  }

  calibration(const calibration&) = delete;
  calibration& operator=(const calibration&) = delete;

  const quantize_options& options() const noexcept { return options_; }
  const registry& operators() const noexcept { return operators_; }
  const model_statistics& statistics() const noexcept { return record_.values; }
  std::size_t samples() const noexcept { return record_.samples; }
  std::span<const check> checks() const noexcept { return record_.checks; }

  /// The shapes of the first sample.
  std::span<const shape> example() const noexcept { return facts_.example; }

  /// The float graph that is run: optimised, and `with_scores`, as is every graph that is made from it.
  const graph& reference() const noexcept { return reference_.model(); }

  /// One of those graphs with only the outputs that the user's model has.
  graph with_own_outputs(graph model) const { return without_scores(std::move(model), own_outputs_); }

  /// The float graph that recipes refer to: the same, with its pointwise chains as tables.
  const graph& fused() const noexcept { return fused_; }

  graph convert(const recipe& choices) const { return detail::convert(fused_, operators_, statistics(), choices); }

  /// Runs `model` with this calibration's operators and threads.
  runner runner_of(graph model) const {
    return {std::move(model), settings_for(options_.running, operators_), options_.running.threads};
  }

  /// Runs the float model, showing every value to `watcher`. A stream starts afresh at its first check.
  std::vector<tensor> run_watched(std::span<const tensor> inputs, observer& watcher) {
    if (record_.is_stream && inputs.data() == checks().front().inputs.data()) reference_.reset();
    return reference_.run(inputs, watcher);
  }

  /// How all the outputs of `model` together differ from the float model's.
  noise_meter output_noise(const graph& model, std::span<const check> samples) const {
    runner candidate = runner_of(model);
    noise_meter meter;
    for (const check& sample : samples) {
      compare(sample.outputs, candidate.run(sample.inputs), meter);
    }
    return meter;
  }

  static void compare(std::span<const tensor> expected, std::span<const tensor> actual, noise_meter& meter) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (!is_floating(expected[i].type())) continue;
      const std::vector<float> wanted = to_vector<float>(expected[i]);
      const std::vector<float> found = to_vector<float>(actual[i]);
      if (!holds_scores(expected[i].extents()) || found.size() != wanted.size()) {
        meter.add(wanted, found);
        continue;
      }
      const auto row = static_cast<std::size_t>(expected[i].extents().back());
      for (std::size_t first = 0; first < wanted.size(); first += row) {
        meter.add_scores(std::span(wanted).subspan(first, row), std::span(found).subspan(first, row));
      }
    }
  }

  void report(std::string_view stage, std::size_t done, std::size_t total) const {
    if (options_.progress) options_.progress(stage, done, total);
  }

 private:
  /// [samples, classes] or [samples, tokens, vocabulary], with many of the last.
  static bool holds_scores(const shape& extents) {
    constexpr std::int64_t fewest_classes = 100;
    return (extents.size() == 2 || extents.size() == 3) && extents.back() >= fewest_classes;
  }

  watched_model watched(graph model) const { return {std::move(model), options_.running, operators_}; }

  /// A misspelt layer is reported here, before the samples run.
  watched_model prepare(graph model, data_source* data) {
    model = with_scores(prepared(std::move(model), data, facts_, operators_), operators_);
    if (!options_.layers.empty() || !options_.refine.empty()) {
      graph layers = model;
      fuse_tables(layers, operators_);
      check_layer_settings(options_, layers);
    }
    return watched(std::move(model));
  }

  bool needs(calibrator_needs kind) const { return asks_for(options_, kind); }

  void observe(data_source& data, bool will_smooth) {
    wanted_statistics wanted{needs(calibrator_needs::histogram), needs(calibrator_needs::sample_order)};
    if (will_smooth) wanted.channels = smoothable_channels(reference(), operators_);
    record_ = record_samples(reference_, data, 0, data.size(), wanted, std::nullopt,
                             [&](std::size_t done, std::size_t total) { report("calibrating", done, total); });
  }

  /// A record may hold too few samples, or none, and never holds the scores.
  void complete_checks(data_source* data) {
    const check_limit limit = check_limit::for_judging(record_.is_stream);
    if (data != nullptr && record_.checks.size() < limit.samples) draw_checks(record_, *data, reference());
    record_.trim(limit);
    runner in_float = runner_of(reference());
    for (check& sample : record_.checks) {
      if (sample.outputs.size() != reference().outputs.size()) sample.outputs = in_float.run(sample.inputs);
    }
    record_.trim(limit);
  }

  void finish(bool smooths) {
    if (smooths) smooth();
    fused_ = reference();
    note_real_values(fused_);
    fuse_tables(fused_, operators_);
  }

  /// The histograms of the smoothed values cannot be derived, so they are taken from the check samples.
  void smooth() {
    graph model = reference();
    const std::vector<std::string> changed = smooth_channels(model, operators_, record_.values);
    if (changed.empty()) return;
    reference_ = watched(std::move(model));
    if (!needs(calibrator_needs::histogram)) return;
    statistics_collector collector({.histograms = true});
    for (const check& sample : checks()) {
      run_watched(sample.inputs, collector);
    }
    for (const std::string& name : changed) {
      record_.values[name].spread = std::move(collector.statistics[name].spread);
    }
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
  std::size_t own_outputs_;
  input_facts facts_;
  watched_model reference_;
  sample_record record_;
  graph fused_;
};

}  // namespace requant::detail
