#include "label_table.hpp"
#include "text_table.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "words.hpp"

namespace cli {
namespace {

constexpr std::string_view separators = "\t;,| ";

/// The number in a cell, which may have a decimal comma. "1,000" is none, since it could be 1 or a thousand.
std::optional<double> number_in_cell(std::string cell) {
  if (const std::size_t comma = cell.find(','); comma != std::string::npos) {
    if (cell.size() - comma == 4 && !cell.starts_with("0,")) return std::nullopt;
    cell[comma] = '.';
  }
  const std::optional<double> number = real_in(cell);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

bool is_number(const std::string& cell) { return number_in_cell(cell).has_value(); }

const std::string& cell_at(const table_row& row, std::size_t column) {
  static const std::string empty;
  return column < row.cells.size() ? row.cells[column] : empty;
}

/// The one of `columns` that `header` calls the label.
std::optional<std::size_t> titled_as_label(const table_row& header, const std::vector<std::size_t>& columns) {
  static constexpr auto titles =
      std::to_array<std::string_view>({"label", "labels", "labelid", "labelindex", "class", "classid", "classindex",
                                       "category", "categoryid", "target", "y"});
  std::vector<std::size_t> found;
  for (const std::size_t column : columns) {
    std::string title = lower_case(cell_at(header, column));
    std::erase_if(title, [](char letter) { return letter == ' ' || letter == '\t' || letter == '-' || letter == '_'; });
    if (std::ranges::count(titles, title) > 0) found.push_back(column);
  }
  return found.size() == 1 ? std::optional(found.front()) : std::nullopt;
}

/// The columns in which some row has something.
std::vector<std::size_t> filled_columns(const text_table& rows) {
  std::set<std::size_t> filled;
  for (const table_row& row : rows) {
    for (std::size_t column = 0; column < row.cells.size(); ++column) {
      if (!row.cells[column].empty()) filled.insert(column);
    }
  }
  return {filled.begin(), filled.end()};
}

requant::tensor numbers_in(const text_table& rows, const std::vector<std::size_t>& columns) {
  std::vector<double> numbers;
  for (const table_row& row : rows) {
    for (const std::size_t column : columns) {
      const std::string& cell = cell_at(row, column);
      require(!cell.empty(), "line ", row.line, ": the label is missing");
      const std::optional<double> number = number_in_cell(cell);
      if (!number) fail("line ", row.line, ": '", cell, "' is not a number; a class is given by its index, from 0");
      numbers.push_back(*number);
    }
  }
  requant::shape extents{std::ssize(rows)};
  if (columns.size() > 1) extents.push_back(std::ssize(columns));
  return {extents, numbers};
}

// ---- By name ----

/// A way to read the file, and how many samples a column then names.
struct named_reading {
  text_table rows;
  std::size_t column = 0;
  std::size_t named = 0;
};

/// With spaces between the cells, a name may hold spaces too: it is then all but the last cell.
void join_spaced_names(text_table& rows, const sample_names& names) {
  for (table_row& row : rows) {
    if (row.cells.size() < 3) continue;
    std::string name = row.cells.front();
    for (std::size_t i = 1; i + 1 < row.cells.size(); ++i) {
      name += " " + row.cells[i];
    }
    if (names.find(name)) row.cells = {name, row.cells.back()};
  }
}

std::size_t count_named(const text_table& rows, std::size_t column, const sample_names& names) {
  std::set<std::size_t> named;
  for (const table_row& row : rows) {
    const std::optional<std::size_t> sample = row.cells.size() > 1 ? names.find(cell_at(row, column)) : std::nullopt;
    if (sample) named.insert(*sample);
  }
  return named.size();
}

/// Where files are called by numbers, a column of labels names some too. Of columns that name as many, the first wins.
named_reading best_named_reading(std::string_view contents, const sample_names& names) {
  named_reading best;
  for (const char separator : separators) {
    text_table rows = parse_table(contents, separator);
    if (separator == ' ') join_spaced_names(rows, names);
    const std::size_t before = best.named;
    for (const std::size_t column : filled_columns(rows)) {
      const std::size_t named = count_named(rows, column, names);
      if (named > best.named) best = {{}, column, named};
    }
    if (best.named > before) best.rows = std::move(rows);
  }
  return best;
}

/// The row of each sample. Rows that name no sample are titles, notes, or the rest of a larger set of data.
text_table rows_of_samples(const named_reading& reading, const sample_names& names) {
  std::vector<std::vector<const table_row*>> naming(names.size());
  for (const table_row& row : reading.rows) {
    if (const auto sample = names.find(cell_at(row, reading.column))) naming[*sample].push_back(&row);
  }
  text_table rows;
  for (std::size_t sample = 0; sample < names.size(); ++sample) {
    require(!naming[sample].empty(), "no row names ", names.file(sample));
    const auto fit = [&](const table_row* row) { return names.fit(cell_at(*row, reading.column), sample); };
    const table_row* best = std::ranges::max(naming[sample], {}, fit);
    rows.push_back(*best);
    rows.back().cells[reading.column].clear();
    for (const table_row* other : naming[sample]) {
      std::vector<std::string> cells = other->cells;
      cells[reading.column].clear();
      require(fit(other) < fit(best) || cells == rows.back().cells, "lines ", best->line, " and ", other->line,
              " both name ", names.file(sample), ", and disagree");
    }
  }
  return rows;
}

requant::tensor labels_by_name(const named_reading& reading, const sample_names& names) {
  const text_table rows = rows_of_samples(reading, names);
  const std::vector<std::size_t> columns = filled_columns(rows);
  require(!columns.empty(), "line ", rows.front().line, ": the label is missing");
  for (const table_row& header : reading.rows) {
    if (names.find(cell_at(header, reading.column))) break;
    if (const auto titled = titled_as_label(header, columns)) return numbers_in(rows, {*titled});
  }
  require(columns.size() == 1, "line ", rows.front().line, ": has ", columns.size(),
          " cells beside the file's name; give the column of labels the title 'label', or leave the others out");
  return numbers_in(rows, columns);
}

// ---- By position ----

/// The rows under the separator that finds numbers in the most of them; of equals, the first. So a comma is a decimal
/// one only beside a tab or a semicolon: alone in a line, "1,5" is two cells.
text_table rows_with_most_numbers(std::string_view contents) {
  text_table best;
  std::ptrdiff_t most = -1;
  for (const char separator : separators) {
    text_table rows = parse_table(contents, separator);
    const auto has_number = [&](const table_row& row) {
      const bool is_unsplit = row.cells.size() == 1 && row.cells.front().find(',') != std::string::npos;
      return !is_unsplit && std::ranges::any_of(row.cells, is_number);
    };
    if (const auto count = std::ranges::count_if(rows, has_number); count > most) {
      most = count;
      best = std::move(rows);
    }
  }
  return best;
}

/// Whether a column counts the rows, from 0 or from 1, as an index that pandas writes does.
bool counts_rows(const text_table& rows, std::size_t column) {
  const double first = number_in_cell(cell_at(rows.front(), column)).value_or(-1);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (number_in_cell(cell_at(rows[i], column)) != first + static_cast<double>(i)) return false;
  }
  return rows.size() > 1 && (first == 0 || first == 1);
}

text_table as_column(const table_row& row) {
  text_table rows;
  for (const std::string& cell : row.cells) {
    rows.push_back({row.line, {cell}});
  }
  return rows;
}

/// Whether a column could name the samples, perhaps in another order than the data's.
bool may_name_samples(const text_table& rows, std::size_t column) {
  std::set<std::string_view> distinct;
  for (const table_row& row : rows) {
    distinct.insert(cell_at(row, column));
  }
  return distinct.size() == rows.size() && !counts_rows(rows, column);
}

std::vector<std::size_t> label_columns(const text_table& rows, const table_row& header) {
  std::vector<std::size_t> columns = filled_columns(rows);
  const std::optional<std::size_t> titled = titled_as_label(header, columns);
  if (!titled && columns.size() > 1 && counts_rows(rows, columns.front())) columns.erase(columns.begin());
  const bool is_array = !titled && std::ranges::all_of(rows.front().cells, is_number);
  for (const std::size_t column : columns) {
    require(column == titled || columns.size() == 1 || is_array || !may_name_samples(rows, column), "line ",
            rows.front().line, ": '", cell_at(rows.front(), column),
            "' names no sample's file; for labels by position, keep only their column");
  }
  return titled ? std::vector{*titled} : columns;
}

requant::tensor labels_by_position(std::string_view contents, std::size_t samples) {
  text_table rows = rows_with_most_numbers(contents);
  std::erase_if(rows, [](const table_row& row) { return row.cells.front().starts_with("# "); });
  require(!rows.empty(), "holds no label");

  // Titles and a header come first. The header that pandas gives a list is ",0".
  auto first =
      std::ranges::find_if(rows, [](const table_row& row) { return std::ranges::any_of(row.cells, is_number); });
  require(first != rows.end(), "holds no label: line ", rows.back().line, " has '", rows.back().cells.back(),
          "', and a class is given by its index, from 0");
  if (std::cmp_equal(rows.end() - first, samples + 1) && first->cells.front().empty()) ++first;
  const table_row header = first != rows.begin() ? *(first - 1) : table_row{};
  rows.erase(rows.begin(), first);

  if (rows.size() == 1 && samples > 1) rows = as_column(rows.front());
  requant::tensor labels = numbers_in(rows, label_columns(rows, header));
  const std::string title = header.cells.empty() ? "" : text(", after the title '", header.cells.front(), "'");
  require(rows.size() == samples, "holds ", rows.size(), " labels, on lines ", rows.front().line, " to ",
          rows.back().line, title, ", but there are ", samples, " samples");
  return labels;
}

}  // namespace

label_table read_label_table(std::string_view contents, std::size_t samples, const sample_names& names) {
  const named_reading reading = best_named_reading(contents, names);
  if (reading.named > 0) return {labels_by_name(reading, names), true};
  return {labels_by_position(contents, samples), false};
}

}  // namespace cli
