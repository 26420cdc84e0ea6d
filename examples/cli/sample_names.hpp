// Finding the sample that a cell of a table names.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "words.hpp"

namespace cli {

/// A name may leave out the extension, have any folders before it, be in any letter case, and use either slash.
class sample_names {
 public:
  explicit sample_names(std::span<const std::filesystem::path> files) : files_(files.begin(), files.end()) {
    for (std::size_t index = 0; index < files_.size(); ++index) {
      const std::filesystem::path whole = std::filesystem::absolute(files_[index]).lexically_normal();
      for (const std::filesystem::path& spelt : {whole, std::filesystem::path(whole).replace_extension()}) {
        const std::vector<std::string> parts = parts_of(spelt.string());
        by_last_part_[lower_case(parts.back())].push_back({index, parts});
      }
    }
  }

  std::size_t size() const noexcept { return files_.size(); }
  std::string file(std::size_t index) const { return files_[index].string(); }

  /// The sample whose path ends most like `name`; none if no file is called so, or if two fit equally well.
  std::optional<std::size_t> find(std::string_view name) const {
    const std::vector<std::string> parts = parts_of(name);
    const auto alike = by_last_part_.find(lower_case(parts.back()));
    if (alike == by_last_part_.end()) return std::nullopt;
    std::optional<std::size_t> best;
    std::ptrdiff_t best_fit = 0;
    for (const entry& candidate : alike->second) {
      const std::ptrdiff_t fit = fit_of(parts, candidate.parts);
      if (fit >= best_fit) best = fit > best_fit ? std::optional(candidate.index) : std::nullopt;
      best_fit = std::max(best_fit, fit);
    }
    return best;
  }

  /// How well `name` fits the sample that `find` gave for it; the higher, the better.
  std::ptrdiff_t fit(std::string_view name, std::size_t index) const {
    const std::vector<std::string> parts = parts_of(name);
    const std::vector<entry>& alike = by_last_part_.at(lower_case(parts.back()));
    return fit_of(parts, std::ranges::find(alike, index, &entry::index)->parts);
  }

 private:
  struct entry {
    std::size_t index;
    std::vector<std::string> parts;
  };

  static std::vector<std::string> parts_of(std::string_view name) {
    std::vector<std::string> parts(1);
    for (const char letter : name) {
      if (letter == '/' || letter == '\\') {
        parts.emplace_back();
      } else {
        parts.back() += letter;
      }
    }
    return parts;
  }

  /// Two for each last part that is the same but for its case, and one more if the file's name is the very same.
  static std::ptrdiff_t fit_of(const std::vector<std::string>& a, const std::vector<std::string>& b) {
    const auto differs = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend(), same_but_for_case).first;
    return 2 * (differs - a.rbegin()) + (a.back() == b.back() ? 1 : 0);
  }

  std::vector<std::filesystem::path> files_;
  std::unordered_map<std::string, std::vector<entry>> by_last_part_;
};

}  // namespace cli
