// Layers that reshape, transpose, cut, pad or tile a tensor. One function serves floats and codes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/ir/operands.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/movement/axis_order.hpp>

namespace requant::detail::compass {

// ---- Copies and shapes ----

REQUANT_LAZY void import_dummy(layer_import& in) {
  for (std::size_t i = 0; i < in.layer.tops.size(); ++i) {
    in.set_top(i, in.bottom(in.layer.type == "NoOp" ? 0 : i));
  }
}

REQUANT_LAZY void import_reshape(layer_import& in) {
  rearranged(in, ops::reshape::name, {in.integers(in.layer.top().extents)}, {{"allowzero", 1}});
}

/// An axis that is not of extent 1 stays.
REQUANT_LAZY void import_squeeze(layer_import& in) {
  const shape& extents = in.layer.bottom(0).extents;
  shape axes = in.layer.integers("axis");
  std::erase_if(axes, [&](std::int64_t axis) { return extents[resolve_axis(axis, extents.size())] != 1; });
  rearranged(in, ops::squeeze::name, {in.integers(axes)}, {});
}

REQUANT_LAZY void write_reshape(node_export& out) { out.add_reshape(out.bottom(0), out.top()); }

/// The extents of a value from `start` to `end`, where the file declares `count` of them.
REQUANT_LAZY value_id measured(layer_import& in, value_id x, std::int64_t start, std::int64_t end, std::size_t top) {
  const auto count = elements_in(in.layer.top(top));
  return in.noted(in.extents(x, start, end), dtype::int64, {count});
}

REQUANT_LAZY void import_shape(layer_import& in) {
  in.set_top(0, measured(in, in.unmeasured(0), in.layer.integer("start"), in.layer.integer("end"), 0));
}

REQUANT_LAZY void write_shape(node_export& out) {
  const auto op = out.as<ops::shape_of>();
  layer& added = out.add("Shape");
  const std::int64_t rank = std::ssize(out.bottom(0).extents);
  added.set("start", op.start);
  added.set("end", std::min(op.end.value_or(rank), rank));
}

// ---- Transpose ----

/// A `perm` that is not a list reverses the axes.
REQUANT_LAZY void import_transpose(layer_import& in) {
  attribute_map attributes;
  if (is_given(in.layer, "perm") || !in.layer.has("perm")) {
    shape order = in.layer.integers("perm");
    for (std::int64_t& axis : order) {
      axis = static_cast<std::int64_t>(resolve_axis(axis, order.size()));
    }
    attributes["perm"] = order;
  }
  rearranged(in, ops::transpose::name, {}, attributes);
}

REQUANT_LAZY void write_transpose(node_export& out) {
  const std::size_t rank = out.top().rank();
  shape order = first_axes(rank);
  std::ranges::reverse(order);
  if (out.source.is<ops::move_axis>()) {
    const auto op = out.as<ops::move_axis>();
    order = order_moving(op.from, op.to, rank);
  }
  out.add("Transpose").set("perm", out.as<ops::transpose>().perm.value_or(order));
}

// ---- Slices ----

/// Item `column` of each of the pairs in the attribute `key`.
REQUANT_LAZY shape pair_column(const layer& source, std::string_view key, std::size_t column) {
  shape items;
  for (const shape& pair : source.rows(key)) {
    require(pair.size() == 2, "'", key, "' must be a list of pairs");
    items.push_back(pair[column]);
  }
  return items;
}

REQUANT_LAZY void import_crop(layer_import& in) {
  rearranged(in, ops::slice::name,
             {in.integers(pair_column(in.layer, "crops", 0)), in.integers(pair_column(in.layer, "crops", 1))}, {});
}

/// The bounds are attributes, or else ONNX's four inputs. A second top is the shape of the first.
REQUANT_LAZY void import_slice(layer_import& in) {
  const layer& source = in.layer;
  std::vector operands{in.bottom(0)};
  for (std::size_t i = 1; i < source.bottoms.size(); ++i) {
    operands.push_back(whole_bottom(in, i));
  }
  if (operands.size() == 1) {
    operands.insert(operands.end(), {in.integers(source.integers("begin")), in.integers(source.integers("end")),
                                     no_value, in.integers(source.integers("strides"))});
  }
  const value x = in.settled(in.bottom(0));
  const value_id part = in.main(ops::slice::name, operands);
  if (x.quantized) in.labelled(part, *x.quantized);
  if (source.tops.size() > 1) in.set_top(1, measured(in, part, 0, node_builder::to_the_end, 1));
  in.set_top(0, in.noted(part, x.type, source.top().extents));
}

REQUANT_LAZY void write_computed_slice(const node_export& out) {
  std::vector bottoms{out.bottom(0), out.bottom(1), out.bottom(2)};
  const std::size_t count = element_count(bottoms[1].extents);
  const port integers = plain_port(dtype::int32, {});
  bottoms.push_back(out.source.has_input(3) ? out.bottom(3)
                                            : out.add_constant(vector_tensor(first_axes(count)), integers));
  bottoms.push_back(out.source.has_input(4) ? out.bottom(4)
                                            : out.add_constant(vector_tensor(shape(count, 1)), integers));
  out.add("Slice", bottoms, {out.top()});
}

REQUANT_LAZY void write_slice(node_export& out) {
  require(element_count(out.top().extents) > 0, "the slice is empty");
  for (std::size_t i = 1; i < out.source.inputs.size(); ++i) {
    if (out.source.has_input(i) && !out.input(i).constant) return write_computed_slice(out);
  }
  const shape extents = out.bottom(0).extents;
  const shape starts = out.integers(1);
  const shape axes = out.source.has_input(3) ? out.integers(3) : first_axes(starts.size());
  shape begin(extents.size(), 0);
  shape end = extents;
  shape strides(extents.size(), 1);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = resolve_axis(axes[i], extents.size());
    begin[axis] = std::clamp(starts.at(i), -extents[axis], extents[axis] - 1);
    end[axis] = std::clamp(out.integers(2).at(i), -extents[axis] - 1, extents[axis]);
    if (out.source.has_input(4)) strides[axis] = std::clamp(out.integers(4).at(i), -extents[axis], extents[axis]);
  }
  layer& added = out.add("Slice");
  added.set("begin", begin);
  added.set("end", end);
  added.set("strides", strides);
}

REQUANT_LAZY void import_split(layer_import& in) {
  shape lengths = in.layer.integers("splits");
  if (!in.layer.spelling("splits").starts_with('[') && lengths.size() == 1) {  // the length of all parts but the last
    const shape& extents = in.layer.bottom(0).extents;
    const std::int64_t total = extents[resolve_axis(in.layer.integer("axis"), extents.size())];
    lengths.assign(in.layer.tops.size(), count_of(in.layer, "splits"));
    lengths.back() += total - lengths.back() * std::ssize(lengths);
  }
  rearranged(in, ops::split::name, {in.integers(lengths)}, {{"axis", in.layer.integer("axis")}}, in.layer.tops.size());
}

REQUANT_LAZY void write_split(node_export& out) {
  const std::size_t axis = resolve_axis(out.as<ops::split>().axis, out.bottom(0).rank());
  const std::vector<port> tops = all_tops(out);
  shape lengths;
  for (const port& top : tops) {
    lengths.push_back(top.extents[axis]);
  }
  layer& added = out.add("Split", {out.bottom(0)}, tops);
  added.set("axis", axis);
  added.set("splits", lengths);
}

// ---- Pad ----

/// Mirrors each axis about its ends, which are repeated.
REQUANT_LAZY void import_symmetric_pad(layer_import& in, const shape& before, const shape& after) {
  const shape extents = extents_of(in.layer.bottom(0), before.size());
  value_id x = in.raw(0);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const std::int64_t length = top_extent(in.layer, static_cast<std::int64_t>(axis));
    const std::int64_t period = 2 * extents[axis];
    const std::int64_t added = length - extents[axis];
    require(period > 0 && code_range{0, added}.contains(before[axis]) && added - before[axis] == after[axis],
            "'pads' does not lead to the declared shape");
    require_table({length});
    shape sources;
    for (std::int64_t index = -before[axis]; index < extents[axis] + after[axis]; ++index) {
      const std::int64_t phase = (index % period + period) % period;
      sources.push_back(std::min(phase, period - 1 - phase));
    }
    x = in(ops::gather::name, {x, in.integers(sources)}, {{"axis", static_cast<std::int64_t>(axis)}});
  }
  in.set_top(0, x);
}

/// A constant of one stored number, of the same kind as bottom 0.
REQUANT_LAZY value_id number_like_bottom(layer_import& in, double stored) {
  const value like = in.settled(in.bottom(0));
  tensor number = converted(scalar_tensor(stored), like.type);
  return like.quantized ? in.named_constant("constant", std::move(number), like.quantized)
                        : in.constant(std::move(number));
}

REQUANT_LAZY void import_pad(layer_import& in) {
  const std::string mode = in.layer.choice("mode", {"CONSTANT", "REFLECT", "SYMMETRIC", "EDGE", "WRAP"});
  shape pads = pair_column(in.layer, "pads", 0);
  const shape after = pair_column(in.layer, "pads", 1);
  if (mode == "SYMMETRIC") return import_symmetric_pad(in, pads, after);
  pads.insert(pads.end(), after.begin(), after.end());
  std::vector operands{in.integers(pads)};
  if (mode == "CONSTANT") {
    constexpr double largest = std::numeric_limits<float>::max();
    const double stored = std::clamp(in.layer.parsed("constant_value", to_real<>), -largest, largest);
    if (stored != 0 || in.is_exact()) operands.push_back(number_like_bottom(in, stored));
  }
  rearranged(in, ops::pad::name, operands, {{"mode", spelling::lower(mode)}});
}

REQUANT_LAZY void write_pad(node_export& out) {
  const port x = out.bottom(0);
  const auto mode = out.as<ops::pad>().mode;
  const shape amounts = out.integers(1);
  const shape axes = out.source.has_input(3) ? out.integers(3) : first_axes(x.rank());
  std::vector pads(x.rank(), shape{0, 0});
  for (std::size_t i = 0; i < axes.size(); ++i) {
    pads[resolve_axis(axes[i], x.rank())] = {amounts.at(i), amounts.at(axes.size() + i)};
  }
  require(mode == "constant" || std::ranges::all_of(amounts, [](std::int64_t amount) { return amount >= 0; }),
          "Compass cannot crop in mode '", mode, "'");
  const bool has_value = out.source.has_input(2) && out.constant(2).size() > 0;
  layer& added = out.add("Pad");
  added.set("mode", spelling::upper(mode));
  added.set("pads", pads);
  added.set("constant_value", has_value ? to_vector<double>(out.constant(2)).front() : static_cast<double>(-x.zp));
}

// ---- Repetition ----

/// A list that is longer than the rank adds axes in front.
REQUANT_LAZY void import_tile(layer_import& in) {
  const shape repeats = in.layer.integers("repeats");
  const shape& extents = in.layer.bottom(0).extents;
  if (repeats.size() > extents.size()) {
    return in.set_top(0, in.main(ops::tile::name,
                                 {in_shape(in, in.raw(0), with_rank(extents, repeats.size())), in.integers(repeats)}));
  }
  rearranged(in, ops::tile::name, {in.integers(repeats)}, {});
}

REQUANT_LAZY void write_tile(node_export& out) { out.add("Tile").set("repeats", out.integers(1)); }

REQUANT_LAZY void import_constant_of_shape(layer_import& in) {
  const port& top = in.layer.top();
  const value_id number =
      in.constant(converted(scalar_tensor(in.layer.parsed("value", to_real<>)), top.format.storage));
  in.set_top(0, in.noted(in.main(ops::expand::name, {number, whole_bottom(in, 0)}), top.format.storage, top.extents));
}

REQUANT_LAZY void write_expand(node_export& out) {
  const port top = out.top();
  if (!out.input(1).constant) {
    require(out.input(0).constant && out.constant(0).rank() == 0, "its shape is not constant");
    layer& added = out.add("ConstantOfShape", {out.bottom(1)}, {top});
    const double number = to_vector<double>(out.constant(0)).front();
    return top.is_float() ? added.set("value", number) : added.set("value", static_cast<std::int64_t>(number));
  }
  if (element_count(top.extents) == element_count(out.bottom(0).extents)) return write_reshape(out);
  const port x = out.reshaped(out.bottom(0), with_rank(out.bottom(0).extents, top.rank()));
  shape repeats(top.rank());
  std::ranges::transform(top.extents, x.extents, repeats.begin(),
                         [](std::int64_t to, std::int64_t from) { return from == 1 ? to : 1; });
  out.add("Tile", {x}, {top}).set("repeats", repeats);
}

/// With `xy` the first vector runs along the rows, and with `ij` down the columns.
REQUANT_LAZY void import_meshgrid(layer_import& in) {
  require(in.layer.bottoms.size() == 2, "expected two inputs");
  const std::size_t first_axis = in.layer.choice("indexing", {"XY", "IJ"}) == "XY" ? 1 : 0;
  shape grid(2);
  for (const std::size_t i : {0U, 1U}) {
    grid[first_axis ^ i] = elements_in(in.layer.bottom(i));
  }
  for (const std::size_t i : {0U, 1U}) {
    shape extents{1, 1};
    extents[first_axis ^ i] = grid[first_axis ^ i];
    const value_id line = in_shape(in, in.raw(i), extents);
    in.set_top(i, in.layer.flag("sparse", false) ? line : in(ops::expand::name, {line, in.integers(grid)}));
  }
}

}  // namespace requant::detail::compass
