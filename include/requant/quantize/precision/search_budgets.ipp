// Buying width until a budget is met, or spent.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include <requant/analysis/summary.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/quantize/precision/budget.hpp>
#include <requant/quantize/precision/search.hpp>

namespace requant::detail {

/// The steps that the bytes can pay for, taken by their gain for each byte.
REQUANT_API widening_steps precision_search::within_bytes(widening_steps steps, std::size_t most_bytes) const {
  sort_stably(steps, std::greater{}, [](const widening_step& rise) { return rise.gain / (rise.bytes + 1); });
  const auto bytes_of = [&](const graph& model) { return budgeted_bytes(calibrated_.options(), model); };
  double spare = static_cast<double>(most_bytes) - static_cast<double>(bytes_of(best_.model));
  widening_steps paid;
  std::unordered_set<const rounding_site*> unpaid;
  for (const widening_step& rise : steps) {
    if (rise.bytes > spare || unpaid.contains(rise.site)) {
      unpaid.insert(rise.site);
      continue;
    }
    spare -= rise.bytes;
    paid.push_back(rise);
  }
  // Biases and tables grow with wide operands too, which only a conversion shows.
  while (!paid.empty() && bytes_of(calibrated_.convert(with_steps(best_.choices, paid))) > most_bytes) {
    paid.pop_back();
  }
  return paid;
}

REQUANT_API bool precision_search::spend_bytes(const search_terms& terms) {
  std::vector<rounding_site> sites = ranked_sites(best_, terms, 8);
  std::erase_if(sites, [](const rounding_site& site) { return !site.is_weights(); });
  const widening_steps steps = within_bytes(steps_up_to(8, sites), terms.most_bytes.value());
  if (steps.empty()) return false;
  recipe choices = with_steps(best_.choices, steps);
  if (!keeps(attempt(is_tuned() ? tuned(std::move(choices), terms) : std::move(choices)))) return false;
  note_steps(steps);
  return true;
}

/// A budget of bytes alone is spent on bringing weights up to 8 bits.
REQUANT_API std::string precision_search::meet_budget(data_source* data) {
  const quantize_budget& budget = calibrated_.options().budget;
  const std::vector<rounding_site> sites = ranked_sites({.effort = 2});
  widening_steps steps = steps_up_to(limits_accuracy(budget) ? wide_bits : 8, sites);
  if (!limits_accuracy(budget))
    std::erase_if(steps, [](const widening_step& rise) { return !rise.site->is_weights(); });
  if (budget.max_bytes) steps = within_bytes(std::move(steps), *budget.max_bytes);
  sort_stably(steps, std::greater{}, &widening_step::gain);

  std::string figures;
  if (limits_accuracy(budget)) {
    budget_judge scorer(calibrated_, data);
    budget_judge::verdict latest;
    const auto fewest = fewest_steps(steps, [&](const widening_steps& taken) {
      latest = scorer(calibrated_.convert(with_steps(best_.choices, taken)));
      if (latest.is_met) figures = latest.figures();
      return latest.is_met;
    });
    require(fewest.has_value(), "the budget cannot be met: with every layer as wide as ",
            budget.max_bytes ? "the bytes allow" : "it may be", ", the model has ", latest.figures());
    steps = *fewest;
  }
  adopt(with_steps(best_.choices, steps));
  if (budget.max_bytes) {
    figures +=
        text(figures.empty() ? "" : " and ", budgeted_bytes(calibrated_.options(), best_.model), " bytes of weights");
  }

  std::vector<rounding_site> widened;
  std::ranges::copy_if(sites, std::back_inserter(widened), [&](const rounding_site& site) {
    return std::ranges::count(steps, &site, &widening_step::site) > 0;
  });
  return text("met the budget at ", figures, ", from w", best_.choices.weights.bits, "a",
              best_.choices.activations.bits, " with ",
              widened.empty() ? "nothing widened" : text(widened.size(), " widened: ", some_sites(widened)));
}

}  // namespace requant::detail
