// Listing fixtures.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <vector>

namespace requant::test {

/// The entries of `folder` that have this extension, in the order of their names.
inline std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder, std::string_view extension) {
  std::vector<std::filesystem::path> files;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == extension) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace requant::test
