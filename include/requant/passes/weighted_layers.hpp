// Folding into convolutions and matrix products what surrounds them: batch norms, biases, scales and padding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// MatMul with a constant matrix on the right becomes Linear, whose weights have the output channel first.
REQUANT_API bool matmul_to_linear(node& root, graph_editor& edit);

REQUANT_API std::int64_t groups_of(const node& layer);

/// Whether a layer sums products over the channels of its input 0, which are the last axis of its weights.
/// `trait::weighted` tells only of the output channels, so what feeds any other layer cannot be folded into it.
REQUANT_API bool sums_input_channels(const node& layer);

/// A node with `trait::weighted` and constant float parameters, opened for editing.
struct weighted_layer {
  tensor weights;  ///< [outputs, taps..., inputs of one group]
  std::vector<float> bias;
  std::size_t groups = 1;

  REQUANT_API static bool matches(const node& subject, const graph_editor& edit);

  REQUANT_API weighted_layer(const node& subject, const rewriter& edit);

  std::size_t outputs() const { return static_cast<std::size_t>(weights.extents().front()); }

  /// Calls `action(weight, output channel, input channel)` for every weight.
  template <class Action>
  void for_each_weight(const Action& action) {
    const auto group_inputs = static_cast<std::size_t>(weights.extents().back());
    const std::size_t taps = weights.size() / outputs() / group_inputs;
    float* weight = weights.values<float>().data();
    for (std::size_t output = 0; output < outputs(); ++output) {
      const std::size_t first_input = output / (outputs() / groups) * group_inputs;
      for (std::size_t tap = 0; tap < taps; ++tap) {
        for (std::size_t input = first_input; input < first_input + group_inputs; ++input) {
          action(*weight++, output, input);
        }
      }
    }
  }

  /// Gives the node constants of its own, since others may share the old ones.
  REQUANT_API void store(node& subject, rewriter& edit) &&;
};

/// A scale or an offset of each output channel goes into the weights and the bias. Twice over, that folds a batch norm.
REQUANT_API bool fold_output_affine(node& root, graph_editor& edit);

/// A scale of each input channel goes into the weights. So does an offset, unless padding would have to share it.
REQUANT_API bool fold_input_affine(node& root, graph_editor& edit);

/// The amounts by which a Pad adds zeros along each of `rank` axes: all the begins, then all the ends.
REQUANT_API std::optional<shape> zero_padding(const node& subject, const graph_editor& edit, std::size_t rank);

/// Zeros added around the spatial axes become the convolution's own padding.
REQUANT_API bool fuse_padding(node& root, graph_editor& edit);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/weighted_layers.ipp>
#endif
