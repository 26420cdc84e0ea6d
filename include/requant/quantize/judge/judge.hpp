// The one measure of a quantized model: each output by itself, on samples that are held aside.
#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include <requant/core/function_ref.hpp>
#include <requant/evaluate/quantize_result.hpp>
#include <requant/quantize/calibrate/calibration.hpp>
#include <requant/quantize/calibrate/states.hpp>
#include <requant/quantize/judge/view_meter.hpp>

namespace requant::detail {

/// Below this a model is wrecked, and speed no longer matters.
inline constexpr double poor_db = 12;

struct verdict {
  std::vector<output_accuracy> outputs{};
  double sqnr_db = 200;   ///< of the worst output, at the samples' own lengths
  double worst_db = 200;  ///< the same at any length
  double least_db = 200;  ///< of any view, also one that speaks for no output

  /// The sum of noise over signal in every view. It moves with any output, and is what models are compared by.
  double noise = 0;
  std::vector<double> noise_of_checks{};  ///< what each of the judge's runs adds to that

  static verdict refused() { return {.sqnr_db = -200, .worst_db = -200, .least_db = -200, .noise = 1e20}; }

  REQUANT_LAZY double gain_over(const verdict& other) const {
    return 10 * std::log10((other.noise + 1e-20) / (noise + 1e-20));
  }
};

class judge {
 public:
  /// Which of its checks a verdict runs, where all would take too long.
  struct selection {
    std::vector<bool> has_check{};  ///< empty for all
    double share_of_stream = 1;     ///< a stream is shortened instead
    double factor = 1;              ///< by which the noise of all checks is expected to exceed that of these
  };

  /// It is void once `calibrated` has another reference.
  REQUANT_API explicit judge(calibration& calibrated);

  /// How many of the pool it scores, and those that it leaves for fitting. With very few, both are all of them.
  std::size_t scored_samples() const noexcept { return scored_.size(); }
  std::span<const kept_sample> fitting() const noexcept { return fitting_; }
  bool holds_aside() const noexcept { return fitting_.size() < calibrated_.pool().size(); }

  /// Of one verdict, in runs of the float model on a sample.
  double runs() const noexcept { return runs_; }

  /// The checks on which `seen` was worst, as many as take about `runs`. Most of a model's error is in a few samples.
  REQUANT_API selection worst_checks(const verdict& seen, double runs) const;

  /// `model` is the reference, or is made from it.
  REQUANT_API verdict operator()(const graph& model, const selection& chosen) const;
  REQUANT_LAZY verdict operator()(const graph& model) const { return (*this)(model, selection{}); }

  /// The reference, with whatever `meddler` does to its values.
  REQUANT_API verdict operator()(observer& meddler, const selection& chosen);

  /// The statistics without the samples held aside, for the values that those would overflow. None if there are none.
  REQUANT_API const std::optional<model_statistics>& unseen_statistics();

 private:
  struct check {
    std::vector<tensor> inputs;
    std::vector<tensor> expected{};
    std::vector<state_link> carried{};  ///< what it takes from the model's own run on the check before
  };

  /// Checks that run in order, and are scored together.
  struct series {
    std::vector<check> checks{};
    std::size_t first_scored = 0;  ///< those before only build up a state
    std::size_t first_check = 0;   ///< among those of all series
    double length = 1;             ///< against that of the samples
    std::vector<view_meter> meters{};
  };

  using run_function = function_ref<std::vector<tensor>(std::span<const tensor>)>;

  REQUANT_API void choose_samples();
  REQUANT_API void add_series(series added, runner& in_float);
  REQUANT_API void add_other_lengths(runner& in_float);

  /// `model` with the witnesses as further outputs. One that it lacks is replaced by its output 0, and is not scored.
  REQUANT_API graph with_witnesses(graph model, std::vector<bool>& has_output) const;

  REQUANT_API verdict score(const graph& watched, const std::vector<bool>& has_output, const selection& chosen,
                            run_function run) const;
  REQUANT_API void score_series(const series& each, const std::vector<bool>& has_output, const selection& chosen,
                                run_function run, verdict& found) const;
  REQUANT_API void note(const view& seen, const noise_meter& meter, bool has_other_length, verdict& found) const;

  calibration& calibrated_;
  std::span<const kept_sample> run_;  ///< the samples that a verdict runs, which end with those that it scores
  std::span<const kept_sample> scored_;
  std::span<const kept_sample> fitting_;
  double runs_ = 0;
  std::size_t checks_ = 0;
  view_list views_;
  std::vector<series> series_;
  std::optional<watched_model> meddled_;
  std::optional<std::optional<model_statistics>> unseen_;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/judge/judge.ipp>
#endif
