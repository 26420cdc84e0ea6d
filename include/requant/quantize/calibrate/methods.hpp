// The built-in calibrators, by name.
#pragma once

#include <string_view>

#include <requant/quantize/calibrate/calibrator.hpp>

namespace requant {

/// A built-in calibrator, in any letter case and with its parameters if any: "mse", "percentile:99.9", "3std", ...
/// docs/calibration.md lists them.
REQUANT_API calibrator calibrator_called(std::string_view name);

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/calibrate/methods.ipp>
#endif
