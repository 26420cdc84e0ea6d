// Operators that put the same elements in another order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <requant/ops/movement/data_mover.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// The base of an operator with a member `shape order(std::size_t rank) const`.
template <class Operator>
struct axis_permuter : data_mover {
  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, source(context).extents); }

  step prepare(auto, plan_context& context) const { return copy_view(context, source(context)); }

 private:
  strided_view source(const shape_context& context) const {
    const operand& x = context.input(0);
    return strided_view::of(x.extents).transposed(static_cast<const Operator&>(*this).order(x.rank()));
  }
};

/// What DepthToSpace and SpaceToDepth share. Both are channel-first, and transpose six axes.
struct block_shuffle : data_mover {
  std::int64_t blocksize = 0;
  std::string mode = "DCR";  ///< a channel's index is (row, column, depth), or with "CRD" (depth, row, column)

  void fields(auto& visit) {
    visit("blocksize", blocksize);
    visit("mode", mode);
  }

  /// The extents of input 0: batch, channels, height and width.
  const shape& image(const shape_context& context) const {
    require(blocksize > 0 && blocksize <= 1 << 15, "attribute 'blocksize' is ", blocksize);
    require_one_of("mode", mode, {"DCR", "CRD"});
    require(context.input(0).rank() == 4, "expected four axes but found the shape ", context.input(0).extents);
    return context.input(0).extents;
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// Axis i of the output is axis perm[i] of the input. Without `perm` the axes are reversed.
struct transpose : detail::axis_permuter<transpose> {
  static constexpr std::string_view name = "Transpose";
  static constexpr trait traits = trait::rearranges;

  std::optional<shape> perm;

  void fields(auto& visit) { visit("perm", perm); }

  shape order(std::size_t rank) const {
    if (perm) return *perm;
    shape reversed = detail::first_axes(rank);
    std::ranges::reverse(reversed);
    return reversed;
  }
};

/// A Transpose for a rank that is not yet known: axis `from` goes to position `to`.
struct move_axis : detail::axis_permuter<move_axis> {
  static constexpr std::string_view name = "MoveAxis";
  static constexpr trait traits = trait::rearranges;

  std::int64_t from = 0;
  std::int64_t to = 0;

  void fields(auto& visit) {
    visit("from", from);
    visit("to", to);
  }

  shape order(std::size_t rank) const { return detail::order_moving(from, to, rank); }
};

/// [N, C * b * b, H, W] to [N, C, H * b, W * b]
struct depth_to_space : detail::block_shuffle {
  static constexpr std::string_view name = "DepthToSpace";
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

/// [N, C, H * b, W * b] to [N, C * b * b, H, W]
struct space_to_depth : detail::block_shuffle {
  static constexpr std::string_view name = "SpaceToDepth";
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

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant
