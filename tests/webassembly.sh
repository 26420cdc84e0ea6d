#!/usr/bin/env bash
# Runs WebAssembly SIMD under node. It checks results, not speed.
#
#   tests/webassembly.sh [kernels] [models] [MODEL.rq...]    both parts by default
#
# Kernels are swept against `scalar`. The models are those of tests/pinned/runs.npz, and any that are named.
set -euo pipefail
# shellcheck source=tests/other_cpus/common.sh
source "$(dirname "$0")/other_cpus/common.sh"
read_arguments "kernels models" "$@"
install_wasm_tools

compile() {
  ccache clang++-19 --target=wasm32-wasi -msimd128 -fno-exceptions -DDOCTEST_CONFIG_NO_EXCEPTIONS_BUT_WITH_ALL_ASSERTS \
    -D_WASI_EMULATED_SIGNAL "${sweep_flags[@]}" -c "$@"
}

kernels() {
  install_packages ccache doctest-dev
  echo "== Kernels of wasm_simd"
  joined_for wasm_simd "${primitive_tests[@]}" "${dense_tests[@]}" "${other_tests[@]}" >$out/wasm_simd.cpp
  compile $out/wasm_simd.cpp -o $out/wasm_simd.o
  compile tests/support/main.cpp -o $out/main-wasm.o
  compile tests/other_cpus/wasi_support.cpp -o $out/wasi_support.o
  clang++-19 --target=wasm32-wasi $wasm_link_flags $out/{wasm_simd,main-wasm,wasi_support}.o -o $out/wasm_simd.wasm
  run_wasm $out/wasm_simd.wasm
}

models() {
  echo "== Whole models on WebAssembly"
  build_for_wasm wasm replay -msimd128
  unpack_pinned_runs wasm
  echo "Skipped: non-maximum suppression, since shapes that depend on data need exceptions"
  mapfile -t pinned_runs < <(printf '%s\n' "${pinned_runs[@]}" | grep -v /suppression-)
  run_wasm $out/wasm/replay wasm-simd "${pinned_runs[@]}" "${models[@]}"
}

for part in "${parts[@]}"; do
  "$part"
done
