// Signal-to-noise ratios.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

namespace requant::detail {

/// The energies of a signal and of what differs from it. Positions where the signal is not finite are left out.
struct noise_meter {
  double signal = 0;
  double noise = 0;

  void add(std::span<const float> expected, std::span<const float> actual) noexcept {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (!std::isfinite(expected[i])) continue;
      const double difference = i < actual.size() && std::isfinite(actual[i]) ? actual[i] - expected[i] : expected[i];
      signal += static_cast<double>(expected[i]) * expected[i];
      noise += difference * difference;
    }
  }

  double ratio() const noexcept { return noise == 0 ? 0 : noise / std::max(signal, 1e-20 * noise); }

  /// At most 200 dB, which stands for no difference.
  double sqnr_db() const noexcept {
    return noise == 0 ? 200 : std::clamp(10 * std::log10(signal / noise), -200.0, 200.0);
  }
};

}  // namespace requant::detail
