// A wide number as the lanes of vectors hold it, to 29 bits. Nothing here branches, so the compiler vectorises its
// loops.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include <requant/core/config.hpp>
#include <requant/core/wide_real.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// mantissa * 2^exponent in two int32, as vectors hold a wide number. Operands are normal: the mantissa is 0 with the
/// least exponent, or has a magnitude in [2^29, 2^30). Results are not, until they pass through `normal`.
struct lane_real {
  std::int32_t mantissa;
  std::int32_t exponent;

  REQUANT_ALWAYS_INLINE static lane_real of(const wide_real& number) noexcept {
    std::uint64_t code = 0;
    std::memcpy(&code, &number, sizeof(code));
    const auto low = static_cast<std::uint32_t>(code);
    const auto high = static_cast<std::uint32_t>(code >> 32);
    const std::uint32_t sign = 0 - (high >> 31);
    const std::uint32_t size_low = (low ^ sign) - sign;
    const std::uint32_t size_high = (high ^ sign) + (low == 0 ? high >> 31 : 0);
    const std::uint32_t field = std::min<std::uint32_t>(size_high << 1 | size_low >> 31, greatest_field);
    const std::uint32_t magnitude = ((size_low | 1U << 31) >> 2) & (field == 0 ? 0 : ~0U);
    return {static_cast<std::int32_t>((magnitude ^ sign) - sign), static_cast<std::int32_t>(field) + least_exponent};
  }

  /// Shifts `magnitude` up to 30 bits, by halving steps, and tells how far.
  template <int Step>
  REQUANT_ALWAYS_INLINE static std::int32_t raise(std::int32_t& magnitude) noexcept {
    const std::int32_t shift = ((magnitude - (1 << (30 - Step))) >> 31) & Step;
    magnitude <<= shift;
    if constexpr (Step == 1) {
      return shift;
    } else {
      return shift + raise<Step / 2>(magnitude);
    }
  }

  /// `Spare` is a power of two above the count of leading zeros that the magnitude may have beyond a normal one's.
  /// It may also have one bit more.
  template <int Spare = 32>
  REQUANT_ALWAYS_INLINE lane_real normal() const noexcept {
    std::int32_t magnitude = mantissa < 0 ? -mantissa : mantissa;
    const std::int32_t raised = raise<Spare / 2>(magnitude);
    const std::int32_t excess = magnitude >> 30;
    magnitude >>= excess;
    const std::int32_t sign = mantissa >> 31;
    const std::int32_t is_nonzero = -magnitude >> 31;
    return {(magnitude ^ sign) - sign, ((exponent - raised + excess - least_exponent) & is_nonzero) + least_exponent};
  }

  /// Of a normal number.
  REQUANT_ALWAYS_INLINE void store(wide_real& target) const noexcept {
    const auto sign = static_cast<std::uint32_t>(mantissa >> 31);
    const auto field =
        static_cast<std::uint32_t>(std::min(std::max<std::int32_t>(exponent - least_exponent, 0), greatest_field));
    const std::uint32_t magnitude = (static_cast<std::uint32_t>(mantissa) ^ sign) - sign;
    const std::uint32_t fraction = field - 1 < greatest_field - 1 ? magnitude << 3 >> 1 : 0;
    const std::uint32_t size_low = field << 31 | fraction;
    const std::uint32_t high = ((field >> 1) ^ sign) + (size_low == 0 ? sign >> 31 : 0);
    const std::uint64_t code = std::uint64_t{high} << 32 | ((size_low ^ sign) - sign);
    std::memcpy(static_cast<void*>(&target), &code, sizeof(code));
  }

  /// The nearest multiple of 2^unit, for a unit that is at least the exponent.
  REQUANT_ALWAYS_INLINE std::int32_t in_units(std::int32_t unit) const noexcept {
    return (((mantissa * 2) >> std::min<std::int32_t>(unit - exponent, 31)) + 1) >> 1;
  }

  /// Ties to even, or at least 2^26 of the right sign. The mantissa is that of a product.
  REQUANT_ALWAYS_INLINE std::int32_t nearest_integer() const noexcept {
    const std::int32_t shift = std::min<std::int32_t>(std::max<std::int32_t>(-exponent, 1), 31);
    return (mantissa + ((1 << (shift - 1)) - 1) + ((mantissa >> shift) & 1)) >> shift;
  }

  REQUANT_ALWAYS_INLINE friend lane_real operator-(lane_real x) noexcept { return {-x.mantissa, x.exponent}; }

  REQUANT_ALWAYS_INLINE friend lane_real operator+(lane_real a, lane_real b) noexcept {
    const std::int32_t unit = std::max(a.exponent, b.exponent);
    return {a.in_units(unit) + b.in_units(unit), unit};
  }

  /// Its magnitude is 0, or in [2^28, 2^30].
  REQUANT_ALWAYS_INLINE friend lane_real operator*(lane_real a, lane_real b) noexcept {
    const std::int64_t product = std::int64_t{a.mantissa * 2} * std::int64_t{b.mantissa * 2};
    return {static_cast<std::int32_t>((product + (std::int64_t{1} << 31)) >> 32), a.exponent + b.exponent + 30};
  }

  static constexpr std::int32_t greatest_field = 2 * wide_real::greatest_exponent;
  static constexpr std::int32_t least_exponent = 2 - wide_real::greatest_exponent;
};

}  // namespace requant::detail::inline REQUANT_TARGET
