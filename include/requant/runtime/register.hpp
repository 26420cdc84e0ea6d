// Adding operators to a registry.
#pragma once

#include <concepts>

#include <boost/hana/for_each.hpp>
#include <boost/hana/tuple.hpp>

#include <requant/graph/operator.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/builtin.hpp>
#include <requant/runtime/entry_of.hpp>
#include <requant/runtime/registry.hpp>

namespace requant {
namespace detail {

template <class Operator, class List>
inline constexpr bool is_listed = std::same_as<List, boost::hana::basic_type<Operator>>;

template <class Operator, class... Parts>
inline constexpr bool is_listed<Operator, boost::hana::tuple<Parts...>> = (is_listed<Operator, Parts> || ...);

template <class Operator>
concept builtin_operator = is_listed<Operator, ops::builtin_families>;

}  // namespace detail

/// Adds an operator, in place of any other of its name.
template <graph_operator Operator>
void register_operator(registry& operators) {
  operators.add(detail::entry_of<Operator>());
}

#if defined(REQUANT_SEPARATE_COMPILATION) && !defined(REQUANT_HAND_PICKED_OPERATORS)

/// Adds one of the library's operators, as it was compiled for `builtin_operators()`. The empty pack makes this another
/// function than the one below, so that a program may hold both.
template <detail::builtin_operator Operator, class...>
void register_operator(registry& operators) {
  operators.add(*builtin_operators().find(Operator::name));
}

#else

/// Adds one of the library's operators, and compiles that one alone.
template <detail::builtin_operator Operator>
void register_operator(registry& operators) {
  detail::add_families<family<Operator>>(operators);
}

#endif

/// Adds every operator of a `family`.
template <class... Tags>
void register_family(registry& operators, const boost::hana::tuple<Tags...>& members) {
  boost::hana::for_each(members, [&]<class Tag>(Tag) { register_operator<typename Tag::type>(operators); });
}

}  // namespace requant
