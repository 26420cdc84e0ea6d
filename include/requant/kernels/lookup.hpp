// Applies a lookup table to a run of codes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

#include <requant/kernels/code_writer.hpp>
#include <requant/quant/table_view.hpp>
#include <requant/simd/primitives.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Looks up whole batches of bytes, and returns how many elements that made. `entries[byte ^ flip]` is a byte's result.
template <class Arch>
std::size_t lookup_bytes(std::span<const std::uint8_t> x, std::uint8_t flip, const std::uint8_t* entries,
                         std::uint8_t* y) noexcept {
  using bytes = batch<std::uint8_t, Arch>;
  const byte_table<256, Arch> table(entries);
  std::size_t done = 0;
  for (; done + bytes::size <= x.size(); done += bytes::size) {
    table(bytes::load_unaligned(&x[done]) ^ bytes(flip)).store_unaligned(y + done);
  }
  return done;
}

/// The same for 16-bit results, whose low and high bytes are looked up apart.
template <class Arch>
std::size_t lookup_bytes(std::span<const std::uint8_t> x, std::uint8_t flip, const std::uint16_t* entries,
                         std::uint16_t* y) noexcept {
  using bytes = batch<std::uint8_t, Arch>;
  std::array<std::uint8_t, 256> low_bytes;
  std::array<std::uint8_t, 256> high_bytes;
  for (std::size_t i = 0; i < 256; ++i) {
    low_bytes[i] = static_cast<std::uint8_t>(entries[i]);
    high_bytes[i] = static_cast<std::uint8_t>(entries[i] >> 8);
  }
  const byte_table<256, Arch> low(low_bytes.data());
  const byte_table<256, Arch> high(high_bytes.data());
  std::size_t done = 0;
  for (; done + bytes::size <= x.size(); done += bytes::size) {
    const bytes index = swap_join_order(bytes::load_unaligned(&x[done]) ^ bytes(flip));
    const word_pair<Arch> words = join_bytes(low(index), high(index));
    reinterpret<std::uint16_t>(words[0]).store_unaligned(y + done);
    reinterpret<std::uint16_t>(words[1]).store_unaligned(y + done + bytes::size / 2);
  }
  return done;
}

/// `interpolated_view::operator()` on whole batches of up to 256 codes; returns how many that made. Each code's two
/// entries are one 32-bit load, and a loop of those between two vector loops is faster than gather instructions.
template <class Arch, class In, class Out>
REQUANT_FLATTEN std::size_t interpolate_block(const In* x, const interpolated_view table, Out* y, std::size_t count,
                                              const code_writer<Out, Arch>& writer) noexcept {
  using lanes = int32_lanes<Arch>;
  alignas(64) std::array<std::int32_t, 256> pairs;
  alignas(64) std::array<std::int32_t, 256> weights;
  count = std::min(count - count % lanes::size, pairs.size());

  const std::int32_t spacing = 1 << table.spacing_bits;
  for (std::size_t i = 0; i < count; i += lanes::size) {
    const lanes code = xsimd::min(xsimd::max(load_int32(x + i, Arch{}), lanes(table.first)), lanes(table.last()));
    const lanes past = (code - table.first) & lanes(spacing - 1);
    ((code - table.first) >> table.spacing_bits).store_aligned(&pairs[i]);
    ((lanes(spacing) - past) | (past << 16)).store_aligned(&weights[i]);
  }
  REQUANT_UNROLL(8)
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(&pairs[i], table.entries.data() + pairs[i], sizeof pairs[i]);
  }
  return writer.store_all(y, count, [&](std::size_t i) {
    const lanes sum = Arch::dot_pairs(reinterpret<std::int16_t>(lanes::load_aligned(&pairs[i])),
                                      reinterpret<std::int16_t>(lanes::load_aligned(&weights[i])));
    return (sum + table.rounding()) >> table.shift();
  });
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// y[i] = table(x[i]). With elements of one size, y may be x.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
void lookup(std::span<const storage_t<In>> x, direct_view<storage_t<Out>> table, std::span<storage_t<Out>> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && !table.entries.empty());
  std::size_t done = 0;
  if constexpr (sizeof(storage_t<In>) == 1) {
    // Tables with an entry for every byte need no clamp, so shorter ones are extended.
    constexpr std::int32_t lowest = std::numeric_limits<storage_t<In>>::min();
    std::array<storage_t<Out>, 256> extended;
    const storage_t<Out>* entries = table.entries.data();
    if (table.first != lowest || table.entries.size() < extended.size()) {
      for (std::int32_t i = 0; i < 256; ++i) {
        extended[i] = table(lowest + i);
      }
      entries = extended.data();
    }
    if constexpr (detail::has_byte_table<Arch>) {
      using raw = std::make_unsigned_t<storage_t<Out>>;
      done = detail::lookup_bytes<Arch>({reinterpret_cast<const std::uint8_t*>(x.data()), x.size()}, -lowest,
                                        reinterpret_cast<const raw*>(entries), reinterpret_cast<raw*>(y.data()));
    }
    for (; done < x.size(); ++done) {
      y[done] = entries[x[done] - lowest];
    }
  } else {
    for (; done < x.size(); ++done) {
      y[done] = table(x[done]);
    }
  }
}

/// The same for an interpolated table whose results are codes of `Out`.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
void lookup(std::span<const storage_t<In>> x, interpolated_view table, std::span<storage_t<Out>> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch>) {
    const detail::code_writer<storage_t<Out>, Arch> writer({table.offset, Out::codes});
    while (x.size() - done >= detail::int32_lanes<Arch>::size) {
      done += detail::interpolate_block<Arch>(&x[done], table, &y[done], x.size() - done, writer);
    }
  }
  for (; done < x.size(); ++done) {
    y[done] = saturate<Out>(table(x[done]));
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
