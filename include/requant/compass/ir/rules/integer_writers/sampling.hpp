// Writing the layers that sample along a grid or in crops, in integers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/rules/integer_writers/parameters.hpp>
#include <requant/compass/ir/rules/sampling.hpp>

namespace requant::detail::compass {

/// Along an axis of `size` pixels, a place on the grid is `half_span` pixels for each unit from the middle.
struct grid_axis {
  double middle;
  double half_span;
  int shift;  ///< the fraction bits with which words hold the image and a margin

  REQUANT_LAZY grid_axis(std::int64_t size, bool aligns_corners)
      : middle(static_cast<double>(size - 1) / 2),
        half_span(aligns_corners ? middle : middle + 0.5),
        shift(std::min(fraction_bits_for(static_cast<double>(size + 2)), 10)) {
    require(shift > 0, "an axis of ", size, " pixels is too long");
  }

  /// The two tables that take a byte of the grid to a pixel and a fraction.
  REQUANT_LAZY void set_tables(layer& target, std::string_view letter, const port& grid, bool is_nearest) const {
    const double one = power_of_two(shift);
    const auto place = [&](double unit) {
      const double exact = middle + unit * half_span;
      return is_nearest ? std::nearbyint(exact) : std::nearbyint(exact * one) / one;
    };
    port fractions = plain_port(dtype::uint16, {});
    fractions.scale = static_cast<float>(one);
    set_table(target, text("lut", letter), grid, words(1), [&](double unit) { return std::floor(place(unit)); });
    set_table(target, text(letter, "_terp"), grid, fractions,
              [&](double unit) { return place(unit) - std::floor(place(unit)); });
  }
};

/// A grid of signed bytes goes through tables, and any other through multipliers.
REQUANT_LAZY void write_integer_grid_sample(node_export& out) {
  const port x = out.bottom(0);
  if (x.rank() != 4) {
    leave_integers(out);
    add_grid_sample(out);
    return;
  }
  const auto op = out.as<ops::grid_sample>();
  const bool has_tables = out.bottom(1).format == format_of(dtype::int8);
  const port grid = has_tables ? out.bottom(1) : read_as(out, 1, words_reaching(greatest_magnitude(out.bottom(1))));
  compute_as(out, 0, x);
  layer& added = add_grid_sample(out);
  std::vector<multiplier> scales;
  for (const auto& [letter, size] : {std::pair{"x", x.extents[2]}, std::pair{"y", x.extents[1]}}) {
    const grid_axis axis(size, op.align_corners);
    added.set(text("coordinate_", letter, "_shift"), axis.shift);
    scales.push_back(rescaling(axis.half_span * power_of_two(axis.shift) / grid.scale));
    require(scales.back().shift >= 0, "its grid is too coarse");
    if (has_tables) axis.set_tables(added, letter, grid, op.mode == "nearest");
  }
  set_multiplier_list(added, scales);
}

/// Compass would sample a crop of one row or column at its edge, and not in its middle.
REQUANT_LAZY void write_integer_crop_and_resize(node_export& out) {
  constexpr int fraction_bits = 12;
  const auto op = out.as<ops::crop_and_resize>();
  if (std::min(op.output_height, op.output_width) == 1) {
    leave_integers(out);
    add_crop_and_resize(out);
    return;
  }
  const real_range held = span_of(out.bottom(0));
  if (op.extrapolation_value < held.min || op.extrapolation_value > held.max) {
    read_as(out, 0,
            words_reaching(std::max<double>(greatest_magnitude(out.bottom(0)), std::abs(op.extrapolation_value))));
  }
  read_as(out, 1, words(power_of_two(fraction_bits)));
  const port y = compute_as(out, 0, out.bottom(0));
  layer& added = add_crop_and_resize(out);
  added.set("extrapolation_value", code_for(op.extrapolation_value, y));
  set_multiplier(added, {1, fraction_bits});
}

}  // namespace requant::detail::compass
