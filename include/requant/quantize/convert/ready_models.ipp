// The definitions of ready_models.hpp.
#pragma once

#include <algorithm>

#include <requant/analysis/symbolic.hpp>
#include <requant/files/file.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/body_inputs.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/quantize/convert/fold_qdq.hpp>
#include <requant/quantize/convert/ready_models.hpp>
#include <requant/runtime/rq.hpp>

namespace requant::detail {

REQUANT_API void make_onnx_ready(graph& model, const registry& operators) {
  const bool is_quantized = std::ranges::any_of(model.nodes, &node::is<ops::dequantize_linear>);
  is_quantized ? fold_qdq(model, operators) : optimize(model, operators);
}

REQUANT_API graph ready_onnx_model(const std::filesystem::path& path, const registry& operators) {
  graph model = read_onnx(path, operators);
  within(path.string(), [&] { make_onnx_ready(model, operators); });
  return model;
}

REQUANT_API graph ready_rq_model(const std::filesystem::path& path, const registry& operators) {
  const mapped_file file(path);
  graph model = within(path.string(), [&] { return from_rq(file.bytes()); });
  for_each_graph(model, [&](graph& part) {
    keep_proved_extents(part, operators);
    std::ranges::for_each(part.nodes, [&](node& current) { describe_body_inputs(part, current); });
  });
  return model;
}

}  // namespace requant::detail
