// What --report and --dump ask for.
#pragma once

#include <requant/graph/data_source.hpp>
#include <requant/quantize/quantize_options.hpp>

#include "commands.hpp"

namespace cli {

inline bool wants_report(const arguments& given) { return !given.report.files.empty() || !given.report.dump.empty(); }

/// Refuses a request that `write_reports` could not meet, so that no work is wasted.
void check_reports(const arguments& given);

void write_reports(const arguments& given, const requant::quantize_result& result, requant::data_source& samples,
                   const requant::plan_options& running);

}  // namespace cli
