// What the forms for the runtimes ask of a graph's nodes and codes.
#pragma once

#include <algorithm>
#include <cstdint>

#include <requant/graph/graph.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail::onnx {

/// Whether a node sums the products of its first two inputs.
REQUANT_LAZY bool multiplies_codes(const node& subject, const registry& operators) {
  const bool multiplies = operators.has(subject, trait::weighted) || subject.is<ops::matmul>();
  return multiplies && subject.has_input(0) && subject.has_input(1);
}

/// Whether a node is written on its codes as they are, without DequantizeLinear and QuantizeLinear around it.
REQUANT_LAZY bool passes_codes_on(const node& subject) {
  return subject.is<ops::identity, ops::branch, ops::loop, ops::move_axis, ops::transpose>();
}

/// Without VNNI, x86 adds two products of a uint8 and an int8 in 16 bits, with saturation. 2 * 255 * 64 just fits.
REQUANT_LAZY bool may_saturate(const value& factor) {
  constexpr std::int64_t largest_safe = 64;
  if (!factor.quantized || factor.type != dtype::int8) return false;
  return std::max(-factor.quantized->codes.min, factor.quantized->codes.max) > largest_safe;
}

REQUANT_LAZY bool has_zero_points(const quantization& quantized) {
  return std::ranges::any_of(quantized.maps, [](const affine& map) { return map.zero_point != 0; });
}

}  // namespace requant::detail::onnx
