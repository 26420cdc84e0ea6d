// Fills the sections of elementwise.hpp.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include <requant/kernels/add.hpp>
#include <requant/kernels/float_rows.hpp>
#include <requant/kernels/hypotenuse.hpp>
#include <requant/kernels/multiply.hpp>
#include <requant/kernels/table/elementwise.hpp>
#include <requant/simd/float_division.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
constexpr void fill_section(binary_kernels& section) noexcept {
  section.add = add_codes<Arch>;
  section.multiply = multiply_codes<Arch>;
  section.prelu = prelu_codes<Arch>;
  section.combine = combine_blocks<Arch>;
  section.hypotenuse = [](std::span<std::int32_t> a, std::span<const std::int32_t> b,
                          hypotenuse_parameters scales) noexcept {
    for (std::size_t i = 0; i < a.size(); ++i) {
      a[i] = hypotenuse(a[i], b[i], scales);
    }
  };
}

/// `Function` takes floats, and batches of them.
template <class Arch, class Function>
void map_float_pairs(const float* a, const float* b, float* y, std::size_t count, float_clamp limits) noexcept {
  fill_floats<Arch>(y, count, [=]<class Cursor>(Cursor at) {
    return Cursor::lanes::clamp(Function{}(at(a), at(b)), limits.min, limits.max);
  });
}

template <class Arch>
constexpr void fill_section(float_binary_kernels& section) noexcept {
  constexpr auto quotient = [](auto a, auto b) { return float_quotient(a, b); };
  constexpr auto length = [](auto a, auto b) { return float_root(a * a + b * b); };
  constexpr auto rectified = []<class Floats>(Floats x, Floats slope) {
    if constexpr (std::same_as<Floats, float>) {
      return x < 0 ? x * slope : x;
    } else {
      return xsimd::select(x < Floats(0.0F), x * slope, x);
    }
  };
  section.add = map_float_pairs<Arch, std::plus<>>;
  section.subtract = map_float_pairs<Arch, std::minus<>>;
  section.multiply = map_float_pairs<Arch, std::multiplies<>>;
  section.divide = map_float_pairs<Arch, decltype(quotient)>;
  section.prelu = map_float_pairs<Arch, decltype(rectified)>;
  section.hypotenuse = map_float_pairs<Arch, decltype(length)>;
}

/// The compiler vectorises it.
template <class T>
void compare_each(ordering_test test, const T* __restrict a, const T* __restrict b, bool* __restrict y,
                  std::size_t count) noexcept {
  for (std::size_t i = 0; i < count; ++i) {
    y[i] = test(a[i], b[i]);
  }
}

template <class Arch>
constexpr void fill_section(comparison_kernels& section) noexcept {
  section.compare = {compare_each<float>, compare_each<double>, compare_each<std::int64_t>,
                     compare_each<std::uint64_t>};
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(binary_kernels)
REQUANT_EXPORT_SECTION(float_binary_kernels)
REQUANT_EXPORT_SECTION(comparison_kernels)
