// A folder for one test's files.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>

namespace requant::test {

/// Removed, with everything in it, when the test ends.
class temporary_folder {
 public:
  temporary_folder() {
    static int serial = 0;
    path_ = std::filesystem::temp_directory_path() /
            ("requant-test-" + std::to_string(::getpid()) + "-" + std::to_string(serial++));
    std::filesystem::create_directory(path_);
  }
  temporary_folder(const temporary_folder&) = delete;
  temporary_folder& operator=(const temporary_folder&) = delete;
  ~temporary_folder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace requant::test
