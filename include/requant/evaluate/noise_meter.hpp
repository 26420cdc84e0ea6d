// Signal-to-noise ratios.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>

#include <requant/core/config.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail {

/// The energies of a signal and of what differs from it. Positions where the signal is not finite are left out.
struct noise_meter {
  double signal = 0;
  double noise = 0;

  REQUANT_LAZY void add(std::span<const float> expected, std::span<const float> actual) noexcept {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (!std::isfinite(expected[i])) continue;
      const double difference = i < actual.size() && std::isfinite(actual[i]) ? actual[i] - expected[i] : expected[i];
      signal += static_cast<double>(expected[i]) * expected[i];
      noise += difference * difference;
    }
  }

  /// All the floating-point outputs of a run together.
  REQUANT_LAZY void add(std::span<const tensor> expected, std::span<const tensor> actual) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (is_floating(expected[i].type())) add(to_vector<float>(expected[i]), to_vector<float>(actual[i]));
    }
  }

  double ratio() const noexcept { return noise == 0 ? 0 : noise / std::max(signal, 1e-20 * noise); }

  /// At most 200 dB, which stands for no difference.
  REQUANT_LAZY double sqnr_db() const noexcept {
    return noise == 0 ? 200 : std::clamp(10 * std::log10(signal / noise), -200.0, 200.0);
  }
};

/// A figure as a note shows it.
REQUANT_LAZY double tenths(double figure) noexcept { return std::round(10 * figure) / 10; }

}  // namespace requant::detail
