// Reading the elements that indices pick. An index outside its axis is an error, unless `outside_is_last` is set.
#pragma once

#include <cstdint>

#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>

namespace requant {
namespace detail {

/// The base of an operator whose member `indexing(context)` says how to read input 1.
template <class Operator>
struct gatherer : Operator, data_mover {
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
  const ops::definition<Operator>& self() const { return static_cast<const ops::definition<Operator>&>(*this); }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<gather, Lazy> : detail::gatherer<gather> {
  static constexpr trait traits = trait::rearranges;

  bool permute(layout_context& context) {
    axis = context.moved(axis);
    return context.constant(1) != nullptr && context.constant(1)->rank() == 1;
  }

  detail::axis_indexing indexing(const shape_context& context) const { return {context, axis}; }
};

template <class Lazy>
struct definition<gather_elements, Lazy> : detail::gatherer<gather_elements> {
  static constexpr trait traits = trait::rearranges;

  detail::element_indexing indexing(const shape_context& context) const { return {context, axis, outside_is_last}; }
};

template <class Lazy>
struct definition<gather_nd, Lazy> : detail::gatherer<gather_nd> {
  static constexpr trait traits = trait::rearranges;

  detail::tuple_indexing indexing(const shape_context& context) const { return {context, batch_dims, outside_is_last}; }
};

}  // namespace ops
}  // namespace requant
