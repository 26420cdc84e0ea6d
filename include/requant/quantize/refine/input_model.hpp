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

#include <Eigen/Cholesky>

#include <algorithm>
#include <cstddef>
#include <numeric>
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
  input_model(const matrix_view& exact, const matrix_view& rounded, const gptq_settings& settings)
      : order_(static_cast<std::size_t>(exact.rows())), inputs_(rounded), errors_(exact - rounded) {
    inputs_.colwise() -= mean_column(inputs_);
    const matrix gram = lower_gram(inputs_);
    unit_ = std::max(gram.diagonal().mean(), 1e-30F);

    // H is overfitted unless there are many more patches than inputs, so the damping grows as they get fewer.
    scarcity_ = static_cast<float>(exact.rows()) / static_cast<float>(exact.cols());
    variance_ = gram.diagonal().array() / unit_ + (static_cast<float>(settings.damping) + scarcity_ / 2);
    std::iota(order_.rbegin(), order_.rend(), 0);
    if (settings.strongest_first) sort_stably(order_, {}, [&](matrix_index k) { return variance_[k]; });

    matrix covariance = matrix::Zero(gram.rows(), gram.rows());
    for (matrix_index k = 0; k < gram.rows(); ++k) {
      covariance(k, k) = variance_[order_[k]];
      for (matrix_index j = k + 1; j < gram.rows(); ++j) {
        covariance(j, k) = gram(std::max(order_[j], order_[k]), std::min(order_[j], order_[k])) / unit_;
      }
    }
    factor_.compute(covariance);
    require(factor_.info() == Eigen::Success, "the covariance of the inputs is singular: raise the damping");
  }

  const column& variance() const noexcept { return variance_; }

  /// Inputs for each patch. From 1 on, some directions of the input were never seen.
  float scarcity() const noexcept { return scarcity_; }

  /// v = w + H^-1 Z (X - Z)' w, with the products in the cheaper order. A fit to few patches mostly learns their
  /// noise, so less of it is taken.
  matrix refitted(const matrix_view& weights) const {
    const bool is_wide = weights.cols() > 2 * weights.rows();
    const matrix shortfall = is_wide ? transpose(errors_) : transpose(product(transpose(weights), errors_));
    matrix change = ordered(product(inputs_, shortfall));
    change /= unit_ * (1 + 4 * scarcity_ * scarcity_);
    factor_.solveInPlace(change);
    if (is_wide) change = product(change, weights);
    matrix result = weights;
    for (matrix_index k = 0; k < change.rows(); ++k) {
      result.row(order_[k]) += change.row(k);
    }
    return result;
  }

  /// Rounds the columns of `weights` from `first` on, `count` of them, in place. Returns the error that each is left
  /// with.
  column round(matrix& weights, matrix_index first, matrix_index count, const quantization& grid) const {
    const matrix& lower = factor_.matrixLLT();
    const panel_grid steps(grid, weights.rows(), first, count);
    matrix panel = transpose(ordered(weights.middleCols(first, count)));  // v, and v - q where that is known
    column loss = column::Zero(count);
    column rounded(count);
    for (matrix_index end = panel.cols(); end > 0; end -= stride) {
      const matrix_index begin = std::max<matrix_index>(end - stride, 0);
      const matrix_index known = panel.cols() - end;
      matrix pull = product(panel.rightCols(known), lower.block(end, begin, known, end - begin));
      for (matrix_index k = end - 1; k >= begin; --k) {
        auto target = pull.col(k - begin);
        target = panel.col(k) + target / lower(k, k);
        steps.round(target, order_[k], rounded);
        loss += ((target - rounded) * lower(k, k)).cwiseAbs2();
        panel.col(k) -= rounded;
        weights.row(order_[k]).segment(first, count) = rounded.transpose();
        for (matrix_index earlier = begin; earlier < k; ++earlier) {
          pull.col(earlier - begin) += panel.col(k) * lower(k, earlier);
        }
      }
    }
    return loss;
  }

 private:
  /// One matrix product gathers what all later weights ask of this many.
  static constexpr matrix_index stride = 32;

  /// The scales of some outputs, laid out so that one input's weights for all of them are rounded at once.
  class panel_grid {
   public:
    panel_grid(const quantization& grid, matrix_index depth, matrix_index first, matrix_index count)
        : layout_(grid, depth), codes_(grid.codes), steps_(count, layout_.blocks), zeros_(count, layout_.blocks) {
      for (matrix_index output = 0; output < count; ++output) {
        for (matrix_index block = 0; block < layout_.blocks; ++block) {
          const affine& map = grid.maps[layout_.map_of(first + output, block)];
          steps_(output, block) = map.scale;
          zeros_(output, block) = static_cast<float>(map.zero_point);
        }
      }
    }

    void round(const Eigen::Ref<const column>& reals, matrix_index input, column& rounded) const {
      const auto step = steps_.col(input / layout_.block_size).array();
      const auto zero = zeros_.col(input / layout_.block_size).array();
      const auto codes = (reals.array() / step).rint() + zero;
      rounded = (codes.max(static_cast<float>(codes_.min)).min(static_cast<float>(codes_.max)) - zero) * step;
    }

   private:
    grid_layout layout_;
    code_range codes_;
    matrix steps_;
    matrix zeros_;
  };

  matrix ordered(const matrix_view& source) const {
    matrix result(source.rows(), source.cols());
    for (matrix_index j = 0; j < source.cols(); ++j) {
      std::ranges::transform(order_, result.col(j).data(), [&](matrix_index k) { return source(k, j); });
    }
    return result;
  }

  std::vector<matrix_index> order_;
  matrix inputs_;  ///< Z, centred
  matrix errors_;  ///< X - Z
  float scarcity_ = 0;
  float unit_ = 1;   ///< H is Z Z' over this, which gives its diagonal a mean of 1
  column variance_;  ///< that diagonal, damped, in the layer's own order
  Eigen::LLT<matrix> factor_;
};

}  // namespace requant::detail
