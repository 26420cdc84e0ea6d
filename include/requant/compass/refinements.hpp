// Refinements under the Compass Optimizer's names. Needs Eigen.
#pragma once

#include <string_view>
#include <vector>

#include <requant/quantize/refinements.hpp>

namespace requant {

/// `parse_refinements`, for a chain that may also have Compass's `adaquant_zy`, `awq_zy`, `gptq_zy` and
/// `smooth_quant_zy`, with its order of numbers.
REQUANT_API std::vector<refinement> parse_compass_refinements(std::string_view chain);

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/compass/refinements.ipp>
#endif
