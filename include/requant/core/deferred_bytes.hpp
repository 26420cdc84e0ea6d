// Bytes that are worked out only if someone reads them.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>

namespace requant::detail {

/// Its room is allocated at once, so that reading cannot fail. Until it is read, no page of that room is touched.
class deferred_bytes {
 public:
  explicit deferred_bytes(std::size_t count) : room_(new std::byte[count]), count_(count) {}
  virtual ~deferred_bytes() = default;

  std::size_t size() const noexcept { return count_; }

  /// Works the bytes out into `target`, and keeps nothing.
  virtual void write(std::span<std::byte> target) const noexcept = 0;

  /// The first call writes them. Other threads that call meanwhile spin.
  std::span<const std::byte> read() const noexcept {
    if (stage_ == stage::written) return {room_.get(), count_};
    if (stage seen = stage::empty; stage_.compare_exchange_strong(seen, stage::writing)) {
      write({room_.get(), count_});
      stage_ = stage::written;
    }
    while (stage_ != stage::written) {
    }
    return {room_.get(), count_};
  }

 private:
  enum class stage : int { empty, writing, written };

  std::unique_ptr<std::byte[]> room_;
  std::size_t count_;
  mutable std::atomic<stage> stage_ = stage::empty;
};

}  // namespace requant::detail
