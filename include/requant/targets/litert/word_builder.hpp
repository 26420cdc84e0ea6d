// Spelling a node out in others that compute in int16, with ranges that follow from those of its operands.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/builtin_tables.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/passes/tables.hpp>
#include <requant/targets/common/editing.hpp>

namespace requant::detail::litert {

/// Whether a node takes and gives codes with one scale, in shapes that are known.
REQUANT_LAZY bool maps_fixed_codes(const node& subject, const graph_editor& edit) {
  const auto holds = [](const value& end) { return end.quantized && has_one_scale(end) && has_static_shape(end); };
  return holds(edit[subject.inputs[0]]) && holds(edit[subject.outputs[0]]);
}

/// Words are int16 codes with a zero point of 0. Their reach is the number that the highest stands for.
REQUANT_LAZY quantization reaching(double reach) {
  return {{{static_cast<float>(reach / INT16_MAX)}}, qint<16>::codes};
}

/// New nodes are named after `root`, the node that they stand for.
REQUANT_LAZY class word_builder {
 public:
  word_builder(node& root, graph_editor& edit) : root_(root), edit_(edit) {}

  const quantization& codes(value_id id) const { return quantization_of(edit_[id]); }

  double reach(value_id id) const {
    const affine map = codes(id).per_tensor();
    return std::max(-map.dequantize(codes(id).codes.min), map.dequantize(codes(id).codes.max));
  }

  /// Words that hold all that `id` can: its own, if it has such.
  quantization words_for(value_id id) const {
    return edit_[id].type == dtype::int16 && has_no_zero_point(codes(id)) ? codes(id) : reaching(reach(id));
  }

  value_id widened(value_id x) const { return rescaled(x, words_for(x)); }

  /// The codes of `x` less their zero point, so that they stay a step apart.
  value_id steps_of(value_id x) const { return rescaled(x, {{{codes(x).per_tensor().scale}}, qint<16>::codes}); }

  value_id rescaled(value_id x, const quantization& wanted) const {
    return codes(x) == wanted ? x : compute(ops::requantize::name, {x}, wanted);
  }

  value_id compute(std::string_view op, std::vector<value_id> operands, const quantization& result,
                   attribute_map attributes = {}) const {
    return edit_.add_node(op, std::move(operands), std::move(attributes),
                          {.name = text(root_.name, ":", op), .type = result.storage(), .quantized = result});
  }

  value_id times(value_id a, value_id b, double result_reach) const {
    return compute(ops::mul::name, {a, b}, reaching(result_reach));
  }

  /// A node whose result has the codes of its first operand.
  value_id keep(std::string_view op, std::vector<value_id> operands, attribute_map attributes = {}) const {
    const quantization kept = codes(operands.front());
    return compute(op, std::move(operands), kept, std::move(attributes));
  }

  value_id reshape(value_id x, const shape& extents) const { return keep(ops::reshape::name, {x, integers(extents)}); }

  value_id transpose(value_id x, const shape& order) const {
    return keep(ops::transpose::name, {x}, {{"perm", order}});
  }

  value_id slice(value_id x, const sliced_axis& part) const {
    return keep(ops::slice::name, slice_operands(edit_, root_, x, {part}));
  }

  value_id concat(std::vector<value_id> parts, std::size_t axis) const {
    if (parts.size() == 1) return parts.front();
    return keep(ops::concat::name, std::move(parts), {{"axis", static_cast<std::int64_t>(axis)}});
  }

  /// The axis stays, with an extent of 1.
  value_id reduce(std::string_view op, value_id x, std::int64_t axis) const { return keep(op, {x, integers({axis})}); }

  value_id integers(const shape& numbers) const { return add_integers(edit_, root_, numbers); }

  value_id constant(const tensor& reals, const quantization& wanted) const {
    return edit_.add_constant(root_.name + ":constant", quantize_tensor(converted(reals, dtype::float32), wanted),
                              wanted);
  }

  value_id constant(const tensor& reals) const {
    double peak = 0;
    for (const double real : to_vector<double>(reals)) {
      peak = std::max(peak, std::abs(real));
    }
    return constant(reals, reaching(peak > 0 ? peak : 0x1p-12));
  }

  value_id number(double real) const { return constant(scalar_tensor(real)); }

  /// A constant input of the root, of any width, as words.
  value_id parameter(std::size_t index) const {
    const value& given = edit_[root_.inputs[index]];
    return constant(given.quantized ? dequantize_tensor(*given.constant, *given.quantized) : *given.constant);
  }

  /// A Table with the entries of a builtin, whose function is `steps` one after the other.
  value_id function(tflite::builtin code, const std::vector<std::string_view>& steps, value_id x,
                    const quantization& result) const {
    x = rescaled(x, {codes(x).maps, result.codes});
    std::optional<tensor> entries = tflite::writing::builtin_function{code}.entries(edit_[x], result);
    if (!entries) fail(name_of(code), " does not take the scale of '", edit_[x].name, "'");
    return table(body_of(steps), x, std::move(*entries), result);
  }

  /// A Table of an operator that is no builtin, or none that is accurate enough.
  value_id any_function(std::string_view op, value_id x, const quantization& result) const {
    graph body = body_of({op});
    const auto apply = function_of_body(body, edit_.operators());
    shape entries;
    for (std::int64_t code = codes(x).codes.min; code <= codes(x).codes.max; ++code) {
      const double real = apply(codes(x).per_tensor().dequantize(code));
      entries.push_back(std::isnan(real) ? result.codes.min : result.per_tensor().quantize(real, result.codes));
    }
    return table(std::move(body), x, converted(vector_tensor(entries), result.storage()), result);
  }

  value_id magnitude(value_id x) const {
    return function(tflite::builtin::abs, {ops::abs::name}, x, {codes(x).maps, qint<16>::codes});
  }

  /// The words in which to compute the root's result.
  quantization result_words() const { return words_for(root_.outputs[0]); }

  /// Has the root give `result`, which may have another shape and other codes.
  void finish(value_id result) const {
    const shape extents = extents_of(edit_[root_.outputs[0]]);
    edit_.replace(root_, ops::requantize::name, {reshape(result, extents)});
  }

 private:
  graph body_of(const std::vector<std::string_view>& steps) const {
    graph body;
    body.outputs = {body.add_input(root_.name + ":x", dtype::float32, {})};
    for (const std::string_view op : steps) {
      body.outputs = {body.add_node(text(root_.name, ":", op, ":body"), op, body.outputs)};
    }
    return body;
  }

  value_id table(graph body, value_id x, tensor entries, const quantization& result) const {
    const value_id y = compute(ops::table::name, {x}, result, {{"entries", share(std::move(entries))}});
    edit_.producer(y)->bodies.push_back(std::move(body));
    return y;
  }

  node& root_;
  graph_editor& edit_;
};

}  // namespace requant::detail::litert
