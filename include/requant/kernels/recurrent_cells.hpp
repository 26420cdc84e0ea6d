// One time step of each kind of cell, and the walk along a sequence, written once for floats and for fixed point.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include <requant/core/function_ref.hpp>
#include <requant/kernels/bad_number.hpp>

namespace requant {

/// x[steps, batch, inputs] -> y[steps, directions, batch, hidden], with states of [directions, batch, hidden].
struct recurrent_shape {
  std::size_t steps = 0;
  std::size_t batch = 0;
  std::size_t inputs = 0;
  std::size_t hidden = 0;
  std::size_t gates = 0;
  std::size_t directions = 1;
  bool last_is_reversed = false;
  bool is_batch_first = false;  ///< in x, y and the states

  constexpr std::size_t gate_rows() const noexcept { return gates * hidden; }

  constexpr std::size_t row_of_x(std::size_t time, std::size_t sequence) const noexcept {
    return is_batch_first ? sequence * steps + time : time * batch + sequence;
  }

  constexpr std::size_t first_of_y(std::size_t time, std::size_t direction, std::size_t sequence) const noexcept {
    return hidden * (is_batch_first ? (sequence * steps + time) * directions + direction
                                    : (time * directions + direction) * batch + sequence);
  }

  constexpr std::size_t first_of_state(std::size_t direction, std::size_t sequence) const noexcept {
    return hidden * (is_batch_first ? sequence * directions + direction : direction * batch + sequence);
  }
};

namespace detail {

struct recurrent_output {
  enum : std::size_t { y, final_h, final_c };
};

/// What a cell works on at one time step of one sequence.
template <class Number>
struct cell_step {
  /// result = some rows of R times the state, plus their biases. It is the part of `recurrent` that has those rows.
  function_ref<void(std::size_t product, std::span<const Number> state, std::span<Number> result)> multiply;
  function_ref<void(std::size_t activation, std::span<Number> values)> apply;
  std::span<const Number> peepholes;
  std::optional<Number> clip;
  std::optional<Number> cell_clip;

  std::span<Number> gates;      ///< arrives as W x plus its bias
  std::span<Number> recurrent;  ///< as large, and free
  std::span<Number> h;
  std::span<Number> c;  ///< free in a cell without one

  /// The part of `all` that belongs to `count` gates.
  std::span<Number> of_gate(std::span<Number> all, std::size_t gate, std::size_t count = 1) const {
    return all.subspan(gate * h.size(), count * h.size());
  }

  /// values = activation(clip(values + terms))
  void activate(std::size_t activation, std::span<Number> values, std::span<const Number> terms) const {
    std::ranges::transform(values, terms, values.begin(), std::plus{});
    hold_within(clip, values);
    apply(activation, values);
  }

  static void hold_within(std::optional<Number> limit, std::span<Number> values) {
    if (!limit) return;
    std::ranges::transform(values, values.begin(), [&](Number x) { return std::clamp(x, Number{} - *limit, *limit); });
  }
};

constexpr kernel_fault check_lengths(const recurrent_shape& layer, std::span<const std::int64_t> lengths) noexcept {
  const auto steps = static_cast<std::int64_t>(layer.steps);
  for (const std::int64_t length : lengths) {
    if (length < 0 || length > steps) return bad_number{length, steps};
  }
  return {};
}

/// Takes the states h and c through one direction of one sequence. `advance(row of x)` makes a step, and
/// `write(recurrent_output, first, state)` stores a result. `lengths` is empty, or checked.
template <class Number, class Advance, class Write>
void walk_sequence(const recurrent_shape& layer, std::span<const std::int64_t> lengths, std::size_t direction,
                   std::size_t sequence, std::span<Number> h, std::span<Number> c, const Advance& advance,
                   const Write& write) {
  const std::size_t length = lengths.empty() ? layer.steps : static_cast<std::size_t>(lengths[sequence]);
  const bool is_reversed = layer.last_is_reversed && direction + 1 == layer.directions;
  for (std::size_t done = 0; done < length; ++done) {
    const std::size_t time = is_reversed ? length - 1 - done : done;
    advance(layer.row_of_x(time, sequence));
    write(recurrent_output::y, layer.first_of_y(time, direction, sequence), h);
  }
  write(recurrent_output::final_h, layer.first_of_state(direction, sequence), h);
  write(recurrent_output::final_c, layer.first_of_state(direction, sequence), c);

  std::ranges::fill(h, Number{});
  for (std::size_t time = length; time < layer.steps; ++time) {
    write(recurrent_output::y, layer.first_of_y(time, direction, sequence), h);
  }
}

}  // namespace detail

/// h = f(W x + R h)
struct plain_cell {
  template <class Number>
  void operator()(const detail::cell_step<Number>& now) const {
    now.multiply(0, now.h, now.recurrent);
    now.activate(0, now.gates, now.recurrent);
    std::ranges::copy(now.gates, now.h.begin());
  }
};

/// z, r = f(W x + R h); n = g(W x + R (r h)), or g(W x + r (R h)); h = (1 - z) n + z h.
/// Product 0 has the rows of z and r, and product 1 those of n.
struct gated_cell {
  bool linear_before_reset = false;

  template <class Number>
  void operator()(const detail::cell_step<Number>& now) const {
    const std::span update = now.of_gate(now.gates, 0);
    const std::span reset = now.of_gate(now.gates, 1);
    const std::span candidate = now.of_gate(now.gates, 2);
    const std::span remembered = now.of_gate(now.recurrent, 2);

    now.multiply(0, now.h, now.of_gate(now.recurrent, 0, 2));
    now.activate(0, now.of_gate(now.gates, 0, 2), now.of_gate(now.recurrent, 0, 2));
    if (linear_before_reset) {
      now.multiply(1, now.h, remembered);
      std::ranges::transform(remembered, reset, remembered.begin(), std::multiplies{});
    } else {
      std::ranges::transform(now.h, reset, reset.begin(), std::multiplies{});
      now.multiply(1, reset, remembered);
    }
    now.activate(1, candidate, remembered);
    for (std::size_t i = 0; i < now.h.size(); ++i) {
      now.h[i] = candidate[i] + update[i] * (now.h[i] - candidate[i]);
    }
  }
};

/// i, o, f = f(W x + R h + P c); c = f c + i g(W x + R h); h = o h(c). The output gate peeps at the new c.
struct memory_cell {
  bool input_forget = false;  ///< whether the forget gate is 1 - i

  template <class Number>
  void operator()(const detail::cell_step<Number>& now) const {
    enum : std::size_t { input, output, forget, candidate };
    const auto open = [&](std::size_t gate, std::size_t activation) {
      const std::span values = now.of_gate(now.gates, gate);
      if (gate != candidate && !now.peepholes.empty()) {
        for (std::size_t i = 0; i < values.size(); ++i) {
          values[i] = values[i] + now.peepholes[gate * values.size() + i] * now.c[i];
        }
      }
      now.activate(activation, values, now.of_gate(now.recurrent, gate));
      return values;
    };

    now.multiply(0, now.h, now.recurrent);
    const std::span admitted = open(input, 0);
    const std::span kept = open(forget, 0);
    const std::span news = open(candidate, 1);
    for (std::size_t i = 0; i < now.c.size(); ++i) {
      const Number old = input_forget ? now.c[i] - admitted[i] * now.c[i] : kept[i] * now.c[i];
      now.c[i] = old + admitted[i] * news[i];
    }
    now.hold_within(now.cell_clip, now.c);
    const std::span shown = open(output, 0);
    std::ranges::copy(now.c, now.h.begin());
    now.apply(2, now.h);
    std::ranges::transform(now.h, shown, now.h.begin(), std::multiplies{});
  }
};

}  // namespace requant
