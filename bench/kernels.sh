#!/usr/bin/env bash
# Builds the kernels' benchmarks for this CPU, and prints each kernel's speed and its share of the CPU's measured limit.
#
#   bench/kernels.sh [FLAG...]    the flags of Google Benchmark; by default every kernel, on the fastest instruction set
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=tests/packages.sh
source "$root/tests/packages.sh"
install_packages g++ cmake make libxsimd-dev libbenchmark-dev >&2

out=$root/build/kernel-benchmarks
cmake -S "$root/bench" -B "$out" >/dev/null
cmake --build "$out" --parallel "$(compile_jobs)" >&2

# The library's sets are listed fastest first, and before the peers.
fastest=$("$out/bench-kernels" --benchmark_list_tests | sed -n '1s|.*/||p')
"$out/bench-kernels" --benchmark_filter="/$fastest\$" --benchmark_min_time=0.05 --benchmark_counters_tabular=true "$@"
