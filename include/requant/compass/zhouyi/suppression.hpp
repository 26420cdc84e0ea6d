// ONNX's NonMaxSuppression gives as many rows as it keeps, and Compass IR has only fixed shapes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/analysis/infer.hpp>
#include <requant/core/some_names.hpp>
#include <requant/formats/common/node_builder.hpp>

namespace requant::detail::zhouyi {

/// The same suppression with each class of each image as a list of its own, if its settings and shapes are fixed.
REQUANT_LAZY std::optional<ops::suppress_detections> fixed_suppression(const node& subject, const graph& model) {
  if (!subject.is<ops::non_max_suppression>() || !has_static_shape(model.values[subject.inputs[1]]))
    return std::nullopt;
  std::vector<std::optional<double>> settings;  // the most boxes, the overlap and the score
  for (std::size_t index = 2; index <= 4; ++index) {
    const shared_tensor given =
        subject.has_input(index) ? model.values[subject.inputs[index]].constant : share(tensor(dtype::float32, {0}));
    if (!given) return std::nullopt;
    settings.push_back(given->size() > 0 ? std::optional(to_vector<double>(*given).front()) : std::nullopt);
  }
  ops::suppress_detections op;
  const auto boxes = static_cast<double>(model.values[subject.inputs[1]].extents->at(2));
  op.max_boxes = static_cast<std::int64_t>(std::min(settings[0].value_or(0), boxes));
  op.max_classes = 1;
  op.iou_threshold = static_cast<float>(settings[1].value_or(0));
  if (settings[2]) op.score_threshold = static_cast<float>(*settings[2]);
  return op.max_boxes > 0 ? std::optional(op) : std::nullopt;
}

/// Computes the node's rows, with zeros after those that it keeps, and returns their count.
REQUANT_LAZY value_id add_padded_rows(graph& model, const node& subject, const ops::suppress_detections& op) {
  const node_builder make(model, subject.name);
  const shape given = *model.values[subject.inputs[1]].extents;  // images, classes, boxes
  const std::int64_t lists = given[0] * given[1];
  const auto shaped = [&](value_id x, const shape& extents) { return make.reshape(x, {make.integers(extents)}); };
  const auto each_list = [&](std::int64_t number) {
    return make.constant(tensor(shape{lists, 1}, shape(lists, number)));
  };

  value_id boxes = subject.inputs[0];
  if (subject.as<ops::non_max_suppression>().center_point_box) {
    const std::vector<float> to_corners{1, 0, -0.5F, 0, 0, 1, 0, -0.5F, 1, 0, 0.5F, 0, 0, 1, 0, 0.5F};
    boxes = make(ops::linear::name, {boxes, make.constant(tensor(shape{4, 4}, to_corners))});
  }
  if (given[1] > 1)
    boxes = shaped(make(ops::tile::name, {boxes, make.integers({1, given[1], 1})}), {lists, given[2], 4});
  const std::vector<value_id> kept = make.with_bodies(
      {.op = std::string(ops::suppress_detections::name),
       .inputs = {boxes, shaped(subject.inputs[1], {lists, given[2]}), each_list(given[2]), each_list(1)},
       .attributes = to_attributes(op)},
      5);

  shape owners;  // the image and the class of each place
  shape places;
  for (std::int64_t place = 0; place < lists * op.max_boxes; ++place) {
    const std::int64_t list = place / op.max_boxes;
    owners.insert(owners.end(), {list / given[1], list % given[1]});
    places.push_back(place % op.max_boxes);
  }
  const std::int64_t room = std::ssize(places);
  const value_id rows = make.concat({make.constant(tensor(shape{room, 2}, owners)), shaped(kept[4], {room, 1})}, 1);
  const value_id is_used = make(ops::less::name, {make.constant(tensor(shape{lists, op.max_boxes}, places)), kept[2]});
  const value_id count = model.add_value({model.values[subject.outputs[0]].name + ":count", dtype::int64, shape{1}});
  model.nodes.push_back({subject.name + "/Compact",
                         std::string(ops::compact::name),
                         {rows, shaped(is_used, {room})},
                         {subject.outputs[0], count}});
  return count;
}

/// Gives each NonMaxSuppression of the main graph room for all that it may keep, and the model an output that counts
/// the rows in use. Returns a note, if there were any.
REQUANT_LAZY std::optional<std::string> pad_suppressions(graph& model) {
  std::vector<std::string> counts;
  for (node& current : std::exchange(model.nodes, {})) {
    if (const std::optional<ops::suppress_detections> op = fixed_suppression(current, model)) {
      model.outputs.push_back(add_padded_rows(model, current, *op));
      counts.push_back(model.values[model.outputs.back()].name);
    } else {
      model.nodes.push_back(std::move(current));
    }
  }
  if (counts.empty()) return std::nullopt;
  return "padded the rows of NonMaxSuppression with zeros; the new output " + some_names(counts) +
         " counts those in use";
}

}  // namespace requant::detail::zhouyi
