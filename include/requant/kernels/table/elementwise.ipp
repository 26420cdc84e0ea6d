// Fills the sections of elementwise.hpp.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>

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

template <class Floats>
REQUANT_ALWAYS_INLINE Floats sloped_below_zero(Floats x, Floats slope) noexcept {
  if constexpr (std::same_as<Floats, float>) {
    return x < 0 ? x * slope : x;
  } else {
    return xsimd::select(x < Floats(0.0F), x * slope, x);
  }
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
  constexpr auto rectified = [](auto x, auto slope) { return sloped_below_zero(x, slope); };
  section.add = map_float_pairs<Arch, std::plus<>>;
  section.subtract = map_float_pairs<Arch, std::minus<>>;
  section.multiply = map_float_pairs<Arch, std::multiplies<>>;
  section.divide = map_float_pairs<Arch, decltype(quotient)>;
  section.prelu = map_float_pairs<Arch, decltype(rectified)>;
  section.hypotenuse = map_float_pairs<Arch, decltype(length)>;
}

template <class Arch>
constexpr void fill_section(activation_kernels& section) noexcept {
  section.leaky_relu = [](const float* x, float alpha, float, float* y, std::size_t count) noexcept {
    fill_floats<Arch>(y, count, [=](auto at) { return sloped_below_zero<decltype(at(x))>(at(x), alpha); });
  };
  section.hard_sigmoid = [](const float* x, float alpha, float beta, float* y, std::size_t count) noexcept {
    fill_floats<Arch>(y, count,
                      [=]<class Cursor>(Cursor at) { return Cursor::lanes::clamp(at(x) * alpha + beta, 0.0F, 1.0F); });
  };
  section.hard_swish = [](const float* x, float, float, float* y, std::size_t count) noexcept {
    fill_floats<Arch>(y, count, [=]<class Cursor>(Cursor at) {
      const auto sixth = float_quotient(at(x), decltype(at(x))(6.0F));
      return at(x) * Cursor::lanes::clamp(sixth + 0.5F, 0.0F, 1.0F);
    });
  };
}

/// The compiler vectorises it.
template <class Relation, class T>
void compare_by(const T* __restrict a, const T* __restrict b, bool* __restrict y, std::size_t count) noexcept {
  for (std::size_t i = 0; i < count; ++i) {
    y[i] = Relation{}(a[i], b[i]);
  }
}

template <class T>
void compare_each(ordering_test test, const T* a, const T* b, bool* y, std::size_t count) noexcept {
  REQUANT_ASSERT(test.if_less ? !test.if_greater : test.if_greater || test.if_equal);
  if (!test.if_less && !test.if_greater) return compare_by<std::equal_to<>>(a, b, y, count);
  if (test.if_greater) std::swap(a, b);
  (test.if_equal ? compare_by<std::less_equal<>, T> : compare_by<std::less<>, T>)(a, b, y, count);
}

template <class Arch>
constexpr void fill_section(comparison_kernels& section) noexcept {
  section.compare = {compare_each<float>, compare_each<double>, compare_each<std::int64_t>,
                     compare_each<std::uint64_t>};
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(binary_kernels)
REQUANT_EXPORT_SECTION(float_binary_kernels)
REQUANT_EXPORT_SECTION(activation_kernels)
REQUANT_EXPORT_SECTION(comparison_kernels)
