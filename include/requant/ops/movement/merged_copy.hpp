// Copies that follow one another are one copy: a channel shuffle and the split after it, or slices that are joined.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <requant/graph/plan_context.hpp>

namespace requant::detail {

/// The two ends of a copy. They have the same extents.
struct copy_views {
  strided_view from;
  strided_view to;
};

/// Follows the axes of a copy into the tensor of which its source is a view.
class view_follower {
 public:
  /// The same copy, with some axes cut in two; none unless each then lies along one axis of `view`.
  REQUANT_LAZY static std::optional<copy_views> follow(const copy_views& copy, const strided_view& view) {
    view_follower follower(view, copy);
    for (std::size_t axis = copy.from.extents.size(); axis-- > 0;) {
      if (!follower.add(copy.from.extents[axis], copy.from.strides[axis], copy.to.strides[axis])) return std::nullopt;
    }
    return std::move(follower.found_);
  }

 private:
  REQUANT_LAZY view_follower(const strided_view& view, const copy_views& copy)
      : view_(view), dense_(row_major_strides(view.extents)), found_{{.first = view.first}, {.first = copy.to.first}} {
    for (std::size_t axis = 0; axis < dense_.size(); ++axis) {
      reached_.push_back(copy.from.first / dense_[axis] % view.extents[axis]);
      found_.from.first += reached_.back() * view.strides[axis];
    }
  }

  /// Adds an axis outside all others.
  REQUANT_LAZY bool add(std::int64_t extent, std::int64_t stride, std::int64_t to_stride) {
    while (extent > 1) {
      const auto along = std::ranges::find_if(dense_, [&](std::int64_t step) { return step <= stride; });
      if (along == dense_.end() || stride % *along != 0) return false;
      const auto axis = static_cast<std::size_t>(along - dense_.begin());
      const std::int64_t step = stride / *along;
      const std::int64_t count = std::min(extent, (view_.extents[axis] - 1 - reached_[axis]) / step + 1);
      if (count < 2 || extent % count != 0) return false;
      reached_[axis] += (count - 1) * step;
      prepend(found_.from, count, step * view_.strides[axis]);
      prepend(found_.to, count, to_stride);
      extent /= count;
      stride *= count;
      to_stride *= count;
    }
    return true;
  }

  REQUANT_LAZY static void prepend(strided_view& view, std::int64_t extent, std::int64_t stride) {
    view.extents.insert(view.extents.begin(), extent);
    view.strides.insert(view.strides.begin(), stride);
  }

  const strided_view& view_;
  shape dense_;
  shape reached_;  ///< the highest index along each axis of the view that the copy reads
  copy_views found_;
};

/// Makes `copies`, which are all that a node reads of an input, do the work of as many copies before it as they can.
/// A copy that repeats elements stays apart, since it would repeat that work too.
REQUANT_LAZY std::vector<copy_views> merge_earlier_copies(plan_context& context, std::size_t index,
                                                          std::vector<copy_views> copies) {
  std::size_t skipped = 0;
  for (const strided_view& view : context.views_before(index)) {
    std::vector<copy_views> merged;
    for (const copy_views& copy : copies) {
      const bool is_empty = element_count(copy.from.extents) == 0;
      if (auto found = is_empty ? copy : view_follower::follow(copy, view)) merged.push_back(std::move(*found));
    }
    if (merged.size() < copies.size()) break;
    copies = std::move(merged);
    ++skipped;
  }
  if (skipped > 0) context.skip_views(index, skipped);
  return copies;
}

}  // namespace requant::detail
