// The instruction sets that a kernel can be instantiated for. Each is a type, which exists if the compiler's flags
// allow it.
#pragma once

#include <array>
#include <concepts>

#include <requant/core/config.hpp>
#include <requant/core/isa.hpp>
#include <requant/simd/arm/neon.hpp>
#include <requant/simd/arm/neon_dot.hpp>
#include <requant/simd/arm/neon_i8mm.hpp>
#include <requant/simd/cortex_m/arm_dsp.hpp>
#include <requant/simd/cortex_m/helium.hpp>
#include <requant/simd/vector_set.hpp>
#include <requant/simd/wasm/simd128.hpp>
#include <requant/simd/x86/avx2.hpp>
#include <requant/simd/x86/avx512.hpp>
#include <requant/simd/x86/avx512_vnni.hpp>
#include <requant/simd/x86/sse2.hpp>
#include <requant/simd/x86/vnni.hpp>

namespace requant {

/// Plain C++. A kernel's scalar form is the specification of its vector forms.
struct scalar {
  using registers = void;

  static constexpr isa name = isa::scalar;
};

template <class Arch>
concept vector_architecture = requires { requires Arch::registers::supported(); };

/// A microcontroller's set. It has no xsimd batches, so a kernel that has no form on its `words` runs as `scalar`.
template <class Arch>
concept cortex_m_architecture = requires { typename Arch::words; };

template <class Arch>
concept architecture = std::same_as<Arch, scalar> || vector_architecture<Arch> || cortex_m_architecture<Arch>;

namespace detail::inline REQUANT_TARGET {

/// Whether a set names a `narrower` one, with half its width, for what is too short to fill its own registers.
template <class Arch>
concept has_narrower = requires { typename Arch::narrower; };

template <class First, class... Rest>
struct arch_list {
  using best = First;
  static constexpr std::array<isa, 1 + sizeof...(Rest)> names{First::name, Rest::name...};

  template <class Action>
  static constexpr decltype(auto) visit(isa wanted, Action&& action) {
    if constexpr (sizeof...(Rest) > 0) {
      if (wanted != isa::best && wanted != First::name) return arch_list<Rest...>::visit(wanted, action);
    }
    return action(First{});
  }
};

/// What the compiler's flags allow, fastest first.
using compiled_archs = arch_list<
#ifdef REQUANT_AVX512_VNNI
    avx512_vnni,
#endif
#ifdef REQUANT_AVX_VNNI
    avx_vnni,
#endif
#ifdef REQUANT_AVX512
    avx512_bw,
#endif
#ifdef REQUANT_AVX2
    avx2,
#endif
#ifdef REQUANT_X86
    sse2,
#endif
#ifdef REQUANT_NEON_I8MM
    neon_i8mm,
#endif
#ifdef REQUANT_NEON_DOT
    neon_dot,
#endif
#ifdef REQUANT_NEON
    neon,
#endif
#ifdef REQUANT_WASM_SIMD
    wasm_simd,
#endif
#ifdef REQUANT_HELIUM
    helium,
#endif
#ifdef REQUANT_ARM_DSP
    arm_dsp,
#endif
    scalar>;

/// Calls `action(Arch{})` with the architecture named `wanted`, which is `best` or one of `compiled_isas`.
template <class Action>
constexpr decltype(auto) visit_isa(isa wanted, Action&& action) {
  return compiled_archs::visit(wanted, action);
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

/// The fastest architecture that the compiler's flags allow: the default of every kernel.
using best_arch = detail::compiled_archs::best;

/// The instruction sets that this file can instantiate kernels for, fastest first. The last is `scalar`.
inline constexpr auto compiled_isas = detail::compiled_archs::names;

}  // namespace REQUANT_TARGET
}  // namespace requant
