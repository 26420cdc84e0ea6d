// Moments and norms, and the layers that divide by them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <requant/compass/ir/float_layers.hpp>
#include <requant/compass/ir/rules/normalisation.hpp>
#include <requant/formats/common/compositions.hpp>

namespace requant::detail::compass {

/// The attribute `axis`, as an operand.
REQUANT_LAZY value_id listed_axes(const layer_import& in) {
  return in.integers(axis_set(in.layer.bottom(0).extents, in.layer.integers("axis")).axes);
}

// ---- RMSNorm ----

REQUANT_LAZY void import_rms_norm(layer_import& in) {
  const axis_set axes = normalised_axes(in.layer);
  normalise_last_axes(in, ops::rms_normalization::name, axes, {{"axis", -std::ssize(axes.axes)}});
}

REQUANT_LAZY void write_rms_norm(node_export& out) { write_last_axes_norm(out, "RMSNorm"); }

// ---- Normalization and LRN ----

/// `epsilon` is a floor on the sum, before any root.
REQUANT_LAZY void import_lp_normalization(layer_import& in) {
  const bool is_euclidean = in.layer.choice("method", {"L1", "L2"}) == "L2";
  const float least_sum = std::max(in.layer.real("epsilon", 1e-12F), std::numeric_limits<float>::min());
  in.set_top(0, over_norm(in, real_bottom(in, 0), listed_axes(in), is_euclidean,
                          is_euclidean ? std::sqrt(least_sum) : least_sum));
}

REQUANT_LAZY void import_lrn(layer_import& in) {
  const std::int64_t size = count_of(in.layer, "size");
  const std::int64_t shorter = (size - 1) / 2;
  const std::int64_t longer = size / 2;
  const value_id x = real_bottom(in, 0);
  const value_id mean =
      in.layer.choice("method", {"ACROSS_CHANNELS", "WITHIN_CHANNEL"}) == "ACROSS_CHANNELS"
          ? mean_square_of_channels(in, x, longer, shorter)
          : in(ops::average_pool::name, {in(ops::mul::name, {x, x})},
               {{"kernel_shape", shape{size, size}}, {"pads", shape{shorter, shorter, longer, longer}}});
  in.set_top(0, damped(in, x, mean, {in.layer.real("bias"), in.layer.real("alpha"), in.layer.real("beta")}));
}

// ---- Moments ----

REQUANT_LAZY void import_moments(layer_import& in) {
  const value_id x = real_bottom(in, 0);
  const value_id axes = listed_axes(in);
  const value_id mean = in(ops::reduce_mean::name, {x, axes});
  const value_id deviation = in(ops::sub::name, {x, mean});
  in.set_top(0, mean);
  in.set_top(1, in.main(ops::reduce_mean::name, {in(ops::mul::name, {deviation, deviation}), axes}));
}

/// (x, shift) -> the sums of x - shift and of its square
REQUANT_LAZY void import_sufficient_statistics(layer_import& in) {
  const value_id axes = listed_axes(in);
  const value_id shifted = in(ops::sub::name, {real_bottom(in, 0), real_bottom(in, 1)});
  in.set_top(0, in(ops::reduce_sum::name, {shifted, axes}));
  in.set_top(1, in.main(ops::reduce_sum::name, {in(ops::mul::name, {shifted, shifted}), axes}));
}

/// (those two sums, shift) -> the mean and the variance
REQUANT_LAZY void import_normalized_moments(layer_import& in) {
  const float count = in.layer.real("counts");
  require(count > 0, "'counts' must be positive");
  const auto mean_of = [&](std::size_t index) {
    return in(ops::mul::name, {real_bottom(in, index), in.real(1.0 / count)});
  };
  const value_id shifted = mean_of(0);
  in.set_top(0, in(ops::add::name, {shifted, real_bottom(in, 2)}));
  in.set_top(1, in.main(ops::sub::name, {mean_of(1), in(ops::mul::name, {shifted, shifted})}));
}

/// One number for each batch item, or one in all if the top says so.
REQUANT_LAZY void import_zero_fraction(layer_import& in) {
  const value_id rows = in_shape(in, real_bottom(in, 0), {elements_in(in.layer.top()), -1});
  const value_id zeros = in.cast(in(ops::equal::name, {rows, in.real(0)}), dtype::float32);
  in.set_top(0, in.main(ops::reduce_mean::name, {zeros, in.integers({1})}));
}

}  // namespace requant::detail::compass
