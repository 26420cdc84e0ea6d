// --refine, and training. The methods, and Eigen with them, are compiled once, in refinements.cpp.
#pragma once

#include <string_view>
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

requant::refinement make_refinement(std::string_view name, std::vector<double> numbers, requant::layer_filter layers);

}  // namespace cli
