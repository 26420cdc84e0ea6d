// The numbers that a method takes after its name.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include <requant/core/error.hpp>

namespace requant::detail {

struct method_parameter {
  std::string_view name;
  double fallback = 0;
  double least = 0;
  double most = 1e9;
  bool is_whole = false;
};

constexpr method_parameter whole_parameter(std::string_view name, double fallback, double least, double most = 1e9) {
  return {name, fallback, least, most, true};
}

/// `numbers` checked, and followed by the defaults of the rest.
REQUANT_LAZY std::vector<double> completed_numbers(std::span<const method_parameter> parameters,
                                                   std::vector<double> numbers) {
  std::vector<std::string_view> names;
  for (const method_parameter& parameter : parameters) {
    names.push_back(parameter.name);
    if (numbers.size() < names.size()) numbers.push_back(parameter.fallback);
    const double number = numbers[names.size() - 1];
    const bool fits = parameter.least <= number && number <= parameter.most;
    require(fits && (!parameter.is_whole || number == std::floor(number)), "'", parameter.name, "' must be a ",
            parameter.is_whole ? "whole " : "", "number from ", parameter.least, " to ", parameter.most, ", not ",
            number);
  }
  require(numbers.size() == names.size(), "it takes ", names.empty() ? "no numbers" : text("only ", names),
          ", but is given ", numbers);
  return numbers;
}

/// The first `Count` of a method's completed numbers, so that a structured binding can name them.
template <std::size_t Count>
std::array<double, Count> unpacked(std::span<const double> numbers) {
  std::array<double, Count> first{};
  std::ranges::copy(numbers.first<Count>(), first.begin());
  return first;
}

}  // namespace requant::detail
