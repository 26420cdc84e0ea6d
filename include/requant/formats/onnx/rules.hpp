// Finding import rules. An operator without one keeps its name, attributes and operands.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include <requant/formats/onnx/node_import.hpp>

#ifndef REQUANT_PRECOMPILED_TABLES
#include <requant/formats/onnx/rule_table.hpp>
#endif

namespace requant::detail::onnx {

#ifdef REQUANT_PRECOMPILED_TABLES
std::span<const std::span<const import_rule>> rule_families();
#else
inline std::span<const std::span<const import_rule>> rule_families() { return rule_table; }
#endif

/// The name of a quantized layer from quantizeml ends in its options: [Biased][ReLU[Clipped]]Scaled. This is the name
/// without them.
inline std::string_view without_akida_options(std::string_view op) {
  if (!op.starts_with("com.brainchip.Quantized") || !op.ends_with("Scaled")) return op;
  for (const std::string_view option : {"Scaled", "Clipped", "ReLU", "Biased"}) {
    if (op.ends_with(option)) op.remove_suffix(option.size());
  }
  return op;
}

inline const import_rule* find_rule(std::string_view op) {
  op = without_akida_options(op);
  for (const std::span<const import_rule> rules : rule_families()) {
    if (const auto found = std::ranges::find(rules, op, &import_rule::op); found != rules.end()) return &*found;
  }
  return nullptr;
}

}  // namespace requant::detail::onnx
