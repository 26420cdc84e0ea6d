// What layer, RMS, group and instance normalisation have in common.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace requant {

/// y = (x - mean) / sqrt(variance + epsilon) * scale[channel] + bias[channel] for items of [positions, channels], with
/// statistics over each item's positions and each group of neighbouring channels. Layer normalisation has one position
/// and one group; RMS normalisation also takes the mean as zero; instance normalisation has a group for each channel.
struct normalisation_shape {
  std::size_t channels = 0;
  std::size_t positions = 1;
  std::size_t groups = 1;
  float epsilon = 1e-5F;
  bool subtracts_mean = true;

  constexpr bool is_one_row() const noexcept { return positions == 1 && groups == 1; }
  constexpr std::size_t item_size() const noexcept { return positions * channels; }
  constexpr std::size_t group_width() const noexcept { return channels / groups; }
  constexpr std::size_t group_size() const noexcept { return positions * group_width(); }
};

namespace detail {

/// Keeps the sum of the squares of 17-bit values within 2^58.
inline constexpr std::size_t largest_group = std::size_t{1} << 26;

/// A gain and an offset for each channel, each list followed by room for a vector that starts at its last.
constexpr std::size_t normalisation_storage(std::size_t channels) noexcept { return 2 * (channels + 64); }

struct float_statistics {
  float mean;
  float inverse_deviation;
};

/// The sum of some numbers, and of their squares.
template <class Number>
struct moments {
  Number sum = 0;
  Number squares = 0;

  constexpr void operator+=(const moments& more) noexcept {
    sum += more.sum;
    squares += more.squares;
  }
};

inline constexpr std::size_t strip_width = 128;

/// Normalises one item a strip of channels at a time, which bounds the working memory whatever the groups are.
/// `measure(first, span<moments>)` adds up each channel of a strip; `summarise(moments)` makes a group's statistics;
/// `apply(first, span<statistics>)` gets those of each channel of a strip.
template <class Number, class Measure, class Summarise, class Apply>
void normalise_in_strips(const normalisation_shape& shape, const Measure& measure, const Summarise& summarise,
                         const Apply& apply) noexcept {
  const std::size_t width = shape.group_width();
  const std::size_t band = width * std::max<std::size_t>(strip_width / width, 1);  // whole groups
  for (std::size_t start = 0; start < shape.channels; start += band) {
    const std::size_t end = std::min(start + band, shape.channels);
    std::array<moments<Number>, strip_width> of_group{};
    for (std::size_t first = start; first < end; first += strip_width) {
      std::array<moments<Number>, strip_width> of_channel{};
      const std::size_t count = std::min(strip_width, end - first);
      measure(first, std::span(of_channel).first(count));
      for (std::size_t i = 0; i < count; ++i) {
        of_group[(first + i - start) / width] += of_channel[i];
      }
    }
    for (std::size_t first = start; first < end; first += strip_width) {
      std::array<decltype(summarise(of_group[0])), strip_width> statistics;
      const std::size_t count = std::min(strip_width, end - first);
      for (std::size_t i = 0; i < count; ++i) {
        const bool starts_group = i == 0 || (first + i) % width == 0;
        statistics[i] = starts_group ? summarise(of_group[(first + i - start) / width]) : statistics[i - 1];
      }
      apply(first, std::span(statistics).first(count));
    }
  }
}

}  // namespace detail
}  // namespace requant
