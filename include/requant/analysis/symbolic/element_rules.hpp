// Following the arithmetic that a graph does on its own shapes, element by element.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <requant/analysis/symbolic/node_facts.hpp>
#include <requant/core/dtype.hpp>

namespace requant::detail::symbolic {

using element_list = std::vector<element>;

/// The elements from `start` up to `end`, which count from the end if negative, and are clamped.
REQUANT_LAZY element_list part_of(const element_list& all, std::int64_t start, std::int64_t end) {
  const auto position = [&](std::int64_t bound) {
    return all.begin() + std::clamp<std::int64_t>(bound < 0 ? bound + std::ssize(all) : bound, 0, std::ssize(all));
  };
  return {position(start), std::max(position(start), position(end))};
}

REQUANT_LAZY element_list measured_elements(const node_facts& in) {
  const element_list all(in.axes(0).begin(), in.axes(0).end());
  const auto op = in.subject.as<ops::shape_of>();
  return part_of(all, op.start, op.end.value_or(std::ssize(all)));
}

REQUANT_LAZY element_list sliced_elements(const node_facts& in) {
  const shape starts = in.integers(1);
  const shape ends = in.integers(2);
  const bool is_dense = !in.subject.has_input(4) || in.integers(4) == shape{1};
  require(starts.size() == 1 && ends.size() == 1 && is_dense, "it is no plain part");
  return part_of(in.elements(0), starts.front(), ends.front());
}

REQUANT_LAZY element_list gathered_elements(const node_facts& in) {
  const element_list all = in.elements(0);
  element_list picked;
  for (const std::int64_t index : in.integers(1)) {
    picked.push_back(all[resolve_axis(index, all.size())]);
  }
  return picked;
}

REQUANT_LAZY element_list joined_elements(const node_facts& in) {
  element_list all;
  for (std::size_t index = 0; index < in.subject.inputs.size(); ++index) {
    const element_list part = in.elements(index);
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

REQUANT_LAZY element combined(const node& subject, const element& a, const element& b) {
  if (subject.is<ops::mul>()) return product(a, b);
  if (subject.is<ops::div>()) return quotient(a, b);
  // Exporters compare a shape with -1, which no extent is.
  if (subject.is<ops::equal>() && a && !a->is_fixed() && a->factor >= 0 && is_number(b) && b->factor < 0)
    return extent{0};
  if (!is_number(a) || !is_number(b)) return std::nullopt;
  if (subject.is<ops::equal>()) return extent{a == b ? 1 : 0};
  extent result;
  const bool overflows = subject.is<ops::add>() ? __builtin_add_overflow(a->factor, b->factor, &result.factor)
                                                : __builtin_sub_overflow(a->factor, b->factor, &result.factor);
  return overflows ? std::nullopt : element(result);
}

/// Of Add, Sub, Mul, Div, Equal and Where, whose operands are lists of one length or single numbers.
REQUANT_LAZY element_list combined_elements(const node_facts& in) {
  const bool chooses = in.subject.is<ops::where>();
  std::vector<element_list> operands{in.elements(0), in.elements(1), chooses ? in.elements(2) : element_list(1)};
  element_list result(std::ranges::max(operands, {}, &element_list::size).size());
  for (element_list& operand : operands) {
    if (operand.size() == 1) operand.assign(result.size(), element(operand.front()));
    require(operand.size() == result.size(), "the lengths differ");
  }
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (!chooses) {
      result[i] = combined(in.subject, operands[0][i], operands[1][i]);
    } else if (is_number(operands[0][i])) {
      result[i] = operands[operands[0][i]->factor != 0 ? 1 : 2][i];
    }
  }
  return result;
}

REQUANT_LAZY element_list filled_elements(const node_facts& in) {
  const shared_tensor fill = in.subject.as<ops::constant_of_shape>().value;
  const shape length = in.integers(0);
  const bool is_short = length.size() == 1 && length[0] >= 0 && length[0] <= node_facts::longest_list;
  require(is_short && fill && fill->size() == 1 && fill->type() == dtype::int64, "it is no short list of integers");
  const element each = extent{fill->values<std::int64_t>().front()};
  element_list all(static_cast<std::size_t>(length[0]), each);
  return all;
}

/// The elements of a node's first output, if they follow from shapes and from lists whose elements are known.
REQUANT_LAZY std::optional<element_list> elements_of(const node_facts& in) {
  const node& subject = in.subject;
  if (subject.is<ops::shape_of>()) return measured_elements(in);
  if (subject.is<ops::size>()) return element_list{product(in.axes(0))};
  const auto is_known = [&](std::size_t index) { return subject.has_input(index) && in.input(index).elements; };
  if (subject.is<ops::concat>() && in.axes(0).size() == 1 && (is_known(0) || is_known(1))) return joined_elements(in);
  if (!is_known(0) || in.axes(0).size() > 1) return std::nullopt;

  if (subject.is<ops::cast>()) {
    const auto to = static_cast<dtype>(subject.as<ops::cast>().to);
    if (to == dtype::int64 || to == dtype::int32) return in.elements(0);
  }
  if (subject.is<ops::identity, ops::reshape, ops::squeeze, ops::unsqueeze>()) return in.elements(0);
  if (subject.is<ops::slice>()) return sliced_elements(in);
  if (subject.is<ops::gather>()) return gathered_elements(in);
  if (subject.is<ops::constant_of_shape>()) return filled_elements(in);
  const bool combines = subject.is<ops::add, ops::sub, ops::mul, ops::div, ops::equal, ops::where>();
  return combines && is_known(1) && in.axes(1).size() <= 1 ? std::optional(combined_elements(in)) : std::nullopt;
}

}  // namespace requant::detail::symbolic
