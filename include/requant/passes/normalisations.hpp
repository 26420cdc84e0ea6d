// Recognising layer and RMS normalisation where an exporter has spelt them out. Left as they are, their squares and
// variances would each need a range of their own.
#pragma once

#include <cstdint>
#include <optional>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// The x of ReduceMean(x) over the last axis, which is kept.
REQUANT_LAZY std::optional<value_id> mean_of(const graph_editor& edit, value_id id) {
  const node* mean = edit.producer<ops::reduce_mean>(id);
  if (mean == nullptr || !mean->as<ops::reduce_mean>().keepdims) return std::nullopt;
  const std::optional<shape> axes = edit.integers(*mean, 1);
  if (!axes || axes->size() != 1) return std::nullopt;
  const bool is_last = axes->front() == -1 || edit.rank(id) == static_cast<std::size_t>(axes->front()) + 1;
  return is_last ? std::optional(mean->inputs[0]) : std::nullopt;
}

/// The x of x * x or Pow(x, 2).
REQUANT_LAZY std::optional<value_id> square_of(const graph_editor& edit, value_id id) {
  const node* square = edit.producer(id);
  if (square == nullptr || !has_form(*square, 2)) return std::nullopt;
  const tensor* exponent = edit.constant(square->inputs[1]);
  const bool is_power =
      square->is<ops::pow>() && exponent != nullptr && exponent->size() == 1 && to_vector<float>(*exponent)[0] == 2;
  const bool is_product = square->is<ops::mul>() && square->inputs[0] == square->inputs[1] && !is_clamped(*square);
  return is_power || is_product ? std::optional(square->inputs[0]) : std::nullopt;
}

/// The x of x - mean(x).
REQUANT_LAZY std::optional<value_id> deviation_of(const graph_editor& edit, value_id id) {
  const node* difference = edit.producer<ops::sub>(id);
  if (difference == nullptr || !has_form(*difference, 2) || is_clamped(*difference)) return std::nullopt;
  return mean_of(edit, difference->inputs[1]) == difference->inputs[0] ? std::optional(difference->inputs[0])
                                                                       : std::nullopt;
}

/// sqrt(mean(x * x) + epsilon)
struct root_mean_square {
  value_id x;
  float epsilon;
};

REQUANT_LAZY std::optional<root_mean_square> as_root_mean_square(const graph_editor& edit, value_id id) {
  const node* root = edit.producer<ops::sqrt>(id);
  const node* sum = root != nullptr && has_form(*root, 1) ? edit.producer<ops::add>(root->inputs[0]) : nullptr;
  if (sum == nullptr || !has_form(*sum, 2) || is_clamped(*sum)) return std::nullopt;
  for (std::size_t side = 0; side < 2; ++side) {
    const std::optional<float> epsilon = edit.scalar(sum->inputs[side]);
    const std::optional<value_id> squares = mean_of(edit, sum->inputs[1 - side]);
    const std::optional<value_id> x = epsilon && squares ? square_of(edit, *squares) : std::nullopt;
    if (x) return root_mean_square{*x, *epsilon};
  }
  return std::nullopt;
}

/// The x of 1 / x.
REQUANT_LAZY std::optional<value_id> reciprocal_of(const graph_editor& edit, value_id id) {
  if (const node* inverse = edit.producer<ops::reciprocal>(id); inverse != nullptr && has_form(*inverse, 1))
    return inverse->inputs[0];
  const node* quotient = edit.producer<ops::div>(id);
  if (quotient != nullptr && has_form(*quotient, 2) && edit.scalar(quotient->inputs[0]) == 1.0F)
    return quotient->inputs[1];
  return std::nullopt;
}

/// x / rms(x) becomes RMSNormalization, or LayerNormalization if x is a deviation from the mean. Both start with a
/// scale of 1, which `fold_normalisation_affine` then replaces.
REQUANT_LAZY bool recognise_normalisation(node& root, graph_editor& edit) {
  if ((!root.is<ops::div, ops::mul>()) || !has_form(root, 2) || is_clamped(root)) return false;
  for (std::size_t side = 0; side < (root.is<ops::mul>() ? 2 : 1); ++side) {
    const value_id numerator = root.inputs[side];
    const auto denominator = root.is<ops::div>() ? root.inputs[1] : reciprocal_of(edit, root.inputs[1 - side]);
    const auto rms = denominator ? as_root_mean_square(edit, *denominator) : std::nullopt;
    if (!rms || !edit.is_float(numerator)) continue;
    const std::optional<value_id> centred = deviation_of(edit, numerator);
    if (rms->x != numerator && (!centred || centred != deviation_of(edit, rms->x))) continue;
    const value_id ones = edit.add_constant(root.name + ":scale", vector_tensor<float>({1}));
    edit.replace(root, centred ? ops::layer_normalization::name : ops::rms_normalization::name,
                 {centred.value_or(numerator), ones}, {{"axis", std::int64_t{-1}}, {"epsilon", rms->epsilon}});
    return true;
  }
  return false;
}

/// sqrt(a * a + b * b) becomes Hypot.
REQUANT_LAZY bool recognise_hypot(node& root, graph_editor& edit) {
  const node* sum = root.is<ops::sqrt>() && has_form(root, 1) ? edit.producer<ops::add>(root.inputs[0]) : nullptr;
  if (sum == nullptr || !has_form(*sum, 2) || is_clamped(*sum)) return false;
  const std::optional<value_id> a = square_of(edit, sum->inputs[0]);
  const std::optional<value_id> b = square_of(edit, sum->inputs[1]);
  if (!a || !b || !edit.is_float(*a) || !edit.is_float(*b)) return false;
  // An exponent of higher rank would add axes.
  if (edit.rank(*a) != edit.rank(sum->inputs[0]) || edit.rank(*b) != edit.rank(sum->inputs[1])) return false;
  edit.replace(root, ops::hypot::name, {*a, *b});
  return true;
}

/// A scale, or for LayerNormalization an offset, along the last axis joins the normalisation's own.
REQUANT_LAZY bool fold_normalisation_affine(node& root, graph_editor& edit) {
  if ((!root.is<ops::mul, ops::add>()) || !has_form(root, 2) || is_clamped(root)) return false;
  const std::size_t side = edit.constant(root.inputs[1]) != nullptr ? 1 : 0;
  const tensor* contents = edit.constant(root.inputs[side]);
  const value_id normalised = root.inputs[1 - side];
  node* source = edit.producer(normalised);
  if (contents == nullptr || contents->rank() != 1 || contents->type() != dtype::float32 || source == nullptr)
    return false;
  if (edit.sole_user(normalised) == nullptr || !edit.is_float(normalised) || source->outputs.size() != 1) return false;
  const bool is_layer = source->is<ops::layer_normalization>();
  if ((!is_layer && !source->is<ops::rms_normalization>()) || !source->has_input(1) || source->has_input(2))
    return false;
  if (root.is<ops::mul>() ? edit.scalar(source->inputs[1]) != 1.0F : !is_layer) return false;
  edit.set_input(*source, root.is<ops::mul>() ? 1 : 2, root.inputs[side]);
  edit.absorb(*source, root);
  return true;
}

}  // namespace requant::detail
