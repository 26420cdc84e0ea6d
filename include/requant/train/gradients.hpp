// Which operators have a gradient.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include <requant/analysis/dataflow.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/train/elementwise_gradients.hpp>
#include <requant/train/fake_quantization.hpp>
#include <requant/train/movement_gradient.hpp>
#include <requant/train/normalisation_gradients.hpp>
#include <requant/train/pooling_gradients.hpp>
#include <requant/train/product_gradients.hpp>

namespace requant::detail::train {

/// Null for an operator that has none.
inline gradient_rule gradient_of(const node& subject, const registry& operators) {
  using named_rule = std::pair<std::string_view, gradient_rule>;
  static constexpr auto rules = std::to_array<named_rule>({
      {ops::conv::name, layer_gradient},
      {ops::linear::name, layer_gradient},
      {ops::matmul::name, matmul_gradient},
      {ops::add::name, sum_gradient},
      {ops::sub::name, sum_gradient},
      {ops::mul::name, product_gradient},
      {ops::table::name, table_gradient},
      {ops::average_pool::name, average_pool_gradient},
      {ops::global_average_pool::name, average_pool_gradient},
      {ops::max_pool::name, max_pool_gradient},
      {ops::global_max_pool::name, max_pool_gradient},
      {ops::reduce_sum::name, total_gradient},
      {ops::reduce_mean::name, total_gradient},
      {ops::reduce_max::name, extreme_gradient},
      {ops::reduce_min::name, extreme_gradient},
      {ops::softmax::name, softmax_gradient},
      {ops::log_softmax::name, softmax_gradient},
      {ops::layer_normalization::name, normalisation_gradient},
      {ops::rms_normalization::name, normalisation_gradient},
      {ops::group_normalization::name, normalisation_gradient},
      {ops::pad::name, movement_gradient},
      {ops::where::name, movement_gradient},
      {ops::gather_elements::name, movement_gradient},
      {ops::gather_nd::name, movement_gradient},
  });
  const auto* found = std::ranges::find(rules, std::string_view(subject.op), &named_rule::first);
  if (found != rules.end()) return found->second;
  if (subject.bodies.empty() && only_moves_data(subject)) return movement_gradient;
  if (subject.is<ops::resize>() && attribute_or<std::string>(subject.attributes, "mode", "nearest") == "nearest") {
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

}  // namespace requant::detail::train
