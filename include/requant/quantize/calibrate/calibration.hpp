// A float model that has seen its samples, from which integer models can be made and judged.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/quantize/calibrate/observers.hpp>
#include <requant/quantize/calibrate/sample_record.hpp>
#include <requant/quantize/calibrate/shard_origin.hpp>
#include <requant/quantize/convert/converter.hpp>
#include <requant/quantize/quantize_options.hpp>
#include <requant/quantize/recipe.hpp>
#include <requant/runtime/runner.hpp>

namespace requant::detail {

class calibration {
 public:
  REQUANT_API calibration(graph model, data_source& data, const quantize_options& options, const registry& operators);

  /// From the record of a run. With the same samples to check on, from the record or from `data`, which may be null,
  /// the result is that run's.
  REQUANT_API calibration(graph model, input_facts facts, sample_record record, data_source* data,
                          const quantize_options& options, const registry& operators);

  /// Starts again from a rewritten `reference()`.
  REQUANT_API void recalibrate(graph rewritten, data_source& data);

  /// The same for one whose channels were rescaled. Only the values that this changed get new ranges, from the pool.
  REQUANT_API void rescale(graph rewritten);

  /// Takes another `reference()`, whose `statistics()` are known.
  REQUANT_API void restore(graph model, model_statistics seen);

  calibration(const calibration&) = delete;
  calibration& operator=(const calibration&) = delete;

  const quantize_options& options() const noexcept { return options_; }
  const registry& operators() const noexcept { return operators_; }
  const model_statistics& statistics() const noexcept { return record_.values; }
  std::size_t samples() const noexcept { return record_.samples; }
  std::span<const kept_sample> pool() const noexcept { return record_.pool; }

  /// Whether the pool is a stream, whose samples follow from those before them.
  bool is_ordered() const noexcept { return record_.is_ordered(); }

  /// The scales that the model came with, by the name of a value.
  const by_name<quantization>& stated_scales() const noexcept { return stated_scales_; }

  /// How the float model was rewritten for its target.
  const std::vector<std::string>& notes() const noexcept { return notes_; }

  /// How many of the outputs are the user's. Scores follow them.
  std::size_t own_outputs() const noexcept { return own_outputs_; }

  /// The shapes of the first sample.
  std::span<const shape> example() const noexcept { return facts_.example; }

  /// The float graph that is run: optimised, and `with_scores`, as is every graph that is made from it.
  const graph& reference() const noexcept { return reference_.model(); }

  /// One of those graphs with only the outputs that the user's model has.
  REQUANT_API graph with_own_outputs(graph model) const;

  /// The float graph that recipes refer to: the same, with its pointwise chains as tables.
  const graph& fused() const noexcept { return fused_; }

  REQUANT_API graph convert(const recipe& choices, conversion_log* log = nullptr) const;

  /// Runs `model` with this calibration's operators and threads.
  REQUANT_API runner runner_of(graph model) const;

  /// Runs the float model, showing every value to `watcher`.
  REQUANT_API std::vector<tensor> run_watched(std::span<const tensor> inputs, observer& watcher);

  /// The same on some of the pool. A stream starts afresh.
  REQUANT_API void run_watched(std::span<const kept_sample> samples, observer& watcher);

  /// What that shows of each value.
  REQUANT_API model_statistics statistics_of(std::span<const kept_sample> samples);

  REQUANT_LAZY void report(std::string_view stage, std::size_t done, std::size_t total) const {
    if (options_.progress) options_.progress(stage, done, total);
  }

 private:
  REQUANT_LAZY watched_model watched(graph model) const { return {std::move(model), options_.running, operators_}; }

  /// A misspelt layer is reported here, before the samples run.
  REQUANT_API watched_model prepare(graph given, data_source* data);

  REQUANT_API void observe(data_source& data, bool will_smooth);

  REQUANT_API wanted_statistics asked_for() const;

  /// Statistics that an earlier release saved lack the values that only later passes make.
  REQUANT_API void complete_statistics();

  /// A state that was zero or empty in all samples is given what the model makes of it, so that its range and the
  /// ranges after it are those of real use.
  REQUANT_API void feed_blank_states();

  REQUANT_API void finish(bool smooths);

  /// The histograms of the smoothed values cannot be derived, so they are taken from the pool.
  REQUANT_API void smooth();

  /// Where shapes depend on data, only a run tells whether a value is real.
  REQUANT_API void note_real_values(graph& model) const;

  const quantize_options& options_;
  const registry& operators_;
  std::size_t own_outputs_ = 0;
  std::vector<std::string> notes_;
  input_facts facts_;
  by_name<quantization> stated_scales_;
  watched_model reference_;
  sample_record record_;
  graph fused_;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/calibrate/calibration.ipp>
#endif
