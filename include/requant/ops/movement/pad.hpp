// Padding and cropping.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include <requant/ops/movement/data_mover.hpp>
#include <requant/ops/movement/family.hpp>

namespace requant {
namespace detail {

/// What is added before and after each axis. A negative amount crops.
struct margins {
  shape before;
  shape after;

  explicit margins(std::size_t rank) : before(rank), after(rank) {}

  REQUANT_LAZY shape around(shape extents) const {
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      const auto is_sane = [](std::int64_t amount) { return -max_elements <= amount && amount <= max_elements; };
      require(is_sane(before[axis]) && is_sane(after[axis]), "the padding of axis ", axis, " is past the limit");
      extents[axis] += before[axis] + after[axis];
    }
    return extents;
  }

  /// How many indices of an axis are not cropped.
  REQUANT_LAZY std::int64_t kept(std::size_t axis, std::int64_t extent) const {
    return std::max<std::int64_t>(
        extent + std::min<std::int64_t>(before[axis], 0) + std::min<std::int64_t>(after[axis], 0), 0);
  }

  /// Copies what is kept of input 0 to its place in the output.
  REQUANT_LAZY view_copy interior(const plan_context& context) const {
    const operand& x = context.input(0);
    auto from = strided_view::of(x.extents);
    auto to = strided_view::of(around(x.extents));
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      from.narrow(axis, std::max<std::int64_t>(-before[axis], 0), kept(axis, x.extents[axis]));
      to.narrow(axis, std::max<std::int64_t>(before[axis], 0), from.extents[axis]);
    }
    return {context, x.type, from, to};
  }
};

/// The index in [0, extent) that supplies an index outside it.
using border_rule = std::int64_t (*)(std::int64_t index, std::int64_t extent);

inline std::int64_t edge_index(std::int64_t index, std::int64_t extent) {
  return std::clamp<std::int64_t>(index, 0, extent - 1);
}

inline std::int64_t wrapped_index(std::int64_t index, std::int64_t extent) {
  return (index % extent + extent) % extent;
}

REQUANT_LAZY std::int64_t reflected_index(std::int64_t index, std::int64_t extent) {
  if (extent == 1) return 0;
  const std::int64_t period = 2 * (extent - 1);
  const std::int64_t phase = wrapped_index(index, period);
  return std::min(phase, period - phase);
}

/// Fills the borders of one axis of a tensor from its interior, which spans `kept` indices from `start`.
struct border_fill {
  axis_split bytes;
  std::int64_t start;
  std::int64_t kept;
  border_rule source_of;

  void operator()(std::span<std::byte> y) const noexcept {
    const auto fill = [&](std::int64_t index) {
      const std::int64_t source = start + source_of(index - start, kept);
      for (std::size_t outer = 0; outer < bytes.outer; ++outer) {
        std::byte* block = &y[outer * bytes.extent * bytes.inner];
        std::memcpy(block + index * bytes.inner, block + source * bytes.inner, bytes.inner);
      }
    };
    for (std::int64_t index = 0; index < start; ++index) {
      fill(index);
    }
    for (std::int64_t index = start + kept; std::cmp_less(index, bytes.extent); ++index) {
      fill(index);
    }
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<pad, Lazy> : pad {
  static constexpr trait traits = trait::moves_data | trait::keeps_rank;
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  /// Without `axes` the pads are reordered, so that they stay in the form that other passes and old opsets know.
  bool permute(layout_context& context) const {
    const std::size_t list = context.has_input(3) ? 3 : 1;
    if (context.constant(list) == nullptr) return false;
    const shape given = detail::to_vector<std::int64_t>(*context.constant(list));
    const std::size_t rank = context.rank();
    if (list == 1 && given.size() != 2 * rank) return false;
    shape moved = list == 3 ? context.moved(given) : given;
    for (std::size_t i = 0; list == 1 && i < given.size(); ++i) {
      moved[i / rank * rank + context.order()[i % rank]] = given[i];
    }
    context.set_constant(list, detail::vector_tensor(moved));
    return true;
  }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require_one_of("mode", mode, {"constant", "edge", "reflect", "wrap"});
    if (has_value(context)) {
      detail::require(context.input(2).size() == 1, "the value to pad with is not one number");
      if (x.quantized || context.input(2).quantized) detail::require_same_codes(context, 2);
    }
    context.set_output(0, x.type, margins(context).around(x.extents));
  }

  void quantize(quantize_context& context) const {
    if (context.is_real_input(2)) {
      detail::quantize_joined(context, {0, 2});
    } else {
      context.apply(quantize_rule::pass_through);
    }
  }

  step prepare(auto, plan_context& context) const {
    const operand& x = context.input(0);
    const detail::view_copy copy = margins(context).interior(context);
    if (mode != "constant") {
      return [copy, borders = border_fills(context)](const frame& run) {
        copy(run.input(0), run.output(0));
        for (const detail::border_fill& fill : borders) {
          fill(run.output(0));
        }
      };
    }
    const auto zero = detail::element_bytes::zero_of(x);
    const dtype given = has_value(context) ? context.input(2).type : x.type;
    return [copy, zero, given, type = x.type](const frame& run) {
      (run.input(2).empty() ? zero : detail::element_bytes(given, run.input(2).data(), type)).fill(run.output(0));
      copy(run.input(0), run.output(0));
    };
  }

 private:
  static bool has_value(const shape_context& context) { return context.has_input(2) && context.input(2).size() > 0; }

  static detail::margins margins(shape_context& context) {
    const std::size_t rank = context.input(0).rank();
    const shape pads = context.integers(1);
    const auto axes =
        detail::distinct_axes(context.has_input(3) ? context.integers(3) : detail::first_axes(rank), rank);
    detail::require(pads.size() == 2 * axes.size(), "the pads ", pads, " do not fit ", axes.size(), " axes");
    detail::margins result(rank);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      result.before[axes[i]] = pads[i];
      result.after[axes[i]] = pads[axes.size() + i];
    }
    return result;
  }

  detail::border_rule border_rule() const {
    if (mode == "edge") return detail::edge_index;
    return mode == "wrap" ? detail::wrapped_index : detail::reflected_index<>;
  }

  /// Innermost first, so that each axis copies blocks whose own borders are complete.
  std::vector<detail::border_fill> border_fills(plan_context& context) const {
    const operand& y = context.output(0);
    const detail::margins added = margins(context);
    std::vector<detail::border_fill> fills;
    for (std::size_t axis = y.rank(); y.size() > 0 && axis-- > 0;) {
      const std::int64_t kept = added.kept(axis, context.input(0).extents[axis]);
      detail::require(kept > 0, "axis ", axis, " has no element to pad from");
      detail::axis_split bytes = detail::split_at(y.extents, axis);
      bytes.inner *= size_of(y.type);
      fills.push_back({bytes, std::max<std::int64_t>(added.before[axis], 0), kept, border_rule()});
    }
    return fills;
  }
};

template <class Lazy>
struct definition<center_crop_pad, Lazy> : center_crop_pad, detail::data_mover {
  bool permute(layout_context& context) {
    axes = context.moved(axes.value_or(detail::first_axes(context.rank())));
    return true;
  }

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, margins(context).around(context.input(0).extents));
  }

  step prepare(auto, plan_context& context) const {
    const operand& x = context.input(0);
    return [copy = margins(context).interior(context), zero = detail::element_bytes::zero_of(x)](const frame& run) {
      zero.fill(run.output(0));
      copy(run.input(0), run.output(0));
    };
  }

 private:
  detail::margins margins(shape_context& context) const {
    const operand& x = context.input(0);
    const shape wanted = context.integers(1);
    const auto listed = detail::distinct_axes(axes.value_or(detail::first_axes(x.rank())), x.rank());
    detail::require(wanted.size() == listed.size(), "the shape ", wanted, " does not fit ", listed.size(), " axes");
    detail::element_count(wanted);  // refuses an absurd shape
    detail::margins result(x.rank());
    for (std::size_t i = 0; i < listed.size(); ++i) {
      const std::int64_t growth = wanted[i] - x.extents[listed[i]];
      result.before[listed[i]] = growth / 2;
      result.after[listed[i]] = growth - growth / 2;
    }
    return result;
  }
};

}  // namespace ops
}  // namespace requant
