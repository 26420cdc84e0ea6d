// The order of the loops of a strided copy. The innermost two come from `strided_copy.hpp`.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/core/config.hpp>

namespace requant::detail {

/// One loop of a copy. Steps are in bytes; the source's may be zero or negative.
struct copy_axis {
  std::ptrdiff_t count = 1;
  std::ptrdiff_t from_step = 0;
  std::ptrdiff_t to_step = 0;
};

/// Copies `across.count` x `along.count` runs of `bytes` bytes.
using plane_copy = void (*)(const std::byte* from, std::byte* to, copy_axis across, copy_axis along,
                            std::size_t bytes) noexcept;

/// The side of the square tiles of `transpose_tiles`.
inline constexpr std::ptrdiff_t tile_side = 8;

/// Choose a loop for runs of `bytes` bytes.
struct plane_loops {
  plane_copy (*transposing)(std::size_t bytes, copy_axis across, copy_axis along) noexcept;  ///< null if none suits
  plane_copy (*runs)(std::size_t bytes) noexcept;
};

class copy_plan {
 public:
  static constexpr std::size_t max_axes = 32;

  /// Copies nothing.
  copy_plan() = default;

  copy_plan(plane_loops loops, std::size_t element_size, std::span<const std::int64_t> extents,
            std::span<const std::int64_t> from_strides, std::span<const std::int64_t> to_strides) noexcept
      : run_bytes_(element_size) {
    REQUANT_ASSERT(extents.size() <= max_axes && from_strides.size() == extents.size() &&
                   to_strides.size() == extents.size());
    if (std::ranges::count(extents, 0) > 0) return;
    const auto in_bytes = [&](std::int64_t stride) {
      return static_cast<std::ptrdiff_t>(stride) * static_cast<std::ptrdiff_t>(element_size);
    };
    for (std::size_t axis = extents.size(); axis-- > 0;) {
      add_outer_axis(
          {static_cast<std::ptrdiff_t>(extents[axis]), in_bytes(from_strides[axis]), in_bytes(to_strides[axis])});
    }
    rank_ = std::max<std::size_t>(rank_, 2);
    choose_plane(loops);
  }

  /// `from` and `to` point at the elements of index 0. The two views must not overlap.
  void operator()(const std::byte* from, std::byte* to) const noexcept {
    if (copy_plane_ != nullptr) copy_block(from, to, rank_ - 1);
  }

 private:
  /// An axis that carries on where the one inside it ends, in both views, is merged with it.
  void add_outer_axis(copy_axis axis) noexcept {
    if (axis.count == 1) return;
    const auto run = static_cast<std::ptrdiff_t>(run_bytes_);
    if (rank_ == 0 && axis.from_step == run && axis.to_step == run) {
      run_bytes_ *= static_cast<std::size_t>(axis.count);
    } else if (rank_ > 0 && continues(axes_[rank_ - 1], axis)) {
      axes_[rank_ - 1].count *= axis.count;
    } else {
      axes_[rank_++] = axis;
    }
  }

  static bool continues(copy_axis inner, copy_axis outer) noexcept {
    return outer.from_step == inner.from_step * inner.count && outer.to_step == inner.to_step * inner.count;
  }

  /// The two innermost loops are those along which the target and the source are dense, where both exist.
  void choose_plane(plane_loops loops) noexcept {
    std::size_t dense = 1;
    while (dense < rank_ && axes_[dense].from_step != static_cast<std::ptrdiff_t>(run_bytes_)) {
      ++dense;
    }
    for (; dense < rank_ && dense > 1; --dense) {
      std::swap(axes_[dense], axes_[dense - 1]);
    }

    copy_plane_ = loops.transposing(run_bytes_, axes_[1], axes_[0]);
    if (copy_plane_ != nullptr) return;
    copy_plane_ = loops.runs(run_bytes_);
    if (axes_[0].count < std::min(axes_[1].count, tile_side)) std::swap(axes_[0], axes_[1]);
  }

  void copy_block(const std::byte* from, std::byte* to, std::size_t axis) const noexcept {
    if (axis == 1) {
      copy_plane_(from, to, axes_[1], axes_[0], run_bytes_);
      return;
    }
    for (std::ptrdiff_t i = 0; i < axes_[axis].count; ++i) {
      copy_block(from + i * axes_[axis].from_step, to + i * axes_[axis].to_step, axis - 1);
    }
  }

  std::array<copy_axis, max_axes> axes_{};  // innermost first
  std::size_t rank_ = 0;
  std::size_t run_bytes_ = 0;  // what is dense in both views
  plane_copy copy_plane_ = nullptr;
};

}  // namespace requant::detail
