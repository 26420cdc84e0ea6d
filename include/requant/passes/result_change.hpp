// How far the results of two graphs lie apart, on samples.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <string>
#include <vector>

#include <requant/graph/data_source.hpp>
#include <requant/graph/structure.hpp>
#include <requant/runtime/session.hpp>

namespace requant::detail {

struct result_change {
  double largest = 0;  ///< of any element of any output
  std::string breach;  ///< where the results first differ by more than rounding explains; empty if nowhere
};

/// The share of an output's largest element by which another order of floating-point operations may move it. It is
/// zero for a graph that only converts and moves its floats, so integer graphs are compared bit for bit.
REQUANT_LAZY double rounding_allowance(const graph& model, const registry& operators) {
  const auto takes_floats = [](const operator_form& form) {
    return form.input.matches == type_pattern::kind::plain && is_floating(form.input.type);
  };
  double allowance = 0;
  for (const node& current : model.nodes) {
    if (!current.has_output(0) || !is_floating(model.values[current.outputs[0]].type)) continue;
    if (current.bodies.empty() && std::ranges::none_of(operators.at(current).forms, takes_floats)) continue;
    allowance = std::max(allowance, size_of(model.values[current.outputs[0]].type) == 2 ? 2e-2 : 1e-4);
  }
  return allowance;
}

struct tensor_distance {
  double largest = 0;    ///< infinite if the types or shapes differ, or only one side has a NaN
  double magnitude = 0;  ///< of the largest finite element expected

  REQUANT_LAZY tensor_distance(const tensor& expected, const tensor& actual) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    if (expected.type() != actual.type() || expected.extents() != actual.extents()) {
      largest = infinity;
      return;
    }
    const std::vector<double> wanted = to_vector<double>(expected);
    const std::vector<double> found = to_vector<double>(actual);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (std::isfinite(wanted[i])) magnitude = std::max(magnitude, std::abs(wanted[i]));
      if (wanted[i] == found[i] || (std::isnan(wanted[i]) && std::isnan(found[i]))) continue;
      largest = std::isunordered(wanted[i], found[i]) ? infinity : std::max(largest, std::abs(wanted[i] - found[i]));
    }
  }
};

/// Runs both graphs on every sample, in order.
REQUANT_LAZY result_change compare_results(const graph& before, const graph& after, data_source& data,
                                           const plan_options& running, const registry& operators) {
  require(before.outputs.size() == after.outputs.size(), "it changes the number of outputs");
  const double allowance = std::max(rounding_allowance(before, operators), rounding_allowance(after, operators));
  session old_model(before, running, operators);
  session new_model(after, running, operators);
  result_change change;
  for (std::size_t index = 0; index < data.size(); ++index) {
    const std::vector<tensor> sample = data.sample(index);
    const std::string place = text("sample ", index, " of ", data.name());
    const std::vector<tensor> expected = within(place, [&] { return old_model.run(sample); });
    const std::vector<tensor> actual = within(place, [&] { return new_model.run(sample); });
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const tensor_distance distance(expected[i], actual[i]);
      change.largest = std::max(change.largest, distance.largest);
      if (change.breach.empty() && distance.largest > allowance * distance.magnitude) {
        change.breach = text("output '", before.values[before.outputs[i]].name, "' moves by ",
                             static_cast<float>(distance.largest), " on ", place);
      }
    }
  }
  return change;
}

}  // namespace requant::detail
