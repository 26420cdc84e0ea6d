// What the CPU and the operating system can run. A set needs all that its flags in kernels.cmake allow.
#include "kernel_table.hpp"

#if defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace requant::detail {
namespace {

#if defined(__x86_64__) && defined(__GNUC__)

/// All zeros if the CPU lacks the leaf.
struct cpuid_leaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;

  explicit cpuid_leaf(unsigned leaf, unsigned subleaf = 0) noexcept {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
};

constexpr bool has_all(unsigned bits, unsigned wanted) noexcept { return (bits & wanted) == wanted; }

/// Which registers the operating system saves. The CPU must have OSXSAVE.
unsigned saved_registers() noexcept {
  unsigned low = 0;
  unsigned high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

/// A virtual machine traps each `cpuid`, so they are asked once.
struct x86_features {
  bool avx2 = false;
  bool avx_vnni = false;
  bool avx512_bw = false;
  bool avx512_vnni = false;

  x86_features() noexcept {
    constexpr unsigned level_2 = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B;
    constexpr unsigned level_3 = bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_OSXSAVE;
    constexpr unsigned level_4 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
    constexpr unsigned avx_registers = 0x06;
    constexpr unsigned avx512_registers = 0xE6;
    constexpr unsigned avx_vnni_bit = 1U << 4;  // older compilers have no name for it
    if (!has_all(cpuid_leaf(1).ecx, level_2 | level_3)) return;

    const unsigned saved = saved_registers();
    const cpuid_leaf extended(7);
    avx2 = has_all(saved, avx_registers) && has_all(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2) &&
           has_all(cpuid_leaf(0x8000'0001).ecx, bit_LZCNT);
    avx_vnni = avx2 && extended.eax >= 1 && has_all(cpuid_leaf(7, 1).eax, avx_vnni_bit);
    avx512_bw = avx2 && has_all(saved, avx512_registers) && has_all(extended.ebx, level_4);
    avx512_vnni = avx512_bw && has_all(extended.ecx, bit_AVX512VNNI);
  }
};

bool has_extension(isa set) noexcept {
  static const x86_features cpu;
  return (set == isa::avx2 && cpu.avx2) || (set == isa::avx_vnni && cpu.avx_vnni) ||
         (set == isa::avx512_bw && cpu.avx512_bw) || (set == isa::avx512_vnni && cpu.avx512_vnni);
}

#elif defined(__aarch64__) && defined(__linux__)

bool has_extension(isa set) noexcept {
  constexpr unsigned long i8mm_bit = 1UL << 13;  // older C libraries have no name for it
  const bool has_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return has_dot && (set == isa::neon_dot || (set == isa::neon_i8mm && (getauxval(AT_HWCAP2) & i8mm_bit) != 0));
}

#else

bool has_extension(isa) noexcept { return false; }

#endif

}  // namespace

bool cpu_can_run(isa set) noexcept {
  return set == isa::scalar || set == isa::sse2 || set == isa::neon || set == isa::wasm_simd || has_extension(set);
}

}  // namespace requant::detail
