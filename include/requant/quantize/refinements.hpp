// The refinements by name. Needs Eigen.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/quantize/layer_settings.hpp>
#include <requant/quantize/refine/chain_text.hpp>
#include <requant/quantize/refine/methods.hpp>

namespace requant {

/// A method of docs/refinements.md, for the layers that `layers` picks. Its name may be in any case, with or without
/// "-" and "_". Parameters that `numbers` leaves out keep their defaults.
inline refinement refinement_called(std::string_view name, std::vector<double> numbers = {}, layer_filter layers = {}) {
  const detail::refinement_method& method = detail::method_called(name);
  numbers =
      detail::within(method.name, [&] { return detail::completed_numbers(method.parameters, std::move(numbers)); });
  const auto apply = [run = method.apply, numbers](detail::refinement_job& job) { run(job, numbers); };
  return {std::string(method.name), apply, std::move(layers), method.stage};
}

/// Reads a chain such as "equalise,gptq[0.01]{conv*}": steps with "," or "&" between, each a name that may be followed
/// by numbers in square brackets and by layers in braces.
inline std::vector<refinement> parse_refinements(std::string_view chain) {
  std::vector<refinement> steps;
  for (const detail::written_step& written : detail::read_chain(chain)) {
    steps.push_back(
        refinement_called(written.name, written.numbers, written.layers ? layers_matching(*written.layers) : nullptr));
  }
  return steps;
}

}  // namespace requant
