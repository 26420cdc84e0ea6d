// The memory of tensors and arenas, which counts towards `resource_limits::memory_bytes`.
#pragma once

#include <atomic>
#include <cstddef>
#include <new>
#include <span>
#include <vector>

#include <requant/core/limits.hpp>

namespace requant::detail {

/// Signed, because a shared library may have a count of its own, and free a tensor that was made outside it.
inline std::atomic<std::ptrdiff_t> held_bytes = 0;

/// A fixed number of items, at first all zero. One that would pass the limit is refused before it is allocated.
template <class Item>
class counted_buffer {
 public:
  counted_buffer() = default;

  explicit counted_buffer(std::size_t count) {
    reserve(count);
    items_.resize(count);
  }

  counted_buffer(const counted_buffer& other) {
    reserve(other.items_.size());
    items_ = other.items_;
  }

  counted_buffer(counted_buffer&& other) noexcept { items_.swap(other.items_); }

  counted_buffer& operator=(counted_buffer other) noexcept {
    items_.swap(other.items_);
    return *this;
  }

  ~counted_buffer() {
    if (!items_.empty()) held_bytes -= static_cast<std::ptrdiff_t>(items().size_bytes());
  }

  std::span<Item> items() noexcept { return {items_.data(), items_.size()}; }
  std::span<const Item> items() const noexcept { return {items_.data(), items_.size()}; }

  friend bool operator==(const counted_buffer&, const counted_buffer&) = default;

 private:
  void reserve(std::size_t count) {
    if (count == 0) return;
    require_memory(count, sizeof(Item), "a tensor");
    const auto wanted = static_cast<std::ptrdiff_t>(count * sizeof(Item));
    const auto limit = static_cast<std::ptrdiff_t>(memory_limit.load());
    const std::ptrdiff_t held = held_bytes;
    require(held <= limit - wanted, wanted, " bytes, on top of the ", held,
            " in use, would be more than the memory limit of ", limit, " bytes");
    catching<std::bad_alloc>([&] { items_.reserve(count); },
                             [&](const auto&) { fail("there is not enough memory for ", wanted, " bytes"); });
    held_bytes += wanted;
  }

  std::vector<Item> items_;
};

}  // namespace requant::detail
