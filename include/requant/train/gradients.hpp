// Which operators have a gradient.
#pragma once

#include <algorithm>

#include <requant/ops/builtin.hpp>
#include <requant/train/elementwise_gradients.hpp>
#include <requant/train/fake_quantization.hpp>
#include <requant/train/movement_gradient.hpp>
#include <requant/train/normalisation_gradients.hpp>
#include <requant/train/pooling_gradients.hpp>
#include <requant/train/product_gradients.hpp>

namespace requant::detail::train {

/// Whether each element of a node's results is one of its inputs', or padding.
REQUANT_LAZY bool copies_elements(const node& subject, const registry& operators) {
  if (subject.is<ops::resize>()) return subject.as<ops::resize>().mode == "nearest";
  return subject.is<ops::where>() || operators.has(subject, trait::moves_data);
}

/// Null for an operator that has none.
REQUANT_LAZY gradient_rule gradient_of(const node& subject, const graph& model, const registry& operators) {
  if (is_layer(subject, model, operators)) return layer_gradient<>;
  if (subject.is<ops::matmul>()) return matmul_gradient<>;
  if (subject.is<ops::add, ops::sub>()) return sum_gradient<>;
  if (subject.is<ops::mul>()) return product_gradient<>;
  if (subject.is<ops::table>()) return table_gradient<>;
  if (subject.is<ops::average_pool, ops::global_average_pool>()) return average_pool_gradient<>;
  if (subject.is<ops::max_pool, ops::global_max_pool>()) return max_pool_gradient<>;
  if (subject.is<ops::reduce_sum, ops::reduce_mean>()) return total_gradient<>;
  if (subject.is<ops::reduce_max, ops::reduce_min>()) return extreme_gradient<>;
  if (subject.is<ops::softmax, ops::log_softmax>()) return softmax_gradient<>;
  if (subject.is<ops::layer_normalization, ops::rms_normalization, ops::group_normalization>()) {
    return normalisation_gradient<>;
  }
  if (copies_elements(subject, operators)) return movement_gradient<>;
  if (operators.at(subject).pointwise != nullptr) return pointwise_gradient<>;
  return nullptr;
}

/// Whether a gradient would have to pass through a node, and cannot.
REQUANT_LAZY bool stops_gradient(const node& subject, const graph& model, const registry& operators) {
  const auto is_real = [&](value_id id) { return id != no_value && is_floating(model.values[id].type); };
  return std::ranges::any_of(subject.inputs, is_real) && std::ranges::any_of(subject.outputs, is_real) &&
         !subject.is<fake_quantize>() && gradient_of(subject, model, operators) == nullptr;
}

}  // namespace requant::detail::train
