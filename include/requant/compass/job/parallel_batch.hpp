// `export_parallel_batch`: copies of a graph that each take a share of a larger batch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <requant/analysis/annotate.hpp>
#include <requant/compass/ir/preparation.hpp>
#include <requant/passes/batch.hpp>

namespace requant::detail::cfg {

/// A Split deals each input out along `axis`, and a Concat joins each output. Both work on codes.
REQUANT_LAZY graph with_parallel_batch(graph model, int count, std::int64_t axis, const registry& operators) {
  compass::leave_conversions_to_host(model);
  graph all = parallel_copies(model, count);
  // Of the copies of a value, the joint one takes over the first one's name.
  const auto join = [&](const std::vector<value_id>& copies, std::size_t first, std::size_t stride) {
    std::vector<value_id> parts;
    for (std::size_t i = first; i < copies.size(); i += stride) {
      parts.push_back(copies[i]);
    }
    value whole = all.values[parts.front()];
    all.values[parts.front()].name += "/copy0";
    if (whole.extents) {
      std::int64_t& batch = (*whole.extents)[resolve_axis(axis, whole.extents->size())];
      batch = (batch == dynamic_extent ? 1 : batch) * count;
    }
    return std::pair(all.add_value(std::move(whole)), parts);
  };

  const std::vector<value_id> inputs = std::exchange(all.inputs, {});
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const auto [whole, parts] = join(inputs, i, model.inputs.size());
    all.nodes.push_front(
        {all.values[whole].name + "/Split", std::string(ops::split::name), {whole}, parts, {{"axis", axis}}});
    all.inputs.push_back(whole);
  }
  const std::vector<value_id> outputs = std::exchange(all.outputs, {});
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    const auto [whole, parts] = join(outputs, i, model.outputs.size());
    all.nodes.push_back(
        {all.values[whole].name + "/Concat", std::string(ops::concat::name), parts, {whole}, {{"axis", axis}}});
    all.outputs.push_back(whole);
  }
  annotate(all, operators);
  return all;
}

}  // namespace requant::detail::cfg
