// Writing the layers that choose among detections, in integers. They pad with the code 0.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/compass/ir/rules/detections.hpp>
#include <requant/compass/ir/rules/integer_writers/decoders.hpp>

namespace requant::detail::compass {

REQUANT_LAZY void write_integer_filter_boxes(node_export& out) {
  const auto op = out.as<ops::filter_detections>();
  const port boxes = carry_without_zero_point(out, list_part::boxes, list_part::boxes);
  const port scores = carry_without_zero_point(out, list_part::scores, list_part::scores);
  layer& added = add_filter_boxes(out);
  added.set("score_threshold", threshold_steps(op.score_threshold, scores));
  added.set("min_size", shape{-threshold_steps(-op.min_size[0], boxes), -threshold_steps(-op.min_size[1], boxes)});
}

REQUANT_LAZY void write_integer_region_fuse(node_export& out) {
  for (const std::size_t part : {list_part::boxes, list_part::scores}) {
    const port common = compute_as(out, part, without_zero_point(out.top(part)));
    read_as(out, part, common);
    read_as(out, list_part::all + part, common);
  }
  layer& added = add_region_fuse(out);
  set_multiplier_list(added, {{1, 0}, {1, 0}}, "box_");
  set_multiplier_list(added, {{1, 0}, {1, 0}}, "score_");
}

/// The factor for a score at each share of the joint area, as a mantissa and a shift.
REQUANT_LAZY void set_gaussian_tables(layer& target, double sigma, int bits) {
  const int whole = (1 << bits) - 1;
  std::vector<multiplier> factors;
  for (int share = 0; share <= whole; ++share) {
    const double overlap = static_cast<double>(share) / whole;
    factors.push_back(rescaling(std::exp(-0.5 * overlap * overlap / sigma)));
  }
  const stated_multipliers lists = stated_multipliers::of(factors);
  target.set_constant("gaussian_scale_lut", vector_tensor(lists.mantissas), format_of(dtype::uint16));
  target.set_constant("gaussian_shift_lut", vector_tensor(lists.shifts), format_of(dtype::uint8));
  target.set("soft_nms_sigma_in_shift", bits);
}

/// Areas lose no more bits than it takes for their product with the threshold to fit 32.
REQUANT_LAZY void write_integer_nms(node_export& out) {
  constexpr int overlap_bits = 8;
  const auto op = out.as<ops::suppress_detections>();
  const port given = out.bottom(list_part::boxes);
  const std::int64_t widest = given.codes.max - given.codes.min;
  if (widest > INT16_MAX) read_as(out, list_part::boxes, words(given.scale * INT16_MAX / static_cast<double>(widest)));
  compute_as(out, list_part::boxes, without_zero_point(out.bottom(list_part::boxes)));
  const port scores = carry_without_zero_point(out, list_part::scores, list_part::scores);

  layer& added = add_nms(out);
  const int area_bits = 2 * ceiling_log2(std::min<std::int64_t>(widest, INT16_MAX)) + 1;
  added.set("areas_shift", std::max(area_bits + overlap_bits - 31, 0));
  added.set("iou_thresh_shift", overlap_bits);
  added.set("iou_threshold", round_half_even(std::min(op.iou_threshold, 1.0F) * power_of_two(overlap_bits)));
  added.set("score_threshold",
            op.score_threshold ? threshold_steps(*op.score_threshold, scores) : scores.codes.min - 1);
  set_multiplier(added, {1, 0});
  if (op.soft_nms_sigma > 0) set_gaussian_tables(added, op.soft_nms_sigma, overlap_bits);
}

/// PostNMS2 has no integer form.
REQUANT_LAZY void write_integer_post_nms(node_export& out) {
  if (out.source.has_input(4)) {
    leave_integers(out);
    add_post_nms(out);
    return;
  }
  carry_without_zero_point(out, 0, 0);
  layer& added = add_post_nms(out);
  for (const char* const side : {"h", "w"}) {
    added.set(text("nor_box_scale_", side), 1);
    added.set(text("nor_box_shift_", side), 0);
  }
}

REQUANT_LAZY void write_integer_get_valid_count(node_export& out) {
  const port x = read_as(out, 0, without_zero_point(out.bottom(0)));
  const port rows = out.temporary(x);
  layer& added = add_get_valid_count(out, rows);
  set_typed(added, "score_threshold", threshold_steps(out.as<ops::get_valid_count>().score_threshold, x), "int32");
  add_filled(out, rows, out.reshaped(out.top(1), {x.extents[0], x.extents[1], 1}), out.top());
}

}  // namespace requant::detail::compass
