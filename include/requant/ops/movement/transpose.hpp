// Operators that put the same elements in another order.
#pragma once

#include <algorithm>
#include <cstdint>

#include <requant/ops/movement/data_mover.hpp>
#include <requant/ops/movement/family.hpp>

namespace requant {
namespace detail {

/// The base of an operator with a member `shape order(std::size_t rank) const`.
template <class Operator>
struct axis_permuter : Operator, data_mover {
  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, source(context).extents); }

  step prepare(auto, plan_context& context) const { return copy_view(context, source(context)); }

 private:
  strided_view source(const shape_context& context) const {
    const operand& x = context.input(0);
    return strided_view::of(x.extents).transposed(this->order(x.rank()));
  }
};

template <class Operator>
struct block_shuffler : Operator, data_mover {
  /// The extents of input 0: batch, channels, height and width.
  const shape& image(const shape_context& context) const {
    require(this->blocksize > 0 && this->blocksize <= 1 << 15, "attribute 'blocksize' is ", this->blocksize);
    require_one_of("mode", this->mode, {"DCR", "CRD"});
    require(context.input(0).rank() == 4, "expected four axes but found the shape ", context.input(0).extents);
    return context.input(0).extents;
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<transpose, Lazy> : detail::axis_permuter<transpose> {
  static constexpr trait traits = trait::rearranges;
};

template <class Lazy>
struct definition<move_axis, Lazy> : detail::axis_permuter<move_axis> {
  static constexpr trait traits = trait::rearranges;
};

template <class Lazy>
struct definition<depth_to_space, Lazy> : detail::block_shuffler<depth_to_space> {
  static constexpr trait traits = trait::rearranges;

  void infer(shape_context& context) const {
    const shape& x = image(context);
    const std::int64_t b = blocksize;
    detail::require(x[1] % (b * b) == 0, x[1], " channels do not fill blocks of ", b, " x ", b);
    context.set_output(0, context.input(0).type, {x[0], x[1] / (b * b), x[2] * b, x[3] * b});
  }

  step prepare(auto, plan_context& context) const {
    using detail::strided_view;
    const shape& x = image(context);
    const std::int64_t b = blocksize;
    const std::int64_t depth = x[1] / (b * b);
    return detail::copy_view(
        context, mode == "DCR" ? strided_view::of({x[0], b, b, depth, x[2], x[3]}).transposed({0, 3, 4, 1, 5, 2})
                               : strided_view::of({x[0], depth, b, b, x[2], x[3]}).transposed({0, 1, 4, 2, 5, 3}));
  }
};

template <class Lazy>
struct definition<space_to_depth, Lazy> : detail::block_shuffler<space_to_depth> {
  static constexpr trait traits = trait::rearranges;

  void infer(shape_context& context) const {
    const shape& x = image(context);
    const std::int64_t b = blocksize;
    detail::require(x[2] % b == 0 && x[3] % b == 0, "the shape ", x, " does not divide into blocks of ", b);
    context.set_output(0, context.input(0).type, {x[0], x[1] * b * b, x[2] / b, x[3] / b});
  }

  step prepare(auto, plan_context& context) const {
    const shape& x = image(context);
    const std::int64_t b = blocksize;
    const auto blocks = detail::strided_view::of({x[0], x[1], x[2] / b, b, x[3] / b, b});
    return detail::copy_view(context,
                             blocks.transposed(mode == "DCR" ? shape{0, 3, 5, 1, 2, 4} : shape{0, 1, 3, 5, 2, 4}));
  }
};

}  // namespace ops
}  // namespace requant
