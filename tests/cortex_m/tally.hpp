// Counts the comparisons of a program that has no test framework, since it runs on a bare core.
#pragma once

#include <cstdio>

#include "support/random.hpp"

namespace requant::test {

struct tally {
  random_source random{18};
  int compared = 0;
  int differing = 0;

  void compare(const char* kernel, const auto& found, const auto& expected) {
    ++compared;
    if (found == expected) return;
    ++differing;
    std::printf("comparison %d, of %s, differs\n", compared, kernel);
  }
};

}  // namespace requant::test
