// Generated from include/requant/ by tests/project/amalgamate.cmake. Do not edit.
// SPDX-License-Identifier: Apache-2.0

#ifndef REQUANT_HPP
#define REQUANT_HPP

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
};

#pragma GCC diagnostic pop

namespace detail {

inline constexpr auto dtype_names =
    std::to_array<std::string_view>({"float32", "float64", "float16", "bfloat16", "int8", "uint8", "int16", "uint16",
                                     "int32", "uint32", "int64", "uint64", "bool"});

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

// ---- requant/core/error.hpp ----
// The one exception type, and the helpers that word its messages.

#include <array>
#include <charconv>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace requant {

/// Bad input. The message names the file, node or field, then the cause.
class error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

inline void append(std::string& message, std::string_view words) { message += words; }

template <class Number>
  requires std::is_arithmetic_v<Number>
void append(std::string& message, Number number) {
  std::array<char, 32> digits{};
  message.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

/// An enumeration or a class joins a message through its own `to_string`.
template <class Named>
  requires(!std::is_arithmetic_v<Named>) && requires(const Named& named) { to_string(named); }
void append(std::string& message, const Named& named) {
  message += to_string(named);
}

template <class Item>
void append(std::string& message, const std::vector<Item>& items) {
  message += '[';
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) message += ", ";
    append(message, items[i]);
  }
  message += ']';
}

/// Joins words, numbers, lists and anything with a `to_string`.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string message;
  (append(message, parts), ...);
  return message;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw error(text(parts...));
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

/// Calls `action`, and puts `place` (a file, a node) in front of the message of any error that it throws.
template <class Action>
decltype(auto) within(std::string_view place, Action&& action) {
  try {
    return action();
  } catch (const error& cause) {
    fail(place, ": ", cause.what());
  }
}

}  // namespace detail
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
    requires(!std::is_same_v<Callable, function_ref>) && std::is_invocable_r_v<Result, const Callable&, Arguments...>
  function_ref(const Callable& callable) noexcept
      : callable_(&callable), call_([](const void* erased, Arguments... arguments) -> Result {
          return (*static_cast<const Callable*>(erased))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, std::forward<Arguments>(arguments)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace requant

// ---- requant/core/executor.hpp ----

#include <cstddef>

namespace requant {

/// Threads that a plan may borrow. Use `thread_pool`, or implement this over the host program's own threads.
class executor {
 public:
  /// Does piece `task` of a job. `worker` is below `threads()`, and no two calls that overlap in time share it.
  using task_function = function_ref<void(std::size_t task, std::size_t worker)>;

  virtual ~executor() = default;

  virtual std::size_t threads() const noexcept = 0;

  /// Calls `work`, which never throws, once for each task in [0, tasks), and returns when all calls have.
  virtual void parallel_for(std::size_t tasks, task_function work) = 0;
};

}  // namespace requant

// ---- requant/core/config.hpp ----
// The library's version, and the few macros that every layer uses.

#include <cassert>

#define REQUANT_VERSION "0.1.0"

/// A precondition of a kernel. Kernels never throw: their callers check what comes from files and users.
#define REQUANT_ASSERT(...) assert((__VA_ARGS__))

#define REQUANT_ALWAYS_INLINE [[gnu::always_inline]] inline

/// Names the inline namespace of all code whose meaning depends on the compiler's instruction-set flags, so that the
/// linker never hands one source file's AVX2 copy of a template to another that was built for an older CPU.
#if defined(__AVX512VNNI__) && defined(__AVX512VL__)
#define REQUANT_TARGET for_avx512_vnni
#elif defined(__AVX512F__)
#define REQUANT_TARGET for_avx512
#elif defined(__AVXVNNI__)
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
#elif defined(__SSE2__)
#define REQUANT_TARGET for_sse2
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
#define REQUANT_TARGET for_neon_dot
#elif defined(__aarch64__)
#define REQUANT_TARGET for_neon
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

// ---- requant/core/shape.hpp ----
// Shapes, axes and broadcasting.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace requant {

/// The extent of each axis, outermost first. Elements are always dense and row-major.
using shape = std::vector<std::int64_t>;

/// The extent of a symbolic axis: it is known only when the graph is planned.
inline constexpr std::int64_t dynamic_extent = -1;

namespace detail {

inline constexpr std::size_t max_rank = 16;
inline constexpr std::int64_t max_elements = std::int64_t{1} << 32;

/// The product of `extents`. Refuses negative extents and products past the limit, so no later product can overflow.
inline std::size_t element_count(std::span<const std::int64_t> extents) {
  require(extents.size() <= max_rank, "a rank of ", extents.size(), " is past the limit of ", max_rank);
  std::int64_t nonzero_product = 1;
  for (const std::int64_t extent : extents) {
    require(extent >= 0, "a shape has the negative extent ", extent);
    if (extent > max_elements / nonzero_product) {
      fail("the shape ", shape(extents.begin(), extents.end()), " is past the limit of ", max_elements, " elements");
    }
    nonzero_product *= std::max<std::int64_t>(extent, 1);
  }
  return std::ranges::count(extents, 0) > 0 ? 0 : static_cast<std::size_t>(nonzero_product);
}

inline bool is_static(const shape& extents) noexcept { return std::ranges::count(extents, dynamic_extent) == 0; }

/// An axis that may count from the end, as an index.
inline std::size_t resolve_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  require(-count <= axis && axis < count, "axis ", axis, " is outside a shape of rank ", rank);
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

/// A tensor seen as [outer, extent, inner] around one axis.
struct axis_split {
  std::size_t outer;
  std::size_t extent;
  std::size_t inner;
};

inline axis_split split_at(const shape& extents, std::size_t axis) {
  const std::span all(extents);
  return {element_count(all.first(axis)), static_cast<std::size_t>(extents[axis]),
          element_count(all.subspan(axis + 1))};
}

/// How many elements apart the neighbours along each axis lie.
inline shape row_major_strides(const shape& extents) {
  shape strides(extents.size(), 1);
  for (std::size_t axis = extents.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * extents[axis - 1];
  }
  return strides;
}

/// `extents` with ones in front, up to `rank`.
inline shape with_rank(shape extents, std::size_t rank) {
  if (extents.size() < rank) extents.insert(extents.begin(), rank - extents.size(), 1);
  return extents;
}

/// NumPy's broadcasting rule.
inline shape broadcast(const shape& a, const shape& b) {
  shape joined = with_rank(a, b.size());
  const shape other = with_rank(b, a.size());
  for (std::size_t axis = 0; axis < joined.size(); ++axis) {
    if (joined[axis] == 1) joined[axis] = other[axis];
    require(other[axis] == 1 || other[axis] == joined[axis], "the shapes ", a, " and ", b, " do not broadcast");
  }
  return joined;
}

/// The strides that read a tensor of shape `extents` as if it had been broadcast to `rank` axes.
inline shape broadcast_strides(const shape& extents, std::size_t rank) {
  const shape padded = with_rank(extents, rank);
  shape strides = row_major_strides(padded);
  for (std::size_t axis = 0; axis < padded.size(); ++axis) {
    if (padded[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

}  // namespace detail
}  // namespace requant

// ---- requant/graph/tensor.hpp ----

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace requant {

/// A dense, row-major array that owns its elements.
class tensor {
 public:
  /// No elements.
  tensor() = default;

  /// All zeros.
  tensor(dtype type, shape extents)
      : type_(type), extents_(std::move(extents)), bytes_(detail::element_count(extents_) * size_of(type)) {}

  template <element_type T>
  tensor(shape extents, const std::vector<T>& elements) : tensor(dtype_of<T>, std::move(extents)) {
    detail::require(elements.size() == size(), elements.size(), " elements do not fill the shape ", extents_);
    std::ranges::copy(elements, values<T>().begin());
  }

  dtype type() const noexcept { return type_; }
  const shape& extents() const noexcept { return extents_; }
  std::size_t rank() const noexcept { return extents_.size(); }
  std::size_t size() const noexcept { return bytes_.size() / size_of(type_); }

  std::span<std::byte> bytes() noexcept { return bytes_; }
  std::span<const std::byte> bytes() const noexcept { return bytes_; }

  /// The elements, which must be of type `T`.
  template <element_type T>
  std::span<T> values() {
    expect(dtype_of<T>);
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

  template <element_type T>
  std::span<const T> values() const {
    expect(dtype_of<T>);
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

  /// Gives the same elements another shape.
  void reshape(shape extents) {
    detail::require(detail::element_count(extents) == size(), "the shape ", extents_, " cannot become ", extents);
    extents_ = std::move(extents);
  }

  /// Bit for bit.
  friend bool operator==(const tensor&, const tensor&) = default;

 private:
  void expect(dtype wanted) const { detail::require(type_ == wanted, "expected ", wanted, " but found ", type_); }

  dtype type_ = dtype::float32;
  shape extents_{0};
  std::vector<std::byte> bytes_;
};

}  // namespace requant

// ---- requant/graph/data_source.hpp ----
// Where the samples for calibration and evaluation come from.

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace requant {

/// A numbered set of samples, read one at a time so that it need not fit in memory.
class data_source {
 public:
  virtual ~data_source() = default;

  /// How messages refer to it, such as a file's name.
  virtual std::string name() const = 0;

  virtual std::size_t size() const = 0;

  /// One tensor for each input of the model, in the model's order and types. Shapes may differ between samples.
  /// Samples are mostly asked for in rising order, over several passes.
  virtual std::vector<tensor> sample(std::size_t index) = 0;
};

/// Samples that are already in memory.
class sample_list final : public data_source {
 public:
  explicit sample_list(std::vector<std::vector<tensor>> samples) : samples_(std::move(samples)) {}

  std::string name() const override { return "the samples"; }
  std::size_t size() const override { return samples_.size(); }
  std::vector<tensor> sample(std::size_t index) override { return samples_.at(index); }

 private:
  std::vector<std::vector<tensor>> samples_;
};

}  // namespace requant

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

// ---- requant/graph/attributes.hpp ----
// The settings of a node, by name, and their conversion to and from an operator's fields.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace requant {

using shared_tensor = std::shared_ptr<const tensor>;

/// The order of the alternatives is part of the `.rq` format.
using attribute = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>, std::vector<float>,
                               std::vector<std::string>, shared_tensor>;

using attribute_map = std::map<std::string, attribute, std::less<>>;

namespace detail {

template <class Field>
void read_field(const attribute& stored, std::string_view name, Field& field) {
  const auto* held = std::get_if<Field>(&stored);
  require(held != nullptr, "attribute '", name, "' has the wrong type");
  field = *held;
}

inline void read_field(const attribute& stored, std::string_view name, bool& field) {
  std::int64_t number = 0;
  read_field(stored, name, number);
  field = number != 0;
}

template <class Field>
void read_field(const attribute& stored, std::string_view name, std::optional<Field>& field) {
  read_field(stored, name, field.emplace());
}

/// The attribute `name`, or `fallback` if it is absent.
template <class Field>
Field attribute_or(const attribute_map& attributes, std::string_view name, Field fallback) {
  if (const auto found = attributes.find(name); found != attributes.end()) read_field(found->second, name, fallback);
  return fallback;
}

template <class Field>
void write_field(attribute_map& attributes, std::string_view name, const Field& field) {
  if constexpr (requires { field.has_value(); }) {
    if (field) write_field(attributes, name, *field);
  } else if constexpr (std::is_same_v<Field, bool>) {
    attributes.emplace(name, std::int64_t{field});
  } else if constexpr (std::is_same_v<Field, shared_tensor>) {
    if (field) attributes.emplace(name, field);
  } else {
    attributes.emplace(name, field);
  }
}

/// Calls `visit(name, field)` for each field of an operator, which need not have any.
template <class Operator, class Visitor>
void visit_fields(Operator& op, Visitor visit) {
  if constexpr (requires { op.fields(visit); }) op.fields(visit);
}

/// An operator with its fields set from `attributes`. Absent ones keep their defaults.
template <class Operator>
Operator from_attributes(const attribute_map& attributes) {
  Operator op{};
  visit_fields(op, [&](std::string_view name, auto& field) {
    if (const auto found = attributes.find(name); found != attributes.end()) read_field(found->second, name, field);
  });
  return op;
}

template <class Operator>
attribute_map to_attributes(Operator op) {
  attribute_map attributes;
  visit_fields(op, [&](std::string_view name, const auto& field) { write_field(attributes, name, field); });
  return attributes;
}

}  // namespace detail
}  // namespace requant

// ---- requant/core/fixed_point.hpp ----
// Real factors as an integer and a shift, and the integer helpers that kernels share.

#include <bit>
#include <concepts>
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
  const bool is_odd = (whole & 1) != 0;
  if (fraction > 0.5 || (fraction == 0.5 && is_odd)) return whole + 1;
  if (fraction < -0.5 || (fraction == -0.5 && is_odd)) return whole - 1;
  return whole;
}

/// floor(log2 |value|) of a normal double.
constexpr int floor_log2(double value) noexcept {
  return static_cast<int>((std::bit_cast<std::uint64_t>(value) >> 52) & 0x7FF) - 1023;
}

/// value / 2^shift for a shift in [0, 62], ties towards +infinity.
constexpr std::int64_t shift_right_rounded(std::int64_t value, int shift) noexcept {
  return shift == 0 ? value : ((value >> (shift - 1)) + 1) >> 1;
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

// ---- requant/graph/quantization.hpp ----
// What the integer codes of a value stand for.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace requant {

/// The scales, zero points and codes of a quantized value.
struct quantization {
  /// One for the whole tensor; or one for each index along `axis`; or, if `block_size` is set, one for each block
  /// of that many elements along the last axis, row after row.
  std::vector<affine> maps;
  code_range codes;
  std::int64_t axis = 0;
  std::int64_t block_size = 0;

  dtype storage() const noexcept { return detail::storage_for(codes); }
  bool is_per_tensor() const noexcept { return maps.size() == 1; }

  const affine& per_tensor() const {
    detail::require(is_per_tensor(), "expected one scale for the whole tensor but found ", maps.size());
    return maps.front();
  }

  /// The map of index `channel` along `axis`.
  const affine& of_channel(std::size_t channel) const { return maps.at(is_per_tensor() ? 0 : channel); }

  friend bool operator==(const quantization&, const quantization&) = default;
};

namespace detail {

/// Refuses a quantization whose maps do not match a tensor of shape `extents`.
inline void check_fits(const quantization& quantized, const shape& extents) {
  if (quantized.is_per_tensor()) return;
  const axis_split around =
      split_at(extents, resolve_axis(quantized.block_size > 0 ? -1 : quantized.axis, extents.size()));
  const auto block = static_cast<std::size_t>(quantized.block_size);
  const std::size_t wanted = block > 0 ? around.outer * ceil_div(around.extent, block) : around.extent;
  require(quantized.maps.size() == wanted, quantized.maps.size(), " scales do not fit the shape ", extents);
}

/// Calls `action(map, first, count)` for each run of neighbouring elements that share a map.
template <class Action>
void for_each_run(const quantization& quantized, const shape& extents, Action&& action) {
  if (quantized.is_per_tensor()) {
    action(quantized.maps.front(), std::size_t{0}, element_count(extents));
  } else if (const auto block = static_cast<std::size_t>(quantized.block_size); block > 0) {
    const auto row = static_cast<std::size_t>(extents.back());
    const std::size_t blocks_in_row = ceil_div(row, block);
    for (std::size_t i = 0; i < quantized.maps.size(); ++i) {
      const std::size_t column = i % blocks_in_row * block;
      action(quantized.maps[i], i / blocks_in_row * row + column, std::min(block, row - column));
    }
  } else {
    const axis_split around = split_at(extents, resolve_axis(quantized.axis, extents.size()));
    for (std::size_t run = 0; run < around.outer * around.extent; ++run) {
      action(quantized.maps[run % around.extent], run * around.inner, around.inner);
    }
  }
}

}  // namespace detail
}  // namespace requant

// ---- requant/graph/graph.hpp ----
// A model: values, and the nodes that compute them. It knows no concrete operator and no detail of any CPU.

#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace requant {

/// An index into `graph::values`.
using value_id = std::uint32_t;

/// Stands for an optional operand that is left out.
inline constexpr value_id no_value = std::numeric_limits<value_id>::max();

/// An input of the graph, a constant, or an output of one node.
///
/// `type` and `extents` are binding for inputs and constants. Elsewhere they are notes for passes and writers, which
/// `annotate` fills in; the planner works them out afresh.
struct value {
  std::string name;
  dtype type = dtype::float32;
  std::optional<shape> extents;           ///< absent if even the rank is unknown; may hold `dynamic_extent`
  std::optional<quantization> quantized;  ///< set if the elements are codes that stand for real numbers
  shared_tensor constant;
};

struct graph;

struct node {
  std::string name;
  std::string op;
  std::vector<value_id> inputs;
  std::vector<value_id> outputs;
  attribute_map attributes;
  std::vector<graph> bodies;  ///< branches and loop bodies; they see only what is passed to their inputs

  bool has_input(std::size_t index) const noexcept { return index < inputs.size() && inputs[index] != no_value; }
  bool has_output(std::size_t index) const noexcept { return index < outputs.size() && outputs[index] != no_value; }
};

/// Copies are cheap: they share their constants.
struct graph {
  std::deque<value> values;  ///< deques, so that references outlive an addition
  std::deque<node> nodes;    ///< each after those whose outputs it reads
  std::vector<value_id> inputs;
  std::vector<value_id> outputs;
  arithmetic_kind arithmetic = arithmetic_kind::exact;

  value_id add_value(value added) {
    if (added.quantized) added.type = added.quantized->storage();
    values.push_back(std::move(added));
    return static_cast<value_id>(values.size() - 1);
  }

  value_id add_input(std::string name, dtype type, std::optional<shape> extents) {
    return inputs.emplace_back(add_value({.name = std::move(name), .type = type, .extents = std::move(extents)}));
  }

  value_id add_constant(std::string name, tensor contents, std::optional<quantization> quantized = {}) {
    auto shared = std::make_shared<const tensor>(std::move(contents));
    return add_value({std::move(name), shared->type(), shared->extents(), std::move(quantized), shared});
  }

  /// Appends a node with one output, which it returns. The node and the output are both called `name`.
  value_id add_node(std::string name, std::string op, std::vector<value_id> operands, attribute_map attributes = {}) {
    const value_id output = add_value({.name = name});
    nodes.push_back({std::move(name), std::move(op), std::move(operands), {output}, std::move(attributes), {}});
    return output;
  }
};

namespace detail {

/// How a message refers to a node.
inline std::string describe(const node& subject) { return text("node '", subject.name, "' (", subject.op, ")"); }

}  // namespace detail
}  // namespace requant

// ---- requant/graph/layout_context.hpp ----
// What an operator sees when a Transpose is moved from its inputs to its outputs.

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace requant {

/// The node reads Transpose(x, order), and is asked to read x itself; each output, which must keep the rank, is then
/// transposed by `order`. Nothing takes effect unless the operator's `permute` returns true.
class layout_context {
 public:
  layout_context(const graph& model, const node& subject, shape order)
      : model_(model), node_(subject), order_(std::move(order)) {}

  const shape& order() const noexcept { return order_; }
  std::size_t rank() const noexcept { return order_.size(); }

  /// The axis of x that the node knew as `axis`.
  std::int64_t moved(std::int64_t axis) const { return order_[detail::resolve_axis(axis, rank())]; }

  shape moved(shape axes) const {
    for (std::int64_t& axis : axes) {
      axis = moved(axis);
    }
    return axes;
  }

  bool has_input(std::size_t index) const noexcept { return node_.has_input(index); }

  /// Null if the input is left out or is not constant.
  const tensor* constant(std::size_t index) const {
    return has_input(index) ? model_.values[node_.inputs[index]].constant.get() : nullptr;
  }

  /// Replaces or adds an input, such as a list of axes.
  void set_constant(std::size_t index, tensor contents) { new_constants_[index] = std::move(contents); }

  /// Says that all inputs are data, and may be broadcast. Otherwise only input 0 is.
  void permute_all_inputs() noexcept { permutes_all_ = true; }

  bool is_data(std::size_t index) const noexcept { return has_input(index) && (permutes_all_ || index == 0); }
  const std::map<std::size_t, tensor>& new_constants() const noexcept { return new_constants_; }

 private:
  const graph& model_;
  const node& node_;
  shape order_;
  std::map<std::size_t, tensor> new_constants_;
  bool permutes_all_ = false;
};

}  // namespace requant

// ---- requant/core/isa.hpp ----

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant {

/// Names, at run time, one of the architectures of `simd/arch.hpp`. Every one gives the same bits.
enum class isa : std::uint8_t {
  best,  ///< the fastest that is compiled in
  scalar,
  sse2,
  avx2,
  avx_vnni,
  avx512_vnni,
  neon,
  neon_dot,
};

namespace detail {

inline constexpr auto isa_names =
    std::to_array<std::string_view>({"best", "scalar", "sse2", "avx2", "avx-vnni", "avx512-vnni", "neon", "neon-dot"});

}  // namespace detail

constexpr std::string_view to_string(isa set) noexcept { return detail::isa_names[static_cast<std::size_t>(set)]; }

}  // namespace requant

// ---- requant/graph/frame.hpp ----
// What an operator sees while a plan runs: its operands' memory, its scratch, and the threads.

#include <cstddef>
#include <functional>
#include <span>

namespace requant {

/// Working memory for `count` objects, reserved by `plan_context`. It holds anything when a step starts.
template <class T>
struct scratch {
  std::size_t offset = 0;
  std::size_t count = 0;
  std::size_t worker_stride = 0;
};

/// Memory that a context keeps from one run to the next. It is all zeros at first and after a reset.
template <class T>
struct state {
  std::size_t offset = 0;
  std::size_t count = 0;
};

namespace detail {

/// Every buffer in an arena starts on a cache line.
inline constexpr std::size_t arena_alignment = 64;

/// Where an operand's bytes lie: at a fixed address, or else at an offset into the arena.
struct location {
  std::byte* fixed = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;

  std::span<std::byte> in(std::byte* arena) const noexcept { return {fixed ? fixed : arena + offset, bytes}; }
};

class observer;

/// What one run of a plan works with.
struct run_environment {
  std::byte* arena = nullptr;
  std::byte* scratch = nullptr;
  std::byte* state = nullptr;
  executor* threads = nullptr;
  observer* watcher = nullptr;
};

using block_function = function_ref<void(std::size_t first, std::size_t count)>;

template <class T>
std::span<T> as_elements(std::span<std::byte> bytes) noexcept {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

}  // namespace detail

class frame {
 public:
  frame(const detail::run_environment& environment, std::span<const detail::location> inputs,
        std::span<const detail::location> outputs, const detail::block_function* epilogue = nullptr) noexcept
      : environment_(environment), inputs_(inputs), outputs_(outputs), epilogue_(epilogue) {}

  /// The elements of an input; none if it is left out.
  template <class T = std::byte>
  std::span<const T> input(std::size_t index) const noexcept {
    return index < inputs_.size() ? detail::as_elements<T>(inputs_[index].in(environment_.arena)) : std::span<T>{};
  }

  template <class T = std::byte>
  std::span<T> output(std::size_t index) const noexcept {
    return index < outputs_.size() ? detail::as_elements<T>(outputs_[index].in(environment_.arena)) : std::span<T>{};
  }

  template <class T>
  std::span<T> get(const scratch<T>& area, std::size_t worker = 0) const noexcept {
    return {reinterpret_cast<T*>(environment_.scratch + area.offset + worker * area.worker_stride), area.count};
  }

  template <class T>
  std::span<T> get(const state<T>& area) const noexcept {
    return {reinterpret_cast<T*>(environment_.state + area.offset), area.count};
  }

  /// Calls `work(task, worker)` for each task, on the plan's threads if it has any.
  void parallel_for(std::size_t tasks, executor::task_function work) const {
    if (environment_.threads != nullptr && tasks > 1) {
      environment_.threads->parallel_for(tasks, work);
      return;
    }
    for (std::size_t task = 0; task < tasks; ++task) {
      work(task, 0);
    }
  }

  /// Tells the operators fused into this one that `count` elements of output 0, from `first`, are written. A step that
  /// called `accept_epilogue` reports each element once, from any thread, and does not touch it again.
  void finish_block(std::size_t first, std::size_t count) const {
    if (epilogue_ != nullptr) (*epilogue_)(first, count);
  }

  bool has_epilogue() const noexcept { return epilogue_ != nullptr; }

  const detail::run_environment& environment() const noexcept { return environment_; }

 private:
  const detail::run_environment& environment_;
  std::span<const detail::location> inputs_;
  std::span<const detail::location> outputs_;
  const detail::block_function* epilogue_;
};

/// A node, ready to run. It owns all that it needs, allocates nothing and may run on many contexts at once. It may
/// throw `error` for data that only a run can check, such as an index out of range, but not from a parallel task.
using step = std::function<void(const frame&)>;

/// Computes `count` elements of output 0, from `first`. The output may share its memory with an input of its shape.
using block_step = std::function<void(const frame&, std::size_t first, std::size_t count)>;

}  // namespace requant

// ---- requant/core/convert.hpp ----
// Conversion of elements between dtypes.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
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

/// Converts in blocks by way of `Wide`, which holds every source value, so that n types need 2n loops and not n * n.
template <class Wide>
void convert_through(dtype from, const std::byte* source, dtype to, std::byte* target, std::size_t count) noexcept {
  std::array<Wide, 256> block;
  for (std::size_t first = 0; first < count; first += block.size()) {
    const std::size_t length = std::min(block.size(), count - first);
    visit_dtype(from, [&]<class From>(std::type_identity<From>) {
      std::ranges::transform(reinterpret_cast<const From*>(source) + first,
                             reinterpret_cast<const From*>(source) + first + length, block.begin(),
                             [](From value) { return convert_element<Wide>(value); });
    });
    visit_dtype(to, [&]<class To>(std::type_identity<To>) {
      std::ranges::transform(block.begin(), block.begin() + length, reinterpret_cast<To*>(target) + first,
                             [](Wide value) { return convert_element<To>(value); });
    });
  }
}

/// Applies `convert_element` to `count` elements. Between integer types it runs no floating-point instruction.
inline void convert_elements(dtype from, const std::byte* source, dtype to, std::byte* target,
                             std::size_t count) noexcept {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(target, source, count * size_of(to));
  } else if (is_floating(from) || is_floating(to)) {
    convert_through<double>(from, source, to, target, count);
  } else {
    convert_through<std::int64_t>(from, source, to, target, count);
  }
}

}  // namespace requant::detail

// ---- requant/graph/tensor_algorithms.hpp ----
// Whole-tensor helpers for importers, passes and quantize rules. They allocate, so a running plan does not use them.

#include <cstddef>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

namespace requant::detail {

inline tensor converted(const tensor& source, dtype type) {
  tensor result(type, source.extents());
  convert_elements(source.type(), source.bytes().data(), type, result.bytes().data(), source.size());
  return result;
}

/// The elements of a tensor of any dtype, as `T`.
template <element_type T>
std::vector<T> to_vector(const tensor& source) {
  std::vector<T> elements(source.size());
  convert_elements(source.type(), source.bytes().data(), dtype_of<T>, reinterpret_cast<std::byte*>(elements.data()),
                   elements.size());
  return elements;
}

template <element_type T>
tensor scalar_tensor(T element) {
  return tensor(shape{}, std::vector<T>{element});  // a bare {} would be a dtype, and int64 elements a shape
}

template <element_type T>
tensor vector_tensor(const std::vector<T>& elements) {
  return tensor({static_cast<std::int64_t>(elements.size())}, elements);
}

inline tensor reshaped(tensor source, shape extents) {
  source.reshape(std::move(extents));
  return source;
}

/// result[i] = items[order[i]], where `order` must be a permutation.
inline shape permuted(const shape& items, const shape& order) {
  require(order.size() == items.size(), "the permutation ", order, " does not fit rank ", items.size());
  shape result;
  for (const std::int64_t axis : order) {
    require(axis >= 0 && std::cmp_less(axis, items.size()) && std::ranges::count(order, axis) == 1, order,
            " is not a permutation");
    result.push_back(items[static_cast<std::size_t>(axis)]);
  }
  return result;
}

inline shape inverse_permutation(const shape& order) {
  shape inverse(order.size());
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    inverse[resolve_axis(order[axis], order.size())] = static_cast<std::int64_t>(axis);
  }
  return inverse;
}

/// A tensor of shape `extents` whose element at index i is source[dot(i, strides)].
inline tensor gather_strided(const tensor& source, const shape& extents, const shape& strides) {
  tensor result(source.type(), extents);
  const std::size_t width = size_of(source.type());
  const std::size_t count = result.size();
  shape index(extents.size());
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(&result.bytes()[i * width], &source.bytes()[static_cast<std::size_t>(offset) * width], width);
    for (std::size_t axis = extents.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < extents[axis]) break;
      offset -= strides[axis] * extents[axis];
      index[axis] = 0;
    }
  }
  return result;
}

/// Axis i of the result is axis order[i] of the source.
inline tensor transposed(const tensor& source, const shape& order) {
  return gather_strided(source, permuted(source.extents(), order),
                        permuted(row_major_strides(source.extents()), order));
}

inline tensor broadcast_to(const tensor& source, const shape& extents) {
  require(broadcast(source.extents(), extents) == extents, "the shape ", source.extents(), " does not broadcast to ",
          extents);
  return gather_strided(source, extents, broadcast_strides(source.extents(), extents.size()));
}

inline std::shared_ptr<const tensor> share(tensor contents) {
  return std::make_shared<const tensor>(std::move(contents));
}

}  // namespace requant::detail

// ---- requant/graph/plan_context.hpp ----
// What an operator sees while a graph is planned for concrete shapes.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace requant {

/// A value whose type and shape are settled.
struct operand {
  dtype type = dtype::float32;
  shape extents;
  std::optional<quantization> quantized;
  shared_tensor constant;  ///< set if the elements are known while planning

  std::size_t rank() const noexcept { return extents.size(); }
  std::size_t size() const { return detail::element_count(extents); }
  std::size_t bytes() const { return size() * size_of(type); }

  /// The scale and zero point of a value that is quantized per tensor.
  const affine& map() const {
    detail::require(quantized.has_value(), "expected a quantized operand but found ", type);
    return quantized->per_tensor();
  }
};

/// A planned body of a control-flow operator. It runs in memory that the operator reserves as scratch.
class planned_body {
 public:
  virtual ~planned_body() = default;

  virtual std::span<const operand> outputs() const noexcept = 0;
  virtual std::size_t memory_bytes() const noexcept = 0;

  /// Where to copy an input before `run`; empty for one that was planned as a constant. A run leaves it intact.
  virtual std::span<std::byte> input(std::span<std::byte> memory, std::size_t index) const noexcept = 0;

  /// Where an output lies after `run`. It may be the memory of an input.
  virtual std::span<const std::byte> output(std::span<std::byte> memory, std::size_t index) const noexcept = 0;

  virtual void run(std::span<std::byte> memory, const frame& caller) const = 0;
};

/// The view of a node that its shape rule gets.
class shape_context {
 public:
  virtual ~shape_context() = default;

  virtual std::size_t input_count() const noexcept = 0;
  virtual bool has_input(std::size_t index) const noexcept = 0;
  virtual const operand& input(std::size_t index) const = 0;  ///< refuses one that is left out

  virtual std::size_t output_count() const noexcept = 0;
  virtual bool has_output(std::size_t index) const noexcept = 0;

  /// The elements of an input. If only a run can tell them, this does not return: the node, and all that follows from
  /// it, is planned during the run, and again whenever they change.
  virtual const tensor& constant(std::size_t index) = 0;

  std::vector<std::int64_t> integers(std::size_t index) { return detail::to_vector<std::int64_t>(constant(index)); }

  /// For a quantized value the planner replaces `type` with its storage. An output that is left out is ignored.
  virtual void set_output(std::size_t index, dtype type, shape extents) = 0;

  /// Gives an output's elements outright. A node whose outputs are all given so needs no step: this is how Shape works,
  /// and how operators whose output size depends on their data do.
  virtual void set_constant(std::size_t index, tensor contents) = 0;

  /// Plans body `index`, once: later calls give the same. Null if some shape in it depends on data.
  virtual std::shared_ptr<const planned_body> plan_body(std::size_t index, std::vector<operand> inputs) = 0;

  /// Runs body `index` now, whatever its shapes depend on.
  virtual std::vector<tensor> run_body(std::size_t index, std::span<const tensor> inputs) = 0;
};

/// The view of a node that its forms get, once its outputs are known.
class plan_context : public shape_context {
 public:
  virtual const operand& output(std::size_t index) const = 0;

  virtual isa instruction_set() const noexcept = 0;  ///< for `detail::visit_isa`
  virtual arithmetic_kind arithmetic() const noexcept = 0;
  virtual std::size_t threads() const noexcept = 0;

  /// Has a plain input converted to `type` before the step sees it; `input(index)` tells the new type.
  virtual void read_as(std::size_t index, dtype type) = 0;

  template <class T>
  scratch<T> reserve(std::size_t count) {
    return {reserve_scratch_bytes(count * sizeof(T)), count, 0};
  }

  /// `count` objects for each thread.
  template <class T>
  scratch<T> reserve_per_worker(std::size_t count) {
    const std::size_t stride = detail::round_up(count * sizeof(T), detail::arena_alignment);
    return {reserve_scratch_bytes(stride * threads()), count, stride};
  }

  template <class T>
  state<T> reserve_state(std::size_t count) {
    return {reserve_state_bytes(count * sizeof(T)), count};
  }

  /// What `make()` returns, made once for all the plans of a session: packed weights, mostly. `key` must tell apart
  /// everything that the result depends on but the node, its stored constants and the plan's options.
  template <class Make>
  auto memoize(std::string_view key, const Make& make) {
    using result = const std::invoke_result_t<Make>;
    const auto make_shared = [&]() -> std::shared_ptr<const void> { return std::make_shared<result>(make()); };
    return std::static_pointer_cast<result>(memoize_erased(key, make_shared));
  }

  /// The step of a node whose output 0 has the very bytes of input 0. It costs nothing.
  virtual step view() = 0;

  /// The step of a node that can compute any run of its output alone. The planner spreads it over threads, or fuses
  /// it into the node that writes an input of the same shape and element size.
  virtual step elementwise(block_step compute) = 0;

  /// Promises that the step calls `frame::finish_block`, so that elementwise nodes may be fused into it.
  virtual void accept_epilogue() = 0;

  /// Asks for an input to be computed straight into output 0, `offset` bytes in. The step compares addresses to see
  /// whether it was.
  virtual void place_input(std::size_t index, std::size_t offset) = 0;

  /// Names the chosen kernel in profiles.
  virtual void name_kernel(std::string_view name) = 0;

 private:
  virtual std::size_t reserve_scratch_bytes(std::size_t bytes) = 0;
  virtual std::size_t reserve_state_bytes(std::size_t bytes) = 0;
  virtual std::shared_ptr<const void> memoize_erased(std::string_view key,
                                                     function_ref<std::shared_ptr<const void>()> make) = 0;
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

// ---- requant/graph/quantize_context.hpp ----
// What an operator sees while a float graph is turned into an integer one.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

namespace requant {

/// The ways to quantize an operator. A node with no real-valued operand is left as it is, whatever its rule.
enum class quantize_rule : std::uint8_t {
  none,          ///< no integer form: the node stays in float, and is reported
  pass_through,  ///< the outputs keep the codes of input 0; other inputs are left alone
  table,         ///< a function of one number: it becomes part of a Table
  rescale,       ///< every real input is quantized, and every real output gets its calibrated range
  weighted,      ///< input 1 holds weights whose axis 0 is the output channel, and input 2 an optional bias
  index,         ///< every real input is quantized, and the outputs are exact integers
  custom,        ///< the operator's `quantize` member decides
};

/// Nodes are visited in order, so the inputs of this one are already quantized, but for constants and for values that
/// follow from shapes alone. A rule calls `quantize_input` or `convert_input` for each input that its integer form
/// reads as codes, and `set_output` for each real output.
class quantize_context {
 public:
  virtual ~quantize_context() = default;

  virtual const node& current() const noexcept = 0;
  virtual const value& input(std::size_t index) const = 0;
  virtual const value& output(std::size_t index) const = 0;

  /// Whether an operand is present and stands for real numbers: it is floating-point or quantized.
  virtual bool is_real_input(std::size_t index) const = 0;
  virtual bool is_real_output(std::size_t index) const = 0;

  virtual arithmetic_kind arithmetic() const noexcept = 0;

  /// The scheme that the settings ask for, for this node's outputs.
  virtual scheme activation_scheme() const = 0;

  /// What calibration saw of a value of this graph or of a body; for a constant, its own range.
  virtual real_range range(const value& subject) const = 0;

  /// The quantization that an output's calibrated range and the settings call for.
  virtual quantization calibrated(std::size_t index) const = 0;

  /// Makes sure that an input is quantized, per tensor, and tells how. A constant gets `constant_bits` bits, or if
  /// that is 0 as many as activations do.
  virtual quantization quantize_input(std::size_t index, int constant_bits = 0) = 0;

  /// Gives an input the quantization `wanted`, rescaling it first if it has another.
  virtual void convert_input(std::size_t index, const quantization& wanted) = 0;

  /// Quantizes a constant input with the weight scheme; `channel_axis` is that of its output channels.
  virtual quantization quantize_weights(std::size_t index, std::size_t channel_axis) = 0;

  /// Replaces or adds an input with a constant.
  virtual void set_constant(std::size_t index, tensor contents, std::optional<quantization> quantized) = 0;

  virtual void set_output(std::size_t index, const quantization& quantized) = 0;
  virtual void set_attribute(std::string name, attribute setting) = 0;

  /// Turns the node into another operator, with the same operands.
  virtual void become(std::string op, attribute_map attributes) = 0;

  /// Does what a named rule does, for a custom rule to build on.
  virtual void apply(quantize_rule rule) = 0;

  /// Quantizes a body whose real inputs arrive, and whose real outputs must leave, as given. The lists have an entry
  /// for each input and output, empty for those that are not real.
  virtual void quantize_body(std::size_t index, std::span<const std::optional<quantization>> inputs,
                             std::span<const std::optional<quantization>> outputs) = 0;

  /// A body of pointwise operators with one input and one output, as a function in double precision.
  virtual std::function<double(double)> body_function(std::size_t index) const = 0;
};

}  // namespace requant

// ---- requant/graph/operator.hpp ----
// All that the author of an operator needs. An operator is one struct, whose data members are its attributes:
//
//   name         static: how nodes refer to it
//   signatures   static: `forms<signature<In, Out>...>`, the types that it has a form for; the first match wins
//   rule         static: a `quantize_rule`
//   fields       optional: `void fields(auto& visit)` calls `visit("name", member)` for each attribute
//   infer        `void infer(shape_context&) const` checks the operands and gives each output's type and shape
//   prepare      `step prepare(Signature, plan_context&) const`, one or more templates that cover the signatures
//   quantize     with `quantize_rule::custom`: `void quantize(quantize_context&) const`
//   permute      optional: `bool permute(layout_context&)` adjusts the attributes so that a Transpose can move past
//   apply        optional: `double apply(double) const` or `double apply(double, double) const`, the function of a
//                pointwise operator, which lets it join a Table
//   keyed_input  optional, static: the input whose type picks the signature, if not input 0
//
// `prepare` is a template so that a file which includes an operator, and never registers it, compiles no kernel.

#include <concepts>
#include <cstdint>
#include <string_view>

#include <boost/hana/tuple.hpp>
#include <boost/hana/type.hpp>

namespace requant {

/// Matches every operand. For operators that move data by element size.
struct any_type {};

/// Matches every quantized operand. The form looks at the storage types while planning.
struct any_quantized {};

/// Matches every quantized operand, and has the planner present them all as int32 codes less their zero points, and
/// saturate the outputs afterwards: one plain loop then serves every width. For operators that are not hot.
struct centered {};

/// The types of an operator's input 0 and output 0: one of the three above, a `qint` or `quint` of 8 or 16 bits for
/// codes in that storage, or an element type. `float` also serves the other floating-point types, and `std::int64_t`
/// the other plain integers and booleans: the planner converts all such inputs and, where `Out` says so, outputs.
template <class In, class Out = In>
struct signature {
  using input = In;
  using output = Out;
};

template <class Signature>
concept float_form = std::same_as<typename Signature::input, float>;

template <class Signature>
concept integer_form = std::integral<typename Signature::input>;

template <class Signature>
concept quantized_form =
    quantized_type<typename Signature::input> || std::same_as<typename Signature::input, any_quantized> ||
    std::same_as<typename Signature::input, centered>;

/// A Hana list of signatures.
template <class... Signatures>
using forms = boost::hana::tuple<boost::hana::type<Signatures>...>;

template <class Operator>
concept graph_operator = std::default_initializable<Operator> && requires(const Operator op, shape_context& context) {
  { Operator::name } -> std::convertible_to<std::string_view>;
  { Operator::rule } -> std::convertible_to<quantize_rule>;
  typename Operator::signatures;
  op.infer(context);
};

/// A Hana list of operators, which are registered and compiled together.
template <graph_operator... Operators>
using family = boost::hana::tuple<boost::hana::type<Operators>...>;

}  // namespace requant

// ---- requant/simd/arch.hpp ----
// The architectures that a kernel can be instantiated for. This is the only header that includes xsimd.

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>

#include <xsimd/xsimd.hpp>

namespace requant {

/// Plain C++. A kernel's scalar form is the specification of its vector forms.
struct scalar {};

/// An xsimd architecture that the compiler's flags allow.
template <class Arch>
concept vector_architecture = requires { requires Arch::supported(); };

template <class Arch>
concept architecture = std::same_as<Arch, scalar> || vector_architecture<Arch>;

namespace detail::inline REQUANT_TARGET {

template <class T, class Arch>
using batch = xsimd::batch<T, Arch>;

template <isa Name, architecture Arch>
struct named_arch {
  static constexpr isa name = Name;
  using type = Arch;
};

template <class First, class... Rest>
struct arch_list {
  using best = typename First::type;
  static constexpr std::array<isa, 1 + sizeof...(Rest)> names{First::name, Rest::name...};

  template <class Action>
  static constexpr decltype(auto) visit(isa wanted, Action&& action) {
    if constexpr (sizeof...(Rest) > 0) {
      if (wanted != isa::best && wanted != First::name) return arch_list<Rest...>::visit(wanted, action);
    }
    return action(best{});
  }
};

/// What the compiler's flags allow, fastest first. A dot-product extension changes a few primitives and no register, so
/// it takes the place of the set that it extends, under the same tag.
using compiled_archs = arch_list<
#if defined(__AVX512VNNI__) && defined(__AVX512VL__)
    named_arch<isa::avx512_vnni, xsimd::avx2>,
#elif defined(__AVXVNNI__)
    named_arch<isa::avx_vnni, xsimd::avx2>,
#elif defined(__AVX2__)
    named_arch<isa::avx2, xsimd::avx2>,
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
    named_arch<isa::neon_dot, xsimd::neon64>,
#elif defined(__aarch64__)
    named_arch<isa::neon, xsimd::neon64>,
#endif
#if defined(__SSE2__)
    named_arch<isa::sse2, xsimd::sse2>,
#endif
    named_arch<isa::scalar, scalar>>;

/// Calls `action(Arch{})` with the architecture named `wanted`, which is `best` or one of `compiled_isas`.
template <class Action>
constexpr decltype(auto) visit_isa(isa wanted, Action&& action) {
  return compiled_archs::visit(wanted, action);
}

/// The same bits as another element type. xsimd 8 and later versions spell this differently.
template <class To, class From, class Arch>
REQUANT_ALWAYS_INLINE batch<To, Arch> reinterpret(const batch<From, Arch>& lanes) noexcept {
#if defined(__aarch64__)
  return std::bit_cast<batch<To, Arch>>(lanes);  // xsimd 8 would go through a table of 81 functions
#elif XSIMD_VERSION_MAJOR < 10
  return xsimd::bitwise_cast<batch<To, Arch>>(lanes);
#else
  return xsimd::bitwise_cast<To>(lanes);
#endif
}

template <class T, class Arch>
REQUANT_ALWAYS_INLINE T sum_lanes(const batch<T, Arch>& lanes) noexcept {
#if XSIMD_VERSION_MAJOR < 9
  return xsimd::hadd(lanes);
#else
  return xsimd::reduce_add(lanes);
#endif
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

/// The fastest architecture that the compiler's flags allow: the default of every kernel.
using best_arch = detail::compiled_archs::best;

/// The instruction sets compiled in, fastest first. The last is `scalar`.
inline constexpr auto compiled_isas = detail::compiled_archs::names;

}  // namespace REQUANT_TARGET
}  // namespace requant

// ---- requant/simd/resize_lanes.hpp ----
// Between 8- or 16-bit codes and int32 lanes, keeping their order.
//   load_int32(p, Arch{}):  as many codes from p as there are int32 lanes, each widened.
//   narrow<T>(a, b):        the lanes of a, then of b, each saturated to the 16-bit type T.
//   narrow<T>(a, b, c, d):  the same for four batches and an 8-bit type.

#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
using int32_lanes = batch<std::int32_t, Arch>;

template <class T>
concept code_storage = std::integral<T> && sizeof(T) <= 2;

/// Lets a kernel read sums as it reads codes.
template <class Arch>
REQUANT_ALWAYS_INLINE int32_lanes<Arch> load_int32(const std::int32_t* sums, Arch) noexcept {
  return int32_lanes<Arch>::load_unaligned(sums);
}

#if defined(__SSE2__)
template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<xsimd::sse2> load_int32(const T* codes, xsimd::sse2) noexcept {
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
REQUANT_ALWAYS_INLINE batch<T, xsimd::sse2> narrow(int32_lanes<xsimd::sse2> a, int32_lanes<xsimd::sse2> b) noexcept {
  static_assert(sizeof(T) == 2);
  if constexpr (std::is_signed_v<T>) {
    return _mm_packs_epi32(a, b);
  } else {
    // SSE2 packs 32-bit lanes only as signed, so the range moves down by 2^15 and back.
    const auto lowered = [](int32_lanes<xsimd::sse2> lanes) { return (lanes & ~(lanes >> 31)) - 0x8000; };
    return _mm_xor_si128(_mm_packs_epi32(lowered(a), lowered(b)), _mm_set1_epi16(-0x8000));
  }
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, xsimd::sse2> narrow(int32_lanes<xsimd::sse2> a, int32_lanes<xsimd::sse2> b,
                                                   int32_lanes<xsimd::sse2> c, int32_lanes<xsimd::sse2> d) noexcept {
  static_assert(sizeof(T) == 1);
  const __m128i low = _mm_packs_epi32(a, b);
  const __m128i high = _mm_packs_epi32(c, d);
  return std::is_signed_v<T> ? _mm_packs_epi16(low, high) : _mm_packus_epi16(low, high);
}
#endif

#if defined(__AVX2__)
template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<xsimd::avx2> load_int32(const T* codes, xsimd::avx2) noexcept {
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
REQUANT_ALWAYS_INLINE batch<T, xsimd::avx2> narrow(int32_lanes<xsimd::avx2> a, int32_lanes<xsimd::avx2> b) noexcept {
  static_assert(sizeof(T) == 2);
  const __m256i packed = std::is_signed_v<T> ? _mm256_packs_epi32(a, b) : _mm256_packus_epi32(a, b);
  return _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0));
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, xsimd::avx2> narrow(int32_lanes<xsimd::avx2> a, int32_lanes<xsimd::avx2> b,
                                                   int32_lanes<xsimd::avx2> c, int32_lanes<xsimd::avx2> d) noexcept {
  static_assert(sizeof(T) == 1);
  const __m256i low = _mm256_packs_epi32(a, b);
  const __m256i high = _mm256_packs_epi32(c, d);
  const __m256i packed = std::is_signed_v<T> ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
  return _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
#endif

#if defined(__aarch64__)
template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<xsimd::neon64> load_int32(const T* codes, xsimd::neon64) noexcept {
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
REQUANT_ALWAYS_INLINE batch<T, xsimd::neon64> narrow(int32_lanes<xsimd::neon64> a,
                                                     int32_lanes<xsimd::neon64> b) noexcept {
  static_assert(sizeof(T) == 2);
  if constexpr (std::is_signed_v<T>) {
    return vqmovn_high_s32(vqmovn_s32(a), b);
  } else {
    return vqmovun_high_s32(vqmovun_s32(a), b);
  }
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, xsimd::neon64> narrow(int32_lanes<xsimd::neon64> a, int32_lanes<xsimd::neon64> b,
                                                     int32_lanes<xsimd::neon64> c,
                                                     int32_lanes<xsimd::neon64> d) noexcept {
  static_assert(sizeof(T) == 1);
  const int16x8_t low = narrow<std::int16_t>(a, b);
  const int16x8_t high = narrow<std::int16_t>(c, d);
  if constexpr (std::is_signed_v<T>) {
    return vqmovn_high_s16(vqmovn_s16(low), high);
  } else {
    return vqmovun_high_s16(vqmovun_s16(low), high);
  }
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/code_writer.hpp ----
// The last step of every integer kernel: add the zero point, clamp, narrow and store.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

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

inline namespace REQUANT_TARGET {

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
  [[gnu::flatten]] REQUANT_ALWAYS_INLINE std::size_t store_all(T* target, std::size_t count,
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

}  // namespace REQUANT_TARGET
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

// ---- requant/simd/high_product.hpp ----
// multiply_high(a, b): floor(a * b / 2^32) in each int32 lane.

#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

#if defined(__SSE2__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::sse2> multiply_high(batch<std::int32_t, xsimd::sse2> a,
                                                                     batch<std::int32_t, xsimd::sse2> b) noexcept {
  const __m128 even = _mm_castsi128_ps(_mm_mul_epu32(a, b));
  const __m128 odd = _mm_castsi128_ps(_mm_mul_epu32(_mm_srli_epi64(a, 32), _mm_srli_epi64(b, 32)));
  const __m128i gathered = _mm_castps_si128(_mm_shuffle_ps(even, odd, _MM_SHUFFLE(3, 1, 3, 1)));
  const batch<std::int32_t, xsimd::sse2> high = _mm_shuffle_epi32(gathered, _MM_SHUFFLE(3, 1, 2, 0));
  // The multiplication is unsigned: it reads a negative factor as 2^32 more than it is.
  return high - ((a >> 31) & b) - ((b >> 31) & a);
}
#endif

#if defined(__AVX2__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> multiply_high(batch<std::int32_t, xsimd::avx2> a,
                                                                     batch<std::int32_t, xsimd::avx2> b) noexcept {
  constexpr int odd_lanes = _MM_SHUFFLE(3, 3, 1, 1);
  const __m256i even = _mm256_mul_epi32(a, b);
  const __m256i odd = _mm256_mul_epi32(_mm256_shuffle_epi32(a, odd_lanes), _mm256_shuffle_epi32(b, odd_lanes));
  return _mm256_blend_epi32(_mm256_shuffle_epi32(even, odd_lanes), odd, 0b1010'1010);
}
#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::neon64> multiply_high(batch<std::int32_t, xsimd::neon64> a,
                                                                       batch<std::int32_t, xsimd::neon64> b) noexcept {
  // Half of sqdmulh would be as short, but that saturates where both factors are -2^31.
  const int64x2_t low = vmull_s32(vget_low_s32(a), vget_low_s32(b));
  return vuzp2q_s32(vreinterpretq_s32_s64(low), vreinterpretq_s32_s64(vmull_high_s32(a, b)));
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/simd/lane_shift.hpp ----
// shift_right_lanes(a, n): floor(a / 2^n) in each int32 lane, each with its own n in [0, 31].

#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
REQUANT_ALWAYS_INLINE batch<std::int32_t, Arch> shift_right_lanes(batch<std::int32_t, Arch> a,
                                                                  batch<std::int32_t, Arch> counts) noexcept {
  return a >> counts;
}

#if defined(__SSE2__)
/// SSE2 has one count for all lanes, so this shifts four times and keeps a lane of each.
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::sse2> shift_right_lanes(
    batch<std::int32_t, xsimd::sse2> a, batch<std::int32_t, xsimd::sse2> counts) noexcept {
  const __m128i first_two = _mm_unpacklo_epi32(counts, _mm_setzero_si128());
  const __m128i last_two = _mm_unpackhi_epi32(counts, _mm_setzero_si128());
  const __m128i low = _mm_unpacklo_epi64(_mm_sra_epi32(a, first_two), _mm_sra_epi32(a, _mm_srli_si128(first_two, 8)));
  const __m128i high = _mm_unpackhi_epi64(_mm_sra_epi32(a, last_two), _mm_sra_epi32(a, _mm_srli_si128(last_two, 8)));
  return _mm_castps_si128(_mm_shuffle_ps(_mm_castsi128_ps(low), _mm_castsi128_ps(high), _MM_SHUFFLE(3, 0, 3, 0)));
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/simd/round.hpp ----
// round_to_int32(a): the integer nearest to each float lane, ties to even, for |a| < 2^31.

#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

#if defined(__SSE2__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::sse2> round_to_int32(batch<float, xsimd::sse2> a) noexcept {
  return _mm_cvtps_epi32(a);
}
#endif

#if defined(__AVX2__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> round_to_int32(batch<float, xsimd::avx2> a) noexcept {
  return _mm256_cvtps_epi32(a);
}
#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::neon64> round_to_int32(batch<float, xsimd::neon64> a) noexcept {
  return vcvtnq_s32_f32(a);
}
#endif

/// The same for any number but NaN, saturating at +-2^29, which leaves room to add a zero point.
template <class Arch>
REQUANT_ALWAYS_INLINE batch<std::int32_t, Arch> round_saturated(batch<float, Arch> a) noexcept {
  const batch<float, Arch> limit(0x1p29F);
  return round_to_int32(xsimd::min(xsimd::max(a, -limit), limit));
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

/// 8- or 16-bit codes whose type is known at run time.
template <class Byte>
struct basic_code_pointer {
  dtype type;
  Byte* bytes;

  basic_code_pointer operator+(std::size_t count) const noexcept { return {type, bytes + count * size_of(type)}; }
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

/// The zero points of two operands, and the codes of their result.
struct binary_codes {
  std::int32_t a_zero = 0;
  std::int32_t b_zero = 0;
  output_codes y;
};

/// Replaces `a` with results on the output's scale, and may overwrite `b`.
using block_combiner = function_ref<void(std::span<std::int32_t> a, std::span<std::int32_t> b)>;

/// y = encode(combine(a - a_zero, b - b_zero)). The output may be an input of its width.
template <architecture Arch>
void combine_blocks(code_source a, code_source b, const binary_codes& codes, code_target y, std::size_t count,
                    block_combiner combine) noexcept {
  alignas(64) std::array<std::int32_t, block_length> left;
  alignas(64) std::array<std::int32_t, block_length> right;
  for (std::size_t first = 0; first < count; first += block_length) {
    const std::size_t length = std::min(block_length, count - first);
    widen_block<Arch>(a + first, codes.a_zero, {left.data(), length});
    widen_block<Arch>(b + first, codes.b_zero, {right.data(), length});
    combine({left.data(), length}, {right.data(), length});
    encode_block<Arch>({left.data(), length}, codes.y, y + first);
  }
}

}  // namespace REQUANT_TARGET
}  // namespace requant::detail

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
  return {result.mantissa >> std::min(result.shift - 62, 31), 62};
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

/// The codes that a tensor may hold, and the real numbers that they stand for.
struct encoding {
  affine map;
  code_range codes;

  friend constexpr bool operator==(const encoding&, const encoding&) = default;
};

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
  std::optional<multiplier> scale;
};

/// y = rescale(combine(align(a), align(b)), scale). Nothing before the last step leaves 32 bits.
struct sum_recipe {
  alignment a;
  alignment b;
  multiplier scale;
  rounding rounds = rounding::ties_up;

  /// Whether the last step is a plain shift of two 15-bit weighted terms, which one multiply-add of pairs can do.
  bool is_shifted_pair = false;
};

/// 15-bit weights and one rounding. The result is within max(a, b) / (64 y) of a step of the correctly rounded one,
/// where a, b and y are the scales, and exact if they are powers of two.
constexpr sum_recipe shifted_pair_recipe(const encoding& a, const encoding& b, const encoding& y) noexcept {
  const double ratio_a = static_cast<double>(a.map.scale) / y.map.scale;
  const double ratio_b = static_cast<double>(b.map.scale) / y.map.scale;
  const int shift = std::min(multiplier::nearest(std::max(ratio_a, ratio_b), 15).shift, 22);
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

// ---- requant/simd/byte_pairs.hpp ----
// From two batches of bytes to pairs of words, and from one sum a pair back to bytes.
//   pair_bytes(a, b):    four batches that hold every pair (a[i], b[i]) as two int16 lanes, in any fixed order.
//   unpair_bytes(sums):  four batches of int32 lanes in that order, saturated to uint8 and put back in the first one.

#include <array>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

#if defined(__SSE2__)
REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, xsimd::sse2>, 4> pair_bytes(
    batch<std::uint8_t, xsimd::sse2> a, batch<std::uint8_t, xsimd::sse2> b) noexcept {
  const __m128i zero = _mm_setzero_si128();
  const __m128i low = _mm_unpacklo_epi8(a, b);
  const __m128i high = _mm_unpackhi_epi8(a, b);
  return {_mm_unpacklo_epi8(low, zero), _mm_unpackhi_epi8(low, zero), _mm_unpacklo_epi8(high, zero),
          _mm_unpackhi_epi8(high, zero)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::sse2> unpair_bytes(
    const std::array<batch<std::int32_t, xsimd::sse2>, 4>& sums) noexcept {
  return _mm_packus_epi16(_mm_packs_epi32(sums[0], sums[1]), _mm_packs_epi32(sums[2], sums[3]));
}
#endif

#if defined(__AVX2__)
REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, xsimd::avx2>, 4> pair_bytes(
    batch<std::uint8_t, xsimd::avx2> a, batch<std::uint8_t, xsimd::avx2> b) noexcept {
  const __m256i zero = _mm256_setzero_si256();
  const __m256i low = _mm256_unpacklo_epi8(a, b);
  const __m256i high = _mm256_unpackhi_epi8(a, b);
  return {_mm256_unpacklo_epi8(low, zero), _mm256_unpackhi_epi8(low, zero), _mm256_unpacklo_epi8(high, zero),
          _mm256_unpackhi_epi8(high, zero)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::avx2> unpair_bytes(
    const std::array<batch<std::int32_t, xsimd::avx2>, 4>& sums) noexcept {
  return _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]), _mm256_packs_epi32(sums[2], sums[3]));
}
#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, xsimd::neon64>, 4> pair_bytes(
    batch<std::uint8_t, xsimd::neon64> a, batch<std::uint8_t, xsimd::neon64> b) noexcept {
  const uint8x16_t low = vzip1q_u8(a, b);
  const uint8x16_t high = vzip2q_u8(a, b);
  return {vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(low))), vreinterpretq_s16_u16(vmovl_high_u8(low)),
          vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(high))), vreinterpretq_s16_u16(vmovl_high_u8(high))};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::neon64> unpair_bytes(
    const std::array<batch<std::int32_t, xsimd::neon64>, 4>& sums) noexcept {
  return narrow<std::uint8_t>(sums[0], sums[1], sums[2], sums[3]);
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/simd/fused_product.hpp ----
// The dot products that also add: VNNI's and Arm's.
//   add_products(sum, a, b):  sum + the products of the lanes of a and b that share its word, modulo 2^32.

#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

#if defined(__AVXVNNI__) || (defined(__AVX512VNNI__) && defined(__AVX512VL__))
/// Left alone, g++ keeps two copies of each sum of a loop, and spills them.
REQUANT_ALWAYS_INLINE __m256i in_one_register(__m256i sum) noexcept {
  asm("" : "+v"(sum));
  return sum;
}

// One spelling serves both extensions: the compiler's flags choose between the VEX and the EVEX encoding.

REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> add_products(batch<std::int32_t, xsimd::avx2> sum,
                                                                    batch<std::int16_t, xsimd::avx2> a,
                                                                    batch<std::int16_t, xsimd::avx2> b) noexcept {
  return in_one_register(_mm256_dpwssd_epi32(__m256i(sum), __m256i(a), __m256i(b)));
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> add_products(batch<std::int32_t, xsimd::avx2> sum,
                                                                    batch<std::uint8_t, xsimd::avx2> a,
                                                                    batch<std::int8_t, xsimd::avx2> b) noexcept {
  return in_one_register(_mm256_dpbusd_epi32(__m256i(sum), __m256i(a), __m256i(b)));
}
#endif

#if defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::neon64> add_products(batch<std::int32_t, xsimd::neon64> sum,
                                                                      batch<std::int8_t, xsimd::neon64> a,
                                                                      batch<std::int8_t, xsimd::neon64> b) noexcept {
  return vdotq_s32(sum, a, b);
}
#endif

/// A dot product that remembers its operands. `add_in_place` uses those, and the compiler then drops the value.
template <class Left, class Right, class Arch>
struct fusible_product : batch<std::int32_t, Arch> {
  batch<Left, Arch> left;
  batch<Right, Arch> right;
};

template <class Left, class Right, class Arch>
REQUANT_ALWAYS_INLINE void add_in_place(batch<std::int32_t, Arch>& sum,
                                        const fusible_product<Left, Right, Arch>& term) noexcept {
  sum = add_products(sum, term.left, term.right);
}

template <class Left, class Right, class Arch>
REQUANT_ALWAYS_INLINE void add_in_place(batch<std::int32_t, Arch>& first_sum, batch<std::int32_t, Arch>& second_sum,
                                        const fusible_product<Left, Right, Arch>& first_term,
                                        const fusible_product<Left, Right, Arch>& second_term) noexcept {
  add_in_place(first_sum, first_term);
  add_in_place(second_sum, second_term);
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/simd/dot_product.hpp ----
// The multiply-adds of the dense kernels. None mixes the 32-bit words of a batch.
//   dot_pairs(a, b):           a[2i] * b[2i] + a[2i+1] * b[2i+1], from int16 to int32, modulo 2^32.
//   dot_byte_pairs(a, b):      the same from uint8 and int8 to int16, if it fits. See `byte_products`.
//   dot_quads(a, b):           the four `quad_byte` * int8 products of each word, summed to int32.
//   add_in_place(sum, term):   sum += term, for one or two batches.
//
// Kernels pass what `dot_pairs` and `dot_quads` return straight to `add_in_place`. So an architecture whose instruction
// also adds returns a `fusible_product` from those.

#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

/// How an architecture multiplies bytes.
enum class byte_product_kind : std::uint8_t {
  none,         ///< it has neither `dot_quads` nor `dot_byte_pairs`
  int16_pairs,  ///< it has both, but each sum of two neighbouring products must fit int16
  exact_quads,  ///< it has `dot_quads`, for any values
};

template <class Arch>
inline constexpr byte_product_kind byte_products = byte_product_kind::none;

/// With `exact_quads`, how many instructions adding `dot_pairs` to a sum takes for the one that `dot_quads` takes.
template <class Arch>
inline constexpr std::size_t pair_instructions = 1;

/// The bytes that `dot_quads` multiplies by int8: unsigned on x86, and signed on Arm.
#if defined(__aarch64__)
using quad_byte = std::int8_t;
#else
using quad_byte = std::uint8_t;
#endif

template <class T, class Arch>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, Arch>& sum, batch<T, Arch> term) noexcept {
  sum += term;
}

template <class T, class Arch>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, Arch>& first_sum, batch<T, Arch>& second_sum,
                                        batch<T, Arch> first_term, batch<T, Arch> second_term) noexcept {
  first_sum += first_term;
  second_sum += second_term;
}

/// `offset` itself, but hidden from the compiler, which would otherwise add its parts to each of many pointers.
REQUANT_ALWAYS_INLINE std::size_t opaque(std::size_t offset) noexcept {
  asm("" : "+r"(offset));
  return offset;
}

/// Starts loading a cache line. The address need not be valid.
REQUANT_ALWAYS_INLINE void prefetch(std::uintptr_t address) noexcept {
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// Stops the compiler from holding `object` in registers that a loop needs for something else.
template <class T>
REQUANT_ALWAYS_INLINE void keep_in_memory(T& object) noexcept {
  asm("" : "+m"(object));
}

#if defined(__SSE2__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::sse2> dot_pairs(batch<std::int16_t, xsimd::sse2> a,
                                                                 batch<std::int16_t, xsimd::sse2> b) noexcept {
  return _mm_madd_epi16(a, b);
}
#endif

#if defined(__AVXVNNI__) || (defined(__AVX512VNNI__) && defined(__AVX512VL__))
template <>
inline constexpr byte_product_kind byte_products<xsimd::avx2> = byte_product_kind::exact_quads;

REQUANT_ALWAYS_INLINE auto dot_pairs(batch<std::int16_t, xsimd::avx2> a, batch<std::int16_t, xsimd::avx2> b) noexcept {
  return fusible_product<std::int16_t, std::int16_t, xsimd::avx2>{_mm256_madd_epi16(a, b), a, b};
}

REQUANT_ALWAYS_INLINE auto dot_quads(batch<quad_byte, xsimd::avx2> a, batch<std::int8_t, xsimd::avx2> b) noexcept {
  return fusible_product<quad_byte, std::int8_t, xsimd::avx2>{add_products(0, a, b), a, b};
}
#elif defined(__AVX2__)
template <>
inline constexpr byte_product_kind byte_products<xsimd::avx2> = byte_product_kind::int16_pairs;

REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> dot_pairs(batch<std::int16_t, xsimd::avx2> a,
                                                                 batch<std::int16_t, xsimd::avx2> b) noexcept {
  return _mm256_madd_epi16(a, b);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::avx2> dot_byte_pairs(batch<std::uint8_t, xsimd::avx2> a,
                                                                      batch<std::int8_t, xsimd::avx2> b) noexcept {
  return _mm256_maddubs_epi16(a, b);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> dot_quads(batch<std::uint8_t, xsimd::avx2> a,
                                                                 batch<std::int8_t, xsimd::avx2> b) noexcept {
  return dot_pairs(dot_byte_pairs(a, b), batch<std::int16_t, xsimd::avx2>(1));
}

/// Assembly holds g++ to the order "multiply, multiply, add, add" and to one register for each sum. Left alone, it
/// spills a tile's sums and loses 40 % of its speed.
template <class T>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, xsimd::avx2>& first_sum, batch<T, xsimd::avx2>& second_sum,
                                        batch<T, xsimd::avx2> first_term, batch<T, xsimd::avx2> second_term) noexcept {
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
#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::neon64> dot_pairs(batch<std::int16_t, xsimd::neon64> a,
                                                                   batch<std::int16_t, xsimd::neon64> b) noexcept {
  return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}
#endif

#if defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
template <>
inline constexpr byte_product_kind byte_products<xsimd::neon64> = byte_product_kind::exact_quads;

template <>
inline constexpr std::size_t pair_instructions<xsimd::neon64> = 4;

REQUANT_ALWAYS_INLINE auto dot_quads(batch<quad_byte, xsimd::neon64> a, batch<std::int8_t, xsimd::neon64> b) noexcept {
  return fusible_product<quad_byte, std::int8_t, xsimd::neon64>{add_products(0, a, b), a, b};
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET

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
namespace detail {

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

/// All that the kernel needs, derived once.
struct sum_parameters {
  sum_recipe recipe;
  std::optional<float_sum_recipe> in_float;
  binary_codes codes;
  combination operation = combination::sum;

  static constexpr sum_parameters of(combination operation, arithmetic_kind kind, const encoding& a, const encoding& b,
                                     const encoding& y) noexcept {
    if (kind == arithmetic_kind::onnx && operation == combination::sum && std::max(reach_of(a), reach_of(b)) < 256) {
      return {.in_float = float_sum_recipe::of(a.map, b.map, y.map), .codes = {0, 0, {0, y.codes}}};
    }
    return {.recipe = sum_recipe_of(operation, kind, a, b, y),
            .codes = {a.map.zero_point, b.map.zero_point, {y.map.zero_point, y.codes}},
            .operation = operation};
  }
};

inline namespace REQUANT_TARGET {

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
  const auto sum = [&](batch<std::int16_t, Arch> pairs) { return (dot_pairs(pairs, weights) + bias) >> shift; };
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

template <architecture Arch>
void align_block(std::span<std::int32_t> values, const alignment& operand, rounding mode) noexcept {
  if (const std::int32_t weight = operand.weight; weight != 1) {
    for (std::int32_t& value : values) {
      value *= weight;
    }
  }
  if (operand.scale) rescale_block<Arch>(values, *operand.scale, mode);
}

/// a = operation(a, b)
inline void combine_aligned(combination operation, std::span<std::int32_t> a, std::span<std::int32_t> b) noexcept {
  const auto apply = [&](auto function) { std::transform(a.begin(), a.end(), b.begin(), a.begin(), function); };
  switch (operation) {
    case combination::sum: return apply(std::plus{});
    case combination::difference: return apply(std::minus{});
    case combination::maximum: return apply([](std::int32_t p, std::int32_t q) { return std::max(p, q); });
    case combination::minimum: return apply([](std::int32_t p, std::int32_t q) { return std::min(p, q); });
  }
}

template <architecture Arch>
void add_codes(code_source a, code_source b, const sum_parameters& parameters, code_target y,
               std::size_t count) noexcept {
  const sum_recipe& recipe = parameters.recipe;
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch>) {
    const bool has_one_type = a.type == y.type && b.type == y.type && size_of(y.type) == 1;
    if (recipe.is_shifted_pair && has_one_type && parameters.operation <= combination::difference) {
      done = y.type == dtype::int8
                 ? add_shifted_pairs<std::int8_t, Arch>(a.bytes, b.bytes, parameters, y.bytes, count)
                 : add_shifted_pairs<std::uint8_t, Arch>(a.bytes, b.bytes, parameters, y.bytes, count);
    }
  }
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

}  // namespace REQUANT_TARGET
}  // namespace detail

/// The integers that add tensors of two encodings into a third. A narrower `y.codes` makes a fused ReLU.
struct addition {
  constexpr addition(const encoding& a, const encoding& b, const encoding& y,
                     arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : parameters(detail::sum_parameters::of(detail::combination::sum, kind, a, b, y)) {}

  detail::sum_parameters parameters;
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
  window_axis depth;
  window_axis height;
  window_axis width;

  constexpr std::size_t taps() const noexcept { return depth.kernel * height.kernel * width.kernel; }
  constexpr std::size_t input_pixels() const noexcept { return depth.input * height.input * width.input; }
  constexpr std::size_t output_pixels() const noexcept { return depth.output * height.output * width.output; }

  friend constexpr bool operator==(const window&, const window&) = default;
};

/// x[batch, input pixels, input_channels] * w[output_channels, taps, input_channels / groups]
///   -> y[batch, output pixels, output_channels]
struct convolution_shape {
  std::size_t batch = 1;
  window space;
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

// ---- requant/kernels/dense/layer.hpp ----
// What the dense kernels are told about a convolution, what they learn from its weights, and what they hand back.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::inline REQUANT_TARGET::dense {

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

/// The weights of one output channel, less their zero point.
class channel_weights {
 public:
  constexpr channel_weights(integer_view codes, std::size_t first, std::int32_t zero_point) noexcept
      : codes_(codes), first_(first), zero_point_(zero_point) {}

  REQUANT_ALWAYS_INLINE std::int32_t operator[](std::size_t term) const noexcept {
    return static_cast<std::int32_t>(codes_[first_ + term]) - zero_point_;
  }

 private:
  integer_view codes_;
  std::size_t first_;
  std::int32_t zero_point_;
};

/// sum[pixel][channel] = bias[channel] + the sum over its terms of (x - zero point) * (w - zero point).
/// The output is not empty.
struct layer {
  convolution_shape shape;
  input_format input;
  integer_view weights;                              ///< [output channels, terms], of at most 19 bits
  std::span<const std::int32_t> weight_zero_points;  ///< none, or one for each output channel
  integer_view bias;
  std::size_t threads = 1;  ///< how many will share the tasks; it changes no result

  channel_weights weights_of(std::size_t channel) const noexcept {
    return {weights, channel * shape.terms(), weight_zero_points.empty() ? 0 : weight_zero_points[channel]};
  }

  /// What a channel's sum starts from in a kernel that multiplies x - origin, and not x - zero point.
  std::int64_t initial_sum(std::size_t channel, std::int64_t origin) const noexcept {
    std::int64_t total = 0;
    const channel_weights row = weights_of(channel);
    for (std::size_t term = 0, terms = origin == input.zero_point ? 0 : shape.terms(); term < terms; ++term) {
      total += row[term];
    }
    return bias[channel] + (origin - input.zero_point) * total;
  }
};

/// The worst that any input can do with a layer's weights. Kernels are chosen by these, so none can overflow.
struct layer_bounds {
  code_range weights;
  std::int64_t products = 0;  ///< the largest magnitude of a sum without its bias
  std::int64_t sums = 0;      ///< and with it

  static layer_bounds of(const layer& source) noexcept {
    const code_range x = source.input.relative_to(source.input.zero_point);
    const std::size_t terms = source.shape.terms();
    layer_bounds bounds;
    for (std::size_t channel = 0; channel < source.shape.output_channels; ++channel) {
      const channel_weights row = source.weights_of(channel);
      std::int64_t positive = 0;
      std::int64_t negative = 0;
      for (std::size_t term = 0; term < terms; ++term) {
        const std::int64_t weight = row[term];
        positive += std::max<std::int64_t>(weight, 0);
        negative += std::min<std::int64_t>(weight, 0);
        bounds.weights = {std::min(bounds.weights.min, weight), std::max(bounds.weights.max, weight)};
      }
      const code_range reach{positive * x.min + negative * x.max, positive * x.max + negative * x.min};
      const std::int64_t bias = source.bias[channel];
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
  const void* sums = nullptr;  ///< int32, or int64 if the layer's bounds say so
  std::size_t stride = 0;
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

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/memory_layout.hpp ----
// Carves arrays out of memory that the caller owns.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::inline REQUANT_TARGET::dense {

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
/// batches.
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

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/simd/words.hpp ----
// Loads that arrange 8- and 16-bit operands into the 32-bit words that `dot_product.hpp` multiplies.
//   load_bytes<T, Arch>(p):          a batch from any address.
//   broadcast_word<T, Arch>(p):      the four bytes at p, in every word.
//   load_int16(p, Arch{}):           as many 8-bit codes from p as there are int16 lanes, each widened.
//   load_interleaved(p, q, Arch{}):  the int16 lanes p[0], q[0], p[1], q[1] and so on, from uint8 codes.
//   load_columns(row, Arch{}):       four batches; word i of batch j is word j of the 16 bytes at row(i).

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace requant::detail::inline REQUANT_TARGET {

template <class T, class Arch>
REQUANT_ALWAYS_INLINE batch<T, Arch> load_bytes(const std::byte* source) noexcept {
  return batch<T, Arch>::load_unaligned(reinterpret_cast<const T*>(source));
}

template <class T, class Arch>
REQUANT_ALWAYS_INLINE batch<T, Arch> broadcast_word(const std::byte* source) noexcept {
  std::int32_t word = 0;
  std::memcpy(&word, source, sizeof(word));
  return reinterpret<T>(batch<std::int32_t, Arch>(word));
}

template <class Arch>
REQUANT_ALWAYS_INLINE void store_halves(batch<std::uint8_t, Arch> bytes, std::uint8_t* first,
                                        std::uint8_t* second) noexcept {
  std::array<std::uint8_t, sizeof(bytes)> buffer;
  bytes.store_unaligned(buffer.data());
  std::memcpy(first, buffer.data(), buffer.size() / 2);
  std::memcpy(second, buffer.data() + buffer.size() / 2, buffer.size() / 2);
}

/// Stores four batches `stride` apart, which completes a transposition by `load_columns`.
template <class Arch>
REQUANT_ALWAYS_INLINE void store_rows(const std::array<batch<std::int32_t, Arch>, 4>& rows, std::int32_t* target,
                                      std::size_t stride) noexcept {
  rows[0].store_unaligned(target);
  rows[1].store_unaligned(target + stride);
  rows[2].store_unaligned(target + 2 * stride);
  rows[3].store_unaligned(target + 3 * stride);
}

#if defined(__SSE2__)
template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::sse2> load_int16(const T* codes, xsimd::sse2) noexcept {
  const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(codes));
  if constexpr (std::is_signed_v<T>) return _mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
  return _mm_unpacklo_epi8(bytes, _mm_setzero_si128());
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::sse2> load_interleaved(const std::uint8_t* even,
                                                                        const std::uint8_t* odd, xsimd::sse2) noexcept {
  return _mm_unpacklo_epi8(_mm_unpacklo_epi8(_mm_loadu_si32(even), _mm_loadu_si32(odd)), _mm_setzero_si128());
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, xsimd::sse2>, 4> load_columns(const Row& row,
                                                                                   xsimd::sse2) noexcept {
  const auto load = [&](std::size_t i) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(row(i))); };
  const __m128i low01 = _mm_unpacklo_epi32(load(0), load(1));
  const __m128i low23 = _mm_unpacklo_epi32(load(2), load(3));
  const __m128i high01 = _mm_unpackhi_epi32(load(0), load(1));
  const __m128i high23 = _mm_unpackhi_epi32(load(2), load(3));
  return {_mm_unpacklo_epi64(low01, low23), _mm_unpackhi_epi64(low01, low23), _mm_unpacklo_epi64(high01, high23),
          _mm_unpackhi_epi64(high01, high23)};
}
#endif

#if defined(__AVX2__)
template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::avx2> load_int16(const T* codes, xsimd::avx2) noexcept {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(codes));
  return std::is_signed_v<T> ? _mm256_cvtepi8_epi16(bytes) : _mm256_cvtepu8_epi16(bytes);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::avx2> load_interleaved(const std::uint8_t* even,
                                                                        const std::uint8_t* odd, xsimd::avx2) noexcept {
  // Each half of the register gets eight bytes of both, and picks its four of each.
  const __m256i both = _mm256_blend_epi32(_mm256_broadcastq_epi64(_mm_loadu_si64(even)),
                                          _mm256_broadcastq_epi64(_mm_loadu_si64(odd)), 0b1100'1100);
  constexpr char zero = -1;
  return _mm256_shuffle_epi8(
      both, _mm256_setr_epi8(0, zero, 8, zero, 1, zero, 9, zero, 2, zero, 10, zero, 3, zero, 11, zero,  //
                             4, zero, 12, zero, 5, zero, 13, zero, 6, zero, 14, zero, 7, zero, 15, zero));
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, xsimd::avx2>, 4> load_columns(const Row& row,
                                                                                   xsimd::avx2) noexcept {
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
#endif

#if defined(__aarch64__)
template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::neon64> load_int16(const T* codes, xsimd::neon64) noexcept {
  const uint8x8_t bytes = vld1_u8(reinterpret_cast<const std::uint8_t*>(codes));
  return std::is_signed_v<T> ? vmovl_s8(vreinterpret_s8_u8(bytes)) : vreinterpretq_s16_u16(vmovl_u8(bytes));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::neon64> load_interleaved(const std::uint8_t* even,
                                                                          const std::uint8_t* odd,
                                                                          xsimd::neon64) noexcept {
  const auto load_four = [](const std::uint8_t* codes) {
    return vget_low_u8(broadcast_word<std::uint8_t, xsimd::neon64>(reinterpret_cast<const std::byte*>(codes)));
  };
  return vreinterpretq_s16_u16(vmovl_u8(vzip1_u8(load_four(even), load_four(odd))));
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, xsimd::neon64>, 4> load_columns(const Row& row,
                                                                                     xsimd::neon64) noexcept {
  const auto load = [&](std::size_t i) {
    return vreinterpretq_s32_u8(vld1q_u8(reinterpret_cast<const std::uint8_t*>(row(i))));
  };
  const int32x4x2_t even_rows = vzipq_s32(load(0), load(2));
  const int32x4x2_t odd_rows = vzipq_s32(load(1), load(3));
  const int32x4x2_t low = vzipq_s32(even_rows.val[0], odd_rows.val[0]);
  const int32x4x2_t high = vzipq_s32(even_rows.val[1], odd_rows.val[1]);
  return {low.val[0], low.val[1], high.val[0], high.val[1]};
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/dense/tile_product.hpp ----
// The inner loop of every vector kernel: a tile of sums in registers, six rows by two batches.

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace requant::detail::inline REQUANT_TARGET::dense {

inline constexpr std::size_t tile_rows = 6;
inline constexpr std::size_t word_bytes = 4;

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
  std::span<const std::uint32_t> rows;
  std::span<const std::uint32_t> steps;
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

using tile_function = void (*)(const tile_job&) noexcept;

// A form says what the words hold: how to load a batch of each operand, and how to multiply them.

/// Pairs of int16 on the left; on the right, pairs of int16 or of int8 that are widened as they are loaded.
template <class Right, class Arch>
struct int16_pairs {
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

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept { return dot_pairs(left, right); }
};

/// The same for weights that come from main memory. Prefetching costs a twentieth where they do not.
template <class Arch>
struct streamed_pairs : int16_pairs<std::int16_t, Arch> {
  static constexpr bool prefetches = true;
};

/// The same with a left word for each column, as a depthwise convolution has.
template <class Arch>
struct columnwise_pairs : int16_pairs<std::int16_t, Arch> {
  static constexpr std::size_t left_batch_bytes = word_bytes * lanes<Arch>;

  REQUANT_ALWAYS_INLINE static auto left(const std::byte* words, std::size_t index) noexcept {
    return load_bytes<std::int16_t, Arch>(words + index * left_batch_bytes);
  }
};

/// Quads of bytes: `quad_byte` activations on one side, and int8 weights on the other.
template <class Left, class Right, class Arch>
struct byte_quads {
  static constexpr bool moves_left = false;
  static constexpr bool prefetches = true;
  static constexpr std::size_t run_length = 1;
  static constexpr std::size_t left_batch_bytes = 0;
  static constexpr std::size_t right_batch_bytes = word_bytes * lanes<Arch>;

  REQUANT_ALWAYS_INLINE static auto left(const std::byte* word, std::size_t) noexcept {
    return broadcast_word<Left, Arch>(word);
  }

  REQUANT_ALWAYS_INLINE static auto right(const std::byte* words) noexcept { return load_bytes<Right, Arch>(words); }

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept {
    if constexpr (std::is_signed_v<Left>) {
      return dot_quads(right, left);
    } else {
      return dot_quads(left, right);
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
      return dot_byte_pairs(right, left);
    } else {
      return dot_byte_pairs(left, right);
    }
  }
};

/// Asks for memory a little at each step, so that a layer's weights arrive while earlier ones are multiplied.
struct prefetcher {
  std::uintptr_t address;  ///< may run past any array
  std::size_t pace;

  REQUANT_ALWAYS_INLINE void advance() noexcept {
    prefetch(address);
    address += pace;
  }
};

/// Where a tile's columns are, in each array of a job.
struct tile_columns {
  std::size_t left_offset;
  const std::byte* right;
  const std::int32_t* initial;
  std::int32_t* sums;
};

/// `Rows` by `Width` batches of one panel. It has plain arrays, unrolled loops and no lambdas, since that is what g++
/// keeps in registers.
template <class Form, std::size_t Rows, std::size_t Width, class Arch>
class tile {
 public:
  using row_pointers = const std::byte* const (&)[Rows];

  REQUANT_ALWAYS_INLINE static void multiply(const tile_job& job, row_pointers left, tile_columns at,
                                             prefetcher& ahead) noexcept {
    const auto first = load_int32(at.initial, Arch{});
    const auto second = load_int32(at.initial + last * lanes<Arch>, Arch{});
    int32_lanes<Arch> sums[Rows][Width];
#pragma GCC unroll 6
    for (std::size_t r = 0; r < Rows; ++r) {
      sums[r][0] = first;
      sums[r][last] = second;
    }

    const std::uint32_t* step = job.steps.data();
    const std::uint32_t* end = step + job.steps.size();
    if constexpr (Form::run_length == 1) {
      add_steps(sums, left, step, end, at, ahead);
    } else if constexpr (Form::run_length == 2) {
      add_double_steps(sums, left, step, end, at, ahead);
    } else {
      for (; step != end; step += job.run_length) {
        add_run(sums, left, step, step + job.run_length, at, ahead);
      }
    }

    const std::size_t stride = job.stride;
#pragma GCC unroll 6
    for (std::size_t r = 0; r < Rows; ++r, at.sums += stride) {
      sums[r][0].store_unaligned(at.sums);
      if constexpr (Width == 2) sums[r][1].store_unaligned(at.sums + lanes<Arch>);
    }
  }

 private:
  using int16_lanes = batch<std::int16_t, Arch>;

  static constexpr std::size_t last = Width - 1;
  static constexpr std::size_t step_bytes = 2 * Form::right_batch_bytes;

  // Each of these does at least one step, and moves `at.right` past those that it does.

  template <class Sum>
  REQUANT_ALWAYS_INLINE static void add_steps(Sum (&sums)[Rows][Width], row_pointers left, const std::uint32_t* step,
                                              const std::uint32_t* end, tile_columns& at, prefetcher& ahead) noexcept {
    do {
      const std::size_t offset = Form::moves_left ? opaque(at.left_offset + *step) : *step;
      const auto first = Form::right(at.right);
      const auto second = Form::right(at.right + last * Form::right_batch_bytes);
      at.right += step_bytes;
      if constexpr (Form::prefetches && Form::run_length == 1) ahead.advance();
#pragma GCC unroll 6
      for (std::size_t r = 0; r < Rows; ++r) {
        const std::byte* word = left[r] + offset;
        if constexpr (Width == 2) {
          add_in_place(sums[r][0], sums[r][1], Form::product(Form::left(word, 0), first),
                       Form::product(Form::left(word, 1), second));
        } else {
          add_in_place(sums[r][0], Form::product(Form::left(word, 0), first));
        }
      }
    } while (++step != end);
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
#pragma GCC unroll 6
      for (std::size_t r = 0; r < Rows; ++r) {
        const auto early = Form::left(left[r] + offsets[0], 0);
        const auto late = Form::left(left[r] + offsets[1], 0);
        const int16_lanes first = Form::product(early, right[0][0]) + Form::product(late, right[1][0]);
        if constexpr (Width == 2) {
          const int16_lanes second = Form::product(early, right[0][1]) + Form::product(late, right[1][1]);
          add_in_place(sums[r][0], sums[r][1], dot_pairs(first, ones), dot_pairs(second, ones));
        } else {
          add_in_place(sums[r][0], dot_pairs(first, ones));
        }
      }
    } while ((step += 2) != end);
  }

  /// One longer run. The registers hold its int16 sums, so the int32 sums live in memory.
  REQUANT_ALWAYS_INLINE static void add_run(int32_lanes<Arch> (&sums)[Rows][Width], row_pointers left,
                                            const std::uint32_t* step, const std::uint32_t* end, tile_columns& at,
                                            prefetcher& ahead) noexcept {
    const auto first = Form::right(at.right);
    const auto second = Form::right(at.right + last * Form::right_batch_bytes);
    at.right += step_bytes;
    ahead.advance();
    int16_lanes run[Rows][Width];
#pragma GCC unroll 6
    for (std::size_t r = 0; r < Rows; ++r) {
      const auto word = Form::left(left[r] + *step, 0);
      run[r][0] = Form::product(word, first);
      run[r][last] = Form::product(word, second);
    }
    add_steps(run, left, step + 1, end, at, ahead);

    const int16_lanes ones(1);
#pragma GCC unroll 6
    for (std::size_t r = 0; r < Rows; ++r) {
      sums[r][0] += dot_pairs(run[r][0], ones);
      if constexpr (Width == 2) sums[r][1] += dot_pairs(run[r][1], ones);
    }
    keep_in_memory(sums);
  }
};

/// Every column, for `Rows` rows at a time while there are that many. Returns the first row that is left.
template <class Form, std::size_t Rows, class Arch>
[[gnu::noinline, gnu::flatten]] std::size_t multiply_rows(const tile_job& job, std::size_t row) noexcept {
  constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::int32_t zeros[width]{};
  const std::size_t panels = job.columns / width;
  const std::size_t ragged_batches = ceil_div(job.columns % width, lanes<Arch>);
  const std::int32_t* initial = job.initial ? job.initial : zeros;
  const std::size_t initial_step = job.initial ? width : 0;
  const auto upcoming = reinterpret_cast<std::uintptr_t>(job.upcoming ? job.upcoming : job.right);
  prefetcher ahead{upcoming, 0};
  if (Form::prefetches && job.upcoming) {
    ahead.pace = ceil_div(Rows * job.upcoming_row_bytes * job.run_length, job.steps.size() * (panels + ragged_batches));
  }

  for (; row + Rows <= job.rows.size(); row += Rows) {
    const std::byte* left[Rows];
#pragma GCC unroll 6
    for (std::size_t r = 0; r < Rows; ++r) {
      left[r] = job.left + job.rows[row + r];
    }
    ahead.address = upcoming + row * job.upcoming_row_bytes;
    tile_columns at{0, job.right, initial, job.sums + row * job.stride};
    for (std::size_t half = ragged_batches; half-- > 0;) {
      tile<Form, Rows, 1, Arch>::multiply(
          job, left,
          {panels * job.left_panel_bytes + half * Form::left_batch_bytes,
           at.right + panels * job.right_panel_bytes + half * Form::right_batch_bytes,
           initial + panels * initial_step + half * lanes<Arch>, at.sums + panels * width + half * lanes<Arch>},
          ahead);
    }
    for (const std::int32_t* end = at.sums + panels * width; at.sums != end; at.sums += width) {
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
  if (rows >= tile_rows) row = multiply_rows<Form, tile_rows, Arch>(job, row);
  if (rows - row >= 4) row = multiply_rows<Form, 4, Arch>(job, row);
  if (rows - row >= 2) row = multiply_rows<Form, 2, Arch>(job, row);
  if (rows > row) multiply_rows<Form, 1, Arch>(job, row);
}

/// The tile loop for bytes whose products may be summed in int16 for `run_length` steps.
template <class Left, class Right, class Arch>
constexpr tile_function byte_tiles(std::size_t run_length) noexcept {
  if constexpr (byte_products<Arch> == byte_product_kind::int16_pairs) {
    if (run_length == 2) return &multiply_tiles<byte_runs<Left, Right, 2, Arch>, Arch>;
    if (run_length > 2) return &multiply_tiles<byte_runs<Left, Right, 0, Arch>, Arch>;
  }
  return &multiply_tiles<byte_quads<Left, Right, Arch>, Arch>;
}

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/sliding.hpp ----
// A faster loop for the usual depthwise window, three taps across: weights stay in registers, and each input is loaded
// once.

#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET::dense {

/// One batch of channels of a job whose steps are `Slots` rows of three neighbouring pixels.
template <std::size_t Slots, class Arch>
class sliding_window {
 public:
  REQUANT_ALWAYS_INLINE sliding_window(const tile_job& job, std::size_t column) noexcept
      : input_(job.left + job.steps[0] + column * word_bytes),
        lower_slot_(job.steps[3 * (Slots - 1)] - static_cast<std::ptrdiff_t>(job.steps[0])),
        pixel_bytes_(job.steps[1] - job.steps[0]) {
    constexpr std::size_t width = panel_columns<Arch>;
    const std::byte* weights = job.right + column / width * job.right_panel_bytes + column % width * word_bytes;
#pragma GCC unroll 6
    for (std::size_t step = 0; step < 3 * Slots; ++step) {
      weights_[step] = load_bytes<std::int16_t, Arch>(weights + step * width * word_bytes);
    }
  }

  REQUANT_ALWAYS_INLINE void load_next_pixel() noexcept {
    upper_ = load_bytes<std::int16_t, Arch>(input_);
    lower_ = load_bytes<std::int16_t, Arch>(input_ + lower_slot_);
    input_ += pixel_bytes_;
  }

  /// What the loaded pixel adds to the output whose tap `Tap` it is.
  template <std::size_t Tap>
  REQUANT_ALWAYS_INLINE int32_lanes<Arch> add_to(int32_lanes<Arch> sum) const noexcept {
    add_in_place(sum, dot_pairs(upper_, weights_[Tap]));
    if constexpr (Slots == 2) add_in_place(sum, dot_pairs(lower_, weights_[3 + Tap]));
    return sum;
  }

 private:
  const std::byte* input_;
  std::ptrdiff_t lower_slot_;
  std::size_t pixel_bytes_;
  batch<std::int16_t, Arch> weights_[3 * Slots];
  batch<std::int16_t, Arch> upper_;
  batch<std::int16_t, Arch> lower_;
};

/// Does what `multiply_tiles<columnwise_pairs>` does, for rows that are `Stride` pixels apart.
template <std::size_t Slots, std::size_t Stride, class Arch>
[[gnu::flatten]] void slide(const tile_job& given) noexcept {
  const tile_job job = given;
  const auto slide_batch = [&](std::size_t column) {
    sliding_window<Slots, Arch> window(job, column);
    const auto initial = load_int32(job.initial + column, Arch{});
    window.load_next_pixel();
    auto current = window.template add_to<0>(initial);
    auto next = initial;
    if constexpr (Stride == 1) {
      window.load_next_pixel();
      current = window.template add_to<1>(current);
      next = window.template add_to<0>(initial);
    }
    std::int32_t* target = job.sums + column;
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

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/staging.hpp ----
// Brings activations of any storage into the form that a tile loop multiplies: x - origin, as bytes or int16.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace requant::detail::inline REQUANT_TARGET::dense {

/// Calls `whole(i)` for batches of `Size` that cover [0, count), the last overlapping the one before it; or, if there
/// is too little for one batch, `single(i)` for each element.
template <std::size_t Size>
REQUANT_ALWAYS_INLINE void cover(std::size_t count, const auto& whole, const auto& single) noexcept {
  if (count < Size) {
    for (std::size_t i = 0; i < count; ++i) {
      single(i);
    }
    return;
  }
#pragma GCC unroll 2
  for (std::size_t i = 0, end = count - Size; i < end; i += Size) {
    whole(i);
  }
  whole(count - Size);
}

template <vector_architecture Arch>
class stager {
 public:
  static constexpr stager to_int16(const input_format& input) noexcept { return {input, input.int16_origin(), 2}; }

  /// The input must have 8-bit storage. Its lowest code becomes the lowest `quad_byte`.
  static constexpr stager to_bytes(const input_format& input) noexcept {
    return {input, static_cast<std::int32_t>(input.codes.min) - std::numeric_limits<quad_byte>::min(), 1};
  }

  constexpr std::int32_t origin() const noexcept { return origin_; }
  constexpr std::size_t source_bytes() const noexcept { return input_.element_bytes(); }
  constexpr std::size_t staged_bytes() const noexcept { return staged_bytes_; }
  constexpr bool changes_nothing() const noexcept { return origin_ == 0 && source_bytes() == staged_bytes_; }
  constexpr bool pads_with_zero() const noexcept { return origin_ == input_.zero_point; }

  void convert(const std::byte* source, std::byte* target, std::size_t count) const noexcept {
    if (staged_bytes_ == 1) return convert_as<std::uint8_t, std::uint8_t>(source, target, count);
    if (input_.type == dtype::uint8) return convert_as<std::uint8_t, std::int16_t>(source, target, count);
    if (input_.type == dtype::int8) return convert_as<std::int8_t, std::int16_t>(source, target, count);
    convert_as<std::int16_t, std::int16_t>(source, target, count);
  }

  /// Writes what the zero point becomes, and may go on for most of a batch more.
  void pad(std::byte* target, std::size_t count) const noexcept {
    using words = batch<std::uint32_t, Arch>;
    const auto value = static_cast<std::uint32_t>(input_.zero_point - origin_);
    const words padding(staged_bytes_ == 1 ? (value & 0xFFU) * 0x01010101U : (value & 0xFFFFU) * 0x00010001U);
    for (std::size_t done = 0; done < count * staged_bytes_; done += sizeof(words)) {
      padding.store_unaligned(reinterpret_cast<std::uint32_t*>(target + done));
    }
  }

  /// Makes each word of `target` from an element of `first` and one of `second`, as int16.
  void interleave(const std::byte* first, const std::byte* second, std::byte* target,
                  std::size_t count) const noexcept {
    if (input_.type == dtype::uint8) return interleave_as<std::uint8_t>(first, second, target, count);
    if (input_.type == dtype::int8) return interleave_as<std::int8_t>(first, second, target, count);
    interleave_as<std::uint16_t>(first, second, target, count);
  }

 private:
  constexpr stager(const input_format& input, std::int32_t origin, std::size_t staged_bytes) noexcept
      : input_(input), origin_(origin), staged_bytes_(staged_bytes) {}

  // The differences fit `To`, so between types of one size they can be taken modulo its range, whatever the signs.
  template <class From, class To>
  [[gnu::flatten]] void convert_as(const std::byte* source, std::byte* target, std::size_t count) const noexcept {
    const auto* from = reinterpret_cast<const From*>(source);
    auto* to = reinterpret_cast<To*>(target);
    const auto origin = static_cast<To>(origin_);
    const auto whole = [=](std::size_t i) {
      if constexpr (sizeof(From) == sizeof(To)) {
        (batch<To, Arch>::load_unaligned(from + i) - origin).store_unaligned(to + i);
      } else {
        (load_int16(from + i, Arch{}) - origin).store_unaligned(to + i);
      }
    };
    cover<batch<To, Arch>::size>(count, whole, [=](std::size_t i) { to[i] = static_cast<To>(from[i] - origin); });
  }

  template <class From>
  [[gnu::flatten]] void interleave_as(const std::byte* first, const std::byte* second, std::byte* target,
                                      std::size_t count) const noexcept {
    const auto* low = reinterpret_cast<const From*>(first);
    const auto* high = reinterpret_cast<const From*>(second);
    auto* to = reinterpret_cast<std::int16_t*>(target);
    const auto origin = static_cast<std::int16_t>(origin_);
    const auto whole = [=](std::size_t i) {
      if constexpr (std::is_same_v<From, std::uint8_t>) {
        (load_interleaved(low + i, high + i, Arch{}) - origin).store_unaligned(to + 2 * i);
      } else {
        const auto words = (load_int32(low + i, Arch{}) & int32_lanes<Arch>(0xFFFF)) | load_int32(high + i, Arch{})
                                                                                           << 16;
        (reinterpret<std::int16_t>(words) - origin).store_unaligned(to + 2 * i);
      }
    };
    cover<int32_lanes<Arch>::size>(count, whole, [=](std::size_t i) {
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
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/wide_sums.hpp ----
// Sums of up to 48 bits from a tile loop that has only 32.

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET::dense {

/// The tile loop runs for as many steps as int32 is sure to hold, and its sums are then added to int64 ones. If that
/// would be only a few, or if the weights are not int16, they are cut into two planes, w = low + 256 * high, which are
/// multiplied in turn.
class wide_summation {
 public:
  /// For int32 sums, which need none of this.
  constexpr wide_summation() = default;

  constexpr wide_summation(code_range inputs, code_range weights) noexcept {
    constexpr std::size_t fewest_useful_steps = 16;
    steps_ = safe_steps(magnitude(inputs), magnitude(weights));
    if (steps_ < fewest_useful_steps || weights.min < INT16_MIN || weights.max > INT16_MAX) {
      planes_ = 2;
      steps_ = safe_steps(magnitude(inputs), std::max<std::int64_t>(255, magnitude(weights) / 256 + 1));
    }
  }

  /// What a layer needs if its inputs are multiplied as int16.
  static constexpr wide_summation of(const input_format& input, const layer_bounds& bounds) noexcept {
    if (!bounds.needs_int64() && bounds.weights_fit(qint<16>::codes)) return {};
    return {input.relative_to(input.int16_origin()), bounds.weights};
  }

  constexpr bool is_needed() const noexcept { return steps_ > 0; }
  constexpr std::size_t planes() const noexcept { return planes_; }

  /// The part of `weight` that lies in `plane`.
  constexpr std::int16_t part(std::int32_t weight, std::size_t plane) const noexcept {
    if (planes_ > 1) weight = plane == 0 ? weight & 255 : weight >> 8;
    return static_cast<std::int16_t>(weight);
  }

  /// Does `job` into `totals`, which is laid out as `job.sums` is; that serves as scratch.
  void multiply(tile_function tiles, tile_job job, std::size_t plane_bytes, std::size_t step_bytes,
                const std::int64_t* initial, std::int64_t* totals) const noexcept {
    for (std::size_t row = 0; row < job.rows.size(); ++row) {
      std::copy_n(initial, job.columns, totals + row * job.stride);
    }
    const tile_job whole = job;
    const std::size_t count = (job.rows.size() - 1) * job.stride + job.columns;
    job.initial = nullptr;
    for (std::size_t plane = 0; plane < planes_; ++plane) {
      for (std::size_t first = 0; first < whole.steps.size(); first += steps_) {
        job.steps = whole.steps.subspan(first, std::min(steps_, whole.steps.size() - first));
        job.right = whole.right + plane * plane_bytes + first * step_bytes;
        tiles(job);
        for (std::size_t i = 0; i < count; ++i) {
          totals[i] += std::int64_t{job.sums[i]} << (8 * plane);
        }
      }
    }
  }

 private:
  static constexpr std::size_t safe_steps(std::int64_t input, std::int64_t weight) noexcept {
    return static_cast<std::size_t>(INT32_MAX / std::max<std::int64_t>(2 * input * weight, 1));
  }

  std::size_t planes_ = 1;
  std::size_t steps_ = 0;
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/depthwise.hpp ----
// Depthwise convolutions of any window in one or two dimensions.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>

namespace requant::detail::inline REQUANT_TARGET::dense {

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
        band_width_(even_share(width_.output, widest_band(), tile_rows * fold_)),
        band_height_(even_share(height_.output, ceil_div(height_.output, bands_down(source.threads)), 2)),
        block_height_(std::clamp<std::size_t>(block_sums / (band_width_ * channels_), 1, band_height_)),
        pair_words_(round_up(staged_width(round_up(band_width_, fold_)) * channels_, width) + width),
        panel_words_(slots() * width_.kernel * width),
        plane_words_(ceil_div(fold_ * channels_, width) * panel_words_) {
    if (band_width_ < width_.output) block_height_ = 1;
    const std::size_t sums = (block_height_ * band_width_ + fold_) * channels_;
    rows_ = packed_.add<std::uint32_t>(ceil_div(band_width_, fold_));
    initial_ = packed_.add<std::int32_t>(fold_ * channels_);
    wide_initial_ = packed_.add<std::int64_t>(wide_.is_needed() ? fold_ * channels_ : 0);
    weights_ = packed_.add<weight_pair>(2 * wide_.planes() * plane_words_);
    zero_points_ = packed_.add<std::byte>(staged_width(band_width_) * channels_ * stager_.source_bytes());
    ring_ = scratch_.add<std::byte>(ring_pairs_ * pair_words_ * word_bytes);
    steps_ = scratch_.add<std::uint32_t>(slots() * width_.kernel);
    sums_ = scratch_.add<std::int32_t>(sums);
    wide_sums_ = scratch_.add<std::int64_t>(wide_.is_needed() ? sums : 0);
  }

  std::string_view name() const noexcept { return wide_.is_needed() ? "depthwise-int64" : "depthwise"; }
  bool has_wide_sums() const noexcept { return wide_.is_needed(); }
  std::size_t group_columns() const noexcept { return channels_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return batch_ * ceil_div(height_.output, band_height_) * bands_across(); }

  /// `packed` starts as zeros.
  void pack(const layer& source, std::byte* packed) const noexcept {
    for (std::size_t row = 0; row < rows_.count; ++row) {
      rows_.in(packed)[row] = static_cast<std::uint32_t>(row * fold_ * width_.stride * channels_ * word_bytes);
    }
    if (stager_.source_bytes() == 1) {
      std::fill_n(zero_points_.in(packed), zero_points_.count, static_cast<std::byte>(source.input.zero_point));
    } else {
      std::fill_n(reinterpret_cast<std::int16_t*>(zero_points_.in(packed)), zero_points_.count / 2,
                  static_cast<std::int16_t>(source.input.zero_point));
    }
    for (std::size_t column = 0; column < initial_.count; ++column) {
      const std::int64_t initial = source.initial_sum(column % channels_, stager_.origin());
      initial_.in(packed)[column] = static_cast<std::int32_t>(initial);
      if (wide_.is_needed()) wide_initial_.in(packed)[column] = initial;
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
      for (std::size_t row = 0; row < rows; ++row) {
        sum_row(walk, y + row, row * walk.outputs * channels_, memory);
      }
      const output_region region{(image * height_.output + y) * width_.output + x, rows * walk.outputs, 0, channels_};
      const void* narrow = sums_.in(memory.scratch);
      consumer.store({region, wide_.is_needed() ? wide_sums_.in(memory.scratch) : narrow, channels_});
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

  constexpr tile_function loop_for(std::size_t slot_count) const noexcept {
    if (slot_count > 2 || fold_ > 1 || !is_three_across(width_)) return &multiply_tiles<columnwise_pairs<Arch>, Arch>;
    if (width_.stride == 1) return slot_count == 1 ? &slide<1, 1, Arch> : &slide<2, 1, Arch>;
    return slot_count == 1 ? &slide<1, 2, Arch> : &slide<2, 2, Arch>;
  }

  constexpr std::size_t staged_width(std::size_t outputs) const noexcept {
    return (outputs - 1) * width_.stride + width_.reach();
  }

  /// As many outputs as keep the ring in the first-level cache, but enough to be worth their margins.
  constexpr std::size_t widest_band() const noexcept {
    constexpr std::size_t ring_bytes = 16 << 10;
    return std::max(ring_bytes / (ring_pairs_ * width_.stride * channels_ * word_bytes), 3 * tile_rows);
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
                       .left_panel_bytes = width * word_bytes,
                       .right_panel_bytes = panel_words_ * word_bytes,
                       .columns = fold_ * channels_,
                       .initial = initial_.in(memory.packed),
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
    stager_.interleave(row(y), row(y + 1), target + first * channels_ * word_bytes, (end - first) * channels_);
    stager_.pad(target + end * channels_ * word_bytes, 2 * (walk.columns - end) * channels_);
  }

  /// Leaves the sums of output row `y` at `offset` in the block.
  void sum_row(band& walk, std::size_t y, std::size_t offset, const task_memory& memory) const noexcept {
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
    const auto place = [&](std::size_t pair) { return pair % ring_pairs_ * pair_words_ * word_bytes; };
    walk.next_pair = std::max(walk.next_pair, start / 2);
    for (; walk.next_pair <= start / 2 + pair_of(last_slot, parity); ++walk.next_pair) {
      stage_pair(walk, walk.next_pair, ring + place(walk.next_pair), memory);
    }

    std::uint32_t* steps = steps_.in(memory.scratch);
    std::size_t count = 0;
    for (std::size_t slot = first_slot; slot <= last_slot; ++slot) {
      const std::size_t pair = place(start / 2 + pair_of(slot, parity));
      for (std::size_t tap = 0; tap < width_.kernel; ++tap) {
        steps[count++] = static_cast<std::uint32_t>(pair + tap * width_.dilation * channels_ * word_bytes);
      }
    }

    const std::size_t first_word = parity * wide_.planes() * plane_words_ + first_slot * width_.kernel * width;
    walk.job.steps = {steps, count};
    walk.job.right = reinterpret_cast<const std::byte*>(weights_.in(memory.packed) + first_word);
    walk.job.sums = sums_.in(memory.scratch) + offset;
    if (!wide_.is_needed()) return loop_for(last_slot + 1 - first_slot)(walk.job);
    wide_.multiply(&multiply_tiles<columnwise_pairs<Arch>, Arch>, walk.job, plane_words_ * word_bytes,
                   width * word_bytes, wide_initial_.in(memory.packed), wide_sums_.in(memory.scratch) + offset);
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
  section<std::int32_t> initial_;
  section<std::int64_t> wide_initial_;
  section<weight_pair> weights_;
  section<std::byte> zero_points_;  ///< a row of padding, as the input would store it

  memory_layout scratch_;
  section<std::byte> ring_;
  section<std::uint32_t> steps_;
  section<std::int32_t> sums_;
  section<std::int64_t> wide_sums_;
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/box_grid.hpp ----
// Cuts a convolution's output into boxes, and stages the padded input of one box at a time.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>

namespace requant::detail::inline REQUANT_TARGET::dense {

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
        depth_(staged_axis::of(shape_.space.depth, 1)),
        height_(staged_axis::of(shape_.space.height,
                                even_share(shape_.space.height.output, pixels / shape_.space.width.output))),
        width_(staged_axis::of(shape_.space.width, even_share(shape_.space.width.output, pixels, unit))),
        down_(ceil_div(shape_.space.height.output, height_.outputs)),
        across_(ceil_div(shape_.space.width.output, width_.outputs)) {}

  constexpr const stager<Arch>& staging() const noexcept { return stager_; }
  constexpr std::size_t boxes() const noexcept { return shape_.batch * shape_.space.depth.output * down_ * across_; }
  constexpr std::size_t box_height() const noexcept { return height_.outputs; }
  constexpr std::size_t box_width() const noexcept { return width_.outputs; }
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

  constexpr std::size_t pixel_bytes() const noexcept { return shape_.group_inputs() * stager_.staged_bytes(); }
  constexpr std::size_t row_bytes() const noexcept { return width_.extent() * pixel_bytes(); }
  constexpr std::size_t box_bytes() const noexcept { return depth_.extent() * height_.extent() * row_bytes(); }

  /// Where the patch of a box's pixel starts.
  constexpr std::uint32_t pixel_offset(std::size_t pixel) const noexcept {
    return static_cast<std::uint32_t>(pixel / width_.outputs * height_.stride * row_bytes() +
                                      pixel % width_.outputs * width_.stride * pixel_bytes());
  }

  constexpr std::size_t segment_terms() const noexcept { return segment_taps() * shape_.group_inputs(); }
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
    const auto inside = inside_span::of(start, width_.step, columns, width.padding, width.input);
    const std::size_t first_column = start + inside.first * width_.step - width.padding;
    const std::size_t group_start = group * shape_.group_inputs() * stager_.source_bytes();
    for (std::size_t plane = 0; plane < depth_.extent(); ++plane) {
      const std::size_t z = depth.source(part.z, plane);
      for (std::size_t row = 0; row < height_.extent(part.height); ++row) {
        const std::size_t y = height.source(part.y, 0) + row * height_.step;
        std::byte* staged = target + (plane * height_.extent() + row) * row_bytes();
        if (z < depth.input && y < height.input && inside.first < inside.end) {
          const std::size_t pixel = ((part.image * depth.input + z) * height.input + y) * width.input + first_column;
          stage_row(x + pixel * source_pixel + group_start, inside, columns, staged);
        } else {
          stager_.pad(staged, columns * shape_.group_inputs());
        }
      }
    }
    return target;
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

  void stage_row(const std::byte* source, inside_span inside, std::size_t columns, std::byte* target) const noexcept {
    const std::size_t channels = shape_.group_inputs();
    const std::size_t bytes = channels * stager_.staged_bytes();
    stager_.pad(target, inside.first * channels);
    if (width_.step == 1 && shape_.groups == 1) {
      stager_.convert(source, target + inside.first * bytes, (inside.end - inside.first) * channels);
    } else {
      const std::size_t source_step = width_.step * shape_.input_channels * stager_.source_bytes();
      for (std::size_t column = inside.first; column < inside.end; ++column) {
        stager_.convert(source + (column - inside.first) * source_step, target + column * bytes, channels);
      }
    }
    stager_.pad(target + inside.end * bytes, (columns - inside.end) * channels);
  }

  convolution_shape shape_;
  stager<Arch> stager_;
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
  template <class Grid>
  constexpr step_order(const Grid& grid, std::size_t read_bytes, std::size_t run_length) noexcept
      : word_terms_(word_bytes / grid.staging().staged_bytes()),
        segments_(grid.segments()),
        segment_terms_(grid.segment_terms()),
        segment_steps_(round_up(ceil_div(segment_terms_, word_terms_), read_bytes / word_bytes)),
        steps_(round_up(segments_ * segment_steps_, run_length)) {}

  constexpr std::size_t steps() const noexcept { return steps_; }
  constexpr std::size_t word_terms() const noexcept { return word_terms_; }

  /// Where each step's word lies within a patch.
  template <class Grid>
  void write_offsets(const Grid& grid, std::uint32_t* offsets) const noexcept {
    for (std::size_t step = 0; step < steps_; ++step) {
      const std::size_t segment = step / segment_steps_;
      const std::size_t offset = grid.segment_offset(segment) + step % segment_steps_ * word_bytes;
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
        for (std::size_t i = 0; i < word_terms_ && first + i < segment_terms_; ++i) {
          word[i] = weights[segment * segment_terms_ + first + i];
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

  constexpr task_split(const layer& source, std::size_t boxes, std::size_t column_unit) noexcept
      : groups_(source.shape.groups),
        columns_(source.shape.group_outputs()),
        column_unit_(column_unit),
        threads_(source.threads) {
    set_boxes(boxes);
  }

  constexpr void set_boxes(std::size_t boxes) noexcept {
    constexpr std::size_t plenty = 6;  // with this many tasks for each thread, an odd one out costs little
    const std::size_t units = boxes * groups_;
    const bool is_balanced = units % threads_ == 0 || units >= plenty * threads_;
    boxes_ = boxes;
    share_ = is_balanced ? columns_ : round_up(ceil_div(columns_, threads_), column_unit_);
  }

  constexpr std::size_t count() const noexcept { return boxes_ * groups_ * ceil_div(columns_, share_); }

  constexpr task at(std::size_t index) const noexcept {
    const std::size_t first = index / boxes_ / groups_ * share_;
    return {index % boxes_, index / boxes_ % groups_, first, std::min(first + share_, columns_)};
  }

 private:
  std::size_t groups_;
  std::size_t columns_;
  std::size_t column_unit_;
  std::size_t threads_;
  std::size_t boxes_ = 0;
  std::size_t share_ = 0;
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/outliers.hpp ----
// Makes any int8 weights safe for byte products that sum in int16, by moving a few of them to a list.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::inline REQUANT_TARGET::dense {

inline constexpr std::size_t longest_run = 8;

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
    const auto positive = [&](std::size_t i) { return std::max(word[i], 0) + std::max(word[i + 1], 0); };
    return {positive(0), positive(0) - word[0] - word[1], positive(2), positive(2) - word[2] - word[3]};
  }

  constexpr loads excess_of(std::span<const weight_word> words) const noexcept {
    loads total{};
    for (const weight_word& word : words) {
      std::ranges::transform(total, loads_of(word), total.begin(), [](auto sum, auto load) { return sum + load; });
    }
    for (std::int32_t& load : total) {
      load = std::max(load - limit_, 0);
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
    return static_cast<std::size_t>(std::ranges::max_element(words, {}, relief) - words.begin());
  }

  /// Removes as much of `word` as one step can multiply, and returns that.
  constexpr weight_word take_from(weight_word& word) const noexcept {
    weight_word taken = word;
    for (std::size_t i = 0; i < word.size(); i += 2) {
      taken[i + 1] = std::clamp(word[i + 1], -limit_ - std::min(word[i], 0), limit_ - std::max(word[i], 0));
      word[i] = 0;
      word[i + 1] -= taken[i + 1];
    }
    return taken;
  }

  std::int32_t limit_;
  std::size_t run_length_;
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/single_row.hpp ----
// Matrix-vector products. Each weight is used once, so these loops decode weights as they stream past.

#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET::dense {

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
    auto first = load_int32(job.initial + column, Arch{});
    auto second = load_int32(job.initial + column + lanes<Arch>, Arch{});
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
[[gnu::flatten]] void multiply_single_row(const tile_job& job) noexcept {
  constexpr std::size_t step_bytes = 2 * Form::right_batch_bytes;
  const std::byte* left = job.left + job.rows.front();
  for_each_step_group<step_bytes, Arch>(job, [left](auto& first, auto& second, const auto* steps, const auto* right) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < single_row_steps; ++i, right += step_bytes) {
      const auto word = Form::left(left + steps[i], 0);
      add_in_place(first, second, Form::product(word, Form::right(right)),
                   Form::product(word, Form::right(right + Form::right_batch_bytes)));
    }
  });
}

/// Bytes by weights of 4 bits that are still packed. A group of steps cannot overflow int16.
template <class Arch>
[[gnu::flatten]] void multiply_single_row_by_nibbles(const tile_job& job) noexcept {
  constexpr std::size_t step_bytes = word_bytes * lanes<Arch>;
  const std::byte* left = job.left + job.rows.front();
  for_each_step_group<step_bytes, Arch>(job, [left](auto& first, auto& second, const auto* steps, const auto* right) {
    batch<std::int16_t, Arch> first_run(0);
    batch<std::int16_t, Arch> second_run(0);
#pragma GCC unroll 4
    for (std::size_t i = 0; i < single_row_steps; ++i, right += step_bytes) {
      const auto word = broadcast_word<quad_byte, Arch>(left + steps[i]);
      const nibble_pair<Arch> weights(right);
      if constexpr (byte_products<Arch> == byte_product_kind::int16_pairs) {
        first_run += dot_byte_pairs(word, weights.low);
        second_run += dot_byte_pairs(word, weights.high);
      } else {
        add_in_place(first, second, dot_quads(word, weights.low), dot_quads(word, weights.high));
      }
    }
    if constexpr (byte_products<Arch> == byte_product_kind::int16_pairs) {
      const batch<std::int16_t, Arch> ones(1);
      add_in_place(first, second, dot_pairs(first_run, ones), dot_pairs(second_run, ones));
    }
  });
}

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/panel.hpp ----
// The general vector convolution: pixels are the rows of the tile loop, and weights are packed in panels of channels.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant::detail::inline REQUANT_TARGET::dense {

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
        wide_(wide_summation::of(source.input, bounds)),
        weight_bits_(weight_bits_for(bounds)),
        block_columns_(block_columns_for(group_outputs_)),
        grid_(source.shape,
              run_length > 0 ? stager<Arch>::to_bytes(source.input) : stager<Arch>::to_int16(source.input),
              std::max<std::size_t>(block_sums / block_columns_ / tile_rows, 1) * tile_rows, tile_rows),
        order_(grid_, word_bytes, std::max<std::size_t>(run_length, is_single_row() ? single_row_steps : 1)),
        tasks_(source, grid_.boxes(), width),
        group_panels_(ceil_div(group_outputs_, width)),
        step_bytes_(width * order_.word_terms() * (weight_bits_ == 16 ? 2 : 1)),
        panel_bytes_(round_up(order_.steps() * step_bytes_, 2 * sizeof(bytes))),
        plane_bytes_(source.shape.groups * group_panels_ * panel_bytes_) {
    const std::size_t columns = source.shape.groups * group_panels_ * width;
    const std::size_t sums = grid_.box_pixels() * block_columns_;
    rows_ = packed_.add<std::uint32_t>(grid_.box_pixels());
    steps_ = packed_.add<std::uint32_t>(order_.steps());
    initial_ = packed_.add<std::int32_t>(wide_.is_needed() ? 0 : columns);
    wide_initial_ = packed_.add<std::int64_t>(wide_.is_needed() ? columns : 0);
    panels_ = packed_.add<std::byte>(weight_bits_ == 4 ? plane_bytes_ / 2 : plane_bytes_ * wide_.planes());
    staged_ = scratch_.add<std::byte>(grid_.box_bytes());
    sums_ = scratch_.add<std::int32_t>(sums);
    wide_sums_ = scratch_.add<std::int64_t>(wide_.is_needed() ? sums : 0);
    unpacked_ = scratch_.add<std::byte>(unpacks() ? ceil_div(block_columns_, width) * panel_bytes_ : 0);
  }

  std::string_view name() const noexcept {
    if (is_single_row()) return run_length_ == 0 ? "widen-vector" : "bytes-vector";
    if (run_length_ == 0) return wide_.is_needed() ? "widen-int64" : "widen";
    if (run_length_ == 1) return "bytes";
    if (run_length_ == 2) return "bytes-run2";
    return run_length_ == 4 ? "bytes-run4" : "bytes-run8";
  }

  bool has_wide_sums() const noexcept { return wide_.is_needed(); }
  std::size_t group_columns() const noexcept { return group_outputs_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return tasks_.count(); }
  const step_order& order() const noexcept { return order_; }

  void set_rows(std::size_t rows) noexcept {
    grid_.set_rows(rows);
    tasks_.set_boxes(grid_.boxes());
  }

  /// `packed` starts as zeros.
  void pack(const layer& source, std::byte* packed) const noexcept {
    for (std::size_t pixel = 0; pixel < rows_.count; ++pixel) {
      rows_.in(packed)[pixel] = grid_.pixel_offset(pixel);
    }
    order_.write_offsets(grid_, steps_.in(packed));
    for (std::size_t channel = 0; channel < source.shape.output_channels; ++channel) {
      const std::size_t column = channel / group_outputs_ * group_panels_ * width + channel % group_outputs_;
      const std::int64_t initial = source.initial_sum(channel, grid_.staging().origin());
      if (wide_.is_needed()) {
        wide_initial_.in(packed)[column] = initial;
      } else {
        initial_.in(packed)[column] = static_cast<std::int32_t>(initial);
      }
      pack_column(source.weights_of(channel), column, panels_.in(packed));
    }
  }

  void run(std::size_t index, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_split::task task = tasks_.at(index);
    const box part = grid_.at(task.box);
    const std::size_t first_channel = task.group * group_outputs_;
    tile_job job{.left = grid_.stage(part, task.group, memory.x, staged_.in(memory.scratch), word_bytes),
                 .rows = rows_.all(memory.packed).first(part.pixels()),
                 .steps = steps_.all(memory.packed),
                 .right_panel_bytes = unpacks() ? panel_bytes_ : stored_panel_bytes(),
                 .sums = sums_.in(memory.scratch),
                 .run_length = std::max<std::size_t>(run_length_, 1)};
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
      if (wide_.is_needed()) {
        std::int64_t* totals = wide_sums_.in(memory.scratch);
        wide_.multiply(tiles(), job, plane_bytes_, step_bytes_, wide_initial_.in(memory.packed) + panel * width,
                       totals);
        block.sums = totals;
      } else {
        job.initial = initial_.in(memory.packed) + panel * width;
        tiles()(job);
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
  constexpr bool is_single_row() const noexcept { return grid_.box_pixels() == 1 && !wide_.is_needed(); }
  constexpr bool unpacks() const noexcept { return weight_bits_ == 4 && !(is_single_row() && run_length_ > 0); }

  tile_function tiles() const noexcept {
    if constexpr (byte_products<Arch> != byte_product_kind::none) {
      if (run_length_ > 0 && is_single_row()) {
        if (weight_bits_ == 4) return &multiply_single_row_by_nibbles<Arch>;
        return &multiply_single_row<byte_quads<quad_byte, std::int8_t, Arch>, Arch>;
      }
      if (run_length_ > 0) return byte_tiles<quad_byte, std::int8_t, Arch>(run_length_);
    }
    if (weight_bits_ == 16) return &multiply_tiles<int16_pairs<std::int16_t, Arch>, Arch>;
    if (is_single_row()) return &multiply_single_row<int16_pairs<std::int8_t, Arch>, Arch>;
    return &multiply_tiles<int16_pairs<std::int8_t, Arch>, Arch>;
  }

  void pack_column(const channel_weights& weights, std::size_t column, std::byte* panels) const noexcept {
    const std::size_t terms = order_.word_terms();
    const std::size_t element_bytes = weight_bits_ == 16 ? 2 : 1;
    const std::size_t first = column / width * panel_bytes_ + column % width * terms * element_bytes;
    order_.for_each_word(weights, [&](std::size_t step, const weight_word& word) {
      for (std::size_t i = 0; i < terms; ++i) {
        store_weight(word[i], first + step * step_bytes_ + i * element_bytes, panels);
      }
    });
  }

  /// `position` is where the tile loop will find the weight. Of 4 bits, two batches share one: low halves, high halves.
  void store_weight(std::int32_t weight, std::size_t position, std::byte* panels) const noexcept {
    if (weight_bits_ == 8) {
      panels[position] = static_cast<std::byte>(weight);
    } else if (weight_bits_ == 4) {
      const std::size_t index = position / bytes::size;
      panels[index / 2 * bytes::size + position % bytes::size] |=
          static_cast<std::byte>((weight + nibble_pair<Arch>::offset) << (index % 2 * 4));
    } else {
      for (std::size_t plane = 0; plane < wide_.planes(); ++plane) {
        *reinterpret_cast<std::int16_t*>(panels + plane * plane_bytes_ + position) = wide_.part(weight, plane);
      }
    }
  }

  /// `count` panels from `first`, as the tile loop reads them.
  [[gnu::flatten]] const std::byte* panels_from(std::size_t first, std::size_t count,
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
  wide_summation wide_;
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
  section<std::int32_t> initial_;
  section<std::int64_t> wide_initial_;
  section<std::byte> panels_;

  memory_layout scratch_;
  section<std::byte> staged_;
  section<std::int32_t> sums_;
  section<std::int64_t> wide_sums_;
  section<std::byte> unpacked_;
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/split.hpp ----
// Exact byte products for any int8 weights: a dense part that cannot overflow int16, plus a sparse list of outliers.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant::detail::inline REQUANT_TARGET::dense {

/// The tile loop runs transposed: channels are its rows and batches run over pixels, so that an outlier costs work only
/// in its own channel. Activations are therefore transposed into panels on the way in, and sums on the way out.
template <vector_architecture Arch>
class split_kernel {
 public:
  /// Transposing reads four words of each pixel at a time.
  static constexpr std::size_t read_bytes = 4 * word_bytes;

  static constexpr box_grid<Arch> grid_for(const layer& source) noexcept {
    constexpr std::size_t pixels = 64;
    return {source.shape, stager<Arch>::to_bytes(source.input), pixels, width};
  }

  split_kernel(const layer& source, std::size_t run_length) noexcept
      : group_outputs_(source.shape.group_outputs()),
        run_length_(run_length),
        grid_(grid_for(source)),
        order_(grid_, read_bytes, run_length),
        tasks_(source, grid_.boxes(), width),
        panel_bytes_(order_.steps() * width * word_bytes),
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

  void set_rows(std::size_t rows) noexcept {
    grid_.set_rows(rows);
    tasks_.set_boxes(grid_.boxes());
  }

  void pack(const layer& source, std::byte* packed) const noexcept {
    const auto fill = [&](const section<std::uint32_t>& table, const auto& entry) {
      for (std::size_t i = 0; i < table.count; ++i) {
        table.in(packed)[i] = static_cast<std::uint32_t>(entry(i));
      }
    };
    fill(pixel_offsets_, [&](std::size_t pixel) { return grid_.pixel_offset(pixel); });
    fill(channel_offsets_, [&](std::size_t channel) { return channel * order_.steps() * word_bytes; });
    fill(weight_offsets_, [](std::size_t step) { return step * word_bytes; });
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
            outliers_.in(packed)[moved++] = {narrow(word), static_cast<std::uint32_t>(step * width * word_bytes),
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
      const std::size_t channel_bytes = order_.steps() * word_bytes;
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
           .upcoming = weights + std::min(tile_rows, region.columns) * channel_bytes,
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

  using byte_word = std::array<std::int8_t, word_bytes>;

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
  [[gnu::flatten]] void transpose_input(const std::byte* staged, std::size_t pixels,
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

  [[gnu::flatten]] void add_outliers(const output_region& region, const task_memory& memory) const noexcept {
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
        add_in_place(first, second, dot_quads(load_bytes<std::uint8_t, Arch>(words), weights),
                     dot_quads(load_bytes<std::uint8_t, Arch>(words + lanes<Arch> * word_bytes), weights));
        first.store_unaligned(target);
        second.store_unaligned(target + lanes<Arch>);
      }
    }
  }

  /// [channel][pixel] to [pixel][channel], adding each channel's initial sum.
  [[gnu::flatten]] void transpose_sums(const output_region& region, const task_memory& memory) const noexcept {
    const std::size_t stride = padded_pixels_;
    const std::size_t pixels = region.rows;
    for (std::size_t channel = 0; channel < region.columns; channel += lanes<Arch>) {
      const auto initial = load_int32(initial_.in(memory.packed) + region.first_column + channel, Arch{});
      const std::int32_t* source = channel_sums_.in(memory.scratch) + channel * stride;
      std::int32_t* target = sums_.in(memory.scratch) + channel;
      for (std::size_t pixel = 0; pixel < pixels; pixel += 4, target += 4 * block_channels) {
        const auto sums = load_columns([&](std::size_t i) { return source + i * stride + pixel; }, Arch{});
        store_rows<Arch>({sums[0] + initial, sums[1] + initial, sums[2] + initial, sums[3] + initial}, target,
                         block_channels);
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

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/winograd_transforms.hpp ----
// Winograd's minimal filtering F(m, 3), scaled so that it is exact in integers.
//
// In one dimension, m outputs are output(weights(g) * input(d)) / scale, with * taken element by element. Two
// dimensions apply each transform to rows and then to columns. Sums may wrap modulo 2^32, as long as the true result is
// within `largest_sum`.

#include <array>
#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET::dense {

template <std::size_t Outputs>
struct winograd_transforms;

/// 16 products for 4 outputs, in place of 36. The scale is 2 in each dimension.
template <>
struct winograd_transforms<2> {
  static constexpr std::int64_t input_gain = 2 * 2;
  static constexpr std::int64_t weight_gain = 3 * 3;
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

  template <class Arch>
  REQUANT_ALWAYS_INLINE static batch<std::int32_t, Arch> unscale(batch<std::uint32_t, Arch> sums) noexcept {
    return reinterpret<std::int32_t>(sums) >> 2;
  }
};

/// 36 products for 16 outputs, in place of 144. The scale is 24 in each dimension. The last weight would be 24 * g[2];
/// a factor of 4 is moved from it into the output transform, so that int8 weights stay within int16.
template <>
struct winograd_transforms<4> {
  static constexpr std::int64_t input_gain = 10 * 10;
  static constexpr std::int64_t weight_gain = 12 * 12;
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
  template <class Arch>
  REQUANT_ALWAYS_INLINE static batch<std::int32_t, Arch> unscale(batch<std::uint32_t, Arch> sums) noexcept {
    constexpr std::uint32_t ninth = 954'437'177;
    static_assert(9 * ninth == 1);
    return reinterpret<std::int32_t>(sums * ninth) >> 6;
  }
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/winograd.hpp ----
// 3x3 convolutions of stride 1 by Winograd's minimal filtering, with exact sums.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace requant::detail::inline REQUANT_TARGET::dense {

/// The output is cut into squares of `Side` by `Side` pixels. The input of each is transformed to `points` values for
/// each channel; each point is then a matrix product of its own, squares by channels; and the products are transformed
/// back.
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
    const std::int64_t inputs = magnitude(source.input.relative_to(source.input.zero_point));
    return fits(space.height) && fits(space.width) && space.depth.kernel == 1 &&
           inputs * transforms::input_gain <= INT16_MAX &&
           magnitude(bounds.weights) * transforms::weight_gain <= INT16_MAX &&
           bounds.products <= transforms::largest_sum && !bounds.needs_int64();
  }

  explicit winograd_kernel(const layer& source) noexcept
      : space_(source.shape.space),
        group_inputs_(source.shape.group_inputs()),
        group_outputs_(source.shape.group_outputs()),
        grid_(squares_of(source.shape), stager<Arch>::to_int16(source.input), squares_in_box(source.shape), tile_rows),
        tasks_(source, grid_.boxes(), width),
        group_panels_(ceil_div(group_outputs_, width)),
        point_inputs_(round_up(group_inputs_, input_lanes::size)),
        point_weights_(round_up(group_inputs_, 2) * width) {
    const std::size_t squares = grid_.box_pixels();
    rows_ = packed_.add<std::uint32_t>(squares);
    steps_ = packed_.add<std::uint32_t>(ceil_div(group_inputs_, 2));
    bias_ = packed_.add<std::int32_t>(source.shape.output_channels);
    weights_ = packed_.add<std::int16_t>(source.shape.groups * group_panels_ * points * point_weights_);
    staged_ = scratch_.add<std::byte>(grid_.box_bytes());
    inputs_ = scratch_.add<std::int16_t>(squares * square_inputs());
    products_ = scratch_.add<std::int32_t>(squares_at_once() * points * width);
    sums_ = scratch_.add<std::int32_t>(squares * Side * Side * width);
  }

  std::string_view name() const noexcept { return Side == 2 ? "winograd-2x2" : "winograd-4x4"; }
  bool has_wide_sums() const noexcept { return false; }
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
      steps_.in(packed)[step] = static_cast<std::uint32_t>(step * word_bytes);
    }
    for (std::size_t channel = 0; channel < bias_.count; ++channel) {
      const std::size_t column = channel % group_outputs_;
      const std::size_t panel = channel / group_outputs_ * group_panels_ + column / width;
      bias_.in(packed)[channel] = static_cast<std::int32_t>(source.bias[channel]);
      pack_column(source.weights_of(channel),
                  weights_.in(packed) + panel * points * point_weights_ + column % width * 2);
    }
  }

  void run(std::size_t index, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_split::task task = tasks_.at(index);
    const box part = grid_.at(task.box);
    const std::size_t first_channel = task.group * group_outputs_;
    transform_inputs(grid_.stage(part, task.group, memory.x, staged_.in(memory.scratch), sizeof(input_lanes)), part,
                     inputs_.in(memory.scratch));

    for (std::size_t column = task.first_column; column < task.end_column; column += width) {
      multiply_panel(part, task.group * group_panels_ + column / width, first_channel + column, memory);
      for_each_line(part, [&](std::size_t first_pixel, std::size_t pixels, std::size_t offset) {
        consumer.store({{first_pixel, pixels, first_channel + column, std::min(width, task.end_column - column)},
                        sums_.in(memory.scratch) + offset * width,
                        width});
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
#pragma GCC unroll 6
    for (std::size_t row = 0; row < In; ++row) {
      half[row] = transform(tabulate<In>([&](std::size_t column) { return load(row, column); }));
    }
#pragma GCC unroll 6
    for (std::size_t column = 0; column < Out; ++column) {
      const auto whole = transform(tabulate<In>([&](std::size_t row) { return half[row][column]; }));
#pragma GCC unroll 6
      for (std::size_t row = 0; row < Out; ++row) {
        store(row, column, whole[row]);
      }
    }
  }

  [[gnu::flatten]] void pack_column(const channel_weights& weights, std::int16_t* column) const noexcept {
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
  [[gnu::flatten]] void transform_inputs(const std::byte* staged, const box& part,
                                         std::int16_t* inputs) const noexcept {
    const std::size_t row_bytes = grid_.row_bytes();
    const std::size_t pixel_bytes = grid_.pixel_bytes();
    const std::size_t channels = point_inputs_;
    for (std::size_t square = 0; square < part.pixels(); ++square, inputs += square_inputs()) {
      const std::byte* corner = staged + grid_.pixel_offset(square);
      for (std::size_t channel = 0; channel < channels; channel += input_lanes::size) {
        const std::byte* source = corner + channel * sizeof(std::int16_t);
        transform_square<span, span>([](const auto& line) { return transforms::input(line); },
                                     [&](std::size_t y, std::size_t x) {
                                       return load_bytes<std::int16_t, Arch>(source + y * row_bytes + x * pixel_bytes);
                                     },
                                     [&](std::size_t y, std::size_t x, input_lanes value) {
                                       value.store_unaligned(inputs + (y * span + x) * channels + channel);
                                     });
      }
    }
  }

  /// With many channels a panel's weights outgrow the caches, so each point's are used for the whole box as they pass.
  constexpr bool streams_weights() const noexcept { return group_inputs_ >= 128; }
  constexpr std::size_t squares_at_once() const noexcept { return streams_weights() ? grid_.box_pixels() : tile_rows; }

  /// Otherwise the tile loop sees each point as a panel with its own left operand.
  void multiply_points(tile_job job) const noexcept {
    if (!streams_weights()) return multiply_tiles<int16_pairs<std::int16_t, Arch>, Arch>(job);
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

  /// The sums of a box for one panel of channels.
  void multiply_panel(const box& part, std::size_t panel, std::size_t channel,
                      const task_memory& memory) const noexcept {
    tile_job job{
        .left = reinterpret_cast<const std::byte*>(inputs_.in(memory.scratch)),
        .steps = steps_.all(memory.packed),
        .left_panel_bytes = point_inputs_ * sizeof(std::int16_t),
        .right = reinterpret_cast<const std::byte*>(weights_.in(memory.packed) + panel * points * point_weights_),
        .right_panel_bytes = point_weights_ * sizeof(std::int16_t),
        .columns = points * width,
        .sums = products_.in(memory.scratch),
        .stride = points * width};
    std::size_t across = 0;
    std::int32_t* sums = sums_.in(memory.scratch);
    const std::size_t line = part.width * Side * width;
    for (std::size_t first = 0; first < part.pixels(); first += squares_at_once()) {
      job.rows = rows_.all(memory.packed).subspan(first, std::min(squares_at_once(), part.pixels() - first));
      multiply_points(job);
      for (std::size_t i = 0; i < job.rows.size(); ++i) {
        transform_products(job.sums + i * job.stride, bias_.in(memory.packed) + channel, sums + across * Side * width,
                           line);
        if (++across == part.width) {
          across = 0;
          sums += Side * line;
        }
      }
    }
  }

  /// One square, from [point][channel] to [row][column][channel] with rows `line` apart.
  [[gnu::flatten]] static void transform_products(const std::int32_t* products, const std::int32_t* bias,
                                                  std::int32_t* sums, std::size_t line) noexcept {
    for (std::size_t channel = 0; channel < width; channel += lanes<Arch>) {
      const auto initial = load_int32(bias + channel, Arch{});
      transform_square<span, Side>(
          [](const auto& values) { return transforms::output(values); },
          [&](std::size_t y, std::size_t x) {
            return reinterpret<std::uint32_t>(load_int32(products + (y * span + x) * width + channel, Arch{}));
          },
          [&](std::size_t y, std::size_t x, product_lanes value) {
            (transforms::unscale(value) + initial).store_unaligned(sums + y * line + x * width + channel);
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
  section<std::int32_t> bias_;
  section<std::int16_t> weights_;

  memory_layout scratch_;
  section<std::byte> staged_;
  section<std::int16_t> inputs_;
  section<std::int32_t> products_;
  section<std::int32_t> sums_;
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/choice.hpp ----
// Chooses a kernel from a layer's shape and weights. Nothing is timed, so the choice is the same on every machine.

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET::dense {

enum class kernel_kind : std::uint8_t { direct, depthwise, panel, split, winograd_2, winograd_4 };

struct method {
  kernel_kind kind = kernel_kind::direct;
  std::size_t run_length = 0;  ///< of byte products; 0 if the kernel multiplies int16
  std::uint64_t cost = 0;      ///< an estimate, in hundredths of a cycle
};

/// Lists the exact methods for a layer. The constants are hundredths of a cycle for one batch, fitted on a Zen 3 core.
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
    offer({kernel_kind::panel, 0, panel_cost(0)});
    if (winograd_kernel<2, Arch>::applies(layer_, bounds_)) offer({kernel_kind::winograd_2, 0, winograd_cost<2>()});
    if (winograd_kernel<4, Arch>::applies(layer_, bounds_)) offer({kernel_kind::winograd_4, 0, winograd_cost<4>()});
    if (!multiplies_bytes()) return;
    if constexpr (byte_products<Arch> == byte_product_kind::exact_quads) {
      offer({kernel_kind::panel, 1, panel_cost(1)});
    } else if constexpr (byte_products<Arch> == byte_product_kind::int16_pairs) {
      bool is_safe = false;  // and if a run is safe, so are its halves
      for (std::size_t run_length = longest_run; run_length > 0; run_length /= 2) {
        is_safe = is_safe || has_no_outliers(run_length);
        offer(is_safe ? method{kernel_kind::panel, run_length, panel_cost(run_length)}
                      : method{kernel_kind::split, run_length, split_cost(run_length)});
      }
    }
  }

 private:
  static constexpr std::uint64_t weight_byte_cost = 12;  // to stream it from beyond the second-level cache

  /// One step of the tile loop.
  static constexpr std::uint64_t step_cost(std::size_t run_length) noexcept {
    if (run_length == 0) return 63 * pair_instructions<Arch>;
    if (byte_products<Arch> == byte_product_kind::exact_quads) return 63;
    return run_length == 1 ? 102 : 64 + 38 / run_length;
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
    const std::uint64_t tile_cost = run_length > 2 ? 150 : 0;
    return pixels_ * channel_batches_ * (steps * step_cost(run_length) + tile_cost) +
           layer_.shape.weight_size() * weight_byte_cost;
  }

  std::uint64_t split_cost(std::size_t run_length) const noexcept {
    constexpr std::uint64_t outlier_cost = 215;
    constexpr std::uint64_t transpose_cost = 250;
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
    const std::uint64_t tile_cost = run_length > 2 ? 150 : 0;
    return pixel_batches * (channels * (order.steps() * step_cost(run_length) + tile_cost) + outliers * outlier_cost +
                            transposed * transpose_cost) +
           layer_.shape.weight_size() * weight_byte_cost;
  }

  template <std::size_t Side>
  std::uint64_t winograd_cost() const noexcept {
    constexpr std::uint64_t input_cost = 250;
    constexpr std::uint64_t output_cost = 200;
    constexpr std::size_t points = winograd_kernel<Side, Arch>::points;
    const convolution_shape& shape = layer_.shape;
    const std::size_t squares = shape.batch * shape.space.depth.output * ceil_div(shape.space.height.output, Side) *
                                ceil_div(shape.space.width.output, Side);
    const std::size_t inputs = shape.group_inputs();
    const std::size_t batches = shape.groups * 2 * ceil_div(shape.group_outputs(), panel_columns<Arch>);
    const std::uint64_t point_cost = batches * (ceil_div(inputs, 2) * step_cost(0) + output_cost) +
                                     shape.groups * ceil_div(inputs, panel_columns<Arch>) * input_cost;
    return points * (squares * point_cost + inputs * shape.output_channels * sizeof(std::int16_t) * weight_byte_cost);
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

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/direct.hpp ----
// The scalar convolution: the definition of the sums that every other kernel must equal.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant::detail::inline REQUANT_TARGET::dense {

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
        sums_(scratch_.add<std::int64_t>(task_pixels * shape_.output_channels)) {}

  std::string_view name() const noexcept { return "direct"; }
  bool has_wide_sums() const noexcept { return is_wide_; }
  std::size_t group_columns() const noexcept { return shape_.output_channels; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return ceil_div(pixels(), task_pixels); }

  void set_rows(std::size_t rows) noexcept { shape_.space.width = {.input = rows, .output = rows}; }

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
    consumer.store({region, sums_.in(memory.scratch), shape_.output_channels});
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
    auto* sums = reinterpret_cast<Sum*>(sums_.in(memory.scratch));
    for (std::size_t pixel = region.first_row; pixel < region.first_row + region.rows; ++pixel) {
      for (std::size_t group = 0; group < shape_.groups; ++group) {
        gather(memory.x, pixel, group, patch);
        for (std::size_t channel = group * group_outputs; channel < (group + 1) * group_outputs; ++channel) {
          const std::int32_t* weights = weights_.in(memory.packed) + channel * terms;
          auto total = static_cast<Sum>(bias_.in(memory.packed)[channel]);
          for (std::size_t term = 0; term < terms; ++term) {
            total += static_cast<Sum>(patch[term]) * static_cast<Sum>(weights[term]);
          }
          *sums++ = total;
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
  section<std::int64_t> sums_;
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/dense/output_stage.hpp ----
// Turns blocks of sums into codes: a multiplier for each channel, the zero point, and a clamp.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>
#include <type_traits>

namespace requant::detail::inline REQUANT_TARGET::dense {

/// code = clamp(rescale(sum, the channel's multiplier) + zero point), stored in `element_bytes`.
struct output_format {
  std::size_t element_bytes = 1;
  output_codes encoding;
  rounding rounds = rounding::ties_up;
};

/// A rectangle of sums and the codes that they become.
template <class Code>
struct strips {
  const std::int32_t* sums;
  std::size_t sum_stride;
  Code* codes;
  std::size_t code_stride;
  std::size_t rows;
  std::size_t columns;
};

/// The usual case at its fastest: two batches of columns become bytes, rounding ties up, with ratios in [2^-22, 1/4).
/// One addition then serves the rounding and the zero point:
///   code - lowest = (high half of sum * mantissa + offset) >> shift.
template <class Arch>
class byte_strip {
 public:
  using lanes = int32_lanes<Arch>;
  static constexpr std::size_t columns = 2 * lanes::size;

  constexpr byte_strip(std::span<const multiplier, columns> scales, const output_format& format) noexcept
      : is_exact_(format.rounds == rounding::ties_up) {
    constexpr std::int32_t longest_shift = 21;  // the high half is within 2^30, and the offset must be too
    const auto zero_point = static_cast<std::int32_t>(format.encoding.zero_point - format.encoding.codes.min);
    for (std::size_t i = 0; i < columns; ++i) {
      const auto scale = high_half_multiplier::of(scales[i], rounding::ties_up);
      const std::int32_t shift = std::min(scale.right, longest_shift);
      is_exact_ = is_exact_ && scale.gain == 1 && shift == scale.right;
      mantissas_[i] = scale.mantissa;
      offsets_[i] = (zero_point << shift) + (1 << (shift - 1));
      shifts_[i] = shift;
    }
  }

  /// Stores whole strips of `area` up to the first that is not such a case, and returns how many.
  [[gnu::flatten, gnu::noinline]] static std::size_t store(const byte_strip* first, const strips<std::uint8_t>& area,
                                                           code_range codes) noexcept {
    const bytes highest(static_cast<std::uint8_t>(codes.max - codes.min));
    const bytes lowest(static_cast<std::uint8_t>(codes.min));
    if (codes == quint<8>::codes) return store_all(first, area, [](bytes saturated) { return saturated; });
    return store_all(first, area, [=](bytes saturated) { return xsimd::min(saturated, highest) + lowest; });
  }

 private:
  using bytes = batch<std::uint8_t, Arch>;

  struct half {
    lanes mantissa;
    lanes offset;
    lanes shift;
    std::size_t column;

    REQUANT_ALWAYS_INLINE half(const byte_strip& strip, std::size_t first) noexcept
        : mantissa(load_int32(&strip.mantissas_[first], Arch{})),
          offset(load_int32(&strip.offsets_[first], Arch{})),
          shift(load_int32(&strip.shifts_[first], Arch{})),
          column(first) {}

    REQUANT_ALWAYS_INLINE lanes operator()(const std::int32_t* row) const noexcept {
      return shift_right_lanes(multiply_high(load_int32(row + column, Arch{}), mantissa) + offset, shift);
    }
  };

  /// Two rows at a time. A last odd row is done twice.
  REQUANT_ALWAYS_INLINE static std::size_t store_all(const byte_strip* first, const strips<std::uint8_t> area,
                                                     const auto& finish) noexcept {
    std::size_t index = 0;
    for (; index < area.columns / columns && first[index].is_exact_; ++index) {
      const half left(first[index], 0);
      const half right(first[index], lanes::size);
      const std::int32_t* sums = area.sums + index * columns;
      std::uint8_t* codes = area.codes + index * columns;
      for (const std::int32_t* end = sums + area.rows / 2 * 2 * area.sum_stride; sums != end;) {
        const std::int32_t* next = sums + area.sum_stride;
        store_halves(finish(narrow<std::uint8_t>(left(sums), right(sums), left(next), right(next))), codes,
                     codes + area.code_stride);
        sums += 2 * area.sum_stride;
        codes += 2 * area.code_stride;
      }
      if (area.rows % 2 != 0) {
        store_halves(finish(narrow<std::uint8_t>(left(sums), right(sums), left(sums), right(sums))), codes, codes);
      }
    }
    return index;
  }

  alignas(sizeof(lanes)) std::array<std::int32_t, columns> mantissas_{};
  std::array<std::int32_t, columns> offsets_{};
  std::array<std::int32_t, columns> shifts_{};
  bool is_exact_;
};

/// The type of the output and its rounding are picked once for each block, so no kernel is a template on them.
///
/// Vectors work down strips of two batches, whose multipliers stay in registers. Where the channels are not a whole
/// number of strips, a block of whole rows is read as fewer and longer rows that are.
template <architecture Arch>
class output_stage {
 public:
  /// `group_columns` divides `channels`; no block straddles two groups.
  constexpr output_stage(const output_format& format, std::size_t channels, std::size_t group_columns,
                         bool has_wide_sums) noexcept
      : format_(format), channels_(channels), group_columns_(group_columns), has_wide_sums_(has_wide_sums) {
    if constexpr (vector_architecture<Arch>) {
      if (!has_wide_sums) {
        constexpr std::size_t longest_period = 1024;
        const std::size_t period = std::lcm(channels, strip_columns());
        period_ = group_columns == channels && period <= longest_period ? period : group_columns;
        group_strips_ = ceil_div(period_, strip_columns());
        const std::size_t count = channels / group_columns * group_strips_;
        quick_strips_ = packed_.add<std::byte>(format.element_bytes == 1 ? count * sizeof(byte_strip<Arch>) : 0);
        rescalers_ = packed_.add<std::byte>(count * 2 * rescaler_bytes());
        return;
      }
    }
    scales_ = packed_.add<multiplier>(channels);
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
        if (format_.element_bytes == 1) {
          std::construct_at(reinterpret_cast<byte_strip<Arch>*>(quick_strips_.in(packed)) + index, strip, format_);
        }
        visit_rounding(format_.rounds, [&]<rounding Mode>(rounding_constant<Mode>) {
          auto* pair = reinterpret_cast<vector_rescaler<Mode, Arch>*>(rescalers_.in(packed)) + 2 * index;
          std::construct_at(pair, std::span(strip).first(strip.size() / 2));
          std::construct_at(pair + 1, std::span(strip).last(strip.size() / 2));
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

  /// `Code` is unsigned. Vectors count codes from the lowest, saturate that, and add the lowest modulo `Code`'s range.
  template <class Code>
  void store_as(const sum_block& block, const std::byte* packed, Code* y) const noexcept {
    Code* corner = y + block.region.first_row * channels_ + block.region.first_column;
    if (has_wide_sums_) return store_singly<std::int64_t>(block, scales_.in(packed), corner);
    if constexpr (vector_architecture<Arch>) {
      store_batches(block, packed, corner);
    } else {
      store_singly<std::int32_t>(block, scales_.in(packed), corner);
    }
  }

  template <class Sum, class Code>
  void store_singly(const sum_block& block, const multiplier* scales, Code* corner) const noexcept {
    const output_format format = format_;
    for (std::size_t row = 0; row < block.region.rows; ++row) {
      const Sum* sums = static_cast<const Sum*>(block.sums) + row * block.stride;
      for (std::size_t column = 0; column < block.region.columns; ++column) {
        const std::int32_t value = rescale(sums[column], scales[block.region.first_column + column], format.rounds);
        corner[row * channels_ + column] = format.encoding.encode<Code>(value);
      }
    }
  }

  template <class Code>
  void store_batches(const sum_block& block, const std::byte* packed, Code* corner) const noexcept {
    const auto* sums = static_cast<const std::int32_t*>(block.sums);
    const output_region& region = block.region;
    if (period_ > channels_ && region.columns == channels_ && block.stride == channels_) {
      const std::size_t count = region.rows * channels_;
      const std::size_t rest = count % period_;
      store_strips<Code>({sums, period_, corner, period_, count / period_, period_}, packed, 0);
      store_strips<Code>({sums + count - rest, 0, corner + count - rest, 0, 1, rest}, packed, 0);
      return;
    }
    std::size_t strip = region.first_column / strip_columns();
    if (group_columns_ < channels_) {
      strip =
          region.first_column / group_columns_ * group_strips_ + region.first_column % group_columns_ / strip_columns();
    }
    store_strips<Code>({sums, block.stride, corner, channels_, region.rows, region.columns}, packed, strip);
  }

  template <class Code>
  void store_strips(strips<Code> area, const std::byte* packed, std::size_t index) const noexcept {
    const auto skip = [&](std::size_t count) {
      const std::size_t columns = std::min(count * strip_columns(), area.columns);
      area.columns -= columns;
      area.sums += columns;
      area.codes += columns;
      index += count;
    };
    while (area.rows > 0 && area.columns > 0) {
      if constexpr (sizeof(Code) == 1) {
        const auto* quick = reinterpret_cast<const byte_strip<Arch>*>(quick_strips_.in(packed));
        skip(byte_strip<Arch>::store(quick + index, area, format_.encoding.codes));
        if (area.columns == 0) return;
      }
      visit_rounding(format_.rounds, []<rounding Mode>(rounding_constant<Mode>) {
        return &output_stage::store_strip<Mode, Code>;
      })(area, rescalers_.in(packed), index, format_.encoding);
      skip(1);
    }
  }

  /// The general form: the first strip of `strip`, one row at a time.
  template <rounding Mode, class Code>
  [[gnu::flatten]] static void store_strip(const strips<Code>& strip, const std::byte* packed, std::size_t index,
                                           const output_codes& encoding) noexcept {
    using codes = batch<Code, Arch>;
    const auto* rescalers = reinterpret_cast<const vector_rescaler<Mode, Arch>*>(packed) + 2 * index;
    const auto zero_point = static_cast<std::int32_t>(encoding.zero_point - encoding.codes.min);
    const codes highest(static_cast<Code>(encoding.codes.max - encoding.codes.min));
    const codes lowest(static_cast<Code>(encoding.codes.min));
    const strips<Code> area = strip;
    for (std::size_t row = 0; row < area.rows; ++row) {
      const std::int32_t* sums = area.sums + row * area.sum_stride;
      const auto left = rescalers[0](load_int32(sums, Arch{})) + zero_point;
      const auto right = rescalers[1](load_int32(sums + strip_columns() / 2, Arch{})) + zero_point;
      codes narrowed;
      if constexpr (sizeof(Code) == 1) {
        narrowed = narrow<Code>(left, right, left, right);
      } else {
        narrowed = narrow<Code>(left, right);
      }
      std::array<Code, codes::size> buffer;
      (xsimd::min(narrowed, highest) + lowest).store_unaligned(buffer.data());
      if (area.columns >= strip_columns()) {
        std::memcpy(area.codes + row * area.code_stride, buffer.data(), strip_columns() * sizeof(Code));
      } else {
        std::copy_n(buffer.data(), area.columns, area.codes + row * area.code_stride);
      }
    }
  }

  output_format format_;
  std::size_t channels_;
  std::size_t group_columns_;
  bool has_wide_sums_;
  std::size_t period_ = 0;  ///< how many columns of each group the rescalers cover
  std::size_t group_strips_ = 0;
  memory_layout packed_;
  section<multiplier> scales_;
  section<std::byte> quick_strips_;
  section<std::byte> rescalers_;
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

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

namespace requant::detail::inline REQUANT_TARGET::dense {

/// The kernels of an architecture.
template <class Arch>
struct kernel_variant {
  using type = std::variant<direct_kernel>;
};

template <vector_architecture Arch>
struct kernel_variant<Arch> {
  static constexpr bool splits = byte_products<Arch> == byte_product_kind::int16_pairs;

  template <class... Extra>
  using with = std::variant<direct_kernel, depthwise_kernel<Arch>, panel_kernel<Arch>, winograd_kernel<2, Arch>,
                            winograd_kernel<4, Arch>, Extra...>;
  using type = std::conditional_t<splits, with<split_kernel<Arch>>, with<>>;
};

/// It holds no pointer. Packed memory and scratch start on a cache line.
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
        stage_(output, source.shape.output_channels, ask([](const auto& kernel) { return kernel.group_columns(); }),
               ask([](const auto& kernel) { return kernel.has_wide_sums(); })) {}

  std::string_view name() const noexcept {
    return ask([](const auto& kernel) { return kernel.name(); });
  }

  std::size_t packed_bytes() const noexcept {
    return stage_.packed_bytes() + ask([](const auto& kernel) { return kernel.packed_bytes(); });
  }

  std::size_t scratch_bytes() const noexcept {
    return ask([](const auto& kernel) { return kernel.scratch_bytes(); });
  }

  std::size_t tasks() const noexcept {
    return ask([](const auto& kernel) { return kernel.tasks(); });
  }

  /// Makes a matrix product that is not depthwise take another count of rows, with the same packed memory.
  void set_rows(std::size_t rows) noexcept {
    std::visit(
        [rows](auto& kernel) {
          if constexpr (requires { kernel.set_rows(rows); }) kernel.set_rows(rows);
        },
        kernel_);
  }

  /// `source` is the layer that the engine was made for.
  void pack(const layer& source, std::span<const multiplier> scales, std::byte* packed) const noexcept {
    std::memset(packed, 0, packed_bytes());
    stage_.pack(scales, packed);
    ask([&](const auto& kernel) { kernel.pack(source, packed + stage_.packed_bytes()); });
  }

  /// Writes one task's part of `y`, and tells `finish` which that is.
  void run(std::size_t task, const task_memory& memory, std::byte* y,
           function_ref<void(const output_region&)> finish) const noexcept {
    const auto store = [&](const sum_block& block) { stage_.store(block, memory.packed, y); };
    const task_memory kernel_memory{memory.x, memory.packed + stage_.packed_bytes(), memory.scratch};
    ask([&](const auto& kernel) { kernel.run(task, kernel_memory, {store, finish}); });
  }

  /// Whether sums are int64 and not int32.
  bool has_wide_sums() const noexcept {
    return ask([](const auto& kernel) { return kernel.has_wide_sums(); });
  }

  /// Hands one task's sums to `store` as they are, for a caller with an output stage of its own.
  void run_sums(std::size_t task, const task_memory& memory,
                function_ref<void(const sum_block&)> store) const noexcept {
    const auto finish = [](const output_region&) {};
    const task_memory kernel_memory{memory.x, memory.packed + stage_.packed_bytes(), memory.scratch};
    ask([&](const auto& kernel) { kernel.run(task, kernel_memory, {store, finish}); });
  }

 private:
  using any_kernel = typename kernel_variant<Arch>::type;

  decltype(auto) ask(const auto& question) const noexcept { return std::visit(question, kernel_); }

  static any_kernel make_kernel(const layer& source, const layer_bounds& bounds, const method& chosen) noexcept {
    if constexpr (vector_architecture<Arch>) {
      if (chosen.kind == kernel_kind::depthwise) return depthwise_kernel<Arch>(source, bounds);
      if (chosen.kind == kernel_kind::panel) return panel_kernel<Arch>(source, bounds, chosen.run_length);
      if (chosen.kind == kernel_kind::winograd_2) return winograd_kernel<2, Arch>(source);
      if (chosen.kind == kernel_kind::winograd_4) return winograd_kernel<4, Arch>(source);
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
    const std::size_t bytes = std::visit([](const auto& kernel) { return kernel.scratch_bytes(); }, wanted);
    return bytes <= most_scratch ? wanted : direct_kernel(source, bounds);
  }

  any_kernel kernel_;
  output_stage<Arch> stage_;
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/kernels/convolution.hpp ----
// Convolutions and matrix products with constant weights, from codes to codes, with exact sums.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

namespace requant::kernels::inline REQUANT_TARGET {

/// sum = bias + the sum over a window of (x - input_zero) * (weight - weight_zero), where padding adds nothing;
/// y = clamp(rescale(sum, scale) + output_zero) to `output_codes`.
template <quantized_type In, quantized_type Weight, quantized_type Out>
struct convolution_parameters {
  /// Biases have 32 bits beside 8-bit operands, and else up to 48.
  using bias_type = std::conditional_t<In::bits <= 8 && Weight::bits <= 8, std::int32_t, std::int64_t>;

  convolution_shape shape;                     ///< with an output that is not empty
  std::span<const storage_t<Weight>> weights;  ///< [output channels, taps, input channels of a group]
  std::span<const bias_type> bias;             ///< none, or one for each output channel
  std::span<const multiplier> scales;          ///< one, or one for each output channel
  std::int32_t input_zero = 0;
  std::int32_t output_zero = 0;
  std::span<const std::int32_t> weight_zeros;  ///< none, or one for each output channel
  code_range output_codes = Out::codes;        ///< narrower for a fused ReLU
  std::size_t threads = 1;                     ///< how many will share the tasks
};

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
        engine_(layer_of(given), {sizeof(storage_t<Out>), {given.output_zero, given.output_codes}, A::rounds}) {}

  /// The kernel that was chosen, such as "winograd-4x4".
  std::string_view name() const noexcept { return engine_.name(); }

  std::size_t packed_bytes() const noexcept { return engine_.packed_bytes() + alignment; }

  /// What each thread needs.
  std::size_t scratch_bytes() const noexcept { return engine_.scratch_bytes() + alignment; }

  std::size_t tasks() const noexcept { return engine_.tasks(); }

  /// `given` is what the constructor got. `packed` may start at any address, and must stay there.
  void pack(const parameters& given, std::span<std::byte> packed) const noexcept {
    REQUANT_ASSERT(given.shape == shape_ && packed.size() >= packed_bytes());
    engine_.pack(layer_of(given), given.scales, aligned(packed.data()));
  }

  void run(std::size_t task, std::span<const storage_t<In>> x, std::span<const std::byte> packed,
           std::span<storage_t<Out>> y, std::span<std::byte> scratch) const noexcept {
    REQUANT_ASSERT(task < tasks() && x.size() == shape_.input_size() && y.size() == shape_.output_size());
    REQUANT_ASSERT(packed.size() >= packed_bytes() && scratch.size() >= scratch_bytes());
    engine_.run(task, {std::as_bytes(x).data(), aligned(packed.data()), aligned(scratch.data())},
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

  template <class Byte>
  static Byte* aligned(Byte* memory) noexcept {
    return memory + (-reinterpret_cast<std::uintptr_t>(memory) % alignment);
  }

  static detail::dense::layer layer_of(const parameters& given) noexcept {
    [[maybe_unused]] const std::size_t channels = given.shape.output_channels;
    REQUANT_ASSERT(given.shape.output_size() > 0);
    REQUANT_ASSERT(given.weights.size() == given.shape.weight_size() && given.threads > 0);
    REQUANT_ASSERT(given.bias.empty() || given.bias.size() == channels);
    REQUANT_ASSERT(given.weight_zeros.empty() || given.weight_zeros.size() == channels);
    REQUANT_ASSERT(given.scales.size() == 1 || given.scales.size() == channels);
    REQUANT_ASSERT(In::codes.contains(given.input_zero));
    return {.shape = given.shape,
            .input = {dtype_of<storage_t<In>>, In::codes, given.input_zero},
            .weights = detail::dense::integer_view(given.weights),
            .weight_zero_points = given.weight_zeros,
            .bias = detail::dense::integer_view(given.bias),
            .threads = given.threads};
  }

  convolution_shape shape_;
  detail::dense::engine<Arch> engine_;
};

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/simd/greatest_lane.hpp ----
// greatest_lane(a): the maximum over the lanes of a batch.

#include <algorithm>
#include <array>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

template <class T, class Arch>
REQUANT_ALWAYS_INLINE T greatest_lane(batch<T, Arch> a) noexcept {
  std::array<T, batch<T, Arch>::size> lanes;
  a.store_unaligned(lanes.data());
  T greatest = lanes[0];
  for (const T lane : lanes) {
    greatest = std::max(greatest, lane);
  }
  return greatest;
}

#if defined(__AVX2__)

REQUANT_ALWAYS_INLINE std::uint16_t greatest_lane(batch<std::uint16_t, xsimd::avx2> a) noexcept {
  const __m128i halves = _mm_max_epu16(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
  // There is an instruction for the minimum only, so this takes that of the complements.
  return static_cast<std::uint16_t>(~_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_xor_si128(halves, _mm_set1_epi16(-1)))));
}

REQUANT_ALWAYS_INLINE std::uint8_t greatest_lane(batch<std::uint8_t, xsimd::avx2> a) noexcept {
  const batch<std::uint16_t, xsimd::avx2> in_high_bytes = _mm256_max_epu8(a, _mm256_slli_epi16(a, 8));
  return static_cast<std::uint8_t>(greatest_lane(in_high_bytes) >> 8);
}

#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE std::uint8_t greatest_lane(batch<std::uint8_t, xsimd::neon64> a) noexcept { return vmaxvq_u8(a); }

REQUANT_ALWAYS_INLINE std::uint16_t greatest_lane(batch<std::uint16_t, xsimd::neon64> a) noexcept {
  return vmaxvq_u16(a);
}

REQUANT_ALWAYS_INLINE std::int32_t greatest_lane(batch<std::int32_t, xsimd::neon64> a) noexcept {
  return vmaxvq_s32(a);
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET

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

template <>
struct fixed_lanes<scalar> {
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

// ---- requant/kernels/code_blocks.hpp ----
// Rows of codes as padded blocks of int32, so that a long formula is compiled once, and needs no scalar tail.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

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
  void operator()(const void* codes, std::size_t first, std::size_t count, value_block& block,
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
  void operator()(const value_block& block, std::size_t count, void* codes, std::size_t first) const noexcept {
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

// ---- requant/kernels/float_operands.hpp ----
// What the two float convolution kernels share: their weights' layout, their clamp and their walk over the output.

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>

namespace requant::detail::inline REQUANT_TARGET {

struct float_clamp {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
};

/// Weights before packing: that of `output` and `term` is scale * elements[output * output_stride + term *
/// term_stride].
struct float_weights {
  std::span<const float> elements;
  std::size_t output_stride;
  std::size_t term_stride;
  float scale;
  std::span<const float> bias;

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

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/simd/float_lanes.hpp ----
// A register of floats, with one lane on `scalar`, so that a float kernel has one body for every architecture.

#include <cstddef>
#include <type_traits>

namespace requant::detail::inline REQUANT_TARGET {

template <architecture Arch>
struct float_lanes {
  using type = batch<float, Arch>;
  static constexpr std::size_t count = type::size;

  REQUANT_ALWAYS_INLINE static type load(const float* source) noexcept { return type::load_unaligned(source); }
  REQUANT_ALWAYS_INLINE static void store(float* target, type lanes) noexcept { lanes.store_unaligned(target); }

  /// a * b + c, with one rounding or two.
  REQUANT_ALWAYS_INLINE static type multiply_add(type a, type b, type c) noexcept {
#if defined(__AVX2__) && defined(__FMA__)
    // To xsimd, AVX2 with FMA is an architecture of its own.
    if constexpr (std::is_same_v<Arch, xsimd::avx2>) return _mm256_fmadd_ps(a, b, c);
#endif
    return xsimd::fma(a, b, c);
  }

  /// NaN stays NaN, which `xsimd::min` and `xsimd::max` do not promise.
  REQUANT_ALWAYS_INLINE static type clamp(type x, type low, type high) noexcept {
    const type raised = xsimd::select(x < low, low, x);
    return xsimd::select(high < raised, high, raised);
  }
};

template <>
struct float_lanes<scalar> {
  using type = float;
  static constexpr std::size_t count = 1;

  static float load(const float* source) noexcept { return *source; }
  static void store(float* target, float lane) noexcept { *target = lane; }
  static float multiply_add(float a, float b, float c) noexcept { return a * b + c; }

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

  constexpr std::size_t packed_size() const noexcept { return (1 + shape_.space.taps()) * channels(); }
  constexpr std::size_t tasks() const noexcept { return ceil_div(pixels(), task_pixels()); }

  void pack(const float_weights& weights, float* packed) const noexcept {
    weights.pack_panel(0, channels(), shape_.space.taps(), channels(), packed);
  }

  void run(std::size_t task, const float* x, const float* packed, float* y) const noexcept {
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
#pragma GCC unroll 8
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
#pragma GCC unroll 8
          for (std::size_t v = 0; v < Vectors; ++v) {
            sums[v] = lanes::multiply_add(lanes::load(row + column * channels() + v * lanes::count),
                                          lanes::load(row_weights + tap * channels() + v * lanes::count), sums[v]);
          }
        }
      }
    }
#pragma GCC unroll 8
    for (std::size_t v = 0; v < Vectors; ++v) {
      lanes::store(out + v * lanes::count, lanes::clamp(sums[v], vector(limits_.min), vector(limits_.max)));
    }
  }

  convolution_shape shape_;
  float_clamp limits_;
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/float_gemm.hpp ----
// Float convolution as a blocked matrix product: a row for each output pixel, a column for each output channel.

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

namespace requant::detail::inline REQUANT_TARGET {

/// Rows of floats, `stride` apart.
template <class Float>
struct strided_rows {
  Float* first;
  std::size_t stride;

  constexpr Float* operator[](std::size_t row) const noexcept { return first + row * stride; }
  constexpr strided_rows from(std::size_t row) const noexcept { return {(*this)[row], stride}; }
};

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
template <architecture Arch, std::size_t Rows>
void multiply_float_tile(const float_tile& tile) noexcept {
  using lanes = float_lanes<Arch>;
  using vector = typename lanes::type;

  vector left[Rows];
  vector right[Rows];
#pragma GCC unroll 6
  for (std::size_t row = 0; row < Rows; ++row) {
    left[row] = lanes::load(tile.start[row]);
    right[row] = lanes::load(tile.start[row] + lanes::count);
  }
  const float* w = tile.w;
  for (std::size_t term = 0; term < tile.terms; ++term, w += 2 * lanes::count) {
    const vector left_weights = lanes::load(w);
    const vector right_weights = lanes::load(w + lanes::count);
#pragma GCC unroll 6
    for (std::size_t row = 0; row < Rows; ++row) {
      const vector input(tile.x[row][term]);
      left[row] = lanes::multiply_add(input, left_weights, left[row]);
      right[row] = lanes::multiply_add(input, right_weights, right[row]);
    }
  }
  const strided_rows<float> y = tile.y;
  const vector low(tile.limits.min);
  const vector high(tile.limits.max);
#pragma GCC unroll 6
  for (std::size_t row = 0; row < Rows; ++row) {
    lanes::store(y[row], lanes::clamp(left[row], low, high));
    lanes::store(y[row] + lanes::count, lanes::clamp(right[row], low, high));
  }
}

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

/// The packed weights are panels two registers wide, group by group. A task is a block of rows by a block of panels of
/// one group. It takes the terms a slice at a time, so that a panel's slice stays in the first-level cache and the
/// rows' in the second; between slices the sums wait in y.
template <architecture Arch>
class float_gemm {
 public:
  constexpr float_gemm(const convolution_shape& geometry, float_clamp limits) noexcept
      : shape_(geometry), limits_(limits) {}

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

  /// Tiles of nearly equal height: a last one of a row or two would leave the multipliers waiting on their own results.
  static void multiply_rows(std::size_t rows, float_tile tile) noexcept {
    static constexpr auto by_height = []<std::size_t... Index>(std::index_sequence<Index...>) {
      return std::array{&multiply_float_tile<Arch, Index + 1>...};
    }(std::make_index_sequence<tile_rows>{});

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
    pack_strided({w, shape_.terms(), 1, scale, bias}, packed);
  }

  /// The same from w[terms, output channels]: the right-hand side of a matrix product as it is usually stored.
  void pack_transposed(std::span<const float> w, std::span<const float> bias, std::span<float> packed,
                       float scale = 1) const noexcept {
    pack_strided({w, 1, shape_.output_channels, scale, bias}, packed);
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

  void pack_strided(const detail::float_weights& weights, std::span<float> packed) const noexcept {
    REQUANT_ASSERT(weights.elements.size() == shape_.weight_size() && packed.size() >= packed_size());
    REQUANT_ASSERT(weights.bias.empty() || weights.bias.size() == shape_.output_channels);
    if (is_depthwise()) {
      depthwise_.pack(weights, packed.data());
    } else {
      gemm_.pack(weights, packed.data());
    }
  }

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

struct float_statistics {
  float mean;
  float inverse_deviation;
};

/// For a shape with one position and one group. `bias` may be null.
template <class Arch>
[[gnu::flatten]] float_statistics normalise_float_row(const normalisation_shape& shape, const float* x,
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
[[gnu::flatten]] void softmax_of_floats(const float* x, float* y, std::size_t length) noexcept {
  const float peak = greatest_float<Arch>(x, length);
  if (peak == minus_infinity && std::all_of(x, x + length, [](float score) { return score == minus_infinity; })) {
    std::fill_n(y, length, 1.0F / static_cast<float>(length));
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

/// The softmax of the scores that `keep` marks with 1.
template <class Arch>
void softmax_of_floats(const float* x, const std::uint8_t* keep, float* y, std::size_t length) noexcept {
  for (std::size_t i = 0; i < length; ++i) {
    const float score = x[i];
    y[i] = keep[i] != 0 ? score : minus_infinity;
  }
  softmax_of_floats<Arch>(y, y, length);
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// y = e^x / sum of e^x over each row of `length`. A row of minus infinities comes out uniform. y may be x.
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
    return entries[std::clamp(code - first, 0, static_cast<std::int32_t>(entries.size()) - 1)];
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

// ---- requant/simd/byte_planes.hpp ----
// Between 16-bit lanes and their bytes, in whatever order of lanes is cheapest.
//   join_bytes(low, high):  two batches of low + 256 * high, in "join order".
//   pack_bytes(words):      the inverse of join_bytes(bytes, 0), saturating to [0, 255].
//   swap_join_order(bytes): bytes that join into their own order; also repairs what was packed from words in order.

#include <array>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
using word_pair = std::array<batch<std::int16_t, Arch>, 2>;

#if defined(__AVX2__)

REQUANT_ALWAYS_INLINE word_pair<xsimd::avx2> join_bytes(batch<std::uint8_t, xsimd::avx2> low,
                                                        batch<std::uint8_t, xsimd::avx2> high) noexcept {
  return {_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::avx2> pack_bytes(const word_pair<xsimd::avx2>& words) noexcept {
  return _mm256_packus_epi16(words[0], words[1]);
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::avx2> swap_join_order(
    batch<std::uint8_t, xsimd::avx2> bytes) noexcept {
  return _mm256_permute4x64_epi64(bytes, _MM_SHUFFLE(3, 1, 2, 0));
}

#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE word_pair<xsimd::neon64> join_bytes(batch<std::uint8_t, xsimd::neon64> low,
                                                          batch<std::uint8_t, xsimd::neon64> high) noexcept {
  return {vreinterpretq_s16_u8(vzip1q_u8(low, high)), vreinterpretq_s16_u8(vzip2q_u8(low, high))};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::neon64> pack_bytes(const word_pair<xsimd::neon64>& words) noexcept {
  return vqmovun_high_s16(vqmovun_s16(words[0]), words[1]);
}

/// NEON joins bytes in their own order.
REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::neon64> swap_join_order(
    batch<std::uint8_t, xsimd::neon64> bytes) noexcept {
  return bytes;
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/simd/lookup.hpp ----
// Lookups in a table of bytes, in every lane at once.

#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

/// out[i] = entries[index[i]] for a table of `Size` bytes. It exists only where there is a byte shuffle.
template <std::size_t Size, class Arch>
class byte_table;

template <class Arch>
concept has_byte_table = requires { sizeof(byte_table<16, Arch>); };

#if defined(__AVX2__)

template <>
class byte_table<16, xsimd::avx2> {
 public:
  using bytes = batch<std::uint8_t, xsimd::avx2>;

  explicit byte_table(const std::uint8_t* entries) noexcept
      : row_(_mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(entries)))) {}

  /// Each index is below 16, or has its top bit set and gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return _mm256_shuffle_epi8(row_, index); }

 private:
  __m256i row_;
};

template <>
class byte_table<256, xsimd::avx2> {
 public:
  using bytes = batch<std::uint8_t, xsimd::avx2>;

  /// Refers to `entries`, which it does not copy.
  explicit byte_table(const std::uint8_t* entries) noexcept : entries_(entries) {}

  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return among_rows<8>(0, index); }

 private:
  /// A shuffle reads bits 0 to 3 of an index and gives zero if bit 7 is set, so rows r and r + 8 join with an OR.
  /// Bits 4 to 6 then choose among eight such pairs.
  template <int Rows>
  REQUANT_ALWAYS_INLINE bytes among_rows(int first, bytes index) const noexcept {
    if constexpr (Rows == 1) {
      using row = byte_table<16, xsimd::avx2>;
      return row(entries_ + 16 * first)(index) | row(entries_ + 16 * (first + 8))(index ^ bytes(0x80));
    } else {
      const __m256i takes_upper = _mm256_slli_epi16(index, Rows == 2 ? 3 : 8 / Rows);
      return _mm256_blendv_epi8(among_rows<Rows / 2>(first, index), among_rows<Rows / 2>(first + Rows / 2, index),
                                takes_upper);
    }
  }

  const std::uint8_t* entries_;
};

#endif

#if defined(__aarch64__)
template <>
class byte_table<16, xsimd::neon64> {
 public:
  using bytes = batch<std::uint8_t, xsimd::neon64>;

  explicit byte_table(const std::uint8_t* entries) noexcept : row_(vld1q_u8(entries)) {}

  /// An index past the table gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return vqtbl1q_u8(row_, index); }

 private:
  uint8x16_t row_;
};

template <>
class byte_table<256, xsimd::neon64> {
 public:
  using bytes = batch<std::uint8_t, xsimd::neon64>;

  explicit byte_table(const std::uint8_t* entries) noexcept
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
#endif

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/kernels/lookup.hpp ----
// Applies a lookup table to a run of codes.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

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
[[gnu::flatten]] std::size_t interpolate_block(const In* x, const interpolated_view table, Out* y, std::size_t count,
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
#pragma GCC unroll 8
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(&pairs[i], table.entries.data() + pairs[i], sizeof pairs[i]);
  }
  return writer.store_all(y, count, [&](std::size_t i) {
    const lanes sum = dot_pairs(reinterpret<std::int16_t>(lanes::load_aligned(&pairs[i])),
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

// ---- requant/kernels/multiply.hpp ----
// The product of two tensors, and PReLU, which is that product on one side of zero.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace requant {
namespace detail {

/// y = encode(rescale((a - a_zero) * (b - b_zero), scale))
struct product_parameters {
  multiplier scale;
  rounding rounds = rounding::ties_up;
  binary_codes codes;
  bool fits_int32 = true;  ///< false only if both operands have 16 bits and lie off centre

  static constexpr product_parameters of(arithmetic_kind kind, const encoding& a, const encoding& b,
                                         const encoding& y) noexcept {
    return {.scale = product_multiplier(kind, a, b, y),
            .rounds = rules_of(kind).rounds,
            .codes = {a.map.zero_point, b.map.zero_point, {y.map.zero_point, y.codes}},
            .fits_int32 = qint<32>::codes.contains(reach_of(a) * reach_of(b))};
  }
};

inline namespace REQUANT_TARGET {

/// a = rescale(a * b)
template <architecture Arch>
void multiply_block(std::span<std::int32_t> a, std::span<const std::int32_t> b,
                    const product_parameters& parameters) noexcept {
  if (parameters.fits_int32) {
    std::transform(a.begin(), a.end(), b.begin(), a.begin(), [](std::int32_t p, std::int32_t q) { return p * q; });
    rescale_block<Arch>(a, parameters.scale, parameters.rounds);
  } else {
    std::ranges::transform(a, b, a.begin(), [&](std::int64_t p, std::int64_t q) {
      return saturate<qint<31>>(rescale(p * q, parameters.scale, parameters.rounds));
    });
  }
}

/// ONNX Runtime adds the zero point to the float product, and only then rounds. The clamp between the two also keeps
/// the compiler from fusing them.
inline void multiply_block_in_float(std::span<std::int32_t> a, std::span<const std::int32_t> b,
                                    const product_parameters& parameters) noexcept {
  const auto scale = static_cast<float>(parameters.scale.value());
  const std::int32_t zero_point = parameters.codes.y.zero_point;
  std::ranges::transform(a, b, a.begin(), [=](std::int64_t p, std::int64_t q) {
    const float steps = std::clamp(static_cast<float>(p * q) * scale, -0x1p29F, 0x1p29F);
    return static_cast<std::int32_t>(round_half_even(steps + static_cast<float>(zero_point)) - zero_point);
  });
}

/// 8-bit codes of one type with one rounding, in one pass. Returns how many elements it did.
template <class T, vector_architecture Arch>
[[gnu::flatten]] std::size_t multiply_bytes(const std::byte* a, const std::byte* b,
                                            const product_parameters& parameters, std::byte* y,
                                            std::size_t count) noexcept {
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
    }
  }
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
    std::transform(values.begin(), values.end(), negatives.begin(), [](std::int32_t v) { return std::min(v, 0); });
    multiply_block<Arch>(below, std::span(negatives).first(values.size()), negative);
    std::transform(values.begin(), values.end(), values.begin(), [](std::int32_t v) { return std::max(v, 0); });
    rescale_block<Arch>(values, positive, negative.rounds);
    std::ranges::transform(values, below, values.begin(), std::plus{});  // one of the two is 0
  };
  combine_blocks<Arch>(x, slopes, negative.codes, y, count, combine);
}

}  // namespace REQUANT_TARGET
}  // namespace detail

/// The integers that multiply tensors of two encodings into a third. A narrower `y.codes` makes a fused ReLU.
struct multiplication {
  constexpr multiplication(const encoding& a, const encoding& b, const encoding& y,
                           arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : parameters(detail::product_parameters::of(kind, a, b, y)) {}

  detail::product_parameters parameters;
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

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/normalise.hpp ----
// Layer, RMS, group and instance normalisation of codes. The mean and variance come from exact integer sums.

#include <algorithm>
#include <array>
#include <cmath>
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
  /// Keeps the sum of the squares of 17-bit values within 2^58.
  static constexpr std::size_t largest_group = std::size_t{1} << 26;

  group_statistics(const normalisation_shape& shape, double input_scale) noexcept
      : count_(static_cast<std::int64_t>(shape.group_size())),
        subtracts_mean_(shape.subtracts_mean),
        whole_bits_((bit_length(count_) + 1) / 2),
        root_count_(to_fixed(std::sqrt(static_cast<double>(count_)), 31 - whole_bits_)) {
    const double epsilon = static_cast<double>(count_) * shape.epsilon / (input_scale * input_scale);
    epsilon_ = round_half_even(std::min(epsilon, 0x1p58));
    fine_epsilon_ = round_half_even(epsilon * 0x1p30);
  }

  /// Those of z, whose magnitude is at most the root of the count.
  int fraction_bits() const noexcept { return 28 - whole_bits_; }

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

/// A gain and an offset for each channel, each list followed by room for a vector that starts at its last.
constexpr std::size_t normalisation_storage(std::size_t channels) noexcept { return 2 * (channels + 64); }

template <class Arch>
class integer_normalisation {
 public:
  integer_normalisation(const normalisation_shape& shape, double input_scale, double output_scale,
                        std::span<const float> scale, std::span<const float> bias, std::span<std::int32_t> storage,
                        block_reader<Arch> read, block_writer<Arch> write) noexcept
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
      storage[storage.size() / 2 + i] = std::clamp(offset, -(1 << 29), 1 << 29) + (1 << (fraction_bits_ - 1));
    }
  }

  bool is_representable() const noexcept { return is_representable_; }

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

  static double greatest_magnitude(std::span<const float> numbers) noexcept {
    float greatest = 0;
    for (const float number : numbers) {
      greatest = std::max(greatest, std::abs(number));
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
  normalise(const normalisation_shape& shape, affine in, affine out, std::span<const float> scale,
            std::span<const float> bias, std::span<std::int32_t> storage, code_range codes = Out::codes) noexcept
      : item_size_(shape.item_size()),
        kernel_(shape, in.scale, out.scale, scale, bias, storage,
                detail::block_reader<Arch>{dtype_of<storage_t<In>>, in.zero_point},
                detail::block_writer<Arch>{dtype_of<storage_t<Out>>, {out.zero_point, codes}}) {
    REQUANT_ASSERT(item_size_ > 0 && shape.channels % shape.groups == 0 && In::codes.contains(in.zero_point));
    REQUANT_ASSERT(shape.group_size() <= detail::group_statistics::largest_group && shape.epsilon >= 0);
    REQUANT_ASSERT(scale.size() == shape.channels && storage.size() == storage_size(shape));
  }

  /// False if a scale or a bias is so many output codes that it had to be saturated.
  bool is_representable() const noexcept { return kernel_.is_representable(); }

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

// ---- requant/kernels/window_fold.hpp ----
// The maximum or the sum of every window along one output row. The input rows under it are folded into one, which is a
// dense loop however few the channels; that row is then folded across.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace requant {

/// x[batch, input pixels, channels] -> y[batch, output pixels, channels]
struct pooling_shape {
  std::size_t batch = 1;
  window space;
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

inline namespace REQUANT_TARGET {

/// A register of `T`, or one `T` on `scalar`. It loads narrower codes too.
template <class T, class Arch>
struct fold_lanes {
  using type = batch<T, Arch>;
  static constexpr std::size_t count = type::size;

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

template <class T>
struct fold_lanes<T, scalar> {
  using type = T;
  static constexpr std::size_t count = 1;

  static T load(const auto* source) noexcept { return *source; }
  static void store(T* target, T lane) noexcept { *target = lane; }
};

/// Passes over NaN.
struct fold_maximum {
  template <class Lanes>
  REQUANT_ALWAYS_INLINE Lanes operator()(Lanes best, Lanes next) const noexcept {
    if constexpr (std::is_arithmetic_v<Lanes>) {
      return best < next ? next : best;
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
      typename lanes::type total(start);
      for (std::size_t tap = taps.first; tap < taps.end; ++tap) {
        total = Fold{}(total, lanes::load(line + axis.source(pixel, tap) * channels + channel));
      }
      lanes::store(totals + channel, total);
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

}  // namespace REQUANT_TARGET
}  // namespace detail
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
        const int shift = std::clamp(62 - ratio_.shift, 0, floor_log);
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

// ---- requant/kernels/pooling.hpp ----
// Max and average pooling over channel-last tensors.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {
namespace detail {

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
    return fold_windows<fold_sum, Arch>(pool, at, reinterpret_cast<const storage_t<Q>*>(x.bytes), Sum{0}, scratch);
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
struct averaging {
  constexpr averaging(const encoding& x, const encoding& y, arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : parameters{{}, {kind, detail::mean_extent::window, x.map, y.map}, x.map.zero_point, y.codes} {}

  detail::mean_parameters parameters;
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

/// The mean of each window, padding left out. A window has at most 2^23 taps of 8-bit codes, or 2^15 of 16-bit ones.
template <quantized_type In, quantized_type Out = In, architecture Arch = best_arch>
void average_pool(const pooling_shape& pool, std::span<const storage_t<In>> x, const averaging& how,
                  std::span<storage_t<Out>> y, std::span<std::int32_t> scratch) noexcept {
  REQUANT_ASSERT(x.size() == pool.input_size() && y.size() == pool.output_size());
  REQUANT_ASSERT(detail::sums_fit_int32(pool, sizeof(storage_t<In>)));
  detail::mean_parameters mean = how.parameters;
  mean.counted = pool.space;
  for (std::size_t row = 0; row < pool.output_rows(); ++row) {
    detail::average_code_row<std::int32_t, Arch>(pool, mean, row, detail::source_of(x), detail::target_of(y), scratch);
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/simd/float_division.hpp ----
// Correctly rounded, for a float or in each float lane. On NEON, xsimd's own forms refine an estimate and are not.
//   float_quotient(a, b):  a / b.
//   float_root(a):         the square root of a.

namespace requant::detail::inline REQUANT_TARGET {

template <class Floats>
REQUANT_ALWAYS_INLINE Floats float_quotient(Floats a, Floats b) noexcept {
  return a / b;
}

template <class Floats>
REQUANT_ALWAYS_INLINE Floats float_root(Floats a) noexcept {
  return xsimd::sqrt(a);
}

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE batch<float, xsimd::neon64> float_quotient(batch<float, xsimd::neon64> a,
                                                                 batch<float, xsimd::neon64> b) noexcept {
  return vdivq_f32(a, b);
}

REQUANT_ALWAYS_INLINE batch<float, xsimd::neon64> float_root(batch<float, xsimd::neon64> a) noexcept {
  return vsqrtq_f32(a);
}
#endif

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
[[gnu::flatten]] void quantize(std::span<const float> x, affine map, std::span<storage_t<Out>> y,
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
    y[done] = static_cast<float>(std::int64_t{x[done]} - map.zero_point) * map.scale;
  }
}

}  // namespace requant::kernels::inline REQUANT_TARGET

// ---- requant/kernels/requantize.hpp ----
// Brings sums, or codes of another scale, to an output's scale.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// y[i] = encode(rescale(x[i] - input_zero)), where x holds codes or int32 sums.
template <rounding Mode, class Arch, class In, class Out>
[[gnu::flatten]] void rescale_all(const In* x, std::int32_t input_zero, multiplier scale, output_codes output, Out* y,
                                  std::size_t count) noexcept {
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch>) {
    const vector_rescaler<Mode, Arch> rescaler(scale);
    done = code_writer<Out, Arch>(output).store_all(y, count, [&](std::size_t i) {
      const int32_lanes<Arch> values = load_int32(x + i, Arch{});
      return rescaler(code_storage<In> ? values - input_zero : values);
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

// ---- requant/kernels/softmax_rows.hpp ----
// The rows that a softmax works on, whatever their element types.

#include <cstddef>

namespace requant::detail {

struct softmax_rows {
  const void* x = nullptr;
  void* y = nullptr;
  std::size_t count = 0;
  const void* mask = nullptr;   ///< null if there is none
  std::size_t mask_stride = 0;  ///< elements from one row's mask to the next: 0, or the length of a row

  /// Null if there is none.
  template <class T>
  const T* mask_of(std::size_t row) const noexcept {
    return mask == nullptr ? nullptr : static_cast<const T*>(mask) + row * mask_stride;
  }
};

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

// ---- requant/kernels/softmax_precise.hpp ----
// Softmax and log-softmax with 30-bit exponentials: any length of row, and outputs of up to 16 bits.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numbers>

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

  /// One row, of which `block` holds a part.
  struct row {
    const void* x;
    std::size_t first;
    const std::uint8_t* keep;
    std::int32_t peak = absent;
    std::int64_t sum = 0;  ///< Q30
  };

  constexpr row_exponentials(std::size_t length, double input_scale, block_reader<Arch> read) noexcept
      : length_(length), read_(read), to_halvings_(input_scale * std::numbers::log2e, 31, 23) {}

  constexpr std::size_t length() const noexcept { return length_; }

  /// Finds the row's peak and sum. A row that fits in one block leaves its exponentials there.
  void measure(row& scores, value_block& block) const noexcept {
    for_each_block(length_, [&](std::size_t first, std::size_t count) {
      load(scores, first, count, block);
      type greatest(scores.peak);
      for (std::size_t i = 0; i < count; i += lanes::count) {
        greatest = lanes::max(greatest, lanes::load(&block[i]));
      }
      scores.peak = lanes::greatest(greatest);
    });
    for_each_block(length_, [&](std::size_t first, std::size_t count) {
      if (length_ > value_block::length) load(scores, first, count, block);
      scores.sum += exponentiate(scores.peak, count, block);
    });
  }

  void load(const row& scores, std::size_t first, std::size_t count, value_block& block) const noexcept {
    read_(scores.x, scores.first + first, count, block, absent);
    if (scores.keep == nullptr) return;
    const std::uint8_t* __restrict keep = scores.keep + first;
    for (std::size_t i = 0; i < count; ++i) {
      block[i] = absent + ((block[i] - absent) & -keep[i]);
    }
  }

  /// Replaces each score with e^(score - peak) in Q30, and returns their sum.
  std::int64_t exponentiate(std::int32_t peak, std::size_t count, value_block& block) const noexcept {
    const distance_scale to_halvings = to_halvings_;
    type high_sum(0);
    type low_sum(0);
    for (std::size_t i = 0; i < count; i += lanes::count) {
      const type score = lanes::load(&block[i]);
      const type halvings = to_halvings.times<Arch>(type(peak) - score);
      const type is_present = (type(absent) - score) >> 31;
      const type exponential = negative_exp2<Arch>(halvings) & is_present;
      lanes::store(&block[i], exponential);
      high_sum += exponential >> 15;
      low_sum += exponential & type(0x7FFF);
    }
    return (std::int64_t{lanes::sum(high_sum)} << 15) + lanes::sum(low_sum);
  }

 private:
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;

  std::size_t length_;
  block_reader<Arch> read_;
  distance_scale to_halvings_;
};

/// A probability of 1 / length, in output codes above the zero point.
constexpr std::int32_t uniform_share(std::size_t length, double output_scale) noexcept {
  return std::min(to_fixed(1 / (static_cast<double>(length) * output_scale), 0), 1 << 16);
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
    value_block block;
    for (std::size_t index = 0; index < rows.count; ++index) {
      typename row_exponentials<Arch>::row scores{rows.x, index * length, rows.mask_of<std::uint8_t>(index)};
      exponentials_.measure(scores, block);
      for_each_block(length, [&](std::size_t first, std::size_t count) {
        if (length > value_block::length) {
          exponentials_.load(scores, first, count, block);
          exponentials_.exponentiate(scores.peak, count, block);
        }
        if (scores.sum == 0) {
          block.fill(uniform_);
        } else {
          scale(divided(codes_per_unit_, scores.sum), count, block);
        }
        write_(block, count, rows.y, scores.first + first);
      });
    }
  }

 private:
  static void scale(multiplier factor, std::size_t count, value_block& block) noexcept {
    using lanes = fixed_lanes<Arch>;
    const int shift = std::clamp(factor.shift - 32, 1, 31);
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
      typename row_exponentials<Arch>::row scores{rows.x, index * length, nullptr};
      exponentials_.measure(scores, block);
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
    const int shift = std::clamp(per_halving_.shift, 0, 62);
    return static_cast<std::int32_t>(
        std::min<std::int64_t>(shift_right_rounded(halvings * per_halving_.mantissa, shift), 1 << 28));
  }

  row_exponentials<Arch> exponentials_;
  block_writer<Arch> write_;
  distance_scale to_codes_;
  multiplier per_halving_;
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/simd/word_product.hpp ----
// multiply_q15(a, b): a * b / 2^15 in each int16 lane, ties towards +infinity, unless both are -2^15.

#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

constexpr std::int16_t multiply_q15(std::int16_t a, std::int16_t b) noexcept {
  return static_cast<std::int16_t>((a * b + (1 << 14)) >> 15);
}

#if defined(__AVX2__)
REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::avx2> multiply_q15(batch<std::int16_t, xsimd::avx2> a,
                                                                    batch<std::int16_t, xsimd::avx2> b) noexcept {
  return _mm256_mulhrs_epi16(a, b);
}
#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::neon64> multiply_q15(batch<std::int16_t, xsimd::neon64> a,
                                                                      batch<std::int16_t, xsimd::neon64> b) noexcept {
  return vqrdmulhq_s16(a, b);
}
#endif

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
            static_cast<std::int16_t>(0x8000 >> std::min(factor.shift - 31, 16)), zero};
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

  /// Bytes packed from 16-bit scores are in join order. This takes other bytes to that order, and those back.
  static bytes reordered(bytes lanes) noexcept { return sizeof(Code) == 2 ? swap_join_order(lanes) : lanes; }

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
    const auto sum_of = [](words a, words b) { return dot_pairs(a, words(1)) + dot_pairs(b, words(1)); };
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
      (xsimd::min(reordered(packed), headroom) + base).store_unaligned(y + i);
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
[[gnu::flatten]] void byte_softmax(const byte_softmax_constants& constants, const softmax_rows& rows) noexcept {
  if constexpr (has_byte_table<Arch>) {
    if (constants.length >= batch<std::uint8_t, Arch>::size) {
      return rows.mask == nullptr ? byte_softmax_vectors<Code, false, Arch>(constants, rows).run()
                                  : byte_softmax_vectors<Code, true, Arch>(constants, rows).run();
    }
  }
  byte_softmax_scalar<Code>(constants, rows);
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
namespace detail {

/// One loop of a copy. Steps are in bytes; the source's may be zero or negative.
struct copy_axis {
  std::ptrdiff_t count = 1;
  std::ptrdiff_t from_step = 0;
  std::ptrdiff_t to_step = 0;
};

inline namespace REQUANT_TARGET {

/// Copies `across.count` x `along.count` runs of `bytes` bytes.
using plane_copy = void (*)(const std::byte* from, std::byte* to, copy_axis across, copy_axis along,
                            std::size_t bytes) noexcept;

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

// The three loops below are transpositions: the source is dense `across`, the target `along`. Their inner counts are
// constants, so that the compiler makes vector shuffles of them for whatever instruction set it targets.

/// From `Planes` planes to pixels of as many channels.
template <std::size_t Size, std::ptrdiff_t Planes>
void interleave_planes(const std::byte* __restrict from, std::byte* __restrict to, copy_axis across, copy_axis along,
                       std::size_t) noexcept {
  for (std::ptrdiff_t pixel = 0; pixel < across.count; ++pixel) {
#pragma GCC unroll 4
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

/// The side of the square tiles of `transpose_tiles`.
inline constexpr std::ptrdiff_t tile_side = 8;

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
#pragma GCC unroll 8
  for (std::ptrdiff_t i = 0; i < tile_side; ++i) {
    std::memcpy(&even[i * row], from + i * from_step, row);
  }
  interleave_planes<Size, 2>(even.data(), odd.data(), pairs, halves, Size);
  interleave_planes<Size, 2>(odd.data(), even.data(), pairs, halves, Size);
  interleave_planes<Size, 2>(even.data(), odd.data(), pairs, halves, Size);
#pragma GCC unroll 8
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

/// The loop for a transposition of elements of `Size` bytes, if there is one that beats `copy_runs`.
template <std::size_t Size>
plane_copy transposing_copy(copy_axis across, copy_axis along) noexcept {
  constexpr auto size = static_cast<std::ptrdiff_t>(Size);
  if (across.from_step != size || along.to_step != size) return nullptr;
  if (along.count >= 2 && along.count <= 4 && across.to_step == along.count * size) {
    return std::array{interleave_planes<Size, 2>, interleave_planes<Size, 3>,
                      interleave_planes<Size, 4>}[along.count - 2];
  }
  if (across.count >= 2 && across.count <= 4 && along.from_step == across.count * size) {
    return std::array{separate_planes<Size, 2>, separate_planes<Size, 3>, separate_planes<Size, 4>}[across.count - 2];
  }
  return std::min(across.count, along.count) >= tile_side ? transpose_tiles<Size> : nullptr;
}

inline plane_copy run_copy(std::size_t bytes) noexcept {
  constexpr std::array exact{copy_runs<1, true>, copy_runs<2, true>, copy_runs<4, true>, copy_runs<8, true>};
  constexpr std::array overlapping{copy_runs<2, false>, copy_runs<4, false>, copy_runs<8, false>, copy_runs<16, false>,
                                   copy_runs<32, false>};
  if (bytes <= 8 && std::has_single_bit(bytes)) return exact[std::countr_zero(bytes)];
  return bytes <= 64 ? overlapping[std::bit_width(bytes - 1) - 2] : copy_runs<0, true>;
}

}  // namespace REQUANT_TARGET
}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// to[dot(i, to_strides)] = from[dot(i, from_strides)] for every index i below `extents`. Strides count elements.
/// Making one merges axes and chooses the inner loop, so make it once and call it often.
class strided_copy {
 public:
  static constexpr std::size_t max_axes = 32;

  /// Copies nothing.
  strided_copy() = default;

  strided_copy(std::size_t element_size, std::span<const std::int64_t> extents,
               std::span<const std::int64_t> from_strides, std::span<const std::int64_t> to_strides) noexcept
      : run_bytes_(element_size) {
    REQUANT_ASSERT(extents.size() <= max_axes && from_strides.size() == extents.size() &&
                   to_strides.size() == extents.size());
    if (std::ranges::count(extents, 0) > 0) return;
    const auto size = static_cast<std::ptrdiff_t>(element_size);
    for (std::size_t axis = extents.size(); axis-- > 0;) {
      add_outer_axis({extents[axis], from_strides[axis] * size, to_strides[axis] * size});
    }
    rank_ = std::max<std::size_t>(rank_, 2);
    choose_plane();
  }

  /// `from` and `to` point at the elements of index 0. The two views must not overlap.
  void operator()(const std::byte* from, std::byte* to) const noexcept {
    if (copy_plane_ != nullptr) copy_block(from, to, rank_ - 1);
  }

 private:
  /// An axis that carries on where the one inside it ends, in both views, is merged with it.
  void add_outer_axis(detail::copy_axis axis) noexcept {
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

  static bool continues(detail::copy_axis inner, detail::copy_axis outer) noexcept {
    return outer.from_step == inner.from_step * inner.count && outer.to_step == inner.to_step * inner.count;
  }

  /// The two innermost loops are those along which the target and the source are dense, where both exist.
  void choose_plane() noexcept {
    const std::span outer = std::span(axes_).first(rank_).subspan(1);
    const auto dense = std::ranges::find(outer, static_cast<std::ptrdiff_t>(run_bytes_), &detail::copy_axis::from_step);
    if (dense != outer.end()) std::rotate(outer.begin(), dense, dense + 1);

    if (run_bytes_ == 1) copy_plane_ = detail::transposing_copy<1>(axes_[1], axes_[0]);
    if (run_bytes_ == 2) copy_plane_ = detail::transposing_copy<2>(axes_[1], axes_[0]);
    if (run_bytes_ == 4) copy_plane_ = detail::transposing_copy<4>(axes_[1], axes_[0]);
    if (copy_plane_ != nullptr) return;
    copy_plane_ = detail::run_copy(run_bytes_);
    if (axes_[0].count < std::min(axes_[1].count, detail::tile_side)) std::swap(axes_[0], axes_[1]);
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

  std::array<detail::copy_axis, max_axes> axes_{};  // innermost first
  std::size_t rank_ = 0;
  std::size_t run_bytes_ = 0;  // what is dense in both views
  detail::plane_copy copy_plane_ = nullptr;
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant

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

// ---- requant/ops/arithmetic/broadcast.hpp ----
// Broadcasting for elementwise operators. A smaller operand is spelt out a block at a time, so that the loops which do
// the arithmetic only ever see operands of one length.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <utility>
#include <vector>

namespace requant::detail::inline REQUANT_TARGET {

/// Reads any run of an operand as if it had the output's shape.
class broadcast_reader {
 public:
  broadcast_reader(const operand& source, const shape& output) : width_(size_of(source.type)) {
    const shape extents = with_rank(source.extents, output.size());
    level inner;
    for (std::size_t axis = output.size(); axis-- > 0;) {
      if (output[axis] == 1) continue;
      inner.repeats = extents[axis] == 1;
      if (levels_.empty() || levels_.back().repeats != inner.repeats) levels_.push_back(inner);
      inner.output_step *= static_cast<std::size_t>(output[axis]);
      inner.source_step *= static_cast<std::size_t>(extents[axis]);
    }
  }

  bool has_output_shape() const noexcept { return std::ranges::none_of(levels_, &level::repeats); }

  /// Where elements [first, first + count) lie: in `source` itself, or else in `buffer`, which it fills.
  const std::byte* read(const std::byte* source, std::size_t first, std::size_t count,
                        std::byte* buffer) const noexcept {
    if (has_output_shape()) return source + first * width_;
    expand(levels_.size() - 1, source, first, count, buffer);
    return buffer;
  }

 private:
  /// Neighbouring axes along which the operand is all dense or all repeated. Steps are in elements.
  struct level {
    bool repeats = false;
    std::size_t output_step = 1;
    std::size_t source_step = 1;
  };

  void expand(std::size_t depth, const std::byte* source, std::size_t first, std::size_t count,
              std::byte* target) const noexcept {
    const level& here = levels_[depth];
    if (depth == 0) {
      if (here.repeats) return fill(source, count, target);
      std::memcpy(target, source + first * width_, count * width_);
      return;
    }
    const std::size_t distinct = here.repeats ? std::min(count, here.output_step) : count;
    for (std::size_t done = 0; done < distinct;) {
      const std::size_t index = here.repeats ? 0 : (first + done) / here.output_step;
      const std::size_t offset = (first + done) % here.output_step;
      const std::size_t length = std::min(distinct - done, here.output_step - offset);
      expand(depth - 1, source + index * here.source_step * width_, offset, length, target + done * width_);
      done += length;
    }
    // The rest repeats the first period, which doubles with each copy.
    for (std::size_t done = distinct; done < count; done *= 2) {
      std::memcpy(target + done * width_, target, std::min(done, count - done) * width_);
    }
  }

  void fill(const std::byte* element, std::size_t count, std::byte* target) const noexcept {
    const auto fill_as = [&]<class Word>(Word word) {
      std::memcpy(&word, element, sizeof word);
      for (std::size_t i = 0; i < count; ++i) {
        std::memcpy(target + i * sizeof word, &word, sizeof word);
      }
    };
    switch (width_) {
      case 1: return fill_as(std::uint8_t{});
      case 2: return fill_as(std::uint16_t{});
      case 4: return fill_as(std::uint32_t{});
      default: return fill_as(std::uint64_t{});
    }
  }

  std::size_t width_;
  std::vector<level> levels_;  ///< innermost first
};

/// Computes `count` results from `count` elements of each operand.
using binary_kernel = std::function<void(const std::byte* a, const std::byte* b, std::byte* y, std::size_t count)>;

/// Runs `kernel` over inputs 0 and 1, broadcast to the output's shape.
inline block_step broadcasting(const plan_context& context, binary_kernel kernel) {
  static constexpr std::size_t buffer_bytes = 4096;
  const operand& output = context.output(0);
  const broadcast_reader a(context.input(0), output.extents);
  const broadcast_reader b(context.input(1), output.extents);
  const std::size_t widest = std::max(size_of(context.input(0).type), size_of(context.input(1).type));
  const std::size_t block = a.has_output_shape() && b.has_output_shape() ? output.size() : buffer_bytes / widest;

  return [a, b, block, width = size_of(output.type), kernel = std::move(kernel)](const frame& run, std::size_t first,
                                                                                 std::size_t count) {
    alignas(arena_alignment) std::array<std::byte, buffer_bytes> a_buffer;
    alignas(arena_alignment) std::array<std::byte, buffer_bytes> b_buffer;
    for (const std::size_t end = first + count; first < end; first += block) {
      const std::size_t length = std::min(block, end - first);
      kernel(a.read(run.input(0).data(), first, length, a_buffer.data()),
             b.read(run.input(1).data(), first, length, b_buffer.data()), run.output(0).data() + first * width, length);
    }
  };
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/arithmetic/binary.hpp ----
// What all operators on two broadcast operands share.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

namespace requant::detail::inline REQUANT_TARGET {

struct binary_operator {
  using signatures = forms<signature<any_quantized>, signature<float>, signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  bool permute(layout_context& context) const {
    context.permute_all_inputs();
    return true;
  }

  void infer(shape_context& context) const {
    const operand& a = context.input(0);
    const operand& b = context.input(1);
    const bool are_codes = a.quantized && b.quantized;
    require(are_codes || (a.type == b.type && !a.quantized && !b.quantized), "the inputs must have one type, but are ",
            a.quantized ? "quantized " : "", a.type, " and ", b.quantized ? "quantized " : "", b.type);
    context.set_output(0, a.type, broadcast(a.extents, b.extents));
  }

  /// Unless a target's types rule it out, a constant gets 15 bits: one scale has to serve all its channels, and its
  /// product with any 16-bit code still fits 32 bits.
  void quantize(quantize_context& context) const {
    const int constant_bits = context.arithmetic() == arithmetic_kind::exact ? 15 : 0;
    context.quantize_input(0, constant_bits);
    context.quantize_input(1, constant_bits);
    context.set_output(0, context.calibrated(0));
  }
};

/// For the operators whose result, if it is to wrap, depends on the signedness of 64-bit integers.
using ordered_forms =
    forms<signature<any_quantized>, signature<float>, signature<std::uint64_t>, signature<std::int64_t>>;

/// The step y = function(a, b), on elements as they are stored.
template <class A, class B = A, class Function>
block_step each_pair(const plan_context& context, Function function) {
  return broadcasting(context, [function](const std::byte* a, const std::byte* b, std::byte* y, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      reinterpret_cast<A*>(y)[i] = function(reinterpret_cast<const A*>(a)[i], reinterpret_cast<const B*>(b)[i]);
    }
  });
}

template <architecture Arch, class Function>
std::size_t map_float_lanes(const float* a, const float* b, float* y, std::size_t count, Function function, float min,
                            float max) noexcept {
  using lanes = float_lanes<Arch>;
  std::size_t done = 0;
  for (; done + lanes::count <= count; done += lanes::count) {
    lanes::store(y + done, lanes::clamp(function(lanes::load(a + done), lanes::load(b + done)), min, max));
  }
  return done;
}

/// The float step y = clamp(function(a, b)), for a function that takes batches too. One operation has the same result
/// on every instruction set, so only the best is compiled.
template <class Function>
block_step each_float_pair(const plan_context& context, Function function,
                           float min = -std::numeric_limits<float>::infinity(),
                           float max = std::numeric_limits<float>::infinity()) {
  return broadcasting(context, [=](const std::byte* left, const std::byte* right, std::byte* out, std::size_t count) {
    const auto* a = reinterpret_cast<const float*>(left);
    const auto* b = reinterpret_cast<const float*>(right);
    auto* y = reinterpret_cast<float*>(out);
    const std::size_t done = map_float_lanes<best_arch>(a, b, y, count, function, min, max);
    map_float_lanes<scalar>(a + done, b + done, y + done, count - done, function, min, max);
  });
}

/// The encodings of a quantized node's operands.
struct binary_encodings {
  encoding a;
  encoding b;
  encoding y;

  explicit binary_encodings(const plan_context& context)
      : a(of(context.input(0))), b(of(context.input(1))), y(of(context.output(0))) {}

  binary_codes codes() const noexcept { return {a.map.zero_point, b.map.zero_point, {y.map.zero_point, y.codes}}; }

 private:
  static encoding of(const operand& value) {
    const affine& map = value.map();
    require(size_of(value.type) <= 2, "expected codes of at most 16 bits but found ", value.type);
    return {map, value.quantized->codes};
  }
};

/// The quantized step that calls `kernel(a, b, y, count)` with a `code_source` for each input and a `code_target`.
template <class Kernel>
step each_code_block(plan_context& context, Kernel kernel) {
  const dtype a_type = context.input(0).type;
  const dtype b_type = context.input(1).type;
  const dtype y_type = context.output(0).type;
  return context.elementwise(
      broadcasting(context, [=](const std::byte* a, const std::byte* b, std::byte* y, std::size_t count) {
        kernel(code_source{a_type, a}, code_source{b_type, b}, code_target{y_type, y}, count);
      }));
}

/// The quantized step y = function(a, b) on one pair at a time, all three less their zero points.
template <class Function>
step each_code_pair(plan_context& context, Function function) {
  const binary_codes codes = binary_encodings(context).codes();
  return each_code_block(context, [=](code_source a, code_source b, code_target y, std::size_t count) {
    combine_blocks<best_arch>(a, b, codes, y, count, [&](std::span<std::int32_t> left, std::span<std::int32_t> right) {
      for (std::size_t i = 0; i < left.size(); ++i) {
        left[i] = saturate<qint<31>>(function(left[i], right[i]));
      }
    });
  });
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/arithmetic/hypot.hpp ----
// The length of a vector of two.

#include <cmath>
#include <cstdint>
#include <string_view>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Takes both sides to output codes with a few more bits, where their squares are exact.
class code_hypotenuse {
 public:
  explicit code_hypotenuse(const binary_encodings& x)
      : a_scale_(multiplier::nearest(power_of_two(fraction_bits) * x.a.map.scale / x.y.map.scale)),
        b_scale_(multiplier::nearest(power_of_two(fraction_bits) * x.b.map.scale / x.y.map.scale)) {}

  std::int64_t operator()(std::int32_t a, std::int32_t b) const noexcept {
    const std::int64_t sum = square_of(a, a_scale_) + square_of(b, b_scale_);
    if (sum == 0) return 0;
    const int spare_bits = (60 - bit_length(sum)) / 2;
    const std::int64_t mantissa = (sum << (2 * spare_bits)) >> 30;
    const std::int64_t root = mantissa * inverse_root<scalar>(static_cast<std::int32_t>(mantissa));  // Q59
    return shift_right_rounded(root >> 29, spare_bits + fraction_bits);
  }

 private:
  static constexpr int fraction_bits = 10;

  static std::int64_t square_of(std::int32_t code, multiplier scale) noexcept {
    const std::int64_t side = saturate<qint<29>>(rescale(code, scale, rounding::ties_up));
    return side * side;
  }

  multiplier a_scale_;
  multiplier b_scale_;
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// sqrt(a^2 + b^2), such as the magnitude of a spectrum. As one operator it never rounds the squares, whose range is
/// twice as many bits wide as the result's.
struct hypot : detail::binary_operator {
  static constexpr std::string_view name = "Hypot";
  using signatures = forms<signature<any_quantized>, signature<float>>;

  double apply(double a, double b) const { return std::hypot(a, b); }

  step prepare(float_form auto, plan_context& context) const {
    return context.elementwise(
        detail::each_float_pair(context, [](auto a, auto b) { return detail::float_root(a * a + b * b); }));
  }

  step prepare(quantized_form auto, plan_context& context) const {
    return detail::each_code_pair(context, detail::code_hypotenuse(detail::binary_encodings(context)));
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/arithmetic/power.hpp ----
// Powers.

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// By squaring; it wraps. A negative exponent truncates the reciprocal.
constexpr std::int64_t integer_power(std::int64_t base, std::int64_t exponent) noexcept {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<std::int64_t>(result);
}

/// a^b on codes less their zero points, as 2^(b * log2 a). Under a negative base the exponent counts as the nearest
/// whole number, since its codes seldom hold one exactly.
class code_power {
 public:
  explicit code_power(const binary_encodings& x)
      : log_base_scale_(fixed_log2(multiplier::nearest(x.a.map.scale))),
        log_output_scale_(fixed_log2(multiplier::nearest(x.y.map.scale))),
        exponent_scale_(multiplier::nearest(x.b.map.scale)) {
    require(x.a.map.scale > 0x1p-60F && x.y.map.scale > 0x1p-60F, "a scale is too small");
  }

  std::int64_t operator()(std::int32_t base, std::int32_t exponent) const noexcept {
    if (base == 0 && exponent != 0) return exponent > 0 ? 0 : 1 << 30;
    const std::int64_t log_base = fixed_log2(static_cast<std::uint32_t>(base == 0 ? 1 : std::abs(base)));
    const std::int64_t whole_exponent = rescale(exponent, exponent_scale_, rounding::ties_up);

    // `rescale` gives 32 bits, so the product gives up a few of its fraction bits to hold logarithms up to 128.
    constexpr int dropped = 2;
    const multiplier scale = base < 0 ? multiplier{1, 0} : exponent_scale_;
    const std::int64_t factor = base < 0 ? saturate<qint<18>>(whole_exponent) : exponent;
    const std::int64_t log_power =
        rescale((log_base + log_base_scale_) * factor, {scale.mantissa, scale.shift + dropped}, rounding::ties_up);
    const std::int64_t magnitude = fixed_exp2((log_power << dropped) - log_output_scale_);
    return base < 0 && whole_exponent % 2 != 0 ? -magnitude : magnitude;
  }

 private:
  std::int64_t log_base_scale_;
  std::int64_t log_output_scale_;
  multiplier exponent_scale_;
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// The result has the type of the base; the exponent may have another.
struct pow : detail::binary_operator {
  static constexpr std::string_view name = "Pow";

  double apply(double base, double exponent) const { return std::pow(base, exponent); }

  /// A computed operand of plain integers has no calibrated range.
  void quantize(quantize_context& context) const {
    const bool has_ranges = context.is_real_input(0) && (context.is_real_input(1) || context.input(1).constant);
    has_ranges ? binary_operator::quantize(context) : context.apply(quantize_rule::none);
  }

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, detail::broadcast(context.input(0).extents, context.input(1).extents));
  }

  step prepare(float_form auto, plan_context& context) const {
    context.read_as(1, dtype::float32);
    return context.elementwise(detail::each_pair<float>(
        context, [](float base, float exponent) { return exponent == 2 ? base * base : std::pow(base, exponent); }));
  }

  step prepare(integer_form auto, plan_context& context) const {
    if (!is_floating(context.input(1).type)) {
      return context.elementwise(detail::each_pair<std::int64_t>(context, detail::integer_power));
    }
    context.read_as(1, dtype::float64);
    return context.elementwise(detail::each_pair<std::int64_t, double>(context, [](std::int64_t base, double exponent) {
      return detail::convert_element<std::int64_t>(std::pow(static_cast<double>(base), exponent));
    }));
  }

  step prepare(quantized_form auto, plan_context& context) const {
    return detail::each_code_pair(context, detail::code_power(detail::binary_encodings(context)));
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/arithmetic/quotients.hpp ----
// Quotients and remainders.

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <utility>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// An integer step that first refuses a divisor of zero.
template <std::integral T>
step refusing_zero_divisor(block_step compute) {
  return [compute = std::move(compute)](const frame& run) {
    const std::size_t count = run.output<T>(0).size();
    require(count == 0 || std::ranges::count(run.input<T>(1), T{0}) == 0, "integer division by zero");
    compute(run, 0, count);
  };
}

/// Whether `divisor` is -1, by which the lowest integer cannot be divided.
template <std::integral T>
constexpr bool is_minus_one(T divisor) noexcept {
  return std::cmp_equal(divisor, -1);
}

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// Integers are truncated. Codes are rounded to nearest; a divisor of zero saturates them, and 0 / 0 is 0.
struct div : detail::binary_operator {
  static constexpr std::string_view name = "Div";
  using signatures = detail::ordered_forms;

  double apply(double a, double b) const { return a / b; }

  step prepare(float_form auto, plan_context& context) const {
    return context.elementwise(
        detail::each_float_pair(context, [](auto a, auto b) { return detail::float_quotient(a, b); }));
  }

  template <std::integral T>
  step prepare(signature<T>, plan_context& context) const {
    return detail::refusing_zero_divisor<T>(detail::each_pair<T>(context, [](T a, T b) {
      return detail::is_minus_one(b) ? static_cast<T>(0 - static_cast<std::uint64_t>(a)) : a / b;
    }));
  }

  step prepare(quantized_form auto, plan_context& context) const {
    constexpr int fraction_bits = 36;
    const detail::binary_encodings x(context);
    const double ratio = static_cast<double>(x.a.map.scale) / x.b.map.scale / x.y.map.scale;
    const multiplier scale = multiplier::nearest(ratio * detail::power_of_two(-fraction_bits));
    return detail::each_code_pair(context, [scale](std::int64_t a, std::int64_t b) -> std::int64_t {
      if (b == 0) return a << 30;
      return detail::rescale((a << fraction_bits) / b, scale, rounding::ties_up);
    });
  }
};

/// The remainder has the sign of the divisor, or with `fmod` that of the dividend.
struct mod : detail::binary_operator {
  static constexpr std::string_view name = "Mod";
  using signatures = detail::ordered_forms;

  bool fmod = false;

  void fields(auto& visit) { visit("fmod", fmod); }

  template <std::floating_point T>
  T remainder(T a, T b) const {
    const T truncated = std::fmod(a, b);
    if (fmod) return truncated;
    if (truncated == 0) return std::copysign(T{0}, b);
    return (truncated < 0) == (b < 0) ? truncated : truncated + b;
  }

  template <std::integral T>
  T remainder(T a, T b) const {
    const T truncated = b == 0 || detail::is_minus_one(b) ? 0 : a % b;
    return fmod || truncated == 0 || std::cmp_less(truncated, 0) == std::cmp_less(b, 0) ? truncated : truncated + b;
  }

  double apply(double a, double b) const { return remainder(a, b); }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    if constexpr (quantized_form<signature<T>>) {
      // Both operands move to a shared scale that is fine enough to hold both of their scales exactly,
      // unless those are over 2^13 apart.
      const detail::binary_encodings x(context);
      const double unit = detail::power_of_two(detail::floor_log2(std::max(x.a.map.scale, x.b.map.scale)) - 36);
      const std::int64_t weight_a = detail::round_half_even(x.a.map.scale / unit);
      const std::int64_t weight_b = detail::round_half_even(x.b.map.scale / unit);
      const multiplier scale = multiplier::nearest(unit / x.y.map.scale);
      return detail::each_code_pair(context, [=, op = *this](std::int64_t a, std::int64_t b) {
        return detail::rescale(op.remainder(a * weight_a, b * weight_b), scale, rounding::ties_up);
      });
    } else {
      block_step compute = detail::each_pair<T>(context, [op = *this](T a, T b) { return op.remainder(a, b); });
      if constexpr (std::integral<T>) return detail::refusing_zero_divisor<T>(compute);
      return context.elementwise(compute);
    }
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/arithmetic/sums.hpp ----
// Sums, differences and products, with a fused clamp; maxima, minima and PReLU.

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <string_view>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// `Form` delays the instantiation of the kernels until an operator is registered.
template <class Form>
step prepare_sum(Form, plan_context& context, combination operation, code_range kept) {
  const binary_encodings x(context);
  sum_parameters parameters = sum_parameters::of(operation, context.arithmetic(), x.a, x.b, x.y);
  parameters.codes.y.codes = kept;
  const auto kernel = visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &add_codes<Arch>; });
  return each_code_block(context, [=](code_source a, code_source b, code_target y, std::size_t count) {
    kernel(a, b, parameters, y, count);
  });
}

/// y = clamp(Function(a, b), min, max). Integers wrap.
template <class Function>
struct clamped_operator : binary_operator {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  void fields(auto& visit) {
    visit("min", min);
    visit("max", max);
  }

  void infer(shape_context& context) const {
    require(min <= max, "attribute 'min' is above 'max'");
    binary_operator::infer(context);
  }

  double apply(double a, double b) const { return std::clamp<double>(Function{}(a, b), min, max); }

  step prepare(float_form auto, plan_context& context) const {
    return context.elementwise(each_float_pair(context, Function{}, min, max));
  }

  step prepare(integer_form auto, plan_context& context) const {
    const code_range kept{convert_element<std::int64_t>(min), convert_element<std::int64_t>(max)};
    return context.elementwise(each_pair<std::int64_t>(context, [kept](std::uint64_t a, std::uint64_t b) {
      return kept.clamp(static_cast<std::int64_t>(Function{}(a, b)));
    }));
  }

  code_range kept_codes(const plan_context& context) const {
    const encoding y = binary_encodings(context).y;
    return {y.map.quantize(min, y.codes), y.map.quantize(max, y.codes)};
  }
};

/// The larger or the smaller operand. NaN wins.
template <combination Choice>
struct choosing_operator : binary_operator {
  using signatures = ordered_forms;

  template <class T>
  static T choose(T a, T b) {
    const bool b_wins = Choice == combination::maximum ? a < b : b < a;
    return b_wins || std::isunordered(b, b) ? b : a;
  }

  double apply(double a, double b) const { return choose(a, b); }

  template <class T>
  step prepare(signature<T> form, plan_context& context) const {
    if constexpr (quantized_form<signature<T>>) {
      return prepare_sum(form, context, Choice, binary_encodings(context).y.codes);
    } else {
      return context.elementwise(each_pair<T>(context, [](T a, T b) { return choose(a, b); }));
    }
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

struct add : detail::clamped_operator<std::plus<>> {
  static constexpr std::string_view name = "Add";

  using clamped_operator::prepare;
  step prepare(quantized_form auto form, plan_context& context) const {
    return detail::prepare_sum(form, context, detail::combination::sum, kept_codes(context));
  }
};

struct sub : detail::clamped_operator<std::minus<>> {
  static constexpr std::string_view name = "Sub";

  using clamped_operator::prepare;
  step prepare(quantized_form auto form, plan_context& context) const {
    return detail::prepare_sum(form, context, detail::combination::difference, kept_codes(context));
  }
};

struct mul : detail::clamped_operator<std::multiplies<>> {
  static constexpr std::string_view name = "Mul";

  using clamped_operator::prepare;
  step prepare(quantized_form auto, plan_context& context) const {
    const detail::binary_encodings x(context);
    auto parameters = detail::product_parameters::of(context.arithmetic(), x.a, x.b, x.y);
    parameters.codes.y.codes = kept_codes(context);
    const auto kernel =
        detail::visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &detail::multiply_codes<Arch>; });
    return detail::each_code_block(context, [=](auto a, auto b, auto y, std::size_t count) {  //
      kernel(a, b, parameters, y, count);
    });
  }
};

struct max : detail::choosing_operator<detail::combination::maximum> {
  static constexpr std::string_view name = "Max";
};

struct min : detail::choosing_operator<detail::combination::minimum> {
  static constexpr std::string_view name = "Min";
};

/// y = x where x >= 0, and elsewhere x * slope.
struct prelu : detail::binary_operator {
  static constexpr std::string_view name = "PRelu";

  double apply(double x, double slope) const { return x < 0 ? x * slope : x; }

  step prepare(float_form auto, plan_context& context) const {
    return context.elementwise(detail::each_float_pair(context, []<class Lanes>(Lanes x, Lanes slope) {
      if constexpr (std::same_as<Lanes, float>) {
        return x < 0 ? x * slope : x;
      } else {
        return xsimd::select(x < Lanes(0.0F), x * slope, x);
      }
    }));
  }

  step prepare(integer_form auto, plan_context& context) const {
    return context.elementwise(detail::each_pair<std::int64_t>(context, [](std::int64_t x, std::uint64_t slope) {
      return x < 0 ? static_cast<std::int64_t>(static_cast<std::uint64_t>(x) * slope) : x;
    }));
  }

  step prepare(quantized_form auto, plan_context& context) const {
    const detail::binary_encodings x(context);
    const multiplier positive = detail::product_multiplier(context.arithmetic(), x.a, encoding{}, x.y);
    const auto negative = detail::product_parameters::of(context.arithmetic(), x.a, x.b, x.y);
    const auto kernel =
        detail::visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &detail::prelu_codes<Arch>; });
    return detail::each_code_block(context, [=](auto values, auto slopes, auto y, std::size_t count) {
      kernel(values, slopes, positive, negative, y, count);
    });
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/arithmetic/family.hpp ----
// Arithmetic on two operands, which broadcast.

namespace requant::ops::inline REQUANT_TARGET {

using arithmetic_family = family<add, sub, mul, div, mod, pow, hypot, max, min, prelu>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/control/body_operands.hpp ----
// Passing operands into and out of the bodies of control-flow operators.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace requant::detail {

/// The quantization of each input or output of a body; empty for those that are not real.
using body_codes = std::vector<std::optional<quantization>>;

inline void require_condition(const operand& condition) {
  require(condition.type == dtype::boolean && condition.size() == 1, "a condition must be one bool, not ",
          condition.type, " of shape ", condition.extents);
}

inline bool is_true(std::span<const std::byte> condition) noexcept { return condition.front() != std::byte{0}; }

inline bool have_same_form(const operand& a, const operand& b) { return a.type == b.type && a.extents == b.extents; }

/// An empty target needs nothing: it is a constant, or is left out.
inline void copy_operand(std::span<const std::byte> source, std::span<std::byte> target) noexcept {
  if (!target.empty()) std::ranges::copy(source, target.begin());
}

/// Appends the node's inputs from `first` on, as a body is planned for them.
inline void append_operands(const shape_context& context, std::size_t first, std::vector<operand>& operands) {
  for (std::size_t i = first; i < context.input_count(); ++i) {
    operands.push_back(context.input(i));
  }
}

/// Appends the elements of the node's inputs from `first` on. The node waits for a run if any is unknown.
inline void append_contents(shape_context& context, std::size_t first, std::vector<tensor>& contents) {
  for (std::size_t i = first; i < context.input_count(); ++i) {
    contents.push_back(context.constant(i));
  }
}

/// Quantizes the node's real inputs from `first` on, and appends what they became.
inline void append_quantized_inputs(quantize_context& context, std::size_t first, body_codes& codes) {
  for (std::size_t i = first; i < context.current().inputs.size(); ++i) {
    codes.push_back(context.is_real_input(i) ? std::optional(context.quantize_input(i)) : std::nullopt);
  }
}

/// Refuses an output of a body that the node's output cannot hold as it is.
inline void require_same_codes(const operand& from_body, const operand& of_node) {
  require(from_body.type == of_node.type && from_body.quantized == of_node.quantized,
          "an output is not quantized as the body leaves it");
}

}  // namespace requant::detail

// ---- requant/ops/control/branch.hpp ----
// Running one of two bodies.

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace requant {
namespace detail {

/// The input of an If whose elements output `index` holds, whichever branch is taken. `no_value` if there is none.
inline value_id input_passed_through(const node& choice, std::size_t index) {
  static constexpr auto selectors = std::to_array<std::string_view>(
      {"Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze"});
  const auto through = [&](const graph& body) {
    value_id id = index < body.outputs.size() ? body.outputs[index] : no_value;
    for (const node& inner : body.nodes | std::views::reverse) {
      const auto output = std::ranges::find(inner.outputs, id);
      if (output == inner.outputs.end()) continue;
      if (inner.op == "If") {
        id = input_passed_through(inner, static_cast<std::size_t>(output - inner.outputs.begin()));
      } else {
        id = inner.has_input(0) && std::ranges::count(selectors, inner.op) > 0 ? inner.inputs[0] : no_value;
      }
      if (id == no_value) return no_value;
    }
    const auto position = static_cast<std::size_t>(std::ranges::find(body.inputs, id) - body.inputs.begin());
    return choice.has_input(1 + position) ? choice.inputs[1 + position] : no_value;
  };
  if (choice.bodies.size() != 2) return no_value;
  const value_id source = through(choice.bodies[0]);
  return source == through(choice.bodies[1]) ? source : no_value;
}

}  // namespace detail

namespace ops::inline REQUANT_TARGET {

/// Runs body 0 if input 0 is true, and else body 1. Both take the remaining inputs.
///
/// A condition that is known when planning picks its branch then, and the other is never planned. Otherwise branches
/// whose results have like shapes are both planned; failing that, the node waits for the condition.
struct branch {
  static constexpr std::string_view name = "If";
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    detail::require_condition(context.input(0));
    const auto [if_true, if_false] = plan_branches(context);
    if (!if_true) return evaluate(context);
    require_output_count(context, if_true->outputs().size());
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      const operand& result = if_true->outputs()[i];
      if (if_true == if_false && result.constant) {
        context.set_constant(i, *result.constant);
      } else {
        context.set_output(i, result.type, result.extents);
      }
    }
  }

  /// An output that is only an input rearranged keeps its codes, so branches that compute nothing need no samples.
  void quantize(quantize_context& context) const {
    detail::body_codes inputs;
    detail::body_codes outputs;
    detail::append_quantized_inputs(context, 1, inputs);
    const node& subject = context.current();
    for (std::size_t i = 0; i < subject.outputs.size(); ++i) {
      std::optional<quantization>& codes = outputs.emplace_back();
      if (const value_id source = detail::input_passed_through(subject, i); source != no_value) {
        codes = context.input(std::ranges::find(subject.inputs, source) - subject.inputs.begin()).quantized;
      } else if (context.is_real_output(i)) {
        codes = context.calibrated(i);
      }
      if (codes && subject.has_output(i)) context.set_output(i, *codes);
    }
    context.quantize_body(0, inputs, outputs);
    context.quantize_body(1, inputs, outputs);
  }

  step prepare(auto, plan_context& context) const {
    const planned_branches bodies = plan_branches(context);
    std::vector<std::size_t> computed;
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      if (!context.has_output(i) || context.output(i).constant) continue;
      detail::require_same_codes(bodies[0]->outputs()[i], context.output(i));
      detail::require_same_codes(bodies[1]->outputs()[i], context.output(i));
      computed.push_back(i);
    }
    const auto area = context.reserve<std::byte>(std::max(bodies[0]->memory_bytes(), bodies[1]->memory_bytes()));
    return [bodies, computed, area, inputs = context.input_count()](const frame& run) {
      const planned_body& body = *bodies[detail::is_true(run.input(0)) ? 0 : 1];
      const std::span memory = run.get(area);
      for (std::size_t i = 1; i < inputs; ++i) {
        detail::copy_operand(run.input(i), body.input(memory, i - 1));
      }
      body.run(memory, run);
      for (const std::size_t i : computed) {
        detail::copy_operand(body.output(memory, i), run.output(i));
      }
    };
  }

 private:
  /// For a true and a false condition. They are the same if that is known, and null if its branch has shapes that
  /// depend on data.
  using planned_branches = std::array<std::shared_ptr<const planned_body>, 2>;

  static std::size_t taken(shape_context& context) { return detail::is_true(context.constant(0).bytes()) ? 0 : 1; }

  static planned_branches plan_branches(shape_context& context) {
    std::vector<operand> operands;
    detail::append_operands(context, 1, operands);
    if (!context.input(0).constant) {
      const planned_branches both = try_both(context, operands);
      if (both[0] && both[1] && std::ranges::equal(both[0]->outputs(), both[1]->outputs(), detail::have_same_form)) {
        return both;
      }
    }
    const auto only = context.plan_body(taken(context), operands);
    return {only, only};
  }

  /// A branch need not suit shapes for which it is never taken. If it is taken, planning it again reports the error.
  static planned_branches try_both(shape_context& context, const std::vector<operand>& operands) {
    try {
      return {context.plan_body(0, operands), context.plan_body(1, operands)};
    } catch (const error&) {
      return {};
    }
  }

  static void evaluate(shape_context& context) {
    std::vector<tensor> inputs;
    detail::append_contents(context, 1, inputs);
    std::vector<tensor> results = context.run_body(taken(context), inputs);
    require_output_count(context, results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      context.set_constant(i, std::move(results[i]));
    }
  }

  static void require_output_count(const shape_context& context, std::size_t count) {
    detail::require(count == context.output_count(), "a branch has ", count, " outputs, not ", context.output_count());
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/control/loop.hpp ----
// Running a body again and again.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace requant {
namespace detail {

/// Copies `slice` to position `trip` of the axis along which a loop stacks it.
inline void stack_slice(std::span<const std::byte> slice, const axis_split& around, std::size_t trip,
                        std::span<std::byte> stacked) noexcept {
  if (stacked.empty()) return;
  const std::size_t run = slice.size() / around.outer;
  for (std::size_t outer = 0; outer < around.outer; ++outer) {
    std::memcpy(&stacked[(outer * around.extent + trip) * run], &slice[outer * run], run);
  }
}

/// The step of a Loop whose shapes are the same on every trip.
struct planned_loop {
  std::shared_ptr<const planned_body> body;
  std::size_t input_count = 0;
  scratch<std::byte> body_memory;
  std::vector<scratch<std::byte>> states;  ///< apart from the body, whose outputs may be its inputs in another order
  std::vector<axis_split> stacks;

  void operator()(const frame& run) const {
    const std::span memory = run.get(body_memory);
    for (std::size_t i = 0; i < states.size(); ++i) {
      copy_operand(run.input(2 + i), run.get(states[i]));
    }
    for (std::size_t i = 2 + states.size(); i < input_count; ++i) {
      copy_operand(run.input(i), body->input(memory, i));
    }
    const std::span limit = run.input<std::int64_t>(0);
    const bool has_condition = !run.input(1).empty();
    bool goes_on = !has_condition || is_true(run.input(1));
    for (std::int64_t trip = 0; goes_on && (limit.empty() || trip < limit.front()); ++trip) {
      make_trip(run, memory, trip);
      goes_on = !has_condition || is_true(body->output(memory, 0));
    }
    for (std::size_t i = 0; i < states.size(); ++i) {
      copy_operand(run.get(states[i]), run.output(i));
    }
  }

  void make_trip(const frame& run, std::span<std::byte> memory, std::int64_t trip) const {
    copy_operand(std::as_bytes(std::span(&trip, 1)), body->input(memory, 0));
    for (std::size_t i = 0; i < states.size(); ++i) {
      copy_operand(run.get(states[i]), body->input(memory, 2 + i));
    }
    body->run(memory, run);
    for (std::size_t i = 0; i < states.size(); ++i) {
      copy_operand(body->output(memory, 1 + i), run.get(states[i]));
    }
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      const std::size_t output = states.size() + i;
      stack_slice(body->output(memory, 1 + output), stacks[i], static_cast<std::size_t>(trip), run.output(output));
    }
  }
};

}  // namespace detail

namespace ops::inline REQUANT_TARGET {

/// The node:  (most trips?, condition?, states..., captures...) -> (last states..., stacks...)
/// Its body:  (trip, true, states..., captures...) -> (condition, next states..., slices...)
///
/// Each stack gathers a slice from every trip, along a new axis: its entry in `scan_output_axes`, or 0. The loop runs
/// without allocating if its states keep their shapes and, where it has stacks, its trips can be counted beforehand.
/// Any other is planned trip by trip.
struct loop {
  static constexpr std::string_view name = "Loop";
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  std::int64_t states = 0;
  shape scan_output_axes;

  void fields(auto& visit) {
    visit("states", states);
    visit("scan_output_axes", scan_output_axes);
  }

  void infer(shape_context& context) const {
    check_operands(context);
    const auto body = plan_trip(context);
    if (!body || !has_fixed_shapes(context, *body)) return evaluate(context, body.get());
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      const operand& result = body->outputs()[1 + i];
      context.set_output(i, result.type,
                         i < state_count() ? result.extents : stacked(i, result.extents, most_trips(context)));
    }
  }

  /// A state has one quantization, wide enough for its first value and for every later one.
  void quantize(quantize_context& context) const {
    const graph& body = context.current().bodies.at(0);
    detail::body_codes inputs(2 + state_count());
    detail::body_codes outputs(1 + state_count());
    for (std::size_t i = 0; i < state_count(); ++i) {
      if (!context.is_real_input(2 + i)) continue;
      const real_range before = context.range(body.values[body.inputs.at(2 + i)]);
      const real_range after = context.range(body.values[body.outputs.at(1 + i)]);
      const scheme wanted = context.activation_scheme();
      const affine map = wanted.fit({std::min(before.min, after.min), std::max(before.max, after.max)});
      inputs[2 + i] = outputs[1 + i] = quantization{{map}, wanted.codes()};
      context.convert_input(2 + i, *inputs[2 + i]);
      if (context.current().has_output(i)) context.set_output(i, *inputs[2 + i]);
    }
    detail::append_quantized_inputs(context, inputs.size(), inputs);
    for (std::size_t i = state_count(); i < context.current().outputs.size(); ++i) {
      outputs.push_back(context.is_real_output(i) ? std::optional(context.calibrated(i)) : std::nullopt);
      if (outputs.back()) context.set_output(i, *outputs.back());
    }
    context.quantize_body(0, inputs, outputs);
  }

  step prepare(auto, plan_context& context) const {
    detail::planned_loop planned{.body = plan_trip(context), .input_count = context.input_count()};
    planned.body_memory = context.reserve<std::byte>(planned.body->memory_bytes());
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      const operand& result = planned.body->outputs()[1 + i];
      if (context.has_output(i)) detail::require_same_codes(result, context.output(i));
      if (i < state_count()) {
        planned.states.push_back(context.reserve<std::byte>(result.bytes()));
      } else {
        planned.stacks.push_back(split_stack(i, stacked(i, result.extents, most_trips(context))));
      }
    }
    return planned;
  }

 private:
  std::size_t state_count() const { return static_cast<std::size_t>(states); }

  void check_operands(const shape_context& context) const {
    detail::require(
        states >= 0 && 2 + state_count() <= context.input_count() && state_count() <= context.output_count(),
        "attribute 'states' does not fit the operands");
    detail::require(scan_output_axes.empty() || scan_output_axes.size() == context.output_count() - state_count(),
                    "attribute 'scan_output_axes' does not fit the outputs");
    detail::require(context.has_input(0) || context.has_input(1), "with no count and no condition, it would never end");
    if (context.has_input(0)) {
      detail::require(context.input(0).type == dtype::int64 && context.input(0).size() == 1,
                      "the count of trips must be one int64");
    }
    if (context.has_input(1)) detail::require_condition(context.input(1));
  }

  std::shared_ptr<const planned_body> plan_trip(shape_context& context) const {
    std::vector<operand> operands{{.type = dtype::int64},
                                  {.type = dtype::boolean, .constant = detail::share(detail::scalar_tensor(true))}};
    detail::append_operands(context, 2, operands);
    for (std::size_t i = 0; i < state_count(); ++i) {
      operands[2 + i].constant = nullptr;
    }
    auto body = context.plan_body(0, std::move(operands));
    if (body) check_results(context, body->outputs().size());
    return body;
  }

  static void check_results(const shape_context& context, std::size_t count) {
    detail::require(count == 1 + context.output_count(), "the body has ", count, " outputs, not ",
                    1 + context.output_count());
  }

  bool has_fixed_shapes(shape_context& context, const planned_body& body) const {
    for (std::size_t i = 0; i < state_count(); ++i) {
      if (!detail::have_same_form(context.input(2 + i), body.outputs()[1 + i])) return false;
    }
    if (!context.has_input(1)) return true;
    const operand& condition = body.outputs().front();
    detail::require_condition(condition);
    const bool never_breaks = condition.constant && detail::is_true(condition.constant->bytes());
    return state_count() == context.output_count() || (never_breaks && context.has_input(0));
  }

  static std::int64_t most_trips(shape_context& context) {
    if (context.has_input(1) && !detail::is_true(context.constant(1).bytes())) return 0;
    if (!context.has_input(0)) return std::numeric_limits<std::int64_t>::max();
    return std::max<std::int64_t>(context.integers(0).front(), 0);
  }

  std::size_t stack_axis(std::size_t output, std::size_t rank) const {
    return scan_output_axes.empty() ? 0 : detail::resolve_axis(scan_output_axes[output - state_count()], rank);
  }

  shape stacked(std::size_t output, shape slice, std::int64_t trips) const {
    slice.insert(slice.begin() + static_cast<std::ptrdiff_t>(stack_axis(output, slice.size() + 1)), trips);
    return slice;
  }

  detail::axis_split split_stack(std::size_t output, const shape& extents) const {
    return detail::split_at(extents, stack_axis(output, extents.size()));
  }

  /// Runs the whole loop now. `first_trip`, if there is one, tells the shapes of stacks that stay empty.
  void evaluate(shape_context& context, const planned_body* first_trip) const {
    std::vector<tensor> inputs{tensor(), detail::scalar_tensor(true)};
    detail::append_contents(context, 2, inputs);
    std::vector<std::vector<tensor>> slices(context.output_count());
    const std::int64_t limit = most_trips(context);
    for (std::int64_t trip = 0; trip < limit; ++trip) {
      inputs.front() = detail::scalar_tensor(trip);
      std::vector<tensor> results = context.run_body(0, inputs);
      check_results(context, results.size());
      for (std::size_t i = 0; i < context.output_count(); ++i) {
        (i < state_count() ? inputs[2 + i] : slices[i].emplace_back()) = std::move(results[1 + i]);
      }
      if (!context.has_input(1)) continue;
      detail::require_condition({results.front().type(), results.front().extents()});
      if (!detail::is_true(results.front().bytes())) break;
    }
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      const operand usual = first_trip != nullptr ? first_trip->outputs()[1 + i] : operand{};
      context.set_constant(i, i < state_count() ? inputs[2 + i] : stack(i, slices[i], usual));
    }
  }

  tensor stack(std::size_t output, const std::vector<tensor>& slices, operand like) const {
    if (!slices.empty()) like = {slices.front().type(), slices.front().extents()};
    tensor all(like.type, stacked(output, like.extents, std::ssize(slices)));
    for (std::size_t trip = 0; trip < slices.size(); ++trip) {
      detail::require(detail::have_same_form({slices[trip].type(), slices[trip].extents()}, like), "output ", output,
                      " cannot stack the shapes ", like.extents, " and ", slices[trip].extents());
      detail::stack_slice(slices[trip].bytes(), split_stack(output, all.extents()), trip, all.bytes());
    }
    return all;
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/control/family.hpp ----
// Operators that run graphs of their own.

namespace requant::ops::inline REQUANT_TARGET {

using control_family = family<branch, loop>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/conversion/cast.hpp ----
// Changes of element type that keep the numbers.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace requant::ops::inline REQUANT_TARGET {

/// The same bytes. Between quantized values it may give them another scale, which multiplies them for free.
struct identity {
  static constexpr std::string_view name = "Identity";
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, context.input(0).extents); }

  step prepare(auto, plan_context& context) const { return context.view(); }
};

/// To the dtype numbered `to`. Reals are truncated and saturated; integers wrap.
struct cast {
  static constexpr std::string_view name = "Cast";
  using signatures = forms<signature<centered, any_type>, signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  std::int64_t to = 0;

  void fields(auto& visit) { visit("to", to); }

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const {
    detail::require(to >= 0 && std::cmp_less(to, detail::dtype_names.size()), "attribute 'to' names no type");
    context.set_output(0, static_cast<dtype>(to), context.input(0).extents);
  }

  /// Integers of up to 16 bits become codes of scale 1 as they are, so that they stay exact.
  void quantize(quantize_context& context) const {
    const dtype from = context.input(0).type;
    if (context.is_real_input(0)) {
      const quantization source = context.quantize_input(0);
      if (!context.is_real_output(0)) return;
      context.set_output(0, source);
      context.become("Identity", {});
    } else if (size_of(from) <= 2) {
      const bool is_signed = from == dtype::int8 || from == dtype::int16;
      context.set_output(0, {{affine{}}, code_range::of_width(8 * static_cast<int>(size_of(from)), is_signed)});
      context.become("Identity", {});
    } else {
      quantization result = context.calibrated(0);
      if (result.per_tensor().scale < 1) result.maps.front().scale = 1;
      context.set_output(0, result);
      context.become("Quantize", {});
    }
  }

  template <class Signature>
  step prepare(Signature, plan_context& context) const {
    const dtype target = context.output(0).type;
    if constexpr (quantized_form<Signature>) {
      detail::require(!is_floating(target), "codes become floats through Dequantize");
      return truncate_codes(multiplier::nearest(context.input(0).map().scale), target);
    } else {
      const dtype source = context.input(0).type;
      if (source == target) return context.view();
      return context.elementwise([source, target](const frame& run, std::size_t first, std::size_t count) {
        detail::convert_elements(source, run.input(0).data() + first * size_of(source), target,
                                 run.output(0).data() + first * size_of(target), count);
      });
    }
  }

 private:
  /// trunc(code * scale) as `target`, or whether the code is not zero.
  static step truncate_codes(multiplier scale, dtype target) {
    detail::require(scale.shift >= 0, "the input's scale is too large");
    return [scale, target](const frame& run) {
      std::byte* out = run.output(0).data();
      for (const std::int64_t code : run.input<std::int32_t>(0)) {
        const std::int64_t whole = code * scale.mantissa / (std::int64_t{1} << std::min(scale.shift, 62));
        const std::int64_t result = target == dtype::boolean ? code : whole;
        detail::convert_elements(dtype::int64, reinterpret_cast<const std::byte*>(&result), target, out, 1);
        out += size_of(target);
      }
    };
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/conversion/quantize.hpp ----
// Into codes, between codes and out of them. The scales are those of the values on either side.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// The step that rescales `In` to `Out`, in the plan's arithmetic.
template <class In, class Out>
step rescale_step(plan_context& context, affine from) {
  const arithmetic_rules rules = rules_of(context.arithmetic());
  const affine to = context.output(0).map();
  const multiplier scale = rules.from_ratio(static_cast<double>(from.scale) / to.scale);
  const output_codes codes{to.zero_point, context.output(0).quantized->codes};

  // Only the default rounding is worth vector code for every pair of types.
  auto kernel = visit_isa(context.instruction_set(),
                          []<class Arch>(Arch) { return &rescale_all<arithmetic::exact::rounds, Arch, In, Out>; });
  if (rules.rounds != arithmetic::exact::rounds) kernel = nullptr;
  return context.elementwise([=, mode = rules.rounds](const frame& run, std::size_t first, std::size_t count) {
    const In* x = run.input<In>(0).data() + first;
    Out* y = run.output<Out>(0).data() + first;
    if (kernel != nullptr) return kernel(x, from.zero_point, scale, codes, y, count);
    for (std::size_t i = 0; i < count; ++i) {
      y[i] = codes.encode<Out>(rescale(x[i] - from.zero_point, scale, mode));
    }
  });
}

/// Calls `convert(run, map, first, count)` for each run of elements that share a scale.
template <class Convert>
step conversion_step(plan_context& context, const operand& codes, Convert convert) {
  if (codes.quantized->is_per_tensor()) {
    return context.elementwise([convert, map = codes.map()](const frame& run, std::size_t first, std::size_t count) {
      convert(run, map, first, count);
    });
  }
  return [convert, codes](const frame& run) {
    for_each_run(*codes.quantized, codes.extents,
                 [&](const affine& map, std::size_t first, std::size_t count) { convert(run, map, first, count); });
  };
}

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// Floats to codes: clamp(round(x / scale) + zero_point), ties to even. Plain integers go by way of a multiplier.
struct quantize {
  static constexpr std::string_view name = "Quantize";
  using signatures = forms<signature<float, qint<8>>, signature<float, quint<8>>, signature<float, qint<16>>,
                           signature<float, quint<16>>, signature<std::int64_t, centered>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, dtype::uint8, context.input(0).extents); }

  template <quantized_type Out>
  step prepare(signature<float, Out>, plan_context& context) const {
    const auto kernel =
        detail::visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &kernels::quantize<Out, Arch>; });
    const code_range codes = context.output(0).quantized->codes;
    return detail::conversion_step(context, context.output(0),
                                   [=](const frame& run, affine map, std::size_t first, std::size_t count) {
                                     kernel(run.input<float>(0).subspan(first, count), map,
                                            run.output<storage_t<Out>>(0).subspan(first, count), codes);
                                   });
  }

  step prepare(integer_form auto, plan_context& context) const {
    const multiplier scale = multiplier::nearest(1.0 / context.output(0).map().scale);
    return [scale](const frame& run) {
      std::ranges::transform(run.input<std::int64_t>(0), run.output<std::int32_t>(0).begin(), [&](std::int64_t x) {
        return saturate<qint<32>>(detail::rescale(saturate<qint<48>>(x), scale, arithmetic::exact::rounds));
      });
    };
  }
};

/// Codes to floats, of the dtype numbered `to`: (code - zero_point) * scale.
struct dequantize {
  static constexpr std::string_view name = "Dequantize";
  using signatures = forms<signature<qint<8>, float>, signature<quint<8>, float>, signature<qint<16>, float>,
                           signature<quint<16>, float>, signature<qint<32>, float>, signature<qint<48>, float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  std::int64_t to = 0;

  void fields(auto& visit) { visit("to", to); }

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const {
    detail::require(to >= 0 && to <= static_cast<std::int64_t>(dtype::bfloat16), "attribute 'to' names no float type");
    context.set_output(0, static_cast<dtype>(to), context.input(0).extents);
  }

  template <quantized_integer In>
  step prepare(signature<In, float>, plan_context& context) const {
    const auto kernel =
        detail::visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &kernels::dequantize<In, Arch>; });
    return detail::conversion_step(
        context, context.input(0), [=](const frame& run, affine map, std::size_t first, std::size_t count) {
          kernel(run.input<storage_t<In>>(0).subspan(first, count), map, run.output<float>(0).subspan(first, count));
        });
  }
};

/// Codes to codes of another scale, zero point or width.
struct requantize {
  static constexpr std::string_view name = "Requantize";
  using signatures = forms<signature<qint<8>, any_quantized>, signature<quint<8>, any_quantized>,
                           signature<qint<16>, any_quantized>, signature<quint<16>, any_quantized>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, context.input(0).extents); }

  template <quantized_type In>
  step prepare(signature<In, any_quantized>, plan_context& context) const {
    if (context.input(0).quantized == context.output(0).quantized) return context.view();
    return detail::visit_quantized(context.output(0).type, [&]<class Out>(Out) {
      return detail::rescale_step<storage_t<In>, storage_t<Out>>(context, context.input(0).map());
    });
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/conversion/family.hpp ----
// Changes of type, and the way into and out of integer codes.

namespace requant::ops::inline REQUANT_TARGET {

using conversion_family = family<identity, cast, quantize, dequantize, requantize>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/movement/axis_order.hpp ----
// Orders and lists of axes.

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

namespace requant::detail {

/// 0, 1, ..., count - 1
inline shape first_axes(std::size_t count) {
  require(count <= max_rank, count, " axes are past the limit of ", max_rank);
  shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// The permutation that takes axis `from` to position `to`, and keeps the others in order.
inline shape order_moving(std::int64_t from, std::int64_t to, std::size_t rank) {
  shape order = first_axes(rank);
  const auto moved = static_cast<std::int64_t>(resolve_axis(from, rank));
  order.erase(order.begin() + moved);
  order.insert(order.begin() + static_cast<std::ptrdiff_t>(resolve_axis(to, rank)), moved);
  return order;
}

/// `axes` as indices. None may be named twice.
inline std::vector<std::size_t> distinct_axes(const shape& axes, std::size_t rank) {
  std::vector<std::size_t> indices;
  for (const std::int64_t axis : axes) {
    require(std::ranges::count(indices, resolve_axis(axis, rank)) == 0, "axis ", axis, " is named twice");
    indices.push_back(resolve_axis(axis, rank));
  }
  return indices;
}

}  // namespace requant::detail

// ---- requant/ops/movement/data_mover.hpp ----
// What the operators that move elements, and never look at them, have in common.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

namespace requant::detail::inline REQUANT_TARGET {

/// One form serves every type, by element size, and codes keep their meaning.
struct data_mover {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;
};

/// An operator whose shape rule gives its outputs outright, so that nothing is left to run.
struct planned_only {
  using signatures = forms<signature<any_type>>;
  step prepare(auto, plan_context&) const {
    return [](const frame&) {};
  }
};

/// A way to read a tensor: the element at index i is number `first + dot(i, strides)`.
struct strided_view {
  shape extents;
  shape strides;
  std::int64_t first = 0;

  static strided_view of(const shape& extents) { return {extents, row_major_strides(extents)}; }

  strided_view transposed(const shape& order) const {
    return {permuted(extents, order), permuted(strides, order), first};
  }

  /// Keeps `count` indices of an axis, `stride` apart, from `start`.
  void narrow(std::size_t axis, std::int64_t start, std::int64_t count, std::int64_t stride = 1) {
    if (count > 0) first += start * strides[axis];
    if (count > 1) strides[axis] *= stride;
    extents[axis] = count;
  }

  /// Whether it reads the elements in the order in which they lie, from the first.
  bool is_dense() const {
    const shape dense = row_major_strides(extents);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] > 1 && strides[axis] != dense[axis]) return false;
    }
    return first == 0;
  }
};

/// A copy between two views with the same extents.
class view_copy {
 public:
  view_copy(dtype type, const strided_view& from, const strided_view& to)
      : copy_(size_of(type), from.extents, from.strides, to.strides) {
    if (std::ranges::count(from.extents, 0) > 0) return;
    from_offset_ = static_cast<std::size_t>(from.first) * size_of(type);
    to_offset_ = static_cast<std::size_t>(to.first) * size_of(type);
  }

  void operator()(std::span<const std::byte> from, std::span<std::byte> to) const noexcept {
    copy_(from.data() + from_offset_, to.data() + to_offset_);
  }

 private:
  kernels::strided_copy copy_;
  std::size_t from_offset_ = 0;
  std::size_t to_offset_ = 0;
};

/// The step that writes a view of input 0 to output 0. It is free if the view moves nothing.
inline step copy_view(plan_context& context, const strided_view& source) {
  if (source.is_dense() && context.output(0).size() == context.input(0).size()) return context.view();
  return [copy = view_copy(context.input(0).type, source, strided_view::of(source.extents))](const frame& run) {
    copy(run.input(0), run.output(0));
  };
}

/// The bytes of one element.
class element_bytes {
 public:
  element_bytes(dtype from, const std::byte* source, dtype type) noexcept : size_(size_of(type)) {
    convert_elements(from, source, type, bytes_.data(), 1);
  }

  /// The element of `subject` that stands for 0.
  static element_bytes zero_of(const operand& subject) {
    const std::int64_t code = subject.quantized ? subject.map().zero_point : 0;
    return {dtype::int64, reinterpret_cast<const std::byte*>(&code), subject.type};
  }

  /// Doubles the filled part until it covers `target`.
  void fill(std::span<std::byte> target) const noexcept {
    if (target.empty()) return;
    std::memcpy(target.data(), bytes_.data(), size_);
    for (std::size_t filled = size_; filled < target.size(); filled *= 2) {
      std::memcpy(&target[filled], target.data(), std::min(filled, target.size() - filled));
    }
  }

 private:
  alignas(std::int64_t) std::array<std::byte, sizeof(std::int64_t)> bytes_{};
  std::size_t size_;
};

/// The one number in an input.
template <element_type T>
T single_number(shape_context& context, std::size_t index) {
  const tensor& given = context.constant(index);
  require(given.size() == 1, "input ", index, " must be one number, but has the shape ", given.extents());
  return to_vector<T>(given).front();
}

inline dtype dtype_numbered(std::int64_t number) {
  require(number >= 0 && std::cmp_less(number, dtype_names.size()), "there is no type numbered ", number);
  return static_cast<dtype>(number);
}

/// The type that an operand has, or had before it was quantized.
inline dtype real_type_of(const operand& subject) noexcept { return subject.quantized ? dtype::float32 : subject.type; }

/// Refuses an input whose elements cannot be copied among those of input 0.
inline void require_same_codes(shape_context& context, std::size_t index) {
  const operand& first = context.input(0);
  const operand& other = context.input(index);
  require(other.type == first.type, "input ", index, " is ", other.type, " but input 0 is ", first.type);
  require(
      other.quantized.has_value() == first.quantized.has_value() && (!first.quantized || other.map() == first.map()),
      "inputs 0 and ", index, " are quantized differently");
}

/// Whether a number in `range` is at most half a step from a code.
inline bool covers(const quantization& quantized, real_range range) {
  const affine& map = quantized.per_tensor();
  return map.dequantize(quantized.codes.min) - map.scale / 2 <= range.min &&
         range.max <= map.dequantize(quantized.codes.max) + map.scale / 2;
}

/// The quantize rule of an output made of the elements of several inputs. If those already share their codes, and any
/// constants among them fit, nothing is rescaled. Otherwise all are brought to the output's calibrated range.
inline void quantize_joined(quantize_context& context, const std::vector<std::size_t>& parts) {
  const auto is_quantized = [&](std::size_t index) { return context.input(index).quantized.has_value(); };
  const auto first_quantized = std::ranges::find_if(parts, is_quantized);
  quantization joined = context.calibrated(0);
  if (first_quantized != parts.end()) {
    const quantization& shared = *context.input(*first_quantized).quantized;
    const auto fits = [&](std::size_t index) {
      const value& part = context.input(index);
      return part.quantized ? *part.quantized == shared : covers(shared, context.range(part));
    };
    if (shared.is_per_tensor() && std::ranges::all_of(parts, fits)) joined = shared;
  }
  for (const std::size_t index : parts) {
    context.convert_input(index, joined);
  }
  context.set_output(0, joined);
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/indexing/indices.hpp ----
// From indices, which a run checks, to positions in a tensor.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail::inline REQUANT_TARGET {

/// An index that may count from the end, as a position.
inline std::size_t checked_index(std::int64_t index, std::int64_t extent) {
  require(-extent <= index && index < extent, "the index ", index, " is outside an axis of ", extent);
  return static_cast<std::size_t>(index < 0 ? index + extent : index);
}

inline const operand& index_input(const shape_context& context, std::size_t index) {
  const operand& indices = context.input(index);
  require(!is_floating(real_type_of(indices)), "input ", index, " must hold integers");
  return indices;
}

/// Called with the number of a run of elements, and the position of the run in the indexed tensor, counted in runs.
using position_visitor = function_ref<void(std::size_t run, std::size_t position)>;

/// The indices of GatherElements and ScatterElements: each replaces one coordinate of its own position.
class element_indexing {
 public:
  element_indexing(const shape_context& context, std::int64_t axis)
      : extents_(index_input(context, 1).extents), strides_(row_major_strides(context.input(0).extents)) {
    const shape& data = context.input(0).extents;
    const std::size_t along = resolve_axis(axis, data.size());
    bool fits = extents_.size() == data.size();
    for (std::size_t other = 0; fits && other < data.size(); ++other) {
      fits = other == along || extents_[other] <= data[other];
    }
    require(fits, "indices of shape ", extents_, " do not fit data of shape ", data);
    axis_extent_ = data[along];
    axis_stride_ = static_cast<std::size_t>(std::exchange(strides_[along], 0));
  }

  const shape& selected_extents() const noexcept { return extents_; }
  std::size_t run_length() const noexcept { return 1; }

  void for_each(std::span<const std::int64_t> indices, position_visitor visit) const {
    std::array<std::int64_t, max_rank> coordinates{};
    std::int64_t base = 0;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      visit(i, static_cast<std::size_t>(base) + checked_index(indices[i], axis_extent_) * axis_stride_);
      for (std::size_t axis = extents_.size(); axis-- > 0;) {
        base += strides_[axis];
        if (++coordinates[axis] < extents_[axis]) break;
        base -= strides_[axis] * std::exchange(coordinates[axis], 0);
      }
    }
  }

 private:
  shape extents_;
  shape strides_;  // of the data, with 0 for the indexed axis
  std::int64_t axis_extent_ = 0;
  std::size_t axis_stride_ = 0;
};

/// The indices of GatherND and ScatterND: each row holds the coordinates that follow `batch_dims` shared ones.
class tuple_indexing {
 public:
  tuple_indexing(const shape_context& context, std::int64_t batch_dims) {
    const shape& data = context.input(0).extents;
    const shape& indices = index_input(context, 1).extents;
    require(batch_dims >= 0 && std::cmp_less(batch_dims, indices.size()) && indices.back() > 0 &&
                std::cmp_less_equal(batch_dims + indices.back(), data.size()) &&
                std::equal(data.begin(), data.begin() + batch_dims, indices.begin()),
            "indices of shape ", indices, " do not fit data of shape ", data);
    const auto rest = data.begin() + batch_dims + indices.back();
    indexed_.assign(data.begin() + batch_dims, rest);
    run_length_ = element_count({rest, data.end()});
    rows_per_batch_ = element_count({indices.begin() + batch_dims, indices.end() - 1});
    selected_.assign(indices.begin(), indices.end() - 1);
    selected_.insert(selected_.end(), rest, data.end());
  }

  const shape& selected_extents() const noexcept { return selected_; }
  std::size_t run_length() const noexcept { return run_length_; }

  void for_each(std::span<const std::int64_t> indices, position_visitor visit) const {
    auto index = indices.begin();
    for (std::size_t row = 0; index != indices.end(); ++row) {
      std::size_t position = row / rows_per_batch_;
      for (const std::int64_t extent : indexed_) {
        position = position * static_cast<std::size_t>(extent) + checked_index(*index++, extent);
      }
      visit(row, position);
    }
  }

 private:
  shape indexed_;
  shape selected_;
  std::size_t run_length_ = 0;
  std::size_t rows_per_batch_ = 0;
};

/// The indices of Gather: the same ones pick along one axis of every block.
class axis_indexing {
 public:
  axis_indexing(const shape& data, const shape& indices, std::int64_t axis) : selected_(data) {
    const std::size_t along = resolve_axis(axis, data.size());
    data_ = split_at(data, along);
    const auto place = selected_.erase(selected_.begin() + static_cast<std::ptrdiff_t>(along));
    selected_.insert(place, indices.begin(), indices.end());
  }

  axis_indexing(const shape_context& context, std::int64_t axis)
      : axis_indexing(context.input(0).extents, index_input(context, 1).extents, axis) {}

  const shape& selected_extents() const noexcept { return selected_; }
  std::size_t run_length() const noexcept { return data_.inner; }

  template <class Visitor>
  void for_each(std::span<const std::int64_t> indices, const Visitor& visit) const {
    std::size_t run = 0;
    for (std::size_t block = 0; block < data_.outer; ++block) {
      for (const std::int64_t index : indices) {
        visit(run++, block * data_.extent + checked_index(index, static_cast<std::int64_t>(data_.extent)));
      }
    }
  }

 private:
  shape selected_;
  axis_split data_{};
};

/// Copies the runs of `x` that `indices` pick to `y`.
template <class Indexing>
void gather_runs(const Indexing& indexing, std::span<const std::int64_t> indices, dtype type,
                 std::span<const std::byte> x, std::span<std::byte> y) {
  const std::size_t bytes = indexing.run_length() * size_of(type);
  indexing.for_each(indices, [&](std::size_t run, std::size_t position) {
    std::copy_n(x.data() + position * bytes, bytes, y.data() + run * bytes);
  });
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/indexing/gather.hpp ----
// Reading the elements that indices pick. An index outside its axis is an error.

#include <cstdint>
#include <string_view>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// The base of an operator whose member `indexing(context)` says how to read input 1.
template <class Operator>
struct gatherer : data_mover {
  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, self().indexing(context).selected_extents());
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    return [indexing = self().indexing(context), type = context.input(0).type](const frame& run) {
      gather_runs(indexing, run.input<std::int64_t>(1), type, run.input(0), run.output(0));
    };
  }

 private:
  const Operator& self() const { return static_cast<const Operator&>(*this); }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// y[i, j..., k] = x[i, indices[j...], k]. Quantizing one whose input is constant quantizes that embedding table.
struct gather : detail::gatherer<gather> {
  static constexpr std::string_view name = "Gather";

  std::int64_t axis = 0;

  void fields(auto& visit) { visit("axis", axis); }

  bool permute(layout_context& context) {
    axis = context.moved(axis);
    return context.constant(1) != nullptr && context.constant(1)->rank() == 1;
  }

  detail::axis_indexing indexing(const shape_context& context) const { return {context, axis}; }
};

/// y[i, j, k] = x[i, indices[i, j, k], k]
struct gather_elements : detail::gatherer<gather_elements> {
  static constexpr std::string_view name = "GatherElements";

  std::int64_t axis = 0;

  void fields(auto& visit) { visit("axis", axis); }

  detail::element_indexing indexing(const shape_context& context) const { return {context, axis}; }
};

/// y[b..., i..., k...] = x[b..., indices[b..., i..., :], k...]
struct gather_nd : detail::gatherer<gather_nd> {
  static constexpr std::string_view name = "GatherND";

  std::int64_t batch_dims = 0;

  void fields(auto& visit) { visit("batch_dims", batch_dims); }

  detail::tuple_indexing indexing(const shape_context& context) const { return {context, batch_dims}; }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/indexing/patterns.hpp ----
// Operators that keep, place or reorder elements by their coordinates.

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

namespace requant::ops::inline REQUANT_TARGET {

/// Inputs: indices, depth, and the two values [off, on]. An index outside [-depth, depth) leaves its row off.
struct one_hot {
  static constexpr std::string_view name = "OneHot";
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  std::int64_t axis = -1;

  void fields(auto& visit) { visit("axis", axis); }

  void infer(shape_context& context) const {
    detail::require(!context.input(0).quantized, "the indices are quantized");
    detail::require(context.input(2).size() == 2, "expected two values, for off and on");
    shape extents = context.input(0).extents;
    const auto along = static_cast<std::ptrdiff_t>(detail::resolve_axis(axis, extents.size() + 1));
    extents.insert(extents.begin() + along, detail::single_number<std::int64_t>(context, 1));
    context.set_output(0, context.input(2).type, std::move(extents));
  }

  void quantize(quantize_context& context) const {
    if (context.is_real_input(0) || !context.is_real_input(2)) {
      context.apply(quantize_rule::none);
    } else {
      context.set_output(0, context.quantize_input(2));
    }
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(0, dtype::int64);
    const operand& y = context.output(0);
    const detail::axis_split around = detail::split_at(y.extents, detail::resolve_axis(axis, y.rank()));
    return [around, type = y.type](const frame& run) {
      detail::element_bytes(type, run.input(2).data(), type).fill(run.output(0));
      const std::span<const std::byte> on = run.input(2).subspan(size_of(type));
      const std::span<const std::int64_t> indices = run.input<std::int64_t>(0);
      const auto depth = static_cast<std::int64_t>(around.extent);
      for (std::size_t i = 0; i < indices.size(); ++i) {
        if (indices[i] < -depth || indices[i] >= depth) continue;
        const std::size_t row = i / around.inner * around.extent + detail::checked_index(indices[i], depth);
        std::ranges::copy(on, &run.output(0)[(row * around.inner + i % around.inner) * on.size()]);
      }
    };
  }
};

/// Zeroes what lies below diagonal k of each matrix, or without `upper` what lies above it. Input 1 is k.
struct trilu : detail::data_mover {
  static constexpr std::string_view name = "Trilu";

  bool upper = true;

  void fields(auto& visit) { visit("upper", upper); }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.rank() >= 2, "expected matrices but found the shape ", x.extents);
    detail::require(!context.has_input(1) || detail::index_input(context, 1).size() == 1, "k is not one number");
    context.set_output(0, x.type, x.extents);
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    const operand& x = context.input(0);
    return [keeps_upper = upper, rows = x.extents[x.rank() - 2], columns = x.extents.back(), width = size_of(x.type),
            zero = detail::element_bytes::zero_of(x)](const frame& run) {
      const std::int64_t k = run.input(1).empty() ? 0 : std::clamp(run.input<std::int64_t>(1)[0], -rows, columns);
      std::ranges::copy(run.input(0), run.output(0).begin());
      std::span<std::byte> rest = run.output(0);
      for (std::int64_t row = 0; !rest.empty(); row = (row + 1) % rows) {
        const std::span<std::byte> line = rest.first(columns * width);
        const std::size_t cut = std::clamp<std::int64_t>(row + k + (keeps_upper ? 0 : 1), 0, columns) * width;
        zero.fill(keeps_upper ? line.first(cut) : line.subspan(cut));
        rest = rest.subspan(line.size());
      }
    };
  }
};

/// Reverses the first lengths[b] steps of each sample b. Time and batch are the first two axes, in either order.
struct reverse_sequence : detail::data_mover {
  static constexpr std::string_view name = "ReverseSequence";

  std::int64_t batch_axis = 1;
  std::int64_t time_axis = 0;

  void fields(auto& visit) {
    visit("batch_axis", batch_axis);
    visit("time_axis", time_axis);
  }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.rank() >= 2 && (time_axis == 0 || time_axis == 1) && batch_axis == 1 - time_axis,
                    "time and batch must be the first two axes");
    detail::require(detail::index_input(context, 1).extents == shape{x.extents[batch_axis]},
                    "expected one length for each sample");
    context.set_output(0, x.type, x.extents);
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    const operand& x = context.input(0);
    shape strides = detail::row_major_strides(x.extents);
    for (std::int64_t& stride : strides) {
      stride *= static_cast<std::int64_t>(size_of(x.type));
    }
    return [steps = x.extents[time_axis], time_stride = strides[time_axis], batch_stride = strides[batch_axis],
            bytes = strides[1]](const frame& run) {
      std::int64_t sample = 0;
      for (const std::int64_t length : run.input<std::int64_t>(1)) {
        detail::require(0 <= length && length <= steps, "the length ", length, " is outside a sequence of ", steps);
        for (std::int64_t time = 0; time < steps; ++time) {
          const std::int64_t source = time < length ? length - 1 - time : time;
          std::copy_n(&run.input(0)[sample + source * time_stride], bytes, &run.output(0)[sample + time * time_stride]);
        }
        sample += batch_stride;
      }
    };
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/indexing/scatter.hpp ----
// Writing the elements that indices pick. An index outside its axis is an error.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// How an update joins the element that it lands on.
enum class scatter_reduction : std::uint8_t { none, add, mul, max, min, mean };

inline scatter_reduction scatter_reduction_named(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>({"none", "add", "mul", "max", "min", "mean"});
  const auto* const found = std::ranges::find(names, name);
  require(found != names.end(), "attribute 'reduction' is '", name, "'");
  return static_cast<scatter_reduction>(found - names.begin());
}

/// A scatter with a reduction, computed in `Wide`, which is double or int64, and narrowed once at the end.
template <class Wide>
class reducing_scatter {
 public:
  reducing_scatter(plan_context& context, scatter_reduction reduction)
      : reduction_(reduction),
        type_(context.output(0).type),
        results_(context.reserve<Wide>(context.output(0).size())),
        updates_(context.reserve<Wide>(context.input(2).size())),
        counts_(context.reserve<std::int64_t>(results_.count)) {
    if (const operand& y = context.output(0); y.quantized) {
      require(reduction != scatter_reduction::mul, "a product of codes is not supported");
      codes_ = y.quantized->codes;
      zero_point_ = y.map().zero_point;
    }
  }

  template <class Indexing>
  void operator()(const frame& run, const Indexing& indexing) const {
    const std::span<Wide> results = widen(run.input(0), run.get(results_));
    const std::span<Wide> updates = widen(run.input(2), run.get(updates_));
    const std::span<std::int64_t> counts = run.get(counts_);
    std::ranges::fill(counts, 1);
    const std::size_t length = indexing.run_length();
    indexing.for_each(run.input<std::int64_t>(1), [&](std::size_t source, std::size_t position) {
      for (std::size_t i = 0; i < length; ++i) {
        results[position * length + i] = combine(results[position * length + i], updates[source * length + i]);
        ++counts[position * length + i];
      }
    });
    std::ranges::transform(results, counts, results.begin(), [&](Wide sum, std::int64_t n) { return finish(sum, n); });
    convert_elements(dtype_of<Wide>, std::as_bytes(results).data(), type_, run.output(0).data(), results.size());
  }

 private:
  std::span<Wide> widen(std::span<const std::byte> elements, std::span<Wide> wide) const {
    convert_elements(type_, elements.data(), dtype_of<Wide>, std::as_writable_bytes(wide).data(), wide.size());
    if constexpr (std::is_integral_v<Wide>) {
      std::ranges::transform(wide, wide.begin(), [&](Wide code) { return code - zero_point_; });
    }
    return wide;
  }

  Wide combine(Wide a, Wide b) const {
    using wrapping = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, Wide>;
    switch (reduction_) {
      case scatter_reduction::mul: return static_cast<Wide>(static_cast<wrapping>(a) * static_cast<wrapping>(b));
      case scatter_reduction::max: return std::max(a, b);
      case scatter_reduction::min: return std::min(a, b);
      default: return static_cast<Wide>(static_cast<wrapping>(a) + static_cast<wrapping>(b));
    }
  }

  /// A mean of plain integers is rounded down, and one of codes to the nearest.
  Wide finish(Wide result, std::int64_t count) const {
    if (reduction_ != scatter_reduction::mean) count = 1;
    if constexpr (std::is_integral_v<Wide>) {
      if (codes_) result += count / 2;
      result = result / count - (result % count < 0 ? 1 : 0);
      return codes_ ? codes_->clamp(result + zero_point_) : result;
    } else {
      return result / static_cast<Wide>(count);
    }
  }

  scatter_reduction reduction_;
  dtype type_;
  scratch<Wide> results_;
  scratch<Wide> updates_;
  scratch<std::int64_t> counts_;
  std::optional<code_range> codes_;
  std::int64_t zero_point_ = 0;
};

/// The base of an operator with inputs data, indices and updates, whose member `indexing(context)` reads the indices.
template <class Operator>
struct scatterer {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  std::string reduction = "none";

  void infer(shape_context& context) const {
    require_same_codes(context, 2);
    const shape expected = self().indexing(context).selected_extents();
    require(context.input(2).extents == expected, "the updates have the shape ", context.input(2).extents, ", not ",
            expected);
    context.set_output(0, context.input(0).type, context.input(0).extents);
  }

  /// With a reduction, one scale spans both the operands and the results.
  void quantize(quantize_context& context) const {
    if (reduction == "none") {
      quantize_joined(context, {0, 2});
    } else if (reduction == "mul") {
      context.apply(quantize_rule::none);
    } else {
      real_range all = context.range(context.output(0));
      for (const std::size_t index : {0, 2}) {
        const real_range part = context.range(context.input(index));
        all = {std::min(all.min, part.min), std::max(all.max, part.max)};
      }
      const quantization shared{{context.activation_scheme().fit(all)}, context.activation_scheme().codes()};
      context.convert_input(0, shared);
      context.convert_input(2, shared);
      context.set_output(0, shared);
    }
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    const auto indexing = self().indexing(context);
    const dtype type = context.output(0).type;
    if (const scatter_reduction how = scatter_reduction_named(reduction); how != scatter_reduction::none) {
      const auto with = [&](const auto& reduce) -> step {
        return [indexing, reduce](const frame& run) { reduce(run, indexing); };
      };
      return is_floating(type) ? with(reducing_scatter<double>(context, how))
                               : with(reducing_scatter<std::int64_t>(context, how));
    }
    return [indexing, bytes = indexing.run_length() * size_of(type)](const frame& run) {
      std::ranges::copy(run.input(0), run.output(0).begin());
      indexing.for_each(run.input<std::int64_t>(1), [&](std::size_t source, std::size_t position) {
        std::copy_n(run.input(2).data() + source * bytes, bytes, run.output(0).data() + position * bytes);
      });
    };
  }

 private:
  const Operator& self() const { return static_cast<const Operator&>(*this); }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// y = x, but y[i, indices[i, j, k], k] = updates[i, j, k]
struct scatter_elements : detail::scatterer<scatter_elements> {
  static constexpr std::string_view name = "ScatterElements";

  std::int64_t axis = 0;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("reduction", reduction);
  }

  detail::element_indexing indexing(const shape_context& context) const { return {context, axis}; }
};

/// y = x, but y[indices[i..., :], k...] = updates[i..., k...]
struct scatter_nd : detail::scatterer<scatter_nd> {
  static constexpr std::string_view name = "ScatterND";

  void fields(auto& visit) { visit("reduction", reduction); }

  detail::tuple_indexing indexing(const shape_context& context) const { return {context, 0}; }
};

/// Updates a cache: along `axis`, sample b of input 1 is written from position starts[b], which input 2 holds.
struct tensor_scatter {
  static constexpr std::string_view name = "TensorScatter";
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  std::int64_t axis = -2;
  std::string mode = "linear";  ///< or "circular", in which positions wrap round

  void fields(auto& visit) {
    visit("axis", axis);
    visit("mode", mode);
  }

  void infer(shape_context& context) const {
    detail::require(mode == "linear" || mode == "circular", "attribute 'mode' is '", mode, "'");
    detail::require_same_codes(context, 1);
    const shape& cache = context.input(0).extents;
    const shape& update = context.input(1).extents;
    const std::size_t along = detail::resolve_axis(axis, cache.size());
    shape expected = cache;
    if (update.size() == cache.size()) expected[along] = std::min(update[along], cache[along]);
    detail::require(along > 0 && update == expected, "an update of shape ", update, " does not fit the cache ", cache);
    detail::require(!context.has_input(2) || detail::index_input(context, 2).extents == shape{cache[0]},
                    "expected one write index for each sample");
    context.set_output(0, context.input(0).type, cache);
  }

  void quantize(quantize_context& context) const { detail::quantize_joined(context, {0, 1}); }

  step prepare(auto, plan_context& context) const {
    context.read_as(2, dtype::int64);
    const operand& y = context.output(0);
    const std::size_t along = detail::resolve_axis(axis, y.rank());
    const detail::axis_split cache = detail::split_at(y.extents, along);
    return [cache, length = static_cast<std::size_t>(context.input(1).extents[along]),
            blocks_in_sample = cache.outer / static_cast<std::size_t>(y.extents[0]),
            bytes = cache.inner * size_of(y.type), wraps = mode == "circular"](const frame& run) {
      std::ranges::copy(run.input(0), run.output(0).begin());
      const std::span<const std::int64_t> starts = run.input<std::int64_t>(2);
      for (std::size_t block = 0; block < cache.outer; ++block) {
        const std::int64_t start = starts.empty() ? 0 : starts[block / blocks_in_sample];
        detail::require(start >= 0 && (wraps || std::cmp_less_equal(start, cache.extent - length)), "the write index ",
                        start, " is outside the cache");
        for (std::size_t i = 0; i < length; ++i) {
          const std::size_t position = block * cache.extent + (static_cast<std::size_t>(start) + i) % cache.extent;
          std::copy_n(&run.input(1)[(block * length + i) * bytes], bytes, &run.output(0)[position * bytes]);
        }
      }
    };
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/indexing/selection.hpp ----
// Operators whose output size depends on their data. They are planned when that data is known.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// The positions of the elements of an input that do not stand for zero.
inline shape nonzero_positions(shape_context& context, std::size_t index) {
  const tensor& x = context.constant(index);
  const std::int64_t zero = context.input(index).quantized ? context.input(index).map().zero_point : 0;
  const shape numbers = to_vector<std::int64_t>(is_floating(x.type()) ? converted(x, dtype::boolean) : x);
  shape positions;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] != zero) positions.push_back(static_cast<std::int64_t>(i));
  }
  return positions;
}

/// The extents of `x`, flattened if no axis is named.
inline shape extents_or_flat(const operand& x, std::optional<std::int64_t> axis) {
  return axis ? x.extents : shape{static_cast<std::int64_t>(x.size())};
}

/// Integers that are ordered as the elements are, with NaN after everything.
inline shape sort_keys(const tensor& x) {
  constexpr std::int64_t sign_bit = std::numeric_limits<std::int64_t>::min();
  if (!is_floating(x.type())) {
    shape keys = to_vector<std::int64_t>(x);
    if (x.type() == dtype::uint64) std::ranges::transform(keys, keys.begin(), [](auto key) { return key ^ sign_bit; });
    return keys;
  }
  shape keys;
  for (const double number : to_vector<double>(x)) {
    const auto magnitude = std::bit_cast<std::int64_t>(std::abs(number));
    keys.push_back(number < 0 ? -magnitude : magnitude);
  }
  return keys;
}

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// The coordinates of the elements that are not zero, as [rank, count].
struct non_zero : detail::planned_only {
  static constexpr std::string_view name = "NonZero";
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    const shape positions = detail::nonzero_positions(context, 0);
    const auto x = detail::strided_view::of(context.input(0).extents);
    tensor coordinates(dtype::int64, {std::ssize(x.extents), std::ssize(positions)});
    auto out = coordinates.values<std::int64_t>().begin();
    for (std::size_t axis = 0; axis < x.extents.size(); ++axis) {
      for (const std::int64_t position : positions) {
        *out++ = position / x.strides[axis] % x.extents[axis];
      }
    }
    context.set_constant(0, std::move(coordinates));
  }
};

/// The slices along `axis`, or without it the elements, for which input 1 is true.
struct compress : detail::data_mover {
  static constexpr std::string_view name = "Compress";

  std::optional<std::int64_t> axis;

  void fields(auto& visit) { visit("axis", axis); }

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type,
                       indexing(context, detail::nonzero_positions(context, 1)).selected_extents());
  }

  step prepare(auto, plan_context& context) const {
    const shape kept = detail::nonzero_positions(context, 1);
    return [kept, picked = indexing(context, kept), type = context.input(0).type](const frame& run) {
      detail::gather_runs(picked, kept, type, run.input(0), run.output(0));
    };
  }

 private:
  detail::axis_indexing indexing(const shape_context& context, const shape& kept) const {
    return {detail::extents_or_flat(context.input(0), axis), {std::ssize(kept)}, axis.value_or(0)};
  }
};

/// The distinct slices along `axis`, or elements; where each first occurs; which of them each slice of the input is;
/// and how often each occurs. They come in ascending order if `sorted`, else in order of first occurrence.
struct unique : detail::planned_only {
  static constexpr std::string_view name = "Unique";
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  std::optional<std::int64_t> axis;
  bool sorted = true;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("sorted", sorted);
  }

  void infer(shape_context& context) const {
    const tensor x = detail::reshaped(context.constant(0), detail::extents_or_flat(context.input(0), axis));
    std::vector<shape> groups = equal_slices(x);
    if (!sorted) std::ranges::sort(groups, {}, [](const shape& members) { return members.front(); });

    shape firsts;
    shape counts;
    shape group_of(x.extents()[detail::resolve_axis(axis.value_or(0), x.rank())]);
    for (const shape& members : groups) {
      for (const std::int64_t member : members) {
        group_of[member] = std::ssize(firsts);
      }
      firsts.push_back(members.front());
      counts.push_back(std::ssize(members));
    }
    const detail::axis_indexing picked(x.extents(), {std::ssize(firsts)}, axis.value_or(0));
    tensor distinct(x.type(), picked.selected_extents());
    detail::gather_runs(picked, firsts, x.type(), x.bytes(), distinct.bytes());
    context.set_constant(0, std::move(distinct));
    context.set_constant(1, detail::vector_tensor(firsts));
    context.set_constant(2, detail::vector_tensor(group_of));
    context.set_constant(3, detail::vector_tensor(counts));
  }

 private:
  /// The indices of the slices, grouped by content, the groups in ascending order.
  std::vector<shape> equal_slices(const tensor& x) const {
    const tensor rows = detail::transposed(x, detail::order_moving(axis.value_or(0), 0, x.rank()));
    const shape keys = detail::sort_keys(rows);
    const std::size_t length = detail::split_at(rows.extents(), 0).inner;
    const auto is_before = [&](std::int64_t a, std::int64_t b) {
      return std::ranges::lexicographical_compare(std::span(keys).subspan(a * length, length),
                                                  std::span(keys).subspan(b * length, length));
    };
    shape order(rows.extents()[0]);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, is_before);
    std::vector<shape> groups;
    for (const std::int64_t index : order) {
      if (groups.empty() || is_before(groups.back().front(), index)) groups.emplace_back();
      groups.back().push_back(index);
    }
    return groups;
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/indexing/family.hpp ----
// Operators that read or write the elements that indices pick.

namespace requant::ops::inline REQUANT_TARGET {

using indexing_family = family<gather, gather_elements, gather_nd, scatter_elements, scatter_nd, tensor_scatter,
                               one_hot, trilu, reverse_sequence, non_zero, compress, unique>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/graph/quantized_tensor.hpp ----
// Quantizing and dequantizing whole constants.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace requant::detail {

inline tensor quantize_tensor(const tensor& reals, const quantization& quantized) {
  check_fits(quantized, reals.extents());
  const std::vector<float> numbers = to_vector<float>(reals);
  tensor codes(quantized.storage(), reals.extents());
  visit_dtype(codes.type(), [&]<class Code>(std::type_identity<Code>) {
    if constexpr (std::is_integral_v<Code>) {
      const std::span<Code> out = codes.values<Code>();
      for_each_run(quantized, reals.extents(), [&](const affine& map, std::size_t first, std::size_t count) {
        for (std::size_t i = first; i < first + count; ++i) {
          out[i] = static_cast<Code>(map.quantize(numbers[i], quantized.codes));
        }
      });
    }
  });
  return codes;
}

inline tensor dequantize_tensor(const tensor& codes, const quantization& quantized) {
  check_fits(quantized, codes.extents());
  tensor reals = converted(codes, dtype::float32);
  const std::span<float> out = reals.values<float>();
  for_each_run(quantized, codes.extents(), [&](const affine& map, std::size_t first, std::size_t count) {
    for (float& number : out.subspan(first, count)) {
      number = (number - static_cast<float>(map.zero_point)) * map.scale;
    }
  });
  return reals;
}

}  // namespace requant::detail

// ---- requant/quant/channel_multipliers.hpp ----
// What a target does to the multipliers of a layer's channels as a set.

#include <algorithm>
#include <cstdint>
#include <span>

namespace requant::detail {

/// Compass gives all channels one shift, the largest at which every mantissa fits 15 bits, and truncates the others to
/// it. Where that would zero a mantissa Compass quantizes the weights afresh, so there are no bits to match, and the
/// multipliers stay as they are.
constexpr void harmonise_channels(arithmetic_kind kind, std::span<multiplier> scales) noexcept {
  if (kind != arithmetic_kind::compass || scales.empty()) return;
  const double largest = std::ranges::max(scales, {}, &multiplier::value).value();
  int shift = std::max(std::ranges::max(scales, {}, &multiplier::shift).shift, 0);
  while (largest * power_of_two(shift) > 32767) {
    --shift;
  }
  const auto moved = [&](multiplier scale) {
    return multiplier{static_cast<std::int32_t>(scale.value() * power_of_two(shift)), shift};
  };
  if (std::ranges::all_of(scales, [&](multiplier scale) { return scale.mantissa > 0 && moved(scale).mantissa > 0; })) {
    std::ranges::transform(scales, scales.begin(), moved);
  }
}

}  // namespace requant::detail

// ---- requant/ops/linear/filter.hpp ----
// The constant operands of a weighted layer, read from its node and checked.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

namespace requant::detail::inline REQUANT_TARGET {

/// The attributes of a fused Clip or ReLU.
struct layer_clamp {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  void fields(auto& visit) {
    visit("min", min);
    visit("max", max);
  }
};

/// Weights [output channels, ...] and a bias that may be null. In an integer layer the lists have an entry for each
/// output channel; in a float one they are empty.
struct filter {
  shared_tensor weights;
  shared_tensor bias;
  std::vector<std::int32_t> zero_points;
  std::vector<multiplier> scales;
};

/// Checks input 2, if it is there, against the count of output channels.
inline void check_bias(const shape_context& context, std::int64_t channels) {
  if (!context.has_input(2)) return;
  require(context.input(2).extents == shape{channels}, "a bias of shape ", context.input(2).extents, " does not fit ",
          channels, " output channels");
}

inline dense::input_format activation_format(const operand& value) {
  require(value.quantized && size_of(value.type) <= 2, "expected codes of 8 or 16 bits but found ", value.type);
  const std::int32_t zero_point = value.map().zero_point;
  const code_range codes = value.quantized->codes;
  require(code_range::of_width(8 * static_cast<int>(size_of(value.type)), codes.is_signed()).contains(zero_point),
          "the zero point ", zero_point, " does not fit ", value.type);
  return {value.type,
          {std::min<std::int64_t>(codes.min, zero_point), std::max<std::int64_t>(codes.max, zero_point)},
          zero_point};
}

inline dense::output_format result_format(const operand& value, layer_clamp clamp, rounding rounds) {
  const std::int32_t zero_point = activation_format(value).zero_point;
  const std::int64_t highest = value.map().quantize(clamp.max, value.quantized->codes);
  const std::int64_t lowest = value.map().quantize(clamp.min, value.quantized->codes);
  return {size_of(value.type), {zero_point, {std::min(lowest, highest), highest}}, rounds};
}

/// The arithmetic of a layer whose first input is `x`.
inline arithmetic_rules layer_rules(const plan_context& context) {
  return rules_of(context.arithmetic(), context.input(0).quantized->codes.bits());
}

/// The elements of an input, as real numbers if they are codes.
inline shared_tensor constant_reals(plan_context& context, std::size_t index) {
  const tensor& stored = context.constant(index);
  const operand& given = context.input(index);
  if (given.quantized) return share(dequantize_tensor(stored, *given.quantized));
  return stored.type() == dtype::float32 && given.constant ? given.constant : share(converted(stored, dtype::float32));
}

inline filter read_float_filter(plan_context& context) {
  return {constant_reals(context, 1), context.has_input(2) ? constant_reals(context, 2) : nullptr};
}

/// Weights with a scale for each block become wider weights with one for each channel, which is stored in `maps`: each
/// block is multiplied by its scale in units of 1 / steps of its channel's largest. The quantizer's scales are exact
/// with 128 steps. Others get 1024, whose error is far below that of the weights.
inline tensor merge_block_scales(const tensor& codes, const quantization& blocks, std::vector<affine>& maps) {
  const std::size_t channel_maps = blocks.maps.size() / maps.size();
  const auto largest_of = [&](std::size_t channel) {
    return std::ranges::max(std::span(blocks.maps).subspan(channel * channel_maps, channel_maps), {}, &affine::scale);
  };
  for (std::size_t channel = 0; channel < maps.size(); ++channel) {
    maps[channel] = {largest_of(channel).scale, 0};
  }
  const auto ratio = [&](std::size_t block) {
    return double{blocks.maps[block].scale} / maps[block / channel_maps].scale;
  };

  require(blocks.codes.bits() <= 8, "weights with a scale for each block have at most 8 bits");
  double steps = 128;
  for (std::size_t block = 0; block < blocks.maps.size(); ++block) {
    const double units = 128 * ratio(block);
    if (std::abs(units - static_cast<double>(round_half_even(units))) > 1e-4) steps = 1024;
  }

  tensor merged = converted(codes, dtype::int32);
  std::size_t block = 0;
  for_each_run(blocks, codes.extents(), [&](const affine& map, std::size_t first, std::size_t count) {
    const auto factor = static_cast<std::int32_t>(round_half_even(steps * ratio(block++)));
    for (std::int32_t& weight : merged.values<std::int32_t>().subspan(first, count)) {
      weight = (weight - map.zero_point) * factor;
    }
  });
  for (affine& map : maps) {
    map.scale /= static_cast<float>(steps);
  }
  return merged;
}

/// Input 2 at the scale of the sums. Codes that are at that scale already, as they nearly always are, stay as they are.
inline tensor read_integer_bias(plan_context& context, const std::vector<affine>& weight_maps) {
  const tensor& stored = context.constant(2);
  const std::optional<quantization>& quantized = context.input(2).quantized;
  if (quantized) check_fits(*quantized, stored.extents());
  const std::vector<double> numbers = to_vector<double>(stored);
  std::vector<std::int64_t> sums;
  for (std::size_t channel = 0; channel < numbers.size(); ++channel) {
    const double sum_scale = double{context.input(0).map().scale} * weight_maps[channel].scale;
    const affine map = quantized ? quantized->of_channel(channel) : affine{};
    double ratio = quantized || is_floating(stored.type()) ? map.scale / sum_scale : 1;
    if (std::abs(ratio - 1) < 1e-6) ratio = 1;
    sums.push_back(round_half_even((numbers[channel] - map.zero_point) * ratio));
    require(qint<48>::codes.contains(sums.back()), "the bias of channel ", channel, " needs more than 48 bits");
  }
  return vector_tensor(sums);
}

inline filter read_integer_filter(plan_context& context) {
  const tensor& codes = context.constant(1);
  const operand& given = context.input(1);
  require(given.quantized && size_of(codes.type()) <= 2, "expected weights of 2 to 16 bits but found ", codes.type());
  const quantization& quantized = *given.quantized;
  check_fits(quantized, codes.extents());
  const auto storage = code_range::of_width(8 * static_cast<int>(size_of(codes.type())), quantized.codes.is_signed());
  for (const affine& map : quantized.maps) {
    require(storage.contains(map.zero_point), "the weights' zero point ", map.zero_point, " does not fit ",
            codes.type());
  }

  filter result;
  std::vector<affine> maps(static_cast<std::size_t>(codes.extents().front()));
  if (quantized.block_size > 0 && quantized.maps.size() > 1) {
    result.weights = share(merge_block_scales(codes, quantized, maps));
  } else {
    require(quantized.is_per_tensor() || resolve_axis(quantized.axis, codes.rank()) == 0,
            "the weights' scales must lie along axis 0, not ", quantized.axis);
    result.weights = given.constant ? given.constant : share(codes);
    for (std::size_t channel = 0; channel < maps.size(); ++channel) {
      maps[channel] = quantized.of_channel(channel);
    }
  }

  const arithmetic_rules rules = layer_rules(context);
  for (const affine& map : maps) {
    result.zero_points.push_back(map.zero_point);
    result.scales.push_back(rules.from_scales(context.input(0).map().scale, map.scale, context.output(0).map().scale));
  }
  harmonise_channels(context.arithmetic(), result.scales);
  if (context.has_input(2)) result.bias = share(read_integer_bias(context, maps));
  return result;
}

template <class Signature>
filter read_filter(Signature, plan_context& context) {
  return float_form<Signature> ? read_float_filter(context) : read_integer_filter(context);
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/linear/layer_step.hpp ----
// Plans a weighted layer: packs its filter for a kernel, and spreads the kernel's tasks over the threads.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace requant::detail::inline REQUANT_TARGET {

/// Bytes that start on a cache line.
class packed_memory {
 public:
  explicit packed_memory(std::size_t bytes) : lines_(ceil_div(bytes, sizeof(line))) {}

  std::byte* data() noexcept { return reinterpret_cast<std::byte*>(lines_.data()); }
  const std::byte* data() const noexcept { return reinterpret_cast<const std::byte*>(lines_.data()); }

 private:
  struct alignas(dense::cache_line) line {
    std::array<std::byte, dense::cache_line> bytes;
  };

  std::vector<line> lines_;
};

struct layer_request {
  convolution_shape geometry;
  layer_clamp clamp;
  function_ref<filter()> read;  ///< not called if an earlier plan has packed the filter
  bool writes_output = true;    ///< whether y will be output 0, so that elementwise nodes can be fused in
};

/// Computes a layer from input 0 into `y`.
using layer_step = std::function<void(const frame&, std::span<std::byte> y)>;

inline std::string memo_key(const convolution_shape& geometry) {
  std::string key = text(geometry.batch, " ", geometry.input_channels, " ", geometry.output_channels);
  for (const window_axis& axis : {geometry.space.depth, geometry.space.height, geometry.space.width}) {
    key += text(" ", axis.input, " ", axis.output, " ", axis.kernel, " ", axis.padding);
  }
  return key;
}

inline void finish_region(const frame& run, const dense::output_region& region, std::size_t channels) {
  if (region.columns == channels) return run.finish_block(region.first_row * channels, region.rows * channels);
  for (std::size_t row = region.first_row; row < region.first_row + region.rows; ++row) {
    run.finish_block(row * channels + region.first_column, region.columns);
  }
}

template <architecture Arch>
layer_step plan_float_layer(plan_context& context, const layer_request& request) {
  const kernels::float_convolution<Arch> kernel(request.geometry, request.clamp.min, request.clamp.max);
  const auto packed = context.memoize(text("float ", kernel.packed_size(), " ", request.geometry.terms()), [&] {
    const filter given = request.read();
    packed_memory memory(kernel.packed_size() * sizeof(float));
    kernel.pack(given.weights->values<float>(), given.bias ? given.bias->values<float>() : std::span<const float>{},
                {reinterpret_cast<float*>(memory.data()), kernel.packed_size()});
    return memory;
  });
  const scratch<float> area = context.reserve_per_worker<float>(kernel.scratch_size());
  return [kernel, packed, area](const frame& run, std::span<std::byte> y) {
    const std::span weights(reinterpret_cast<const float*>(packed->data()), kernel.packed_size());
    run.parallel_for(kernel.tasks(), [&](std::size_t task, std::size_t worker) {
      kernel.run(task, run.input<float>(0), weights, as_elements<float>(y), run.get(area, worker));
    });
  };
}

template <architecture Arch>
struct packed_layer {
  dense::engine<Arch> engine;
  packed_memory memory;

  static packed_layer make(const plan_context& context, const layer_request& request) {
    const auto view = [](const shared_tensor& values) {
      return values ? dense::integer_view(values->bytes().data(), values->type()) : dense::integer_view();
    };
    const filter given = request.read();
    const dense::layer source{request.geometry,    activation_format(context.input(0)),
                              view(given.weights), given.zero_points,
                              view(given.bias),    context.threads()};
    const auto bounds = dense::layer_bounds::of(source);
    require(qint<48>::codes.contains(bounds.sums), "its sums could need more than 48 bits");

    const dense::engine<Arch> engine(source, bounds,
                                     result_format(context.output(0), request.clamp, layer_rules(context).rounds));
    packed_layer packed{engine, packed_memory(engine.packed_bytes())};
    engine.pack(source, given.scales, packed.memory.data());
    return packed;
  }
};

/// A matrix product is packed for one of three counts of rows, so that sequences of every length share its weights.
constexpr std::size_t typical_rows(std::size_t rows) noexcept {
  constexpr std::size_t few = 20;
  constexpr std::size_t many = 128;
  if (rows == 1) return 1;
  return rows <= few ? few : many;
}

template <architecture Arch>
layer_step plan_integer_layer(plan_context& context, layer_request request) {
  const std::size_t rows = request.geometry.space.width.output;
  const std::size_t depth = request.geometry.input_channels;
  const std::size_t channels = request.geometry.output_channels;
  const bool is_matrix_product =
      request.geometry == convolution_shape::matrix_product(rows, depth, channels) && !request.geometry.is_depthwise();
  if (is_matrix_product) request.geometry = convolution_shape::matrix_product(typical_rows(rows), depth, channels);

  const auto packed =
      context.memoize(memo_key(request.geometry), [&] { return packed_layer<Arch>::make(context, request); });
  dense::engine<Arch> engine = packed->engine;
  if (is_matrix_product) engine.set_rows(rows);

  context.name_kernel(engine.name());
  if (request.writes_output) context.accept_epilogue();
  const scratch<std::byte> area = context.reserve_per_worker<std::byte>(engine.scratch_bytes());
  return [engine, packed, area, channels, tasks = engine.tasks()](const frame& run, std::span<std::byte> y) {
    const auto finish = [&](const dense::output_region& region) {
      if (run.has_epilogue()) finish_region(run, region, channels);
    };
    run.parallel_for(tasks, [&](std::size_t task, std::size_t worker) {
      engine.run(task, {run.input(0).data(), packed->memory.data(), run.get(area, worker).data()}, y.data(), finish);
    });
  };
}

template <class Signature>
layer_step plan_layer(Signature, plan_context& context, const layer_request& request) {
  return visit_isa(context.instruction_set(), [&]<class Arch>(Arch) {
    if constexpr (float_form<Signature>) {
      return plan_float_layer<Arch>(context, request);
    } else {
      return plan_integer_layer<Arch>(context, request);
    }
  });
}

/// The step of a layer that computes output 0 from inputs 0, 1 and 2 as they are.
template <class Signature>
step plan_plain_layer(Signature form, plan_context& context, const convolution_shape& geometry, layer_clamp clamp) {
  const auto read = [&] { return read_filter(form, context); };
  return
      [compute = plan_layer(form, context, {geometry, clamp, read})](const frame& run) { compute(run, run.output(0)); };
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/window_attributes.hpp ----
// The attributes that convolutions and pooling share, and the window that they make of an input's shape.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace requant::detail {

/// A window laid over one input.
struct placed_window {
  window space;
  window padded;  ///< the same window with the padding counted as input
  shape output;   ///< [N, spatial..., C] with the input's N and C
};

struct window_attributes {
  shape strides;
  shape dilations;
  shape pads;  ///< all begins, then all ends
  std::string auto_pad = "NOTSET";

  void fields(auto& visit) {
    visit("strides", strides);
    visit("dilations", dilations);
    visit("pads", pads);
    visit("auto_pad", auto_pad);
  }

  /// `input` is [N, spatial..., C], and `kernel` has an extent for each spatial axis. With `ceil_mode` a last window
  /// may reach past the padding, as long as it does not start after the input.
  placed_window place(const shape& input, const shape& kernel, bool ceil_mode = false) const {
    const std::size_t rank = spatial_rank(input);
    const shape taps = checked("kernel_shape", kernel, rank, 1);
    const shape steps = checked("strides", strides, rank, 1);
    const shape gaps = checked("dilations", dilations, rank, 1);
    const shape margins = checked("pads", pads, 2 * rank, 0);
    const bool is_same = pads_to_same();
    require(kernel.size() == rank, "attribute 'kernel_shape' is missing");
    element_count(taps);

    placed_window placed{.output = input};
    constexpr std::array axes{&window::depth, &window::height, &window::width};
    for (std::size_t i = 0; i < rank; ++i) {
      const std::int64_t extent = input[i + 1];
      const std::int64_t reach = (taps[i] - 1) * gaps[i] + 1;
      std::int64_t before = margins[i];
      std::int64_t after = margins[rank + i];
      if (is_same) {
        const std::int64_t total =
            std::max<std::int64_t>((ceil_div(extent, steps[i]) - 1) * steps[i] + reach - extent, 0);
        before = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
        after = total - before;
      }
      const std::int64_t slack = before + extent + after - reach + (ceil_mode && !is_same ? steps[i] - 1 : 0);
      require(slack >= 0, "a window of ", reach, " does not fit the padded extent ", before + extent + after,
              " of spatial axis ", i);
      std::int64_t outputs = slack / steps[i] + 1;
      if (ceil_mode && (outputs - 1) * steps[i] >= before + extent) --outputs;

      const auto size = [](std::int64_t number) { return static_cast<std::size_t>(number); };
      window_axis axis{size(extent), size(outputs), size(taps[i]), size(steps[i]), size(gaps[i]), size(before)};
      placed.space.*axes[3 - rank + i] = axis;
      axis.input += size(before + after);
      axis.padding = 0;
      placed.padded.*axes[3 - rank + i] = axis;
      placed.output[i + 1] = outputs;
    }
    return placed;
  }

  /// Whether `auto_pad` decides the padding.
  bool pads_to_same() const {
    const bool is_same = auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER";
    require(is_same || auto_pad == "NOTSET" || auto_pad == "VALID", "attribute 'auto_pad' cannot be '", auto_pad, "'");
    return is_same;
  }

  static std::size_t spatial_rank(const shape& input) {
    require(input.size() >= 3 && input.size() <= 5, "expected 1 to 3 spatial axes but the input's shape is ", input);
    return input.size() - 2;
  }

  /// `count` numbers of at least `least`, which is also their default.
  static shape checked(std::string_view name, const shape& given, std::size_t count, std::int64_t least) {
    constexpr std::int64_t most = std::int64_t{1} << 30;
    if (given.empty()) return shape(count, least);
    require(given.size() == count, "attribute '", name, "' needs ", count, " numbers but is ", given);
    for (const std::int64_t number : given) {
      require(least <= number && number <= most, "attribute '", name, "' cannot hold ", number);
    }
    return given;
  }
};

}  // namespace requant::detail

// ---- requant/ops/linear/conv.hpp ----
// Layers with constant weights: Conv and Linear.

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// What Conv and ConvTranspose share: x[N, spatial..., C], w[O, kernel..., C / group], and an optional bias[O].
struct convolution_attributes {
  window_attributes window;
  std::int64_t group = 1;
  layer_clamp clamp;

  void fields(auto& visit) {
    window.fields(visit);
    visit("group", group);
    clamp.fields(visit);
  }

  /// Checks the operands against each other, and gives the kernel's spatial extents.
  shape kernel_of(const shape_context& context) const {
    const shape& x = context.input(0).extents;
    const shape& w = context.input(1).extents;
    window_attributes::spatial_rank(x);
    require(w.size() == x.size(), "weights of shape ", w, " do not fit an input of shape ", x);
    require(group > 0 && x.back() % group == 0 && w.front() % group == 0, "attribute 'group' is ", group,
            ", which does not divide ", x.back(), " input and ", w.front(), " output channels");
    require(w.back() == x.back() / group, "the weights expect ", w.back(), " channels in a group but the input has ",
            x.back() / group);
    check_bias(context, w.front());
    return {w.begin() + 1, w.end() - 1};
  }

  convolution_shape geometry_of(const shape_context& context, const requant::window& space) const {
    const shape& x = context.input(0).extents;
    return {static_cast<std::size_t>(x.front()), space, static_cast<std::size_t>(x.back()),
            static_cast<std::size_t>(context.input(1).extents.front()), static_cast<std::size_t>(group)};
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// y = clamp(x * w + bias, min, max), channel-last.
struct conv {
  static constexpr std::string_view name = "Conv";
  using signatures = forms<signature<any_quantized>, signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::weighted;

  detail::convolution_attributes attributes;

  void fields(auto& visit) { attributes.fields(visit); }

  void infer(shape_context& context) const {
    shape extents = place(context).output;
    extents.back() = context.input(1).extents.front();
    context.set_output(0, context.input(0).type, extents);
  }

  step prepare(auto form, plan_context& context) const {
    return detail::plan_plain_layer(form, context, attributes.geometry_of(context, place(context).space),
                                    attributes.clamp);
  }

 private:
  detail::placed_window place(const shape_context& context) const {
    detail::placed_window placed = attributes.window.place(context.input(0).extents, attributes.kernel_of(context));
    const auto extent = [](const window_axis& axis) { return static_cast<std::int64_t>(axis.input); };
    detail::element_count(
        shape{extent(placed.padded.depth), extent(placed.padded.height), extent(placed.padded.width)});
    return placed;
  }
};

/// y[..., n] = clamp(the sum over k of x[..., k] * w[n, k] + bias[n], min, max)
struct linear {
  static constexpr std::string_view name = "Linear";
  using signatures = forms<signature<any_quantized>, signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::weighted;

  detail::layer_clamp clamp;

  void fields(auto& visit) { clamp.fields(visit); }

  void infer(shape_context& context) const {
    shape extents = context.input(0).extents;
    const shape& w = context.input(1).extents;
    detail::require(w.size() == 2 && !extents.empty() && w.back() == extents.back(), "weights of shape ", w,
                    " do not fit an input of shape ", extents);
    detail::check_bias(context, w.front());
    extents.back() = w.front();
    context.set_output(0, context.input(0).type, extents);
  }

  step prepare(auto form, plan_context& context) const {
    const auto columns = static_cast<std::size_t>(context.input(1).extents.front());
    const auto depth = static_cast<std::size_t>(context.input(1).extents.back());
    return detail::plan_plain_layer(
        form, context, convolution_shape::matrix_product(context.output(0).size() / columns, depth, columns), clamp);
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/linear/conv_transpose.hpp ----
// ConvTranspose, as an ordinary convolution whose channels are then spread over space.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Tap t of input i adds to output i * stride + t * dilation - padding. Outputs a stride apart are of one phase: they
/// meet the same taps. So a convolution of stride 1, with a copy of the channels for each phase, computes them all and
/// multiplies no zeros between the inputs.
struct transposed_axis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding = 0;

  /// How many inputs can reach one output.
  std::int64_t inner_kernel() const noexcept { return ceil_div((kernel - 1) * dilation + 1, stride); }

  /// Output o is phase position(o) % stride of the convolution's output position(o) / stride.
  std::int64_t position(std::int64_t index) const noexcept { return index + padding; }

  window_axis inner() const noexcept {
    const auto size = [](std::int64_t number) { return static_cast<std::size_t>(number); };
    return {size(input), size(position(output - 1) / stride + 1), size(inner_kernel()), 1, 1, size(inner_kernel() - 1)};
  }

  std::int64_t phase_of(std::int64_t tap) const noexcept { return tap * dilation % stride; }
  std::int64_t inner_tap_of(std::int64_t tap) const noexcept { return inner_kernel() - 1 - tap * dilation / stride; }
};

/// The inner convolution's channels are [group][phase][channel of the group].
struct phased_convolution {
  std::array<transposed_axis, 3> axes;
  std::int64_t groups = 1;
  std::int64_t group_outputs = 1;

  std::int64_t phases() const noexcept { return axes[0].stride * axes[1].stride * axes[2].stride; }

  filter spread(const filter& given) const {
    const std::int64_t group_inputs = given.weights->extents().back();
    const auto channels = static_cast<std::int64_t>(
        element_count(shape{groups, axes[0].stride, axes[1].stride, axes[2].stride, group_outputs}));
    tensor weights(given.weights->type(),
                   {channels, axes[0].inner_kernel(), axes[1].inner_kernel(), axes[2].inner_kernel(), group_inputs});
    tensor bias(given.bias ? given.bias->type() : dtype::float32, {channels});
    filter result;
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const std::int64_t source = channel / (phases() * group_outputs) * group_outputs + channel % group_outputs;
      if (given.bias) copy_run(*given.bias, source, bias, channel, 1);
      if (!given.scales.empty()) {
        result.scales.push_back(given.scales[source]);
        result.zero_points.push_back(given.zero_points[source]);
        fill_channel(weights, channel, given.zero_points[source]);
      }
      copy_taps(*given.weights, source, weights, channel);
    }
    result.weights = share(std::move(weights));
    result.bias = given.bias ? share(std::move(bias)) : nullptr;
    return result;
  }

  /// From the inner convolution's output to the node's.
  void interleave(std::span<const std::byte> phased, std::span<std::byte> y, std::size_t element_bytes) const noexcept {
    const auto bytes = static_cast<std::size_t>(group_outputs) * element_bytes;
    const auto pixels = static_cast<std::int64_t>(y.size() / bytes) / groups;
    const std::array inner{axes[0].inner().output, axes[1].inner().output, axes[2].inner().output};
    std::byte* target = y.data();
    for (std::int64_t row = 0; row < pixels / axes[2].output; ++row) {
      const std::int64_t z = axes[0].position(row / axes[1].output % axes[0].output);
      const std::int64_t height = axes[1].position(row % axes[1].output);
      const std::int64_t image = row / axes[1].output / axes[0].output;
      const auto inner_row = (image * inner[0] + z / axes[0].stride) * inner[1] + height / axes[1].stride;
      const std::int64_t row_phase = z % axes[0].stride * axes[1].stride + height % axes[1].stride;
      for (std::int64_t x = axes[2].position(0), end = x + axes[2].output; x < end; ++x) {
        const auto pixel = inner_row * inner[2] + x / axes[2].stride;
        const std::int64_t phase = row_phase * axes[2].stride + x % axes[2].stride;
        for (std::int64_t group = 0; group < groups; ++group, target += bytes) {
          std::memcpy(target, phased.data() + ((pixel * groups + group) * phases() + phase) * bytes, bytes);
        }
      }
    }
  }

 private:
  /// Copies run `from` to run `to`, each of `length` elements.
  static void copy_run(const tensor& source, std::int64_t from, tensor& target, std::int64_t to, std::int64_t length) {
    const auto bytes = static_cast<std::size_t>(length) * size_of(source.type());
    std::ranges::copy(source.bytes().subspan(from * bytes, bytes), target.bytes().subspan(to * bytes).begin());
  }

  static void fill_channel(tensor& weights, std::int64_t channel, std::int32_t code) {
    const tensor element = converted(scalar_tensor(code), weights.type());
    const auto terms = static_cast<std::int64_t>(weights.size()) / weights.extents().front();
    for (std::int64_t term = 0; code != 0 && term < terms; ++term) {
      copy_run(element, 0, weights, channel * terms + term, 1);
    }
  }

  /// Copies the taps of channel `source` that belong to the phase of `channel`.
  void copy_taps(const tensor& given, std::int64_t source, tensor& weights, std::int64_t channel) const {
    const std::int64_t taps = axes[0].kernel * axes[1].kernel * axes[2].kernel;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const std::array index{tap / axes[2].kernel / axes[1].kernel, tap / axes[2].kernel % axes[1].kernel,
                             tap % axes[2].kernel};
      std::int64_t phase = 0;
      std::int64_t place = channel;
      for (std::size_t i = 0; i < axes.size(); ++i) {
        phase = phase * axes[i].stride + axes[i].phase_of(index[i]);
        place = place * axes[i].inner_kernel() + axes[i].inner_tap_of(index[i]);
      }
      if (phase != channel / group_outputs % phases()) continue;
      copy_run(given, source * taps + tap, weights, place, given.extents().back());
    }
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// Each input pixel adds a copy of the kernel, scaled by its channels, to the output. Operands are as for Conv.
struct conv_transpose {
  static constexpr std::string_view name = "ConvTranspose";
  using signatures = forms<signature<any_quantized>, signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::weighted;

  detail::convolution_attributes attributes;
  shape output_padding;
  shape output_shape;

  void fields(auto& visit) {
    attributes.fields(visit);
    visit("output_padding", output_padding);
    visit("output_shape", output_shape);
  }

  void infer(shape_context& context) const {
    const auto axes = axes_of(context);
    shape extents = context.input(0).extents;
    const std::size_t rank = extents.size() - 2;
    for (std::size_t i = 0; i < rank; ++i) {
      extents[i + 1] = axes[3 - rank + i].output;
    }
    extents.back() = context.input(1).extents.front();
    context.set_output(0, context.input(0).type, extents);
  }

  step prepare(auto form, plan_context& context) const {
    const shape& y = context.output(0).extents;
    const detail::phased_convolution phased{axes_of(context), attributes.group, y.back() / attributes.group};
    shape inner{y.front(), y.back()};
    for (const detail::transposed_axis& axis : phased.axes) {
      inner.insert(inner.end(), {static_cast<std::int64_t>(axis.inner().output), axis.stride});
    }
    const std::size_t element_bytes = size_of(context.output(0).type);
    const auto area = context.reserve<std::byte>(detail::element_count(inner) * element_bytes);

    convolution_shape geometry =
        attributes.geometry_of(context, {phased.axes[0].inner(), phased.axes[1].inner(), phased.axes[2].inner()});
    geometry.output_channels *= static_cast<std::size_t>(phased.phases());
    const auto read = [&] { return phased.spread(detail::read_filter(form, context)); };
    return [compute = detail::plan_layer(form, context, {geometry, attributes.clamp, read, false}), phased, area,
            element_bytes](const frame& run) {
      compute(run, run.get(area));
      phased.interleave(run.get(area), run.output(0), element_bytes);
    };
  }

 private:
  std::array<detail::transposed_axis, 3> axes_of(const shape_context& context) const {
    using window = detail::window_attributes;
    const window& given = attributes.window;
    const shape unchecked = attributes.kernel_of(context);
    const std::size_t rank = unchecked.size();
    const shape kernel = window::checked("kernel_shape", unchecked, rank, 1);
    const shape strides = window::checked("strides", given.strides, rank, 1);
    const shape dilations = window::checked("dilations", given.dilations, rank, 1);
    const shape pads = window::checked("pads", given.pads, 2 * rank, 0);
    const shape extra = window::checked("output_padding", output_padding, rank, 0);
    const shape wanted = window::checked("output_shape", output_shape, rank, 1);
    const bool is_same = given.pads_to_same();

    std::array<detail::transposed_axis, 3> axes;
    for (std::size_t i = 0; i < rank; ++i) {
      const std::int64_t input = context.input(0).extents[i + 1];
      const std::int64_t full = (input - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1 + extra[i];
      detail::transposed_axis& axis = axes[3 - rank + i];
      axis = {input, full - pads[i] - pads[rank + i], kernel[i], strides[i], dilations[i], pads[i]};
      if (is_same || !output_shape.empty()) {
        axis.output = output_shape.empty() ? input * strides[i] : wanted[i];
        const std::int64_t total = std::max<std::int64_t>(full - axis.output, 0);
        axis.padding = given.auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
      }
      detail::require(axis.output >= 0, "attribute 'pads' leaves nothing of spatial axis ", i);
    }
    return axes;
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/kernels/dense/activation_product.hpp ----
// The product of two matrices that are both known only at run time, as attention has.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>

namespace requant::detail::inline REQUANT_TARGET::dense {

/// sum[m][n] = the sum over k of (a[m][k] - its zero point) * (b[k][n] - its zero point). No extent is zero.
struct product_operands {
  std::size_t rows = 0;
  std::size_t depth = 0;
  std::size_t columns = 0;
  input_format a;
  input_format b;
  bool is_b_transposed = false;  ///< b is stored as [n][k]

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
  std::size_t first_output_row;
  std::byte* scratch;
};

/// The definition. It also serves a depth of zero.
class direct_product {
 public:
  explicit constexpr direct_product(const product_operands& operands) noexcept : operands_(operands) {}

  constexpr bool has_wide_sums() const noexcept { return true; }
  constexpr std::size_t scratch_bytes() const noexcept { return operands_.columns * sizeof(std::int64_t); }

  void run(const product_task& task, function_ref<void(const sum_block&)> store) const noexcept {
    const auto [rows, depth, columns, a_format, b_format, is_b_transposed] = operands_;
    const integer_view a(task.a, a_format.type);
    const integer_view b(task.b, b_format.type);
    auto* sums = reinterpret_cast<std::int64_t*>(task.scratch);
    for (std::size_t m = 0; m < task.rows; ++m) {
      for (std::size_t n = 0; n < columns; ++n) {
        std::int64_t sum = 0;
        for (std::size_t k = 0; k < depth; ++k) {
          const std::int64_t right = b[is_b_transposed ? n * depth + k : k * columns + n];
          sum += (a[m * depth + k] - a_format.zero_point) * (right - b_format.zero_point);
        }
        sums[n] = sum;
      }
      store({{task.first_output_row + m, 1, 0, columns}, sums, columns});
    }
  }

 private:
  product_operands operands_;
};

/// Each task packs b into int16 panels in its scratch, and widens a block by block.
///
/// An operand of 16 bits may not fit int16 about its zero point. It is then staged about another origin, a' = a - da
/// and b' = b - db, and the sum is a' b' + da * sum(b') + db * sum(a') + depth * da * db.
template <vector_architecture Arch>
class panel_product {
 public:
  explicit constexpr panel_product(const product_operands& operands) noexcept
      : operands_(operands),
        a_stager_(stager<Arch>::to_int16(operands.a)),
        b_stager_(stager<Arch>::to_int16(operands.b)),
        pitch_(round_up(operands.depth, 8)),
        panel_elements_(pitch_ * width),
        plane_elements_(ceil_div(operands.columns, width) * panel_elements_) {
    if (operands.bound() > INT32_MAX || !a_stager_.pads_with_zero() || !b_stager_.pads_with_zero()) {
      wide_ = {operands.a.relative_to(a_stager_.origin()), operands.b.relative_to(b_stager_.origin())};
    }
    rows_ = scratch_.add<std::uint32_t>(block_rows);
    steps_ = scratch_.add<std::uint32_t>(ceil_div(operands.depth, 2));
    staged_ = scratch_.add<std::int16_t>(block_rows * pitch_);
    panels_ = scratch_.add<std::int16_t>(wide_.planes() * plane_elements_);
    sums_ = scratch_.add<std::int32_t>(block_rows * block_columns);
    column_terms_ = scratch_.add<std::int64_t>(wide_.is_needed() ? round_up(operands.columns, width) : 0);
    wide_sums_ = scratch_.add<std::int64_t>(wide_.is_needed() ? block_rows * block_columns : 0);
  }

  constexpr bool has_wide_sums() const noexcept { return wide_.is_needed(); }
  constexpr std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }

  void run(const product_task& task, function_ref<void(const sum_block&)> store) const noexcept {
    std::byte* scratch = task.scratch;
    for (std::size_t row = 0; row < block_rows; ++row) {
      rows_.in(scratch)[row] = static_cast<std::uint32_t>(row * pitch_ * sizeof(std::int16_t));
    }
    for (std::size_t step = 0; step < steps_.count; ++step) {
      steps_.in(scratch)[step] = static_cast<std::uint32_t>(step * word_bytes);
    }
    if (operands_.is_b_transposed) {
      pack_by_transposing(task.b, scratch);
    } else {
      pack_by_interleaving(task.b, scratch);
    }
    if (wide_.is_needed()) prepare_wide(scratch);

    for (std::size_t row = 0; row < task.rows; row += block_rows) {
      const std::size_t rows = std::min(block_rows, task.rows - row);
      stage_rows(a_stager_, task.a + row * operands_.depth * a_stager_.source_bytes(), rows, scratch);
      for (std::size_t column = 0; column < operands_.columns; column += block_columns) {
        store(multiply({task.first_output_row + row, rows, column, std::min(block_columns, operands_.columns - column)},
                       scratch));
      }
    }
  }

 private:
  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t block_rows = 8 * tile_rows;
  static constexpr std::size_t block_columns = 64;
  static_assert(block_rows >= width, "a panel of b is staged where a block of a is");

  /// Rows of `depth` elements, to int16 rows `pitch_` apart. A last odd element is paired with zero.
  void stage_rows(const stager<Arch>& staging, const std::byte* source, std::size_t rows,
                  std::byte* scratch) const noexcept {
    const std::size_t depth = operands_.depth;
    std::int16_t* staged = staged_.in(scratch);
    if (depth == pitch_) return staging.convert(source, reinterpret_cast<std::byte*>(staged), rows * depth);
    for (std::size_t row = 0; row < rows; ++row, staged += pitch_) {
      staging.convert(source + row * depth * staging.source_bytes(), reinterpret_cast<std::byte*>(staged), depth);
      staged[depth] = 0;
    }
  }

  void pack_by_transposing(const std::byte* b, std::byte* scratch) const noexcept {
    const std::size_t pitch = pitch_;
    for (std::size_t column = 0; column < operands_.columns; column += lanes<Arch>) {
      stage_rows(b_stager_, b + column * operands_.depth * b_stager_.source_bytes(),
                 std::min(lanes<Arch>, operands_.columns - column), scratch);
      const std::int16_t* staged = staged_.in(scratch);
      auto* target =
          reinterpret_cast<std::int32_t*>(panels_.in(scratch) + column / width * panel_elements_) + column % width;
      for (std::size_t k = 0; k < pitch; k += 8, target += 4 * width) {
        store_rows(load_columns([&](std::size_t i) { return staged + i * pitch + k; }, Arch{}), target, width);
      }
    }
  }

  void pack_by_interleaving(const std::byte* b, std::byte* scratch) const noexcept {
    const std::size_t row_bytes = operands_.columns * b_stager_.source_bytes();
    for (std::size_t column = 0; column < operands_.columns; column += width) {
      const std::size_t count = std::min(width, operands_.columns - column);
      const std::byte* source = b + column * b_stager_.source_bytes();
      std::int16_t* target = panels_.in(scratch) + column / width * panel_elements_;
      for (std::size_t k = 0; k < operands_.depth; k += 2, target += 2 * width) {
        const std::size_t next = std::min(k + 1, operands_.depth - 1);  // past the end it meets a zero of a
        b_stager_.interleave(source + k * row_bytes, source + next * row_bytes, reinterpret_cast<std::byte*>(target),
                             count);
      }
    }
  }

  /// Works out da * (sum(b') + depth * db) for each column, and cuts b into planes if need be.
  void prepare_wide(std::byte* scratch) const noexcept {
    const std::int64_t a_offset = a_stager_.origin() - operands_.a.zero_point;
    const std::int64_t b_offset = b_stager_.origin() - operands_.b.zero_point;
    std::int16_t* panels = panels_.in(scratch);
    for (std::size_t column = 0; column < operands_.columns; ++column) {
      const std::int16_t* pairs = panels + column / width * panel_elements_ + column % width * 2;
      std::int64_t total = static_cast<std::int64_t>(operands_.depth) * b_offset;
      for (std::size_t k = 0; a_offset != 0 && k < operands_.depth; ++k) {
        total += pairs[k / 2 * 2 * width + k % 2];
      }
      column_terms_.in(scratch)[column] = a_offset * total;
    }
    for (std::size_t i = 0, count = wide_.planes() > 1 ? plane_elements_ : 0; i < count; ++i) {
      panels[count + i] = wide_.part(panels[i], 1);
      panels[i] = wide_.part(panels[i], 0);
    }
  }

  sum_block multiply(const output_region& region, std::byte* scratch) const noexcept {
    constexpr tile_function tiles = &multiply_tiles<int16_pairs<std::int16_t, Arch>, Arch>;
    const std::int16_t* panels = panels_.in(scratch) + region.first_column / width * panel_elements_;
    const tile_job job{.left = reinterpret_cast<const std::byte*>(staged_.in(scratch)),
                       .rows = rows_.all(scratch).first(region.rows),
                       .steps = steps_.all(scratch),
                       .right = reinterpret_cast<const std::byte*>(panels),
                       .right_panel_bytes = panel_elements_ * sizeof(std::int16_t),
                       .columns = region.columns,
                       .sums = sums_.in(scratch),
                       .stride = region.columns};
    if (!wide_.is_needed()) {
      tiles(job);
      return {region, job.sums, job.stride};
    }

    std::int64_t* totals = wide_sums_.in(scratch);
    wide_.multiply(tiles, job, plane_elements_ * sizeof(std::int16_t), width * word_bytes,
                   column_terms_.in(scratch) + region.first_column, totals);
    const std::int64_t b_offset = b_stager_.origin() - operands_.b.zero_point;
    for (std::size_t row = 0; b_offset != 0 && row < region.rows; ++row) {
      const std::int16_t* a = staged_.in(scratch) + row * pitch_;
      const std::int64_t row_term = b_offset * std::accumulate(a, a + operands_.depth, std::int64_t{0});
      for (std::int64_t& total : std::span(totals + row * job.stride, job.columns)) {
        total += row_term;
      }
    }
    return {region, totals, job.stride};
  }

  product_operands operands_;
  stager<Arch> a_stager_;
  stager<Arch> b_stager_;
  wide_summation wide_;
  std::size_t pitch_;
  std::size_t panel_elements_;
  std::size_t plane_elements_;

  memory_layout scratch_;
  section<std::uint32_t> rows_;
  section<std::uint32_t> steps_;
  section<std::int16_t> staged_;
  section<std::int16_t> panels_;
  section<std::int32_t> sums_;
  section<std::int64_t> column_terms_;
  section<std::int64_t> wide_sums_;
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense

// ---- requant/ops/linear/matmul.hpp ----
// MatMul: the product of two tensors that need not be constant, by NumPy's rules.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// A MatMul as a list of products [rows, depth] x [depth, columns], whose results follow one another.
struct product_batch {
  struct pair {
    std::size_t a;  ///< which matrix of each operand
    std::size_t b;
  };

  std::size_t rows = 0;
  std::size_t depth = 0;
  std::size_t columns = 0;
  shape a_batch;
  shape b_batch;
  shape output;

  static product_batch of(const shape& a, const shape& b, bool is_b_transposed) {
    require(!a.empty() && !b.empty(), "an operand has rank 0");
    const auto batch_of = [](const shape& all) { return shape(all.begin(), all.end() - (all.size() > 1 ? 2 : 1)); };
    const std::int64_t rows = a.size() > 1 ? a[a.size() - 2] : 1;
    std::int64_t depth = b.back();
    std::int64_t columns = b.size() > 1 ? b[b.size() - 2] : 1;
    if (b.size() > 1 && !is_b_transposed) std::swap(depth, columns);
    require(a.back() == depth, "the shapes ", a, " and ", b, " cannot be multiplied");

    product_batch made{static_cast<std::size_t>(rows),
                       static_cast<std::size_t>(depth),
                       static_cast<std::size_t>(columns),
                       batch_of(a),
                       batch_of(b),
                       broadcast(batch_of(a), batch_of(b))};
    if (a.size() > 1) made.output.push_back(rows);
    if (b.size() > 1) made.output.push_back(columns);
    if (element_count(made.b_batch) == 1) {  // one b for all: a is a single tall matrix
      made.rows *= element_count(made.a_batch);
      made.a_batch.clear();
    }
    return made;
  }

  std::vector<pair> pairs() const {
    const shape batch = broadcast(a_batch, b_batch);
    const shape a_strides = broadcast_strides(a_batch, batch.size());
    const shape b_strides = broadcast_strides(b_batch, batch.size());
    std::vector<pair> list(element_count(batch));
    for (std::size_t item = 0; item < list.size(); ++item) {
      auto rest = static_cast<std::int64_t>(item);
      for (std::size_t axis = batch.size(); axis-- > 0; rest /= batch[axis]) {
        list[item].a += static_cast<std::size_t>(rest % batch[axis] * a_strides[axis]);
        list[item].b += static_cast<std::size_t>(rest % batch[axis] * b_strides[axis]);
      }
    }
    return list;
  }
};

template <architecture Arch>
step plan_float_products(plan_context& context, const product_batch& batch, bool is_b_transposed, float alpha) {
  const auto geometry = convolution_shape::matrix_product(batch.rows, batch.depth, batch.columns);
  const kernels::float_convolution<Arch> kernel(geometry);
  const std::vector<product_batch::pair> pairs = batch.pairs();
  const bool shares_products = pairs.size() >= context.threads();  // else the threads share the tasks of each
  const scratch<float> packed = context.reserve_per_worker<float>(kernel.packed_size());
  const scratch<float> area = context.reserve_per_worker<float>(kernel.scratch_size());
  return [=](const frame& run) {
    const auto multiply = [&](std::size_t item, std::size_t worker) {
      const auto a = run.input<float>(0).subspan(pairs[item].a * geometry.input_size(), geometry.input_size());
      const auto b = run.input<float>(1).subspan(pairs[item].b * geometry.weight_size(), geometry.weight_size());
      const auto y = run.output<float>(0).subspan(item * geometry.output_size(), geometry.output_size());
      const std::span<float> panels = run.get(packed, worker);
      if (is_b_transposed) {
        kernel.pack(b, {}, panels, alpha);
      } else {
        kernel.pack_transposed(b, {}, panels, alpha);
      }
      if (shares_products) return kernel.run(a, panels, y, run.get(area, worker));
      run.parallel_for(kernel.tasks(), [&](std::size_t task, std::size_t helper) {
        kernel.run(task, a, panels, y, run.get(area, helper));
      });
    };
    if (shares_products) return run.parallel_for(pairs.size(), multiply);
    for (std::size_t item = 0; item < pairs.size(); ++item) {
      multiply(item, 0);
    }
  };
}

/// A task is one product; or, where there are too few for the threads, some of its rows.
template <architecture Arch, class Kernel>
step plan_product_kernel(plan_context& context, const dense::product_operands& operands,
                         std::vector<product_batch::pair> pairs, float alpha) {
  const arithmetic_rules rules =
      rules_of(context.arithmetic(), std::max(operands.a.codes.bits(), operands.b.codes.bits()));
  const float a_scale = context.input(0).map().scale;
  const float b_scale = context.input(1).map().scale;
  const float y_scale = context.output(0).map().scale;
  const multiplier scale = alpha == 1 ? rules.from_scales(a_scale, b_scale, y_scale)
                                      : rules.from_ratio(double{a_scale} * b_scale * alpha / y_scale);

  const Kernel kernel(operands);
  const dense::output_stage<Arch> stage(result_format(context.output(0), {}, rules.rounds), operands.columns,
                                        operands.columns, kernel.has_wide_sums());
  const auto packed = std::make_shared<packed_memory>(stage.packed_bytes());
  stage.pack({&scale, 1}, packed->data());

  const std::size_t share = ceil_div(operands.rows, pairs.size() < context.threads() ? context.threads() : 1);
  const std::size_t parts = ceil_div(operands.rows, share);
  const scratch<std::byte> area = context.reserve_per_worker<std::byte>(kernel.scratch_bytes());
  context.accept_epilogue();
  return [=, pairs = std::move(pairs)](const frame& run) {
    const auto store = [&](const dense::sum_block& block) { stage.store(block, packed->data(), run.output(0).data()); };
    run.parallel_for(pairs.size() * parts, [&](std::size_t task, std::size_t worker) {
      const product_batch::pair& pair = pairs[task / parts];
      const std::size_t first = task % parts * share;
      const std::size_t rows = std::min(share, operands.rows - first);
      const std::size_t output_row = task / parts * operands.rows + first;
      kernel.run({run.input(0).data() + (pair.a * operands.rows + first) * operands.depth * operands.a.element_bytes(),
                  run.input(1).data() + pair.b * operands.columns * operands.depth * operands.b.element_bytes(), rows,
                  output_row, run.get(area, worker).data()},
                 store);
      run.finish_block(output_row * operands.columns, rows * operands.columns);
    });
  };
}

template <architecture Arch>
step plan_integer_products(plan_context& context, const product_batch& batch, bool is_b_transposed, float alpha) {
  const dense::product_operands operands{batch.rows,
                                         batch.depth,
                                         batch.columns,
                                         activation_format(context.input(0)),
                                         activation_format(context.input(1)),
                                         is_b_transposed};
  constexpr std::size_t deepest = std::size_t{1} << 24;
  require(operands.depth <= deepest && qint<48>::codes.contains(operands.bound()), "sums of ", operands.depth,
          " products could need more than 48 bits");
  if constexpr (vector_architecture<Arch>) {
    if (operands.depth > 0) {
      context.name_kernel("widen");
      return plan_product_kernel<Arch, dense::panel_product<Arch>>(context, operands, batch.pairs(), alpha);
    }
  }
  context.name_kernel("direct");
  return plan_product_kernel<scalar, dense::direct_product>(context, operands, batch.pairs(), alpha);
}

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// y = alpha * a b. With `transpose_b` the last two axes of b are swapped first. An operand of rank 1 is a vector, and
/// the leading axes broadcast.
struct matmul {
  static constexpr std::string_view name = "MatMul";
  using signatures = forms<signature<any_quantized>, signature<float>, signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  bool transpose_b = false;
  float alpha = 1;

  void fields(auto& visit) {
    visit("transpose_b", transpose_b);
    visit("alpha", alpha);
  }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, batch_of(context).output); }

  template <class Signature>
  step prepare(Signature, plan_context& context) const {
    const detail::product_batch batch = batch_of(context);
    if constexpr (quantized_form<Signature>) {
      return detail::visit_isa(context.instruction_set(), [&]<class Arch>(Arch) {
        return detail::plan_integer_products<Arch>(context, batch, transpose_b, alpha);
      });
    } else {
      const operand& b = context.input(1);
      detail::require(!b.quantized && b.type == context.input(0).type, "input 1 is ", b.type, " but input 0 is not");
      if constexpr (float_form<Signature>) {
        return detail::visit_isa(context.instruction_set(), [&]<class Arch>(Arch) {
          return detail::plan_float_products<Arch>(context, batch, transpose_b, alpha);
        });
      } else {
        return multiply_plain_integers(batch);
      }
    }
  }

 private:
  detail::product_batch batch_of(const shape_context& context) const {
    return detail::product_batch::of(context.input(0).extents, context.input(1).extents, transpose_b);
  }

  /// Modulo 2^64.
  step multiply_plain_integers(const detail::product_batch& batch) const {
    detail::require(alpha == 1, "attribute 'alpha' must be 1 for plain integers");
    const std::size_t depth_stride = transpose_b ? 1 : batch.columns;
    const std::size_t column_stride = transpose_b ? batch.depth : 1;
    return [=, pairs = batch.pairs()](const frame& run) {
      std::uint64_t* y = run.output<std::uint64_t>(0).data();
      for (const detail::product_batch::pair& pair : pairs) {
        const auto a = run.input<std::uint64_t>(0).subspan(pair.a * batch.rows * batch.depth);
        const auto b = run.input<std::uint64_t>(1).subspan(pair.b * batch.columns * batch.depth);
        for (std::size_t i = 0; i < batch.rows * batch.columns; ++i, ++y) {
          *y = 0;
          for (std::size_t k = 0; k < batch.depth; ++k) {
            *y += a[i / batch.columns * batch.depth + k] * b[k * depth_stride + i % batch.columns * column_stride];
          }
        }
      }
    };
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/linear/family.hpp ----
// Convolutions and matrix products.

namespace requant::ops::inline REQUANT_TARGET {

using linear_family = family<conv, conv_transpose, linear, matmul>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/logic/broadcasting.hpp ----
// What the operators that apply a function to broadcast operands share.

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>

namespace requant::detail::inline REQUANT_TARGET {

/// The base of an operator whose inputs all broadcast to its output.
struct broadcast_operator {
  bool permute(layout_context& context) const {
    context.permute_all_inputs();
    return true;
  }

  static shape joint_extents(const shape_context& context, std::size_t inputs) {
    require(context.input_count() == inputs, "expected ", inputs, " inputs but found ", context.input_count());
    shape joint;
    for (std::size_t i = 0; i < inputs; ++i) {
      joint = broadcast(joint, context.input(i).extents);
    }
    return joint;
  }

  static void require_same_type(const operand& a, const operand& b) {
    require(a.type == b.type && a.quantized.has_value() == b.quantized.has_value(), "the types ", a.type, " and ",
            b.type, " do not match");
  }
};

template <class Out, class Function, class... In>
void map_block(Function function, std::size_t count, Out* __restrict y, const In* __restrict... x) noexcept {
  for (std::size_t i = 0; i < count; ++i) {
    y[i] = static_cast<Out>(function(x[i]...));
  }
}

template <class Out, class... In, class Function, std::size_t... Index>
step map_inputs(const plan_context& context, Function function, std::index_sequence<Index...>) {
  static constexpr std::size_t block = 512;
  const std::array readers{broadcast_reader(context.input(Index), context.output(0).extents)...};
  return [readers, function](const frame& run) {
    alignas(arena_alignment) std::array<std::array<std::byte, block * std::max({sizeof(In)...})>, sizeof...(In)> spelt;
    const std::span y = run.output<Out>(0);
    for (std::size_t first = 0; first < y.size(); first += block) {
      const std::size_t count = std::min(y.size() - first, block);
      const std::array x{readers[Index].read(run.input(Index).data(), first, count, spelt[Index].data())...};
      map_block(function, count, &y[first], reinterpret_cast<const In*>(x[Index])...);
    }
  };
}

/// The step y = function(x0, x1, ...), for inputs whose elements are `In...`.
template <class Out, class... In, class Function>
step map_broadcast(const plan_context& context, Function function) {
  return map_inputs<Out, In...>(context, function, std::index_sequence_for<In...>{});
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/logic/bitwise.hpp ----
// Boolean algebra, on truth values and on the bits of integers.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>

namespace requant {
namespace detail::inline REQUANT_TARGET {

inline void require_plain_integer(const operand& subject) {
  require(!is_floating(subject.type) && !subject.quantized && subject.type != dtype::boolean,
          "expected plain integers but found ", subject.type);
}

/// Applies `Function` to `Arity` operands. `T` is `bool`, or `std::int64_t` for all integers.
template <class Function, class T, std::size_t Arity>
struct bit_function : broadcast_operator {
  using signatures = forms<signature<T>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    const operand& first = context.input(0);
    require_same_type(first, context.input(Arity - 1));
    if constexpr (std::same_as<T, bool>) {
      require(first.type == dtype::boolean, "expected bool but found ", first.type);
    } else {
      require_plain_integer(first);
    }
    context.set_output(0, first.type, joint_extents(context, Arity));
  }

  step prepare(auto, plan_context& context) const {
    using bits = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;  // loops over bool do not vectorise
    if constexpr (Arity == 1) {
      return map_broadcast<bits, bits>(context, Function{});
    } else {
      return map_broadcast<bits, bits, bits>(context, Function{});
    }
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

struct logical_and : detail::bit_function<std::bit_and<>, bool, 2> {
  static constexpr std::string_view name = "And";
};

struct logical_or : detail::bit_function<std::bit_or<>, bool, 2> {
  static constexpr std::string_view name = "Or";
};

struct logical_xor : detail::bit_function<std::bit_xor<>, bool, 2> {
  static constexpr std::string_view name = "Xor";
};

struct logical_not : detail::bit_function<std::logical_not<>, bool, 1> {
  static constexpr std::string_view name = "Not";
};

struct bitwise_and : detail::bit_function<std::bit_and<>, std::int64_t, 2> {
  static constexpr std::string_view name = "BitwiseAnd";
};

struct bitwise_or : detail::bit_function<std::bit_or<>, std::int64_t, 2> {
  static constexpr std::string_view name = "BitwiseOr";
};

struct bitwise_xor : detail::bit_function<std::bit_xor<>, std::int64_t, 2> {
  static constexpr std::string_view name = "BitwiseXor";
};

struct bitwise_not : detail::bit_function<std::bit_not<>, std::int64_t, 1> {
  static constexpr std::string_view name = "BitwiseNot";
};

/// A shift to the right keeps the sign. A distance that is negative, or at least the width, shifts every bit out.
struct bit_shift : detail::broadcast_operator {
  static constexpr std::string_view name = "BitShift";
  using signatures = forms<signature<std::int64_t>, signature<std::uint64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  std::string direction;

  void fields(auto& visit) { visit("direction", direction); }

  void infer(shape_context& context) const {
    detail::require(direction == "LEFT" || direction == "RIGHT", "attribute 'direction' must be LEFT or RIGHT");
    detail::require_plain_integer(context.input(0));
    require_same_type(context.input(0), context.input(1));
    context.set_output(0, context.input(0).type, joint_extents(context, 2));
  }

  /// Narrow types are extended to 64 bits and cut down again, which gives what a shift of their own width would.
  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    return detail::map_broadcast<T, T, T>(context, [is_left = direction == "LEFT"](T x, T distance) -> T {
      if (static_cast<std::uint64_t>(distance) >= 64) return is_left ? 0 : x >> 32 >> 32;
      return is_left ? x << distance : x >> distance;
    });
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/logic/comparison.hpp ----
// Comparisons, and the tests for numbers that are not finite.

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// The outcomes that make a comparison true. As data, it lets five operators share each loop.
struct ordering_test {
  bool if_less = false;
  bool if_equal = false;
  bool if_greater = false;

  template <class T>
  bool operator()(T a, T b) const noexcept {
    return ((a < b) & if_less) | ((a == b) & if_equal) |
           ((a > b) & if_greater);  // NOLINT: no branches, so it vectorises
  }
};

/// Compares the real numbers that codes of two scales stand for. A float scale is a 24-bit integer times a power of
/// two, so the result is exact unless one scale is over 2^17 times the other.
struct code_comparison {
  static constexpr int widest_codes = 20;

  ordering_test test;
  std::int64_t a_factor;
  std::int64_t b_factor;

  static code_comparison between(ordering_test test, const operand& a, const operand& b) {
    const double unit = power_of_two(40 - floor_log2(std::max(a.map().scale, b.map().scale)));
    const auto factor = [&](const operand& side) {
      require(side.quantized->codes.bits() <= widest_codes, "an input has more than ", widest_codes, " bits");
      return std::max<std::int64_t>(round_half_even(side.map().scale * unit), 1);
    };
    return {test, factor(a), factor(b)};
  }

  bool operator()(std::int32_t a, std::int32_t b) const noexcept { return test(a * a_factor, b * b_factor); }
};

template <class T>
step prepare_comparison(ordering_test test, const plan_context& context) {
  if constexpr (std::same_as<T, centered>) {
    const auto scaled = code_comparison::between(test, context.input(0), context.input(1));
    return map_broadcast<bool, std::int32_t, std::int32_t>(context, scaled);
  } else {
    return map_broadcast<bool, T, T>(context, test);
  }
}

template <ordering_test Test>
struct comparison : broadcast_operator {
  using signatures = forms<signature<float, bool>, signature<double, bool>, signature<std::int64_t, bool>,
                           signature<std::uint64_t, bool>, signature<centered, bool>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    if (!context.input(0).quantized || !context.input(1).quantized) {
      require_same_type(context.input(0), context.input(1));
    }
    context.set_output(0, dtype::boolean, joint_extents(context, 2));
  }

  /// A constant is rounded to the other side's scale, so that numbers which were equal to it still are. It gets wider
  /// codes, so that one past the other side's range stays past it.
  void quantize(quantize_context& context) const {
    const std::size_t fixed = context.input(0).constant ? 0 : 1;
    const quantization varying = context.quantize_input(1 - fixed);
    if (const value& bound = context.input(fixed); bound.constant && !bound.quantized) {
      const quantization wide{{affine{varying.per_tensor().scale}}, qint<code_comparison::widest_codes>::codes};
      context.set_constant(fixed, quantize_tensor(*bound.constant, wide), wide);
    } else {
      context.quantize_input(fixed);
    }
  }

  template <class T>
  step prepare(signature<T, bool>, plan_context& context) const {
    return prepare_comparison<T>(Test, context);
  }
};

/// The base of an operator whose member `bool operator()(double) const` is false for every finite number.
template <class Test>
struct finiteness_test : broadcast_operator {
  using signatures = forms<signature<float, bool>, signature<double, bool>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    if (x.quantized) {
      context.set_constant(0, tensor(dtype::boolean, x.extents));  // codes are finite
    } else {
      context.set_output(0, dtype::boolean, x.extents);
    }
  }

  template <class T>
  step prepare(signature<T, bool>, plan_context& context) const {
    return map_broadcast<bool, T>(context, static_cast<const Test&>(*this));
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

struct equal : detail::comparison<detail::ordering_test{.if_equal = true}> {
  static constexpr std::string_view name = "Equal";
};

struct less : detail::comparison<detail::ordering_test{.if_less = true}> {
  static constexpr std::string_view name = "Less";
};

struct less_or_equal : detail::comparison<detail::ordering_test{.if_less = true, .if_equal = true}> {
  static constexpr std::string_view name = "LessOrEqual";
};

struct greater : detail::comparison<detail::ordering_test{.if_greater = true}> {
  static constexpr std::string_view name = "Greater";
};

struct greater_or_equal : detail::comparison<detail::ordering_test{.if_equal = true, .if_greater = true}> {
  static constexpr std::string_view name = "GreaterOrEqual";
};

struct is_nan : detail::finiteness_test<is_nan> {
  static constexpr std::string_view name = "IsNaN";
  bool operator()(double x) const { return std::isnan(x); }
};

struct is_inf : detail::finiteness_test<is_inf> {
  static constexpr std::string_view name = "IsInf";

  bool detect_negative = true;
  bool detect_positive = true;

  void fields(auto& visit) {
    visit("detect_negative", detect_negative);
    visit("detect_positive", detect_positive);
  }

  bool operator()(double x) const { return std::isinf(x) && (x < 0 ? detect_negative : detect_positive); }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/lines.hpp ----
// The lines of a tensor along one axis.

#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail {

inline axis_split split_operand(const operand& x, std::int64_t axis) {
  return split_at(x.extents, resolve_axis(axis, x.rank()));
}

/// Line `index` of a tensor seen as [outer, extent, inner]; there are outer * inner of them.
template <class T>
class line {
 public:
  line(std::span<T> all, const axis_split& around, std::size_t index) noexcept
      : first_(all.data() + index / around.inner * around.extent * around.inner + index % around.inner),
        stride_(around.inner) {}

  T& operator[](std::size_t position) const noexcept { return first_[position * stride_]; }

 private:
  T* first_;
  std::size_t stride_;
};

}  // namespace requant::detail

// ---- requant/ops/logic/packing.hpp ----
// Packing small codes into the bits of words, and back.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Each group of `digits` codes is one number in base `radix`, of `width` bits. The lowest digits and bits come first.
struct digit_layout {
  std::int64_t radix = 2;
  std::size_t digits = 1;
  std::size_t width = 1;
  std::size_t word_bits = 8;

  std::size_t words_for(std::size_t codes) const noexcept {
    return ceil_div(ceil_div(codes, digits) * width, word_bits);
  }

  /// `words` starts as zeros.
  void pack(line<const std::int64_t> codes, std::size_t count, line<std::int64_t> words) const {
    for (std::size_t first = 0, bit = 0; first < count; first += digits) {
      std::int64_t group = 0;
      for (std::size_t i = std::min(first + digits, count); i-- > first;) {
        require(codes[i] < radix, codes[i], " is not a digit in base ", radix);
        group = group * radix + codes[i];
      }
      for (std::size_t i = 0; i < width; ++i, ++bit) {
        words[bit / word_bits] |= (group >> i & 1) << bit % word_bits;
      }
    }
  }

  void unpack(line<const std::int64_t> words, std::size_t count, line<std::int64_t> codes) const noexcept {
    for (std::size_t first = 0, bit = 0; first < count; first += digits) {
      std::int64_t group = 0;
      for (std::size_t i = 0; i < width; ++i, ++bit) {
        group |= (words[bit / word_bits] >> bit % word_bits & 1) << i;
      }
      for (std::size_t i = first; i < std::min(first + digits, count); ++i, group /= radix) {
        codes[i] = group % radix;
      }
    }
  }
};

/// The base of Pack and Unpack. Either `bits` is set, or `radix` and `group_size` are.
struct packing {
  using signatures = forms<signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  std::int64_t axis = -1;
  std::optional<std::int64_t> bits;
  std::optional<std::int64_t> radix;
  std::optional<std::int64_t> group_size;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("bits", bits);
    visit("radix", radix);
    visit("group_size", group_size);
  }

  digit_layout layout(dtype word) const {
    require(word == dtype::uint8 || word == dtype::uint32, "words must be uint8 or uint32, not ", word);
    require(bits ? !radix && !group_size : radix && group_size, "expected either 'bits', or 'radix' and 'group_size'");
    require(!bits || (1 <= *bits && *bits <= 8), "attribute 'bits' must be from 1 to 8");
    const std::int64_t base = bits ? std::int64_t{1} << *bits : *radix;
    const std::int64_t digits = group_size.value_or(1);
    require(2 <= base && base <= 256 && digits > 0, "attribute 'radix' or 'group_size' is out of range");
    std::int64_t groups = 1;
    for (std::int64_t i = 0; i < digits; ++i, groups *= base) {
      require(groups <= std::numeric_limits<std::int64_t>::max() / base, "a group does not fit 63 bits");
    }
    const auto width = static_cast<std::size_t>(std::bit_width(static_cast<std::uint64_t>(groups - 1)));
    return {base, static_cast<std::size_t>(digits), width, 8 * size_of(word)};
  }

  shape with_length(shape extents, std::size_t length) const {
    extents[resolve_axis(axis, extents.size())] = static_cast<std::int64_t>(length);
    return extents;
  }

  step convert_lines(const plan_context& context, digit_layout digits, bool packs) const {
    const axis_split from = split_operand(context.input(0), axis);
    const axis_split to = split_operand(context.output(0), axis);
    return [=](const frame& run) {
      std::ranges::fill(run.output<std::int64_t>(0), 0);
      for (std::size_t index = 0; index < from.outer * from.inner; ++index) {
        const line x(run.input<std::int64_t>(0), from, index);
        const line y(run.output<std::int64_t>(0), to, index);
        packs ? digits.pack(x, from.extent, y) : digits.unpack(x, to.extent, y);
      }
    };
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// uint8 codes to words of the dtype numbered `output_type`.
struct pack : detail::packing {
  static constexpr std::string_view name = "Pack";

  std::int64_t output_type = static_cast<std::int64_t>(dtype::uint8);

  void fields(auto& visit) {
    packing::fields(visit);
    visit("output_type", output_type);
  }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.type == dtype::uint8, "codes must be uint8, not ", x.type);
    const dtype word = detail::dtype_numbered(output_type);
    context.set_output(0, word, with_length(x.extents, layout(word).words_for(detail::split_operand(x, axis).extent)));
  }

  step prepare(auto, plan_context& context) const {
    return convert_lines(context, layout(detail::dtype_numbered(output_type)), true);
  }
};

/// Words to as many uint8 codes as input 1 says.
struct unpack : detail::packing {
  static constexpr std::string_view name = "Unpack";
  using signatures = forms<signature<any_type, std::int64_t>>;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const std::size_t count = detail::element_count(shape{detail::single_number<std::int64_t>(context, 1)});
    const std::size_t words = layout(x.type).words_for(count);
    detail::require(words == detail::split_operand(x, axis).extent, count, " codes take ", words, " words");
    context.set_output(0, dtype::uint8, with_length(x.extents, count));
  }

  step prepare(auto, plan_context& context) const {
    const detail::digit_layout digits = layout(context.input(0).type);
    context.read_as(0, dtype::int64);
    return convert_lines(context, digits, false);
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/logic/where.hpp ----
// Choosing between two tensors, element by element.

#include <cstdint>
#include <string_view>

namespace requant::ops::inline REQUANT_TARGET {

/// y = condition ? a : b. Quantized, all three share their codes, so that choosing is copying.
struct where : detail::broadcast_operator {
  static constexpr std::string_view name = "Where";
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    detail::require(context.input(0).type == dtype::boolean, "the condition is ", context.input(0).type, ", not bool");
    require_same_type(context.input(1), context.input(2));
    context.set_output(0, context.input(1).type, joint_extents(context, 3));
  }

  void quantize(quantize_context& context) const { detail::quantize_joined(context, {1, 2}); }

  step prepare(auto, plan_context& context) const {
    const operand& y = context.output(0);
    detail::require(context.input(1).quantized == y.quantized && context.input(2).quantized == y.quantized,
                    "both choices must have the output's quantization");
    switch (size_of(y.type)) {
      case 1: return choose<std::uint8_t>(context);
      case 2: return choose<std::uint16_t>(context);
      case 4: return choose<std::uint32_t>(context);
      default: return choose<std::uint64_t>(context);
    }
  }

 private:
  template <class Bits>
  static step choose(const plan_context& context) {
    return detail::map_broadcast<Bits, std::uint8_t, Bits, Bits>(
        context, [](std::uint8_t condition, Bits a, Bits b) { return condition != 0 ? a : b; });
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/logic/family.hpp ----
// Truth values and bits.

namespace requant::ops::inline REQUANT_TARGET {

using logic_family =
    family<equal, less, less_or_equal, greater, greater_or_equal, is_nan, is_inf, logical_and, logical_or, logical_xor,
           logical_not, bitwise_and, bitwise_or, bitwise_xor, bitwise_not, bit_shift, pack, unpack, where>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/movement/concat.hpp ----
// Joining tensors along an axis, and taking them apart.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

namespace requant::ops::inline REQUANT_TARGET {

struct concat {
  static constexpr std::string_view name = "Concat";
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  std::int64_t axis = 0;

  void fields(auto& visit) { visit("axis", axis); }

  bool permute(layout_context& context) {
    context.permute_all_inputs();
    axis = context.moved(axis);
    return true;
  }

  void infer(shape_context& context) const {
    const operand& first = context.input(0);
    const std::size_t along = detail::resolve_axis(axis, first.rank());
    shape extents = first.extents;
    for (std::size_t index = 1; index < context.input_count(); ++index) {
      detail::require_same_codes(context, index);
      const shape& part = context.input(index).extents;
      shape expected = first.extents;
      if (part.size() == first.rank()) expected[along] = part[along];
      detail::require(part == expected, "the shapes ", first.extents, " and ", part, " do not join along axis ", axis);
      extents[along] += part[along];
    }
    context.set_output(0, first.type, std::move(extents));
  }

  void quantize(quantize_context& context) const {
    std::vector<std::size_t> parts(context.current().inputs.size());
    std::iota(parts.begin(), parts.end(), 0);
    detail::quantize_joined(context, parts);
  }

  /// Where each input is one run of the output, it is computed there and need not be copied.
  step prepare(auto, plan_context& context) const {
    const operand& y = context.output(0);
    const std::size_t along = detail::resolve_axis(axis, y.rank());
    const bool is_one_run = detail::split_at(y.extents, along).outer == 1;
    struct part {
      detail::view_copy copy;
      std::size_t offset;
    };
    std::vector<part> parts;
    std::int64_t start = 0;
    for (std::size_t index = 0; index < context.input_count(); ++index) {
      const shape& extents = context.input(index).extents;
      auto target = detail::strided_view::of(y.extents);
      target.narrow(along, std::exchange(start, start + extents[along]), extents[along]);
      const std::size_t offset = static_cast<std::size_t>(target.first) * size_of(y.type);
      parts.push_back({{y.type, detail::strided_view::of(extents), target}, offset});
      if (is_one_run && context.input(index).size() > 0) context.place_input(index, offset);
    }
    return [parts = std::move(parts)](const frame& run) {
      for (std::size_t index = 0; index < parts.size(); ++index) {
        const std::span<const std::byte> x = run.input(index);
        if (!x.empty() && x.data() != &run.output(0)[parts[index].offset]) parts[index].copy(x, run.output(0));
      }
    };
  }
};

/// Into parts of the lengths in input 1. Without it the parts are equal, but for a shorter last one.
struct split : detail::data_mover {
  static constexpr std::string_view name = "Split";

  std::int64_t axis = 0;

  void fields(auto& visit) { visit("axis", axis); }

  bool permute(layout_context& context) {
    axis = context.moved(axis);
    return true;
  }

  void infer(shape_context& context) const {
    const std::vector<detail::strided_view> views = parts(context);
    for (std::size_t index = 0; index < views.size(); ++index) {
      context.set_output(index, context.input(0).type, views[index].extents);
    }
  }

  step prepare(auto, plan_context& context) const {
    const std::vector<detail::strided_view> views = parts(context);
    std::vector<std::pair<std::size_t, detail::view_copy>> copies;
    for (std::size_t index = 0; index < views.size(); ++index) {
      if (!context.has_output(index)) continue;
      const auto target = detail::strided_view::of(views[index].extents);
      copies.emplace_back(index, detail::view_copy(context.input(0).type, views[index], target));
    }
    return [copies = std::move(copies)](const frame& run) {
      for (const auto& [index, copy] : copies) {
        copy(run.input(0), run.output(index));
      }
    };
  }

 private:
  static shape even_lengths(std::int64_t total, std::size_t count) {
    const auto longest = static_cast<std::int64_t>(detail::ceil_div(static_cast<std::size_t>(total), count));
    shape lengths(count);
    for (std::int64_t& length : lengths) {
      length = std::min(longest, total);
      total -= length;
    }
    return lengths;
  }

  std::vector<detail::strided_view> parts(shape_context& context) const {
    const shape& extents = context.input(0).extents;
    const std::size_t along = detail::resolve_axis(axis, extents.size());
    const std::size_t count = context.output_count();
    detail::require(count > 0, "it has no output");
    const shape lengths = context.has_input(1) ? context.integers(1) : even_lengths(extents[along], count);
    const auto is_length = [&](std::int64_t length) { return 0 <= length && length <= extents[along]; };
    detail::require(lengths.size() == count && std::ranges::all_of(lengths, is_length) &&
                        std::reduce(lengths.begin(), lengths.end()) == extents[along],
                    "the lengths ", lengths, " do not split an axis of ", extents[along], " into ", count);

    std::vector views(count, detail::strided_view::of(extents));
    std::int64_t start = 0;
    for (std::size_t index = 0; index < count; ++index) {
      views[index].narrow(along, std::exchange(start, start + lengths[index]), lengths[index]);
    }
    return views;
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/movement/pad.hpp ----
// Padding and cropping.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// What is added before and after each axis. A negative amount crops.
struct margins {
  shape before;
  shape after;

  explicit margins(std::size_t rank) : before(rank), after(rank) {}

  shape around(shape extents) const {
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      const auto is_sane = [](std::int64_t amount) { return -max_elements <= amount && amount <= max_elements; };
      require(is_sane(before[axis]) && is_sane(after[axis]), "the padding of axis ", axis, " is past the limit");
      extents[axis] += before[axis] + after[axis];
    }
    return extents;
  }

  /// How many indices of an axis are not cropped.
  std::int64_t kept(std::size_t axis, std::int64_t extent) const {
    return std::max<std::int64_t>(
        extent + std::min<std::int64_t>(before[axis], 0) + std::min<std::int64_t>(after[axis], 0), 0);
  }

  /// Copies what is kept of `x` to its place in the output.
  view_copy interior(const operand& x) const {
    auto from = strided_view::of(x.extents);
    auto to = strided_view::of(around(x.extents));
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      from.narrow(axis, std::max<std::int64_t>(-before[axis], 0), kept(axis, x.extents[axis]));
      to.narrow(axis, std::max<std::int64_t>(before[axis], 0), from.extents[axis]);
    }
    return {x.type, from, to};
  }
};

/// The index in [0, extent) that supplies an index outside it.
using border_rule = std::int64_t (*)(std::int64_t index, std::int64_t extent);

inline std::int64_t edge_index(std::int64_t index, std::int64_t extent) {
  return std::clamp<std::int64_t>(index, 0, extent - 1);
}

inline std::int64_t wrapped_index(std::int64_t index, std::int64_t extent) {
  return (index % extent + extent) % extent;
}

inline std::int64_t reflected_index(std::int64_t index, std::int64_t extent) {
  if (extent == 1) return 0;
  const std::int64_t period = 2 * (extent - 1);
  const std::int64_t phase = wrapped_index(index, period);
  return std::min(phase, period - phase);
}

/// Fills the borders of one axis of a tensor from its interior, which spans `kept` indices from `start`.
struct border_fill {
  axis_split bytes;
  std::int64_t start;
  std::int64_t kept;
  border_rule source_of;

  void operator()(std::span<std::byte> y) const noexcept {
    const auto fill = [&](std::int64_t index) {
      const std::int64_t source = start + source_of(index - start, kept);
      for (std::size_t outer = 0; outer < bytes.outer; ++outer) {
        std::byte* block = &y[outer * bytes.extent * bytes.inner];
        std::memcpy(block + index * bytes.inner, block + source * bytes.inner, bytes.inner);
      }
    };
    for (std::int64_t index = 0; index < start; ++index) {
      fill(index);
    }
    for (std::int64_t index = start + kept; std::cmp_less(index, bytes.extent); ++index) {
      fill(index);
    }
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// Inputs: x, pads (all begins, then all ends), value?, axes?. Modes: constant, edge, reflect, wrap.
struct pad {
  static constexpr std::string_view name = "Pad";
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  std::string mode = "constant";

  void fields(auto& visit) { visit("mode", mode); }

  /// Without `axes` the pads are reordered, so that they stay in the form that other passes and old opsets know.
  bool permute(layout_context& context) const {
    const std::size_t list = context.has_input(3) ? 3 : 1;
    if (context.constant(list) == nullptr) return false;
    const shape given = detail::to_vector<std::int64_t>(*context.constant(list));
    const std::size_t rank = context.rank();
    if (list == 1 && given.size() != 2 * rank) return false;
    shape moved = list == 3 ? context.moved(given) : given;
    for (std::size_t i = 0; list == 1 && i < given.size(); ++i) {
      moved[i / rank * rank + context.order()[i % rank]] = given[i];
    }
    context.set_constant(list, detail::vector_tensor(moved));
    return true;
  }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    if (has_value(context)) {
      detail::require(context.input(2).size() == 1, "the value to pad with is not one number");
      if (x.quantized || context.input(2).quantized) detail::require_same_codes(context, 2);
    }
    context.set_output(0, x.type, margins(context).around(x.extents));
  }

  void quantize(quantize_context& context) const {
    if (context.is_real_input(2)) {
      detail::quantize_joined(context, {0, 2});
    } else {
      context.apply(quantize_rule::pass_through);
    }
  }

  step prepare(auto, plan_context& context) const {
    const operand& x = context.input(0);
    const detail::view_copy copy = margins(context).interior(x);
    if (mode != "constant") {
      return [copy, borders = border_fills(context)](const frame& run) {
        copy(run.input(0), run.output(0));
        for (const detail::border_fill& fill : borders) {
          fill(run.output(0));
        }
      };
    }
    const auto zero = detail::element_bytes::zero_of(x);
    const dtype given = has_value(context) ? context.input(2).type : x.type;
    return [copy, zero, given, type = x.type](const frame& run) {
      (run.input(2).empty() ? zero : detail::element_bytes(given, run.input(2).data(), type)).fill(run.output(0));
      copy(run.input(0), run.output(0));
    };
  }

 private:
  static bool has_value(const shape_context& context) { return context.has_input(2) && context.input(2).size() > 0; }

  static detail::margins margins(shape_context& context) {
    const std::size_t rank = context.input(0).rank();
    const shape pads = context.integers(1);
    const auto axes =
        detail::distinct_axes(context.has_input(3) ? context.integers(3) : detail::first_axes(rank), rank);
    detail::require(pads.size() == 2 * axes.size(), "the pads ", pads, " do not fit ", axes.size(), " axes");
    detail::margins result(rank);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      result.before[axes[i]] = pads[i];
      result.after[axes[i]] = pads[axes.size() + i];
    }
    return result;
  }

  detail::border_rule border_rule() const {
    if (mode == "edge") return detail::edge_index;
    if (mode == "wrap") return detail::wrapped_index;
    detail::require(mode == "reflect", "attribute 'mode' is '", mode, "'");
    return detail::reflected_index;
  }

  /// Innermost first, so that each axis copies blocks whose own borders are complete.
  std::vector<detail::border_fill> border_fills(plan_context& context) const {
    const operand& y = context.output(0);
    const detail::margins added = margins(context);
    std::vector<detail::border_fill> fills;
    for (std::size_t axis = y.rank(); y.size() > 0 && axis-- > 0;) {
      const std::int64_t kept = added.kept(axis, context.input(0).extents[axis]);
      detail::require(kept > 0, "axis ", axis, " has no element to pad from");
      detail::axis_split bytes = detail::split_at(y.extents, axis);
      bytes.inner *= size_of(y.type);
      fills.push_back({bytes, std::max<std::int64_t>(added.before[axis], 0), kept, border_rule()});
    }
    return fills;
  }
};

/// Crops or pads with zeros, evenly on both sides, to the extents in input 1.
struct center_crop_pad : detail::data_mover {
  static constexpr std::string_view name = "CenterCropPad";

  std::optional<shape> axes;

  void fields(auto& visit) { visit("axes", axes); }

  bool permute(layout_context& context) {
    axes = context.moved(axes.value_or(detail::first_axes(context.rank())));
    return true;
  }

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, margins(context).around(context.input(0).extents));
  }

  step prepare(auto, plan_context& context) const {
    const operand& x = context.input(0);
    return [copy = margins(context).interior(x), zero = detail::element_bytes::zero_of(x)](const frame& run) {
      zero.fill(run.output(0));
      copy(run.input(0), run.output(0));
    };
  }

 private:
  detail::margins margins(shape_context& context) const {
    const operand& x = context.input(0);
    const shape wanted = context.integers(1);
    const auto listed = detail::distinct_axes(axes.value_or(detail::first_axes(x.rank())), x.rank());
    detail::require(wanted.size() == listed.size(), "the shape ", wanted, " does not fit ", listed.size(), " axes");
    detail::element_count(wanted);  // refuses an absurd shape
    detail::margins result(x.rank());
    for (std::size_t i = 0; i < listed.size(); ++i) {
      const std::int64_t growth = wanted[i] - x.extents[listed[i]];
      result.before[listed[i]] = growth / 2;
      result.after[listed[i]] = growth - growth / 2;
    }
    return result;
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/movement/reshape.hpp ----
// Operators that give the same bytes another shape or type. They cost nothing.

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

namespace requant {
namespace detail::inline REQUANT_TARGET {

struct view_operator : data_mover {
  step prepare(auto, plan_context& context) const { return context.view(); }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// In the new shape, -1 stands for what is left over, and 0 for the input's extent unless `allowzero` is set.
struct reshape : detail::view_operator {
  static constexpr std::string_view name = "Reshape";

  bool allowzero = false;

  void fields(auto& visit) { visit("allowzero", allowzero); }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const shape wanted = context.integers(1);
    shape extents = wanted;
    for (std::size_t axis = 0; axis < std::min(extents.size(), x.rank()); ++axis) {
      if (extents[axis] == 0 && !allowzero) extents[axis] = x.extents[axis];
    }
    if (const auto rest = std::ranges::find(extents, -1); rest != extents.end()) {
      *rest = 1;
      *rest = static_cast<std::int64_t>(x.size() / std::max<std::size_t>(detail::element_count(extents), 1));
    }
    detail::require(detail::element_count(extents) == x.size(), "the shape ", x.extents, " cannot become ", wanted);
    context.set_output(0, x.type, std::move(extents));
  }
};

/// To a matrix whose rows are indexed by the axes before `axis`.
struct flatten : detail::view_operator {
  static constexpr std::string_view name = "Flatten";

  std::int64_t axis = 1;

  void fields(auto& visit) { visit("axis", axis); }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const std::size_t cut = std::cmp_equal(axis, x.rank()) ? x.rank() : detail::resolve_axis(axis, x.rank());
    const std::span extents(x.extents);
    context.set_output(0, x.type,
                       {static_cast<std::int64_t>(detail::element_count(extents.first(cut))),
                        static_cast<std::int64_t>(detail::element_count(extents.subspan(cut)))});
  }
};

/// Drops the axes in input 1, or without it all those of extent 1.
struct squeeze : detail::view_operator {
  static constexpr std::string_view name = "Squeeze";

  void infer(shape_context& context) const {
    constexpr std::int64_t dropped = -1;
    const operand& x = context.input(0);
    shape extents = x.extents;
    if (context.has_input(1)) {
      for (const std::size_t axis : detail::distinct_axes(context.integers(1), x.rank())) {
        detail::require(extents[axis] == 1, "axis ", axis, " of the shape ", x.extents, " is not 1");
        extents[axis] = dropped;
      }
    }
    std::erase(extents, context.has_input(1) ? dropped : 1);
    context.set_output(0, x.type, std::move(extents));
  }
};

/// Input 1 lists the axes of the output that are new.
struct unsqueeze : detail::view_operator {
  static constexpr std::string_view name = "Unsqueeze";

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const shape added = context.integers(1);
    detail::require(added.size() <= detail::max_rank, "it adds more than ", detail::max_rank, " axes");
    std::vector<std::size_t> axes = detail::distinct_axes(added, x.rank() + added.size());
    std::ranges::sort(axes);
    shape extents = x.extents;
    for (const std::size_t axis : axes) {
      extents.insert(extents.begin() + static_cast<std::ptrdiff_t>(axis), 1);
    }
    context.set_output(0, x.type, std::move(extents));
  }
};

/// The same bits as the dtype numbered `to`.
struct bit_cast : detail::view_operator {
  static constexpr std::string_view name = "BitCast";
  static constexpr quantize_rule rule = quantize_rule::none;

  std::int64_t to = 0;

  void fields(auto& visit) { visit("to", to); }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const dtype type = detail::dtype_numbered(to);
    detail::require(size_of(type) == size_of(x.type) && type != dtype::boolean, "the bits of ", x.type,
                    " cannot be read as ", type);
    context.set_output(0, type, x.extents);
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/movement/shape.hpp ----
// Operators whose results follow from shapes alone, and are worked out while planning.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace requant::ops::inline REQUANT_TARGET {

/// The extents of the axes from `start` to `end`.
struct shape_of : detail::planned_only {
  static constexpr std::string_view name = "Shape";
  static constexpr quantize_rule rule = quantize_rule::index;

  std::int64_t start = 0;
  std::optional<std::int64_t> end;

  void fields(auto& visit) {
    visit("start", start);
    visit("end", end);
  }

  void infer(shape_context& context) const {
    const shape& extents = context.input(0).extents;
    const auto rank = static_cast<std::int64_t>(extents.size());
    const auto position = [&](std::int64_t axis) {
      return extents.begin() + std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    const auto first = position(start);
    context.set_constant(0, detail::vector_tensor(shape(first, std::max(first, position(end.value_or(rank))))));
  }
};

/// The number of elements.
struct size : detail::planned_only {
  static constexpr std::string_view name = "Size";
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    context.set_constant(0, detail::scalar_tensor(static_cast<std::int64_t>(context.input(0).size())));
  }
};

/// `value`, or a float zero, repeated to the shape in input 0.
struct constant_of_shape : detail::planned_only {
  static constexpr std::string_view name = "ConstantOfShape";
  static constexpr quantize_rule rule = quantize_rule::none;

  shared_tensor value;

  void fields(auto& visit) { visit("value", value); }

  void infer(shape_context& context) const {
    detail::require(!value || value->size() == 1, "attribute 'value' is not one number");
    tensor result(value ? value->type() : dtype::float32, context.integers(0));
    if (value) detail::element_bytes(value->type(), value->bytes().data(), value->type()).fill(result.bytes());
    context.set_constant(0, std::move(result));
  }
};

/// start, start + delta, ... up to and excluding limit.
struct range : detail::planned_only {
  static constexpr std::string_view name = "Range";
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const dtype type = context.input(0).type;
    const tensor numbers = is_floating(type) ? reals(context) : integers(context);
    context.set_constant(0, detail::converted(numbers, type));
  }

 private:
  static tensor reals(shape_context& context) {
    const auto start = detail::single_number<double>(context, 0);
    const auto delta = detail::single_number<double>(context, 2);
    const double count = std::ceil((detail::single_number<double>(context, 1) - start) / delta);
    detail::require(std::isfinite(count), "the range has no end");
    tensor numbers(dtype::float64, {detail::convert_element<std::int64_t>(std::max(count, 0.0))});
    std::ranges::generate(numbers.values<double>(), [&, index = 0.0]() mutable { return start + index++ * delta; });
    return numbers;
  }

  /// Unsigned arithmetic, in which the distance between any two integers fits.
  static tensor integers(shape_context& context) {
    const auto start = detail::single_number<std::int64_t>(context, 0);
    const auto limit = detail::single_number<std::int64_t>(context, 1);
    const auto delta = detail::single_number<std::int64_t>(context, 2);
    detail::require(delta != 0, "the range has no end");
    const auto distance = [](std::int64_t a, std::int64_t b) {
      return static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
    };
    const bool is_empty = delta > 0 ? limit <= start : limit >= start;
    const std::uint64_t count = is_empty ? 0 : (distance(start, limit) - 1) / distance(0, delta) + 1;
    detail::require(count <= detail::max_elements, "the range is past the limit of ", detail::max_elements,
                    " elements");
    tensor numbers(dtype::uint64, {static_cast<std::int64_t>(count)});
    std::ranges::generate(numbers.values<std::uint64_t>(), [&, index = std::uint64_t{0}]() mutable {
      return static_cast<std::uint64_t>(start) + index++ * static_cast<std::uint64_t>(delta);
    });
    return numbers;
  }
};

/// A matrix of the input's shape with ones on diagonal `k`, of the dtype numbered `type` or else the input's.
struct eye_like : detail::planned_only {
  static constexpr std::string_view name = "EyeLike";
  static constexpr quantize_rule rule = quantize_rule::none;

  std::optional<std::int64_t> type;
  std::int64_t k = 0;

  void fields(auto& visit) {
    visit("dtype", type);
    visit("k", k);
  }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.rank() == 2, "expected a matrix but found the shape ", x.extents);
    tensor ones(dtype::boolean, x.extents);
    const std::int64_t columns = x.extents[1];
    for (std::int64_t row = 0; row < x.extents[0]; ++row) {
      if (-row <= k && k < columns - row) ones.values<bool>()[row * columns + row + k] = true;
    }
    context.set_constant(0, detail::converted(ones, type ? detail::dtype_numbered(*type) : detail::real_type_of(x)));
  }
};

/// A Cast to the type of input 1, for as long as that is not known.
struct cast_like {
  static constexpr std::string_view name = "CastLike";
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const dtype type = detail::real_type_of(context.input(1));
    context.set_output(0, type, x.extents);
    if (x.constant) context.set_constant(0, detail::converted(*x.constant, type));  // whatever input 1 holds
  }

  step prepare(auto, plan_context& context) const {
    const dtype from = context.input(0).type;
    const dtype to = context.output(0).type;
    if (from == to) return context.view();
    return [from, to, count = context.input(0).size()](const frame& run) {
      detail::convert_elements(from, run.input(0).data(), to, run.output(0).data(), count);
    };
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/movement/slice.hpp ----
// Operators that read each axis with a stride of their own: slicing, broadcasting and tiling.

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

namespace requant::ops::inline REQUANT_TARGET {

/// Inputs: x, starts, ends, axes?, steps?. Bounds count from the end if negative, and are clamped to the axis.
struct slice : detail::data_mover {
  static constexpr std::string_view name = "Slice";

  bool permute(layout_context& context) const {
    const tensor* listed = context.constant(context.has_input(3) ? 3 : 1);
    if (listed == nullptr) return false;
    const shape axes =
        context.has_input(3) ? detail::to_vector<std::int64_t>(*listed) : detail::first_axes(listed->size());
    context.set_constant(3, detail::vector_tensor(context.moved(axes)));
    return true;
  }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, source(context).extents); }

  step prepare(auto, plan_context& context) const { return detail::copy_view(context, source(context)); }

 private:
  static detail::strided_view source(shape_context& context) {
    const shape starts = context.integers(1);
    const shape ends = context.integers(2);
    const shape listed = context.has_input(3) ? context.integers(3) : detail::first_axes(starts.size());
    const shape steps = context.has_input(4) ? context.integers(4) : shape(starts.size(), 1);
    detail::require(ends.size() == starts.size() && listed.size() == starts.size() && steps.size() == starts.size(),
                    "starts, ends, axes and steps differ in length");
    auto view = detail::strided_view::of(context.input(0).extents);
    const std::vector<std::size_t> axes = detail::distinct_axes(listed, view.extents.size());
    for (std::size_t i = 0; i < axes.size(); ++i) {
      narrow(view, axes[i], starts[i], ends[i], steps[i]);
    }
    return view;
  }

  static void narrow(detail::strided_view& view, std::size_t axis, std::int64_t start, std::int64_t end,
                     std::int64_t stride) {
    detail::require(stride != 0, "a step is 0");
    const std::int64_t extent = view.extents[axis];
    if (extent == 0) return;
    const auto position = [&](std::int64_t bound, std::int64_t low, std::int64_t high) {
      return std::clamp(bound < 0 ? bound + extent : bound, low, high);
    };
    const bool is_forward = stride > 0;
    start = position(start, 0, is_forward ? extent : extent - 1);
    end = is_forward ? position(end, 0, extent) : position(end, -1, extent - 1);
    stride = std::clamp(stride, -extent, extent);
    const std::int64_t distance = is_forward ? end - start : start - end;
    view.narrow(axis, start, distance > 0 ? (distance - 1) / std::abs(stride) + 1 : 0, stride);
  }
};

/// Broadcasts input 0 with the shape in input 1.
struct expand : detail::data_mover {
  static constexpr std::string_view name = "Expand";

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, detail::broadcast(context.input(0).extents, context.integers(1)));
  }

  step prepare(auto, plan_context& context) const {
    const shape& extents = context.output(0).extents;
    return detail::copy_view(context, {extents, detail::broadcast_strides(context.input(0).extents, extents.size())});
  }
};

/// Repeats input 0 along each axis as often as input 1 says.
struct tile : detail::data_mover {
  static constexpr std::string_view name = "Tile";

  bool permute(layout_context& context) const {
    if (context.constant(1) == nullptr) return false;
    const shape repeats = detail::to_vector<std::int64_t>(*context.constant(1));
    context.set_constant(
        1, detail::vector_tensor(detail::permuted(repeats, detail::inverse_permutation(context.order()))));
    return true;
  }

  void infer(shape_context& context) const {
    shape extents = context.input(0).extents;
    const shape repeats = context.integers(1);
    detail::require(repeats.size() == extents.size(), "the repeats ", repeats, " do not fit the shape ", extents);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      extents[axis] = static_cast<std::int64_t>(detail::element_count(shape{extents[axis], repeats[axis]}));
    }
    context.set_output(0, context.input(0).type, std::move(extents));
  }

  /// Each axis becomes two, the outer of which has a stride of 0.
  step prepare(auto, plan_context& context) const {
    const auto x = detail::strided_view::of(context.input(0).extents);
    const shape repeats = context.integers(1);
    detail::strided_view repeated;
    for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
      repeated.extents.insert(repeated.extents.end(), {repeats[axis], x.extents[axis]});
      repeated.strides.insert(repeated.strides.end(), {0, x.strides[axis]});
    }
    return detail::copy_view(context, repeated);
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/movement/transpose.hpp ----
// Operators that put the same elements in another order.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// The base of an operator with a member `shape order(std::size_t rank) const`.
template <class Operator>
struct axis_permuter : data_mover {
  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, source(context).extents); }

  step prepare(auto, plan_context& context) const { return copy_view(context, source(context)); }

 private:
  strided_view source(const shape_context& context) const {
    const operand& x = context.input(0);
    return strided_view::of(x.extents).transposed(static_cast<const Operator&>(*this).order(x.rank()));
  }
};

/// What DepthToSpace and SpaceToDepth share. Both are channel-first, and transpose six axes.
struct block_shuffle : data_mover {
  std::int64_t blocksize = 0;
  std::string mode = "DCR";  ///< a channel's index is (row, column, depth), or with "CRD" (depth, row, column)

  void fields(auto& visit) {
    visit("blocksize", blocksize);
    visit("mode", mode);
  }

  /// The extents of input 0: batch, channels, height and width.
  const shape& image(const shape_context& context) const {
    require(blocksize > 0 && blocksize <= 1 << 15, "attribute 'blocksize' is ", blocksize);
    require(mode == "DCR" || mode == "CRD", "attribute 'mode' is '", mode, "'");
    require(context.input(0).rank() == 4, "expected four axes but found the shape ", context.input(0).extents);
    return context.input(0).extents;
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// Axis i of the output is axis perm[i] of the input. Without `perm` the axes are reversed.
struct transpose : detail::axis_permuter<transpose> {
  static constexpr std::string_view name = "Transpose";

  std::optional<shape> perm;

  void fields(auto& visit) { visit("perm", perm); }

  shape order(std::size_t rank) const {
    if (perm) return *perm;
    shape reversed = detail::first_axes(rank);
    std::ranges::reverse(reversed);
    return reversed;
  }
};

/// A Transpose for a rank that is not yet known: axis `from` goes to position `to`.
struct move_axis : detail::axis_permuter<move_axis> {
  static constexpr std::string_view name = "MoveAxis";

  std::int64_t from = 0;
  std::int64_t to = 0;

  void fields(auto& visit) {
    visit("from", from);
    visit("to", to);
  }

  shape order(std::size_t rank) const { return detail::order_moving(from, to, rank); }
};

/// [N, C * b * b, H, W] to [N, C, H * b, W * b]
struct depth_to_space : detail::block_shuffle {
  static constexpr std::string_view name = "DepthToSpace";

  void infer(shape_context& context) const {
    const shape& x = image(context);
    const std::int64_t b = blocksize;
    detail::require(x[1] % (b * b) == 0, x[1], " channels do not fill blocks of ", b, " x ", b);
    context.set_output(0, context.input(0).type, {x[0], x[1] / (b * b), x[2] * b, x[3] * b});
  }

  step prepare(auto, plan_context& context) const {
    using detail::strided_view;
    const shape& x = image(context);
    const std::int64_t b = blocksize;
    const std::int64_t depth = x[1] / (b * b);
    return detail::copy_view(
        context, mode == "DCR" ? strided_view::of({x[0], b, b, depth, x[2], x[3]}).transposed({0, 3, 4, 1, 5, 2})
                               : strided_view::of({x[0], depth, b, b, x[2], x[3]}).transposed({0, 1, 4, 2, 5, 3}));
  }
};

/// [N, C, H * b, W * b] to [N, C * b * b, H, W]
struct space_to_depth : detail::block_shuffle {
  static constexpr std::string_view name = "SpaceToDepth";

  void infer(shape_context& context) const {
    const shape& x = image(context);
    const std::int64_t b = blocksize;
    detail::require(x[2] % b == 0 && x[3] % b == 0, "the shape ", x, " does not divide into blocks of ", b);
    context.set_output(0, context.input(0).type, {x[0], x[1] * b * b, x[2] / b, x[3] / b});
  }

  step prepare(auto, plan_context& context) const {
    const shape& x = image(context);
    const std::int64_t b = blocksize;
    const auto blocks = detail::strided_view::of({x[0], x[1], x[2] / b, b, x[3] / b, b});
    return detail::copy_view(context,
                             blocks.transposed(mode == "DCR" ? shape{0, 3, 5, 1, 2, 4} : shape{0, 1, 3, 5, 2, 4}));
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/movement/family.hpp ----
// Operators that rearrange elements by a pattern that is fixed when the graph is planned.

namespace requant::ops::inline REQUANT_TARGET {

using movement_family = family<reshape, flatten, squeeze, unsqueeze, bit_cast, transpose, move_axis, depth_to_space,
                               space_to_depth, concat, split, slice, expand, tile, pad, center_crop_pad, shape_of, size,
                               constant_of_shape, range, eye_like, cast_like>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/real_operands.hpp ----
// For operators that derive their own integer constants from what their operands stand for.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>

namespace requant::detail {

/// The encoding of an activation, which must be per tensor, at most 16 bits wide, and able to hold zero.
inline encoding encoding_of(const operand& subject) {
  const affine& map = subject.map();
  require(size_of(subject.type) <= 2, "expected codes of up to 16 bits but found ", subject.type);
  require(subject.quantized->codes.contains(map.zero_point), "the zero point ", map.zero_point, " is not a code");
  return {map, subject.quantized->codes};
}

/// The real numbers that a constant input stands for, which must be finite.
inline tensor real_constant(shape_context& context, std::size_t index) {
  const std::optional<quantization>& quantized = context.input(index).quantized;
  const tensor& stored = context.constant(index);
  tensor reals = quantized ? dequantize_tensor(stored, *quantized) : converted(stored, dtype::float32);
  require(std::ranges::all_of(reals.values<float>(), [](float real) { return std::isfinite(real); }), "input ", index,
          " is not finite");
  return reals;
}

inline bool is_variable(const quantize_context& context, std::size_t index) {
  return context.is_real_input(index) && !context.input(index).constant;
}

/// Gives a small constant, if it is present, enough bits not to show in a 16-bit output.
inline void quantize_finely(quantize_context& context, std::size_t index) {
  if (!context.is_real_input(index) || context.input(index).quantized) return;
  constexpr scheme fine{.bits = 24};
  const quantization quantized{{fine.fit(context.range(context.input(index)))}, fine.codes()};
  context.set_constant(index, quantize_tensor(*context.input(index).constant, quantized), quantized);
}

}  // namespace requant::detail

// ---- requant/ops/normalisation/rows.hpp ----
// What the operators that work row by row share.

#include <cstddef>
#include <optional>
#include <string_view>

namespace requant::detail::inline REQUANT_TARGET {

/// How many rows make a task that is worth handing to a thread.
inline std::size_t rows_per_task(std::size_t length) noexcept { return ceil_div<std::size_t>(1 << 14, length); }

template <class Arch>
block_reader<Arch> reader_of(const operand& subject) {
  return {subject.type, encoding_of(subject).map.zero_point};
}

template <class Arch>
block_writer<Arch> writer_of(const operand& subject) {
  const encoding out = encoding_of(subject);
  return {subject.type, {out.map.zero_point, out.codes}};
}

/// An input as a dense array of a view's shape: the input itself if it lies so, and otherwise a copy in scratch.
class dense_input {
 public:
  dense_input(plan_context& context, std::size_t index, const strided_view& wanted) : index_(index) {
    if (wanted.is_dense()) return;
    const dtype type = context.input(index).type;
    copy_.emplace(type, wanted, strided_view::of(wanted.extents));
    area_ = context.reserve<std::byte>(element_count(wanted.extents) * size_of(type));
  }

  const std::byte* fetch(const frame& run) const noexcept {
    if (!copy_) return run.input(index_).data();
    (*copy_)(run.input(index_), run.get(area_));
    return run.get(area_).data();
  }

 private:
  std::size_t index_;
  std::optional<view_copy> copy_;
  scratch<std::byte> area_;
};

/// Refuses an input that does not broadcast to the shape of input 0.
inline void require_broadcasts(const shape_context& context, std::size_t index, std::string_view role) {
  const shape& extents = context.input(index).extents;
  const shape& wanted = context.input(0).extents;
  require(within(role, [&] { return broadcast(extents, wanted); }) == wanted, role, ": the shape ", extents,
          " does not broadcast to ", wanted);
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/normalisation/normalisation.hpp ----
// LayerNormalization, RMSNormalization and GroupNormalization. Each reads x, a scale and an optional bias.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Calls `work(first, count)` for runs of the items of input 0, on the plan's threads.
inline void for_each_run_of_items(const frame& run, std::size_t items, std::size_t item_size, block_function work) {
  const std::size_t piece = rows_per_task(item_size);
  run.parallel_for(ceil_div(items, piece),
                   [&](std::size_t task, std::size_t) { work(task * piece, std::min(piece, items - task * piece)); });
}

/// A float scale or bias, broadcast to the channels: x's axes from `axis` on. It may also differ from item to item.
class float_channel_weights {
 public:
  float_channel_weights(plan_context& context, std::size_t index, std::size_t axis) {
    if (!context.has_input(index)) return;
    const shape& extents = context.input(index).extents;
    strided_view view{context.input(0).extents, broadcast_strides(extents, context.input(0).rank())};
    channels_ = element_count(std::span(view.extents).subspan(axis));
    if (std::ranges::all_of(std::span(view.strides).first(axis), [](std::int64_t stride) { return stride == 0; })) {
      std::fill_n(view.extents.begin(), axis, 1);
    } else {
      item_stride_ = channels_;
    }
    input_.emplace(context, index, view);
  }

  /// Null if the input is left out.
  const float* fetch(const frame& run) const noexcept {
    return input_ ? reinterpret_cast<const float*>(input_->fetch(run)) : nullptr;
  }

  const float* of_item(const float* fetched, std::size_t item) const noexcept { return fetched + item * item_stride_; }

 private:
  std::optional<dense_input> input_;
  std::size_t channels_ = 0;
  std::size_t item_stride_ = 0;
};

/// The base of the three. `Operator` gives `first_channel_axis(rank)` and `kernel_shape(extents)`.
template <class Operator>
struct normalising {
  using signatures = forms<signature<float>, signature<any_quantized>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  float epsilon = 1e-5F;

  void quantize(quantize_context& context) const {
    if (is_variable(context, 1) || is_variable(context, 2) || context.is_real_output(1) || context.is_real_output(2)) {
      context.apply(quantize_rule::none);
      return;
    }
    context.quantize_input(0);
    quantize_finely(context, 1);
    quantize_finely(context, 2);
    context.set_output(0, context.calibrated(0));
  }

  step prepare(float_form auto, plan_context& context) const {
    const normalisation_shape geometry = self().kernel_shape(context.input(0).extents);
    const std::size_t axis = self().first_channel_axis(context.input(0).rank());
    const std::size_t items = context.input(0).size() / geometry.item_size();
    const float_channel_weights scale(context, 1, axis);
    const float_channel_weights bias(context, 2, axis);
    const auto kernel = visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &normalise_floats<Arch>; });
    return [=](const frame& run) {
      const float* scales = scale.fetch(run);
      const float* biases = bias.fetch(run);
      for_each_run_of_items(run, items, geometry.item_size(), [&](std::size_t first, std::size_t count) {
        for (std::size_t item = first; item < first + count; ++item) {
          const std::size_t start = item * geometry.item_size();
          const float_statistics found = kernel(geometry, &run.input<float>(0)[start], scale.of_item(scales, item),
                                                bias.of_item(biases, item), &run.output<float>(0)[start]);
          if (!run.output(1).empty()) run.output<float>(1)[item] = found.mean;
          if (!run.output(2).empty()) run.output<float>(2)[item] = found.inverse_deviation;
        }
      });
    };
  }

  step prepare(quantized_form auto, plan_context& context) const {
    const operand& x = context.input(0);
    const operand& y = context.output(0);
    const normalisation_shape geometry = self().kernel_shape(x.extents);
    require(!context.has_output(1) && !context.has_output(2), "the integer form does not give its statistics");
    require(geometry.group_size() <= group_statistics::largest_group, "a group of ", geometry.group_size(),
            " elements is past the limit of ", group_statistics::largest_group);
    const std::vector<float> scale = channel_constants(context, 1);
    const std::vector<float> bias = channel_constants(context, 2);
    const std::size_t items = x.size() / geometry.item_size();
    const std::size_t x_bytes = x.bytes() / items;
    const std::size_t y_bytes = y.bytes() / items;
    const auto storage = std::make_shared<std::vector<std::int32_t>>(normalisation_storage(geometry.channels));
    return visit_isa(context.instruction_set(), [&]<class Arch>(Arch) -> step {
      const integer_normalisation<Arch> kernel(geometry, x.map().scale, y.map().scale, scale, bias, *storage,
                                               reader_of<Arch>(x), writer_of<Arch>(y));
      require(kernel.is_representable(), "the scale or bias is too large for an output scale of ", y.map().scale);
      return [=, kept_alive = storage](const frame& run) {
        for_each_run_of_items(run, items, geometry.item_size(), [&](std::size_t first, std::size_t count) {
          kernel(&run.input(0)[first * x_bytes], &run.output(0)[first * y_bytes], count);
        });
      };
    });
  }

 protected:
  void infer_output(shape_context& context) const {
    require(epsilon >= 0 && std::isfinite(epsilon), "attribute 'epsilon' is ", epsilon);
    const operand& x = context.input(0);
    for (const std::size_t index : {1, 2}) {
      if (index == 2 && !context.has_input(index)) continue;
      const std::string_view role = index == 1 ? "scale" : "bias";
      require_broadcasts(context, index, role);
      require(x.quantized || is_floating(context.input(index).type), role, ": expected floats but found ",
              context.input(index).type);
    }
    context.set_output(0, x.type, x.extents);
  }

 private:
  const Operator& self() const { return static_cast<const Operator&>(*this); }

  /// The real value of an input for each channel; none if it is left out.
  std::vector<float> channel_constants(plan_context& context, std::size_t index) const {
    if (!context.has_input(index)) return {};
    shape channels = context.input(0).extents;
    std::fill_n(channels.begin(), self().first_channel_axis(channels.size()), 1);
    return to_vector<float>(broadcast_to(real_constant(context, index), channels));
  }
};

/// The base of those that normalise over all the axes from `axis` on.
template <class Operator, bool SubtractsMean>
struct normalising_rows : normalising<Operator> {
  std::int64_t axis = -1;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("epsilon", this->epsilon);
  }

  std::size_t first_channel_axis(std::size_t rank) const { return resolve_axis(axis, rank); }

  normalisation_shape kernel_shape(const shape& extents) const {
    return {.channels = element_count(std::span(extents).subspan(first_channel_axis(extents.size()))),
            .epsilon = this->epsilon,
            .subtracts_mean = SubtractsMean};
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// y = (x - mean) / sqrt(variance + epsilon) * scale + bias over the axes from `axis` on. The float form can also give
/// the mean and the inverse of the root.
struct layer_normalization : detail::normalising_rows<layer_normalization, true> {
  static constexpr std::string_view name = "LayerNormalization";

  void infer(shape_context& context) const {
    infer_output(context);
    shape statistics = context.input(0).extents;
    std::ranges::fill(std::span(statistics).subspan(first_channel_axis(statistics.size())), 1);
    detail::require(context.input(0).size() > 0 || detail::element_count(statistics) == 0, "the rows are empty");
    context.set_output(1, dtype::float32, statistics);
    context.set_output(2, dtype::float32, statistics);
  }
};

/// y = x / sqrt(mean of x^2 + epsilon) * scale + bias over the axes from `axis` on.
struct rms_normalization : detail::normalising_rows<rms_normalization, false> {
  static constexpr std::string_view name = "RMSNormalization";

  void infer(shape_context& context) const {
    first_channel_axis(context.input(0).rank());
    infer_output(context);
  }
};

/// Normalises x = [N, spatial..., C] over the spatial axes and each of `num_groups` runs of channels.
struct group_normalization : detail::normalising<group_normalization> {
  static constexpr std::string_view name = "GroupNormalization";

  std::int64_t num_groups = 1;

  void fields(auto& visit) {
    visit("num_groups", num_groups);
    visit("epsilon", epsilon);
  }

  void infer(shape_context& context) const {
    const shape& extents = context.input(0).extents;
    detail::require(extents.size() >= 2, "expected [N, spatial..., C] but found ", extents);
    detail::require(num_groups > 0 && extents.back() % num_groups == 0, "attribute 'num_groups' is ", num_groups,
                    ", which does not divide ", extents.back(), " channels");
    detail::require(context.input(1).rank() <= 1 && (!context.has_input(2) || context.input(2).rank() <= 1),
                    "the scale and bias must have one axis");
    infer_output(context);
  }

  std::size_t first_channel_axis(std::size_t rank) const { return rank - 1; }

  normalisation_shape kernel_shape(const shape& extents) const {
    return {.channels = static_cast<std::size_t>(extents.back()),
            .positions = detail::element_count(std::span(extents).subspan(1, extents.size() - 2)),
            .groups = static_cast<std::size_t>(num_groups),
            .epsilon = epsilon};
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/normalisation/softmax.hpp ----
// Softmax and LogSoftmax along any one axis.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Feeds a kernel the rows along an axis, transposing to make it the last if need be, and finds each row's mask.
class softmax_step {
 public:
  using kernel = std::function<void(const softmax_rows&)>;

  softmax_step(plan_context& context, std::size_t axis, kernel compute)
      : softmax_step(context, order_moving(static_cast<std::int64_t>(axis), -1, context.input(0).rank()),
                     std::move(compute)) {}

  void operator()(const frame& run) const {
    const std::byte* x = x_.fetch(run);
    const std::byte* mask = mask_ ? mask_->fetch(run) : nullptr;
    std::byte* y = restore_ ? run.get(transposed_y_).data() : run.output(0).data();
    const std::size_t piece = rows_per_task(length_);
    const std::size_t pieces = ceil_div(sheet_rows_, piece);
    run.parallel_for(rows_ / sheet_rows_ * pieces, [&](std::size_t task, std::size_t) {
      const std::size_t in_sheet = task % pieces * piece;
      const std::size_t row = task / pieces * sheet_rows_ + in_sheet;
      compute_({.x = x + row * length_ * x_size_,
                .y = y + row * length_ * y_size_,
                .count = std::min(piece, sheet_rows_ - in_sheet),
                .mask = mask == nullptr ? nullptr : mask + mask_offset(row) * mask_size_,
                .mask_stride = mask == nullptr ? 0 : static_cast<std::size_t>(mask_rows_.strides.back())});
    });
    if (restore_) (*restore_)(run.get(transposed_y_), run.output(0));
  }

 private:
  softmax_step(plan_context& context, const shape& order, kernel compute)
      : compute_(std::move(compute)),
        x_(context, 0, strided_view::of(context.input(0).extents).transposed(order)),
        length_(static_cast<std::size_t>(context.input(0).extents[order.back()])),
        rows_(context.input(0).size() / length_),
        sheet_rows_(rows_),
        x_size_(size_of(context.input(0).type)),
        y_size_(size_of(context.output(0).type)) {
    const strided_view moved = strided_view::of(context.output(0).extents).transposed(order);
    if (!moved.is_dense()) {
      restore_.emplace(context.output(0).type, strided_view::of(moved.extents), moved);
      transposed_y_ = context.reserve<std::byte>(context.output(0).bytes());
    }
    if (context.has_input(1)) plan_mask(context, order, moved.extents);
  }

  /// The mask is laid out in whole rows, but is not repeated along the other axes over which it is broadcast.
  void plan_mask(plan_context& context, const shape& order, const shape& moved_extents) {
    const shape extents = with_rank(context.input(1).extents, order.size());
    strided_view whole_rows = strided_view{extents, broadcast_strides(extents, order.size())}.transposed(order);
    whole_rows.extents.back() = moved_extents.back();
    mask_.emplace(context, 1, whole_rows);
    mask_size_ = size_of(context.input(1).type);

    const std::size_t rank = order.size() + 1;  // so that even a single row has an axis of rows
    mask_rows_ = {with_rank(moved_extents, rank), broadcast_strides(whole_rows.extents, rank)};
    mask_rows_.extents.pop_back();
    mask_rows_.strides.pop_back();
    sheet_rows_ = static_cast<std::size_t>(mask_rows_.extents.back());
  }

  std::size_t mask_offset(std::size_t row) const noexcept {
    std::size_t offset = 0;
    for (std::size_t axis = mask_rows_.extents.size(); axis-- > 0;) {
      const auto extent = static_cast<std::size_t>(mask_rows_.extents[axis]);
      offset += row % extent * static_cast<std::size_t>(mask_rows_.strides[axis]);
      row /= extent;
    }
    return offset;
  }

  kernel compute_;
  dense_input x_;
  std::size_t length_;
  std::size_t rows_;
  std::size_t sheet_rows_;  // neighbouring rows whose masks are evenly spaced
  std::size_t x_size_;
  std::size_t y_size_;
  std::size_t mask_size_ = 0;
  std::optional<dense_input> mask_;
  strided_view mask_rows_;
  std::optional<view_copy> restore_;
  scratch<std::byte> transposed_y_;
};

/// What Softmax and LogSoftmax share.
struct along_one_axis {
  using signatures = forms<signature<float>, signature<any_quantized>>;

  std::int64_t axis = -1;

  void fields(auto& visit) { visit("axis", axis); }

  bool permute(layout_context& context) {
    // A kernel needs its axis last, so moving it away from there would only bring the transposition inside.
    axis = context.moved(axis);
    return !context.has_input(1) && std::cmp_equal(axis + 1, context.rank());
  }

 protected:
  /// `make(Arch{}, length)` gives the kernel.
  template <class Make>
  step make_step(plan_context& context, const Make& make) const {
    const std::size_t index = resolve_axis(axis, context.input(0).rank());
    const auto length = static_cast<std::size_t>(context.input(0).extents[index]);
    const auto for_arch = [&](auto arch) -> softmax_step::kernel { return make(arch, length); };
    return softmax_step(context, index, visit_isa(context.instruction_set(), for_arch));
  }

  void infer_output(shape_context& context) const {
    resolve_axis(axis, context.input(0).rank());
    context.set_output(0, context.input(0).type, context.input(0).extents);
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// y = e^x / sum of e^x along `axis`. The optional input `mask` is broadcast to x. It holds either booleans, of which
/// true keeps a score, or in the float form numbers that are added to the scores. A row with nothing left is uniform.
struct softmax : detail::along_one_axis {
  static constexpr std::string_view name = "Softmax";
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    infer_output(context);
    if (!context.has_input(1)) return;
    const dtype type = context.input(1).type;
    detail::require(type == dtype::boolean || (is_floating(type) && is_floating(context.input(0).type)), "a mask of ",
                    type, " does not suit scores of ", context.input(0).type);
    detail::require_broadcasts(context, 1, "mask");
  }

  void quantize(quantize_context& context) const {
    context.apply(context.is_real_input(1) ? quantize_rule::none : quantize_rule::rescale);
  }

  step prepare(float_form auto, plan_context& context) const {
    const bool adds_mask = context.has_input(1) && context.input(1).type != dtype::boolean;
    return make_step(context, [&]<class Arch>(Arch, std::size_t length) {
      return [=](const detail::softmax_rows& rows) {
        for (std::size_t row = 0; row < rows.count; ++row) {
          const float* x = static_cast<const float*>(rows.x) + row * length;
          float* y = static_cast<float*>(rows.y) + row * length;
          if (rows.mask == nullptr) {
            detail::softmax_of_floats<Arch>(x, y, length);
          } else if (adds_mask) {
            detail::softmax_of_floats<Arch>(x, rows.mask_of<float>(row), y, length);
          } else {
            detail::softmax_of_floats<Arch>(x, rows.mask_of<std::uint8_t>(row), y, length);
          }
        }
      };
    });
  }

  step prepare(quantized_form auto, plan_context& context) const {
    const float input_scale = detail::encoding_of(context.input(0)).map.scale;
    const encoding out = detail::encoding_of(context.output(0));
    return make_step(context, [&]<class Arch>(Arch, std::size_t length) {
      return detail::integer_softmax<Arch>(length, context.input(0).type, input_scale, context.output(0).type, out);
    });
  }
};

/// y = x - ln(sum of e^x) along `axis`.
struct log_softmax : detail::along_one_axis {
  static constexpr std::string_view name = "LogSoftmax";
  static constexpr quantize_rule rule = quantize_rule::rescale;

  void infer(shape_context& context) const {
    detail::require(!context.has_input(1), "there is no input 1");
    infer_output(context);
  }

  step prepare(float_form auto, plan_context& context) const {
    return make_step(context, []<class Arch>(Arch, std::size_t length) {
      return [=](const detail::softmax_rows& rows) {
        const std::size_t size = rows.count * length;
        kernels::float_log_softmax<Arch>({static_cast<const float*>(rows.x), size}, length,
                                         {static_cast<float*>(rows.y), size});
      };
    });
  }

  step prepare(quantized_form auto, plan_context& context) const {
    const operand& x = context.input(0);
    const operand& y = context.output(0);
    return make_step(context, [&]<class Arch>(Arch, std::size_t length) {
      return detail::precise_log_softmax<Arch>(length, x.map().scale, y.map().scale, detail::reader_of<Arch>(x),
                                               detail::writer_of<Arch>(y));
    });
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/normalisation/family.hpp ----
// Operators that scale each row, or group, by a statistic of its own.

namespace requant::ops::inline REQUANT_TARGET {

using normalisation_family = family<softmax, log_softmax, layer_normalization, rms_normalization, group_normalization>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/pointwise/function.hpp ----
// What all functions of one number share.

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace requant::detail::inline REQUANT_TARGET {

/// The base of an operator that has a member `template <class T> T operator()(T) const`. Its float form applies that in
/// float32. It has no quantized form of its own: the quantizer tabulates it, in double precision, into a Table.
template <class Function>
struct pointwise {
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::table;

  double apply(double x) const { return function()(x); }

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, context.input(0).extents); }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    return context.elementwise([op = function()](const frame& run, std::size_t first, std::size_t count) {
      std::ranges::transform(run.input<T>(0).subspan(first, count), run.output<T>(0).subspan(first).begin(), op);
    });
  }

 private:
  const Function& function() const { return static_cast<const Function&>(*this); }
};

/// For the functions that are also defined on plain integers.
using float_and_integer_forms = forms<signature<float>, signature<std::int64_t>>;

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/pointwise/activations.hpp ----
// Activation functions.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <string>
#include <string_view>

namespace requant::ops::inline REQUANT_TARGET {

struct relu : detail::pointwise<relu> {
  static constexpr std::string_view name = "Relu";
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    return x < 0 ? 0 : x;
  }
};

struct leaky_relu : detail::pointwise<leaky_relu> {
  static constexpr std::string_view name = "LeakyRelu";

  float alpha = 0.01F;

  void fields(auto& visit) { visit("alpha", alpha); }

  template <class T>
  T operator()(T x) const {
    return x < 0 ? alpha * x : x;
  }
};

struct thresholded_relu : detail::pointwise<thresholded_relu> {
  static constexpr std::string_view name = "ThresholdedRelu";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }

  template <class T>
  T operator()(T x) const {
    return x > alpha ? x : 0;
  }
};

struct elu : detail::pointwise<elu> {
  static constexpr std::string_view name = "Elu";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }

  template <class T>
  T operator()(T x) const {
    return x < 0 ? alpha * std::expm1(x) : x;
  }
};

struct celu : detail::pointwise<celu> {
  static constexpr std::string_view name = "Celu";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }

  template <class T>
  T operator()(T x) const {
    return x < 0 ? alpha * std::expm1(x / alpha) : x;
  }
};

struct selu : detail::pointwise<selu> {
  static constexpr std::string_view name = "Selu";

  float alpha = 1.67326319F;
  float gamma = 1.05070102F;

  void fields(auto& visit) {
    visit("alpha", alpha);
    visit("gamma", gamma);
  }

  template <class T>
  T operator()(T x) const {
    return gamma * (x < 0 ? alpha * std::expm1(x) : x);
  }
};

struct sigmoid : detail::pointwise<sigmoid> {
  static constexpr std::string_view name = "Sigmoid";
  template <class T>
  T operator()(T x) const {
    return 1 / (1 + std::exp(-x));
  }
};

/// x * sigmoid(alpha * x), also known as SiLU.
struct swish : detail::pointwise<swish> {
  static constexpr std::string_view name = "Swish";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }

  template <class T>
  T operator()(T x) const {
    return x * sigmoid{}(alpha * x);
  }
};

struct hard_sigmoid : detail::pointwise<hard_sigmoid> {
  static constexpr std::string_view name = "HardSigmoid";

  float alpha = 0.2F;
  float beta = 0.5F;

  void fields(auto& visit) {
    visit("alpha", alpha);
    visit("beta", beta);
  }

  template <class T>
  T operator()(T x) const {
    return std::clamp<T>(alpha * x + beta, 0, 1);
  }
};

struct hard_swish : detail::pointwise<hard_swish> {
  static constexpr std::string_view name = "HardSwish";
  template <class T>
  T operator()(T x) const {
    return x * std::clamp<T>(x / 6 + T{0.5}, 0, 1);
  }
};

/// log(1 + exp(x)), arranged so that the exponential cannot overflow.
struct softplus : detail::pointwise<softplus> {
  static constexpr std::string_view name = "Softplus";
  template <class T>
  T operator()(T x) const {
    return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
  }
};

struct softsign : detail::pointwise<softsign> {
  static constexpr std::string_view name = "Softsign";
  template <class T>
  T operator()(T x) const {
    return x / (1 + std::abs(x));
  }
};

struct mish : detail::pointwise<mish> {
  static constexpr std::string_view name = "Mish";
  template <class T>
  T operator()(T x) const {
    return x * std::tanh(softplus{}(x));
  }
};

struct shrink : detail::pointwise<shrink> {
  static constexpr std::string_view name = "Shrink";

  float lambd = 0.5F;
  float bias = 0;

  void fields(auto& visit) {
    visit("lambd", lambd);
    visit("bias", bias);
  }

  template <class T>
  T operator()(T x) const {
    if (x < -lambd) return x + bias;
    return x > lambd ? x - bias : 0;
  }
};

/// x * P(X <= x) for a standard normal X, or its approximation through tanh.
struct gelu : detail::pointwise<gelu> {
  static constexpr std::string_view name = "Gelu";

  std::string approximate = "none";

  void fields(auto& visit) { visit("approximate", approximate); }

  template <class T>
  T operator()(T x) const {
    constexpr T root_2 = std::numbers::sqrt2_v<T>;
    if (approximate != "tanh") return x / 2 * (1 + std::erf(x / root_2));
    const T cubic = x + static_cast<T>(0.044715) * x * x * x;
    return x / 2 * (1 + std::tanh(root_2 * std::numbers::inv_sqrtpi_v<T> * cubic));
  }
};

/// min(max(x, min), max): where the bounds cross, the upper one wins.
struct clip : detail::pointwise<clip> {
  static constexpr std::string_view name = "Clip";
  using signatures = detail::float_and_integer_forms;

  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  void fields(auto& visit) {
    visit("min", min);
    visit("max", max);
  }

  template <class T>
  T operator()(T x) const {
    if (static_cast<double>(x) < min) x = detail::convert_element<T>(min);
    return static_cast<double>(x) > max ? detail::convert_element<T>(max) : x;
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/pointwise/math.hpp ----
// The elementary functions.

#include <cmath>
#include <concepts>
#include <cstdint>
#include <string_view>

namespace requant::ops::inline REQUANT_TARGET {

/// The lowest integer wraps to itself.
struct neg : detail::pointwise<neg> {
  static constexpr std::string_view name = "Neg";
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    if constexpr (std::integral<T>) return static_cast<T>(0 - static_cast<std::uint64_t>(x));
    return -x;
  }
};

struct abs : detail::pointwise<abs> {
  static constexpr std::string_view name = "Abs";
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    return x < 0 ? neg{}(x) : x;
  }
};

struct sign : detail::pointwise<sign> {
  static constexpr std::string_view name = "Sign";
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    if (x > 0) return 1;
    return x < 0 ? -1 : x;
  }
};

/// Ties go to the even neighbour.
struct round : detail::pointwise<round> {
  static constexpr std::string_view name = "Round";
  template <class T>
  T operator()(T x) const {
    return std::nearbyint(x);
  }
};

struct reciprocal : detail::pointwise<reciprocal> {
  static constexpr std::string_view name = "Reciprocal";
  template <class T>
  T operator()(T x) const {
    return 1 / x;
  }
};

struct ceil : detail::pointwise<ceil> {
  static constexpr std::string_view name = "Ceil";
  auto operator()(auto x) const { return std::ceil(x); }
};

struct floor : detail::pointwise<floor> {
  static constexpr std::string_view name = "Floor";
  auto operator()(auto x) const { return std::floor(x); }
};

struct sqrt : detail::pointwise<sqrt> {
  static constexpr std::string_view name = "Sqrt";
  auto operator()(auto x) const { return std::sqrt(x); }
};

struct exp : detail::pointwise<exp> {
  static constexpr std::string_view name = "Exp";
  auto operator()(auto x) const { return std::exp(x); }
};

struct log : detail::pointwise<log> {
  static constexpr std::string_view name = "Log";
  auto operator()(auto x) const { return std::log(x); }
};

struct expm1 : detail::pointwise<expm1> {
  static constexpr std::string_view name = "Expm1";
  auto operator()(auto x) const { return std::expm1(x); }
};

struct log1p : detail::pointwise<log1p> {
  static constexpr std::string_view name = "Log1p";
  using signatures = forms<signature<float>, signature<double>>;  // it exists for its precision
  auto operator()(auto x) const { return std::log1p(x); }
};

struct erf : detail::pointwise<erf> {
  static constexpr std::string_view name = "Erf";
  auto operator()(auto x) const { return std::erf(x); }
};

struct sin : detail::pointwise<sin> {
  static constexpr std::string_view name = "Sin";
  auto operator()(auto x) const { return std::sin(x); }
};

struct cos : detail::pointwise<cos> {
  static constexpr std::string_view name = "Cos";
  auto operator()(auto x) const { return std::cos(x); }
};

struct tan : detail::pointwise<tan> {
  static constexpr std::string_view name = "Tan";
  auto operator()(auto x) const { return std::tan(x); }
};

struct asin : detail::pointwise<asin> {
  static constexpr std::string_view name = "Asin";
  auto operator()(auto x) const { return std::asin(x); }
};

struct acos : detail::pointwise<acos> {
  static constexpr std::string_view name = "Acos";
  auto operator()(auto x) const { return std::acos(x); }
};

struct atan : detail::pointwise<atan> {
  static constexpr std::string_view name = "Atan";
  auto operator()(auto x) const { return std::atan(x); }
};

struct sinh : detail::pointwise<sinh> {
  static constexpr std::string_view name = "Sinh";
  auto operator()(auto x) const { return std::sinh(x); }
};

struct cosh : detail::pointwise<cosh> {
  static constexpr std::string_view name = "Cosh";
  auto operator()(auto x) const { return std::cosh(x); }
};

struct tanh : detail::pointwise<tanh> {
  static constexpr std::string_view name = "Tanh";
  auto operator()(auto x) const { return std::tanh(x); }
};

struct asinh : detail::pointwise<asinh> {
  static constexpr std::string_view name = "Asinh";
  auto operator()(auto x) const { return std::asinh(x); }
};

struct acosh : detail::pointwise<acosh> {
  static constexpr std::string_view name = "Acosh";
  auto operator()(auto x) const { return std::acosh(x); }
};

struct atanh : detail::pointwise<atanh> {
  static constexpr std::string_view name = "Atanh";
  auto operator()(auto x) const { return std::atanh(x); }
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/pointwise/small_floats.hpp ----
// Simulating the 8- and 4-bit floating-point formats.

#include <string>
#include <string_view>

namespace requant::ops::inline REQUANT_TARGET {

/// scale * (the number of `format` nearest to x / scale), saturating. The result is still a float32.
struct round_to_format : detail::pointwise<round_to_format> {
  static constexpr std::string_view name = "RoundToFormat";

  std::string format = "e4m3";  ///< or "e5m2" or "e2m1"
  float scale = 1;

  void fields(auto& visit) {
    visit("format", format);
    visit("scale", scale);
  }

  /// The largest finite number of the format.
  float largest() const {
    if (format == "e4m3") return static_cast<float>(float8_e4m3::max());
    if (format == "e5m2") return static_cast<float>(float8_e5m2::max());
    detail::require(format == "e2m1", "the format '", format, "' is none of e4m3, e5m2 and e2m1");
    return static_cast<float>(float4_e2m1::max());
  }

  void infer(shape_context& context) const {
    detail::require(scale * largest() > 0, "the scale is not positive");
    pointwise::infer(context);
  }

  template <class T>
  T operator()(T x) const {
    if (format == "e4m3") return through<float8_e4m3>(x);
    return format == "e5m2" ? through<float8_e5m2>(x) : through<float4_e2m1>(x);
  }

 private:
  template <class Format, class T>
  T through(T x) const {
    const T limit = static_cast<float>(Format::max());
    return static_cast<float>(Format(std::clamp<T>(x / scale, -limit, limit))) * scale;
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/pointwise/table.hpp ----
// Any chain of pointwise operators, as one lookup.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

namespace requant {
namespace detail::inline REQUANT_TARGET {

using real_map = std::function<double(double)>;

/// The quantization under which the input's own codes already are `function` of it, if there is one: that is so for a
/// positive factor, and for an offset of a whole number of steps.
inline std::optional<quantization> as_relabelling(const real_map& function, const encoding& in) {
  const auto at = [&](std::int64_t code) { return function(in.map.dequantize(code)); };
  const double step = (at(in.codes.max) - at(in.codes.min)) / static_cast<double>(in.codes.max - in.codes.min);
  if (!std::isnormal(static_cast<float>(step)) || step < 0) return std::nullopt;
  const std::int64_t zero_point = in.codes.min - round_half_even(at(in.codes.min) / step);
  if (!in.codes.contains(zero_point)) return std::nullopt;
  for (std::int64_t code = in.codes.min; code <= in.codes.max; ++code) {
    if (!(std::abs(at(code) / step - static_cast<double>(code - zero_point)) < 0.01)) return std::nullopt;
  }
  return quantization{{affine{static_cast<float>(step), static_cast<std::int32_t>(zero_point)}}, in.codes};
}

inline tensor direct_entries(const real_map& function, const encoding& in, const encoding& out) {
  tensor entries(dtype::int32, {in.codes.max - in.codes.min + 1});
  fill_direct_table(function, in, out, entries.values<std::int32_t>());
  return converted(entries, storage_for(out.codes));
}

/// The shortest interpolated table, from 513 entries up, whose error is no worse than the rounding of its input or
/// `tolerance` codes. None if the function has steps or poles that no such table follows.
inline std::optional<tensor> interpolated_entries(const real_map& function, const encoding& in, const encoding& out) {
  const double tolerance = std::max(1.0, static_cast<double>(out.codes.max - out.codes.min) / 4096);
  for (std::int64_t size = 513; size <= 8193 && interpolated_view::allows(size, in.codes); size = 4 * size - 3) {
    tensor entries(dtype::int16, {size});
    const interpolated_view view = fill_interpolated_table(function, in, out, entries.values<std::int16_t>());
    if (worst_error(view, function, in, out) <= tolerance) return entries;
  }
  return std::nullopt;
}

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// y = f(x), where f is the node's one body. The quantized form reads only `entries`, and keeps the body as a record of
/// what they stand for.
struct table {
  static constexpr std::string_view name = "Table";
  using signatures = forms<signature<float>, signature<qint<8>, any_quantized>, signature<quint<8>, any_quantized>,
                           signature<qint<16>, any_quantized>, signature<quint<16>, any_quantized>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  shared_tensor entries;
  std::optional<std::int64_t> form;  ///< a `table_form` if the entries are interpolated; else there is one a code

  void fields(auto& visit) {
    visit("entries", entries);
    visit("form", form);
  }

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, context.input(0).extents); }

  void quantize(quantize_context& context) const {
    const detail::real_map function = context.body_function(0);
    const quantization input = context.quantize_input(0);
    const encoding in{input.per_tensor(), input.codes};
    const scheme wanted = context.activation_scheme();
    if (const auto same_codes = detail::as_relabelling(function, in);
        same_codes && (wanted.balance == symmetry::asymmetric || same_codes->per_tensor().zero_point == 0) &&
        !wanted.power_of_two) {
      context.set_output(0, *same_codes);
      context.become("Identity", {});
      return;
    }
    const quantization output = context.calibrated(0);
    const encoding out{output.per_tensor(), output.codes};
    context.set_output(0, output);
    if (auto interpolated = detail::interpolated_entries(function, in, out)) {
      context.set_attribute("entries", detail::share(std::move(*interpolated)));
      context.set_attribute("form", static_cast<std::int64_t>(table_form::centred));
    } else {
      context.set_attribute("entries", detail::share(detail::direct_entries(function, in, out)));
    }
  }

  step prepare(float_form auto, plan_context& context) const {
    const auto body = context.plan_body(0, {{dtype::float32, context.input(0).extents}});
    detail::require(body && body->outputs().size() == 1 && body->outputs()[0].bytes() == context.output(0).bytes(),
                    "the body is not a pointwise function");
    return [body, memory = context.reserve<std::byte>(body->memory_bytes())](const frame& run) {
      std::ranges::copy(run.input(0), body->input(run.get(memory), 0).begin());
      body->run(run.get(memory), run);
      std::ranges::copy(body->output(run.get(memory), 0), run.output(0).begin());
    };
  }

  template <quantized_type In>
  step prepare(signature<In, any_quantized>, plan_context& context) const {
    detail::require(entries && entries->size() > 0, "the table has no entries");
    const code_range in = context.input(0).quantized->codes;
    const code_range out = context.output(0).quantized->codes;
    return detail::visit_quantized(context.output(0).type, [&]<class Out>(Out) {
      if (!form) {
        return look_up<In, Out>(context,
                                direct_view{entries->values<storage_t<Out>>(), static_cast<std::int32_t>(in.min)});
      }
      detail::require(interpolated_view::allows(entries->size(), in), "the table's length does not suit its input");
      detail::require(*form >= 0 && *form <= static_cast<std::int64_t>(table_form::compass), "the form is unknown");
      return look_up<In, Out>(
          context, interpolated_view::of(entries->values<std::int16_t>(), in, out, static_cast<table_form>(*form)));
    });
  }

 private:
  template <class In, class Out, class View>
  step look_up(plan_context& context, View view) const {
    using lookup = void (*)(std::span<const storage_t<In>>, View, std::span<storage_t<Out>>) noexcept;
    const lookup kernel = detail::visit_isa(context.instruction_set(),
                                            []<class Arch>(Arch) -> lookup { return &kernels::lookup<In, Out, Arch>; });
    return context.elementwise([kernel, view, owner = entries](const frame& run, std::size_t first, std::size_t count) {
      kernel(run.input<storage_t<In>>(0).subspan(first, count), view,
             run.output<storage_t<Out>>(0).subspan(first, count));
    });
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/pointwise/family.hpp ----
// Functions of one number.

namespace requant::ops::inline REQUANT_TARGET {

using pointwise_family =
    family<table, round_to_format, neg, abs, sign, round, reciprocal, ceil, floor, sqrt, exp, log, expm1, log1p, erf,
           sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh, relu, leaky_relu, thresholded_relu,
           elu, celu, selu, sigmoid, swish, hard_sigmoid, hard_swish, softplus, softsign, mish, shrink, gelu, clip>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/pooling/pool_steps.hpp ----
// The steps that sliding and global pooling share.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace requant::detail::inline REQUANT_TARGET {

/// A step that calls `pool_row(run, row, scratch)` for each output row, with a scratch of `Total`.
template <class Total, class PoolRow>
step each_pooled_row(plan_context& context, const pooling_shape& pool, PoolRow pool_row) {
  constexpr std::size_t reads_per_task = 1 << 16;
  const std::size_t reads_per_row = pool.space.depth.kernel * pool.space.height.kernel * pool.scratch_size();
  const std::size_t rows_per_task = std::max<std::size_t>(reads_per_task / reads_per_row, 1);
  const scratch<Total> area = context.reserve_per_worker<Total>(pool.scratch_size());
  return [=, rows = pool.output_rows()](const frame& run) {
    run.parallel_for(ceil_div(rows, rows_per_task), [&](std::size_t task, std::size_t worker) {
      for (std::size_t row = task * rows_per_task; row < std::min(rows, (task + 1) * rows_per_task); ++row) {
        pool_row(run, row, run.get(area, worker));
      }
    });
  };
}

/// Calls `action(input pixel)` for each tap of an output pixel that lies inside the input, in order. Pixels are
/// counted through the whole batch.
template <class Action>
void for_each_tap(const window& space, std::size_t pixel, const Action& action) {
  const std::size_t column = pixel % space.width.output;
  const auto taps = tap_range::of(space.width, column);
  for_each_input_row(space, row_position::of(space, pixel / space.width.output), [&](std::size_t row) {
    for (std::size_t tap = taps.first; tap < taps.end; ++tap) {
      action(row * space.width.input + space.width.source(column, tap));
    }
  });
}

template <class T>
step max_pool_step(plan_context& context, const pooling_shape& pool) {
  using limits = std::numeric_limits<T>;
  T lowest = limits::has_infinity ? static_cast<T>(-limits::infinity()) : limits::lowest();
  if (const auto& quantized = context.input(0).quantized) {
    require(quantized == context.output(0).quantized, "the output must have the input's scale and codes");
    lowest = static_cast<T>(quantized->codes.min);
  }
  auto kernel = &max_pool_row<T, scalar>;
  if constexpr (sizeof(T) < 8) {
    kernel = visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &max_pool_row<T, Arch>; });
  }
  return each_pooled_row<T>(context, pool, [=](const frame& run, std::size_t row, std::span<T> scratch) {
    kernel(pool, row, run.input<T>(0).data(), lowest, run.output<T>(0).data(), scratch);
  });
}

/// Calls `action(std::type_identity<T>{})` with the type of a form's elements as they are stored.
template <class Signature, class Action>
step visit_stored_type(Signature, const plan_context& context, const Action& action) {
  if constexpr (quantized_form<Signature>) {
    require(size_of(context.input(0).type) <= 2, "expected codes of at most 16 bits");
    return visit_quantized(context.input(0).type,
                           [&]<class Q>(Q) { return action(std::type_identity<storage_t<Q>>{}); });
  } else {
    return action(std::type_identity<typename Signature::input>{});
  }
}

step average_step(float_form auto, plan_context& context, const pooling_shape& pool, const window& counted,
                  mean_extent) {
  const auto kernel = visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &average_float_row<Arch>; });
  return each_pooled_row<float>(context, pool, [=](const frame& run, std::size_t row, std::span<float> scratch) {
    kernel(pool, counted, row, run.input<float>(0).data(), run.output<float>(0).data(), scratch);
  });
}

step average_step(quantized_form auto, plan_context& context, const pooling_shape& pool, const window& counted,
                  mean_extent extent) {
  const operand& x = context.input(0);
  const operand& y = context.output(0);
  const mean_recipe recipe(context.arithmetic(), extent, x.map(), y.map());
  const mean_parameters mean{counted, recipe, x.map().zero_point, y.quantized->codes};
  require(size_of(x.type) <= 2 && size_of(y.type) <= 2, "expected codes of at most 16 bits");

  const auto with_sums = [&]<class Sum>(Sum, auto kernel) {
    return each_pooled_row<Sum>(
        context, pool, [=, from = x.type, to = y.type](const frame& run, std::size_t row, std::span<Sum> sums) {
          kernel(pool, mean, row, {from, run.input(0).data()}, {to, run.output(0).data()}, sums);
        });
  };
  if (!sums_fit_int32(pool, size_of(x.type))) return with_sums(std::int64_t{}, &average_code_row<std::int64_t, scalar>);
  return with_sums(std::int32_t{}, visit_isa(context.instruction_set(),
                                             []<class Arch>(Arch) { return &average_code_row<std::int32_t, Arch>; }));
}

inline void quantize_average(quantize_context& context, mean_extent extent) {
  context.apply(mean_keeps_scale(context.arithmetic(), extent) ? quantize_rule::pass_through : quantize_rule::rescale);
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/pooling/pools.hpp ----
// Max and average pooling of x[N, spatial..., C], over a sliding window or over all pixels.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

namespace requant {
namespace detail::inline REQUANT_TARGET {

struct sliding_pool : window_attributes {
  shape kernel_shape;
  bool ceil_mode = false;

  void fields(auto& visit) {
    window_attributes::fields(visit);
    visit("kernel_shape", kernel_shape);
    visit("ceil_mode", ceil_mode);
  }

  placed_window placed(const shape_context& context) const {
    return place(context.input(0).extents, kernel_shape, ceil_mode);
  }

  pooling_shape geometry(const shape_context& context) const {
    const shape& x = context.input(0).extents;
    return {static_cast<std::size_t>(x.front()), placed(context).space, static_cast<std::size_t>(x.back())};
  }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, placed(context).output); }
};

struct global_pool {
  void infer(shape_context& context) const {
    shape extents = context.input(0).extents;
    require(extents.size() >= 2, "expected a batch and a channel axis but the input's shape is ", extents);
    std::fill(extents.begin() + 1, extents.end() - 1, 1);
    context.set_output(0, context.input(0).type, extents);
  }

  static pooling_shape geometry(const shape_context& context) {
    const std::span x(context.input(0).extents);
    const std::size_t pixels = element_count(x.subspan(1, x.size() - 2));
    require(pixels > 0, "the input has no pixels");
    return pooling_shape::global(static_cast<std::size_t>(x.front()), pixels, static_cast<std::size_t>(x.back()));
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// Padding never wins. An optional output 1 tells where each maximum first occurs, as ONNX does: as a flat index into
/// [N, C, spatial...], whose spatial axes `storage_order` reverses.
struct max_pool : detail::sliding_pool {
  static constexpr std::string_view name = "MaxPool";
  using signatures = forms<signature<any_quantized>, signature<float>, signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  bool storage_order = false;

  void fields(auto& visit) {
    sliding_pool::fields(visit);
    visit("storage_order", storage_order);
  }

  void infer(shape_context& context) const {
    sliding_pool::infer(context);
    if (context.has_output(1)) context.set_output(1, dtype::int64, placed(context).output);
  }

  step prepare(auto form, plan_context& context) const {
    const pooling_shape pool = geometry(context);
    return detail::visit_stored_type(form, context, [&]<class T>(std::type_identity<T>) -> step {
      step maxima = detail::max_pool_step<T>(context, pool);
      if (!context.has_output(1)) return maxima;
      return [=, is_reversed = storage_order](const frame& run) {
        maxima(run);
        locate<T>(pool, is_reversed, run);
      };
    });
  }

 private:
  template <class T>
  static void locate(const pooling_shape& pool, bool is_reversed, const frame& run) {
    const std::span<const T> x = run.input<T>(0);
    const std::span<const T> maxima = run.output<T>(0);
    for (std::size_t i = 0; i < maxima.size(); ++i) {
      const std::size_t channel = i % pool.channels;
      std::int64_t found = -1;
      detail::for_each_tap(pool.space, i / pool.channels, [&](std::size_t pixel) {
        if (found >= 0 || x[pixel * pool.channels + channel] != maxima[i]) return;
        found = static_cast<std::int64_t>(channel_first_index(pool, pixel, channel, is_reversed));
      });
      run.output<std::int64_t>(1)[i] = found;
    }
  }

  static std::size_t channel_first_index(const pooling_shape& pool, std::size_t pixel, std::size_t channel,
                                         bool is_reversed) {
    const std::size_t pixels = pool.space.input_pixels();
    std::size_t offset = pixel % pixels;
    if (is_reversed) {
      const std::size_t width = pool.space.width.input;
      const std::size_t height = pool.space.height.input;
      offset = (offset % width * height + offset / width % height) * pool.space.depth.input + offset / width / height;
    }
    return (pixel / pixels * pool.channels + channel) * pixels + offset;
  }
};

/// With `count_include_pad` the padding counts as zeros; what `ceil_mode` adds beyond the padding never counts.
struct average_pool : detail::sliding_pool {
  static constexpr std::string_view name = "AveragePool";
  using signatures = forms<signature<any_quantized>, signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  bool count_include_pad = false;

  void fields(auto& visit) {
    sliding_pool::fields(visit);
    visit("count_include_pad", count_include_pad);
  }

  void quantize(quantize_context& context) const { detail::quantize_average(context, detail::mean_extent::window); }

  template <class Signature>
  step prepare(Signature form, plan_context& context) const {
    const pooling_shape pool = geometry(context);
    const window counted = count_include_pad ? placed(context).padded : pool.space;
    // ONNX Runtime hands a window that is the whole input to its global pooling.
    const bool is_whole = pool.space.output_pixels() == 1 && pool.space.taps() == pool.space.input_pixels() &&
                          placed(context).padded == pool.space;
    if (quantized_form<Signature> && context.arithmetic() == arithmetic_kind::onnx && !is_whole) {
      return average_in_float(context, pool, counted);
    }
    return detail::average_step(form, context, pool, counted, detail::mean_extent::window);
  }

 private:
  /// ONNX Runtime dequantizes, and sums in float tap by tap, so the errors of that sum decide its ties.
  static step average_in_float(plan_context& context, const pooling_shape& pool, const window& counted) {
    const scratch<std::int32_t> codes_area = context.reserve<std::int32_t>(pool.input_size());
    const scratch<float> reals_area = context.reserve<float>(pool.input_size());
    const affine from = context.input(0).map();
    const affine to = context.output(0).map();
    const detail::output_codes output{0, context.output(0).quantized->codes};
    const std::array types{context.input(0).type, context.output(0).type};
    detail::require(size_of(types[0]) <= 2 && size_of(types[1]) <= 2, "expected codes of at most 16 bits");

    return [=](const frame& run) {
      const std::span<float> reals = run.get(reals_area);
      detail::widen_block<scalar>({types[0], run.input(0).data()}, from.zero_point, run.get(codes_area));
      std::ranges::transform(run.get(codes_area), reals.begin(),
                             [&](std::int32_t code) { return static_cast<float>(code) * from.scale; });
      const detail::code_target y{types[1], run.output(0).data()};
      for (std::size_t i = 0; i < pool.output_size(); ++i) {
        const std::size_t pixel = i / pool.channels;
        float sum = 0;
        float count = 0;
        detail::for_each_tap(pool.space, pixel,
                             [&](std::size_t tap) { sum += reals[tap * pool.channels + i % pool.channels]; });
        detail::for_each_tap(counted, pixel, [&](std::size_t) { ++count; });
        const float steps = sum / std::max(count, 1.0F) / to.scale + static_cast<float>(to.zero_point);
        const std::int32_t code = saturate<qint<31>>(detail::round_half_even(steps));
        detail::encode_block<scalar>({&code, 1}, output, y + i);
      }
    };
  }
};

/// The output is [N, 1..., C].
struct global_max_pool : detail::global_pool {
  static constexpr std::string_view name = "GlobalMaxPool";
  using signatures = max_pool::signatures;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  step prepare(auto form, plan_context& context) const {
    return detail::visit_stored_type(form, context, [&]<class T>(std::type_identity<T>) {
      return detail::max_pool_step<T>(context, geometry(context));
    });
  }
};

/// The output is [N, 1..., C].
struct global_average_pool : detail::global_pool {
  static constexpr std::string_view name = "GlobalAveragePool";
  using signatures = average_pool::signatures;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void quantize(quantize_context& context) const { detail::quantize_average(context, detail::mean_extent::whole); }

  step prepare(auto form, plan_context& context) const {
    const pooling_shape pool = geometry(context);
    return detail::average_step(form, context, pool, pool.space, detail::mean_extent::whole);
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/pooling/resize_sampling.hpp ----
// Where each output of a resized axis samples its input, and with which weights. No floating-point product here is
// both inexact and followed by a sum, so fused multiply-adds change nothing and every machine plans the same weights.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace requant::detail {

enum class coordinate_mode : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};

inline constexpr auto coordinate_mode_names =
    std::to_array<std::string_view>({"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});

/// `simple` is the rule of ONNX's first Resize: up when shrinking, and otherwise down.
enum class nearest_rule : std::uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil, simple };

inline constexpr auto nearest_rule_names =
    std::to_array<std::string_view>({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"});

/// Stands for a sample outside the input, which takes the extrapolation value.
inline constexpr std::int64_t outside_input = -1;

/// One axis of a resize. Its scale is a fraction, so that one which comes from sizes is exact.
struct resized_axis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  double stretched = 1;  ///< the scale is stretched / original
  double original = 1;
  float crop_start = 0;
  float crop_end = 1;

  bool shrinks() const noexcept { return stretched < original; }

  bool is_unchanged() const noexcept {
    return input == output && stretched == original && crop_start == 0 && crop_end == 1;
  }

  /// The input coordinate of output `index`, or nothing if a crop puts it outside.
  std::optional<double> coordinate(std::int64_t index, coordinate_mode mode) const noexcept {
    const auto unscaled = [&](double position) { return position * original / stretched; };
    const auto i = static_cast<double>(index);
    const auto last_input = static_cast<double>(input - 1);
    const auto last_output = static_cast<double>(output - 1);
    switch (mode) {
      case coordinate_mode::half_pixel: return unscaled(i + 0.5) - 0.5;
      case coordinate_mode::half_pixel_symmetric: return unscaled(i - last_output / 2) + last_input / 2;
      case coordinate_mode::pytorch_half_pixel: return output == 1 ? 0 : unscaled(i + 0.5) - 0.5;
      case coordinate_mode::align_corners: return output == 1 ? 0 : i * last_input / last_output;
      case coordinate_mode::asymmetric: return unscaled(i);
      case coordinate_mode::tf_half_pixel_for_nn: return unscaled(i + 0.5);
      case coordinate_mode::tf_crop_and_resize: break;
    }
    const double span = (static_cast<double>(crop_end) - crop_start) * last_input;
    const double position = crop_start * last_input + (output == 1 ? span / 2 : i * span / last_output);
    // Rounding to float keeps the last sample of a crop that ends at 1 inside the input.
    const auto rounded = static_cast<float>(position);
    if (!(rounded >= 0 && rounded <= last_input)) return std::nullopt;
    return position;
  }

  /// The input that each output copies.
  shape nearest_sources(coordinate_mode mode, nearest_rule rule) const {
    if (rule == nearest_rule::simple) rule = shrinks() ? nearest_rule::ceil : nearest_rule::floor;
    shape sources(static_cast<std::size_t>(output), outside_input);
    for (std::int64_t index = 0; index < output; ++index) {
      const std::optional<double> exact = coordinate(index, mode);
      if (!exact) continue;
      // A scale such as 1/3 has been rounded to float; rounding the coordinate likewise restores whole numbers.
      const double position = *exact < 0x1p22 ? static_cast<float>(*exact) : *exact;
      double nearest = std::floor(position);
      if (rule == nearest_rule::round_prefer_floor) nearest = std::ceil(position - 0.5);
      if (rule == nearest_rule::round_prefer_ceil) nearest = std::floor(position + 0.5);
      if (rule == nearest_rule::ceil) nearest = std::ceil(position);
      sources[index] = static_cast<std::int64_t>(std::clamp(nearest, 0.0, static_cast<double>(input - 1)));
    }
    return sources;
  }
};

/// The fraction bits of a weight.
inline constexpr int resize_weight_bits = 24;

/// Each output is a weighted sum of `taps` inputs. Its weights add up to exactly one.
struct axis_weights {
  std::size_t taps = 0;
  shape sources;  ///< [outputs, taps]; `outside_input` throughout for an extrapolated output
  std::vector<std::int32_t> weights;
};

/// Linear or cubic interpolation.
struct resize_filter {
  bool is_cubic = false;
  float cubic_slope = -0.75F;  ///< at a distance of one
  bool antialias = false;
  bool exclude_outside = false;

  axis_weights weights_of(const resized_axis& axis, coordinate_mode mode) const {
    // Antialiasing widens the filter by as much as the axis shrinks.
    const double width = antialias && axis.shrinks() ? axis.original / axis.stretched : 1;
    const auto radius = static_cast<std::int64_t>(std::ceil(is_cubic ? 2 * width : width));
    const std::size_t size = element_count(shape{axis.output, 2 * radius});
    axis_weights table{static_cast<std::size_t>(2 * radius), shape(size, outside_input),
                       std::vector<std::int32_t>(size)};

    for (std::int64_t index = 0; index < axis.output; ++index) {
      const std::optional<double> centre = axis.coordinate(index, mode);
      if (!centre) continue;
      const std::size_t first = static_cast<std::size_t>(index) * table.taps;
      auto source = static_cast<std::int64_t>(std::floor(*centre)) + 1 - radius;
      for (std::size_t tap = first; tap < first + table.taps; ++tap, ++source) {
        table.sources[tap] = std::clamp<std::int64_t>(source, 0, axis.input - 1);
        if (exclude_outside && table.sources[tap] != source) continue;
        table.weights[tap] = response((static_cast<double>(source) - *centre) / width);
      }
      normalise(std::span(table.weights).subspan(first, table.taps));
    }
    return table;
  }

 private:
  static constexpr std::int64_t one = std::int64_t{1} << resize_weight_bits;

  /// The triangle, or Keys's cubic, in fixed point.
  std::int32_t response(double distance) const noexcept {
    const auto times = [](std::int64_t p, std::int64_t q) { return shift_right_rounded(p * q, resize_weight_bits); };
    const std::int64_t t = std::abs(round_half_even(distance * one));
    const std::int64_t a = round_half_even(static_cast<double>(cubic_slope) * one);
    std::int64_t weight = 0;
    if (!is_cubic) {
      weight = std::max<std::int64_t>(one - t, 0);
    } else if (t <= one) {
      weight = times(times(times(a + 2 * one, t) - (a + 3 * one), t), t) + one;
    } else if (t < 2 * one) {
      weight = times(a, times(times(t - 2 * one, t - 2 * one), t - one));
    }
    return static_cast<std::int32_t>(weight);
  }

  /// The largest weight takes up what rounding leaves over, so that a flat input stays flat.
  static void normalise(std::span<std::int32_t> weights) {
    const std::int64_t total = std::accumulate(weights.begin(), weights.end(), std::int64_t{0});
    if (total <= 0) return;
    std::int64_t left_over = one;
    for (std::int32_t& weight : weights) {
      weight = saturate<qint<30>>(divide_rounded(weight * one, total));
      left_over -= weight;
    }
    *std::ranges::max_element(weights) += static_cast<std::int32_t>(left_over);
  }
};

}  // namespace requant::detail

// ---- requant/ops/pooling/resize_passes.hpp ----
// The loops of Resize: copying nearest neighbours, and interpolating along one axis.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace requant::detail::inline REQUANT_TARGET {

/// Copies by element size. Unchanged inner axes move as one run, and an output slice that repeats its neighbour is
/// copied from there, so doubling an image gathers only every other row.
class nearest_copy {
 public:
  /// `fill` is one element, for samples outside the input.
  nearest_copy(std::span<const resized_axis> axes, coordinate_mode mode, nearest_rule rule, std::vector<std::byte> fill)
      : fill_(std::move(fill)) {
    std::size_t input_step = fill_.size();
    std::size_t output_step = fill_.size();
    for (std::size_t i = axes.size(); i-- > 0;) {
      const resized_axis& axis = axes[i];
      const coordinate_mode own_mode = axis.is_unchanged() ? coordinate_mode::asymmetric : mode;
      if (!levels_.empty() || !axis.is_unchanged() || i == 0) {
        levels_.push_back({axis.nearest_sources(own_mode, rule), input_step, output_step});
      }
      input_step *= static_cast<std::size_t>(axis.input);
      output_step *= static_cast<std::size_t>(axis.output);
    }
  }

  void operator()(const std::byte* x, std::byte* y) const noexcept { copy(levels_.size() - 1, x, y); }

 private:
  /// Steps are in bytes.
  struct level {
    shape sources;
    std::size_t input_step;
    std::size_t output_step;
  };

  void copy(std::size_t depth, const std::byte* x, std::byte* y) const noexcept {
    const level& axis = levels_[depth];
    if (depth == 0) return gather(axis, x, y);
    for (std::size_t i = 0; i < axis.sources.size(); ++i, y += axis.output_step) {
      if (axis.sources[i] == outside_input) {
        fill(y, axis.output_step);
      } else if (i > 0 && axis.sources[i] == axis.sources[i - 1]) {
        std::memcpy(y, y - axis.output_step, axis.output_step);
      } else {
        copy(depth - 1, x + static_cast<std::size_t>(axis.sources[i]) * axis.input_step, y);
      }
    }
  }

  /// A size that the compiler knows turns each copy into a move or two.
  void gather(const level& axis, const std::byte* x, std::byte* y) const noexcept {
    const auto runs_of = [&](auto bytes) {
      for (const std::int64_t source : axis.sources) {
        if (source == outside_input) {
          fill(y, bytes);
        } else {
          std::memcpy(y, x + static_cast<std::size_t>(source) * bytes, bytes);
        }
        y += bytes;
      }
    };
    switch (axis.output_step) {
      case 1: return runs_of(std::integral_constant<std::size_t, 1>{});
      case 4: return runs_of(std::integral_constant<std::size_t, 4>{});
      case 64: return runs_of(std::integral_constant<std::size_t, 64>{});
      default: return runs_of(axis.output_step);
    }
  }

  void fill(std::byte* y, std::size_t bytes) const noexcept {
    for (std::size_t done = 0; done < bytes; done += fill_.size()) {
      std::ranges::copy(fill_, y + done);
    }
  }

  std::vector<std::byte> fill_;
  std::vector<level> levels_;  ///< innermost first
};

/// [outer, input, inner] -> [outer, output, inner], on floats or on int32 fixed point.
struct interpolation_pass {
  axis_split around;  ///< of the input
  axis_weights table;

  std::size_t output_extent() const noexcept { return table.sources.size() / table.taps; }
  std::size_t output_size() const noexcept { return around.outer * output_extent() * around.inner; }

  template <class T>
  void operator()(const T* x, T fill, T* y) const noexcept {
    for (std::size_t outer = 0; outer < around.outer; ++outer, x += around.extent * around.inner) {
      for (std::size_t first = 0; first < table.sources.size(); first += table.taps, y += around.inner) {
        if (table.sources[first] == outside_input) {
          std::fill_n(y, around.inner, fill);
        } else {
          blend(x, first, y);
        }
      }
    }
  }

 private:
  template <class T>
  void blend(const T* x, std::size_t first_tap, T* y) const noexcept {
    constexpr bool is_float = std::is_same_v<T, float>;
    using sum = std::conditional_t<is_float, float, std::int64_t>;
    std::array<sum, 256> sums;
    for (std::size_t first = 0; first < around.inner; first += sums.size()) {
      const std::size_t length = std::min(sums.size(), around.inner - first);
      std::fill_n(sums.begin(), length, is_float ? 0 : 1 << (resize_weight_bits - 1));
      for (std::size_t tap = first_tap; tap < first_tap + table.taps; ++tap) {
        if (table.weights[tap] == 0) continue;
        const T* row = x + static_cast<std::size_t>(table.sources[tap]) * around.inner + first;
        auto weight = static_cast<T>(table.weights[tap]);
        if constexpr (is_float) weight /= 1 << resize_weight_bits;
        for (std::size_t i = 0; i < length; ++i) {
          sums[i] += sum{row[i]} * weight;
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
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/pooling/resize.hpp ----
// Resize, in any rank and layout.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace requant::ops::inline REQUANT_TARGET {

/// Inputs: x, roi, scales and sizes, of which one of the last two is given. Nearest neighbours keep their codes. Linear
/// and cubic modes go one axis at a time; on codes they use 24-bit weights, and keep 11 fraction bits between axes.
struct resize {
  static constexpr std::string_view name = "Resize";
  using signatures = forms<signature<any_quantized>, signature<float>, signature<std::int8_t>, signature<std::uint8_t>,
                           signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  std::string mode = "nearest";
  std::string coordinate_transformation_mode = "half_pixel";
  std::string nearest_mode = "round_prefer_floor";
  std::string keep_aspect_ratio_policy = "stretch";
  shape axes;
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_coeff_a = -0.75F;
  float extrapolation_value = 0;

  void fields(auto& visit) {
    visit("mode", mode);
    visit("coordinate_transformation_mode", coordinate_transformation_mode);
    visit("nearest_mode", nearest_mode);
    visit("keep_aspect_ratio_policy", keep_aspect_ratio_policy);
    visit("axes", axes);
    visit("antialias", antialias);
    visit("exclude_outside", exclude_outside);
    visit("cubic_coeff_a", cubic_coeff_a);
    visit("extrapolation_value", extrapolation_value);
  }

  /// The other inputs follow the order of `axes`, so they stay as they are.
  bool permute(layout_context& context) {
    axes = context.moved(named_axes(context.rank()));
    return true;
  }

  void infer(shape_context& context) const {
    choice("mode", mode, std::array<std::string_view, 3>{"nearest", "linear", "cubic"});
    detail::require(std::abs(cubic_coeff_a) <= 2, "attribute 'cubic_coeff_a' must be from -2 to 2");
    shape extents;
    for (const detail::resized_axis& axis : geometry(context)) {
      extents.push_back(axis.output);
    }
    context.set_output(0, context.input(0).type, extents);
  }

  /// Only a cubic's overshoot and an extrapolation value can leave the input's range.
  void quantize(quantize_context& context) const {
    if (!context.is_real_input(0)) return;
    const quantization source = context.quantize_input(0);
    if (mode != "cubic" && (!crops() || extrapolation_value == 0)) return context.set_output(0, source);
    const quantization wanted = context.calibrated(0);
    if (mode == "nearest") context.convert_input(0, wanted);
    context.set_output(0, wanted);
  }

  template <class Signature>
  step prepare(Signature, plan_context& context) const {
    if (mode == "nearest") return copy_nearest(context);
    if constexpr (quantized_form<Signature>) {
      return interpolate_codes(context);
    } else if constexpr (float_form<Signature>) {
      return [chain = plan_passes<float>(context), fill = extrapolation_value](const frame& run) {
        chain.run(run, run.input<float>(0).data(), fill, run.output<float>(0).data());
      };
    } else {
      return interpolate_integers(context);
    }
  }

 private:
  /// Passes that go back and forth between two buffers, each of which can hold any stage.
  template <class T>
  struct pass_chain {
    std::vector<detail::interpolation_pass> passes;
    std::array<scratch<T>, 2> buffers;

    /// `x` may be buffer 1, and `y` may be `spare()`.
    void run(const frame& memory, const T* x, T fill, T* y) const {
      for (std::size_t i = 0; i < passes.size(); ++i) {
        T* target = i + 1 == passes.size() ? y : memory.get(buffers[i % 2]).data();
        passes[i](x, fill, target);
        x = target;
      }
    }

    const scratch<T>& spare() const { return buffers[(passes.size() - 1) % 2]; }
  };

  template <std::size_t Count>
  static std::size_t choice(std::string_view attribute, const std::string& given,
                            const std::array<std::string_view, Count>& names) {
    const auto index = static_cast<std::size_t>(std::ranges::find(names, given) - names.begin());
    detail::require(index < Count, "attribute '", attribute, "' cannot be '", given, "'");
    return index;
  }

  detail::coordinate_mode coordinates() const {
    return static_cast<detail::coordinate_mode>(
        choice("coordinate_transformation_mode", coordinate_transformation_mode, detail::coordinate_mode_names));
  }

  bool crops() const { return coordinates() == detail::coordinate_mode::tf_crop_and_resize; }

  shape named_axes(std::size_t rank) const {
    shape all(rank);
    std::iota(all.begin(), all.end(), 0);
    return axes.empty() ? all : axes;
  }

  static bool is_given(const shape_context& context, std::size_t index) {
    return context.has_input(index) && context.input(index).size() > 0;
  }

  template <class T>
  static std::vector<T> numbers(shape_context& context, std::size_t index, std::string_view input, std::size_t count) {
    const operand& given = context.input(index);
    detail::require(!given.quantized, "input '", input, "' cannot be quantized");
    detail::require(given.size() == count, "input '", input, "' needs ", count, " numbers but has ", given.size());
    return detail::to_vector<T>(context.constant(index));
  }

  std::vector<detail::resized_axis> geometry(shape_context& context) const {
    std::vector<detail::resized_axis> all;
    for (const std::int64_t extent : context.input(0).extents) {
      all.push_back({.input = extent, .output = extent});
    }
    std::vector<detail::resized_axis*> named;
    for (const std::int64_t axis : named_axes(all.size())) {
      named.push_back(&all[detail::resolve_axis(axis, all.size())]);
      detail::require(std::ranges::count(named, named.back()) == 1, "attribute 'axes' repeats axis ", axis);
    }
    detail::require(is_given(context, 2) != is_given(context, 3), "exactly one of 'scales' and 'sizes' must be given");
    if (is_given(context, 2)) {
      apply_scales(numbers<float>(context, 2, "scales", named.size()), named);
    } else {
      apply_sizes(numbers<std::int64_t>(context, 3, "sizes", named.size()), named);
    }
    if (crops() && is_given(context, 1)) {
      const std::vector<float> roi = numbers<float>(context, 1, "roi", 2 * named.size());
      for (std::size_t i = 0; i < named.size(); ++i) {
        named[i]->crop_start = roi[i];
        named[i]->crop_end = roi[named.size() + i];
      }
    }
    return all;
  }

  static void apply_scales(const std::vector<float>& scales, std::span<detail::resized_axis* const> named) {
    for (std::size_t i = 0; i < named.size(); ++i) {
      detail::require(scales[i] > 0 && std::isfinite(scales[i]), "input 'scales' cannot hold ", scales[i]);
      named[i]->stretched = scales[i];
      if (scales[i] == 1) continue;
      named[i]->output = detail::convert_element<std::int64_t>(static_cast<float>(named[i]->input) * scales[i]);
    }
  }

  void apply_sizes(const shape& sizes, std::span<detail::resized_axis* const> named) const {
    detail::element_count(sizes);
    for (std::size_t i = 0; i < named.size(); ++i) {
      detail::require(named[i]->input > 0 || sizes[i] == 0, "an empty axis cannot become ", sizes[i], " long");
      named[i]->output = sizes[i];
      named[i]->stretched = static_cast<double>(sizes[i]);
      named[i]->original = static_cast<double>(std::max<std::int64_t>(named[i]->input, 1));
    }
    constexpr auto policies = std::to_array<std::string_view>({"stretch", "not_larger", "not_smaller"});
    if (choice("keep_aspect_ratio_policy", keep_aspect_ratio_policy, policies) == 0) return;

    const auto scale = [](const detail::resized_axis* axis) { return axis->stretched / axis->original; };
    const auto [smallest, largest] = std::ranges::minmax(named, {}, scale);
    const detail::resized_axis leader = keep_aspect_ratio_policy == "not_larger" ? *smallest : *largest;
    for (detail::resized_axis* axis : named) {
      axis->stretched = leader.stretched;
      axis->original = leader.original;
      const double length = static_cast<double>(axis->input) * leader.stretched / leader.original;
      axis->output = detail::convert_element<std::int64_t>(length + 0.5);
    }
  }

  step copy_nearest(plan_context& context) const {
    const operand& y = context.output(0);
    detail::require(context.input(0).quantized == y.quantized, "the output must have the input's scale and codes");
    const tensor fill = y.quantized ? detail::scalar_tensor(y.map().quantize(extrapolation_value, y.quantized->codes))
                                    : detail::scalar_tensor(extrapolation_value);
    const tensor element = detail::converted(fill, y.type);
    const auto picking =
        static_cast<detail::nearest_rule>(choice("nearest_mode", nearest_mode, detail::nearest_rule_names));
    const detail::nearest_copy copy(geometry(context), coordinates(), picking,
                                    {element.bytes().begin(), element.bytes().end()});
    return [copy](const frame& run) { copy(run.input(0).data(), run.output(0).data()); };
  }

  /// Inner axes go first: when they grow, the last and largest pass then has the longest runs.
  template <class T>
  pass_chain<T> plan_passes(plan_context& context) const {
    const detail::resize_filter filter{mode == "cubic", cubic_coeff_a, antialias, exclude_outside};
    const std::vector<detail::resized_axis> all = geometry(context);
    shape extents = context.input(0).extents;
    std::size_t largest = context.input(0).size();
    pass_chain<T> chain;
    for (std::size_t i = all.size(); i-- > 0;) {
      const bool is_unchanged = all[i].is_unchanged();
      if (is_unchanged && (i > 0 || !chain.passes.empty())) continue;
      const auto own_mode = is_unchanged ? detail::coordinate_mode::asymmetric : coordinates();
      chain.passes.push_back({detail::split_at(extents, i), filter.weights_of(all[i], own_mode)});
      extents[i] = all[i].output;
      largest = std::max(largest, detail::element_count(extents));
    }
    chain.buffers = {context.reserve<T>(largest), context.reserve<T>(largest)};
    return chain;
  }

  step interpolate_codes(plan_context& context) const {
    const operand& y = context.output(0);
    return interpolate_fixed(context, context.input(0).map(), y.map(), y.quantized->codes);
  }

  /// Plain integers are codes of scale one.
  step interpolate_integers(plan_context& context) const {
    const dtype type = context.input(0).type;
    const bool is_signed = type == dtype::int8 || type == dtype::int16;
    return interpolate_fixed(context, {}, {}, code_range::of_width(size_of(type) == 1 ? 8 : 16, is_signed));
  }

  step interpolate_fixed(plan_context& context, affine from, affine to, code_range codes) const {
    static constexpr int fraction_bits = 11;  // leaves a 16-bit code room to overshoot sixteenfold
    const dtype x_type = context.input(0).type;
    const dtype y_type = context.output(0).type;
    const auto is_narrow = [](dtype type) { return type >= dtype::int8 && type <= dtype::uint16; };
    detail::require(is_narrow(x_type) && is_narrow(y_type), "mode '", mode, "' does not take ", x_type);
    const double unit = from.scale * detail::power_of_two(-fraction_bits);
    const multiplier scale = multiplier::nearest(unit / to.scale);
    const std::int32_t fill = saturate<qint<31>>(detail::round_half_even(extrapolation_value / unit));

    return [=, chain = plan_passes<std::int32_t>(context)](const frame& run) {
      const auto x = run.get(chain.buffers[1]).first(run.input(0).size() / size_of(x_type));
      const auto y = run.get(chain.spare()).first(chain.passes.back().output_size());
      detail::widen_block<best_arch>({x_type, run.input(0).data()}, from.zero_point, x);
      std::ranges::transform(x, x.begin(), [](std::int32_t code) { return code << fraction_bits; });
      chain.run(run, x.data(), fill, y.data());
      detail::rescale_block<best_arch>(y, scale, rounding::ties_up);
      detail::encode_block<best_arch>(y, {to.zero_point, codes}, {y_type, run.output(0).data()});
    };
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/pooling/family.hpp ----
// Operators that change the number of pixels.

namespace requant::ops::inline REQUANT_TARGET {

using pooling_family = family<max_pool, average_pool, global_max_pool, global_average_pool, resize>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/qdq/conv_integer.hpp ----
// A convolution of plain integers.

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string_view>

namespace requant::ops::inline REQUANT_TARGET {

/// x[N, spatial..., C] * w[O, k..., C / group], both int32 with their zero points taken off. Sums wrap.
struct conv_integer : detail::window_attributes {
  static constexpr std::string_view name = "ConvInteger";
  using signatures = forms<signature<std::int32_t>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  std::int64_t group = 1;

  void fields(auto& visit) {
    window_attributes::fields(visit);
    visit("group", group);
  }

  void infer(shape_context& context) const {
    const shape& x = context.input(0).extents;
    const shape& w = context.input(1).extents;
    spatial_rank(x);
    detail::require(w.size() == x.size() && group > 0 && w.front() % group == 0 && x.back() % group == 0 &&
                        w.back() == x.back() / group,
                    "weights of shape ", w, " do not fit the input ", x, " in ", group, " groups");
    shape extents = placed(context).output;
    extents.back() = w.front();
    context.set_output(0, dtype::int32, std::move(extents));
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int32);
    const auto count = [](std::int64_t extent) { return static_cast<std::size_t>(extent); };
    const shape& x = context.input(0).extents;
    const convolution_shape layer{count(x.front()), placed(context).space, count(x.back()),
                                  count(context.input(1).extents.front()), count(group)};
    return [layer](const frame& run) {
      const std::span<std::uint32_t> y = run.output<std::uint32_t>(0);
      for (std::size_t i = 0; i < y.size(); ++i) {
        y[i] = sum_for(layer, i, run.input<std::uint32_t>(0).data(), run.input<std::uint32_t>(1).data());
      }
    };
  }

 private:
  detail::placed_window placed(const shape_context& context) const {
    const shape& w = context.input(1).extents;
    return place(context.input(0).extents, shape(w.begin() + 1, w.end() - 1));
  }

  static std::uint32_t sum_for(const convolution_shape& layer, std::size_t output, const std::uint32_t* x,
                               const std::uint32_t* w) {
    const auto& [depth, height, width] = layer.space;
    const std::size_t channel = output % layer.output_channels;
    const std::size_t pixel = output / layer.output_channels;
    const std::size_t column = pixel % width.output;
    const std::size_t row = pixel / width.output % height.output;
    const std::size_t slice = pixel / width.output / height.output % depth.output;
    x += pixel / layer.space.output_pixels() * layer.space.input_pixels() * layer.input_channels;
    x += channel / layer.group_outputs() * layer.group_inputs();
    w += channel * layer.terms();

    std::uint32_t sum = 0;
    for (std::size_t i = depth.first_tap(slice); i < depth.end_tap(slice); ++i) {
      for (std::size_t j = height.first_tap(row); j < height.end_tap(row); ++j) {
        for (std::size_t k = width.first_tap(column); k < width.end_tap(column); ++k) {
          const std::size_t line = depth.source(slice, i) * height.input + height.source(row, j);
          const std::uint32_t* inputs = x + (line * width.input + width.source(column, k)) * layer.input_channels;
          const std::uint32_t* weights = w + ((i * height.kernel + j) * width.kernel + k) * layer.group_inputs();
          sum = std::inner_product(inputs, inputs + layer.group_inputs(), weights, sum);
        }
      }
    }
    return sum;
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/qdq/codes.hpp ----
// The codes that a plain integer tensor can hold, and the numbers that they span.

#include <algorithm>
#include <cstdint>
#include <optional>

namespace requant::detail {

/// Whether a type can be that of quantized weights or activations.
constexpr bool holds_codes(dtype type) noexcept { return dtype::int8 <= type && type <= dtype::uint16; }

/// All the codes of such a type, or those of its lowest `bits` bits.
inline code_range codes_in(dtype type, std::optional<std::int64_t> bits = {}) {
  const auto width = static_cast<std::int64_t>(8 * size_of(type));
  require(!bits || (*bits >= 2 && *bits <= width && *bits > width - 8), type, " does not hold codes of ",
          bits.value_or(0), " bits");
  return code_range::of_width(static_cast<int>(bits.value_or(width)), type == dtype::int8 || type == dtype::int16);
}

/// The least and the greatest number that the codes of a value stand for.
inline real_range range_of(const quantization& quantized) {
  real_range range;
  for (const affine& map : quantized.maps) {
    range.min = std::min(range.min, static_cast<float>(map.dequantize(quantized.codes.min)));
    range.max = std::max(range.max, static_cast<float>(map.dequantize(quantized.codes.max)));
  }
  return range;
}

}  // namespace requant::detail

// ---- requant/ops/qdq/linear_quantization.hpp ----
// ONNX's own spelling of quantization, in which codes are plain integers and their scales are operands. Where the
// scales are constant, `optimize` turns these nodes, and what lies between them, into integer operators.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Which scale and zero point each element of a tensor has.
struct scale_layout {
  axis_split x{1, 1, 0};
  std::size_t block = 0;  ///< 0 if there is one scale for each index along the axis

  /// Calls `action(element, scale)` with the two positions.
  template <class Action>
  void for_each(const Action& action) const {
    for (std::size_t row = 0; row < x.outer * x.extent; ++row) {
      const std::size_t index = row % x.extent;
      const std::size_t first =
          block == 0 ? index : (row / x.extent * ceil_div(x.extent, block) + index / block) * x.inner;
      for (std::size_t i = 0; i < x.inner; ++i) {
        action(row * x.inner + i, block == 0 ? first : first + i);
      }
    }
  }
};

/// The base of the operators whose inputs are x, scale and zero point?.
struct linear_quantization {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  std::int64_t axis = 1;
  std::int64_t block_size = 0;
  std::optional<std::int64_t> bits;  ///< of the codes, if fewer than their storage has

  void fields(auto& visit) {
    visit("axis", axis);
    visit("block_size", block_size);
    visit("bits", bits);
  }

  scale_layout layout(const shape_context& context) const {
    const operand& x = context.input(0);
    const operand& scale = context.input(1);
    require(!context.has_input(2) || context.input(2).size() == scale.size(),
            "scales and zero points differ in number");
    if (scale.size() == 1) return {.x = {1, 1, x.size()}};
    require(block_size >= 0, "attribute 'block_size' is negative");
    const std::size_t along = resolve_axis(axis, x.rank());
    shape expected{x.extents[along]};
    if (block_size > 0) {
      expected = x.extents;
      expected[along] = x.extents[along] / block_size + (x.extents[along] % block_size > 0 ? 1 : 0);
    }
    require(scale.extents == expected, "the scales have the shape ", scale.extents, ", not ", expected);
    return {split_at(x.extents, along), static_cast<std::size_t>(block_size)};
  }

  static void read_as_floats(plan_context& context) {
    for (std::size_t index = 0; index < context.input_count(); ++index) {
      context.read_as(index, dtype::float32);
    }
  }
};

/// clamp(round(x / scale) + zero_point), ties to even. NaN gives the lowest code.
template <class Code>
Code linear_code(float x, float scale, float zero_point, code_range codes) noexcept {
  const float code = std::nearbyint(x / scale) + zero_point;
  return static_cast<Code>(std::min(std::max(static_cast<float>(codes.min), code), static_cast<float>(codes.max)));
}

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// The codes have the zero point's type, or else the dtype numbered `to`.
struct quantize_linear : detail::linear_quantization {
  static constexpr std::string_view name = "QuantizeLinear";

  std::int64_t to = static_cast<std::int64_t>(dtype::uint8);

  void fields(auto& visit) {
    linear_quantization::fields(visit);
    visit("to", to);
  }

  void infer(shape_context& context) const {
    layout(context);
    const dtype type = context.has_input(2) ? context.input(2).type : detail::dtype_numbered(to);
    detail::require(detail::holds_codes(type), "codes of type ", type, " are not supported");
    context.set_output(0, type, context.input(0).extents);
  }

  step prepare(auto, plan_context& context) const {
    read_as_floats(context);
    const code_range codes = detail::codes_in(context.output(0).type, bits);
    return detail::visit_quantized(context.output(0).type, [&]<class Q>(Q) -> step {
      return [scales = layout(context), codes](const frame& run) {
        const std::span<const float> x = run.input<float>(0);
        const std::span<const float> scale = run.input<float>(1);
        const std::span<const float> zero = run.input<float>(2);
        const std::span<storage_t<Q>> y = run.output<storage_t<Q>>(0);
        scales.for_each([&](std::size_t i, std::size_t s) {
          y[i] = detail::linear_code<storage_t<Q>>(x[i], scale[s], zero.empty() ? 0 : zero[s], codes);
        });
      };
    });
  }
};

/// (x - zero_point) * scale
struct dequantize_linear : detail::linear_quantization {
  static constexpr std::string_view name = "DequantizeLinear";

  void infer(shape_context& context) const {
    layout(context);
    context.set_output(0, dtype::float32, context.input(0).extents);
  }

  step prepare(auto, plan_context& context) const {
    read_as_floats(context);
    return [scales = layout(context)](const frame& run) {
      const std::span<const float> x = run.input<float>(0);
      const std::span<const float> scale = run.input<float>(1);
      const std::span<const float> zero = run.input<float>(2);
      const std::span<float> y = run.output<float>(0);
      scales.for_each([&](std::size_t i, std::size_t s) { y[i] = (x[i] - (zero.empty() ? 0 : zero[s])) * scale[s]; });
    };
  }
};

/// Gives uint8 codes that span the input's own range and zero, then their scale and their zero point.
struct dynamic_quantize_linear {
  static constexpr std::string_view name = "DynamicQuantizeLinear";
  using signatures = forms<signature<float, any_type>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    context.set_output(0, dtype::uint8, context.input(0).extents);
    context.set_output(1, dtype::float32, {});
    context.set_output(2, dtype::uint8, {});
  }

  step prepare(auto, plan_context&) const {
    return [](const frame& run) {
      constexpr code_range codes = quint<8>::codes;
      const std::span<const float> x = run.input<float>(0);
      real_range range;
      for (const float number : x) {
        range = {std::min(range.min, number), std::max(range.max, number)};
      }
      const float scale = range.max > range.min ? (range.max - range.min) / codes.max : 1;
      const auto zero_point = detail::linear_code<std::uint8_t>(-range.min, scale, 0, codes);
      const std::span<std::uint8_t> y = run.output<std::uint8_t>(0);
      std::ranges::transform(x.first(y.size()), y.begin(), [&](float number) {
        return detail::linear_code<std::uint8_t>(number, scale, zero_point, codes);
      });
      std::ranges::fill(run.output<float>(1), scale);
      std::ranges::fill(run.output<std::uint8_t>(2), zero_point);
    };
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/qdq/family.hpp ----
// The operators of models that another tool has quantized.

namespace requant::ops::inline REQUANT_TARGET {

using qdq_family = family<quantize_linear, dequantize_linear, dynamic_quantize_linear, conv_integer>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/recurrent/cells.hpp ----
// One time step of each kind of cell, written once for floats and for fixed point.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace requant::detail {

/// The weights and functions of one direction of a layer.
template <class Number>
struct cell_parts {
  /// y = some rows of R times h, plus their biases.
  using state_product = std::function<void(const frame&, std::size_t worker, std::span<const Number> h, Number* y)>;

  std::vector<state_product> products;
  std::vector<std::function<void(std::span<Number>)>> activations;
  std::vector<Number> peepholes;
  std::optional<Number> clip;
};

/// What a cell works on at one time step of one sequence.
template <class Number>
struct cell_step {
  const cell_parts<Number>& parts;
  const frame& run;
  std::size_t worker;
  std::span<Number> gates;      ///< arrives as W x plus its bias
  std::span<Number> recurrent;  ///< as large, and free
  std::span<Number> h;
  std::span<Number> c;  ///< free in a cell without one

  /// The part of `all` that belongs to `count` gates.
  std::span<Number> of_gate(std::span<Number> all, std::size_t gate, std::size_t count = 1) const {
    return all.subspan(gate * h.size(), count * h.size());
  }

  void multiply(std::size_t product, std::span<const Number> state, std::span<Number> result) const {
    parts.products[product](run, worker, state, result.data());
  }

  /// values = activation(clip(values + terms))
  void activate(std::size_t activation, std::span<Number> values, std::span<const Number> terms) const {
    std::ranges::transform(values, terms, values.begin(), std::plus{});
    if (const std::optional<Number> limit = parts.clip) {
      std::ranges::transform(values, values.begin(),
                             [&](Number x) { return std::clamp(x, Number{} - *limit, *limit); });
    }
    parts.activations[activation](values);
  }
};

/// h = f(W x + R h)
struct plain_cell {
  template <class Number>
  void operator()(const cell_step<Number>& step) const {
    step.multiply(0, step.h, step.recurrent);
    step.activate(0, step.gates, step.recurrent);
    std::ranges::copy(step.gates, step.h.begin());
  }
};

/// z, r = f(W x + R h); n = g(W x + R (r h)), or g(W x + r (R h)); h = (1 - z) n + z h.
/// Product 0 has the rows of z and r, and product 1 those of n.
struct gated_cell {
  bool linear_before_reset = false;

  template <class Number>
  void operator()(const cell_step<Number>& step) const {
    const std::span update = step.of_gate(step.gates, 0);
    const std::span reset = step.of_gate(step.gates, 1);
    const std::span candidate = step.of_gate(step.gates, 2);
    const std::span remembered = step.of_gate(step.recurrent, 2);

    step.multiply(0, step.h, step.recurrent);
    step.activate(0, step.of_gate(step.gates, 0, 2), step.of_gate(step.recurrent, 0, 2));
    if (linear_before_reset) {
      step.multiply(1, step.h, remembered);
      std::ranges::transform(remembered, reset, remembered.begin(), std::multiplies{});
    } else {
      std::ranges::transform(step.h, reset, reset.begin(), std::multiplies{});
      step.multiply(1, reset, remembered);
    }
    step.activate(1, candidate, remembered);
    for (std::size_t i = 0; i < step.h.size(); ++i) {
      step.h[i] = candidate[i] + update[i] * (step.h[i] - candidate[i]);
    }
  }
};

/// i, o, f = f(W x + R h + P c); c = f c + i g(W x + R h); h = o h(c). The output gate peeps at the new c.
struct memory_cell {
  bool input_forget = false;  ///< whether the forget gate is 1 - i

  template <class Number>
  void operator()(const cell_step<Number>& step) const {
    enum : std::size_t { input, output, forget, candidate };
    const auto open = [&](std::size_t gate, std::size_t activation) {
      const std::span values = step.of_gate(step.gates, gate);
      if (gate != candidate && !step.parts.peepholes.empty()) {
        for (std::size_t i = 0; i < values.size(); ++i) {
          values[i] = values[i] + step.parts.peepholes[gate * values.size() + i] * step.c[i];
        }
      }
      step.activate(activation, values, step.of_gate(step.recurrent, gate));
      return values;
    };

    step.multiply(0, step.h, step.recurrent);
    const std::span admitted = open(input, 0);
    const std::span kept = open(forget, 0);
    const std::span news = open(candidate, 1);
    for (std::size_t i = 0; i < step.c.size(); ++i) {
      const Number old = input_forget ? step.c[i] - admitted[i] * step.c[i] : kept[i] * step.c[i];
      step.c[i] = old + admitted[i] * news[i];
    }
    const std::span shown = open(output, 0);
    std::ranges::copy(step.c, step.h.begin());
    step.parts.activations[2](step.h);
    std::ranges::transform(step.h, shown, step.h.begin(), std::multiplies{});
  }
};

}  // namespace requant::detail

// ---- requant/ops/recurrent/activation.hpp ----
// The functions that a recurrent cell may apply to its gates.

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace requant::detail {

struct gate_activation {
  enum class function : std::uint8_t {
    sigmoid,
    tanh,
    relu,
    affine,
    leaky_relu,
    thresholded_relu,
    scaled_tanh,
    hard_sigmoid,
    elu,
    softsign,
    softplus,
  };

  /// Each function is two straight lines through zero plus a bounded bend, which is all that needs a table.
  struct outline {
    double slope_below;
    double slope_above;
    double reach;   ///< the bend is flat, or nearly so, beyond +-reach
    double height;  ///< and stays within +-height
  };

  function kind = function::sigmoid;
  double alpha = 0;
  double beta = 0;

  double operator()(double x) const {
    switch (kind) {
      case function::sigmoid: return 1 / (1 + std::exp(-x));
      case function::tanh: return std::tanh(x);
      case function::relu: return std::max(x, 0.0);
      case function::affine: return alpha * x + beta;
      case function::leaky_relu: return x < 0 ? alpha * x : x;
      case function::thresholded_relu: return x > alpha ? x : 0;
      case function::scaled_tanh: return alpha * std::tanh(beta * x);
      case function::hard_sigmoid: return std::clamp(alpha * x + beta, 0.0, 1.0);
      case function::elu: return x < 0 ? alpha * std::expm1(x) : x;
      case function::softsign: return x / (1 + std::abs(x));
      default: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    }
  }

  outline outlined() const noexcept {
    switch (kind) {
      case function::sigmoid: return {0, 0, 16, 1};
      case function::tanh: return {0, 0, 8, 1};
      case function::relu: return {0, 1, 1, 0};
      case function::affine: return {alpha, alpha, 1, std::abs(beta)};
      case function::leaky_relu: return {alpha, 1, 1, 0};
      case function::thresholded_relu: return {0, 1, 2 * std::abs(alpha), std::abs(alpha)};
      case function::scaled_tanh: return {0, 0, 8 / std::abs(beta), std::abs(alpha)};
      case function::hard_sigmoid: return {0, 0, (1 + std::abs(beta)) / std::abs(alpha), 1};
      case function::elu: return {0, 1, 16, std::abs(alpha)};
      case function::softsign: return {0, 0, 64, 1};
      default: return {0, 1, 16, 1};
    }
  }

  double bend(double x) const { return (*this)(x)-x * (x < 0 ? outlined().slope_below : outlined().slope_above); }

  /// Whether every value is within [-1, 1].
  bool is_squashing() const noexcept {
    const outline form = outlined();
    return form.slope_below == 0 && form.slope_above == 0 && form.height <= 1;
  }
};

/// The functions that `names` name. Each that has parameters takes the next of `alphas` and `betas`, if any is left.
inline std::vector<gate_activation> parse_activations(std::span<const std::string> names, std::span<const float> alphas,
                                                      std::span<const float> betas) {
  using enum gate_activation::function;
  struct spelling {
    std::string_view name;
    int parameters;
    gate_activation defaults;
  };
  constexpr auto spellings = std::to_array<spelling>({
      {"Sigmoid", 0, {sigmoid}},
      {"Tanh", 0, {tanh}},
      {"Relu", 0, {relu}},
      {"Affine", 2, {affine, 1, 0}},
      {"LeakyRelu", 1, {leaky_relu, 0.01}},
      {"ThresholdedRelu", 1, {thresholded_relu, 1}},
      {"ScaledTanh", 2, {scaled_tanh, 1, 1}},
      {"HardSigmoid", 2, {hard_sigmoid, 0.2, 0.5}},
      {"Elu", 1, {elu, 1}},
      {"Softsign", 0, {softsign}},
      {"Softplus", 0, {softplus}},
  });
  const auto take = [](std::span<const float>& numbers, double& parameter) {
    if (numbers.empty()) return;
    require(std::isfinite(numbers.front()), "an activation's parameter is ", numbers.front());
    parameter = numbers.front();
    numbers = numbers.subspan(1);
  };
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };

  std::vector<gate_activation> activations;
  for (const std::string& name : names) {
    const auto matches = [&](const spelling& known) { return std::ranges::equal(name, known.name, {}, lower, lower); };
    const auto* found = std::ranges::find_if(spellings, matches);
    require(found != spellings.end(), "attribute 'activations' has the unknown function '", name, "'");
    gate_activation& added = activations.emplace_back(found->defaults);
    if (found->parameters > 0) take(alphas, added.alpha);
    if (found->parameters > 1) take(betas, added.beta);
  }
  return activations;
}

}  // namespace requant::detail

// ---- requant/ops/recurrent/layer.hpp ----
// The operands of a recurrent layer, and where their elements lie.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace requant::detail {

/// ONNX's inputs, and then the tables that the quantize rule adds.
struct recurrent_input {
  enum index : std::size_t { x, w, r, bias, lengths, initial_h, initial_c, peepholes, tables };
};

struct recurrent_output {
  enum : std::size_t { y, final_h, final_c };
};

/// Some of the rows of one direction of W or R.
struct weight_rows {
  std::size_t input;
  std::size_t direction;
  std::size_t first;
  std::size_t count;
};

struct recurrent_layer {
  std::size_t steps = 0;
  std::size_t batch = 0;
  std::size_t inputs = 0;
  std::size_t hidden = 0;
  std::size_t gates = 0;
  std::size_t directions = 1;
  bool last_is_reversed = false;
  bool is_batch_first = false;
  std::vector<std::size_t> gates_of_product;  ///< how the cell divides the rows of R
  std::vector<gate_activation> activations;   ///< those of each direction in turn
  std::optional<float> clip;

  std::size_t gate_rows() const noexcept { return gates * hidden; }
  std::size_t depth_of(const weight_rows& rows) const noexcept {
    return rows.input == recurrent_input::w ? inputs : hidden;
  }

  std::size_t first_weight(const weight_rows& rows) const noexcept {
    return (rows.direction * gate_rows() + rows.first) * depth_of(rows);
  }

  /// Each direction has the biases of W, then those of R.
  std::size_t first_bias(const weight_rows& rows) const noexcept {
    return (2 * rows.direction + (rows.input == recurrent_input::w ? 0 : 1)) * gate_rows() + rows.first;
  }

  std::size_t row_of_x(std::size_t time, std::size_t sequence) const noexcept {
    return is_batch_first ? sequence * steps + time : time * batch + sequence;
  }

  std::size_t first_of_y(std::size_t time, std::size_t direction, std::size_t sequence) const noexcept {
    return hidden * (is_batch_first ? (sequence * steps + time) * directions + direction
                                    : (time * directions + direction) * batch + sequence);
  }

  std::size_t first_of_state(std::size_t direction, std::size_t sequence) const noexcept {
    return hidden * (is_batch_first ? sequence * directions + direction : direction * batch + sequence);
  }

  shape y_shape() const {
    return is_batch_first ? shape_of(batch, steps, directions, hidden) : shape_of(steps, directions, batch, hidden);
  }

  shape state_shape() const {
    return is_batch_first ? shape_of(batch, directions, hidden) : shape_of(directions, batch, hidden);
  }

  static shape shape_of(auto... extents) { return {static_cast<std::int64_t>(extents)...}; }
};

}  // namespace requant::detail

// ---- requant/ops/recurrent/sequence.hpp ----
// Runs a cell along each sequence of a batch, in each direction.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace requant::detail::inline REQUANT_TARGET {

/// What depends on the number type but not on the cell.
template <class Number>
struct recurrent_parts {
  using input_product = std::function<void(const frame&, std::span<Number> gates)>;
  using reader = std::function<void(const frame&, std::size_t first, std::span<Number>)>;
  using writer = std::function<void(const frame&, std::size_t first, std::span<const Number>)>;
};

/// `Form` makes, for its `number` type, the products with W and R, the activations, and the conversions of the states
/// and outputs. W x is one matrix product over all time steps; then each direction of each sequence is a task.
template <class Form>
class sequence_step {
 public:
  using number = typename Form::number;
  using cell_function = std::function<void(const cell_step<number>&)>;

  sequence_step(plan_context& context, const recurrent_layer& layer, const Form& form, cell_function cell)
      : layer_(layer),
        cell_(std::move(cell)),
        gates_(context.reserve<number>(element_count(layer.y_shape()) * layer.gates)),
        work_(context.reserve_per_worker<number>(layer.gate_rows() + 2 * layer.hidden)) {
    if (context.has_input(recurrent_input::lengths)) context.read_as(recurrent_input::lengths, dtype::int64);
    for (std::size_t direction = 0; direction < layer.directions; ++direction) {
      if (gates_.count > 0)
        from_input_.push_back(form.input_product({recurrent_input::w, direction, 0, layer.gate_rows()}));
      cells_.push_back(parts_of(context, form, direction));
    }
    for (const std::size_t index : {recurrent_input::initial_h, recurrent_input::initial_c}) {
      read_state_.push_back(context.has_input(index) ? form.reader(index) : read_zeros);
    }
    for (const std::size_t index : {recurrent_output::y, recurrent_output::final_h, recurrent_output::final_c}) {
      write_.push_back(context.has_output(index) ? form.writer(index) : write_nothing);
    }
  }

  void operator()(const frame& run) const {
    for (const std::int64_t length : run.input<std::int64_t>(recurrent_input::lengths)) {
      require(length >= 0 && std::cmp_less_equal(length, layer_.steps), "the sequence length ", length,
              " is outside [0, ", layer_.steps, "]");
    }
    for (std::size_t direction = 0; direction < from_input_.size(); ++direction) {
      from_input_[direction](run, gates_of(run, direction));
    }
    run.parallel_for(layer_.directions * layer_.batch, [&](std::size_t task, std::size_t worker) {
      run_sequence(run, worker, task / layer_.batch, task % layer_.batch);
    });
  }

 private:
  static void read_zeros(const frame&, std::size_t, std::span<number> state) { std::ranges::fill(state, number{}); }
  static void write_nothing(const frame&, std::size_t, std::span<const number>) {}

  cell_parts<number> parts_of(plan_context& context, const Form& form, std::size_t direction) const {
    cell_parts<number> parts;
    std::size_t first = 0;
    for (const std::size_t gates : layer_.gates_of_product) {
      parts.products.push_back(form.state_product({recurrent_input::r, direction, first, gates * layer_.hidden}));
      first += gates * layer_.hidden;
    }
    const std::size_t activations = layer_.activations.size() / layer_.directions;
    for (std::size_t i = 0; i < activations; ++i) {
      parts.activations.push_back(form.activation(direction * activations + i));
    }
    if (context.has_input(recurrent_input::peepholes)) {
      const std::vector<float> reals = to_vector<float>(real_constant(context, recurrent_input::peepholes));
      for (const float real : std::span(reals).subspan(direction * 3 * layer_.hidden, 3 * layer_.hidden)) {
        parts.peepholes.push_back(number(real));
      }
    }
    if (layer_.clip) parts.clip = number(*layer_.clip);
    return parts;
  }

  std::span<number> gates_of(const frame& run, std::size_t direction) const noexcept {
    const std::size_t size = gates_.count / layer_.directions;
    return run.get(gates_).subspan(direction * size, size);
  }

  void run_sequence(const frame& run, std::size_t worker, std::size_t direction, std::size_t sequence) const {
    const std::span lengths = run.input<std::int64_t>(recurrent_input::lengths);
    const std::size_t length = lengths.empty() ? layer_.steps : static_cast<std::size_t>(lengths[sequence]);
    const bool is_reversed = layer_.last_is_reversed && direction + 1 == layer_.directions;
    const std::size_t state = layer_.first_of_state(direction, sequence);
    const std::size_t rows = layer_.gate_rows();
    const std::span work = run.get(work_, worker);
    const std::span h = work.subspan(rows, layer_.hidden);
    const std::span c = work.last(layer_.hidden);

    read_state_[0](run, state, h);
    read_state_[1](run, state, c);
    for (std::size_t done = 0; done < length; ++done) {
      const std::size_t time = is_reversed ? length - 1 - done : done;
      const std::span gates = gates_of(run, direction).subspan(layer_.row_of_x(time, sequence) * rows, rows);
      cell_({cells_[direction], run, worker, gates, work.first(rows), h, c});
      write_[recurrent_output::y](run, layer_.first_of_y(time, direction, sequence), h);
    }
    write_[recurrent_output::final_h](run, state, h);
    write_[recurrent_output::final_c](run, state, c);

    std::ranges::fill(h, number{});
    for (std::size_t time = length; time < layer_.steps; ++time) {
      write_[recurrent_output::y](run, layer_.first_of_y(time, direction, sequence), h);
    }
  }

  recurrent_layer layer_;
  cell_function cell_;
  scratch<number> gates_;
  scratch<number> work_;
  std::vector<typename recurrent_parts<number>::input_product> from_input_;
  std::vector<cell_parts<number>> cells_;
  std::vector<typename recurrent_parts<number>::reader> read_state_;
  std::vector<typename recurrent_parts<number>::writer> write_;
};

/// The biases of some rows; zeros if there are none.
inline std::vector<float> biases_of(plan_context& context, const recurrent_layer& layer, const weight_rows& rows) {
  if (!context.has_input(recurrent_input::bias)) return std::vector<float>(rows.count);
  const std::vector<float> all = to_vector<float>(real_constant(context, recurrent_input::bias));
  const std::span wanted = std::span(all).subspan(layer.first_bias(rows), rows.count);
  return {wanted.begin(), wanted.end()};
}

/// Tells apart the packed weights of a node.
inline std::string packing_key(const weight_rows& rows, std::size_t vectors) {
  return text(rows.input, " ", rows.direction, " ", rows.first, " ", vectors);
}

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/recurrent/float_form.hpp ----
// The parts of a recurrent layer that computes in floats.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace requant::detail::inline REQUANT_TARGET {

/// `Context` is always `plan_context`; as a parameter, it keeps the kernels from compiling until a layer is registered.
template <class Context>
struct float_recurrence {
  using number = float;

  Context& context;
  const recurrent_layer& layer;

  recurrent_parts<float>::input_product input_product(const weight_rows& rows) const {
    return visit_isa(context.instruction_set(), [&]<class Arch>(Arch) -> recurrent_parts<float>::input_product {
      return [product = packed<Arch>(rows, layer.steps * layer.batch)](const frame& run, std::span<float> gates) {
        run.parallel_for(product.kernel.tasks(), [&](std::size_t task, std::size_t worker) {
          product.kernel.run(task, run.input<float>(recurrent_input::x), *product.weights, gates,
                             run.get(product.area, worker));
        });
      };
    });
  }

  cell_parts<float>::state_product state_product(const weight_rows& rows) const {
    return visit_isa(context.instruction_set(), [&]<class Arch>(Arch) -> cell_parts<float>::state_product {
      return [product = packed<Arch>(rows, 1), count = rows.count](const frame& run, std::size_t worker,
                                                                   std::span<const float> h, float* y) {
        product.kernel.run(h, *product.weights, {y, count}, run.get(product.area, worker));
      };
    });
  }

  std::function<void(std::span<float>)> activation(std::size_t index) const {
    const auto apply = visit_isa(context.instruction_set(), []<class Arch>(Arch) { return &activate<Arch>; });
    return [apply, function = layer.activations[index]](std::span<float> values) { apply(function, values); };
  }

  recurrent_parts<float>::reader reader(std::size_t index) const {
    return [index](const frame& run, std::size_t first, std::span<float> state) {
      std::ranges::copy(run.input<float>(index).subspan(first, state.size()), state.begin());
    };
  }

  recurrent_parts<float>::writer writer(std::size_t index) const {
    return [index](const frame& run, std::size_t first, std::span<const float> state) {
      std::ranges::copy(state, run.output<float>(index).subspan(first).begin());
    };
  }

 private:
  template <class Arch>
  struct packed_product {
    kernels::float_convolution<Arch> kernel;
    std::shared_ptr<const std::vector<float>> weights;
    scratch<float> area;
  };

  template <class Arch>
  packed_product<Arch> packed(const weight_rows& rows, std::size_t vectors) const {
    const std::size_t depth = layer.depth_of(rows);
    const kernels::float_convolution<Arch> kernel(convolution_shape::matrix_product(vectors, depth, rows.count));
    const tensor& stored = context.constant(rows.input);
    const std::vector<float> bias = biases_of(context, layer, rows);
    const auto pack = [&] {
      const std::vector<float> all = to_vector<float>(stored);
      std::vector<float> weights(kernel.packed_size());
      kernel.pack(std::span(all).subspan(layer.first_weight(rows), rows.count * depth), bias, weights);
      return weights;
    };
    return {kernel, context.memoize(packing_key(rows, vectors), pack),
            context.template reserve_per_worker<float>(kernel.scratch_size())};
  }

  template <class Arch>
  static void activate(const gate_activation& function, std::span<float> values) noexcept {
    float* x = values.data();
    if (function.kind == gate_activation::function::sigmoid) {
      fill_floats<Arch>(x, values.size(), [x](auto at) { return 1.0F / (1.0F + xsimd::exp(-at(x))); });
    } else if (function.kind == gate_activation::function::tanh) {
      fill_floats<Arch>(x, values.size(), [x](auto at) { return xsimd::tanh(at(x)); });
    } else {
      std::ranges::transform(values, x, [&](float value) { return static_cast<float>(function(value)); });
    }
  }
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/recurrent/gate_table.hpp ----
// The fixed-point numbers of an integer cell, and its activations as interpolated tables.

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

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

/// The least n in [0, 14] for which 2^n units in each of the codes of `qint<16>` reach +-`bound`.
constexpr int shift_to_cover(double bound) noexcept {
  int shift = 0;
  while (shift < 14 && power_of_two(15 + shift) * q16::unit < bound) {
    ++shift;
  }
  return shift;
}

/// An activation as its two slopes plus a table, from 16 bits to 16, of its bend.
class gate_table {
 public:
  static constexpr std::size_t size = 1025;

  gate_table(const gate_activation& function, std::span<const std::int16_t> entries)
      : entries_(entries.begin(), entries.end()),
        slope_below_(function.outlined().slope_below),
        slope_above_(function.outlined().slope_above),
        input_shift_(shift_to_cover(function.outlined().reach)),
        output_shift_(shift_to_cover(function.outlined().height)) {}

  /// Needs the C library, and so is done when quantizing.
  static void fill(const gate_activation& function, std::span<std::int16_t> entries) {
    const auto covering = [](double bound) {
      return encoding{{static_cast<float>(power_of_two(shift_to_cover(bound)) * q16::unit)}, qint<16>::codes};
    };
    fill_interpolated_table([&](double x) { return function.bend(x); }, covering(function.outlined().reach),
                            covering(function.outlined().height), entries);
  }

  void operator()(std::span<q16> values) const noexcept {
    constexpr std::int32_t lowest = qint<16>::codes.min;
    const interpolated_view table{.entries = {entries_.data(), size}, .first = lowest, .spacing_bits = 6};
    const auto bend = [table, in = input_shift_, out = output_shift_](q16 x) {
      return q16::of_units(table((x.units + (1 << in) / 2) >> in) << out);
    };
    if (slope_below_ == q16{} && slope_above_ == q16{}) {
      std::ranges::transform(values, values.begin(), bend);
    } else {
      std::ranges::transform(values, values.begin(),
                             [&](q16 x) { return bend(x) + x * (x < q16{} ? slope_below_ : slope_above_); });
    }
  }

 private:
  std::vector<std::int16_t> entries_;
  q16 slope_below_;
  q16 slope_above_;
  int input_shift_;
  int output_shift_;
};

}  // namespace requant::detail

// ---- requant/ops/recurrent/integer_form.hpp ----
// The parts of a recurrent layer that computes in integers. The products' exact sums go straight to `q16`, so the gates
// need no calibrated range.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace requant::detail::inline REQUANT_TARGET {

/// y[vector][row] = weights[row] . x[vector] + bias[row], from codes to `q16`.
template <class Arch>
class gate_product {
 public:
  /// `scales` take a sum to units of `q16`.
  gate_product(const dense::layer& source, std::vector<multiplier> scales, std::vector<q16> biases)
      : engine_(source, {}),
        has_wide_sums_(engine_.has_wide_sums()),
        scales_(std::move(scales)),
        biases_(std::move(biases)),
        packed_(engine_.packed_bytes()) {
    engine_.pack(source, scales_, packed_.data());
  }

  std::size_t tasks() const noexcept { return engine_.tasks(); }
  std::size_t scratch_bytes() const noexcept { return engine_.scratch_bytes(); }

  void run(std::size_t task, const std::byte* x, q16* y, std::span<std::byte> area) const noexcept {
    const auto store = [&](const dense::sum_block& block) {
      has_wide_sums_ ? store_sums<std::int64_t>(block, y) : store_sums<std::int32_t>(block, y);
    };
    engine_.run_sums(task, {x, packed_.data(), area.data()}, store);
  }

 private:
  template <class Sum>
  void store_sums(const dense::sum_block& block, q16* y) const noexcept {
    const dense::output_region region = block.region;
    for (std::size_t row = 0; row < region.rows; ++row) {
      const Sum* sums = static_cast<const Sum*>(block.sums) + row * block.stride;
      q16* gates = y + (region.first_row + row) * scales_.size();
      for (std::size_t i = 0, column = region.first_column; i < region.columns; ++i, ++column) {
        const std::int64_t product = rescale(sums[i], scales_[column], rounding::ties_up);
        gates[column] = q16::of_units(product + biases_[column].units);
      }
    }
  }

  dense::engine<Arch> engine_;
  bool has_wide_sums_;
  std::vector<multiplier> scales_;
  std::vector<q16> biases_;
  packed_memory packed_;
};

/// `Context` is always `plan_context`; as a parameter, it keeps the kernels from compiling until a layer is registered.
template <class Context>
struct integer_recurrence {
  using number = q16;

  Context& context;
  const recurrent_layer& layer;
  int state_shift;  ///< h meets R as 16-bit codes of 2^state_shift units

  recurrent_parts<q16>::input_product input_product(const weight_rows& rows) const {
    const operand& x = context.input(recurrent_input::x);
    return visit_isa(context.instruction_set(), [&]<class Arch>(Arch) -> recurrent_parts<q16>::input_product {
      const auto product = packed<Arch>(rows, layer.steps * layer.batch, x.type, encoding_of(x));
      const scratch area = context.template reserve_per_worker<std::byte>(product->scratch_bytes());
      return [product, area](const frame& run, std::span<q16> gates) {
        run.parallel_for(product->tasks(), [&](std::size_t task, std::size_t worker) {
          product->run(task, run.input(recurrent_input::x).data(), gates.data(), run.get(area, worker));
        });
      };
    });
  }

  cell_parts<q16>::state_product state_product(const weight_rows& rows) const {
    const encoding state{{static_cast<float>(power_of_two(state_shift) * q16::unit)}, qint<16>::codes};
    const scratch codes_area = context.template reserve_per_worker<std::int16_t>(layer.hidden);
    return visit_isa(context.instruction_set(), [&]<class Arch>(Arch) -> cell_parts<q16>::state_product {
      const auto product = packed<Arch>(rows, 1, dtype::int16, state);
      const scratch area = context.template reserve_per_worker<std::byte>(product->scratch_bytes());
      return [=, shift = state_shift](const frame& run, std::size_t worker, std::span<const q16> h, q16* y) {
        const std::span codes = run.get(codes_area, worker);
        std::ranges::transform(h, codes.begin(),
                               [=](q16 x) { return saturate<qint<16>>(shift_right_rounded(x.units, shift)); });
        for (std::size_t task = 0, tasks = product->tasks(); task < tasks; ++task) {
          product->run(task, std::as_bytes(codes).data(), y, run.get(area, worker));
        }
      };
    });
  }

  gate_table activation(std::size_t index) const {
    require(context.has_input(recurrent_input::tables), "the tables of the activations are missing");
    const tensor& tables = context.constant(recurrent_input::tables);
    require(tables.size() == layer.activations.size() * gate_table::size, "the tables have the shape ",
            tables.extents());
    return {layer.activations[index],
            tables.values<std::int16_t>().subspan(index * gate_table::size, gate_table::size)};
  }

  recurrent_parts<q16>::reader reader(std::size_t index) const {
    const affine map = encoding_of(context.input(index)).map;
    const multiplier scale = multiplier::nearest(map.scale / q16::unit);
    return visit_quantized(context.input(index).type, [&]<class Q>(Q) -> recurrent_parts<q16>::reader {
      return [=](const frame& run, std::size_t first, std::span<q16> state) {
        std::ranges::transform(
            run.input<storage_t<Q>>(index).subspan(first, state.size()), state.begin(),
            [&](auto code) { return q16::of_units(rescale(code - map.zero_point, scale, rounding::ties_up)); });
      };
    });
  }

  recurrent_parts<q16>::writer writer(std::size_t index) const {
    const encoding out = encoding_of(context.output(index));
    const output_codes output{out.map.zero_point, out.codes};
    const multiplier scale = multiplier::nearest(q16::unit / out.map.scale);
    return visit_quantized(context.output(index).type, [&]<class Q>(Q) -> recurrent_parts<q16>::writer {
      return [=](const frame& run, std::size_t first, std::span<const q16> state) {
        std::ranges::transform(state, run.output<storage_t<Q>>(index).subspan(first).begin(), [&](q16 x) {
          return output.encode<storage_t<Q>>(rescale(x.units, scale, rounding::ties_up));
        });
      };
    });
  }

 private:
  template <class Arch>
  std::shared_ptr<const gate_product<Arch>> packed(const weight_rows& rows, std::size_t vectors, dtype type,
                                                   encoding in) const {
    const tensor& weights = context.constant(rows.input);
    const std::optional<quantization>& quantized = context.input(rows.input).quantized;
    require(quantized && size_of(weights.type()) <= 2, "expected weights of up to 16 bits but found ", weights.type());
    require(quantized->is_per_tensor() || (quantized->block_size == 0 && resolve_axis(quantized->axis, 3) == 1),
            "the weights must have one scale, or one for each row");
    const std::vector<float> real_biases = biases_of(context, layer, rows);
    return context.memoize(packing_key(rows, vectors), [&] {
      std::vector<multiplier> scales;
      std::vector<std::int32_t> zero_points;
      for (std::size_t row = rows.first; row < rows.first + rows.count; ++row) {
        const affine& map = quantized->of_channel(row);
        scales.push_back(multiplier::nearest(double{in.map.scale} * map.scale / q16::unit));
        zero_points.push_back(map.zero_point);
      }
      const dense::layer source{
          .shape = convolution_shape::matrix_product(vectors, layer.depth_of(rows), rows.count),
          .input = {type, in.codes, in.map.zero_point},
          .weights = {&weights.bytes()[layer.first_weight(rows) * size_of(weights.type())], weights.type()},
          .weight_zero_points = zero_points,
          .threads = rows.input == recurrent_input::w ? context.threads() : 1};
      return gate_product<Arch>(source, std::move(scales), std::vector<q16>(real_biases.begin(), real_biases.end()));
    });
  }
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/recurrent/recurrent.hpp ----
// RNN, GRU and LSTM, with ONNX's operands and attributes.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// What sets one kind of layer apart.
struct cell_kind {
  std::vector<std::size_t> gates_of_product;
  std::vector<std::string> default_activations;
  bool has_memory = false;
};

/// The attributes that the three share, and all that follows from them.
struct recurrent_attributes {
  std::optional<std::int64_t> hidden_size;
  std::string direction = "forward";
  bool layout = false;  ///< whether the batch axis comes first
  std::optional<float> clip;
  std::vector<std::string> activations;
  std::vector<float> activation_alpha;
  std::vector<float> activation_beta;
  float state_bound = 1;  ///< in the integer form, the greatest magnitude of h that R can read

  void fields(auto& visit) {
    visit("hidden_size", hidden_size);
    visit("direction", direction);
    visit("layout", layout);
    visit("clip", clip);
    visit("activations", activations);
    visit("activation_alpha", activation_alpha);
    visit("activation_beta", activation_beta);
    visit("state_bound", state_bound);
  }

 protected:
  recurrent_layer checked_layer(const shape_context& context, const cell_kind& kind) const {
    const shape& x = context.input(recurrent_input::x).extents;
    const shape& r = context.input(recurrent_input::r).extents;
    require(x.size() == 3 && x[2] > 0, "X must have three axes and some features, but has the shape ", x);
    require(r.size() == 3 && r[2] > 0, "R must have three axes and some columns, but has the shape ", r);
    require(hidden_size.value_or(r[2]) == r[2], "attribute 'hidden_size' does not fit an R of shape ", r);
    require(clip.value_or(1) > 0, "attribute 'clip' must be positive");
    const recurrent_layer layer{.steps = static_cast<std::size_t>(x[layout ? 1 : 0]),
                                .batch = static_cast<std::size_t>(x[layout ? 0 : 1]),
                                .inputs = static_cast<std::size_t>(x[2]),
                                .hidden = static_cast<std::size_t>(r[2]),
                                .gates = std::reduce(kind.gates_of_product.begin(), kind.gates_of_product.end()),
                                .directions = direction_count(),
                                .last_is_reversed = direction != "forward",
                                .is_batch_first = layout,
                                .gates_of_product = kind.gates_of_product,
                                .activations = all_activations(kind),
                                .clip = clip};
    check_operands(context, layer, kind);
    return layer;
  }

  void quantize_layer(quantize_context& context, const cell_kind& kind) const {
    using enum recurrent_input::index;
    if (std::ranges::any_of(std::array{w, r, bias, peepholes}, [&](auto i) { return is_variable(context, i); })) {
      context.apply(quantize_rule::none);
      return;
    }
    const std::vector<gate_activation> functions = all_activations(kind);
    context.set_attribute("state_bound", bound_of_h(context, functions));

    context.quantize_input(x);
    for (const std::size_t weights : {w, r}) {
      context.quantize_weights(weights, 1);
    }
    for (const std::size_t few : {bias, peepholes}) {
      quantize_finely(context, few);
    }
    for (const std::size_t state : {initial_h, initial_c}) {
      if (context.is_real_input(state)) context.quantize_input(state, 16);
    }
    tensor entries(dtype::int16, recurrent_layer::shape_of(functions.size(), gate_table::size));
    for (std::size_t i = 0; i < functions.size(); ++i) {
      gate_table::fill(functions[i], entries.values<std::int16_t>().subspan(i * gate_table::size, gate_table::size));
    }
    context.set_constant(tables, std::move(entries), std::nullopt);

    if (context.is_real_output(recurrent_output::y)) {
      context.set_output(recurrent_output::y, context.calibrated(recurrent_output::y));
    }
    // A final state may come back as an initial one, again and again, so it has 16 bits and room to grow.
    for (const std::size_t state : {recurrent_output::final_h, recurrent_output::final_c}) {
      if (!context.is_real_output(state)) continue;
      constexpr scheme wide{.bits = 16};
      const float reach = 2 * magnitude_of(context.range(context.output(state)));
      const quantization given = context.calibrated(state);  // an imported model's own scale is kept
      const bool serves = given.codes.bits() == wide.bits && given.per_tensor().zero_point == 0;
      context.set_output(state, serves ? given : quantization{{wide.fit({-reach, reach})}, wide.codes()});
    }
  }

 private:
  static float magnitude_of(real_range range) noexcept { return std::max(-range.min, range.max); }

  std::size_t direction_count() const {
    require(direction == "forward" || direction == "reverse" || direction == "bidirectional",
            "attribute 'direction' is '", direction, "'");
    return direction == "bidirectional" ? 2 : 1;
  }

  /// A list for one direction serves both, and ONNX's own default for RNN lists two whatever the direction.
  std::vector<gate_activation> all_activations(const cell_kind& kind) const {
    const std::size_t each = kind.default_activations.size();
    const std::vector<gate_activation> given = parse_activations(
        activations.empty() ? kind.default_activations : activations, activation_alpha, activation_beta);
    require(given.size() == each || given.size() == 2 * each, "attribute 'activations' must name ", each,
            " functions for each direction");
    std::vector<gate_activation> all;
    for (std::size_t i = 0; i < each * direction_count(); ++i) {
      all.push_back(given[i % given.size()]);
    }
    return all;
  }

  static void check_operands(const shape_context& context, const recurrent_layer& layer, const cell_kind& kind) {
    using enum recurrent_input::index;
    const auto expect = [&](std::size_t index, std::string_view role, const shape& wanted) {
      if (index > r && !context.has_input(index)) return;
      const operand& given = context.input(index);
      require(given.extents == wanted, role, " must have the shape ", wanted, " but has ", given.extents);
      require(index == lengths || context.input(x).quantized || is_floating(given.type), role,
              " must hold floats but holds ", given.type);
    };
    expect(w, "W", recurrent_layer::shape_of(layer.directions, layer.gate_rows(), layer.inputs));
    expect(r, "R", recurrent_layer::shape_of(layer.directions, layer.gate_rows(), layer.hidden));
    expect(bias, "B", recurrent_layer::shape_of(layer.directions, 2 * layer.gate_rows()));
    expect(lengths, "sequence_lens", recurrent_layer::shape_of(layer.batch));
    expect(initial_h, "initial_h", layer.state_shape());
    expect(initial_c, "initial_c", layer.state_shape());
    expect(peepholes, "P", recurrent_layer::shape_of(layer.directions, 3 * layer.hidden));
    require(kind.has_memory || !(context.has_input(initial_c) || context.has_input(peepholes) ||
                                 context.has_output(recurrent_output::final_c)),
            "only an LSTM has a cell state");
  }

  /// Squashing functions keep h within 1, or within its initial value. With others, h gets room beyond what calibration
  /// saw, which need not include every time step.
  static float bound_of_h(const quantize_context& context, const std::vector<gate_activation>& functions) {
    const bool is_squashed = std::ranges::all_of(functions, &gate_activation::is_squashing);
    float bound = is_squashed ? 1 : 0;
    float greatest_state = 0;
    for (const std::size_t index : {recurrent_output::y, recurrent_output::final_h, recurrent_output::final_c}) {
      if (context.is_real_output(index)) {
        greatest_state = std::max(greatest_state, magnitude_of(context.range(context.output(index))));
      }
    }
    require(greatest_state <= q16::limit, "the state reaches ", greatest_state, ", past the limit of ", q16::limit);
    if (!is_squashed) bound = 8 * greatest_state;
    if (context.is_real_input(recurrent_input::initial_h)) {
      bound = std::max(bound, magnitude_of(context.range(context.input(recurrent_input::initial_h))));
    }
    return bound;
  }
};

/// The base of the three. `Operator` gives its `kind()` and its `cell()`.
template <class Operator>
struct recurrent : recurrent_attributes {
  using signatures = forms<signature<float>, signature<any_quantized>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    const recurrent_layer layer = checked_layer(context, Operator::kind());
    const dtype type = context.input(recurrent_input::x).type;
    context.set_output(recurrent_output::y, type, layer.y_shape());
    context.set_output(recurrent_output::final_h, type, layer.state_shape());
    context.set_output(recurrent_output::final_c, type, layer.state_shape());
  }

  void quantize(quantize_context& context) const { quantize_layer(context, Operator::kind()); }

  template <class Signature, class Context>
  step prepare(Signature, Context& context) const {
    const recurrent_layer layer = checked_layer(context, Operator::kind());
    const auto cell = static_cast<const Operator&>(*this).cell();
    if constexpr (float_form<Signature>) {
      return sequence_step(context, layer, float_recurrence<Context>{context, layer}, cell);
    } else {
      return sequence_step(context, layer, integer_recurrence<Context>{context, layer, shift_to_cover(state_bound)},
                           cell);
    }
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// (X, W, R, B?, sequence_lens?, initial_h?) -> (Y?, Y_h?)
struct rnn : detail::recurrent<rnn> {
  static constexpr std::string_view name = "RNN";

  static detail::cell_kind kind() { return {{1}, {"Tanh"}}; }
  detail::plain_cell cell() const { return {}; }
};

/// The same operands. The rows of W and R are those of the update gate, the reset gate and the candidate.
struct gru : detail::recurrent<gru> {
  static constexpr std::string_view name = "GRU";

  bool linear_before_reset = false;

  void fields(auto& visit) {
    recurrent::fields(visit);
    visit("linear_before_reset", linear_before_reset);
  }

  static detail::cell_kind kind() { return {{2, 1}, {"Sigmoid", "Tanh"}}; }
  detail::gated_cell cell() const { return {linear_before_reset}; }
};

/// (X, W, R, B?, sequence_lens?, initial_h?, initial_c?, P?) -> (Y?, Y_h?, Y_c?). The rows of W and R are those of the
/// input, output and forget gates and the candidate.
struct lstm : detail::recurrent<lstm> {
  static constexpr std::string_view name = "LSTM";

  bool input_forget = false;

  void fields(auto& visit) {
    recurrent::fields(visit);
    visit("input_forget", input_forget);
  }

  static detail::cell_kind kind() { return {{4}, {"Sigmoid", "Tanh", "Tanh"}, true}; }
  detail::memory_cell cell() const { return {input_forget}; }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/recurrent/family.hpp ----
// Layers that carry a state along a sequence.

namespace requant::ops::inline REQUANT_TARGET {

using recurrent_family = family<rnn, gru, lstm>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/element_of.hpp ----
// From a side of a signature to the type that its loop reads or writes.

#include <cstdint>

namespace requant::detail {

template <class Pattern>
struct pattern_element {
  using type = Pattern;
};

template <>
struct pattern_element<centered> {
  using type = std::int32_t;
};

template <quantized_type Q>
struct pattern_element<Q> {
  using type = storage_t<Q>;
};

template <class Pattern>
using element_of = typename pattern_element<Pattern>::type;

}  // namespace requant::detail

// ---- requant/ops/total_rescaler.hpp ----
// From a wide sum to the codes of an operator's output.

#include <algorithm>
#include <cstdint>

namespace requant::detail {

/// Brings a total to the output's scale, with the graph's arithmetic.
class total_rescaler {
 public:
  total_rescaler(multiplier scale, rounding rounds) noexcept : scale_(scale), rounds_(rounds) {}

  /// A total of 1 stands for the real number `unit`.
  total_rescaler(double unit, const plan_context& context)
      : scale_(rules_of(context.arithmetic()).from_ratio(unit / context.output(0).map().scale)),
        rounds_(rules_of(context.arithmetic()).rounds) {}

  /// The code, less its zero point, of total / 2^shift.
  std::int32_t operator()(std::int64_t total, int shift = 0) const noexcept {
    const int dropped = std::max(magnitude_bits(total) - 48, 0);
    return rescale(total >> dropped, {scale_.mantissa, std::clamp(scale_.shift + shift - dropped, -31, 94)}, rounds_);
  }

 private:
  multiplier scale_;
  rounding rounds_;
};

}  // namespace requant::detail

// ---- requant/ops/reduction/folds.hpp ----
// The ways in which reductions and running totals combine their elements.

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace requant::detail {

/// What elements of type `T` are summed or multiplied in.
template <class T>
using total_of = std::conditional_t<std::floating_point<T>, double, std::int64_t>;

/// Plain integers wrap, which in C++ only unsigned ones may.
template <class T>
using wrapping = std::conditional_t<std::same_as<T, std::int64_t>, std::uint64_t, T>;

template <class T>
struct adding {
  static constexpr T identity = 0;
  T operator()(T a, T b) const noexcept { return static_cast<T>(wrapping<T>(a) + wrapping<T>(b)); }
};

template <class T>
struct multiplying {
  static constexpr T identity = 1;
  T operator()(T a, T b) const noexcept { return static_cast<T>(wrapping<T>(a) * wrapping<T>(b)); }
};

/// A product of many codes outgrows any integer, so it is kept as 30 leading bits and a shift.
template <>
struct multiplying<multiplier> {
  static constexpr multiplier identity{1, 0};

  multiplier operator()(multiplier a, multiplier b) const noexcept {
    constexpr int largest_shift = 1 << 29;
    const std::int64_t product = std::int64_t{a.mantissa} * b.mantissa;
    const int dropped = std::max(magnitude_bits(product) - 30, 0);
    return {static_cast<std::int32_t>(shift_right_rounded(product, dropped)),
            std::clamp(a.shift + b.shift - dropped, -largest_shift, largest_shift)};
  }
};

/// Keeps the larger of two numbers, or the smaller. NaN beats both.
template <class T, bool Largest>
struct choosing {
  using limits = std::numeric_limits<T>;
  static constexpr T highest = limits::has_infinity ? limits::infinity() : limits::max();
  static constexpr T lowest = limits::has_infinity ? static_cast<T>(-limits::infinity()) : limits::lowest();
  static constexpr T identity = Largest ? lowest : highest;

  T operator()(T a, T b) const noexcept {
    const T better = Largest ? std::max(a, b) : std::min(a, b);
    return b == b ? better : b;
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
  T operator()(auto number) const noexcept { return static_cast<T>(number); }
};

/// The product of elements of a form whose pattern is `T`.
template <class T>
auto product_fold(const plan_context& context) {
  if constexpr (std::same_as<T, centered>) {
    constexpr multiplying<multiplier> times;
    const multiplier scale = multiplier::nearest(context.input(0).map().scale);
    return fold{times, [=](std::int32_t code) { return times({code, 0}, scale); },
                [encode = total_rescaler(1, context)](multiplier all) { return encode(all.mantissa, all.shift); }};
  } else {
    return fold{multiplying<total_of<T>>{}, convert_to<total_of<T>>{}, convert_to<T>{}};
  }
}

}  // namespace requant::detail

// ---- requant/ops/reduction/cumulative.hpp ----
// Running totals along an axis.

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// The base of the running totals. Input 1 is the axis.
struct accumulation {
  using signatures = forms<signature<float>, signature<std::int64_t>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  bool exclusive = false;
  bool reverse = false;

  void fields(auto& visit) {
    visit("exclusive", exclusive);
    visit("reverse", reverse);
  }

  bool permute(layout_context& context) const {
    const tensor* axis = context.constant(1);
    if (axis == nullptr || axis->size() != 1) return false;
    context.set_constant(1, scalar_tensor(context.moved(to_vector<std::int64_t>(*axis).front())));
    return true;
  }

  void infer(shape_context& context) const {
    resolve_axis(single_number<std::int64_t>(context, 1), context.input(0).rank());
    context.set_output(0, context.input(0).type, context.input(0).extents);
  }

  template <class T, class Fold>
  step accumulate(plan_context& context, Fold rules) const {
    const axis_split around = split_operand(context.input(0), single_number<std::int64_t>(context, 1));
    return [*this, around, rules](const frame& run) {
      for (std::size_t index = 0; index < around.outer * around.inner; ++index) {
        const line x(run.input<T>(0), around, index);
        const line y(run.output<T>(0), around, index);
        auto before = rules.join.identity;
        for (std::size_t done = 0; done < around.extent; ++done) {
          const std::size_t position = reverse ? around.extent - 1 - done : done;
          const auto after = rules.join(before, rules.term(x[position]));
          y[position] = rules.finish(exclusive ? before : after);
          before = after;
        }
      }
    };
  }
};

/// log(e^a + e^b), arranged so that neither exponential can overflow.
struct adding_exponentials {
  static constexpr double identity = -std::numeric_limits<double>::infinity();

  double operator()(double a, double b) const noexcept {
    const double larger = choosing<double, true>{}(a, b);
    return std::isfinite(larger) ? larger + std::log1p(std::exp(-std::abs(a - b))) : larger;
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

struct cum_sum : detail::accumulation {
  static constexpr std::string_view name = "CumSum";

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    constexpr detail::adding<detail::total_of<T>> join;
    constexpr detail::convert_to<detail::total_of<T>> widen;
    if constexpr (std::same_as<T, centered>) {
      const detail::total_rescaler encode(context.input(0).map().scale, context);
      return accumulate<std::int32_t>(context, detail::fold{join, widen, encode});
    } else {
      return accumulate<T>(context, detail::fold{join, widen, detail::convert_to<T>{}});
    }
  }
};

struct cum_prod : detail::accumulation {
  static constexpr std::string_view name = "CumProd";

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    return accumulate<detail::element_of<T>>(context, detail::product_fold<T>(context));
  }
};

/// log(CumSum(exp(x)))
struct log_cum_sum_exp : detail::accumulation {
  static constexpr std::string_view name = "LogCumSumExp";
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    return accumulate<T>(
        context, detail::fold{detail::adding_exponentials{}, detail::convert_to<double>{}, detail::convert_to<T>{}});
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/reduction/determinant.hpp ----
// The determinants of a batch of matrices.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <string_view>

namespace requant {
namespace detail {

/// By Gaussian elimination with partial pivoting, in place.
inline double determinant(std::span<double> matrix, std::size_t side) noexcept {
  const auto row = [&](std::size_t index) { return matrix.subspan(index * side, side); };
  double product = 1;
  for (std::size_t column = 0; column < side; ++column) {
    std::size_t pivot = column;
    for (std::size_t below = column + 1; below < side; ++below) {
      if (std::abs(row(below)[column]) > std::abs(row(pivot)[column])) pivot = below;
    }
    if (pivot != column) {
      std::ranges::swap_ranges(row(pivot), row(column));
      product = -product;
    }
    if (row(column)[column] == 0) return 0;
    product *= row(column)[column];
    for (std::size_t below = column + 1; below < side; ++below) {
      const double factor = row(below)[column] / row(column)[column];
      for (std::size_t i = column + 1; i < side; ++i) {
        row(below)[i] -= factor * row(column)[i];
      }
    }
  }
  return product;
}

}  // namespace detail

namespace ops::inline REQUANT_TARGET {

/// [..., n, n] -> [...]
struct det {
  static constexpr std::string_view name = "Det";
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const shape& extents = context.input(0).extents;
    detail::require(extents.size() >= 2 && extents.back() == extents[extents.size() - 2],
                    "expected square matrices but found the shape ", extents);
    context.set_output(0, context.input(0).type, shape(extents.begin(), extents.end() - 2));
  }

  step prepare(auto, plan_context& context) const {
    const auto side = static_cast<std::size_t>(context.input(0).extents.back());
    return [side, area = context.reserve<double>(side * side)](const frame& run) {
      const std::span y = run.output<float>(0);
      for (std::size_t i = 0; i < y.size(); ++i) {
        std::ranges::copy(run.input<float>(0).subspan(i * area.count, area.count), run.get(area).begin());
        y[i] = static_cast<float>(detail::determinant(run.get(area), side));
      }
    };
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/reduction/ranking.hpp ----
// Finding the largest or smallest elements along an axis.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>

namespace requant {
namespace detail::inline REQUANT_TARGET {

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

template <class T>
step prepare_positions(axis_split around, bool largest, bool prefers_last) {
  return [=](const frame& run) {
    const std::span y = run.output<std::int64_t>(0);
    for (std::size_t index = 0; index < y.size(); ++index) {
      const line x(run.input<T>(0), around, index);
      y[index] = static_cast<std::int64_t>(position_of_best(x, around.extent, largest, prefers_last));
    }
  };
}

template <bool Largest>
struct arg_extremum {
  using signatures = forms<signature<float, std::int64_t>, signature<std::int64_t>,
                           signature<std::uint64_t, std::int64_t>, signature<centered, std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  std::int64_t axis = 0;
  bool keepdims = true;
  bool select_last_index = false;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("keepdims", keepdims);
    visit("select_last_index", select_last_index);
  }

  bool permute(layout_context& context) {
    axis = context.moved(axis);
    return keepdims;
  }

  void infer(shape_context& context) const {
    shape extents = context.input(0).extents;
    const auto reduced = extents.begin() + static_cast<std::ptrdiff_t>(resolve_axis(axis, extents.size()));
    require(*reduced > 0, "axis ", axis, " is empty");
    *reduced = 1;
    if (!keepdims) extents.erase(reduced);
    context.set_output(0, dtype::int64, extents);
  }

  template <class T>
  step prepare(signature<T, std::int64_t>, plan_context& context) const {
    return prepare_positions<element_of<T>>(split_operand(context.input(0), axis), Largest, select_last_index);
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

struct arg_max : detail::arg_extremum<true> {
  static constexpr std::string_view name = "ArgMax";
};

struct arg_min : detail::arg_extremum<false> {
  static constexpr std::string_view name = "ArgMin";
};

/// 1 at the first largest element along `axis`, and 0 elsewhere.
struct hardmax {
  static constexpr std::string_view name = "Hardmax";
  using signatures = forms<signature<float>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  std::int64_t axis = -1;

  void fields(auto& visit) { visit("axis", axis); }

  bool permute(layout_context& context) {
    axis = context.moved(axis);
    return true;
  }

  void infer(shape_context& context) const {
    detail::resolve_axis(axis, context.input(0).rank());
    context.set_output(0, context.input(0).type, context.input(0).extents);
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using element = detail::element_of<T>;
    element one = 1;
    if constexpr (std::same_as<T, centered>) {
      one = saturate<qint<32>>(detail::round_half_even(1.0 / context.output(0).map().scale));
    }
    return [one, around = detail::split_operand(context.input(0), axis)](const frame& run) {
      std::ranges::fill(run.output<element>(0), element{0});
      for (std::size_t index = 0; index < around.outer * around.inner; ++index) {
        const detail::line x(run.input<element>(0), around, index);
        const detail::line y(run.output<element>(0), around, index);
        y[detail::position_of_best(x, around.extent, true, false)] = one;
      }
    };
  }
};

/// The k best elements along `axis`, and their positions; input 1 is k. They are always sorted, equals by position.
struct top_k {
  static constexpr std::string_view name = "TopK";
  using signatures = forms<signature<float>, signature<double>, signature<std::int64_t>, signature<std::uint64_t>,
                           signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  std::int64_t axis = -1;
  bool largest = true;
  bool sorted = true;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("largest", largest);
    visit("sorted", sorted);
  }

  bool permute(layout_context& context) {
    axis = context.moved(axis);
    return true;
  }

  void infer(shape_context& context) const {
    detail::require(context.has_output(0) && context.has_output(1), "expected two outputs");
    const auto k = detail::single_number<std::int64_t>(context, 1);
    shape extents = context.input(0).extents;
    std::int64_t& extent = extents[detail::resolve_axis(axis, extents.size())];
    detail::require(0 <= k && k <= extent, "cannot take ", k, " of ", extent, " elements");
    extent = k;
    context.set_output(0, context.input(0).type, extents);
    context.set_output(1, dtype::int64, extents);
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    detail::require(context.input(0).quantized == context.output(0).quantized,
                    "the output must keep the input's codes");
    const detail::axis_split all = detail::split_operand(context.input(0), axis);
    const detail::axis_split taken = detail::split_operand(context.output(0), axis);
    return [*this, all, taken, area = context.reserve<std::size_t>(all.extent)](const frame& run) {
      using element = detail::element_of<T>;
      const std::span order = run.get(area);
      for (std::size_t index = 0; index < all.outer * all.inner; ++index) {
        const detail::line x(run.input<element>(0), all, index);
        const detail::line values(run.output<element>(0), taken, index);
        const detail::line positions(run.output<std::int64_t>(1), taken, index);
        rank(x, order, taken.extent);
        for (std::size_t i = 0; i < taken.extent; ++i) {
          values[i] = x[order[i]];
          positions[i] = static_cast<std::int64_t>(order[i]);
        }
      }
    };
  }

 private:
  /// Puts the positions of the best `count` elements at the front of `order`.
  template <class T>
  void rank(detail::line<const T> x, std::span<std::size_t> order, std::size_t count) const {
    std::iota(order.begin(), order.end(), std::size_t{0});
    const auto precedes = [&](std::size_t a, std::size_t b) {
      return a < b ? !detail::outranks(x[b], x[a], largest) : detail::outranks(x[a], x[b], largest);
    };
    std::partial_sort(order.data(), order.data() + count, order.data() + order.size(), precedes);
  }
};

}  // namespace ops::inline REQUANT_TARGET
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

// ---- requant/ops/reduction/row_walk.hpp ----
// Walking a tensor row by row, in step with the totals that its elements go into.

#include <array>
#include <cstddef>
#include <vector>

namespace requant::detail {

/// Neighbouring axes that are both reduced, or both kept, count as one, so rows are as long as they can be.
class row_walk {
 public:
  /// `kept` is `extents` with 1 for each reduced axis.
  row_walk(const shape& extents, const shape& kept) : size_(element_count(extents)) {
    const shape strides = broadcast_strides(kept, kept.size());
    for (std::size_t position = extents.size(); position-- > 0;) {
      const axis outer{static_cast<std::size_t>(extents[position]), static_cast<std::size_t>(strides[position])};
      if (outer.count == 1) continue;
      if (!axes_.empty() && axes_.back().stride * axes_.back().count == outer.stride) {
        axes_.back().count *= outer.count;
      } else {
        axes_.push_back(outer);
      }
    }
    if (axes_.empty()) axes_.emplace_back();
  }

  std::size_t row_length() const noexcept { return axes_.front().count; }

  /// Whether a row goes into one total, rather than into as many as it has elements.
  bool reduces_rows() const noexcept { return axes_.front().stride == 0; }

  void for_each_row(function_ref<void(std::size_t first_element, std::size_t first_total)> visit) const {
    std::array<std::size_t, max_rank> index{};
    std::size_t total = 0;
    for (std::size_t first = 0; first < size_; first += row_length()) {
      visit(first, total);
      for (std::size_t level = 1; level < axes_.size(); ++level) {
        total += axes_[level].stride;
        if (++index[level] < axes_[level].count) break;
        total -= axes_[level].stride * axes_[level].count;
        index[level] = 0;
      }
    }
  }

 private:
  struct axis {
    std::size_t count = 1;
    std::size_t stride = 0;  ///< among the totals
  };

  std::size_t size_;
  std::vector<axis> axes_;  ///< innermost first
};

}  // namespace requant::detail

// ---- requant/ops/reduction/reduction.hpp ----
// What the Reduce operators share: their axes, and the loop.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace requant::detail::inline REQUANT_TARGET {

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

/// The base of the Reduce operators. Input 1 lists the axes; none means all, unless `noop_with_empty_axes` is set.
struct reduction {
  bool keepdims = true;
  bool noop_with_empty_axes = false;

  void fields(auto& visit) {
    visit("keepdims", keepdims);
    visit("noop_with_empty_axes", noop_with_empty_axes);
  }

  bool permute(layout_context& context) const {
    if (!keepdims || !context.has_input(1)) return keepdims;
    const tensor* axes = context.constant(1);
    if (axes != nullptr) context.set_constant(1, vector_tensor(context.moved(to_vector<std::int64_t>(*axes))));
    return axes != nullptr;
  }

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, result_extents(context, keepdims));
  }

  shape result_extents(shape_context& context, bool keeps_rank) const {
    const shape axes = context.has_input(1) ? context.integers(1) : shape{};
    const shape& extents = context.input(0).extents;
    std::vector<bool> is_reduced(extents.size(), axes.empty() && !noop_with_empty_axes);
    for (const std::int64_t axis : axes) {
      is_reduced[resolve_axis(axis, extents.size())] = true;
    }
    shape result;
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (!is_reduced[axis] || keeps_rank) result.push_back(is_reduced[axis] ? 1 : extents[axis]);
    }
    return result;
  }

  /// How many elements go into each result.
  static std::int64_t group_size(const plan_context& context) {
    return static_cast<std::int64_t>(context.input(0).size() / context.output(0).size());
  }

  /// Reads the input once, in order, whichever axes are reduced.
  template <class In, class Out, class Fold>
  step reduce(plan_context& context, Fold rules) const {
    const row_walk walk(context.input(0).extents, result_extents(context, true));
    const auto area = context.reserve<typename Fold::total>(context.output(0).size());
    return [walk, area, rules](const frame& run) {
      const std::span totals = run.get(area);
      std::ranges::fill(totals, rules.join.identity);
      walk.for_each_row([&](std::size_t first, std::size_t total) {
        const std::span row = run.input<In>(0).subspan(first, walk.row_length());
        if (walk.reduces_rows()) {
          totals[total] = rules.join(totals[total], fold_row(rules, row));
        } else {
          fold_columns(rules, row, &totals[total]);
        }
      });
      std::ranges::transform(totals, run.output<Out>(0).begin(), rules.finish);
    };
  }
};

}  // namespace requant::detail::inline REQUANT_TARGET

// ---- requant/ops/reduction/reduce.hpp ----
// Sums, norms, products and extremes over any set of axes.

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <string_view>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// The sum of the elements, or their mean.
template <bool IsMean>
struct summation : reduction {
  using signatures = forms<signature<float>, signature<std::int64_t>, signature<quint<8>, centered>,
                           signature<qint<8>, centered>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    if constexpr (std::same_as<T, centered>) {
      return sum_codes<std::int32_t, std::int64_t>(context, 0);
    } else {
      using total = total_of<T>;
      const auto count = static_cast<total>(divisor(context));
      const auto divide = [count](total sum) { return static_cast<T>(sum / count); };
      return reduce<T, T>(context, fold{adding<total>{}, convert_to<total>{}, divide});
    }
  }

  /// Bytes are summed as they are, in 32 bits while that is enough.
  template <quantized_type Q>
  step prepare(signature<Q, centered>, plan_context& context) const {
    const std::int32_t zero_point = context.input(0).map().zero_point;
    if (group_size(context) < (1 << 23)) return sum_codes<storage_t<Q>, std::int32_t>(context, zero_point);
    context.read_as(0, dtype::int32);
    return sum_codes<std::int32_t, std::int64_t>(context, zero_point);
  }

 private:
  static std::int64_t divisor(const plan_context& context) {
    return IsMean ? std::max<std::int64_t>(group_size(context), 1) : 1;
  }

  /// `stored_zero` is the zero point, if the codes still include it.
  template <class Code, class Total>
  step sum_codes(plan_context& context, std::int32_t stored_zero) const {
    const affine& x = context.input(0).map();
    const mean_recipe mean(context.arithmetic(), mean_extent::whole, x, context.output(0).map());
    const total_rescaler encode =
        IsMean ? total_rescaler(mean.for_count(divisor(context)), mean.rounds) : total_rescaler(x.scale, context);
    const std::int64_t offset = group_size(context) * stored_zero;
    const auto finish = [encode, offset](std::int64_t sum) { return encode(sum - offset); };
    return reduce<Code, std::int32_t>(context, fold{adding<Total>{}, convert_to<Total>{}, finish});
  }
};

/// The sum of |x|^Power, or its root.
template <int Power, bool TakesRoot>
struct power_sum : reduction {
  using signatures = forms<signature<float>, signature<std::int64_t>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using total = total_of<T>;
    const auto power = [](total x) {
      const auto sign = static_cast<total>(x < 0 ? -1 : 1);
      return multiplying<total>{}(x, Power == 2 ? x : sign);
    };
    return reduce<element_of<T>, element_of<T>>(context, fold{adding<total>{}, power, finish<T>(context)});
  }

 private:
  template <class T>
  static auto finish(const plan_context& context) {
    if constexpr (std::same_as<T, centered>) {
      const double scale = context.input(0).map().scale;
      const total_rescaler encode(Power == 2 && !TakesRoot ? scale * scale : scale, context);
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
      return [](double sum) { return static_cast<T>(std::sqrt(sum)); };
    }
  }
};

template <bool Largest>
struct extremum : reduction {
  using signatures = forms<signature<float>, signature<std::int64_t>, signature<std::uint64_t>, signature<quint<8>>,
                           signature<qint<8>>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  /// The largest of nothing is the lowest value of the stored type, which a form no longer knows.
  void infer(shape_context& context) const {
    reduction::infer(context);
    if (context.input(0).size() > 0) return;
    const dtype type = context.input(0).type;
    const tensor bound = type == dtype::boolean ? scalar_tensor(!Largest)
                                                : converted(scalar_tensor(choosing<double, Largest>::identity), type);
    context.set_constant(0, broadcast_to(bound, result_extents(context, keepdims)));
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    require(context.input(0).quantized == context.output(0).quantized, "the output must keep the input's codes");
    using element = element_of<T>;
    return reduce<element, element>(context,
                                    fold{choosing<element, Largest>{}, convert_to<element>{}, convert_to<element>{}});
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

struct reduce_sum : detail::summation<false> {
  static constexpr std::string_view name = "ReduceSum";
};

/// The mean of nothing is 0. That of plain integers is truncated.
struct reduce_mean : detail::summation<true> {
  static constexpr std::string_view name = "ReduceMean";
};

struct reduce_l1 : detail::power_sum<1, false> {
  static constexpr std::string_view name = "ReduceL1";
};

struct reduce_l2 : detail::power_sum<2, true> {
  static constexpr std::string_view name = "ReduceL2";
};

struct reduce_sum_square : detail::power_sum<2, false> {
  static constexpr std::string_view name = "ReduceSumSquare";
};

struct reduce_max : detail::extremum<true> {
  static constexpr std::string_view name = "ReduceMax";
};

struct reduce_min : detail::extremum<false> {
  static constexpr std::string_view name = "ReduceMin";
};

struct reduce_prod : detail::reduction {
  static constexpr std::string_view name = "ReduceProd";
  using signatures = forms<signature<float>, signature<std::int64_t>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    return reduce<detail::element_of<T>, detail::element_of<T>>(context, detail::product_fold<T>(context));
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/reduction/family.hpp ----
// Operators that combine or rank the elements along some axes.

namespace requant::ops::inline REQUANT_TARGET {

using reduction_family =
    family<reduce_sum, reduce_mean, reduce_l1, reduce_l2, reduce_sum_square, reduce_max, reduce_min, reduce_prod,
           cum_sum, cum_prod, log_cum_sum_exp, arg_max, arg_min, hardmax, top_k, det>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/signal/matrices.hpp ----
// The matrices of signal processing. They follow from sizes alone, so they are made when a graph is planned.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>
#include <utility>

namespace requant::ops::inline REQUANT_TARGET {

/// The discrete Fourier transform as a matrix [samples * parts, results * parts], whose complex numbers are pairs.
///
/// Input 0 is [samples, parts], with one part for a real signal and two for a complex one. Input 1, if given, is the
/// length to which the signal is cut or padded. A one-sided transform gives only the first half of the spectrum, and
/// its inverse takes that half and gives a real signal.
struct dft_matrix : detail::planned_only {
  static constexpr std::string_view name = "DftMatrix";
  static constexpr quantize_rule rule = quantize_rule::none;

  bool inverse = false;
  bool onesided = false;

  void fields(auto& visit) {
    visit("inverse", inverse);
    visit("onesided", onesided);
  }

  void infer(shape_context& context) const {
    const shape signal = context.integers(0);
    detail::require(signal.size() == 2 && (signal[1] == 1 || signal[1] == 2), "a signal's last axis must be 1 or 2");
    detail::element_count(signal);
    const std::int64_t implied = gives_reals() ? 2 * (signal[0] - 1) : signal[0];
    const std::int64_t length = context.has_input(1) ? detail::single_number<std::int64_t>(context, 1) : implied;
    detail::require(length > 0, "the length of a transform must be positive");
    context.set_constant(0, matrix(signal[0], signal[1], length));
  }

 private:
  bool gives_reals() const noexcept { return inverse && onesided; }

  tensor matrix(std::int64_t samples, std::int64_t parts, std::int64_t length) const {
    const std::int64_t half = length / 2 + 1;
    const std::int64_t results = onesided && !inverse ? half : length;
    const std::int64_t result_parts = gives_reals() ? 1 : 2;
    tensor all(dtype::float32, {samples, parts, results, result_parts});
    auto entry = all.values<float>().begin();
    for (std::int64_t sample = 0; sample < std::min(samples, gives_reals() ? half : length); ++sample) {
      const bool is_mirrored = gives_reals() && sample > 0 && 2 * sample < length;  // it stands for its conjugate too
      const double gain = (is_mirrored ? 2 : 1) / (inverse ? static_cast<double>(length) : 1);
      for (std::int64_t part = 0; part < parts; ++part) {
        for (std::int64_t result = 0; result < results; ++result) {
          // An imaginary part is a quarter of a turn ahead.
          const double turns = static_cast<double>(sample * result % length) / static_cast<double>(length);
          const double angle = 2 * std::numbers::pi * ((inverse ? turns : -turns) + static_cast<double>(part) / 4);
          *entry++ = static_cast<float>(gain * std::cos(angle));
          if (!gives_reals()) *entry++ = static_cast<float>(gain * std::sin(angle));
        }
      }
    }
    return detail::reshaped(std::move(all), {samples * parts, results * result_parts});
  }
};

/// (bands, length of the transform, sample rate, lowest frequency, highest frequency) -> [length / 2 + 1, bands]
///
/// Each column is a triangle. Their corners are evenly spaced in mels, and rounded down to whole bins.
struct mel_weight_matrix : detail::planned_only {
  static constexpr std::string_view name = "MelWeightMatrix";
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const auto bands = detail::single_number<std::int64_t>(context, 0);
    const auto length = detail::single_number<std::int64_t>(context, 1);
    tensor weights(dtype::float32, {length / 2 + 1, bands});
    const double bins_per_hertz = (static_cast<double>(length) + 1) / detail::single_number<double>(context, 2);
    const double low = std::log1p(detail::single_number<double>(context, 3) / corner_hertz);
    const double high = std::log1p(detail::single_number<double>(context, 4) / corner_hertz);
    const auto corner = [&](std::int64_t index) {
      const double pitch = low + (high - low) * static_cast<double>(index) / static_cast<double>(bands + 2);
      const double bin = std::floor(corner_hertz * std::expm1(pitch) * bins_per_hertz);
      detail::require(low <= high && 0 <= bin && bin < static_cast<double>(weights.extents()[0]),
                      "the frequencies must rise from 0 to half the sample rate");
      return static_cast<std::int64_t>(bin);
    };
    for (std::int64_t band = 0; band < bands; ++band) {
      const std::int64_t peak = corner(band + 1);
      const auto weight = [&](std::int64_t bin) -> float& { return weights.values<float>()[bin * bands + band]; };
      for (const std::int64_t foot : {corner(band), corner(band + 2)}) {
        for (std::int64_t bin = std::min(foot, peak) + 1; bin < std::max(foot, peak); ++bin) {
          weight(bin) = static_cast<float>(bin - foot) / static_cast<float>(peak - foot);
        }
      }
      weight(peak) = 1;
    }
    context.set_constant(0, std::move(weights));
  }

 private:
  static constexpr double corner_hertz = 700;  ///< mels are proportional to log(1 + hertz / this)
};

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/signal/family.hpp ----
// Signal processing.

namespace requant::ops::inline REQUANT_TARGET {

using signal_family = family<dft_matrix, mel_weight_matrix>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/ops/vision/fixed_real.hpp ----
// A real number in fixed point, so that one body of code serves floats and codes.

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
inline std::int64_t floor_of(double x) noexcept { return static_cast<std::int64_t>(std::floor(x)); }

constexpr fixed_real divided_by(fixed_real x, std::int64_t count) noexcept { return x / count; }
constexpr double divided_by(double x, std::int64_t count) noexcept { return x / static_cast<double>(count); }

}  // namespace requant::detail

// ---- requant/ops/vision/sampling.hpp ----
// Reading an image between its pixels, in double precision or in fixed point.

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace requant::detail {

/// No coordinate, and no extent of an image, is larger. That keeps every product within a `fixed_real`.
inline constexpr std::int64_t farthest_pixel = std::int64_t{1} << 20;

/// What the form for `T`, which is `float` or `centered`, computes in.
template <class T>
using real_of = std::conditional_t<std::same_as<T, centered>, fixed_real, double>;

/// The base of the operators that sample input 0, an image [N, spatial..., C], where their other inputs say.
struct sampler {
  using signatures = forms<signature<float>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  /// Coordinates need more bits than pixels do, and constant ones can have them.
  void quantize(quantize_context& context) const {
    for (std::size_t i = 1; i < context.current().inputs.size(); ++i) {
      if (context.is_real_input(i)) context.quantize_input(i, 16);
    }
    context.apply(quantize_rule::rescale);
  }

  /// The extents of the image's spatial axes.
  static shape spatial_extents(const operand& image) {
    require(image.rank() >= 3 && image.rank() <= 5, "expected 1 to 3 spatial axes but the shape is ", image.extents);
    shape extents(image.extents.begin() + 1, image.extents.end() - 1);
    require(std::ranges::min(extents) > 0 && std::ranges::max(extents) <= farthest_pixel,
            "cannot sample an image of shape ", image.extents);
    return extents;
  }

  static void require_reals(const shape_context& context, std::size_t index) {
    const operand& given = context.input(index);
    require(context.input(0).quantized ? given.quantized.has_value() : is_floating(given.type), "input ", index,
            " must hold real numbers, as input 0 does");
  }
};

/// Gives the real number that an element of an operand stands for, times a factor, and at most `farthest_pixel`.
template <class T>
class coordinate_reader {
 public:
  explicit coordinate_reader(const operand&, double factor = 1) noexcept : factor_(factor) {}

  double operator()(float element) const noexcept {
    constexpr auto limit = static_cast<double>(farthest_pixel);
    return std::fmin(std::fmax(element * factor_, -limit), limit);  // NaN becomes -limit
  }

 private:
  double factor_;
};

template <>
class coordinate_reader<centered> {
 public:
  explicit coordinate_reader(const operand& source, double factor = 1)
      : scale_(multiplier::nearest(source.map().scale * factor * fixed_real::one)) {
    require(scale_.shift >= 0, "a scale of ", source.map().scale, " is too coarse for coordinates");
  }

  fixed_real operator()(std::int64_t code) const noexcept {
    const auto exact = fixed_real::from_raw(shift_right_rounded(code * scale_.mantissa, std::min(scale_.shift, 62)));
    return std::clamp<fixed_real>(exact, -farthest_pixel, farthest_pixel);
  }

 private:
  multiplier scale_;
};

/// The function from a weighted sum of the elements of input 0 to an element of output 0.
template <class T>
auto sum_writer(const plan_context& context) {
  if constexpr (std::same_as<T, centered>) {
    return [encode = total_rescaler(context.input(0).map().scale, context)](fixed_real sum) {
      return encode(sum.raw, fixed_real::fraction_bits);
    };
  } else {
    return [](double sum) { return static_cast<float>(sum); };
  }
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
void add_sample(std::span<const axis_taps<Real>> axes, const shape& extents, const Element* image, std::size_t channels,
                Real weight, std::span<Real> sums) {
  for_each_neighbour(axes, extents, weight, [&](std::size_t pixel, Real share) {
    for (std::size_t channel = 0; channel < sums.size(); ++channel) {
      sums[channel] = sums[channel] + share * static_cast<Real>(image[pixel * channels + channel]);
    }
  });
}

}  // namespace requant::detail

// ---- requant/ops/vision/grid_sample.hpp ----
// Sampling an image along a grid of coordinates.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace requant {
namespace detail {

/// From a coordinate in [-1, 1] to the pixels that it reads.
struct grid_rules {
  enum class interpolation : std::uint8_t { nearest, linear, cubic };
  enum class padding : std::uint8_t { zeros, border, reflection };

  interpolation blends;
  padding outside;
  bool aligns_corners;  ///< -1 and 1 are the centres of the outermost pixels, and not their edges

  template <class Real>
  axis_taps<Real> taps(Real coordinate, std::int64_t extent) const noexcept {
    const auto last = static_cast<Real>(extent - 1);
    const Real x = aligns_corners ? (coordinate + 1) * last / 2 : ((coordinate + 1) * (last + 1) - 1) / 2;
    axis_taps<Real> found = axis_taps<Real>::linear(x);
    if (blends == interpolation::nearest) found = axis_taps<Real>::nearest(x);
    if (blends == interpolation::cubic) found = axis_taps<Real>::cubic(x);
    for (std::int64_t& position : found.positions) {
      if (outside == padding::border) position = std::clamp<std::int64_t>(position, 0, extent - 1);
      if (outside == padding::reflection) position = reflected(position, extent);
    }
    return found;
  }

  std::int64_t reflected(std::int64_t position, std::int64_t extent) const noexcept {
    const std::int64_t period = aligns_corners ? std::max<std::int64_t>(2 * extent - 2, 1) : 2 * extent;
    const std::int64_t phase = (position % period + period) % period;
    return phase < extent ? phase : period - phase - (aligns_corners ? 0 : 1);
  }
};

}  // namespace detail

namespace ops::inline REQUANT_TARGET {

/// x[N, spatial..., C], grid[N, points..., k] -> [N, points..., C]. A point has its last axis's coordinate first.
struct grid_sample : detail::sampler {
  static constexpr std::string_view name = "GridSample";

  std::string mode = "linear";
  std::string padding_mode = "zeros";
  bool align_corners = false;

  void fields(auto& visit) {
    visit("mode", mode);
    visit("padding_mode", padding_mode);
    visit("align_corners", align_corners);
  }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    shape extents = context.input(1).extents;
    const std::ptrdiff_t axes = std::ssize(spatial_extents(x));
    detail::require(extents.size() == x.rank() && extents.front() == x.extents.front() && extents.back() == axes,
                    "a grid of shape ", extents, " does not fit an image of shape ", x.extents);
    require_reals(context, 1);
    extents.back() = x.extents.back();
    context.set_output(0, x.type, std::move(extents));
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = detail::real_of<T>;
    using element = detail::element_of<T>;
    const auto channels = static_cast<std::size_t>(context.input(0).extents.back());
    const auto images = static_cast<std::size_t>(context.input(0).extents.front());
    return [rules = parsed(), extents = spatial_extents(context.input(0)), channels, images,
            read = detail::coordinate_reader<T>(context.input(1)), write = detail::sum_writer<T>(context),
            area = context.reserve<real>(channels)](const frame& run) {
      const std::span x = run.input<element>(0);
      const std::span y = run.output<element>(0);
      const std::size_t points = y.size() / channels;
      std::array<detail::axis_taps<real>, 3> taps;
      for (std::size_t point = 0; point < points; ++point) {
        const std::span coordinates = run.input<element>(1).subspan(point * extents.size(), extents.size());
        for (std::size_t axis = 0; axis < extents.size(); ++axis) {
          taps[axis] = rules.taps(read(coordinates[extents.size() - 1 - axis]), extents[axis]);
        }
        const element* image = &x[point / (points / images) * (x.size() / images)];
        std::ranges::fill(run.get(area), real{});
        detail::add_sample<real>(taps, extents, image, channels, 1, run.get(area));
        std::ranges::transform(run.get(area), &y[point * channels], write);
      }
    };
  }

 private:
  /// The enumerator at the position of `given` among `names`.
  template <class Choice>
  static Choice choose(std::string_view field, const std::string& given, const std::array<std::string_view, 3>& names) {
    const auto position = std::ranges::find(names, given) - names.begin();
    detail::require(position < std::ssize(names), "attribute '", field, "' cannot be '", given, "'");
    return static_cast<Choice>(position);
  }

  detail::grid_rules parsed() const {
    return {choose<detail::grid_rules::interpolation>("mode", mode, {"nearest", "linear", "cubic"}),
            choose<detail::grid_rules::padding>("padding_mode", padding_mode, {"zeros", "border", "reflection"}),
            align_corners};
  }
};

/// For the k spatial extents in input 0, a row (x, y, ..., 1) for each pixel: its place in the coordinates of
/// GridSample. Multiplying these by a matrix makes an affine grid.
struct pixel_centres : detail::planned_only {
  static constexpr std::string_view name = "PixelCentres";
  static constexpr quantize_rule rule = quantize_rule::none;

  bool align_corners = false;

  void fields(auto& visit) { visit("align_corners", align_corners); }

  void infer(shape_context& context) const {
    const shape extents = context.integers(0);
    const auto pixels = static_cast<std::int64_t>(detail::element_count(extents));
    tensor rows(dtype::float32, {pixels, std::ssize(extents) + 1});
    auto entry = rows.values<float>().begin();
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      std::int64_t rest = pixel;
      for (std::size_t axis = extents.size(); axis-- > 0; rest /= extents[axis]) {
        *entry++ = centre(rest % extents[axis], extents[axis]);
      }
      *entry++ = 1;
    }
    context.set_constant(0, std::move(rows));
  }

 private:
  float centre(std::int64_t position, std::int64_t extent) const {
    const std::int64_t half_pixels = align_corners ? 2 * position : 2 * position + 1;
    const std::int64_t span = align_corners ? std::max<std::int64_t>(extent - 1, 1) : extent;
    return static_cast<float>(half_pixels - span) / static_cast<float>(span);
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/vision/patches.hpp ----
// Between an image and the patches that a sliding window sees of it.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

namespace requant {
namespace detail {

/// Where a tap of a window lies: its depth, row and column, which are outside the image if it is in the padding.
inline std::array<std::int64_t, 3> place_of_tap(const window& space, std::size_t pixel, std::size_t tap) noexcept {
  const std::array axes{space.depth, space.height, space.width};
  std::array<std::int64_t, 3> place{};
  for (std::size_t i = axes.size(); i-- > 0; pixel /= axes[i].output, tap /= axes[i].kernel) {
    place[i] = static_cast<std::int64_t>(axes[i].source(pixel % axes[i].output, tap % axes[i].kernel));
  }
  return place;
}

}  // namespace detail

namespace ops::inline REQUANT_TARGET {

/// The patches of a deformable convolution, to which a plain one is then applied:
///   x[N, spatial..., C], offsets[N, output..., G * T * k], the kernel's extents, mask[N, output..., G * T]?
///   -> [N, output pixels, T, C]
/// Each of G groups of channels moves each of the T taps by its own offsets, samples there, and multiplies by the mask.
struct deformed_patches : detail::sampler, detail::window_attributes {
  static constexpr std::string_view name = "DeformedPatches";

  std::int64_t offset_group = 1;

  void fields(auto& visit) {
    window_attributes::fields(visit);
    visit("offset_group", offset_group);
  }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const std::ptrdiff_t axes = std::ssize(spatial_extents(x));
    const detail::placed_window placed = place(x.extents, context.integers(2));
    const auto taps = static_cast<std::int64_t>(placed.space.taps());
    detail::require(0 < offset_group && offset_group <= x.extents.back() && x.extents.back() % offset_group == 0,
                    "attribute 'offset_group' does not divide the channels");
    const auto require_each_tap = [&](std::size_t index, std::int64_t numbers) {
      shape wanted = placed.output;
      wanted.back() = static_cast<std::int64_t>(detail::element_count(shape{offset_group, taps, numbers}));
      detail::require(context.input(index).extents == wanted, "input ", index, " must have the shape ", wanted);
      require_reals(context, index);
    };
    require_each_tap(1, axes);
    if (context.has_input(3)) require_each_tap(3, 1);
    context.set_output(
        0, x.type,
        {x.extents.front(), static_cast<std::int64_t>(placed.space.output_pixels()), taps, x.extents.back()});
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = detail::real_of<T>;
    using element = detail::element_of<T>;
    const auto channels = static_cast<std::size_t>(context.input(0).extents.back());
    const auto groups = static_cast<std::size_t>(offset_group);
    return [space = place(context.input(0).extents, context.integers(2)).space, channels, groups,
            extents = spatial_extents(context.input(0)), read_offset = detail::coordinate_reader<T>(context.input(1)),
            read_mask = detail::coordinate_reader<T>(context.input(context.has_input(3) ? 3 : 1)),
            write = detail::sum_writer<T>(context), area = context.reserve<real>(channels / groups)](const frame& run) {
      const std::span offsets = run.input<element>(1);
      const std::span mask = run.input<element>(3);
      const std::size_t axes = extents.size();
      std::array<detail::axis_taps<real>, 3> taps;
      for (std::size_t sample = 0; sample < offsets.size() / axes; ++sample) {
        const std::size_t tap = sample % space.taps();
        const std::size_t first_channel = sample / space.taps() % groups * area.count;
        const std::size_t pixel = sample / space.taps() / groups;  // counted through the whole batch
        const std::array centre = detail::place_of_tap(space, pixel, tap);
        for (std::size_t axis = 0; axis < axes; ++axis) {
          const real moved = static_cast<real>(centre[3 - axes + axis]) + read_offset(offsets[sample * axes + axis]);
          taps[axis] = detail::axis_taps<real>::linear(moved);
        }
        const std::size_t image = pixel / space.output_pixels() * space.input_pixels() * channels;
        std::ranges::fill(run.get(area), real{});
        detail::add_sample<real>(taps, extents, &run.input<element>(0)[image + first_channel], channels,
                                 mask.empty() ? 1 : read_mask(mask[sample]), run.get(area));
        std::ranges::transform(run.get(area),
                               &run.output<element>(0)[(pixel * space.taps() + tap) * channels + first_channel], write);
      }
    };
  }
};

/// Adds patches up into an image, channels first:
///   x[N, C * T, windows], the image's spatial extents, the kernel's extents -> [N, C, spatial...]
struct col2im : detail::window_attributes {
  static constexpr std::string_view name = "Col2Im";
  using signatures = forms<signature<float>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const window space = window_of(context);
    const auto taps = static_cast<std::int64_t>(space.taps());
    detail::require(x.rank() == 3 && x.extents[1] % taps == 0 && std::cmp_equal(x.extents[2], space.output_pixels()),
                    "the shape ", x.extents, " does not hold ", space.output_pixels(), " patches of ", taps, " taps");
    shape extents = context.integers(1);
    extents.insert(extents.begin(), {x.extents[0], x.extents[1] / taps});
    context.set_output(0, x.type, std::move(extents));
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = detail::real_of<T>;
    using element = detail::element_of<T>;
    const window space = window_of(context);
    return [space, extents = detail::with_rank(context.integers(1), 3), write = detail::sum_writer<T>(context),
            area = context.reserve<real>(space.input_pixels())](const frame& run) {
      const std::span sums = run.get(area);
      const element* x = run.input<element>(0).data();
      for (std::span y = run.output<element>(0); !y.empty(); y = y.subspan(sums.size())) {
        std::ranges::fill(sums, real{});
        for (std::size_t i = 0; i < space.taps() * space.output_pixels(); ++i, ++x) {
          const auto [depth, row, column] = detail::place_of_tap(space, i, i / space.output_pixels());
          if (std::min({depth, row, column}) < 0 || depth >= extents[0] || row >= extents[1] || column >= extents[2])
            continue;
          real& sum = sums[static_cast<std::size_t>((depth * extents[1] + row) * extents[2] + column)];
          sum = sum + static_cast<real>(*x);
        }
        std::ranges::transform(sums, y.begin(), write);
      }
    };
  }

 private:
  window window_of(shape_context& context) const {
    shape image = context.integers(1);
    detail::element_count(image);
    image.insert(image.begin(), 1);
    image.push_back(1);
    return place(image, context.integers(2)).space;
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/vision/regions.hpp ----
// Pooling regions of interest to a fixed size.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace requant {
namespace detail {

/// Image number `index` of a batch of `images`.
template <class Element>
const Element* image_of_batch(std::span<const Element> batch, std::int64_t images, std::int64_t index) {
  require(0 <= index && index < images, "a region is in image ", index, " of a batch of ", images);
  return batch.data() + batch.size() / static_cast<std::size_t>(images) * static_cast<std::size_t>(index);
}

/// One axis of a region, cut into `bins`, each of which is sampled at `samples` evenly spaced points.
template <class Real>
struct region_axis {
  Real start;
  Real length;
  std::int64_t bins;
  std::int64_t samples;
  std::int64_t extent;  ///< of the image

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

}  // namespace detail

namespace ops::inline REQUANT_TARGET {

/// x[N, H, W, C], regions[R, 4] as (left, top, right, bottom), images[R] -> [R, output_height, output_width, C]
///
/// Each bin is the mean of bilinear samples or, in mode "max", the largest of their weighted pixels.
struct roi_align : detail::sampler {
  static constexpr std::string_view name = "RoiAlign";

  std::string coordinate_transformation_mode = "half_pixel";
  std::string mode = "avg";
  std::int64_t output_height = 1;
  std::int64_t output_width = 1;
  std::int64_t sampling_ratio = 0;  ///< samples along each side of a bin; 0 is one for each pixel
  float spatial_scale = 1;

  void fields(auto& visit) {
    visit("coordinate_transformation_mode", coordinate_transformation_mode);
    visit("mode", mode);
    visit("output_height", output_height);
    visit("output_width", output_width);
    visit("sampling_ratio", sampling_ratio);
    visit("spatial_scale", spatial_scale);
  }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const auto regions = static_cast<std::int64_t>(context.input(2).size());
    detail::require(spatial_extents(x).size() == 2, "expected images but found the shape ", x.extents);
    detail::require(context.input(1).extents == shape{regions, 4} && context.input(2).type == dtype::int64,
                    "expected 4 coordinates and one int64 for each region");
    require_reals(context, 1);
    detail::require(mode == "avg" || mode == "max", "attribute 'mode' cannot be '", mode, "'");
    detail::require(shifts_half_pixel() || coordinate_transformation_mode == "output_half_pixel",
                    "attribute 'coordinate_transformation_mode' cannot be '", coordinate_transformation_mode, "'");
    detail::require(std::max(output_height, output_width) <= detail::farthest_pixel, "there are too many bins");
    context.set_output(0, x.type, {regions, output_height, output_width, x.extents.back()});
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = detail::real_of<T>;
    using element = detail::element_of<T>;
    return
        [*this, images = context.input(0).extents.front(), extents = spatial_extents(context.input(0)),
         read = detail::coordinate_reader<T>(context.input(1), spatial_scale), write = detail::sum_writer<T>(context),
         area = context.reserve<real>(static_cast<std::size_t>(context.input(0).extents.back()))](const frame& run) {
          const element* corners = run.input<element>(1).data();
          element* y = run.output<element>(0).data();
          for (const std::int64_t index : run.input<std::int64_t>(2)) {
            const element* image = detail::image_of_batch(run.input<element>(0), images, index);
            const auto rows = cut(read(corners[1]), read(corners[3]), output_height, extents[0]);
            const auto columns = cut(read(corners[0]), read(corners[2]), output_width, extents[1]);
            for (std::int64_t bin = 0; bin < output_height * output_width; ++bin) {
              pool_bin(image, extents, rows, columns, bin, run.get(area));
              y = std::ranges::transform(run.get(area), y, write).out;
            }
            corners += 4;
          }
        };
  }

 private:
  static constexpr std::int64_t most_samples = 1024;

  bool shifts_half_pixel() const { return coordinate_transformation_mode == "half_pixel"; }

  template <class Real>
  detail::region_axis<Real> cut(Real start, Real end, std::int64_t bins, std::int64_t extent) const {
    const Real length = shifts_half_pixel() ? end - start : std::max<Real>(end - start, 1);
    const std::int64_t pixels = std::max<std::int64_t>(-detail::floor_of(0 - length), 0);
    const std::int64_t samples = sampling_ratio > 0 ? sampling_ratio : detail::ceil_div(pixels, bins);
    detail::require(samples <= most_samples, "a bin needs more than ", most_samples, " samples along a side");
    return {shifts_half_pixel() ? start - Real(1) / 2 : start, length, bins, samples, extent};
  }

  template <class Real, class Element>
  void pool_bin(const Element* image, const shape& extents, const detail::region_axis<Real>& rows,
                const detail::region_axis<Real>& columns, std::int64_t bin, std::span<Real> results) const {
    const bool takes_mean = mode == "avg";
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
        detail::add_sample<Real>(taps, extents, image, results.size(), 1, results);
      } else if (taps[0].count == 0 || taps[1].count == 0) {
        keep_larger(0, 0);
      } else {
        detail::for_each_neighbour<Real>(taps, extents, 1, keep_larger);
      }
    }
    if (!takes_mean || samples == 0) return;
    std::ranges::transform(results, results.begin(), [&](Real sum) { return detail::divided_by(sum, samples); });
  }
};

/// x[N, H, W, C], regions[R, 5] as (image, left, top, right, bottom) -> [R, pooled_shape..., C]
///
/// Each bin is the largest of its pixels, or 0 if it has none. There is no integer form, because the image's number
/// would have to share the scale of the coordinates.
struct max_roi_pool {
  static constexpr std::string_view name = "MaxRoiPool";
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  shape pooled_shape;
  float spatial_scale = 1;

  void fields(auto& visit) {
    visit("pooled_shape", pooled_shape);
    visit("spatial_scale", spatial_scale);
  }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const shape& regions = context.input(1).extents;
    detail::require(x.rank() == 4 && regions.size() == 2 && regions[1] == 5,
                    "expected images and regions of 5 numbers");
    detail::require(pooled_shape.size() == 2, "attribute 'pooled_shape' needs 2 numbers");
    detail::sampler::require_reals(context, 1);
    context.set_output(0, x.type, {regions[0], pooled_shape[0], pooled_shape[1], x.extents[3]});
  }

  step prepare(auto, plan_context& context) const {
    return [*this, extents = context.input(0).extents,
            read = detail::coordinate_reader<float>(context.input(1), spatial_scale)](const frame& run) {
      const auto channels = static_cast<std::size_t>(extents[3]);
      float* y = run.output<float>(0).data();
      for (std::span region = run.input<float>(1); !region.empty(); region = region.subspan(5)) {
        const auto index = detail::convert_element<std::int64_t>(region[0]);
        const float* image = detail::image_of_batch(run.input<float>(0), extents[0], index);
        for (std::int64_t bin = 0; bin < pooled_shape[0] * pooled_shape[1]; ++bin, y += channels) {
          const auto rows =
              pixels_of(read(region[2]), read(region[4]), bin / pooled_shape[1], pooled_shape[0], extents[1]);
          const auto columns =
              pixels_of(read(region[1]), read(region[3]), bin % pooled_shape[1], pooled_shape[1], extents[2]);
          pool_bin(image, extents[2], rows, columns, {y, channels});
        }
      }
    };
  }

 private:
  struct interval {
    std::int64_t begin;
    std::int64_t end;
  };

  /// A region includes both of its ends, and a bin every pixel that it touches.
  static interval pixels_of(double first, double last, std::int64_t bin, std::int64_t bins, std::int64_t extent) {
    const std::int64_t start = std::llround(first);
    const std::int64_t length = std::max<std::int64_t>(std::llround(last) - start + 1, 1);
    return {std::max<std::int64_t>(start + bin * length / bins, 0),
            std::min(start + detail::ceil_div((bin + 1) * length, bins), extent)};
  }

  static void pool_bin(const float* image, std::int64_t width, interval rows, interval columns, std::span<float> y) {
    const bool is_empty = rows.begin >= rows.end || columns.begin >= columns.end;
    std::ranges::fill(y, is_empty ? 0.0F : -HUGE_VALF);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      for (std::int64_t column = columns.begin; column < columns.end; ++column) {
        const std::span pixel(image + (row * width + column) * std::ssize(y), y.size());
        std::ranges::transform(y, pixel, y.begin(), [](float a, float b) { return std::max(a, b); });
      }
    }
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/vision/suppression.hpp ----
// Choosing the best of boxes that overlap.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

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

/// Whether part / whole > ratio.
inline bool exceeds_ratio(float part, float whole, float ratio) noexcept { return part / whole > ratio; }

/// The same for a ratio in units of 2^-24.
inline bool exceeds_ratio(std::int64_t part, std::int64_t whole, std::int64_t ratio) noexcept {
  return (part << 24) > ratio * whole;
}

template <class Number>
struct suppression {
  std::vector<Number> corners;  ///< [N, boxes, 4]
  std::vector<Number> scores;   ///< [N, classes, boxes]
  Number most_overlap;
  std::optional<Number> score_to_beat;

  /// Rows (image, class, box), best first within each class.
  shape select(const shape& extents, std::int64_t most, bool has_centres) const {
    shape rows;
    const auto boxes = static_cast<std::size_t>(extents[2]);
    for (std::int64_t list = 0; boxes > 0 && list < extents[0] * extents[1]; ++list) {
      const std::int64_t image = list / extents[1];
      std::vector<bounding_box<Number>> kept;
      for (const std::int64_t index : candidates(std::span(scores).subspan(list * boxes, boxes))) {
        if (std::ssize(kept) >= most) break;
        const auto next =
            bounding_box<Number>::from(std::span(corners).subspan(4 * (image * extents[2] + index)), has_centres);
        if (std::ranges::any_of(kept, [&](const bounding_box<Number>& better) { return overlap(better, next); }))
          continue;
        kept.push_back(next);
        rows.insert(rows.end(), {image, list % extents[1], index});
      }
    }
    return rows;
  }

 private:
  shape candidates(std::span<const Number> list) const {
    shape order;
    for (std::int64_t index = 0; index < std::ssize(list); ++index) {
      const Number score = list[index];
      if (score_to_beat ? score > *score_to_beat : score == score) order.push_back(index);  // NaN fails both
    }
    std::ranges::sort(order, {}, [&](std::int64_t index) { return std::pair(-list[index], index); });
    return order;
  }

  bool overlap(const bounding_box<Number>& a, const bounding_box<Number>& b) const noexcept {
    const Number shared = a.meet(b).area();
    return shared > 0 && exceeds_ratio(shared, a.area() + b.area() - shared, most_overlap);
  }
};

}  // namespace detail

namespace ops::inline REQUANT_TARGET {

/// boxes[N, B, 4], scores[N, classes, B], most boxes for each class?, most overlap?, score to beat? -> [kept, 3]
///
/// Takes the boxes of each class in order of score, and skips any whose intersection over union with one that it has
/// taken is past the limit. How many remain depends on the data, so the work is done when the node is planned.
struct non_max_suppression : detail::planned_only {
  static constexpr std::string_view name = "NonMaxSuppression";
  static constexpr quantize_rule rule = quantize_rule::custom;

  bool center_point_box = false;

  void fields(auto& visit) { visit("center_point_box", center_point_box); }

  void infer(shape_context& context) const {
    const shape& scores = context.input(1).extents;
    detail::require(scores.size() == 3 && context.input(0).extents == shape{scores[0], scores[2], 4}, "boxes of shape ",
                    context.input(0).extents, " do not fit scores of shape ", scores);
    const std::int64_t most = setting<std::int64_t>(context, 2).value_or(0);
    const float overlap = setting<float>(context, 3).value_or(0);
    detail::require(0 <= overlap && overlap <= 1, "the threshold of overlap must be from 0 to 1");
    const std::optional<float> to_beat = setting<float>(context, 4);
    const bool has_codes = context.input(0).quantized || context.input(1).quantized;
    const shape rows = has_codes ? on_codes(context, overlap, to_beat).select(scores, most, center_point_box)
                                 : on_floats(context, overlap, to_beat).select(scores, most, center_point_box);
    context.set_constant(0, tensor(shape{std::ssize(rows) / 3, 3}, rows));
  }

  /// Constant thresholds stay as they are, and are turned into codes when the node is planned.
  void quantize(quantize_context& context) const {
    const auto is_computed = [&](std::size_t index) {
      return context.is_real_input(index) && !context.input(index).constant;
    };
    if (is_computed(3) || is_computed(4)) return context.apply(quantize_rule::none);
    context.quantize_input(0, 16);
    context.quantize_input(1, 16);
  }

 private:
  template <class T>
  static std::optional<T> setting(shape_context& context, std::size_t index) {
    if (!context.has_input(index) || context.input(index).size() == 0) return std::nullopt;
    detail::require(!context.input(index).quantized, "input ", index, " cannot be quantized");
    return detail::single_number<T>(context, index);
  }

  static detail::suppression<float> on_floats(shape_context& context, float overlap, std::optional<float> to_beat) {
    return {detail::to_vector<float>(context.constant(0)), detail::to_vector<float>(context.constant(1)), overlap,
            to_beat};
  }

  static detail::suppression<std::int64_t> on_codes(shape_context& context, float overlap,
                                                    std::optional<float> to_beat) {
    detail::suppression<std::int64_t> codes{centred(context, 0), centred(context, 1),
                                            detail::round_half_even(overlap * 0x1p24)};
    if (to_beat) {
      codes.score_to_beat = detail::convert_element<std::int64_t>(std::floor(*to_beat / context.input(1).map().scale));
    }
    return codes;
  }

  static shape centred(shape_context& context, std::size_t index) {
    detail::require(size_of(context.input(index).type) <= 2, "input ", index, " must hold codes of up to 16 bits");
    shape codes = context.integers(index);
    for (std::int64_t& code : codes) {
      code -= context.input(index).map().zero_point;
    }
    return codes;
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant

// ---- requant/ops/vision/family.hpp ----
// Operators on boxes, and on images at computed coordinates.

namespace requant::ops::inline REQUANT_TARGET {

using vision_family =
    family<grid_sample, pixel_centres, roi_align, max_roi_pool, deformed_patches, col2im, non_max_suppression>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/runtime/builtin_families.hpp ----
// Every family of operators under ops/. A test checks that none is missing.

#include <boost/hana/tuple.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using builtin_families =
    boost::hana::tuple<arithmetic_family, control_family, conversion_family, indexing_family, linear_family,
                       logic_family, movement_family, normalisation_family, pointwise_family, pooling_family,
                       qdq_family, recurrent_family, reduction_family, signal_family, vision_family>;

}  // namespace requant::ops::inline REQUANT_TARGET

// ---- requant/runtime/staging.hpp ----
// The conversions that let one form of an operator serve many types.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail {

/// An operand that its step sees in another type than the stored one, in scratch memory.
struct staging {
  std::size_t index = 0;  ///< among the node's inputs or outputs
  dtype stored = dtype::float32;
  dtype seen = dtype::float32;
  std::size_t scratch_offset = 0;
  std::size_t count = 0;
  bool is_centered = false;  ///< seen as int32 codes less the zero point
  std::int32_t zero_point = 0;
  code_range codes;

  std::span<std::byte> in(std::byte* scratch) const noexcept {
    return {scratch + scratch_offset, count * size_of(seen)};
  }

  void load(const std::byte* source, std::span<std::byte> staged) const noexcept {
    convert_elements(stored, source, seen, staged.data(), count);
    if (!is_centered) return;
    for (std::int32_t& code : as_elements<std::int32_t>(staged)) {
      code -= zero_point;
    }
  }

  void store(std::span<std::byte> staged, std::byte* target) const noexcept {
    if (is_centered) {
      for (std::int32_t& code : as_elements<std::int32_t>(staged)) {
        code = static_cast<std::int32_t>(codes.clamp(std::int64_t{code} + zero_point));
      }
    }
    convert_elements(seen, staged.data(), stored, target, count);
  }
};

}  // namespace requant::detail

// ---- requant/runtime/instruction.hpp ----
// One planned node, and how it is executed.

#include <cstddef>
#include <string>
#include <vector>

namespace requant::detail {

struct instruction;

/// Watches a run: calibration, profiles and dumps are observers.
class observer {
 public:
  virtual ~observer() = default;

  /// Called after each instruction, those of bodies included. `operands` shows them as they are stored. In a plan that
  /// keeps its values, an observer may change any output that is not constant.
  virtual void finished(const instruction& done, const frame& operands) = 0;
};

struct instruction {
  const graph* model = nullptr;
  const node* source = nullptr;  ///< null for the instruction that only shows the graph's inputs to an observer
  std::string kernel;
  std::vector<value_id> output_ids;
  std::vector<operand> results;

  step run;                            ///< null if there is nothing to compute
  block_step compute;                  ///< set for an elementwise node
  std::vector<instruction> epilogues;  ///< elementwise nodes that work in place on each finished block of output 0

  std::vector<location> inputs;
  std::vector<location> outputs;
  std::vector<staging> staged_inputs;
  std::vector<staging> staged_outputs;
  std::vector<location> seen_inputs;  ///< where the step finds its operands: in scratch, for the staged ones
  std::vector<location> seen_outputs;
  std::size_t scratch_bytes = 0;

  bool is_staged() const noexcept { return !staged_inputs.empty() || !staged_outputs.empty(); }

  /// Completes the locations once it is known how far into the arena the scratch starts.
  void locate_staged(std::size_t scratch_start) {
    seen_inputs = inputs;
    seen_outputs = outputs;
    for (const staging& staged : staged_inputs) {
      seen_inputs[staged.index] = {nullptr, scratch_start + staged.scratch_offset, staged.count * size_of(staged.seen)};
    }
    for (const staging& staged : staged_outputs) {
      seen_outputs[staged.index] = {nullptr, scratch_start + staged.scratch_offset,
                                    staged.count * size_of(staged.seen)};
    }
  }

  void execute(const run_environment& environment) const {
    if (run) {
      try {
        run_step(environment);
      } catch (const error& cause) {
        fail(describe(*source), ": ", cause.what());
      }
    }
    if (environment.watcher != nullptr) environment.watcher->finished(*this, frame(environment, inputs, outputs));
  }

 private:
  void run_step(const run_environment& environment) const {
    for (const staging& staged : staged_inputs) {
      staged.load(inputs[staged.index].in(environment.arena).data(), staged.in(environment.scratch));
    }
    const auto run_epilogues = [&](std::size_t first, std::size_t count) {
      for (const instruction& fused : epilogues) {
        fused.compute(frame(environment, fused.inputs, fused.outputs), first, count);
      }
    };
    const block_function epilogue = run_epilogues;
    run(frame(environment, seen_inputs, seen_outputs, epilogues.empty() ? nullptr : &epilogue));
    for (const staging& staged : staged_outputs) {
      staged.store(staged.in(environment.scratch), outputs[staged.index].in(environment.arena).data());
    }
  }
};

}  // namespace requant::detail

// ---- requant/runtime/registry.hpp ----
// The operators that a program knows, indexed by name and type signature.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace requant {
namespace detail {

/// One side of a signature, at run time.
struct type_pattern {
  enum class kind : std::uint8_t { any, any_quantized, centered, quantized, plain };

  kind matches = kind::any;
  dtype type = dtype::float32;

  /// Whether `subject` fits as it is or, if `may_convert`, after conversion to float32 or int64.
  bool accepts(const operand& subject, bool may_convert) const noexcept {
    switch (matches) {
      case kind::any: return true;
      case kind::any_quantized:
      case kind::centered: return subject.quantized.has_value();
      case kind::quantized: return subject.quantized && subject.type == type;
      case kind::plain: break;
    }
    const dtype widest = is_floating(subject.type) ? dtype::float32 : dtype::int64;
    return !subject.quantized && (subject.type == type || (may_convert && type == widest));
  }
};

struct operator_form {
  type_pattern input;
  type_pattern output;
  step (*prepare)(const attribute_map&, plan_context&);
};

/// A pointwise operator's function; a unary one ignores the second number.
using pointwise_function = std::function<double(double, double)>;

/// An operator with its type erased. The optional members are null where it lacks them.
struct operator_entry {
  std::string_view name;
  quantize_rule rule = quantize_rule::none;
  std::size_t keyed_input = 0;
  std::vector<std::string_view> attribute_names;
  std::span<const operator_form> forms;
  void (*infer)(const attribute_map&, shape_context&) = nullptr;
  void (*quantize)(const attribute_map&, quantize_context&) = nullptr;
  bool (*permute)(attribute_map&, layout_context&) = nullptr;
  pointwise_function (*pointwise)(const attribute_map&) = nullptr;

  bool has_attribute(std::string_view wanted) const {
    return std::ranges::find(attribute_names, wanted) != attribute_names.end();
  }

  /// The first form that fits without conversion, or else the first that fits with it.
  const operator_form* find_form(const operand& input, const operand& output) const noexcept {
    for (const bool may_convert : {false, true}) {
      for (const operator_form& form : forms) {
        if (form.input.accepts(input, may_convert) && form.output.accepts(output, may_convert)) return &form;
      }
    }
    return nullptr;
  }
};

}  // namespace detail

/// A set of operators. `register_operator` and `register_family` fill one; `builtin_operators()` has all of the
/// library's. It must outlive the plans that are made with it.
class registry {
 public:
  bool contains(std::string_view name) const { return find(name) != nullptr; }

  /// In alphabetical order.
  std::vector<std::string_view> names() const {
    std::vector<std::string_view> all;
    all.reserve(entries_.size());
    for (const auto& named : entries_) {
      all.push_back(named.first);
    }
    return all;
  }

  // The rest is for the library's own use.

  void add(detail::operator_entry entry) { entries_[entry.name] = std::move(entry); }

  const detail::operator_entry* find(std::string_view name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : &found->second;
  }

  const detail::operator_entry& at(const node& subject) const {
    const detail::operator_entry* entry = find(subject.op);
    if (entry == nullptr) detail::fail(detail::describe(subject), ": the operator is not supported");
    return *entry;
  }

 private:
  std::map<std::string_view, detail::operator_entry> entries_;
};

}  // namespace requant

// ---- requant/runtime/program.hpp ----
// The result of planning: instructions over one arena.

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace requant::detail {

/// Some or all of a graph's nodes, in order, and the values that enter and leave them.
struct region {
  std::shared_ptr<const graph> model;
  std::vector<const node*> nodes;
  std::vector<value_id> inputs;
  std::vector<value_id> outputs;

  static region whole(std::shared_ptr<const graph> model) {
    region all{.inputs = model->inputs, .outputs = model->outputs};
    for (const node& current : model->nodes) {
      all.nodes.push_back(&current);
    }
    all.model = std::move(model);
    return all;
  }
};

/// What the plans of one graph share: packed weights, mostly.
class memo_table {
 public:
  std::shared_ptr<const void> get(const node& owner, std::string_view key,
                                  function_ref<std::shared_ptr<const void>()> make) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const void>& entry = entries_[{&owner, std::string(key)}];
    if (!entry) entry = make();
    return entry;
  }

 private:
  std::recursive_mutex mutex_;
  std::map<std::pair<const node*, std::string>, std::shared_ptr<const void>> entries_;
};

struct program;

struct planning_settings {
  const registry* operators = nullptr;
  isa instruction_set = isa::best;
  std::size_t threads = 1;
  bool keeps_values = false;         ///< fuses nothing, so that an observer sees every value
  observer* body_watcher = nullptr;  ///< sees the bodies that operators run while they are planned
  std::shared_ptr<memo_table> memo;

  /// The planner. Bodies and remainders reach it through here, because it also calls them.
  std::shared_ptr<const program> (*plan)(const region&, std::vector<operand>, const planning_settings&) = nullptr;
};

/// The nodes whose shapes depend on data. They are planned while running, with the `needed` inputs as constants.
struct remainder {
  region rest;
  std::vector<bool> needed;
};

struct program final : planned_body {
  std::shared_ptr<const graph> model;
  planning_settings settings;
  std::vector<instruction> instructions;
  std::vector<shared_tensor> constants;  ///< keeps alive what the instructions point to

  std::vector<operand> input_operands;
  std::vector<operand> output_operands;
  std::vector<location> input_locations;
  std::vector<location> output_locations;

  std::size_t tensor_bytes = 0;       ///< the arena, up to where the scratch starts
  std::size_t live_tensor_bytes = 0;  ///< the most that is live at once: the least that `tensor_bytes` could be
  std::size_t scratch_bytes = 0;
  std::size_t state_bytes = 0;

  std::optional<remainder> deferred;  ///< if set, this program's outputs are that region's inputs

  void execute(std::byte* arena, std::byte* state, executor* threads, observer* watcher) const {
    const run_environment environment{arena, arena + tensor_bytes, state, threads, watcher};
    for (const instruction& current : instructions) {
      current.execute(environment);
    }
  }

  std::span<const operand> outputs() const noexcept override { return output_operands; }
  std::size_t memory_bytes() const noexcept override { return tensor_bytes + scratch_bytes; }

  std::span<std::byte> input(std::span<std::byte> memory, std::size_t index) const noexcept override {
    return input_operands[index].constant ? std::span<std::byte>{} : input_locations[index].in(memory.data());
  }

  std::span<const std::byte> output(std::span<std::byte> memory, std::size_t index) const noexcept override {
    return output_locations[index].in(memory.data());
  }

  void run(std::span<std::byte> memory, const frame& caller) const override {
    execute(memory.data(), nullptr, caller.environment().threads, caller.environment().watcher);
  }
};

/// The location of a constant. Steps see their inputs as const, so nothing writes through it.
inline location locate_constant(const tensor& contents) noexcept {
  return {const_cast<std::byte*>(contents.bytes().data()), 0, contents.bytes().size()};
}

}  // namespace requant::detail

// ---- requant/runtime/interpreter.hpp ----
// Running a program, and planning on the way whatever had to wait for data.

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace requant::detail {

/// Zeroed bytes that start on a cache line.
class aligned_buffer {
 public:
  explicit aligned_buffer(std::size_t bytes) : lines_(ceil_div(bytes, arena_alignment)), bytes_(bytes) {}

  std::span<std::byte> bytes() noexcept { return {reinterpret_cast<std::byte*>(lines_.data()), bytes_}; }

 private:
  struct alignas(arena_alignment) line {
    std::array<std::byte, arena_alignment> contents;
  };

  std::vector<line> lines_;
  std::size_t bytes_;
};

inline tensor copy_out(const operand& described, std::span<const std::byte> bytes) {
  tensor result(described.type, described.extents);
  std::ranges::copy(bytes, result.bytes().begin());
  return result;
}

/// A program and the memory in which it runs.
class interpreter {
 public:
  /// Uses `arena` if it is not empty, and else allocates one.
  explicit interpreter(std::shared_ptr<const program> code, std::span<std::byte> arena = {})
      : code_(std::move(code)),
        own_arena_(arena.empty() ? code_->memory_bytes() : 0),
        arena_(arena.empty() ? own_arena_.bytes() : arena),
        state_(code_->state_bytes) {}

  const program& code() const noexcept { return *code_; }
  std::span<std::byte> state() noexcept { return state_.bytes(); }
  std::span<std::byte> input(std::size_t index) noexcept { return code_->input(arena_, index); }

  /// The interpreter that holds the outputs of the last run.
  const interpreter& last() const noexcept { return rest_ ? rest_->last() : *this; }

  const operand& result(std::size_t index) const { return last().code_->output_operands.at(index); }
  std::span<const std::byte> output(std::size_t index) const noexcept {
    return last().code_->output(last().arena_, index);
  }

  void run(executor* threads, observer* watcher) {
    code_->execute(arena_.data(), state_.bytes().data(), threads, watcher);
    if (!code_->deferred) return;
    if (!rest_ || needed_values_changed()) plan_rest();
    for (std::size_t i = 0; i < code_->output_operands.size(); ++i) {
      if (!rest_->input(i).empty()) std::ranges::copy(code_->output(arena_, i), rest_->input(i).begin());
    }
    rest_->run(threads, watcher);
  }

  void set_inputs(std::span<const tensor> inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!input(i).empty()) std::ranges::copy(inputs[i].bytes(), input(i).begin());
    }
  }

  /// Copies the inputs in and the outputs out.
  std::vector<tensor> run(std::span<const tensor> inputs, executor* threads, observer* watcher) {
    set_inputs(inputs);
    run(threads, watcher);
    std::vector<tensor> outputs;
    for (std::size_t i = 0; i < last().code_->output_operands.size(); ++i) {
      outputs.push_back(copy_out(result(i), output(i)));
    }
    return outputs;
  }

 private:
  bool needed_values_changed() const {
    for (std::size_t i = 0; i < code_->output_operands.size(); ++i) {
      if (!code_->deferred->needed[i]) continue;
      const tensor& planned_for = *rest_->code_->input_operands[i].constant;
      if (!std::ranges::equal(planned_for.bytes(), code_->output(arena_, i))) return true;
    }
    return false;
  }

  void plan_rest() {
    std::vector<operand> inputs = code_->output_operands;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (code_->deferred->needed[i]) inputs[i].constant = share(copy_out(inputs[i], code_->output(arena_, i)));
    }
    auto rest = code_->settings.plan(code_->deferred->rest, std::move(inputs), code_->settings);
    require(rest->state_bytes == 0, "an operator with state cannot follow a shape that depends on data");
    rest_ = std::make_unique<interpreter>(std::move(rest));
  }

  std::shared_ptr<const program> code_;
  aligned_buffer own_arena_;
  std::span<std::byte> arena_;
  aligned_buffer state_;
  std::unique_ptr<interpreter> rest_;
};

}  // namespace requant::detail

// ---- requant/runtime/register.hpp ----
// Turning an operator's struct into rows of a registry. This is where its forms are instantiated.

#include <array>
#include <concepts>

#include <boost/hana/for_each.hpp>
#include <boost/hana/unpack.hpp>

namespace requant {
namespace detail {

template <class Type>
constexpr type_pattern pattern_of() noexcept {
  using kind = type_pattern::kind;
  if constexpr (std::same_as<Type, any_type>) {
    return {kind::any};
  } else if constexpr (std::same_as<Type, any_quantized>) {
    return {kind::any_quantized};
  } else if constexpr (std::same_as<Type, centered>) {
    return {kind::centered};
  } else if constexpr (quantized_integer<Type>) {
    return {kind::quantized, dtype_of<storage_t<Type>>};
  } else {
    return {kind::plain, dtype_of<Type>};
  }
}

template <class Operator, class Signature>
step prepare_form(const attribute_map& attributes, plan_context& context) {
  return from_attributes<Operator>(attributes).prepare(Signature{}, context);
}

/// A row for each signature. One constant array compiles several times faster than a `hana::map` would.
template <class Operator>
inline constexpr auto forms_of = boost::hana::unpack(typename Operator::signatures{}, []<class... Tags>(Tags...) {
  return std::array<operator_form, sizeof...(Tags)>{operator_form{pattern_of<typename Tags::type::input>(),
                                                                  pattern_of<typename Tags::type::output>(),
                                                                  &prepare_form<Operator, typename Tags::type>}...};
});

template <class Operator>
operator_entry entry_of() {
  operator_entry entry{.name = Operator::name, .rule = Operator::rule, .forms = forms_of<Operator>};
  Operator defaults{};
  visit_fields(defaults, [&](std::string_view name, const auto&) { entry.attribute_names.push_back(name); });
  entry.infer = [](const attribute_map& attributes, shape_context& context) {
    from_attributes<Operator>(attributes).infer(context);
  };
  if constexpr (requires { Operator::keyed_input; }) entry.keyed_input = Operator::keyed_input;
  if constexpr (Operator::rule == quantize_rule::custom) {
    entry.quantize = [](const attribute_map& attributes, quantize_context& context) {
      from_attributes<Operator>(attributes).quantize(context);
    };
  }
  if constexpr (requires(layout_context& context) { defaults.permute(context); }) {
    entry.permute = [](attribute_map& attributes, layout_context& context) {
      auto op = from_attributes<Operator>(attributes);
      if (!op.permute(context)) return false;
      attributes = to_attributes(op);
      return true;
    };
  }
  if constexpr (requires { defaults.apply(0.0, 0.0); }) {
    entry.pointwise = [](const attribute_map& attributes) -> pointwise_function {
      return [op = from_attributes<Operator>(attributes)](double a, double b) { return op.apply(a, b); };
    };
  } else if constexpr (requires { defaults.apply(0.0); }) {
    entry.pointwise = [](const attribute_map& attributes) -> pointwise_function {
      return [op = from_attributes<Operator>(attributes)](double x, double) { return op.apply(x); };
    };
  }
  return entry;
}

}  // namespace detail

/// Adds an operator, in place of any other of its name.
template <graph_operator Operator>
void register_operator(registry& operators) {
  operators.add(detail::entry_of<Operator>());
}

/// Adds every operator of a `family`.
template <class... Tags>
void register_family(registry& operators, const boost::hana::tuple<Tags...>& members) {
  boost::hana::for_each(members, [&]<class Tag>(Tag) { register_operator<typename Tag::type>(operators); });
}

}  // namespace requant

// ---- requant/runtime/builtin.hpp ----
// The registry of all the library's operators.

#ifdef REQUANT_PRECOMPILED_OPERATORS

namespace requant {

/// The program defines this in a source file of its own, and so compiles the operators once.
const registry& builtin_operators();

}  // namespace requant

#else

namespace requant::inline REQUANT_TARGET {

/// A template, so that only a source file that calls it compiles the operators.
template <class Families = ops::builtin_families>
const registry& builtin_operators() {
  static const registry operators = [] {
    registry all;
    boost::hana::for_each(Families{}, [&](const auto& members) { register_family(all, members); });
    return all;
  }();
  return operators;
}

}  // namespace requant::inline REQUANT_TARGET

#endif

// ---- requant/graph/structure.hpp ----
// Checking, ordering and tidying the structure of a graph. All of it is linear in the graph's size.

#include <algorithm>
#include <cstddef>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace requant::detail {

inline constexpr std::size_t no_node = static_cast<std::size_t>(-1);

/// The position of the node that computes each value, or `no_node`. Refuses ids out of range and values that have
/// two sources.
inline std::vector<std::size_t> find_producers(const graph& model) {
  std::vector<std::size_t> producers(model.values.size(), no_node);
  for (std::size_t position = 0; position < model.nodes.size(); ++position) {
    const node& current = model.nodes[position];
    for (const value_id id : current.outputs) {
      if (id == no_value) continue;
      if (id >= producers.size()) fail(describe(current), " writes a value that does not exist");
      if (producers[id] != no_node || model.values[id].constant) {
        fail(describe(current), " writes '", model.values[id].name, "', which has another source");
      }
      producers[id] = position;
    }
  }
  return producers;
}

/// Refuses a graph in which a value is read before it is written, or is never written.
inline void check_structure(const graph& model) {
  const std::vector<std::size_t> producers = find_producers(model);
  std::vector<bool> is_input(model.values.size());
  for (const value_id id : model.inputs) {
    require(id < producers.size() && producers[id] == no_node && !is_input[id] && !model.values[id].constant,
            "an input of the graph does not exist, or has another source");
    is_input[id] = true;
  }
  const auto check_ready = [&](value_id id, std::size_t position, const auto& reader) {
    if (id >= producers.size()) fail(reader(), " reads a value that does not exist");
    if (is_input[id] || model.values[id].constant || producers[id] < position) return;
    fail(reader(), " reads '", model.values[id].name, "', which nothing before it computes");
  };
  for (std::size_t position = 0; position < model.nodes.size(); ++position) {
    const node& current = model.nodes[position];
    for (const value_id id : current.inputs) {
      if (id != no_value) check_ready(id, position, [&] { return describe(current); });
    }
    for (const graph& body : current.bodies) {
      within(describe(current), [&] { check_structure(body); });
    }
  }
  for (const value_id id : model.outputs) {
    check_ready(id, model.nodes.size(), [] { return "an output of the graph"; });
  }
}

/// Puts each node after those that it reads, moving as few as it can, and drops the nodes that no output needs.
/// Refuses a cycle.
inline void sort_nodes(graph& model) {
  enum class mark { unseen, open, placed };
  const std::vector<std::size_t> producers = find_producers(model);
  const auto producer_of = [&](value_id id) { return id < producers.size() ? producers[id] : no_node; };
  std::vector<mark> marks(model.nodes.size(), mark::unseen);
  std::vector<std::size_t> order;
  std::vector<std::pair<std::size_t, std::size_t>> path;  // a node, and how many of its inputs have been followed
  const auto enter = [&](std::size_t position) {
    if (position == no_node || marks[position] == mark::placed) return;
    if (marks[position] == mark::open) fail(describe(model.nodes[position]), " is part of a cycle");
    marks[position] = mark::open;
    path.emplace_back(position, 0);
  };
  for (std::size_t start = 0; start < model.nodes.size(); ++start) {
    for (enter(start); !path.empty();) {
      const auto [position, followed] = path.back();
      if (followed < model.nodes[position].inputs.size()) {
        ++path.back().second;
        enter(producer_of(model.nodes[position].inputs[followed]));
      } else {
        marks[position] = mark::placed;
        order.push_back(position);
        path.pop_back();
      }
    }
  }

  std::vector<bool> is_needed(model.nodes.size());
  const auto need = [&](value_id id) {
    if (producer_of(id) != no_node) is_needed[producer_of(id)] = true;
  };
  std::ranges::for_each(model.outputs, need);
  std::deque<node> sorted;
  for (std::size_t i = order.size(); i-- > 0;) {
    if (!is_needed[order[i]]) continue;
    std::ranges::for_each(model.nodes[order[i]].inputs, need);
    sorted.push_front(std::move(model.nodes[order[i]]));
  }
  model.nodes = std::move(sorted);
}

/// Drops the values that nothing refers to, and renumbers the rest in the order in which they appear.
inline void compact_values(graph& model) {
  std::vector<value_id> renumbered(model.values.size(), no_value);
  std::deque<value> kept;
  const auto keep = [&](value_id& id) {
    if (id == no_value) return;
    if (renumbered[id] == no_value) {
      renumbered[id] = static_cast<value_id>(kept.size());
      kept.push_back(std::move(model.values[id]));
    }
    id = renumbered[id];
  };
  std::ranges::for_each(model.inputs, keep);
  for (node& current : model.nodes) {
    std::ranges::for_each(current.inputs, keep);
    std::ranges::for_each(current.outputs, keep);
  }
  std::ranges::for_each(model.outputs, keep);
  model.values = std::move(kept);
}

/// Calls `action` on a graph, then on every body within it.
template <class Graph, class Action>
void for_each_graph(Graph& model, const Action& action) {
  action(model);
  for (auto& current : model.nodes) {
    for (auto& body : current.bodies) {
      for_each_graph(body, action);
    }
  }
}

/// Hands out each name once, adding "#2", "#3", ... to later requests for it.
class name_pool {
 public:
  std::string claim(const std::string& wanted) {
    std::string name = wanted;
    while (!requests_.emplace(name, 1).second) {
      name = text(wanted, "#", ++requests_[wanted]);
    }
    return name;
  }

 private:
  std::unordered_map<std::string, std::size_t> requests_;
};

/// Makes the names of values, and those of nodes, unique across a graph and its bodies, because statistics and settings
/// are kept by name. The graph's inputs and outputs keep theirs.
inline void make_names_unique(graph& model) {
  name_pool value_names;
  name_pool node_names;
  std::vector<bool> is_kept(model.values.size());
  for (const auto* ids : {&model.inputs, &model.outputs}) {
    for (const value_id id : *ids) {
      value_names.claim(model.values[id].name);
      is_kept[id] = true;
    }
  }
  for_each_graph(model, [&](graph& part) {
    for (std::size_t id = 0; id < part.values.size(); ++id) {
      if (&part != &model || !is_kept[id]) part.values[id].name = value_names.claim(part.values[id].name);
    }
    for (node& current : part.nodes) {
      current.name = node_names.claim(current.name);
    }
  });
}

}  // namespace requant::detail

// ---- requant/runtime/arena.hpp ----
// Laying buffers out in one arena, so that those which are never live together share memory.

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

namespace requant::detail {

class arena_layout {
 public:
  using buffer_id = std::size_t;

  buffer_id add(std::size_t bytes) {
    buffers_.push_back({.bytes = round_up(bytes, arena_alignment), .parent = buffers_.size()});
    return buffers_.size() - 1;
  }

  bool is_nested(buffer_id id) const { return buffers_[id].parent != id; }

  /// Makes `inner` a part of `outer`, `offset` bytes in.
  void nest(buffer_id inner, buffer_id outer, std::size_t offset) {
    buffers_[inner].parent = outer;
    buffers_[inner].offset = offset;
  }

  /// Notes that a buffer is read or written at `time`. All nesting comes before this.
  void touch(buffer_id id, std::size_t time) {
    buffer& used = buffers_[resolve(id).first];
    used.first = std::min(used.first, time);
    used.last = std::max(used.last, time);
    duration_ = std::max(duration_, time + 1);
  }

  /// Places the buffers one at a time, each at the lowest offset that is free for all of its life. No order is always
  /// best, so it tries several until one wastes nothing, and keeps the tightest.
  void place() {
    using precedence = std::pair<std::size_t, std::size_t>;
    constexpr auto orders = std::to_array<precedence (*)(const buffer&)>({
        [](const buffer& used) { return precedence{used.bytes, 0}; },
        [](const buffer& used) { return precedence{used.bytes, used.last}; },
        [](const buffer& used) { return precedence{used.bytes, used.last - used.first}; },
        [](const buffer& used) { return precedence{used.last - used.first, used.bytes}; },
        [](const buffer& used) { return precedence{used.last, used.bytes}; },
    });
    std::vector<buffer> tightest;
    std::size_t fewest_bytes = std::numeric_limits<std::size_t>::max();
    for (const auto precedence_of : orders) {
      std::vector<buffer_id> order(buffers_.size());
      std::iota(order.begin(), order.end(), buffer_id{0});
      std::erase_if(order, [&](buffer_id id) { return buffers_[id].first > buffers_[id].last; });
      std::ranges::stable_sort(order, std::greater{}, [&](buffer_id id) { return precedence_of(buffers_[id]); });
      place_in_order(order);
      if (bytes_ == peak_live_bytes_) return;
      if (bytes_ < fewest_bytes) tightest = buffers_;
      fewest_bytes = std::min(fewest_bytes, bytes_);
    }
    buffers_ = std::move(tightest);
    bytes_ = fewest_bytes;
  }

  std::size_t offset(buffer_id id) {
    const auto [outermost, offset_within] = resolve(id);
    return buffers_[outermost].offset + offset_within;
  }

  std::size_t bytes() const noexcept { return bytes_; }
  std::size_t peak_live_bytes() const noexcept { return peak_live_bytes_; }

 private:
  struct buffer {
    std::size_t bytes = 0;
    buffer_id parent = 0;    ///< itself, unless it is nested
    std::size_t offset = 0;  ///< within its parent, or the arena
    std::size_t first = std::numeric_limits<std::size_t>::max();
    std::size_t last = 0;
  };

  using extent = std::pair<std::size_t, std::size_t>;  // [begin, end)

  void place_in_order(const std::vector<buffer_id>& order) {
    std::vector<std::vector<extent>> taken(duration_);
    std::vector<std::size_t> live_bytes(duration_);
    bytes_ = 0;
    for (const buffer_id id : order) {
      buffer& current = buffers_[id];
      current.offset = lowest_free_offset(current, taken);
      for (std::size_t time = current.first; time <= current.last; ++time) {
        occupy(taken[time], {current.offset, current.offset + current.bytes});
        peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes[time] += current.bytes);
      }
      bytes_ = std::max(bytes_, current.offset + current.bytes);
    }
  }

  /// The outermost buffer around `id`, and the offset within it.
  std::pair<buffer_id, std::size_t> resolve(buffer_id id) const {
    std::size_t offset_within = 0;
    for (; is_nested(id); id = buffers_[id].parent) {
      offset_within += buffers_[id].offset;
    }
    return {id, offset_within};
  }

  /// Adds to a sorted list, joining neighbours so that the list stays short however many buffers are live.
  static void occupy(std::vector<extent>& taken, extent added) {
    auto next = std::ranges::lower_bound(taken, added);
    if (next != taken.end() && next->first == added.second) {
      added.second = next->second;
      next = taken.erase(next);
    }
    if (next != taken.begin() && std::prev(next)->second == added.first) {
      std::prev(next)->second = added.second;
    } else {
      taken.insert(next, added);
    }
  }

  static std::size_t lowest_free_offset(const buffer& wanted, const std::vector<std::vector<extent>>& taken) {
    std::vector<extent> obstacles;
    for (std::size_t time = wanted.first; time <= wanted.last; ++time) {
      obstacles.insert(obstacles.end(), taken[time].begin(), taken[time].end());
    }
    std::ranges::sort(obstacles);
    std::size_t offset = 0;
    for (const auto& [begin, end] : obstacles) {
      if (offset + wanted.bytes <= begin) break;
      offset = std::max(offset, end);
    }
    return offset;
  }

  std::vector<buffer> buffers_;
  std::size_t duration_ = 0;
  std::size_t bytes_ = 0;
  std::size_t peak_live_bytes_ = 0;
};

}  // namespace requant::detail

// ---- requant/runtime/node_planner.hpp ----
// Planning one node: its shape rule, the choice of its form, and its step.

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace requant::detail {

/// Thrown when an operator asks for elements that only a run can tell.
struct value_needed {
  value_id id;
};

/// What a node asks of the planner beyond its step.
struct node_requests {
  bool is_view = false;
  bool accepts_epilogue = false;
  std::vector<std::pair<std::size_t, std::size_t>> placed_inputs;  ///< an input, and its offset in output 0
  std::size_t state_bytes = 0;
};

class node_planner final : public plan_context {
 public:
  /// `inputs` is empty where an input is left out. The node's state, if any, starts at `state_offset`.
  node_planner(std::shared_ptr<const graph> model, const node& subject, std::vector<std::optional<operand>> inputs,
               const planning_settings& settings, std::size_t state_offset = 0)
      : model_(std::move(model)),
        node_(subject),
        settings_(settings),
        entry_(settings.operators->at(subject)),
        inputs_(std::move(inputs)),
        outputs_(subject.outputs.size()),
        state_offset_(state_offset),
        planned_{.model = model_.get(), .source = &subject, .output_ids = subject.outputs} {}

  /// Applies the shape rule. Throws `value_needed` if the node has to wait for a run.
  void infer() {
    named([&] {
      for (const auto& setting : node_.attributes) {
        require(entry_.has_attribute(setting.first), "attribute '", setting.first, "' is not supported");
      }
      entry_.infer(node_.attributes, *this);
      for (std::size_t i = 0; i < outputs_.size(); ++i) {
        require(!has_output(i) || outputs_[i], "output ", i, " is not supported");
        planned_.results.push_back(outputs_[i].value_or(operand{.extents = {0}}));
      }
    });
  }

  /// Makes the step, if there is anything to compute. May also throw `value_needed`.
  void prepare() {
    const auto needs_no_step = [](const operand& result) { return result.constant || result.size() == 0; };
    if (std::ranges::all_of(planned_.results, needs_no_step)) return;
    named([&] {
      const operator_form& form = choose_form();
      stage_operands(form);
      planned_.run = form.prepare(node_.attributes, *this);
    });
  }

  bool has_constant_inputs() const {
    return std::ranges::all_of(inputs_, [](const auto& given) { return !given || given->constant; });
  }

  bool has_constant_outputs() const {
    return std::ranges::all_of(outputs_, [](const auto& result) { return !result || result->constant; });
  }

  /// Runs the prepared step now, on constant inputs, and makes its results constants.
  void fold() {
    std::vector<std::shared_ptr<tensor>> contents;
    for (const std::optional<operand>& given : inputs_) {
      planned_.inputs.push_back(given ? locate_constant(*given->constant) : location{});
    }
    for (const operand& result : planned_.results) {
      contents.push_back(result.constant ? std::make_shared<tensor>(*result.constant)
                                         : std::make_shared<tensor>(result.type, result.extents));
      planned_.outputs.push_back(locate_constant(*contents.back()));
    }
    if (requests_.is_view) std::ranges::copy(input(0).constant->bytes(), contents[0]->bytes().begin());
    aligned_buffer scratch_memory(planned_.scratch_bytes);
    planned_.locate_staged(0);
    planned_.execute({.arena = scratch_memory.bytes().data(), .scratch = scratch_memory.bytes().data()});
    for (std::size_t i = 0; i < contents.size(); ++i) {
      planned_.results[i].constant = contents[i];
    }
    planned_ = {.model = model_.get(), .source = &node_, .output_ids = node_.outputs, .results = planned_.results};
    requests_ = {};
  }

  instruction& planned() noexcept { return planned_; }
  const node_requests& requests() const noexcept { return requests_; }

  // The operator's side.

  std::size_t input_count() const noexcept override { return inputs_.size(); }
  std::size_t output_count() const noexcept override { return outputs_.size(); }
  bool has_input(std::size_t index) const noexcept override { return node_.has_input(index); }
  bool has_output(std::size_t index) const noexcept override { return node_.has_output(index); }
  isa instruction_set() const noexcept override { return settings_.instruction_set; }
  arithmetic_kind arithmetic() const noexcept override { return model_->arithmetic; }
  std::size_t threads() const noexcept override { return settings_.threads; }

  const operand& input(std::size_t index) const override {
    require(has_input(index), "input ", index, " is missing");
    return *inputs_[index];
  }

  const operand& output(std::size_t index) const override {
    require(has_output(index) && outputs_[index], "output ", index, " is missing");
    return *outputs_[index];
  }

  const tensor& constant(std::size_t index) override {
    if (!input(index).constant && input(index).size() == 0) {
      inputs_[index]->constant = share(tensor(input(index).type, input(index).extents));
    }
    if (!input(index).constant) throw value_needed{node_.inputs[index]};
    return *input(index).constant;
  }

  void set_output(std::size_t index, dtype type, shape extents) override {
    if (!has_output(index)) return;
    element_count(extents);
    const std::optional<quantization>& quantized = model_->values[node_.outputs[index]].quantized;
    if (quantized) check_fits(*quantized, extents);
    const bool is_too_wide = quantized && size_of(quantized->storage()) > 2 && quantized->storage() != type;
    require(!is_too_wide, "output ", index, " has codes of more than 16 bits");
    outputs_[index] = operand{quantized ? quantized->storage() : type, std::move(extents), quantized, nullptr};
  }

  void set_constant(std::size_t index, tensor contents) override {
    if (!has_output(index)) return;
    set_output(index, contents.type(), contents.extents());
    require(output(index).type == contents.type(), "output ", index, " is not of the type that its codes need");
    outputs_[index]->constant = share(std::move(contents));
  }

  std::shared_ptr<const planned_body> plan_body(std::size_t index, std::vector<operand> inputs) override {
    std::shared_ptr<const program>& body = bodies_[index];
    if (!body) body = plan_whole_body(index, std::move(inputs));
    return body->deferred ? nullptr : body;
  }

  std::vector<tensor> run_body(std::size_t index, std::span<const tensor> inputs) override {
    std::vector<operand> operands;
    for (const tensor& given : inputs) {
      operands.push_back({given.type(), given.extents()});
    }
    return interpreter(plan_whole_body(index, std::move(operands))).run(inputs, nullptr, settings_.body_watcher);
  }

  void read_as(std::size_t index, dtype type) override {
    if (has_input(index) && input(index).type != type) stage_input({.index = index, .seen = type});
  }

  step view() override {
    require(input(0).bytes() == output(0).bytes(), "the output does not have the input's size");
    requests_.is_view = true;
    return nullptr;
  }

  step elementwise(block_step compute) override {
    constexpr std::size_t smallest_task = 16384;  // elements; less is not worth a thread's waking
    const std::size_t count = output(0).size();
    const std::size_t block = round_up(std::max(ceil_div(count, threads()), smallest_task), arena_alignment);
    planned_.compute = compute;
    return [compute = std::move(compute), count, block](const frame& run) {
      run.parallel_for(ceil_div(count, block), [&](std::size_t task, std::size_t) {
        compute(run, task * block, std::min(block, count - task * block));
      });
    };
  }

  void accept_epilogue() override { requests_.accepts_epilogue = true; }
  void place_input(std::size_t index, std::size_t offset) override {
    requests_.placed_inputs.emplace_back(index, offset);
  }
  void name_kernel(std::string_view name) override { planned_.kernel = name; }

 private:
  template <class Action>
  void named(const Action& action) const {
    try {
      action();
    } catch (const error& cause) {
      fail(describe(node_), ": ", cause.what());
    }
  }

  const operator_form& choose_form() const {
    const operand& result = **std::ranges::find_if(outputs_, [](const auto& given) { return given.has_value(); });
    const operand& keyed = has_input(entry_.keyed_input) ? input(entry_.keyed_input) : result;
    const operator_form* form = entry_.find_form(keyed, result);
    const auto type_name = [](const operand& side) { return text(side.quantized ? "quantized " : "", side.type); };
    if (form == nullptr) fail("there is no form from ", type_name(keyed), " to ", type_name(result));
    return *form;
  }

  /// How a form whose signature has `wanted` needs to see `subject`, if not as it is stored.
  static std::optional<staging> staging_for(const type_pattern& wanted, const operand& subject, bool widens_booleans) {
    if (wanted.matches == type_pattern::kind::centered && subject.quantized && subject.quantized->is_per_tensor()) {
      return staging{.seen = dtype::int32,
                     .is_centered = true,
                     .zero_point = subject.map().zero_point,
                     .codes = subject.quantized->codes};
    }
    const bool stays = wanted.matches != type_pattern::kind::plain || subject.quantized ||
                       subject.type == wanted.type || (subject.type == dtype::boolean && !widens_booleans);
    if (stays || wanted.type != (is_floating(subject.type) ? dtype::float32 : dtype::int64)) return std::nullopt;
    return staging{.seen = wanted.type};
  }

  void stage_operands(const operator_form& form) {
    const bool is_boolean = has_input(entry_.keyed_input) && input(entry_.keyed_input).type == dtype::boolean;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (auto staged = inputs_[i] ? staging_for(form.input, *inputs_[i], is_boolean) : std::nullopt) {
        staged->index = i;
        stage_input(*staged);
      }
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (auto staged = outputs_[i] ? staging_for(form.output, *outputs_[i], true) : std::nullopt) {
        staged->index = i;
        planned_.staged_outputs.push_back(stage(*staged, *outputs_[i]));
      }
    }
  }

  staging stage(staging staged, operand& subject) {
    staged.stored = std::exchange(subject.type, staged.seen);
    staged.count = subject.size();
    if (!subject.constant) staged.scratch_offset = reserve_scratch_bytes(subject.bytes());
    return staged;
  }

  /// A constant is converted now; anything else before each run of the step.
  void stage_input(const staging& wanted) {
    operand& subject = *inputs_[wanted.index];
    const auto earlier = std::ranges::find(planned_.staged_inputs, wanted.index, &staging::index);
    if (earlier != planned_.staged_inputs.end()) {
      subject.type = earlier->stored;
      planned_.staged_inputs.erase(earlier);
    }
    const staging staged = stage(wanted, subject);
    if (!subject.constant) {
      planned_.staged_inputs.push_back(staged);
      return;
    }
    tensor contents(staged.seen, subject.extents);
    staged.load(subject.constant->bytes().data(), contents.bytes());
    subject.constant = share(std::move(contents));
  }

  std::shared_ptr<const program> plan_whole_body(std::size_t index, std::vector<operand> inputs) const {
    require(index < node_.bodies.size(), "body ", index, " is missing");
    const graph& body = node_.bodies[index];
    require(inputs.size() == body.inputs.size(), "a body takes ", body.inputs.size(), " inputs, not ", inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      inputs[i].quantized = body.values[body.inputs[i]].quantized;
    }
    auto planned = settings_.plan(region::whole({model_, &body}), std::move(inputs), settings_);
    require(planned->state_bytes == 0, "a body cannot hold an operator with state");
    return planned;
  }

  std::size_t reserve_scratch_bytes(std::size_t bytes) override {
    return std::exchange(planned_.scratch_bytes, planned_.scratch_bytes + round_up(bytes, arena_alignment));
  }

  std::size_t reserve_state_bytes(std::size_t bytes) override {
    const std::size_t offset = state_offset_ + requests_.state_bytes;
    requests_.state_bytes += round_up(bytes, arena_alignment);
    return offset;
  }

  /// A constant that was folded for this plan may be different in the next, so nothing made from one is kept.
  std::shared_ptr<const void> memoize_erased(std::string_view key,
                                             function_ref<std::shared_ptr<const void>()> make) override {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i] && inputs_[i]->constant && !model_->values[node_.inputs[i]].constant) return make();
    }
    return settings_.memo ? settings_.memo->get(node_, key, make) : make();
  }

  std::shared_ptr<const graph> model_;
  const node& node_;
  const planning_settings& settings_;
  const operator_entry& entry_;
  std::vector<std::optional<operand>> inputs_;
  std::vector<std::optional<operand>> outputs_;
  std::size_t state_offset_;
  std::map<std::size_t, std::shared_ptr<const program>> bodies_;
  instruction planned_;
  node_requests requests_;
};

/// The operand of a constant value.
inline operand operand_of_constant(const value& stored) {
  if (stored.quantized) {
    within(text("constant '", stored.name, "'"), [&] {
      require(stored.quantized->storage() == stored.constant->type(), "its type is not the one that its codes need");
      check_fits(*stored.quantized, stored.constant->extents());
    });
  }
  return {stored.constant->type(), stored.constant->extents(), stored.quantized, stored.constant};
}

}  // namespace requant::detail

// ---- requant/runtime/planner.hpp ----
// From a graph and concrete input shapes to a program: folding, fusing, and laying out the arena.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace requant::detail {

class planner {
 public:
  static std::shared_ptr<const program> plan(const region& part, std::vector<operand> inputs,
                                             const planning_settings& settings) {
    planner builder(part, settings);
    builder.add_inputs(std::move(inputs));
    for (const node* current : part.nodes) {
      builder.add_node(*current);
    }
    return builder.finish();
  }

 private:
  /// What is known of a value. One that waits for data has no operand.
  struct slot {
    std::optional<operand> known;
    arena_layout::buffer_id buffer = 0;
    std::size_t uses = 0;
    std::size_t fusable_writer = no_node;  ///< the instruction that writes it, if that accepts an epilogue
    bool owns_buffer = false;              ///< its buffer may still be nested in another
    bool is_needed = false;                ///< a waiting node needs its elements
  };

  planner(const region& part, const planning_settings& settings)
      : part_(part), slots_(part.model->values.size()), result_(std::make_shared<program>()) {
    result_->model = part.model;
    result_->settings = settings;
    for (const node* current : part.nodes) {
      for (const value_id id : current->inputs) {
        if (id != no_value) count_use(id);
      }
    }
    for (const value_id id : part.outputs) {
      count_use(id);
    }
  }

  void count_use(value_id id) {
    const value& used = part_.model->values[id];
    if (slots_[id].uses++ == 0 && used.constant) slots_[id].known = operand_of_constant(used);
  }

  void add_inputs(std::vector<operand> inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      define(part_.inputs[i], inputs[i]);
    }
    if (result_->settings.keeps_values && part_.nodes.size() == part_.model->nodes.size()) {
      result_->instructions.push_back({.model = part_.model.get(), .output_ids = part_.inputs, .results = inputs});
    }
    result_->input_operands = std::move(inputs);
  }

  void define(value_id id, const operand& known) {
    slots_[id].known = known;
    if (!known.constant) slots_[id].buffer = arena_.add(known.bytes());
  }

  void add_node(const node& current) {
    std::vector<std::optional<operand>> inputs;
    for (const value_id id : current.inputs) {
      if (id != no_value && !slots_[id].known) {
        waiting_.push_back(&current);
        return;
      }
      inputs.push_back(id == no_value ? std::nullopt : slots_[id].known);
    }
    node_planner single(part_.model, current, std::move(inputs), result_->settings, result_->state_bytes);
    try {
      single.infer();
      single.prepare();
    } catch (const value_needed& needed) {
      slots_[needed.id].is_needed = true;
      waiting_.push_back(&current);
      return;
    }
    if (single.has_constant_inputs() && single.requests().state_bytes == 0) single.fold();
    add_instruction(single);
  }

  void add_instruction(node_planner& single) {
    instruction& planned = single.planned();
    const node& source = *planned.source;
    const node_requests& requests = single.requests();
    result_->state_bytes += requests.state_bytes;
    planned.inputs.assign(source.inputs.size(), {});
    for (std::size_t i = 0; i < source.inputs.size() && planned.run; ++i) {
      if (source.has_input(i) && single.input(i).constant) planned.inputs[i] = hold(single.input(i).constant);
    }
    for (std::size_t i = 0; i < source.outputs.size(); ++i) {
      if (!source.has_output(i)) continue;
      define(source.outputs[i], planned.results[i]);
      slots_[source.outputs[i]].owns_buffer = !planned.results[i].constant;
    }
    if (requests.is_view) share_buffer(source.outputs[0], source.inputs[0]);

    if (!result_->settings.keeps_values) {
      if (!planned.run || (!planned.is_staged() && fuse(planned))) return;
      if (!planned.is_staged()) grant(requests, source);
    }
    result_->instructions.push_back(std::move(planned));
  }

  location hold(const shared_tensor& contents) { return locate_constant(*result_->constants.emplace_back(contents)); }

  void share_buffer(value_id follower, value_id leader) {
    slots_[follower].buffer = slots_[leader].buffer;
    slots_[follower].owns_buffer = slots_[leader].owns_buffer;
  }

  void grant(const node_requests& requests, const node& source) {
    if (requests.accepts_epilogue) slots_[source.outputs[0]].fusable_writer = result_->instructions.size();
    for (const auto& [index, offset] : requests.placed_inputs) {
      const slot& placed = slots_[source.inputs[index]];
      if (placed.owns_buffer && !arena_.is_nested(placed.buffer)) {
        arena_.nest(placed.buffer, slots_[source.outputs[0]].buffer, offset);
      }
    }
  }

  /// Makes an elementwise instruction an epilogue of the latest writer whose result only it reads. That writer moves
  /// down to here, where the instruction's other inputs are ready.
  bool fuse(instruction& planned) {
    if (!planned.compute || planned.scratch_bytes > 0) return false;
    value_id host = no_value;
    for (const value_id id : planned.source->inputs) {
      if (id == no_value || slots_[id].fusable_writer == no_node || slots_[id].uses != 1) continue;
      const operand& candidate = *slots_[id].known;
      const bool fits =
          candidate.size() == planned.results[0].size() && candidate.bytes() == planned.results[0].bytes();
      if (fits && (host == no_value || slots_[id].fusable_writer > slots_[host].fusable_writer)) host = id;
    }
    if (host == no_value || result_->instructions[slots_[host].fusable_writer].output_ids.size() != 1) return false;

    const value_id output = planned.output_ids[0];
    instruction writer = std::exchange(result_->instructions[slots_[host].fusable_writer], {});
    writer.epilogues.push_back(std::move(planned));
    share_buffer(output, host);
    slots_[output].fusable_writer = result_->instructions.size();
    result_->instructions.push_back(std::move(writer));
    return true;
  }

  /// The waiting nodes, as a region whose inputs are all that they, and the graph's outputs, take from this program.
  remainder make_remainder() const {
    remainder later{.rest = {.model = part_.model, .nodes = waiting_, .outputs = part_.outputs}};
    std::vector<bool> is_passed(slots_.size());
    const auto pass = [&](value_id id) {
      if (id == no_value || !slots_[id].known || part_.model->values[id].constant || is_passed[id]) return;
      is_passed[id] = true;
      later.rest.inputs.push_back(id);
      later.needed.push_back(slots_[id].is_needed);
    };
    for (const node* current : waiting_) {
      std::ranges::for_each(current->inputs, pass);
    }
    std::ranges::for_each(part_.outputs, pass);
    return later;
  }

  void touch(const std::vector<value_id>& ids, std::size_t time) {
    for (const value_id id : ids) {
      if (id != no_value && !slots_[id].known->constant) arena_.touch(slots_[id].buffer, time);
    }
  }

  void touch(const instruction& planned, std::size_t time) {
    if (planned.source != nullptr) touch(planned.source->inputs, time);
    touch(planned.output_ids, time);
    for (const instruction& fused : planned.epilogues) {
      touch(fused, time);
    }
  }

  location locate(value_id id) {
    if (id == no_value) return {};
    const operand& known = *slots_[id].known;
    return known.constant ? hold(known.constant) : location{nullptr, arena_.offset(slots_[id].buffer), known.bytes()};
  }

  std::vector<location> locate(const std::vector<value_id>& ids) {
    std::vector<location> locations(ids.size());
    std::ranges::transform(ids, locations.begin(), [&](value_id id) { return locate(id); });
    return locations;
  }

  void locate(instruction& planned) {
    for (std::size_t i = 0; i < planned.inputs.size(); ++i) {
      if (planned.inputs[i].fixed == nullptr) planned.inputs[i] = locate(planned.source->inputs[i]);
    }
    planned.outputs = locate(planned.output_ids);
    planned.locate_staged(arena_.bytes());
    result_->scratch_bytes = std::max(result_->scratch_bytes, planned.scratch_bytes);
    for (instruction& fused : planned.epilogues) {
      locate(fused);
    }
  }

  std::shared_ptr<const program> finish() {
    if (!waiting_.empty()) result_->deferred = make_remainder();
    const std::vector<value_id>& outputs = result_->deferred ? result_->deferred->rest.inputs : part_.outputs;
    std::vector<instruction>& instructions = result_->instructions;
    std::erase_if(instructions, [](const instruction& planned) { return planned.model == nullptr; });

    // Inputs live to the end, so that a caller who changes only one of them can run again.
    touch(part_.inputs, 0);
    for (std::size_t time = 0; time < instructions.size(); ++time) {
      touch(instructions[time], time);
    }
    touch(part_.inputs, instructions.size());
    touch(outputs, instructions.size());
    arena_.place();

    for (instruction& planned : instructions) {
      locate(planned);
    }
    result_->input_locations = locate(part_.inputs);
    result_->output_locations = locate(outputs);
    for (const value_id id : outputs) {
      result_->output_operands.push_back(*slots_[id].known);
    }
    result_->tensor_bytes = arena_.bytes();
    result_->live_tensor_bytes = arena_.peak_live_bytes();
    return result_;
  }

  const region& part_;
  std::vector<slot> slots_;
  std::vector<const node*> waiting_;
  arena_layout arena_;
  std::shared_ptr<program> result_;
};

}  // namespace requant::detail

// ---- requant/runtime/plan.hpp ----
// A model made ready to run on inputs of given shapes.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace requant {

struct plan_options {
  isa instruction_set = isa::best;  ///< `best`, or one of `compiled_isas`
  executor* threads = nullptr;      ///< none: all work is done by the calling thread
};

namespace detail {

inline planning_settings settings_for(const plan_options& options, const registry& operators) {
  return {.operators = &operators,
          .instruction_set = options.instruction_set,
          .threads = options.threads == nullptr ? 1 : std::max<std::size_t>(options.threads->threads(), 1),
          .memo = std::make_shared<memo_table>(),
          .plan = &planner::plan};
}

/// Refuses a shape that the input's declaration rules out.
inline void check_input_shape(const value& input, const shape& given) {
  element_count(given);
  const auto fits = [](std::int64_t declared, std::int64_t actual) {
    return declared == dynamic_extent || declared == actual;
  };
  if (input.extents && !std::ranges::equal(*input.extents, given, fits)) {
    fail("input '", input.name, "' has the shape ", *input.extents, ", not ", given);
  }
}

inline std::shared_ptr<const program> plan_graph(const std::shared_ptr<const graph>& model,
                                                 std::span<const shape> input_shapes,
                                                 const planning_settings& settings) {
  require(input_shapes.size() == model->inputs.size(), "the model takes ", model->inputs.size(), " inputs, not ",
          input_shapes.size());
  std::vector<operand> inputs;
  for (std::size_t i = 0; i < input_shapes.size(); ++i) {
    const value& input = model->values[model->inputs[i]];
    check_input_shape(input, input_shapes[i]);
    if (input.quantized) check_fits(*input.quantized, input_shapes[i]);
    inputs.push_back({input.quantized ? input.quantized->storage() : input.type, input_shapes[i], input.quantized});
  }
  return planner::plan(region::whole(model), std::move(inputs), settings);
}

inline std::shared_ptr<const graph> share_checked(graph model) {
  check_structure(model);
  return std::make_shared<const graph>(std::move(model));
}

}  // namespace detail

/// Shape arithmetic is folded, kernels are chosen, weights are packed and the arena is laid out. A plan is immutable,
/// its copies are cheap, and any number of contexts may run it at once.
class plan {
 public:
  plan(graph model, std::span<const shape> input_shapes, const plan_options& options = {},
       const registry& operators = builtin_operators())
      : code_(detail::plan_graph(detail::share_checked(std::move(model)), input_shapes,
                                 detail::settings_for(options, operators))) {}

  /// The memory that a context needs for its tensors and its kernels' scratch.
  std::size_t arena_bytes() const noexcept { return code_->memory_bytes(); }

  /// Whether every shape is settled. If not, some depend on data, and a run allocates when that data changes.
  bool is_static() const noexcept { return !code_->deferred; }

 private:
  friend class context;

  std::shared_ptr<const detail::program> code_;
};

}  // namespace requant

// ---- requant/runtime/context.hpp ----
// The memory and the state of one user of a plan.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant {

/// Write the inputs in place, call `run`, read the outputs in place. A run of a static plan allocates nothing.
class context {
 public:
  /// `threads` may have as many threads as the plan's options had, or fewer. `arena`, if given, is the caller's own
  /// memory: `arena_bytes()` of it, aligned to 64 bytes.
  explicit context(const plan& planned, executor* threads = nullptr, std::span<std::byte> arena = {})
      : interpreter_(planned.code_, arena), threads_(threads) {
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(arena.data()) % detail::arena_alignment == 0;
    detail::require(arena.empty() || (is_aligned && arena.size() >= planned.arena_bytes()), "the arena needs ",
                    planned.arena_bytes(), " bytes, aligned to ", detail::arena_alignment);
    detail::require(threads == nullptr || threads->threads() <= planned.code_->settings.threads,
                    "the plan was made for ", planned.code_->settings.threads, " threads at most");
  }

  /// Where to write an input, as its own element type or as bytes. A run leaves it as it is.
  template <class T = std::byte>
  std::span<T> input(std::size_t index) {
    detail::require(index < interpreter_.code().input_operands.size(), "the model has no input ", index);
    check_type<T>(interpreter_.code().input_operands[index]);
    return detail::as_elements<T>(interpreter_.input(index));
  }

  void run() { interpreter_.run(threads_, nullptr); }

  /// An output of the last run, until the next.
  template <class T = std::byte>
  std::span<const T> output(std::size_t index) const {
    check_type<T>(result(index));
    const std::span<const std::byte> bytes = interpreter_.output(index);
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  const shape& output_shape(std::size_t index) const { return result(index).extents; }

  /// Forgets what streaming operators remember.
  void reset() { std::ranges::fill(interpreter_.state(), std::byte{0}); }

 private:
  const operand& result(std::size_t index) const {
    detail::require(!interpreter_.last().code().deferred, "the outputs depend on data: run first");
    detail::require(index < interpreter_.last().code().output_operands.size(), "the model has no output ", index);
    return interpreter_.result(index);
  }

  template <class T>
  static void check_type(const operand& subject) {
    if constexpr (!std::is_same_v<T, std::byte>) {
      detail::require(subject.type == dtype_of<T>, "the elements are ", subject.type, ", not ", dtype_of<T>);
    }
  }

  detail::interpreter interpreter_;
  executor* threads_;
};

}  // namespace requant

// ---- requant/core/crc32.hpp ----
// The CRC-32 of zip, gzip and PNG.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace requant::detail {

/// tables[k][b] is the remainder of the byte b followed by k zero bytes, so that eight bytes take one step.
inline const auto& crc32_tables() noexcept {
  static const auto tables = [] {
    std::array<std::array<std::uint32_t, 256>, 8> remainders{};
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
  }();
  return tables;
}

/// The checksum of `bytes`, continuing from `earlier`, that of the bytes before them.
inline std::uint32_t crc32_of(std::span<const std::byte> bytes, std::uint32_t earlier = 0) noexcept {
  const auto& tables = crc32_tables();
  std::uint32_t state = ~earlier;
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    std::uint64_t carried = state;
    state = 0;
#pragma GCC unroll 8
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

// ---- requant/runtime/byte_stream.hpp ----
// The encoding and the envelope that the library's own file formats share. docs/formats.md specifies them.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace requant::detail {

static_assert(std::endian::native == std::endian::little, "tensors are stored as they lie in memory");

class byte_writer {
 public:
  void put_bytes(std::span<const std::byte> run) { bytes.insert(bytes.end(), run.begin(), run.end()); }

  template <class Number>
  void put_fixed(Number number) {
    put_bytes(std::as_bytes(std::span(&number, 1)));
  }

  /// Seven bits a byte, the lowest first; the top bit says that more follow.
  void put_unsigned(std::uint64_t number) {
    for (; number >= 0x80; number >>= 7) {
      bytes.push_back(static_cast<std::byte>(number | 0x80));
    }
    bytes.push_back(static_cast<std::byte>(number));
  }

  /// 0, -1, 1, -2, ... as 0, 1, 2, 3, ...
  void put(std::int64_t number) {
    put_unsigned((static_cast<std::uint64_t>(number) << 1) ^ static_cast<std::uint64_t>(number >> 63));
  }

  void put(float number) { put_fixed(number); }

  void put(const std::string& words) {
    put_unsigned(words.size());
    put_bytes(std::as_bytes(std::span(words)));
  }

  template <class Item>
  void put(const std::vector<Item>& items) {
    put_unsigned(items.size());
    for (const Item& item : items) {
      put(item);
    }
  }

  std::vector<std::byte> bytes;
};

/// Reads what `byte_writer` wrote, and never past the end.
class byte_reader {
 public:
  explicit byte_reader(std::span<const std::byte> bytes) noexcept : rest_(bytes) {}

  std::size_t remaining() const noexcept { return rest_.size(); }

  std::span<const std::byte> take_bytes(std::uint64_t count) {
    require(count <= rest_.size(), "the file is cut short");
    const std::span<const std::byte> taken = rest_.first(static_cast<std::size_t>(count));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class Number>
  Number take_fixed() {
    Number number{};
    std::ranges::copy(take_bytes(sizeof number), reinterpret_cast<std::byte*>(&number));
    return number;
  }

  std::uint64_t take_unsigned() {
    std::uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto group = take_fixed<std::uint8_t>();
      number |= std::uint64_t{group & 0x7FU} << shift;
      if (group < 0x80) return number;
    }
    fail("a number is too long");
  }

  /// A number below `limit`, which `what` names in a message.
  std::size_t take_below(std::size_t limit, std::string_view what) {
    const std::uint64_t number = take_unsigned();
    require(number < limit, what, " is out of range");
    return static_cast<std::size_t>(number);
  }

  /// The length of a list. Each item takes at least a byte, which bounds what a false length can make a reader
  /// allocate.
  std::size_t take_count() { return take_below(rest_.size(), "the length of a list"); }

  bool take_flag() { return take_below(2, "a flag") == 1; }

  void take(std::int64_t& number) {
    const std::uint64_t folded = take_unsigned();
    number = static_cast<std::int64_t>((folded >> 1) ^ (0 - (folded & 1)));
  }

  void take(float& number) { number = take_fixed<float>(); }

  void take(std::string& words) {
    const std::span<const std::byte> letters = take_bytes(take_unsigned());
    words.assign(reinterpret_cast<const char*>(letters.data()), letters.size());
  }

  template <class Item>
  void take(std::vector<Item>& items) {
    items.resize(take_count());
    for (Item& item : items) {
      take(item);
    }
  }

  template <class Item>
  Item take() {
    Item item{};
    take(item);
    return item;
  }

 private:
  std::span<const std::byte> rest_;
};

/// A file is its magic number, its version, the payload's length and CRC-32, and the payload.
struct file_format {
  std::string_view name;
  std::string_view magic;
  std::uint32_t version;  ///< the one that is written; all earlier ones are read

  std::vector<std::byte> seal(std::span<const std::byte> payload) const {
    byte_writer file;
    file.put_bytes(std::as_bytes(std::span(magic)));
    file.put_fixed(version);
    file.put_fixed(std::uint64_t{payload.size()});
    file.put_fixed(crc32_of(payload));
    file.put_bytes(payload);
    return std::move(file.bytes);
  }

  /// A reader of the payload, once the envelope has been checked.
  byte_reader open(std::span<const std::byte> bytes) const {
    const bool has_magic =
        bytes.size() >= magic.size() && std::ranges::equal(bytes.first(magic.size()), std::as_bytes(std::span(magic)));
    require(has_magic, "this is not ", name);
    byte_reader file(bytes.subspan(magic.size()));
    const auto stored_version = file.take_fixed<std::uint32_t>();
    require(stored_version >= 1 && stored_version <= version, "the file has format version ", stored_version,
            ", and this release reads up to version ", version);
    const auto length = file.take_fixed<std::uint64_t>();
    const auto checksum = file.take_fixed<std::uint32_t>();
    const std::span<const std::byte> payload = file.take_bytes(length);
    require(crc32_of(payload) == checksum, "the file is damaged: its checksum does not match");
    return byte_reader(payload);
  }
};

}  // namespace requant::detail

// ---- requant/runtime/rq_tensor.hpp ----
// Tensors and quantizations in the .rq format.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace requant::detail {

inline dtype take_dtype(byte_reader& in) { return static_cast<dtype>(in.take_below(dtype_names.size(), "a type")); }

inline void put_quantization(byte_writer& out, const quantization& quantized) {
  out.put(quantized.codes.min);
  out.put(quantized.codes.max);
  out.put(quantized.axis);
  out.put(quantized.block_size);
  const bool has_zero_points = std::ranges::any_of(quantized.maps, [](affine map) { return map.zero_point != 0; });
  out.put_unsigned(has_zero_points ? 1 : 0);
  out.put_unsigned(quantized.maps.size());
  for (const affine& map : quantized.maps) {
    out.put(map.scale);
    if (has_zero_points) out.put(std::int64_t{map.zero_point});
  }
}

inline quantization take_quantization(byte_reader& in) {
  quantization quantized;
  in.take(quantized.codes.min);
  in.take(quantized.codes.max);
  in.take(quantized.axis);
  in.take(quantized.block_size);
  const code_range codes = quantized.codes;
  require(qint<48>::codes.contains(codes.min) && qint<48>::codes.contains(codes.max) && codes.min < codes.max,
          "the range of codes is empty or too wide");
  require(quantized.block_size >= 0, "the block size is negative");
  const code_range zero_points =
      code_range::of_width(std::min(8 * static_cast<int>(size_of(quantized.storage())), 16), codes.is_signed());
  const bool has_zero_points = in.take_flag();
  quantized.maps.resize(in.take_count());
  require(!quantized.maps.empty(), "there is no scale");
  for (affine& map : quantized.maps) {
    in.take(map.scale);
    const std::int64_t zero_point = has_zero_points ? in.take<std::int64_t>() : 0;
    require(std::isfinite(map.scale) && map.scale > 0, "a scale is not a positive number");
    require(zero_points.contains(zero_point), "a zero point does not fit the type of its codes");
    map.zero_point = static_cast<std::int32_t>(zero_point);
  }
  return quantized;
}

/// The width at which codes are packed, if that is less than their storage's.
inline std::optional<int> packed_width(dtype type, const std::optional<quantization>& quantized) {
  if (!quantized || quantized->codes.bits() >= 8 * static_cast<int>(size_of(type))) return std::nullopt;
  return quantized->codes.bits();
}

/// The bytes that the elements of a constant take in a file.
inline std::size_t stored_bytes(const tensor& contents, const std::optional<quantization>& quantized) {
  const std::optional<int> width = packed_width(contents.type(), quantized);
  return width ? ceil_div(contents.size() * static_cast<std::size_t>(*width), 8) : contents.bytes().size();
}

/// Packed codes are stored less the lowest code, the first in the low bits of the first byte.
inline void put_tensor(byte_writer& out, const tensor& contents, const std::optional<quantization>& quantized = {}) {
  out.put_unsigned(static_cast<std::uint64_t>(contents.type()));
  out.put(contents.extents());
  const std::optional<int> width = packed_width(contents.type(), quantized);
  if (!width) {
    out.put_bytes(contents.bytes());
    return;
  }
  std::uint64_t pending = 0;
  int pending_bits = 0;
  for (const std::int64_t code : to_vector<std::int64_t>(contents)) {
    require(quantized->codes.contains(code), "the code ", code, " is outside its range");
    pending |= static_cast<std::uint64_t>(code - quantized->codes.min) << pending_bits;
    for (pending_bits += *width; pending_bits >= 8; pending_bits -= 8, pending >>= 8) {
      out.put_fixed(static_cast<std::uint8_t>(pending));
    }
  }
  if (pending_bits > 0) out.put_fixed(static_cast<std::uint8_t>(pending));
}

inline tensor unpack_codes(std::span<const std::byte> packed, int width, std::int64_t lowest, const shape& extents) {
  tensor codes(dtype::int64, extents);
  std::uint64_t pending = 0;
  int pending_bits = 0;
  auto next = packed.begin();
  for (std::int64_t& code : codes.values<std::int64_t>()) {
    for (; pending_bits < width; pending_bits += 8) {
      pending |= std::to_integer<std::uint64_t>(*next++) << pending_bits;
    }
    code = lowest + static_cast<std::int64_t>(pending & ((std::uint64_t{1} << width) - 1));
    pending >>= width;
    pending_bits -= width;
  }
  return codes;
}

/// Kernels bound their sums by the range of the codes, so every code is checked against it.
inline void check_codes(const tensor& contents, code_range codes) {
  visit_dtype(contents.type(), [&]<class Code>(std::type_identity<Code>) {
    if constexpr (std::is_integral_v<Code>) {
      const auto fits = [&](Code code) { return codes.contains(static_cast<std::int64_t>(code)); };
      require(std::ranges::all_of(contents.values<Code>(), fits), "a code is outside its range");
    }
  });
}

inline tensor take_tensor(byte_reader& in, const std::optional<quantization>& quantized = {}) {
  const dtype type = take_dtype(in);
  const auto extents = in.take<shape>();
  const std::uint64_t count = element_count(extents);
  require(!quantized || quantized->storage() == type, "the type is not the one that the codes need");
  tensor contents;
  if (const std::optional<int> width = packed_width(type, quantized)) {
    const auto packed = in.take_bytes(ceil_div(count * static_cast<std::uint64_t>(*width), 8));
    contents = converted(unpack_codes(packed, *width, quantized->codes.min, extents), type);
  } else {
    const std::span<const std::byte> elements = in.take_bytes(count * size_of(type));
    const auto is_boolean = [](std::byte element) { return element <= std::byte{1}; };
    require(type != dtype::boolean || std::ranges::all_of(elements, is_boolean), "a boolean is neither 0 nor 1");
    contents = tensor(type, extents);
    std::ranges::copy(elements, contents.bytes().begin());
  }
  if (quantized) check_codes(contents, quantized->codes);
  return contents;
}

}  // namespace requant::detail

// ---- requant/runtime/rq.hpp ----
// The library's own model format, which holds any graph without loss. docs/formats.md specifies it.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace requant {
namespace detail {

inline constexpr file_format rq_format{"a .rq model", "\x89RQM\r\n\x1A\n", 1};
inline constexpr std::size_t deepest_rq_body = 64;

/// Ids are stored plus one, so that `no_value` is 0.
inline void put_ids(byte_writer& out, const std::vector<value_id>& ids) {
  out.put_unsigned(ids.size());
  for (const value_id id : ids) {
    out.put_unsigned(id == no_value ? 0 : id + 1);
  }
}

inline std::vector<value_id> take_ids(byte_reader& in, const graph& model) {
  std::vector<value_id> ids(in.take_count());
  for (value_id& id : ids) {
    id = static_cast<value_id>(in.take_below(model.values.size() + 1, "the number of a value")) - 1;
  }
  return ids;
}

inline void put_value(byte_writer& out, const value& stored) {
  out.put(stored.name);
  out.put_unsigned(static_cast<std::uint64_t>(stored.type));
  out.put_unsigned(stored.extents ? 1 : 0);
  if (stored.extents) out.put(*stored.extents);
  out.put_unsigned(stored.quantized ? 1 : 0);
  if (stored.quantized) put_quantization(out, *stored.quantized);
  out.put_unsigned(stored.constant ? 1 : 0);
  if (stored.constant) put_tensor(out, *stored.constant, stored.quantized);
}

inline value take_value(byte_reader& in) {
  value stored{.name = in.take<std::string>()};
  within(text("value '", stored.name, "'"), [&] {
    stored.type = take_dtype(in);
    if (in.take_flag()) stored.extents = in.take<shape>();
    if (in.take_flag()) stored.quantized = take_quantization(in);
    if (in.take_flag()) stored.constant = share(take_tensor(in, stored.quantized));
  });
  return stored;
}

inline void put_attribute(byte_writer& out, const attribute& setting) {
  out.put_unsigned(setting.index());
  if (const auto* contents = std::get_if<shared_tensor>(&setting)) {
    require(*contents != nullptr, "a tensor attribute is null");
    put_tensor(out, **contents);
    return;
  }
  std::visit(
      [&](const auto& held) {
        if constexpr (requires { out.put(held); }) out.put(held);
      },
      setting);
}

inline attribute take_attribute(byte_reader& in) {
  switch (in.take_below(std::variant_size_v<attribute>, "the type of an attribute")) {
    case 0: return in.take<std::int64_t>();
    case 1: return in.take<float>();
    case 2: return in.take<std::string>();
    case 3: return in.take<std::vector<std::int64_t>>();
    case 4: return in.take<std::vector<float>>();
    case 5: return in.take<std::vector<std::string>>();
    default: return share(take_tensor(in));
  }
}

inline void put_graph(byte_writer& out, const graph& model) {
  out.put_unsigned(static_cast<std::uint64_t>(model.arithmetic));
  out.put_unsigned(model.values.size());
  for (const value& stored : model.values) {
    put_value(out, stored);
  }
  out.put_unsigned(model.nodes.size());
  for (const node& current : model.nodes) {
    out.put(current.name);
    out.put(current.op);
    put_ids(out, current.inputs);
    put_ids(out, current.outputs);
    out.put_unsigned(current.attributes.size());
    for (const auto& [name, setting] : current.attributes) {
      out.put(name);
      put_attribute(out, setting);
    }
    out.put_unsigned(current.bodies.size());
    for (const graph& body : current.bodies) {
      put_graph(out, body);
    }
  }
  put_ids(out, model.inputs);
  put_ids(out, model.outputs);
}

inline graph take_graph(byte_reader& in, std::size_t depth) {
  require(depth <= deepest_rq_body, "bodies are nested more than ", deepest_rq_body, " deep");
  graph model;
  model.arithmetic = static_cast<arithmetic_kind>(in.take_below(arithmetic_names.size(), "the arithmetic"));
  for (std::size_t values = in.take_count(); values > 0; --values) {
    model.add_value(take_value(in));
  }
  for (std::size_t nodes = in.take_count(); nodes > 0; --nodes) {
    node& current = model.nodes.emplace_back();
    in.take(current.name);
    in.take(current.op);
    current.inputs = take_ids(in, model);
    current.outputs = take_ids(in, model);
    for (std::size_t attributes = in.take_count(); attributes > 0; --attributes) {
      auto name = in.take<std::string>();
      current.attributes.insert_or_assign(std::move(name), take_attribute(in));
    }
    for (std::size_t bodies = in.take_count(); bodies > 0; --bodies) {
      current.bodies.push_back(take_graph(in, depth + 1));
    }
  }
  model.inputs = take_ids(in, model);
  model.outputs = take_ids(in, model);
  return model;
}

}  // namespace detail

/// The bytes of a `.rq` file.
inline std::vector<std::byte> to_rq(const graph& model) {
  detail::check_structure(model);
  detail::byte_writer payload;
  detail::put_graph(payload, model);
  return detail::rq_format.seal(payload.bytes);
}

/// Reads a `.rq` file of this or any earlier release. The graph does not refer to `bytes` afterwards.
inline graph from_rq(std::span<const std::byte> bytes) {
  detail::byte_reader payload = detail::rq_format.open(bytes);
  graph model = detail::take_graph(payload, 0);
  detail::check_structure(model);
  return model;
}

}  // namespace requant

// ---- requant/runtime/runner.hpp ----
// Running a graph on tensors of whatever shapes come.

#include <algorithm>
#include <cstddef>
#include <list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace requant::detail {

/// Keeps an interpreter for each of the last few sets of input shapes. They share their packed weights.
class runner {
 public:
  runner(graph model, planning_settings settings, executor* threads)
      : model_(share_checked(std::move(model))), settings_(std::move(settings)), threads_(threads) {}

  /// A runner whose `watcher` sees every value of every run.
  static runner observed(graph model, const plan_options& options, const registry& operators, observer& watcher) {
    planning_settings settings = settings_for(options, operators);
    settings.keeps_values = true;
    settings.body_watcher = &watcher;
    return {std::move(model), std::move(settings), options.threads};
  }

  const graph& model() const noexcept { return *model_; }

  std::vector<tensor> run(std::span<const tensor> inputs) { return run(inputs, settings_.body_watcher); }

  std::vector<tensor> run(std::span<const tensor> inputs, observer* watcher) {
    return prepare(inputs).run(inputs, threads_, watcher);
  }

  /// The interpreter for these inputs, planned now if need be.
  interpreter& prepare(std::span<const tensor> inputs) {
    const auto fits = [&](const interpreter& candidate) {
      return std::ranges::equal(candidate.code().input_operands, inputs, {}, &operand::extents, &tensor::extents);
    };
    if (const auto found = std::ranges::find_if(recent_, fits); found != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, found);
    } else {
      add_interpreter(inputs);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const dtype wanted = recent_.front().code().input_operands[i].type;
      require(inputs[i].type() == wanted, "input '", model_->values[model_->inputs[i]].name, "' takes ", wanted,
              ", not ", inputs[i].type());
    }
    return recent_.front();
  }

  void reset() {
    if (!recent_.empty() && recent_.front().code().state_bytes > 0) recent_.clear();
  }

 private:
  static constexpr std::size_t most_kept = 8;

  void add_interpreter(std::span<const tensor> inputs) {
    require(recent_.empty() || recent_.front().code().state_bytes == 0,
            "a streaming model takes frames of one shape until it is reset");
    std::vector<shape> shapes;
    for (const tensor& input : inputs) {
      shapes.push_back(input.extents());
    }
    if (recent_.size() == most_kept) recent_.pop_back();
    recent_.emplace_front(plan_graph(model_, shapes, settings_));
  }

  std::shared_ptr<const graph> model_;
  planning_settings settings_;
  executor* threads_;
  std::list<interpreter> recent_;  ///< the latest first
};

}  // namespace requant::detail

// ---- requant/runtime/session.hpp ----
// The simplest way to run a model: tensors in, tensors out.

#include <chrono>
#include <initializer_list>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace requant {

/// One line of a profile.
struct layer_time {
  std::string name;
  std::string op;      ///< with the operators fused into it, as in "Conv+Add"
  std::string kernel;  ///< the one that the planner chose, if there was a choice
  double seconds = 0;
};

namespace detail {

class profiler final : public observer {
 public:
  void start() { last_ = clock::now(); }

  void finished(const instruction& done, const frame&) override {
    const std::chrono::duration<double> elapsed = clock::now() - last_;
    layer_time& line = lines.emplace_back(layer_time{done.source->name, done.source->op, done.kernel, elapsed.count()});
    for (const instruction& fused : done.epilogues) {
      line.op += "+" + fused.source->op;
    }
    start();
  }

  std::vector<layer_time> lines;

 private:
  using clock = std::chrono::steady_clock;

  clock::time_point last_;
};

}  // namespace detail

/// Plans a float or quantized model for each new set of input shapes, and runs it. For one thread at a time; `plan`
/// and `context` share a model among threads, and copy nothing.
class session {
 public:
  explicit session(graph model, const plan_options& options = {}, const registry& operators = builtin_operators())
      : runner_(std::move(model), detail::settings_for(options, operators), options.threads),
        threads_(options.threads) {}

  const graph& model() const noexcept { return runner_.model(); }

  /// Takes one tensor for each of the model's inputs, in its order and types, and gives one for each output.
  std::vector<tensor> run(std::span<const tensor> inputs) { return runner_.run(inputs); }
  std::vector<tensor> run(std::initializer_list<tensor> inputs) { return run(std::span(inputs)); }

  /// Runs once, and tells how long each layer took.
  std::vector<layer_time> profile(std::span<const tensor> inputs) {
    detail::interpreter& prepared = runner_.prepare(inputs);
    prepared.set_inputs(inputs);
    detail::profiler timer;
    timer.start();
    prepared.run(threads_, &timer);
    return std::move(timer.lines);
  }

  /// Forgets what streaming operators remember.
  void reset() { runner_.reset(); }

 private:
  detail::runner runner_;
  executor* threads_;
};

}  // namespace requant

// ---- requant/runtime/thread_pool.hpp ----
// The default executor.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

namespace requant {
namespace detail {

/// One worker's run of tasks. It takes them from the front; the others, once they are idle, from the back.
class alignas(64) task_range {
 public:
  void assign(std::uint64_t first, std::uint64_t end) noexcept { bounds_.store(first << 32 | end); }

  std::optional<std::size_t> take(bool from_front) noexcept {
    for (std::uint64_t seen = bounds_.load();;) {
      const std::uint64_t first = seen >> 32;
      const std::uint64_t end = seen & 0xFFFFFFFF;
      if (first == end) return std::nullopt;
      const std::uint64_t rest = from_front ? (first + 1) << 32 | end : first << 32 | (end - 1);
      if (bounds_.compare_exchange_weak(seen, rest)) return from_front ? first : end - 1;
    }
  }

 private:
  std::atomic<std::uint64_t> bounds_ = 0;
};

}  // namespace detail

/// Threads for jobs that last microseconds. The caller is worker 0; the others spin briefly after a job, then sleep.
///
/// Each worker starts on the same share of every job, so what one layer wrote is in its cache for the next. A job never
/// waits for a worker that has taken no task. Jobs from several threads take turns; a task must not start one.
class thread_pool final : public executor {
 public:
  /// `count` includes the caller.
  explicit thread_pool(std::size_t count) : ranges_(std::max<std::size_t>(count, 1)) {
    for (std::size_t worker = 1; worker < count; ++worker) {
      workers_.emplace_back([this, worker](const std::stop_token& stop) { serve(worker, stop); });
    }
  }

  std::size_t threads() const noexcept override { return ranges_.size(); }

  void parallel_for(std::size_t tasks, task_function work) override {
    REQUANT_ASSERT(tasks <= std::numeric_limits<std::uint32_t>::max());
    const std::scoped_lock turn(callers_);
    if (tasks <= 1 || workers_.empty()) {
      for (std::size_t task = 0; task < tasks; ++task) {
        work(task, 0);
      }
      return;
    }

    work_ = &work;
    unfinished_ = tasks;
    for (std::size_t worker = 0; worker < threads(); ++worker) {
      ranges_[worker].assign(tasks * worker / threads(), tasks * (worker + 1) / threads());
    }
    ++jobs_;
    if (sleepers_ > 0) {
      const std::scoped_lock lock(sleep_);
      wake_.notify_all();
    }
    take_tasks(0);
    while (!spin_until([&] { return unfinished_ == 0; })) {
      std::this_thread::yield();
    }
  }

 private:
  /// Longer than the single-threaded steps between two jobs of one run, and shorter than anyone would notice.
  static constexpr std::chrono::microseconds patience{500};

  /// Polls for a microsecond or two.
  template <class Condition>
  static bool spin_until(const Condition& holds) noexcept {
    for (int attempt = 0; attempt < 4096; ++attempt) {
      if (holds()) return true;
    }
    return false;
  }

  void serve(std::size_t worker, const std::stop_token& stop) {
    for (std::uint64_t seen = 0; !stop.stop_requested();) {
      const auto has_job = [&] { return jobs_ != seen; };
      const auto bedtime = std::chrono::steady_clock::now() + patience;
      while (!spin_until(has_job) && !stop.stop_requested()) {
        if (std::chrono::steady_clock::now() < bedtime) {
          std::this_thread::yield();
          continue;
        }
        std::unique_lock lock(sleep_);
        ++sleepers_;
        wake_.wait(lock, stop, has_job);
        --sleepers_;
      }
      seen = jobs_;
      take_tasks(worker);
    }
  }

  /// `work_` is read only while holding a task, and the job cannot end before that task is counted.
  void take_tasks(std::size_t worker) noexcept {
    std::size_t done = 0;
    for (std::size_t distance = 0; distance < threads(); ++distance) {
      detail::task_range& range = ranges_[(worker + distance) % threads()];
      for (; const auto task = range.take(distance == 0); ++done) {
        (*work_)(*task, worker);
      }
    }
    if (done > 0) unfinished_ -= done;
  }

  std::vector<detail::task_range> ranges_;
  std::mutex callers_;
  std::mutex sleep_;
  std::condition_variable_any wake_;
  std::atomic<std::size_t> sleepers_ = 0;
  alignas(64) std::atomic<std::uint64_t> jobs_ = 0;
  const task_function* work_ = nullptr;
  alignas(64) std::atomic<std::size_t> unfinished_ = 0;
  std::vector<std::jthread> workers_;  // last, so that they stop before the rest is destroyed
};

}  // namespace requant

// ---- requant/requant.hpp ----
// Kernels, schemes, tables, operators and the interpreter. Needs xsimd and Boost.Hana.


#endif  // REQUANT_HPP
