// Stops a command that was built for x86-64-v3 on an older CPU, which would otherwise die of an illegal instruction.
// This file is compiled for any x86-64 CPU, and calls nothing inline, whose AVX2 copy the linker might choose.
#include <cstdio>
#include <cstdlib>

namespace {

constexpr int cannot_execute = 126;  // as shells report it

/// 101 is the earliest priority that a program may take, so this precedes its static initialisers.
[[gnu::constructor(101)]] void require_x86_64_v3() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v3")) return;
  std::fputs(
      "requant: this build needs an x86-64-v3 CPU (AVX2, FMA and BMI2), and this one is older.\n"
      "Build requant from source on this machine.\n",
      stderr);
  std::_Exit(cannot_execute);
}

}  // namespace
