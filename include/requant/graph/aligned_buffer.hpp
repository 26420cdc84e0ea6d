// Memory for arenas and packed weights.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include <requant/core/counted_buffer.hpp>
#include <requant/core/fixed_point.hpp>
#include <requant/graph/frame.hpp>

namespace requant::detail {

/// Zeroed bytes that start on a cache line.
class aligned_buffer {
 public:
  REQUANT_LAZY explicit aligned_buffer(std::size_t bytes) : lines_(ceil_div(bytes, arena_alignment)), bytes_(bytes) {}

  std::span<std::byte> bytes() noexcept { return {reinterpret_cast<std::byte*>(lines_.items().data()), bytes_}; }
  std::byte* data() noexcept { return bytes().data(); }
  const std::byte* data() const noexcept { return reinterpret_cast<const std::byte*>(lines_.items().data()); }

 private:
  struct alignas(arena_alignment) line {
    std::array<std::byte, arena_alignment> contents;
  };

  counted_buffer<line> lines_;
  std::size_t bytes_;
};

}  // namespace requant::detail
