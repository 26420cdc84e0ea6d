// The passes of Circle. Its limits are those of the writer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/circle/dialect.hpp>
#include <requant/targets/circle/passes.hpp>
#include <requant/targets/circle/target.hpp>
#include <requant/targets/common/kernel_types.hpp>
#include <requant/targets/common/one_node.hpp>
#include <requant/targets/litert/roundings.hpp>
#include <requant/targets/litert/scales.hpp>
#include <requant/targets/litert/target.hpp>

namespace requant {
namespace detail::circle {

/// As for LiteRT, but weights of 16 bits stay, and take their layer to that width.
REQUANT_LAZY quantization kernel_codes(const node& subject, value_id id, const graph_editor& edit) {
  const auto is_wide = [&](value_id other) { return edit[other].quantized && edit[other].quantized->codes.bits() > 8; };
  if (edit.has(subject, trait::weighted) && subject.has_input(1) && is_wide(subject.inputs[1])) {
    if (id == subject.inputs[1]) return quantization_of(edit[id]);
    if (!is_wide(id)) return as_centred_words(quantization_of(edit[id]));
  }
  return litert::builtin_codes(subject, id, edit);
}

/// A Linear is written as a convolution, and rounds as one.
REQUANT_LAZY bool state_roundings(node& root, graph_editor& edit) {
  if (!root.is<ops::fully_connected, ops::linear>()) return litert::state_roundings(root, edit);
  if (!root.as<stated_stage>().rounds) return false;
  drop_stated_multipliers(root);
  return true;
}

REQUANT_LAZY bool pool_in_uint8(node& root, graph_editor& edit) {
  return root.is<ops::average_pool>() && compute_in_uint8(root, edit);
}

/// For a node on codes whose operator has a kernel for bytes of one scale.
REQUANT_LAZY bool needs_other_codes(const node& subject, const graph& model) {
  const std::vector<const value*> codes = codes_around(subject, model);
  const bool is_wide = std::ranges::any_of(codes, [](const value* held) { return size_of(held->type) == 2; });
  if (!subject.is<ops::resize>()) return is_wide && subject.is<ops::softmax, ops::sub>();
  return codes.front()->quantized != codes.back()->quantized ||
         (is_wide && subject.as<ops::resize>().mode != "nearest");
}

/// A recurrent layer's integer form has other operands than its float one, so it is left to be refused.
REQUANT_LAZY pass float_fallback_pass(std::vector<std::string> float_operators) {
  const auto fall_back = [names = std::move(float_operators)](node& root, graph_editor& edit) {
    if (!computes_on_codes(root, edit.model()) || edit.has(root, trait::recurrent)) return false;
    if (std::ranges::count(names, root.op) == 0 && !needs_other_codes(root, edit.model())) return false;
    compute_in_floats(root, edit);
    return true;
  };
  return inexact(pattern_pass("fall-back-to-floats", 0, fall_back));
}

/// LiteRT's, with Circle's own in front and in the place of two. A symbolic batch stays until the file is written.
REQUANT_LAZY std::vector<pass> passes_after(const lowering_target& litert) {
  std::vector<pass> passes = litert.passes;
  const auto place_of = [&](std::string_view name) { return std::ranges::find(passes, name, &pass::name); };
  *place_of("match-widths") = recoding_pass("match-widths", kernel_codes<>);
  *place_of("state-roundings") = inexact(pattern_pass("state-roundings", 0, state_roundings<>));
  std::erase_if(passes, [](const pass& listed) { return listed.name == "fix-batch"; });
  passes.insert(std::next(place_of("optimize")),
                {output_narrowing_pass(), float_fallback_pass(litert.float_operators),
                 pattern_pass("clamp-to-relu6", 0, clamp_to_relu6<>), pattern_pass("split-addmm", 0, split_addmm<>),
                 pattern_pass("spell-out-fake-quantize", 0, spell_out_fake_quantize<>)});
  passes.push_back(inexact(pattern_pass("pool-in-uint8", 0, pool_in_uint8<>)));
  return passes;
}

REQUANT_LAZY std::string object_to_widths(const node& subject, const graph& model) {
  for (const value_id id : subject.outputs) {
    if (id == no_value || !model.values[id].quantized) continue;
    const code_range codes = quantization_of(model.values[id]).codes;
    const int bits = code_range{0, codes.max - codes.min}.bits();
    if (bits < 8) return text("'", model.values[id].name, "' has ", bits, " bits");
  }
  return "";
}

REQUANT_LAZY std::string object_to_unlowered(const node& subject, const graph& model) {
  if (subject.is<ops::quantize_linear>() && !has_builtin_codes(subject, model))
    return "its codes are not those of int8, uint8 or int16";
  const bool is_relu6 = subject.is<ops::clip>() && bounds_of(subject) == relu6_bounds;
  return is_relu6 ? "it is a ReLU6, which has a builtin of its own" : "";
}

REQUANT_LAZY std::string object_to_unwritable(const node& subject, const graph& model) {
  using namespace tflite::writing;
  graph alone = with_batch_of_one(subject, model);
  if (std::string reason = object_to_symbolic_shapes(alone); !reason.empty()) return reason;
  if (subject.is<ops::gru>() && for_circle::is_read(model, subject.outputs[0]))
    alone.outputs = {alone.nodes[0].outputs[0]};
  const auto attempt = [&] {
    return for_circle::for_either_runtime([&](circle_runtime runtime) {
      builtins_for(alone.nodes[0], alone, for_circle::dialect_for(runtime));
      return std::string();
    });
  };
  return catching<error>(attempt, [](const error& cause) { return std::string(cause.what()); });
}

}  // namespace detail::circle

REQUANT_API lowering_target circle_target() {
  using namespace detail::circle;
  lowering_target target = litert_target();
  target.name = "circle";
  target.operators = {{{}, object_to_widths<>}, {{}, object_to_unlowered<>}, {{}, object_to_unwritable<>}};
  target.weight_bits = 16;
  target.prefers_bytes = true;
  std::ranges::move(operator_names<ops::matmul, ops::prelu, ops::reduce_min, ops::where>(),
                    std::back_inserter(target.float_operators));
  target.passes = passes_after(target);
  return target;
}

}  // namespace requant
