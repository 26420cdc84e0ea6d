# shellcheck shell=bash
# Sourced by the scripts that build for other CPUs. It moves to the project's root.
# shellcheck disable=SC2034  # used by the scripts that source this
script=$(realpath "$0")
callers_folder=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
source tests/packages.sh

out=build/other-cpus
mkdir -p $out

sweep_flags=(-std=c++20 -Iinclude -Itests -idirafter /usr/include -DDOCTEST_CONFIG_SUPER_FAST_ASSERTS)
primitive_tests=(tests/simd/*_test.cpp)
dense_tests=(tests/kernels/dense/*_test.cpp)
other_tests=(tests/quant/arithmetic/*_test.cpp tests/kernels/{tables,floats}/*_test.cpp
  tests/kernels/elementwise/{requantize,binary,wide_codes}_test.cpp)

# Prints the comment at the top of the script.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$script" >&2
  exit 2
}

# read_arguments "PART..." ARGUMENT...: sets `models` to the .rq files, and `parts` to those that are named, or to all.
read_arguments() {
  local known=$1 word
  shift
  parts=()
  models=()
  for word in "$@"; do
    if [[ $word == *.rq ]]; then
      models+=("$(cd "$callers_folder" && realpath --canonicalize-existing "$word")")
    else
      [[ " $known " == *" $word "* ]] || usage
      parts+=("$word")
    fi
  done
  ((${#parts[@]} > 0)) || read -ra parts <<<"$known"
}

# Prints one source file that includes the given ones, and that fails to compile unless `isa::$1` is the best.
joined_for() {
  local isa=$1
  shift
  printf '#include "%s"\n' "${@#tests/}"
  echo "static_assert(requant::compiled_isas.front() == requant::isa::$isa);"
}

# build_program FOLDER PROGRAM CMAKE_OPTION...: one of tests/other_cpus/CMakeLists.txt, in $out/FOLDER.
build_program() {
  local folder=$out/$1 program=$2
  shift 2
  install_packages ccache cmake ninja-build libboost-dev
  cmake -S tests/other_cpus -B "$folder" -G Ninja -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "$@" >/dev/null
  cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-1}" --target "$program"
}

# unpack_pinned_runs FOLDER: sets `pinned_runs` to the recorded models, of every operator family, width and arithmetic.
unpack_pinned_runs() {
  local archive=$PWD/tests/pinned/runs.npz folder=$out/$1/runs
  rm -rf "$folder"
  mkdir "$folder"
  (cd "$folder" && cmake -E tar xf "$archive")
  pinned_runs=("$folder"/*.npy)
}

wasm_packages=(clang-19 lld-19 wasi-libc libc++-19-dev-wasm32 libc++abi-19-dev-wasm32 libclang-rt-19-dev-wasm32)
wasm_link_flags=-Wl,-z,stack-size=1048576,--stack-first

install_wasm_tools() {
  install_packages "${wasm_packages[@]}"
  command -v node >/dev/null || install_packages nodejs
}

# build_for_wasm FOLDER PROGRAM FLAGS
build_for_wasm() {
  build_program "$1" "$2" -DCMAKE_SYSTEM_NAME=Generic -DCMAKE_SYSTEM_PROCESSOR=wasm32 -DCMAKE_CXX_COMPILER=clang++-19 \
    -DCMAKE_CXX_COMPILER_TARGET=wasm32-wasi -DCMAKE_CXX_FLAGS="-fno-exceptions $3" -DCMAKE_EXE_LINKER_FLAGS=$wasm_link_flags
}

run_wasm() { node --no-warnings --experimental-wasi-unstable-preview1 tests/other_cpus/run_wasi.mjs "$@"; }
