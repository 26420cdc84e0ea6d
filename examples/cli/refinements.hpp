// --refine. The methods, and Eigen with them, are compiled once, in refinements.cpp.
#pragma once

#include <vector>

#include <requant/pipeline/quantize_options.hpp>

#include "commands.hpp"

namespace cli {

std::vector<requant::refinement> refinements_of(const arguments& given);

}  // namespace cli
