// Brings activations of any storage into the form that a tile loop multiplies: x - origin, as bytes or int16.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <requant/kernels/dense/layer.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Calls `whole(i, set)` for batches of `T` that cover [0, count), the last overlapping the one before it; or, if there
/// is too little for one batch of any width, `single(i)` for each element.
template <class T, class Arch>
REQUANT_ALWAYS_INLINE void cover(std::size_t count, const auto& whole, const auto& single) noexcept {
  constexpr std::size_t size = batch<T, Arch>::size;
  if (count < size) {
    if constexpr (has_narrower<Arch>) {
      cover<T, typename Arch::narrower>(count, whole, single);
    } else {
      for (std::size_t i = 0; i < count; ++i) {
        single(i);
      }
    }
    return;
  }
  REQUANT_UNROLL(2)
  for (std::size_t i = 0, end = count - size; i < end; i += size) {
    whole(i, Arch{});
  }
  whole(count - size, Arch{});
}

template <vector_architecture Arch>
class stager {
 public:
  static constexpr stager to_int16(const input_format& input) noexcept { return {input, input.int16_origin(), 2}; }

  /// The input must have 8-bit storage. Its lowest code becomes the lowest `quad_byte`.
  static constexpr stager to_bytes(const input_format& input) noexcept {
    return {input, static_cast<std::int32_t>(input.codes.min) - std::numeric_limits<typename Arch::quad_byte>::min(),
            1};
  }

  /// The codes that it is given must fit about the new origin.
  constexpr stager shifted(std::int32_t shift) const noexcept { return {input_, origin_ + shift, staged_bytes_}; }

  constexpr std::int32_t origin() const noexcept { return origin_; }
  constexpr std::size_t source_bytes() const noexcept { return input_.element_bytes(); }
  constexpr std::size_t staged_bytes() const noexcept { return staged_bytes_; }
  constexpr bool changes_nothing() const noexcept { return origin_ == 0 && source_bytes() == staged_bytes_; }
  constexpr bool pads_with_zero() const noexcept { return origin_ == input_.zero_point; }

  /// How often a call is repeated, and the bytes from each time to the next.
  struct repeats {
    std::size_t count = 1;
    std::size_t source_step = 0;
    std::size_t target_step = 0;
  };

  void convert(const std::byte* source, std::byte* target, std::size_t count, repeats runs = {}) const noexcept {
    if (staged_bytes_ == 1) return convert_as<std::uint8_t, std::uint8_t>(source, target, count, runs);
    if (input_.type == dtype::uint8) return convert_as<std::uint8_t, std::int16_t>(source, target, count, runs);
    if (input_.type == dtype::int8) return convert_as<std::int8_t, std::int16_t>(source, target, count, runs);
    convert_as<std::int16_t, std::int16_t>(source, target, count, runs);
  }

  /// Writes what the zero point becomes, and may go on for most of a batch more.
  void pad(std::byte* target, std::size_t count, repeats runs = {}) const noexcept {
    using words = batch<std::uint32_t, Arch>;
    const auto value = static_cast<std::uint32_t>(input_.zero_point - origin_);
    const words padding(staged_bytes_ == 1 ? (value & 0xFFU) * 0x01010101U : (value & 0xFFFFU) * 0x00010001U);
    const std::size_t bytes = count * staged_bytes_;
    for (std::size_t run = 0; run < runs.count; ++run, target += runs.target_step) {
      for (std::size_t done = 0; done < bytes; done += sizeof(words)) {
        padding.store_unaligned(reinterpret_cast<std::uint32_t*>(target + done));
      }
    }
  }

  /// Makes each word of `target` from an element of `first` and one of `second`, as int16.
  void interleave(const std::byte* first, const std::byte* second, std::byte* target, std::size_t count,
                  repeats pairs) const noexcept {
    if (input_.type == dtype::uint8) return interleave_as<std::uint8_t>(first, second, target, count, pairs);
    if (input_.type == dtype::int8) return interleave_as<std::int8_t>(first, second, target, count, pairs);
    interleave_as<std::uint16_t>(first, second, target, count, pairs);
  }

 private:
  constexpr stager(const input_format& input, std::int32_t origin, std::size_t staged_bytes) noexcept
      : input_(input), origin_(origin), staged_bytes_(staged_bytes) {}

  template <class From, class To>
  REQUANT_FLATTEN void convert_as(const std::byte* source, std::byte* target, std::size_t count,
                                  repeats runs) const noexcept {
    const auto origin = static_cast<To>(origin_);
    for (std::size_t run = 0; run < runs.count; ++run) {
      convert_run(reinterpret_cast<const From*>(source + run * runs.source_step),
                  reinterpret_cast<To*>(target + run * runs.target_step), count, origin);
    }
  }

  // The differences fit `To`, so between types of one size they can be taken modulo its range, whatever the signs.
  template <class From, class To>
  REQUANT_ALWAYS_INLINE static void convert_run(const From* from, To* to, std::size_t count, To origin) noexcept {
    const auto whole = [=]<class Set>(std::size_t i, Set) {
      if constexpr (sizeof(From) == sizeof(To)) {
        (batch<To, Set>::load_unaligned(from + i) - origin).store_unaligned(to + i);
      } else {
        (load_int16(from + i, Set{}) - origin).store_unaligned(to + i);
      }
    };
    cover<To, Arch>(count, whole, [=](std::size_t i) { to[i] = static_cast<To>(from[i] - origin); });
  }

  template <class From>
  REQUANT_FLATTEN void interleave_as(const std::byte* first, const std::byte* second, std::byte* target,
                                     std::size_t count, repeats pairs) const noexcept {
    const auto origin = static_cast<std::int16_t>(origin_);
    for (std::size_t pair = 0; pair < pairs.count; ++pair) {
      interleave_pair<From>(first + pair * pairs.source_step, second + pair * pairs.source_step,
                            target + pair * pairs.target_step, count, origin);
    }
  }

  template <class From>
  REQUANT_ALWAYS_INLINE static void interleave_pair(const std::byte* first, const std::byte* second, std::byte* target,
                                                    std::size_t count, std::int16_t origin) noexcept {
    const auto* low = reinterpret_cast<const From*>(first);
    const auto* high = reinterpret_cast<const From*>(second);
    auto* to = reinterpret_cast<std::int16_t*>(target);
    const auto whole = [=]<class Set>(std::size_t i, Set set) {
      if constexpr (std::is_same_v<From, std::uint8_t>) {
        (load_interleaved(low + i, high + i, set) - origin).store_unaligned(to + 2 * i);
      } else {
        const auto words = (load_int32(low + i, set) & int32_lanes<Set>(0xFFFF)) | load_int32(high + i, set) << 16;
        (reinterpret<std::int16_t>(words) - origin).store_unaligned(to + 2 * i);
      }
    };
    cover<std::int32_t, Arch>(count, whole, [=](std::size_t i) {
      to[2 * i] = static_cast<std::int16_t>(low[i] - origin);
      to[2 * i + 1] = static_cast<std::int16_t>(high[i] - origin);
    });
  }

  input_format input_;
  std::int32_t origin_;
  std::size_t staged_bytes_;
};

/// Of `count` positions that start at `start` and are `step` apart, those in [first, end) lie inside an input of
/// `extent` that follows `padding` positions of padding.
struct inside_span {
  std::size_t first;
  std::size_t end;

  static constexpr inside_span of(std::size_t start, std::size_t step, std::size_t count, std::size_t padding,
                                  std::size_t extent) noexcept {
    const auto before = [&](std::size_t position) {
      return start >= position ? 0 : std::min(count, ceil_div(position - start, step));
    };
    return {before(padding), before(padding + extent)};
  }

  constexpr std::size_t size() const noexcept { return end - first; }
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
