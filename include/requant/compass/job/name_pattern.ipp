// Bounding the time and the depth of recursion of std::regex.
#pragma once

#include <algorithm>
#include <cstddef>
#include <regex>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/job/name_pattern.hpp>
#include <requant/core/spelling.hpp>

namespace requant::detail::cfg {

/// Of a pattern, also with its counted repeats written out, and of a name. std::regex recurses along both.
inline constexpr std::size_t longest_pattern = 1000;

/// The length of what a pattern starts with: an escape, a [class], a {count} or one character.
REQUANT_LAZY std::size_t token_length(std::string_view pattern) {
  if (pattern.front() == '\\') return std::min<std::size_t>(pattern.starts_with("\\c") ? 3 : 2, pattern.size());
  if (pattern.front() != '[' && pattern.front() != '{') return 1;
  const char closing = pattern.front() == '[' ? ']' : '}';
  std::size_t last = 1;
  while (last < pattern.size() && pattern[last] != closing) {
    const std::string_view next = pattern.substr(last, 2);
    require(next != "[:" && next != "[." && next != "[=", "a class cannot hold ", next);
    last += next.front() == '\\' ? token_length(pattern.substr(last)) : 1;
  }
  return std::min(last + 1, pattern.size());
}

/// How many copies "{3}", "{2,3}" or "{2,}" makes of what it follows.
REQUANT_LAZY std::size_t copies_made(std::string_view count) {
  std::size_t most = 1;
  for (const std::string& bound : spelling::items(count, "{}")) {
    if (!bound.empty()) most = std::max(most, spelling::number_within(bound, std::size_t{0}, longest_pattern));
  }
  return most + (count.ends_with(",}") ? 1 : 0);
}

/// Refuses what would make a match take too long, or recurse too deep. Mistakes of syntax are left to std::regex.
REQUANT_LAZY void require_simple(std::string_view pattern) {
  struct open_group {
    std::size_t start = 0;  ///< the length before it
    bool is_in_lookahead = false;
  };
  std::vector<open_group> groups(1);
  std::size_t length = 0;
  std::size_t term_start = 0;  // of what a count would repeat
  for (; !pattern.empty(); pattern.remove_prefix(token_length(pattern))) {
    const std::string_view token = pattern.substr(0, token_length(pattern));
    if (token == "(") {
      const bool looks_ahead = pattern.starts_with("(?=") || pattern.starts_with("(?!");
      require(!looks_ahead || !groups.back().is_in_lookahead, "a lookahead cannot hold another");
      groups.push_back({length, looks_ahead || groups.back().is_in_lookahead});
    } else if (token == ")" && groups.size() > 1) {
      term_start = groups.back().start;
      groups.pop_back();
    } else if (token.starts_with('{')) {
      length += (length - term_start) * (copies_made(token) - 1);
    } else if (token != "*" && token != "+" && token != "?") {
      const bool refers_back = token.starts_with('\\') && token.find_first_of("123456789") == 1;
      require(!refers_back, "a back-reference is not supported");
      term_start = length;
    }
    require(++length <= longest_pattern, "its repeats take it past the limit of ", longest_pattern, " characters");
  }
}

template <class Regex>
bool matches_start(const Regex& expression, const std::string& name) {
  require(name.size() <= longest_pattern, "a layer's name is past the limit of ", longest_pattern,
          " characters for regular expressions");
  try {
    return std::regex_search(name, expression, std::regex_constants::match_continuous);
  } catch (const std::regex_error& problem) {
    fail("a regular expression cannot be matched with '", name, "': ", problem.what());
  }
}

template <class Regex>
name_pattern compiled_as(const std::string& pattern, bool ignores_case) {
  require(pattern.size() <= longest_pattern, "a regular expression is past the limit of ", longest_pattern,
          " characters");
  auto flags = Regex::ECMAScript | Regex::nosubs;
  if (ignores_case) flags |= Regex::icase;
#ifdef __GLIBCXX__
  flags |= std::regex_constants::__polynomial;  // no backtracking; other libraries throw when theirs takes too long
#endif
  try {
    within(text("{", pattern, "}"), [&] { require_simple(pattern); });
    return [expression = Regex(pattern, flags)](const std::string& name) { return matches_start(expression, name); };
  } catch (const std::regex_error& problem) {
    fail("{", pattern, "} is not a regular expression: ", problem.what());
  }
}

REQUANT_API name_pattern compiled_pattern(const std::string& pattern, bool ignores_case) {
  return compiled_as<std::regex>(pattern, ignores_case);
}

}  // namespace requant::detail::cfg
