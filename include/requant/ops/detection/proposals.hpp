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
  detail::image_function<Real> plan(plan_context& context) const {
    const auto anchors = static_cast<std::size_t>(context.input(2).extents[0]);
    const auto most = static_cast<std::size_t>(pre_nms_topn);
    const scratch room = context.reserve<detail::candidate<Real>>(anchors);
    const scratch edges_area = context.reserve<Real>(4 * std::min(anchors, most));
    const std::array last_pixel{detail::real_from<Real>(image_size[1] - 1), detail::real_from<Real>(image_size[0] - 1)};
    const Real too_small = detail::real_from<Real>(min_size);
    const Real any_score = detail::real_from<Real>(-HUGE_VAL);
    const detail::box_decoder<Real> decode({1, 1, 1, 1});
    const detail::suppressor<Real> suppress(iou_threshold, 0, -HUGE_VALF);

    return [=](const detail::image_frame<Real>& image) {
      const auto best = detail::best_of(detail::scores_above(image.input(0), 1, 1, any_score, image.get(room)), most);
      const std::span edges = image.get(edges_area);  // the far ones lie past the last pixel
      std::size_t large = 0;
      for (const detail::candidate<Real> next : best) {
        const auto anchor =
            detail::centred_box<Real>::from(detail::box_at(image.input(2, 4 * anchors), next.box), true);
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
    };
  }
};

}  // namespace requant::ops
