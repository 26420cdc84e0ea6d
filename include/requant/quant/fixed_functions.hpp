// The exponential and its relatives on fixed-point words, with the roundings of gemmlowp and so of TensorFlow Lite.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include <requant/core/fixed_point.hpp>
#include <requant/core/qint.hpp>

namespace requant::detail {

/// value / 2^shift for a shift in [0, 62], ties away from zero.
constexpr std::int64_t shift_right_away(std::int64_t value, int shift) noexcept {
  return divide_rounded(value, std::int64_t{1} << shift);
}

/// For signed words of `Bits` bits. "Qn" is a word with n bits before its point; results are Q0.
template <int Bits>
class fixed_functions {
 public:
  using word = std::int64_t;

  static constexpr word almost_one = (word{1} << (Bits - 1)) - 1;

  /// Qm times Qn is Q(m + n). Ties go up.
  static constexpr word times(word a, word b) noexcept { return saturated(shift_right_rounded(a * b, Bits - 1)); }

  /// x * 2^shift
  static constexpr word raised(word x, int shift) noexcept { return saturated(x * (word{1} << shift)); }

  /// e^x for x <= 0 with `whole_bits` bits before its point. A polynomial covers the last quarter, and each bit of
  /// the rest contributes a factor.
  static constexpr word exp(word x, int whole_bits) noexcept {
    constexpr std::array<word, 7> factors{1'672'461'947, 1'302'514'674, 790'015'084, 290'630'308,
                                          39'332'535,    720'401,       242};  // e^-(1/4), e^-(1/2), ..., e^-16
    if (x == 0) return almost_one;
    const word quarter = word{1} << (Bits - 3 - whole_bits);
    const word near_zero = (x & (quarter - 1)) - quarter;
    word quarters = (near_zero - x) / quarter;
    word result = exp_near_zero(raised(near_zero, whole_bits));
    for (const word factor : factors) {
      if (quarters % 2 != 0) result = times(result, narrowed(factor));
      quarters /= 2;
    }
    return quarters == 0 ? result : 0;
  }

  /// 1 / (1 + x) for x in Q0 that is not negative.
  static constexpr word over_one_plus(word x) noexcept { return raised(two_over_one_plus(x), 1); }

  static constexpr word sigmoid(word x, int whole_bits) noexcept {
    if (x == 0) return word{1} << (Bits - 2);
    const word upper = over_one_plus(exp(x < 0 ? x : -x, whole_bits));
    return x > 0 ? upper : almost_one - upper;
  }

  static constexpr word tanh(word x, int whole_bits) noexcept {
    if (x == 0) return 0;
    const word magnitude = raised(two_over_one_plus(exp(x < 0 ? x : -x, whole_bits + 1)) - one_in_q2, 2);
    return x > 0 ? magnitude : -magnitude;
  }

 private:
  static constexpr word one_in_q2 = word{1} << (Bits - 3);

  static constexpr word saturated(word x) noexcept { return std::clamp(x, -almost_one - 1, almost_one); }

  /// From a constant of 32 bits.
  static constexpr word narrowed(word constant) noexcept { return shift_right_away(constant, 32 - Bits); }

  /// Taylor's series about -1/8, to the fourth power, for x in [-1/4, 0).
  static constexpr word exp_near_zero(word x) noexcept {
    const word at_centre = narrowed(1'895'147'668);
    const word third = narrowed(715'827'883);
    const word step = x + (word{1} << (Bits - 4));
    const word square = times(step, step);
    const word higher = shift_right_away(times(square, square), 2) + times(square, step);
    return saturated(at_centre + times(at_centre, step + shift_right_away(times(higher, third) + square, 1)));
  }

  /// In Q2, by three of Newton's steps from the line 48/17 - 32/17 d.
  static constexpr word two_over_one_plus(word x) noexcept {
    const word divisor = shift_right_away(x + almost_one, 1);
    word guess = narrowed(1'515'870'810) + times(divisor, narrowed(-1'010'580'540));
    for (int step = 0; step < 3; ++step) {
      guess += raised(times(guess, one_in_q2 - times(divisor, guess)), 2);
    }
    return guess;
  }
};

}  // namespace requant::detail
