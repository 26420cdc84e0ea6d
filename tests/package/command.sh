#!/usr/bin/env bash
# Packs a build of the command with cpack, and uses the .tar.gz and the .deb outside the checkout as a user would.
#
#   tests/package/command.sh [BUILD_FOLDER]    build by default; the command must be built there
set -euo pipefail
build=$(realpath "${1:-$(dirname "$0")/../../build}")
cd "$(dirname "$0")/../.."
source tests/packages.sh
source tests/package/common.sh

install_packages dpkg-dev file qemu-user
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

quietly cmake -S "$checkout" -B default -G Ninja -DREQUANT_BUILD_TESTS=OFF
refuses "This build is for this machine's CPU" cpack --config default/CPackConfig.cmake -B refused
pass "a build with -march=native is not packed unasked"

quietly cpack --config "$build/CPackConfig.cmake" -B packages -D REQUANT_ALLOW_NATIVE=ON

mkdir archive
tar --extract --file packages/requant-*.tar.gz --directory archive --strip-components 1
expect_working archive
pass "$(basename packages/*.tar.gz)"

dpkg --extract packages/requant-*.deb debian
expect_working debian/usr
prints "libc6 .*libstdc\+\+6 .*zlib1g " dpkg-deb --field packages/requant-*.deb Depends
pass "$(basename packages/*.deb)"

if [[ $(uname -m) == x86_64 && $(archive/bin/requant isas) == *avx2* ]]; then
  refuses "needs an x86-64-v3 CPU" qemu-x86_64 -cpu Nehalem archive/bin/requant --version
  refuses "needs an x86-64-v3 CPU" qemu-x86_64 -cpu IvyBridge archive/bin/requant --version
  pass "an older CPU is told so"
else
  skip "older CPUs, since this build is not for AVX2"
fi

if [[ $(echo packages/*.deb) == *x86-64-v3.deb ]]; then
  prints "requant [0-9]" qemu-x86_64 -cpu Haswell archive/bin/requant --version
  pass "the oldest x86-64-v3 CPU is accepted"
else
  skip "the oldest x86-64-v3 CPU, since this build is for another"
fi
summarise
