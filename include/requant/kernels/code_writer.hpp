// The last step of every integer kernel: add the zero point, clamp, narrow and store.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <requant/core/qint.hpp>
#include <requant/kernels/code_operands.hpp>
#include <requant/simd/primitives.hpp>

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
