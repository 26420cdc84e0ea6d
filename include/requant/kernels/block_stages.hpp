// Codes of any width, a block at a time, by way of int32. Each stage picks its loop once a block, so a kernel that is
// built from them serves every mix of widths and every rounding with one instantiation.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/dtype.hpp>
#include <requant/kernels/code_writer.hpp>
#include <requant/kernels/word_loops.hpp>
#include <requant/quant/vector_rescaler.hpp>

namespace requant::detail {

/// Two blocks of int32 stay well within the first-level cache.
inline constexpr std::size_t block_length = 512;

inline namespace REQUANT_TARGET {

// The loops take their pointers as arguments. Read through a closure, they would be loaded again after every store.

template <class Arch, class T>
void widen_codes(const T* codes, std::int32_t zero_point, std::int32_t* values, std::size_t count) noexcept {
  std::size_t i = 0;
  if constexpr (vector_architecture<Arch>) {
    for (; i + int32_lanes<Arch>::size <= count; i += int32_lanes<Arch>::size) {
      (load_int32(codes + i, Arch{}) - zero_point).store_unaligned(values + i);
    }
  } else if constexpr (cortex_m_architecture<Arch>) {
    using words = typename Arch::words;
    const auto zero = words::filled(zero_point);
    i = store_words<words>(values, count, [=](std::size_t first) { return words::load(codes + first) - zero; });
  }
  for (; i < count; ++i) {
    values[i] = codes[i] - zero_point;
  }
}

template <class Arch, rounding Mode>
void rescale_values(std::int32_t* values, std::size_t count, multiplier scale) noexcept {
  std::size_t i = 0;
  if constexpr (vector_architecture<Arch>) {
    const vector_rescaler<Mode, Arch> rescaler(scale);
    for (; i + int32_lanes<Arch>::size <= count; i += int32_lanes<Arch>::size) {
      rescaler(load_int32(values + i, Arch{})).store_unaligned(values + i);
    }
  } else if constexpr (cortex_m_architecture<Arch>) {
    using words = typename Arch::words;
    i = with_word_rescaler<Mode, words>(scale, [=](auto rescaler) {
      return store_words<words>(values, count,
                                [=](std::size_t first) { return rescaler(words::load(values + first)); });
    });
  }
  for (; i < count; ++i) {
    values[i] = saturate<qint<31>>(rescale(values[i], scale, Mode));
  }
}

template <class Arch, class T>
void encode_values(const std::int32_t* values, output_codes output, T* codes, std::size_t count) noexcept {
  std::size_t i = 0;
  if constexpr (vector_architecture<Arch>) {
    const auto load = [values](std::size_t first) { return load_int32(values + first, Arch{}); };
    i = code_writer<T, Arch>(output).store_all(codes, count, load);
  } else if constexpr (cortex_m_architecture<Arch>) {
    using words = typename Arch::words;
    i = encode_words<words>(output, codes, count, [=](std::size_t first) { return words::load(values + first); });
  }
  for (; i < count; ++i) {
    codes[i] = output.encode<T>(values[i]);
  }
}

/// values[i] = x[i] - zero_point
template <architecture Arch>
void widen_block(code_source x, std::int32_t zero_point, std::span<std::int32_t> values) noexcept {
  visit_quantized(x.type, [&]<class Q>(Q) {
    widen_codes<Arch>(reinterpret_cast<const storage_t<Q>*>(x.bytes), zero_point, values.data(), values.size());
  });
}

/// Rescales in place. Results beyond `vector_rescaler`'s exact range differ between architectures, and saturate alike.
template <architecture Arch>
void rescale_block(std::span<std::int32_t> values, multiplier scale, rounding mode) noexcept {
  visit_rounding(mode, [&]<rounding Mode>(rounding_constant<Mode>) {
    rescale_values<Arch, Mode>(values.data(), values.size(), scale);
  });
}

/// y[i] = output.encode(values[i]), for values of at most 2^30.
template <architecture Arch>
void encode_block(std::span<const std::int32_t> values, output_codes output, code_target y) noexcept {
  visit_quantized(y.type, [&]<class Q>(Q) {
    encode_values<Arch>(values.data(), output, reinterpret_cast<storage_t<Q>*>(y.bytes), values.size());
  });
}

/// Calls `action(pointer)` if the codes have one of the two types that the quantizer gives activations.
template <class Byte, class Action>
REQUANT_ALWAYS_INLINE std::size_t visit_usual_codes(basic_code_pointer<Byte> codes, const Action& action) noexcept {
  if (codes.type == dtype::int16) return action(codes.template as<std::int16_t>());
  return codes.type == dtype::uint8 ? action(codes.template as<std::uint8_t>()) : 0;
}

/// y = encode(formula(a - a_zero, b - b_zero)) in one pass, for the usual types. Returns how many elements it did.
template <vector_architecture Arch, class Formula>
REQUANT_FLATTEN std::size_t combine_usual(code_source a, code_source b, binary_codes codes, code_target y,
                                          std::size_t count, Formula formula) noexcept {
  return visit_usual_codes(a, [&](const auto* left) {
    return visit_usual_codes(b, [&](const auto* right) {
      return visit_usual_codes(y, [&]<class T>(T* target) {
        return code_writer<T, Arch>(codes.y).store_all(target, count, [=](std::size_t i) {
          return formula(load_int32(left + i, Arch{}) - codes.a_zero, load_int32(right + i, Arch{}) - codes.b_zero);
        });
      });
    });
  });
}

/// y = encode(combine(a - a_zero, b - b_zero)). The output may be an input of its width.
template <architecture Arch>
void combine_blocks(code_source a, code_source b, const binary_codes& codes, code_target y, std::size_t count,
                    block_combiner combine) noexcept {
  constexpr std::size_t most = cortex_m_architecture<Arch> ? block_length / 4 : block_length;  // its stack is small
  alignas(64) std::array<std::int32_t, most> left;
  alignas(64) std::array<std::int32_t, most> right;
  for (std::size_t first = 0; first < count; first += most) {
    const std::size_t length = std::min(most, count - first);
    widen_block<Arch>(a + first, codes.a_zero, {left.data(), length});
    widen_block<Arch>(b + first, codes.b_zero, {right.data(), length});
    combine({left.data(), length}, {right.data(), length});
    encode_block<Arch>({left.data(), length}, codes.y, y + first);
  }
}

}  // namespace REQUANT_TARGET
}  // namespace requant::detail
