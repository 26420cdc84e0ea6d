// The roundings of `rounding.hpp` on a batch of sums, each lane with its own multiplier.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include <requant/quant/rounding.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail {

/// A multiplier recast as (sum * gain) * mantissa / 2^(32 + right), so that the result lies in the high half of the
/// product and the low half can only affect its rounding.
struct high_half_multiplier {
  std::int32_t mantissa = 0;
  std::int32_t right = 1;
  std::int32_t gain = 1;                                          ///< a power of two; 1 for ratios below 1/4
  std::int32_t limit = std::numeric_limits<std::int32_t>::max();  ///< the largest sum that the gain does not overflow

  // `rounding::twice` adds one of these to the low half, by the product's sign. The unit is 2^30.
  std::int32_t positive_nudge = 0;
  std::int32_t negative_nudge = 0;

  static constexpr high_half_multiplier of(multiplier scale, rounding mode) noexcept {
    const bool rounds_twice = mode == rounding::twice && scale.shift > 31;
    const std::int64_t magnitude = scale.mantissa < 0 ? -std::int64_t{scale.mantissa} : scale.mantissa;
    // A full mantissa needs the least gain. But the first of two roundings is tied to the shift as it is.
    const int spare_bits = rounds_twice ? 0 : std::max(31 - magnitude_bits(magnitude), 0);
    const int shift = scale.shift + spare_bits;
    if (magnitude == 0 || shift > 63) return {};

    // Rounding twice reads the low half anyway, so it needs no fraction bit in the high half.
    const int least_shift = mode == rounding::twice ? 32 : 33;
    const int left = std::clamp(least_shift - shift, 0, 30);
    const int right = std::max(shift, least_shift) - 32;
    const int half_in_low = right == 0 ? 2 : 0;
    const int first_half = rounds_twice ? 1 : 0;
    return {.mantissa = scale.mantissa << spare_bits,
            .right = right,
            .gain = 1 << left,
            .limit = std::numeric_limits<std::int32_t>::max() >> left,
            .positive_nudge = half_in_low + first_half,
            .negative_nudge = half_in_low - first_half};
  }
};

inline namespace REQUANT_TARGET {

/// Equals `rescale` wherever that is within +-2^27, and with `rounding::twice` for any sum within +-2^30 and any ratio
/// below one. Elsewhere the result has the same sign and a magnitude from 2^27 to 2^30, so that it saturates any code
/// and a zero point can be added to it.
template <rounding Mode, vector_architecture Arch>
class vector_rescaler {
 public:
  using lanes = int32_lanes<Arch>;

  vector_rescaler() noexcept : vector_rescaler(multiplier{}) {}

  /// The same multiplier in every lane.
  explicit vector_rescaler(multiplier scale) noexcept {
    const auto prepared = high_half_multiplier::of(scale, Mode);
    fill([&](std::int32_t high_half_multiplier::* field) { return lanes(prepared.*field); });
  }

  /// Lane i gets `scales[i]`, and lanes past their end get zero.
  explicit vector_rescaler(std::span<const multiplier> scales) noexcept {
    std::array<high_half_multiplier, lanes::size> prepared{};
    for (std::size_t i = 0; i < std::min(scales.size(), lanes::size); ++i) {
      prepared[i] = high_half_multiplier::of(scales[i], Mode);
    }
    fill([&](std::int32_t high_half_multiplier::* field) {
      std::array<std::int32_t, lanes::size> column{};
      std::ranges::transform(prepared, column.begin(), field);
      return lanes::load_unaligned(column.data());
    });
  }

  REQUANT_ALWAYS_INLINE lanes operator()(lanes sums) const noexcept {
    if (amplifies_) [[unlikely]] {
      sums = xsimd::min(xsimd::max(sums, ~limit_), limit_) * gain_;
    }
    return high_half(sums);
  }

  /// Whether any lane's ratio is too large for `high_half`.
  bool amplifies() const noexcept { return amplifies_; }

  /// The call operator without its branch, for a caller who has seen that nothing amplifies.
  REQUANT_ALWAYS_INLINE lanes high_half(lanes sums) const noexcept {
    const lanes high = multiply_high(sums, mantissa_);
    return shift_right_lanes(high + nudge(high, sums), right_);
  }

 private:
  template <class Column>
  void fill(const Column& column) noexcept {
    mantissa_ = column(&high_half_multiplier::mantissa);
    right_ = column(&high_half_multiplier::right);
    half_ = reinterpret<std::int32_t>(reinterpret<std::uint32_t>(lanes(1) << right_) >> 1);
    gain_ = column(&high_half_multiplier::gain);
    limit_ = column(&high_half_multiplier::limit);
    positive_nudge_ = column(&high_half_multiplier::positive_nudge);
    negative_nudge_ = column(&high_half_multiplier::negative_nudge);
    amplifies_ = xsimd::any(gain_ != lanes(1));
  }

  /// The high half of `round_product`'s nudge, with the carry out of its low half.
  REQUANT_ALWAYS_INLINE lanes nudge(lanes high, lanes sums) const noexcept {
    const lanes one(1);
    const lanes low =
        reinterpret<std::int32_t>(reinterpret<std::uint32_t>(sums) * reinterpret<std::uint32_t>(mantissa_));
    if constexpr (Mode == rounding::ties_up) {
      return half_;
    } else if constexpr (Mode == rounding::ties_even) {
      const lanes is_odd = shift_right_lanes(high, right_) & one;
      return half_ - xsimd::select((low | is_odd) == lanes(0), one, lanes(0));
    } else if constexpr (Mode == rounding::toward_zero) {
      return (high >> 31) & (half_ + half_ - xsimd::select(low == lanes(0), one, lanes(0)));
    } else {
      const lanes quarters = reinterpret<std::int32_t>(reinterpret<std::uint32_t>(low) >> 30);
      return half_ + ((quarters + xsimd::select(high < lanes(0), negative_nudge_, positive_nudge_)) >> 2);
    }
  }

  lanes mantissa_;
  lanes half_;
  lanes right_;
  bool amplifies_ = false;
  lanes gain_;
  lanes limit_;
  lanes positive_nudge_;
  lanes negative_nudge_;
};

template <vector_architecture Arch>
class vector_rescaler<rounding::float32, Arch> {
 public:
  using lanes = int32_lanes<Arch>;

  vector_rescaler() noexcept : scale_(0.0F) {}

  explicit vector_rescaler(multiplier scale) noexcept : scale_(static_cast<float>(scale.value())) {}

  explicit vector_rescaler(std::span<const multiplier> scales) noexcept {
    std::array<float, lanes::size> column{};
    for (std::size_t i = 0; i < std::min(scales.size(), lanes::size); ++i) {
      column[i] = static_cast<float>(scales[i].value());
    }
    scale_ = batch<float, Arch>::load_unaligned(column.data());
  }

  REQUANT_ALWAYS_INLINE lanes operator()(lanes sums) const noexcept { return high_half(sums); }

  bool amplifies() const noexcept { return false; }

  REQUANT_ALWAYS_INLINE lanes high_half(lanes sums) const noexcept {
    return round_saturated(xsimd::to_float(sums) * scale_);
  }

 private:
  batch<float, Arch> scale_;
};

/// `rounding::ties_up` for codes less their zero point, which have at most 16 bits beside their sign. The mantissa is
/// cut in two, so that both products fit int32, and no ratio needs amplifying.
template <vector_architecture Arch>
class code_rescaler {
 public:
  using lanes = int32_lanes<Arch>;

  /// Whether it is exact for every number within `reach`.
  static constexpr bool takes(multiplier scale, std::int64_t reach) noexcept {
    if (scale.mantissa < 0 || scale.shift < 1 || scale.shift > 46 || reach > 0xFFFF) return false;
    return (reach * scale.mantissa + half_of(scale)) >> cut_of(scale) <= std::numeric_limits<std::int32_t>::max();
  }

  explicit code_rescaler(multiplier scale) noexcept
      : cut_(cut_of(scale)),
        rest_(scale.shift - cut_),
        mantissa_(cut_in_two(scale.mantissa)),
        half_(cut_in_two(half_of(scale))) {}

  REQUANT_ALWAYS_INLINE lanes operator()(lanes numbers) const noexcept {
    const lanes carried = shift_right_lanes(numbers * mantissa_.low + half_.low, lanes(cut_));
    const auto high = reinterpret<std::uint32_t>(numbers) * reinterpret<std::uint32_t>(mantissa_.high);  // may wrap
    return shift_right_lanes(reinterpret<std::int32_t>(high) + half_.high + carried, lanes(rest_));
  }

 private:
  /// high * 2^cut + low, where the low part has either sign.
  struct halves {
    lanes high;
    lanes low;
  };

  static constexpr int cut_of(multiplier scale) noexcept { return std::min<std::int32_t>(scale.shift, 16); }
  static constexpr std::int64_t half_of(multiplier scale) noexcept { return std::int64_t{1} << (scale.shift - 1); }

  halves cut_in_two(std::int64_t number) const noexcept {
    const std::int64_t high = shift_right_rounded(number, cut_);
    return {lanes(static_cast<std::int32_t>(high)), lanes(static_cast<std::int32_t>(number - (high << cut_)))};
  }

  int cut_;
  int rest_;
  halves mantissa_;
  halves half_;
};

}  // namespace REQUANT_TARGET
}  // namespace requant::detail
