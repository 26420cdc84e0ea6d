// Layers that apply a function to each element, alone or as a method of Activation.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <requant/compass/ir/lookup.hpp>
#include <requant/compass/ir/operands.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/pointwise/activations.hpp>

namespace requant::detail::compass {

// ---- Functions that are a table once quantized ----

struct function_row {
  std::string_view type;
  std::string_view op;  ///< or empty, if `compose` spells it out
  lut_reading reading = lut_reading::usual;
  bool is_method = false;       ///< whether Activation has it too, under its name in upper case
  std::string_view parameters;  ///< real attributes that the layer and the operator share, as a list
  value_id (*compose)(layer_import&, value_id) = nullptr;
};

inline value_id compose_gelu(layer_import& in, value_id x) {
  return in("Gelu", {x}, {{"approximate", spelling::lower(in.layer.choice("approximate", {"NONE", "TANH"}))}});
}

inline value_id compose_hard_sigmoid(layer_import& in, value_id x) {
  const float alpha = in.layer.real("alpha");
  const float beta = in.layer.real("beta");
  const float low = in.layer.real("clip_min", 0);
  const float high = in.layer.real("clip_max", 1);
  if (low == 0 && high == 1) return in("HardSigmoid", {x}, {{"alpha", alpha}, {"beta", beta}});
  return in("Clip", {in("Add", {in("Mul", {x, in.real(alpha)}), in.real(beta)})}, {{"min", low}, {"max", high}});
}

inline value_id compose_rsqrt(layer_import& in, value_id x) { return in("Reciprocal", {in("Sqrt", {x})}); }
inline value_id compose_square(layer_import& in, value_id x) { return in("Mul", {x, x}); }

inline value_id compose_trunc(layer_import& in, value_id x) {
  return in("Mul", {in("Sign", {x}), in("Floor", {in("Abs", {x})})});
}

/// An operator is written as its first row.
inline constexpr auto function_rows = std::to_array<function_row>({
    {"Acos", "Acos"},
    {"Acosh", "Acosh"},
    {"Asin", "Asin"},
    {"Asinh", "Asinh"},
    {"Atan", "Atan"},
    {"Atanh", "Atanh"},
    {"Ceil", "Ceil"},
    {"Cosh", "Cosh"},
    {"Erf", "Erf"},
    {"Exp", "Exp"},
    {"Floor", "Floor"},
    {"Log", "Log"},
    {"Round", "Round"},
    {"Sinh", "Sinh"},
    {"Tan", "Tan"},
    {"CELU", "Celu", lut_reading::usual, true, "[alpha]"},
    {"ELU", "Elu", lut_reading::usual, true, "[alpha]"},
    {"GELU", "Gelu", lut_reading::usual, true, "", compose_gelu},
    {"HardSigmoid", "HardSigmoid", lut_reading::usual, true, "[alpha,beta]", compose_hard_sigmoid},
    {"Hardswish", "HardSwish", lut_reading::usual, true},
    {"MISH", "Mish", lut_reading::usual, true},
    {"SELU", "Selu", lut_reading::usual, true, "[alpha,gamma]"},
    {"SHRINK", "Shrink", lut_reading::usual, true, "[lambd,bias]"},
    {"Sigmoid", "Sigmoid", lut_reading::usual, true},
    {"Softplus", "Softplus", lut_reading::usual, true},
    {"Softsign", "Softsign", lut_reading::usual, true},
    {"Swish", "Swish", lut_reading::usual, true, "[alpha]"},
    {"Silu", "Swish", lut_reading::usual, true},
    {"Tanh", "Tanh", lut_reading::usual, true},
    {"THRESHOLDEDRELU", "ThresholdedRelu", lut_reading::usual, true, "[alpha]"},
    {"BNLL", "Softplus", lut_reading::unpadded},
    {"Reciprocal", "Reciprocal", lut_reading::unpadded},
    {"Sqrt", "Sqrt", lut_reading::unpadded},
    {"Cosine", "Cos", lut_reading::periodic},
    {"Sine", "Sin", lut_reading::periodic},
    {"Rsqrt", "", lut_reading::unpadded, false, "", compose_rsqrt},
    {"Square", "", lut_reading::usual, false, "", compose_square},
    {"Trunc", "", lut_reading::usual, false, "", compose_trunc},
});

/// The function that a layer applies, in upper case.
inline std::string function_name(const layer& source) {
  return source.type == "Activation" ? source.word("method") : spelling::upper(source.type);
}

inline const function_row& function_of(const layer& source) {
  const std::string name = function_name(source);
  const auto* const found = std::ranges::find_if(function_rows, [&](const function_row& row) {
    return spelling::upper(row.type) == name && (row.is_method || source.type != "Activation");
  });
  require(found != function_rows.end(), "'method' is ", excerpt(name), ", which is no activation function");
  return *found;
}

inline void import_function(layer_import& in) {
  const function_row& row = function_of(in.layer);
  const value_id x = real_bottom(in, 0);
  if (row.compose != nullptr) return in.set_top(0, row.compose(in, x));
  attribute_map attributes;
  for (const std::string& key : list_items(row.parameters)) {
    attributes[key] = in.layer.real(key);
  }
  in.set_top(0, in(std::string(row.op), {x}, std::move(attributes)));
}

inline void exact_table(layer_import& in, lut_reading reading) {
  set_top_by_code(in, [&](value_id codes) { return read_from_lut(in, codes, reading); });
}

inline void exact_function(layer_import& in) { exact_table(in, function_of(in.layer).reading); }

/// The attributes of a pointwise node, with those that it leaves to their defaults.
inline attribute_map with_defaults(const node& function) {
  attribute_map settings = function.attributes;
  const auto complete = [&]<class... Operators>(Operators... defaults) {
    ((function.op == Operators::name ? settings.merge(to_attributes(defaults)) : void()), ...);
  };
  complete(ops::celu{}, ops::elu{}, ops::hard_sigmoid{}, ops::selu{}, ops::shrink{}, ops::swish{},
           ops::thresholded_relu{});
  return settings;
}

/// The layer of `row`, with the settings of `function`, a node of that row's operator.
inline layer& add_function(const node_export& out, const function_row& row, const node& function) {
  layer& added = out.add(row.is_method ? "Activation" : std::string(row.type));
  if (row.is_method) added.set("method", spelling::upper(row.type));
  const attribute_map settings = with_defaults(function);
  for (const std::string& key : list_items(row.parameters)) {
    added.set(key, attribute_or(settings, key, 0.0F));
  }
  if (row.op == ops::gelu::name)
    added.set("approximate", spelling::upper(attribute_or<std::string>(settings, "approximate", "none")));
  return added;
}

inline void write_function(node_export& out) {
  require(!out.is_exact(), "it has no integer form");
  add_function(out, *std::ranges::find(function_rows, out.source.op, &function_row::op), out.source);
}

/// A Table keeps its function's name if Compass has a layer that reads it as any other table.
inline void write_table(node_export& out) {
  const std::vector<graph>& bodies = out.source.bodies;
  const node* sole = bodies.size() == 1 && bodies[0].nodes.size() == 1 ? &bodies[0].nodes[0] : nullptr;
  const auto* const row = std::ranges::find(function_rows, sole != nullptr ? sole->op : "Table", &function_row::op);
  const bool is_named =
      row != function_rows.end() && (row->reading != lut_reading::periodic || out.bottom(0).format.bits <= 8);
  const tensor lut = lut_of_table(out, is_named ? row->reading : lut_reading::usual);
  layer& added = is_named ? add_function(out, *row, *sole) : out.add("Activation");
  if (!is_named) added.set("method", "UNKNOWN");
  added.set_constant("lut", lut, out.top().format);
}

/// A rule for each row.
inline constexpr auto function_rules = [] {
  std::array<layer_rule, function_rows.size() + 1> rules{};
  std::ranges::transform(function_rows, rules.begin(), [](const function_row& row) {
    return layer_rule{row.type, import_function, exact_function, row.op, write_function};
  });
  rules.back() = {.operators = "Table", .write = write_table};
  return rules;
}();

}  // namespace requant::detail::compass
