// Metrics of the joints that a pose estimator finds.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include <requant/evaluate/metrics/parts.hpp>

namespace requant::detail {

/// The label has a row (x, y, head size) for each joint; a size that is not positive marks a joint that is not
/// labelled. The first output has a row (x, y) for each joint, or is heat maps in whose pixels the label is measured.
REQUANT_LAZY class correct_keypoints final : public hit_rate {
 public:
  correct_keypoints(double share_of_head, channel_axis joints) noexcept : share_(share_of_head), axis_(joints) {}

  void add(const scored_sample& sample) override {
    const row_matrix labels(label_of(sample), "the label");
    require(labels.columns() == 3, "the label's rows are x, y and the head's size, not ", labels.columns(), " numbers");
    const tensor& output = sample.outputs.front();
    const row_matrix found(output.rank() == 4 ? peaks_of(with_channels_last(output, axis_)) : output, "the output");
    require(found.columns() == 2 && found.rows() == labels.rows(), "the first output, of shape ", output.extents(),
            ", holds neither a heat map nor x and y for each of ", labels.rows(), " joints");
    for (std::size_t joint = 0; joint < labels.rows(); ++joint) {
      const auto truth = labels.row(joint);
      const double miss = std::hypot(found.row(joint)[0] - truth[0], found.row(joint)[1] - truth[1]);
      if (truth[2] > 0) count(miss <= share_ * truth[2]);
    }
  }

 private:
  /// From [batch, height, width, joints] to [batch * joints, 2].
  REQUANT_LAZY static tensor peaks_of(const tensor& heat) {
    const std::int64_t width = heat.extents()[2];
    const std::int64_t count = heat.extents()[0] * heat.extents()[3];
    const row_matrix maps(reshaped(transposed(heat, {0, 3, 1, 2}), {count, heat.extents()[1] * width}), "the output");
    std::vector<std::int64_t> peaks;
    for (std::size_t joint = 0; joint < maps.rows(); ++joint) {
      const auto position = static_cast<std::int64_t>(position_of_highest(maps.row(joint)));
      peaks.insert(peaks.end(), {position % width, position / width});
    }
    return {shape{count, 2}, peaks};
  }

  double share_;
  channel_axis axis_;
};

/// The percentage of people whom some pose fits with an object keypoint similarity, as COCO defines it, above a
/// threshold. The first output has rows (x, y, ...) for 17 joints of each pose. The label has a row for each person:
/// (x, y, visibility) for each joint, the area, and the box (left, top, right, bottom). A negative area is padding.
REQUANT_LAZY class keypoint_similarity final : public hit_rate {
 public:
  static constexpr std::size_t joints = 17;
  static constexpr std::size_t label_columns = 3 * joints + 5;

  explicit keypoint_similarity(double threshold) noexcept : threshold_(threshold) {}

  void add(const scored_sample& sample) override {
    if (label_of(sample).size() == 0) return;
    const row_matrix people(label_of(sample), "the label");
    const row_matrix found(sample.outputs.front(), "the first output");
    require(people.columns() == label_columns, "the label's rows have ", people.columns(), " numbers, not ",
            label_columns);
    require(found.columns() >= 2 && found.rows() % joints == 0, "the first output, of shape ",
            sample.outputs.front().extents(), ", is not x and y for each of 17 joints");
    for (std::size_t person = 0; person < people.rows(); ++person) {
      if (people.row(person)[3 * joints] < 0) continue;
      bool is_found = false;
      for (std::size_t first = 0; first < found.rows(); first += joints) {
        is_found = is_found || similarity(found, first, people.row(person)) > threshold_;
      }
      count(is_found);
    }
  }

 private:
  /// The mean over the labelled joints of exp(-d^2 / (8 * area * sigma^2)). With none, d is the distance to the box.
  static double similarity(const row_matrix& found, std::size_t first, std::span<const double> person) {
    static constexpr std::array<double, joints> sigmas{0.026, 0.025, 0.025, 0.035, 0.035, 0.079, 0.079, 0.072, 0.072,
                                                       0.062, 0.062, 0.107, 0.107, 0.087, 0.087, 0.089, 0.089};
    const double area = person[3 * joints] + std::numeric_limits<double>::epsilon();
    const auto bounds = person.last(4);
    double labelled = 0;
    double near_joints = 0;
    double near_box = 0;
    for (std::size_t joint = 0; joint < joints; ++joint) {
      const double x = found.row(first + joint)[0];
      const double y = found.row(first + joint)[1];
      const auto nearness = [&](double dx, double dy) {
        return std::exp(-(dx * dx + dy * dy) / (8 * area * sigmas[joint] * sigmas[joint]));
      };
      near_box +=
          nearness(std::max({bounds[0] - x, x - bounds[2], 0.0}), std::max({bounds[1] - y, y - bounds[3], 0.0}));
      if (!(person[3 * joint + 2] > 0)) continue;
      near_joints += nearness(x - person[3 * joint], y - person[3 * joint + 1]);
      ++labelled;
    }
    return labelled > 0 ? near_joints / labelled : near_box / joints;
  }

  double threshold_;
};

}  // namespace requant::detail
