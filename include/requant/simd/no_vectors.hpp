// Stands in for xsimd on a CPU for which there is no vector code, such as a Cortex-M, where xsimd does not compile.
// The vector templates are never instantiated there, so their names need only be declared.
#pragma once

#include <cmath>

#include <requant/core/config.hpp>

#if !defined(REQUANT_X86) && !defined(REQUANT_NEON) && !defined(REQUANT_WASM_SIMD)

namespace requant::xsimd {

template <class T, class Arch>
class batch;

// Scalar code calls these too.
using std::exp;
using std::sqrt;
using std::tanh;

void any(const auto&...);
void fma(const auto&...);
void isnan(const auto&...);
void max(const auto&...);
void min(const auto&...);
void nearbyint(const auto&...);
void reduce_add(const auto&...);
void select(const auto&...);
void sub(const auto&...);
void to_float(const auto&...);

}  // namespace requant::xsimd

namespace requant::detail {

void load_int16(const auto&...);

}  // namespace requant::detail

#endif
