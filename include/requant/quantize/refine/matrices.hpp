// Matrices for the refinements. The heavy work is behind the few functions that matrices.ipp defines.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include <requant/core/config.hpp>
#include <requant/graph/tensor.hpp>
#include <requant/quant/affine.hpp>

namespace requant::detail {

using matrix_index = std::ptrdiff_t;

/// Part of a matrix.
struct matrix_view {
  const float* first = nullptr;
  matrix_index rows = 0;
  matrix_index cols = 0;
  matrix_index stride = rows;  ///< from one column to the next

  float operator()(matrix_index i, matrix_index j) const noexcept { return first[j * stride + i]; }
  std::span<const float> col(matrix_index j) const { return {first + j * stride, static_cast<std::size_t>(rows)}; }
  matrix_view row_range(matrix_index start, matrix_index count) const { return {first + start, count, cols, stride}; }
  REQUANT_LAZY matrix_view col_range(matrix_index start, matrix_index count) const {
    return {first + start * stride, rows, count, stride};
  }
};

/// Column-major: a row-major tensor [n, k] has the same memory as a matrix of k rows and n columns.
struct matrix {
  matrix_index rows = 0;
  matrix_index cols = 0;
  std::vector<float> numbers = std::vector<float>(static_cast<std::size_t>(rows * cols));

  float& operator()(matrix_index i, matrix_index j) noexcept { return numbers[j * rows + i]; }
  float operator()(matrix_index i, matrix_index j) const noexcept { return numbers[j * rows + i]; }
  std::span<float> col(matrix_index j) { return {numbers.data() + j * rows, static_cast<std::size_t>(rows)}; }
  std::span<const float> col(matrix_index j) const { return view().col(j); }

  matrix_view view() const noexcept { return {numbers.data(), rows, cols}; }
  operator matrix_view() const noexcept { return view(); }

  /// Overwrites the part that starts at row `i` and column `j`.
  REQUANT_LAZY void place(matrix_index i, matrix_index j, matrix_view part) {
    for (matrix_index k = 0; k < part.cols; ++k) {
      std::copy_n(part.col(k).begin(), part.rows, col(j + k).begin() + i);
    }
  }
};

REQUANT_API matrix product(matrix_view left, matrix_view right);

/// The lower triangle of x x^T, and zeros above it.
REQUANT_API matrix lower_gram(matrix_view x);

/// Replaces the lower triangle of a symmetric matrix H with that L for which L L^T = H. False if there is none.
REQUANT_API bool factorise(matrix& symmetric);

/// Replaces b with H^-1 b, where `lower` is what `factorise` made of H.
REQUANT_API void solve_in_place(matrix_view lower, matrix& b);

/// Of a square matrix, a column for each, the strongest first.
REQUANT_API matrix left_singular_vectors(const matrix& square);

REQUANT_API float scalar_product(std::span<const float> a, std::span<const float> b);

/// sum += terms * factor
REQUANT_API void add_multiple(std::span<float> sum, std::span<const float> terms, float factor);

/// Each number moved to the nearest real that `map` and `codes` can stand for.
REQUANT_API matrix on_grid(const matrix& reals, affine map, code_range codes);

/// The sum of importance * error^2 that the same rounding leaves.
REQUANT_API float rounding_error(std::span<const float> reals, std::span<const float> importance, affine map,
                                 code_range codes);

REQUANT_LAZY float squared_norm(std::span<const float> x) { return scalar_product(x, x); }
REQUANT_LAZY float sum_of_all(std::span<const float> x) { return scalar_product(x, std::vector<float>(x.size(), 1)); }

REQUANT_LAZY matrix copy_of(matrix_view source) {
  matrix copy{source.rows, source.cols};
  copy.place(0, 0, source);
  return copy;
}

REQUANT_LAZY matrix transpose(matrix_view source) {
  matrix result{source.cols, source.rows};
  for (matrix_index i = 0; i < source.rows; ++i) {
    for (matrix_index j = 0; j < source.cols; ++j) {
      result(j, i) = source(i, j);
    }
  }
  return result;
}

REQUANT_LAZY matrix subtracted(matrix_view from, matrix_view terms) {
  matrix result = copy_of(from);
  for (matrix_index j = 0; j < from.cols; ++j) {
    add_multiple(result.col(j), terms.col(j), -1);
  }
  return result;
}

/// The mean of the columns.
REQUANT_LAZY matrix mean_column(matrix_view x) {
  std::vector<double> sums(static_cast<std::size_t>(x.rows));
  for (matrix_index j = 0; j < x.cols; ++j) {
    for (matrix_index i = 0; i < x.rows; ++i) {
      sums[i] += x(i, j);
    }
  }
  matrix mean{x.rows, 1};
  for (matrix_index i = 0; i < x.rows; ++i) {
    mean(i, 0) = static_cast<float>(sums[i] / static_cast<double>(x.cols));
  }
  return mean;
}

REQUANT_LAZY bool is_all_finite(const matrix& x) {
  return std::all_of(x.numbers.begin(), x.numbers.end(), [](float number) { return std::isfinite(number); });
}

REQUANT_LAZY real_range range_of(const matrix& x) {
  const auto [least, greatest] = std::ranges::minmax(x.numbers);
  return {least, greatest};
}

/// `numbers`, one column after another.
REQUANT_LAZY matrix matrix_of(std::span<const float> numbers, matrix_index rows) {
  return {rows, std::ssize(numbers) / rows, std::vector<float>(numbers.begin(), numbers.end())};
}

/// Weights [outputs, ...] with a column for each output.
REQUANT_LAZY matrix matrix_of(const tensor& weights) {
  return matrix_of(weights.values<float>(), static_cast<matrix_index>(weights.size()) / weights.extents().front());
}

REQUANT_LAZY tensor tensor_of(const matrix& x, const shape& extents) {
  tensor result(dtype::float32, extents);
  std::copy_n(x.numbers.begin(), result.size(), result.values<float>().begin());
  return result;
}

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/refine/matrices.ipp>
#endif
