// Turning a network's offsets from anchors into boxes.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/ops/detection/family.hpp>
#include <requant/ops/detection/lists.hpp>
#include <requant/ops/detection/selection.hpp>

namespace requant {
namespace detail {

/// Anchors are [N, 4] or [1, N, 4] if the images share them, and else [B, N, 4].
REQUANT_LAZY void expect_anchors(const shape_context& context, std::size_t index, std::int64_t images,
                                 std::int64_t count) {
  const shape& given = context.input(index).extents;
  const bool are_shared = with_rank(given, 3) == shape{1, count, 4};
  expect_reals(context, index, "anchors", are_shared ? given : shape{images, count, 4});
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<decode_boxes, Lazy> : detail::detector<decode_boxes> {
  void infer(shape_context& context) const {
    const shape deltas = detail::extents_of_rank(context, 0, "deltas", 3);
    detail::expect_reals(context, 0, "deltas", {deltas[0], deltas[1], 4});
    detail::expect_anchors(context, 1, deltas[0], deltas[1]);
    context.set_output(0, context.input(0).type, deltas);
  }

  void quantize(quantize_context& context) const {
    detail::quantize_real_inputs(context);
    context.set_output(0, detail::wide_codes(1));
  }

  template <class Real>
  detail::image_function<Real> plan(plan_context&) const {
    return [decode = detail::box_decoder<Real>(variances)](const detail::image_frame<Real>& image) {
      const std::span deltas = image.input(0);
      const std::span anchors = image.input(1, deltas.size());
      for (std::size_t box = 0; box < deltas.size() / 4; ++box) {
        const auto anchor = detail::centred_box<Real>::from(detail::box_at(anchors, box), false);
        const auto found = detail::clipped(decode(anchor, detail::box_at(deltas, box)).bounds(), {1, 1});
        std::ranges::copy(detail::corners_of(found), detail::box_at(image.output(0), box).begin());
      }
    };
  }
};

template <class Lazy>
struct definition<decode_detections, Lazy> : detail::detector<decode_detections> {
  void infer(shape_context& context) const {
    const shape scores = detail::extents_of_rank(context, 0, "scores", 3);
    const shape& deltas = context.input(1).extents;
    detail::require(0 < classes && classes <= scores[2], "scores of shape ", scores, " do not have ", classes,
                    " classes");
    shape wanted{scores[0], scores[1], 4};
    if (deltas.size() == 4) wanted.insert(wanted.end() - 1, std::clamp(deltas[2], classes, scores[2]));
    detail::expect_reals(context, 1, "deltas", wanted);
    detail::expect_anchors(context, 2, scores[0], scores[1]);
    detail::check_image_size(image_size);
    detail::set_list(*this, context);
  }

  void quantize(quantize_context& context) const {
    detail::quantize_real_inputs(context);
    detail::check_image_size(image_size);
    const float side = std::ranges::max(image_size);
    const float reach = clip ? side : 2 * std::max(side, detail::magnitude_of(context.range(context.output(0))));
    context.set_output(detail::list_part::boxes, detail::wide_codes(reach));
    context.set_output(detail::list_part::scores, *context.input(0).quantized);
  }

  template <class Real>
  detail::image_function<Real> plan(plan_context& context) const {
    const auto boxes = static_cast<std::size_t>(context.input(0).extents[1]);
    const auto columns = static_cast<std::size_t>(context.input(0).extents[2]);
    const auto labels = static_cast<std::size_t>(classes);
    const bool shares_deltas = context.input(1).rank() == 3;
    const std::size_t deltas_of_box = shares_deltas ? 1 : static_cast<std::size_t>(context.input(1).extents[2]);
    const Real threshold = detail::real_from<Real>(score_threshold);
    const scratch room = context.reserve<detail::candidate<Real>>(boxes * labels);
    const std::size_t most = keep_best ? static_cast<std::size_t>(max_boxes) : room.count;
    return [=, decode = decoder<Real>()](const detail::image_frame<Real>& image) {
      const auto found = detail::scores_above(image.input(0), columns, labels, threshold, image.get(room));
      detail::list_writer<Real> list(image);
      for (const auto& [label, box, score] : detail::best_of(found, most)) {
        const std::size_t deltas = shares_deltas ? box : (box + 1) * deltas_of_box - labels + label;
        list.add(static_cast<std::int64_t>(label),
                 decode(detail::box_at(image.input(2, 4 * boxes), box), detail::box_at(image.input(1), deltas)), score);
      }
    };
  }

 private:
  /// (anchor, deltas) -> (y1, x1, y2, x2)
  template <class Real>
  auto decoder() const {
    const std::array limits{detail::real_from<Real>(image_size[0]), detail::real_from<Real>(image_size[1])};
    const detail::box_decoder<Real> move(variances, max_log_scale);
    return [op = *this, limits, move](std::span<const Real> anchor, std::span<const Real> deltas) {
      detail::centred_box<Real> box = move(detail::centred_box<Real>::from(anchor, op.center_point_box), deltas);
      if (op.x_first) box = {{box.centre[1], box.centre[0]}, {box.size[1], box.size[0]}};
      for (std::size_t axis = 0; op.cap_size && axis < 2; ++axis) {
        box.size[axis] = std::clamp<Real>(box.size[axis], 0, limits[axis]);
      }
      return detail::corners_of(op.clip ? detail::clipped(box.bounds(), limits) : box.bounds());
    };
  }
};

template <class Lazy>
struct definition<multibox_transform_loc, Lazy> : detail::detector<multibox_transform_loc> {
  void infer(shape_context& context) const {
    const shape scores = detail::extents_of_rank(context, 0, "scores", 3);
    detail::require(scores[1] >= 2, "scores of shape ", scores, " have no class but the background");
    detail::expect_reals(context, 1, "deltas", {scores[0], 4 * scores[2]});
    detail::expect_anchors(context, 2, scores[0], scores[2]);
    detail::require_outputs(context, 2);
    context.set_output(0, context.input(0).type, {scores[0], scores[2], row_size});
    context.set_output(1, dtype::int64, {scores[0]});
  }

  /// The rows must hold the last class, whether or not calibration saw it.
  void quantize(quantize_context& context) const {
    detail::quantize_real_inputs(context);
    const shape scores = context.input(0).extents.value_or(shape{});
    detail::require(scores.size() == 3 && scores[1] != dynamic_extent, "the number of classes must be known");
    const auto last_class = static_cast<float>(scores[1] - 2);
    context.set_output(0, detail::wide_codes(std::max({1.0F, last_class, detail::held_magnitude(context, 0)})));
  }

  template <class Real>
  detail::image_function<Real> plan(plan_context& context) const {
    const auto columns = static_cast<std::size_t>(context.input(0).extents[1]);
    const auto boxes = static_cast<std::size_t>(context.input(0).extents[2]);
    const Real threshold = detail::real_from<Real>(score_threshold);
    return [=, decode = detail::box_decoder<Real>(variances)](const detail::image_frame<Real>& image) {
      const std::span scores = image.input(0);
      std::ranges::fill(image.output(0), Real(-1));
      auto row = image.output(0).begin();
      for (std::size_t box = 0; box < boxes; ++box) {
        std::size_t best = 1;
        for (std::size_t column = 2; column < columns; ++column) {
          if (scores[column * boxes + box] > scores[best * boxes + box]) best = column;
        }
        if (scores[best * boxes + box] <= threshold) continue;
        const auto anchor = detail::centred_box<Real>::from(detail::box_at(image.input(2, 4 * boxes), box), false);
        const auto found = detail::clipped(decode(anchor, detail::box_at(image.input(1), box)).bounds(), {1, 1});
        *row++ = static_cast<Real>(best - 1);
        *row++ = scores[best * boxes + box];
        row = std::ranges::copy(detail::corners_of(found), row).out;
        ++image.integer_output(1).front();
      }
    };
  }

 private:
  static constexpr std::int64_t row_size = 6;
};

}  // namespace ops
}  // namespace requant
