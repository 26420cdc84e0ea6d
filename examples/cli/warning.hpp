// Telling the user of something that does not stop the work.
#pragma once

#include <iostream>
#include <string_view>

namespace cli {

inline void warn(std::string_view words) { std::cerr << "requant: warning: " << words << '\n'; }

}  // namespace cli
