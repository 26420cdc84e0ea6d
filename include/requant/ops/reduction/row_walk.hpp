// Walking a tensor row by row, in step with the totals that its elements go into.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include <requant/core/function_ref.hpp>
#include <requant/core/shape.hpp>

namespace requant::detail {

/// Neighbouring axes that are both reduced, or both kept, count as one, so rows are as long as they can be.
class row_walk {
 public:
  /// `kept` is `extents` with 1 for each reduced axis.
  REQUANT_LAZY row_walk(const shape& extents, const shape& kept) : size_(element_count(extents)) {
    const shape strides = broadcast_strides(kept, kept.size());
    for (std::size_t position = extents.size(); position-- > 0;) {
      const axis outer{static_cast<std::size_t>(extents[position]), static_cast<std::size_t>(strides[position])};
      if (outer.count == 1) continue;
      if (!axes_.empty() && axes_.back().stride * axes_.back().count == outer.stride) {
        axes_.back().count *= outer.count;
      } else {
        axes_.push_back(outer);
      }
    }
    if (axes_.empty()) axes_.emplace_back();
  }

  std::size_t row_length() const noexcept { return axes_.front().count; }

  /// Whether a row goes into one total, rather than into as many as it has elements.
  bool reduces_rows() const noexcept { return axes_.front().stride == 0; }

  REQUANT_LAZY void for_each_row(function_ref<void(std::size_t first_element, std::size_t first_total)> visit) const {
    std::array<std::size_t, max_rank> index{};
    std::size_t total = 0;
    for (std::size_t first = 0; first < size_; first += row_length()) {
      visit(first, total);
      for (std::size_t level = 1; level < axes_.size(); ++level) {
        total += axes_[level].stride;
        if (++index[level] < axes_[level].count) break;
        total -= axes_[level].stride * axes_[level].count;
        index[level] = 0;
      }
    }
  }

 private:
  struct axis {
    std::size_t count = 1;
    std::size_t stride = 0;  ///< among the totals
  };

  std::size_t size_;
  std::vector<axis> axes_;  ///< innermost first
};

}  // namespace requant::detail
