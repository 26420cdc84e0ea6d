// The layers that choose among detections.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include <requant/compass/ir/rules/decoders.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::compass {

/// The operands of a list, from the bottoms that hold its boxes, scores, counts, groups and perhaps labels.
REQUANT_LAZY std::vector<value_id> list_from_bottoms(layer_import& in, const std::vector<std::size_t>& bottoms) {
  const shape boxes = extents_of(in.layer.bottom(bottoms[list_part::boxes]), 3);
  std::vector<value_id> parts;
  for (const std::size_t index : bottoms) {
    parts.push_back(parts.size() <= list_part::scores ? real_bottom(in, index) : whole_bottom(in, index));
  }
  parts[list_part::scores] = in_shape(in, parts[list_part::scores], {boxes[0], boxes[1]});
  parts[list_part::groups] = in_shape(in, parts[list_part::groups], {boxes[0], 1});
  return parts;
}

// ---- FilterBoxes and RegionFuse ----

/// FilterBoxes has the labels before the groups.
REQUANT_LAZY std::vector<std::size_t> boxes_first() {
  return {list_part::boxes, list_part::scores, list_part::counts, list_part::labels, list_part::groups};
}

/// Filters the list whose parts are `operands`.
REQUANT_LAZY std::vector<value_id> filtered_list(layer_import& in, const std::vector<value_id>& operands) {
  ops::filter_detections op;
  op.score_threshold = in.layer.real("score_threshold");
  op.min_size = in.layer.reals("min_size");
  const list_capacity capacity{in.layer.integer("maxnum"), extents_of(in.layer.top(2), 2)[1]};
  return add_list(in, op, capacity, operands);
}

REQUANT_LAZY void import_filter_boxes(layer_import& in) {
  set_tops(in, filtered_list(in, list_from_bottoms(in, boxes_first())), boxes_first());
}

REQUANT_LAZY layer& add_filter_boxes(const node_export& out) {
  const auto op = out.as<ops::filter_detections>();
  layer& added = out.add("FilterBoxes", bottoms_at(out, boxes_first()), tops_at(out, boxes_first()));
  added.set("score_threshold", op.score_threshold);
  added.set("min_size", op.min_size);
  added.set("maxnum", op.max_boxes);
  return added;
}

/// The parts of the two lists alternate.
REQUANT_LAZY void import_region_fuse(layer_import& in) {
  std::vector<value_id> operands = list_from_bottoms(in, {2, 0, 4, 8, 6});
  const std::vector<value_id> second = list_from_bottoms(in, {3, 1, 5, 9, 7});
  operands.insert(operands.end(), second.begin(), second.end());
  set_tops(in, add_list(in, ops::merge_detections{}, declared_capacity(in.layer, 1, 2), operands), scores_first());
}

REQUANT_LAZY layer& add_region_fuse(const node_export& out) {
  require(out.top().extents.front() == 1, "Compass merges the lists of only one image");
  std::vector<std::size_t> alternating;
  for (const std::size_t part : scores_first()) {
    alternating.insert(alternating.end(), {part, list_part::all + part});
  }
  return out.add("RegionFuse", bottoms_at(out, alternating), tops_at(out, scores_first()));
}

// ---- NMS and what follows it ----

REQUANT_LAZY std::vector<std::size_t> nms_order() {
  return {list_part::boxes, list_part::counts, list_part::scores, list_part::labels};
}

REQUANT_LAZY void import_nms(layer_import& in) {
  ops::suppress_detections op;
  if (in.layer.choice("method", {"HARD", "GAUSSIAN"}, "HARD") == "HARD") {
    op.iou_threshold = in.layer.real("iou_threshold");
  } else {
    op.soft_nms_sigma = in.layer.real("soft_nms_sigma");
    require(op.soft_nms_sigma > 0, "'soft_nms_sigma' must be positive");
  }
  if (in.layer.has("score_threshold")) op.score_threshold = in.layer.real("score_threshold");
  if (in.layer.has("max_output_size")) op.max_boxes_per_class = in.layer.integer("max_output_size");
  set_tops(in, add_list(in, op, declared_capacity(in.layer, 0, 1), list_from_bottoms(in, {0, 3, 1, 2})), nms_order());
}

REQUANT_LAZY layer& add_nms(const node_export& out) {
  const auto op = out.as<ops::suppress_detections>();
  const auto bottoms = bottoms_at(out, {list_part::boxes, list_part::counts, list_part::groups, list_part::scores});
  layer& added = out.add("NMS", bottoms, tops_at(out, nms_order()));
  added.set("method", op.soft_nms_sigma > 0 ? "GAUSSIAN" : "HARD");
  added.set("iou_threshold", op.iou_threshold);
  added.set("soft_nms_sigma", op.soft_nms_sigma);
  added.set("score_threshold", op.score_threshold.value_or(-std::numeric_limits<float>::infinity()));
  added.set("max_output_size", op.max_boxes_per_class.value_or(op.max_boxes));
  added.set("center_point_box", 0);
  out.add_reshape(out.bottom(list_part::groups), out.top(list_part::groups));
  return added;
}

/// It is not told how many boxes each class had, so a class starts where the kept ones of those before it end.
REQUANT_LAZY void import_post_nms1(layer_import& in) {
  const value_id kept = whole_bottom(in, 2);
  const value_id boxes = in.main(ops::gather_detections::name, {real_bottom(in, 0), whole_bottom(in, 1), kept, kept},
                                 {{"max_boxes", in.layer.integer("proposal_cnt")}});
  const std::vector<float> image_size = image_size_of(in.layer);
  check_image_size(image_size);
  in.set_top(0, boxes);
  in.set_top(1, in(ops::mul::name, {boxes, in.real(1.0 / std::ranges::max(image_size))}));
}

/// Compass repeats a class's boxes; this takes as many as were kept.
REQUANT_LAZY void import_post_nms2(layer_import& in) {
  const value_id counts = whole_bottom(in, 1);
  const std::vector operands{real_bottom(in, 0), whole_bottom(in, 5), whole_bottom(in, 2), counts, whole_bottom(in, 3)};
  in.set_top(0, in.main(ops::gather_detections::name, operands, {{"max_boxes", in.layer.integer("proposal_cnt")}}));
  set_zero_top(in, 1);
  const value_id totals = in(ops::reduce_sum::name, {counts, in.integers({1})});
  const std::int64_t images = elements_in(in.layer.top(2));
  const bool has_all = images == extents_of(in.layer.bottom(1), 2)[0];
  in.set_top(2, has_all ? totals : in.slice(totals, 0, in.integers({0}), in.integers({images})));
}

REQUANT_LAZY layer& add_post_nms(const node_export& out) {
  const port boxes = out.top();
  const bool has_counts = out.source.has_input(4);
  require(has_counts || out.source.inputs[2] == out.source.inputs[3], "Compass needs the number of groups");
  const port scores = out.temporary(boxes.with_extents({boxes.extents[0], boxes.extents[1]}));
  layer& added = has_counts ? out.add("PostNMS2", bottoms_at(out, {0, 3, 2, 4, 3, 1}),
                                      {boxes, scores, temporary_integers(out, {1})})
                            : out.add("PostNMS1", bottoms_at(out, {0, 1, 2}), {boxes, out.temporary(boxes)});
  added.set("proposal_cnt", boxes.extents[1]);
  set_image_size(added, {1, 1});
  return added;
}

// ---- GetValidCount and Filter ----

REQUANT_LAZY void import_get_valid_count(layer_import& in) {
  attribute_map attributes{{"score_threshold", in.layer.real("score_threshold")},
                           {"score_index", in.layer.integer("score_index")}};
  if (const std::int64_t column = in.layer.integer("id_index", -1); column >= 0) attributes["id_index"] = column;
  set_tops(in, in.several(ops::get_valid_count::name, {real_bottom(in, 0)}, attributes, 3), {2, 0, 1});
}

REQUANT_LAZY layer& add_get_valid_count(const node_export& out, const port& rows) {
  const auto op = out.as<ops::get_valid_count>();
  layer& added = out.add("GetValidCount", {out.bottom(0)}, {out.top(2), rows, out.top(1)});
  added.set("score_threshold", op.score_threshold);
  added.set("score_index", op.score_index);
  added.set("id_index", op.id_index.value_or(-1));
  return added;
}

REQUANT_LAZY void write_get_valid_count(node_export& out) { add_get_valid_count(out, out.top()); }

REQUANT_LAZY void import_filter(layer_import& in) {
  const std::int64_t count = in.layer.integer("num");
  require(count > 0 && count == std::ssize(in.bottoms()) - 1, "'num' must count the inputs before the selector");
  const auto last = static_cast<std::size_t>(count);
  value_id selector = in.raw(last);
  if (in.layer.bottom(last).is_float())
    selector = in(ops::logical_not::name, {in(ops::equal::name, {selector, in.real(0)})});
  for (std::size_t index = 0; index < last; ++index) {
    const auto outputs =
        in.several(ops::compact::name, {in.raw(index), selector}, {{"axis", in.layer.integer("axis")}}, 2);
    in.set_top(index, outputs[0]);
    in.set_top(last, outputs[1]);
  }
}

REQUANT_LAZY void write_filter(node_export& out) {
  if (out.is_exact()) carry_without_zero_point(out, 0, 0);
  const port count = out.source.has_output(1) ? out.top(1) : temporary_integers(out, {1});
  layer& added = out.add("Filter", bottoms_at(out, {0, 1}), {out.top(), count});
  added.set("num", 1);
  added.set("axis", out.as<ops::compact>().axis);
}

}  // namespace requant::detail::compass
