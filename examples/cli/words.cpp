#include "words.hpp"

#include <cctype>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <iomanip>
#include <sstream>

#include "plain_locale.hpp"

namespace cli {

std::string lower_case(std::string_view words) {
  const plain_locale plain;
  std::string result(words);
  for (char& letter : result) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return result;
}

bool same_but_for_case(std::string_view a, std::string_view b) { return lower_case(a) == lower_case(b); }

std::string extension_of(const std::filesystem::path& path) { return lower_case(path.extension().string()); }

std::string_view trimmed(std::string_view words) {
  for (std::size_t before = 0; before != words.size();) {
    before = words.size();
    for (const std::string_view blank : {" ", "\t", "\r", "\n", "\f", "\v", "\xC2\xA0"}) {
      if (words.starts_with(blank)) words.remove_prefix(blank.size());
      if (words.ends_with(blank)) words.remove_suffix(blank.size());
    }
  }
  return words;
}

std::vector<std::string> split(std::string_view words, char separator) {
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

std::optional<std::int64_t> integer_in(std::string_view words) {
  if (words.starts_with('+')) words.remove_prefix(1);
  std::int64_t number = 0;
  const auto [stop, problem] = std::from_chars(words.data(), words.data() + words.size(), number);
  if (problem != std::errc{} || stop != words.data() + words.size()) return std::nullopt;
  return number;
}

/// By `strtod`, since libc++ has no `from_chars` for doubles; but with no blanks before it, and not in hexadecimal.
std::optional<double> real_in(std::string_view words) {
  if (words.empty() || words.find_first_of("xX \t") != std::string_view::npos) return std::nullopt;
  const plain_locale plain;
  const std::string digits(words);
  char* stop = nullptr;
  errno = 0;
  const double number = std::strtod(digits.c_str(), &stop);
  if (stop != digits.c_str() + digits.size() || (errno == ERANGE && std::isinf(number))) return std::nullopt;
  return number;
}

std::string describe_bytes(std::size_t bytes) {
  const bool is_large = bytes >= 1'000'000;
  std::ostringstream words;
  words << std::fixed << std::setprecision(is_large ? 2 : 1) << static_cast<double>(bytes) / (is_large ? 1e6 : 1e3);
  return words.str() + (is_large ? " MB" : " kB");
}

std::string describe_shape(const requant::shape& extents) {
  std::vector<std::string> axes;
  for (const std::int64_t extent : extents) {
    axes.push_back(extent == requant::dynamic_extent ? "?" : text(extent));
  }
  return text(axes);
}

}  // namespace cli
