// For operators that derive their own integer constants from what their operands stand for.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>

#include <requant/graph/operator.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/quant/encoding.hpp>

namespace requant::detail {

/// The encoding of an activation, which must be per tensor and at most 16 bits wide.
REQUANT_LAZY encoding narrow_encoding_of(const operand& subject) {
  const affine& map = subject.map();
  require(size_of(subject.type) <= 2, "expected codes of up to 16 bits but found ", subject.type);
  return {map, subject.quantized->codes};
}

/// The same for one that must also be able to hold zero.
REQUANT_LAZY encoding encoding_of(const operand& subject) {
  const encoding found = narrow_encoding_of(subject);
  require(found.codes.contains(found.map.zero_point), "the zero point ", found.map.zero_point, " is not a code");
  return found;
}

/// The real numbers that a constant input stands for, which must be finite.
REQUANT_LAZY tensor real_constant(shape_context& context, std::size_t index) {
  const std::optional<quantization>& quantized = context.input(index).quantized;
  const tensor& stored = context.constant(index);
  tensor reals = quantized ? dequantize_tensor(stored, *quantized) : converted(stored, dtype::float32);
  require(std::ranges::all_of(reals.values<float>(), [](float real) { return std::isfinite(real); }), "input ", index,
          " is not finite");
  return reals;
}

REQUANT_LAZY float magnitude_of(real_range range) noexcept { return std::max(-range.min, range.max); }

REQUANT_LAZY bool is_variable(const quantize_context& context, std::size_t index) {
  return context.is_real_input(index) && !context.input(index).constant;
}

/// Gives a small constant, if it is present, enough bits not to show in a 16-bit output.
REQUANT_LAZY void quantize_finely(quantize_context& context, std::size_t index) {
  if (!context.is_real_input(index) || context.input(index).quantized) return;
  constexpr scheme fine{.bits = 24};
  const quantization quantized{{fine.fit(context.range(context.input(index)))}, fine.codes()};
  context.set_constant(index, quantize_tensor(*context.input(index).constant, quantized), quantized);
}

}  // namespace requant::detail
