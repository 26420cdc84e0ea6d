// Runs a cell along each sequence of a batch, in each direction.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/graph/shared_function.hpp>
#include <requant/ops/real_operands.hpp>
#include <requant/ops/recurrent/cells.hpp>
#include <requant/ops/recurrent/layer.hpp>

namespace requant::detail {

/// What depends on the number type but not on the cell.
template <class Number>
struct recurrent_parts {
  using input_product = shared_function<void(const frame&, std::span<Number> gates)>;
  using reader = shared_function<void(const frame&, std::size_t first, std::span<Number>)>;
  using writer = shared_function<void(const frame&, std::size_t first, std::span<const Number>)>;
};

/// `Form` makes, for its `number` type, the products with W and R, the activations, and the conversions of the states
/// and outputs. W x is one matrix product over all time steps; then each direction of each sequence is a task.
template <class Form>
class sequence_step {
 public:
  using number = typename Form::number;
  using cell_function = shared_function<void(const cell_step<number>&)>;

  sequence_step(plan_context& context, const recurrent_layer& layer, const Form& form, cell_function cell)
      : layer_(layer),
        cell_(std::move(cell)),
        gates_(context.reserve<number>(element_count(layer.y_shape()) * layer.gates)),
        work_(context.reserve_per_worker<number>(layer.gate_rows() + 2 * layer.hidden)) {
    if (context.has_input(recurrent_input::lengths)) context.read_as(recurrent_input::lengths, dtype::int64);
    for (std::size_t direction = 0; direction < layer.directions; ++direction) {
      if (gates_.count > 0)
        from_input_.push_back(form.input_product({recurrent_input::w, direction, 0, layer.gate_rows()}));
      cells_.push_back(parts_of(context, form, direction));
    }
    for (const std::size_t index : {recurrent_input::initial_h, recurrent_input::initial_c}) {
      read_state_.push_back(context.has_input(index) ? form.reader(index) : read_zeros);
    }
    for (const std::size_t index : {recurrent_output::y, recurrent_output::final_h, recurrent_output::final_c}) {
      write_.push_back(context.has_output(index) ? form.writer(index) : write_nothing);
    }
  }

  void operator()(const frame& run) const {
    for (const std::int64_t length : run.input<std::int64_t>(recurrent_input::lengths)) {
      require(length >= 0 && std::cmp_less_equal(length, layer_.steps), "the sequence length ", length,
              " is outside [0, ", layer_.steps, "]");
    }
    for (std::size_t direction = 0; direction < from_input_.size(); ++direction) {
      from_input_[direction](run, gates_of(run, direction));
    }
    run.parallel_for(layer_.directions * layer_.batch, [&](std::size_t task, std::size_t worker) {
      run_sequence(run, worker, task / layer_.batch, task % layer_.batch);
    });
  }

 private:
  static void read_zeros(const frame&, std::size_t, std::span<number> state) { std::ranges::fill(state, number{}); }
  static void write_nothing(const frame&, std::size_t, std::span<const number>) {}

  cell_parts<number> parts_of(plan_context& context, const Form& form, std::size_t direction) const {
    cell_parts<number> parts;
    std::size_t first = 0;
    for (const std::size_t gates : layer_.gates_of_product) {
      parts.products.push_back(form.state_product({recurrent_input::r, direction, first, gates * layer_.hidden}));
      first += gates * layer_.hidden;
    }
    const std::size_t activations = layer_.activations.size() / layer_.directions;
    for (std::size_t i = 0; i < activations; ++i) {
      parts.activations.push_back(form.activation(direction * activations + i));
    }
    if (context.has_input(recurrent_input::peepholes)) {
      const std::vector<float> reals = to_vector<float>(real_constant(context, recurrent_input::peepholes));
      for (const float real : std::span(reals).subspan(direction * 3 * layer_.hidden, 3 * layer_.hidden)) {
        parts.peepholes.push_back(number(real));
      }
    }
    if (layer_.clip) parts.clip = number(*layer_.clip);
    if (layer_.cell_clip) parts.cell_clip = number(*layer_.cell_clip);
    return parts;
  }

  std::span<number> gates_of(const frame& run, std::size_t direction) const noexcept {
    const std::size_t size = gates_.count / layer_.directions;
    return run.get(gates_).subspan(direction * size, size);
  }

  void run_sequence(const frame& run, std::size_t worker, std::size_t direction, std::size_t sequence) const {
    const std::span lengths = run.input<std::int64_t>(recurrent_input::lengths);
    const std::size_t length = lengths.empty() ? layer_.steps : static_cast<std::size_t>(lengths[sequence]);
    const bool is_reversed = layer_.last_is_reversed && direction + 1 == layer_.directions;
    const std::size_t state = layer_.first_of_state(direction, sequence);
    const std::size_t rows = layer_.gate_rows();
    const std::span work = run.get(work_, worker);
    const std::span h = work.subspan(rows, layer_.hidden);
    const std::span c = work.last(layer_.hidden);

    read_state_[0](run, state, h);
    read_state_[1](run, state, c);
    for (std::size_t done = 0; done < length; ++done) {
      const std::size_t time = is_reversed ? length - 1 - done : done;
      const std::span gates = gates_of(run, direction).subspan(layer_.row_of_x(time, sequence) * rows, rows);
      cell_({cells_[direction], run, worker, gates, work.first(rows), h, c});
      write_[recurrent_output::y](run, layer_.first_of_y(time, direction, sequence), h);
    }
    write_[recurrent_output::final_h](run, state, h);
    write_[recurrent_output::final_c](run, state, c);

    std::ranges::fill(h, number{});
    for (std::size_t time = length; time < layer_.steps; ++time) {
      write_[recurrent_output::y](run, layer_.first_of_y(time, direction, sequence), h);
    }
  }

  recurrent_layer layer_;
  cell_function cell_;
  scratch<number> gates_;
  scratch<number> work_;
  std::vector<typename recurrent_parts<number>::input_product> from_input_;
  std::vector<cell_parts<number>> cells_;
  std::vector<typename recurrent_parts<number>::reader> read_state_;
  std::vector<typename recurrent_parts<number>::writer> write_;
};

/// The biases of some rows; zeros if there are none.
REQUANT_LAZY std::vector<float> biases_of(plan_context& context, const recurrent_layer& layer,
                                          const weight_rows& rows) {
  if (!context.has_input(recurrent_input::bias)) return std::vector<float>(rows.count);
  const std::vector<float> all = to_vector<float>(real_constant(context, recurrent_input::bias));
  const std::span wanted = std::span(all).subspan(layer.first_bias(rows), rows.count);
  return {wanted.begin(), wanted.end()};
}

/// Tells apart the packed weights of a node.
REQUANT_LAZY std::string packing_key(const weight_rows& rows, std::size_t vectors) {
  return text(rows.input, " ", rows.direction, " ", rows.first, " ", vectors);
}

}  // namespace requant::detail
