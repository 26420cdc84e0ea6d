// Fills the section of gates.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/float_rows.hpp>
#include <requant/kernels/table/gates.hpp>

namespace requant::detail::inline REQUANT_TARGET {

inline void gates_from_sums(const dense::sum_block& block, std::span<const multiplier> scales, const q16* biases,
                            q16* y) noexcept {
  const dense::output_region region = block.region;
  for (std::size_t row = 0; row < region.rows; ++row) {
    q16* gates = y + (region.first_row + row) * scales.size();
    for (std::size_t i = 0, column = region.first_column; i < region.columns; ++i, ++column) {
      const std::int64_t product = rescale(block.at(row, i), scales[column], rounding::ties_up);
      gates[column] = q16::of_units(product + biases[column].units);
    }
  }
}

inline void apply_gate_curve(gate_curve curve, std::span<q16> values) noexcept {
  constexpr std::int32_t lowest = qint<16>::codes.min;
  const interpolated_view table{.entries = {curve.entries, gate_curve::size}, .first = lowest, .spacing_bits = 6};
  const auto bend = [table, in = curve.input_shift, out = curve.output_shift](q16 x) {
    return q16::of_units(table((x.units + (1 << in) / 2) >> in) << out);
  };
  if (curve.slope_below == q16{} && curve.slope_above == q16{}) {
    for (q16& x : values) {
      x = bend(x);
    }
  } else {
    for (q16& x : values) {
      x = bend(x) + x * (x < q16{} ? curve.slope_below : curve.slope_above);
    }
  }
}

template <class Arch>
constexpr void fill_section(gate_kernels& section) noexcept {
  section.from_sums = gates_from_sums;
  section.apply_curve = apply_gate_curve;
  section.float_sigmoid = [](std::span<float> values) noexcept {
    float* x = values.data();
    fill_floats<Arch>(x, values.size(), [x](auto at) { return 1.0F / (1.0F + xsimd::exp(-at(x))); });
  };
  section.float_tanh = [](std::span<float> values) noexcept {
    float* x = values.data();
    fill_floats<Arch>(x, values.size(), [x](auto at) { return xsimd::tanh(at(x)); });
  };
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(gate_kernels)
