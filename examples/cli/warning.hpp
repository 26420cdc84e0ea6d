// Telling the user of something that does not stop the work.
#pragma once

#include <iostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cli {

/// While one lives, this thread's warnings go to it and are not printed.
class kept_warnings {
 public:
  kept_warnings() : outer_(std::exchange(innermost, this)) {}
  kept_warnings(const kept_warnings&) = delete;
  kept_warnings& operator=(const kept_warnings&) = delete;
  ~kept_warnings() { innermost = outer_; }

  static inline thread_local kept_warnings* innermost = nullptr;

  std::vector<std::string> lines;

 private:
  kept_warnings* outer_;
};

inline void warn(std::string_view words) {
  if (kept_warnings::innermost != nullptr) {
    kept_warnings::innermost->lines.emplace_back(words);
  } else {
    std::cerr << "requant: warning: " << words << '\n';
  }
}

}  // namespace cli
