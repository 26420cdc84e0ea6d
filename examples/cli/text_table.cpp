#include "text_table.hpp"

#include <csv.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "words.hpp"

namespace cli {
namespace {

/// What libcsv's callbacks fill in.
struct table_builder {
  char separator;
  text_table rows{};
  table_row current{1};

  static void add_cell(void* letters, std::size_t length, void* self) {
    auto& builder = *static_cast<table_builder*>(self);
    const std::string_view cell = trimmed({static_cast<const char*>(letters), length});
    if (builder.separator != ' ' || !cell.empty()) builder.current.cells.emplace_back(cell);
  }

  static void end_row(int /*line_end*/, void* self) {
    auto& builder = *static_cast<table_builder*>(self);
    std::vector<std::string>& cells = builder.current.cells;
    while (!cells.empty() && cells.back().empty()) {
      cells.pop_back();
    }
    if (!cells.empty()) builder.rows.push_back({builder.current.line, std::exchange(cells, {})});
  }
};

}  // namespace

text_table parse_table(std::string_view contents, char separator) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  require(contents.find('\0') == std::string_view::npos, "is not UTF-8 text; if it is UTF-16, save it as UTF-8");
  if (contents.starts_with(byte_order_mark)) contents.remove_prefix(byte_order_mark.size());

  csv_parser parser{};
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> freed(&parser, csv_free);
  csv_set_delim(&parser, static_cast<unsigned char>(separator));
  table_builder builder{separator};
  // A line at a time, so that each row knows where it stands.
  for (; !contents.empty(); ++builder.current.line) {
    const std::size_t length = std::min(contents.find('\n'), contents.size() - 1) + 1;
    const std::size_t taken =
        csv_parse(&parser, contents.data(), length, table_builder::add_cell, table_builder::end_row, &builder);
    require(taken == length, "line ", builder.current.line, ": ", csv_strerror(csv_error(&parser)));
    contents.remove_prefix(length);
    if (contents.empty()) csv_fini(&parser, table_builder::add_cell, table_builder::end_row, &builder);
  }
  return std::move(builder.rows);
}

}  // namespace cli
