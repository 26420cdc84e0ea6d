// Moves codes of any width to and from blocks of int32, so that a long formula is compiled once and not per width.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <requant/kernels/code_writer.hpp>
#include <requant/simd/arch.hpp>
#include <requant/simd/resize_lanes.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// Working values on the stack. The size is a multiple of every vector's, so loops over a block need no tail.
struct alignas(64) value_block : std::array<std::int32_t, 1024> {};

inline constexpr std::size_t block_length = sizeof(value_block) / sizeof(std::int32_t);

/// Reads codes of one storage type, less their zero point.
class block_reader {
 public:
  template <code_storage T, architecture Arch>
  static constexpr block_reader of(std::int32_t zero_point) noexcept {
    return {widen<T, Arch>, zero_point};
  }

  /// block[i] = codes[first + i] - zero_point for i < count, and `padding` in the rest of the last vector.
  void operator()(const void* codes, std::size_t first, std::size_t count, value_block& block,
                  std::int32_t padding = 0) const noexcept {
    widen_(codes, first, count, zero_point_, padding, block.data());
  }

 private:
  using function = void (*)(const void*, std::size_t, std::size_t, std::int32_t, std::int32_t, std::int32_t*) noexcept;

  constexpr block_reader(function widening, std::int32_t zero_point) noexcept
      : widen_(widening), zero_point_(zero_point) {}

  template <class T, class Arch>
  static void widen(const void* codes, std::size_t first, std::size_t count, std::int32_t zero_point,
                    std::int32_t padding, std::int32_t* block) noexcept {
    const T* source = static_cast<const T*>(codes) + first;
    std::size_t done = 0;
    if constexpr (vector_architecture<Arch>) {
      using lanes = int32_lanes<Arch>;
      for (; done + lanes::size <= count; done += lanes::size) {
        (load_int32(source + done, Arch{}) - zero_point).store_aligned(block + done);
      }
      if (done < count) lanes(padding).store_aligned(block + done);
    }
    for (; done < count; ++done) {
      block[done] = source[done] - zero_point;
    }
  }

  function widen_;
  std::int32_t zero_point_;
};

/// Writes codes of one storage type.
class block_writer {
 public:
  template <code_storage T, architecture Arch>
  static constexpr block_writer of(output_codes output) noexcept {
    return {encode<T, Arch>, output};
  }

  /// codes[first + i] = clamp(block[i] + zero_point) for i < count. No value is beyond +-2^30.
  void operator()(const value_block& block, std::size_t count, void* codes, std::size_t first) const noexcept {
    encode_(block.data(), count, output_, codes, first);
  }

 private:
  using function = void (*)(const std::int32_t*, std::size_t, const output_codes&, void*, std::size_t) noexcept;

  constexpr block_writer(function encoder, output_codes output) noexcept : encode_(encoder), output_(output) {}

  template <class T, class Arch>
  static void encode(const std::int32_t* block, std::size_t count, const output_codes& output, void* codes,
                     std::size_t first) noexcept {
    T* target = static_cast<T*>(codes) + first;
    std::size_t done = 0;
    if constexpr (vector_architecture<Arch>) {
      const auto values = [block](std::size_t i) { return int32_lanes<Arch>::load_aligned(block + i); };
      done = code_writer<T, Arch>(output).store_all(target, count, values);
    }
    for (; done < count; ++done) {
      target[done] = output.encode<T>(block[done]);
    }
  }

  function encode_;
  output_codes output_;
};

/// Calls `action(first, count)` for each run of at most `limit` in [0, length).
template <class Action>
REQUANT_ALWAYS_INLINE void for_each_block(std::size_t length, const Action& action,
                                          std::size_t limit = block_length) noexcept {
  for (std::size_t first = 0; first < length; first += limit) {
    action(first, length - first < limit ? length - first : limit);
  }
}

}  // namespace requant::detail::inline REQUANT_TARGET
