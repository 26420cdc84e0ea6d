// RoiAlign and PyramidROIAlign, in the integers of a quantized model. Terms are [regions, output rows, samples of a
// row, output columns, samples of a column], or broadcast to that.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/compass/ir/rules/integer/sampling.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// The samples along one axis: the two pixels around each, and their weights.
struct axis_samples {
  std::array<term, 2> pixels;
  std::array<term, 2> weights;

  /// From places with `shift` fraction bits.
  REQUANT_LAZY static axis_samples around(const term& place, std::int64_t shift) {
    const term low = place >> shift;
    const term past = place - (low << shift);
    return {{low, low + 1}, {past * -1 + (std::int64_t{1} << shift), past}};
  }

  /// From the last of `size` pixels on, that one has the `whole` weight.
  REQUANT_LAZY axis_samples held_to(std::int64_t size, const term& whole) const {
    const term is_inside = pixels[0].if_below(size - 1, 1, 0);
    return {{pixels[0].at_most(size - 1), pixels[1].at_most(size - 1)},
            {is_inside.picks(weights[0], whole), weights[1] * is_inside}};
  }
};

/// The numbers of the outputs, and of the samples of each, along axis 0 or 1.
struct sample_numbers {
  term output;
  term sample;

  REQUANT_LAZY static sample_numbers along(layer_import& in, std::size_t axis, std::int64_t samples) {
    const auto numbered_on = [&](std::size_t position, std::int64_t count) {
      shape extents(5, 1);
      extents[position] = count;
      return numbered_term(in, extents);
    };
    return {numbered_on(1 + 2 * axis, extents_of(in.layer.top(), 4)[1 + axis]), numbered_on(2 + 2 * axis, samples)};
  }

  /// Each sample lies in the middle of its share of an output.
  REQUANT_LAZY term places(const term& start, const term& step, const term& half_share) const {
    return start + step * output + half_share * (sample * 2 + 1);
  }
};

/// The sum or the greatest of the four weighted pixels of each sample. `read(row, column)` gives pixels.
template <class Read, class Narrow>
term weighted_corners(layer_import& in, const std::array<axis_samples, 2>& axes, bool takes_greatest, const Read& read,
                      const Narrow& narrowed) {
  const auto corner = [&](std::size_t down, std::size_t across) {
    return read(axes[0].pixels[down], axes[1].pixels[across]) *
           for_channels(in, narrowed(axes[0].weights[down] * axes[1].weights[across]));
  };
  if (takes_greatest) return corner(0, 0).at_least(corner(0, 1)).at_least(corner(1, 0)).at_least(corner(1, 1));
  return corner(0, 0) + corner(0, 1) + corner(1, 0) + corner(1, 1);
}

class roi_aligner {
 public:
  REQUANT_LAZY explicit roi_aligner(layer_import& in)
      : in_(in),
        pixels_(in, 0),
        regions_(steps_of(in, 1).shaped({-1, 1, 1, 1, 5})),
        scales_(listed_multipliers(in.layer, 2)),
        samples_(integer_pair(in.layer, "sample")),
        shift_(integer_within(in.layer, "spatial_shift_value", {1, 16})),
        is_adaptive_(std::ranges::min(samples_) <= 0),
        is_valid_(regions_.at(0, 4).equals(regions_.at(0, 4).within({0, pixels_.images() - 1}))),
        is_counted_(regions_.number(1)),
        count_(regions_.number(1)) {}

  /// A region that is not within its image gives zeros.
  REQUANT_LAZY term steps() {
    const bool takes_greatest = in_.layer.choice("method", {"AVG", "MAX"}) == "MAX";
    const std::array axes{samples_along(0), samples_along(1)};
    // A sample before the first row or column reads the pixel that lies before it in memory, as it does in Compass.
    const auto read = [&](const term& row, const term& column) {
      const term pixel =
          (row * pixels_.width() + column).apply(ops::mod::name, {in_.integer(pixels_.height() * pixels_.width())});
      return pixels_(regions_.at(0, 4) * is_valid_, pixel) + in_.layer.bottom(0).zp;
    };
    const auto narrowed = [&](const term& weight) {
      return is_adaptive_ ? weight.rounded_by(shift_) : weight >> shift_;
    };
    const term each = weighted_corners(in_, axes, takes_greatest, read, narrowed);
    const term flags = for_channels(in_, is_counted_);
    const term folded = takes_greatest ? flags.picks(each, INT32_MIN).greatest({2, 4}) : (each * flags).sum({2, 4});

    const shape& y = in_.layer.top().extents;
    const term divisor = is_adaptive_ ? (takes_greatest ? count_ : count_ * count_) * (y[1] * y[2]) : count_;
    require(scales_[0].shift + shift_ >= 0, "its multiplier is out of range");
    const term result =
        (folded * scales_[0].mantissa).nearest_quotient(for_channels(in_, divisor << (scales_[0].shift + shift_)));
    return (result * for_channels(in_, is_valid_)).shaped(y);
  }

 private:
  /// x * scale, without the fraction.
  REQUANT_LAZY static term cut(const term& x, multiplier scale) {
    require(scale.shift < 63, "a shift of ", scale.shift, " is out of range");
    return scale.shift < 0 ? x.scaled(scale) : x * scale.mantissa / (std::int64_t{1} << scale.shift);
  }

  REQUANT_LAZY axis_samples samples_along(std::size_t axis) {
    const std::int64_t one = std::int64_t{1} << shift_;
    const std::int64_t size = axis == 0 ? pixels_.height() : pixels_.width();
    const std::int64_t spatial = integer_pair(in_.layer, "spatial_scale_value")[axis];
    const bool is_shifted = shifts_half_pixel(in_.layer);
    const auto end_at = [&](std::size_t column) {
      const term given = regions_.at(static_cast<std::int64_t>(column), 4);
      return (is_adaptive_ ? cut(given * spatial, scales_[1]) : cut(given, scales_[1]) * spatial) -
             (is_shifted ? one / 2 : 0);
    };
    const term start = end_at(1 + axis);
    const term end = end_at(3 + axis);
    is_valid_ = is_valid_ * end.if_below(start, 0, 1) * end.if_below(size * one + 1, 1, 0);
    const term length = (end - start).at_least(is_shifted ? 0 : one);
    if (is_adaptive_) return adaptive_samples(axis, start, length, size);

    const term step = cut(length, listed_multipliers(in_.layer, 2, "bin_")[axis]);
    const term half_share = cut(step, listed_multipliers(in_.layer, 2, "grid_")[axis]);
    const term places = sample_numbers::along(in_, axis, samples_[axis]).places(start, step, half_share);
    return axis_samples::around(places, shift_).held_to(size, start.number(one));
  }

  /// An output has a sample for each pixel that it covers. Places are exact, as a pixel and a remainder.
  REQUANT_LAZY axis_samples adaptive_samples(std::size_t axis, const term& start, const term& length,
                                             std::int64_t size) {
    const std::int64_t outputs = extents_of(in_.layer.top(), 4)[1 + axis];
    require(outputs > 0, "its output is empty");
    const std::int64_t unit = outputs << shift_;
    const std::int64_t most = samples_[axis] > 0 ? samples_[axis] : ceil_div(size + 1, outputs);
    const auto numbers = sample_numbers::along(in_, axis, most);
    const term count = samples_[axis] > 0 ? length * 0 + most : ((length + (unit - 1)) / unit).at_least(1);
    is_counted_ = is_counted_ * count.exceeds(numbers.sample);
    count_ = count_ * count;

    const term step = length / unit;
    const term share = length / (count * unit);
    const term share_rest = length - share * count * unit;
    const term whole = count * (2 * unit);
    const term rest = count * 2 * ((length - step * unit) * numbers.output + start * outputs) + count * unit * share +
                      share_rest * (numbers.sample * 2 + 1);
    const term low = step * numbers.output + share * numbers.sample + rest / whole;
    const term past = rest - rest / whole * whole;
    return axis_samples{{low, low + 1}, {(whole - past) / 2, past / 2}}.held_to(size, whole / 2);
  }

  layer_import& in_;
  pixel_reader pixels_;
  term regions_;
  std::vector<multiplier> scales_;  ///< of the output, and of the regions
  shape samples_;
  std::int64_t shift_;
  bool is_adaptive_;
  term is_valid_;
  term is_counted_;  ///< whether a region has a sample
  term count_;       ///< and how many an output of an adaptive layer has
};

REQUANT_LAZY void exact_roi_align(layer_import& in) { set_top_steps(in, 0, roi_aligner(in).steps()); }

/// The codes of `boxes` on map `level`. Samples beyond a pixel's margin around the map add nothing.
REQUANT_LAZY term aligned_on_level(layer_import& in, const term& boxes, std::size_t level) {
  const layer& source = in.layer;
  const pixel_reader pixels(in, level + 1);
  const shape samples = integer_pair(source, "sample");
  require(std::ranges::min(samples) > 0, "'sample' must be positive in a quantized model");
  const std::int64_t shift = integer_within(source, "spatial_shift", {1, 16});
  const std::int64_t one = std::int64_t{1} << shift;
  const bool is_shifted = shifts_half_pixel(source);
  const multiplier to_map = listed_multipliers(source, 4, "input_")[level];
  term is_counted = boxes.number(1);
  term has_area = boxes.number(1);
  const auto samples_along = [&](std::size_t axis, std::int64_t size) {
    const auto end_at = [&](std::size_t column) {
      return boxes.at(static_cast<std::int64_t>(column), 4).scaled(to_map).within(quint<16>::codes) -
             (is_shifted ? one / 2 : 0);
    };
    const term start = end_at(axis);
    const term length = is_shifted ? end_at(axis + 2) - start : (end_at(axis + 2) - start).at_least(one);
    const term step = length / std::max<std::int64_t>(source.top().extents.at(1 + axis), 1);
    const term places = sample_numbers::along(in, axis, samples[axis]).places(start, step, step / (2 * samples[axis]));
    const auto found = axis_samples::around(places, shift);
    is_counted = is_counted * found.pixels[0].equals(found.pixels[0].within({-1, size}));
    has_area = has_area * length.picks(1, 0);
    return found;
  };
  const std::array axes{samples_along(0, pixels.height()), samples_along(1, pixels.width())};
  const auto read = [&](const term& row, const term& column) {
    return pixels(boxes.number(0), row, column) + source.bottom(level + 1).zp;
  };
  const term each = weighted_corners(in, axes, false, read, [&](const term& weight) { return weight >> shift; });
  const multiplier scale = listed_multipliers(source, 4)[level];
  const term steps =
      ((each * for_channels(in, is_counted)).sum({2, 4}) * scale.mantissa).rounded_by(scale.shift + shift);
  return (steps - source.top().zp) * for_channels(in, has_area);
}

/// The same for boxes in parts of the image: one sample for each output, from corner to corner.
REQUANT_LAZY term cropped_on_level(layer_import& in, const term& boxes, std::size_t level) {
  const pixel_reader pixels(in, level + 1);
  const std::int64_t shift = integer_within(in.layer, "box_input_qvalue", {15, 15});
  const std::int64_t last = (std::int64_t{1} << shift) - 1;
  const auto samples_along = [&](std::size_t axis, std::int64_t size) {
    const term first = boxes.at(static_cast<std::int64_t>(axis), 4) * (size - 1);
    const term span = boxes.at(static_cast<std::int64_t>(axis) + 2, 4) * (size - 1) - first;
    const term step = (span * 256 / std::max<std::int64_t>(in.layer.top().extents.at(1 + axis) - 1, 1)) >> 8;
    return axis_samples::around(
        (first + step * sample_numbers::along(in, axis, 1).output).within({0, (size - 1) * last}), shift);
  };
  const axis_samples y = samples_along(0, pixels.height());
  const axis_samples x = samples_along(1, pixels.width());
  const auto at = [&](std::size_t down, std::size_t across) {
    return pixels(boxes.number(0), y.pixels[down], x.pixels[across]) + in.layer.bottom(level + 1).zp;
  };
  const term twist =
      (at(0, 0) + at(1, 1) - at(0, 1) - at(1, 0)) * for_channels(in, (y.weights[1] * x.weights[1]) >> shift);
  const term slopes =
      (at(0, 1) - at(0, 0)) * for_channels(in, x.weights[1]) + (at(1, 0) - at(0, 0)) * for_channels(in, y.weights[1]);
  return at(0, 0) + ((twist + slopes) >> shift);
}

REQUANT_LAZY void exact_pyramid(layer_import& in) {
  require(in.bottoms().size() == 5 && extents_of(in.layer.bottom(0), 3)[0] == 1,
          "expected the boxes of one image, and 4 maps");
  const bool is_normalised = in.layer.flag("proposal_normalized", false);
  // The least areas for the maps after the first. Normalised boxes have 15 fraction bits.
  const shape areas =
      is_normalised ? shape{6'418'977, 25'675'908, 102'703'631} : sized(in.layer.integers("levels"), "levels", 3);
  const term boxes = steps_of(in, 0).shaped({-1, 1, 1, 1, 4});
  const term area = for_channels(in, (boxes.at(2, 4) - boxes.at(0, 4)) * (boxes.at(3, 4) - boxes.at(1, 4)));
  const auto on_level = [&](std::size_t level) {
    return is_normalised ? cropped_on_level(in, boxes, level) : aligned_on_level(in, boxes, level);
  };
  term codes = on_level(0);
  for (std::size_t level = 1; level < 4; ++level) {
    codes = area.if_below(areas[level - 1], codes, on_level(level));
  }
  in.set_top(0, codes.within(in.layer.top().codes).shaped(in.layer.top().extents));
}

}  // namespace requant::detail::compass
