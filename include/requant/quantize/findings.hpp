// What `quantize` tells of its result: where it does not use codes, what that costs, and what would help.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <requant/analysis/summary.hpp>
#include <requant/core/some_names.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/evaluate/quantize_result.hpp>
#include <requant/quantize/precision/search.hpp>

namespace requant::detail {

REQUANT_LAZY std::vector<layer_damage> worst_layers_first(std::span<const rounding_site> sites) {
  std::vector<layer_damage> layers;
  for (const rounding_site& site : sites) {
    layers.push_back({site.node, site.is_weights() ? site.op + " weights" : site.op,
                      noise_meter{1, site.own_noise}.sqnr_db(), site.bits()});
  }
  sort_stably(layers, {}, &layer_damage::sqnr_db);
  return layers;
}

REQUANT_LAZY void report_float_nodes(const graph& model, const recipe& choices, const calibration& calibrated,
                                     quantize_result& result) {
  const registry& operators = calibrated.operators();
  name_set conversions;
  for_each_part(model, [&](const graph& part) {
    for (const node& current : part.nodes) {
      if (current.is<ops::quantize, ops::dequantize, ops::cast>()) conversions.insert(current.name);
    }
  });
  std::vector<std::string> needed;
  std::vector<std::string> asked;
  std::vector<std::string> left;
  for (const std::string& name : float_nodes(model, float_use::operands, operators)) {
    if (choices.same_bits_nodes.contains(name)) {
      needed.push_back(name);
    } else {
      (choices.float_nodes.contains(name) ? asked : left).push_back(name);
    }
  }
  // The conversions around those nodes are float nodes too.
  if (!asked.empty() || !needed.empty())
    std::erase_if(left, [&](const std::string& name) { return conversions.contains(name); });

  const auto tell = [&](std::vector<std::string>& remarks, const std::string& words,
                        const std::vector<std::string>& names) {
    if (names.empty()) return;
    require(!calibrated.options().integer_only, "the model cannot be integer-only: ", words, some_names(names));
    remarks.push_back(words + some_names(names));
  };
  tell(result.notes, "kept in floating point: ", asked);
  tell(result.warnings, "no integer form holds these nodes' numbers, so they stay in floating point: ", needed);
  tell(result.warnings, "these nodes have no integer form, and stay in floating point: ", left);
  tell(result.notes, "these nodes take and give integers, but compute in floating point: ",
       float_nodes(model, float_use::inside, operators));
  tell(result.notes, "a run plans again in floating point, since these nodes' shapes depend on data: ",
       float_nodes(model, float_use::replanning, operators));
}

REQUANT_LAZY void report_widths(const precision_search& search, const calibration& calibrated,
                                std::vector<std::string>& notes) {
  const trial& made = search.best();
  std::vector<std::string> wide;
  for (const timed_node& timed : search.times().nodes()) {
    if (made.choices.wide_nodes.contains(timed.source->name) && !only_moves_data(*timed.source, calibrated.operators()))
      wide.push_back(timed.source->name);
  }
  if (!wide.empty()) notes.push_back("left unrounded, in wide integers: " + some_names(wide));

  const bool chooses_widths = calibrated.options().scheme.empty() || !search.notes().empty();
  const long percent = std::lround(100 * (search.times().of(made.choices, made.log) / search.times().plain() - 1));
  if (chooses_widths && percent > 0)
    notes.push_back(text("the wider numbers add an estimated ", percent, " % to the time of 8 bits"));
}

REQUANT_LAZY measured_advice advice_for(const widening_step& rise, double sqnr_db) {
  const rounding_site& site = *rise.site;
  return {site.node, text(site.node, site.is_weights() ? "=w" : "=a", rise.bits), sqnr_db};
}

/// The next width of each of the most sensitive sites that has one.
REQUANT_LAZY widening_steps steps_to_advise(std::span<const rounding_site> ranked, const quantize_options& options) {
  constexpr std::size_t most_tried = 5;
  const target_rules& target = options.target;
  const bool takes_wide = target.weight_bits >= 8 && !target.activations &&
                          (options.arithmetic == arithmetic_kind::exact || !target.lower || target.has_16x8);
  widening_steps steps;
  for (const rounding_site& site : ranked.first(std::min(ranked.size(), most_tried))) {
    if (site.bits() < 8 || takes_wide) steps.push_back({&site, site.bits() < 8 ? 8 : wide_bits, 0, 0});
  }
  return steps;
}

/// Tries each step alone, and lists those that gain half a decibel.
REQUANT_LAZY std::vector<measured_advice> measure_advice(const precision_search& search, const widening_steps& steps,
                                                         double sqnr_db) {
  std::vector<measured_advice> advice;
  for (const widening_step& rise : steps) {
    const double gain_db = search.attempt(search.with_steps(search.best().choices, {&rise, 1})).judged.sqnr_db -
                           search.best().judged.sqnr_db;
    if (gain_db >= 0.5) advice.push_back(advice_for(rise, sqnr_db + gain_db));
  }
  return advice;
}

/// Names the worst sites, and the fewest of `steps` that were seen to gain much, if any do.
REQUANT_LAZY std::string poor_result_warning(const precision_search& search, const verdict& reached, bool is_rewritten,
                                             std::span<const rounding_site> ranked, const widening_steps& steps) {
  constexpr std::size_t most_named = 5;
  constexpr double much_db = 6;
  std::string warning = text("the result is poor, at ", std::lround(reached.worst_db), " dB");
  if (reached.worst_db < reached.sqnr_db) warning += " on longer or shorter inputs";
  const double searched_db = search.best().judged.worst_db;
  if (reached.worst_db < searched_db - much_db) {
    if (is_rewritten)
      return text(warning, "; it was ", std::lround(searched_db), " dB before the target's own layers and rewrites");
    return warning + "; the samples held aside go far beyond the ranges of the others";
  }
  if (!ranked.empty())
    warning += "; the most damage is done at " + some_sites(ranked.first(std::min(ranked.size(), most_named)));

  std::string options;
  for (std::size_t count = 1; count <= steps.size(); ++count) {
    options += " " + layer_option(advice_for(steps[count - 1], 0).setting);
    const double figure =
        search.attempt(search.with_steps(search.best().choices, std::span(steps).first(count))).judged.worst_db;
    if (figure >= searched_db + much_db) return text(warning, ";", options, " gave ", std::lround(figure), " dB");
  }
  return warning;
}

}  // namespace requant::detail
