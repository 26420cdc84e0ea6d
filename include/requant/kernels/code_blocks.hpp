// Rows of codes as padded blocks of int32, so that a long formula is compiled once, and needs no scalar tail.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/dtype.hpp>
#include <requant/kernels/block_stages.hpp>
#include <requant/simd/fixed_lanes.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// Working values on the stack. The length is a multiple of every vector's, and holds the rows of most models whole.
struct alignas(64) value_block : std::array<std::int32_t, 1024> {
  static constexpr std::size_t length = 1024;
};

template <class Arch>
struct block_reader {
  dtype type;
  std::int32_t zero_point = 0;

  /// block[i] = codes[first + i] - zero_point for i < count, and `padding` in the rest of the last vector.
  void operator()(const void* codes, std::size_t first, std::size_t count, std::span<std::int32_t> block,
                  std::int32_t padding = 0) const noexcept {
    using lanes = fixed_lanes<Arch>;
    if (count % lanes::count != 0) lanes::store(&block[count - count % lanes::count], fixed_batch<Arch>(padding));
    widen_block<Arch>(code_source{type, static_cast<const std::byte*>(codes)} + first, zero_point,
                      {block.data(), count});
  }
};

template <class Arch>
struct block_writer {
  dtype type;
  output_codes output;

  /// codes[first + i] = clamp(block[i] + zero_point) for i < count. No value is beyond +-2^30.
  void operator()(std::span<const std::int32_t> block, std::size_t count, void* codes,
                  std::size_t first) const noexcept {
    encode_block<Arch>({block.data(), count}, output, code_target{type, static_cast<std::byte*>(codes)} + first);
  }
};

/// Calls `action(first, count)` for each run of at most `limit` in [0, length).
template <class Action>
REQUANT_ALWAYS_INLINE void for_each_block(std::size_t length, const Action& action,
                                          std::size_t limit = value_block::length) noexcept {
  for (std::size_t first = 0; first < length; first += limit) {
    action(first, std::min(limit, length - first));
  }
}

}  // namespace requant::detail::inline REQUANT_TARGET
