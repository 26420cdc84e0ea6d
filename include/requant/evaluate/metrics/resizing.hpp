// Resizing an output to its label, as PyTorch's `interpolate` does without aligned corners.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail {

enum class interpolation : std::uint8_t { linear, cubic };

struct resize_tap {
  std::size_t position;
  double weight;
};

/// The elements of an axis of `from` that make element `index` of an axis of `to`. The edges repeat.
REQUANT_LAZY std::vector<resize_tap> resize_taps(double index, std::size_t from, double to, interpolation method) {
  constexpr double a = -0.75;  // of Keys's cubic
  const double centre = (index + 0.5) * static_cast<double>(from) / to - 0.5;
  const int reach = method == interpolation::linear ? 1 : 2;
  std::vector<resize_tap> taps;
  for (int step = 1 - reach; step <= reach; ++step) {
    const double place = std::floor(centre) + step;
    const double d = std::abs(place - centre);
    const double cubic = d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * a;
    taps.push_back({static_cast<std::size_t>(std::clamp(place, 0.0, static_cast<double>(from - 1))),
                    method == interpolation::linear ? 1 - d : cubic});
  }
  return taps;
}

/// `numbers` as float64, with `extent` elements along `axis`.
REQUANT_LAZY tensor resized(const tensor& numbers, std::size_t axis, std::int64_t extent, interpolation method) {
  require(axis < numbers.rank() && numbers.size() > 0, "the shape ", numbers.extents(), " cannot be resized");
  shape extents = numbers.extents();
  const auto from = static_cast<std::size_t>(extents[axis]);
  const auto to = static_cast<std::size_t>(extents[axis] = extent);
  const std::size_t inner = element_count(std::span(extents).subspan(axis + 1));
  const std::vector<double> source = to_vector<double>(numbers);
  tensor result(dtype::float64, extents);
  const std::span<double> target = result.values<double>();
  for (std::size_t index = 0; index < to; ++index) {
    for (const resize_tap& tap : resize_taps(static_cast<double>(index), from, static_cast<double>(to), method)) {
      for (std::size_t outer = 0; outer < source.size() / (from * inner); ++outer) {
        for (std::size_t i = 0; i < inner; ++i) {
          target[(outer * to + index) * inner + i] += tap.weight * source[(outer * from + tap.position) * inner + i];
        }
      }
    }
  }
  return result;
}

}  // namespace requant::detail
