// LSTM and SVDF. Their states are variable tensors, which start as zeros and outlive a run.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/tflite/import/control.hpp>
#include <requant/formats/tflite/import/linear.hpp>
#include <requant/formats/tflite/operator_import.hpp>
#include <requant/quant/fixed_functions.hpp>

namespace requant::detail::tflite::reading {

/// Claims the variable tensor that is input `index`, which no other operator may use.
REQUANT_LAZY variable& own_variable(operator_import& in, std::size_t index) {
  require(in.tensor_numbered(in.input_tensor(index))[tensor_fields::is_variable], "input ", index,
          " must be a variable");
  require(!in.scope.place.sets_first_values, "it cannot be run by CALL_ONCE");
  const auto [entry, is_new] = in.variables().try_emplace(text("tensor ", in.input_tensor(index)));
  require(is_new, "a state that two operators share is not supported");
  return entry->second;
}

REQUANT_LAZY value declared_input(const operator_import& in, std::size_t index) {
  return declared_value(in.tensor_numbered(in.input_tensor(index)));
}

REQUANT_LAZY quantization codes_of_state(const operator_import& in, std::size_t index) {
  const std::optional<quantization> codes = declared_input(in, index).quantized;
  require(codes && codes->is_per_tensor(), "input ", index, " must have one scale");
  return *codes;
}

// ---- SVDF ----

/// Each filter makes a feature of the frame, and weighs that feature's last few values. A unit adds `rank` filters up.
/// The integer form takes no notice of its activation.
REQUANT_LAZY void import_svdf(operator_import& in) {
  const table options = in.options<svdf_options>();
  own_variable(in, 4);  // a Fifo takes its place
  const value_id x = in.input(0);
  in.extents_of_rank(x, 2);
  const value_id feature_weights = layer_weights(in, 1, x, {0, 1});
  const value_id by_filter = layer_weights(in, 2, x, {0, 1});
  require(!in[by_filter].quantized || in[by_filter].quantized->is_per_tensor(), "input 2 must have one scale");
  const std::int64_t rank = options[svdf_options::rank];
  require(rank > 0, "its rank must be positive");
  const std::int64_t units = in.extents(by_filter)[0] / rank;
  const std::int64_t memory = in.extents(by_filter)[1];
  const value_id time_weights = in.transpose(in.reshape(by_filter, {units, rank, memory}), {0, 2, 1});

  const std::optional<quantization> result = in.result_codes({x});
  const std::optional<quantization> state = result ? std::optional(codes_of_state(in, 4)) : std::nullopt;
  const value_id features = in(ops::linear::name, {x, feature_weights}, {}, state);
  const value_id history = in.transpose(in.move(ops::fifo::name, {features}, {{"size", memory}}), {1, 0, 2});
  attribute_map attributes = result ? attribute_map{} : clamp_attributes(options[svdf_options::activation], {});
  attributes["group"] = units;
  if (result) state_short_sums(attributes, ratios_of(in[history], in[time_weights], *result));
  const value_id bias = layer_bias(in, 3, history, time_weights);
  const value_id sums = in(ops::conv::name, {history, time_weights, bias}, attributes, result);
  in.finish(in.reshape(sums, {in.extents(x)[0], units}));
}

// ---- LSTM ----

/// The first input of each kind. The gates come in the order input, forget, candidate, output.
struct lstm_input {
  enum : std::uint8_t {
    weights = 1,
    recurrent = 5,
    peepholes = 9,
    biases = 12,
    projection = 16,
    h = 18,
    c = 19,
    norms = 20
  };
};

struct lstm_layer {
  value_id x;
  bool is_time_major;
  std::int64_t batch;
  std::int64_t units;
  float cell_clip;
  variable& h;
  variable& c;
};

/// The constants from input `first` on, one after the other, as floats or as plain integers.
REQUANT_LAZY value_id joined_gates(operator_import& in, std::size_t first, const shape& gates, bool as_reals) {
  std::vector<value_id> parts;
  for (const std::int64_t gate : gates) {
    const std::size_t index = first + static_cast<std::size_t>(gate);
    in.constant(index);
    parts.push_back(as_reals ? in.reals(in.input(index)) : in.relabel(in.input(index), std::nullopt));
    require(in.extents(parts.back()) == in.extents(parts.front()), "its gates differ in their shapes");
  }
  return in(ops::concat::name, parts, {{"axis", 0}});
}

REQUANT_LAZY void import_float_lstm(operator_import& in, const lstm_layer& layer) {
  const auto one_direction = [&](value_id id) { return in(ops::unsqueeze::name, {id, in.make.integers({0})}); };
  const shape gates{0, 3, 1, 2};
  const shape state = layer.is_time_major ? shape{1, layer.batch, layer.units} : shape{layer.batch, 1, layer.units};
  layer.h = variable::starting_as(in.model, in.make.constant(tensor(dtype::float32, state)));
  layer.c = variable::starting_as(in.model, in.make.constant(tensor(dtype::float32, state)));
  const value_id biases = in(ops::concat::name, {joined_gates(in, lstm_input::biases, gates, true),
                                                 in.make.constant(tensor(dtype::float32, {4 * layer.units}))});
  node cell{.op = std::string(ops::lstm::name),
            .inputs = {layer.x, one_direction(joined_gates(in, lstm_input::weights, gates, true)),
                       one_direction(joined_gates(in, lstm_input::recurrent, gates, true)), one_direction(biases),
                       no_value, layer.h.before, layer.c.before},
            .attributes = {{"layout", std::int64_t{!layer.is_time_major}}, {"hidden_size", layer.units}}};
  if (in.has_input(lstm_input::peepholes + 1)) {
    cell.inputs.push_back(one_direction(joined_gates(in, lstm_input::peepholes, {0, 2, 1}, true)));
  }
  if (layer.cell_clip > 0) cell.attributes["cell_clip"] = layer.cell_clip;
  const std::vector<value_id> results = in.several(std::move(cell), {std::nullopt, std::nullopt, std::nullopt});
  layer.h.current = results[1];
  layer.c.current = results[2];
  in.finish(in.reshape(results[0], {in.extents(layer.x)[0], in.extents(layer.x)[1], layer.units}));
}

/// The weights of all four gates as one layer, and the multipliers that bring its sums to units of 2^-12.
struct gate_weights {
  value weights;
  std::vector<multiplier> scales{};

  REQUANT_LAZY static gate_weights of(operator_import& in, std::size_t first, float input_scale) {
    gate_weights all{in[joined_gates(in, first, {0, 1, 2, 3}, false)]};
    all.weights.quantized = quantization{.codes = qint<8>::codes};
    for (std::size_t index = first; index < first + 4; ++index) {
      const value& gate = in[in.input(index)];
      require(gate.quantized && gate.type == dtype::int8, "its weights must be int8");
      const auto rows = static_cast<std::size_t>(in.extents_of_rank(in.input(index), 2).front());
      all.weights.quantized->maps.insert(all.weights.quantized->maps.end(), rows, affine{scale_of(gate)});
      all.scales.insert(all.scales.end(), rows, multiplier_for(scale_of(gate) * input_scale / 0x1p-12F));
    }
    return all;
  }
};

/// A function of 16-bit words, as a constant in which Gather finds a negative word from the end.
REQUANT_LAZY value_id word_table(settled_builder& add, const code_function& function) {
  tensor entries(dtype::int16, {1 << 16});
  std::uint16_t bits = 0;
  for (std::int16_t& entry : entries.values<std::int16_t>()) {
    entry = static_cast<std::int16_t>(qint<16>::codes.clamp(function(static_cast<std::int16_t>(bits++))));
  }
  return add.make.constant(std::move(entries));
}

struct integer_cell {
  gate_weights recurrent;
  int cell_bits;  ///< after the point
  code_range cell_codes;
  multiplier to_hidden;
  std::int32_t hidden_zero;
  bool follows_micro;

  /// The sigmoid or tanh of words with `bits` after the point. TFLite Micro uses those of LOGISTIC and TANH.
  REQUANT_LAZY code_function curve(bool is_tanh, int bits) const {
    using math = fixed_functions<16>;
    if (follows_micro)
      return word_sigmoid({{std::ldexp(1.0F, -bits)}, qint<16>::codes}, {{0x1p-15F}, qint<16>::codes}, is_tanh);
    return [=](std::int64_t word) { return is_tanh ? math::tanh(word, 15 - bits) : math::sigmoid(word, 15 - bits); };
  }

  /// a * b / 2^shift, which TFLite Micro rounds twice.
  REQUANT_LAZY value_id product(settled_builder& add, value_id a, value_id b, int shift) const {
    const value_id exact = add(ops::mul::name, {a, b});
    return follows_micro ? rescaled(add, exact, {multiplier_for(std::ldexp(1.0, -shift))})
                         : shifted_down(add, exact, shift);
  }

  /// The next h and c. `from_input` is the frame's share of the gates, in Q3.
  REQUANT_LAZY std::array<value_id, 2> step(settled_builder& add, value_id from_input, value_id h, value_id c) const {
    const value_id sums = add(ops::linear::name, {h, add.model.add_value(recurrent.weights)}, {{"keep_sums", 1}},
                              quantization{{affine{}}, qint<48>::codes});
    value_id from_state = rescaled(add, steps_of(add, sums), recurrent.scales);
    if (follows_micro) from_state = held_within(add, from_state, qint<16>::codes);
    const value_id total = add(ops::add::name, {from_input, from_state});
    const node splitting{.op = std::string(ops::split::name),
                         .inputs = {held_within(add, total, qint<16>::codes)},
                         .attributes = {{"axis", 1}}};
    const std::vector<value_id> gates = add.several(splitting, std::vector<std::optional<quantization>>(4));

    const value_id sigmoid = word_table(add, curve(false, 12));
    const value_id tanh = word_table(add, curve(true, 12));
    const value_id cell_tanh = cell_bits == 12 ? tanh : word_table(add, curve(true, cell_bits));
    const auto through = [&](value_id entries, value_id x) {
      return add.cast(add(ops::gather::name, {entries, x}), dtype::int64);
    };
    const value_id kept = product(add, through(sigmoid, gates[1]), c, 15);
    const value_id fresh = product(add, through(sigmoid, gates[0]), through(tanh, gates[2]), 30 - cell_bits);
    const value_id cell = held_within(add, add(ops::add::name, {kept, fresh}), cell_codes);
    const value_id shown = add(ops::mul::name, {through(sigmoid, gates[3]), through(cell_tanh, cell)});
    const value_id hidden =
        codes_from(add, rescaled(add, shown, {to_hidden}), {{affine{1, hidden_zero}}, qint<8>::codes});
    return {add.relabel(hidden, add[h].quantized), cell};
  }
};

/// The codes in which the next h is computed. TFLite Micro takes those of the state.
REQUANT_LAZY affine hidden_map(const operator_import& in) {
  if (in.follows_micro()) return codes_of_state(in, lstm_input::h).per_tensor();
  const std::vector<std::int32_t> inner = in.source[operator_fields::intermediates];
  require(inner.size() == 5, "its integer form needs 5 intermediate tensors");
  const std::optional<quantization> hidden = declared_value(in.tensor_numbered(inner[4])).quantized;
  require(hidden.has_value(), "its last intermediate tensor has no scale");
  return hidden->per_tensor();
}

REQUANT_LAZY integer_cell integer_cell_of(operator_import& in, const lstm_layer& layer) {
  const affine hidden = hidden_map(in);
  const double to_hidden = 0x1p-30 / hidden.scale;
  const float cell_scale = codes_of_state(in, lstm_input::c).per_tensor().scale;
  const auto cell_bits = static_cast<int>(-nearest(std::log2(cell_scale)));
  require(is_power_of_two(cell_scale) && 9 <= cell_bits && cell_bits <= 15,
          "its cell's scale must be a power of two from 2^-15 to 2^-9");
  const std::int64_t most = qint<16>::codes.clamp(nearest(std::floor(layer.cell_clip / cell_scale)));
  return {gate_weights::of(in, lstm_input::recurrent, codes_of_state(in, lstm_input::h).per_tensor().scale),
          cell_bits,
          most > 0 ? code_range{-most, most} : qint<16>::codes,
          multiplier_for(in.follows_micro() ? to_hidden : static_cast<float>(to_hidden)),
          hidden.zero_point,
          in.follows_micro()};
}

/// int8 with a 16-bit cell. The frames' shares of the gates are computed at once, and the rest in a Loop.
REQUANT_LAZY void import_integer_lstm(operator_import& in, const lstm_layer& layer) {
  const quantization hidden = codes_of_state(in, lstm_input::h);
  require(in[layer.x].type == dtype::int8 && hidden.codes == qint<8>::codes, "its only integer form is int8");
  require(!in.has_input(lstm_input::peepholes + 1), "peepholes are not supported in its integer form");
  const integer_cell cell = integer_cell_of(in, layer);
  const shape state{layer.batch, layer.units};
  const tensor zero = converted(scalar_tensor(hidden.per_tensor().zero_point), dtype::int8);
  layer.h =
      variable::starting_as(in.model, in.model.add_constant(in.make.name() + "/h", broadcast_to(zero, state), hidden));
  layer.c = variable::starting_as(in.model, in.make.constant(tensor(dtype::int64, state)));

  const gate_weights of_input = gate_weights::of(in, lstm_input::weights, scale_of(in[layer.x]));
  const value_id w = in.model.add_value(of_input.weights);
  const value_id bias =
      integer_bias(in, *in[joined_gates(in, lstm_input::biases, {0, 1, 2, 3}, false)].constant, layer.x, w);
  attribute_map attributes;
  state_multipliers(attributes, of_input.scales);
  const value_id shares =
      in(ops::linear::name, {layer.x, w, bias}, attributes, quantization{{affine{0x1p-12F}}, qint<16>::codes});

  const std::int64_t time_axis = layer.is_time_major ? 0 : 1;
  graph body;
  settled_builder inner = in.inside(body);
  const value_id trip = inner.input_like({in.make.name() + "/trip", dtype::int64, shape{}});
  const value_id goes_on = inner.input_like({in.make.name() + "/goes_on", dtype::boolean, shape{}});
  const std::vector<value_id> given = body_inputs(inner, in, {layer.h.before, layer.c.before, shares});
  const value_id share = inner.move(ops::gather::name, {given[2], trip}, {{"axis", time_axis}});
  const auto [h, c] = cell.step(inner, steps_of(inner, share), given[0], given[1]);
  body.outputs = {goes_on, h, c, h};

  node loop{
      .op = std::string(ops::loop::name),
      .inputs = {in.make.integer(in.extents(layer.x)[time_axis]), no_value, layer.h.before, layer.c.before, shares},
      .attributes = {{"states", 2}, {"scan_output_axes", shape{time_axis}}},
      .bodies = {finished_body(std::move(body))}};
  const std::vector<value_id> results = in.several(std::move(loop), {hidden, std::nullopt, hidden});
  layer.h.current = results[0];
  layer.c.current = results[1];
  in.finish(results[2]);
}

REQUANT_LAZY void import_lstm(operator_import& in) {
  using fields = unidirectional_sequence_lstm_options;
  const table options = in.options<fields>();
  require(options[fields::activation] == activation_kind::tanh, "its activation must be TANH");
  require(in.has_input(lstm_input::weights), "coupled input and forget gates are not supported");
  require(!in.has_input(lstm_input::projection), "a projection is not supported");
  require(!in.has_input(lstm_input::norms + 1), "layer normalisation is not supported");
  require(!options[fields::diagonal_recurrent_tensors], "diagonal recurrent weights are not supported");
  const value_id x = in.input(0);
  const bool is_time_major = options[fields::time_major];
  const lstm_layer layer{x,
                         is_time_major,
                         in.extents_of_rank(x, 3)[is_time_major ? 1 : 0],
                         in.extents_of_rank(in.input(lstm_input::weights), 2).front(),
                         options[fields::cell_clip],
                         own_variable(in, lstm_input::h),
                         own_variable(in, lstm_input::c)};
  in.result_codes({x}) ? import_integer_lstm(in, layer) : import_float_lstm(in, layer);
}

REQUANT_LAZY rule_table<operator_reader> recurrent_readers() {
  static constexpr format_rule<operator_reader> rules[] = {
      {"SVDF", import_svdf},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", import_lstm},
  };
  return rules;
}

}  // namespace requant::detail::tflite::reading
