// Boolean algebra, on truth values and on the bits of integers.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>

#include <requant/kernels/binary_functions.hpp>
#include <requant/ops/logic/broadcasting.hpp>
#include <requant/ops/logic/family.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY void require_plain_integer(const operand& subject) {
  require(!is_floating(subject.type) && !subject.quantized && subject.type != dtype::boolean,
          "expected plain integers but found ", subject.type);
}

/// Applies `Function` to `Arity` operands. `T` is `bool`, or `std::int64_t` for all integers.
template <class Function, class T, std::size_t Arity>
struct bit_function : broadcast_operator {
  using signatures = forms<signature<T>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    const operand& first = context.input(0);
    require_same_type(first, context.input(Arity - 1));
    if constexpr (std::same_as<T, bool>) {
      require(first.type == dtype::boolean, "expected bool but found ", first.type);
    } else {
      require_plain_integer(first);
    }
    context.set_output(0, first.type, joint_extents(context, Arity));
  }

  step prepare(auto, plan_context& context) const {
    using bits = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;  // loops over bool do not vectorise
    if constexpr (Arity == 1) {
      return map_broadcast<bits, bits>(context, Function{});
    } else {
      return map_broadcast<bits, bits, bits>(context, Function{});
    }
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<logical_and, Lazy> : logical_and, detail::bit_function<std::bit_and<>, bool, 2> {};

template <class Lazy>
struct definition<logical_or, Lazy> : logical_or, detail::bit_function<std::bit_or<>, bool, 2> {};

template <class Lazy>
struct definition<logical_xor, Lazy> : logical_xor, detail::bit_function<std::bit_xor<>, bool, 2> {};

template <class Lazy>
struct definition<logical_not, Lazy> : logical_not, detail::bit_function<std::logical_not<>, bool, 1> {};

template <class Lazy>
struct definition<bitwise_and, Lazy> : bitwise_and, detail::bit_function<std::bit_and<>, std::int64_t, 2> {};

template <class Lazy>
struct definition<bitwise_or, Lazy> : bitwise_or, detail::bit_function<std::bit_or<>, std::int64_t, 2> {};

template <class Lazy>
struct definition<bitwise_xor, Lazy> : bitwise_xor, detail::bit_function<std::bit_xor<>, std::int64_t, 2> {};

template <class Lazy>
struct definition<bitwise_not, Lazy> : bitwise_not, detail::bit_function<std::bit_not<>, std::int64_t, 1> {};

template <class Lazy>
struct definition<bit_shift, Lazy> : bit_shift, detail::broadcast_operator {
  using signatures = forms<signature<std::int64_t>, signature<std::uint64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    detail::require(direction == "LEFT" || direction == "RIGHT", "attribute 'direction' must be LEFT or RIGHT");
    detail::require_plain_integer(context.input(0));
    require_same_type(context.input(0), context.input(1));
    context.set_output(0, context.input(0).type, joint_extents(context, 2));
  }

  /// Narrow types are extended to 64 bits and cut down again, which gives what a shift of their own width would.
  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    return detail::map_broadcast<T, T, T>(context, [is_left = direction == "LEFT"](T x, T distance) {
      return functions::bit_shift(x, distance, is_left);
    });
  }
};

}  // namespace ops
}  // namespace requant
