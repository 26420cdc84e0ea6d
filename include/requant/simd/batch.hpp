// Registers of lanes. This is the only header that includes xsimd.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <requant/core/config.hpp>
#include <requant/simd/no_vectors.hpp>
#include <requant/simd/wasm/batch.hpp>

#if defined(REQUANT_X86) || defined(REQUANT_NEON)
// g++ 12 warns of its own AVX-512 intrinsics wherever they are inlined, as they are in Eigen (GCC bug 105593).
#if defined(__AVX512F__) && defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop
#else
#include <xsimd/xsimd.hpp>
#endif
#endif

namespace requant::detail::inline REQUANT_TARGET {

/// Instruction sets with the same registers have the same batches. So a function that deduces from a batch takes an
/// `xsimd::batch<T, Registers>`.
template <class T, class Arch>
using batch = xsimd::batch<T, typename Arch::registers>;

template <class Arch>
using int32_lanes = batch<std::int32_t, Arch>;

template <class T>
concept code_storage = std::integral<T> && sizeof(T) <= 2;

/// The same bits as other integers. It does without `xsimd::bitwise_cast`, whose arguments depend on the version.
template <std::integral To, std::integral From, class Registers>
REQUANT_ALWAYS_INLINE xsimd::batch<To, Registers> reinterpret(const xsimd::batch<From, Registers>& lanes) noexcept {
#ifdef REQUANT_X86
  return lanes.data;
#else
  return std::bit_cast<xsimd::batch<To, Registers>>(lanes);
#endif
}

template <class T, class Registers>
REQUANT_ALWAYS_INLINE T sum_lanes(const xsimd::batch<T, Registers>& lanes) noexcept {
#if defined(XSIMD_VERSION_MAJOR) && XSIMD_VERSION_MAJOR < 9
  return xsimd::hadd(lanes);
#else
  return xsimd::reduce_add(lanes);
#endif
}

/// A batch from any address.
template <class T, class Arch>
REQUANT_ALWAYS_INLINE batch<T, Arch> load_bytes(const std::byte* source) noexcept {
  return batch<T, Arch>::load_unaligned(reinterpret_cast<const T*>(source));
}

/// The four bytes at `source`, in every word.
template <class T, class Arch>
REQUANT_ALWAYS_INLINE batch<T, Arch> broadcast_word(const std::byte* source) noexcept {
  std::int32_t word = 0;
  std::memcpy(&word, source, sizeof(word));
  return reinterpret<T>(batch<std::int32_t, Arch>(word));
}

}  // namespace requant::detail::inline REQUANT_TARGET
