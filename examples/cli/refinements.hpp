// --refine, and training. The methods, and Eigen with them, are compiled once, in refinements.cpp.
#pragma once

#include <vector>

#include <requant/pipeline/finetune_options.hpp>
#include <requant/pipeline/quantize_options.hpp>

#include "commands.hpp"

namespace cli {

std::vector<requant::refinement> refinements_of(const arguments& given);

/// The step with which `requant::finetune` ends.
requant::refinement finetuning(const requant::finetune_options& training);

/// The subcommand `quantize`, with some refinements after those of --refine.
void quantize_ending_with(const arguments& given, const std::vector<requant::refinement>& last);

}  // namespace cli
