// The layers that read an image within regions or along a grid, in the integers of a quantized model.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/compass/ir/rules/sampling.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// The images of a bottom, to be read at whole pixels.
class pixel_reader {
 public:
  REQUANT_LAZY pixel_reader(layer_import& in, std::size_t index)
      : extents_(extents_of(in.layer.bottom(index), 4)), pixels_(codes_of(in, index).shaped({-1, extents_[3]})) {}

  std::int64_t images() const noexcept { return extents_[0]; }
  std::int64_t height() const noexcept { return extents_[1]; }
  std::int64_t width() const noexcept { return extents_[2]; }

  /// The channels at each place, on a new last axis. A place outside the image reads its border.
  REQUANT_LAZY term operator()(const term& image, const term& row, const term& column) const {
    return pixels_.gathered((image * height() + row.within({0, height() - 1})) * width() +
                            column.within({0, width() - 1}));
  }

  /// The same for a pixel's number within its image.
  REQUANT_LAZY term operator()(const term& image, const term& pixel) const {
    return pixels_.gathered(image * (height() * width()) + pixel);
  }

 private:
  shape extents_;
  term pixels_;
};

/// With a last axis of 1, so that it broadcasts against channels.
REQUANT_LAZY term for_channels(layer_import& in, const term& places) { return {in, in.unsqueeze(places, {-1})}; }

/// A place along one axis: the pixel before it, and how far past that it lies, in 2^-shift.
struct fractional_place {
  term pixel;
  term past;
  std::int64_t shift;
};

/// Across the two rows, and then between them, rounding down each time. `read(row, column)` gives pixels.
template <class Read>
term interpolated(layer_import& in, const fractional_place& y, const fractional_place& x, const Read& read) {
  const auto between = [&](const term& first, const term& second, const fractional_place& place) {
    return first + (((second - first) * for_channels(in, place.past)) >> place.shift);
  };
  const auto across = [&](const term& row) { return between(read(row, x.pixel), read(row, x.pixel + 1), x); };
  return between(across(y.pixel), across(y.pixel + 1), y);
}

/// Where the grid samples along axis 0, which is x, or 1. Bytes go through tables, and words through a multiplier.
REQUANT_LAZY fractional_place place_on_grid(layer_import& in, std::int64_t axis, std::int64_t size) {
  const char* const letter = axis == 0 ? "x" : "y";
  const std::int64_t shift = integer_within(in.layer, text("coordinate_", letter, "_shift"), {0, 31});
  if (in.layer.bottom(1).format.bits <= 8) {
    require(in.layer.bottom(1).format == format_of(dtype::int8), "a grid of bytes must be signed");
    const term position = codes_of(in, 1).gathered(in.integer(axis), 3) - INT8_MIN;
    return {position.through(text("lut", letter), 8), position.through(text(letter, "_terp"), 8), shift};
  }
  const multiplier scale = listed_multipliers(in.layer, 2)[axis];
  require(shift > 0 && scale.shift >= 0, "its shifts are out of range");
  const std::int64_t half = std::int64_t{1} << (shift - 1);
  const term offset = (steps_of(in, 1).gathered(in.integer(axis), 3) * scale.mantissa) >> scale.shift;
  term place = (offset + (size - 1) * half).within(qint<16>::codes);
  if (sampling_mode(in.layer) == "nearest") place = (place + half).within(qint<16>::codes);
  return {place >> shift, place & (2 * half - 1), shift};
}

REQUANT_LAZY void exact_grid_sample(layer_import& in) {
  const pixel_reader pixels(in, 0);
  const term images = numbered_term(in, {extents_of(in.layer.bottom(1), 4)[0], 1, 1});
  const bool has_zeros = in.layer.choice("padding_mode", {"ZEROS", "BORDER"}) == "ZEROS";
  const auto read = [&](const term& row, const term& column) {
    const term found = pixels(images, row, column);
    if (!has_zeros) return found;
    const term margin =
        row.at_most(column).at_most(row * -1 + (pixels.height() - 1)).at_most(column * -1 + (pixels.width() - 1));
    return for_channels(in, margin).if_below(0, -in.layer.bottom(0).zp, found);
  };
  const fractional_place x = place_on_grid(in, 0, pixels.width());
  const fractional_place y = place_on_grid(in, 1, pixels.height());
  const term sampled = sampling_mode(in.layer) == "nearest" ? read(y.pixel, x.pixel) : interpolated(in, y, x, read);
  in.set_top(0, sampled.within(in.layer.top().codes));
}

/// Places are in the boxes' codes times pixels, which the layer's multiplier takes to pixels.
REQUANT_LAZY void exact_crop_and_resize(layer_import& in) {
  const pixel_reader pixels(in, 0);
  const shape size = integer_pair(in.layer, "crop_size");
  const multiplier scale = stored_multiplier(in.layer);
  require(scale.mantissa > 0 && scale.shift > 0 && scale.shift < 40, "its multiplier is out of range");
  const term boxes = codes_of(in, 1).shaped({-1, 4});
  const auto places_along = [&](std::int64_t axis, std::int64_t pixel_count, const shape& layout) {
    const std::int64_t count = size[axis];
    require_table({count});
    const term first = boxes.at(axis, 1) * (pixel_count - 1);
    const term span = boxes.at(axis + 2, 1) * (pixel_count - 1) - first;
    const term step = count > 1 ? (span * 256 / (count - 1)) >> 8 : span * 0;
    return (first + step * first.with(counting(in, 0, count))).shaped(layout);
  };
  const term y = places_along(0, pixels.height(), {-1, size[0], 1});
  const term x = places_along(1, pixels.width(), {-1, 1, size[1]});
  const auto split = [&](const term& place) {
    const term pixel = (place * scale.mantissa) >> scale.shift;
    return fractional_place{pixel, (place - (pixel << scale.shift) / scale.mantissa) * scale.mantissa, scale.shift};
  };
  const auto nearest = [&](const term& place) {
    return (place * scale.mantissa + (std::int64_t{1} << (scale.shift - 1))) >> scale.shift;
  };
  const term images = codes_of(in, 2).shaped({-1, 1, 1});
  const auto read = [&](const term& row, const term& column) { return pixels(images, row, column); };
  const fractional_place row = split(y);
  const fractional_place column = split(x);
  const term sampled =
      sampling_mode(in.layer) == "nearest" ? read(nearest(y), nearest(x)) : interpolated(in, row, column, read);
  const term margin =
      y.at_most(x).at_most(row.pixel * -1 + (pixels.height() - 1)).at_most(column.pixel * -1 + (pixels.width() - 1));
  in.set_top(0, for_channels(in, margin).if_below(0, number_in(in.layer, "extrapolation_value"), sampled));
}

/// `spatial` has 16 fraction bits, and corners round half up.
REQUANT_LAZY void exact_max_roi_pool(layer_import& in) {
  const shape y = extents_of(in.layer.top(), 4);
  const shape spatial = integer_pair(in.layer, "spatial");
  const term regions = steps_of(in, 1).shaped({-1, 5}).gathered(in.integers(swapped_region_columns()), 1);
  const term factors = constant_term(in, {5}, {1 << 16, spatial[1], spatial[0], spatial[1], spatial[0]});
  const value_id corners =
      as_unit_codes(in, ((regions * factors + (1 << 15)) >> 16).within(qint<16>::codes), qint<16>::codes);
  const code_range codes = in.layer.bottom(0).format.codes();
  const value_id pooled = in.main(ops::max_roi_pool::name, {as_unit_codes(in, in.raw(0), codes), corners},
                                  {{"pooled_shape", shape{y[1], y[2]}}, {"round_half_up", 1}});
  in.set_top(0, in.plain(in.labelled(pooled, unit_codes(codes))));
}

/// The tables hold each axis's coordinates, with `multiplier_bits` fraction bits. Theta's zero point is not taken off.
REQUANT_LAZY void exact_affine_grid(layer_import& in) {
  const auto axes = static_cast<std::size_t>(extents_of(in.layer.bottom(0), 3)[1]);
  require(axes == 2 || axes == 3, "it must have 2 or 3 spatial axes");
  const shape grid = extents_of(in.layer.top(), axes + 2);
  shape columns(axes + 2, 1);
  columns.front() = grid.front();
  columns.back() = grid.back();
  const term theta = codes_of(in, 0);
  const auto column = [&](std::size_t index) { return theta.at(static_cast<std::int64_t>(index), 2).shaped(columns); };
  term places =
      column(axes) << (in.layer.has("multiplier_bits") ? integer_within(in.layer, "multiplier_bits", {0, 31}) : 0);
  shape layout{1};
  for (std::size_t axis = 0; axis < axes; ++axis) {
    layout.insert(layout.begin(), grid[axes - axis]);
    places = places +
             column(axis) * constant_term(in, layout, in.layer.numbers(std::array{"w_lut", "h_lut", "d_lut"}[axis]));
    layout.front() = 1;
  }
  set_rescaled_top(in, places.within(qint<32>::codes));
}

}  // namespace requant::detail::compass
