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
summarise
