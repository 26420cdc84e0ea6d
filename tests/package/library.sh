#!/usr/bin/env bash
# Builds and runs a user's programs outside the checkout, in each of the ways that docs/installing.md gives, with strict
# warnings as errors. Both compilers meet both Debian's xsimd 8 and conda-forge's xsimd 14.
#
#   tests/package/library.sh [installed] [from_source] [runtime_only] [kernels_only] [refusals] [downloads]
#
# The default is all of them.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/packages.sh
source tests/package/common.sh

install_packages "${build_packages[@]}" ccache clang-19 git pkg-config gcc-arm-none-eabi libstdc++-arm-none-eabi-newlib

flags=(-O0 -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wold-style-cast -Werror)
if grep -qw avx2 /proc/cpuinfo; then flags+=(-mavx2 -mfma); fi
library_alone=(-G Ninja -DREQUANT_BUILD_EXAMPLES=OFF -DREQUANT_BUILD_TESTS=OFF)
without_full_dependencies=("-DCMAKE_DISABLE_FIND_PACKAGE_"{Eigen3,nlohmann_json,ZLIB}"=ON"
  "-D"{PROTOZERO,FLATBUFFERS}"_INCLUDE_DIR=")

xsimd_14=${XDG_CACHE_HOME:-$HOME/.cache}/requant-xsimd-14
if [[ ! -d $xsimd_14/include/xsimd ]] &&
  ! micromamba create --quiet --yes --prefix "$xsimd_14" --override-channels --channel conda-forge --no-deps xsimd=14; then
  skip "xsimd 14, which micromamba could not install; Debian's stands in for it"
  xsimd_14=/usr
fi

repository=$scratch/repository
commit_files "$repository"
cp -r tests/package/consumer "$scratch"
cd "$scratch"

# The library is installed with nothing built, and then moved.
prefix=$scratch/moved
quietly cmake -S "$repository" -B install-build "${library_alone[@]}"
quietly cmake --install install-build --prefix "$scratch/installed"
mv installed "$prefix"
rm -r install-build
if grep -r "$scratch" "$prefix/share/cmake" "$prefix/share/pkgconfig"; then fail "an installed file names a path"; fi

# configure FOLDER COMPILER WAY OPTION...
configure() {
  cmake -S consumer -B "$1" -G Ninja -DCMAKE_CXX_COMPILER="$2" -DWAY="$3" -DCMAKE_CXX_FLAGS="${flags[*]}" \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DFETCHCONTENT_BASE_DIR="$scratch/fetched" "${@:4}"
}

# The float model gets 43 of these images right.
expect_classified() { prints "^4[3-9] of 50 right, 0 float nodes" "$1" "$prefix/share/doc/requant/examples/fashion"; }

build_and_classify() {
  quietly cmake --build "$1" --target classify
  expect_classified "$1/classify"
}

build_and_rectify() {
  quietly cmake --build "$1" --target rectify
  prints "^1.5;0;3;" "$1/rectify"
}

# Each pair of ways gives the compiler the same files and flags, so that ccache answers for the second.
check_installed() {
  quietly configure found clang++-19 find_package -DCMAKE_PREFIX_PATH="$prefix" -DWANTED_VERSION=0.1 \
    -DCOMPONENTS="requant;zlib"
  build_and_classify found
  pass "find_package, clang 19, xsimd 8"

  local -x PKG_CONFIG_PATH=$prefix/share/pkgconfig
  quietly configure listed clang++-19 pkg-config
  build_and_classify listed
  local options
  read -ra options < <(pkg-config --cflags --libs requant)
  quietly g++ -std=c++20 "$prefix/share/doc/requant/examples/kernels_only.cpp" "${options[@]}" -o by-hand
  quietly ./by-hand
  pass "pkg-config, clang 19, xsimd 8"
}

check_from_source() {
  quietly configure fetching g++ FetchContent -DSOURCE="file://$repository" -DCMAKE_PREFIX_PATH="$xsimd_14"
  grep -q "^xsimd_DIR:PATH=$xsimd_14/" fetching/CMakeCache.txt || fail "another xsimd was found"
  build_and_classify fetching
  pass "FetchContent, g++, xsimd from $xsimd_14"

  quietly configure vendored g++ add_subdirectory -DSOURCE="$scratch/fetched/requant-src" \
    -DCMAKE_PREFIX_PATH="$xsimd_14"
  build_and_classify vendored
  quietly cmake --install vendored --prefix "$scratch/users-own"
  [[ ! -e users-own ]] || fail "requant installed itself along with the user's project"
  pass "add_subdirectory, g++, xsimd from $xsimd_14"
}

check_runtime_only() {
  quietly configure small clang++-19 find_package -DCMAKE_PREFIX_PATH="$prefix;$xsimd_14" -DCOMPONENTS=runtime \
    -DRUNTIME_ONLY=ON "${without_full_dependencies[@]}"
  build_and_rectify small
  pass "requant::runtime by find_package, clang 19, xsimd from $xsimd_14"

  quietly configure small-vendored g++ add_subdirectory -DSOURCE="$repository" -DREQUANT_RUNTIME_ONLY=ON \
    -DRUNTIME_ONLY=ON "${without_full_dependencies[@]}"
  if grep fetching "$scratch/log"; then fail "requant::runtime fetched what it does not need"; fi
  build_and_rectify small-vendored
  pass "requant::runtime by add_subdirectory, g++, xsimd 8"

  PKG_CONFIG_PATH=$prefix/share/pkgconfig prints "^xsimd $" pkg-config --print-requires requant-runtime
}

# A Cortex-M has no vector kernels, so nothing but the compiler is needed.
check_kernels_only() {
  local bare=(-S "$repository/tests/package/kernels" -G Ninja -DCMAKE_SYSTEM_NAME=Generic
    -DCMAKE_CXX_COMPILER=arm-none-eabi-g++ -DCMAKE_CXX_FLAGS=-mcpu=cortex-m4 -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY
    "-DCMAKE_DISABLE_FIND_PACKAGE_"{xsimd,Boost}"=ON" "${without_full_dependencies[@]}")
  quietly cmake "${bare[@]}" -B bare-found -DCMAKE_PREFIX_PATH="$prefix"
  quietly cmake --build bare-found
  quietly cmake "${bare[@]}" -B bare-vendored -DSOURCE="$repository"
  if grep fetching "$scratch/log"; then fail "requant::kernels fetched what it does not need"; fi
  quietly cmake --build bare-vendored
  pass "requant::kernels for a Cortex-M4, with no dependency"
}

check_refusals() {
  local find=(g++ find_package -DCMAKE_PREFIX_PATH="$prefix")
  refuses 'compatible with requested version "99"' configure future "${find[@]}" -DWANTED_VERSION=99
  quietly configure past "${find[@]}" -DWANTED_VERSION=0.0 -DCOMPONENTS=zlib
  refuses "not installed: Eigen3, nlohmann_json, protozero, flatbuffers" \
    configure bare "${find[@]}" "${without_full_dependencies[@]}"
  refuses "kernel is no component" configure misspelt "${find[@]}" -DCOMPONENTS=kernel
  refuses "not installed: librequant-compiled" configure unbuilt "${find[@]}" -DCOMPONENTS=compiled
  pass "find_package says why it finds nothing"
}

# A copy of the installed headers stands in for the archive, so that this needs no network.
check_downloads() {
  mkdir -p unpacked/include
  cp -r /usr/include/xsimd unpacked/include
  prints "xsimd is not installed; fetching" cmake -S "$repository" -B downloading "${library_alone[@]}" \
    -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON -DFETCHCONTENT_SOURCE_DIR_XSIMD="$scratch/unpacked"
  prints "not installed with requant: xsimd" cmake --install downloading --prefix "$scratch/incomplete"

  quietly configure downloaded g++ add_subdirectory -DSOURCE="$repository" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
    -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON -DFETCHCONTENT_SOURCE_DIR_XSIMD="$scratch/unpacked"
  prints "isystem $scratch/unpacked/include" cat downloaded/compile_commands.json
  pass "a downloaded dependency reaches the user's compiler, and an install says that it lacks it"
}

(($# > 0)) || set -- installed from_source runtime_only kernels_only refusals downloads
for part in "$@"; do
  "check_$part"
done
summarise
