// Moments and norms, in the integers of a quantized model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/compass/ir/rules/integer/formulas.hpp>
#include <requant/compass/ir/rules/normalisation.hpp>
#include <requant/compass/ir/rules/statistics.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

REQUANT_LAZY void exact_mvn(layer_import& in) {
  set_top_steps(in, 0, normalise_codes(in, normalised_axes(in.layer), "").values);
}

REQUANT_LAZY void exact_rms_norm(layer_import& in) {
  const axis_set axes = normalised_axes(in.layer);
  require(axes.count() > 0, "there is nothing to normalise");
  const term x = steps_of(in, 0);
  const term root = x.with(inverse_root(in, (x * x).sum(axes.axes) / axes.count()));
  const term gain = root.scaled(stored_multiplier(in.layer, "norm_")).within(quint<16>::codes);
  weigh_normalised(in, ((x * gain + 128) >> 8).within(code_range::of_width(in.layer.top().format.bits, true)), axes);
}

/// x * scale / sqrt(squares). The inverse root keeps 15 bits, and x 16 after `reciprocal_shift_value`.
REQUANT_LAZY term over_root(layer_import& in, const term& x, const term& squares, multiplier scale) {
  const term excess = ((squares.bit_length() - 31).at_least(0) + 1) >> 1;
  const term root = x.with(fine_inverse_root(in, squares >> (excess * 2)));
  const term dropped = ((root - 1).bit_length() - 15).at_least(0);
  const std::int64_t early = integer_within(in.layer, "reciprocal_shift_value", {0, 31});
  const term narrow = ((x * scale.mantissa).within(qint<32>::codes) >> early).within(qint<16>::codes);
  return (narrow * (root >> dropped).at_most(INT16_MAX)).rounded_by(excess - dropped + (scale.shift + 31 - early));
}

REQUANT_LAZY void exact_lp_normalization(layer_import& in) {
  const shape axes = axis_set(in.layer.bottom(0).extents, in.layer.integers("axis")).axes;
  const multiplier scale = stored_multiplier(in.layer);
  const term x = steps_of(in, 0);
  if (in.layer.choice("method", {"L1", "L2"}) == "L2")
    return set_top_steps(in, 0, over_root(in, x, (x * x).sum(axes), scale));
  const term norm = x.magnitude().sum(axes) >> std::max<std::int32_t>(-scale.shift, 0);
  set_top_steps(in, 0, quotient_or_zero(x * scale.mantissa, norm).rounded_by(std::max<std::int32_t>(scale.shift, 0)));
}

/// The table gives the factor for a sum of squares.
REQUANT_LAZY void exact_lrn(layer_import& in) {
  in.layer.choice("method", {"ACROSS_CHANNELS"});
  const std::int64_t size = count_of(in.layer, "size");
  const std::int64_t channels = extents_of(in.layer.bottom(0), 4)[3];
  const term x = steps_of(in, 0);
  const term padded =
      (x * x).apply(ops::pad::name, {in.integers({size / 2 + 1, (size - 1) / 2}), no_value, in.integers({3})});
  const term totals = padded.apply(ops::cum_sum::name, {in.integer(3)});
  const term sums = totals.gathered(counting(in, size, channels), 3) - totals.gathered(counting(in, 0, channels), 3);
  const term position = (sums * integer_within(in.layer, "scale_sum_value", quint<16>::codes))
                            .rounded_by(integer_within(in.layer, "shift_sum_value", qint<7>::codes));
  set_rescaled_top(in, x * position.within(quint<16>::codes).through("lut", 16));
}

/// Compass multiplies the two halves of a wide variance apart, and rounds each.
REQUANT_LAZY void exact_moments(layer_import& in) {
  const axis_set axes(in.layer.bottom(0).extents, in.layer.integers("axis"));
  require(axes.count() > 0, "there is nothing to reduce");
  const multiplier early = stored_multiplier(in.layer, "input_");
  const multiplier scale = stored_multiplier(in.layer, "var_");
  const term x = (codes_of(in, 0) * early.mantissa) >> early.shift;
  const term mean = x.sum(axes.axes).nearest_quotient(axes.count());
  const term variance = ((x - mean) * (x - mean)).sum(axes.axes) / axes.count();
  in.set_top(0, mean);
  set_top_steps(in, 1,
                in.layer.bottom(0).format.bits <= 8
                    ? variance.scaled(scale)
                    : (variance >> 16).scaled({scale.mantissa, scale.shift - 16}) + (variance & 0xFFFF).scaled(scale));
}

/// The first sum drops its fraction, and the second is rounded down.
REQUANT_LAZY void exact_sufficient_statistics(layer_import& in) {
  const shape axes = axis_set(in.layer.bottom(0).extents, in.layer.integers("axis")).axes;
  const std::vector<multiplier> scales = listed_multipliers(in.layer, 4);
  require(scales[0].shift >= 0 && scales[0].shift < 63 && scales[1].shift >= 0,
          "the shifts of its outputs are out of range");
  const term shifted = aligned_difference(in, scales[2], scales[3]);
  const term sums = shifted.sum(axes).within(qint<32>::codes);
  set_top_steps(in, 0, sums * scales[0].mantissa / (std::int64_t{1} << scales[0].shift));
  set_top_steps(in, 1, ((shifted * shifted).within(unsigned_sums).sum(axes) * scales[1].mantissa) >> scales[1].shift);
}

/// Each result has a multiplier, then the factors of its two terms. The table holds the squares of the means.
REQUANT_LAZY void exact_normalized_moments(layer_import& in) {
  const std::vector<multiplier> mean = listed_multipliers(in.layer, 3, "mean_");
  const std::vector<multiplier> variance = listed_multipliers(in.layer, 3, "var_");
  set_top_steps(in, 0, (steps_of(in, 0) * mean[1].mantissa + steps_of(in, 2) * mean[2].mantissa).scaled(mean[0]));
  const term square = bottom_through(in, 0, "lut") * variance[2].mantissa;
  set_top_steps(in, 1, (steps_of(in, 1) * variance[1].mantissa - square).scaled(variance[0]));
}

REQUANT_LAZY void exact_zero_fraction(layer_import& in) {
  const std::int64_t rows = elements_in(in.layer.top());
  require(rows > 0 && elements_in(in.layer.bottom(0)) >= rows, "there is nothing to count");
  const std::int64_t length = elements_in(in.layer.bottom(0)) / rows;
  const term zeros = steps_of(in, 0).shaped({rows, length}).if_equal(0, 1, 0).sum({1});
  set_top_steps(in, 0, (zeros * integer_within(in.layer, "output_scale", unsigned_sums) + length / 2) / length);
}

}  // namespace requant::detail::compass
