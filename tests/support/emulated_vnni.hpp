// Included ahead of a file that is compiled for AVX2, this selects the VNNI primitives and has SIMDe stand in for their
// two instructions.
#pragma once

// These must see the compiler's real flags.
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>

#include <xsimd/xsimd.hpp>

#define __AVXVNNI__ 1

#undef _mm256_dpbusd_epi32
#undef _mm256_dpwssd_epi32
#define _mm256_dpbusd_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_epi32 simde_mm256_dpwssd_epi32
