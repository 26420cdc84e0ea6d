// All that the author of an operator needs. An operator is one struct, whose data members are its attributes.
//
// What it is called, and what a node can set:
//   name         static: how nodes refer to it
//   fields       optional: `void fields(auto& visit)` calls `visit("name", member)` for each attribute
//
// How it runs:
//   signatures   static: `forms<signature<In, Out>...>`, the types that it has a form for; the first match wins
//   keyed_input  optional, static: the input whose type picks the signature, if not input 0
//   infer        `void infer(shape_context&) const` checks the operands and gives each output's type and shape
//   prepare      `step prepare(Signature, plan_context&) const`, one or more overloads that cover the signatures
//
// How it is quantized:
//   rule         static: a `quantize_rule`
//   quantize     with `quantize_rule::custom`: `void quantize(quantize_context&) const`
//   apply        optional: `double apply(double) const` or `double apply(double, double) const`, the function of a
//                pointwise operator, which lets it join a Table
//
// What it tells passes, all optional:
//   traits       static: its `trait`s
//   permute      `bool permute(layout_context&)` adjusts the attributes so that a Transpose can move past
//   terms        `double terms(operand_shapes) const`, its cost: how many elements it combines into each element of its
//                output, if not 1
//   uses_floats  `bool uses_floats(const node&, const graph&) const` tells whether it computes in floating point though
//                its operands are integers
//
// A built-in operator comes in two parts. `ops::conv`, in its folder's family.hpp, has the first group of members,
// which is all that passes and formats need. `ops::definition<ops::conv>` derives from it and adds the rest.
#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>

#include <boost/hana/tuple.hpp>
#include <boost/hana/type.hpp>

#include <requant/core/config.hpp>
#include <requant/graph/family.hpp>
#include <requant/graph/layout_context.hpp>
#include <requant/graph/plan_context.hpp>
#include <requant/graph/quantize_context.hpp>
#include <requant/graph/traits.hpp>

namespace requant {

/// Matches every operand. For operators that move data by element size.
struct any_type {};

/// Matches every quantized operand. The form looks at the storage types while planning.
struct any_quantized {};

/// Matches every quantized operand, and has the planner present them all as int32 codes less their zero points, and
/// saturate the outputs afterwards: one plain loop then serves every width. For operators that are not hot.
struct centered {};

/// The types of an operator's input 0 and output 0: one of the three above, a `qint` or `quint` of 8 or 16 bits for
/// codes in that storage, or an element type. `float` also serves the other floating-point types, and `std::int64_t`
/// the other plain integers and booleans: the planner converts all such inputs and, where `Out` says so, outputs.
/// An operator with a form for `wide_real` may be left unrounded by the quantizer.
template <class In, class Out = In>
struct signature {
  using input = In;
  using output = Out;
};

template <class Signature>
concept float_form = std::same_as<typename Signature::input, float>;

template <class Signature>
concept wide_form = std::same_as<typename Signature::input, wide_real>;

template <class Signature>
concept integer_form = std::integral<typename Signature::input>;

template <class Signature>
concept quantized_form =
    quantized_type<typename Signature::input> || std::same_as<typename Signature::input, any_quantized> ||
    std::same_as<typename Signature::input, centered>;

/// A Hana list of signatures.
template <class... Signatures>
using forms = boost::hana::tuple<boost::hana::type<Signatures>...>;

template <class Operator>
concept graph_operator = std::default_initializable<Operator> && requires(const Operator op, shape_context& context) {
  { Operator::name } -> std::convertible_to<std::string_view>;
  { Operator::rule } -> std::convertible_to<quantize_rule>;
  typename Operator::signatures;
  op.infer(context);
};

namespace ops {

/// A built-in operator with all its members. `Operator` itself has only its name and attributes. Each specialization
/// leaves `Lazy` open, and so is a template: no member is compiled until the operator is registered.
template <class Operator, class Lazy = void>
struct definition;

}  // namespace ops
}  // namespace requant
