// Writing quotients, powers, running totals and logarithms of probabilities in integers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <vector>

#include <requant/compass/ir/rules/formulas.hpp>
#include <requant/compass/ir/rules/integer_writers/parameters.hpp>
#include <requant/compass/ir/rules/reduction.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// A table of reciprocals is too coarse for a divisor of 16 bits, so whole numbers are divided.
REQUANT_LAZY void write_wide_div(node_export& out) {
  constexpr std::int32_t finer = 1 << 15;
  const port a = read_as(out, 0, words_reaching(greatest_magnitude(out.bottom(0))));
  const port b = out.bottom(1);
  const auto whole = [&](const port& x, std::int32_t factor) {
    port result = temporary_integers(out, x.extents);
    add_scaling(out, x, result, {factor, 0});
    return result;
  };
  const port steps = whole(b, 1);
  const port is_zero = out.temporary(plain_port(dtype::uint8, b.extents));
  add_logical(out, "EQUAL", {steps, add_row(out, {0}, steps)}, is_zero, {1, 1});
  const port divisor = add_eltwise(out, "ADD", steps, is_zero, steps);
  const shape extents = out.top().extents;
  layer& added = out.add("DivMod", {whole(a, finer), divisor},
                         {temporary_integers(out, extents), temporary_integers(out, extents)});
  added.set("mode", "TRUNC");
  add_scaling(out, added.top(), out.top(), rescaling(double{out.top().scale} * b.scale / a.scale / finer));
}

/// The table is read with the divisor's magnitude. A divisor of 0 counts as one step.
REQUANT_LAZY void write_integer_div(node_export& out) {
  const port divisor = out.bottom(1);
  if (divisor.format.bits > 8) return write_wide_div(out);
  shape reciprocals(std::size_t{1} << divisor.format.bits, UINT16_MAX);
  for (std::size_t steps = 1; steps < reciprocals.size(); ++steps) {
    reciprocals[steps] = round_half_even(UINT16_MAX / static_cast<double>(steps));
  }
  layer& added = add_whole(out, "Div");
  added.set_constant("lut", vector_tensor(reciprocals), format_of(dtype::uint16));
  set_multiplier(added, rescaling(double{out.top().scale} * divisor.scale / out.bottom(0).scale / UINT16_MAX));
}

/// Compass would hold each operand to its own codes at the result's scale, so all three get the same.
REQUANT_LAZY void write_integer_mod(node_export& out) {
  const port common = words_reaching(std::max(greatest_magnitude(out.bottom(0)), greatest_magnitude(out.bottom(1))));
  read_as(out, 0, common);
  read_as(out, 1, common);
  compute_as(out, 0, common);
  set_multiplier_list(add_mod(out), {{1, 0}, {1, 0}});
}

/// exp(exponent * log(base)). Compass takes the sign from the exponent's code and not from its number, so a base that
/// can be negative stays in floats.
REQUANT_LAZY void write_integer_pow(node_export& out) {
  const port base = out.bottom(0);
  if (base.codes.min + base.zp < -1 || base.format.bits > 16 || base.extents != out.top().extents) {
    leave_integers(out);
    return write_pow(out);
  }
  const auto log_reach = [](const port& x) {
    return std::max(std::abs(std::log(0.5 / x.scale)), std::abs(std::log(greatest_magnitude(x))));
  };
  const port exponent = read_as(out, 1, without_zero_point(out.bottom(1)));
  const port logarithm = words_reaching(log_reach(base));
  const port product = words_reaching(log_reach(out.top()));
  const port result = compute_as(out, 0, without_zero_point(out.top()));
  layer& added = add_whole(out, "Pow");
  set_table(added, "lut_log", base, logarithm, [&](double x) { return std::log(std::max(x, 0.5 / base.scale)); });
  set_table(added, "lut_exp", product, result, [](double x) { return std::exp(x); });
  set_multiplier(added, rescaling(double{product.scale} / logarithm.scale / exponent.scale));
}

/// Compass has no such layer, and would round the squares to 16 bits. A vector's length is nearly its greatest
/// projection on a few directions: with 4 in half a quadrant, to within a quarter of a percent.
REQUANT_LAZY void write_hypot(node_export& out) {
  require(out.is_exact() && out.bottom(0).extents == out.bottom(1).extents, "Compass has no such layer");
  constexpr int directions = 4;
  constexpr double wedge = std::numbers::pi / 4 / directions;
  constexpr double unit = 256;
  const port common = words_reaching(std::max(greatest_magnitude(out.bottom(0)), greatest_magnitude(out.bottom(1))));
  const auto magnitude = [&](std::size_t index) {
    const port x = read_as(out, index, common);
    return out.add("Abs", {x}, {out.temporary(x)}).top();
  };
  const port a = magnitude(0);
  const port b = magnitude(1);
  const port longer = add_eltwise(out, "MAX", a, b, common);
  const port shorter = add_eltwise(out, "MIN", a, b, common);
  const port y = out.top();
  const multiplier scale = rescaling(2 / (1 + std::cos(wedge / 2)) * y.scale / common.scale / unit);
  const auto projection = [&](int direction) {
    const double angle = (direction + 0.5) * wedge;
    return add_eltwise(out, "ADD", longer, shorter, y, scale,
                       {round_half_even(unit * std::cos(angle)), round_half_even(unit * std::sin(angle))});
  };
  port greatest = projection(0);
  for (int direction = 1; direction < directions; ++direction) {
    greatest = add_eltwise(out, "MAX", greatest, projection(direction), y);
  }
  out.add_reshape(greatest, y);
  out.rounds_differently();
}

/// A product has a multiplier for each of its lengths.
REQUANT_LAZY void write_integer_cumulate(node_export& out) {
  const port y = out.top();
  if (out.source.is<ops::cum_sum>()) {
    return set_multiplier(add_cumulate(out), rescaling(double{y.scale} / out.bottom(0).scale));
  }
  const port x = read_as(out, 0, with_true_sign(out.bottom(0)));
  layer& added = add_cumulate(out);
  const std::int64_t length = x.extents[added.integer("axis")];
  require_few_steps(length);
  std::vector<multiplier> scales;
  for (std::int64_t step = 0; step < length; ++step) {
    scales.push_back(multiplier_of_product(x, y, added.flag("exclusive") ? step : step + 1));
  }
  const stated_multipliers lists = stated_multipliers::of(scales);
  added.set_constant("scale", vector_tensor(lists.mantissas), format_of(dtype::uint16));
  added.set_constant("shift", vector_tensor(lists.shifts), format_of(dtype::int32));
}

/// The table holds floats, from the code furthest below a row's greatest on. It stays level after its last entry, so
/// the entries must lie close.
REQUANT_LAZY void write_integer_log_softmax(node_export& out) {
  constexpr double widest_spacing = 1.0 / 64;
  const port x = out.bottom(0);
  require(x.format.bits <= 16, "its input has more than 16 bits");
  const int most_spacing_bits = std::max(x.format.bits - most_table_bits, 0);
  const std::int64_t spacing = std::int64_t{1}
                               << std::clamp(floor_log2(widest_spacing * x.scale), 0, most_spacing_bits);
  std::vector<float> powers;
  for (std::int64_t below = 1 - (std::int64_t{1} << x.format.bits); below <= 0; below += spacing) {
    powers.push_back(static_cast<float>(std::exp(static_cast<double>(below) / x.scale)));
  }
  layer& added = add_log_softmax(out);
  added.set_constant("lut_exp", vector_tensor(powers));
  added.set("quantize_scale", std::vector{out.top().scale / x.scale, out.top().scale});
  set_multiplier(added, {1, 0});
}

}  // namespace requant::detail::compass
