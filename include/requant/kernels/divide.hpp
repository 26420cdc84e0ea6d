// Division, reciprocal and square root of codes, all from one inverse square root of a normalised mantissa.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/code_blocks.hpp>
#include <requant/kernels/fixed_math.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// A whole number below 2^16 as mantissa * 2^(16 - shift), with a mantissa in [1/4, 1) in Q30 and an even shift.
/// Zero has a mantissa of zero.
template <class Arch>
struct normalised_lanes {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;

  type mantissa;
  type shift = type(0);

  REQUANT_ALWAYS_INLINE explicit normalised_lanes(type value) noexcept : mantissa(value << 14) {
    for (const int bits : {8, 4, 2}) {
      const type has_room = (mantissa - (1 << (30 - bits))) >> 31;
      mantissa = (mantissa & ~has_room) | ((mantissa << bits) & has_room);
      shift += type(bits) & has_room;
    }
  }

  /// 1 / sqrt(mantissa) in Q29; for zero, that of 1/4.
  REQUANT_ALWAYS_INLINE type inverse_of_root() const noexcept {
    return inverse_root<Arch>(lanes::max(mantissa, type(1 << 28)));
  }
};

/// A multiplier that is not negative, with its mantissa shifted up to 31 bits.
constexpr multiplier at_full_width(multiplier scale) noexcept {
  const int spare_bits = 31 - bit_length(scale.mantissa);
  return {scale.mantissa << spare_bits, scale.shift + spare_bits};
}

/// value / 2^shift, rounded. A value has over 20 bits, so that a shift which is too small to honour saturates any code.
template <class Arch>
REQUANT_ALWAYS_INLINE fixed_batch<Arch> rounded_lanes(fixed_batch<Arch> value, fixed_batch<Arch> shift) noexcept {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;
  return (lanes::shift_right(value, lanes::min(lanes::max(shift - 1, type(0)), type(31))) + 1) >> 1;
}

/// a[i] = a[i] / b[i] * scale
template <class Arch>
void divide_block(value_block& a, const value_block& b, std::size_t count, multiplier scale) noexcept {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;
  const auto with_sign = [](type value, type is_negative) { return (value ^ is_negative) - is_negative; };
  scale = at_full_width(scale);
  for (std::size_t i = 0; i < count; i += lanes::count) {
    const type top = lanes::load(&a[i]);
    const type bottom = lanes::load(&b[i]);
    const normalised_lanes<Arch> dividend(with_sign(top, top >> 31));
    const normalised_lanes<Arch> divisor(with_sign(bottom, bottom >> 31));
    const type root = divisor.inverse_of_root();
    const type quotient = lanes::high_product(dividend.mantissa, lanes::high_product(root, root) << 2);  // Q26
    const type is_finite = (type(0) - divisor.mantissa) >> 31;
    const type shift = (dividend.shift - divisor.shift + (scale.shift + 26 - 32)) & is_finite;
    const type magnitude = rounded_lanes<Arch>(lanes::high_product(quotient, type(scale.mantissa)), shift);
    lanes::store(&a[i], with_sign(magnitude, (top ^ bottom) >> 31));
  }
}

/// x[i] = sqrt(max(x[i], 0)) * scale
template <class Arch>
void square_root_block(value_block& x, std::size_t count, multiplier scale) noexcept {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;
  scale = at_full_width(scale);
  for (std::size_t i = 0; i < count; i += lanes::count) {
    const normalised_lanes<Arch> square(lanes::max(lanes::load(&x[i]), type(0)));
    const type root = lanes::high_product(square.mantissa, square.inverse_of_root());  // Q27
    const type shift = (square.shift >> 1) + (scale.shift + 27 - 32 - 8);
    lanes::store(&x[i], rounded_lanes<Arch>(lanes::high_product(root, type(scale.mantissa)), shift));
  }
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

// In all three, zero points lie within their types, `scale` is positive, and y may be an input of its element size.

/// y = clamp((a - a_zero) / (b - b_zero) * scale + output_zero), where `scale` is a's scale over b's and the output's.
/// Division by zero saturates, but 0 / 0 is zero.
template <quantized_type A, quantized_type B, quantized_type Out, architecture Arch = best_arch>
void divide(std::span<const storage_t<A>> a, std::int32_t a_zero, std::span<const storage_t<B>> b, std::int32_t b_zero,
            multiplier scale, std::int32_t output_zero, std::span<storage_t<Out>> y,
            code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size() && scale.mantissa >= 0);
  detail::value_block dividends;
  detail::value_block divisors;
  detail::for_each_block(y.size(), [&](std::size_t first, std::size_t count) {
    detail::block_reader<Arch>{dtype_of<storage_t<A>>, a_zero}(a.data(), first, count, dividends);
    detail::block_reader<Arch>{dtype_of<storage_t<B>>, b_zero}(b.data(), first, count, divisors);
    detail::divide_block<Arch>(dividends, divisors, count, scale);
    detail::block_writer<Arch>{dtype_of<storage_t<Out>>, {output_zero, codes}}(dividends, count, y.data(), first);
  });
}

/// y = clamp(scale / (x - input_zero) + output_zero), where `scale` is one over the input's scale and the output's.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
void reciprocal(std::span<const storage_t<In>> x, std::int32_t input_zero, multiplier scale, std::int32_t output_zero,
                std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && scale.mantissa >= 0);
  detail::value_block dividends;
  detail::value_block divisors;
  detail::for_each_block(y.size(), [&](std::size_t first, std::size_t count) {
    dividends.fill(1);
    detail::block_reader<Arch>{dtype_of<storage_t<In>>, input_zero}(x.data(), first, count, divisors);
    detail::divide_block<Arch>(dividends, divisors, count, scale);
    detail::block_writer<Arch>{dtype_of<storage_t<Out>>, {output_zero, codes}}(dividends, count, y.data(), first);
  });
}

/// y = clamp(sqrt(x - input_zero) * scale + output_zero), where `scale` is the root of the input's scale over the
/// output's scale. Negative numbers give zero.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
void square_root(std::span<const storage_t<In>> x, std::int32_t input_zero, multiplier scale, std::int32_t output_zero,
                 std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && scale.mantissa >= 0);
  detail::value_block block;
  detail::for_each_block(y.size(), [&](std::size_t first, std::size_t count) {
    detail::block_reader<Arch>{dtype_of<storage_t<In>>, input_zero}(x.data(), first, count, block);
    detail::square_root_block<Arch>(block, count, scale);
    detail::block_writer<Arch>{dtype_of<storage_t<Out>>, {output_zero, codes}}(block, count, y.data(), first);
  });
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
