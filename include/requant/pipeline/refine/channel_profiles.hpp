// What each channel of some values holds in the float model.
#pragma once

#include <cstddef>
#include <map>
#include <random>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <requant/pipeline/damage.hpp>
#include <requant/pipeline/refine/samples.hpp>
#include <requant/pipeline/refinement_job.hpp>

namespace requant::detail {

/// Channels lie along the last axis.
struct channel_profile {
  std::vector<float> peaks;  ///< the greatest magnitude of each
  std::vector<float> rows;   ///< some whole rows of channels, one after another
};

using channel_profiles = std::map<std::string, channel_profile, std::less<>>;

class channel_watcher final : public value_observer {
 public:
  channel_watcher(channel_profiles& profiles, std::size_t rows_of_sample, std::uint64_t seed)
      : profiles_(profiles), rows_of_sample_(rows_of_sample), random_(seed) {}

 private:
  void see(const std::string& name, const operand& described, std::span<float> reals) override {
    const auto found = profiles_.find(name);
    if (found == profiles_.end() || reals.empty()) return;
    channel_profile& profile = found->second;
    const auto channels = static_cast<std::size_t>(described.extents.back());
    profile.peaks.resize(channels);
    raise_peaks(profile.peaks, reals);
    for (const std::size_t row : spread_choice(rows_of_sample_, reals.size() / channels, random_)) {
      std::ranges::copy(reals.subspan(row * channels, channels), std::back_inserter(profile.rows));
    }
  }

  channel_profiles& profiles_;
  std::size_t rows_of_sample_;
  std::mt19937_64 random_;
};

/// Fills in the values that `profiles` names, keeping about `rows` rows of each. A large model sees only some samples.
inline void profile_channels(const refinement_job& job, channel_profiles& profiles, std::size_t rows = 0) {
  constexpr double affordable_work = 1.5e11;
  sample_subset samples(job.data, count_within(affordable_work / work_of(job.calibrated), 4, 1024), job.seed);
  channel_watcher watcher(profiles, ceil_div(rows, samples.size()), job.seed);
  for (std::size_t index = 0; index < samples.size(); ++index) {
    job.calibrated.run_watched(samples.sample(index), watcher);
    job.calibrated.report("measuring channels", index + 1, samples.size());
  }
}

/// Ends a rewrite of the float model, and calibrates the result.
inline void adopt_rewrite(const refinement_job& job, pattern_rewriter& edit) {
  edit.finish();
  make_names_unique(edit.model());
  job.calibrated.recalibrate(edit.model(), job.data);
}

}  // namespace requant::detail
