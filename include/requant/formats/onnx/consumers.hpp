// Restating a quantized graph in the form that a runtime computes rightly. The result is only fit to be written.
#pragma once

#include <algorithm>

#include <requant/formats/onnx/consumers/floats.hpp>
#include <requant/formats/onnx/consumers/onnxruntime.hpp>
#include <requant/formats/onnx/consumers/openvino.hpp>

namespace requant::detail::onnx {

REQUANT_LAZY graph restated_for(onnx_consumer consumer, graph model, const registry& operators) {
  for_each_graph(model, [&](graph& part) {
    if (std::ranges::none_of(part.values, [](const value& held) { return held.quantized.has_value(); })) return;
    if (consumer == onnx_consumer::onnxruntime) {
      restate_for_onnxruntime(part, operators);
    } else {
      restate_with_floats(part, consumer, operators);
    }
    if (consumer == onnx_consumer::openvino) avoid_faults_of_openvino(part);
  });
  return model;
}

}  // namespace requant::detail::onnx
