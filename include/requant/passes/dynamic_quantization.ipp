// Matching the integer products of a dynamically quantized model, and their scales.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/passes/code_paths.hpp>
#include <requant/passes/dynamic_quantization.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/passes/quantized_embeddings.hpp>

namespace requant::detail {

/// The DynamicQuantizeLinear that gives these codes and this zero point; null if there is none.
REQUANT_LAZY const node* dynamic_quantizer(value_id codes, value_id zero_point, const graph_editor& edit) {
  const node* found = edit.producer<ops::dynamic_quantize_linear>(codes);
  const bool fits = found != nullptr && found->has_input(0) && found->has_output(2) && found->outputs[0] == codes &&
                    found->outputs[2] == zero_point;
  return fits ? found : nullptr;
}

/// An operand of an integer product: codes less their zero point.
struct centred_operand {
  code_path path;
  const node* quantizer = nullptr;  ///< null if the codes are stored

  REQUANT_LAZY static std::optional<centred_operand> of(value_id id, const graph_editor& edit) {
    code_path path = code_path::to(id, edit);
    if (path.is_stored(edit)) return centred_operand{std::move(path)};
    const node* difference = edit.producer<ops::sub>(path.source);
    if (difference == nullptr || !has_form(*difference, 2)) return std::nullopt;
    path.source = difference->inputs[0];
    path = std::move(path).traced(edit);
    const code_path zero_point = code_path::to(difference->inputs[1], edit);
    const node* source = dynamic_quantizer(path.source, zero_point.source, edit);
    if (source == nullptr || path.offset != 0 || zero_point.offset != 0) return std::nullopt;
    return centred_operand{std::move(path), source};
  }

  /// The operand as floats, times its scale if that is dynamic.
  REQUANT_LAZY value_id reals(graph_editor& edit) const {
    return quantizer != nullptr ? path.follow(quantizer->inputs[0], edit) : path.dequantized({}, edit);
  }
};

/// The factors of a Mul, and of the Muls that give its operands.
REQUANT_LAZY std::vector<value_id> factors_of(const node& root, const graph_editor& edit) {
  constexpr std::size_t most_factors = 4;  // a product, the scales of its two operands, and one to spare
  std::vector<value_id> factors = root.inputs;
  for (std::size_t index = 0; index < factors.size() && factors.size() < most_factors;) {
    const node* inner = edit.producer<ops::mul>(factors[index]);
    if (inner != nullptr && has_form(*inner, 2) && !is_clamped(*inner)) {
      factors[index] = inner->inputs[0];
      factors.push_back(inner->inputs[1]);
    } else {
      ++index;
    }
  }
  return factors;
}

/// Rewrites `root`, which multiplies `sums` by `scales`, if those are an integer product and each of its dynamic
/// scales.
REQUANT_LAZY bool restate_scaled_sums(node& root, const code_path& sums, std::vector<value_id> scales,
                                      graph_editor& edit) {
  const node* product = edit.producer<ops::matmul, ops::conv_integer>(sums.source);
  if (product == nullptr || !has_form(*product, 2) || sums.offset != 0) return false;
  std::vector<centred_operand> operands;
  for (const value_id id : product->inputs) {
    std::optional<centred_operand> operand = centred_operand::of(id, edit);
    if (!operand) return false;
    if (operand->quantizer != nullptr) {
      const auto scale = std::ranges::find(scales, operand->quantizer->outputs[1]);
      if (scale == scales.end()) return false;
      scales.erase(scale);
    }
    operands.push_back(std::move(*operand));
  }
  if (!std::ranges::all_of(scales, [&](value_id id) { return edit.constant(id) != nullptr; })) return false;

  node layer = *product;
  if (layer.is<ops::conv_integer>()) layer.op = ops::conv::name;
  layer.inputs = {operands[0].reals(edit), operands[1].reals(edit)};
  const value_id unscaled = sums.follow(add_in_float(edit, std::move(layer)), edit);
  value_id scale = edit.add_constant(root.name + ":scale", scalar_tensor(1.0F));
  for (const value_id factor : scales) {
    scale = edit.add_node(ops::mul::name, {scale, factor}, {}, {.name = root.name + ":scale"});
  }
  edit.set_inputs(root, {unscaled, scale});
  return true;
}

/// Cast((codes - zero point) w) * scale * c, with the first three from DynamicQuantizeLinear(x), becomes (x w) * c.
/// `optimize` then folds c into the weights.
REQUANT_LAZY bool restate_dynamic_product(node& root, graph_editor& edit) {
  if (!root.is<ops::mul>() || !has_form(root, 2)) return false;
  const std::vector<value_id> factors = factors_of(root, edit);
  for (std::size_t index = 0; index < factors.size(); ++index) {
    std::vector<value_id> others = factors;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(index));
    const code_path sums = code_path::to(factors[index], edit);
    if (edit.is_float(factors[index]) && restate_scaled_sums(root, sums, std::move(others), edit)) return true;
  }
  return false;
}

/// DequantizeLinear(DynamicQuantizeLinear(x)) becomes x.
REQUANT_LAZY bool drop_dynamic_rounding(node& root, graph_editor& edit) {
  if (!root.is<ops::dequantize_linear>() || !has_form(root, 3)) return false;
  const code_path path = code_path::to(root.inputs[0], edit);
  const node* quantizer = dynamic_quantizer(path.source, root.inputs[2], edit);
  if (quantizer == nullptr || quantizer->outputs[1] != root.inputs[1] || path.offset != 0) return false;
  edit.replace(root, ops::identity::name, {path.follow(quantizer->inputs[0], edit)});
  return true;
}

REQUANT_API void undo_dynamic_quantization(graph& model, const registry& operators) {
  unfold_embeddings(model, operators);
  bool has_codes = false;
  for_each_graph(model, [&](const graph& part) {
    has_codes = has_codes || std::ranges::any_of(part.nodes, [](const node& current) {
                  return current.is<ops::dynamic_quantize_linear, ops::dequantize_linear, ops::conv_integer>();
                });
  });
  // The weights of a model that has only been read still have to be folded into constants.
  if (has_codes) optimize_graph(model, operators);
  static constexpr std::array<pattern, 3> patterns{restate_dynamic_product<>, drop_dynamic_rounding<>,
                                                   dequantize_embedding<>};
  for_each_graph(model, [&](graph& part) { apply_patterns(part, operators, patterns); });
}

}  // namespace requant::detail
