// Quantized integer types: a bit width and a signedness, known at compile time.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace requant {
namespace detail {

template <int Bits>
using least_int = std::conditional_t<
    Bits <= 8, std::int8_t,
    std::conditional_t<Bits <= 16, std::int16_t, std::conditional_t<Bits <= 32, std::int32_t, std::int64_t>>>;

}  // namespace detail

/// The codes that a tensor may hold, both ends included.
struct code_range {
  std::int64_t min = 0;
  std::int64_t max = 0;

  static constexpr code_range of_width(int bits, bool is_signed) noexcept {
    const std::int64_t count = std::int64_t{1} << bits;
    return is_signed ? code_range{-count / 2, count / 2 - 1} : code_range{0, count - 1};
  }

  constexpr bool is_signed() const noexcept { return min < 0; }
  constexpr bool contains(std::int64_t code) const noexcept { return min <= code && code <= max; }

  constexpr std::int64_t clamp(std::int64_t code) const noexcept {
    if (code < min) return min;
    return code > max ? max : code;
  }

  /// The narrowest width that holds every code.
  constexpr int bits() const noexcept {
    int width = 1;
    while (width < 62 && !(of_width(width, is_signed()).contains(min) && of_width(width, is_signed()).contains(max))) {
      ++width;
    }
    return width;
  }

  friend constexpr bool operator==(const code_range&, const code_range&) = default;
};

/// A tag for integers of `Bits` bits, held in the narrowest standard type that fits. Weights and activations have 2 to
/// 16 bits; biases and sums are signed and have up to 48.
template <int Bits, bool Signed>
struct basic_qint {
  static_assert(Bits >= 2, "a quantized integer needs at least 2 bits");
  static_assert(Bits <= 48, "a quantized integer has at most 48 bits");
  static_assert(Signed || Bits <= 16, "integers of more than 16 bits are biases and sums, which are signed");

  using storage = std::conditional_t<Signed, detail::least_int<Bits>, std::make_unsigned_t<detail::least_int<Bits>>>;
  static constexpr int bits = Bits;
  static constexpr bool is_signed = Signed;
  static constexpr code_range codes = code_range::of_width(Bits, Signed);
};

template <int Bits>
using qint = basic_qint<Bits, true>;

template <int Bits>
using quint = basic_qint<Bits, false>;

/// Any `qint<N>` or `quint<N>`.
template <class Q>
concept quantized_integer = std::same_as<Q, basic_qint<Q::bits, Q::is_signed>>;

/// A type for weights and activations.
template <class Q>
concept quantized_type = quantized_integer<Q> && Q::bits <= 16;

template <quantized_integer Q>
using storage_t = typename Q::storage;

/// The code of `Q` that is nearest to `value`.
template <quantized_integer Q>
constexpr storage_t<Q> saturate(std::int64_t value) noexcept {
  return static_cast<storage_t<Q>>(Q::codes.clamp(value));
}

}  // namespace requant
