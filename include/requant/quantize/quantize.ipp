// The stages of `quantize`.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iterator>
#include <limits>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/quantize/calibrate/calibration.hpp>
#include <requant/quantize/convert/simulation.hpp>
#include <requant/quantize/findings.hpp>
#include <requant/quantize/first_recipe.hpp>
#include <requant/quantize/precision/budget.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/quantize/refine/refinement_job.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY bool has_stage(const quantize_options& options, refinement_stage stage) {
  return std::ranges::count(options.refine, stage, &refinement::stage) > 0;
}

/// `choices` after the refinements of one stage.
REQUANT_LAZY recipe refined(calibration& calibrated, data_source* data, recipe choices, refinement_stage stage,
                            std::vector<std::string>& notes, precision_search* search = nullptr) {
  for (const refinement& step : calibrated.options().refine) {
    if (step.stage != stage) continue;
    refinement_job job{calibrated, *data, choices, notes, step.layers, calibrated.options().seed};
    job.search = search;
    within(step.name, [&] { step.apply(job); });
  }
  return choices;
}

/// What bounding the weights costs goes into `notes`.
REQUANT_LAZY void bound_weights(precision_search& search, const calibration& calibrated,
                                std::vector<std::string>& notes) {
  const double free_db = search.best().judged.sqnr_db;
  recipe choices = search.best().choices;
  choices.bounded_group = static_cast<std::size_t>(calibrated.options().bound);
  search.adopt(std::move(choices));
  if (calibrated.pool().empty()) return;
  notes.push_back(text("bounding the weights took the output from ", tenths(free_db), " to ",
                       tenths(search.best().judged.sqnr_db), " dB"));
}

/// The scheme that `options` name, once they are known to go together.
REQUANT_LAZY model_scheme scheme_asked_for(const quantize_options& options, bool has_samples) {
  const std::string usual = text("w", options.target.weight_bits, "a8");
  model_scheme named = parse_scheme(options.scheme.empty() ? usual : options.scheme, options.arithmetic);
  if (const int bits = named.activations.bits; options.target.activations && bits <= 8) {
    named.activations = *options.target.activations;
    named.activations.bits = bits;
  }
  if (named.simulated) {
    require(options.refine.empty(), "refinements need an integer scheme, not ", options.scheme);
    require(!limits_accuracy(options.budget) && !options.budget.max_bytes, "a budget needs an integer scheme, not ",
            options.scheme);
    const bool has_methods = options.calibration.choose || options.weight_calibration.choose;
    require(options.layers.empty() && !has_methods && !options.power_of_two,
            "calibration methods, settings for layers and powers of two need an integer scheme, not ", options.scheme);
  }
  check_budget(options.budget, has_samples);
  require(has_samples || options.refine.empty(), "refinements need the samples, and not only their statistics");
  require(!asks_for(options, calibrator_needs::given_ranges) || !options.given_ranges.empty(),
          "the calibration method 'given' needs a model that gives ranges, and this one gives none");
  return named;
}

/// The shapes of the first sample, and then those of the pool.
REQUANT_LAZY std::vector<std::vector<shape>> sample_shapes(const calibration& calibrated) {
  std::vector<std::vector<shape>> all;
  all.emplace_back(calibrated.example().begin(), calibrated.example().end());
  for (const kept_sample& sample : calibrated.pool()) {
    std::vector<shape> shapes;
    std::ranges::transform(sample.inputs, std::back_inserter(shapes), &tensor::extents);
    if (std::ranges::count(all, shapes) == 0) all.push_back(std::move(shapes));
  }
  return all;
}

REQUANT_LAZY void note_verdict(const verdict& reached, const judge& measure, quantize_result& result) {
  result.sqnr_db = reached.sqnr_db;
  result.outputs = reached.outputs;
  result.judged_samples = measure.scored_samples();
}

REQUANT_LAZY quantize_result in_simulated_format(calibration& calibrated, const simulated_scheme& format) {
  require(!calibrated.options().integer_only, "the model cannot be integer-only: ", calibrated.options().scheme,
          " is simulated in floating point");
  quantize_result result{simulate(calibrated.reference(), calibrated.operators(), calibrated.statistics(), format)};
  const judge measure(calibrated);
  if (!calibrated.pool().empty()) note_verdict(measure(result.model), measure, result);
  result.warnings.push_back(calibrated.options().scheme +
                            " is simulated: the model rounds as that format would, but is stored and run in float32");
  return result;
}

/// Everything that changes the recipe, in order: the default's search, `best`, the refinements that tune, and a budget.
REQUANT_LAZY void search_as_asked(precision_search& search, calibration& calibrated, data_source* data,
                                  quantize_result& result) {
  const quantize_options& options = calibrated.options();
  const quantize_budget& budget = options.budget;
  const auto fit_bytes = [&] {
    if (!fits_bytes(options, search.best().model)) search.adopt(narrowed_to_fit(calibrated, search.best().choices));
  };
  if (options.bound != weight_bound::none) bound_weights(search, calibrated, result.notes);
  fit_bytes();

  // A budget takes as few wide layers as will do. It must not be met on the samples that the weights were fitted to.
  const bool has_budget = limits_accuracy(budget) || (budget.max_bytes && search.best().choices.weights.bits < 8);
  const bool has_own_samples = budget.samples != nullptr && budget.samples != data;
  if (options.scheme.empty()) {
    const bool may_widen = (options.arithmetic == arithmetic_kind::exact || options.target.has_16x8) && !has_budget;
    const int widest = options.target.takes_only_codes ? wide_bits : in_floats;
    search.improve(
        {.thrift = options.target.price_of_width, .most_bits = may_widen ? widest : 8, .most_bytes = budget.max_bytes},
        !budget.min_sqnr_db || has_own_samples);
  }
  std::vector<std::string> later_notes;
  refined(calibrated, data, search.best().choices, refinement_stage::chooses_widths, later_notes, &search);
  fit_bytes();
  std::ranges::move(search.notes(), std::back_inserter(result.notes));
  std::ranges::move(later_notes, std::back_inserter(result.notes));

  if (has_stage(options, refinement_stage::tunes)) {
    std::vector<std::string> tunings;  // one of which the search may have noted already
    search.adopt(refined(calibrated, data, search.best().choices, refinement_stage::tunes, tunings));
    std::erase_if(result.notes, [&](const std::string& note) { return std::ranges::count(tunings, note) > 0; });
    std::ranges::move(tunings, std::back_inserter(result.notes));
  }
  if (!has_budget) return;
  result.notes.push_back(search.meet_budget(data));
  if (budget.min_sqnr_db && !has_own_samples && !options.refine.empty()) {
    result.warnings.emplace_back(
        "the SQNR was judged on the samples that the refinements were fitted to, and may be "
        "several decibels lower on others");
  }
}

/// Gives `model` the target's own form, and tells whether that may have changed it.
REQUANT_LAZY bool fit_to_target(graph& model, const calibration& calibrated, std::vector<std::string>& notes) {
  const target_rules& target = calibrated.options().target;
  const bool is_restated =
      target.restate && target.restate(model, sample_shapes(calibrated), calibrated.operators(), notes);
  if (target.lower) model = target.lower(std::move(model), calibrated.example(), notes);
  return is_restated || target.lower;
}

REQUANT_LAZY void judge_result(precision_search& search, calibration& calibrated, bool is_changed,
                               quantize_result& result) {
  const quantize_options& options = calibrated.options();
  const trial& best = search.best();
  const verdict reached =
      is_changed ? search.measure()(result.model) : search.on_unseen(best.choices).value_or(best.judged);
  note_verdict(reached, search.measure(), result);
  result.were_held_aside =
      search.measure().holds_aside() && !is_changed && !has_stage(options, refinement_stage::tunes);
  result.layers = worst_layers_first(find_sites(
      calibrated, search.times(), best, std::max(best.choices.activations.bits, best.choices.weights.bits) + 1));

  const bool is_poor = reached.worst_db < poor_db;
  if (!is_poor && !options.measures_advice) return;
  const std::vector<rounding_site> ranked = search.ranked_sites({});
  const widening_steps steps = steps_to_advise(ranked, options);
  if (is_poor) {
    const std::string warning = poor_result_warning(search, reached, is_changed, ranked, steps);
    require(!options.target.takes_only_codes || !options.scheme.empty() || search.holds_in_16_bits(),
            "the model has numbers that no range of 16 bits holds, and the target takes nothing wider: ", warning);
    result.warnings.push_back(warning);
  }
  if (options.measures_advice) result.advice = measure_advice(search, steps, reached.sqnr_db);
}

/// `data` is null where only statistics are at hand.
REQUANT_LAZY quantize_result in_integers(calibration& calibrated, data_source* data, const model_scheme& named) {
  quantize_result result;
  result.notes = calibrated.notes();
  recipe start = first_recipe(calibrated, named, result.notes);
  precision_search search(calibrated,
                          refined(calibrated, data, std::move(start), refinement_stage::rewrites_model, result.notes));
  search_as_asked(search, calibrated, data, result);
  report_widths(search, calibrated, result.notes);

  result.model = search.best().model;
  const bool is_changed = fit_to_target(result.model, calibrated, result.notes);
  report_float_nodes(calibrated.with_own_outputs(result.model), search.best().choices, calibrated, result);
  if (!calibrated.pool().empty()) judge_result(search, calibrated, is_changed, result);
  result.reference = calibrated.with_own_outputs(calibrated.reference());
  return result;
}

REQUANT_LAZY quantize_result quantize_calibrated(calibration& calibrated, data_source* data,
                                                 const model_scheme& named) {
  quantize_result result =
      named.simulated ? in_simulated_format(calibrated, *named.simulated) : in_integers(calibrated, data, named);
  result.model = calibrated.with_own_outputs(std::move(result.model));
  if (calibrated.pool().empty()) {
    result.sqnr_db = std::numeric_limits<double>::quiet_NaN();
    result.warnings.emplace_back("the result was not checked, since the statistics hold no samples");
  }
  return result;
}

/// Refuses what the statistics cannot serve.
REQUANT_LAZY void check_needs(const calibration_statistics& gathered, bool has_data, const quantize_options& options) {
  const bool judges = options.scheme.empty() || limits_accuracy(options.budget) || options.budget.max_bytes;
  require(!judges || has_data || !gathered.record.pool.empty(), gathered.name, ": the statistics hold no samples, and ",
          options.scheme.empty() ? "the default scheme" : "a budget",
          " needs some to check its result: add a few with --calib, or calibrate with --keep-samples 128",
          options.scheme.empty() ? ", or name a scheme, such as --scheme w8a8" : "");
  require(gathered.record.has_extremes || !asks_for(options, calibrator_needs::sample_order), gathered.name,
          ": the calibration method 'mean' needs the extremes of each sample: calibrate with --keep-extremes");
}

REQUANT_LAZY quantize_result quantize_from(graph model, const calibration_statistics& gathered, data_source* data,
                                           const quantize_options& options, const registry& operators) {
  const model_scheme named = scheme_asked_for(options, data != nullptr);
  check_statistics(gathered, model);
  check_needs(gathered, data != nullptr && data->size() > 0, options);
  calibration calibrated(std::move(model), gathered.origin.facts, gathered.record, data, options, operators);
  return quantize_calibrated(calibrated, data, named);
}

}  // namespace detail

REQUANT_API bool is_simulated_scheme(const std::string& scheme) {
  return detail::parse_scheme(scheme).simulated.has_value();
}

// The copy is made here, since its code would take a tenth of a caller's time to compile.
REQUANT_API quantize_result quantize(const graph& model, data_source& data, const quantize_options& options,
                                     const registry& operators) {
  return quantize(graph(model), data, options, operators);
}

REQUANT_API quantize_result quantize(graph&& model, data_source& data, const quantize_options& options,
                                     const registry& operators) {
  const scoped_limits own;
  const detail::model_scheme named = detail::scheme_asked_for(options, true);
  detail::calibration calibrated(std::move(model), data, options, operators);
  return detail::quantize_calibrated(calibrated, &data, named);
}

REQUANT_API quantize_result quantize(graph model, const calibration_statistics& gathered,
                                     const quantize_options& options, const registry& operators) {
  const scoped_limits own;
  return detail::quantize_from(std::move(model), gathered, nullptr, options, operators);
}

REQUANT_API quantize_result quantize(graph model, const calibration_statistics& gathered, data_source& data,
                                     const quantize_options& options, const registry& operators) {
  const scoped_limits own;
  return detail::quantize_from(std::move(model), gathered, &data, options, operators);
}

}  // namespace requant
