// The range at which rounding and clipping together leave the least squared error.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include <requant/calibrate/calibrator.hpp>
#include <requant/calibrate/ranges.hpp>
#include <requant/simd/arch.hpp>

namespace requant::detail {
inline namespace REQUANT_TARGET {

/// The sum of (x - x rounded to the nearest of `codes`)^2.
template <architecture Arch = best_arch>
double rounding_error(std::span<const float> numbers, affine map, code_range codes) noexcept {
  const float inverse = 1 / map.scale;
  const auto lowest = static_cast<float>(codes.min - map.zero_point);
  const auto highest = static_cast<float>(codes.max - map.zero_point);
  double steps_squared = 0;
  if constexpr (vector_architecture<Arch>) {
    using floats = batch<float, Arch>;
    floats sum(0.0F);
    for (; numbers.size() >= floats::size; numbers = numbers.subspan(floats::size)) {
      const floats steps = floats::load_unaligned(numbers.data()) * inverse;
      const floats miss = steps - xsimd::nearbyint(xsimd::min(xsimd::max(steps, floats(lowest)), floats(highest)));
      sum += miss * miss;
    }
    steps_squared = sum_lanes(sum);
  }
  for (const float number : numbers) {
    const double miss = number * inverse - std::nearbyint(std::clamp(number * inverse, lowest, highest));
    steps_squared += miss * miss;
  }
  return steps_squared * map.scale * map.scale;
}

}  // namespace REQUANT_TARGET

/// The squared error that any range would leave in the numbers of a histogram, in logarithmic time.
class error_model {
 public:
  explicit error_model(std::span<const histogram_bin> bins) : before_(1) {
    for (const histogram_bin& bin : bins) {
      const double x = centres_.emplace_back(centre_of(bin));
      const auto count = static_cast<double>(bin.count);
      const sums last = before_.back();
      before_.push_back({last.count + count, last.x + count * x, last.squares + count * x * x});
    }
  }

  /// A number within half a step of zero is lost, and any other is off by step^2 / 12 on average.
  double rounding(double step) const {
    const sums small = between(-step / 2, step / 2);
    return small.squares + (before_.back().count - small.count) * step * step / 12;
  }

  double clipping(double low, double high) const {
    return between(-HUGE_VAL, low).squared_distances(low) + between(high, HUGE_VAL).squared_distances(high);
  }

 private:
  struct sums {
    double count = 0;
    double x = 0;
    double squares = 0;

    double squared_distances(double from) const { return std::max(squares - 2 * from * x + from * from * count, 0.0); }
  };

  sums between(double low, double high) const {
    const sums& start = before_[std::ranges::lower_bound(centres_, low) - centres_.begin()];
    const sums& end = before_[std::ranges::lower_bound(centres_, high) - centres_.begin()];
    return {end.count - start.count, end.x - start.x, end.squares - start.squares};
  }

  std::vector<double> centres_;
  std::vector<sums> before_;  ///< over the bins before each index
};

/// Keeps the best of the ranges that it is shown; the earlier, where two are as good.
template <class Error>
struct range_search {
  range_search(real_range first, Error measure) : best(first), error_of(measure), least(error_of(first)) {}

  bool improves_with(real_range candidate) {
    const double found = candidate.min < candidate.max ? error_of(candidate) : HUGE_VAL;
    if (!(found < least)) return false;
    least = found;
    best = candidate;
    return true;
  }

  real_range best;
  Error error_of;
  double least;
};

/// Rounds the weights themselves at a dozen shares of their extrema, then at finer ones around the best.
inline real_range least_error_of_weights(const distribution& numbers, const scheme& codes) {
  constexpr int coarse_steps = 12;
  constexpr int fine_steps = 4;
  const code_range held = codes.codes();
  range_search search(numbers.extrema,
                      [&](real_range range) { return rounding_error(numbers.weights, codes.fit(range), held); });
  double best_share = 1;
  const auto try_share = [&](double share) {
    if (search.improves_with(narrowed(share * numbers.extrema.min, share * numbers.extrema.max))) best_share = share;
  };
  // The fewer the bits, the more is worth clipping: up to 15 % of the range at 8 bits, and 60 % at 4.
  const double stride = std::min(0.75, 2.4 * std::exp2(-codes.bits / 2.0)) / coarse_steps;
  for (int step = 1; step <= coarse_steps; ++step) {
    try_share(1 - step * stride);
  }
  const double coarse_share = best_share;
  for (int step = 1; step < fine_steps; ++step) {
    try_share(coarse_share - step * stride / fine_steps);
    try_share(coarse_share + step * stride / fine_steps);
  }
  return search.best;
}

/// Lowers both ends together, then each alone, in steps of 2 %. Clipping counts `clipping_weight` times over.
///
/// The samples show nothing beyond their own extremes, though one new sample in n + 1 passes them. So the clipping of
/// one more sample is added, whose numbers are stretched as far as the leading samples stand apart.
inline real_range least_error_of_activation(const distribution& numbers, const scheme& codes, double clipping_weight) {
  constexpr int steps_in_octave = 32;
  constexpr int steps = 7 * steps_in_octave;
  if (codes.bits > 8) return numbers.usual;
  const value_statistics& seen = *numbers.seen;
  const auto stretch_of = [](const leaders& maxima) {
    return maxima.first() > 0 ? 1 + std::min(tail_scale(maxima.numbers()) / maxima.first(), 0.5) : 1;
  };
  const double up = stretch_of(seen.highs);
  const double down = stretch_of(seen.negated_lows);
  const error_model errors(numbers.bins());
  const code_range held = codes.codes();
  range_search search(numbers.usual, [&](real_range range) {
    const affine map = codes.fit(range);
    const double low = map.dequantize(held.min) - map.scale / 2;
    const double high = map.dequantize(held.max) + map.scale / 2;
    const double unseen = up * down * errors.clipping(low / down, high / up) / static_cast<double>(seen.samples);
    return errors.rounding(map.scale) + clipping_weight * (errors.clipping(low, high) + unseen);
  });

  const auto sweep = [&](float start, const auto& range_ending_at) {
    for (int step = 0; step < steps; ++step) {
      search.improves_with(range_ending_at(static_cast<float>(start * std::exp2(-1.0 * step / steps_in_octave))));
    }
  };
  const real_range usual{std::min(numbers.usual.min, 0.0F), std::max(numbers.usual.max, 0.0F)};
  sweep(std::max(-usual.min, usual.max), [&](float reach) { return clamped({-reach, reach}, usual); });
  sweep(usual.min, [&](float low) { return real_range{low, search.best.max}; });
  sweep(usual.max, [&](float high) { return real_range{search.best.min, high}; });
  return search.best;
}

inline real_range least_error_range(const distribution& numbers, const scheme& codes, double clipping_weight) {
  return numbers.seen == nullptr ? least_error_of_weights(numbers, codes)
                                 : least_error_of_activation(numbers, codes, clipping_weight);
}

}  // namespace requant::detail
