// What the forms for the runtimes ask of a graph's nodes and codes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include <requant/graph/graph.hpp>

namespace requant::detail::onnx {

/// Whether a node sums the products of its first two inputs.
inline bool multiplies_codes(const node& subject) {
  const std::string& op = subject.op;
  const bool multiplies =
      op == "Conv" || op == "ConvTranspose" || op == "FullyConnected" || op == "Linear" || op == "MatMul";
  return multiplies && subject.has_input(0) && subject.has_input(1);
}

/// Whether a node is written on its codes as they are, without DequantizeLinear and QuantizeLinear around it.
inline bool passes_codes_on(const node& subject) {
  const std::string& op = subject.op;
  return op == "Identity" || op == "If" || op == "Loop" || op == "MoveAxis" || op == "Transpose";
}

/// Without VNNI, x86 adds two products of a uint8 and an int8 in 16 bits, with saturation. 2 * 255 * 64 just fits.
inline bool may_saturate(const value& factor) {
  constexpr std::int64_t largest_safe = 64;
  if (!factor.quantized || factor.type != dtype::int8) return false;
  return std::max(-factor.quantized->codes.min, factor.quantized->codes.max) > largest_safe;
}

inline bool has_zero_points(const quantization& quantized) {
  return std::ranges::any_of(quantized.maps, [](const affine& map) { return map.zero_point != 0; });
}

}  // namespace requant::detail::onnx
