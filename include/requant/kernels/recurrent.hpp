// RNN, GRU and LSTM on codes, with weights that are read where they lie.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include <requant/kernels/table/gates.ipp>

#include <requant/kernels/exact_products.hpp>
#include <requant/kernels/gate_numbers.hpp>
#include <requant/kernels/recurrent_cells.hpp>

namespace requant {

/// W or R of one direction. The last three lists have an entry for each row.
template <quantized_type Weight>
struct gate_weights {
  std::span<const storage_t<Weight>> weights;  ///< [gates * hidden, depth]
  std::span<const std::int32_t> zero_points;
  std::span<const multiplier> scales;  ///< from a sum to units of `gate_number`
  std::span<const gate_number> biases;
};

template <quantized_type InputWeight, quantized_type StateWeight>
struct recurrent_direction {
  gate_weights<InputWeight> input;
  gate_weights<StateWeight> state;
  std::span<const gate_function> activations;
  std::span<const gate_number> peepholes{};
};

/// The codes of a state or of y. One that is left out is read as zeros, or is not written.
template <class Pointer>
struct state_operand {
  constexpr state_operand() noexcept = default;

  /// Keeps referring to both.
  template <class Codes>
  state_operand(Codes&& elements, const state_codes& conversion) noexcept
      : codes{dtype_of<std::remove_reference_t<decltype(elements[0])>>,
              reinterpret_cast<decltype(Pointer::bytes)>(elements.data())},
        how(&conversion) {}

  Pointer codes{};
  const state_codes* how = nullptr;
};

struct recurrent_operands {
  std::span<const std::int64_t> lengths{};  ///< of each sequence, if they are not all `steps` long
  state_operand<detail::code_source> initial_h{};
  state_operand<detail::code_source> initial_c{};
  state_operand<detail::code_target> y{};
  state_operand<detail::code_target> final_h{};
  state_operand<detail::code_target> final_c{};
};

namespace kernels::inline REQUANT_TARGET {

/// `Cell` is `plain_cell`, `gated_cell` or `memory_cell`.
template <quantized_type In, quantized_type InputWeight, quantized_type StateWeight, class Cell,
          architecture Arch = best_arch>
struct recurrent {
  using direction_type = recurrent_direction<InputWeight, StateWeight>;

  recurrent_shape shape;
  Cell cell{};
  std::span<const direction_type> directions;
  std::int32_t input_zero = 0;
  int state_shift = 0;  ///< h meets R as 16-bit codes of 2^state_shift units
  std::optional<gate_number> clip{};
  std::optional<gate_number> cell_clip{};

  constexpr std::size_t scratch_bytes() const noexcept {
    return number_count() * sizeof(gate_number) + shape.hidden * sizeof(std::int16_t);
  }

  /// Fails for a length outside [0, steps]. `scratch` is aligned to 4 bytes.
  [[nodiscard]] kernel_fault operator()(std::span<const storage_t<In>> x, const recurrent_operands& operands,
                                        std::span<std::byte> scratch) const noexcept {
    REQUANT_ASSERT(x.size() == shape.steps * shape.batch * shape.inputs && scratch.size() >= scratch_bytes());
    REQUANT_ASSERT(directions.size() == shape.directions);
    if (const kernel_fault fault = detail::check_lengths(shape, operands.lengths)) return fault;
    for (std::size_t direction = 0; direction < shape.directions; ++direction) {
      for (std::size_t sequence = 0; sequence < shape.batch; ++sequence) {
        run_sequence(x.data(), operands, direction, sequence, scratch.data());
      }
    }
    return {};
  }

 private:
  constexpr std::size_t number_count() const noexcept { return 2 * (shape.gate_rows() + shape.hidden); }

  /// y = rows of the weights, from `first`, times x, plus their biases.
  template <class Code, class Weight>
  static void multiply_rows(const gate_weights<Weight>& given, std::size_t first, std::span<const Code> x,
                            std::int32_t zero_point, std::span<gate_number> y) noexcept {
    for (std::size_t i = 0, row = first; i < y.size(); ++i, ++row) {
      const std::int64_t sum =
          detail::centred_dot(x.data(), zero_point, &given.weights[row * x.size()], given.zero_points[row], x.size());
      const std::int64_t product = detail::rescale(sum, given.scales[row], rounding::ties_up);
      y[i] = gate_number::of_units(product + given.biases[row].units);
    }
  }

  static void read(const state_operand<detail::code_source>& stored, std::size_t first,
                   std::span<gate_number> state) noexcept {
    if (stored.how != nullptr) return stored.how->read(stored.codes + first, state);
    std::ranges::fill(state, gate_number{});
  }

  void run_sequence(const storage_t<In>* x, const recurrent_operands& operands, std::size_t direction,
                    std::size_t sequence, std::byte* scratch) const noexcept {
    const direction_type& parts = directions[direction];
    const std::span numbers(reinterpret_cast<gate_number*>(scratch), number_count());
    const std::span codes(reinterpret_cast<std::int16_t*>(scratch + numbers.size_bytes()), shape.hidden);
    const std::span gates = numbers.first(shape.gate_rows());
    const std::span products = numbers.subspan(gates.size(), gates.size());
    const std::span h = numbers.subspan(2 * gates.size(), shape.hidden);
    const std::span c = numbers.last(shape.hidden);

    const auto multiply_state = [&](std::size_t, std::span<const gate_number> state, std::span<gate_number> result) {
      detail::narrow_state(state, state_shift, codes);
      const auto first = static_cast<std::size_t>(result.data() - products.data());
      multiply_rows<std::int16_t>(parts.state, first, codes, 0, result);
    };
    const auto apply = [&](std::size_t activation, std::span<gate_number> values) {
      constexpr auto apply_curve = detail::filled_section<detail::gate_kernels, Arch>().apply_curve;
      detail::apply_gate_function(apply_curve, parts.activations[activation], values);
    };
    const auto advance = [&](std::size_t row) {
      multiply_rows<storage_t<In>>(parts.input, 0, {x + row * shape.inputs, shape.inputs}, input_zero, gates);
      cell(detail::cell_step<gate_number>{multiply_state, apply, parts.peepholes, clip, cell_clip, gates, products, h,
                                          c});
    };
    const std::array outputs{&operands.y, &operands.final_h, &operands.final_c};
    const auto write = [&](std::size_t index, std::size_t first, std::span<const gate_number> state) {
      if (outputs[index]->how != nullptr) outputs[index]->how->write(state, outputs[index]->codes + first);
    };

    read(operands.initial_h, shape.first_of_state(direction, sequence), h);
    read(operands.initial_c, shape.first_of_state(direction, sequence), c);
    detail::walk_sequence(shape, operands.lengths, direction, sequence, h, c, advance, write);
  }
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
