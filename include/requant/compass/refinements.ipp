// The definitions of refinements.hpp.
#pragma once

#include <requant/compass/job/refinement_aliases.hpp>
#include <requant/compass/refinements.hpp>
#include <requant/quantize/refine/chain_text.hpp>

namespace requant {

REQUANT_API std::vector<refinement> parse_compass_refinements(std::string_view chain) {
  std::vector<refinement> steps;
  for (const detail::written_step& written : detail::read_chain(chain)) {
    const detail::cfg::refinement_call own = detail::cfg::in_own_terms({written.name, written.numbers});
    const layer_filter layers = written.layers ? layers_matching(*written.layers) : nullptr;
    steps.push_back(refinement_called(own.name, own.numbers, layers));
  }
  return steps;
}

}  // namespace requant
