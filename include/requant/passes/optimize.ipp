// The standard patterns, repeated until none fits.
#pragma once

#include <array>

#include <requant/analysis/annotate.hpp>
#include <requant/graph/structure.hpp>
#include <requant/passes/body_inputs.hpp>
#include <requant/passes/inline_branches.hpp>
#include <requant/passes/normalisations.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/passes/settle.hpp>
#include <requant/passes/simplify.hpp>
#include <requant/passes/transposes.hpp>
#include <requant/passes/weighted_layers.hpp>

namespace requant {
namespace detail {

REQUANT_API void optimize_graph(graph& model, const registry& operators, std::span<const shape> example) {
  static constexpr auto standard_patterns = std::array<pattern, 17>{settle_transpose<>,   settle_cast<>,
                                                                    settle_softmax<>,     remove_identity,
                                                                    fold_declared_extent, merge_transposes,
                                                                    shape_of_transpose,   sink_transpose,
                                                                    matmul_to_linear,     fold_output_affine,
                                                                    fuse_padding,         fold_input_affine,
                                                                    fuse_clamp,           recognise_normalisation<>,
                                                                    recognise_hypot<>,    fold_normalisation_affine<>,
                                                                    remove_zero_addend};
  // A sweep goes in order and so carries a change all the way down; real models settle in three or four.
  constexpr int most_sweeps = 32;
  annotate(model, operators, example);
  const auto rewrite = [&] {
    return inline_branches(model) || sink_constants(model) || apply_patterns(model, operators, standard_patterns);
  };
  for (int sweep = 0; sweep < most_sweeps && rewrite(); ++sweep) {
    annotate(model, operators, example);
  }
  for (node& current : model.nodes) {
    describe_body_inputs(model, current);
    for (graph& body : current.bodies) {
      optimize_graph(body, operators);
    }
  }
}

}  // namespace detail

REQUANT_API void optimize(graph& model, const registry& operators) {
  detail::check_structure(model);
  detail::optimize_graph(model, operators);
  detail::make_names_unique(model);
}

}  // namespace requant
