// Convolutions and matrix products in float.
#pragma once

#include <cstddef>
#include <span>

#include <requant/kernels/float_operands.hpp>
#include <requant/kernels/table/section.hpp>

namespace requant::detail {

/// A `kernels::float_convolution`, with the entries of the section that made it.
struct float_layer {
  kernel_state state;
  std::size_t packed_size;
  std::size_t scratch_size;
  std::size_t tasks;
  std::size_t terms;
  void (*pack_weights)(const kernel_state&, const float_weights&, std::span<float> packed) noexcept;
  void (*run_task)(const kernel_state&, std::size_t task, std::span<const float> x, std::span<const float> packed,
                   std::span<float> y, std::span<float> scratch) noexcept;

  void pack(const float_weights& weights, std::span<float> packed) const noexcept {
    pack_weights(state, weights, packed);
  }

  /// From w[output channels, terms].
  void pack(std::span<const float> w, std::span<const float> bias, std::span<float> packed) const noexcept {
    pack({.elements = w, .output_stride = terms, .bias = bias}, packed);
  }

  void run(std::size_t task, std::span<const float> x, std::span<const float> packed, std::span<float> y,
           std::span<float> scratch) const noexcept {
    run_task(state, task, x, packed, y, scratch);
  }

  void run(std::span<const float> x, std::span<const float> packed, std::span<float> y,
           std::span<float> scratch) const noexcept {
    for (std::size_t task = 0; task < tasks; ++task) {
      run(task, x, packed, y, scratch);
    }
  }
};

struct float_dense_kernels {
  float_layer (*choose)(const convolution_shape&, float_clamp) noexcept;
  float_layer (*choose_with_scalar_bits)(const convolution_shape&, float_clamp) noexcept;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/float_dense.ipp>
#endif
