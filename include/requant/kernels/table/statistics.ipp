// Fills the section of statistics.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>

#include <requant/kernels/table/statistics.hpp>
#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <architecture Arch>
float_summary summary_of(std::span<const float> numbers) noexcept {
  float_summary summary;
  if constexpr (vector_architecture<Arch>) {
    using floats = batch<float, Arch>;
    floats low(summary.min);
    floats high(summary.max);
    floats poison(0.0F);  // x - x is 0, unless x is infinite or NaN
    const std::size_t whole = numbers.size() - numbers.size() % floats::size;
    for (std::size_t i = 0; i < whole; i += floats::size) {
      const floats lanes = floats::load_unaligned(&numbers[i]);
      low = xsimd::min(low, lanes);
      high = xsimd::max(high, lanes);
      poison |= xsimd::sub(lanes, lanes);
    }
    if (!xsimd::any(xsimd::isnan(poison))) {
      std::array<float, 2 * floats::size> ends{};
      low.store_unaligned(ends.data());
      high.store_unaligned(ends.data() + floats::size);
      std::ranges::for_each(ends, [&](float end) { summary.add(end); });
      numbers = numbers.subspan(whole);
    }
  }
  std::ranges::for_each(numbers, [&](float number) { summary.add(number); });
  return summary;
}

template <architecture Arch>
rounding_errors errors_of_rounding(std::span<const float> numbers, affine map, code_range codes) noexcept {
  const float inverse = 1 / map.scale;
  const auto lowest = static_cast<float>(codes.min - map.zero_point);
  const auto highest = static_cast<float>(codes.max - map.zero_point);
  rounding_errors sums;
  if constexpr (vector_architecture<Arch>) {
    using floats = batch<float, Arch>;
    floats squares(0.0F);
    floats along(0.0F);
    floats total(0.0F);
    for (; numbers.size() >= floats::size; numbers = numbers.subspan(floats::size)) {
      const floats x = floats::load_unaligned(numbers.data()) * floats(inverse);
      const floats miss = x - xsimd::nearbyint(xsimd::min(xsimd::max(x, floats(lowest)), floats(highest)));
      squares += miss * miss;
      along += miss * x;
      total += miss;
    }
    sums = {sum_lanes(squares), sum_lanes(along), sum_lanes(total)};
  }
  for (const float number : numbers) {
    const float x = number * inverse;
    const double miss = x - std::nearbyint(std::clamp(x, lowest, highest));
    sums = {sums.squares + miss * miss, sums.along + miss * x, sums.total + miss};
  }
  return sums;
}

template <class Arch>
constexpr void fill_section(statistics_kernels& section) noexcept {
  section.summarise = summary_of<Arch>;
  section.errors_of_rounding = errors_of_rounding<Arch>;
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(statistics_kernels)
