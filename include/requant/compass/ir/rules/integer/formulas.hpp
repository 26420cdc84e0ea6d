// Quotients, powers and running totals, in the integers of a quantized model.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/compass/ir/axis_set.hpp>
#include <requant/compass/ir/rules/formulas.hpp>
#include <requant/compass/ir/rules/linear.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// The table holds the reciprocals of the divisor's magnitudes.
REQUANT_LAZY void exact_div(layer_import& in) {
  const term divisor = steps_of(in, 1);
  const term reciprocal = divisor.magnitude().through("lut", in.layer.bottom(1).format.bits);
  set_rescaled_top(in, steps_of(in, 0) * reciprocal * divisor.if_below(0, -1, 1));
}

/// Each operand is brought to the output's scale within its own codes. A divisor of 0 counts as 1.
REQUANT_LAZY void exact_mod(layer_import& in) {
  const std::vector<multiplier> scales = listed_multipliers(in.layer, 2);
  const term dividend = steps_of(in, 0).scaled(scales[0]).within(in.layer.bottom(0).codes);
  const term divisor = steps_of(in, 1).scaled(scales[1]).within(in.layer.bottom(1).codes);
  set_top_steps(in, 0,
                dividend.apply(ops::mod::name, {divisor.if_equal(0, 1, divisor)},
                               {{"fmod", std::int64_t{in.layer.flag("fmod")}}}));
}

/// With a constant exponent `lut_log` is the whole function. Otherwise the exponent's code decides the sign.
REQUANT_LAZY void exact_pow(layer_import& in) {
  const term logarithm = bottom_through(in, 0, "lut_log");
  if (in.layer.has("exponent")) return in.set_top(0, logarithm);
  const term exponent = steps_of(in, 1);
  const term product = (logarithm * exponent).scaled(stored_multiplier(in.layer)).within(qint<16>::codes);
  const term base_sign = steps_of(in, 0).apply(ops::sign::name);
  const term sign = exponent.if_equal(0, 1, (exponent & 1).if_equal(1, base_sign, base_sign.magnitude()));
  in.set_top(0, ((product - INT16_MIN).through("lut_exp", 16) * sign).within(in.layer.top().codes));
}

/// The difference of bottoms 0 and 1, each under its multiplier.
REQUANT_LAZY term aligned_difference(layer_import& in, multiplier first, multiplier second) {
  return steps_of(in, 0).scaled(first).within(qint<32>::codes) - steps_of(in, 1).scaled(second).within(qint<32>::codes);
}

REQUANT_LAZY void exact_squared_difference(layer_import& in) {
  const std::vector<multiplier> scales = listed_multipliers(in.layer, 3);
  const term difference = aligned_difference(in, scales[1], scales[2]);
  set_top_steps(in, 0, (difference * difference).at_most(INT32_MAX).scaled(scales[0]));
}

/// With an addend, the multipliers are the output's, then the factors of the product and of the addend.
REQUANT_LAZY void exact_gemm(layer_import& in) {
  const auto sign_of = [&](std::string_view key) { return in.layer.real(key) < 0 ? -1 : 1; };
  const term product(in, matrix_product(in, centred(in, 0), centred(in, 1)));
  if (in.bottoms().size() < 3) {
    const port& y = in.layer.top();
    const term codes = (product.scaled(stored_multiplier(in.layer)) - y.zp).within(y.codes);
    return in.set_top(0, (codes * sign_of("alpha")).within(y.format.codes()));
  }
  const std::vector<multiplier> scales = listed_multipliers(in.layer, 3);
  const term addend = steps_of(in, 2) * scales[2].mantissa * sign_of("beta");
  set_top_steps(in, 0, (product * scales[1].mantissa * sign_of("alpha") + addend).scaled(scales[0]));
}

REQUANT_LAZY void exact_bias_add(layer_import& in) {
  require(!in.layer.has_constant("scale1"), "float scales are not supported");
  const port& x = in.layer.bottom(0);
  const shape channels = axis_set(x.extents, {in.layer.integer("axis", -1)}).own_extents();
  const term sums = codes_of(in, 0) + stored_term(in, "biases").shaped(channels);
  set_top_steps(in, 0, rescaled(in, sums, stored_multipliers(in.layer), channels));
}

/// Codes pass unchanged.
REQUANT_LAZY void exact_fake_quant(layer_import& in) { in.set_top(0, in.raw(0)); }

/// How often a product must be halved to fit 16 bits again.
REQUANT_LAZY term halvings_of(const term& product, bool is_signed) {
  return (product.bit_length() - (is_signed ? 15 : 16)).at_least(0);
}

/// Each step has its own multiplier, from whose shift the halvings so far come off.
REQUANT_LAZY term running_product(layer_import& in, std::int64_t axis) {
  const port& x = in.layer.bottom(0);
  const std::int64_t length = x.extents[resolve_axis(axis, x.rank())];
  require_few_steps(length);
  const shape mantissas = sized(in.layer.numbers("scale"), "scale", static_cast<std::size_t>(length));
  const shape shifts = sized(in.layer.numbers("shift"), "shift", mantissas.size());
  require(std::ranges::all_of(mantissas, [](std::int64_t each) { return quint<16>::codes.contains(each); }) &&
              std::ranges::all_of(shifts, [](std::int64_t each) { return qint<32>::codes.contains(each); }),
          "a multiplier is out of range");
  const bool is_reversed = in.layer.flag("reverse");
  const std::int64_t lag = in.layer.flag("exclusive") ? 1 : 0;
  const term factors = steps_of(in, 0);
  term product = factors.at(0, axis) * 0 + 1;
  term halved = factors.number(0);
  std::vector<value_id> results;
  for (std::int64_t step = 0; step < length; ++step) {
    if (step >= lag) product = product * factors.at(is_reversed ? length - 1 - (step - lag) : step - lag, axis);
    const term halvings = halvings_of(product, x.format.is_signed());
    product = product >> halvings;
    halved = halved + halvings;
    results.push_back((product * mantissas[step]).rounded_by(halved.number(shifts[step]) - halved));
  }
  if (is_reversed) std::ranges::reverse(results);
  return {in, in.concat(results, axis)};
}

REQUANT_LAZY void exact_cumulate(layer_import& in) {
  const std::int64_t axis = in.layer.integer("axis");
  if (in.layer.choice("method", {"SUM", "PROD"}) == "PROD") return set_top_steps(in, 0, running_product(in, axis));
  set_rescaled_top(in, steps_of(in, 0).apply(ops::cum_sum::name, {in.integer(axis)}, cumulate_attributes(in.layer)));
}

/// Compass reads a table of floats, and takes the logarithm of their sum in float32.
REQUANT_LAZY void exact_log_softmax(layer_import& in) {
  const stored_constant& table = in.layer.stored("lut_exp");
  const int bits = in.layer.bottom(0).format.bits;
  const std::size_t entries = table.contents->size();
  require(table.format.is_float(), "a table 'lut_exp' of integers is not supported");
  require(bits <= 16 && std::has_single_bit(entries) && entries <= std::size_t{1} << bits,
          "the table 'lut_exp' does not suit the input");
  const std::vector<float> scales = sized(in.layer.reals("quantize_scale"), "quantize_scale", 2);
  const shape axis{in.layer.integer("axis")};
  const int spacing = bits - std::countr_zero(entries);
  const auto as_reals = [&](const term& integers) { return integers.with(in.cast(integers, dtype::float32)); };
  const auto real = [&](double number) { return term(in, in.real(number)); };

  const term x = codes_of(in, 0);
  const term below = x - x.greatest(axis);
  const term position = below + ((1 << bits) - 1);
  const term powers(in, in.cast(in.stored("lut_exp"), dtype::float32));
  const term entry = powers.gathered(position >> spacing);
  const term next = powers.gathered(((position >> spacing) + 1).at_most(static_cast<std::int64_t>(entries) - 1));
  const term terms = entry + (next - entry) * as_reals(position & ((1 << spacing) - 1)) * real(power_of_two(-spacing));
  const term result = as_reals(below) * real(scales[0]) - terms.sum(axis).apply(ops::log::name) * real(scales[1]);
  set_top_steps(in, 0, in.cast(result.apply(ops::round::name), dtype::int64));
}

}  // namespace requant::detail::compass
