#!/usr/bin/env bash
# Builds with standard libraries other than the usual one: libc++, which macOS has, and newlib's, which has no threads.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/packages.sh
source tests/packages.sh
install_packages "${build_packages[@]}" ccache clang-19 libc++-19-dev libc++abi-19-dev gcc-arm-none-eabi \
  libstdc++-arm-none-eabi-newlib

out=build/other-libraries
mkdir -p $out/include
flags=(-std=c++20 -Wall -Wextra -Werror -Isingle_include)

echo "== libc++: the whole library from its single header, and apart from it an example that quantizes a model"
clang=(ccache clang++-19 -stdlib=libc++ -isystem /usr/include/eigen3)
"${clang[@]}" "${flags[@]}" -c tests/package/consumer/implementation.cpp -o $out/library.o
"${clang[@]}" "${flags[@]}" -DREQUANT_SEPARATE_COMPILATION -c examples/quantize_model.cpp -o $out/example.o
"${clang[@]}" $out/{example,library}.o -o $out/example
# Without optimisation all 128 samples would take a minute, so the example is shown the first 16.
mkdir -p $out/examples/fashion
cp examples/fashion/model.onnx $out/examples/fashion
head -c $((128 + 16 * 28 * 28)) examples/fashion/calibration.npy | LC_ALL=C sed '1s/(128,/( 16,/' \
  >$out/examples/fashion/calibration.npy
(cd $out && ./example) | grep -E '^[34][0-9]\.[0-9]+ dB'

echo "== libc++: threads, and numbers in text"
"${clang[@]}" -std=c++20 -DREQUANT_SEPARATE_COMPILATION -Iinclude -Itests \
  tests/{support/main,runtime/thread_pool_test,core/spelling_test}.cpp $out/library.o -o $out/tests
$out/tests

echo "== Cortex-M7 with no threads: compiled, not run"
ln -sfn /usr/include/boost $out/include/boost
arm-none-eabi-g++ "${flags[@]}" -mcpu=cortex-m7 -fno-exceptions -fno-rtti -isystem $out/include -fsyntax-only \
  -x c++ - <<<'#include <requant/requant.hpp>
const requant::registry& operators() { return requant::builtin_operators(); }'
