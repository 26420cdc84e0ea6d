#!/usr/bin/env bash
# Runs instruction sets that this x86-64 machine may lack: NEON under qemu-user, and AVX-512 and VNNI through SIMDe. It
# checks results, not speed.
#
#   tests/other_cpus.sh [PART...] [MODEL.rq...]
#
# The parts are arm-kernels, arm-models, x86-kernels and x86-models, and all of them by default. Kernels are swept
# against `scalar`. The models are those of tests/pinned/runs.npz, and any that are named.
set -euo pipefail
# shellcheck source=tests/other_cpus/common.sh
source "$(dirname "$0")/other_cpus/common.sh"
read_arguments "arm-kernels arm-models x86-kernels x86-models" "$@"

arm_packages=(ccache g++-aarch64-linux-gnu qemu-user libxsimd-dev doctest-dev)
x86_packages=(ccache g++ libsimde-dev libxsimd-dev doctest-dev)

cross_compile() { ccache aarch64-linux-gnu-g++ "${sweep_flags[@]}" -c "$@"; }

# sweep_on_arm ISA ARCHITECTURE CORE TEST...
sweep_on_arm() {
  local isa=$1 architecture=$2 core=$3
  shift 3
  echo "== Kernels up to $isa, on qemu's $core"
  joined_for "$isa" "$@" >"$out/$isa.cpp"
  cross_compile -O1 -march="$architecture" "$out/$isa.cpp" -o "$out/$isa.o"
  aarch64-linux-gnu-g++ -static "$out/$isa.o" $out/main-aarch64.o -o "$out/$isa"
  qemu-aarch64 -cpu "$core" "$out/$isa"
}

arm-kernels() {
  install_packages "${arm_packages[@]}"
  cross_compile tests/support/main.cpp -o $out/main-aarch64.o
  # Only the dense kernels differ between the three sets.
  sweep_on_arm neon_i8mm armv8.2-a+dotprod+i8mm max "${primitive_tests[@]}" "${dense_tests[@]}"
  sweep_on_arm neon armv8-a cortex-a53 "${primitive_tests[@]}" "${other_tests[@]}"
}

arm-models() {
  install_packages "${arm_packages[@]}" clang-19
  echo "== Whole models on AArch64, built with Clang"
  build_program aarch64 replay -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_COMPILER_TARGET=aarch64-linux-gnu -DCMAKE_EXE_LINKER_FLAGS=-static \
    -DCMAKE_LINKER="$(command -v aarch64-linux-gnu-ld)" -DCMAKE_OBJCOPY="$(command -v aarch64-linux-gnu-objcopy)"
  unpack_pinned_runs aarch64
  qemu-aarch64 -cpu max $out/aarch64/replay neon-i8mm "${pinned_runs[@]}" "${models[@]}"
  qemu-aarch64 -cpu cortex-a76 $out/aarch64/replay neon-dot $out/aarch64/runs/convolutions-*
  qemu-aarch64 -cpu cortex-a53 $out/aarch64/replay neon $out/aarch64/runs/convolutions-*
}

can_emulate_x86() {
  grep -qw avx2 /proc/cpuinfo && return
  echo "== AVX-512 and VNNI: SKIPPED, since their emulation needs a CPU with AVX2"
  return 1
}

# sweep_emulated NAME SETS TEST...
sweep_emulated() {
  local program=$out/$1 sets=$2
  shift 2
  echo "== Kernels of $sets, through SIMDe"
  joined_for avx512_vnni "$@" >"$program.cpp"
  ccache g++ "${sweep_flags[@]}" -march=x86-64-v3 -Wno-psabi -include tests/other_cpus/emulated_x86.hpp \
    -DREQUANT_SWEPT_SETS="$sets" -c "$program.cpp" -o "$program.o"
  g++ "$program.o" $out/main.o -o "$program"
  "$program"
}

# compile_vnni ISA REGISTERS FLAG...
compile_vnni() {
  local file=$out/$1-$2
  joined_for "$1" "${primitive_tests[@]}" >"$file.cpp"
  ccache g++ "${sweep_flags[@]}" "${@:3}" -S "$file.cpp" -o "$file.s"
  grep -q "vpdpbusd.*$2" "$file.s"
  grep -q "vpdpwssd.*$2" "$file.s"
}

x86-kernels() {
  can_emulate_x86 || return 0
  install_packages "${x86_packages[@]}"
  ccache g++ "${sweep_flags[@]}" -c tests/support/main.cpp -o $out/main.o
  sweep_emulated x86-dense avx512_vnni,avx_vnni,avx512_bw "${primitive_tests[@]}" "${dense_tests[@]}"
  sweep_emulated x86-other avx512_vnni "${other_tests[@]}"

  echo "== The real instructions: compiled, not run"
  compile_vnni avx_vnni ymm -march=alderlake
  compile_vnni avx512_vnni ymm -mavx512vnni -mavx512vl
  compile_vnni avx512_vnni zmm -march=icelake-server
  # Unless it optimises, g++ has some intrinsics as macros, which take no batch.
  ccache g++ "${sweep_flags[@]}" -march=icelake-server -DREQUANT_SEPARATE_COMPILATION -DREQUANT_SET=avx512_vnni \
    -DREQUANT_TABLE=table -fsyntax-only examples/library/kernels/one_set.cpp
}

x86-models() {
  can_emulate_x86 || return 0
  install_packages "${x86_packages[@]}"
  echo "== Whole models on AVX-512, through SIMDe"
  build_program x86 replay -DEMULATE_X86=ON "-DREQUANT_ISAS=avx512_vnni;avx512_bw"
  unpack_pinned_runs x86
  $out/x86/replay avx512-vnni "${pinned_runs[@]}" "${models[@]}"
}

for part in "${parts[@]}"; do
  "$part"
done
