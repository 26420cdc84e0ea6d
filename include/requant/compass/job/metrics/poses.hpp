// Compass's metrics of joints and of lanes.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <map>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include <requant/compass/job/metrics/adaptation.hpp>
#include <requant/evaluate/metrics/feature_map.hpp>
#include <requant/evaluate/metrics/keypoints.hpp>

namespace requant::detail::cfg {

/// The cell in which a heat map is highest after a Gaussian blur of deviation 0.5, or cell 0 if that is below `least`.
REQUANT_LAZY std::size_t blurred_peak(const feature_map& heat, std::size_t joint, double least) {
  const std::array weights{std::exp(-8.0), std::exp(-2.0), 1.0, std::exp(-2.0), std::exp(-8.0)};
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  const auto mirrored = [](double centre, std::size_t tap, double extent) {
    const double place = centre + static_cast<double>(tap) - 2;
    return std::clamp(std::min(std::max(place, -1 - place), 2 * extent - 1 - place), 0.0, extent - 1);
  };
  std::vector<double> blurred(heat.cells());
  for (std::size_t cell = 0; cell < heat.cells(); ++cell) {
    for (std::size_t down = 0; down < weights.size(); ++down) {
      for (std::size_t across = 0; across < weights.size(); ++across) {
        const double source = mirrored(heat.y_of(cell), down, heat.height()) * heat.width() +
                              mirrored(heat.x_of(cell), across, heat.width());
        blurred[cell] += weights[down] * weights[across] * heat.at(static_cast<std::size_t>(source))[joint];
      }
    }
  }
  const std::size_t peak = position_of_highest(blurred);
  return blurred[peak] >= least * total * total ? peak : 0;
}

/// With the labels of MpiiDataset, the mean of each joint's `pckh`, without the pelvis and the thorax. The second
/// output's peaks are taken back to the whole picture, whose pixels count from 1. With other labels, `pckh` of the
/// last.
REQUANT_LAZY class joint_accuracy final : public labelled_percentage {
 public:
  /// The head's size is `bias` times the diagonal of its box.
  joint_accuracy(double share, double least_heat, double bias) noexcept
      : share_(share), least_heat_(least_heat), bias_(bias) {}

  void add(const scored_sample& sample) override {
    if (sample.labels.size() != 2 || sample.labels[1].size() != 3) {
      return part(0, share_).add({sample.outputs.last(1), {}, sample.label});
    }
    const feature_map heat(sample.outputs[std::min<std::size_t>(1, sample.outputs.size() - 1)], channel_axis::last);
    const row_matrix joints(sample.labels[0], "the label");
    require(joints.rows() == heat.channels() && joints.columns() == 3, "there are ", heat.channels(),
            " heat maps for a label of shape ", sample.labels[0].extents());
    const std::vector<double> crop = to_vector<double>(sample.labels[1]);
    const auto in_picture = [&](double place, double extent, double centre) {
      return std::trunc((place - 1) * crop[2] / extent + centre - crop[2] / 2) + 1;
    };
    for (std::size_t joint = 0; joint < joints.rows(); ++joint) {
      if (joint == pelvis || joint == thorax || !(joints.row(joint)[2] > 0)) continue;
      const std::size_t peak = blurred_peak(heat, joint, least_heat_);
      const tensor found = vector_tensor<double>(
          {in_picture(heat.x_of(peak), heat.width(), crop[0]), in_picture(heat.y_of(peak), heat.height(), crop[1])});
      const tensor truth = flat_part(sample.labels[0], 3 * joint, 3);
      part(joint, share_ * bias_).add({std::span(&found, 1), {}, &truth});
    }
  }

  double result() const override {
    require(!parts_.empty(), "the samples and labels hold nothing to score");
    double sum = 0;
    for (const auto& [joint, figure] : parts_) {
      sum += figure.result();
    }
    return sum / static_cast<double>(parts_.size());
  }

 private:
  static constexpr std::size_t pelvis = 6;
  static constexpr std::size_t thorax = 7;

  metric& part(std::size_t joint, double share) {
    return parts_.try_emplace(joint, share, channel_axis::last).first->second;
  }

  double share_;
  double least_heat_;
  double bias_;
  std::map<std::size_t, correct_keypoints<>> parts_;
};

/// The first pose of rows (y, x, score), from fractions to the pixels of the size in the label's second array.
REQUANT_LAZY void place_first_pose(std::vector<tensor>& outputs, std::vector<tensor>& labels) {
  require(labels.size() == 2 && labels[1].size() >= 2, "the labels must be those of CocokpDataset");
  const std::vector<double> size = to_vector<double>(labels[1]);
  const row_matrix joints(outputs[0], "the first output");
  require(joints.rows() >= keypoint_similarity<>::joints && joints.columns() >= 2, "the first output, of shape ",
          outputs[0].extents(), ", is not y and x for each of 17 joints");
  std::vector<double> places;
  for (std::size_t joint = 0; joint < keypoint_similarity<>::joints; ++joint) {
    places.insert(places.end(), {joints.row(joint)[1] * size[0], joints.row(joint)[0] * size[1]});
  }
  outputs = {tensor(shape{std::ssize(places) / 2, 2}, places)};
}

REQUANT_LAZY void add_pose_plugins(metric_catalogue& known) {
  add_metric(
      known, "PCKhMetric", "(SHARE, LEAST_HEAT, BIAS): pckh", {"0.5", "1e-6", "0.6"}, [](const word_list& given) {
        return adapted_by_picture(std::make_unique<joint_accuracy<>>(spelling::number_within(given[0], 0.0, 100.0),
                                                                     spelling::number<double>(given[1]),
                                                                     spelling::number_within(given[2], 0.0, 100.0)),
                                  {});
      });
  add_metric(known, "cocokpMetric", "(17, THRESHOLD): oks of the first pose", {"17", "0.5"},
             [](const word_list& given) {
               spelling::choice(given[0], {"17"});
               return adapted_by_picture(make_metric(text("oks(", given[1], ")")), place_first_pose<>);
             });
  add_metric(known, "LanenetMetric", "(accuracy, false or missed): lanes with the decoder polylanenet", {"accuracy"},
             [](const word_list& given) {
               return adapted_by_picture(make_metric(text("lanes(", given[0], ",polylanenet)")), {});
             });
}

}  // namespace requant::detail::cfg
