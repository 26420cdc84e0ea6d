// Changing what a graph takes and gives.
#pragma once

#include <string_view>

#include <requant/runtime/builtin.hpp>

namespace requant {

/// Turns the input called `name` into a constant. `contents` is converted to the input's type, and repeated to fill
/// its declared shape. `optimize` can then fold what follows from it.
REQUANT_API void set_input(graph& model, std::string_view name, const tensor& contents);

/// Makes a quantized model take and give its stored integers: the conversions at its inputs and outputs go, and the
/// scales stay on those values. An output whose parts have different scales stays in floats.
REQUANT_API void strip_conversions(graph& model, const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/boundary.ipp>
#endif
