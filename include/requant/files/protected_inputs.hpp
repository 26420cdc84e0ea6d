// Keeping a job from writing over the files that it reads. Needs POSIX.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include <requant/core/error.hpp>

namespace requant {

/// While one lives, the library refuses to replace any file that it has read on this thread since, by whatever path or
/// link: models with their external data, samples, labels and statistics. They may nest.
class protected_inputs {
 public:
  protected_inputs() : outer_(std::exchange(innermost(), this)) {}
  protected_inputs(const protected_inputs&) = delete;
  protected_inputs& operator=(const protected_inputs&) = delete;
  ~protected_inputs() { innermost() = outer_; }

  /// Counts a file as read. The library does so for each that it opens or lists.
  static void add(const std::filesystem::path& path) {
    struct stat status{};
    if (innermost() == nullptr || ::stat(path.c_str(), &status) != 0) return;
    for (protected_inputs* scope = innermost(); scope != nullptr; scope = scope->outer_) {
      scope->names_.try_emplace({status.st_dev, status.st_ino}, path.string());
    }
  }

  /// Refuses a path to one of those files.
  static void check(const std::filesystem::path& output) {
    struct stat status{};
    if (::stat(output.c_str(), &status) != 0) return;
    for (const protected_inputs* scope = innermost(); scope != nullptr; scope = scope->outer_) {
      const auto found = scope->names_.find({status.st_dev, status.st_ino});
      if (found == scope->names_.end()) continue;
      detail::fail(output.string(), ": cannot write: it would replace ", found->second,
                   ", which is an input; choose another name for the output");
    }
  }

 private:
  static protected_inputs*& innermost() noexcept {
    thread_local protected_inputs* scope = nullptr;
    return scope;
  }

  protected_inputs* outer_;
  std::map<std::pair<dev_t, ino_t>, std::string> names_;
};

}  // namespace requant
