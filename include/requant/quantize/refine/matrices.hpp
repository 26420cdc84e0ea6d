// The little of Eigen that refinements use. Every product goes through one function, which is compiled once.
#pragma once

#include <Eigen/Core>

#include <algorithm>
#include <cstdint>
#include <span>

#include <requant/graph/tensor.hpp>
#include <requant/quant/affine.hpp>

namespace requant::detail {

/// Column-major: a row-major tensor [n, k] has the same memory as a matrix of k rows and n columns.
using matrix = Eigen::MatrixXf;
using matrix_view = Eigen::Ref<const matrix>;
using column = Eigen::VectorXf;
using matrix_index = Eigen::Index;

inline matrix product(const matrix_view& left, const matrix_view& right) { return left * right; }

inline matrix transpose(const matrix_view& source) { return source.transpose(); }

/// The lower triangle of x x^T, and zeros above it.
inline matrix lower_gram(const matrix& x) {
  matrix gram = matrix::Zero(x.rows(), x.rows());
  gram.selfadjointView<Eigen::Lower>().rankUpdate(x);
  return gram;
}

/// The mean of the columns.
inline column mean_column(const matrix_view& x) {
  Eigen::VectorXd sum = Eigen::VectorXd::Zero(x.rows());
  for (matrix_index j = 0; j < x.cols(); ++j) {
    sum += x.col(j).cast<double>();
  }
  return (sum / static_cast<double>(x.cols())).cast<float>();
}

inline real_range range_of(const matrix& numbers) { return {numbers.minCoeff(), numbers.maxCoeff()}; }

/// `numbers`, one column after another.
inline matrix matrix_of(std::span<const float> numbers, matrix_index rows) {
  return Eigen::Map<const matrix>(numbers.data(), rows, std::ssize(numbers) / rows);
}

/// Weights [outputs, ...] with a column for each output.
inline matrix matrix_of(const tensor& weights) {
  return matrix_of(weights.values<float>(), static_cast<matrix_index>(weights.size()) / weights.extents().front());
}

inline tensor tensor_of(const matrix& numbers, const shape& extents) {
  tensor result(dtype::float32, extents);
  std::copy_n(numbers.data(), result.size(), result.values<float>().begin());
  return result;
}

/// Each of `numbers` moved to the nearest real that `map` and `codes` can stand for, as an Eigen expression.
template <class Numbers>
auto on_grid(const Numbers& numbers, affine map, code_range codes) {
  const float step = std::max(map.scale, 1e-30F);
  const auto steps_to = [&](std::int64_t code) { return static_cast<float>(code - map.zero_point); };
  return (numbers.array() * (1 / step)).rint().max(steps_to(codes.min)).min(steps_to(codes.max)) * step;
}

}  // namespace requant::detail
