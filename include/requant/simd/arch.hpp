// The architectures that a kernel can be instantiated for. This is the only header that includes xsimd.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>

#if defined(__SSE2__) || defined(__aarch64__)
// g++ 12 warns of its own AVX-512 intrinsics wherever they are inlined, as they are in Eigen (GCC bug 105593).
#pragma GCC diagnostic push
#if defined(__AVX512F__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop
#endif

#include <requant/core/config.hpp>
#include <requant/core/isa.hpp>
#include <requant/simd/no_vectors.hpp>

namespace requant {

/// Plain C++. A kernel's scalar form is the specification of its vector forms.
struct scalar {};

/// An xsimd architecture that the compiler's flags allow.
template <class Arch>
concept vector_architecture = requires { requires Arch::supported(); };

template <class Arch>
concept architecture = std::same_as<Arch, scalar> || vector_architecture<Arch>;

namespace detail::inline REQUANT_TARGET {

template <class T, class Arch>
using batch = xsimd::batch<T, Arch>;

template <isa Name, architecture Arch>
struct named_arch {
  static constexpr isa name = Name;
  using type = Arch;
};

template <class First, class... Rest>
struct arch_list {
  using best = typename First::type;
  static constexpr std::array<isa, 1 + sizeof...(Rest)> names{First::name, Rest::name...};

  template <class Action>
  static constexpr decltype(auto) visit(isa wanted, Action&& action) {
    if constexpr (sizeof...(Rest) > 0) {
      if (wanted != isa::best && wanted != First::name) return arch_list<Rest...>::visit(wanted, action);
    }
    return action(best{});
  }
};

/// What the compiler's flags allow, fastest first. A dot-product extension changes a few primitives and no register, so
/// it takes the place of the set that it extends, under the same tag.
using compiled_archs = arch_list<
#if defined(__AVX512VNNI__) && defined(__AVX512VL__)
    named_arch<isa::avx512_vnni, xsimd::avx2>,
#elif defined(__AVXVNNI__)
    named_arch<isa::avx_vnni, xsimd::avx2>,
#elif defined(__AVX2__)
    named_arch<isa::avx2, xsimd::avx2>,
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
    named_arch<isa::neon_dot, xsimd::neon64>,
#elif defined(__aarch64__)
    named_arch<isa::neon, xsimd::neon64>,
#endif
#if defined(__SSE2__)
    named_arch<isa::sse2, xsimd::sse2>,
#endif
    named_arch<isa::scalar, scalar>>;

/// Calls `action(Arch{})` with the architecture named `wanted`, which is `best` or one of `compiled_isas`.
template <class Action>
constexpr decltype(auto) visit_isa(isa wanted, Action&& action) {
  return compiled_archs::visit(wanted, action);
}

/// The same bits as another element type. xsimd 8 and later versions spell this differently.
template <class To, class From, class Arch>
REQUANT_ALWAYS_INLINE batch<To, Arch> reinterpret(const batch<From, Arch>& lanes) noexcept {
#if !defined(__SSE2__)
  return std::bit_cast<batch<To, Arch>>(lanes);  // on NEON, xsimd 8 would go through a table of 81 functions
#elif XSIMD_VERSION_MAJOR < 10
  return xsimd::bitwise_cast<batch<To, Arch>>(lanes);
#else
  return xsimd::bitwise_cast<To>(lanes);
#endif
}

template <class T, class Arch>
REQUANT_ALWAYS_INLINE T sum_lanes(const batch<T, Arch>& lanes) noexcept {
#if defined(XSIMD_VERSION_MAJOR) && XSIMD_VERSION_MAJOR < 9
  return xsimd::hadd(lanes);
#else
  return xsimd::reduce_add(lanes);
#endif
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

/// The fastest architecture that the compiler's flags allow: the default of every kernel.
using best_arch = detail::compiled_archs::best;

/// The instruction sets compiled in, fastest first. The last is `scalar`.
inline constexpr auto compiled_isas = detail::compiled_archs::names;

}  // namespace REQUANT_TARGET
}  // namespace requant
