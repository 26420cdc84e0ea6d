// The ways in which reductions and running totals combine their elements.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <requant/graph/operator.hpp>
#include <requant/ops/element_of.hpp>
#include <requant/ops/total_rescaler.hpp>

namespace requant::detail {

/// What elements of type `T` are summed or multiplied in.
template <class T>
using total_of =
    std::conditional_t<std::floating_point<T>, double, std::conditional_t<std::same_as<T, wide_real>, T, std::int64_t>>;

/// Plain integers wrap, which in C++ only unsigned ones may.
template <class T>
using wrapping = std::conditional_t<std::same_as<T, std::int64_t>, std::uint64_t, T>;

template <class T>
struct adding {
  static constexpr T identity = 0;
  T operator()(T a, T b) const noexcept { return static_cast<T>(wrapping<T>(a) + wrapping<T>(b)); }
};

template <class T>
struct multiplying {
  static constexpr T identity = 1;
  T operator()(T a, T b) const noexcept { return static_cast<T>(wrapping<T>(a) * wrapping<T>(b)); }
};

/// A product of many codes outgrows any integer, so it is kept as 30 leading bits and a shift.
template <>
struct multiplying<multiplier> {
  static constexpr multiplier identity{1, 0};

  multiplier operator()(multiplier a, multiplier b) const noexcept {
    constexpr int largest_shift = 1 << 29;
    const std::int64_t product = std::int64_t{a.mantissa} * b.mantissa;
    const int dropped = std::max(magnitude_bits(product) - 30, 0);
    return {static_cast<std::int32_t>(shift_right_rounded(product, dropped)),
            std::clamp<int>(a.shift + b.shift - dropped, -largest_shift, largest_shift)};
  }
};

/// Keeps the larger of two numbers, or the smaller. NaN beats both.
template <class T, bool Largest>
struct choosing {
  using limits = std::numeric_limits<T>;
  static constexpr T highest = limits::has_infinity ? limits::infinity() : limits::max();
  static constexpr T lowest = limits::has_infinity ? static_cast<T>(-limits::infinity()) : limits::lowest();
  static constexpr T identity = Largest ? lowest : highest;

  T operator()(T a, T b) const noexcept {
    const T better = Largest ? std::max(a, b) : std::min(a, b);
    return b == b ? better : b;
  }
};

/// A fold is `join(join(join.identity, term(x0)), term(x1))` and so on, and then `finish` of that.
template <class Join, class Term, class Finish>
struct fold {
  using total = std::remove_const_t<decltype(Join::identity)>;

  Join join;
  Term term;
  Finish finish;
};

template <class Join, class Term, class Finish>
fold(Join, Term, Finish) -> fold<Join, Term, Finish>;

template <class T>
struct convert_to {
  T operator()(auto number) const noexcept { return static_cast<T>(number); }
};

/// The product of elements of a form whose pattern is `T`.
template <class T>
auto product_fold(const plan_context& context) {
  if constexpr (std::same_as<T, centered>) {
    constexpr multiplying<multiplier> times;
    const multiplier scale = multiplier::nearest(context.input(0).map().scale);
    return fold{times, [=](std::int32_t code) { return times({code, 0}, scale); },
                [encode = total_rescaler(1, context)](multiplier all) { return encode(all.mantissa, all.shift); }};
  } else {
    return fold{multiplying<total_of<T>>{}, convert_to<total_of<T>>{}, convert_to<T>{}};
  }
}

}  // namespace requant::detail
