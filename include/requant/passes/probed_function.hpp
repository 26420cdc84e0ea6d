// Telling what a few nodes compute by running them on chosen numbers, so that no spelling needs a pattern.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail {

/// A function that works on groups of elements: those that differ only in their indices along `axes`.
struct known_function {
  enum class kind : std::uint8_t { softmax, log_softmax, standardise, divide_by_rms };

  kind is = kind::softmax;
  std::vector<bool> axes{};

  // A normalisation is normalised * gain + offset. Both have the rank of the input.
  double epsilon = 0;
  tensor gain{};
  tensor offset{};

  bool is_normalisation() const noexcept { return is == kind::standardise || is == kind::divide_by_rms; }
};

/// Questions to a black box whose result has the shape of its operand.
class function_probe {
 public:
  using numbers = std::vector<double>;

  REQUANT_LAZY function_probe(shape extents, std::function<tensor(const tensor&)> box)
      : extents_(std::move(extents)), box_(std::move(box)), noise_(element_count(extents_)), spiky_(noise_.size()) {
    std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp): a model must always give the same graph
    const auto draw = [&](double peak, int power) {
      const double uniform = static_cast<double>(random()) * 0x1p-31 - 1;
      return std::copysign(0.5 + peak * std::pow(std::abs(uniform), power), uniform);
    };
    std::ranges::generate(noise_, [&] { return draw(1, 1); });
    std::ranges::generate(spiky_, [&] { return draw(8, 4); });
  }

  REQUANT_LAZY std::optional<known_function> identify() const {
    known_function guess{.axes = mixed_axes()};
    const auto axes = std::ranges::count(guess.axes, true);
    if (axes == 0) return std::nullopt;
    using enum known_function::kind;
    for (const known_function::kind kind : {softmax, log_softmax, standardise, divide_by_rms}) {
      guess.is = kind;
      if ((guess.is_normalisation() ? fit_parameters(guess) : axes == 1) && agrees_with(guess)) return guess;
    }
    return std::nullopt;
  }

  /// Low scores show a term that a softmax's divisor has beside them. A gain for each element would fit any function on
  /// the numbers that it was fitted to, so a normalisation gets others too.
  ///
  /// A guard against a divisor of zero may be a sum or a floor, under the root or after it. So where numbers are tiny,
  /// a normalisation need only be near.
  REQUANT_LAZY bool agrees_with(const known_function& guess) const {
    constexpr double close = 2e-3;
    constexpr double near = 0.2;
    const auto agrees_at = [&](double size, double shift, double tolerance) {
      return agrees_on(guess, affine_of(noise_, size, shift), tolerance);
    };
    if (!guess.is_normalisation()) return agrees_at(1, 3, close) && agrees_at(1, -8, close) && agrees_at(25, 0, close);
    if (!fits(guess.gain) || !fits(guess.offset)) return false;
    return agrees_on(guess, spiky_, close) && agrees_at(1, 0.5, close) && agrees_at(100, -0.5, close) &&
           agrees_at(0.01, 0, close) && agrees_at(1e-4, 0, near);
  }

 private:
  REQUANT_LAZY static numbers affine_of(numbers x, double factor, double shift = 0) {
    std::ranges::for_each(x, [=](double& number) { number = (number + shift) * factor; });
    return x;
  }

  /// NaN counts as infinite.
  REQUANT_LAZY static double peak_of(const numbers& x) {
    double peak = 0;
    for (const double number : x) {
      peak = std::isnan(number) ? std::numeric_limits<double>::infinity() : std::max(peak, std::abs(number));
    }
    return peak;
  }

  template <class Operation>
  static numbers combined(numbers a, const numbers& b, Operation operation) {
    std::ranges::transform(a, b, a.begin(), operation);
    return a;
  }

  REQUANT_LAZY numbers ask(const numbers& x) const {
    return to_vector<double>(box_(converted(tensor(extents_, x), dtype::float32)));
  }

  REQUANT_LAZY bool fits(const tensor& parameter) const {
    return std::ranges::equal(parameter.extents(), extents_, [](auto own, auto all) { return own == 1 || own == all; });
  }

  REQUANT_LAZY numbers spread(const tensor& parameter) const {
    return to_vector<double>(broadcast_to(parameter, extents_));
  }

  /// For each element, its position in a tensor of the shape `reduced` that is broadcast over all of them.
  REQUANT_LAZY std::vector<std::int64_t> positions_in(const shape& reduced) const {
    std::vector<std::int64_t> positions(element_count(reduced));
    std::iota(positions.begin(), positions.end(), 0);
    return to_vector<std::int64_t>(broadcast_to(tensor(reduced, positions), extents_));
  }

  /// For each element, `start` and the elements of its group, folded by `operation`.
  template <class Operation>
  static numbers by_group(const numbers& x, std::span<const std::int64_t> groups, double start, Operation operation) {
    numbers totals(static_cast<std::size_t>(groups.back()) + 1, start);
    for (std::size_t i = 0; i < x.size(); ++i) {
      totals[groups[i]] = operation(totals[groups[i]], x[i]);
    }
    numbers repeated(x.size());
    std::ranges::transform(groups, repeated.begin(), [&](std::int64_t group) { return totals[group]; });
    return repeated;
  }

  /// The axes along which a change to the first element spreads.
  REQUANT_LAZY std::vector<bool> mixed_axes() const {
    numbers moved = noise_;
    moved.front() += 2;
    const numbers change = combined(ask(moved), ask(noise_), std::minus{});
    const shape strides = row_major_strides(extents_);
    std::vector<bool> axes(extents_.size());
    for (std::int64_t i = 0; i < std::ssize(change); ++i) {
      for (std::size_t axis = 0; change[i] != 0 && axis < axes.size(); ++axis) {
        axes[axis] = axes[axis] || i / strides[axis] % extents_[axis] != 0;
      }
    }
    return axes;
  }

  /// What `guess` gives, before any gain and offset.
  REQUANT_LAZY numbers plain_result(const known_function& guess, numbers x) const {
    using enum known_function::kind;
    shape reduced = extents_;
    for (std::size_t axis = 0; axis < reduced.size(); ++axis) {
      if (guess.axes[axis]) reduced[axis] = 1;
    }
    const std::vector<std::int64_t> groups = positions_in(reduced);
    if (!guess.is_normalisation()) {
      const numbers sums = by_group(x, groups, 0, [](double sum, double score) { return sum + std::exp(score); });
      return combined(x, sums, [&](double score, double sum) {
        return guess.is == softmax ? std::exp(score) / sum : score - std::log(sum);
      });
    }
    const double share = static_cast<double>(element_count(reduced)) / static_cast<double>(x.size());
    if (guess.is == standardise) {
      x = combined(x, by_group(x, groups, 0, [&](double mean, double term) { return mean + share * term; }),
                   std::minus{});
    }
    const auto add_square = [&](double mean, double term) { return mean + share * term * term; };
    return combined(x, by_group(x, groups, guess.epsilon, add_square),
                    [](double number, double square) { return number / std::sqrt(square); });
  }

  REQUANT_LAZY bool agrees_on(const known_function& guess, const numbers& x, double tolerance) const {
    numbers expected = plain_result(guess, x);
    double allowed = tolerance * peak_of(expected);
    if (guess.is_normalisation()) {
      const numbers gain = spread(guess.gain);
      const numbers offset = spread(guess.offset);
      expected = combined(combined(expected, gain, std::multiplies{}), offset, std::plus{});
      allowed = tolerance * peak_of(gain) + 1e-6 * peak_of(offset);
    }
    return peak_of(combined(ask(x), expected, std::minus{})) <= allowed;
  }

  /// The tensor of fewest elements whose product with `factor` is `product`.
  REQUANT_LAZY tensor least_multiplier(const numbers& product, const numbers& factor, double tolerance) const {
    const numbers along = combined(product, factor, std::multiplies{});
    const numbers squares = combined(factor, factor, std::multiplies{});
    const auto least_squares = [&](const shape& reduced) {
      numbers above(element_count(reduced));
      numbers below(above.size());
      const std::vector<std::int64_t> positions = positions_in(reduced);
      for (std::size_t i = 0; i < positions.size(); ++i) {
        above[positions[i]] += along[i];
        below[positions[i]] += squares[i];
      }
      return tensor(reduced, combined(above, below, std::divides{}));
    };
    shape reduced = extents_;
    for (std::size_t axis = 0; axis < reduced.size(); ++axis) {
      if (std::exchange(reduced[axis], 1) == 1) continue;
      const numbers fitted = combined(spread(least_squares(reduced)), factor, std::multiplies{});
      if (peak_of(combined(fitted, product, std::minus{})) > tolerance) reduced[axis] = extents_[axis];
    }
    return converted(least_squares(reduced), dtype::float32);
  }

  /// Large numbers of either sign show the gain and the offset. Epsilon shows in how the result fades for small ones.
  REQUANT_LAZY bool fit_parameters(known_function& guess) const {
    constexpr double large = 1e3;
    guess.epsilon = 0;
    const numbers unit = plain_result(guess, noise_);
    const numbers rising = ask(affine_of(unit, large));
    const numbers falling = ask(affine_of(unit, -large));
    const numbers odd = affine_of(combined(rising, falling, std::minus{}), 0.5);
    const numbers even = affine_of(combined(rising, falling, std::plus{}), 0.5);
    const double tolerance = 1e-4 * peak_of(rising);
    if (!std::isnormal(tolerance) || !(peak_of(odd) > tolerance) || !std::isfinite(peak_of(even))) return false;
    guess.gain = least_multiplier(odd, unit, tolerance);
    guess.offset = peak_of(even) > tolerance ? least_multiplier(even, numbers(even.size(), 1), tolerance)
                                             : tensor(dtype::float32, shape(extents_.size(), 1));
    for (const double size : {1.0, 0.1, 0.01, 1e-3, 1e-4}) {
      const numbers faded = combined(ask(affine_of(unit, size)), even, std::minus{});
      const double share = std::inner_product(faded.begin(), faded.end(), odd.begin(), 0.0) /
                           std::inner_product(odd.begin(), odd.end(), odd.begin(), 0.0);
      guess.epsilon = std::max(size * size * (1 / (share * share) - 1), least_epsilon);
      if (share < 0.9) break;
    }
    return guess.epsilon < 2;  // with far more, the large numbers were not large, and any linear function would fit
  }

  static constexpr double least_epsilon = 1e-20;

  shape extents_;
  std::function<tensor(const tensor&)> box_;
  numbers noise_;  ///< of magnitudes from 0.5 to 1.5
  numbers spiky_;  ///< from 0.5 to 8.5, most of them small
};

}  // namespace requant::detail
