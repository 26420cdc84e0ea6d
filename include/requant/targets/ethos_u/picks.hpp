// A node that picks indices which are known beforehand becomes Slices and Concats, where Vela would refuse it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include <requant/formats/tflite/export/resize.hpp>
#include <requant/targets/litert/word_builder.hpp>

namespace requant::detail::ethos_u {

/// For some axes of a node's input, the index that each place of its result is taken from.
using picks = std::map<std::size_t, shape>;

REQUANT_LAZY picks picks_of_gather(const node& root, const graph_editor& edit, const shape& x) {
  std::optional<shape> indices = edit.integers(root, 1);
  if (!indices) return {};
  const std::size_t axis = resolve_axis(root.as<ops::gather>().axis, x.size());
  for (std::int64_t& index : *indices) {
    index = static_cast<std::int64_t>(resolve_axis(index, static_cast<std::size_t>(x[axis])));
  }
  return {{axis, *indices}};
}

REQUANT_LAZY picks picks_of_slice(const node& root, const graph_editor& edit, const shape& x) {
  picks found;
  for (const sliced_axis& sliced : sliced_axes(root, edit.model()).value_or(std::vector<sliced_axis>{})) {
    const std::int64_t extent = x[sliced.axis];
    const std::int64_t first = std::clamp<std::int64_t>(sliced.start + (sliced.start < 0 ? extent : 0), 0, extent - 1);
    for (std::int64_t i = 0; i < extents_of(edit[root.outputs[0]])[sliced.axis]; ++i) {
      found[sliced.axis].push_back(first + i * sliced.step);
    }
  }
  return found;
}

REQUANT_LAZY picks picks_of_resize(const node& root, const graph_editor& edit) {
  if (root.has_input(2) && edit.constant(root.inputs[2]) == nullptr) return {};
  const tflite::writing::resize_plan<> plan({edit.model(), root});
  picks found;
  for (std::size_t axis = 0; plan.is_nearest && plan.is_plain && axis < plan.axes.size(); ++axis) {
    if (!plan.axes[axis].is_unchanged()) found[axis] = plan.nearest_sources(plan.axes[axis]);
  }
  return found;
}

REQUANT_LAZY picks picks_of(const node& root, const graph_editor& edit) {
  if (root.is<ops::resize>()) return picks_of_resize(root, edit);
  const shape x = extents_of(edit[root.inputs[0]]);
  return root.is<ops::gather>() ? picks_of_gather(root, edit, x) : picks_of_slice(root, edit, x);
}

/// Indices that count up make one Slice.
REQUANT_LAZY std::vector<sliced_axis> runs_of(std::size_t axis, const shape& indices) {
  std::vector<sliced_axis> runs;
  for (const std::int64_t index : indices) {
    if (runs.empty() || runs.back().end != index) runs.push_back({axis, index, index});
    ++runs.back().end;
  }
  return runs;
}

REQUANT_LAZY bool picks_to_slices(node& root, graph_editor& edit) {
  constexpr std::size_t most_runs = 1024;
  if (!litert::maps_fixed_codes(root, edit)) return false;
  std::vector<std::vector<sliced_axis>> stages;
  std::size_t count = 0;
  for (const auto& [axis, indices] : picks_of(root, edit)) {
    count += stages.emplace_back(runs_of(axis, indices)).size();
  }
  const bool is_one_slice = root.is<ops::slice>() && count == stages.size();
  if (stages.empty() || count > most_runs || is_one_slice || element_count(extents_of(edit[root.outputs[0]])) == 0)
    return false;

  const litert::word_builder<> make(root, edit);
  value_id picked = root.inputs[0];
  for (const std::vector<sliced_axis>& runs : stages) {
    std::vector<value_id> parts;
    for (const sliced_axis& run : runs) {
      parts.push_back(make.slice(picked, run));
    }
    picked = make.concat(parts, runs.front().axis);
  }
  make.finish(picked);
  return true;
}

}  // namespace requant::detail::ethos_u
