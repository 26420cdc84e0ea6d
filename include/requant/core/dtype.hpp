// Element types known at run time, and their C++ counterparts.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include <requant/core/qint.hpp>
#include <requant/core/small_float.hpp>
#include <requant/core/wide_real.hpp>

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
