// The operators that have a C++ form. Those that are free, as Reshape is, and those on constants need none.
#pragma once

#include <requant/formats/common/rule_table.hpp>
#include <requant/formats/cpp/elementwise.hpp>
#include <requant/formats/cpp/movement.hpp>
#include <requant/formats/cpp/products.hpp>
#include <requant/formats/cpp/reductions.hpp>
#include <requant/formats/cpp/transposes.hpp>

namespace requant::detail::cpp {

using layer_rule = void (*)(layer_writer&);

/// The operators that compute on codes, or make them.
REQUANT_LAZY rule_table<layer_rule> computing_writers() {
  static constexpr format_rule<layer_rule> rules[] = {
      {ops::add::name, [](layer_writer& layer) { write_binary(layer, "add", "addition"); }},
      {ops::average_pool::name, write_average_pool},
      {ops::buffer_temp_conv::name, write_buffer_temp_conv},
      {ops::conv::name, write_conv},
      {ops::conv_transpose::name, write_conv_transpose},
      {ops::dequantize::name, write_dequantize},
      {ops::global_average_pool::name, write_global_average_pool},
      {ops::global_max_pool::name, write_global_max_pool},
      {ops::group_normalization::name, write_normalisation<ops::group_normalization>},
      {ops::layer_normalization::name, write_normalisation<ops::layer_normalization>},
      {ops::linear::name, write_linear},
      {ops::matmul::name, write_matmul},
      {ops::max::name, [](layer_writer& layer) { write_binary(layer, "add", "addition::maximum"); }},
      {ops::max_pool::name, write_max_pool},
      {ops::min::name, [](layer_writer& layer) { write_binary(layer, "add", "addition::minimum"); }},
      {ops::mul::name, [](layer_writer& layer) { write_binary(layer, "multiply", "multiplication"); }},
      {ops::prelu::name, [](layer_writer& layer) { write_binary(layer, "prelu", "rectification"); }},
      {ops::quantize::name, write_quantize},
      {each_of<ops::reduce_max, ops::reduce_mean>, write_reduction},
      {ops::requantize::name, write_requantize},
      {ops::rms_normalization::name, write_normalisation<ops::rms_normalization>},
      {each_of<ops::softmax, ops::log_softmax>, write_softmax},
      {ops::sub::name, [](layer_writer& layer) { write_binary(layer, "add", "addition::difference"); }},
      {ops::table::name, write_table},
  };
  return rules;
}

/// The movers that do more than rearrange input 0, or have loops of their own.
REQUANT_LAZY rule_table<layer_rule> moving_writers() {
  static constexpr format_rule<layer_rule> rules[] = {
      {each_of<ops::center_crop_pad, ops::concat, ops::pad>, write_movement},
      {ops::fifo::name, write_fifo},
      {ops::resize::name, write_resize},
      {ops::transpose::name, write_transpose},
  };
  return rules;
}

REQUANT_LAZY void write_computation(layer_writer& layer) {
  const operand& x = layer.context.input(0);
  require(x.quantized || layer.source.is<ops::quantize>(), "it computes on ", x.type, ", not on codes");
  require(x.size() > 0, "its input is empty");
  find_rule({computing_writers()}, layer.source.op)->action(layer);
}

/// Null if there is none. An operator that rearranges needs no row, unless it is elementwise and so converts.
REQUANT_LAZY layer_rule rule_for(const node& subject, const registry& operators) {
  if (find_rule({computing_writers()}, subject.op) != nullptr) return write_computation<>;
  if (const auto* rule = find_rule({moving_writers()}, subject.op)) return rule->action;
  if (operators.has(subject, trait::rearranges) && !operators.has(subject, trait::elementwise)) return write_movement<>;
  return nullptr;
}

}  // namespace requant::detail::cpp
