// How kernels are told where codes lie, and what they stand for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <requant/core/dtype.hpp>
#include <requant/core/function_ref.hpp>
#include <requant/core/qint.hpp>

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
