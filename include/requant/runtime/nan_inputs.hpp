// Codes have no NaN. A quantized model would take one for zero and give a plausible result, so it is refused.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <requant/graph/graph.hpp>
#include <requant/kernels/table/bytes.hpp>
#include <requant/ops/logic/family.hpp>

namespace requant::detail {

/// Whether a model rounds to codes, and does not look for NaN itself beforehand.
REQUANT_LAZY bool loses_nan(const graph& model) {
  const auto is_codes = [](const value& held) { return held.quantized && !held.constant; };
  const auto tests_floats = [&](const node& current) {
    return current.is<ops::is_nan>() && current.has_input(0) && !model.values[current.inputs[0]].quantized;
  };
  return std::ranges::any_of(model.values, is_codes) && std::ranges::none_of(model.nodes, tests_floats);
}

REQUANT_LAZY void refuse_nan(const graph& model, std::size_t input, std::span<const std::byte> elements, isa set) {
  const value& declared = model.values[model.inputs[input]];
  require(!kernels_for<nan_kernels>(set).holds_nan(declared.type, elements), "input '", declared.name,
          "' holds NaN, which a quantized model cannot take");
}

}  // namespace requant::detail
