// --max-drop, --min-sqnr and --max-bytes.
#pragma once

#include <requant/quantize/quantize_options.hpp>

#include "calibration_samples.hpp"
#include "commands.hpp"

namespace cli {

/// Refuses options of the budget that do not go together. Where the subcommand `trains`, --labels serves that.
void check_budget(const arguments& given, bool trains);

/// The budget for `model`, on the samples `judged_on`, which may be null if only bytes are limited. It refers to all
/// its arguments.
requant::quantize_budget budget_of(const arguments& given, const requant::graph& model, calibration_samples* judged_on,
                                   const requant::plan_options& running, const progress_function& progress);

}  // namespace cli
