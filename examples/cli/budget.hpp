// --max-drop, --min-sqnr and --max-bytes. The metrics are compiled in budget.cpp, and not with the quantizer.
#pragma once

#include <requant/pipeline/quantize_options.hpp>

#include "commands.hpp"

namespace cli {

/// Refuses options of the budget that do not go together.
void check_budget(const arguments& given);

/// The budget for `model`, judged on `samples`, which may be null if only bytes are limited. It refers to all three.
requant::quantize_budget budget_of(const arguments& given, const requant::graph& model, requant::data_source* samples,
                                   const requant::plan_options& running);

}  // namespace cli
