// Writing a Resize as the builtin that samples the same places.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include <requant/formats/tflite/export/node_export.hpp>
#include <requant/ops/pooling/resize_sampling.hpp>

namespace requant::detail::tflite::writing {

/// The ways in which the two builtins place their samples.
struct builtin_sampling {
  bool aligns_corners = false;
  bool has_half_pixels = false;

  REQUANT_LAZY float step_of(const resized_axis& axis) const {
    const std::int64_t less = aligns_corners && axis.output > 1 ? 1 : 0;
    return static_cast<float>(axis.input - less) / static_cast<float>(axis.output - less);
  }

  REQUANT_LAZY bool picks(const resized_axis& axis, const shape& sources) const {
    return std::ranges::equal(
        std::views::iota(std::int64_t{0}, axis.output), sources, [&](std::int64_t index, std::int64_t source) {
          const float place = (static_cast<float>(index) + (has_half_pixels ? 0.5F : 0)) * step_of(axis);
          return source ==
                 std::min(static_cast<std::int64_t>(aligns_corners ? std::round(place) : place), axis.input - 1);
        });
  }

  REQUANT_LAZY bool interpolates(const resized_axis& axis, coordinate_mode mode) const {
    constexpr double close = 1e-3;
    const double half = has_half_pixels ? 0.5 : 0;
    const auto inside = [&](double place) { return std::clamp(place, 0.0, static_cast<double>(axis.input - 1)); };
    return std::ranges::all_of(std::views::iota(std::int64_t{0}, axis.output), [&](std::int64_t index) {
      const double place = (static_cast<double>(index) + half) * step_of(axis) - half;
      return std::abs(inside(place) - inside(axis.coordinate(index, mode).value_or(0))) < close;
    });
  }

  /// On codes, RESIZE_BILINEAR rounds its step to ten bits, and the error grows from one pixel to the next.
  REQUANT_LAZY bool has_exact_step(const resized_axis& axis) const {
    return std::remainder(step_of(axis), has_half_pixels ? 0x1p-9F : 0x1p-10F) == 0;
  }

  REQUANT_LAZY tensor_id emit(const file_builder<>& make, bool is_nearest, tensor_id image, const shape& result) const {
    return make.emit(is_nearest ? builtin::resize_nearest_neighbor : builtin::resize_bilinear,
                     {image, make.integers({result[1], result[2]})}, make.like(image, result),
                     is_nearest ? as<resize_nearest_neighbor_options>() : as<resize_bilinear_options>());
  }

  template <class Options>
  file_options as() const {
    return file_options{Options::type}
        .set(Options::align_corners, aligns_corners)
        .set(Options::half_pixel_centers, has_half_pixels);
  }
};

REQUANT_LAZY std::vector<resized_axis> resized_axes(const export_context& subject) {
  const shape& x = subject.extents(0);
  std::vector<resized_axis> axes;
  for (std::size_t axis = 0; axis < x.size(); ++axis) {
    const std::int64_t output = subject.output().extents.value().at(axis);
    axes.push_back({x[axis], output, static_cast<double>(output), static_cast<double>(x[axis])});
  }
  const auto scales = subject.source.has_input(2) ? to_vector<float>(subject.constant(2)) : std::vector<float>{};
  const shape listed = subject.as<ops::resize>().axes;
  for (std::size_t i = 0; i < scales.size(); ++i) {
    resized_axis& axis = axes.at(listed.empty() ? i : resolve_axis(listed.at(i), x.size()));
    axis.stretched = scales[i];
    axis.original = 1;
  }
  return axes;
}

/// Where a Resize takes its samples.
REQUANT_LAZY struct resize_plan {
  std::vector<resized_axis> axes;
  coordinate_mode mode{};
  nearest_rule rule{};
  bool is_nearest = false;
  bool is_plain = false;  ///< it neither crops nor keeps an aspect ratio

  explicit resize_plan(const export_context& subject) : axes(resized_axes(subject)) {
    const auto op = subject.as<ops::resize>();
    const auto position_in = [](const auto& names, const std::string& name) {
      return static_cast<std::uint8_t>(std::ranges::find(names, name) - names.begin());
    };
    mode = coordinate_mode{position_in(coordinate_mode_names, op.coordinate_transformation_mode)};
    rule = nearest_rule{position_in(nearest_rule_names, op.nearest_mode)};
    is_nearest = op.mode == "nearest";
    is_plain = mode != coordinate_mode::tf_crop_and_resize && op.keep_aspect_ratio_policy == "stretch";
  }

  shape nearest_sources(const resized_axis& axis) const { return axis.nearest_sources(mode, rule); }
};

/// A nearest resize that neither builtin does becomes a GATHER along each axis.
REQUANT_LAZY void write_resize(const node_export& subject) {
  const auto& make = subject.make;
  const auto op = subject.as<ops::resize>();
  const shape& result = subject.result_shape();
  const resize_plan<> plan(subject);
  const std::vector<resized_axis>& axes = plan.axes;
  require(op.mode != "cubic" && !op.antialias, "it is cubic, or antialiases");
  require(plan.is_plain, "it crops, or keeps an aspect ratio");
  require_real(subject.input(0));
  tensor_id x = subject.moved_in(0);

  const bool is_channel_first = axes.size() == 4 && !axes[3].is_unchanged();
  const shape order = is_channel_first ? shape{0, 2, 3, 1} : shape{0, 1, 2, 3};
  const auto axis_at = [&](std::size_t place) { return axes[static_cast<std::size_t>(order[place])]; };
  const bool is_image = axes.size() == 4 && axis_at(0).is_unchanged() && axis_at(3).is_unchanged();
  for (const builtin_sampling sampling : {builtin_sampling{}, {.has_half_pixels = true}, {.aligns_corners = true}}) {
    const auto fits = [&](const resized_axis& axis) {
      if (plan.is_nearest) return sampling.picks(axis, plan.nearest_sources(axis));
      return sampling.interpolates(axis, plan.mode) && (!subject.input(0).quantized || sampling.has_exact_step(axis));
    };
    if (!is_image || !fits(axis_at(1)) || !fits(axis_at(2))) continue;
    const tensor_id y = sampling.emit(make, plan.is_nearest, make.transpose(x, order), permuted(result, order));
    return subject.give(make.transpose(y, inverse_permutation(order)));
  }
  require(plan.is_nearest, "RESIZE_BILINEAR does not sample the same places", make[x].quantized ? " on codes" : "");
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (!axes[axis].is_unchanged()) x = make.gather(x, make.integers(plan.nearest_sources(axes[axis])), axis);
  }
  subject.give(x);
}

REQUANT_LAZY rule_table<node_writer> resize_writers() {
  static constexpr format_rule<node_writer> rules[] = {{ops::resize::name, write_resize<>}};
  return rules;
}

}  // namespace requant::detail::tflite::writing
