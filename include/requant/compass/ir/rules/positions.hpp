// Max pooling that tells where its maxima were, and the layers that put them back.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include <requant/compass/ir/operands.hpp>
#include <requant/compass/ir/window.hpp>

namespace requant::detail::compass {

REQUANT_LAZY std::string flattened_axes(const layer& source) {
  return source.choice("flatten_dim", {"HW", "HWC", "NHWC", "NCHW"});
}

/// Gives `window` the padding with which just the windows of `y` fit over `x`.
REQUANT_LAZY void fit_padding(layer_window& window, const shape& x, const shape& y) {
  require(window.rank() == 2, "Compass gives positions only for two spatial axes");
  for (std::size_t i = 0; i < window.rank(); ++i) {
    window.pad_after(i) = std::max<std::int64_t>(window.needed_after(i, x[i + 1], y[i + 1]), 0);
    require(std::max(window.pads[i], window.pad_after(i)) < window.reach(i),
            "a window holds only padding, so its maximum has no position");
  }
}

/// The declared shape tells whether `ceil_mode` adds a window.
REQUANT_LAZY void import_max_pool_with_positions(layer_import& in) {
  const layer& source = in.layer;
  layer_window window = layer_window::of(source);
  fit_padding(window, source.bottom(0).extents, source.top().extents);
  attribute_map attributes = window.attributes();
  attributes.insert({{"kernel_shape", window.kernel},
                     {"flatten", flattened_axes(source)},
                     {"storage_order", std::int64_t{source.flag("storage_order", false)}}});
  rearranged(in, ops::max_pool::name, {}, attributes);
}

/// For a MaxPool that has its second output.
REQUANT_LAZY void write_max_pool_with_positions(node_export& out) {
  const auto op = out.as<ops::max_pool>();
  const shape x = out.bottom(0).extents;
  layer_window window = layer_window::of(out.source, x, op.kernel_shape);
  fit_padding(window, x, out.top().extents);
  layer& added = add_whole(out, "MaxPoolingWithArgMax");
  window.write(added);
  added.set("ceil_mode", false);
  added.set("flatten_dim", op.flatten);
  added.set("storage_order", std::int64_t{op.storage_order});
}

REQUANT_LAZY void import_unpool(layer_import& in) {
  rearranged(
      in, ops::unpool::name, {whole_bottom(in, 1)},
      {{"sizes", shape{top_extent(in.layer, 1), top_extent(in.layer, 2)}}, {"flatten", flattened_axes(in.layer)}});
}

REQUANT_LAZY void write_unpool(node_export& out) {
  require(out.top().rank() == 4, "Compass has it only for two spatial axes");
  layer& added = add_whole(out, "UpsampleByIndex");
  added.set("flatten_dim", out.as<ops::unpool>().flatten);
  added.set("storage_order", 0);
}

}  // namespace requant::detail::compass
