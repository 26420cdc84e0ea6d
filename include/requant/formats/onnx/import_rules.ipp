// All the import rules, by family.
#pragma once

#include <requant/formats/onnx/import/attention.hpp>
#include <requant/formats/onnx/import/control.hpp>
#include <requant/formats/onnx/import/einsum.hpp>
#include <requant/formats/onnx/import/elementwise.hpp>
#include <requant/formats/onnx/import/fused_attention.hpp>
#include <requant/formats/onnx/import/fused_layers.hpp>
#include <requant/formats/onnx/import/group_query_attention.hpp>
#include <requant/formats/onnx/import/language.hpp>
#include <requant/formats/onnx/import/linear.hpp>
#include <requant/formats/onnx/import/movement.hpp>
#include <requant/formats/onnx/import/normalisation.hpp>
#include <requant/formats/onnx/import/pooling.hpp>
#include <requant/formats/onnx/import/quantized.hpp>
#include <requant/formats/onnx/import/quantized_weights.hpp>
#include <requant/formats/onnx/import/random.hpp>
#include <requant/formats/onnx/import/reduction.hpp>
#include <requant/formats/onnx/import/sequence.hpp>
#include <requant/formats/onnx/import/signal.hpp>
#include <requant/formats/onnx/import/streaming.hpp>
#include <requant/formats/onnx/import/vision.hpp>
#include <requant/formats/onnx/import_rules.hpp>

namespace requant::detail::onnx {

REQUANT_API std::initializer_list<rule_table<node_reader>> import_rules() {
  static const std::initializer_list<rule_table<node_reader>> families = {
      attention_readers(),       control_readers(),         einsum_readers(),           elementwise_readers(),
      fused_attention_readers(), fused_layer_readers(),     group_query_readers(),      language_readers(),
      linear_readers(),          movement_readers(),        normalisation_readers(),    pooling_readers(),
      quantized_readers(),       quantized_akida_readers(), quantized_weight_readers(), random_readers(),
      reduction_readers(),       sequence_readers(),        signal_readers(),           streaming_readers(),
      vision_readers(),
  };
  return families;
}

REQUANT_API node_reader find_import_rule(std::string_view qualified_name) {
  const auto* rule = find_rule(import_rules(), qualified_name);
  if (rule == nullptr) rule = find_rule({quantized_akida_readers()}, akida_name(qualified_name).stem);
  return rule == nullptr ? nullptr : rule->action;
}

}  // namespace requant::detail::onnx
