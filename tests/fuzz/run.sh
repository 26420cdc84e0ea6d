#!/usr/bin/env bash
# tests/fuzz/run.sh [SECONDS] [TARGET...] builds the fuzzers and runs each, by default all ten for ten minutes.
# It stops at the first finding, which it leaves in build-asan/findings/TARGET/. build-asan/bin/fuzz-TARGET FILE
# replays one.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/sanitized_build.sh

seconds=600
if [[ ${1:-} =~ ^[0-9]+$ ]]; then
  seconds=$1
  shift
fi
targets=("$@")
((${#targets[@]} > 0)) || targets=(npy npz pickle scoping statistics rq onnx tflite circle compass)

build_with_asan fuzz-seeds "${targets[@]/#/fuzz-}"
rm -rf build-asan/seeds
build-asan/bin/fuzz-seeds build-asan/seeds

for target in "${targets[@]}"; do
  mkdir -p "build-asan/corpus/$target" "build-asan/findings/$target"
  "build-asan/bin/fuzz-$target" -max_total_time="$seconds" -timeout=60 -malloc_limit_mb=256 -print_final_stats=1 \
    -artifact_prefix="build-asan/findings/$target/" "build-asan/corpus/$target" "build-asan/seeds/$target"
done
