// The operators of models that another tool has quantized.
#pragma once

#include <requant/ops/qdq/conv_integer.hpp>
#include <requant/ops/qdq/linear_quantization.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using qdq_family = family<quantize_linear, dequantize_linear, dynamic_quantize_linear, conv_integer>;

}  // namespace requant::ops::inline REQUANT_TARGET
