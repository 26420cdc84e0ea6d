// Constants, and the layers that change a tensor's type or scale.
#pragma once

#include <cstdint>

#include <requant/compass/ir/integer_steps.hpp>
#include <requant/compass/ir/recoding.hpp>
#include <requant/compass/ir/weighted_layer.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::detail::compass {

REQUANT_LAZY void import_constant(layer_import& in) {
  const shape& extents = in.layer.top().extents;
  const bool is_weight_only = in.layer.top().is_float() && !in.layer.stored("weights").format.is_float();
  const value_id weights = is_weight_only ? in.named_constant("weights", real_weights(in.layer)) : in.stored("weights");
  in.set_top(0,
             in.layer.constant("weights").extents() == extents ? weights : in.reshape(weights, {in.integers(extents)}));
}

// ---- Quantize and DeQuantize ----

/// clamp(round(x * scale - zp)), in float32 and in that order.
REQUANT_LAZY void import_quantize(layer_import& in) {
  const port& top = in.layer.top();
  if (top.is_float()) return in.set_top(0, in.bottom(0));
  const value_id steps = in(ops::mul::name, {in.cast(in.raw(0), dtype::float32), in.real(top.scale)});
  const value_id rounded = in(ops::round::name, {in(ops::sub::name, {steps, in.real(static_cast<double>(top.zp))})});
  const attribute_map bounds{{"min", static_cast<float>(top.codes.min)}, {"max", static_cast<float>(top.codes.max)}};
  in.set_top(0, in(ops::clip::name, {rounded}, bounds));
}

REQUANT_LAZY void write_quantize(node_export& out) {
  const port top = out.top();
  if (!out.bottom(0).is_float()) {
    set_multiplier(out.add("Cast"), compass_multiplier(top.scale, 15));
    return out.rounds_differently();
  }
  add_recoding(out, out.bottom(0), top);
  out.rounds_differently();  // it multiplies by the reciprocal, and rounds after the zero point
}

/// (q + zp) / scale
REQUANT_LAZY void import_dequantize(layer_import& in) {
  const port& bottom = in.layer.bottom(0);
  const value_id codes = in.cast(in.raw(0), dtype::float32);
  if (!bottom.is_scaled()) return in.set_top(0, codes);
  in.set_top(0, in(ops::div::name,
                   {in(ops::add::name, {codes, in.real(static_cast<double>(bottom.zp))}), in.real(bottom.scale)}));
}

/// Between integer layers, Compass leaves a DeQuantize of whole numbers as it is.
REQUANT_LAZY void exact_dequantize(layer_import& in) {
  require(!in.layer.bottom(0).is_scaled(), "its output must be a float");
  in.set_top(0, in.raw(0));
}

REQUANT_LAZY void write_dequantize(node_export& out) {
  add_recoding(out, out.bottom(0), out.top());
  out.rounds_differently();  // it divides by the reciprocal
}

// ---- Cast ----

REQUANT_LAZY bool cast_wraps(const layer& source) {
  return source.choice("clip_mode", {"SATURATION", "TRUNCATION"}, "SATURATION") == "TRUNCATION";
}

/// Fractions are cut off. What the target cannot hold saturates or wraps.
REQUANT_LAZY void import_cast(layer_import& in) {
  const element_format target = in.layer.parsed("to_dtype", to_format<>);
  const value_id x = in.raw(0);
  if (target.is_float()) return in.set_top(0, in.cast(x, dtype::float32));
  if (cast_wraps(in.layer)) return in.set_top(0, in.cast(in.cast(x, dtype::int64), target.storage));
  const port& bottom = in.layer.bottom(0);
  const bool saturates_by_itself = bottom.is_float() && target == format_of(target.storage);
  const bool fits = !bottom.is_float() && target.codes().contains(bottom.format.codes().min) &&
                    target.codes().contains(bottom.format.codes().max);
  in.set_top(0, saturates_by_itself || fits ? in.cast(x, target.storage)
                                            : clamped(in, in.cast(x, dtype::int64), target.codes()));
}

REQUANT_LAZY void exact_cast(layer_import& in) {
  const layer& source = in.layer;
  if (source.has_numbers("scale"))
    return set_top_steps(in, 0, rescaled_for_top(in, centred(in, 0), {stored_multiplier(source)}));
  const element_format target = source.parsed("to_dtype", to_format<>);
  if (target.is_float()) return in.set_top(0, in.raw(0));
  if (cast_wraps(source)) return in.set_top(0, in.cast(in.raw(0), target.storage));
  const std::int64_t offset = source.flag("ignore_scale_zp", false) ? 0 : source.bottom(0).zp - source.top().zp;
  in.set_top(0, clamped(in, plus(in, wide(in, 0), offset), target.codes()));
}

REQUANT_LAZY layer& add_cast(const node_export& out, bool wraps) {
  layer& added = out.add("Cast");
  added.set("to_dtype", out.top().format.name);
  added.set("clip_mode", wraps ? "TRUNCATION" : "SATURATION");
  return added;
}

REQUANT_LAZY void write_cast(node_export& out) {
  const auto& from = out.input(0).quantized;
  if (out.source.is<ops::requantize>()) {
    const double ratio =
        double{quantization_of(out.input(0)).per_tensor().scale} / quantization_of(out.output()).per_tensor().scale;
    return set_multiplier(add_cast(out, false), rules_of(arithmetic_kind::compass).from_ratio(ratio));
  }
  if (out.output().type == dtype::boolean && out.input(0).type != dtype::boolean) {
    return add_nonzero_test(out, out.bottom(0), out.top());
  }
  if (out.source.is<ops::cast>() && from) {
    set_multiplier(add_cast(out, false), compass_multiplier(from->per_tensor().scale, 15));
    return out.rounds_differently();  // it does not cut the fraction off
  }
  if (out.bottom(0).format == out.top().format) return out.add_reshape(out.bottom(0), out.top());
  add_cast(out, !out.bottom(0).is_float() && out.source.is<ops::cast>()).set("ignore_scale_zp", true);
}

}  // namespace requant::detail::compass
