// Convolutions and matrix products in float, with the bias and a clamp fused.
#pragma once

#include <cstddef>
#include <limits>
#include <span>

#include <requant/kernels/float_depthwise.hpp>
#include <requant/kernels/float_gemm.hpp>
#include <requant/kernels/window.hpp>
#include <requant/simd/arch.hpp>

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
