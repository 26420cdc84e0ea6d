// Writing the layers that turn a detector's predictions into boxes, in integers.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/rules/decoders.hpp>
#include <requant/compass/ir/rules/integer_writers/parameters.hpp>
#include <requant/compass/ir/rules/logic.hpp>
#include <requant/compass/ir/rules/softmax.hpp>

namespace requant::detail::compass {

/// The tables that take a delta to a share of an anchor's size, by which it moves or to which it grows.
class delta_tables {
 public:
  /// A growth of 64 leaves 9 fraction bits.
  static constexpr double most_growth = 63;

  REQUANT_LAZY delta_tables(port deltas, std::vector<float> variances, std::optional<float> max_log_scale = {})
      : deltas_(std::move(deltas)),
        variances_(std::move(variances)),
        most_log_(std::min<double>(std::log(most_growth), max_log_scale.value_or(HUGE_VALF))) {
    double reach = 1;
    for (std::size_t column = 0; column < 4; ++column) {
      for (const float end : {span_of(deltas_).min, span_of(deltas_).max}) {
        reach = std::max(reach, std::abs(share(column, end)));
      }
    }
    shift_ = fraction_bits_for(std::min(reach, most_growth));
  }

  /// The fraction bits of the entries.
  int shift() const noexcept { return shift_; }

  REQUANT_LAZY void set(layer& target, std::string_view key, std::size_t column) const {
    set_table(target, key, deltas_, words(power_of_two(shift_)), [&](double delta) { return share(column, delta); });
  }

  /// All four, of which y is in column 0 or 1.
  REQUANT_LAZY void set_all(layer& target, std::size_t column_of_y = 0) const {
    set(target, "ty_lut", column_of_y);
    set(target, "tx_lut", 1 - column_of_y);
    set(target, "th_lut", 2 + column_of_y);
    set(target, "tw_lut", 3 - column_of_y);
  }

 private:
  REQUANT_LAZY double share(std::size_t column, double delta) const {
    const double scaled = delta * variances_.at(column);
    return column < 2 ? scaled : std::exp(std::min(scaled, most_log_));
  }

  port deltas_;
  std::vector<float> variances_;
  double most_log_;
  int shift_ = 0;
};

/// Stores each column of the node's constant anchors under its key.
REQUANT_LAZY void set_anchor_columns(layer& target, const tensor& anchors, const std::array<const char*, 4>& keys,
                                     const port& like) {
  for (std::size_t column = 0; column < keys.size(); ++column) {
    std::vector<float> numbers;
    for (std::size_t index = column; index < anchors.size(); index += keys.size()) {
      numbers.push_back(anchors.values<float>()[index]);
    }
    set_coded(target, keys[column], vector_tensor(numbers), like);
  }
}

/// Words with a step that is a power of two.
REQUANT_LAZY port pixel_words(double reach) { return words(power_of_two(fraction_bits_for(reach))); }

// ---- BoundingBox and MultiboxTransformLoc, whose boxes are shares of 32767 ----

/// Their anchors become words whose scale is that over a power of two.
REQUANT_LAZY port read_anchors(node_export& out, std::size_t index) {
  const int spare = ceiling_log2(static_cast<std::int64_t>(std::ceil(greatest_magnitude(out.bottom(index)))));
  return read_as(out, index, words(INT16_MAX / power_of_two(spare)));
}

REQUANT_LAZY void set_refinement(layer& target, const port& deltas, const port& anchors,
                                 const std::vector<float>& variances, std::size_t column_of_y) {
  const delta_tables tables(deltas, variances);
  tables.set(target, "th_lut", 2 + column_of_y);
  tables.set(target, "tw_lut", 3 - column_of_y);
  const multiplier down = rescaling(double{variances[column_of_y]} / deltas.scale);
  const multiplier across = rescaling(double{variances[1 - column_of_y]} / deltas.scale);
  const multiplier half{1 << 15, tables.shift() + 16};
  const multiplier whole{static_cast<std::int32_t>(round_half_even(INT16_MAX / anchors.scale)), 0};
  set_multiplier_list(target, {down, across, half, half, whole}, "box_");
  target.set("delta_shift", std::clamp(std::min(down.shift, across.shift) - 1, 0, 15));
}

REQUANT_LAZY void write_integer_bounding_box(node_export& out) {
  const port anchors = read_anchors(out, 1);
  compute_as(out, 0, words(INT16_MAX));
  set_refinement(add_bounding_box(out), out.bottom(0), anchors, out.as<ops::decode_boxes>().variances, 0);
}

/// Compass fills unused rows with the code -1. This gives `rows` the number -1 wherever `marks` has that code.
REQUANT_LAZY void add_filled(const node_export& out, const port& rows, const port& marks, const port& result) {
  const port is_unused = out.temporary(plain_port(dtype::uint8, marks.extents));
  add_logical(out, "LESS", {marks, add_row(out, {0}, marks)}, is_unused, {1, 1});
  add_select(out, {is_unused, add_row(out, {code_for(-1, result)}, result), recoded(out, rows, result)}, result);
}

/// Compass leaves the first column, the class, a whole number.
REQUANT_LAZY void write_integer_multibox(node_export& out) {
  const auto op = out.as<ops::multibox_transform_loc>();
  const port scores = out.bottom(0);
  const port y = out.top();
  const auto score_reach = static_cast<std::int64_t>(std::ceil(greatest_magnitude(scores)));
  require(score_reach <= INT16_MAX, "its scores are too large");
  const port anchors = read_anchors(out, 2);
  const port rows = out.temporary(words(1).with_extents(y.extents));
  layer& added = add_multibox(out, rows);
  set_refinement(added, out.bottom(1), anchors, op.variances, 1);
  set_multiplier(added, rescaling(INT16_MAX / static_cast<double>(score_reach) / scores.scale), "score_");
  set_typed(added, "score_threshold", threshold_steps(op.score_threshold, scores) - scores.zp, "int32");
  const port columns = add_row(out, {INT16_MAX, score_reach, 1, 1, 1, 1}, rows);
  add_filled(out, add_eltwise(out, "MUL", rows, columns, y, rescaling(y.scale / double{INT16_MAX})), rows, y);
}

// ---- DecodeBox and DetectionOutput ----

/// Its anchors are constants of the layer. Compass cannot run it with a threshold of 0.
REQUANT_LAZY void write_integer_decode_box(node_export& out, const ops::decode_detections& op) {
  const tensor anchors = real_constant(out, 2);
  const port scores = carry_without_zero_point(out, 0, list_part::scores);
  const port pixels = pixel_words(std::max<double>(greatest_magnitude(anchors), std::ranges::max(op.image_size)));
  port boxes = plain_port(op.clip ? dtype::int16 : dtype::int32, {});
  boxes.scale = pixels.scale;
  compute_as(out, list_part::boxes, boxes);

  layer& added = add_decode_box(out, op, {scores, out.bottom(1)});
  set_decoding(added, op);
  set_anchor_columns(added, anchors, {"ycenter", "xcenter", "ha", "wa"}, pixels);
  const delta_tables tables(out.bottom(1), op.variances);
  tables.set_all(added);
  added.set("box_shift", tables.shift());
  added.set("image_height", code_for(op.image_size[0], pixels));
  added.set("image_width", code_for(op.image_size[1], pixels));
  const std::int64_t threshold = threshold_steps(op.score_threshold, scores);
  added.set("score_threshold_uint8", threshold == 0 ? 1 : threshold);
}

/// The anchors get the codes of the boxes, so that only the tables' fraction bits are to be shifted out.
REQUANT_LAZY void write_integer_detection_output(node_export& out, const ops::decode_detections& op) {
  const port scores = carry_without_zero_point(out, 0, list_part::scores);
  const double anchors_reach = greatest_magnitude(out.bottom(2)) * (op.center_point_box ? 1.5 : 1);
  const port pixels = pixel_words(std::max<double>(anchors_reach, std::ranges::max(op.image_size)));
  read_as(out, 2, pixels);
  compute_as(out, list_part::boxes, pixels);

  layer& added = add_detection_output(out, op);
  set_decoding(added, op);
  const delta_tables tables(out.bottom(1), op.variances, op.max_log_scale);
  tables.set_all(added, op.x_first ? 1 : 0);
  set_multiplier_list(added, {{1, tables.shift()}, {1, tables.shift()}, {1, 0}}, "box_");
  added.set("delta_shift", shape{0, 0});
  added.set("variance", shape(4, 1));  // the tables hold them, and in Caffe's mode Compass would apply them again
  added.set("height", code_for(op.image_size[0], pixels));
  added.set("width", code_for(op.image_size[1], pixels));
  set_typed(added, "score_threshold", threshold_steps(op.score_threshold, scores), "int32");
}

REQUANT_LAZY void write_integer_decode_detections(node_export& out) {
  const auto op = out.as<ops::decode_detections>();
  if (!op.cap_size) return write_integer_detection_output(out, op);
  if (out.input(2).constant) return write_integer_decode_box(out, op);
  leave_integers(out);
  write_decode_detections(out);
}

// ---- GenerateProposals, Region and HeatmapMaxKeypoint ----

/// In integers the size of a box does not count the pixel at its end.
REQUANT_LAZY void write_integer_generate_proposals(node_export& out) {
  constexpr double whole_overlap = 2048;
  const auto op = out.as<ops::generate_proposals>();
  const tensor anchors = real_constant(out, 2);
  const port pixels = pixel_words(std::max<double>(greatest_magnitude(anchors), std::ranges::max(op.image_size)));
  require(pixels.scale >= 1, "its image is too large");
  carry_without_zero_point(out, 0, 1);
  compute_as(out, 0, pixels);

  layer& added = add_generate_proposals(out, pixels);
  set_anchor_columns(added, anchors, {"xcenter_a_q", "ycenter_a_q", "wa_q", "ha_q"}, pixels);
  const delta_tables tables(out.bottom(1), {1, 1, 1, 1});
  tables.set(added, "xy_lut", 0);
  tables.set(added, "wh_lut", 2);
  added.set("delta_shift", tables.shift());
  added.set("roi_last_shift", tables.shift());
  added.set("anchor_scale", code_for(1, pixels));
  added.set("image_height", round_half_even(op.image_size[0]));
  added.set("image_width", round_half_even(op.image_size[1]));
  added.set("min_size", threshold_steps(op.min_size - 1, pixels));
  added.set("iou_scale", round_half_even(whole_overlap));
  added.set("iou_threshold", round_half_even(op.iou_threshold * whole_overlap));
}

/// Boxes have 14 fraction bits, and scores are shares of the greatest unsigned number as wide as the input.
REQUANT_LAZY void write_integer_region(node_export& out) {
  constexpr int unit_bits = 14;
  constexpr int grid_bits = 15;
  const auto op = out.as<ops::yolo_region>();
  const bool has_bytes = out.bottom(0).format == format_of(dtype::int8);
  const port x = has_bytes ? out.bottom(0) : read_as(out, 0, words_reaching(greatest_magnitude(out.bottom(0))));
  port scores = plain_port(has_bytes ? dtype::uint8 : dtype::uint16, {});
  scores.scale = static_cast<float>(scores.codes.max);
  compute_as(out, list_part::scores, scores);
  const port boxes = compute_as(out, list_part::boxes, words(power_of_two(unit_bits)));
  layer& added = add_region(out);

  const auto sigmoid = [](double logit) { return 1 / (1 + std::exp(-logit)); };
  added.set_constant("score_softmax_lut", exponential_table(x), format_of(dtype::uint32));
  set_table(added, "conf_sigmoid_lut", x, words(power_of_two(unit_bits)), sigmoid);
  added.set("conf_sigmoid_shift", unit_bits);
  // Compass compares it with the score in 256ths, and then with the score's code.
  added.set("obj_thresh",
            has_bytes ? round_half_even(op.score_threshold * 255) - 1 : round_half_even(op.score_threshold * 256));

  set_table(added, "xy_sigmoid_lut", x, boxes, [&](double logit) { return sigmoid(logit) + op.centre_offset; });
  const delta_tables growth(x, {0, 0, 1, 1});
  growth.set(added, "wh_exp_lut", 2);
  added.set("wh_exp_scale", 1);
  added.set("wh_exp_shift", 0);
  const tensor anchors = vector_tensor(op.anchors);
  const int anchor_bits = fraction_bits_for(greatest_magnitude(anchors));
  require(anchor_bits + growth.shift() >= unit_bits, "its anchors are too large");
  set_coded(added, "qanchors_lut", anchors, words(power_of_two(anchor_bits)));
  for (const auto& [side, cells] : {std::pair{"h", x.extents[1]}, std::pair{"w", x.extents[2]}}) {
    added.set(text("grid_", side, "_scale"), round_half_even(power_of_two(grid_bits) / static_cast<double>(cells)));
    added.set(text("grid_", side, "_shift"), grid_bits);
    added.set(text("anchors_exp_", side, "_shift"), anchor_bits + growth.shift() - unit_bits);
  }
  added.set("row_shift", unit_bits);
  added.set("col_shift", unit_bits);
}

/// Compass takes the whole parts of a heatmap in floats but not in integers, so a table does. It gives bytes, since the
/// fit overflows on more.
REQUANT_LAZY void write_integer_heatmap(node_export& out) {
  const port given = out.bottom(0);
  port maps = plain_port(span_of(given).min < 0 ? dtype::int8 : dtype::uint8, given.extents);
  maps.scale = static_cast<float>(std::min(static_cast<double>(maps.codes.max) / greatest_magnitude(given), 1.0));
  layer& whole_parts = out.add("Trunc", {given}, {out.temporary(maps)});
  const double slack = std::min(power_of_two(std::max(given.format.bits - most_table_bits, -1)) / given.scale, 0.5);
  set_table(whole_parts, "lut", given, maps, [&](double x) { return std::trunc(x + std::copysign(slack, x)); });
  out.substitute_bottom(0, whole_parts.top());
  layer& added = add_heatmap(out);
  set_multiplier(added, rescaling(double{out.top(0).scale} / maps.scale), "score_");
  const auto side = static_cast<double>(maps.extents[1]);
  set_multiplier(added, rescaling(double{out.top(1).scale} / out.bottom(1).scale / side), "box_");
}

}  // namespace requant::detail::compass
