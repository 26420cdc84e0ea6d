// The percentage of correct keypoints, relative to the head's size (PCKh).
#pragma once

#include <cmath>
#include <cstddef>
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

}  // namespace requant::detail
