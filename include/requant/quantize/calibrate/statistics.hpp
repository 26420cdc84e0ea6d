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

#include <requant/quant/affine.hpp>
#include <requant/quantize/calibrate/histogram.hpp>
#include <requant/simd/arch.hpp>

namespace requant::detail {

/// The finite numbers of one tensor.
struct float_summary {
  float min = std::numeric_limits<float>::infinity();
  float max = -std::numeric_limits<float>::infinity();

  void add(float number) noexcept {
    if (!std::isfinite(number)) return;
    min = std::min(min, number);
    max = std::max(max, number);
  }

  void merge(const float_summary& other) noexcept {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }

  bool is_empty() const noexcept { return min > max; }
  float peak() const noexcept { return std::max({0.0F, -min, max}); }
};

inline namespace REQUANT_TARGET {

template <architecture Arch = best_arch>
float_summary summarise(std::span<const float> numbers) noexcept {
  float_summary summary;
  if constexpr (vector_architecture<Arch>) {
    using floats = batch<float, Arch>;
    floats low(summary.min);
    floats high(summary.max);
    floats poison(0.0F);  // x - x is 0, unless x is infinite or NaN
    const std::size_t whole = numbers.size() - numbers.size() % floats::size;
    for (std::size_t i = 0; i < whole; i += floats::size) {
      const floats lanes = floats::load_unaligned(&numbers[i]);
      low = xsimd::min(low, lanes);
      high = xsimd::max(high, lanes);
      poison |= xsimd::sub(lanes, lanes);
    }
    if (!xsimd::any(xsimd::isnan(poison))) {
      std::array<float, 2 * floats::size> ends{};
      low.store_unaligned(ends.data());
      high.store_unaligned(ends.data() + floats::size);
      std::ranges::for_each(ends, [&](float end) { summary.add(end); });
      numbers = numbers.subspan(whole);
    }
  }
  std::ranges::for_each(numbers, [&](float number) { summary.add(number); });
  return summary;
}

}  // namespace REQUANT_TARGET

/// The few greatest of a stream of numbers, the greatest first.
class leaders {
 public:
  static constexpr std::size_t capacity = 9;

  void add(float number) {
    numbers_.insert(std::ranges::upper_bound(numbers_, number, std::greater{}), number);
    if (numbers_.size() > capacity) numbers_.pop_back();
  }

  void merge(const leaders& other) {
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
  float_summary extent;
};

struct value_statistics {
  static constexpr std::size_t most_recent = 4096;

  bool is_real = false;
  std::uint64_t samples = 0;   ///< how many times the value was computed
  std::uint64_t elements = 0;  ///< over all those times
  leaders highs;               ///< of each sample's maximum
  leaders negated_lows;        ///< of each sample's minimum, negated

  // These are kept only where something needs them.
  log_histogram spread;
  std::deque<sample_extremes> recent;   ///< of the last samples, in order
  std::vector<float_summary> channels;  ///< along the last axis

  void add(const float_summary& extent) {
    highs.add(extent.max);
    negated_lows.add(-extent.min);
  }

  void add_recent(const sample_extremes& latest) {
    if (recent.empty() || recent.back().sample != latest.sample) recent.push_back({latest.sample, {}});
    recent.back().extent.merge(latest.extent);
    if (recent.size() > most_recent) recent.pop_front();
  }

  void add_to_channels(std::span<const float> rows) noexcept {
    for (; !channels.empty() && rows.size() >= channels.size(); rows = rows.subspan(channels.size())) {
      for (std::size_t c = 0; c < channels.size(); ++c) {
        channels[c].add(rows[c]);
      }
    }
  }

  /// Takes in the statistics of samples that come after the first `earlier_samples`.
  void append(value_statistics later, std::uint64_t earlier_samples) {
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
