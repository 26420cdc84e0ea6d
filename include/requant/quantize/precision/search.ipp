// Buying width by what time is worth.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <requant/analysis/summary.hpp>
#include <requant/core/some_names.hpp>
#include <requant/quantize/layer_settings.hpp>
#include <requant/quantize/precision/budget.hpp>
#include <requant/quantize/precision/search.hpp>

namespace requant::detail {

REQUANT_API precision_search::precision_search(calibration& calibrated, recipe start) : calibrated_(calibrated) {
  adopt(std::move(start));
  plain_bytes_ = static_cast<double>(weight_bytes(best_.model));
}

REQUANT_API void precision_search::follow_reference() {
  judge_.emplace(calibrated_);
  times_.emplace(calibrated_);
  run_work_ = work_of(calibrated_);
}

REQUANT_API void precision_search::adopt(recipe choices) {
  if (!judge_) follow_reference();
  best_ = made_from(std::move(choices));
}

/// A kernel may refuse some widths of some layers.
REQUANT_API trial precision_search::attempt(recipe choices) const {
  return catching<error>([&] { return made_from(choices); },
                         [&](const error&) { return trial{.choices = choices, .judged = verdict::refused()}; });
}

REQUANT_API trial precision_search::made_from(recipe choices) const {
  trial made{std::move(choices)};
  made.model = calibrated_.convert(made.choices, &made.log);
  if (!calibrated_.pool().empty()) made.judged = (*judge_)(made.model);
  return made;
}

REQUANT_API std::optional<verdict> precision_search::on_unseen(const recipe& choices) {
  const std::optional<model_statistics>& unseen = judge_->unseen_statistics();
  if (!unseen) return std::nullopt;
  return (*judge_)(convert(calibrated_.fused(), calibrated_.operators(), *unseen, choices));
}

REQUANT_API bool precision_search::keeps(trial tried) {
  if (tried.judged.gain_over(best_.judged) < least_gain_db) return false;
  best_ = std::move(tried);
  return true;
}

/// About a second, or a third of what calibration took.
REQUANT_API double precision_search::allowance(const search_terms& terms) const {
  constexpr double least_work = 3e10;
  return terms.effort * std::max(least_work, run_work_ * static_cast<double>(calibrated_.samples()) / 3);
}

REQUANT_API double precision_search::trial_work() const {
  return 2 * preparation_work_of(calibrated_) + judge_->runs() * times_->plain() / 2;
}

/// As a share of the time at which the search for width began. Large weights count too, since they have to be stored
/// and fetched.
REQUANT_LAZY double cost_of_bytes(double bytes, double plain_bytes) { return bytes / std::max(plain_bytes, 1e6); }

REQUANT_API double precision_search::cost_of(const trial& made) const {
  return times_->of(made.choices, made.log) / time_unit_ +
         cost_of_bytes(static_cast<double>(weight_bytes(made.model)), plain_bytes_);
}

REQUANT_API std::vector<rounding_site> precision_search::free_sites(const trial& made, const search_terms& terms,
                                                                    int too_many_bits) {
  std::vector<rounding_site> sites = find_sites(calibrated_, *times_, made, too_many_bits);
  std::erase_if(sites, [&](const rounding_site& site) {
    const recipe& choices = made.choices;
    const bool keeps_weights = terms.keeps_weights || (calibrated_.options().target.has_16x8 && site.bits() >= 8);
    const bool is_fixed =
        site.is_weights() ? keeps_weights || choices.fixed_weight_bits.contains(site.node)
                          : choices.fixed_value_bits.contains(site.value) || choices.value_scales.contains(site.value);
    const auto own =
        std::ranges::find(site.writers, site.node, [](const timed_node* writer) { return writer->source->name; });
    return is_fixed ||
           (terms.layers && !terms.layers(own == site.writers.end() ? node{site.node, std::string(input_as_layer::name)}
                                                                    : *(*own)->source));
  });
  return sites;
}

REQUANT_API std::vector<rounding_site> precision_search::ranked_sites(const trial& made, const search_terms& terms,
                                                                      int too_many_bits) {
  std::vector<rounding_site> sites = free_sites(made, terms, too_many_bits);
  if (!sites.empty()) rank_sites(sites, made, calibrated_, *judge_, allowance(terms) * 2 / 3);
  return sites;
}

REQUANT_API std::vector<rounding_site> precision_search::ranked_sites(const search_terms& terms) {
  return ranked_sites(best_, terms, wide_bits);
}

REQUANT_API recipe precision_search::with_steps(recipe choices, std::span<const widening_step> steps) const {
  for (const widening_step& rise : steps) {
    take_step(choices, rise, calibrated_.operators());
  }
  return choices;
}

REQUANT_LAZY widening_steps next_rungs(std::span<const rounding_site> sites, const target_rules& target) {
  widening_steps steps;
  for (const rounding_site& site : sites) {
    const widening_steps ladder = steps_up_to(wide_bits, {&site, 1}, target.has_16x8);
    if (!ladder.empty() && (!site.is_weights() || site.bits() >= 8)) steps.push_back(ladder.front());
  }
  return steps;
}

REQUANT_LAZY double predicted_gain_db(std::span<const widening_step> steps, double noise) {
  return -10 * std::log10(std::max(1 - total_gain(steps) / noise, 1e-12));
}

/// Orders `steps` by their gain for their cost, and takes as many as leave the least sum of cost and noise. `explained`
/// is the sum of all sites' sensitivities. Noise beyond it, which arises inside nodes, is spread over them.
REQUANT_API widening_steps precision_search::worth_taking(widening_steps steps, const trial& made, double explained,
                                                          double time_left, const search_terms& terms) const {
  constexpr double least_cost = 1e-4;
  if (explained == 0) return {};
  recipe choices = made.choices;
  const auto cost_of_taking = [&](const widening_step& rise, recipe& changed) {
    double time = 0;
    for_each_neighbour(*rise.site, [&](const timed_node& timed) { time -= time_model::of(timed, changed, made.log); });
    take_step(changed, rise, calibrated_.operators());
    for_each_neighbour(*rise.site, [&](const timed_node& timed) { time += time_model::of(timed, changed, made.log); });
    return least_cost + time / time_unit_ + cost_of_bytes(rise.bytes, plain_bytes_);
  };
  const auto cost_alone = [&](const widening_step& rise) {
    recipe around = excerpt(choices, *rise.site, made.log);
    return cost_of_taking(rise, around);
  };

  // A step gets cheaper or dearer as its neighbours are taken, so each is priced again when its turn comes.
  using priced = std::pair<double, const widening_step*>;
  std::vector<priced> waiting;
  std::ranges::for_each(steps,
                        [&](const widening_step& rise) { waiting.emplace_back(rise.gain / cost_alone(rise), &rise); });
  std::ranges::make_heap(waiting);

  widening_steps taken;
  std::size_t best_count = 0;
  double left = explained;
  double cost = 0;
  const double figure = made.judged.least_db - std::max(10 * std::log10(explained / made.judged.noise), 0.0);
  double least_sum = worth_of_noise(figure, terms);
  while (!waiting.empty()) {
    std::ranges::pop_heap(waiting);
    const auto [promised, rise] = waiting.back();
    const double price = cost_alone(*rise);
    if (rise->gain / price < 0.9 * promised) {
      waiting.back().first = rise->gain / price;
      std::ranges::push_heap(waiting);
      continue;
    }
    waiting.pop_back();
    if (cost + price > time_left) continue;
    cost += cost_of_taking(*rise, choices);
    left = std::max(left - rise->gain, 1e-12 * explained);
    taken.push_back(*rise);
    const double sum = cost + worth_of_noise(figure + 10 * std::log10(explained / left), terms);
    if (sum >= least_sum) continue;
    least_sum = sum;
    best_count = taken.size();
  }
  taken.resize(best_count);
  return taken;
}

/// Where a survey cannot be afforded again, each site keeps its sensitivity, less what its new bits take away.
REQUANT_LAZY std::vector<rounding_site> with_earlier_ranks(std::vector<rounding_site> sites,
                                                           std::span<const rounding_site> earlier) {
  std::map<std::pair<std::string_view, std::string_view>, const rounding_site*> known;
  std::ranges::for_each(earlier, [&](const rounding_site& site) { known.try_emplace({site.node, site.value}, &site); });
  for (rounding_site& site : sites) {
    const auto found = known.find({site.node, site.value});
    if (found != known.end())
      site.output_noise = found->second->output_noise * std::exp2(2 * (found->second->bits() - site.bits()));
  }
  return sites;
}

/// While the model is wrecked it goes on from a round that gained nothing, since one fault may hide another.
REQUANT_API bool precision_search::buy_width(const search_terms& terms) {
  constexpr int fewest_rounds = 3;  // that the work always allows, since only the first needs a survey
  constexpr int most_rounds = 8;
  if (terms.most_bits <= 8) return false;
  const double start_time = times_->of(best_.choices, best_.log);
  time_unit_ = std::max(start_time, times_->unit());
  const double most_cost = cost_of(best_) + (terms.most_time - 1) * start_time / time_unit_;
  double work_left = 1.5 * allowance(terms);
  double survey_work = 0;
  std::vector<rounding_site> sites;
  bool has_gained = false;
  std::optional<trial> ahead;
  std::vector<std::pair<std::string, int>> confirmed = widened_;
  for (int round = 0; round < most_rounds; ++round) {
    const trial& from = ahead ? *ahead : best_;
    const bool is_poor = from.judged.worst_db < poor_db;
    const bool is_spent = work_left <= 0 && round >= fewest_rounds && !is_poor;
    if (!from.is_made() || from.judged.least_db >= terms.ample_db || is_spent) break;

    const bool surveys = round == 0 || is_poor || work_left > survey_work;
    sites =
        surveys ? ranked_sites(from, terms, wide_bits) : with_earlier_ranks(free_sites(from, terms, wide_bits), sites);
    const widening_steps steps = worth_taking(next_rungs(sites, calibrated_.options().target), from, total_noise(sites),
                                              most_cost - cost_of(from), terms);
    if (steps.empty()) break;
    survey_work = std::min(allowance(terms) * 2 / 3, static_cast<double>(sites.size()) * judge_->runs() * run_work_);
    work_left -= trial_work() + (surveys ? survey_work : 0);

    trial next = attempt(with_steps(from.choices, steps));
    note_steps(steps);
    // The judge's few samples may hide a small gain that the sensitivities show.
    const double measured_db = next.judged.gain_over(best_.judged);
    const double predicted_db = predicted_gain_db(steps, std::max(total_noise(sites), from.judged.noise));
    const double gain_db = ahead || measured_db < -2 * least_gain_db
                               ? measured_db
                               : std::max(measured_db, std::midpoint(measured_db, std::min(predicted_db, 1.0)));
    // The judge is rough, so a gain counts for up to twice as much, by at most a decibel.
    const double reached_db = std::max(best_.judged.least_db + gain_db, next.judged.least_db) + std::min(gain_db, 1.0);
    const double worth = worth_of_noise(best_.judged.least_db, terms) - worth_of_noise(reached_db, terms);
    const bool fits = !terms.most_bytes || budgeted_bytes(calibrated_.options(), next.model) <= *terms.most_bytes;
    if (fits && gain_db >= least_gain_db && worth >= cost_of(next) - cost_of(best_)) {
      best_ = std::move(next);
      ahead.reset();
      confirmed = widened_;
      has_gained = true;
    } else if (fits && (is_poor || !ahead)) {
      ahead = std::move(next);
    } else {
      break;
    }
  }
  widened_ = std::move(confirmed);
  return has_gained;
}

REQUANT_API void precision_search::note_steps(std::span<const widening_step> steps) {
  for (const widening_step& rise : steps) {
    widened_.emplace_back(rise.site->is_weights() ? rise.site->node + " (weights)" : rise.site->node, rise.bits);
  }
}

REQUANT_API std::vector<std::string> precision_search::notes() const {
  std::vector<std::string> notes = rescalings_;
  if (is_tuned() && !tuning_.empty()) notes.push_back(tuning_);
  if (!best_.choices.tied_layers.empty()) {
    const std::vector<std::string> tied(best_.choices.tied_layers.begin(), best_.choices.tied_layers.end());
    notes.push_back("stored an embedding once, as the weights of " + some_names(tied));
  }
  if (range_factor_ != 1) notes.push_back(text("scaled the ranges by ", range_factor_));
  const auto list = [&](const char* words, int least, int most) {
    std::vector<std::string> names;
    std::unordered_set<std::string_view> listed;
    for (const auto& [name, bits] : widened_) {
      if (bits >= least && bits <= most && listed.insert(name).second) names.push_back(name);
    }
    if (!names.empty()) notes.push_back(words + some_names(names));
  };
  list("left at 8 bits: ", 8, 8);
  list("widened to 16 bits: ", 9, wide_bits);
  return notes;
}

}  // namespace requant::detail
