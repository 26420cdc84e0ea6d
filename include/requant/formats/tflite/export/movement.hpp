// Writing the operators that only move data as builtin operators.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include <requant/formats/tflite/export/node_export.hpp>

namespace requant::detail::tflite::writing {

REQUANT_LAZY void write_view(const node_export& view) { view.give(view.moved_in(0)); }

template <class Operator>
void write_transpose(const node_export& subject) {
  subject.give(subject.make.transpose(subject.moved_in(0), subject.as<Operator>().order(subject.extents(0).size())));
}

/// DepthToSpace or SpaceToDepth, as a transposition of six axes.
struct shuffled_axes {
  shape extents;
  shape order;

  REQUANT_LAZY static shuffled_axes of(const node& subject, const shape& x) {
    const auto op = subject.as<block_shuffle>();
    const std::int64_t block = op.blocksize;
    const bool has_depth_last = op.mode == "DCR";
    if (subject.is<ops::space_to_depth>()) {
      return {{x[0], x[1], x[2] / block, block, x[3] / block, block},
              has_depth_last ? shape{0, 3, 5, 1, 2, 4} : shape{0, 1, 3, 5, 2, 4}};
    }
    const std::int64_t depth = x[1] / block / block;
    if (has_depth_last) return {{x[0], block, block, depth, x[2], x[3]}, {0, 3, 4, 1, 5, 2}};
    return {{x[0], depth, block, block, x[2], x[3]}, {0, 1, 4, 2, 5, 3}};
  }
};

REQUANT_LAZY void write_block_shuffle(const node_export& subject) {
  const shuffled_axes axes = shuffled_axes::of(subject.source, subject.extents(0));
  subject.give(subject.make.transpose(subject.make.reshape(subject.moved_in(0), axes.extents), axes.order));
}

REQUANT_LAZY void write_concat(const node_export& subject) {
  std::vector<tensor_id> parts;
  for (std::size_t index = 0; index < subject.source.inputs.size(); ++index) {
    if (std::ranges::count(subject.extents(index), 0) == 0) parts.push_back(subject.moved_in(index));
  }
  require(!parts.empty(), "its result is empty");
  subject.give(subject.make.concat(parts, resolve_axis(subject.as<ops::concat>().axis, subject.result_shape().size())));
}

REQUANT_LAZY void write_split(const node_export& subject) {
  const std::size_t axis = resolve_axis(subject.as<ops::split>().axis, subject.extents(0).size());
  std::int64_t start = 0;
  for (std::size_t index = 0; index < subject.source.outputs.size(); ++index) {
    require(have_same_codes(subject.input(0), subject.output(index)), "its parts have scales of their own");
    const std::int64_t count = subject.result_shape(index)[axis];
    subject.give(subject.make.part_of(subject.in(0), axis, start, count), index);
    start += count;
  }
}

/// An axis that is read backwards is reversed first.
REQUANT_LAZY void write_slice(const node_export& subject) {
  const auto& make = subject.make;
  const shape& counts = subject.result_shape();
  const shape given = subject.integers(1);
  const shape axes = subject.source.has_input(3) ? subject.integers(3) : first_axes(given.size());
  const shape steps = subject.source.has_input(4) ? subject.integers(4) : shape(given.size(), 1);
  tensor_id x = subject.moved_in(0);
  shape starts(counts.size());
  shape strides(counts.size(), 1);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = resolve_axis(axes[i], counts.size());
    const std::int64_t extent = subject.extents(0)[axis];
    starts[axis] = std::clamp<std::int64_t>(given[i] < 0 ? given[i] + extent : given[i], 0, extent - 1);
    if (counts[axis] <= 1) continue;
    strides[axis] = std::abs(steps[i]);
    if (steps[i] > 0) continue;
    x = make.emit(builtin::reverse_v2, {x, make.integers({static_cast<std::int64_t>(axis)})}, make.like(x));
    starts[axis] = extent - 1 - starts[axis];
  }
  subject.give(make.slice(x, starts, counts, strides));
}

/// Repeats each axis until it has the result's extent. TFLite Micro has no TILE, so copies are joined.
REQUANT_LAZY void write_repeat(const node_export& subject) {
  const auto& make = subject.make;
  const shape& extents = subject.result_shape();
  tensor_id x = make.reshape(subject.moved_in(0), with_rank(subject.extents(0), extents.size()));
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    while (make.dims(x)[axis] < extents[axis]) {
      const std::int64_t held = make.dims(x)[axis];
      const std::int64_t copies = std::min<std::int64_t>(extents[axis] / held, 8);
      std::vector parts(static_cast<std::size_t>(copies), x);
      if (copies == 1) parts.push_back(make.part_of(x, axis, 0, extents[axis] - held));
      x = make.concat(parts, axis);
    }
  }
  subject.give(x);
}

/// `x` with the edges of each axis repeated.
REQUANT_LAZY tensor_id with_edges(const file_builder<>& make, tensor_id x, const shape& before, const shape& after) {
  for (std::size_t axis = 0; axis < before.size(); ++axis) {
    std::vector parts(static_cast<std::size_t>(before[axis]), make.part_of(x, axis, 0, 1));
    parts.push_back(x);
    parts.insert(parts.end(), static_cast<std::size_t>(after[axis]), make.part_of(x, axis, make.dims(x)[axis] - 1, 1));
    x = make.concat(parts, axis);
  }
  return x;
}

REQUANT_LAZY void write_pad(const node_export& subject) {
  const auto& make = subject.make;
  const std::string mode = subject.as<ops::pad>().mode;
  shape kept = subject.extents(0);
  const shape amounts = subject.integers(1);
  const shape axes = subject.source.has_input(3) ? subject.integers(3) : first_axes(kept.size());
  shape starts(kept.size());
  shape before(kept.size());
  shape after(kept.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = resolve_axis(axes[i], kept.size());
    before[axis] = std::max<std::int64_t>(amounts[i], 0);
    after[axis] = std::max<std::int64_t>(amounts[axes.size() + i], 0);
    starts[axis] = before[axis] - amounts[i];
    kept[axis] = subject.result_shape()[axis] - before[axis] - after[axis];
    require(kept[axis] > 0, "it crops all of an axis");
    require(mode != "reflect" || std::max(before[axis], after[axis]) < kept[axis], "it reflects more than once");
  }
  const tensor_id x = make.slice(subject.moved_in(0), starts, kept);
  if (mode == "reflect") return subject.give(make.reflect(x, before, after));
  if (mode == "edge") return subject.give(with_edges(make, x, before, after));
  require(mode == "constant", "it pads in mode '", mode, "'");
  const bool has_value = subject.source.has_input(2) && subject.constant(2).size() > 0;
  subject.give(make.pad(x, before, after,
                        has_value ? std::optional(to_vector<double>(subject.constant(2)).front()) : std::nullopt));
}

/// GATHER has no negative indices: constant ones are resolved here, and LiteRT reports a computed one as an error.
REQUANT_LAZY void write_gather(const node_export& subject) {
  const auto& make = subject.make;
  const std::size_t axis = resolve_axis(subject.as<ops::gather>().axis, subject.extents(0).size());
  const tensor_id x = subject.moved_in(0);
  if (!subject.input(1).constant) return subject.give(make.gather(x, subject.in(1), axis));
  shape indices = subject.integers(1);
  for (std::int64_t& index : indices) {
    index = static_cast<std::int64_t>(resolve_axis(index, static_cast<std::size_t>(make.dims(x)[axis])));
  }
  subject.give(indices.size() == 1 ? make.part_of(x, axis, indices[0], 1)
                                   : make.gather(x, make.integers(indices), axis));
}

REQUANT_LAZY rule_table<node_writer> movement_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {each_of<ops::flatten, ops::reshape, ops::squeeze, ops::unsqueeze>, write_view<>},
      {ops::transpose::name, write_transpose<ops::transpose>},
      {ops::swap_axes::name, write_transpose<ops::swap_axes>},
      {each_of<ops::depth_to_space, ops::space_to_depth>, write_block_shuffle<>},
      {ops::concat::name, write_concat<>},
      {ops::split::name, write_split<>},
      {ops::slice::name, write_slice<>},
      {each_of<ops::expand, ops::tile>, write_repeat<>},
      {ops::pad::name, write_pad<>},
      {ops::gather::name, write_gather<>},
  };
  return rules;
}

}  // namespace requant::detail::tflite::writing
