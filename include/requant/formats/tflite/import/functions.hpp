// Functions of one number, fused activations, softmax and conversions. On codes, a function is a Table.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <requant/formats/common/compositions.hpp>
#include <requant/formats/tflite/import/code_functions.hpp>
#include <requant/formats/tflite/import/micro_functions.hpp>
#include <requant/formats/tflite/operator_import.hpp>

namespace requant::detail::tflite::reading {

REQUANT_LAZY encoding encoding_of(const quantization& codes) { return {codes.per_tensor(), codes.codes}; }

/// The function that a Table records: one node, or the reciprocal of one.
REQUANT_LAZY graph function_body(const std::string& name, std::string_view op, attribute_map attributes = {},
                                 bool is_inverted = false) {
  graph body;
  const node_builder make(body, name);
  const value_id result = make(op, {make.input()}, std::move(attributes));
  body.outputs = {is_inverted ? make(ops::reciprocal::name, {result}) : result};
  return body;
}

REQUANT_LAZY value_id looked_up(settled_builder& add, value_id x, const quantization& result, graph body,
                                const code_function& function) {
  const code_range codes = add[x].quantized.value().codes;
  require(codes.bits() <= 16, "expected codes of up to 16 bits");
  shape entries;
  for (std::int64_t code = codes.min; code <= codes.max; ++code) {
    entries.push_back(result.codes.clamp(function(code)));
  }
  node lookup{.op = std::string(ops::table::name), .inputs = {x}, .bodies = {std::move(body)}};
  lookup.attributes["entries"] = share(converted(vector_tensor(entries), result.storage()));
  return add.several(std::move(lookup), {result}).front();
}

// ---- Clamps ----

REQUANT_LAZY layer_clamp bounds_of(activation_kind activation) {
  switch (activation) {
    case activation_kind::none: return {};
    case activation_kind::relu: return {.min = 0};
    case activation_kind::relu_n1_to_1: return {-1, 1};
    case activation_kind::relu6: return {0, 6};
    default: fail("of the fused activations, only RELU, RELU6 and RELU_N1_TO_1 are supported");
  }
}

REQUANT_LAZY code_range kept_codes(layer_clamp bounds, const quantization& result) {
  const affine map = result.per_tensor();
  const auto code_of = [&](float bound) { return result.codes.clamp(nearest(bound / map.scale) + map.zero_point); };
  return {code_of(bounds.min), code_of(bounds.max)};
}

/// The attributes of a fused activation. A bound between two codes is moved to the one that LiteRT picks.
REQUANT_LAZY attribute_map clamp_attributes(activation_kind activation, const std::optional<quantization>& result) {
  layer_clamp bounds = bounds_of(activation);
  if (result) {
    const affine map = result->per_tensor();
    const code_range kept = kept_codes(bounds, *result);
    if (map.quantize(bounds.min, result->codes) != kept.min) bounds.min = static_cast<float>(map.dequantize(kept.min));
    if (map.quantize(bounds.max, result->codes) != kept.max) bounds.max = static_cast<float>(map.dequantize(kept.max));
  }
  attribute_map attributes;
  if (std::isfinite(bounds.min)) attributes["min"] = bounds.min;
  if (std::isfinite(bounds.max)) attributes["max"] = bounds.max;
  return attributes;
}

/// `result` is the quantization of the clamped codes, if x has codes.
REQUANT_LAZY value_id clamped(settled_builder& add, value_id x, layer_clamp bounds,
                              const std::optional<quantization>& result) {
  const bool is_relu = bounds.min == 0 && std::isinf(bounds.max);
  const std::string_view op = is_relu ? ops::relu::name : ops::clip::name;
  const attribute_map attributes = is_relu ? attribute_map{} : to_attributes(bounds);
  if (!result) return add(op, {x}, attributes);
  const code_range kept = kept_codes(bounds, *result);
  if (add[x].quantized == result && kept == result->codes) return x;
  const affine from = add[x].quantized.value().per_tensor();
  const multiplier scale = multiplier_for(double{from.scale} / result->per_tensor().scale);
  return looked_up(add, x, *result, function_body(add.make.name(), op, attributes), [&](std::int64_t code) {
    return kept.clamp(times(code - from.zero_point, scale) + result->per_tensor().zero_point);
  });
}

/// For an operator that has no clamp of its own.
REQUANT_LAZY value_id activated(settled_builder& add, value_id x, activation_kind activation) {
  return activation == activation_kind::none ? x : clamped(add, x, bounds_of(activation), add[x].quantized);
}

REQUANT_LAZY void import_clamp(operator_import& in, layer_clamp bounds) {
  in.finish(clamped(in, in.input(), bounds, in.result_codes({in.input()})));
}

// ---- Functions ----

/// `on_codes` makes the quantized form from the encodings of the input and of the result.
REQUANT_LAZY void import_function(operator_import& in, std::string_view op, const attribute_map& attributes,
                                  function_ref<code_function(const encoding&, const encoding&)> on_codes,
                                  bool is_inverted = false) {
  const value_id x = in.input();
  if (const std::optional<quantization> result = in.result_codes({x})) {
    const code_function function = on_codes(encoding_of(in[x].quantized.value()), encoding_of(*result));
    return in.finish(looked_up(in, x, *result, function_body(in.make.name(), op, attributes, is_inverted), function));
  }
  const value_id y = in(op, {x}, attributes);
  in.finish(is_inverted ? in(ops::reciprocal::name, {y}) : y);
}

REQUANT_LAZY void import_sampled(operator_import& in, std::string_view op, float (*function)(float),
                                 const attribute_map& attributes = {}) {
  import_function(in, op, attributes, [&](const encoding& x, const encoding& y) { return sampled(function, x, y); });
}

template <class Operator>
void import_unquantized(operator_import& in) {
  in.finish(in(Operator::name, {in.plain_input()}));
}

template <bool IsTanh>
void import_sigmoid(operator_import& in) {
  import_function(in, IsTanh ? ops::tanh::name : ops::sigmoid::name, {}, [&](const encoding& x, const encoding& y) {
    if (x.codes.bits() > 8) return word_sigmoid(x, y, IsTanh);
    if (in.follows_micro() && x.codes == qint<8>::codes) return micro_byte_sigmoid(x, IsTanh);
    return sampled([](float real) { return IsTanh ? std::tanh(real) : 1 / (1 + std::exp(-real)); }, x, y);
  });
}

REQUANT_LAZY void import_relu6(operator_import& in) {
  const layer_clamp bounds{0, 6};
  if (!in.follows_micro()) return import_clamp(in, bounds);
  import_function(in, ops::clip::name, to_attributes(bounds),
                  [](const encoding& x, const encoding&) { return micro_relu6(x); });
}

REQUANT_LAZY void import_gelu(operator_import& in) {
  if (!in.options<gelu_options>()[gelu_options::approximate])
    return import_sampled(in, ops::gelu::name, gelu_by_erfc<>);
  import_sampled(in, ops::gelu::name, gelu_by_tanh<>, {{"approximate", std::string("tanh")}});
}

REQUANT_LAZY void import_log(operator_import& in) {
  import_function(in, ops::log::name, {}, [](const encoding& x, const encoding& y) { return sampled_log(x, y); });
}

REQUANT_LAZY void import_rsqrt(operator_import& in) {
  const auto on_codes = [&](const encoding& x, const encoding& y) {
    if (in.follows_micro()) return newton_rsqrt<double>(x, y);
    return x.codes.bits() <= 8 ? newton_rsqrt(x, y) : sampled_rsqrt(x, y);
  };
  import_function(in, ops::sqrt::name, {}, on_codes, /*is_inverted=*/true);
}

REQUANT_LAZY void import_two_slopes(operator_import& in, std::string_view op, const attribute_map& attributes,
                                    float slope) {
  import_function(in, op, attributes,
                  [slope](const encoding& x, const encoding& y) { return two_slopes(x, y, slope); });
}

REQUANT_LAZY void import_leaky_relu(operator_import& in) {
  const float alpha = in.options<leaky_relu_options>()[leaky_relu_options::alpha];
  import_two_slopes(in, ops::leaky_relu::name, {{"alpha", alpha}}, alpha);
}

// ---- Rows ----

/// The kernel's results have a fixed scale, whatever the file says of them.
REQUANT_LAZY void import_softmax(operator_import& in) {
  const float beta = in.options<softmax_options>()[softmax_options::beta];
  const value_id x = in.input();
  std::optional<quantization> result = in.result_codes({x});
  if (!result) return in.finish(in(ops::softmax::name, {beta == 1 ? x : in(ops::mul::name, {x, in.make.real(beta)})}));

  quantization scores = in[x].quantized.value();
  const double step = double{beta} * scores.per_tensor().scale;
  scores.maps.front().scale *= beta;
  require(beta > 0 && std::isnormal(scores.per_tensor().scale), "a beta of ", beta, " is not supported on codes");
  const int bits = scores.codes.bits();
  result->maps = {bits > 8
                      ? affine{0x1p-15F, 0}
                      : affine{std::ldexp(1.0F, -result->codes.bits()), static_cast<std::int32_t>(result->codes.min)}};
  const auto entries = in.follows_micro() ? softmax_table<float>(bits, step) : softmax_table(bits, step);
  const attribute_map attributes{{"table", share(vector_tensor(entries))}};
  in.finish(in(ops::softmax::name, {in.relabel(x, scores)}, attributes, result));
}

REQUANT_LAZY void import_log_softmax(operator_import& in) {
  in.finish(in(ops::log_softmax::name, {in.input()}, {}, in.result_codes({in.input()})));
}

REQUANT_LAZY void import_l2_normalization(operator_import& in) {
  require(in.options<l2_norm_options>()[l2_norm_options::activation] == activation_kind::none,
          "it cannot have an activation");
  in.finish(in.settled(over_norm(in.make, in.plain_input(), in.make.integers({-1}), true, 1e-6F)));
}

REQUANT_LAZY void import_response_normalization(operator_import& in) {
  using fields = local_response_normalization_options;
  const table options = in.options<fields>();
  const std::int64_t radius = options[fields::radius];
  const value_id x = in.plain_input();
  const response_curve curve{options[fields::bias], options[fields::alpha] * static_cast<float>(2 * radius + 1),
                             options[fields::beta]};
  in.finish(in.settled(damped(in.make, x, mean_square_of_channels(in.make, x, radius, radius), curve)));
}

// ---- Conversions ----

REQUANT_LAZY void import_quantize(operator_import& in) {
  const value_id x = in.input();
  const std::optional<quantization> result = quantization_of(in.tensor_numbered(in.output_tensor(0)));
  require(result && result->is_per_tensor(), "its output must have one scale");
  if (is_floating(in[x].type)) return in.finish(in(ops::quantize::name, {x}, {}, result));
  require(in[x].quantized.has_value(), "its input must be floats, or codes of up to 16 bits");
  if (in.output().type != dtype::int32) return in.finish(in(ops::requantize::name, {x}, {}, result));
  const multiplier scale = multiplier_for(double{in[x].quantized->per_tensor().scale} / result->per_tensor().scale);
  in.bind(codes_from(in, rescaled(in, steps_of(in, x), {scale}), *result));
}

REQUANT_LAZY void import_dequantize(operator_import& in) {
  const value_id x = in.weights(0);
  require(in[x].quantized || is_floating(in[x].type), "its input has no scale");
  in.finish(in.cast(in.reals(x), dtype::float32));
}

/// It converts the stored numbers, and ignores their scales.
REQUANT_LAZY void import_cast(operator_import& in) {
  in.finish(in.cast(in.relabel(in.input(), std::nullopt), in.output().type));
}

REQUANT_LAZY rule_table<operator_reader> function_readers() {
  using context = operator_import&;
  static constexpr format_rule<operator_reader> rules[] = {
      {"ABS", [](context in) { import_two_slopes(in, ops::abs::name, {}, -1); }},
      {"CAST", import_cast},
      {"CEIL", import_unquantized<ops::ceil>},
      {"COS", import_unquantized<ops::cos>},
      {"DEQUANTIZE", import_dequantize},
      {"ELU",
       [](context in) { import_sampled(in, ops::elu::name, [](float x) { return x < 0 ? std::expm1(x) : x; }); }},
      {"EXP", [](context in) { import_sampled(in, ops::exp::name, [](float x) { return std::exp(x); }); }},
      {"FLOOR", import_unquantized<ops::floor>},
      {"GELU", import_gelu},
      {"HARD_SWISH",
       [](context in) {
         import_function(in, ops::hard_swish::name, {}, [](auto x, auto y) { return byte_hard_swish(x, y); });
       }},
      {"L2_NORMALIZATION", import_l2_normalization},
      {"LEAKY_RELU", import_leaky_relu},
      {"LOCAL_RESPONSE_NORMALIZATION", import_response_normalization},
      {"LOG", import_log},
      {"LOGICAL_NOT", import_unquantized<ops::logical_not>},
      {"LOGISTIC", import_sigmoid<false>},
      {"LOG_SOFTMAX", import_log_softmax},
      {"NEG", import_unquantized<ops::neg>},
      {"QUANTIZE", import_quantize},
      {"RELU", [](context in) { import_clamp(in, {.min = 0}); }},
      {"RELU6", import_relu6},
      {"RELU_0_TO_1", [](context in) { import_clamp(in, {0, 1}); }},
      {"RELU_N1_TO_1", [](context in) { import_clamp(in, {-1, 1}); }},
      {"ROUND", import_unquantized<ops::round>},
      {"RSQRT", import_rsqrt},
      {"SIGN", import_unquantized<ops::sign>},
      {"SIN", import_unquantized<ops::sin>},
      {"SOFTMAX", import_softmax},
      {"SQRT", import_unquantized<ops::sqrt>},
      {"SQUARE", [](context in) { in.finish(in(ops::mul::name, {in.plain_input(), in.plain_input()})); }},
      {"TANH", import_sigmoid<true>},
  };
  return rules;
}

}  // namespace requant::detail::tflite::reading
