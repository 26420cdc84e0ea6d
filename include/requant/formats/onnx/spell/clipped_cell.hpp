// Spelling out an LSTM that clips its cell, as those of .tflite files do. ONNX's cannot, so a Loop takes one step at a
// time, and clips in between.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/onnx/spell/node_spelling.hpp>

namespace requant::detail::onnx {

/// One trip of the loop, which takes h, c and the frames, and then the layer's weights.
REQUANT_LAZY graph clipped_step(const node_spelling& out, float bound, std::int64_t units) {
  graph body;
  const node_builder make(body, out.source.name + "/step");
  const value_id trip = make.input(dtype::int64);
  const value_id goes_on = make.input(dtype::boolean);
  const value_id h = make.input();
  const value_id c = make.input();
  const value_id frame = make.unsqueeze(make(ops::gather::name, {make.input(), trip}), {0});
  const value_id weights = make.input();
  const value_id recurrent = make.input();
  const value_id biases = out.source.has_input(3) ? make.input() : no_value;
  const value_id peepholes = out.source.has_input(7) ? make.input() : no_value;

  const auto add = [&](value_id a, value_id b) { return make(ops::add::name, {a, b}); };
  const auto times = [&](value_id a, value_id b) { return make(ops::mul::name, {a, b}); };
  const auto product = [&](value_id a, value_id b) {
    return make(ops::matmul::name, {a, make.transpose(b, {0, 2, 1})});
  };
  const auto part = [&](value_id all, std::int64_t index, std::int64_t width) {
    return make.slice(all, -1, make.integers({index * width}), make.integers({(index + 1) * width}));
  };
  value_id sums = add(product(frame, weights), product(h, recurrent));
  if (biases != no_value) sums = add(sums, add(part(biases, 0, 4 * units), part(biases, 1, 4 * units)));
  // The gates come in the order input, output, forget; the candidate is last.
  const auto gate = [&](std::int64_t index, value_id seen) {
    const value_id own = part(sums, index, units);
    return make(ops::sigmoid::name,
                {peepholes == no_value ? own : add(own, times(part(peepholes, index, units), seen))});
  };
  const value_id kept = times(gate(2, c), c);
  const value_id candidate = make(ops::tanh::name, {part(sums, 3, units)});
  const value_id cell =
      make(ops::clip::name, {add(kept, times(gate(0, c), candidate))}, {{"min", -bound}, {"max", bound}});
  const value_id shown = make(ops::tanh::name, {cell});
  const value_id hidden = times(gate(1, cell), shown);
  body.outputs = {goes_on, hidden, cell, hidden};
  return body;
}

REQUANT_LAZY bool spell_clipped_lstm(const node_spelling& out) {
  const node_builder& make = out.make;
  const auto op = out.as<ops::lstm>();
  const bool is_plain = op.direction == "forward" && op.activations.empty() && !op.clip && !op.input_forget;
  if (!op.cell_clip || !is_plain || out.source.has_input(4)) return false;
  const std::int64_t units = out.extents(2).back();
  const auto time_first = [&](value_id id) { return op.layout ? make.transpose(id, {1, 0, 2}) : id; };
  const value_id x = time_first(out.reals(out.input_id(0)));
  const auto first_state = [&](std::size_t index) {
    if (out.source.has_input(index)) return time_first(out.reals(out.input_id(index)));
    return make(ops::constant_of_shape::name,
                {make.concat({make.integers({1}), make.extent(x, 1), make.integers({units})})});
  };
  const value_id steps = make.reshape(make.extent(x, 0), {make.integers({})});
  node loop{.op = std::string(ops::loop::name),
            .inputs = {steps, no_value, first_state(5), first_state(6), x},
            .attributes = {{"states", 2}},
            .bodies = {clipped_step(out, *op.cell_clip, units)}};
  for (const std::size_t index : {1U, 2U, 3U, 7U}) {
    if (out.source.has_input(index)) loop.inputs.push_back(out.reals(out.input_id(index)));
  }
  const std::vector<value_id> results = make.with_bodies(std::move(loop), 3);
  const std::vector outputs{op.layout ? make.transpose(results[2], {2, 0, 1, 3}) : results[2], time_first(results[0]),
                            time_first(results[1])};
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (out.source.has_output(index)) out.give(out.codes(outputs[index], out.output(index)), index);
  }
  return true;
}

}  // namespace requant::detail::onnx
