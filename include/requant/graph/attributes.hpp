// The settings of a node, by name, and their conversion to and from an operator's fields.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <requant/graph/tensor.hpp>

namespace requant {

using shared_tensor = std::shared_ptr<const tensor>;

/// The order of the alternatives is part of the `.rq` format.
using attribute = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>, std::vector<float>,
                               std::vector<std::string>, shared_tensor>;

using attribute_map = std::map<std::string, attribute, std::less<>>;

namespace detail {

template <class Field>
void read_field(const attribute& stored, std::string_view name, Field& field) {
  const auto* held = std::get_if<Field>(&stored);
  require(held != nullptr, "attribute '", name, "' has the wrong type");
  field = *held;
}

REQUANT_LAZY void read_field(const attribute& stored, std::string_view name, bool& field) {
  std::int64_t number = 0;
  read_field(stored, name, number);
  field = number != 0;
}

template <class Field>
void read_field(const attribute& stored, std::string_view name, std::optional<Field>& field) {
  read_field(stored, name, field.emplace());
}

/// The attribute `name`, or `fallback` if it is absent.
template <class Field>
Field attribute_or(const attribute_map& attributes, std::string_view name, Field fallback) {
  if (const auto found = attributes.find(name); found != attributes.end()) read_field(found->second, name, fallback);
  return fallback;
}

template <class Field>
void write_field(attribute_map& attributes, std::string_view name, const Field& field) {
  if constexpr (requires { field.has_value(); }) {
    if (field) write_field(attributes, name, *field);
  } else if constexpr (std::is_same_v<Field, bool>) {
    attributes.emplace(name, std::int64_t{field});
  } else if constexpr (std::is_same_v<Field, shared_tensor>) {
    if (field) attributes.emplace(name, field);
  } else {
    attributes.emplace(name, field);
  }
}

// The visitors of an operator's fields are no lambdas, so that all operators share their code.

struct field_reader {
  const attribute_map& attributes;

  template <class Field>
  REQUANT_NOINLINE void operator()(std::string_view name, Field& field) const {
    if (const auto found = attributes.find(name); found != attributes.end()) read_field(found->second, name, field);
  }
};

struct field_writer {
  attribute_map& attributes;

  template <class Field>
  REQUANT_NOINLINE void operator()(std::string_view name, const Field& field) const {
    write_field(attributes, name, field);
  }
};

struct field_finder {
  std::string_view wanted;
  bool is_found = false;

  template <class Field>
  REQUANT_NOINLINE void operator()(std::string_view name, const Field&) {
    is_found |= name == wanted;
  }
};

template <class Operator>
concept has_fields = requires(Operator op, field_reader visit) { op.fields(visit); };

/// An operator with its fields set from `attributes`. Absent ones keep their defaults.
template <class Operator>
Operator from_attributes(const attribute_map& attributes) {
  Operator op{};
  if constexpr (has_fields<Operator>) {
    field_reader read{attributes};
    op.fields(read);
  }
  return op;
}

template <class Operator>
attribute_map to_attributes(Operator op) {
  attribute_map attributes;
  if constexpr (has_fields<Operator>) {
    field_writer write{attributes};
    op.fields(write);
  }
  return attributes;
}

template <class Operator>
bool has_field(std::string_view name) {
  field_finder find{name};
  if constexpr (has_fields<Operator>) Operator{}.fields(find);
  return find.is_found;
}

}  // namespace detail
}  // namespace requant
