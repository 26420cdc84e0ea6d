// Attention masks. Exporters hide a score by adding minus infinity, the lowest float or -10000 to it, and any of those
// would swamp a calibrated range. Here they become a boolean operand of the Softmax.
#pragma once

#include <functional>
#include <string>

#include <requant/runtime/registry.hpp>

namespace requant::detail {

/// exp(-10000) is zero in any precision.
inline bool hides(float number) noexcept { return number <= -1e4F; }

/// Which numbers count as hiding a score: those of `hides`, or minus infinity alone.
using hiding_test = bool (*)(float) noexcept;

/// Tells whether the graph's input of that name is itself a mask: zeros, and numbers that pass the test.
using mask_input_test = std::function<bool(const std::string& name, hiding_test)>;

/// Gives each Softmax whose scores are masked a boolean operand, true where a score is kept. In ONNX a row of minus
/// infinities gives NaN, and graphs look for that with IsNaN; such a test goes by the mask instead.
REQUANT_API void extract_masks(graph& model, const registry& operators, const mask_input_test& is_mask = {});

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/masks.ipp>
#endif
