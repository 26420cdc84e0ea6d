// Hints to the compiler and the CPU. None changes a result.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/core/config.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// `offset` itself, but hidden from the compiler, which would otherwise add its parts to each of many pointers.
REQUANT_ALWAYS_INLINE std::size_t opaque(std::size_t offset) noexcept {
#ifdef __GNUC__
  asm("" : "+r"(offset));
#endif
  return offset;
}

/// Stops the compiler from loading anything before this point that is needed after it.
REQUANT_ALWAYS_INLINE void load_no_earlier() noexcept {
#ifdef __GNUC__
  asm volatile("" : : : "memory");
#endif
}

/// On AArch64, g++ moves all of a loop's loads to its start, and spills sums to make room. It moves none past this.
REQUANT_ALWAYS_INLINE void hold_back_loads() noexcept {
#if defined(__aarch64__) && defined(__GNUC__) && !defined(__clang__)
  asm volatile("");
#endif
}

/// Starts loading a cache line. The address need not be valid.
REQUANT_ALWAYS_INLINE void prefetch([[maybe_unused]] std::uintptr_t address) noexcept {
#ifdef __GNUC__
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
#endif
}

/// Stops the compiler from holding `object` in registers that a loop needs for something else.
template <class T>
REQUANT_ALWAYS_INLINE void keep_in_memory([[maybe_unused]] T& object) noexcept {
#ifdef __GNUC__
  asm("" : "+m"(object));
#endif
}

}  // namespace requant::detail::inline REQUANT_TARGET
