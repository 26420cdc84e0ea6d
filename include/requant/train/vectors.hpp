// The loops over arrays of floats in which training spends the time that matrix products leave.
#pragma once

#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <type_traits>

#include <requant/quant/affine.hpp>
#include <requant/simd/float_lanes.hpp>

namespace requant::detail::train {

/// Calls `visit(lanes, first)` for each whole register of `count` floats, and then for each float that is left.
template <class Visit>
REQUANT_ALWAYS_INLINE void for_each_register(std::size_t count, Visit visit) {
  using wide = float_lanes<best_arch>;
  std::size_t first = 0;
  for (; first + wide::count <= count; first += wide::count) {
    visit(wide{}, first);
  }
  for (; first < count; ++first) {
    visit(float_lanes<scalar>{}, first);
  }
}

/// sums += factor * terms
inline void add_scaled(std::span<float> sums, const float* terms, float factor = 1) noexcept {
  for_each_register(sums.size(), [=]<class Lanes>(Lanes, std::size_t i) {
    Lanes::store(sums.data() + i, Lanes::multiply_add(Lanes::load(terms + i), factor, Lanes::load(sums.data() + i)));
  });
}

/// sums += a * b
inline void add_products(std::span<float> sums, const float* a, const float* b) noexcept {
  for_each_register(sums.size(), [=]<class Lanes>(Lanes, std::size_t i) {
    float* const sum = sums.data() + i;
    Lanes::store(sum, Lanes::multiply_add(Lanes::load(a + i), Lanes::load(b + i), Lanes::load(sum)));
  });
}

/// numbers *= factors
inline void multiply_each(std::span<float> numbers, const float* factors) noexcept {
  for_each_register(numbers.size(), [=]<class Lanes>(Lanes, std::size_t i) {
    Lanes::store(numbers.data() + i, Lanes::load(numbers.data() + i) * Lanes::load(factors + i));
  });
}

/// The sum of `term(lanes, i)` over `count` floats.
template <class Term>
float sum_terms(std::size_t count, Term term) noexcept {
  std::array<float, float_lanes<best_arch>::count> sums{};
  for_each_register(count, [&]<class Lanes>(Lanes lanes, std::size_t i) {
    Lanes::store(sums.data(), Lanes::load(sums.data()) + term(lanes, i));
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

inline float sum_of(std::span<const float> numbers) noexcept {
  return sum_terms(numbers.size(), [=]<class Lanes>(Lanes, std::size_t i) { return Lanes::load(numbers.data() + i); });
}

inline float dot(std::span<const float> a, const float* b) noexcept {
  return sum_terms(a.size(),
                   [=]<class Lanes>(Lanes, std::size_t i) { return Lanes::load(a.data() + i) * Lanes::load(b + i); });
}

/// Zeroes the gradient wherever x is not strictly between `low` and `high`: the backward pass of a clamp.
inline void keep_between(std::span<float> gradient, const float* x, float low, float high) noexcept {
  for_each_register(gradient.size(), [=]<class Lanes>(Lanes, std::size_t i) {
    using vector = typename Lanes::type;
    if constexpr (std::is_same_v<vector, float>) {
      if (!(low < x[i] && x[i] < high)) gradient[i] = 0;
    } else {
      const vector place = Lanes::load(x + i);
      const auto is_inside = (vector(low) < place) & (place < vector(high));
      Lanes::store(gradient.data() + i, xsimd::select(is_inside, Lanes::load(gradient.data() + i), vector(0.0F)));
    }
  });
}

/// The numbers that codes can stand for: `step` times each whole number from `low` to `high`.
struct levels {
  float step = 1;
  float low = 0;
  float high = 0;

  static levels of(const affine& map, code_range codes) noexcept {
    return {map.scale, static_cast<float>(codes.min - map.zero_point), static_cast<float>(codes.max - map.zero_point)};
  }
};

/// y = the level nearest to x, ties to even.
inline void round_onto(levels grid, const float* x, std::span<float> y) noexcept {
  for_each_register(y.size(), [=]<class Lanes>(Lanes, std::size_t i) {
    using vector = typename Lanes::type;
    const vector without_fraction(0x1.8p23F);  // a float this large has no bits left for one
    const vector steps = Lanes::clamp(Lanes::load(x + i) / vector(grid.step), grid.low, grid.high);
    Lanes::store(y.data() + i, (steps + without_fraction - without_fraction) * vector(grid.step));
  });
}

}  // namespace requant::detail::train
