// The stages of object detectors that follow the network, with results of a fixed shape.
#pragma once

#include <requant/ops/detection/anchors.hpp>
#include <requant/ops/detection/crops.hpp>
#include <requant/ops/detection/filters.hpp>
#include <requant/ops/detection/keypoints.hpp>
#include <requant/ops/detection/proposals.hpp>
#include <requant/ops/detection/yolo.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using detection_family =
    family<decode_boxes, decode_detections, multibox_transform_loc, generate_proposals, yolo_region, filter_detections,
           merge_detections, suppress_detections, gather_detections, get_valid_count, heatmap_max_keypoint,
           crop_and_resize, sample_regions, pyramid_roi_align>;

}  // namespace requant::ops::inline REQUANT_TARGET
