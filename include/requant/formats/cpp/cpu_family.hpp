// What a generated model may be written for.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include <requant/core/named_choices.hpp>

namespace requant {

/// A header that was written for any of these compiles for every CPU, and gives the same bits.
enum class cpu_family : std::uint8_t {
  portable,  ///< in the least memory, with weights that are packed for reading in place
  cortex_m,  ///< the same, since that packing is the one for the DSP extension and for Helium
  x86_64,    ///< these three run the interpreter's kernels, on a copy of the weights that the first run packs for the
  aarch64,   ///< instruction set of the compiler's flags
  wasm,
};

inline constexpr auto cpu_family_names =
    std::to_array<std::string_view>({"portable", "cortex-m", "x86-64", "aarch64", "wasm"});

/// The error for an unknown name lists the known ones.
REQUANT_LAZY cpu_family cpu_family_called(std::string_view name) {
  return static_cast<cpu_family>(detail::position_of_name(name, cpu_family_names));
}

namespace detail {

constexpr bool saves_memory(cpu_family cpu) noexcept {
  return cpu == cpu_family::portable || cpu == cpu_family::cortex_m;
}

}  // namespace detail
}  // namespace requant
