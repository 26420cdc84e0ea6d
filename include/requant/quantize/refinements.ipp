// Making refinements from their names.
#pragma once

#include <utility>

#include <requant/quantize/refine/chain_text.hpp>
#include <requant/quantize/refine/methods.hpp>
#include <requant/quantize/refinements.hpp>

namespace requant {

REQUANT_API std::vector<std::string> refinement_names() {
  std::vector<std::string> names;
  for (const detail::refinement_method& method : detail::refinement_table()) {
    names.emplace_back(method.name);
  }
  return names;
}

REQUANT_API refinement refinement_called(std::string_view name, std::vector<double> numbers, layer_filter layers) {
  const detail::refinement_method& method = detail::method_called(name);
  numbers =
      detail::within(method.name, [&] { return detail::completed_numbers(method.parameters, std::move(numbers)); });
  const auto apply = [run = method.apply, numbers](detail::refinement_job& job) { run(job, numbers); };
  return {std::string(method.name), apply, std::move(layers), method.stage};
}

REQUANT_API std::vector<refinement> parse_refinements(std::string_view chain) {
  std::vector<refinement> steps;
  for (const detail::written_step& written : detail::read_chain(chain)) {
    steps.push_back(
        refinement_called(written.name, written.numbers, written.layers ? layers_matching(*written.layers) : nullptr));
  }
  return steps;
}

}  // namespace requant
