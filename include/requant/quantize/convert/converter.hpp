// Turning a float graph into an integer one, a node at a time, each by its operator's rule.
#pragma once

#include <string>

#include <requant/quantize/calibrate/statistics.hpp>
#include <requant/quantize/recipe.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

/// Where a conversion rounded. Both are by the name of a value of the float graph, or of one of its bodies.
struct conversion_log {
  by_name<quantization> grids{};  ///< of the values whose own ranges gave codes
  by_name<std::string> owners{};  ///< the one among those whose codes a value has
};

/// `model` must have had its tables fused.
REQUANT_API graph convert(graph model, const registry& operators, const model_statistics& statistics,
                          const recipe& choices, conversion_log* log = nullptr);

/// Whether a node of such a model can work on wide numbers.
REQUANT_API bool has_wide_form(const node& subject, const registry& operators);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/convert/converter.ipp>
#endif
