// Operators on boxes, and on images at computed coordinates.
#pragma once

#include <requant/ops/vision/bins.hpp>
#include <requant/ops/vision/grid_sample.hpp>
#include <requant/ops/vision/morphology.hpp>
#include <requant/ops/vision/patches.hpp>
#include <requant/ops/vision/regions.hpp>
#include <requant/ops/vision/suppression.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using vision_family = family<grid_sample, pixel_centres, roi_align, max_roi_pool, deformed_patches, col2im,
                             non_max_suppression, adaptive_pool, fractional_pool, dilation, erosion>;

}  // namespace requant::ops::inline REQUANT_TARGET
