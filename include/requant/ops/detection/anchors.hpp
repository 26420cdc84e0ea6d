// Turning a network's offsets from anchors into boxes.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/kernels/detection/decoders.hpp>
#include <requant/ops/detection/family.hpp>
#include <requant/ops/detection/lists.hpp>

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
  detectors::decode_boxes<Real> stage(const shape_context&) const {
    return {detail::box_decoder_of<Real>(variances)};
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
  detectors::decode_detections<Real> stage(const shape_context& context) const {
    const std::size_t boxes = detail::count_along(context, 0, 1);
    const auto labels = static_cast<std::size_t>(classes);
    return {.boxes = boxes,
            .columns = detail::count_along(context, 0, 2),
            .classes = labels,
            .deltas_of_box = context.input(1).rank() == 3 ? 0 : detail::count_along(context, 1, 2),
            .most = keep_best ? static_cast<std::size_t>(max_boxes) : boxes * labels,
            .threshold = detail::real_from<Real>(score_threshold),
            .decode = detail::box_decoder_of<Real>(variances, max_log_scale),
            .image_size = detail::real_pair<Real>(image_size[0], image_size[1]),
            .has_centres = center_point_box,
            .is_x_first = x_first,
            .caps_size = cap_size,
            .clips = clip};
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
    context.set_output(0, context.input(0).type,
                       {scores[0], scores[2], detectors::multibox_transform<double>::row_size});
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
  detectors::multibox_transform<Real> stage(const shape_context& context) const {
    return {detail::count_along(context, 0, 1), detail::count_along(context, 0, 2),
            detail::real_from<Real>(score_threshold), detail::box_decoder_of<Real>(variances)};
  }
};

}  // namespace ops
}  // namespace requant
