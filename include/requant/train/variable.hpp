// What a gradient rule works on: the values of a node, each with the gradient of the loss.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/registry.hpp>
#include <requant/train/vectors.hpp>

namespace requant::detail::train {

struct variable {
  std::shared_ptr<tensor> contents;  ///< real numbers are always float32
  std::vector<float> gradient;       ///< empty unless it is trained, or follows from what is
  std::size_t revision = 1;          ///< rises when the contents change
  bool is_constant = false;

  const shape& extents() const noexcept { return contents->extents(); }
  std::span<float> numbers() const { return contents->values<float>(); }
  bool is_real() const noexcept { return is_floating(contents->type()); }
  bool has_gradient() const noexcept { return !gradient.empty(); }
};

/// While this is on, each rounding leaves a random half of its numbers as they are.
struct dropping {
  bool is_on = false;
  std::mt19937_64 random;

  /// Puts half of `rounded` back to `exact`. `is_rounded` gets a 0 for those, and a 1 for the rest.
  REQUANT_LAZY void mix(std::span<float> rounded, const float* exact, std::vector<float>& is_rounded) {
    is_rounded.resize(rounded.size());
    std::uint64_t bits = 0;
    for (std::size_t i = 0; i < rounded.size(); ++i, bits >>= 1) {
      if (i % 64 == 0) bits = random();
      is_rounded[i] = static_cast<float>(static_cast<int>(bits & 1));
      const std::array choices{exact[i], rounded[i]};  // a branch would be mispredicted half the time
      rounded[i] = choices[bits & 1];
    }
  }
};

using action = std::function<void()>;

/// A node with its operands, whose shapes are settled. Those that are left out are null.
struct bound_node {
  const node& source;
  const registry& operators;
  dropping& drops;
  std::vector<variable*> inputs;
  std::vector<variable*> outputs;
  action forward;

  variable& input(std::size_t index) const { return *inputs.at(index); }
  variable& output() const { return *outputs.at(0); }
  REQUANT_LAZY variable* optional_input(std::size_t index) const noexcept {
    return source.has_input(index) ? inputs[index] : nullptr;
  }
};

/// Makes the step that adds a node's part to the gradients of its inputs. The step may spoil those of its outputs.
using gradient_rule = action (*)(const bound_node&);

/// For each element of a tensor of shape `to`, the element of `from` that broadcasting puts there.
REQUANT_LAZY std::vector<std::int32_t> broadcast_sources(const shape& from, const shape& to) {
  tensor positions(dtype::int32, from);
  const std::span<std::int32_t> numbers = positions.values<std::int32_t>();
  std::iota(numbers.begin(), numbers.end(), 0);
  return to_vector<std::int32_t>(broadcast_to(positions, to));
}

/// `backward`, after the backward pass of the node's fused clamp.
REQUANT_LAZY action behind_clamp(const bound_node& bound, action backward) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const auto bounds = bound.source.as<layer_clamp>();
  if (bounds.min == -infinity && bounds.max == infinity) return backward;
  return [&y = bound.output(), bounds, rest = std::move(backward)] {
    keep_between(y.gradient, y.numbers().data(), bounds.min, bounds.max);
    rest();
  };
}

}  // namespace requant::detail::train
