// Spelling out the steps of integer arithmetic in which .tflite files and Compass IR state their layers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/formats/onnx/spell/node_spelling.hpp>
#include <requant/graph/quantized_tensor.hpp>

namespace requant::detail::onnx {

/// A half is added before the shift, less one where the floor is even. A negative shift goes to the left.
REQUANT_LAZY bool spell_rounding_shift(const node_spelling& out) {
  const node_builder& make = out.make;
  const auto shifted = [&](value_id x, value_id distance, const char* direction) {
    return make(ops::bit_shift::name, {x, distance}, {{"direction", std::string(direction)}});
  };
  const value_id zero = make.integer(0);
  const value_id one = make.integer(1);
  const value_id given = make.cast(out.input_id(1), dtype::int64);
  const value_id down = make(ops::max::name, {given, zero});
  const value_id x = shifted(make.cast(out.input_id(0), dtype::int64), make(ops::sub::name, {down, given}), "LEFT");
  const value_id is_odd = make(ops::bitwise_and::name, {shifted(x, down, "RIGHT"), one});
  const value_id all_dropped = make(ops::sub::name, {shifted(one, down, "LEFT"), one});
  const value_id nudge = shifted(make(ops::add::name, {all_dropped, is_odd}), one, "RIGHT");
  out.give(make.cast(shifted(make(ops::add::name, {x, nudge}), down, "RIGHT"), out.output().type));
  return true;
}

/// The number of powers of two that the magnitude reaches.
REQUANT_LAZY bool spell_bit_length(const node_spelling& out) {
  const node_builder& make = out.make;
  shape powers;
  for (int bit = 0; bit < 63; ++bit) {
    powers.push_back(std::int64_t{1} << bit);
  }
  const value_id x = make.cast(out.input_id(0), dtype::int64);
  const value_id magnitude = make(ops::max::name, {x, make(ops::sub::name, {make.integer(-1), x})});
  const value_id reached = make(ops::greater_or_equal::name, {make.unsqueeze(magnitude, {-1}), make.integers(powers)});
  const value_id count =
      make(ops::reduce_sum::name, {make.cast(reached, dtype::int64), make.integers({-1})}, {{"keepdims", 0}});
  out.give(make.cast(count, out.output().type));
  return true;
}

/// A Cast of plain integers may label its result as codes.
REQUANT_LAZY bool spell_cast_to_codes(const node_spelling& out) {
  if (out.input(0).quantized || !out.output().quantized) return false;
  out.give(out.make.cast(out.input_id(0), out.output().type));
  return true;
}

/// So may a node that only reshapes or pads them, and it may take the label off.
REQUANT_LAZY bool spell_relabelling_move(const node_spelling& out) {
  if (out.input(0).quantized.has_value() == out.output().quantized.has_value()) return false;
  out.give(out.move(out.source.op, out.source.inputs, out.source.attributes));
  return true;
}

/// A bias of plain integers counts in the steps of the layer's sums.
REQUANT_LAZY bool spell_plain_bias(const node_spelling& out) {
  if (!out.source.has_input(2) || !out.input(0).quantized || !out.input(1).quantized) return false;
  const value& bias = out.input(2);
  const quantization& weights = quantization_of(out.input(1));
  if (!bias.constant || bias.quantized || is_floating(bias.type) || weights.block_size > 0) return false;
  quantization sums{.codes = qint<48>::codes};
  for (const affine& map : weights.maps) {
    sums.maps.push_back({quantization_of(out.input(0)).per_tensor().scale * map.scale});
  }
  std::vector<value_id> operands = out.source.inputs;
  operands[2] = out.part.add_constant(bias.name, converted(*bias.constant, dtype::int64), sums);
  out.become(out.source.op, operands, out.source.attributes);
  return true;
}

/// A layer that keeps its sums multiplies codes less their zero points. Floats hold those sums exactly up to 2^24.
REQUANT_LAZY bool spell_kept_sums(const node_spelling& out) {
  if (!out.as<stated_stage>().keep_sums) return false;
  const auto in_steps = [&](std::size_t index) {
    value steps = out.input(index);
    if (!steps.quantized) return out.make.cast(out.input_id(index), dtype::float32);
    for (affine& map : steps.quantized->maps) {
      map.scale = 1;
    }
    if (steps.constant) return out.make.constant(dequantize_tensor(*steps.constant, *steps.quantized));
    return out.reals(out.labelled(out.make(ops::identity::name, {out.input_id(index)}), steps));
  };
  std::vector operands{in_steps(0), in_steps(1)};
  if (out.source.has_input(2)) operands.push_back(in_steps(2));
  attribute_map attributes = out.source.attributes;
  for (const char* name : {"keep_sums", "mantissas", "shifts", "rounding"}) {
    attributes.erase(name);
  }
  const value_id sums = out.make(ops::round::name, {out.make(out.source.op, operands, attributes)});
  out.give(out.make.cast(sums, out.output().type));
  return true;
}

REQUANT_LAZY rule_table<node_speller> integer_spellers() {
  static constexpr format_rule<node_speller> rules[] = {
      {ops::bit_length::name, spell_bit_length},
      {ops::cast::name, spell_cast_to_codes},
      {each_of<ops::conv, ops::conv_transpose, ops::fully_connected, ops::linear>,
       [](const node_spelling& out) { return spell_kept_sums(out) || spell_plain_bias(out); }},
      {each_of<ops::flatten, ops::pad, ops::reshape, ops::squeeze, ops::unsqueeze>, spell_relabelling_move},
      {ops::rounding_shift::name, spell_rounding_shift},
  };
  return rules;
}

}  // namespace requant::detail::onnx
