// Generated from include/requant/ by tests/project/amalgamate.cmake. Do not edit.
// SPDX-License-Identifier: Apache-2.0

#ifndef REQUANT_KERNELS_HPP
#define REQUANT_KERNELS_HPP

// ---- requant/core/qint.hpp ----
// Quantized integer types: a bit width and a signedness, known at compile time.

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

// ---- requant/core/small_float.hpp ----
// Floating-point formats of 16 bits and fewer, as storage: they convert, and do no arithmetic.

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace requant {
namespace detail {

/// What a format does with its highest exponent.
enum class float_specials {
  ieee,      ///< infinities and NaNs; overflow gives infinity
  nan_only,  ///< numbers, but for one NaN of all ones; overflow saturates
  none,      ///< numbers; overflow saturates and NaN becomes zero
};

/// 2^exponent, for the exponents of normal doubles.
constexpr double power_of_two(int exponent) noexcept {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

template <int ExponentBits, int MantissaBits, float_specials Specials>
class small_float {
 public:
  static constexpr int bits = 1 + ExponentBits + MantissaBits;
  using storage = std::conditional_t<bits <= 8, std::uint8_t, std::uint16_t>;

  constexpr small_float() = default;

  /// Rounds once, to nearest, ties to even.
  constexpr explicit small_float(double value) noexcept : bits_(encode(value)) {}

  static constexpr small_float from_bits(storage pattern) noexcept {
    small_float number;
    number.bits_ = pattern;
    return number;
  }

  /// The largest finite number.
  static constexpr small_float max() noexcept { return from_bits(largest_finite); }

  constexpr storage to_bits() const noexcept { return bits_; }

  /// Exact.
  constexpr explicit operator float() const noexcept {
    const float magnitude = decode(bits_ & all_ones);
    return (bits_ & sign_bit) != 0 ? -magnitude : magnitude;
  }

 private:
  static constexpr int bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr unsigned sign_bit = 1U << (bits - 1);
  static constexpr unsigned all_ones = sign_bit - 1;
  static constexpr unsigned hidden_bit = 1U << MantissaBits;
  static constexpr unsigned infinity = all_ones - (hidden_bit - 1);
  static constexpr bool is_ieee = Specials == float_specials::ieee;
  static constexpr bool has_nan = Specials != float_specials::none;
  static constexpr unsigned largest_finite = is_ieee ? infinity - 1 : all_ones - unsigned{has_nan};

  static constexpr float decode(unsigned magnitude) noexcept {
    if (is_ieee && magnitude == infinity) return std::numeric_limits<float>::infinity();
    if (magnitude > largest_finite) return std::numeric_limits<float>::quiet_NaN();
    const int exponent = static_cast<int>(magnitude >> MantissaBits);
    const unsigned fraction = magnitude & (hidden_bit - 1);
    if (exponent == 0) return static_cast<float>(fraction * power_of_two(1 - bias - MantissaBits));
    return static_cast<float>((hidden_bit + fraction) * power_of_two(exponent - bias - MantissaBits));
  }

  static constexpr storage encode(double value) noexcept {
    const auto pattern = std::bit_cast<std::uint64_t>(value);
    const unsigned sign = (pattern >> 63) != 0 ? sign_bit : 0;
    const std::uint64_t magnitude = pattern & ~(std::uint64_t{1} << 63);
    if (magnitude > std::uint64_t{0x7FF} << 52) return static_cast<storage>(has_nan ? sign | all_ones : 0);

    // Below the smallest normal number the exponent stays put and more of the significand is dropped.
    const int exponent = static_cast<int>(magnitude >> 52) - 1023 + bias;
    const int dropped = 52 - MantissaBits + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 54) return static_cast<storage>(sign);
    const std::uint64_t significand = (magnitude & ((std::uint64_t{1} << 52) - 1)) | (std::uint64_t{1} << 52);
    const std::uint64_t is_odd = (significand >> dropped) & 1;
    const std::uint64_t kept = (significand + (std::uint64_t{1} << (dropped - 1)) - 1 + is_odd) >> dropped;

    // The hidden bit of `kept`, and any carry out of it, count towards the exponent.
    const std::uint64_t code = (static_cast<std::uint64_t>(exponent < 1 ? 0 : exponent - 1) << MantissaBits) + kept;
    if (code > largest_finite) return static_cast<storage>(sign | (is_ieee ? infinity : largest_finite));
    return static_cast<storage>(sign | code);
  }

  storage bits_ = 0;
};

template <class T>
inline constexpr bool is_small_float = false;

template <int ExponentBits, int MantissaBits, float_specials Specials>
inline constexpr bool is_small_float<small_float<ExponentBits, MantissaBits, Specials>> = true;

}  // namespace detail

using float16 = detail::small_float<5, 10, detail::float_specials::ieee>;
using bfloat16 = detail::small_float<8, 7, detail::float_specials::ieee>;
using float8_e5m2 = detail::small_float<5, 2, detail::float_specials::ieee>;
using float8_e4m3 = detail::small_float<4, 3, detail::float_specials::nan_only>;
using float4_e2m1 = detail::small_float<2, 1, detail::float_specials::none>;

template <class T>
concept small_float_type = detail::is_small_float<T>;

}  // namespace requant

// ---- requant/core/wide_real.hpp ----
// Numbers that need no calibrated range, for the terms that 16 bits cannot hold.

#include <algorithm>
#include <bit>
#include <compare>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

namespace requant {

/// A 32-bit integer with a sign and a shift of its own. All its arithmetic and conversions take integer instructions
/// only, so they need no floating-point unit and give the same bits everywhere. Results are rounded to the nearest, and
/// saturate. There is no NaN: it becomes 0, as 0 / 0 does.
///
/// It is stored as one int64, which is 0 for zero and has the order of the numbers.
class wide_real {
 public:
  /// The number magnitude * 2^exponent. Unless it is 0, the magnitude is in [2^31, 2^32).
  struct parts {
    bool is_negative = false;
    std::uint64_t magnitude = 0;
    int exponent = 0;
  };

  static constexpr int greatest_exponent = 4095;

  constexpr wide_real() noexcept = default;

  // NOLINTBEGIN(google-explicit-constructor): it takes part in arithmetic as the built-in numbers do
  template <std::integral Integer>
  constexpr wide_real(Integer number) noexcept : wide_real(scaled(number, 0)) {}

  template <std::floating_point Float>
  constexpr wide_real(Float number) noexcept : wide_real(from_bits<Float>(std::bit_cast<bits_of<Float>>(number))) {}
  // NOLINTEND(google-explicit-constructor)

  /// number * 2^exponent
  template <std::integral Integer>
  static constexpr wide_real scaled(Integer number, int exponent) noexcept {
    const bool is_negative = std::cmp_less(+number, 0);
    const auto bits = static_cast<std::uint64_t>(number);
    return of({is_negative, is_negative ? 0 - bits : bits, exponent});
  }

  /// The nearest to `exact`, whose magnitude may have any number of bits. Forced inline along with `scaled`, it gives
  /// wrong numbers with g++ 12 at -O1 on 32-bit Arm.
  static constexpr wide_real of(parts exact) noexcept {
    if (exact.magnitude == 0) return {};
    const int spare = std::countl_zero(exact.magnitude);
    const std::uint64_t rounded = (((exact.magnitude << spare) >> 31) + 1) >> 1;
    const int exponent = exact.exponent + 32 - spare;
    if (exponent <= -greatest_exponent) return {};
    // The leading bit adds one to the exponent's field, and a carry out of the rounding one more.
    const auto code = (std::int64_t{exponent + greatest_exponent - 1} << 31) + static_cast<std::int64_t>(rounded);
    wide_real result;
    result.code_ = exact.is_negative ? -std::min(code, greatest_code) : std::min(code, greatest_code);
    return result;
  }

  /// It becomes an infinite float, and stands for one.
  static constexpr wide_real greatest() noexcept { return scaled(1, 2 * greatest_exponent); }

  constexpr parts split() const noexcept {
    if (code_ == 0) return {};
    const std::int64_t held = std::clamp(code_, -greatest_code, greatest_code);
    const std::int64_t size = held < 0 ? -held : held;
    return {held < 0, static_cast<std::uint64_t>(leading_bit | (size & (leading_bit - 1))),
            static_cast<int>(size >> 31) - greatest_exponent};
  }

  /// Towards zero, and saturating.
  template <std::integral Integer>
  explicit constexpr operator Integer() const noexcept {
    using limits = std::numeric_limits<Integer>;
    const auto [is_negative, magnitude, exponent] = split();
    if (exponent <= -32) return 0;
    if (exponent + 32 > limits::digits && magnitude != 0) return is_negative ? limits::min() : limits::max();
    const std::uint64_t whole = exponent < 0 ? magnitude >> -exponent : magnitude << exponent;
    if (is_negative && !limits::is_signed) return 0;
    return static_cast<Integer>(is_negative ? 0 - whole : whole);
  }

  template <std::floating_point Float>
  explicit constexpr operator Float() const noexcept {
    constexpr int fraction_bits = std::numeric_limits<Float>::digits - 1;
    constexpr int bias = std::numeric_limits<Float>::max_exponent - 1;
    const auto [is_negative, magnitude, exponent] = split();
    const int field = exponent + 31 + bias;
    const int dropped = 63 - fraction_bits + std::max(1 - field, 0);
    std::uint64_t bits = 0;
    if (magnitude != 0 && field > 2 * bias) {
      bits = std::uint64_t{2 * bias + 1} << fraction_bits;
    } else if (magnitude != 0 && dropped <= 64) {
      const std::uint64_t rounded = (((magnitude << 32) >> (dropped - 1)) + 1) >> 1;
      bits = (static_cast<std::uint64_t>(std::max(field - 1, 0)) << fraction_bits) + rounded;
    }
    const std::uint64_t sign = std::uint64_t{is_negative} << (8 * sizeof(Float) - 1);
    return std::bit_cast<Float>(static_cast<bits_of<Float>>(bits | sign));
  }

  friend constexpr bool operator==(wide_real a, wide_real b) noexcept { return a.code_ == b.code_; }
  friend constexpr std::strong_ordering operator<=>(wide_real a, wide_real b) noexcept { return a.code_ <=> b.code_; }

  friend constexpr wide_real operator-(wide_real x) noexcept {
    x.code_ = -std::max(x.code_, -greatest_code);
    return x;
  }

  friend constexpr wide_real operator+(wide_real a, wide_real b) noexcept {
    if (a.code_ == 0 || b.code_ == 0) return a.code_ == 0 ? b : a;
    parts large = a.split();
    parts small = b.split();
    if (large.exponent < small.exponent) std::swap(large, small);
    constexpr int guard_bits = 30;
    const auto aligned = [&](const parts& term) {
      const int behind = std::min(large.exponent - term.exponent, 63);
      const auto size = static_cast<std::int64_t>((term.magnitude << guard_bits) >> behind);
      return term.is_negative ? -size : size;
    };
    return scaled(aligned(large) + aligned(small), large.exponent - guard_bits);
  }

  friend constexpr wide_real operator-(wide_real a, wide_real b) noexcept { return a + -b; }

  friend constexpr wide_real operator*(wide_real a, wide_real b) noexcept {
    const parts x = a.split();
    const parts y = b.split();
    return of({x.is_negative != y.is_negative, x.magnitude * y.magnitude, x.exponent + y.exponent});
  }

  friend constexpr wide_real operator/(wide_real a, wide_real b) noexcept {
    const parts x = a.split();
    const parts y = b.split();
    if (x.magnitude == 0) return {};
    if (y.magnitude == 0) return x.is_negative ? -greatest() : greatest();
    const std::uint64_t dividend = x.magnitude << 32;
    const std::uint64_t next_bit = 2 * (dividend % y.magnitude) >= y.magnitude ? 1 : 0;
    return of({x.is_negative != y.is_negative, dividend / y.magnitude * 2 + next_bit, x.exponent - y.exponent - 33});
  }

 private:
  static constexpr std::int64_t leading_bit = std::int64_t{1} << 31;
  static constexpr std::int64_t greatest_code = std::int64_t{2 * greatest_exponent} << 31;

  template <class Float>
  using bits_of = std::conditional_t<sizeof(Float) == sizeof(std::uint32_t), std::uint32_t, std::uint64_t>;

  template <class Float>
  static constexpr wide_real from_bits(std::uint64_t bits) noexcept {
    constexpr int fraction_bits = std::numeric_limits<Float>::digits - 1;
    constexpr int bias = std::numeric_limits<Float>::max_exponent - 1;
    constexpr std::uint64_t implied_bit = std::uint64_t{1} << fraction_bits;
    const bool is_negative = (bits >> (8 * sizeof(Float) - 1)) != 0;
    const int field = static_cast<int>(bits >> fraction_bits) & (2 * bias + 1);
    const std::uint64_t fraction = bits & (implied_bit - 1);
    if (field > 2 * bias) return of({is_negative, fraction == 0 ? 1U : 0U, 2 * greatest_exponent});
    return of({is_negative, field == 0 ? fraction : fraction | implied_bit, std::max(field, 1) - bias - fraction_bits});
  }

  std::int64_t code_ = 0;
};

}  // namespace requant

// ---- requant/core/dtype.hpp ----
// Element types known at run time, and their C++ counterparts.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace requant {

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"  // g++ objects to scoped enumerators named after types

/// How one element is stored. The numbers are part of the `.rq` format.
enum class dtype : std::uint8_t {
  float32 = 0,
  float64 = 1,
  float16 = 2,
  bfloat16 = 3,
  int8 = 4,
  uint8 = 5,
  int16 = 6,
  uint16 = 7,
  int32 = 8,
  uint32 = 9,
  int64 = 10,
  uint64 = 11,
  boolean = 12,
  wide = 13,  ///< `wide_real`, which only the inside of a quantized model has
};

#pragma GCC diagnostic pop

namespace detail {

inline constexpr auto dtype_names =
    std::to_array<std::string_view>({"float32", "float64", "float16", "bfloat16", "int8", "uint8", "int16", "uint16",
                                     "int32", "uint32", "int64", "uint64", "bool", "wide"});

/// Calls `action(std::type_identity<T>{})` with the C++ type of `type`.
template <class Action>
constexpr decltype(auto) visit_dtype(dtype type, Action&& action) {
  switch (type) {
    case dtype::float32: return action(std::type_identity<float>{});
    case dtype::float64: return action(std::type_identity<double>{});
    case dtype::float16: return action(std::type_identity<float16>{});
    case dtype::bfloat16: return action(std::type_identity<bfloat16>{});
    case dtype::int8: return action(std::type_identity<std::int8_t>{});
    case dtype::uint8: return action(std::type_identity<std::uint8_t>{});
    case dtype::int16: return action(std::type_identity<std::int16_t>{});
    case dtype::uint16: return action(std::type_identity<std::uint16_t>{});
    case dtype::int32: return action(std::type_identity<std::int32_t>{});
    case dtype::uint32: return action(std::type_identity<std::uint32_t>{});
    case dtype::int64: return action(std::type_identity<std::int64_t>{});
    case dtype::uint64: return action(std::type_identity<std::uint64_t>{});
    case dtype::wide: return action(std::type_identity<wide_real>{});
    case dtype::boolean: break;
  }
  return action(std::type_identity<bool>{});
}

/// The position of `T` in `dtype`, or the count of dtypes if it has none.
template <class T>
constexpr std::size_t dtype_index() noexcept {
  const auto is_wanted = []<class U>(std::type_identity<U>) { return std::is_same_v<T, U>; };
  std::size_t index = 0;
  while (index < dtype_names.size() && !visit_dtype(static_cast<dtype>(index), is_wanted)) {
    ++index;
  }
  return index;
}

}  // namespace detail

/// A C++ type that a tensor can hold.
template <class T>
concept element_type = detail::dtype_index<std::remove_const_t<T>>() < detail::dtype_names.size();

template <element_type T>
inline constexpr dtype dtype_of = static_cast<dtype>(detail::dtype_index<std::remove_const_t<T>>());

constexpr std::string_view to_string(dtype type) noexcept {
  return detail::dtype_names[static_cast<std::size_t>(type)];
}

constexpr std::size_t size_of(dtype type) noexcept {
  return detail::visit_dtype(type, []<class T>(std::type_identity<T>) { return sizeof(T); });
}

constexpr bool is_floating(dtype type) noexcept { return type <= dtype::bfloat16; }

namespace detail {

/// The narrowest type that holds `codes`.
constexpr dtype storage_for(code_range codes) noexcept {
  const int bits = codes.bits();
  if (bits <= 8) return codes.is_signed() ? dtype::int8 : dtype::uint8;
  if (bits <= 16) return codes.is_signed() ? dtype::int16 : dtype::uint16;
  return bits <= 32 && codes.is_signed() ? dtype::int32 : dtype::int64;
}

/// Calls `action(Q{})` with the full-width quantized type that `type`, an 8- or 16-bit integer, stores.
template <class Action>
constexpr decltype(auto) visit_quantized(dtype type, Action&& action) {
  switch (type) {
    case dtype::int8: return action(qint<8>{});
    case dtype::uint8: return action(quint<8>{});
    case dtype::int16: return action(qint<16>{});
    default: return action(quint<16>{});
  }
}

}  // namespace detail
}  // namespace requant

// ---- requant/core/config.hpp ----
// The library's version, and the few macros that every layer uses.

#include <cassert>

#define REQUANT_VERSION "0.2.0"

/// A precondition of a kernel. Kernels never throw: their callers check what comes from files and users.
#define REQUANT_ASSERT(...) assert((__VA_ARGS__))

#ifdef __GNUC__
#define REQUANT_PRAGMA(text) _Pragma(#text)
#define REQUANT_ALWAYS_INLINE [[gnu::always_inline]] inline
#define REQUANT_NOINLINE [[gnu::noinline]]
#define REQUANT_FLATTEN [[gnu::flatten]]
#define REQUANT_COLD [[gnu::cold]]
#define REQUANT_UNROLL(count) REQUANT_PRAGMA(GCC unroll count)
#else
#ifdef _MSC_VER
#define REQUANT_ALWAYS_INLINE __forceinline
#else
#define REQUANT_ALWAYS_INLINE inline
#endif
#define REQUANT_NOINLINE
#define REQUANT_FLATTEN
#define REQUANT_COLD
#define REQUANT_UNROLL(count)
#endif

// A header `name.hpp` declares, and `name.ipp` defines. The definitions are left out of a file that is compiled with
// REQUANT_SEPARATE_COMPILATION, but for the one file of the program that also defines REQUANT_IMPLEMENTATION.
#if defined(REQUANT_IMPLEMENTATION) && !defined(REQUANT_SEPARATE_COMPILATION)
#define REQUANT_SEPARATE_COMPILATION
#endif
#if defined(REQUANT_IMPLEMENTATION) || !defined(REQUANT_SEPARATE_COMPILATION)
#define REQUANT_WITH_DEFINITIONS
#endif

/// Stands for `inline`. A compiler instantiates all that an inline function uses, even if nothing calls it. With this
/// the function is a template of no arguments, and costs little until it is called. The classes that it names are
/// still instantiated, so a function takes a heavy one, such as a JSON value, as a template argument instead.
#define REQUANT_LAZY template <class...>

// REQUANT_API marks the declaration and the definition of a function that is defined in an .ipp file. A virtual or
// special member cannot be a template, so its definition has REQUANT_API_MEMBER, and its declaration no mark.
#ifdef REQUANT_SEPARATE_COMPILATION
#define REQUANT_API
#define REQUANT_API_MEMBER
#else
#define REQUANT_API REQUANT_LAZY
#define REQUANT_API_MEMBER inline
#endif

// The vector code that the compiler's flags allow, where no one macro says so on every compiler.
#if defined(__wasm_simd128__)
#define REQUANT_WASM_SIMD
#elif defined(__SSE2__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define REQUANT_X86
#endif
#if defined(REQUANT_X86) && defined(__AVX2__)
#define REQUANT_AVX2
#endif
#if defined(__AVXVNNI__) && defined(__AVX2__)
#define REQUANT_AVX_VNNI
#endif
#if defined(__AVX512BW__) && defined(__AVX512CD__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define REQUANT_AVX512
#endif
#if defined(__AVX512VNNI__) && defined(__AVX512VL__)
#define REQUANT_AVX512_VNNI
#endif
#if defined(__aarch64__) && defined(__ARM_NEON)
#define REQUANT_NEON
#endif
#if defined(REQUANT_NEON) && defined(__ARM_FEATURE_DOTPROD)
#define REQUANT_NEON_DOT
#endif
#if defined(REQUANT_NEON) && defined(__ARM_FEATURE_MATMUL_INT8)
#define REQUANT_NEON_I8MM
#endif
#if defined(__ARM_FEATURE_SIMD32) && __ARM_ARCH_PROFILE == 'M' && defined(__GNUC__) && !defined(__ARM_BIG_ENDIAN)
#define REQUANT_ARM_DSP
#endif
#if defined(REQUANT_ARM_DSP) && defined(__ARM_FEATURE_MVE)
#define REQUANT_HELIUM
#endif

/// Names the inline namespace of all code whose meaning depends on the compiler's instruction-set flags, so that
/// each name has one definition. Other inline functions are still shared, so a program must not mix those flags.
#if defined(REQUANT_WASM_SIMD)
#define REQUANT_TARGET for_wasm_simd
#elif defined(REQUANT_AVX512) && defined(REQUANT_AVX512_VNNI)
#define REQUANT_TARGET for_avx512_vnni
#elif defined(REQUANT_AVX512)
#define REQUANT_TARGET for_avx512_bw
#elif defined(REQUANT_AVX512_VNNI)
#define REQUANT_TARGET for_avx512_vl_vnni
#elif defined(__AVX512F__)
#define REQUANT_TARGET for_avx512
#elif defined(REQUANT_AVX_VNNI)
#define REQUANT_TARGET for_avx_vnni
#elif defined(__AVX2__) && defined(__FMA__)
#define REQUANT_TARGET for_avx2_fma
#elif defined(__AVX2__)
#define REQUANT_TARGET for_avx2
#elif defined(__AVX__)
#define REQUANT_TARGET for_avx
#elif defined(__SSE4_1__)
#define REQUANT_TARGET for_sse4
#elif defined(__SSSE3__)
#define REQUANT_TARGET for_ssse3
#elif defined(REQUANT_X86)
#define REQUANT_TARGET for_sse2
#elif defined(REQUANT_NEON_I8MM)
#define REQUANT_TARGET for_neon_i8mm
#elif defined(REQUANT_NEON_DOT)
#define REQUANT_TARGET for_neon_dot
#elif defined(REQUANT_NEON)
#define REQUANT_TARGET for_neon
#elif defined(REQUANT_HELIUM)
#define REQUANT_TARGET for_helium
#elif defined(REQUANT_ARM_DSP)
#define REQUANT_TARGET for_arm_dsp
#else
#define REQUANT_TARGET for_scalar
#endif

// ---- requant/core/packed.hpp ----
// Codes of any width as a stream of bits: two's complement, the first code in the low bits of the first byte. At 2 and
// 4 bits that is the layout of ONNX.

#include <cstddef>
#include <cstdint>
#include <span>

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

// ---- requant/core/function_ref.hpp ----

#include <type_traits>
#include <utility>

namespace requant {

template <class Signature>
class function_ref;

/// A reference to a callable, which it neither owns nor copies: passing one never allocates.
template <class Result, class... Arguments>
class function_ref<Result(Arguments...)> {
 public:
  template <class Callable>
    requires(!std::is_same_v<Callable, function_ref>) && requires(const Callable& callable, Arguments&&... arguments) {
      static_cast<Result>(callable(static_cast<Arguments&&>(arguments)...));
    }
  function_ref(const Callable& callable) noexcept : callable_(&callable), call_(&call<Callable>) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, std::forward<Arguments>(arguments)...); }

 private:
  template <class Callable>
  static Result call(const void* callable, Arguments... arguments) {
    return (*static_cast<const Callable*>(callable))(std::forward<Arguments>(arguments)...);
  }

  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace requant

// ---- requant/kernels/code_operands.hpp ----
// How kernels are told where codes lie, and what they stand for.

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace requant::detail {

/// code = clamp(value + zero_point) to `codes`, which a fused activation may have narrowed.
struct output_codes {
  std::int32_t zero_point = 0;
  code_range codes;

  template <class T>
  constexpr T encode(std::int64_t value) const noexcept {
    return static_cast<T>(codes.clamp(value + zero_point));
  }
};

/// 8- or 16-bit codes whose type is known at run time.
template <class Byte>
struct basic_code_pointer {
  dtype type;
  Byte* bytes;

  basic_code_pointer operator+(std::size_t count) const noexcept { return {type, bytes + count * size_of(type)}; }

  template <class T>
  auto* as() const noexcept {
    return reinterpret_cast<std::conditional_t<std::is_const_v<Byte>, const T, T>*>(bytes);
  }
};

using code_source = basic_code_pointer<const std::byte>;
using code_target = basic_code_pointer<std::byte>;

template <class T>
code_source source_of(std::span<const T> codes) noexcept {
  return {dtype_of<T>, std::as_bytes(codes).data()};
}

template <class T>
code_target target_of(std::span<T> codes) noexcept {
  return {dtype_of<T>, std::as_writable_bytes(codes).data()};
}

/// The zero points of two operands, and the codes of their result.
struct binary_codes {
  std::int32_t a_zero = 0;
  std::int32_t b_zero = 0;
  output_codes y;
};

/// Replaces `a` with results on the output's scale, and may overwrite `b`.
using block_combiner = function_ref<void(std::span<std::int32_t> a, std::span<std::int32_t> b)>;

}  // namespace requant::detail

// ---- requant/core/arithmetic_kind.hpp ----

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant {

/// Names, at run time, one of the policy types of `quant/arithmetic.hpp`. The numbers are part of the `.rq` format.
enum class arithmetic_kind : std::uint8_t {
  exact = 0,
  tflite = 1,
  onnx = 2,
  tosa = 3,
  tosa_double_round = 4,
  tosa_16 = 5,
  compass = 6,
  ethos_u = 7,
  ethos_u_natural = 8,
  ethos_u_truncate = 9,
  akida = 10,
};

namespace detail {

inline constexpr auto arithmetic_names =
    std::to_array<std::string_view>({"exact", "tflite", "onnx", "tosa", "tosa-double-round", "tosa-16", "compass",
                                     "ethos-u", "ethos-u-natural", "ethos-u-truncate", "akida"});

}  // namespace detail

constexpr std::string_view to_string(arithmetic_kind kind) noexcept {
  return detail::arithmetic_names[static_cast<std::size_t>(kind)];
}

}  // namespace requant

// ---- requant/core/fixed_point.hpp ----
// Real factors as an integer and a shift, and the integer helpers that kernels share.

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>

namespace requant {
namespace detail {

/// The nearest integer, ties to even. Saturates at +-2^62; NaN gives 0.
constexpr std::int64_t round_half_even(double value) noexcept {
  constexpr std::int64_t limit = std::int64_t{1} << 62;
  if (!(value < static_cast<double>(limit))) return value > 0 ? limit : 0;
  if (value <= -static_cast<double>(limit)) return -limit;
  const auto whole = static_cast<std::int64_t>(value);
  const double fraction = value - static_cast<double>(whole);
  // No branch, since it would go either way by chance. The number just below a half makes an odd one round its ties
  // away.
  constexpr std::array<double, 2> greatest_kept{0.5, 0x1.fffffffffffffp-2};
  const double kept = greatest_kept[static_cast<std::size_t>(whole & 1)];
  return whole + static_cast<int>(fraction > kept) - static_cast<int>(fraction < -kept);
}

/// floor(log2 |value|) of a normal double.
constexpr int floor_log2(double value) noexcept {
  return static_cast<int>((std::bit_cast<std::uint64_t>(value) >> 52) & 0x7FF) - 1023;
}

/// value / 2^shift for a shift in [0, 62], ties towards +infinity.
constexpr std::int64_t shift_right_rounded(std::int64_t value, int shift) noexcept {
  return shift == 0 ? value : ((value >> (shift - 1)) + 1) >> 1;
}

/// a * b modulo 2^32, for products that fit unless an element lies outside its codes.
constexpr std::int32_t wrapping_product(std::int32_t a, std::int32_t b) noexcept {
  return static_cast<std::int32_t>(static_cast<std::uint32_t>(a) * static_cast<std::uint32_t>(b));
}

/// numerator / denominator for a positive denominator, ties away from zero.
constexpr std::int64_t divide_rounded(std::int64_t numerator, std::int64_t denominator) noexcept {
  return (numerator + (numerator < 0 ? -denominator : denominator) / 2) / denominator;
}

template <std::integral T>
constexpr T ceil_div(T count, std::type_identity_t<T> group) noexcept {
  return (count + group - 1) / group;
}

template <std::integral T>
constexpr T round_up(T count, std::type_identity_t<T> group) noexcept {
  return ceil_div(count, group) * group;
}

}  // namespace detail

/// The real number mantissa / 2^shift. An arithmetic decides how one is chosen and how its products round.
struct multiplier {
  std::int32_t mantissa = 0;
  std::int32_t shift = 0;

  /// The multiplier nearest to `ratio` whose mantissa has `bits` bits beside its sign, and whose shift is in
  /// [-31, 94]: outside that, every product with a 64-bit sum is zero or saturates.
  static constexpr multiplier nearest(double ratio, int bits = 31) noexcept {
    const std::int64_t limit = std::int64_t{1} << bits;
    int shift = bits - 1 - detail::floor_log2(ratio);
    if (shift > 94) return {0, 62};
    if (shift <= -31) return {static_cast<std::int32_t>(ratio < 0 ? 1 - limit : limit - 1), -31};
    std::int64_t mantissa = detail::round_half_even(ratio * detail::power_of_two(shift));
    if (mantissa == limit || mantissa == -limit) {
      mantissa /= 2;
      --shift;
    }
    return {static_cast<std::int32_t>(mantissa), shift};
  }

  constexpr double value() const noexcept { return mantissa * detail::power_of_two(-shift); }

  friend constexpr bool operator==(const multiplier&, const multiplier&) = default;
};

}  // namespace requant

// ---- requant/quant/arithmetic_multipliers.hpp ----
// How each target turns a real ratio into a mantissa and a shift. Nothing here calls libm or can be fused, so every
// machine derives the same multipliers.

#include <algorithm>
#include <cstdint>

namespace requant::detail {

/// `multiplier::nearest`, but with ties away from zero, as `frexp` followed by `round` gives.
constexpr multiplier normalised_multiplier(double ratio, int bits) noexcept {
  multiplier result = multiplier::nearest(ratio, bits);
  const double remainder = ratio * power_of_two(result.shift) - result.mantissa;
  const bool has_room = result.shift > -31;  // an even mantissa is never the largest, unless it has saturated
  if (has_room && remainder == (ratio < 0 ? -0.5 : 0.5)) result.mantissa += ratio < 0 ? -1 : 1;
  return result;
}

/// A 31-bit mantissa, or zero if the shift would pass `max_shift`.
constexpr multiplier flushed_multiplier(double ratio, int max_shift) noexcept {
  const multiplier result = normalised_multiplier(ratio, 31);
  return result.shift > max_shift ? multiplier{0, 31} : result;
}

/// The top 15 bits of a 31-bit mantissa, rounded but not renormalised: what TensorFlow Lite applies to 64-bit sums.
constexpr multiplier reduced_multiplier(multiplier full) noexcept {
  const std::int64_t mantissa = std::min<std::int64_t>(shift_right_rounded(full.mantissa, 16), 0x7FFF);
  return {static_cast<std::int32_t>(mantissa), full.shift - 16};
}

/// TOSA's shifts end at 62: beyond that the mantissa gives up its low bits.
constexpr multiplier tosa_multiplier(double ratio, int bits) noexcept {
  const multiplier result = normalised_multiplier(ratio, bits);
  if (result.shift <= 62) return result;
  return {result.mantissa >> std::min<std::int32_t>(result.shift - 62, 31), 62};
}

/// The float nearest to `ratio`, exactly.
constexpr multiplier float_multiplier(double ratio) noexcept { return multiplier::nearest(ratio, 24); }

/// floor(log2(value)) as float arithmetic gives it: the logarithm of a number just below 2^k rounds to k.
constexpr int floor_log2_in_float(float value) noexcept {
  constexpr double ln_2 = 0.693147180559945309;
  const int above = floor_log2(value) + 1;
  const double shortfall = (1 - value / power_of_two(above)) / ln_2;
  return static_cast<float>(above - shortfall) == static_cast<float>(above) ? above : above - 1;
}

/// An unsigned mantissa of `bits` bits and a shift of at most 31, derived in float. One is 1 / 2^0.
constexpr multiplier compass_multiplier(double ratio, int bits) noexcept {
  if (ratio != ratio) return {};  // the reciprocals of extreme scales overflow
  const auto magnitude = static_cast<float>(std::clamp(ratio < 0 ? -ratio : ratio, 0x1p-64, 0x1p31));
  const int shift = std::min(31, floor_log2_in_float(static_cast<float>((1 << bits) - 1) / magnitude));
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): this is the target's rounding
  const auto mantissa = static_cast<std::int32_t>(magnitude * static_cast<float>(power_of_two(shift)) + 0.5F);
  const std::int32_t sign = ratio < 0 ? -1 : 1;
  if (shift >= 0 && mantissa == std::int64_t{1} << shift) return {sign, 0};
  return {sign * mantissa, shift};
}

/// An unsigned 8-bit mantissa that saturates rather than renormalises, and a shift in [-31, 32].
constexpr multiplier akida_multiplier(double ratio) noexcept {
  if (ratio == 0) return {0, 8};
  const int shift = std::clamp(7 - floor_log2(ratio), -31, 32);
  const std::int64_t mantissa = std::clamp<std::int64_t>(round_half_even(ratio * power_of_two(shift)), -255, 255);
  return {static_cast<std::int32_t>(mantissa), shift};
}

}  // namespace requant::detail

// ---- requant/quant/rounding.hpp ----
// The ways in which the product of a sum and a multiplier is rounded, in scalar form.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>

namespace requant {

/// How sum * mantissa / 2^shift becomes an integer. Several arithmetics share each of these.
enum class rounding : std::uint8_t {
  ties_up,      ///< to nearest, ties towards +infinity
  ties_even,    ///< to nearest, ties to even
  toward_zero,  ///< drops the fraction
  twice,        ///< 31 bits of the shift with ties towards +infinity, then the rest with ties away from zero
  float32,      ///< the sum, the multiplier and their product are each rounded to float; then ties to even
};

namespace detail {

template <rounding Mode>
using rounding_constant = std::integral_constant<rounding, Mode>;

/// Calls `action(rounding_constant<mode>{})`.
template <class Action>
constexpr decltype(auto) visit_rounding(rounding mode, Action&& action) {
  switch (mode) {
    case rounding::ties_even: return action(rounding_constant<rounding::ties_even>{});
    case rounding::toward_zero: return action(rounding_constant<rounding::toward_zero>{});
    case rounding::twice: return action(rounding_constant<rounding::twice>{});
    case rounding::float32: return action(rounding_constant<rounding::float32>{});
    case rounding::ties_up: break;
  }
  return action(rounding_constant<rounding::ties_up>{});
}

/// How many bits `value` needs beside its sign.
constexpr int magnitude_bits(std::int64_t value) noexcept {
  return 64 - std::countl_zero(static_cast<std::uint64_t>(value < 0 ? ~value : value));
}

/// product / 2^shift for |product| < 2^62. `first_shift` is the part of the shift that `twice` rounds first.
constexpr std::int32_t round_product(std::int64_t product, int shift, rounding mode, int first_shift = 31) noexcept {
  if (shift > 62) return 0;
  if (shift <= 0) return saturate<qint<32>>(saturate<qint<32>>(product) * (std::int64_t{1} << std::min(-shift, 31)));

  // Every rounding is floor((product + nudge) / 2^shift) for some nudge.
  const std::int64_t half = std::int64_t{1} << (shift - 1);
  std::int64_t nudge = half;
  if (mode == rounding::ties_even) {
    nudge = half - 1 + ((product >> shift) & 1);
  } else if (mode == rounding::toward_zero) {
    nudge = product < 0 ? 2 * half - 1 : 0;
  } else if (mode == rounding::twice && shift > first_shift) {
    const std::int64_t first_half = std::int64_t{1} << (first_shift - 1);
    nudge = product < 0 ? half - first_half : half + first_half;
  }
  return saturate<qint<32>>((product + nudge) >> shift);
}

/// Rescales a sum whose product with the mantissa has more than 60 bits. The product's 24 lowest bits can matter only
/// by being zero or not, so they are gathered into one.
constexpr std::int32_t round_long_product(std::int64_t sum, multiplier scale, rounding mode) noexcept {
  constexpr int dropped = 24;
  constexpr std::int64_t dropped_mask = (std::int64_t{1} << dropped) - 1;
  const std::int64_t low = (sum & dropped_mask) * scale.mantissa;
  const std::int64_t kept = (sum >> dropped) * scale.mantissa + (low >> dropped);
  const std::int64_t sticky = (low & dropped_mask) != 0 ? 1 : 0;
  return round_product(kept | sticky, scale.shift - dropped, mode, 31 - dropped);
}

/// sum * scale, rounded as `mode` says and saturated to 32 bits. The sum has at most 54 bits.
REQUANT_ALWAYS_INLINE constexpr std::int32_t rescale(std::int64_t sum, multiplier scale, rounding mode) noexcept {
  if (mode == rounding::float32) {
    const float product = static_cast<float>(sum) * static_cast<float>(scale.value());
    return saturate<qint<32>>(round_half_even(product));
  }
  if (qint<32>::codes.contains(sum) || magnitude_bits(sum) + magnitude_bits(scale.mantissa) < 62) {
    return round_product(sum * scale.mantissa, scale.shift, mode);
  }
  return round_long_product(sum, scale, mode);
}

}  // namespace detail
}  // namespace requant

// ---- requant/quant/affine.hpp ----
// The map between real numbers and integer codes.

#include <cstdint>

namespace requant {

/// An interval of real numbers, such as calibration finds.
struct real_range {
  float min = 0;
  float max = 0;

  friend constexpr bool operator==(const real_range&, const real_range&) = default;
};

/// real = scale * (code - zero_point)
struct affine {
  float scale = 1;
  std::int32_t zero_point = 0;

  /// clamp(round(real / scale) + zero_point), ties to even. NaN gives the zero point.
  constexpr std::int64_t quantize(double real, code_range codes) const noexcept {
    return codes.clamp(detail::round_half_even(real / scale) + zero_point);
  }

  constexpr double dequantize(std::int64_t code) const noexcept {
    return static_cast<double>(code - zero_point) * scale;
  }

  friend constexpr bool operator==(const affine&, const affine&) = default;
};

}  // namespace requant

// ---- requant/quant/scheme.hpp ----
// Schemes: how a range of real numbers becomes a scale and a zero point.

#include <algorithm>
#include <cstdint>

namespace requant {

enum class symmetry : std::uint8_t {
  asymmetric,  ///< the range fills the codes, and the zero point falls where it must
  restricted,  ///< zero point 0, and signed codes leave out the lowest: -127 to 127
  full_range,  ///< zero point 0, and signed codes include the lowest: -128 to 127
};

enum class granularity : std::uint8_t {
  per_tensor,
  per_channel,  ///< a scale for each output channel
  per_block,    ///< a scale for each run of `block_size` weights within an output channel
};

/// A way to quantize one kind of tensor. Weights and activations each have their own.
struct scheme {
  int bits = 8;
  bool is_signed = true;
  symmetry balance = symmetry::restricted;
  granularity scales = granularity::per_tensor;
  int block_size = 0;
  bool power_of_two = false;  ///< rounds each scale up to a power of two

  constexpr code_range codes() const noexcept {
    code_range range = code_range::of_width(bits, is_signed);
    if (is_signed && balance == symmetry::restricted) range.min = -range.max;
    return range;
  }

  /// The finest map whose codes cover `range` and hold zero exactly. An empty range gets a scale of 1.
  constexpr affine fit(real_range range) const noexcept {
    constexpr double smallest_scale = 1e-30;  // keeps scales normal floats, and their ratios normal doubles
    const code_range held = codes();
    const double low = std::min(range.min, 0.0F);
    const double high = std::max(range.max, 0.0F);
    double span = high - low;
    if (balance != symmetry::asymmetric) span = is_signed ? 2 * std::max(-low, high) : high;

    double scale = span > 0 ? std::max(span / static_cast<double>(held.max - held.min), smallest_scale) : 1;
    if (const double below = detail::power_of_two(detail::floor_log2(scale)); power_of_two && below < scale) {
      scale = 2 * below;
    }
    if (balance != symmetry::asymmetric) return {static_cast<float>(scale), 0};
    const std::int64_t zero_point = held.clamp(held.min + detail::round_half_even(-low / scale));
    return {static_cast<float>(scale), static_cast<std::int32_t>(zero_point)};
  }

  friend constexpr bool operator==(const scheme&, const scheme&) = default;
};

}  // namespace requant

// ---- requant/quant/arithmetic.hpp ----
// Arithmetics: policy types that say how a sum is brought to an output's scale. All but `exact` give a target's bits.

#include <concepts>
#include <cstdint>

namespace requant {

/// What every arithmetic provides:
/// - `rounds`, which is all that a kernel needs to know of it;
/// - `from_ratio(r)`, the multiplier that stands for r;
/// - `from_scales(x, w, y)`, the multiplier for x * w / y, computed in the target's own order and precision;
/// - `rescale(sum, multiplier)` for sums of up to 48 bits, saturating to 32;
/// - `wide`, the arithmetic that the target uses for weighted sums of activations that have more than 8 bits;
/// - `weights` and `activations`, the schemes that the target expects at 8 bits.
template <class A>
concept arithmetic_policy = requires(double ratio, float scale, std::int64_t sum, multiplier factor) {
  { A::rounds } -> std::convertible_to<rounding>;
  { A::from_ratio(ratio) } -> std::same_as<multiplier>;
  { A::from_scales(scale, scale, scale) } -> std::same_as<multiplier>;
  { A::rescale(sum, factor) } -> std::same_as<std::int32_t>;
  { A::weights } -> std::convertible_to<scheme>;
  { A::activations } -> std::convertible_to<scheme>;
  typename A::wide;
};

namespace detail {

/// The members that most arithmetics share. `Self` adds `from_ratio`, and hides whatever else differs.
template <class Self, rounding Mode>
struct basic_arithmetic {
  using wide = Self;
  static constexpr rounding rounds = Mode;
  static constexpr scheme weights{.scales = granularity::per_channel};
  static constexpr scheme activations{.balance = symmetry::asymmetric};

  static constexpr multiplier from_scales(float input, float weight, float output) noexcept {
    return Self::from_ratio(static_cast<double>(input) * weight / output);
  }

  static constexpr std::int32_t rescale(std::int64_t sum, multiplier scale) noexcept {
    return detail::rescale(sum, scale, Mode);
  }
};

/// TensorFlow Lite and Ethos-U apply only 15 bits of a mantissa to 64-bit sums, and round once.
template <rounding Mode, int MaxShift>
struct reduced_arithmetic : basic_arithmetic<reduced_arithmetic<Mode, MaxShift>, Mode> {
  static constexpr multiplier from_ratio(double ratio) noexcept {
    return reduced_multiplier(flushed_multiplier(ratio, MaxShift));
  }
};

template <rounding Mode>
struct basic_ethos_u : basic_arithmetic<basic_ethos_u<Mode>, Mode> {
  using wide = reduced_arithmetic<Mode == rounding::twice ? rounding::ties_up : Mode, 63>;

  static constexpr multiplier from_ratio(double ratio) noexcept { return flushed_multiplier(ratio, 63); }
};

template <int Bits, rounding Mode>
struct basic_tosa : basic_arithmetic<basic_tosa<Bits, Mode>, Mode> {
  using wide = basic_tosa<15, rounding::ties_up>;  // 48-bit sums take only the 16-bit multiplier

  static constexpr multiplier from_ratio(double ratio) noexcept { return tosa_multiplier(ratio, Bits); }
};

template <int Bits>
struct basic_compass : basic_arithmetic<basic_compass<Bits>, rounding::ties_even> {
  using wide = basic_compass<15>;

  static constexpr multiplier from_ratio(double ratio) noexcept { return compass_multiplier(ratio, Bits); }

  /// Compass holds the reciprocals of scales.
  static constexpr multiplier from_scales(float input, float weight, float output) noexcept {
    return from_ratio((1 / output) / ((1 / input) * (1 / weight)));
  }
};

}  // namespace detail

namespace arithmetic {

/// The default: a 31-bit mantissa and one rounding, ties towards +infinity.
struct exact : detail::basic_arithmetic<exact, rounding::ties_up> {
  static constexpr scheme activations{.is_signed = false, .balance = symmetry::asymmetric};

  static constexpr multiplier from_ratio(double ratio) noexcept { return multiplier::nearest(ratio); }
};

/// The reference kernels of TensorFlow Lite (LiteRT), and gemmlowp: a 31-bit mantissa and two roundings.
struct tflite : detail::basic_arithmetic<tflite, rounding::twice> {
  using wide = detail::reduced_arithmetic<rounding::ties_up, 62>;

  static constexpr multiplier from_ratio(double ratio) noexcept { return detail::flushed_multiplier(ratio, 62); }
};

/// ONNX Runtime: the rescale is a float multiplication, ties to even.
struct onnx : detail::basic_arithmetic<onnx, rounding::float32> {
  static constexpr scheme activations = exact::activations;

  static constexpr multiplier from_ratio(double ratio) noexcept { return detail::float_multiplier(ratio); }

  static constexpr multiplier from_scales(float input, float weight, float output) noexcept {
    return from_ratio(input * weight / output);
  }
};

/// TOSA's RESCALE: a 32-bit multiplier with SINGLE_ROUND or with DOUBLE_ROUND, or a 16-bit multiplier.
using tosa = detail::basic_tosa<31, rounding::ties_up>;
using tosa_double_round = detail::basic_tosa<31, rounding::twice>;
using tosa_16 = detail::basic_tosa<15, rounding::ties_up>;

/// Arm China's Compass: an 8-bit mantissa, ties to even.
using compass = detail::basic_compass<8>;

/// Arm's Ethos-U, in its rounding modes TFL, NATURAL and TRUNCATE.
using ethos_u = detail::basic_ethos_u<rounding::twice>;
using ethos_u_natural = detail::basic_ethos_u<rounding::ties_up>;
using ethos_u_truncate = detail::basic_ethos_u<rounding::toward_zero>;

/// BrainChip's Akida: an 8-bit mantissa, ties towards +infinity, and signed symmetric activations.
struct akida : detail::basic_arithmetic<akida, rounding::ties_up> {
  static constexpr scheme activations{.balance = symmetry::restricted};

  static constexpr multiplier from_ratio(double ratio) noexcept { return detail::akida_multiplier(ratio); }
};

}  // namespace arithmetic

namespace detail {

/// Calls `action(A{})` with the arithmetic named `kind`.
template <class Action>
constexpr decltype(auto) visit_arithmetic(arithmetic_kind kind, Action&& action) {
  switch (kind) {
    case arithmetic_kind::tflite: return action(arithmetic::tflite{});
    case arithmetic_kind::onnx: return action(arithmetic::onnx{});
    case arithmetic_kind::tosa: return action(arithmetic::tosa{});
    case arithmetic_kind::tosa_double_round: return action(arithmetic::tosa_double_round{});
    case arithmetic_kind::tosa_16: return action(arithmetic::tosa_16{});
    case arithmetic_kind::compass: return action(arithmetic::compass{});
    case arithmetic_kind::ethos_u: return action(arithmetic::ethos_u{});
    case arithmetic_kind::ethos_u_natural: return action(arithmetic::ethos_u_natural{});
    case arithmetic_kind::ethos_u_truncate: return action(arithmetic::ethos_u_truncate{});
    case arithmetic_kind::akida: return action(arithmetic::akida{});
    case arithmetic_kind::exact: break;
  }
  return action(arithmetic::exact{});
}

/// An arithmetic as a value, so that operators derive their multipliers without being templates on it.
struct arithmetic_rules {
  rounding rounds;
  multiplier (*from_ratio)(double ratio) noexcept;
  multiplier (*from_scales)(float input, float weight, float output) noexcept;
  scheme weights;
  scheme activations;

  template <arithmetic_policy A>
  static constexpr arithmetic_rules of() noexcept {
    return {A::rounds, &A::from_ratio, &A::from_scales, A::weights, A::activations};
  }
};

/// The rules of `kind`. A layer with weights passes the width of its input, and gets the `wide` form above 8 bits.
constexpr arithmetic_rules rules_of(arithmetic_kind kind, int input_bits = 8) noexcept {
  return visit_arithmetic(kind, [&]<class A>(A) {
    return input_bits > 8 ? arithmetic_rules::of<typename A::wide>() : arithmetic_rules::of<A>();
  });
}

}  // namespace detail
}  // namespace requant

// ---- requant/quant/encoding.hpp ----
// All that a kernel needs to know of a tensor with one scale.

namespace requant {
namespace detail {

/// A template, so that the default of `codes` is compiled only where somebody leaves them out.
template <class Codes>
struct basic_encoding {
  affine map;
  Codes codes = left_out();

  friend constexpr bool operator==(const basic_encoding&, const basic_encoding&) = default;

 private:
  static constexpr auto left_out() noexcept {
    static_assert(sizeof(Codes) == 0, "an encoding needs its codes, as in encoding{map, qint<8>::codes}");
    return Codes{};
  }
};

}  // namespace detail

/// The codes that a tensor may hold, and the real numbers that they stand for: `{map, codes}`.
using encoding = detail::basic_encoding<code_range>;

}  // namespace requant

// ---- requant/quant/elementwise_recipes.hpp ----
// How each arithmetic adds and multiplies two tensors whose scales differ.

#include <algorithm>
#include <cstdint>
#include <optional>

namespace requant::detail {

/// The largest |code - zero point|.
constexpr std::int64_t reach_of(const encoding& x) noexcept {
  return std::max(x.codes.max - x.map.zero_point, x.map.zero_point - x.codes.min);
}

constexpr bool fits_int16(const encoding& x) noexcept {
  return x.codes.min - x.map.zero_point >= -32768 && x.codes.max - x.map.zero_point <= 32767;
}

/// What is done with two operands once they share a scale.
enum class combination : std::uint8_t { sum, difference, maximum, minimum };

/// Brings an operand to the shared scale: weight * (code - zero_point), then rescaled if there is a multiplier.
struct alignment {
  std::int32_t weight = 1;
  std::optional<multiplier> scale{};
};

/// y = rescale(combine(align(a), align(b)), scale). Nothing before the last step leaves 32 bits.
struct sum_recipe {
  alignment a{};
  alignment b{};
  multiplier scale{};
  rounding rounds = rounding::ties_up;

  /// Whether the last step is a plain shift of two 15-bit weighted terms, which one multiply-add of pairs can do.
  bool is_shifted_pair = false;
};

/// 15-bit weights and one rounding. The result is within max(a, b) / (64 y) of a step of the correctly rounded one,
/// where a, b and y are the scales, and exact if they are powers of two.
constexpr sum_recipe shifted_pair_recipe(const encoding& a, const encoding& b, const encoding& y) noexcept {
  const double ratio_a = static_cast<double>(a.map.scale) / y.map.scale;
  const double ratio_b = static_cast<double>(b.map.scale) / y.map.scale;
  const int shift = std::min<std::int32_t>(multiplier::nearest(std::max(ratio_a, ratio_b), 15).shift, 22);
  const auto weight = [&](double ratio) {
    return std::int32_t{saturate<qint<16>>(round_half_even(ratio * power_of_two(shift)))};
  };
  return {.a = {weight(ratio_a)}, .b = {weight(ratio_b)}, .scale = {1, shift}, .is_shifted_pair = shift > 0};
}

/// The shared scale is the finest at which both operands stay within 2^26.
constexpr sum_recipe finest_scale_recipe(const encoding& a, const encoding& b, const encoding& y,
                                         const arithmetic_rules& rules) noexcept {
  const auto extent = [](const encoding& x) { return static_cast<double>(reach_of(x)) * x.map.scale; };
  const double unit = y.map.scale * power_of_two(floor_log2(std::max(extent(a), extent(b)) / y.map.scale) - 25);
  return {.a = {1, multiplier::nearest(a.map.scale / unit)},
          .b = {1, multiplier::nearest(b.map.scale / unit)},
          .scale = multiplier::nearest(unit / y.map.scale),
          .rounds = rules.rounds};
}

/// TensorFlow Lite's: the shared scale is twice the larger one, with `left_shift` fraction bits.
constexpr sum_recipe twice_larger_recipe(const encoding& a, const encoding& b, const encoding& y,
                                         const arithmetic_rules& rules, int left_shift) noexcept {
  const double shared = 2.0 * std::max(a.map.scale, b.map.scale);
  return {.a = {1 << left_shift, rules.from_ratio(a.map.scale / shared)},
          .b = {1 << left_shift, rules.from_ratio(b.map.scale / shared)},
          .scale = rules.from_ratio(shared / (power_of_two(left_shift) * y.map.scale)),
          .rounds = rules.rounds};
}

/// Compass's: each operand is weighted by the other's reciprocal scale, in at most 15 bits. All of it is in float.
constexpr sum_recipe compass_sum_recipe(combination operation, const encoding& a, const encoding& b,
                                        const encoding& y) noexcept {
  const arithmetic_rules rules = rules_of(arithmetic_kind::compass, y.codes.bits());
  const float steps_a = 1 / a.map.scale;
  const float steps_b = 1 / b.map.scale;
  if (operation == combination::sum && a.map == b.map) {
    return {.scale = rules.from_ratio((1 / y.map.scale) / steps_a), .rounds = rules.rounds};
  }
  const multiplier fixed_a = compass_multiplier(steps_a, 15);
  const multiplier fixed_b = compass_multiplier(steps_b, 15);
  const double common = power_of_two(std::max(fixed_a.shift, fixed_b.shift));
  auto weight_a = static_cast<float>(fixed_b.value() * common);
  auto weight_b = static_cast<float>(fixed_a.value() * common);
  float ratio = (1 / y.map.scale) / (steps_b * steps_a) / static_cast<float>(common);
  if (const float excess = std::max(weight_a, weight_b) / 32767; excess > 1) {
    weight_a /= excess;
    weight_b /= excess;
    ratio *= excess;
  }
  return {.a = {static_cast<std::int32_t>(round_half_even(weight_a))},
          .b = {static_cast<std::int32_t>(round_half_even(weight_b))},
          .scale = rules.from_ratio(ratio),
          .rounds = rules.rounds};
}

/// The target's own recipe where it has one for these widths, and otherwise the most accurate that is as fast.
/// (ONNX Runtime adds in float, which no `sum_recipe` describes: see `kernels/add.hpp`.)
constexpr sum_recipe sum_recipe_of(combination operation, arithmetic_kind kind, const encoding& a, const encoding& b,
                                   const encoding& y) noexcept {
  const std::int64_t reach = std::max(reach_of(a), reach_of(b));
  const bool is_narrow = reach < 256 && y.codes.max - y.codes.min < 256;
  const bool is_centred = fits_int16(a) && fits_int16(b);
  const bool has_one_width = (reach_of(a) < 256) == (reach_of(b) < 256);
  // A 16-bit multiplier could not raise an operand by 20 bits within TOSA's shifts.
  const arithmetic_rules rules = rules_of(kind == arithmetic_kind::tosa_16 ? arithmetic_kind::tosa : kind);
  switch (kind) {
    case arithmetic_kind::exact:
    case arithmetic_kind::akida:
    case arithmetic_kind::onnx:
      if (is_narrow) return shifted_pair_recipe(a, b, y);
      return finest_scale_recipe(a, b, y, rules_of(arithmetic_kind::exact));
    case arithmetic_kind::compass:
      return is_centred ? compass_sum_recipe(operation, a, b, y) : finest_scale_recipe(a, b, y, rules);
    default:
      if (reach < 256) return twice_larger_recipe(a, b, y, rules, 20);
      if (is_centred && has_one_width && rules.rounds == rounding::twice)
        return twice_larger_recipe(a, b, y, rules, 15);
      return finest_scale_recipe(a, b, y, rules);
  }
}

/// The multiplier of a product of two tensors. Compass sizes it by the output.
constexpr multiplier product_multiplier(arithmetic_kind kind, const encoding& a, const encoding& b,
                                        const encoding& y) noexcept {
  const arithmetic_rules rules = rules_of(kind, kind == arithmetic_kind::compass ? y.codes.bits() : 8);
  return rules.from_scales(a.map.scale, b.map.scale, y.map.scale);
}

}  // namespace requant::detail

// ---- requant/kernels/binary_parameters.hpp ----
// The integers that the kernels of two operands need, derived once.

#include <algorithm>
#include <cstdint>
#include <optional>

namespace requant::detail {

/// a * b + c, rounded to float from a double in which the product of a float and a code is exact. That stands for a
/// fused multiply-add, and comes out the same whether or not the compiler makes one of it.
constexpr float code_multiply_add(std::int32_t code, float factor, float addend) noexcept {
  return static_cast<float>(code * static_cast<double>(factor) + addend);
}

/// ONNX Runtime's sum of raw codes, round(a * ratio_a + (b * ratio_b + offset)), as it is on CPUs with AVX2.
struct float_sum_recipe {
  float ratio_a = 0;
  float ratio_b = 0;
  float offset = 0;

  static constexpr float_sum_recipe of(const affine& a, const affine& b, const affine& y) noexcept {
    const float ratio_a = a.scale / y.scale;
    const float ratio_b = b.scale / y.scale;
    const float zeros = code_multiply_add(a.zero_point, ratio_a, static_cast<float>(b.zero_point) * ratio_b);
    return {ratio_a, ratio_b, static_cast<float>(y.zero_point) - zeros};
  }

  constexpr std::int32_t operator()(std::int32_t a, std::int32_t b) const noexcept {
    return saturate<qint<31>>(round_half_even(code_multiply_add(a, ratio_a, code_multiply_add(b, ratio_b, offset))));
  }
};

struct sum_parameters {
  sum_recipe recipe{};
  std::optional<float_sum_recipe> in_float{};
  binary_codes codes{};
  combination operation = combination::sum;
  std::int64_t a_reach = 0xFFFF;  ///< see `reach_of`
  std::int64_t b_reach = 0xFFFF;

  static constexpr sum_parameters of(combination operation, arithmetic_kind kind, const encoding& a, const encoding& b,
                                     const encoding& y) noexcept {
    if (kind == arithmetic_kind::onnx && operation == combination::sum && std::max(reach_of(a), reach_of(b)) < 256) {
      return {.in_float = float_sum_recipe::of(a.map, b.map, y.map), .codes = {0, 0, {0, y.codes}}};
    }
    return {.recipe = sum_recipe_of(operation, kind, a, b, y),
            .codes = {a.map.zero_point, b.map.zero_point, {y.map.zero_point, y.codes}},
            .operation = operation,
            .a_reach = reach_of(a),
            .b_reach = reach_of(b)};
  }
};

/// Whether it is the default arithmetic's sum or difference of operands of more than 8 bits.
constexpr bool is_plain_wide_sum(const sum_parameters& parameters) noexcept {
  const sum_recipe& recipe = parameters.recipe;
  return parameters.operation <= combination::difference && recipe.rounds == rounding::ties_up &&
         recipe.a.weight == 1 && recipe.b.weight == 1 && recipe.a.scale && recipe.b.scale;
}

/// y = encode(rescale((a - a_zero) * (b - b_zero), scale))
struct product_parameters {
  multiplier scale;
  rounding rounds = rounding::ties_up;
  binary_codes codes{};
  bool fits_int32 = true;  ///< false only if both operands have 16 bits and lie off centre

  static constexpr product_parameters of(arithmetic_kind kind, const encoding& a, const encoding& b,
                                         const encoding& y) noexcept {
    return {.scale = product_multiplier(kind, a, b, y),
            .rounds = rules_of(kind).rounds,
            .codes = {a.map.zero_point, b.map.zero_point, {y.map.zero_point, y.codes}},
            .fits_int32 = qint<32>::codes.contains(reach_of(a) * reach_of(b))};
  }
};

/// Take each side to output codes with `fraction_bits` more bits.
struct hypotenuse_parameters {
  static constexpr int fraction_bits = 10;

  multiplier a;
  multiplier b;

  static constexpr hypotenuse_parameters of(const affine& a, const affine& b, const affine& y) noexcept {
    return {multiplier::nearest(power_of_two(fraction_bits) * a.scale / y.scale),
            multiplier::nearest(power_of_two(fraction_bits) * b.scale / y.scale)};
  }
};

}  // namespace requant::detail

// ---- requant/core/isa.hpp ----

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

// ---- requant/simd/no_vectors.hpp ----
// Stands in for xsimd on a CPU for which there is no vector code, such as a Cortex-M, where xsimd does not compile.
// The vector templates are never instantiated there, so their names need only be declared.

#include <cmath>

#if !defined(REQUANT_X86) && !defined(REQUANT_NEON) && !defined(REQUANT_WASM_SIMD)

namespace requant::xsimd {

template <class T, class Arch>
class batch;

// Scalar code calls these too.
using std::exp;
using std::sqrt;
using std::tanh;

void any(const auto&...);
void fma(const auto&...);
void isnan(const auto&...);
void max(const auto&...);
void min(const auto&...);
void nearbyint(const auto&...);
void reduce_add(const auto&...);
void select(const auto&...);
void sub(const auto&...);
void to_float(const auto&...);

}  // namespace requant::xsimd

namespace requant::detail {

void load_int16(const auto&...);

}  // namespace requant::detail

#endif

// ---- requant/simd/wasm/batch.hpp ----
// Stands in for xsimd on WebAssembly, which it serves only from version 11.2, and only under Emscripten. This is the
// part of its interface that the kernels use.

#if defined(REQUANT_WASM_SIMD)

#include <wasm_simd128.h>

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace requant::xsimd {

struct simd128 {
  static constexpr bool supported() noexcept { return true; }
};

/// All ones in each lane where a comparison holds.
struct batch_bool {
  v128_t data;

  friend batch_bool operator&(batch_bool a, batch_bool b) noexcept { return {wasm_v128_and(a.data, b.data)}; }
};

template <class T, class Registers>
class batch {
  /// Sums and products of integers wrap.
  using wrapping = typename std::conditional_t<std::integral<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
  using vector [[gnu::vector_size(16)]] = T;
  using wrapping_vector [[gnu::vector_size(16)]] = wrapping;

 public:
  using value_type = T;

  static constexpr std::size_t size = sizeof(v128_t) / sizeof(T);

  batch() = default;
  batch(v128_t bits) noexcept : data_(bits) {}
  batch(T value) noexcept : batch(of(value - vector{})) {}  // a sum would lose the sign of a zero

  operator v128_t() const noexcept { return data_; }

  /// From and to the compiler's own vectors.
  static batch of(auto lanes) noexcept { return __builtin_bit_cast(v128_t, lanes); }
  vector lanes() const noexcept { return __builtin_bit_cast(vector, data_); }
  T get(std::size_t lane) const noexcept { return lanes()[lane]; }

  static batch load_unaligned(const T* source) noexcept { return wasm_v128_load(source); }
  void store_unaligned(T* target) const noexcept { wasm_v128_store(target, data_); }
  void store_aligned(T* target) const noexcept { store_unaligned(target); }

  friend batch operator+(batch a, batch b) noexcept { return of(a.wrapped() + b.wrapped()); }
  friend batch operator-(batch a, batch b) noexcept { return of(a.wrapped() - b.wrapped()); }
  friend batch operator*(batch a, batch b) noexcept { return of(a.wrapped() * b.wrapped()); }
  friend batch operator/(batch a, batch b) noexcept { return of(a.lanes() / b.lanes()); }
  friend batch operator-(batch a) noexcept { return of(-a.wrapped()); }

  friend batch operator&(batch a, batch b) noexcept { return wasm_v128_and(a, b); }
  friend batch operator|(batch a, batch b) noexcept { return wasm_v128_or(a, b); }
  friend batch operator^(batch a, batch b) noexcept { return wasm_v128_xor(a, b); }
  friend batch operator~(batch a) noexcept { return wasm_v128_not(a); }

  friend batch operator<<(batch a, int count) noexcept { return a << batch(static_cast<T>(count)); }
  friend batch operator>>(batch a, int count) noexcept { return a >> batch(static_cast<T>(count)); }
  friend batch operator<<(batch a, batch counts) noexcept { return of(a.wrapped() << counts.wrapped()); }
  friend batch operator>>(batch a, batch counts) noexcept { return of(a.lanes() >> counts.lanes()); }

  friend batch_bool operator<(batch a, batch b) noexcept { return {of(a.lanes() < b.lanes())}; }
  friend batch_bool operator==(batch a, batch b) noexcept { return {of(a.lanes() == b.lanes())}; }
  friend batch_bool operator!=(batch a, batch b) noexcept { return {of(a.lanes() != b.lanes())}; }

  batch& operator+=(batch other) noexcept { return *this = *this + other; }
  batch& operator|=(batch other) noexcept { return *this = *this | other; }

 private:
  wrapping_vector wrapped() const noexcept { return __builtin_bit_cast(wrapping_vector, data_); }

  v128_t data_;
};

using float_batch = batch<float, simd128>;

inline bool any(batch_bool holds) noexcept { return wasm_v128_any_true(holds.data); }

template <class T>
batch<T, simd128> select(batch_bool holds, batch<T, simd128> chosen, batch<T, simd128> otherwise) noexcept {
  return wasm_v128_bitselect(chosen, otherwise, holds.data);
}

template <std::integral T>
batch<T, simd128> min(batch<T, simd128> a, batch<T, simd128> b) noexcept {
  return batch<T, simd128>::of(__builtin_elementwise_min(a.lanes(), b.lanes()));
}

template <std::integral T>
batch<T, simd128> max(batch<T, simd128> a, batch<T, simd128> b) noexcept {
  return batch<T, simd128>::of(__builtin_elementwise_max(a.lanes(), b.lanes()));
}

template <class T>
  requires(sizeof(T) == 4)
T reduce_add(batch<T, simd128> a) noexcept {
  a += wasm_i32x4_shuffle(a, a, 2, 3, 0, 1);
  a += wasm_i32x4_shuffle(a, a, 1, 0, 3, 2);
  return a.get(0);
}

inline float_batch min(float_batch a, float_batch b) noexcept { return wasm_f32x4_pmin(a, b); }
inline float_batch max(float_batch a, float_batch b) noexcept { return wasm_f32x4_pmax(a, b); }
inline float_batch sub(float_batch a, float_batch b) noexcept { return a - b; }
inline float_batch sqrt(float_batch a) noexcept { return wasm_f32x4_sqrt(a); }
inline float_batch nearbyint(float_batch a) noexcept { return wasm_f32x4_nearest(a); }
inline float_batch to_float(batch<std::int32_t, simd128> a) noexcept { return wasm_f32x4_convert_i32x4(a); }
inline batch_bool isnan(float_batch a) noexcept { return {wasm_f32x4_ne(a, a)}; }

/// With two roundings.
inline float_batch fma(float_batch a, float_batch b, float_batch c) noexcept { return a * b + c; }

/// `function` of each lane in turn.
inline float_batch map_lanes(float_batch a, float (*function)(float)) noexcept {
  return wasm_f32x4_make(function(a.get(0)), function(a.get(1)), function(a.get(2)), function(a.get(3)));
}

// Scalar code calls these too.
inline float sqrt(float x) noexcept { return std::sqrt(x); }
inline float exp(float x) noexcept { return std::exp(x); }
inline float tanh(float x) noexcept { return std::tanh(x); }

inline float_batch exp(float_batch a) noexcept { return map_lanes(a, exp); }
inline float_batch tanh(float_batch a) noexcept { return map_lanes(a, tanh); }

}  // namespace requant::xsimd

#endif

// ---- requant/simd/batch.hpp ----
// Registers of lanes. This is the only header that includes xsimd.

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(REQUANT_X86) || defined(REQUANT_NEON)
// g++ 12 warns of its own AVX-512 intrinsics wherever they are inlined, as they are in Eigen (GCC bug 105593).
#if defined(__AVX512F__) && defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop
#else
#include <xsimd/xsimd.hpp>
#endif
#endif

namespace requant::detail::inline REQUANT_TARGET {

/// Instruction sets with the same registers have the same batches. So a function that deduces from a batch takes an
/// `xsimd::batch<T, Registers>`.
template <class T, class Arch>
using batch = xsimd::batch<T, typename Arch::registers>;

template <class Arch>
using int32_lanes = batch<std::int32_t, Arch>;

template <class T>
concept code_storage = std::integral<T> && sizeof(T) <= 2;

/// The same bits as other integers. It does without `xsimd::bitwise_cast`, whose arguments depend on the version.
template <std::integral To, std::integral From, class Registers>
REQUANT_ALWAYS_INLINE xsimd::batch<To, Registers> reinterpret(const xsimd::batch<From, Registers>& lanes) noexcept {
#ifdef REQUANT_X86
  return lanes.data;
#else
  return std::bit_cast<xsimd::batch<To, Registers>>(lanes);
#endif
}

template <class T, class Registers>
REQUANT_ALWAYS_INLINE T sum_lanes(const xsimd::batch<T, Registers>& lanes) noexcept {
#if defined(XSIMD_VERSION_MAJOR) && XSIMD_VERSION_MAJOR < 9
  return xsimd::hadd(lanes);
#else
  return xsimd::reduce_add(lanes);
#endif
}

/// A batch from any address.
template <class T, class Arch>
REQUANT_ALWAYS_INLINE batch<T, Arch> load_bytes(const std::byte* source) noexcept {
  return batch<T, Arch>::load_unaligned(reinterpret_cast<const T*>(source));
}

/// The four bytes at `source`, in every word.
template <class T, class Arch>
REQUANT_ALWAYS_INLINE batch<T, Arch> broadcast_word(const std::byte* source) noexcept {
  std::int32_t word = 0;
  std::memcpy(&word, source, sizeof(word));
  return reinterpret<T>(batch<std::int32_t, Arch>(word));
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/simd/vector_set.hpp ----
// What every instruction set with vectors has. A set derives from `vector_set`, and restates what differs.
//
// Its multiply-adds are static members. None mixes the 32-bit words of a batch.
//   dot_pairs(a, b):       a[2i] * b[2i] + a[2i+1] * b[2i+1], from int16 to int32, modulo 2^32.
//   dot_byte_pairs(a, b):  the same from uint8 and int8 to int16, if it fits. See `byte_products`.
//   dot_quads(a, b):       the four `quad_byte` * int8 products of each word, summed to int32.
// Kernels pass what `dot_pairs` and `dot_quads` return straight to `add_in_place`. So a set whose instruction also adds
// returns a `fusible_product` from those. The other primitives are listed in `primitives.hpp`.
//
// A set that `multiplies_by_element` needs no broadcast in a tile. Its multiply-adds also take what these return:
//   load_element<T>(p):    the word at p, as their first operand.
//   for_elements(b):       a batch, in the order in which they take it beside such a word.
// One that `multiplies_matrices` has the members that `kernels/dense/matrix_tile.hpp` calls.

#include <array>
#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

/// How a set multiplies bytes.
enum class byte_product_kind : std::uint8_t {
  none,         ///< it has neither `dot_quads` nor `dot_byte_pairs`
  int16_pairs,  ///< it has both, but each sum of two neighbouring products must fit int16
  exact_quads,  ///< it has `dot_quads`, for any values
};

/// What the dense kernels are chosen by, in hundredths of a cycle for one batch. These were fitted on AVX2, on a
/// Zen 3 core.
struct dense_costs {
  std::uint64_t pair_step = 63;         ///< a step of the tile loop on int16
  std::uint64_t quad_step = 63;         ///< and on bytes
  std::uint64_t run_widening = 0;       ///< from the int16 sums of a run of steps to int32
  std::uint64_t long_run_tile = 150;    ///< for a tile whose int32 sums live in memory
  std::uint64_t weight_byte = 12;       ///< to stream it from beyond the second-level cache
  std::uint64_t outlier = 215;          ///< a word on the sparse list of the split kernel
  std::uint64_t transposition = 250;    ///< of that kernel's inputs and sums
  std::uint64_t winograd_input = 250;   ///< to transform one point
  std::uint64_t winograd_output = 200;  ///< and to transform it back
};

template <class Registers>
struct vector_set {
  using registers = Registers;     ///< the xsimd architecture
  using quad_byte = std::uint8_t;  ///< what `dot_quads` multiplies by int8

  template <class T>
  using lanes = xsimd::batch<T, Registers>;

  static constexpr std::size_t tile_rows = 6;    ///< a tile of sums in registers has this many rows
  static constexpr std::size_t tile_panels = 1;  ///< and up to this many panels of two batches: 2 with 32 registers
  static constexpr std::size_t word_bytes = 4;   ///< the packing depth: the bytes of an operand that meet in one sum
  static constexpr byte_product_kind byte_products = byte_product_kind::none;
  static constexpr bool multiplies_by_element = false;
  static constexpr bool multiplies_matrices = false;
  static constexpr dense_costs costs{};

  /// a * b + c, with one rounding or two.
  REQUANT_ALWAYS_INLINE static lanes<float> multiply_add(lanes<float> a, lanes<float> b, lanes<float> c) noexcept {
    return xsimd::fma(a, b, c);
  }
};

/// A dot product that remembers its operands. `add_in_place` gives those to `add_products(sum, left, right)`, and the
/// compiler then drops the value.
template <class Left, class Right, class Registers>
struct fusible_product : xsimd::batch<std::int32_t, Registers> {
  Left left;
  Right right;
};

template <class Left, class Right, class Registers>
REQUANT_ALWAYS_INLINE fusible_product<Left, Right, Registers> fusible(xsimd::batch<std::int32_t, Registers> value,
                                                                      Left left, Right right) noexcept {
  return {value, left, right};
}

/// out[i] = entries[index[i]] for a table of `Size` bytes. It exists only where there is a byte shuffle.
template <std::size_t Size, class Registers>
class register_table;

template <class Registers>
class unordered_multiplier;

template <class Arch>
using word_pair = std::array<batch<std::int16_t, Arch>, 2>;

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/simd/arm/neon.hpp ----
// NEON, which every AArch64 CPU has.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#if defined(REQUANT_NEON)

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Left alone, Clang reorders the terms of a sum and broadcasts elements, which takes up to twice the instructions.
template <class Register>
REQUANT_ALWAYS_INLINE Register as_written(Register value) noexcept {
#ifdef __clang__
  asm("" : "+w"(value));
#endif
  return value;
}

/// Two or four `T` in the first word of a register, which is all that a multiplication "by element" reads.
template <class T>
struct neon_element {
  uint32x2_t words;
};

/// The first int16 of four pairs, and then the second of each.
struct unzipped_pairs {
  int16x8_t halves;
};

REQUANT_ALWAYS_INLINE xsimd::batch<std::int32_t, xsimd::neon64> add_products(
    xsimd::batch<std::int32_t, xsimd::neon64> sum, neon_element<std::int16_t> a, unzipped_pairs b) noexcept {
  const int16x4_t pair = vreinterpret_s16_u32(a.words);
  const int32x4_t half = as_written(vmlal_lane_s16(sum, vget_low_s16(b.halves), pair, 0));
  return vmlal_high_lane_s16(half, b.halves, pair, 1);
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct neon : detail::vector_set<xsimd::neon64> {
  using quad_byte = std::int8_t;

  static constexpr isa name = isa::neon;
  static constexpr std::size_t tile_panels = 2;
  static constexpr bool multiplies_by_element = true;

  /// From counts of instructions, on a Neoverse N1.
  static constexpr detail::dense_costs costs{.pair_step = 200, .winograd_input = 350, .winograd_output = 300};

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
  }

  REQUANT_ALWAYS_INLINE static auto dot_pairs(detail::neon_element<std::int16_t> a, detail::unzipped_pairs b) noexcept {
    return detail::fusible(detail::add_products(0, a, b), a, b);
  }

  /// A plain load, where one that broadcasts would also take a turn of the vector units.
  template <class T>
  REQUANT_ALWAYS_INLINE static detail::neon_element<T> load_element(const std::byte* source) noexcept {
    std::uint32_t word = 0;
    std::memcpy(&word, source, sizeof(word));
    return {detail::as_written(vcreate_u32(word))};
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int8_t> for_elements(lanes<std::int8_t> quads) noexcept { return quads; }

  REQUANT_ALWAYS_INLINE static detail::unzipped_pairs for_elements(lanes<std::int16_t> pairs) noexcept {
    static constexpr std::uint8_t order[]{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return {vreinterpretq_s16_u8(vqtbl1q_u8(vreinterpretq_u8_s16(pairs), vld1q_u8(order)))};
  }
};

}  // namespace REQUANT_TARGET

namespace detail::inline REQUANT_TARGET {

template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<neon> load_int32(const T* codes, neon) noexcept {
  std::uint64_t bytes = 0;
  std::memcpy(&bytes, codes, 4 * sizeof(T));
  if constexpr (std::is_signed_v<T>) {
    return vmovl_s16(sizeof(T) == 1 ? vget_low_s16(vmovl_s8(vcreate_s8(bytes))) : vcreate_s16(bytes));
  } else {
    const uint16x4_t words = sizeof(T) == 1 ? vget_low_u16(vmovl_u8(vcreate_u8(bytes))) : vcreate_u16(bytes);
    return vreinterpretq_s32_u32(vmovl_u16(words));
  }
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, neon> narrow(int32_lanes<neon> a, int32_lanes<neon> b) noexcept {
  static_assert(sizeof(T) == 2);
  if constexpr (std::is_signed_v<T>) {
    return vqmovn_high_s32(vqmovn_s32(a), b);
  } else {
    return vqmovun_high_s32(vqmovun_s32(a), b);
  }
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, neon> narrow(int32_lanes<neon> a, int32_lanes<neon> b, int32_lanes<neon> c,
                                            int32_lanes<neon> d) noexcept {
  static_assert(sizeof(T) == 1);
  const int16x8_t low = narrow<std::int16_t>(a, b);
  const int16x8_t high = narrow<std::int16_t>(c, d);
  if constexpr (std::is_signed_v<T>) {
    return vqmovn_high_s16(vqmovn_s16(low), high);
  } else {
    return vqmovun_high_s16(vqmovun_s16(low), high);
  }
}

template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, neon> load_int16(const T* codes, neon) noexcept {
  const uint8x8_t bytes = vld1_u8(reinterpret_cast<const std::uint8_t*>(codes));
  return std::is_signed_v<T> ? vmovl_s8(vreinterpret_s8_u8(bytes)) : vreinterpretq_s16_u16(vmovl_u8(bytes));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, neon> load_interleaved(const std::uint8_t* even, const std::uint8_t* odd,
                                                                 neon) noexcept {
  const auto load_four = [](const std::uint8_t* codes) {
    return vget_low_u8(broadcast_word<std::uint8_t, neon>(reinterpret_cast<const std::byte*>(codes)));
  };
  return vreinterpretq_s16_u16(vmovl_u8(vzip1_u8(load_four(even), load_four(odd))));
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, neon>, 4> load_columns(const Row& row, neon) noexcept {
  const auto load = [&](std::size_t i) {
    return vreinterpretq_s32_u8(vld1q_u8(reinterpret_cast<const std::uint8_t*>(row(i))));
  };
  const int32x4x2_t even_rows = vzipq_s32(load(0), load(2));
  const int32x4x2_t odd_rows = vzipq_s32(load(1), load(3));
  const int32x4x2_t low = vzipq_s32(even_rows.val[0], odd_rows.val[0]);
  const int32x4x2_t high = vzipq_s32(even_rows.val[1], odd_rows.val[1]);
  return {low.val[0], low.val[1], high.val[0], high.val[1]};
}

REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, neon>, 4> pair_bytes(batch<std::uint8_t, neon> a,
                                                                          batch<std::uint8_t, neon> b) noexcept {
  const uint8x16_t low = vzip1q_u8(a, b);
  const uint8x16_t high = vzip2q_u8(a, b);
  return {vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(low))), vreinterpretq_s16_u16(vmovl_high_u8(low)),
          vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(high))), vreinterpretq_s16_u16(vmovl_high_u8(high))};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, neon> unpair_bytes(
    const std::array<batch<std::int32_t, neon>, 4>& sums) noexcept {
  return narrow<std::uint8_t>(sums[0], sums[1], sums[2], sums[3]);
}

REQUANT_ALWAYS_INLINE word_pair<neon> join_bytes(batch<std::uint8_t, neon> low,
                                                 batch<std::uint8_t, neon> high) noexcept {
  return {vreinterpretq_s16_u8(vzip1q_u8(low, high)), vreinterpretq_s16_u8(vzip2q_u8(low, high))};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, neon> pack_bytes(const word_pair<neon>& words) noexcept {
  return vqmovun_high_s16(vqmovun_s16(words[0]), words[1]);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, neon> multiply_high(batch<std::int32_t, neon> a,
                                                              batch<std::int32_t, neon> b) noexcept {
  // Half of sqdmulh would be as short, but that saturates where both factors are -2^31.
  const int64x2_t low = vmull_s32(vget_low_s32(a), vget_low_s32(b));
  return vuzp2q_s32(vreinterpretq_s32_s64(low), vreinterpretq_s32_s64(vmull_high_s32(a, b)));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, neon> multiply_q15(batch<std::int16_t, neon> a,
                                                             batch<std::int16_t, neon> b) noexcept {
  return vqrdmulhq_s16(a, b);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, neon> round_to_int32(batch<float, neon> a) noexcept {
  return vcvtnq_s32_f32(a);
}

// xsimd's quotient and root refine an estimate, and are not correctly rounded.

REQUANT_ALWAYS_INLINE batch<float, neon> float_quotient(batch<float, neon> a, batch<float, neon> b) noexcept {
  return vdivq_f32(a, b);
}

REQUANT_ALWAYS_INLINE batch<float, neon> float_root(batch<float, neon> a) noexcept { return vsqrtq_f32(a); }

REQUANT_ALWAYS_INLINE std::uint8_t greatest_lane(batch<std::uint8_t, neon> a) noexcept { return vmaxvq_u8(a); }

REQUANT_ALWAYS_INLINE std::uint16_t greatest_lane(batch<std::uint16_t, neon> a) noexcept { return vmaxvq_u16(a); }

REQUANT_ALWAYS_INLINE std::int32_t greatest_lane(batch<std::int32_t, neon> a) noexcept { return vmaxvq_s32(a); }

template <>
class register_table<16, xsimd::neon64> {
 public:
  using bytes = batch<std::uint8_t, neon>;

  explicit register_table(const std::uint8_t* entries) noexcept : row_(vld1q_u8(entries)) {}

  /// An index past the table gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return vqtbl1q_u8(row_, index); }

 private:
  uint8x16_t row_;
};

template <>
class register_table<256, xsimd::neon64> {
 public:
  using bytes = batch<std::uint8_t, neon>;

  explicit register_table(const std::uint8_t* entries) noexcept
      : quarters_{vld1q_u8_x4(entries), vld1q_u8_x4(entries + 64), vld1q_u8_x4(entries + 128),
                  vld1q_u8_x4(entries + 192)} {}

  /// Each lookup reaches 64 entries, and leaves the lanes alone whose index lies outside them.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept {
    uint8x16_t found = vqtbl4q_u8(quarters_[0], index);
    found = vqtbx4q_u8(found, quarters_[1], vsubq_u8(index, vdupq_n_u8(64)));
    found = vqtbx4q_u8(found, quarters_[2], vsubq_u8(index, vdupq_n_u8(128)));
    return vqtbx4q_u8(found, quarters_[3], vsubq_u8(index, vdupq_n_u8(192)));
  }

 private:
  uint8x16x4_t quarters_[4];
};

}  // namespace detail::inline REQUANT_TARGET
}  // namespace requant

#endif

// ---- requant/simd/arm/neon_dot.hpp ----
// NEON with the dot products of Armv8.2.

#include <cstdint>

#if defined(REQUANT_NEON_DOT)

namespace requant {
namespace detail::inline REQUANT_TARGET {

REQUANT_ALWAYS_INLINE batch<std::int32_t, neon> add_products(batch<std::int32_t, neon> sum, batch<std::int8_t, neon> a,
                                                             batch<std::int8_t, neon> b) noexcept {
  return vdotq_s32(sum, a, b);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, neon> add_products(batch<std::int32_t, neon> sum, neon_element<std::int8_t> a,
                                                             batch<std::int8_t, neon> b) noexcept {
  return vdotq_lane_s32(sum, b, vreinterpret_s8_u32(a.words), 0);
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct neon_dot : neon {
  static constexpr isa name = isa::neon_dot;
  static constexpr auto byte_products = detail::byte_product_kind::exact_quads;

  /// From counts of instructions, on a Neoverse N1.
  static constexpr detail::dense_costs costs{
      .pair_step = 200, .quad_step = 50, .winograd_input = 350, .winograd_output = 300};

  REQUANT_ALWAYS_INLINE static auto dot_quads(auto a, lanes<std::int8_t> b) noexcept {
    return detail::fusible(detail::add_products(0, a, b), a, b);
  }
};

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif

// ---- requant/simd/arm/neon_i8mm.hpp ----
// NEON with the products of byte matrices of Armv8.6. They and their dot products take unsigned bytes by signed ones.

#include <cstddef>
#include <cstdint>

#if defined(REQUANT_NEON_I8MM)

namespace requant {
namespace detail::inline REQUANT_TARGET {

REQUANT_ALWAYS_INLINE int32_lanes<neon> add_products(int32_lanes<neon> sum, batch<std::uint8_t, neon> a,
                                                     batch<std::int8_t, neon> b) noexcept {
  return vusdotq_s32(sum, a, b);
}

REQUANT_ALWAYS_INLINE int32_lanes<neon> add_products(int32_lanes<neon> sum, neon_element<std::uint8_t> a,
                                                     batch<std::int8_t, neon> b) noexcept {
  return vsudotq_lane_s32(sum, b, vreinterpret_u8_u32(a.words), 0);
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct neon_i8mm : neon {
  using quad_byte = std::uint8_t;

  static constexpr isa name = isa::neon_i8mm;
  static constexpr auto byte_products = detail::byte_product_kind::exact_quads;
  static constexpr bool multiplies_matrices = true;

  /// From counts of instructions, on a Neoverse N2.
  static constexpr detail::dense_costs costs{
      .pair_step = 200, .quad_step = 28, .winograd_input = 350, .winograd_output = 300};

  REQUANT_ALWAYS_INLINE static auto dot_quads(auto a, lanes<std::int8_t> b) noexcept {
    return detail::fusible(detail::add_products(0, a, b), a, b);
  }

  /// A matrix of two rows, from the eight bytes at each address.
  REQUANT_ALWAYS_INLINE static lanes<quad_byte> load_rows(const std::byte* first, const std::byte* second) noexcept {
    return vcombine_u8(vld1_u8(reinterpret_cast<const quad_byte*>(first)),
                       vld1_u8(reinterpret_cast<const quad_byte*>(second)));
  }

  /// Adds the product of two rows and two columns, of eight bytes each, to a 2 x 2 matrix that lies row by row.
  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> add_matrix_product(lanes<std::int32_t> sums, lanes<quad_byte> rows,
                                                                      lanes<std::int8_t> columns) noexcept {
    return vusmmlaq_s32(sums, rows, columns);
  }

  /// The first half of a, then that of b.
  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> low_halves(lanes<std::int32_t> a, lanes<std::int32_t> b) noexcept {
    return vreinterpretq_s32_s64(vzip1q_s64(vreinterpretq_s64_s32(a), vreinterpretq_s64_s32(b)));
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> high_halves(lanes<std::int32_t> a, lanes<std::int32_t> b) noexcept {
    return vreinterpretq_s32_s64(vzip2q_s64(vreinterpretq_s64_s32(a), vreinterpretq_s64_s32(b)));
  }
};

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif

// ---- requant/simd/plain_words.hpp ----
// The primitives of the kernels for microcontrollers, in plain C++: their specification. A set derives from these, and
// restates what it has instructions for.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace requant::detail::inline REQUANT_TARGET {

/// The middle of a type of codes. A code less this fits the signed type of its width.
template <class Code>
inline constexpr std::int32_t middle_code = std::is_signed_v<Code> ? 0 : std::int32_t{1} << (8 * sizeof(Code) - 1);

/// A register of `count` int32 lanes. Its type also has +, * and &, and >> by a number.
struct plain_words {
  using type = std::int32_t;
  static constexpr std::size_t count = 1;

  static type filled(std::int32_t number) noexcept { return number; }

  /// Widens `count` integers.
  static type load(const auto* numbers) noexcept { return *numbers; }

  /// Lane i is entries[indices[i]].
  static type gather(const std::int16_t* entries, type indices) noexcept { return entries[indices]; }

  /// Each lane must fit `T`.
  template <class T>
  static void store(T* numbers, type lanes) noexcept {
    *numbers = static_cast<T>(lanes);
  }

  static type clamp(type a, type low, type high) noexcept { return std::min(std::max(a, low), high); }

  /// floor(a * b / 2^32)
  static type multiply_high(type a, type b) noexcept { return static_cast<type>(std::int64_t{a} * b >> 32); }

  /// a * b / 2^31, ties towards +infinity, for b >= 0.
  static type multiply_q31(type a, type b) noexcept {
    return static_cast<type>((std::int64_t{a} * b + (1 << 30)) >> 31);
  }

  // Each lane has its own count, from 0 to 31.

  static type shift_right(type a, type counts) noexcept { return a >> counts; }

  /// Ties go towards +infinity.
  static type shift_right_rounded(type a, type counts) noexcept {
    return (a >> counts) + static_cast<type>(static_cast<std::uint32_t>(a) << 1 >> counts & 1);
  }

  /// The product must fit.
  static type shift_left(type a, type counts) noexcept { return a << counts; }
};

/// Dot products of codes and weights, `step` terms at a time. A term is a code less `middle_code`.
template <class Code, class Weight, class Sum>
struct plain_products {
  using term = std::int16_t;
  using partial_sum = Sum;
  static constexpr std::size_t step = 1;

  /// Makes the terms of one step, in an order of the set's own.
  static void stage(const Code* codes, term* terms) noexcept { *terms = static_cast<term>(*codes - middle_code<Code>); }

  // These load one step, and move the pointer past it.
  static std::int32_t next_terms(const term*& terms) noexcept { return *terms++; }
  static std::int32_t next_weights(const Weight*& weights) noexcept { return *weights++; }

  static Sum add_products(Sum sum, std::int32_t terms, std::int32_t weights) noexcept {
    return sum + Sum{terms} * weights;
  }

  static Sum total(Sum sum) noexcept { return sum; }
};

/// The sums of a depthwise layer for `Count` neighbouring channels.
template <class Code, class Weight, class Sum, std::size_t Count = 4>
class plain_channel_sums {
 public:
  static constexpr std::size_t count = Count;

  REQUANT_ALWAYS_INLINE void add_products(const Code* codes, const Weight* weights) noexcept {
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < count; ++i) {
      sums_[i] += Sum{codes[i]} * weights[i];
    }
  }

  REQUANT_ALWAYS_INLINE void store(Sum* sums) const noexcept {
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < count; ++i) {
      sums[i] = sums_[i];
    }
  }

 private:
  std::array<Sum, count> sums_{};
};

/// The same in the lanes of a register.
template <class Words>
class channel_sums_in {
 public:
  static constexpr std::size_t count = Words::count;

  REQUANT_ALWAYS_INLINE void add_products(const auto* codes, const auto* weights) noexcept {
    sums_ = sums_ + Words::load(codes) * Words::load(weights);
  }

  REQUANT_ALWAYS_INLINE void store(std::int32_t* sums) const noexcept { Words::store(sums, sums_); }

 private:
  typename Words::type sums_ = Words::filled(0);
};

/// What a set has unless it says otherwise.
struct plain_primitives {
  using words = plain_words;

  template <class Code, class Weight, class Sum>
  using products = plain_products<Code, Weight, Sum>;

  template <class Code, class Weight, class Sum>
  using channel_sums = plain_channel_sums<Code, Weight, Sum>;

  // These do as much of a run as suits the set, and return how much that was.

  /// Makes bytes of signed weights of 4 bits.
  static std::size_t unpack_nibbles(const std::int8_t*, std::int8_t*, std::size_t) noexcept { return 0; }

  /// y[i] = entries[x[i] ^ flip]
  static std::size_t look_up(const std::uint8_t*, std::uint8_t, const auto*, auto*, std::size_t) noexcept { return 0; }
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/simd/cortex_m/arm_dsp.hpp ----
// The DSP extension of the Cortex-M4, M7 and M33: two halfwords or four bytes in an ordinary register.
//
// The instructions are written out, since g++ does not fold a rotation into the intrinsics of <arm_acle.h>. They are
// volatile because any other order needs more registers than there are. And g++ 12 keeps a struct in memory if it is
// const, or if a member is an instruction's operand.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef REQUANT_ARM_DSP

namespace requant {
namespace detail::inline REQUANT_TARGET {

REQUANT_ALWAYS_INLINE std::uint32_t load_word(const void* source) noexcept {
  std::uint32_t word = 0;
  std::memcpy(&word, source, sizeof(word));
  return word;
}

REQUANT_ALWAYS_INLINE void store_word(void* target, std::uint32_t word) noexcept {
  std::memcpy(target, &word, sizeof(word));
}

/// Four numbers as halfwords: the first and the third in one register, the second and the fourth in another.
struct halfword_pairs {
  std::uint32_t even;
  std::uint32_t odd;

  template <class Byte>
  REQUANT_ALWAYS_INLINE static halfword_pairs of_bytes(std::uint32_t bytes) noexcept {
    std::uint32_t firsts = 0;
    std::uint32_t seconds = 0;
    if constexpr (std::is_signed_v<Byte>) {
      asm volatile("sxtb16 %0, %1" : "=r"(firsts) : "r"(bytes));
      asm volatile("sxtb16 %0, %1, ror #8" : "=r"(seconds) : "r"(bytes));
    } else {
      asm volatile("uxtb16 %0, %1" : "=r"(firsts) : "r"(bytes));
      asm volatile("uxtb16 %0, %1, ror #8" : "=r"(seconds) : "r"(bytes));
    }
    return {firsts, seconds};
  }

  REQUANT_ALWAYS_INLINE static halfword_pairs of_halfwords(std::uint32_t first, std::uint32_t second) noexcept {
    std::uint32_t firsts = 0;
    std::uint32_t seconds = 0;
    asm volatile("pkhbt %0, %1, %2, lsl #16" : "=r"(firsts) : "r"(first), "r"(second));
    asm volatile("pkhtb %0, %2, %1, asr #16" : "=r"(seconds) : "r"(first), "r"(second));
    return {firsts, seconds};
  }
};

template <class T>
REQUANT_ALWAYS_INLINE std::uint32_t next_word(const T*& source) noexcept {
#ifdef __ARM_FEATURE_UNALIGNED
  std::uint32_t word = 0;
  asm volatile("ldr %0, [%1], #4" : "=r"(word), "+r"(source) : : "memory");
  return word;
#else
  return load_word((source += 4 / sizeof(T)) - 4 / sizeof(T));
#endif
}

template <class Code, class Weight, class Sum>
struct dsp_products {
  using term = std::int16_t;
  using partial_sum = Sum;
  static constexpr std::size_t step = 4;

  REQUANT_ALWAYS_INLINE static void stage(const Code* codes, term* terms) noexcept {
    constexpr std::uint32_t top_bits = middle_code<Code> * (sizeof(Code) == 1 ? 0x0101'0101U : 0x0001'0001U);
    const std::uint32_t first = load_word(codes) ^ top_bits;
    auto pairs = sizeof(Code) == 1 ? halfword_pairs::of_bytes<std::int8_t>(first)
                                   : halfword_pairs::of_halfwords(first, load_word(codes + 2) ^ top_bits);
    auto* aligned = static_cast<term*>(__builtin_assume_aligned(terms, 4));
    store_word(aligned, pairs.even);
    store_word(aligned + 2, pairs.odd);
  }

  REQUANT_ALWAYS_INLINE static halfword_pairs next_terms(const term*& terms) noexcept {
    std::uint32_t firsts = 0;
    std::uint32_t seconds = 0;
    asm volatile("ldrd %0, %1, [%2], #8" : "=r"(firsts), "=r"(seconds), "+r"(terms) : : "memory");
    return {firsts, seconds};
  }

  REQUANT_ALWAYS_INLINE static halfword_pairs next_weights(const Weight*& weights) noexcept {
    const std::uint32_t first = next_word(weights);
    if constexpr (sizeof(Weight) == 1) return halfword_pairs::of_bytes<Weight>(first);
    return halfword_pairs::of_halfwords(first, next_word(weights));
  }

  REQUANT_ALWAYS_INLINE static Sum add_products(Sum sum, halfword_pairs terms, halfword_pairs weights) noexcept {
    return add_pair(add_pair(sum, terms.even, weights.even), terms.odd, weights.odd);
  }

  static Sum total(Sum sum) noexcept { return sum; }

 private:
  REQUANT_ALWAYS_INLINE static Sum add_pair(Sum sum, std::uint32_t a, std::uint32_t b) noexcept {
    if constexpr (sizeof(Sum) == 4) {
      asm volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    } else {
      asm volatile("smlald %Q0, %R0, %1, %2" : "+r"(sum) : "r"(a), "r"(b));
    }
    return sum;
  }
};

/// For bytes. One load serves four channels.
template <class Code>
class dsp_channel_sums {
 public:
  static constexpr std::size_t count = 4;

  REQUANT_ALWAYS_INLINE void add_products(const Code* codes, const std::int8_t* weights) noexcept {
    auto x = halfword_pairs::of_bytes<Code>(load_word(codes));
    auto w = halfword_pairs::of_bytes<std::int8_t>(load_word(weights));
    add_halves(sums_[0], sums_[2], x.even, w.even);
    add_halves(sums_[1], sums_[3], x.odd, w.odd);
  }

  REQUANT_ALWAYS_INLINE void store(std::int32_t* sums) const noexcept {
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < count; ++i) {
      sums[i] = sums_[i];
    }
  }

 private:
  REQUANT_ALWAYS_INLINE static void add_halves(std::int32_t& low, std::int32_t& high, std::uint32_t a,
                                               std::uint32_t b) noexcept {
    asm volatile("smlabb %0, %1, %2, %0" : "+r"(low) : "r"(a), "r"(b));
    asm volatile("smlatt %0, %1, %2, %0" : "+r"(high) : "r"(a), "r"(b));
  }

  std::array<std::int32_t, count> sums_{};
};

/// A register of 8- or 16-bit codes, for pooling.
template <class Code>
struct dsp_codes {
  static constexpr std::size_t count = 4 / sizeof(Code);

  std::uint32_t bits;

  static dsp_codes filled(Code code) noexcept {
    const std::uint32_t lowest = static_cast<std::make_unsigned_t<Code>>(code);
    return {lowest * (sizeof(Code) == 1 ? 0x0101'0101 : 0x0001'0001)};
  }

  static dsp_codes load(const Code* codes) noexcept { return {load_word(codes)}; }
  void store(Code* codes) const noexcept { store_word(codes, bits); }

  /// The larger code of each lane. A subtraction sets a flag for each, by which `sel` picks.
  dsp_codes larger(dsp_codes other) const noexcept {
    std::uint32_t result = 0;
    if constexpr (std::is_same_v<Code, std::uint8_t>) {
      asm("usub8 %0, %1, %2; sel %0, %1, %2" : "=&r"(result) : "r"(bits), "r"(other.bits) : "cc");
    } else if constexpr (std::is_same_v<Code, std::int8_t>) {
      asm("ssub8 %0, %1, %2; sel %0, %1, %2" : "=&r"(result) : "r"(bits), "r"(other.bits) : "cc");
    } else if constexpr (std::is_same_v<Code, std::uint16_t>) {
      asm("usub16 %0, %1, %2; sel %0, %1, %2" : "=&r"(result) : "r"(bits), "r"(other.bits) : "cc");
    } else {
      asm("ssub16 %0, %1, %2; sel %0, %1, %2" : "=&r"(result) : "r"(bits), "r"(other.bits) : "cc");
    }
    return {result};
  }
};

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct arm_dsp : detail::plain_primitives {
  using registers = void;

  static constexpr isa name = isa::arm_dsp;

  template <class Code>
  using codes = detail::dsp_codes<Code>;

  template <class Code, class Weight, class Sum>
  using products = detail::dsp_products<Code, Weight, Sum>;

  template <class Code, class Weight, class Sum>
  using channel_sums =
      std::conditional_t<sizeof(Code) == 1 && sizeof(Weight) == 1 && sizeof(Sum) == 4, detail::dsp_channel_sums<Code>,
                         detail::plain_channel_sums<Code, Weight, Sum>>;
};

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif

// ---- requant/simd/cortex_m/helium.hpp ----
// Helium, the M-profile vector extension of the Cortex-M52, M55 and M85: eight registers of 128 bits, and dot products
// that add to an ordinary register.

#include <cstddef>
#include <cstdint>
#include <type_traits>

#ifdef REQUANT_HELIUM

#include <arm_mve.h>

namespace requant {
namespace detail::inline REQUANT_TARGET {

struct helium_words {
  using type = int32x4_t;
  static constexpr std::size_t count = 4;

  static type filled(std::int32_t number) noexcept { return vdupq_n_s32(number); }

  static type load(const std::int8_t* numbers) noexcept { return vldrbq_s32(numbers); }
  static type load(const std::uint8_t* numbers) noexcept { return vreinterpretq_s32_u32(vldrbq_u32(numbers)); }
  static type load(const std::int16_t* numbers) noexcept { return vldrhq_s32(numbers); }
  static type load(const std::uint16_t* numbers) noexcept { return vreinterpretq_s32_u32(vldrhq_u32(numbers)); }
  static type load(const std::int32_t* numbers) noexcept { return vldrwq_s32(numbers); }

  static type gather(const std::int16_t* entries, type indices) noexcept {
    return vldrhq_gather_shifted_offset_s32(entries, vreinterpretq_u32_s32(indices));
  }

  template <class T>
  static void store(T* numbers, type lanes) noexcept {
    if constexpr (sizeof(T) == 1) {
      vstrbq_s32(reinterpret_cast<std::int8_t*>(numbers), lanes);
    } else if constexpr (sizeof(T) == 2) {
      vstrhq_s32(reinterpret_cast<std::int16_t*>(numbers), lanes);
    } else {
      vstrwq_s32(numbers, lanes);
    }
  }

  static type clamp(type a, type low, type high) noexcept { return vminq_s32(vmaxq_s32(a, low), high); }
  static type multiply_high(type a, type b) noexcept { return vmulhq_s32(a, b); }
  static type multiply_q31(type a, type b) noexcept { return vqrdmulhq_s32(a, b); }
  static type shift_right(type a, type counts) noexcept { return vshlq_s32(a, vnegq_s32(counts)); }
  static type shift_right_rounded(type a, type counts) noexcept { return vrshlq_s32(a, vnegq_s32(counts)); }
  static type shift_left(type a, type counts) noexcept { return vshlq_s32(a, counts); }
};

template <class Code>
struct helium_byte_products {
  using term = std::int8_t;
  using partial_sum = std::int32_t;
  static constexpr std::size_t step = 16;

  static void stage(const Code* codes, term* terms) noexcept {
    const int8x16_t bits = vldrbq_s8(reinterpret_cast<const term*>(codes));
    vstrbq_s8(terms, std::is_signed_v<Code> ? bits : veorq_s8(bits, vdupq_n_s8(INT8_MIN)));
  }

  // g++ would otherwise load far ahead, and run out of registers.
  static int8x16_t next_terms(const term*& terms) noexcept {
    int8x16_t loaded;
    asm volatile("vldrb.8 %q0, [%1], #16" : "=w"(loaded), "+r"(terms) : : "memory");
    return loaded;
  }

  static int8x16_t next_weights(const std::int8_t*& weights) noexcept { return next_terms(weights); }

  static std::int32_t add_products(std::int32_t sum, int8x16_t terms, int8x16_t weights) noexcept {
    asm volatile("vmlava.s8 %0, %q1, %q2" : "+Te"(sum) : "w"(terms), "w"(weights));
    return sum;
  }

  static std::int32_t total(std::int32_t sum) noexcept { return sum; }
};

inline int16x8_t load_halfwords(const std::int8_t* numbers) noexcept { return vldrbq_s16(numbers); }
inline int16x8_t load_halfwords(const std::uint8_t* numbers) noexcept {
  return vreinterpretq_s16_u16(vldrbq_u16(numbers));
}
inline int16x8_t load_halfwords(const std::int16_t* numbers) noexcept { return vldrhq_s16(numbers); }
inline int16x8_t load_halfwords(const std::uint16_t* numbers) noexcept {
  return vreinterpretq_s16_u16(vldrhq_u16(numbers));
}

template <class Code, class Weight, class Sum>
struct helium_halfword_products {
  using term = std::int16_t;
  using partial_sum = Sum;
  static constexpr std::size_t step = 8;

  static void stage(const Code* codes, term* terms) noexcept {
    vstrhq_s16(terms, vsubq_n_s16(load_halfwords(codes), static_cast<term>(middle_code<Code>)));
  }

  static int16x8_t next_terms(const term*& terms) noexcept {
    int16x8_t loaded;
    asm volatile("vldrh.16 %q0, [%1], #16" : "=w"(loaded), "+r"(terms) : : "memory");
    return loaded;
  }

  static int16x8_t next_weights(const std::int16_t*& weights) noexcept { return next_terms(weights); }

  static int16x8_t next_weights(const std::int8_t*& weights) noexcept {
    int16x8_t loaded;
    asm volatile("vldrb.s16 %q0, [%1], #8" : "=w"(loaded), "+l"(weights) : : "memory");
    return loaded;
  }

  static Sum add_products(Sum sum, int16x8_t terms, int16x8_t weights) noexcept {
    if constexpr (sizeof(Sum) == 4) {
      asm volatile("vmlava.s16 %0, %q1, %q2" : "+Te"(sum) : "w"(terms), "w"(weights));
      return sum;
    } else {
      return vmlaldavaq_s16(sum, terms, weights);
    }
  }

  static Sum total(Sum sum) noexcept { return sum; }
};

/// For codes that fit int16. The even and the odd channels are multiplied apart.
class helium_channel_sums {
 public:
  static constexpr std::size_t count = 8;

  REQUANT_ALWAYS_INLINE void add_products(const auto* codes, const auto* weights) noexcept {
    const int16x8_t x = load_halfwords(codes);
    const int16x8_t w = load_halfwords(weights);
    even_ = added_now(even_, vmullbq_int_s16(x, w));
    odd_ = added_now(odd_, vmulltq_int_s16(x, w));
  }

  REQUANT_ALWAYS_INLINE void store(std::int32_t* sums) const noexcept {
    const uint32x4_t places{0, 2, 4, 6};
    vstrwq_scatter_shifted_offset_s32(sums, places, even_);
    vstrwq_scatter_shifted_offset_s32(sums + 1, places, odd_);
  }

 private:
  /// g++ would otherwise keep all the products on the stack, and add them at the end.
  REQUANT_ALWAYS_INLINE static int32x4_t added_now(int32x4_t sum, int32x4_t product) noexcept {
    asm volatile("vadd.i32 %q0, %q0, %q1" : "+w"(sum) : "w"(product));
    return sum;
  }

  int32x4_t even_ = vdupq_n_s32(0);
  int32x4_t odd_ = vdupq_n_s32(0);
};

/// A register of 8- or 16-bit codes, for pooling.
template <class Code>
struct helium_codes {
  static constexpr std::size_t count = 16 / sizeof(Code);

  uint8x16_t bits;

  static helium_codes filled(Code code) noexcept {
    if constexpr (sizeof(Code) == 1) return {vdupq_n_u8(static_cast<std::uint8_t>(code))};
    return {vreinterpretq_u8_u16(vdupq_n_u16(static_cast<std::uint16_t>(code)))};
  }

  static helium_codes load(const Code* codes) noexcept {
    return {vldrbq_u8(reinterpret_cast<const std::uint8_t*>(codes))};
  }

  void store(Code* codes) const noexcept { vstrbq_u8(reinterpret_cast<std::uint8_t*>(codes), bits); }

  helium_codes larger(helium_codes other) const noexcept {
    if constexpr (std::is_same_v<Code, std::uint8_t>) {
      return {vmaxq_u8(bits, other.bits)};
    } else if constexpr (std::is_same_v<Code, std::int8_t>) {
      return {vreinterpretq_u8_s8(vmaxq_s8(vreinterpretq_s8_u8(bits), vreinterpretq_s8_u8(other.bits)))};
    } else if constexpr (std::is_same_v<Code, std::uint16_t>) {
      return {vreinterpretq_u8_u16(vmaxq_u16(vreinterpretq_u16_u8(bits), vreinterpretq_u16_u8(other.bits)))};
    } else {
      return {vreinterpretq_u8_s16(vmaxq_s16(vreinterpretq_s16_u8(bits), vreinterpretq_s16_u8(other.bits)))};
    }
  }
};

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct helium {
  using registers = void;
  using words = detail::helium_words;

  static constexpr isa name = isa::helium;

  template <class Code>
  using codes = detail::helium_codes<Code>;

  template <class Code, class Weight, class Sum>
  using products =
      std::conditional_t<sizeof(Code) == 1 && sizeof(Weight) == 1 && sizeof(Sum) == 4,
                         detail::helium_byte_products<Code>, detail::helium_halfword_products<Code, Weight, Sum>>;

  template <class Code, class Weight, class Sum>
  using channel_sums =
      std::conditional_t<sizeof(Sum) == 8, detail::plain_channel_sums<Code, Weight, Sum>,
                         std::conditional_t<std::is_same_v<Code, std::uint16_t>, detail::channel_sums_in<words>,
                                            detail::helium_channel_sums>>;

  static std::size_t unpack_nibbles(const std::int8_t* packed, std::int8_t* weights, std::size_t count) noexcept {
    std::size_t done = 0;
    for (; done + 16 <= count; done += 16) {
      const int16x8_t pairs = vldrbq_s16(packed + done / 2);
      const int16x8_t firsts = vshrq_n_s16(vshlq_n_s16(pairs, 12), 12);
      vstrbq_s8(weights + done, vreinterpretq_s8_s16(vsliq_n_s16(firsts, vshrq_n_s16(pairs, 4), 8)));
    }
    return done;
  }

  static std::size_t look_up(const std::uint8_t* x, std::uint8_t flip, const std::uint8_t* entries, std::uint8_t* y,
                             std::size_t count) noexcept {
    const uint8x16_t flips = vdupq_n_u8(flip);
    std::size_t done = 0;
    for (; done + 16 <= count; done += 16) {
      vstrbq_u8(y + done, vldrbq_gather_offset_u8(entries, veorq_u8(vldrbq_u8(x + done), flips)));
    }
    return done;
  }

  static std::size_t look_up(const std::uint8_t* x, std::uint8_t flip, const std::uint16_t* entries, std::uint16_t* y,
                             std::size_t count) noexcept {
    const uint16x8_t flips = vdupq_n_u16(flip);
    std::size_t done = 0;
    for (; done + 8 <= count; done += 8) {
      vstrhq_u16(y + done, vldrhq_gather_shifted_offset_u16(entries, veorq_u16(vldrbq_u16(x + done), flips)));
    }
    return done;
  }
};

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif

// ---- requant/simd/wasm/simd128.hpp ----
// WebAssembly's 128-bit SIMD. It leaves out the "relaxed" instructions, whose results depend on the CPU.

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#if defined(REQUANT_WASM_SIMD)

namespace requant {
inline namespace REQUANT_TARGET {

struct wasm_simd : detail::vector_set<xsimd::simd128> {
  static constexpr isa name = isa::wasm_simd;

  /// On x86-64 an engine keeps some of the 16 registers for itself.
  static constexpr std::size_t tile_rows = 4;
  static constexpr detail::dense_costs costs{.pair_step = 70};

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return wasm_i32x4_dot_i16x8(a, b);
  }
};

}  // namespace REQUANT_TARGET

namespace detail::inline REQUANT_TARGET {

template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<wasm_simd> load_int32(const T* codes, wasm_simd) noexcept {
  if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? wasm_i32x4_load16x4(codes) : wasm_u32x4_load16x4(codes);
  } else if constexpr (std::is_signed_v<T>) {
    return wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(wasm_v128_load32_zero(codes)));
  } else {
    return wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(codes)));
  }
}

template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, wasm_simd> load_int16(const T* codes, wasm_simd) noexcept {
  return std::is_signed_v<T> ? wasm_i16x8_load8x8(codes) : wasm_u16x8_load8x8(codes);
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, wasm_simd> narrow(int32_lanes<wasm_simd> a, int32_lanes<wasm_simd> b) noexcept {
  static_assert(sizeof(T) == 2);
  return std::is_signed_v<T> ? wasm_i16x8_narrow_i32x4(a, b) : wasm_u16x8_narrow_i32x4(a, b);
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, wasm_simd> narrow(int32_lanes<wasm_simd> a, int32_lanes<wasm_simd> b,
                                                 int32_lanes<wasm_simd> c, int32_lanes<wasm_simd> d) noexcept {
  static_assert(sizeof(T) == 1);
  const v128_t low = narrow<std::int16_t>(a, b);
  const v128_t high = narrow<std::int16_t>(c, d);
  return std::is_signed_v<T> ? wasm_i8x16_narrow_i16x8(low, high) : wasm_u8x16_narrow_i16x8(low, high);
}

REQUANT_ALWAYS_INLINE word_pair<wasm_simd> join_bytes(batch<std::uint8_t, wasm_simd> low,
                                                      batch<std::uint8_t, wasm_simd> high) noexcept {
  return {wasm_i8x16_shuffle(low, high, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
          wasm_i8x16_shuffle(low, high, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, wasm_simd> pack_bytes(const word_pair<wasm_simd>& words) noexcept {
  return wasm_u8x16_narrow_i16x8(words[0], words[1]);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, wasm_simd> load_interleaved(const std::uint8_t* even, const std::uint8_t* odd,
                                                                      wasm_simd) noexcept {
  return wasm_u16x8_extend_low_u8x16(join_bytes(wasm_v128_load32_zero(even), wasm_v128_load32_zero(odd))[0]);
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<int32_lanes<wasm_simd>, 4> load_columns(const Row& row, wasm_simd) noexcept {
  const auto load = [&](std::size_t i) { return wasm_v128_load(row(i)); };
  const auto zip_low = [](v128_t a, v128_t b) { return wasm_i32x4_shuffle(a, b, 0, 4, 1, 5); };
  const auto zip_high = [](v128_t a, v128_t b) { return wasm_i32x4_shuffle(a, b, 2, 6, 3, 7); };
  const v128_t low02 = zip_low(load(0), load(2));
  const v128_t low13 = zip_low(load(1), load(3));
  const v128_t high02 = zip_high(load(0), load(2));
  const v128_t high13 = zip_high(load(1), load(3));
  return {zip_low(low02, low13), zip_high(low02, low13), zip_low(high02, high13), zip_high(high02, high13)};
}

REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, wasm_simd>, 4> pair_bytes(
    batch<std::uint8_t, wasm_simd> a, batch<std::uint8_t, wasm_simd> b) noexcept {
  const auto [low, high] = join_bytes(a, b);
  return {wasm_u16x8_extend_low_u8x16(low), wasm_u16x8_extend_high_u8x16(low), wasm_u16x8_extend_low_u8x16(high),
          wasm_u16x8_extend_high_u8x16(high)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, wasm_simd> unpair_bytes(
    const std::array<int32_lanes<wasm_simd>, 4>& sums) noexcept {
  return narrow<std::uint8_t>(sums[0], sums[1], sums[2], sums[3]);
}

REQUANT_ALWAYS_INLINE int32_lanes<wasm_simd> multiply_high(int32_lanes<wasm_simd> a,
                                                           int32_lanes<wasm_simd> b) noexcept {
  return wasm_i32x4_shuffle(wasm_i64x2_extmul_low_i32x4(a, b), wasm_i64x2_extmul_high_i32x4(a, b), 1, 3, 5, 7);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, wasm_simd> multiply_q15(batch<std::int16_t, wasm_simd> a,
                                                                  batch<std::int16_t, wasm_simd> b) noexcept {
  return wasm_i16x8_q15mulr_sat(a, b);
}

REQUANT_ALWAYS_INLINE int32_lanes<wasm_simd> round_to_int32(batch<float, wasm_simd> a) noexcept {
  return wasm_i32x4_trunc_sat_f32x4(wasm_f32x4_nearest(a));
}

/// There is none of 256 entries, which would take more instructions than a load for each lane.
template <>
class register_table<16, xsimd::simd128> {
 public:
  using bytes = batch<std::uint8_t, wasm_simd>;

  explicit register_table(const std::uint8_t* entries) noexcept : row_(wasm_v128_load(entries)) {}

  /// An index past the table gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return wasm_i8x16_swizzle(row_, index); }

 private:
  v128_t row_;
};

}  // namespace detail::inline REQUANT_TARGET
}  // namespace requant

#endif

// ---- requant/simd/x86/avx2.hpp ----
// AVX2, with FMA if the flags allow it.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#if defined(REQUANT_AVX2)

namespace requant {
inline namespace REQUANT_TARGET {

struct avx2 : detail::vector_set<xsimd::avx2> {
  static constexpr isa name = isa::avx2;
  static constexpr auto byte_products = detail::byte_product_kind::int16_pairs;
  static constexpr detail::dense_costs costs{.quad_step = 64, .run_widening = 38};

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return _mm256_madd_epi16(a, b);
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int16_t> dot_byte_pairs(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return _mm256_maddubs_epi16(a, b);
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_quads(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return dot_pairs(dot_byte_pairs(a, b), lanes<std::int16_t>(1));
  }

#if defined(__FMA__) || !defined(__GNUC__)
  /// To xsimd, AVX2 with FMA is an architecture of its own.
  REQUANT_ALWAYS_INLINE static lanes<float> multiply_add(lanes<float> a, lanes<float> b, lanes<float> c) noexcept {
    return _mm256_fmadd_ps(a, b, c);
  }
#endif
};

}  // namespace REQUANT_TARGET

namespace detail::inline REQUANT_TARGET {

#ifdef __GNUC__
/// Assembly holds g++ to the order "multiply, multiply, add, add" and to one register for each sum. Left alone, it
/// spills a tile's sums and loses 40 % of its speed.
template <class T>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, avx2>& first_sum, batch<T, avx2>& second_sum,
                                        batch<T, avx2> first_term, batch<T, avx2> second_term) noexcept {
  __m256i first = first_sum;
  __m256i second = second_sum;
  const __m256i a = first_term;
  const __m256i b = second_term;
  if constexpr (sizeof(T) == 2) {
    asm("vpaddw {%2, %0, %0|%0, %0, %2}; vpaddw {%3, %1, %1|%1, %1, %3}" : "+&x"(first), "+x"(second) : "x"(a), "x"(b));
  } else {
    asm("vpaddd {%2, %0, %0|%0, %0, %2}; vpaddd {%3, %1, %1|%1, %1, %3}" : "+&x"(first), "+x"(second) : "x"(a), "x"(b));
  }
  first_sum = first;
  second_sum = second;
}

template <class T>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, avx2>& sum, batch<T, avx2> term) noexcept {
  __m256i total = __m256i(sum + term);
  asm("" : "+x"(total));
  sum = total;
}
#endif

template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<avx2> load_int32(const T* codes, avx2) noexcept {
  const auto* source = reinterpret_cast<const __m128i*>(codes);
  if constexpr (sizeof(T) == 1) {
    const __m128i bytes = _mm_loadl_epi64(source);
    return std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes);
  } else {
    const __m128i words = _mm_loadu_si128(source);
    return std::is_signed_v<T> ? _mm256_cvtepi16_epi32(words) : _mm256_cvtepu16_epi32(words);
  }
}

// AVX2 packs each half of a register by itself, so a permutation restores the order.
template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, avx2> narrow(int32_lanes<avx2> a, int32_lanes<avx2> b) noexcept {
  static_assert(sizeof(T) == 2);
  const __m256i packed = std::is_signed_v<T> ? _mm256_packs_epi32(a, b) : _mm256_packus_epi32(a, b);
  return _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0));
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, avx2> narrow(int32_lanes<avx2> a, int32_lanes<avx2> b, int32_lanes<avx2> c,
                                            int32_lanes<avx2> d) noexcept {
  static_assert(sizeof(T) == 1);
  const __m256i low = _mm256_packs_epi32(a, b);
  const __m256i high = _mm256_packs_epi32(c, d);
  const __m256i packed = std::is_signed_v<T> ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
  return _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, avx2> load_int16(const T* codes, avx2) noexcept {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(codes));
  return std::is_signed_v<T> ? _mm256_cvtepi8_epi16(bytes) : _mm256_cvtepu8_epi16(bytes);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx2> load_interleaved(const std::uint8_t* even, const std::uint8_t* odd,
                                                                 avx2) noexcept {
  // Each half of the register gets eight bytes of both, and picks its four of each.
  const __m256i both = _mm256_blend_epi32(_mm256_broadcastq_epi64(_mm_loadu_si64(even)),
                                          _mm256_broadcastq_epi64(_mm_loadu_si64(odd)), 0b1100'1100);
  constexpr char zero = -1;
  return _mm256_shuffle_epi8(
      both, _mm256_setr_epi8(0, zero, 8, zero, 1, zero, 9, zero, 2, zero, 10, zero, 3, zero, 11, zero,  //
                             4, zero, 12, zero, 5, zero, 13, zero, 6, zero, 14, zero, 7, zero, 15, zero));
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, avx2>, 4> load_columns(const Row& row, avx2) noexcept {
  // Rows i and i + 4 share a register, so that no shuffle has to cross its halves.
  const auto load = [&](std::size_t i) {
    return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(row(i + 4)), reinterpret_cast<const __m128i*>(row(i)));
  };
  const __m256i low01 = _mm256_unpacklo_epi32(load(0), load(1));
  const __m256i low23 = _mm256_unpacklo_epi32(load(2), load(3));
  const __m256i high01 = _mm256_unpackhi_epi32(load(0), load(1));
  const __m256i high23 = _mm256_unpackhi_epi32(load(2), load(3));
  return {_mm256_unpacklo_epi64(low01, low23), _mm256_unpackhi_epi64(low01, low23),
          _mm256_unpacklo_epi64(high01, high23), _mm256_unpackhi_epi64(high01, high23)};
}

REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, avx2>, 4> pair_bytes(batch<std::uint8_t, avx2> a,
                                                                          batch<std::uint8_t, avx2> b) noexcept {
  const __m256i zero = _mm256_setzero_si256();
  const __m256i low = _mm256_unpacklo_epi8(a, b);
  const __m256i high = _mm256_unpackhi_epi8(a, b);
  return {_mm256_unpacklo_epi8(low, zero), _mm256_unpackhi_epi8(low, zero), _mm256_unpacklo_epi8(high, zero),
          _mm256_unpackhi_epi8(high, zero)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx2> unpair_bytes(
    const std::array<batch<std::int32_t, avx2>, 4>& sums) noexcept {
  return _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]), _mm256_packs_epi32(sums[2], sums[3]));
}

REQUANT_ALWAYS_INLINE word_pair<avx2> join_bytes(batch<std::uint8_t, avx2> low,
                                                 batch<std::uint8_t, avx2> high) noexcept {
  return {_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx2> pack_bytes(const word_pair<avx2>& words) noexcept {
  return _mm256_packus_epi16(words[0], words[1]);
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx2> to_join_order(batch<std::uint8_t, avx2> bytes) noexcept {
  return _mm256_permute4x64_epi64(bytes, _MM_SHUFFLE(3, 1, 2, 0));
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx2> from_join_order(batch<std::uint8_t, avx2> bytes) noexcept {
  return to_join_order(bytes);
}

/// Loads that insert are faster than the gather instruction.
REQUANT_ALWAYS_INLINE batch<std::int16_t, avx2> gather_pairs(const std::int16_t* entries, const std::uint16_t* indices,
                                                             xsimd::avx2) noexcept {
  const auto at = [&](std::size_t lane) {
    std::int32_t pair = 0;
    std::memcpy(&pair, entries + indices[lane], sizeof(pair));
    return pair;
  };
  return _mm256_setr_epi32(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx2> merge_words(batch<std::int16_t, avx2> a,
                                                            batch<std::int16_t, avx2> b) noexcept {
  return _mm256_blend_epi16(a, b, 0b1010'1010);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, avx2> multiply_high(batch<std::int32_t, avx2> a,
                                                              batch<std::int32_t, avx2> b) noexcept {
  constexpr int odd_lanes = _MM_SHUFFLE(3, 3, 1, 1);
  const __m256i even = _mm256_mul_epi32(a, b);
  const __m256i odd = _mm256_mul_epi32(_mm256_shuffle_epi32(a, odd_lanes), _mm256_shuffle_epi32(b, odd_lanes));
  return _mm256_blend_epi32(_mm256_shuffle_epi32(even, odd_lanes), odd, 0b1010'1010);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx2> multiply_q15(batch<std::int16_t, avx2> a,
                                                             batch<std::int16_t, avx2> b) noexcept {
  return _mm256_mulhrs_epi16(a, b);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, avx2> round_to_int32(batch<float, avx2> a) noexcept {
  return _mm256_cvtps_epi32(a);
}

REQUANT_ALWAYS_INLINE std::uint16_t greatest_lane(batch<std::uint16_t, avx2> a) noexcept {
  const __m128i halves = _mm_max_epu16(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
  // There is an instruction for the minimum only, so this takes that of the complements.
  return static_cast<std::uint16_t>(~_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_xor_si128(halves, _mm_set1_epi16(-1)))));
}

REQUANT_ALWAYS_INLINE std::uint8_t greatest_lane(batch<std::uint8_t, avx2> a) noexcept {
  const batch<std::uint16_t, avx2> in_high_bytes = _mm256_max_epu8(a, _mm256_slli_epi16(a, 8));
  return static_cast<std::uint8_t>(greatest_lane(in_high_bytes) >> 8);
}

/// The multiplication takes only even lanes. A second load, which duplicates the odd ones, brings those there with no
/// shuffle, and one shuffle gathers the high halves of both, with the middle two of each four swapped.
template <>
class unordered_multiplier<xsimd::avx2> {
 public:
  using lanes = int32_lanes<avx2>;

  static constexpr std::size_t element_in(std::size_t lane) noexcept {
    return lane % 4 == 1 || lane % 4 == 2 ? lane ^ 3U : lane;
  }

  REQUANT_ALWAYS_INLINE explicit unordered_multiplier(const std::int32_t* factors) noexcept
      : even_(lanes::load_unaligned(factors)), odd_(_mm256_srli_epi64(even_, 32)) {}

  REQUANT_ALWAYS_INLINE lanes operator()(const std::int32_t* numbers) const noexcept {
    const __m256 odd = _mm256_movehdup_ps(_mm256_loadu_ps(reinterpret_cast<const float*>(numbers)));
    return high_halves(lanes::load_unaligned(numbers), _mm256_castps_si256(odd));
  }

  REQUANT_ALWAYS_INLINE lanes operator()(lanes numbers) const noexcept {
    return high_halves(numbers, _mm256_srli_epi64(numbers, 32));
  }

  REQUANT_ALWAYS_INLINE static batch<std::uint16_t, avx2> to_words(lanes a, lanes b) noexcept {
    const __m128i swap = _mm_setr_epi8(0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15);
    return _mm256_shuffle_epi8(narrow<std::uint16_t>(a, b), _mm256_broadcastsi128_si256(swap));
  }

  REQUANT_ALWAYS_INLINE static batch<std::uint8_t, avx2> to_bytes(lanes a, lanes b, lanes c, lanes d) noexcept {
    const __m128i order = _mm_setr_epi8(0, 2, 1, 3, 8, 10, 9, 11, 4, 6, 5, 7, 12, 14, 13, 15);
    const __m256i halves = _mm256_permute4x64_epi64(unpair_bytes({a, b, c, d}), _MM_SHUFFLE(3, 1, 2, 0));
    return _mm256_shuffle_epi8(halves, _mm256_broadcastsi128_si256(order));
  }

 private:
  REQUANT_ALWAYS_INLINE lanes high_halves(__m256i even_numbers, __m256i odd_numbers) const noexcept {
    const __m256 even = _mm256_castsi256_ps(_mm256_mul_epi32(even_numbers, even_));
    const __m256 odd = _mm256_castsi256_ps(_mm256_mul_epi32(odd_numbers, odd_));
    return _mm256_castps_si256(_mm256_shuffle_ps(even, odd, _MM_SHUFFLE(3, 1, 3, 1)));
  }

  lanes even_;
  lanes odd_;
};

template <>
class register_table<16, xsimd::avx2> {
 public:
  using bytes = batch<std::uint8_t, avx2>;

  explicit register_table(const std::uint8_t* entries) noexcept
      : row_(_mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(entries)))) {}

  /// Each index is below 16, or has its top bit set and gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return _mm256_shuffle_epi8(row_, index); }

 private:
  __m256i row_;
};

template <>
class register_table<256, xsimd::avx2> {
 public:
  using bytes = batch<std::uint8_t, avx2>;

  /// Refers to `entries`, which it does not copy.
  explicit register_table(const std::uint8_t* entries) noexcept : entries_(entries) {}

  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return among_rows<8>(0, index); }

 private:
  /// A shuffle reads bits 0 to 3 of an index and gives zero if bit 7 is set, so rows r and r + 8 join with an OR.
  /// Bits 4 to 6 then choose among eight such pairs.
  template <int Rows>
  REQUANT_ALWAYS_INLINE bytes among_rows(int first, bytes index) const noexcept {
    if constexpr (Rows == 1) {
      using row = register_table<16, xsimd::avx2>;
      return row(entries_ + 16 * first)(index) | row(entries_ + 16 * (first + 8))(index ^ bytes(0x80));
    } else {
      const __m256i takes_upper = _mm256_slli_epi16(index, Rows == 2 ? 3 : 8 / Rows);
      return _mm256_blendv_epi8(among_rows<Rows / 2>(first, index), among_rows<Rows / 2>(first + Rows / 2, index),
                                takes_upper);
    }
  }

  const std::uint8_t* entries_;
};

}  // namespace detail::inline REQUANT_TARGET
}  // namespace requant

#endif

// ---- requant/simd/x86/avx512.hpp ----
// AVX-512 on its 32 registers of 512 bits, with the extensions that all its CPUs since Skylake have: BW, CD, DQ, VL.

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#if defined(REQUANT_AVX512)

#if defined(XSIMD_VERSION_MAJOR) && XSIMD_VERSION_MAJOR < 10
namespace xsimd {

/// In these versions, g++ cannot compile xsimd's own form unless it optimises.
inline batch<std::int32_t, avx512bw> select(const batch_bool<std::int32_t, avx512bw>& holds,
                                            const batch<std::int32_t, avx512bw>& chosen,
                                            const batch<std::int32_t, avx512bw>& otherwise) noexcept {
  return _mm512_mask_mov_epi32(otherwise, holds.data, chosen);
}

}  // namespace xsimd
#endif

namespace requant {
inline namespace REQUANT_TARGET {

struct avx512_bw : detail::vector_set<xsimd::avx512bw> {
  using narrower = avx2;

  static constexpr isa name = isa::avx512_bw;
  static constexpr std::size_t tile_panels = 2;
  static constexpr auto byte_products = detail::byte_product_kind::int16_pairs;

  /// From counts of instructions, on two ports.
  static constexpr detail::dense_costs costs{.pair_step = 100,
                                             .quad_step = 100,
                                             .run_widening = 50,
                                             .long_run_tile = 200,
                                             .outlier = 300,
                                             .transposition = 400,
                                             .winograd_input = 350,
                                             .winograd_output = 300};

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return _mm512_madd_epi16(a, b);
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int16_t> dot_byte_pairs(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return _mm512_maddubs_epi16(a, b);
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_quads(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return _mm512_madd_epi16(dot_byte_pairs(a, b), _mm512_set1_epi16(1));
  }

  REQUANT_ALWAYS_INLINE static lanes<float> multiply_add(lanes<float> a, lanes<float> b, lanes<float> c) noexcept {
    return _mm512_fmadd_ps(a, b, c);
  }
};

}  // namespace REQUANT_TARGET

namespace detail::inline REQUANT_TARGET {

/// Left alone, g++ keeps two copies of each sum of a loop, and spills them.
REQUANT_ALWAYS_INLINE __m512i in_one_register(__m512i sum) noexcept {
#if defined(__GNUC__) && defined(__AVX512F__)
  asm("" : "+v"(sum));
#endif
  return sum;
}

template <class T>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, avx512_bw>& sum, batch<T, avx512_bw> term) noexcept {
  sum = in_one_register(__m512i(sum + term));
}

template <class T>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, avx512_bw>& first_sum, batch<T, avx512_bw>& second_sum,
                                        batch<T, avx512_bw> first_term, batch<T, avx512_bw> second_term) noexcept {
  add_in_place(first_sum, first_term);
  add_in_place(second_sum, second_term);
}

REQUANT_ALWAYS_INLINE __m512i join_halves(__m256i low, __m256i high) noexcept {
  return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> load_int32(const T* codes, avx512_bw) noexcept {
  if constexpr (sizeof(T) == 1) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(codes));
    return std::is_signed_v<T> ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes);
  } else {
    const __m256i words = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(codes));
    return std::is_signed_v<T> ? _mm512_cvtepi16_epi32(words) : _mm512_cvtepu16_epi32(words);
  }
}

template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, avx512_bw> load_int16(const T* codes, avx512_bw) noexcept {
  const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(codes));
  return std::is_signed_v<T> ? _mm512_cvtepi8_epi16(bytes) : _mm512_cvtepu8_epi16(bytes);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx512_bw> load_interleaved(const std::uint8_t* even, const std::uint8_t* odd,
                                                                      avx512_bw set) noexcept {
  return reinterpret<std::int16_t>(load_int32(even, set) | load_int32(odd, set) << 16);
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<int32_lanes<avx512_bw>, 4> load_columns(const Row& row, avx512_bw) noexcept {
  const auto low = load_columns(row, avx2{});
  const auto high = load_columns([&](std::size_t i) { return row(i + int32_lanes<avx2>::size); }, avx2{});
  return {join_halves(low[0], high[0]), join_halves(low[1], high[1]), join_halves(low[2], high[2]),
          join_halves(low[3], high[3])};
}

// Each quarter of a register is packed and unpacked by itself, so a permutation has to make or restore the order.

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx512_bw> to_join_order(batch<std::uint8_t, avx512_bw> bytes) noexcept {
  return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), bytes);
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx512_bw> from_join_order(batch<std::uint8_t, avx512_bw> bytes) noexcept {
  return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), bytes);
}

REQUANT_ALWAYS_INLINE word_pair<avx512_bw> join_bytes(batch<std::uint8_t, avx512_bw> low,
                                                      batch<std::uint8_t, avx512_bw> high) noexcept {
  return {_mm512_unpacklo_epi8(low, high), _mm512_unpackhi_epi8(low, high)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx512_bw> pack_bytes(const word_pair<avx512_bw>& words) noexcept {
  return _mm512_packus_epi16(words[0], words[1]);
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, avx512_bw> narrow(int32_lanes<avx512_bw> a, int32_lanes<avx512_bw> b) noexcept {
  static_assert(sizeof(T) == 2);
  const batch<std::uint8_t, avx512_bw> packed =
      std::is_signed_v<T> ? _mm512_packs_epi32(a, b) : _mm512_packus_epi32(a, b);
  return reinterpret<T>(from_join_order(packed));
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, avx512_bw> narrow(int32_lanes<avx512_bw> a, int32_lanes<avx512_bw> b,
                                                 int32_lanes<avx512_bw> c, int32_lanes<avx512_bw> d) noexcept {
  static_assert(sizeof(T) == 1);
  const __m512i low = _mm512_packs_epi32(a, b);
  const __m512i high = _mm512_packs_epi32(c, d);
  const __m512i packed = std::is_signed_v<T> ? _mm512_packs_epi16(low, high) : _mm512_packus_epi16(low, high);
  return _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), packed);
}

REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, avx512_bw>, 4> pair_bytes(
    batch<std::uint8_t, avx512_bw> a, batch<std::uint8_t, avx512_bw> b) noexcept {
  const batch<std::uint8_t, avx512_bw> zero(0);
  const word_pair<avx512_bw> pairs = join_bytes(a, b);
  const word_pair<avx512_bw> low = join_bytes(reinterpret<std::uint8_t>(pairs[0]), zero);
  const word_pair<avx512_bw> high = join_bytes(reinterpret<std::uint8_t>(pairs[1]), zero);
  return {low[0], low[1], high[0], high[1]};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx512_bw> unpair_bytes(
    const std::array<int32_lanes<avx512_bw>, 4>& sums) noexcept {
  return _mm512_packus_epi16(_mm512_packs_epi32(sums[0], sums[1]), _mm512_packs_epi32(sums[2], sums[3]));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx512_bw> gather_pairs(const std::int16_t* entries,
                                                                  const std::uint16_t* indices,
                                                                  xsimd::avx512bw) noexcept {
  return join_halves(gather_pairs(entries, indices, xsimd::avx2{}),
                     gather_pairs(entries, indices + int32_lanes<avx2>::size, xsimd::avx2{}));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx512_bw> merge_words(batch<std::int16_t, avx512_bw> a,
                                                                 batch<std::int16_t, avx512_bw> b) noexcept {
  return _mm512_mask_blend_epi16(0xAAAA'AAAA, __m512i(a), __m512i(b));
}

REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> multiply_high(int32_lanes<avx512_bw> a,
                                                           int32_lanes<avx512_bw> b) noexcept {
  const __m512i even = _mm512_mul_epi32(a, b);
  const __m512i odd = _mm512_mul_epi32(_mm512_srli_epi64(a, 32), _mm512_srli_epi64(b, 32));
  const __m512i high_halves = _mm512_setr_epi32(1, 17, 3, 19, 5, 21, 7, 23, 9, 25, 11, 27, 13, 29, 15, 31);
  return _mm512_permutex2var_epi32(even, high_halves, odd);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx512_bw> multiply_q15(batch<std::int16_t, avx512_bw> a,
                                                                  batch<std::int16_t, avx512_bw> b) noexcept {
  return _mm512_mulhrs_epi16(a, b);
}

/// Some versions of xsimd shift these registers a lane at a time.
REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> shift_right_lanes(int32_lanes<avx512_bw> a,
                                                               int32_lanes<avx512_bw> counts) noexcept {
  return _mm512_srav_epi32(a, counts);
}

REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> round_to_int32(batch<float, avx512_bw> a) noexcept {
  return _mm512_cvtps_epi32(a);
}

template <std::unsigned_integral T>
  requires(sizeof(T) <= 2)
REQUANT_ALWAYS_INLINE T greatest_lane(batch<T, avx512_bw> a) noexcept {
  const batch<T, avx2> low = _mm512_castsi512_si256(a);
  const batch<T, avx2> high = _mm512_extracti64x4_epi64(a, 1);
  return greatest_lane(xsimd::max(low, high));
}

template <>
class register_table<16, xsimd::avx512bw> {
 public:
  using bytes = batch<std::uint8_t, avx512_bw>;

  explicit register_table(const std::uint8_t* entries) noexcept
      : row_(_mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(entries)))) {}

  /// Each index is below 16, or has its top bit set and gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return _mm512_shuffle_epi8(row_, index); }

 private:
  __m512i row_;
};

/// Whole registers are permuted only by int16 lanes, so this finds pairs of entries: for even bytes, then for odd ones.
template <>
class register_table<256, xsimd::avx512bw> {
 public:
  using bytes = batch<std::uint8_t, avx512_bw>;

  explicit register_table(const std::uint8_t* entries) noexcept
      : quarters_{_mm512_loadu_si512(entries), _mm512_loadu_si512(entries + 64), _mm512_loadu_si512(entries + 128),
                  _mm512_loadu_si512(entries + 192)} {}

  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept {
    const words both = reinterpret<std::uint16_t>(index);
    return reinterpret<std::uint8_t>((of_low_bytes(both) & words(0xFF)) | of_low_bytes(both >> 8) << 8);
  }

 private:
  using words = batch<std::uint16_t, avx512_bw>;

  /// The entry of each word's low byte, in that byte. A permutation reads six bits of its index.
  REQUANT_ALWAYS_INLINE words of_low_bytes(words index) const noexcept {
    const words pair = index >> 1;
    const __m512i found = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(index, words(0x80)),
                                                  _mm512_permutex2var_epi16(quarters_[0], pair, quarters_[1]),
                                                  _mm512_permutex2var_epi16(quarters_[2], pair, quarters_[3]));
    return _mm512_srlv_epi16(found, (index << 3) & words(8));
  }

  __m512i quarters_[4];
};

}  // namespace detail::inline REQUANT_TARGET
}  // namespace requant

#endif

// ---- requant/simd/x86/avx512_vnni.hpp ----
// AVX-512 with dot products that also add.

#include <cstdint>

#if defined(REQUANT_AVX512) && defined(REQUANT_AVX512_VNNI)

namespace requant {
namespace detail::inline REQUANT_TARGET {

REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> add_products(int32_lanes<avx512_bw> sum, batch<std::int16_t, avx512_bw> a,
                                                          batch<std::int16_t, avx512_bw> b) noexcept {
  return in_one_register(_mm512_dpwssd_epi32(sum, a, b));
}

REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> add_products(int32_lanes<avx512_bw> sum, batch<std::uint8_t, avx512_bw> a,
                                                          batch<std::int8_t, avx512_bw> b) noexcept {
  return in_one_register(_mm512_dpbusd_epi32(sum, a, b));
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct avx512_vnni : avx512_bw {
  static constexpr isa name = isa::avx512_vnni;
  static constexpr auto byte_products = detail::byte_product_kind::exact_quads;

  /// From counts of instructions, on two ports.
  static constexpr detail::dense_costs costs{
      .pair_step = 55, .quad_step = 52, .winograd_input = 350, .winograd_output = 300};

  REQUANT_ALWAYS_INLINE static auto dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return detail::fusible(avx512_bw::dot_pairs(a, b), a, b);
  }

  REQUANT_ALWAYS_INLINE static auto dot_quads(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return detail::fusible(detail::add_products(0, a, b), a, b);
  }
};

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif

// ---- requant/simd/x86/sse2.hpp ----
// SSE2, which every x86-64 CPU has.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#if defined(REQUANT_X86)

namespace requant {
inline namespace REQUANT_TARGET {

struct sse2 : detail::vector_set<xsimd::sse2> {
  static constexpr isa name = isa::sse2;

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return _mm_madd_epi16(a, b);
  }
};

}  // namespace REQUANT_TARGET

namespace detail::inline REQUANT_TARGET {

template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<sse2> load_int32(const T* codes, sse2) noexcept {
  std::int64_t bytes = 0;
  std::memcpy(&bytes, codes, 4 * sizeof(T));
  // Each code is repeated until it fills its lane, and then shifted down.
  __m128i repeated = _mm_set_epi64x(0, bytes);
  if constexpr (sizeof(T) == 1) repeated = _mm_unpacklo_epi8(repeated, repeated);
  repeated = _mm_unpacklo_epi16(repeated, repeated);
  constexpr int spare_bits = 32 - 8 * sizeof(T);
  return std::is_signed_v<T> ? _mm_srai_epi32(repeated, spare_bits) : _mm_srli_epi32(repeated, spare_bits);
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, sse2> narrow(int32_lanes<sse2> a, int32_lanes<sse2> b) noexcept {
  static_assert(sizeof(T) == 2);
  if constexpr (std::is_signed_v<T>) {
    return _mm_packs_epi32(a, b);
  } else {
    // SSE2 packs 32-bit lanes only as signed, so the range moves down by 2^15 and back.
    const auto lowered = [](int32_lanes<sse2> lanes) { return (lanes & ~(lanes >> 31)) - 0x8000; };
    return _mm_xor_si128(_mm_packs_epi32(lowered(a), lowered(b)), _mm_set1_epi16(-0x8000));
  }
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, sse2> narrow(int32_lanes<sse2> a, int32_lanes<sse2> b, int32_lanes<sse2> c,
                                            int32_lanes<sse2> d) noexcept {
  static_assert(sizeof(T) == 1);
  const __m128i low = _mm_packs_epi32(a, b);
  const __m128i high = _mm_packs_epi32(c, d);
  return std::is_signed_v<T> ? _mm_packs_epi16(low, high) : _mm_packus_epi16(low, high);
}

template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, sse2> load_int16(const T* codes, sse2) noexcept {
  const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(codes));
  if constexpr (std::is_signed_v<T>) return _mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
  return _mm_unpacklo_epi8(bytes, _mm_setzero_si128());
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, sse2> load_interleaved(const std::uint8_t* even, const std::uint8_t* odd,
                                                                 sse2) noexcept {
  return _mm_unpacklo_epi8(_mm_unpacklo_epi8(_mm_loadu_si32(even), _mm_loadu_si32(odd)), _mm_setzero_si128());
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, sse2>, 4> load_columns(const Row& row, sse2) noexcept {
  const auto load = [&](std::size_t i) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(row(i))); };
  const __m128i low01 = _mm_unpacklo_epi32(load(0), load(1));
  const __m128i low23 = _mm_unpacklo_epi32(load(2), load(3));
  const __m128i high01 = _mm_unpackhi_epi32(load(0), load(1));
  const __m128i high23 = _mm_unpackhi_epi32(load(2), load(3));
  return {_mm_unpacklo_epi64(low01, low23), _mm_unpackhi_epi64(low01, low23), _mm_unpacklo_epi64(high01, high23),
          _mm_unpackhi_epi64(high01, high23)};
}

REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, sse2>, 4> pair_bytes(batch<std::uint8_t, sse2> a,
                                                                          batch<std::uint8_t, sse2> b) noexcept {
  const __m128i zero = _mm_setzero_si128();
  const __m128i low = _mm_unpacklo_epi8(a, b);
  const __m128i high = _mm_unpackhi_epi8(a, b);
  return {_mm_unpacklo_epi8(low, zero), _mm_unpackhi_epi8(low, zero), _mm_unpacklo_epi8(high, zero),
          _mm_unpackhi_epi8(high, zero)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, sse2> unpair_bytes(
    const std::array<batch<std::int32_t, sse2>, 4>& sums) noexcept {
  return _mm_packus_epi16(_mm_packs_epi32(sums[0], sums[1]), _mm_packs_epi32(sums[2], sums[3]));
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, sse2> multiply_high(batch<std::int32_t, sse2> a,
                                                              batch<std::int32_t, sse2> b) noexcept {
  const __m128 even = _mm_castsi128_ps(_mm_mul_epu32(a, b));
  const __m128 odd = _mm_castsi128_ps(_mm_mul_epu32(_mm_srli_epi64(a, 32), _mm_srli_epi64(b, 32)));
  const __m128i gathered = _mm_castps_si128(_mm_shuffle_ps(even, odd, _MM_SHUFFLE(3, 1, 3, 1)));
  const batch<std::int32_t, sse2> high = _mm_shuffle_epi32(gathered, _MM_SHUFFLE(3, 1, 2, 0));
  // The multiplication is unsigned: it reads a negative factor as 2^32 more than it is.
  return high - ((a >> 31) & b) - ((b >> 31) & a);
}

/// SSE2 has one count for all lanes, so this shifts four times and keeps a lane of each.
REQUANT_ALWAYS_INLINE batch<std::int32_t, sse2> shift_right_lanes(batch<std::int32_t, sse2> a,
                                                                  batch<std::int32_t, sse2> counts) noexcept {
  const __m128i first_two = _mm_unpacklo_epi32(counts, _mm_setzero_si128());
  const __m128i last_two = _mm_unpackhi_epi32(counts, _mm_setzero_si128());
  const __m128i low = _mm_unpacklo_epi64(_mm_sra_epi32(a, first_two), _mm_sra_epi32(a, _mm_srli_si128(first_two, 8)));
  const __m128i high = _mm_unpackhi_epi64(_mm_sra_epi32(a, last_two), _mm_sra_epi32(a, _mm_srli_si128(last_two, 8)));
  return _mm_castps_si128(_mm_shuffle_ps(_mm_castsi128_ps(low), _mm_castsi128_ps(high), _MM_SHUFFLE(3, 0, 3, 0)));
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, sse2> round_to_int32(batch<float, sse2> a) noexcept {
  return _mm_cvtps_epi32(a);
}

}  // namespace detail::inline REQUANT_TARGET
}  // namespace requant

#endif

// ---- requant/simd/x86/vnni.hpp ----
// AVX2's registers, with dot products that also add: AVX-VNNI, and AVX-512 VNNI without the rest of x86-64-v4.

#include <cstdint>

#if defined(REQUANT_AVX_VNNI) || (defined(REQUANT_AVX512_VNNI) && !defined(REQUANT_AVX512))

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Left alone, g++ keeps two copies of each sum of a loop, and spills them.
REQUANT_ALWAYS_INLINE __m256i in_one_register(__m256i sum) noexcept {
#ifdef __GNUC__
  asm("" : "+v"(sum));
#endif
  return sum;
}

// One spelling serves both extensions: the compiler's flags choose between the VEX and the EVEX encoding.

REQUANT_ALWAYS_INLINE batch<std::int32_t, avx2> add_products(batch<std::int32_t, avx2> sum, batch<std::int16_t, avx2> a,
                                                             batch<std::int16_t, avx2> b) noexcept {
  return in_one_register(_mm256_dpwssd_epi32(__m256i(sum), __m256i(a), __m256i(b)));
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, avx2> add_products(batch<std::int32_t, avx2> sum, batch<std::uint8_t, avx2> a,
                                                             batch<std::int8_t, avx2> b) noexcept {
  return in_one_register(_mm256_dpbusd_epi32(__m256i(sum), __m256i(a), __m256i(b)));
}

struct vnni_set : avx2 {
  static constexpr auto byte_products = byte_product_kind::exact_quads;
  static constexpr dense_costs costs{};

  REQUANT_ALWAYS_INLINE static auto dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return fusible(avx2::dot_pairs(a, b), a, b);
  }

  REQUANT_ALWAYS_INLINE static auto dot_quads(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return fusible(add_products(int32_lanes<avx2>(0), a, b), a, b);
  }
};

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

#ifdef REQUANT_AVX_VNNI
struct avx_vnni : detail::vnni_set {
  static constexpr isa name = isa::avx_vnni;
};
#endif

#if defined(REQUANT_AVX512_VNNI) && !defined(REQUANT_AVX512)
struct avx512_vnni : detail::vnni_set {
  static constexpr isa name = isa::avx512_vnni;
};
#endif

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif

// ---- requant/simd/arch.hpp ----
// The instruction sets that a kernel can be instantiated for. Each is a type, which exists if the compiler's flags
// allow it.

#include <array>
#include <concepts>

namespace requant {

/// Plain C++. A kernel's scalar form is the specification of its vector forms.
struct scalar {
  using registers = void;

  static constexpr isa name = isa::scalar;
};

template <class Arch>
concept vector_architecture = requires { requires Arch::registers::supported(); };

/// A microcontroller's set. It has no xsimd batches, so a kernel that has no form on its `words` runs as `scalar`.
template <class Arch>
concept cortex_m_architecture = requires { typename Arch::words; };

template <class Arch>
concept architecture = std::same_as<Arch, scalar> || vector_architecture<Arch> || cortex_m_architecture<Arch>;

namespace detail::inline REQUANT_TARGET {

/// Whether a set names a `narrower` one, with half its width, for what is too short to fill its own registers.
template <class Arch>
concept has_narrower = requires { typename Arch::narrower; };

template <class First, class... Rest>
struct arch_list {
  using best = First;
  static constexpr std::array<isa, 1 + sizeof...(Rest)> names{First::name, Rest::name...};

  template <class Action>
  static constexpr decltype(auto) visit(isa wanted, Action&& action) {
    if constexpr (sizeof...(Rest) > 0) {
      if (wanted != isa::best && wanted != First::name) return arch_list<Rest...>::visit(wanted, action);
    }
    return action(First{});
  }
};

/// What the compiler's flags allow, fastest first.
using compiled_archs = arch_list<
#ifdef REQUANT_AVX512_VNNI
    avx512_vnni,
#endif
#ifdef REQUANT_AVX_VNNI
    avx_vnni,
#endif
#ifdef REQUANT_AVX512
    avx512_bw,
#endif
#ifdef REQUANT_AVX2
    avx2,
#endif
#ifdef REQUANT_X86
    sse2,
#endif
#ifdef REQUANT_NEON_I8MM
    neon_i8mm,
#endif
#ifdef REQUANT_NEON_DOT
    neon_dot,
#endif
#ifdef REQUANT_NEON
    neon,
#endif
#ifdef REQUANT_WASM_SIMD
    wasm_simd,
#endif
#ifdef REQUANT_HELIUM
    helium,
#endif
#ifdef REQUANT_ARM_DSP
    arm_dsp,
#endif
    scalar>;

/// Calls `action(Arch{})` with the architecture named `wanted`, which is `best` or one of `compiled_isas`.
template <class Action>
constexpr decltype(auto) visit_isa(isa wanted, Action&& action) {
  return compiled_archs::visit(wanted, action);
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

/// The fastest architecture that the compiler's flags allow: the default of every kernel.
using best_arch = detail::compiled_archs::best;

/// The instruction sets that this file can instantiate kernels for, fastest first. The last is `scalar`.
inline constexpr auto compiled_isas = detail::compiled_archs::names;

}  // namespace REQUANT_TARGET
}  // namespace requant

// ---- requant/simd/primitives.hpp ----
// The operations on batches that xsimd lacks. Each set's file overloads those below on its registers, and sets that
// share registers share them. The portable forms that follow serve any set without an overload of its own.
//
//   load_int32(p, Arch{}):           as many codes from p as there are int32 lanes, each widened.
//   load_int16(p, Arch{}):           the same from 8-bit codes to int16 lanes.
//   load_interleaved(p, q, Arch{}):  the int16 lanes p[0], q[0], p[1], q[1] and so on, from uint8 codes.
//   load_columns(row, Arch{}):       four batches; word i of batch j is word j of the 16 bytes at row(i).
//   narrow<T>(a, b):                 the int32 lanes of a, then of b, each saturated to the 16-bit type T.
//   narrow<T>(a, b, c, d):           the same for four batches and an 8-bit type.
//   pair_bytes(a, b):                four batches that hold every pair (a[i], b[i]) as two int16 lanes, in any order.
//   unpair_bytes(sums):              four batches of int32 in that order, saturated to uint8 and put back in the first.
//   multiply_high(a, b):             floor(a * b / 2^32) in each int32 lane.
//   round_to_int32(a):               the integer nearest to each float lane, ties to even, for |a| < 2^31.
//
// A set with a `register_table` also has:
//   join_bytes(low, high):           two batches of low + 256 * high, in "join order", whichever is cheapest.
//   pack_bytes(words):               the inverse of join_bytes(bytes, 0), saturating to [0, 255].
//   to_join_order(bytes):            bytes that join into their own order. Only if that differs from join order.
//   from_join_order(bytes):          its inverse, which repairs what was packed from words in order.
//   multiply_q15(a, b):              on int16 lanes.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace requant::detail::inline REQUANT_TARGET {

template <std::size_t Size, class Arch>
using byte_table = register_table<Size, typename Arch::registers>;

template <class Arch, std::size_t Size = 16>
concept has_byte_table = requires { sizeof(byte_table<Size, Arch>); };

template <class Registers>
REQUANT_ALWAYS_INLINE auto to_join_order(xsimd::batch<std::uint8_t, Registers> bytes) noexcept {
  return bytes;
}

template <class Registers>
REQUANT_ALWAYS_INLINE auto from_join_order(xsimd::batch<std::uint8_t, Registers> bytes) noexcept {
  return bytes;
}

/// Lets a kernel read sums as it reads codes.
template <class Arch>
REQUANT_ALWAYS_INLINE int32_lanes<Arch> load_int32(const std::int32_t* sums, Arch) noexcept {
  return int32_lanes<Arch>::load_unaligned(sums);
}

/// sum += term, for one or two batches.
template <class T, class Registers>
REQUANT_ALWAYS_INLINE void add_in_place(xsimd::batch<T, Registers>& sum, xsimd::batch<T, Registers> term) noexcept {
  sum += term;
}

template <class T, class Registers>
REQUANT_ALWAYS_INLINE void add_in_place(xsimd::batch<T, Registers>& first_sum, xsimd::batch<T, Registers>& second_sum,
                                        xsimd::batch<T, Registers> first_term,
                                        xsimd::batch<T, Registers> second_term) noexcept {
  first_sum += first_term;
  second_sum += second_term;
}

template <class Left, class Right, class Registers>
REQUANT_ALWAYS_INLINE void add_in_place(xsimd::batch<std::int32_t, Registers>& sum,
                                        const fusible_product<Left, Right, Registers>& term) noexcept {
  sum = add_products(sum, term.left, term.right);
}

template <class Left, class Right, class Registers>
REQUANT_ALWAYS_INLINE void add_in_place(xsimd::batch<std::int32_t, Registers>& first_sum,
                                        xsimd::batch<std::int32_t, Registers>& second_sum,
                                        const fusible_product<Left, Right, Registers>& first_term,
                                        const fusible_product<Left, Right, Registers>& second_term) noexcept {
  add_in_place(first_sum, first_term);
  add_in_place(second_sum, second_term);
}

template <class Registers>
REQUANT_ALWAYS_INLINE void store_halves(xsimd::batch<std::uint8_t, Registers> bytes, std::uint8_t* first,
                                        std::uint8_t* second) noexcept {
  std::array<std::uint8_t, sizeof(bytes)> buffer;
  bytes.store_unaligned(buffer.data());
  std::memcpy(first, buffer.data(), buffer.size() / 2);
  std::memcpy(second, buffer.data() + buffer.size() / 2, buffer.size() / 2);
}

/// Stores four batches `stride` apart, which completes a transposition by `load_columns`.
template <class Registers>
REQUANT_ALWAYS_INLINE void store_rows(const std::array<xsimd::batch<std::int32_t, Registers>, 4>& rows,
                                      std::int32_t* target, std::size_t stride) noexcept {
  rows[0].store_unaligned(target);
  rows[1].store_unaligned(target + stride);
  rows[2].store_unaligned(target + 2 * stride);
  rows[3].store_unaligned(target + 3 * stride);
}

/// Word i is entries[indices[i]] and the entry after it.
template <class Registers>
REQUANT_ALWAYS_INLINE xsimd::batch<std::int16_t, Registers> gather_pairs(const std::int16_t* entries,
                                                                         const std::uint16_t* indices,
                                                                         Registers) noexcept {
  using words = xsimd::batch<std::int32_t, Registers>;
  std::array<std::int32_t, words::size> pairs;
  REQUANT_UNROLL(4)
  for (std::size_t lane = 0; lane < pairs.size(); ++lane) {
    std::memcpy(&pairs[lane], entries + indices[lane], sizeof(std::int32_t));
  }
  return reinterpret<std::int16_t>(words::load_unaligned(pairs.data()));
}

/// The even int16 lanes of a, and the odd ones of b.
template <class Registers>
REQUANT_ALWAYS_INLINE xsimd::batch<std::int16_t, Registers> merge_words(
    xsimd::batch<std::int16_t, Registers> a, xsimd::batch<std::int16_t, Registers> b) noexcept {
  const auto even = reinterpret<std::int16_t>(xsimd::batch<std::int32_t, Registers>(0xFFFF));
  return (a & even) | (b & ~even);
}

/// floor(a / 2^n) in each int32 lane, each with its own n in [0, 31].
template <class Registers>
REQUANT_ALWAYS_INLINE xsimd::batch<std::int32_t, Registers> shift_right_lanes(
    xsimd::batch<std::int32_t, Registers> a, xsimd::batch<std::int32_t, Registers> counts) noexcept {
  return a >> counts;
}

/// `round_to_int32` for any number but NaN, saturating at +-2^29, which leaves room to add a zero point.
template <class Registers>
REQUANT_ALWAYS_INLINE xsimd::batch<std::int32_t, Registers> round_saturated(xsimd::batch<float, Registers> a) noexcept {
  const xsimd::batch<float, Registers> limit(0x1p29F);
  return round_to_int32(xsimd::min(xsimd::max(a, -limit), limit));
}

template <class T, class Registers>
REQUANT_ALWAYS_INLINE T greatest_lane(xsimd::batch<T, Registers> a) noexcept {
  std::array<T, xsimd::batch<T, Registers>::size> lanes;
  a.store_unaligned(lanes.data());
  T greatest = lanes[0];
  for (const T lane : lanes) {
    greatest = std::max(greatest, lane);
  }
  return greatest;
}

/// a * b / 2^15, ties towards +infinity, unless both are -2^15.
constexpr std::int16_t multiply_q15(std::int16_t a, std::int16_t b) noexcept {
  return static_cast<std::int16_t>((a * b + (1 << 14)) >> 15);
}

/// `multiply_high` for results that are soon narrowed, and may be out of order until then.
template <class Registers>
class unordered_multiplier {
 public:
  using lanes = xsimd::batch<std::int32_t, Registers>;

  /// Which element's product a lane holds.
  static constexpr std::size_t element_in(std::size_t lane) noexcept { return lane; }

  REQUANT_ALWAYS_INLINE explicit unordered_multiplier(const std::int32_t* factors) noexcept
      : factors_(lanes::load_unaligned(factors)) {}

  /// floor(numbers[i] * factors[i] / 2^32).
  REQUANT_ALWAYS_INLINE lanes operator()(const std::int32_t* numbers) const noexcept {
    return multiply_high(lanes::load_unaligned(numbers), factors_);
  }

  REQUANT_ALWAYS_INLINE lanes operator()(lanes numbers) const noexcept { return multiply_high(numbers, factors_); }

  /// `narrow`, with the elements back in order.
  REQUANT_ALWAYS_INLINE static xsimd::batch<std::uint16_t, Registers> to_words(lanes a, lanes b) noexcept {
    return narrow<std::uint16_t>(a, b);
  }

  REQUANT_ALWAYS_INLINE static xsimd::batch<std::uint8_t, Registers> to_bytes(lanes a, lanes b, lanes c,
                                                                              lanes d) noexcept {
    return narrow<std::uint8_t>(a, b, c, d);
  }

 private:
  lanes factors_;
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/code_writer.hpp ----
// The last step of every integer kernel: add the zero point, clamp, narrow and store.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace requant::detail::inline REQUANT_TARGET {

/// `output_codes::encode` on int32 lanes of magnitude at most 2^30.
template <code_storage T, vector_architecture Arch>
class code_writer {
 public:
  using lanes = int32_lanes<Arch>;
  using codes = batch<T, Arch>;

  explicit code_writer(const output_codes& output) noexcept
      : zero_point_(output.zero_point),
        min_(static_cast<T>(output.codes.min)),
        max_(static_cast<T>(output.codes.max)) {}

  /// A full batch of codes, from `values(0)`, `values(lanes::size)` and so on.
  template <class Values>
  REQUANT_ALWAYS_INLINE codes encode(const Values& values) const noexcept {
    constexpr std::size_t step = lanes::size;
    if constexpr (sizeof(T) == 2) {
      return clamp(narrow<T>(values(0) + zero_point_, values(step) + zero_point_));
    } else {
      return clamp(narrow<T>(values(0) + zero_point_, values(step) + zero_point_, values(2 * step) + zero_point_,
                             values(3 * step) + zero_point_));
    }
  }

  /// Stores the codes of the first `count` lanes of one batch.
  REQUANT_ALWAYS_INLINE void store(T* target, lanes values, std::size_t count = lanes::size) const noexcept {
    std::array<T, codes::size> buffer;
    encode([&](std::size_t) { return values; }).store_unaligned(buffer.data());
    std::memcpy(target, buffer.data(), count * sizeof(T));
  }

  /// Stores the codes of `values(i)` at `target + i`, for each whole batch of lanes within `count`.
  /// Returns how many codes that made.
  template <class Values>
  REQUANT_FLATTEN REQUANT_ALWAYS_INLINE std::size_t store_all(T* target, std::size_t count,
                                                              const Values& values) const noexcept {
    std::size_t done = 0;
    for (; done + codes::size <= count; done += codes::size) {
      encode([&](std::size_t offset) { return values(done + offset); }).store_unaligned(target + done);
    }
    for (; done + lanes::size <= count; done += lanes::size) {
      store(target + done, values(done));
    }
    return done;
  }

  REQUANT_ALWAYS_INLINE codes clamp(codes saturated) const noexcept {
    return xsimd::min(xsimd::max(saturated, min_), max_);
  }

 private:
  lanes zero_point_;
  codes min_;
  codes max_;
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/simd/word_primitives.hpp ----
// The primitives of `plain_words.hpp` for any instruction set. Those with batches get them from their own, so that a
// model that was written for a microcontroller also runs well on a PC.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace requant::detail::inline REQUANT_TARGET {

/// `multiply_high`, for a class whose member hides that name.
template <class Lanes>
REQUANT_ALWAYS_INLINE Lanes high_products(Lanes a, Lanes b) noexcept {
  return multiply_high(a, b);
}

template <class Arch>
struct batch_words {
  using type = int32_lanes<Arch>;
  static constexpr std::size_t count = type::size;

  static type filled(std::int32_t number) noexcept { return type(number); }
  static type load(const auto* numbers) noexcept { return load_int32(numbers, Arch{}); }

  template <class T>
  REQUANT_ALWAYS_INLINE static void store(T* numbers, type lanes) noexcept {
    std::array<T, batch<T, Arch>::size> buffer;
    if constexpr (sizeof(T) == 1) {
      narrow<T>(lanes, lanes, lanes, lanes).store_unaligned(buffer.data());
    } else if constexpr (sizeof(T) == 2) {
      narrow<T>(lanes, lanes).store_unaligned(buffer.data());
    } else {
      lanes.store_unaligned(buffer.data());
    }
    std::memcpy(numbers, buffer.data(), count * sizeof(T));
  }

  static type clamp(type a, type low, type high) noexcept { return xsimd::min(xsimd::max(a, low), high); }
  static type multiply_high(type a, type b) noexcept { return high_products(a, b); }

  static type multiply_q31(type a, type b) noexcept {
    const type quarters =
        reinterpret<std::int32_t>((reinterpret<std::uint32_t>(a) * reinterpret<std::uint32_t>(b)) >> 30);
    return (multiply_high(a, b) << 1) + ((quarters + 1) >> 1);
  }

  static type shift_right(type a, type counts) noexcept { return shift_right_lanes(a, counts); }

  static type shift_right_rounded(type a, type counts) noexcept {
    return shift_right(a, counts) + (shift_right(a << 1, counts) & type(1));
  }

  static type shift_left(type a, type counts) noexcept { return a << counts; }
};

template <class Code, class Weight, class Arch>
struct batch_products {
  using term = std::int16_t;
  using partial_sum = int32_lanes<Arch>;
  using halfwords = batch<term, Arch>;
  static constexpr std::size_t step = halfwords::size;

  static void stage(const Code* codes, term* terms) noexcept {
    (load(codes) - halfwords(static_cast<term>(middle_code<Code>))).store_unaligned(terms);
  }

  static halfwords next_terms(const term*& terms) noexcept { return load((terms += step) - step); }
  static halfwords next_weights(const Weight*& weights) noexcept { return load((weights += step) - step); }

  REQUANT_ALWAYS_INLINE static partial_sum add_products(partial_sum sum, halfwords terms, halfwords weights) noexcept {
    add_in_place(sum, Arch::dot_pairs(terms, weights));
    return sum;
  }

  static std::int32_t total(partial_sum sum) noexcept { return sum_lanes(sum); }

 private:
  template <class T>
  static halfwords load(const T* numbers) noexcept {
    if constexpr (sizeof(T) == 1) {
      return load_int16(numbers, Arch{});
    } else {
      return halfwords::load_unaligned(reinterpret_cast<const term*>(numbers));
    }
  }
};

template <class Arch>
struct word_primitives : plain_primitives {};

template <cortex_m_architecture Arch>
struct word_primitives<Arch> : Arch {};

template <vector_architecture Arch>
struct word_primitives<Arch> : plain_primitives {
  using words = batch_words<Arch>;

  template <class Code, class Weight, class Sum>
  using products =
      std::conditional_t<sizeof(Sum) == 4, batch_products<Code, Weight, Arch>, plain_products<Code, Weight, Sum>>;

  template <class Code, class Weight, class Sum>
  using channel_sums =
      std::conditional_t<sizeof(Sum) == 4, channel_sums_in<words>, plain_channel_sums<Code, Weight, Sum>>;
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/quant/word_rescaler.hpp ----
// The two usual roundings of `rounding.hpp` on the 32-bit words of a microcontroller.

#include <algorithm>
#include <cstdint>
#include <optional>

namespace requant::detail {

constexpr bool has_word_rescaler(rounding mode) noexcept {
  return mode == rounding::ties_up || mode == rounding::twice;
}

/// From this shift on, the high half of a product holds the result and a bit of its fraction.
inline constexpr std::int32_t least_plain_shift = 33;

/// A multiplier that `word_rescaler` takes, and that gives the results of `scale` on 32-bit sums, if there is one.
constexpr std::optional<multiplier> for_word_rescaler(multiplier scale, rounding mode) noexcept {
  if (!has_word_rescaler(mode) || scale.mantissa < 0) return std::nullopt;
  if (scale.mantissa == 0 || scale.shift > 62) return multiplier{0, least_plain_shift};
  // Bits move into the mantissa before sums are shifted left. The first of two roundings is tied to a shift above 31.
  const std::int32_t wanted = (mode == rounding::twice ? 31 : least_plain_shift) - scale.shift;
  const auto moved = std::clamp<std::int32_t>(wanted, 0, 31 - magnitude_bits(scale.mantissa));
  if (wanted - moved > 30) return std::nullopt;
  return multiplier{scale.mantissa << moved, scale.shift + moved};
}

inline namespace REQUANT_TARGET {

/// Each lane has a multiplier from `for_word_rescaler`; `Amplifies` if any shift may be below `least_plain_shift`. The
/// results are as `vector_rescaler` describes.
template <rounding Mode, bool Amplifies, class Words>
class word_rescaler {
 public:
  using lanes = typename Words::type;

  REQUANT_ALWAYS_INLINE word_rescaler(lanes mantissas, lanes shifts) noexcept : mantissa_(mantissas) {
    constexpr std::int32_t least = Mode == rounding::twice ? 31 : least_plain_shift;
    const lanes kept = Amplifies ? Words::clamp(shifts, Words::filled(least), Words::filled(62)) : shifts;
    left_ = kept - shifts;
    right_ = kept - Words::filled(Mode == rounding::twice ? 31 : 32);
  }

  REQUANT_ALWAYS_INLINE lanes operator()(lanes sums) const noexcept {
    if constexpr (Amplifies) {
      const lanes limit = Words::shift_right(Words::filled(INT32_MAX), left_);
      sums = Words::shift_left(Words::clamp(sums, ~limit, limit), left_);
    }
    if constexpr (Mode == rounding::ties_up) {
      const lanes half = Words::shift_left(Words::filled(1), right_) >> 1;
      return Words::shift_right(Words::multiply_high(sums, mantissa_) + half, right_);
    } else {
      // Taking 1 from a negative number that is still to be shifted sends its ties away from zero.
      const lanes first = Words::multiply_q31(sums, mantissa_);
      const lanes second = Words::shift_right_rounded(first + ((first & -right_) >> 31), right_);
      return Amplifies ? Words::clamp(second, Words::filled(-(1 << 30)), Words::filled(1 << 30)) : second;
    }
  }

 private:
  lanes mantissa_;
  lanes left_;
  lanes right_;
};

/// Calls `action(rescaler)` with `scale` in every lane, and returns its result; 0 if there is no such rescaler.
template <rounding Mode, class Words, class Action>
std::size_t with_word_rescaler(multiplier scale, const Action& action) noexcept {
  if constexpr (has_word_rescaler(Mode)) {
    if (const std::optional<multiplier> taken = for_word_rescaler(scale, Mode)) {
      const auto mantissas = Words::filled(taken->mantissa);
      const auto shifts = Words::filled(taken->shift);
      if (taken->shift < least_plain_shift) return action(word_rescaler<Mode, true, Words>(mantissas, shifts));
      return action(word_rescaler<Mode, false, Words>(mantissas, shifts));
    }
  }
  return 0;
}

}  // namespace REQUANT_TARGET
}  // namespace requant::detail

// ---- requant/kernels/word_loops.hpp ----
// The elementwise loops of the Cortex-M sets. Each does whole registers, and returns how many elements that made.

#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

/// Stores `values(i)` at `y + i`.
template <class Words, class T, class Values>
REQUANT_ALWAYS_INLINE std::size_t store_words(T* y, std::size_t count, Values values) noexcept {
  const std::size_t whole = count - count % Words::count;
  REQUANT_UNROLL(2)
  for (std::size_t i = 0; i < whole; i += Words::count) {
    Words::store(y + i, values(i));
  }
  return whole;
}

/// Stores the codes of `values(i)`, which are at most 2^30 in magnitude.
template <class Words, class T, class Values>
REQUANT_ALWAYS_INLINE std::size_t encode_words(const output_codes& output, T* y, std::size_t count,
                                               Values values) noexcept {
  const auto zero_point = Words::filled(output.zero_point);
  const auto low = Words::filled(static_cast<std::int32_t>(output.codes.min));
  const auto high = Words::filled(static_cast<std::int32_t>(output.codes.max));
  return store_words<Words>(y, count, [=](std::size_t i) { return Words::clamp(values(i) + zero_point, low, high); });
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/quant/vector_rescaler.hpp ----
// The roundings of `rounding.hpp` on a batch of sums, each lane with its own multiplier.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace requant::detail {

/// A multiplier recast as (sum * gain) * mantissa / 2^(32 + right), so that the result lies in the high half of the
/// product and the low half can only affect its rounding.
struct high_half_multiplier {
  std::int32_t mantissa = 0;
  std::int32_t right = 1;
  std::int32_t gain = 1;                                          ///< a power of two; 1 for ratios below 1/4
  std::int32_t limit = std::numeric_limits<std::int32_t>::max();  ///< the largest sum that the gain does not overflow

  // `rounding::twice` adds one of these to the low half, by the product's sign. The unit is 2^30.
  std::int32_t positive_nudge = 0;
  std::int32_t negative_nudge = 0;

  static constexpr high_half_multiplier of(multiplier scale, rounding mode) noexcept {
    const bool rounds_twice = mode == rounding::twice && scale.shift > 31;
    const std::int64_t magnitude = scale.mantissa < 0 ? -std::int64_t{scale.mantissa} : scale.mantissa;
    // A full mantissa needs the least gain. But the first of two roundings is tied to the shift as it is.
    const int spare_bits = rounds_twice ? 0 : std::max(31 - magnitude_bits(magnitude), 0);
    const int shift = scale.shift + spare_bits;
    if (magnitude == 0 || shift > 63) return {};

    // Rounding twice reads the low half anyway, so it needs no fraction bit in the high half.
    const int least_shift = mode == rounding::twice ? 32 : 33;
    const int left = std::clamp(least_shift - shift, 0, 30);
    const int right = std::max(shift, least_shift) - 32;
    const int half_in_low = right == 0 ? 2 : 0;
    const int first_half = rounds_twice ? 1 : 0;
    return {.mantissa = scale.mantissa << spare_bits,
            .right = right,
            .gain = 1 << left,
            .limit = std::numeric_limits<std::int32_t>::max() >> left,
            .positive_nudge = half_in_low + first_half,
            .negative_nudge = half_in_low - first_half};
  }
};

inline namespace REQUANT_TARGET {

/// Equals `rescale` wherever that is within +-2^27, and with `rounding::twice` for any sum within +-2^30 and any ratio
/// below one. Elsewhere the result has the same sign and a magnitude from 2^27 to 2^30, so that it saturates any code
/// and a zero point can be added to it.
template <rounding Mode, vector_architecture Arch>
class vector_rescaler {
 public:
  using lanes = int32_lanes<Arch>;

  vector_rescaler() noexcept : vector_rescaler(multiplier{}) {}

  /// The same multiplier in every lane.
  explicit vector_rescaler(multiplier scale) noexcept {
    const auto prepared = high_half_multiplier::of(scale, Mode);
    fill([&](std::int32_t high_half_multiplier::* field) { return lanes(prepared.*field); });
  }

  /// Lane i gets `scales[i]`, and lanes past their end get zero.
  explicit vector_rescaler(std::span<const multiplier> scales) noexcept {
    std::array<high_half_multiplier, lanes::size> prepared{};
    for (std::size_t i = 0; i < std::min(scales.size(), lanes::size); ++i) {
      prepared[i] = high_half_multiplier::of(scales[i], Mode);
    }
    fill([&](std::int32_t high_half_multiplier::* field) {
      std::array<std::int32_t, lanes::size> column{};
      std::ranges::transform(prepared, column.begin(), field);
      return lanes::load_unaligned(column.data());
    });
  }

  REQUANT_ALWAYS_INLINE lanes operator()(lanes sums) const noexcept {
    if (amplifies_) [[unlikely]] {
      sums = xsimd::min(xsimd::max(sums, ~limit_), limit_) * gain_;
    }
    return high_half(sums);
  }

  /// Whether any lane's ratio is too large for `high_half`.
  bool amplifies() const noexcept { return amplifies_; }

  /// The call operator without its branch, for a caller who has seen that nothing amplifies.
  REQUANT_ALWAYS_INLINE lanes high_half(lanes sums) const noexcept {
    const lanes high = multiply_high(sums, mantissa_);
    return shift_right_lanes(high + nudge(high, sums), right_);
  }

 private:
  template <class Column>
  void fill(const Column& column) noexcept {
    mantissa_ = column(&high_half_multiplier::mantissa);
    right_ = column(&high_half_multiplier::right);
    half_ = reinterpret<std::int32_t>(reinterpret<std::uint32_t>(lanes(1) << right_) >> 1);
    gain_ = column(&high_half_multiplier::gain);
    limit_ = column(&high_half_multiplier::limit);
    positive_nudge_ = column(&high_half_multiplier::positive_nudge);
    negative_nudge_ = column(&high_half_multiplier::negative_nudge);
    amplifies_ = xsimd::any(gain_ != lanes(1));
  }

  /// The high half of `round_product`'s nudge, with the carry out of its low half.
  REQUANT_ALWAYS_INLINE lanes nudge(lanes high, lanes sums) const noexcept {
    const lanes one(1);
    const lanes low =
        reinterpret<std::int32_t>(reinterpret<std::uint32_t>(sums) * reinterpret<std::uint32_t>(mantissa_));
    if constexpr (Mode == rounding::ties_up) {
      return half_;
    } else if constexpr (Mode == rounding::ties_even) {
      const lanes is_odd = shift_right_lanes(high, right_) & one;
      return half_ - xsimd::select((low | is_odd) == lanes(0), one, lanes(0));
    } else if constexpr (Mode == rounding::toward_zero) {
      return (high >> 31) & (half_ + half_ - xsimd::select(low == lanes(0), one, lanes(0)));
    } else {
      const lanes quarters = reinterpret<std::int32_t>(reinterpret<std::uint32_t>(low) >> 30);
      return half_ + ((quarters + xsimd::select(high < lanes(0), negative_nudge_, positive_nudge_)) >> 2);
    }
  }

  lanes mantissa_;
  lanes half_;
  lanes right_;
  bool amplifies_ = false;
  lanes gain_;
  lanes limit_;
  lanes positive_nudge_;
  lanes negative_nudge_;
};

template <vector_architecture Arch>
class vector_rescaler<rounding::float32, Arch> {
 public:
  using lanes = int32_lanes<Arch>;

  vector_rescaler() noexcept : scale_(0.0F) {}

  explicit vector_rescaler(multiplier scale) noexcept : scale_(static_cast<float>(scale.value())) {}

  explicit vector_rescaler(std::span<const multiplier> scales) noexcept {
    std::array<float, lanes::size> column{};
    for (std::size_t i = 0; i < std::min(scales.size(), lanes::size); ++i) {
      column[i] = static_cast<float>(scales[i].value());
    }
    scale_ = batch<float, Arch>::load_unaligned(column.data());
  }

  REQUANT_ALWAYS_INLINE lanes operator()(lanes sums) const noexcept { return high_half(sums); }

  bool amplifies() const noexcept { return false; }

  REQUANT_ALWAYS_INLINE lanes high_half(lanes sums) const noexcept {
    return round_saturated(xsimd::to_float(sums) * scale_);
  }

 private:
  batch<float, Arch> scale_;
};

/// `rounding::ties_up` for codes less their zero point, which have at most 16 bits beside their sign. The mantissa is
/// cut in two, so that both products fit int32, and no ratio needs amplifying.
template <vector_architecture Arch>
class code_rescaler {
 public:
  using lanes = int32_lanes<Arch>;

  /// Whether it is exact for every number within `reach`.
  static constexpr bool takes(multiplier scale, std::int64_t reach) noexcept {
    if (scale.mantissa < 0 || scale.shift < 1 || scale.shift > 46 || reach > 0xFFFF) return false;
    return (reach * scale.mantissa + half_of(scale)) >> cut_of(scale) <= std::numeric_limits<std::int32_t>::max();
  }

  explicit code_rescaler(multiplier scale) noexcept
      : cut_(cut_of(scale)),
        rest_(scale.shift - cut_),
        mantissa_(cut_in_two(scale.mantissa)),
        half_(cut_in_two(half_of(scale))) {}

  REQUANT_ALWAYS_INLINE lanes operator()(lanes numbers) const noexcept {
    const lanes carried = shift_right_lanes(numbers * mantissa_.low + half_.low, lanes(cut_));
    const auto high = reinterpret<std::uint32_t>(numbers) * reinterpret<std::uint32_t>(mantissa_.high);  // may wrap
    return shift_right_lanes(reinterpret<std::int32_t>(high) + half_.high + carried, lanes(rest_));
  }

 private:
  /// high * 2^cut + low, where the low part has either sign.
  struct halves {
    lanes high;
    lanes low;
  };

  static constexpr int cut_of(multiplier scale) noexcept { return std::min<std::int32_t>(scale.shift, 16); }
  static constexpr std::int64_t half_of(multiplier scale) noexcept { return std::int64_t{1} << (scale.shift - 1); }

  halves cut_in_two(std::int64_t number) const noexcept {
    const std::int64_t high = shift_right_rounded(number, cut_);
    return {lanes(static_cast<std::int32_t>(high)), lanes(static_cast<std::int32_t>(number - (high << cut_)))};
  }

  int cut_;
  int rest_;
  halves mantissa_;
  halves half_;
};

}  // namespace REQUANT_TARGET
}  // namespace requant::detail

// ---- requant/kernels/block_stages.hpp ----
// Codes of any width, a block at a time, by way of int32. Each stage picks its loop once a block, so a kernel that is
// built from them serves every mix of widths and every rounding with one instantiation.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail {

/// Two blocks of int32 stay well within the first-level cache.
inline constexpr std::size_t block_length = 512;

inline namespace REQUANT_TARGET {

// The loops take their pointers as arguments. Read through a closure, they would be loaded again after every store.

template <class Arch, class T>
void widen_codes(const T* codes, std::int32_t zero_point, std::int32_t* values, std::size_t count) noexcept {
  std::size_t i = 0;
  if constexpr (vector_architecture<Arch>) {
    for (; i + int32_lanes<Arch>::size <= count; i += int32_lanes<Arch>::size) {
      (load_int32(codes + i, Arch{}) - zero_point).store_unaligned(values + i);
    }
  } else if constexpr (cortex_m_architecture<Arch>) {
    using words = typename Arch::words;
    const auto zero = words::filled(zero_point);
    i = store_words<words>(values, count, [=](std::size_t first) { return words::load(codes + first) - zero; });
  }
  for (; i < count; ++i) {
    values[i] = codes[i] - zero_point;
  }
}

template <class Arch, rounding Mode>
void rescale_values(std::int32_t* values, std::size_t count, multiplier scale) noexcept {
  std::size_t i = 0;
  if constexpr (vector_architecture<Arch>) {
    const vector_rescaler<Mode, Arch> rescaler(scale);
    for (; i + int32_lanes<Arch>::size <= count; i += int32_lanes<Arch>::size) {
      rescaler(load_int32(values + i, Arch{})).store_unaligned(values + i);
    }
  } else if constexpr (cortex_m_architecture<Arch>) {
    using words = typename Arch::words;
    i = with_word_rescaler<Mode, words>(scale, [=](auto rescaler) {
      return store_words<words>(values, count,
                                [=](std::size_t first) { return rescaler(words::load(values + first)); });
    });
  }
  for (; i < count; ++i) {
    values[i] = saturate<qint<31>>(rescale(values[i], scale, Mode));
  }
}

template <class Arch, class T>
void encode_values(const std::int32_t* values, output_codes output, T* codes, std::size_t count) noexcept {
  std::size_t i = 0;
  if constexpr (vector_architecture<Arch>) {
    const auto load = [values](std::size_t first) { return load_int32(values + first, Arch{}); };
    i = code_writer<T, Arch>(output).store_all(codes, count, load);
  } else if constexpr (cortex_m_architecture<Arch>) {
    using words = typename Arch::words;
    i = encode_words<words>(output, codes, count, [=](std::size_t first) { return words::load(values + first); });
  }
  for (; i < count; ++i) {
    codes[i] = output.encode<T>(values[i]);
  }
}

/// values[i] = x[i] - zero_point
template <architecture Arch>
void widen_block(code_source x, std::int32_t zero_point, std::span<std::int32_t> values) noexcept {
  visit_quantized(x.type, [&]<class Q>(Q) {
    widen_codes<Arch>(reinterpret_cast<const storage_t<Q>*>(x.bytes), zero_point, values.data(), values.size());
  });
}

/// Rescales in place. Results beyond `vector_rescaler`'s exact range differ between architectures, and saturate alike.
template <architecture Arch>
void rescale_block(std::span<std::int32_t> values, multiplier scale, rounding mode) noexcept {
  visit_rounding(mode, [&]<rounding Mode>(rounding_constant<Mode>) {
    rescale_values<Arch, Mode>(values.data(), values.size(), scale);
  });
}

/// y[i] = output.encode(values[i]), for values of at most 2^30.
template <architecture Arch>
void encode_block(std::span<const std::int32_t> values, output_codes output, code_target y) noexcept {
  visit_quantized(y.type, [&]<class Q>(Q) {
    encode_values<Arch>(values.data(), output, reinterpret_cast<storage_t<Q>*>(y.bytes), values.size());
  });
}

/// Calls `action(pointer)` if the codes have one of the two types that the quantizer gives activations.
template <class Byte, class Action>
REQUANT_ALWAYS_INLINE std::size_t visit_usual_codes(basic_code_pointer<Byte> codes, const Action& action) noexcept {
  if (codes.type == dtype::int16) return action(codes.template as<std::int16_t>());
  return codes.type == dtype::uint8 ? action(codes.template as<std::uint8_t>()) : 0;
}

/// y = encode(formula(a - a_zero, b - b_zero)) in one pass, for the usual types. Returns how many elements it did.
template <vector_architecture Arch, class Formula>
REQUANT_FLATTEN std::size_t combine_usual(code_source a, code_source b, binary_codes codes, code_target y,
                                          std::size_t count, Formula formula) noexcept {
  return visit_usual_codes(a, [&](const auto* left) {
    return visit_usual_codes(b, [&](const auto* right) {
      return visit_usual_codes(y, [&]<class T>(T* target) {
        return code_writer<T, Arch>(codes.y).store_all(target, count, [=](std::size_t i) {
          return formula(load_int32(left + i, Arch{}) - codes.a_zero, load_int32(right + i, Arch{}) - codes.b_zero);
        });
      });
    });
  });
}

/// y = encode(combine(a - a_zero, b - b_zero)). The output may be an input of its width.
template <architecture Arch>
void combine_blocks(code_source a, code_source b, const binary_codes& codes, code_target y, std::size_t count,
                    block_combiner combine) noexcept {
  constexpr std::size_t most = cortex_m_architecture<Arch> ? block_length / 4 : block_length;  // its stack is small
  alignas(64) std::array<std::int32_t, most> left;
  alignas(64) std::array<std::int32_t, most> right;
  for (std::size_t first = 0; first < count; first += most) {
    const std::size_t length = std::min(most, count - first);
    widen_block<Arch>(a + first, codes.a_zero, {left.data(), length});
    widen_block<Arch>(b + first, codes.b_zero, {right.data(), length});
    combine({left.data(), length}, {right.data(), length});
    encode_block<Arch>({left.data(), length}, codes.y, y + first);
  }
}

}  // namespace REQUANT_TARGET
}  // namespace requant::detail

// ---- requant/kernels/add.hpp ----
// The sum of two tensors with different scales; also their difference, maximum and minimum.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// A sum or difference of 8-bit codes of one type, in one pass: a multiply-add of pairs, a bias and a shift.
/// Returns how many elements it did, which is whole batches.
template <class T, vector_architecture Arch>
std::size_t add_shifted_pairs(const std::byte* a, const std::byte* b, const sum_parameters& parameters, std::byte* y,
                              std::size_t count) noexcept {
  using bytes = batch<std::uint8_t, Arch>;
  const auto& [a_zero, b_zero, output] = parameters.codes;
  const std::int32_t weight_a = parameters.recipe.a.weight;
  const std::int32_t weight_b = parameters.recipe.b.weight * (parameters.operation == combination::sum ? 1 : -1);
  const int shift = parameters.recipe.scale.shift;

  // Signed codes are raised by 128 on the way in and lowered on the way out, by flipping their top bit.
  constexpr std::int32_t raise = std::is_signed_v<T> ? 128 : 0;
  const auto flipped = [](bytes codes) { return raise == 0 ? codes : codes ^ bytes(0x80); };
  const auto load = [&](const std::byte* codes) {
    return flipped(bytes::load_unaligned(reinterpret_cast<const std::uint8_t*>(codes)));
  };

  const auto weights = reinterpret<std::int16_t>(int32_lanes<Arch>(weight_b << 16 | weight_a));
  const int32_lanes<Arch> bias(((output.zero_point + raise) << shift) + (1 << (shift - 1)) -
                               weight_a * (a_zero + raise) - weight_b * (b_zero + raise));
  const auto sum = [&](batch<std::int16_t, Arch> pairs) { return (Arch::dot_pairs(pairs, weights) + bias) >> shift; };
  const bytes min(static_cast<std::uint8_t>(output.codes.min + raise));
  const bytes max(static_cast<std::uint8_t>(output.codes.max + raise));

  std::size_t done = 0;
  for (; done + bytes::size <= count; done += bytes::size) {
    const auto pairs = pair_bytes(load(a + done), load(b + done));
    const bytes codes = unpair_bytes(std::array{sum(pairs[0]), sum(pairs[1]), sum(pairs[2]), sum(pairs[3])});
    flipped(xsimd::min(xsimd::max(codes, min), max)).store_unaligned(reinterpret_cast<std::uint8_t*>(y + done));
  }
  return done;
}

/// The same on a microcontroller's words.
template <class T, cortex_m_architecture Arch>
std::size_t add_shifted_pairs(const std::byte* a, const std::byte* b, const sum_parameters& parameters, std::byte* y,
                              std::size_t count) noexcept {
  using words = typename Arch::words;
  const auto& [a_zero, b_zero, output] = parameters.codes;
  const std::int32_t weight_a = parameters.recipe.a.weight;
  const std::int32_t weight_b = parameters.recipe.b.weight * (parameters.operation == combination::sum ? 1 : -1);
  const std::int32_t shift = parameters.recipe.scale.shift;
  const auto sum = [left = reinterpret_cast<const T*>(a), right = reinterpret_cast<const T*>(b),
                    bias = words::filled((1 << (shift - 1)) - weight_a * a_zero - weight_b * b_zero),
                    left_weight = words::filled(weight_a), right_weight = words::filled(weight_b),
                    shifts = words::filled(shift)](std::size_t i) {
    return words::shift_right(bias + words::load(left + i) * left_weight + words::load(right + i) * right_weight,
                              shifts);
  };
  return encode_words<words>(output, reinterpret_cast<T*>(y), count, sum);
}

/// The same for `finest_scale_recipe`, whose last step is a shift.
template <vector_architecture Arch>
std::size_t add_finely(code_source a, code_source b, const sum_parameters& parameters, code_target y,
                       std::size_t count) noexcept {
  using rescaler = code_rescaler<Arch>;
  const sum_recipe& recipe = parameters.recipe;
  const int shift = recipe.scale.shift - 30;
  const bool is_shift = recipe.scale.mantissa == 1 << 30 && shift > 0 && shift < 31;
  if (!is_shift || !rescaler::takes(*recipe.a.scale, parameters.a_reach) ||
      !rescaler::takes(*recipe.b.scale, parameters.b_reach)) {
    return 0;
  }
  const std::int32_t negates = parameters.operation == combination::difference ? 1 : 0;  // -q is ~q + 1
  const auto sum = [align_a = rescaler(*recipe.a.scale), align_b = rescaler(*recipe.b.scale),
                    flip = int32_lanes<Arch>(-negates), half = int32_lanes<Arch>((1 << (shift - 1)) + negates),
                    shifts = int32_lanes<Arch>(shift)](auto p, auto q) {
    return shift_right_lanes(align_a(p) + (align_b(q) ^ flip) + half, shifts);
  };
  return combine_usual<Arch>(a, b, parameters.codes, y, count, sum);
}

template <architecture Arch>
void align_block(std::span<std::int32_t> values, const alignment& operand, rounding mode) noexcept {
  if (const std::int32_t weight = operand.weight; weight != 1) {
    for (std::int32_t& value : values) {
      value = wrapping_product(value, weight);
    }
  }
  if (operand.scale) rescale_block<Arch>(values, *operand.scale, mode);
}

/// a = operation(a, b)
inline void combine_aligned(combination operation, std::span<std::int32_t> a, std::span<std::int32_t> b) noexcept {
  const auto apply = [&](auto function) {
    std::transform(a.data(), a.data() + a.size(), b.data(), a.data(), function);
  };
  switch (operation) {
    case combination::sum:
      return apply([](std::uint32_t p, std::uint32_t q) { return static_cast<std::int32_t>(p + q); });
    case combination::difference:
      return apply([](std::uint32_t p, std::uint32_t q) { return static_cast<std::int32_t>(p - q); });
    case combination::maximum: return apply([](std::int32_t p, std::int32_t q) { return std::max(p, q); });
    case combination::minimum: return apply([](std::int32_t p, std::int32_t q) { return std::min(p, q); });
  }
}

template <architecture Arch>
void add_codes(code_source a, code_source b, const sum_parameters& parameters, code_target y,
               std::size_t count) noexcept {
  const sum_recipe& recipe = parameters.recipe;
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch> || cortex_m_architecture<Arch>) {
    const bool has_one_type = a.type == y.type && b.type == y.type && size_of(y.type) == 1;
    if (recipe.is_shifted_pair && has_one_type && parameters.operation <= combination::difference) {
      done = y.type == dtype::int8
                 ? add_shifted_pairs<std::int8_t, Arch>(a.bytes, b.bytes, parameters, y.bytes, count)
                 : add_shifted_pairs<std::uint8_t, Arch>(a.bytes, b.bytes, parameters, y.bytes, count);
    } else if constexpr (vector_architecture<Arch>) {
      if (is_plain_wide_sum(parameters)) done = add_finely<Arch>(a, b, parameters, y, count);
    }
  }
  if (done == count) return;
  const auto combine = [&](std::span<std::int32_t> left, std::span<std::int32_t> right) {
    if (parameters.in_float) {
      std::ranges::transform(left, right, left.begin(), *parameters.in_float);
      return;
    }
    align_block<Arch>(left, recipe.a, recipe.rounds);
    align_block<Arch>(right, recipe.b, recipe.rounds);
    combine_aligned(parameters.operation, left, right);
    rescale_block<Arch>(left, recipe.scale, recipe.rounds);
  };
  combine_blocks<Arch>(a + done, b + done, parameters.codes, y + done, count - done, combine);
}

}  // namespace detail::inline REQUANT_TARGET

/// The integers that add tensors of two encodings into a third.
class addition {
 public:
  constexpr addition(const encoding& a, const encoding& b, const encoding& y,
                     arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : addition(detail::combination::sum, a, b, y, kind) {}

  /// These make `kernels::add` give a - b, the larger operand, or the smaller.
  static constexpr addition difference(const encoding& a, const encoding& b, const encoding& y,
                                       arithmetic_kind kind = arithmetic_kind::exact) noexcept {
    return {detail::combination::difference, a, b, y, kind};
  }

  static constexpr addition maximum(const encoding& a, const encoding& b, const encoding& y,
                                    arithmetic_kind kind = arithmetic_kind::exact) noexcept {
    return {detail::combination::maximum, a, b, y, kind};
  }

  static constexpr addition minimum(const encoding& a, const encoding& b, const encoding& y,
                                    arithmetic_kind kind = arithmetic_kind::exact) noexcept {
    return {detail::combination::minimum, a, b, y, kind};
  }

  /// The same with a fused ReLU or Clip.
  constexpr addition clamped_to(code_range kept) const noexcept {
    addition clamped = *this;
    clamped.parameters.codes.y.codes = kept;
    return clamped;
  }

  detail::sum_parameters parameters;  ///< for the kernel only

 private:
  constexpr addition(detail::combination operation, const encoding& a, const encoding& b, const encoding& y,
                     arithmetic_kind kind) noexcept
      : parameters(detail::sum_parameters::of(operation, kind, a, b, y)) {}
};

namespace kernels::inline REQUANT_TARGET {

/// y[i] = a[i] + b[i]. `y` may be an input of its width.
template <quantized_type A, quantized_type B = A, quantized_type Out = A, architecture Arch = best_arch>
void add(std::span<const storage_t<A>> a, std::span<const storage_t<B>> b, const addition& how,
         std::span<storage_t<Out>> y) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size());
  detail::add_codes<Arch>(detail::source_of(a), detail::source_of(b), how.parameters, detail::target_of(y), y.size());
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/core/integer_root.hpp ----
// The square root of an integer, without floating point.

#include <bit>
#include <cstdint>

namespace requant::detail {

/// floor(sqrt(n)). Newton's steps fall towards it from any start above it.
constexpr std::int64_t integer_root(std::uint64_t n) noexcept {
  if (n == 0) return 0;
  std::uint64_t root = std::uint64_t{1} << ((std::bit_width(n) + 1) / 2);
  for (std::uint64_t next = (root + n / root) / 2; next < root; next = (root + n / root) / 2) {
    root = next;
  }
  return static_cast<std::int64_t>(root);
}

}  // namespace requant::detail

// ---- requant/core/wide_math.hpp ----
// The elementary functions, for floats and for wide numbers alike. The wide ones are right to about 28 bits.

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <numbers>
#include <utility>

namespace requant::detail::math {

using std::abs, std::ceil, std::floor, std::nearbyint, std::sqrt, std::hypot, std::pow, std::erf;
using std::acos, std::asin, std::atan, std::cos, std::sin, std::tan;
using std::acosh, std::asinh, std::atanh, std::cosh, std::sinh, std::tanh;
using std::exp, std::expm1, std::log, std::log1p;

template <class T>
concept wide = std::same_as<T, wide_real>;

inline constexpr wide_real ln_2 = std::numbers::ln2;
inline constexpr wide_real log2_e = std::numbers::log2e;
inline constexpr wide_real root_of_2 = std::numbers::sqrt2;
inline constexpr wide_real half_pi = std::numbers::pi / 2;

constexpr wide_real times_power_of_two(wide_real x, int exponent) noexcept {
  wide_real::parts held = x.split();
  held.exponent += exponent;
  return wide_real::of(held);
}

constexpr wide_real half(wide_real x) noexcept { return times_power_of_two(x, -1); }

constexpr wide_real with_sign_of(wide_real sign, wide_real size) noexcept { return sign < 0 ? -size : size; }

constexpr wide_real abs(wide auto x) noexcept { return with_sign_of(x, x); }

constexpr wide_real floor(wide auto x) noexcept {
  if (x.split().exponent >= 0) return x;
  const wide_real whole = static_cast<std::int64_t>(x);
  return whole > x ? whole - 1 : whole;
}

constexpr wide_real ceil(wide auto x) noexcept { return -floor(-x); }

/// Ties go to the even neighbour.
constexpr wide_real nearbyint(wide auto x) noexcept {
  const auto [is_negative, magnitude, exponent] = x.split();
  if (exponent >= 0) return x;
  if (exponent < -32) return 0;
  const std::uint64_t is_odd = (magnitude >> -exponent) & 1;
  const std::uint64_t under_half = (std::uint64_t{1} << (-exponent - 1)) - 1;
  return wide_real::of({is_negative, (magnitude + under_half + is_odd) >> -exponent, 0});
}

/// Of a negative number, 0.
constexpr wide_real sqrt(wide auto x) noexcept {
  const auto [is_negative, magnitude, exponent] = x.split();
  if (is_negative) return 0;
  const int shift = 32 - (exponent & 1);
  return wide_real::scaled(integer_root(magnitude << shift), (exponent - shift) / 2);
}

constexpr wide_real hypot(wide auto a, wide auto b) noexcept { return sqrt(a * a + b * b); }

/// 1 + x r(1) (1 + x r(2) (1 + ...)) for |x| < 1, in fixed point. `ratio(n)` gives r(n) as a fraction.
template <int Terms>
constexpr wide_real nested_series(wide_real x, auto ratio) noexcept {
  constexpr int fraction_bits = 30;
  const auto step = static_cast<std::int64_t>(times_power_of_two(x, fraction_bits + 1));
  std::int64_t sum = std::int64_t{1} << fraction_bits;
  REQUANT_UNROLL(11)  // so that each divisor is a constant
  for (int term = Terms; term > 0; --term) {
    const auto [above, below] = ratio(term);
    sum = (std::int64_t{1} << fraction_bits) + ((step * sum) >> (fraction_bits + 1)) * above / below;
  }
  return wide_real::scaled(sum, -fraction_bits);
}

/// (e^x - 1) / x, for |x| <= 1/2.
constexpr wide_real exp_quotient(wide_real x) noexcept {
  return nested_series<9>(x, [](int term) { return std::pair(1, term + 1); });
}

/// atanh(x) / x, for a `square` of x^2 up to 1/25; and atan(x) / x for one of -x^2.
constexpr wide_real atanh_quotient(wide_real square) noexcept {
  return nested_series<7>(square, [](int term) { return std::pair(2 * term - 1, 2 * term + 1); });
}

constexpr wide_real exp(wide auto x) noexcept {
  if (abs(x) > wide_real::greatest_exponent) return x < 0 ? 0 : wide_real::greatest();
  const wide_real doublings = nearbyint(x * log2_e);
  const wide_real rest = x - doublings * ln_2;
  return times_power_of_two(1 + rest * exp_quotient(rest), static_cast<int>(doublings));
}

constexpr wide_real expm1(wide auto x) noexcept { return abs(x) < half(1) ? x * exp_quotient(x) : exp(x) - 1; }

/// ln(1 + x), for x from -0.3 to 0.5.
constexpr wide_real log_near_one(wide_real x) noexcept {
  const wide_real ratio = x / (x + 2);
  return 2 * ratio * atanh_quotient(ratio * ratio);
}

/// Of a number that is not positive, the lowest there is.
constexpr wide_real log(wide auto x) noexcept {
  if (x <= 0) return -wide_real::greatest();
  const int doublings = (x * root_of_2).split().exponent + 31;
  return doublings * ln_2 + log_near_one(times_power_of_two(x, -doublings) - 1);
}

constexpr wide_real log1p(wide auto x) noexcept { return 4 * abs(x) < 1 ? log_near_one(x) : log(1 + x); }

/// Under a negative base, the exponent counts as the nearest whole number.
constexpr wide_real pow(wide auto base, wide auto exponent) noexcept {
  if (exponent == 2) return base * base;
  if (base == 0) return exponent < 0 ? wide_real::greatest() : wide_real(exponent == 0);
  if (base > 0) return exp(exponent * log(base));
  const wide_real whole = nearbyint(exponent);
  const wide_real size = exp(whole * log(-base));
  return floor(half(whole)) == half(whole) ? size : -size;
}

/// sin(x + quarters * pi / 2). The angle is counted in 2^-64 of a turn, so whole turns wrap away exactly.
constexpr wide_real sine_after(wide_real x, std::uint64_t quarters) noexcept {
  constexpr std::uint64_t turns_in_a_radian = 0x28BE'60DB'9391'054AULL;  // 2^64 / (2 pi)
  const auto [is_negative, magnitude, exponent] = x.split();
  const auto shifted = [](std::uint64_t number, int shift) -> std::uint64_t {
    if (shift <= -64 || shift >= 64) return 0;
    return shift < 0 ? number >> -shift : number << shift;
  };
  const std::uint64_t size = shifted(magnitude * (turns_in_a_radian >> 32), exponent + 32) +
                             shifted(magnitude * (turns_in_a_radian & 0xFFFF'FFFFU), exponent);
  const std::uint64_t angle = (is_negative ? 0 - size : size) + (quarters << 62);
  const std::uint64_t quarter = (angle + (std::uint64_t{1} << 61)) >> 62;
  const wide_real rest = wide_real::scaled(static_cast<std::int64_t>(angle - (quarter << 62)), -62) * half_pi;
  const int odd = quarter % 2 == 0 ? 1 : -1;
  const wide_real series =
      nested_series<6>(-rest * rest, [odd](int term) { return std::pair(1, 2 * term * (2 * term + odd)); });
  const wide_real result = odd > 0 ? rest * series : series;
  return quarter < 2 ? result : -result;
}

constexpr wide_real sin(wide auto x) noexcept { return x.split().exponent < -48 ? x : sine_after(x, 0); }
constexpr wide_real cos(wide auto x) noexcept { return sine_after(x, 1); }
constexpr wide_real tan(wide auto x) noexcept { return sin(x) / cos(x); }

/// Halving the angle twice brings it within reach of the series.
constexpr wide_real atan(wide auto x) noexcept {
  const bool is_steep = abs(x) > 1;
  wide_real slope = is_steep ? 1 / x : x;
  for (int halving = 0; halving < 2; ++halving) {
    slope = slope / (1 + sqrt(1 + slope * slope));
  }
  const wide_real angle = 4 * slope * atanh_quotient(-slope * slope);
  return is_steep ? with_sign_of(x, half_pi) - angle : angle;
}

constexpr wide_real asin(wide auto x) noexcept { return atan(x / sqrt((1 - x) * (1 + x))); }
constexpr wide_real acos(wide auto x) noexcept { return 2 * atan(sqrt((1 - x) / (1 + x))); }

constexpr wide_real sinh(wide auto x) noexcept { return half(expm1(x) - expm1(-x)); }
constexpr wide_real cosh(wide auto x) noexcept { return half(exp(x) + exp(-x)); }

constexpr wide_real tanh(wide auto x) noexcept {
  const wide_real fall = expm1(-2 * abs(x));
  return with_sign_of(x, -fall / (fall + 2));
}

constexpr wide_real asinh(wide auto x) noexcept {
  return with_sign_of(x, log1p(abs(x) + x * x / (1 + sqrt(1 + x * x))));
}
constexpr wide_real acosh(wide auto x) noexcept { return log1p(x - 1 + sqrt((x - 1) * (x + 1))); }
constexpr wide_real atanh(wide auto x) noexcept { return half(log1p(x) - log1p(-x)); }

/// Taylor's series below 1. Beyond it, 2 / sqrt(pi) e^(-x^2) times the sum of x (2 x^2)^n / (1 3 5 ... (2n + 1)), whose
/// terms do not cancel.
constexpr wide_real erf(wide auto x) noexcept {
  constexpr wide_real slope = 2 * std::numbers::inv_sqrtpi;
  const wide_real square = x * x;
  if (square < 1) {
    return slope * x *
           nested_series<11>(-square, [](int term) { return std::pair(2 * term - 1, term * (2 * term + 1)); });
  }
  if (square > 22) return with_sign_of(x, 1);
  const wide_real twice_square = 2 * square;
  wide_real sum = x;
  wide_real term = x;
  wide_real before = 0;
  for (int divisor = 3; sum != before; divisor += 2) {
    term = term * twice_square / divisor;
    before = std::exchange(sum, sum + term);
  }
  return std::clamp<wide_real>(slope * exp(-square) * sum, -1, 1);
}

}  // namespace requant::detail::math

// ---- requant/kernels/binary_functions.hpp ----
// Functions of two plain integers or two wide numbers, each as its operator computes it. Integers wrap.

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <functional>
#include <utility>

namespace requant::functions {

using detail::math::hypot;
using detail::math::pow;

/// `Function` is `std::plus<>`, `std::minus<>` or `std::multiplies<>`.
template <class Function>
constexpr std::int64_t wrapping(std::int64_t a, std::int64_t b) noexcept {
  return static_cast<std::int64_t>(Function{}(static_cast<std::uint64_t>(a), static_cast<std::uint64_t>(b)));
}

constexpr std::int64_t prelu(std::int64_t x, std::int64_t slope) noexcept {
  return x < 0 ? wrapping<std::multiplies<>>(x, slope) : x;
}

constexpr wide_real prelu(wide_real x, wide_real slope) noexcept { return x < 0 ? x * slope : x; }

/// Towards zero. It is 0 for a divisor of 0.
template <std::integral T>
constexpr T quotient(T a, T b) noexcept {
  if (std::cmp_equal(b, -1)) return static_cast<T>(0 - static_cast<std::uint64_t>(a));
  return b == 0 ? 0 : a / b;
}

/// It has the sign of the divisor, or with `truncates` that of the dividend. It is 0 for a divisor of 0.
template <std::integral T>
constexpr T remainder(T a, T b, bool truncates) noexcept {
  const T rest = b == 0 || std::cmp_equal(b, -1) ? 0 : a % b;
  return truncates || rest == 0 || std::cmp_less(rest, 0) == std::cmp_less(b, 0) ? rest : rest + b;
}

constexpr wide_real remainder(wide_real a, wide_real b, bool truncates) noexcept {
  const wide_real ratio = a / b;
  return a - b * (truncates && ratio < 0 ? detail::math::ceil(ratio) : detail::math::floor(ratio));
}

/// The quotient that goes with `remainder`.
constexpr std::int64_t quotient(std::int64_t a, std::int64_t b, bool truncates) noexcept {
  return quotient(a, b) - (remainder(a, b, truncates) == remainder(a, b, true) ? 0 : 1);
}

/// By squaring. A negative exponent truncates the reciprocal.
constexpr std::int64_t integer_power(std::int64_t base, std::int64_t exponent) noexcept {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<std::int64_t>(result);
}

/// Of 64-bit integers. A distance that is negative, or at least 64, shifts every bit out.
template <std::integral T>
  requires(sizeof(T) == 8)
constexpr T bit_shift(T x, T distance, bool is_left) noexcept {
  if (static_cast<std::uint64_t>(distance) >= 64) return is_left ? 0 : x >> 32 >> 32;
  return is_left ? x << distance : x >> distance;
}

/// x / 2^shift, ties to even. A negative shift multiplies, and saturates at +-2^62.
constexpr std::int64_t rounding_shift(std::int64_t x, std::int64_t shift) noexcept {
  if (shift > 63) return 0;
  if (shift <= 0) {
    const std::int64_t factor = std::int64_t{1} << (shift < -62 ? 62 : -shift);
    const std::int64_t most = (std::int64_t{1} << 62) / factor;
    return std::clamp(x, -most, most) * factor;
  }
  const std::int64_t below = x >> shift;
  const std::uint64_t half = std::uint64_t{1} << (shift - 1);
  const std::uint64_t rest = static_cast<std::uint64_t>(x) & (2 * half - 1);
  return rest + static_cast<std::uint64_t>(below & 1) > half ? below + 1 : below;
}

using detail::magnitude_bits;

}  // namespace requant::functions

// ---- requant/core/convert.hpp ----
// Conversion of elements between dtypes.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace requant::detail {

/// `static_cast`, but defined everywhere: a float becomes an integer by truncating and saturating, NaN giving 0.
/// Integers wrap.
template <class To, class From>
constexpr To convert_element(From value) noexcept {
  if constexpr (small_float_type<From>) {
    return convert_element<To>(static_cast<float>(value));
  } else if constexpr (small_float_type<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(limits::max())) return limits::max();
    if (value > static_cast<From>(limits::min())) return static_cast<To>(value);
    return value < 0 ? limits::min() : To{0};
  } else {
    return static_cast<To>(value);
  }
}

/// Applies `convert_element` to `count` elements. Between integer and wide types it runs no floating-point instruction.
REQUANT_API void convert_elements(dtype from, const std::byte* source, dtype to, std::byte* target,
                                  std::size_t count) noexcept;

}  // namespace requant::detail


// ---- requant/quant/fixed_logarithm.hpp ----
// Logarithms and powers of two in integers, a bit at a time: slow, exact to a few units, and the same everywhere.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace requant::detail {

/// The fraction bits of a logarithm.
inline constexpr int logarithm_bits = 26;

/// log2(value) for a positive value. Squaring a number in [1, 2) doubles its logarithm, which brings out the next bit.
constexpr std::int64_t fixed_log2(std::uint32_t value) noexcept {
  const int spare_bits = std::countl_zero(value);
  std::int64_t logarithm = 31 - spare_bits;
  std::uint64_t rest = value << spare_bits;  // 31 fraction bits
  for (int bit = 0; bit < logarithm_bits; ++bit) {
    rest = (rest * rest) >> 31;
    const auto next_bit = static_cast<int>(rest >> 32);
    logarithm = 2 * logarithm + next_bit;
    rest >>= next_bit;
  }
  return logarithm;
}

/// log2 of a positive multiplier.
constexpr std::int64_t fixed_log2(multiplier value) noexcept {
  return fixed_log2(static_cast<std::uint32_t>(value.mantissa)) - (std::int64_t{value.shift} << logarithm_bits);
}

/// 2^(1/2), 2^(1/4) and so on, with 30 fraction bits: each is the square root of the one before, by Newton's method.
inline constexpr auto roots_of_two = [] {
  std::array<std::int64_t, logarithm_bits> roots{};
  std::int64_t square = std::int64_t{2} << 30;
  for (std::int64_t& root : roots) {
    root = square;
    for (int step = 0; step < 6; ++step) {
      root = (root + (square << 30) / root + 1) / 2;
    }
    square = root;
  }
  return roots;
}();

/// The integer nearest to 2^logarithm, saturating at 2^30.
constexpr std::int64_t fixed_exp2(std::int64_t logarithm) noexcept {
  const std::int64_t whole = logarithm >> logarithm_bits;
  if (whole >= 30) return 1 << 30;
  if (whole < -1) return 0;
  std::int64_t power = 1 << 30;
  for (std::size_t i = 0; i < roots_of_two.size(); ++i) {
    if (((logarithm >> (roots_of_two.size() - 1 - i)) & 1) != 0) power = (power * roots_of_two[i]) >> 30;
  }
  return shift_right_rounded(power, static_cast<int>(30 - whole));
}

}  // namespace requant::detail

// ---- requant/kernels/code_functions.hpp ----
// Functions on steps: codes less their zero points. Making one derives its integers from the scales; calling it uses no
// float. Results are not yet clamped to any codes.

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <limits>

namespace requant::functions {

/// a / b, to the nearest step. A divisor of zero saturates, and 0 / 0 is 0.
class code_quotient {
 public:
  constexpr code_quotient(const affine& a, const affine& b, const affine& y) noexcept
      : scale_(multiplier::nearest(static_cast<double>(a.scale) / b.scale / y.scale *
                                   detail::power_of_two(-fraction_bits))) {}

  constexpr std::int64_t operator()(std::int64_t a, std::int64_t b) const noexcept {
    if (b == 0) return a << 30;
    return detail::rescale((a << fraction_bits) / b, scale_, rounding::ties_up);
  }

 private:
  static constexpr int fraction_bits = 36;

  multiplier scale_;
};

/// Both operands move to a shared scale that is fine enough to hold both of their scales exactly, unless those are over
/// 2^13 apart.
class code_remainder {
 public:
  constexpr code_remainder(const affine& a, const affine& b, const affine& y, bool truncates) noexcept
      : truncates_(truncates) {
    const double unit = detail::power_of_two(detail::floor_log2(std::max(a.scale, b.scale)) - 36);
    weight_a_ = detail::round_half_even(a.scale / unit);
    weight_b_ = detail::round_half_even(b.scale / unit);
    scale_ = multiplier::nearest(unit / y.scale);
  }

  constexpr std::int64_t operator()(std::int64_t a, std::int64_t b) const noexcept {
    return detail::rescale(remainder(a * weight_a_, b * weight_b_, truncates_), scale_, rounding::ties_up);
  }

 private:
  std::int64_t weight_a_ = 0;
  std::int64_t weight_b_ = 0;
  multiplier scale_;
  bool truncates_;
};

/// a^b, as 2^(b * log2 a). Under a negative base the exponent counts as the nearest whole number, since its codes
/// seldom hold one exactly.
class code_power {
 public:
  static constexpr float least_scale = 0x1p-60F;  ///< those of the base and the result are above it

  constexpr code_power(const affine& base, const affine& exponent, const affine& y) noexcept
      : log_base_scale_(detail::fixed_log2(multiplier::nearest(base.scale))),
        log_output_scale_(detail::fixed_log2(multiplier::nearest(y.scale))),
        exponent_scale_(multiplier::nearest(exponent.scale)) {}

  constexpr std::int64_t operator()(std::int32_t base, std::int32_t exponent) const noexcept {
    if (base == 0 && exponent != 0) return exponent > 0 ? 0 : 1 << 30;
    const auto size = static_cast<std::uint32_t>(std::max<std::int32_t>({base, -base, 1}));
    const std::int64_t whole_exponent = detail::rescale(exponent, exponent_scale_, rounding::ties_up);

    // `rescale` gives 32 bits, so the product gives up a few of its fraction bits to hold logarithms up to 128.
    constexpr int dropped = 2;
    const multiplier scale = base < 0 ? multiplier{1, 0} : exponent_scale_;
    const std::int64_t factor = base < 0 ? saturate<qint<18>>(whole_exponent) : exponent;
    const std::int64_t log_power = detail::rescale((detail::fixed_log2(size) + log_base_scale_) * factor,
                                                   {scale.mantissa, scale.shift + dropped}, rounding::ties_up);
    const std::int64_t magnitude = detail::fixed_exp2((log_power << dropped) - log_output_scale_);
    return base < 0 && whole_exponent % 2 != 0 ? -magnitude : magnitude;
  }

 private:
  std::int64_t log_base_scale_;
  std::int64_t log_output_scale_;
  multiplier exponent_scale_;
};

/// The steps that are nearest to a plain integer.
class integer_to_steps {
 public:
  constexpr explicit integer_to_steps(const affine& y) noexcept : scale_(multiplier::nearest(1.0 / y.scale)) {}

  constexpr std::int32_t operator()(std::int64_t x) const noexcept {
    return detail::rescale(saturate<qint<48>>(x), scale_, rounding::ties_up);
  }

 private:
  multiplier scale_;
};

/// What some steps stand for, towards zero, and saturated to `Integer`. For `bool`, whether they are not zero.
template <std::integral Integer>
class steps_to_integer {
 public:
  /// The scale is below 2^31.
  constexpr explicit steps_to_integer(const affine& x) noexcept : scale_(multiplier::nearest(x.scale)) {}

  constexpr Integer operator()(std::int64_t steps) const noexcept {
    if constexpr (std::same_as<Integer, bool>) {
      return steps != 0;
    } else {
      using limits = std::numeric_limits<Integer>;
      constexpr code_range held{limits::min(), sizeof(Integer) < 8 ? std::int64_t(limits::max()) : INT64_MAX};
      const std::int64_t divisor = std::int64_t{1} << std::min<std::int32_t>(scale_.shift, 62);
      return static_cast<Integer>(held.clamp(steps * scale_.mantissa / divisor));
    }
  }

 private:
  multiplier scale_;
};

/// `static_cast`, but defined everywhere: a float or a wide number becomes an integer by truncating and saturating.
using detail::convert_element;

}  // namespace requant::functions

// ---- requant/simd/fixed_lanes.hpp ----
// A register of int32, with one lane on `scalar`, so that a fixed-point formula has one body for every architecture.

#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

template <architecture Arch>
struct fixed_lanes {
  using type = batch<std::int32_t, Arch>;
  static constexpr std::size_t count = type::size;

  REQUANT_ALWAYS_INLINE static type load(const std::int32_t* source) noexcept { return type::load_unaligned(source); }
  REQUANT_ALWAYS_INLINE static void store(std::int32_t* target, type a) noexcept { a.store_unaligned(target); }

  REQUANT_ALWAYS_INLINE static type min(type a, type b) noexcept { return xsimd::min(a, b); }
  REQUANT_ALWAYS_INLINE static type max(type a, type b) noexcept { return xsimd::max(a, b); }
  REQUANT_ALWAYS_INLINE static type high_product(type a, type b) noexcept { return multiply_high(a, b); }
  REQUANT_ALWAYS_INLINE static type shift_right(type a, type counts) noexcept { return shift_right_lanes(a, counts); }

  /// a * b modulo 2^32.
  REQUANT_ALWAYS_INLINE static type low_product(type a, type b) noexcept {
    return reinterpret<std::int32_t>(reinterpret<std::uint32_t>(a) * reinterpret<std::uint32_t>(b));
  }

  REQUANT_ALWAYS_INLINE static std::int32_t sum(type a) noexcept { return sum_lanes(a); }
  REQUANT_ALWAYS_INLINE static std::int32_t greatest(type a) noexcept { return greatest_lane(a); }
};

template <architecture Arch>
  requires(!vector_architecture<Arch>)
struct fixed_lanes<Arch> {
  using type = std::int32_t;
  static constexpr std::size_t count = 1;

  static constexpr type load(const type* source) noexcept { return *source; }
  static constexpr void store(type* target, type a) noexcept { *target = a; }

  static constexpr type min(type a, type b) noexcept { return a < b ? a : b; }
  static constexpr type max(type a, type b) noexcept { return a < b ? b : a; }
  static constexpr type low_product(type a, type b) noexcept { return static_cast<type>(std::int64_t{a} * b); }
  static constexpr type high_product(type a, type b) noexcept { return static_cast<type>((std::int64_t{a} * b) >> 32); }
  static constexpr type shift_right(type a, type bits) noexcept { return a >> bits; }

  static constexpr type sum(type a) noexcept { return a; }
  static constexpr type greatest(type a) noexcept { return a; }
};

template <class Arch>
using fixed_batch = typename fixed_lanes<Arch>::type;

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/fixed_math.hpp ----
// The exponential and the inverse square root in fixed point. Qn means n bits after the binary point.

#include <algorithm>
#include <bit>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

/// `real` * 2^`fraction_bits`, rounded and saturated to int32.
constexpr std::int32_t to_fixed(double real, int fraction_bits) noexcept {
  const std::int64_t fixed = round_half_even(real * power_of_two(fraction_bits));
  return static_cast<std::int32_t>(std::clamp<std::int64_t>(fixed, -INT32_MAX, INT32_MAX));
}

/// 2^-t in Q30 for t >= 0 in Q23. The error is below 2^-17 of the result, plus one unit.
template <class Arch>
REQUANT_ALWAYS_INLINE constexpr fixed_batch<Arch> negative_exp2(fixed_batch<Arch> t) noexcept {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;
  // The minimax polynomial 1 + c1 f + ... + c4 f^4 for 2^-f on [0, 1]. Its last two terms need few bits.
  constexpr std::int32_t c1 = to_fixed(-0.69306356, 31);
  constexpr std::int32_t c2 = to_fixed(0.23945668, 32);
  constexpr std::int32_t c3 = to_fixed(-0.05322345, 19);
  constexpr std::int32_t c4 = to_fixed(0.00683182, 22);
  const type fraction = (t & type((1 << 23) - 1)) << 8;  // Q31
  const type coarse_fraction = fraction >> 16;           // Q15
  type sum = ((coarse_fraction * c4) >> 18) + c3;
  sum = ((coarse_fraction * sum) >> 2) + c2;
  sum = lanes::high_product(fraction, sum) + c1;
  sum = lanes::high_product(fraction, sum) + (1 << 30);
  return lanes::shift_right(sum, lanes::min(t >> 23, type(31)));
}

/// 1 / sqrt(u) in Q29 for u in [1/4, 1) in Q30, to 2^-23 of the result.
template <class Arch>
REQUANT_ALWAYS_INLINE constexpr fixed_batch<Arch> inverse_root(fixed_batch<Arch> u) noexcept {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;
  // A line within 9 %, then Newton's steps y += y (1 - u y^2) / 2, each of which squares the error.
  constexpr std::int32_t intercept = to_fixed(2.13, 29);
  constexpr std::int32_t slope = to_fixed(1.215, 15);
  type y = type(intercept) - (u >> 16) * slope;
  for (int step = 0; step < 3; ++step) {
    const type shortfall = type(1 << 27) - lanes::high_product(lanes::high_product(u, y) << 3, y);  // Q27
    y = y + lanes::high_product(y, shortfall << 4);
  }
  return y;
}

/// The leading 31 bits of a positive number, which are in [2^30, 2^31).
constexpr std::int64_t leading_bits(std::int64_t value) noexcept {
  return static_cast<std::int64_t>((static_cast<std::uint64_t>(value) << std::countl_zero<std::uint64_t>(value)) >> 33);
}

constexpr int bit_length(std::int64_t value) noexcept { return 64 - std::countl_zero<std::uint64_t>(value); }

/// `dividend` / `divisor`, both positive. A mantissa of 31 bits leaves one of 30 or 31.
constexpr multiplier divided(multiplier dividend, std::int64_t divisor) noexcept {
  return {static_cast<std::int32_t>((std::int64_t{dividend.mantissa} << 30) / leading_bits(divisor)),
          dividend.shift + bit_length(divisor) - 1};
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/hypotenuse.hpp ----
// The length of a vector of two codes.

#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

/// Takes both sides to output codes with a few more bits, where their squares are exact.
inline std::int32_t hypotenuse(std::int32_t a, std::int32_t b, const hypotenuse_parameters& scales) noexcept {
  const auto square_of = [](std::int32_t code, multiplier scale) {
    const std::int64_t side = saturate<qint<29>>(rescale(code, scale, rounding::ties_up));
    return side * side;
  };
  const std::int64_t sum = square_of(a, scales.a) + square_of(b, scales.b);
  if (sum == 0) return 0;
  const int spare_bits = (60 - bit_length(sum)) / 2;
  const std::int64_t mantissa = (sum << (2 * spare_bits)) >> 30;
  const std::int64_t root = mantissa * inverse_root<scalar>(static_cast<std::int32_t>(mantissa));  // Q59
  return saturate<qint<31>>(shift_right_rounded(root >> 29, spare_bits + hypotenuse_parameters::fraction_bits));
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/code_hypotenuse.hpp ----
// The length of a vector of two codes, in the manner of code_functions.hpp.

#include <cstdint>

namespace requant::functions::inline REQUANT_TARGET {

/// sqrt(a^2 + b^2), from steps to steps.
class code_hypotenuse {
 public:
  constexpr code_hypotenuse(const affine& a, const affine& b, const affine& y) noexcept
      : scales_(detail::hypotenuse_parameters::of(a, b, y)) {}

  std::int32_t operator()(std::int32_t a, std::int32_t b) const noexcept { return detail::hypotenuse(a, b, scales_); }

 private:
  detail::hypotenuse_parameters scales_;
};

}  // namespace requant::functions::inline REQUANT_TARGET

// ---- requant/core/crc32.hpp ----
// The CRC-32 of zip, gzip and PNG.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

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

// ---- requant/kernels/window.hpp ----
// The geometry of sliding windows over channel-last tensors, which convolutions and pooling share.

#include <algorithm>
#include <cstddef>

namespace requant {

/// One spatial axis. Tap `t` of output `o` reads input `o * stride + t * dilation - padding`; a position outside
/// [0, input) is padding. The defaults describe an axis that is not there.
struct window_axis {
  std::size_t input = 1;
  std::size_t output = 1;
  std::size_t kernel = 1;
  std::size_t stride = 1;
  std::size_t dilation = 1;
  std::size_t padding = 0;  ///< before the first input; `output` implies the padding after the last

  /// The axis with as many outputs as fit. The padded input must hold one window.
  static constexpr window_axis sliding(std::size_t input, std::size_t kernel, std::size_t stride = 1,
                                       std::size_t pad_before = 0, std::size_t pad_after = 0,
                                       std::size_t dilation = 1) noexcept {
    window_axis axis{input, 1, kernel, stride, dilation, pad_before};
    axis.output = (pad_before + input + pad_after - axis.reach()) / stride + 1;
    return axis;
  }

  /// How many positions one window spans.
  constexpr std::size_t reach() const noexcept { return (kernel - 1) * dilation + 1; }

  /// The input that tap `tap` of output `index` reads. In the padding it is `input` or more.
  constexpr std::size_t source(std::size_t index, std::size_t tap) const noexcept {
    return index * stride + tap * dilation - padding;
  }

  /// The taps of output `index` that lie inside the input are [first_tap(index), end_tap(index)).
  constexpr std::size_t first_tap(std::size_t index) const noexcept { return taps_before(padding, index); }
  constexpr std::size_t end_tap(std::size_t index) const noexcept { return taps_before(padding + input, index); }

  friend constexpr bool operator==(const window_axis&, const window_axis&) = default;

 private:
  constexpr std::size_t taps_before(std::size_t padded_position, std::size_t index) const noexcept {
    const std::size_t start = index * stride;
    return start >= padded_position ? 0 : std::min(kernel, detail::ceil_div(padded_position - start, dilation));
  }
};

/// Up to three spatial axes. An image leaves `depth` at its default, and a sequence `height` too.
struct window {
  window_axis depth{};
  window_axis height{};
  window_axis width{};

  constexpr std::size_t taps() const noexcept { return depth.kernel * height.kernel * width.kernel; }
  constexpr std::size_t input_pixels() const noexcept { return depth.input * height.input * width.input; }
  constexpr std::size_t output_pixels() const noexcept { return depth.output * height.output * width.output; }

  friend constexpr bool operator==(const window&, const window&) = default;
};

/// x[batch, input pixels, input_channels] * w[output_channels, taps, input_channels / groups]
///   -> y[batch, output pixels, output_channels]
struct convolution_shape {
  std::size_t batch = 1;
  window space{};
  std::size_t input_channels = 1;
  std::size_t output_channels = 1;
  std::size_t groups = 1;

  /// x[rows, depth] * w[columns, depth] -> y[rows, columns], which is a convolution with one tap.
  static constexpr convolution_shape matrix_product(std::size_t rows, std::size_t depth, std::size_t columns) noexcept {
    return {.space = {.width = {.input = rows, .output = rows}}, .input_channels = depth, .output_channels = columns};
  }

  constexpr std::size_t group_inputs() const noexcept { return input_channels / groups; }
  constexpr std::size_t group_outputs() const noexcept { return output_channels / groups; }

  /// How many products one output sums.
  constexpr std::size_t terms() const noexcept { return space.taps() * group_inputs(); }

  constexpr std::size_t input_size() const noexcept { return batch * space.input_pixels() * input_channels; }
  constexpr std::size_t weight_size() const noexcept { return output_channels * terms(); }
  constexpr std::size_t output_size() const noexcept { return batch * space.output_pixels() * output_channels; }

  constexpr bool is_depthwise() const noexcept { return groups == input_channels && groups == output_channels; }

  friend constexpr bool operator==(const convolution_shape&, const convolution_shape&) = default;
};

}  // namespace requant

// ---- requant/kernels/convolution_parameters.hpp ----
// What the integer convolutions are told of a layer.

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace requant::kernels {

/// sum = bias + the sum over a window of (x - input_zero) * (weight - weight_zero), where padding adds nothing;
/// y = clamp(rescale(sum, scale) + output_zero) to `output_codes`.
template <quantized_type In, quantized_type Weight, quantized_type Out>
struct convolution_parameters {
  /// Biases have 32 bits beside 8-bit operands, and else up to 48.
  using bias_type = std::conditional_t<In::bits <= 8 && Weight::bits <= 8, std::int32_t, std::int64_t>;

  convolution_shape shape{};                     ///< with an output that is not empty
  std::span<const storage_t<Weight>> weights{};  ///< [output channels, taps, input channels of a group]
  std::span<const bias_type> bias{};             ///< none, or one for each output channel
  std::span<const multiplier> scales{};          ///< one, or one for each output channel
  std::int32_t input_zero = 0;
  std::int32_t output_zero = 0;
  std::span<const std::int32_t> weight_zeros{};  ///< none, or one for each output channel
  code_range output_codes = Out::codes;          ///< narrower for a fused ReLU
  std::size_t threads = 1;                       ///< how many will share the tasks

  /// Whether the lists fit the shape, which every kernel takes for granted.
  constexpr bool is_consistent() const noexcept {
    const auto has_one_each = [&](const auto& list) { return list.size() == shape.output_channels; };
    return shape.output_size() > 0 && weights.size() == shape.weight_size() && (bias.empty() || has_one_each(bias)) &&
           (weight_zeros.empty() || has_one_each(weight_zeros)) && (scales.size() == 1 || has_one_each(scales)) &&
           In::codes.contains(input_zero) && threads > 0;
  }
};

}  // namespace requant::kernels

// ---- requant/kernels/dense/extremes.hpp ----
// The least and the greatest of staged int16 numbers.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Keeps them for each lane, until they are asked for.
template <vector_architecture Arch>
class extremes {
 public:
  using words = batch<std::int16_t, Arch>;

  REQUANT_ALWAYS_INLINE void add(words numbers) noexcept {
    least_ = xsimd::min(least_, numbers);
    greatest_ = xsimd::max(greatest_, numbers);
  }

  /// `count` is not 0.
  REQUANT_ALWAYS_INLINE void add(const std::int16_t* numbers, std::size_t count) noexcept {
    if (count < words::size) {
      for (std::size_t i = 0; i < count; ++i) {
        add(words(numbers[i]));
      }
      return;
    }
    for (std::size_t i = 0; i < count - words::size; i += words::size) {
      add(words::load_unaligned(numbers + i));
    }
    add(words::load_unaligned(numbers + count - words::size));
  }

  /// Of the first `count` lanes, which is not 0.
  code_range range(std::size_t count = words::size) const noexcept {
    std::array<std::int16_t, words::size> lows;
    std::array<std::int16_t, words::size> highs;
    least_.store_unaligned(lows.data());
    greatest_.store_unaligned(highs.data());
    return {*std::min_element(lows.data(), lows.data() + count), *std::max_element(highs.data(), highs.data() + count)};
  }

 private:
  words least_ = words(INT16_MAX);
  words greatest_ = words(INT16_MIN);
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/memory_layout.hpp ----
// Carves arrays out of memory that the caller owns.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::dense::inline REQUANT_TARGET {

inline constexpr std::size_t cache_line = 64;

/// The place of an array within a block of memory.
template <class T>
struct section {
  std::size_t offset = 0;
  std::size_t count = 0;

  T* in(std::byte* memory) const noexcept { return reinterpret_cast<T*>(memory + offset); }
  const T* in(const std::byte* memory) const noexcept { return reinterpret_cast<const T*>(memory + offset); }
  std::span<const T> all(const std::byte* memory) const noexcept { return {in(memory), count}; }
};

/// Each section starts on a cache line and is followed by two spare ones, so a loop may round its length up to whole
/// panels: two batches, of up to a line each.
class memory_layout {
 public:
  template <class T>
  constexpr section<T> add(std::size_t count) noexcept {
    const section<T> added{bytes_, count};
    if (count > 0) bytes_ += round_up(count * sizeof(T), cache_line) + 2 * cache_line;
    return added;
  }

  constexpr std::size_t bytes() const noexcept { return bytes_; }

 private:
  std::size_t bytes_ = 0;
};

/// Splits `total` into as few pieces of at most about `most` as it can, all equal but the last, and gives their length:
/// a multiple of `unit` unless one piece is enough.
constexpr std::size_t even_share(std::size_t total, std::size_t most, std::size_t unit = 1) noexcept {
  const std::size_t pieces = ceil_div(total, most > 0 ? most : 1);
  const std::size_t share = round_up(ceil_div(total, pieces), unit);
  return share < total ? share : total;
}

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/layer.hpp ----
// What the dense kernels are told about a convolution, what they learn from its weights, and what they hand back.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::dense {

/// Integers whose type is known at run time, so that no packing loop is a template on it. Without data it reads zeros.
class integer_view {
 public:
  constexpr integer_view() = default;
  constexpr integer_view(const void* data, dtype type) noexcept : data_(data), type_(type) {}

  template <element_type T>
  constexpr explicit integer_view(std::span<const T> values) noexcept
      : data_(values.empty() ? nullptr : values.data()), type_(dtype_of<T>) {}

  REQUANT_ALWAYS_INLINE std::int64_t operator[](std::size_t i) const noexcept {
    if (data_ == nullptr) return 0;
    if (type_ == dtype::int8) return static_cast<const std::int8_t*>(data_)[i];
    if (type_ == dtype::uint8) return static_cast<const std::uint8_t*>(data_)[i];
    if (type_ == dtype::int16) return static_cast<const std::int16_t*>(data_)[i];
    if (type_ == dtype::uint16) return static_cast<const std::uint16_t*>(data_)[i];
    if (type_ == dtype::int32) return static_cast<const std::int32_t*>(data_)[i];
    return static_cast<const std::int64_t*>(data_)[i];
  }

  /// Null unless the integers are int8.
  const std::int8_t* signed_bytes() const noexcept {
    return type_ == dtype::int8 ? static_cast<const std::int8_t*>(data_) : nullptr;
  }

 private:
  const void* data_ = nullptr;
  dtype type_ = dtype::int8;
};

/// How activations are stored: in 8 or 16 bits, within `codes`, which also holds the zero point.
struct input_format {
  dtype type = dtype::uint8;
  code_range codes;
  std::int32_t zero_point = 0;

  constexpr std::size_t element_bytes() const noexcept { return type == dtype::int8 || type == dtype::uint8 ? 1 : 2; }

  /// The codes less `origin`.
  constexpr code_range relative_to(std::int64_t origin) const noexcept {
    return {codes.min - origin, codes.max - origin};
  }

  /// A code from which all others are an int16 away: the zero point if it is one, so that padding adds nothing.
  constexpr std::int32_t int16_origin() const noexcept {
    const code_range centred = relative_to(zero_point);
    if (centred.min >= INT16_MIN && centred.max <= INT16_MAX) return zero_point;
    return static_cast<std::int32_t>(codes.min - INT16_MIN);
  }
};

constexpr std::int64_t magnitude(code_range values) noexcept { return std::max(-values.min, values.max); }

/// The two or four weights that one 32-bit word of activations meets.
using weight_word = std::array<std::int32_t, 4>;

/// The sums of some weights by their sign, and a range that holds them and 0.
struct weight_totals {
  std::int64_t positive = 0;
  std::int64_t negative = 0;
  code_range range{0, 0};

  /// Each weight must fit `Weight`, and their sums `Sum`. The narrower these are, the better the loop is vectorised.
  template <class Weight, class Sum, class Row>
  static weight_totals of(const Row& row, std::size_t terms) noexcept {
    Sum above = 0;
    Sum all = 0;
    Weight least = 0;
    Weight most = 0;
    for (std::size_t term = 0; term < terms; ++term) {
      const Weight weight = row[term];
      above += std::max<Weight>(weight, 0);
      all += weight;
      least = std::min(least, weight);
      most = std::max(most, weight);
    }
    return {above, all - above, {least, most}};
  }
};

/// The weights of one output channel, less their zero point.
class channel_weights {
 public:
  constexpr channel_weights(integer_view codes, std::size_t first, std::int32_t zero_point) noexcept
      : codes_(codes), first_(first), zero_point_(zero_point) {}

  REQUANT_ALWAYS_INLINE std::int32_t operator[](std::size_t term) const noexcept {
    return static_cast<std::int32_t>(codes_[first_ + term]) - zero_point_;
  }

  weight_totals totals(std::size_t terms) const noexcept {
    constexpr std::size_t most_in_int32 = std::size_t{1} << 24;
    const std::int8_t* bytes = codes_.signed_bytes();
    if (bytes == nullptr || zero_point_ != 0 || terms > most_in_int32) {
      return weight_totals::of<std::int32_t, std::int64_t>(*this, terms);
    }
    return weight_totals::of<std::int16_t, std::int32_t>(bytes + first_, terms);
  }

 private:
  integer_view codes_;
  std::size_t first_;
  std::int32_t zero_point_;
};

/// How weights came from a few bits each: weight = (code - zero point) * factor, with a zero point and a factor for
/// each block of `size` terms.
struct weight_blocks {
  std::size_t size = 0;  ///< 0 if they did not
  integer_view codes{};
  code_range range{};                           ///< holds the codes and the zero points
  std::span<const std::int32_t> zero_points{};  ///< [output channels, blocks]
  std::span<const std::int32_t> factors{};      ///< likewise, of at most 1024
};

/// sum[pixel][channel] = bias[channel] + the sum over its terms of (x - zero point) * (w - zero point).
/// The output is not empty.
struct layer {
  convolution_shape shape;
  input_format input;
  integer_view weights;                                ///< [output channels, terms], of at most 19 bits
  std::span<const std::int32_t> weight_zero_points{};  ///< none, or one for each output channel
  integer_view bias{};
  std::size_t threads = 1;  ///< how many will share the tasks; it changes no result
  weight_blocks blocks{};

  channel_weights weights_of(std::size_t channel) const noexcept {
    return {weights, channel * shape.terms(), weight_zero_points.empty() ? 0 : weight_zero_points[channel]};
  }

  /// What a channel's sum starts from in a kernel that multiplies x - origin, and not x - zero point.
  std::int64_t initial_sum(std::size_t channel, std::int64_t origin) const noexcept {
    if (origin == input.zero_point) return bias[channel];
    const weight_totals row = weights_of(channel).totals(shape.terms());
    return bias[channel] + (origin - input.zero_point) * (row.positive + row.negative);
  }
};

/// The worst that any input can do with a layer's weights. Kernels are chosen by these, so none can overflow.
struct layer_bounds {
  code_range weights;
  std::int64_t products = 0;  ///< the largest magnitude of a sum without its bias
  std::int64_t sums = 0;      ///< and with it
  std::int64_t heaviest = 0;  ///< the largest magnitude of a sum of one channel's positive weights, or negative ones

  static layer_bounds of(const layer& source) noexcept {
    const code_range x = source.input.relative_to(source.input.zero_point);
    const std::size_t terms = source.shape.terms();
    layer_bounds bounds;
    for (std::size_t channel = 0; channel < source.shape.output_channels; ++channel) {
      const auto [positive, negative, range] = source.weights_of(channel).totals(terms);
      bounds.weights = {std::min(bounds.weights.min, range.min), std::max(bounds.weights.max, range.max)};
      const code_range reach{positive * x.min + negative * x.max, positive * x.max + negative * x.min};
      const std::int64_t bias = source.bias[channel];
      bounds.heaviest = std::max({bounds.heaviest, positive, -negative});
      bounds.products = std::max(bounds.products, magnitude(reach));
      bounds.sums = std::max(bounds.sums, magnitude({reach.min + bias, reach.max + bias}));
    }
    return bounds;
  }

  /// Partial sums may wrap: only the whole sum has to fit.
  constexpr bool needs_int64() const noexcept { return sums > INT32_MAX; }

  constexpr bool weights_fit(code_range codes) const noexcept {
    return codes.contains(weights.min) && codes.contains(weights.max);
  }
};

/// Part of the output, seen as a matrix with a row for each pixel of the batch and a column for each channel.
struct output_region {
  std::size_t first_row = 0;
  std::size_t rows = 0;
  std::size_t first_column = 0;
  std::size_t columns = 0;
};

/// Finished sums, small enough to still be in the first-level cache. Up to a cache line or two past the last may be
/// read. The columns lie within one group, and start a multiple of two batches into it.
struct sum_block {
  output_region region;
  const std::int32_t* sums = nullptr;  ///< modulo 2^32
  std::size_t stride = 0;
  const std::int32_t* highs = nullptr;  ///< floor(sum / 2^16), laid out alike; null if every sum fits int32

  constexpr std::int64_t at(std::size_t row, std::size_t column) const noexcept {
    const std::size_t index = row * stride + column;
    return highs == nullptr ? sums[index] : std::int64_t{highs[index]} * 65536 + (sums[index] & 0xFFFF);
  }
};

/// A sum of up to 48 bits, as a `sum_block` holds it.
struct sum_parts {
  std::int32_t low;
  std::int32_t high;

  static constexpr sum_parts of(std::int64_t sum) noexcept {
    return {static_cast<std::int32_t>(sum), static_cast<std::int32_t>(sum >> 16)};
  }
};

/// Where a task's sums go. It stores each once, in blocks, and then finishes each once, in larger regions.
struct sum_consumer {
  function_ref<void(const sum_block&)> store;
  function_ref<void(const output_region&)> finish;
};

/// What a task works with.
struct task_memory {
  const std::byte* x;
  const std::byte* packed;
  std::byte* scratch;
};

/// code = clamp(rescale(sum, the channel's multiplier) + zero point), stored in `element_bytes`.
struct output_format {
  std::size_t element_bytes = 1;
  output_codes encoding;
  rounding rounds = rounding::ties_up;
};

/// sum[m][n] = the sum over k of (a[m][k] - its zero point) * (b[k][n] - its zero point). No extent is zero.
struct product_operands {
  std::size_t rows = 0;
  std::size_t depth = 0;
  std::size_t columns = 0;
  input_format a;
  input_format b;
  bool is_b_transposed = false;  ///< b is stored as [n][k]
  std::size_t a_pitch = depth;   ///< elements from one stored row to the next
  std::size_t b_pitch = is_b_transposed ? depth : columns;

  /// The largest magnitude of a sum.
  constexpr std::int64_t bound() const noexcept {
    return magnitude(a.relative_to(a.zero_point)) * magnitude(b.relative_to(b.zero_point)) *
           static_cast<std::int64_t>(depth);
  }
};

/// Some rows of one product.
struct product_task {
  const std::byte* a;
  const std::byte* b;
  std::size_t rows;
  std::byte* scratch;
  bool has_same_b = false;  ///< as the last task that used this scratch
};

}  // namespace requant::detail::dense

// ---- requant/kernels/dense/staging.hpp ----
// Brings activations of any storage into the form that a tile loop multiplies: x - origin, as bytes or int16.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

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

// ---- requant/simd/hints.hpp ----
// Hints to the compiler and the CPU. None changes a result.

#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

/// `offset` itself, but hidden from the compiler, which would otherwise add its parts to each of many pointers.
REQUANT_ALWAYS_INLINE std::size_t opaque(std::size_t offset) noexcept {
#ifdef __GNUC__
  asm("" : "+r"(offset));
#endif
  return offset;
}

/// Stops the compiler from loading anything before this point that is needed after it.
REQUANT_ALWAYS_INLINE void load_no_earlier() noexcept {
#ifdef __GNUC__
  asm volatile("" : : : "memory");
#endif
}

/// On AArch64, g++ moves all of a loop's loads to its start, and spills sums to make room. It moves none past this.
REQUANT_ALWAYS_INLINE void hold_back_loads() noexcept {
#if defined(__aarch64__) && defined(__GNUC__) && !defined(__clang__)
  asm volatile("");
#endif
}

/// Starts loading a cache line. The address need not be valid.
REQUANT_ALWAYS_INLINE void prefetch([[maybe_unused]] std::uintptr_t address) noexcept {
#ifdef __GNUC__
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
#endif
}

/// Stops the compiler from holding `object` in registers that a loop needs for something else.
template <class T>
REQUANT_ALWAYS_INLINE void keep_in_memory([[maybe_unused]] T& object) noexcept {
#ifdef __GNUC__
  asm("" : "+m"(object));
#endif
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/dense/tile_product.hpp ----
// The inner loop of every vector kernel: a tile of sums in registers, the set's `tile_rows` by one or two panels.

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace requant::detail::dense::inline REQUANT_TARGET {

template <class Arch>
inline constexpr std::size_t lanes = int32_lanes<Arch>::size;

template <class Arch>
inline constexpr std::size_t panel_columns = 2 * lanes<Arch>;

/// sums[r][c] = initial[c] + the sum over steps s of dot(left word at rows[r] + steps[s], word c of step s of the
/// right operand), modulo 2^32. A word holds two or four terms.
///
/// Since the left operand is reached through two tables of byte offsets, one loop serves matrices, convolutions of any
/// window, and Winograd's transformed tiles, and no patch is ever copied. The right operand is packed in panels,
/// [panel][step][panel_columns] words.
///
/// Whole batches are stored. `stride` may still be as small as `columns`: a ragged batch is done first, so whatever it
/// spills into the next row is overwritten.
struct tile_job {
  const std::byte* left = nullptr;
  std::span<const std::uint32_t> rows{};
  std::span<const std::uint32_t> steps{};
  std::size_t left_panel_bytes = 0;  ///< how far `left` moves from one panel to the next, if the form `moves_left`
  const std::byte* right = nullptr;
  std::size_t right_panel_bytes = 0;
  std::size_t columns = 0;
  const std::int32_t* initial = nullptr;  ///< zeros if null
  std::int32_t* sums = nullptr;
  std::size_t stride = 0;
  std::size_t run_length = 1;  ///< for `byte_runs`; it divides the count of steps

  // Weights that are needed next. Forms that prefetch ask for this many bytes of them for each row, evenly paced.
  const std::byte* upcoming = nullptr;
  std::size_t upcoming_row_bytes = 0;
};

/// A batch of what the sums of `job` start from.
template <class Arch>
REQUANT_ALWAYS_INLINE int32_lanes<Arch> initial_batch(const tile_job& job, std::size_t column) noexcept {
  return job.initial == nullptr ? int32_lanes<Arch>(0) : load_int32(job.initial + column, Arch{});
}

using tile_function = void (*)(const tile_job&) noexcept;

// A form says what the words hold: how to load a batch of each operand, and how to multiply them.

/// Pairs of int16 on the left; on the right, pairs of int16 or of int8 that are widened as they are loaded.
template <class Right, class Arch>
struct int16_pairs {
  using left_term = std::int16_t;

  static constexpr bool moves_left = sizeof(Right) == 2;
  static constexpr bool prefetches = false;
  static constexpr std::size_t run_length = 1;
  static constexpr std::size_t left_batch_bytes = 0;
  static constexpr std::size_t right_batch_bytes = 2 * sizeof(Right) * lanes<Arch>;

  REQUANT_ALWAYS_INLINE static auto left(const std::byte* word, std::size_t) noexcept {
    return broadcast_word<std::int16_t, Arch>(word);
  }

  REQUANT_ALWAYS_INLINE static auto right(const std::byte* words) noexcept {
    if constexpr (sizeof(Right) == 1) {
      return load_int16(reinterpret_cast<const Right*>(words), Arch{});
    } else {
      return load_bytes<std::int16_t, Arch>(words);
    }
  }

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept { return Arch::dot_pairs(left, right); }
};

/// The same for jobs with no initial sums, so that the first step has nothing to add to.
template <class Arch>
struct unbiased_pairs : int16_pairs<std::int16_t, Arch> {};

/// `int16_pairs` for weights that come from main memory. Prefetching costs a twentieth where they do not.
template <class Arch>
struct streamed_pairs : int16_pairs<std::int16_t, Arch> {
  static constexpr bool prefetches = true;
};

/// `int16_pairs` with a left word for each column, as a depthwise convolution has.
template <class Arch>
struct columnwise_pairs : int16_pairs<std::int16_t, Arch> {
  static constexpr std::size_t left_batch_bytes = Arch::word_bytes * lanes<Arch>;

  REQUANT_ALWAYS_INLINE static auto left(const std::byte* words, std::size_t index) noexcept {
    return load_bytes<std::int16_t, Arch>(words + index * left_batch_bytes);
  }
};

/// Quads of bytes: `quad_byte` activations on one side, and int8 weights on the other.
template <class Left, class Right, class Arch>
struct byte_quads {
  using left_term = Left;

  static constexpr bool moves_left = false;
  static constexpr bool prefetches = true;
  static constexpr std::size_t run_length = 1;
  static constexpr std::size_t left_batch_bytes = 0;
  static constexpr std::size_t right_batch_bytes = Arch::word_bytes * lanes<Arch>;

  REQUANT_ALWAYS_INLINE static auto left(const std::byte* word, std::size_t) noexcept {
    return broadcast_word<Left, Arch>(word);
  }

  REQUANT_ALWAYS_INLINE static auto right(const std::byte* words) noexcept { return load_bytes<Right, Arch>(words); }

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept {
    if constexpr (std::is_same_v<Left, typename Arch::quad_byte>) {
      return Arch::dot_quads(left, right);
    } else {
      return Arch::dot_quads(right, left);
    }
  }
};

/// The same, with the products of a run of steps summed in int16 before they are widened. A `RunLength` of 0 stands for
/// the job's.
template <class Left, class Right, std::size_t RunLength, class Arch>
struct byte_runs : byte_quads<Left, Right, Arch> {
  static constexpr std::size_t run_length = RunLength;

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept {
    if constexpr (std::is_signed_v<Left>) {
      return Arch::dot_byte_pairs(right, left);
    } else {
      return Arch::dot_byte_pairs(left, right);
    }
  }

  static constexpr std::size_t factor_bytes = 0;

  REQUANT_ALWAYS_INLINE static auto factors(const std::byte*) noexcept { return batch<std::int16_t, Arch>(1); }
  REQUANT_ALWAYS_INLINE static auto widened(auto sums, auto ones) noexcept { return Arch::dot_pairs(sums, ones); }
};

/// What sums the products of a run of steps: int16 where the set has no exact product of quads.
template <class Arch>
using run_lanes =
    batch<std::conditional_t<Arch::byte_products == byte_product_kind::int16_pairs, std::int16_t, std::int32_t>, Arch>;

/// Runs of the job's length, whose sums are each multiplied by a factor for their column. In the right operand, two
/// batches of `factor_word`s follow each run.
template <class Arch>
struct scaled_runs : byte_quads<typename Arch::quad_byte, std::int8_t, Arch> {
  static constexpr bool sums_in_int16 = Arch::byte_products == byte_product_kind::int16_pairs;
  static constexpr std::size_t run_length = 0;
  static constexpr std::size_t factor_bytes = 2 * Arch::word_bytes * lanes<Arch>;

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept {
    if constexpr (sums_in_int16) {
      return Arch::dot_byte_pairs(left, right);
    } else {
      return Arch::dot_quads(left, right);
    }
  }

  REQUANT_ALWAYS_INLINE static int32_lanes<Arch> factor_word(int32_lanes<Arch> factor) noexcept {
    return sums_in_int16 ? factor | (factor << 16) : factor;
  }

  REQUANT_ALWAYS_INLINE static int32_lanes<Arch> factors(const std::byte* words) noexcept {
    return load_bytes<std::int32_t, Arch>(words);
  }

  REQUANT_ALWAYS_INLINE static int32_lanes<Arch> widened(run_lanes<Arch> sums, int32_lanes<Arch> words) noexcept {
    if constexpr (sums_in_int16) {
      return Arch::dot_pairs(sums, reinterpret<std::int16_t>(words));
    } else {
      return sums * words;
    }
  }
};

/// Asks for memory a little at each step, so that a layer's weights arrive while earlier ones are multiplied.
struct prefetcher {
  std::uintptr_t address;  ///< may run past any array
  std::size_t pace;

  REQUANT_ALWAYS_INLINE void advance(std::size_t steps = 1) noexcept {
    prefetch(address);
    address += steps * pace;
  }
};

/// Where a tile's columns are, in each array of a job.
struct tile_columns {
  std::size_t left_offset;
  const std::byte* right;
  const std::int32_t* initial;
  std::int32_t* sums;
  std::size_t right_panel_bytes = 0;  ///< for a tile of two panels
};

/// `Rows` by `Width` batches: 1 or 2 of one panel, or 4 of two that share their left words. It has plain arrays,
/// unrolled loops and no lambdas, since that is what g++ keeps in registers.
template <class Form, std::size_t Rows, std::size_t Width, class Arch>
class tile {
 public:
  using row_pointers = const std::byte* const (&)[Rows];

  REQUANT_ALWAYS_INLINE static void multiply(const tile_job& job, row_pointers left, tile_columns at,
                                             prefetcher& ahead) noexcept {
    int32_lanes<Arch> sums[Rows][Width];
    const std::uint32_t* step = job.steps.data();
    const std::uint32_t* end = step + job.steps.size();
    if constexpr (std::is_same_v<Form, unbiased_pairs<Arch>>) {
      start_from_step(sums, left, *step++, at);
      if (step != end) add_steps(sums, left, step, end, at, ahead);
    } else if constexpr (Form::run_length == 1) {
      start_from_initial(sums, at);
      add_steps(sums, left, step, end, at, ahead);
    } else if constexpr (Form::run_length == 2) {
      start_from_initial(sums, at);
      add_double_steps(sums, left, step, end, at, ahead);
    } else {
      start_from_initial(sums, at);
      for (; step != end; step += job.run_length) {
        add_run(sums, left, step, step + job.run_length, at, ahead);
      }
    }

    const std::size_t stride = job.stride;
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r, at.sums += stride) {
      REQUANT_UNROLL(4)
      for (std::size_t c = 0; c < Width; ++c) {
        sums[r][c].store_unaligned(at.sums + c * lanes<Arch>);
      }
    }
  }

  /// Does at least one step, and moves `at.right` past those that it does.
  template <class Sum>
  REQUANT_ALWAYS_INLINE static void add_steps(Sum (&sums)[Rows][Width], row_pointers left, const std::uint32_t* step,
                                              const std::uint32_t* end, tile_columns& at, prefetcher& ahead) noexcept {
    do {
      const std::size_t offset = Form::moves_left ? opaque(at.left_offset + *step) : *step;
      decltype(right_of(at, 0)) right[Width];
      REQUANT_UNROLL(4)
      for (std::size_t c = 0; c < Width; ++c) {
        right[c] = right_of(at, c);
      }
      at.right += step_bytes;
      if constexpr (Form::prefetches && Form::run_length == 1) ahead.advance(ceil_div(Width, 2));
      REQUANT_UNROLL(6)
      for (std::size_t r = 0; r < Rows; ++r) {
        if (Width == 4 && r == 3) hold_back_loads();
        const std::byte* word = left[r] + offset;
        if constexpr (Width == 1) {
          add_in_place(sums[r][0], Form::product(left_of(word, 0), right[0]));
        } else {
          REQUANT_UNROLL(2)
          for (std::size_t c = 0; c < Width; c += 2) {
            add_in_place(sums[r][c], sums[r][c + 1], Form::product(left_of(word, 0), right[c]),
                         Form::product(left_of(word, 1), right[c + 1]));
          }
        }
      }
    } while (++step != end);
  }

 private:
  using int16_lanes = batch<std::int16_t, Arch>;

  static constexpr std::size_t last = Width == 1 ? 0 : 1;  ///< of the batches of a panel
  static constexpr std::size_t step_bytes = 2 * Form::right_batch_bytes;
  static constexpr bool is_by_element = Arch::multiplies_by_element && Form::left_batch_bytes == 0;

  REQUANT_ALWAYS_INLINE static auto left_of(const std::byte* word, std::size_t index) noexcept {
    if constexpr (is_by_element) {
      return Arch::template load_element<typename Form::left_term>(word);
    } else {
      return Form::left(word, index);
    }
  }

  /// Batch `index` of a step.
  REQUANT_ALWAYS_INLINE static auto right_of(const tile_columns& at, std::size_t index) noexcept {
    const auto words = Form::right(at.right + index / 2 * at.right_panel_bytes + index % 2 * Form::right_batch_bytes);
    if constexpr (is_by_element) {
      return Arch::for_elements(words);
    } else {
      return words;
    }
  }

  REQUANT_ALWAYS_INLINE static void start_from_initial(int32_lanes<Arch> (&sums)[Rows][Width],
                                                       const tile_columns& at) noexcept {
    REQUANT_UNROLL(2)
    for (std::size_t c = 0; c < Width; c += 2) {
      const auto first = load_int32(at.initial + c * lanes<Arch>, Arch{});
      const auto second = load_int32(at.initial + (c + last) * lanes<Arch>, Arch{});
      REQUANT_UNROLL(6)
      for (std::size_t r = 0; r < Rows; ++r) {
        sums[r][c] = first;
        sums[r][c + last] = second;
      }
    }
  }

  // These move `at.right` as `add_steps` does.

  REQUANT_ALWAYS_INLINE static void start_from_step(int32_lanes<Arch> (&sums)[Rows][Width], row_pointers left,
                                                    std::uint32_t step, tile_columns& at) noexcept {
    const std::size_t offset = opaque(at.left_offset + step);
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r) {
      REQUANT_UNROLL(4)
      for (std::size_t c = 0; c < Width; ++c) {
        sums[r][c] = Form::product(left_of(left[r] + offset, 0), right_of(at, c));
      }
    }
    at.right += step_bytes;
  }

  /// Runs of two steps, a row at a time.
  REQUANT_ALWAYS_INLINE static void add_double_steps(int32_lanes<Arch> (&sums)[Rows][Width], row_pointers left,
                                                     const std::uint32_t* step, const std::uint32_t* end,
                                                     tile_columns& at, prefetcher& ahead) noexcept {
    const int16_lanes ones(1);
    do {
      const std::size_t offsets[2]{step[0], step[1]};
      const decltype(Form::right(at.right)) right[2][2]{
          {Form::right(at.right), Form::right(at.right + last * Form::right_batch_bytes)},
          {Form::right(at.right + step_bytes), Form::right(at.right + step_bytes + last * Form::right_batch_bytes)}};
      at.right += 2 * step_bytes;
      ahead.advance();
      REQUANT_UNROLL(6)
      for (std::size_t r = 0; r < Rows; ++r) {
        const auto early = Form::left(left[r] + offsets[0], 0);
        const auto late = Form::left(left[r] + offsets[1], 0);
        const int16_lanes first = Form::product(early, right[0][0]) + Form::product(late, right[1][0]);
        if constexpr (Width == 2) {
          const int16_lanes second = Form::product(early, right[0][1]) + Form::product(late, right[1][1]);
          add_in_place(sums[r][0], sums[r][1], Arch::dot_pairs(first, ones), Arch::dot_pairs(second, ones));
        } else {
          add_in_place(sums[r][0], Arch::dot_pairs(first, ones));
        }
      }
    } while ((step += 2) != end);
  }

  /// One longer run. The registers hold its sums, so those of the whole job live in memory.
  REQUANT_ALWAYS_INLINE static void add_run(int32_lanes<Arch> (&sums)[Rows][Width], row_pointers left,
                                            const std::uint32_t* step, const std::uint32_t* end, tile_columns& at,
                                            prefetcher& ahead) noexcept {
    const auto first = Form::right(at.right);
    const auto second = Form::right(at.right + last * Form::right_batch_bytes);
    at.right += step_bytes;
    ahead.advance();
    run_lanes<Arch> run[Rows][Width];
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r) {
      const auto word = Form::left(left[r] + *step, 0);
      run[r][0] = Form::product(word, first);
      run[r][last] = Form::product(word, second);
    }
    add_steps(run, left, step + 1, end, at, ahead);

    const auto first_factors = Form::factors(at.right);
    const auto second_factors = Form::factors(at.right + last * Form::right_batch_bytes);
    at.right += Form::factor_bytes;
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r) {
      sums[r][0] += Form::widened(run[r][0], first_factors);
      if constexpr (Width == 2) sums[r][1] += Form::widened(run[r][1], second_factors);
    }
    keep_in_memory(sums);
  }
};

/// Every column, for `Rows` rows at a time while there are that many. Returns the first row that is left.
template <class Form, std::size_t Rows, class Arch>
REQUANT_NOINLINE REQUANT_FLATTEN std::size_t multiply_rows(const tile_job& job, std::size_t row) noexcept {
  constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::int32_t zeros[Arch::tile_panels * width]{};
  const std::size_t panels = job.columns / width;
  const auto ragged_batches = ceil_div(job.columns % width, lanes<Arch>);
  const std::int32_t* initial = job.initial ? job.initial : zeros;
  const std::size_t initial_step = job.initial ? width : 0;
  const auto upcoming = reinterpret_cast<std::uintptr_t>(job.upcoming ? job.upcoming : job.right);
  prefetcher ahead{upcoming, 0};
  if (Form::prefetches && job.upcoming) {
    ahead.pace = ceil_div(Rows * job.upcoming_row_bytes * job.run_length, job.steps.size() * (panels + ragged_batches));
  }

  for (; row + Rows <= job.rows.size(); row += Rows) {
    const std::byte* left[Rows];
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r) {
      left[r] = job.left + job.rows[row + r];
    }
    ahead.address = upcoming + row * job.upcoming_row_bytes;
    tile_columns at{0, job.right, initial, job.sums + row * job.stride, job.right_panel_bytes};
    for (std::size_t half = ragged_batches; half-- > 0;) {
      tile<Form, Rows, 1, Arch>::multiply(
          job, left,
          {panels * job.left_panel_bytes + half * Form::left_batch_bytes,
           at.right + panels * job.right_panel_bytes + half * Form::right_batch_bytes,
           initial + panels * initial_step + half * lanes<Arch>, at.sums + panels * width + half * lanes<Arch>},
          ahead);
    }
    const std::int32_t* end = at.sums + panels * width;
    if constexpr (Arch::tile_panels == 2 && Form::run_length == 1 && Form::left_batch_bytes == 0) {
      for (std::size_t pairs = job.left_panel_bytes == 0 ? panels / 2 : 0; pairs > 0; --pairs, at.sums += 2 * width) {
        tile<Form, Rows, 4, Arch>::multiply(job, left, at, ahead);
        at.right += 2 * job.right_panel_bytes;
        at.initial += 2 * initial_step;
      }
    }
    for (; at.sums != end; at.sums += width) {
      tile<Form, Rows, 2, Arch>::multiply(job, left, at, ahead);
      at.left_offset += job.left_panel_bytes;
      at.right += job.right_panel_bytes;
      at.initial += initial_step;
    }
  }
  return row;
}

template <class Form, class Arch>
void multiply_tiles(const tile_job& job) noexcept {
  const std::size_t rows = job.rows.size();
  std::size_t row = 0;
  if (rows >= Arch::tile_rows) row = multiply_rows<Form, Arch::tile_rows, Arch>(job, row);
  if (rows - row >= 4) row = multiply_rows<Form, 4, Arch>(job, row);
  if (rows - row >= 2) row = multiply_rows<Form, 2, Arch>(job, row);
  if (rows > row) multiply_rows<Form, 1, Arch>(job, row);
}

/// The tile loop for bytes whose products may be summed in int16 for `run_length` steps.
template <class Left, class Right, class Arch>
constexpr tile_function byte_tiles(std::size_t run_length) noexcept {
  if constexpr (Arch::byte_products == byte_product_kind::int16_pairs) {
    if (run_length == 2) return &multiply_tiles<byte_runs<Left, Right, 2, Arch>, Arch>;
    if (run_length > 2) return &multiply_tiles<byte_runs<Left, Right, 0, Arch>, Arch>;
  }
  return &multiply_tiles<byte_quads<Left, Right, Arch>, Arch>;
}

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/box_grid.hpp ----
// Cuts a convolution's output into boxes, and stages the padded input of one box at a time.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Whole rows of one output image, or part of one row; so its pixels are neighbours in memory.
struct box {
  std::size_t image;
  std::size_t z;
  std::size_t y;
  std::size_t x;
  std::size_t height;
  std::size_t width;
  std::size_t first_pixel;

  constexpr std::size_t pixels() const noexcept { return height * width; }
};

/// One axis of a staged box. Only every `step`-th position of the input is ever read, so only those are staged.
struct staged_axis {
  std::size_t outputs;
  std::size_t kernel;
  std::size_t step;
  std::size_t stride;
  std::size_t dilation;

  static constexpr staged_axis of(const window_axis& axis, std::size_t outputs) noexcept {
    const std::size_t stride = outputs > 1 ? axis.stride : 0;
    const std::size_t dilation = axis.kernel > 1 ? axis.dilation : 0;
    const std::size_t step = std::max<std::size_t>(std::gcd(stride, dilation), 1);
    return {outputs, axis.kernel, step, stride / step, dilation / step};
  }

  constexpr std::size_t extent(std::size_t count) const noexcept {
    return (count - 1) * stride + (kernel - 1) * dilation + 1;
  }

  constexpr std::size_t extent() const noexcept { return extent(outputs); }
};

/// A staged box is [depth][height][width][channels of one group], padding included. The terms of a pixel's patch lie
/// in it as equal segments, each of them contiguous.
template <vector_architecture Arch>
class box_grid {
 public:
  /// Boxes of about `pixels` outputs. Where a row is cut, it is cut at multiples of `unit`.
  constexpr box_grid(const convolution_shape& shape, const stager<Arch>& staging, std::size_t pixels,
                     std::size_t unit) noexcept
      : shape_(flattened(shape)),
        stager_(staging),
        channels_(shape.group_inputs()),
        depth_(staged_axis::of(shape_.space.depth, 1)),
        height_(staged_axis::of(shape_.space.height,
                                even_share(shape_.space.height.output, pixels / shape_.space.width.output))),
        width_(staged_axis::of(shape_.space.width, even_share(shape_.space.width.output, pixels, unit))),
        down_(ceil_div(shape_.space.height.output, height_.outputs)),
        across_(ceil_div(shape_.space.width.output, width_.outputs)) {}

  constexpr const stager<Arch>& staging() const noexcept { return stager_; }
  constexpr std::size_t boxes() const noexcept { return shape_.batch * shape_.space.depth.output * down_ * across_; }
  constexpr std::size_t box_pixels() const noexcept { return height_.outputs * width_.outputs; }

  /// For a matrix product: another count of rows, in boxes of the same size.
  constexpr void set_rows(std::size_t rows) noexcept {
    shape_.space.width = {.input = rows, .output = rows};
    across_ = ceil_div(rows, width_.outputs);
  }

  constexpr box at(std::size_t index) const noexcept {
    const auto& [depth, height, width] = shape_.space;
    const std::size_t x = index % across_ * width_.outputs;
    const std::size_t y = index / across_ % down_ * height_.outputs;
    const std::size_t plane = index / across_ / down_;
    return {plane / depth.output,
            plane % depth.output,
            y,
            x,
            std::min(height_.outputs, height.output - y),
            std::min(width_.outputs, width.output - x),
            (plane * height.output + y) * width.output + x};
  }

  constexpr std::size_t pixel_bytes() const noexcept { return channels_ * stager_.staged_bytes(); }
  constexpr std::size_t row_bytes() const noexcept { return width_.extent() * pixel_bytes(); }
  constexpr std::size_t box_bytes() const noexcept { return depth_.extent() * height_.extent() * row_bytes(); }

  /// Where the patch of a box's pixel starts.
  constexpr std::uint32_t pixel_offset(std::size_t pixel) const noexcept {
    return static_cast<std::uint32_t>(pixel / width_.outputs * height_.stride * row_bytes() +
                                      pixel % width_.outputs * width_.stride * pixel_bytes());
  }

  constexpr std::size_t segment_terms() const noexcept { return segment_taps() * channels_; }
  constexpr std::size_t segments() const noexcept { return shape_.space.taps() / segment_taps(); }

  /// Where a segment lies within a patch.
  constexpr std::size_t segment_offset(std::size_t segment) const noexcept {
    const std::size_t tap = segment * segment_taps();
    const std::size_t tap_row = tap / width_.kernel;
    const std::size_t row = tap_row / height_.kernel * height_.extent() + tap_row % height_.kernel * height_.dilation;
    return row * row_bytes() + tap % width_.kernel * width_.dilation * pixel_bytes();
  }

  /// The staged box: `target`, or the input itself if that is already as wanted. The caller reads each segment in
  /// pieces of `read_bytes`.
  const std::byte* stage(const box& part, std::size_t group, const std::byte* x, std::byte* target,
                         std::size_t read_bytes) const noexcept {
    const auto& [depth, height, width] = shape_.space;
    const std::size_t source_pixel = shape_.input_channels * stager_.source_bytes();
    if (is_pointwise(shape_) && shape_.groups == 1 && stager_.changes_nothing() && source_pixel % read_bytes == 0) {
      return x + part.first_pixel * source_pixel;
    }

    const std::size_t columns = width_.extent(part.width);
    const std::size_t start = part.x * width.stride;
    const auto inside_columns = inside_span::of(start, width_.step, columns, width.padding, width.input);
    const std::size_t first_column = start + inside_columns.first * width_.step - width.padding;
    const std::size_t group_start = group * channels_ * stager_.source_bytes();
    const std::size_t rows = height_.extent(part.height);
    const auto inside_rows = inside_span::of(part.y * height.stride, height_.step, rows, height.padding, height.input);
    const std::size_t y = height.source(part.y, 0) + inside_rows.first * height_.step;
    for (std::size_t plane = 0; plane < depth_.extent(); ++plane) {
      const std::size_t z = depth.source(part.z, plane);
      std::byte* staged = target + plane * height_.extent() * row_bytes();
      if (z < depth.input && inside_rows.size() > 0 && inside_columns.size() > 0) {
        const std::size_t pixel = ((part.image * depth.input + z) * height.input + y) * width.input + first_column;
        pad_around(inside_rows, inside_columns, rows, columns, staged);
        convert_pixels(x + pixel * source_pixel + group_start, inside_rows.size(), inside_columns.size(),
                       staged + inside_rows.first * row_bytes() + inside_columns.first * pixel_bytes());
      } else {
        stager_.pad(staged, rows * width_.extent() * channels_);
      }
    }
    return target;
  }

  /// Of a box that is staged as int16, with its padding.
  REQUANT_FLATTEN code_range staged_range(const box& part, const std::byte* staged) const noexcept {
    extremes<Arch> found;
    for (std::size_t plane = 0; plane < depth_.extent(); ++plane) {
      for (std::size_t row = 0; row < height_.extent(part.height); ++row) {
        found.add(reinterpret_cast<const std::int16_t*>(staged + (plane * height_.extent() + row) * row_bytes()),
                  width_.extent(part.width) * channels_);
      }
    }
    return found.range();
  }

  /// The same grid, staged about another origin.
  constexpr box_grid shifted(std::int32_t shift) const noexcept {
    box_grid moved = *this;
    moved.stager_ = stager_.shifted(shift);
    return moved;
  }

 private:
  static constexpr bool is_pointwise(const convolution_shape& shape) noexcept {
    const auto is_plain = [](const window_axis& axis) {
      return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0 && axis.output == axis.input;
    };
    return is_plain(shape.space.depth) && is_plain(shape.space.height) && is_plain(shape.space.width);
  }

  /// A convolution with one tap does not care where rows and images end.
  static constexpr convolution_shape flattened(convolution_shape shape) noexcept {
    if (!is_pointwise(shape)) return shape;
    const std::size_t pixels = shape.batch * shape.space.output_pixels();
    shape.batch = 1;
    shape.space = {.width = {.input = pixels, .output = pixels}};
    return shape;
  }

  constexpr std::size_t segment_taps() const noexcept { return width_.dilation <= 1 ? width_.kernel : 1; }

  /// Pads all of a plane that lies outside the input. The end of one row and the start of the next are one gap. Padding
  /// spills over, so this comes before the input is staged.
  void pad_around(inside_span inside_rows, inside_span inside_columns, std::size_t rows, std::size_t columns,
                  std::byte* plane) const noexcept {
    const std::size_t pitch = width_.extent();  // positions here count pixels
    const std::size_t first_inside = inside_rows.first * pitch + inside_columns.first;
    const std::size_t first_gap = first_inside + inside_columns.size();
    const std::size_t gaps = inside_rows.size() - 1;
    const std::size_t end_inside = first_gap + gaps * pitch;
    const std::size_t end = (rows - 1) * pitch + columns;
    stager_.pad(plane, first_inside * channels_);
    if (inside_columns.size() < columns) {
      stager_.pad(plane + first_gap * pixel_bytes(), (pitch - inside_columns.size()) * channels_,
                  {.count = gaps, .target_step = row_bytes()});
    }
    stager_.pad(plane + end_inside * pixel_bytes(), (end - end_inside) * channels_);
  }

  void convert_pixels(const std::byte* source, std::size_t rows, std::size_t columns,
                      std::byte* target) const noexcept {
    const std::size_t source_pixel = shape_.input_channels * stager_.source_bytes();
    const std::size_t source_row = height_.step * shape_.space.width.input * source_pixel;
    if (width_.step == 1 && shape_.groups == 1) {
      return stager_.convert(source, target, columns * channels_, {rows, source_row, row_bytes()});
    }
    for (std::size_t row = 0; row < rows; ++row) {
      stager_.convert(source + row * source_row, target + row * row_bytes(), channels_,
                      {columns, width_.step * source_pixel, pixel_bytes()});
    }
  }

  convolution_shape shape_;
  stager<Arch> stager_;
  std::size_t channels_;  ///< of one group
  staged_axis depth_;
  staged_axis height_;
  staged_axis width_;
  std::size_t down_;
  std::size_t across_;
};

/// The order in which a tile loop meets the terms of a patch. Each segment is padded to whole reads, and the patch to
/// whole runs of steps; the weights of the padding are zero.
class step_order {
 public:
  template <class Arch>
  constexpr step_order(const box_grid<Arch>& grid, std::size_t read_bytes, std::size_t run_length) noexcept
      : word_terms_(Arch::word_bytes / grid.staging().staged_bytes()),
        segments_(grid.segments()),
        segment_terms_(grid.segment_terms()),
        segment_steps_(round_up(ceil_div(segment_terms_, word_terms_), read_bytes / Arch::word_bytes)),
        steps_(round_up(segments_ * segment_steps_, run_length)) {}

  constexpr std::size_t steps() const noexcept { return steps_; }
  constexpr std::size_t word_terms() const noexcept { return word_terms_; }

  /// Where each step's word lies within a patch.
  template <class Arch>
  void write_offsets(const box_grid<Arch>& grid, std::uint32_t* offsets) const noexcept {
    for (std::size_t step = 0; step < steps_; ++step) {
      const std::size_t segment = step / segment_steps_;
      const std::size_t offset = grid.segment_offset(segment) + step % segment_steps_ * Arch::word_bytes;
      offsets[step] = segment < segments_ ? static_cast<std::uint32_t>(offset) : 0;
    }
  }

  /// Calls `action(step, word)` for every step, with its weights in the first `word_terms()` elements of `word`.
  template <class Action>
  void for_each_word(const channel_weights& weights, const Action& action) const noexcept {
    std::size_t step = 0;
    for (std::size_t segment = 0; segment < segments_; ++segment) {
      for (std::size_t first = 0; first < segment_steps_ * word_terms_; first += word_terms_) {
        weight_word word{};
        REQUANT_UNROLL(4)
        for (std::size_t i = 0; i < word.size(); ++i) {
          if (i < word_terms_ && first + i < segment_terms_) word[i] = weights[segment * segment_terms_ + first + i];
        }
        action(step++, word);
      }
    }
    for (; step < steps_; ++step) {
      action(step, weight_word{});
    }
  }

 private:
  std::size_t word_terms_;
  std::size_t segments_;
  std::size_t segment_terms_;
  std::size_t segment_steps_;
  std::size_t steps_;
};

/// Threads that write parts of one cache line slow each other down severalfold, so none gets fewer columns than this.
inline constexpr std::size_t least_shared_columns = cache_line;

/// The pixels of a box: about `usual`, but so that every thread gets as many boxes. Each then reads mostly what it
/// wrote in the layer before. A layer with few pixels and many channels is left for `task_split` to share by columns.
constexpr std::size_t pixels_in_box(const convolution_shape& shape, std::size_t threads, std::size_t usual) noexcept {
  constexpr std::size_t many_pixels = 128;
  const std::size_t total = shape.space.height.output * shape.space.width.output;
  const bool suits_columns = shape.group_outputs() >= least_shared_columns * threads && total < many_pixels * threads;
  if (threads == 1 || suits_columns || shape.batch * shape.groups > 1) return usual;
  const std::size_t pixels = ceil_div(total, round_up(ceil_div(total, usual), threads));
  return pixels > shape.space.width.output ? round_up(pixels, shape.space.width.output) : pixels;
}

/// Tasks are boxes times groups times ranges of output channels. Ranges repeat the staging, so there are only as many
/// as it takes to keep every thread busy.
class task_split {
 public:
  struct task {
    std::size_t box;
    std::size_t group;
    std::size_t first_column;  ///< within the group
    std::size_t end_column;
  };

  constexpr task_split(const layer& source, std::size_t boxes) noexcept
      : groups_(source.shape.groups), columns_(source.shape.group_outputs()) {
    set_boxes(boxes, source.threads);
  }

  constexpr void set_boxes(std::size_t boxes, std::size_t threads) noexcept {
    constexpr std::size_t plenty = 6;  // with this many tasks for each thread, an odd one out costs little
    const std::size_t units = boxes * groups_;
    const bool is_balanced = units % threads == 0 || units >= plenty * threads;
    boxes_ = boxes;
    share_ = is_balanced ? columns_ : round_up(ceil_div(columns_, threads), least_shared_columns);
  }

  constexpr std::size_t count() const noexcept { return boxes_ * groups_ * ceil_div(columns_, share_); }

  constexpr task at(std::size_t index) const noexcept {
    const std::size_t first = index / boxes_ / groups_ * share_;
    return {index % boxes_, index / boxes_ % groups_, first, std::min(first + share_, columns_)};
  }

 private:
  std::size_t groups_;
  std::size_t columns_;
  std::size_t boxes_ = 0;
  std::size_t share_ = 0;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/wide_sums.hpp ----
// Sums of up to 48 bits from a tile loop that has only 32.

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The largest magnitude of what `wide_block::add` takes.
inline constexpr std::int64_t largest_part = INT32_MAX - 0xFFFF;

/// The two arrays of a wide `sum_block`, while parts are added to them. It may write most of a batch past their ends.
template <vector_architecture Arch>
struct wide_block {
  std::int32_t* sums;
  std::int32_t* highs;

  /// Gives each row the same sums.
  REQUANT_FLATTEN void start(const std::int32_t* first_sums, const std::int32_t* first_highs, std::size_t rows,
                             std::size_t columns) const noexcept {
    const wide_block here = *this;
    for (std::size_t first = 0; first < rows * columns; first += columns) {
      for (std::size_t column = 0; column < columns; column += lanes<Arch>) {
        load_int32(first_sums + column, Arch{}).store_unaligned(here.sums + first + column);
        load_int32(first_highs + column, Arch{}).store_unaligned(here.highs + first + column);
      }
    }
  }

  /// Adds parts[i] * 2^shift to each of `count` sums, for a shift of at most 16. True if they all then fit int32.
  REQUANT_FLATTEN bool add(const std::int32_t* parts, int shift, std::size_t count) const noexcept {
    const wide_block here = *this;
    int32_lanes<Arch> excess(0);
    for (std::size_t i = 0; i < count; i += lanes<Arch>) {
      const auto part = load_int32(parts + i, Arch{});
      const auto low = load_int32(here.sums + i, Arch{});
      const auto carried = (part + ((low & int32_lanes<Arch>(0xFFFF)) >> shift)) >> (16 - shift);
      const auto high = load_int32(here.highs + i, Arch{}) + carried;
      (low + (part << shift)).store_unaligned(here.sums + i);
      high.store_unaligned(here.highs + i);
      excess = excess | (high + 0x8000);
    }
    return !xsimd::any((excess >> 16) != int32_lanes<Arch>(0));
  }
};

/// Where the parts of a wide product lie.
struct wide_job {
  std::size_t left_plane_bytes = 0;
  std::size_t right_plane_bytes = 0;
  std::size_t step_bytes = 0;  ///< of the right operand
  std::size_t run_steps = 0;   ///< as many as `largest_part` is sure to hold
};

/// The tile loop runs for as many steps as int32 is sure to hold, and its sums are then added to wide ones. If that
/// would be only a few, or if one operand is not int16, it is cut into two planes, low + 256 * high, which are
/// multiplied in turn.
class wide_summation {
 public:
  /// For int32 sums, which need none of this.
  constexpr wide_summation() = default;

  /// `cut` is the operand that may become planes.
  constexpr wide_summation(code_range whole, code_range cut) noexcept {
    constexpr std::size_t fewest_useful_steps = 8;
    steps_ = safe_steps(magnitude(whole), magnitude(cut));
    if (steps_ < fewest_useful_steps || cut.min < INT16_MIN || cut.max > INT16_MAX) {
      planes_ = 2;
      steps_ = safe_steps(magnitude(whole), std::max<std::int64_t>(128, magnitude(cut) / 256 + 1));
    }
  }

  /// What a layer needs if its inputs are multiplied as int16.
  static constexpr wide_summation of(const input_format& input, const layer_bounds& bounds) noexcept {
    if (!bounds.needs_int64() && bounds.weights_fit(qint<16>::codes)) return {};
    return {input.relative_to(input.int16_origin()), bounds.weights};
  }

  constexpr bool is_needed() const noexcept { return steps_ > 0; }
  constexpr std::size_t planes() const noexcept { return planes_; }

  /// The steps that are safe for any operands: a multiple of 4.
  constexpr std::size_t run_steps() const noexcept { return steps_; }

  /// The part of `number` that lies in `plane`.
  constexpr std::int16_t part(std::int32_t number, std::size_t plane) const noexcept {
    if (planes_ > 1) number = plane == 0 ? static_cast<std::int8_t>(number) : (number + 128) >> 8;
    return static_cast<std::int16_t>(number);
  }

  /// Adds the sums of `job`, whose rows are dense, to `totals`; `job.sums` is scratch. True if they then fit int32.
  template <class Arch>
  bool multiply(tile_function tiles, tile_job job, const wide_job& parts, wide_block<Arch> totals) const noexcept {
    const tile_job whole = job;
    bool fits = true;
    job.initial = nullptr;
    for (std::size_t plane = 0; plane < planes_; ++plane) {
      job.left = whole.left + plane * parts.left_plane_bytes;
      for (std::size_t first = 0; first < whole.steps.size(); first += parts.run_steps) {
        job.steps = whole.steps.subspan(first, std::min(parts.run_steps, whole.steps.size() - first));
        job.right = whole.right + plane * parts.right_plane_bytes + first * parts.step_bytes;
        tiles(job);
        job.upcoming = nullptr;
        fits = totals.add(job.sums, 8 * static_cast<int>(plane), job.rows.size() * job.columns);
      }
    }
    return fits;
  }

 private:
  static constexpr std::size_t safe_steps(std::int64_t whole, std::int64_t cut) noexcept {
    return static_cast<std::size_t>(largest_part / std::max<std::int64_t>(2 * whole * cut, 1)) / 4 * 4;
  }

  std::size_t planes_ = 1;
  std::size_t steps_ = 0;
};

/// What each column's sum starts from.
class initial_sums {
 public:
  constexpr initial_sums() = default;

  constexpr initial_sums(memory_layout& packed, std::size_t columns, bool are_wide) noexcept
      : lows_(packed.add<std::int32_t>(columns)), highs_(packed.add<std::int32_t>(are_wide ? columns : 0)) {}

  void pack(std::size_t column, std::int64_t sum, std::byte* packed) const noexcept {
    const auto [low, high] = sum_parts::of(sum);
    lows_.in(packed)[column] = low;
    if (highs_.count > 0) highs_.in(packed)[column] = high;
  }

  /// They must be wide.
  std::int64_t at(std::size_t column, const std::byte* packed) const noexcept {
    return sum_block{{}, lows(packed), 0, highs(packed)}.at(0, column);
  }

  const std::int32_t* lows(const std::byte* packed) const noexcept { return lows_.in(packed); }
  const std::int32_t* highs(const std::byte* packed) const noexcept { return highs_.in(packed); }

 private:
  section<std::int32_t> lows_;
  section<std::int32_t> highs_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/blocks.hpp ----
// Matrix products whose weights have 4 bits and a factor for each block, and stay that small in memory.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Bytes are multiplied by the small weights for a run of steps within one block, and the run's sum by the block's
/// factor. Activations of 16 bits are two rows of bytes. For one or two rows the weights are decoded as they stream
/// past; for more they are unpacked a few panels at a time. One packing serves any count of rows.
///
/// A stored run is a header for each column, its factor plus 2^12 times its zero point, and then a batch of bytes for
/// each step: the first batch of columns in their low halves, and the second in the high.
template <vector_architecture Arch>
class block_kernel {
 public:
  static constexpr bool applies(const layer& source, const layer_bounds& bounds) noexcept {
    const convolution_shape& shape = source.shape;
    const weight_blocks& blocks = source.blocks;
    return blocks.size > 0 && blocks.size % (short_run * Arch::word_bytes) == 0 &&
           blocks.range.max - blocks.range.min < 16 && 256 * bounds.heaviest <= largest_part &&
           shape == convolution_shape::matrix_product(shape.space.width.output, shape.terms(), shape.output_channels);
  }

  block_kernel(const layer& source, const layer_bounds& bounds) noexcept
      : input_(source.input),
        rows_(source.shape.space.width.output),
        depth_(source.shape.terms()),
        columns_(source.shape.output_channels),
        run_steps_(run_steps_for(source.blocks)),
        runs_(ceil_div(depth_, run_steps_ * Arch::word_bytes)),
        is_wide_(bounds.needs_int64() || planes() > 1),
        tasks_(source, ceil_div(rows_, box_rows)) {
    const std::size_t panels = ceil_div(source.shape.output_channels, width);
    row_offsets_ = packed_.add<std::uint32_t>(planes() * box_rows);
    steps_ = packed_.add<std::uint32_t>(runs_ * run_steps_);
    initial_ = {packed_, panels * width, is_wide_};
    panels_ = packed_.add<std::byte>(panels * stored_panel_bytes());
    staged_ = scratch_.add<std::uint8_t>(planes() * box_rows * pitch());
    unpacked_ = scratch_.add<std::byte>(block_columns / width * unpacked_panel_bytes());
    parts_ = scratch_.add<std::int32_t>(planes() * box_rows * block_columns);
    sums_ = scratch_.add<std::int32_t>(is_wide_ ? box_rows * block_columns : 0);
    highs_ = scratch_.add<std::int32_t>(sums_.count);
  }

  std::string_view name() const noexcept { return rows_ * planes() <= 2 ? "blocks-vector" : "blocks"; }
  bool has_wide_sums() const noexcept { return is_wide_; }
  std::size_t group_columns() const noexcept { return columns_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return tasks_.count(); }

  void set_rows(std::size_t rows, std::size_t threads) noexcept {
    rows_ = rows;
    tasks_.set_boxes(ceil_div(rows, box_rows), threads);
  }

  /// `packed` starts as zeros.
  void pack(const layer& source, std::byte* packed) const noexcept {
    for (std::size_t row = 0; row < row_offsets_.count; ++row) {
      row_offsets_.in(packed)[row] = static_cast<std::uint32_t>(row * pitch());
    }
    for (std::size_t step = 0; step < steps_.count; ++step) {
      steps_.in(packed)[step] = static_cast<std::uint32_t>(step * Arch::word_bytes);
    }
    const std::int64_t origin = input_.codes.min - lowest_byte * (planes() > 1 ? 257 : 1);
    for (std::size_t column = 0; column < columns_; ++column) {
      initial_.pack(column, source.initial_sum(column, origin), packed);
      pack_column(source.blocks, column, panels_.in(packed) + column / width * stored_panel_bytes());
    }
  }

  void run(std::size_t index, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_split::task task = tasks_.at(index);
    const std::size_t first_row = task.box * box_rows;
    const std::size_t rows = std::min(box_rows, rows_ - first_row);
    stage(memory.x + first_row * depth_ * planes(), rows, staged_.in(memory.scratch));
    for (std::size_t column = task.first_column; column < task.end_column; column += block_columns) {
      consumer.store(multiply({first_row, rows, column, std::min(block_columns, task.end_column - column)}, memory));
    }
    consumer.finish({first_row, rows, task.first_column, task.end_column - task.first_column});
  }

 private:
  using form = scaled_runs<Arch>;
  using weight_lanes = batch<std::int8_t, Arch>;

  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t box_rows = 11 * Arch::tile_rows;
  static constexpr std::size_t block_columns = 2 * width;
  static constexpr std::size_t short_run = 4;
  static constexpr std::size_t header_bytes = width * sizeof(std::uint16_t);
  static constexpr int factor_bits = 12;
  static constexpr std::int32_t lowest_byte = std::numeric_limits<typename Arch::quad_byte>::min();

  /// The header of a stored run, for one batch of columns.
  struct header {
    int32_lanes<Arch> factors;
    weight_lanes zero_points;

    REQUANT_ALWAYS_INLINE header(const std::byte* run, std::size_t first) noexcept {
      const auto words = load_int32(reinterpret_cast<const std::uint16_t*>(run) + first, Arch{});
      factors = form::factor_word(words & int32_lanes<Arch>((1 << factor_bits) - 1));
      zero_points = reinterpret<std::int8_t>((words >> factor_bits) * 0x01010101);
    }

    /// From the low half of each byte.
    REQUANT_ALWAYS_INLINE weight_lanes weights(batch<std::uint16_t, Arch> bits) const noexcept {
      return reinterpret<std::int8_t>(bits & batch<std::uint16_t, Arch>(0x0F0F)) - zero_points;
    }
  };

  /// An int16 holds 16 products of a byte and a weight within +-8, and 8 of any others.
  static constexpr std::size_t run_steps_for(const weight_blocks& blocks) noexcept {
    const auto is_central = [&](std::int32_t zero) {
      return zero - blocks.range.min <= 8 && blocks.range.max - zero <= 8;
    };
    const bool has_long_blocks = blocks.size % (2 * short_run * Arch::word_bytes) == 0;
    return has_long_blocks && std::ranges::all_of(blocks.zero_points, is_central) ? 2 * short_run : short_run;
  }

  constexpr std::size_t planes() const noexcept { return input_.element_bytes(); }
  constexpr std::size_t pitch() const noexcept { return runs_ * run_steps_ * Arch::word_bytes; }
  constexpr std::size_t stored_run_bytes() const noexcept { return header_bytes + run_steps_ * sizeof(weight_lanes); }
  constexpr std::size_t stored_panel_bytes() const noexcept { return runs_ * stored_run_bytes(); }

  constexpr std::size_t unpacked_panel_bytes() const noexcept {
    return runs_ * (2 * run_steps_ * sizeof(weight_lanes) + form::factor_bytes);
  }

  void pack_column(const weight_blocks& blocks, std::size_t column, std::byte* panel) const noexcept {
    const std::size_t run_terms = run_steps_ * Arch::word_bytes;
    const std::size_t place = column % width;
    for (std::size_t run = 0; run < runs_; ++run, panel += stored_run_bytes()) {
      const std::size_t block = column * ceil_div(depth_, blocks.size) + run * run_terms / blocks.size;
      const std::int64_t zero = blocks.zero_points[block] - blocks.range.min;
      reinterpret_cast<std::uint16_t*>(panel)[place] =
          static_cast<std::uint16_t>(blocks.factors[block] | zero << factor_bits);
      std::byte* words = panel + header_bytes + place % lanes<Arch> * Arch::word_bytes;
      for (std::size_t i = 0, term = run * run_terms; i < run_terms; ++i, ++term) {
        const std::int64_t nibble = term < depth_ ? blocks.codes[column * depth_ + term] - blocks.range.min : zero;
        words[i / Arch::word_bytes * sizeof(weight_lanes) + i % Arch::word_bytes] |=
            static_cast<std::byte>(nibble << (place / lanes<Arch> * 4));
      }
    }
  }

  /// The low bytes of all rows, and then the high ones. The compiler vectorises it.
  void stage(const std::byte* x, std::size_t rows, std::uint8_t* staged) const noexcept {
    const std::size_t depth = depth_;
    const auto lowest = static_cast<std::uint16_t>(input_.codes.min);
    for (std::size_t row = 0; row < rows; ++row, x += depth * planes()) {
      std::uint8_t* __restrict low = staged + row * pitch();
      if (planes() == 1) {
        stager<Arch>::to_bytes(input_).convert(x, reinterpret_cast<std::byte*>(low), depth);
        continue;
      }
      std::uint8_t* __restrict high = staged + (rows + row) * pitch();
      for (std::size_t i = 0; i < depth; ++i) {
        const auto raised = static_cast<std::uint16_t>(reinterpret_cast<const std::uint16_t*>(x)[i] - lowest);
        low[i] = static_cast<std::uint8_t>(raised + lowest_byte);
        high[i] = static_cast<std::uint8_t>((raised >> 8) + lowest_byte);
      }
    }
  }

  sum_block multiply(const output_region& region, const task_memory& memory) const noexcept {
    const std::int32_t* initial = initial_.lows(memory.packed) + region.first_column;
    const std::size_t columns = round_up(region.columns, width);
    const tile_job job{.left = reinterpret_cast<const std::byte*>(staged_.in(memory.scratch)),
                       .rows = row_offsets_.all(memory.packed).first(planes() * region.rows),
                       .steps = steps_.all(memory.packed),
                       .right = panels_.in(memory.packed) + region.first_column / width * stored_panel_bytes(),
                       .columns = columns,
                       .initial = is_wide_ ? nullptr : initial,
                       .sums = parts_.in(memory.scratch),
                       .stride = columns,
                       .run_length = run_steps_};
    if (job.rows.size() > 2) {
      multiply_unpacked(job, unpacked_.in(memory.scratch));
    } else {
      job.rows.size() == 1 ? multiply_streamed<1>(job) : multiply_streamed<2>(job);
    }
    if (!is_wide_) return {region, job.sums, columns};

    const wide_block<Arch> totals{sums_.in(memory.scratch), highs_.in(memory.scratch)};
    const std::size_t count = region.rows * columns;
    totals.start(initial, initial_.highs(memory.packed) + region.first_column, region.rows, columns);
    bool fits = totals.add(job.sums, 0, count);
    if (planes() > 1) fits = totals.add(job.sums + count, 8, count);
    return {region, totals.sums, columns, fits ? nullptr : totals.highs};
  }

  REQUANT_FLATTEN void multiply_unpacked(tile_job job, std::byte* unpacked) const noexcept {
    const std::size_t run_steps = run_steps_;
    const std::byte* stored = job.right;
    auto* target = reinterpret_cast<std::int8_t*>(unpacked);
    for (std::size_t runs = job.columns / width * runs_; runs > 0; --runs) {
      const header first(stored, 0);
      const header second(stored, lanes<Arch>);
      stored += header_bytes;
      for (std::size_t step = 0; step < run_steps; ++step, stored += weight_lanes::size) {
        const auto bits = load_bytes<std::uint16_t, Arch>(stored);
        first.weights(bits).store_unaligned(target);
        second.weights(bits >> 4).store_unaligned(target + weight_lanes::size);
        target += 2 * weight_lanes::size;
      }
      reinterpret<std::int8_t>(first.factors).store_unaligned(target);
      reinterpret<std::int8_t>(second.factors).store_unaligned(target + weight_lanes::size);
      target += form::factor_bytes;
    }
    job.upcoming = stored;
    job.upcoming_row_bytes = ceil_div(static_cast<std::size_t>(stored - job.right), job.rows.size());
    job.right = unpacked;
    job.right_panel_bytes = unpacked_panel_bytes();
    multiply_tiles<form, Arch>(job);
  }

  template <std::size_t Rows>
  REQUANT_NOINLINE REQUANT_FLATTEN void multiply_streamed(const tile_job& job) const noexcept {
    const std::byte* stored = job.right;
    for (std::size_t column = 0; column < job.columns; column += width) {
      int32_lanes<Arch> sums[Rows][2];
      for (auto& row : sums) {
        row[0] = initial_batch<Arch>(job, column);
        row[1] = initial_batch<Arch>(job, column + lanes<Arch>);
      }
      for (std::size_t run = 0; run < runs_; ++run, stored += stored_run_bytes()) {
        add_stored_run(sums, job.left + run * run_steps_ * Arch::word_bytes, stored);
      }
      for (std::size_t row = 0; row < Rows; ++row) {
        sums[row][0].store_unaligned(job.sums + row * job.stride + column);
        sums[row][1].store_unaligned(job.sums + row * job.stride + column + lanes<Arch>);
      }
    }
  }

  template <std::size_t Rows>
  REQUANT_ALWAYS_INLINE void add_stored_run(int32_lanes<Arch> (&sums)[Rows][2], const std::byte* left,
                                            const std::byte* stored) const noexcept {
    constexpr std::size_t lookahead = 2048;
    const header first(stored, 0);
    const header second(stored, lanes<Arch>);
    run_lanes<Arch> run[Rows][2];
    for (auto& row : run) {
      row[0] = row[1] = run_lanes<Arch>(0);
    }
    prefetch(reinterpret_cast<std::uintptr_t>(stored) + lookahead);
    stored += header_bytes;
    for (std::size_t done = 0; done < run_steps_; done += short_run) {
      REQUANT_UNROLL(4)
      for (std::size_t step = 0; step < short_run; ++step, stored += weight_lanes::size, left += Arch::word_bytes) {
        if (step * weight_lanes::size % cache_line == 0) prefetch(reinterpret_cast<std::uintptr_t>(stored) + lookahead);
        const auto bits = load_bytes<std::uint16_t, Arch>(stored);
        const weight_lanes weights[2]{first.weights(bits), second.weights(bits >> 4)};
        REQUANT_UNROLL(2)
        for (std::size_t row = 0; row < Rows; ++row) {
          const auto word = form::left(left + row * pitch(), 0);
          add_in_place(run[row][0], run[row][1], form::product(word, weights[0]), form::product(word, weights[1]));
        }
      }
    }
    REQUANT_UNROLL(2)
    for (std::size_t row = 0; row < Rows; ++row) {
      sums[row][0] += form::widened(run[row][0], first.factors);
      sums[row][1] += form::widened(run[row][1], second.factors);
    }
  }

  input_format input_;
  std::size_t rows_;
  std::size_t depth_;
  std::size_t columns_;
  std::size_t run_steps_;
  std::size_t runs_;
  bool is_wide_;
  task_split tasks_;

  memory_layout packed_;
  section<std::uint32_t> row_offsets_;
  section<std::uint32_t> steps_;
  initial_sums initial_;
  section<std::byte> panels_;

  memory_layout scratch_;
  section<std::uint8_t> staged_;
  section<std::byte> unpacked_;
  section<std::int32_t> parts_;
  section<std::int32_t> sums_;
  section<std::int32_t> highs_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/sliding.hpp ----
// Faster loops for the usual depthwise windows, three or five taps across: weights stay in registers, and each input is
// loaded once.

#include <cstddef>
#include <cstdint>
#include <utility>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The weights of one step for the batch of channels from `column`.
template <class Arch>
REQUANT_ALWAYS_INLINE batch<std::int16_t, Arch> step_weights(const tile_job& job, std::size_t column,
                                                             std::size_t step) noexcept {
  constexpr std::size_t width = panel_columns<Arch>;
  const std::byte* panel = job.right + column / width * job.right_panel_bytes;
  return load_bytes<std::int16_t, Arch>(panel + (step * width + column % width) * Arch::word_bytes);
}

/// One batch of channels of a job whose steps are three neighbouring pixels of one pair of rows.
template <class Arch>
class one_slot_window {
 public:
  REQUANT_ALWAYS_INLINE one_slot_window(const tile_job& job, std::size_t column) noexcept
      : input_(job.left + job.steps[0] + column * Arch::word_bytes), pixel_bytes_(job.steps[1] - job.steps[0]) {
    REQUANT_UNROLL(3)
    for (std::size_t tap = 0; tap < 3; ++tap) {
      weights_[tap] = step_weights<Arch>(job, column, tap);
    }
  }

  REQUANT_ALWAYS_INLINE void load_next_pixel() noexcept {
    pixel_ = load_bytes<std::int16_t, Arch>(input_);
    input_ += pixel_bytes_;
  }

  /// What the loaded pixel adds to the output whose tap `Tap` it is.
  template <std::size_t Tap>
  REQUANT_ALWAYS_INLINE int32_lanes<Arch> add_to(int32_lanes<Arch> sum) const noexcept {
    add_in_place(sum, Arch::dot_pairs(pixel_, weights_[Tap]));
    return sum;
  }

 private:
  const std::byte* input_;
  std::size_t pixel_bytes_;
  batch<std::int16_t, Arch> weights_[3];
  batch<std::int16_t, Arch> pixel_;
};

/// The same for three rows of taps, in five multiply-adds and not six. One of the two slots holds a single row: the
/// second if the window starts on an even row, else the first. That row's first two taps are made into a pair.
template <std::size_t Parity, class Arch>
class three_row_window {
 public:
  REQUANT_ALWAYS_INLINE three_row_window(const tile_job& job, std::size_t column) noexcept
      : input_(job.left + job.steps[paired_step] + column * Arch::word_bytes),
        single_row_(job.steps[single_step] + Parity * half_word - static_cast<std::ptrdiff_t>(job.steps[paired_step])),
        pixel_bytes_(job.steps[1] - job.steps[0]) {
    const auto single_weights = [&](std::size_t tap) {
      return reinterpret<std::uint32_t>(step_weights<Arch>(job, column, single_step + tap)) >> (16 * Parity);
    };
    REQUANT_UNROLL(3)
    for (std::size_t tap = 0; tap < 3; ++tap) {
      weights_[tap] = step_weights<Arch>(job, column, paired_step + tap);
    }
    first_single_weights_ = reinterpret<std::int16_t>(single_weights(0) | single_weights(1) << 16);
    last_single_weights_ = reinterpret<std::int16_t>(single_weights(2));
  }

  REQUANT_ALWAYS_INLINE void load_next_pixel() noexcept {
    paired_ = load_bytes<std::int16_t, Arch>(input_);
    earlier_single_ = single_;
    single_ = load_bytes<std::int16_t, Arch>(input_ + single_row_);
    input_ += pixel_bytes_;
  }

  template <std::size_t Tap>
  REQUANT_ALWAYS_INLINE int32_lanes<Arch> add_to(int32_lanes<Arch> sum) const noexcept {
    add_in_place(sum, Arch::dot_pairs(paired_, weights_[Tap]));
    if constexpr (Tap == 1) {
      // Loaded from half a word earlier, the row lies in the odd lanes.
      const auto raised = load_bytes<std::int16_t, Arch>(input_ - pixel_bytes_ + single_row_ - half_word);
      add_in_place(sum, Arch::dot_pairs(merge_words(earlier_single_, raised), first_single_weights_));
    }
    if constexpr (Tap == 2) add_in_place(sum, Arch::dot_pairs(single_, last_single_weights_));
    return sum;
  }

 private:
  using words = batch<std::int16_t, Arch>;

  static constexpr std::size_t paired_step = Parity == 0 ? 0 : 3;
  static constexpr std::size_t single_step = 3 - paired_step;
  static constexpr std::size_t half_word = Arch::word_bytes / 2;

  const std::byte* input_;
  std::ptrdiff_t single_row_;  ///< from `input_` to where that row lies in the even lanes
  std::size_t pixel_bytes_;
  words weights_[3];
  words first_single_weights_;
  words last_single_weights_;
  words paired_;
  words single_ = words(0);
  words earlier_single_;
};

/// Does what `multiply_tiles<columnwise_pairs>` does, for rows that are `Stride` pixels apart.
template <class Window, std::size_t Stride, class Arch>
REQUANT_FLATTEN void slide(const tile_job& given) noexcept {
  const tile_job job = given;
  const auto slide_batch = [&](std::size_t column) {
    Window window(job, column);
    const auto initial = initial_batch<Arch>(job, column);
    window.load_next_pixel();
    auto current = window.template add_to<0>(initial);
    auto next = initial;
    if constexpr (Stride == 1) {
      window.load_next_pixel();
      current = window.template add_to<1>(current);
      next = window.template add_to<0>(initial);
    }
    std::int32_t* target = job.sums + column;
    REQUANT_UNROLL(2)
    for (std::size_t remaining = job.rows.size(); remaining > 0; --remaining, target += job.stride) {
      window.load_next_pixel();
      if constexpr (Stride == 1) {
        window.template add_to<2>(current).store_unaligned(target);
        current = window.template add_to<1>(next);
        next = window.template add_to<0>(initial);
      } else {
        current = window.template add_to<1>(current);
        window.load_next_pixel();
        window.template add_to<2>(current).store_unaligned(target);
        current = window.template add_to<0>(initial);
      }
    }
  };
  const std::size_t whole = job.columns - job.columns % lanes<Arch>;
  if (whole < job.columns) slide_batch(whole);
  for (std::size_t column = 0; column < whole; column += lanes<Arch>) {
    slide_batch(column);
  }
}

/// Adds one slot's `Taps` steps, from `first_step`, to a batch of channels in every row. What it adds them to is read
/// from `before`, which moves on by `before_stride` for each row.
template <std::size_t Taps, std::size_t Stride, class Arch>
REQUANT_ALWAYS_INLINE void slide_slot(const tile_job& job, std::size_t column, std::size_t first_step,
                                      const std::int32_t* before, std::size_t before_stride) noexcept {
  const std::size_t pixel_bytes = job.steps[1] - job.steps[0];
  const std::byte* input = job.left + job.steps[first_step] + column * Arch::word_bytes;
  batch<std::int16_t, Arch> weights[Taps];
  batch<std::int16_t, Arch> pixels[Taps];
  REQUANT_UNROLL(5)
  for (std::size_t tap = 0; tap < Taps; ++tap) {
    weights[tap] = step_weights<Arch>(job, column, first_step + tap);
    if (tap >= Stride) pixels[tap] = load_bytes<std::int16_t, Arch>(std::exchange(input, input + pixel_bytes));
  }
  std::int32_t* target = job.sums + column;
  for (std::size_t remaining = job.rows.size(); remaining > 0; --remaining) {
    auto sum = load_int32(before, Arch{});
    REQUANT_UNROLL(5)
    for (std::size_t tap = 0; tap < Taps; ++tap) {
      pixels[tap] = tap + Stride < Taps ? pixels[tap + Stride]
                                        : load_bytes<std::int16_t, Arch>(std::exchange(input, input + pixel_bytes));
      add_in_place(sum, Arch::dot_pairs(pixels[tap], weights[tap]));
    }
    sum.store_unaligned(target);
    before += before_stride;
    target += job.stride;
  }
}

/// The same as `slide` for five taps across. The registers hold the weights of only one slot, so it passes over the
/// sums once for each. There must be at least a batch of columns.
template <std::size_t Stride, class Arch>
REQUANT_FLATTEN void slide_five_taps(const tile_job& given) noexcept {
  constexpr std::size_t taps = 5;
  static constexpr std::int32_t zeros[lanes<Arch>]{};
  const tile_job job = given;
  for (auto index = ceil_div(job.columns, lanes<Arch>); index-- > 0;) {
    const std::size_t column = index * lanes<Arch>;
    const std::int32_t* before = job.initial == nullptr ? zeros : job.initial + column;
    for (std::size_t step = 0; step < job.steps.size(); step += taps) {
      slide_slot<taps, Stride, Arch>(job, column, step, before, step == 0 ? 0 : job.stride);
      before = job.sums + column;
    }
  }
}

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/depthwise.hpp ----
// Depthwise convolutions of any window in one or two dimensions.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Input rows are interleaved in pairs, 0 with 1, 2 with 3 and so on, so that one multiply-add covers two rows of taps.
/// A window that starts on an odd row meets the pairs differently, so weights are packed for each parity. A task walks
/// down a band of the image and keeps the few pairs that it needs in a ring.
///
/// With few channels, neighbouring pixels are folded into one row of the tile loop, so that no lane is idle.
template <vector_architecture Arch>
class depthwise_kernel {
 public:
  static constexpr bool applies(const convolution_shape& shape) noexcept {
    return shape.is_depthwise() && shape.space.depth == window_axis{};
  }

  depthwise_kernel(const layer& source, const layer_bounds& bounds) noexcept
      : batch_(source.shape.batch),
        channels_(source.shape.output_channels),
        height_(source.shape.space.height),
        width_(source.shape.space.width),
        stager_(stager<Arch>::to_int16(source.input)),
        wide_(wide_summation::of(source.input, bounds)),
        fold_(fold_for(width_, channels_)),
        ring_pairs_(height_.reach() / 2 + 1),
        band_width_(even_share(width_.output, widest_band(), Arch::tile_rows * fold_)),
        band_height_(even_share(height_.output, ceil_div(height_.output, bands_down(source.threads)), 2)),
        block_height_(std::clamp<std::size_t>(block_sums / (band_width_ * channels_), 1, band_height_)),
        pair_words_(round_up(staged_width(round_up(band_width_, fold_)) * channels_, width) + width),
        panel_words_(slots() * width_.kernel * width),
        plane_words_(ceil_div(fold_ * channels_, width) * panel_words_) {
    if (band_width_ < width_.output) block_height_ = 1;
    const std::size_t sums = (block_height_ * band_width_ + fold_) * channels_;
    rows_ = packed_.add<std::uint32_t>(ceil_div(band_width_, fold_));
    initial_ = {packed_, fold_ * channels_, wide_.is_needed()};
    weights_ = packed_.add<weight_pair>(2 * wide_.planes() * plane_words_);
    zero_points_ = packed_.add<std::byte>(staged_width(band_width_) * channels_ * stager_.source_bytes());
    ring_ = scratch_.add<std::byte>(ring_pairs_ * pair_words_ * Arch::word_bytes);
    steps_ = scratch_.add<std::uint32_t>(slots() * width_.kernel);
    sums_ = scratch_.add<std::int32_t>(sums);
    highs_ = scratch_.add<std::int32_t>(wide_.is_needed() ? sums : 0);
    parts_ = scratch_.add<std::int32_t>(wide_.is_needed() ? (band_width_ + fold_) * channels_ : 0);
  }

  std::string_view name() const noexcept { return wide_.is_needed() ? "depthwise-int48" : "depthwise"; }
  bool has_wide_sums() const noexcept { return wide_.is_needed(); }
  std::size_t group_columns() const noexcept { return channels_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return batch_ * ceil_div(height_.output, band_height_) * bands_across(); }

  /// `packed` starts as zeros.
  void pack(const layer& source, std::byte* packed) const noexcept {
    for (std::size_t row = 0; row < rows_.count; ++row) {
      rows_.in(packed)[row] = static_cast<std::uint32_t>(row * fold_ * width_.stride * channels_ * Arch::word_bytes);
    }
    if (stager_.source_bytes() == 1) {
      std::fill_n(zero_points_.in(packed), zero_points_.count, static_cast<std::byte>(source.input.zero_point));
    } else {
      std::fill_n(reinterpret_cast<std::int16_t*>(zero_points_.in(packed)), zero_points_.count / 2,
                  static_cast<std::int16_t>(source.input.zero_point));
    }
    for (std::size_t column = 0; column < fold_ * channels_; ++column) {
      initial_.pack(column, source.initial_sum(column % channels_, stager_.origin()), packed);
      pack_column(source.weights_of(column % channels_),
                  weights_.in(packed) + column / width * panel_words_ + column % width);
    }
  }

  void run(std::size_t task, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const std::size_t down = ceil_div(height_.output, band_height_);
    const std::size_t image = task / bands_across() / down;
    const std::size_t x = task % bands_across() * band_width_;
    const std::size_t top = task / bands_across() % down * band_height_;
    const std::size_t bottom = std::min(top + band_height_, height_.output);
    band walk = start_band(image, x, memory);
    for (std::size_t y = top; y < bottom; y += block_height_) {
      const std::size_t rows = std::min(block_height_, bottom - y);
      bool fits = true;
      for (std::size_t row = 0; row < rows; ++row) {
        fits = sum_row(walk, y + row, row * walk.outputs * channels_, memory) && fits;
      }
      const output_region region{(image * height_.output + y) * width_.output + x, rows * walk.outputs, 0, channels_};
      consumer.store({region, sums_.in(memory.scratch), channels_, fits ? nullptr : highs_.in(memory.scratch)});
      consumer.finish(region);
    }
  }

 private:
  using weight_pair = std::array<std::int16_t, 2>;

  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t block_sums = 2048;

  /// The state of a walk down one band.
  struct band {
    const std::byte* source;  ///< the first pixel that the band reads in row 0 of its image
    std::size_t outputs;
    std::size_t columns;
    inside_span inside;
    std::size_t next_pair;  ///< the first that has not been staged
    tile_job job;
  };

  static constexpr bool is_three_across(const window_axis& axis) noexcept {
    return axis.kernel == 3 && axis.dilation == 1 && axis.stride <= 2;
  }

  static constexpr std::size_t fold_for(const window_axis& axis, std::size_t channels) noexcept {
    const bool slides_whole_batches = is_three_across(axis) && channels % lanes<Arch> == 0;
    if (axis.stride > 1 || channels >= 2 * width || slides_whole_batches) return 1;
    return width / std::gcd(channels, width);
  }

  template <class Window>
  constexpr tile_function sliding_loop() const noexcept {
    return width_.stride == 1 ? &slide<Window, 1, Arch> : &slide<Window, 2, Arch>;
  }

  constexpr bool slides_five_taps() const noexcept {
    return width_.kernel == 5 && width_.dilation == 1 && width_.stride <= 2 && fold_ == 1 && channels_ >= lanes<Arch>;
  }

  constexpr tile_function loop_for(std::size_t slot_count, std::size_t parity) const noexcept {
    if (slides_five_taps()) return width_.stride == 1 ? &slide_five_taps<1, Arch> : &slide_five_taps<2, Arch>;
    const bool slides = fold_ == 1 && is_three_across(width_);
    if (slides && slot_count == 1) return sliding_loop<one_slot_window<Arch>>();
    if (!slides || height_.kernel != 3 || height_.dilation != 1) return &multiply_tiles<columnwise_pairs<Arch>, Arch>;
    return parity == 0 ? sliding_loop<three_row_window<0, Arch>>() : sliding_loop<three_row_window<1, Arch>>();
  }

  constexpr std::size_t staged_width(std::size_t outputs) const noexcept {
    return (outputs - 1) * width_.stride + width_.reach();
  }

  /// As many outputs as keep the ring in the first-level cache, but enough to be worth their margins.
  constexpr std::size_t widest_band() const noexcept {
    constexpr std::size_t ring_bytes = 16 << 10;
    const std::size_t fewest = (slides_five_taps() ? 12 : 3) * Arch::tile_rows;
    return std::max(ring_bytes / (ring_pairs_ * width_.stride * channels_ * Arch::word_bytes), fewest);
  }

  constexpr std::size_t bands_across() const noexcept { return ceil_div(width_.output, band_width_); }

  constexpr std::size_t bands_down(std::size_t threads) const noexcept {
    return batch_ * bands_across() % threads == 0 ? 1 : threads;
  }

  // A slot is a pair of rows that holds taps. Without dilation most hold two.
  constexpr std::size_t slot_of(std::size_t tap, std::size_t parity) const noexcept {
    return height_.dilation == 1 ? (parity + tap) / 2 : tap;
  }

  constexpr std::size_t pair_of(std::size_t slot, std::size_t parity) const noexcept {
    return height_.dilation == 1 ? slot : (parity + slot * height_.dilation) / 2;
  }

  constexpr std::size_t slots() const noexcept { return slot_of(height_.kernel - 1, 1) + 1; }

  /// Pairs are counted from this many rows above the image, so that they cover its padding.
  constexpr std::size_t margin() const noexcept { return round_up(height_.padding, 2); }

  /// Weights are [parity][plane][panel][slot][tap across][column] pairs.
  void pack_column(const channel_weights& weights, weight_pair* column) const noexcept {
    for (std::size_t variant = 0; variant < 2 * wide_.planes(); ++variant) {
      const std::size_t parity = variant / wide_.planes();
      for (std::size_t tap = 0; tap < height_.kernel * width_.kernel; ++tap) {
        const std::size_t tap_y = tap / width_.kernel;
        const std::size_t step = slot_of(tap_y, parity) * width_.kernel + tap % width_.kernel;
        column[variant * plane_words_ + step * width][(parity + tap_y * height_.dilation) % 2] =
            wide_.part(weights[tap], variant % wide_.planes());
      }
    }
  }

  band start_band(std::size_t image, std::size_t x, const task_memory& memory) const noexcept {
    const std::size_t outputs = std::min(band_width_, width_.output - x);
    const std::size_t columns = staged_width(outputs);
    const auto inside = inside_span::of(x * width_.stride, 1, columns, width_.padding, width_.input);
    const std::size_t first = inside.first < inside.end ? width_.source(x, 0) + inside.first : 0;
    const tile_job job{.left = ring_.in(memory.scratch),
                       .rows = rows_.all(memory.packed).first(ceil_div(outputs, fold_)),
                       .left_panel_bytes = width * Arch::word_bytes,
                       .right_panel_bytes = panel_words_ * Arch::word_bytes,
                       .columns = fold_ * channels_,
                       .initial = initial_.lows(memory.packed),
                       .stride = fold_ * channels_};
    const std::size_t pixel = image * height_.input * width_.input + first;
    return {memory.x + pixel * channels_ * stager_.source_bytes(), outputs, columns, inside, 0, job};
  }

  void stage_pair(const band& walk, std::size_t pair, std::byte* target, const task_memory& memory) const noexcept {
    const auto row = [&](std::size_t y) {
      if (y >= height_.input) return zero_points_.in(memory.packed);
      return walk.source + y * width_.input * channels_ * stager_.source_bytes();
    };
    const std::size_t y = 2 * pair - margin();
    const auto [first, end] = walk.inside;
    stager_.pad(target, 2 * first * channels_);
    stager_.interleave(row(y), row(y + 1), target + first * channels_ * Arch::word_bytes, (end - first) * channels_,
                       {});
    stager_.pad(target + end * channels_ * Arch::word_bytes, 2 * (walk.columns - end) * channels_);
  }

  /// Leaves the sums of output row `y` at `offset` in the block. True if they fit int32.
  bool sum_row(band& walk, std::size_t y, std::size_t offset, const task_memory& memory) const noexcept {
    const std::size_t start = height_.source(y, 0) + margin();
    const std::size_t parity = start % 2;
    std::size_t first_slot = 0;
    std::size_t last_slot = slot_of(height_.kernel - 1, parity);
    const std::size_t first_tap = height_.first_tap(y);
    if (const std::size_t end_tap = height_.end_tap(y); stager_.pads_with_zero() && first_tap < end_tap) {
      first_slot = slot_of(first_tap, parity);
      last_slot = slot_of(end_tap - 1, parity);
    }

    std::byte* ring = ring_.in(memory.scratch);
    const auto place = [&](std::size_t pair) { return pair % ring_pairs_ * pair_words_ * Arch::word_bytes; };
    // With dilation, a later row may need a pair that lies before this row's first.
    walk.next_pair = std::max(walk.next_pair, start / 2 + (height_.dilation == 1 ? first_slot : 0));
    for (; walk.next_pair <= start / 2 + pair_of(last_slot, parity); ++walk.next_pair) {
      stage_pair(walk, walk.next_pair, ring + place(walk.next_pair), memory);
    }

    std::uint32_t* steps = steps_.in(memory.scratch);
    std::size_t count = 0;
    for (std::size_t slot = first_slot; slot <= last_slot; ++slot) {
      const std::size_t pair = place(start / 2 + pair_of(slot, parity));
      for (std::size_t tap = 0; tap < width_.kernel; ++tap) {
        steps[count++] = static_cast<std::uint32_t>(pair + tap * width_.dilation * channels_ * Arch::word_bytes);
      }
    }

    const std::size_t first_word = parity * wide_.planes() * plane_words_ + first_slot * width_.kernel * width;
    walk.job.steps = {steps, count};
    walk.job.right = reinterpret_cast<const std::byte*>(weights_.in(memory.packed) + first_word);
    const tile_function loop = loop_for(last_slot + 1 - first_slot, parity);
    if (wide_.is_needed()) return sum_wide_row(walk.job, loop, offset, memory);
    walk.job.sums = sums_.in(memory.scratch) + offset;
    loop(walk.job);
    return true;
  }

  /// A sliding loop cannot do a part of the steps.
  bool sum_wide_row(tile_job job, tile_function loop, std::size_t offset, const task_memory& memory) const noexcept {
    const wide_block<Arch> totals{sums_.in(memory.scratch) + offset, highs_.in(memory.scratch) + offset};
    totals.start(job.initial, initial_.highs(memory.packed), job.rows.size(), job.columns);
    job.sums = parts_.in(memory.scratch);
    if (wide_.run_steps() < job.steps.size()) loop = &multiply_tiles<columnwise_pairs<Arch>, Arch>;
    const wide_job parts{0, plane_words_ * Arch::word_bytes, width * Arch::word_bytes, wide_.run_steps()};
    return wide_.multiply(loop, job, parts, totals);
  }

  std::size_t batch_;
  std::size_t channels_;
  window_axis height_;
  window_axis width_;
  stager<Arch> stager_;
  wide_summation wide_;
  std::size_t fold_;  ///< pixels in one row of the tile loop
  std::size_t ring_pairs_;
  std::size_t band_width_;
  std::size_t band_height_;
  std::size_t block_height_;
  std::size_t pair_words_;
  std::size_t panel_words_;
  std::size_t plane_words_;

  memory_layout packed_;
  section<std::uint32_t> rows_;
  initial_sums initial_;
  section<weight_pair> weights_;
  section<std::byte> zero_points_;  ///< a row of padding, as the input would store it

  memory_layout scratch_;
  section<std::byte> ring_;
  section<std::uint32_t> steps_;
  section<std::int32_t> sums_;
  section<std::int32_t> highs_;
  section<std::int32_t> parts_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/outliers.hpp ----
// Makes any int8 weights safe for byte products that sum in int16, by moving a few of them to a list.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Any 4-bit weights can be summed for 8 steps. Longer runs serve where, as is usual, most of them are small.
inline constexpr std::size_t longest_split_run = 8;
inline constexpr std::size_t longest_run = 32;

/// Over a run of steps, one int16 lane sums the products of the first two weights of each word, and another those of
/// the last two. With activations in [0, top], neither can overflow if its positive weights sum to at most
/// 32767 / top, and its negative weights likewise.
class outlier_splitter {
 public:
  constexpr outlier_splitter(const input_format& input, std::size_t run_length) noexcept
      : limit_(static_cast<std::int32_t>(INT16_MAX / std::max<std::int64_t>(input.codes.max - input.codes.min, 1))),
        run_length_(run_length) {}

  /// Splits a channel's weights into a sum: `keep(step, word)` is called for every step, with words that meet the
  /// bound, and `move(step, word)` for the rest, with words that each meet it as a run of one.
  template <class Keep, class Move>
  void split(const step_order& order, const channel_weights& weights, const Keep& keep,
             const Move& move) const noexcept {
    std::array<weight_word, longest_run> run{};
    std::size_t filled = 0;
    order.for_each_word(weights, [&](std::size_t step, const weight_word& word) {
      run[filled++] = word;
      if (filled < run_length_) return;
      const std::size_t first_step = step + 1 - run_length_;
      const std::span words(run.data(), run_length_);
      for (loads excess = excess_of(words); excess != loads{}; excess = excess_of(words)) {
        const std::size_t index = most_relieving(words, excess);
        move(first_step + index, take_from(words[index]));
      }
      for (std::size_t index = 0; index < run_length_; ++index) {
        keep(first_step + index, words[index]);
      }
      filled = 0;
    });
  }

  /// How many words `split` moves from every `channel_step`-th channel.
  std::size_t count(const layer& source, const step_order& order, std::size_t channel_step = 1) const noexcept {
    std::size_t moved = 0;
    for (std::size_t channel = 0; channel < source.shape.output_channels; channel += channel_step) {
      split(
          order, source.weights_of(channel), [](std::size_t, const weight_word&) {},
          [&](std::size_t, const weight_word&) { ++moved; });
    }
    return moved;
  }

 private:
  /// Sums of magnitudes: of the first lane's positive weights and its negative ones, then of the second lane's.
  using loads = std::array<std::int32_t, 4>;

  static constexpr loads loads_of(const weight_word& word) noexcept {
    const auto positive = [&](std::size_t i) {
      return std::max<std::int32_t>(word[i], 0) + std::max<std::int32_t>(word[i + 1], 0);
    };
    return {positive(0), positive(0) - word[0] - word[1], positive(2), positive(2) - word[2] - word[3]};
  }

  constexpr loads excess_of(std::span<const weight_word> words) const noexcept {
    loads total{};
    for (const weight_word& word : words) {
      const loads own = loads_of(word);
      for (std::size_t i = 0; i < own.size(); ++i) {
        total[i] += own[i];
      }
    }
    for (std::int32_t& load : total) {
      load = std::max<std::int32_t>(load - limit_, 0);
    }
    return total;
  }

  /// The word whose removal leaves the least excess.
  constexpr std::size_t most_relieving(std::span<const weight_word> words, const loads& excess) const noexcept {
    const auto relief = [&](const weight_word& word) {
      const loads own = loads_of(word);
      std::int32_t total = 0;
      for (std::size_t i = 0; i < own.size(); ++i) {
        total += std::min({own[i], excess[i], limit_});
      }
      return total;
    };
    std::size_t best = 0;
    for (std::size_t index = 1; index < words.size(); ++index) {
      if (relief(words[index]) > relief(words[best])) best = index;
    }
    return best;
  }

  /// Removes as much of `word` as one step can multiply, and returns that.
  constexpr weight_word take_from(weight_word& word) const noexcept {
    weight_word taken = word;
    for (std::size_t i = 0; i < word.size(); i += 2) {
      taken[i + 1] = std::clamp(word[i + 1], -limit_ - std::min<std::int32_t>(word[i], 0),
                                limit_ - std::max<std::int32_t>(word[i], 0));
      word[i] = 0;
      word[i + 1] -= taken[i + 1];
    }
    return taken;
  }

  std::int32_t limit_;
  std::size_t run_length_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/carried_sums.hpp ----
// Sums of up to 48 bits in one pass over int16 weights.
//
// A tile sums in int32 for a run of steps, carries all but the low 16 bits of each sum to a high part, and goes on.
// Two products can fill an int32. But few weights are near the largest, and a box of activations seldom fills their
// range, so each run is as long as its own weights and its box allow.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// What one panel's tiles need besides their `tile_job`.
struct carried_panel {
  std::size_t column;
  const std::uint8_t* run_lengths;
  const std::int32_t* initial_lows;
  const std::int32_t* initial_highs;
  std::int32_t* highs;  ///< laid out as the job's sums
};

/// `Rows` rows of a whole panel. True if their sums fit int32.
template <std::size_t Rows, class Arch>
REQUANT_NOINLINE REQUANT_FLATTEN bool multiply_and_carry(const tile_job& job, const carried_panel& panel,
                                                         std::size_t row) noexcept {
  int32_lanes<Arch> low_bits(0xFFFF);
  const std::byte* left[Rows];
  int32_lanes<Arch> lows[Rows][2];
  int32_lanes<Arch> highs[Rows][2];
  REQUANT_UNROLL(6)
  for (std::size_t r = 0; r < Rows; ++r) {
    left[r] = job.left + job.rows[row + r];
    REQUANT_UNROLL(2)
    for (std::size_t c = 0; c < 2; ++c) {
      lows[r][c] = load_int32(panel.initial_lows + c * lanes<Arch>, Arch{}) & low_bits;
      highs[r][c] = load_int32(panel.initial_highs + c * lanes<Arch>, Arch{});
    }
  }

  tile_columns at{0, job.right + panel.column / panel_columns<Arch> * job.right_panel_bytes, nullptr, nullptr};
  prefetcher unused{};
  const std::uint8_t* length = panel.run_lengths;
  for (const std::uint32_t *step = job.steps.data(), *end = step + job.steps.size(); step != end; step += *length++) {
    tile<int16_pairs<std::int16_t, Arch>, Rows, 2, Arch>::add_steps(lows, left, step, step + *length, at, unused);
    keep_in_memory(low_bits);
    keep_in_memory(highs);
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r) {
      REQUANT_UNROLL(2)
      for (std::size_t c = 0; c < 2; ++c) {
        highs[r][c] += lows[r][c] >> 16;
        lows[r][c] = lows[r][c] & low_bits;
      }
    }
    keep_in_memory(highs);
  }

  const std::size_t stride = job.stride;
  const wide_block<Arch> first{job.sums + row * stride + panel.column, panel.highs + row * stride + panel.column};
  int32_lanes<Arch> excess(0);
  REQUANT_UNROLL(6)
  for (std::size_t r = 0; r < Rows; ++r) {
    REQUANT_UNROLL(2)
    for (std::size_t c = 0; c < 2; ++c) {
      (lows[r][c] | highs[r][c] << 16).store_unaligned(first.sums + r * stride + c * lanes<Arch>);
      highs[r][c].store_unaligned(first.highs + r * stride + c * lanes<Arch>);
      excess = excess | (highs[r][c] + 0x8000);
    }
  }
  return !xsimd::any((excess >> 16) != int32_lanes<Arch>(0));
}

/// A box of activations that is staged again, about the middle of its own range.
struct centred_box {
  std::int32_t shift = 0;  ///< of its origin
  std::int64_t reach = 0;  ///< the largest magnitude that is left

  static constexpr centred_box of(code_range staged) noexcept {
    const std::int64_t middle = (staged.min + staged.max + 1) >> 1;
    return {static_cast<std::int32_t>(middle), middle - staged.min};
  }
};

/// The runs of a layer's panels, for boxes of the full reach, of half of it, and so on.
template <vector_architecture Arch>
class carried_summation {
 public:
  /// Narrower weights allow such long runs that the plain tile loop serves. A run of one step must be safe.
  static constexpr bool applies(const input_format& input, const layer_bounds& bounds) noexcept {
    return bounds.needs_int64() && !bounds.weights_fit(qint<8>::codes) && bounds.weights_fit(qint<16>::codes) &&
           2 * full_reach(input) * magnitude(bounds.weights) <= largest_part;
  }

  constexpr carried_summation() = default;

  constexpr carried_summation(memory_layout& packed, const input_format& input, std::size_t panels,
                              std::size_t steps) noexcept
      : reach_(full_reach(input)),
        steps_(steps),
        run_lengths_(packed.add<std::uint8_t>(panels * levels * steps)),
        weight_totals_(packed.add<std::int64_t>(panels * width)) {}

  /// `packed` starts as zeros.
  void pack(std::size_t panel, const std::int16_t* weights, std::byte* packed) const noexcept {
    for (std::size_t level = 0; level < levels; ++level) {
      cut_into_runs(weights, reach_ >> level, run_lengths_.in(packed) + (panel * levels + level) * steps_);
    }
    std::int64_t* totals = weight_totals_.in(packed) + panel * width;
    for (std::size_t word = 0; word < steps_ * width; ++word) {
      totals[word % width] += weights[2 * word] + weights[2 * word + 1];
    }
  }

  /// `job` starts at `first_panel`. Whole panels are stored, the last first, so whatever that spills into the next row
  /// is overwritten. True if all sums fit int32.
  bool multiply(const tile_job& job, std::size_t first_panel, centred_box left, const initial_sums& initial,
                const std::byte* packed, std::int32_t* highs) const noexcept {
    std::size_t level = 0;
    while (level + 1 < levels && left.reach <= reach_ >> (level + 1)) {
      ++level;
    }
    bool fits = true;
    for (std::size_t index = ceil_div(job.columns, width); index-- > 0;) {
      const std::size_t panel = first_panel + index;
      std::array<std::int32_t, width> first_lows;
      std::array<std::int32_t, width> first_highs;
      for (std::size_t i = 0, column = panel * width; i < width; ++i, ++column) {
        const auto sum = sum_parts::of(initial.at(column, packed) + left.shift * weight_totals_.in(packed)[column]);
        first_lows[i] = sum.low;
        first_highs[i] = sum.high;
      }
      const std::uint8_t* runs = run_lengths_.in(packed) + (panel * levels + level) * steps_;
      fits = multiply_panel(job, {index * width, runs, first_lows.data(), first_highs.data(), highs}) && fits;
    }
    return fits;
  }

 private:
  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t levels = 4;

  /// With 16 registers, a taller tile would leave none for carrying.
  static constexpr std::size_t tile_rows = Arch::tile_panels == 2 ? Arch::tile_rows : 4;

  static constexpr std::int64_t full_reach(const input_format& input) noexcept {
    return magnitude(input.relative_to(input.int16_origin()));
  }

  void cut_into_runs(const std::int16_t* weights, std::int64_t reach, std::uint8_t* length) const noexcept {
    const std::int64_t limit = largest_part / std::max<std::int64_t>(reach, 1);
    std::array<std::int32_t, width> run_loads{};
    for (std::size_t step = 0; step < steps_; ++step, weights += 2 * width) {
      std::array<std::int32_t, width> step_loads;
      std::int32_t heaviest = 0;
      for (std::size_t column = 0; column < width; ++column) {
        step_loads[column] = std::abs(weights[2 * column]) + std::abs(weights[2 * column + 1]);
        run_loads[column] += step_loads[column];
        heaviest = std::max(heaviest, run_loads[column]);
      }
      if (heaviest > limit || *length == UINT8_MAX) {
        run_loads = step_loads;
        ++length;
      }
      ++*length;
    }
  }

  static bool multiply_panel(const tile_job& job, const carried_panel& panel) noexcept {
    bool fits = true;
    std::size_t row = 0;
    for (; row + tile_rows <= job.rows.size(); row += tile_rows) {
      fits = multiply_and_carry<tile_rows, Arch>(job, panel, row) && fits;
    }
    for (; row < job.rows.size(); ++row) {
      fits = multiply_and_carry<1, Arch>(job, panel, row) && fits;
    }
    return fits;
  }

  std::int64_t reach_ = 0;
  std::size_t steps_ = 0;
  section<std::uint8_t> run_lengths_;  ///< [panel][level], each with room for runs of one step
  section<std::int64_t> weight_totals_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/matrix_tile.hpp ----
// The tile loop of a set that multiplies small matrices of bytes: two rows by two columns, two steps deep.

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Steps go in pairs. The left words of a pair are neighbours, and so are the two right words of each column: a panel
/// is [pair][column][2] words.
template <class Arch>
struct byte_matrices : byte_quads<typename Arch::quad_byte, std::int8_t, Arch> {
  static constexpr std::size_t steps = 2;
  static constexpr std::size_t right_batch_bytes = steps * Arch::word_bytes * lanes<Arch>;
};

/// A batch of columns has two matrices of sums for each pair of rows. A last odd row is paired with itself.
template <std::size_t Rows, std::size_t Width, class Arch>
class tile<byte_matrices<Arch>, Rows, Width, Arch> {
 public:
  REQUANT_ALWAYS_INLINE static void multiply(const tile_job& job, const std::byte* const (&left)[Rows], tile_columns at,
                                             prefetcher& ahead) noexcept {
    matrices sums;
    REQUANT_UNROLL(4)
    for (std::size_t c = 0; c < Width; ++c) {
      const auto initial = load_int32(at.initial + c * lanes<Arch>, Arch{});
      REQUANT_UNROLL(3)
      for (std::size_t pair = 0; pair < row_pairs; ++pair) {
        sums[pair][2 * c] = Arch::low_halves(initial, initial);
        sums[pair][2 * c + 1] = Arch::high_halves(initial, initial);
      }
    }

    const std::uint32_t* step = job.steps.data();
    const std::uint32_t* end = step + job.steps.size();
    do {
      add_step_pair(sums, left, *step, at);
      at.right += 2 * form::right_batch_bytes;
      ahead.advance(form::steps * ceil_div(Width, 2));
    } while ((step += form::steps) != end);

    const std::size_t stride = job.stride;
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r, at.sums += stride) {
      REQUANT_UNROLL(4)
      for (std::size_t c = 0; c < Width; ++c) {
        const auto first = sums[r / 2][2 * c];
        const auto second = sums[r / 2][2 * c + 1];
        const auto row = r % 2 == 0 ? Arch::low_halves(first, second) : Arch::high_halves(first, second);
        row.store_unaligned(at.sums + c * lanes<Arch>);
      }
    }
  }

 private:
  using form = byte_matrices<Arch>;

  static constexpr std::size_t row_pairs = ceil_div(Rows, 2);

  using matrices = int32_lanes<Arch>[row_pairs][2 * Width];

  REQUANT_ALWAYS_INLINE static void add_step_pair(matrices& sums, const std::byte* const (&left)[Rows],
                                                  std::size_t offset, const tile_columns& at) noexcept {
    batch<typename Arch::quad_byte, Arch> rows[row_pairs];
    REQUANT_UNROLL(3)
    for (std::size_t pair = 0; pair < row_pairs; ++pair) {
      rows[pair] = Arch::load_rows(left[2 * pair] + offset, left[std::min(2 * pair + 1, Rows - 1)] + offset);
    }
    REQUANT_UNROLL(8)
    for (std::size_t c = 0; c < 2 * Width; ++c) {
      if (c == 4) hold_back_loads();
      const auto columns = form::right(at.right + c / 4 * at.right_panel_bytes + c % 4 * form::right_batch_bytes / 2);
      REQUANT_UNROLL(3)
      for (std::size_t pair = 0; pair < row_pairs; ++pair) {
        sums[pair][c] = Arch::add_matrix_product(sums[pair][c], rows[pair], columns);
      }
    }
  }
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/single_row.hpp ----
// Matrix-vector products. Each weight is used once, so these loops decode weights as they stream past.

#include <cstddef>
#include <cstdint>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The jobs here have one row, a multiple of this many steps, and room for the sums of whole panels.
inline constexpr std::size_t single_row_steps = 4;

/// Two batches of 4-bit weights share one of bytes, each weight stored as itself plus 8.
template <class Arch>
struct nibble_pair {
  static constexpr std::uint8_t offset = 8;

  batch<std::int8_t, Arch> low;
  batch<std::int8_t, Arch> high;

  REQUANT_ALWAYS_INLINE explicit nibble_pair(const std::byte* packed) noexcept
      : low(decode(load_bytes<std::uint16_t, Arch>(packed))),
        high(decode(load_bytes<std::uint16_t, Arch>(packed) >> 4)) {}

 private:
  REQUANT_ALWAYS_INLINE static batch<std::int8_t, Arch> decode(batch<std::uint16_t, Arch> bits) noexcept {
    return reinterpret<std::int8_t>(bits & batch<std::uint16_t, Arch>(0x0F0F)) - batch<std::int8_t, Arch>(offset);
  }
};

/// Calls `add_steps(first sums, second sums, steps, weights)` for each group of steps in each panel.
template <std::size_t StepBytes, class Arch>
REQUANT_ALWAYS_INLINE void for_each_step_group(const tile_job& job, const auto& add_steps) noexcept {
  constexpr std::size_t lookahead = 2048;
  const std::byte* panel = job.right;
  for (std::size_t column = 0; column < job.columns; column += panel_columns<Arch>, panel += job.right_panel_bytes) {
    auto first = initial_batch<Arch>(job, column);
    auto second = initial_batch<Arch>(job, column + lanes<Arch>);
    for (std::size_t step = 0, steps = job.steps.size(); step < steps; step += single_row_steps) {
      for (std::size_t line = 0; line < single_row_steps * StepBytes; line += cache_line) {
        prefetch(reinterpret_cast<std::uintptr_t>(panel) + step * StepBytes + lookahead + line);
      }
      add_steps(first, second, job.steps.data() + step, panel + step * StepBytes);
    }
    first.store_unaligned(job.sums + column);
    second.store_unaligned(job.sums + column + lanes<Arch>);
  }
}

template <class Form, class Arch>
REQUANT_FLATTEN void multiply_single_row(const tile_job& job) noexcept {
  constexpr std::size_t step_bytes = 2 * Form::right_batch_bytes;
  const std::byte* left = job.left + job.rows.front();
  for_each_step_group<step_bytes, Arch>(job, [left](auto& first, auto& second, const auto* steps, const auto* right) {
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < single_row_steps; ++i, right += step_bytes) {
      const auto word = Form::left(left + steps[i], 0);
      add_in_place(first, second, Form::product(word, Form::right(right)),
                   Form::product(word, Form::right(right + Form::right_batch_bytes)));
    }
  });
}

/// Bytes by weights of 4 bits that are still packed. A group of steps cannot overflow int16.
template <class Arch>
REQUANT_FLATTEN void multiply_single_row_by_nibbles(const tile_job& job) noexcept {
  constexpr std::size_t step_bytes = Arch::word_bytes * lanes<Arch>;
  const std::byte* left = job.left + job.rows.front();
  for_each_step_group<step_bytes, Arch>(job, [left](auto& first, auto& second, const auto* steps, const auto* right) {
    batch<std::int16_t, Arch> first_run(0);
    batch<std::int16_t, Arch> second_run(0);
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < single_row_steps; ++i, right += step_bytes) {
      const auto word = broadcast_word<typename Arch::quad_byte, Arch>(left + steps[i]);
      const nibble_pair<Arch> weights(right);
      if constexpr (Arch::byte_products == byte_product_kind::int16_pairs) {
        first_run += Arch::dot_byte_pairs(word, weights.low);
        second_run += Arch::dot_byte_pairs(word, weights.high);
      } else {
        add_in_place(first, second, Arch::dot_quads(word, weights.low), Arch::dot_quads(word, weights.high));
      }
    }
    if constexpr (Arch::byte_products == byte_product_kind::int16_pairs) {
      const batch<std::int16_t, Arch> ones(1);
      add_in_place(first, second, Arch::dot_pairs(first_run, ones), Arch::dot_pairs(second_run, ones));
    }
  });
}

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/panel.hpp ----
// The general vector convolution: pixels are the rows of the tile loop, and weights are packed in panels of channels.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// With a `run_length` of 0 activations are widened to int16, which suits every layer. Otherwise they are multiplied as
/// bytes, and the weights must be such that no run of that many steps overflows int16.
///
/// Weights take 16, 8 or 4 bits in memory. Those of 4 are unpacked to bytes once for each block of sums, unless it
/// has only one row.
template <vector_architecture Arch>
class panel_kernel {
 public:
  panel_kernel(const layer& source, const layer_bounds& bounds, std::size_t run_length) noexcept
      : group_outputs_(source.shape.group_outputs()),
        run_length_(run_length),
        carries_(carried_summation<Arch>::applies(source.input, bounds)),
        wide_(carries_ ? wide_summation{} : wide_summation::of(source.input, bounds)),
        weight_bits_(weight_bits_for(bounds)),
        block_columns_(block_columns_for(group_outputs_)),
        grid_(source.shape,
              run_length > 0 ? stager<Arch>::to_bytes(source.input) : stager<Arch>::to_int16(source.input),
              pixels_in_box(source.shape, source.threads,
                            std::max<std::size_t>(block_sums / block_columns_ / Arch::tile_rows, 1) * Arch::tile_rows),
              Arch::tile_rows),
        order_(grid_, read_bytes(), std::max<std::size_t>(run_length, is_single_row() ? single_row_steps : 1)),
        tasks_(source, grid_.boxes()),
        group_panels_(ceil_div(group_outputs_, width)),
        step_bytes_(width * order_.word_terms() * (weight_bits_ == 16 ? 2 : 1)),
        panel_bytes_(round_up(order_.steps() * step_bytes_, 2 * sizeof(bytes))),
        plane_bytes_(source.shape.groups * group_panels_ * panel_bytes_) {
    const std::size_t columns = source.shape.groups * group_panels_ * width;
    const std::size_t sums = grid_.box_pixels() * block_columns_;
    rows_ = packed_.add<std::uint32_t>(grid_.box_pixels());
    steps_ = packed_.add<std::uint32_t>(order_.steps());
    initial_ = {packed_, columns, has_wide_sums()};
    if (carries_) carried_ = {packed_, source.input, columns / width, order_.steps()};
    panels_ = packed_.add<std::byte>(weight_bits_ == 4 ? plane_bytes_ / 2 : plane_bytes_ * wide_.planes());
    staged_ = scratch_.add<std::byte>(grid_.box_bytes());
    sums_ = scratch_.add<std::int32_t>(sums);
    highs_ = scratch_.add<std::int32_t>(has_wide_sums() ? sums : 0);
    parts_ = scratch_.add<std::int32_t>(wide_.is_needed() ? sums : 0);
    unpacked_ = scratch_.add<std::byte>(unpacks() ? ceil_div(block_columns_, width) * panel_bytes_ : 0);
  }

  std::string_view name() const noexcept {
    if (carries_) return "widen-carry";
    if (wide_.is_needed()) return wide_.planes() > 1 ? "widen-planes" : "widen-int48";
    if (grid_.boxes() == 1 && streams(grid_.at(0).pixels())) return run_length_ == 0 ? "widen-vector" : "bytes-vector";
    if (run_length_ == 0) return "widen";
    constexpr std::array names{"bytes", "bytes-run2", "bytes-run4", "bytes-run8", "bytes-run16", "bytes-run32"};
    return names[static_cast<std::size_t>(std::countr_zero(run_length_))];
  }

  bool has_wide_sums() const noexcept { return carries_ || wide_.is_needed(); }
  std::size_t group_columns() const noexcept { return group_outputs_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return tasks_.count(); }
  const step_order& order() const noexcept { return order_; }

  void set_rows(std::size_t rows, std::size_t threads) noexcept {
    grid_.set_rows(rows);
    tasks_.set_boxes(grid_.boxes(), threads);
  }

  /// `packed` starts as zeros.
  void pack(const layer& source, std::byte* packed) const noexcept {
    for (std::size_t pixel = 0; pixel < rows_.count; ++pixel) {
      rows_.in(packed)[pixel] = grid_.pixel_offset(pixel);
    }
    order_.write_offsets(grid_, steps_.in(packed));
    for (std::size_t channel = 0; channel < source.shape.output_channels; ++channel) {
      const std::size_t column = channel / group_outputs_ * group_panels_ * width + channel % group_outputs_;
      initial_.pack(column, source.initial_sum(channel, grid_.staging().origin()), packed);
      pack_column(source.weights_of(channel), column, panels_.in(packed));
    }
    for (std::size_t panel = 0; carries_ && panel < source.shape.groups * group_panels_; ++panel) {
      carried_.pack(panel, reinterpret_cast<const std::int16_t*>(panels_.in(packed) + panel * panel_bytes_), packed);
    }
  }

  void run(std::size_t index, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_split::task task = tasks_.at(index);
    const box part = grid_.at(task.box);
    const std::size_t first_channel = task.group * group_outputs_;
    tile_job job{.left = grid_.stage(part, task.group, memory.x, staged_.in(memory.scratch), read_bytes()),
                 .rows = rows_.all(memory.packed).first(part.pixels()),
                 .steps = steps_.all(memory.packed),
                 .right_panel_bytes = unpacks() ? panel_bytes_ : stored_panel_bytes(),
                 .sums = sums_.in(memory.scratch),
                 .run_length = std::max<std::size_t>(run_length_, 1)};
    centred_box centred;
    if (carries_) {
      centred = centred_box::of(grid_.staged_range(part, job.left));
      job.left =
          grid_.shifted(centred.shift).stage(part, task.group, memory.x, staged_.in(memory.scratch), read_bytes());
    }
    for (std::size_t column = task.first_column; column < task.end_column; column += block_columns_) {
      const std::size_t panel = task.group * group_panels_ + column / width;
      job.columns = std::min(block_columns_, task.end_column - column);
      job.stride = job.columns;
      const std::size_t panels = ceil_div(job.columns, width);
      job.right = panels_from(panel, panels, memory);
      if (block_columns_ < group_outputs_) {
        job.upcoming = panels_.in(memory.packed) + (panel + panels) * stored_panel_bytes();
        job.upcoming_row_bytes = ceil_div(panels * stored_panel_bytes(), part.pixels());
      }
      sum_block block{{part.first_pixel, part.pixels(), first_channel + column, job.columns}, job.sums, job.stride};
      job.initial = initial_.lows(memory.packed) + panel * width;
      if (!has_wide_sums()) {
        tiles(part.pixels())(job);
      } else if (!multiply_wide(job, panel, centred, memory)) {
        block.highs = highs_.in(memory.scratch);
      }
      consumer.store(block);
    }
    consumer.finish(
        {part.first_pixel, part.pixels(), first_channel + task.first_column, task.end_column - task.first_column});
  }

 private:
  using bytes = batch<std::uint8_t, Arch>;

  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t block_sums = 4096;  // half of a 32 KiB cache

  /// A ragged count of channels stays in one block if it can, where the output stage wastes no lanes on it.
  static constexpr std::size_t block_columns_for(std::size_t channels) noexcept {
    constexpr std::size_t usual = 64;
    return channels < 2 * usual || (channels % width != 0 && channels < 4 * usual) ? channels : usual;
  }

  constexpr int weight_bits_for(const layer_bounds& bounds) const noexcept {
    if (wide_.planes() > 1 || !bounds.weights_fit(qint<8>::codes)) return 16;
    return bounds.weights_fit(qint<4>::codes) ? 4 : 8;
  }

  constexpr std::size_t stored_panel_bytes() const noexcept {
    return weight_bits_ == 4 ? panel_bytes_ / 2 : panel_bytes_;
  }
  constexpr bool is_single_row() const noexcept { return grid_.box_pixels() == 1; }
  constexpr bool unpacks() const noexcept { return weight_bits_ == 4 && !(is_single_row() && run_length_ > 0); }

  /// The steps whose words lie together, in the left operand and in each column of the right.
  constexpr std::size_t joined_steps() const noexcept {
    return Arch::multiplies_matrices && run_length_ > 0 && !is_single_row() ? 2 : 1;
  }

  constexpr std::size_t read_bytes() const noexcept { return joined_steps() * Arch::word_bytes; }

  /// Whether `rows` take the loop for one row. Where weights are widened, a kernel that was packed for many may too.
  constexpr bool streams(std::size_t rows) const noexcept {
    if (run_length_ > 0) return is_single_row();
    return rows == 1 && order_.steps() % single_row_steps == 0;
  }

  tile_function tiles(std::size_t rows) const noexcept {
    if constexpr (Arch::byte_products != byte_product_kind::none) {
      if (run_length_ > 0 && streams(rows)) {
        if (weight_bits_ == 4) return &multiply_single_row_by_nibbles<Arch>;
        return &multiply_single_row<byte_quads<typename Arch::quad_byte, std::int8_t, Arch>, Arch>;
      }
      if constexpr (Arch::multiplies_matrices) {
        if (run_length_ > 0) return &multiply_tiles<byte_matrices<Arch>, Arch>;
      } else {
        if (run_length_ > 0) return byte_tiles<typename Arch::quad_byte, std::int8_t, Arch>(run_length_);
      }
    }
    if (streams(rows)) {
      return weight_bits_ == 16 ? &multiply_single_row<int16_pairs<std::int16_t, Arch>, Arch>
                                : &multiply_single_row<int16_pairs<std::int8_t, Arch>, Arch>;
    }
    return weight_bits_ == 16 ? &multiply_tiles<int16_pairs<std::int16_t, Arch>, Arch>
                              : &multiply_tiles<int16_pairs<std::int8_t, Arch>, Arch>;
  }

  /// `job` starts at `panel`. True if its sums fit int32.
  bool multiply_wide(tile_job job, std::size_t panel, centred_box left, const task_memory& memory) const noexcept {
    const wide_block<Arch> totals{job.sums, highs_.in(memory.scratch)};
    if (carries_) return carried_.multiply(job, panel, left, initial_, memory.packed, totals.highs);
    totals.start(job.initial, initial_.highs(memory.packed) + panel * width, job.rows.size(), job.columns);
    job.sums = parts_.in(memory.scratch);
    const wide_job parts{0, plane_bytes_, step_bytes_, wide_.run_steps()};
    return wide_.multiply(tiles(job.rows.size()), job, parts, totals);
  }

  /// Of 4 bits, two batches share one: low halves, high halves.
  void pack_column(const channel_weights& weights, std::size_t column, std::byte* panels) const noexcept {
    if (weight_bits_ == 8) {
      place_weights<1>(weights, column, [=](std::int32_t weight, std::size_t position) {
        panels[position] = static_cast<std::byte>(weight);
      });
    } else if (weight_bits_ == 4) {
      place_weights<1>(weights, column, [=](std::int32_t weight, std::size_t position) {
        const std::size_t index = position / bytes::size;
        panels[index / 2 * bytes::size + position % bytes::size] |=
            static_cast<std::byte>((weight + nibble_pair<Arch>::offset) << (index % 2 * 4));
      });
    } else {
      for (std::size_t plane = 0; plane < wide_.planes(); ++plane, panels += plane_bytes_) {
        place_weights<2>(weights, column, [=, wide = wide_](std::int32_t weight, std::size_t position) {
          *reinterpret_cast<std::int16_t*>(panels + position) = wide.part(weight, plane);
        });
      }
    }
  }

  /// Calls `store(weight, position)` with where the tile loop will find each weight of a column.
  template <std::size_t ElementBytes>
  void place_weights(const channel_weights weights, std::size_t column, const auto store) const noexcept {
    const step_order order = order_;  // copies, which no store can seem to change
    const std::size_t terms = order.word_terms();
    const std::size_t word_bytes = terms * ElementBytes;
    const std::size_t first = column / width * panel_bytes_ + column % width * joined_steps() * word_bytes;
    const std::size_t place_mask = joined_steps() - 1;
    order.for_each_word(weights, [=, step_bytes = step_bytes_](std::size_t step, const weight_word& word) {
      const std::size_t place = step & place_mask;
      const std::size_t position = first + (step - place) * step_bytes + place * word_bytes;
      store(word[0], position);
      store(word[1], position + ElementBytes);
      if (terms == 2) return;
      store(word[2], position + 2 * ElementBytes);
      store(word[3], position + 3 * ElementBytes);
    });
  }

  /// `count` panels from `first`, as the tile loop reads them.
  REQUANT_FLATTEN const std::byte* panels_from(std::size_t first, std::size_t count,
                                               const task_memory& memory) const noexcept {
    const std::byte* source = panels_.in(memory.packed) + first * stored_panel_bytes();
    if (!unpacks()) return source;
    auto* target = reinterpret_cast<std::int8_t*>(unpacked_.in(memory.scratch));
    for (std::size_t done = 0, total = count * panel_bytes_ / 2; done < total; done += bytes::size) {
      const nibble_pair<Arch> weights(source + done);
      weights.low.store_unaligned(target + 2 * done);
      weights.high.store_unaligned(target + 2 * done + bytes::size);
    }
    return unpacked_.in(memory.scratch);
  }

  std::size_t group_outputs_;
  std::size_t run_length_;
  bool carries_;
  wide_summation wide_;  ///< for wide sums that are not carried
  int weight_bits_;
  std::size_t block_columns_;
  box_grid<Arch> grid_;
  step_order order_;
  task_split tasks_;
  std::size_t group_panels_;
  std::size_t step_bytes_;
  std::size_t panel_bytes_;
  std::size_t plane_bytes_;

  memory_layout packed_;
  section<std::uint32_t> rows_;
  section<std::uint32_t> steps_;
  initial_sums initial_;
  carried_summation<Arch> carried_;
  section<std::byte> panels_;

  memory_layout scratch_;
  section<std::byte> staged_;
  section<std::int32_t> sums_;
  section<std::int32_t> highs_;
  section<std::int32_t> parts_;
  section<std::byte> unpacked_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/split.hpp ----
// Exact byte products for any int8 weights: a dense part that cannot overflow int16, plus a sparse list of outliers.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The tile loop runs transposed: channels are its rows and batches run over pixels, so that an outlier costs work only
/// in its own channel. Activations are therefore transposed into panels on the way in, and sums on the way out.
template <vector_architecture Arch>
class split_kernel {
 public:
  /// Transposing reads four words of each pixel at a time.
  static constexpr std::size_t read_bytes = 4 * Arch::word_bytes;

  static constexpr box_grid<Arch> grid_for(const layer& source) noexcept {
    constexpr std::size_t pixels = 64;
    return {source.shape, stager<Arch>::to_bytes(source.input), pixels_in_box(source.shape, source.threads, pixels),
            width};
  }

  split_kernel(const layer& source, std::size_t run_length) noexcept
      : group_outputs_(source.shape.group_outputs()),
        run_length_(run_length),
        grid_(grid_for(source)),
        order_(grid_, read_bytes, run_length),
        tasks_(source, grid_.boxes()),
        panel_bytes_(order_.steps() * width * Arch::word_bytes),
        padded_pixels_(round_up(grid_.box_pixels(), width)) {
    const std::size_t channels = source.shape.output_channels;
    pixel_offsets_ = packed_.add<std::uint32_t>(grid_.box_pixels());
    patch_offsets_ = packed_.add<std::uint32_t>(order_.steps());
    channel_offsets_ = packed_.add<std::uint32_t>(block_channels);
    weight_offsets_ = packed_.add<std::uint32_t>(order_.steps());
    initial_ = packed_.add<std::int32_t>(channels);
    weights_ = packed_.add<byte_word>(channels * order_.steps());
    first_outliers_ = packed_.add<std::uint32_t>(channels + 1);
    outliers_ = packed_.add<outlier>(outlier_splitter(source.input, run_length).count(source, order_));
    staged_ = scratch_.add<std::byte>(grid_.box_bytes());
    panels_ = scratch_.add<std::byte>(padded_pixels_ / width * panel_bytes_);
    channel_sums_ = scratch_.add<std::int32_t>(block_channels * padded_pixels_);
    sums_ = scratch_.add<std::int32_t>(padded_pixels_ * block_channels);
  }

  std::string_view name() const noexcept {
    if (run_length_ == 1) return "split";
    if (run_length_ == 2) return "split-run2";
    return run_length_ == 4 ? "split-run4" : "split-run8";
  }

  bool has_wide_sums() const noexcept { return false; }
  std::size_t group_columns() const noexcept { return group_outputs_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return tasks_.count(); }

  void set_rows(std::size_t rows, std::size_t threads) noexcept {
    grid_.set_rows(rows);
    tasks_.set_boxes(grid_.boxes(), threads);
  }

  void pack(const layer& source, std::byte* packed) const noexcept {
    const auto fill = [&](const section<std::uint32_t>& table, const auto& entry) {
      for (std::size_t i = 0; i < table.count; ++i) {
        table.in(packed)[i] = static_cast<std::uint32_t>(entry(i));
      }
    };
    fill(pixel_offsets_, [&](std::size_t pixel) { return grid_.pixel_offset(pixel); });
    fill(channel_offsets_, [&](std::size_t channel) { return channel * order_.steps() * Arch::word_bytes; });
    fill(weight_offsets_, [](std::size_t step) { return step * Arch::word_bytes; });
    order_.write_offsets(grid_, patch_offsets_.in(packed));

    const outlier_splitter splitter(source.input, run_length_);
    std::uint32_t moved = 0;
    for (std::size_t channel = 0; channel < initial_.count; ++channel) {
      initial_.in(packed)[channel] = static_cast<std::int32_t>(source.initial_sum(channel, grid_.staging().origin()));
      byte_word* kept = weights_.in(packed) + channel * order_.steps();
      splitter.split(
          order_, source.weights_of(channel),
          [&](std::size_t step, const weight_word& word) { kept[step] = narrow(word); },
          [&](std::size_t step, const weight_word& word) {
            outliers_.in(packed)[moved++] = {narrow(word), static_cast<std::uint32_t>(step * width * Arch::word_bytes),
                                             static_cast<std::uint32_t>(channel)};
          });
      first_outliers_.in(packed)[channel + 1] = moved;
      // Within a strip of channels, go by step: neighbours then add to different sums, and need not wait on each other.
      const std::size_t column = channel % group_outputs_;
      if ((column + 1) % width == 0 || column + 1 == group_outputs_) {
        outlier* list = outliers_.in(packed);
        std::ranges::sort(list + first_outliers_.in(packed)[channel - column % width], list + moved, {},
                          &outlier::panel_offset);
      }
    }
  }

  void run(std::size_t index, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_split::task task = tasks_.at(index);
    const box part = grid_.at(task.box);
    const std::size_t first = task.group * group_outputs_ + task.first_column;
    const std::size_t end = task.group * group_outputs_ + task.end_column;
    transpose_input(grid_.stage(part, task.group, memory.x, staged_.in(memory.scratch), read_bytes), part.pixels(),
                    memory);
    for (std::size_t channel = first; channel < end; channel += block_channels) {
      const output_region region{part.first_pixel, part.pixels(), channel, std::min(block_channels, end - channel)};
      const auto* weights = reinterpret_cast<const std::byte*>(weights_.in(memory.packed) + channel * order_.steps());
      const std::size_t channel_bytes = order_.steps() * Arch::word_bytes;
      byte_tiles<std::int8_t, std::uint8_t, Arch>(run_length_)(
          {.left = weights,
           .rows = channel_offsets_.all(memory.packed).first(region.columns),
           .steps = weight_offsets_.all(memory.packed),
           .right = panels_.in(memory.scratch),
           .right_panel_bytes = panel_bytes_,
           .columns = region.rows,
           .sums = channel_sums_.in(memory.scratch),
           .stride = padded_pixels_,
           .run_length = run_length_,
           .upcoming = weights + std::min(Arch::tile_rows, region.columns) * channel_bytes,
           .upcoming_row_bytes = channel_bytes});
      add_outliers(region, memory);
      transpose_sums(region, memory);
      consumer.store({region, sums_.in(memory.scratch), block_channels});
    }
    consumer.finish({part.first_pixel, part.pixels(), first, end - first});
  }

 private:
  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t block_channels = 3 * width;  // whole tiles, and whole strips of the output stage

  using byte_word = std::array<std::int8_t, Arch::word_bytes>;

  struct outlier {
    byte_word weights;
    std::uint32_t panel_offset;
    std::uint32_t channel;
  };

  static constexpr byte_word narrow(const weight_word& word) noexcept {
    byte_word bytes{};
    std::ranges::transform(word, bytes.begin(), [](std::int32_t weight) { return static_cast<std::int8_t>(weight); });
    return bytes;
  }

  /// Patches to [panel][step][pixel] words. Lanes past the last pixel repeat it.
  REQUANT_FLATTEN void transpose_input(const std::byte* staged, std::size_t pixels,
                                       const task_memory& memory) const noexcept {
    const std::span<const std::uint32_t> steps = patch_offsets_.all(memory.packed);
    for (std::size_t first = 0; first < pixels; first += lanes<Arch>) {
      std::array<const std::byte*, lanes<Arch>> patches{};
      for (std::size_t i = 0; i < patches.size(); ++i) {
        patches[i] = staged + pixel_offsets_.in(memory.packed)[std::min(first + i, pixels - 1)];
      }
      auto* target =
          reinterpret_cast<std::int32_t*>(panels_.in(memory.scratch) + first / width * panel_bytes_) + first % width;
      for (std::size_t step = 0; step < steps.size(); step += 4, target += 4 * width) {
        const std::size_t offset = steps[step];
        const auto words = load_columns([&](std::size_t i) { return patches[i] + offset; }, Arch{});
        store_rows(words, target, width);
      }
    }
  }

  REQUANT_FLATTEN void add_outliers(const output_region& region, const task_memory& memory) const noexcept {
    const std::uint32_t* bounds = first_outliers_.in(memory.packed) + region.first_column;
    const std::byte* panels = panels_.in(memory.scratch);
    std::int32_t* channel_sums = channel_sums_.in(memory.scratch);
    const std::size_t first_channel = region.first_column;
    const std::size_t pixels = region.rows;
    const std::size_t stride = padded_pixels_;
    const std::size_t panel_bytes = panel_bytes_;
    for (const outlier& extra : outliers_.all(memory.packed).subspan(bounds[0], bounds[region.columns] - bounds[0])) {
      const auto weights = broadcast_word<std::int8_t, Arch>(reinterpret_cast<const std::byte*>(&extra.weights));
      const std::byte* words = panels + extra.panel_offset;
      std::int32_t* target = channel_sums + (extra.channel - first_channel) * stride;
      for (const std::int32_t* end = target + pixels; target < end; target += width, words += panel_bytes) {
        auto first = load_int32(target, Arch{});
        auto second = load_int32(target + lanes<Arch>, Arch{});
        add_in_place(first, second, Arch::dot_quads(load_bytes<std::uint8_t, Arch>(words), weights),
                     Arch::dot_quads(load_bytes<std::uint8_t, Arch>(words + lanes<Arch> * Arch::word_bytes), weights));
        first.store_unaligned(target);
        second.store_unaligned(target + lanes<Arch>);
      }
    }
  }

  /// [channel][pixel] to [pixel][channel], adding each channel's initial sum.
  REQUANT_FLATTEN void transpose_sums(const output_region& region, const task_memory& memory) const noexcept {
    const std::size_t stride = padded_pixels_;
    const std::size_t pixels = region.rows;
    for (std::size_t channel = 0; channel < region.columns; channel += lanes<Arch>) {
      const auto initial = load_int32(initial_.in(memory.packed) + region.first_column + channel, Arch{});
      const std::int32_t* source = channel_sums_.in(memory.scratch) + channel * stride;
      std::int32_t* target = sums_.in(memory.scratch) + channel;
      for (std::size_t pixel = 0; pixel < pixels; pixel += 4, target += 4 * block_channels) {
        const auto sums = load_columns([&](std::size_t i) { return source + i * stride + pixel; }, Arch{});
        store_rows<typename Arch::registers>(
            {sums[0] + initial, sums[1] + initial, sums[2] + initial, sums[3] + initial}, target, block_channels);
      }
    }
  }

  std::size_t group_outputs_;
  std::size_t run_length_;
  box_grid<Arch> grid_;
  step_order order_;
  task_split tasks_;
  std::size_t panel_bytes_;
  std::size_t padded_pixels_;

  memory_layout packed_;
  section<std::uint32_t> pixel_offsets_;
  section<std::uint32_t> patch_offsets_;
  section<std::uint32_t> channel_offsets_;
  section<std::uint32_t> weight_offsets_;
  section<std::int32_t> initial_;
  section<byte_word> weights_;
  section<std::uint32_t> first_outliers_;
  section<outlier> outliers_;

  memory_layout scratch_;
  section<std::byte> staged_;
  section<std::byte> panels_;
  section<std::int32_t> channel_sums_;
  section<std::int32_t> sums_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/winograd_transforms.hpp ----
// Winograd's minimal filtering F(m, 3), scaled so that it is exact in integers.
//
// In one dimension, m outputs are output(weights(g) * input(d)) / scale, with * taken element by element. Two
// dimensions apply each transform to rows and then to columns. Sums may wrap modulo 2^32, as long as the true result is
// within `largest_sum`. Element 1 goes into every output once, so it can carry a bias.

#include <array>
#include <cstddef>
#include <cstdint>

namespace requant::detail::dense::inline REQUANT_TARGET {

template <std::size_t Outputs>
struct winograd_transforms;

/// 16 products for 4 outputs, in place of 36. The scale is 2 in each dimension.
template <>
struct winograd_transforms<2> {
  static constexpr std::int64_t input_gain = 2 * 2;
  static constexpr std::int64_t weight_gain = 3 * 3;
  static constexpr std::uint32_t output_gain = 2 * 2;
  static constexpr std::int64_t largest_sum = (1 << 29) - 1;

  static constexpr std::array<std::int32_t, 4> weights(const std::array<std::int32_t, 3>& g) noexcept {
    return {2 * g[0], g[0] + g[1] + g[2], g[0] - g[1] + g[2], 2 * g[2]};
  }

  template <class T>
  REQUANT_ALWAYS_INLINE static std::array<T, 4> input(const std::array<T, 4>& d) noexcept {
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  }

  template <class T>
  REQUANT_ALWAYS_INLINE static std::array<T, 2> output(const std::array<T, 4>& m) noexcept {
    return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
  }

  template <class Registers>
  REQUANT_ALWAYS_INLINE static xsimd::batch<std::int32_t, Registers> unscale(
      xsimd::batch<std::uint32_t, Registers> sums) noexcept {
    return reinterpret<std::int32_t>(sums) >> 2;
  }
};

/// 36 products for 16 outputs, in place of 144. The scale is 24 in each dimension. The last weight would be 24 * g[2];
/// a factor of 4 is moved from it into the output transform, so that int8 weights stay within int16.
template <>
struct winograd_transforms<4> {
  static constexpr std::int64_t input_gain = 10 * 10;
  static constexpr std::int64_t weight_gain = 12 * 12;
  static constexpr std::uint32_t output_gain = 24 * 24;
  static constexpr std::int64_t largest_sum = (1 << 25) - 1;

  static constexpr std::array<std::int32_t, 6> weights(const std::array<std::int32_t, 3>& g) noexcept {
    return {6 * g[0],
            -4 * (g[0] + g[1] + g[2]),
            -4 * (g[0] - g[1] + g[2]),
            g[0] + 2 * g[1] + 4 * g[2],
            g[0] - 2 * g[1] + 4 * g[2],
            6 * g[2]};
  }

  template <class T>
  REQUANT_ALWAYS_INLINE static std::array<T, 6> input(const std::array<T, 6>& d) noexcept {
    const T even = d[4] - d[2];
    const T odd = d[3] - d[1];
    const T far_even = d[4] - (d[2] << 2);
    const T far_odd = d[3] - (d[1] << 2);
    return {((d[0] - d[2]) << 2) + even, far_even + far_odd, far_even - far_odd,
            even + (odd + odd),          even - (odd + odd), d[5] - d[3] - (odd << 2)};
  }

  template <class T>
  REQUANT_ALWAYS_INLINE static std::array<T, 4> output(const std::array<T, 6>& m) noexcept {
    const T near_sum = m[1] + m[2];
    const T near_difference = m[1] - m[2];
    const T far_sum = m[3] + m[4];
    const T far_difference = (m[3] - m[4]) << 1;
    return {m[0] + near_sum + far_sum, near_difference + far_difference, near_sum + (far_sum << 2),
            near_difference + ((far_difference + m[5]) << 2)};
  }

  /// 24 * 24 = 9 * 64, and 9 has an inverse modulo 2^32.
  template <class Registers>
  REQUANT_ALWAYS_INLINE static xsimd::batch<std::int32_t, Registers> unscale(
      xsimd::batch<std::uint32_t, Registers> sums) noexcept {
    constexpr std::uint32_t ninth = 954'437'177;
    static_assert(9 * ninth == 1);
    return reinterpret<std::int32_t>(sums * ninth) >> 6;
  }
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/winograd.hpp ----
// 3x3 convolutions of stride 1 by Winograd's minimal filtering, with exact sums.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The output is cut into squares of `Side` by `Side` pixels. The input of each is transformed to `points` values for
/// each channel; each point is then a matrix product of its own, squares by channels; and the products are transformed
/// back. Inputs that are too wide for the transform go through it as two planes, low + 256 * high.
template <std::size_t Side, vector_architecture Arch>
class winograd_kernel {
  using transforms = winograd_transforms<Side>;

 public:
  static constexpr std::size_t span = Side + 2;
  static constexpr std::size_t points = span * span;

  /// Whether the shape fits, the transformed operands fit int16, and no input can take a sum past its bound.
  static constexpr bool applies(const layer& source, const layer_bounds& bounds) noexcept {
    const auto fits = [](const window_axis& axis) {
      return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    const window& space = source.shape.space;
    const bool has_room = planes_for(source, bounds) == 1 || 256 * bounds.heaviest <= transforms::largest_sum;
    return fits(space.height) && fits(space.width) && space.depth.kernel == 1 && has_room &&
           magnitude(bounds.weights) * transforms::weight_gain <= INT16_MAX;
  }

  static constexpr std::size_t planes_for(const layer& source, const layer_bounds& bounds) noexcept {
    const std::int64_t inputs = magnitude(source.input.relative_to(source.input.zero_point));
    const bool fits = inputs * transforms::input_gain <= INT16_MAX && bounds.products <= transforms::largest_sum;
    return fits && !bounds.needs_int64() ? 1 : 2;
  }

  winograd_kernel(const layer& source, const layer_bounds& bounds) noexcept
      : space_(source.shape.space),
        planes_(planes_for(source, bounds)),
        transforms_bias_(bounds.sums <= transforms::largest_sum),
        group_inputs_(source.shape.group_inputs()),
        group_outputs_(source.shape.group_outputs()),
        grid_(squares_of(source.shape), stager<Arch>::to_int16(source.input),
              pixels_in_box(squares_of(source.shape), source.threads, squares_in_box(source.shape)), Arch::tile_rows),
        tasks_(source, grid_.boxes()),
        group_panels_(ceil_div(group_outputs_, width)),
        point_inputs_(round_up(group_inputs_, input_lanes::size)),
        point_weights_(round_up(group_inputs_, 2) * width) {
    const std::size_t squares = grid_.box_pixels();
    rows_ = packed_.add<std::uint32_t>(squares);
    steps_ = packed_.add<std::uint32_t>(ceil_div(group_inputs_, 2));
    bias_ = {packed_, source.shape.output_channels, has_wide_sums()};
    weights_ = packed_.add<std::int16_t>(source.shape.groups * group_panels_ * points * point_weights_);
    staged_ = scratch_.add<std::byte>(grid_.box_bytes());
    staged_highs_ = scratch_.add<std::byte>(has_wide_sums() ? grid_.box_bytes() : 0);
    inputs_ = scratch_.add<std::int16_t>(planes_ * plane_inputs());
    products_ = scratch_.add<std::int32_t>(squares_at_once() * points * width);
    sums_ = scratch_.add<std::int32_t>(squares * Side * Side * width);
    highs_ = scratch_.add<std::int32_t>(has_wide_sums() ? sums_.count : 0);
    parts_ = scratch_.add<std::int32_t>(highs_.count);
  }

  std::string_view name() const noexcept {
    if (has_wide_sums()) return Side == 2 ? "winograd-2x2-planes" : "winograd-4x4-planes";
    return Side == 2 ? "winograd-2x2" : "winograd-4x4";
  }

  bool has_wide_sums() const noexcept { return planes_ > 1; }
  std::size_t group_columns() const noexcept { return group_outputs_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return tasks_.count(); }

  /// `packed` starts as zeros.
  void pack(const layer& source, std::byte* packed) const noexcept {
    for (std::size_t square = 0; square < rows_.count; ++square) {
      rows_.in(packed)[square] = static_cast<std::uint32_t>(square * square_inputs() * sizeof(std::int16_t));
    }
    for (std::size_t step = 0; step < steps_.count; ++step) {
      steps_.in(packed)[step] = static_cast<std::uint32_t>(step * Arch::word_bytes);
    }
    for (std::size_t channel = 0; channel < source.shape.output_channels; ++channel) {
      const std::size_t column = channel % group_outputs_;
      const std::size_t panel = channel / group_outputs_ * group_panels_ + column / width;
      bias_.pack(channel, source.initial_sum(channel, grid_.staging().origin()), packed);
      pack_column(source.weights_of(channel),
                  weights_.in(packed) + panel * points * point_weights_ + column % width * 2);
    }
  }

  void run(std::size_t index, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_split::task task = tasks_.at(index);
    const box part = grid_.at(task.box);
    const std::size_t first_channel = task.group * group_outputs_;
    // A window of several taps is always staged in the memory that it is given.
    grid_.stage(part, task.group, memory.x, staged_.in(memory.scratch), sizeof(input_lanes));
    if (has_wide_sums()) {
      cut_planes(memory.scratch);
      transform_inputs(staged_highs_.in(memory.scratch), part, inputs_.in(memory.scratch) + plane_inputs());
    }
    transform_inputs(staged_.in(memory.scratch), part, inputs_.in(memory.scratch));

    for (std::size_t column = task.first_column; column < task.end_column; column += width) {
      const bool fits = sum_panel(part, task.group * group_panels_ + column / width, first_channel + column, memory);
      for_each_line(part, [&](std::size_t first_pixel, std::size_t pixels, std::size_t offset) {
        consumer.store({{first_pixel, pixels, first_channel + column, std::min(width, task.end_column - column)},
                        sums_.in(memory.scratch) + offset * width,
                        width,
                        fits ? nullptr : highs_.in(memory.scratch) + offset * width});
      });
    }
    for_each_line(part, [&](std::size_t first_pixel, std::size_t pixels, std::size_t) {
      consumer.finish({first_pixel, pixels, first_channel + task.first_column, task.end_column - task.first_column});
    });
  }

 private:
  using input_lanes = batch<std::int16_t, Arch>;
  using product_lanes = batch<std::uint32_t, Arch>;  // unsigned, since they wrap

  static constexpr std::size_t width = panel_columns<Arch>;

  /// The convolution whose outputs are squares.
  static constexpr convolution_shape squares_of(convolution_shape shape) noexcept {
    for (window_axis* axis : {&shape.space.height, &shape.space.width}) {
      *axis = {axis->input, ceil_div(axis->output, Side), span, Side, 1, axis->padding};
    }
    return shape;
  }

  /// Few enough squares to stay in the first-level cache, unless the weights are too large for the second: then as many
  /// as the second holds, since each box reads all the weights.
  static constexpr std::size_t squares_in_box(const convolution_shape& shape) noexcept {
    constexpr std::size_t second_level_share = 256 << 10;
    const std::size_t square_bytes = points * shape.group_inputs() * sizeof(std::int16_t);
    const std::size_t fewest = Side == 2 ? 48 : 24;
    if (square_bytes * shape.group_outputs() <= 2 * second_level_share) return fewest;
    return std::clamp(second_level_share / square_bytes, fewest, 4 * fewest);
  }

  /// A spare cache line keeps the squares of a tile out of each other's cache sets.
  constexpr std::size_t square_inputs() const noexcept {
    return points * point_inputs_ + cache_line / sizeof(std::int16_t);
  }

  constexpr std::size_t plane_inputs() const noexcept { return grid_.box_pixels() * square_inputs(); }

  REQUANT_FLATTEN void cut_planes(std::byte* scratch) const noexcept {
    auto* lows = reinterpret_cast<std::int16_t*>(staged_.in(scratch));
    auto* highs = reinterpret_cast<std::int16_t*>(staged_highs_.in(scratch));
    for (std::size_t i = 0, count = staged_.count / sizeof(std::int16_t); i < count; i += input_lanes::size) {
      const auto whole = input_lanes::load_unaligned(lows + i);
      (whole & input_lanes(0xFF)).store_unaligned(lows + i);
      (whole >> 8).store_unaligned(highs + i);
    }
  }

  /// {make(0), ..., make(Count - 1)}
  template <std::size_t Count>
  REQUANT_ALWAYS_INLINE static auto tabulate(const auto& make) noexcept {
    return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      return std::array{make(Index)...};
    }(std::make_index_sequence<Count>{});
  }

  /// Calls `store(row, column, value)` with each value of the two-dimensional transform of `load(row, column)`.
  template <std::size_t In, std::size_t Out>
  REQUANT_ALWAYS_INLINE static void transform_square(const auto& transform, const auto& load,
                                                     const auto& store) noexcept {
    std::array<std::array<decltype(load(0, 0)), Out>, In> half;
    REQUANT_UNROLL(6)
    for (std::size_t row = 0; row < In; ++row) {
      half[row] = transform(tabulate<In>([&](std::size_t column) { return load(row, column); }));
    }
    REQUANT_UNROLL(6)
    for (std::size_t column = 0; column < Out; ++column) {
      const auto whole = transform(tabulate<In>([&](std::size_t row) { return half[row][column]; }));
      REQUANT_UNROLL(6)
      for (std::size_t row = 0; row < Out; ++row) {
        store(row, column, whole[row]);
      }
    }
  }

  REQUANT_FLATTEN void pack_column(const channel_weights& weights, std::int16_t* column) const noexcept {
    for (std::size_t input = 0; input < group_inputs_; ++input) {
      std::int16_t* target = column + input / 2 * 2 * width + input % 2;
      transform_square<3, span>(
          [](const auto& line) { return transforms::weights(line); },
          [&](std::size_t y, std::size_t x) { return weights[(y * 3 + x) * group_inputs_ + input]; },
          [&](std::size_t y, std::size_t x, std::int32_t value) {
            target[(y * span + x) * point_weights_] = static_cast<std::int16_t>(value);
          });
    }
  }

  /// To [square][point][channel].
  REQUANT_FLATTEN void transform_inputs(const std::byte* staged, const box& part, std::int16_t* inputs) const noexcept {
    const std::size_t row_bytes = grid_.row_bytes();
    const std::size_t pixel_bytes = grid_.pixel_bytes();
    const std::size_t channels = point_inputs_;
    for (std::size_t y = 0; y < part.height; ++y) {
      for (std::size_t x = 0; x < part.width; ++x, inputs += square_inputs()) {
        const std::byte* corner = staged + (y * row_bytes + x * pixel_bytes) * Side;
        for (std::size_t channel = 0; channel < channels; channel += input_lanes::size) {
          transform_input(corner + channel * sizeof(std::int16_t), row_bytes, pixel_bytes, inputs + channel, channels);
        }
      }
    }
  }

  /// One batch of channels of one square. If its loops were unrolled, g++ would keep every address on the stack.
  REQUANT_ALWAYS_INLINE static void transform_input(const std::byte* source, std::size_t row_bytes,
                                                    std::size_t pixel_bytes, std::int16_t* target,
                                                    std::size_t channels) noexcept {
    std::array<std::array<input_lanes, span>, span> half;
    REQUANT_UNROLL(1)
    for (std::size_t row = 0; row < span; ++row, source += row_bytes) {
      half[row] = transforms::input(
          tabulate<span>([&](std::size_t x) { return load_bytes<std::int16_t, Arch>(source + x * pixel_bytes); }));
    }
    REQUANT_UNROLL(1)
    for (std::size_t column = 0; column < span; ++column, target += channels) {
      const auto whole = transforms::input(tabulate<span>([&](std::size_t row) { return half[row][column]; }));
      REQUANT_UNROLL(6)
      for (std::size_t row = 0; row < span; ++row) {
        whole[row].store_unaligned(target + row * span * channels);
      }
    }
  }

  /// With many channels a panel's weights outgrow the caches, so each point's are used for the whole box as they pass.
  constexpr bool streams_weights() const noexcept { return group_inputs_ >= 128; }
  constexpr std::size_t squares_at_once() const noexcept {
    return streams_weights() ? grid_.box_pixels() : Arch::tile_rows;
  }

  /// Otherwise the tile loop sees each point as a panel with its own left operand.
  void multiply_points(const tile_job& all_points) const noexcept {
    if (!streams_weights()) return multiply_tiles<unbiased_pairs<Arch>, Arch>(all_points);
    tile_job job = all_points;
    job.columns = width;
    job.upcoming_row_bytes = ceil_div(job.right_panel_bytes, job.rows.size());
    for (std::size_t point = 0; point < points; ++point) {
      job.upcoming = job.right + job.right_panel_bytes;
      multiply_tiles<streamed_pairs<Arch>, Arch>(job);
      job.left += job.left_panel_bytes;
      job.right = job.upcoming;
      job.sums += width;
    }
  }

  /// The sums of a box for one panel of channels, from `channel` on. True if they fit int32.
  bool sum_panel(const box& part, std::size_t panel, std::size_t channel, const task_memory& memory) const noexcept {
    const std::int32_t* bias = bias_.lows(memory.packed) + channel;
    const wide_block<Arch> totals{sums_.in(memory.scratch), highs_.in(memory.scratch)};
    static constexpr std::int32_t zeros[width]{};
    const std::size_t pixels = part.pixels() * Side * Side;
    if (!has_wide_sums()) {
      multiply_panel(part, panel, {inputs_.in(memory.scratch), transforms_bias_ ? bias : zeros, totals.sums}, memory);
      if (!transforms_bias_) add_bias(bias, pixels, totals.sums);
      return true;
    }
    std::int32_t* parts = parts_.in(memory.scratch);
    totals.start(bias, bias_.highs(memory.packed) + channel, pixels, width);
    multiply_panel(part, panel, {inputs_.in(memory.scratch), zeros, parts}, memory);
    totals.add(parts, 0, pixels * width);
    multiply_panel(part, panel, {inputs_.in(memory.scratch) + plane_inputs(), zeros, parts}, memory);
    return totals.add(parts, 8, pixels * width);
  }

  REQUANT_FLATTEN static void add_bias(const std::int32_t* bias, std::size_t pixels, std::int32_t* sums) noexcept {
    for (std::size_t i = 0; i < pixels * width; i += lanes<Arch>) {
      (load_int32(sums + i, Arch{}) + load_int32(bias + i % width, Arch{})).store_unaligned(sums + i);
    }
  }

  struct plane_product {
    const std::int16_t* inputs;
    const std::int32_t* bias;
    std::int32_t* sums;
  };

  void multiply_panel(const box& part, std::size_t panel, const plane_product& plane,
                      const task_memory& memory) const noexcept {
    tile_job job{
        .left = reinterpret_cast<const std::byte*>(plane.inputs),
        .steps = steps_.all(memory.packed),
        .left_panel_bytes = point_inputs_ * sizeof(std::int16_t),
        .right = reinterpret_cast<const std::byte*>(weights_.in(memory.packed) + panel * points * point_weights_),
        .right_panel_bytes = point_weights_ * sizeof(std::int16_t),
        .columns = points * width,
        .sums = products_.in(memory.scratch),
        .stride = points * width};
    std::size_t across = 0;
    std::int32_t* sums = plane.sums;
    const std::size_t line = part.width * Side * width;
    for (std::size_t first = 0; first < part.pixels(); first += squares_at_once()) {
      job.rows = rows_.all(memory.packed).subspan(first, std::min(squares_at_once(), part.pixels() - first));
      multiply_points(job);
      for (std::size_t i = 0; i < job.rows.size(); ++i) {
        transform_products(job.sums + i * job.stride, plane.bias, sums + across * Side * width, line);
        if (++across == part.width) {
          across = 0;
          sums += Side * line;
        }
      }
    }
  }

  /// One square, from [point][channel] to [row][column][channel] with rows `line` apart.
  REQUANT_FLATTEN static void transform_products(const std::int32_t* products, const std::int32_t* bias,
                                                 std::int32_t* sums, std::size_t line) noexcept {
    for (std::size_t channel = 0; channel < width; channel += lanes<Arch>) {
      const auto load = [=](const std::int32_t* row) {
        return reinterpret<std::uint32_t>(load_int32(row + channel, Arch{}));
      };
      transform_square<span, Side>([](const auto& values) { return transforms::output(values); },
                                   [&](std::size_t y, std::size_t x) {
                                     const product_lanes point = load(products + (y * span + x) * width);
                                     return y == 1 && x == 1 ? point + load(bias) * transforms::output_gain : point;
                                   },
                                   [&](std::size_t y, std::size_t x, product_lanes value) {
                                     transforms::unscale(value).store_unaligned(sums + y * line + x * width + channel);
                                   });
    }
  }

  /// Calls `action(first pixel, pixels, offset within the box)` for each run of a box's pixels that is contiguous in
  /// the output, leaving out those of squares that overhang it.
  void for_each_line(const box& part, const auto& action) const noexcept {
    const std::size_t output_width = space_.width.output;
    const std::size_t height = std::min(part.height * Side, space_.height.output - part.y * Side);
    const std::size_t length = std::min(part.width * Side, output_width - part.x * Side);
    const std::size_t plane = part.image * space_.depth.output + part.z;
    const std::size_t first = (plane * space_.height.output + part.y * Side) * output_width + part.x * Side;
    if (part.width * Side == output_width && length == output_width) return action(first, height * length, 0);
    for (std::size_t row = 0; row < height; ++row) {
      action(first + row * output_width, length, row * part.width * Side);
    }
  }

  window space_;
  std::size_t planes_;
  bool transforms_bias_;  ///< whether the bias fits the output transform, where one addition serves a whole square
  std::size_t group_inputs_;
  std::size_t group_outputs_;
  box_grid<Arch> grid_;
  task_split tasks_;
  std::size_t group_panels_;
  std::size_t point_inputs_;   ///< elements of a transformed input, for one square and one point
  std::size_t point_weights_;  ///< elements of the transformed weights, for one panel and one point

  memory_layout packed_;
  section<std::uint32_t> rows_;
  section<std::uint32_t> steps_;
  initial_sums bias_;
  section<std::int16_t> weights_;

  memory_layout scratch_;
  section<std::byte> staged_;
  section<std::byte> staged_highs_;
  section<std::int16_t> inputs_;
  section<std::int32_t> products_;
  section<std::int32_t> sums_;
  section<std::int32_t> highs_;
  section<std::int32_t> parts_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/choice.hpp ----
// Chooses a kernel from a layer's shape and weights. Nothing is timed, so the choice is the same on every machine.

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace requant::detail::dense::inline REQUANT_TARGET {

enum class kernel_kind : std::uint8_t { direct, depthwise, panel, split, winograd_2, winograd_4, blocks };

struct method {
  kernel_kind kind = kernel_kind::direct;
  std::size_t run_length = 0;  ///< of byte products; 0 if the kernel multiplies int16
  std::uint64_t cost = 0;      ///< an estimate, in hundredths of a cycle
};

/// Lists the exact methods for a layer.
template <vector_architecture Arch>
class method_survey {
 public:
  constexpr method_survey(const layer& source, const layer_bounds& bounds) noexcept
      : layer_(source),
        bounds_(bounds),
        pixels_(source.shape.batch * source.shape.space.output_pixels()),
        channel_batches_(source.shape.groups * ceil_div(source.shape.group_outputs(), lanes<Arch>)) {}

  void for_each(function_ref<void(const method&)> offer) const noexcept {
    if (depthwise_kernel<Arch>::applies(layer_.shape)) return offer({kernel_kind::depthwise});
    if constexpr (Arch::byte_products != byte_product_kind::none) {
      if (block_kernel<Arch>::applies(layer_, bounds_)) return offer({kernel_kind::blocks});
    }
    offer({kernel_kind::panel, 0, panel_cost(0)});
    if (winograd_kernel<2, Arch>::applies(layer_, bounds_)) offer({kernel_kind::winograd_2, 0, winograd_cost<2>()});
    if (winograd_kernel<4, Arch>::applies(layer_, bounds_)) offer({kernel_kind::winograd_4, 0, winograd_cost<4>()});
    if (!multiplies_bytes()) return;
    if constexpr (Arch::byte_products == byte_product_kind::exact_quads) {
      offer({kernel_kind::panel, 1, panel_cost(1)});
    } else if constexpr (Arch::byte_products == byte_product_kind::int16_pairs) {
      bool is_safe = false;  // and if a run is safe, so are its halves
      const std::size_t longest = bounds_.weights_fit(qint<4>::codes) ? longest_run : longest_split_run;
      for (std::size_t run_length = longest; run_length > 0; run_length /= 2) {
        is_safe = is_safe || has_no_outliers(run_length);
        if (is_safe) {
          offer({kernel_kind::panel, run_length, panel_cost(run_length)});
        } else if (run_length <= longest_split_run) {
          offer({kernel_kind::split, run_length, split_cost(run_length)});
        }
      }
    }
  }

 private:
  static constexpr dense_costs costs = Arch::costs;

  /// One step of the tile loop.
  static constexpr std::uint64_t step_cost(std::size_t run_length) noexcept {
    return run_length == 0 ? costs.pair_step : costs.quad_step + costs.run_widening / run_length;
  }

  constexpr bool multiplies_bytes() const noexcept {
    return layer_.input.element_bytes() == 1 && bounds_.weights_fit(qint<8>::codes) && !bounds_.needs_int64();
  }

  /// Outliers are estimated from about 16 channels.
  constexpr std::size_t sampling() const noexcept { return ceil_div(layer_.shape.output_channels, 16); }

  bool has_no_outliers(std::size_t run_length) const noexcept {
    const step_order order = panel_kernel<Arch>(layer_, bounds_, run_length).order();
    const outlier_splitter splitter(layer_.input, run_length);
    return splitter.count(layer_, order, sampling()) == 0 && splitter.count(layer_, order) == 0;
  }

  std::uint64_t panel_cost(std::size_t run_length) const noexcept {
    const std::size_t steps = panel_kernel<Arch>(layer_, bounds_, run_length).order().steps();
    const std::uint64_t tile_cost = run_length > 2 ? costs.long_run_tile : 0;
    return pixels_ * channel_batches_ * (steps * step_cost(run_length) + tile_cost) +
           layer_.shape.weight_size() * costs.weight_byte;
  }

  std::uint64_t split_cost(std::size_t run_length) const noexcept {
    const box_grid<Arch> grid = split_kernel<Arch>::grid_for(layer_);
    const step_order order(grid, split_kernel<Arch>::read_bytes, run_length);
    const std::size_t channels = layer_.shape.output_channels;
    const std::size_t outliers = outlier_splitter(layer_.input, run_length).count(layer_, order, sampling()) *
                                 channels / ceil_div(channels, sampling());
    std::uint64_t pixel_batches = 0;
    for (std::size_t index = 0; index < grid.boxes(); ++index) {
      pixel_batches += ceil_div(grid.at(index).pixels(), lanes<Arch>);
    }
    const std::uint64_t transposed = layer_.shape.groups * order.steps() + channel_batches_ * lanes<Arch>;
    const std::uint64_t tile_cost = run_length > 2 ? costs.long_run_tile : 0;
    return pixel_batches * (channels * (order.steps() * step_cost(run_length) + tile_cost) + outliers * costs.outlier +
                            transposed * costs.transposition) +
           layer_.shape.weight_size() * costs.weight_byte;
  }

  template <std::size_t Side>
  std::uint64_t winograd_cost() const noexcept {
    constexpr std::size_t points = winograd_kernel<Side, Arch>::points;
    const convolution_shape& shape = layer_.shape;
    const std::size_t squares = shape.batch * shape.space.depth.output * ceil_div(shape.space.height.output, Side) *
                                ceil_div(shape.space.width.output, Side);
    const std::size_t inputs = shape.group_inputs();
    const std::size_t batches = shape.groups * 2 * ceil_div(shape.group_outputs(), panel_columns<Arch>);
    const std::uint64_t point_cost = batches * (ceil_div(inputs, 2) * step_cost(0) + costs.winograd_output) +
                                     shape.groups * ceil_div(inputs, panel_columns<Arch>) * costs.winograd_input;
    const std::size_t planes = winograd_kernel<Side, Arch>::planes_for(layer_, bounds_);
    return points *
           (planes * squares * point_cost + inputs * shape.output_channels * sizeof(std::int16_t) * costs.weight_byte);
  }

  const layer& layer_;
  const layer_bounds& bounds_;
  std::uint64_t pixels_;
  std::uint64_t channel_batches_;
};

/// The cheapest method. Ties go to the first on offer.
template <architecture Arch>
method choose_method(const layer& source, const layer_bounds& bounds) noexcept {
  method best{.cost = UINT64_MAX};
  if constexpr (vector_architecture<Arch>) {
    if (source.shape.weight_size() == 0 || source.shape.input_size() == 0) return best;
    method_survey<Arch>(source, bounds).for_each([&](const method& offered) {
      if (offered.cost < best.cost) best = offered;
    });
  }
  return best;
}

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/direct.hpp ----
// The scalar convolution: the definition of the sums that every other kernel must equal.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Gathers the patch of each output pixel and multiplies it by the weights of each channel.
class direct_kernel {
 public:
  direct_kernel(const layer& source, const layer_bounds& bounds) noexcept
      : shape_(source.shape),
        input_(source.input),
        is_wide_(bounds.needs_int64()),
        weights_(packed_.add<std::int32_t>(shape_.weight_size())),
        bias_(packed_.add<std::int64_t>(shape_.output_channels)),
        patch_(scratch_.add<std::int32_t>(shape_.terms())),
        sums_(scratch_.add<std::int32_t>(task_pixels * shape_.output_channels)),
        highs_(scratch_.add<std::int32_t>(is_wide_ ? sums_.count : 0)) {}

  std::string_view name() const noexcept { return "direct"; }
  bool has_wide_sums() const noexcept { return is_wide_; }
  std::size_t group_columns() const noexcept { return shape_.output_channels; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return ceil_div(pixels(), task_pixels); }

  void set_rows(std::size_t rows, std::size_t) noexcept { shape_.space.width = {.input = rows, .output = rows}; }

  void pack(const layer& source, std::byte* packed) const noexcept {
    std::int32_t* weight = weights_.in(packed);
    for (std::size_t channel = 0; channel < shape_.output_channels; ++channel) {
      const channel_weights row = source.weights_of(channel);
      for (std::size_t term = 0; term < patch_.count; ++term) {
        *weight++ = row[term];
      }
      bias_.in(packed)[channel] = source.bias[channel];
    }
  }

  void run(std::size_t task, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const std::size_t first = task * task_pixels;
    const output_region region{first, std::min(task_pixels, pixels() - first), 0, shape_.output_channels};
    if (is_wide_) {
      sum<std::uint64_t>(region, memory);
    } else {
      sum<std::uint32_t>(region, memory);
    }
    consumer.store(
        {region, sums_.in(memory.scratch), shape_.output_channels, is_wide_ ? highs_.in(memory.scratch) : nullptr});
    consumer.finish(region);
  }

 private:
  static constexpr std::size_t task_pixels = 16;

  std::size_t pixels() const noexcept { return shape_.batch * shape_.space.output_pixels(); }

  /// `Sum` is unsigned so that partial sums may wrap.
  template <class Sum>
  void sum(const output_region& region, const task_memory& memory) const noexcept {
    const std::size_t terms = patch_.count;
    const std::size_t group_outputs = shape_.group_outputs();
    std::int32_t* patch = patch_.in(memory.scratch);
    std::int32_t* sums = sums_.in(memory.scratch);
    std::int32_t* highs = highs_.in(memory.scratch);
    for (std::size_t pixel = region.first_row; pixel < region.first_row + region.rows; ++pixel) {
      for (std::size_t group = 0; group < shape_.groups; ++group) {
        gather(memory.x, pixel, group, patch);
        for (std::size_t channel = group * group_outputs; channel < (group + 1) * group_outputs; ++channel) {
          const std::int32_t* weights = weights_.in(memory.packed) + channel * terms;
          auto total = static_cast<Sum>(bias_.in(memory.packed)[channel]);
          for (std::size_t term = 0; term < terms; ++term) {
            total += static_cast<Sum>(patch[term]) * static_cast<Sum>(weights[term]);
          }
          *sums++ = static_cast<std::int32_t>(total);
          if (is_wide_) *highs++ = static_cast<std::int32_t>(total >> 16);
        }
      }
    }
  }

  /// The terms of one output pixel, less the zero point.
  void gather(const std::byte* x, std::size_t pixel, std::size_t group, std::int32_t* patch) const noexcept {
    const auto& [depth, height, width] = shape_.space;
    const integer_view codes(x, input_.type);
    const std::size_t channels = shape_.group_inputs();
    const std::size_t row = pixel / width.output;
    const std::size_t plane = row / height.output;
    const std::size_t image = plane / depth.output;
    for (std::size_t tap_z = 0; tap_z < depth.kernel; ++tap_z) {
      const std::size_t z = depth.source(plane % depth.output, tap_z);
      for (std::size_t tap_y = 0; tap_y < height.kernel; ++tap_y) {
        const std::size_t y = height.source(row % height.output, tap_y);
        for (std::size_t tap_x = 0; tap_x < width.kernel; ++tap_x) {
          const std::size_t column = width.source(pixel % width.output, tap_x);
          const bool is_inside = z < depth.input && y < height.input && column < width.input;
          const std::size_t source = ((image * depth.input + z) * height.input + y) * width.input + column;
          const std::size_t first = source * shape_.input_channels + group * channels;
          for (std::size_t channel = 0; channel < channels; ++channel) {
            *patch++ = is_inside ? static_cast<std::int32_t>(codes[first + channel]) - input_.zero_point : 0;
          }
        }
      }
    }
  }

  convolution_shape shape_;
  input_format input_;
  bool is_wide_;
  memory_layout packed_;
  memory_layout scratch_;
  section<std::int32_t> weights_;
  section<std::int64_t> bias_;
  section<std::int32_t> patch_;
  section<std::int32_t> sums_;
  section<std::int32_t> highs_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/quick_strip.hpp ----
// The output stage of the default rounding at its fastest, for int32 sums.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// A rectangle of sums and the codes that they become.
template <class Code>
struct strips {
  const std::int32_t* sums;
  const std::int32_t* highs;  ///< see `sum_block`
  std::size_t sum_stride;
  Code* codes;
  std::size_t code_stride;
  std::size_t rows;
  std::size_t columns;

  /// Moves the corner on by `count` elements.
  constexpr void advance(std::size_t count) noexcept {
    sums += count;
    codes += count;
    if (highs != nullptr) highs += count;
  }
};

/// Two batches of columns become codes, rounding ties up:
///   code - lowest code = ((high half of sum * mantissa + offset) >> shift) + zero point - lowest code.
/// In the usual case, the offset holds the zero point too. Ratios of 1/4 and more are amplified first.
template <class Arch>
class quick_strip {
 public:
  using lanes = int32_lanes<Arch>;
  static constexpr std::size_t columns = 2 * lanes::size;

  constexpr quick_strip(std::span<const multiplier, columns> scales, const output_format& format) noexcept {
    const std::int64_t zero_point = format.encoding.zero_point - format.encoding.codes.min;
    std::array<high_half_multiplier, columns> prepared{};
    for (std::size_t column = 0; column < columns; ++column) {
      const auto scale = prepared[column] = high_half_multiplier::of(scales[column], rounding::ties_up);
      // The high half is within 2^30, and the offset must be too.
      const bool has_room = (magnitude({zero_point, zero_point}) * 2 + 1) << (scale.right - 1) <= 1 << 30;
      is_usual_ = is_usual_ && scale.gain == 1 && has_room;
      mantissas_[column] = scale.mantissa;
      gains_[column] = scale.gain;
      limits_[column] = scale.limit;
    }
    const std::int64_t merged = is_usual_ ? zero_point : 0;
    for (std::size_t i = 0; i < columns; ++i) {
      shifts_[i] = prepared[i - i % lanes::size + product::element_in(i % lanes::size)].right;
      offsets_[i] = static_cast<std::int32_t>((2 * merged + 1) << (shifts_[i] - 1));
    }
  }

  /// Stores the whole strips of `area`, and returns how many. `first` is that of its first columns.
  template <class Code>
  REQUANT_NOINLINE REQUANT_FLATTEN static std::size_t store(const quick_strip* first, const strips<Code>& area,
                                                            const output_format& format) noexcept {
    using numbers = batch<Code, Arch>;
    const code_range codes = format.encoding.codes;
    const numbers highest(static_cast<Code>(codes.max - codes.min));
    const numbers lowest(static_cast<Code>(codes.min));
    // The quantizer's usual codes fill their type, so saturating is all the clamp that they need.
    if constexpr (sizeof(Code) == 1) {
      if (codes == quint<8>::codes) return store_all(first, area, format, [](numbers saturated) { return saturated; });
    } else if (codes == qint<16>::codes) {
      return store_all(first, area, format, [=](numbers saturated) { return saturated + lowest; });
    }
    return store_all(first, area, format, [=](numbers saturated) { return xsimd::min(saturated, highest) + lowest; });
  }

 private:
  using product = unordered_multiplier<typename Arch::registers>;

  template <bool IsUsual>
  struct half {
    product times_mantissa;
    lanes offset;
    lanes shift;
    lanes gain;
    lanes limit;
    lanes zero_point;
    std::size_t column;

    REQUANT_ALWAYS_INLINE half(const quick_strip& strip, std::size_t first, std::int32_t zero) noexcept
        : times_mantissa(&strip.mantissas_[first]),
          offset(load_int32(&strip.offsets_[first], Arch{})),
          shift(load_int32(&strip.shifts_[first], Arch{})),
          gain(load_int32(&strip.gains_[first], Arch{})),
          limit(load_int32(&strip.limits_[first], Arch{})),
          zero_point(zero),
          column(first) {}

    REQUANT_ALWAYS_INLINE lanes operator()(const std::int32_t* row) const noexcept {
      if constexpr (IsUsual) {
        return shift_right_lanes(times_mantissa(row + column) + offset, shift);
      } else {
        const lanes amplified = xsimd::min(xsimd::max(load_int32(row + column, Arch{}), ~limit), limit) * gain;
        return shift_right_lanes(times_mantissa(amplified) + offset, shift) + zero_point;
      }
    }
  };

  template <class Code>
  REQUANT_ALWAYS_INLINE static std::size_t store_all(const quick_strip* first, strips<Code> area,
                                                     const output_format& format, const auto& finish) noexcept {
    const auto zero_point = static_cast<std::int32_t>(format.encoding.zero_point - format.encoding.codes.min);
    const std::size_t count = area.columns / columns;
    for (const quick_strip* strip = first; strip != first + count;
         ++strip, area.sums += columns, area.codes += columns) {
      if (strip->is_usual_) {
        strip->template store_rows<true>(area, zero_point, finish);
      } else {
        strip->template store_rows<false>(area, zero_point, finish);
      }
    }
    return count;
  }

  /// Bytes go two rows at a time. A last odd row is done twice.
  template <bool IsUsual, class Code>
  REQUANT_ALWAYS_INLINE void store_rows(const strips<Code>& area, std::int32_t zero_point,
                                        const auto& finish) const noexcept {
    const half<IsUsual> left(*this, 0, zero_point);
    const half<IsUsual> right(*this, lanes::size, zero_point);
    const std::int32_t* sums = area.sums;
    Code* codes = area.codes;
    if constexpr (sizeof(Code) == 2) {
      for (std::size_t rows = area.rows; rows > 0; --rows, sums += area.sum_stride, codes += area.code_stride) {
        finish(product::to_words(left(sums), right(sums))).store_unaligned(codes);
      }
    } else {
      for (std::size_t pairs = area.rows / 2; pairs > 0; --pairs) {
        const std::int32_t* next = sums + area.sum_stride;
        store_halves(finish(product::to_bytes(left(sums), right(sums), left(next), right(next))), codes,
                     codes + area.code_stride);
        sums += 2 * area.sum_stride;
        codes += 2 * area.code_stride;
      }
      if (area.rows % 2 != 0) {
        store_halves(finish(product::to_bytes(left(sums), right(sums), left(sums), right(sums))), codes, codes);
      }
    }
  }

  std::array<std::int32_t, columns> mantissas_{};
  std::array<std::int32_t, columns> offsets_{};  ///< this and the next are in the order of the products
  std::array<std::int32_t, columns> shifts_{};
  std::array<std::int32_t, columns> gains_{};
  std::array<std::int32_t, columns> limits_{};
  bool is_usual_ = true;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/quant/wide_rescaler.hpp ----
// `rounding::ties_up` on a batch of sums of up to 48 bits, each lane with its own multiplier.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

/// It multiplies only the 32 bits of a sum that matter most, and keeps at least 12 fraction bits of the result. What it
/// leaves out can add one unit of those, and where that would change the result, it says that it is in doubt. Results
/// of 2^17 - 4 and more are only known to be that large, which saturates any code.
template <vector_architecture Arch>
class wide_rescaler {
 public:
  using lanes = int32_lanes<Arch>;

  /// Whether the ratio is neither negative, nor 1/4 or more.
  static constexpr bool takes(multiplier scale) noexcept { return scale.mantissa >= 0 && normalised(scale).shift > 32; }

  constexpr wide_rescaler() = default;

  /// The same multiplier in every lane.
  constexpr explicit wide_rescaler(multiplier scale) noexcept {
    for (std::size_t lane = 0; lane < lanes::size; ++lane) {
      set(lane, scale);
    }
  }

  /// Gives a lane a multiplier that it `takes`.
  constexpr void set(std::size_t lane, multiplier scale) noexcept {
    constexpr int fraction_bits = 12;
    const multiplier full = normalised(scale);
    const int dropped = std::clamp<std::int32_t>(full.shift - 32 - fraction_bits, 0, 16);
    const int right = full.shift - 32 - dropped;
    mantissas_[lane] = right > 31 ? 0 : full.mantissa;
    dropped_[lane] = dropped;
    gains_[lane] = 1 << (16 - dropped);
    limits_[lane] = INT32_MAX >> (16 - dropped);
    rights_[lane] = std::min(right, 31);
    halves_[lane] = 1 << (rights_[lane] - 1);
    slacks_[lane] = dropped > 0 ? 1 : 0;
  }

  /// Of the sums whose value modulo 2^32 is `low`, and whose quotient by 2^16 is `high`. Lanes in doubt become nonzero
  /// in `doubts`.
  REQUANT_ALWAYS_INLINE lanes operator()(lanes low, lanes high, lanes& doubts) const noexcept {
    const lanes limit = load(limits_);
    const lanes top = xsimd::min(xsimd::max(high, ~limit), limit) * load(gains_);
    const lanes leading = top | shift_right_lanes(low & lanes(0xFFFF), load(dropped_));
    const lanes least = multiply_high(leading, load(mantissas_)) + load(halves_);
    const lanes result = shift_right_lanes(least, load(rights_));
    doubts = doubts | (result ^ shift_right_lanes(least + load(slacks_), load(rights_)));
    return result;
  }

 private:
  using column = std::array<std::int32_t, lanes::size>;

  REQUANT_ALWAYS_INLINE static lanes load(const column& numbers) noexcept {
    return lanes::load_unaligned(numbers.data());
  }

  /// With a mantissa of 31 bits.
  static constexpr multiplier normalised(multiplier scale) noexcept {
    if (scale.mantissa <= 0) return {0, 62};
    const int spare_bits = 31 - magnitude_bits(scale.mantissa);
    return {scale.mantissa << spare_bits, scale.shift + spare_bits};
  }

  column mantissas_{};
  column dropped_{};
  column gains_{};
  column limits_{};
  column rights_{};
  column halves_{};
  column slacks_{};
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/dense/output_stage.hpp ----
// Turns blocks of sums into codes: a multiplier for each channel, the zero point, and a clamp.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// `scales` are those of the columns of `area`.
template <class Code>
void store_singly(const strips<Code>& area, const multiplier* scales, const output_format format) noexcept {
  const sum_block block{{}, area.sums, area.sum_stride, area.highs};
  for (std::size_t row = 0; row < area.rows; ++row) {
    for (std::size_t column = 0; column < area.columns; ++column) {
      const std::int32_t value = rescale(block.at(row, column), scales[column], format.rounds);
      area.codes[row * area.code_stride + column] = format.encoding.encode<Code>(value);
    }
  }
}

/// The last step for one row of a strip, of which only some columns may be wanted. `Code` is unsigned: it counts codes
/// from the lowest, saturates that, and adds the lowest modulo `Code`'s range.
template <class Code, class Arch>
class strip_writer {
 public:
  using lanes = int32_lanes<Arch>;

  strip_writer(const output_codes& encoding, std::size_t columns) noexcept
      : zero_point_(static_cast<std::int32_t>(encoding.zero_point - encoding.codes.min)),
        highest_(static_cast<Code>(encoding.codes.max - encoding.codes.min)),
        lowest_(static_cast<Code>(encoding.codes.min)),
        columns_(columns) {}

  REQUANT_ALWAYS_INLINE void operator()(lanes left, lanes right, Code* target) const noexcept {
    left += zero_point_;
    right += zero_point_;
    codes narrowed;
    if constexpr (sizeof(Code) == 1) {
      narrowed = narrow<Code>(left, right, left, right);
    } else {
      narrowed = narrow<Code>(left, right);
    }
    std::array<Code, codes::size> buffer;
    (xsimd::min(narrowed, highest_) + lowest_).store_unaligned(buffer.data());
    if (columns_ >= 2 * lanes::size) {
      std::memcpy(target, buffer.data(), 2 * lanes::size * sizeof(Code));
    } else if (columns_ == lanes::size) {
      std::memcpy(target, buffer.data(), lanes::size * sizeof(Code));
    } else {
      std::copy_n(buffer.data(), columns_, target);
    }
  }

 private:
  using codes = batch<Code, Arch>;

  lanes zero_point_;
  codes highest_;
  codes lowest_;
  std::size_t columns_;
};

/// The default rounding of wide sums, for two batches of columns.
template <class Arch>
class wide_strip {
 public:
  using lanes = int32_lanes<Arch>;
  static constexpr std::size_t columns = 2 * lanes::size;

  constexpr wide_strip(std::span<const multiplier, columns> scales, const output_format& format) noexcept
      : has_vectors_(format.rounds == rounding::ties_up && std::ranges::all_of(scales, wide_rescaler<Arch>::takes)) {
    for (std::size_t i = 0; i < columns; ++i) {
      scales_[i] = scales[i];
      if (has_vectors_) halves_[i / lanes::size].set(i % lanes::size, scales[i]);
    }
  }

  /// The first strip of `area`.
  template <class Code>
  REQUANT_NOINLINE void store(strips<Code> area, const output_format& format) const noexcept {
    area.columns = std::min(area.columns, columns);
    if (!has_vectors_) return store_singly(area, scales_.data(), format);
    const strip_writer<Code, Arch> write(format.encoding, area.columns);
    for (std::size_t row = 0; row < area.rows; ++row) {
      const std::int32_t* sums = area.sums + row * area.sum_stride;
      const std::int32_t* highs = area.highs + row * area.sum_stride;
      Code* codes = area.codes + row * area.code_stride;
      lanes doubts(0);
      const lanes left = halves_[0](load_int32(sums, Arch{}), load_int32(highs, Arch{}), doubts);
      const lanes right =
          halves_[1](load_int32(sums + lanes::size, Arch{}), load_int32(highs + lanes::size, Arch{}), doubts);
      write(left, right, codes);
      if (xsimd::any(doubts != lanes(0))) [[unlikely]] {
        store_singly<Code>({sums, highs, 0, codes, 0, 1, area.columns}, scales_.data(), format);
      }
    }
  }

 private:
  std::array<wide_rescaler<Arch>, 2> halves_{};
  std::array<multiplier, columns> scales_{};
  bool has_vectors_;
};

/// The type of the output and its rounding are picked once for each block, so no kernel is a template on them.
///
/// Vectors work down strips of two batches, whose multipliers stay in registers. Where the channels are not a whole
/// number of strips, a block of whole rows is read as fewer and longer rows that are.
template <architecture Arch>
class output_stage {
  template <rounding Mode>
  using rescaler_pair = std::array<vector_rescaler<Mode, Arch>, 2>;

 public:
  /// `group_columns` divides `channels`; no block straddles two groups.
  constexpr output_stage(const output_format& format, std::size_t channels, std::size_t group_columns,
                         bool has_wide_sums) noexcept
      : format_(format), channels_(channels), group_columns_(group_columns) {
    if constexpr (vector_architecture<Arch>) {
      constexpr std::size_t longest_period = 1024;
      const std::size_t period = std::lcm(channels, strip_columns());
      period_ = group_columns == channels && period <= longest_period ? period : group_columns;
      group_strips_ = ceil_div(period_, strip_columns());
      const std::size_t count = channels / group_columns * group_strips_;
      quick_strips_ = packed_.add<quick_strip<Arch>>(format.rounds == rounding::ties_up ? count : 0);
      wide_strips_ = packed_.add<wide_strip<Arch>>(has_wide_sums ? count : 0);
      rescalers_ = packed_.add<std::byte>(count * 2 * rescaler_bytes());
    } else {
      scales_ = packed_.add<multiplier>(channels);
    }
  }

  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }

  /// `scales` holds one multiplier, or one for each channel.
  void pack(std::span<const multiplier> scales, std::byte* packed) const noexcept {
    const auto scale_of = [&](std::size_t channel) { return scales[scales.size() == 1 ? 0 : channel]; };
    for (std::size_t channel = 0; channel < scales_.count; ++channel) {
      std::construct_at(scales_.in(packed) + channel, scale_of(channel));
    }
    if constexpr (vector_architecture<Arch>) {
      for (std::size_t index = 0; index < rescalers_.count / (2 * rescaler_bytes()); ++index) {
        std::array<multiplier, strip_columns()> strip;
        for (std::size_t i = 0; i < strip.size(); ++i) {
          const std::size_t column = index % group_strips_ * strip.size() + i;
          strip[i] = scale_of(index / group_strips_ * group_columns_ + column % group_columns_);
        }
        if (quick_strips_.count > 0) std::construct_at(quick_strips_.in(packed) + index, strip, format_);
        if (wide_strips_.count > 0) std::construct_at(wide_strips_.in(packed) + index, strip, format_);
        visit_rounding(format_.rounds, [&]<rounding Mode>(rounding_constant<Mode>) {
          const rescaler_pair<Mode> pair{vector_rescaler<Mode, Arch>(std::span(strip).first(strip.size() / 2)),
                                         vector_rescaler<Mode, Arch>(std::span(strip).last(strip.size() / 2))};
          std::memcpy(rescalers_.in(packed) + index * sizeof(pair), &pair, sizeof(pair));
        });
      }
    }
  }

  /// `y` is the whole output, whose rows are `channels` apart.
  void store(const sum_block& block, const std::byte* packed, std::byte* y) const noexcept {
    if (format_.element_bytes == 1) {
      store_as(block, packed, reinterpret_cast<std::uint8_t*>(y));
    } else {
      store_as(block, packed, reinterpret_cast<std::uint16_t*>(y));
    }
  }

 private:
  static constexpr std::size_t strip_columns() noexcept { return 2 * int32_lanes<Arch>::size; }

  constexpr std::size_t rescaler_bytes() const noexcept {
    return visit_rounding(format_.rounds,
                          []<rounding Mode>(rounding_constant<Mode>) { return sizeof(vector_rescaler<Mode, Arch>); });
  }

  template <class Code>
  void store_as(const sum_block& block, const std::byte* packed, Code* y) const noexcept {
    const output_region& region = block.region;
    const strips<Code> area{
        block.sums, block.highs, block.stride,  y + region.first_row * channels_ + region.first_column,
        channels_,  region.rows, region.columns};
    if constexpr (vector_architecture<Arch>) {
      store_batches(area, region.first_column, packed);
    } else {
      store_singly(area, scales_.in(packed) + region.first_column, format_);
    }
  }

  template <class Code>
  void store_batches(strips<Code> area, std::size_t first_column, const std::byte* packed) const noexcept {
    if (period_ > channels_ && area.columns == channels_ && area.sum_stride == channels_) {
      const std::size_t count = area.rows * channels_;
      area.columns = area.sum_stride = area.code_stride = period_;
      area.rows = count / period_;
      store_strips(area, packed, 0);
      area.advance(area.rows * period_);
      area.rows = 1;
      area.columns = count % period_;
      return store_strips(area, packed, 0);
    }
    std::size_t strip = first_column / strip_columns();
    if (group_columns_ < channels_) {
      strip = first_column / group_columns_ * group_strips_ + first_column % group_columns_ / strip_columns();
    }
    store_strips(area, packed, strip);
  }

  template <class Code>
  void store_strips(strips<Code> area, const std::byte* packed, std::size_t index) const noexcept {
    while (area.rows > 0 && area.columns > 0) {
      std::size_t done = 1;
      if (area.highs != nullptr) {
        wide_strips_.in(packed)[index].store(area, format_);
      } else if (quick_strips_.count > 0 && area.columns >= strip_columns()) {
        done = quick_strip<Arch>::store(quick_strips_.in(packed) + index, area, format_);
      } else {
        visit_rounding(format_.rounds, []<rounding Mode>(rounding_constant<Mode>) {
          return &output_stage::store_strip<Mode, Code>;
        })(area, rescalers_.in(packed), index, format_.encoding);
      }
      const std::size_t columns = std::min(done * strip_columns(), area.columns);
      area.advance(columns);
      area.columns -= columns;
      index += done;
    }
  }

  /// The general form for int32 sums: the first strip of `strip`, one row at a time.
  template <rounding Mode, class Code>
  REQUANT_FLATTEN static void store_strip(const strips<Code>& strip, const std::byte* packed, std::size_t index,
                                          const output_codes& encoding) noexcept {
    // Copies, since packed memory need not be aligned for vectors, and so that no store can seem to change them.
    std::array<std::byte, sizeof(rescaler_pair<Mode>)> stored;
    std::memcpy(stored.data(), packed + index * stored.size(), stored.size());
    const auto [rescale_left, rescale_right] = std::bit_cast<rescaler_pair<Mode>>(stored);
    const strips<Code> area = strip;
    const strip_writer<Code, Arch> write(encoding, area.columns);
    for (std::size_t row = 0; row < area.rows; ++row) {
      const std::int32_t* sums = area.sums + row * area.sum_stride;
      write(rescale_left(load_int32(sums, Arch{})), rescale_right(load_int32(sums + strip_columns() / 2, Arch{})),
            area.codes + row * area.code_stride);
    }
  }

  output_format format_;
  std::size_t channels_;
  std::size_t group_columns_;
  std::size_t period_ = 0;  ///< how many columns of each group the strips cover
  std::size_t group_strips_ = 0;
  memory_layout packed_;
  section<multiplier> scales_;  ///< without vectors
  section<quick_strip<Arch>> quick_strips_;
  section<wide_strip<Arch>> wide_strips_;
  section<std::byte> rescalers_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/dense/engine.hpp ----
// A kernel and an output stage for one layer. Types are known only at run time, so it is compiled once for each
// architecture.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>
#include <variant>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The kernels of an architecture.
template <class Arch>
struct kernel_variant {
  using type = std::variant<direct_kernel>;
};

template <vector_architecture Arch>
struct kernel_variant<Arch> {
  static constexpr bool splits = Arch::byte_products == byte_product_kind::int16_pairs;
  static constexpr bool multiplies_bytes = Arch::byte_products != byte_product_kind::none;

  template <class... Extra>
  using with = std::variant<direct_kernel, depthwise_kernel<Arch>, panel_kernel<Arch>, winograd_kernel<2, Arch>,
                            winograd_kernel<4, Arch>, Extra...>;
  using type = std::conditional_t<splits, with<block_kernel<Arch>, split_kernel<Arch>>,
                                  std::conditional_t<multiplies_bytes, with<block_kernel<Arch>>, with<>>>;
};

/// What every kernel says of itself. One visit gathers it all, since each visit is slow to compile.
struct kernel_facts {
  std::string_view name;
  std::size_t packed_bytes;
  std::size_t scratch_bytes;
  std::size_t tasks;
  std::size_t group_columns;
  bool has_wide_sums;
};

/// It holds no pointer, and nor does packed memory. Scratch starts on a cache line; packed memory is fastest if it
/// does.
template <architecture Arch>
class engine {
 public:
  engine(const layer& source, const output_format& output) noexcept
      : engine(source, layer_bounds::of(source), output) {}

  engine(const layer& source, const layer_bounds& bounds, const output_format& output) noexcept
      : engine(source, bounds, output, choose_method<Arch>(source, bounds)) {}

  /// With a method that `method_survey` offers for this layer.
  engine(const layer& source, const layer_bounds& bounds, const output_format& output, const method& chosen) noexcept
      : kernel_(checked_kernel(source, bounds, chosen)),
        stage_(output, source.shape.output_channels, facts().group_columns, facts().has_wide_sums) {}

  std::string_view name() const noexcept { return facts().name; }
  std::size_t packed_bytes() const noexcept { return stage_.packed_bytes() + facts().packed_bytes; }
  std::size_t scratch_bytes() const noexcept { return facts().scratch_bytes; }
  std::size_t tasks() const noexcept { return facts().tasks; }

  /// Makes a matrix product that is not depthwise take another count of rows and of threads, with the same packed
  /// memory.
  void set_rows(std::size_t rows, std::size_t threads) noexcept {
    std::visit(
        [=](auto& kernel) {
          if constexpr (requires { kernel.set_rows(rows, threads); }) kernel.set_rows(rows, threads);
        },
        kernel_);
  }

  /// `source` is the layer that the engine was made for.
  void pack(const layer& source, std::span<const multiplier> scales, std::byte* packed) const noexcept {
    std::memset(packed, 0, packed_bytes());
    stage_.pack(scales, packed);
    std::visit([&](const auto& kernel) { kernel.pack(source, packed + stage_.packed_bytes()); }, kernel_);
  }

  /// Writes one task's part of `y`, and tells `finish` which that is.
  void run(std::size_t task, const task_memory& memory, std::byte* y,
           function_ref<void(const output_region&)> finish) const noexcept {
    const auto store = [&](const sum_block& block) { stage_.store(block, memory.packed, y); };
    run_kernel(task, memory, {store, finish});
  }

  /// Hands one task's sums to `store` as they are, for a caller with an output stage of its own.
  void run_sums(std::size_t task, const task_memory& memory,
                function_ref<void(const sum_block&)> store) const noexcept {
    const auto finish = [](const output_region&) {};
    run_kernel(task, memory, {store, finish});
  }

 private:
  using any_kernel = typename kernel_variant<Arch>::type;

  kernel_facts facts() const noexcept { return facts_of(kernel_); }

  static kernel_facts facts_of(const any_kernel& any) noexcept {
    const auto describe = [](const auto& kernel) {
      return kernel_facts{kernel.name(),  kernel.packed_bytes(),  kernel.scratch_bytes(),
                          kernel.tasks(), kernel.group_columns(), kernel.has_wide_sums()};
    };
    return std::visit(describe, any);
  }

  void run_kernel(std::size_t task, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_memory kernel_memory{memory.x, memory.packed + stage_.packed_bytes(), memory.scratch};
    std::visit([&](const auto& kernel) { kernel.run(task, kernel_memory, consumer); }, kernel_);
  }

  static any_kernel make_kernel(const layer& source, const layer_bounds& bounds, const method& chosen) noexcept {
    if constexpr (vector_architecture<Arch>) {
      if (chosen.kind == kernel_kind::depthwise) return depthwise_kernel<Arch>(source, bounds);
      if (chosen.kind == kernel_kind::panel) return panel_kernel<Arch>(source, bounds, chosen.run_length);
      if (chosen.kind == kernel_kind::winograd_2) return winograd_kernel<2, Arch>(source, bounds);
      if (chosen.kind == kernel_kind::winograd_4) return winograd_kernel<4, Arch>(source, bounds);
      if constexpr (kernel_variant<Arch>::multiplies_bytes) {
        if (chosen.kind == kernel_kind::blocks) return block_kernel<Arch>(source, bounds);
      }
      if constexpr (kernel_variant<Arch>::splits) {
        if (chosen.kind == kernel_kind::split) return split_kernel<Arch>(source, chosen.run_length);
      }
    }
    return direct_kernel(source, bounds);
  }

  /// A vast stride or dilation could stage more than 32-bit offsets reach; the direct kernel stages nothing.
  static any_kernel checked_kernel(const layer& source, const layer_bounds& bounds, const method& chosen) noexcept {
    constexpr std::size_t most_scratch = std::size_t{1} << 28;
    const any_kernel wanted = make_kernel(source, bounds, chosen);
    return facts_of(wanted).scratch_bytes <= most_scratch ? wanted : direct_kernel(source, bounds);
  }

  any_kernel kernel_;
  output_stage<Arch> stage_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET

// ---- requant/kernels/convolution.hpp ----
// Convolutions and matrix products with constant weights, from codes to codes, with exact sums.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace requant::kernels::inline REQUANT_TARGET {

/// A channel-last convolution of any `convolution_shape`, matrix products and depthwise ones among them.
///
/// The constructor picks the fastest kernel that no input can overflow, from the shape and the weights. The caller
/// packs the weights once, into memory of its own, and then runs every task, in any order and on any thread. The bits
/// depend on none of this, nor on `Arch`.
template <quantized_type In, quantized_type Weight, quantized_type Out, arithmetic_policy A = arithmetic::exact,
          architecture Arch = best_arch>
class convolution {
 public:
  using parameters = convolution_parameters<In, Weight, Out>;

  /// Keeps no reference to `given`.
  explicit convolution(const parameters& given) noexcept
      : shape_(given.shape),
        engine_(layer_of(given), {sizeof(storage_t<Out>), {given.output_zero, given.output_codes}, A::rounds}),
        stamp_(stamp_of(given)) {}

  /// The kernel that was chosen, such as "winograd-4x4".
  std::string_view name() const noexcept { return engine_.name(); }

  std::size_t packed_bytes() const noexcept { return stamp_bytes + engine_.packed_bytes(); }

  /// What each thread needs.
  std::size_t scratch_bytes() const noexcept { return engine_.scratch_bytes() + alignment; }

  std::size_t tasks() const noexcept { return engine_.tasks(); }

  /// `given` is what the constructor got. The bytes do not depend on their address, so they may be copied, moved and
  /// stored. `packed` is aligned to 8 bytes, as any allocation is; aligned to 64 it runs fastest.
  void pack(const parameters& given, std::span<std::byte> packed) const noexcept {
    REQUANT_ASSERT(stamp_of(given) == stamp_ && packed.size() >= packed_bytes());
    std::memset(packed.data(), 0, stamp_bytes);
    std::memcpy(packed.data(), &stamp_, sizeof(stamp_));
    engine_.pack(layer_of(given), given.scales, packed.data() + stamp_bytes);
  }

  /// Whether `packed` was made for these parameters, this architecture and this version of the library.
  bool is_packed(std::span<const std::byte> packed) const noexcept {
    return packed.size() >= packed_bytes() && std::memcmp(packed.data(), &stamp_, sizeof(stamp_)) == 0;
  }

  void run(std::size_t task, std::span<const storage_t<In>> x, std::span<const std::byte> packed,
           std::span<storage_t<Out>> y, std::span<std::byte> scratch) const noexcept {
    REQUANT_ASSERT(task < tasks() && x.size() == shape_.input_size() && y.size() == shape_.output_size());
    REQUANT_ASSERT(is_packed(packed) && scratch.size() >= scratch_bytes());
    engine_.run(task, {std::as_bytes(x).data(), packed.data() + stamp_bytes, aligned(scratch.data())},
                std::as_writable_bytes(y).data(), [](const detail::dense::output_region&) {});
  }

  /// Runs every task on the calling thread.
  void run(std::span<const storage_t<In>> x, std::span<const std::byte> packed, std::span<storage_t<Out>> y,
           std::span<std::byte> scratch) const noexcept {
    for (std::size_t task = 0, count = tasks(); task < count; ++task) {
      run(task, x, packed, y, scratch);
    }
  }

 private:
  static constexpr std::size_t alignment = detail::dense::cache_line;
  static constexpr std::size_t stamp_bytes = alignment;

  static std::byte* aligned(std::byte* memory) noexcept {
    return memory + (-reinterpret_cast<std::uintptr_t>(memory) % alignment);
  }

  /// A checksum of all that packed memory depends on. It is never 0, which is what fresh memory holds.
  std::uint64_t stamp_of(const parameters& given) const noexcept {
    std::uint32_t checksum = 0;
    const auto add = [&](const auto&... lists) {
      ((checksum = detail::crc32_of(std::as_bytes(std::span(lists)), checksum)), ...);
    };
    const auto settings = std::to_array<std::int64_t>(
        {In::codes.min, In::codes.max, given.input_zero, Out::bits, given.output_zero, given.output_codes.min,
         given.output_codes.max, static_cast<std::int64_t>(A::rounds), static_cast<std::int64_t>(given.threads)});
    add(REQUANT_VERSION, to_string(Arch::name), name(), settings, std::span(&given.shape, 1));
    add(given.weights, given.weight_zeros, given.bias, given.scales);
    return std::uint64_t{packed_bytes()} << 32 | checksum;
  }

  static detail::dense::layer layer_of(const parameters& given) noexcept {
    REQUANT_ASSERT(given.is_consistent());
    return {.shape = given.shape,
            .input = {dtype_of<storage_t<In>>, In::codes, given.input_zero},
            .weights = detail::dense::integer_view(given.weights),
            .weight_zero_points = given.weight_zeros,
            .bias = detail::dense::integer_view(given.bias),
            .threads = given.threads};
  }

  convolution_shape shape_;
  detail::dense::engine<Arch> engine_;
  std::uint64_t stamp_;
};

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/kernels/bad_number.hpp ----
// How a kernel reports what only a run can find wrong.

#include <cstdint>
#include <optional>

namespace requant {

/// An index, a length or a count among a kernel's operands that is out of range.
struct bad_number {
  std::int64_t found = 0;
  std::int64_t limit = 0;  ///< the extent, or the like, that it does not fit
};

/// Empty if all went well. Otherwise the kernel has stopped at that number, and its results are incomplete. It has
/// touched nothing outside its operands.
using kernel_fault = std::optional<bad_number>;

}  // namespace requant

// ---- requant/kernels/fixed_real.hpp ----
// A real number in fixed point, so that one body of code serves floats and codes.

#include <algorithm>
#include <cmath>
#include <compare>
#include <concepts>
#include <cstdint>

namespace requant::detail {

/// raw / 2^20. Products and quotients are rounded; the right side of a product must be below 2^23.
struct fixed_real {
  static constexpr int fraction_bits = 20;
  static constexpr std::int64_t one = std::int64_t{1} << fraction_bits;

  std::int64_t raw = 0;

  constexpr fixed_real() = default;
  constexpr fixed_real(std::integral auto whole) noexcept : raw(static_cast<std::int64_t>(whole) * one) {}

  static constexpr fixed_real from_raw(std::int64_t bits) noexcept {
    fixed_real number;
    number.raw = bits;
    return number;
  }

  friend constexpr fixed_real operator+(fixed_real a, fixed_real b) noexcept { return from_raw(a.raw + b.raw); }
  friend constexpr fixed_real operator-(fixed_real a, fixed_real b) noexcept { return from_raw(a.raw - b.raw); }

  friend constexpr fixed_real operator*(fixed_real a, fixed_real b) noexcept {
    return from_raw((a.raw >> fraction_bits) * b.raw + shift_right_rounded((a.raw & (one - 1)) * b.raw, fraction_bits));
  }

  friend constexpr fixed_real operator/(fixed_real a, std::int64_t divisor) noexcept {
    return from_raw(divide_rounded(a.raw, divisor));
  }

  friend constexpr auto operator<=>(const fixed_real&, const fixed_real&) = default;
};

constexpr std::int64_t floor_of(fixed_real x) noexcept { return x.raw >> fixed_real::fraction_bits; }
REQUANT_LAZY std::int64_t floor_of(double x) noexcept { return static_cast<std::int64_t>(std::floor(x)); }

constexpr fixed_real divided_by(fixed_real x, std::int64_t count) noexcept { return x / count; }
constexpr double divided_by(double x, std::int64_t count) noexcept { return x / static_cast<double>(count); }

/// A setting as a `Real`, made while planning. Fixed point holds it to +-2^22, which is beyond every coordinate.
template <class Real>
constexpr Real real_from(double number) noexcept {
  if constexpr (std::same_as<Real, fixed_real>) {
    return fixed_real::from_raw(round_half_even(std::clamp(number, -0x1p22, 0x1p22) * fixed_real::one));
  } else {
    return number;
  }
}

/// Where the search for a maximum starts.
template <class Real>
constexpr Real lowest_real() noexcept {
  if constexpr (std::same_as<Real, fixed_real>) {
    return -(std::int64_t{1} << 40);
  } else {
    return -HUGE_VAL;
  }
}

}  // namespace requant::detail

// ---- requant/quant/total_rescaler.hpp ----
// From a wide sum to the codes of an output.

#include <algorithm>
#include <cstdint>

namespace requant::detail {

/// Brings a total to an output's scale.
class total_rescaler {
 public:
  constexpr total_rescaler(multiplier scale, rounding rounds) noexcept : scale_(scale), rounds_(rounds) {}

  /// A total of 1 stands for the real number `unit`.
  constexpr total_rescaler(double unit, const affine& y, arithmetic_kind kind) noexcept
      : scale_(rules_of(kind).from_ratio(unit / y.scale)), rounds_(rules_of(kind).rounds) {}

  /// The code, less its zero point, of total / 2^shift.
  constexpr std::int32_t operator()(std::int64_t total, int shift = 0) const noexcept {
    const int dropped = std::max(magnitude_bits(total) - 48, 0);
    return rescale(total >> dropped, {scale_.mantissa, std::clamp<int>(scale_.shift + shift - dropped, -31, 94)},
                   rounds_);
  }

 private:
  multiplier scale_;
  rounding rounds_;
};

}  // namespace requant::detail

// ---- requant/kernels/sampling.hpp ----
// Reading an image between its pixels, in double precision or in fixed point. The kernels that do so take codes less
// their zero points, as int32, with `fixed_real` for `Real`, `steps_to_real` for `Read` and `sum_to_steps` for `Write`.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace requant {

using detail::fixed_real;

/// The first three axes of x[N, H, W, C].
struct image_batch {
  std::int64_t images = 1;
  std::int64_t height = 1;
  std::int64_t width = 1;
};

/// The pixels [begin, end) of one axis.
struct pixel_interval {
  std::int64_t begin;
  std::int64_t end;
};

/// A region's image number is outside the batch, or else a bin of it would need more than `limit` samples along a side.
struct bad_region : bad_number {
  bool has_too_many_samples = false;
};

using region_fault = std::optional<bad_region>;

namespace detail {

/// No coordinate, and no extent of an image, is larger. That keeps every product within a `fixed_real`.
inline constexpr std::int64_t farthest_pixel = std::int64_t{1} << 20;

constexpr region_fault check_image_number(std::int64_t index, std::int64_t images) noexcept {
  if (index < 0 || index >= images) return bad_region{{index, images}};
  return {};
}

template <class Element>
const Element* image_at(std::span<const Element> batch, std::int64_t images, std::int64_t index) noexcept {
  return batch.data() + batch.size() / static_cast<std::size_t>(images) * static_cast<std::size_t>(index);
}

/// The mean or the maximum of each channel over a rectangle of an image that is `width` wide; 0 if it is empty.
template <class Real, class Element>
void pool_rectangle(const Element* image, std::int64_t width, pixel_interval rows, pixel_interval columns,
                    bool takes_mean, std::span<Real> results) noexcept {
  const bool is_empty = rows.begin >= rows.end || columns.begin >= columns.end;
  std::ranges::fill(results, takes_mean || is_empty ? Real{} : lowest_real<Real>());
  const auto join = [takes_mean](Real so_far, Element next) {
    return takes_mean ? so_far + static_cast<Real>(next) : std::max(so_far, static_cast<Real>(next));
  };
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    for (std::int64_t column = columns.begin; column < columns.end; ++column) {
      const std::span pixel(image + (row * width + column) * std::ssize(results), results.size());
      std::ranges::transform(results, pixel, results.begin(), join);
    }
  }
  if (!takes_mean || is_empty) return;
  const std::int64_t pixels = (rows.end - rows.begin) * (columns.end - columns.begin);
  std::ranges::transform(results, results.begin(), [pixels](Real sum) { return divided_by(sum, pixels); });
}

/// Neighbouring pixels along one axis, and their weights. A position outside the image reads as zero.
template <class Real>
struct axis_taps {
  std::size_t count = 1;
  std::array<std::int64_t, 4> positions{};
  std::array<Real, 4> weights{Real(1)};

  /// Ties go to the even pixel.
  static axis_taps nearest(Real x) noexcept {
    const Real raised = x + Real(1) / 2;
    const std::int64_t above = floor_of(raised);
    return {.positions = {raised == static_cast<Real>(above) ? above & ~std::int64_t{1} : above}};
  }

  static axis_taps linear(Real x) noexcept {
    const std::int64_t below = floor_of(x);
    const Real past = x - static_cast<Real>(below);
    return {2, {below, below + 1}, {1 - past, past}};
  }

  /// Keys' kernel with a = -3/4.
  static axis_taps cubic(Real x) noexcept {
    const auto inner = [](Real d) { return (5 * d - 9) * d * d / 4 + 1; };
    const auto outer = [](Real d) { return (((15 - 3 * d) * d - 24) * d + 12) / 4; };
    const std::int64_t below = floor_of(x);
    const Real past = x - static_cast<Real>(below);
    return {
        4, {below - 1, below, below + 1, below + 2}, {outer(1 + past), inner(past), inner(1 - past), outer(2 - past)}};
  }
};

/// Calls `visit(pixel, weight)` for each combination of taps, one from each axis, that lies inside the image.
template <class Real, class Visit>
void for_each_neighbour(std::span<const axis_taps<Real>> axes, std::span<const std::int64_t> extents, Real weight,
                        const Visit& visit, std::int64_t pixel = 0) {
  if (extents.empty()) return visit(static_cast<std::size_t>(pixel), weight);
  for (std::size_t tap = 0; tap < axes.front().count; ++tap) {
    const std::int64_t position = axes.front().positions[tap];
    if (position < 0 || position >= extents.front()) continue;
    for_each_neighbour(axes.subspan(1), extents.subspan(1), weight * axes.front().weights[tap], visit,
                       pixel * extents.front() + position);
  }
}

/// Adds `weight` times one interpolated pixel to `sums`. The image's pixels are `channels` apart.
template <class Real, class Element>
void add_sample(std::span<const axis_taps<Real>> axes, std::span<const std::int64_t> extents, const Element* image,
                std::size_t channels, Real weight, std::span<Real> sums) {
  for_each_neighbour(axes, extents, weight, [&](std::size_t pixel, Real share) {
    for (std::size_t channel = 0; channel < sums.size(); ++channel) {
      sums[channel] = sums[channel] + share * static_cast<Real>(image[pixel * channels + channel]);
    }
  });
}

}  // namespace detail

/// Gives the real number that some steps stand for, times a factor, and at most 2^20.
class steps_to_real {
 public:
  constexpr explicit steps_to_real(const affine& map, double factor = 1) noexcept
      : scale_(multiplier::nearest(map.scale * factor * fixed_real::one)) {}

  /// False if a step is too large.
  constexpr bool is_usable() const noexcept { return scale_.shift >= 0; }

  constexpr fixed_real operator()(std::int64_t steps) const noexcept {
    const auto exact =
        fixed_real::from_raw(detail::shift_right_rounded(steps * scale_.mantissa, std::min<int>(scale_.shift, 62)));
    return std::clamp<fixed_real>(exact, -detail::farthest_pixel, detail::farthest_pixel);
  }

 private:
  multiplier scale_;
};

/// From a weighted sum of the steps of x to steps of y.
class sum_to_steps {
 public:
  constexpr sum_to_steps(const affine& x, const affine& y, arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : encode_(x.scale, y, kind) {}

  constexpr std::int32_t operator()(fixed_real sum) const noexcept {
    return encode_(sum.raw, fixed_real::fraction_bits);
  }

 private:
  detail::total_rescaler encode_;
};

}  // namespace requant

// ---- requant/kernels/region_pooling.hpp ----
// Pooling images, or regions of them, to a fixed size. sampling.hpp tells the types.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {

/// How to cut one axis of every region.
struct region_cuts {
  std::int64_t bins;
  std::int64_t samples;  ///< in each bin; 0 is one for each pixel
  std::int64_t extent;   ///< of the image
  bool shifts_half_pixel;
};

struct region_alignment {
  std::int64_t images = 1;
  region_cuts down;
  region_cuts across;
  bool takes_mean = true;
};

struct region_bins {
  image_batch batch;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  bool rounds_half_up = false;  ///< or else a corner's ties go away from zero
};

namespace detail {

/// One axis of a region, cut into `bins`, each of which is sampled at `samples` evenly spaced points.
template <class Real>
struct region_axis {
  Real start;
  Real length;
  std::int64_t bins;
  std::int64_t samples;
  std::int64_t extent;  ///< of the image

  static region_axis between(Real start, Real end, const region_cuts& cuts) noexcept {
    const Real length = cuts.shifts_half_pixel ? end - start : std::max<Real>(end - start, 1);
    const std::int64_t pixels = std::max<std::int64_t>(-floor_of(0 - length), 0);
    const std::int64_t samples = cuts.samples > 0 ? cuts.samples : ceil_div(pixels, cuts.bins);
    return {cuts.shifts_half_pixel ? start - Real(1) / 2 : start, length, cuts.bins, samples, cuts.extent};
  }

  region_fault check() const noexcept {
    constexpr std::int64_t most_samples = 1024;
    if (samples > most_samples) return bad_region{{samples, most_samples}, true};
    return {};
  }

  /// A point up to a pixel outside the image reads its border, and one further out reads nothing.
  axis_taps<Real> taps(std::int64_t bin, std::int64_t sample) const noexcept {
    const Real x = start + divided_by(length * static_cast<Real>(bin), bins) +
                   divided_by(length * static_cast<Real>(2 * sample + 1), 2 * samples * bins);
    if (x < -1 || x > static_cast<Real>(extent)) return {.count = 0};
    axis_taps<Real> found = axis_taps<Real>::linear(std::clamp<Real>(x, 0, static_cast<Real>(extent - 1)));
    found.positions[1] = std::min(found.positions[1], extent - 1);
    return found;
  }
};

/// The mean of a bin's bilinear samples, or the largest of their weighted pixels.
template <class Real, class Element>
void pool_region_bin(const Element* image, const region_axis<Real>& rows, const region_axis<Real>& columns,
                     std::int64_t bin, bool takes_mean, std::span<Real> results) {
  const std::array extents{rows.extent, columns.extent};
  const std::int64_t samples = rows.samples * columns.samples;
  bool is_first = true;
  const auto keep_larger = [&](std::size_t pixel, Real weight) {
    for (std::size_t channel = 0; channel < results.size(); ++channel) {
      const Real term = weight * static_cast<Real>(image[pixel * results.size() + channel]);
      results[channel] = is_first ? term : std::max(results[channel], term);
    }
    is_first = false;
  };
  std::ranges::fill(results, Real{});
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    const std::array taps{rows.taps(bin / columns.bins, sample / columns.samples),
                          columns.taps(bin % columns.bins, sample % columns.samples)};
    if (takes_mean) {
      add_sample<Real>(taps, extents, image, results.size(), 1, results);
    } else if (taps[0].count == 0 || taps[1].count == 0) {
      keep_larger(0, 0);
    } else {
      for_each_neighbour<Real>(taps, extents, 1, keep_larger);
    }
  }
  if (!takes_mean || samples == 0) return;
  std::ranges::transform(results, results.begin(), [&](Real sum) { return divided_by(sum, samples); });
}

template <class Real>
std::int64_t nearest_pixel(Real x, bool rounds_half_up = true) noexcept {
  return x < 0 && !rounds_half_up ? -floor_of(Real(1) / 2 - x) : floor_of(Real(1) / 2 + x);
}

/// A region includes both of its ends, and a bin every pixel that it touches.
constexpr pixel_interval pixels_of_bin(std::int64_t first, std::int64_t last, std::int64_t bin, std::int64_t bins,
                                       std::int64_t extent) noexcept {
  const std::int64_t length = std::max<std::int64_t>(last - first + 1, 1);
  return {std::max<std::int64_t>(first + bin * length / bins, 0),
          std::min(first + ceil_div((bin + 1) * length, bins), extent)};
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

// In all three, `sums` is working memory for one pixel.

/// The mean or the maximum of each bin that one of `rows` and one of `columns` make.
template <class Element, class Real, class Write>
void pool_bins(const image_batch& batch, std::span<const pixel_interval> rows, std::span<const pixel_interval> columns,
               bool takes_mean, const Write& write, std::span<const Element> x, std::span<Element> y,
               std::span<Real> sums) noexcept {
  Element* next = y.data();
  for (std::int64_t index = 0; index < batch.images; ++index) {
    for (std::size_t bin = 0; bin < rows.size() * columns.size(); ++bin) {
      detail::pool_rectangle(detail::image_at(x, batch.images, index), batch.width, rows[bin / columns.size()],
                             columns[bin % columns.size()], takes_mean, sums);
      next = std::ranges::transform(sums, next, write).out;
    }
  }
}

/// A region is (x1, y1, x2, y2). If there are no `image_numbers`, its own comes first, for `read_number`.
template <class Element, class Real, class Read, class Write>
[[nodiscard]] region_fault roi_align(const region_alignment& how, const Read& read, const Read& read_number,
                                     const Write& write, std::span<const Element> x, std::span<const Element> regions,
                                     std::span<const std::int64_t> image_numbers, std::span<Element> y,
                                     std::span<Real> sums) noexcept {
  const std::size_t width = image_numbers.empty() ? 5 : 4;
  Element* next = y.data();
  for (std::size_t region = 0; region < regions.size() / width; ++region) {
    const std::span corners = regions.subspan((region + 1) * width - 4, 4);
    const std::int64_t index =
        image_numbers.empty() ? detail::nearest_pixel(read_number(regions[region * width])) : image_numbers[region];
    const auto rows = detail::region_axis<Real>::between(read(corners[1]), read(corners[3]), how.down);
    const auto columns = detail::region_axis<Real>::between(read(corners[0]), read(corners[2]), how.across);
    for (const region_fault& fault : {detail::check_image_number(index, how.images), rows.check(), columns.check()}) {
      if (fault) return fault;
    }
    for (std::int64_t bin = 0; bin < how.down.bins * how.across.bins; ++bin) {
      detail::pool_region_bin(detail::image_at(x, how.images, index), rows, columns, bin, how.takes_mean, sums);
      next = std::ranges::transform(sums, next, write).out;
    }
  }
  return {};
}

/// A region is (image, x1, y1, x2, y2).
template <class Element, class Real, class Read, class Write>
[[nodiscard]] region_fault max_roi_pool(const region_bins& how, const Read& read, const Read& read_number,
                                        const Write& write, std::span<const Element> x,
                                        std::span<const Element> regions, std::span<Element> y,
                                        std::span<Real> sums) noexcept {
  Element* next = y.data();
  for (; !regions.empty(); regions = regions.subspan(5)) {
    const std::int64_t index = detail::nearest_pixel(read_number(regions[0]));
    if (const region_fault fault = detail::check_image_number(index, how.batch.images)) return fault;
    const auto corner = [&](std::size_t i) { return detail::nearest_pixel(read(regions[i]), how.rounds_half_up); };
    for (std::int64_t bin = 0; bin < how.rows * how.columns; ++bin) {
      const auto rows = detail::pixels_of_bin(corner(2), corner(4), bin / how.columns, how.rows, how.batch.height);
      const auto columns = detail::pixels_of_bin(corner(1), corner(3), bin % how.columns, how.columns, how.batch.width);
      detail::pool_rectangle(detail::image_at(x, how.batch.images, index), how.batch.width, rows, columns, false, sums);
      next = std::ranges::transform(sums, next, write).out;
    }
  }
  return {};
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/detection/crops.hpp ----
// Cutting boxes (y1, x1, y2, x2) out of images, at a fixed size. kernels/sampling.hpp tells the types.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {

/// The images, and the size of each crop.
struct crop_shape {
  image_batch batch;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
};

template <class Element, class Real>
struct box_cropping {
  crop_shape size;
  bool is_linear = true;  ///< or else it takes the nearest pixel
  Element outside{};      ///< the result for a point outside the image
  Real slack{};           ///< how far past the image's edge the code of a corner on that edge may lie
};

struct pyramid_pooling {
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t samples_down = 0;  ///< in each bin; 0 is one for each pixel
  std::int64_t samples_across = 0;
  bool is_normalized = false;
  bool shifts_half_pixel = true;
};

/// One map of a pyramid.
template <class Real = fixed_real, class Read = steps_to_real, class Write = sum_to_steps>
struct pyramid_level {
  image_batch batch;
  Real first_area;  ///< of the boxes that it serves
  Read read;        ///< gives a box in this map's pixels
  Write write;
};

namespace detail {

/// Point `index` of `count`, from `start` to `end` inclusive, where 0 and 1 are the first and last of `extent` pixels.
template <class Real>
Real point_between(Real start, Real end, std::int64_t index, std::int64_t count, std::int64_t extent) noexcept {
  const Real share =
      count == 1 ? (start + end) / 2
                 : divided_by(start * static_cast<Real>(count - 1 - index) + end * static_cast<Real>(index), count - 1);
  return share * static_cast<Real>(extent - 1);
}

/// The taps of the point of an image that is nearest to x.
template <class Real>
axis_taps<Real> taps_within(Real x, std::int64_t extent) noexcept {
  return axis_taps<Real>::linear(std::clamp<Real>(x, 0, static_cast<Real>(extent - 1)));
}

/// None for a point outside the image.
template <class Element, class Real>
axis_taps<Real> crop_taps(const box_cropping<Element, Real>& how, Real x, std::int64_t extent) noexcept {
  const auto last = static_cast<Real>(extent - 1);
  if (x < 0 - how.slack * last || x > last + how.slack * last) return {.count = 0};
  if (how.is_linear) return taps_within(x, extent);
  return {.positions = {std::clamp<std::int64_t>(nearest_pixel(x), 0, extent - 1)}};
}

template <class Real>
std::int64_t sampled_pixel(Real start, Real end, std::int64_t index, std::int64_t count, std::int64_t extent) noexcept {
  const Real share = start + divided_by((end - start) * static_cast<Real>(index), count);
  return std::clamp<std::int64_t>(floor_of(share * static_cast<Real>(extent)) + index, 0, extent - 1);
}

template <class Element, class Real>
region_fault pool_pyramid_bin(const pyramid_pooling& how, const Element* image, const image_batch& batch,
                              const std::array<Real, 4>& box, std::int64_t bin, std::span<Real> results) noexcept {
  std::ranges::fill(results, Real{});
  if (how.is_normalized) {
    const Real row = point_between(box[0], box[2], bin / how.columns, how.rows, batch.height);
    const Real column = point_between(box[1], box[3], bin % how.columns, how.columns, batch.width);
    const std::array taps{taps_within(row, batch.height), taps_within(column, batch.width)};
    add_sample<Real>(taps, std::array{batch.height, batch.width}, image, results.size(), 1, results);
  } else if (!how.shifts_half_pixel || (box[0] != box[2] && box[1] != box[3])) {
    const auto rows =
        region_axis<Real>::between(box[0], box[2], {how.rows, how.samples_down, batch.height, how.shifts_half_pixel});
    const auto columns = region_axis<Real>::between(
        box[1], box[3], {how.columns, how.samples_across, batch.width, how.shifts_half_pixel});
    if (const region_fault fault = rows.check() ? rows.check() : columns.check()) return fault;
    pool_region_bin(image, rows, columns, bin, true, results);
  }
  return {};
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// The corners of a crop lie on those of its box, which are shares of the image. `sums` is working memory for one
/// pixel.
template <class Element, class Real, class Read, class Write>
[[nodiscard]] region_fault crop_and_resize(const box_cropping<Element, Real>& how, const Read& read, const Write& write,
                                           std::span<const Element> x, std::span<const Element> boxes,
                                           std::span<const std::int64_t> image_numbers, std::span<Element> y,
                                           std::span<Real> sums) noexcept {
  const auto& [batch, rows, columns] = how.size;
  const Element* box = boxes.data();
  Element* next = y.data();
  for (const std::int64_t index : image_numbers) {
    if (const region_fault fault = detail::check_image_number(index, batch.images)) return fault;
    for (std::int64_t point = 0; point < rows * columns; ++point, next += sums.size()) {
      const Real row = detail::point_between(read(box[0]), read(box[2]), point / columns, rows, batch.height);
      const Real column = detail::point_between(read(box[1]), read(box[3]), point % columns, columns, batch.width);
      const std::array taps{detail::crop_taps(how, row, batch.height), detail::crop_taps(how, column, batch.width)};
      if (taps[0].count == 0 || taps[1].count == 0) {
        std::fill_n(next, sums.size(), how.outside);
        continue;
      }
      std::ranges::fill(sums, Real{});
      detail::add_sample<Real>(taps, std::array{batch.height, batch.width}, detail::image_at(x, batch.images, index),
                               sums.size(), 1, sums);
      std::ranges::transform(sums, next, write);
    }
    box += 4;
  }
  return {};
}

/// Copies whole pixels. Each image has as many boxes, which are shares of it.
template <class Element, class Read>
void sample_regions(const crop_shape& size, const Read& read, std::span<const Element> x,
                    std::span<const Element> boxes, std::span<Element> y) noexcept {
  const auto& [batch, rows, columns] = size;
  const std::int64_t count = std::ssize(boxes) / 4;
  const std::int64_t channels = std::ssize(x) / (batch.images * batch.height * batch.width);
  Element* next = y.data();
  for (std::int64_t index = 0; index < count; ++index) {
    const Element* image = detail::image_at(x, batch.images, index / (count / batch.images));
    const Element* box = boxes.data() + 4 * index;
    for (std::int64_t point = 0; point < rows * columns; ++point) {
      const std::int64_t row = detail::sampled_pixel(read(box[0]), read(box[2]), point / columns, rows, batch.height);
      const std::int64_t column =
          detail::sampled_pixel(read(box[1]), read(box[3]), point % columns, columns, batch.width);
      next = std::copy_n(image + (row * batch.width + column) * channels, channels, next);
    }
  }
}

/// Pools each box from the last of `levels` whose first area it reaches, or else from the first. `maps` has the
/// elements of each level. `sums` is working memory for one pixel.
template <class Element, class Level, class Read, class Real>
[[nodiscard]] region_fault pyramid_roi_align(const pyramid_pooling& how, std::span<const Level> levels,
                                             const Read& read, std::span<const Element> boxes,
                                             std::span<const std::span<const Element>> maps, std::span<Element> y,
                                             std::span<Real> sums) noexcept {
  const std::int64_t count = std::ssize(boxes) / 4;
  Element* next = y.data();
  for (std::int64_t index = 0; index < count; ++index) {
    const Element* box = boxes.data() + 4 * index;
    const Real area = (read(box[2]) - read(box[0])) * (read(box[3]) - read(box[1]));
    std::size_t chosen = levels.size() - 1;
    while (chosen > 0 && area < levels[chosen].first_area) {
      --chosen;
    }
    const Level& level = levels[chosen];
    const Element* image = detail::image_at(maps[chosen], level.batch.images, index / (count / level.batch.images));
    const std::array corners{level.read(box[0]), level.read(box[1]), level.read(box[2]), level.read(box[3])};
    for (std::int64_t bin = 0; bin < how.rows * how.columns; ++bin) {
      if (const region_fault fault = detail::pool_pyramid_bin(how, image, level.batch, corners, bin, sums))
        return fault;
      next = std::ranges::transform(sums, next, level.write).out;
    }
  }
  return {};
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/detection/real_math.hpp ----
// The functions that detectors need, in double precision and in fixed point.

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstdlib>

namespace requant::detail {

constexpr int bits_of(fixed_real x) noexcept {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(x.raw < 0 ? -x.raw : x.raw)));
}

/// a / b for a positive b.
constexpr double quotient(double a, double b) noexcept { return a / b; }

constexpr fixed_real quotient(fixed_real a, fixed_real b) noexcept {
  const int lift = std::clamp(61 - bits_of(a), 0, fixed_real::fraction_bits);
  const std::int64_t divisor = std::max<std::int64_t>(b.raw >> (fixed_real::fraction_bits - lift), 1);
  return fixed_real::from_raw(divide_rounded(a.raw << lift, divisor));
}

/// The same for two integers.
template <class Real>
constexpr Real ratio_of(std::int64_t a, std::int64_t b) noexcept {
  if constexpr (std::same_as<Real, fixed_real>) {
    return quotient(fixed_real::from_raw(a), fixed_real::from_raw(b));
  } else {
    return static_cast<Real>(a) / static_cast<Real>(b);
  }
}

/// e^x, kept finite.
REQUANT_LAZY double exponential(double x) noexcept { return std::exp(std::min(x, 64.0)); }

/// It saturates at 1024.
constexpr fixed_real exponential(fixed_real x) noexcept {
  constexpr std::int64_t log2_e = round_half_even(1.4426950408889634 * power_of_two(logarithm_bits));
  const std::int64_t log2_result =
      shift_right_rounded(std::clamp<fixed_real>(x, -64, 64).raw * log2_e, fixed_real::fraction_bits);
  return fixed_real::from_raw(fixed_exp2(log2_result + (std::int64_t{fixed_real::fraction_bits} << logarithm_bits)));
}

/// 1 / (1 + e^-x)
template <class Real>
Real logistic(Real x) noexcept {
  const Real small = exponential(std::min(x, 0 - x));
  return quotient(x < 0 ? small : Real(1), 1 + small);
}

/// A power of two that makes `length` large enough for products of such lengths to keep their digits.
constexpr double zoom_for(double) noexcept { return 1; }

constexpr fixed_real zoom_for(fixed_real length) noexcept {
  return std::int64_t{1} << std::clamp(30 - bits_of(length), 0, 20);
}

}  // namespace requant::detail

// ---- requant/kernels/detection/boxes.hpp ----
// Boxes as corners and as centres, their overlap, and their decoding from anchors.

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace requant {

namespace detail {

/// Overlap does not change with the unit of length, so `Number` may be a code as well as a float.
template <class Number>
struct bounding_box {
  std::array<Number, 2> low;
  std::array<Number, 2> high;

  /// From two opposite corners or, at twice the size so that integers stay whole, from a centre and two sides.
  static bounding_box from(std::span<const Number> numbers, bool has_centre) noexcept {
    bounding_box made{};
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const Number first = numbers[axis];
      const Number second = numbers[2 + axis];
      made.low[axis] = has_centre ? 2 * first - second : std::min(first, second);
      made.high[axis] = has_centre ? 2 * first + second : std::max(first, second);
    }
    return made;
  }

  Number area() const noexcept { return std::max<Number>(high[0] - low[0], 0) * std::max<Number>(high[1] - low[1], 0); }

  bounding_box meet(const bounding_box& other) const noexcept {
    return {{std::max(low[0], other.low[0]), std::max(low[1], other.low[1])},
            {std::min(high[0], other.high[0]), std::min(high[1], other.high[1])}};
  }
};

/// The four numbers of box `index`.
template <class Real>
std::span<Real> box_at(std::span<Real> boxes, std::size_t index) noexcept {
  return boxes.subspan(4 * index, 4);
}

template <class Real>
std::array<Real, 4> corners_of(const bounding_box<Real>& box) noexcept {
  return {box.low[0], box.low[1], box.high[0], box.high[1]};
}

/// The part of a box from 0 to `limits`.
template <class Real>
bounding_box<Real> clipped(bounding_box<Real> box, const std::array<Real, 2>& limits) noexcept {
  for (std::size_t axis = 0; axis < 2; ++axis) {
    box.low[axis] = std::clamp<Real>(box.low[axis], 0, limits[axis]);
    box.high[axis] = std::clamp<Real>(box.high[axis], 0, limits[axis]);
  }
  return box;
}

template <class Real>
Real intersection_over_union(const bounding_box<Real>& a, const bounding_box<Real>& b) noexcept {
  const bounding_box<Real> shared = a.meet(b);
  if (shared.high[0] <= shared.low[0] || shared.high[1] <= shared.low[1]) return 0;
  const auto side = [](const bounding_box<Real>& box, std::size_t axis) { return box.high[axis] - box.low[axis]; };
  const Real zoom = zoom_for(std::max({side(a, 0), side(a, 1), side(b, 0), side(b, 1)}));
  const auto area = [&](const bounding_box<Real>& box) { return (side(box, 0) * zoom) * (side(box, 1) * zoom); };
  return quotient(area(shared), area(a) - area(shared) + area(b));
}

template <class Real>
struct centred_box {
  std::array<Real, 2> centre;
  std::array<Real, 2> size;

  static centred_box from(std::span<const Real> numbers, bool has_centre) noexcept {
    if (has_centre) return {{numbers[0], numbers[1]}, {numbers[2], numbers[3]}};
    return {{(numbers[0] + numbers[2]) / 2, (numbers[1] + numbers[3]) / 2},
            {numbers[2] - numbers[0], numbers[3] - numbers[1]}};
  }

  bounding_box<Real> bounds() const noexcept {
    return {{centre[0] - size[0] / 2, centre[1] - size[1] / 2}, {centre[0] + size[0] / 2, centre[1] + size[1] / 2}};
  }
};

}  // namespace detail

/// With d = deltas * variances, moves an anchor's centre by (d0, d1) times its size, and multiplies the size by
/// (e^d2, e^d3). Which axis comes first is the caller's affair.
template <class Real>
struct box_decoder {
  std::array<Real, 4> variances{};
  Real max_log_scale{};

  detail::centred_box<Real> operator()(detail::centred_box<Real> box, std::span<const Real> deltas) const noexcept {
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const Real shift =
          std::clamp<Real>(deltas[axis] * variances[axis], -detail::farthest_pixel, detail::farthest_pixel);
      const Real log_scale = std::min(deltas[2 + axis] * variances[2 + axis], max_log_scale);
      box.centre[axis] = box.centre[axis] + shift * box.size[axis];
      box.size[axis] = detail::exponential(log_scale) * box.size[axis];
    }
    return box;
  }

  /// From an anchor's corners to those of a box within [0, 1].
  std::array<Real, 4> within_image(std::span<const Real> anchor, std::span<const Real> deltas) const noexcept {
    const auto box = (*this)(detail::centred_box<Real>::from(anchor, false), deltas);
    return detail::corners_of(detail::clipped(box.bounds(), {1, 1}));
  }
};
}  // namespace requant

// ---- requant/kernels/detection/selection.hpp ----
// Choosing among boxes by their scores and their overlap.

#include <algorithm>
#include <cstddef>
#include <span>
#include <tuple>

namespace requant {

namespace detail {

template <class Real>
struct candidate {
  std::size_t label;
  std::size_t box;
  Real score;
};

template <class Real>
using candidates = std::span<candidate<Real>>;

/// The scores above `threshold` in the last `classes` of the `columns` that each box has, by class and then by box.
template <class Real>
candidates<Real> scores_above(std::span<const Real> scores, std::size_t columns, std::size_t classes, Real threshold,
                              candidates<Real> room) noexcept {
  std::size_t found = 0;
  for (std::size_t label = 0; label < classes; ++label) {
    for (std::size_t box = 0, at = columns - classes + label; at < scores.size(); ++box, at += columns) {
      if (scores[at] > threshold) room[found++] = {label, box, scores[at]};
    }
  }
  return room.first(found);
}

/// The `count` best, still by class and then by box. Of equal scores the earlier stays.
template <class Real>
candidates<Real> best_of(candidates<Real> all, std::size_t count) noexcept {
  if (all.size() <= count) return all;
  std::nth_element(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(count), all.end(),
                   [](const candidate<Real>& a, const candidate<Real>& b) {
                     return std::tie(b.score, a.label, a.box) < std::tie(a.score, b.label, b.box);
                   });
  const candidates<Real> best = all.first(count);
  std::sort(best.begin(), best.end(), [](const candidate<Real>& a, const candidate<Real>& b) {
    return std::tie(a.label, a.box) < std::tie(b.label, b.box);
  });
  return best;
}

}  // namespace detail

/// Takes the best box, lets it push the others down, and starts again. A box whose intersection over union with it is
/// past `most_overlap` goes. With `is_soft`, its score is instead multiplied by exp(decay * iou^2), and it goes once
/// that is no longer above `score_to_beat`.
template <class Real>
struct suppressor {
  Real most_overlap{};
  Real decay{};
  Real score_to_beat{};
  bool is_soft = false;

  /// Moves at most `most` of `all` to its front, best first, and returns those. Their `box` counts through `corners`.
  detail::candidates<Real> operator()(detail::candidates<Real> all, std::span<const Real> corners,
                                      std::size_t most) const noexcept {
    const auto box_of = [&](const detail::candidate<Real>& next) {
      return detail::bounding_box<Real>::from(detail::box_at(corners, next.box), false);
    };
    std::size_t taken = 0;
    while (taken < std::min(most, all.size())) {
      const detail::candidates<Real> rest = all.subspan(taken++);
      const auto best = std::ranges::max_element(rest, {}, &detail::candidate<Real>::score);
      std::rotate(rest.begin(), best, best + 1);
      const detail::bounding_box<Real> winner = box_of(rest.front());
      std::size_t left = taken;
      for (detail::candidate<Real> next : rest.subspan(1)) {
        const Real overlap = detail::intersection_over_union(winner, box_of(next));
        if (is_soft) next.score = next.score * detail::exponential(decay * overlap * overlap);
        if (is_soft ? next.score > score_to_beat : overlap <= most_overlap) all[left++] = next;
      }
      all = all.first(left);
    }
    return all.first(taken);
  }
};
}  // namespace requant

// ---- requant/kernels/detection/detect.hpp ----
// Running a stage of a detector, one image at a time, on real numbers: `fixed_real` for codes, and else double.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace requant {

/// The operands of a stage, in its operator's order. Each is among the reals or among the integers.
template <class Real>
struct detector_operands {
  static constexpr std::size_t most_inputs = 10;
  static constexpr std::size_t most_outputs = 5;

  std::size_t images = 1;
  std::array<std::span<const Real>, most_inputs> real_inputs{};
  std::array<std::span<const std::int64_t>, most_inputs> integer_inputs{};
  std::array<std::span<Real>, most_outputs> real_outputs{};
  std::array<std::span<std::int64_t>, most_outputs> integer_outputs{};
};

/// The working memory of a stage.
template <class Real>
struct detector_room {
  std::size_t candidates = 0;
  std::size_t reals = 0;
  std::size_t integers = 0;

  constexpr std::size_t bytes() const noexcept {
    return candidates * sizeof(detail::candidate<Real>) + reals * sizeof(Real) + integers * sizeof(std::int64_t);
  }
};

/// What is wrong with a list of detections.
struct bad_list : bad_number {
  enum class part : std::uint8_t { groups, count, groups_of_output, index };

  part where = part::groups;
};

using list_fault = std::optional<bad_list>;

/// The reverse of `steps_to_real`.
class real_to_steps {
 public:
  constexpr explicit real_to_steps(const affine& map) noexcept
      : encode_(multiplier::nearest(1.0 / map.scale), rounding::ties_up) {}

  constexpr std::int32_t operator()(fixed_real number) const noexcept {
    return encode_(number.raw, fixed_real::fraction_bits);
  }

 private:
  detail::total_rescaler encode_;
};

namespace detail {

/// One image's part of each operand, and the working memory. The outputs are all zeros at first.
template <class Real>
struct image_frame {
  const detector_operands<Real>& all;
  std::size_t image;
  candidates<Real> room;
  std::span<Real> spare_reals;
  std::span<std::int64_t> spare_integers;

  std::span<const Real> input(std::size_t index) const noexcept { return part_of(all.real_inputs[index]); }
  std::span<Real> output(std::size_t index) const noexcept { return part_of(all.real_outputs[index]); }

  /// The `count` elements of an input that all the images may share.
  std::span<const Real> input(std::size_t index, std::size_t count) const noexcept {
    return all.real_inputs[index].size() == count ? all.real_inputs[index] : input(index);
  }

  std::span<const std::int64_t> integer_input(std::size_t index) const noexcept {
    return part_of(all.integer_inputs[index]);
  }
  std::span<std::int64_t> integer_output(std::size_t index) const noexcept {
    return part_of(all.integer_outputs[index]);
  }

 private:
  template <class T>
  std::span<T> part_of(std::span<T> whole) const noexcept {
    const std::size_t size = whole.size() / all.images;
    return whole.subspan(image * size, size);
  }
};

/// Takes `count` objects from the front of `bytes`.
template <class T>
std::span<T> take_front(std::span<std::byte>& bytes, std::size_t count) noexcept {
  const std::span<T> taken(reinterpret_cast<T*>(bytes.data()), count);
  bytes = bytes.subspan(taken.size_bytes());
  return taken;
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// `stage` is one of `requant::detectors`. `scratch` has `stage.room().bytes()`, and is aligned to 8 bytes.
template <class Stage, class Real>
[[nodiscard]] list_fault detect(const Stage& stage, const detector_operands<Real>& operands,
                                std::span<std::byte> scratch) noexcept {
  const detector_room<Real> room = stage.room();
  REQUANT_ASSERT(scratch.size() >= room.bytes());
  for (std::size_t index = 0; index < operands.most_outputs; ++index) {
    std::ranges::fill(operands.real_outputs[index], Real{});
    std::ranges::fill(operands.integer_outputs[index], 0);
  }
  const std::span candidates = detail::take_front<detail::candidate<Real>>(scratch, room.candidates);
  const std::span reals = detail::take_front<Real>(scratch, room.reals);
  const std::span integers = detail::take_front<std::int64_t>(scratch, room.integers);
  for (std::size_t image = 0; image < operands.images; ++image) {
    if (const list_fault fault = stage({operands, image, candidates, reals, integers})) return fault;
  }
  return {};
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/detection/lists.hpp ----
// Lists of detections, which are grouped by class and padded with zeros. A list is five tensors:
//
//   boxes[B, N, 4]   the corners (y1, x1, y2, x2), class after class
//   scores[B, N]
//   counts[B, C]     how many boxes each group has
//   groups[B, 1]     how many groups there are
//   labels[B, C]     the class of each group

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail {

struct list_part {
  enum : std::size_t { boxes, scores, counts, groups, labels, all };
};

/// Whether there are `groups` counts, and they fit a list of `boxes`.
constexpr list_fault check_counts(std::span<const std::int64_t> counts, std::int64_t groups,
                                  std::size_t boxes) noexcept {
  if (groups < 0 || groups > std::ssize(counts)) return bad_list{{groups, std::ssize(counts)}, bad_list::part::groups};
  const auto room = static_cast<std::int64_t>(boxes);
  std::int64_t left = room;
  for (const std::int64_t count : counts.first(static_cast<std::size_t>(groups))) {
    if (count < 0 || count > left) return bad_list{{count, room}, bad_list::part::count};
    left -= count;
  }
  return {};
}

/// The detections of one class.
template <class Real>
struct detection_group {
  std::span<const Real> boxes;
  std::span<const Real> scores;
};

/// One image of the list that starts at input `first`.
template <class Real>
class list_reader {
 public:
  /// The list is sound, as `check` tells.
  list_reader(const image_frame<Real>& image, std::size_t first) noexcept
      : all_{image.input(first + list_part::boxes), image.input(first + list_part::scores)},
        counts_(image.integer_input(first + list_part::counts)
                    .first(static_cast<std::size_t>(image.integer_input(first + list_part::groups).front()))),
        labels_(image.integer_input(first + list_part::labels)) {}

  static list_fault check(const image_frame<Real>& image, std::size_t first) noexcept {
    return check_counts(image.integer_input(first + list_part::counts),
                        image.integer_input(first + list_part::groups).front(),
                        image.input(first + list_part::scores).size());
  }

  std::size_t groups() const noexcept { return counts_.size(); }
  std::span<const std::int64_t> labels() const noexcept { return labels_.first(groups()); }

  /// Calls `visit(index, group)` for each group.
  template <class Visit>
  void for_each_group(const Visit& visit) const {
    std::size_t start = 0;
    for (std::size_t index = 0; index < groups(); ++index) {
      const auto count = static_cast<std::size_t>(counts_[index]);
      visit(index, detection_group<Real>{all_.boxes.subspan(4 * start, 4 * count), all_.scores.subspan(start, count)});
      start += count;
    }
  }

 private:
  detection_group<Real> all_;
  std::span<const std::int64_t> counts_;
  std::span<const std::int64_t> labels_;
};

/// Fills one image of the list that is an operator's outputs. What does not fit is dropped.
template <class Real>
class list_writer {
 public:
  explicit list_writer(const image_frame<Real>& image) noexcept : image_(image) {}

  /// A label other than the last one starts a group.
  void add(std::int64_t label, std::span<const Real> corners, Real score) noexcept {
    const std::span labels = image_.integer_output(list_part::labels);
    const bool starts_group = groups_ == 0 || labels[groups_ - 1] != label;
    if (boxes_ == image_.output(list_part::scores).size() || (starts_group && groups_ == labels.size())) return;
    if (starts_group) labels[groups_++] = label;
    std::ranges::copy(corners, box_at(image_.output(list_part::boxes), boxes_).begin());
    image_.output(list_part::scores)[boxes_++] = score;
    ++image_.integer_output(list_part::counts)[groups_ - 1];
    image_.integer_output(list_part::groups).front() = static_cast<std::int64_t>(groups_);
  }

 private:
  const image_frame<Real>& image_;
  std::size_t boxes_ = 0;
  std::size_t groups_ = 0;
};

}  // namespace requant::detail

// ---- requant/kernels/detection/decoders.hpp ----
// The stages that turn a network's offsets from anchors into boxes. docs/detection.md describes their operators.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {

namespace detail {

/// scores = sigmoid(objectness) * softmax(logits)
template <class Real>
void weigh_classes(Real objectness, std::span<const Real> logits, std::span<Real> scores) noexcept {
  const Real peak = std::ranges::max(logits);
  Real sum{};
  for (std::size_t i = 0; i < logits.size(); ++i) {
    scores[i] = exponential(logits[i] - peak);
    sum = sum + scores[i];
  }
  const Real confidence = logistic(objectness);
  std::ranges::transform(scores, scores.begin(), [&](Real share) { return quotient(confidence * share, sum); });
}

}  // namespace detail

namespace detectors {

/// DecodeBoxes
template <class Real>
struct decode_boxes {
  box_decoder<Real> decode;

  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const std::span deltas = image.input(0);
    const std::span anchors = image.input(1, deltas.size());
    for (std::size_t box = 0; box < deltas.size() / 4; ++box) {
      std::ranges::copy(decode.within_image(detail::box_at(anchors, box), detail::box_at(deltas, box)),
                        detail::box_at(image.output(0), box).begin());
    }
    return {};
  }
};

/// DecodeDetections
template <class Real>
struct decode_detections {
  std::size_t boxes = 0;
  std::size_t columns = 1;  ///< of the scores, whose last are the classes
  std::size_t classes = 1;
  std::size_t deltas_of_box = 0;  ///< 0 if the classes share them
  std::size_t most = 0;           ///< only this many of the best detections are listed
  Real threshold{};
  box_decoder<Real> decode;
  std::array<Real, 2> image_size{};
  bool has_centres = false;
  bool is_x_first = false;
  bool caps_size = false;
  bool clips = true;

  constexpr detector_room<Real> room() const noexcept { return {.candidates = boxes * classes}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const auto found = detail::scores_above(image.input(0), columns, classes, threshold, image.room);
    detail::list_writer<Real> list(image);
    for (const auto& [label, box, score] : detail::best_of(found, most)) {
      const std::size_t deltas = deltas_of_box == 0 ? box : (box + 1) * deltas_of_box - classes + label;
      list.add(static_cast<std::int64_t>(label),
               corners(detail::box_at(image.input(2, 4 * boxes), box), detail::box_at(image.input(1), deltas)), score);
    }
    return {};
  }

 private:
  /// (y1, x1, y2, x2)
  std::array<Real, 4> corners(std::span<const Real> anchor, std::span<const Real> deltas) const noexcept {
    detail::centred_box<Real> box = decode(detail::centred_box<Real>::from(anchor, has_centres), deltas);
    if (is_x_first) box = {{box.centre[1], box.centre[0]}, {box.size[1], box.size[0]}};
    for (std::size_t axis = 0; caps_size && axis < 2; ++axis) {
      box.size[axis] = std::clamp<Real>(box.size[axis], 0, image_size[axis]);
    }
    return detail::corners_of(clips ? detail::clipped(box.bounds(), image_size) : box.bounds());
  }
};

/// MultiboxTransformLoc
template <class Real>
struct multibox_transform {
  static constexpr std::int64_t row_size = 6;

  std::size_t columns = 2;
  std::size_t boxes = 0;
  Real threshold{};
  box_decoder<Real> decode;

  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const std::span scores = image.input(0);
    std::ranges::fill(image.output(0), Real(-1));
    auto row = image.output(0).begin();
    for (std::size_t box = 0; box < boxes; ++box) {
      std::size_t best = 1;
      for (std::size_t column = 2; column < columns; ++column) {
        if (scores[column * boxes + box] > scores[best * boxes + box]) best = column;
      }
      if (scores[best * boxes + box] <= threshold) continue;
      const std::array corners =
          decode.within_image(detail::box_at(image.input(2, 4 * boxes), box), detail::box_at(image.input(1), box));
      *row++ = static_cast<Real>(best - 1);
      *row++ = scores[best * boxes + box];
      row = std::ranges::copy(corners, row).out;
      ++image.integer_output(1).front();
    }
    return {};
  }
};

/// GenerateProposals
template <class Real>
struct generate_proposals {
  std::size_t anchors = 0;
  std::size_t most = 0;              ///< how many are decoded
  std::array<Real, 2> last_pixel{};  ///< x and y
  Real too_small{};
  Real any_score{};  ///< below them all
  box_decoder<Real> decode;
  suppressor<Real> suppress;

  constexpr detector_room<Real> room() const noexcept { return {anchors, 4 * std::min(anchors, most)}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const auto best = detail::best_of(detail::scores_above(image.input(0), 1, 1, any_score, image.room), most);
    const std::span edges = image.spare_reals;  // the far ones lie past the last pixel
    std::size_t large = 0;
    for (const detail::candidate<Real> next : best) {
      const auto anchor = detail::centred_box<Real>::from(detail::box_at(image.input(2, 4 * anchors), next.box), true);
      auto box = detail::clipped(decode(anchor, detail::box_at(image.input(1), next.box)).bounds(), last_pixel);
      box.high = {box.high[0] + 1, box.high[1] + 1};
      if (std::min(box.high[0] - box.low[0], box.high[1] - box.low[1]) <= too_small) continue;
      std::ranges::copy(detail::corners_of(box), detail::box_at(edges, large).begin());
      best[large] = {0, large, next.score};
      ++large;
    }

    const auto kept = suppress(best.first(large), edges, image.output(1).size());
    for (std::size_t i = 0; i < kept.size(); ++i) {
      const std::span box = detail::box_at(edges, kept[i].box);
      std::ranges::copy(std::array{box[0], box[1], box[2] - 1, box[3] - 1}, &image.output(0)[4 * i]);
      image.output(1)[i] = kept[i].score;
    }
    image.integer_output(2).front() = std::ssize(kept);
    return {};
  }
};

/// YoloRegion
template <class Real, class Anchors = std::span<const Real>>
struct yolo_region {
  static constexpr std::size_t objectness = 4;
  static constexpr std::size_t first_class = 5;

  std::array<std::int64_t, 2> cells{};  ///< rows and columns, each cell with the same anchors
  Anchors anchors;                      ///< a width and a height for each, in cells
  std::size_t classes = 1;
  std::size_t most = 0;
  Real offset{};  ///< of a centre, in cells
  Real threshold{};

  constexpr detector_room<Real> room() const noexcept { return {boxes() * classes, boxes() * classes}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const std::size_t width = first_class + classes;
    const std::span scores = image.spare_reals;
    for (std::size_t box = 0; box < boxes(); ++box) {
      const std::span row = image.input(0).subspan(box * width, width);
      detail::weigh_classes(row[objectness], row.subspan(first_class), scores.subspan(box * classes, classes));
    }
    const auto found = detail::scores_above<Real>(scores, classes, classes, threshold, image.room);
    detail::list_writer<Real> list(image);
    for (const auto& [label, box, score] : detail::best_of(found, most)) {
      list.add(static_cast<std::int64_t>(label), corners(box, image.input(0).subspan(box * width)), score);
    }
    return {};
  }

 private:
  constexpr std::size_t boxes() const noexcept {
    return static_cast<std::size_t>(cells[0] * cells[1]) * anchors.size() / 2;
  }

  /// Of box number `index`, from its (x, y, w, h), as shares of the image.
  std::array<Real, 4> corners(std::size_t index, std::span<const Real> numbers) const noexcept {
    const std::size_t anchor = index % (anchors.size() / 2);
    const auto cell = static_cast<std::int64_t>(index / (anchors.size() / 2));
    const std::array place{cell / cells[1], cell % cells[1]};
    detail::centred_box<Real> box{};
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const Real centre = static_cast<Real>(place[axis]) + offset + detail::logistic(numbers[1 - axis]);
      box.centre[axis] = detail::divided_by(centre, cells[axis]);
      box.size[axis] =
          detail::divided_by(detail::exponential(numbers[3 - axis]) * anchors[2 * anchor + 1 - axis], cells[axis]);
    }
    return detail::corners_of(detail::clipped(box.bounds(), {1, 1}));
  }
};

}  // namespace detectors
}  // namespace requant

// ---- requant/kernels/detection/filters.hpp ----
// The stages that choose among detections, or join them, and leave the boxes as they are. docs/detection.md describes
// their operators.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace requant::detectors {

/// FilterDetections
template <class Real>
struct filter {
  Real threshold{};
  std::array<Real, 2> least_size{};  ///< height and width

  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    if (const list_fault fault = detail::list_reader<Real>::check(image, 0)) return fault;
    const detail::list_reader<Real> given(image, 0);
    detail::list_writer<Real> kept(image);
    given.for_each_group([&](std::size_t index, const detail::detection_group<Real>& group) {
      for (std::size_t i = 0; i < group.scores.size(); ++i) {
        const std::span box = detail::box_at(group.boxes, i);
        const bool is_large = box[2] - box[0] >= least_size[0] && box[3] - box[1] >= least_size[1];
        if (is_large && group.scores[i] > threshold) kept.add(given.labels()[index], box, group.scores[i]);
      }
    });
    return {};
  }
};

/// MergeDetections
template <class Real>
struct merge {
  std::size_t labels = 0;  ///< how many the two lists have room for together

  constexpr detector_room<Real> room() const noexcept { return {.integers = labels}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    if (const list_fault fault = detail::list_reader<Real>::check(image, 0)) return fault;
    if (const list_fault fault = detail::list_reader<Real>::check(image, detail::list_part::all)) return fault;
    const std::array<detail::list_reader<Real>, 2> lists{{{image, 0}, {image, detail::list_part::all}}};
    const auto begin = image.spare_integers.begin();
    const auto end = std::ranges::copy(lists[1].labels(), std::ranges::copy(lists[0].labels(), begin).out).out;
    std::sort(begin, end);

    detail::list_writer<Real> merged(image);
    for (const std::int64_t label : std::span(begin, std::unique(begin, end))) {
      for (const detail::list_reader<Real>& list : lists) {
        list.for_each_group([&](std::size_t index, const detail::detection_group<Real>& group) {
          for (std::size_t i = 0; list.labels()[index] == label && i < group.scores.size(); ++i) {
            merged.add(label, detail::box_at(group.boxes, i), group.scores[i]);
          }
        });
      }
    }
    return {};
  }
};

/// SuppressDetections
template <class Real>
struct suppress_groups {
  static constexpr std::size_t indices = detail::list_part::labels;  ///< the output

  std::size_t boxes = 0;
  std::size_t most = 0;  ///< in each group
  suppressor<Real> suppress;

  constexpr detector_room<Real> room() const noexcept { return {.candidates = boxes}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    if (const list_fault fault = detail::list_reader<Real>::check(image, 0)) return fault;
    const detail::list_reader<Real> given(image, 0);
    const std::span scores = image.output(detail::list_part::scores);
    const std::span counts = image.integer_output(detail::list_part::counts);
    const auto groups = static_cast<std::int64_t>(given.groups());
    if (groups > std::ssize(counts)) return bad_list{{groups, std::ssize(counts)}, bad_list::part::groups_of_output};
    image.integer_output(detail::list_part::groups).front() = groups;

    std::size_t written = 0;
    given.for_each_group([&](std::size_t index, const detail::detection_group<Real>& group) {
      const auto found = detail::scores_above(group.scores, 1, 1, suppress.score_to_beat, image.room);
      for (const auto& kept : suppress(found, group.boxes, std::min(most, scores.size() - written))) {
        std::ranges::copy(detail::box_at(group.boxes, kept.box), &image.output(detail::list_part::boxes)[4 * written]);
        scores[written] = kept.score;
        image.integer_output(indices)[written++] = static_cast<std::int64_t>(kept.box);
        ++counts[index];
      }
    });
    return {};
  }
};

/// GatherDetections
template <class Real>
struct gather_boxes {
  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const std::span boxes = image.input(0);
    const std::span indices = image.integer_input(1);
    const std::span kept = image.integer_input(2);
    const std::span counts = image.integer_input(3);
    const std::int64_t groups = image.integer_input(4).empty() ? std::ssize(kept) : image.integer_input(4).front();
    if (const list_fault fault = detail::check_counts(kept, groups, indices.size())) return fault;
    if (const list_fault fault = detail::check_counts(counts, groups, boxes.size() / 4)) return fault;

    std::size_t written = 0;
    std::int64_t start = 0;
    for (std::size_t group = 0; std::cmp_less(group, groups); start += counts[group++]) {
      const std::int64_t left = std::ssize(boxes) / 4 - start;
      for (std::int64_t i = 0; i < kept[group] && 4 * written < image.output(0).size(); ++i, ++written) {
        const std::int64_t index = indices[written];
        if (index < 0 || index >= left) return bad_list{{index, left}, bad_list::part::index};
        std::ranges::copy(detail::box_at(boxes, static_cast<std::size_t>(start + index)),
                          &image.output(0)[4 * written]);
      }
    }
    return {};
  }
};

/// GetValidCount
template <class Real>
struct valid_rows {
  std::size_t width = 1;
  std::size_t score_column = 0;
  std::size_t id_column = 0;
  bool has_ids = false;
  Real threshold{};

  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    std::ranges::fill(image.output(0), Real(-1));
    std::ranges::fill(image.integer_output(1), -1);
    std::size_t kept = 0;
    for (std::size_t index = 0; index < image.input(0).size() / width; ++index) {
      const std::span row = image.input(0).subspan(index * width, width);
      if (row[score_column] <= threshold || (has_ids && row[id_column] < 0)) continue;
      std::ranges::copy(row, &image.output(0)[kept * width]);
      image.integer_output(1)[kept++] = static_cast<std::int64_t>(index);
    }
    image.integer_output(2).front() = static_cast<std::int64_t>(kept);
    return {};
  }
};

}  // namespace requant::detectors

// ---- requant/kernels/detection/keypoints.hpp ----
// Finding the peaks of heatmaps between their pixels.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>

namespace requant {

namespace detail {

/// Three rows of three whole numbers.
using neighbourhood = std::array<std::array<std::int64_t, 3>, 3>;

template <class Real>
struct refined_peak {
  std::array<Real, 2> offset{};  ///< x and y
  Real height;
};

/// The top of the quadratic that has the differences of `g` at its middle, at most 1.5 pixels away along an axis. A
/// quadratic with no single top leaves the peak where it is.
template <class Real>
refined_peak<Real> fit_peak(const neighbourhood& g) noexcept {
  // Four times the gradient and the Hessian, which makes them whole.
  const std::int64_t x = 2 * (g[1][2] - g[1][0]);
  const std::int64_t y = 2 * (g[2][1] - g[0][1]);
  const std::int64_t xx = 4 * (g[1][0] - 2 * g[1][1] + g[1][2]);
  const std::int64_t yy = 4 * (g[0][1] - 2 * g[1][1] + g[2][1]);
  const std::int64_t xy = g[2][2] - g[2][0] - g[0][2] + g[0][0];
  const std::int64_t determinant = xx * yy - xy * xy;
  if (std::abs(determinant) <= xx * yy / 100000) return {.height = static_cast<Real>(g[1][1])};

  const std::int64_t sign = determinant < 0 ? -1 : 1;
  const std::int64_t along_x = sign * (xy * y - yy * x);
  const std::int64_t along_y = sign * (xy * x - xx * y);
  const std::int64_t divisor = std::max({3 * std::abs(determinant), 2 * std::abs(along_x), 2 * std::abs(along_y)});
  const Real dx = ratio_of<Real>(3 * along_x, divisor);
  const Real dy = ratio_of<Real>(3 * along_y, divisor);
  const auto times = [](std::int64_t whole, Real small) { return static_cast<Real>(whole) * small; };
  const Real rise = times(x, dx) + times(y, dy) + times(xy, dx * dy) + (times(xx, dx * dx) + times(yy, dy * dy)) / 2;
  return {{dx, dy}, static_cast<Real>(g[1][1]) + rise / 4};
}

/// One channel of [H, W, K], with the fractions cut off.
template <class Real>
struct whole_heatmap {
  std::span<const Real> values;         ///< from the channel's first
  std::array<std::int64_t, 4> extents;  ///< [n, H, W, K]
  Real slack;                           ///< how far short of a whole number its code may fall

  /// The border is a mirror.
  std::int64_t at(std::int64_t row, std::int64_t column) const noexcept {
    const auto mirrored = [](std::int64_t i, std::int64_t extent) { return i < extent ? std::abs(i) : extent - 2; };
    const Real x = values[static_cast<std::size_t>(
        (mirrored(row, extents[1]) * extents[2] + mirrored(column, extents[2])) * extents[3])];
    return x < 0 ? -floor_of(slack - x) : floor_of(slack + x);
  }

  /// The column and the row of the first highest pixel.
  std::array<std::int64_t, 2> peak() const noexcept {
    std::array<std::int64_t, 2> best{};
    for (std::int64_t row = 0; row < extents[1]; ++row) {
      for (std::int64_t column = 0; column < extents[2]; ++column) {
        if (at(row, column) > at(best[1], best[0])) best = {column, row};
      }
    }
    return best;
  }

  neighbourhood around(std::int64_t row, std::int64_t column) const noexcept {
    const auto three_of = [&](std::int64_t y) {
      return std::array{at(y, column - 1), at(y, column), at(y, column + 1)};
    };
    return {three_of(row - 1), three_of(row), three_of(row + 1)};
  }
};

}  // namespace detail

namespace detectors {

/// HeatmapMaxKeypoint
template <class Real>
struct keypoints {
  std::array<std::int64_t, 4> extents{};  ///< of the heatmaps
  Real slack{};                           ///< how far short of a whole number its code may fall

  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const std::span box = image.input(1);
    for (std::size_t keypoint = 0; keypoint < image.output(0).size(); ++keypoint) {
      const detail::whole_heatmap<Real> map{image.input(0).subspan(keypoint), extents, slack};
      const std::array pixel = map.peak();
      const detail::refined_peak<Real> peak = detail::fit_peak<Real>(map.around(pixel[1], pixel[0]));
      image.output(0)[keypoint] = peak.height;
      for (std::size_t axis = 0; axis < 2; ++axis) {
        const Real place = static_cast<Real>(pixel[axis]) + peak.offset[axis] + Real(1) / 2;
        const Real side = std::max<Real>(box[2 + axis] - box[axis], 1);
        image.output(1)[2 * keypoint + axis] = box[axis] + detail::divided_by(place, extents[2 - axis]) * side;
      }
    }
    return {};
  }
};

}  // namespace detectors
}  // namespace requant

// ---- requant/kernels/lines.hpp ----
// The lines of a tensor along one axis.

#include <cstddef>
#include <span>

namespace requant {

/// A tensor seen as [outer, extent, inner] around one axis.
struct line_shape {
  std::size_t outer = 1;
  std::size_t extent = 1;
  std::size_t inner = 1;

  constexpr std::size_t lines() const noexcept { return outer * inner; }
  constexpr std::size_t size() const noexcept { return lines() * extent; }
  constexpr line_shape with_extent(std::size_t length) const noexcept { return {outer, length, inner}; }
};

namespace detail {

/// Line `index` of a tensor.
template <class T>
class line {
 public:
  constexpr line(std::span<T> all, const line_shape& around, std::size_t index) noexcept
      : first_(all.data() + index / around.inner * around.extent * around.inner + index % around.inner),
        stride_(around.inner) {}

  constexpr T& operator[](std::size_t position) const noexcept { return first_[position * stride_]; }

 private:
  T* first_;
  std::size_t stride_;
};

}  // namespace detail
}  // namespace requant

// ---- requant/kernels/digits.hpp ----
// Packing small numbers into the bits of words, and back.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {

/// Each group of `digits` digits is one number in base `radix`, of `width` bits. The lowest digits and bits come first.
struct digit_layout {
  std::int64_t radix = 2;
  std::size_t digits = 1;
  std::size_t width = 1;
  std::size_t word_bits = 8;

  constexpr std::size_t words_for(std::size_t count) const noexcept {
    return detail::ceil_div(detail::ceil_div(count, digits) * width, word_bits);
  }
};

namespace kernels::inline REQUANT_TARGET {

/// Packs each line of x, whose shape is `around`.
REQUANT_LAZY [[nodiscard]] kernel_fault pack_digits(const digit_layout& layout, const line_shape& around,
                                                    std::span<const std::int64_t> x,
                                                    std::span<std::int64_t> y) noexcept {
  std::ranges::fill(y, 0);
  for (std::size_t index = 0; index < around.lines(); ++index) {
    const detail::line digits(x, around, index);
    const detail::line words(y, around.with_extent(layout.words_for(around.extent)), index);
    for (std::size_t first = 0, bit = 0; first < around.extent; first += layout.digits) {
      std::int64_t group = 0;
      for (std::size_t i = std::min(first + layout.digits, around.extent); i-- > first;) {
        if (digits[i] >= layout.radix) return bad_number{digits[i], layout.radix};
        group = group * layout.radix + digits[i];
      }
      for (std::size_t i = 0; i < layout.width; ++i, ++bit) {
        words[bit / layout.word_bits] |= (group >> i & 1) << bit % layout.word_bits;
      }
    }
  }
  return {};
}

/// Unpacks into each line of y, whose shape is `around`.
REQUANT_LAZY void unpack_digits(const digit_layout& layout, const line_shape& around, std::span<const std::int64_t> x,
                                std::span<std::int64_t> y) noexcept {
  for (std::size_t index = 0; index < around.lines(); ++index) {
    const detail::line words(x, around.with_extent(layout.words_for(around.extent)), index);
    const detail::line digits(y, around, index);
    for (std::size_t first = 0, bit = 0; first < around.extent; first += layout.digits) {
      std::int64_t group = 0;
      for (std::size_t i = 0; i < layout.width; ++i, ++bit) {
        group |= (words[bit / layout.word_bits] >> bit % layout.word_bits & 1) << i;
      }
      for (std::size_t i = first; i < std::min(first + layout.digits, around.extent); ++i, group /= layout.radix) {
        digits[i] = group % layout.radix;
      }
    }
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/code_blocks.hpp ----
// Rows of codes as padded blocks of int32, so that a long formula is compiled once, and needs no scalar tail.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::inline REQUANT_TARGET {

/// Working values on the stack. The length is a multiple of every vector's, and holds the rows of most models whole.
struct alignas(64) value_block : std::array<std::int32_t, 1024> {
  static constexpr std::size_t length = 1024;
};

template <class Arch>
struct block_reader {
  dtype type;
  std::int32_t zero_point = 0;

  /// block[i] = codes[first + i] - zero_point for i < count, and `padding` in the rest of the last vector.
  void operator()(const void* codes, std::size_t first, std::size_t count, std::span<std::int32_t> block,
                  std::int32_t padding = 0) const noexcept {
    using lanes = fixed_lanes<Arch>;
    if (count % lanes::count != 0) lanes::store(&block[count - count % lanes::count], fixed_batch<Arch>(padding));
    widen_block<Arch>(code_source{type, static_cast<const std::byte*>(codes)} + first, zero_point,
                      {block.data(), count});
  }
};

template <class Arch>
struct block_writer {
  dtype type;
  output_codes output;

  /// codes[first + i] = clamp(block[i] + zero_point) for i < count. No value is beyond +-2^30.
  void operator()(std::span<const std::int32_t> block, std::size_t count, void* codes,
                  std::size_t first) const noexcept {
    encode_block<Arch>({block.data(), count}, output, code_target{type, static_cast<std::byte*>(codes)} + first);
  }
};

/// Calls `action(first, count)` for each run of at most `limit` in [0, length).
template <class Action>
REQUANT_ALWAYS_INLINE void for_each_block(std::size_t length, const Action& action,
                                          std::size_t limit = value_block::length) noexcept {
  for (std::size_t first = 0; first < length; first += limit) {
    action(first, std::min(limit, length - first));
  }
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/divide.hpp ----
// Division, reciprocal and square root of codes, all from one inverse square root of a normalised mantissa.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// A whole number below 2^16 as mantissa * 2^(16 - shift), with a mantissa in [1/4, 1) in Q30 and an even shift.
/// Zero has a mantissa of zero.
template <class Arch>
struct normalised_lanes {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;

  type mantissa;
  type shift = type(0);

  REQUANT_ALWAYS_INLINE explicit normalised_lanes(type value) noexcept : mantissa(value << 14) {
    for (const int bits : {8, 4, 2}) {
      const type has_room = (mantissa - (1 << (30 - bits))) >> 31;
      mantissa = (mantissa & ~has_room) | ((mantissa << bits) & has_room);
      shift += type(bits) & has_room;
    }
  }

  /// 1 / sqrt(mantissa) in Q29; for zero, that of 1/4.
  REQUANT_ALWAYS_INLINE type inverse_of_root() const noexcept {
    return inverse_root<Arch>(lanes::max(mantissa, type(1 << 28)));
  }
};

/// A multiplier that is not negative, with its mantissa shifted up to 31 bits.
constexpr multiplier at_full_width(multiplier scale) noexcept {
  const int spare_bits = 31 - bit_length(scale.mantissa);
  return {scale.mantissa << spare_bits, scale.shift + spare_bits};
}

/// value / 2^shift, rounded. A value has over 20 bits, so that a shift which is too small to honour saturates any code.
template <class Arch>
REQUANT_ALWAYS_INLINE fixed_batch<Arch> rounded_lanes(fixed_batch<Arch> value, fixed_batch<Arch> shift) noexcept {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;
  return (lanes::shift_right(value, lanes::min(lanes::max(shift - 1, type(0)), type(31))) + 1) >> 1;
}

/// a[i] = a[i] / b[i] * scale
template <class Arch>
void divide_block(value_block& a, const value_block& b, std::size_t count, multiplier scale) noexcept {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;
  const auto with_sign = [](type value, type is_negative) { return (value ^ is_negative) - is_negative; };
  scale = at_full_width(scale);
  for (std::size_t i = 0; i < count; i += lanes::count) {
    const type top = lanes::load(&a[i]);
    const type bottom = lanes::load(&b[i]);
    const normalised_lanes<Arch> dividend(with_sign(top, top >> 31));
    const normalised_lanes<Arch> divisor(with_sign(bottom, bottom >> 31));
    const type root = divisor.inverse_of_root();
    const type quotient = lanes::high_product(dividend.mantissa, lanes::high_product(root, root) << 2);  // Q26
    const type is_finite = (type(0) - divisor.mantissa) >> 31;
    const type shift = (dividend.shift - divisor.shift + (scale.shift + 26 - 32)) & is_finite;
    const type magnitude = rounded_lanes<Arch>(lanes::high_product(quotient, type(scale.mantissa)), shift);
    lanes::store(&a[i], with_sign(magnitude, (top ^ bottom) >> 31));
  }
}

/// x[i] = sqrt(max(x[i], 0)) * scale
template <class Arch>
void square_root_block(value_block& x, std::size_t count, multiplier scale) noexcept {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;
  scale = at_full_width(scale);
  for (std::size_t i = 0; i < count; i += lanes::count) {
    const normalised_lanes<Arch> square(lanes::max(lanes::load(&x[i]), type(0)));
    const type root = lanes::high_product(square.mantissa, square.inverse_of_root());  // Q27
    const type shift = (square.shift >> 1) + (scale.shift + 27 - 32 - 8);
    lanes::store(&x[i], rounded_lanes<Arch>(lanes::high_product(root, type(scale.mantissa)), shift));
  }
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

// In all three, zero points lie within their types, `scale` is positive, and y may be an input of its element size.

/// y = clamp((a - a_zero) / (b - b_zero) * scale + output_zero), where `scale` is a's scale over b's and the output's.
/// Division by zero saturates, but 0 / 0 is zero.
template <quantized_type A, quantized_type B, quantized_type Out, architecture Arch = best_arch>
void divide(std::span<const storage_t<A>> a, std::int32_t a_zero, std::span<const storage_t<B>> b, std::int32_t b_zero,
            multiplier scale, std::int32_t output_zero, std::span<storage_t<Out>> y,
            code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size() && scale.mantissa >= 0);
  detail::value_block dividends;
  detail::value_block divisors;
  detail::for_each_block(y.size(), [&](std::size_t first, std::size_t count) {
    detail::block_reader<Arch>{dtype_of<storage_t<A>>, a_zero}(a.data(), first, count, dividends);
    detail::block_reader<Arch>{dtype_of<storage_t<B>>, b_zero}(b.data(), first, count, divisors);
    detail::divide_block<Arch>(dividends, divisors, count, scale);
    detail::block_writer<Arch>{dtype_of<storage_t<Out>>, {output_zero, codes}}(dividends, count, y.data(), first);
  });
}

/// y = clamp(scale / (x - input_zero) + output_zero), where `scale` is one over the input's scale and the output's.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
void reciprocal(std::span<const storage_t<In>> x, std::int32_t input_zero, multiplier scale, std::int32_t output_zero,
                std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && scale.mantissa >= 0);
  detail::value_block dividends;
  detail::value_block divisors;
  detail::for_each_block(y.size(), [&](std::size_t first, std::size_t count) {
    dividends.fill(1);
    detail::block_reader<Arch>{dtype_of<storage_t<In>>, input_zero}(x.data(), first, count, divisors);
    detail::divide_block<Arch>(dividends, divisors, count, scale);
    detail::block_writer<Arch>{dtype_of<storage_t<Out>>, {output_zero, codes}}(dividends, count, y.data(), first);
  });
}

/// y = clamp(sqrt(x - input_zero) * scale + output_zero), where `scale` is the root of the input's scale over the
/// output's scale. Negative numbers give zero.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
void square_root(std::span<const storage_t<In>> x, std::int32_t input_zero, multiplier scale, std::int32_t output_zero,
                 std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && scale.mantissa >= 0);
  detail::value_block block;
  detail::for_each_block(y.size(), [&](std::size_t first, std::size_t count) {
    detail::block_reader<Arch>{dtype_of<storage_t<In>>, input_zero}(x.data(), first, count, block);
    detail::square_root_block<Arch>(block, count, scale);
    detail::block_writer<Arch>{dtype_of<storage_t<Out>>, {output_zero, codes}}(block, count, y.data(), first);
  });
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/quant/mean_recipes.hpp ----
// How each arithmetic turns a sum of codes into their mean.

#include <algorithm>
#include <cstdint>

namespace requant::detail {

/// Targets treat a sliding window and a whole axis differently.
enum class mean_extent : std::uint8_t { window, whole };

/// Whether the target's operator has no output scale of its own.
constexpr bool mean_keeps_scale(arithmetic_kind kind, mean_extent extent) noexcept {
  switch (kind) {
    case arithmetic_kind::exact:
    case arithmetic_kind::onnx:
    case arithmetic_kind::akida: return false;
    case arithmetic_kind::tflite:
    case arithmetic_kind::ethos_u:
    case arithmetic_kind::ethos_u_natural:
    case arithmetic_kind::ethos_u_truncate: return extent == mean_extent::window;
    default: return true;
  }
}

/// mean = rescale(sum of (code - input_zero), for_count(n), rounds) + output_zero. The count varies along a padded
/// border, so `for_count` runs with the kernel; it is integer code, but for ONNX Runtime's.
class mean_recipe {
 public:
  constexpr mean_recipe(arithmetic_kind kind, mean_extent extent, const affine& x, const affine& y) noexcept
      : input_zero(x.zero_point), output_zero(y.zero_point), input_scale_(x.scale), output_scale_(y.scale) {
    const double ratio = static_cast<double>(x.scale) / y.scale;
    const bool follows_tflite =
        mean_keeps_scale(kind, mean_extent::window) && !mean_keeps_scale(kind, mean_extent::whole);
    ratio_ = multiplier::nearest(ratio);
    if (kind == arithmetic_kind::onnx) {
      method_ = method::in_float;
      rounds = rounding::float32;
    } else if (mean_keeps_scale(kind, extent) && x == y) {
      method_ = kind == arithmetic_kind::compass ? method::short_reciprocal : method::reciprocal;
      if (kind == arithmetic_kind::compass) rounds = rounding::ties_even;
      if (follows_tflite) input_zero = output_zero = 0;  // it divides raw codes, so ties depend on their sign
    } else if (follows_tflite) {
      method_ = method::floored_ratio;
      ratio_ = rules_of(kind).from_ratio(ratio);
      rounds = rules_of(kind).rounds;
    }
  }

  /// `count` is from 1 to 2^32.
  constexpr multiplier for_count(std::int64_t count) const noexcept {
    const int floor_log = magnitude_bits(count) - 1;
    switch (method_) {
      case method::raised_ratio:
        return with(ceil_div(std::int64_t{ratio_.mantissa} << floor_log, count), ratio_.shift + floor_log);
      case method::floored_ratio: {
        const int shift = std::clamp<std::int32_t>(62 - ratio_.shift, 0, floor_log);
        return with((std::int64_t{ratio_.mantissa} << shift) / count, ratio_.shift + shift);
      }
      case method::reciprocal: {
        const int ceiling_log = magnitude_bits(count - 1);
        return with((std::int64_t{0x4000'0001} << ceiling_log) / count, 30 + ceiling_log);
      }
      case method::short_reciprocal: {
        const int shift = std::min(magnitude_bits(255 * count) - 1, 31);
        return with(divide_rounded(std::int64_t{1} << shift, count), shift);
      }
      case method::in_float: break;
    }
    return float_multiplier(input_scale_ / (output_scale_ * static_cast<float>(count)));
  }

  std::int32_t input_zero;
  std::int32_t output_zero;
  rounding rounds = rounding::ties_up;

 private:
  enum class method : std::uint8_t {
    raised_ratio,      ///< the ratio of the scales over the count, rounded up
    floored_ratio,     ///< the same rounded down: TensorFlow Lite's MEAN
    reciprocal,        ///< just over 1 / count, which sends ties away from zero: TOSA's and TensorFlow Lite's pooling
    short_reciprocal,  ///< 1 / count in 8 bits: Compass's pooling
    in_float,          ///< ONNX Runtime's global pooling
  };

  static constexpr multiplier with(std::int64_t mantissa, int shift) noexcept {
    return {static_cast<std::int32_t>(mantissa), shift};
  }

  method method_ = method::raised_ratio;
  multiplier ratio_;
  float input_scale_;
  float output_scale_;
};

}  // namespace requant::detail

// ---- requant/kernels/pooling_shape.hpp ----
// What the pooling kernels are told, and the walks over the taps of a window.

#include <cstddef>
#include <cstdint>

namespace requant {

/// x[batch, input pixels, channels] -> y[batch, output pixels, channels]
struct pooling_shape {
  std::size_t batch = 1;
  window space{};
  std::size_t channels = 1;

  /// One window over all `pixels`.
  static constexpr pooling_shape global(std::size_t batch, std::size_t pixels, std::size_t channels) noexcept {
    return {batch, {.height = {.input = pixels, .kernel = pixels}}, channels};
  }

  constexpr std::size_t input_size() const noexcept { return batch * space.input_pixels() * channels; }
  constexpr std::size_t output_size() const noexcept { return batch * space.output_pixels() * channels; }
  constexpr std::size_t output_rows() const noexcept { return batch * space.depth.output * space.height.output; }
  constexpr std::size_t output_row_size() const noexcept { return space.width.output * channels; }

  /// How many elements of working memory a kernel needs: an input row and an output row, each with room for a vector
  /// to run past its end.
  constexpr std::size_t scratch_size() const noexcept { return output_row_offset() + output_row_size() + 64; }
  constexpr std::size_t output_row_offset() const noexcept { return space.width.input * channels + 64; }
};

namespace detail {

/// The taps [first, end) of one output that lie inside the input.
struct tap_range {
  std::size_t first;
  std::size_t end;

  static constexpr tap_range of(const window_axis& axis, std::size_t index) noexcept {
    const bool is_inside = axis.source(index, 0) < axis.input && axis.source(index, axis.kernel - 1) < axis.input;
    return is_inside ? tap_range{0, axis.kernel} : tap_range{axis.first_tap(index), axis.end_tap(index)};
  }

  constexpr std::size_t size() const noexcept { return end - first; }
};

/// Which output row a flat index stands for.
struct row_position {
  std::size_t image;
  std::size_t depth;
  std::size_t height;

  static constexpr row_position of(const window& space, std::size_t row) noexcept {
    const std::size_t plane = row / space.height.output;
    return {plane / space.depth.output, plane % space.depth.output, row % space.height.output};
  }
};

/// Calls `action(tap, input pixel)` for each tap of an output pixel that lies inside the input, in order. Pixels are
/// counted through the whole batch.
template <class Action>
void for_each_tap(const window& space, std::size_t pixel, const Action& action) {
  const auto at = row_position::of(space, pixel / space.width.output);
  const std::size_t column = pixel % space.width.output;
  const auto planes = tap_range::of(space.depth, at.depth);
  const auto lines = tap_range::of(space.height, at.height);
  const auto columns = tap_range::of(space.width, column);
  for (std::size_t z = planes.first; z < planes.end; ++z) {
    const std::size_t plane = at.image * space.depth.input + space.depth.source(at.depth, z);
    for (std::size_t y = lines.first; y < lines.end; ++y) {
      const std::size_t row = plane * space.height.input + space.height.source(at.height, y);
      for (std::size_t x = columns.first; x < columns.end; ++x) {
        action((z * space.height.kernel + y) * space.width.kernel + x,
               row * space.width.input + space.width.source(column, x));
      }
    }
  }
}

/// Calls `action(input row)` for each input row under an output row, in order.
template <class Action>
constexpr void for_each_input_row(const window& space, const row_position& at, const Action& action) {
  const auto planes = tap_range::of(space.depth, at.depth);
  const auto lines = tap_range::of(space.height, at.height);
  for (std::size_t plane = planes.first; plane < planes.end; ++plane) {
    const std::size_t input_plane = at.image * space.depth.input + space.depth.source(at.depth, plane);
    for (std::size_t line = lines.first; line < lines.end; ++line) {
      action(input_plane * space.height.input + space.height.source(at.height, line));
    }
  }
}

/// What a window's sum is divided by. `counted` is the pooling window, over the padded input if padding counts.
struct mean_parameters {
  window counted;
  mean_recipe recipe;
  std::int32_t zero_point;  ///< of the input: the code that padding holds
  code_range codes;
};

/// Whether the sum of a window of codes, less their zero points, always fits 32 bits.
constexpr bool sums_fit_int32(const pooling_shape& pool, std::size_t code_bytes) noexcept {
  return pool.space.taps() <= std::size_t{1} << (31 - 8 * code_bytes);
}

}  // namespace detail

}  // namespace requant

// ---- requant/kernels/exact_products.hpp ----
// Products whose sums are not rescaled: those of codes, of plain integers and of wide numbers. They go one sum at a
// time.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <type_traits>

namespace requant {
namespace detail {

/// The sum of (x - x_zero) * (w - w_zero), for zero points within their types. Weights of a byte are summed in 32 bits,
/// a run at a time.
template <class In, class Weight>
std::int64_t centred_dot(const In* x, std::int32_t x_zero, const Weight* w, std::int32_t w_zero,
                         std::size_t count) noexcept {
  using partial = std::conditional_t<sizeof(Weight) == 1, std::int32_t, std::int64_t>;
  constexpr std::size_t run = 128;
  std::int64_t sum = 0;
  for (std::size_t first = 0; first < count; first += run) {
    partial part = 0;
    for (std::size_t i = first, end = std::min(first + run, count); i < end; ++i) {
      part += partial{x[i] - x_zero} * (w[i] - w_zero);
    }
    sum += part;
  }
  return sum;
}

/// Calls `action(first input, first weight)` for each tap of element `output`. Each stands for `group_inputs()` terms.
template <class Action>
void for_each_run_of_terms(const convolution_shape& shape, std::size_t output, const Action& action) noexcept {
  const std::size_t channel = output % shape.output_channels;
  const std::size_t group_start = channel / shape.group_outputs() * shape.group_inputs();
  for_each_tap(shape.space, output / shape.output_channels, [&](std::size_t tap, std::size_t source) {
    action(source * shape.input_channels + group_start, channel * shape.terms() + tap * shape.group_inputs());
  });
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// The sums of a convolution of codes. `weight_zeros` has one for each output channel, and so has `bias` unless it is
/// empty.
template <class In, class Weight>
void convolution_sums(const convolution_shape& shape, std::span<const In> x, std::int32_t input_zero,
                      std::span<const Weight> weights, std::span<const std::int32_t> weight_zeros,
                      std::span<const std::int64_t> bias, std::span<std::int64_t> y) noexcept {
  REQUANT_ASSERT(x.size() == shape.input_size() && weights.size() == shape.weight_size());
  REQUANT_ASSERT(y.size() == shape.output_size() && weight_zeros.size() == shape.output_channels);
  for (std::size_t i = 0; i < y.size(); ++i) {
    const std::size_t channel = i % shape.output_channels;
    y[i] = bias.empty() ? 0 : bias[channel];
    detail::for_each_run_of_terms(shape, i, [&](std::size_t input, std::size_t weight) {
      y[i] += detail::centred_dot(x.data() + input, input_zero, weights.data() + weight, weight_zeros[channel],
                                  shape.group_inputs());
    });
  }
}

/// A convolution of plain integers, modulo 2^32.
REQUANT_LAZY void integer_convolution(const convolution_shape& shape, std::span<const std::int32_t> x,
                                      std::span<const std::int32_t> weights, std::span<std::int32_t> y) noexcept {
  for (std::size_t i = 0; i < y.size(); ++i) {
    std::uint32_t sum = 0;
    detail::for_each_run_of_terms(shape, i, [&](std::size_t input, std::size_t weight) {
      for (std::size_t k = 0; k < shape.group_inputs(); ++k) {
        sum += static_cast<std::uint32_t>(x[input + k]) * static_cast<std::uint32_t>(weights[weight + k]);
      }
    });
    y[i] = static_cast<std::int32_t>(sum);
  }
}

/// y[rows, columns] = factor * a[rows, depth] b[depth, columns], or with `is_b_transposed` b[columns, depth]. `T` is
/// `wide_real`, or uint64 for plain integers, which wrap.
template <class T>
void matrix_product(std::size_t rows, std::size_t depth, std::size_t columns, bool is_b_transposed, T factor,
                    const T* a, const T* b, T* y) noexcept {
  const std::size_t depth_stride = is_b_transposed ? 1 : columns;
  const std::size_t column_stride = is_b_transposed ? depth : 1;
  for (std::size_t i = 0; i < rows * columns; ++i) {
    T sum = 0;
    for (std::size_t k = 0; k < depth; ++k) {
      sum = sum + a[i / columns * depth + k] * b[k * depth_stride + i % columns * column_stride];
    }
    y[i] = sum * factor;
  }
}

/// y = clamp(x[rows, depth] weights[columns, depth] + bias, low, high). `bias` may be empty.
REQUANT_LAZY void wide_linear(std::size_t depth, std::size_t columns, std::span<const wide_real> x,
                              std::span<const wide_real> weights, std::span<const wide_real> bias, wide_real low,
                              wide_real high, std::span<wide_real> y) noexcept {
  for (std::size_t i = 0; i < y.size(); ++i) {
    const std::span row = x.subspan(i / columns * depth, depth);
    const wide_real start = bias.empty() ? 0 : bias[i % columns];
    const wide_real sum = std::inner_product(row.begin(), row.end(), weights.data() + i % columns * depth, start);
    y[i] = std::min(std::max(sum, low), high);
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/float_operands.hpp ----
// What the two float convolution kernels share: their weights' layout, their clamp and their walk over the output.

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>

namespace requant::detail {

struct float_clamp {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
};

/// Weights before packing: that of `output` and `term` is scale * elements[output * output_stride + term *
/// term_stride].
struct float_weights {
  std::span<const float> elements;
  std::size_t output_stride;
  std::size_t term_stride = 1;
  float scale = 1;
  std::span<const float> bias{};

  /// Writes panel[1 + terms][width] for `outputs` channels from `first`: a row of biases, then a row for each term.
  /// Columns past `outputs` are zero.
  void pack_panel(std::size_t first, std::size_t outputs, std::size_t terms, std::size_t width,
                  float* panel) const noexcept {
    std::fill_n(panel, outputs < width ? (1 + terms) * width : width, 0.0F);
    if (!bias.empty()) std::ranges::copy(bias.subspan(first, outputs), panel);
    for (std::size_t term = 0; term < terms; ++term) {
      const float* source = elements.data() + first * output_stride + term * term_stride;
      float* row = panel + (1 + term) * width;
      for (std::size_t column = 0; column < outputs; ++column) {
        row[column] = scale * source[column * output_stride];
      }
    }
  }
};

/// The coordinates of an output pixel. Stepping to the next one needs no division.
struct output_cursor {
  std::size_t image;
  std::size_t plane;
  std::size_t row;
  std::size_t column;

  static constexpr output_cursor at(const window& space, std::size_t pixel) noexcept {
    const std::size_t rows = pixel / space.width.output;
    const std::size_t planes = rows / space.height.output;
    return {planes / space.depth.output, planes % space.depth.output, rows % space.height.output,
            pixel % space.width.output};
  }

  constexpr void advance(const window& space) noexcept {
    if (++column < space.width.output) return;
    column = 0;
    if (++row < space.height.output) return;
    row = 0;
    if (++plane < space.depth.output) return;
    plane = 0;
    ++image;
  }

  /// The start of the row of x that the given taps read, or null if it lies in the padding.
  constexpr const float* input_row(const convolution_shape& geometry, const float* x, std::size_t depth_tap,
                                   std::size_t height_tap) const noexcept {
    const auto& [depth, height, width] = geometry.space;
    const std::size_t source_plane = depth.source(plane, depth_tap);
    const std::size_t source_row = height.source(row, height_tap);
    if (source_plane >= depth.input || source_row >= height.input) return nullptr;
    return x +
           ((image * depth.input + source_plane) * height.input + source_row) * width.input * geometry.input_channels;
  }
};

/// Rows of floats, `stride` apart.
template <class Float>
struct strided_rows {
  Float* first;
  std::size_t stride;

  constexpr Float* operator[](std::size_t row) const noexcept { return first + row * stride; }
  constexpr strided_rows from(std::size_t row) const noexcept { return {(*this)[row], stride}; }
};

/// Copies the terms [first_term, end_term) of the windows of `rows` pixels into `patches`, with zeros for the padding.
/// The group's channels start at `first_channel`.
inline void gather_float_patches(const convolution_shape& geometry, const float* x, std::size_t first_channel,
                                 output_cursor first_pixel, std::size_t rows, std::size_t first_term,
                                 std::size_t end_term, strided_rows<float> patches) noexcept {
  const auto& [depth, height, width] = geometry.space;
  const std::size_t channels = geometry.group_inputs();
  const bool taps_are_adjacent = geometry.groups == 1 && width.dilation == 1;
  const auto row_size = static_cast<std::ptrdiff_t>(width.input * geometry.input_channels);

  // Each step takes the longest run of terms that is contiguous in x.
  for (std::size_t term = first_term; term < end_term;) {
    const std::size_t channel = term % channels;
    const std::size_t width_tap = term / channels % width.kernel;
    const std::size_t line = term / channels / width.kernel;
    const std::size_t run_taps = taps_are_adjacent ? width.kernel - width_tap : 1;
    const auto length = static_cast<std::ptrdiff_t>(std::min(end_term - term, run_taps * channels - channel));

    output_cursor cursor = first_pixel;
    for (std::size_t row = 0; row < rows; ++row, cursor.advance(geometry.space)) {
      float* const target = patches[row] + (term - first_term);
      const float* const source = cursor.input_row(geometry, x, line / height.kernel, line % height.kernel);
      const auto offset = static_cast<std::ptrdiff_t>(width.source(cursor.column, width_tap) * geometry.input_channels +
                                                      first_channel + channel);
      const std::ptrdiff_t begin = std::max<std::ptrdiff_t>(-offset, 0);
      const std::ptrdiff_t end = source == nullptr ? 0 : std::min(row_size - offset, length);
      if (end - begin < length) std::fill_n(target, length, 0.0F);
      if (begin < end) std::copy_n(source + (offset + begin), end - begin, target + begin);
    }
    term += static_cast<std::size_t>(length);
  }
}

}  // namespace requant::detail

// ---- requant/simd/float_lanes.hpp ----
// A register of floats, with one lane on `scalar`, so that a float kernel has one body for every architecture.

#include <cstddef>

namespace requant::detail::inline REQUANT_TARGET {

template <architecture Arch>
struct float_lanes {
  using type = batch<float, Arch>;
  static constexpr std::size_t count = type::size;

  REQUANT_ALWAYS_INLINE static type load(const float* source) noexcept { return type::load_unaligned(source); }
  REQUANT_ALWAYS_INLINE static void store(float* target, type lanes) noexcept { lanes.store_unaligned(target); }

  /// a * b + c, with one rounding or two.
  REQUANT_ALWAYS_INLINE static type multiply_add(type a, type b, type c) noexcept {
    return Arch::multiply_add(a, b, c);
  }

  /// The same with two roundings, as on `scalar`, whatever the compiler's flags allow it to fuse.
  REQUANT_ALWAYS_INLINE static type multiply_then_add(type a, type b, type c) noexcept {
    type product = a * b;
    keep_in_memory(product);
    return product + c;
  }

  /// NaN stays NaN, which `xsimd::min` and `xsimd::max` do not promise.
  REQUANT_ALWAYS_INLINE static type clamp(type x, type low, type high) noexcept {
    const type raised = xsimd::select(x < low, low, x);
    return xsimd::select(high < raised, high, raised);
  }
};

template <architecture Arch>
  requires(!vector_architecture<Arch>)
struct float_lanes<Arch> {
  using type = float;
  static constexpr std::size_t count = 1;

  static float load(const float* source) noexcept { return *source; }
  static void store(float* target, float lane) noexcept { *target = lane; }
  /// The product is rounded by itself, whether or not the CPU could fuse it with the sum.
  static float multiply_add(float a, float b, float c) noexcept {
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
    const float product = __builtin_assoc_barrier(a * b);
#else
    const float product = a * b;
#endif
    return product + c;
  }

  static float clamp(float x, float low, float high) noexcept {
    const float raised = x < low ? low : x;
    return high < raised ? high : raised;
  }
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/float_depthwise.hpp ----
// Depthwise convolution in float, with vectors along the channels.

#include <algorithm>
#include <cstddef>

namespace requant::detail::inline REQUANT_TARGET {

/// The packed weights are one panel as wide as the channels. A task is a run of output pixels.
template <architecture Arch>
class float_depthwise {
 public:
  constexpr float_depthwise(const convolution_shape& geometry, float_clamp limits) noexcept
      : shape_(geometry), limits_(limits) {}

  constexpr void keep_scalar_bits() noexcept { keeps_scalar_bits_ = true; }

  constexpr std::size_t packed_size() const noexcept { return (1 + shape_.space.taps()) * channels(); }
  constexpr std::size_t tasks() const noexcept { return ceil_div(pixels(), task_pixels()); }

  void pack(const float_weights& weights, float* packed) const noexcept {
    weights.pack_panel(0, channels(), shape_.space.taps(), channels(), packed);
  }

  void run(std::size_t task, const float* x, const float* packed, float* y) const noexcept {
    if constexpr (vector_architecture<Arch>) {
      if (keeps_scalar_bits_) return float_depthwise<scalar>(shape_, limits_).run(task, x, packed, y);
    }
    constexpr std::size_t lanes = float_lanes<Arch>::count;
    const std::size_t first = task * task_pixels();
    const std::size_t end = std::min(pixels(), first + task_pixels());
    auto cursor = output_cursor::at(shape_.space, first);
    for (std::size_t pixel = first; pixel < end; ++pixel, cursor.advance(shape_.space)) {
      float* const out = y + pixel * channels();
      std::size_t channel = 0;
      for (; channel + 8 * lanes <= channels(); channel += 8 * lanes) {
        convolve<Arch, 8>(cursor, x + channel, packed + channel, out + channel);
      }
      for (; channel + 2 * lanes <= channels(); channel += 2 * lanes) {
        convolve<Arch, 2>(cursor, x + channel, packed + channel, out + channel);
      }
      for (; channel + lanes <= channels(); channel += lanes) {
        convolve<Arch, 1>(cursor, x + channel, packed + channel, out + channel);
      }
      if constexpr (has_narrower<Arch>) {
        if (channel + lanes / 2 <= channels()) {
          convolve<typename Arch::narrower, 1>(cursor, x + channel, packed + channel, out + channel);
          channel += lanes / 2;
        }
      }
      for (; channel < channels(); ++channel) {
        convolve<scalar, 1>(cursor, x + channel, packed + channel, out + channel);
      }
    }
  }

 private:
  static constexpr std::size_t task_outputs = 8192;

  constexpr std::size_t channels() const noexcept { return shape_.output_channels; }
  constexpr std::size_t pixels() const noexcept { return shape_.batch * shape_.space.output_pixels(); }
  constexpr std::size_t task_pixels() const noexcept { return ceil_div(task_outputs, channels()); }

  /// `Vectors` registers of channels of one output pixel.
  template <architecture LaneArch, std::size_t Vectors>
  REQUANT_ALWAYS_INLINE void convolve(const output_cursor& cursor, const float* x, const float* panel,
                                      float* out) const noexcept {
    using lanes = float_lanes<LaneArch>;
    using vector = typename lanes::type;
    const auto& [depth, height, width] = shape_.space;

    vector sums[Vectors];
    REQUANT_UNROLL(8)
    for (std::size_t v = 0; v < Vectors; ++v) {
      sums[v] = lanes::load(panel + v * lanes::count);
    }
    for (std::size_t depth_tap = 0; depth_tap < depth.kernel; ++depth_tap) {
      for (std::size_t height_tap = 0; height_tap < height.kernel; ++height_tap) {
        const float* row = cursor.input_row(shape_, x, depth_tap, height_tap);
        if (row == nullptr) continue;
        const float* row_weights = panel + (1 + (depth_tap * height.kernel + height_tap) * width.kernel) * channels();
        for (std::size_t tap = 0; tap < width.kernel; ++tap) {
          const std::size_t column = width.source(cursor.column, tap);
          if (column >= width.input) continue;
          REQUANT_UNROLL(8)
          for (std::size_t v = 0; v < Vectors; ++v) {
            sums[v] = lanes::multiply_add(lanes::load(row + column * channels() + v * lanes::count),
                                          lanes::load(row_weights + tap * channels() + v * lanes::count), sums[v]);
          }
        }
      }
    }
    REQUANT_UNROLL(8)
    for (std::size_t v = 0; v < Vectors; ++v) {
      lanes::store(out + v * lanes::count, lanes::clamp(sums[v], vector(limits_.min), vector(limits_.max)));
    }
  }

  convolution_shape shape_;
  float_clamp limits_;
  bool keeps_scalar_bits_ = false;
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/float_gemm.hpp ----
// Float convolution as a blocked matrix product: a row for each output pixel, a column for each output channel.

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

namespace requant::detail::inline REQUANT_TARGET {

/// y = clamp(start + x[rows, terms] * w[terms, two registers]).
struct float_tile {
  strided_rows<const float> x;
  const float* w;
  std::size_t terms;
  strided_rows<const float> start;
  strided_rows<float> y;
  float_clamp limits;
};

/// With six rows, the sums, the weights and one broadcast input take 15 of x86-64's 16 registers.
template <architecture Arch, std::size_t Rows, bool MayFuse>
void multiply_float_tile(const float_tile& tile) noexcept {
  using lanes = float_lanes<Arch>;
  using vector = typename lanes::type;

  vector left[Rows];
  vector right[Rows];
  REQUANT_UNROLL(6)
  for (std::size_t row = 0; row < Rows; ++row) {
    left[row] = lanes::load(tile.start[row]);
    right[row] = lanes::load(tile.start[row] + lanes::count);
  }
  const float* w = tile.w;
  for (std::size_t term = 0; term < tile.terms; ++term, w += 2 * lanes::count) {
    const vector left_weights = lanes::load(w);
    const vector right_weights = lanes::load(w + lanes::count);
    REQUANT_UNROLL(6)
    for (std::size_t row = 0; row < Rows; ++row) {
      const vector input(tile.x[row][term]);
      if constexpr (MayFuse) {
        left[row] = lanes::multiply_add(input, left_weights, left[row]);
        right[row] = lanes::multiply_add(input, right_weights, right[row]);
      } else {
        left[row] = lanes::multiply_then_add(input, left_weights, left[row]);
        right[row] = lanes::multiply_then_add(input, right_weights, right[row]);
      }
    }
  }
  const strided_rows<float> y = tile.y;
  const vector low(tile.limits.min);
  const vector high(tile.limits.max);
  REQUANT_UNROLL(6)
  for (std::size_t row = 0; row < Rows; ++row) {
    lanes::store(y[row], lanes::clamp(left[row], low, high));
    lanes::store(y[row] + lanes::count, lanes::clamp(right[row], low, high));
  }
}

/// The packed weights are panels two registers wide, group by group. A task is a block of rows by a block of panels of
/// one group. It takes the terms a slice at a time, so that a panel's slice stays in the first-level cache and the
/// rows' in the second; between slices the sums wait in y.
template <architecture Arch>
class float_gemm {
 public:
  constexpr float_gemm(const convolution_shape& geometry, float_clamp limits) noexcept
      : shape_(geometry), limits_(limits) {}

  /// Every set adds the terms in one order, so only fusing sets its results apart.
  constexpr void keep_scalar_bits() noexcept { may_fuse_ = false; }

  constexpr std::size_t packed_size() const noexcept { return shape_.groups * panels() * panel_size(); }
  constexpr std::size_t tasks() const noexcept { return shape_.groups * panel_blocks() * row_blocks(); }

  constexpr std::size_t scratch_size() const noexcept {
    return block_rows * (panel_width + (is_pointwise() ? 0 : std::min(shape_.terms(), slice_terms)));
  }

  void pack(const float_weights& weights, float* packed) const noexcept {
    for (std::size_t group = 0; group < shape_.groups; ++group) {
      for (std::size_t panel = 0; panel < panels(); ++panel, packed += panel_size()) {
        weights.pack_panel(first_output(group, panel), outputs_of(panel), shape_.terms(), panel_width, packed);
      }
    }
  }

  void run(std::size_t task, const float* x, const float* packed, float* y, float* scratch) const noexcept {
    const auto [first_row, rows] = share(pixels(), row_blocks(), task % row_blocks());
    const auto [first_panel, panel_count] = share(panels(), panel_blocks(), task / row_blocks() % panel_blocks());
    const std::size_t group = task / row_blocks() / panel_blocks();
    const std::size_t slices = std::max<std::size_t>(1, ceil_div(shape_.terms(), slice_terms));
    const strided_rows<float> spare{scratch, panel_width};  // stands in for y under a last panel that is not full

    for (std::size_t slice = 0; slice < slices; ++slice) {
      const auto [first_term, terms] = share(shape_.terms(), slices, slice);
      const bool is_last = slice + 1 == slices;
      const auto inputs = patches(x, group, {first_row, rows}, {first_term, terms}, spare[block_rows]);

      for (std::size_t panel = first_panel; panel < first_panel + panel_count; ++panel) {
        const float* const biases = packed + (group * panels() + panel) * panel_size();
        const strided_rows<float> out{y + first_row * shape_.output_channels + first_output(group, panel),
                                      shape_.output_channels};
        const bool is_full = outputs_of(panel) == panel_width;
        const strided_rows<float> sums = is_full ? out : spare;
        multiply_rows(rows, {.x = inputs,
                             .w = biases + (1 + first_term) * panel_width,
                             .terms = terms,
                             .start = {slice == 0 ? biases : sums.first, slice == 0 ? 0 : sums.stride},
                             .y = sums,
                             .limits = is_last ? limits_ : float_clamp{}});
        for (std::size_t row = 0; is_last && !is_full && row < rows; ++row) {
          std::copy_n(spare[row], outputs_of(panel), out[row]);
        }
      }
    }
  }

 private:
  static constexpr std::size_t tile_rows = 6;
  static constexpr std::size_t panel_width = 2 * float_lanes<Arch>::count;
  static constexpr std::size_t block_rows = 16 * tile_rows;
  static constexpr std::size_t block_panels = 256 / panel_width;
  static constexpr std::size_t slice_terms = 288;

  struct part {
    std::size_t first;
    std::size_t count;
  };

  /// Part `index` of `total` items, cut into `parts` as evenly as can be.
  static constexpr part share(std::size_t total, std::size_t parts, std::size_t index) noexcept {
    const std::size_t first = total * index / parts;
    return {first, total * (index + 1) / parts - first};
  }

  constexpr std::size_t pixels() const noexcept { return shape_.batch * shape_.space.output_pixels(); }
  constexpr std::size_t row_blocks() const noexcept { return ceil_div(pixels(), block_rows); }
  constexpr std::size_t panels() const noexcept { return ceil_div(shape_.group_outputs(), panel_width); }
  constexpr std::size_t panel_blocks() const noexcept { return ceil_div(panels(), block_panels); }
  constexpr std::size_t panel_size() const noexcept { return (1 + shape_.terms()) * panel_width; }

  constexpr std::size_t first_output(std::size_t group, std::size_t panel) const noexcept {
    return group * shape_.group_outputs() + panel * panel_width;
  }

  constexpr std::size_t outputs_of(std::size_t panel) const noexcept {
    return std::min(panel_width, shape_.group_outputs() - panel * panel_width);
  }

  /// Whether each output pixel reads just the input pixel of the same index, so that x is the matrix already.
  constexpr bool is_pointwise() const noexcept {
    const auto is_identity = [](const window_axis& axis) {
      return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0 && axis.input == axis.output;
    };
    return is_identity(shape_.space.depth) && is_identity(shape_.space.height) && is_identity(shape_.space.width);
  }

  strided_rows<const float> patches(const float* x, std::size_t group, part rows, part terms,
                                    float* scratch) const noexcept {
    const std::size_t first_channel = group * shape_.group_inputs();
    if (is_pointwise()) {
      return {x + rows.first * shape_.input_channels + first_channel + terms.first, shape_.input_channels};
    }
    gather_float_patches(shape_, x, first_channel, output_cursor::at(shape_.space, rows.first), rows.count, terms.first,
                         terms.first + terms.count, {scratch, terms.count});
    return {scratch, terms.count};
  }

  template <bool MayFuse, std::size_t... Index>
  static constexpr auto tiles_by_height(std::index_sequence<Index...>) noexcept {
    return std::array{&multiply_float_tile<Arch, Index + 1, MayFuse>...};
  }

  /// Tiles of nearly equal height: a last one of a row or two would leave the multipliers waiting on their own results.
  void multiply_rows(std::size_t rows, float_tile tile) const noexcept {
    constexpr auto heights = std::make_index_sequence<tile_rows>{};
    static constexpr auto fastest = tiles_by_height<true>(heights);
    // Without vectors the fastest tiles fuse nothing, so they serve for both.
    static constexpr auto unfused = tiles_by_height<!vector_architecture<Arch>>(heights);
    const auto& by_height = may_fuse_ ? fastest : unfused;

    const std::size_t tiles = ceil_div(rows, tile_rows);
    for (std::size_t index = 0; index < tiles; ++index) {
      const std::size_t height = rows / tiles + (index < rows % tiles ? 1 : 0);
      by_height[height - 1](tile);
      if (index + 1 == tiles) break;
      tile.x = tile.x.from(height);
      tile.start = tile.start.from(height);
      tile.y = tile.y.from(height);
    }
  }

  convolution_shape shape_;
  float_clamp limits_;
  bool may_fuse_ = true;
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/float_convolution.hpp ----
// Convolutions and matrix products in float, with the bias and a clamp fused.

#include <cstddef>
#include <limits>
#include <span>

namespace requant::kernels::inline REQUANT_TARGET {

/// y = clamp(x * w + bias, min, max), channel-last, for any `convolution_shape`, matrix products among them.
///
/// The object holds only the geometry. The caller packs the weights, once or before each run, and then runs every task,
/// in any order and on any thread: tasks write disjoint parts of y, and the result does not depend on who runs them.
template <architecture Arch = best_arch>
class float_convolution {
 public:
  explicit constexpr float_convolution(const convolution_shape& geometry,
                                       float min = -std::numeric_limits<float>::infinity(),
                                       float max = std::numeric_limits<float>::infinity()) noexcept
      : shape_(geometry), gemm_(geometry, {min, max}), depthwise_(geometry, {min, max}) {}

  /// Makes it give the bits of `scalar`, and so the same on every CPU. That is slower, since no product is fused with
  /// its sum.
  constexpr void keep_scalar_bits() noexcept {
    gemm_.keep_scalar_bits();
    depthwise_.keep_scalar_bits();
  }

  /// How many floats `pack` writes.
  constexpr std::size_t packed_size() const noexcept {
    return is_depthwise() ? depthwise_.packed_size() : gemm_.packed_size();
  }

  /// How many floats of scratch each thread needs.
  constexpr std::size_t scratch_size() const noexcept { return is_depthwise() ? 0 : gemm_.scratch_size(); }

  constexpr std::size_t tasks() const noexcept { return is_depthwise() ? depthwise_.tasks() : gemm_.tasks(); }

  /// Packs scale * w[output channels, terms] and the bias, which may be empty.
  void pack(std::span<const float> w, std::span<const float> bias, std::span<float> packed,
            float scale = 1) const noexcept {
    REQUANT_ASSERT(w.size() == shape_.weight_size());
    pack({w, shape_.terms(), 1, scale, bias}, packed);
  }

  /// The same from w[terms, output channels]: the right-hand side of a matrix product as it is usually stored.
  void pack_transposed(std::span<const float> w, std::span<const float> bias, std::span<float> packed,
                       float scale = 1) const noexcept {
    REQUANT_ASSERT(w.size() == shape_.weight_size());
    pack({w, 1, shape_.output_channels, scale, bias}, packed);
  }

  /// The same from weights of any strides.
  void pack(const detail::float_weights& weights, std::span<float> packed) const noexcept {
    REQUANT_ASSERT(packed.size() >= packed_size());
    REQUANT_ASSERT(weights.bias.empty() || weights.bias.size() == shape_.output_channels);
    if (is_depthwise()) {
      depthwise_.pack(weights, packed.data());
    } else {
      gemm_.pack(weights, packed.data());
    }
  }

  void run(std::size_t task, std::span<const float> x, std::span<const float> packed, std::span<float> y,
           std::span<float> scratch) const noexcept {
    REQUANT_ASSERT(task < tasks() && x.size() == shape_.input_size() && y.size() == shape_.output_size());
    REQUANT_ASSERT(packed.size() >= packed_size() && scratch.size() >= scratch_size());
    if (is_depthwise()) {
      depthwise_.run(task, x.data(), packed.data(), y.data());
    } else {
      gemm_.run(task, x.data(), packed.data(), y.data(), scratch.data());
    }
  }

  /// Runs every task on the calling thread.
  void run(std::span<const float> x, std::span<const float> packed, std::span<float> y,
           std::span<float> scratch) const noexcept {
    for (std::size_t task = 0; task < tasks(); ++task) {
      run(task, x, packed, y, scratch);
    }
  }

 private:
  constexpr bool is_depthwise() const noexcept { return shape_.groups > 1 && shape_.is_depthwise(); }

  convolution_shape shape_;
  detail::float_gemm<Arch> gemm_;
  detail::float_depthwise<Arch> depthwise_;
};

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/kernels/float_rows.hpp ----
// Loops over a run of floats: whole vectors first, then single lanes, with one body for both.

#include <cstddef>

namespace requant::detail::inline REQUANT_TARGET {

/// Where a loop stands. `at(x)` loads the lanes of `x` from there.
template <class Arch>
struct float_cursor {
  using lanes = float_lanes<Arch>;

  std::size_t index;

  typename lanes::type operator()(const float* source) const noexcept { return lanes::load(source + index); }
  void store(float* target, typename lanes::type values) const noexcept { lanes::store(target + index, values); }
};

/// y = body(at) at every position.
template <class Arch, class Body>
REQUANT_ALWAYS_INLINE void fill_floats(float* y, std::size_t count, const Body& body) noexcept {
  using lanes = float_lanes<Arch>;
  std::size_t i = 0;
  for (; i + lanes::count <= count; i += lanes::count) {
    lanes::store(y + i, body(float_cursor<Arch>{i}));
  }
  for (; i < count; ++i) {
    y[i] = body(float_cursor<scalar>{i});
  }
}

/// The sum of body(at). Partial sums move to a double often enough for long runs to lose nothing.
template <class Arch, class Body>
REQUANT_ALWAYS_INLINE double sum_floats(std::size_t count, const Body& body) noexcept {
  double total = 0;
  std::size_t i = 0;
  if constexpr (vector_architecture<Arch>) {
    using lanes = float_lanes<Arch>;
    while (i + lanes::count <= count) {
      typename lanes::type partial(0.0F);
      for (int step = 0; step < 32 && i + lanes::count <= count; ++step, i += lanes::count) {
        partial += body(float_cursor<Arch>{i});
      }
      total += sum_lanes(partial);
    }
  }
  for (; i < count; ++i) {
    total += body(float_cursor<scalar>{i});
  }
  return total;
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/normalisation_shape.hpp ----
// What layer, RMS, group and instance normalisation have in common.

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace requant {

/// y = (x - mean) / sqrt(variance + epsilon) * scale[channel] + bias[channel] for items of [positions, channels], with
/// statistics over each item's positions and each group of neighbouring channels. Layer normalisation has one position
/// and one group; RMS normalisation also takes the mean as zero; instance normalisation has a group for each channel.
struct normalisation_shape {
  std::size_t channels = 0;
  std::size_t positions = 1;
  std::size_t groups = 1;
  float epsilon = 1e-5F;
  bool subtracts_mean = true;

  constexpr bool is_one_row() const noexcept { return positions == 1 && groups == 1; }
  constexpr std::size_t item_size() const noexcept { return positions * channels; }
  constexpr std::size_t group_width() const noexcept { return channels / groups; }
  constexpr std::size_t group_size() const noexcept { return positions * group_width(); }
};

namespace detail {

/// Keeps the sum of the squares of 17-bit values within 2^58.
inline constexpr std::size_t largest_group = std::size_t{1} << 26;

/// A gain and an offset for each channel, each list followed by room for a vector that starts at its last.
constexpr std::size_t normalisation_storage(std::size_t channels) noexcept { return 2 * (channels + 64); }

struct float_statistics {
  float mean;
  float inverse_deviation;
};

/// The sum of some numbers, and of their squares.
template <class Number>
struct moments {
  Number sum = 0;
  Number squares = 0;

  constexpr void operator+=(const moments& more) noexcept {
    sum += more.sum;
    squares += more.squares;
  }
};

inline constexpr std::size_t strip_width = 128;

/// Normalises one item a strip of channels at a time, which bounds the working memory whatever the groups are.
/// `measure(first, span<moments>)` adds up each channel of a strip; `summarise(moments)` makes a group's statistics;
/// `apply(first, span<statistics>)` gets those of each channel of a strip.
template <class Number, class Measure, class Summarise, class Apply>
void normalise_in_strips(const normalisation_shape& shape, const Measure& measure, const Summarise& summarise,
                         const Apply& apply) noexcept {
  const std::size_t width = shape.group_width();
  const std::size_t band = width * std::max<std::size_t>(strip_width / width, 1);  // whole groups
  for (std::size_t start = 0; start < shape.channels; start += band) {
    const std::size_t end = std::min(start + band, shape.channels);
    std::array<moments<Number>, strip_width> of_group{};
    for (std::size_t first = start; first < end; first += strip_width) {
      std::array<moments<Number>, strip_width> of_channel{};
      const std::size_t count = std::min(strip_width, end - first);
      measure(first, std::span(of_channel).first(count));
      for (std::size_t i = 0; i < count; ++i) {
        of_group[(first + i - start) / width] += of_channel[i];
      }
    }
    for (std::size_t first = start; first < end; first += strip_width) {
      std::array<decltype(summarise(of_group[0])), strip_width> statistics;
      const std::size_t count = std::min(strip_width, end - first);
      for (std::size_t i = 0; i < count; ++i) {
        const bool starts_group = i == 0 || (first + i) % width == 0;
        statistics[i] = starts_group ? summarise(of_group[(first + i - start) / width]) : statistics[i - 1];
      }
      apply(first, std::span(statistics).first(count));
    }
  }
}

}  // namespace detail
}  // namespace requant

// ---- requant/kernels/float_normalise.hpp ----
// Layer, RMS, group and instance normalisation of floats.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// For a shape with one position and one group. `bias` may be null.
template <class Arch>
REQUANT_FLATTEN float_statistics normalise_float_row(const normalisation_shape& shape, const float* x,
                                                     const float* scale, const float* bias, float* y) noexcept {
  const std::size_t length = shape.channels;
  const auto average = [&](const auto& term) { return sum_floats<Arch>(length, term) / static_cast<double>(length); };
  const auto value = [=](auto at) { return at(x); };
  const float mean = shape.subtracts_mean ? static_cast<float>(average(value)) : 0;
  const auto centred = [=](auto at) { return value(at) - mean; };
  const double variance = average([=](auto at) { return centred(at) * centred(at); });
  const auto inverse_deviation = static_cast<float>(1 / std::sqrt(variance + shape.epsilon));
  fill_floats<Arch>(y, length, [=](auto at) {
    const auto scaled = centred(at) * inverse_deviation * at(scale);
    return bias == nullptr ? scaled : scaled + at(bias);
  });
  return {mean, inverse_deviation};
}

template <class Arch>
void normalise_float_groups(const normalisation_shape& shape, const float* x, const float* scale, const float* bias,
                            float* y) noexcept {
  const auto measure = [&](std::size_t first, std::span<moments<double>> strip) {
    for (std::size_t start = first; start < shape.item_size(); start += shape.channels) {
      for (std::size_t i = 0; i < strip.size(); ++i) {
        const double value = x[start + i];
        strip[i] += {value, value * value};
      }
    }
  };
  const auto summarise = [&](const moments<double>& group) {
    const auto count = static_cast<double>(shape.group_size());
    const double mean = shape.subtracts_mean ? group.sum / count : 0;
    const double variance = std::max(group.squares / count - mean * mean, 0.0);
    return float_statistics{static_cast<float>(mean), static_cast<float>(1 / std::sqrt(variance + shape.epsilon))};
  };
  const auto apply = [&](std::size_t first, std::span<const float_statistics> strip) {
    std::array<float, strip_width> means;
    std::array<float, strip_width> gains;
    std::array<float, strip_width> offsets;
    for (std::size_t i = 0; i < strip.size(); ++i) {
      means[i] = strip[i].mean;
      gains[i] = strip[i].inverse_deviation * scale[first + i];
      offsets[i] = bias == nullptr ? 0 : bias[first + i];
    }
    for (std::size_t start = first; start < shape.item_size(); start += shape.channels) {
      fill_floats<Arch>(y + start, strip.size(), [&](auto at) {
        return (at(x + start) - at(means.data())) * at(gains.data()) + at(offsets.data());
      });
    }
  };
  normalise_in_strips<double>(shape, measure, summarise, apply);
}

/// Normalises one item. Returns its statistics if it is a single row, and otherwise zeros.
template <class Arch>
float_statistics normalise_floats(const normalisation_shape& shape, const float* x, const float* scale,
                                  const float* bias, float* y) noexcept {
  if (shape.is_one_row()) return normalise_float_row<Arch>(shape, x, scale, bias, y);
  normalise_float_groups<Arch>(shape, x, scale, bias, y);
  return {};
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// Normalises each item of `x` as `shape` says. `bias` may be empty, and y may be x.
template <architecture Arch = best_arch>
void float_normalise(const normalisation_shape& shape, std::span<const float> x, std::span<const float> scale,
                     std::span<const float> bias, std::span<float> y) noexcept {
  REQUANT_ASSERT(shape.item_size() > 0 && shape.groups > 0 && shape.channels % shape.groups == 0);
  REQUANT_ASSERT(x.size() == y.size() && x.size() % shape.item_size() == 0);
  REQUANT_ASSERT(scale.size() == shape.channels && (bias.empty() || bias.size() == shape.channels));
  const float* offsets = bias.empty() ? nullptr : bias.data();
  for (std::size_t first = 0; first < x.size(); first += shape.item_size()) {
    detail::normalise_floats<Arch>(shape, &x[first], scale.data(), offsets, &y[first]);
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/float_softmax.hpp ----
// Softmax and log-softmax of rows of floats.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace requant {
namespace detail::inline REQUANT_TARGET {

inline constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

template <class Arch>
float greatest_float(const float* x, std::size_t count) noexcept {
  float peak = minus_infinity;
  std::size_t i = 0;
  if constexpr (vector_architecture<Arch>) {
    using lanes = float_lanes<Arch>;
    typename lanes::type peaks(peak);
    for (; i + lanes::count <= count; i += lanes::count) {
      peaks = xsimd::max(peaks, lanes::load(x + i));
    }
    peak = greatest_lane(peaks);
  }
  for (; i < count; ++i) {
    peak = std::max(peak, x[i]);
  }
  return peak;
}

template <class Arch>
REQUANT_FLATTEN void softmax_of_floats(const float* x, float* y, std::size_t length) noexcept {
  const float peak = greatest_float<Arch>(x, length);
  if (peak == minus_infinity) {
    std::fill_n(y, length, std::numeric_limits<float>::quiet_NaN());
    return;
  }
  const double sum = sum_floats<Arch>(length, [=](auto at) {
    const auto exponential = xsimd::exp(at(x) - peak);
    at.store(y, exponential);
    return exponential;
  });
  const auto share = static_cast<float>(1 / sum);
  fill_floats<Arch>(y, length, [=](auto at) { return at(y) * share; });
}

/// The softmax of x + mask.
template <class Arch>
void softmax_of_floats(const float* x, const float* mask, float* y, std::size_t length) noexcept {
  fill_floats<Arch>(y, length, [=](auto at) { return at(x) + at(mask); });
  softmax_of_floats<Arch>(y, y, length);
}

/// The softmax of the scores that `keep` marks with 1. A row that keeps none is uniform, as it is in integers.
template <class Arch>
void softmax_of_floats(const float* x, const std::uint8_t* keep, float* y, std::size_t length) noexcept {
  if (std::all_of(keep, keep + length, [](std::uint8_t mark) { return mark == 0; })) {
    std::fill_n(y, length, 1.0F / static_cast<float>(length));
    return;
  }
  for (std::size_t i = 0; i < length; ++i) {
    const float score = x[i];
    y[i] = keep[i] != 0 ? score : minus_infinity;
  }
  softmax_of_floats<Arch>(y, y, length);
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// y = e^x / sum of e^x over each row of `length`. A row of minus infinities is NaN, as in ONNX. y may be x.
template <architecture Arch = best_arch>
void float_softmax(std::span<const float> x, std::size_t length, std::span<float> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && length > 0 && x.size() % length == 0);
  for (std::size_t first = 0; first < x.size(); first += length) {
    detail::softmax_of_floats<Arch>(&x[first], &y[first], length);
  }
}

/// y = x - ln(sum of e^x) over each row of `length`. y may be x.
template <architecture Arch = best_arch>
void float_log_softmax(std::span<const float> x, std::size_t length, std::span<float> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && length > 0 && x.size() % length == 0);
  for (std::size_t first = 0; first < x.size(); first += length) {
    const float* row = &x[first];
    const float peak = detail::greatest_float<Arch>(row, length);
    const auto below_peak = [=](auto at) { return at(row) - peak; };
    const auto logarithm = static_cast<float>(
        std::log(detail::sum_floats<Arch>(length, [=](auto at) { return xsimd::exp(below_peak(at)); })));
    detail::fill_floats<Arch>(&y[first], length, [=](auto at) { return below_peak(at) - logarithm; });
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/gather.hpp ----
// Reading and writing the runs of elements that indices pick. A negative index counts from the end of its axis.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace requant {
namespace detail {

/// None for an index outside the axis, unless `or_last` makes that stand for the last element.
constexpr std::optional<std::size_t> position_at(std::int64_t index, std::int64_t extent,
                                                 bool or_last = false) noexcept {
  if (-extent <= index && index < extent) return static_cast<std::size_t>(index < 0 ? index + extent : index);
  if (or_last && extent > 0) return static_cast<std::size_t>(extent - 1);
  return std::nullopt;
}

}  // namespace detail

// Three ways to read indices. `for_each` calls `visit(run, position)` with the number of each run that they pick, and
// its position in the indexed tensor, counted in runs.

/// Those of Gather: the same ones pick along one axis of every block.
struct axis_indices {
  line_shape data;

  constexpr std::size_t run_length() const noexcept { return data.inner; }

  template <class Visit>
  constexpr kernel_fault for_each(std::span<const std::int64_t> indices, const Visit& visit) const noexcept {
    const auto extent = static_cast<std::int64_t>(data.extent);
    std::size_t run = 0;
    for (std::size_t block = 0; block < data.outer; ++block) {
      for (const std::int64_t index : indices) {
        const std::optional position = detail::position_at(index, extent);
        if (!position) return bad_number{index, extent};
        visit(run++, block * data.extent + *position);
      }
    }
    return {};
  }
};

/// Those of GatherElements and ScatterElements: each replaces one coordinate of its own position.
struct element_indices {
  std::span<const std::int64_t> extents;  ///< of the indices; at least one
  std::span<const std::int64_t> strides;  ///< of the data, with 0 for the indexed axis
  std::int64_t axis_extent = 0;
  std::size_t axis_stride = 0;
  bool outside_is_last = false;

  constexpr std::size_t run_length() const noexcept { return 1; }

  template <class Visit>
  constexpr kernel_fault for_each(std::span<const std::int64_t> indices, const Visit& visit) const noexcept {
    const auto length = static_cast<std::size_t>(extents.back());
    for (std::size_t first = 0, row = 0; first < indices.size(); first += length, ++row) {
      std::size_t base = start_of(row);
      for (std::size_t i = first; i < first + length; ++i, base += static_cast<std::size_t>(strides.back())) {
        const std::optional position = detail::position_at(indices[i], axis_extent, outside_is_last);
        if (!position) return bad_number{indices[i], axis_extent};
        visit(i, base + *position * axis_stride);
      }
    }
    return {};
  }

 private:
  constexpr std::size_t start_of(std::size_t row) const noexcept {
    std::size_t start = 0;
    for (std::size_t axis = extents.size() - 1; axis-- > 0;) {
      const auto extent = static_cast<std::size_t>(extents[axis]);
      start += row % extent * static_cast<std::size_t>(strides[axis]);
      row /= extent;
    }
    return start;
  }
};

/// Those of GatherND and ScatterND: each row holds the coordinates that follow those of a batch.
struct tuple_indices {
  std::span<const std::int64_t> extents;  ///< of the axes that a row indexes
  std::size_t inner = 1;                  ///< how many elements the axes after those hold
  std::size_t rows_per_batch = 1;
  bool outside_is_last = false;

  constexpr std::size_t run_length() const noexcept { return inner; }

  template <class Visit>
  constexpr kernel_fault for_each(std::span<const std::int64_t> indices, const Visit& visit) const noexcept {
    auto index = indices.begin();
    for (std::size_t row = 0; index != indices.end(); ++row) {
      std::size_t position = row / rows_per_batch;
      for (const std::int64_t extent : extents) {
        const std::optional coordinate = detail::position_at(*index, extent, outside_is_last);
        if (!coordinate) return bad_number{*index, extent};
        position = position * static_cast<std::size_t>(extent) + *coordinate;
        ++index;
      }
      visit(row, position);
    }
    return {};
  }
};

namespace kernels::inline REQUANT_TARGET {

/// Copies the runs of x that the indices pick to y. An element has `width` bytes.
template <class Indices>
[[nodiscard]] kernel_fault gather(const Indices& how, std::span<const std::int64_t> indices, std::size_t width,
                                  std::span<const std::byte> x, std::span<std::byte> y) noexcept {
  const std::size_t bytes = how.run_length() * width;
  return how.for_each(indices, [&](std::size_t run, std::size_t position) {
    std::copy_n(x.data() + position * bytes, bytes, y.data() + run * bytes);
  });
}

/// Copies the runs of `updates` to the places in y that the indices pick. The rest of y stays.
template <class Indices>
[[nodiscard]] kernel_fault scatter(const Indices& how, std::span<const std::int64_t> indices, std::size_t width,
                                   std::span<const std::byte> updates, std::span<std::byte> y) noexcept {
  const std::size_t bytes = how.run_length() * width;
  return how.for_each(indices, [&](std::size_t run, std::size_t position) {
    std::copy_n(updates.data() + run * bytes, bytes, y.data() + position * bytes);
  });
}

/// Gathers along one axis of each of `samples`, by its own indices. `data` is the shape of one sample. An index equal
/// to the extent picks nothing: the later results of its sample move up, and the end of its part of y stays.
REQUANT_LAZY [[nodiscard]] kernel_fault batch_gather(std::size_t samples, const line_shape& data,
                                                     std::span<const std::int64_t> indices, std::size_t width,
                                                     std::span<const std::byte> x, std::span<std::byte> y) noexcept {
  const auto extent = static_cast<std::int64_t>(data.extent);
  const std::size_t count = indices.size() / samples;
  const std::size_t bytes = data.inner * width;
  for (std::size_t sample = 0; sample < samples; ++sample) {
    std::byte* next = y.data() + y.size() / samples * sample;
    for (std::size_t block = sample * data.outer; block < (sample + 1) * data.outer; ++block) {
      for (const std::int64_t index : indices.subspan(sample * count, count)) {
        if (index == extent) continue;
        const std::optional position = detail::position_at(index, extent);
        if (!position) return bad_number{index, extent};
        next = std::copy_n(x.data() + (block * data.extent + *position) * bytes, bytes, next);
      }
    }
  }
  return {};
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/grid_sample.hpp ----
// Sampling images along a grid of coordinates. sampling.hpp tells the types.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {

/// From a coordinate in [-1, 1] to the pixels that it reads.
struct grid_rules {
  enum class interpolation : std::uint8_t { nearest, linear, cubic };
  enum class padding : std::uint8_t { zeros, border, reflection };

  interpolation blends;
  padding outside;
  bool aligns_corners;  ///< -1 and 1 are the centres of the outermost pixels, and not their edges

  template <class Real>
  detail::axis_taps<Real> taps(Real coordinate, std::int64_t extent) const noexcept {
    const auto last = static_cast<Real>(extent - 1);
    const Real x = aligns_corners ? (coordinate + 1) * last / 2 : ((coordinate + 1) * (last + 1) - 1) / 2;
    detail::axis_taps<Real> found = detail::axis_taps<Real>::linear(x);
    if (blends == interpolation::nearest) found = detail::axis_taps<Real>::nearest(x);
    if (blends == interpolation::cubic) found = detail::axis_taps<Real>::cubic(x);
    for (std::int64_t& position : found.positions) {
      if (outside == padding::border) position = std::clamp<std::int64_t>(position, 0, extent - 1);
      if (outside == padding::reflection) position = reflected(position, extent);
    }
    return found;
  }

  REQUANT_LAZY std::int64_t reflected(std::int64_t position, std::int64_t extent) const noexcept {
    const std::int64_t period = aligns_corners ? std::max<std::int64_t>(2 * extent - 2, 1) : 2 * extent;
    const std::int64_t phase = (position % period + period) % period;
    return phase < extent ? phase : period - phase - (aligns_corners ? 0 : 1);
  }
};

namespace kernels::inline REQUANT_TARGET {

/// x[N, extents..., C] and grid[N, points..., axes] to y[N, points..., C]. `sums` is working memory for one pixel.
template <class Element, class Real, class Read, class Write>
void grid_sample(const grid_rules& rules, std::span<const std::int64_t> extents, const Read& read, const Write& write,
                 std::span<const Element> x, std::span<const Element> grid, std::span<Element> y,
                 std::span<Real> sums) noexcept {
  const std::size_t channels = sums.size();
  std::size_t image_size = channels;
  for (const std::int64_t extent : extents) {
    image_size *= static_cast<std::size_t>(extent);
  }
  const std::size_t points = y.size() / channels;
  const std::size_t points_of_image = points / (x.size() / image_size);
  std::array<detail::axis_taps<Real>, 3> taps;
  for (std::size_t point = 0; point < points; ++point) {
    const std::span coordinates = grid.subspan(point * extents.size(), extents.size());
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      taps[axis] = rules.taps(read(coordinates[extents.size() - 1 - axis]), extents[axis]);
    }
    std::ranges::fill(sums, Real{});
    detail::add_sample<Real>(taps, extents, &x[point / points_of_image * image_size], channels, 1, sums);
    std::ranges::transform(sums, &y[point * channels], write);
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/quant/table_view.hpp ----
// How the two kinds of lookup table are read. A view does not own its entries.

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {

/// A table with an entry for each input code. Codes beyond its ends take the nearest entry.
template <std::integral Entry>
struct direct_view {
  std::span<const Entry> entries;
  std::int32_t first = 0;  ///< the input code of `entries[0]`

  constexpr Entry operator()(std::int32_t code) const noexcept {
    return entries[std::clamp<std::int32_t>(code - first, 0, static_cast<std::int32_t>(entries.size()) - 1)];
  }
};

/// Where an interpolated table samples its function, and how it rounds between entries.
enum class table_form : std::uint8_t {
  centred,  ///< samples at the codes where it is read, and centres each segment's error on zero
  tflite,   ///< TensorFlow Lite's, which is also TOSA's TABLE followed by a rounding shift of 7 bits
  compass,  ///< Compass Optimizer's, which rounds down between entries
};

/// A table of 2^n + 1 entries at evenly spaced input codes, joined by straight lines. Codes beyond its ends are
/// clamped.
struct interpolated_view {
  std::span<const std::int16_t> entries;
  std::int32_t first = 0;   ///< the input code of `entries[0]`
  int spacing_bits = 0;     ///< entries are 2^spacing_bits input codes apart, at most 2^14
  int fraction_bits = 0;    ///< an entry stands for the output code `offset + entry / 2^fraction_bits`
  std::int32_t offset = 0;  ///< lets unsigned codes fit in signed entries
  bool rounds_down = false;

  /// Whether a table over `inputs` can have `size` entries.
  static constexpr bool allows(std::size_t size, code_range inputs) noexcept {
    return size >= 5 && std::has_single_bit(size - 1) && inputs.bits() <= 16 &&
           size - 1 <= std::size_t{1} << inputs.bits();
  }

  /// The view of `entries` that `fill_interpolated_table` made with the same ranges and form.
  static constexpr interpolated_view of(std::span<const std::int16_t> entries, code_range inputs, code_range outputs,
                                        table_form form = table_form::centred) noexcept {
    REQUANT_ASSERT(allows(entries.size(), inputs) && outputs.bits() <= 16);
    return {.entries = entries,
            .first = static_cast<std::int32_t>(code_range::of_width(inputs.bits(), inputs.is_signed()).min),
            .spacing_bits = inputs.bits() - std::countr_zero(entries.size() - 1),
            .fraction_bits = form == table_form::centred ? 16 - outputs.bits() : 0,
            .offset = outputs.is_signed() ? 0 : 1 << (outputs.bits() - 1),
            .rounds_down = form == table_form::compass};
  }

  /// The highest input code that the table covers.
  constexpr std::int32_t last() const noexcept {
    return first + (static_cast<std::int32_t>(entries.size() - 1) << spacing_bits) - 1;
  }

  /// The shift that turns a weighted sum of two entries into a code, and what is added before it.
  constexpr int shift() const noexcept { return spacing_bits + fraction_bits; }
  constexpr std::int32_t rounding() const noexcept { return rounds_down ? 0 : (1 << shift()) / 2; }

  constexpr std::int32_t operator()(std::int32_t code) const noexcept {
    const std::int32_t position = std::clamp(code, first, last()) - first;
    const std::int32_t index = position >> spacing_bits;
    const std::int32_t past = position - (index << spacing_bits);
    const std::int32_t sum = entries[index] * ((1 << spacing_bits) - past) + entries[index + 1] * past;
    return ((sum + rounding()) >> shift()) + offset;
  }
};

}  // namespace requant

// ---- requant/kernels/lookup.hpp ----
// Applies a lookup table to a run of codes.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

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

// ---- requant/kernels/multiply.hpp ----
// The product of two tensors, and PReLU, which is that product on one side of zero.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// a = rescale(a * b) for products of up to 33 bits. Returns how many elements it did, which stops short of a batch
/// whose results are in doubt.
template <vector_architecture Arch>
REQUANT_FLATTEN std::size_t multiply_wide_batches(std::int32_t* a, const std::int32_t* b, std::size_t count,
                                                  const wide_rescaler<Arch>& rescaler) noexcept {
  using lanes = int32_lanes<Arch>;
  std::size_t done = 0;
  for (; done + lanes::size <= count; done += lanes::size) {
    const lanes p = load_int32(a + done, Arch{});
    const lanes q = load_int32(b + done, Arch{});
    lanes doubts(0);
    const lanes results = rescaler(fixed_lanes<Arch>::low_product(p, q), multiply_high(p << 8, q << 8), doubts);
    if (xsimd::any(doubts != lanes(0))) break;
    results.store_unaligned(a + done);
  }
  return done;
}

template <architecture Arch>
void multiply_wide_block(std::span<std::int32_t> a, std::span<const std::int32_t> b,
                         const product_parameters& parameters) noexcept {
  const auto multiply_one = [&](std::size_t i) {
    a[i] = saturate<qint<31>>(rescale(std::int64_t{a[i]} * b[i], parameters.scale, parameters.rounds));
  };
  if constexpr (vector_architecture<Arch>) {
    if (parameters.rounds == rounding::ties_up && wide_rescaler<Arch>::takes(parameters.scale)) {
      const wide_rescaler<Arch> rescaler(parameters.scale);
      for (std::size_t done = 0; done < a.size();) {
        done += multiply_wide_batches(&a[done], &b[done], a.size() - done, rescaler);
        if (done < a.size()) multiply_one(done++);
      }
      return;
    }
  }
  for (std::size_t i = 0; i < a.size(); ++i) {
    multiply_one(i);
  }
}

/// a = rescale(a * b)
template <architecture Arch>
void multiply_block(std::span<std::int32_t> a, std::span<const std::int32_t> b,
                    const product_parameters& parameters) noexcept {
  if (parameters.fits_int32) {
    std::transform(a.begin(), a.end(), b.begin(), a.begin(),
                   [](std::int32_t p, std::int32_t q) { return wrapping_product(p, q); });
    rescale_block<Arch>(a, parameters.scale, parameters.rounds);
  } else {
    multiply_wide_block<Arch>(a, b, parameters);
  }
}

/// ONNX Runtime adds the zero point to the float product, and only then rounds. The clamp between the two also keeps
/// the compiler from fusing them.
inline void multiply_block_in_float(std::span<std::int32_t> a, std::span<const std::int32_t> b,
                                    const product_parameters& parameters) noexcept {
  const auto scale = static_cast<float>(parameters.scale.value());
  const std::int32_t zero_point = parameters.codes.y.zero_point;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const float steps = std::clamp(static_cast<float>(std::int64_t{a[i]} * b[i]) * scale, -0x1p29F, 0x1p29F);
    a[i] = static_cast<std::int32_t>(round_half_even(steps + static_cast<float>(zero_point)) - zero_point);
  }
}

/// 8-bit codes of one type with one rounding, in one pass. Returns how many elements it did.
template <class T, vector_architecture Arch>
REQUANT_FLATTEN std::size_t multiply_bytes(const std::byte* a, const std::byte* b, const product_parameters& parameters,
                                           std::byte* y, std::size_t count) noexcept {
  const vector_rescaler<rounding::ties_up, Arch> rescaler(parameters.scale);
  const int32_lanes<Arch> a_zero(parameters.codes.a_zero);
  const int32_lanes<Arch> b_zero(parameters.codes.b_zero);
  const auto load = [](const std::byte* codes) { return load_int32(reinterpret_cast<const T*>(codes), Arch{}); };
  return code_writer<T, Arch>(parameters.codes.y).store_all(reinterpret_cast<T*>(y), count, [&](std::size_t i) {
    return rescaler((load(a + i) - a_zero) * (load(b + i) - b_zero));
  });
}

template <architecture Arch>
void multiply_codes(code_source a, code_source b, const product_parameters& parameters, code_target y,
                    std::size_t count) noexcept {
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch>) {
    if (parameters.rounds == rounding::ties_up && a.type == y.type && b.type == y.type && size_of(y.type) == 1) {
      done = y.type == dtype::int8 ? multiply_bytes<std::int8_t, Arch>(a.bytes, b.bytes, parameters, y.bytes, count)
                                   : multiply_bytes<std::uint8_t, Arch>(a.bytes, b.bytes, parameters, y.bytes, count);
    } else if (parameters.rounds == rounding::ties_up && parameters.fits_int32) {
      const vector_rescaler<rounding::ties_up, Arch> finish(parameters.scale);
      done = combine_usual<Arch>(a, b, parameters.codes, y, count, [finish](auto p, auto q) { return finish(p * q); });
    }
  }
  if (done == count) return;
  const auto multiply = parameters.rounds == rounding::float32 ? multiply_block_in_float : multiply_block<Arch>;
  const auto combine = [&](std::span<std::int32_t> p, std::span<std::int32_t> q) { multiply(p, q, parameters); };
  combine_blocks<Arch>(a + done, b + done, parameters.codes, y + done, count - done, combine);
}

/// y = x where x >= 0, rescaled by `positive`, and elsewhere x * slope. Each side is rounded once.
template <architecture Arch>
void prelu_codes(code_source x, code_source slopes, multiplier positive, const product_parameters& negative,
                 code_target y, std::size_t count) noexcept {
  const auto combine = [&](std::span<std::int32_t> values, std::span<std::int32_t> below) {
    std::array<std::int32_t, block_length> negatives;
    std::transform(values.begin(), values.end(), negatives.begin(),
                   [](std::int32_t v) { return std::min<std::int32_t>(v, 0); });
    multiply_block<Arch>(below, std::span(negatives).first(values.size()), negative);
    std::transform(values.begin(), values.end(), values.begin(),
                   [](std::int32_t v) { return std::max<std::int32_t>(v, 0); });
    rescale_block<Arch>(values, positive, negative.rounds);
    std::ranges::transform(values, below, values.begin(), std::plus{});  // one of the two is 0
  };
  combine_blocks<Arch>(x, slopes, negative.codes, y, count, combine);
}

}  // namespace detail::inline REQUANT_TARGET

/// The integers that multiply tensors of two encodings into a third.
struct multiplication {
  constexpr multiplication(const encoding& a, const encoding& b, const encoding& y,
                           arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : parameters(detail::product_parameters::of(kind, a, b, y)) {}

  /// The same with a fused ReLU or Clip.
  constexpr multiplication clamped_to(code_range kept) const noexcept {
    multiplication clamped = *this;
    clamped.parameters.codes.y.codes = kept;
    return clamped;
  }

  detail::product_parameters parameters;  ///< for the kernel only
};

/// The integers of a PReLU, from the encodings of its input, its slopes and its output.
struct rectification {
  constexpr rectification(const encoding& x, const encoding& slopes, const encoding& y,
                          arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : positive(detail::product_multiplier(kind, x, encoding{affine{}, x.codes}, y)),
        negative(detail::product_parameters::of(kind, x, slopes, y)) {}

  multiplier positive;  ///< this and the next are for the kernel only
  detail::product_parameters negative;
};

namespace kernels::inline REQUANT_TARGET {

/// y[i] = a[i] * b[i]. `y` may be an input of its width.
template <quantized_type A, quantized_type B = A, quantized_type Out = A, architecture Arch = best_arch>
void multiply(std::span<const storage_t<A>> a, std::span<const storage_t<B>> b, const multiplication& how,
              std::span<storage_t<Out>> y) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size());
  detail::multiply_codes<Arch>(detail::source_of(a), detail::source_of(b), how.parameters, detail::target_of(y),
                               y.size());
}

/// y[i] = x[i] where that is not negative, and elsewhere x[i] * slopes[i]. `y` may be an input of its width.
template <quantized_type In, quantized_type Slope = In, quantized_type Out = In, architecture Arch = best_arch>
void prelu(std::span<const storage_t<In>> x, std::span<const storage_t<Slope>> slopes, const rectification& how,
           std::span<storage_t<Out>> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && slopes.size() == y.size());
  detail::prelu_codes<Arch>(detail::source_of(x), detail::source_of(slopes), how.positive, how.negative,
                            detail::target_of(y), y.size());
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/normalise.hpp ----
// Layer, RMS, group and instance normalisation of codes. The mean and variance come from exact integer sums.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Standardises a group's values: z = high_product(((x - mean) << shift) - mean_fraction, factor).
struct standardiser {
  std::int32_t mean;
  std::int32_t shift;
  std::int32_t mean_fraction;
  std::int32_t factor;
};

/// Turns a group's moments into its `standardiser`.
class group_statistics {
 public:
  constexpr group_statistics(const normalisation_shape& shape, double input_scale) noexcept
      : count_(static_cast<std::int64_t>(shape.group_size())),
        subtracts_mean_(shape.subtracts_mean),
        whole_bits_((bit_length(count_) + 1) / 2),
        root_count_(rounded_root(count_ << (62 - 2 * whole_bits_))) {
    const double epsilon = static_cast<double>(count_) * shape.epsilon / (input_scale * input_scale);
    epsilon_ = round_half_even(std::min(epsilon, 0x1p58));
    fine_epsilon_ = round_half_even(epsilon * 0x1p30);
  }

  /// Those of z, whose magnitude is at most the root of the count.
  constexpr int fraction_bits() const noexcept { return 28 - whole_bits_; }

  standardiser operator()(const moments<std::int64_t>& group) const noexcept {
    // With the mean as q + r / n, the squared deviations add up to squares - q (sum + r) - r^2 / n.
    const std::int64_t sum = subtracts_mean_ ? group.sum : 0;
    const std::int64_t mean = divide_rounded(sum, count_);
    const std::int64_t remainder = sum - mean * count_;
    const std::int64_t mean_fraction = (remainder << 30) / count_;  // Q30
    const std::int64_t whole_part = group.squares - mean * (sum + remainder);

    // Small sums keep 30 more bits. Only equal values give one below 1/4, and any factor suits those.
    const bool is_small = whole_part + epsilon_ < (1 << 29);
    const std::int64_t deviations =
        is_small ? std::max<std::int64_t>((whole_part << 30) - remainder * mean_fraction + fine_epsilon_, 1 << 28)
                 : whole_part - ((remainder * mean_fraction) >> 30) + epsilon_;

    // No deviation exceeds the root of that sum, so the shift that brings the root below 2^30 suits them all.
    const int spare_bits = (60 - bit_length(deviations)) / 2;
    const std::int64_t inverse =
        inverse_root<scalar>(static_cast<std::int32_t>((deviations << (2 * spare_bits)) >> 30));
    const int shift = spare_bits + (is_small ? 15 : 0);
    return {.mean = static_cast<std::int32_t>(mean),
            .shift = shift,
            .mean_fraction = static_cast<std::int32_t>(mean_fraction >> (30 - shift)),
            .factor = static_cast<std::int32_t>(std::min<std::int64_t>((root_count_ * inverse) >> 30, INT32_MAX))};
  }

 private:
  static constexpr std::int32_t rounded_root(std::int64_t square) noexcept {
    const std::int64_t root = integer_root(static_cast<std::uint64_t>(square));
    return saturate<qint<32>>(square - root * root > root ? root + 1 : root);
  }

  std::int64_t count_;
  bool subtracts_mean_;
  int whole_bits_;
  std::int32_t root_count_;
  std::int64_t epsilon_;       // the count times epsilon, in squared codes
  std::int64_t fine_epsilon_;  // the same in Q30, where that fits
};

/// Moments in each lane, of at most 2^15 values of 17 bits. A square's two halves are added up apart.
template <class Arch>
struct lane_moments {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;

  type sum = type(0);
  type low_squares = type(0);
  type high_squares = type(0);

  REQUANT_ALWAYS_INLINE void add(type values) noexcept {
    const type squares = lanes::low_product(values, values);
    sum += values;
    low_squares += squares & type(0xFFFF);
    high_squares += (squares >> 16) & type(0xFFFF);
  }

  /// Over all lanes, which together have had at most 2^15 values.
  moments<std::int64_t> total() const noexcept {
    return {lanes::sum(sum), (std::int64_t{lanes::sum(high_squares)} << 16) + lanes::sum(low_squares)};
  }

  /// Adds each lane to its own element of `totals`, as far as they go.
  void add_to(std::span<moments<std::int64_t>> totals) const noexcept {
    std::array<std::array<std::int32_t, lanes::count>, 3> parts;
    lanes::store(parts[0].data(), sum);
    lanes::store(parts[1].data(), high_squares);
    lanes::store(parts[2].data(), low_squares);
    for (std::size_t i = 0; i < std::min(lanes::count, totals.size()); ++i) {
      totals[i] += {parts[0][i], (std::int64_t{parts[1][i]} << 16) + parts[2][i]};
    }
  }
};

template <class Arch>
class integer_normalisation {
 public:
  constexpr integer_normalisation(const normalisation_shape& shape, double input_scale, double output_scale,
                                  std::span<const float> scale, std::span<const float> bias,
                                  std::span<std::int32_t> storage, block_reader<Arch> read,
                                  block_writer<Arch> write) noexcept
      : shape_(shape),
        statistics_(shape, input_scale),
        read_(read),
        write_(write),
        gains_(storage.data()),
        offsets_(storage.data() + storage.size() / 2) {
    const int bits = statistics_.fraction_bits();
    const int room = std::min(bits - 2 - floor_log2(greatest_magnitude(scale) / output_scale),
                              28 - floor_log2(greatest_magnitude(bias) / output_scale));
    is_representable_ = room >= 1;
    fraction_bits_ = std::clamp(room, 1, 20);
    std::ranges::fill(storage, 0);
    for (std::size_t i = 0; i < shape.channels; ++i) {
      const std::int32_t offset = bias.empty() ? 0 : to_fixed(bias[i] / output_scale, fraction_bits_);
      storage[i] = to_fixed(scale[i] / output_scale, 32 + fraction_bits_ - bits);
      storage[storage.size() / 2 + i] =
          std::clamp<std::int32_t>(offset, -(1 << 29), 1 << 29) + (1 << (fraction_bits_ - 1));
    }
  }

  constexpr bool is_representable() const noexcept { return is_representable_; }

  void operator()(const void* x, void* y, std::size_t items) const noexcept {
    for (std::size_t item = 0; item < items; ++item) {
      if (shape_.is_one_row()) {
        normalise_row(x, y, item * shape_.item_size());
      } else {
        normalise_groups(x, y, item * shape_.item_size());
      }
    }
  }

 private:
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;

  static constexpr double greatest_magnitude(std::span<const float> numbers) noexcept {
    float greatest = 0;
    for (const float number : numbers) {
      greatest = std::max({greatest, number, -number});
    }
    return greatest;
  }

  /// What takes standardised values to output codes. A loop copies it, so that its stores cannot seem to change it.
  struct output_stage {
    const std::int32_t* gains;
    const std::int32_t* offsets;
    int fraction_bits;

    REQUANT_ALWAYS_INLINE type operator()(type standardised, std::size_t i) const noexcept {
      return (lanes::high_product(standardised, lanes::load(gains + i)) + lanes::load(offsets + i)) >> fraction_bits;
    }
  };

  output_stage output_from(std::size_t channel) const noexcept {
    return {gains_ + channel, offsets_ + channel, fraction_bits_};
  }

  void normalise_row(const void* x, void* y, std::size_t start) const noexcept {
    value_block block;
    moments<std::int64_t> row;
    for_each_block(shape_.channels, [&](std::size_t first, std::size_t count) {
      read_(x, start + first, count, block);
      lane_moments<Arch> part;
      for (std::size_t i = 0; i < count; i += lanes::count) {
        part.add(lanes::load(&block[i]));
      }
      row += part.total();
    });
    const standardiser by = statistics_(row);
    for_each_block(shape_.channels, [&](std::size_t first, std::size_t count) {
      if (shape_.channels > value_block::length) read_(x, start + first, count, block);
      const output_stage output = output_from(first);
      for (std::size_t i = 0; i < count; i += lanes::count) {
        const type deviation = ((lanes::load(&block[i]) - by.mean) << by.shift) - by.mean_fraction;
        lanes::store(&block[i], output(lanes::high_product(deviation, type(by.factor)), i));
      }
      write_(block, count, y, start + first);
    });
  }

  void normalise_groups(const void* x, void* y, std::size_t start) const noexcept {
    normalise_in_strips<std::int64_t>(
        shape_, [&](std::size_t first, auto strip) { measure_strip(x, start + first, strip); }, statistics_,
        [&](std::size_t first, auto strip) { apply_to_strip(x, y, start, first, strip); });
  }

  void measure_strip(const void* x, std::size_t start, std::span<moments<std::int64_t>> strip) const noexcept {
    value_block block;
    const auto measure_positions = [&](std::size_t first, std::size_t count) {
      std::array<lane_moments<Arch>, strip_width / lanes::count> parts;
      for (std::size_t position = first; position < first + count; ++position) {
        read_(x, start + position * shape_.channels, strip.size(), block);
        for (std::size_t i = 0; i < strip.size(); i += lanes::count) {
          parts[i / lanes::count].add(lanes::load(&block[i]));
        }
      }
      for (std::size_t i = 0; i < strip.size(); i += lanes::count) {
        parts[i / lanes::count].add_to(strip.subspan(i));
      }
    };
    for_each_block(shape_.positions, measure_positions, 1 << 15);
  }

  void apply_to_strip(const void* x, void* y, std::size_t start, std::size_t channel,
                      std::span<const standardiser> strip) const noexcept {
    std::array<std::int32_t, strip_width> means{};
    std::array<std::int32_t, strip_width> steps{};
    std::array<std::int32_t, strip_width> fractions{};
    std::array<std::int32_t, strip_width> factors{};
    for (std::size_t i = 0; i < strip.size(); ++i) {
      means[i] = strip[i].mean;
      steps[i] = 1 << strip[i].shift;
      fractions[i] = strip[i].mean_fraction;
      factors[i] = strip[i].factor;
    }
    const output_stage output = output_from(channel);
    value_block block;
    for (std::size_t position = 0; position < shape_.positions; ++position) {
      const std::size_t first = start + position * shape_.channels + channel;
      read_(x, first, strip.size(), block);
      for (std::size_t i = 0; i < strip.size(); i += lanes::count) {
        const type centred = lanes::load(&block[i]) - lanes::load(&means[i]);
        const type deviation = centred * lanes::load(&steps[i]) - lanes::load(&fractions[i]);
        lanes::store(&block[i], output(lanes::high_product(deviation, lanes::load(&factors[i])), i));
      }
      write_(block, strip.size(), y, first);
    }
  }

  normalisation_shape shape_;
  group_statistics statistics_;
  block_reader<Arch> read_;
  block_writer<Arch> write_;
  const std::int32_t* gains_;
  const std::int32_t* offsets_;
  int fraction_bits_;  // of an output code, before its one rounding
  bool is_representable_;
};

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// Normalises codes as a `normalisation_shape` says, for groups of up to 2^26 elements. Making the kernel derives its
/// integer constants; calling it uses no float.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
class normalise {
 public:
  static constexpr std::size_t storage_size(const normalisation_shape& shape) noexcept {
    return detail::normalisation_storage(shape.channels);
  }

  /// `bias` may be empty. The kernel keeps its constants in `storage`, which must outlive it.
  constexpr normalise(const normalisation_shape& shape, affine in, affine out, std::span<const float> scale,
                      std::span<const float> bias, std::span<std::int32_t> storage,
                      code_range codes = Out::codes) noexcept
      : item_size_(shape.item_size()),
        kernel_(shape, in.scale, out.scale, scale, bias, storage,
                detail::block_reader<Arch>{dtype_of<storage_t<In>>, in.zero_point},
                detail::block_writer<Arch>{dtype_of<storage_t<Out>>, {out.zero_point, codes}}) {
    REQUANT_ASSERT(item_size_ > 0 && shape.channels % shape.groups == 0 && In::codes.contains(in.zero_point));
    REQUANT_ASSERT(shape.group_size() <= detail::largest_group && shape.epsilon >= 0);
    REQUANT_ASSERT(scale.size() == shape.channels && storage.size() == storage_size(shape));
  }

  /// False if a scale or a bias is so many output codes that it had to be saturated.
  constexpr bool is_representable() const noexcept { return kernel_.is_representable(); }

  /// `x` holds whole items. With elements of one size, y may be x.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y) const noexcept {
    REQUANT_ASSERT(x.size() == y.size() && x.size() % item_size_ == 0);
    kernel_(x.data(), y.data(), x.size() / item_size_);
  }

 private:
  std::size_t item_size_;
  detail::integer_normalisation<Arch> kernel_;
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/ranking.hpp ----
// Finding the largest or smallest elements along an axis, and counting those between bounds. Codes and wide numbers
// are ranked as they are stored.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

namespace requant {

struct ranking_order {
  bool largest = true;        ///< or else the smallest element is the best
  bool prefers_last = false;  ///< of two equals
};

namespace detail {

/// Whether `a` comes strictly before `b`. NaN counts as the largest number, which makes the order total.
template <class T>
bool outranks(T a, T b, bool largest_first) noexcept {
  if (largest_first) std::swap(a, b);
  return a < b || (b != b && a == a);
}

template <class T>
std::size_t position_of_best(line<const T> x, std::size_t length, bool largest, bool prefers_last) noexcept {
  std::size_t position = 0;
  T best = x[0];
  for (std::size_t i = 1; i < length; ++i) {
    if (prefers_last ? !outranks(best, x[i], largest) : outranks(x[i], best, largest)) {
      position = i;
      best = x[i];
    }
  }
  return position;
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// The position of the best element of each line, which is not empty: ArgMax and ArgMin.
template <class T>
void best_positions(const line_shape& around, ranking_order order, std::span<const T> x,
                    std::span<std::int64_t> y) noexcept {
  REQUANT_ASSERT(x.size() == around.size() && y.size() == around.lines());
  for (std::size_t index = 0; index < y.size(); ++index) {
    const detail::line elements(x, around, index);
    y[index] =
        static_cast<std::int64_t>(detail::position_of_best(elements, around.extent, order.largest, order.prefers_last));
  }
}

/// `on` at the first largest element of each line, and `off` elsewhere.
template <class In, class Out>
void hardmax(const line_shape& around, std::span<const In> x, Out off, Out on, std::span<Out> y) noexcept {
  REQUANT_ASSERT(x.size() == around.size() && y.size() == x.size());
  std::ranges::fill(y, off);
  for (std::size_t index = 0; index < around.lines(); ++index) {
    const detail::line results(y, around, index);
    results[detail::position_of_best(detail::line(x, around, index), around.extent, true, false)] = on;
  }
}

/// The `count` best elements of each line, the best first, and their positions. `scratch` is as long as a line.
template <class T>
void top_k(const line_shape& around, std::size_t count, ranking_order order, std::span<const T> x, std::span<T> values,
           std::span<std::int64_t> positions, std::span<std::size_t> scratch) noexcept {
  const line_shape taken = around.with_extent(count);
  REQUANT_ASSERT(x.size() == around.size() && values.size() == taken.size() && positions.size() == taken.size());
  REQUANT_ASSERT(count <= around.extent && scratch.size() == around.extent);
  for (std::size_t index = 0; index < around.lines(); ++index) {
    const detail::line elements(x, around, index);
    const auto precedes = [&](std::size_t a, std::size_t b) {
      const bool wins_tie = order.prefers_last ? a > b : a < b;
      return wins_tie ? !detail::outranks(elements[b], elements[a], order.largest)
                      : detail::outranks(elements[a], elements[b], order.largest);
    };
    std::iota(scratch.begin(), scratch.end(), std::size_t{0});
    std::partial_sort(scratch.data(), scratch.data() + count, scratch.data() + scratch.size(), precedes);

    const detail::line best(values, taken, index);
    const detail::line places(positions, taken, index);
    for (std::size_t i = 0; i < count; ++i) {
      best[i] = elements[scratch[i]];
      places[i] = static_cast<std::int64_t>(scratch[i]);
    }
  }
}

/// Counts the elements of each sample of x into its row of `bins` counts. One whose `bin_of` is no bin is dropped.
template <class T, class Locate>
void histogram(std::size_t bins, const Locate& bin_of, std::span<const T> x, std::span<std::int64_t> counts) noexcept {
  const std::size_t sample_size = x.size() / (counts.size() / bins);
  std::ranges::fill(counts, 0);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::int64_t bin = bin_of(x[i]);
    if (bin >= 0 && std::cmp_less(bin, bins)) ++counts[i / sample_size * bins + static_cast<std::size_t>(bin)];
  }
}

}  // namespace kernels::inline REQUANT_TARGET

/// For `kernels::histogram`.
struct integer_bins {
  std::span<const std::int64_t> edges;  ///< the least integer of each bin, and then the least above them all

  constexpr std::int64_t operator()(std::int64_t number) const noexcept {
    return std::ranges::upper_bound(edges, number) - edges.begin() - 1;
  }
};

}  // namespace requant

// ---- requant/kernels/padded_lists.hpp ----
// Lists whose length depends on their data, padded to a fixed one.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace requant::kernels::inline REQUANT_TARGET {

/// x[i], counts[i] times, and then zeros.
REQUANT_LAZY [[nodiscard]] kernel_fault repeat(std::span<const std::int64_t> x, std::span<const std::int64_t> counts,
                                               std::span<std::int64_t> y) noexcept {
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] < 0 || counts[i] > std::ssize(y)) return bad_number{counts[i], std::ssize(y)};
    const auto count = static_cast<std::size_t>(counts[i]);
    std::ranges::fill(y.first(count), x[i]);
    y = y.subspan(count);
  }
  std::ranges::fill(y, 0);
  return {};
}

/// The coordinates of the elements that are not `zero`, as rows. If there is room, a row of `marker` and zeros follow.
template <class T>
void non_zero_rows(std::span<const std::int64_t> extents, std::span<const T> x, T zero, std::int64_t marker,
                   std::span<std::int64_t> y) noexcept {
  std::ranges::fill(y, 0);
  for (std::size_t position = 0; position < x.size(); ++position) {
    if (x[position] == zero) continue;
    auto rest = static_cast<std::int64_t>(position);
    for (std::size_t axis = extents.size(); axis-- > 0; rest /= extents[axis]) {
      y[axis] = rest % extents[axis];
    }
    y = y.subspan(extents.size());
  }
  if (!y.empty()) std::ranges::fill(y.first(extents.size()), marker);
}

/// From scores of the shape [samples, steps, classes] to a row of labels for each sample: the best class of each step,
/// without repeats if `merges`, and without the last class, the blank. A length that is not positive means all steps.
/// The end of each row stays as it is.
template <class T>
[[nodiscard]] kernel_fault ctc_greedy_decode(const line_shape& shape, bool merges, std::span<const T> scores,
                                             std::span<const std::int64_t> lengths,
                                             std::span<std::int64_t> labels) noexcept {
  const std::size_t room = labels.size() / shape.outer;
  const std::size_t blank = shape.inner - 1;
  for (std::size_t sample = 0; sample < shape.outer; ++sample) {
    const bool is_cut = lengths[sample] > 0 && std::cmp_less(lengths[sample], shape.extent);
    const std::size_t steps = is_cut ? static_cast<std::size_t>(lengths[sample]) : shape.extent;
    std::size_t count = 0;
    std::size_t previous = blank;
    for (std::size_t time = 0; time < steps; ++time) {
      const detail::line classes(scores, {.extent = shape.inner}, sample * shape.extent + time);
      const std::size_t best = detail::position_of_best(classes, shape.inner, true, false);
      const bool is_repeat = std::exchange(previous, best) == best;
      if (best == blank || (merges && is_repeat)) continue;
      if (count == room) return bad_number{static_cast<std::int64_t>(count + 1), static_cast<std::int64_t>(room)};
      labels[sample * room + count++] = static_cast<std::int64_t>(best);
    }
  }
  return {};
}

/// Makes each run of equal labels one, in the first lengths[b] of each row b of `steps`. A label has `width` bytes. A
/// row of y is cut, or its end stays as it is. Either y or `counts` may be empty.
REQUANT_LAZY void collapse_repeated(std::size_t steps, std::span<const std::int64_t> lengths, std::size_t width,
                                    std::span<const std::byte> x, std::span<std::byte> y,
                                    std::span<std::int64_t> counts) noexcept {
  for (std::size_t row = 0; row < lengths.size(); ++row) {
    const std::size_t room = y.size() / width / lengths.size();
    const auto label = [&](std::size_t time) { return x.subspan((row * steps + time) * width, width); };
    std::size_t count = 0;
    for (std::size_t time = 0; time < steps && std::cmp_less(time, lengths[row]); ++time) {
      if (time > 0 && std::ranges::equal(label(time), label(time - 1))) continue;
      if (count < room) std::ranges::copy(label(time), &y[(row * room + count) * width]);
      ++count;
    }
    if (!counts.empty()) counts[row] = static_cast<std::int64_t>(count);
  }
}

/// Each row of `labels`, and position among the candidates, at which a label is a candidate. The lists are padded with
/// zeros, or cut. Returns how many they hold.
REQUANT_LAZY std::int64_t accidental_hits(std::int64_t row_length, std::span<const std::int64_t> labels,
                                          std::span<const std::int64_t> candidates, std::span<std::int64_t> rows,
                                          std::span<std::int64_t> positions) noexcept {
  std::ranges::fill(rows, 0);
  std::ranges::fill(positions, 0);
  std::size_t count = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    for (std::size_t j = 0; j < candidates.size() && count < rows.size(); ++j) {
      if (labels[i] != candidates[j]) continue;
      rows[count] = static_cast<std::int64_t>(i) / row_length;
      positions[count++] = static_cast<std::int64_t>(j);
    }
  }
  return static_cast<std::int64_t>(count);
}

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/kernels/patches.hpp ----
// Between an image and the patches that a sliding window sees of it. sampling.hpp tells the types.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {

namespace detail {

/// Where a tap of a window lies: its depth, row and column, which are outside the image if it is in the padding.
REQUANT_LAZY std::array<std::int64_t, 3> place_of_tap(const window& space, std::size_t pixel,
                                                      std::size_t tap) noexcept {
  const std::array axes{space.depth, space.height, space.width};
  std::array<std::int64_t, 3> place{};
  for (std::size_t i = axes.size(); i-- > 0; pixel /= axes[i].output, tap /= axes[i].kernel) {
    place[i] = static_cast<std::ptrdiff_t>(axes[i].source(pixel % axes[i].output, tap % axes[i].kernel));
  }
  return place;
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// Samples x[N, extents..., C] at each tap of each window, moved by the offsets of one of `groups` of channels, and
/// weighted by the `mask` unless that is empty. y is [N, pixels, taps, C]. `sums` is working memory for one group.
template <class Element, class Real, class Read, class Write>
void deformed_patches(const window& space, std::span<const std::int64_t> extents, std::size_t groups,
                      const Read& read_offset, const Read& read_mask, const Write& write, std::span<const Element> x,
                      std::span<const Element> offsets, std::span<const Element> mask, std::span<Element> y,
                      std::span<Real> sums) noexcept {
  const std::size_t channels = groups * sums.size();
  const std::size_t axes = extents.size();
  std::array<detail::axis_taps<Real>, 3> taps;
  for (std::size_t sample = 0; sample < offsets.size() / axes; ++sample) {
    const std::size_t tap = sample % space.taps();
    const std::size_t first_channel = sample / space.taps() % groups * sums.size();
    const std::size_t pixel = sample / space.taps() / groups;  // counted through the whole batch
    const std::array centre = detail::place_of_tap(space, pixel, tap);
    for (std::size_t axis = 0; axis < axes; ++axis) {
      const Real moved = static_cast<Real>(centre[3 - axes + axis]) + read_offset(offsets[sample * axes + axis]);
      taps[axis] = detail::axis_taps<Real>::linear(moved);
    }
    const std::size_t image = pixel / space.output_pixels() * space.input_pixels() * channels;
    std::ranges::fill(sums, Real{});
    detail::add_sample<Real>(taps, extents, &x[image + first_channel], channels,
                             mask.empty() ? 1 : read_mask(mask[sample]), sums);
    std::ranges::transform(sums, &y[(pixel * space.taps() + tap) * channels + first_channel], write);
  }
}

/// Adds the patches x[planes, taps, windows] up into y[planes, pixels]. `sums` is working memory for one plane.
template <class Element, class Real, class Write>
void col2im(const window& space, const Write& write, std::span<const Element> x, std::span<Element> y,
            std::span<Real> sums) noexcept {
  for (; !y.empty(); y = y.subspan(sums.size()), x = x.subspan(space.taps() * space.output_pixels())) {
    std::ranges::fill(sums, Real{});
    // From the last patch to the first, so that each pixel sums its terms in the order of their taps.
    for (std::size_t patch = space.output_pixels(); patch-- > 0;) {
      detail::for_each_tap(space, patch, [&](std::size_t tap, std::size_t pixel) {
        sums[pixel] = sums[pixel] + static_cast<Real>(x[tap * space.output_pixels() + patch]);
      });
    }
    std::ranges::transform(sums, y.begin(), write);
  }
}

/// Greyscale dilation by weights[C, taps], which `read_weight` gives in steps of x. With `erodes` it is that of -x by
/// the reversed weights, negated. `best` is working memory for one pixel.
template <class Element, class Real, class Read, class Write>
void dilate(const window& space, bool erodes, const Read& read_weight, const Write& write, std::span<const Element> x,
            std::span<const Element> weights, std::span<Element> y, std::span<Real> best) noexcept {
  const std::size_t channels = best.size();
  const auto oriented = [erodes](Real number) { return erodes ? 0 - number : number; };
  for (std::size_t pixel = 0; pixel < y.size() / channels; ++pixel) {
    std::ranges::fill(best, detail::lowest_real<Real>());
    detail::for_each_tap(space, pixel, [&](std::size_t tap, std::size_t source) {
      for (std::size_t channel = 0; channel < channels; ++channel) {
        const Real weight = read_weight(weights[channel * space.taps() + (erodes ? space.taps() - 1 - tap : tap)]);
        best[channel] = std::max(best[channel], weight + oriented(static_cast<Real>(x[source * channels + channel])));
      }
    });
    std::ranges::transform(best, &y[pixel * channels], [&](Real sum) { return write(oriented(sum)); });
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/placement.hpp ----
// Moving elements to places that other operands decide. An element has `width` bytes. What a kernel does not write
// stays as it is, so the caller fills y first.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

namespace requant::kernels::inline REQUANT_TARGET {

/// Writes the element `on` in each line of y, at that line's index. An index outside the line writes nothing.
REQUANT_LAZY void one_hot(const line_shape& around, std::span<const std::int64_t> indices,
                          std::span<const std::byte> on, std::span<std::byte> y) noexcept {
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const std::optional position = detail::position_at(indices[i], static_cast<std::int64_t>(around.extent));
    if (!position) continue;
    const std::size_t row = i / around.inner * around.extent + *position;
    std::ranges::copy(on, &y[(row * around.inner + i % around.inner) * on.size()]);
  }
}

/// Copies what lies on and above diagonal `k` of each matrix, or without `upper` on and below it. `matrices` is
/// [count, rows, columns].
REQUANT_LAZY void copy_triangle(const line_shape& matrices, std::int64_t k, bool upper, std::size_t width,
                                std::span<const std::byte> x, std::span<std::byte> y) noexcept {
  const auto rows = static_cast<std::int64_t>(matrices.extent);
  const auto columns = static_cast<std::int64_t>(matrices.inner);
  const std::int64_t offset = std::clamp(k, -rows, columns) + (upper ? 0 : 1);
  for (std::size_t row = 0; row < matrices.outer * matrices.extent; ++row) {
    const auto cut = static_cast<std::size_t>(
        std::clamp<std::int64_t>(static_cast<std::int64_t>(row % matrices.extent) + offset, 0, columns));
    const std::size_t first = (row * matrices.inner + (upper ? cut : 0)) * width;
    std::copy_n(x.data() + first, (upper ? matrices.inner - cut : cut) * width, y.data() + first);
  }
}

/// Reverses the first lengths[b] steps of each sample b. x is [steps, samples, ...], or with `is_batch_first`
/// [samples, steps, ...].
REQUANT_LAZY [[nodiscard]] kernel_fault reverse_sequences(std::size_t steps, bool is_batch_first,
                                                          std::span<const std::int64_t> lengths,
                                                          std::span<const std::byte> x,
                                                          std::span<std::byte> y) noexcept {
  const std::size_t bytes = x.size() / (steps * lengths.size());
  for (std::size_t sample = 0; sample < lengths.size(); ++sample) {
    if (lengths[sample] < 0 || std::cmp_greater(lengths[sample], steps)) {
      return bad_number{lengths[sample], static_cast<std::int64_t>(steps)};
    }
    const auto length = static_cast<std::size_t>(lengths[sample]);
    const auto start_of = [&](std::size_t time) {
      return (is_batch_first ? sample * steps + time : time * lengths.size() + sample) * bytes;
    };
    for (std::size_t time = 0; time < steps; ++time) {
      std::copy_n(&x[start_of(time < length ? length - 1 - time : time)], bytes, &y[start_of(time)]);
    }
  }
  return {};
}

/// Writes `length` positions of each line of a cache, from its sample's start, or from 0 if there are no `starts`.
REQUANT_LAZY [[nodiscard]] kernel_fault update_cache(const line_shape& around, std::size_t length, bool wraps,
                                                     std::span<const std::int64_t> starts, std::size_t width,
                                                     std::span<const std::byte> update,
                                                     std::span<std::byte> cache) noexcept {
  const auto extent = static_cast<std::int64_t>(around.extent);
  const std::size_t bytes = around.inner * width;
  for (std::size_t block = 0; block < around.outer; ++block) {
    const std::int64_t start = starts.empty() ? 0 : starts[block / (around.outer / starts.size())];
    if (start < 0 || (!wraps && std::cmp_greater(start, around.extent - length))) return bad_number{start, extent};
    for (std::size_t i = 0; i < length; ++i) {
      const std::size_t position = (static_cast<std::size_t>(start % extent) + i) % around.extent;
      std::copy_n(&update[(block * length + i) * bytes], bytes, &cache[(block * around.extent + position) * bytes]);
    }
  }
  return {};
}

/// Copies the slices that `selector` keeps to the front of the axis, and returns how many they are.
REQUANT_LAZY std::int64_t compact(const line_shape& around, std::span<const bool> selector, std::size_t width,
                                  std::span<const std::byte> x, std::span<std::byte> y) noexcept {
  const std::size_t bytes = around.inner * width;
  for (std::size_t block = 0; block < around.outer && !y.empty(); ++block) {
    std::byte* next = y.data() + block * around.extent * bytes;
    for (std::size_t slice = 0; slice < selector.size(); ++slice) {
      if (selector[slice]) next = std::copy_n(x.data() + (block * around.extent + slice) * bytes, bytes, next);
    }
  }
  return std::ranges::count(selector, true);
}

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/kernels/pointwise_functions.hpp ----
// The functions of one number, each as its operator computes it. They take floats and wide numbers, and the first five
// take plain integers too.

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <numbers>
#include <type_traits>

namespace requant::functions {

/// The lowest integer wraps to itself.
template <class T>
constexpr T neg(T x) noexcept {
  if constexpr (std::integral<T>) return static_cast<T>(0 - static_cast<std::uint64_t>(x));
  return -x;
}

template <class T>
constexpr T abs(T x) noexcept {
  return x < 0 ? neg(x) : x;
}

template <class T>
constexpr T sign(T x) noexcept {
  if (x > 0) return 1;
  return x < 0 ? -1 : x;
}

template <class T>
constexpr T relu(T x) noexcept {
  return x < 0 ? 0 : x;
}

/// Where the bounds cross, the upper one wins.
template <class T>
constexpr T clip(T x, std::type_identity_t<T> low, std::type_identity_t<T> high) noexcept {
  return std::min(std::max(x, low), high);
}

using detail::math::acos, detail::math::asin, detail::math::atan;
using detail::math::acosh, detail::math::asinh, detail::math::atanh;
using detail::math::ceil, detail::math::floor, detail::math::sqrt, detail::math::erf;
using detail::math::cos, detail::math::sin, detail::math::tan;
using detail::math::cosh, detail::math::sinh, detail::math::tanh;
using detail::math::exp, detail::math::expm1, detail::math::log, detail::math::log1p;

/// Ties go to the even neighbour.
template <class T>
constexpr T round(T x) noexcept {
  return detail::math::nearbyint(x);
}

template <class T>
constexpr T reciprocal(T x) noexcept {
  return 1 / x;
}

template <class T>
constexpr T relu6(T x) noexcept {
  return std::clamp<T>(x, 0, 6);
}

template <class T>
constexpr T leaky_relu(T x, float alpha) noexcept {
  return x < 0 ? alpha * x : x;
}

template <class T>
constexpr T thresholded_relu(T x, float alpha) noexcept {
  return x > alpha ? x : 0;
}

template <class T>
constexpr T elu(T x, float alpha) noexcept {
  return x < 0 ? alpha * expm1(x) : x;
}

template <class T>
constexpr T celu(T x, float alpha) noexcept {
  return x < 0 ? alpha * expm1(x / alpha) : x;
}

template <class T>
constexpr T selu(T x, float alpha, float gamma) noexcept {
  return gamma * elu(x, alpha);
}

template <class T>
constexpr T sigmoid(T x) noexcept {
  return 1 / (1 + exp(-x));
}

template <class T>
constexpr T swish(T x, float alpha) noexcept {
  return x * sigmoid(alpha * x);
}

template <class T>
constexpr T hard_sigmoid(T x, float alpha, float beta) noexcept {
  return std::clamp<T>(alpha * x + beta, 0, 1);
}

template <class T>
constexpr T hard_swish(T x) noexcept {
  return x * std::clamp<T>(x / 6 + T{0.5}, 0, 1);
}

template <class T>
constexpr T softplus(T x) noexcept {
  return std::max<T>(x, 0) + log1p(exp(-detail::math::abs(x)));
}

template <class T>
constexpr T softsign(T x) noexcept {
  return x / (1 + detail::math::abs(x));
}

template <class T>
constexpr T mish(T x) noexcept {
  return x * tanh(softplus(x));
}

template <class T>
constexpr T shrink(T x, float lambda, float bias) noexcept {
  if (x < -lambda) return x + bias;
  return x > lambda ? x - bias : 0;
}

template <class T>
constexpr T gelu(T x, bool through_tanh) noexcept {
  constexpr auto root_2 = static_cast<T>(std::numbers::sqrt2);
  constexpr auto slope = static_cast<T>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  constexpr auto bend = static_cast<T>(0.044715);
  if (!through_tanh) return x / 2 * (1 + erf(x / root_2));
  const T cubic = x + bend * x * x * x;
  return x / 2 * (1 + tanh(slope * cubic));
}

}  // namespace requant::functions

// ---- requant/kernels/pooled_positions.hpp ----
// Where the maxima of a pooling came from, and putting them back there.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace requant {

/// position = sample * per_sample + pixel * per_pixel + channel * per_channel
struct position_order {
  std::size_t per_sample = 0;
  std::size_t per_pixel = 1;
  std::size_t per_channel = 0;
};

namespace kernels::inline REQUANT_TARGET {

/// The position of the first element of each window that equals its maximum, or -1. With `is_reversed`, pixels are
/// counted with their axes in reverse order.
template <class T>
void locate_maxima(const pooling_shape& pool, const position_order& order, bool is_reversed, std::span<const T> x,
                   std::span<const T> maxima, std::span<std::int64_t> positions) noexcept {
  const std::size_t pixels = pool.space.input_pixels();
  const std::size_t width = pool.space.width.input;
  const std::size_t height = pool.space.height.input;
  const auto counted = [&](std::size_t pixel) {
    if (!is_reversed) return pixel;
    return (pixel % width * height + pixel / width % height) * pool.space.depth.input + pixel / width / height;
  };
  for (std::size_t i = 0; i < maxima.size(); ++i) {
    const std::size_t channel = i % pool.channels;
    positions[i] = -1;
    detail::for_each_tap(pool.space, i / pool.channels, [&](std::size_t, std::size_t pixel) {
      if (positions[i] >= 0 || x[pixel * pool.channels + channel] != maxima[i]) return;
      positions[i] = static_cast<std::int64_t>(pixel / pixels * order.per_sample +
                                               counted(pixel % pixels) * order.per_pixel + channel * order.per_channel);
    });
  }
}

/// Copies each element of x, of `width` bytes, to its position in y, a `map` of [samples, pixels, channels]. Along an
/// axis that positions do not count through, an element stays where it is. The rest of y stays.
REQUANT_LAZY [[nodiscard]] kernel_fault unpool(const line_shape& map, const position_order& order,
                                               std::span<const std::int64_t> positions, std::size_t width,
                                               std::span<const std::byte> x, std::span<std::byte> y) noexcept {
  const auto count = static_cast<std::int64_t>((order.per_sample > 0 ? map.outer : 1) * map.extent *
                                               (order.per_channel > 0 ? map.inner : 1));
  for (std::size_t i = 0; i < positions.size(); ++i) {
    if (positions[i] < 0 || positions[i] >= count) return bad_number{positions[i], count};
    const auto place = static_cast<std::size_t>(positions[i]);
    const std::size_t sample = order.per_sample > 0 ? place / order.per_sample : i / (positions.size() / map.outer);
    const std::size_t channel = (order.per_channel > 0 ? place / order.per_channel : i) % map.inner;
    const std::size_t target = (sample * map.extent + place / order.per_pixel % map.extent) * map.inner + channel;
    std::copy_n(&x[i * width], width, &y[target * width]);
  }
  return {};
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/window_fold.hpp ----
// The maximum or the sum of every window along one output row. The input rows under it are folded into one, which is a
// dense loop however few the channels; that row is then folded across.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace requant::detail::inline REQUANT_TARGET {

/// A register of `T`, or one `T` where there is none. It loads narrower codes too.
template <class T, class Arch>
struct fold_lanes {
  using type = T;
  static constexpr std::size_t count = 1;

  static T filled(T number) noexcept { return number; }
  static T load(const auto* source) noexcept { return *source; }
  static void store(T* target, T lane) noexcept { *target = lane; }
};

template <class T, vector_architecture Arch>
struct fold_lanes<T, Arch> {
  using type = batch<T, Arch>;
  static constexpr std::size_t count = type::size;

  REQUANT_ALWAYS_INLINE static type filled(T number) noexcept { return type(number); }

  template <class In>
  REQUANT_ALWAYS_INLINE static type load(const In* source) noexcept {
    if constexpr (std::is_same_v<In, T>) {
      return type::load_unaligned(source);
    } else {
      return load_int32(source, Arch{});
    }
  }

  REQUANT_ALWAYS_INLINE static void store(T* target, type lanes) noexcept { lanes.store_unaligned(target); }
};

template <cortex_m_architecture Arch>
struct fold_lanes<std::int32_t, Arch> : Arch::words {};

template <code_storage T, cortex_m_architecture Arch>
struct fold_lanes<T, Arch> : Arch::template codes<T> {
  static void store(T* target, typename Arch::template codes<T> lanes) noexcept { lanes.store(target); }
};

/// Passes over NaN.
struct fold_maximum {
  template <class Lanes>
  REQUANT_ALWAYS_INLINE Lanes operator()(Lanes best, Lanes next) const noexcept {
    if constexpr (std::is_arithmetic_v<Lanes>) {
      return best < next ? next : best;
    } else if constexpr (requires { best.larger(next); }) {
      return best.larger(next);
    } else if constexpr (std::is_integral_v<typename Lanes::value_type>) {
      return xsimd::max(best, next);
    } else {
      return xsimd::select(best < next, next, best);
    }
  }
};

struct fold_sum {
  template <class Lanes>
  REQUANT_ALWAYS_INLINE Lanes operator()(Lanes sum, Lanes next) const noexcept {
    return sum + next;
  }
};

/// totals[i] = fold(totals[i], rows[0][i], rows[1][i], ...) for whole vectors from `first`. Returns where it stopped.
template <class Fold, class Arch, class In, class Total>
std::size_t fold_down(std::span<const In* const> rows, Total* totals, std::size_t first, std::size_t length) noexcept {
  using lanes = fold_lanes<Total, Arch>;
  for (; first + lanes::count <= length; first += lanes::count) {
    auto total = lanes::load(totals + first);
    for (const In* row : rows) {
      total = Fold{}(total, lanes::load(row + first));
    }
    lanes::store(totals + first, total);
  }
  return first;
}

/// Folds each window of `line` into `totals`. A pixel's last vector may run into the next pixel, which overwrites it.
template <class Fold, class Arch, class Total>
void fold_across(const Total* line, window_axis axis, std::size_t channels, Total start, Total* totals) noexcept {
  using lanes = fold_lanes<Total, Arch>;
  for (std::size_t pixel = 0; pixel < axis.output; ++pixel, totals += channels) {
    const auto taps = tap_range::of(axis, pixel);
    for (std::size_t channel = 0; channel < channels; channel += lanes::count) {
      auto total = lanes::filled(start);
      for (std::size_t tap = taps.first; tap < taps.end; ++tap) {
        total = Fold{}(total, lanes::load(line + axis.source(pixel, tap) * channels + channel));
      }
      lanes::store(totals + channel, total);
    }
  }
}

/// The sums of all `pixels` of an image, for a whole number of vectors of channels.
template <class Arch, class In>
void sum_image(const In* x, std::size_t pixels, std::span<std::int32_t> totals) noexcept {
  using lanes = fold_lanes<std::int32_t, Arch>;
  constexpr std::size_t band = 32;  // pixels that stay in the cache while each vector of channels passes over them
  const std::size_t channels = totals.size();
  std::ranges::fill(totals, 0);
  for (std::size_t first = 0; first < pixels; first += band) {
    const In* const end = x + std::min(first + band, pixels) * channels;
    for (std::size_t channel = 0; channel < channels; channel += lanes::count) {
      auto total = lanes::load(&totals[channel]);
      REQUANT_UNROLL(4)
      for (const In* pixel = x + first * channels; pixel != end; pixel += channels) {
        total = total + lanes::load(pixel + channel);
      }
      lanes::store(&totals[channel], total);
    }
  }
}

/// The folded windows of one output row, in `scratch`. Each starts from `start`, and padding adds nothing.
template <class Fold, architecture Arch, class In, class Total>
std::span<Total> fold_windows(const pooling_shape& pool, const row_position& at, const In* x, Total start,
                              std::span<Total> scratch) noexcept {
  REQUANT_ASSERT(scratch.size() >= pool.scratch_size());
  const std::size_t length = pool.space.width.input * pool.channels;
  Total* const line = scratch.data();
  std::fill_n(line, pool.output_row_offset(), start);

  std::array<const In*, 8> rows{};
  std::size_t gathered = 0;
  const auto flush = [&] {
    const std::span<const In* const> group(rows.data(), gathered);
    fold_down<Fold, scalar>(group, line, fold_down<Fold, Arch>(group, line, 0, length), length);
    gathered = 0;
  };
  for_each_input_row(pool.space, at, [&](std::size_t row) {
    if (gathered == rows.size()) flush();
    rows[gathered++] = x + row * length;
  });
  flush();

  const std::span<Total> totals = scratch.subspan(pool.output_row_offset(), pool.output_row_size());
  fold_across<Fold, Arch>(line, pool.space.width, pool.channels, start, totals.data());
  return totals;
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/pooling.hpp ----
// Max and average pooling over channel-last tensors.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace requant {
namespace detail {

/// Calls `action(first, count, real, counted)` for each run of an output row's elements whose windows have the same
/// numbers of real and of counted taps.
template <class Action>
void for_each_divisor(const pooling_shape& pool, const window& counted, const row_position& at, const Action& action) {
  const auto area = [&](const window& space) {
    return tap_range::of(space.depth, at.depth).size() * tap_range::of(space.height, at.height).size();
  };
  const auto widths = [&](std::size_t pixel) {
    return std::array{tap_range::of(pool.space.width, pixel).size(), tap_range::of(counted.width, pixel).size()};
  };
  for (std::size_t first = 0, end = 0; first < pool.space.width.output; first = end) {
    const auto run = widths(first);
    while (end < pool.space.width.output && widths(end) == run) {
      ++end;
    }
    action(first * pool.channels, (end - first) * pool.channels, static_cast<std::int64_t>(area(pool.space) * run[0]),
           static_cast<std::int64_t>(std::max<std::size_t>(area(counted) * run[1], 1)));
  }
}

/// Whether there is one window, which takes every pixel once.
constexpr bool is_whole_image(const window& space) noexcept {
  const auto is_whole = [](const window_axis& axis) {
    return axis.output == 1 && axis.kernel == axis.input && axis.padding == 0 && axis.dilation == 1;
  };
  return is_whole(space.depth) && is_whole(space.height) && is_whole(space.width);
}

inline namespace REQUANT_TARGET {

/// One output row. A window that lies wholly in the padding gives `lowest`.
template <class T, architecture Arch>
void max_pool_row(const pooling_shape& pool, std::size_t row, const T* x, T lowest, T* y,
                  std::span<T> scratch) noexcept {
  const auto maxima = fold_windows<fold_maximum, Arch>(pool, row_position::of(pool.space, row), x, lowest, scratch);
  std::ranges::copy(maxima, y + row * maxima.size());
}

template <architecture Arch>
void average_float_row(const pooling_shape& pool, const window& counted, std::size_t row, const float* x, float* y,
                       std::span<float> scratch) noexcept {
  const auto at = row_position::of(pool.space, row);
  const std::span<float> sums = fold_windows<fold_sum, Arch>(pool, at, x, 0.0F, scratch);
  for_each_divisor(pool, counted, at, [&](std::size_t first, std::size_t count, std::int64_t, std::int64_t divisor) {
    std::ranges::transform(sums.subspan(first, count), y + row * sums.size() + first,
                           [=](float sum) { return sum / static_cast<float>(divisor); });
  });
}

/// `Sum` is int32 if `sums_fit_int32`; otherwise it is int64, on `scalar`.
template <class Sum, architecture Arch>
void average_code_row(const pooling_shape& pool, const mean_parameters& mean, std::size_t row, code_source x,
                      code_target y, std::span<Sum> scratch) noexcept {
  const auto at = row_position::of(pool.space, row);
  const std::span<Sum> sums = visit_quantized(x.type, [&]<class Q>(Q) {
    const auto* codes = reinterpret_cast<const storage_t<Q>*>(x.bytes);
    if constexpr (vector_architecture<Arch>) {
      if (is_whole_image(pool.space) && pool.channels % int32_lanes<Arch>::size == 0) {
        const std::size_t pixels = pool.space.taps();
        sum_image<Arch>(codes + row * pixels * pool.channels, pixels, scratch.first(pool.channels));
        return scratch.first(pool.channels);
      }
    }
    return fold_windows<fold_sum, Arch>(pool, at, codes, Sum{0}, scratch);
  });
  const output_codes output{mean.recipe.output_zero, mean.codes};
  y = y + row * sums.size();

  const auto divide = [&](std::size_t first, std::size_t count, std::int64_t real, std::int64_t divisor) {
    const auto offset = static_cast<Sum>((divisor - real) * mean.zero_point - divisor * mean.recipe.input_zero);
    const multiplier scale = mean.recipe.for_count(divisor);
    for (std::size_t i = first; i < first + count; ++i) {
      sums[i] += offset;
      if constexpr (sizeof(Sum) == 8) {
        const std::int32_t value = rescale(sums[i], scale, mean.recipe.rounds);
        encode_block<scalar>({&value, 1}, output, y + i);
      }
    }
    if constexpr (sizeof(Sum) == 4) rescale_block<Arch>(sums.subspan(first, count), scale, mean.recipe.rounds);
  };
  for_each_divisor(pool, mean.counted, at, divide);
  if constexpr (sizeof(Sum) == 4) encode_block<Arch>(sums, output, y);
}

}  // namespace REQUANT_TARGET
}  // namespace detail

/// The integers that average codes of one encoding into another.
class averaging {
 public:
  constexpr averaging(const encoding& x, const encoding& y, arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : averaging(detail::mean_extent::window, x, y, kind) {}

  /// For the mean of whole axes, which some arithmetics round otherwise than that of a window.
  static constexpr averaging global(const encoding& x, const encoding& y,
                                    arithmetic_kind kind = arithmetic_kind::exact) noexcept {
    return {detail::mean_extent::whole, x, y, kind};
  }

  detail::mean_parameters parameters;  ///< for the kernel only

 private:
  constexpr averaging(detail::mean_extent extent, const encoding& x, const encoding& y, arithmetic_kind kind) noexcept
      : parameters{{}, {kind, extent, x.map, y.map}, x.map.zero_point, y.codes} {}
};

namespace kernels::inline REQUANT_TARGET {

/// The largest code in each window. Padding never wins. `scratch` has `pool.scratch_size()` elements.
template <quantized_type Q, architecture Arch = best_arch>
void max_pool(const pooling_shape& pool, std::span<const storage_t<Q>> x, std::span<storage_t<Q>> y,
              std::span<storage_t<Q>> scratch) noexcept {
  REQUANT_ASSERT(x.size() == pool.input_size() && y.size() == pool.output_size());
  for (std::size_t row = 0; row < pool.output_rows(); ++row) {
    detail::max_pool_row<storage_t<Q>, Arch>(pool, row, x.data(), saturate<Q>(Q::codes.min), y.data(), scratch);
  }
}

/// The mean of each window, which has at most 2^23 taps of 8-bit codes, or 2^15 of 16-bit ones. Padding is left out,
/// but for what lies inside `counted`, the same window over the padded input: that counts as zeros.
template <quantized_type In, quantized_type Out = In, architecture Arch = best_arch>
void average_pool(const pooling_shape& pool, std::span<const storage_t<In>> x, const averaging& how,
                  std::span<storage_t<Out>> y, std::span<std::int32_t> scratch,
                  const std::optional<window>& counted = {}) noexcept {
  REQUANT_ASSERT(x.size() == pool.input_size() && y.size() == pool.output_size());
  REQUANT_ASSERT(detail::sums_fit_int32(pool, sizeof(storage_t<In>)));
  detail::mean_parameters mean = how.parameters;
  mean.counted = counted.value_or(pool.space);
  for (std::size_t row = 0; row < pool.output_rows(); ++row) {
    detail::average_code_row<std::int32_t, Arch>(pool, mean, row, detail::source_of(x), detail::target_of(y), scratch);
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/simd/float_division.hpp ----
// Quotients and square roots that are correctly rounded, for a float or in each float lane.

namespace requant::detail::inline REQUANT_TARGET {

template <class Floats>
REQUANT_ALWAYS_INLINE Floats float_quotient(Floats a, Floats b) noexcept {
  return a / b;
}

template <class Floats>
REQUANT_ALWAYS_INLINE Floats float_root(Floats a) noexcept {
  return xsimd::sqrt(a);
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/quantize.hpp ----
// Between floats and codes. Each element takes one float operation, so nothing can be fused and every instruction set
// gives the same bits.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::kernels::inline REQUANT_TARGET {

/// y[i] = clamp(round(x[i] / scale) + zero_point): a float division, then ties to even. NaN gives the zero point.
template <quantized_type Out, architecture Arch = best_arch>
REQUANT_FLATTEN void quantize(std::span<const float> x, affine map, std::span<storage_t<Out>> y,
                              code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  const detail::output_codes output{map.zero_point, codes};
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch>) {
    using floats = detail::batch<float, Arch>;
    done = detail::code_writer<storage_t<Out>, Arch>(output).store_all(y.data(), y.size(), [&](std::size_t i) {
      const floats steps = detail::float_quotient(floats::load_unaligned(&x[i]), floats(map.scale));
      return detail::round_saturated(xsimd::select(xsimd::isnan(steps), floats(0.0F), steps));
    });
  }
  for (; done < y.size(); ++done) {
    y[done] = output.encode<storage_t<Out>>(detail::round_half_even(x[done] / map.scale));
  }
}

/// y[i] = float(x[i] - zero_point) * scale. `In` may be a type of sums.
template <quantized_integer In, architecture Arch = best_arch>
void dequantize(std::span<const storage_t<In>> x, affine map, std::span<float> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch> && quantized_type<In>) {
    constexpr std::size_t step = detail::int32_lanes<Arch>::size;
    for (; done + step <= y.size(); done += step) {
      (xsimd::to_float(detail::load_int32(&x[done], Arch{}) - map.zero_point) * map.scale).store_unaligned(&y[done]);
    }
  }
  for (; done < y.size(); ++done) {
    const std::uint64_t steps = static_cast<std::uint64_t>(x[done]) - static_cast<std::uint64_t>(map.zero_point);
    y[done] = static_cast<float>(static_cast<std::int64_t>(steps)) * map.scale;
  }
}

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/kernels/table/section.hpp ----
// Operators reach kernels through a table of function pointers for each instruction set. It is in sections, so that a
// header-only program compiles only those that it asks for.
//
// A section is a struct in a header of this folder, which needs no xsimd. The .ipp beside that header defines
// `fill_section<Arch>` for it. No entry allocates, throws or has global state, so the compiled library can seal each
// set's code off from the rest of the program.

#include <cstddef>
#include <new>
#include <type_traits>

namespace requant::detail {

/// The section of `set`, which is `best` or one of `available_isas()`.
template <class Section>
const Section& kernels_for(isa set) noexcept;

template <class Section, class Arch>
constexpr Section filled_section() noexcept {
  Section section{};
  fill_section<Arch>(section);
  return section;
}

/// Holds a kernel object, whose type only the section that made it knows.
class kernel_state {
 public:
  template <class Kernel>
  explicit kernel_state(const Kernel& kernel) noexcept {
    static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= capacity && alignof(Kernel) <= alignment);
    ::new (static_cast<void*>(bytes_)) Kernel(kernel);
  }

  template <class Kernel>
  const Kernel& as() const noexcept {
    return *std::launder(reinterpret_cast<const Kernel*>(bytes_));
  }

 private:
  static constexpr std::size_t capacity = 1024;
  static constexpr std::size_t alignment = alignof(std::max_align_t);

  alignas(alignment) std::byte bytes_[capacity]{};
};

}  // namespace requant::detail

/// Follows the `fill_section` of a section. A program's one file of definitions has it for all the others.
#ifdef REQUANT_IMPLEMENTATION
#define REQUANT_EXPORT_SECTION(Section) \
  template const requant::detail::Section& requant::detail::kernels_for(requant::isa) noexcept;
#else
#define REQUANT_EXPORT_SECTION(Section)
#endif


// ---- requant/kernels/table/gates.hpp ----
// The loops over a recurrent cell's gates.

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail {

/// A number with 16 bits after the point. Its arithmetic saturates at +-2^13, far beyond where any gate does.
struct q16 {
  static constexpr int fraction_bits = 16;
  static constexpr double unit = 0x1p-16;
  static constexpr double limit = 0x1p13;

  std::int32_t units;

  q16() = default;
  constexpr explicit q16(double real) noexcept : q16(of_units(round_half_even(real / unit))) {}

  static constexpr q16 of_units(std::int64_t count) noexcept {
    q16 number{};
    number.units = static_cast<std::int32_t>(std::clamp<std::int64_t>(count, -(1 << 29), 1 << 29));
    return number;
  }

  friend constexpr q16 operator+(q16 a, q16 b) noexcept { return of_units(a.units + b.units); }
  friend constexpr q16 operator-(q16 a, q16 b) noexcept { return of_units(a.units - b.units); }
  friend constexpr q16 operator*(q16 a, q16 b) noexcept {
    return of_units(shift_right_rounded(std::int64_t{a.units} * b.units, fraction_bits));
  }
  friend constexpr auto operator<=>(q16, q16) = default;
};

/// y = a table of x / 2^input_shift, times 2^output_shift, plus x times the slope of its side of zero.
struct gate_curve {
  static constexpr std::size_t size = 1025;

  const std::int16_t* entries;
  int input_shift;
  int output_shift;
  q16 slope_below;
  q16 slope_above;
};

struct gate_kernels {
  /// y[row][column] = sum * scales[column] + biases[column]
  void (*from_sums)(const dense::sum_block&, std::span<const multiplier> scales, const q16* biases, q16* y) noexcept;
  void (*apply_curve)(gate_curve, std::span<q16> values) noexcept;
  void (*float_sigmoid)(std::span<float> values) noexcept;
  void (*float_tanh)(std::span<float> values) noexcept;
};

}  // namespace requant::detail


// ---- requant/kernels/table/gates.ipp ----
// Fills the section of gates.hpp.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::inline REQUANT_TARGET {

inline void gates_from_sums(const dense::sum_block& block, std::span<const multiplier> scales, const q16* biases,
                            q16* y) noexcept {
  const dense::output_region region = block.region;
  for (std::size_t row = 0; row < region.rows; ++row) {
    q16* gates = y + (region.first_row + row) * scales.size();
    for (std::size_t i = 0, column = region.first_column; i < region.columns; ++i, ++column) {
      const std::int64_t product = rescale(block.at(row, i), scales[column], rounding::ties_up);
      gates[column] = q16::of_units(product + biases[column].units);
    }
  }
}

inline void apply_gate_curve(gate_curve curve, std::span<q16> values) noexcept {
  constexpr std::int32_t lowest = qint<16>::codes.min;
  const interpolated_view table{.entries = {curve.entries, gate_curve::size}, .first = lowest, .spacing_bits = 6};
  const auto bend = [table, in = curve.input_shift, out = curve.output_shift](q16 x) {
    return q16::of_units(table((x.units + (1 << in) / 2) >> in) << out);
  };
  if (curve.slope_below == q16{} && curve.slope_above == q16{}) {
    for (q16& x : values) {
      x = bend(x);
    }
  } else {
    for (q16& x : values) {
      x = bend(x) + x * (x < q16{} ? curve.slope_below : curve.slope_above);
    }
  }
}

template <class Arch>
constexpr void fill_section(gate_kernels& section) noexcept {
  section.from_sums = gates_from_sums;
  section.apply_curve = apply_gate_curve;
  section.float_sigmoid = [](std::span<float> values) noexcept {
    float* x = values.data();
    fill_floats<Arch>(x, values.size(), [x](auto at) { return 1.0F / (1.0F + xsimd::exp(-at(x))); });
  };
  section.float_tanh = [](std::span<float> values) noexcept {
    float* x = values.data();
    fill_floats<Arch>(x, values.size(), [x](auto at) { return xsimd::tanh(at(x)); });
  };
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(gate_kernels)

// ---- requant/kernels/gate_numbers.hpp ----
// The fixed-point numbers of an integer cell: its activations, and the ways between them and codes.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {

/// A number with 16 bits after the point, whose arithmetic saturates. `gate_number::of_units(n)` is n / 2^16.
using gate_number = detail::q16;

/// An activation of a cell.
struct gate_function {
  enum class form : std::uint8_t {
    curve,     ///< a table of x / 2^input_shift, times 2^output_shift, plus x times the slope of its side of zero
    clip,      ///< from `low` to `high`
    sign_bit,  ///< 1 below zero, and else 0
  };

  form kind = form::curve;
  std::span<const std::int16_t> entries{};  ///< 1,025, over all 16-bit numbers
  int input_shift = 0;
  int output_shift = 0;
  gate_number slope_below{};
  gate_number slope_above{};
  gate_number low{};
  gate_number high{};
};

/// The integers that take a state from codes of 8 or 16 bits to gate numbers, and back.
class state_codes {
 public:
  constexpr explicit state_codes(const encoding& stored) noexcept
      : codes_{stored.map.zero_point, stored.codes},
        to_units_(multiplier::nearest(stored.map.scale / gate_number::unit)),
        to_steps_(multiplier::nearest(gate_number::unit / stored.map.scale)) {}

  REQUANT_LAZY void read(detail::code_source x, std::span<gate_number> state) const noexcept {
    detail::visit_quantized(x.type, [&]<class Q>(Q) {
      std::ranges::transform(std::span(x.as<storage_t<Q>>(), state.size()), state.begin(), [this](storage_t<Q> code) {
        return gate_number::of_units(detail::rescale(code - codes_.zero_point, to_units_, rounding::ties_up));
      });
    });
  }

  REQUANT_LAZY void write(std::span<const gate_number> state, detail::code_target y) const noexcept {
    detail::visit_quantized(y.type, [&]<class Q>(Q) {
      std::ranges::transform(state, y.as<storage_t<Q>>(), [this](gate_number x) {
        return codes_.encode<storage_t<Q>>(detail::rescale(x.units, to_steps_, rounding::ties_up));
      });
    });
  }

 private:
  detail::output_codes codes_;
  multiplier to_units_;
  multiplier to_steps_;
};

namespace detail {

REQUANT_LAZY void apply_gate_function(decltype(gate_kernels::apply_curve) apply_curve, const gate_function& function,
                                      std::span<q16> values) noexcept {
  if (function.kind == gate_function::form::clip) {
    std::ranges::transform(values, values.begin(),
                           [&](q16 x) { return std::min(std::max(x, function.low), function.high); });
  } else if (function.kind == gate_function::form::sign_bit) {
    constexpr q16 one = q16::of_units(1 << q16::fraction_bits);
    std::ranges::transform(values, values.begin(), [one](q16 x) { return x < q16{} ? one : q16{}; });
  } else {
    apply_curve({function.entries.data(), function.input_shift, function.output_shift, function.slope_below,
                 function.slope_above},
                values);
  }
}

/// A state meets R as 16-bit codes of 2^shift units.
REQUANT_LAZY void narrow_state(std::span<const q16> state, int shift, std::span<std::int16_t> codes) noexcept {
  std::ranges::transform(state, codes.begin(),
                         [shift](q16 x) { return saturate<qint<16>>(shift_right_rounded(x.units, shift)); });
}

}  // namespace detail
}  // namespace requant

// ---- requant/kernels/recurrent_cells.hpp ----
// One time step of each kind of cell, and the walk along a sequence, written once for floats and for fixed point.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>

namespace requant {

/// x[steps, batch, inputs] -> y[steps, directions, batch, hidden], with states of [directions, batch, hidden].
struct recurrent_shape {
  std::size_t steps = 0;
  std::size_t batch = 0;
  std::size_t inputs = 0;
  std::size_t hidden = 0;
  std::size_t gates = 0;
  std::size_t directions = 1;
  bool last_is_reversed = false;
  bool is_batch_first = false;  ///< in x, y and the states

  constexpr std::size_t gate_rows() const noexcept { return gates * hidden; }

  constexpr std::size_t row_of_x(std::size_t time, std::size_t sequence) const noexcept {
    return is_batch_first ? sequence * steps + time : time * batch + sequence;
  }

  constexpr std::size_t first_of_y(std::size_t time, std::size_t direction, std::size_t sequence) const noexcept {
    return hidden * (is_batch_first ? (sequence * steps + time) * directions + direction
                                    : (time * directions + direction) * batch + sequence);
  }

  constexpr std::size_t first_of_state(std::size_t direction, std::size_t sequence) const noexcept {
    return hidden * (is_batch_first ? sequence * directions + direction : direction * batch + sequence);
  }
};

namespace detail {

struct recurrent_output {
  enum : std::size_t { y, final_h, final_c };
};

/// What a cell works on at one time step of one sequence.
template <class Number>
struct cell_step {
  /// result = some rows of R times the state, plus their biases. It is the part of `recurrent` that has those rows.
  function_ref<void(std::size_t product, std::span<const Number> state, std::span<Number> result)> multiply;
  function_ref<void(std::size_t activation, std::span<Number> values)> apply;
  std::span<const Number> peepholes;
  std::optional<Number> clip;
  std::optional<Number> cell_clip;

  std::span<Number> gates;      ///< arrives as W x plus its bias
  std::span<Number> recurrent;  ///< as large, and free
  std::span<Number> h;
  std::span<Number> c;  ///< free in a cell without one

  /// The part of `all` that belongs to `count` gates.
  std::span<Number> of_gate(std::span<Number> all, std::size_t gate, std::size_t count = 1) const {
    return all.subspan(gate * h.size(), count * h.size());
  }

  /// values = activation(clip(values + terms))
  void activate(std::size_t activation, std::span<Number> values, std::span<const Number> terms) const {
    std::ranges::transform(values, terms, values.begin(), std::plus{});
    hold_within(clip, values);
    apply(activation, values);
  }

  static void hold_within(std::optional<Number> limit, std::span<Number> values) {
    if (!limit) return;
    std::ranges::transform(values, values.begin(), [&](Number x) { return std::clamp(x, Number{} - *limit, *limit); });
  }
};

constexpr kernel_fault check_lengths(const recurrent_shape& layer, std::span<const std::int64_t> lengths) noexcept {
  const auto steps = static_cast<std::int64_t>(layer.steps);
  for (const std::int64_t length : lengths) {
    if (length < 0 || length > steps) return bad_number{length, steps};
  }
  return {};
}

/// Takes the states h and c through one direction of one sequence. `advance(row of x)` makes a step, and
/// `write(recurrent_output, first, state)` stores a result. `lengths` is empty, or checked.
template <class Number, class Advance, class Write>
void walk_sequence(const recurrent_shape& layer, std::span<const std::int64_t> lengths, std::size_t direction,
                   std::size_t sequence, std::span<Number> h, std::span<Number> c, const Advance& advance,
                   const Write& write) {
  const std::size_t length = lengths.empty() ? layer.steps : static_cast<std::size_t>(lengths[sequence]);
  const bool is_reversed = layer.last_is_reversed && direction + 1 == layer.directions;
  for (std::size_t done = 0; done < length; ++done) {
    const std::size_t time = is_reversed ? length - 1 - done : done;
    advance(layer.row_of_x(time, sequence));
    write(recurrent_output::y, layer.first_of_y(time, direction, sequence), h);
  }
  write(recurrent_output::final_h, layer.first_of_state(direction, sequence), h);
  write(recurrent_output::final_c, layer.first_of_state(direction, sequence), c);

  std::ranges::fill(h, Number{});
  for (std::size_t time = length; time < layer.steps; ++time) {
    write(recurrent_output::y, layer.first_of_y(time, direction, sequence), h);
  }
}

}  // namespace detail

/// h = f(W x + R h)
struct plain_cell {
  template <class Number>
  void operator()(const detail::cell_step<Number>& now) const {
    now.multiply(0, now.h, now.recurrent);
    now.activate(0, now.gates, now.recurrent);
    std::ranges::copy(now.gates, now.h.begin());
  }
};

/// z, r = f(W x + R h); n = g(W x + R (r h)), or g(W x + r (R h)); h = (1 - z) n + z h.
/// Product 0 has the rows of z and r, and product 1 those of n.
struct gated_cell {
  bool linear_before_reset = false;

  template <class Number>
  void operator()(const detail::cell_step<Number>& now) const {
    const std::span update = now.of_gate(now.gates, 0);
    const std::span reset = now.of_gate(now.gates, 1);
    const std::span candidate = now.of_gate(now.gates, 2);
    const std::span remembered = now.of_gate(now.recurrent, 2);

    now.multiply(0, now.h, now.of_gate(now.recurrent, 0, 2));
    now.activate(0, now.of_gate(now.gates, 0, 2), now.of_gate(now.recurrent, 0, 2));
    if (linear_before_reset) {
      now.multiply(1, now.h, remembered);
      std::ranges::transform(remembered, reset, remembered.begin(), std::multiplies{});
    } else {
      std::ranges::transform(now.h, reset, reset.begin(), std::multiplies{});
      now.multiply(1, reset, remembered);
    }
    now.activate(1, candidate, remembered);
    for (std::size_t i = 0; i < now.h.size(); ++i) {
      now.h[i] = candidate[i] + update[i] * (now.h[i] - candidate[i]);
    }
  }
};

/// i, o, f = f(W x + R h + P c); c = f c + i g(W x + R h); h = o h(c). The output gate peeps at the new c.
struct memory_cell {
  bool input_forget = false;  ///< whether the forget gate is 1 - i

  template <class Number>
  void operator()(const detail::cell_step<Number>& now) const {
    enum : std::size_t { input, output, forget, candidate };
    const auto open = [&](std::size_t gate, std::size_t activation) {
      const std::span values = now.of_gate(now.gates, gate);
      if (gate != candidate && !now.peepholes.empty()) {
        for (std::size_t i = 0; i < values.size(); ++i) {
          values[i] = values[i] + now.peepholes[gate * values.size() + i] * now.c[i];
        }
      }
      now.activate(activation, values, now.of_gate(now.recurrent, gate));
      return values;
    };

    now.multiply(0, now.h, now.recurrent);
    const std::span admitted = open(input, 0);
    const std::span kept = open(forget, 0);
    const std::span news = open(candidate, 1);
    for (std::size_t i = 0; i < now.c.size(); ++i) {
      const Number old = input_forget ? now.c[i] - admitted[i] * now.c[i] : kept[i] * now.c[i];
      now.c[i] = old + admitted[i] * news[i];
    }
    now.hold_within(now.cell_clip, now.c);
    const std::span shown = open(output, 0);
    std::ranges::copy(now.c, now.h.begin());
    now.apply(2, now.h);
    std::ranges::transform(now.h, shown, now.h.begin(), std::multiplies{});
  }
};

}  // namespace requant

// ---- requant/kernels/recurrent.hpp ----
// RNN, GRU and LSTM on codes, with weights that are read where they lie.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

namespace requant {

/// W or R of one direction. The last three lists have an entry for each row.
template <quantized_type Weight>
struct gate_weights {
  std::span<const storage_t<Weight>> weights;  ///< [gates * hidden, depth]
  std::span<const std::int32_t> zero_points;
  std::span<const multiplier> scales;  ///< from a sum to units of `gate_number`
  std::span<const gate_number> biases;
};

template <quantized_type InputWeight, quantized_type StateWeight>
struct recurrent_direction {
  gate_weights<InputWeight> input;
  gate_weights<StateWeight> state;
  std::span<const gate_function> activations;
  std::span<const gate_number> peepholes{};
};

/// The codes of a state or of y. One that is left out is read as zeros, or is not written.
template <class Pointer>
struct state_operand {
  constexpr state_operand() noexcept = default;

  /// Keeps referring to both.
  template <class Codes>
  state_operand(Codes&& elements, const state_codes& conversion) noexcept
      : codes{dtype_of<std::remove_reference_t<decltype(elements[0])>>,
              reinterpret_cast<decltype(Pointer::bytes)>(elements.data())},
        how(&conversion) {}

  Pointer codes{};
  const state_codes* how = nullptr;
};

struct recurrent_operands {
  std::span<const std::int64_t> lengths{};  ///< of each sequence, if they are not all `steps` long
  state_operand<detail::code_source> initial_h{};
  state_operand<detail::code_source> initial_c{};
  state_operand<detail::code_target> y{};
  state_operand<detail::code_target> final_h{};
  state_operand<detail::code_target> final_c{};
};

namespace kernels::inline REQUANT_TARGET {

/// `Cell` is `plain_cell`, `gated_cell` or `memory_cell`.
template <quantized_type In, quantized_type InputWeight, quantized_type StateWeight, class Cell,
          architecture Arch = best_arch>
struct recurrent {
  using direction_type = recurrent_direction<InputWeight, StateWeight>;

  recurrent_shape shape;
  Cell cell{};
  std::span<const direction_type> directions;
  std::int32_t input_zero = 0;
  int state_shift = 0;  ///< h meets R as 16-bit codes of 2^state_shift units
  std::optional<gate_number> clip{};
  std::optional<gate_number> cell_clip{};

  constexpr std::size_t scratch_bytes() const noexcept {
    return number_count() * sizeof(gate_number) + shape.hidden * sizeof(std::int16_t);
  }

  /// Fails for a length outside [0, steps]. `scratch` is aligned to 4 bytes.
  [[nodiscard]] kernel_fault operator()(std::span<const storage_t<In>> x, const recurrent_operands& operands,
                                        std::span<std::byte> scratch) const noexcept {
    REQUANT_ASSERT(x.size() == shape.steps * shape.batch * shape.inputs && scratch.size() >= scratch_bytes());
    REQUANT_ASSERT(directions.size() == shape.directions);
    if (const kernel_fault fault = detail::check_lengths(shape, operands.lengths)) return fault;
    for (std::size_t direction = 0; direction < shape.directions; ++direction) {
      for (std::size_t sequence = 0; sequence < shape.batch; ++sequence) {
        run_sequence(x.data(), operands, direction, sequence, scratch.data());
      }
    }
    return {};
  }

 private:
  constexpr std::size_t number_count() const noexcept { return 2 * (shape.gate_rows() + shape.hidden); }

  /// y = rows of the weights, from `first`, times x, plus their biases.
  template <class Code, class Weight>
  static void multiply_rows(const gate_weights<Weight>& given, std::size_t first, std::span<const Code> x,
                            std::int32_t zero_point, std::span<gate_number> y) noexcept {
    for (std::size_t i = 0, row = first; i < y.size(); ++i, ++row) {
      const std::int64_t sum =
          detail::centred_dot(x.data(), zero_point, &given.weights[row * x.size()], given.zero_points[row], x.size());
      const std::int64_t product = detail::rescale(sum, given.scales[row], rounding::ties_up);
      y[i] = gate_number::of_units(product + given.biases[row].units);
    }
  }

  static void read(const state_operand<detail::code_source>& stored, std::size_t first,
                   std::span<gate_number> state) noexcept {
    if (stored.how != nullptr) return stored.how->read(stored.codes + first, state);
    std::ranges::fill(state, gate_number{});
  }

  void run_sequence(const storage_t<In>* x, const recurrent_operands& operands, std::size_t direction,
                    std::size_t sequence, std::byte* scratch) const noexcept {
    const direction_type& parts = directions[direction];
    const std::span numbers(reinterpret_cast<gate_number*>(scratch), number_count());
    const std::span codes(reinterpret_cast<std::int16_t*>(scratch + numbers.size_bytes()), shape.hidden);
    const std::span gates = numbers.first(shape.gate_rows());
    const std::span products = numbers.subspan(gates.size(), gates.size());
    const std::span h = numbers.subspan(2 * gates.size(), shape.hidden);
    const std::span c = numbers.last(shape.hidden);

    const auto multiply_state = [&](std::size_t, std::span<const gate_number> state, std::span<gate_number> result) {
      detail::narrow_state(state, state_shift, codes);
      const auto first = static_cast<std::size_t>(result.data() - products.data());
      multiply_rows<std::int16_t>(parts.state, first, codes, 0, result);
    };
    const auto apply = [&](std::size_t activation, std::span<gate_number> values) {
      constexpr auto apply_curve = detail::filled_section<detail::gate_kernels, Arch>().apply_curve;
      detail::apply_gate_function(apply_curve, parts.activations[activation], values);
    };
    const auto advance = [&](std::size_t row) {
      multiply_rows<storage_t<In>>(parts.input, 0, {x + row * shape.inputs, shape.inputs}, input_zero, gates);
      cell(detail::cell_step<gate_number>{multiply_state, apply, parts.peepholes, clip, cell_clip, gates, products, h,
                                          c});
    };
    const std::array outputs{&operands.y, &operands.final_h, &operands.final_c};
    const auto write = [&](std::size_t index, std::size_t first, std::span<const gate_number> state) {
      if (outputs[index]->how != nullptr) outputs[index]->how->write(state, outputs[index]->codes + first);
    };

    read(operands.initial_h, shape.first_of_state(direction, sequence), h);
    read(operands.initial_c, shape.first_of_state(direction, sequence), c);
    detail::walk_sequence(shape, operands.lengths, direction, sequence, h, c, advance, write);
  }
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/folds.hpp ----
// The ways in which reductions and running totals combine their elements.

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace requant {

/// What a fold is made from. The scales and the arithmetic matter only for codes.
struct fold_setting {
  std::int64_t count = 1;  ///< how many elements go into each result
  affine x{};
  affine y{};
  arithmetic_kind kind = arithmetic_kind::exact;
};

namespace detail {

/// A fold takes int32 for codes less their zero points. Plain integers are int64.
template <class T>
concept folded_codes = std::same_as<T, std::int32_t>;

/// What elements of type `T` are summed or multiplied in.
template <class T>
using total_of =
    std::conditional_t<std::floating_point<T>, double, std::conditional_t<std::same_as<T, wide_real>, T, std::int64_t>>;

/// Plain integers wrap, which in C++ only unsigned ones may.
template <class T>
using wrapping = std::conditional_t<std::same_as<T, std::int64_t>, std::uint64_t, T>;

template <class T>
struct adding {
  static constexpr T identity = 0;
  constexpr T operator()(T a, T b) const noexcept { return static_cast<T>(wrapping<T>(a) + wrapping<T>(b)); }
};

template <class T>
struct multiplying {
  static constexpr T identity = 1;
  constexpr T operator()(T a, T b) const noexcept { return static_cast<T>(wrapping<T>(a) * wrapping<T>(b)); }
};

/// A product of many codes outgrows any integer, so it is kept as 30 leading bits and a shift.
template <>
struct multiplying<multiplier> {
  static constexpr multiplier identity{1, 0};

  constexpr multiplier operator()(multiplier a, multiplier b) const noexcept {
    constexpr int largest_shift = 1 << 29;
    const std::int64_t product = std::int64_t{a.mantissa} * b.mantissa;
    const int dropped = std::max(magnitude_bits(product) - 30, 0);
    return {static_cast<std::int32_t>(shift_right_rounded(product, dropped)),
            std::clamp<int>(a.shift + b.shift - dropped, -largest_shift, largest_shift)};
  }
};

/// Keeps the larger of two numbers, or the smaller. NaN beats both.
template <class T, bool Largest>
struct choosing {
  using limits = std::numeric_limits<T>;
  static constexpr T highest = limits::has_infinity ? limits::infinity() : limits::max();
  static constexpr T lowest = limits::has_infinity ? static_cast<T>(-limits::infinity()) : limits::lowest();
  static constexpr T identity = Largest ? lowest : highest;

  constexpr T operator()(T a, T b) const noexcept {
    const T better = Largest ? std::max(a, b) : std::min(a, b);
    return b == b ? better : b;
  }
};

template <bool Largest>
struct choosing<wide_real, Largest> {
  static constexpr wide_real identity = Largest ? -wide_real::greatest() : wide_real::greatest();

  constexpr wide_real operator()(wide_real a, wide_real b) const noexcept {
    return Largest ? std::max(a, b) : std::min(a, b);
  }
};

/// A fold is `join(join(join.identity, term(x0)), term(x1))` and so on, and then `finish` of that.
template <class Join, class Term, class Finish>
struct fold {
  using total = std::remove_const_t<decltype(Join::identity)>;

  Join join;
  Term term;
  Finish finish;
};

template <class Join, class Term, class Finish>
fold(Join, Term, Finish) -> fold<Join, Term, Finish>;

template <class T>
struct convert_to {
  constexpr T operator()(auto number) const noexcept { return static_cast<T>(number); }
};

/// From a sum of codes less their zero points to their sum, or their mean, on the output's scale.
constexpr total_rescaler sum_rescaler(const fold_setting& given, bool is_mean) noexcept {
  if (!is_mean) return {given.x.scale, given.y, given.kind};
  const mean_recipe mean(given.kind, mean_extent::whole, given.x, given.y);
  return {mean.for_count(std::max<std::int64_t>(given.count, 1)), mean.rounds};
}

template <class T>
constexpr auto sum_fold(const fold_setting& given, bool is_mean) noexcept {
  using total = total_of<T>;
  if constexpr (folded_codes<T>) {
    return fold{adding<total>{}, convert_to<total>{}, sum_rescaler(given, is_mean)};
  } else {
    const auto count = static_cast<total>(is_mean ? std::max<std::int64_t>(given.count, 1) : 1);
    return fold{adding<total>{}, convert_to<total>{}, [count](total sum) { return static_cast<T>(sum / count); }};
  }
}

template <class T, int Power, bool TakesRoot>
constexpr auto power_finish(const fold_setting& given) noexcept {
  if constexpr (folded_codes<T>) {
    const double scale = given.x.scale;
    const total_rescaler encode(Power == 2 && !TakesRoot ? scale * scale : scale, given.y, given.kind);
    return [encode](std::int64_t sum) {
      if (!TakesRoot) return encode(sum);
      const int fraction_bits = (63 - magnitude_bits(sum)) / 2;
      return encode(integer_root(static_cast<std::uint64_t>(sum) << (2 * fraction_bits)), fraction_bits);
    };
  } else if constexpr (!TakesRoot) {
    return convert_to<T>{};
  } else if constexpr (std::integral<T>) {
    return [](std::int64_t sum) { return integer_root(static_cast<std::uint64_t>(sum)); };
  } else {
    return [](total_of<T> sum) { return static_cast<T>(math::sqrt(sum)); };
  }
}

/// The sum of |x|^Power, or its root.
template <class T, int Power, bool TakesRoot>
constexpr auto power_fold(const fold_setting& given) noexcept {
  using total = total_of<T>;
  const auto power = [](total x) {
    const auto sign = static_cast<total>(x < 0 ? -1 : 1);
    return multiplying<total>{}(x, Power == 2 ? x : sign);
  };
  return fold{adding<total>{}, power, power_finish<T, Power, TakesRoot>(given)};
}

template <class T, bool Largest>
constexpr auto extreme_fold() noexcept {
  return fold{choosing<T, Largest>{}, convert_to<T>{}, convert_to<T>{}};
}

}  // namespace detail

/// For `kernels::reduce` and `kernels::accumulate`. `T` is the type of the elements and of the results: float,
/// `wide_real`, int64 for plain integers, or int32 for codes less their zero points.
namespace folds {

template <class T>
constexpr auto sum(const fold_setting& given) noexcept {
  return detail::sum_fold<T>(given, false);
}

/// That of plain integers is truncated.
template <class T>
constexpr auto mean(const fold_setting& given) noexcept {
  return detail::sum_fold<T>(given, true);
}

template <class T>
constexpr auto l1_norm(const fold_setting& given) noexcept {
  return detail::power_fold<T, 1, false>(given);
}

template <class T>
constexpr auto l2_norm(const fold_setting& given) noexcept {
  return detail::power_fold<T, 2, true>(given);
}

template <class T>
constexpr auto sum_of_squares(const fold_setting& given) noexcept {
  return detail::power_fold<T, 2, false>(given);
}

template <class T>
constexpr auto product(const fold_setting& given) noexcept {
  if constexpr (detail::folded_codes<T>) {
    using times = detail::multiplying<multiplier>;
    const multiplier scale = multiplier::nearest(given.x.scale);
    const detail::total_rescaler encode(1, given.y, given.kind);
    return detail::fold{times{}, [scale](std::int32_t code) { return times{}({code, 0}, scale); },
                        [encode](multiplier all) { return encode(all.mantissa, all.shift); }};
  } else {
    using total = detail::total_of<T>;
    return detail::fold{detail::multiplying<total>{}, detail::convert_to<total>{}, detail::convert_to<T>{}};
  }
}

/// Codes keep their scale, in this and the next.
template <class T>
constexpr auto maximum(const fold_setting& = {}) noexcept {
  return detail::extreme_fold<T, true>();
}

template <class T>
constexpr auto minimum(const fold_setting& = {}) noexcept {
  return detail::extreme_fold<T, false>();
}

/// The same fold on other types: each element passes through `read` first, and each result through `write`.
template <class Read, class Fold, class Write>
constexpr auto between(Read read, Fold inner, Write write) noexcept {
  return detail::fold{inner.join, [read, term = inner.term](auto element) { return term(read(element)); },
                      [write, finish = inner.finish](typename Fold::total total) { return write(finish(total)); }};
}

}  // namespace folds
}  // namespace requant

// ---- requant/kernels/reduce.hpp ----
// Reductions over any set of axes, and running totals along one.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <numeric>
#include <span>

namespace requant {

/// An axis of a reduction's input.
struct reduction_axis {
  std::size_t count = 1;
  std::size_t stride = 0;  ///< among the results: 0 if the axis is reduced
};

namespace detail {

/// Folds a row into one total. Floating-point totals are kept in lanes, since a compiler may not reorder them itself.
template <class In, class Fold>
auto fold_row(const Fold& rules, std::span<const In> row) noexcept {
  auto total = rules.join.identity;
  std::size_t done = 0;
  if constexpr (std::floating_point<typename Fold::total>) {
    std::array<typename Fold::total, 16> lanes;
    lanes.fill(rules.join.identity);
    for (; done + lanes.size() <= row.size(); done += lanes.size()) {
      for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        lanes[lane] = rules.join(lanes[lane], rules.term(row[done + lane]));
      }
    }
    if (done > 0) total = std::accumulate(lanes.begin(), lanes.end(), total, rules.join);
  }
  for (; done < row.size(); ++done) {
    total = rules.join(total, rules.term(row[done]));
  }
  return total;
}

/// Folds each element of a row into a total of its own.
template <class In, class Fold>
void fold_columns(const Fold& rules, std::span<const In> row, typename Fold::total* __restrict totals) noexcept {
  for (std::size_t i = 0; i < row.size(); ++i) {
    totals[i] = rules.join(totals[i], rules.term(row[i]));
  }
}

/// Calls `visit` for each run along the innermost axis, in order, with the first total that it goes into.
REQUANT_LAZY void for_each_reduced_row(std::span<const reduction_axis> axes, std::size_t total,
                                       function_ref<void(std::size_t first_total)> visit) {
  if (axes.size() == 1) return visit(total);
  for (std::size_t index = 0; index < axes.back().count; ++index) {
    for_each_reduced_row(axes.first(axes.size() - 1), total + index * axes.back().stride, visit);
  }
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// Reads x once, in order. `axes` has at least one, the innermost first, whose stride is 0 or 1. `totals` is working
/// memory, as long as y.
template <class In, class Out, class Fold>
void reduce(std::span<const reduction_axis> axes, const Fold& fold, std::span<const In> x, std::span<Out> y,
            std::span<typename Fold::total> totals) noexcept {
  REQUANT_ASSERT(!axes.empty() && axes.front().stride <= 1 && totals.size() == y.size());
  std::ranges::fill(totals, fold.join.identity);
  const auto fold_next_row = [&](std::size_t total) {
    const std::span row = x.first(axes.front().count);
    x = x.subspan(row.size());
    if (axes.front().stride == 0) {
      totals[total] = fold.join(totals[total], detail::fold_row(fold, row));
    } else {
      detail::fold_columns(fold, row, &totals[total]);
    }
  };
  if (!x.empty()) detail::for_each_reduced_row(axes, 0, fold_next_row);
  std::ranges::transform(totals, y.begin(), fold.finish);
}

/// Each result folds the elements of its line up to its own, or with `exclusive` those before it.
template <class In, class Out, class Fold>
void accumulate(const line_shape& around, const Fold& fold, bool exclusive, bool reverse, std::span<const In> x,
                std::span<Out> y) noexcept {
  REQUANT_ASSERT(x.size() == around.size() && y.size() == x.size());
  for (std::size_t index = 0; index < around.lines(); ++index) {
    const detail::line terms(x, around, index);
    const detail::line results(y, around, index);
    auto before = fold.join.identity;
    for (std::size_t done = 0; done < around.extent; ++done) {
      const std::size_t position = reverse ? around.extent - 1 - done : done;
      const auto after = fold.join(before, fold.term(terms[position]));
      results[position] = fold.finish(exclusive ? before : after);
      before = after;
    }
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/reducing_scatter.hpp ----
// A scatter in which each update joins the element that it lands on.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

namespace requant {

enum class scatter_reduction : std::uint8_t { none, add, mul, max, min, mean };

namespace kernels::inline REQUANT_TARGET {

/// `Number` is double, or int64 for codes and plain integers. A mean of plain integers is rounded down, and one of
/// codes to the nearest.
template <class Number>
class reducing_scatter {
 public:
  constexpr explicit reducing_scatter(scatter_reduction reduction) noexcept : reduction_(reduction) {}

  /// For data, updates and results that share these codes.
  constexpr reducing_scatter(scatter_reduction reduction, const encoding& shared) noexcept
      : reduction_(reduction),
        codes_(shared.codes),
        zero_point_(shared.map.zero_point),
        step_(multiplier::nearest(shared.map.scale)) {}

  /// y arrives as the data. `counts` is working memory, as long as y.
  template <class Indices>
  [[nodiscard]] kernel_fault operator()(const Indices& how, std::span<const std::int64_t> indices,
                                        std::span<const Number> updates, std::span<Number> y,
                                        std::span<std::int64_t> counts) const noexcept {
    std::ranges::transform(y, y.begin(), [this](Number element) { return centred(element); });
    std::ranges::fill(counts, 1);
    const std::size_t length = how.run_length();
    const kernel_fault fault = how.for_each(indices, [&](std::size_t run, std::size_t position) {
      for (std::size_t i = 0; i < length; ++i) {
        y[position * length + i] = combine(y[position * length + i], centred(updates[run * length + i]));
        ++counts[position * length + i];
      }
    });
    std::ranges::transform(y, counts, y.begin(), [this](Number sum, std::int64_t count) { return finish(sum, count); });
    return fault;
  }

 private:
  Number centred(Number element) const noexcept { return element - static_cast<Number>(zero_point_); }

  Number combine(Number a, Number b) const noexcept {
    using wrapping = std::conditional_t<std::is_integral_v<Number>, std::uint64_t, Number>;
    if constexpr (std::is_integral_v<Number>) {
      if (codes_ && reduction_ == scatter_reduction::mul) return detail::rescale(a * b, step_, rounding::ties_up);
    }
    switch (reduction_) {
      case scatter_reduction::none: return b;
      case scatter_reduction::mul: return static_cast<Number>(static_cast<wrapping>(a) * static_cast<wrapping>(b));
      case scatter_reduction::max: return std::max(a, b);
      case scatter_reduction::min: return std::min(a, b);
      default: return static_cast<Number>(static_cast<wrapping>(a) + static_cast<wrapping>(b));
    }
  }

  Number finish(Number result, std::int64_t count) const noexcept {
    if (reduction_ != scatter_reduction::mean) count = 1;
    if constexpr (std::is_integral_v<Number>) {
      if (codes_) result += count / 2;
      result = result / count - (result % count < 0 ? 1 : 0);
      return codes_ ? codes_->clamp(result + zero_point_) : result;
    } else {
      return result / static_cast<Number>(count);
    }
  }

  scatter_reduction reduction_;
  std::optional<code_range> codes_;
  std::int64_t zero_point_ = 0;
  multiplier step_;  ///< what a code stands for
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/requantize.hpp ----
// Brings sums, or codes of another scale, to an output's scale.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// y[i] = encode(rescale(x[i] - input_zero)), where x holds codes or int32 sums.
template <rounding Mode, class Arch, class In, class Out>
REQUANT_FLATTEN void rescale_all(const In* x, std::int32_t input_zero, multiplier scale, output_codes output, Out* y,
                                 std::size_t count) noexcept {
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch>) {
    const vector_rescaler<Mode, Arch> rescaler(scale);
    done = code_writer<Out, Arch>(output).store_all(y, count, [&](std::size_t i) {
      const int32_lanes<Arch> values = load_int32(x + i, Arch{});
      return rescaler(code_storage<In> ? values - input_zero : values);
    });
  } else if constexpr (cortex_m_architecture<Arch>) {
    using words = typename Arch::words;
    const auto zero = words::filled(input_zero);
    done = with_word_rescaler<Mode, words>(scale, [&](auto rescaler) {
      return encode_words<words>(output, y, count, [=](std::size_t i) { return rescaler(words::load(x + i) - zero); });
    });
  }
  for (; done < count; ++done) {
    y[done] = output.encode<Out>(rescale(x[done] - input_zero, scale, Mode));
  }
}

/// The same for rows of sums with a multiplier for each column.
template <rounding Mode, class Arch, class Sum, class Out>
void rescale_columns(std::span<const Sum> sums, std::span<const multiplier> scales, output_codes output,
                     Out* y) noexcept {
  const std::size_t columns = scales.size();
  std::size_t column = 0;
  if constexpr (vector_architecture<Arch> && sizeof(Sum) == 4) {
    const code_writer<Out, Arch> writer(output);
    for (; column + int32_lanes<Arch>::size <= columns; column += int32_lanes<Arch>::size) {
      const vector_rescaler<Mode, Arch> rescaler(scales.subspan(column));
      for (std::size_t i = column; i < sums.size(); i += columns) {
        writer.store(y + i, rescaler(load_int32(&sums[i], Arch{})));
      }
    }
  }
  for (; column < columns; ++column) {
    for (std::size_t i = column; i < sums.size(); i += columns) {
      y[i] = output.encode<Out>(rescale(sums[i], scales[column], Mode));
    }
  }
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// y[i] = clamp(A::rescale(sums[i], scale) + zero_point). `codes` narrows the range, as a fused ReLU does.
template <quantized_type Out, arithmetic_policy A = arithmetic::exact, architecture Arch = best_arch>
void requantize(std::span<const std::int32_t> sums, multiplier scale, std::int32_t zero_point,
                std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(sums.size() == y.size());
  detail::rescale_all<A::rounds, Arch>(sums.data(), 0, scale, {zero_point, codes}, y.data(), y.size());
}

/// The same with a multiplier for each channel. `sums` is [rows, scales.size()].
template <quantized_type Out, arithmetic_policy A = arithmetic::exact, architecture Arch = best_arch>
void requantize(std::span<const std::int32_t> sums, std::span<const multiplier> scales, std::int32_t zero_point,
                std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(sums.size() == y.size() && !scales.empty() && sums.size() % scales.size() == 0);
  detail::rescale_columns<A::rounds, Arch>(sums, scales, {zero_point, codes}, y.data());
}

/// The same for sums of up to 48 bits, one at a time on every architecture.
template <quantized_type Out, arithmetic_policy A = arithmetic::exact, architecture Arch = best_arch>
void requantize(std::span<const std::int64_t> sums, std::span<const multiplier> scales, std::int32_t zero_point,
                std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(sums.size() == y.size() && !scales.empty() && sums.size() % scales.size() == 0);
  detail::rescale_columns<A::rounds, Arch>(sums, scales, {zero_point, codes}, y.data());
}

/// Codes at another scale or width: y[i] = clamp(A::rescale(x[i] - input_zero, scale) + output_zero).
template <quantized_type In, quantized_type Out, arithmetic_policy A = arithmetic::exact, architecture Arch = best_arch>
void requantize(std::span<const storage_t<In>> x, std::int32_t input_zero, multiplier scale, std::int32_t output_zero,
                std::span<storage_t<Out>> y, code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  detail::rescale_all<A::rounds, Arch>(x.data(), input_zero, scale, {output_zero, codes}, y.data(), y.size());
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/table/pooling.hpp ----
// Pooling and interpolation, a row at a time.

#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>

namespace requant::detail {

template <class T>
using max_pool_kernel = void (*)(const pooling_shape&, std::size_t row, const T* x, T lowest, T* y,
                                 std::span<T> scratch) noexcept;

struct max_pool_kernels {
  template <class... T>
  using for_each_of = std::tuple<max_pool_kernel<T>...>;

  for_each_of<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int64_t, float> rows;
};

template <class Sum>
using average_kernel = void (*)(const pooling_shape&, const mean_parameters&, std::size_t row, code_source x,
                                code_target y, std::span<Sum> scratch) noexcept;

struct average_kernels {
  average_kernel<std::int32_t> codes;  ///< if `sums_fit_int32`
  average_kernel<std::int64_t> wide_codes;
  void (*floats)(const pooling_shape&, const window& counted, std::size_t row, const float* x, float* y,
                 std::span<float> scratch) noexcept;
};

inline constexpr int resize_weight_bits = 24;

/// y = the sum over taps of weights[tap] * row `sources[tap]` of x, for rows of `inner` elements.
template <class T>
using blend_kernel = void (*)(const T* x, const std::int64_t* sources, std::span<const std::int32_t> weights,
                              std::size_t inner, T* y) noexcept;

struct resize_kernels {
  blend_kernel<float> blend_floats;
  blend_kernel<std::int32_t> blend_fixed;
  /// values = (x - zero_point) * 2^fraction_bits
  void (*to_fixed)(code_source x, std::int32_t zero_point, int fraction_bits, std::span<std::int32_t> values) noexcept;
  /// Overwrites `values`.
  void (*to_codes)(std::span<std::int32_t> values, multiplier, output_codes, code_target y) noexcept;
};

}  // namespace requant::detail


// ---- requant/kernels/table/pooling.ipp ----
// Fills the sections of pooling.hpp.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
constexpr void fill_section(max_pool_kernels& section) noexcept {
  section.rows = {max_pool_row<std::int8_t, Arch>,    max_pool_row<std::uint8_t, Arch>,
                  max_pool_row<std::int16_t, Arch>,   max_pool_row<std::uint16_t, Arch>,
                  max_pool_row<std::int64_t, scalar>, max_pool_row<float, Arch>};
}

template <class Arch>
constexpr void fill_section(average_kernels& section) noexcept {
  section.codes = average_code_row<std::int32_t, Arch>;
  section.wide_codes = average_code_row<std::int64_t, scalar>;
  section.floats = average_float_row<Arch>;
}

/// The compiler vectorises it. Products are exact, so sets give the same floats whether or not they fuse the sum.
template <class T>
void blend_rows(const T* x, const std::int64_t* sources, std::span<const std::int32_t> weights, std::size_t inner,
                T* y) noexcept {
  constexpr bool is_float = std::is_same_v<T, float>;
  using sum = std::conditional_t<is_float, float, std::int64_t>;
  using exact = std::conditional_t<is_float, double, std::int64_t>;
  std::array<sum, 256> sums;
  for (std::size_t first = 0; first < inner; first += sums.size()) {
    const std::size_t length = std::min(sums.size(), inner - first);
    std::fill_n(sums.begin(), length, is_float ? 0 : 1 << (resize_weight_bits - 1));
    for (std::size_t tap = 0; tap < weights.size(); ++tap) {
      if (weights[tap] == 0) continue;
      const T* row = x + static_cast<std::size_t>(sources[tap]) * inner + first;
      auto weight = static_cast<T>(weights[tap]);
      if constexpr (is_float) weight /= 1 << resize_weight_bits;
      for (std::size_t i = 0; i < length; ++i) {
        sums[i] = static_cast<sum>(sums[i] + exact{row[i]} * weight);
      }
    }
    for (std::size_t i = 0; i < length; ++i) {
      if constexpr (is_float) {
        y[first + i] = sums[i];
      } else {
        y[first + i] = static_cast<T>(sums[i] >> resize_weight_bits);
      }
    }
  }
}

template <class Arch>
constexpr void fill_section(resize_kernels& section) noexcept {
  section.blend_floats = blend_rows<float>;
  section.blend_fixed = blend_rows<std::int32_t>;
  section.to_fixed = [](code_source x, std::int32_t zero_point, int fraction_bits,
                        std::span<std::int32_t> values) noexcept {
    widen_block<Arch>(x, zero_point, values);
    for (std::int32_t& value : values) {
      value <<= fraction_bits;
    }
  };
  section.to_codes = [](std::span<std::int32_t> values, multiplier scale, output_codes output, code_target y) noexcept {
    rescale_block<Arch>(values, scale, rounding::ties_up);
    encode_block<Arch>(values, output, y);
  };
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(max_pool_kernels)
REQUANT_EXPORT_SECTION(average_kernels)
REQUANT_EXPORT_SECTION(resize_kernels)

// ---- requant/kernels/resize_passes.hpp ----
// Linear and cubic interpolation, one axis at a time.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {

/// Resizes one axis. Each output is a weighted sum of `taps` inputs.
struct resize_pass {
  /// Stands for a sample outside the input, which takes the extrapolation value.
  static constexpr std::int64_t outside = -1;

  line_shape around;  ///< of the input
  std::size_t taps = 1;
  std::span<const std::int64_t> sources;  ///< [outputs, taps]; `outside` throughout for an extrapolated output
  std::span<const std::int32_t> weights;  ///< likewise, with 24 fraction bits

  constexpr std::size_t output_size() const noexcept { return around.lines() * (sources.size() / taps); }
};

/// The integers that take codes of one encoding through the passes to another.
struct resizing {
  static constexpr int fraction_bits = 11;  ///< leaves a 16-bit code room to overshoot sixteenfold

  constexpr resizing(const affine& x, const encoding& y, float extrapolation = 0) noexcept
      : input_zero(x.zero_point), output{y.map.zero_point, y.codes} {
    const double unit = x.scale * detail::power_of_two(-fraction_bits);
    scale = multiplier::nearest(unit / y.map.scale);
    fill = saturate<qint<31>>(detail::round_half_even(extrapolation / unit));
  }

  std::int32_t input_zero;  ///< this and the rest are for the kernel only
  detail::output_codes output;
  multiplier scale;
  std::int32_t fill = 0;
};

namespace detail {

/// Goes back and forth between two buffers, each of which can hold any stage. x may be buffer 1, and y may be the
/// buffer that the last pass does not read.
template <class T>
void interpolate(blend_kernel<T> blend, std::span<const resize_pass> passes, const T* x, T fill, T* y,
                 const std::array<std::span<T>, 2>& buffers) noexcept {
  for (std::size_t i = 0; i < passes.size(); ++i) {
    const auto& [around, taps, sources, weights] = passes[i];
    T* const results = i + 1 == passes.size() ? y : buffers[i % 2].data();
    T* row = results;
    for (std::size_t outer = 0; outer < around.outer; ++outer, x += around.extent * around.inner) {
      for (std::size_t first = 0; first < sources.size(); first += taps, row += around.inner) {
        if (sources[first] == resize_pass::outside) {
          std::fill_n(row, around.inner, fill);
        } else {
          blend(x, &sources[first], weights.subspan(first, taps), around.inner, row);
        }
      }
    }
    x = results;
  }
}

REQUANT_LAZY void resize_codes(const resize_kernels& loops, std::span<const resize_pass> passes, const resizing& how,
                               code_source x, code_target y,
                               const std::array<std::span<std::int32_t>, 2>& buffers) noexcept {
  const std::span values = buffers[1].first(passes.front().around.size());
  const std::span results = buffers[(passes.size() - 1) % 2].first(passes.back().output_size());
  loops.to_fixed(x, how.input_zero, resizing::fraction_bits, values);
  interpolate<std::int32_t>(loops.blend_fixed, passes, values.data(), how.fill, results.data(), buffers);
  loops.to_codes(results, how.scale, how.output, y);
}

}  // namespace detail
}  // namespace requant

// ---- requant/kernels/resize.hpp ----
// Linear and cubic resizing of codes.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::kernels::inline REQUANT_TARGET {

/// There is at least one pass. Each half of `scratch` can hold x, and the result of any pass.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
void resize(std::span<const resize_pass> passes, const resizing& how, std::span<const storage_t<In>> x,
            std::span<storage_t<Out>> y, std::span<std::int32_t> scratch) noexcept {
  REQUANT_ASSERT(!passes.empty() && x.size() == passes.front().around.size());
  REQUANT_ASSERT(y.size() == passes.back().output_size());
  constexpr auto all = detail::filled_section<detail::resize_kernels, Arch>();
  constexpr detail::resize_kernels without_floats{nullptr, all.blend_fixed, all.to_fixed, all.to_codes};
  const std::size_t half = scratch.size() / 2;
  detail::resize_codes(without_floats, passes, how, detail::source_of(x), detail::target_of(y),
                       {scratch.first(half), scratch.last(half)});
}

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/kernels/schemes.hpp ----
// Quantizing a whole array with a scheme: fitting its scales, converting it, and simulating small floats.

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>

namespace requant {
namespace detail {

template <scheme Scheme>
struct checked_scheme {
  static_assert(Scheme.bits >= 2 && Scheme.bits <= 16, "a scheme has 2 to 16 bits");
  static_assert(Scheme.scales != granularity::per_block || Scheme.block_size > 0,
                "a scheme with a scale for each block needs a block_size");
  static_assert(Scheme.scales == granularity::per_block || Scheme.block_size == 0,
                "a block_size needs granularity::per_block");

  using type = basic_qint<Scheme.bits, Scheme.is_signed>;
};

/// Calls `action(group, first, count)` for each run of an array [channels, size / channels] that shares a scale.
template <class Action>
constexpr void for_each_group(const scheme& how, std::size_t channels, std::size_t size, const Action& action) {
  REQUANT_ASSERT(channels > 0 && size % channels == 0);
  const std::size_t row = how.scales == granularity::per_tensor ? size : size / channels;
  const std::size_t block = how.scales == granularity::per_block ? static_cast<std::size_t>(how.block_size) : row;
  std::size_t group = 0;
  for (std::size_t start = 0; start < size; start += row) {
    for (std::size_t offset = 0; offset < row; offset += block) {
      action(group++, start + offset, std::min(block, row - offset));
    }
  }
}

/// The range of the finite numbers, widened to hold zero.
constexpr real_range finite_range(std::span<const float> numbers) noexcept {
  constexpr float largest = std::numeric_limits<float>::max();
  real_range range;
  for (const float number : numbers) {
    if (number < range.min && number >= -largest) range.min = number;
    if (number > range.max && number <= largest) range.max = number;
  }
  return range;
}

}  // namespace detail

/// The `qint` or `quint` of a scheme's codes. A scheme that makes no sense fails to compile here.
template <scheme Scheme>
using code_type = typename detail::checked_scheme<Scheme>::type;

/// How many scales a scheme gives an array [channels, size / channels]. A row's last block may be short.
constexpr std::size_t scale_count(const scheme& how, std::size_t channels, std::size_t size) noexcept {
  std::size_t count = 0;
  detail::for_each_group(how, channels, size, [&](std::size_t, std::size_t, std::size_t) { ++count; });
  return count;
}

namespace kernels::inline REQUANT_TARGET {

/// Fits `maps` to the finite numbers of x[channels, x.size() / channels], and converts them.
template <scheme Scheme, architecture Arch = best_arch>
void fit_and_quantize(std::span<const float> x, std::size_t channels, std::span<affine> maps,
                      std::span<storage_t<code_type<Scheme>>> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && maps.size() == scale_count(Scheme, channels, x.size()));
  detail::for_each_group(Scheme, channels, x.size(), [&](std::size_t group, std::size_t first, std::size_t count) {
    maps[group] = Scheme.fit(detail::finite_range(x.subspan(first, count)));
    quantize<code_type<Scheme>, Arch>(x.subspan(first, count), maps[group], y.subspan(first, count), Scheme.codes());
  });
}

/// The numbers that such codes stand for.
template <scheme Scheme, architecture Arch = best_arch>
void dequantize(std::span<const storage_t<code_type<Scheme>>> x, std::size_t channels, std::span<const affine> maps,
                std::span<float> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && maps.size() == scale_count(Scheme, channels, x.size()));
  detail::for_each_group(Scheme, channels, x.size(), [&](std::size_t group, std::size_t first, std::size_t count) {
    dequantize<code_type<Scheme>, Arch>(x.subspan(first, count), maps[group], y.subspan(first, count));
  });
}

/// The scale at which the largest finite magnitude in `x` is the largest number of the format; 1 if all are zero.
template <small_float_type Format>
constexpr float fit_scale(std::span<const float> x) noexcept {
  const real_range range = detail::finite_range(x);
  const float largest = std::max(-range.min, range.max);
  if (largest == 0) return 1;
  return std::max(largest / static_cast<float>(Format::max()), std::numeric_limits<float>::min());
}

/// y[i] = Format(x[i] / scale) * scale, saturating: the numbers as they come back from storage. `y` may be `x`.
template <small_float_type Format>
constexpr void fake_quantize(std::span<const float> x, float scale, std::span<float> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  constexpr auto largest = static_cast<float>(Format::max());
  std::ranges::transform(x, y.begin(), [=](float number) {
    return static_cast<float>(Format(std::clamp(number / scale, -largest, largest))) * scale;
  });
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/unpacked_convolution.hpp ----
// A convolution that reads its weights where they lie, for devices that keep them in read-only memory.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <type_traits>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// The dot products of `Rows` patches, which follow one another, with one row of weights.
template <std::size_t Rows, class Sum, class Arch, class Term, class Weight>
REQUANT_ALWAYS_INLINE std::array<Sum, Rows> dot_patches(const Term* patches, const Weight* weights,
                                                        std::size_t terms) noexcept {
  std::array<Sum, Rows> sums{};
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch> && sizeof(Sum) == 4) {
    using words = batch<std::int16_t, Arch>;
    std::array<int32_lanes<Arch>, Rows> partial;
    partial.fill(int32_lanes<Arch>(0));
    for (; done + words::size <= terms; done += words::size) {
      const words widened = load_int16(weights + done, Arch{});
      REQUANT_UNROLL(4)
      for (std::size_t row = 0; row < Rows; ++row) {
        add_in_place(partial[row], Arch::dot_pairs(words::load_unaligned(patches + row * terms + done), widened));
      }
    }
    REQUANT_UNROLL(4)
    for (std::size_t row = 0; row < Rows; ++row) {
      sums[row] = sum_lanes(partial[row]);
    }
  }
  for (; done < terms; ++done) {
    REQUANT_UNROLL(4)
    for (std::size_t row = 0; row < Rows; ++row) {
      sums[row] += Sum{patches[row * terms + done]} * weights[done];
    }
  }
  return sums;
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// Gives the bits of `convolution`, more slowly, with nothing to pack and a few kilobytes of scratch. It
/// keeps referring to the parameters' lists.
///
/// Sums have the width of `parameters::bias_type`. So with 8-bit operands |bias| + 2^16 * terms must be below 2^31.
template <quantized_type In, quantized_type Weight, quantized_type Out, arithmetic_policy A = arithmetic::exact,
          architecture Arch = best_arch>
class unpacked_convolution {
 public:
  using parameters = convolution_parameters<In, Weight, Out>;

  constexpr explicit unpacked_convolution(const parameters& given) noexcept : given_(given) {
    REQUANT_ASSERT(given.is_consistent());
  }

  static constexpr std::size_t scratch_bytes(const convolution_shape& shape) noexcept {
    const std::size_t terms =
        shape.is_depthwise() ? shape.weight_size() : std::min(block_pixels(shape), tile) * shape.terms();
    return block_pixels(shape) * shape.output_channels * sizeof(sum) + terms * sizeof(term);
  }

  /// `scratch` is aligned to 8 bytes.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y,
                  std::span<std::byte> scratch) const noexcept {
    const convolution_shape& shape = given_.shape;
    REQUANT_ASSERT(x.size() == shape.input_size() && y.size() == shape.output_size());
    REQUANT_ASSERT(scratch.size() >= scratch_bytes(shape));
    const std::size_t pixels = shape.batch * shape.space.output_pixels();
    const std::size_t block = block_pixels(shape);
    auto* sums = reinterpret_cast<sum*>(scratch.data());
    auto* terms = reinterpret_cast<term*>(sums + block * shape.output_channels);
    if (shape.is_depthwise()) transpose_weights(terms);
    for (std::size_t first = 0; first < pixels; first += block) {
      const std::size_t end = std::min(first + block, pixels);
      for (std::size_t pixel = first; pixel < end;) {
        pixel += sum_some(x.data(), pixel, end - pixel, terms, sums + (pixel - first) * shape.output_channels);
      }
      detail::rescale_columns<A::rounds, Arch, sum>({sums, (end - first) * shape.output_channels}, given_.scales,
                                                    {given_.output_zero, given_.output_codes},
                                                    &y[first * shape.output_channels]);
    }
  }

 private:
  using sum = typename parameters::bias_type;
  using term = std::conditional_t<sizeof(sum) == 4, std::int16_t, std::int32_t>;  // a code less its zero point

  static constexpr std::size_t tile = 4;           // pixels that share each load of weights
  static constexpr std::size_t block_sums = 1000;  // sums that share the setting up of their multipliers

  static constexpr std::size_t block_pixels(const convolution_shape& shape) noexcept {
    return std::min(shape.batch * shape.space.output_pixels(),
                    detail::round_up(block_sums / shape.output_channels + 1, tile));
  }

  sum bias_of(std::size_t channel) const noexcept { return given_.bias.empty() ? 0 : given_.bias[channel]; }

  std::int32_t weight_zero_of(std::size_t channel) const noexcept {
    return given_.weight_zeros.empty() ? 0 : given_.weight_zeros[channel];
  }

  /// Sums for up to `count` pixels from `pixel`. Returns how many it did.
  std::size_t sum_some(const storage_t<In>* x, std::size_t pixel, std::size_t count, term* terms,
                       sum* sums) const noexcept {
    if (given_.shape.is_depthwise()) return sum_depthwise(x, pixel, terms, sums);
    return count >= tile ? sum_patches<tile>(x, pixel, terms, sums) : sum_patches<1>(x, pixel, terms, sums);
  }

  template <std::size_t Rows>
  std::size_t sum_patches(const storage_t<In>* x, std::size_t pixel, term* patches, sum* sums) const noexcept {
    const std::size_t terms = given_.shape.terms();
    const std::size_t channels = given_.shape.output_channels;
    const std::size_t group_outputs = given_.shape.group_outputs();
    for (std::size_t group = 0; group < given_.shape.groups; ++group) {
      std::array<sum, Rows> totals{};
      for (std::size_t row = 0; row < Rows; ++row) {
        totals[row] = gather(x, pixel + row, group, patches + row * terms);
      }
      for (std::size_t channel = group * group_outputs; channel < (group + 1) * group_outputs; ++channel) {
        const auto dots = detail::dot_patches<Rows, sum, Arch>(patches, given_.weights.data() + channel * terms, terms);
        const sum bias = bias_of(channel);
        const sum weight_zero = weight_zero_of(channel);
        REQUANT_UNROLL(4)
        for (std::size_t row = 0; row < Rows; ++row) {
          sums[row * channels + channel] = dots[row] - weight_zero * totals[row] + bias;
        }
      }
    }
    return Rows;
  }

  /// Fills the patch of one pixel and group. Returns the sum of its terms, if weights have zero points.
  sum gather(const storage_t<In>* x, std::size_t pixel, std::size_t group, term* patch) const noexcept {
    const convolution_shape& shape = given_.shape;
    const std::size_t width = shape.group_inputs();
    const std::size_t terms = shape.space.taps() * width;
    std::fill_n(patch, terms, term{0});
    detail::for_each_tap(shape.space, pixel, [&](std::size_t tap, std::size_t source) {
      centre(x + source * shape.input_channels + group * width, given_.input_zero, width, patch + tap * width);
    });
    return given_.weight_zeros.empty() ? 0 : std::accumulate(patch, patch + terms, sum{0});
  }

  static void centre(const storage_t<In>* codes, std::int32_t zero_point, std::size_t count, term* terms) noexcept {
    std::size_t i = 0;
    if constexpr (vector_architecture<Arch> && sizeof(sum) == 4) {
      using words = detail::batch<std::int16_t, Arch>;
      for (; i + words::size <= count; i += words::size) {
        (detail::load_int16(codes + i, Arch{}) - words(static_cast<term>(zero_point))).store_unaligned(terms + i);
      }
    }
    for (; i < count; ++i) {
      terms[i] = static_cast<term>(codes[i] - zero_point);
    }
  }

  /// To [taps, channels], so that vectors can run over the channels.
  void transpose_weights(term* weights) const noexcept {
    const std::size_t channels = given_.shape.output_channels;
    const std::size_t taps = given_.shape.space.taps();
    for (std::size_t channel = 0; channel < channels; ++channel) {
      for (std::size_t tap = 0; tap < taps; ++tap) {
        weights[tap * channels + channel] =
            static_cast<term>(given_.weights[channel * taps + tap] - weight_zero_of(channel));
      }
    }
  }

  std::size_t sum_depthwise(const storage_t<In>* x, std::size_t pixel, const term* weights, sum* sums) const noexcept {
    const std::size_t channels = given_.shape.output_channels;
    std::fill(std::ranges::copy(given_.bias, sums).out, sums + channels, sum{0});
    detail::for_each_tap(given_.shape.space, pixel, [&](std::size_t tap, std::size_t source) {
      add_products(x + source * channels, given_.input_zero, weights + tap * channels, channels, sums);
    });
    return 1;
  }

  static void add_products(const storage_t<In>* codes, std::int32_t zero_point, const term* weights, std::size_t count,
                           sum* sums) noexcept {
    std::size_t i = 0;
    if constexpr (vector_architecture<Arch> && sizeof(sum) == 4) {
      const auto load = [](const auto* numbers) { return detail::load_int32(numbers, Arch{}); };
      for (constexpr std::size_t step = detail::int32_lanes<Arch>::size; i + step <= count; i += step) {
        (load(sums + i) + (load(codes + i) - zero_point) * load(weights + i)).store_unaligned(sums + i);
      }
    }
    for (; i < count; ++i) {
      sums[i] += sum{codes[i] - zero_point} * weights[i];
    }
  }

  parameters given_;
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/self_packing_convolution.hpp ----
// A convolution that holds its own packed weights, for a program with memory to spare and no heap.

#include <array>
#include <cstddef>
#include <span>

namespace requant::kernels::inline REQUANT_TARGET {

/// `convolution` for the constant `Given`, packed by the constructor. How much room that takes depends on the weights
/// and on `Arch`, so it reserves more than it will use, and belongs in static memory, which costs only the pages that
/// are written. A layer that still does not fit runs as `unpacked_convolution`.
template <quantized_type In, quantized_type Weight, quantized_type Out,
          const convolution_parameters<In, Weight, Out>& Given, arithmetic_policy A = arithmetic::exact,
          architecture Arch = best_arch>
class self_packing_convolution {
  using unpacked = unpacked_convolution<In, Weight, Out, A, Arch>;

 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): `pack` writes what is read
  self_packing_convolution() noexcept : tuned_(Given) {
    if (is_packed()) tuned_.pack(Given, packed_);
  }

  static constexpr std::size_t scratch_bytes() noexcept {
    const convolution_shape& shape = Given.shape;
    const std::size_t rows = shape.space.depth.reach() * (shape.space.height.reach() + 4);
    const std::size_t staged =
        4 * rows * (shape.space.width.reach() + 32 * shape.space.width.stride) * shape.input_channels;
    return (std::size_t{1} << 19) + staged + unpacked::scratch_bytes(shape);
  }

  bool is_packed() const noexcept {
    return tuned_.packed_bytes() <= packed_.size() && tuned_.scratch_bytes() <= scratch_bytes();
  }

  /// `scratch` is aligned to 8 bytes.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y,
                  std::span<std::byte> scratch) const noexcept {
    if (is_packed()) return tuned_.run(x, packed_, y, scratch);
    unpacked{Given}(x, y, scratch);
  }

 private:
  /// Columns are filled up to two vectors. Winograd's weights take 8 bytes each, and no others more than 4.
  static constexpr std::size_t room = [] {
    const convolution_shape& shape = Given.shape;
    const std::size_t columns = shape.is_depthwise() ? 2 * shape.output_channels + 256
                                                     : shape.groups * detail::round_up(shape.group_outputs(), 32);
    const std::size_t terms = shape.space.taps() * (shape.group_inputs() + 3) + 64;
    return 16384 + columns * terms * (shape.space.taps() >= 9 ? 8 : 4);
  }();

  convolution<In, Weight, Out, A, Arch> tuned_;
  alignas(64) std::array<std::byte, room> packed_;
};

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/kernels/softmax_rows.hpp ----
// The rows that a softmax works on, whatever their element types.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail {

struct softmax_rows {
  const void* x = nullptr;
  void* y = nullptr;
  std::size_t count = 0;
  const void* mask = nullptr;   ///< null if there is none
  std::size_t mask_stride = 0;  ///< elements from one row's mask to the next: 0, or the length of a row

  /// None, or `space_for(length)` numbers. A long row's exponentials are then worked out once, and not twice.
  std::span<std::int32_t> space{};

  static constexpr std::size_t space_for(std::size_t length) noexcept { return length + 64; }

  /// Null if there is none.
  template <class T>
  const T* mask_of(std::size_t row) const noexcept {
    return mask == nullptr ? nullptr : static_cast<const T*>(mask) + row * mask_stride;
  }
};

}  // namespace requant::detail

// ---- requant/kernels/softmax_precise.hpp ----
// Softmax and log-softmax with 30-bit exponentials: any length of row, and outputs of up to 16 bits.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <span>

namespace requant::detail::inline REQUANT_TARGET {

/// Multiplies a distance below a row's peak, in codes, by a real rate. Products beyond `limit` are only known to be
/// beyond it, which leaves the others all the bits of a lane. `limit` is at most 2^(28 - fraction_bits).
class distance_scale {
 public:
  constexpr distance_scale(double rate, double limit, int fraction_bits) noexcept
      : farthest_(static_cast<std::int32_t>(std::clamp(limit / rate, 0.0, 65534.0)) + 1),
        headroom_(31 - bit_length(farthest_)),
        rate_(to_fixed(std::min(rate, limit), fraction_bits + 32 - headroom_)) {}

  template <class Arch>
  REQUANT_ALWAYS_INLINE fixed_batch<Arch> times(fixed_batch<Arch> distance) const noexcept {
    using lanes = fixed_lanes<Arch>;
    using type = fixed_batch<Arch>;
    return lanes::high_product(lanes::min(distance, type(farthest_)) << headroom_, type(rate_));
  }

 private:
  std::int32_t farthest_;
  int headroom_;
  std::int32_t rate_;
};

/// The sum of e^(x - max x) over a row, which both functions start from.
template <class Arch>
class row_exponentials {
 public:
  /// What stands in a block for a masked position, and beyond the row's end.
  static constexpr std::int32_t absent = -(1 << 20);

  struct row {
    const void* x;
    std::size_t first;
    const std::uint8_t* keep;
    std::span<std::int32_t> space;  ///< for all of it, or else for one block at a time
    std::int32_t peak = absent;
    std::int64_t sum = 0;  ///< Q30
  };

  constexpr row_exponentials(std::size_t length, double input_scale, block_reader<Arch> read) noexcept
      : length_(length), read_(read), to_halvings_(input_scale * std::numbers::log2e, 31, 23) {}

  constexpr std::size_t length() const noexcept { return length_; }

  constexpr bool is_held_whole(const row& scores) const noexcept { return scores.space.size() >= length_; }

  constexpr std::span<std::int32_t> block_at(const row& scores, std::size_t first) const noexcept {
    return scores.space.subspan(is_held_whole(scores) ? first : 0);
  }

  /// Finds the row's peak and sum. A row that is held whole is left as its exponentials.
  void measure(row& scores) const noexcept {
    for_each_block(length_, [&](std::size_t first, std::size_t count) {
      const std::span<std::int32_t> block = block_at(scores, first);
      load(scores, first, count, block);
      type greatest(scores.peak);
      for (std::size_t i = 0; i < count; i += lanes::count) {
        greatest = lanes::max(greatest, lanes::load(&block[i]));
      }
      scores.peak = lanes::greatest(greatest);
    });
    for_each_block(length_, [&](std::size_t first, std::size_t count) {
      const std::span<std::int32_t> block = block_at(scores, first);
      if (!is_held_whole(scores)) load(scores, first, count, block);
      scores.sum += exponentiate(scores.peak, count, block);
    });
  }

  void load(const row& scores, std::size_t first, std::size_t count, std::span<std::int32_t> block) const noexcept {
    read_(scores.x, scores.first + first, count, block, absent);
    if (scores.keep == nullptr) return;
    const std::uint8_t* __restrict keep = scores.keep + first;
    for (std::size_t i = 0; i < count; ++i) {
      block[i] = absent + ((block[i] - absent) & -keep[i]);
    }
  }

  /// Replaces each score with e^(score - peak) in Q30, and returns their sum.
  std::int64_t exponentiate(std::int32_t peak, std::size_t count, std::span<std::int32_t> block) const noexcept {
    // In one loop, each result would wait on too long a chain of multiplications.
    const distance_scale to_halvings = to_halvings_;
    for (std::size_t i = 0; i < count; i += lanes::count) {
      const type score = lanes::load(&block[i]);
      const type is_absent = (score - type(absent + 1)) >> 31;
      lanes::store(&block[i], to_halvings.times<Arch>(type(peak) - score) | (is_absent & type(vanishing)));
    }
    type high_sum(0);
    type low_sum(0);
    for (std::size_t i = 0; i < count; i += lanes::count) {
      const type exponential = negative_exp2<Arch>(lanes::load(&block[i]));
      lanes::store(&block[i], exponential);
      high_sum += exponential >> 15;
      low_sum += exponential & type(0x7FFF);
    }
    return (std::int64_t{lanes::sum(high_sum)} << 15) + lanes::sum(low_sum);
  }

 private:
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;

  static constexpr std::int32_t vanishing = 32 << 23;  ///< so many halvings leave 0

  std::size_t length_;
  block_reader<Arch> read_;
  distance_scale to_halvings_;
};

/// A probability of 1 / length, in output codes above the zero point.
constexpr std::int32_t uniform_share(std::size_t length, double output_scale) noexcept {
  return std::min<std::int32_t>(to_fixed(1 / (static_cast<double>(length) * output_scale), 0), 1 << 16);
}

template <class Arch>
class precise_softmax {
 public:
  constexpr precise_softmax(std::size_t length, double input_scale, double output_scale, block_reader<Arch> read,
                            block_writer<Arch> write) noexcept
      : exponentials_(length, input_scale, read),
        write_(write),
        codes_per_unit_(multiplier::nearest(1 / output_scale)),
        uniform_(uniform_share(length, output_scale)) {}

  void operator()(const softmax_rows& rows) const noexcept {
    const std::size_t length = exponentials_.length();
    value_block own;
    const std::span<std::int32_t> space = rows.space.empty() ? std::span<std::int32_t>(own) : rows.space;
    for (std::size_t index = 0; index < rows.count; ++index) {
      typename row_exponentials<Arch>::row scores{rows.x, index * length, rows.mask_of<std::uint8_t>(index), space};
      exponentials_.measure(scores);
      for_each_block(length, [&](std::size_t first, std::size_t count) {
        const std::span<std::int32_t> block = exponentials_.block_at(scores, first);
        if (!exponentials_.is_held_whole(scores)) {
          exponentials_.load(scores, first, count, block);
          exponentials_.exponentiate(scores.peak, count, block);
        }
        if (scores.sum == 0) {
          std::fill_n(block.begin(), count, uniform_);
        } else {
          scale(divided(codes_per_unit_, scores.sum), count, block);
        }
        write_(block, count, rows.y, scores.first + first);
      });
    }
  }

 private:
  static void scale(multiplier factor, std::size_t count, std::span<std::int32_t> block) noexcept {
    using lanes = fixed_lanes<Arch>;
    const int shift = std::clamp<std::int32_t>(factor.shift - 32, 1, 31);
    for (std::size_t i = 0; i < count; i += lanes::count) {
      const fixed_batch<Arch> product = lanes::high_product(lanes::load(&block[i]), fixed_batch<Arch>(factor.mantissa));
      lanes::store(&block[i], (product + (1 << (shift - 1))) >> shift);
    }
  }

  row_exponentials<Arch> exponentials_;
  block_writer<Arch> write_;
  multiplier codes_per_unit_;
  std::int32_t uniform_;
};

/// y = -(max x - x) - ln(sum), with both terms in output codes of `fraction_bits` extra bits.
template <class Arch>
class precise_log_softmax {
 public:
  constexpr precise_log_softmax(std::size_t length, double input_scale, double output_scale, block_reader<Arch> read,
                                block_writer<Arch> write) noexcept
      : exponentials_(length, input_scale, read),
        write_(write),
        to_codes_(input_scale / output_scale, 1 << 16, fraction_bits),
        per_halving_(
            multiplier::nearest(std::numbers::ln2 / output_scale * power_of_two(fraction_bits - logarithm_bits))) {}

  void operator()(const softmax_rows& rows) const noexcept {
    using lanes = fixed_lanes<Arch>;
    using type = fixed_batch<Arch>;
    const std::size_t length = exponentials_.length();
    value_block block;
    for (std::size_t index = 0; index < rows.count; ++index) {
      typename row_exponentials<Arch>::row scores{rows.x, index * length, nullptr, block};
      exponentials_.measure(scores);
      const type at_peak((1 << (fraction_bits - 1)) - logarithm_of(scores.sum));
      for_each_block(length, [&](std::size_t first, std::size_t count) {
        exponentials_.load(scores, first, count, block);
        for (std::size_t i = 0; i < count; i += lanes::count) {
          const type drop = to_codes_.times<Arch>(type(scores.peak) - lanes::load(&block[i]));
          lanes::store(&block[i], (at_peak - drop) >> fraction_bits);
        }
        write_(block, count, rows.y, scores.first + first);
      });
    }
  }

 private:
  static constexpr int fraction_bits = 12;

  std::int32_t logarithm_of(std::int64_t sum) const noexcept {
    const std::int64_t halvings =
        fixed_log2(multiplier{static_cast<std::int32_t>(leading_bits(sum)), 61 - bit_length(sum)});
    const int shift = std::clamp<std::int32_t>(per_halving_.shift, 0, 62);
    return static_cast<std::int32_t>(
        std::min<std::int64_t>(shift_right_rounded(halvings * per_halving_.mantissa, shift), 1 << 28));
  }

  row_exponentials<Arch> exponentials_;
  block_writer<Arch> write_;
  distance_scale to_codes_;
  multiplier per_halving_;
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/softmax_bytes.hpp ----
// Softmax of short rows to 8 bits. e^-d is a product of 15-bit factors, one for each hexadecimal digit of d, and a
// table of 16 factors fits in a byte shuffle.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numbers>

namespace requant::detail::inline REQUANT_TARGET {

/// Codes are handled as unsigned: flipping the top bit of a signed one keeps its order.
struct byte_softmax_constants {
  /// An exponential below 2^-16 is lost, and this many of them come to 2^-7 of the sum.
  static constexpr std::size_t longest_row = 512;

  /// e^(-i * 16^digit * input_scale) in Q15, as low and high bytes.
  struct digit_table {
    std::array<std::uint8_t, 16> low;
    std::array<std::uint8_t, 16> high;
  };

  /// Takes a row's exponentials to output codes with two `multiply_q15`: a mantissa, then a power of two.
  struct row_factor {
    std::int16_t mantissa;
    std::int16_t step;
    std::int16_t base;  ///< added last
  };

  std::size_t length = 0;
  std::array<digit_table, 4> digits{};
  multiplier codes_per_unit;
  std::uint16_t input_flip = 0;
  std::uint8_t output_flip = 0;
  std::uint8_t zero = 0;
  std::uint8_t uniform = 0;
  std::uint8_t highest = 0;

  static constexpr bool suits(std::size_t length, float output_scale) noexcept {
    return length <= longest_row && output_scale >= 0x1p-11F;
  }

  static constexpr byte_softmax_constants of(std::size_t length, dtype in_type, double input_scale, dtype out_type,
                                             encoding out) noexcept {
    const int lift = sign_bit(out_type);
    const std::int32_t zero = out.map.zero_point + lift;
    return {.length = length,
            .digits = tables_for(input_scale),
            .codes_per_unit = multiplier::nearest(1.0 / out.map.scale),
            .input_flip = sign_bit(in_type),
            .output_flip = static_cast<std::uint8_t>(lift),
            .zero = static_cast<std::uint8_t>(zero),
            .uniform = static_cast<std::uint8_t>(
                out.codes.clamp(out.map.zero_point + uniform_share(length, out.map.scale)) + lift),
            .highest = static_cast<std::uint8_t>(out.codes.max + lift)};
  }

  static constexpr std::uint16_t sign_bit(dtype type) noexcept {
    if (type == dtype::int8) return 0x80;
    return type == dtype::int16 ? 0x8000 : 0;
  }

  static constexpr std::array<digit_table, 4> tables_for(double input_scale) noexcept {
    std::array<digit_table, 4> tables{};
    for (int digit = 0; digit < 4; ++digit) {
      for (int i = 0; i < 16; ++i) {
        const std::int32_t halvings = to_fixed((i << (4 * digit)) * input_scale * std::numbers::log2e, 23);
        const auto factor = std::min<std::int64_t>(shift_right_rounded(negative_exp2<scalar>(halvings), 15), 0x7FFF);
        tables[digit].low[i] = static_cast<std::uint8_t>(factor);
        tables[digit].high[i] = static_cast<std::uint8_t>(factor >> 8);
      }
    }
    return tables;
  }

  /// A sum of zero is that of a fully masked row.
  constexpr row_factor factor_for(std::int32_t sum) const noexcept {
    if (sum == 0) return {0, 0, uniform};
    const multiplier factor = divided(codes_per_unit, sum);
    return {static_cast<std::int16_t>(factor.mantissa >> 16),
            static_cast<std::int16_t>(0x8000 >> std::min<std::int32_t>(factor.shift - 31, 16)), zero};
  }
};

/// The specification of `byte_softmax_vectors`.
template <class Code>
void byte_softmax_scalar(const byte_softmax_constants& constants, const softmax_rows& rows) noexcept {
  const auto of_digit = [&](int digit, int distance) {
    const int index = (distance >> (4 * digit)) & 15;
    return static_cast<std::int16_t>(constants.digits[digit].low[index] | constants.digits[digit].high[index] << 8);
  };
  const auto of_byte = [&](int byte, int distance) {
    return multiply_q15(of_digit(2 * byte, distance), of_digit(2 * byte + 1, distance));
  };
  const std::size_t length = constants.length;
  std::array<std::int16_t, byte_softmax_constants::longest_row> exponentials;
  for (std::size_t row = 0; row < rows.count; ++row) {
    const Code* x = static_cast<const Code*>(rows.x) + row * length;
    std::uint8_t* y = static_cast<std::uint8_t*>(rows.y) + row * length;
    const bool* keep = rows.mask_of<bool>(row);
    int peak = 0;
    for (std::size_t i = 0; i < length; ++i) {
      if (keep == nullptr || keep[i]) peak = std::max(peak, x[i] ^ constants.input_flip);
    }
    std::int32_t sum = 0;
    for (std::size_t i = 0; i < length; ++i) {
      const int distance = peak - (x[i] ^ constants.input_flip);
      exponentials[i] = keep == nullptr || keep[i] ? of_byte(0, distance) : std::int16_t{0};
      if constexpr (sizeof(Code) == 2) exponentials[i] = multiply_q15(exponentials[i], of_byte(1, distance));
      sum += exponentials[i];
    }
    const auto [mantissa, step, base] = constants.factor_for(sum);
    for (std::size_t i = 0; i < length; ++i) {
      const int code = multiply_q15(multiply_q15(exponentials[i], mantissa), step) + base;
      y[i] = static_cast<std::uint8_t>(std::min<int>(code, constants.highest) ^ constants.output_flip);
    }
  }
}

/// For rows of at least one batch, whose last batch overlaps the one before it. Several rows go through each stage in
/// turn, so that one row's reductions and division overlap another's.
template <class Code, bool HasMask, class Arch>
class byte_softmax_vectors {
 public:
  byte_softmax_vectors(const byte_softmax_constants& constants, const softmax_rows& rows) noexcept
      : constants_(constants), rows_(rows), length_(constants.length), batches_(ceil_div(length_, width)) {
    std::array<std::uint8_t, width> is_new{};
    std::fill(is_new.begin() + (batches_ * width - length_), is_new.end(), 0xFF);
    const bytes flags = reordered(bytes::load_unaligned(is_new.data()));
    is_new_in_last_ = join_bytes(flags, flags);
  }

  void run() const noexcept {
    std::array<word_pair<Arch>, 2 * byte_softmax_constants::longest_row / width> exponentials;
    std::array<Code, most_rows> peaks;
    std::array<std::int32_t, most_rows> sums;
    std::array<byte_softmax_constants::row_factor, most_rows> factors;
    const std::size_t group = std::min(most_rows, exponentials.size() / batches_);
    for (std::size_t first = 0; first < rows_.count; first += group) {
      const std::size_t count = std::min(group, rows_.count - first);
      for (std::size_t i = 0; i < count; ++i) {
        peaks[i] = peak_of(row_at(first + i));
      }
      for (std::size_t i = 0; i < count; ++i) {
        sums[i] = exponentiate(row_at(first + i), peaks[i], &exponentials[i * batches_]);
      }
      for (std::size_t i = 0; i < count; ++i) {
        factors[i] = constants_.factor_for(sums[i]);
      }
      for (std::size_t i = 0; i < count; ++i) {
        store(&exponentials[i * batches_], factors[i], static_cast<std::uint8_t*>(rows_.y) + (first + i) * length_);
      }
    }
  }

 private:
  using bytes = batch<std::uint8_t, Arch>;
  using words = batch<std::int16_t, Arch>;
  using codes = batch<Code, Arch>;

  static constexpr std::size_t width = bytes::size;
  static constexpr std::size_t most_rows = 8;

  struct row {
    const Code* x;
    const std::uint8_t* keep;

    /// All ones where the mask is false.
    bytes is_absent(std::size_t i) const noexcept { return bytes::load_unaligned(keep + i) - bytes(1); }
  };

  row row_at(std::size_t index) const noexcept {
    return {static_cast<const Code*>(rows_.x) + index * length_,
            HasMask ? rows_.mask_of<std::uint8_t>(index) : nullptr};
  }

  /// Bytes packed from 16-bit scores are in join order. These take other bytes to that order, and those back.
  static bytes reordered(bytes lanes) noexcept { return sizeof(Code) == 2 ? to_join_order(lanes) : lanes; }
  static bytes in_order(bytes lanes) noexcept { return sizeof(Code) == 2 ? from_join_order(lanes) : lanes; }

  static word_pair<Arch> product(const word_pair<Arch>& a, const word_pair<Arch>& b) noexcept {
    return {multiply_q15(a[0], b[0]), multiply_q15(a[1], b[1])};
  }

  Code peak_of(row scores) const noexcept {
    const auto flip = static_cast<Code>(constants_.input_flip);
    const auto ordered = [&](std::size_t i) { return codes::load_unaligned(scores.x + i) ^ codes(flip); };
    const auto kept = [&](std::size_t i) {
      if constexpr (sizeof(Code) == 1) {
        return HasMask ? ordered(i) & ~scores.is_absent(i) : ordered(i);
      } else if constexpr (HasMask) {
        const bytes flags = reordered(scores.is_absent(i));
        const word_pair<Arch> is_absent = join_bytes(flags, flags);
        return xsimd::max(ordered(i) & ~reinterpret<Code>(is_absent[0]),
                          ordered(i + codes::size) & ~reinterpret<Code>(is_absent[1]));
      } else {
        return xsimd::max(ordered(i), ordered(i + codes::size));
      }
    };
    codes peak = kept(length_ - width);
    for (std::size_t i = 0; i < length_ - width; i += width) {
      peak = xsimd::max(peak, kept(i));
    }
    return greatest_lane(peak) ^ flip;
  }

  /// The factors for one byte of the distance. An index with its top bit set gives zero.
  word_pair<Arch> of_byte(int byte, bytes distance, bytes is_absent) const noexcept {
    const auto of_digit = [&](int digit, bytes index) {
      const auto& table = constants_.digits[digit];
      return join_bytes(byte_table<16, Arch>(table.low.data())(index), byte_table<16, Arch>(table.high.data())(index));
    };
    const bytes upper_digit = reinterpret<std::uint8_t>(reinterpret<std::uint16_t>(distance) >> 4) & bytes(15);
    return product(of_digit(2 * byte, (distance & bytes(15)) | is_absent), of_digit(2 * byte + 1, upper_digit));
  }

  word_pair<Arch> exponentials_at(row scores, codes peak, std::size_t i) const noexcept {
    const bytes is_absent = HasMask ? reordered(scores.is_absent(i)) : bytes(0);
    const codes distance = peak - codes::load_unaligned(scores.x + i);
    if constexpr (sizeof(Code) == 1) {
      return of_byte(0, distance, is_absent);
    } else {
      const codes rest = peak - codes::load_unaligned(scores.x + i + codes::size);
      const auto packed = [](codes a, codes b) {
        return pack_bytes(word_pair<Arch>{reinterpret<std::int16_t>(a), reinterpret<std::int16_t>(b)});
      };
      return product(of_byte(0, packed(distance & codes(0xFF), rest & codes(0xFF)), is_absent),
                     of_byte(1, packed(distance >> 8, rest >> 8), bytes(0)));
    }
  }

  /// Returns the sum of the row's exponentials.
  std::int32_t exponentiate(row scores, Code peak, word_pair<Arch>* exponentials) const noexcept {
    const auto sum_of = [](words a, words b) { return Arch::dot_pairs(a, words(1)) + Arch::dot_pairs(b, words(1)); };
    const word_pair<Arch> last = exponentials_at(scores, codes(peak), length_ - width);
    batch<std::int32_t, Arch> total = sum_of(last[0] & is_new_in_last_[0], last[1] & is_new_in_last_[1]);
    for (std::size_t i = 0; i < length_ - width; i += width, ++exponentials) {
      const auto [low, high] = exponentials_at(scores, codes(peak), i);
      total += sum_of(low, high);
      *exponentials = {low, high};
    }
    *exponentials = {last[0], last[1]};
    return sum_lanes(total);
  }

  void store(const word_pair<Arch>* exponentials, byte_softmax_constants::row_factor factor,
             std::uint8_t* y) const noexcept {
    const auto scaled = [&](words values) {
      return multiply_q15(multiply_q15(values, words(factor.mantissa)), words(factor.step));
    };
    const bytes headroom(static_cast<std::uint8_t>(constants_.highest - factor.base));
    const bytes base(static_cast<std::uint8_t>(factor.base ^ constants_.output_flip));
    const auto store_next = [&](std::size_t i) {
      const bytes packed = pack_bytes(word_pair<Arch>{scaled((*exponentials)[0]), scaled((*exponentials)[1])});
      (xsimd::min(in_order(packed), headroom) + base).store_unaligned(y + i);
      ++exponentials;
    };
    for (std::size_t i = 0; i < length_ - width; i += width) {
      store_next(i);
    }
    store_next(length_ - width);
  }

  const byte_softmax_constants& constants_;
  softmax_rows rows_;
  std::size_t length_;
  std::size_t batches_;
  word_pair<Arch> is_new_in_last_;
};

template <class Code, class Arch>
REQUANT_FLATTEN void byte_softmax(const byte_softmax_constants& constants, const softmax_rows& rows) noexcept {
  if constexpr (has_byte_table<Arch>) {
    if (constants.length >= batch<std::uint8_t, Arch>::size) {
      return rows.mask == nullptr ? byte_softmax_vectors<Code, false, Arch>(constants, rows).run()
                                  : byte_softmax_vectors<Code, true, Arch>(constants, rows).run();
    }
  }
  if constexpr (has_narrower<Arch>) {
    byte_softmax<Code, typename Arch::narrower>(constants, rows);
  } else {
    byte_softmax_scalar<Code>(constants, rows);
  }
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/softmax.hpp ----
// Softmax and log-softmax of rows of codes. Making a kernel derives its integer constants; calling it uses no float.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Chooses between the two softmaxes by the row's length and the output's width, never by the architecture.
template <class Arch>
class integer_softmax {
 public:
  constexpr integer_softmax(std::size_t length, dtype in_type, float input_scale, dtype out_type, encoding out) noexcept
      : precise_(length, input_scale, out.map.scale, {in_type}, {out_type, {out.map.zero_point, out.codes}}) {
    if (size_of(out_type) == 1 && byte_softmax_constants::suits(length, out.map.scale)) {
      constants_ = byte_softmax_constants::of(length, in_type, input_scale, out_type, out);
      to_bytes_ = size_of(in_type) == 1 ? byte_softmax<std::uint8_t, Arch> : byte_softmax<std::uint16_t, Arch>;
    }
  }

  void operator()(const softmax_rows& rows) const noexcept {
    if (to_bytes_ != nullptr) {
      to_bytes_(constants_, rows);
    } else {
      precise_(rows);
    }
  }

 private:
  precise_softmax<Arch> precise_;
  byte_softmax_constants constants_;
  void (*to_bytes_)(const byte_softmax_constants&, const softmax_rows&) noexcept = nullptr;
};

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// y = e^x / sum of e^x over each row of `length` codes. The input's zero point makes no difference.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
class softmax {
 public:
  constexpr softmax(std::size_t length, float input_scale, affine out, code_range codes = Out::codes) noexcept
      : length_(length), kernel_(length, dtype_of<storage_t<In>>, input_scale, dtype_of<storage_t<Out>>, {out, codes}) {
    REQUANT_ASSERT(length > 0 && input_scale > 0 && out.scale > 0 && codes.contains(out.zero_point));
  }

  /// `keep` is empty, or one row for all, or as long as `x`. Where it is false a score is ignored and gives zero; a row
  /// that keeps nothing comes out uniform. With elements of one size, y may be x.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y,
                  std::span<const bool> keep = {}) const noexcept {
    REQUANT_ASSERT(x.size() == y.size() && x.size() % length_ == 0);
    REQUANT_ASSERT(keep.empty() || keep.size() == length_ || keep.size() == x.size());
    kernel_({x.data(), y.data(), x.size() / length_, keep.empty() ? nullptr : keep.data(),
             keep.size() == length_ ? 0 : length_});
  }

 private:
  std::size_t length_;
  detail::integer_softmax<Arch> kernel_;
};

/// y = x - ln(sum of e^x) over each row of `length` codes.
template <quantized_type In, quantized_type Out, architecture Arch = best_arch>
class log_softmax {
 public:
  constexpr log_softmax(std::size_t length, float input_scale, affine out, code_range codes = Out::codes) noexcept
      : length_(length),
        kernel_(length, input_scale, out.scale, detail::block_reader<Arch>{dtype_of<storage_t<In>>, 0},
                detail::block_writer<Arch>{dtype_of<storage_t<Out>>, {out.zero_point, codes}}) {
    REQUANT_ASSERT(length > 0 && input_scale > 0 && out.scale > 0 && codes.contains(out.zero_point));
  }

  /// With elements of one size, y may be x.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y) const noexcept {
    REQUANT_ASSERT(x.size() == y.size() && x.size() % length_ == 0);
    kernel_({x.data(), y.data(), x.size() / length_});
  }

 private:
  std::size_t length_;
  detail::precise_log_softmax<Arch> kernel_;
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/stated_recipes.hpp ----
// Sums and products whose multipliers are given, where a model's file leaves no choice.

#include <cstdint>

namespace requant {

/// The same sum or difference, as rescale(a_weight * a +- b_weight * b, scale) on codes less their zero points. The
/// weighted sum must fit 32 bits.
constexpr addition with_multipliers(addition how, const encoding& a, const encoding& b, const encoding& y,
                                    arithmetic_kind kind, multiplier scale, std::int32_t a_weight,
                                    std::int32_t b_weight) noexcept {
  how.parameters = {.recipe = {{a_weight}, {b_weight}, scale, detail::rules_of(kind).rounds},
                    .codes = {a.map.zero_point, b.map.zero_point, {y.map.zero_point, how.parameters.codes.y.codes}},
                    .operation = how.parameters.operation};
  return how;
}

/// The same product, as rescale(a * b, scale).
constexpr multiplication with_multipliers(multiplication how, multiplier scale) noexcept {
  how.parameters.scale = scale;
  return how;
}

}  // namespace requant

// ---- requant/kernels/static/layer.hpp ----
// What is known of a layer when it is compiled, and how its constants are packed.

#include <cstddef>
#include <cstdint>

namespace requant::kernels {

/// The template argument of a `static_convolution`. Generated headers hold weights in this layout, so it cannot change.
struct static_layer {
  convolution_shape shape{};  ///< with one or two spatial axes, and an output that is not empty
  code_range output_codes{};
  bool has_wide_sums = false;  ///< whether a sum, or a part of one, may need more than 32 bits
  bool amplifies = true;       ///< whether any multiplier has a shift below 33

  /// Weights are rows: one for each output channel, of its terms; or, in a depthwise layer, one for each tap, of its
  /// channels. Channels are computed in pairs, so a row of zeros follows if a group has an odd count.
  constexpr std::size_t rows() const noexcept {
    return shape.is_depthwise() ? shape.space.taps() : shape.output_channels + shape.group_outputs() % 2;
  }

  /// Zeros fill a row up to whole words, or to whole bytes if weights have fewer than 8 bits.
  constexpr std::size_t row_length(int weight_bits) const noexcept {
    return detail::round_up(shape.is_depthwise() ? shape.output_channels : shape.terms(), weight_bits < 8 ? 8 : 4);
  }

  /// Weights of fewer than 8 bits are a stream of bits, as `pack` makes it. This counts the elements that hold them.
  constexpr std::size_t stored_length(int weight_bits) const noexcept {
    return row_length(weight_bits) * static_cast<std::size_t>(weight_bits < 8 ? weight_bits : 8) / 8;
  }

  /// What follows the last row, since a vector may be read from a row's last weights.
  static constexpr std::size_t spare_weights = 32;

  constexpr std::size_t stored_size(int weight_bits) const noexcept {
    return rows() * stored_length(weight_bits) + spare_weights;
  }

  /// The kernel multiplies each code less this. So a bias also holds (origin - input_zero) * the sum of its weights.
  constexpr std::int32_t origin(dtype input) const noexcept {
    if (shape.is_depthwise() || input == dtype::int8 || input == dtype::int16) return 0;
    return input == dtype::uint8 ? 128 : 32768;
  }
};

}  // namespace requant::kernels

// ---- requant/kernels/static/taps.hpp ----
// Where the taps of a static layer's windows lie.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::inline REQUANT_TARGET {

/// Walks the output's pixels in order. `x` holds whole rows, and if it has room for fewer than all, it is a ring.
template <convolution_shape Shape, class Code>
class tap_walk {
 public:
  static constexpr window_axis height = Shape.space.height;
  static constexpr window_axis width = Shape.space.width;
  static constexpr std::size_t row_size = width.input * Shape.input_channels;

  /// How many codes a pixel of padding needs.
  static constexpr std::size_t padding_size = [] {
    const auto is_padded = [](window_axis axis) {
      return axis.padding > 0 || axis.end_tap(axis.output - 1) < axis.kernel;
    };
    return is_padded(height) || is_padded(width) ? Shape.input_channels : 0;
  }();

  tap_walk(std::span<const Code> x, std::size_t first_row, std::int32_t zero_point, Code* padding) noexcept
      : x_(x), padding_(padding), next_row_(first_row) {
    std::fill_n(padding, padding_size, static_cast<Code>(zero_point));
  }

  /// Calls `action(tap, codes)` for each tap of the next pixel, with the codes of its first channel.
  template <class Action>
  REQUANT_ALWAYS_INLINE void next_pixel(const Action& action) noexcept {
    if (column_ == width.output) start_row();
    const std::size_t column = column_++;
    REQUANT_UNROLL(3)
    for (std::size_t down = 0; down < height.kernel; ++down) {
      const Code* const row = rows_[down];
      REQUANT_UNROLL(4)
      for (std::size_t across = 0; across < width.kernel; ++across) {
        const std::size_t source = width.source(column, across);
        const bool is_inside = padding_size == 0 || (row != nullptr && source < width.input);
        action(down * width.kernel + across, is_inside ? row + source * Shape.input_channels : padding_);
      }
    }
  }

 private:
  void start_row() noexcept {
    const std::size_t image = Shape.batch == 1 ? 0 : next_row_ / height.output;
    const std::size_t held = x_.size() / row_size;
    for (std::size_t down = 0; down < height.kernel; ++down) {
      const std::size_t source = height.source(next_row_ - image * height.output, down);
      rows_[down] = source < height.input ? &x_[(image * height.input + source) % held * row_size] : nullptr;
    }
    ++next_row_;
    column_ = 0;
  }

  std::span<const Code> x_;
  const Code* padding_;
  std::size_t next_row_;
  std::size_t column_ = width.output;
  std::array<const Code*, height.kernel> rows_{};  ///< null for padding
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/static/weights.hpp ----
// Reading weights that are packed into fewer than 8 bits each.

#include <cstddef>
#include <cstdint>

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

// ---- requant/kernels/static/depthwise.hpp ----
// The sums of a static depthwise layer, whose registers run over the channels.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::inline REQUANT_TARGET {

template <kernels::static_layer Layer, class Code, quantized_type WeightType, class Sum, class Arch>
class depthwise_sums {
  using weight = storage_t<WeightType>;
  using primitives = word_primitives<Arch>;
  using walk = tap_walk<Layer.shape, Code>;

  static constexpr std::size_t channels = Layer.shape.output_channels;
  static constexpr std::size_t taps = Layer.shape.space.taps();
  static constexpr std::size_t row_length = Layer.row_length(WeightType::bits);
  static constexpr bool unpacks = WeightType::bits < 8;

  /// The pixels that share the setting up of their multipliers.
  static constexpr std::size_t block = std::clamp<std::size_t>(512 / channels, 2, 16);

 public:
  struct memory {
    std::array<Sum, block * channels> sums;
    std::array<const Code*, taps> sources;
    alignas(4) std::array<Code, walk::padding_size> padding;
    alignas(4) std::array<weight, unpacks ? taps * row_length : 0> weights;
  };

  /// As `patch_sums::run`.
  template <class Finish>
  static void run(std::span<const Code> x, std::int32_t zero_point, const weight* weights, std::size_t first_row,
                  std::size_t pixels, memory& held, const Finish& finish) noexcept {
    if constexpr (unpacks) {
      unpack_weights<WeightType::bits, primitives>(weights, held.weights.data(), held.weights.size());
      weights = held.weights.data();
    }
    walk windows(x, first_row, zero_point, held.padding.data());
    for (std::size_t first = 0; first < pixels; first += block) {
      const std::size_t count = std::min(block, pixels - first);
      for (std::size_t pixel = 0; pixel < count; ++pixel) {
        windows.next_pixel([&](std::size_t tap, const Code* codes) { held.sources[tap] = codes; });
        sum_pixel(held.sources.data(), weights, &held.sums[pixel * channels]);
      }
      finish(held.sums.data(), channels, first, count, 0, channels);
    }
  }

 private:
  REQUANT_NOINLINE static void sum_pixel(const Code* const* sources, const weight* weights, Sum* sums) noexcept {
    using several = typename primitives::template channel_sums<Code, weight, Sum>;
    constexpr std::size_t whole = channels - channels % several::count;
    sum_channels<several, 0, whole>(sources, weights, sums);
    sum_channels<plain_channel_sums<Code, weight, Sum, 1>, whole, channels>(sources, weights, sums);
  }

  template <class Sums, std::size_t First, std::size_t End>
  REQUANT_ALWAYS_INLINE static void sum_channels(const Code* const* sources, const weight* weights,
                                                 Sum* sums) noexcept {
    for (std::size_t next = First; next != End; next += Sums::count) {
      // Left to itself, g++ keeps a pointer for each tap, and spills them all.
      const std::size_t channel = opaque(next);
      const weight* const column = weights + channel;
      Sums some;
      REQUANT_UNROLL(9)
      for (std::size_t tap = 0; tap < taps; ++tap) {
        some.add_products(sources[tap] + channel, column + tap * row_length);
        if constexpr (cortex_m_architecture<Arch>) load_no_earlier();
      }
      some.store(sums + channel);
    }
  }
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/static/output_stage.hpp ----
// From a block of a static layer's sums to its codes.

#include <cstddef>
#include <cstdint>

namespace requant::detail {

/// Lists with an entry for each output channel.
template <class Sum>
struct channel_constants {
  const Sum* bias;
  const std::int32_t* mantissas;
  const std::int8_t* shifts;
  std::int32_t output_zero;

  channel_constants from(std::size_t channel) const noexcept {
    return {bias + channel, mantissas + channel, shifts + channel, output_zero};
  }
};

/// The sums of some pixels and channels, and where their codes go.
template <class Sum, class Out>
struct finished_sums {
  const Sum* sums;
  std::size_t sum_stride;
  Out* y;
  std::size_t y_stride;
  std::size_t pixels;
  std::size_t channels;
};

inline namespace REQUANT_TARGET {

/// The channels from `first`, while they fill registers. Returns where it stopped.
template <code_range Codes, rounding Mode, bool Amplifies, class Words, class Out>
REQUANT_ALWAYS_INLINE std::size_t encode_channels(finished_sums<std::int32_t, Out> block,
                                                  channel_constants<std::int32_t> constants,
                                                  std::size_t first) noexcept {
  const auto zero_point = Words::filled(constants.output_zero);
  const auto low = Words::filled(Codes.min);
  const auto high = Words::filled(Codes.max);
  const std::int32_t* const end = block.sums + block.pixels * block.sum_stride;
  for (; first + Words::count <= block.channels; first += Words::count) {
    const word_rescaler<Mode, Amplifies, Words> rescaler(Words::load(constants.mantissas + first),
                                                         Words::load(constants.shifts + first));
    const auto bias = Words::load(constants.bias + first);
    std::size_t place = first;
    for (const std::int32_t* sums = block.sums + first; sums < end; sums += block.sum_stride) {
      Words::store(block.y + place, Words::clamp(rescaler(Words::load(sums) + bias) + zero_point, low, high));
      place += block.y_stride;
    }
  }
  return first;
}

/// Layers with the same clamp share this function.
template <code_range Codes, rounding Mode, bool Amplifies, class Words, class Sum, class Out>
REQUANT_NOINLINE void encode_sums(const finished_sums<Sum, Out>& block,
                                  const channel_constants<Sum>& constants) noexcept {
  if constexpr (sizeof(Sum) == 4 && has_word_rescaler(Mode)) {
    const std::size_t done = encode_channels<Codes, Mode, Amplifies, Words>(block, constants, 0);
    if constexpr (Words::count > 1) encode_channels<Codes, Mode, Amplifies, plain_words>(block, constants, done);
  } else {
    const output_codes output{constants.output_zero, Codes};
    for (std::size_t channel = 0; channel < block.channels; ++channel) {
      const multiplier scale{constants.mantissas[channel], constants.shifts[channel]};
      for (std::size_t pixel = 0; pixel < block.pixels; ++pixel) {
        const Sum sum = block.sums[pixel * block.sum_stride + channel] + constants.bias[channel];
        block.y[pixel * block.y_stride + channel] = output.encode<Out>(rescale(sum, scale, Mode));
      }
    }
  }
}

}  // namespace REQUANT_TARGET
}  // namespace requant::detail

// ---- requant/kernels/static/patches.hpp ----
// The sums of a static layer that is not depthwise: the windows of a few pixels are staged as patches of terms, and
// multiplied with the rows of weights in tiles of two by two.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace requant::detail::inline REQUANT_TARGET {

/// The channels whose sums are made before any is encoded.
inline constexpr std::size_t channels_at_once = 16;

/// Patches lie in groups of `Together`, which is 1 or 2, with their steps interleaved. Layers of the same depth share
/// these loops.
template <class Products, std::size_t Together, std::size_t Depth, std::size_t RowLength>
struct patch_product {
  using term = typename Products::term;

  /// sums[pixel][channel], with room for `channels_at_once` in a row.
  template <class Weight, class Sum>
  static void run(const term* patches, std::size_t pixels, const Weight* weights, std::size_t channels,
                  Sum* sums) noexcept {
    for (; pixels >= Together; pixels -= Together, patches += Together * Depth, sums += Together * channels_at_once) {
      strip<Together>(patches, weights, channels, sums);
    }
    if (pixels > 0) strip<1>(patches, weights, channels, sums);
  }

 private:
  /// An odd count of channels is rounded up.
  template <std::size_t Rows, class Weight, class Sum>
  REQUANT_NOINLINE static void strip(const term* patches, const Weight* weights, std::size_t channels,
                                     Sum* sums) noexcept {
    for (const Sum* const end = sums + channels; sums < end; sums += 2, weights += 2 * RowLength) {
      tile<Rows>(patches, weights, weights + RowLength, sums);
    }
  }

  template <std::size_t Rows, class Weight, class Sum>
  REQUANT_ALWAYS_INLINE static void tile(const term* patches, const Weight* first_row, const Weight* second_row,
                                         Sum* sums) noexcept {
    using partial_sum = typename Products::partial_sum;
    struct row_sums {
      partial_sum first = partial_sum(0);
      partial_sum second = partial_sum(0);
    };
    std::array<row_sums, Rows> partial;
    REQUANT_UNROLL(8)
    for (std::size_t step = 0; step < Depth / Products::step; ++step) {
      auto first = Products::next_weights(first_row);
      auto second = Products::next_weights(second_row);
      REQUANT_UNROLL(2)
      for (std::size_t row = 0; row < Rows; ++row) {
        auto terms = Products::next_terms(patches);
        partial[row].first = Products::add_products(partial[row].first, terms, first);
        partial[row].second = Products::add_products(partial[row].second, terms, second);
      }
      patches += (Together - Rows) * Products::step;
    }
    REQUANT_UNROLL(2)
    for (std::size_t row = 0; row < Rows; ++row) {
      sums[row * channels_at_once] = Products::total(partial[row].first);
      sums[row * channels_at_once + 1] = Products::total(partial[row].second);
    }
  }
};

template <kernels::static_layer Layer, class Code, quantized_type WeightType, class Sum, class Arch>
class patch_sums {
  using weight = storage_t<WeightType>;
  using primitives = word_primitives<Arch>;
  using products = typename primitives::template products<Code, weight, Sum>;
  using term = typename products::term;
  using walk = tap_walk<Layer.shape, Code>;

  static constexpr convolution_shape shape = Layer.shape;
  static constexpr std::size_t depth = round_up(shape.terms(), products::step);
  static constexpr std::size_t row_length = Layer.row_length(WeightType::bits);
  static constexpr bool unpacks = WeightType::bits < 8;

  /// Otherwise the codes of a patch are gathered first.
  static constexpr bool stages_taps = shape.group_inputs() % products::step == 0;

  /// The patches take about 2 kB, or twice that if the weights are unpacked for each block of them.
  static constexpr std::size_t block =
      std::min(std::clamp<std::size_t>((unpacks ? 2048 : 1024) / (depth * sizeof(term)), 1, 8) * 2,
               shape.output_size() / shape.output_channels);
  static constexpr std::size_t together = std::min<std::size_t>(block, 2);

 public:
  struct memory {
    std::array<Sum, block * channels_at_once> sums;
    alignas(4) std::array<term, round_up(block, together) * depth> patches;
    alignas(4) std::array<Code, stages_taps ? 0 : depth> gathered;
    alignas(4) std::array<Code, walk::padding_size> padding;
    alignas(4)
        std::array<weight, unpacks ? channels_at_once * row_length + kernels::static_layer::spare_weights : 0> weights;
  };

  /// Calls `finish(sums, stride, first pixel, pixels, first channel, channels)` for each block.
  template <class Finish>
  static void run(std::span<const Code> x, std::int32_t zero_point, const weight* weights, std::size_t first_row,
                  std::size_t pixels, memory& held, const Finish& finish) noexcept {
    // The weights that are read past a row meet terms of 0.
    if constexpr (!stages_taps)
      std::fill(&held.gathered[shape.terms() - 1] + 1, held.gathered.end(), middle_code<Code>);
    for (std::size_t group = 0; group < shape.groups; ++group) {
      walk taps(x, first_row, zero_point, held.padding.data());
      for (std::size_t first = 0; first < pixels; first += block) {
        const std::size_t count = std::min(block, pixels - first);
        for (std::size_t pixel = 0; pixel < count; ++pixel) {
          const std::size_t place = pixel % together;
          stage(taps, group * shape.group_inputs(), held.gathered.data(),
                &held.patches[(pixel - place) * depth + place * products::step]);
        }
        for (std::size_t done = 0; done < shape.group_outputs(); done += channels_at_once) {
          const std::size_t channel = group * shape.group_outputs() + done;
          const std::size_t channels = std::min(channels_at_once, shape.group_outputs() - done);
          patch_product<products, together, depth, row_length>::run(
              held.patches.data(), count, rows_of(weights, channel, channels, held), channels, held.sums.data());
          finish(held.sums.data(), channels_at_once, first, count, channel, channels);
        }
      }
    }
  }

 private:
  static const weight* rows_of(const weight* weights, std::size_t first, std::size_t count, memory& held) noexcept {
    weights += first * Layer.stored_length(WeightType::bits);
    if constexpr (unpacks) {
      unpack_weights<WeightType::bits, primitives>(weights, held.weights.data(), round_up(count, 2) * row_length);
      return held.weights.data();
    }
    return weights;
  }

  template <std::size_t Count>
  REQUANT_ALWAYS_INLINE static void stage_run(const Code* codes, term* terms) noexcept {
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < Count; i += products::step) {
      products::stage(codes + i, terms + i * together);
    }
  }

  REQUANT_ALWAYS_INLINE static void stage(walk& taps, std::size_t first_channel, Code* gathered, term* patch) noexcept {
    constexpr std::size_t width = shape.group_inputs();
    taps.next_pixel([=](std::size_t tap, const Code* codes) {
      if constexpr (stages_taps) {
        stage_run<width>(codes + first_channel, patch + tap * width * together);
      } else {
        std::memcpy(gathered + tap * width, codes + first_channel, width * sizeof(Code));
      }
    });
    if constexpr (!stages_taps) stage_run<depth>(gathered, patch);
  }
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/static_convolution.hpp ----
// A convolution whose shape is known when it is compiled, and whose weights were packed before that, for devices that
// keep them in read-only memory.

#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <type_traits>

namespace requant::kernels::inline REQUANT_TARGET {

/// Gives the bits of `convolution`. Weights are signed and have no zero points; `static_layer` has their layout.
template <quantized_type In, quantized_type Weight, quantized_type Out, static_layer Layer,
          arithmetic_policy A = arithmetic::exact, architecture Arch = best_arch>
struct static_convolution {
  static_assert(Weight::is_signed && Layer.shape.space.depth == window_axis{} && Layer.shape.output_size() > 0);

  using sum = std::conditional_t<Layer.has_wide_sums, std::int64_t, std::int32_t>;

  std::span<const storage_t<Weight>, Layer.stored_size(Weight::bits)> weights;
  std::span<const sum, Layer.shape.output_channels> bias;

  /// Each channel's multiplier. With 32-bit sums and the rounding `ties_up` or `twice`, no mantissa is negative, shifts
  /// are from 3 to 62, and a shift is below 33 (31 for `twice`) only with a mantissa of at least 2^30.
  std::span<const std::int32_t, Layer.shape.output_channels> mantissas;
  std::span<const std::int8_t, Layer.shape.output_channels> shifts;

  std::int32_t input_zero = 0;
  std::int32_t output_zero = 0;

  /// The rows of the output, over the whole batch.
  static constexpr std::size_t rows = Layer.shape.batch * Layer.shape.space.height.output;

  static constexpr std::size_t scratch_bytes() noexcept { return sizeof(memory); }

  /// Makes the output's rows from `first_row` into `y`, as many as it has room for. `x` may hold fewer rows than the
  /// input has: row r is then at r modulo their count. `scratch` is aligned to 8 bytes.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y, std::span<std::byte> scratch,
                  std::size_t first_row = 0) const noexcept {
    constexpr std::size_t channels = Layer.shape.output_channels;
    REQUANT_ASSERT(!x.empty() && x.size() % (Layer.shape.space.width.input * Layer.shape.input_channels) == 0);
    REQUANT_ASSERT(y.size() % row_size == 0 && first_row + y.size() / row_size <= rows);
    REQUANT_ASSERT(scratch.size() >= scratch_bytes());
    const detail::channel_constants<sum> constants{bias.data(), mantissas.data(), shifts.data(), output_zero};
    const auto finish = [&](const sum* sums, std::size_t stride, std::size_t pixel, std::size_t pixels,
                            std::size_t channel, std::size_t count) {
      const detail::finished_sums<sum, storage_t<Out>> block{sums,     stride, &y[pixel * channels + channel],
                                                             channels, pixels, count};
      detail::encode_sums<Layer.output_codes, A::rounds, Layer.amplifies, words>(block, constants.from(channel));
    };
    method::run(x, input_zero, weights.data(), first_row, y.size() / channels, *new (scratch.data()) memory, finish);
  }

 private:
  using words = typename detail::word_primitives<Arch>::words;
  using method =
      std::conditional_t<Layer.shape.is_depthwise(), detail::depthwise_sums<Layer, storage_t<In>, Weight, sum, Arch>,
                         detail::patch_sums<Layer, storage_t<In>, Weight, sum, Arch>>;
  using memory = typename method::memory;

  static constexpr std::size_t row_size = Layer.shape.space.width.output * Layer.shape.output_channels;
};

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/kernels/copy_plan.hpp ----
// The order of the loops of a strided copy. The innermost two come from `strided_copy.hpp`.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace requant::detail {

/// One loop of a copy. Steps are in bytes; the source's may be zero or negative.
struct copy_axis {
  std::ptrdiff_t count = 1;
  std::ptrdiff_t from_step = 0;
  std::ptrdiff_t to_step = 0;
};

/// Copies `across.count` x `along.count` runs of `bytes` bytes.
using plane_copy = void (*)(const std::byte* from, std::byte* to, copy_axis across, copy_axis along,
                            std::size_t bytes) noexcept;

/// The side of the square tiles of `transpose_tiles`.
inline constexpr std::ptrdiff_t tile_side = 8;

/// Choose a loop for runs of `bytes` bytes.
struct plane_loops {
  plane_copy (*transposing)(std::size_t bytes, copy_axis across, copy_axis along) noexcept;  ///< null if none suits
  plane_copy (*runs)(std::size_t bytes) noexcept;
};

class copy_plan {
 public:
  static constexpr std::size_t max_axes = 32;

  /// Copies nothing.
  copy_plan() = default;

  copy_plan(plane_loops loops, std::size_t element_size, std::span<const std::int64_t> extents,
            std::span<const std::int64_t> from_strides, std::span<const std::int64_t> to_strides) noexcept
      : run_bytes_(element_size) {
    REQUANT_ASSERT(extents.size() <= max_axes && from_strides.size() == extents.size() &&
                   to_strides.size() == extents.size());
    if (std::ranges::count(extents, 0) > 0) return;
    const auto in_bytes = [&](std::int64_t stride) {
      return static_cast<std::ptrdiff_t>(stride) * static_cast<std::ptrdiff_t>(element_size);
    };
    for (std::size_t axis = extents.size(); axis-- > 0;) {
      add_outer_axis(
          {static_cast<std::ptrdiff_t>(extents[axis]), in_bytes(from_strides[axis]), in_bytes(to_strides[axis])});
    }
    rank_ = std::max<std::size_t>(rank_, 2);
    choose_plane(loops);
  }

  /// `from` and `to` point at the elements of index 0. The two views must not overlap.
  void operator()(const std::byte* from, std::byte* to) const noexcept {
    if (copy_plane_ != nullptr) copy_block(from, to, rank_ - 1);
  }

 private:
  /// An axis that carries on where the one inside it ends, in both views, is merged with it.
  void add_outer_axis(copy_axis axis) noexcept {
    if (axis.count == 1) return;
    const auto run = static_cast<std::ptrdiff_t>(run_bytes_);
    if (rank_ == 0 && axis.from_step == run && axis.to_step == run) {
      run_bytes_ *= static_cast<std::size_t>(axis.count);
    } else if (rank_ > 0 && continues(axes_[rank_ - 1], axis)) {
      axes_[rank_ - 1].count *= axis.count;
    } else {
      axes_[rank_++] = axis;
    }
  }

  static bool continues(copy_axis inner, copy_axis outer) noexcept {
    return outer.from_step == inner.from_step * inner.count && outer.to_step == inner.to_step * inner.count;
  }

  /// The two innermost loops are those along which the target and the source are dense, where both exist.
  void choose_plane(plane_loops loops) noexcept {
    std::size_t dense = 1;
    while (dense < rank_ && axes_[dense].from_step != static_cast<std::ptrdiff_t>(run_bytes_)) {
      ++dense;
    }
    for (; dense < rank_ && dense > 1; --dense) {
      std::swap(axes_[dense], axes_[dense - 1]);
    }

    copy_plane_ = loops.transposing(run_bytes_, axes_[1], axes_[0]);
    if (copy_plane_ != nullptr) return;
    copy_plane_ = loops.runs(run_bytes_);
    if (axes_[0].count < std::min(axes_[1].count, tile_side)) std::swap(axes_[0], axes_[1]);
  }

  void copy_block(const std::byte* from, std::byte* to, std::size_t axis) const noexcept {
    if (axis == 1) {
      copy_plane_(from, to, axes_[1], axes_[0], run_bytes_);
      return;
    }
    for (std::ptrdiff_t i = 0; i < axes_[axis].count; ++i) {
      copy_block(from + i * axes_[axis].from_step, to + i * axes_[axis].to_step, axis - 1);
    }
  }

  std::array<copy_axis, max_axes> axes_{};  // innermost first
  std::size_t rank_ = 0;
  std::size_t run_bytes_ = 0;  // what is dense in both views
  plane_copy copy_plane_ = nullptr;
};

}  // namespace requant::detail

// ---- requant/kernels/strided_copy.hpp ----
// Copying between strided views of memory: the one loop behind transposing, slicing, joining and broadcasting.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// A run of `Move` to 2 * `Move` bytes is two moves of a fixed size, which may overlap. 0 stands for any size.
template <std::size_t Move, bool IsExact>
void copy_runs(const std::byte* from, std::byte* to, copy_axis across, copy_axis along, std::size_t bytes) noexcept {
  for (std::ptrdiff_t row = 0; row < across.count; ++row) {
    for (std::ptrdiff_t column = 0; column < along.count; ++column) {
      const std::byte* source = from + row * across.from_step + column * along.from_step;
      std::byte* target = to + row * across.to_step + column * along.to_step;
      std::memcpy(target, source, Move == 0 ? bytes : Move);
      if constexpr (!IsExact) std::memcpy(target + bytes - Move, source + bytes - Move, Move);
    }
  }
}

/// Every second element, as a slice with a step of two takes them. The compiler makes vector shuffles of it.
template <std::size_t Size>
void take_alternate(const std::byte* __restrict from, std::byte* __restrict to, copy_axis across, copy_axis along,
                    std::size_t) noexcept {
  for (std::ptrdiff_t row = 0; row < across.count; ++row) {
    for (std::ptrdiff_t column = 0; column < along.count; ++column) {
      std::memcpy(to + row * across.to_step + column * Size, from + row * across.from_step + 2 * column * Size, Size);
    }
  }
}

// The three loops below are transpositions: the source is dense `across`, the target `along`. Their inner counts are
// constants, so that the compiler makes vector shuffles of them for whatever instruction set it targets.

/// From `Planes` planes to pixels of as many channels.
template <std::size_t Size, std::ptrdiff_t Planes>
void interleave_planes(const std::byte* __restrict from, std::byte* __restrict to, copy_axis across, copy_axis along,
                       std::size_t) noexcept {
  for (std::ptrdiff_t pixel = 0; pixel < across.count; ++pixel) {
    REQUANT_UNROLL(4)
    for (std::ptrdiff_t plane = 0; plane < Planes; ++plane) {
      std::memcpy(to + (pixel * Planes + plane) * Size, from + plane * along.from_step + pixel * Size, Size);
    }
  }
}

/// From pixels of `Planes` channels to as many planes.
template <std::size_t Size, std::ptrdiff_t Planes>
void separate_planes(const std::byte* __restrict from, std::byte* __restrict to, copy_axis across, copy_axis along,
                     std::size_t) noexcept {
  for (std::ptrdiff_t plane = 0; plane < Planes; ++plane) {
    for (std::ptrdiff_t pixel = 0; pixel < along.count; ++pixel) {
      std::memcpy(to + plane * across.to_step + pixel * Size, from + (pixel * Planes + plane) * Size, Size);
    }
  }
}

/// Interleaving the two halves of an array rotates the bits of each index by one place, so doing it three times swaps
/// the row and column bits of an 8 x 8 tile.
template <std::size_t Size>
REQUANT_ALWAYS_INLINE void transpose_tile(const std::byte* from, std::ptrdiff_t from_step, std::byte* to,
                                          std::ptrdiff_t to_step) noexcept {
  constexpr std::ptrdiff_t row = tile_side * Size;
  constexpr copy_axis pairs{.count = tile_side * tile_side / 2};
  constexpr copy_axis halves{.from_step = tile_side * row / 2};
  std::array<std::byte, tile_side * row> even;
  std::array<std::byte, tile_side * row> odd;
  REQUANT_UNROLL(8)
  for (std::ptrdiff_t i = 0; i < tile_side; ++i) {
    std::memcpy(&even[i * row], from + i * from_step, row);
  }
  interleave_planes<Size, 2>(even.data(), odd.data(), pairs, halves, Size);
  interleave_planes<Size, 2>(odd.data(), even.data(), pairs, halves, Size);
  interleave_planes<Size, 2>(even.data(), odd.data(), pairs, halves, Size);
  REQUANT_UNROLL(8)
  for (std::ptrdiff_t i = 0; i < tile_side; ++i) {
    std::memcpy(to + i * to_step, &odd[i * row], row);
  }
}

/// Both counts are at least `tile_side`. The last tile of each axis overlaps the one before it.
template <std::size_t Size>
void transpose_tiles(const std::byte* from, std::byte* to, copy_axis across, copy_axis along, std::size_t) noexcept {
  for (std::ptrdiff_t next_row = 0; next_row < across.count; next_row += tile_side) {
    const std::ptrdiff_t row = std::min(next_row, across.count - tile_side);
    for (std::ptrdiff_t next_column = 0; next_column < along.count; next_column += tile_side) {
      const std::ptrdiff_t column = std::min(next_column, along.count - tile_side);
      transpose_tile<Size>(from + column * along.from_step + row * Size, along.from_step,
                           to + row * across.to_step + column * Size, across.to_step);
    }
  }
}

/// The loop that shuffles elements of `Size` bytes, if there is one that beats `copy_runs`.
template <std::size_t Size>
plane_copy transposing_copy_of(copy_axis across, copy_axis along) noexcept {
  constexpr auto size = static_cast<std::ptrdiff_t>(Size);
  if (along.to_step != size) return nullptr;
  if (across.from_step != size)
    return along.from_step == 2 * size && along.count >= tile_side ? take_alternate<Size> : nullptr;
  if (along.count >= 2 && along.count <= 4 && across.to_step == along.count * size) {
    return std::array{interleave_planes<Size, 2>, interleave_planes<Size, 3>,
                      interleave_planes<Size, 4>}[along.count - 2];
  }
  if (across.count >= 2 && across.count <= 4 && along.from_step == across.count * size) {
    return std::array{separate_planes<Size, 2>, separate_planes<Size, 3>, separate_planes<Size, 4>}[across.count - 2];
  }
  return std::min(across.count, along.count) >= tile_side ? transpose_tiles<Size> : nullptr;
}

inline plane_copy transposing_copy(std::size_t bytes, copy_axis across, copy_axis along) noexcept {
  if (bytes == 1) return transposing_copy_of<1>(across, along);
  if (bytes == 2) return transposing_copy_of<2>(across, along);
  return bytes == 4 ? transposing_copy_of<4>(across, along) : nullptr;
}

inline plane_copy run_copy(std::size_t bytes) noexcept {
  constexpr std::array exact{copy_runs<1, true>, copy_runs<2, true>, copy_runs<4, true>, copy_runs<8, true>};
  constexpr std::array overlapping{copy_runs<2, false>, copy_runs<4, false>, copy_runs<8, false>, copy_runs<16, false>,
                                   copy_runs<32, false>};
  if (bytes <= 8 && std::has_single_bit(bytes)) return exact[std::countr_zero(bytes)];
  return bytes <= 64 ? overlapping[std::bit_width(bytes - 1) - 2] : copy_runs<0, true>;
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// to[dot(i, to_strides)] = from[dot(i, from_strides)] for every index i below `extents`. Strides count elements.
/// Making one merges axes and chooses the inner loop, so make it once and call it often.
class strided_copy : public detail::copy_plan {
 public:
  /// Copies nothing.
  strided_copy() = default;

  REQUANT_LAZY strided_copy(std::size_t element_size, std::span<const std::int64_t> extents,
                            std::span<const std::int64_t> from_strides,
                            std::span<const std::int64_t> to_strides) noexcept
      : copy_plan({detail::transposing_copy, detail::run_copy}, element_size, extents, from_strides, to_strides) {}
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/quant/fixed_functions.hpp ----
// The exponential and its relatives on fixed-point words, with the roundings of gemmlowp and so of TensorFlow Lite.

#include <algorithm>
#include <array>
#include <cstdint>

namespace requant::detail {

/// value / 2^shift for a shift in [0, 62], ties away from zero.
constexpr std::int64_t shift_right_away(std::int64_t value, int shift) noexcept {
  return divide_rounded(value, std::int64_t{1} << shift);
}

/// For signed words of `Bits` bits. "Qn" is a word with n bits before its point; results are Q0.
template <int Bits>
class fixed_functions {
 public:
  using word = std::int64_t;

  static constexpr word almost_one = (word{1} << (Bits - 1)) - 1;

  /// Qm times Qn is Q(m + n). Ties go up.
  static constexpr word times(word a, word b) noexcept { return saturated(shift_right_rounded(a * b, Bits - 1)); }

  /// x * 2^shift
  static constexpr word raised(word x, int shift) noexcept { return saturated(x * (word{1} << shift)); }

  /// e^x for x <= 0 with `whole_bits` bits before its point. A polynomial covers the last quarter, and each bit of
  /// the rest contributes a factor.
  static constexpr word exp(word x, int whole_bits) noexcept {
    constexpr std::array<word, 7> factors{1'672'461'947, 1'302'514'674, 790'015'084, 290'630'308,
                                          39'332'535,    720'401,       242};  // e^-(1/4), e^-(1/2), ..., e^-16
    if (x == 0) return almost_one;
    const word quarter = word{1} << (Bits - 3 - whole_bits);
    const word near_zero = (x & (quarter - 1)) - quarter;
    word quarters = (near_zero - x) / quarter;
    word result = exp_near_zero(raised(near_zero, whole_bits));
    for (const word factor : factors) {
      if (quarters % 2 != 0) result = times(result, narrowed(factor));
      quarters /= 2;
    }
    return quarters == 0 ? result : 0;
  }

  /// 1 / (1 + x) for x in Q0 that is not negative.
  static constexpr word over_one_plus(word x) noexcept { return raised(two_over_one_plus(x), 1); }

  static constexpr word sigmoid(word x, int whole_bits) noexcept {
    if (x == 0) return word{1} << (Bits - 2);
    const word upper = over_one_plus(exp(x < 0 ? x : -x, whole_bits));
    return x > 0 ? upper : almost_one - upper;
  }

  static constexpr word tanh(word x, int whole_bits) noexcept {
    if (x == 0) return 0;
    const word magnitude = raised(two_over_one_plus(exp(x < 0 ? x : -x, whole_bits + 1)) - one_in_q2, 2);
    return x > 0 ? magnitude : -magnitude;
  }

 private:
  static constexpr word one_in_q2 = word{1} << (Bits - 3);

  static constexpr word saturated(word x) noexcept { return std::clamp(x, -almost_one - 1, almost_one); }

  /// From a constant of 32 bits.
  static constexpr word narrowed(word constant) noexcept { return shift_right_away(constant, 32 - Bits); }

  /// Taylor's series about -1/8, to the fourth power, for x in [-1/4, 0).
  static constexpr word exp_near_zero(word x) noexcept {
    const word at_centre = narrowed(1'895'147'668);
    const word third = narrowed(715'827'883);
    const word step = x + (word{1} << (Bits - 4));
    const word square = times(step, step);
    const word higher = shift_right_away(times(square, square), 2) + times(square, step);
    return saturated(at_centre + times(at_centre, step + shift_right_away(times(higher, third) + square, 1)));
  }

  /// In Q2, by three of Newton's steps from the line 48/17 - 32/17 d.
  static constexpr word two_over_one_plus(word x) noexcept {
    const word divisor = shift_right_away(x + almost_one, 1);
    word guess = narrowed(1'515'870'810) + times(divisor, narrowed(-1'010'580'540));
    for (int step = 0; step < 3; ++step) {
      guess += raised(times(guess, one_in_q2 - times(divisor, guess)), 2);
    }
    return guess;
  }
};

}  // namespace requant::detail

// ---- requant/kernels/table_softmax.hpp ----
// Softmax whose exponentials come from a table, with the bits of TensorFlow Lite's reference kernels.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace requant {
namespace detail {

inline constexpr std::size_t byte_softmax_entries = 256;
inline constexpr std::size_t softmax_curve_points = 513;
inline constexpr std::size_t word_softmax_entries = 2 * softmax_curve_points + 2;

/// The line through evenly spaced points that span the 16-bit numbers, at `x` or at the end that is nearest to it.
constexpr std::int64_t on_curve(std::span<const std::int32_t> points, std::int64_t x) noexcept {
  const auto place = static_cast<std::size_t>(qint<16>::codes.clamp(x) + 32768);
  const std::int64_t left = points[place / 128];
  return left + shift_right_rounded((points[place / 128 + 1] - left) * static_cast<std::int64_t>(place % 128), 7);
}

template <class In, class Out>
constexpr void byte_table_softmax(std::span<const In> x, std::span<const std::int32_t> table,
                                  std::span<Out> y) noexcept {
  using math = fixed_functions<32>;
  using limits = std::numeric_limits<Out>;
  const In largest = *std::ranges::max_element(x);
  const auto exponential = [&](In code) { return table[static_cast<std::size_t>(largest - code)]; };
  std::int64_t sum = 0;  // with 19 bits after its point
  for (const In code : x) {
    sum += shift_right_away(exponential(code), 12);
  }
  const int top_bit = magnitude_bits(sum) - 1;
  const std::int64_t leading = top_bit <= 31 ? sum << (31 - top_bit) : sum >> (top_bit - 31);
  const std::int64_t reciprocal = math::over_one_plus(leading - (std::int64_t{1} << 31));
  const int shift = top_bit + 12 - 8 * static_cast<int>(sizeof(Out));
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::int64_t share = shift_right_away(math::times(reciprocal, exponential(x[i])), shift);
    y[i] = static_cast<Out>(std::min<std::int64_t>(share + limits::min(), limits::max()));
  }
}

template <class In, class Out>
constexpr void word_table_softmax(std::span<const In> x, std::span<const std::int32_t> table,
                                  std::span<Out> y) noexcept {
  const multiplier scale{table[word_softmax_entries - 2], table[word_softmax_entries - 1]};
  const std::int64_t largest = *std::ranges::max_element(x);
  std::int64_t sum = 0;  // with 15 bits after its point
  for (std::size_t i = 0; i < x.size(); ++i) {
    y[i] = static_cast<Out>(on_curve(table, std::int64_t{rescale(x[i] - largest, scale, rounding::twice)} + 32767));
    sum += y[i];
  }
  const int top_bit = magnitude_bits(std::max<std::int64_t>(sum, 1)) - 1;
  const std::int64_t leading = top_bit <= 16 ? sum << (16 - top_bit) : shift_right_rounded(sum, top_bit - 16);
  const std::int64_t reciprocal = on_curve(table.subspan(softmax_curve_points), leading - 3 * std::int64_t{32768});
  for (Out& share : y) {
    share = static_cast<Out>(std::min<std::int64_t>(shift_right_rounded(share * reciprocal, top_bit), 32767));
  }
}

}  // namespace detail

namespace kernels {

/// Softmax of each row of `length` codes.
///
/// For 8-bit codes, table[d] is the exponential of a code that is d below its row's largest, in units of 2^-31. It has
/// 256 entries, none negative, and the first is at least 2^30. The results span all the codes of `Out`.
///
/// For 16-bit codes, the table holds 513 points of e^x on [-10, 0] and 513 of 1 / (1 + x) on [0, 1], from 0 to 32767.
/// Then come the mantissa and the shift that bring a difference of codes to units of 10 / 65535. The results are
/// signed 16-bit codes, in units of 2^-15.
template <quantized_type In, quantized_type Out>
constexpr void table_softmax(std::span<const storage_t<In>> x, std::size_t length, std::span<const std::int32_t> table,
                             std::span<storage_t<Out>> y) noexcept {
  REQUANT_ASSERT(length > 0 && x.size() == y.size() && x.size() % length == 0);
  for (std::size_t first = 0; first < x.size(); first += length) {
    if constexpr (sizeof(storage_t<In>) == 1) {
      detail::byte_table_softmax(x.subspan(first, length), table, y.subspan(first, length));
    } else {
      detail::word_table_softmax(x.subspan(first, length), table, y.subspan(first, length));
    }
  }
}

}  // namespace kernels
}  // namespace requant

// ---- requant/kernels/upscale_pool.hpp ----
// Ethos-U's average pool over an image whose pixels are each repeated 2 x 2.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::kernels::inline REQUANT_TARGET {

/// x and y are codes less their zero points, and `pool` is the window over the larger image. `reciprocals[n]` stands
/// for 1 / n, up to the count of its taps. Padding does not count.
REQUANT_LAZY void upscale_pool(const pooling_shape& pool, std::span<const multiplier> reciprocals, rounding rounds,
                               std::span<const std::int32_t> x, std::span<std::int32_t> y) noexcept {
  const std::size_t width = pool.space.width.input;
  for (std::size_t i = 0; i < y.size(); ++i) {
    std::int64_t sum = 0;
    std::size_t count = 0;
    detail::for_each_tap(pool.space, i / pool.channels, [&](std::size_t, std::size_t upscaled) {
      const std::size_t pixel = upscaled / width / 2 * (width / 2) + upscaled % width / 2;
      sum += x[pixel * pool.channels + i % pool.channels];
      ++count;
    });
    y[i] = detail::rescale(sum, reciprocals[count], rounds);
  }
}

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/kernels/table/wide.hpp ----
// The operations on wide numbers that a transformer's residual stream passes through.

#include <cstddef>
#include <cstdint>

namespace requant::detail {

using wide_pair_kernel = void (*)(const wide_real* a, const wide_real* b, wide_real* y, std::size_t count) noexcept;

struct wide_kernels {
  wide_pair_kernel add;
  wide_pair_kernel subtract;
  wide_pair_kernel multiply;
  void (*quantize)(const wide_real* x, wide_real steps_in_one, output_codes, code_target y, std::size_t count) noexcept;
  void (*dequantize)(code_source x, std::int32_t zero_point, wide_real scale, wide_real* y, std::size_t count) noexcept;
  /// One item that is one row. `bias` may be null.
  void (*normalise_row)(const normalisation_shape&, const wide_real* x, const wide_real* scale, const wide_real* bias,
                        wide_real* y) noexcept;
};

}  // namespace requant::detail


// ---- requant/kernels/lane_real.hpp ----
// A wide number as the lanes of vectors hold it, to 29 bits. Nothing here branches, so the compiler vectorises its
// loops.

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace requant::detail::inline REQUANT_TARGET {

/// mantissa * 2^exponent in two int32, as vectors hold a wide number. Operands are normal: the mantissa is 0 with the
/// least exponent, or has a magnitude in [2^29, 2^30). Results are not, until they pass through `normal`.
struct lane_real {
  std::int32_t mantissa;
  std::int32_t exponent;

  REQUANT_ALWAYS_INLINE static lane_real of(const wide_real& number) noexcept {
    std::uint64_t code = 0;
    std::memcpy(&code, &number, sizeof(code));
    const auto low = static_cast<std::uint32_t>(code);
    const auto high = static_cast<std::uint32_t>(code >> 32);
    const std::uint32_t sign = 0 - (high >> 31);
    const std::uint32_t size_low = (low ^ sign) - sign;
    const std::uint32_t size_high = (high ^ sign) + (low == 0 ? high >> 31 : 0);
    const std::uint32_t field = std::min<std::uint32_t>(size_high << 1 | size_low >> 31, greatest_field);
    const std::uint32_t magnitude = ((size_low | 1U << 31) >> 2) & (field == 0 ? 0 : ~0U);
    return {static_cast<std::int32_t>((magnitude ^ sign) - sign), static_cast<std::int32_t>(field) + least_exponent};
  }

  /// Shifts `magnitude` up to 30 bits, by halving steps, and tells how far.
  template <int Step>
  REQUANT_ALWAYS_INLINE static std::int32_t raise(std::int32_t& magnitude) noexcept {
    const std::int32_t shift = ((magnitude - (1 << (30 - Step))) >> 31) & Step;
    magnitude <<= shift;
    if constexpr (Step == 1) {
      return shift;
    } else {
      return shift + raise<Step / 2>(magnitude);
    }
  }

  /// `Spare` is a power of two above the count of leading zeros that the magnitude may have beyond a normal one's.
  /// It may also have one bit more.
  template <int Spare = 32>
  REQUANT_ALWAYS_INLINE lane_real normal() const noexcept {
    std::int32_t magnitude = mantissa < 0 ? -mantissa : mantissa;
    const std::int32_t raised = raise<Spare / 2>(magnitude);
    const std::int32_t excess = magnitude >> 30;
    magnitude >>= excess;
    const std::int32_t sign = mantissa >> 31;
    const std::int32_t is_nonzero = -magnitude >> 31;
    return {(magnitude ^ sign) - sign, ((exponent - raised + excess - least_exponent) & is_nonzero) + least_exponent};
  }

  /// Of a normal number.
  REQUANT_ALWAYS_INLINE void store(wide_real& target) const noexcept {
    const auto sign = static_cast<std::uint32_t>(mantissa >> 31);
    const auto field =
        static_cast<std::uint32_t>(std::min(std::max<std::int32_t>(exponent - least_exponent, 0), greatest_field));
    const std::uint32_t magnitude = (static_cast<std::uint32_t>(mantissa) ^ sign) - sign;
    const std::uint32_t fraction = field - 1 < greatest_field - 1 ? magnitude << 3 >> 1 : 0;
    const std::uint32_t size_low = field << 31 | fraction;
    const std::uint32_t high = ((field >> 1) ^ sign) + (size_low == 0 ? sign >> 31 : 0);
    const std::uint64_t code = std::uint64_t{high} << 32 | ((size_low ^ sign) - sign);
    std::memcpy(static_cast<void*>(&target), &code, sizeof(code));
  }

  /// The nearest multiple of 2^unit, for a unit that is at least the exponent.
  REQUANT_ALWAYS_INLINE std::int32_t in_units(std::int32_t unit) const noexcept {
    return (((mantissa * 2) >> std::min<std::int32_t>(unit - exponent, 31)) + 1) >> 1;
  }

  /// Ties to even, or at least 2^26 of the right sign. The mantissa is that of a product.
  REQUANT_ALWAYS_INLINE std::int32_t nearest_integer() const noexcept {
    const std::int32_t shift = std::min<std::int32_t>(std::max<std::int32_t>(-exponent, 1), 31);
    return (mantissa + ((1 << (shift - 1)) - 1) + ((mantissa >> shift) & 1)) >> shift;
  }

  REQUANT_ALWAYS_INLINE friend lane_real operator-(lane_real x) noexcept { return {-x.mantissa, x.exponent}; }

  REQUANT_ALWAYS_INLINE friend lane_real operator+(lane_real a, lane_real b) noexcept {
    const std::int32_t unit = std::max(a.exponent, b.exponent);
    return {a.in_units(unit) + b.in_units(unit), unit};
  }

  /// Its magnitude is 0, or in [2^28, 2^30].
  REQUANT_ALWAYS_INLINE friend lane_real operator*(lane_real a, lane_real b) noexcept {
    const std::int64_t product = std::int64_t{a.mantissa * 2} * std::int64_t{b.mantissa * 2};
    return {static_cast<std::int32_t>((product + (std::int64_t{1} << 31)) >> 32), a.exponent + b.exponent + 30};
  }

  static constexpr std::int32_t greatest_field = 2 * wide_real::greatest_exponent;
  static constexpr std::int32_t least_exponent = 2 - wide_real::greatest_exponent;
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/wide_numbers.hpp ----
// Arithmetic on arrays of wide numbers.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

/// Numbers on their way through a formula. Each of its stages is a loop of its own: in one loop, every result would
/// wait on a chain of a hundred instructions.
class lane_block {
 public:
  static constexpr std::size_t length = 256;

  lane_real operator[](std::size_t i) const noexcept { return {mantissas_[i], exponents_[i]}; }

  /// Number i becomes `formula(i)`.
  template <class Formula>
  REQUANT_ALWAYS_INLINE void assign(std::size_t count, const Formula& formula) noexcept {
    for (std::size_t i = 0; i < count; ++i) {
      const lane_real number = formula(i);
      mantissas_[i] = number.mantissa;
      exponents_[i] = number.exponent;
    }
  }

  REQUANT_NOINLINE REQUANT_FLATTEN void load(const wide_real* __restrict x, std::size_t count) noexcept {
    assign(count, [x](std::size_t i) { return lane_real::of(x[i]); });
  }

  template <int Spare = 32>
  REQUANT_NOINLINE REQUANT_FLATTEN void normalise(std::size_t count) noexcept {
    assign(count, [this](std::size_t i) { return (*this)[i].template normal<Spare>(); });
  }

  REQUANT_NOINLINE REQUANT_FLATTEN void multiply(const lane_block& __restrict other, std::size_t count) noexcept {
    assign(count, [&](std::size_t i) { return (*this)[i] * other[i]; });
  }

  REQUANT_NOINLINE REQUANT_FLATTEN void multiply(lane_real factor, std::size_t count) noexcept {
    assign(count, [=, this](std::size_t i) { return (*this)[i] * factor; });
  }

  template <bool Subtracts>
  REQUANT_NOINLINE REQUANT_FLATTEN void add(const lane_block& __restrict other, std::size_t count) noexcept {
    assign(count, [&](std::size_t i) { return (*this)[i] + (Subtracts ? -other[i] : other[i]); });
  }

  /// Of normal numbers.
  REQUANT_NOINLINE REQUANT_FLATTEN void store(wide_real* __restrict y, std::size_t count) const noexcept {
    for (std::size_t i = 0; i < count; ++i) {
      (*this)[i].store(y[i]);
    }
  }

 private:
  alignas(64) std::array<std::int32_t, length> mantissas_;
  alignas(64) std::array<std::int32_t, length> exponents_;
};

/// Calls `action(block, first, count)` for each block of `length` numbers, with those of `x` in it.
template <class Action>
REQUANT_ALWAYS_INLINE void for_each_loaded(const wide_real* x, std::size_t length, const Action& action) noexcept {
  lane_block block;
  for (std::size_t first = 0; first < length; first += lane_block::length) {
    const std::size_t count = std::min(lane_block::length, length - first);
    block.load(x + first, count);
    action(block, first, count);
  }
}

template <bool Subtracts>
void add_wide(const wide_real* a, const wide_real* b, wide_real* y, std::size_t length) noexcept {
  lane_block terms;
  for_each_loaded(a, length, [&](lane_block& block, std::size_t first, std::size_t count) {
    terms.load(b + first, count);
    block.add<Subtracts>(terms, count);
    block.normalise(count);
    block.store(y + first, count);
  });
}

inline void multiply_wide(const wide_real* a, const wide_real* b, wide_real* y, std::size_t length) noexcept {
  lane_block factors;
  for_each_loaded(a, length, [&](lane_block& block, std::size_t first, std::size_t count) {
    factors.load(b + first, count);
    block.multiply(factors, count);
    block.normalise<2>(count);
    block.store(y + first, count);
  });
}

/// y = steps * scale, for steps of less than 2^31.
inline void widen_steps(const std::int32_t* steps, wide_real scale, wide_real* y, std::size_t length) noexcept {
  lane_block block;
  const auto widen = [&](std::size_t first, std::size_t count) {
    block.assign(count, [=](std::size_t i) { return lane_real{steps[first + i], 0}; });
    block.normalise(count);
    block.multiply(lane_real::of(scale), count);
    block.normalise<2>(count);
    block.store(y + first, count);
  };
  for_each_block(length, widen, lane_block::length);
}

inline void count_steps(const wide_real* x, wide_real steps_in_one, std::int32_t* steps, std::size_t length) noexcept {
  for_each_loaded(x, length, [=](lane_block& block, std::size_t first, std::size_t count) {
    block.multiply(lane_real::of(steps_in_one), count);
    for (std::size_t i = 0; i < count; ++i) {
      steps[first + i] = block[i].nearest_integer();
    }
  });
}

/// The statistics of a row, which is taken in units of 2^-29 of its greatest number.
struct wide_row {
  std::int32_t unit = lane_real::least_exponent;
  std::int32_t mean = 0;
  wide_real squares{};  ///< the sum of those of the deviations

  REQUANT_FLATTEN static wide_row of(const wide_real* x, std::size_t length, bool subtracts_mean) noexcept {
    std::int32_t unit = lane_real::least_exponent;
    for (std::size_t i = 0; i < length; ++i) {
      unit = std::max(unit, lane_real::of(x[i]).exponent);
    }
    std::int64_t sum = 0;
    for_each_loaded(x, subtracts_mean ? length : 0, [&](const lane_block& block, std::size_t, std::size_t count) {
      for (std::size_t i = 0; i < count; ++i) {
        sum += block[i].in_units(unit);
      }
    });
    const auto mean = static_cast<std::int32_t>(divide_rounded(sum, static_cast<std::int64_t>(length)));
    std::uint64_t high = 0;
    std::uint64_t low = 0;
    for_each_loaded(x, length, [&](const lane_block& block, std::size_t, std::size_t count) {
      for (std::size_t i = 0; i < count; ++i) {
        const std::int32_t deviation = block[i].in_units(unit) - mean;
        const auto square = static_cast<std::uint64_t>(std::int64_t{deviation} * deviation);
        high += square >> 32;
        low += square & 0xFFFFFFFF;
      }
    });
    return {unit, mean, wide_real::scaled(high, 2 * unit + 32) + wide_real::scaled(low, 2 * unit)};
  }
};

/// One row of `geometry.channels`. `bias` may be null.
inline void normalise_wide_row(const normalisation_shape& geometry, const wide_real* x, const wide_real* scale,
                               const wide_real* bias, wide_real* y) noexcept {
  const wide_row row = wide_row::of(x, geometry.channels, geometry.subtracts_mean);
  const lane_real gain = lane_real::of(1 / math::sqrt(row.squares / geometry.channels + geometry.epsilon));
  lane_block other;
  for_each_loaded(x, geometry.channels, [&](lane_block& block, std::size_t first, std::size_t count) {
    if (geometry.subtracts_mean) {
      block.assign(
          count, [&block, row](std::size_t i) { return lane_real{block[i].in_units(row.unit) - row.mean, row.unit}; });
      block.normalise(count);
    }
    block.multiply(gain, count);
    block.normalise<2>(count);
    other.load(scale + first, count);
    block.multiply(other, count);
    block.normalise<2>(count);
    if (bias != nullptr) {
      other.load(bias + first, count);
      block.add<false>(other, count);
      block.normalise(count);
    }
    block.store(y + first, count);
  });
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/table/wide.ipp ----
// Fills the section of wide.hpp.

#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
constexpr void fill_section(wide_kernels& section) noexcept {
  section.add = add_wide<false>;
  section.subtract = add_wide<true>;
  section.multiply = multiply_wide;
  section.quantize = [](const wide_real* x, wide_real steps_in_one, output_codes output, code_target y,
                        std::size_t count) noexcept {
    value_block block;
    for_each_block(count, [&](std::size_t first, std::size_t length) {
      count_steps(x + first, steps_in_one, block.data(), length);
      encode_block<Arch>({block.data(), length}, output, y + first);
    });
  };
  section.dequantize = [](code_source x, std::int32_t zero_point, wide_real scale, wide_real* y,
                          std::size_t count) noexcept {
    value_block block;
    for_each_block(count, [&](std::size_t first, std::size_t length) {
      widen_block<Arch>(x + first, zero_point, {block.data(), length});
      widen_steps(block.data(), scale, y + first, length);
    });
  };
  section.normalise_row = normalise_wide_row;
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(wide_kernels)

// ---- requant/kernels/wide_rows.hpp ----
// Softmax and normalisation of wide numbers.

#include <algorithm>
#include <cstddef>
#include <span>

namespace requant {
namespace detail {

/// One item. `bias` may be empty.
REQUANT_LAZY void normalise_wide_groups(const normalisation_shape& geometry, const wide_real* x,
                                        std::span<const wide_real> scale, std::span<const wide_real> bias,
                                        wide_real* y) noexcept {
  for (std::size_t first = 0; first < geometry.channels; first += geometry.group_width()) {
    const auto for_each_member = [&](const auto& action) {
      for (std::size_t position = 0; position < geometry.positions; ++position) {
        for (std::size_t channel = first; channel < first + geometry.group_width(); ++channel) {
          action(position * geometry.channels + channel, channel);
        }
      }
    };
    wide_real sum = 0;
    if (geometry.subtracts_mean) for_each_member([&](std::size_t i, std::size_t) { sum = sum + x[i]; });
    const wide_real mean = sum / geometry.group_size();
    wide_real squares = 0;
    for_each_member([&](std::size_t i, std::size_t) { squares = squares + (x[i] - mean) * (x[i] - mean); });
    const wide_real gain = 1 / math::sqrt(squares / geometry.group_size() + geometry.epsilon);
    for_each_member([&](std::size_t i, std::size_t channel) {
      y[i] = (x[i] - mean) * gain * scale[channel] + (bias.empty() ? 0 : bias[channel]);
    });
  }
}

/// Any number of items. `normalise_row` serves for those that are one row.
REQUANT_LAZY void normalise_wide_items(decltype(wide_kernels::normalise_row) normalise_row,
                                       const normalisation_shape& geometry, std::span<const wide_real> x,
                                       std::span<const wide_real> scale, std::span<const wide_real> bias,
                                       wide_real* y) noexcept {
  for (std::size_t first = 0; first < x.size(); first += geometry.item_size()) {
    if (geometry.is_one_row()) {
      normalise_row(geometry, &x[first], scale.data(), bias.empty() ? nullptr : bias.data(), y + first);
    } else {
      normalise_wide_groups(geometry, &x[first], scale, bias, y + first);
    }
  }
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// One row. `kept` is null, or has a boolean for each score. A row that keeps nothing is uniform.
REQUANT_LAZY void wide_softmax(std::span<const wide_real> x, const bool* kept, bool gives_logarithm,
                               std::span<wide_real> y) noexcept {
  wide_real peak = -wide_real::greatest();
  for (std::size_t i = 0; i < x.size(); ++i) {
    y[i] = kept == nullptr || kept[i] ? x[i] : -wide_real::greatest();
    peak = std::max(peak, y[i]);
  }
  wide_real sum = 0;
  for (wide_real& score : y) {
    const wide_real term = detail::math::exp(score - peak);
    sum = sum + term;
    score = gives_logarithm ? score - peak : term;
  }
  const wide_real shared = gives_logarithm ? detail::math::log(sum) : 1 / sum;
  for (wide_real& score : y) {
    score = gives_logarithm ? score - shared : score * shared;
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/wide_arrays.hpp ----
// Sums, products, conversions and normalisations of arrays of wide numbers. They keep 28 bits.

#include <cstddef>
#include <span>

namespace requant::kernels::inline REQUANT_TARGET {

/// y[i] = a[i] + b[i], and likewise the next two. y may be an input.
template <architecture Arch = best_arch>
void wide_add(std::span<const wide_real> a, std::span<const wide_real> b, std::span<wide_real> y) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size());
  constexpr auto loop = detail::filled_section<detail::wide_kernels, Arch>().add;
  loop(a.data(), b.data(), y.data(), y.size());
}

template <architecture Arch = best_arch>
void wide_subtract(std::span<const wide_real> a, std::span<const wide_real> b, std::span<wide_real> y) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size());
  constexpr auto loop = detail::filled_section<detail::wide_kernels, Arch>().subtract;
  loop(a.data(), b.data(), y.data(), y.size());
}

template <architecture Arch = best_arch>
void wide_multiply(std::span<const wide_real> a, std::span<const wide_real> b, std::span<wide_real> y) noexcept {
  REQUANT_ASSERT(a.size() == y.size() && b.size() == y.size());
  constexpr auto loop = detail::filled_section<detail::wide_kernels, Arch>().multiply;
  loop(a.data(), b.data(), y.data(), y.size());
}

/// y[i] = clamp(round(x[i] / scale) + zero_point), ties to even.
template <quantized_type Out, architecture Arch = best_arch>
void wide_quantize(std::span<const wide_real> x, affine map, std::span<storage_t<Out>> y,
                   code_range codes = Out::codes) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  constexpr auto loop = detail::filled_section<detail::wide_kernels, Arch>().quantize;
  loop(x.data(), 1 / wide_real(map.scale), {map.zero_point, codes}, detail::target_of(y), y.size());
}

/// y[i] = (x[i] - zero_point) * scale
template <quantized_type In, architecture Arch = best_arch>
void wide_dequantize(std::span<const storage_t<In>> x, affine map, std::span<wide_real> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  constexpr auto loop = detail::filled_section<detail::wide_kernels, Arch>().dequantize;
  loop(detail::source_of(x), map.zero_point, map.scale, y.data(), y.size());
}

/// Softmax, or its logarithm, of rows of `length`.
struct wide_softmax_rows {
  std::size_t length = 1;
  bool gives_logarithm = false;

  /// `keep` is empty, or as long as x. Where it is false a score is ignored.
  void operator()(std::span<const wide_real> x, std::span<wide_real> y,
                  std::span<const bool> keep = {}) const noexcept {
    for (std::size_t first = 0; first < x.size(); first += length) {
      wide_softmax(x.subspan(first, length), keep.empty() ? nullptr : &keep[first], gives_logarithm,
                   y.subspan(first, length));
    }
  }
};

/// x has any number of items. `scale` has a number for each channel, and so has `bias` unless it is empty.
template <architecture Arch = best_arch>
void wide_normalise(const normalisation_shape& geometry, std::span<const wide_real> x, std::span<const wide_real> scale,
                    std::span<const wide_real> bias, std::span<wide_real> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && x.size() % geometry.item_size() == 0 && scale.size() == geometry.channels);
  constexpr auto normalise_row = detail::filled_section<detail::wide_kernels, Arch>().normalise_row;
  detail::normalise_wide_items(normalise_row, geometry, x, scale, bias, y.data());
}

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/quant/math.hpp ----
// Activation functions that are constant expressions, so that their tables can be compile-time constants.

#include <algorithm>
#include <limits>
#include <numbers>

namespace requant::math {

/// e^x, with a relative error below 1e-15. Gives 0 below -708 and infinity above 709.
constexpr double exp(double x) noexcept {
  if (x < -708) return 0;
  if (x > 709) return std::numeric_limits<double>::infinity();
  // e^x = 2^k e^r for r = x - k ln 2. The first part of ln 2 is short enough for its product with k to be exact.
  const auto k = static_cast<int>(detail::round_half_even(x * std::numbers::log2e));
  const double r = (x - k * 0x1.62e42feep-1) - k * 0x1.a39ef35793c76p-33;
  double series = 1;
  for (int power = 13; power > 0; --power) {
    series = 1 + series * r / power;
  }
  return series * detail::power_of_two(k);
}

/// The error function, with an absolute error below 1e-14.
constexpr double erf(double x) noexcept {
  if (x <= -6) return -1;
  if (x >= 6) return 1;
  // erf x = 2 / sqrt(pi) e^(-x^2) sum of 2^n x^(2n+1) / (2n+1)!!, whose terms have one sign and so never cancel.
  double series = 1;
  double term = 1;
  for (int odd = 3; term > series * 0x1p-56; odd += 2) {
    term *= 2 * x * x / odd;
    series += term;
  }
  return 2 * std::numbers::inv_sqrtpi * x * series * exp(-x * x);
}

/// 1 / (1 + e^-x)
constexpr double sigmoid(double x) noexcept { return x < -708 ? 0 : 1 / (1 + exp(-x)); }

/// The hyperbolic tangent, with an absolute error below 1e-15.
constexpr double tanh(double x) noexcept { return 2 * sigmoid(2 * x) - 1; }

/// x sigmoid(x)
constexpr double silu(double x) noexcept { return x * sigmoid(x); }

/// x times the normal distribution function of x.
constexpr double gelu(double x) noexcept { return x * (1 + erf(x / std::numbers::sqrt2)) / 2; }

/// x clamp(x / 6 + 1/2, 0, 1)
constexpr double hard_swish(double x) noexcept { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }

}  // namespace requant::math

// ---- requant/quant/table_fill.hpp ----
// Fills a span with the lookup table of a real function, and measures the table's error.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace requant {

template <class Function>
concept real_function = std::is_invocable_r_v<double, const Function&, double>;

namespace detail {

constexpr bool is_nan(double value) noexcept { return !(value <= 0) && !(value > 0); }

constexpr double clamp_to(code_range codes, double code) noexcept {
  return std::clamp(code, static_cast<double>(codes.min), static_cast<double>(codes.max));
}

/// A real function as a map between codes that need not be whole. It saturates, and NaN gives the zero point.
template <class Function>
struct function_of_codes {
  const Function& function;
  encoding in;
  encoding out;

  constexpr double real_at(double code) const { return function((code - in.map.zero_point) * in.map.scale); }

  constexpr double operator()(double code) const {
    double real = real_at(code);
    // A table's outermost entries lie just beyond the input's range, where the function need not be defined.
    if (is_nan(real)) real = real_at(clamp_to(in.codes, code));
    return clamp_to(out.codes, (is_nan(real) ? 0 : real / out.map.scale) + out.map.zero_point);
  }
};

/// The one nearer to zero if both have the same sign, otherwise zero.
constexpr double shared_part(double a, double b) noexcept { return std::clamp(0.0, std::min(a, b), std::max(a, b)); }

/// Moves each entry against half of the error that its two segments share at their midpoints. That halves the worst
/// error of a smooth function, and leaves exact the straight pieces on either side of a kink.
template <class Function>
constexpr void fill_centred(const function_of_codes<Function>& exact, const interpolated_view& view,
                            std::span<std::int16_t> entries) {
  const double spacing = power_of_two(view.spacing_bits);
  double here = exact(view.first);
  double error_before = 0;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const double code = view.first + static_cast<double>(i) * spacing;
    const bool is_last = i + 1 == entries.size();
    const double next = is_last ? here : exact(code + spacing);
    const double error_after = is_last || spacing == 1 ? 0 : (here + next) / 2 - exact(code + spacing / 2);
    const double entry = clamp_to(exact.out.codes, here - shared_part(error_before, error_after) / 2);
    entries[i] = static_cast<std::int16_t>(round_half_even((entry - view.offset) * power_of_two(view.fraction_bits)));
    here = next;
    error_before = error_after;
  }
}

/// The nearest whole number, ties away from zero. Saturates at +-2^40; NaN gives 0.
constexpr double round_half_away(double value) noexcept {
  if (is_nan(value)) return 0;
  const auto halves = static_cast<std::int64_t>(2 * std::clamp(value, -0x1p40, 0x1p40));
  return static_cast<double>(divide_rounded(halves, 2));
}

/// TensorFlow Lite spreads its samples from the lowest code to the highest, stretches the output by 2^b / (2^b - 1),
/// and takes from each entry half of the error at the midpoint after it, rounding at every step.
template <class Function>
constexpr void fill_like_tflite(const function_of_codes<Function>& exact, const interpolated_view& view,
                                std::span<std::int16_t> entries) {
  const double step = (view.last() - view.first) / static_cast<double>(entries.size() - 1);
  const double code_count = power_of_two(exact.out.codes.bits());
  const double gain = code_count / ((code_count - 1) * exact.out.map.scale);
  const auto sample = [&](double index) { return exact.real_at(view.first + index * step) * gain; };
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const auto index = static_cast<double>(i);
    double entry = round_half_away(sample(index));
    if (i + 1 < entries.size()) {
      const double chord = round_half_away((entry + sample(index + 1)) / 2);
      entry -= round_half_away((chord - round_half_away(sample(index + 0.5))) / 2);
    }
    const std::int64_t code = exact.out.codes.clamp(static_cast<std::int64_t>(entry) + exact.out.map.zero_point);
    entries[i] = static_cast<std::int16_t>(code - view.offset);
  }
}

/// Compass spreads one sample fewer from the lowest code to the highest, and repeats the last. A restricted range
/// repeats the first as well.
template <class Function>
constexpr void fill_like_compass(const function_of_codes<Function>& exact, const interpolated_view& view,
                                 std::span<std::int16_t> entries) {
  const code_range inputs = exact.in.codes;
  const double repeated = inputs.min > view.first ? 1 : 0;
  const double steps = static_cast<double>(entries.size() - 2) - repeated;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const double share = std::clamp((static_cast<double>(i) - repeated) / steps, 0.0, 1.0);
    const double code = static_cast<double>(inputs.min) + share * static_cast<double>(inputs.max - inputs.min);
    entries[i] = static_cast<std::int16_t>(round_half_even(exact(code)) - view.offset);
  }
}

}  // namespace detail

/// entries[i] = quantize(function(dequantize(in.codes.min + i))). There is an entry for each of `in.codes`.
template <real_function Function, std::integral Entry>
constexpr direct_view<Entry> fill_direct_table(const Function& function, encoding in, encoding out,
                                               std::span<Entry> entries) {
  REQUANT_ASSERT(entries.size() == static_cast<std::size_t>(in.codes.max - in.codes.min + 1));
  std::int64_t code = in.codes.min;
  for (Entry& entry : entries) {
    entry = static_cast<Entry>(out.map.quantize(function(in.map.dequantize(code++)), out.codes));
  }
  return {entries, static_cast<std::int32_t>(in.codes.min)};
}

/// Samples `function` into `entries`, whose size `interpolated_view::allows`.
template <real_function Function>
constexpr interpolated_view fill_interpolated_table(const Function& function, encoding in, encoding out,
                                                    std::span<std::int16_t> entries,
                                                    table_form form = table_form::centred) {
  const auto view = interpolated_view::of(entries, in.codes, out.codes, form);
  const detail::function_of_codes<Function> exact{function, in, out};
  switch (form) {
    case table_form::centred: detail::fill_centred(exact, view, entries); break;
    case table_form::tflite: detail::fill_like_tflite(exact, view, entries); break;
    case table_form::compass: detail::fill_like_compass(exact, view, entries); break;
  }
  return view;
}

/// The greatest distance, in output codes, between `table` and the unrounded `function` over all of `in.codes`.
/// Rounding alone gives up to 0.5.
template <std::invocable<std::int32_t> Table, real_function Function>
constexpr double worst_error(const Table& table, const Function& function, encoding in, encoding out) {
  const detail::function_of_codes<Function> exact{function, in, out};
  double worst = 0;
  for (auto code = static_cast<std::int32_t>(in.codes.min); code <= in.codes.max; ++code) {
    const double error = table(code) - exact(code);
    worst = std::max({worst, error, -error});
  }
  return worst;
}

}  // namespace requant

// ---- requant/quant/table.hpp ----
// Lookup tables that own their entries and can be compile-time constants.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace requant {

/// A real function from codes of `In` to codes of `Out`. With an entry for each input code, the default up to 8 bits,
/// it is direct and exact. With 2^n + 1 entries it is interpolated.
///
///     constexpr lookup_table<qint<8>, quint<8>> sigmoid(math::sigmoid, {.scale = 1.0F / 16}, {.scale = 1.0F / 256});
template <quantized_type In, quantized_type Out, std::size_t Size = In::bits <= 8 ? 1 << In::bits : 513>
class lookup_table {
 public:
  static constexpr bool is_direct = Size == std::size_t{1} << In::bits;
  static_assert(is_direct || interpolated_view::allows(Size, In::codes),
                "a table has an entry for each input code, or 2^n + 1 entries for an n from 2 to the input's width");

  /// `form` matters only to an interpolated table.
  template <real_function Function>
  constexpr lookup_table(const Function& function, affine in, affine out, table_form form = table_form::centred)
      : in_(in), out_(out), form_(form) {
    if constexpr (is_direct) {
      fill_direct_table(function, {in, In::codes}, {out, Out::codes}, std::span<entry>(entries_));
    } else {
      fill_interpolated_table(function, {in, In::codes}, {out, Out::codes}, entries_, form);
    }
  }

  /// A `direct_view` or an `interpolated_view`, valid as long as this table.
  constexpr auto view() const noexcept {
    if constexpr (is_direct) {
      return direct_view<entry>{entries_, static_cast<std::int32_t>(In::codes.min)};
    } else {
      return interpolated_view::of(entries_, In::codes, Out::codes, form_);
    }
  }

  constexpr storage_t<Out> operator()(storage_t<In> code) const noexcept {
    return static_cast<storage_t<Out>>(view()(code));
  }

  /// The greatest distance from the unrounded `function`, in output codes.
  template <real_function Function>
  constexpr double worst_error(const Function& function) const {
    return requant::worst_error(view(), function, {in_, In::codes}, {out_, Out::codes});
  }

 private:
  using entry = std::conditional_t<is_direct, storage_t<Out>, std::int16_t>;

  std::array<entry, Size> entries_{};
  affine in_;
  affine out_;
  table_form form_;
};

}  // namespace requant

// ---- requant/requant_kernels.hpp ----
// Kernels, schemes and tables: no graph, no heap and no exception. Needs xsimd.


#ifdef REQUANT_WITH_DEFINITIONS

// ---- requant/core/convert.ipp ----
// The loops that convert elements.

#include <algorithm>
#include <array>
#include <cstring>

namespace requant::detail {

template <class To, class From>
void convert_each(const From* source, To* target, std::size_t count) noexcept {
  for (std::size_t i = 0; i < count; ++i) {
    target[i] = convert_element<To>(source[i]);
  }
}

/// Converts in blocks by way of `Wide`, which holds every source value, so that n types need 2n loops and not n * n.
template <class Wide>
void convert_through(dtype from, const std::byte* source, dtype to, std::byte* target, std::size_t count) noexcept {
  std::array<Wide, 256> storage;
  Wide* const block = storage.data();
  for (std::size_t first = 0; first < count; first += storage.size()) {
    const std::size_t length = std::min(storage.size(), count - first);
    visit_dtype(from, [&]<class From>(std::type_identity<From>) {
      convert_each(reinterpret_cast<const From*>(source) + first, block, length);
    });
    visit_dtype(to, [&]<class To>(std::type_identity<To>) {
      convert_each(block, reinterpret_cast<To*>(target) + first, length);
    });
  }
}

REQUANT_API void convert_elements(dtype from, const std::byte* source, dtype to, std::byte* target,
                                  std::size_t count) noexcept {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(target, source, count * size_of(to));
  } else if (from == dtype::wide || to == dtype::wide) {
    convert_through<wide_real>(from, source, to, target, count);
  } else if (is_floating(from) || is_floating(to)) {
    convert_through<double>(from, source, to, target, count);
  } else {
    convert_through<std::int64_t>(from, source, to, target, count);
  }
}

}  // namespace requant::detail

// ---- requant/kernels/table/section.ipp ----
// The tables of the compiler's flags: the best set, and `scalar`. The compiled library has its own definition.

namespace requant::detail {

template <class Section>
const Section& kernels_for(isa set) noexcept {
  static constexpr auto best = filled_section<Section, best_arch>();
  static constexpr auto plain = filled_section<Section, scalar>();
  return set == isa::scalar ? plain : best;
}

}  // namespace requant::detail

#endif  // REQUANT_WITH_DEFINITIONS

#endif  // REQUANT_KERNELS_HPP
