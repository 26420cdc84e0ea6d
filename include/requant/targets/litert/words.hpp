// The rewrites of layers whose builtin operators have no form for int16.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <optional>

#include <requant/targets/litert/functions.hpp>
#include <requant/targets/litert/word_builder.hpp>

namespace requant::detail::litert {

REQUANT_LAZY value_id sigmoid_of(const word_builder<>& make, value_id x) {
  return make.function(tflite::builtin::logistic, {ops::sigmoid::name}, x,
                       tflite::writing::probability_codes(dtype::int16));
}

/// sigmoid(x (a + b x^2)), which is the gate of GELU in its tanh form. Beyond 4.5 it is 0 or 1 to 16 bits.
REQUANT_LAZY value_id gelu_gate(const word_builder<>& make, value_id x) {
  const double a = 2 * std::sqrt(2 / std::numbers::pi);
  const double b = 0.044715 * a;
  const double reach = std::min(make.reach(x), 4.5);
  const double steepest = a + b * reach * reach;
  const value_id held = make.rescaled(x, reaching(reach));
  const value_id growth = make.times(make.times(held, held, reach * reach), make.number(b), b * reach * reach);
  const value_id slope = make.compute(ops::add::name, {growth, make.number(a)}, reaching(steepest));
  return sigmoid_of(make, make.times(held, slope, reach * steepest));
}

/// The `alpha` of x sigmoid(alpha x), if that is the function.
REQUANT_LAZY std::optional<double> swish_slope(const sampled_function& f) {
  const auto near_one = std::min<std::size_t>(std::ranges::lower_bound(f.x, 1.0) - f.x.begin(), f.x.size() - 1);
  const double alpha = -std::log(f.x[near_one] / f.y[near_one] - 1) / f.x[near_one];
  const bool fits = alpha > 0 && f.follows([&](double at) { return at / (1 + std::exp(-alpha * at)); });
  return fits ? std::optional(alpha) : std::nullopt;
}

/// A Table of int16 for GELU, a hard swish or x sigmoid(alpha x) becomes x times a gate.
REQUANT_LAZY bool split_gate(node& root, graph_editor& edit) {
  const value_id x = root.inputs[0];
  if (edit[x].type != dtype::int16 || !maps_fixed_codes(root, edit)) return false;
  const std::optional<sampled_function> f = sampled_function::of(root, edit);
  if (!f) return false;
  const word_builder<> make(root, edit);
  value_id gate = no_value;
  if (f->follows_builtin({tflite::builtin::hard_swish})) {
    const value_id held = make.compute(ops::add::name, {x, make.number(3)}, reaching(6), {{"min", 0.0F}});
    gate = make.times(held, make.number(1.0 / 6), 1);
  } else if (f->follows_builtin({tflite::builtin::gelu}) ||
             f->follows_builtin({.code = tflite::builtin::gelu, .approximates = true})) {
    gate = gelu_gate(make, x);
  } else if (const std::optional<double> alpha = swish_slope(*f)) {
    constexpr double saturated = 12;
    gate = sigmoid_of(make, make.times(x, make.number(*alpha), std::min(*alpha * make.reach(x), saturated)));
  } else {
    return false;
  }
  edit.replace(root, ops::mul::name, {x, gate});
  return true;
}

/// PRelu of int16 becomes max(x, 0) + slope min(x, 0).
REQUANT_LAZY bool split_prelu(node& root, graph_editor& edit) {
  const value_id x = root.inputs[0];
  if (!root.is<ops::prelu>() || edit[x].type != dtype::int16 || !maps_fixed_codes(root, edit)) return false;
  const word_builder<> make(root, edit);
  const value_id zero = make.constant(scalar_tensor(0.0F), make.codes(x));
  const value_id below = make.times(make.keep(ops::min::name, {x, zero}), root.inputs[1], make.reach(root.outputs[0]));
  edit.replace(root, ops::add::name, {make.keep(ops::max::name, {x, zero}), below});
  return true;
}

/// An ArgMax or an ArgMin becomes an ArgMax along the rows of a matrix of bytes. It reads how far each code falls short
/// of the winner, which saturates only far from there.
REQUANT_LAZY bool position_to_arg_max(node& root, graph_editor& edit) {
  const value x = edit[root.inputs[0]];
  const auto op = root.as<extremum_position>();
  if (!x.quantized || !has_static_shape(x) || op.select_last_index) return false;
  const shape order = order_moving(op.axis, -1, extents_of(x).size());
  const bool is_max = root.is<ops::arg_max>();
  const bool takes_codes = is_max && x.type == dtype::int8;
  if (takes_codes && order == shape{0, 1}) return false;

  const word_builder<> make(root, edit);
  value_id rows = make.reshape(make.transpose(root.inputs[0], order), {-1, extents_of(x)[order.back()]});
  if (!takes_codes) {
    const value_id steps = make.steps_of(rows);
    const value_id winner = make.reduce(is_max ? ops::reduce_max::name : ops::reduce_min::name, steps, -1);
    const value_id behind = make.keep(ops::sub::name, {is_max ? steps : winner, is_max ? winner : steps});
    rows = make.rescaled(behind, {{{map_of(x).scale, INT8_MAX}}, qint<8>::codes});
  }
  const value_id positions = edit.add_node(ops::arg_max::name, {rows}, {{"axis", -1}, {"keepdims", 0}},
                                           {.name = root.name + ":positions", .type = edit[root.outputs[0]].type});
  edit.replace(root, ops::reshape::name, {positions, make.integers(extents_of(edit[root.outputs[0]]))});
  return true;
}

}  // namespace requant::detail::litert
