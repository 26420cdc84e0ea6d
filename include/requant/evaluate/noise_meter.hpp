// Signal-to-noise ratios.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>

#include <requant/core/config.hpp>

namespace requant::detail {

/// The energies of a signal and of what differs from it. Positions where the signal is not finite are left out.
struct noise_meter {
  double signal = 0;
  double noise = 0;
  double offset_signal = 0;  ///< the parts of those that `add_scores` found to be common to a whole row
  double offset_noise = 0;

  REQUANT_LAZY void add(std::span<const float> expected, std::span<const float> actual) noexcept {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (!std::isfinite(expected[i])) continue;
      const double difference = i < actual.size() && std::isfinite(actual[i]) ? actual[i] - expected[i] : expected[i];
      signal += static_cast<double>(expected[i]) * expected[i];
      noise += difference * difference;
    }
  }

  /// The same for one row of scores, of which only the differences count.
  REQUANT_LAZY void add_scores(std::span<const float> expected, std::span<const float> actual) noexcept {
    add(expected, actual);
    const double wanted = std::reduce(expected.begin(), expected.end(), 0.0);
    const double excess = std::reduce(actual.begin(), actual.end(), 0.0) - wanted;
    if (!std::isfinite(excess)) return;
    offset_signal += wanted * wanted / static_cast<double>(expected.size());
    offset_noise += excess * excess / static_cast<double>(expected.size());
  }

  /// Without the offsets, where those are most of the signal. A language model's logits lie around -80 and differ by 3:
  /// its plain SQNR says little, and is led by errors that a softmax cancels.
  REQUANT_LAZY noise_meter contrast() const noexcept {
    if (offset_signal < signal / 2 || offset_signal >= signal) return {signal, noise};
    return {signal - offset_signal, std::max(noise - offset_noise, 0.0)};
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
