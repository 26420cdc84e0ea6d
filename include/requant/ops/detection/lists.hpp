// The shapes of lists of detections, which kernels/detection/lists.hpp describes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/kernels/detection/lists.hpp>
#include <requant/ops/detection/boxes.hpp>
#include <requant/ops/detection/family.hpp>

namespace requant::detail {

/// Checks the list that starts at input `first`, but for its labels, and returns its C.
REQUANT_LAZY std::int64_t check_unlabelled_list(const shape_context& context, std::size_t first) {
  const std::int64_t images = extents_of_rank(context, 0, "boxes", 3).front();
  const std::int64_t boxes = extents_of_rank(context, first + list_part::boxes, "boxes", 3)[1];
  const std::int64_t groups = extents_of_rank(context, first + list_part::counts, "counts", 2)[1];
  expect_reals(context, first + list_part::boxes, "boxes", {images, boxes, 4});
  expect_reals(context, first + list_part::scores, "scores", {images, boxes});
  expect_integers(context, first + list_part::counts, "counts", {images, groups});
  expect_integers(context, first + list_part::groups, "numbers of groups", {images, 1});
  return groups;
}

REQUANT_LAZY std::int64_t check_list(const shape_context& context, std::size_t first) {
  const std::int64_t groups = check_unlabelled_list(context, first);
  expect_integers(context, first + list_part::labels, "labels", {context.input(0).extents.front(), groups});
  return groups;
}

/// All the outputs but the labels.
REQUANT_LAZY void set_unlabelled_list(const list_capacity& capacity, shape_context& context) {
  const operand& x = context.input(0);
  const std::int64_t images = x.extents.front();
  require_outputs(context, list_part::all);
  context.set_output(list_part::boxes, x.type, {images, capacity.max_boxes, 4});
  context.set_output(list_part::scores, x.type, {images, capacity.max_boxes});
  context.set_output(list_part::counts, dtype::int64, {images, capacity.max_classes});
  context.set_output(list_part::groups, dtype::int64, {images, 1});
}

REQUANT_LAZY void set_list(const list_capacity& capacity, shape_context& context) {
  set_unlabelled_list(capacity, context);
  context.set_output(list_part::labels, dtype::int64, {context.input(0).extents.front(), capacity.max_classes});
}

}  // namespace requant::detail
