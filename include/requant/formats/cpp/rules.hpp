// The operators that have a C++ form. Those that are free, as Reshape is, and those on constants need none.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include <requant/formats/cpp/elementwise.hpp>
#include <requant/formats/cpp/movement.hpp>
#include <requant/formats/cpp/products.hpp>
#include <requant/formats/cpp/reductions.hpp>

namespace requant::detail::cpp {

struct writing_rule {
  std::string_view op;
  void (*write)(layer_writer&) = write_movement;
};

inline constexpr auto writing_rules = std::to_array<writing_rule>({
    {"Add", [](layer_writer& layer) { write_binary(layer, "add", "addition"); }},
    {"AveragePool", write_average_pool},
    {"BufferTempConv", write_buffer_temp_conv},
    {"CenterCropPad"},
    {"Concat"},
    {"Conv", write_conv},
    {"ConvTranspose", write_conv_transpose},
    {"DepthToSpace"},
    {"Dequantize", write_dequantize},
    {"Expand"},
    {"Fifo", write_fifo},
    {"Gather"},
    {"GatherElements"},
    {"GatherND"},
    {"GlobalAveragePool", write_global_average_pool},
    {"GlobalMaxPool", write_global_max_pool},
    {"GroupNormalization", write_normalisation<ops::group_normalization>},
    {"LayerNormalization", write_normalisation<ops::layer_normalization>},
    {"Linear", write_linear},
    {"LogSoftmax", write_softmax},
    {"MatMul", write_matmul},
    {"Max", [](layer_writer& layer) { write_binary(layer, "add", "addition::maximum"); }},
    {"MaxPool", write_max_pool},
    {"Min", [](layer_writer& layer) { write_binary(layer, "add", "addition::minimum"); }},
    {"MoveAxis"},
    {"Mul", [](layer_writer& layer) { write_binary(layer, "multiply", "multiplication"); }},
    {"PRelu", [](layer_writer& layer) { write_binary(layer, "prelu", "rectification"); }},
    {"Pad"},
    {"Quantize", write_quantize},
    {"RMSNormalization", write_normalisation<ops::rms_normalization>},
    {"ReduceMax", write_reduction},
    {"ReduceMean", write_reduction},
    {"Requantize", write_requantize},
    {"Resize", write_resize},
    {"Slice"},
    {"Softmax", write_softmax},
    {"SpaceToDepth"},
    {"Split"},
    {"Sub", [](layer_writer& layer) { write_binary(layer, "add", "addition::difference"); }},
    {"Table", write_table},
    {"Tile"},
    {"Transpose"},
});

/// Null if there is none.
inline const writing_rule* rule_for(std::string_view op) {
  const auto* found = std::ranges::find(writing_rules, op, &writing_rule::op);
  return found == writing_rules.end() ? nullptr : found;
}

/// All but the movers and Quantize compute on codes, of which there must be some.
inline void write_layer(const writing_rule& rule, layer_writer& layer) {
  const bool only_moves = rule.write == write_movement || rule.write == write_resize || rule.write == write_fifo;
  const operand& x = layer.context.input(0);
  require(only_moves || x.quantized || rule.write == write_quantize, "it computes on ", x.type, ", not on codes");
  require(only_moves || x.size() > 0, "its input is empty");
  rule.write(layer);
}

}  // namespace requant::detail::cpp
