// The output stage of a region proposal network.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>

#include <requant/ops/detection/anchors.hpp>
#include <requant/ops/detection/family.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<generate_proposals, Lazy> : detail::detector<generate_proposals> {
  void infer(shape_context& context) const {
    const shape scores = detail::extents_of_rank(context, 0, "scores", 4);
    detail::expect_reals(context, 1, "deltas", {scores[0], scores[1], scores[2], 4 * scores[3]});
    detail::expect_reals(context, 2, "anchors", {scores[1] * scores[2] * scores[3], 4});
    detail::require(pre_nms_topn >= 0, "attribute 'pre_nms_topn' cannot be negative");
    detail::check_image_size(image_size);
    detail::require(std::ranges::min(image_size) >= 1, "attribute 'image_size' must count pixels");
    detail::require_outputs(context, 3);
    context.set_output(0, context.input(0).type, {scores[0], post_nms_topn, 4});
    context.set_output(1, context.input(0).type, {scores[0], post_nms_topn});
    context.set_output(2, dtype::int64, {scores[0], 1});
  }

  void quantize(quantize_context& context) const {
    detail::quantize_real_inputs(context);
    detail::check_image_size(image_size);
    context.set_output(0, detail::wide_codes(std::ranges::max(image_size)));
    context.set_output(1, *context.input(0).quantized);
  }

  template <class Real>
  detectors::generate_proposals<Real> stage(const shape_context& context) const {
    return {.anchors = detail::count_along(context, 2, 0),
            .most = static_cast<std::size_t>(pre_nms_topn),
            .last_pixel = detail::real_pair<Real>(image_size[1] - 1, image_size[0] - 1),
            .too_small = detail::real_from<Real>(min_size),
            .any_score = detail::real_from<Real>(-HUGE_VAL),
            .decode = detail::box_decoder_of<Real>({1, 1, 1, 1}),
            .suppress = detail::suppressor_of<Real>(iou_threshold, 0, -HUGE_VALF)};
  }
};

}  // namespace requant::ops
