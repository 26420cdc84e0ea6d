// Layers that move blocks of elements between the batch, the spatial axes and the channels.
#pragma once

#include <cstdint>

#include <requant/compass/ir/operands.hpp>
#include <requant/compass/ir/rules/movement.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::compass {

/// x seen with the axes `split`, put in `order`, and seen again as `joined`.
REQUANT_LAZY value_id shuffled(layer_import& in, value_id x, const shape& split, const shape& order,
                               const shape& joined) {
  return in_shape(in, in.main(ops::transpose::name, {in_shape(in, x, split)}, {{"perm", order}}), joined);
}

REQUANT_LAZY std::int64_t exact_quotient(std::int64_t extent, std::int64_t block) {
  require(block > 0 && extent % block == 0, "an extent of ", extent, " does not divide into blocks of ", block);
  return extent / block;
}

/// The height and width of a block.
REQUANT_LAZY shape block_extents(const layer& source) {
  return {count_of(source, "block_size_y"), count_of(source, "block_size_x")};
}

REQUANT_LAZY void import_batch_to_depth(layer_import& in) {
  const shape x = extents_of(in.layer.bottom(0), 4);
  const std::int64_t block = count_of(in.layer, "block_size");
  const std::int64_t batch = exact_quotient(x[0], block);
  in.set_top(
      0, shuffled(in, in.raw(0), {batch, block, x[1] * x[2], x[3]}, {0, 2, 1, 3}, {batch, x[1], x[2], x[3] * block}));
}

/// [block..., N, spatial..., C] to [N, spatial * block..., C], less `before` and `after` on each spatial axis.
REQUANT_LAZY void batch_to_space(layer_import& in, const shape& block, const shape& before, const shape& after) {
  const std::int64_t axes = std::ssize(block);
  require(before.size() == block.size(), "expected a pair of crops for each of ", axes, " axes");
  const shape x = extents_of(in.layer.bottom(0), block.size() + 2);
  shape joined = x;
  joined[0] = exact_quotient(x[0], static_cast<std::int64_t>(element_count(block)));
  shape split = block;
  split.insert(split.end(), joined.begin(), joined.end());
  element_count(split);
  shape order{axes};
  shape starts{0};
  shape ends{joined[0]};
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    require(before[axis] >= 0 && after[axis] >= 0, "a crop is negative");
    order.insert(order.end(), {axes + 1 + axis, axis});
    joined[1 + axis] *= block[axis];
    starts.push_back(before[axis]);
    ends.push_back(std::max<std::int64_t>(joined[1 + axis] - after[axis], 0));
  }
  order.push_back(2 * axes + 1);
  in.set_top(
      0, in(ops::slice::name, {shuffled(in, in.raw(0), split, order, joined), in.integers(starts), in.integers(ends)}));
}

REQUANT_LAZY void import_batch_to_space(layer_import& in) {
  const layer& source = in.layer;
  batch_to_space(in, block_extents(source), {source.integer("crop_top"), source.integer("crop_left")},
                 {source.integer("crop_bottom"), source.integer("crop_right")});
}

REQUANT_LAZY void import_batch_to_space_nd(layer_import& in) {
  batch_to_space(in, in.layer.integers("block_size"), pair_column(in.layer, "crops", 0),
                 pair_column(in.layer, "crops", 1));
}

REQUANT_LAZY void import_space_to_batch(layer_import& in) {
  const shape x = extents_of(in.layer.bottom(0), 4);
  const shape block = block_extents(in.layer);
  const auto pad = [&](const char* key) { return count_of(in.layer, key, 0); };
  const shape pads{0, pad("pad_top"), pad("pad_left"), 0, 0, pad("pad_bottom"), pad("pad_right"), 0};
  const std::int64_t height = exact_quotient(pads[1] + x[1] + pads[5], block[0]);
  const std::int64_t width = exact_quotient(pads[2] + x[2] + pads[6], block[1]);
  const auto batch = static_cast<std::int64_t>(element_count(shape{block[0], block[1], x[0]}));
  in.set_top(
      0, shuffled(in, in(ops::pad::name, {in.bottom(0), in.integers(pads)}),
                  {x[0], height, block[0], width, block[1], x[3]}, {2, 4, 0, 1, 3, 5}, {batch, height, width, x[3]}));
}

REQUANT_LAZY void import_depth_to_space(layer_import& in) {
  const shape x = extents_of(in.layer.bottom(0), 4);
  const shape block = block_extents(in.layer);
  const std::int64_t depth = exact_quotient(x[3], block[0] * block[1]);
  const shape joined{x[0], x[1] * block[0], x[2] * block[1], depth};
  in.set_top(0, in.layer.choice("mode", {"DCR", "CRD"}, "DCR") == "DCR"
                    ? shuffled(in, in.raw(0), {x[0] * x[1], x[2], block[0], block[1] * depth}, {0, 2, 1, 3}, joined)
                    : shuffled(in, in.raw(0), {x[0] * x[1], x[2], depth, block[0], block[1]}, {0, 3, 1, 4, 2}, joined));
}

REQUANT_LAZY void import_space_to_depth(layer_import& in) {
  const shape x = extents_of(in.layer.bottom(0), 4);
  const shape block = block_extents(in.layer);
  const std::int64_t height = exact_quotient(x[1], block[0]);
  const std::int64_t width = exact_quotient(x[2], block[1]);
  const auto depth = static_cast<std::int64_t>(element_count(shape{block[0], block[1], x[3]}));
  in.set_top(0, shuffled(in, in.raw(0), {x[0] * height, block[0], width, block[1] * x[3]}, {0, 2, 1, 3},
                         {x[0], height, width, depth}));
}

/// The operators are channel-first, and the layers channel-last.
REQUANT_LAZY void write_block_shuffle(node_export& out) {
  const auto op = out.as<block_shuffle>();
  require(op.mode == "DCR" || out.source.is<ops::depth_to_space>(), "Compass has no mode '", op.mode, "'");
  const shape to_last{0, 2, 3, 1};
  const auto channel_last = [&](const port& like) {
    return out.temporary(like.with_extents(permuted(like.extents, to_last)));
  };
  const port x = channel_last(out.bottom(0));
  const port y = channel_last(out.top());
  out.add("Transpose", {out.bottom(0)}, {x}).set("perm", to_last);
  layer& added = out.add(out.source.op, {x}, {y});
  added.set("block_size_x", op.blocksize);
  added.set("block_size_y", op.blocksize);
  if (out.source.is<ops::depth_to_space>()) added.set("mode", op.mode);
  out.add("Transpose", {y}, {out.top()}).set("perm", inverse_permutation(to_last));
}

REQUANT_LAZY void import_channel_shuffle(layer_import& in) {
  const shape& x = in.layer.bottom(0).extents;
  const axis_split around = split_at(x, resolve_axis(-1, x.size()));
  const std::int64_t groups = count_of(in.layer, "group");
  const std::int64_t parts = count_of(in.layer, "splits");
  require(parts == std::ssize(in.layer.tops), "'splits' is ", parts, ", but it has ", in.layer.tops.size(), " outputs");
  const shape split{static_cast<std::int64_t>(around.outer), groups, exact_quotient(x.back(), groups)};
  const value_id mixed = shuffled(in, in.raw(0), split, {0, 2, 1}, x);
  if (parts == 1) return in.set_top(0, mixed);
  compute_tops(in, ops::split::name, {mixed, in.integers(shape(in.layer.tops.size(), exact_quotient(x.back(), parts)))},
               {{"axis", -1}});
}

/// Lays side by side the patches that a window covers.
REQUANT_LAZY void import_data_stride(layer_import& in) {
  const shape extents = extents_of(in.layer.bottom(0), 4);
  value_id x = in.raw(0);
  for (const std::int64_t axis : {1, 2}) {
    const std::int64_t kernel = count_of(in.layer, axis == 1 ? "kernel_y" : "kernel_x");
    const std::int64_t stride = count_of(in.layer, axis == 1 ? "stride_y" : "stride_x");
    const std::int64_t patches = kernel <= extents[axis] ? (extents[axis] - kernel) / stride + 1 : 0;
    require(patches * kernel == top_extent(in.layer, axis), "the window does not lead to the declared shape");
    require_table({patches * kernel});
    shape sources;
    for (std::int64_t index = 0; index < patches * kernel; ++index) {
      sources.push_back(index / kernel * stride + index % kernel);
    }
    x = in(ops::gather::name, {x, in.integers(sources)}, {{"axis", axis}});
  }
  in.set_top(0, x);
}

}  // namespace requant::detail::compass
