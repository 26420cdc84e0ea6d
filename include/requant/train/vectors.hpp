// The loops over arrays of floats in which training spends the time that matrix products leave.
#pragma once

#include <span>

#include <requant/kernels/table/vectors.hpp>
#include <requant/quant/affine.hpp>

namespace requant::detail::train {

REQUANT_LAZY const vector_kernels& best_vectors() noexcept { return kernels_for<vector_kernels>(isa::best); }

/// sums += factor * terms
REQUANT_LAZY void add_scaled(std::span<float> sums, const float* terms, float factor = 1) noexcept {
  best_vectors().add_scaled(sums, terms, factor);
}

/// sums += a * b
REQUANT_LAZY void add_products(std::span<float> sums, const float* a, const float* b) noexcept {
  best_vectors().add_products(sums, a, b);
}

/// numbers *= factors
REQUANT_LAZY void multiply_each(std::span<float> numbers, const float* factors) noexcept {
  best_vectors().multiply_each(numbers, factors);
}

REQUANT_LAZY float sum_of(std::span<const float> numbers) noexcept { return best_vectors().sum_of(numbers); }

REQUANT_LAZY float dot(std::span<const float> a, const float* b) noexcept { return best_vectors().dot(a, b); }

/// Zeroes the gradient wherever x is not strictly between `low` and `high`: the backward pass of a clamp.
REQUANT_LAZY void keep_between(std::span<float> gradient, const float* x, float low, float high) noexcept {
  best_vectors().keep_between(gradient, x, low, high);
}

/// The numbers that codes can stand for: `step` times each whole number from `low` to `high`.
struct levels {
  float step = 1;
  float low = 0;
  float high = 0;

  REQUANT_LAZY static levels of(const affine& map, code_range codes) noexcept {
    return {map.scale, static_cast<float>(codes.min - map.zero_point), static_cast<float>(codes.max - map.zero_point)};
  }
};

/// y = the level nearest to x, ties to even.
REQUANT_LAZY void round_onto(levels grid, const float* x, std::span<float> y) noexcept {
  best_vectors().round_onto(grid.step, grid.low, grid.high, x, y);
}

}  // namespace requant::detail::train
