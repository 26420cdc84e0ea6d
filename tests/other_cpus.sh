#!/usr/bin/env bash
# Runs the kernels' sweeps on instruction sets that this x86-64 machine may lack: NEON under qemu-user, and VNNI through
# SIMDe. It checks bits, not speed.
#
#   tests/other_cpus.sh [neon] [vnni]    both by default
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/packages.sh
source tests/packages.sh

out=build/other-cpus
flags=(-std=c++20 -Iinclude -Itests -DDOCTEST_CONFIG_SUPER_FAST_ASSERTS)
primitive_tests=(tests/simd/*_test.cpp)
dense_tests=(tests/kernels/dense/*_test.cpp)
other_tests=(tests/quant/arithmetic/*_test.cpp tests/kernels/tables/*_test.cpp
  tests/kernels/elementwise/{requantize,binary,wide_codes}_test.cpp)

# Prints one source file that includes the given ones, and that fails to compile unless `isa::$1` is the best.
joined_for() {
  local isa=$1
  shift
  printf '#include "%s"\n' "${@#tests/}"
  echo "static_assert(requant::compiled_isas.front() == requant::isa::$isa);"
}

cross_compile() { ccache aarch64-linux-gnu-g++ "${flags[@]}" -idirafter /usr/include -c "$@"; }

# run_on_arm ISA ARCHITECTURE CORE TEST...
run_on_arm() {
  local isa=$1 architecture=$2 core=$3
  shift 3
  echo "== $isa, on an emulated $core"
  joined_for "$isa" "$@" >"$out/$isa.cpp"
  cross_compile -O1 -march="$architecture" "$out/$isa.cpp" -o "$out/$isa.o"
  aarch64-linux-gnu-g++ -static "$out/$isa.o" $out/main-aarch64.o -o "$out/$isa"
  qemu-aarch64 -cpu "$core" "$out/$isa"
}

check_neon() {
  install_packages ccache g++-aarch64-linux-gnu qemu-user libxsimd-dev doctest-dev
  cross_compile tests/support/main.cpp -o $out/main-aarch64.o
  # Only the dense kernels use sdot. These flags allow plain NEON too, so their sweep covers both sets.
  run_on_arm neon_dot armv8.2-a+dotprod cortex-a76 "${primitive_tests[@]}" "${dense_tests[@]}"
  run_on_arm neon armv8-a cortex-a53 "${primitive_tests[@]}" "${other_tests[@]}"
}

check_vnni() {
  if ! grep -qw avx2 /proc/cpuinfo; then
    echo "== VNNI: SKIPPED, since the rest of that path needs a CPU with AVX2"
    return
  fi
  install_packages ccache g++ libsimde-dev libxsimd-dev doctest-dev

  echo "== VNNI, through SIMDe"
  joined_for avx_vnni "${primitive_tests[@]}" "${dense_tests[@]}" >$out/vnni.cpp
  ccache g++ "${flags[@]}" -mavx2 -include tests/support/emulated_vnni.hpp -c $out/vnni.cpp -o $out/vnni.o
  ccache g++ "${flags[@]}" -c tests/support/main.cpp -o $out/main.o
  g++ $out/vnni.o $out/main.o -o $out/vnni
  $out/vnni

  local -A core=([avx_vnni]=alderlake [avx512_vnni]=icelake-server)
  local isa
  for isa in avx_vnni avx512_vnni; do
    echo "== $isa: the real instructions are compiled, not run"
    joined_for $isa "${primitive_tests[@]}" >$out/$isa.cpp
    ccache g++ "${flags[@]}" -march="${core[$isa]}" -S $out/$isa.cpp -o $out/$isa.s
    grep -q vpdpbusd $out/$isa.s
    grep -q vpdpwssd $out/$isa.s
  done
}

(($# > 0)) || set -- neon vnni
mkdir -p $out
for part in "$@"; do
  case $part in
    neon) check_neon ;;
    vnni) check_vnni ;;
    *)
      echo "usage: $0 [neon] [vnni]" >&2
      exit 2
      ;;
  esac
done
