// Resizing the batch, and copying a graph.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/batch.hpp>
#include <requant/passes/pass_manager.hpp>

namespace requant {

REQUANT_API void set_batch(graph& model, std::int64_t batch, const registry& operators) {
  detail::require(batch > 0, "the batch size cannot be ", batch);
  graph changed = model;
  detail::tidy(changed, operators);
  std::int64_t old_batch = dynamic_extent;
  for (const value_id id : changed.inputs) {
    std::optional<shape>& extents = changed.values[id].extents;
    if (extents && !extents->empty()) old_batch = std::exchange(extents->front(), batch);
  }
  detail::sweep_nodes(changed, operators, [&](node& root, graph_editor& edit) {
    const std::size_t index = root.is<ops::resize>() ? 3 : 1;
    std::optional<shape> wanted = root.is<ops::reshape, ops::resize>() ? edit.integers(root, index) : std::nullopt;
    const shape axes = root.is<ops::resize>() ? root.as<ops::resize>().axes : shape{};
    const shape x = edit[root.inputs[0]].extents.value_or(shape{});
    if (!wanted || wanted->empty() || x.empty() || old_batch == dynamic_extent || (!axes.empty() && axes[0] != 0))
      return false;
    if (wanted->front() != old_batch || (x[0] != old_batch && !edit.is_input(root.inputs[0]))) return false;
    wanted->front() = batch;
    edit.set_input(root, index, edit.add_constant(edit[root.inputs[index]].name, detail::vector_tensor(*wanted)));
    return true;
  });
  if (const auto misfit = detail::tidy(changed, operators)) detail::fail("with a batch of ", batch, ": ", *misfit);
  model = std::move(changed);
}

REQUANT_API graph parallel_copies(const graph& model, int count) {
  detail::require(count > 0, "there cannot be ", count, " copies");
  graph all = model;
  for (int copy = 1; copy < count; ++copy) {
    const std::string suffix = detail::text("/copy", copy);
    const auto offset = static_cast<value_id>(all.values.size());
    const auto moved = [&](std::vector<value_id> ids) {
      for (value_id& id : ids) {
        if (id != no_value && !model.values[id].constant) id += offset;
      }
      return ids;
    };
    for (const value& held : model.values) {
      all.values.emplace_back(held).name += suffix;
    }
    for (const node& current : model.nodes) {
      all.nodes.push_back({current.name + suffix, current.op, moved(current.inputs), moved(current.outputs),
                           current.attributes, current.bodies});
    }
    std::ranges::copy(moved(model.inputs), std::back_inserter(all.inputs));
    std::ranges::copy(moved(model.outputs), std::back_inserter(all.outputs));
  }
  detail::compact_values(all);
  return all;
}

}  // namespace requant
