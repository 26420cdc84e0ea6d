#!/usr/bin/env bash
# Counts the instructions of one run of a generated model with one input and one output, on an emulated Cortex-M4 and
# M55. These are not cycles: loads, and most Helium instructions, take two.
#
#   requant export model.rq -o model.hpp && bench/instructions.sh model.hpp
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/tests/cortex_m/boards.sh"
header=$(realpath "$1")
model=$(sed -n 's/^namespace \(.*\)::inline.*/\1/p' "$header")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# The emulator gives each instruction a nanosecond, and SysTick counts down at the board's clock, from 2^24.
cat >"$scratch/main.cpp" <<SOURCE
#include <cstdio>
#include "$header"
std::array<$model::input_0::element, $model::input_0::size> input;
std::array<$model::output_0::element, $model::output_0::size> output;
int main() {
  enum { control, reload, count, wrapped = 1 << 16 };
  auto* const timer = reinterpret_cast<volatile unsigned*>(0xE000E010);
  timer[reload] = 0xFFFFFF;
  timer[count] = 0;
  timer[control] = 5;
  asm volatile("" : : "r"(input.data()), "r"(output.data()) : "memory");
  $model::run(input, output);
  asm volatile("" : : : "memory");
  const unsigned ticks = 0xFFFFFF - timer[count];
  if (timer[control] & wrapped) return std::puts("more than the timer can count"), 0;
  std::printf("%.2f million\n", ticks * (1e3 / CLOCK_HERTZ));
}
SOURCE

for core in m4 m55; do
  use_board $core
  "${compiler[@]}" -std=c++20 -O2 -DNDEBUG -DCLOCK_HERTZ="$clock_hertz" -fno-exceptions -fno-rtti -I"$root/include" \
    -c "$scratch/main.cpp" -o "$scratch/main.o"
  "${compiler[@]}" "$scratch/main.o" "${link_flags[@]}" -o "$scratch/$core"
  echo "cortex-$core: $("${emulator[@]}" "$scratch/$core" 2>&1)"
done
