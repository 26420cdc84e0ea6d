// --refine.
#pragma once

#include <string_view>
#include <vector>

#include <requant/quantize/finetune_options.hpp>
#include <requant/quantize/quantize_options.hpp>

#include "commands.hpp"

namespace cli {

std::vector<requant::refinement> refinements_of(const arguments& given);

/// The subcommand `quantize`, with training after the refinements of --refine, on the samples' labels if they have any.
void quantize_and_train(const arguments& given, requant::finetune_options training);

requant::refinement make_refinement(std::string_view name, std::vector<double> numbers, requant::layer_filter layers);

}  // namespace cli
