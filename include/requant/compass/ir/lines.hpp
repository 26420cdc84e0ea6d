// The lines of a text file, however it was saved.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include <requant/core/error.hpp>

namespace requant::detail::compass {

/// Without a byte-order mark, and without their ends, which may be LF, CRLF or CR.
REQUANT_LAZY std::vector<std::string_view> lines_of(std::string_view contents) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  require(!contents.starts_with("\xFF\xFE") && !contents.starts_with("\xFE\xFF"),
          "the text is in UTF-16; save it as UTF-8");
  require(contents.find('\0') == std::string_view::npos, "this is not UTF-8 text: it holds a zero byte");
  if (contents.starts_with(byte_order_mark)) contents.remove_prefix(byte_order_mark.size());

  std::vector<std::string_view> lines;
  while (!contents.empty()) {
    contents.remove_prefix(lines.emplace_back(contents.substr(0, contents.find_first_of("\r\n"))).size());
    contents.remove_prefix(contents.starts_with("\r\n") ? 2 : std::min<std::size_t>(contents.size(), 1));
  }
  return lines;
}

}  // namespace requant::detail::compass
