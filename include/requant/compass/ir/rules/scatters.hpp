// The layers that write, or add, at the places that indices pick.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/float_layers.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::compass {

// ---- ScatterElements and ScatterND ----

/// Bottom 1, held to [-extent, extent) for the axes that it picks from.
REQUANT_LAZY value_id clamped_indices(layer_import& in) {
  const shape& data = in.layer.bottom(0).extents;
  const shape& indices = in.layer.bottom(1).extents;
  shape extents;
  if (in.layer.type == "ScatterElements") {
    extents = {data[resolve_axis(in.layer.integer("axis", 0), data.size())]};
  } else {
    require(!indices.empty() && indices.back() <= std::ssize(data), "indices of shape ", indices,
            " do not fit data of shape ", data);
    extents.assign(data.begin(), data.begin() + indices.back());
  }
  shape lowest = extents;
  shape highest = extents;
  std::ranges::transform(extents, lowest.begin(), [](std::int64_t extent) { return -extent; });
  std::ranges::transform(extents, highest.begin(), [](std::int64_t extent) { return extent - 1; });
  return in(ops::max::name,
            {in(ops::min::name, {raw_as(in, 1, dtype::int64), in.integers(highest)}), in.integers(lowest)});
}

REQUANT_LAZY std::string scatter_reduction(const layer& source) {
  return spelling::lower(source.choice("reduction", {"NONE", "ADD", "MUL", "MIN", "MAX"}, "NONE"));
}

/// The layer's operator has its name.
REQUANT_LAZY attribute_map scatter_attributes(const layer& source) {
  attribute_map attributes{{"reduction", scatter_reduction(source)}};
  if (source.type == "ScatterElements") attributes["axis"] = source.integer("axis", 0);
  return attributes;
}

REQUANT_LAZY void import_scatter(layer_import& in) {
  const value_id indices = clamped_indices(in);
  const bool is_real = in.layer.bottom(0).is_float() || in.layer.bottom(2).is_float();
  const auto operand = [&](std::size_t index) { return raw_as(in, index, is_real ? dtype::float32 : dtype::int64); };
  in.finish(in.layer.type, {operand(0), indices, operand(2)}, scatter_attributes(in.layer));
}

REQUANT_LAZY layer& add_scatter(const node_export& out) {
  const auto op = out.as<ops::scatter_elements>();
  require(op.reduction != "mean", "Compass has no reduction 'mean'");
  layer& added = out.add(out.source.op, all_bottoms(out), {out.top()});
  added.set("reduction", spelling::upper(op.reduction));
  if (out.source.is<ops::scatter_elements>()) added.set("axis", op.axis);
  return added;
}

// ---- Sums of segments ----

/// Adds row i of `rows` to row `segments[i]` of zeros of shape `extents`.
REQUANT_LAZY value_id summed_by_segment(layer_import& in, value_id rows, value_id segments, shape extents) {
  const value_id zeros = in.constant(tensor(in.settled(rows).type, std::move(extents)));
  return in(ops::scatter_nd::name, {zeros, in_shape(in, segments, {-1, 1}), rows}, {{"reduction", "add"}});
}

REQUANT_LAZY void import_segment_reduce(layer_import& in) {
  in.layer.choice("method", {"SUM"});
  in.set_top(0, summed_by_segment(in, in.bottom(0), whole_bottom(in, 1), in.layer.top().extents));
}

/// Each weight over the sum, or the L2 norm, of those of its segment; 0 where that is 0.
REQUANT_LAZY value_id over_segment_totals(layer_import& in, value_id weights, value_id segments, bool is_euclidean) {
  const value_id terms = is_euclidean ? in(ops::mul::name, {weights, weights}) : weights;
  const value_id sums = summed_by_segment(in, terms, segments, {in.layer.top().extents.front()});
  const value_id totals = in(ops::gather::name, {is_euclidean ? in(ops::sqrt::name, {sums}) : sums, segments});
  return in(ops::where::name,
            {in(ops::equal::name, {totals, in.real(0)}), in.real(0), in(ops::div::name, {weights, totals})});
}

/// Of (table, positions[n, 2], ids[n], weights[n]). A position starts with the row of the result that it goes to.
struct sparse_lookup {
  std::string combiner;
  std::int64_t count;
  shape column;  ///< the shape in which a number for each row broadcasts against the rows
  value_id segments = no_value;
  value_id ids = no_value;

  REQUANT_LAZY explicit sparse_lookup(layer_import& in)
      : combiner(in.layer.choice("combiner", {"SUM", "MEAN", "SQRTN"})),
        count(elements_in(in.layer.bottom(2))),
        column(in.layer.top().rank(), 1) {
    in.layer.choice("max_norm", {"NONE"}, "NONE");
    require(!column.empty(), "its output has no rows");
    column.front() = -1;
    const value_id positions = in_shape(in, whole_bottom(in, 1), {count, -1});
    segments = in_shape(in, in.slice(positions, 1, in.integers({0}), in.integers({1})), {count});
    ids = in_shape(in, whole_bottom(in, 2), {count});
  }

  REQUANT_LAZY value_id weighted_sums(layer_import& in, value_id table, value_id weights) const {
    const value_id weighted = in(ops::mul::name, {in(ops::gather::name, {table, ids}), in_shape(in, weights, column)});
    return summed_by_segment(in, weighted, segments, in.layer.top().extents);
  }
};

REQUANT_LAZY void import_sparse_lookup(layer_import& in) {
  const sparse_lookup lookup(in);
  value_id weights = in_shape(in, real_bottom(in, 3), {lookup.count});
  if (lookup.combiner != "SUM") weights = over_segment_totals(in, weights, lookup.segments, lookup.combiner == "SQRTN");
  in.set_top(0, lookup.weighted_sums(in, real_bottom(in, 0), weights));
}

/// (x[N, cameras, L, C], the slots of each camera's first rows) -> [N, slots, C]
REQUANT_LAZY value_id summed_by_slot(layer_import& in, value_id rows) {
  const shape x = extents_of(in.layer.bottom(0), 4);
  require(x[1] > 0 && x[1] == std::ssize(in.bottoms()) - 1, "expected a list of slots for each of ", x[1], " cameras");
  require_table({x[1], x[2]});
  shape used;
  std::vector<value_id> slots;
  for (std::size_t camera = 0; camera + 1 < in.bottoms().size(); ++camera) {
    const std::int64_t count = elements_in(in.layer.bottom(camera + 1));
    require(count <= x[2], "camera ", camera, " has ", count, " slots for ", x[2], " rows");
    slots.push_back(in_shape(in, raw_as(in, camera + 1, dtype::int64), {count}));
    for (std::int64_t row = 0; row < count; ++row) {
      used.push_back(static_cast<std::int64_t>(camera) * x[2] + row);
    }
  }
  const shape rows_first{1, 0, 2};
  const value_id all = in.transpose(in_shape(in, rows, {x[0], x[1] * x[2], x[3]}), rows_first);
  const value_id sums = summed_by_segment(in, in(ops::gather::name, {all, in.integers(used)}), in.concat(slots),
                                          permuted(extents_of(in.layer.top(), 3), rows_first));
  return in.transpose(sums, rows_first);
}

REQUANT_LAZY void import_slot_update(layer_import& in) { in.set_top(0, summed_by_slot(in, in.bottom(0))); }

}  // namespace requant::detail::compass
