// Reading weights that are packed into fewer than 8 bits each.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/core/config.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// `unpack` for a multiple of 8 signed codes, which it takes 8 at a time.
template <int Bits, class Primitives>
REQUANT_NOINLINE void unpack_weights(const std::int8_t* packed, std::int8_t* weights, std::size_t count) noexcept {
  std::size_t done = Bits == 4 ? Primitives::unpack_nibbles(packed, weights, count) : 0;
  for (packed += done / 8 * Bits; done < count; done += 8, packed += Bits) {
    std::uint64_t bits = 0;
    REQUANT_UNROLL(8)
    for (int byte = 0; byte < Bits; ++byte) {
      bits |= std::uint64_t{static_cast<std::uint8_t>(packed[byte])} << 8 * byte;
    }
    REQUANT_UNROLL(8)
    for (int i = 0; i < 8; ++i) {
      const auto on_top = static_cast<std::int32_t>(static_cast<std::uint32_t>(bits >> Bits * i) << (32 - Bits));
      weights[done + i] = static_cast<std::int8_t>(on_top >> (32 - Bits));
    }
  }
}

}  // namespace requant::detail::inline REQUANT_TARGET
