// Changes of type, and the way into and out of integer codes.
#pragma once

#include <requant/ops/conversion/cast.hpp>
#include <requant/ops/conversion/quantize.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using conversion_family = family<identity, cast, quantize, dequantize, requantize>;

}  // namespace requant::ops::inline REQUANT_TARGET
