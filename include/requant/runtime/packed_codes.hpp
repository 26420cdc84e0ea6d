// Quantized values as a .rq file packs them: each less the lowest, the first in the low bits of the first byte.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include <requant/core/deferred_bytes.hpp>
#include <requant/core/error.hpp>
#include <requant/core/qint.hpp>

namespace requant::detail {

/// Calls `take(i, code - lowest code)` for each of `count` codes of `width` bits.
template <class Take>
void for_each_packed(const std::byte* packed, int width, std::size_t count, const Take& take) noexcept {
  std::size_t i = 0;
  if (width == 4) {  // the usual width of large models, in a loop that the compiler vectorises
    for (; i + 2 <= count; i += 2, ++packed) {
      const auto pair = std::to_integer<std::uint8_t>(*packed);
      take(i, static_cast<std::uint8_t>(pair & 0xF));
      take(i + 1, static_cast<std::uint8_t>(pair >> 4));
    }
  }
  std::uint64_t pending = 0;
  for (int pending_bits = 0; i < count; ++i, pending >>= width, pending_bits -= width) {
    for (; pending_bits < width; pending_bits += 8) {
      pending |= std::to_integer<std::uint64_t>(*packed++) << pending_bits;
    }
    take(i, pending & ((std::uint64_t{1} << width) - 1));
  }
}

REQUANT_LAZY void check_packed_codes(std::span<const std::byte> packed, code_range range, std::size_t count) {
  const auto most = static_cast<std::uint64_t>(range.max - range.min);
  bool is_outside = false;
  for_each_packed(packed.data(), range.bits(), count,
                  [&](std::size_t, std::uint64_t steps) { is_outside |= steps > most; });
  require(!is_outside, "a code is outside its range");
}

template <class Code>
void unpack_codes(std::span<const std::byte> packed, code_range range, std::span<Code> codes) noexcept {
  const auto store = [target = codes.data(), lowest = range.min](std::size_t i, std::uint64_t steps) {
    target[i] = static_cast<Code>(lowest + static_cast<std::int64_t>(steps));
  };
  for_each_packed(packed.data(), range.bits(), codes.size(), store);
}

/// Codes of fewer than 8 bits that stay in a file, which `lender` keeps alive, until someone needs a byte for each.
class lent_packed_codes final : public deferred_bytes {
 public:
  lent_packed_codes(std::span<const std::byte> packed, code_range range, std::size_t count,
                    std::shared_ptr<const void> lender)
      : deferred_bytes(count), packed_(packed), range_(range), lender_(std::move(lender)) {}

  void write(std::span<std::byte> target) const noexcept override {
    unpack_codes(packed_, range_, std::span(reinterpret_cast<std::uint8_t*>(target.data()), target.size()));
  }

 private:
  std::span<const std::byte> packed_;
  code_range range_;
  std::shared_ptr<const void> lender_;
};

}  // namespace requant::detail
