// The range whose codes lose the least information, by Kullback-Leibler divergence (Migacz, "8-bit inference with
// TensorRT").
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include <requant/quantize/calibrate/calibrator.hpp>

namespace requant::detail {

/// The magnitudes in `count` even bins up to `peak`. Zeros are left out: every range holds them exactly.
REQUANT_LAZY std::vector<double> even_bins(std::span<const histogram_bin> bins, double peak, std::size_t count) {
  std::vector<double> masses(count);
  const double per_unit = static_cast<double>(count) / peak;
  for (const histogram_bin& bin : bins) {
    const double low = std::min(std::abs(bin.low), std::abs(bin.high)) * per_unit;
    const double high = std::max(std::abs(bin.low), std::abs(bin.high)) * per_unit;
    if (high == 0) continue;
    const std::size_t first = std::min(static_cast<std::size_t>(low), count - 1);
    if (low == high) masses[first] += static_cast<double>(bin.count);
    for (std::size_t i = first; low < high && i < count && static_cast<double>(i) < high; ++i) {
      const double overlap = std::min(high, static_cast<double>(i + 1)) - std::max(low, static_cast<double>(i));
      masses[i] += static_cast<double>(bin.count) * overlap / (high - low);
    }
  }
  return masses;
}

class divergence_meter {
 public:
  REQUANT_LAZY explicit divergence_meter(std::span<const double> masses) : before_(1) {
    for (const double mass : masses) {
      const totals last = before_.back();
      before_.push_back({last.mass + mass, last.filled + (mass > 0 ? 1 : 0), last.entropy + times_log(mass)});
    }
  }

  /// sum P log(P / Q). P is the first `kept` bins, with all later ones added to the last. Q is those bins without that
  /// addition, in `levels` groups, each spread evenly over its bins that are not empty.
  double operator()(std::size_t kept, std::size_t levels) const {
    const double all = before_.back().mass;
    const double clipped = all - before_[kept].mass;
    double sum = before_[kept - 1].entropy + times_log(all - before_[kept - 1].mass);
    for (std::size_t level = 0; level < levels; ++level) {
      const totals& start = before_[level * kept / levels];
      const totals& end = before_[(level + 1) * kept / levels];
      const double mass = end.mass - start.mass;
      const double extra = level + 1 == levels ? clipped : 0;
      if (mass > 0) sum -= (mass + extra) * std::log(mass / (end.filled - start.filled));
      if (mass <= 0 && extra > 0) return std::numeric_limits<double>::infinity();
    }
    return sum / all + std::log(before_[kept].mass / all);
  }

 private:
  struct totals {
    double mass = 0;
    double filled = 0;
    double entropy = 0;  ///< the sum of mass * log(mass)
  };

  static double times_log(double mass) noexcept { return mass > 0 ? mass * std::log(mass) : 0; }

  std::vector<totals> before_;  ///< over the bins before each index
};

/// The widest of the `shortlist` ranges that diverge least. A bin gets 8 numbers on average, or there are fewer bins.
REQUANT_LAZY real_range least_divergence_range(const distribution& numbers, const scheme& codes, std::size_t shortlist,
                                               std::size_t most_bins) {
  const std::vector<histogram_bin> bins = numbers.bins();
  std::size_t total = 0;
  for (const histogram_bin& bin : bins) {
    total += bin.count;
  }
  const bool is_one_sided = numbers.extrema.min >= 0 && (codes.balance == symmetry::asymmetric || !codes.is_signed);
  const std::size_t levels = std::size_t{1} << (is_one_sided ? codes.bits : codes.bits - 1);
  const std::size_t count = std::min(most_bins, total / 8);
  if (count <= levels) return numbers.extrema;

  const double peak = std::max(-numbers.extrema.min, numbers.extrema.max);
  const divergence_meter divergence(even_bins(bins, peak, count));
  std::vector<std::pair<double, std::size_t>> candidates;
  for (std::size_t kept = levels; kept <= count; ++kept) {
    if (const double found = divergence(kept, levels); std::isfinite(found)) candidates.emplace_back(found, kept);
  }
  if (candidates.empty()) return numbers.extrema;
  std::ranges::sort(candidates);
  candidates.resize(std::min(candidates.size(), shortlist));
  const std::size_t widest = std::ranges::max(candidates, {}, &std::pair<double, std::size_t>::second).second;
  const double reach = peak * static_cast<double>(widest) / static_cast<double>(count);
  return clamped(narrowed(-reach, reach), numbers.extrema);
}

}  // namespace requant::detail
