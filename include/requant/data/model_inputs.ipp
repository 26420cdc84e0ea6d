// Checking and converting numbers for a model's inputs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <requant/analysis/symbolic.hpp>
#include <requant/data/model_inputs.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/runtime/token_inputs.hpp>

namespace requant {
namespace detail {

REQUANT_API std::string describe_extents(const shape& extents) {
  std::vector<std::string> axes;
  for (const std::int64_t extent : extents) {
    axes.push_back(extent == dynamic_extent ? "?" : text(extent));
  }
  return text(axes);
}

REQUANT_API bool accepts_shape(const value& input, const shape& extents) {
  return !input.extents || std::ranges::equal(*input.extents, extents, [](std::int64_t wanted, std::int64_t given) {
    return wanted == dynamic_extent || wanted == given;
  });
}

REQUANT_API void require_shape(const value& input, const shape& extents) {
  if (accepts_shape(input, extents)) return;
  fail("the shape ", extents, " does not fit input '", input.name, "' of shape ", describe_extents(*input.extents));
}

REQUANT_API shape smallest_extents(const value& input) {
  require(input.extents.has_value(), "the model does not give the shape of input '", input.name, "'");
  shape extents = *input.extents;
  std::ranges::replace(extents, dynamic_extent, 1);
  return extents;
}

REQUANT_API tensor converted_exactly(tensor numbers, dtype type) {
  if (numbers.type() == type) return numbers;
  tensor result = converted(numbers, type);
  if (is_floating(type)) return result;
  const std::vector<double> before = to_vector<double>(numbers);
  const std::vector<double> after = to_vector<double>(result);
  const auto changed = std::ranges::mismatch(before, after).in1;
  if (changed != before.end()) fail("the value ", *changed, " is fractional or out of range for ", type);
  return result;
}

}  // namespace detail

REQUANT_API tensor fitted_to_input(const value& input, tensor numbers) {
  detail::require_shape(input, numbers.extents());
  return detail::converted_exactly(std::move(numbers), input.type);
}

REQUANT_API tensor fed_input::zeros() const {
  return {declared.type, start ? *start : detail::smallest_extents(declared)};
}

REQUANT_API std::vector<fed_input> fed_inputs(const graph& model, const std::vector<std::string>& optional_inputs,
                                              const registry& operators) {
  std::vector<std::vector<std::size_t>> joined;
  if (!optional_inputs.empty()) joined = detail::joined_axes(model, operators);
  std::vector<fed_input> inputs;
  for (const value_id id : model.inputs) {
    const value& declared = model.values[id];
    fed_input& input = inputs.emplace_back(fed_input{declared, std::ranges::count(optional_inputs, declared.name) > 0});
    if (!input.is_optional || !declared.extents) continue;
    shape& start = input.start.emplace(detail::smallest_extents(declared));
    for (const std::size_t axis : joined[inputs.size() - 1]) {
      start[axis] = 0;
    }
    const bool follows_from_tokens =
        declared.name == detail::usual_mask_name || declared.name == detail::usual_positions_name;
    if (follows_from_tokens && start.size() == 2 && declared.extents->back() == dynamic_extent) start.back() = 0;
  }
  return inputs;
}

}  // namespace requant
