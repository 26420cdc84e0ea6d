// Bringing a node's operands to the codes that a layer needs, and its results back.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <requant/compass/ir/operands.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/quant/arithmetic_multipliers.hpp>

namespace requant::detail::compass {

// ---- Kinds of codes. Their names and shapes play no part. ----

REQUANT_LAZY bool has_same_codes(const port& a, const port& b) {
  return a.format == b.format && a.scale == b.scale && a.zp == b.zp && a.codes == b.codes;
}

/// The real numbers that the codes of `x` span.
REQUANT_LAZY real_range span_of(const port& x) {
  return {static_cast<float>(x.codes.min + x.zp) / x.scale, static_cast<float>(x.codes.max + x.zp) / x.scale};
}

REQUANT_LAZY double greatest_magnitude(const port& x) { return std::max(-span_of(x).min, span_of(x).max); }

/// 16 signed bits with no zero point.
REQUANT_LAZY port words(double scale) {
  return {.format = format_of(dtype::int16), .scale = static_cast<float>(scale), .codes = qint<16>::codes};
}

REQUANT_LAZY port words_reaching(double reach) { return words(INT16_MAX / reach); }

/// The most fraction bits with which words hold `reach`.
REQUANT_LAZY int fraction_bits_for(double reach) { return floor_log2(INT16_MAX / std::max(reach, 0x1p-16)); }

/// Many layers take no notice of a zero point, or pad with the code 0. Bytes keep their steps.
REQUANT_LAZY port without_zero_point(const port& x) {
  if (x.zp == 0) return x;
  return x.format.bits <= 8 ? words(x.scale) : words_reaching(greatest_magnitude(x));
}

/// Others take unsigned codes for numbers that are never negative.
REQUANT_LAZY port with_true_sign(const port& x) { return x.format.is_signed() ? x : without_zero_point(x); }

REQUANT_LAZY multiplier rescaling(double ratio) { return compass_multiplier(ratio, 15); }

// ---- Conversions ----

/// A Cast that multiplies the steps of `from` by `scale`.
REQUANT_LAZY void add_scaling(const node_export& out, const port& from, const port& to, multiplier scale) {
  layer& added = out.add("Cast", {from}, {to});
  added.set("to_dtype", to.format.name);
  added.set("clip_mode", "SATURATION");
  set_multiplier(added, scale);
}

/// Gives `to` the real numbers of `from`. One of them may be a float.
REQUANT_LAZY void add_recoding(const node_export& out, const port& from, const port& to) {
  if (!from.is_float() && !to.is_float()) return add_scaling(out, from, to, rescaling(double{to.scale} / from.scale));
  const port& codes = from.is_float() ? to : from;
  layer& added = out.add(from.is_float() ? "Quantize" : "DeQuantize", {from}, {to});
  added.set("quantize_scale", codes.scale);
  added.set("quantize_zp", codes.zp);
}

REQUANT_LAZY port recoded(const node_export& out, const port& from, const port& like) {
  if (has_same_codes(from, like)) return from;
  port to = out.temporary(like.with_extents(from.extents));
  add_recoding(out, from, to);
  return to;
}

/// A Constant layer of the same kind as `like`.
REQUANT_LAZY port add_reals(const node_export& out, const tensor& reals, const port& like) {
  return out.add_constant(like.is_float() ? reals : quantize_tensor(reals, like.quantized()), like);
}

/// From now on `out.bottom(index)` has the codes of `like`. Returns it.
REQUANT_LAZY port read_as(node_export& out, std::size_t index, const port& like) {
  if (!has_same_codes(out.bottom(index), like)) out.rounds_differently();
  out.substitute_bottom(index, recoded(out, out.bottom(index), like));
  return out.bottom(index);
}

/// Likewise `out.top(index)`, which `write_with` converts at the end.
REQUANT_LAZY port compute_as(node_export& out, std::size_t index, const port& like) {
  if (has_same_codes(out.top(index), like)) return out.top(index);
  out.rounds_differently();
  out.substitute_top(index, out.temporary(like.with_extents(out.top(index).extents)));
  return out.top(index);
}

/// For a layer that moves codes from an input to an output, and pads with the code 0. Returns the bottom.
REQUANT_LAZY port carry_without_zero_point(node_export& out, std::size_t input, std::size_t output) {
  port x = read_as(out, input, without_zero_point(out.bottom(input)));
  compute_as(out, output, x);
  return x;
}

REQUANT_LAZY void compute_in_floats(node_export& out) {
  for (std::size_t index = 0; index < out.source.outputs.size(); ++index) {
    if (out.source.has_output(index) && out.output(index).quantized) compute_as(out, index, port{});
  }
}

/// Has the rule's layers run in float32, for a form that Compass lacks in integers, or gets wrong in them.
REQUANT_LAZY void leave_integers(node_export& out) {
  for (std::size_t index = 0; index < out.source.inputs.size(); ++index) {
    if (out.source.has_input(index) && out.input(index).quantized) read_as(out, index, port{});
  }
  compute_in_floats(out);
}

/// Adds all the layers of a node.
REQUANT_LAZY void write_with(void (*rule)(node_export&), node_export& out) {
  rule(out);
  for (const auto& [index, own] : out.substituted_tops()) {
    add_recoding(out, own, out.final_top(index));
  }
}

}  // namespace requant::detail::compass
