// Running the samples, and preparing the float model for conversion.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <requant/graph/structure.hpp>
#include <requant/passes/tables.hpp>
#include <requant/quantize/calibrate/calibration.hpp>
#include <requant/quantize/calibrate/preparation.hpp>
#include <requant/quantize/calibrate/recording.hpp>
#include <requant/quantize/calibrate/scores.hpp>
#include <requant/quantize/calibrate/smoothing.hpp>
#include <requant/quantize/calibrate/variation.hpp>
#include <requant/quantize/convert/converter.hpp>
#include <requant/quantize/layer_settings.hpp>

namespace requant::detail {

/// [samples, classes] or [samples, tokens, vocabulary], with many of the last.
REQUANT_LAZY bool holds_scores(const shape& extents) {
  constexpr std::int64_t fewest_classes = 100;
  return (extents.size() == 2 || extents.size() == 3) && extents.back() >= fewest_classes;
}

REQUANT_API calibration::calibration(graph model, data_source& data, const quantize_options& options,
                                     const registry& operators)
    : options_(options),
      operators_(operators),
      own_outputs_(model.outputs.size()),
      reference_(prepare(std::move(model), &data)) {
  if (!options.allows_constant_data && !asks_for(options_, calibrator_needs::given_ranges)) {
    require_variation(data, reference(), facts_.masks);
  }
  observe(data, options.scheme.empty());
  finish(options.scheme.empty());
}

REQUANT_API calibration::calibration(graph model, input_facts facts, sample_record record, data_source* data,
                                     const quantize_options& options, const registry& operators)
    : options_(options),
      operators_(operators),
      own_outputs_(model.outputs.size()),
      facts_(std::move(facts)),
      reference_(prepare(std::move(model), nullptr)),
      record_(std::move(record)) {
  complete_checks(data);
  finish(options.scheme.empty());
}

REQUANT_API calibration::calibration(const calibration& like, graph prepared_model, data_source& data)
    : options_(like.options_),
      operators_(like.operators_),
      own_outputs_(prepared_model.outputs.size()),
      reference_(watched(std::move(prepared_model))) {
  observe(data, false);
  finish(false);
}

REQUANT_API void calibration::recalibrate(graph rewritten, data_source& data) {
  reference_ = watched(std::move(rewritten));
  observe(data, false);
  finish(false);
}

REQUANT_API graph calibration::with_own_outputs(graph model) const {
  return without_scores(std::move(model), own_outputs_);
}

REQUANT_API graph calibration::convert(const recipe& choices) const {
  return detail::convert(fused_, operators_, statistics(), choices);
}

REQUANT_API runner calibration::runner_of(graph model) const {
  return {std::move(model), settings_for(options_.running, operators_), options_.running.threads};
}

REQUANT_API std::vector<tensor> calibration::run_watched(std::span<const tensor> inputs, observer& watcher) {
  if (record_.is_stream && inputs.data() == checks().front().inputs.data()) reference_.reset();
  return reference_.run(inputs, watcher);
}

REQUANT_API noise_meter calibration::output_noise(const graph& model, std::span<const check> samples) const {
  runner candidate = runner_of(model);
  noise_meter meter;
  for (const check& sample : samples) {
    compare(sample.outputs, candidate.run(sample.inputs), meter);
  }
  return meter;
}

REQUANT_API void calibration::compare(std::span<const tensor> expected, std::span<const tensor> actual,
                                      noise_meter& meter) {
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

REQUANT_API watched_model calibration::prepare(graph model, data_source* data) {
  model = with_scores(prepared(std::move(model), data, facts_, operators_), operators_);
  if (!options_.layers.empty() || !options_.refine.empty()) {
    graph layers = model;
    fuse_tables(layers, operators_);
    check_layer_settings(options_, layers);
  }
  return watched(std::move(model));
}

REQUANT_API void calibration::observe(data_source& data, bool will_smooth) {
  wanted_statistics wanted{asks_for(options_, calibrator_needs::histogram),
                           asks_for(options_, calibrator_needs::sample_order)};
  if (will_smooth) wanted.channels = smoothable_channels(reference(), operators_);
  record_ = record_samples(reference_, data, 0, data.size(), wanted, std::nullopt,
                           [&](std::size_t done, std::size_t total) { report("calibrating", done, total); });
}

REQUANT_API void calibration::complete_checks(data_source* data) {
  const check_limit limit = check_limit::for_judging(record_.is_stream);
  if (data != nullptr && record_.checks.size() < limit.samples) draw_checks(record_, *data, reference());
  record_.trim(limit);
  runner in_float = runner_of(reference());
  for (check& sample : record_.checks) {
    if (sample.outputs.size() != reference().outputs.size()) sample.outputs = in_float.run(sample.inputs);
  }
  record_.trim(limit);
}

REQUANT_API void calibration::finish(bool smooths) {
  if (smooths) smooth();
  fused_ = reference();
  note_real_values(fused_);
  fuse_tables(fused_, operators_);
}

REQUANT_API void calibration::smooth() {
  graph model = reference();
  const std::vector<std::string> changed = smooth_channels(model, operators_, record_.values);
  if (changed.empty()) return;
  reference_ = watched(std::move(model));
  if (!asks_for(options_, calibrator_needs::histogram)) return;
  statistics_collector<> collector({.histograms = true});
  for (const check& sample : checks()) {
    run_watched(sample.inputs, collector);
  }
  for (const std::string& name : changed) {
    record_.values[name].spread = std::move(collector.statistics[name].spread);
  }
}

REQUANT_API void calibration::note_real_values(graph& model) const {
  for_each_graph(model, [&](graph& part) {
    for (value& held : part.values) {
      const auto found = statistics().find(held.name);
      if (held.constant || found == statistics().end() || found->second.is_real == is_floating(held.type)) continue;
      held.type = found->second.is_real ? dtype::float32 : dtype::int64;
    }
  });
}

}  // namespace requant::detail
