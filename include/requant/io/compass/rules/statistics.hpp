// Moments and norms, and the layers that divide by them.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include <requant/io/compass/float_layers.hpp>
#include <requant/io/compositions.hpp>
#include <requant/ops/movement/axis_order.hpp>

namespace requant::detail::compass {

/// The attribute `axis`, as rising indices.
inline shape sorted_axes(const layer& source) {
  shape axes = source.integers("axis");
  for (std::int64_t& axis : axes) {
    axis = static_cast<std::int64_t>(resolve_axis(axis, source.bottom(0).rank()));
  }
  std::ranges::sort(axes);
  require(!axes.empty() && std::ranges::adjacent_find(axes) == axes.end(), "'axis' cannot be ", axes);
  return axes;
}

// ---- MVN and RMSNorm ----

/// Normalises over the listed axes, which go to the end for that.
inline void normalise_listed_axes(layer_import& in, const std::string& op) {
  const shape axes = sorted_axes(in.layer);
  shape order = first_axes(in.layer.bottom(0).rank());
  std::ranges::stable_partition(order, [&](std::int64_t axis) { return std::ranges::count(axes, axis) == 0; });
  const shape moved = permuted(in.layer.bottom(0).extents, order);
  const auto weights = [&](std::string_view key, value_id fallback) {
    return in.layer.has_constant(key) ? in_shape(in, in.stored(key), {moved.end() - std::ssize(axes), moved.end()})
                                      : fallback;
  };
  const bool moves = !std::ranges::is_sorted(order);
  const value_id x = moves ? in.transpose(real_bottom(in, 0), order) : real_bottom(in, 0);
  const value_id y =
      in.main(op, {x, weights("weights", in.constant(vector_tensor<float>({1}))), weights("biases", no_value)},
              {{"axis", -std::ssize(axes)}, {"epsilon", in.layer.real("epsilon")}});
  in.set_top(0, moves ? in.transpose(y, inverse_permutation(order)) : y);
}

inline void import_mvn(layer_import& in) { normalise_listed_axes(in, "LayerNormalization"); }
inline void import_rms_norm(layer_import& in) { normalise_listed_axes(in, "RMSNormalization"); }

inline void write_rms_norm(node_export& out) {
  const shape x = out.bottom(0).extents;
  const auto first = static_cast<std::ptrdiff_t>(resolve_axis(out.attribute("axis", std::int64_t{-1}), x.size()));
  const shape axes = first_axes(x.size());
  const shape channels(x.begin() + first, x.end());
  layer& added = add_float_layer(out, "RMSNorm", {out.bottom(0)}, {out.top()});
  added.set("axis", shape(axes.begin() + first, axes.end()));
  added.set("epsilon", out.attribute("epsilon", 1e-5F));
  for (const auto& [index, key] : {std::pair{1, "weights"}, {2, "biases"}}) {
    if (!out.source.has_input(index)) continue;
    added.set_constant(key, reshaped(broadcast_to(out.constant(index), with_rank(channels, x.size())), channels));
  }
}

// ---- Normalization and LRN ----

/// `epsilon` is a floor on the sum, before any root.
inline void import_lp_normalization(layer_import& in) {
  const bool is_euclidean = in.layer.choice("method", {"L1", "L2"}) == "L2";
  const float least_sum = std::max(in.layer.real("epsilon", 1e-12F), std::numeric_limits<float>::min());
  in.set_top(0, over_norm(in, real_bottom(in, 0), in.integers(sorted_axes(in.layer)), is_euclidean,
                          is_euclidean ? std::sqrt(least_sum) : least_sum));
}

inline void import_lrn(layer_import& in) {
  const std::int64_t size = in.layer.integer("size");
  require(size > 0, "'size' must be positive");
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
  const value_id axes = in.integers(sorted_axes(in.layer));
  const value_id mean = in("ReduceMean", {x, axes});
  const value_id deviation = in("Sub", {x, mean});
  in.set_top(0, mean);
  in.set_top(1, in.main("ReduceMean", {in("Mul", {deviation, deviation}), axes}));
}

/// (x, shift) -> the sums of x - shift and of its square
inline void import_sufficient_statistics(layer_import& in) {
  const value_id axes = in.integers(sorted_axes(in.layer));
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
    {"MVN", import_mvn},
    {"Moments", import_moments},
    {"Normalization", import_lp_normalization},
    {"NormalizedMoments", import_normalized_moments},
    {"RMSNorm", import_rms_norm, nullptr, "RMSNormalization", write_rms_norm},
    {"SufficientStatistics", import_sufficient_statistics},
    {"ZeroFraction", import_zero_fraction},
});

}  // namespace requant::detail::compass
