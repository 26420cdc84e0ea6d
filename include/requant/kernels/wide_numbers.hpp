// Arithmetic on arrays of wide numbers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include <requant/core/fixed_point.hpp>
#include <requant/core/wide_math.hpp>
#include <requant/kernels/code_blocks.hpp>
#include <requant/kernels/lane_real.hpp>
#include <requant/kernels/normalisation_shape.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// Numbers on their way through a formula. Each of its stages is a loop of its own: in one loop, every result would
/// wait on a chain of a hundred instructions.
class lane_block {
 public:
  static constexpr std::size_t length = 256;

  lane_real operator[](std::size_t i) const noexcept { return {mantissas_[i], exponents_[i]}; }

  /// Number i becomes `formula(i)`.
  template <class Formula>
  REQUANT_ALWAYS_INLINE void assign(std::size_t count, const Formula& formula) noexcept {
    for (std::size_t i = 0; i < count; ++i) {
      const lane_real number = formula(i);
      mantissas_[i] = number.mantissa;
      exponents_[i] = number.exponent;
    }
  }

  REQUANT_NOINLINE REQUANT_FLATTEN void load(const wide_real* __restrict x, std::size_t count) noexcept {
    assign(count, [x](std::size_t i) { return lane_real::of(x[i]); });
  }

  template <int Spare = 32>
  REQUANT_NOINLINE REQUANT_FLATTEN void normalise(std::size_t count) noexcept {
    assign(count, [this](std::size_t i) { return (*this)[i].template normal<Spare>(); });
  }

  REQUANT_NOINLINE REQUANT_FLATTEN void multiply(const lane_block& __restrict other, std::size_t count) noexcept {
    assign(count, [&](std::size_t i) { return (*this)[i] * other[i]; });
  }

  REQUANT_NOINLINE REQUANT_FLATTEN void multiply(lane_real factor, std::size_t count) noexcept {
    assign(count, [=, this](std::size_t i) { return (*this)[i] * factor; });
  }

  template <bool Subtracts>
  REQUANT_NOINLINE REQUANT_FLATTEN void add(const lane_block& __restrict other, std::size_t count) noexcept {
    assign(count, [&](std::size_t i) { return (*this)[i] + (Subtracts ? -other[i] : other[i]); });
  }

  /// Of normal numbers.
  REQUANT_NOINLINE REQUANT_FLATTEN void store(wide_real* __restrict y, std::size_t count) const noexcept {
    for (std::size_t i = 0; i < count; ++i) {
      (*this)[i].store(y[i]);
    }
  }

 private:
  alignas(64) std::array<std::int32_t, length> mantissas_;
  alignas(64) std::array<std::int32_t, length> exponents_;
};

/// Calls `action(block, first, count)` for each block of `length` numbers, with those of `x` in it.
template <class Action>
REQUANT_ALWAYS_INLINE void for_each_loaded(const wide_real* x, std::size_t length, const Action& action) noexcept {
  lane_block block;
  for (std::size_t first = 0; first < length; first += lane_block::length) {
    const std::size_t count = std::min(lane_block::length, length - first);
    block.load(x + first, count);
    action(block, first, count);
  }
}

template <bool Subtracts>
void add_wide(const wide_real* a, const wide_real* b, wide_real* y, std::size_t length) noexcept {
  lane_block terms;
  for_each_loaded(a, length, [&](lane_block& block, std::size_t first, std::size_t count) {
    terms.load(b + first, count);
    block.add<Subtracts>(terms, count);
    block.normalise(count);
    block.store(y + first, count);
  });
}

inline void multiply_wide(const wide_real* a, const wide_real* b, wide_real* y, std::size_t length) noexcept {
  lane_block factors;
  for_each_loaded(a, length, [&](lane_block& block, std::size_t first, std::size_t count) {
    factors.load(b + first, count);
    block.multiply(factors, count);
    block.normalise<2>(count);
    block.store(y + first, count);
  });
}

/// y = steps * scale, for steps of less than 2^31.
inline void widen_steps(const std::int32_t* steps, wide_real scale, wide_real* y, std::size_t length) noexcept {
  lane_block block;
  const auto widen = [&](std::size_t first, std::size_t count) {
    block.assign(count, [=](std::size_t i) { return lane_real{steps[first + i], 0}; });
    block.normalise(count);
    block.multiply(lane_real::of(scale), count);
    block.normalise<2>(count);
    block.store(y + first, count);
  };
  for_each_block(length, widen, lane_block::length);
}

inline void count_steps(const wide_real* x, wide_real steps_in_one, std::int32_t* steps, std::size_t length) noexcept {
  for_each_loaded(x, length, [=](lane_block& block, std::size_t first, std::size_t count) {
    block.multiply(lane_real::of(steps_in_one), count);
    for (std::size_t i = 0; i < count; ++i) {
      steps[first + i] = block[i].nearest_integer();
    }
  });
}

/// The statistics of a row, which is taken in units of 2^-29 of its greatest number.
struct wide_row {
  std::int32_t unit = lane_real::least_exponent;
  std::int32_t mean = 0;
  wide_real squares{};  ///< the sum of those of the deviations

  REQUANT_FLATTEN static wide_row of(const wide_real* x, std::size_t length, bool subtracts_mean) noexcept {
    std::int32_t unit = lane_real::least_exponent;
    for (std::size_t i = 0; i < length; ++i) {
      unit = std::max(unit, lane_real::of(x[i]).exponent);
    }
    std::int64_t sum = 0;
    for_each_loaded(x, subtracts_mean ? length : 0, [&](const lane_block& block, std::size_t, std::size_t count) {
      for (std::size_t i = 0; i < count; ++i) {
        sum += block[i].in_units(unit);
      }
    });
    const auto mean = static_cast<std::int32_t>(divide_rounded(sum, static_cast<std::int64_t>(length)));
    std::uint64_t high = 0;
    std::uint64_t low = 0;
    for_each_loaded(x, length, [&](const lane_block& block, std::size_t, std::size_t count) {
      for (std::size_t i = 0; i < count; ++i) {
        const std::int32_t deviation = block[i].in_units(unit) - mean;
        const auto square = static_cast<std::uint64_t>(std::int64_t{deviation} * deviation);
        high += square >> 32;
        low += square & 0xFFFFFFFF;
      }
    });
    return {unit, mean, wide_real::scaled(high, 2 * unit + 32) + wide_real::scaled(low, 2 * unit)};
  }
};

/// One row of `geometry.channels`. `bias` may be null.
inline void normalise_wide_row(const normalisation_shape& geometry, const wide_real* x, const wide_real* scale,
                               const wide_real* bias, wide_real* y) noexcept {
  const wide_row row = wide_row::of(x, geometry.channels, geometry.subtracts_mean);
  const lane_real gain = lane_real::of(1 / math::sqrt(row.squares / geometry.channels + geometry.epsilon));
  lane_block other;
  for_each_loaded(x, geometry.channels, [&](lane_block& block, std::size_t first, std::size_t count) {
    if (geometry.subtracts_mean) {
      block.assign(
          count, [&block, row](std::size_t i) { return lane_real{block[i].in_units(row.unit) - row.mean, row.unit}; });
      block.normalise(count);
    }
    block.multiply(gain, count);
    block.normalise<2>(count);
    other.load(scale + first, count);
    block.multiply(other, count);
    block.normalise<2>(count);
    if (bias != nullptr) {
      other.load(bias + first, count);
      block.add<false>(other, count);
      block.normalise(count);
    }
    block.store(y + first, count);
  });
}

}  // namespace requant::detail::inline REQUANT_TARGET
