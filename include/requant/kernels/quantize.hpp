// Between floats and codes. Each element takes one float operation, so nothing can be fused and every instruction set
// gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/code_writer.hpp>
#include <requant/quant/affine.hpp>
#include <requant/simd/float_division.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::kernels::inline REQUANT_TARGET {

/// y[i] = clamp(round(x[i] / scale) + zero_point): a float division, then ties to even. NaN gives the zero point.
template <quantized_type Out, architecture Arch = best_arch>
REQUANT_FLATTEN void quantize(std::span<const float> x, affine map, std::span<storage_t<Out>> y,
                              code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  const detail::output_codes output{map.zero_point, codes};
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch>) {
    using floats = detail::batch<float, Arch>;
    done = detail::code_writer<storage_t<Out>, Arch>(output).store_all(y.data(), y.size(), [&](std::size_t i) {
      const floats steps = detail::float_quotient(floats::load_unaligned(&x[i]), floats(map.scale));
      return detail::round_saturated(xsimd::select(xsimd::isnan(steps), floats(0.0F), steps));
    });
  }
  for (; done < y.size(); ++done) {
    y[done] = output.encode<storage_t<Out>>(detail::round_half_even(x[done] / map.scale));
  }
}

/// y[i] = float(x[i] - zero_point) * scale. `In` may be a type of sums.
template <quantized_integer In, architecture Arch = best_arch>
void dequantize(std::span<const storage_t<In>> x, affine map, std::span<float> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch> && quantized_type<In>) {
    constexpr std::size_t step = detail::int32_lanes<Arch>::size;
    for (; done + step <= y.size(); done += step) {
      (xsimd::to_float(detail::load_int32(&x[done], Arch{}) - map.zero_point) * map.scale).store_unaligned(&y[done]);
    }
  }
  for (; done < y.size(); ++done) {
    const std::uint64_t steps = static_cast<std::uint64_t>(x[done]) - static_cast<std::uint64_t>(map.zero_point);
    y[done] = static_cast<float>(static_cast<std::int64_t>(steps)) * map.scale;
  }
}

}  // namespace requant::kernels::inline REQUANT_TARGET
