// Rewrites of convolutions and pools that several targets need.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// One spatial axis of a Conv, MaxPool or AveragePool, with nothing left to defaults.
struct sliding_axis {
  std::int64_t input = 1;   ///< may be symbolic
  std::int64_t output = 1;  ///< likewise
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;

  bool is_known() const noexcept { return input != dynamic_extent && output != dynamic_extent; }
  bool is_padded() const noexcept { return before != 0 || after != 0; }
  std::int64_t reach() const noexcept { return (kernel - 1) * dilation + 1; }

  /// How much of the padded input lies past the last window. It is negative where `ceil_mode` overhangs.
  std::int64_t slack() const noexcept { return before + input + after - (output - 1) * stride - reach(); }

  /// Whether there is one window, which reads every input once and nothing else.
  bool covers_input() const noexcept { return kernel == input && reach() == input && !is_padded(); }
};

using sliding_axes = std::vector<sliding_axis>;

/// None for another operator, and where the padding depends on an extent that is not known.
REQUANT_API std::optional<sliding_axes> sliding_axes_of(const node& subject, const graph& model);

/// Writes the strides and the padding out.
REQUANT_API void set_sliding_axes(attribute_map& attributes, const sliding_axes& axes);

REQUANT_API bool rounds_outputs_up(const node& pool);

REQUANT_API bool counts_padding(const node& pool);

/// A Conv or pool over one axis becomes one over an image of one row.
REQUANT_API bool window_to_image(node& root, graph_editor& edit);

inline bool has_idle_stride(const sliding_axis& axis) noexcept {
  return axis.is_known() && axis.output == 1 && axis.stride != 1;
}

/// Along an axis with one output the stride becomes 1. What the one window does not reach is cut off first, out of the
/// padding and then out of the input.
REQUANT_API bool drop_idle_strides(node& root, graph_editor& edit);

/// The padding of a Conv, of a MaxPool or of an AveragePool that counts it becomes a Pad.
REQUANT_API bool split_padding(node& root, graph_editor& edit);

/// Such a pool becomes a global one if it covers its input, and the arithmetic lets that one rescale.
REQUANT_API bool pool_to_mean(node& root, graph_editor& edit);

/// Otherwise it keeps its input's scale, and a Requantize follows. That rounds twice.
REQUANT_API bool split_rescaling_mean(node& root, graph_editor& edit);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/common/windows.ipp>
#endif
