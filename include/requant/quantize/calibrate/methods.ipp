// Making calibrators from their names.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <requant/core/spelling.hpp>
#include <requant/quantize/calibrate/method_table.hpp>
#include <requant/quantize/calibrate/methods.hpp>

namespace requant {
namespace detail {

/// A name and its numbers: "std:3", "std(3)", "std[3]" or "3std".
struct method_call {
  std::string name;
  std::vector<double> numbers;

  REQUANT_LAZY explicit method_call(const std::string& plain) {
    std::string_view rest = plain;
    if (!rest.empty() && rest.front() < 'a') take_number(rest);
    name = rest.substr(0, rest.find_first_of(":=(["));
    rest.remove_prefix(name.size());
    if ((rest.starts_with('(') && rest.ends_with(')')) || (rest.starts_with('[') && rest.ends_with(']'))) {
      rest.remove_suffix(1);
    }
    while (!rest.empty()) {
      rest.remove_prefix(1);
      take_number(rest);
      require(rest.empty() || rest.starts_with(','), "expected a comma but found '", rest, "'");
    }
  }

 private:
  REQUANT_LAZY void take_number(std::string_view& rest) {
    const std::optional<double> number = spelling::take_number<double>(rest);
    require(number.has_value(), "expected a number but found '", rest, "'");
    numbers.push_back(*number);
  }
};

}  // namespace detail

REQUANT_API calibrator calibrator_called(std::string_view name) {
  return detail::within(detail::text("the calibration method '", name, "'"), [&] {
    const detail::method_call call(detail::spelling::plain(name));
    std::vector<std::string_view> known;
    for (const detail::calibration_method& method : detail::calibration_methods()) {
      known.push_back(method.names.front());
      if (std::ranges::count(method.names, call.name) == 0) continue;
      const auto choose =
          [function = method.choose, parameters = detail::completed_numbers(method.parameters, call.numbers)](
              const distribution& numbers, const scheme& codes) { return function(numbers, codes, parameters); };
      return calibrator{std::string(name), choose, method.needs};
    }
    detail::fail("there is no such method, only ", known);
  });
}

}  // namespace requant
