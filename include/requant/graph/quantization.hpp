// What the integer codes of a value stand for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/core/dtype.hpp>
#include <requant/core/error.hpp>
#include <requant/core/fixed_point.hpp>
#include <requant/core/shape.hpp>
#include <requant/quant/affine.hpp>

namespace requant {

/// The scales, zero points and codes of a quantized value.
struct quantization {
  /// One for the whole tensor; or one for each index along `axis`; or, if `block_size` is set, one for each block
  /// of that many elements along the last axis, row after row.
  std::vector<affine> maps{};
  code_range codes{};
  std::int64_t axis = 0;
  std::int64_t block_size = 0;

  dtype storage() const noexcept { return detail::storage_for(codes); }
  bool is_per_tensor() const noexcept { return maps.size() == 1; }

  REQUANT_LAZY const affine& per_tensor() const {
    detail::require(is_per_tensor(), "expected one scale for the whole tensor but found ", maps.size());
    return maps.front();
  }

  /// The map of index `channel` along `axis`.
  REQUANT_LAZY const affine& of_channel(std::size_t channel) const {
    if (is_per_tensor()) return maps.front();
    detail::require(channel < maps.size(), "there is no scale for channel ", channel);
    return maps[channel];
  }

  friend bool operator==(const quantization&, const quantization&) = default;
};

namespace detail {

/// Refuses a quantization whose maps do not match a tensor of shape `extents`.
REQUANT_LAZY void check_fits(const quantization& quantized, const shape& extents) {
  if (quantized.is_per_tensor()) return;
  require(quantized.block_size >= 0 && quantized.block_size <= max_elements, "the block size is out of range");
  const axis_split around =
      split_at(extents, resolve_axis(quantized.block_size > 0 ? -1 : quantized.axis, extents.size()));
  const auto block = static_cast<std::size_t>(quantized.block_size);
  const std::size_t wanted = block > 0 ? around.outer * ceil_div(around.extent, block) : around.extent;
  require(quantized.maps.size() == wanted, quantized.maps.size(), " scales do not fit the shape ", extents);
}

/// Calls `action(map, first, count)` for each run of neighbouring elements that share a map.
template <class Action>
void for_each_run(const quantization& quantized, const shape& extents, Action&& action) {
  if (quantized.is_per_tensor()) {
    action(quantized.maps.front(), std::size_t{0}, element_count(extents));
  } else if (const auto block = static_cast<std::size_t>(quantized.block_size); block > 0) {
    const auto row = static_cast<std::size_t>(extents.back());
    const std::size_t blocks_in_row = ceil_div(row, block);
    for (std::size_t i = 0; i < quantized.maps.size(); ++i) {
      const std::size_t column = i % blocks_in_row * block;
      action(quantized.maps[i], i / blocks_in_row * row + column, std::min(block, row - column));
    }
  } else {
    const axis_split around = split_at(extents, resolve_axis(quantized.axis, extents.size()));
    for (std::size_t run = 0; run < around.outer * around.extent; ++run) {
      action(quantized.maps[run % around.extent], run * around.inner, around.inner);
    }
  }
}

}  // namespace detail
}  // namespace requant
