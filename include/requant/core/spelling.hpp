// Reading what people type: names in any letter case, numbers, lists and calls such as "psnr(255)".
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <limits>
#include <locale>
#include <numeric>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <requant/core/error.hpp>

namespace requant::detail::spelling {

REQUANT_LAZY std::string lower(std::string_view words) {
  std::string result(words);
  for (char& letter : result) {
    if ('A' <= letter && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

REQUANT_LAZY std::string upper(std::string_view words) {
  std::string result(words);
  for (char& letter : result) {
    if ('a' <= letter && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return result;
}

/// In lower case, without blanks, and with hyphens for underscores.
REQUANT_API std::string plain(std::string_view typed);

REQUANT_API bool same(std::string_view a, std::string_view b);

/// Without blanks at either end. A no-break space, as a paste from a web page brings, is a blank too.
REQUANT_API std::string_view trimmed(std::string_view words);

/// Takes the number that `rest` starts with, if any.
template <std::integral Number>
std::optional<Number> take_number(std::string_view& rest) {
  Number value{};
  const auto [stop, problem] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
  if (problem != std::errc{}) return std::nullopt;
  rest.remove_prefix(static_cast<std::size_t>(stop - rest.data()));
  return value;
}

/// By a stream, since libc++ has no `from_chars` for these types. Streams do not read "inf" and "nan".
template <std::floating_point Number>
std::optional<Number> take_number(std::string_view& rest) {
  const std::size_t sign = rest.starts_with('-') ? 1 : 0;
  for (const std::string_view word : {"infinity", "inf", "nan"}) {
    if (lower(rest.substr(sign, word.size())) != word) continue;
    rest.remove_prefix(sign + word.size());
    if (word == "nan") return std::numeric_limits<Number>::quiet_NaN();
    return sign == 1 ? -std::numeric_limits<Number>::infinity() : std::numeric_limits<Number>::infinity();
  }

  const std::string_view digits = rest.substr(0, rest.find_first_not_of("+-.0123456789eE"));
  std::istringstream stream{std::string(digits)};
  stream.imbue(std::locale::classic());
  Number value{};
  if (digits.starts_with('+') || !(stream >> value)) return std::nullopt;
  rest.remove_prefix(stream.eof() ? digits.size() : static_cast<std::size_t>(stream.tellg()));
  return value;
}

/// The number that all of `words` spells, if any.
template <class Number>
  requires std::is_arithmetic_v<Number>
std::optional<Number> number_in(std::string_view words) {
  if (words.starts_with('+')) words.remove_prefix(1);
  const std::optional<Number> value = take_number<Number>(words);
  return words.empty() ? value : std::nullopt;
}

template <class Number>
Number number(std::string_view words) {
  const std::optional<Number> value = number_in<Number>(words);
  if (value && !std::isnan(*value)) return *value;
  fail("'", words, std::is_integral_v<Number> ? "' is not a whole number" : "' is not a number");
}

template <class Number>
Number number_within(std::string_view words, Number lowest, Number highest) {
  const auto value = number<Number>(words);
  require(lowest <= value && value <= highest, "'", words, "' is outside ", lowest, " to ", highest);
  return value;
}

REQUANT_API bool truth(std::string_view words);

/// The trimmed parts between the separators that no brackets enclose. Blank text has no parts.
REQUANT_API std::vector<std::string> split(std::string_view words, char separator = ',');

/// The parts of "[a, b]", or of "(a, b)" if `brackets` is "()".
REQUANT_API std::vector<std::string> items(std::string_view words, std::string_view brackets = "[]");

/// "name" or "name(argument, ...)".
struct call {
  std::string name;
  std::vector<std::string> arguments;

  REQUANT_LAZY explicit call(std::string_view words) : name(trimmed(words.substr(0, words.find('(')))) {
    if (words.find('(') != std::string_view::npos) arguments = items(trimmed(words.substr(words.find('('))), "()");
  }
};

/// `given`, and then the defaults of the arguments that it leaves out.
REQUANT_API std::vector<std::string> with_defaults(const std::vector<std::string>& given,
                                                   std::vector<std::string> defaults);

/// Levenshtein's: the fewest insertions, deletions and substitutions that turn one sequence into the other.
template <class Sequence>
std::size_t edit_distance(const Sequence& from, const Sequence& to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const auto& item : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 0; i < to.size(); ++i) {
      const std::size_t substituted = diagonal + (item == to[i] ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({substituted, row[i] + 1, row[i + 1] + 1}));
    }
  }
  return row.back();
}

/// The one of `names`, which must not be empty, that was most likely meant: one that holds what was typed, if any does.
REQUANT_API std::string nearest(std::string_view typed, const std::vector<std::string>& names);

REQUANT_API std::string suggestion(std::string_view typed, const std::vector<std::string>& names);

/// Where `typed` is among `names`, in any letter case.
REQUANT_API std::size_t choice(std::string_view typed, const std::vector<std::string>& names);

}  // namespace requant::detail::spelling

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/core/spelling.ipp>
#endif
