// What calibration keeps of each value. It is bounded in size, and holds only extremes and counts, which merge exactly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <requant/kernels/table/statistics.hpp>
#include <requant/quant/affine.hpp>
#include <requant/quantize/calibrate/histogram.hpp>

namespace requant::detail {

REQUANT_API float_summary summarise(std::span<const float> numbers) noexcept;

/// The few greatest of a stream of numbers, the greatest first.
class leaders {
 public:
  static constexpr std::size_t capacity = 9;

  REQUANT_API void add(float number);

  REQUANT_API void merge(const leaders& other);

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

  REQUANT_API void add(const float_summary& extent);

  REQUANT_API void add_recent(const sample_extremes& latest);

  REQUANT_API void add_to_channels(std::span<const float> rows) noexcept;

  /// Takes in the statistics of samples that come after the first `earlier_samples`.
  REQUANT_API void append(value_statistics later, std::uint64_t earlier_samples);

  real_range extrema() const noexcept { return {-negated_lows.first(), highs.first()}; }
};

/// By the name of the value.
using model_statistics = std::map<std::string, value_statistics, std::less<>>;

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/calibrate/statistics.ipp>
#endif
