// Layers that apply a function to each element, alone or as a method of Activation.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <requant/compass/ir/lookup.hpp>
#include <requant/compass/ir/operands.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::compass {

// ---- Functions that are a table once quantized ----

struct function_row {
  std::string_view type;
  std::string_view op;  ///< or empty, if `compose` spells it out
  lut_reading reading = lut_reading::usual;
  bool is_method = false;         ///< whether Activation has it too, under its name in upper case
  std::string_view parameters{};  ///< real attributes that the layer and the operator share, as a list
  value_id (*compose)(layer_import&, value_id) = nullptr;
};

REQUANT_LAZY value_id compose_gelu(layer_import& in, value_id x) {
  return in(ops::gelu::name, {x}, {{"approximate", spelling::lower(in.layer.choice("approximate", {"NONE", "TANH"}))}});
}

REQUANT_LAZY value_id compose_hard_sigmoid(layer_import& in, value_id x) {
  const float alpha = in.layer.real("alpha");
  const float beta = in.layer.real("beta");
  const float low = in.layer.real("clip_min", 0);
  const float high = in.layer.real("clip_max", 1);
  if (low == 0 && high == 1) return in(ops::hard_sigmoid::name, {x}, {{"alpha", alpha}, {"beta", beta}});
  return in(ops::clip::name, {in(ops::add::name, {in(ops::mul::name, {x, in.real(alpha)}), in.real(beta)})},
            {{"min", low}, {"max", high}});
}

REQUANT_LAZY value_id compose_rsqrt(layer_import& in, value_id x) {
  return in(ops::reciprocal::name, {in(ops::sqrt::name, {x})});
}
REQUANT_LAZY value_id compose_square(layer_import& in, value_id x) { return in(ops::mul::name, {x, x}); }

REQUANT_LAZY value_id compose_trunc(layer_import& in, value_id x) {
  return in(ops::mul::name, {in(ops::sign::name, {x}), in(ops::floor::name, {in(ops::abs::name, {x})})});
}

/// An operator is written as its first row.
REQUANT_LAZY std::span<const function_row> function_rows() {
  static constexpr function_row rows[] = {
      {"Acos", ops::acos::name},
      {"Acosh", ops::acosh::name},
      {"Asin", ops::asin::name},
      {"Asinh", ops::asinh::name},
      {"Atan", ops::atan::name},
      {"Atanh", ops::atanh::name},
      {"Ceil", ops::ceil::name},
      {"Cosh", ops::cosh::name},
      {"Erf", ops::erf::name},
      {"Exp", ops::exp::name},
      {"Floor", ops::floor::name},
      {"Log", ops::log::name},
      {"Round", ops::round::name},
      {"Sinh", ops::sinh::name},
      {"Tan", ops::tan::name},
      {"CELU", ops::celu::name, lut_reading::usual, true, "[alpha]"},
      {"ELU", ops::elu::name, lut_reading::usual, true, "[alpha]"},
      {"GELU", ops::gelu::name, lut_reading::usual, true, "", compose_gelu},
      {"HardSigmoid", ops::hard_sigmoid::name, lut_reading::usual, true, "[alpha,beta]", compose_hard_sigmoid},
      {"Hardswish", ops::hard_swish::name, lut_reading::usual, true},
      {"MISH", ops::mish::name, lut_reading::usual, true},
      {"SELU", ops::selu::name, lut_reading::usual, true, "[alpha,gamma]"},
      {"SHRINK", ops::shrink::name, lut_reading::usual, true, "[lambd,bias]"},
      {"Sigmoid", ops::sigmoid::name, lut_reading::usual, true},
      {"Softplus", ops::softplus::name, lut_reading::usual, true},
      {"Softsign", ops::softsign::name, lut_reading::usual, true},
      {"Swish", ops::swish::name, lut_reading::usual, true, "[alpha]"},
      {"Silu", ops::swish::name, lut_reading::usual, true},
      {"Tanh", ops::tanh::name, lut_reading::usual, true},
      {"THRESHOLDEDRELU", ops::thresholded_relu::name, lut_reading::usual, true, "[alpha]"},
      {"BNLL", ops::softplus::name, lut_reading::unpadded},
      {"Reciprocal", ops::reciprocal::name, lut_reading::unpadded},
      {"Sqrt", ops::sqrt::name, lut_reading::unpadded},
      {"Cosine", ops::cos::name, lut_reading::periodic},
      {"Sine", ops::sin::name, lut_reading::periodic},
      {"Rsqrt", "", lut_reading::unpadded, false, "", compose_rsqrt},
      {"Square", "", lut_reading::usual, false, "", compose_square},
      {"Trunc", "", lut_reading::usual, false, "", compose_trunc},
  };
  return rows;
}

/// Null if the node's operator has no row.
REQUANT_LAZY const function_row* function_row_of(const node& subject) {
  for (const function_row& row : function_rows()) {
    if (!row.op.empty() && row.op == subject.op) return &row;
  }
  return nullptr;
}

/// The function that a layer applies, in upper case.
REQUANT_LAZY std::string function_name(const layer& source) {
  return source.type == "Activation" ? source.word("method") : spelling::upper(source.type);
}

REQUANT_LAZY const function_row& function_of(const layer& source) {
  const std::string name = function_name(source);
  for (const function_row& row : function_rows()) {
    if (spelling::upper(row.type) == name && (row.is_method || source.type != "Activation")) return row;
  }
  fail("'method' is ", excerpt(name), ", which is no activation function");
}

REQUANT_LAZY void import_function(layer_import& in) {
  const function_row& row = function_of(in.layer);
  const value_id x = real_bottom(in, 0);
  if (row.compose != nullptr) return in.set_top(0, row.compose(in, x));
  attribute_map attributes;
  for (const std::string& key : list_items(row.parameters)) {
    attributes[key] = in.layer.real(key);
  }
  in.set_top(0, in(row.op, {x}, std::move(attributes)));
}

REQUANT_LAZY void exact_table(layer_import& in, lut_reading reading) {
  set_top_by_code(in, [&](value_id codes) { return read_from_lut(in, codes, reading); });
}

REQUANT_LAZY void exact_function(layer_import& in) { exact_table(in, function_of(in.layer).reading); }

/// The attributes of a pointwise node, with those that it leaves to their defaults.
REQUANT_LAZY attribute_map with_defaults(const node& function) {
  attribute_map settings = function.attributes;
  const auto complete = [&]<class... Operators>(Operators... defaults) {
    ((function.is<Operators>() ? settings.merge(to_attributes(defaults)) : void()), ...);
  };
  complete(ops::celu{}, ops::elu{}, ops::hard_sigmoid{}, ops::selu{}, ops::shrink{}, ops::swish{},
           ops::thresholded_relu{});
  return settings;
}

/// The layer of `row`, with the settings of `function`, a node of that row's operator.
REQUANT_LAZY layer& add_function(const node_export& out, const function_row& row, const node& function) {
  layer& added = out.add(row.is_method ? "Activation" : std::string(row.type));
  if (row.is_method) added.set("method", spelling::upper(row.type));
  const attribute_map settings = with_defaults(function);
  for (const std::string& key : list_items(row.parameters)) {
    added.set(key, attribute_or(settings, key, 0.0F));
  }
  if (function.is<ops::gelu>()) added.set("approximate", spelling::upper(function.as<ops::gelu>().approximate));
  return added;
}

REQUANT_LAZY void write_function(node_export& out) {
  require(!out.is_exact(), "it has no integer form");
  add_function(out, *function_row_of(out.source), out.source);
}

/// A Table keeps its function's name if Compass has a layer that reads it as any other table.
REQUANT_LAZY void write_table(node_export& out) {
  const std::vector<graph>& bodies = out.source.bodies;
  const node* sole = bodies.size() == 1 && bodies[0].nodes.size() == 1 ? &bodies[0].nodes[0] : nullptr;
  const function_row* row = sole != nullptr ? function_row_of(*sole) : nullptr;
  const bool is_named = row != nullptr && (row->reading != lut_reading::periodic || out.bottom(0).format.bits <= 8);
  const tensor lut = lut_of_table(out, is_named ? row->reading : lut_reading::usual);
  layer& added = is_named ? add_function(out, *row, *sole) : out.add("Activation");
  if (!is_named) added.set("method", "UNKNOWN");
  added.set_constant("lut", lut, out.top().format);
}

}  // namespace requant::detail::compass
