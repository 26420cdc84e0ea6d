#!/usr/bin/env bash
# Builds the core tests for 64-bit Windows with MinGW, and runs them under wine.
set -euo pipefail
cd "$(dirname "$0")/.."
if [[ $(uname -sm) != "Linux x86_64" ]]; then
  echo "Skipped: wine runs these programs only on x86-64 Linux."
  exit 0
fi
# shellcheck source=tests/packages.sh
source tests/packages.sh
install_packages "${build_packages[@]}" ccache g++-mingw-w64-x86-64-{win32,posix} libz-mingw-w64-dev wine wine64

out=build/windows
rm -rf $out/include
mkdir -p $out/include
for library in boost doctest nlohmann protozero xsimd; do
  ln -sfn /usr/include/$library $out/include/$library
done
flags=(-std=c++20 -O0 -Wall -Wextra -Werror "-Wa,-mbig-obj" -Iinclude -Itests
  -isystem "$out/include" -DDOCTEST_CONFIG_SUPER_FAST_ASSERTS -DDOCTEST_CONFIG_NO_MULTITHREADING
  -DREQUANT_WITH_ZLIB)

# GCC 12 has two builds. That with "win32" threads has no <thread> and no <mutex>, which only the example needs.
win32=(ccache x86_64-w64-mingw32-g++-win32)
posix=(ccache x86_64-w64-mingw32-g++-posix)

run() { WINEPREFIX=$PWD/$out/wine WINEDEBUG=-all wine "$out/$1.exe" | tr -d '\r'; }

"${posix[@]}" "${flags[@]}" -c examples/custom_runtime.cpp -o $out/runtime.o &
example=$!
tests=(tests/{core,quant/*,files}/*_test.cpp tests/data/{numpy,sample_files}_test.cpp)
printf '#include "%s"\n' "${tests[@]#tests/}" >$out/tests.cpp
"${win32[@]}" "${flags[@]}" -c $out/tests.cpp -o $out/tests.o
"${win32[@]}" "${flags[@]}" -c tests/support/main.cpp -o $out/main.o
"${win32[@]}" -static $out/{tests,main}.o -lz -o $out/tests.exe
wait $example
"${posix[@]}" -static $out/runtime.o -o $out/runtime.exe

echo "== The library defines none of <windows.h>'s macros, and may be included before it or after"
for order in "requant/data/numpy.hpp windows.h" "windows.h requant/data/numpy.hpp"; do
  # shellcheck disable=SC2086  # two headers
  printf '#include <%s>\n' $order | "${win32[@]}" "${flags[@]}" -fsyntax-only -x c++ -
done
"${win32[@]}" "${flags[@]}" -E -dM -x c++ - <<<'#include <requant/data/numpy.hpp>' >$out/macros.txt
if grep -E '^#define (_WINDOWS_|min|max|ERROR|near|far|small)\b' $out/macros.txt; then exit 1; fi

echo "== The whole library, with no <thread>, <mutex> or flatbuffers: compiled, not run"
"${win32[@]}" "${flags[@]}" -isystem /usr/include/eigen3 -fsyntax-only -x c++ - <<<'#include <requant/requant_full.hpp>'

echo "== Without flatbuffers, a .tflite file is refused with the reason"
"${win32[@]}" "${flags[@]}" -c tests/package/without_flatbuffers.cpp -o $out/refusal.o
"${win32[@]}" -static $out/refusal.o -o $out/refusal.exe
run refusal | grep 'needs the headers of flatbuffers'

echo "== Numbers, rounding, files and data"
echo "Skipped: symbolic links, permissions and a full disk, whose tests need POSIX."
run tests

echo "== The interpreter, with four operators and two threads"
run runtime | tee $out/runtime.txt
diff <(head -3 $out/runtime.txt) - <<<$'5 4 5\n0.5 -2 0.5\nthe file is cut short'
