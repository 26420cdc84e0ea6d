// The ways in which the product of a sum and a multiplier is rounded, in scalar form.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>

#include <requant/core/config.hpp>
#include <requant/core/fixed_point.hpp>
#include <requant/core/qint.hpp>

namespace requant {

/// How sum * mantissa / 2^shift becomes an integer. Several arithmetics share each of these.
enum class rounding : std::uint8_t {
  ties_up,      ///< to nearest, ties towards +infinity
  ties_even,    ///< to nearest, ties to even
  toward_zero,  ///< drops the fraction
  twice,        ///< 31 bits of the shift with ties towards +infinity, then the rest with ties away from zero
  float32,      ///< the sum, the multiplier and their product are each rounded to float; then ties to even
};

namespace detail {

template <rounding Mode>
using rounding_constant = std::integral_constant<rounding, Mode>;

/// Calls `action(rounding_constant<mode>{})`.
template <class Action>
constexpr decltype(auto) visit_rounding(rounding mode, Action&& action) {
  switch (mode) {
    case rounding::ties_even: return action(rounding_constant<rounding::ties_even>{});
    case rounding::toward_zero: return action(rounding_constant<rounding::toward_zero>{});
    case rounding::twice: return action(rounding_constant<rounding::twice>{});
    case rounding::float32: return action(rounding_constant<rounding::float32>{});
    case rounding::ties_up: break;
  }
  return action(rounding_constant<rounding::ties_up>{});
}

/// How many bits `value` needs beside its sign.
constexpr int magnitude_bits(std::int64_t value) noexcept {
  return 64 - std::countl_zero(static_cast<std::uint64_t>(value < 0 ? ~value : value));
}

/// product / 2^shift for |product| < 2^62. `first_shift` is the part of the shift that `twice` rounds first.
constexpr std::int32_t round_product(std::int64_t product, int shift, rounding mode, int first_shift = 31) noexcept {
  if (shift > 62) return 0;
  if (shift <= 0) return saturate<qint<32>>(saturate<qint<32>>(product) * (std::int64_t{1} << std::min(-shift, 31)));

  // Every rounding is floor((product + nudge) / 2^shift) for some nudge.
  const std::int64_t half = std::int64_t{1} << (shift - 1);
  std::int64_t nudge = half;
  if (mode == rounding::ties_even) {
    nudge = half - 1 + ((product >> shift) & 1);
  } else if (mode == rounding::toward_zero) {
    nudge = product < 0 ? 2 * half - 1 : 0;
  } else if (mode == rounding::twice && shift > first_shift) {
    const std::int64_t first_half = std::int64_t{1} << (first_shift - 1);
    nudge = product < 0 ? half - first_half : half + first_half;
  }
  return saturate<qint<32>>((product + nudge) >> shift);
}

/// Rescales a sum whose product with the mantissa has more than 60 bits. The product's 24 lowest bits can matter only
/// by being zero or not, so they are gathered into one.
constexpr std::int32_t round_long_product(std::int64_t sum, multiplier scale, rounding mode) noexcept {
  constexpr int dropped = 24;
  constexpr std::int64_t dropped_mask = (std::int64_t{1} << dropped) - 1;
  const std::int64_t low = (sum & dropped_mask) * scale.mantissa;
  const std::int64_t kept = (sum >> dropped) * scale.mantissa + (low >> dropped);
  const std::int64_t sticky = (low & dropped_mask) != 0 ? 1 : 0;
  return round_product(kept | sticky, scale.shift - dropped, mode, 31 - dropped);
}

/// sum * scale, rounded as `mode` says and saturated to 32 bits. The sum has at most 54 bits.
REQUANT_ALWAYS_INLINE constexpr std::int32_t rescale(std::int64_t sum, multiplier scale, rounding mode) noexcept {
  if (mode == rounding::float32) {
    const float product = static_cast<float>(sum) * static_cast<float>(scale.value());
    return saturate<qint<32>>(round_half_even(product));
  }
  if (qint<32>::codes.contains(sum) || magnitude_bits(sum) + magnitude_bits(scale.mantissa) < 62) {
    return round_product(sum * scale.mantissa, scale.shift, mode);
  }
  return round_long_product(sum, scale, mode);
}

}  // namespace detail
}  // namespace requant
