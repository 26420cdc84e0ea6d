// Floating-point formats of 16 bits and fewer, as storage: they convert, and do no arithmetic.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace requant {
namespace detail {

/// What a format does with its highest exponent.
enum class float_specials {
  ieee,      ///< infinities and NaNs; overflow gives infinity
  nan_only,  ///< numbers, but for one NaN of all ones; overflow saturates
  none,      ///< numbers; overflow saturates and NaN becomes zero
};

/// 2^exponent, for the exponents of normal doubles.
constexpr double power_of_two(int exponent) noexcept {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

template <int ExponentBits, int MantissaBits, float_specials Specials>
class small_float {
 public:
  static constexpr int bits = 1 + ExponentBits + MantissaBits;
  using storage = std::conditional_t<bits <= 8, std::uint8_t, std::uint16_t>;

  constexpr small_float() = default;

  /// Rounds once, to nearest, ties to even.
  constexpr explicit small_float(double value) noexcept : bits_(encode(value)) {}

  static constexpr small_float from_bits(storage pattern) noexcept {
    small_float number;
    number.bits_ = pattern;
    return number;
  }

  /// The largest finite number.
  static constexpr small_float max() noexcept { return from_bits(largest_finite); }

  constexpr storage to_bits() const noexcept { return bits_; }

  /// Exact.
  constexpr explicit operator float() const noexcept {
    const float magnitude = decode(bits_ & all_ones);
    return (bits_ & sign_bit) != 0 ? -magnitude : magnitude;
  }

 private:
  static constexpr int bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr unsigned sign_bit = 1U << (bits - 1);
  static constexpr unsigned all_ones = sign_bit - 1;
  static constexpr unsigned hidden_bit = 1U << MantissaBits;
  static constexpr unsigned infinity = all_ones - (hidden_bit - 1);
  static constexpr bool is_ieee = Specials == float_specials::ieee;
  static constexpr bool has_nan = Specials != float_specials::none;
  static constexpr unsigned largest_finite = is_ieee ? infinity - 1 : all_ones - unsigned{has_nan};

  static constexpr float decode(unsigned magnitude) noexcept {
    if (is_ieee && magnitude == infinity) return std::numeric_limits<float>::infinity();
    if (magnitude > largest_finite) return std::numeric_limits<float>::quiet_NaN();
    const int exponent = static_cast<int>(magnitude >> MantissaBits);
    const unsigned fraction = magnitude & (hidden_bit - 1);
    if (exponent == 0) return static_cast<float>(fraction * power_of_two(1 - bias - MantissaBits));
    return static_cast<float>((hidden_bit + fraction) * power_of_two(exponent - bias - MantissaBits));
  }

  static constexpr storage encode(double value) noexcept {
    const auto pattern = std::bit_cast<std::uint64_t>(value);
    const unsigned sign = (pattern >> 63) != 0 ? sign_bit : 0;
    const std::uint64_t magnitude = pattern & ~(std::uint64_t{1} << 63);
    if (magnitude > std::uint64_t{0x7FF} << 52) return static_cast<storage>(has_nan ? sign | all_ones : 0);

    // Below the smallest normal number the exponent stays put and more of the significand is dropped.
    const int exponent = static_cast<int>(magnitude >> 52) - 1023 + bias;
    const int dropped = 52 - MantissaBits + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 54) return static_cast<storage>(sign);
    const std::uint64_t significand = (magnitude & ((std::uint64_t{1} << 52) - 1)) | (std::uint64_t{1} << 52);
    const std::uint64_t is_odd = (significand >> dropped) & 1;
    const std::uint64_t kept = (significand + (std::uint64_t{1} << (dropped - 1)) - 1 + is_odd) >> dropped;

    // The hidden bit of `kept`, and any carry out of it, count towards the exponent.
    const std::uint64_t code = (static_cast<std::uint64_t>(exponent < 1 ? 0 : exponent - 1) << MantissaBits) + kept;
    if (code > largest_finite) return static_cast<storage>(sign | (is_ieee ? infinity : largest_finite));
    return static_cast<storage>(sign | code);
  }

  storage bits_ = 0;
};

template <class T>
inline constexpr bool is_small_float = false;

template <int ExponentBits, int MantissaBits, float_specials Specials>
inline constexpr bool is_small_float<small_float<ExponentBits, MantissaBits, Specials>> = true;

}  // namespace detail

using float16 = detail::small_float<5, 10, detail::float_specials::ieee>;
using bfloat16 = detail::small_float<8, 7, detail::float_specials::ieee>;
using float8_e5m2 = detail::small_float<5, 2, detail::float_specials::ieee>;
using float8_e4m3 = detail::small_float<4, 3, detail::float_specials::nan_only>;
using float4_e2m1 = detail::small_float<2, 1, detail::float_specials::none>;

template <class T>
concept small_float_type = detail::is_small_float<T>;

}  // namespace requant
