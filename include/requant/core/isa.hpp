#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant {

/// Names, at run time, one of the architectures of `simd/arch.hpp`. Every one gives the same bits.
enum class isa : std::uint8_t {
  best,  ///< the first of `available_isas()`
  scalar,
  sse2,
  avx2,
  avx_vnni,
  avx512_bw,
  avx512_vnni,
  neon,
  neon_dot,
  neon_i8mm,
  wasm_simd,
  arm_dsp,
  helium,
};

namespace detail {

inline constexpr auto isa_names =
    std::to_array<std::string_view>({"best", "scalar", "sse2", "avx2", "avx-vnni", "avx512-bw", "avx512-vnni", "neon",
                                     "neon-dot", "neon-i8mm", "wasm-simd", "arm-dsp", "helium"});

}  // namespace detail

constexpr std::string_view to_string(isa set) noexcept { return detail::isa_names[static_cast<std::size_t>(set)]; }

}  // namespace requant
