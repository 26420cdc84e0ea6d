// The memory of one key or value cache, which grows without moving what it holds.
#pragma once

#include <algorithm>
#include <cstddef>

#include <requant/graph/aligned_buffer.hpp>

namespace requant::detail {

/// A dense tensor [parts, capacity, row] in which each part's tokens are its last rows, and the rows before them are
/// padding. To add tokens, the whole tensor starts that many rows later: each part then ends in rows that were the next
/// part's padding.
class growing_cache {
 public:
  /// It starts with `length` tokens, and can `advance` until it has `capacity`.
  REQUANT_LAZY growing_cache(std::size_t parts, std::size_t row_bytes, std::size_t capacity, std::size_t length)
      : parts_(parts),
        row_bytes_(row_bytes),
        capacity_(capacity),
        memory_(((parts + 1) * capacity - length) * row_bytes) {}

  /// Takes over the last `length` tokens of a smaller cache.
  REQUANT_LAZY void copy_tokens(growing_cache& smaller, std::size_t length) noexcept {
    for (std::size_t part = 1; part <= parts_; ++part) {
      std::copy_n(smaller.tensor_start() + (part * smaller.capacity_ - length) * row_bytes_, length * row_bytes_,
                  tensor_start() + (part * capacity_ - length) * row_bytes_);
    }
  }

  /// Where the tensor starts, once it has `added` more tokens.
  std::byte* tensor_start(std::size_t added = 0) noexcept { return memory_.data() + (first_row_ + added) * row_bytes_; }

  void advance(std::size_t added) noexcept { first_row_ += added; }

 private:
  std::size_t parts_;
  std::size_t row_bytes_;
  std::size_t capacity_;
  std::size_t first_row_ = 0;
  aligned_buffer memory_;
};

}  // namespace requant::detail
