// Layers that pick or place elements by indices, counts or conditions.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/compass/ir/operands.hpp>
#include <requant/compass/ir/rules/movement.hpp>

namespace requant::detail::compass {

// ---- Gather ----

REQUANT_LAZY void import_gather(layer_import& in) {
  const shape& x = in.layer.bottom(0).extents;
  const std::int64_t axis = in.layer.integer("axis");
  const std::int64_t batch_dims = in.layer.integer("batch_dims", 0);
  const tensor* known = in.bottom_contents(1);
  const bool skips_none =
      known != nullptr && std::ranges::count(to_vector<std::int64_t>(*known), x[resolve_axis(axis, x.size())]) == 0;
  if (skips_none && batch_dims == 0) {
    rearranged(in, ops::gather::name, {whole_bottom(in, 1)}, {{"axis", axis}});
  } else {
    rearranged(in, ops::batch_gather::name, {whole_bottom(in, 1)}, {{"axis", axis}, {"batch_dims", batch_dims}});
  }
}

/// Compass needs the indices to have an axis of their own.
REQUANT_LAZY void write_gather(node_export& out) {
  const auto op = out.as<ops::batch_gather>();
  const port x = out.bottom(0);
  const auto axis = static_cast<std::int64_t>(resolve_axis(op.axis, x.rank()));
  port indices = out.bottom(1);
  shape extents = out.top().extents;
  if (std::cmp_equal(indices.rank(), op.batch_dims)) {
    shape listed = indices.extents;
    listed.push_back(1);
    indices = out.reshaped(indices, listed);
    extents.insert(extents.begin() + axis, 1);
  }
  layer& added = out.add_in_shape("Gather", {x, indices}, extents);
  added.set("axis", axis);
  added.set("batch_dims", op.batch_dims);
}

REQUANT_LAZY void import_gather_elements(layer_import& in) {
  rearranged(in, ops::gather_elements::name, {whole_bottom(in, 1)},
             {{"axis", in.layer.integer("axis")}, {"outside_is_last", 1}});
}

REQUANT_LAZY void write_gather_elements(node_export& out) {
  add_whole(out, "GatherElements").set("axis", out.as<ops::gather_elements>().axis);
}

REQUANT_LAZY void import_gather_nd(layer_import& in) {
  rearranged(in, ops::gather_nd::name, {whole_bottom(in, 1)},
             {{"batch_dims", in.layer.integer("batch_dims", 0)}, {"outside_is_last", 1}});
}

REQUANT_LAZY void write_gather_nd(node_export& out) {
  constexpr std::int64_t most_components = 5;
  require(out.bottom(1).extents.back() <= most_components, "Compass takes indices of at most ", most_components,
          " components");
  add_whole(out, "GatherND").set("batch_dims", out.as<ops::gather_nd>().batch_dims);
}

// ---- Lists padded with stored zeros, which in a quantized file need not stand for zero ----

REQUANT_LAZY void import_query_rebatch(layer_import& in) {
  extents_of(in.layer.bottom(0), 3);
  const std::int64_t longest = top_extent(in.layer, 2);
  std::vector<value_id> cameras;
  for (std::size_t i = 1; i < in.layer.bottoms.size(); ++i) {
    require(extents_of(in.layer.bottom(i), 1).front() <= longest, "input ", i, " is longer than the declared output");
    const value_id picked = in(ops::gather::name, {in.raw(0), whole_bottom(in, i)}, {{"axis", 1}});
    const value_id padded =
        in(ops::pad::name, {picked, in.integers({0, 0, 0, 0, longest, 0})});  // a list may be shorter in a run
    cameras.push_back(in.unsqueeze(in.slice(padded, 1, in.integers({0}), in.integers({longest})), {1}));
  }
  require(!cameras.empty(), "it has no indices");
  in.set_top(0, in.concat(cameras, 1));
}

/// Positions are repeated, counting from 1, so that the 0 that pads them picks a slice of zeros.
REQUANT_LAZY void import_repeat(layer_import& in) {
  const bool has_axis = is_given(in.layer, "axis");
  const shape& declared = in.layer.bottom(0).extents;
  const shape extents = has_axis ? declared : shape{static_cast<std::int64_t>(element_count(declared))};
  const auto axis = static_cast<std::int64_t>(resolve_axis(has_axis ? in.layer.integer("axis") : 0, extents.size()));
  const value_id counts = in_shape(in, whole_bottom(in, 1), {extents[axis]});
  const value_id positions =
      in.main(ops::repeat::name, {counting(in, 1, extents[axis]), counts}, {{"length", top_extent(in.layer, axis)}});
  const value_id x = has_axis ? in.raw(0) : in_shape(in, in.raw(0), extents);
  const value_id padded = in(ops::pad::name, {x, in.integers({1, 0}), no_value, in.integers({axis})});
  in.set_top(0, in(ops::gather::name, {padded, positions}, {{"axis", axis}}));
}

REQUANT_LAZY void write_repeat(node_export& out) { add_whole(out, "Repeat").set("axis", 0); }

// ---- Others ----

/// What the condition has beyond the axis is ignored.
REQUANT_LAZY void import_compress(layer_import& in) {
  const shape& x = in.layer.bottom(0).extents;
  const std::int64_t axis = in.layer.integer("axis");
  const std::int64_t extent = x[resolve_axis(axis, x.size())];
  value_id condition = in.raw(1);
  if (extents_of(in.layer.bottom(1), 1).front() > extent)
    condition = in.slice(condition, 0, in.integers({0}), in.integers({extent}));
  rearranged_by_data(in, ops::compress::name,
                     {in.layer.bottom(1).is_float() ? in.cast(condition, dtype::int64) : condition}, {{"axis", axis}});
}

REQUANT_LAZY void write_compress(node_export& out) {
  const port x = out.bottom(0);
  const auto axis = out.as<ops::compress>().axis;
  const port flat = axis ? x : out.reshaped(x, {elements_in(x)});
  out.add("Compress", {flat, out.bottom(1)}, {out.top()}).set("axis", axis.value_or(0));
}

/// The operator wants time and batch to be the first two axes.
REQUANT_LAZY void import_reverse_sequence(layer_import& in) {
  const std::size_t rank = in.layer.bottom(0).rank();
  const auto time = static_cast<std::int64_t>(resolve_axis(in.layer.integer("time_axis"), rank));
  if (in.layer.bottoms.size() == 1) return in.set_top(0, in.reversed(in.raw(0), time));
  const auto batch = static_cast<std::int64_t>(resolve_axis(in.layer.integer("batch_axis"), rank));
  require(batch != time, "'batch_axis' and 'time_axis' are the same");
  if (batch + time == 1) {
    rearranged(in, ops::reverse_sequence::name, {whole_bottom(in, 1)}, {{"batch_axis", batch}, {"time_axis", time}});
    return;
  }
  shape order = first_axes(rank);
  std::erase_if(order, [&](std::int64_t axis) { return axis == time || axis == batch; });
  order.insert(order.begin(), {time, batch});
  const value_id reversed = in.main(ops::reverse_sequence::name, {in.transpose(in.raw(0), order), whole_bottom(in, 1)});
  in.set_top(0, in.transpose(reversed, inverse_permutation(order)));
}

REQUANT_LAZY void write_reverse_sequence(node_export& out) {
  const auto op = out.as<ops::reverse_sequence>();
  layer& added = add_whole(out, "ReverseSequence");
  added.set("batch_axis", op.batch_axis);
  added.set("time_axis", op.time_axis);
}

/// Unlike in ONNX, a negative index is out of range, so this compares each index with every position.
REQUANT_LAZY void import_one_hot(layer_import& in) {
  const port& top = in.layer.top();
  const std::size_t rank = in.layer.bottom(0).rank() + 1;
  const std::size_t axis = resolve_axis(std::min(in.layer.integer("axis"), static_cast<std::int64_t>(rank) - 1), rank);
  const std::vector<double> values = in.layer.parsed("values", to_reals<>);
  require(values.size() == 2, "'values' must hold two numbers, for off and on");
  const auto choice = [&](double stored) {
    const tensor number =
        top.is_float() ? scalar_tensor(stored) : scalar_tensor(top.codes.clamp(convert_element<std::int64_t>(stored)));
    return in.constant(converted(number, top.format.storage));
  };
  shape along(rank, 1);
  along[axis] = count_of(in.layer, "depth");
  const value_id indices = in.unsqueeze(raw_as(in, 0, dtype::int64), {static_cast<std::int64_t>(axis)});
  const value_id is_hot = in(ops::equal::name, {indices, in_shape(in, counting(in, 0, along[axis]), along)});
  in.set_top(0, in.main(ops::where::name, {is_hot, choice(values[1]), choice(values[0])}));
}

}  // namespace requant::detail::compass
