// Runs a cell along each sequence of a batch, in each direction.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/graph/shared_function.hpp>
#include <requant/ops/real_operands.hpp>
#include <requant/ops/recurrent/layer.hpp>

namespace requant::detail {

/// The weights and functions of one direction of a layer.
template <class Number>
struct cell_parts {
  /// y = some rows of R times h, plus their biases.
  using state_product = shared_function<void(const frame&, std::size_t worker, std::span<const Number> h, Number* y)>;

  std::vector<state_product> products;
  std::vector<shared_function<void(std::span<Number>)>> activations;
  std::vector<Number> peepholes;
  std::optional<Number> clip;
  std::optional<Number> cell_clip;
};

/// Those of one direction; none if the layer has none.
template <class Number>
std::vector<Number> peepholes_of(plan_context& context, const recurrent_layer& layer, std::size_t direction) {
  if (!context.has_input(recurrent_input::peepholes)) return {};
  const std::vector<float> all = to_vector<float>(real_constant(context, recurrent_input::peepholes));
  const std::span wanted = std::span(all).subspan(direction * 3 * layer.hidden, 3 * layer.hidden);
  return std::vector<Number>(wanted.begin(), wanted.end());
}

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
    if (const kernel_fault bad = check_lengths(layer_, run.input<std::int64_t>(recurrent_input::lengths))) {
      fail("the sequence length ", bad->found, " is outside [0, ", bad->limit, "]");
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
    parts.peepholes = peepholes_of<number>(context, layer_, direction);
    if (layer_.clip) parts.clip = number(*layer_.clip);
    if (layer_.cell_clip) parts.cell_clip = number(*layer_.cell_clip);
    return parts;
  }

  std::span<number> gates_of(const frame& run, std::size_t direction) const noexcept {
    const std::size_t size = gates_.count / layer_.directions;
    return run.get(gates_).subspan(direction * size, size);
  }

  void run_sequence(const frame& run, std::size_t worker, std::size_t direction, std::size_t sequence) const {
    const cell_parts<number>& parts = cells_[direction];
    const std::size_t state = layer_.first_of_state(direction, sequence);
    const std::size_t rows = layer_.gate_rows();
    const std::span work = run.get(work_, worker);
    const std::span h = work.subspan(rows, layer_.hidden);
    const std::span c = work.last(layer_.hidden);

    const auto multiply = [&](std::size_t product, std::span<const number> given, std::span<number> result) {
      parts.products[product](run, worker, given, result.data());
    };
    const auto apply = [&](std::size_t activation, std::span<number> values) { parts.activations[activation](values); };
    const auto advance = [&](std::size_t row) {
      const std::span gates = gates_of(run, direction).subspan(row * rows, rows);
      cell_({multiply, apply, parts.peepholes, parts.clip, parts.cell_clip, gates, work.first(rows), h, c});
    };
    const auto write = [&](std::size_t index, std::size_t first, std::span<const number> result) {
      write_[index](run, first, result);
    };

    read_state_[0](run, state, h);
    read_state_[1](run, state, c);
    walk_sequence(layer_, run.input<std::int64_t>(recurrent_input::lengths), direction, sequence, h, c, advance, write);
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
