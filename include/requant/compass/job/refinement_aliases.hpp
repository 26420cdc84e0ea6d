// Compass's names for refinements, with its order of numbers.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/spelling.hpp>
#include <requant/quantize/calibrate/method_parameters.hpp>

namespace requant::detail::cfg {

struct refinement_call {
  std::string_view name;
  std::vector<double> numbers;
};

/// What the library calls a step of Compass's. Any other stays as it is.
REQUANT_LAZY refinement_call in_own_terms(refinement_call typed) {
  std::string letters = spelling::plain(typed.name);
  std::erase(letters, '-');
  for (const std::string_view own : {"adaquant", "awq", "smoothquant"}) {
    if (letters == text(own, "zy")) return {own, std::move(typed.numbers)};
  }
  if (letters != "gptqzy") return typed;
  constexpr std::array parameters{method_parameter{"batches"}, whole_parameter("act_order", 1, 0, 1),
                                  method_parameter{"damping", 0.01, 0, 100}, method_parameter{"block"}};
  const std::vector<double> given = within("gptq_zy", [&] { return completed_numbers(parameters, typed.numbers); });
  const auto [batches, act_order, damping, block] = unpacked<parameters.size()>(given);
  return {"gptq", {damping, act_order}};
}

}  // namespace requant::detail::cfg
