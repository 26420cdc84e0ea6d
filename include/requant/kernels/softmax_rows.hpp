// The rows that a softmax works on, whatever their element types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail {

struct softmax_rows {
  const void* x = nullptr;
  void* y = nullptr;
  std::size_t count = 0;
  const void* mask = nullptr;   ///< null if there is none
  std::size_t mask_stride = 0;  ///< elements from one row's mask to the next: 0, or the length of a row

  /// None, or `space_for(length)` numbers. A long row's exponentials are then worked out once, and not twice.
  std::span<std::int32_t> space{};

  static constexpr std::size_t space_for(std::size_t length) noexcept { return length + 64; }

  /// Null if there is none.
  template <class T>
  const T* mask_of(std::size_t row) const noexcept {
    return mask == nullptr ? nullptr : static_cast<const T*>(mask) + row * mask_stride;
  }
};

}  // namespace requant::detail
