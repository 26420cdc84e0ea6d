// Running a model that another tool quantized in integers: Dequantize -> operator -> Quantize becomes the integer
// operator, with the model's own scales. It is quantizing without calibration, so it uses each operator's own rule.
#pragma once

#include <algorithm>
#include <string_view>

#include <requant/graph/graph.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

inline bool has_op(const graph& model, std::string_view op) {
  return std::ranges::find(model.nodes, op, &node::op) != model.nodes.end();
}

/// Does all that `optimize` does, and the folding. What has no stated or implied scale stays in float.
REQUANT_API void fold_qdq(graph& model, const registry& operators);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/convert/fold_qdq.ipp>
#endif
