// The text of Compass IR: sections of `key=value` lines, and the spelling of values.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <requant/compass/ir/lines.hpp>
#include <requant/core/error.hpp>
#include <requant/core/spelling.hpp>

namespace requant::detail::compass {

REQUANT_LAZY bool is_word_letter(char letter) noexcept {
  return ('a' <= letter && letter <= 'z') || ('A' <= letter && letter <= 'Z') || ('0' <= letter && letter <= '9') ||
         letter == '_';
}

/// The start of `words`, for a message.
REQUANT_LAZY std::string excerpt(std::string_view words) {
  constexpr std::size_t longest = 60;
  std::string shown(words.substr(0, longest));
  std::ranges::replace_if(shown, [](char letter) { return static_cast<unsigned char>(letter) < ' '; }, '?');
  return text("'", shown, words.size() > longest ? "...'" : "'");
}

/// The items of a list, which lose their spaces and single quotes. Any other value is a list of one.
REQUANT_LAZY std::vector<std::string> list_items(std::string_view spelt) {
  if (!spelt.starts_with('[')) return spelt.empty() ? std::vector<std::string>{} : std::vector{std::string(spelt)};
  require(spelt.ends_with(']'), "the list ", excerpt(spelt), " is not closed");
  std::vector<std::string> items(1);
  std::int64_t depth = 0;
  for (const char letter : spelt.substr(1, spelt.size() - 2)) {
    if (letter == '[') ++depth;
    if (letter == ']' && --depth < 0) break;
    if (letter == ',' && depth == 0) {
      items.emplace_back();
    } else if (letter != ' ' && letter != '\t' && letter != '\'') {
      items.back() += letter;
    }
  }
  if (depth != 0) fail("the brackets of ", excerpt(spelt), " do not match");
  std::erase(items, "");
  return items;
}

REQUANT_LAZY double to_real(std::string_view spelt) {
  const std::optional<double> number = spelling::number_in<double>(spelt);
  if (!number || std::isnan(*number)) fail(excerpt(spelt), " is not a number");
  return *number;
}

/// A whole number may be spelt as a real one.
REQUANT_LAZY std::int64_t to_integer(std::string_view spelt) {
  if (const auto number = spelling::number_in<std::int64_t>(spelt)) return *number;
  const double number = to_real(spelt);
  if (number != std::trunc(number) || std::abs(number) >= 0x1p63) fail(excerpt(spelt), " is not a 64-bit integer");
  return static_cast<std::int64_t>(number);
}

REQUANT_LAZY bool to_flag(std::string_view spelt) {
  const std::string word = spelling::lower(spelt);
  if (word != "true" && word != "false" && word != "1" && word != "0") fail(excerpt(spelt), " is not true or false");
  return word == "true" || word == "1";
}

template <class Parse>
auto parse_list(std::string_view spelt, const Parse& parse) {
  std::vector<std::invoke_result_t<Parse, std::string_view>> values;
  for (const std::string& item : list_items(spelt)) {
    values.push_back(parse(item));
  }
  return values;
}

REQUANT_LAZY std::vector<std::int64_t> to_integers(std::string_view spelt) { return parse_list(spelt, to_integer<>); }
REQUANT_LAZY std::vector<double> to_reals(std::string_view spelt) { return parse_list(spelt, to_real<>); }

/// How a word, a truth value, a number or a list of them is written. A real always reads back as one.
template <class Value>
std::string spell(const Value& value) {
  if constexpr (std::is_convertible_v<Value, std::string_view>) {
    return std::string(std::string_view(value));
  } else if constexpr (std::is_same_v<Value, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_integral_v<Value>) {
    return text(value);
  } else if constexpr (std::is_floating_point_v<Value>) {
    require(!std::isnan(value), "an attribute cannot be NaN");
    const std::string digits = text(static_cast<double>(value));
    return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
  } else {
    std::string items;
    for (const auto& item : value) {
      items += (items.empty() ? "" : ",") + spell(item);
    }
    return "[" + items + "]";
  }
}

/// The lines of one section. Keys are in lower case. A getter refuses a value that is missing, unless it is given a
/// fallback, and one that is not of its kind.
class fields {
 public:
  std::map<std::string, std::string, std::less<>> entries;

  bool has(std::string_view key) const { return entries.contains(key); }

  REQUANT_LAZY const std::string& spelling(std::string_view key) const {
    const auto found = entries.find(key);
    require(found != entries.end(), "'", key, "' is missing");
    return found->second;
  }

  /// `parse(spelling(key))`, with the key in front of any error.
  template <class Parse>
  auto parsed(std::string_view key, const Parse& parse) const {
    const std::string& spelt = spelling(key);
    return within(text("'", key, "'"), [&] { return parse(spelt); });
  }

  REQUANT_LAZY std::int64_t integer(std::string_view key) const { return parsed(key, to_integer<>); }
  REQUANT_LAZY std::int64_t integer(std::string_view key, std::int64_t fallback) const {
    return has(key) ? integer(key) : fallback;
  }
  REQUANT_LAZY float real(std::string_view key) const { return static_cast<float>(parsed(key, to_real<>)); }
  REQUANT_LAZY float real(std::string_view key, float fallback) const { return has(key) ? real(key) : fallback; }
  REQUANT_LAZY bool flag(std::string_view key) const { return parsed(key, to_flag<>); }
  REQUANT_LAZY bool flag(std::string_view key, bool fallback) const { return has(key) ? flag(key) : fallback; }

  /// In upper case.
  REQUANT_LAZY std::string word(std::string_view key) const { return spelling::upper(spelling(key)); }
  REQUANT_LAZY std::string word(std::string_view key, const char* fallback) const {
    return has(key) ? word(key) : fallback;
  }

  /// A `word` that must be one of `allowed`.
  REQUANT_LAZY std::string choice(std::string_view key, const std::vector<std::string_view>& allowed,
                                  const char* fallback = nullptr) const {
    std::string chosen = fallback == nullptr ? word(key) : word(key, fallback);
    if (std::ranges::count(allowed, chosen) == 0) fail("'", key, "' is ", excerpt(chosen), ", not one of ", allowed);
    return chosen;
  }

  // A lone value counts as a list of one.

  REQUANT_LAZY std::vector<std::string> names(std::string_view key) const { return parsed(key, list_items<>); }
  REQUANT_LAZY std::vector<std::string> words(std::string_view key) const { return list_of(key, spelling::upper<>); }
  REQUANT_LAZY std::vector<std::int64_t> integers(std::string_view key) const { return parsed(key, to_integers<>); }
  REQUANT_LAZY std::vector<std::vector<std::int64_t>> rows(std::string_view key) const {
    return list_of(key, to_integers<>);
  }

  REQUANT_LAZY std::vector<float> reals(std::string_view key) const {
    return list_of(key, [](std::string_view item) { return static_cast<float>(to_real(item)); });
  }

  template <class Parse>
  std::vector<std::invoke_result_t<Parse, std::string_view>> list_of(std::string_view key, const Parse& parse) const {
    return parsed(key, [&](std::string_view spelt) { return parse_list(spelt, parse); });
  }

  template <class Value>
  void set(std::string_view key, const Value& value) {
    entries[std::string(key)] = spell(value);
  }
};

struct section : fields {
  std::size_t line = 0;  ///< where it starts, from 1
};

/// A repeated key keeps its last value, but a second `layer_id` means that two layers have run together.
REQUANT_LAZY void add_line(section& current, std::string_view line) {
  const std::size_t equals = line.find('=');
  if (std::ranges::count(line, '=') != 1) fail("expected key=value but found ", excerpt(line));
  const std::string key = spelling::lower(spelling::trimmed(line.substr(0, equals)));
  const auto is_plain = [](char letter) { return ' ' < letter && letter <= '~' && letter != '#' && letter != ';'; };
  if (key.empty() || !std::ranges::all_of(key, is_plain)) fail(excerpt(key), " is not a key");
  const bool opens_section = key == "layer_id" || key == "layer_type" || key == "subgraph_name";
  require(!opens_section || !current.has(key), "a second '", key, "': a blank line must come between layers");
  current.entries[key] = spelling::trimmed(line.substr(equals + 1));
}

/// Blank lines separate the sections.
REQUANT_LAZY std::vector<section> split_sections(std::string_view contents) {
  std::vector<section> sections;
  bool follows_blank = true;
  std::size_t number = 0;
  for (const std::string_view typed : lines_of(contents)) {
    const std::string_view line = spelling::trimmed(typed);
    ++number;
    if (!line.empty()) {
      if (follows_blank) sections.emplace_back().line = number;
      within(text("line ", number), [&] { add_line(sections.back(), line); });
    }
    follows_blank = line.empty();
  }
  return sections;
}

}  // namespace requant::detail::compass
