// Filling, merging and reading the histogram.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include <requant/quantize/calibrate/histogram.hpp>

namespace requant::detail {

REQUANT_API void log_histogram::add(std::span<const float> numbers, float peak) {
  raise_top(key_of(peak));
  const std::uint32_t greatest = top;
  std::uint64_t* const tally = counts.data();
  for (const float number : numbers) {
    const std::uint32_t key = key_of(number);
    if (key <= greatest) ++tally[2 * std::min(greatest - key, depth - 1) + (number < 0 ? 1 : 0)];
  }
}

REQUANT_API void log_histogram::merge(log_histogram other) {
  if (other.counts.empty()) return;
  raise_top(other.top);
  other.raise_top(top);
  std::ranges::transform(counts, other.counts, counts.begin(), std::plus{});
}

REQUANT_API std::vector<histogram_bin> log_histogram::bins() const {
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

REQUANT_API void log_histogram::raise_top(std::uint32_t key) {
  counts.resize(2 * std::size_t{depth});
  if (key <= top) return;
  std::vector<std::uint64_t> lowered(counts.size());
  for (std::size_t i = 0; i < counts.size(); ++i) {
    lowered[2 * std::min<std::size_t>(i / 2 + key - top, depth - 1) + i % 2] += counts[i];
  }
  counts = std::move(lowered);
  top = key;
}

}  // namespace requant::detail
