// One time step of each kind of cell, written once for floats and for fixed point.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <requant/graph/frame.hpp>
#include <requant/graph/shared_function.hpp>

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

/// What a cell works on at one time step of one sequence.
template <class Number>
struct cell_step {
  const cell_parts<Number>& parts;
  const frame& run;
  std::size_t worker;
  std::span<Number> gates;      ///< arrives as W x plus its bias
  std::span<Number> recurrent;  ///< as large, and free
  std::span<Number> h;
  std::span<Number> c;  ///< free in a cell without one

  /// The part of `all` that belongs to `count` gates.
  std::span<Number> of_gate(std::span<Number> all, std::size_t gate, std::size_t count = 1) const {
    return all.subspan(gate * h.size(), count * h.size());
  }

  void multiply(std::size_t product, std::span<const Number> state, std::span<Number> result) const {
    parts.products[product](run, worker, state, result.data());
  }

  /// values = activation(clip(values + terms))
  void activate(std::size_t activation, std::span<Number> values, std::span<const Number> terms) const {
    std::ranges::transform(values, terms, values.begin(), std::plus{});
    hold_within(parts.clip, values);
    parts.activations[activation](values);
  }

  static void hold_within(std::optional<Number> limit, std::span<Number> values) {
    if (!limit) return;
    std::ranges::transform(values, values.begin(), [&](Number x) { return std::clamp(x, Number{} - *limit, *limit); });
  }
};

/// h = f(W x + R h)
struct plain_cell {
  template <class Number>
  void operator()(const cell_step<Number>& step) const {
    step.multiply(0, step.h, step.recurrent);
    step.activate(0, step.gates, step.recurrent);
    std::ranges::copy(step.gates, step.h.begin());
  }
};

/// z, r = f(W x + R h); n = g(W x + R (r h)), or g(W x + r (R h)); h = (1 - z) n + z h.
/// Product 0 has the rows of z and r, and product 1 those of n.
struct gated_cell {
  bool linear_before_reset = false;

  template <class Number>
  void operator()(const cell_step<Number>& step) const {
    const std::span update = step.of_gate(step.gates, 0);
    const std::span reset = step.of_gate(step.gates, 1);
    const std::span candidate = step.of_gate(step.gates, 2);
    const std::span remembered = step.of_gate(step.recurrent, 2);

    step.multiply(0, step.h, step.recurrent);
    step.activate(0, step.of_gate(step.gates, 0, 2), step.of_gate(step.recurrent, 0, 2));
    if (linear_before_reset) {
      step.multiply(1, step.h, remembered);
      std::ranges::transform(remembered, reset, remembered.begin(), std::multiplies{});
    } else {
      std::ranges::transform(step.h, reset, reset.begin(), std::multiplies{});
      step.multiply(1, reset, remembered);
    }
    step.activate(1, candidate, remembered);
    for (std::size_t i = 0; i < step.h.size(); ++i) {
      step.h[i] = candidate[i] + update[i] * (step.h[i] - candidate[i]);
    }
  }
};

/// i, o, f = f(W x + R h + P c); c = f c + i g(W x + R h); h = o h(c). The output gate peeps at the new c.
struct memory_cell {
  bool input_forget = false;  ///< whether the forget gate is 1 - i

  template <class Number>
  void operator()(const cell_step<Number>& step) const {
    enum : std::size_t { input, output, forget, candidate };
    const auto open = [&](std::size_t gate, std::size_t activation) {
      const std::span values = step.of_gate(step.gates, gate);
      if (gate != candidate && !step.parts.peepholes.empty()) {
        for (std::size_t i = 0; i < values.size(); ++i) {
          values[i] = values[i] + step.parts.peepholes[gate * values.size() + i] * step.c[i];
        }
      }
      step.activate(activation, values, step.of_gate(step.recurrent, gate));
      return values;
    };

    step.multiply(0, step.h, step.recurrent);
    const std::span admitted = open(input, 0);
    const std::span kept = open(forget, 0);
    const std::span news = open(candidate, 1);
    for (std::size_t i = 0; i < step.c.size(); ++i) {
      const Number old = input_forget ? step.c[i] - admitted[i] * step.c[i] : kept[i] * step.c[i];
      step.c[i] = old + admitted[i] * news[i];
    }
    step.hold_within(step.parts.cell_clip, step.c);
    const std::span shown = open(output, 0);
    std::ranges::copy(step.c, step.h.begin());
    step.parts.activations[2](step.h);
    std::ranges::transform(step.h, shown, step.h.begin(), std::multiplies{});
  }
};

}  // namespace requant::detail
