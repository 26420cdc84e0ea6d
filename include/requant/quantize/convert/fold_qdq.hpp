// Running a model that another tool quantized in integers: Dequantize -> operator -> Quantize becomes the integer
// operator, with the model's own scales. It is quantizing without calibration, so it uses each operator's own rule.
#pragma once

#include <algorithm>

#include <requant/graph/graph.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

template <class Operator>
bool has_node(const graph& model) {
  return std::ranges::any_of(model.nodes, &node::is<Operator>);
}

/// Does all that `optimize` does, and the folding. What has no stated or implied scale stays in float.
REQUANT_API void fold_qdq(graph& model, const registry& operators);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/convert/fold_qdq.ipp>
#endif
