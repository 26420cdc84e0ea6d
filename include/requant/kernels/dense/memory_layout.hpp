// Carves arrays out of memory that the caller owns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>
#include <requant/core/fixed_point.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

inline constexpr std::size_t cache_line = 64;

/// The place of an array within a block of memory.
template <class T>
struct section {
  std::size_t offset = 0;
  std::size_t count = 0;

  T* in(std::byte* memory) const noexcept { return reinterpret_cast<T*>(memory + offset); }
  const T* in(const std::byte* memory) const noexcept { return reinterpret_cast<const T*>(memory + offset); }
  std::span<const T> all(const std::byte* memory) const noexcept { return {in(memory), count}; }
};

/// Each section starts on a cache line and is followed by two spare ones, so a loop may round its length up to whole
/// panels: two batches, of up to a line each.
class memory_layout {
 public:
  template <class T>
  constexpr section<T> add(std::size_t count) noexcept {
    const section<T> added{bytes_, count};
    if (count > 0) bytes_ += round_up(count * sizeof(T), cache_line) + 2 * cache_line;
    return added;
  }

  constexpr std::size_t bytes() const noexcept { return bytes_; }

 private:
  std::size_t bytes_ = 0;
};

/// Splits `total` into as few pieces of at most about `most` as it can, all equal but the last, and gives their length:
/// a multiple of `unit` unless one piece is enough.
constexpr std::size_t even_share(std::size_t total, std::size_t most, std::size_t unit = 1) noexcept {
  const std::size_t pieces = ceil_div(total, most > 0 ? most : 1);
  const std::size_t share = round_up(ceil_div(total, pieces), unit);
  return share < total ? share : total;
}

}  // namespace requant::detail::dense::inline REQUANT_TARGET
