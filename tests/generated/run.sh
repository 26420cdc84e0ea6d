#!/usr/bin/env bash
# Writes models as C++, builds them without exceptions, RTTI or a heap, and compares their bits with the interpreter's.
#
#   tests/generated/run.sh BIN SCRATCH TARGETS [MODEL DATA]...
#
# BIN holds the built programs. TARGETS is a list such as native,aarch64,arm32,m4,m55; all but the first need qemu and a
# cross compiler. With no MODEL it takes the networks of networks.hpp, and the fixtures. CPU, if set, goes to `export --cpu`.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
source "$root/tests/cortex_m/boards.sh"
bin=$(realpath "$1")
scratch=$(realpath -m "$2")
IFS=, read -ra targets <<<"$3"
shift 3
mkdir -p "$scratch"
names=()

# add_model NAME MODEL DATA [OPTION...]
add_model() {
  local name=$1_model model=$2 data=$3
  shift 3
  "$bin/requant" quantize "$model" --calib "$data" -o "$scratch/$name.rq" "$@" >/dev/null
  "$bin/requant" export "$scratch/$name.rq" --input "$data" --cpu "${CPU:-portable}" -o "$scratch/$name.hpp"
  "$bin/test-generated-prepare" record "$scratch/$name.rq" "$data" "$scratch/$name.bin"
  names+=("$name")
}

# add_network NETWORK SCHEME ARITHMETIC
add_network() {
  add_model "$1_$2_${3//-/_}${CPU:+_${CPU//-/_}}" "$scratch/$1.rq" "$scratch/$1.npy" --scheme "$2" --arithmetic "$3"
}

if (($# == 0)); then
  "$bin/test-generated-prepare" networks "$scratch"
  add_network convolutions w8a8 exact
  add_network convolutions w8a16 tflite
  add_network convolutions w4a8 ethos-u-truncate
  add_network attention w8a8 exact
  add_network attention w4b8a8 tflite
  add_network attention w16a16 exact
  add_network movement w8a8 onnx
  add_network stream w8a8 exact
  add_network chains w8a8 exact
  [[ ${targets[*]} != native ]] || CPU=x86-64 add_network chains w8a16 exact
  ready=$("$bin/test-generated-prepare" operators "$scratch")
  read -ra ready <<<"$ready"
  names+=("${ready[@]}")
  # What earlier releases wrote must still compile, and give the same bits.
  for fixture in "$root"/tests/generated/fixtures/*.inc; do
    names+=("$(basename "$fixture" .inc)")
    cp "$fixture" "$scratch/${names[-1]}.hpp"
    cp "${fixture%.inc}.bin" "$scratch"
  done
fi
while (($# > 0)); do
  add_model "$(basename "$(dirname "$1")")" "$1" "$2"
  shift 2
done

cd "$scratch"
printf '#include "%s.hpp"\n' "${names[@]}" >main.cpp
{
  echo '#include "generated/replay.hpp"'
  echo 'int main() { return 0'
  for name in "${names[@]}"; do
    echo "  | requant::test::replay(\"$name.bin\", $name::run, $name::reset, $name::static_arena)"
  done
  echo '; }'
} >>main.cpp

read -ra flags <<<"${CXXFLAGS:-}"
flags+=(-std=c++20 -O1 -fno-exceptions -fno-rtti -I"$root/include" -I"$root/tests" -Wall -Wextra -Wpedantic -Wshadow
  -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers -Wno-ignored-attributes -Werror)
for target in "${targets[@]}"; do
  link_flags=()
  case $target in
    native) compiler=("${CXX:-g++}" -march=native) emulator=() ;;
    aarch64) compiler=(aarch64-linux-gnu-g++ -static -idirafter /usr/include) emulator=(qemu-aarch64) ;;
    arm32) compiler=(arm-linux-gnueabihf-g++ -static -Wno-psabi) emulator=(qemu-arm) ;;
    m4 | m55) use_board "$target" ;;
    *) echo "There is no target $target." >&2 && exit 2 ;;
  esac
  echo "== generated models on $target"
  "${compiler[@]}" "${flags[@]}" -c main.cpp -o "$target.o"
  if nm --undefined-only --demangle "$target.o" | grep -E 'operator new|alloc|__cxa_throw'; then
    echo "The generated code uses the heap or exceptions." >&2
    exit 1
  fi
  "${compiler[@]}" "$target.o" "${link_flags[@]}" -o "$target"
  "${emulator[@]}" "./$target"
done
