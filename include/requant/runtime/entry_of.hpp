// Turning an operator's struct into rows of a registry. This is where its forms are instantiated.
#pragma once

#include <array>
#include <concepts>
#include <type_traits>

#include <boost/hana/unpack.hpp>

#include <requant/graph/operator.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

template <class Type>
constexpr type_pattern pattern_of() noexcept {
  using kind = type_pattern::kind;
  if constexpr (std::same_as<Type, any_type>) {
    return {kind::any};
  } else if constexpr (std::same_as<Type, any_quantized>) {
    return {kind::any_quantized};
  } else if constexpr (std::same_as<Type, centered>) {
    return {kind::centered};
  } else if constexpr (quantized_integer<Type>) {
    return {kind::quantized, dtype_of<storage_t<Type>>};
  } else {
    return {kind::plain, dtype_of<Type>};
  }
}

template <class Operator, class Signature>
step prepare_form(const attribute_map& attributes, plan_context& context) {
  return from_attributes<Operator>(attributes).prepare(Signature{}, context);
}

/// A row for each signature. One constant array compiles several times faster than a `hana::map` would.
template <class Operator>
inline constexpr auto forms_of = boost::hana::unpack(typename Operator::signatures{}, []<class... Tags>(Tags...) {
  return std::array<operator_form, sizeof...(Tags)>{operator_form{pattern_of<typename Tags::type::input>(),
                                                                  pattern_of<typename Tags::type::output>(),
                                                                  &prepare_form<Operator, typename Tags::type>}...};
});

/// An operator's members, as functions of its attributes. A lambda would compile to three functions, where these are
/// one.
template <class Operator>
struct erased {
  static void infer(const attribute_map& attributes, shape_context& context) {
    from_attributes<Operator>(attributes).infer(context);
  }

  static void quantize(const attribute_map& attributes, quantize_context& context) {
    from_attributes<Operator>(attributes).quantize(context);
  }

  static bool permute(attribute_map& attributes, layout_context& context) {
    auto op = from_attributes<Operator>(attributes);
    if (!op.permute(context)) return false;
    attributes = to_attributes(op);
    return true;
  }

  static pointwise_function binary(const attribute_map& attributes) {
    return [op = from_attributes<Operator>(attributes)](double a, double b) { return op.apply(a, b); };
  }

  static pointwise_function unary(const attribute_map& attributes) {
    return [op = from_attributes<Operator>(attributes)](double x, double) { return op.apply(x); };
  }

  static double terms(const attribute_map& attributes, operand_shapes inputs) {
    return from_attributes<Operator>(attributes).terms(inputs);
  }

  static bool uses_floats(const node& subject, const graph& model) {
    return subject.as<Operator>().uses_floats(subject, model);
  }
};

template <class Operator>
constexpr operator_entry entry_of() {
  using members = erased<Operator>;
  operator_entry entry{.name = Operator::name, .rule = Operator::rule, .forms = forms_of<Operator>};
  entry.has_attribute = &has_field<Operator>;
  entry.infer = &members::infer;
  if constexpr (requires { Operator::keyed_input; }) entry.keyed_input = Operator::keyed_input;
  if constexpr (requires { Operator::traits; }) entry.traits = Operator::traits;
  if constexpr (Operator::rule == quantize_rule::custom) entry.quantize = &members::quantize;
  if constexpr (requires(Operator op, layout_context& context) { op.permute(context); }) {
    entry.permute = &members::permute;
  }
  if constexpr (requires(Operator op) { op.apply(0.0, 0.0); }) {
    entry.pointwise = &members::binary;
    entry.traits = entry.traits | trait::elementwise;
  } else if constexpr (requires(Operator op) { op.apply(0.0); }) {
    entry.pointwise = &members::unary;
    entry.traits = entry.traits | trait::elementwise;
  }
  if constexpr (requires(Operator op) { op.terms(operand_shapes{}); }) entry.terms = &members::terms;
  if constexpr (requires(Operator op, const node& subject, const graph& model) { op.uses_floats(subject, model); }) {
    entry.uses_floats = &members::uses_floats;
  }
  return entry;
}

/// Compiles the built-in operators of a list, which may hold lists, and adds them. Their definitions must be visible.
template <class Operator>
void add_definitions(registry& operators, std::type_identity<boost::hana::basic_type<Operator>>) {
  static_assert(
      requires { sizeof(ops::definition<Operator>); }, "include the header in ops/ that defines the operator");
  static constexpr operator_entry entry = entry_of<ops::definition<Operator>>();
  operators.add(entry);
}

template <class... Parts>
void add_definitions(registry& operators, std::type_identity<boost::hana::tuple<Parts...>>) {
  (add_definitions(operators, std::type_identity<Parts>{}), ...);
}

template <class... Families>
void add_families(registry& operators) {
  (add_definitions(operators, std::type_identity<Families>{}), ...);
}

}  // namespace requant::detail
