// The resizes that a pool or a convolution can stand in for.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/targets/common/editing.hpp>

namespace requant::detail {

/// A Resize of 8-bit codes that keeps their scale, and neither crops nor keeps an aspect ratio.
struct plain_resize {
  shape x;
  shape y;
  std::string mode;
  std::string coordinates;
  std::vector<float> factors{};  ///< one for each axis; none if it is given sizes

  REQUANT_LAZY static std::optional<plain_resize> of(const node& subject, const graph_editor& edit) {
    const value& input = edit[subject.inputs[0]];
    const value& output = edit[subject.outputs[0]];
    if (!subject.is<ops::resize>() || !has_byte_codes(input) || input.quantized != output.quantized)
      return std::nullopt;
    const auto op = subject.as<ops::resize>();
    plain_resize resize{extents_of(input), extents_of(output), op.mode, op.coordinate_transformation_mode};
    const std::size_t rank = resize.x.size();
    if (rank == 0 || resize.y.size() != rank || resize.coordinates.starts_with("tf_")) return std::nullopt;
    if (op.keep_aspect_ratio_policy != "stretch") return std::nullopt;

    const tensor* scales = subject.has_input(2) ? edit.constant(subject.inputs[2]) : nullptr;
    if (scales == nullptr || scales->size() == 0) return subject.has_input(3) ? std::optional(resize) : std::nullopt;
    const shape axes = op.axes.empty() ? first_axes(rank) : op.axes;
    if (axes.size() != scales->size()) return std::nullopt;
    resize.factors.assign(rank, 1);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      resize.factors[resolve_axis(axes[i], rank)] = to_vector<float>(*scales)[i];
    }
    return resize;
  }

  /// Whether it takes an axis from n to `factor` n - `less`, and samples it accordingly.
  REQUANT_LAZY bool stretches(std::size_t axis, std::int64_t factor, std::int64_t less = 0) const {
    const bool has_factor = !factors.empty() && factors[axis] == static_cast<float>(factor);
    if (x[axis] == dynamic_extent) return has_factor && less == 0;
    // Under align_corners a factor decides only the shape.
    return y[axis] == factor * x[axis] - less && (factors.empty() || has_factor || coordinates == "align_corners");
  }

  REQUANT_LAZY bool keeps_size() const {
    return std::ranges::all_of(first_axes(x.size()), [&](std::int64_t axis) { return stretches(axis, 1); });
  }

  /// Whether it stretches the height and the width of [N, H, W, C] so, and nothing else.
  REQUANT_LAZY bool grows(std::int64_t factor, std::int64_t less = 0) const {
    return x.size() == 4 && stretches(0, 1) && stretches(1, factor, less) && stretches(2, factor, less) &&
           stretches(3, 1);
  }
};

}  // namespace requant::detail
