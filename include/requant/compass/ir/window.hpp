// The keys that describe a sliding window.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <requant/compass/ir/node_export.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant::detail::compass {

struct axis_keys {
  std::string_view suffix;
  std::string_view before;
  std::string_view after;
};

/// Outermost first. A window of one axis slides along the width.
REQUANT_LAZY std::span<const axis_keys> keys_of_axes(std::size_t rank) {
  static constexpr auto planar =
      std::to_array<axis_keys>({{"_y", "pad_top", "pad_bottom"}, {"_x", "pad_left", "pad_right"}});
  static constexpr auto solid = std::to_array<axis_keys>(
      {{"_z", "pad_z_begin", "pad_z_end"}, {"_y", "pad_y_begin", "pad_y_end"}, {"_x", "pad_x_begin", "pad_x_end"}});
  return rank == 3 ? std::span<const axis_keys>(solid) : std::span<const axis_keys>(planar).last(rank);
}

/// The number `key` + suffix for each axis.
REQUANT_LAZY shape along_axes(const layer& source, std::string_view key, std::size_t rank, std::int64_t least) {
  shape numbers;
  for (const axis_keys& axis : keys_of_axes(rank)) {
    numbers.push_back(source.integer(text(key, axis.suffix)));
  }
  return window_attributes::checked(key, numbers, rank, least);
}

REQUANT_LAZY void set_along_axes(layer& target, std::string_view key, const shape& numbers) {
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    target.set(text(key, keys_of_axes(numbers.size())[i].suffix), numbers[i]);
  }
}

struct layer_window {
  shape kernel;
  shape strides;
  shape dilations;
  shape pads;  ///< all begins, then all ends

  std::size_t rank() const noexcept { return kernel.size(); }
  std::int64_t reach(std::size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  std::int64_t& pad_after(std::size_t axis) { return pads[rank() + axis]; }

  /// The padding at the end of an axis with which `outputs` windows just fit. Negative if input is left over.
  REQUANT_LAZY std::int64_t needed_after(std::size_t axis, std::int64_t inputs, std::int64_t outputs) const {
    return (outputs - 1) * strides[axis] + reach(axis) - inputs - pads[axis];
  }

  REQUANT_LAZY attribute_map attributes() const {
    return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  /// The window of a layer that does not name its kernel, which is left at one tap.
  REQUANT_LAZY static layer_window without_kernel(const layer& source, std::size_t axes) {
    shape margins(2 * axes);
    for (std::size_t i = 0; i < axes; ++i) {
      margins[i] = source.integer(keys_of_axes(axes)[i].before);
      margins[axes + i] = source.integer(keys_of_axes(axes)[i].after);
    }
    return {shape(axes, 1), along_axes(source, "stride", axes, 1), along_axes(source, "dilation", axes, 1),
            window_attributes::checked("pads", margins, 2 * axes, 0)};
  }

  /// The window of a layer, over its first bottom.
  REQUANT_LAZY static layer_window of(const layer& source) {
    const std::size_t axes = window_attributes::spatial_rank(source.bottom(0).extents);
    require(source.top().rank() == axes + 2, "its input and output differ in rank");
    layer_window result = without_kernel(source, axes);
    result.kernel = along_axes(source, "kernel", axes, 1);
    return result;
  }

  /// The window of a node, with its defaults and `auto_pad` spelt out for an input of shape `x`.
  REQUANT_LAZY static layer_window of(const node& subject, const shape& x, const shape& taps) {
    const auto given = subject.as<window_attributes>();
    const std::size_t axes = taps.size();
    layer_window result{taps, window_attributes::checked("strides", given.strides, axes, 1),
                        window_attributes::checked("dilations", given.dilations, axes, 1),
                        window_attributes::checked("pads", given.pads, 2 * axes, 0)};
    for (std::size_t i = 0; given.pads_to_same() && i < axes; ++i) {
      result.pads[i] = 0;
      result.share_padding(i, result.needed_after(i, x[i + 1], ceil_div(x[i + 1], result.strides[i])), given.auto_pad);
    }
    return result;
  }

  REQUANT_LAZY void share_padding(std::size_t axis, std::int64_t total, std::string_view auto_pad) {
    total = std::max<std::int64_t>(total, 0);
    pads[axis] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    pad_after(axis) = total - pads[axis];
  }

  /// The same with a height of 1, if it has a single axis.
  REQUANT_LAZY layer_window planar() const {
    if (rank() > 1) return *this;
    return {{1, kernel[0]}, {1, strides[0]}, {1, dilations[0]}, {0, pads[0], 0, pads[1]}};
  }

  REQUANT_LAZY void write(layer& target) const {
    set_along_axes(target, "kernel", kernel);
    set_along_axes(target, "stride", strides);
    set_along_axes(target, "dilation", dilations);
    for (std::size_t i = 0; i < rank(); ++i) {
      target.set(keys_of_axes(rank())[i].before, pads[i]);
      target.set(keys_of_axes(rank())[i].after, pads[rank() + i]);
    }
  }
};

/// [N, W, C] as [N, 1, W, C]. Other ranks stay.
REQUANT_LAZY shape planar(shape extents) {
  if (extents.size() == 3) extents.insert(extents.begin() + 1, 1);
  return extents;
}

/// Adds a layer that slides `window` over the node's input. One with a single axis gets a height of 1.
REQUANT_LAZY layer& add_sliding(const node_export& out, const std::string& type, const layer_window& window) {
  layer& added = out.add_in_shapes(window.rank() == 3 ? type + "3D" : type, planar(out.bottom(0).extents),
                                   planar(out.top().extents));
  window.planar().write(added);
  return added;
}

}  // namespace requant::detail::compass
