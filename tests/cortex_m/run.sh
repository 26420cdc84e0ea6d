#!/usr/bin/env bash
# Sweeps the kernels of the DSP extension and of Helium against the scalar ones, on emulated cores.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/packages.sh
source tests/cortex_m/boards.sh
install_packages ccache "${cortex_m_packages[@]}"

mkdir -p build/cortex-m
for core in m4 m55; do
  use_board $core
  ccache "${compiler[@]}" -std=c++20 -O1 -fno-exceptions -fno-rtti -Wall -Wextra -Werror -Iinclude -Itests \
    -c tests/cortex_m/sweep.cpp -o build/cortex-m/$core.o
  "${compiler[@]}" build/cortex-m/$core.o "${link_flags[@]}" -o build/cortex-m/$core
  "${emulator[@]}" build/cortex-m/$core
done
