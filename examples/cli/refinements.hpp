// --refine.
#pragma once

#include <string_view>
#include <vector>

#include <requant/quantize/quantize_options.hpp>

#include "commands.hpp"

namespace cli {

std::vector<requant::refinement> refinements_of(const arguments& given);

requant::refinement make_refinement(std::string_view name, std::vector<double> numbers, requant::layer_filter layers);

}  // namespace cli
