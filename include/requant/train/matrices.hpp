// Products of strided matrices, on the float kernel.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <requant/kernels/table/float_dense.hpp>

namespace requant::detail::train {

struct matrix_view {
  const float* first;
  std::size_t rows;
  std::size_t columns;
  std::size_t row_stride = columns;
  std::size_t column_stride = 1;

  matrix_view transposed() const noexcept { return {first, columns, rows, column_stride, row_stride}; }
  bool is_dense() const noexcept { return column_stride == 1 && row_stride == columns; }
};

/// The right-hand side of any number of products, packed once.
class right_factor {
 public:
  REQUANT_LAZY void assign(const matrix_view& b) {
    depth_ = b.rows;
    columns_ = b.columns;
    const std::size_t reach = (b.rows - 1) * b.row_stride + (b.columns - 1) * b.column_stride + 1;
    const float_layer kernel = kernel_for(1);
    packed_.resize(kernel.packed_size);
    kernel.pack({{b.first, reach}, b.column_stride, b.row_stride}, packed_);
  }

  /// a b, row-major. It lasts until the next product.
  REQUANT_LAZY const float* after(const matrix_view& a) {
    const float_layer kernel = kernel_for(a.rows);
    const float* left = a.is_dense() ? a.first : dense_copy(a);
    product_.resize(a.rows * columns_);
    scratch_.resize(kernel.scratch_size);
    kernel.run({left, a.rows * depth_}, packed_, product_, scratch_);
    return product_.data();
  }

 private:
  REQUANT_LAZY float_layer kernel_for(std::size_t rows) const noexcept {
    return kernels_for<float_dense_kernels>(isa::best).choose(convolution_shape::matrix_product(rows, depth_, columns_),
                                                              {});
  }

  REQUANT_LAZY const float* dense_copy(const matrix_view& a) {
    left_.resize(a.rows * a.columns);
    float* target = left_.data();
    for (std::size_t row = 0; row < a.rows; ++row) {
      for (std::size_t column = 0; column < a.columns; ++column) {
        *target++ = a.first[row * a.row_stride + column * a.column_stride];
      }
    }
    return left_.data();
  }

  std::size_t depth_ = 0;
  std::size_t columns_ = 0;
  std::vector<float> packed_;
  std::vector<float> left_;
  std::vector<float> product_;
  std::vector<float> scratch_;
};

}  // namespace requant::detail::train
