// A histogram that needs no range beforehand, and that is the same in whatever order and groups its numbers come.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include <requant/core/config.hpp>

namespace requant {

/// `count` numbers, which lie between `low` and `high`.
struct histogram_bin {
  float low = 0;
  float high = 0;
  std::uint64_t count = 0;
};

namespace detail {

/// A number's bin is its sign, its exponent and the first 7 bits of its mantissa, so bins are 0.4 to 0.8 % wide and
/// never move. It keeps the 16 octaves below the greatest magnitude, and counts anything smaller as zero.
struct log_histogram {
  static constexpr std::uint32_t depth = 16 * 128;
  static constexpr std::uint32_t highest_key = 0x7F7F;  ///< that of the greatest finite float

  std::uint32_t top = 0;  ///< the key of the greatest magnitude

  /// At 2 * (top - key) for positive numbers, and one further for negative ones. Empty until there is a number.
  std::vector<std::uint64_t> counts;

  static std::uint32_t key_of(float number) noexcept { return std::bit_cast<std::uint32_t>(number) >> 16 & 0x7FFF; }

  /// `peak` is the greatest finite magnitude among `numbers`. Those that are not finite are left out.
  REQUANT_LAZY void add(std::span<const float> numbers, float peak) {
    raise_top(key_of(peak));
    const std::uint32_t greatest = top;
    std::uint64_t* const tally = counts.data();
    for (const float number : numbers) {
      const std::uint32_t key = key_of(number);
      if (key <= greatest) ++tally[2 * std::min(greatest - key, depth - 1) + (number < 0 ? 1 : 0)];
    }
  }

  REQUANT_LAZY void merge(log_histogram other) {
    if (other.counts.empty()) return;
    raise_top(other.top);
    other.raise_top(top);
    std::ranges::transform(counts, other.counts, counts.begin(), std::plus{});
  }

  /// The bins that are not empty, in rising order. That of the zeros has no width.
  REQUANT_LAZY std::vector<histogram_bin> bins() const {
    std::vector<histogram_bin> rising;
    if (counts.empty()) return rising;
    const auto edge = [](std::uint32_t key) {
      return std::min(std::bit_cast<float>(key << 16), std::numeric_limits<float>::max());
    };
    const std::size_t zeros_at = std::min(top, depth - 1);
    for (std::uint32_t below = 0; below < zeros_at; ++below) {
      rising.push_back({-edge(top - below + 1), -edge(top - below), counts[2 * std::size_t{below} + 1]});
    }
    rising.push_back({0, 0, counts[2 * zeros_at] + counts[2 * zeros_at + 1]});
    for (auto below = static_cast<std::uint32_t>(zeros_at); below-- > 0;) {
      rising.push_back({edge(top - below), edge(top - below + 1), counts[2 * std::size_t{below}]});
    }
    std::erase_if(rising, [](const histogram_bin& bin) { return bin.count == 0; });
    return rising;
  }

 private:
  REQUANT_LAZY void raise_top(std::uint32_t key) {
    counts.resize(2 * std::size_t{depth});
    if (key <= top) return;
    std::vector<std::uint64_t> lowered(counts.size());
    for (std::size_t i = 0; i < counts.size(); ++i) {
      lowered[2 * std::min<std::size_t>(i / 2 + key - top, depth - 1) + i % 2] += counts[i];
    }
    counts = std::move(lowered);
    top = key;
  }
};

}  // namespace detail
}  // namespace requant
