// Numbers that need no calibrated range, for the terms that 16 bits cannot hold.
#pragma once

#include <algorithm>
#include <bit>
#include <compare>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

namespace requant {

/// A 32-bit integer with a sign and a shift of its own. All its arithmetic and conversions take integer instructions
/// only, so they need no floating-point unit and give the same bits everywhere. Results are rounded to the nearest, and
/// saturate. There is no NaN: it becomes 0, as 0 / 0 does.
///
/// It is stored as one int64, which is 0 for zero and has the order of the numbers.
class wide_real {
 public:
  /// The number magnitude * 2^exponent. Unless it is 0, the magnitude is in [2^31, 2^32).
  struct parts {
    bool is_negative = false;
    std::uint64_t magnitude = 0;
    int exponent = 0;
  };

  static constexpr int greatest_exponent = 4095;

  constexpr wide_real() noexcept = default;

  // NOLINTBEGIN(google-explicit-constructor): it takes part in arithmetic as the built-in numbers do
  template <std::integral Integer>
  constexpr wide_real(Integer number) noexcept : wide_real(scaled(number, 0)) {}

  template <std::floating_point Float>
  constexpr wide_real(Float number) noexcept : wide_real(from_bits<Float>(std::bit_cast<bits_of<Float>>(number))) {}
  // NOLINTEND(google-explicit-constructor)

  /// number * 2^exponent
  template <std::integral Integer>
  static constexpr wide_real scaled(Integer number, int exponent) noexcept {
    const bool is_negative = std::cmp_less(+number, 0);
    const auto bits = static_cast<std::uint64_t>(number);
    return of({is_negative, is_negative ? 0 - bits : bits, exponent});
  }

  /// The nearest to `exact`, whose magnitude may have any number of bits. Forced inline along with `scaled`, it gives
  /// wrong numbers with g++ 12 at -O1 on 32-bit Arm.
  static constexpr wide_real of(parts exact) noexcept {
    if (exact.magnitude == 0) return {};
    const int spare = std::countl_zero(exact.magnitude);
    const std::uint64_t rounded = (((exact.magnitude << spare) >> 31) + 1) >> 1;
    const int exponent = exact.exponent + 32 - spare;
    if (exponent <= -greatest_exponent) return {};
    // The leading bit adds one to the exponent's field, and a carry out of the rounding one more.
    const auto code = (std::int64_t{exponent + greatest_exponent - 1} << 31) + static_cast<std::int64_t>(rounded);
    wide_real result;
    result.code_ = exact.is_negative ? -std::min(code, greatest_code) : std::min(code, greatest_code);
    return result;
  }

  /// It becomes an infinite float, and stands for one.
  static constexpr wide_real greatest() noexcept { return scaled(1, 2 * greatest_exponent); }

  constexpr parts split() const noexcept {
    if (code_ == 0) return {};
    const std::int64_t held = std::clamp(code_, -greatest_code, greatest_code);
    const std::int64_t size = held < 0 ? -held : held;
    return {held < 0, static_cast<std::uint64_t>(leading_bit | (size & (leading_bit - 1))),
            static_cast<int>(size >> 31) - greatest_exponent};
  }

  /// Towards zero, and saturating.
  template <std::integral Integer>
  explicit constexpr operator Integer() const noexcept {
    using limits = std::numeric_limits<Integer>;
    const auto [is_negative, magnitude, exponent] = split();
    if (exponent <= -32) return 0;
    if (exponent + 32 > limits::digits && magnitude != 0) return is_negative ? limits::min() : limits::max();
    const std::uint64_t whole = exponent < 0 ? magnitude >> -exponent : magnitude << exponent;
    if (is_negative && !limits::is_signed) return 0;
    return static_cast<Integer>(is_negative ? 0 - whole : whole);
  }

  template <std::floating_point Float>
  explicit constexpr operator Float() const noexcept {
    constexpr int fraction_bits = std::numeric_limits<Float>::digits - 1;
    constexpr int bias = std::numeric_limits<Float>::max_exponent - 1;
    const auto [is_negative, magnitude, exponent] = split();
    const int field = exponent + 31 + bias;
    const int dropped = 63 - fraction_bits + std::max(1 - field, 0);
    std::uint64_t bits = 0;
    if (magnitude != 0 && field > 2 * bias) {
      bits = std::uint64_t{2 * bias + 1} << fraction_bits;
    } else if (magnitude != 0 && dropped <= 64) {
      const std::uint64_t rounded = (((magnitude << 32) >> (dropped - 1)) + 1) >> 1;
      bits = (static_cast<std::uint64_t>(std::max(field - 1, 0)) << fraction_bits) + rounded;
    }
    const std::uint64_t sign = std::uint64_t{is_negative} << (8 * sizeof(Float) - 1);
    return std::bit_cast<Float>(static_cast<bits_of<Float>>(bits | sign));
  }

  friend constexpr bool operator==(wide_real a, wide_real b) noexcept { return a.code_ == b.code_; }
  friend constexpr std::strong_ordering operator<=>(wide_real a, wide_real b) noexcept { return a.code_ <=> b.code_; }

  friend constexpr wide_real operator-(wide_real x) noexcept {
    x.code_ = -std::max(x.code_, -greatest_code);
    return x;
  }

  friend constexpr wide_real operator+(wide_real a, wide_real b) noexcept {
    if (a.code_ == 0 || b.code_ == 0) return a.code_ == 0 ? b : a;
    parts large = a.split();
    parts small = b.split();
    if (large.exponent < small.exponent) std::swap(large, small);
    constexpr int guard_bits = 30;
    const auto aligned = [&](const parts& term) {
      const int behind = std::min(large.exponent - term.exponent, 63);
      const auto size = static_cast<std::int64_t>((term.magnitude << guard_bits) >> behind);
      return term.is_negative ? -size : size;
    };
    return scaled(aligned(large) + aligned(small), large.exponent - guard_bits);
  }

  friend constexpr wide_real operator-(wide_real a, wide_real b) noexcept { return a + -b; }

  friend constexpr wide_real operator*(wide_real a, wide_real b) noexcept {
    const parts x = a.split();
    const parts y = b.split();
    return of({x.is_negative != y.is_negative, x.magnitude * y.magnitude, x.exponent + y.exponent});
  }

  friend constexpr wide_real operator/(wide_real a, wide_real b) noexcept {
    const parts x = a.split();
    const parts y = b.split();
    if (x.magnitude == 0) return {};
    if (y.magnitude == 0) return x.is_negative ? -greatest() : greatest();
    const std::uint64_t dividend = x.magnitude << 32;
    const std::uint64_t next_bit = 2 * (dividend % y.magnitude) >= y.magnitude ? 1 : 0;
    return of({x.is_negative != y.is_negative, dividend / y.magnitude * 2 + next_bit, x.exponent - y.exponent - 33});
  }

 private:
  static constexpr std::int64_t leading_bit = std::int64_t{1} << 31;
  static constexpr std::int64_t greatest_code = std::int64_t{2 * greatest_exponent} << 31;

  template <class Float>
  using bits_of = std::conditional_t<sizeof(Float) == sizeof(std::uint32_t), std::uint32_t, std::uint64_t>;

  template <class Float>
  static constexpr wide_real from_bits(std::uint64_t bits) noexcept {
    constexpr int fraction_bits = std::numeric_limits<Float>::digits - 1;
    constexpr int bias = std::numeric_limits<Float>::max_exponent - 1;
    constexpr std::uint64_t implied_bit = std::uint64_t{1} << fraction_bits;
    const bool is_negative = (bits >> (8 * sizeof(Float) - 1)) != 0;
    const int field = static_cast<int>(bits >> fraction_bits) & (2 * bias + 1);
    const std::uint64_t fraction = bits & (implied_bit - 1);
    if (field > 2 * bias) return of({is_negative, fraction == 0 ? 1U : 0U, 2 * greatest_exponent});
    return of({is_negative, field == 0 ? fraction : fraction | implied_bit, std::max(field, 1) - bias - fraction_bits});
  }

  std::int64_t code_ = 0;
};

}  // namespace requant
