// Copying between strided views of memory: the one loop behind transposing, slicing, joining and broadcasting.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <requant/core/config.hpp>
#include <requant/kernels/copy_plan.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// A run of `Move` to 2 * `Move` bytes is two moves of a fixed size, which may overlap. 0 stands for any size.
template <std::size_t Move, bool IsExact>
void copy_runs(const std::byte* from, std::byte* to, copy_axis across, copy_axis along, std::size_t bytes) noexcept {
  for (std::ptrdiff_t row = 0; row < across.count; ++row) {
    for (std::ptrdiff_t column = 0; column < along.count; ++column) {
      const std::byte* source = from + row * across.from_step + column * along.from_step;
      std::byte* target = to + row * across.to_step + column * along.to_step;
      std::memcpy(target, source, Move == 0 ? bytes : Move);
      if constexpr (!IsExact) std::memcpy(target + bytes - Move, source + bytes - Move, Move);
    }
  }
}

/// Every second element, as a slice with a step of two takes them. The compiler makes vector shuffles of it.
template <std::size_t Size>
void take_alternate(const std::byte* __restrict from, std::byte* __restrict to, copy_axis across, copy_axis along,
                    std::size_t) noexcept {
  for (std::ptrdiff_t row = 0; row < across.count; ++row) {
    for (std::ptrdiff_t column = 0; column < along.count; ++column) {
      std::memcpy(to + row * across.to_step + column * Size, from + row * across.from_step + 2 * column * Size, Size);
    }
  }
}

// The three loops below are transpositions: the source is dense `across`, the target `along`. Their inner counts are
// constants, so that the compiler makes vector shuffles of them for whatever instruction set it targets.

/// From `Planes` planes to pixels of as many channels.
template <std::size_t Size, std::ptrdiff_t Planes>
void interleave_planes(const std::byte* __restrict from, std::byte* __restrict to, copy_axis across, copy_axis along,
                       std::size_t) noexcept {
  for (std::ptrdiff_t pixel = 0; pixel < across.count; ++pixel) {
    REQUANT_UNROLL(4)
    for (std::ptrdiff_t plane = 0; plane < Planes; ++plane) {
      std::memcpy(to + (pixel * Planes + plane) * Size, from + plane * along.from_step + pixel * Size, Size);
    }
  }
}

/// From pixels of `Planes` channels to as many planes.
template <std::size_t Size, std::ptrdiff_t Planes>
void separate_planes(const std::byte* __restrict from, std::byte* __restrict to, copy_axis across, copy_axis along,
                     std::size_t) noexcept {
  for (std::ptrdiff_t plane = 0; plane < Planes; ++plane) {
    for (std::ptrdiff_t pixel = 0; pixel < along.count; ++pixel) {
      std::memcpy(to + plane * across.to_step + pixel * Size, from + (pixel * Planes + plane) * Size, Size);
    }
  }
}

/// Interleaving the two halves of an array rotates the bits of each index by one place, so doing it three times swaps
/// the row and column bits of an 8 x 8 tile.
template <std::size_t Size>
REQUANT_ALWAYS_INLINE void transpose_tile(const std::byte* from, std::ptrdiff_t from_step, std::byte* to,
                                          std::ptrdiff_t to_step) noexcept {
  constexpr std::ptrdiff_t row = tile_side * Size;
  constexpr copy_axis pairs{.count = tile_side * tile_side / 2};
  constexpr copy_axis halves{.from_step = tile_side * row / 2};
  std::array<std::byte, tile_side * row> even;
  std::array<std::byte, tile_side * row> odd;
  REQUANT_UNROLL(8)
  for (std::ptrdiff_t i = 0; i < tile_side; ++i) {
    std::memcpy(&even[i * row], from + i * from_step, row);
  }
  interleave_planes<Size, 2>(even.data(), odd.data(), pairs, halves, Size);
  interleave_planes<Size, 2>(odd.data(), even.data(), pairs, halves, Size);
  interleave_planes<Size, 2>(even.data(), odd.data(), pairs, halves, Size);
  REQUANT_UNROLL(8)
  for (std::ptrdiff_t i = 0; i < tile_side; ++i) {
    std::memcpy(to + i * to_step, &odd[i * row], row);
  }
}

/// Both counts are at least `tile_side`. The last tile of each axis overlaps the one before it.
template <std::size_t Size>
void transpose_tiles(const std::byte* from, std::byte* to, copy_axis across, copy_axis along, std::size_t) noexcept {
  for (std::ptrdiff_t next_row = 0; next_row < across.count; next_row += tile_side) {
    const std::ptrdiff_t row = std::min(next_row, across.count - tile_side);
    for (std::ptrdiff_t next_column = 0; next_column < along.count; next_column += tile_side) {
      const std::ptrdiff_t column = std::min(next_column, along.count - tile_side);
      transpose_tile<Size>(from + column * along.from_step + row * Size, along.from_step,
                           to + row * across.to_step + column * Size, across.to_step);
    }
  }
}

/// The loop that shuffles elements of `Size` bytes, if there is one that beats `copy_runs`.
template <std::size_t Size>
plane_copy transposing_copy_of(copy_axis across, copy_axis along) noexcept {
  constexpr auto size = static_cast<std::ptrdiff_t>(Size);
  if (along.to_step != size) return nullptr;
  if (across.from_step != size)
    return along.from_step == 2 * size && along.count >= tile_side ? take_alternate<Size> : nullptr;
  if (along.count >= 2 && along.count <= 4 && across.to_step == along.count * size) {
    return std::array{interleave_planes<Size, 2>, interleave_planes<Size, 3>,
                      interleave_planes<Size, 4>}[along.count - 2];
  }
  if (across.count >= 2 && across.count <= 4 && along.from_step == across.count * size) {
    return std::array{separate_planes<Size, 2>, separate_planes<Size, 3>, separate_planes<Size, 4>}[across.count - 2];
  }
  return std::min(across.count, along.count) >= tile_side ? transpose_tiles<Size> : nullptr;
}

inline plane_copy transposing_copy(std::size_t bytes, copy_axis across, copy_axis along) noexcept {
  if (bytes == 1) return transposing_copy_of<1>(across, along);
  if (bytes == 2) return transposing_copy_of<2>(across, along);
  return bytes == 4 ? transposing_copy_of<4>(across, along) : nullptr;
}

inline plane_copy run_copy(std::size_t bytes) noexcept {
  constexpr std::array exact{copy_runs<1, true>, copy_runs<2, true>, copy_runs<4, true>, copy_runs<8, true>};
  constexpr std::array overlapping{copy_runs<2, false>, copy_runs<4, false>, copy_runs<8, false>, copy_runs<16, false>,
                                   copy_runs<32, false>};
  if (bytes <= 8 && std::has_single_bit(bytes)) return exact[std::countr_zero(bytes)];
  return bytes <= 64 ? overlapping[std::bit_width(bytes - 1) - 2] : copy_runs<0, true>;
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// to[dot(i, to_strides)] = from[dot(i, from_strides)] for every index i below `extents`. Strides count elements.
/// Making one merges axes and chooses the inner loop, so make it once and call it often.
class strided_copy : public detail::copy_plan {
 public:
  /// Copies nothing.
  strided_copy() = default;

  REQUANT_LAZY strided_copy(std::size_t element_size, std::span<const std::int64_t> extents,
                            std::span<const std::int64_t> from_strides,
                            std::span<const std::int64_t> to_strides) noexcept
      : copy_plan({detail::transposing_copy, detail::run_copy}, element_size, extents, from_strides, to_strides) {}
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
