// Choosing the best of boxes that overlap.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/kernels/detection/boxes.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/planned_only.hpp>
#include <requant/ops/vision/family.hpp>

namespace requant {
namespace detail {

/// Whether part / whole > ratio.
inline bool exceeds_ratio(float part, float whole, float ratio) noexcept { return part / whole > ratio; }

/// The same for a ratio in units of 2^-24.
REQUANT_LAZY bool exceeds_ratio(std::int64_t part, std::int64_t whole, std::int64_t ratio) noexcept {
  return (part << 24) > ratio * whole;
}

template <class Number>
struct suppression {
  std::vector<Number> corners;  ///< [N, boxes, 4]
  std::vector<Number> scores;   ///< [N, classes, boxes]
  Number most_overlap;
  std::optional<Number> score_to_beat{};

  /// Rows (image, class, box), best first within each class.
  shape select(const shape& extents, std::int64_t most, bool has_centres) const {
    shape rows;
    const auto boxes = static_cast<std::size_t>(extents[2]);
    for (std::int64_t list = 0; boxes > 0 && list < extents[0] * extents[1]; ++list) {
      const std::int64_t image = list / extents[1];
      std::vector<bounding_box<Number>> kept;
      for (const std::int64_t index : candidates(std::span(scores).subspan(list * boxes, boxes))) {
        if (std::ssize(kept) >= most) break;
        const auto next =
            bounding_box<Number>::from(std::span(corners).subspan(4 * (image * extents[2] + index)), has_centres);
        if (std::ranges::any_of(kept, [&](const bounding_box<Number>& better) { return overlap(better, next); }))
          continue;
        kept.push_back(next);
        rows.insert(rows.end(), {image, list % extents[1], index});
      }
    }
    return rows;
  }

 private:
  shape candidates(std::span<const Number> list) const {
    shape order;
    for (std::int64_t index = 0; index < std::ssize(list); ++index) {
      const Number score = list[index];
      if (score_to_beat ? score > *score_to_beat : score == score) order.push_back(index);  // NaN fails both
    }
    std::ranges::sort(order, {}, [&](std::int64_t index) { return std::pair(-list[index], index); });
    return order;
  }

  bool overlap(const bounding_box<Number>& a, const bounding_box<Number>& b) const noexcept {
    const Number shared = a.meet(b).area();
    return shared > 0 && exceeds_ratio(shared, a.area() + b.area() - shared, most_overlap);
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<non_max_suppression, Lazy> : non_max_suppression, detail::planned_only {
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    const shape& scores = context.input(1).extents;
    detail::require(scores.size() == 3 && context.input(0).extents == shape{scores[0], scores[2], 4}, "boxes of shape ",
                    context.input(0).extents, " do not fit scores of shape ", scores);
    const std::int64_t most = setting<std::int64_t>(context, 2).value_or(0);
    const float overlap = setting<float>(context, 3).value_or(0);
    detail::require(0 <= overlap && overlap <= 1, "the threshold of overlap must be from 0 to 1");
    const std::optional<float> to_beat = setting<float>(context, 4);
    const bool has_codes = context.input(0).quantized || context.input(1).quantized;
    const shape rows = has_codes ? on_codes(context, overlap, to_beat).select(scores, most, center_point_box)
                                 : on_floats(context, overlap, to_beat).select(scores, most, center_point_box);
    context.set_constant(0, tensor(shape{std::ssize(rows) / 3, 3}, rows));
  }

  /// Constant thresholds stay as they are, and are turned into codes when the node is planned.
  void quantize(quantize_context& context) const {
    const auto is_computed = [&](std::size_t index) {
      return context.is_real_input(index) && !context.input(index).constant;
    };
    if (is_computed(3) || is_computed(4)) return context.apply(quantize_rule::none);
    context.quantize_input(0, 16);
    context.quantize_input(1, 16);
  }

 private:
  template <class T>
  static std::optional<T> setting(shape_context& context, std::size_t index) {
    if (!context.has_input(index) || context.input(index).size() == 0) return std::nullopt;
    detail::require(!context.input(index).quantized, "input ", index, " cannot be quantized");
    return detail::single_number<T>(context, index);
  }

  static detail::suppression<float> on_floats(shape_context& context, float overlap, std::optional<float> to_beat) {
    return {detail::to_vector<float>(context.constant(0)), detail::to_vector<float>(context.constant(1)), overlap,
            to_beat};
  }

  static detail::suppression<std::int64_t> on_codes(shape_context& context, float overlap,
                                                    std::optional<float> to_beat) {
    detail::suppression<std::int64_t> codes{centred(context, 0), centred(context, 1),
                                            detail::round_half_even(overlap * 0x1p24)};
    if (to_beat) {
      codes.score_to_beat = detail::convert_element<std::int64_t>(std::floor(*to_beat / context.input(1).map().scale));
    }
    return codes;
  }

  static shape centred(shape_context& context, std::size_t index) {
    detail::require(size_of(context.input(index).type) <= 2, "input ", index, " must hold codes of up to 16 bits");
    shape codes = context.integers(index);
    for (std::int64_t& code : codes) {
      code -= context.input(index).map().zero_point;
    }
    return codes;
  }
};

}  // namespace ops
}  // namespace requant
