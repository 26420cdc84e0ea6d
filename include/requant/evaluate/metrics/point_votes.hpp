// The segmentation of a point cloud that a model sees in overlapping blocks, as PointNet does.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <requant/evaluate/metrics/segmentation.hpp>

namespace requant::detail {

/// A sample is a block, whose output is scores [points, classes]. Each of its points votes for a class, unless its
/// weight is 0 or infinite. The figure is the mean intersection over union, over the labelled classes, of the classes
/// with the most votes. The first sample's label holds the classes of the whole cloud.
REQUANT_LAZY class point_votes final : public labelled_percentage {
 public:
  /// Both are [blocks, points]: where each point is in the cloud, and its weight. `weights` may be empty.
  point_votes(const tensor& points, const tensor& weights)
      : points_(indices_in(points, "the array of points")), weights_(to_vector<double>(weights)) {
    require(weights_.empty() || weights_.size() == points_.size(), "there are ", weights_.size(), " weights for ",
            points_.size(), " points");
  }

  void add(const scored_sample& sample) override {
    const row_matrix scores(sample.outputs.front(), "the first output");
    const auto classes = static_cast<std::int64_t>(scores.columns());
    if (seen_ == 0) {
      cloud_ = label_of(sample);
      votes_ = tensor(dtype::int32, {static_cast<std::int64_t>(cloud_.size()), classes});
    }
    require(scores.rows() <= points_.size() - seen_ && classes == votes_.extents()[1],
            "the outputs hold more than the ", points_.size(), " points of the blocks, or differ in their classes");
    for (std::size_t row = 0; row < scores.rows(); ++row, ++seen_) {
      if (!weights_.empty() && (weights_[seen_] == 0 || std::isinf(weights_[seen_]))) continue;
      const std::int64_t point = points_[seen_];
      require(point >= 0 && std::cmp_less(point, cloud_.size()), "a block has the point ", point,
              ", but the label has ", cloud_.size());
      const std::size_t first = static_cast<std::size_t>(point) * scores.columns();
      ++votes_.values<std::int32_t>()[first + position_of_highest(scores.row(row))];
    }
  }

  double result() const override {
    class_overlap<> overlap({.skips_unlabelled_classes = true});
    overlap.add({std::span(&votes_, 1), {}, &cloud_});
    return overlap.result();
  }

 private:
  std::vector<std::int64_t> points_;
  std::vector<double> weights_;
  std::size_t seen_ = 0;
  tensor cloud_;
  tensor votes_;
};

}  // namespace requant::detail
