// Max pooling that tells where its maxima were, and the layers that put them back.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include <requant/io/compass/operands.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant::detail::compass {

inline std::string flattened_axes(const layer& source) {
  return source.choice("flatten_dim", {"HW", "HWC", "NHWC", "NCHW"});
}

/// The keys of one spatial axis of a window.
struct window_keys {
  const char* kernel;
  const char* stride;
  const char* dilation;
  const char* before;
  const char* after;
};

inline constexpr std::array<window_keys, 2> plane_keys{
    {{"kernel_y", "stride_y", "dilation_y", "pad_top", "pad_bottom"},
     {"kernel_x", "stride_x", "dilation_x", "pad_left", "pad_right"}}};

/// A last window that `ceil_mode` adds is made to fit by more padding.
inline void import_max_pool_with_positions(layer_import& in) {
  const layer& source = in.layer;
  const shape& x = bottom_of_rank(source, 0, 4);
  shape kernel;
  window_attributes window{.pads = shape(4)};
  for (std::size_t i = 0; i < plane_keys.size(); ++i) {
    const window_keys& keys = plane_keys[i];
    kernel.push_back(count_of(source, keys.kernel));
    window.strides.push_back(count_of(source, keys.stride));
    window.dilations.push_back(count_of(source, keys.dilation));
    window.pads[i] = count_of(source, keys.before, 0);
    const std::int64_t reach = (kernel[i] - 1) * window.dilations[i] + 1;
    const std::int64_t last_start =
        (top_extent(source, static_cast<std::int64_t>(1 + i)) - 1) * window.strides[i] - window.pads[i];
    require(window.pads[i] < reach && last_start < x[1 + i],
            "a window holds only padding, so its maximum has no position");
    window.pads[2 + i] = count_of(source, keys.after, 0);
    if (source.flag("ceil_mode", false))
      window.pads[2 + i] = std::max(window.pads[2 + i], last_start + reach - x[1 + i]);
  }
  attribute_map attributes = to_attributes(window);
  attributes.insert({{"kernel_shape", kernel},
                     {"flatten", flattened_axes(source)},
                     {"storage_order", std::int64_t{source.flag("storage_order", false)}}});
  rearranged(in, "MaxPool", {}, attributes);
}

/// For a MaxPool that has its second output.
inline void write_max_pool_with_positions(node_export& out) {
  const shape x = out.bottom(0).extents;
  require(x.size() == 4, "Compass gives positions only for two spatial axes");
  const placed_window placed = from_attributes<window_attributes>(out.source.attributes)
                                   .place(x, out.attribute("kernel_shape", shape{}), out.attribute("ceil_mode", false));
  layer& added = add_whole(out, "MaxPoolingWithArgMax");
  for (std::size_t i = 0; i < plane_keys.size(); ++i) {
    const window_axis& axis = i == 0 ? placed.space.height : placed.space.width;
    const std::size_t reach = (axis.kernel - 1) * axis.dilation + 1;
    require(axis.padding < reach && (axis.output - 1) * axis.stride < axis.padding + axis.input,
            "a window holds only padding");
    const std::size_t end = (axis.output - 1) * axis.stride + reach;
    added.set(plane_keys[i].kernel, axis.kernel);
    added.set(plane_keys[i].stride, axis.stride);
    added.set(plane_keys[i].dilation, axis.dilation);
    added.set(plane_keys[i].before, axis.padding);
    added.set(plane_keys[i].after, end - std::min(end, axis.padding + axis.input));
  }
  added.set("ceil_mode", false);
  added.set("flatten_dim", out.attribute<std::string>("flatten", "NCHW"));
  added.set("storage_order", out.attribute("storage_order", std::int64_t{0}));
}

inline void import_unpool(layer_import& in) {
  rearranged(
      in, "Unpool", {whole_numbers(in, 1)},
      {{"sizes", shape{top_extent(in.layer, 1), top_extent(in.layer, 2)}}, {"flatten", flattened_axes(in.layer)}});
}

inline void write_unpool(node_export& out) {
  require(out.top().rank() == 4, "Compass has it only for two spatial axes");
  layer& added = add_whole(out, "UpsampleByIndex");
  added.set("flatten_dim", out.attribute<std::string>("flatten", "NCHW"));
  added.set("storage_order", 0);
}

inline constexpr auto position_rules = std::to_array<layer_rule>({
    {"MaxPoolingWithArgMax", import_max_pool_with_positions, import_max_pool_with_positions},
    {"MaxUnpool", import_unpool, import_unpool},
    {"UpsampleByIndex", import_unpool, import_unpool, "Unpool", write_unpool},
});

}  // namespace requant::detail::compass
