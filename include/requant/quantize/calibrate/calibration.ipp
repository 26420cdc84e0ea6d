// Running the samples, and preparing the float model for conversion.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include <requant/graph/structure.hpp>
#include <requant/passes/tables.hpp>
#include <requant/quantize/calibrate/calibration.hpp>
#include <requant/quantize/calibrate/layer_links.hpp>
#include <requant/quantize/calibrate/preparation.hpp>
#include <requant/quantize/calibrate/recording.hpp>
#include <requant/quantize/calibrate/scores.hpp>
#include <requant/quantize/calibrate/smoothing.hpp>
#include <requant/quantize/calibrate/variation.hpp>
#include <requant/quantize/convert/converter.hpp>
#include <requant/quantize/layer_settings.hpp>

namespace requant::detail {

/// The values that differ between a model and one whose channels were rescaled, or that may do so.
REQUANT_LAZY name_set rescaled_values(const graph& before, const graph& after, const registry& operators) {
  std::set<const tensor*> former_constants;
  std::ranges::for_each(before.values, [&](const value& held) { former_constants.insert(held.constant.get()); });
  name_set changed;
  for (const node& current : after.nodes) {
    const auto brings_change = [&](value_id id) {
      if (id == no_value) return false;
      const value& operand = after.values[id];
      return !former_constants.contains(operand.constant.get()) ||
             (changed.contains(operand.name) && !operators.has(current, trait::weighted));
    };
    if (std::ranges::none_of(current.inputs, brings_change)) continue;
    for (const value_id id : current.outputs) {
      if (id != no_value) changed.insert(after.values[id].name);
    }
  }
  return changed;
}

/// Takes the extremes of `part` to go as much further in all the samples as those of `like` did in `like_in_all`.
REQUANT_LAZY void extend_as(const value_statistics& like, const value_statistics& like_in_all, value_statistics& part) {
  for (leaders value_statistics::* side : {&value_statistics::highs, &value_statistics::negated_lows}) {
    const float record = (like.*side).first();
    if (record > 0 && (like_in_all.*side).first() > record)
      (part.*side).add((part.*side).first() * (like_in_all.*side).first() / record);
  }
  part.samples = like_in_all.samples;
  part.elements = like_in_all.elements;
}

REQUANT_API calibration::calibration(graph model, data_source& data, const quantize_options& options,
                                     const registry& operators)
    : options_(options), operators_(operators), reference_(prepare(std::move(model), &data)) {
  if (!options.allows_constant_data && !asks_for(options_, calibrator_needs::given_ranges)) {
    require_variation(data, reference(), facts_.masks);
  }
  observe(data, options.scheme.empty());
  feed_blank_states();
  finish(options.scheme.empty());
}

REQUANT_API calibration::calibration(graph model, input_facts facts, sample_record record, data_source* data,
                                     const quantize_options& options, const registry& operators)
    : options_(options),
      operators_(operators),
      facts_(std::move(facts)),
      reference_(prepare(std::move(model), nullptr)),
      record_(std::move(record)) {
  if (data != nullptr && data->size() > 0) draw_pool(record_, *data, reference_);
  record_.trim(pool_limit::usual(is_ordered()));
  complete_statistics();
  feed_blank_states();
  finish(options.scheme.empty());
}

REQUANT_API void calibration::recalibrate(graph rewritten, data_source& data) {
  reference_ = watched(std::move(rewritten));
  observe(data, false);
  feed_blank_states();
  finish(false);
}

REQUANT_API void calibration::rescale(graph rewritten) {
  const name_set changed = rescaled_values(reference(), rewritten, operators_);
  const model_statistics pooled = pool().size() < samples() ? statistics_of(pool()) : model_statistics{};
  reference_ = watched(std::move(rewritten));
  for (auto& [name, seen] : statistics_of(pool())) {
    if (!changed.contains(name)) continue;
    if (const auto before = pooled.find(name); before != pooled.end())
      extend_as(before->second, record_.values[name], seen);
    record_.values[name] = std::move(seen);
  }
  finish(false);
}

REQUANT_API void calibration::restore(graph model, model_statistics seen) {
  reference_ = watched(std::move(model));
  record_.values = std::move(seen);
  finish(false);
}

REQUANT_API graph calibration::with_own_outputs(graph model) const {
  return without_scores(std::move(model), own_outputs_);
}

REQUANT_API graph calibration::convert(const recipe& choices, conversion_log* log) const {
  return detail::convert(fused_, operators_, statistics(), choices, log);
}

REQUANT_API runner calibration::runner_of(graph model) const {
  return {std::move(model), settings_for(options_.running, operators_), options_.running.threads};
}

REQUANT_API std::vector<tensor> calibration::run_watched(std::span<const tensor> inputs, observer& watcher) {
  return reference_.run(inputs, watcher);
}

REQUANT_API void calibration::run_watched(std::span<const kept_sample> samples, observer& watcher) {
  reference_.reset();
  for (const kept_sample& sample : samples) {
    reference_.run(sample.inputs, watcher);
  }
  reference_.reset();
}

REQUANT_API model_statistics calibration::statistics_of(std::span<const kept_sample> samples) {
  statistics_collector<> collector(asked_for());
  reference_.reset();
  for (const kept_sample& sample : samples) {
    reference_.run(sample.inputs, collector);
    ++collector.sample;
  }
  reference_.reset();
  return std::move(collector.statistics);
}

REQUANT_API watched_model calibration::prepare(graph given, data_source* data) {
  auto [model, stated] = prepared(std::move(given), data, facts_, operators_);
  stated_scales_ = std::move(stated);
  for (const auto& rewrite : options_.target.float_rewrites) {
    std::optional<std::string> note = rewrite(model);
    if (!note) continue;
    notes_.push_back(std::move(*note));
    optimize_graph(model, operators_, facts_.example);
    make_names_unique(model);
  }
  own_outputs_ = model.outputs.size();
  model = with_scores(std::move(model), operators_);
  if (!options_.layers.empty() || !options_.refine.empty()) {
    graph layers = model;
    fuse_tables(layers, operators_);
    check_layer_settings(options_, layers);
  }
  return watched(std::move(model));
}

REQUANT_API wanted_statistics calibration::asked_for() const {
  return {asks_for(options_, calibrator_needs::histogram), asks_for(options_, calibrator_needs::sample_order)};
}

REQUANT_API void calibration::observe(data_source& data, bool will_smooth) {
  wanted_statistics wanted = asked_for();
  if (will_smooth) wanted.channels = rescalable_channels(reference(), operators_);
  record_ = record_samples(reference_, data, 0, data.size(), wanted, std::nullopt,
                           [&](std::size_t done, std::size_t total) { report("calibrating", done, total); });
}

REQUANT_API void calibration::complete_statistics() {
  const auto is_known = [&](const auto& named) { return statistics().contains(named.first); };
  if (pool().empty() || std::ranges::all_of(statistics_of(pool().first(1)), is_known)) return;
  record_.values.merge(statistics_of(pool()));
}

REQUANT_API void calibration::feed_blank_states() {
  if (record_.is_stream) return;
  statistics_collector<> collector(asked_for());
  const auto run = [&](std::span<const tensor> inputs) { return reference_.run(inputs, collector); };
  // Another input, such as a mask, may have to grow with a cache.
  fed_samples fed = catching<error>([&] { return with_states_fed(reference(), own_outputs_, pool(), run); },
                                    [](const error&) { return fed_samples{}; });
  if (fed.samples.empty()) return;
  for (auto& [name, seen] : collector.statistics) {
    seen.recent.clear();
    record_.values[name].append(std::move(seen), 0);
  }
  std::ranges::move(fed.samples, record_.pool.begin());
  record_.is_carried = !fed.grows;
}

REQUANT_API void calibration::finish(bool smooths) {
  if (smooths && stated_scales_.empty()) smooth();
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
  model_statistics smoothed = statistics_of(pool());
  for (const std::string& name : changed) {
    record_.values[name].spread = std::move(smoothed[name].spread);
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
