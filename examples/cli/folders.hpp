// Folders that the arguments name.
#pragma once

#include <filesystem>
#include <system_error>

#include "words.hpp"

namespace cli {

inline bool is_folder(const std::filesystem::path& path) {
  std::error_code reported_when_opened;
  return std::filesystem::is_directory(path, reported_when_opened);
}

inline void make_folder(const std::filesystem::path& path) {
  std::error_code failure;
  std::filesystem::create_directories(path, failure);
  require(!failure, path.string(), ": cannot make the folder: ", failure.message());
}

}  // namespace cli
