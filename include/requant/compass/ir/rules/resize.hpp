// Resize and Interp, which are one layer: the height and width of [N, H, W, C] take those of the top.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/integer_steps.hpp>
#include <requant/compass/ir/recoding.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/ops/pooling/resize_sampling.hpp>

namespace requant::detail::compass {

/// The enumerator that has the position of `name` in `names`.
template <class Enumeration>
Enumeration enumerator_named(std::span<const std::string_view> names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), excerpt(spelling::upper(name)), " is not a known mode");
  return static_cast<Enumeration>(found - names.begin());
}

/// What a layer asks for, in the Resize operator's words.
struct resizing {
  std::string method;
  std::string mode;
  std::string nearest_mode;
  std::array<resized_axis, 2> axes;  ///< with the scales that their sizes imply

  REQUANT_LAZY explicit resizing(const layer& source)
      : method(source.choice("method", {"NEAREST", "BILINEAR", "BICUBIC"})),
        mode(spelling::lower(source.choice("mode", {"HALF_PIXEL", "ALIGN_CORNERS", "ASYMMETRIC", "PYTORCH_HALF_PIXEL",
                                                    "TF_HALF_PIXEL_FOR_NN", "HALF_PIXEL_SYMMETRIC"}))),
        nearest_mode(method == "NEAREST" ? spelling::lower(source.word("nearest_mode", "ROUND_PREFER_FLOOR"))
                                         : "floor") {
    require(source.bottom(0).rank() == 4 && source.top().rank() == 4, "it takes and gives [N, H, W, C]");
    if (method == "BICUBIC" && mode != "align_corners") mode = "half_pixel";
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::int64_t input = source.bottom(0).extents[i + 1];
      const std::int64_t output = source.top().extents[i + 1];
      require(input > 0 && output > 0, "its images are empty");
      axes[i] = {input, output, static_cast<double>(output), static_cast<double>(input)};
    }
  }

  /// Without ratios the symmetric mode is plain half pixel.
  REQUANT_LAZY coordinate_mode coordinates() const {
    return enumerator_named<coordinate_mode>(coordinate_mode_names,
                                             mode == "half_pixel_symmetric" ? "half_pixel" : mode);
  }

  REQUANT_LAZY double coordinate(std::size_t axis, std::int64_t index) const {
    return *axes[axis].coordinate(index, coordinates());
  }
};

/// The scales for a float layer: its ratios, where it has them and they matter. Otherwise none.
REQUANT_LAZY std::vector<float> stated_ratios(const layer& source, const resizing& asked) {
  if (asked.method == "BICUBIC" || asked.mode == "align_corners") return {};
  std::vector<float> ratios;
  bool give_sizes = true;
  bool are_implied = true;
  for (std::size_t i = 0; i < asked.axes.size(); ++i) {
    const resized_axis& axis = asked.axes[i];
    ratios.push_back(source.real(i == 0 ? "ratio_y" : "ratio_x", static_cast<float>(axis.stretched / axis.original)));
    const float extent = static_cast<float>(axis.input) * ratios.back();
    give_sizes = give_sizes && std::floor(extent) == static_cast<float>(axis.output);
    are_implied = are_implied && std::abs(extent - axis.stretched) < 1e-3;
  }
  require(give_sizes || are_implied, "its ratios do not give the shape of its output");
  return are_implied ? std::vector<float>{} : ratios;
}

REQUANT_LAZY value_id resized(const layer_import& in, value_id x, const resizing& asked,
                              const std::vector<float>& ratios) {
  attribute_map attributes{{"axes", shape{1, 2}}, {"coordinate_transformation_mode", asked.mode}};
  if (asked.method == "NEAREST") attributes["nearest_mode"] = asked.nearest_mode;
  if (asked.method == "BICUBIC") attributes["mode"] = "cubic";
  if (asked.method == "BILINEAR") {
    const bool antialiases = in.layer.flag("antialias", false);
    attributes["mode"] = "linear";
    attributes["antialias"] = std::int64_t{antialiases};
    attributes["exclude_outside"] = std::int64_t{antialiases && in.layer.flag("exclude_outside", false)};
  }
  if (!ratios.empty()) return in.main(ops::resize::name, {x, no_value, in.constant(vector_tensor(ratios))}, attributes);
  return in.main(ops::resize::name, {x, no_value, no_value, in.integers({asked.axes[0].output, asked.axes[1].output})},
                 attributes);
}

REQUANT_LAZY void import_resize(layer_import& in) {
  const resizing asked(in.layer);
  const value_id x = asked.method == "NEAREST" ? in.raw(0) : in.cast(in.raw(0), dtype::float32);
  in.set_top(0, resized(in, x, asked, stated_ratios(in.layer, asked)));
}

// ---- In integers ----

REQUANT_LAZY value_id gathered(const layer_import& in, value_id x, std::int64_t axis, tensor sources) {
  return in(ops::gather::name, {x, in.constant(std::move(sources))}, {{"axis", axis}});
}

/// Each of the four neighbours has one weight of `bits` fraction bits, and their sum need not be one.
REQUANT_LAZY value_id exact_bilinear(const layer_import& in, const resizing& asked, std::int32_t bits) {
  struct neighbour {
    shape sources;
    std::vector<double> shares;
  };
  require_table({asked.axes[0].output, asked.axes[1].output});
  std::array<std::array<neighbour, 2>, 2> neighbours;  // by axis, then the lower and the upper
  for (std::size_t axis = 0; axis < 2; ++axis) {
    auto& [lower, upper] = neighbours[axis];
    for (std::int64_t i = 0; i < asked.axes[axis].output; ++i) {
      const double position = asked.coordinate(axis, i);
      lower.sources.push_back(std::max<std::int64_t>(std::llround(std::floor(position)), 0));
      upper.sources.push_back(std::min<std::int64_t>(std::llround(std::ceil(position)), asked.axes[axis].input - 1));
      upper.shares.push_back(position - static_cast<double>(lower.sources.back()));
      lower.shares.push_back(1 - upper.shares.back());
    }
  }
  const value_id x = wide(in, 0);
  value_id sum = no_value;
  for (const neighbour& row : neighbours[0]) {
    const value_id rows = gathered(in, x, 1, vector_tensor(row.sources));
    for (const neighbour& column : neighbours[1]) {
      tensor weights(dtype::int64, {std::ssize(row.shares), std::ssize(column.shares), 1});
      for (std::size_t i = 0; std::int64_t& weight : weights.values<std::int64_t>()) {
        const double share = row.shares[i / column.shares.size()] * column.shares[i % column.shares.size()];
        weight = std::llround(std::floor(share * power_of_two(bits) + 0.5));
        ++i;
      }
      const value_id term =
          in(ops::mul::name, {gathered(in, rows, 2, vector_tensor(column.sources)), in.constant(std::move(weights))});
      sum = sum == no_value ? term : in(ops::add::name, {sum, term});
    }
  }
  return rescaled(in, sum, {1, bits});
}

/// Weighted sums along the height (axis 1) or the width (axis 2), less `dropped` fraction bits.
REQUANT_LAZY value_id filtered(const layer_import& in, value_id x, std::int64_t axis, const axis_weights& filter,
                               std::int32_t dropped) {
  shape extents{static_cast<std::int64_t>(filter.sources.size() / filter.taps), static_cast<std::int64_t>(filter.taps)};
  const value_id taps = gathered(in, x, axis, tensor(extents, filter.sources));
  extents.resize(static_cast<std::size_t>(5 - axis), 1);
  const value_id terms =
      in(ops::mul::name, {taps, in.constant(converted(tensor(extents, filter.weights), dtype::int64))});
  return rescaled(in, in(ops::reduce_sum::name, {terms, in.integers({axis + 1})}, {{"keepdims", 0}}), {1, dropped});
}

/// The antialiasing filter that the layer stores for the axis "x" or "y".
REQUANT_LAZY axis_weights stored_filter(const layer& source, std::string_view letter, const resized_axis& axis) {
  const shape weights = source.numbers(text("weight_coefficients_", letter));
  const shape firsts = source.numbers(text("bound_", letter, "_min"));
  const shape ends = source.numbers(text("bound_", letter, "_max"));
  require(std::ssize(firsts) == axis.output && ends.size() == firsts.size() && !weights.empty() &&
              weights.size() % firsts.size() == 0,
          "its filter does not fit its output");
  axis_weights filter{weights.size() / firsts.size()};
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const std::size_t output = i / filter.taps;
    require(0 <= firsts[output] && firsts[output] < axis.input && ends[output] <= axis.input,
            "its filter reaches outside its input");
    const std::int64_t position = firsts[output] + static_cast<std::int64_t>(i % filter.taps);
    filter.sources.push_back(std::min(position, axis.input - 1));
    filter.weights.push_back(position < ends[output] ? saturate<qint<32>>(weights[i]) : 0);
  }
  return filter;
}

/// Compass computes a cubic in float32 and rounds. This is the same wherever that does not misjudge a tie.
REQUANT_LAZY value_id exact_bicubic(const layer_import& in, const resizing& asked) {
  constexpr std::int32_t kept_bits = 18;
  const auto filter = [&](std::size_t axis) {
    require_table({asked.axes[axis].output, 4});
    return resize_filter{.is_cubic = true}.weights_of(asked.axes[axis], asked.coordinates());
  };
  const value_id rows = filtered(in, wide(in, 0), 2, filter(1), resize_weight_bits - kept_bits);
  return filtered(in, rows, 1, filter(0), resize_weight_bits + kept_bits);
}

/// The ratios play no part.
REQUANT_LAZY void exact_resize(layer_import& in) {
  const layer& source = in.layer;
  const resizing asked(source);
  const port& bottom = source.bottom(0);
  if (asked.method == "NEAREST" && bottom.codes == source.top().codes && bottom.format.bits <= 16) {
    return in.set_top(0, in.labelled(resized(in, in.codes(0), asked, {}), bottom.quantized()));
  }
  const auto set_codes = [&](value_id codes) { in.set_top(0, clamped(in, codes, source.top().codes)); };
  if (asked.method == "NEAREST") return set_codes(resized(in, wide(in, 0), asked, {}));
  if (asked.method == "BICUBIC") return set_codes(exact_bicubic(in, asked));
  const auto bits = static_cast<std::int32_t>(integer_within(source, "interp_shift_value", {1, 30}));
  if (!source.flag("antialias", false)) return set_codes(exact_bilinear(in, asked, bits));
  const value_id rows =
      clamped(in, filtered(in, wide(in, 0), 2, stored_filter(source, "x", asked.axes[1]), bits), bottom.codes);
  set_codes(clamped(in, filtered(in, rows, 1, stored_filter(source, "y", asked.axes[0]), bits), bottom.codes));
}

// ---- Writing ----

/// The scale of each axis of a Resize node's input.
REQUANT_LAZY std::vector<resized_axis> resized_axes(const node_export& out) {
  const auto op = out.as<ops::resize>();
  require(op.keep_aspect_ratio_policy == "stretch", "Compass keeps no aspect ratio");
  const shape x = out.bottom(0).extents;
  const shape y = out.top().extents;
  std::vector<resized_axis> all;
  for (std::size_t i = 0; i < x.size(); ++i) {
    all.push_back({x[i], y[i], static_cast<double>(y[i]), static_cast<double>(x[i])});
  }
  const auto scales = out.source.has_input(2) ? to_vector<float>(out.constant(2)) : std::vector<float>{};
  for (std::size_t i = 0; i < scales.size(); ++i) {
    resized_axis& axis = all[op.axes.empty() ? i : resolve_axis(op.axes[i], x.size())];
    if (std::abs(static_cast<double>(axis.input) * scales[i] - axis.stretched) < 1e-3) continue;
    axis.stretched = scales[i];
    axis.original = 1;
  }
  return all;
}

/// Stores an antialiasing filter with weights of `bits` fraction bits, each output's taps side by side.
REQUANT_LAZY void set_filter(layer& target, std::string_view letter, const axis_weights& filter, int bits) {
  shape weights(filter.weights.size());
  shape firsts;
  shape ends;
  for (std::size_t start = 0; start < weights.size(); start += filter.taps) {
    firsts.push_back(filter.sources[start]);
    ends.push_back(filter.sources[start + filter.taps - 1] + 1);
    for (std::size_t tap = start; tap < start + filter.taps; ++tap) {
      weights[start + filter.sources[tap] - firsts.back()] += filter.weights[tap];
    }
  }
  std::ranges::for_each(weights,
                        [&](std::int64_t& weight) { weight = shift_right_rounded(weight, resize_weight_bits - bits); });
  target.set_constant(text("weight_coefficients_", letter), vector_tensor(weights), format_of(dtype::uint16));
  target.set_constant(text("bound_", letter, "_min"), vector_tensor(firsts), format_of(dtype::uint16));
  target.set_constant(text("bound_", letter, "_max"), vector_tensor(ends), format_of(dtype::uint16));
}

REQUANT_LAZY void set_integer_interpolation(node_export& out, layer& target) {
  const resizing asked(target);
  const bool antialiases = target.flag("antialias", false);
  const int bits = antialiases ? 8 : 13;
  target.set("interp_shift_value", asked.method == "BILINEAR" ? bits : 0);
  target.set("interp_shift_type", "int8");
  if (asked.method != "NEAREST") out.rounds_differently();
  if (!antialiases) return;
  const resize_filter filter{.antialias = true, .exclude_outside = target.flag("exclude_outside", false)};
  set_filter(target, "y", filter.weights_of(asked.axes[0], asked.coordinates()), bits);
  set_filter(target, "x", filter.weights_of(asked.axes[1], asked.coordinates()), bits);
}

REQUANT_LAZY void set_resize_modes(const node_export& out, layer& target) {
  const auto op = out.as<ops::resize>();
  const std::string& coordinates = op.coordinate_transformation_mode;
  require(coordinates != "tf_crop_and_resize", "Compass's Resize does not crop");
  target.set("mode", spelling::upper(coordinates));
  target.set("method", op.mode == "nearest" ? "NEAREST" : spelling::upper("bi" + op.mode));
  if (op.mode == "nearest") target.set("nearest_mode", spelling::upper(op.nearest_mode));
  if (op.mode == "linear" && op.antialias) {
    target.set("antialias", true);
    target.set("exclude_outside", op.exclude_outside);
  }
  const bool is_plain_cubic = !op.antialias && !op.exclude_outside && op.cubic_coeff_a == -0.75F &&
                              (coordinates == "half_pixel" || coordinates == "align_corners");
  require(op.mode != "cubic" || is_plain_cubic, "Compass has only PyTorch's cubic");
}

/// Any two neighbouring axes are the height and width of [outer, H, W, inner].
REQUANT_LAZY void write_resize(node_export& out) {
  std::vector<resized_axis> all = resized_axes(out);
  all.insert(all.begin(), resized_axis{});
  all.emplace_back();
  const auto changed = std::ranges::find_if_not(all, &resized_axis::is_unchanged);
  const bool is_image = all.size() == 6 && all[1].is_unchanged() && all[4].is_unchanged();
  const auto height = is_image || changed == all.end() ? all.begin() + (is_image ? 2 : 0) : changed;
  require(std::all_of(height + 2, all.end(), std::mem_fn(&resized_axis::is_unchanged)),
          "Compass resizes only two neighbouring axes");
  const auto elements = [](auto first, auto last) {
    return std::accumulate(first, last, std::int64_t{1},
                           [](std::int64_t count, const resized_axis& axis) { return count * axis.input; });
  };
  const std::int64_t outer = elements(all.begin(), height);
  const std::int64_t inner = elements(height + 2, all.end());

  if (out.is_exact()) compute_as(out, 0, out.bottom(0));
  const port x = out.reshaped(out.bottom(0), {outer, height[0].input, height[1].input, inner});
  layer& added = out.add_in_shape("Resize", {x}, {outer, height[0].output, height[1].output, inner});
  set_resize_modes(out, added);
  added.set("ratio_y", height[0].stretched / height[0].original);
  added.set("ratio_x", height[1].stretched / height[1].original);
  const bool needs_ratios = !stated_ratios(added, resizing(added)).empty();
  const bool has_odd_scale = height[0].original != static_cast<double>(height[0].input) ||
                             height[1].original != static_cast<double>(height[1].input);
  require(!has_odd_scale || added.word("mode") == "ALIGN_CORNERS" || (needs_ratios && !out.is_exact()),
          "Compass would sample by the ratio of the sizes, and not by the scales");
  if (!needs_ratios) std::erase_if(added.entries, [](const auto& entry) { return entry.first.starts_with("ratio_"); });
  if (out.is_exact()) set_integer_interpolation(out, added);
}

}  // namespace requant::detail::compass
