#!/usr/bin/env bash
# Writes models for C, and calls them from from_c.c. A C compiler builds that, and links it with no C++ library.
#
#   tests/generated/from_c.sh BIN SCRATCH
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
bin=$(realpath "$1")
mkdir -p "$2"
cd "$2"

fashion=$root/examples/fashion
"$bin/test-generated-prepare" networks .
"$bin/requant" quantize "$fashion/model.onnx" --calib "$fashion/calibration.npy" -o fashion.rq >/dev/null
"$bin/requant" quantize stream.rq --calib stream.npy -o quantized_stream.rq >/dev/null
"$bin/test-generated-prepare" record fashion.rq "$fashion/calibration.npy" fashion.bin
"$bin/test-generated-prepare" record quantized_stream.rq stream.npy stream.bin
"$bin/requant" export fashion.rq -o fashion.h
"$bin/requant" export lookup.rq -o lookup.h
"$bin/requant" quantize stream.rq --calib stream.npy -o stream.h >/dev/null

read -ra flags <<<"${CXXFLAGS:-}"
warnings=(-Wall -Wextra -Wpedantic -Wshadow -Werror)
printf '#include "%s.cpp"\n' fashion lookup stream >models.cpp
"${CXX:-g++}" "${flags[@]}" "${warnings[@]}" -Wno-missing-field-initializers -Wno-ignored-attributes -std=c++20 -O1 \
  -fno-exceptions -fno-rtti -I"$root/include" -c models.cpp
"${CC:-cc}" "${warnings[@]}" -Wstrict-prototypes -std=c99 -I. "$root/tests/generated/from_c.c" models.o -o from_c
./from_c
