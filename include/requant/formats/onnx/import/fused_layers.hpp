// Import rules for the layers that ONNX Runtime's optimisers fuse. Each is taken apart again.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/onnx/import/linear.hpp>
#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// x plus input `index`, if there is one.
REQUANT_LAZY value_id plus_input(node_import& in, value_id x, std::size_t index) {
  return in.has_input(index) ? in.add(ops::add::name, {x, in.input(index)}) : x;
}

// ---- Activations ----

REQUANT_LAZY value_id biased_gelu(node_import& in, const node_builder&) {
  return in.add_main(ops::gelu::name, {plus_input(in, in.input(0), 1)});
}

REQUANT_LAZY value_id fast_gelu(node_import& in, const node_builder&) {
  return in.add_main(ops::gelu::name, {plus_input(in, in.input(0), 1)}, {{"approximate", std::string("tanh")}});
}

REQUANT_LAZY value_id quick_gelu(node_import& in, const node_builder&) {
  return in.add_main(ops::swish::name, {in.input(0)}, {{"alpha", in.take("alpha", 1.702F)}});
}

/// The names of an activation's attributes, in the order in which FusedConv lists them.
using parameter_names = std::array<std::string_view, 2>;

REQUANT_LAZY parameter_names fused_activation(const std::string& op) {
  static constexpr format_rule<parameter_names> rules[] = {
      {each_of<ops::hard_swish, ops::relu, ops::sigmoid, ops::softplus, ops::softsign, ops::tanh>, {}},
      {each_of<ops::elu, ops::leaky_relu, ops::thresholded_relu>, {"alpha"}},
      {ops::clip::name, {"min", "max"}},
      {ops::hard_sigmoid::name, {"alpha", "beta"}},
      {ops::selu::name, {"alpha", "gamma"}},
  };
  const auto* rule = find_rule({rule_table<parameter_names>(rules)}, op);
  require(rule != nullptr, "attribute 'activation' cannot be '", op, "'");
  return rule->action;
}

// ---- Products ----

/// activation(Conv(X, W, B) + Z)
REQUANT_LAZY void import_fused_conv(node_import& in) {
  require(in.has_output(0), "it has no output");
  const auto activation = in.take<std::string>("activation", "");
  const std::vector<float> parameters = in.take("activation_params", std::vector<float>{});
  attribute_map settings;
  for (const std::string_view name : activation.empty() ? parameter_names{} : fused_activation(activation)) {
    if (name.empty()) break;
    require(settings.size() < parameters.size(), "attribute 'activation_params' lacks '", name, "'");
    settings.emplace(name, parameters[settings.size()]);
  }
  const value_id residual = in.optional_input(3);
  in.op = ops::conv::name;
  in.inputs = {in.input(0), in.input(1), in.optional_input(2)};
  import_conv(in);
  const value_id sum = residual == no_value ? in.outputs[0] : in.add(ops::add::name, {in.outputs[0], residual});
  in.set_output(0, activation.empty() ? sum : in.add(activation, {sum}, std::move(settings)));
}

/// activation(Gemm(A, B, C))
REQUANT_LAZY void import_fused_gemm(node_import& in) {
  require(in.has_output(0), "it has no output");
  const auto activation = in.take<std::string>("activation", "");
  attribute_map settings;
  for (const std::string_view name : activation.empty() ? parameter_names{} : fused_activation(activation)) {
    const std::string given = text("activation_", name);
    if (in.attributes.contains(given)) settings.emplace(name, in.take(given, 0.0F));
  }
  import_gemm(in);
  require_no_attributes(in);
  if (!activation.empty()) in.set_output(0, in.add(activation, {in.outputs[0]}, std::move(settings)));
}

/// With `transBatch` an operand's rows are its first axis. `trans` then swaps its last two.
REQUANT_LAZY value_id fused_matmul(node_import& in, const node_builder&) {
  value_id a = in.take("transBatchA", false) ? in.move_axis(in.input(0), 0, -2) : in.input(0);
  const value_id b = in.take("transBatchB", false) ? in.move_axis(in.input(1), 0, -2) : in.input(1);
  if (in.take("transA", false) && in.builder().rank(a) != 1) a = in.move_axis(a, -1, -2);
  return in.add_main(ops::matmul::name, {a, b},
                     {{"transpose_b", in.take("transB", std::int64_t{0})}, {"alpha", in.take("alpha", 1.0F)}});
}

// ---- Normalisations ----

/// The `epsilon` of the fused normalisations, whose default is not that of ONNX's.
REQUANT_LAZY attribute_map fused_epsilon(node_import& in) { return {{"epsilon", in.take("epsilon", 1e-12F)}}; }

REQUANT_LAZY void import_simplified_normalisation(node_import& in) {
  in.attributes.erase("stash_type");
  in.set_output(0, in.add_main(ops::rms_normalization::name, {in.input(0), in.input(1)}, in.attributes));
}

/// Normalises x + bias + skip, which is also output 3. The bias comes first, so that it joins the layer that gives x.
REQUANT_LAZY void normalise_with_skip(node_import& in, std::string_view op, value_id beta, std::size_t bias) {
  const value_id sum = in.add(ops::add::name, {plus_input(in, in.input(0), bias), in.input(1)});
  std::vector operands{sum, in.input(2)};
  if (beta != no_value) operands.push_back(beta);
  in.set_output(0, in.add_main(op, std::move(operands), fused_epsilon(in)));
  in.set_output(3, sum);
  require_no_attributes(in);
}

REQUANT_LAZY void import_skip_normalisation(node_import& in) {
  normalise_with_skip(in, ops::layer_normalization::name, in.optional_input(3), 4);
}

REQUANT_LAZY void import_skip_simplified_normalisation(node_import& in) {
  normalise_with_skip(in, ops::rms_normalization::name, no_value, 3);
}

/// (ids, segment ids?, words, positions, segments?, gamma, beta, mask?, position ids?) -> (y, lengths?, sum?)
REQUANT_LAZY void import_embedding_normalisation(node_import& in) {
  require(in.has_input(1) == in.has_input(4), "inputs 'segment_ids' and 'segment_embedding' go together");
  const node_builder make = in.make();
  const value_id ids = in.input(0);
  const auto rows = [&](std::size_t table, value_id indices) {
    return make(ops::gather::name, {in.input(table), indices});
  };
  const value_id positions = in.has_input(8) ? in.input(8) : make.count_to(make.extent(ids, 1));
  value_id sum = make(ops::add::name, {rows(2, ids), rows(3, positions)});
  if (in.has_input(1)) sum = make(ops::add::name, {sum, rows(4, in.input(1))});
  in.set_output(0, in.add_main(ops::layer_normalization::name, {sum, in.input(5), in.input(6)}, fused_epsilon(in)));
  in.set_output(2, sum);

  // A length counts the ones of a mask, and is 0 without one.
  const value_id mask = in.has_input(7) ? make.cast(in.input(7), dtype::int64)
                                        : make(ops::expand::name, {make.integer(0), make.extents(ids, 0)});
  const value_id ones = make.cast(make(ops::equal::name, {mask, make.integer(1)}), dtype::int32);
  const value_id lengths = make(ops::reduce_sum::name, {ones, make.integers({1})}, {{"keepdims", 0}});
  in.builder().note_rank(lengths, 1);
  in.set_output(1, lengths);
  in.attributes.erase("mask_index_type");  // a hint for shape inference
  require_no_attributes(in);
}

REQUANT_LAZY rule_table<node_reader> fused_layer_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"SimplifiedLayerNormalization", import_simplified_normalisation},
      {"com.microsoft.BiasGelu", spelt_out<biased_gelu>},
      {"com.microsoft.EmbedLayerNormalization", import_embedding_normalisation},
      {"com.microsoft.FastGelu", spelt_out<fast_gelu>},
      {"com.microsoft.FusedConv", import_fused_conv},
      {"com.microsoft.FusedGemm", import_fused_gemm},
      {"com.microsoft.FusedMatMul", spelt_out<fused_matmul>},
      {"com.microsoft.Gelu", spelt_out<biased_gelu>},
      {"com.microsoft.QuickGelu", spelt_out<quick_gelu>},
      {"com.microsoft.SkipLayerNormalization", import_skip_normalisation},
      {"com.microsoft.SkipSimplifiedLayerNormalization", import_skip_simplified_normalisation},
  };
  return rules;
}

}  // namespace requant::detail::onnx
