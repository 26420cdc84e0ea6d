#!/usr/bin/env bash
# Times quantized models under node, on `wasm-simd` and on `scalar`. The compiler may vectorise that too.
#
#   bench/webassembly.sh MODEL.rq...
set -euo pipefail
# shellcheck source=tests/other_cpus/common.sh
source "$(dirname "$0")/../tests/other_cpus/common.sh"
read_arguments "" "$@"
((${#models[@]} > 0)) || usage
install_wasm_tools

build_for_wasm wasm-timed time-sets "-O2 -DNDEBUG -msimd128"
for model in "${models[@]}"; do
  echo "== $(basename "$model")"
  run_wasm $out/wasm-timed/time-sets "$model"
done
