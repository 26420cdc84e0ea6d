// Finding the rule for a layer, or for a node.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include <requant/compass/ir/layer_rule.hpp>

#ifndef REQUANT_PRECOMPILED_TABLES
#include <requant/compass/ir/rule_table.hpp>
#endif

namespace requant::detail::compass {

#ifdef REQUANT_PRECOMPILED_TABLES
std::span<const std::span<const layer_rule>> rule_families();
#else
inline std::span<const std::span<const layer_rule>> rule_families() { return rule_table; }
#endif

template <class Predicate>
const layer_rule* find_rule(const Predicate& fits) {
  for (const std::span<const layer_rule> rules : rule_families()) {
    if (const auto found = std::ranges::find_if(rules, fits); found != rules.end()) return &*found;
  }
  return nullptr;
}

/// `type` may be in any letter case.
inline const layer_rule* rule_for_layer(std::string_view type) {
  return find_rule([wanted = spelling::lower(type)](const layer_rule& rule) {
    return rule.type.size() == wanted.size() && spelling::lower(rule.type) == wanted;
  });
}

inline const layer_rule* rule_for_node(std::string_view op) {
  return find_rule([&](const layer_rule& rule) { return rule.writes(op); });
}

}  // namespace requant::detail::compass
