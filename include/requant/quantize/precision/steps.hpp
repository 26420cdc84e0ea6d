// The ladder that a site climbs: 8 bits, as many as keep its sums fast, 16 bits, wide numbers and, at last, floats.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <requant/quantize/precision/range_analysis.hpp>
#include <requant/quantize/precision/sensitivity.hpp>

namespace requant::detail {

/// The rungs on which a site is not rounded at all.
inline constexpr int in_wide_numbers = 32;
inline constexpr int in_floats = 64;

/// One site going up one rung.
struct widening_step {
  const rounding_site* site;
  int bits;
  double gain;           ///< the noise that it takes from the outputs, where each bit leaves a quarter
  double bytes;          ///< what it adds to the weights
  double most_time = 0;  ///< off the ladder: what one of the site's neighbours may take in wide numbers
};

using widening_steps = std::vector<widening_step>;

REQUANT_LAZY double total_gain(std::span<const widening_step> steps) noexcept {
  double sum = 0;
  for (const widening_step& rise : steps) {
    sum += rise.gain;
  }
  return sum;
}

/// Calls `action` once for each node whose form depends on a site.
template <class Action>
void for_each_neighbour(const rounding_site& site, const Action& action) {
  std::ranges::for_each(site.writers, [&](const timed_node* writer) { action(*writer); });
  for (const timed_node* reader : site.readers) {
    if (!std::ranges::binary_search(site.writers, reader)) action(*reader);
  }
}

/// The widest first rung at which the layers around a site keep sums of 32 bits. Weights leave room for inputs of 16
/// bits, which cost little more than those of 12; values leave room for 12 in the other operand.
REQUANT_LAZY int fast_bits_of(const rounding_site& site) {
  constexpr int least = 12;
  int bits = wide_bits;
  for (const timed_node* layer : site.is_weights() ? site.writers : site.readers) {
    bits = std::min(bits, layer->fast_bits + 8 - (site.is_weights() ? wide_bits : least));
  }
  return std::max(bits, least);
}

/// With `whole_words` there is no rung between 8 and 16 bits.
REQUANT_LAZY widening_steps steps_up_to(int most_bits, std::span<const rounding_site> sites, bool whole_words = false) {
  widening_steps steps;
  for (const rounding_site& site : sites) {
    int bits = site.bits();
    double noise = site.output_noise;
    for (const int wider : {8, whole_words ? wide_bits : fast_bits_of(site), wide_bits}) {
      if (wider <= bits || wider > most_bits) continue;
      const double left = noise * std::exp2(2 * (bits - wider));
      steps.push_back({&site, wider, noise - left, static_cast<double>(site.elements) * (wider - bits) / 8});
      bits = wider;
      noise = left;
    }
  }
  return steps;
}

/// The rung after 16 bits, if a site has one. Wide numbers serve if what computes it can give them and something can
/// take them, unless they would take longer than `most_time`.
REQUANT_LAZY std::optional<int> unrounded_rung(const rounding_site& site, const recipe& choices,
                                               const registry& operators, double most_time) {
  const auto is_open = [&](const timed_node* timed) { return !choices.leaves_unrounded(*timed->source); };
  const auto is_locked = [&](const timed_node* timed) {
    const node& subject = *timed->source;
    return (!subject.bodies.empty() && !subject.is<ops::table>()) || operators.has(subject, trait::stateful) ||
           has_fixed_width(subject, *timed->part, choices);
  };
  const auto can_be_wide = [&](const timed_node* timed) {
    const bool holds_table =
        timed->operand(timed->source->inputs[0]).constant && operators.has(*timed->source, trait::rearranges);
    return !is_open(timed) ||
           (has_wide_form(*timed->source, operators) && !holds_table && time_model::when_wide(*timed) <= most_time);
  };
  const auto computes = [&](const timed_node* timed) {
    return is_open(timed) && !only_moves_data(*timed->source, operators);
  };
  const auto must_change = [&](const timed_node* timed) { return is_open(timed) && is_locked(timed); };
  if (std::ranges::any_of(site.writers, must_change) || std::ranges::any_of(site.readers, must_change))
    return std::nullopt;
  if (std::ranges::none_of(site.writers, is_open) && std::ranges::none_of(site.readers, is_open)) return std::nullopt;

  const bool is_taken = std::ranges::all_of(site.readers, can_be_wide) ||
                        std::ranges::any_of(site.readers, [&](const timed_node* reader) {
                          return computes(reader) && can_be_wide(reader);
                        });
  return is_taken && std::ranges::all_of(site.writers, can_be_wide) ? in_wide_numbers : in_floats;
}

/// What refinements fitted to a site's narrow codes does not suit its wide ones.
REQUANT_LAZY void take_step(recipe& choices, const widening_step& rise, const registry& operators) {
  const rounding_site& site = *rise.site;
  int& bits = site.is_weights() ? choices.weight_bits[site.node] : choices.value_bits[site.value];
  bits = std::max(bits, std::min(rise.bits, wide_bits));
  if (site.is_weights()) choices.tuned_layers.erase(site.node);
  choices.tuned_ranges.erase(site.value);
  choices.range_factors.erase(site.value);
  if (rise.bits <= wide_bits) return;

  for_each_neighbour(site, [&](const timed_node& timed) {
    const node& subject = *timed.source;
    if (choices.leaves_unrounded(subject)) return;
    // The functions of floats differ between libraries, so floats are left only the sums of products.
    const bool avoids_floats = rise.bits == in_floats && timed.work.products == 0;
    if (has_wide_form(subject, operators) && (avoids_floats || time_model::when_wide(timed) <= rise.most_time)) {
      choices.wide_nodes.insert(subject.name);
    } else if (rise.bits == in_floats) {
      choices.float_nodes.insert(subject.name);
      choices.same_bits_nodes.insert(subject.name);
    } else {
      return;
    }
    choices.tuned_layers.erase(subject.name);
  });
}

/// The part of a recipe on which the time of a site's neighbours depends.
REQUANT_LAZY recipe excerpt(const recipe& choices, const rounding_site& site, const conversion_log& log) {
  recipe part{choices.arithmetic, choices.weights, choices.activations};
  for_each_neighbour(site, [&](const timed_node& timed) {
    const node& subject = *timed.source;
    part.weight_bits[subject.name] = choices.of_weights(subject.name).bits;
    if (choices.wide_nodes.contains(subject.name)) part.wide_nodes.insert(subject.name);
    if (choices.float_nodes.contains(subject.name)) part.float_nodes.insert(subject.name);
    if (choices.same_bits_nodes.contains(subject.name)) part.same_bits_nodes.insert(subject.name);
    for (const value_id id : time_model::operands_of(subject)) {
      const auto owner = log.owners.find(timed.operand(id).name);
      if (owner != log.owners.end()) part.value_bits[owner->second] = choices.of_value(owner->second).bits;
    }
  });
  return part;
}

/// The fewest of `steps`, which come best first, that satisfy `is_enough`; or none if all of them do not. It doubles
/// their number, bisects, and then tries to do without each of the last few.
REQUANT_LAZY std::optional<widening_steps> fewest_steps(const widening_steps& steps,
                                                        const std::function<bool(const widening_steps&)>& is_enough) {
  constexpr std::size_t most_removals = 8;
  const auto first = [&](std::size_t count) {
    return widening_steps(steps.begin(), steps.begin() + static_cast<std::ptrdiff_t>(count));
  };
  std::size_t least = 0;  // fewer are known to fail
  std::size_t enough = 0;
  while (!is_enough(first(enough))) {
    if (enough == steps.size()) return std::nullopt;
    least = enough + 1;
    enough = std::min(std::max<std::size_t>(2 * enough, 1), steps.size());
  }
  while (least < enough) {
    const std::size_t middle = (least + enough) / 2;
    if (is_enough(first(middle))) {
      enough = middle;
    } else {
      least = middle + 1;
    }
  }

  widening_steps kept = first(enough);
  for (std::size_t back = 2; back <= std::min(enough, most_removals + 1); ++back) {
    widening_steps fewer = kept;
    std::erase_if(fewer, [&removed = steps[enough - back]](const widening_step& rise) {
      return rise.site == removed.site && rise.bits >= removed.bits;
    });
    if (fewer.size() < kept.size() && is_enough(fewer)) kept = std::move(fewer);
  }
  return kept;
}

}  // namespace requant::detail
