// The ways in which reductions and running totals combine their elements.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <requant/core/integer_root.hpp>
#include <requant/core/wide_math.hpp>
#include <requant/quant/mean_recipes.hpp>
#include <requant/quant/total_rescaler.hpp>

namespace requant {

/// What a fold is made from. The scales and the arithmetic matter only for codes.
struct fold_setting {
  std::int64_t count = 1;  ///< how many elements go into each result
  affine x{};
  affine y{};
  arithmetic_kind kind = arithmetic_kind::exact;
};

namespace detail {

/// A fold takes int32 for codes less their zero points. Plain integers are int64.
template <class T>
concept folded_codes = std::same_as<T, std::int32_t>;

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
  constexpr T operator()(T a, T b) const noexcept { return static_cast<T>(wrapping<T>(a) + wrapping<T>(b)); }
};

template <class T>
struct multiplying {
  static constexpr T identity = 1;
  constexpr T operator()(T a, T b) const noexcept { return static_cast<T>(wrapping<T>(a) * wrapping<T>(b)); }
};

/// A product of many codes outgrows any integer, so it is kept as 30 leading bits and a shift.
template <>
struct multiplying<multiplier> {
  static constexpr multiplier identity{1, 0};

  constexpr multiplier operator()(multiplier a, multiplier b) const noexcept {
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

  constexpr T operator()(T a, T b) const noexcept {
    const T better = Largest ? std::max(a, b) : std::min(a, b);
    return b == b ? better : b;
  }
};

template <bool Largest>
struct choosing<wide_real, Largest> {
  static constexpr wide_real identity = Largest ? -wide_real::greatest() : wide_real::greatest();

  constexpr wide_real operator()(wide_real a, wide_real b) const noexcept {
    return Largest ? std::max(a, b) : std::min(a, b);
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
  constexpr T operator()(auto number) const noexcept { return static_cast<T>(number); }
};

/// From a sum of codes less their zero points to their sum, or their mean, on the output's scale.
constexpr total_rescaler sum_rescaler(const fold_setting& given, bool is_mean) noexcept {
  if (!is_mean) return {given.x.scale, given.y, given.kind};
  const mean_recipe mean(given.kind, mean_extent::whole, given.x, given.y);
  return {mean.for_count(std::max<std::int64_t>(given.count, 1)), mean.rounds};
}

template <class T>
constexpr auto sum_fold(const fold_setting& given, bool is_mean) noexcept {
  using total = total_of<T>;
  if constexpr (folded_codes<T>) {
    return fold{adding<total>{}, convert_to<total>{}, sum_rescaler(given, is_mean)};
  } else {
    const auto count = static_cast<total>(is_mean ? std::max<std::int64_t>(given.count, 1) : 1);
    return fold{adding<total>{}, convert_to<total>{}, [count](total sum) { return static_cast<T>(sum / count); }};
  }
}

template <class T, int Power, bool TakesRoot>
constexpr auto power_finish(const fold_setting& given) noexcept {
  if constexpr (folded_codes<T>) {
    const double scale = given.x.scale;
    const total_rescaler encode(Power == 2 && !TakesRoot ? scale * scale : scale, given.y, given.kind);
    return [encode](std::int64_t sum) {
      if (!TakesRoot) return encode(sum);
      const int fraction_bits = (63 - magnitude_bits(sum)) / 2;
      return encode(integer_root(static_cast<std::uint64_t>(sum) << (2 * fraction_bits)), fraction_bits);
    };
  } else if constexpr (!TakesRoot) {
    return convert_to<T>{};
  } else if constexpr (std::integral<T>) {
    return [](std::int64_t sum) { return integer_root(static_cast<std::uint64_t>(sum)); };
  } else {
    return [](total_of<T> sum) { return static_cast<T>(math::sqrt(sum)); };
  }
}

/// The sum of |x|^Power, or its root.
template <class T, int Power, bool TakesRoot>
constexpr auto power_fold(const fold_setting& given) noexcept {
  using total = total_of<T>;
  const auto power = [](total x) {
    const auto sign = static_cast<total>(x < 0 ? -1 : 1);
    return multiplying<total>{}(x, Power == 2 ? x : sign);
  };
  return fold{adding<total>{}, power, power_finish<T, Power, TakesRoot>(given)};
}

template <class T, bool Largest>
constexpr auto extreme_fold() noexcept {
  return fold{choosing<T, Largest>{}, convert_to<T>{}, convert_to<T>{}};
}

}  // namespace detail

/// For `kernels::reduce` and `kernels::accumulate`. `T` is the type of the elements and of the results: float,
/// `wide_real`, int64 for plain integers, or int32 for codes less their zero points.
namespace folds {

template <class T>
constexpr auto sum(const fold_setting& given) noexcept {
  return detail::sum_fold<T>(given, false);
}

/// That of plain integers is truncated.
template <class T>
constexpr auto mean(const fold_setting& given) noexcept {
  return detail::sum_fold<T>(given, true);
}

template <class T>
constexpr auto l1_norm(const fold_setting& given) noexcept {
  return detail::power_fold<T, 1, false>(given);
}

template <class T>
constexpr auto l2_norm(const fold_setting& given) noexcept {
  return detail::power_fold<T, 2, true>(given);
}

template <class T>
constexpr auto sum_of_squares(const fold_setting& given) noexcept {
  return detail::power_fold<T, 2, false>(given);
}

template <class T>
constexpr auto product(const fold_setting& given) noexcept {
  if constexpr (detail::folded_codes<T>) {
    using times = detail::multiplying<multiplier>;
    const multiplier scale = multiplier::nearest(given.x.scale);
    const detail::total_rescaler encode(1, given.y, given.kind);
    return detail::fold{times{}, [scale](std::int32_t code) { return times{}({code, 0}, scale); },
                        [encode](multiplier all) { return encode(all.mantissa, all.shift); }};
  } else {
    using total = detail::total_of<T>;
    return detail::fold{detail::multiplying<total>{}, detail::convert_to<total>{}, detail::convert_to<T>{}};
  }
}

/// Codes keep their scale, in this and the next.
template <class T>
constexpr auto maximum(const fold_setting& = {}) noexcept {
  return detail::extreme_fold<T, true>();
}

template <class T>
constexpr auto minimum(const fold_setting& = {}) noexcept {
  return detail::extreme_fold<T, false>();
}

/// The same fold on other types: each element passes through `read` first, and each result through `write`.
template <class Read, class Fold, class Write>
constexpr auto between(Read read, Fold inner, Write write) noexcept {
  return detail::fold{inner.join, [read, term = inner.term](auto element) { return term(read(element)); },
                      [write, finish = inner.finish](typename Fold::total total) { return write(finish(total)); }};
}

}  // namespace folds
}  // namespace requant
