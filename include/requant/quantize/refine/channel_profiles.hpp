// What each channel of some values holds in the float model.
#pragma once

#include <cstddef>
#include <map>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/quantize/calibrate/smoothing.hpp>
#include <requant/quantize/precision/work.hpp>
#include <requant/quantize/refine/refinement_job.hpp>
#include <requant/quantize/refine/samples.hpp>

namespace requant::detail {

/// Channels lie along the last axis.
struct channel_profile {
  std::vector<float> peaks{};  ///< the greatest magnitude of each
  std::size_t rows_seen = 0;
  std::vector<float> rows{};  ///< some whole rows of channels, one after another
};

using channel_profiles = std::map<std::string, channel_profile, std::less<>>;

/// How much of each value is kept as rows.
struct row_quota {
  std::size_t elements = 0;    ///< over all samples, roughly
  bool with_extremes = false;  ///< whether the rows that hold each sample's least and greatest are kept too
};

REQUANT_LAZY class channel_watcher final : public value_observer {
 public:
  REQUANT_LAZY channel_watcher(channel_profiles& profiles, row_quota of_sample, std::uint64_t seed)
      : profiles_(profiles), of_sample_(of_sample), random_(seed) {}

 private:
  void see(const std::string& name, const operand& described, std::span<float> reals) override {
    const auto found = profiles_.find(name);
    if (found == profiles_.end() || reals.empty() || described.extents.empty()) return;
    channel_profile& profile = found->second;
    const auto channels = static_cast<std::size_t>(described.extents.back());
    if (profile.peaks.empty()) profile.peaks.resize(channels);
    if (profile.peaks.size() != channels) return;  // a symbolic axis
    raise_peaks(profile.peaks, reals);
    profile.rows_seen += reals.size() / channels;

    std::vector<std::size_t> rows =
        spread_choice(ceil_div(of_sample_.elements, channels), reals.size() / channels, random_);
    if (of_sample_.with_extremes) {
      for (const auto extreme : {std::ranges::min_element(reals), std::ranges::max_element(reals)}) {
        rows.push_back(static_cast<std::size_t>(extreme - reals.begin()) / channels);
      }
    }
    for (const std::size_t row : rows) {
      std::ranges::copy(reals.subspan(row * channels, channels), std::back_inserter(profile.rows));
    }
  }

  channel_profiles& profiles_;
  row_quota of_sample_;
  std::mt19937_64 random_;
};

/// Fills in the values that `profiles` names. A large model sees only some of the samples.
REQUANT_LAZY void profile_channels(const refinement_job& job, channel_profiles& profiles, row_quota quota = {}) {
  constexpr double affordable_work = 1.5e11;
  const double work = std::min(affordable_work, job.work_limit.value_or(affordable_work));
  sample_subset samples(job.data, count_within(work / work_of(job.calibrated), 4, 1024), job.seed);
  channel_watcher<> watcher(profiles, {ceil_div(quota.elements, samples.size()), quota.with_extremes}, job.seed);
  for (std::size_t index = 0; index < samples.size(); ++index) {
    job.calibrated.run_watched(samples.sample(index), watcher);
    job.calibrated.report("measuring channels", index + 1, samples.size());
  }
}

/// Ends a rewrite of the float model. What was tuned for the former model is void.
REQUANT_LAZY void finish_rewrite(const refinement_job& job, graph_editor& edit) {
  edit.finish();
  make_names_unique(edit.model());
  job.choices.tuned_layers.clear();
  job.choices.tuned_ranges.clear();
}

/// The same, and calibrates the result.
REQUANT_LAZY void adopt_rewrite(const refinement_job& job, graph_editor& edit) {
  finish_rewrite(job, edit);
  if (job.work_limit) {
    job.calibrated.rescale(edit.model());
  } else {
    job.calibrated.recalibrate(edit.model(), job.data);
  }
}

}  // namespace requant::detail
