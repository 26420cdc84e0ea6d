// Building HTML and SVG so that text stays text.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include <requant/core/config.hpp>

namespace requant::detail {

/// Markup that is safe to embed. A plain string becomes one only by being escaped.
class markup {
 public:
  using attribute_list = std::initializer_list<std::pair<std::string_view, std::string>>;

  markup() = default;

  // NOLINTBEGIN(google-explicit-constructor): text is escaped wherever it is passed as markup
  REQUANT_LAZY markup(const char* words) : markup(std::string(words)) {}

  REQUANT_LAZY markup(const std::string& words) {
    for (const char letter : words) {
      switch (letter) {
        case '&': source_ += "&amp;"; break;
        case '<': source_ += "&lt;"; break;
        case '>': source_ += "&gt;"; break;
        case '"': source_ += "&quot;"; break;
        default: source_ += letter;
      }
    }
  }
  // NOLINTEND(google-explicit-constructor)

  /// For the library's own styles and scripts.
  REQUANT_LAZY static markup verbatim(std::string_view source) {
    markup trusted;
    trusted.source_ = source;
    return trusted;
  }

  REQUANT_LAZY static markup element(std::string_view tag, attribute_list attributes, const markup& children = {}) {
    std::string source = "<" + std::string(tag);
    for (const auto& [name, setting] : attributes) {
      source += " " + std::string(name) + "=\"" + markup(setting).source_ + "\"";
    }
    return verbatim(source + ">" + children.source_ + "</" + std::string(tag) + ">");
  }

  markup& operator+=(const markup& more) {
    source_ += more.source_;
    return *this;
  }

  friend markup operator+(markup first, const markup& second) { return first += second; }

  const std::string& source() const noexcept { return source_; }

 private:
  std::string source_;
};

}  // namespace requant::detail
