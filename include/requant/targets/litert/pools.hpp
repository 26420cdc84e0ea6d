// An average whose padding no builtin leaves out.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <requant/targets/common/windows.hpp>
#include <requant/targets/litert/word_builder.hpp>

namespace requant::detail::litert {

/// For each window along an axis, its length over the number of its elements that count.
REQUANT_LAZY std::vector<float> border_factors(const sliding_axis& axis, bool counts_padding) {
  const std::int64_t first = counts_padding ? 0 : axis.before;
  const std::int64_t end = axis.before + axis.input + (counts_padding ? axis.after : 0);
  std::vector<float> factors;
  for (std::int64_t start = 0; std::ssize(factors) < axis.output; start += axis.stride) {
    const std::int64_t count = std::min(start + axis.kernel, end) - std::max(start, first);
    factors.push_back(static_cast<float>(axis.kernel) / static_cast<float>(std::max<std::int64_t>(count, 1)));
  }
  return factors;
}

/// The zeros around the input become a Pad, and a Mul makes up for those that each window should not have counted.
REQUANT_LAZY bool pad_average(node& root, graph_editor& edit) {
  const std::optional<sliding_axes> axes = sliding_axes_of(root, edit.model());
  const auto leaves_input = [](const sliding_axis& axis) { return axis.is_padded() || axis.slack() < 0; };
  const auto is_dilated = [](const sliding_axis& axis) { return axis.dilation != 1; };
  if (!axes || !maps_fixed_codes(root, edit) || std::ranges::none_of(*axes, leaves_input)) return false;
  if (std::ranges::any_of(*axes, is_dilated)) return false;

  const std::size_t rank = axes->size() + 2;
  shape amounts(2 * rank);
  shape strides;
  shape map_shape;
  std::vector<float> map{1};
  for (std::size_t i = 0; i < axes->size(); ++i) {
    const sliding_axis& axis = (*axes)[i];
    amounts[i + 1] = axis.before;
    amounts[rank + i + 1] = std::max<std::int64_t>(axis.after - axis.slack(), 0);
    strides.push_back(axis.stride);
    map_shape.push_back(axis.output);
    const std::vector<float> factors = border_factors(axis, counts_padding(root));
    for (const float outer : std::exchange(map, {})) {
      std::ranges::transform(factors, std::back_inserter(map), [&](float factor) { return outer * factor; });
    }
  }
  map_shape.push_back(1);

  const word_builder<> make(root, edit);
  const value_id padded = make.keep(ops::pad::name, {make.widened(root.inputs[0]), make.integers(amounts)});
  const value_id means = make.keep(ops::average_pool::name, {padded},
                                   {{"kernel_shape", root.as<ops::average_pool>().kernel_shape}, {"strides", strides}});
  make.finish(make.compute(ops::mul::name, {means, make.constant(tensor(map_shape, map))}, make.result_words()));
  return true;
}

}  // namespace requant::detail::litert
