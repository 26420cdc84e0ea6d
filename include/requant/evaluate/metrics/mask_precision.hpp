// The average precision of detectors that give a mask for each box, as Mask R-CNN does.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/evaluate/metrics/average_precision.hpp>
#include <requant/evaluate/metrics/resizing.hpp>

namespace requant::detail::detection {

/// The outputs are rows of (left, top, right, bottom, score, class) in pixels, and masks [boxes, height, width], each
/// of which is stretched over its box and holds the pixels of at least 0.5. The label is two arrays: masks [height,
/// width, objects], and their classes, of which a negative one is padding. A find claims the free object of its class
/// that it overlaps most, if by 0.5 or more. All classes share a picture's curve, and the mean is over the pictures
/// with objects.
REQUANT_LAZY class mask_precision final : public labelled_percentage {
 public:
  void add(const scored_sample& sample) override {
    const true_masks truth(sample.labels);
    require(sample.outputs.size() == 2, "the model must have two outputs, boxes and masks, not ",
            sample.outputs.size());
    const row_matrix boxes(sample.outputs[0], "the first output");
    const shape& extents = sample.outputs[1].extents();
    const row_matrix mask_rows(sample.outputs[1], "the second output");
    const auto height = static_cast<std::size_t>(extents.size() > 2 ? extents[extents.size() - 2] : 0);
    require(boxes.columns() == 6 && height > 0 && mask_rows.rows() == boxes.rows() * height, "the outputs ",
            sample.outputs[0].extents(), " and ", extents, " are not boxes and a mask for each");

    std::vector<std::size_t> order(boxes.rows());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](std::size_t i) { return !(boxes.row(i)[4] > 0); });
    sort_stably(order, std::greater{}, [&](std::size_t i) { return boxes.row(i)[4]; });
    std::vector<std::int64_t> free_classes = truth.classes;
    std::vector<std::pair<double, bool>> scores_and_hits;
    for (const std::size_t i : order) {
      const std::vector<double> overlaps = truth.overlaps(boxes.row(i), {mask_rows, i * height, height});
      scores_and_hits.emplace_back(boxes.row(i)[4], claims(boxes.row(i)[5], overlaps, free_classes));
    }
    const auto objects = std::ranges::count_if(truth.classes, [](std::int64_t category) { return category >= 0; });
    if (objects == 0) return;
    sum_ += area_under(precision_envelope(scores_and_hits), static_cast<double>(objects));
    ++pictures_;
  }

  double result() const override {
    require(pictures_ > 0, "the labels hold no object");
    return 100 * sum_ / pictures_;
  }

 private:
  struct found_mask {
    const row_matrix& rows;
    std::size_t first_row;
    std::size_t height;

    bool holds(std::span<const resize_tap> down, std::span<const resize_tap> across) const {
      double sum = 0;
      for (const resize_tap& y : down) {
        for (const resize_tap& x : across) {
          sum += y.weight * x.weight * rows.row(first_row + y.position)[x.position];
        }
      }
      return sum >= 0.5;
    }
  };

  /// The pixels of a box that lie in the picture, along one axis, and where each reads the mask.
  struct covered_pixels {
    covered_pixels(double start, double end, std::size_t picture, std::size_t mask) {
      for (std::size_t pixel = 0; pixel < picture; ++pixel) {
        const double inside = static_cast<double>(pixel) - std::round(start);
        const double size = std::round(end) - std::round(start);
        if (!(0 <= inside && inside < size && std::isfinite(size))) continue;
        if (taps.empty()) first = pixel;
        taps.push_back(resize_taps(inside, mask, size, interpolation::linear));
      }
    }

    std::size_t first = 0;
    std::vector<std::vector<resize_tap>> taps;
  };

  struct true_masks {
    explicit true_masks(std::span<const tensor> label) {
      require(label.size() == 2 && label[0].rank() == 3 && std::cmp_equal(label[0].extents()[2], label[1].size()),
              "the label must be two arrays: masks [height, width, objects], and their classes");
      height = static_cast<std::size_t>(label[0].extents()[0]);
      width = static_cast<std::size_t>(label[0].extents()[1]);
      marks = to_vector<std::uint8_t>(label[0]);
      classes = indices_in(label[1], "the label");
      areas.resize(classes.size());
      for (std::size_t i = 0; i < marks.size(); ++i) {
        areas[i % areas.size()] += marks[i] != 0 ? 1 : 0;
      }
    }

    /// The intersection over union with each object.
    std::vector<double> overlaps(std::span<const double> corners, const found_mask& mask) const {
      const covered_pixels across(corners[0], corners[2], width, mask.rows.columns());
      const covered_pixels down(corners[1], corners[3], height, mask.height);
      std::vector<double> shared(classes.size());
      double area = 0;
      for (std::size_t y = 0; y < down.taps.size(); ++y) {
        for (std::size_t x = 0; x < across.taps.size(); ++x) {
          if (!mask.holds(down.taps[y], across.taps[x])) continue;
          ++area;
          const std::size_t pixel = (down.first + y) * width + across.first + x;
          for (std::size_t i = 0; i < shared.size(); ++i) {
            shared[i] += marks[pixel * shared.size() + i] != 0 ? 1 : 0;
          }
        }
      }
      std::ranges::transform(shared, areas, shared.begin(),
                             [&](double both, double own) { return both > 0 ? both / (area + own - both) : 0; });
      return shared;
    }

    std::size_t height = 0;
    std::size_t width = 0;
    std::vector<std::uint8_t> marks;
    std::vector<std::int64_t> classes;
    std::vector<double> areas;
  };

  static bool claims(double category, std::span<const double> overlaps, std::vector<std::int64_t>& free_classes) {
    std::optional<std::size_t> best;
    for (std::size_t i = 0; i < overlaps.size(); ++i) {
      const bool is_open = free_classes[i] >= 0 && static_cast<double>(free_classes[i]) == category;
      if (is_open && overlaps[i] >= (best ? overlaps[*best] : 0.5)) best = i;
    }
    if (best) free_classes[*best] = -1;
    return best.has_value();
  }

  double sum_ = 0;
  double pictures_ = 0;
};

}  // namespace requant::detail::detection
