// --refine.
#pragma once

#include <string_view>
#include <vector>

#include <requant/pipeline/quantize_options.hpp>

#include "commands.hpp"

namespace cli {

std::vector<requant::refinement> refinements_of(const arguments& given);

/// The subcommand `quantize`, with some refinements after those of --refine.
void quantize_ending_with(const arguments& given, const std::vector<requant::refinement>& last);

requant::refinement make_refinement(std::string_view name, std::vector<double> numbers, requant::layer_filter layers);

}  // namespace cli
