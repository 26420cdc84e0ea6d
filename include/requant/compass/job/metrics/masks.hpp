// Compass's metrics of the pixels that classes and objects cover.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/job/metrics/adaptation.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/evaluate/metrics/segmentation.hpp>

namespace requant::detail::cfg {

/// The scores [1, classes, height, width] are those of a picture that fills the top left of a square. The label is that
/// picture in the middle of a square of another size, and then its own height and width.
struct centred_classes {
  std::int64_t width;
  std::int64_t height;

  REQUANT_LAZY void operator()(std::vector<tensor>& outputs, std::vector<tensor>& labels) const {
    require(labels.size() == 2 && labels[1].size() == 2 && outputs[0].rank() == 4,
            "expected NCHW scores, and a label of two arrays: the classes, and the picture's height and width");
    const std::vector<double> size = to_vector<double>(labels[1]);
    const shape grid = outputs[0].extents();
    require(size[0] > 0 && size[1] > 0 && std::isfinite(size[0] + size[1]), "the label's picture has the size ", size);
    const auto filled = [&](std::size_t axis) {
      return static_cast<std::int64_t>(size[axis] / std::max(size[0], size[1]) * static_cast<double>(grid[2 + axis]));
    };
    const std::int64_t side = std::max(filled(0), filled(1));
    const row_matrix scores(with_channels_last(outputs[0], channel_axis::first), "the first output");
    tensor classes(dtype::int64, {height, width});
    for (std::int64_t pixel = 0; pixel < height * width; ++pixel) {
      const std::int64_t y = pixel / width * side / height - (side - filled(0)) / 2;
      const std::int64_t x = pixel % width * side / width - (side - filled(1)) / 2;
      if (y < 0 || y >= filled(0) || x < 0 || x >= filled(1)) continue;
      classes.values<std::int64_t>()[static_cast<std::size_t>(pixel)] =
          static_cast<std::int64_t>(position_of_highest(scores.row(static_cast<std::size_t>(y * grid[3] + x))));
    }
    outputs = {classes};
  }
};

/// Each sample of a batch has the classes of the whole cloud.
REQUANT_LAZY void keep_first_cloud(std::vector<tensor>&, std::vector<tensor>& labels) {
  const shape extents = squeezed(labels[0].extents());
  if (extents.size() > 1) labels = {row_of(reshaped(std::move(labels[0]), extents), 0)};
}

/// From the label's boxes, classes and masks in any order to what `mask-ap` takes. A box of zeros is padding.
REQUANT_LAZY void arrange_masks(std::vector<tensor>& labels) {
  sort_stably(labels, {}, &tensor::rank);
  require(labels.size() == 3 && labels[1].size() == 4 * labels[0].size() && labels[2].rank() >= 3,
          "the label must be three arrays: boxes, classes, and masks [height, width, objects]");
  std::vector<std::int64_t> classes = indices_in(labels[0], "the label");
  const std::vector<double> corners = to_vector<double>(labels[1]);
  for (std::size_t i = 0; i < classes.size(); ++i) {
    if (std::ranges::count(std::span(corners).subspan(4 * i, 4), 0.0) == 4) classes[i] = -1;
  }
  const shape size(labels[2].extents().end() - 3, labels[2].extents().end());
  classes.resize(static_cast<std::size_t>(size[2]), -1);
  labels = {reshaped(std::move(labels[2]), size), vector_tensor(classes)};
}

/// Gathers the outputs that `mask-ap` takes.
class found_masks {
 public:
  /// `masks` are [..., boxes, classes, height, width].
  REQUANT_LAZY explicit found_masks(tensor masks) : masks_(std::move(masks)) {
    require(masks_.rank() >= 4, "an output of shape ", masks_.extents(), " is not a mask for each box and class");
    masks_.reshape({masks_.extents().end() - 4, masks_.extents().end()});
  }

  /// `corners` are (top, left, bottom, right).
  REQUANT_LAZY void add(std::size_t box, std::int64_t channel, std::span<const double> corners, double score,
                        std::int64_t category) {
    require(std::cmp_less(box, masks_.extents()[0]) && 0 <= channel && channel < masks_.extents()[1],
            "there is no mask for box ", box, " and class ", category);
    if (!(corners[2] > corners[0] && corners[3] > corners[1])) return;
    rows_.insert(rows_.end(), {corners[1], corners[0], corners[3], corners[2], score, static_cast<double>(category)});
    std::ranges::copy(to_vector<double>(row_of(row_of(masks_, box), static_cast<std::size_t>(channel))),
                      std::back_inserter(pixels_));
  }

  REQUANT_LAZY std::vector<tensor> outputs() const {
    const std::int64_t count = std::ssize(rows_) / 6;
    return {tensor(shape{count, 6}, rows_), tensor(shape{count, masks_.extents()[2], masks_.extents()[3]}, pixels_)};
  }

 private:
  tensor masks_;
  std::vector<double> rows_;
  std::vector<double> pixels_;
};

/// Matterport's model: boxes in fractions, masks [1, boxes, height, width, classes], scores and, fifth, classes. The
/// first box of class 0 ends the list.
REQUANT_LAZY void arrange_matterport(std::vector<tensor>& outputs, std::vector<tensor>& labels) {
  arrange_masks(labels);
  require(outputs.size() >= 5 && outputs[1].rank() == 5, "the model must have five outputs, the second of five axes");
  const std::vector<std::int64_t> classes = indices_in(outputs[4], "the fifth output");
  const std::vector<double> scores = to_vector<double>(outputs[2]);
  std::vector<double> corners = to_vector<double>(outputs[0]);
  require(scores.size() == classes.size() && corners.size() == 4 * classes.size(), "the outputs differ in their boxes");
  for (std::size_t i = 0; i < corners.size(); ++i) {
    const auto last_pixel = static_cast<double>(labels[0].extents()[i % 2] - 1);
    corners[i] = std::nearbyint(corners[i] * last_pixel + (i % 4 < 2 ? 0 : 1));
  }
  found_masks found(transposed(outputs[1], {0, 1, 4, 2, 3}));
  for (std::size_t box = 0; box < classes.size() && classes[box] != 0; ++box) {
    found.add(box, classes[box], std::span(corners).subspan(4 * box, 4), scores[box], classes[box]);
  }
  outputs = found.outputs();
}

/// Torchvision's model: boxes in pixels, in a group for each class, and as the eleventh output masks whose first
/// channel is the background's.
REQUANT_LAZY void arrange_torchvision(std::vector<tensor>& outputs, std::vector<tensor>& labels) {
  arrange_masks(labels);
  require(outputs.size() >= 11, "the model must have 11 outputs, not ", outputs.size());
  const std::vector<std::int64_t> classes = indices_in(outputs[3], "the classes");
  const std::vector<std::int64_t> sizes = indices_in(outputs[6], "the count of boxes");
  const std::vector<double> corners = to_vector<double>(mapped(outputs[5], [](double x) { return std::trunc(x); }));
  const std::vector<double> scores = to_vector<double>(outputs[7]);
  found_masks found(outputs[10]);
  for (std::size_t group = 0, box = 0; group < std::min(sizes.size(), classes.size()); ++group) {
    for (std::int64_t member = 0; member < sizes[group]; ++member, ++box) {
      require(box < scores.size() && box < corners.size() / 4, "the outputs count more boxes than they hold");
      found.add(box, classes[group] + 1, std::span(corners).subspan(4 * box, 4), scores[box], classes[group]);
    }
  }
  outputs = found.outputs();
}

REQUANT_LAZY void add_mask_plugins(metric_catalogue& known) {
  add_alias(known, "mIoUMetric", "miou(NHWC)");
  add_alias(known, "mIoUMetricBase", "miou(NHWC)");
  add_alias(known, "mIoUNCHWMetric", "miou(NCHW)");
  add_alias(known, "mIoUafterargmaxMetric", "miou($0)", {"19", "NHWC"});
  add_alias(known, "F1scoreMetric", "f1($0)", {"NHWC"});
  add_alias(known, "mIoUpointnetMetric", "voted-miou($0,$1)",
            {"scene_point_index.npy", "scene_smpw.npy", "13", "970", "1272342", "4096"}, keep_first_cloud<>);
  add_metric(known, "mIoUwithresizeMetric", "miou(NCHW,resized) of the labelled classes", {"21", "513", "1"},
             [](const word_list& given) {
               const auto axis = static_cast<channel_axis>(spelling::choice(given[2], {"3", "1"}));
               return adapted(std::make_unique<class_overlap<>>(
                   class_layout{.scores = axis, .is_resized = true, .skips_unlabelled_classes = true}));
             });
  add_metric(known, "mIoUDilation8Metric", "(CLASSES, WIDTH, HEIGHT): miou of a picture that is centred and resized",
             {"21", "500", "500"}, [](const word_list& given) {
               const auto side = [](const std::string& words) { return spelling::number_within(words, 1, 1 << 16); };
               return adapted(make_metric(text("miou(", count_from(given[0], 2), ")")),
                              centred_classes{side(given[1]), side(given[2])});
             });
  add_alias(known, "MaskRcnnCOCOmAPMetric", "mask-ap", {}, arrange_matterport<>);
  add_alias(known, "MaskRcnnTorchmAPMetric", "mask-ap", {}, arrange_torchvision<>);
}

}  // namespace requant::detail::cfg
