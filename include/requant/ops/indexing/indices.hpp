// From indices, which a run checks, to positions in a tensor.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include <requant/kernels/gather.hpp>
#include <requant/ops/lines.hpp>
#include <requant/ops/movement/data_mover.hpp>

namespace requant::detail {

REQUANT_LAZY void refuse_bad_index(const kernel_fault& bad) {
  if (bad) fail("the index ", bad->found, " is outside an axis of ", bad->limit);
}

/// What ends a padded list of the integer dtype numbered `type`: its largest number.
REQUANT_LAZY std::int64_t end_marker(std::int64_t type) {
  const dtype listed = dtype_numbered(type);
  require(!is_floating(listed) && listed < dtype::uint64, "a list of indices cannot be of type ", listed);
  const bool is_signed = to_string(listed).starts_with("int");
  return std::numeric_limits<std::int64_t>::max() >> (63 - 8 * size_of(listed) + (is_signed ? 1 : 0));
}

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
  element_indices view() const noexcept { return {extents_, strides_, axis_extent_, axis_stride_, or_last_}; }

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
  tuple_indices view() const noexcept { return {indexed_, run_length_, rows_per_batch_, or_last_}; }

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
    data_ = lines_of(data, axis);
    const auto place = selected_.erase(selected_.begin() + static_cast<std::ptrdiff_t>(along));
    selected_.insert(place, indices.begin(), indices.end());
  }

  REQUANT_LAZY axis_indexing(const shape_context& context, std::int64_t axis)
      : axis_indexing(context.input(0).extents, index_input(context, 1).extents, axis) {}

  const shape& selected_extents() const noexcept { return selected_; }
  axis_indices view() const noexcept { return {data_}; }

 private:
  shape selected_;
  line_shape data_;
};

/// Copies the runs of `x` that `indices` pick to `y`.
template <class Indexing>
void gather_runs(const Indexing& indexing, std::span<const std::int64_t> indices, dtype type,
                 std::span<const std::byte> x, std::span<std::byte> y) {
  refuse_bad_index(kernels::gather(indexing.view(), indices, size_of(type), x, y));
}

}  // namespace requant::detail
