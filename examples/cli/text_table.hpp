// The cells of a CSV, TSV or text file.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace cli {

struct table_row {
  std::size_t line = 0;
  std::vector<std::string> cells{};  ///< trimmed, and without empty ones at the end
};

using text_table = std::vector<table_row>;

/// The rows of UTF-8 text, without blank ones. A space as `separator` stands for any run of spaces.
text_table parse_table(std::string_view contents, char separator);

}  // namespace cli
