// What calibration keeps of each value. Its size does not grow with the number of samples.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <requant/quant/affine.hpp>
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

  bool is_empty() const noexcept { return min > max; }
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

  std::span<const float> numbers() const noexcept { return numbers_; }
  float first() const noexcept { return numbers_.empty() ? 0 : numbers_.front(); }

 private:
  std::vector<float> numbers_;
};

struct value_statistics {
  bool is_real = false;
  std::uint64_t samples = 0;   ///< how many times the value was computed
  std::uint64_t elements = 0;  ///< over all those times
  leaders highs;               ///< of each sample's maximum
  leaders negated_lows;        ///< of each sample's minimum, negated

  void add(std::span<const float> numbers) {
    const float_summary summary = summarise(numbers);
    if (summary.is_empty()) return;
    highs.add(summary.max);
    negated_lows.add(-summary.min);
  }

  real_range extrema() const noexcept { return {-negated_lows.first(), highs.first()}; }
};

/// By the name of the value.
using model_statistics = std::map<std::string, value_statistics, std::less<>>;

}  // namespace requant::detail
