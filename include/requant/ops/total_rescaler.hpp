// From a wide sum to the codes of an operator's output.
#pragma once

#include <algorithm>
#include <cstdint>

#include <requant/graph/plan_context.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::detail {

/// Brings a total to the output's scale, with the graph's arithmetic.
class total_rescaler {
 public:
  total_rescaler(multiplier scale, rounding rounds) noexcept : scale_(scale), rounds_(rounds) {}

  /// A total of 1 stands for the real number `unit`.
  REQUANT_LAZY total_rescaler(double unit, const plan_context& context)
      : scale_(rules_of(context.arithmetic()).from_ratio(unit / context.output(0).map().scale)),
        rounds_(rules_of(context.arithmetic()).rounds) {}

  /// The code, less its zero point, of total / 2^shift.
  std::int32_t operator()(std::int64_t total, int shift = 0) const noexcept {
    const int dropped = std::max(magnitude_bits(total) - 48, 0);
    return rescale(total >> dropped, {scale_.mantissa, std::clamp<int>(scale_.shift + shift - dropped, -31, 94)},
                   rounds_);
  }

 private:
  multiplier scale_;
  rounding rounds_;
};

}  // namespace requant::detail
