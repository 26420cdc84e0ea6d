#!/usr/bin/env bash
# Prints the memory that a generated model with one input and one output adds to an empty program, for each compiler
# that is installed. The stack is bounded by the sum of all the frames that the compiler reports.
#
#   requant export model.rq -o model.hpp && bench/footprint.sh model.hpp
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
header=$(realpath "$1")
model=$(sed -n 's/^namespace \(.*\)::inline.*/\1/p' "$header")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

echo 'int main() {}' >empty.cpp
cat >model.cpp <<SOURCE
#include "$header"
std::array<$model::input_0::element, $model::input_0::size> input;
std::array<$model::output_0::element, $model::output_0::size> output;
int main() {
  $model::run(input, output);
  asm volatile("" : : "r"(input.data()), "r"(output.data()) : "memory");
}
SOURCE

# measure NAME COMPILER [FLAG...]
measure() {
  local name=$1 program
  shift
  if ! command -v "$1" >/dev/null; then
    echo "| $name | SKIPPED: there is no $1 | | |"
    return
  fi
  for program in empty model; do
    "$@" -std=c++20 -O2 -DNDEBUG -fno-exceptions -fno-rtti -fstack-usage -ffunction-sections -fdata-sections \
      -Wl,--gc-sections -I"$root/include" $program.cpp -o $program
  done
  local stack
  stack=$(awk -F '\t' '{ total += $2 } END { print total }' model*.su)
  size empty model | awk -v name="$name" -v stack="$stack" '
    NR == 2 { text = $1; data = $2; bss = $3 }
    NR == 3 { printf "| %s | %.1f kB | %.1f kB | %.1f kB |\n", name, ($1 - text + $2 - data) / 1e3,
                     ($2 - data + $3 - bss) / 1e3, stack / 1e3 }'
}

echo '| CPU | Code and weights | Static RAM | Stack, at most |'
echo '| --- | --- | --- | --- |'
measure x86-64-v3 g++ -march=x86-64-v3
measure AArch64 aarch64-linux-gnu-g++ -idirafter /usr/include
measure Armv7-A arm-linux-gnueabihf-g++ -Wno-psabi
measure Cortex-M4 arm-none-eabi-g++ -mcpu=cortex-m4 -mthumb --specs=nosys.specs -Wno-psabi
