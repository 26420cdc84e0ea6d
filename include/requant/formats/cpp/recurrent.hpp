// RNN, GRU and LSTM.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/cpp/operands.hpp>
#include <requant/ops/recurrent/recurrent.hpp>

namespace requant::detail::cpp {

REQUANT_LAZY std::string gate_literal(gate_number number) { return text("gate_number::of_units(", number.units, ")"); }

REQUANT_LAZY std::string define_gate_numbers(layer_writer& layer, const std::string& name,
                                             const std::vector<gate_number>& numbers) {
  if (numbers.empty()) return "{}";
  std::vector<std::string> spelt(numbers.size());
  std::ranges::transform(numbers, spelt.begin(), gate_literal<>);
  return layer.define("gate_number", name, "[]" + list_of(spelt));
}

/// Elements [first, first + count) of a tensor.
REQUANT_LAZY tensor part_of(const tensor& whole, std::size_t first, std::size_t count) {
  tensor part(whole.type(), {static_cast<std::int64_t>(count)});
  std::ranges::copy(whole.bytes().subspan(first * size_of(whole.type()), part.bytes().size()), part.bytes().begin());
  return part;
}

/// A `gate_weights` for all the rows of W or R in one direction, which multiply codes of the scale `input`.
REQUANT_LAZY std::string gate_weights_of(layer_writer& layer, const recurrent_layer& sizes, std::size_t index,
                                         std::size_t direction, const affine& input) {
  const weight_rows rows{index, direction, 0, sizes.gate_rows()};
  const gate_rescaling rescaling(layer.context, sizes, rows, input);
  const std::string name = text(index == recurrent_input::w ? "w" : "r", direction);
  layer.define_array(
      name, part_of(layer.context.constant(index), sizes.first_weight(rows), rows.count * sizes.depth_of(rows)));
  layer.define_array(name + "_zeros", vector_tensor(rescaling.zero_points));
  layer.define("rq::multiplier", name + "_scales", "[]" + literals(rescaling.scales));
  define_gate_numbers(layer, name + "_biases", rescaling.biases);
  return text("{", name, ", ", name, "_zeros, ", name, "_scales, ", name, "_biases}");
}

/// Defines the activations of one direction. Those with the same table share it.
REQUANT_LAZY std::string define_activations(layer_writer& layer, const recurrent_layer& sizes, std::size_t direction) {
  constexpr auto form_names = std::to_array<std::string_view>({"curve", "clip", "sign_bit"});
  const tensor& tables = layer.context.constant(recurrent_input::tables);
  const auto entries_of = [&](std::size_t index) {
    return tables.values<std::int16_t>().subspan(index * gate_table::size, gate_table::size);
  };
  const std::size_t count = sizes.activations.size() / sizes.directions;
  std::vector<std::string> spelt;
  for (std::size_t index = direction * count; index < (direction + 1) * count; ++index) {
    std::size_t first_alike = 0;
    while (!std::ranges::equal(entries_of(first_alike), entries_of(index))) {
      ++first_alike;
    }
    const std::string table = text("table_", first_alike);
    if (first_alike == index) layer.define_array(table, part_of(tables, index * gate_table::size, gate_table::size));
    const gate_function function = gate_table::function_of(sizes.activations[index], {});
    spelt.push_back(text("{rq::gate_function::form::", form_names.at(static_cast<std::size_t>(function.kind)), ", ",
                         function.kind == gate_function::form::curve ? table : "{}", ", ", function.input_shift, ", ",
                         function.output_shift, ",\n     ", gate_literal(function.slope_below), ", ",
                         gate_literal(function.slope_above), ", ", gate_literal(function.low), ", ",
                         gate_literal(function.high), "}"));
  }
  return layer.define("rq::gate_function", text("activations_", direction), "[]" + list_of(spelt));
}

/// A `recurrent_operands`.
REQUANT_LAZY std::string recurrent_operands_of(layer_writer& layer) {
  std::string members = converted_input(layer, recurrent_input::lengths);
  const auto with_codes = [&](const std::string& span, const operand& stored) {
    const std::string codes = text("(rq::encoding", literal(encoding_of(stored)), ")");
    return text(", {", span, ", ", layer.define("rq::state_codes", span + "_codes", codes), "}");
  };
  for (const std::size_t index : {recurrent_input::initial_h, recurrent_input::initial_c}) {
    members += layer.source.has_input(index) ? with_codes(layer.input_span(index), layer.context.input(index)) : ", {}";
  }
  for (const std::size_t index : {recurrent_output::y, recurrent_output::final_h, recurrent_output::final_c}) {
    members +=
        layer.source.has_output(index) ? with_codes(layer.output_span(index), layer.context.output(index)) : ", {}";
  }
  return "{" + members + "}";
}

/// `cell` is the type of the cell, and `setting` its one member if it has any.
REQUANT_LAZY void write_recurrent(layer_writer& layer, const recurrent_attributes& attributes, const cell_kind& kind,
                                  std::string_view cell, const std::string& setting) {
  const recurrent_layer sizes = checked_layer(attributes, layer.context, kind);
  const int state_shift = shift_to_cover(attributes.state_bound);
  const affine input = layer.context.input(recurrent_input::x).map();
  layer.declare("using rq::gate_number;");
  layer.declare(text("using kernel_type = rq::kernels::recurrent<", layer.input_type(recurrent_input::x), ", ",
                     layer.input_type(recurrent_input::w), ", ", layer.input_type(recurrent_input::r), ", rq::", cell,
                     ">;"));

  std::vector<std::string> directions;
  for (std::size_t direction = 0; direction < sizes.directions; ++direction) {
    const std::string w = gate_weights_of(layer, sizes, recurrent_input::w, direction, input);
    const std::string r = gate_weights_of(layer, sizes, recurrent_input::r, direction, narrowed_state(state_shift).map);
    const std::string activations = define_activations(layer, sizes, direction);
    const std::string peepholes = define_gate_numbers(layer, text("peepholes_", direction),
                                                      peepholes_of<gate_number>(layer.context, sizes, direction));
    directions.push_back(text("{", w, ", ", r, ", ", activations, ", ", peepholes, "}"));
  }
  layer.define("kernel_type::direction_type", "directions", "[]" + list_of(directions));

  const auto limit = [](std::optional<float> real) { return real ? gate_literal(gate_number(*real)) : "std::nullopt"; };
  layer.define("kernel_type", "kernel",
               text("{\n    .shape = ",
                    braced(sizes.steps, sizes.batch, sizes.inputs, sizes.hidden, sizes.gates, sizes.directions,
                           sizes.last_is_reversed, sizes.is_batch_first),
                    ", .cell = {", setting, "}, .directions = directions,\n    .input_zero = ", input.zero_point,
                    ", .state_shift = ", state_shift, ", .clip = ", limit(sizes.clip),
                    ", .cell_clip = ", limit(sizes.cell_clip), "}"));
  const std::string x = layer.input_span(recurrent_input::x);
  const std::string call =
      text("kernel(", x, ", ", recurrent_operands_of(layer), ", ", layer.scratch("kernel.scratch_bytes()"), ")");
  if (layer.source.has_input(recurrent_input::lengths)) return layer.fail_if(call);
  layer.statement("static_cast<void>(", call, ");  // only lengths can be wrong");
}

REQUANT_LAZY void write_rnn(layer_writer& layer) {
  const auto op = layer.as<ops::rnn>();
  write_recurrent(layer, op, ops::definition<ops::rnn>::kind(), "plain_cell", "");
}

REQUANT_LAZY void write_gru(layer_writer& layer) {
  const auto op = layer.as<ops::gru>();
  write_recurrent(layer, op, ops::definition<ops::gru>::kind(), "gated_cell", literal(op.linear_before_reset));
}

REQUANT_LAZY void write_lstm(layer_writer& layer) {
  const auto op = layer.as<ops::lstm>();
  write_recurrent(layer, op, ops::definition<ops::lstm>::kind(), "memory_cell", literal(op.input_forget));
}

}  // namespace requant::detail::cpp
