// `best`: rehearses whatever suits the model, and applies what helped on the samples held aside.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <requant/quantize/precision/default_widths.hpp>
#include <requant/quantize/refine/equalise.hpp>
#include <requant/quantize/refine/gptq.hpp>
#include <requant/quantize/refine/headroom.hpp>
#include <requant/quantize/refine/smooth_quant.hpp>
#include <requant/quantize/refine/wider_sites.hpp>

namespace requant::detail {

class best_search {
 public:
  REQUANT_LAZY explicit best_search(refinement_job& job)
      : job_(job),
        stage_(job),
        tuning_(stage_.fitting(), count_within(cheap_work / work_of(job.calibrated), 4, 128), job.seed),
        choices_(job.choices),
        is_small_(work_of(job.calibrated) <= cheap_work && constant_count(job.calibrated.fused()) <= few_weights),
        best_db_(rehearsed_db(choices_)) {}

  REQUANT_LAZY void run() {
    const double plain_db = best_db_;
    if (is_small_) try_gptq();
    if (may_widen() && has_named_scheme() && !job_.layers) widen_streams();
    try_rewrites();
    if (may_widen() || has_narrow_weights(choices_)) choose_widths();
    try_headroom();
    if (is_small_ && !rehearses_gptq_) try_gptq();  // noise that is now gone may have hidden its gain
    job_.notes.push_back(text("in trials on ", stage_.judges(), " samples held aside, what follows gained ",
                              tenths(best_db_ - plain_db), " dB"));

    std::ranges::for_each(rewrites_, [&](const method& kept) { kept(job_); });
    std::ranges::move(notes_, std::back_inserter(job_.notes));
    job_.choices = std::move(choices_);
    if (rehearses_gptq_) gptq(job_);
    if (!is_small_) try_once([](refinement_job& job) { gptq(job); });
  }

 private:
  using method = std::function<void(refinement_job&)>;

  /// Below these, in multiply-adds and in weights, GPTQ takes about a second and can be part of every trial.
  static constexpr double cheap_work = 4e9;
  static constexpr std::size_t few_weights = 2'000'000;

  /// What wider sites may add to the model's work.
  static constexpr double affordable_share = 0.18;

  REQUANT_LAZY static std::size_t constant_count(const graph& model) {
    std::size_t count = 0;
    for (const value& held : model.values) {
      if (held.constant) count += held.constant->size();
    }
    return count;
  }

  bool has_named_scheme() const { return !job_.calibrated.options().scheme.empty(); }
  bool may_widen() const { return choices_.arithmetic == arithmetic_kind::exact; }

  /// A large model cannot afford GPTQ in every trial. Two more bits stand in for it, or the noise of plainly rounded
  /// weights would hide every other.
  REQUANT_LAZY double rehearsed_db(recipe tried) {
    refinement_job trial_job = stage_.job(tried, tuning_);
    if (rehearses_gptq_) gptq(trial_job);
    if (!is_small_ && has_narrow_weights(tried)) tried.weights.bits = std::min(tried.weights.bits + 2, 8);
    return stage_.sqnr_db(tried);
  }

  /// Judges `tried`, and makes it the recipe to beat if it gains enough.
  REQUANT_LAZY bool adopts(const recipe& tried, double least_gain_db = 0.05) {
    const double tried_db = rehearsed_db(tried);
    if (tried_db < best_db_ + least_gain_db) return false;
    best_db_ = tried_db;
    choices_ = tried;
    return true;
  }

  REQUANT_LAZY void try_gptq() {
    rehearses_gptq_ = true;
    rehearses_gptq_ = adopts(choices_);
  }

  /// What the default scheme does for a transformer, and a named one leaves out.
  REQUANT_LAZY void widen_streams() {
    recipe tried = choices_;
    widen_rotary_products(job_.calibrated.fused(), tried);
    const std::size_t count = widen_residual_streams(job_.calibrated.fused(), job_.calibrated.operators(), tried);
    if (count == 0 || choices_.activations.bits >= wide_bits || !adopts(tried)) return;
    notes_.push_back(text("gave 16 bits to the ", count, " tensors that lead into normalisations"));
  }

  REQUANT_LAZY void try_rewrites() {
    keep_best_of({[](refinement_job& job) { smooth_quant(job, equal_steps(0.2, 0.8, 5)); }});
    keep_best_of({[](refinement_job& job) { equalise(job, 0.5); }, [](refinement_job& job) { equalise(job, 0.25); }});
  }

  /// Tries each rewrite on the same model, and leaves the rehearsal with the best, or with none.
  REQUANT_LAZY void keep_best_of(const std::vector<method>& rivals) {
    calibration& calibrated = stage_.calibrated();
    const graph original = calibrated.reference();
    graph winner = original;
    const std::size_t kept_before = rewrites_.size();
    const auto restore = [&](const graph& model) {
      if (!has_same_constants(calibrated.reference(), model)) calibrated.recalibrate(model, stage_.fitting());
    };
    for (const method& rival : rivals) {
      restore(original);
      refinement_job trial_job = stage_.job(choices_, stage_.fitting());
      rival(trial_job);
      if (has_same_constants(calibrated.reference(), original) || !adopts(choices_)) continue;
      winner = calibrated.reference();
      rewrites_.resize(kept_before);
      rewrites_.push_back(rival);
    }
    restore(winner);
  }

  REQUANT_LAZY static bool has_same_constants(const graph& one, const graph& other) {
    return std::ranges::equal(one.values, other.values, {}, &value::constant, &value::constant);
  }

  /// By the default scheme's measure.
  REQUANT_LAZY bool is_poor() {
    return trial::of(stage_.calibrated(), choices_).sqnr_db - margin_db(job_.calibrated) < poor_sqnr_db + 3;
  }

  /// The default scheme pays any price to mend a poor result, and so does this.
  REQUANT_LAZY bool may_spend(double share) {
    if (share == 0) return true;
    if (!may_widen()) return false;
    return share <= affordable_share || (!has_named_scheme() && is_poor());
  }

  /// Widens the sites that repay it within ever larger shares of the model's work, and spends the bytes that are left
  /// on narrow weights.
  REQUANT_LAZY void choose_widths() {
    constexpr double any_share = std::numeric_limits<double>::infinity();
    damage_survey survey(stage_.calibrated(), stage_.calibrated().convert(choices_));
    survey.rank();
    const std::vector<rounding_site> sites = open_sites(survey.sites(), job_);
    const byte_budget bytes(job_);
    const recipe narrow = choices_;
    std::vector<std::string> notes;
    std::size_t last_count = 0;
    for (const double share : {0.0, affordable_share / 3, affordable_share, 0.5, any_share}) {
      if (!may_spend(share)) break;
      const std::vector<rounding_site> widened = sites_to_widen(sites, share);
      if (share > 0) {
        if (widened.size() == last_count) continue;
        last_count = widened.size();
      }
      const recipe wider = with_wider(narrow, widened);
      const double room = bytes.room_beside(wider);
      if (room < 0) continue;
      const std::vector<rounding_site> spared = sites_to_spare(sites, room);
      if (widened.empty() && spared.empty()) continue;

      const double least_gain_db = std::clamp(share, 0.05, 0.5);
      if (!adopts(with_wider(wider, spared), least_gain_db)) continue;
      notes.clear();
      if (!spared.empty()) notes.push_back("left at 8 bits: " + some_sites(spared));
      if (!widened.empty()) notes.push_back("widened to 16 bits: " + some_sites(widened));
    }
    std::ranges::move(notes, std::back_inserter(notes_));
  }

  REQUANT_LAZY void try_headroom() {
    const recipe plain = choices_;
    const float factor =
        climb_range_factor(stage_.judges(), [&](float tried) { return adopts(with_range_factor(job_, plain, tried)); });
    if (factor != 1) notes_.push_back(text("scaled the ranges by ", factor));
  }

  /// For a method that can be afforded only once: that run leaves the judges out, and is the one that is kept.
  REQUANT_LAZY void try_once(const method& tune) {
    sample_split split(job_, 8);
    recipe tuned = job_.choices;
    std::vector<std::string> notes;
    refinement_job trial_job{job_.calibrated, split.rest, tuned, notes, job_.layers, job_.seed};
    tune(trial_job);
    const std::vector<calibration::check> judges = float_results(job_.calibrated, split.aside);
    const double gain_db = judged_db(job_.calibrated, tuned, judges) - judged_db(job_.calibrated, job_.choices, judges);
    if (gain_db <= 0) return;
    job_.choices = std::move(tuned);
    job_.notes.push_back(text(notes.back(), ", for ", tenths(gain_db), " dB more"));
  }

  refinement_job& job_;
  rehearsal stage_;
  sample_subset tuning_;  ///< the samples of a rehearsed GPTQ
  recipe choices_;        ///< the best so far, before GPTQ

  bool is_small_;
  bool rehearses_gptq_ = false;
  double best_db_;
  std::vector<method> rewrites_;
  std::vector<std::string> notes_;
};

}  // namespace requant::detail
