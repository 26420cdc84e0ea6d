// The length of a vector of two.
#pragma once

#include <cmath>
#include <cstdint>

#include <requant/kernels/fixed_math.hpp>
#include <requant/ops/arithmetic/binary.hpp>
#include <requant/ops/arithmetic/family.hpp>
#include <requant/simd/float_division.hpp>

namespace requant {
namespace detail {

/// Takes both sides to output codes with a few more bits, where their squares are exact.
class code_hypotenuse {
 public:
  explicit code_hypotenuse(const binary_encodings& x)
      : a_scale_(multiplier::nearest(power_of_two(fraction_bits) * x.a.map.scale / x.y.map.scale)),
        b_scale_(multiplier::nearest(power_of_two(fraction_bits) * x.b.map.scale / x.y.map.scale)) {}

  std::int64_t operator()(std::int32_t a, std::int32_t b) const noexcept {
    const std::int64_t sum = square_of(a, a_scale_) + square_of(b, b_scale_);
    if (sum == 0) return 0;
    const int spare_bits = (60 - bit_length(sum)) / 2;
    const std::int64_t mantissa = (sum << (2 * spare_bits)) >> 30;
    const std::int64_t root = mantissa * inverse_root<scalar>(static_cast<std::int32_t>(mantissa));  // Q59
    return shift_right_rounded(root >> 29, spare_bits + fraction_bits);
  }

 private:
  static constexpr int fraction_bits = 10;

  static std::int64_t square_of(std::int32_t code, multiplier scale) noexcept {
    const std::int64_t side = saturate<qint<29>>(rescale(code, scale, rounding::ties_up));
    return side * side;
  }

  multiplier a_scale_;
  multiplier b_scale_;
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<hypot, Lazy> : hypot, detail::binary_operator {
  using signatures = forms<signature<any_quantized>, signature<float>>;

  double apply(double a, double b) const { return std::hypot(a, b); }

  step prepare(float_form auto, plan_context& context) const {
    return context.elementwise(
        detail::each_float_pair(context, [](auto a, auto b) { return detail::float_root(a * a + b * b); }));
  }

  step prepare(quantized_form auto, plan_context& context) const {
    return detail::each_code_pair(context, detail::code_hypotenuse(detail::binary_encodings(context)));
  }
};

}  // namespace ops
}  // namespace requant
