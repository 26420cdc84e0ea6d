// Results are built as JSON, then printed as that or as text.
#pragma once

#include <iostream>
#include <string>

#include <nlohmann/json.hpp>

namespace cli {

using json = nlohmann::ordered_json;

inline const std::string& text_of(const json& string) { return string.get_ref<const std::string&>(); }

/// A model's names need not be UTF-8, and JSON must be.
inline void print_json(const json& result) {
  std::cout << result.dump(2, ' ', false, json::error_handler_t::replace) << '\n';
}

}  // namespace cli
