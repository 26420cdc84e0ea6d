// The post-process of SSD detectors: it decodes boxes and suppresses those that overlap, in float32.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/tflite/custom_options.hpp>
#include <requant/formats/tflite/import/movement.hpp>
#include <requant/formats/tflite/operator_import.hpp>

namespace requant::detail::tflite::reading {

REQUANT_LAZY value_id columns_of(settled_builder& add, value_id x, std::int64_t first, std::int64_t end) {
  slice_bounds bounds;
  bounds.add(add.extents(x).size() - 1, first, end);
  return bounds.of(add, x);
}

/// Offsets [1, N, 4 or more] from anchors [N, 4], both as (y, x, height, width), to corners [1, N, 4].
REQUANT_LAZY value_id decoded_boxes(operator_import& in, const custom_options& options) {
  std::vector<float> divisors;
  for (const char* name : {"y_scale", "x_scale", "h_scale", "w_scale"}) {
    divisors.push_back(convert_element<float>(options.at(name)));
  }
  const value_id given = columns_of(in, in.reals(in.input(0)), 0, 4);
  const value_id offsets = in(ops::div::name, {given, in.make.constant(vector_tensor(divisors))});
  const value_id anchors = in.reals(in.input(2));
  require(in.extents(anchors) == shape{in.extents(offsets)[1], 4}, "its anchors do not fit its boxes");
  const value_id sizes = columns_of(in, anchors, 2, 4);
  const value_id moves = in(ops::mul::name, {columns_of(in, offsets, 0, 2), sizes});
  const value_id centres = in(ops::add::name, {moves, columns_of(in, anchors, 0, 2)});
  const value_id growth = in(ops::exp::name, {columns_of(in, offsets, 2, 4)});
  const value_id halves = in(ops::mul::name, {growth, in(ops::mul::name, {sizes, in.make.real(0.5)})});
  return in(ops::concat::name, {in(ops::sub::name, {centres, halves}), in(ops::add::name, {centres, halves})},
            {{"axis", 2}});
}

REQUANT_LAZY std::int64_t count_option(double given, std::string_view name) {
  require(1 <= given && given <= 1 << 16, "option '", name, "' must be from 1 to 65536");
  return nearest(given);
}

/// The outputs are the boxes, their classes, their scores and their number. Zeros fill the places that are left.
///
/// The regular form suppresses each class by itself. The fast one gives each box its best class, and suppresses all
/// together. How many boxes survive depends on the data, so the nodes after the suppression are not settled.
REQUANT_LAZY void import_detection_postprocess(operator_import& in) {
  const custom_options options(in.source[operator_fields::custom_options]);
  const std::int64_t most = count_option(options.at("max_detections"), "max_detections");
  const std::int64_t classes = count_option(options.at("num_classes"), "num_classes");
  const bool is_regular = options.find("use_regular_nms").value_or(0) != 0;
  require(options.at("max_classes_per_detection") == 1, "more than one class for a detection is not supported");
  const shape table_shape = in.extents_of_rank(in.input(1), 3);
  require(in.extents_of_rank(in.input(0), 3)[0] == 1 && table_shape[0] == 1, "it takes one image");
  require(table_shape[1] == in.extents(in.input(0))[1] && table_shape[2] >= classes, "its scores do not fit its boxes");

  const value_id boxes = decoded_boxes(in, options);
  const value_id by_class = columns_of(in, in.reals(in.input(1)), table_shape[2] - classes, table_shape[2]);
  const value_id best_classes = in.reshape(in(ops::arg_max::name, {by_class}, {{"axis", 2}}), {-1});
  const value_id scores =
      in.transpose(is_regular ? by_class : in(ops::reduce_max::name, {by_class, in.make.integers({2})}), {0, 2, 1});
  const std::int64_t for_each =
      is_regular ? count_option(options.find("detections_per_class").value_or(100), "detections_per_class") : most;
  constexpr float lowest = std::numeric_limits<float>::lowest();
  const float to_beat = std::nextafter(convert_element<float>(options.at("nms_score_threshold")), lowest);

  const node_builder& make = in.make;
  const value_id overlap = make.real(convert_element<float>(options.at("nms_iou_threshold")));
  const value_id rows =  // of (image, class, box)
      make.main(ops::non_max_suppression::name, {boxes, scores, make.integer(for_each), overlap, make.real(to_beat)});
  const auto column = [&](std::int64_t index) {
    return make(ops::gather::name, {rows, make.integer(index)}, {{"axis", 1}});
  };
  const auto filled = [&](value_id list, const shape& extents, float filler) {
    return make.concat({list, make.constant(broadcast_to(scalar_tensor(filler), extents))});
  };
  const value_id kept_scores = make(ops::gather_nd::name, {scores, rows});
  const node ranking{.op = std::string(ops::top_k::name),
                     .inputs = {filled(kept_scores, {most}, lowest), make.integers({most})}};
  const value_id order = make.with_bodies(ranking, 2)[1];
  const auto ranked = [&](value_id list, const shape& extents) {
    return make.unsqueeze(make(ops::gather::name, {filled(list, extents, 0), order}), {0});
  };
  const value_id kept_boxes = make(ops::gather::name, {make.reshape(boxes, {make.integers({-1, 4})}), column(2)});
  const value_id kept_classes = is_regular ? column(1) : make(ops::gather::name, {best_classes, column(2)});
  const value_id count = make(ops::min::name, {make.extent(rows, 0), make.integers({most})});
  const std::array results{ranked(kept_boxes, {most, 4}), ranked(make.cast(kept_classes, dtype::float32), {most}),
                           ranked(kept_scores, {most}), make.cast(count, dtype::float32)};
  in.skip_added_nodes();

  const std::array<shape, 4> extents{shape{1, most, 4}, shape{1, most}, shape{1, most}, shape{1}};
  for (std::size_t index = 0; index < results.size(); ++index) {
    in.model.values[results[index]].extents = extents[index];
    in.bind(results[index], index);
  }
}

REQUANT_LAZY rule_table<operator_reader> detection_readers() {
  static constexpr format_rule<operator_reader> rules[] = {
      {"custom TFLite_Detection_PostProcess", import_detection_postprocess},
  };
  return rules;
}

}  // namespace requant::detail::tflite::reading
