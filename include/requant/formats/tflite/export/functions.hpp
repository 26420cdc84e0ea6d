// Writing functions of one number: of floats as builtin operators, and of codes from their tables.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <requant/formats/tflite/export/arithmetic.hpp>
#include <requant/formats/tflite/export/builtin_tables.hpp>
#include <requant/formats/tflite/export/ramps.hpp>

namespace requant::detail::tflite::writing {

// ---- Floats ----

template <builtin Code>
void write_function(const node_export& subject) {
  subject.give(subject.make.unary(Code, float_in(subject, 0)));
}

REQUANT_LAZY void write_clip(const node_export& subject) {
  const tensor_id x = float_in(subject, 0);
  const output_clamp clamp = output_clamp::of(subject.output(), subject.as<layer_clamp>());
  if (clamp.fused == activation_kind::relu) return subject.give(subject.make.unary(builtin::relu, x));
  if (clamp.fused == activation_kind::relu6) return subject.give(subject.make.unary(builtin::relu6, x));
  subject.give(subject.make.clamp(x, output_clamp::unfused(subject.output(), subject.as<layer_clamp>())));
}

REQUANT_LAZY file_options options_of(const builtin_function& function) {
  if (function.approximates) return file_options{gelu_options::type}.set(gelu_options::approximate, true);
  if (function.code != builtin::leaky_relu) return {};
  return file_options{leaky_relu_options::type}.set(leaky_relu_options::alpha, function.alpha);
}

REQUANT_LAZY void write_leaky_relu(const node_export& subject) {
  const tensor_id x = float_in(subject, 0);
  const builtin_function function{builtin::leaky_relu, subject.as<ops::leaky_relu>().alpha};
  subject.give(subject.make.emit(function.code, {x}, subject.make.like(x), options_of(function)));
}

REQUANT_LAZY void write_gelu(const node_export& subject) {
  const tensor_id x = float_in(subject, 0);
  const bool approximates = subject.as<ops::gelu>().approximate != "none";
  subject.give(subject.make.emit(builtin::gelu, {x}, subject.make.like(x),
                                 file_options{gelu_options::type}.set(gelu_options::approximate, approximates)));
}

REQUANT_LAZY void write_elu(const node_export& subject) {
  require(subject.as<ops::elu>().alpha == 1, "its alpha is not 1");
  write_function<builtin::elu>(subject);
}

REQUANT_LAZY void write_hard_sigmoid(const node_export& subject) {
  const auto& make = subject.make;
  const auto op = subject.as<ops::hard_sigmoid>();
  const tensor_id scaled = make.with_number(builtin::mul, float_in(subject, 0), op.alpha);
  subject.give(make.clamp(make.with_number(builtin::add, scaled, op.beta), {.least = 0, .most = 1}));
}

REQUANT_LAZY void write_swish(const node_export& subject) {
  const auto& make = subject.make;
  const tensor_id x = float_in(subject, 0);
  const float alpha = subject.as<ops::swish>().alpha;
  const tensor_id gate = make.unary(builtin::logistic, alpha == 1 ? x : make.with_number(builtin::mul, x, alpha));
  subject.give(make.binary(builtin::mul, x, gate));
}

REQUANT_LAZY void write_reciprocal(const node_export& subject) {
  const tensor_id x = float_in(subject, 0);
  subject.give(subject.make.binary(builtin::div, subject.make.constant(scalar_tensor(1.0F)), x));
}

// ---- Codes ----

/// The slope of a Table that LEAKY_RELU may stand for.
REQUANT_LAZY std::optional<float> leaky_slope(const node& table) {
  if (table.bodies.size() != 1 || table.bodies[0].nodes.size() != 1) return std::nullopt;
  const node& only = table.bodies[0].nodes[0];
  const float alpha = only.is<ops::leaky_relu>() ? only.as<ops::leaky_relu>().alpha : 0;
  return alpha > 0 && alpha < 1 ? std::optional(alpha) : std::nullopt;
}

/// The builtins that a Table may stand for. TFLite Micro lacks most of the last, or rounds them in another way, so they
/// are for Ethos-U.
REQUANT_LAZY std::vector<builtin_function> functions_for(const node& table, arithmetic_kind arithmetic) {
  std::vector<builtin_function> all{{builtin::logistic}, {builtin::tanh}, {builtin::hard_swish}, {builtin::abs}};
  if (const std::optional<float> alpha = leaky_slope(table)) all.push_back({builtin::leaky_relu, *alpha});
  if (arithmetic != arithmetic_kind::ethos_u) return all;
  all.insert(all.end(), {{builtin::rsqrt},
                         {builtin::gelu},
                         {.code = builtin::gelu, .approximates = true},
                         {builtin::elu},
                         {builtin::exp},
                         {builtin::log}});
  return all;
}

/// The `entries` of a table, with `codes` as indices from the lowest up.
REQUANT_LAZY tensor_id look_up(const node_export& table, const tensor& entries, tensor_id codes) {
  const auto& make = table.make;
  const auto lowest = static_cast<double>(quantization_of(make[codes]).codes.min);
  tensor_id indices = make.cast(codes, dtype::int32);
  if (lowest != 0) indices = make.with_number(builtin::add, indices, -lowest);
  return make.gather(make.constant(entries, table.output().quantized), indices, 0);
}

/// The builtin that gives the very same entries, for each code of the type of a node's input.
REQUANT_LAZY std::optional<builtin_function> builtin_with(const tensor& entries, const node& table,
                                                          const graph& model) {
  const value& x = model.values[table.inputs[0]];
  const value& y = model.values[table.outputs[0]];
  for (const builtin_function& function : functions_for(table, model.arithmetic)) {
    if (function.codes_for(y) == y.quantized && function.gives(entries, x, quantization_of(y))) return function;
  }
  return std::nullopt;
}

/// Without such a builtin the codes are indices into the entries. Ethos-U gets ramps for int8, which keep every bit.
REQUANT_LAZY void write_lookup(const node_export& table, const tensor& entries) {
  const auto& make = table.make;
  const value& x = table.input(0);
  const value& y = table.output();
  require_real(x);
  require_real(y);
  if (const std::optional<builtin_function> function = builtin_with(entries, table.source, table.model)) {
    return table.give(
        make.emit(function->code, {table.in(0)}, make.like(y, table.result_shape()), options_of(*function)));
  }
  if (table.model.arithmetic == arithmetic_kind::ethos_u && x.type == dtype::int8) return write_ramps(table, entries);
  table.give(look_up(table, entries, table.in(0)));
}

REQUANT_LAZY void write_table(const node_export& table) {
  const value& x = table.input(0);
  const auto op = table.as<ops::table>();
  require(op.entries && !op.form, "it has no entry for each code");
  require_real(x);
  require(quantization_of(x).codes == codes_of_type(x), "its input does not have all the codes of ", x.type);
  write_lookup(table, *op.entries);
}

REQUANT_LAZY rule_table<node_writer> function_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {ops::abs::name, write_function<builtin::abs>},
      {ops::ceil::name, write_function<builtin::ceil>},
      {ops::cos::name, write_function<builtin::cos>},
      {ops::exp::name, write_function<builtin::exp>},
      {ops::floor::name, write_function<builtin::floor>},
      {ops::hard_swish::name, write_function<builtin::hard_swish>},
      {ops::log::name, write_function<builtin::log>},
      {ops::neg::name, write_function<builtin::neg>},
      {ops::relu::name, write_function<builtin::relu>},
      {ops::relu6::name, write_function<builtin::relu6>},
      {ops::round::name, write_function<builtin::round>},
      {ops::sigmoid::name, write_function<builtin::logistic>},
      {ops::sign::name, write_function<builtin::sign>},
      {ops::sin::name, write_function<builtin::sin>},
      {ops::sqrt::name, write_function<builtin::sqrt>},
      {ops::tanh::name, write_function<builtin::tanh>},
      {ops::clip::name, write_clip<>},
      {ops::elu::name, write_elu<>},
      {ops::gelu::name, write_gelu<>},
      {ops::hard_sigmoid::name, write_hard_sigmoid<>},
      {ops::leaky_relu::name, write_leaky_relu<>},
      {ops::reciprocal::name, write_reciprocal<>},
      {ops::swish::name, write_swish<>},
      {ops::table::name, write_table<>},
  };
  return rules;
}

}  // namespace requant::detail::tflite::writing
