// From indices, which a run checks, to positions in a tensor.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include <requant/ops/movement/data_mover.hpp>

namespace requant::detail {

/// An index that may count from the end, as a position.
REQUANT_LAZY std::size_t checked_index(std::int64_t index, std::int64_t extent) {
  require(-extent <= index && index < extent, "the index ", index, " is outside an axis of ", extent);
  return static_cast<std::size_t>(index < 0 ? index + extent : index);
}

/// `checked_index`, but with `or_last` an index outside the axis stands for its last element.
REQUANT_LAZY std::size_t checked_index(std::int64_t index, std::int64_t extent, bool or_last) {
  const bool is_outside = index < -extent || index >= extent;
  return checked_index(or_last && is_outside ? -1 : index, extent);
}

/// What ends a padded list of the integer dtype numbered `type`: its largest number.
REQUANT_LAZY std::int64_t end_marker(std::int64_t type) {
  const dtype listed = dtype_numbered(type);
  require(!is_floating(listed) && listed < dtype::uint64, "a list of indices cannot be of type ", listed);
  const bool is_signed = to_string(listed).starts_with("int");
  return std::numeric_limits<std::int64_t>::max() >> (63 - 8 * size_of(listed) + (is_signed ? 1 : 0));
}

/// Called with the number of a run of elements, and the position of the run in the indexed tensor, counted in runs.
using position_visitor = function_ref<void(std::size_t run, std::size_t position)>;

/// The indices of GatherElements and ScatterElements: each replaces one coordinate of its own position.
class element_indexing {
 public:
  REQUANT_LAZY element_indexing(const shape_context& context, std::int64_t axis, bool or_last = false)
      : extents_(index_input(context, 1).extents),
        strides_(row_major_strides(context.input(0).extents)),
        or_last_(or_last) {
    const shape& data = context.input(0).extents;
    const std::size_t along = resolve_axis(axis, data.size());
    bool fits = extents_.size() == data.size();
    for (std::size_t other = 0; fits && other < data.size(); ++other) {
      fits = other == along || extents_[other] <= data[other];
    }
    require(fits, "indices of shape ", extents_, " do not fit data of shape ", data);
    axis_extent_ = data[along];
    axis_stride_ = static_cast<std::size_t>(std::exchange(strides_[along], 0));
  }

  const shape& selected_extents() const noexcept { return extents_; }
  std::size_t run_length() const noexcept { return 1; }

  REQUANT_LAZY void for_each(std::span<const std::int64_t> indices, position_visitor visit) const {
    std::array<std::int64_t, max_rank> coordinates{};
    std::int64_t base = 0;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      visit(i, static_cast<std::size_t>(base) + checked_index(indices[i], axis_extent_, or_last_) * axis_stride_);
      for (std::size_t axis = extents_.size(); axis-- > 0;) {
        base += strides_[axis];
        if (++coordinates[axis] < extents_[axis]) break;
        base -= strides_[axis] * std::exchange(coordinates[axis], 0);
      }
    }
  }

 private:
  shape extents_;
  shape strides_;  // of the data, with 0 for the indexed axis
  bool or_last_;
  std::int64_t axis_extent_ = 0;
  std::size_t axis_stride_ = 0;
};

/// The indices of GatherND and ScatterND: each row holds the coordinates that follow `batch_dims` shared ones.
class tuple_indexing {
 public:
  REQUANT_LAZY tuple_indexing(const shape_context& context, std::int64_t batch_dims, bool or_last = false)
      : or_last_(or_last) {
    const shape& data = context.input(0).extents;
    const shape& indices = index_input(context, 1).extents;
    require(batch_dims >= 0 && std::cmp_less(batch_dims, indices.size()) && indices.back() > 0 &&
                std::cmp_less_equal(batch_dims + indices.back(), data.size()) &&
                std::equal(data.begin(), data.begin() + batch_dims, indices.begin()),
            "indices of shape ", indices, " do not fit data of shape ", data);
    const auto rest = data.begin() + batch_dims + indices.back();
    indexed_.assign(data.begin() + batch_dims, rest);
    run_length_ = element_count({rest, data.end()});
    rows_per_batch_ = element_count({indices.begin() + batch_dims, indices.end() - 1});
    selected_.assign(indices.begin(), indices.end() - 1);
    selected_.insert(selected_.end(), rest, data.end());
  }

  const shape& selected_extents() const noexcept { return selected_; }
  std::size_t run_length() const noexcept { return run_length_; }

  REQUANT_LAZY void for_each(std::span<const std::int64_t> indices, position_visitor visit) const {
    auto index = indices.begin();
    for (std::size_t row = 0; index != indices.end(); ++row) {
      std::size_t position = row / rows_per_batch_;
      for (const std::int64_t extent : indexed_) {
        position = position * static_cast<std::size_t>(extent) + checked_index(*index++, extent, or_last_);
      }
      visit(row, position);
    }
  }

 private:
  bool or_last_;
  shape indexed_;
  shape selected_;
  std::size_t run_length_ = 0;
  std::size_t rows_per_batch_ = 0;
};

/// The indices of Gather: the same ones pick along one axis of every block.
class axis_indexing {
 public:
  REQUANT_LAZY axis_indexing(const shape& data, const shape& indices, std::int64_t axis) : selected_(data) {
    const std::size_t along = resolve_axis(axis, data.size());
    data_ = split_at(data, along);
    const auto place = selected_.erase(selected_.begin() + static_cast<std::ptrdiff_t>(along));
    selected_.insert(place, indices.begin(), indices.end());
  }

  REQUANT_LAZY axis_indexing(const shape_context& context, std::int64_t axis)
      : axis_indexing(context.input(0).extents, index_input(context, 1).extents, axis) {}

  const shape& selected_extents() const noexcept { return selected_; }
  std::size_t run_length() const noexcept { return data_.inner; }

  template <class Visitor>
  void for_each(std::span<const std::int64_t> indices, const Visitor& visit) const {
    std::size_t run = 0;
    for (std::size_t block = 0; block < data_.outer; ++block) {
      for (const std::int64_t index : indices) {
        visit(run++, block * data_.extent + checked_index(index, static_cast<std::int64_t>(data_.extent)));
      }
    }
  }

 private:
  shape selected_;
  axis_split data_{};
};

/// Copies the runs of `x` that `indices` pick to `y`.
template <class Indexing>
void gather_runs(const Indexing& indexing, std::span<const std::int64_t> indices, dtype type,
                 std::span<const std::byte> x, std::span<std::byte> y) {
  const std::size_t bytes = indexing.run_length() * size_of(type);
  indexing.for_each(indices, [&](std::size_t run, std::size_t position) {
    std::copy_n(x.data() + position * bytes, bytes, y.data() + run * bytes);
  });
}

}  // namespace requant::detail
