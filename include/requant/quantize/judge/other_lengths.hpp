// Inputs that are longer or shorter than the samples, and made from them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/analysis/sized_copy.hpp>
#include <requant/quantize/calibrate/sample_record.hpp>

namespace requant::detail {

/// `parts` one after another along `axis`, cut off at `length`. They have one shape.
REQUANT_LAZY tensor joined_along(std::span<const tensor> parts, std::size_t axis, std::int64_t length) {
  shape extents = parts.front().extents();
  const axis_split around = split_at(extents, axis);
  extents[axis] = length;
  tensor joined(parts.front().type(), extents);
  const std::size_t run = around.inner * size_of(joined.type());
  const auto count = static_cast<std::size_t>(length);
  for (std::size_t index = 0; joined.size() > 0 && index < around.outer * count; ++index) {
    const tensor& part = parts[index % count / around.extent % parts.size()];
    std::memcpy(&joined.bytes()[index * run],
                &part.bytes()[(index / count * around.extent + index % count % around.extent) * run], run);
  }
  return joined;
}

/// Whether the model reduces over the first axis of its inputs, so that it is a length and does not count samples.
REQUANT_LAZY bool folds_first_axis(const graph& model, const registry& operators) {
  const std::vector<bool> is_planned = known_when_planned(model, operators);
  return std::ranges::any_of(model.nodes, [&](const node& current) {
    if (!current.has_input(0) || !current.has_output(0) || is_planned[current.outputs[0]]) return false;
    const std::optional<shape>& result = model.values[current.outputs[0]].extents;
    return is_reduction(current) && is_symbolic_axis(model.values[current.inputs[0]], 0) && result &&
           (result->empty() || result->front() != dynamic_extent);
  });
}

/// The symbolic axes of an input. A first one of extent 1 counts samples, unless it `is_length`.
REQUANT_LAZY std::vector<std::size_t> open_axes(const value& input, const tensor& example, bool is_length) {
  std::vector<std::size_t> axes;
  for (std::size_t axis = 0; axis < example.rank(); ++axis) {
    if (is_symbolic_axis(input, axis) && (axis > 0 || is_length || example.extents()[0] > 1)) axes.push_back(axis);
  }
  return axes;
}

/// The first of `samples` with about `factor` times its elements. The other samples of its shapes go on where it ends.
/// Empty if no axis is open.
REQUANT_LAZY std::vector<tensor> at_other_length(const graph& model, std::span<const kept_sample> samples,
                                                 double factor, const registry& operators) {
  const bool is_length = folds_first_axis(model, operators);
  const std::vector<tensor>& first = samples.front().inputs;
  std::size_t most_axes = 0;
  for (std::size_t i = 0; i < first.size(); ++i) {
    most_axes = std::max(most_axes, open_axes(model.values[model.inputs[i]], first[i], is_length).size());
  }
  if (most_axes == 0) return {};
  const double stretch = std::exp2(std::round(std::log2(factor) / static_cast<double>(most_axes)));

  std::vector<tensor> inputs;
  for (std::size_t i = 0; i < first.size(); ++i) {
    std::vector<tensor> parts;
    for (const kept_sample& sample : samples) {
      if (std::ranges::equal(sample.inputs, first, {}, &tensor::extents, &tensor::extents))
        parts.push_back(sample.inputs[i]);
    }
    for (const std::size_t axis : open_axes(model.values[model.inputs[i]], first[i], is_length)) {
      const double length = std::ceil(stretch * static_cast<double>(first[i].extents()[axis]));
      parts = {joined_along(parts, axis, static_cast<std::int64_t>(length))};
    }
    inputs.push_back(std::move(parts.front()));
  }
  return inputs;
}

}  // namespace requant::detail
