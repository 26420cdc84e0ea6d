// What the table of refinements says of each.
#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include <requant/pipeline/refinement_job.hpp>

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

struct refinement_method {
  std::string_view name;
  refinement_stage stage;
  std::vector<method_parameter> parameters;
  void (*apply)(refinement_job& job, std::span<const double> numbers);  ///< gets a number for every parameter

  /// `numbers` checked, and followed by the defaults of the rest.
  std::vector<double> completed(std::vector<double> numbers) const {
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
};

}  // namespace requant::detail
