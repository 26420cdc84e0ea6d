// The stages that turn a network's offsets from anchors into boxes. docs/detection.md describes their operators.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/detection/lists.hpp>

namespace requant {

namespace detail {

/// scores = sigmoid(objectness) * softmax(logits)
template <class Real>
void weigh_classes(Real objectness, std::span<const Real> logits, std::span<Real> scores) noexcept {
  const Real peak = std::ranges::max(logits);
  Real sum{};
  for (std::size_t i = 0; i < logits.size(); ++i) {
    scores[i] = exponential(logits[i] - peak);
    sum = sum + scores[i];
  }
  const Real confidence = logistic(objectness);
  std::ranges::transform(scores, scores.begin(), [&](Real share) { return quotient(confidence * share, sum); });
}

}  // namespace detail

namespace detectors {

/// DecodeBoxes
template <class Real>
struct decode_boxes {
  box_decoder<Real> decode;

  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const std::span deltas = image.input(0);
    const std::span anchors = image.input(1, deltas.size());
    for (std::size_t box = 0; box < deltas.size() / 4; ++box) {
      std::ranges::copy(decode.within_image(detail::box_at(anchors, box), detail::box_at(deltas, box)),
                        detail::box_at(image.output(0), box).begin());
    }
    return {};
  }
};

/// DecodeDetections
template <class Real>
struct decode_detections {
  std::size_t boxes = 0;
  std::size_t columns = 1;  ///< of the scores, whose last are the classes
  std::size_t classes = 1;
  std::size_t deltas_of_box = 0;  ///< 0 if the classes share them
  std::size_t most = 0;           ///< only this many of the best detections are listed
  Real threshold{};
  box_decoder<Real> decode;
  std::array<Real, 2> image_size{};
  bool has_centres = false;
  bool is_x_first = false;
  bool caps_size = false;
  bool clips = true;

  constexpr detector_room<Real> room() const noexcept { return {.candidates = boxes * classes}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const auto found = detail::scores_above(image.input(0), columns, classes, threshold, image.room);
    detail::list_writer<Real> list(image);
    for (const auto& [label, box, score] : detail::best_of(found, most)) {
      const std::size_t deltas = deltas_of_box == 0 ? box : (box + 1) * deltas_of_box - classes + label;
      list.add(static_cast<std::int64_t>(label),
               corners(detail::box_at(image.input(2, 4 * boxes), box), detail::box_at(image.input(1), deltas)), score);
    }
    return {};
  }

 private:
  /// (y1, x1, y2, x2)
  std::array<Real, 4> corners(std::span<const Real> anchor, std::span<const Real> deltas) const noexcept {
    detail::centred_box<Real> box = decode(detail::centred_box<Real>::from(anchor, has_centres), deltas);
    if (is_x_first) box = {{box.centre[1], box.centre[0]}, {box.size[1], box.size[0]}};
    for (std::size_t axis = 0; caps_size && axis < 2; ++axis) {
      box.size[axis] = std::clamp<Real>(box.size[axis], 0, image_size[axis]);
    }
    return detail::corners_of(clips ? detail::clipped(box.bounds(), image_size) : box.bounds());
  }
};

/// MultiboxTransformLoc
template <class Real>
struct multibox_transform {
  static constexpr std::int64_t row_size = 6;

  std::size_t columns = 2;
  std::size_t boxes = 0;
  Real threshold{};
  box_decoder<Real> decode;

  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const std::span scores = image.input(0);
    std::ranges::fill(image.output(0), Real(-1));
    auto row = image.output(0).begin();
    for (std::size_t box = 0; box < boxes; ++box) {
      std::size_t best = 1;
      for (std::size_t column = 2; column < columns; ++column) {
        if (scores[column * boxes + box] > scores[best * boxes + box]) best = column;
      }
      if (scores[best * boxes + box] <= threshold) continue;
      const std::array corners =
          decode.within_image(detail::box_at(image.input(2, 4 * boxes), box), detail::box_at(image.input(1), box));
      *row++ = static_cast<Real>(best - 1);
      *row++ = scores[best * boxes + box];
      row = std::ranges::copy(corners, row).out;
      ++image.integer_output(1).front();
    }
    return {};
  }
};

/// GenerateProposals
template <class Real>
struct generate_proposals {
  std::size_t anchors = 0;
  std::size_t most = 0;              ///< how many are decoded
  std::array<Real, 2> last_pixel{};  ///< x and y
  Real too_small{};
  Real any_score{};  ///< below them all
  box_decoder<Real> decode;
  suppressor<Real> suppress;

  constexpr detector_room<Real> room() const noexcept { return {anchors, 4 * std::min(anchors, most)}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const auto best = detail::best_of(detail::scores_above(image.input(0), 1, 1, any_score, image.room), most);
    const std::span edges = image.spare_reals;  // the far ones lie past the last pixel
    std::size_t large = 0;
    for (const detail::candidate<Real> next : best) {
      const auto anchor = detail::centred_box<Real>::from(detail::box_at(image.input(2, 4 * anchors), next.box), true);
      auto box = detail::clipped(decode(anchor, detail::box_at(image.input(1), next.box)).bounds(), last_pixel);
      box.high = {box.high[0] + 1, box.high[1] + 1};
      if (std::min(box.high[0] - box.low[0], box.high[1] - box.low[1]) <= too_small) continue;
      std::ranges::copy(detail::corners_of(box), detail::box_at(edges, large).begin());
      best[large] = {0, large, next.score};
      ++large;
    }

    const auto kept = suppress(best.first(large), edges, image.output(1).size());
    for (std::size_t i = 0; i < kept.size(); ++i) {
      const std::span box = detail::box_at(edges, kept[i].box);
      std::ranges::copy(std::array{box[0], box[1], box[2] - 1, box[3] - 1}, &image.output(0)[4 * i]);
      image.output(1)[i] = kept[i].score;
    }
    image.integer_output(2).front() = std::ssize(kept);
    return {};
  }
};

/// YoloRegion
template <class Real, class Anchors = std::span<const Real>>
struct yolo_region {
  static constexpr std::size_t objectness = 4;
  static constexpr std::size_t first_class = 5;

  std::array<std::int64_t, 2> cells{};  ///< rows and columns, each cell with the same anchors
  Anchors anchors;                      ///< a width and a height for each, in cells
  std::size_t classes = 1;
  std::size_t most = 0;
  Real offset{};  ///< of a centre, in cells
  Real threshold{};

  constexpr detector_room<Real> room() const noexcept { return {boxes() * classes, boxes() * classes}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const std::size_t width = first_class + classes;
    const std::span scores = image.spare_reals;
    for (std::size_t box = 0; box < boxes(); ++box) {
      const std::span row = image.input(0).subspan(box * width, width);
      detail::weigh_classes(row[objectness], row.subspan(first_class), scores.subspan(box * classes, classes));
    }
    const auto found = detail::scores_above<Real>(scores, classes, classes, threshold, image.room);
    detail::list_writer<Real> list(image);
    for (const auto& [label, box, score] : detail::best_of(found, most)) {
      list.add(static_cast<std::int64_t>(label), corners(box, image.input(0).subspan(box * width)), score);
    }
    return {};
  }

 private:
  constexpr std::size_t boxes() const noexcept {
    return static_cast<std::size_t>(cells[0] * cells[1]) * anchors.size() / 2;
  }

  /// Of box number `index`, from its (x, y, w, h), as shares of the image.
  std::array<Real, 4> corners(std::size_t index, std::span<const Real> numbers) const noexcept {
    const std::size_t anchor = index % (anchors.size() / 2);
    const auto cell = static_cast<std::int64_t>(index / (anchors.size() / 2));
    const std::array place{cell / cells[1], cell % cells[1]};
    detail::centred_box<Real> box{};
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const Real centre = static_cast<Real>(place[axis]) + offset + detail::logistic(numbers[1 - axis]);
      box.centre[axis] = detail::divided_by(centre, cells[axis]);
      box.size[axis] =
          detail::divided_by(detail::exponential(numbers[3 - axis]) * anchors[2 * anchor + 1 - axis], cells[axis]);
    }
    return detail::corners_of(detail::clipped(box.bounds(), {1, 1}));
  }
};

}  // namespace detectors
}  // namespace requant
