// Finding a refinement by name.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <requant/core/spelling.hpp>
#include <requant/quantize/refine/method.hpp>
#include <requant/quantize/refine/method_table.hpp>

namespace requant::detail {

REQUANT_LAZY const refinement_method& method_called(std::string_view name) {
  const auto plain = [](std::string_view typed) {
    std::string letters = spelling::plain(typed);
    std::erase(letters, '-');
    return letters == "equalize" ? "equalise" : letters;
  };
  const auto& methods = refinement_table();
  const auto found = std::ranges::find(methods, plain(name), [&](const auto& method) { return plain(method.name); });
  if (found != methods.end()) return *found;
  std::string names;
  for (const refinement_method& method : methods) {
    names += text(names.empty() ? "" : ", ", method.name);
  }
  fail("'", name, "' is not one of ", names);
}

}  // namespace requant::detail
