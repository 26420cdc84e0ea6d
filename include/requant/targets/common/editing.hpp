// Small questions and edits that the targets' patterns share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/analysis/infer.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/transposes.hpp>
#include <requant/passes/weighted_layers.hpp>

namespace requant::detail {

/// The noted shape of a value; empty if even its rank is unknown.
REQUANT_LAZY shape extents_of(const value& subject) { return subject.extents.value_or(shape{}); }

REQUANT_LAZY bool has_byte_codes(const value& subject) {
  return subject.quantized && subject.quantized->is_per_tensor() && size_of(subject.type) == 1;
}

REQUANT_LAZY bool has_no_zero_point(const quantization& given) {
  return std::ranges::all_of(given.maps, [](const affine& map) { return map.zero_point == 0; });
}

/// The attributes of `subject` that have one of `names`.
REQUANT_LAZY attribute_map attributes_named(const node& subject, std::initializer_list<std::string_view> names) {
  attribute_map kept = subject.attributes;
  std::erase_if(kept, [&](const auto& setting) { return std::ranges::find(names, setting.first) == names.end(); });
  return kept;
}

/// Has a node derive its multipliers from its scales, if it came with its own.
inline void drop_stated_multipliers(node& subject) {
  subject.attributes.erase("mantissas");
  subject.attributes.erase("shifts");
  subject.attributes.erase("rounding");
  if (subject.is<ops::softmax>()) subject.attributes.erase("table");
}

REQUANT_LAZY value_id add_integers(graph_editor& edit, const node& reader, const shape& numbers) {
  return edit.add_constant(reader.name + ":operand", vector_tensor(numbers));
}

/// Adds a node that only moves the elements of its first operand, and whose name ends in `suffix`. The next inference
/// finds the extents of its result.
REQUANT_LAZY value_id add_mover(graph_editor& edit, std::string_view op, std::vector<value_id> operands,
                                attribute_map attributes, std::string_view suffix) {
  value result = edit.like(operands[0], suffix);
  result.extents.reset();
  return edit.add_node(op, std::move(operands), std::move(attributes), std::move(result));
}

/// Makes `subject` write a new value in place of its output 0, which a new node `op` then computes from that value and
/// `more`. Returns the new value, whose extents are left open.
REQUANT_LAZY value_id follow_with(graph_editor& edit, node& subject, std::string_view op,
                                  std::vector<value_id> more = {}, attribute_map attributes = {}) {
  const value_id result = subject.outputs[0];
  value earlier = edit.like(result, ":" + subject.op);
  earlier.extents.reset();
  const value_id between = edit.add_value(std::move(earlier));
  edit.set_output(subject, 0, between);
  more.insert(more.begin(), between);
  edit.add_node({text(subject.name, ":", op), std::string(op), std::move(more), {result}, std::move(attributes), {}});
  return between;
}

/// Whether a Reshape can be told the shape of `result` outright. One symbolic extent follows from the others.
REQUANT_LAZY bool can_be_view(const value& result) {
  return result.extents && has_one_scale(result) && std::ranges::count(*result.extents, dynamic_extent) <= 1 &&
         std::ranges::count(*result.extents, 0) == 0;
}

/// Turns `subject` into a Reshape of `source`, if `can_be_view` allows.
REQUANT_LAZY bool become_view(node& subject, graph_editor& edit, value_id source) {
  const value& result = edit[subject.outputs[0]];
  if (!can_be_view(result)) return false;
  edit.replace(subject, ops::reshape::name, {source, add_integers(edit, subject, *result.extents)});
  return true;
}

/// Whether a layer's weights are constant, and keep their scales under any shape that keeps axis 0.
REQUANT_LAZY bool has_plain_weights(const node& layer, const graph_editor& edit) {
  if (!layer.has_input(1) || edit.constant(layer.inputs[1]) == nullptr) return false;
  const value& weights = edit[layer.inputs[1]];
  return weights.constant->rank() >= 2 && weights.constant->size() > 0 &&
         (has_one_scale(weights) || weights.quantized->block_size == 0);
}

/// Gives such a layer `contents` as its weights, with the old ones' scale for each output channel.
REQUANT_LAZY void set_weights(node& layer, graph_editor& edit, tensor contents) {
  const value& weights = edit[layer.inputs[1]];
  std::optional<quantization> quantized = weights.quantized;
  if (quantized) quantized->axis = 0;
  edit.set_input(layer, 1, edit.add_constant(weights.name, std::move(contents), std::move(quantized)));
}

/// The quantization of a layer's sums, in which its bias is counted.
REQUANT_LAZY quantization sum_quantization(const quantization& x, const quantization& weights) {
  const bool is_narrow = x.codes.bits() <= 8 && weights.codes.bits() <= 8;
  quantization sums{{}, is_narrow ? qint<32>::codes : qint<48>::codes};
  for (const affine& map : weights.maps) {
    sums.maps.push_back({x.per_tensor().scale * map.scale});
  }
  return sums;
}

/// One axis of a Slice, with its operands as they are written.
struct sliced_axis {
  std::size_t axis = 0;
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::int64_t step = 1;
};

/// The axes that a Slice names, if its operands are constant and the rank of its input is known.
REQUANT_LAZY std::optional<std::vector<sliced_axis>> sliced_axes(const node& subject, const graph& model) {
  if (!subject.is<ops::slice>() || !subject.has_input(1) || !model.values[subject.inputs[0]].extents)
    return std::nullopt;
  std::vector<shape> lists;  // starts, ends, axes and steps
  for (std::size_t index = 1; index <= 4; ++index) {
    if (subject.has_input(index)) {
      const shared_tensor& given = model.values[subject.inputs[index]].constant;
      if (!given) return std::nullopt;
      lists.push_back(to_vector<std::int64_t>(*given));
    } else {
      lists.emplace_back(lists[0].size(), 1);
      if (index == 3) std::iota(lists.back().begin(), lists.back().end(), 0);
    }
    if (lists.back().size() != lists[0].size()) return std::nullopt;
  }
  std::vector<sliced_axis> axes;
  const std::size_t rank = model.values[subject.inputs[0]].extents->size();
  for (std::size_t i = 0; i < lists[0].size(); ++i) {
    axes.push_back({resolve_axis(lists[2][i], rank), lists[0][i], lists[1][i], lists[3][i]});
  }
  return axes;
}

/// The operands of a Slice of `x`, for `reader` or for a node in front of it.
REQUANT_LAZY std::vector<value_id> slice_operands(graph_editor& edit, const node& reader, value_id x,
                                                  const std::vector<sliced_axis>& axes) {
  const auto list_of = [&](auto member) {
    shape numbers;
    for (const sliced_axis& sliced : axes) {
      numbers.push_back(static_cast<std::int64_t>(sliced.*member));
    }
    return add_integers(edit, reader, numbers);
  };
  return {x, list_of(&sliced_axis::start), list_of(&sliced_axis::end), list_of(&sliced_axis::axis),
          list_of(&sliced_axis::step)};
}

}  // namespace requant::detail
