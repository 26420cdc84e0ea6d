// The search for numbers that no range holds, and for the smallest region that has them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <ranges>
#include <utility>

#include <requant/quantize/precision/search.hpp>

namespace requant::detail {

/// The noise that would leave a model at `sqnr_db`, on the scale of a verdict's noise.
REQUANT_LAZY double noise_at(double sqnr_db, const verdict& judged) {
  return judged.noise * std::pow(10, (judged.worst_db - sqnr_db) / 10);
}

/// The steps off the ladder that do most for `made`, which has 16 bits everywhere. Wide numbers in light nodes come
/// first. Heavy nodes, and at last floats, are for a model that is still wrecked, and only if the others would do
/// little.
REQUANT_API widening_steps precision_search::unrounding_steps(const trial& made, std::span<const rounding_site> sites,
                                                              const search_terms& terms) const {
  const auto steps_within = [&](int most_bits, double most_time) {
    widening_steps found;
    for (const rounding_site& site : sites) {
      const std::optional<int> rung = unrounded_rung(site, made.choices, calibrated_.operators(), most_time);
      if (rung && *rung <= most_bits) found.push_back({&site, *rung, site.output_noise, 0, most_time});
    }
    return found;
  };
  widening_steps steps = steps_within(in_wide_numbers, light_wide_node());
  for (const int most_bits : {in_wide_numbers, terms.most_bits}) {
    widening_steps dearer = steps_within(most_bits, heavy_wide_node());
    if (made.judged.sqnr_db < poor_db && total_gain(dearer) > 5 * total_gain(steps)) steps = std::move(dearer);
  }

  if (steps.empty()) return {};

  // A site of a thousandth of the noise waits until the great ones are gone, and it can be measured.
  constexpr double least_share = 1e-3;
  double left = total_noise(sites);
  const double negligible = std::max(noise_at(roomy_db, made.judged), least_share * left);
  const double least_gain = std::max(negligible / static_cast<double>(sites.size()), least_share * steps.front().gain);
  std::size_t count = 0;
  while (count < steps.size() && left > negligible && steps[count].gain > least_gain) {
    left -= steps[count++].gain;
  }
  steps.resize(count);
  return steps;
}

/// Whether a node's result is linear in those of its operands that are not constant.
REQUANT_LAZY bool is_linear(const node& subject, const graph& part, const registry& operators) {
  if (subject.is<ops::table>()) return std::ranges::all_of(subject.bodies.at(0).nodes, &node::is<ops::neg>);
  if (operators.has(subject, trait::moves_data)) return true;
  const bool scales = subject.is<ops::mul>() || operators.has(subject, trait::weighted);
  return !is_clamped(subject) &&
         (subject.is<ops::add, ops::sub>() || (scales && part.values[subject.inputs.at(1)].constant));
}

/// The values that are linear in the model's inputs, and that lead to an unrounded node: a bank of filters, mostly.
REQUANT_LAZY name_set linear_front_end(const graph& model, const recipe& choices, const registry& operators) {
  std::vector<bool> is_linear_value = known_when_planned(model, operators);
  std::ranges::for_each(model.inputs, [&](value_id id) { is_linear_value[id] = true; });
  for (const node& current : model.nodes) {
    const auto is_ready = [&](value_id id) { return id == no_value || is_linear_value[id]; };
    if (!std::ranges::all_of(current.inputs, is_ready) || !is_linear(current, model, operators)) continue;
    for (const value_id id : current.outputs) {
      if (id != no_value) is_linear_value[id] = true;
    }
  }
  name_set front_end;
  for (const node& current : std::views::reverse(model.nodes)) {
    const auto is_inside = [&](value_id id) { return id != no_value && front_end.contains(model.values[id].name); };
    if (!choices.wide_nodes.contains(current.name) && std::ranges::none_of(current.outputs, is_inside)) continue;
    for (const value_id id : current.inputs) {
      if (id != no_value && is_linear_value[id]) front_end.insert(model.values[id].name);
    }
  }
  return front_end;
}

/// Such a front end hands on whatever loudness it gets. If even the samples leave 16 bits no room to spare, another
/// recording will be clipped or drowned.
REQUANT_API recipe precision_search::with_unrounded_front_end(recipe choices, const trial& probe,
                                                              const search_terms& terms) {
  const name_set front_end = linear_front_end(calibrated_.fused(), choices, calibrated_.operators());
  const std::vector<rounding_site> sites = free_sites(probe, terms, wide_bits + 1);
  widening_steps steps;
  for (const rounding_site& site : sites) {
    const bool can_change = unrounded_rung(site, choices, calibrated_.operators(), heavy_wide_node()).has_value();
    if (front_end.contains(site.value) && can_change) steps.push_back({&site, in_floats, 0, 0, heavy_wide_node()});
  }
  const bool helps =
      !steps.empty() && attempt(with_steps(probe.choices, steps)).judged.gain_over(probe.judged) >= mending_db;
  return helps ? with_steps(std::move(choices), steps) : choices;
}

REQUANT_API trial precision_search::at_full_width(const trial& made, const search_terms& terms) {
  const std::vector<rounding_site> sites = free_sites(made, terms, wide_bits);
  if (sites.empty()) return made;
  recipe choices = with_steps(made.choices, steps_up_to(wide_bits, sites));
  choices.tuned_layers.clear();
  return attempt(std::move(choices));
}

REQUANT_API bool precision_search::holds_in_16_bits() {
  const trial probe = at_full_width(best_, {});
  return !probe.is_made() || probe.judged.sqnr_db >= poor_db;
}

/// With 16 bits everywhere, what is still lost is lost to numbers that no range holds. More bits would not mend that,
/// and other samples make it worse, so the region that has such numbers is left unrounded whatever it costs.
REQUANT_API bool precision_search::mend_ranges(const search_terms& terms) {
  constexpr int most_rounds = 10;
  const bool is_affordable = best_.judged.worst_db < poor_db || 8 * trial_work() < allowance(terms);
  if (terms.most_bits <= wide_bits || best_.judged.worst_db >= sound_db || !is_affordable) return false;

  trial probe = at_full_width(best_, terms);
  const bool is_wrecked = probe.judged.sqnr_db < poor_db;
  trial confirmed = probe;
  recipe tried = best_.choices;
  std::optional<recipe> mended;
  for (int round = 0; round < (is_wrecked ? most_rounds : 2) && probe.is_made() && probe.judged.worst_db < sound_db;
       ++round) {
    const std::vector<rounding_site> sites = ranked_sites(probe, terms, wide_bits + 1);
    const widening_steps steps = unrounding_steps(probe, sites, terms);
    // The steps must account for much of the noise. That of a wrecked model can be far more than the sum of its parts.
    const double least_noise =
        probe.judged.sqnr_db < poor_db ? noise_at(sound_db, probe.judged) : probe.judged.noise / 4;
    if (steps.empty() || total_gain(steps) < least_noise) break;
    tried = with_steps(std::move(tried), steps);
    probe = attempt(with_steps(std::move(probe.choices), steps));
    if (probe.is_made()) probe = at_full_width(probe, terms);
    const bool is_usable = tried.same_bits_nodes.empty() || probe.judged.sqnr_db >= poor_db;
    if (!is_usable || probe.judged.gain_over(confirmed.judged) < mending_db) continue;
    confirmed = probe;
    mended = tried;
  }
  if (!mended) return false;

  const bool is_tight = confirmed.judged.sqnr_db < (calibrated_.options().integer_only ? poor_db : roomy_db);
  adopt(is_wrecked && is_tight ? with_unrounded_front_end(std::move(*mended), confirmed, terms) : std::move(*mended));
  return true;
}

}  // namespace requant::detail
