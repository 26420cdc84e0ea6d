// Resize, in any rank and layout.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/kernels/table/pooling.hpp>
#include <requant/ops/lines.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/pooling/family.hpp>
#include <requant/ops/pooling/resize_passes.hpp>
#include <requant/ops/qdq/codes.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<resize, Lazy> : resize {
  static constexpr trait traits = trait::keeps_rank;
  using signatures = forms<signature<any_quantized>, signature<float>, signature<std::int8_t>, signature<std::uint8_t>,
                           signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  /// The other inputs follow the order of `axes`, so they stay as they are.
  bool permute(layout_context& context) {
    axes = context.moved(named_axes(context.rank()));
    return true;
  }

  void infer(shape_context& context) const {
    detail::require_one_of("mode", mode, {"nearest", "linear", "cubic"});
    detail::require(std::abs(cubic_coeff_a) <= 2, "attribute 'cubic_coeff_a' must be from -2 to 2");
    shape extents;
    for (const detail::resized_axis& axis : geometry(context)) {
      extents.push_back(axis.output);
    }
    context.set_output(0, context.input(0).type, extents);
  }

  /// Only a cubic's overshoot and an extrapolation value can leave the input's range. A linear result lies between the
  /// input's codes, so it gets codes of its own too, unless a target keeps the input's.
  void quantize(quantize_context& context) const {
    if (!context.is_real_input(0)) return;
    const quantization source = context.quantize_input(0);
    const bool has_own_codes = mode == "cubic" || (mode == "linear" && context.arithmetic() == arithmetic_kind::exact);
    if (!has_own_codes && (!crops() || extrapolation_value == 0)) return context.set_output(0, source);
    const quantization wanted = context.calibrated(0);
    if (mode == "nearest") context.convert_input(0, wanted);
    context.set_output(0, wanted);
  }

  template <class Signature>
  step prepare(Signature, plan_context& context) const {
    if (mode == "nearest") return copy_nearest(context);
    const detail::interpolation_plan plan = plan_passes(context);
    const detail::resize_kernels& section = section_of(context);
    using number = std::conditional_t<float_form<Signature>, float, std::int32_t>;
    const std::array areas{context.reserve<number>(plan.largest_stage()),
                           context.reserve<number>(plan.largest_stage())};
    if constexpr (float_form<Signature>) {
      return [=, &section, fill = extrapolation_value](const frame& run) {
        detail::interpolate(section.blend_floats, plan.passes(), run.input<float>(0).data(), fill,
                            run.output<float>(0).data(), {run.get(areas[0]), run.get(areas[1])});
      };
    } else {
      const auto [from, to] = interpolated_codes(context);
      return [=, &section, how = resizing(from, to, extrapolation_value), x_type = context.input(0).type,
              y_type = context.output(0).type](const frame& run) {
        detail::resize_codes(section, plan.passes(), how, {x_type, run.input(0).data()}, {y_type, run.output(0).data()},
                             {run.get(areas[0]), run.get(areas[1])});
      };
    }
  }

  /// Inner axes go first: when they grow, the last and largest pass then has the longest runs.
  detail::interpolation_plan plan_passes(shape_context& context) const {
    const detail::resize_filter filter{mode == "cubic", cubic_coeff_a, antialias, exclude_outside};
    const std::vector<detail::resized_axis> all = geometry(context);
    shape extents = context.input(0).extents;
    detail::interpolation_plan plan;
    for (std::size_t i = all.size(); i-- > 0;) {
      const bool is_unchanged = all[i].is_unchanged();
      if (is_unchanged && (i > 0 || !plan.passes().empty())) continue;
      const auto own_mode = is_unchanged ? detail::coordinate_mode::asymmetric : coordinates();
      const line_shape around = detail::lines_of(extents, static_cast<std::int64_t>(i));
      extents[i] = all[i].output;
      detail::element_count(extents);
      plan.add(around, filter.weights_of(all[i], own_mode));
    }
    return plan;
  }

  struct both_codes {
    affine input;
    encoding output;
  };

  /// Plain integers are codes of scale one.
  both_codes interpolated_codes(const plan_context& context) const {
    const operand& x = context.input(0);
    const operand& y = context.output(0);
    for (const dtype type : {x.type, y.type}) {
      detail::require(detail::holds_codes(type), "mode '", mode, "' does not take ", type);
    }
    if (!x.quantized) return {affine{}, encoding{affine{}, detail::codes_in(x.type)}};
    return {x.map(), encoding{y.map(), y.quantized->codes}};
  }

  /// What the nearest neighbour gives outside a crop.
  tensor extrapolated_element(const operand& y) const {
    const tensor fill = y.quantized ? detail::scalar_tensor(y.map().quantize(extrapolation_value, y.quantized->codes))
                                    : detail::scalar_tensor(extrapolation_value);
    return detail::converted(fill, y.type);
  }

 private:
  static const detail::resize_kernels& section_of(const plan_context& context) {
    return detail::kernels_for<detail::resize_kernels>(context.instruction_set());
  }

  detail::coordinate_mode coordinates() const {
    return static_cast<detail::coordinate_mode>(detail::position_among(
        "coordinate_transformation_mode", coordinate_transformation_mode, detail::coordinate_mode_names));
  }

  bool crops() const { return coordinates() == detail::coordinate_mode::tf_crop_and_resize; }

  shape named_axes(std::size_t rank) const { return axes.empty() ? detail::first_axes(rank) : axes; }

  static bool is_given(const shape_context& context, std::size_t index) {
    return context.has_input(index) && context.input(index).size() > 0;
  }

  template <class T>
  static std::vector<T> numbers(shape_context& context, std::size_t index, std::string_view input, std::size_t count) {
    const operand& given = context.input(index);
    detail::require(!given.quantized, "input '", input, "' cannot be quantized");
    detail::require(given.size() == count, "input '", input, "' needs ", count, " numbers but has ", given.size());
    return detail::to_vector<T>(context.constant(index));
  }

  std::vector<detail::resized_axis> geometry(shape_context& context) const {
    std::vector<detail::resized_axis> all;
    for (const std::int64_t extent : context.input(0).extents) {
      all.push_back({.input = extent, .output = extent});
    }
    std::vector<detail::resized_axis*> named;
    for (const std::size_t axis : detail::distinct_axes(named_axes(all.size()), all.size())) {
      named.push_back(&all[axis]);
    }
    detail::require(is_given(context, 2) != is_given(context, 3), "exactly one of 'scales' and 'sizes' must be given");
    if (is_given(context, 2)) {
      apply_scales(numbers<float>(context, 2, "scales", named.size()), named);
    } else {
      detail::index_input(context, 3);
      apply_sizes(numbers<std::int64_t>(context, 3, "sizes", named.size()), named);
    }
    if (crops() && is_given(context, 1)) {
      const std::vector<float> roi = numbers<float>(context, 1, "roi", 2 * named.size());
      for (std::size_t i = 0; i < named.size(); ++i) {
        named[i]->crop_start = roi[i];
        named[i]->crop_end = roi[named.size() + i];
      }
    }
    return all;
  }

  static void apply_scales(const std::vector<float>& scales, std::span<detail::resized_axis* const> named) {
    for (std::size_t i = 0; i < named.size(); ++i) {
      detail::require(scales[i] > 0 && std::isfinite(scales[i]), "input 'scales' cannot hold ", scales[i]);
      named[i]->stretched = scales[i];
      if (scales[i] == 1) continue;
      named[i]->output = detail::convert_element<std::int64_t>(static_cast<float>(named[i]->input) * scales[i]);
    }
  }

  void apply_sizes(const shape& sizes, std::span<detail::resized_axis* const> named) const {
    detail::element_count(sizes);
    for (std::size_t i = 0; i < named.size(); ++i) {
      detail::require(named[i]->input > 0 || sizes[i] == 0, "an empty axis cannot become ", sizes[i], " long");
      named[i]->output = sizes[i];
      named[i]->stretched = static_cast<double>(sizes[i]);
      named[i]->original = static_cast<double>(std::max<std::int64_t>(named[i]->input, 1));
    }
    constexpr auto policies = std::to_array<std::string_view>({"stretch", "not_larger", "not_smaller"});
    if (detail::position_among("keep_aspect_ratio_policy", keep_aspect_ratio_policy, policies) == 0) return;

    const auto scale = [](const detail::resized_axis* axis) { return axis->stretched / axis->original; };
    const auto [smallest, largest] = std::ranges::minmax(named, {}, scale);
    const detail::resized_axis leader = keep_aspect_ratio_policy == "not_larger" ? *smallest : *largest;
    for (detail::resized_axis* axis : named) {
      axis->stretched = leader.stretched;
      axis->original = leader.original;
      const double length = static_cast<double>(axis->input) * leader.stretched / leader.original;
      axis->output = detail::convert_element<std::int64_t>(length + 0.5);
    }
  }

  step copy_nearest(plan_context& context) const {
    const operand& y = context.output(0);
    detail::require(context.input(0).quantized == y.quantized, "the output must have the input's scale and codes");
    const tensor element = extrapolated_element(y);
    const auto picking = static_cast<detail::nearest_rule>(
        detail::position_among("nearest_mode", nearest_mode, detail::nearest_rule_names));
    const detail::nearest_copy copy(geometry(context), coordinates(), picking,
                                    {element.bytes().begin(), element.bytes().end()});
    return [copy](const frame& run) { copy(run.input(0).data(), run.output(0).data()); };
  }
};

}  // namespace requant::ops
