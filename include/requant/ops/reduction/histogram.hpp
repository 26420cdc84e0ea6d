// Counting the elements that fall into bins of equal width.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/graph/operator.hpp>
#include <requant/kernels/ranking.hpp>
#include <requant/ops/reduction/family.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<histogram, Lazy> : histogram {
  using signatures =
      forms<signature<float, std::int64_t>, signature<std::int64_t>, signature<any_quantized, std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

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
    return count<std::int64_t>([edges](std::int64_t code) { return integer_bins{edges}(code); });
  }

 private:
  template <class T, class Locate>
  step count(const Locate& locate) const {
    return [locate, row = static_cast<std::size_t>(bins)](const frame& run) {
      kernels::histogram(row, locate, run.input<T>(0), run.output<std::int64_t>(0));
    };
  }
};

}  // namespace requant::ops
