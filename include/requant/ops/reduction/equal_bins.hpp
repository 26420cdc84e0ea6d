// The bins of a histogram.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include <requant/core/config.hpp>
#include <requant/core/convert.hpp>
#include <requant/core/error.hpp>
#include <requant/quant/affine.hpp>

namespace requant::detail {

/// Equal bins from `lower` to `upper`. The two ways to find a number's bin are PyTorch's, rounding for rounding.
struct equal_bins {
  float lower = 0;
  float upper = 1;
  std::int64_t bins = 1;
  bool includes_upper = true;

  /// The same bins, over the codes of `map`.
  REQUANT_LAZY equal_bins in_codes(const affine& map) const {
    const auto code = [&](float real) { return real / map.scale + static_cast<float>(map.zero_point); };
    const equal_bins moved{code(lower), code(upper), bins, includes_upper};
    moved.check_width();
    return moved;
  }

  /// Refuses bins so much finer than the floats around them that `bin_of` would step through thousands of edges.
  REQUANT_LAZY void check_width() const {
    const float width = (upper - lower) / static_cast<float>(bins);
    const bool is_usable = lower == upper || (std::isnormal(width) && width >= 0x1p-34F * std::max(-lower, upper));
    require(includes_upper || is_usable, "floats cannot tell apart the edges of ", bins, " bins from ", lower, " to ",
            upper);
  }

  /// -1 below the first bin, and `bins` above the last or for NaN.
  REQUANT_LAZY std::int64_t bin_of(float x) const {
    if (x < lower) return -1;
    if (!(includes_upper ? x <= upper : x < upper)) return bins;
    std::int64_t bin =
        std::min(convert_element<std::int64_t>((x - lower) * static_cast<float>(bins) / (upper - lower)), bins - 1);
    if (includes_upper) return bin;
    while (x < edge(bin)) {
      --bin;
    }
    while (x >= edge(bin + 1)) {
      ++bin;
    }
    return bin;
  }

  /// The least integer of each bin, and then the least above them all.
  REQUANT_LAZY std::vector<std::int64_t> integer_edges() const {
    constexpr std::int64_t limit = std::int64_t{1} << 61;
    std::vector<std::int64_t> edges;
    for (std::int64_t bin = 0; bin <= bins; ++bin) {
      std::int64_t below = -limit;
      std::int64_t within = limit;
      while (within - below > 1) {
        const std::int64_t middle = below + (within - below) / 2;
        (bin_of(static_cast<float>(middle)) < bin ? below : within) = middle;
      }
      edges.push_back(within);
    }
    return edges;
  }

 private:
  /// Edges are measured from the nearer end.
  REQUANT_LAZY float edge(std::int64_t index) const {
    const float width = (upper - lower) / static_cast<float>(bins);
    const bool is_low = index < (bins + 1) / 2;
    return std::fma(width, static_cast<float>(is_low ? index : index - bins), is_low ? lower : upper);
  }
};

}  // namespace requant::detail
