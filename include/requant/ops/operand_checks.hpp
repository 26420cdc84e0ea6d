// Reading a node's attributes and small operands, and refusing those that make no sense.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <utility>

#include <requant/graph/operator.hpp>

namespace requant::detail {

/// Which of `names` the attribute `field` holds.
REQUANT_LAZY std::size_t position_among(std::string_view field, std::string_view given,
                                        std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, given);
  require(found != names.end(), "attribute '", field, "' cannot be '", given, "'");
  return static_cast<std::size_t>(found - names.begin());
}

REQUANT_LAZY void require_one_of(std::string_view field, std::string_view given,
                                 std::initializer_list<std::string_view> names) {
  position_among(field, given, {names.begin(), names.end()});
}

REQUANT_LAZY dtype dtype_numbered(std::int64_t number) {
  require(number >= 0 && std::cmp_less(number, dtype_names.size()), "there is no type numbered ", number);
  return static_cast<dtype>(number);
}

REQUANT_LAZY bool holds_reals(const operand& subject) noexcept {
  return subject.quantized || is_floating(subject.type) || subject.type == dtype::wide;
}

/// The type that an operand has, or had before it was quantized.
inline dtype real_type_of(const operand& subject) noexcept { return subject.quantized ? dtype::float32 : subject.type; }

REQUANT_LAZY const operand& index_input(const shape_context& context, std::size_t index) {
  const operand& indices = context.input(index);
  require(!holds_reals(indices), "input ", index, " must hold integers");
  return indices;
}

/// A list of axes or extents. It cannot be of reals, which a form would see converted, and so unlike the shape rule.
REQUANT_LAZY shape listed_integers(shape_context& context, std::size_t index) {
  if (context.input(index).size() > 0) index_input(context, index);
  return context.integers(index);
}

/// The one number in an input.
template <element_type T>
T single_number(shape_context& context, std::size_t index) {
  const tensor& given = context.constant(index);
  require(given.size() == 1, "input ", index, " must be one number, but has the shape ", given.extents());
  return to_vector<T>(given).front();
}

/// Refuses a node that leaves out any of its first `count` outputs.
REQUANT_LAZY void require_outputs(const shape_context& context, std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) {
    require(context.has_output(index), "output ", index, " is missing");
  }
}

}  // namespace requant::detail
