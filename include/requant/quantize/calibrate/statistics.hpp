// What calibration keeps of each value. It is bounded in size, and holds only extremes and counts, which merge exactly.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/kernels/table/statistics.hpp>
#include <requant/quant/affine.hpp>
#include <requant/quantize/calibrate/histogram.hpp>

namespace requant::detail {

REQUANT_LAZY float_summary summarise(std::span<const float> numbers) noexcept {
  return kernels_for<statistics_kernels>(isa::best).summarise(numbers);
}

/// The few greatest of a stream of numbers, the greatest first.
class leaders {
 public:
  static constexpr std::size_t capacity = 9;

  REQUANT_LAZY void add(float number) {
    numbers_.insert(std::ranges::upper_bound(numbers_, number, std::greater{}), number);
    if (numbers_.size() > capacity) numbers_.pop_back();
  }

  REQUANT_LAZY void merge(const leaders& other) {
    for (const float number : other.numbers_) {
      add(number);
    }
  }

  std::span<const float> numbers() const noexcept { return numbers_; }
  float first() const noexcept { return numbers_.empty() ? 0 : numbers_.front(); }

 private:
  std::vector<float> numbers_;
};

/// The extremes of a value in one sample.
struct sample_extremes {
  std::uint64_t sample = 0;
  float_summary extent{};
};

struct value_statistics {
  static constexpr std::size_t most_recent = 4096;

  bool is_real = false;
  std::uint64_t samples = 0;   ///< how many times the value was computed
  std::uint64_t elements = 0;  ///< over all those times
  leaders highs{};             ///< of each sample's maximum
  leaders negated_lows{};      ///< of each sample's minimum, negated

  // These are kept only where something needs them.
  log_histogram spread{};
  std::deque<sample_extremes> recent{};   ///< of the last samples, in order
  std::vector<float_summary> channels{};  ///< along the last axis

  REQUANT_LAZY void add(const float_summary& extent) {
    highs.add(extent.max);
    negated_lows.add(-extent.min);
  }

  REQUANT_LAZY void add_recent(const sample_extremes& latest) {
    if (recent.empty() || recent.back().sample != latest.sample) recent.push_back({latest.sample, {}});
    recent.back().extent.merge(latest.extent);
    if (recent.size() > most_recent) recent.pop_front();
  }

  REQUANT_LAZY void add_to_channels(std::span<const float> rows) noexcept {
    for (; !channels.empty() && rows.size() >= channels.size(); rows = rows.subspan(channels.size())) {
      for (std::size_t c = 0; c < channels.size(); ++c) {
        channels[c].add(rows[c]);
      }
    }
  }

  /// Takes in the statistics of samples that come after the first `earlier_samples`.
  REQUANT_LAZY void append(value_statistics later, std::uint64_t earlier_samples) {
    is_real = later.is_real;
    samples += later.samples;
    elements += later.elements;
    highs.merge(later.highs);
    negated_lows.merge(later.negated_lows);
    spread.merge(std::move(later.spread));
    for (const sample_extremes& next : later.recent) {
      add_recent({earlier_samples + next.sample, next.extent});
    }
    channels.resize(std::max(channels.size(), later.channels.size()));
    for (std::size_t c = 0; c < later.channels.size(); ++c) {
      channels[c].merge(later.channels[c]);
    }
  }

  real_range extrema() const noexcept { return {-negated_lows.first(), highs.first()}; }
};

/// By the name of the value.
using model_statistics = std::map<std::string, value_statistics, std::less<>>;

}  // namespace requant::detail
