// Fills a span with the lookup table of a real function, and measures the table's error.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <requant/core/config.hpp>
#include <requant/core/fixed_point.hpp>
#include <requant/quant/encoding.hpp>
#include <requant/quant/table_view.hpp>

namespace requant {

template <class Function>
concept real_function = std::is_invocable_r_v<double, const Function&, double>;

namespace detail {

constexpr bool is_nan(double value) noexcept { return !(value <= 0) && !(value > 0); }

constexpr double clamp_to(code_range codes, double code) noexcept {
  return std::clamp(code, static_cast<double>(codes.min), static_cast<double>(codes.max));
}

/// A real function as a map between codes that need not be whole. It saturates, and NaN gives the zero point.
template <class Function>
struct function_of_codes {
  const Function& function;
  encoding in;
  encoding out;

  constexpr double real_at(double code) const { return function((code - in.map.zero_point) * in.map.scale); }

  constexpr double operator()(double code) const {
    double real = real_at(code);
    // A table's outermost entries lie just beyond the input's range, where the function need not be defined.
    if (is_nan(real)) real = real_at(clamp_to(in.codes, code));
    return clamp_to(out.codes, (is_nan(real) ? 0 : real / out.map.scale) + out.map.zero_point);
  }
};

/// The one nearer to zero if both have the same sign, otherwise zero.
constexpr double shared_part(double a, double b) noexcept { return std::clamp(0.0, std::min(a, b), std::max(a, b)); }

/// Moves each entry against half of the error that its two segments share at their midpoints. That halves the worst
/// error of a smooth function, and leaves exact the straight pieces on either side of a kink.
template <class Function>
constexpr void fill_centred(const function_of_codes<Function>& exact, const interpolated_view& view,
                            std::span<std::int16_t> entries) {
  const double spacing = power_of_two(view.spacing_bits);
  double here = exact(view.first);
  double error_before = 0;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const double code = view.first + static_cast<double>(i) * spacing;
    const bool is_last = i + 1 == entries.size();
    const double next = is_last ? here : exact(code + spacing);
    const double error_after = is_last || spacing == 1 ? 0 : (here + next) / 2 - exact(code + spacing / 2);
    const double entry = clamp_to(exact.out.codes, here - shared_part(error_before, error_after) / 2);
    entries[i] = static_cast<std::int16_t>(round_half_even((entry - view.offset) * power_of_two(view.fraction_bits)));
    here = next;
    error_before = error_after;
  }
}

/// The nearest whole number, ties away from zero. Saturates at +-2^40; NaN gives 0.
constexpr double round_half_away(double value) noexcept {
  if (is_nan(value)) return 0;
  const auto halves = static_cast<std::int64_t>(2 * std::clamp(value, -0x1p40, 0x1p40));
  return static_cast<double>(divide_rounded(halves, 2));
}

/// TensorFlow Lite spreads its samples from the lowest code to the highest, stretches the output by 2^b / (2^b - 1),
/// and takes from each entry half of the error at the midpoint after it, rounding at every step.
template <class Function>
constexpr void fill_like_tflite(const function_of_codes<Function>& exact, const interpolated_view& view,
                                std::span<std::int16_t> entries) {
  const double step = (view.last() - view.first) / static_cast<double>(entries.size() - 1);
  const double code_count = power_of_two(exact.out.codes.bits());
  const double gain = code_count / ((code_count - 1) * exact.out.map.scale);
  const auto sample = [&](double index) { return exact.real_at(view.first + index * step) * gain; };
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const auto index = static_cast<double>(i);
    double entry = round_half_away(sample(index));
    if (i + 1 < entries.size()) {
      const double chord = round_half_away((entry + sample(index + 1)) / 2);
      entry -= round_half_away((chord - round_half_away(sample(index + 0.5))) / 2);
    }
    const std::int64_t code = exact.out.codes.clamp(static_cast<std::int64_t>(entry) + exact.out.map.zero_point);
    entries[i] = static_cast<std::int16_t>(code - view.offset);
  }
}

/// Compass spreads one sample fewer from the lowest code to the highest, and repeats the last. A restricted range
/// repeats the first as well.
template <class Function>
constexpr void fill_like_compass(const function_of_codes<Function>& exact, const interpolated_view& view,
                                 std::span<std::int16_t> entries) {
  const code_range inputs = exact.in.codes;
  const double repeated = inputs.min > view.first ? 1 : 0;
  const double steps = static_cast<double>(entries.size() - 2) - repeated;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const double share = std::clamp((static_cast<double>(i) - repeated) / steps, 0.0, 1.0);
    const double code = static_cast<double>(inputs.min) + share * static_cast<double>(inputs.max - inputs.min);
    entries[i] = static_cast<std::int16_t>(round_half_even(exact(code)) - view.offset);
  }
}

}  // namespace detail

/// entries[i] = quantize(function(dequantize(in.codes.min + i))). There is an entry for each of `in.codes`.
template <real_function Function, std::integral Entry>
constexpr direct_view<Entry> fill_direct_table(const Function& function, encoding in, encoding out,
                                               std::span<Entry> entries) {
  REQUANT_ASSERT(entries.size() == static_cast<std::size_t>(in.codes.max - in.codes.min + 1));
  std::int64_t code = in.codes.min;
  for (Entry& entry : entries) {
    entry = static_cast<Entry>(out.map.quantize(function(in.map.dequantize(code++)), out.codes));
  }
  return {entries, static_cast<std::int32_t>(in.codes.min)};
}

/// Samples `function` into `entries`, whose size `interpolated_view::allows`.
template <real_function Function>
constexpr interpolated_view fill_interpolated_table(const Function& function, encoding in, encoding out,
                                                    std::span<std::int16_t> entries,
                                                    table_form form = table_form::centred) {
  const auto view = interpolated_view::of(entries, in.codes, out.codes, form);
  const detail::function_of_codes<Function> exact{function, in, out};
  switch (form) {
    case table_form::centred: detail::fill_centred(exact, view, entries); break;
    case table_form::tflite: detail::fill_like_tflite(exact, view, entries); break;
    case table_form::compass: detail::fill_like_compass(exact, view, entries); break;
  }
  return view;
}

/// The greatest distance, in output codes, between `table` and the unrounded `function` over all of `in.codes`.
/// Rounding alone gives up to 0.5.
template <std::invocable<std::int32_t> Table, real_function Function>
constexpr double worst_error(const Table& table, const Function& function, encoding in, encoding out) {
  const detail::function_of_codes<Function> exact{function, in, out};
  double worst = 0;
  for (auto code = static_cast<std::int32_t>(in.codes.min); code <= in.codes.max; ++code) {
    const double error = table(code) - exact(code);
    worst = std::max({worst, error, -error});
  }
  return worst;
}

}  // namespace requant
