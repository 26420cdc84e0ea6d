# shellcheck shell=bash
# Sourced by the scripts that build with clang's sanitizers.
source tests/packages.sh

export UBSAN_OPTIONS=${UBSAN_OPTIONS:-halt_on_error=1:print_stacktrace=1}
jobs=${JOBS:-$(getconf _NPROCESSORS_ONLN)}

# In build-asan/ the tests and the fuzzers share one build of the operators. Its build type has no flags of its own, so
# that assertions stay.
configure_with_asan() {
  if [[ ! -f build-asan/build.ninja ]]; then
    install_packages "${build_packages[@]}" clang-19 libclang-rt-19-dev llvm-19
    cmake -S . -B build-asan -G Ninja -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Sanitized \
      -DCMAKE_CXX_FLAGS="-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined" \
      -DREQUANT_BUILD_EXAMPLES=OFF -DREQUANT_BUILD_FUZZERS=ON
  fi
}

build_with_asan() {
  configure_with_asan
  cmake --build build-asan --parallel "$jobs" --target "$@"
}
