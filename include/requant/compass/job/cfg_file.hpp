// The text of a .cfg file: sections of "key = value" or "key: value" lines.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include <requant/compass/ir/lines.hpp>
#include <requant/core/spelling.hpp>

namespace requant::detail::cfg {

/// Values by key, the keys in lower case.
using cfg_section = std::map<std::string, std::string>;

/// By title, as "[Common]".
using cfg_sections = std::map<std::string, cfg_section>;

class cfg_reader {
 public:
  /// The section [GBuilder] is the compiler's, and is left empty.
  REQUANT_LAZY static cfg_sections read(std::string_view contents) {
    constexpr std::size_t most_bytes = 1 << 20;
    require(contents.size() <= most_bytes, "the file is past the limit of ", most_bytes, " bytes");

    cfg_reader reader;
    std::size_t number = 0;
    for (const std::string_view line : compass::lines_of(contents)) {
      within(text("line ", ++number), [&] { reader.read_line(line); });
    }
    require(!reader.sections_.empty(), "the file has no [Common] section");
    return reader.sections_;
  }

 private:
  static constexpr std::array<std::string_view, 4> titles{"[Common]", "[Parser]", "[Optimizer]", "[GBuilder]"};

  REQUANT_LAZY void read_line(std::string_view indented) {
    const std::string_view line = spelling::trimmed(indented);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) return;
    const auto* const title = std::ranges::find(titles, spelling::lower(line), spelling::lower<>);
    if (title != titles.end()) return open(*title);
    if (title_ == titles.back() && !line.starts_with('[')) return;
    require(line.find("\xC2\xA0") == std::string_view::npos, "holds a no-break space; type a plain one");
    for (const std::string_view comment : {" #", "\t#", " ;", "\t;"}) {
      require(line.find(comment) == std::string_view::npos, "a comment must have a line of its own");
    }

    const std::size_t sign = line.find_first_of("=:");
    const std::string key = spelling::lower(spelling::trimmed(line.substr(0, sign)));
    const bool has_key = sign != std::string_view::npos && key.find_first_of("<[{(&") == std::string::npos;
    const bool is_indented = line.data() != indented.data();
    if (has_key) {
      add(key, spelling::trimmed(line.substr(sign + 1)));
    } else if (is_indented && last_value_ != nullptr) {
      *last_value_ += text(last_value_->empty() ? "" : " ", line);
    } else {
      require(line.starts_with('['), "expected 'field = value' but found '", line, "'");
      fail("the sections are [Common], [Parser], [Optimizer] and [GBuilder], not ", line);
    }
  }

  REQUANT_LAZY void open(std::string_view title) {
    title_ = title;
    sections_.try_emplace(title_);
    last_value_ = nullptr;
  }

  REQUANT_LAZY void add(const std::string& key, std::string_view value) {
    require(!title_.empty(), "the file must start with [Common]");
    require(!value.starts_with('"') && !value.starts_with('\''), "the value of ", key, " must not be in quotes");
    const auto [entry, is_new] = sections_[title_].emplace(key, value);
    require(is_new, key, " is given twice");
    last_value_ = &entry->second;
  }

  cfg_sections sections_;
  std::string title_;
  std::string* last_value_ = nullptr;  ///< an indented line continues it
};

}  // namespace requant::detail::cfg
