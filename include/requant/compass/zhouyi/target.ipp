// The passes of the target `zhouyi`, in order, and what it refuses.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include <requant/compass/ir/epsilon.hpp>
#include <requant/compass/ir/exporter.hpp>
#include <requant/compass/ir/restate.hpp>
#include <requant/compass/zhouyi/passes.hpp>
#include <requant/compass/zhouyi/suppression.hpp>
#include <requant/compass/zhouyi/target.hpp>
#include <requant/targets/common/one_node.hpp>
#include <requant/targets/common/views.hpp>
#include <requant/targets/litert/layout.hpp>

namespace requant {
namespace detail::zhouyi {

REQUANT_LAZY bool is_large(const value& subject) {
  constexpr std::size_t least_elements = std::size_t{1} << 21;
  shape extents = extents_of(subject);
  std::ranges::replace(extents, dynamic_extent, 1);
  return element_count(extents) >= least_elements;
}

/// A node that Compass would round in another way is replaced with the integer layer that it is written as.
REQUANT_LAZY bool use_compass_layers(graph& model, const registry& operators) {
  return compass::holds_codes(model) && !compass::restate(model, operators).empty();
}

/// Quantizing for Compass has already put its own layer in the place of a bilinear Resize, so that counts too.
REQUANT_LAZY std::optional<plain_resize> resize_of(const node& subject, const graph_editor& edit) {
  if (!subject.is<ops::compass_layer>()) return plain_resize::of(subject, edit);
  const value& x = edit[subject.inputs[0]];
  const value& y = edit[subject.outputs[0]];
  const compass::layer kept = compass::enclosed_layer(subject);
  const bool is_bilinear = kept.type == "Resize" && kept.word("method") == "BILINEAR" && !kept.flag("antialias", false);
  if (!is_bilinear || !has_byte_codes(x) || !has_byte_codes(y) || extents_of(y).size() != 4) return std::nullopt;
  return plain_resize{extents_of(x), extents_of(y), "linear", spelling::lower(kept.word("mode"))};
}

/// The writer sees a graph of the one node, with a batch of one.
REQUANT_LAZY std::string object_to_unwritable(const node& subject, const graph& model, const registry& operators) {
  const graph alone = with_batch_of_one(subject, model);
  if (std::string reason = object_to_symbolic_shapes(alone); !reason.empty()) return reason;
  return compass::refusal_of(alone, alone.nodes.front(), operators).value_or("");
}

}  // namespace detail::zhouyi

REQUANT_API std::vector<pass> zhouyi_float_passes(const zhouyi_options& options) {
  using namespace detail::zhouyi;
  std::vector<pass> passes{optimizing_pass(), pattern_pass("shrink-exponent", 1, shrink_exponent<>)};
  if (options.merge_matmul_mul) passes.push_back(pattern_pass("merge-matmul-factor", 1, merge_matmul_factor<>));
  if (options.split_qkv_fc) passes.push_back(pattern_pass("split-linear", 0, split_linear<>));
  return passes;
}

REQUANT_API lowering_target zhouyi_target(const zhouyi_options& options, const registry& operators) {
  using namespace detail;
  using namespace detail::zhouyi;
  const auto decompose = [picks = options.decomposed_activations](node& root, graph_editor& edit) {
    return picks && is_large(edit[root.inputs[0]]) && picks(root) && decompose_activation(root, edit);
  };
  const auto convolve = [picks = options.resizes_as_convolutions](node& root, graph_editor& edit) {
    const std::optional<plain_resize> resize = picks && picks(root) ? resize_of(root, edit) : std::nullopt;
    return resize && resize_to_convolution(root, *resize, edit);
  };
  const auto objection = [&operators](const node& subject, const graph& model) {
    return object_to_unwritable(subject, model, operators);
  };
  std::vector<pass> passes = zhouyi_float_passes(options);
  passes.insert(
      passes.end(),
      {recoding_pass("centre-16-bit-codes", centred_if_wide<>),
       inexact(pattern_pass("spell-out-epsilon", 0, compass::spell_out_epsilon<>)),
       inexact(pattern_pass("decompose-activation", 0, decompose)),
       inexact(pattern_pass("resize-to-convolution", 0, convolve)), unifying_pass(options.unify),
       pattern_pass("sink-dequantize", 0, litert::sink_dequantize<>),
       pattern_pass("split-pool-padding", 0, split_pool_padding<>),
       pattern_pass("share-conversion", 1, share_conversion<>), pattern_pass("remove-idle-node", 1, remove_idle_node),
       tiling_pass(options.tiling), once(inexact({"use-compass-layers", 0, use_compass_layers<>}))});
  return {.name = "zhouyi",
          .arithmetic = arithmetic_kind::compass,
          .passes = std::move(passes),
          .types = {dtype::float32, dtype::float16, dtype::bfloat16, dtype::int8, dtype::uint8, dtype::int16,
                    dtype::uint16, dtype::int32},
          .operators = {{{}, objection}},
          .price_of_16x8 = 1,
          .float_rewrites = {pad_suppressions<>}};
}

}  // namespace requant
