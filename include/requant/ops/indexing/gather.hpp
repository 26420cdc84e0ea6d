// Reading the elements that indices pick. An index outside its axis is an error, unless `outside_is_last` is set.
#pragma once

#include <cstdint>
#include <string_view>

#include <requant/ops/indexing/indices.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// The base of an operator whose member `indexing(context)` says how to read input 1.
template <class Operator>
struct gatherer : data_mover {
  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, self().indexing(context).selected_extents());
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    return [indexing = self().indexing(context), type = context.input(0).type](const frame& run) {
      gather_runs(indexing, run.input<std::int64_t>(1), type, run.input(0), run.output(0));
    };
  }

 private:
  const Operator& self() const { return static_cast<const Operator&>(*this); }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// y[i, j..., k] = x[i, indices[j...], k]. Quantizing one whose input is constant quantizes that embedding table.
struct gather : detail::gatherer<gather> {
  static constexpr std::string_view name = "Gather";
  static constexpr trait traits = trait::rearranges;

  std::int64_t axis = 0;

  void fields(auto& visit) { visit("axis", axis); }

  bool permute(layout_context& context) {
    axis = context.moved(axis);
    return context.constant(1) != nullptr && context.constant(1)->rank() == 1;
  }

  detail::axis_indexing indexing(const shape_context& context) const { return {context, axis}; }
};

/// y[i, j, k] = x[i, indices[i, j, k], k]
struct gather_elements : detail::gatherer<gather_elements> {
  static constexpr std::string_view name = "GatherElements";
  static constexpr trait traits = trait::rearranges;

  std::int64_t axis = 0;
  bool outside_is_last = false;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("outside_is_last", outside_is_last);
  }

  detail::element_indexing indexing(const shape_context& context) const { return {context, axis, outside_is_last}; }
};

/// y[b..., i..., k...] = x[b..., indices[b..., i..., :], k...]
struct gather_nd : detail::gatherer<gather_nd> {
  static constexpr std::string_view name = "GatherND";
  static constexpr trait traits = trait::rearranges;

  std::int64_t batch_dims = 0;
  bool outside_is_last = false;

  void fields(auto& visit) {
    visit("batch_dims", batch_dims);
    visit("outside_is_last", outside_is_last);
  }

  detail::tuple_indexing indexing(const shape_context& context) const { return {context, batch_dims, outside_is_last}; }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant
