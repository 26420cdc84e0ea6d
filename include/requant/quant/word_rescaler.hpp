// The two usual roundings of `rounding.hpp` on the 32-bit words of a microcontroller.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include <requant/quant/rounding.hpp>
#include <requant/simd/word_primitives.hpp>

namespace requant::detail {

constexpr bool has_word_rescaler(rounding mode) noexcept {
  return mode == rounding::ties_up || mode == rounding::twice;
}

/// From this shift on, the high half of a product holds the result and a bit of its fraction.
inline constexpr std::int32_t least_plain_shift = 33;

/// A multiplier that `word_rescaler` takes, and that gives the results of `scale` on 32-bit sums, if there is one.
constexpr std::optional<multiplier> for_word_rescaler(multiplier scale, rounding mode) noexcept {
  if (!has_word_rescaler(mode) || scale.mantissa < 0) return std::nullopt;
  if (scale.mantissa == 0 || scale.shift > 62) return multiplier{0, least_plain_shift};
  // Bits move into the mantissa before sums are shifted left. The first of two roundings is tied to a shift above 31.
  const std::int32_t wanted = (mode == rounding::twice ? 31 : least_plain_shift) - scale.shift;
  const auto moved = std::clamp<std::int32_t>(wanted, 0, 31 - magnitude_bits(scale.mantissa));
  if (wanted - moved > 30) return std::nullopt;
  return multiplier{scale.mantissa << moved, scale.shift + moved};
}

inline namespace REQUANT_TARGET {

/// Each lane has a multiplier from `for_word_rescaler`; `Amplifies` if any shift may be below `least_plain_shift`. The
/// results are as `vector_rescaler` describes.
template <rounding Mode, bool Amplifies, class Words>
class word_rescaler {
 public:
  using lanes = typename Words::type;

  REQUANT_ALWAYS_INLINE word_rescaler(lanes mantissas, lanes shifts) noexcept : mantissa_(mantissas) {
    constexpr std::int32_t least = Mode == rounding::twice ? 31 : least_plain_shift;
    const lanes kept = Amplifies ? Words::clamp(shifts, Words::filled(least), Words::filled(62)) : shifts;
    left_ = kept - shifts;
    right_ = kept - Words::filled(Mode == rounding::twice ? 31 : 32);
  }

  REQUANT_ALWAYS_INLINE lanes operator()(lanes sums) const noexcept {
    if constexpr (Amplifies) {
      const lanes limit = Words::shift_right(Words::filled(INT32_MAX), left_);
      sums = Words::shift_left(Words::clamp(sums, ~limit, limit), left_);
    }
    if constexpr (Mode == rounding::ties_up) {
      const lanes half = Words::shift_left(Words::filled(1), right_) >> 1;
      return Words::shift_right(Words::multiply_high(sums, mantissa_) + half, right_);
    } else {
      // Taking 1 from a negative number that is still to be shifted sends its ties away from zero.
      const lanes first = Words::multiply_q31(sums, mantissa_);
      const lanes second = Words::shift_right_rounded(first + ((first & -right_) >> 31), right_);
      return Amplifies ? Words::clamp(second, Words::filled(-(1 << 30)), Words::filled(1 << 30)) : second;
    }
  }

 private:
  lanes mantissa_;
  lanes left_;
  lanes right_;
};

/// Calls `action(rescaler)` with `scale` in every lane, and returns its result; 0 if there is no such rescaler.
template <rounding Mode, class Words, class Action>
std::size_t with_word_rescaler(multiplier scale, const Action& action) noexcept {
  if constexpr (has_word_rescaler(Mode)) {
    if (const std::optional<multiplier> taken = for_word_rescaler(scale, Mode)) {
      const auto mantissas = Words::filled(taken->mantissa);
      const auto shifts = Words::filled(taken->shift);
      if (taken->shift < least_plain_shift) return action(word_rescaler<Mode, true, Words>(mantissas, shifts));
      return action(word_rescaler<Mode, false, Words>(mantissas, shifts));
    }
  }
  return 0;
}

}  // namespace REQUANT_TARGET
}  // namespace requant::detail
