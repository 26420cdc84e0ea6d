// The layers that turn a detector's predictions into boxes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/float_layers.hpp>
#include <requant/compass/ir/recoding.hpp>
#include <requant/compass/ir/weighted_layer.hpp>
#include <requant/ops/detection/boxes.hpp>
#include <requant/ops/detection/lists.hpp>

namespace requant::detail::compass {

/// Compass divides the deltas where the operators multiply them.
REQUANT_LAZY std::vector<float> reciprocals(std::vector<float> numbers) {
  require(std::ranges::count(numbers, 0.0F) == 0, "the deltas cannot be scaled by ", numbers);
  std::ranges::transform(numbers, numbers.begin(), [](float number) { return 1 / number; });
  return numbers;
}

REQUANT_LAZY std::vector<float> usual_variances() { return reciprocals({10, 10, 5, 5}); }

REQUANT_LAZY std::vector<float> variances_of(const layer& source, std::string_view key) {
  return source.has(key) ? reciprocals(sized(source.reals(key), key, 4)) : usual_variances();
}

REQUANT_LAZY std::vector<float> image_size_of(const layer& source) {
  return {source.real("image_height"), source.real("image_width")};
}

REQUANT_LAZY void set_image_size(layer& target, const std::vector<float>& image_size) {
  target.set("image_height", image_size.at(0));
  target.set("image_width", image_size.at(1));
}

/// The capacity of a list, from the tops that hold its boxes and its counts.
REQUANT_LAZY list_capacity declared_capacity(const layer& source, std::size_t boxes, std::size_t counts) {
  return {extents_of(source.top(boxes), 3)[1], extents_of(source.top(counts), 2)[1]};
}

/// Adds a node whose outputs are a list of detections.
template <class Operator>
std::vector<value_id> add_list(layer_import& in, Operator op, list_capacity capacity, std::vector<value_id> operands) {
  static_cast<list_capacity&>(op) = capacity;
  return in.several(Operator::name, std::move(operands), to_attributes(op), list_part::all);
}

/// Where most layers have the parts of a list.
REQUANT_LAZY std::vector<std::size_t> scores_first() {
  return {list_part::scores, list_part::boxes, list_part::counts, list_part::labels, list_part::groups};
}

// ---- BoundingBox and MultiboxTransformLoc ----

REQUANT_LAZY void import_bounding_box(layer_import& in) {
  in.finish(ops::decode_boxes::name, {real_bottom(in, 1), real_bottom(in, 0)},
            {{"variances", variances_of(in.layer, "std_div")}});
}

REQUANT_LAZY layer& add_bounding_box(const node_export& out) {
  const port anchors = out.reshaped(out.bottom(1), with_rank(out.bottom(1).extents, 3));
  layer& added = out.add("BoundingBox", {anchors, out.bottom(0)}, {out.top()});
  added.set("std_div", reciprocals(out.as<ops::decode_boxes>().variances));
  return added;
}

REQUANT_LAZY void import_multibox(layer_import& in) {
  const value_id deltas = in_shape(in, real_bottom(in, 1), {extents_of(in.layer.bottom(0), 3)[0], -1});
  in.finish(ops::multibox_transform_loc::name, {real_bottom(in, 0), deltas, real_bottom(in, 2)},
            {{"score_threshold", in.layer.real("score_threshold")}, {"variances", in.layer.reals("variance")}});
}

REQUANT_LAZY layer& add_multibox(const node_export& out, const port& rows) {
  const auto op = out.as<ops::multibox_transform_loc>();
  const port anchors = out.reshaped(out.bottom(2), with_rank(out.bottom(2).extents, 3));
  require(anchors.extents.front() == 1, "Compass has one set of anchors for all the images");
  layer& added = out.add("MultiboxTransformLoc", {out.bottom(0), out.bottom(1), anchors}, {rows, out.top(1)});
  added.set("score_threshold", op.score_threshold);
  added.set("variance", op.variances);
  return added;
}

REQUANT_LAZY void write_multibox(node_export& out) { add_multibox(out, out.top()); }

// ---- DecodeBox, DetectionOutput and Proposal ----

/// [N, 4], as (y, x, height, width).
REQUANT_LAZY value_id stored_anchors(layer_import& in) {
  std::vector<value_id> columns;
  for (const char* const key : {"ycenter", "xcenter", "ha", "wa"}) {
    columns.push_back(in_shape(in, in.cast(in.stored(key), dtype::float32), {-1, 1}));
  }
  return in.concat(columns, 1);
}

REQUANT_LAZY std::vector<std::size_t> decode_box_order() {
  return {list_part::boxes, list_part::counts, list_part::groups, list_part::scores, list_part::labels};
}

/// Of too many detections Compass keeps the worst; this keeps the best.
REQUANT_LAZY void import_decode_box(layer_import& in) {
  ops::decode_detections op;
  op.classes = in.layer.integer("class_num");
  op.score_threshold = in.layer.real("score_threshold");
  op.variances = variances_of(in.layer, "variance");
  if (!in.layer.flag("proposal_normalized", true)) op.image_size = image_size_of(in.layer);
  op.clip = in.layer.flag("clip", true);
  op.center_point_box = true;
  op.cap_size = true;
  op.keep_best = true;
  const value_id anchors = in.bottoms().size() > 2 ? real_bottom(in, 2) : stored_anchors(in);
  set_tops(in, add_list(in, op, declared_capacity(in.layer, 0, 1), {real_bottom(in, 0), real_bottom(in, 1), anchors}),
           decode_box_order());
}

/// A lone column of scores is no background.
REQUANT_LAZY std::int64_t classes_past_background(const port& scores) {
  return std::max<std::int64_t>(extents_of(scores, 3)[2] - 1, 1);
}

REQUANT_LAZY void import_detection_output(layer_import& in) {
  ops::decode_detections op;
  op.classes = classes_past_background(in.layer.bottom(0));
  op.score_threshold = in.layer.real("score_threshold");
  op.variances = reciprocals(in.layer.reals("variance"));
  if (in.layer.has("bbox_xform_clip")) op.max_log_scale = in.layer.real("bbox_xform_clip");
  op.image_size = image_size_of(in.layer);
  op.x_first = in.layer.word("anchor_mode", "") == "CAFFE_DETECTION";
  const std::vector operands{real_bottom(in, 0), real_bottom(in, 1), real_bottom(in, 2)};
  set_tops(in, add_list(in, op, declared_capacity(in.layer, 1, 2), operands), scores_first());
}

REQUANT_LAZY void import_proposal(layer_import& in) {
  ops::decode_detections op;
  require(extents_of(in.layer.bottom(0), 3)[2] == 2, "each anchor must have 2 scores");
  op.score_threshold = in.layer.real("score_threshold");
  op.variances = usual_variances();
  op.image_size = {in.layer.real("height"), in.layer.real("width")};
  op.center_point_box = true;
  const list_capacity capacity{extents_of(in.layer.top(1), 3)[1], 1};
  set_tops(in, add_list(in, op, capacity, {real_bottom(in, 0), real_bottom(in, 1), stored_anchors(in)}),
           {list_part::scores, list_part::boxes, list_part::counts});
  in.set_top(3, in(ops::expand::name, {in.integer(1), in.integers(in.layer.top(3).extents)}));
}

REQUANT_LAZY layer& add_decode_box(const node_export& out, const ops::decode_detections& op,
                                   std::vector<port> bottoms) {
  const shape deltas = out.bottom(1).extents;
  require(op.center_point_box && op.keep_best && !op.x_first && !op.max_log_scale && deltas.size() == 3 &&
              std::cmp_equal(element_count(out.extents(2)), 4 * deltas[1]),
          "Compass has no layer with these attributes");
  layer& added = out.add("DecodeBox", std::move(bottoms), tops_at(out, decode_box_order()));
  added.set("proposal_normalized", op.image_size == std::vector<float>{1, 1});
  added.set("clip", op.clip);
  added.set("max_box_num", op.max_boxes);
  return added;
}

/// [B or 1, N, 4]
REQUANT_LAZY port anchors_as_corners(const node_export& out, bool have_centres) {
  const shape extents = with_rank(*out.input(2).extents, 3);
  if (!have_centres) return out.reshaped(out.bottom(2), extents);
  std::vector<float> numbers = to_vector<float>(real_constant(out, 2));
  for (std::size_t box = 0; box < numbers.size() / 4; ++box) {
    const std::span anchor = box_at(std::span(numbers), box);
    std::ranges::copy(corners_of(centred_box<float>::from(anchor, true).bounds()), anchor.begin());
  }
  return add_reals(out, tensor(extents, numbers), out.bottom(2));
}

REQUANT_LAZY layer& add_detection_output(const node_export& out, const ops::decode_detections& op) {
  shape deltas = out.bottom(1).extents;
  if (deltas.size() == 3) deltas.insert(deltas.begin() + 2, 1);
  require(op.clip && !op.keep_best && op.classes == classes_past_background(out.bottom(0)) && deltas[2] >= op.classes,
          "Compass has no layer with these attributes");
  const std::vector bottoms{out.bottom(0), out.reshaped(out.bottom(1), deltas),
                            anchors_as_corners(out, op.center_point_box)};
  layer& added = out.add("DetectionOutput", bottoms, tops_at(out, scores_first()));
  if (op.x_first) added.set("anchor_mode", "caffe_detection");
  if (op.max_log_scale) added.set("bbox_xform_clip", *op.max_log_scale);
  return added;
}

REQUANT_LAZY void set_decoding(layer& target, const ops::decode_detections& op) {
  target.set("class_num", op.classes);
  target.set("score_threshold", op.score_threshold);
  target.set("variance", reciprocals(op.variances));
  set_image_size(target, op.image_size);
}

REQUANT_LAZY void write_decode_detections(node_export& out) {
  const auto op = out.as<ops::decode_detections>();
  if (!op.cap_size) return set_decoding(add_detection_output(out, op), op);
  const port anchors = out.reshaped(out.bottom(2), {elements_in(out.bottom(2)) / 4, 4});
  set_decoding(add_decode_box(out, op, {out.bottom(0), out.bottom(1), anchors}), op);
}

// ---- GenerateProposals ----

/// Compass has the size of an anchor first, and the operator its centre.
REQUANT_LAZY tensor with_halves_swapped(const tensor& anchors) {
  tensor swapped = converted(anchors, dtype::float32);
  for (std::size_t box = 0; box < swapped.size() / 4; ++box) {
    const std::span numbers = box_at(swapped.values<float>(), box);
    std::ranges::swap_ranges(numbers.first(2), numbers.last(2));
  }
  return swapped;
}

/// The anchors of one cell, as corners that count both end pixels, moved to each cell of scores[B, H, W, A].
REQUANT_LAZY tensor anchors_of_cells(const tensor& corners, const shape& scores) {
  constexpr float stride = 16;
  const std::vector<float> given = to_vector<float>(corners);
  tensor anchors(dtype::float32, {scores[1] * scores[2] * scores[3], 4});
  for (std::int64_t index = 0; index < anchors.extents().front(); ++index) {
    const std::int64_t cell = index / scores[3];
    const std::array place{cell % scores[2], cell / scores[2]};
    const std::span from = box_at(std::span(given), static_cast<std::size_t>(index % scores[3]));
    const std::span to = box_at(anchors.values<float>(), static_cast<std::size_t>(index));
    for (std::size_t axis = 0; axis < 2; ++axis) {
      to[2 + axis] = from[2 + axis] - from[axis] + 1;
      to[axis] = stride * static_cast<float>(place[axis]) + from[axis] + to[2 + axis] / 2;
    }
  }
  return anchors;
}

REQUANT_LAZY void import_generate_proposals(layer_import& in) {
  const shape scores = extents_of(in.layer.bottom(0), 4);
  const tensor& given = in.layer.constant("weights");
  const bool has_all = given.extents() == shape{scores[1] * scores[2] * scores[3], 4};
  require(has_all || given.extents() == shape{scores[3], 4}, "anchors of shape ", given.extents(),
          " do not fit scores of shape ", scores);
  const value_id anchors = in.constant(has_all ? with_halves_swapped(given) : anchors_of_cells(given, scores));
  const attribute_map attributes{{"pre_nms_topn", in.layer.integer("pre_nms_topn")},
                                 {"post_nms_topn", in.layer.integer("post_nms_topn")},
                                 {"iou_threshold", in.layer.real("iou_threshold")},
                                 {"min_size", in.layer.real("min_size")},
                                 {"image_size", image_size_of(in.layer)}};
  const auto outputs =
      in.several(ops::generate_proposals::name, {real_bottom(in, 0), real_bottom(in, 1), anchors}, attributes, 3);
  set_tops(in, outputs, {1, 0});
  set_zero_top(in, 2);
  in.set_top(3, outputs[2]);
}

/// The size of the image is also an input, of the same kind as `pixels`.
REQUANT_LAZY layer& add_generate_proposals(const node_export& out, const port& pixels) {
  const auto op = out.as<ops::generate_proposals>();
  const port image_info = add_reals(out, tensor(shape{1, 2}, op.image_size), pixels);
  const port images = temporary_integers(out, {out.bottom(0).extents.front(), op.post_nms_topn, 1});
  layer& added = out.add("GenerateProposals", {out.bottom(0), out.bottom(1), image_info},
                         {out.top(1), out.top(0), images, out.top(2)});
  added.set("pre_nms_topn", op.pre_nms_topn);
  added.set("post_nms_topn", op.post_nms_topn);
  added.set("iou_threshold", op.iou_threshold);
  added.set("min_size", op.min_size);
  set_image_size(added, op.image_size);
  return added;
}

REQUANT_LAZY void write_generate_proposals(node_export& out) {
  add_generate_proposals(out, out.bottom(0)).set_constant("weights", with_halves_swapped(out.constant(2)));
}

// ---- Region ----

/// `grid_compensate` has an effect only if both sides of the grid are even.
REQUANT_LAZY float compensating_offset(const shape& predictions) {
  return predictions[1] % 2 == 0 && predictions[2] % 2 == 0 ? -0.5F : 0;
}

REQUANT_LAZY void import_region(layer_import& in) {
  const shape x = extents_of(in.layer.bottom(0), 5);
  require(in.layer.integer("grid_height", x[1]) == x[1] && in.layer.integer("grid_width", x[2]) == x[2],
          "'grid_height' and 'grid_width' do not fit the shape ", x);
  ops::yolo_region op;
  op.anchors = in.layer.reals("anchors");
  op.score_threshold = in.layer.real("obj_thresh");
  if (in.layer.flag("grid_compensate", true)) op.centre_offset = compensating_offset(x);
  set_tops(in, add_list(in, op, declared_capacity(in.layer, 1, 2), {real_bottom(in, 0)}), scores_first());
}

REQUANT_LAZY layer& add_region(const node_export& out) {
  const auto op = out.as<ops::yolo_region>();
  require(op.centre_offset == 0 || op.centre_offset == compensating_offset(out.bottom(0).extents),
          "Compass cannot move the centres by ", op.centre_offset);
  layer& added = out.add("Region", {out.bottom(0)}, tops_at(out, scores_first()));
  added.set("anchors", op.anchors);
  added.set("obj_thresh", op.score_threshold);
  added.set("grid_compensate", op.centre_offset != 0);
  return added;
}

// ---- HeatmapMaxKeypoint ----

REQUANT_LAZY void import_heatmap(layer_import& in) {
  require(!in.layer.flag("issoftmax", false), "'isSoftmax' must be 0");
  set_tops(in, in.several(ops::heatmap_max_keypoint::name, {real_bottom(in, 0), real_bottom(in, 1)}, {}, 2), {0, 1});
  set_zero_top(in, 2);
}

REQUANT_LAZY layer& add_heatmap(const node_export& out) {
  require(out.bottom(0).extents[1] == out.bottom(0).extents[2], "Compass's heatmaps are square");
  layer& added = out.add("HeatmapMaxKeypoint", all_bottoms(out), {out.top(0), out.top(1), out.temporary(out.top(0))});
  added.set("isSoftmax", 0);
  return added;
}

}  // namespace requant::detail::compass
