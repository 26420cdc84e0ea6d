// The determinants of a batch of matrices.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

#include <requant/graph/operator.hpp>
#include <requant/ops/reduction/family.hpp>
#include <requant/ops/terms.hpp>

namespace requant {
namespace detail {

/// By Gaussian elimination with partial pivoting, in place.
REQUANT_LAZY double determinant(std::span<double> matrix, std::size_t side) noexcept {
  const auto row = [&](std::size_t index) { return matrix.subspan(index * side, side); };
  double product = 1;
  for (std::size_t column = 0; column < side; ++column) {
    std::size_t pivot = column;
    for (std::size_t below = column + 1; below < side; ++below) {
      if (std::abs(row(below)[column]) > std::abs(row(pivot)[column])) pivot = below;
    }
    if (pivot != column) {
      std::ranges::swap_ranges(row(pivot), row(column));
      product = -product;
    }
    if (row(column)[column] == 0) return 0;
    product *= row(column)[column];
    for (std::size_t below = column + 1; below < side; ++below) {
      const double factor = row(below)[column] / row(column)[column];
      for (std::size_t i = column + 1; i < side; ++i) {
        row(below)[i] -= factor * row(column)[i];
      }
    }
  }
  return product;
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<det, Lazy> : det {
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const shape& extents = context.input(0).extents;
    detail::require(extents.size() >= 2 && extents.back() == extents[extents.size() - 2],
                    "expected square matrices but found the shape ", extents);
    context.set_output(0, context.input(0).type, shape(extents.begin(), extents.end() - 2));
  }

  step prepare(auto, plan_context& context) const {
    const auto side = static_cast<std::size_t>(context.input(0).extents.back());
    return [side, area = context.reserve<double>(side * side)](const frame& run) {
      const std::span y = run.output<float>(0);
      for (std::size_t i = 0; i < y.size(); ++i) {
        std::ranges::copy(run.input<float>(0).subspan(i * area.count, area.count), run.get(area).begin());
        y[i] = static_cast<float>(detail::determinant(run.get(area), side));
      }
    };
  }

  double terms(operand_shapes inputs) const { return detail::row_terms(inputs); }
};

}  // namespace ops
}  // namespace requant
