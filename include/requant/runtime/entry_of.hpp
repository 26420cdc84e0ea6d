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

template <class Operator>
operator_entry entry_of() {
  operator_entry entry{.name = Operator::name, .rule = Operator::rule, .forms = forms_of<Operator>};
  Operator defaults{};
  visit_fields(defaults, [&](std::string_view name, const auto&) { entry.attribute_names.push_back(name); });
  entry.infer = [](const attribute_map& attributes, shape_context& context) {
    from_attributes<Operator>(attributes).infer(context);
  };
  if constexpr (requires { Operator::keyed_input; }) entry.keyed_input = Operator::keyed_input;
  if constexpr (Operator::rule == quantize_rule::custom) {
    entry.quantize = [](const attribute_map& attributes, quantize_context& context) {
      from_attributes<Operator>(attributes).quantize(context);
    };
  }
  if constexpr (requires(layout_context& context) { defaults.permute(context); }) {
    entry.permute = [](attribute_map& attributes, layout_context& context) {
      auto op = from_attributes<Operator>(attributes);
      if (!op.permute(context)) return false;
      attributes = to_attributes(op);
      return true;
    };
  }
  if constexpr (requires { defaults.apply(0.0, 0.0); }) {
    entry.pointwise = [](const attribute_map& attributes) -> pointwise_function {
      return [op = from_attributes<Operator>(attributes)](double a, double b) { return op.apply(a, b); };
    };
  } else if constexpr (requires { defaults.apply(0.0); }) {
    entry.pointwise = [](const attribute_map& attributes) -> pointwise_function {
      return [op = from_attributes<Operator>(attributes)](double x, double) { return op.apply(x); };
    };
  }
  if constexpr (requires { Operator::traits; }) entry.traits = Operator::traits;
  if (entry.pointwise != nullptr) entry.traits = entry.traits | trait::elementwise;
  if constexpr (requires { defaults.terms(operand_shapes{}); }) {
    entry.terms = [](const attribute_map& attributes, operand_shapes inputs) {
      return from_attributes<Operator>(attributes).terms(inputs);
    };
  }
  if constexpr (requires(const node& subject, const graph& model) { defaults.uses_floats(subject, model); }) {
    entry.uses_floats = [](const node& subject, const graph& model) {
      return subject.as<Operator>().uses_floats(subject, model);
    };
  }
  return entry;
}

/// Compiles the built-in operators of a list, which may hold lists, and adds them. Their definitions must be visible.
template <class Operator>
void add_definitions(registry& operators, std::type_identity<boost::hana::basic_type<Operator>>) {
  static_assert(
      requires { sizeof(ops::definition<Operator>); }, "include the header in ops/ that defines the operator");
  operators.add(entry_of<ops::definition<Operator>>());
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
