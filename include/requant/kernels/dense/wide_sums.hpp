// Sums of up to 48 bits from a tile loop that has only 32.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/tile_product.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The tile loop runs for as many steps as int32 is sure to hold, and its sums are then added to int64 ones. If that
/// would be only a few, or if the weights are not int16, they are cut into two planes, w = low + 256 * high, which are
/// multiplied in turn.
class wide_summation {
 public:
  /// For int32 sums, which need none of this.
  constexpr wide_summation() = default;

  constexpr wide_summation(code_range inputs, code_range weights) noexcept {
    constexpr std::size_t fewest_useful_steps = 16;
    steps_ = safe_steps(magnitude(inputs), magnitude(weights));
    if (steps_ < fewest_useful_steps || weights.min < INT16_MIN || weights.max > INT16_MAX) {
      planes_ = 2;
      steps_ = safe_steps(magnitude(inputs), std::max<std::int64_t>(255, magnitude(weights) / 256 + 1));
    }
  }

  /// What a layer needs if its inputs are multiplied as int16.
  static constexpr wide_summation of(const input_format& input, const layer_bounds& bounds) noexcept {
    if (!bounds.needs_int64() && bounds.weights_fit(qint<16>::codes)) return {};
    return {input.relative_to(input.int16_origin()), bounds.weights};
  }

  constexpr bool is_needed() const noexcept { return steps_ > 0; }
  constexpr std::size_t planes() const noexcept { return planes_; }

  /// The part of `weight` that lies in `plane`.
  constexpr std::int16_t part(std::int32_t weight, std::size_t plane) const noexcept {
    if (planes_ > 1) weight = plane == 0 ? weight & 255 : weight >> 8;
    return static_cast<std::int16_t>(weight);
  }

  /// Does `job` into `totals`, which is laid out as `job.sums` is; that serves as scratch.
  void multiply(tile_function tiles, tile_job job, std::size_t plane_bytes, std::size_t step_bytes,
                const std::int64_t* initial, std::int64_t* totals) const noexcept {
    for (std::size_t row = 0; row < job.rows.size(); ++row) {
      std::copy_n(initial, job.columns, totals + row * job.stride);
    }
    const tile_job whole = job;
    const std::size_t count = (job.rows.size() - 1) * job.stride + job.columns;
    job.initial = nullptr;
    for (std::size_t plane = 0; plane < planes_; ++plane) {
      for (std::size_t first = 0; first < whole.steps.size(); first += steps_) {
        job.steps = whole.steps.subspan(first, std::min(steps_, whole.steps.size() - first));
        job.right = whole.right + plane * plane_bytes + first * step_bytes;
        tiles(job);
        for (std::size_t i = 0; i < count; ++i) {
          totals[i] += std::int64_t{job.sums[i]} << (8 * plane);
        }
      }
    }
  }

 private:
  static constexpr std::size_t safe_steps(std::int64_t input, std::int64_t weight) noexcept {
    return static_cast<std::size_t>(INT32_MAX / std::max<std::int64_t>(2 * input * weight, 1));
  }

  std::size_t planes_ = 1;
  std::size_t steps_ = 0;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
