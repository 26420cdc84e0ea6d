// Finding the peaks of heatmaps between their pixels.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>

#include <requant/kernels/detection/keypoints.hpp>
#include <requant/ops/detection/detector.hpp>
#include <requant/ops/detection/family.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<heatmap_max_keypoint, Lazy> : detail::detector<heatmap_max_keypoint> {
  void infer(shape_context& context) const {
    const shape maps = detail::extents_of_rank(context, 0, "heatmaps", 4);
    detail::require(maps[1] >= 2 && maps[2] >= 2, "heatmaps of shape ", maps, " are too small");
    detail::expect_reals(context, 1, "boxes", {maps[0], 4});
    detail::require_outputs(context, 2);
    context.set_output(0, context.input(0).type, {maps[0], maps[3], 1});
    context.set_output(1, context.input(0).type, {maps[0], maps[3], 2});
  }

  void quantize(quantize_context& context) const {
    detail::quantize_real_inputs(context);
    for (const std::size_t index : {0, 1}) {
      context.set_output(index, detail::wide_codes(2 * detail::held_magnitude(context, index) + 1));
    }
  }

  template <class Real>
  detectors::keypoints<Real> stage(const shape_context& context) const {
    const operand& maps = context.input(0);
    return {{maps.extents[0], maps.extents[1], maps.extents[2], maps.extents[3]},
            detail::real_from<Real>(maps.quantized ? std::min(maps.map().scale, 1.0F) / 2 : 0)};
  }
};

}  // namespace requant::ops
