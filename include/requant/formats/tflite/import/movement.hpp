// Joining, splitting, slicing, padding and gathering.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include <requant/formats/tflite/import/functions.hpp>
#include <requant/formats/tflite/operator_import.hpp>

namespace requant::detail::tflite::reading {

/// uint8 parts may have other scales than the whole. LiteRT brings them to it in float32.
REQUANT_LAZY value_id as_part(operator_import& in, value_id x) {
  const std::optional<quantization> whole = in.output().quantized;
  if (!whole || !in[x].quantized || in[x].quantized == whole) return in.relabel(x, whole);
  const affine from = in[x].quantized->per_tensor();
  const float ratio = from.scale * (1 / whole->per_tensor().scale);
  const float offset = static_cast<float>(-from.zero_point) * ratio;
  return looked_up(in, x, *whole, function_body(in.make.name(), ops::identity::name), [&](std::int64_t code) {
    return nearest(static_cast<float>(code) * ratio + offset) + whole->per_tensor().zero_point;
  });
}

REQUANT_LAZY void import_concatenation(operator_import& in) {
  const table options = in.options<concatenation_options>();
  require(options[concatenation_options::activation] == activation_kind::none, "it cannot have an activation");
  std::vector<value_id> parts = in.inputs_from(0);
  require(!parts.empty(), "it has no input");
  for (value_id& part : parts) {
    part = as_part(in, part);
  }
  in.finish(in.move(ops::concat::name, parts, {{"axis", std::int64_t{options[concatenation_options::axis]}}}));
}

REQUANT_LAZY void import_pack(operator_import& in) {
  const std::int64_t axis = in.options<pack_options>()[pack_options::axis];
  std::vector<value_id> parts = in.inputs_from(0);
  require(!parts.empty(), "it has no input");
  for (value_id& part : parts) {
    part = in.move(ops::unsqueeze::name, {in.relabel(part, in.output().quantized), in.make.integers({axis})});
  }
  in.finish(in.move(ops::concat::name, parts, {{"axis", axis}}));
}

/// A part for each output. Without `lengths` they are equal.
REQUANT_LAZY std::vector<value_id> parts_of(operator_import& in, value_id x, std::int64_t axis, shape lengths = {}) {
  const std::int64_t total = in.extents(x)[resolve_axis(axis, in.extents(x).size())];
  const auto count = static_cast<std::int64_t>(in.output_count());
  require(count > 0, "it has no output");
  if (lengths.empty()) lengths.assign(in.output_count(), total / count);
  const std::int64_t rest = total - std::reduce(lengths.begin(), lengths.end()) - 1;
  std::ranges::replace(lengths, -1, rest);
  const node splitting{
      .op = std::string(ops::split::name), .inputs = {x, in.make.integers(lengths)}, .attributes = {{"axis", axis}}};
  return in.several(splitting, std::vector(in.output_count(), in[x].quantized));
}

REQUANT_LAZY void finish_all(operator_import& in, const std::vector<value_id>& results) {
  require(results.size() == in.output_count(), "it has ", in.output_count(), " outputs, not ", results.size());
  for (std::size_t index = 0; index < results.size(); ++index) {
    in.finish(results[index], index);
  }
}

REQUANT_LAZY void import_split(operator_import& in) {
  finish_all(in, parts_of(in, in.input(1), in.integers(0, 1).front()));
}

REQUANT_LAZY void import_split_v(operator_import& in) {
  const shape lengths = in.integers(1, in.output_count());
  finish_all(in, parts_of(in, in.input(0), in.integers(2, 1).front(), lengths));
}

REQUANT_LAZY void import_unpack(operator_import& in) {
  const std::int64_t axis = in.options<unpack_options>()[unpack_options::axis];
  std::vector<value_id> parts = parts_of(in, in.input(), axis);
  for (value_id& part : parts) {
    part = in.move(ops::squeeze::name, {part, in.make.integers({axis})});
  }
  finish_all(in, parts);
}

// ---- Slices ----

struct slice_bounds {
  shape starts{};
  shape ends{};
  shape axes{};
  shape steps{};

  REQUANT_LAZY void add(std::size_t axis, std::int64_t start, std::int64_t end, std::int64_t step = 1) {
    starts.push_back(start);
    ends.push_back(end);
    axes.push_back(static_cast<std::int64_t>(axis));
    steps.push_back(step);
  }

  REQUANT_LAZY value_id of(settled_builder& in, value_id x) const {
    if (axes.empty()) return x;
    const node_builder& make = in.make;
    return in.move(ops::slice::name,
                   {x, make.integers(starts), make.integers(ends), make.integers(axes), make.integers(steps)});
  }
};

REQUANT_LAZY void import_slice(operator_import& in) {
  const shape whole = in.extents(in.input());
  const shape starts = in.integers(1, whole.size());
  const shape sizes = in.integers(2, whole.size());
  slice_bounds bounds;
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    const std::int64_t end = sizes[axis] == -1 ? whole[axis] : starts[axis] + sizes[axis];
    require(0 <= starts[axis] && starts[axis] <= end && end <= whole[axis], "the slice lies outside axis ", axis);
    if (end - starts[axis] < whole[axis]) bounds.add(axis, starts[axis], end);
  }
  in.finish(bounds.of(in, in.input()));
}

/// As NumPy's indexing: each entry of the three lists is a range, an index, a new axis or an ellipsis.
REQUANT_LAZY void import_strided_slice(operator_import& in) {
  using fields = strided_slice_options;
  const table options = in.options<fields>();
  const shape whole = in.extents(in.input());
  const shape starts = in.integers(1);
  const shape ends = in.integers(2, starts.size());
  const shape steps = in.integers(3, starts.size());
  require(starts.size() <= max_rank, "it has too many bounds");
  const auto has = [&](field<std::int32_t> mask, std::size_t entry) { return ((options[mask] >> entry) & 1) != 0; };
  const auto takes_axis = [&](std::size_t entry) {
    return !has(fields::ellipsis_mask, entry) && !has(fields::new_axis_mask, entry);
  };
  const auto named = static_cast<std::size_t>(std::ranges::count_if(first_axes(starts.size()), takes_axis));
  require(named <= whole.size(), "it has more bounds than its input has axes");

  slice_bounds bounds;
  std::vector<std::optional<std::size_t>> kept;  // for each axis of the result, that of the input if it is not new
  std::size_t axis = 0;
  std::size_t unnamed = whole.size() - named;
  const auto keep_unnamed = [&] {
    for (; unnamed > 0; --unnamed) {
      kept.emplace_back(axis++);
    }
  };
  for (std::size_t entry = 0; entry < starts.size(); ++entry) {
    if (has(fields::ellipsis_mask, entry)) {
      keep_unnamed();
    } else if (has(fields::new_axis_mask, entry)) {
      kept.emplace_back();
    } else if (has(fields::shrink_axis_mask, entry)) {
      const std::int64_t start = has(fields::begin_mask, entry) ? 0 : starts[entry];
      const std::int64_t index = start < 0 ? start + whole[axis] : start;
      require(0 <= index && index < whole[axis], "the index ", start, " lies outside axis ", axis);
      bounds.add(axis++, index, index + 1);
    } else {
      const std::int64_t far = steps[entry] > 0 ? node_builder::to_the_end : -node_builder::to_the_end;
      const std::int64_t end = ends[entry] + (options[fields::offset] ? starts[entry] : 0);
      bounds.add(axis, has(fields::begin_mask, entry) ? -far : starts[entry], has(fields::end_mask, entry) ? far : end,
                 steps[entry]);
      kept.emplace_back(axis++);
    }
  }
  keep_unnamed();

  const value_id part = bounds.of(in, in.input());
  shape wanted;
  for (const std::optional<std::size_t>& source : kept) {
    wanted.push_back(source ? in.extents(part)[*source] : 1);
  }
  in.finish(in.reshape(part, wanted));
}

REQUANT_LAZY void import_reverse(operator_import& in) {
  slice_bounds bounds;
  for (const std::int64_t axis : in.integers(1)) {
    bounds.add(resolve_axis(axis, in.extents(in.input()).size()), -1, -node_builder::to_the_end, -1);
  }
  in.finish(bounds.of(in, in.input()));
}

// ---- Padding ----

/// From a pair for each axis to all the begins, then all the ends.
REQUANT_LAZY shape pads_of(operator_import& in) {
  const std::size_t rank = in.extents(in.input()).size();
  const shape pairs = in.integers(1, 2 * rank);
  shape pads(pairs.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    require(pairs[i] >= 0, "its padding cannot be negative");
    pads[i % 2 * rank + i / 2] = pairs[i];
  }
  return pads;
}

REQUANT_LAZY void import_pad(operator_import& in) {
  const std::optional<quantization> codes = in.output().quantized;
  const value_id x = in.relabel(in.input(), codes);
  const shape pads = pads_of(in);
  const value_id filler = in.has_input(2) ? in.reshape(in.relabel(in.input(2), codes), {}) : no_value;
  const value_id padded = in.move(ops::pad::name, {x, in.make.integers(pads), filler});
  if (filler == no_value && pads.size() == 8 && pads[0] + pads[3] + pads[4] + pads[7] == 0) {
    in.scope.paddings[padded] = {x, {pads[1], pads[2], pads[5], pads[6]}};
  }
  in.finish(padded);
}

/// SYMMETRIC repeats the edge, which no mode of Pad does.
REQUANT_LAZY void import_mirror_pad(operator_import& in) {
  const shape pads = pads_of(in);
  value_id x = in.input();
  if (in.options<mirror_pad_options>()[mirror_pad_options::mode] == mirror_mode::reflect) {
    return in.finish(in.move(ops::pad::name, {x, in.make.integers(pads)}, {{"mode", std::string("reflect")}}));
  }
  const shape whole = in.extents(x);
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    const std::int64_t before = pads[axis];
    const std::int64_t after = pads[whole.size() + axis];
    require(std::max(before, after) <= whole[axis], "the padding is longer than axis ", axis);
    const auto mirrored = [&](std::int64_t from_end, std::int64_t count) {
      slice_bounds bounds;
      bounds.add(axis, -1 - from_end, -1 - from_end - count, -1);
      return bounds.of(in, x);
    };
    std::vector<value_id> parts{x};
    if (before > 0) parts.insert(parts.begin(), mirrored(whole[axis] - before, before));
    if (after > 0) parts.push_back(mirrored(0, after));
    if (parts.size() > 1) x = in.move(ops::concat::name, parts, {{"axis", static_cast<std::int64_t>(axis)}});
  }
  in.finish(x);
}

// ---- Gathering ----

REQUANT_LAZY void import_gather(operator_import& in) {
  const table options = in.options<gather_options>();
  require(options[gather_options::batch_dims] == 0, "batch_dims is not supported");
  in.finish(in.move(ops::gather::name, {in.input(0), in.plain_input(1)},
                    {{"axis", std::int64_t{options[gather_options::axis]}}}));
}

REQUANT_LAZY void import_gather_nd(operator_import& in) {
  in.finish(in.move(ops::gather_nd::name, {in.input(0), in.cast(in.plain_input(1), dtype::int64)}));
}

REQUANT_LAZY void import_embedding_lookup(operator_import& in) {
  const value_id rows = is_floating(in.output().type) ? in.reals(in.weights(1)) : in.input(1);
  in.finish(in.move(ops::gather::name, {rows, in.plain_input(0)}));
}

REQUANT_LAZY rule_table<operator_reader> movement_readers() {
  static constexpr format_rule<operator_reader> rules[] = {
      {"CONCATENATION", import_concatenation},
      {"EMBEDDING_LOOKUP", import_embedding_lookup},
      {"GATHER", import_gather},
      {"GATHER_ND", import_gather_nd},
      {"MIRROR_PAD", import_mirror_pad},
      {"PACK", import_pack},
      {"PAD", import_pad},
      {"PADV2", import_pad},
      {"REVERSE_V2", import_reverse},
      {"SLICE", import_slice},
      {"SPLIT", import_split},
      {"SPLIT_V", import_split_v},
      {"STRIDED_SLICE", import_strided_slice},
      {"UNPACK", import_unpack},
  };
  return rules;
}

}  // namespace requant::detail::tflite::reading
