// Pooling to a given size, morphology, and the layers that add patches up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <requant/compass/ir/float_layers.hpp>
#include <requant/compass/ir/weighted_layer.hpp>
#include <requant/compass/ir/window.hpp>
#include <requant/ops/vision/bins.hpp>

namespace requant::detail::compass {

// ---- AdaptivePool and FractionalPool ----

REQUANT_LAZY std::string pooling_mode(const layer& source) {
  return spelling::lower(source.choice("method", {"AVG", "MAX"}));
}

REQUANT_LAZY void import_adaptive_pool(layer_import& in) {
  const shape size = integer_pair(in.layer, "output_size");
  const value_id images = in_shape(in, real_bottom(in, 0), with_rank(in.layer.bottom(0).extents, 4));
  in.finish(ops::adaptive_pool::name, {images},
            {{"mode", pooling_mode(in.layer)}, {"output_height", size[0]}, {"output_width", size[1]}});
}

REQUANT_LAZY void write_adaptive_pool(node_export& out) {
  const auto op = out.as<ops::adaptive_pool>();
  layer& added = out.add("AdaptivePool", {out.bottom(0)}, {out.top()});
  added.set("method", spelling::upper(op.mode));
  added.set("output_size", shape{op.output_height, op.output_width});
}

/// A seed of 0, with which Compass draws other bins at each run, is a seed like any other here.
REQUANT_LAZY ops::definition<ops::fractional_pool> fractional_pool_of(const layer& source) {
  const shape y = extents_of(source.top(), 4);
  ops::definition<ops::fractional_pool> op;
  op.mode = pooling_mode(source);
  op.output_height = y[1];
  op.output_width = y[2];
  op.pseudo_random = source.flag("pseudo");
  op.overlapping = source.flag("overlap");
  op.seed = source.integer("seed");
  return op;
}

REQUANT_LAZY void import_fractional_pool(layer_import& in) {
  const shape x = extents_of(in.layer.bottom(0), 4);
  const auto op = fractional_pool_of(in.layer);
  const value_id pooled = in.main(ops::fractional_pool::name, {real_bottom(in, 0)}, to_attributes(op));
  set_tops(in, {pooled, in.integers(op.bounds(x[1], op.output_height)), in.integers(op.bounds(x[2], op.output_width))},
           {0, 1, 2});
}

REQUANT_LAZY void write_fractional_pool(node_export& out) {
  const auto op = out.as<ops::fractional_pool>();
  layer& added = out.add(
      "FractionalPool", {out.bottom(0)},
      {out.top(), temporary_integers(out, {op.output_height + 1}), temporary_integers(out, {op.output_width + 1})});
  added.set("method", spelling::upper(op.mode));
  added.set("pseudo", op.pseudo_random);
  added.set("overlap", op.overlapping);
  added.set("seed", op.seed);
}

// ---- Dilation and Erosion ----

REQUANT_LAZY void import_morphology(layer_import& in) {
  const std::string_view op = in.layer.type == "Dilation" ? ops::dilation::name : ops::erosion::name;
  in.finish(op, {real_bottom(in, 0), in.stored("weights")}, layer_window::of(in.layer).attributes());
}

REQUANT_LAZY layer& add_morphology(const node_export& out) {
  const tensor weights = real_constant(out, 1);
  require(weights.rank() == 4, "Compass has it only for two axes");
  layer& added = out.add(out.source.op, {out.bottom(0)}, {out.top()});
  added.set_constant("weights", weights);
  layer_window::of(out.source, out.bottom(0).extents, {weights.extents()[1], weights.extents()[2]}).write(added);
  return added;
}

// ---- Col2Im and OverlapAdd ----

REQUANT_LAZY void import_col2im(layer_import& in) {
  const std::size_t rank = in.layer.top().rank();
  require(rank == 4 || rank == 5, "its output must have 2 or 3 spatial axes");
  const shape& y = in.layer.top().extents;
  in.finish(ops::col2im::name, {real_bottom(in, 0), in.integers({y.begin() + 2, y.end()}), whole_bottom(in, 2)},
            layer_window::without_kernel(in.layer, rank - 2).attributes());
}

REQUANT_LAZY layer& add_col2im(const node_export& out) {
  require(out.top().rank() > 3, "Compass has it only for 2 or 3 axes");
  shape image = out.integers(1);
  image.insert(image.begin(), 1);
  layer& added = out.add("Col2Im", all_bottoms(out), {out.top()});
  layer_window::of(out.source, image, out.integers(2)).write(added);
  return added;
}

/// Frames are the patches of an image of one row.
REQUANT_LAZY void import_overlap_add(layer_import& in) {
  const shape& x = in.layer.bottom(0).extents;
  require(x.size() >= 2, "frames cannot have the shape ", x);
  const std::int64_t frames = x[x.size() - 2];
  const shape strides = window_attributes::checked("frame_step", {1, in.layer.integer("frame_step", 1)}, 2, 1);
  shape y(x.begin(), x.end() - 2);
  y.push_back((frames - 1) * strides[1] + x.back());
  const value_id columns = in.transpose(in_shape(in, real_bottom(in, 0), {-1, frames, x.back()}), {0, 2, 1});
  const value_id sums = in.main(ops::col2im::name, {columns, in.integers({1, y.back()}), in.integers({1, x.back()})},
                                {{"strides", strides}});
  in.set_top(0, in_shape(in, sums, y));
}

}  // namespace requant::detail::compass
