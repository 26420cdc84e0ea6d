// The memory of tensors and arenas, which counts towards `resource_limits::memory_bytes`.
#pragma once

#include <cstddef>
#include <new>
#include <span>
#include <vector>

#include <requant/core/limits.hpp>

namespace requant::detail {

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

  counted_buffer(counted_buffer&& other) noexcept = default;

  counted_buffer& operator=(counted_buffer other) noexcept {
    items_.swap(other.items_);
    payer_.swap(other.payer_);
    return *this;
  }

  ~counted_buffer() {
    if (payer_) payer_->held_bytes -= items().size_bytes();
  }

  std::span<Item> items() noexcept { return {items_.data(), items_.size()}; }
  std::span<const Item> items() const noexcept { return {items_.data(), items_.size()}; }

  friend bool operator==(const counted_buffer& a, const counted_buffer& b) { return a.items_ == b.items_; }

 private:
  void reserve(std::size_t count) {
    if (count == 0) return;
    require_memory(count, sizeof(Item), "a tensor");
    const shared_allowance& payer = charged_allowance();
    const std::size_t wanted = count * sizeof(Item);
    const std::uint64_t limit = current_limits().memory_bytes;
    const std::size_t held = payer->held_bytes;
    require(held + wanted <= limit, wanted, " bytes, on top of the ", held,
            " in use, would be more than the memory limit of ", limit, " bytes");
    catching<std::bad_alloc>([&] { items_.reserve(count); },
                             [&](const auto&) { fail("there is not enough memory for ", wanted, " bytes"); });
    payer_ = payer;
    payer_->held_bytes += wanted;
  }

  std::vector<Item> items_;
  shared_allowance payer_;  ///< null if there are no items
};

}  // namespace requant::detail
