// Operators on two operands, which broadcast.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include <requant/formats/tflite/import/functions.hpp>
#include <requant/formats/tflite/import/integer_steps.hpp>
#include <requant/formats/tflite/operator_import.hpp>

namespace requant::detail::tflite::reading {

REQUANT_LAZY float scale_of(const value& codes) { return codes.quantized.value().per_tensor().scale; }

/// Whether LiteRT takes the scale for a power of two.
REQUANT_LAZY bool is_power_of_two(float scale) {
  return std::abs(std::log2(scale) - std::round(std::log2(scale))) < 1e-3F;
}

/// With 16-bit codes whose scales are all powers of two, each operand is rounded to the result's scale by itself.
/// TFLite Micro has no such form.
template <class Operator, class Options>
void import_sum(operator_import& in) {
  const table options = in.options<Options>();
  const value_id a = in.input(0);
  const value_id b = in.input(1);
  const std::optional<quantization> result = in.result_codes({a, b});
  const bool only_shifts = result && result->codes.bits() > 8 && options && options[Options::pot_scale_int16] &&
                           is_power_of_two(scale_of(in[a])) && is_power_of_two(scale_of(in[b])) &&
                           is_power_of_two(result->per_tensor().scale);
  if (!only_shifts || in.follows_micro()) {
    return in.finish(in(Operator::name, {a, b}, clamp_attributes(options[Options::activation], result), result));
  }
  const auto aligned = [&](value_id x) {
    const double shift = std::log2(double{result->per_tensor().scale} / scale_of(in[x]));
    return shifted_down(in, steps_of(in, x), static_cast<int>(nearest(shift)));
  };
  const value_id sum = in(Operator::name, {aligned(a), aligned(b)});
  in.finish(activated(in, codes_from(in, sum, *result), options[Options::activation]));
}

REQUANT_LAZY void import_mul(operator_import& in) {
  const value_id a = in.input(0);
  const value_id b = in.input(1);
  const std::optional<quantization> result = in.result_codes({a, b});
  in.finish(
      in(ops::mul::name, {a, b}, clamp_attributes(in.options<mul_options>()[mul_options::activation], result), result));
}

template <class Operator>
value_id binary_result(operator_import& in) {
  const value_id a = in.input(0);
  const value_id b = in.input(1);
  return in(Operator::name, {a, b}, {}, in.result_codes({a, b}));
}

REQUANT_LAZY void import_div(operator_import& in) {
  in.finish(activated(in, binary_result<ops::div>(in), in.options<div_options>()[div_options::activation]));
}

/// The stored numbers are compared, whatever their scales.
template <class Operator>
void import_extremum(operator_import& in) {
  const std::optional<quantization> codes = in.output().quantized;
  in.finish(in.move(Operator::name, {in.relabel(in.input(0), codes), in.relabel(in.input(1), codes)}));
}

template <class Operator>
void import_plain_binary(operator_import& in) {
  in.finish(in(Operator::name, {in.plain_input(0), in.plain_input(1)}));
}

template <class Operator>
void import_comparison(operator_import& in) {
  in.finish(in(Operator::name, {in.input(0), in.input(1)}));
}

REQUANT_LAZY void import_not_equal(operator_import& in) {
  in.finish(in(ops::logical_not::name, {in(ops::equal::name, {in.input(0), in.input(1)})}));
}

REQUANT_LAZY void import_floor_div(operator_import& in) {
  const value_id a = in.plain_input(0);
  const value_id b = in.plain_input(1);
  if (is_floating(in[a].type)) return in.finish(in(ops::floor::name, {in(ops::div::name, {a, b})}));
  in.finish(in(ops::div::name, {in(ops::sub::name, {a, in(ops::mod::name, {a, b})}), b}));
}

REQUANT_LAZY void import_add_n(operator_import& in) {
  value_id sum = in.plain_input(0);
  for (std::size_t index = 1; index < in.input_count(); ++index) {
    sum = in(ops::add::name, {sum, in.plain_input(index)});
  }
  in.finish(sum);
}

/// Codes are brought to twice the larger scale, with 7 more bits.
REQUANT_LAZY void import_squared_difference(operator_import& in) {
  const value_id a = in.input(0);
  const value_id b = in.input(1);
  const std::optional<quantization> result = in.result_codes({a, b});
  if (!result) {
    const value_id difference = in(ops::sub::name, {a, b});
    return in.finish(in(ops::mul::name, {difference, difference}));
  }
  require(size_of(in[a].type) == 1 && size_of(in[b].type) == 1, "its form for 16-bit codes is not supported");
  const double shared = 2.0 * std::max(scale_of(in[a]), scale_of(in[b]));
  const auto aligned = [&](value_id x) {
    const value_id raised = in(ops::mul::name, {steps_of(in, x), in.make.integer(128)});
    return rescaled(in, raised, {multiplier_for(scale_of(in[x]) / shared)});
  };
  const value_id difference = in(ops::sub::name, {aligned(a), aligned(b)});
  const multiplier scale = multiplier_for(shared * shared / (0x1p14 * result->per_tensor().scale));
  in.finish(codes_from(in, rescaled(in, in(ops::mul::name, {difference, difference}), {scale}), *result));
}

/// In SELECT, a condition with one axis chooses along the first.
template <bool Broadcasts>
void import_select(operator_import& in) {
  const std::optional<quantization> codes = in.output().quantized;
  const value_id a = in.relabel(in.input(1), codes);
  value_id condition = in.input(0);
  if (!Broadcasts && in.extents(condition).size() == 1 && in.extents(a).size() > 1) {
    shape column = in.extents(condition);
    column.resize(in.extents(a).size(), 1);
    condition = in.reshape(condition, column);
  }
  in.finish(in(ops::where::name, {condition, a, in.relabel(in.input(2), codes)}, {}, codes));
}

REQUANT_LAZY rule_table<operator_reader> arithmetic_readers() {
  static constexpr format_rule<operator_reader> rules[] = {
      {"ADD", import_sum<ops::add, add_options>},
      {"ADD_N", import_add_n},
      {"DIV", import_div},
      {"EQUAL", import_comparison<ops::equal>},
      {"FLOOR_DIV", import_floor_div},
      {"FLOOR_MOD", import_plain_binary<ops::mod>},
      {"GREATER", import_comparison<ops::greater>},
      {"GREATER_EQUAL", import_comparison<ops::greater_or_equal>},
      {"LESS", import_comparison<ops::less>},
      {"LESS_EQUAL", import_comparison<ops::less_or_equal>},
      {"LOGICAL_AND", import_plain_binary<ops::logical_and>},
      {"LOGICAL_OR", import_plain_binary<ops::logical_or>},
      {"MAXIMUM", import_extremum<ops::max>},
      {"MINIMUM", import_extremum<ops::min>},
      {"MUL", import_mul},
      {"NOT_EQUAL", import_not_equal},
      {"POW", import_plain_binary<ops::pow>},
      {"PRELU", [](operator_import& in) { in.finish(binary_result<ops::prelu>(in)); }},
      {"SELECT", import_select<false>},
      {"SELECT_V2", import_select<true>},
      {"SQUARED_DIFFERENCE", import_squared_difference},
      {"SUB", import_sum<ops::sub, sub_options>},
  };
  return rules;
}

}  // namespace requant::detail::tflite::reading
