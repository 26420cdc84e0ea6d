// The fixed-point numbers of an integer cell: its activations, and the ways between them and codes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/code_operands.hpp>
#include <requant/kernels/table/gates.hpp>
#include <requant/quant/encoding.hpp>
#include <requant/quant/rounding.hpp>

namespace requant {

/// A number with 16 bits after the point, whose arithmetic saturates. `gate_number::of_units(n)` is n / 2^16.
using gate_number = detail::q16;

/// An activation of a cell.
struct gate_function {
  enum class form : std::uint8_t {
    curve,     ///< a table of x / 2^input_shift, times 2^output_shift, plus x times the slope of its side of zero
    clip,      ///< from `low` to `high`
    sign_bit,  ///< 1 below zero, and else 0
  };

  form kind = form::curve;
  std::span<const std::int16_t> entries{};  ///< 1,025, over all 16-bit numbers
  int input_shift = 0;
  int output_shift = 0;
  gate_number slope_below{};
  gate_number slope_above{};
  gate_number low{};
  gate_number high{};
};

/// The integers that take a state from codes of 8 or 16 bits to gate numbers, and back.
class state_codes {
 public:
  constexpr explicit state_codes(const encoding& stored) noexcept
      : codes_{stored.map.zero_point, stored.codes},
        to_units_(multiplier::nearest(stored.map.scale / gate_number::unit)),
        to_steps_(multiplier::nearest(gate_number::unit / stored.map.scale)) {}

  REQUANT_LAZY void read(detail::code_source x, std::span<gate_number> state) const noexcept {
    detail::visit_quantized(x.type, [&]<class Q>(Q) {
      std::ranges::transform(std::span(x.as<storage_t<Q>>(), state.size()), state.begin(), [this](storage_t<Q> code) {
        return gate_number::of_units(detail::rescale(code - codes_.zero_point, to_units_, rounding::ties_up));
      });
    });
  }

  REQUANT_LAZY void write(std::span<const gate_number> state, detail::code_target y) const noexcept {
    detail::visit_quantized(y.type, [&]<class Q>(Q) {
      std::ranges::transform(state, y.as<storage_t<Q>>(), [this](gate_number x) {
        return codes_.encode<storage_t<Q>>(detail::rescale(x.units, to_steps_, rounding::ties_up));
      });
    });
  }

 private:
  detail::output_codes codes_;
  multiplier to_units_;
  multiplier to_steps_;
};

namespace detail {

REQUANT_LAZY void apply_gate_function(decltype(gate_kernels::apply_curve) apply_curve, const gate_function& function,
                                      std::span<q16> values) noexcept {
  if (function.kind == gate_function::form::clip) {
    std::ranges::transform(values, values.begin(),
                           [&](q16 x) { return std::min(std::max(x, function.low), function.high); });
  } else if (function.kind == gate_function::form::sign_bit) {
    constexpr q16 one = q16::of_units(1 << q16::fraction_bits);
    std::ranges::transform(values, values.begin(), [one](q16 x) { return x < q16{} ? one : q16{}; });
  } else {
    apply_curve({function.entries.data(), function.input_shift, function.output_shift, function.slope_below,
                 function.slope_above},
                values);
  }
}

/// A state meets R as 16-bit codes of 2^shift units.
REQUANT_LAZY void narrow_state(std::span<const q16> state, int shift, std::span<std::int16_t> codes) noexcept {
  std::ranges::transform(state, codes.begin(),
                         [shift](q16 x) { return saturate<qint<16>>(shift_right_rounded(x.units, shift)); });
}

}  // namespace detail
}  // namespace requant
