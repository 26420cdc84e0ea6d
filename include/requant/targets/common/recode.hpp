// Giving the values of a quantized graph other codes, without the float model or any samples.
#pragma once

#include <functional>
#include <string>

#include <requant/passes/pass_manager.hpp>

namespace requant::detail {

/// What a node with one input gives for each of `codes`. `x` and `y` describe its operands.
REQUANT_API tensor results_for(node subject, value x, value y, const tensor& codes, const registry& operators);

/// All of `codes` from the lowest up, as the elements that store them.
REQUANT_API tensor all_codes(code_range codes);

/// The quantization that an operand of a node is to have.
using code_choice = std::function<quantization(const node& subject, value_id operand, const graph_editor& edit)>;

/// Each node that follows from its operands' scales alone gets the codes that are chosen for it, and its constants,
/// bias and table follow. Any other node, and the graph's own inputs and outputs, keep theirs behind a Requantize.
REQUANT_API bool recode(graph& model, const registry& operators, code_choice choose);

REQUANT_API pass recoding_pass(std::string name, code_choice choice);

/// The range of wider codes, in signed bytes. Symmetric codes stay symmetric.
REQUANT_API quantization narrowed_to_bytes(quantization given);

/// Signed 16-bit codes with a zero point of 0. They end where the old ones do, since that end may stand for a ReLU.
REQUANT_API quantization as_centred_words(const quantization& given);

REQUANT_API pass narrowing_pass();

REQUANT_API pass signing_pass();

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/common/recode.ipp>
#endif
