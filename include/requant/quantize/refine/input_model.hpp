// Rounding weights so that their errors cancel on the inputs that a layer really meets.
//
// With X the float model's patches and Z the integer model's, a layer wants the weights q on its grid that minimise
// |w'X - q'Z|^2. The bias takes the mean, which leaves the covariance H of Z. Least squares gives the best free weights
// v, which absorb what they can of the error in Z; what remains is (v - q)' H (v - q). With H = L L' that is
//
//   the sum over k of L[k,k]^2 (v[k] - q[k] + the sum over j > k of (v[j] - q[j]) L[j,k] / L[k,k])^2,
//
// so the weights are rounded from the last to the first, each making up for those after it. This is GPTQ's rule, but
// needs no inverse of H.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include <requant/core/stable_sort.hpp>
#include <requant/quantize/refine/matrices.hpp>
#include <requant/quantize/refine/weight_grid.hpp>

namespace requant::detail {

struct gptq_settings {
  double damping = 0.01;        ///< added to the diagonal of H, as a share of its mean
  bool strongest_first = true;  ///< whether the inputs of most variance are rounded first, when most can make up
};

/// What one group of a layer reads, with its inputs in the reverse of the order in which their weights are rounded.
class input_model {
 public:
  REQUANT_LAZY input_model(matrix_view exact, matrix_view rounded, const gptq_settings& settings)
      : order_(static_cast<std::size_t>(exact.rows)), inputs_(copy_of(rounded)), errors_(subtracted(exact, rounded)) {
    const matrix mean = mean_column(inputs_);
    for (matrix_index j = 0; j < inputs_.cols; ++j) {
      add_multiple(inputs_.col(j), mean.numbers, -1);
    }
    const matrix gram = lower_gram(inputs_);
    for (matrix_index k = 0; k < gram.rows; ++k) {
      variance_.push_back(gram(k, k));
    }
    const float trace = std::accumulate(variance_.begin(), variance_.end(), 0.0F);
    unit_ = std::max(trace / static_cast<float>(gram.rows), 1e-30F);

    // H is overfitted unless there are many more patches than inputs, so the damping grows as they get fewer.
    scarcity_ = static_cast<float>(exact.rows) / static_cast<float>(exact.cols);
    for (float& variance : variance_) {
      variance = variance / unit_ + (static_cast<float>(settings.damping) + scarcity_ / 2);
    }
    std::iota(order_.rbegin(), order_.rend(), 0);
    if (settings.strongest_first) sort_stably(order_, {}, [&](matrix_index k) { return variance_[k]; });

    factor_ = matrix{gram.rows, gram.rows};
    for (matrix_index k = 0; k < gram.rows; ++k) {
      factor_(k, k) = variance_[order_[k]];
      for (matrix_index j = k + 1; j < gram.rows; ++j) {
        factor_(j, k) = gram(std::max(order_[j], order_[k]), std::min(order_[j], order_[k])) / unit_;
      }
    }
    require(factorise(factor_), "the covariance of the inputs is singular: raise the damping");
  }

  std::span<const float> variances() const noexcept { return variance_; }

  /// Inputs for each patch. From 1 on, some directions of the input were never seen.
  float scarcity() const noexcept { return scarcity_; }

  /// v = w + H^-1 Z (X - Z)' w, with the products in the cheaper order. A fit to few patches mostly learns their
  /// noise, so less of it is taken.
  REQUANT_LAZY matrix refitted(matrix_view weights) const {
    const bool is_wide = weights.cols > 2 * weights.rows;
    const matrix shortfall = is_wide ? transpose(errors_) : transpose(product(transpose(weights), errors_));
    matrix change = ordered(product(inputs_, shortfall));
    const float divisor = unit_ * (1 + 4 * scarcity_ * scarcity_);
    std::ranges::for_each(change.numbers, [&](float& number) { number /= divisor; });
    solve_in_place(factor_, change);
    if (is_wide) change = product(change, weights);
    matrix result = copy_of(weights);
    for (matrix_index j = 0; j < change.cols; ++j) {
      for (matrix_index k = 0; k < change.rows; ++k) {
        result(order_[k], j) += change(k, j);
      }
    }
    return result;
  }

  /// Rounds the columns of `weights` from `first` on, `count` of them, in place. Returns the error that each is left
  /// with.
  REQUANT_LAZY std::vector<float> round(matrix& weights, matrix_index first, matrix_index count,
                                        const quantization& grid) const {
    const grid_layout layout(grid, weights.rows);
    matrix panel = transpose(ordered(weights.view().col_range(first, count)));  // v, and v - q where that is known
    std::vector<float> loss(static_cast<std::size_t>(count));
    for (matrix_index end = panel.cols; end > 0; end -= stride) {
      const matrix_index begin = std::max<matrix_index>(end - stride, 0);
      const matrix_index known = panel.cols - end;
      const matrix_view lower = factor_.view().row_range(end, known).col_range(begin, end - begin);
      matrix pull = product(panel.view().col_range(end, known), lower);
      for (matrix_index k = end - 1; k >= begin; --k) {
        const matrix_index block = order_[k] / layout.block_size;
        const float pivot = factor_(k, k);
        for (matrix_index output = 0; output < count; ++output) {
          const float target = panel(output, k) + pull(output, k - begin) / pivot;
          const float rounded = nearest(target, grid.maps[layout.map_of(first + output, block)], grid.codes);
          const float miss = (target - rounded) * pivot;
          loss[output] += miss * miss;
          panel(output, k) -= rounded;
          weights(order_[k], first + output) = rounded;
        }
        for (matrix_index earlier = begin; earlier < k; ++earlier) {
          add_multiple(pull.col(earlier - begin), panel.col(k), factor_(k, earlier));
        }
      }
    }
    return loss;
  }

 private:
  /// One matrix product gathers what all later weights ask of this many.
  static constexpr matrix_index stride = 32;

  REQUANT_LAZY static float nearest(float real, affine map, code_range codes) {
    const auto zero = static_cast<float>(map.zero_point);
    const float code = std::rint(real / map.scale) + zero;
    return (std::clamp(code, static_cast<float>(codes.min), static_cast<float>(codes.max)) - zero) * map.scale;
  }

  REQUANT_LAZY matrix ordered(matrix_view source) const {
    matrix result{source.rows, source.cols};
    for (matrix_index j = 0; j < source.cols; ++j) {
      std::ranges::transform(order_, result.col(j).data(), [&](matrix_index k) { return source(k, j); });
    }
    return result;
  }

  std::vector<matrix_index> order_;
  matrix inputs_;  ///< Z, centred
  matrix errors_;  ///< X - Z
  float scarcity_ = 0;
  float unit_ = 1;               ///< H is Z Z' over this, which gives its diagonal a mean of 1
  std::vector<float> variance_;  ///< that diagonal, damped, in the layer's own order
  matrix factor_;                ///< L, in its lower triangle
};

}  // namespace requant::detail
