// Layers that rank, count or list elements, and give positions.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/compass/ir/operands.hpp>
#include <requant/compass/ir/rules/logic.hpp>
#include <requant/compass/ir/rules/movement.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/reduction/histogram.hpp>

namespace requant::detail::compass {

// ---- The best element ----

REQUANT_LAZY void import_arg_min_max(layer_import& in) {
  compute_tops(
      in, in.layer.choice("method", {"MAX", "MIN"}) == "MAX" ? ops::arg_max::name : ops::arg_min::name, {in.bottom(0)},
      {{"axis", in.layer.integer("axis")}, {"select_last_index", std::int64_t{in.layer.flag("select_last_index")}}});
}

REQUANT_LAZY void write_arg_min_max(node_export& out) {
  const auto op = out.as<ops::arg_max>();
  shape extents = out.bottom(0).extents;
  const std::size_t axis = resolve_axis(op.axis, extents.size());
  extents[axis] = 1;
  layer& added = out.add_in_shape("ArgMinMax", {out.bottom(0)}, extents);
  added.set("method", out.source.is<ops::arg_max>() ? "MAX" : "MIN");
  added.set("axis", axis);
  added.set("select_last_index", op.select_last_index);
}

/// In integers it stores 0 and 1, whatever the top's scale.
REQUANT_LAZY void import_hardmax(layer_import& in) {
  const attribute_map along{{"axis", in.layer.integer("axis")}};
  if (in.layer.bottom(0).is_float()) return compute_tops(in, ops::hardmax::name, {in.bottom(0)}, along);
  const shape& extents = in.layer.bottom(0).extents;
  const std::size_t axis = resolve_axis(in.layer.integer("axis"), extents.size());
  shape line(extents.size(), 1);
  line[axis] = extents[axis];
  in.set_top(0, in(ops::equal::name, {in.main(ops::arg_max::name, {in.bottom(0)}, along),
                                      in_shape(in, counting(in, 0, line[axis]), line)}));
}

REQUANT_LAZY void write_hardmax(node_export& out) {
  const port top = out.top();
  const port flags = top.is_scaled() ? out.temporary(plain_port(dtype::uint8, top.extents)) : top;
  out.add("Hardmax", {out.bottom(0)}, {flags}).set("axis", out.as<ops::hardmax>().axis);
  if (!top.is_scaled()) return;
  const auto code_of = [&](double real) {
    return add_number(out, out.output().quantized->per_tensor().quantize(real, top.codes), top);
  };
  add_select(out, {flags, code_of(1), code_of(0)}, out.top());
}

// ---- The best few ----

REQUANT_LAZY void import_sort(layer_import& in) {
  const shape& extents = in.layer.bottom(0).extents;
  const std::int64_t axis = in.layer.integer("axis", -1);
  rearranged(in, ops::top_k::name, {in.integers({extents[resolve_axis(axis, extents.size())]})},
             {{"axis", axis}, {"largest", std::int64_t{in.layer.flag("descending", true)}}});
}

/// A constant k is cut to the axis. Of the orders that `random` allows, this takes that of `first`.
REQUANT_LAZY void import_top_k(layer_import& in) {
  const layer& source = in.layer;
  const std::int64_t axis = source.integer("axis");
  const std::int64_t extent = source.bottom(0).extents[resolve_axis(axis, source.bottom(0).rank())];
  value_id k = source.bottoms.size() > 1 ? raw_as(in, 1, dtype::int64) : in.integer(source.integer("k"));
  if (in.settled(k).constant) k = in(ops::min::name, {k, in.integer(extent)});
  const bool prefers_last = source.choice("select_index", {"LAST", "FIRST", "RANDOM"}, "LAST") == "LAST";
  rearranged_by_data(in, ops::top_k::name, {k},
                     {{"axis", axis},
                      {"largest", std::int64_t{source.flag("largest", true)}},
                      {"select_last_index", std::int64_t{prefers_last}}});
}

REQUANT_LAZY void write_top_k(node_export& out) {
  const auto op = out.as<ops::top_k>();
  const std::size_t axis = resolve_axis(op.axis, out.top().rank());
  layer& added = out.add("TopK", out.input(1).constant ? std::vector{out.bottom(0)} : all_bottoms(out), all_tops(out));
  added.set("k", out.top().extents[axis]);
  added.set("axis", axis);
  added.set("largest", op.largest);
  added.set("sorted", true);
  added.set("select_index", op.select_last_index.value_or(false) ? "last" : "first");
}

/// Whether the target's score is at least as good as the k-th best, so that ties count.
REQUANT_LAZY void import_in_top_k(layer_import& in) {
  const shape extents = extents_of(in.layer.bottom(0), 2);
  const std::int64_t k = std::min(count_of(in.layer, "k"), extents[1]);
  const bool largest = in.layer.flag("largest", true);
  const value_id scores = in.raw(0);
  const value_id best =
      in.several(ops::top_k::name, {scores, in.integers({k})}, {{"largest", std::int64_t{largest}}}, 2).front();
  const value_id bar = in.slice(best, 1, in.integers({k - 1}), in.integers({k}));
  const value_id targets = in_shape(in, whole_bottom(in, 1), {extents[0], 1});
  in.set_top(0, in(largest ? ops::greater_or_equal::name : ops::less_or_equal::name,
                   {in(ops::gather_elements::name, {scores, targets}, {{"axis", 1}}), bar}));
}

// ---- Lists whose length depends on data ----

/// In a quantized file it tests the codes themselves.
REQUANT_LAZY void import_non_zero(layer_import& in) {
  const value_id coordinates = in.main(ops::non_zero::name, {in.raw(0)});
  if (in.layer.tops.size() > 1) in.set_top(1, measured(in, coordinates, 1, 2, 1));
  in.set_top(0, in.noted(coordinates, dtype::int64, in.layer.top().extents));
}

REQUANT_LAZY void write_non_zero(node_export& out) {
  port x = out.bottom(0);
  if (x.zp != 0) {
    x = out.temporary(plain_port(dtype::uint8, x.extents));
    add_nonzero_test(out, out.bottom(0), x);
  }
  out.add("NonZero", {x}, {out.top(), out.temporary(plain_port(dtype::int32, {1}))});
}

REQUANT_LAZY void import_unique(layer_import& in) {
  attribute_map attributes{{"sorted", std::int64_t{in.layer.flag("sorted", true)}}};
  if (is_given(in.layer, "axis")) attributes["axis"] = in.layer.integer("axis");
  rearranged_by_data(in, ops::unique::name, {}, attributes);
}

REQUANT_LAZY void write_unique(node_export& out) {
  const auto op = out.as<ops::unique>();
  require(out.source.outputs.size() == 4, "Compass needs all four outputs");
  layer& added = add_whole(out, "Unique");
  added.set("sorted", op.sorted);
  if (op.axis) added.set("axis", *op.axis);
}

// ---- Counts and labels ----

/// In a quantized file the bounds are codes.
REQUANT_LAZY void import_count(layer_import& in) {
  const layer& source = in.layer;
  compute_tops(in, ops::histogram::name, {in.raw(0)},
               {{"lower", source.real("min")},
                {"upper", source.real("max")},
                {"bins", source.integer("nbins")},
                {"includes_upper", std::int64_t{source.flag("discrete", true)}}});
}

REQUANT_LAZY void write_count(node_export& out) {
  const auto& quantized = out.input(0).quantized;
  const equal_bins counted = out.as<ops::histogram>().in_codes(quantized ? quantized->per_tensor() : affine{});
  layer& added = out.add("Count");
  added.set("min", counted.lower);
  added.set("max", counted.upper);
  added.set("nbins", counted.bins);
  added.set("discrete", counted.includes_upper);
}

REQUANT_LAZY void import_accidental_hits(layer_import& in) {
  compute_tops(in, ops::accidental_hits::name, {whole_bottom(in, 0), whole_bottom(in, 1)},
               {{"length", top_extent(in.layer, 0)}});
}

REQUANT_LAZY void import_collapse_repeated(layer_import& in) {
  rearranged(in, ops::collapse_repeated::name, {whole_bottom(in, 1)}, {{"length", top_extent(in.layer, 1)}});
}

/// For an operator that has its layer's name and operands, and whose attributes follow from its shapes.
REQUANT_LAZY void write_namesake(node_export& out) { add_whole(out, out.source.op); }

REQUANT_LAZY void import_ctc_greedy_decoder(layer_import& in) {
  compute_tops(in, ops::ctc_greedy_decoder::name, {in.bottom(0), whole_bottom(in, 1)},
               {{"merge_repeated", std::int64_t{in.layer.flag("merge_repeated")}},
                {"length", top_extent(in.layer, 1)},
                {"to", static_cast<std::int64_t>(in.layer.top().format.storage)}});
}

REQUANT_LAZY void write_ctc_greedy_decoder(node_export& out) {
  const shape labels = out.top().extents;
  out.add_in_shape("CTCGreedyDecoder", all_bottoms(out), {labels[0], labels[1], 1, 1})
      .set("merge_repeated", out.as<ops::ctc_greedy_decoder>().merge_repeated);
}

}  // namespace requant::detail::compass
