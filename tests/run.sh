#!/usr/bin/env bash
# Builds everything and runs the tests, installing any missing Debian packages first. Arguments go to ctest.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/packages.sh

install_packages "${build_packages[@]}" libonnx-testdata
build_targets all
ctest --test-dir build --output-on-failure --no-tests=error --parallel "$(getconf _NPROCESSORS_ONLN)" "$@"
