// Correctly rounded, for a float or in each float lane. On NEON, xsimd's own forms refine an estimate and are not.
//   float_quotient(a, b):  a / b.
//   float_root(a):         the square root of a.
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

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE batch<float, xsimd::neon64> float_quotient(batch<float, xsimd::neon64> a,
                                                                 batch<float, xsimd::neon64> b) noexcept {
  return vdivq_f32(a, b);
}

REQUANT_ALWAYS_INLINE batch<float, xsimd::neon64> float_root(batch<float, xsimd::neon64> a) noexcept {
  return vsqrtq_f32(a);
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
