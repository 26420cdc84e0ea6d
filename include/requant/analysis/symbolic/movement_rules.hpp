// The symbolic shapes of the operators that move data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <requant/analysis/symbolic/node_facts.hpp>

namespace requant::detail::symbolic {

/// An extent above 1 decides, since the other must then be the same or 1.
REQUANT_LAZY extents broadcast_axes(const node_facts& in, extents a, extents b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), extent{});
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == b[axis] || b[axis] == extent{}) continue;
    if (a[axis] == extent{} || b[axis].is_fixed()) {
      a[axis] = b[axis];
    } else if (!a[axis].is_fixed()) {
      a[axis] = in.unknown();
    }
  }
  return a;
}

REQUANT_LAZY extents reordered(const extents& axes, const shape& order) {
  extents result;
  for (const std::size_t axis : distinct_axes(order, axes.size())) {
    result.push_back(axes[axis]);
  }
  return result;
}

REQUANT_LAZY extents transpose_rule(const node_facts& in) {
  shape reversed = first_axes(in.axes(0).size());
  std::ranges::reverse(reversed);
  return reordered(in.axes(0), in.subject.as<ops::transpose>().perm.value_or(reversed));
}

REQUANT_LAZY extents move_axis_rule(const node_facts& in) {
  const auto op = in.subject.as<ops::move_axis>();
  return reordered(in.axes(0), order_moving(op.from, op.to, in.axes(0).size()));
}

REQUANT_LAZY extents swap_axes_rule(const node_facts& in) {
  extents result = in.axes(0);
  const auto op = in.subject.as<ops::swap_axes>();
  std::swap(result[in.resolved(op.axis1)], result[in.resolved(op.axis2)]);
  return result;
}

/// The shape that input `Index` lists.
template <std::size_t Index>
extents listed_shape_rule(const node_facts& in) {
  extents result;
  for (const element& wanted : in.elements(Index)) {
    result.push_back(in.extent_in(wanted));
  }
  return result;
}

REQUANT_LAZY extents reshape_rule(const node_facts& in) {
  const std::vector<element> wanted = in.elements(1);
  extents result = listed_shape_rule<1>(in);
  const bool copies_zeros = !in.subject.as<ops::reshape>().allowzero;
  for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
    if (copies_zeros && wanted[axis] == extent{0}) result[axis] = in.axis(0, static_cast<std::int64_t>(axis));
  }
  if (const auto rest = std::ranges::find(wanted, element(extent{-1})); rest != wanted.end()) {
    extent& left_over = result[static_cast<std::size_t>(rest - wanted.begin())];
    left_over = extent{};
    left_over = in.extent_in(in.input(0).axes ? quotient(product(in.axes(0)), product(result)) : std::nullopt);
  }
  return result;
}

REQUANT_LAZY extents flatten_rule(const node_facts& in) {
  const std::span x(in.axes(0));
  const std::int64_t axis = in.subject.as<ops::flatten>().axis;
  const std::size_t cut = std::cmp_equal(axis, x.size()) ? x.size() : in.resolved(axis);
  return {in.extent_in(product(x.first(cut))), in.extent_in(product(x.subspan(cut)))};
}

REQUANT_LAZY extents without_axes(const extents& axes, const std::vector<std::size_t>& dropped) {
  extents result;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (std::ranges::count(dropped, axis) == 0) result.push_back(axes[axis]);
  }
  return result;
}

REQUANT_LAZY extents squeeze_rule(const node_facts& in) {
  if (!in.subject.has_input(1) && are_fixed(in.axes(0))) {
    extents kept = in.axes(0);
    std::erase(kept, extent{});
    return kept;
  }
  return without_axes(in.axes(0), distinct_axes(in.integers(1), in.axes(0).size()));
}

REQUANT_LAZY extents unsqueeze_rule(const node_facts& in) {
  extents result = in.axes(0);
  const shape listed = in.integers(1);
  std::vector<std::size_t> added = distinct_axes(listed, result.size() + listed.size());
  std::ranges::sort(added);
  for (const std::size_t axis : added) {
    result.insert(result.begin() + static_cast<std::ptrdiff_t>(axis), extent{});
  }
  return result;
}

REQUANT_LAZY extents expand_rule(const node_facts& in) {
  return broadcast_axes(in, in.axes(0), listed_shape_rule<1>(in));
}

REQUANT_LAZY extents tile_rule(const node_facts& in) {
  extents result = listed_shape_rule<1>(in);
  for (std::size_t axis = 0; axis < result.size(); ++axis) {
    result[axis] = in.extent_in(product(result[axis], in.axis(0, static_cast<std::int64_t>(axis))));
  }
  return result;
}

/// The parts agree on every other axis, so there one fixed extent is enough.
REQUANT_LAZY extents concat_rule(const node_facts& in) {
  extents result = in.axes(0);
  const std::size_t along = in.resolved(in.subject.as<ops::concat>().axis);
  bool is_fixed = true;
  for (std::size_t index = 0; index < in.subject.inputs.size(); ++index) {
    const extents& part = in.axes(index);
    require(part.size() == result.size(), "the ranks differ");
    in.symbols.note_joined(part[along]);
    is_fixed = is_fixed && part[along].is_fixed();
    for (std::size_t axis = 0; axis < part.size(); ++axis) {
      if (part[axis].is_fixed()) result[axis] = part[axis];
    }
  }
  result[along] = in.fixed_if(is_fixed);
  return result;
}

REQUANT_LAZY extents split_rule(const node_facts& in) {
  extents result = in.axes(0);
  extent& along = result[in.resolved(in.subject.as<ops::split>().axis)];
  along = in.fixed_if(in.subject.has_input(1) ? !in.input(1).follows_symbols : along.is_fixed());
  return result;
}

/// Whether entry `position` of a list of operands is the same for inputs of every size. So is a list that is left out.
REQUANT_LAZY bool is_settled(const node_facts& in, std::size_t index, std::size_t position) {
  if (!in.subject.has_input(index) || !in.input(index).follows_symbols) return true;
  const std::vector<element> listed = in.elements(index);
  return position < listed.size() && is_number(listed[position]);
}

/// Bounds are clamped to the axis, so even constant ones cut a symbolic axis to a symbolic length.
REQUANT_LAZY extents slice_rule(const node_facts& in) {
  extents result = in.axes(0);
  const std::vector<std::size_t> cut = in.listed_axes(3, in.elements(1).size());
  for (std::size_t i = 0; i < cut.size(); ++i) {
    const bool has_fixed_bounds = is_settled(in, 1, i) && is_settled(in, 2, i) && is_settled(in, 4, i);
    extent& along = result[cut[i]];
    along = has_fixed_bounds && along.is_fixed() ? as_noted() : in.symbols.add(along);
  }
  return result;
}

REQUANT_LAZY extents pad_rule(const node_facts& in) {
  extents result = in.axes(0);
  const std::vector<std::size_t> padded = in.listed_axes(3, result.size());
  const std::vector<element> pads = in.elements(1);
  require(pads.size() == 2 * padded.size(), "the pads do not fit");
  for (std::size_t i = 0; i < padded.size(); ++i) {
    if (pads[i] == extent{0} && pads[padded.size() + i] == extent{0}) continue;
    const bool has_fixed_pads = is_settled(in, 1, i) && is_settled(in, 1, padded.size() + i);
    result[padded[i]] = in.fixed_if(has_fixed_pads && result[padded[i]].is_fixed());
  }
  return result;
}

REQUANT_LAZY extents centre_crop_rule(const node_facts& in) {
  extents result = in.axes(0);
  const extents wanted = listed_shape_rule<1>(in);
  const shape listed = in.subject.as<ops::center_crop_pad>().axes.value_or(first_axes(result.size()));
  const auto cropped = distinct_axes(listed, result.size());
  require(cropped.size() == wanted.size(), "the shape does not fit");
  for (std::size_t i = 0; i < cropped.size(); ++i) {
    result[cropped[i]] = wanted[i];
  }
  return result;
}

REQUANT_LAZY extents gather_rule(const node_facts& in) {
  extents result = in.axes(0);
  const std::size_t axis = in.resolved(in.subject.as<ops::gather>().axis);
  const auto along = result.erase(result.begin() + static_cast<std::ptrdiff_t>(axis));
  result.insert(along, in.axes(1).begin(), in.axes(1).end());
  return result;
}

REQUANT_LAZY extents gather_elements_rule(const node_facts& in) { return in.axes(1); }

REQUANT_LAZY extents gather_nd_rule(const node_facts& in) {
  const extents& x = in.axes(0);
  const extent& depth = in.axis(1, -1);
  const std::int64_t batch = in.subject.as<ops::gather_nd>().batch_dims;
  require(depth.is_fixed() && batch >= 0 && depth.factor <= std::ssize(x) - batch, "the indices do not fit");
  extents result(in.axes(1).begin(), in.axes(1).end() - 1);
  result.insert(result.end(), x.begin() + batch + depth.factor, x.end());
  return result;
}

REQUANT_LAZY extents one_hot_rule(const node_facts& in) {
  extents result = in.axes(0);
  const std::size_t axis = resolve_axis(in.subject.as<ops::one_hot>().axis, result.size() + 1);
  result.insert(result.begin() + static_cast<std::ptrdiff_t>(axis), in.fixed_if(!in.input(1).follows_symbols));
  return result;
}

}  // namespace requant::detail::symbolic
