// Naming a few of many things in a message.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include <requant/core/error.hpp>

namespace requant::detail {

/// "'a', 'b', 'c' and 4 more"
REQUANT_LAZY std::string some_names(const std::vector<std::string>& names) {
  constexpr std::size_t most_shown = 8;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), most_shown); ++i) {
    list += text(i > 0 ? ", '" : "'", names[i], "'");
  }
  return names.size() > most_shown ? text(list, " and ", names.size() - most_shown, " more") : list;
}

}  // namespace requant::detail
