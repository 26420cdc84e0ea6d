// Operators that choose among detections, or join them, and leave the boxes as they are.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/kernels/detection/filters.hpp>
#include <requant/ops/detection/family.hpp>
#include <requant/ops/detection/lists.hpp>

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
  detectors::filter<Real> stage(const shape_context&) const {
    return {detail::real_from<Real>(score_threshold), detail::real_pair<Real>(min_size[0], min_size[1])};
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
  detectors::merge<Real> stage(const shape_context& context) const {
    using detail::list_part;
    return {detail::count_along(context, list_part::labels, 1) +
            detail::count_along(context, list_part::all + list_part::labels, 1)};
  }
};

template <class Lazy>
struct definition<suppress_detections, Lazy> : detail::detector<suppress_detections> {
  void infer(shape_context& context) const {
    detail::check_unlabelled_list(context, 0);
    detail::require(max_boxes_per_class.value_or(0) >= 0, "attribute 'max_boxes_per_class' cannot be negative");
    detail::set_unlabelled_list(*this, context);
    context.set_output(detectors::suppress_groups<double>::indices, dtype::int64,
                       {context.input(0).extents.front(), max_boxes});
  }

  void quantize(quantize_context& context) const { detail::pass_list_through(context); }

  template <class Real>
  detectors::suppress_groups<Real> stage(const shape_context& context) const {
    return {
        .boxes = detail::count_along(context, 0, 1),
        .most = static_cast<std::size_t>(max_boxes_per_class.value_or(max_boxes)),
        .suppress = detail::suppressor_of<Real>(iou_threshold, soft_nms_sigma, score_threshold.value_or(-HUGE_VALF))};
  }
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
  detectors::gather_boxes<Real> stage(const shape_context&) const {
    return {};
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
  detectors::valid_rows<Real> stage(const shape_context& context) const {
    return {.width = detail::count_along(context, 0, 2),
            .score_column = static_cast<std::size_t>(score_index),
            .id_column = static_cast<std::size_t>(id_index.value_or(0)),
            .has_ids = id_index.has_value(),
            .threshold = detail::real_from<Real>(score_threshold)};
  }
};

}  // namespace ops
}  // namespace requant
