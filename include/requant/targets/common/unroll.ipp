// The definitions of unroll.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include <requant/core/some_names.hpp>
#include <requant/formats/common/node_builder.hpp>
#include <requant/formats/common/rows.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/recurrent/layer.hpp>
#include <requant/targets/common/unroll.hpp>

namespace requant::detail {

REQUANT_LAZY value_id apply_activation(const node_builder& make, const gate_activation& function, value_id x) {
  using enum gate_activation::function;
  const auto alpha = static_cast<float>(function.alpha);
  const auto beta = static_cast<float>(function.beta);
  const auto times = [&](value_id a, float factor) { return make(ops::mul::name, {a, make.real(factor)}); };
  switch (function.kind) {
    case sigmoid: return make(ops::sigmoid::name, {x});
    case tanh: return make(ops::tanh::name, {x});
    case relu: return make(ops::relu::name, {x});
    case affine: return make(ops::add::name, {times(x, alpha), make.real(beta)});
    case leaky_relu: return make(ops::leaky_relu::name, {x}, {{"alpha", alpha}});
    case thresholded_relu: return make(ops::thresholded_relu::name, {x}, {{"alpha", alpha}});
    case scaled_tanh: return times(make(ops::tanh::name, {times(x, beta)}), alpha);
    case hard_sigmoid: return make(ops::hard_sigmoid::name, {x}, {{"alpha", alpha}, {"beta", beta}});
    case elu: return make(ops::elu::name, {x}, {{"alpha", alpha}});
    case softsign: return make(ops::softsign::name, {x});
    case clip: return make(ops::clip::name, {x}, {{"min", alpha}, {"max", beta}});
    case sign_bit: return make(ops::relu::name, {make(ops::neg::name, {make(ops::sign::name, {x})})});
    default: return make(ops::softplus::name, {x});
  }
}

/// A list for one direction serves both.
REQUANT_LAZY std::vector<gate_activation> gate_functions(const node& layer, std::int64_t direction) {
  using enum gate_activation::function;
  std::vector<gate_activation> functions{{tanh}};
  if (layer.is<ops::gru>()) functions = {{sigmoid}, {tanh}};
  if (layer.is<ops::lstm>()) functions = {{sigmoid}, {tanh}, {tanh}};
  const auto op = layer.as<recurrent_attributes>();
  const std::vector<gate_activation> given = parse_activations(op.activations, op.activation_alpha, op.activation_beta);
  for (std::size_t i = 0; !given.empty() && i < functions.size(); ++i) {
    functions[i] = given[(static_cast<std::size_t>(direction) * functions.size() + i) % given.size()];
  }
  return functions;
}

/// One direction of a layer. States are [batch, cells], and `no_value` stands for zeros.
REQUANT_LAZY class unrolled_direction {
 public:
  value_id h = no_value;
  value_id c = no_value;

  /// `x` is [steps, batch, inputs].
  unrolled_direction(graph& model, const node& layer, value_id x, std::int64_t direction)
      : model_(model),
        layer_(layer),
        op_(layer.as<ops::lstm>()),
        make_(model, layer.name),
        direction_(direction),
        cells_(model.values[layer.inputs[recurrent_input::r]].constant->extents()[2]),
        gates_(model.values[layer.inputs[recurrent_input::r]].constant->extents()[1] / cells_),
        resets_products_(layer.is<ops::gru>() && layer.as<ops::gru>().linear_before_reset),
        functions_(gate_functions(layer, direction)) {
    for (std::int64_t gate = 0; gate < gates_; ++gate) {
      const bool is_apart = resets_products_ && gate == 2;
      from_input_.push_back(make_(ops::linear::name, {x, make_.constant(part(recurrent_input::w, gate)),
                                                      biases(is_apart ? shape{gate} : shape{gate, gates_ + gate})}));
      state_weights_.push_back(make_.constant(part(recurrent_input::r, gate)));
    }
    h = initial(recurrent_input::initial_h);
    c = initial(recurrent_input::initial_c);
  }

  void advance(std::int64_t time) {
    time_ = time;
    if (layer_.is<ops::lstm>()) return advance_lstm();
    if (layer_.is<ops::gru>()) return advance_gru();
    h = activated(0, sums_of(0, h));
  }

 private:
  /// The rows of one gate of a constant input.
  tensor part(std::size_t input, std::int64_t gate) const {
    const tensor& all = *model_.values[layer_.inputs[input]].constant;
    const shape rest(all.extents().begin() + 1, all.extents().end());
    return rows_of(reshaped(rows_of(converted(all, dtype::float32), direction_, 1), rest), gate * cells_, cells_);
  }

  /// The sum of these parts of B.
  value_id biases(const shape& parts) const {
    tensor sum(dtype::float32, {cells_});
    for (std::size_t i = 0; layer_.has_input(recurrent_input::bias) && i < parts.size(); ++i) {
      const tensor more = part(recurrent_input::bias, parts[i]);
      std::ranges::transform(sum.values<float>(), more.values<float>(), sum.values<float>().begin(), std::plus{});
    }
    return make_.constant(std::move(sum));
  }

  value_id initial(std::size_t input) const {
    if (!layer_.has_input(input)) return no_value;
    const shared_tensor given = model_.values[layer_.inputs[input]].constant;
    if (given && std::ranges::all_of(to_vector<float>(*given), [](float each) { return each == 0; })) return no_value;
    return make_(ops::gather::name, {layer_.inputs[input], make_.integer(direction_)}, {{"axis", op_.layout ? 1 : 0}});
  }

  value_id plus(value_id a, value_id b) const { return b == no_value ? a : make_(ops::add::name, {a, b}); }
  value_id times(value_id a, value_id b) const { return b == no_value ? no_value : make_(ops::mul::name, {a, b}); }
  value_id complement(value_id share) const { return make_(ops::sub::name, {make_.real(1), share}); }

  value_id held(value_id x, std::optional<float> bound) const {
    return bound ? make_(ops::clip::name, {x}, {{"min", -*bound}, {"max", *bound}}) : x;
  }

  value_id activated(std::size_t function, value_id sums) const {
    return apply_activation(make_, functions_[function], held(sums, op_.clip));
  }

  value_id sums_of(std::size_t gate, value_id state) const {
    const value_id from_input = make_(ops::gather::name, {from_input_[gate], make_.integer(time_)});
    return plus(from_input, state == no_value ? no_value : make_(ops::linear::name, {state, state_weights_[gate]}));
  }

  void advance_lstm() {
    const auto gate = [&](std::size_t index) {
      const bool peeps = layer_.has_input(recurrent_input::peepholes);
      const auto weights = [&] {
        return make_.constant(part(recurrent_input::peepholes, static_cast<std::int64_t>(index)));
      };
      return activated(0, plus(sums_of(index, h), peeps ? times(weights(), c) : no_value));
    };
    const value_id input = gate(0);
    const value_id kept = c == no_value ? no_value : times(op_.input_forget ? complement(input) : gate(2), c);
    c = held(plus(times(input, activated(1, sums_of(3, h))), kept), op_.cell_clip);
    h = times(gate(1), apply_activation(make_, functions_[2], c));
  }

  void advance_gru() {
    const value_id update = activated(0, sums_of(0, h));
    const value_id reset = activated(0, sums_of(1, h));
    value_id sums = sums_of(2, resets_products_ ? no_value : times(reset, h));
    if (resets_products_) {
      const value_id own = biases({gates_ + 2});
      sums = plus(sums, times(reset, h == no_value ? own : make_(ops::linear::name, {h, state_weights_[2], own})));
    }
    h = plus(times(complement(update), activated(1, sums)), times(update, h));
  }

  graph& model_;
  const node& layer_;
  ops::lstm op_;  ///< it has the attributes that the others share
  node_builder make_;
  std::int64_t direction_;
  std::int64_t cells_;
  std::int64_t gates_;
  bool resets_products_;
  std::vector<gate_activation> functions_;
  std::vector<value_id> from_input_;  ///< for each gate, [steps, batch, cells]
  std::vector<value_id> state_weights_;
  std::int64_t time_ = 0;
};

/// 0 if the node cannot be unrolled.
REQUANT_LAZY std::int64_t steps_to_unroll(const node& layer, const graph& model) {
  using enum recurrent_input::index;
  constexpr std::int64_t most_steps = 1024;
  if (!layer.is<ops::lstm, ops::gru, ops::rnn>()) return 0;
  const auto is_fixed = [&](std::size_t index) {
    return !layer.has_input(index) || model.values[layer.inputs[index]].constant;
  };
  const value& sequence = model.values[layer.inputs[x]];
  if (sequence.quantized || !sequence.extents ||
      !std::ranges::all_of(std::array{w, r, bias, lengths, peepholes}, is_fixed))
    return 0;
  const std::int64_t steps = sequence.extents->at(layer.as<recurrent_attributes>().layout ? 1 : 0);
  const shape given =
      layer.has_input(lengths) ? to_vector<std::int64_t>(*model.values[layer.inputs[lengths]].constant) : shape{};
  return steps > 0 && steps <= most_steps && std::ranges::count(given, steps) == std::ssize(given) ? steps : 0;
}

REQUANT_LAZY void unroll_layer(graph& model, const node& layer, std::int64_t steps) {
  const auto op = layer.as<recurrent_attributes>();
  const node_builder make(model, layer.name);
  const value_id x = op.layout ? make.transpose(layer.inputs[0], {1, 0, 2}) : layer.inputs[0];
  const auto stacked = [&](std::vector<value_id> parts, std::int64_t axis) {
    std::ranges::transform(parts, parts.begin(), [&](value_id each) { return make.unsqueeze(each, {axis}); });
    return make.concat(std::move(parts), axis);
  };
  std::array<std::vector<value_id>, 3> results;  // for each output, what each direction gives
  for (std::int64_t direction = 0; direction < (op.direction == "bidirectional" ? 2 : 1); ++direction) {
    unrolled_direction<> cell(model, layer, x, direction);
    std::vector<value_id> states(static_cast<std::size_t>(steps));
    for (std::int64_t step = 0; step < steps; ++step) {
      const std::int64_t time = direction == 1 || op.direction == "reverse" ? steps - 1 - step : step;
      cell.advance(time);
      states[time] = cell.h;
    }
    results[0].push_back(stacked(std::move(states), op.layout ? 1 : 0));
    results[1].push_back(cell.h);
    results[2].push_back(cell.c);
  }
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (!layer.has_output(index)) continue;
    const value_id whole = stacked(results[index], (index == 0 ? 1 : 0) + (op.layout ? 1 : 0));
    model.nodes.push_back({layer.name, std::string(ops::identity::name), {whole}, {layer.outputs[index]}});
  }
}

REQUANT_API std::optional<std::string> unroll_recurrent(graph& model) {
  std::vector<std::string> names;
  for_each_graph(model, [&](graph& part) {
    for (node& current : std::exchange(part.nodes, {})) {
      if (const std::int64_t steps = steps_to_unroll(current, part); steps > 0) {
        unroll_layer(part, current, steps);
        names.push_back(current.name);
      } else {
        part.nodes.push_back(std::move(current));
      }
    }
  });
  if (names.empty()) return std::nullopt;
  return "spelt out each step of " + some_names(names);
}

}  // namespace requant::detail
