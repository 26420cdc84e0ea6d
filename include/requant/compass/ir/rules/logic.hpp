// Comparisons, truth values, bits and integer division.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/ir/integer_steps.hpp>
#include <requant/compass/ir/operands.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::compass {

inline constexpr method_row comparison_methods[] = {
    {"EQUAL", ops::equal::name},     {"NOT_EQUAL", ops::equal::name},
    {"GREATER", ops::greater::name}, {"GREATER_EQUAL", ops::greater_or_equal::name},
    {"LESS", ops::less::name},       {"LESS_EQUAL", ops::less_or_equal::name}};

inline constexpr method_row logical_methods[] = {{"AND", ops::logical_and::name},
                                                 {"OR", ops::logical_or::name},
                                                 {"XOR", ops::logical_xor::name},
                                                 {"NOT", ops::logical_not::name}};

inline constexpr method_row bitwise_methods[] = {{"AND", ops::bitwise_and::name},
                                                 {"OR", ops::bitwise_or::name},
                                                 {"XOR", ops::bitwise_xor::name},
                                                 {"NOT", ops::bitwise_not::name}};

/// The connective that `method` names, applied to the bottoms as `type`.
REQUANT_LAZY value_id connected(layer_import& in, std::span<const method_row> connectives, dtype type) {
  const std::string method = in.layer.choice("method", {"AND", "OR", "XOR", "NOT"});
  std::vector operands{raw_as(in, 0, type)};
  if (method != "NOT") operands.push_back(raw_as(in, 1, type));
  return in.main(operator_for(connectives, method), operands);
}

/// A type that holds the numbers of bottoms 0 and 1.
REQUANT_LAZY dtype common_type(const layer& source) {
  const port& a = source.bottom(0);
  const port& b = source.bottom(1);
  if (a.format.storage == b.format.storage) return a.format.storage;
  return a.is_float() || b.is_float() ? dtype::float32 : dtype::int64;
}

REQUANT_LAZY std::vector<value_id> alike_operands(layer_import& in) {
  return {raw_as(in, 0, common_type(in.layer)), raw_as(in, 1, common_type(in.layer))};
}

/// (q + zp) * factor for both sides, which brings them to one scale.
REQUANT_LAZY std::vector<value_id> weighted_operands(const layer_import& in) {
  const shape factors = in.layer.numbers("scale");
  require(factors.size() == 2, "'scale_value' must hold two numbers");
  return {times(in, centred(in, 0), factors[0]), times(in, centred(in, 1), factors[1])};
}

REQUANT_LAZY void import_logical(layer_import& in) {
  const std::string method = in.layer.choice(
      "method", {"EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "AND", "OR", "XOR", "NOT"});
  const std::string_view op = operator_for(comparison_methods, method);
  if (op.empty()) return in.set_top(0, connected(in, logical_methods, dtype::boolean));
  const value_id holds = in.main(op, in.is_exact() ? weighted_operands(in) : alike_operands(in));
  in.set_top(0, method == "NOT_EQUAL" ? in(ops::logical_not::name, {holds}) : holds);
}

/// Compass holds each side's step in 15 bits, which is exact only if they are equal.
REQUANT_LAZY void write_comparison(node_export& out) {
  const std::vector<port> sides = all_bottoms(out);
  require(sides.size() == 2, "expected two inputs");
  shape factors(sides[0].is_float() ? 0 : 2, 1);
  if (out.is_exact() && sides[0].scale != sides[1].scale) {
    const double coarser = std::min(sides[0].scale, sides[1].scale);
    for (const std::size_t i : {0U, 1U}) {
      factors[i] = std::max<std::int64_t>(round_half_even(0x7FFF * coarser / sides[i].scale), 1);
    }
    out.rounds_differently();
  }
  add_logical(out, method_for(comparison_methods, out.source), sides, out.top(), factors);
}

REQUANT_LAZY void write_connective(node_export& out) {
  const std::string_view bitwise = method_for(bitwise_methods, out.source);
  if (!bitwise.empty()) return add_whole(out, "Bitwise").set("method", bitwise);
  add_whole(out, "Logical").set("method", method_for(logical_methods, out.source));
}

REQUANT_LAZY void import_bitwise(layer_import& in) {
  const dtype type = in.layer.bottoms.size() > 1 ? common_type(in.layer) : in.layer.bottom(0).format.storage;
  in.set_top(0, connected(in, bitwise_methods, type));
}

/// A distance of another type is first bounded, so that it cannot wrap.
REQUANT_LAZY void import_bit_shift(layer_import& in) {
  const value_id x = whole_bottom(in, 0);
  const dtype type = in.settled(x).type;
  value_id distance = whole_bottom(in, 1);
  if (in.settled(distance).type != type)
    distance = in.cast(in(ops::clip::name, {distance}, {{"min", -1.0F}, {"max", 64.0F}}), type);
  in.set_top(0, in.main(ops::bit_shift::name, {x, distance},
                        {{"direction", in.layer.choice("direction", {"LEFT", "RIGHT"})}}));
}

REQUANT_LAZY void write_bit_shift(node_export& out) {
  const auto direction = out.as<ops::bit_shift>().direction;
  require(out.top().format.bits < 64 || direction == "RIGHT", "Compass cannot shift ", out.top().format.name,
          " to the left");
  add_whole(out, "BitShift").set("direction", direction);
}

REQUANT_LAZY void import_div_mod(layer_import& in) {
  const dtype type = is_floating(common_type(in.layer)) ? dtype::int64 : common_type(in.layer);
  const bool truncates = in.layer.choice("mode", {"FLOOR", "TRUNC"}, "FLOOR") == "TRUNC";
  compute_tops(in, ops::div_mod::name, {raw_as(in, 0, type), raw_as(in, 1, type)}, {{"fmod", std::int64_t{truncates}}});
}

REQUANT_LAZY void write_div_mod(node_export& out) {
  add_whole(out, "DivMod").set("mode", out.as<ops::div_mod>().fmod ? "TRUNC" : "FLOOR");
}

// ---- IsInf and IsNaN ----

REQUANT_LAZY void import_finiteness_test(layer_import& in) {
  const port& x = in.layer.bottom(0);
  if (!x.is_float()) return in.set_top(0, in.constant(tensor(dtype::boolean, x.extents)));  // integers are finite
  const bool tests_infinity = in.layer.type == "IsInf";
  attribute_map signs;
  if (tests_infinity) {
    for (const char* key : {"detect_negative", "detect_positive"}) {
      signs[key] = std::int64_t{in.layer.flag(key, true)};
    }
  }
  in.set_top(0, in.main(tests_infinity ? ops::is_inf::name : ops::is_nan::name, {in.bottom(0)}, signs));
}

REQUANT_LAZY void write_finiteness_test(node_export& out) {
  layer& added = out.add(out.source.op);
  if (out.source.is<ops::is_nan>()) return;
  added.set("detect_negative", out.as<ops::is_inf>().detect_negative);
  added.set("detect_positive", out.as<ops::is_inf>().detect_positive);
}

// ---- Where ----

/// Whether a bottom stands for a number other than zero.
REQUANT_LAZY value_id truth_of(layer_import& in, std::size_t index) {
  const bool is_offset = in.is_exact() && in.layer.bottom(index).zp != 0;
  return in.cast(is_offset ? centred(in, index) : in.raw(index), dtype::boolean);
}

REQUANT_LAZY void import_select(layer_import& in) {
  const value_id condition = truth_of(in, 0);
  if (!in.is_exact()) {
    const dtype type = in.layer.top().format.storage;
    return in.set_top(0, in.main(ops::where::name, {condition, raw_as(in, 1, type), raw_as(in, 2, type)}));
  }
  const std::vector<multiplier> scales = stored_multipliers(in.layer);
  require(scales.size() == 2, "expected a multiplier for each choice but found ", scales.size());
  set_top_steps(in, 0,
                in.main(ops::where::name,
                        {condition, rescaled(in, centred(in, 1), scales[0]), rescaled(in, centred(in, 2), scales[1])}));
}

/// With one input, it lists coordinates.
REQUANT_LAZY void import_where(layer_import& in) {
  if (in.layer.bottoms.size() != 1) return import_select(in);
  const value_id x = in.is_exact() ? centred(in, 0) : in.bottom(0);
  compute_tops(in, ops::non_zero_rows::name, {x}, {{"to", static_cast<std::int64_t>(in.layer.top().format.storage)}});
}

/// A Where layer whose choices already have the codes of its top.
REQUANT_LAZY void add_select(const node_export& out, const std::vector<port>& bottoms, const port& top) {
  layer& added = out.add("Where", bottoms, {top});
  if (!out.is_exact()) return;
  added.set("scale_value", shape{1, 1});
  added.set("scale_type", "[uint8,uint8]");
  added.set("shift_value", shape{0, 0});
  added.set("shift_type", "[int8,int8]");
}

REQUANT_LAZY void write_where(node_export& out) {
  if (out.source.is<ops::where>()) return add_select(out, all_bottoms(out), out.top());
  out.add("Where");
}

}  // namespace requant::detail::compass
