// Training's loops over arrays of floats. `train/vectors.hpp` says what each does.
#pragma once

#include <span>

#include <requant/kernels/table/section.hpp>

namespace requant::detail {

struct vector_kernels {
  void (*add_scaled)(std::span<float> sums, const float* terms, float factor) noexcept;
  void (*add_products)(std::span<float> sums, const float* a, const float* b) noexcept;
  void (*multiply_each)(std::span<float> numbers, const float* factors) noexcept;
  float (*sum_of)(std::span<const float>) noexcept;
  float (*dot)(std::span<const float> a, const float* b) noexcept;
  void (*keep_between)(std::span<float> gradient, const float* x, float low, float high) noexcept;
  void (*round_onto)(float step, float low, float high, const float* x, std::span<float> y) noexcept;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/vectors.ipp>
#endif
