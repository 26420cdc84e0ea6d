// The layers that bring several inputs to one scale: sums, products, extremes and concatenation.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/compass/ir/operands.hpp>
#include <requant/compass/ir/output_stage.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quant/elementwise_recipes.hpp>

namespace requant::detail::compass {

// ---- Eltwise, Add, Sub and Mul ----

inline constexpr method_row elementwise_methods[] = {{"ADD", ops::add::name},
                                                     {"SUB", ops::sub::name},
                                                     {"MUL", ops::mul::name},
                                                     {"MAX", ops::max::name},
                                                     {"MIN", ops::min::name}};

REQUANT_LAZY std::string_view elementwise_operator(const layer& source) {
  require(source.bottoms.size() == 2, "expected 2 inputs but found ", source.bottoms.size());
  if (source.type != "Eltwise") return operator_for(elementwise_methods, spelling::upper(source.type));
  return operator_for(elementwise_methods, source.choice("method", {"ADD", "SUB", "MUL", "MAX", "MIN"}));
}

/// Integers saturate.
REQUANT_LAZY void import_elementwise(layer_import& in) {
  const std::string_view op = elementwise_operator(in.layer);
  const dtype type = in.layer.is_float() ? dtype::float32 : dtype::int64;
  const value_id y = activated(in, op, {raw_as(in, 0, type), raw_as(in, 1, type)}, {});
  const element_format& format = in.layer.top().format;
  in.set_top(0, type == dtype::int64 && format.bits < 64 ? clamped(in, y, format.codes()) : y);
}

REQUANT_LAZY encoding port_encoding(const port& source) { return {source.quantized().per_tensor(), source.codes}; }

/// A product stores one multiplier. The others store [M, k0, k1], and work on k0 (q0 + z0) and k1 (q1 + z1).
REQUANT_LAZY void exact_elementwise(layer_import& in) {
  const layer& source = in.layer;
  const std::string_view op = elementwise_operator(source);
  const bool is_product = op == ops::mul::name;
  std::vector<multiplier> scales = stored_multipliers(source);
  require(scales.size() == (is_product ? 1 : 3), "it cannot have ", scales.size(), " multipliers");
  bool has_kernel = has_plain_stage(source) && !is_extremum(op);
  std::int64_t reach = 0;
  for (std::size_t i = 0; i < 2; ++i) {
    const port& operand = source.bottom(i);
    has_kernel = has_kernel && operand.format.bits <= 16 && operand.codes.contains(-operand.zp);
    if (!is_product) scales[i + 1].shift = 0;
    if (!is_product && has_kernel) reach += scales[i + 1].mantissa * reach_of(port_encoding(operand));
  }
  if (has_kernel && qint<32>::codes.contains(reach)) {
    return in.set_top(0, with_plain_stage(in, op, {in.codes(0), in.codes(1)}, {}, scales));
  }
  const auto operand = [&](std::size_t index) {
    if (is_product) return centred(in, index);
    return clamped(in, times(in, centred(in, index), scales[index + 1].mantissa),
                   {INT32_MIN, -std::int64_t{INT32_MIN}});
  };
  in.set_top(0, with_any_stage(in, in.main(op, {operand(0), operand(1)}), {scales.front()}));
}

/// [M, k0, k1], or just M for a product.
REQUANT_LAZY std::vector<multiplier> elementwise_multipliers(node_export& out) {
  const bool is_product = out.source.is<ops::mul>();
  if (auto stated = multipliers_stated_by(out.source, is_product ? 1 : 3); !stated.empty()) return stated;
  if (!out.output().quantized) return std::vector(is_product ? 1 : 3, multiplier{1, 0});
  const auto encoded = [](const value& codes) {
    return encoding{quantization_of(codes).per_tensor(), quantization_of(codes).codes};
  };
  const encoding a = encoded(out.input(0));
  const encoding b = encoded(out.input(1));
  const encoding y = encoded(out.output());
  if (is_product) return {product_multiplier(arithmetic_kind::compass, a, b, y)};
  if (!fits_int16(a) || !fits_int16(b)) out.rounds_differently();
  // Only a sum has a recipe of its own.
  const sum_recipe recipe =
      compass_sum_recipe(out.source.is<ops::add>() ? combination::sum : combination::difference, a, b, y);
  return {recipe.scale, {recipe.a.weight, 0}, {recipe.b.weight, 0}};
}

/// Compass keeps Eltwise for operands of one shape, where it has a choice.
REQUANT_LAZY void write_elementwise(node_export& out) {
  const std::string& op = out.source.op;
  const bool is_eltwise = out.bottom(0).extents == out.bottom(1).extents || is_extremum(op);
  layer& added = out.add(is_eltwise ? "Eltwise" : op, {out.bottom(0), out.bottom(1)}, {out.top()});
  if (is_eltwise) added.set("method", method_for(elementwise_methods, out.source));
  write_clamp(out, added);
  if (added.is_float()) return;
  const std::vector<multiplier> scales = elementwise_multipliers(out);
  set_multiplier(added, scales.front());
  if (out.source.is<ops::mul>()) return;
  added.set("scale_value", stated_multipliers::of(scales).mantissas);
  added.set("scale_type", std::array{"uint16", "uint16", "uint16"});
}

// ---- Concat ----

REQUANT_LAZY void import_concat(layer_import& in) {
  std::vector<value_id> parts;
  for (std::size_t i = 0; i < in.bottoms().size(); ++i) {
    parts.push_back(in.cast(in.raw(i), in.layer.top().format.storage));
  }
  in.finish(ops::concat::name, parts, {{"axis", in.layer.integer("axis")}});
}

/// Without multipliers the codes are copied, even if their scales differ a little.
REQUANT_LAZY void exact_concat(layer_import& in) {
  const layer& source = in.layer;
  const port& top = source.top();
  const auto scales =
      source.has_numbers("scale") ? stored_multipliers(source) : std::vector(source.bottoms.size(), multiplier{1, 0});
  require(scales.size() == source.bottoms.size(), scales.size(), " multipliers do not fit ", source.bottoms.size(),
          " inputs");
  const attribute_map axis{{"axis", source.integer("axis")}};
  const auto is_unchanged = [&](std::size_t i) {
    return scales[i] == multiplier{1, 0} && source.bottoms[i].zp == top.zp && source.bottoms[i].codes == top.codes;
  };
  bool are_alike = true;
  for (std::size_t i = 0; i < scales.size(); ++i) {
    are_alike =
        are_alike && is_unchanged(i) && source.bottoms[i].scale == top.scale && source.bottoms[i].format == top.format;
  }
  if (are_alike) return in.finish(ops::concat::name, in.bottoms(), axis);

  std::vector<value_id> parts;
  for (std::size_t i = 0; i < scales.size(); ++i) {
    const auto codes = [&] {
      return clamped(in, plus(in, rescaled(in, centred(in, i), scales[i]), -top.zp), top.codes);
    };
    parts.push_back(in.cast(is_unchanged(i) ? in.raw(i) : codes(), top.format.storage));
  }
  in.set_top(0, in.main(ops::concat::name, parts, axis));
}

REQUANT_LAZY void write_concat(node_export& out) {
  std::vector<port> parts;
  for (std::size_t i = 0; i < out.source.inputs.size(); ++i) {
    if (element_count(out.input(i).extents.value_or(shape{})) > 0) parts.push_back(out.bottom(i));
  }
  const std::size_t axis = resolve_axis(out.as<ops::concat>().axis, out.top().rank());
  out.add("Concat", parts, {out.top()}).set("axis", axis);
}

}  // namespace requant::detail::compass
