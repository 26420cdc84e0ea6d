// Steering clear of faults of OpenVINO 2026.5.
#pragma once

#include <cstddef>
#include <limits>
#include <utility>
#include <vector>

#include <requant/formats/onnx/consumers/questions.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::onnx {

/// Whether OpenVINO can be wrong where it runs a node on codes. It is so in average pools, in means and in
/// grouped convolutions of volumes, and loses accuracy in normalisations.
REQUANT_LAZY bool needs_real_input(const node& subject, const rewriter& edit) {
  if (subject.is<ops::conv>()) {
    const bool is_volume = subject.has_input(1) && edit[subject.inputs[1]].extents.value_or(shape{}).size() == 5;
    return is_volume && subject.as<convolution_attributes>().group > 1;
  }
  return subject.is<ops::average_pool, ops::group_normalization, ops::reduce_mean>();
}

/// OpenVINO carries no codes past a Max.
REQUANT_LAZY void read_through_max(node& subject, rewriter& edit) {
  const value& x = edit[subject.inputs[0]];
  if (!x.quantized && x.type != dtype::float32) return;
  const value_id lowest =
      edit.add_constant(subject.name + ":lowest", scalar_tensor(std::numeric_limits<float>::lowest()));
  value guarded{subject.name + ":guarded", dtype::float32, x.extents};
  edit.set_input(subject, 0, edit.add_node(ops::max::name, {subject.inputs[0], lowest}, {}, std::move(guarded)));
}

/// OpenVINO can crash on a QuantizeLinear behind a Concat. The parts are rounded already, so its readers need none.
REQUANT_LAZY void join_without_rounding(node& concat, rewriter& edit) {
  const value_id codes = concat.outputs[0];
  if (!edit[codes].quantized) return;
  const value_id reals = edit.add_value({edit[codes].name + ":real", dtype::float32, edit[codes].extents});
  edit.set_output(concat, 0, reals);
  edit.add_node({concat.name + ":Quantize", std::string(ops::quantize::name), {reals}, {codes}, {}, {}});
  for (node* reader : std::vector(edit.users(codes).begin(), edit.users(codes).end())) {
    for (std::size_t index = 0; index < reader->inputs.size() && !passes_codes_on(*reader); ++index) {
      if (reader->inputs[index] == codes) edit.set_input(*reader, index, reals);
    }
  }
}

REQUANT_LAZY void avoid_faults_of_openvino(graph& model) {
  rewriter edit(model);
  for (node& current : edit.present_nodes()) {
    if (!current.has_input(0) || !current.has_output(0)) continue;
    if (needs_real_input(current, edit)) read_through_max(current, edit);
    if (current.is<ops::concat>()) join_without_rounding(current, edit);
  }
  edit.finish();
}

}  // namespace requant::detail::onnx
