// Writing conversions, arithmetic on two operands, tests and tables. TOSA computes all of these in int32.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <requant/formats/tosa/node_export.hpp>
#include <requant/quant/table_view.hpp>

namespace requant::detail::tosa {

// ---- Conversions ----

/// The file has no scales, so giving codes another one takes no operator. Booleans become bytes.
REQUANT_LAZY void write_identity(const node_export& identity) {
  identity.give(identity.make.cast(identity.in(0), type_of(identity.output())));
}

REQUANT_LAZY void write_requantize(const node_export& conversion) {
  const value& given = conversion.input(0);
  const encoding x{quantization_of(given).per_tensor(), quantization_of(given).codes};
  const double ratio = double{x.map.scale} / encoding_of(conversion.output()).map.scale;
  const multiplier scale = rules_of(conversion.model.arithmetic).from_ratio(ratio);
  const bool is_direct = size_of(given.type) == 1 || x.map.zero_point == 0;
  const rescale_ends from{.input_zero = is_direct ? x.map.zero_point : 0, .reads_unsigned = given.type == dtype::uint8};
  conversion.give(
      conversion.codes_from(is_direct ? conversion.in(0) : conversion.centred_in(0), {scale}, {reach_of(x)}, {}, from));
}

/// Plain integers are held to twice the range of the codes first, within which RESCALE is defined.
REQUANT_LAZY void write_quantize(const node_export& conversion) {
  const auto& make = conversion.make;
  const tensor_id x = conversion.centred_in(0);
  const encoding y = encoding_of(conversion.output());
  const std::int64_t reach = round_half_even(2.0 * static_cast<double>(reach_of(y)) * y.map.scale) + 1;
  const tensor_id held = make.with_number(opcode::minimum, make.with_number(opcode::maximum, x, -reach), reach);
  conversion.give(conversion.codes_from(held, {multiplier::nearest(1.0 / y.map.scale)}, {reach}));
}

REQUANT_LAZY void write_cast(const node_export& cast) {
  const value& y = cast.output();
  require(!cast.input(0).quantized || y.type == dtype::boolean, "it casts codes to ", y.type);
  require(y.type != dtype::uint8 || cast.input(0).type == dtype::boolean, "it casts to uint8");
  const bool is_plain = !cast.input(0).quantized && cast.input(0).type != dtype::uint8;
  cast.give(cast.make.cast(is_plain ? cast.in(0) : cast.centred_in(0), type_of(y)));
}

// ---- Two operands ----

/// An operand of a sum on the scale that it shares with the other. Its weight is a power of two.
REQUANT_LAZY tensor_id aligned_in(const node_export& subject, std::size_t index, const alignment& how) {
  multiplier scale = how.scale.value_or(unit_multiplier);
  scale.shift -= std::countr_zero(static_cast<std::uint32_t>(how.weight));
  return subject.scaled_in(index, scale);
}

template <opcode Code, combination Operation>
void write_combination(const node_export& subject) {
  const encoding a = encoding_of(subject.input(0));
  const encoding b = encoding_of(subject.input(1));
  const sum_recipe recipe = sum_recipe_of(Operation, subject.model.arithmetic, a, b, encoding_of(subject.output()));
  const auto reach = [](const encoding& x, const alignment& how) {
    return round_half_even(static_cast<double>(reach_of(x) * how.weight) * how.scale.value_or(unit_multiplier).value());
  };
  const tensor_id result =
      subject.make.combine(Code, {aligned_in(subject, 0, recipe.a), aligned_in(subject, 1, recipe.b)});
  subject.give(
      subject.codes_from(result, {recipe.scale}, {reach(a, recipe.a) + reach(b, recipe.b)}, subject.as<layer_clamp>()));
}

REQUANT_LAZY void write_mul(const node_export& subject) {
  const encoding a = encoding_of(subject.input(0));
  const encoding b = encoding_of(subject.input(1));
  const multiplier scale = product_multiplier(subject.model.arithmetic, a, b, encoding_of(subject.output()));
  const tensor_id product = subject.make.multiply(subject.centred_in(0), subject.centred_in(1));
  subject.give(subject.codes_from(product, {scale}, {reach_of(a) * reach_of(b)}, subject.as<layer_clamp>()));
}

/// Each sign has a multiplier of its own. One of the two sides is zero.
REQUANT_LAZY void write_prelu(const node_export& subject) {
  const auto& make = subject.make;
  const encoding a = encoding_of(subject.input(0));
  const encoding b = encoding_of(subject.input(1));
  const auto side = [&](tensor_id products, const encoding& factor) {
    const multiplier scale = product_multiplier(subject.model.arithmetic, a, factor, encoding_of(subject.output()));
    require_defined(number_type::int32, scale, reach_of(a) * reach_of(factor));
    return make.rescale(products, {scale}, {});
  };
  const tensor_id x = subject.centred_in(0);
  const tensor_id above = side(make.with_number(opcode::maximum, x, 0), {affine{}, {0, 1}});
  const tensor_id below = side(make.multiply(make.with_number(opcode::minimum, x, 0), subject.centred_in(1)), b);
  subject.give(make.clamp(make.rescale(make.combine(opcode::add, {above, below}), {unit_multiplier},
                                       {type_of(subject.output()), 0, zero_point_of(subject.output())}),
                          encoding_of(subject.output()).codes));
}

// ---- Tests ----

template <opcode Code, bool Swaps = false>
void write_comparison(const node_export& subject) {
  const auto scale_of = [&](std::size_t index) {
    return subject.input(index).quantized ? quantization_of(subject.input(index)).per_tensor().scale : 1;
  };
  require(scale_of(0) == scale_of(1), "its operands differ in scale");
  subject.give(subject.make.combine(Code, {subject.centred_in(Swaps ? 1 : 0), subject.centred_in(Swaps ? 0 : 1)}));
}

template <opcode Code>
void write_logic(const node_export& subject) {
  std::vector<tensor_id> operands;
  for (std::size_t index = 0; index < subject.source.inputs.size(); ++index) {
    operands.push_back(subject.in(index));
  }
  subject.give(subject.make.combine(Code, operands));
}

// ---- Tables ----

/// Whether TABLE can interpolate between these entries.
REQUANT_LAZY bool suits_table(const std::vector<std::int64_t>& entries) {
  constexpr std::size_t length = 513;
  const auto is_steep = [](std::int64_t left, std::int64_t right) { return !qint<16>::codes.contains(right - left); };
  return entries.size() == length && std::ranges::adjacent_find(entries, is_steep) == entries.end();
}

/// TABLE has an entry for each byte, and interpolates between 513 for words. Anything else is a GATHER.
REQUANT_LAZY void write_table(const node_export& table) {
  const auto& make = table.make;
  const auto op = table.as<ops::table>();
  const code_range x = encoding_of(table.input(0)).codes;
  const code_range y = encoding_of(table.output()).codes;
  const number_type result = type_of(table.output());
  require(op.entries != nullptr, "it has no entries");
  const std::vector<std::int64_t> entries = to_vector<std::int64_t>(*op.entries);
  if (op.form) {
    const auto view =
        interpolated_view::of(op.entries->values<std::int16_t>(), x, y, static_cast<table_form>(*op.form));
    require(x.bits() == 16 && suits_table(entries) && !view.rounds_down, "TABLE does not interpolate as it does");
    const multiplier scale{unit_multiplier.mantissa, unit_multiplier.shift + view.shift()};
    return table.give(make.rescale(make.look_up(table.in(0), entries), {scale}, {result}));
  }
  const direct_view<std::int64_t> view{entries, static_cast<std::int32_t>(x.min)};
  const code_range stored = codes_of(type_of(table.input(0)));
  std::vector<std::int64_t> all;
  for (std::int64_t code = stored.min; code <= stored.max; ++code) {
    all.push_back(view(static_cast<std::int32_t>(code)));
  }
  if (stored == qint<8>::codes && result == number_type::int8) return table.give(make.look_up(table.in(0), all));
  const tensor_id indices = make.with_number(opcode::sub, make.cast(table.in(0), number_type::int32), stored.min);
  table.give(make.gather(make.list(all, result), 0, indices));
}

REQUANT_LAZY rule_table<node_writer> elementwise_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {ops::identity::name, write_identity<>},
      {ops::requantize::name, write_requantize<>},
      {ops::quantize::name, write_quantize<>},
      {ops::cast::name, write_cast<>},
      {ops::add::name, write_combination<opcode::add, combination::sum>},
      {ops::sub::name, write_combination<opcode::sub, combination::difference>},
      {ops::max::name, write_combination<opcode::maximum, combination::maximum>},
      {ops::min::name, write_combination<opcode::minimum, combination::minimum>},
      {ops::mul::name, write_mul<>},
      {ops::prelu::name, write_prelu<>},
      {ops::equal::name, write_comparison<opcode::equal>},
      {ops::greater::name, write_comparison<opcode::greater>},
      {ops::greater_or_equal::name, write_comparison<opcode::greater_equal>},
      {ops::less::name, write_comparison<opcode::greater, true>},
      {ops::less_or_equal::name, write_comparison<opcode::greater_equal, true>},
      {ops::logical_and::name, write_logic<opcode::logical_and>},
      {ops::logical_or::name, write_logic<opcode::logical_or>},
      {ops::logical_xor::name, write_logic<opcode::logical_xor>},
      {ops::logical_not::name, write_logic<opcode::logical_not>},
      {ops::where::name, write_logic<opcode::select>},
      {ops::table::name, write_table<>},
  };
  return rules;
}

}  // namespace requant::detail::tosa
