// The stages that choose among detections, or join them, and leave the boxes as they are. docs/detection.md describes
// their operators.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/kernels/detection/lists.hpp>

namespace requant::detectors {

/// FilterDetections
template <class Real>
struct filter {
  Real threshold{};
  std::array<Real, 2> least_size{};  ///< height and width

  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    if (const list_fault fault = detail::list_reader<Real>::check(image, 0)) return fault;
    const detail::list_reader<Real> given(image, 0);
    detail::list_writer<Real> kept(image);
    given.for_each_group([&](std::size_t index, const detail::detection_group<Real>& group) {
      for (std::size_t i = 0; i < group.scores.size(); ++i) {
        const std::span box = detail::box_at(group.boxes, i);
        const bool is_large = box[2] - box[0] >= least_size[0] && box[3] - box[1] >= least_size[1];
        if (is_large && group.scores[i] > threshold) kept.add(given.labels()[index], box, group.scores[i]);
      }
    });
    return {};
  }
};

/// MergeDetections
template <class Real>
struct merge {
  std::size_t labels = 0;  ///< how many the two lists have room for together

  constexpr detector_room<Real> room() const noexcept { return {.integers = labels}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    if (const list_fault fault = detail::list_reader<Real>::check(image, 0)) return fault;
    if (const list_fault fault = detail::list_reader<Real>::check(image, detail::list_part::all)) return fault;
    const std::array<detail::list_reader<Real>, 2> lists{{{image, 0}, {image, detail::list_part::all}}};
    const auto begin = image.spare_integers.begin();
    const auto end = std::ranges::copy(lists[1].labels(), std::ranges::copy(lists[0].labels(), begin).out).out;
    std::sort(begin, end);

    detail::list_writer<Real> merged(image);
    for (const std::int64_t label : std::span(begin, std::unique(begin, end))) {
      for (const detail::list_reader<Real>& list : lists) {
        list.for_each_group([&](std::size_t index, const detail::detection_group<Real>& group) {
          for (std::size_t i = 0; list.labels()[index] == label && i < group.scores.size(); ++i) {
            merged.add(label, detail::box_at(group.boxes, i), group.scores[i]);
          }
        });
      }
    }
    return {};
  }
};

/// SuppressDetections
template <class Real>
struct suppress_groups {
  static constexpr std::size_t indices = detail::list_part::labels;  ///< the output

  std::size_t boxes = 0;
  std::size_t most = 0;  ///< in each group
  suppressor<Real> suppress;

  constexpr detector_room<Real> room() const noexcept { return {.candidates = boxes}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    if (const list_fault fault = detail::list_reader<Real>::check(image, 0)) return fault;
    const detail::list_reader<Real> given(image, 0);
    const std::span scores = image.output(detail::list_part::scores);
    const std::span counts = image.integer_output(detail::list_part::counts);
    const auto groups = static_cast<std::int64_t>(given.groups());
    if (groups > std::ssize(counts)) return bad_list{{groups, std::ssize(counts)}, bad_list::part::groups_of_output};
    image.integer_output(detail::list_part::groups).front() = groups;

    std::size_t written = 0;
    given.for_each_group([&](std::size_t index, const detail::detection_group<Real>& group) {
      const auto found = detail::scores_above(group.scores, 1, 1, suppress.score_to_beat, image.room);
      for (const auto& kept : suppress(found, group.boxes, std::min(most, scores.size() - written))) {
        std::ranges::copy(detail::box_at(group.boxes, kept.box), &image.output(detail::list_part::boxes)[4 * written]);
        scores[written] = kept.score;
        image.integer_output(indices)[written++] = static_cast<std::int64_t>(kept.box);
        ++counts[index];
      }
    });
    return {};
  }
};

/// GatherDetections
template <class Real>
struct gather_boxes {
  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const std::span boxes = image.input(0);
    const std::span indices = image.integer_input(1);
    const std::span kept = image.integer_input(2);
    const std::span counts = image.integer_input(3);
    const std::int64_t groups = image.integer_input(4).empty() ? std::ssize(kept) : image.integer_input(4).front();
    if (const list_fault fault = detail::check_counts(kept, groups, indices.size())) return fault;
    if (const list_fault fault = detail::check_counts(counts, groups, boxes.size() / 4)) return fault;

    std::size_t written = 0;
    std::int64_t start = 0;
    for (std::size_t group = 0; std::cmp_less(group, groups); start += counts[group++]) {
      const std::int64_t left = std::ssize(boxes) / 4 - start;
      for (std::int64_t i = 0; i < kept[group] && 4 * written < image.output(0).size(); ++i, ++written) {
        const std::int64_t index = indices[written];
        if (index < 0 || index >= left) return bad_list{{index, left}, bad_list::part::index};
        std::ranges::copy(detail::box_at(boxes, static_cast<std::size_t>(start + index)),
                          &image.output(0)[4 * written]);
      }
    }
    return {};
  }
};

/// GetValidCount
template <class Real>
struct valid_rows {
  std::size_t width = 1;
  std::size_t score_column = 0;
  std::size_t id_column = 0;
  bool has_ids = false;
  Real threshold{};

  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    std::ranges::fill(image.output(0), Real(-1));
    std::ranges::fill(image.integer_output(1), -1);
    std::size_t kept = 0;
    for (std::size_t index = 0; index < image.input(0).size() / width; ++index) {
      const std::span row = image.input(0).subspan(index * width, width);
      if (row[score_column] <= threshold || (has_ids && row[id_column] < 0)) continue;
      std::ranges::copy(row, &image.output(0)[kept * width]);
      image.integer_output(1)[kept++] = static_cast<std::int64_t>(index);
    }
    image.integer_output(2).front() = static_cast<std::int64_t>(kept);
    return {};
  }
};

}  // namespace requant::detectors
