// Applies a lookup table to a run of codes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

#include <requant/kernels/code_writer.hpp>
#include <requant/kernels/word_loops.hpp>
#include <requant/quant/table_view.hpp>
#include <requant/simd/hints.hpp>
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
    const bytes index = to_join_order(bytes::load_unaligned(&x[done]) ^ bytes(flip));
    const word_pair<Arch> words = join_bytes(low(index), high(index));
    reinterpret<std::uint16_t>(words[0]).store_unaligned(y + done);
    reinterpret<std::uint16_t>(words[1]).store_unaligned(y + done + bytes::size / 2);
  }
  return done;
}

/// A batch of codes, clamped to the table and counted from its first.
template <class Arch, class In>
REQUANT_ALWAYS_INLINE batch<std::uint16_t, Arch> positions_in(const interpolated_view& table, const In* x) noexcept {
  using code = std::conditional_t<sizeof(In) == 1, std::int16_t, In>;
  using codes = batch<code, Arch>;
  using limits = std::numeric_limits<code>;
  const auto bound = [](std::int32_t end) {
    return codes(static_cast<code>(std::clamp<std::int32_t>(end, limits::min(), limits::max())));
  };
  codes given;
  if constexpr (sizeof(In) == 1) {
    given = load_int16(x, Arch{});
  } else {
    given = codes::load_unaligned(x);
  }
  const codes held = xsimd::min(xsimd::max(given, bound(table.first)), bound(table.last()));
  return reinterpret<std::uint16_t>(held) - batch<std::uint16_t, Arch>(static_cast<std::uint16_t>(table.first));
}

/// `interpolated_view::operator()` on whole batches of up to 256 codes; returns how many that made.
template <class Arch, class In, class Out>
REQUANT_FLATTEN std::size_t interpolate_block(const In* x, const interpolated_view table, Out* y, std::size_t count,
                                              code_range codes) noexcept {
  using words = batch<std::uint16_t, Arch>;
  using lanes = int32_lanes<Arch>;
  alignas(64) std::array<std::uint16_t, 256> indices;
  alignas(64) std::array<std::uint16_t, 256> remainders;
  count = std::min(count - count % words::size, indices.size());

  const auto spacing = static_cast<std::uint16_t>(1 << table.spacing_bits);
  for (std::size_t i = 0; i < count; i += words::size) {
    const words position = positions_in<Arch>(table, x + i);
    (position >> table.spacing_bits).store_aligned(&indices[i]);
    (position & words(static_cast<std::uint16_t>(spacing - 1))).store_aligned(&remainders[i]);
  }
  keep_in_memory(indices);
  const lanes shift(table.shift());
  const code_writer<Out, Arch> writer({table.offset, codes});
  return writer.store_all(y, count, [&, entries = table.entries.data(), half = lanes(table.rounding())](std::size_t i) {
    const lanes past = load_int32(&remainders[i], Arch{});
    const auto weights = reinterpret<std::int16_t>((lanes(spacing) - past) | (past << 16));
    return shift_right_lanes(
        Arch::dot_pairs(gather_pairs(entries, &indices[i], typename Arch::registers{}), weights) + half, shift);
  });
}

/// The same on a microcontroller's words.
template <class Words, class In, class Out>
std::size_t interpolate_words(const In* x, const interpolated_view table, Out* y, std::size_t count,
                              code_range codes) noexcept {
  const auto first = Words::filled(table.first);
  const auto last = Words::filled(table.last());
  const auto spacing_bits = Words::filled(table.spacing_bits);
  const auto half = Words::filled(table.rounding());
  const auto shift = Words::filled(table.shift());
  return encode_words<Words>({table.offset, codes}, y, count, [=, entries = table.entries.data()](std::size_t i) {
    const auto position = Words::clamp(Words::load(x + i), first, last) - first;
    const auto index = Words::shift_right(position, spacing_bits);
    const auto past = position - Words::shift_left(index, spacing_bits);
    const auto rest = Words::shift_left(Words::filled(1), spacing_bits) - past;
    return Words::shift_right(Words::gather(entries, index) * rest + Words::gather(entries + 1, index) * past + half,
                              shift);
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
    using raw = std::make_unsigned_t<storage_t<Out>>;
    [[maybe_unused]] const auto* bytes = reinterpret_cast<const std::uint8_t*>(x.data());
    if constexpr (detail::has_byte_table<Arch, 256>) {
      done = detail::lookup_bytes<Arch>({bytes, x.size()}, -lowest, reinterpret_cast<const raw*>(entries),
                                        reinterpret_cast<raw*>(y.data()));
    } else if constexpr (cortex_m_architecture<Arch>) {
      done = Arch::look_up(bytes, -lowest, reinterpret_cast<const raw*>(entries), reinterpret_cast<raw*>(y.data()),
                           x.size());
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
    while (x.size() - done >= detail::batch<std::int16_t, Arch>::size) {
      done += detail::interpolate_block<Arch>(&x[done], table, &y[done], x.size() - done, Out::codes);
    }
  } else if constexpr (cortex_m_architecture<Arch>) {
    done = detail::interpolate_words<typename Arch::words>(x.data(), table, y.data(), y.size(), Out::codes);
  }
  for (; done < x.size(); ++done) {
    y[done] = saturate<Out>(table(x[done]));
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
