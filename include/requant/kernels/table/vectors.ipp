// Fills the section of vectors.hpp.
#pragma once

#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <type_traits>

#include <requant/kernels/float_rows.hpp>
#include <requant/kernels/table/vectors.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// The sum of `term(at)`, in float, with a partial sum for each lane.
template <class Arch, class Term>
float sum_in_lanes(std::size_t count, Term term) noexcept {
  using lanes = float_lanes<Arch>;
  typename lanes::type partial(0.0F);
  std::size_t i = 0;
  for (; i + lanes::count <= count; i += lanes::count) {
    partial += term(float_cursor<Arch>{i});
  }
  std::array<float, lanes::count> sums;
  lanes::store(sums.data(), partial);
  for (; i < count; ++i) {
    sums[0] += term(float_cursor<scalar>{i});
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

template <class Arch>
constexpr void fill_section(vector_kernels& section) noexcept {
  section.add_scaled = [](std::span<float> sums, const float* terms, float factor) noexcept {
    fill_floats<Arch>(sums.data(), sums.size(), [=]<class Cursor>(Cursor at) {
      return Cursor::lanes::multiply_add(at(terms), factor, at(sums.data()));
    });
  };
  section.add_products = [](std::span<float> sums, const float* a, const float* b) noexcept {
    fill_floats<Arch>(sums.data(), sums.size(), [=]<class Cursor>(Cursor at) {
      return Cursor::lanes::multiply_add(at(a), at(b), at(sums.data()));
    });
  };
  section.multiply_each = [](std::span<float> numbers, const float* factors) noexcept {
    fill_floats<Arch>(numbers.data(), numbers.size(), [=](auto at) { return at(numbers.data()) * at(factors); });
  };
  section.sum_of = [](std::span<const float> numbers) noexcept {
    return sum_in_lanes<Arch>(numbers.size(), [=](auto at) { return at(numbers.data()); });
  };
  section.dot = [](std::span<const float> a, const float* b) noexcept {
    return sum_in_lanes<Arch>(a.size(), [=](auto at) { return at(a.data()) * at(b); });
  };
  section.keep_between = [](std::span<float> gradient, const float* x, float low, float high) noexcept {
    fill_floats<Arch>(gradient.data(), gradient.size(), [=](auto at) {
      using floats = decltype(at(x));
      if constexpr (std::is_same_v<floats, float>) {
        return low < at(x) && at(x) < high ? at(gradient.data()) : 0.0F;
      } else {
        return xsimd::select((floats(low) < at(x)) & (at(x) < floats(high)), at(gradient.data()), floats(0.0F));
      }
    });
  };
  section.round_onto = [](float step, float low, float high, const float* x, std::span<float> y) noexcept {
    fill_floats<Arch>(y.data(), y.size(), [=]<class Cursor>(Cursor at) {
      constexpr float without_fraction = 0x1.8p23F;  // a float this large has no bits left for one
      return (Cursor::lanes::clamp(at(x) / step, low, high) + without_fraction - without_fraction) * step;
    });
  };
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(vector_kernels)
