// The rewrites that give each node codes that its TOSA operators take.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/targets/litert/scales.hpp>

namespace requant::detail::tosa {

/// Words that span [-reach, reach].
REQUANT_LAZY quantization words_within(double reach) {
  return {{affine{static_cast<float>(std::max(reach, 1e-30) / INT16_MAX)}}, qint<16>::codes};
}

/// The largest magnitude that the codes of a value stand for.
REQUANT_LAZY double real_reach(const value& subject) {
  const quantization& given = quantization_of(subject);
  const affine& map = given.per_tensor();
  return std::max(-map.dequantize(given.codes.min), map.dequantize(given.codes.max));
}

/// A node, named after `root`, whose result is words within `reach`.
REQUANT_LAZY value_id add_words(graph_editor& edit, const node& root, std::string_view op,
                                std::vector<value_id> operands, double reach, attribute_map attributes = {}) {
  return edit.add_node(op, std::move(operands), std::move(attributes),
                       {.name = text(root.name, ":", op), .quantized = words_within(reach)});
}

/// `x` in other codes.
REQUANT_LAZY value_id requantized(graph_editor& edit, value_id x, const quantization& codes) {
  return edit.add_node(ops::requantize::name, {x}, {}, litert::with_codes(edit, x, ":words", codes));
}

/// Words have no zero point, and weights are bytes. Sums and products are made in 32 bits, so their operands and
/// results may differ in width; those of any other operator may not.
REQUANT_LAZY quantization operand_codes(const node& subject, value_id id, const graph_editor& edit) {
  const quantization& given = quantization_of(edit[id]);
  if (subject.is<ops::softmax>() && subject.as<ops::softmax>().table) return given;
  const bool is_layer = edit.has(subject, trait::weighted);
  const bool is_free = is_layer || subject.is<ops::add, ops::max, ops::min, ops::mul, ops::prelu, ops::reduce_mean,
                                              ops::reduce_sum, ops::softmax, ops::sub, ops::table>();
  if (!is_free) return circle::one_width(subject, id, edit);
  if (is_layer && id == subject.inputs[1]) return narrowed_to_bytes(given);
  return given.codes.bits() > 8 ? as_centred_words(given) : given;
}

/// Parts with scales of their own are joined as floats, which TOSA's integer profile lacks. They share words instead.
REQUANT_LAZY bool join_as_words(node& root, graph_editor& edit) {
  if (!root.is<ops::concat>()) return false;
  std::vector<value_id> parts;
  double reach = 0;
  for (const value_id id : root.inputs) {
    const node* conversion = edit.producer<ops::dequantize>(id);
    if (conversion == nullptr || !has_one_scale(edit[conversion->inputs[0]])) return false;
    reach = std::max(reach, real_reach(edit[parts.emplace_back(conversion->inputs[0])]));
  }
  const quantization words = words_within(reach);
  for (value_id& part : parts) {
    part = requantized(edit, part, words);
  }
  const auto to = static_cast<std::int64_t>(edit[root.outputs[0]].type);
  const value_id joined = edit.add_node(ops::concat::name, parts, root.attributes,
                                        litert::with_codes(edit, root.outputs[0], ":joined", words));
  edit.replace(root, ops::dequantize::name, {joined}, {{"to", to}});
  return true;
}

}  // namespace requant::detail::tosa
