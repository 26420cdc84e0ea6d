// The stages of object detectors that follow the network, with results of a fixed shape.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/core/shape.hpp>
#include <requant/graph/family.hpp>

namespace requant {
namespace detail {

/// The size to which each box is brought.
struct crop_size {
  std::int64_t output_height = 1;
  std::int64_t output_width = 1;

  void fields(auto& visit) {
    visit("output_height", output_height);
    visit("output_width", output_width);
  }
};

/// The N and C of the list that an operator gives.
struct list_capacity {
  std::int64_t max_boxes = 0;
  std::int64_t max_classes = 0;

  void fields(auto& visit) {
    visit("max_boxes", max_boxes);
    visit("max_classes", max_classes);
  }
};

}  // namespace detail

namespace ops {

/// deltas[B, N, 4], anchors as corners -> boxes[B, N, 4], as corners within [0, 1]
struct decode_boxes {
  static constexpr std::string_view name = "DecodeBoxes";

  std::vector<float> variances{1, 1, 1, 1};

  void fields(auto& visit) { visit("variances", variances); }
};

/// scores[B, N, K], deltas[B, N, 4] or, with some for each class, [B, N, K', 4], anchors -> a list of detections
///
/// Each pair of a box and a class whose score is above the threshold is a detection. The classes are the last columns
/// of the scores and of the deltas; any before them are background.
struct decode_detections : detail::list_capacity {
  static constexpr std::string_view name = "DecodeDetections";

  std::int64_t classes = 1;
  float score_threshold = 0;
  std::vector<float> variances{1, 1, 1, 1};
  std::optional<float> max_log_scale;
  std::vector<float> image_size{1, 1};  ///< height and width
  bool center_point_box = false;        ///< whether an anchor is a centre and a size, and not two corners
  bool x_first = false;                 ///< in the deltas and the anchors
  bool cap_size = false;                ///< whether a box's size is first held to the image's
  bool clip = true;
  bool keep_best = false;  ///< whether a list that overflows keeps the best detections, and not the first

  void fields(auto& visit) {
    list_capacity::fields(visit);
    visit("classes", classes);
    visit("score_threshold", score_threshold);
    visit("variances", variances);
    visit("max_log_scale", max_log_scale);
    visit("image_size", image_size);
    visit("center_point_box", center_point_box);
    visit("x_first", x_first);
    visit("cap_size", cap_size);
    visit("clip", clip);
    visit("keep_best", keep_best);
  }
};

/// scores[B, K, N], deltas[B, 4 N], anchors as corners -> rows[B, N, 6], counts[B]
///
/// Each anchor whose best class but the first is above the threshold gives a row (class - 1, score, corners within
/// [0, 1]). The other rows hold -1.
struct multibox_transform_loc {
  static constexpr std::string_view name = "MultiboxTransformLoc";

  float score_threshold = 0;
  std::vector<float> variances{1, 1, 1, 1};

  void fields(auto& visit) {
    visit("score_threshold", score_threshold);
    visit("variances", variances);
  }
};

/// scores[B, H, W, A], deltas[B, H, W, 4 A], anchors[H W A, 4] as (x, y, width, height)
/// -> boxes[B, post_nms_topn, 4] as (x1, y1, x2, y2), scores[B, post_nms_topn], counts[B, 1]
///
/// Decodes the best `pre_nms_topn`, clips them to the image, drops the small ones and suppresses those that overlap.
/// The size of a box counts the pixels at both of its ends.
struct generate_proposals {
  static constexpr std::string_view name = "GenerateProposals";

  std::int64_t pre_nms_topn = 0;
  std::int64_t post_nms_topn = 0;
  float iou_threshold = 1;
  float min_size = 0;                   ///< which both sides must exceed
  std::vector<float> image_size{1, 1};  ///< height and width

  void fields(auto& visit) {
    visit("pre_nms_topn", pre_nms_topn);
    visit("post_nms_topn", post_nms_topn);
    visit("iou_threshold", iou_threshold);
    visit("min_size", min_size);
    visit("image_size", image_size);
  }
};

/// x[B, H, W, A, 5 + K], as (x, y, w, h, objectness, classes...) -> a list of detections within [0, 1]
///
/// A list that overflows keeps the best.
struct yolo_region : detail::list_capacity {
  static constexpr std::string_view name = "YoloRegion";

  std::vector<float> anchors;  ///< a width and a height for each, in cells
  float score_threshold = 0;
  float centre_offset = 0;  ///< in cells

  void fields(auto& visit) {
    list_capacity::fields(visit);
    visit("anchors", anchors);
    visit("score_threshold", score_threshold);
    visit("centre_offset", centre_offset);
  }
};

/// A list -> the detections in it whose score is above the threshold, and that are at least `min_size`.
struct filter_detections : detail::list_capacity {
  static constexpr std::string_view name = "FilterDetections";

  float score_threshold = 0;
  std::vector<float> min_size{0, 0};  ///< height and width

  void fields(auto& visit) {
    list_capacity::fields(visit);
    visit("score_threshold", score_threshold);
    visit("min_size", min_size);
  }
};

/// Two lists, one after the other -> one, by rising label. Within a label the first list comes first.
struct merge_detections : detail::list_capacity {
  static constexpr std::string_view name = "MergeDetections";
};

/// A list without its labels -> the same, with the indices[B, max_boxes] of the boxes within their groups in place of
/// the labels
///
/// Each group is suppressed by itself, and stays a group even if it is left empty. Unlike those of NonMaxSuppression,
/// the results have a fixed shape.
struct suppress_detections : detail::list_capacity {
  static constexpr std::string_view name = "SuppressDetections";

  float iou_threshold = 1;
  float soft_nms_sigma = 0;  ///< if positive, scores decay with the overlap and `iou_threshold` is not used
  std::optional<float> score_threshold;
  std::optional<std::int64_t> max_boxes_per_class;

  void fields(auto& visit) {
    list_capacity::fields(visit);
    visit("iou_threshold", iou_threshold);
    visit("soft_nms_sigma", soft_nms_sigma);
    visit("score_threshold", score_threshold);
    visit("max_boxes_per_class", max_boxes_per_class);
  }
};

/// boxes[B, N, 4], indices[B, M], kept[B, C], counts[B, C], groups[B, 1]? -> [B, max_boxes, 4], padded with zeros
///
/// The boxes that SuppressDetections kept: `kept` tells how many indices each group has, and `counts` how many boxes.
struct gather_detections {
  static constexpr std::string_view name = "GatherDetections";

  std::int64_t max_boxes = 0;

  void fields(auto& visit) { visit("max_boxes", max_boxes); }
};

/// rows[B, N, F] -> rows[B, N, F], their indices[B, N], counts[B]
///
/// Moves the rows whose score is above the threshold, and whose id is not negative, to the front. The rest hold -1.
struct get_valid_count {
  static constexpr std::string_view name = "GetValidCount";

  float score_threshold = 0;
  std::int64_t score_index = 0;
  std::optional<std::int64_t> id_index;

  void fields(auto& visit) {
    visit("score_threshold", score_threshold);
    visit("score_index", score_index);
    visit("id_index", id_index);
  }
};

/// heatmaps[n, H, W, K], boxes[n, 4] as (x1, y1, x2, y2) -> scores[n, K, 1], points[n, K, 2] as (x, y)
///
/// The peak of each map, refined by a quadratic fit and placed in the box. Only the whole part of a heatmap counts.
struct heatmap_max_keypoint {
  static constexpr std::string_view name = "HeatmapMaxKeypoint";
};

/// x[N, H, W, C], boxes[R, 4] as shares of the image, images[R] -> [R, output_height, output_width, C]
///
/// The corners of a crop lie on those of its box. A point outside the image gives `extrapolation_value`.
struct crop_and_resize : detail::crop_size {
  static constexpr std::string_view name = "CropAndResize";

  std::string mode = "linear";  ///< or "nearest", in which ties go up
  float extrapolation_value = 0;

  void fields(auto& visit) {
    crop_size::fields(visit);
    visit("mode", mode);
    visit("extrapolation_value", extrapolation_value);
  }
};

/// x[B, H, W, C], boxes[B, R, 4] as shares of the image -> [B R, output_height, output_width, C]
///
/// Column j of a crop is column trunc(x1 W + j ((x2 - x1) W / output_width + 1)) of the image, or the nearest one that
/// there is; rows likewise.
struct sample_regions : detail::crop_size {
  static constexpr std::string_view name = "SampleRegions";
};

/// boxes[B, R, 4], four maps [B, H, W, C] from fine to coarse -> [B R, output_height, output_width, C]
///
/// The area of a box picks a map: the second from 112^2 pixels on, and the next for each factor of 4. That map is
/// pooled as RoiAlign does, but for a box without a height or a width, which gives zeros. With `normalized`, the boxes
/// are shares of the image, the second map starts at an area of 0.006, and it is sampled as CropAndResize does, but up
/// to its border.
struct pyramid_roi_align : detail::crop_size {
  static constexpr std::string_view name = "PyramidRoiAlign";

  bool normalized = false;
  bool half_pixel = true;
  shape sampling_ratios{0, 0};  ///< along the height and the width of a bin; 0 is one for each pixel
  std::vector<float> spatial_scales{1, 1, 1, 1};

  void fields(auto& visit) {
    crop_size::fields(visit);
    visit("normalized", normalized);
    visit("half_pixel", half_pixel);
    visit("sampling_ratios", sampling_ratios);
    visit("spatial_scales", spatial_scales);
  }
};

using detection_family =
    family<decode_boxes, decode_detections, multibox_transform_loc, generate_proposals, yolo_region, filter_detections,
           merge_detections, suppress_detections, gather_detections, get_valid_count, heatmap_max_keypoint,
           crop_and_resize, sample_regions, pyramid_roi_align>;

}  // namespace ops
}  // namespace requant
