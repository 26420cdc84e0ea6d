// The library's version, and the few macros that every layer uses.
#pragma once

#include <cassert>

#define REQUANT_VERSION "0.2.0"

/// A precondition of a kernel. Kernels never throw: their callers check what comes from files and users.
#define REQUANT_ASSERT(...) assert((__VA_ARGS__))

#ifdef __GNUC__
#define REQUANT_PRAGMA(text) _Pragma(#text)
#define REQUANT_ALWAYS_INLINE [[gnu::always_inline]] inline
#define REQUANT_NOINLINE [[gnu::noinline]]
#define REQUANT_FLATTEN [[gnu::flatten]]
#define REQUANT_COLD [[gnu::cold]]
#define REQUANT_UNROLL(count) REQUANT_PRAGMA(GCC unroll count)
#else
#ifdef _MSC_VER
#define REQUANT_ALWAYS_INLINE __forceinline
#else
#define REQUANT_ALWAYS_INLINE inline
#endif
#define REQUANT_NOINLINE
#define REQUANT_FLATTEN
#define REQUANT_COLD
#define REQUANT_UNROLL(count)
#endif

// A header `name.hpp` declares, and `name.ipp` defines. The definitions are left out of a file that is compiled with
// REQUANT_SEPARATE_COMPILATION, but for the one file of the program that also defines REQUANT_IMPLEMENTATION.
#if defined(REQUANT_IMPLEMENTATION) && !defined(REQUANT_SEPARATE_COMPILATION)
#define REQUANT_SEPARATE_COMPILATION
#endif
#if defined(REQUANT_IMPLEMENTATION) || !defined(REQUANT_SEPARATE_COMPILATION)
#define REQUANT_WITH_DEFINITIONS
#endif

/// Stands for `inline`. A compiler instantiates all that an inline function uses, even if nothing calls it. With this
/// the function is a template of no arguments, and costs little until it is called. The classes that it names are
/// still instantiated, so a function takes a heavy one, such as a JSON value, as a template argument instead.
#define REQUANT_LAZY template <class...>

// REQUANT_API marks the declaration and the definition of a function that is defined in an .ipp file. A virtual or
// special member cannot be a template, so its definition has REQUANT_API_MEMBER, and its declaration no mark.
#ifdef REQUANT_SEPARATE_COMPILATION
#define REQUANT_API
#define REQUANT_API_MEMBER
#else
#define REQUANT_API REQUANT_LAZY
#define REQUANT_API_MEMBER inline
#endif

// The vector code that the compiler's flags allow, where no one macro says so on every compiler.
#if defined(__wasm_simd128__)
#define REQUANT_WASM_SIMD
#elif defined(__SSE2__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define REQUANT_X86
#endif
#if defined(REQUANT_X86) && defined(__AVX2__)
#define REQUANT_AVX2
#endif
#if defined(__AVXVNNI__) && defined(__AVX2__)
#define REQUANT_AVX_VNNI
#endif
#if defined(__AVX512BW__) && defined(__AVX512CD__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define REQUANT_AVX512
#endif
#if defined(__AVX512VNNI__) && defined(__AVX512VL__)
#define REQUANT_AVX512_VNNI
#endif
#if defined(__aarch64__) && defined(__ARM_NEON)
#define REQUANT_NEON
#endif
#if defined(REQUANT_NEON) && defined(__ARM_FEATURE_DOTPROD)
#define REQUANT_NEON_DOT
#endif
#if defined(REQUANT_NEON) && defined(__ARM_FEATURE_MATMUL_INT8)
#define REQUANT_NEON_I8MM
#endif
#if defined(__ARM_FEATURE_SIMD32) && __ARM_ARCH_PROFILE == 'M' && defined(__GNUC__) && !defined(__ARM_BIG_ENDIAN)
#define REQUANT_ARM_DSP
#endif
#if defined(REQUANT_ARM_DSP) && defined(__ARM_FEATURE_MVE)
#define REQUANT_HELIUM
#endif

/// Names the inline namespace of all code whose meaning depends on the compiler's instruction-set flags, so that
/// each name has one definition. Other inline functions are still shared, so a program must not mix those flags.
#if defined(REQUANT_WASM_SIMD)
#define REQUANT_TARGET for_wasm_simd
#elif defined(REQUANT_AVX512) && defined(REQUANT_AVX512_VNNI)
#define REQUANT_TARGET for_avx512_vnni
#elif defined(REQUANT_AVX512)
#define REQUANT_TARGET for_avx512_bw
#elif defined(REQUANT_AVX512_VNNI)
#define REQUANT_TARGET for_avx512_vl_vnni
#elif defined(__AVX512F__)
#define REQUANT_TARGET for_avx512
#elif defined(REQUANT_AVX_VNNI)
#define REQUANT_TARGET for_avx_vnni
#elif defined(__AVX2__) && defined(__FMA__)
#define REQUANT_TARGET for_avx2_fma
#elif defined(__AVX2__)
#define REQUANT_TARGET for_avx2
#elif defined(__AVX__)
#define REQUANT_TARGET for_avx
#elif defined(__SSE4_1__)
#define REQUANT_TARGET for_sse4
#elif defined(__SSSE3__)
#define REQUANT_TARGET for_ssse3
#elif defined(REQUANT_X86)
#define REQUANT_TARGET for_sse2
#elif defined(REQUANT_NEON_I8MM)
#define REQUANT_TARGET for_neon_i8mm
#elif defined(REQUANT_NEON_DOT)
#define REQUANT_TARGET for_neon_dot
#elif defined(REQUANT_NEON)
#define REQUANT_TARGET for_neon
#elif defined(REQUANT_HELIUM)
#define REQUANT_TARGET for_helium
#elif defined(REQUANT_ARM_DSP)
#define REQUANT_TARGET for_arm_dsp
#else
#define REQUANT_TARGET for_scalar
#endif
