// What --report and --dump ask for.
#pragma once

#include "commands.hpp"
#include "quantizing.hpp"

namespace cli {

inline bool wants_report(const arguments& given) { return !given.report.files.empty() || !given.report.dump.empty(); }

/// Refuses a request that `write_reports` could not meet, so that no work is wasted.
void check_reports(const arguments& given);

/// The first of `samples`: as many as a report looks at.
requant::sample_list report_samples_of(requant::data_source& samples);

void write_reports(const arguments& given, quantized_model& made);

}  // namespace cli
