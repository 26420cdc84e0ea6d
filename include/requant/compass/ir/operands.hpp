// Common ways for a rule to read a layer's bottoms and hand over its tops.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/layer_import.hpp>
#include <requant/compass/ir/node_export.hpp>

namespace requant::detail::compass {

/// Compass's word for an operator, as a layer's type or its `method`.
struct method_row {
  std::string_view method;
  std::string_view op;
};

/// The operator for `method`. It is empty if there is no row.
REQUANT_LAZY std::string_view operator_for(std::span<const method_row> rows, std::string_view method) {
  const auto found = std::ranges::find(rows, method, &method_row::method);
  return found == rows.end() ? std::string_view() : found->op;
}

/// The first word for the node's operator. It is empty if there is no row.
REQUANT_LAZY std::string_view method_for(std::span<const method_row> rows, const node& subject) {
  const auto found = std::ranges::find(rows, subject.op, &method_row::op);
  return found == rows.end() ? std::string_view() : found->method;
}

// ---- Reading ----

/// A bottom's stored numbers as `type`.
REQUANT_LAZY value_id raw_as(layer_import& in, std::size_t index, dtype type) {
  const value_id x = in.raw(index);
  return in.settled(x).type == type ? x : in.cast(x, type);
}

/// A bottom as real numbers, even if it is declared as integers.
REQUANT_LAZY value_id real_bottom(const layer_import& in, std::size_t index) {
  return in.layer.bottom(index).is_float() ? in.bottom(index) : in.cast(in.raw(index), dtype::float32);
}

/// A bottom that holds indices or counts, even if it is declared as floats.
REQUANT_LAZY value_id whole_bottom(const layer_import& in, std::size_t index) {
  return in.layer.bottom(index).is_float() ? in.cast(in.bottom(index), dtype::int64) : in.raw(index);
}

/// The shape of a tensor, which must have `rank` axes.
REQUANT_LAZY shape extents_of(const port& subject, std::size_t rank) {
  require(subject.rank() == rank, "'", subject.name, "' must have ", rank, " axes but has the shape ", subject.extents);
  return subject.extents;
}

REQUANT_LAZY std::int64_t elements_in(const port& subject) {
  return static_cast<std::int64_t>(element_count(subject.extents));
}

/// `x` in the shape `extents`, which may hold a -1.
REQUANT_LAZY value_id in_shape(layer_import& in, value_id x, const shape& extents) {
  return in.settled(x).extents == extents ? x : in.reshape(x, {in.integers(extents)});
}

/// `x` with its axes in `order`, which adds no node if they already are.
REQUANT_LAZY value_id in_order(const node_builder& make, value_id x, const shape& order) {
  return std::ranges::is_sorted(order) ? x : make.transpose(x, order);
}

REQUANT_LAZY std::int64_t top_extent(const layer& source, std::int64_t axis) {
  return source.top().extents[resolve_axis(axis, source.top().rank())];
}

/// An attribute that may be absent, or spelt `None`.
REQUANT_LAZY bool is_given(const layer& source, std::string_view key) { return source.word(key, "NONE") != "NONE"; }

/// first, first + 1, ... as a constant of `count` elements.
REQUANT_LAZY value_id counting(const node_builder& make, std::int64_t first, std::int64_t count) {
  tensor numbers(dtype::int64, {count});
  std::iota(numbers.values<std::int64_t>().begin(), numbers.values<std::int64_t>().end(), first);
  return make.constant(std::move(numbers));
}

/// Adds a node that rearranges bottom 0 into its first `moved` outputs, which so keep its codes. `others` are its
/// further operands.
REQUANT_LAZY std::vector<value_id> rearranged(layer_import& in, std::string_view op, std::vector<value_id> others,
                                              attribute_map attributes, std::size_t moved = 1) {
  const std::optional<quantization> quantized = in.settled(in.bottom(0)).quantized;
  others.insert(others.begin(), in.bottom(0));
  auto results = in.several(op, std::move(others), std::move(attributes), in.layer.tops.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    in.set_top(i, quantized && i < moved ? in.labelled(results[i], *quantized) : results[i]);
  }
  return results;
}

/// The same where the shapes of the outputs may depend on data. Those after the first hold positions or counts.
REQUANT_LAZY void rearranged_by_data(layer_import& in, std::string_view op, std::vector<value_id> others,
                                     attribute_map attributes) {
  const dtype type = in.settled(in.bottom(0)).type;
  const std::vector<value_id> results = rearranged(in, op, std::move(others), std::move(attributes));
  for (std::size_t i = 0; i < results.size(); ++i) {
    in.noted(results[i], i == 0 ? type : dtype::int64, in.layer.tops[i].extents);
  }
}

/// Adds a node that computes all the tops as plain numbers.
REQUANT_LAZY void compute_tops(layer_import& in, std::string_view op, std::vector<value_id> operands,
                               attribute_map attributes = {}) {
  const auto results = in.several(op, std::move(operands), std::move(attributes), in.layer.tops.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    in.set_top(i, results[i]);
  }
}

// ---- Writing ----

REQUANT_LAZY std::vector<port> all_bottoms(const node_export& out) {
  std::vector<port> bottoms;
  for (std::size_t i = 0; i < out.source.inputs.size(); ++i) {
    bottoms.push_back(out.bottom(i));
  }
  return bottoms;
}

REQUANT_LAZY std::vector<port> all_tops(const node_export& out) {
  std::vector<port> tops;
  for (std::size_t i = 0; i < out.source.outputs.size(); ++i) {
    tops.push_back(out.top(i));
  }
  return tops;
}

/// A layer with the node's own operands.
REQUANT_LAZY layer& add_whole(const node_export& out, std::string type) {
  return out.add(std::move(type), all_bottoms(out), all_tops(out));
}

/// Describes a tensor of plain integers.
REQUANT_LAZY port plain_port(dtype type, shape extents) {
  return port_of({.type = type, .extents = std::move(extents)});
}

/// A Constant layer that holds one stored number of the same kind as `like`.
REQUANT_LAZY port add_number(const node_export& out, std::int64_t stored, const port& like) {
  return out.add_constant(vector_tensor(shape{stored}), like);
}

/// A Logical layer. In integers it compares (q + zp) * factor of each side.
REQUANT_LAZY void add_logical(const node_export& out, std::string_view method, std::vector<port> bottoms,
                              const port& top, const shape& factors = {}) {
  layer& added = out.add("Logical", std::move(bottoms), {top});
  added.set("method", method);
  if (factors.empty()) return;
  added.set("scale_value", factors);
  added.set("scale_type", "[uint16,uint16]");
}

/// Writes to `top` whether each element of `x` stands for a number other than zero.
REQUANT_LAZY void add_nonzero_test(const node_export& out, const port& x, const port& top) {
  add_logical(out, "NOT_EQUAL", {x, add_number(out, -x.zp, x)}, top, x.is_float() ? shape{} : shape{1, 1});
}

}  // namespace requant::detail::compass
