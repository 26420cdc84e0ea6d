// What the operators that work row by row share.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include <requant/graph/operator.hpp>
#include <requant/kernels/table/rows.hpp>
#include <requant/ops/movement/data_mover.hpp>
#include <requant/ops/real_operands.hpp>

namespace requant::detail {

/// How many rows make a task that is worth handing to a thread.
REQUANT_LAZY std::size_t rows_per_task(std::size_t length) noexcept { return ceil_div<std::size_t>(1 << 14, length); }

REQUANT_LAZY stored_encoding stored_encoding_of(const operand& subject) { return {encoding_of(subject), subject.type}; }

/// An input as a dense array of a view's shape: the input itself if it lies so, and otherwise a copy in scratch.
class dense_input {
 public:
  REQUANT_LAZY dense_input(plan_context& context, std::size_t index, const strided_view& wanted) : index_(index) {
    if (wanted.is_dense()) return;
    const dtype type = context.input(index).type;
    copy_.emplace(context, type, wanted, strided_view::of(wanted.extents));
    area_ = context.reserve<std::byte>(element_count(wanted.extents) * size_of(type));
  }

  bool is_copied() const noexcept { return copy_.has_value(); }

  REQUANT_LAZY const std::byte* fetch(const frame& run) const noexcept {
    if (!copy_) return run.input(index_).data();
    (*copy_)(run.input(index_), run.get(area_));
    return run.get(area_).data();
  }

 private:
  std::size_t index_;
  std::optional<view_copy> copy_;
  scratch<std::byte> area_;
};

/// Refuses an input that does not broadcast to the shape of input 0.
REQUANT_LAZY void require_broadcasts(const shape_context& context, std::size_t index, std::string_view role) {
  const shape& extents = context.input(index).extents;
  const shape& wanted = context.input(0).extents;
  require(within(role, [&] { return broadcast(extents, wanted); }) == wanted, role, ": the shape ", extents,
          " does not broadcast to ", wanted);
}

}  // namespace requant::detail
