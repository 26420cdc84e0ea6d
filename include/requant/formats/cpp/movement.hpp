// Nodes that only move elements. Each is run once on the elements' own numbers, which shows where they go.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/cpp/copy_boxes.hpp>
#include <requant/formats/cpp/operands.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/movement/data_mover.hpp>
#include <requant/runtime/session.hpp>

namespace requant::detail::cpp {

/// The generated file's own helper, which `write_copies` calls.
inline constexpr std::string_view copy_helper = R"(template <std::size_t Rank>
struct box {
  std::ptrdiff_t from;
  std::ptrdiff_t to;
  std::int64_t extents[Rank];
  std::int64_t from_strides[Rank];
  std::int64_t to_strides[Rank];
};

template <class T, std::size_t Rank, std::size_t Count>
void copy_boxes(const T* x, T* y, const box<Rank> (&boxes)[Count]) noexcept {
  for (const box<Rank>& part : boxes) {
    const rq::kernels::strided_copy copy(sizeof(T), part.extents, part.from_strides, part.to_strides);
    copy(reinterpret_cast<const std::byte*>(x + part.from), reinterpret_cast<std::byte*>(y + part.to));
  }
}

)";

REQUANT_LAZY void write_copies(layer_writer& layer, const std::string& from, const std::string& to,
                               const std::vector<copy_box>& boxes) {
  std::size_t rank = 1;
  for (const copy_box& box : boxes) {
    rank = std::max(rank, box.axes.size());
  }
  std::vector<std::string> rows;
  for (const copy_box& box : boxes) {
    shape extents(rank, 1);
    shape from_strides(rank);
    shape to_strides(rank);
    for (std::size_t i = 0; i < box.axes.size(); ++i) {
      extents[rank - 1 - i] = box.axes[i].count;
      from_strides[rank - 1 - i] = box.axes[i].stride.from;
      to_strides[rank - 1 - i] = box.axes[i].stride.to;
    }
    rows.push_back(text("{", box.corner.from, ", ", box.corner.to, ", ", literals(extents), ", ",
                        literals(from_strides), ", ", literals(to_strides), "}"));
  }
  const std::string table = layer.define(text("box<", rank, ">"), from + "_to_" + to, "[]" + list_of(rows));
  layer.statement("copy_boxes(", from, ".data(), ", to, ".data(), ", table, ");");
}

/// The copy between two views with the same extents.
REQUANT_LAZY copy_box box_between(const strided_view& from, const strided_view& to) {
  copy_box box{{from.first, to.first}, {}};
  for (std::size_t axis = from.extents.size(); axis-- > 0;) {
    if (from.extents[axis] > 1) box.axes.push_back({from.extents[axis], {from.strides[axis], to.strides[axis]}});
  }
  return box;
}

/// An input as a dense array of a view's shape: itself if it lies so, and otherwise a copy.
REQUANT_LAZY std::string rearranged_input(layer_writer& layer, std::size_t index, const strided_view& wanted) {
  std::string x = layer.input_span(index);
  if (wanted.is_dense()) return x;
  std::string copy = layer.temporary(layer.context.input(index).type, element_count(wanted.extents));
  write_copies(layer, x, copy, {box_between(wanted, strided_view::of(wanted.extents))});
  return copy;
}

REQUANT_LAZY strided_view broadcast_view(const shape& extents, const shape& wanted) {
  return {wanted, broadcast_strides(extents, wanted.size())};
}

/// Each element is its position plus `first`.
REQUANT_LAZY tensor numbered(const shape& extents, std::int64_t first) {
  tensor numbers(dtype::int64, extents);
  const std::span elements = numbers.values<std::int64_t>();
  std::iota(elements.begin(), elements.end(), first);
  return numbers;
}

/// The moves that bring the elements numbered [first, end) to where `traced` has them.
REQUANT_LAZY std::vector<offset_pair> moves_of(const tensor& traced, std::int64_t first, std::int64_t end) {
  std::vector<offset_pair> moves;
  std::int64_t position = 0;
  for (const std::int64_t number : traced.values<std::int64_t>()) {
    if (first <= number && number < end) moves.push_back({number - first, position});
    ++position;
  }
  return moves;
}

/// The node on its data's numbers, which start at 1: a 0 in its outputs is padding.
struct movement_trace {
  struct numbered_input {
    std::size_t index;
    std::int64_t first;
    std::int64_t end;
  };

  std::vector<numbered_input> data;
  std::vector<tensor> outputs;

  REQUANT_LAZY explicit movement_trace(const layer_writer& layer) {
    graph probe;
    node traced{.name = layer.source.name, .op = layer.source.op, .attributes = layer.source.attributes};
    if (layer.source.is<ops::resize>()) traced.attributes.erase("extrapolation_value");
    for (std::size_t i = 0; i < layer.source.inputs.size(); ++i) {
      traced.inputs.push_back(layer.source.has_input(i) ? probe.add_constant("", stand_in(layer, i)) : no_value);
    }
    for (std::size_t i = 0; i < layer.source.outputs.size(); ++i) {
      traced.outputs.push_back(probe.add_value({}));
    }
    probe.outputs = traced.outputs;
    probe.nodes.push_back(std::move(traced));
    outputs = session(std::move(probe), {}, layer.operators).run({});
  }

 private:
  REQUANT_LAZY tensor stand_in(const layer_writer& layer, std::size_t index) {
    const operand& given = layer.context.input(index);
    if (index == 0 || layer.source.is<ops::concat>() || (layer.source.is<ops::pad>() && index == 2)) {
      const std::int64_t first = data.empty() ? 1 : data.back().end;
      data.push_back({index, first, first + static_cast<std::int64_t>(given.size())});
      return numbered(given.extents, first);
    }
    require(given.constant || given.size() == 0, "input ", index, " must be a constant");
    return given.constant ? *given.constant : tensor(given.type, given.extents);
  }
};

/// `padding` is a braced element for the places that no input fills, if that is not input 0's for 0.
REQUANT_LAZY void write_padded_movement(layer_writer& layer, const std::string& padding) {
  const movement_trace trace(layer);
  for (std::size_t index = 0; index < trace.outputs.size(); ++index) {
    if (!layer.source.has_output(index) || trace.outputs[index].size() == 0) continue;
    require(trace.outputs[index].type() == dtype::int64, "it does not keep the type of the elements that it moves");
    const operand& result = layer.context.output(index);
    const std::string y = layer.output_span(index);
    if (std::ranges::count(trace.outputs[index].values<std::int64_t>(), 0) > 0) {
      write_fill(layer, y, padding.empty() ? zero_of(layer.context.input(0)) : type_name(result.type) + padding);
    }
    for (const auto& [input, first, end] : trace.data) {
      const std::vector<copy_box> boxes = boxes_covering(moves_of(trace.outputs[index], first, end));
      if (boxes.empty()) continue;
      require(layer.context.input(input).type == result.type, "input ", input, " is not of the output's type");
      write_copies(layer, layer.input_span(input), y, boxes);
    }
  }
}

REQUANT_LAZY void write_movement(layer_writer& layer) { write_padded_movement(layer, ""); }

/// Moves the history on by a frame, and puts input 0 at its end.
REQUANT_LAZY std::string advanced_history(layer_writer& layer, std::size_t frames) {
  const std::string x = layer.input_span(0);
  std::string history = layer.history(frames);
  layer.statement("std::ranges::copy(", x, ", std::shift_left(", history, ".begin(), ", history, ".end(), ",
                  layer.context.input(0).size(), "));");
  return history;
}

REQUANT_LAZY void write_fifo(layer_writer& layer) {
  const std::string history = advanced_history(layer, static_cast<std::size_t>(layer.context.output(0).extents[0]));
  layer.statement("std::ranges::copy(", history, ", ", layer.output_span(), ".begin());");
}

}  // namespace requant::detail::cpp
