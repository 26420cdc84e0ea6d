// A progress bar on standard error.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <iostream>
#include <string>
#include <string_view>

#include "commands.hpp"

namespace cli {

/// Draws only on a terminal, ten times a second at most, and erases itself.
class progress_bar {
 public:
  progress_bar() = default;
  progress_bar(const progress_bar&) = delete;
  progress_bar& operator=(const progress_bar&) = delete;
  ~progress_bar() {
    if (is_drawn_) std::cerr << '\r' << erase_to_end;
  }

  void show(std::string_view activity, std::size_t done, std::size_t total) {
    if (!is_terminal_ || total == 0 || clock::now() < next_draw_) return;
    next_draw_ = clock::now() + std::chrono::milliseconds(100);
    is_drawn_ = true;
    std::string bar(width * done / total, '#');
    bar.resize(width, '.');
    std::cerr << '\r' << activity << " [" << bar << "] " << done << '/' << total << erase_to_end;
  }

  /// `show`, for as long as the bar lives.
  progress_function shower() {
    return [this](std::string_view activity, std::size_t done, std::size_t total) { show(activity, done, total); };
  }

 private:
  using clock = std::chrono::steady_clock;

  static constexpr std::size_t width = 30;
  static constexpr std::string_view erase_to_end = "\x1B[K";

  bool is_terminal_ = ::isatty(STDERR_FILENO) != 0;
  bool is_drawn_ = false;
  clock::time_point next_draw_;
};

}  // namespace cli
