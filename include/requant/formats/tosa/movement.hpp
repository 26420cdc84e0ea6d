// Writing the operators that only move data, most of them as a choice of indices along each axis.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/formats/tflite/export/movement.hpp>
#include <requant/formats/tosa/node_export.hpp>

namespace requant::detail::tosa {

/// source(0), ..., source(count - 1)
REQUANT_LAZY shape indices_by(std::int64_t count, function_ref<std::int64_t(std::int64_t)> source) {
  shape indices;
  for (std::int64_t index = 0; index < count; ++index) {
    indices.push_back(source(index));
  }
  return indices;
}

REQUANT_LAZY void write_view(const node_export& view) { view.give(view.moved_in(0)); }

REQUANT_LAZY void write_permutation(const node_export& subject) {
  const std::size_t rank = subject.extents(0).size();
  const shape order = subject.source.is<ops::swap_axes>() ? subject.as<ops::swap_axes>().order(rank)
                                                          : subject.as<ops::transpose>().order(rank);
  subject.give(subject.make.transpose(subject.moved_in(0), order));
}

REQUANT_LAZY void write_repeat(const node_export& subject) {
  subject.give(subject.make.tile(subject.moved_in(0), subject.result_shape()));
}

REQUANT_LAZY void write_concat(const node_export& subject) {
  const std::size_t axis = resolve_axis(subject.as<ops::concat>().axis, subject.result_shape().size());
  require(count_of(subject.result_shape()) > 0, "its result is empty");
  std::vector<tensor_id> parts;
  for (std::size_t index = 0; index < subject.source.inputs.size(); ++index) {
    if (subject.extents(index)[axis] > 0) parts.push_back(subject.moved_in(index));
  }
  subject.give(subject.make.concat(parts, axis));
}

REQUANT_LAZY void write_split(const node_export& subject) {
  const std::size_t axis = resolve_axis(subject.as<ops::split>().axis, subject.extents(0).size());
  std::int64_t end = 0;
  for (std::size_t index = 0; index < subject.source.outputs.size(); ++index) {
    const std::int64_t count = subject.result_shape(index)[axis];
    end += count;
    subject.give(subject.make.slice(subject.in(0), axis, end - count, count), index);
  }
}

REQUANT_LAZY void write_slice(const node_export& subject) {
  const shape starts = subject.integers(1);
  require(count_of(subject.result_shape()) > 0, "its result is empty");
  tensor_id x = subject.moved_in(0);
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const std::int64_t named = subject.source.has_input(3) ? subject.integers(3).at(i) : static_cast<std::int64_t>(i);
    const std::int64_t step = subject.source.has_input(4) ? subject.integers(4).at(i) : 1;
    const std::size_t axis = resolve_axis(named, subject.extents(0).size());
    const std::int64_t extent = subject.extents(0)[axis];
    const std::int64_t first = code_range{0, extent - 1}.clamp(starts[i] + (starts[i] < 0 ? extent : 0));
    const auto source = [&](std::int64_t index) { return first + index * step; };
    x = subject.make.pick(x, axis, indices_by(subject.result_shape()[axis], source));
  }
  subject.give(x);
}

/// Where a Pad in `mode` finds the element for `place`, which may lie outside an axis of `extent`.
REQUANT_LAZY std::int64_t padding_source(const std::string& mode, std::int64_t place, std::int64_t extent) {
  if (mode == "edge" || extent == 1) return code_range{0, extent - 1}.clamp(place);
  require(mode == "wrap" || mode == "reflect", "it pads in mode '", mode, "'");
  const std::int64_t period = mode == "wrap" ? extent : 2 * (extent - 1);
  const std::int64_t phase = (place % period + period) % period;
  return phase < extent ? phase : period - phase;
}

/// Negative amounts crop first.
REQUANT_LAZY void write_pad(const node_export& subject) {
  const auto& make = subject.make;
  const std::string mode = subject.as<ops::pad>().mode;
  const shape given = subject.integers(1);
  const std::size_t rank = subject.extents(0).size();
  const std::vector<std::size_t> axes =
      distinct_axes(subject.source.has_input(3) ? subject.integers(3) : first_axes(rank), rank);
  tensor_id x = subject.moved_in(0);
  shape amounts(2 * rank);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = axes[i];
    const std::int64_t before = std::max<std::int64_t>(given[i], 0);
    const std::int64_t after = std::max<std::int64_t>(given[axes.size() + i], 0);
    const std::int64_t kept = subject.result_shape()[axis] - before - after;
    require(kept > 0, "it crops all of an axis");
    x = make.slice(x, axis, before - given[i], kept);
    if (mode == "constant") {
      amounts[2 * axis] = before;
      amounts[2 * axis + 1] = after;
    } else {
      const auto source = [&](std::int64_t index) { return padding_source(mode, index - before, kept); };
      x = make.pick(x, axis, indices_by(before + kept + after, source));
    }
  }
  std::int64_t fill = subject.input(0).quantized ? quantization_of(subject.input(0)).per_tensor().zero_point : 0;
  if (subject.source.has_input(2) && subject.constant(2).size() > 0) fill = subject.integers(2).front();
  subject.give(make.pad(x, amounts, fill));
}

/// GATHER has no indices that count from the end.
REQUANT_LAZY void write_gather(const node_export& subject) {
  const auto& make = subject.make;
  const std::size_t axis = resolve_axis(subject.as<ops::gather>().axis, subject.extents(0).size());
  const std::int64_t extent = subject.extents(0)[axis];
  if (subject.input(1).constant) {
    const shape given = subject.integers(1);
    require(!given.empty(), "its result is empty");
    const auto source = [&](std::int64_t i) { return static_cast<std::int64_t>(resolve_axis(given[i], extent)); };
    return subject.give(make.pick(subject.moved_in(0), axis, indices_by(std::ssize(given), source)));
  }
  const tensor_id given = subject.centred_in(1);
  const tensor_id indices = make.combine(opcode::select, {make.with_number(opcode::greater_equal, given, 0), given,
                                                          make.with_number(opcode::add, given, extent)});
  subject.give(make.gather(subject.moved_in(0), axis, indices));
}

REQUANT_LAZY void write_block_shuffle(const node_export& subject) {
  const auto [extents, order] = tflite::writing::shuffled_axes::of(subject.source, subject.extents(0));
  subject.give(subject.make.transpose(subject.make.reshape(subject.moved_in(0), extents), order));
}

REQUANT_LAZY rule_table<node_writer> movement_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {each_of<ops::flatten, ops::reshape, ops::squeeze, ops::unsqueeze>, write_view<>},
      {each_of<ops::swap_axes, ops::transpose>, write_permutation<>},
      {each_of<ops::expand, ops::tile>, write_repeat<>},
      {ops::concat::name, write_concat<>},
      {ops::split::name, write_split<>},
      {ops::slice::name, write_slice<>},
      {ops::pad::name, write_pad<>},
      {ops::gather::name, write_gather<>},
      {each_of<ops::depth_to_space, ops::space_to_depth>, write_block_shuffle<>},
  };
  return rules;
}

}  // namespace requant::detail::tosa
