// Moments and norms, and the layers that divide by them.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <requant/compass/ir/float_layers.hpp>
#include <requant/compass/ir/rules/normalisation.hpp>
#include <requant/formats/common/compositions.hpp>

namespace requant::detail::compass {

/// The attribute `axis`, as an operand.
inline value_id listed_axes(const layer_import& in) {
  return in.integers(axis_set(in.layer.bottom(0).extents, in.layer.integers("axis")).axes);
}

// ---- RMSNorm ----

inline void import_rms_norm(layer_import& in) {
  const axis_set axes = normalised_axes(in.layer);
  normalise_last_axes(in, "RMSNormalization", axes, {{"axis", -std::ssize(axes.axes)}});
}

inline void write_rms_norm(node_export& out) {
  require_float_layer(out, "RMSNorm");
  write_last_axes_norm(out, "RMSNorm");
}

// ---- Normalization and LRN ----

/// `epsilon` is a floor on the sum, before any root.
inline void import_lp_normalization(layer_import& in) {
  const bool is_euclidean = in.layer.choice("method", {"L1", "L2"}) == "L2";
  const float least_sum = std::max(in.layer.real("epsilon", 1e-12F), std::numeric_limits<float>::min());
  in.set_top(0, over_norm(in, real_bottom(in, 0), listed_axes(in), is_euclidean,
                          is_euclidean ? std::sqrt(least_sum) : least_sum));
}

inline void import_lrn(layer_import& in) {
  const std::int64_t size = count_of(in.layer, "size");
  const std::int64_t shorter = (size - 1) / 2;
  const std::int64_t longer = size / 2;
  const value_id x = real_bottom(in, 0);
  const value_id mean =
      in.layer.choice("method", {"ACROSS_CHANNELS", "WITHIN_CHANNEL"}) == "ACROSS_CHANNELS"
          ? mean_square_of_channels(in, x, longer, shorter)
          : in("AveragePool", {in("Mul", {x, x})},
               {{"kernel_shape", shape{size, size}}, {"pads", shape{shorter, shorter, longer, longer}}});
  in.set_top(0, damped(in, x, mean, {in.layer.real("bias"), in.layer.real("alpha"), in.layer.real("beta")}));
}

// ---- Moments ----

inline void import_moments(layer_import& in) {
  const value_id x = real_bottom(in, 0);
  const value_id axes = listed_axes(in);
  const value_id mean = in("ReduceMean", {x, axes});
  const value_id deviation = in("Sub", {x, mean});
  in.set_top(0, mean);
  in.set_top(1, in.main("ReduceMean", {in("Mul", {deviation, deviation}), axes}));
}

/// (x, shift) -> the sums of x - shift and of its square
inline void import_sufficient_statistics(layer_import& in) {
  const value_id axes = listed_axes(in);
  const value_id shifted = in("Sub", {real_bottom(in, 0), real_bottom(in, 1)});
  in.set_top(0, in("ReduceSum", {shifted, axes}));
  in.set_top(1, in.main("ReduceSum", {in("Mul", {shifted, shifted}), axes}));
}

/// (those two sums, shift) -> the mean and the variance
inline void import_normalized_moments(layer_import& in) {
  const float count = in.layer.real("counts");
  require(count > 0, "'counts' must be positive");
  const auto mean_of = [&](std::size_t index) { return in("Mul", {real_bottom(in, index), in.real(1.0 / count)}); };
  const value_id shifted = mean_of(0);
  in.set_top(0, in("Add", {shifted, real_bottom(in, 2)}));
  in.set_top(1, in.main("Sub", {mean_of(1), in("Mul", {shifted, shifted})}));
}

/// One number for each batch item, or one in all if the top says so.
inline void import_zero_fraction(layer_import& in) {
  const value_id rows = in_shape(in, real_bottom(in, 0), {elements_in(in.layer.top()), -1});
  const value_id zeros = in.cast(in("Equal", {rows, in.real(0)}), dtype::float32);
  in.set_top(0, in.main("ReduceMean", {zeros, in.integers({1})}));
}

inline constexpr auto statistics_rules = std::to_array<layer_rule>({
    {"LRN", import_lrn},
    {"MVN", import_layer_norm},
    {"Moments", import_moments},
    {"Normalization", import_lp_normalization},
    {"NormalizedMoments", import_normalized_moments},
    {"RMSNorm", import_rms_norm, nullptr, "RMSNormalization", write_rms_norm},
    {"SufficientStatistics", import_sufficient_statistics},
    {"ZeroFraction", import_zero_fraction},
});

}  // namespace requant::detail::compass
