// RNN, GRU and LSTM, with ONNX's operands and attributes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/recurrent/family.hpp>
#include <requant/ops/recurrent/float_form.hpp>
#include <requant/ops/recurrent/integer_form.hpp>

namespace requant {
namespace detail {

/// What sets one kind of layer apart.
struct cell_kind {
  std::vector<std::size_t> gates_of_product;
  std::vector<std::string> default_activations;
  bool has_memory = false;
};

REQUANT_LAZY std::size_t direction_count(const recurrent_attributes& attributes) {
  require_one_of("direction", attributes.direction, {"forward", "reverse", "bidirectional"});
  return attributes.direction == "bidirectional" ? 2 : 1;
}

/// A list for one direction serves both, and ONNX's own default for RNN lists two whatever the direction.
REQUANT_LAZY std::vector<gate_activation> all_activations(const recurrent_attributes& attributes,
                                                          const cell_kind& kind) {
  const std::size_t each = kind.default_activations.size();
  const std::vector<gate_activation> given =
      parse_activations(attributes.activations.empty() ? kind.default_activations : attributes.activations,
                        attributes.activation_alpha, attributes.activation_beta);
  require(given.size() == each || given.size() == 2 * each, "attribute 'activations' must name ", each,
          " functions for each direction");
  std::vector<gate_activation> all;
  for (std::size_t i = 0; i < each * direction_count(attributes); ++i) {
    all.push_back(given[i % given.size()]);
  }
  return all;
}

REQUANT_LAZY void check_operands(const shape_context& context, const recurrent_layer& layer, const cell_kind& kind) {
  using enum recurrent_input::index;
  const auto expect = [&](std::size_t index, std::string_view role, const shape& wanted) {
    if (index > r && !context.has_input(index)) return;
    const operand& given = context.input(index);
    require(given.extents == wanted, role, " must have the shape ", wanted, " but has ", given.extents);
    require(index == lengths || context.input(x).quantized || is_floating(given.type), role,
            " must hold floats but holds ", given.type);
  };
  expect(w, "W", recurrent_layer::shape_of(layer.directions, layer.gate_rows(), layer.inputs));
  expect(r, "R", recurrent_layer::shape_of(layer.directions, layer.gate_rows(), layer.hidden));
  expect(bias, "B", recurrent_layer::shape_of(layer.directions, 2 * layer.gate_rows()));
  expect(lengths, "sequence_lens", recurrent_layer::shape_of(layer.batch));
  expect(initial_h, "initial_h", layer.state_shape());
  expect(initial_c, "initial_c", layer.state_shape());
  expect(peepholes, "P", recurrent_layer::shape_of(layer.directions, 3 * layer.hidden));
  require(kind.has_memory || !(context.has_input(initial_c) || context.has_input(peepholes) ||
                               context.has_output(recurrent_output::final_c)),
          "only an LSTM has a cell state");
}

/// Squashing functions keep h within 1, or within its initial value. With others, h gets room beyond what calibration
/// saw, which need not include every time step.
REQUANT_LAZY float bound_of_h(const quantize_context& context, const std::vector<gate_activation>& functions) {
  const bool is_squashed = std::ranges::all_of(functions, &gate_activation::is_squashing);
  float bound = is_squashed ? 1 : 0;
  float greatest_state = 0;
  for (const std::size_t index : {recurrent_output::y, recurrent_output::final_h, recurrent_output::final_c}) {
    if (context.is_real_output(index)) {
      greatest_state = std::max(greatest_state, magnitude_of(context.range(context.output(index))));
    }
  }
  require(greatest_state <= q16::limit, "the state reaches ", greatest_state, ", past the limit of ", q16::limit);
  if (!is_squashed) bound = 8 * greatest_state;
  if (context.is_real_input(recurrent_input::initial_h)) {
    bound = std::max(bound, magnitude_of(context.range(context.input(recurrent_input::initial_h))));
  }
  return bound;
}

REQUANT_LAZY recurrent_layer checked_layer(const recurrent_attributes& attributes, const shape_context& context,
                                           const cell_kind& kind) {
  const shape& x = context.input(recurrent_input::x).extents;
  const shape& r = context.input(recurrent_input::r).extents;
  require(x.size() == 3 && x[2] > 0, "X must have three axes and some features, but has the shape ", x);
  require(r.size() == 3 && r[2] > 0, "R must have three axes and some columns, but has the shape ", r);
  require(attributes.hidden_size.value_or(r[2]) == r[2], "attribute 'hidden_size' does not fit an R of shape ", r);
  require(attributes.clip.value_or(1) > 0, "attribute 'clip' must be positive");
  require(attributes.cell_clip.value_or(1) > 0, "attribute 'cell_clip' must be positive");
  const recurrent_shape sizes{.steps = static_cast<std::size_t>(x[attributes.layout ? 1 : 0]),
                              .batch = static_cast<std::size_t>(x[attributes.layout ? 0 : 1]),
                              .inputs = static_cast<std::size_t>(x[2]),
                              .hidden = static_cast<std::size_t>(r[2]),
                              .gates = std::reduce(kind.gates_of_product.begin(), kind.gates_of_product.end()),
                              .directions = direction_count(attributes),
                              .last_is_reversed = attributes.direction != "forward",
                              .is_batch_first = attributes.layout};
  const recurrent_layer layer{sizes, kind.gates_of_product, all_activations(attributes, kind), attributes.clip,
                              attributes.cell_clip};
  check_operands(context, layer, kind);
  return layer;
}

REQUANT_LAZY void quantize_layer(const recurrent_attributes& attributes, quantize_context& context,
                                 const cell_kind& kind) {
  using enum recurrent_input::index;
  if (std::ranges::any_of(std::array{w, r, bias, peepholes}, [&](auto i) { return is_variable(context, i); })) {
    context.apply(quantize_rule::none);
    return;
  }
  const std::vector<gate_activation> functions = all_activations(attributes, kind);
  context.set_attribute("state_bound", bound_of_h(context, functions));

  context.quantize_input(x);
  for (const std::size_t weights : {w, r}) {
    context.quantize_weights(weights, 1);
  }
  for (const std::size_t few : {bias, peepholes}) {
    quantize_finely(context, few);
  }
  for (const std::size_t state : {initial_h, initial_c}) {
    if (context.is_real_input(state)) context.quantize_input(state, 16);
  }
  tensor entries(dtype::int16, recurrent_layer::shape_of(functions.size(), gate_table::size));
  for (std::size_t i = 0; i < functions.size(); ++i) {
    gate_table::fill(functions[i], entries.values<std::int16_t>().subspan(i * gate_table::size, gate_table::size));
  }
  context.set_constant(tables, std::move(entries), std::nullopt);

  if (context.is_real_output(recurrent_output::y)) {
    context.set_output(recurrent_output::y, context.calibrated(recurrent_output::y));
  }
  // A final state may come back as an initial one, again and again, so it has 16 bits and room to grow.
  for (const std::size_t state : {recurrent_output::final_h, recurrent_output::final_c}) {
    if (!context.is_real_output(state)) continue;
    constexpr scheme wide{.bits = 16};
    const float reach = 2 * magnitude_of(context.range(context.output(state)));
    const quantization given = context.calibrated(state);  // an imported model's own scale is kept
    const bool serves = given.codes.bits() == wide.bits && given.per_tensor().zero_point == 0;
    context.set_output(state, serves ? given : quantization{{wide.fit({-reach, reach})}, wide.codes()});
  }
}

/// The base of the three. The definition gives its `kind()` and its `cell()`.
template <class Operator>
struct recurrent : Operator {
  using signatures = forms<signature<float>, signature<any_quantized>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    const recurrent_layer layer = checked_layer(*this, context, ops::definition<Operator>::kind());
    const dtype type = context.input(recurrent_input::x).type;
    context.set_output(recurrent_output::y, type, layer.y_shape());
    context.set_output(recurrent_output::final_h, type, layer.state_shape());
    context.set_output(recurrent_output::final_c, type, layer.state_shape());
  }

  void quantize(quantize_context& context) const { quantize_layer(*this, context, ops::definition<Operator>::kind()); }

  template <class Signature, class Context>
  step prepare(Signature, Context& context) const {
    const recurrent_layer layer = checked_layer(*this, context, ops::definition<Operator>::kind());
    const auto cell = static_cast<const ops::definition<Operator>&>(*this).cell();
    if constexpr (float_form<Signature>) {
      return sequence_step(context, layer, float_recurrence<Context>{context, layer}, cell);
    } else {
      return sequence_step(context, layer,
                           integer_recurrence<Context>{context, layer, shift_to_cover(this->state_bound)}, cell);
    }
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<rnn, Lazy> : detail::recurrent<rnn> {
  static constexpr trait traits = trait::recurrent;

  static detail::cell_kind kind() { return {{1}, {"Tanh"}}; }
  plain_cell cell() const { return {}; }
};

template <class Lazy>
struct definition<gru, Lazy> : detail::recurrent<gru> {
  static constexpr trait traits = trait::recurrent;

  static detail::cell_kind kind() { return {{2, 1}, {"Sigmoid", "Tanh"}}; }
  gated_cell cell() const { return {linear_before_reset}; }
};

template <class Lazy>
struct definition<lstm, Lazy> : detail::recurrent<lstm> {
  static constexpr trait traits = trait::recurrent;

  static detail::cell_kind kind() { return {{4}, {"Sigmoid", "Tanh", "Tanh"}, true}; }
  memory_cell cell() const { return {input_forget}; }
};

}  // namespace ops
}  // namespace requant
