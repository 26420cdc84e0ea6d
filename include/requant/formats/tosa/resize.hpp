// Writing a Resize. RESIZE places its samples by fractions of small numbers, so it serves only where it is exact.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <requant/formats/common/resize_plan.hpp>
#include <requant/formats/tosa/node_export.hpp>

namespace requant::detail::tosa {

/// A RESIZE, if the node repeats the rows and the columns of an image. Its samples lie at half-pixel centres.
REQUANT_LAZY std::optional<tensor_id> repeated_pixels(const node_export& subject, const resize_plan& plan) {
  constexpr std::int64_t largest_side = 16383;
  const auto& make = subject.make;
  if (plan.axes.size() != 4 || !plan.axes[0].is_unchanged() || !plan.axes[3].is_unchanged()) return std::nullopt;
  shape scale;
  shape offset;
  shape border;
  for (const resized_axis& axis : {plan.axes[1], plan.axes[2]}) {
    const std::int64_t copies = plan.repeats_along(axis);
    if (copies == 0 || copies > level::max_scale || axis.output > largest_side) return std::nullopt;
    scale.insert(scale.end(), {2 * copies, 2});
    offset.push_back(1 - copies);
    border.push_back(copies - 1);
  }
  const auto operand = [&](const shape& numbers) { return make.list(numbers, number_type::shape); };
  const tensor_id x = subject.moved_in(0);
  return make.emit(opcode::resize, {x, operand(scale), operand(offset), operand(border)}, make.type(x),
                   subject.result_shape(), {nearest_mode});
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
  if (subject.as<ops::resize>().mode != "nearest") return subject.give(interpolated(subject, plan));
  if (const std::optional<tensor_id> repeated = repeated_pixels(subject, plan)) return subject.give(*repeated);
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
