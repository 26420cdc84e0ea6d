// The resizes that a pool or a convolution can stand in for.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/passes/targets/editing.hpp>

namespace requant::detail {

/// A Resize of 8-bit codes that keeps their scale, and whose factors are those of its shapes.
struct plain_resize {
  shape x;
  shape y;
  std::string mode;
  std::string coordinates;

  static std::optional<plain_resize> of(const node& subject, const pattern_rewriter& edit) {
    const value& input = edit[subject.inputs[0]];
    const value& output = edit[subject.outputs[0]];
    if (subject.op != "Resize" || !has_byte_codes(input) || input.quantized != output.quantized) return std::nullopt;
    const auto word = [&](const char* name, std::string fallback) {
      return attribute_or(subject.attributes, name, std::move(fallback));
    };
    const plain_resize resize{extents_of(input), extents_of(output), word("mode", "nearest"),
                              word("coordinate_transformation_mode", "half_pixel")};
    if (resize.x.empty() || resize.x.size() != resize.y.size() || resize.coordinates.starts_with("tf_"))
      return std::nullopt;
    if (word("keep_aspect_ratio_policy", "stretch") != "stretch") return std::nullopt;

    const tensor* scales = subject.has_input(2) ? edit.constant(subject.inputs[2]) : nullptr;
    if (scales == nullptr || scales->size() == 0) {
      return subject.has_input(3) && is_static(resize.x) && is_static(resize.y) ? std::optional(resize) : std::nullopt;
    }
    // Under align_corners the factors decide only the shape. A symbolic axis must not be among those that grow.
    const std::vector<float> factors = to_vector<float>(*scales);
    const auto is_whole = [](float factor) { return factor == std::floor(factor); };
    if (resize.coordinates != "align_corners" && !std::ranges::all_of(factors, is_whole)) return std::nullopt;
    const auto changed_factors = std::ssize(factors) - std::ranges::count(factors, 1.0F);
    const auto changed_axes = std::inner_product(resize.x.begin(), resize.x.end(), resize.y.begin(), std::ptrdiff_t{0},
                                                 std::plus(), std::not_equal_to());
    return changed_factors == changed_axes ? std::optional(resize) : std::nullopt;
  }

  /// Whether it takes the height and the width of [N, H, W, C] from n to `factor` n - `less`.
  bool grows(std::int64_t factor, std::int64_t less = 0) const {
    return x.size() == 4 && x[1] > 0 && x[2] > 0 && y == shape{x[0], factor * x[1] - less, factor * x[2] - less, x[3]};
  }
};

}  // namespace requant::detail
