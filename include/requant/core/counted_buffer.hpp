// The memory of tensors and arenas, which counts towards `resource_limits::memory_bytes`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include <requant/core/deferred_bytes.hpp>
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

  /// Refers to items that `lender` keeps alive, and which do not count. It must be held as const; a copy has its own.
  counted_buffer(std::span<const Item> lent, std::shared_ptr<const void> lender) noexcept
      : lent_(lent), lender_(std::move(lender)) {}

  /// The same for bytes that are not yet worked out.
  explicit counted_buffer(std::shared_ptr<const deferred_bytes> deferred) noexcept : deferred_(std::move(deferred)) {}

  counted_buffer(const counted_buffer& other) {
    reserve(other.size());
    if (other.deferred_) {
      items_.resize(other.size());
      other.deferred_->write(std::as_writable_bytes(items()));
    } else {
      items_.assign(other.items().begin(), other.items().end());
    }
  }

  counted_buffer(counted_buffer&& other) noexcept = default;

  counted_buffer& operator=(counted_buffer other) noexcept {
    items_.swap(other.items_);
    payer_.swap(other.payer_);
    std::swap(lent_, other.lent_);
    lender_.swap(other.lender_);
    deferred_.swap(other.deferred_);
    return *this;
  }

  ~counted_buffer() {
    if (payer_) payer_->held_bytes -= items().size_bytes();
  }

  std::span<Item> items() noexcept { return {items_.data(), items_.size()}; }

  std::span<const Item> items() const noexcept {
    if (deferred_) return {reinterpret_cast<const Item*>(deferred_->read().data()), size()};
    return lender_ ? lent_ : std::span(items_.data(), items_.size());
  }

  std::size_t size() const noexcept {
    if (deferred_) return deferred_->size() / sizeof(Item);
    return lender_ ? lent_.size() : items_.size();
  }

  bool is_deferred() const noexcept { return deferred_ != nullptr; }

  friend bool operator==(const counted_buffer& a, const counted_buffer& b) {
    return std::ranges::equal(a.items(), b.items());
  }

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
  shared_allowance payer_;  ///< null if it has no items of its own
  std::span<const Item> lent_;
  std::shared_ptr<const void> lender_;
  std::shared_ptr<const deferred_bytes> deferred_;
};

}  // namespace requant::detail
