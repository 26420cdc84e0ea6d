// Codes of any width as a stream of bits: two's complement, the first code in the low bits of the first byte. At 2 and
// 4 bits that is the layout of ONNX.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>
#include <requant/core/qint.hpp>

namespace requant {

/// The bytes that `count` codes take.
template <quantized_type Q>
constexpr std::size_t packed_size(std::size_t count) noexcept {
  return (count * Q::bits + 7) / 8;
}

/// Bits that are left over in the last byte are zero.
template <quantized_type Q>
constexpr void pack(std::span<const storage_t<Q>> codes, std::span<std::byte> packed) noexcept {
  REQUANT_ASSERT(packed.size() == packed_size<Q>(codes.size()));
  auto next = packed.begin();
  std::uint32_t pending = 0;
  int pending_bits = 0;
  for (const storage_t<Q> code : codes) {
    REQUANT_ASSERT(Q::codes.contains(code));
    pending |= (static_cast<std::uint32_t>(code) & ((1U << Q::bits) - 1)) << pending_bits;
    for (pending_bits += Q::bits; pending_bits >= 8; pending_bits -= 8) {
      *next++ = static_cast<std::byte>(pending);
      pending >>= 8;
    }
  }
  if (pending_bits > 0) *next = static_cast<std::byte>(pending);
}

/// The code at `index`, for a caller that reads packed codes in place.
template <quantized_type Q>
constexpr storage_t<Q> packed_code(std::span<const std::byte> packed, std::size_t index) noexcept {
  REQUANT_ASSERT(packed_size<Q>(index + 1) <= packed.size());
  const std::size_t first_bit = index * Q::bits;
  std::uint32_t word = 0;
  for (std::size_t byte = packed_size<Q>(index + 1); byte-- > first_bit / 8;) {
    word = word << 8 | std::to_integer<std::uint32_t>(packed[byte]);
  }
  // Moving the code to the top drops its neighbours, and moving it back extends its sign.
  word = word >> first_bit % 8 << (32 - Q::bits);
  if constexpr (Q::is_signed) {
    return static_cast<storage_t<Q>>(static_cast<std::int32_t>(word) >> (32 - Q::bits));
  } else {
    return static_cast<storage_t<Q>>(word >> (32 - Q::bits));
  }
}

template <quantized_type Q>
constexpr void unpack(std::span<const std::byte> packed, std::span<storage_t<Q>> codes) noexcept {
  for (std::size_t i = 0; i < codes.size(); ++i) {
    codes[i] = packed_code<Q>(packed, i);
  }
}

}  // namespace requant
