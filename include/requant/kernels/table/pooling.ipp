// Fills the sections of pooling.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <requant/kernels/pooling.hpp>
#include <requant/kernels/table/pooling.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
constexpr void fill_section(max_pool_kernels& section) noexcept {
  section.rows = {max_pool_row<std::int8_t, Arch>,    max_pool_row<std::uint8_t, Arch>,
                  max_pool_row<std::int16_t, Arch>,   max_pool_row<std::uint16_t, Arch>,
                  max_pool_row<std::int64_t, scalar>, max_pool_row<float, Arch>};
}

template <class Arch>
constexpr void fill_section(average_kernels& section) noexcept {
  section.codes = average_code_row<std::int32_t, Arch>;
  section.wide_codes = average_code_row<std::int64_t, scalar>;
  section.floats = average_float_row<Arch>;
}

/// The compiler vectorises it. Products are exact, so sets give the same floats whether or not they fuse the sum.
template <class T>
void blend_rows(const T* x, const std::int64_t* sources, std::span<const std::int32_t> weights, std::size_t inner,
                T* y) noexcept {
  constexpr bool is_float = std::is_same_v<T, float>;
  using sum = std::conditional_t<is_float, float, std::int64_t>;
  using exact = std::conditional_t<is_float, double, std::int64_t>;
  std::array<sum, 256> sums;
  for (std::size_t first = 0; first < inner; first += sums.size()) {
    const std::size_t length = std::min(sums.size(), inner - first);
    std::fill_n(sums.begin(), length, is_float ? 0 : 1 << (resize_weight_bits - 1));
    for (std::size_t tap = 0; tap < weights.size(); ++tap) {
      if (weights[tap] == 0) continue;
      const T* row = x + static_cast<std::size_t>(sources[tap]) * inner + first;
      auto weight = static_cast<T>(weights[tap]);
      if constexpr (is_float) weight /= 1 << resize_weight_bits;
      for (std::size_t i = 0; i < length; ++i) {
        sums[i] = static_cast<sum>(sums[i] + exact{row[i]} * weight);
      }
    }
    for (std::size_t i = 0; i < length; ++i) {
      if constexpr (is_float) {
        y[first + i] = sums[i];
      } else {
        y[first + i] = static_cast<T>(sums[i] >> resize_weight_bits);
      }
    }
  }
}

template <class Arch>
constexpr void fill_section(resize_kernels& section) noexcept {
  section.blend_floats = blend_rows<float>;
  section.blend_fixed = blend_rows<std::int32_t>;
  section.to_fixed = [](code_source x, std::int32_t zero_point, int fraction_bits,
                        std::span<std::int32_t> values) noexcept {
    widen_block<Arch>(x, zero_point, values);
    for (std::int32_t& value : values) {
      value <<= fraction_bits;
    }
  };
  section.to_codes = [](std::span<std::int32_t> values, multiplier scale, output_codes output, code_target y) noexcept {
    rescale_block<Arch>(values, scale, rounding::ties_up);
    encode_block<Arch>(values, output, y);
  };
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(max_pool_kernels)
REQUANT_EXPORT_SECTION(average_kernels)
REQUANT_EXPORT_SECTION(resize_kernels)
