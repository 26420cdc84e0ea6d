// GPTQ (Frantar et al., arXiv:2210.17323), aimed at the float model's result.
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
#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <requant/pipeline/refine/bias_correction.hpp>
#include <requant/pipeline/refine/layer_sweep.hpp>
#include <requant/pipeline/refine/weight_grid.hpp>

namespace requant::detail {

struct gptq_settings {
  double damping = 0.01;        ///< added to the diagonal of H, as a share of its mean
  bool strongest_first = true;  ///< whether the inputs of most variance are rounded first, when most can make up
};

/// What one group of a layer reads, with its inputs in the reverse of the order in which their weights are rounded.
class input_model {
 public:
  input_model(const matrix_view& exact, const matrix_view& rounded, const gptq_settings& settings)
      : order_(static_cast<std::size_t>(exact.rows())) {
    const matrix centred = rounded.colwise() - mean_column(rounded);
    variance_ = mean_column(centred.cwiseAbs2());
    std::iota(order_.rbegin(), order_.rend(), 0);
    if (settings.strongest_first) std::ranges::stable_sort(order_, {}, [&](matrix_index k) { return variance_[k]; });

    // In this unit the diagonal of H has a mean of 1.
    const float mean_variance = std::max(variance_.mean(), 1e-30F);
    const float unit = std::sqrt(mean_variance * static_cast<float>(exact.cols()));
    inputs_ = ordered(centred) / unit;
    errors_ = transpose(ordered(exact - rounded)) / unit;

    // H is overfitted unless there are many more patches than inputs, so the damping grows as they get fewer.
    const double scarcity = static_cast<double>(exact.rows()) / static_cast<double>(exact.cols());
    const auto damping = static_cast<float>(settings.damping + 0.1 * scarcity);
    matrix covariance = lower_gram(inputs_);
    covariance.diagonal().array() += damping;
    variance_.array() += damping * mean_variance;
    factor_.compute(covariance);
    require(factor_.info() == Eigen::Success, "the covariance of the inputs is singular: raise the damping");
  }

  const column& variance() const noexcept { return variance_; }

  /// v = w + H^-1 Z (X - Z)' w, with the products in the cheaper order.
  matrix refitted(const matrix_view& weights) const {
    const matrix given = ordered(weights);
    const bool is_wide = weights.cols() > weights.rows();
    matrix change = is_wide ? product(inputs_, errors_) : product(inputs_, product(errors_, given));
    factor_.solveInPlace(change);
    if (is_wide) change = product(change, given);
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
  column variance_;  ///< of each input, damped, in the layer's own order
  matrix inputs_;    ///< Z, centred
  matrix errors_;    ///< (X - Z)'
  Eigen::LLT<matrix> factor_;
};

/// A layer's weights on a grid, and the error that each output is left with.
struct rounded_layer {
  quantization grid;
  matrix weights;
  column loss;

  rounded_layer(quantization asked, matrix free, const swept_layer& layer, std::span<const input_model> groups)
      : grid(std::move(asked)), weights(std::move(free)), loss(weights.cols()) {
    constexpr matrix_index panel = 256;  // outputs that are rounded together, and whose sums stay in the cache
    const quantization settled = layer.settled(grid);
    const matrix_index outputs = weights.cols() / std::ssize(groups);
    for (matrix_index first = 0; first < weights.cols();) {
      const matrix_index count = std::min(panel, outputs - first % outputs);
      loss.segment(first, count) = groups[first / outputs].round(weights, first, count, settled);
      first += count;
    }
  }

  /// Takes from `other` the outputs that it serves better.
  void keep_better(rounded_layer other) {
    const grid_layout layout(grid, weights.rows());
    if (layout.is_shared) {
      if (other.loss.sum() < loss.sum()) *this = std::move(other);
      return;
    }
    for (matrix_index output = 0; output < weights.cols(); ++output) {
      if (other.loss[output] >= loss[output]) continue;
      loss[output] = other.loss[output];
      weights.col(output) = other.weights.col(output);
      const std::size_t first = layout.map_of(output, 0);
      std::copy_n(&other.grid.maps[first], layout.blocks, &grid.maps[first]);
    }
  }
};

/// Rounds on `grid`, and on as many grids near it as a small layer can afford, and gives each output its best.
inline rounded_layer round_on_best_grid(const quantization& grid, const matrix& free, const swept_layer& layer,
                                        std::span<const input_model> groups) {
  constexpr double affordable_work = 1e9;
  constexpr auto offsets = std::to_array<float>({2, -2, 4, 1, -1, -4, 3, 6, -3, 5, -6, 8});
  const float spacing = grid.codes.bits() <= 6 ? 0.03F : 0.004F;
  const double work = static_cast<double>(free.size()) * (static_cast<double>(free.rows()) / 2 + 100);
  rounded_layer best(grid, free, layer, groups);
  for (const float offset : std::span(offsets).first(count_within(affordable_work / work, 0, offsets.size()))) {
    best.keep_better({scaled(grid, 1 + offset * spacing), free, layer, groups});
  }
  return best;
}

inline tuned_layer tune_by_gptq(const swept_layer& layer, const layer_patches& patches,
                                std::span<const input_model> groups, const recipe& choices) {
  matrix free = matrix_of(*layer.weights);
  matrix variances(free.rows(), patches.groups);
  const matrix_index outputs = free.cols() / patches.groups;
  for (matrix_index group = 0; group < patches.groups; ++group) {
    free.middleCols(group * outputs, outputs) = groups[group].refitted(free.middleCols(group * outputs, outputs));
    variances.col(group) = groups[group].variance();
  }

  const auto earlier = choices.tuned_layers.find(layer.source->name);
  const bool is_given = earlier != choices.tuned_layers.end() && earlier->second.grid;
  const bool may_search = !is_given && has_free_scales(layer, choices);
  quantization grid =
      is_given ? *earlier->second.grid : first_grid(layer, tensor_of(free, layer.weights->extents()), choices);
  if (may_search && grid.codes.bits() <= 6) clip_grid(grid, free, variances, 0.5F);
  rounded_layer best = may_search ? round_on_best_grid(grid, free, layer, groups)
                                  : rounded_layer(std::move(grid), std::move(free), layer, groups);
  return {share(tensor_of(best.weights, layer.weights->extents())), corrected_bias(layer, patches, best.weights),
          std::move(best.grid)};
}

inline void gptq(refinement_job& job, const gptq_settings& settings = {}) {
  const std::size_t count =
      layer_sweep(job).run([&](const layer_patches& patches, std::span<const swept_layer> layers) {
        within(describe(*layers.front().source), [&] {
          std::vector<input_model> groups;
          for (matrix_index group = 0; group < patches.groups; ++group) {
            groups.emplace_back(patches.exact_of(group), patches.rounded_of(group), settings);
          }
          for (const swept_layer& layer : layers) {
            job.choices.tuned_layers[layer.source->name] = tune_by_gptq(layer, patches, groups, job.choices);
          }
        });
      });
  job.notes.push_back(text("rounded ", count, " layers by GPTQ"));
}

}  // namespace requant::detail
