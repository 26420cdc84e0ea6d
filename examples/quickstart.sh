#!/usr/bin/env bash
# Installs what is missing, builds the command, quantizes the model in examples/fashion/ and compares the two.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=tests/packages.sh
source tests/packages.sh

install_packages "${build_packages[@]}"
build_targets requant-cli

requant=build/bin/requant
example=examples/fashion
quantized=build/fashion.rq

echo
echo "\$ $requant quantize $example/model.onnx --calib $example/calibration.npy -o $quantized"
"$requant" quantize "$example/model.onnx" --calib "$example/calibration.npy" -o "$quantized"

# Prints the table's row for one model. Both subcommands give their figure as the second word.
row() {
  local title=$1 model=$2 accuracy latency
  accuracy=$("$requant" eval "$model" --data "$example/data.npy" --labels "$example/labels.npy" --metric top1)
  latency=$("$requant" bench "$model" --input "$example/data.npy")
  read -r _ accuracy _ <<<"$accuracy"
  read -r _ latency _ <<<"$latency"
  printf '%-6s %8s %% %7d kB %9s ms\n' "$title" "$accuracy" "$(($(wc -c <"$model") / 1000))" "$latency"
}

echo
echo "Fashion-MNIST, 600 test images, one thread"
printf '%-6s %10s %10s %12s\n' "" top-1 size latency
row float "$example/model.onnx"
row int8 "$quantized"
