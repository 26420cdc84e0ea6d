// Pooling in bins and volumes, morphology and sums of patches, in the integers of a quantized model.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <vector>

#include <requant/compass/ir/rules/patches.hpp>
#include <requant/compass/ir/rules/pooling.hpp>
#include <requant/compass/ir/rules/scatters.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// The inputs [first, end) of one output along an axis.
struct bin {
  std::int64_t first;
  std::int64_t end;

  std::int64_t size() const noexcept { return end - first; }
};

/// The maximum or the sum of each bin along `axis`.
REQUANT_LAZY term folded_bins(layer_import& in, const term& x, std::int64_t axis, const std::vector<bin>& bins,
                              bool is_max) {
  require(!bins.empty() && std::ranges::min(bins, {}, &bin::size).size() > 0, "a bin is empty");
  const std::int64_t widest = std::ranges::max(bins, {}, &bin::size).size();
  require_table({std::ssize(bins), widest});
  shape positions;
  shape counted;
  for (const bin& each : bins) {
    for (std::int64_t position = each.first; position < each.first + widest; ++position) {
      positions.push_back(std::min(position, each.end - 1));
      counted.push_back(position < each.end ? 1 : 0);
    }
  }
  shape extents{std::ssize(bins), widest};
  term taps = x.gathered(constant_term(in, extents, positions), axis);
  extents.resize(static_cast<std::size_t>(5 - axis), 1);
  if (!is_max) taps = taps * constant_term(in, extents, counted);
  return taps.apply(is_max ? ops::reduce_max::name : ops::reduce_sum::name, {in.integers({axis + 1})},
                    {{"keepdims", 0}});
}

/// A mean is of the codes as they are, with a multiplier of 8 bits.
REQUANT_LAZY term pooled_in_bins(layer_import& in, const std::vector<bin>& rows, const std::vector<bin>& columns) {
  const bool is_max = pooling_mode(in.layer) == "max";
  const term x = codes_of(in, 0).shaped(with_rank(in.layer.bottom(0).extents, 4));
  const term folded = folded_bins(in, folded_bins(in, x, 2, columns, is_max), 1, rows, is_max);
  if (is_max) return folded;
  require_table({std::ssize(rows), std::ssize(columns)});
  std::vector<multiplier> scales;
  for (const bin& row : rows) {
    for (const bin& column : columns) {
      scales.push_back(compass_multiplier(1 / static_cast<float>(row.size() * column.size()), 8));
    }
  }
  return x.with(rescaled(in, folded, scales, {std::ssize(rows), std::ssize(columns), 1})).within(in.layer.top().codes);
}

REQUANT_LAZY void exact_adaptive_pool(layer_import& in) {
  const shape x = with_rank(in.layer.bottom(0).extents, 4);
  const shape y = with_rank(in.layer.top().extents, 4);
  const auto bins_along = [&](std::size_t axis) {
    require_table({y[axis]});
    std::vector<bin> bins;
    for (std::int64_t i = 0; i < y[axis]; ++i) {
      bins.push_back({i * x[axis] / y[axis], ceil_div((i + 1) * x[axis], y[axis])});
    }
    return bins;
  };
  in.set_top(0, pooled_in_bins(in, bins_along(1), bins_along(2)));
}

REQUANT_LAZY void exact_fractional_pool(layer_import& in) {
  const shape x = extents_of(in.layer.bottom(0), 4);
  const auto op = fractional_pool_of(in.layer);
  const std::array bounds{op.bounds(x[1], op.output_height), op.bounds(x[2], op.output_width)};
  const auto bins_along = [&](std::size_t axis) {
    std::vector<bin> bins;
    for (std::size_t i = 1; i < bounds[axis].size(); ++i) {
      bins.push_back({bounds[axis][i - 1], std::min(bounds[axis][i] + (op.overlapping ? 1 : 0), x[axis + 1])});
    }
    return bins;
  };
  const term pooled = pooled_in_bins(in, bins_along(0), bins_along(1));
  set_tops(in, {pooled, in.integers(bounds[0]), in.integers(bounds[1])}, {0, 1, 2});
}

/// A mean is divided by the area of its window and then by its depth, with a multiplier of 8 bits and a rounding each.
REQUANT_LAZY void exact_pooling_3d(layer_import& in) {
  if (pooling_method(in.layer) != "AVG") return exact_pooling(in);
  const layer_window window = pooling_window(in.layer);
  require(window.rank() == 3 && window.dilations == shape(3, 1), "a mean cannot be dilated in a quantized model");
  const bool counts_padding = in.layer.flag("count_include_pad", true);
  const term sums(in, reduce_windows(in, ops::reduce_sum::name, counts_padding ? centred(in, 0) : wide(in, 0), window));
  shape volume(in.layer.top().extents.begin() + 1, in.layer.top().extents.end());
  volume.back() = 1;
  const term counts = constant_term(in, volume, window_areas(in.layer, window)).at_least(1);
  const std::int64_t area = window.kernel[1] * window.kernel[2];
  const multiplier across = compass_multiplier(1 / static_cast<float>(area), 8);
  const term slabs = (sums * (window.kernel[0] * area) * across.mantissa).nearest_quotient(counts << across.shift);
  const term means = slabs.scaled(compass_multiplier(1 / static_cast<float>(window.kernel[0]), 8));
  set_top_steps(in, 0, counts_padding ? means : means + in.layer.top().zp);
}

/// The multipliers are the output's, then the factors of the input and of the weights.
REQUANT_LAZY void exact_morphology(layer_import& in) {
  constexpr std::int64_t never_chosen = std::int64_t{1} << 40;
  const bool erodes = in.layer.type == "Erosion";
  const std::vector<multiplier> scales = listed_multipliers(in.layer, 3);
  const layer_window window = layer_window::of(in.layer);
  const std::int64_t channels = extents_of(in.layer.bottom(0), 4)[3];
  term weights = constant_term(in, {channels, window.kernel[0], 1, window.kernel[1]}, in.layer.numbers("weights"))
                     .permuted({1, 2, 3, 0});
  if (erodes) weights = weights.with(in.reversed(in.reversed(weights, 0), 2)) * -1;
  const term x = steps_of(in, 0) * scales[1].mantissa;
  const term taps = x.with(windows_of(in, x, window, in.integer(erodes ? never_chosen : -never_chosen)));
  const term extremes(in, reduce_taps(in, erodes ? ops::reduce_min::name : ops::reduce_max::name,
                                      taps + weights * scales[2].mantissa, 2));
  set_top_steps(in, 0, extremes.scaled(scales[0]));
}

/// Adds each column of `rows` to the column of `width` that `targets` names. Those with the target `width` are dropped.
REQUANT_LAZY term summed_columns(layer_import& in, const term& rows, const shape& targets, std::int64_t width) {
  const term columns = rows.shaped({-1, std::ssize(targets)}).permuted({1, 0});
  const std::int64_t height = columns.extents().back();
  const term sums(in, summed_by_segment(in, columns, in.integers(targets), {width + 1, height}));
  return sums.gathered(counting(in, 0, width)).permuted({1, 0}).shaped(in.layer.top().extents);
}

/// Compass adds the codes without their zero point.
REQUANT_LAZY void exact_col2im(layer_import& in) {
  const shape y = extents_of(in.layer.top(), 4);
  require(in.bottom_contents(2) != nullptr, "the size of the kernel must be a constant");
  layer_window window = layer_window::without_kernel(in.layer, 2);
  window.kernel = window_attributes::checked("kernel", to_vector<std::int64_t>(*in.bottom_contents(2)), 2, 1);
  const auto windows = [&](std::size_t axis) {
    return (y[axis + 2] + window.pads[axis] + window.pad_after(axis) - window.reach(axis)) / window.strides[axis] + 1;
  };
  const shape patches{window.kernel[0], window.kernel[1], windows(0), windows(1)};
  require_table(patches);
  shape targets;
  for (std::int64_t i = 0; i < static_cast<std::int64_t>(element_count(patches)); ++i) {
    const std::int64_t tap = i / (patches[2] * patches[3]);
    const std::int64_t row =
        i / patches[3] % patches[2] * window.strides[0] + tap / patches[1] * window.dilations[0] - window.pads[0];
    const std::int64_t column =
        i % patches[3] * window.strides[1] + tap % patches[1] * window.dilations[1] - window.pads[1];
    targets.push_back(0 <= row && row < y[2] && 0 <= column && column < y[3] ? row * y[3] + column : y[2] * y[3]);
  }
  set_rescaled_top(in, summed_columns(in, codes_of(in, 0), targets, y[2] * y[3]));
}

REQUANT_LAZY void exact_overlap_add(layer_import& in) {
  const shape& x = in.layer.bottom(0).extents;
  require(x.size() >= 2, "frames cannot have the shape ", x);
  const std::int64_t step = in.layer.has("frame_step") ? count_of(in.layer, "frame_step") : 1;
  require_table({x[x.size() - 2], x.back()});
  shape targets;
  for (std::int64_t i = 0; i < x[x.size() - 2] * x.back(); ++i) {
    targets.push_back(i / x.back() * step + i % x.back());
  }
  set_rescaled_top(in, summed_columns(in, steps_of(in, 0), targets, top_extent(in.layer, -1)));
}

}  // namespace requant::detail::compass
