// Splitting a table into rows and their peaks.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include <requant/ops/builtin.hpp>
#include <requant/passes/embeddings.hpp>

namespace requant::detail {

REQUANT_API bool scale_embedding_rows(node& root, graph_editor& edit) {
  constexpr std::int64_t shortest_row = 8;
  const tensor* table = root.is<ops::gather>() && has_form(root, 2) ? edit.constant(root.inputs[0]) : nullptr;
  if (table == nullptr || table->type() != dtype::float32 || table->rank() != 2 || table->size() == 0) return false;
  if (root.as<ops::gather>().axis != 0 || table->extents()[1] < shortest_row) return false;
  const auto magnitude = [](float x) { return std::abs(x); };
  const auto peak_of = [&](std::span<const float> numbers) {
    return magnitude(std::ranges::max(numbers, {}, magnitude));
  };
  const float step = peak_of(table->values<float>()) / 255;
  if (!std::isnormal(step)) return false;

  tensor rows = *table;
  tensor peaks(dtype::float32, {table->extents()[0], 1});
  const auto length = static_cast<std::size_t>(table->extents()[1]);
  for (std::size_t index = 0; index < peaks.size(); ++index) {
    const std::span<float> row = rows.values<float>().subspan(index * length, length);
    const float peak = peaks.values<float>()[index] = step * std::clamp(std::ceil(peak_of(row) / step), 1.0F, 255.0F);
    std::ranges::transform(row, row.begin(), [peak](float x) { return x / peak; });
  }
  const auto gather = [&](std::string_view part, tensor contents) {
    const value_id source = edit.add_constant(text(edit[root.inputs[0]].name, part), std::move(contents));
    return edit.add_node(ops::gather::name, {source, root.inputs[1]}, {},
                         {.name = text(edit[root.outputs[0]].name, part)});
  };
  edit.replace(root, ops::mul::name, {gather(":rows", std::move(rows)), gather(":peaks", std::move(peaks))});
  return true;
}

}  // namespace requant::detail
