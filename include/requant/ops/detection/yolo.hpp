// The region layer of YOLOv2.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/kernels/detection/decoders.hpp>
#include <requant/ops/detection/family.hpp>
#include <requant/ops/detection/lists.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<yolo_region, Lazy> : detail::detector<yolo_region> {
  void infer(shape_context& context) const {
    const shape x = detail::extents_of_rank(context, 0, "predictions", 5);
    detail::require(std::cmp_greater(x[4], detectors::yolo_region<double>::first_class), "predictions of shape ", x,
                    " have no classes");
    detail::require(std::ssize(anchors) == 2 * x[3], "attribute 'anchors' needs ", 2 * x[3], " numbers");
    detail::set_list(*this, context);
  }

  void quantize(quantize_context& context) const {
    detail::quantize_real_inputs(context);
    context.set_output(detail::list_part::boxes, detail::wide_codes(1));
    context.set_output(detail::list_part::scores, detail::wide_codes(1));
  }

  template <class Real>
  detectors::yolo_region<Real, std::vector<Real>> stage(const shape_context& context) const {
    const shape& x = context.input(0).extents;
    std::vector<Real> sides(anchors.size());
    std::ranges::transform(anchors, sides.begin(), detail::real_from<Real>);
    return {.cells = {x[1], x[2]},
            .anchors = sides,
            .classes = detail::count_along(context, 0, 4) - detectors::yolo_region<Real>::first_class,
            .most = static_cast<std::size_t>(max_boxes),
            .offset = detail::real_from<Real>(centre_offset),
            .threshold = detail::real_from<Real>(score_threshold)};
  }
};

}  // namespace requant::ops
