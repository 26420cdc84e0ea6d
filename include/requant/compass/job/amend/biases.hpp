// The fields that limit the integer biases of a layer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/compass/ir/weighted_layer.hpp>
#include <requant/compass/job/amend/draft.hpp>

namespace requant::detail::cfg {

/// The fewest bits that hold all of `biases`, with their signs.
REQUANT_LAZY int bits_holding(const shape& biases) {
  int bits = 2;
  while (!compass::holds_all(code_range::of_width(bits, true), biases)) {
    ++bits;
  }
  return bits;
}

/// Clamps to `bits`, and then clears as many low bits of all as lie beyond the `effective` ones of the largest.
REQUANT_LAZY shape limited_biases(shape biases, int bits, int effective) {
  std::ranges::for_each(biases, [&](std::int64_t& bias) { bias = code_range::of_width(bits, true).clamp(bias); });
  const int cleared = std::max(bits_holding(biases) - effective, 0);
  std::ranges::for_each(biases, [&](std::int64_t& bias) { bias = bias >> cleared << cleared; });
  return biases;
}

/// A narrower clamp costs the largest biases and spares the others' low bits. This is the width, up to `bits`, with
/// the least squared error in real numbers. Bias i has `scales[i % size]` steps to the unit.
REQUANT_LAZY int best_bias_bits(const shape& biases, const std::vector<double>& scales, int bits, int effective) {
  const auto error_at = [&](int width) {
    const shape limited = limited_biases(biases, width, effective);
    double total = 0;
    for (std::size_t i = 0; i < biases.size(); ++i) {
      const double difference = static_cast<double>(limited[i] - biases[i]) / scales[i % scales.size()];
      total += difference * difference;
    }
    return total;
  };
  int best = bits;
  for (int width = bits - 1; width >= effective; --width) {
    if (error_at(width) < error_at(best)) best = width;
  }
  return best;
}

REQUANT_LAZY void amend_biases(layer& subject, draft& written) {
  if (subject.is_float() || !subject.is_weighted()) return;
  const shape biases = subject.numbers("biases");
  const int needed = bits_holding(biases);
  int bits = *written.number(subject, "bias_bits");
  if (bits == 32 && needed > bits) bits = 48;  // the default must not spoil a layer with wide operands
  if (needed > bits) written.warn(subject, text("bias_bits = ", bits, " clips the biases"));
  dtype storage = bits <= 32 ? dtype::int32 : dtype::int64;
  if (bits == 16) storage = dtype::int16;

  const std::string& target = written.config["min_compatible_zhouyi_target"];
  const bool is_before_x2 = target.starts_with('z') || target == "x1";
  const int effective = written.number(subject, "bias_effective_bits").value_or(is_before_x2 ? bits : 32);
  if (written.flag(subject, "bias_effective_bits_auto_adaption")) {
    bits = best_bias_bits(biases, compass::parameters_of(subject, "biases_scale", 1), bits, effective);
  }
  const shape limited = limited_biases(biases, bits, effective);
  subject.set_constant("biases", vector_tensor(limited), compass::format_of(storage));
  written.computes_otherwise |= limited != biases;
}

}  // namespace requant::detail::cfg
