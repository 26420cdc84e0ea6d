// Which operators have a gradient.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include <requant/pipeline/dataflow.hpp>
#include <requant/pipeline/train/elementwise_gradients.hpp>
#include <requant/pipeline/train/fake_quantization.hpp>
#include <requant/pipeline/train/movement_gradient.hpp>
#include <requant/pipeline/train/normalisation_gradients.hpp>
#include <requant/pipeline/train/pooling_gradients.hpp>
#include <requant/pipeline/train/product_gradients.hpp>

namespace requant::detail::inline REQUANT_TARGET::train {

/// Null for an operator that has none.
inline gradient_rule gradient_of(const node& subject, const registry& operators) {
  using named_rule = std::pair<std::string_view, gradient_rule>;
  static constexpr auto rules = std::to_array<named_rule>({
      {"Conv", layer_gradient},
      {"Linear", layer_gradient},
      {"MatMul", matmul_gradient},
      {"Add", sum_gradient},
      {"Sub", sum_gradient},
      {"Mul", product_gradient},
      {"Table", table_gradient},
      {"AveragePool", average_pool_gradient},
      {"GlobalAveragePool", average_pool_gradient},
      {"MaxPool", max_pool_gradient},
      {"GlobalMaxPool", max_pool_gradient},
      {"ReduceSum", total_gradient},
      {"ReduceMean", total_gradient},
      {"ReduceMax", extreme_gradient},
      {"ReduceMin", extreme_gradient},
      {"Softmax", softmax_gradient},
      {"LogSoftmax", softmax_gradient},
      {"LayerNormalization", normalisation_gradient},
      {"RMSNormalization", normalisation_gradient},
      {"GroupNormalization", normalisation_gradient},
      {"Pad", movement_gradient},
      {"Where", movement_gradient},
      {"GatherElements", movement_gradient},
      {"GatherND", movement_gradient},
  });
  const auto* found = std::ranges::find(rules, std::string_view(subject.op), &named_rule::first);
  if (found != rules.end()) return found->second;
  if (subject.bodies.empty() && only_moves_data(subject)) return movement_gradient;
  if (subject.op == "Resize" && attribute_or<std::string>(subject.attributes, "mode", "nearest") == "nearest") {
    return movement_gradient;
  }
  return operators.at(subject).pointwise != nullptr ? pointwise_gradient : nullptr;
}

/// Whether a gradient would have to pass through a node, and cannot.
inline bool stops_gradient(const node& subject, const graph& model, const registry& operators) {
  const auto is_real = [&](value_id id) { return id != no_value && is_floating(model.values[id].type); };
  return std::ranges::any_of(subject.inputs, is_real) && std::ranges::any_of(subject.outputs, is_real) &&
         subject.op != fake_quantize::name && gradient_of(subject, operators) == nullptr;
}

}  // namespace requant::detail::inline REQUANT_TARGET::train
