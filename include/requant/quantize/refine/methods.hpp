// Finding a refinement by name.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include <requant/core/spelling.hpp>
#include <requant/quantize/refine/method.hpp>

#ifndef REQUANT_PRECOMPILED_TABLES
#include <requant/quantize/refine/method_table.hpp>
#endif

namespace requant::detail {

#ifdef REQUANT_PRECOMPILED_TABLES
std::span<const refinement_method> refinement_methods();
#else
inline std::span<const refinement_method> refinement_methods() { return refinement_table(); }
#endif

inline std::string refinement_names() {
  std::string list;
  for (const refinement_method& method : refinement_methods()) {
    list += text(list.empty() ? "" : ", ", method.name);
  }
  return list;
}

inline const refinement_method& method_called(std::string_view name) {
  const auto plain = [](std::string_view typed) {
    std::string letters = spelling::plain(typed);
    std::erase(letters, '-');
    if (letters == "smoothquantzy" || letters == "awqzy") letters.resize(letters.size() - 2);
    return letters == "equalize" ? "equalise" : letters;
  };
  const auto methods = refinement_methods();
  const auto found = std::ranges::find(methods, plain(name), [&](const auto& method) { return plain(method.name); });
  require(found != methods.end(), "'", name, "' is not one of ", refinement_names());
  return *found;
}

}  // namespace requant::detail
