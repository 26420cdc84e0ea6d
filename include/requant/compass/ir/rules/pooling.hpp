// Pooling over a window or a whole image.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/ir/integer_steps.hpp>
#include <requant/compass/ir/recoding.hpp>
#include <requant/compass/ir/rules/positions.hpp>
#include <requant/compass/ir/window.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quant/arithmetic_multipliers.hpp>

namespace requant::detail::compass {

/// The output's shape says whether a last window hangs over the padding's end. If so, the padding is extended.
REQUANT_LAZY layer_window pooling_window(const layer& source) {
  layer_window window = layer_window::of(source);
  const shape& x = source.bottom(0).extents;
  if (source.type == "GlobalPool") {
    for (std::size_t i = 0; i < window.rank(); ++i) {
      window.kernel[i] = window.pads[i] + x[i + 1] + window.pad_after(i);
    }
    window_attributes::checked("kernel", window.kernel, window.rank(), 1);
  }
  for (std::size_t i = 0; i < window.rank(); ++i) {
    const std::int64_t needed = window.needed_after(i, x[i + 1], source.top().extents[i + 1]);
    window.pad_after(i) = std::clamp(needed, window.pad_after(i), window.pad_after(i) + window.strides[i] - 1);
  }
  return window;
}

/// Where each tap of each window lies along one axis of the padded input: [outputs, kernel].
REQUANT_LAZY tensor tap_positions(const layer_window& window, std::size_t axis, std::int64_t outputs) {
  tensor positions(dtype::int64, {outputs, window.kernel[axis]});
  std::int64_t next = 0;
  for (std::int64_t& position : positions.values<std::int64_t>()) {
    position = next / window.kernel[axis] * window.strides[axis] + next % window.kernel[axis] * window.dilations[axis];
    ++next;
  }
  return positions;
}

/// The taps of each window of x: [N, then the outputs and the taps of each axis, C]. Padding is `fill`, or zeros.
REQUANT_LAZY value_id windows_of(const layer_import& in, value_id x, const layer_window& window,
                                 value_id fill = no_value) {
  shape axes(window.rank());
  std::iota(axes.begin(), axes.end(), 1);
  x = in(ops::pad::name, {x, in.integers(window.pads), fill, in.integers(axes)});
  for (std::size_t i = window.rank(); i-- > 0;) {
    x = in(ops::gather::name, {x, in.constant(tap_positions(window, i, in.layer.top().extents[i + 1]))},
           {{"axis", axes[i]}});
  }
  return x;
}

/// Folds the taps of `windows_of` with a Reduce operator.
REQUANT_LAZY value_id reduce_taps(const layer_import& in, std::string_view op, value_id taps, std::size_t rank) {
  shape axes(rank);
  std::ranges::generate(axes, [axis = 0]() mutable { return axis += 2; });
  return in.main(op, {taps, in.integers(axes)}, {{"keepdims", 0}});
}

REQUANT_LAZY value_id reduce_windows(const layer_import& in, std::string_view op, value_id x,
                                     const layer_window& window) {
  return reduce_taps(in, op, windows_of(in, x, window), window.rank());
}

REQUANT_LAZY std::string pooling_method(const layer& source) {
  return source.choice("method", {"MAX", "AVG", "L1", "L2"});
}

/// Adds the node for MAX or AVG.
REQUANT_LAZY value_id pooled(const layer_import& in, value_id x, const layer_window& window) {
  const bool is_max = pooling_method(in.layer) == "MAX";
  const shape& extents = in.layer.bottom(0).extents;
  const bool is_whole = window.kernel == shape(extents.begin() + 1, extents.end() - 1) &&
                        window.pads == shape(2 * window.rank()) && window.dilations == shape(window.rank(), 1);
  if (is_whole) return in.main(is_max ? ops::global_max_pool::name : ops::global_average_pool::name, {x});
  attribute_map attributes = window.attributes();
  attributes["kernel_shape"] = window.kernel;
  if (!is_max) attributes["count_include_pad"] = std::int64_t{in.layer.flag("count_include_pad", true)};
  return in.main(is_max ? ops::max_pool::name : ops::average_pool::name, {x}, std::move(attributes));
}

REQUANT_LAZY void import_pooling(layer_import& in) {
  const std::string method = pooling_method(in.layer);
  const layer_window window = pooling_window(in.layer);
  const value_id x = method == "MAX" ? in.raw(0) : in.cast(in.raw(0), dtype::float32);
  if (!method.starts_with('L')) return in.set_top(0, pooled(in, x, window));
  in.set_top(0, reduce_windows(in, method == "L1" ? ops::reduce_l1::name : ops::reduce_l2::name, x, window));
}

/// For each window of an image, how many of its taps count towards its mean.
REQUANT_LAZY shape window_areas(const layer& source, const layer_window& window) {
  shape areas{1};
  for (std::size_t axis = 0; axis < window.rank(); ++axis) {
    const std::int64_t outputs = source.top().extents[axis + 1];
    require_table({std::ssize(areas), outputs});
    const shape positions = to_vector<std::int64_t>(tap_positions(window, axis, outputs));
    shape counts(static_cast<std::size_t>(outputs));
    const bool counts_padding = source.flag("count_include_pad", true);
    for (std::size_t tap = 0; tap < positions.size(); ++tap) {
      const std::int64_t pixel = positions[tap] - window.pads[axis];
      if (counts_padding || (0 <= pixel && pixel < source.bottom(0).extents[axis + 1]))
        ++counts[tap / window.kernel[axis]];
    }
    shape wider;
    for (const std::int64_t area : areas) {
      std::ranges::transform(counts, std::back_inserter(wider), [&](std::int64_t count) { return area * count; });
    }
    areas = std::move(wider);
  }
  return areas;
}

/// The multiplier that turns each window's sum into a mean. Compass derives it when it runs.
REQUANT_LAZY std::vector<multiplier> mean_multipliers(const layer& source, const layer_window& window) {
  std::vector<multiplier> scales;
  for (const std::int64_t area : window_areas(source, window)) {
    const float ratio =
        source.top().scale / source.bottom(0).scale / static_cast<float>(std::max<std::int64_t>(area, 1));
    scales.push_back(compass_multiplier(ratio, 8));
  }
  return scales;
}

REQUANT_LAZY void exact_pooling(layer_import& in) {
  const layer& source = in.layer;
  const port& bottom = source.bottom(0);
  const std::string method = pooling_method(source);
  const layer_window window = pooling_window(source);
  require(method == "MAX" || window.rank() < 3, "'method' cannot be ", method, " in three dimensions");
  const bool keeps_codes = bottom.format.bits <= 16 && bottom.quantized() == source.top().quantized();
  if (method == "MAX" && bottom.format.bits > 16) return in.set_top(0, pooled(in, in.raw(0), window));
  if (method == "MAX" || (method == "AVG" && keeps_codes)) {
    return in.set_top(0, in.labelled(pooled(in, in.codes(0), window), bottom.quantized()));
  }
  if (method == "AVG") {
    shape image(source.top().extents.begin() + 1, source.top().extents.end());
    image.back() = 1;
    const value_id sums = reduce_windows(in, ops::reduce_sum::name, centred(in, 0), window);
    return set_top_steps(in, 0, rescaled(in, sums, mean_multipliers(source, window), image));
  }
  const value_id sums =
      reduce_windows(in, method == "L1" ? ops::reduce_l1::name : ops::reduce_sum_square::name, centred(in, 0), window);
  const value_id scaled = rescaled(in, clamped(in, sums, unsigned_sums), stored_multiplier(source));
  if (method == "L1") return set_top_steps(in, 0, scaled);
  in.set_top(0, root_of(in, scaled));
}

/// Compass rounds a mean like the node only if that keeps its input's scale.
REQUANT_LAZY void set_pooling_method(node_export& out, layer& target, bool counts_padding) {
  const bool is_max = out.source.is<ops::max_pool, ops::global_max_pool>();
  target.set("method", is_max ? "MAX" : "AVG");
  target.set("ceil_mode", false);
  target.set("count_include_pad", counts_padding);
  if (!is_max && out.input(0).quantized != out.output().quantized) out.rounds_differently();
}

/// What `ceil_mode` adds becomes padding.
REQUANT_LAZY void write_pooling(node_export& out) {
  if (out.source.has_output(1)) return write_max_pool_with_positions(out);
  const shape x = out.bottom(0).extents;
  auto window = layer_window::of(out.source, x, out.as<sliding_pool>().kernel_shape);
  if (out.source.is<ops::average_pool>() && window.rank() == 3 && out.is_exact()) {
    require(window.dilations == shape(3, 1), "Compass does not dilate a mean of codes in three dimensions");
    compute_as(out, 0, out.bottom(0));
    out.rounds_differently();  // it rounds twice
  }
  const bool counts_padding = out.as<ops::average_pool>().count_include_pad && window.pads != shape(2 * window.rank());
  for (std::size_t i = 0; i < window.rank(); ++i) {
    const std::int64_t needed = window.needed_after(i, x[i + 1], out.top().extents[i + 1]);
    require(needed <= window.pad_after(i) || !counts_padding, "Compass would count what 'ceil_mode' adds as padding");
    window.pad_after(i) = std::clamp(window.pad_after(i), needed, needed + window.strides[i] - 1);
  }
  set_pooling_method(out, add_sliding(out, "Pooling", window), counts_padding);
}

REQUANT_LAZY void write_global_pooling(node_export& out) {
  shape x = out.bottom(0).extents;
  if (x.size() != 4)
    x = {x.front(), 1, static_cast<std::int64_t>(element_count(std::span(x).subspan(1, x.size() - 2))), x.back()};
  layer& added = out.add_in_shapes("GlobalPool", x, {x.front(), 1, 1, x.back()});
  layer_window{{x[1], x[2]}, {1, 1}, {1, 1}, shape(4)}.write(added);
  set_pooling_method(out, added, false);
}

}  // namespace requant::detail::compass
