// From ONNX's spelling of quantization, in which scales are operands, to this library's, in which values carry them.
#pragma once

#include <optional>

#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// What a QuantizeLinear or DequantizeLinear says of its codes, of type `type`, if its scales are positive constants
/// for the whole tensor or for each channel.
REQUANT_API std::optional<quantization> stated_quantization(const node& subject, dtype type, const rewriter& edit);

/// The type of the codes that a QuantizeLinear writes.
REQUANT_API dtype written_type(const node& subject, const rewriter& edit);

/// QuantizeLinear becomes Quantize, followed by an Identity that gives the codes as the plain integers that they were.
REQUANT_API bool lift_quantize(node& root, graph_editor& edit);

/// DequantizeLinear becomes Dequantize, of the codes behind such an Identity or else of its input labelled as codes.
REQUANT_API bool lift_dequantize(node& root, graph_editor& edit);

/// A divisor of codes needs no guard against zero, such as the ONNX writer adds.
REQUANT_API bool drop_divisor_guard(node& root, graph_editor& edit);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/lift_qdq.ipp>
#endif
