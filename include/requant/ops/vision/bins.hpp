// Pooling an image to a given size, in bins that need not all be alike.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include <requant/kernels/region_pooling.hpp>
#include <requant/ops/vision/family.hpp>
#include <requant/ops/vision/sampling.hpp>

namespace requant {
namespace detail {

/// The base of the two. The definition gives `bins(extent, count)`, the intervals into which it cuts an axis.
template <class Operator>
struct bin_pool : Operator {
  using signatures = forms<signature<float>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    require(sampler::spatial_extents(x).size() == 2, "expected images but found the shape ", x.extents);
    require_one_of("mode", this->mode, {"avg", "max"});
    require(std::min(this->output_height, this->output_width) > 0 &&
                std::max(this->output_height, this->output_width) <= farthest_pixel,
            "cannot pool to a size of ", this->output_height, " by ", this->output_width);
    context.set_output(0, x.type, {x.extents[0], this->output_height, this->output_width, x.extents[3]});
  }

  void quantize(quantize_context& context) const {
    context.apply(this->mode == "max" ? quantize_rule::pass_through : quantize_rule::rescale);
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = real_of<T>;
    const auto& self = static_cast<const ops::definition<Operator>&>(*this);
    const shape& x = context.input(0).extents;
    return [batch = images_of(context.input(0)), rows = self.bins(x[1], this->output_height),
            columns = self.bins(x[2], this->output_width), takes_mean = this->mode == "avg",
            write = sum_writer<T>(context),
            area = context.reserve<real>(static_cast<std::size_t>(x[3]))](const frame& run) {
      kernels::pool_bins(batch, rows, columns, takes_mean, write, run.input<element_of<T>>(0),
                         run.output<element_of<T>>(0), run.get(area));
    };
  }
};

/// Random numbers that are the same everywhere, which those of the standard's distributions are not.
class portable_draws {
 public:
  explicit portable_draws(std::int64_t seed) : engine_(static_cast<std::uint32_t>(seed)) {}

  /// From 0 to 1, out of two draws, of which the second has the high bits.
  REQUANT_LAZY double fraction() {
    const std::uint64_t low = engine_();
    return static_cast<double>(low | (std::uint64_t{engine_()} << 32)) * 0x1p-64;
  }

  /// From 0 to `count` - 1, for a count below 2^32.
  REQUANT_LAZY std::size_t below(std::uint64_t count) {
    const std::uint64_t share = std::mt19937::max() / count;
    std::uint64_t drawn = engine_() / share;
    while (drawn >= count) {
      drawn = engine_() / share;
    }
    return static_cast<std::size_t>(drawn);
  }

  /// Fisher and Yates's shuffle of fewer than 2^16 items, from the front. One draw places two of them.
  REQUANT_LAZY void shuffle(std::span<std::int64_t> items) {
    std::size_t next = 1;
    if (items.size() % 2 == 0) std::swap(items[next++], items[below(2)]);
    for (; next < items.size(); next += 2) {
      const std::size_t both = below((next + 1) * (next + 2));
      std::swap(items[next], items[both / (next + 2)]);
      std::swap(items[next + 1], items[both % (next + 2)]);
    }
  }

 private:
  std::mt19937 engine_;
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<adaptive_pool, Lazy> : detail::bin_pool<adaptive_pool> {
  static std::vector<pixel_interval> bins(std::int64_t extent, std::int64_t count) {
    std::vector<pixel_interval> all;
    for (std::int64_t bin = 0; bin < count; ++bin) {
      all.push_back({bin * extent / count, detail::ceil_div((bin + 1) * extent, count)});
    }
    return all;
  }
};

template <class Lazy>
struct definition<fractional_pool, Lazy> : detail::bin_pool<fractional_pool> {
  /// Where each of `count` bins starts, and then `extent`.
  shape bounds(std::int64_t extent, std::int64_t count) const {
    detail::require(0 < count && count <= extent && count < (1 << 16), "cannot cut ", extent, " pixels into ", count,
                    " bins");
    shape starts = pseudo_random ? spread_starts(extent, count) : shuffled_starts(extent, count);
    starts.push_back(extent);
    return starts;
  }

  std::vector<pixel_interval> bins(std::int64_t extent, std::int64_t count) const {
    const shape starts = bounds(extent, count);
    std::vector<pixel_interval> all;
    for (std::size_t bin = 0; bin + 1 < starts.size(); ++bin) {
      all.push_back({starts[bin], std::min(starts[bin + 1] + (overlapping ? 1 : 0), extent)});
    }
    return all;
  }

 private:
  /// ceil(ratio (i + u)) - 1, for a random u that keeps the first and the last bin to the two sizes.
  shape spread_starts(std::int64_t extent, std::int64_t count) const {
    const double ratio = static_cast<double>(extent) / static_cast<double>(count);
    const std::int64_t size = extent / count;
    const double most = std::min(static_cast<double>(size + 2) / ratio - 1,
                                 static_cast<double>(extent + 1 - size) / ratio - static_cast<double>(count - 1));
    const volatile double shift = detail::portable_draws(seed).fraction() * most;  // never fused with the sum below
    shape starts{0};
    for (std::int64_t bin = 1; bin < count; ++bin) {
      starts.push_back(static_cast<std::int64_t>(std::ceil(ratio * (static_cast<double>(bin) + shift))) - 1);
    }
    return starts;
  }

  shape shuffled_starts(std::int64_t extent, std::int64_t count) const {
    shape sizes(static_cast<std::size_t>(count), extent / count);
    std::fill_n(sizes.begin(), extent % count, extent / count + 1);
    detail::portable_draws(seed).shuffle(sizes);
    shape starts{0};
    for (const std::int64_t size : std::span(sizes).first(sizes.size() - 1)) {
      starts.push_back(starts.back() + size);
    }
    return starts;
  }
};

}  // namespace ops
}  // namespace requant
