// The matrices' heavy work, and all of the library's use of Eigen.
#pragma once

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <Eigen/SVD>

#include <cstdint>

#include <requant/kernels/table/float_dense.hpp>
#include <requant/quantize/refine/matrices.hpp>

namespace requant::detail {

/// Eigen's views of our numbers. The type is a template argument, so that Eigen is instantiated only where it is used.
template <class Real>
struct eigen {
  using matrix_type = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic>;
  using array_type = Eigen::Array<Real, Eigen::Dynamic, 1>;

  static auto read(matrix_view x) {
    return Eigen::Map<const matrix_type, 0, Eigen::OuterStride<>>(x.first, x.rows, x.cols,
                                                                  Eigen::OuterStride<>(x.stride));
  }

  static auto read(std::span<const Real> x) { return Eigen::Map<const array_type>(x.data(), std::ssize(x)); }
  static auto written(matrix& x) { return Eigen::Map<matrix_type>(x.numbers.data(), x.rows, x.cols); }
  static auto written(std::span<Real> x) { return Eigen::Map<array_type>(x.data(), std::ssize(x)); }

  static auto rounded(const auto& reals, affine map, code_range codes) {
    const Real step = std::max(map.scale, 1e-30F);
    const auto steps_to = [&](std::int64_t code) { return static_cast<Real>(code - map.zero_point); };
    return (reals * (1 / step)).rint().max(steps_to(codes.min)).min(steps_to(codes.max)) * step;
  }

  static bool factorise(matrix& symmetric) {
    auto numbers = written(symmetric);
    return Eigen::LLT<Eigen::Ref<matrix_type>>(numbers).info() == Eigen::Success;
  }

  static void solve_in_place(matrix_view lower, matrix& b) {
    const auto factor = read(lower);
    factor.template triangularView<Eigen::Lower>().solveInPlace(written(b));
    factor.transpose().template triangularView<Eigen::Upper>().solveInPlace(written(b));
  }

  static matrix left_singular_vectors(const matrix& square) {
    const Eigen::JacobiSVD<matrix_type, Eigen::NoQRPreconditioner> svd(read(square.view()), Eigen::ComputeFullU);
    return copy_of({svd.matrixU().data(), square.rows, square.cols});
  }

  static Real scalar_product(std::span<const Real> a, std::span<const Real> b) { return (read(a) * read(b)).sum(); }

  static void add_multiple(std::span<Real> sum, std::span<const Real> terms, Real factor) {
    written(sum) += read(terms) * factor;
  }

  static void round_into(std::span<Real> results, std::span<const Real> reals, affine map, code_range codes) {
    written(results) = rounded(read(reals), map, codes);
  }

  static Real rounding_error(std::span<const Real> reals, std::span<const Real> importance, affine map,
                             code_range codes) {
    const auto exact = read(reals);
    return ((rounded(exact, map, codes) - exact).square() * read(importance)).sum();
  }
};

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

REQUANT_API bool factorise(matrix& symmetric) { return eigen<float>::factorise(symmetric); }
REQUANT_API void solve_in_place(matrix_view lower, matrix& b) { eigen<float>::solve_in_place(lower, b); }
REQUANT_API matrix left_singular_vectors(const matrix& square) { return eigen<float>::left_singular_vectors(square); }

REQUANT_API float scalar_product(std::span<const float> a, std::span<const float> b) {
  return eigen<float>::scalar_product(a, b);
}

REQUANT_API void add_multiple(std::span<float> sum, std::span<const float> terms, float factor) {
  eigen<float>::add_multiple(sum, terms, factor);
}

REQUANT_API matrix on_grid(const matrix& reals, affine map, code_range codes) {
  matrix result{reals.rows, reals.cols};
  eigen<float>::round_into(result.numbers, reals.numbers, map, codes);
  return result;
}

REQUANT_API float rounding_error(std::span<const float> reals, std::span<const float> importance, affine map,
                                 code_range codes) {
  return eigen<float>::rounding_error(reals, importance, map, codes);
}

}  // namespace requant::detail
