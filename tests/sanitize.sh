#!/usr/bin/env bash
# Runs the tests of threads under ThreadSanitizer, and every doctest program under AddressSanitizer and
# UndefinedBehaviorSanitizer. JOBS says how many processes may run at once.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/sanitized_build.sh

configure_with_asan
mapfile -t programs < <(ninja -C build-asan -t targets all | sed -n 's|^bin/\(test-[^:]*\):.*|\1|p')
build_with_asan "${programs[@]}"

clang++-19 -std=c++20 -march=native -gline-tables-only -fsanitize=thread -Iinclude -Itests -o build-asan/bin/threads \
  tests/support/main.cpp tests/runtime/thread_pool_test.cpp tests/runtime/shared_plan_test.cpp
build-asan/bin/threads

suites=$(find tests -name '*_test.cpp' -printf '%h\n' | sort -u | sed 's|^tests/||; s|/|-|g' | paste -s -d '|')
ctest --test-dir build-asan --output-on-failure --no-tests=error --parallel "$jobs" --tests-regex "^($suites)$"
