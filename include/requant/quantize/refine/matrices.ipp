// The matrices' heavy work, and all of the library's use of Eigen.
#pragma once

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <Eigen/SVD>

#include <cstdint>

#include <requant/kernels/table/float_dense.hpp>
#include <requant/quantize/refine/matrices.hpp>

namespace requant::detail {

REQUANT_LAZY Eigen::Map<const Eigen::MatrixXf, 0, Eigen::OuterStride<>> in_eigen(matrix_view x) {
  return {x.first, x.rows, x.cols, Eigen::OuterStride<>(x.stride)};
}

REQUANT_LAZY Eigen::Map<const Eigen::ArrayXf> in_eigen(std::span<const float> x) { return {x.data(), std::ssize(x)}; }
REQUANT_LAZY Eigen::Map<Eigen::MatrixXf> written_by_eigen(matrix& x) { return {x.numbers.data(), x.rows, x.cols}; }
REQUANT_LAZY Eigen::Map<Eigen::ArrayXf> written_by_eigen(std::span<float> x) { return {x.data(), std::ssize(x)}; }

template <class Array>
auto rounded_in_eigen(const Array& reals, affine map, code_range codes) {
  const float step = std::max(map.scale, 1e-30F);
  const auto steps_to = [&](std::int64_t code) { return static_cast<float>(code - map.zero_point); };
  return (reals * (1 / step)).rint().max(steps_to(codes.min)).min(steps_to(codes.max)) * step;
}

/// The library's own kernel has the CPU's best instructions, where Eigen has only those of the compiler's flags. In its
/// row-major terms, the columns of `right` are the inputs and the rows of `left` the weights.
REQUANT_API matrix product(matrix_view left, matrix_view right) {
  matrix result{left.rows, right.cols};
  if (result.numbers.empty() || left.cols == 0) return result;
  if (right.stride != right.rows) return product(left, copy_of(right));

  const auto count = [](matrix_index index) { return static_cast<std::size_t>(index); };
  const auto elements = [&](matrix_view x) { return std::span(x.first, count((x.cols - 1) * x.stride + x.rows)); };
  const auto geometry = convolution_shape::matrix_product(count(right.cols), count(left.cols), count(left.rows));
  const float_layer kernel = kernels_for<float_dense_kernels>(isa::best).choose(geometry, {});
  std::vector<float> packed(kernel.packed_size);
  std::vector<float> scratch(kernel.scratch_size);
  kernel.pack({.elements = elements(left), .output_stride = 1, .term_stride = count(left.stride)}, packed);
  kernel.run(elements(right), packed, result.numbers, scratch);
  return result;
}

REQUANT_API matrix lower_gram(matrix_view x) {
  constexpr matrix_index band = 32;  // rows that are computed together, as far as the diagonal
  const matrix transposed = transpose(x);
  matrix gram{x.rows, x.rows};
  for (matrix_index first = 0; first < x.rows; first += band) {
    const matrix_index rows = std::min(band, x.rows - first);
    gram.place(first, 0, product(x.row_range(first, rows), transposed.view().col_range(0, first + rows)));
  }
  for (matrix_index j = 0; j < gram.cols; ++j) {
    std::fill_n(gram.col(j).begin(), j, 0.0F);
  }
  return gram;
}

REQUANT_API bool factorise(matrix& symmetric) {
  Eigen::Map<Eigen::MatrixXf> numbers = written_by_eigen(symmetric);
  return Eigen::LLT<Eigen::Ref<Eigen::MatrixXf>>(numbers).info() == Eigen::Success;
}

REQUANT_API void solve_in_place(matrix_view lower, matrix& b) {
  const auto factor = in_eigen(lower);
  factor.triangularView<Eigen::Lower>().solveInPlace(written_by_eigen(b));
  factor.transpose().triangularView<Eigen::Upper>().solveInPlace(written_by_eigen(b));
}

REQUANT_API matrix left_singular_vectors(const matrix& square) {
  const Eigen::JacobiSVD<Eigen::MatrixXf, Eigen::NoQRPreconditioner> svd(in_eigen(square.view()), Eigen::ComputeFullU);
  return copy_of({svd.matrixU().data(), square.rows, square.cols});
}

REQUANT_API float scalar_product(std::span<const float> a, std::span<const float> b) {
  return (in_eigen(a) * in_eigen(b)).sum();
}

REQUANT_API void add_multiple(std::span<float> sum, std::span<const float> terms, float factor) {
  written_by_eigen(sum) += in_eigen(terms) * factor;
}

REQUANT_API matrix on_grid(const matrix& reals, affine map, code_range codes) {
  matrix result{reals.rows, reals.cols};
  written_by_eigen(result.numbers) = rounded_in_eigen(in_eigen(reals.numbers), map, codes);
  return result;
}

REQUANT_API float rounding_error(std::span<const float> reals, std::span<const float> importance, affine map,
                                 code_range codes) {
  const auto exact = in_eigen(reals);
  return ((rounded_in_eigen(exact, map, codes) - exact).square() * in_eigen(importance)).sum();
}

}  // namespace requant::detail
