// The form of a Softmax that states its exponentials.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/graph/operator.hpp>
#include <requant/graph/shared_function.hpp>
#include <requant/kernels/table_softmax.hpp>
#include <requant/ops/normalisation/rows.hpp>

namespace requant::detail {

/// Refuses what `kernels::table_softmax` does not take.
REQUANT_LAZY void check_softmax_table(const tensor& table, const plan_context& context) {
  const operand& x = context.input(0);
  const operand& y = context.output(0);
  const std::span entries = table.values<std::int32_t>();
  require(!context.has_input(1), "attribute 'table' does not go with a mask");
  require(size_of(y.type) <= 2 && y.quantized->codes == code_range::of_width(8 * static_cast<int>(size_of(y.type)),
                                                                             y.quantized->codes.is_signed()),
          "attribute 'table' needs an output that has all the codes of 8 or 16 bits");
  if (size_of(x.type) == 1) {
    require(entries.size() == byte_softmax_entries && entries.front() >= (1 << 30) && std::ranges::min(entries) >= 0,
            "attribute 'table' does not suit 8-bit codes");
    return;
  }
  const auto is_point = [](std::int32_t entry) { return 0 <= entry && entry <= INT16_MAX; };
  require(x.type == dtype::int16 && y.type == dtype::int16 && entries.size() == word_softmax_entries &&
              std::ranges::all_of(entries.first(2 * softmax_curve_points), is_point) &&
              code_range{-31, 63}.contains(entries.back()),
          "attribute 'table' does not suit codes of ", x.type);
}

REQUANT_LAZY shared_function<void(const softmax_rows&)> stated_softmax(const shared_tensor& table, std::size_t length,
                                                                       const plan_context& context) {
  check_softmax_table(*table, context);
  return [table, length, from = context.input(0).type, to = context.output(0).type](const softmax_rows& rows) {
    const std::size_t count = rows.count * length;
    visit_quantized(from, [&]<class In>(In) {
      visit_quantized(to, [&]<class Out>(Out) {
        kernels::table_softmax<In, Out>({static_cast<const storage_t<In>*>(rows.x), count}, length,
                                        table->values<std::int32_t>(), {static_cast<storage_t<Out>*>(rows.y), count});
      });
    });
  };
}

}  // namespace requant::detail
