// Reading names as people type them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace requant::detail {

/// In lower case, without blanks, and with hyphens for underscores.
inline std::string plain_spelling(std::string_view typed) {
  std::string plain;
  for (const char letter : typed) {
    if (letter == ' ' || letter == '\t') continue;
    const bool is_capital = 'A' <= letter && letter <= 'Z';
    plain += is_capital ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  std::ranges::replace(plain, '_', '-');
  return plain;
}

/// Levenshtein's: how many items must be put in, left out or changed to turn one sequence into the other.
template <class Sequence>
std::size_t edit_distance(const Sequence& from, const Sequence& to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const auto& item : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t changed = diagonal + (item == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({changed, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

/// The one of `names`, which must not be empty, that was most likely meant: one that holds what was typed, if any does.
inline std::string nearest_name(std::string_view typed, std::span<const std::string> names) {
  std::string wanted = plain_spelling(typed);
  std::erase(wanted, '*');
  return std::ranges::min(names, {}, [&](const std::string& name) {
    const std::string plain = plain_spelling(name);
    return std::pair(plain.find(wanted) == std::string::npos, edit_distance(wanted, plain));
  });
}

}  // namespace requant::detail
