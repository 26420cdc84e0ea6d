// The definitions of ready_models.hpp.
#pragma once

#include <algorithm>

#include <requant/analysis/symbolic.hpp>
#include <requant/files/file.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/body_inputs.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/quantize/convert/fold_qdq.hpp>
#include <requant/quantize/convert/ready_models.hpp>
#include <requant/runtime/rq.hpp>

namespace requant::detail {

REQUANT_API void tidy_onnx(graph& model, const registry& operators) {
  // Scales that a run takes from its own numbers magnify any change in rounding, so such a model runs as it is written.
  const bool states_scales = has_node<ops::dequantize_linear>(model) && !has_node<ops::dynamic_quantize_linear>(model);
  states_scales ? fold_qdq(model, operators) : optimize(model, operators);
}

REQUANT_API graph load_onnx(const std::filesystem::path& path, const registry& operators) {
  graph model = read_onnx(path, operators);
  within(path.string(), [&] { tidy_onnx(model, operators); });
  return model;
}

REQUANT_API void tidy_rq(graph& model, const registry& operators) {
  for_each_graph(model, [&](graph& part) {
    keep_proved_extents(part, operators);
    std::ranges::for_each(part.nodes, [&](node& current) { describe_body_inputs(part, current); });
  });
}

REQUANT_API graph load_rq(const std::filesystem::path& path, const registry& operators) {
  constexpr std::size_t least_mapped_bytes = std::size_t{64} << 20;  // a smaller file is let go at once
  const auto file = std::make_shared<const mapped_file>(path);
  const bool stays_mapped = file->bytes().size() >= least_mapped_bytes;
  graph model = within(path.string(), [&] { return from_rq(file->bytes(), stays_mapped ? file : nullptr); });
  tidy_rq(model, operators);
  return model;
}

}  // namespace requant::detail
