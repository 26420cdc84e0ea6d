// Counting the elements that fall into bins of equal width.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <requant/graph/operator.hpp>

namespace requant {
namespace detail {

/// Equal bins from `lower` to `upper`. The two ways to find a number's bin are PyTorch's, rounding for rounding.
struct equal_bins {
  float lower = 0;
  float upper = 1;
  std::int64_t bins = 1;
  bool includes_upper = true;

  /// The same bins, over the codes of `map`.
  equal_bins in_codes(const affine& map) const {
    const auto code = [&](float real) { return real / map.scale + static_cast<float>(map.zero_point); };
    const equal_bins moved{code(lower), code(upper), bins, includes_upper};
    moved.check_width();
    return moved;
  }

  /// Refuses bins so much finer than the floats around them that `bin_of` would step through thousands of edges.
  void check_width() const {
    const float width = (upper - lower) / static_cast<float>(bins);
    const bool is_usable = lower == upper || (std::isnormal(width) && width >= 0x1p-34F * std::max(-lower, upper));
    require(includes_upper || is_usable, "floats cannot tell apart the edges of ", bins, " bins from ", lower, " to ",
            upper);
  }

  /// -1 below the first bin, and `bins` above the last or for NaN.
  std::int64_t bin_of(float x) const {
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
  std::vector<std::int64_t> integer_edges() const {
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
  float edge(std::int64_t index) const {
    const float width = (upper - lower) / static_cast<float>(bins);
    const bool is_low = index < (bins + 1) / 2;
    return std::fma(width, static_cast<float>(is_low ? index : index - bins), is_low ? lower : upper);
  }
};

}  // namespace detail

namespace ops::inline REQUANT_TARGET {

/// x[B, ...] to counts[B, bins]. Elements outside the bins are dropped, and so is `upper` itself unless
/// `includes_upper`.
struct histogram : detail::equal_bins {
  static constexpr std::string_view name = "Histogram";
  using signatures =
      forms<signature<float, std::int64_t>, signature<std::int64_t>, signature<any_quantized, std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void fields(auto& visit) {
    visit("lower", lower);
    visit("upper", upper);
    visit("bins", bins);
    visit("includes_upper", includes_upper);
  }

  void infer(shape_context& context) const {
    constexpr std::int64_t most_bins = 1 << 20;
    detail::require(bins > 0 && bins <= most_bins, "expected 1 to ", most_bins, " bins but found ", bins);
    detail::require(lower < upper && std::isfinite(upper - lower), "there are no bins from ", lower, " to ", upper);
    check_width();
    detail::require(context.input(0).rank() > 0, "a scalar has no samples");
    context.set_output(0, dtype::int64, {context.input(0).extents[0], bins});
  }

  step prepare(float_form auto, plan_context&) const {
    return count<float>([all = static_cast<const equal_bins&>(*this)](float x) { return all.bin_of(x); });
  }

  step prepare(auto, plan_context& context) const {
    const operand& x = context.input(0);
    const auto edges = in_codes(x.quantized ? x.map() : affine{}).integer_edges();
    context.read_as(0, dtype::int64);
    return count<std::int64_t>(
        [edges](std::int64_t code) { return std::ranges::upper_bound(edges, code) - edges.begin() - 1; });
  }

 private:
  template <class T, class Locate>
  step count(Locate locate) const {
    return [locate, row = bins](const frame& run) {
      const std::span x = run.input<T>(0);
      const std::span counts = run.output<std::int64_t>(0);
      const std::size_t sample_size = x.size() / (counts.size() / row);
      std::ranges::fill(counts, 0);
      for (std::size_t i = 0; i < x.size(); ++i) {
        if (const std::int64_t bin = locate(x[i]); 0 <= bin && bin < row) ++counts[i / sample_size * row + bin];
      }
    };
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant
