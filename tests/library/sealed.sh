#!/usr/bin/env bash
# Shows that no instruction of a newer CPU can reach an older one through the compiled library, on x86-64 Linux.
#
#   tests/library/sealed.sh BUILD_DIR
set -euo pipefail
if (($# != 1)); then
  echo "usage: $0 BUILD_DIR" >&2
  exit 2
fi
build=$(realpath "$1")
fashion=$(realpath "$(dirname "$0")/../../examples/fashion")
command=$build/bin/requant
archive=$build/examples/library/librequant-compiled.a

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

skip() {
  echo "Skipped: $*"
  exit 0
}

# Every instruction with a VEX or an EVEX prefix starts with v or k, but for those of BMI.
# objdump takes minutes over thousands of sections, so the linker joins them first.
count_new_instructions() {
  echo 'SECTIONS { .text : { *(.text .text.*) } }' >joined.ld
  ld --relocatable --force-group-allocation --script joined.ld "$1" -o joined
  objdump --disassemble --no-show-raw-insn joined |
    grep -cP ':\t(v[a-z]|k[a-z]|(andn|bextr|blsi|blsmsk|blsr|bzhi|mulx|pdep|pext|rorx|sarx|shlx|shrx)\s)' || true
}

check_sealed() {
  local object=$1 set=${1#sealed_}
  set=${set%.o}
  local exported
  exported=$(nm --extern-only --defined-only --format=just-symbols "$object" | grep -v ___asan_globals_registered)
  [[ $exported == "requant_kernels_$set" ]] || fail "$object exports more than its table: $exported"
  [[ $(readelf --section-groups "$object") != *COMDAT* ]] || fail "$object has sections that the linker may merge"
  # A sanitizer registers each object's data when the program starts.
  local needed
  needed=$(nm --undefined-only --demangle "$object")
  [[ $needed == *__asan_* || ! $(readelf --section-headers --wide "$object") =~ \.(init_array|ctors) ]] ||
    fail "$object has a static initialiser"
  [[ $needed != *requant* ]] || fail "$object takes code from another object: $needed"
  [[ $set != avx* || $(count_new_instructions "$object") -gt 0 ]] || fail "no AVX instruction is recognised in $object"
}

check_objects() {
  local object
  for object in *.o; do
    if [[ $object == sealed_* ]]; then check_sealed "$object"; fi
    if [[ $object != sealed_avx* ]]; then
      (($(count_new_instructions "$object") == 0)) || fail "$object holds AVX or BMI instructions"
    fi
  done
}

# check_cpu MODEL SET...: the command must choose the first of the sets that was built, and give this machine's bits.
check_cpu() {
  local cpu=$1 expected
  shift
  for expected; do
    if [[ -e sealed_$expected.o ]]; then break; fi
  done
  local emulated=(qemu-x86_64 -cpu "$cpu" "$command") offered
  offered=$("${emulated[@]}" isas 2>errors) || fail "on $cpu: $(<errors)"
  [[ ${offered%%$'\n'*} == "$expected" ]] || fail "$cpu should get $expected, but is offered: $offered"
  "${emulated[@]}" run model.rq --input "$fashion/calibration.npy" -o "$cpu.npy" 2>errors || fail "on $cpu: $(<errors)"
  cmp native.npy "$cpu.npy" || fail "$cpu gives other bits"
  echo "$cpu runs $expected, with the same bits"
}

[[ $(uname -sm) == "Linux x86_64" ]] || skip "this is not x86-64 Linux"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

repeated=$(ar t "$archive" | sort | uniq -d)
[[ -z $repeated ]] || fail "objects with one name would hide each other: $repeated"
ar x "$archive"
[[ -e sealed_scalar.o ]] || skip "this toolchain cannot seal an object"
check_objects
echo "Each set exports only its table, and no other object holds AVX"

command -v qemu-x86_64 >/dev/null || skip "the runs on older CPUs need qemu-user"
[[ $(nm --undefined-only sealed_scalar.o) != *__asan_* ]] || skip "qemu cannot run a program with AddressSanitizer"
"$command" quantize "$fashion/model.onnx" --calib "$fashion/calibration.npy" -o model.rq >/dev/null
"$command" run model.rq --input "$fashion/calibration.npy" -o native.npy
check_cpu Nehalem sse2 scalar
check_cpu Haswell avx2 sse2 scalar
