// Brings sums, or codes of another scale, to an output's scale.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/code_writer.hpp>
#include <requant/kernels/word_loops.hpp>
#include <requant/quant/arithmetic.hpp>
#include <requant/quant/vector_rescaler.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// y[i] = encode(rescale(x[i] - input_zero)), where x holds codes or int32 sums.
template <rounding Mode, class Arch, class In, class Out>
REQUANT_FLATTEN void rescale_all(const In* x, std::int32_t input_zero, multiplier scale, output_codes output, Out* y,
                                 std::size_t count) noexcept {
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch>) {
    const vector_rescaler<Mode, Arch> rescaler(scale);
    done = code_writer<Out, Arch>(output).store_all(y, count, [&](std::size_t i) {
      const int32_lanes<Arch> values = load_int32(x + i, Arch{});
      return rescaler(code_storage<In> ? values - input_zero : values);
    });
  } else if constexpr (cortex_m_architecture<Arch>) {
    using words = typename Arch::words;
    const auto zero = words::filled(input_zero);
    done = with_word_rescaler<Mode, words>(scale, [&](auto rescaler) {
      return encode_words<words>(output, y, count, [=](std::size_t i) { return rescaler(words::load(x + i) - zero); });
    });
  }
  for (; done < count; ++done) {
    y[done] = output.encode<Out>(rescale(x[done] - input_zero, scale, Mode));
  }
}

/// The same for rows of sums with a multiplier for each column.
template <rounding Mode, class Arch, class Sum, class Out>
void rescale_columns(std::span<const Sum> sums, std::span<const multiplier> scales, output_codes output,
                     Out* y) noexcept {
  const std::size_t columns = scales.size();
  std::size_t column = 0;
  if constexpr (vector_architecture<Arch> && sizeof(Sum) == 4) {
    const code_writer<Out, Arch> writer(output);
    for (; column + int32_lanes<Arch>::size <= columns; column += int32_lanes<Arch>::size) {
      const vector_rescaler<Mode, Arch> rescaler(scales.subspan(column));
      for (std::size_t i = column; i < sums.size(); i += columns) {
        writer.store(y + i, rescaler(load_int32(&sums[i], Arch{})));
      }
    }
  }
  for (; column < columns; ++column) {
    for (std::size_t i = column; i < sums.size(); i += columns) {
      y[i] = output.encode<Out>(rescale(sums[i], scales[column], Mode));
    }
  }
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// y[i] = clamp(A::rescale(sums[i], scale) + zero_point). `codes` narrows the range, as a fused ReLU does.
template <quantized_type Out, arithmetic_policy A = arithmetic::exact, architecture Arch = best_arch>
void requantize(std::span<const std::int32_t> sums, multiplier scale, std::int32_t zero_point,
                std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(sums.size() == y.size());
  detail::rescale_all<A::rounds, Arch>(sums.data(), 0, scale, {zero_point, codes}, y.data(), y.size());
}

/// The same with a multiplier for each channel. `sums` is [rows, scales.size()].
template <quantized_type Out, arithmetic_policy A = arithmetic::exact, architecture Arch = best_arch>
void requantize(std::span<const std::int32_t> sums, std::span<const multiplier> scales, std::int32_t zero_point,
                std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(sums.size() == y.size() && !scales.empty() && sums.size() % scales.size() == 0);
  detail::rescale_columns<A::rounds, Arch>(sums, scales, {zero_point, codes}, y.data());
}

/// The same for sums of up to 48 bits, one at a time on every architecture.
template <quantized_type Out, arithmetic_policy A = arithmetic::exact, architecture Arch = best_arch>
void requantize(std::span<const std::int64_t> sums, std::span<const multiplier> scales, std::int32_t zero_point,
                std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(sums.size() == y.size() && !scales.empty() && sums.size() % scales.size() == 0);
  detail::rescale_columns<A::rounds, Arch>(sums, scales, {zero_point, codes}, y.data());
}

/// Codes at another scale or width: y[i] = clamp(A::rescale(x[i] - input_zero, scale) + output_zero).
template <quantized_type In, quantized_type Out, arithmetic_policy A = arithmetic::exact, architecture Arch = best_arch>
void requantize(std::span<const storage_t<In>> x, std::int32_t input_zero, multiplier scale, std::int32_t output_zero,
                std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  detail::rescale_all<A::rounds, Arch>(x.data(), input_zero, scale, {output_zero, codes}, y.data(), y.size());
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
