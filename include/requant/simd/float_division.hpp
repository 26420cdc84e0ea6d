// Quotients and square roots that are correctly rounded, for a float or in each float lane.
#pragma once

#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Floats>
REQUANT_ALWAYS_INLINE Floats float_quotient(Floats a, Floats b) noexcept {
  return a / b;
}

template <class Floats>
REQUANT_ALWAYS_INLINE Floats float_root(Floats a) noexcept {
  return xsimd::sqrt(a);
}

}  // namespace requant::detail::inline REQUANT_TARGET
