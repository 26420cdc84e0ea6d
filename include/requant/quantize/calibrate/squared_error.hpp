// The range at which rounding and clipping together leave the least squared error.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include <requant/kernels/table/statistics.hpp>
#include <requant/quantize/calibrate/calibrator.hpp>
#include <requant/quantize/calibrate/ranges.hpp>

namespace requant::detail {

/// The squared error that any range would leave in the numbers of a histogram, in logarithmic time.
class error_model {
 public:
  REQUANT_LAZY explicit error_model(std::span<const histogram_bin> bins) : before_(1) {
    for (const histogram_bin& bin : bins) {
      const double x = centres_.emplace_back(centre_of(bin));
      const auto count = static_cast<double>(bin.count);
      const sums last = before_.back();
      before_.push_back({last.count + count, last.x + count * x, last.squares + count * x * x});
    }
  }

  /// A number within half a step of zero is lost, and any other is off by step^2 / 12 on average.
  REQUANT_LAZY double rounding(double scale) const {
    const sums small = between(-scale / 2, scale / 2);
    return small.squares + (before_.back().count - small.count) * scale * scale / 12;
  }

  REQUANT_LAZY double clipping(double low, double high) const {
    return between(-HUGE_VAL, low).squared_distances(low) + between(high, HUGE_VAL).squared_distances(high);
  }

 private:
  struct sums {
    double count = 0;
    double x = 0;
    double squares = 0;

    double squared_distances(double from) const { return std::max(squares - 2 * from * x + from * from * count, 0.0); }
  };

  REQUANT_LAZY sums between(double low, double high) const {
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

  void consider(real_range candidate) {
    const double found = candidate != real_range{} ? error_of(candidate) : HUGE_VAL;
    if (!(found < least)) return;
    least = found;
    best = candidate;
  }

  real_range best;
  Error error_of;
  double least;
};

/// How much more than plain noise the errors count that add up from layer to layer.
struct error_weights {
  double clipping;  ///< of an activation's clipping, which always shrinks it
  double gain;      ///< of the error along a channel's weights, which changes its gain
  double offset;    ///< of the sum of a channel's errors, which inputs with a mean turn into an offset
};

/// Rounds the weights w themselves at 32 shares of their extrema, and keeps the least
/// e . e + gain * (e . w)^2 / (w . w) + offset * (sum e)^2.
REQUANT_LAZY real_range least_error_of_weights(const distribution& numbers, const scheme& codes, error_weights counts) {
  constexpr int steps = 32;
  const code_range held = codes.codes();
  double energy = 0;
  for (const double weight : numbers.weights) {
    energy += weight * weight;
  }
  range_search search(numbers.extrema, [&](real_range range) {
    const affine map = codes.fit(range);
    const auto [squares, along, total] =
        kernels_for<statistics_kernels>(isa::best).errors_of_rounding(numbers.weights, map, held);
    const double step_squared = static_cast<double>(map.scale) * map.scale;
    return step_squared *
           (squares + counts.gain * along * along * step_squared / energy + counts.offset * total * total);
  });
  // The fewer the bits, the more is worth clipping: up to 15 % of the range at 8 bits, and 60 % at 4.
  const double most_clipped = std::min(0.75, 2.4 * std::exp2(-codes.bits / 2.0));
  for (int taken = 1; taken < steps; ++taken) {
    const double share = 1 - most_clipped * taken / steps;
    search.consider(narrowed(share * numbers.extrema.min, share * numbers.extrema.max));
  }
  return search.best;
}

/// Lowers both ends together, then each alone, in steps of 2 %. Clipping counts `clipping_weight` times over.
///
/// The samples show nothing beyond their own extremes, though one new sample in n + 1 passes them. So the clipping of
/// one more sample is added, whose numbers are stretched as far as the leading samples stand apart.
REQUANT_LAZY real_range least_error_of_activation(const distribution& numbers, const scheme& codes,
                                                  double clipping_weight) {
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
    const double low = map.dequantize(held.min);
    const double high = map.dequantize(held.max);
    const double unseen = up * down * errors.clipping(low / down, high / up) / static_cast<double>(seen.samples);
    return errors.rounding(map.scale) + clipping_weight * (errors.clipping(low, high) + unseen);
  });

  const auto sweep = [&](float start, const auto& range_ending_at) {
    for (int taken = 0; taken < steps; ++taken) {
      search.consider(range_ending_at(static_cast<float>(start * std::exp2(-1.0 * taken / steps_in_octave))));
    }
  };
  const real_range usual{std::min(numbers.usual.min, 0.0F), std::max(numbers.usual.max, 0.0F)};
  sweep(std::max(-usual.min, usual.max), [&](float reach) { return clamped({-reach, reach}, usual); });
  sweep(usual.min, [&](float low) { return real_range{low, std::max(search.best.max, 0.0F)}; });
  sweep(usual.max, [&](float high) { return real_range{std::min(search.best.min, 0.0F), high}; });
  return search.best;
}

REQUANT_LAZY real_range least_error_range(const distribution& numbers, const scheme& codes, error_weights counts) {
  return numbers.seen == nullptr ? least_error_of_weights(numbers, codes, counts)
                                 : least_error_of_activation(numbers, codes, counts.clipping);
}

}  // namespace requant::detail
