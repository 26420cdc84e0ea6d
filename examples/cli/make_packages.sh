#!/usr/bin/env bash
# Builds the command and the library for every CPU of this machine's family, and leaves a .tar.gz and a .deb in
# build-packages/. Installs any missing Debian packages first.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/packages.sh

install_packages "${build_packages[@]}" dpkg-dev file

cmake -S . -B build-packages -G Ninja -DCMAKE_BUILD_TYPE=Release -DREQUANT_BUILD_TESTS=OFF
cmake --build build-packages --parallel "$(compile_jobs)" --target requant-cli
cpack --config build-packages/CPackConfig.cmake -B build-packages
