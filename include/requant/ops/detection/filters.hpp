// Operators that choose among detections, or join them, and leave the boxes as they are.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/ops/detection/family.hpp>
#include <requant/ops/detection/lists.hpp>
#include <requant/ops/detection/selection.hpp>

namespace requant {
namespace detail {

/// The boxes and the scores of a list keep their codes.
REQUANT_LAZY void pass_list_through(quantize_context& context) {
  for (const std::size_t part : {list_part::boxes, list_part::scores}) {
    context.set_output(part, context.quantize_input(part, 16));
  }
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<filter_detections, Lazy> : detail::detector<filter_detections> {
  void infer(shape_context& context) const {
    detail::check_list(context, 0);
    detail::require(min_size.size() == 2, "attribute 'min_size' needs 2 numbers");
    detail::set_list(*this, context);
  }

  void quantize(quantize_context& context) const { detail::pass_list_through(context); }

  template <class Real>
  detail::image_function<Real> plan(plan_context&) const {
    const Real threshold = detail::real_from<Real>(score_threshold);
    const Real height = detail::real_from<Real>(min_size[0]);
    const Real width = detail::real_from<Real>(min_size[1]);
    return [=](const detail::image_frame<Real>& image) {
      const detail::list_reader<Real> given(image, 0);
      detail::list_writer<Real> kept(image);
      given.for_each_group([&](std::size_t index, const detail::detection_group<Real>& group) {
        for (std::size_t i = 0; i < group.scores.size(); ++i) {
          const std::span box = detail::box_at(group.boxes, i);
          const bool is_large = box[2] - box[0] >= height && box[3] - box[1] >= width;
          if (is_large && group.scores[i] > threshold) kept.add(given.labels()[index], box, group.scores[i]);
        }
      });
    };
  }
};

template <class Lazy>
struct definition<merge_detections, Lazy> : detail::detector<merge_detections> {
  void infer(shape_context& context) const {
    detail::check_list(context, 0);
    detail::check_list(context, detail::list_part::all);
    detail::set_list(*this, context);
  }

  void quantize(quantize_context& context) const {
    detail::quantize_real_inputs(context);
    for (const std::size_t part : {detail::list_part::boxes, detail::list_part::scores}) {
      const std::size_t other = detail::list_part::all + part;
      const quantization& first = *context.input(part).quantized;
      const float reach = std::max(detail::held_magnitude(context, part), detail::held_magnitude(context, other));
      context.set_output(part, first == context.input(other).quantized ? first : detail::wide_codes(reach));
    }
  }

  template <class Real>
  detail::image_function<Real> plan(plan_context& context) const {
    const shape& first = context.input(detail::list_part::labels).extents;
    const shape& second = context.input(detail::list_part::all + detail::list_part::labels).extents;
    const scratch room = context.reserve<std::int64_t>(static_cast<std::size_t>(first[1] + second[1]));
    return [room](const detail::image_frame<Real>& image) {
      const std::array<detail::list_reader<Real>, 2> lists{{{image, 0}, {image, detail::list_part::all}}};
      const auto begin = image.get(room).begin();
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
    };
  }
};

template <class Lazy>
struct definition<suppress_detections, Lazy> : detail::detector<suppress_detections> {
  void infer(shape_context& context) const {
    detail::check_unlabelled_list(context, 0);
    detail::require(max_boxes_per_class.value_or(0) >= 0, "attribute 'max_boxes_per_class' cannot be negative");
    detail::set_unlabelled_list(*this, context);
    context.set_output(indices, dtype::int64, {context.input(0).extents.front(), max_boxes});
  }

  void quantize(quantize_context& context) const { detail::pass_list_through(context); }

  template <class Real>
  detail::image_function<Real> plan(plan_context& context) const {
    const float to_beat = score_threshold.value_or(-HUGE_VALF);
    const Real threshold = detail::real_from<Real>(to_beat);
    const detail::suppressor<Real> suppress(iou_threshold, soft_nms_sigma, to_beat);
    const auto most = static_cast<std::size_t>(max_boxes_per_class.value_or(max_boxes));
    const scratch room =
        context.reserve<detail::candidate<Real>>(static_cast<std::size_t>(context.input(0).extents[1]));

    return [=](const detail::image_frame<Real>& image) {
      const detail::list_reader<Real> given(image, 0);
      const std::span scores = image.output(detail::list_part::scores);
      const std::span counts = image.integer_output(detail::list_part::counts);
      detail::require(given.groups() <= counts.size(), given.groups(), " classes do not fit ", counts.size(),
                      " counts");
      image.integer_output(detail::list_part::groups).front() = static_cast<std::int64_t>(given.groups());
      std::size_t written = 0;
      given.for_each_group([&](std::size_t index, const detail::detection_group<Real>& group) {
        const auto found = detail::scores_above(group.scores, 1, 1, threshold, image.get(room));
        for (const auto& kept : suppress(found, group.boxes, std::min(most, scores.size() - written))) {
          std::ranges::copy(detail::box_at(group.boxes, kept.box),
                            &image.output(detail::list_part::boxes)[4 * written]);
          scores[written] = kept.score;
          image.integer_output(indices)[written++] = static_cast<std::int64_t>(kept.box);
          ++counts[index];
        }
      });
    };
  }

 private:
  static constexpr std::size_t indices = detail::list_part::labels;
};

template <class Lazy>
struct definition<gather_detections, Lazy> : detail::detector<gather_detections> {
  void infer(shape_context& context) const {
    const shape boxes = detail::extents_of_rank(context, 0, "boxes", 3);
    detail::expect_reals(context, 0, "boxes", {boxes[0], boxes[1], 4});
    for (const auto& [index, role] : {std::pair{1, "indices"}, {2, "kept counts"}, {3, "counts"}}) {
      detail::expect_integers(context, index, role, {boxes[0], detail::extents_of_rank(context, index, role, 2)[1]});
    }
    if (context.has_input(4)) detail::expect_integers(context, 4, "numbers of groups", {boxes[0], 1});
    context.set_output(0, context.input(0).type, {boxes[0], max_boxes, 4});
  }

  void quantize(quantize_context& context) const { context.set_output(0, context.quantize_input(0, 16)); }

  template <class Real>
  detail::image_function<Real> plan(plan_context&) const {
    return [](const detail::image_frame<Real>& image) {
      const std::span boxes = image.input(0);
      const std::span indices = image.integer_input(1);
      const std::int64_t groups =
          image.integer_input(4).empty() ? std::ssize(image.integer_input(2)) : image.integer_input(4).front();
      const std::span kept = detail::checked_counts(image.integer_input(2), groups, indices.size());
      const std::span counts = detail::checked_counts(image.integer_input(3), groups, boxes.size() / 4);
      std::size_t written = 0;
      for (std::size_t group = 0, start = 0; group < kept.size(); start += static_cast<std::size_t>(counts[group++])) {
        for (std::int64_t i = 0; i < kept[group] && 4 * written < image.output(0).size(); ++i, ++written) {
          const auto index = static_cast<std::size_t>(indices[written]);
          detail::require(index < boxes.size() / 4 - start, "the index ", indices[written], " is outside the boxes");
          std::ranges::copy(detail::box_at(boxes, start + index), &image.output(0)[4 * written]);
        }
      }
    };
  }
};

template <class Lazy>
struct definition<get_valid_count, Lazy> : detail::detector<get_valid_count> {
  void infer(shape_context& context) const {
    const shape rows = detail::extents_of_rank(context, 0, "rows", 3);
    for (const std::int64_t column : {score_index, id_index.value_or(0)}) {
      detail::require(0 <= column && column < rows[2], "rows of ", rows[2], " numbers have no column ", column);
    }
    detail::require_outputs(context, 3);
    context.set_output(0, context.input(0).type, rows);
    context.set_output(1, dtype::int64, {rows[0], rows[1]});
    context.set_output(2, dtype::int64, {rows[0]});
  }

  /// The input's codes need not hold -1.
  void quantize(quantize_context& context) const {
    detail::quantize_real_inputs(context);
    context.set_output(0, detail::wide_codes(std::max(1.0F, detail::held_magnitude(context, 0))));
  }

  template <class Real>
  detail::image_function<Real> plan(plan_context& context) const {
    const auto width = static_cast<std::size_t>(context.input(0).extents[2]);
    const Real threshold = detail::real_from<Real>(score_threshold);
    return [op = *this, width, threshold](const detail::image_frame<Real>& image) {
      std::ranges::fill(image.output(0), Real(-1));
      std::ranges::fill(image.integer_output(1), -1);
      std::size_t kept = 0;
      for (std::size_t index = 0; index < image.input(0).size() / width; ++index) {
        const std::span row = image.input(0).subspan(index * width, width);
        if (row.begin()[op.score_index] <= threshold || (op.id_index && row.begin()[*op.id_index] < 0)) continue;
        std::ranges::copy(row, &image.output(0)[kept * width]);
        image.integer_output(1)[kept++] = static_cast<std::int64_t>(index);
      }
      image.integer_output(2).front() = static_cast<std::int64_t>(kept);
    };
  }
};

}  // namespace ops
}  // namespace requant
