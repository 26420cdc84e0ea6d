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

#include <requant/core/some_names.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quantize/calibrate/calibration.hpp>
#include <requant/quantize/convert/simulation.hpp>
#include <requant/quantize/precision/budget.hpp>
#include <requant/quantize/precision/default_widths.hpp>
#include <requant/quantize/precision/widening.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/quantize/refine/refinement_job.hpp>

namespace requant {
namespace detail {

/// The widths that need no measuring. What it does beyond the scheme goes into `notes`.
REQUANT_LAZY recipe first_recipe(const calibration& calibrated, const model_scheme& named,
                                 const quantize_options& options, std::vector<std::string>& notes) {
  recipe choices{options.arithmetic, named.weights, named.activations};
  choices.activations.power_of_two = options.power_of_two;
  const graph& model = calibrated.fused();
  const registry& operators = calibrated.operators();
  apply_layer_settings(options, model, operators, choices);
  if (options.arithmetic == arithmetic_kind::exact) {
    widen_outputs(model, operators, choices);
    widen_coordinates(model, operators, choices);
    widen_inner_terms(model, choices);
  }
  if (options.scheme.empty()) widen_rotary_products(model, choices);
  widen_recurrent_states(model, operators, choices);
  const std::vector<std::string> joins = keep_output_parts_apart(model, operators, calibrated.statistics(), choices);
  if (!joins.empty()) notes.push_back(text("kept a scale for each part of ", some_names(joins)));
  if (const std::size_t count = options.scheme.empty() ? widen_residual_streams(model, operators, choices) : 0) {
    notes.push_back(text("gave 16 bits to the ", count, " tensors that lead into normalisations"));
  }
  return choices;
}

/// `free` with its weights bounded. What that costs goes into `notes`.
REQUANT_LAZY trial with_bounded_weights(const calibration& calibrated, const trial& free, weight_bound bound,
                                        std::vector<std::string>& notes) {
  recipe choices = free.choices;
  choices.bounded_group = static_cast<std::size_t>(bound);
  trial bounded = trial::of(calibrated, std::move(choices));
  if (calibrated.checks().empty()) return bounded;
  notes.push_back(
      text("bounding the weights took the output from ", tenths(free.sqnr_db), " to ", tenths(bounded.sqnr_db), " dB"));
  return bounded;
}

REQUANT_LAZY bool has_stage(const quantize_options& options, refinement_stage stage) {
  return std::ranges::count(options.refine, stage, &refinement::stage) > 0;
}

/// `choices` after the refinements of one stage.
REQUANT_LAZY recipe refined(calibration& calibrated, data_source* data, recipe choices, refinement_stage stage,
                            std::vector<std::string>& notes) {
  for (const refinement& step : calibrated.options().refine) {
    if (step.stage != stage) continue;
    refinement_job job{calibrated, *data, choices, notes, step.layers, calibrated.options().seed};
    within(step.name, [&] { step.apply(job); });
  }
  return choices;
}

REQUANT_LAZY std::vector<layer_damage> worst_layers_first(std::span<const rounding_site> sites, const recipe& choices) {
  std::vector<layer_damage> layers;
  for (const rounding_site& site : sites) {
    const int bits = site.is_weights() ? choices.of_weights(site.node).bits : choices.of_value(site.value).bits;
    if (bits > site.rounds_to.codes.bits()) continue;
    layers.push_back({site.node, site.is_weights() ? site.op + " weights" : site.op,
                      noise_meter{1, site.own_noise}.sqnr_db(), site.rounds_to.codes.bits()});
  }
  sort_stably(layers, {}, &layer_damage::sqnr_db);
  return layers;
}

REQUANT_LAZY std::string budget_note(const trial& made, const std::string& figures) {
  const std::string note = text("met the budget at ", figures, ", from w", made.choices.weights.bits, "a",
                                made.choices.activations.bits, " with ");
  if (made.widened.empty()) return note + "nothing widened";
  return text(note, made.widened.size(), " widened: ", some_sites(made.widened));
}

REQUANT_LAZY void report_float_nodes(const trial& made, const registry& operators, quantize_result& result) {
  std::vector<std::string> asked;
  std::vector<std::string> left;
  for (const std::string& name : float_nodes(made.model, float_use::operands, operators)) {
    (made.choices.float_nodes.contains(name) ? asked : left).push_back(name);
  }
  if (!asked.empty()) result.notes.push_back("kept in floating point: " + some_names(asked));
  // The conversions around a node that was asked for are float nodes too.
  std::set<std::string_view> conversions;
  for (const node& current : made.model.nodes) {
    if (current.is<ops::quantize, ops::dequantize>()) conversions.insert(current.name);
  }
  if (!asked.empty()) std::erase_if(left, [&](const std::string& name) { return conversions.contains(name); });
  if (!left.empty()) {
    result.warnings.push_back("these nodes have no integer form, and stay in floating point: " + some_names(left));
  }
  const auto note = [&](float_use reason, const std::string& words) {
    const std::vector<std::string> names = float_nodes(made.model, reason, operators);
    if (!names.empty()) result.notes.push_back(words + some_names(names));
  };
  note(float_use::inside, "these nodes take and give integers, but compute in floating point: ");
  note(float_use::replanning, "a run plans again in floating point, since these nodes' shapes depend on data: ");
}

REQUANT_LAZY bool is_poor(const trial& made) { return std::min(made.sqnr_db, made.contrast_db) < poor_sqnr_db; }

REQUANT_LAZY std::string poor_result_warning(const trial& made, std::span<const rounding_site> ranked,
                                             const quantize_options& options) {
  constexpr std::size_t most_named = 5;
  std::string warning = "the result is poor, at ";
  if (made.sqnr_db < poor_sqnr_db) {
    warning += text(std::lround(made.sqnr_db), " dB");
  } else {
    warning += text(std::lround(made.contrast_db), " dB without the offset that the scores share");
  }
  if (!ranked.empty())
    warning += "; the most damage is done at " + some_sites(ranked.first(std::min(ranked.size(), most_named)));
  if (options.refine.empty()) warning += "; try --refine best";
  return warning;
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

/// The shapes of the first sample, and then those of each check.
REQUANT_LAZY std::vector<std::vector<shape>> sample_shapes(const calibration& calibrated) {
  std::vector<std::vector<shape>> all;
  all.emplace_back(calibrated.example().begin(), calibrated.example().end());
  for (const check_sample& sample : calibrated.checks()) {
    std::ranges::transform(sample.inputs, std::back_inserter(all.emplace_back()), &tensor::extents);
  }
  return all;
}

REQUANT_LAZY quantize_result in_simulated_format(const calibration& calibrated, const simulated_scheme& format) {
  quantize_result result{simulate(calibrated.reference(), calibrated.operators(), calibrated.statistics(), format)};
  result.sqnr_db = calibrated.output_noise(result.model, calibrated.checks()).sqnr_db();
  result.warnings.push_back(calibrated.options().scheme +
                            " is simulated: the model rounds as that format would, but is stored and run in float32");
  return result;
}

/// `data` is null where only statistics are at hand.
REQUANT_LAZY quantize_result in_integers(calibration& calibrated, data_source* data, const model_scheme& named) {
  const quantize_options& options = calibrated.options();
  quantize_result result;
  using enum refinement_stage;
  const auto refine = [&](recipe choices, refinement_stage stage) {
    return refined(calibrated, data, std::move(choices), stage, result.notes);
  };
  auto best = trial::of(calibrated, refine(first_recipe(calibrated, named, options, result.notes), rewrites_model));

  if (options.bound != weight_bound::none) best = with_bounded_weights(calibrated, best, options.bound, result.notes);

  const bool has_widths = has_stage(options, chooses_widths);
  best = narrowed_to_fit(calibrated, std::move(best));
  if (has_widths) best = narrowed_to_fit(calibrated, trial::of(calibrated, refine(best.choices, chooses_widths)));

  damage_survey survey(calibrated, best.model);
  const bool searches = limits_accuracy(options.budget) || (options.budget.max_bytes && best.choices.weights.bits < 8);
  const bool may_widen =
      options.scheme.empty() && options.arithmetic == arithmetic_kind::exact && !has_widths && !searches;
  const bool needs_ranks = searches || (may_widen && best.sqnr_db < good_sqnr_db + margin_db(calibrated));
  if (needs_ranks) survey.rank();
  const std::vector<rounding_site> widenable = free_sites(survey.sites(), best.choices);
  if (may_widen) {
    trial wider = widen_worst_sites(calibrated, widenable, best);
    if (fits_bytes(options.budget, wider.model)) best = std::move(wider);
  }
  if (!best.widened.empty()) result.notes.push_back("widened to 16 bits: " + some_sites(best.widened));
  if (has_stage(options, tunes)) best = trial::of(calibrated, refine(best.choices, tunes));
  if (searches) {
    std::string figures;
    best = meet_budget(calibrated, data, widenable, best, figures);
    result.notes.push_back(budget_note(best, figures));
    const bool has_own_samples = options.budget.samples != nullptr && options.budget.samples != data;
    if (options.budget.min_sqnr_db && !has_own_samples && !options.refine.empty()) {
      result.warnings.emplace_back(
          "the SQNR was judged on the samples that the refinements were fitted to, and may be "
          "several decibels lower on others");
    }
  }
  const auto& restate = options.target.restate;
  if (restate && restate(best.model, sample_shapes(calibrated), calibrated.operators(), result.notes)) {
    best.measure(calibrated);
  }
  if (options.target.lower) {
    best.model = options.target.lower(std::move(best.model), calibrated.example(), result.notes);
    best.measure(calibrated);
  }

  if (is_poor(best)) {
    if (!needs_ranks) survey.rank();
    result.warnings.push_back(poor_result_warning(best, survey.sites(), options));
  }
  report_float_nodes(best, calibrated.operators(), result);
  result.layers = worst_layers_first(survey.sites(), best.choices);
  result.sqnr_db = best.sqnr_db;
  result.model = std::move(best.model);
  result.reference = calibrated.with_own_outputs(calibrated.reference());
  return result;
}

REQUANT_LAZY quantize_result quantize_calibrated(calibration& calibrated, data_source* data,
                                                 const model_scheme& named) {
  quantize_result result =
      named.simulated ? in_simulated_format(calibrated, *named.simulated) : in_integers(calibrated, data, named);
  result.model = calibrated.with_own_outputs(std::move(result.model));
  if (calibrated.checks().empty()) {
    result.sqnr_db = std::numeric_limits<double>::quiet_NaN();
    result.layers.clear();
    result.warnings.emplace_back("the result was not checked, since the statistics hold no samples");
  }
  return result;
}

/// Refuses what the statistics cannot serve.
REQUANT_LAZY void check_needs(const calibration_statistics& gathered, bool has_data, const quantize_options& options) {
  const bool judges = options.scheme.empty() || limits_accuracy(options.budget) || options.budget.max_bytes;
  require(!judges || has_data || !gathered.record.checks.empty(), gathered.name,
          ": the statistics hold no samples, and ", options.scheme.empty() ? "the default scheme" : "a budget",
          " needs some to check its result: add a few with --calib, or calibrate with --keep-samples 16",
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

REQUANT_API quantize_result quantize(graph model, data_source& data, const quantize_options& options,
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
