// `rounding::ties_up` on a batch of sums of up to 48 bits, each lane with its own multiplier.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include <requant/quant/vector_rescaler.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// It multiplies only the 32 bits of a sum that matter most, and keeps at least 12 fraction bits of the result. What it
/// leaves out can add one unit of those, and where that would change the result, it says that it is in doubt. Results
/// of 2^17 - 4 and more are only known to be that large, which saturates any code.
template <vector_architecture Arch>
class wide_rescaler {
 public:
  using lanes = int32_lanes<Arch>;

  /// Whether the ratio is neither negative, nor 1/4 or more.
  static constexpr bool takes(multiplier scale) noexcept { return scale.mantissa >= 0 && normalised(scale).shift > 32; }

  constexpr wide_rescaler() = default;

  /// The same multiplier in every lane.
  constexpr explicit wide_rescaler(multiplier scale) noexcept {
    for (std::size_t lane = 0; lane < lanes::size; ++lane) {
      set(lane, scale);
    }
  }

  /// Gives a lane a multiplier that it `takes`.
  constexpr void set(std::size_t lane, multiplier scale) noexcept {
    constexpr int fraction_bits = 12;
    const multiplier full = normalised(scale);
    const int dropped = std::clamp<std::int32_t>(full.shift - 32 - fraction_bits, 0, 16);
    const int right = full.shift - 32 - dropped;
    mantissas_[lane] = right > 31 ? 0 : full.mantissa;
    dropped_[lane] = dropped;
    gains_[lane] = 1 << (16 - dropped);
    limits_[lane] = INT32_MAX >> (16 - dropped);
    rights_[lane] = std::min(right, 31);
    halves_[lane] = 1 << (rights_[lane] - 1);
    slacks_[lane] = dropped > 0 ? 1 : 0;
  }

  /// Of the sums whose value modulo 2^32 is `low`, and whose quotient by 2^16 is `high`. Lanes in doubt become nonzero
  /// in `doubts`.
  REQUANT_ALWAYS_INLINE lanes operator()(lanes low, lanes high, lanes& doubts) const noexcept {
    const lanes limit = load(limits_);
    const lanes top = xsimd::min(xsimd::max(high, ~limit), limit) * load(gains_);
    const lanes leading = top | shift_right_lanes(low & lanes(0xFFFF), load(dropped_));
    const lanes least = multiply_high(leading, load(mantissas_)) + load(halves_);
    const lanes result = shift_right_lanes(least, load(rights_));
    doubts = doubts | (result ^ shift_right_lanes(least + load(slacks_), load(rights_)));
    return result;
  }

 private:
  using column = std::array<std::int32_t, lanes::size>;

  REQUANT_ALWAYS_INLINE static lanes load(const column& numbers) noexcept {
    return lanes::load_unaligned(numbers.data());
  }

  /// With a mantissa of 31 bits.
  static constexpr multiplier normalised(multiplier scale) noexcept {
    if (scale.mantissa <= 0) return {0, 62};
    const int spare_bits = 31 - magnitude_bits(scale.mantissa);
    return {scale.mantissa << spare_bits, scale.shift + spare_bits};
  }

  column mantissas_{};
  column dropped_{};
  column gains_{};
  column limits_{};
  column rights_{};
  column halves_{};
  column slacks_{};
};

}  // namespace requant::detail::inline REQUANT_TARGET
