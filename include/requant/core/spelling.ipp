// The definitions of spelling.hpp.
#pragma once

#include <algorithm>
#include <utility>

#include <requant/core/spelling.hpp>

namespace requant::detail::spelling {

REQUANT_API std::string plain(std::string_view typed) {
  std::string result = lower(typed);
  std::erase_if(result, [](char letter) { return letter == ' ' || letter == '\t'; });
  std::ranges::replace(result, '_', '-');
  return result;
}

REQUANT_API bool same(std::string_view a, std::string_view b) { return lower(a) == lower(b); }

REQUANT_API std::string_view trimmed(std::string_view words) {
  for (std::size_t before = 0; before != words.size();) {
    before = words.size();
    for (const std::string_view blank : {" ", "\t", "\r", "\n", "\f", "\v", "\xC2\xA0"}) {
      if (words.starts_with(blank)) words.remove_prefix(blank.size());
      if (words.ends_with(blank)) words.remove_suffix(blank.size());
    }
  }
  return words;
}

REQUANT_API bool truth(std::string_view words) {
  require(same(words, "true") || same(words, "false"), "'", words, "' is neither true nor false");
  return same(words, "true");
}

REQUANT_API std::vector<std::string> split(std::string_view words, char separator) {
  if (trimmed(words).empty()) return {};
  std::vector<std::string> parts(1);
  int depth = 0;
  for (const char letter : words) {
    if (letter == '(' || letter == '[' || letter == '{') ++depth;
    if (letter == ')' || letter == ']' || letter == '}') --depth;
    if (depth < 0) break;
    if (letter == separator && depth == 0) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  require(depth == 0, "the brackets of '", words, "' do not match");
  for (std::string& part : parts) {
    part = std::string(trimmed(part));
  }
  return parts;
}

REQUANT_API std::vector<std::string> items(std::string_view words, std::string_view brackets) {
  require(words.starts_with(brackets.front()) && words.ends_with(brackets.back()), "expected ", brackets.substr(0, 1),
          "...", brackets.substr(1), " but found '", words, "'");
  return split(words.substr(1, words.size() - 2));
}

REQUANT_API std::vector<std::string> with_defaults(const std::vector<std::string>& given,
                                                   std::vector<std::string> defaults) {
  require(given.size() <= defaults.size(), "takes at most ", defaults.size(), " arguments, not ", given.size());
  std::ranges::copy(given, defaults.begin());
  return defaults;
}

REQUANT_API std::string nearest(std::string_view typed, const std::vector<std::string>& names) {
  constexpr std::size_t longest_compared = 256;
  std::string wanted = plain(typed.substr(0, longest_compared));
  std::erase(wanted, '*');
  return std::ranges::min(names, {}, [&](std::string_view name) {
    const std::string offered = plain(name.substr(0, longest_compared));
    return std::pair(offered.find(wanted) == std::string::npos, edit_distance(wanted, offered));
  });
}

REQUANT_API std::string suggestion(std::string_view typed, const std::vector<std::string>& names) {
  return names.empty() ? "" : text("; did you mean '", nearest(typed, names), "'?");
}

REQUANT_API std::size_t choice(std::string_view typed, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, lower(typed), lower<>);
  require(found != names.end(), "'", typed, "' is not one of ", names);
  return static_cast<std::size_t>(found - names.begin());
}

}  // namespace requant::detail::spelling
