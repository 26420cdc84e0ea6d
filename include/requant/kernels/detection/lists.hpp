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

#include <requant/kernels/detection/detect.hpp>

namespace requant::detail {

struct list_part {
  enum : std::size_t { boxes, scores, counts, groups, labels, all };
};

/// Whether there are `groups` counts, and they fit a list of `boxes`.
constexpr list_fault check_counts(std::span<const std::int64_t> counts, std::int64_t groups,
                                  std::size_t boxes) noexcept {
  if (groups < 0 || groups > std::ssize(counts)) return bad_list{{groups, std::ssize(counts)}, bad_list::part::groups};
  const auto room = static_cast<std::int64_t>(boxes);
  std::int64_t left = room;
  for (const std::int64_t count : counts.first(static_cast<std::size_t>(groups))) {
    if (count < 0 || count > left) return bad_list{{count, room}, bad_list::part::count};
    left -= count;
  }
  return {};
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
  /// The list is sound, as `check` tells.
  list_reader(const image_frame<Real>& image, std::size_t first) noexcept
      : all_{image.input(first + list_part::boxes), image.input(first + list_part::scores)},
        counts_(image.integer_input(first + list_part::counts)
                    .first(static_cast<std::size_t>(image.integer_input(first + list_part::groups).front()))),
        labels_(image.integer_input(first + list_part::labels)) {}

  static list_fault check(const image_frame<Real>& image, std::size_t first) noexcept {
    return check_counts(image.integer_input(first + list_part::counts),
                        image.integer_input(first + list_part::groups).front(),
                        image.input(first + list_part::scores).size());
  }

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
