// Scatters and sums of segments, in the integers of a quantized model.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/compass/ir/rules/integer/statistics.hpp>
#include <requant/compass/ir/rules/scatters.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// One slice of the updates at a time. A product is halved into 16 bits, and then rounded down to the output's scale.
REQUANT_LAZY term scattered_products(layer_import& in, const term& indices) {
  const std::vector<multiplier> scales = listed_multipliers(in.layer, 2);
  const bool is_signed = in.layer.top().format.is_signed();
  const std::int64_t axis = in.layer.integer("axis", 0);
  const port& given = in.layer.bottom(2);
  const std::int64_t slices = given.extents[resolve_axis(axis, given.rank())];
  require_few_steps(slices);
  const term updates = steps_of(in, 2);
  term data = steps_of(in, 0).scaled(scales[0]).within(code_range::of_width(16, is_signed));
  for (std::int64_t slice = 0; slice < slices; ++slice) {
    const term places = indices.at(slice, axis);
    const term product = data.apply(ops::gather_elements::name, {places}, {{"axis", axis}}) * updates.at(slice, axis);
    const term halvings = halvings_of(product, is_signed);
    const term result = (((product >> halvings) * scales[1].mantissa) << halvings) >> scales[1].shift;
    data = data.apply(ops::scatter_elements::name, {places, result}, {{"axis", axis}});
  }
  return data;
}

/// The multipliers are the output's, then the factors of the data and of the updates.
REQUANT_LAZY void exact_scatter_elements(layer_import& in) {
  const term indices(in, clamped_indices(in));
  const port& y = in.layer.top();
  if (scatter_reduction(in.layer) == "mul") return in.set_top(0, scattered_products(in, indices).within(y.codes));
  const std::vector<multiplier> scales = listed_multipliers(in.layer, 3);
  const int bits = in.layer.bottom(0).format.bits + in.layer.bottom(2).format.bits;
  const code_range inner = code_range::of_width(std::min(bits, 62), y.format.is_signed());
  const term data = (steps_of(in, 0) * scales[1].mantissa).within(inner);
  const term updates = (steps_of(in, 2) * scales[2].mantissa).within(inner);
  set_top_steps(
      in, 0,
      data.apply(ops::scatter_elements::name, {indices, updates}, scatter_attributes(in.layer)).scaled(scales[0]));
}

/// Above 8 bits it rounds down.
REQUANT_LAZY void exact_scatter_nd(layer_import& in) {
  const std::vector<multiplier> scales = listed_multipliers(in.layer, 3);
  const port& y = in.layer.top();
  const auto shifted = [&](const term& x, std::int32_t shift) {
    return y.format.bits <= 8 || shift < 0 ? x.rounded_by(shift) : x >> shift;
  };
  const term indices(in, clamped_indices(in));
  const term updates = steps_of(in, 2) * scales[2].mantissa;
  term data = steps_of(in, 0) * scales[1].mantissa;
  if (scatter_reduction(in.layer) != "mul") {
    data = data.apply(ops::scatter_nd::name, {indices, updates}, scatter_attributes(in.layer));
    return set_top_steps(in, 0, shifted(data * scales[0].mantissa, scales[0].shift));
  }
  const shape& picked = in.layer.bottom(1).extents;
  const auto count = static_cast<std::int64_t>(element_count(std::span(picked).first(picked.size() - 1)));
  require_few_steps(count);
  shape rows(y.extents.begin() + picked.back(), y.extents.end());
  rows.insert(rows.begin(), count);
  for (std::int64_t row = 0; row < count; ++row) {
    const term place = indices.shaped({count, picked.back()}).at(row, 0);
    const term product = data.apply(ops::gather_nd::name, {place}) * updates.shaped(rows).at(row, 0);
    const term held = shifted(product, scales[2].shift).within(code_range::of_width(32, y.format.is_signed()));
    data = data.apply(ops::scatter_nd::name, {place, held});
  }
  set_top_steps(in, 0, shifted(data * scales[0].mantissa, scales[0].shift));
}

REQUANT_LAZY void exact_segment_reduce(layer_import& in) {
  in.layer.choice("method", {"SUM"});
  set_rescaled_top(in, {in, summed_by_segment(in, centred(in, 0), centred(in, 1), in.layer.top().extents)});
}

REQUANT_LAZY void exact_slot_update(layer_import& in) {
  set_rescaled_top(in, {in, summed_by_slot(in, centred(in, 0))});
}

/// Whether a bottom can stand for negative numbers.
inline bool has_negative_steps(const port& x) { return x.codes.min + x.zp < 0; }

REQUANT_LAZY void exact_sparse_lookup(layer_import& in) {
  const sparse_lookup lookup(in);
  const term weights = steps_of(in, 3).shaped({lookup.count});
  const term sums(in, lookup.weighted_sums(in, centred(in, 0), weights));
  if (lookup.combiner == "SUM") return set_rescaled_top(in, sums);
  const auto totals_of = [&](const term& each) {
    return each.with(summed_by_segment(in, each, lookup.segments, {in.layer.top().extents.front()}))
        .shaped(lookup.column);
  };
  const bool is_signed = has_negative_steps(in.layer.bottom(0));
  if (lookup.combiner == "SQRTN") {
    const std::vector<multiplier> scales = listed_multipliers(in.layer, 2);
    const term narrow = sums.scaled(scales[0]).within(code_range::of_width(in.layer.bottom(0).format.bits, is_signed));
    return set_top_steps(in, 0, over_root(in, narrow, totals_of(weights * weights), scales[1]));
  }
  // The whole dividend is shifted into 32 bits, and the whole divisor into 16.
  const auto excess_of = [&](const term& x, int bits) {
    return (x.bit_length().greatest(first_axes(lookup.column.size())) - bits).at_least(0);
  };
  const multiplier scale = stored_multiplier(in.layer);
  const term dividend = sums * scale.mantissa;
  const term divisor = totals_of(weights);
  const term over = excess_of(dividend, is_signed ? 31 : 32);
  const term under = excess_of(divisor, has_negative_steps(in.layer.bottom(3)) ? 15 : 16);
  set_top_steps(in, 0, quotient_or_zero(dividend >> over, divisor >> under).rounded_by(under - over + scale.shift));
}

}  // namespace requant::detail::compass
