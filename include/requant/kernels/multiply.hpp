// The product of two tensors, and PReLU, which is that product on one side of zero.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include <requant/kernels/binary_parameters.hpp>
#include <requant/kernels/block_stages.hpp>
#include <requant/quant/wide_rescaler.hpp>
#include <requant/simd/fixed_lanes.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// a = rescale(a * b) for products of up to 33 bits. Returns how many elements it did, which stops short of a batch
/// whose results are in doubt.
template <vector_architecture Arch>
REQUANT_FLATTEN std::size_t multiply_wide_batches(std::int32_t* a, const std::int32_t* b, std::size_t count,
                                                  const wide_rescaler<Arch>& rescaler) noexcept {
  using lanes = int32_lanes<Arch>;
  std::size_t done = 0;
  for (; done + lanes::size <= count; done += lanes::size) {
    const lanes p = load_int32(a + done, Arch{});
    const lanes q = load_int32(b + done, Arch{});
    lanes doubts(0);
    const lanes results = rescaler(fixed_lanes<Arch>::low_product(p, q), multiply_high(p << 8, q << 8), doubts);
    if (xsimd::any(doubts != lanes(0))) break;
    results.store_unaligned(a + done);
  }
  return done;
}

template <architecture Arch>
void multiply_wide_block(std::span<std::int32_t> a, std::span<const std::int32_t> b,
                         const product_parameters& parameters) noexcept {
  const auto multiply_one = [&](std::size_t i) {
    a[i] = saturate<qint<31>>(rescale(std::int64_t{a[i]} * b[i], parameters.scale, parameters.rounds));
  };
  if constexpr (vector_architecture<Arch>) {
    if (parameters.rounds == rounding::ties_up && wide_rescaler<Arch>::takes(parameters.scale)) {
      const wide_rescaler<Arch> rescaler(parameters.scale);
      for (std::size_t done = 0; done < a.size();) {
        done += multiply_wide_batches(&a[done], &b[done], a.size() - done, rescaler);
        if (done < a.size()) multiply_one(done++);
      }
      return;
    }
  }
  for (std::size_t i = 0; i < a.size(); ++i) {
    multiply_one(i);
  }
}

/// a = rescale(a * b)
template <architecture Arch>
void multiply_block(std::span<std::int32_t> a, std::span<const std::int32_t> b,
                    const product_parameters& parameters) noexcept {
  if (parameters.fits_int32) {
    std::transform(a.begin(), a.end(), b.begin(), a.begin(),
                   [](std::int32_t p, std::int32_t q) { return wrapping_product(p, q); });
    rescale_block<Arch>(a, parameters.scale, parameters.rounds);
  } else {
    multiply_wide_block<Arch>(a, b, parameters);
  }
}

/// ONNX Runtime adds the zero point to the float product, and only then rounds. The clamp between the two also keeps
/// the compiler from fusing them.
inline void multiply_block_in_float(std::span<std::int32_t> a, std::span<const std::int32_t> b,
                                    const product_parameters& parameters) noexcept {
  const auto scale = static_cast<float>(parameters.scale.value());
  const std::int32_t zero_point = parameters.codes.y.zero_point;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const float steps = std::clamp(static_cast<float>(std::int64_t{a[i]} * b[i]) * scale, -0x1p29F, 0x1p29F);
    a[i] = static_cast<std::int32_t>(round_half_even(steps + static_cast<float>(zero_point)) - zero_point);
  }
}

/// 8-bit codes of one type with one rounding, in one pass. Returns how many elements it did.
template <class T, vector_architecture Arch>
REQUANT_FLATTEN std::size_t multiply_bytes(const std::byte* a, const std::byte* b, const product_parameters& parameters,
                                           std::byte* y, std::size_t count) noexcept {
  const vector_rescaler<rounding::ties_up, Arch> rescaler(parameters.scale);
  const int32_lanes<Arch> a_zero(parameters.codes.a_zero);
  const int32_lanes<Arch> b_zero(parameters.codes.b_zero);
  const auto load = [](const std::byte* codes) { return load_int32(reinterpret_cast<const T*>(codes), Arch{}); };
  return code_writer<T, Arch>(parameters.codes.y).store_all(reinterpret_cast<T*>(y), count, [&](std::size_t i) {
    return rescaler((load(a + i) - a_zero) * (load(b + i) - b_zero));
  });
}

template <architecture Arch>
void multiply_codes(code_source a, code_source b, const product_parameters& parameters, code_target y,
                    std::size_t count) noexcept {
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch>) {
    if (parameters.rounds == rounding::ties_up && a.type == y.type && b.type == y.type && size_of(y.type) == 1) {
      done = y.type == dtype::int8 ? multiply_bytes<std::int8_t, Arch>(a.bytes, b.bytes, parameters, y.bytes, count)
                                   : multiply_bytes<std::uint8_t, Arch>(a.bytes, b.bytes, parameters, y.bytes, count);
    } else if (parameters.rounds == rounding::ties_up && parameters.fits_int32) {
      const vector_rescaler<rounding::ties_up, Arch> finish(parameters.scale);
      done = combine_usual<Arch>(a, b, parameters.codes, y, count, [finish](auto p, auto q) { return finish(p * q); });
    }
  }
  if (done == count) return;
  const auto multiply = parameters.rounds == rounding::float32 ? multiply_block_in_float : multiply_block<Arch>;
  const auto combine = [&](std::span<std::int32_t> p, std::span<std::int32_t> q) { multiply(p, q, parameters); };
  combine_blocks<Arch>(a + done, b + done, parameters.codes, y + done, count - done, combine);
}

/// y = x where x >= 0, rescaled by `positive`, and elsewhere x * slope. Each side is rounded once.
template <architecture Arch>
void prelu_codes(code_source x, code_source slopes, multiplier positive, const product_parameters& negative,
                 code_target y, std::size_t count) noexcept {
  const auto combine = [&](std::span<std::int32_t> values, std::span<std::int32_t> below) {
    std::array<std::int32_t, block_length> negatives;
    std::transform(values.begin(), values.end(), negatives.begin(),
                   [](std::int32_t v) { return std::min<std::int32_t>(v, 0); });
    multiply_block<Arch>(below, std::span(negatives).first(values.size()), negative);
    std::transform(values.begin(), values.end(), values.begin(),
                   [](std::int32_t v) { return std::max<std::int32_t>(v, 0); });
    rescale_block<Arch>(values, positive, negative.rounds);
    std::ranges::transform(values, below, values.begin(), std::plus{});  // one of the two is 0
  };
  combine_blocks<Arch>(x, slopes, negative.codes, y, count, combine);
}

}  // namespace detail::inline REQUANT_TARGET

/// The integers that multiply tensors of two encodings into a third.
struct multiplication {
  constexpr multiplication(const encoding& a, const encoding& b, const encoding& y,
                           arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : parameters(detail::product_parameters::of(kind, a, b, y)) {}

  /// The same with a fused ReLU or Clip.
  constexpr multiplication clamped_to(code_range kept) const noexcept {
    multiplication clamped = *this;
    clamped.parameters.codes.y.codes = kept;
    return clamped;
  }

  detail::product_parameters parameters;  ///< for the kernel only
};

/// The integers of a PReLU, from the encodings of its input, its slopes and its output.
struct rectification {
  constexpr rectification(const encoding& x, const encoding& slopes, const encoding& y,
                          arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : positive(detail::product_multiplier(kind, x, encoding{affine{}, x.codes}, y)),
        negative(detail::product_parameters::of(kind, x, slopes, y)) {}

  multiplier positive;  ///< this and the next are for the kernel only
  detail::product_parameters negative;
};

namespace kernels::inline REQUANT_TARGET {

/// y[i] = a[i] * b[i]. `y` may be an input of its width.
template <quantized_type A, quantized_type B = A, quantized_type Out = A, architecture Arch = best_arch>
void multiply(std::span<const storage_t<A>> a, std::span<const storage_t<B>> b, const multiplication& how,
              std::span<storage_t<Out>> y) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size());
  detail::multiply_codes<Arch>(detail::source_of(a), detail::source_of(b), how.parameters, detail::target_of(y),
                               y.size());
}

/// y[i] = x[i] where that is not negative, and elsewhere x[i] * slopes[i]. `y` may be an input of its width.
template <quantized_type In, quantized_type Slope = In, quantized_type Out = In, architecture Arch = best_arch>
void prelu(std::span<const storage_t<In>> x, std::span<const storage_t<Slope>> slopes, const rectification& how,
           std::span<storage_t<Out>> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && slopes.size() == y.size());
  detail::prelu_codes<Arch>(detail::source_of(x), detail::source_of(slopes), how.positive, how.negative,
                            detail::target_of(y), y.size());
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
