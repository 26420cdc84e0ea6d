// Writing a Resize. RESIZE places its samples by fractions of small numbers, so it serves only where it is exact.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <vector>

#include <requant/formats/common/resize_plan.hpp>
#include <requant/formats/tosa/node_export.hpp>

namespace requant::detail::tosa {

/// Output i of an axis samples its input at (i * step + offset) / unit.
struct sample_grid {
  std::int64_t unit = 1;
  std::int64_t step = 1;
  std::int64_t offset = 0;

  /// For repeated elements, whose samples lie at half-pixel centres.
  REQUANT_LAZY static std::optional<sample_grid> of_copies(const resize_plan& plan, const resized_axis& axis) {
    const std::int64_t copies = plan.repeats_along(axis);
    return copies == 0 ? std::nullopt : std::optional(sample_grid{2 * copies, 2, 1 - copies});
  }

  /// For samples at multiples of 1/32, where interpolating along two axes rounds nothing.
  REQUANT_LAZY static std::optional<sample_grid> of_weights(const resize_plan& plan, const resized_axis& axis) {
    if (axis.is_unchanged()) return sample_grid{};
    const auto place = [&](std::int64_t index) { return axis.coordinate(index, plan.mode).value_or(0); };
    for (std::int64_t unit = 1; unit <= 32; unit *= 2) {
      const auto units = [&](std::int64_t index) { return place(index) * static_cast<double>(unit); };
      const sample_grid grid{unit, round_half_even(units(1) - units(0)), round_half_even(units(0))};
      const auto is_on_grid = [&](std::int64_t i) {
        return units(i) == static_cast<double>(i * grid.step + grid.offset);
      };
      if (std::ranges::all_of(std::views::iota(std::int64_t{0}, axis.output), is_on_grid)) return grid;
    }
    return std::nullopt;
  }

  /// How far the last sample lies past the last input.
  std::int64_t border(const resized_axis& axis) const noexcept {
    return (axis.output - 1) * step + offset - (axis.input - 1) * unit;
  }

  bool is_within_limits(const resized_axis& axis) const noexcept {
    constexpr std::int64_t largest_side = 16383;
    return std::max(axis.input, axis.output) <= largest_side && code_range{1, 16 * unit - 1}.contains(step) &&
           unit <= level::max_scale * step && code_range{-unit, 16 * unit - 1}.contains(offset) &&
           code_range{-16 * unit, unit - 1}.contains(border(axis));
  }
};

/// A RESIZE, if the node changes the height and the width of an image, and has such grids. A bilinear one gives sums.
REQUANT_LAZY std::optional<tensor_id> resized_image(const node_export& subject, const resize_plan& plan) {
  const auto& make = subject.make;
  const auto op = subject.as<ops::resize>();
  const bool is_nearest = op.mode == "nearest";
  if (plan.axes.size() != 4 || !plan.axes[0].is_unchanged() || !plan.axes[3].is_unchanged()) return std::nullopt;
  if (op.mode == "cubic" || op.antialias || !have_same_codes(subject.input(0), subject.output())) return std::nullopt;
  shape scale;
  shape offset;
  shape border;
  for (const resized_axis& axis : {plan.axes[1], plan.axes[2]}) {
    const auto grid = is_nearest ? sample_grid::of_copies(plan, axis) : sample_grid::of_weights(plan, axis);
    if (!grid || !grid->is_within_limits(axis)) return std::nullopt;
    scale.insert(scale.end(), {grid->unit, grid->step});
    offset.push_back(grid->offset);
    border.push_back(grid->border(axis));
  }
  const auto operand = [&](const shape& numbers) { return make.list(numbers, number_type::shape); };
  const number_type type = make.type(subject.in(0));
  const tensor_id y = make.emit(opcode::resize, {subject.in(0), operand(scale), operand(offset), operand(border)},
                                is_nearest ? type : sum_type_of(subject.input(0)), subject.result_shape(),
                                {is_nearest ? nearest_mode : bilinear_mode});
  if (is_nearest) return y;
  const int raised = type == number_type::int8 ? 30 : 14;
  const int shift = std::countr_zero(static_cast<std::uint64_t>(scale[0] * scale[2]));
  return make.rescale(y, {{1 << raised, raised + shift}}, {type});
}

/// Each output is left + (right - left) * weight, which rounds as the sum of both products does.
REQUANT_LAZY tensor_id blend(const builder<>& make, tensor_id x, std::size_t axis, const axis_weights& taps) {
  require(taps.taps == 2, "it is cubic, or antialiases");
  shape lefts;
  shape rights;
  shape weights;
  for (std::size_t first = 0; first < taps.sources.size(); first += 2) {
    lefts.push_back(taps.sources[first]);
    rights.push_back(taps.sources[first + 1]);
    weights.push_back(taps.weights[first + 1]);
  }
  shape along(make.dims(x).size(), 1);
  along[axis] = std::ssize(weights);
  const tensor_id left = make.pick(x, axis, lefts);
  const tensor_id rise = make.combine(opcode::sub, {make.pick(x, axis, rights), left});
  const tensor_id part = make.multiply(rise, make.constant(weights, number_type::int32, along), resize_weight_bits);
  return make.combine(opcode::add, {left, part});
}

/// The inner axes go first, and the values between two axes have 11 fraction bits.
REQUANT_LAZY tensor_id interpolated(const node_export& subject, const resize_plan& plan) {
  constexpr int fraction_bits = 11;
  const auto op = subject.as<ops::resize>();
  const encoding from = encoding_of(subject.input(0));
  const resize_filter filter{op.mode == "cubic", op.cubic_coeff_a, op.antialias, op.exclude_outside};
  tensor_id x = subject.scaled_in(0, {unit_multiplier.mantissa, unit_multiplier.shift - fraction_bits});
  for (std::size_t axis = plan.axes.size(); axis-- > 0;) {
    if (!plan.axes[axis].is_unchanged())
      x = blend(subject.make, x, axis, filter.weights_of(plan.axes[axis], plan.mode));
  }
  const double ratio = from.map.scale * power_of_two(-fraction_bits) / encoding_of(subject.output()).map.scale;
  return subject.codes_from(x, {multiplier::nearest(ratio)}, {reach_of(from) << fraction_bits});
}

REQUANT_LAZY void write_resize(const node_export& subject) {
  encoding_of(subject.input(0));
  require(count_of(subject.result_shape()) > 0, "its result is empty");
  const resize_plan plan = resize_plan::of(subject);
  if (const std::optional<tensor_id> image = resized_image(subject, plan)) return subject.give(*image);
  if (subject.as<ops::resize>().mode != "nearest") return subject.give(interpolated(subject, plan));
  tensor_id x = subject.moved_in(0);
  for (std::size_t axis = 0; axis < plan.axes.size(); ++axis) {
    const resized_axis& along = plan.axes[axis];
    if (!along.is_unchanged()) x = subject.make.pick(x, axis, along.nearest_sources(plan.mode, plan.rule));
  }
  subject.give(x);
}

REQUANT_LAZY rule_table<node_writer> resize_writers() {
  static constexpr format_rule<node_writer> rules[] = {{ops::resize::name, write_resize<>}};
  return rules;
}

}  // namespace requant::detail::tosa
