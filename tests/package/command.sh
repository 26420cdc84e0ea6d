#!/usr/bin/env bash
# Packs a build of the command with cpack, and uses the .tar.gz and the .deb outside the checkout as a user would.
#
#   tests/package/command.sh [BUILD_FOLDER]    build by default; the command must be built there
set -euo pipefail
build=$(realpath "${1:-$(dirname "$0")/../../build}")
cd "$(dirname "$0")/../.."
source tests/packages.sh
source tests/package/common.sh

install_packages dpkg-dev file pkg-config qemu-user
checkout=$PWD
cd "$scratch"

# expect_working PREFIX
expect_working() {
  local requant=$1/bin/requant example=$1/share/doc/requant/examples/fashion file
  for file in include/requant/requant_full.hpp share/{cmake/requant/requant-config.cmake,pkgconfig/requant.pc} \
    share/doc/requant/{LICENSE,README.md,docs/installing.md}; do
    [[ -f $1/$file ]] || fail "$1 lacks $file"
  done
  rm -f fashion.rq outputs.npz
  quietly "$requant" quantize "$example/model.onnx" --calib "$example/calibration.npy" -o fashion.rq
  quietly "$requant" run fashion.rq --input "$example/data.npy" -o outputs.npz
  [[ -s outputs.npz ]] || fail "run wrote no outputs"
  prints "top1 9[0-9]\." "$requant" eval fashion.rq --data "$example/data.npy" --labels "$example/labels.npy" \
    --metric top1
}

quietly cpack --config "$build/CPackConfig.cmake" -B packages

mkdir archive
tar --extract --file packages/requant-*.tar.gz --directory archive --strip-components 1
expect_working archive
pass "$(basename packages/*.tar.gz)"

dpkg --extract packages/requant-*.deb debian
expect_working debian/usr
prints "libc6 .*libstdc\+\+6 .*zlib1g " dpkg-deb --field packages/requant-*.deb Depends
pass "$(basename packages/*.deb)"

if [[ $(uname -m) == x86_64 ]]; then
  prints "^sse2 scalar $" qemu-x86_64 -cpu Nehalem archive/bin/requant isas
  pass "the packed command starts on a CPU without AVX"
else
  skip "older x86 CPUs, since this machine is not one"
fi

# A user's programs, on the packed libraries, with no flags for the CPU.
cp -r "$checkout/tests/package/consumer" .
quietly cmake -S consumer -B linked -G Ninja -DWAY=find_package -DCOMPONENTS=compiled -DCMAKE_PREFIX_PATH="$PWD/archive"
quietly cmake --build linked --target classify-static classify-shared
for kind in static shared; do
  prints "^4[3-9] of 50 right, 0 float nodes" linked/classify-$kind archive/share/doc/requant/examples/fashion
  pass "requant::compiled, $kind"
done

read -ra options < <(PKG_CONFIG_PATH=archive/share/pkgconfig pkg-config --cflags --libs requant-compiled)
quietly g++ -std=c++20 archive/share/doc/requant/examples/stream_audio.cpp "${options[@]}" -o by-hand
prints "^sound at 230 ms" ./by-hand
pass "requant-compiled by pkg-config"

# A C program gives the model that the command gave, and leaks nothing.
example=archive/share/doc/requant/examples
quietly archive/bin/requant quantize $example/fashion/model.onnx --calib $example/fashion/calibration.npy -o its.rq
quietly archive/bin/requant run its.rq --input $example/fashion/calibration.npy -o its.npy
expect_commands_bits() {
  prints "^4[0-9]\.[0-9] dB" "$@" $example/fashion ours.rq
  cmp its.rq ours.rq || fail "$* gives another model"
  # The file ends with ten scores for each of 128 samples.
  paste <(tail -n +2 "$scratch/log") <(tail -c 5120 its.npy | od -An -v -w4 -tf4 -N40) |
    awk '($1 - $2) ^ 2 > 1e-14 * $1 ^ 2 { wrong = 1 } END { exit wrong || NR != 10 }' || fail "$* gives other scores"
  rm ours.rq
}

read -ra options < <(PKG_CONFIG_PATH=archive/share/pkgconfig pkg-config --cflags --libs requant-c)
quietly gcc -std=c99 -pedantic -Wall -Wextra -Werror -fsanitize=address $example/quantize_model.c "${options[@]}" -o in-c
expect_commands_bits env LD_LIBRARY_PATH="$(dirname archive/lib*/librequant-c.so)" ./in-c
pass "requant-c by pkg-config, under AddressSanitizer"

quietly cmake -S "$checkout/tests/package/in_c" -B in-c-build -G Ninja -DCMAKE_PREFIX_PATH="$PWD/archive" \
  -DSOURCE="$PWD/$example/quantize_model.c"
quietly cmake --build in-c-build
expect_commands_bits in-c-build/quantize-model
pass "requant::c by find_package"

diff <(grep -oP '^[a-z].*\b\Krequant_\w+(?=\()' archive/include/requant/requant.h | sort) \
  <(nm --dynamic --defined-only archive/lib*/librequant-c.so | grep -oP ' [^A] \K[^@]+' | sort) ||
  fail "the C library does not export just what its header declares"
pass "the C library exports only its interface"
summarise
