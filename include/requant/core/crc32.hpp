// The CRC-32 of zip, gzip and PNG.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>

namespace requant::detail {

/// Entry [k][b] is the remainder of the byte b followed by k zero bytes, so that eight bytes take one step.
using crc32_tables = std::array<std::array<std::uint32_t, 256>, 8>;

REQUANT_LAZY constexpr crc32_tables crc32_remainders() noexcept {
  crc32_tables remainders{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t remainder = byte;
    for (auto& table : remainders) {
      for (int bit = 0; bit < 8; ++bit) {
        remainder = (remainder >> 1) ^ ((remainder & 1) * 0xEDB88320);
      }
      table[byte] = remainder;
    }
  }
  return remainders;
}

/// The checksum of `bytes`, continuing from `earlier`, that of the bytes before them.
template <class... Lazy>  // so that the tables are computed only where they are used
std::uint32_t crc32_of(std::span<const std::byte> bytes, std::uint32_t earlier = 0) noexcept {
  static constexpr crc32_tables tables = crc32_remainders<Lazy...>();
  std::uint32_t state = ~earlier;
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    std::uint64_t carried = state;
    state = 0;
    REQUANT_UNROLL(8)
    for (std::size_t i = 0; i < 8; ++i, carried >>= 8) {
      state ^= tables[7 - i][(carried ^ std::to_integer<std::uint64_t>(bytes[i])) & 0xFF];
    }
  }
  for (const std::byte byte : bytes) {
    state = (state >> 8) ^ tables[0][(state ^ std::to_integer<std::uint32_t>(byte)) & 0xFF];
  }
  return ~state;
}

}  // namespace requant::detail
