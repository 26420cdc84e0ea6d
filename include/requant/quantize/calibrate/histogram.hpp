// A histogram that needs no range beforehand, and that is the same in whatever order and groups its numbers come.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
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
  REQUANT_API void add(std::span<const float> numbers, float peak);

  REQUANT_API void merge(log_histogram other);

  /// The bins that are not empty, in rising order. That of the zeros has no width.
  REQUANT_API std::vector<histogram_bin> bins() const;

 private:
  REQUANT_API void raise_top(std::uint32_t key);
};

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/calibrate/histogram.ipp>
#endif
