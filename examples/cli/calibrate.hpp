// From the arguments of calibrate to a file of statistics.
#pragma once

#include <requant/quantize/calibrate/shards.hpp>

#include "commands.hpp"

namespace cli {

/// Saves the statistics, and prints nothing.
requant::calibration_statistics calibrate_as_asked(const arguments& given, const progress_function& progress);

}  // namespace cli
