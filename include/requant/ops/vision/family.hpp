// Operators on boxes, and on images at computed coordinates.
#pragma once

#include <requant/ops/vision/grid_sample.hpp>
#include <requant/ops/vision/patches.hpp>
#include <requant/ops/vision/regions.hpp>
#include <requant/ops/vision/suppression.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using vision_family =
    family<grid_sample, pixel_centres, roi_align, max_roi_pool, deformed_patches, col2im, non_max_suppression>;

}  // namespace requant::ops::inline REQUANT_TARGET
