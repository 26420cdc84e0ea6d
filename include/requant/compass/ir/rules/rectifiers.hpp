// Activation, and the piecewise linear functions, which Compass computes without a table.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include <requant/compass/ir/output_stage.hpp>
#include <requant/compass/ir/rules/functions.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::detail::compass {

// ---- Floats ----

REQUANT_LAZY bool is_rectifier(std::string_view method) { return std::ranges::count(rectifiers, method) > 0; }

REQUANT_LAZY void import_activation(layer_import& in) {
  const std::string method = function_name(in.layer);
  if (is_rectifier(method)) return in.set_top(0, rectified(in, method, in.raw(0)));
  require(method != "UNKNOWN", "the method UNKNOWN has no meaning in floating point");
  if (method != "CRELU") return import_function(in);
  const value_id x = in.raw(0);
  in.set_top(0, in.concat({in(ops::relu::name, {x}), in(ops::relu::name, {in(ops::neg::name, {x})})},
                          in.layer.integer("axis", 0)));
}

inline constexpr method_row sign_functions[] = {
    {"Abs", ops::abs::name}, {"Negative", ops::neg::name}, {"Sign", ops::sign::name}};

REQUANT_LAZY void import_sign_function(layer_import& in) {
  in.set_top(0, in(operator_for(sign_functions, in.layer.type), {in.raw(0)}));
}

// ---- Codes ----

/// The codes of top 0, for `steps` of bottom 0 from real zero. Plain integers need no multiplier.
REQUANT_LAZY value_id rectified_codes(layer_import& in, std::string_view method, value_id steps) {
  return with_any_stage(in, method, steps,
                        {in.layer.has_numbers("scale") ? stored_multiplier(in.layer) : multiplier{1, 0}});
}

REQUANT_LAZY void exact_activation(layer_import& in) {
  const std::string method = function_name(in.layer);
  const std::int64_t zp = in.layer.bottom(0).zp;
  if (method == "UNKNOWN") return exact_table(in, lut_reading::usual);
  if (method == "PRELU") return in.set_top(0, rectified_codes(in, method, centred(in, 0)));
  if (is_rectifier(method)) {
    return set_top_by_code(in, [&](value_id codes) { return rectified_codes(in, method, plus(in, codes, zp)); });
  }
  if (method != "CRELU") return exact_function(in);
  const value_id x = centred(in, 0);
  in.set_top(0, rectified_codes(in, "RELU", in.concat({x, in(ops::neg::name, {x})}, in.layer.integer("axis", 0))));
}

/// Sign stores -1, 0 or 1, and an Abs without a multiplier works on the stored numbers.
REQUANT_LAZY void exact_sign_function(layer_import& in) {
  const layer& source = in.layer;
  set_top_by_code(in, [&](value_id codes) {
    const value_id x = plus(in, codes, source.bottom(0).zp);
    if (source.type == "Sign") return in(ops::sign::name, {x});
    if (source.type == "Negative") return rectified_codes(in, "NONE", in(ops::neg::name, {x}));
    return source.has_numbers("scale") ? rectified_codes(in, "NONE", in(ops::abs::name, {x}))
                                       : in(ops::abs::name, {codes});
  });
}

// ---- Writing. Codes have become Tables, so but for PRelu these nodes are on floats or plain integers. ----

REQUANT_LAZY layer& add_activation(const node_export& out, std::string_view method) {
  layer& added = out.add("Activation");
  added.set("method", method);
  return added;
}

REQUANT_LAZY void write_clip(node_export& out) {
  constexpr float largest = std::numeric_limits<float>::max();
  const port top = out.top();
  layer& added = add_activation(out, "CLIP");
  const auto set_bound = [&](const char* key, float bound) {
    if (!out.is_exact()) return added.set(key, std::clamp(bound, -largest, largest));
    added.set(key,
              top.codes.clamp(convert_element<std::int64_t>(bound)) * (std::int64_t{1} << clip_fraction_bits(top)));
  };
  set_bound("clip_min", out.as<ops::clip>().min);
  set_bound("clip_max", out.as<ops::clip>().max);
}

REQUANT_LAZY void write_relu(node_export& out) {
  if (out.source.is<ops::relu>()) {
    add_activation(out, "RELU");
    return;
  }
  layer& added = add_activation(out, "LEAKYRELU");
  added.set("negative_slope_type", "float32");
  added.set("negative_slope_value", out.as<ops::leaky_relu>().alpha);
}

/// In integers the slopes are int16 with 12 fraction bits, or fewer if they are steep.
REQUANT_LAZY void write_prelu(node_export& out) {
  const port top = out.top();
  require(out.bottom(0).extents == top.extents, "the slopes have more elements than the input");
  const auto& quantized = out.input(1).quantized;
  const tensor slopes = quantized ? dequantize_tensor(out.constant(1), *quantized) : out.constant(1);
  layer& added = add_activation(out, "PRELU");
  if (!out.is_exact()) return added.set_constant("negative_slope", reshaped(slopes, with_rank(slopes.extents(), 1)));

  require(top.format.is_signed() || top.zp == 0, "Compass cannot give unsigned codes a negative result");
  float steepest = 1;
  for (const float slope : to_vector<float>(slopes)) {
    steepest = std::max(steepest, std::abs(slope));
  }
  const int shift = std::min(12, 14 - floor_log2(steepest));
  const quantization fixed{{affine{static_cast<float>(power_of_two(-shift))}}, qint<16>::codes};
  added.set_constant("negative_slope", reshaped(quantize_tensor(slopes, fixed), with_rank(slopes.extents(), 1)));
  added.set("negative_slope_shift", shift);
  set_multiplier(added,
                 rules_of(arithmetic_kind::compass, top.format.bits).from_ratio(top.scale / out.bottom(0).scale));
  out.rounds_differently();
}

REQUANT_LAZY void write_sign_function(node_export& out) {
  out.add(std::string(method_for(sign_functions, out.source)));
  if (out.source.is<ops::neg>() && out.is_exact()) out.rounds_differently();  // it saturates, where Neg wraps
}

}  // namespace requant::detail::compass
