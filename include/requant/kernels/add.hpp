// The sum of two tensors with different scales; also their difference, maximum and minimum.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include <requant/kernels/binary_parameters.hpp>
#include <requant/kernels/block_stages.hpp>
#include <requant/simd/primitives.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// A sum or difference of 8-bit codes of one type, in one pass: a multiply-add of pairs, a bias and a shift.
/// Returns how many elements it did, which is whole batches.
template <class T, vector_architecture Arch>
std::size_t add_shifted_pairs(const std::byte* a, const std::byte* b, const sum_parameters& parameters, std::byte* y,
                              std::size_t count) noexcept {
  using bytes = batch<std::uint8_t, Arch>;
  const auto& [a_zero, b_zero, output] = parameters.codes;
  const std::int32_t weight_a = parameters.recipe.a.weight;
  const std::int32_t weight_b = parameters.recipe.b.weight * (parameters.operation == combination::sum ? 1 : -1);
  const int shift = parameters.recipe.scale.shift;

  // Signed codes are raised by 128 on the way in and lowered on the way out, by flipping their top bit.
  constexpr std::int32_t raise = std::is_signed_v<T> ? 128 : 0;
  const auto flipped = [](bytes codes) { return raise == 0 ? codes : codes ^ bytes(0x80); };
  const auto load = [&](const std::byte* codes) {
    return flipped(bytes::load_unaligned(reinterpret_cast<const std::uint8_t*>(codes)));
  };

  const auto weights = reinterpret<std::int16_t>(int32_lanes<Arch>(weight_b << 16 | weight_a));
  const int32_lanes<Arch> bias(((output.zero_point + raise) << shift) + (1 << (shift - 1)) -
                               weight_a * (a_zero + raise) - weight_b * (b_zero + raise));
  const auto sum = [&](batch<std::int16_t, Arch> pairs) { return (Arch::dot_pairs(pairs, weights) + bias) >> shift; };
  const bytes min(static_cast<std::uint8_t>(output.codes.min + raise));
  const bytes max(static_cast<std::uint8_t>(output.codes.max + raise));

  std::size_t done = 0;
  for (; done + bytes::size <= count; done += bytes::size) {
    const auto pairs = pair_bytes(load(a + done), load(b + done));
    const bytes codes = unpair_bytes(std::array{sum(pairs[0]), sum(pairs[1]), sum(pairs[2]), sum(pairs[3])});
    flipped(xsimd::min(xsimd::max(codes, min), max)).store_unaligned(reinterpret_cast<std::uint8_t*>(y + done));
  }
  return done;
}

/// The same on a microcontroller's words.
template <class T, cortex_m_architecture Arch>
std::size_t add_shifted_pairs(const std::byte* a, const std::byte* b, const sum_parameters& parameters, std::byte* y,
                              std::size_t count) noexcept {
  using words = typename Arch::words;
  const auto& [a_zero, b_zero, output] = parameters.codes;
  const std::int32_t weight_a = parameters.recipe.a.weight;
  const std::int32_t weight_b = parameters.recipe.b.weight * (parameters.operation == combination::sum ? 1 : -1);
  const std::int32_t shift = parameters.recipe.scale.shift;
  const auto sum = [left = reinterpret_cast<const T*>(a), right = reinterpret_cast<const T*>(b),
                    bias = words::filled((1 << (shift - 1)) - weight_a * a_zero - weight_b * b_zero),
                    left_weight = words::filled(weight_a), right_weight = words::filled(weight_b),
                    shifts = words::filled(shift)](std::size_t i) {
    return words::shift_right(bias + words::load(left + i) * left_weight + words::load(right + i) * right_weight,
                              shifts);
  };
  return encode_words<words>(output, reinterpret_cast<T*>(y), count, sum);
}

/// The same for `finest_scale_recipe`, whose last step is a shift.
template <vector_architecture Arch>
std::size_t add_finely(code_source a, code_source b, const sum_parameters& parameters, code_target y,
                       std::size_t count) noexcept {
  using rescaler = code_rescaler<Arch>;
  const sum_recipe& recipe = parameters.recipe;
  const int shift = recipe.scale.shift - 30;
  const bool is_shift = recipe.scale.mantissa == 1 << 30 && shift > 0 && shift < 31;
  if (!is_shift || !rescaler::takes(*recipe.a.scale, parameters.a_reach) ||
      !rescaler::takes(*recipe.b.scale, parameters.b_reach)) {
    return 0;
  }
  const std::int32_t negates = parameters.operation == combination::difference ? 1 : 0;  // -q is ~q + 1
  const auto sum = [align_a = rescaler(*recipe.a.scale), align_b = rescaler(*recipe.b.scale),
                    flip = int32_lanes<Arch>(-negates), half = int32_lanes<Arch>((1 << (shift - 1)) + negates),
                    shifts = int32_lanes<Arch>(shift)](auto p, auto q) {
    return shift_right_lanes(align_a(p) + (align_b(q) ^ flip) + half, shifts);
  };
  return combine_usual<Arch>(a, b, parameters.codes, y, count, sum);
}

template <architecture Arch>
void align_block(std::span<std::int32_t> values, const alignment& operand, rounding mode) noexcept {
  if (const std::int32_t weight = operand.weight; weight != 1) {
    for (std::int32_t& value : values) {
      value = wrapping_product(value, weight);
    }
  }
  if (operand.scale) rescale_block<Arch>(values, *operand.scale, mode);
}

/// a = operation(a, b)
inline void combine_aligned(combination operation, std::span<std::int32_t> a, std::span<std::int32_t> b) noexcept {
  const auto apply = [&](auto function) {
    std::transform(a.data(), a.data() + a.size(), b.data(), a.data(), function);
  };
  switch (operation) {
    case combination::sum:
      return apply([](std::uint32_t p, std::uint32_t q) { return static_cast<std::int32_t>(p + q); });
    case combination::difference:
      return apply([](std::uint32_t p, std::uint32_t q) { return static_cast<std::int32_t>(p - q); });
    case combination::maximum: return apply([](std::int32_t p, std::int32_t q) { return std::max(p, q); });
    case combination::minimum: return apply([](std::int32_t p, std::int32_t q) { return std::min(p, q); });
  }
}

template <architecture Arch>
void add_codes(code_source a, code_source b, const sum_parameters& parameters, code_target y,
               std::size_t count) noexcept {
  const sum_recipe& recipe = parameters.recipe;
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch> || cortex_m_architecture<Arch>) {
    const bool has_one_type = a.type == y.type && b.type == y.type && size_of(y.type) == 1;
    if (recipe.is_shifted_pair && has_one_type && parameters.operation <= combination::difference) {
      done = y.type == dtype::int8
                 ? add_shifted_pairs<std::int8_t, Arch>(a.bytes, b.bytes, parameters, y.bytes, count)
                 : add_shifted_pairs<std::uint8_t, Arch>(a.bytes, b.bytes, parameters, y.bytes, count);
    } else if constexpr (vector_architecture<Arch>) {
      if (is_plain_wide_sum(parameters)) done = add_finely<Arch>(a, b, parameters, y, count);
    }
  }
  if (done == count) return;
  const auto combine = [&](std::span<std::int32_t> left, std::span<std::int32_t> right) {
    if (parameters.in_float) {
      std::ranges::transform(left, right, left.begin(), *parameters.in_float);
      return;
    }
    align_block<Arch>(left, recipe.a, recipe.rounds);
    align_block<Arch>(right, recipe.b, recipe.rounds);
    combine_aligned(parameters.operation, left, right);
    rescale_block<Arch>(left, recipe.scale, recipe.rounds);
  };
  combine_blocks<Arch>(a + done, b + done, parameters.codes, y + done, count - done, combine);
}

}  // namespace detail::inline REQUANT_TARGET

/// The integers that add tensors of two encodings into a third.
class addition {
 public:
  constexpr addition(const encoding& a, const encoding& b, const encoding& y,
                     arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : addition(detail::combination::sum, a, b, y, kind) {}

  /// These make `kernels::add` give a - b, the larger operand, or the smaller.
  static constexpr addition difference(const encoding& a, const encoding& b, const encoding& y,
                                       arithmetic_kind kind = arithmetic_kind::exact) noexcept {
    return {detail::combination::difference, a, b, y, kind};
  }

  static constexpr addition maximum(const encoding& a, const encoding& b, const encoding& y,
                                    arithmetic_kind kind = arithmetic_kind::exact) noexcept {
    return {detail::combination::maximum, a, b, y, kind};
  }

  static constexpr addition minimum(const encoding& a, const encoding& b, const encoding& y,
                                    arithmetic_kind kind = arithmetic_kind::exact) noexcept {
    return {detail::combination::minimum, a, b, y, kind};
  }

  /// The same with a fused ReLU or Clip.
  constexpr addition clamped_to(code_range kept) const noexcept {
    addition clamped = *this;
    clamped.parameters.codes.y.codes = kept;
    return clamped;
  }

  detail::sum_parameters parameters;  ///< for the kernel only

 private:
  constexpr addition(detail::combination operation, const encoding& a, const encoding& b, const encoding& y,
                     arithmetic_kind kind) noexcept
      : parameters(detail::sum_parameters::of(operation, kind, a, b, y)) {}
};

namespace kernels::inline REQUANT_TARGET {

/// y[i] = a[i] + b[i]. `y` may be an input of its width.
template <quantized_type A, quantized_type B = A, quantized_type Out = A, architecture Arch = best_arch>
void add(std::span<const storage_t<A>> a, std::span<const storage_t<B>> b, const addition& how,
         std::span<storage_t<Out>> y) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size());
  detail::add_codes<Arch>(detail::source_of(a), detail::source_of(b), how.parameters, detail::target_of(y), y.size());
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
