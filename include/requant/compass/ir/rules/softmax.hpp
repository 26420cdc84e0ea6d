// Softmax. In integers it has a table and a division, or works in powers of two.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include <requant/compass/ir/integer_steps.hpp>
#include <requant/compass/ir/rules/integer_writers/parameters.hpp>
#include <requant/compass/ir/rules/logic.hpp>

namespace requant::detail::compass {

REQUANT_LAZY void import_softmax(layer_import& in) {
  require(!in.layer.has_constant("lut"), "an approximation by a table of floats is not supported");
  in.set_top(0,
             in.main(ops::softmax::name, {in.cast(in.raw(0), dtype::float32)}, {{"axis", in.layer.integer("axis")}}));
}

/// The sum along the layer's axis, kept within [1, most].
REQUANT_LAZY value_id softmax_total(const layer_import& in, value_id terms, std::int64_t most) {
  return clamped(in, in(ops::reduce_sum::name, {terms, in.integers({in.layer.integer("axis")})}), {1, most});
}

/// `below` is each code less the largest of its row. Compass divides each term of many short rows, and otherwise
/// multiplies by one reciprocal for each row.
REQUANT_LAZY value_id softmax_by_table(const layer_import& in, value_id below) {
  const port& x = in.layer.bottom(0);
  require(x.format.bits <= 16, "its input has more than 16 bits");
  const value_id terms = looked_up(in, "lut", plus(in, below, (1 << x.format.bits) - 1), x.format.bits);
  const value_id total = softmax_total(in, terms, INT64_MAX);
  const multiplier scale = stored_multiplier(in.layer);
  const std::int64_t largest = std::ranges::max(in.layer.numbers("lut"));
  require(largest <= unsigned_sums.max, "the table 'lut' needs more than 32 bits");
  const int room = largest == 1 ? 30 : 31;
  const axis_split rows = split_at(x.extents, resolve_axis(in.layer.integer("axis"), x.rank()));
  if (rows.extent < 8 && rows.outer * rows.inner % 128 == 0 && x.format.bits <= 8) {
    const int raised = room - ceiling_log2(largest);
    const value_id numerator =
        in(ops::add::name, {shifted_up(in, terms, in.integer(raised)), shifted_down(in, total, in.integer(1))});
    return rescaled(in, in(ops::div::name, {numerator, total}), {scale.mantissa, scale.shift + raised});
  }
  const int raised = std::max(room - ceiling_log2(scale.mantissa), 0);
  const value_id reciprocal = in(ops::div::name, {in.integer(scale.mantissa * (std::int64_t{1} << raised)), total});
  return rescaled(in, in(ops::mul::name, {terms, reciprocal}), {1, scale.shift + raised});
}

/// round(2^15 function(j / 256)) for j from 0 to 255.
REQUANT_LAZY shape fraction_table(double (*function)(double)) {
  shape table(256);
  for (std::size_t j = 0; j < table.size(); ++j) {
    table[j] = std::lround(32768 * function(static_cast<double>(j) / 256));
  }
  return table;
}

/// 2^(x / 2^fraction_bits + exponent), from the top 8 bits of the fraction.
REQUANT_LAZY value_id fine_power(const layer_import& in, value_id x, std::int64_t fraction_bits,
                                 std::int64_t exponent) {
  const value_id index =
      in(ops::bitwise_and::name, {shifted_down(in, x, in.integer(fraction_bits - 8)), in.integer(255)});
  const value_id mantissa = entries_at(in, fraction_table([](double f) { return std::exp2(f); }), index);
  const value_id shift =
      in(ops::sub::name, {in.integer(30 - exponent), shifted_down(in, x, in.integer(fraction_bits))});
  return shifted_down(in, times(in, mantissa, 1 << 15), shift);
}

/// y = 2^(t - log2(the sum of 2^t)), where t = x log2(e). `adjust_q` gives the fraction bits of the logarithms: with 0
/// or 1 all powers are whole, and from 8 on they come from tables.
REQUANT_LAZY value_id softmax_by_powers(const layer_import& in, value_id below) {
  const std::int64_t fraction_bits = in.layer.integer("adjust_q");
  const std::int64_t unit_bits = integer_within(in.layer, "pow2_out_q", {0, 31});
  require(fraction_bits <= 1 || (8 <= fraction_bits && fraction_bits <= 15), "'adjust_q' cannot be ", fraction_bits);
  const bool is_fine = fraction_bits >= 8;
  const multiplier scale = stored_multiplier(in.layer, "input_");
  const std::int64_t shift = scale.shift - (is_fine ? fraction_bits : 0);
  const value_id product = times(in, below, scale.mantissa);
  const value_id t =
      shift >= 0 ? shifted_down(in, product, in.integer(shift)) : shifted_up(in, product, in.integer(-shift));
  const auto whole_power = [&](value_id exponent) { return shifted_up(in, in.integer(1), exponent); };

  const value_id terms = is_fine ? fine_power(in, t, fraction_bits, unit_bits) : whole_power(plus(in, t, unit_bits));
  const value_id total = softmax_total(in, terms, INT32_MAX);
  const value_id length = in(ops::bit_length::name, {total});
  const value_id normalised = shifted_up(in, total, in(ops::sub::name, {in.integer(31), length}));
  value_id logarithm = times(in, plus(in, length, -1 - unit_bits), 1 << fraction_bits);
  const int output_bits = in.layer.top().format.bits;
  if (is_fine) {
    const value_id index = plus(in, shifted_down(in, normalised, in.integer(22)), -256);
    const value_id fraction = entries_at(in, fraction_table([](double f) { return std::log2(1 + f); }), index);
    logarithm = in(ops::add::name, {logarithm, shifted_down(in, fraction, in.integer(15 - fraction_bits))});
    return fine_power(in, in(ops::sub::name, {t, logarithm}), fraction_bits, output_bits);
  }
  constexpr std::int64_t root_two = 1'518'500'250;  // times 2^30
  if (fraction_bits == 1)
    logarithm = in(ops::add::name, {logarithm, clamped(in, plus(in, normalised, -root_two), {0, 1})});
  const value_id exponent = in(ops::sub::name, {times(in, plus(in, t, output_bits), 1 << fraction_bits), logarithm});
  return whole_power(shifted_down(in, exponent, in.integer(fraction_bits)));
}

REQUANT_LAZY void exact_softmax(layer_import& in) {
  require(!in.layer.has_constant("float_lut"), "the form with 24-bit floats ('float_lut') is not supported");
  const value_id x = wide(in, 0);
  const value_id below =
      in(ops::sub::name, {x, in(ops::reduce_max::name, {x, in.integers({in.layer.integer("axis")})})});
  const std::int64_t fraction_bits = in.layer.integer("adjust_q", -1);
  if (fraction_bits < 0) return set_top_steps(in, 0, softmax_by_table(in, below));
  const port& top = in.layer.top();
  in.set_top(0, clamped(in, softmax_by_powers(in, below), fraction_bits >= 8 ? top.format.codes() : top.codes));
}

/// Entries of 16 bits leave as many for the reciprocal of their sum. A short table stays level after its last entry,
/// where the greatest of a row always lies, so that entry is the greatest's own.
REQUANT_LAZY tensor exponential_table(const port& x, int entry_bits = 16) {
  const int table_bits = std::min(x.format.bits, most_table_bits);
  const double spacing = power_of_two(x.format.bits - table_bits);
  const std::int64_t one = (1 << entry_bits) - 1;
  shape table(std::size_t{1} << table_bits, one);
  for (std::size_t i = 0; i + 1 < table.size(); ++i) {
    const double below = power_of_two(x.format.bits) - 1 - spacing * static_cast<double>(i);
    table[i] = std::lround(static_cast<double>(one) * std::exp(-below / x.scale));
  }
  return vector_tensor(table);
}

/// e^-12 is less than half a step of 16 bits.
inline constexpr double vanishing_score = 12;

/// Compass's Softmax takes no mask, so hidden scores are first put far below all others.
REQUANT_LAZY port masked_scores(node_export& out) {
  const port x = out.is_exact() ? read_as(out, 0, words_reaching(greatest_magnitude(out.bottom(0)) + vanishing_score))
                                : out.bottom(0);
  const double lowest = out.is_exact() ? -greatest_magnitude(x) : std::numeric_limits<float>::lowest();
  const port hidden = add_reals(out, tensor(shape(x.rank(), 1), std::vector{static_cast<float>(lowest)}), x);
  port result = out.temporary(x);
  add_select(out, {out.reshaped(out.bottom(1), with_rank(out.bottom(1).extents, x.rank())), x, hidden}, result);
  return result;
}

/// The table spans twice the range of the scores. Where that leaves its entries far apart, each row's greatest is taken
/// off first, into words that reach only as far as matters.
REQUANT_LAZY port within_table(const node_export& out, const port& x, std::size_t axis) {
  if (x.format.bits <= most_table_bits || greatest_magnitude(x) <= 4 * vanishing_score) return x;
  shape rows = x.extents;
  rows[axis] = 1;
  layer& greatest = out.add("Reduce", {x}, {out.temporary(x.with_extents(rows))});
  greatest.set("method", "MAX");
  greatest.set("axis", std::vector{axis});
  const port below = words_reaching(vanishing_score);
  return add_eltwise(out, "SUB", x, greatest.top(), below, rescaling(double{below.scale} / x.scale));
}

REQUANT_LAZY void write_softmax(node_export& out) {
  const std::size_t axis = resolve_axis(out.as<ops::softmax>().axis, out.top().rank());
  port x = out.source.has_input(1) ? masked_scores(out) : out.bottom(0);
  if (out.is_exact()) x = within_table(out, x, axis);
  layer& added = out.add("Softmax", {x}, {out.top()});
  added.set("axis", axis);
  if (!out.is_exact()) return;
  added.set("quantize_method", "LUT");
  added.set_constant("lut", exponential_table(x), format_of(dtype::uint32));
  set_multiplier(added, compass_multiplier(out.top().scale, 15));
  out.rounds_differently();
}

}  // namespace requant::detail::compass
