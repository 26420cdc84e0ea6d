// Things that a user asks for by name, such as metrics.
#pragma once

#include <algorithm>
#include <concepts>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/spelling.hpp>

namespace requant {

/// Functions that make things, by a name in which letter case does not count.
template <std::copyable Maker>
class catalogue {
 public:
  struct entry {
    std::string name;
    std::string summary;
    Maker make;
  };

  /// Takes the place of an entry of the same name.
  void add(std::string name, std::string summary, Maker make) {
    std::erase_if(entries_, [&](const entry& known) { return detail::spelling::same(known.name, name); });
    entries_.push_back({std::move(name), std::move(summary), std::move(make)});
  }

  /// Fails with the nearest name. `kind` says what is looked for, as in "metric".
  const Maker& at(std::string_view name, std::string_view kind) const {
    std::vector<std::string> names;
    for (const entry& known : entries_) {
      if (detail::spelling::same(known.name, name)) return known.make;
      names.push_back(known.name);
    }
    detail::fail("there is no ", kind, " '", name, "'", detail::spelling::suggestion(name, names));
  }

  const std::vector<entry>& entries() const noexcept { return entries_; }

 private:
  std::vector<entry> entries_;
};

}  // namespace requant
