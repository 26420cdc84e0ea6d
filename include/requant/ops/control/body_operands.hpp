// Passing operands into and out of the bodies of control-flow operators.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/graph/operator.hpp>

namespace requant::detail {

/// The quantization of each input or output of a body; empty for those that are not real.
using body_codes = std::vector<std::optional<quantization>>;

REQUANT_LAZY void require_condition(const operand& condition) {
  require(condition.type == dtype::boolean && condition.size() == 1, "a condition must be one bool, not ",
          condition.type, " of shape ", condition.extents);
}

REQUANT_LAZY bool is_true(std::span<const std::byte> condition) noexcept { return condition.front() != std::byte{0}; }

inline bool have_same_form(const operand& a, const operand& b) { return a.type == b.type && a.extents == b.extents; }

/// An empty target needs nothing: it is a constant, or is left out.
REQUANT_LAZY void copy_operand(std::span<const std::byte> source, std::span<std::byte> target) noexcept {
  if (!target.empty()) std::ranges::copy(source, target.begin());
}

/// Appends the node's inputs from `first` on, as a body is planned for them.
REQUANT_LAZY void append_operands(const shape_context& context, std::size_t first, std::vector<operand>& operands) {
  for (std::size_t i = first; i < context.input_count(); ++i) {
    operands.push_back(context.input(i));
  }
}

/// Appends the elements of the node's inputs from `first` on. The node waits for a run if any is unknown.
REQUANT_LAZY void append_contents(shape_context& context, std::size_t first, std::vector<tensor>& contents) {
  for (std::size_t i = first; i < context.input_count(); ++i) {
    contents.push_back(context.constant(i));
  }
}

/// Quantizes the node's real inputs from `first` on, and appends what they became.
REQUANT_LAZY void append_quantized_inputs(quantize_context& context, std::size_t first, body_codes& codes) {
  for (std::size_t i = first; i < context.current().inputs.size(); ++i) {
    codes.push_back(context.is_real_input(i) ? std::optional(context.quantize_input(i)) : std::nullopt);
  }
}

/// The body of a node that has one.
REQUANT_LAZY const graph& only_body(const quantize_context& context) {
  require(!context.current().bodies.empty(), "body 0 is missing");
  return context.current().bodies.front();
}

REQUANT_LAZY void require_body_outputs(std::size_t found, std::size_t wanted) {
  require(found == wanted, "a body has ", found, " outputs, not ", wanted);
}

/// Runs body `index` now, on the node's inputs from `first` on, and makes its results the node's outputs.
REQUANT_LAZY void evaluate_body(shape_context& context, std::size_t index, std::size_t first) {
  std::vector<tensor> inputs;
  append_contents(context, first, inputs);
  std::vector<tensor> results = context.run_body(index, inputs);
  require_body_outputs(results.size(), context.output_count());
  for (std::size_t i = 0; i < results.size(); ++i) {
    context.set_constant(i, std::move(results[i]));
  }
}

/// Refuses an output of a body that the node's output cannot hold as it is.
REQUANT_LAZY void require_same_codes(const operand& from_body, const operand& of_node) {
  require(from_body.type == of_node.type && from_body.quantized == of_node.quantized,
          "an output is not quantized as the body leaves it");
}

}  // namespace requant::detail
