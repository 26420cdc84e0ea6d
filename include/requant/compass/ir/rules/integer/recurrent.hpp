// BasicLSTM, GRUv1 and GRUv3, in the integers of a quantized model. Zero points of activations play no part.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/rules/recurrent.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// One multiplier, or one for each column.
struct row_of_multipliers {
  term mantissas;
  term shifts;

  REQUANT_LAZY term operator()(const term& x) const { return (x * mantissas).rounded_by(shifts); }
};

/// What the two kinds of layer share. Their multipliers are one list, from which each stage takes its own in turn.
class integer_cell {
 public:
  REQUANT_LAZY integer_cell(layer_import& in, std::int64_t gates)
      : in_(in),
        x_(extents_of(in.layer.bottom(0), 3)),
        cells_(extents_of(in.layer.bottom(1), 2)[1]),
        scales_(stored_multipliers(in.layer)),
        weights_(constant_term(in, {gates * cells_, x_[2] + cells_}, in.layer.numbers("weights")).permuted({1, 0})),
        is_reversed_(in.layer.choice("direction", {"FORWARD", "REVERSE"}) == "REVERSE") {
    const element_format& format = in.layer.top().format;
    require(format == in.layer.bottom(0).format && (format.name == "int8" || format.name == "int16"),
            "its input and its output must both be int8 or int16");
    const shape offsets = in.layer.has_numbers("weights_zp") ? in.layer.numbers("weights_zp") : shape{};
    require(std::ranges::count(offsets, 0) == std::ssize(offsets), "its weights cannot have a zero point");
    require_few_steps(steps());
  }

  std::int64_t steps() const noexcept { return x_[1]; }
  std::int64_t cells() const noexcept { return cells_; }
  std::int64_t multipliers() const noexcept { return std::ssize(scales_); }

  REQUANT_LAZY row_of_multipliers next_multipliers(std::int64_t count = 1) {
    require(taken_ + count <= multipliers(), "it has too few multipliers");
    const auto first = scales_.begin() + std::exchange(taken_, taken_ + count);
    const auto lists = stated_multipliers::of({first, first + count});
    return {constant_term(in_, {count}, lists.mantissas), constant_term(in_, {count}, lists.shifts)};
  }

  /// The columns of `count` gates, from gate `first` on.
  REQUANT_LAZY term gates_of(const term& all, std::int64_t first, std::int64_t count = 1) const {
    return all.gathered(counting(in_, first * cells_, count * cells_), -1);
  }

  REQUANT_LAZY term state_weights() const { return weights_.gathered(counting(in_, x_[2], cells_)); }

  /// The input's products for all steps, of which `at_step` takes one.
  REQUANT_LAZY term input_products() const {
    return codes_of(in_, 0).apply(ops::matmul::name, {weights_.gathered(counting(in_, 0, x_[2]))});
  }

  REQUANT_LAZY term at_step(const term& all, std::int64_t step) const {
    return all.gathered(in_.integer(is_reversed_ ? steps() - 1 - step : step), 1);
  }

  REQUANT_LAZY term through(const term& sums, std::string_view table) const {
    const element_format& format = in_.layer.top().format;
    return (sums.within(format.codes()) - format.codes().min).through(table, format.bits);
  }

  /// A state never has the lowest code.
  REQUANT_LAZY term as_state(const term& x) const {
    const std::int64_t highest = in_.layer.top().format.codes().max;
    return x.within({-highest, highest});
  }

  /// [batch, steps, cells]
  REQUANT_LAZY value_id sequence_of(std::vector<value_id> states) const {
    if (is_reversed_) std::ranges::reverse(states);
    return in_shape(in_, in_.concat(states, 1), {x_[0], steps(), cells_});
  }

 private:
  layer_import& in_;
  shape x_;
  std::int64_t cells_;
  std::vector<multiplier> scales_;
  term weights_;
  bool is_reversed_;
  std::int64_t taken_ = 0;
};

/// The gates are in the order input, candidate, forget, output. Each step has its own multipliers for the cell.
REQUANT_LAZY void exact_lstm(layer_import& in) {
  require(!in.layer.flag("basiclstm_for_qat", false), "the form for trained scales is not supported");
  integer_cell cell(in, 4);
  const bool is_per_channel = cell.multipliers() > 5 + 2 * cell.steps();
  const row_of_multipliers of_state = cell.next_multipliers();
  const row_of_multipliers of_gates = cell.next_multipliers(is_per_channel ? 4 * cell.cells() : 1);
  row_of_multipliers of_candidate = cell.next_multipliers(is_per_channel ? cell.cells() : 1);
  const row_of_multipliers to_table = cell.next_multipliers();
  const row_of_multipliers to_output = cell.next_multipliers();
  const shape drops = sized(in.layer.numbers("diff_shifts"), "diff_shifts", static_cast<std::size_t>(cell.steps()));

  // Sums of words are shifted early, by all but `lut_shift_value` bits.
  const bool is_wide = in.layer.top().format.bits > 8;
  const term late = is_wide ? of_gates.shifts.number(shift_in(in.layer, "lut_shift_value")) : of_gates.shifts;
  const term early = of_gates.shifts - late;
  of_candidate.shifts = of_candidate.shifts - (is_per_channel ? cell.gates_of(early, 0) : early);
  const auto held = [](const term& sums) { return sums.within(qint<32>::codes); };
  const term from_inputs =
      held(cell.input_products().rounded_by(early)) + held(stored_term(in, "biases").rounded_by(early));
  const auto from_state = [&, weights = cell.state_weights()](const term& h) {
    const term products = h.apply(ops::matmul::name, {weights});
    if (!is_wide) return held(of_state(products));
    return held((held(products.rounded_by(of_state.shifts - late)) * of_state.mantissas).rounded_by(of_gates.shifts));
  };

  term h = codes_of(in, 1);
  term c = codes_of(in, 2);
  std::vector<value_id> states;
  for (std::int64_t step = 0; step < cell.steps(); ++step) {
    const term sums = held(cell.at_step(from_inputs, step) + from_state(h));
    const term gates = row_of_multipliers{of_gates.mantissas, late}(sums);
    const std::int64_t drop = qint<7>::codes.clamp(drops[step]);
    const auto moved = [](const row_of_multipliers& scale, std::int64_t bits) {
      return row_of_multipliers{scale.mantissas, scale.shifts + bits};
    };
    const term added =
        cell.through(cell.gates_of(gates, 0), "lut_it") * cell.through(of_candidate(cell.gates_of(sums, 1)), "lut_ct");
    const term kept = moved(cell.next_multipliers(), drop)(cell.through(cell.gates_of(gates, 2), "lut_ft") * c);
    const term memory = held(added.rounded_by(drop) + held(kept));
    const term shown = cell.through(cell.as_state(moved(to_table, -drop)(memory)), "lut_h");
    h = cell.as_state(to_output(cell.through(cell.gates_of(gates, 3), "lut_ot") * shown));
    c = cell.as_state(moved(cell.next_multipliers(), -drop)(memory));
    states.push_back(h);
  }
  set_recurrent_tops(in, recurrent_spelling::of(ops::lstm::name), {cell.sequence_of(states), h, c});
}

/// The gates are in the order reset, update, candidate.
REQUANT_LAZY void exact_gru(layer_import& in) {
  require(in.layer.top().format.bits == 8, "with 16 bits Compass shifts its biases again at each step, and loses them");
  integer_cell cell(in, 3);
  const bool is_per_channel = cell.multipliers() > 6;
  const row_of_multipliers of_state = cell.next_multipliers(is_per_channel ? 2 * cell.cells() : 1);
  const row_of_multipliers of_gates = cell.next_multipliers(is_per_channel ? 2 * cell.cells() : 1);
  const row_of_multipliers of_reset_state = cell.next_multipliers(is_per_channel ? cell.cells() : 1);
  const row_of_multipliers of_candidate = cell.next_multipliers(is_per_channel ? cell.cells() : 1);
  const row_of_multipliers of_update = cell.next_multipliers();
  const row_of_multipliers to_output = cell.next_multipliers();
  const term biases = stored_term(in, "biases").shaped({-1});
  const term from_inputs = cell.input_products() + cell.gates_of(biases, 0, 3);
  const term gate_weights = cell.gates_of(cell.state_weights(), 0, 2);
  const term candidate_weights = cell.gates_of(cell.state_weights(), 2);
  const auto reset_products = [&](const term& reset, const term& h) {
    if (in.layer.type != "GRUv1") return (reset * h).rounded_by(8).apply(ops::matmul::name, {candidate_weights});
    const term sums = h.apply(ops::matmul::name, {candidate_weights}) + cell.gates_of(biases, 3);
    return reset * sums.scaled(stored_multiplier(in.layer, "hidden_")).within(qint<8>::codes);
  };

  term h = codes_of(in, 1);
  std::vector<value_id> states;
  for (std::int64_t step = 0; step < cell.steps(); ++step) {
    const term sums = cell.at_step(from_inputs, step);
    const term gates = cell.through(
        of_gates(cell.gates_of(sums, 0, 2) + of_state(h.apply(ops::matmul::name, {gate_weights}))), "lut_rt");
    const term update = cell.gates_of(gates, 1);
    const term from_state = of_reset_state(reset_products(cell.gates_of(gates, 0), h));
    const term candidate = cell.through(of_candidate(cell.gates_of(sums, 2) + from_state), "lut_ht");
    h = cell.as_state(to_output(of_update((update * -1 + INT8_MAX) * candidate) + update * h));
    states.push_back(h);
  }
  set_recurrent_tops(in, recurrent_spelling::of(ops::gru::name), {cell.sequence_of(states), h});
}

}  // namespace requant::detail::compass
