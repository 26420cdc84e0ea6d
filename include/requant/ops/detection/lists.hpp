// Lists of detections, which are grouped by class and padded with zeros. A list is five tensors:
//
//   boxes[B, N, 4]   the corners (y1, x1, y2, x2), class after class
//   scores[B, N]
//   counts[B, C]     how many boxes each group has
//   groups[B, 1]     how many groups there are
//   labels[B, C]     the class of each group
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/ops/detection/boxes.hpp>
#include <requant/ops/detection/family.hpp>

namespace requant::detail {

struct list_part {
  enum : std::size_t { boxes, scores, counts, groups, labels, all };
};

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

/// The first `groups` of `counts`, once it is sure that they fit a list of `boxes`.
REQUANT_LAZY std::span<const std::int64_t> checked_counts(std::span<const std::int64_t> counts, std::int64_t groups,
                                                          std::size_t boxes) {
  require(groups >= 0 && std::cmp_less_equal(groups, counts.size()), "a list with room for ", counts.size(),
          " classes cannot have ", groups);
  counts = counts.first(static_cast<std::size_t>(groups));
  std::size_t left = boxes;
  for (const std::int64_t count : counts) {
    require(count >= 0 && std::cmp_less_equal(count, left), "a count of ", count, " does not fit a list of ", boxes,
            " boxes");
    left -= static_cast<std::size_t>(count);
  }
  return counts;
}

/// The detections of one class.
template <class Real>
struct detection_group {
  std::span<const Real> boxes;
  std::span<const Real> scores;
};

/// One image of the list that starts at input `first`.
template <class Real>
class list_reader {
 public:
  list_reader(const image_frame<Real>& image, std::size_t first)
      : all_{image.input(first + list_part::boxes), image.input(first + list_part::scores)},
        counts_(checked_counts(image.integer_input(first + list_part::counts),
                               image.integer_input(first + list_part::groups).front(), all_.scores.size())),
        labels_(image.integer_input(first + list_part::labels)) {}

  std::size_t groups() const noexcept { return counts_.size(); }
  std::span<const std::int64_t> labels() const noexcept { return labels_.first(groups()); }

  /// Calls `visit(index, group)` for each group.
  template <class Visit>
  void for_each_group(const Visit& visit) const {
    std::size_t start = 0;
    for (std::size_t index = 0; index < groups(); ++index) {
      const auto count = static_cast<std::size_t>(counts_[index]);
      visit(index, detection_group<Real>{all_.boxes.subspan(4 * start, 4 * count), all_.scores.subspan(start, count)});
      start += count;
    }
  }

 private:
  detection_group<Real> all_;
  std::span<const std::int64_t> counts_;
  std::span<const std::int64_t> labels_;
};

/// Fills one image of the list that is an operator's outputs. What does not fit is dropped.
template <class Real>
class list_writer {
 public:
  explicit list_writer(const image_frame<Real>& image) noexcept : image_(image) {}

  /// A label other than the last one starts a group.
  void add(std::int64_t label, std::span<const Real> corners, Real score) noexcept {
    const std::span labels = image_.integer_output(list_part::labels);
    const bool starts_group = groups_ == 0 || labels[groups_ - 1] != label;
    if (boxes_ == image_.output(list_part::scores).size() || (starts_group && groups_ == labels.size())) return;
    if (starts_group) labels[groups_++] = label;
    std::ranges::copy(corners, box_at(image_.output(list_part::boxes), boxes_).begin());
    image_.output(list_part::scores)[boxes_++] = score;
    ++image_.integer_output(list_part::counts)[groups_ - 1];
    image_.integer_output(list_part::groups).front() = static_cast<std::int64_t>(groups_);
  }

 private:
  const image_frame<Real>& image_;
  std::size_t boxes_ = 0;
  std::size_t groups_ = 0;
};

}  // namespace requant::detail
