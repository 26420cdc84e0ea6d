// Writing the layers that have a state: recurrent ones step by step, and streaming ones with variables.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/common/rows.hpp>
#include <requant/formats/tflite/export/arithmetic.hpp>
#include <requant/formats/tflite/export/layers.hpp>

namespace requant::detail::tflite::writing {

// ---- Recurrent layers ----

/// One direction of a float RNN, GRU or LSTM. The builtin LSTM hides its state in variables, and neither takes nor
/// gives it, so each step is spelt out.
REQUANT_LAZY class unrolled_cell {
 public:
  unrolled_cell(const node_export& layer, std::int64_t direction, std::int64_t batch)
      : layer_(layer), make_(layer.make), direction_(direction), units_(layer.extents(2).back()) {
    const std::int64_t rows = layer.extents(2)[1];
    const tensor biases = layer.source.has_input(3) ? part(3) : tensor(dtype::float32, {2 * rows});
    input_weights_ = make_.constant(part(1));
    input_bias_ = make_.constant(rows_of(biases, 0, rows));
    // A GRU's candidate may read the state only after the reset gate, so its rows are apart.
    const std::int64_t gate_rows = layer.source.is<ops::gru>() ? 2 * units_ : rows;
    for (const auto& [first, count] : {std::pair{std::int64_t{0}, gate_rows}, std::pair{gate_rows, rows - gate_rows}}) {
      if (count == 0) continue;
      products_.emplace_back(make_.constant(rows_of(part(2), first, count)),
                             make_.constant(rows_of(biases, rows + first, count)));
    }
    h = initial_state(5, batch);
    c = initial_state(6, batch);
  }

  tensor_id h = no_tensor;
  tensor_id c = no_tensor;

  /// W x and its bias, for all steps at once.
  tensor_id project(tensor_id x) const { return fully_connect(make_, x, input_weights_, input_bias_, make_[x]); }

  void step(tensor_id projected) {
    if (layer_.source.is<ops::gru>()) return step_gru(projected);
    const tensor_id sums = add(projected, product(0, h));
    if (layer_.source.is<ops::rnn>()) {
      h = make_.unary(builtin::tanh, sums);
      return;
    }
    const tensor_id gates = make_.unary(builtin::logistic, gate(sums, 0, 3));
    c = add(times(gate(gates, 2), c), times(gate(gates, 0), make_.unary(builtin::tanh, gate(sums, 3))));
    h = times(gate(gates, 1), make_.unary(builtin::tanh, c));
  }

 private:
  void step_gru(tensor_id projected) {
    const tensor_id gates = make_.unary(builtin::logistic, add(gate(projected, 0, 2), product(0, h)));
    const tensor_id reset = gate(gates, 1);
    const tensor_id recalled =
        layer_.as<ops::gru>().linear_before_reset ? times(reset, product(1, h)) : product(1, times(reset, h));
    const tensor_id candidate = make_.unary(builtin::tanh, add(gate(projected, 2), recalled));
    h = add(candidate, times(gate(gates, 0), make_.binary(builtin::sub, h, candidate)));
  }

  tensor_id add(tensor_id a, tensor_id b) const { return make_.binary(builtin::add, a, b); }
  tensor_id times(tensor_id a, tensor_id b) const { return make_.binary(builtin::mul, a, b); }

  tensor_id gate(tensor_id all, std::int64_t first, std::int64_t count = 1) const {
    return make_.part_of(all, 1, first * units_, count * units_);
  }

  tensor_id product(std::size_t index, tensor_id state) const {
    return fully_connect(make_, state, products_[index].first, products_[index].second, make_[state]);
  }

  /// This direction's part of a constant.
  tensor part(std::size_t index) const {
    require(is_float32(layer_.input(index)), "its weights are not float32");
    const shape& extents = layer_.constant(index).extents();
    return reshaped(rows_of(layer_.constant(index), direction_, 1), {extents.begin() + 1, extents.end()});
  }

  tensor_id initial_state(std::size_t index, std::int64_t batch) const {
    if (!layer_.source.has_input(index)) return make_.constant(tensor(dtype::float32, {batch, units_}));
    const std::size_t axis = layer_.as<recurrent_attributes>().layout ? 1 : 0;
    return make_.reshape(make_.part_of(float_in(layer_, index), axis, direction_, 1), {batch, units_});
  }

  const node_export& layer_;
  const file_builder<>& make_;
  std::int64_t direction_;
  std::int64_t units_;
  tensor_id input_weights_ = no_tensor;
  tensor_id input_bias_ = no_tensor;
  std::vector<std::pair<tensor_id, tensor_id>> products_;  ///< weights and bias
};

REQUANT_LAZY void require_usual_cell(const node_export& layer) {
  const auto op = layer.as<ops::lstm>();
  std::vector<std::string> usual = operator_names<ops::tanh>();
  if (layer.source.is<ops::gru>()) usual = operator_names<ops::sigmoid, ops::tanh>();
  if (layer.source.is<ops::lstm>()) usual = operator_names<ops::sigmoid, ops::tanh, ops::tanh>();
  for (std::size_t i = 0; i < op.activations.size(); ++i) {
    require(op.activations[i] == usual[i % usual.size()], "it has the activation ", op.activations[i]);
  }
  require(!op.clip && !op.cell_clip && !op.input_forget, "it clips, or couples its gates");
  require(!layer.source.has_input(4) && !layer.source.has_input(7), "it has sequence lengths or peepholes");
}

REQUANT_LAZY void write_recurrent(const node_export& layer) {
  constexpr std::int64_t most_steps = 1024;
  const auto& make = layer.make;
  const auto op = layer.as<recurrent_attributes>();
  const tensor_id given = float_in(layer, 0);
  require_usual_cell(layer);
  const tensor_id sequence = op.layout ? make.transpose(given, {1, 0, 2}) : given;
  const std::int64_t steps = make.dims(sequence)[0];
  const std::int64_t batch = make.dims(sequence)[1];
  require(steps <= most_steps, "it has more than ", +most_steps, " steps");
  const tensor_id x = make.reshape(sequence, {steps * batch, make.dims(sequence)[2]});
  const std::int64_t directions = layer.extents(1).front();
  const std::int64_t units = layer.extents(2).back();

  std::vector<tensor_id> states(static_cast<std::size_t>(steps * directions));
  std::vector<tensor_id> last_h;
  std::vector<tensor_id> last_c;
  for (std::int64_t direction = 0; direction < directions; ++direction) {
    unrolled_cell<> cell(layer, direction, batch);
    const tensor_id projected = cell.project(x);
    for (std::int64_t i = 0; i < steps; ++i) {
      const std::int64_t time = direction == 1 || op.direction == "reverse" ? steps - 1 - i : i;
      cell.step(make.part_of(projected, 0, time * batch, batch));
      states[static_cast<std::size_t>(time * directions + direction)] = cell.h;
    }
    last_h.push_back(cell.h);
    last_c.push_back(cell.c);
  }
  const auto give = [&](std::size_t index, const std::vector<tensor_id>& parts) {
    if (!layer.source.has_output(index)) return;
    const tensor_id all = make.reshape(make.concat(parts, 0), {std::ssize(parts), batch, units});
    layer.give(op.layout ? make.transpose(all, {1, 0, 2}) : all, index);
  };
  give(0, states);
  give(1, last_h);
  give(2, last_c);
}

// ---- Streaming layers ----

REQUANT_LAZY tensor_id variable_handle(file_graph& part, const std::string& name) {
  const tensor_id handle = file_builder<>(part, name)
                               .emit(builtin::var_handle, {}, {name, dtype::float32, shape{}},
                                     file_options{var_handle_options::type}
                                         .set(var_handle_options::container, "")
                                         .set(var_handle_options::shared_name, name));
  part[handle].is_resource = true;
  return handle;
}

/// The last `count` frames of `x` as [1, count, pixels, channels], the oldest first. A variable holds all but the
/// newest, and starts as zeros.
REQUANT_LAZY tensor_id last_frames(const node_export& layer, tensor_id x, std::int64_t count) {
  const auto& make = layer.make;
  const std::int64_t channels = make.dims(x).empty() ? 1 : make.dims(x).back();
  const auto pixels = static_cast<std::int64_t>(element_count(make.dims(x))) / channels;
  const tensor_id frame = make.reshape(x, {1, 1, pixels, channels});
  if (count == 1) return frame;

  file_graph& start = layer.file.start;
  const std::string name = text(layer.source.name, ":history", start.operators.size() / 2);
  const shape kept{1, count - 1, pixels, channels};
  const tensor zero = converted(scalar_tensor(make[x].quantized ? map_of(make[x]).zero_point : 0), make[x].type);
  const tensor_id zeros = file_builder<>(start, name).constant(broadcast_to(zero, kept), make[x].quantized);
  const tensor_id first_handle = variable_handle(start, name);
  start.operators.push_back({builtin::assign_variable, {first_handle, zeros}});

  const tensor_id handle = variable_handle(layer.file.main, name);
  const tensor_id frames = make.concat({make.emit(builtin::read_variable, {handle}, make.like(x, kept)), frame}, 1);
  const tensor_id newer = make.part_of(frames, 1, 1, count - 1);
  layer.file.main.operators.push_back({builtin::assign_variable, {handle, newer}});
  return frames;
}

REQUANT_LAZY void write_fifo(const node_export& layer) {
  layer.give(last_frames(layer, layer.moved_in(0), layer.as<ops::fifo>().size));
}

/// One window covers the frames from top to bottom.
REQUANT_LAZY void write_buffer_temp_conv(const node_export& layer) {
  layer_operands operands = layer_operands::of(layer);
  const shape filter = operands.weights.extents();
  const std::int64_t dilation = layer.as<ops::buffer_temp_conv>().dilation;
  const tensor_id frames = last_frames(layer, layer.real_in(0), (filter[1] - 1) * dilation + 1);
  operands.weights.reshape({filter[0], filter[1], 1, filter[2]});
  const window_attributes attributes{.dilations = {dilation, 1}, .pads = {}};
  layer.give(
      convolve(layer, frames, std::move(operands), attributes.place(layer.make.dims(frames), {filter[1], 1}).space));
}

REQUANT_LAZY rule_table<node_writer> state_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {each_of<ops::rnn, ops::gru, ops::lstm>, write_recurrent<>},
      {ops::fifo::name, write_fifo<>},
      {ops::buffer_temp_conv::name, write_buffer_temp_conv<>},
  };
  return rules;
}

}  // namespace requant::detail::tflite::writing
