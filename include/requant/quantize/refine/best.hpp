// The refinements that are the search itself: `best`, which goes on where the default scheme stops, and `headroom`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <requant/analysis/summary.hpp>
#include <requant/quantize/precision/search.hpp>
#include <requant/quantize/refine/equalise.hpp>
#include <requant/quantize/refine/smooth_quant.hpp>

namespace requant::detail {

/// A model with narrow weights is to stay within 0.7 of the bytes that it takes at 8 bits. One that starts out above
/// that may still have the longer biases and tables of a few 16-bit tensors. The weights of a tied embedding must have
/// 8 bits, so they count in full.
REQUANT_LAZY std::size_t bytes_for_narrow_weights(const calibration& calibrated, const trial& narrow) {
  recipe eight_bits = narrow.choices;
  eight_bits.tuned_layers.clear();
  eight_bits.weights.bits = 8;
  if (eight_bits.weights.scales == granularity::per_block) eight_bits.weights.scales = granularity::per_channel;
  double tied = 0;
  for (const node& layer : calibrated.fused().nodes) {
    if (!narrow.choices.tied_layers.contains(layer.name)) continue;
    tied += static_cast<double>(calibrated.fused().values[layer.inputs[1]].constant->size());
  }
  const double others = static_cast<double>(weight_bytes(calibrated.convert(eight_bits))) - tied;
  const double share = tied + 0.69 * others;  // rescaling may add constants
  return static_cast<std::size_t>(std::max(share, 1.01 * static_cast<double>(weight_bytes(narrow.model))));
}

/// What the default scheme does by the graph's structure, and a named one leaves out. In a wrecked model other
/// faults would hide its gain.
REQUANT_LAZY void try_structure(refinement_job& job, bool is_wrecked) {
  recipe choices = job.search->best().choices;
  const std::size_t before = choices.value_bits.size();
  widen_residual_streams(job.calibrated.fused(), job.calibrated.operators(), choices);
  widen_inner_terms(job.calibrated.fused(), job.calibrated.operators(), choices);
  analyse_ranges(job.calibrated, {.widens = true}, choices);
  const std::size_t count = choices.value_bits.size() - before;
  if (count == 0 || choices.activations.bits >= wide_bits) return;
  if (is_wrecked) job.search->adopt(choices);
  if (is_wrecked || job.search->keeps(job.search->attempt(std::move(choices)))) {
    job.notes.push_back(text("gave 16 bits to ", count, " inner terms and tensors that lead into normalisations"));
  }
}

/// A model that the scheme's activations wreck is mended as the default scheme would mend it, whatever time that takes.
/// The weights that were asked for stay. Their noise would hide all other, so the search has 8 bits in their place.
REQUANT_LAZY void mend_activations(refinement_job& job) {
  precision_search& search = *job.search;
  const recipe asked = search.best().choices;
  recipe probe = asked;
  probe.weights.bits = std::max(probe.weights.bits, 8);
  if (probe.weights.scales == granularity::per_block) probe.weights.scales = granularity::per_channel;
  search.adopt(std::move(probe));
  if (search.best().judged.worst_db >= poor_db) return search.adopt(asked);

  const bool may_be_wide = !job.calibrated.options().target.takes_only_codes;
  search.improve({.most_bits = may_be_wide ? in_wide_numbers : wide_bits, .keeps_weights = true}, false);
  recipe mended = search.best().choices;
  mended.weights = asked.weights;
  search.adopt(std::move(mended));
}

REQUANT_LAZY void try_rescalings(precision_search& search, const search_terms& terms) {
  search.try_rescaling([](refinement_job& trial) { smooth_quant(trial, equal_steps(0.2, 0.8, 5)); }, terms);
  if (!search.try_rescaling([](refinement_job& trial) { equalise(trial, 0.5); }, terms)) {
    search.try_rescaling([](refinement_job& trial) { equalise(trial, 0.25); }, terms);
  }
}

REQUANT_LAZY void refine_best(refinement_job& job) {
  precision_search& search = *job.search;
  const quantize_options& options = job.calibrated.options();
  const bool is_named = !options.scheme.empty();
  const bool may_widen = options.arithmetic == arithmetic_kind::exact;
  search_terms terms{.layers = job.layers,
                     .effort = 24,
                     .thrift = 0.125,
                     .ample_db = 45,
                     .most_bits = may_widen ? wide_bits : 8,
                     .most_time = 1.2,
                     .most_bytes = options.budget.max_bytes};
  const verdict before = search.best().judged;
  const bool may_change_structure = is_named && may_widen && !job.layers;
  const bool is_wrecked = may_change_structure && before.sqnr_db < poor_db / 2;
  if (is_wrecked) {
    try_structure(job, true);
    mend_activations(job);
  }
  const bool has_narrow_weights = job.choices.weights.bits < 8;
  const auto limit_bytes = [&] {
    if (!has_narrow_weights) return;
    terms.most_bytes =
        std::min(terms.most_bytes.value_or(SIZE_MAX), bytes_for_narrow_weights(job.calibrated, search.best()));
  };
  limit_bytes();

  // The noise of plainly rounded weights would hide every other, so a model that can afford it is tuned for each trial.
  const bool is_small = search.times().plain() < 1e9 && weight_bytes(search.best().model) < 2'000'000;
  if (is_small) search.try_tuning(terms);
  if (may_change_structure && !is_wrecked) try_structure(job, false);
  // A rescaling tightens ranges, and two or three samples would not show what that clips.
  if (is_named || search.measure().scored_samples() >= 4) try_rescalings(search, terms);
  if (!is_small) search.try_tuning(terms);
  // Tying shrinks the model at 8 bits too, so what it saves is not there to be spent.
  if (may_widen && !job.layers && !options.target.takes_only_codes && search.try_tying(terms)) limit_bytes();
  const bool is_wider = search.buy_width(terms);
  const bool is_larger = has_narrow_weights && search.spend_bytes(terms);
  const bool has_other_ranges = search.try_headroom(terms);
  if (is_small && (has_other_ranges || (is_wider && !is_larger))) search.try_tuning(terms);

  job.choices = search.best().choices;
  job.notes.push_back(text("on ", search.measure().scored_samples(), " samples",
                           search.measure().holds_aside() ? " held aside" : "", ", the further search gained ",
                           tenths(search.best().judged.gain_over(before)), " dB"));
}

REQUANT_LAZY void estimate_headroom(refinement_job& job) {
  precision_search search(job.calibrated, job.choices);
  search.try_headroom({.layers = job.layers});
  job.choices = search.best().choices;
  job.notes.push_back(search.notes().empty() ? "scaled the ranges by 1" : search.notes().back());
}

}  // namespace requant::detail
