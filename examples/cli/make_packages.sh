#!/usr/bin/env bash
# Builds the command for any x86-64-v3 CPU, or for this architecture's baseline, and leaves a .tar.gz and a .deb in
# build-packages/. Installs any missing Debian packages first.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/packages.sh

install_packages "${build_packages[@]}" dpkg-dev file

arch_flags=""
[[ $(uname -m) != x86_64 ]] || arch_flags=-march=x86-64-v3
cmake -S . -B build-packages -G Ninja -DCMAKE_BUILD_TYPE=Release -DREQUANT_BUILD_TESTS=OFF \
  -DREQUANT_ARCH_FLAGS="$arch_flags"
cmake --build build-packages --parallel "$(compile_jobs)" --target requant-cli
cpack --config build-packages/CPackConfig.cmake -B build-packages
