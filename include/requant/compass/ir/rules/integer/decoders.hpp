// The layers that turn a detector's predictions into boxes, in the integers of a quantized model. Boxes lie on the last
// axis, which is 1 for one coordinate.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/compass/ir/rules/decoders.hpp>
#include <requant/compass/ir/rules/integer/selection.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// A box or an anchor along one axis.
struct interval {
  term centre;
  term size;

  /// Of boxes that are given by their corners.
  REQUANT_LAZY static interval of_corners(const term& boxes, std::int64_t axis) {
    const term low = boxes.at(axis, -1);
    const term high = boxes.at(axis + 2, -1);
    return {(low + high) >> 1, high - low};
  }

  REQUANT_LAZY static interval stored(layer_import& in, std::string_view centre, std::string_view size) {
    return {stored_term(in, centre).shaped({-1, 1}), stored_term(in, size).shaped({-1, 1})};
  }
};

/// The low and the high end along one axis.
using box_ends = std::array<term, 2>;

REQUANT_LAZY box_ends ends_around(const term& centre, const term& half, code_range bounds) {
  return {(centre - half).within(bounds), (centre + half).within(bounds)};
}

REQUANT_LAZY term corners_from(layer_import& in, const box_ends& first, const box_ends& second) {
  return {in, in.concat({first[0], second[0], first[1], second[1]}, -1)};
}

/// Column `column` of `deltas`, which holds the codes of bottom 1, in the table `key`.
REQUANT_LAZY term delta_through(layer_import& in, const term& deltas, std::int64_t column, std::string_view key) {
  const element_format& format = in.layer.bottom(1).format;
  return (deltas.at(column, -1) - format.codes().min).through(key, format.bits);
}

/// An anchor under its deltas along axis 0 or 1, by tables that have `shift` fraction bits.
REQUANT_LAZY interval moved_by_tables(layer_import& in, const interval& anchor, const term& deltas, std::int64_t axis,
                                      std::array<const char*, 2> tables, std::int64_t shift) {
  return {((delta_through(in, deltas, axis, tables[0]) * anchor.size) >> shift) + anchor.centre,
          (delta_through(in, deltas, axis + 2, tables[1]) * anchor.size) >> shift};
}

/// The same for the anchors and tables that DecodeBox and Proposal store.
REQUANT_LAZY interval stored_anchor_moved(layer_import& in, std::int64_t axis, std::int64_t shift) {
  const interval anchor = axis == 0 ? interval::stored(in, "ycenter", "ha") : interval::stored(in, "xcenter", "wa");
  return moved_by_tables(in, anchor, codes_of(in, 1), axis,
                         axis == 0 ? std::array{"ty_lut", "th_lut"} : std::array{"tx_lut", "tw_lut"}, shift);
}

/// x / 2^shift, ties towards +infinity.
REQUANT_LAZY term rounded_up_by(const term& x, std::int64_t shift) {
  require(shift >= 0 && shift < 63, "a shift of ", shift, " is out of range");
  return (x + (std::int64_t{1} << shift) / 2) >> shift;
}

// ---- BoundingBox and MultiboxTransformLoc ----

/// One axis of boxes in [0, 32767]. `column` is that of the operands, and `axis` 0 for y and 1 for x.
REQUANT_LAZY box_ends refined_ends(layer_import& in, std::size_t anchors, const term& deltas, std::int64_t column,
                                   std::size_t axis) {
  const std::vector<multiplier> scales = listed_multipliers(in.layer, 5, "box_");
  const multiplier of_centre = scales[axis];
  const multiplier of_size = scales[axis + 2];
  const std::int64_t early = shift_in(in.layer, "delta_shift");
  const int bits = in.layer.bottom(anchors).format.bits;
  require(bits <= 16 && in.layer.bottom(1).format.bits <= 16, "its operands have more than 16 bits");
  const interval anchor = interval::of_corners(steps_of(in, anchors), column);
  const term movement = (deltas.at(column, -1) + in.layer.bottom(1).zp) * ((anchor.size * of_centre.mantissa) >> early);
  const term centre = (rounded_up_by(movement, of_centre.shift - early) + anchor.centre)
                          .within(code_range::of_width(bits + in.layer.bottom(1).format.bits, true));
  const term growth = (delta_through(in, deltas, column + 2, axis == 0 ? "th_lut" : "tw_lut") * of_size.mantissa) >> 16;
  const term half = ((anchor.size * growth) >> (of_size.shift - 16)).within(code_range::of_width(bits, false));
  const auto finished = [&](const term& end) {
    const term product = end * scales[4].mantissa;
    return (scales[4].shift > 1 ? rounded_up_by(product, scales[4].shift) : product >> scales[4].shift)
        .within({0, INT16_MAX});
  };
  return {finished(centre - half), finished(centre + half)};
}

REQUANT_LAZY void exact_bounding_box(layer_import& in) {
  const term deltas = codes_of(in, 1);
  in.set_top(0, corners_from(in, refined_ends(in, 0, deltas, 0, 0), refined_ends(in, 0, deltas, 1, 1)));
}

REQUANT_LAZY void exact_multibox(layer_import& in) {
  const shape given = extents_of(in.layer.bottom(0), 3);
  require(given[1] > 1, "it has no class but the background");
  const shape rows{given[0], given[2], 1};
  const term scores = codes_of(in, 0).gathered(counting(in, 1, given[1] - 1), 1);
  const term best = scores.greatest({1}).shaped(rows);
  const multiplier scale = stored_multiplier(in.layer, "score_");
  const term deltas = codes_of(in, 1).shaped({given[0], given[2], 4});
  const term all(
      in, in.concat({scores.apply(ops::arg_max::name, {}, {{"axis", 1}}).shaped(rows),
                     (((best + in.layer.bottom(0).zp) * scale.mantissa) >> scale.shift).within(in.layer.top().codes),
                     corners_from(in, refined_ends(in, 2, deltas, 0, 1), refined_ends(in, 2, deltas, 1, 0))},
                    2));
  const term kept = best.exceeds(number_in(in.layer, "score_threshold_value")).shaped({given[0], given[2]});
  const selection chosen = selection::first_of(in, kept, given[2]);
  set_tops(in, {chosen.taken(in, all, -1), chosen.count()}, {0, 1});
}

// ---- DecodeBox, DetectionOutput and Proposal ----

/// The last `classes` columns of scores[B, N, K], as [B, classes, N].
REQUANT_LAZY term scores_by_class(layer_import& in, const term& scores, std::int64_t classes) {
  const std::int64_t columns = scores.extents().at(2);
  require(0 < classes && classes <= columns, classes, " classes do not fit ", columns, " scores");
  return scores.gathered(counting(in, columns - classes, classes), 2).permuted({0, 2, 1});
}

/// `listed_by_class` for the scores above a threshold. Of too many it keeps the best.
REQUANT_LAZY std::vector<value_id> best_by_class(layer_import& in, const term& boxes, const term& scores,
                                                 std::int64_t threshold, list_capacity capacity) {
  const term flat = scores.shaped({scores.extents()[0], -1});
  const term kept = best_of(in, flat, flat.exceeds(threshold), capacity.max_boxes);
  return listed_by_class(in, boxes, scores, kept.shaped(scores.extents()), capacity);
}

REQUANT_LAZY void exact_decode_box(layer_import& in) {
  require(in.bottoms().size() == 2, "its anchors must be constants of the layer");
  const auto ends_along = [&](std::int64_t axis, std::string_view side) {
    const code_range image{0, number_in(in.layer, side)};
    const interval box = stored_anchor_moved(in, axis, shift_in(in.layer, "box_shift"));
    return ends_around(box.centre, box.size.within(image) >> 1, in.layer.flag("clip", true) ? image : qint<32>::codes);
  };
  const term boxes = corners_from(in, ends_along(0, "image_height"), ends_along(1, "image_width"));
  const term scores = scores_by_class(in, steps_of(in, 0), in.layer.integer("class_num"));
  set_tops(
      in,
      best_by_class(in, boxes, scores, number_in(in.layer, "score_threshold_uint8"), declared_capacity(in.layer, 0, 1)),
      decode_box_order());
}

/// Its corners are exact in halves, and rounded at the end.
REQUANT_LAZY void exact_proposal(layer_import& in) {
  const shape given = extents_of(in.layer.bottom(0), 3);
  const auto ends_along = [&](std::int64_t axis, std::string_view side) {
    const interval box = stored_anchor_moved(in, axis, shift_in(in.layer, "box_shift_value"));
    const box_ends halves = ends_around(box.centre * 2, box.size, {0, 2 * number_in(in.layer, side)});
    return box_ends{halves[0].rounded_by(1), halves[1].rounded_by(1)};
  };
  const term boxes = corners_from(in, ends_along(0, "height"), ends_along(1, "width"));
  const term scores = codes_of(in, 0).at(1, 2).shaped({given[0], given[1]});
  const term kept = scores.exceeds(number_in(in.layer, "score_threshold_value"));
  const selection chosen = selection::first_of(in, kept, extents_of(in.layer.top(1), 3)[1]);
  const term ones = numbered_term(in, in.layer.top(3).extents) * 0 + 1;
  set_tops(in, {chosen.taken(in, scores), chosen.taken(in, boxes), chosen.count(), ones}, {0, 1, 2, 3});
}

/// The multipliers are those of the sizes, of the movements and of the proposals' centres.
REQUANT_LAZY void exact_detection_output(layer_import& in) {
  const std::vector<multiplier> scales = listed_multipliers(in.layer, 3, "box_");
  const shape early = integer_pair(in.layer, "delta_shift");
  const std::int64_t classes = classes_past_background(in.layer.bottom(0));
  const shape given = extents_of(in.layer.bottom(1), 4);
  require(given[2] >= classes, "there are deltas for ", given[2], " of ", classes, " classes");
  const term deltas = codes_of(in, 1).gathered(counting(in, given[2] - classes, classes), 2).permuted({0, 2, 1, 3});
  const bool is_x_first = in.layer.word("anchor_mode", "") == "CAFFE_DETECTION";
  const auto ends_along = [&](std::int64_t axis, std::array<const char*, 2> tables, std::string_view side) {
    const std::int64_t column = is_x_first ? 1 - axis : axis;
    const interval proposal = interval::of_corners(codes_of(in, 2).shaped({-1, 1, given[1], 4}), column);
    const auto times_size = [&](const term& factor, std::size_t stage) {
      require(qint<8>::codes.contains(early[stage]), "'delta_shift' is out of range");
      const term narrow = ((factor * scales[stage].mantissa) >> early[stage]).within(qint<16>::codes);
      return rounded_up_by(narrow * proposal.size, scales[stage].shift - early[stage]);
    };
    const term centre = times_size(delta_through(in, deltas, column, tables[0]), 1) +
                        proposal.centre.scaled(scales[2]).within(qint<16>::codes);
    return ends_around(centre, times_size(delta_through(in, deltas, column + 2, tables[1]), 0) >> 1,
                       {0, number_in(in.layer, side)});
  };
  const term boxes =
      corners_from(in, ends_along(0, {"ty_lut", "th_lut"}, "height"), ends_along(1, {"tx_lut", "tw_lut"}, "width"));
  const term scores = scores_by_class(in, codes_of(in, 0), classes);
  const term kept = scores.exceeds(number_in(in.layer, "score_threshold_value"));
  set_tops(in, listed_by_class(in, boxes, scores, kept, declared_capacity(in.layer, 1, 2)), scores_first());
}

// ---- GenerateProposals and Region ----

/// Its areas lose 15 bits, and its threshold has 11 fraction bits.
REQUANT_LAZY void exact_generate_proposals(layer_import& in) {
  const std::int64_t images = extents_of(in.layer.bottom(0), 4)[0];
  const std::int64_t pixel = number_in(in.layer, "anchor_scale");
  const term deltas = codes_of(in, 1).shaped({images, -1, 4});
  const auto ends_along = [&](std::int64_t axis, const interval& anchor, std::string_view side) {
    const interval box =
        moved_by_tables(in, anchor, deltas, axis, {"xy_lut", "wh_lut"}, shift_in(in.layer, "delta_shift"));
    return ends_around(box.centre, box.size / 2, {0, (number_in(in.layer, side) - 1) * pixel});
  };
  const term all_boxes = corners_from(in, ends_along(0, interval::stored(in, "xcenter_a_q", "wa_q"), "image_width"),
                                      ends_along(1, interval::stored(in, "ycenter_a_q", "ha_q"), "image_height"));
  const term all_scores = codes_of(in, 0).shaped({images, -1});
  const term places = places_of_best(in, all_scores, count_of(in.layer, "pre_nms_topn"));
  const selection best{places, places * 0 + 1};
  const term boxes = best.taken(in, all_boxes);
  const term shorter_side = interval::of_corners(boxes, 0).size.at_most(interval::of_corners(boxes, 1).size);
  const std::int64_t most = count_of(in.layer, "post_nms_topn");
  const suppression_problem problem{.boxes = boxes,
                                    .scores = best.taken(in, all_scores),
                                    .alive = shorter_side.exceeds(number_in(in.layer, "min_size")).shaped({images, -1}),
                                    .classes = places * 0,
                                    .area_shift = 15,
                                    .most_of_class = most,
                                    .places = most};
  const auto [kept, scores] = suppressed(in, problem, hard_suppression(number_in(in.layer, "iou_threshold"), 11));
  set_tops(in, {scores, kept.taken(in, boxes), kept.used * 0, kept.count()}, {0, 1, 2, 3});
}

/// A score is an anchor's confidence times its softmax over the classes.
REQUANT_LAZY term region_scores(layer_import& in, const term& rows) {
  const element_format& format = in.layer.bottom(0).format;
  require(format.bits <= 16 && rows.extents()[2] > 5, "its input must have classes, and at most 16 bits");
  const std::int64_t highest = (std::int64_t{1} << format.bits) - 1;
  const term classes = rows.gathered(counting(in, 5, rows.extents()[2] - 5), 2);
  const term powers = (classes - classes.greatest({2}) + highest).through("score_softmax_lut", format.bits);
  const term total = powers.sum({2}).at_least(1);
  const term confidence = (rows.at(4, 2) - format.codes().min).through("conf_sigmoid_lut", format.bits);
  const term product = (powers * confidence) >> shift_in(in.layer, "conf_sigmoid_shift");
  return product * product.exceeds((total * number_in(in.layer, "obj_thresh")) >> 8) * highest / total;
}

REQUANT_LAZY void exact_region(layer_import& in) {
  const layer& source = in.layer;
  const shape x = extents_of(source.bottom(0), 5);
  const int bits = source.bottom(0).format.bits;
  const term rows = codes_of(in, 0).shaped({x[0], -1, x[4]});
  const term scores = region_scores(in, rows).permuted({0, 2, 1});
  const term item = numbered_term(in, {x[1] * x[2] * x[3], 1});
  const auto remainder = [&](const term& number, std::int64_t count) { return number - number / count * count; };
  const auto ends_along = [&](std::int64_t column, const term& cell, const std::string& side, const char* unit_key) {
    const auto in_table = [&](std::int64_t index, const char* key) {
      return (rows.at(index, 2) + (std::int64_t{1} << (bits - 1))).through(key, bits);
    };
    const auto over_grid = [&](const term& cells) {
      return (cells * number_in(source, "grid_" + side + "_scale")) >> shift_in(source, "grid_" + side + "_shift");
    };
    const std::int64_t unit = shift_in(source, unit_key);
    const term anchor = over_grid(stored_term(in, "qanchors_lut").gathered(remainder(item, x[3]) * 2 + column));
    const term growth =
        (in_table(column + 2, "wh_exp_lut") * number_in(source, "wh_exp_scale")) >> shift_in(source, "wh_exp_shift");
    const term size = (anchor * growth) >> shift_in(source, "anchors_exp_" + side + "_shift");
    return ends_around(over_grid((cell << unit) + in_table(column, "xy_sigmoid_lut")), size >> 1,
                       {0, std::int64_t{1} << unit});
  };
  const term boxes = corners_from(in, ends_along(1, item / (x[2] * x[3]), "h", "row_shift"),
                                  ends_along(0, remainder(item / x[3], x[2]), "w", "col_shift"));
  set_tops(in, best_by_class(in, boxes, scores, number_in(source, "obj_thresh"), declared_capacity(source, 1, 2)),
           scores_first());
}

}  // namespace requant::detail::compass
