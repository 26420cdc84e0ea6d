// The region layer of YOLOv2.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/ops/detection/family.hpp>
#include <requant/ops/detection/lists.hpp>
#include <requant/ops/detection/selection.hpp>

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

/// The cells of a grid, each with the same anchors.
template <class Real>
struct anchor_grid {
  std::array<std::int64_t, 2> cells;  ///< rows and columns
  std::vector<Real> anchors;          ///< a width and a height for each, in cells
  Real offset;                        ///< of a centre, in cells

  /// Box number `index`, from its (x, y, w, h), as a share of the image.
  bounding_box<Real> decode(std::size_t index, std::span<const Real> numbers) const noexcept {
    const std::size_t anchor = index % (anchors.size() / 2);
    const auto cell = static_cast<std::int64_t>(index / (anchors.size() / 2));
    const std::array place{cell / cells[1], cell % cells[1]};
    centred_box<Real> box{};
    for (std::size_t axis = 0; axis < 2; ++axis) {
      box.centre[axis] = divided_by(static_cast<Real>(place[axis]) + offset + logistic(numbers[1 - axis]), cells[axis]);
      box.size[axis] = divided_by(exponential(numbers[3 - axis]) * anchors[2 * anchor + 1 - axis], cells[axis]);
    }
    return clipped(box.bounds(), {1, 1});
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<yolo_region, Lazy> : detail::detector<yolo_region> {
  void infer(shape_context& context) const {
    const shape x = detail::extents_of_rank(context, 0, "predictions", 5);
    detail::require(std::cmp_greater(x[4], first_class), "predictions of shape ", x, " have no classes");
    detail::require(std::ssize(anchors) == 2 * x[3], "attribute 'anchors' needs ", 2 * x[3], " numbers");
    detail::set_list(*this, context);
  }

  void quantize(quantize_context& context) const {
    detail::quantize_real_inputs(context);
    context.set_output(detail::list_part::boxes, detail::wide_codes(1));
    context.set_output(detail::list_part::scores, detail::wide_codes(1));
  }

  template <class Real>
  detail::image_function<Real> plan(plan_context& context) const {
    const shape& x = context.input(0).extents;
    const auto boxes = static_cast<std::size_t>(x[1] * x[2] * x[3]);
    const auto width = static_cast<std::size_t>(x[4]);
    const std::size_t classes = width - first_class;
    detail::anchor_grid<Real> grid{{x[1], x[2]}, {}, detail::real_from<Real>(centre_offset)};
    for (const float side : anchors) {
      grid.anchors.push_back(detail::real_from<Real>(side));
    }
    const Real threshold = detail::real_from<Real>(score_threshold);
    const scratch scores_area = context.reserve<Real>(boxes * classes);
    const scratch room = context.reserve<detail::candidate<Real>>(boxes * classes);

    return [=, most = static_cast<std::size_t>(max_boxes)](const detail::image_frame<Real>& image) {
      const std::span scores = image.get(scores_area);
      for (std::size_t box = 0; box < boxes; ++box) {
        const std::span row = image.input(0).subspan(box * width, width);
        detail::weigh_classes(row[objectness], row.subspan(first_class), scores.subspan(box * classes, classes));
      }
      const auto found = detail::scores_above<Real>(scores, classes, classes, threshold, image.get(room));
      detail::list_writer<Real> list(image);
      for (const auto& [label, box, score] : detail::best_of(found, most)) {
        list.add(static_cast<std::int64_t>(label),
                 detail::corners_of(grid.decode(box, image.input(0).subspan(box * width))), score);
      }
    };
  }

 private:
  static constexpr std::size_t objectness = 4;
  static constexpr std::size_t first_class = 5;
};

}  // namespace ops
}  // namespace requant
