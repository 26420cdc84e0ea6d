// The gradients of pooling, and of sums, means and extremes along axes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <requant/kernels/pooling_shape.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/window_attributes.hpp>
#include <requant/train/variable.hpp>

namespace requant::detail::train {

REQUANT_LAZY placed_window pooling_window(const bound_node& pool) {
  const shape& x = pool.input(0).extents();
  if (pool.source.is<ops::global_average_pool, ops::global_max_pool>()) {
    const std::size_t pixels = element_count(std::span(x).subspan(1, x.size() - 2));
    const window whole{.width = {.input = pixels, .kernel = pixels}};
    return {whole, whole};
  }
  const auto sliding = pool.source.as<sliding_pool>();
  return sliding.place(x, sliding.kernel_shape, sliding.ceil_mode);
}

REQUANT_LAZY action average_pool_gradient(const bound_node& pool) {
  const placed_window placed = pooling_window(pool);
  const auto channels = static_cast<std::size_t>(pool.input(0).extents().back());
  std::vector<float> counts(pool.output().gradient.size() / channels);
  const window& counted = pool.source.as<ops::average_pool>().count_include_pad ? placed.padded : placed.space;
  for (std::size_t pixel = 0; pixel < counts.size(); ++pixel) {
    for_each_tap(counted, pixel, [&](std::size_t, std::size_t) { ++counts[pixel]; });
  }
  return [&x = pool.input(0), &y = pool.output(), space = placed.space, channels, counts] {
    for (std::size_t pixel = 0; pixel < counts.size(); ++pixel) {
      for_each_tap(space, pixel, [&](std::size_t, std::size_t read) {
        add_scaled({&x.gradient[read * channels], channels}, &y.gradient[pixel * channels], 1 / counts[pixel]);
      });
    }
  };
}

/// Of several equal maxima, the first takes the gradient.
REQUANT_LAZY action max_pool_gradient(const bound_node& pool) {
  return [&x = pool.input(0), &y = pool.output(), space = pooling_window(pool).space] {
    const auto channels = static_cast<std::size_t>(x.extents().back());
    const std::span<const float> candidates = x.numbers();
    const std::span<const float> maxima = y.numbers();
    for (std::size_t pixel = 0; pixel < maxima.size() / channels; ++pixel) {
      for_each_tap(space, pixel, [&](std::size_t, std::size_t read) {
        for (std::size_t from = pixel * channels, to = read * channels; from < (pixel + 1) * channels; ++from, ++to) {
          const float taken = static_cast<float>(candidates[to] == maxima[from]) * y.gradient[from];
          x.gradient[to] += taken;
          y.gradient[from] -= taken;
        }
      });
    }
  };
}

/// For each element of a reduction's input, the element of its output that it goes into.
REQUANT_LAZY std::vector<std::int32_t> reduction_targets(const bound_node& bound) {
  const shape& extents = bound.input(0).extents();
  const shape axes = bound.source.has_input(1) ? to_vector<std::int64_t>(*bound.input(1).contents) : shape{};
  const bool reduces_all = axes.empty() && !bound.source.as<ops::reduce_sum>().noop_with_empty_axes;
  shape kept = reduces_all ? shape(extents.size(), 1) : extents;
  for (const std::int64_t axis : axes) {
    kept[resolve_axis(axis, kept.size())] = 1;
  }
  return broadcast_sources(kept, extents);
}

/// ReduceSum and ReduceMean.
REQUANT_LAZY action total_gradient(const bound_node& bound) {
  variable& x = bound.input(0);
  const variable& y = bound.output();
  const std::size_t terms = x.gradient.size() / y.gradient.size();
  const float share = bound.source.is<ops::reduce_mean>() ? 1 / static_cast<float>(terms) : 1;
  return [&x, &y, share, targets = reduction_targets(bound)] {
    for (std::size_t i = 0; i < targets.size(); ++i) {
      x.gradient[i] += share * y.gradient[targets[i]];
    }
  };
}

/// ReduceMax and ReduceMin.
REQUANT_LAZY action extreme_gradient(const bound_node& bound) {
  return [&x = bound.input(0), &y = bound.output(), targets = reduction_targets(bound)] {
    const std::span<const float> candidates = x.numbers();
    const std::span<const float> extremes = y.numbers();
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (candidates[i] == extremes[targets[i]]) x.gradient[i] += std::exchange(y.gradient[targets[i]], 0.0F);
    }
  };
}

}  // namespace requant::detail::train
