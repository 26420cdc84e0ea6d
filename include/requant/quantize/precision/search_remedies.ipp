// The search's remedies that cost nothing at run time.
#pragma once

#include <algorithm>
#include <utility>

#include <requant/analysis/summary.hpp>
#include <requant/quantize/convert/tied_embeddings.hpp>
#include <requant/quantize/precision/search.hpp>
#include <requant/quantize/refine/equalise.hpp>
#include <requant/quantize/refine/gptq.hpp>
#include <requant/quantize/refine/input_channels.hpp>
#include <requant/quantize/refine/range_factors.hpp>

namespace requant::detail {

/// Some of the pool, which must outlive it.
REQUANT_LAZY class pooled_samples final : public data_source {
 public:
  explicit pooled_samples(std::span<const kept_sample> samples) : samples_(samples) {}

  std::string name() const override { return "the samples"; }
  std::size_t size() const override { return samples_.size(); }
  std::vector<tensor> sample(std::size_t index) override { return samples_[index].inputs; }

 private:
  std::span<const kept_sample> samples_;
};

/// A wrecked model is mended before it is tuned, since its noise would be all that the weights learn.
REQUANT_API void precision_search::improve(const search_terms& terms, bool may_tune) {
  const auto is_poor = [&] { return best_.judged.worst_db < poor_db; };
  // Without records of channels the whole pool runs again, which a large model repays only if next to nothing is left
  // of it.
  const bool affords_pool = run_work_ * static_cast<double>(calibrated_.pool().size()) < 2 * allowance(terms);
  const auto try_equalising = [&] {
    const bool may_run = affords_pool || best_.judged.worst_db < poor_db / 2;
    return try_rescaling([&](refinement_job& job) { equalise(job, 0.5, may_run); }, terms);
  };
  if (terms.most_bits > wide_bits && best_.judged.worst_db < terms.ample_db) try_rescaling(standardise_inputs<>, terms);
  const bool was_poor = is_poor();
  const bool is_equalised = try_equalising();
  const bool is_mended = mend_ranges(terms);

  const bool is_cheap = 8 * trial_work() < allowance(terms);
  const bool tunes_early = may_tune && !is_poor();
  const bool was_tuned = tunes_early && try_tuning(terms);
  bool has_changed = buy_width(terms);
  if ((has_changed || is_mended) && was_poor && !is_equalised) try_equalising();

  const auto clips_unseen = [&] { return best_.judged.gain_over(on_unseen(best_.choices).value_or(best_.judged)) > 1; };
  if (is_cheap && clips_unseen() && try_headroom(terms)) {
    buy_width(terms);
    has_changed = true;
  }
  // Other noise may have hidden what tuning gains. Only a small model's tuning depends on the widths.
  if (may_tune && (!tunes_early || (has_changed && (is_cheap || !was_tuned)))) try_tuning(terms);
  if (terms.most_bits > wide_bits && !terms.keeps_weights) try_tying(terms);
}

/// An embedding needs 8 bits, so a layer that shares its codes gets them too.
REQUANT_API bool precision_search::try_tying(const search_terms& terms) {
  recipe choices = best_.choices;
  choices.tied_layers = find_tied_layers(calibrated_.fused());
  std::erase_if(choices.tied_layers, [&](const std::string& name) { return choices.fixed_weight_bits.contains(name); });
  if (choices.tied_layers == best_.choices.tied_layers) return false;
  for (const std::string& name : choices.tied_layers) {
    if (choices.of_weights(name).bits >= 8) continue;
    choices.weight_bits[name] = 8;
    choices.tuned_layers.erase(name);
  }
  trial tied = attempt(std::move(choices));
  if (!tied.is_made() || weight_bytes(tied.model) >= weight_bytes(best_.model)) return false;
  const double saved = cost_of(best_) - cost_of(tied);
  const double lost = worth_of_noise(tied.judged.least_db, terms) - worth_of_noise(best_.judged.least_db, terms);
  if (lost > saved && best_.judged.gain_over(tied.judged) > least_gain_db) return false;
  best_ = std::move(tied);
  return true;
}

REQUANT_API bool precision_search::try_rescaling(const remedy& rescale, const search_terms& terms) {
  const bool is_affordable = traversal_work_of(calibrated_) < allowance(terms);
  if (!judge_->holds_aside() || !calibrated_.stated_scales().empty() || !is_affordable) return false;
  const graph original = calibrated_.reference();
  model_statistics statistics = calibrated_.statistics();

  recipe choices = best_.choices;
  std::vector<std::string> notes;
  pooled_samples<> samples(judge_->fitting());
  refinement_job job{calibrated_, samples, choices, notes, terms.layers, calibrated_.options().seed};
  job.work_limit = allowance(terms) / 2;
  rescale(job);
  if (std::ranges::equal(calibrated_.reference().values, original.values, {}, &value::constant, &value::constant))
    return false;

  judge former = std::move(*judge_);
  follow_reference();
  const bool adds_work = choices.wide_nodes.size() > best_.choices.wide_nodes.size();
  trial tried = attempt(is_tuned() ? tuned(std::move(choices), terms) : std::move(choices));
  const bool repays = !adds_work || tried.judged.gain_over(best_.judged) > mending_db;
  if (repays && keeps(std::move(tried))) {
    if (std::ranges::count(rescalings_, notes.back()) == 0) rescalings_.push_back(notes.back());
    return true;
  }
  calibrated_.restore(original, std::move(statistics));
  judge_.emplace(std::move(former));
  times_.emplace(calibrated_);
  run_work_ = work_of(calibrated_);
  return false;
}

REQUANT_API recipe precision_search::tuned(recipe choices, const search_terms& terms) {
  choices.tuned_layers.clear();
  std::vector<std::string> notes;
  pooled_samples<> samples(judge_->fitting());
  refinement_job job{calibrated_, samples, choices, notes, terms.layers, calibrated_.options().seed};
  job.work_limit = allowance(terms);
  gptq(job);
  tuning_ = notes.back();
  return choices;
}

/// Each layer takes a plan of its own, which a graph of very many cannot afford.
REQUANT_API bool precision_search::try_tuning(const search_terms& terms) {
  const bool is_affordable = 2 * preparation_work_of(calibrated_) < allowance(terms);
  if (!judge_->holds_aside() || !calibrated_.stated_scales().empty() || !is_affordable) return false;
  const std::string before = tuning_;
  recipe choices = tuned(best_.choices, terms);
  if (!choices.tuned_layers.empty() && keeps(attempt(std::move(choices)))) return true;
  tuning_ = before;
  return false;
}

/// Whether ranges are too tight shows only on samples that they have not seen.
REQUANT_API bool precision_search::try_headroom(const search_terms& terms) {
  const recipe plain = best_.choices;
  verdict least = on_unseen(plain).value_or(best_.judged);
  std::optional<trial> winner;
  const float factor = climb_range_factor(judge_->scored_samples(), [&](float tried) {
    trial made = attempt(with_range_factor(calibrated_, terms.layers, plain, tried));
    const verdict found = on_unseen(made.choices).value_or(made.judged);
    if (found.gain_over(least) < least_gain_db) return false;
    least = found;
    winner = std::move(made);
    return true;
  });
  if (!winner) return false;
  best_ = std::move(*winner);
  range_factor_ = factor;
  return true;
}

}  // namespace requant::detail
