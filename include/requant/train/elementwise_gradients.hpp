// The gradients of arithmetic on broadcast operands, and of every pointwise function.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/passes/tables.hpp>
#include <requant/train/variable.hpp>

namespace requant::detail::train {

/// An input of a node, seen in the shape of its output.
class broadcast_input {
 public:
  REQUANT_LAZY broadcast_input(variable& input, const shape& extents) : input_(input) {
    if (input.contents->size() != element_count(extents)) sources_ = broadcast_sources(input.extents(), extents);
  }

  bool has_gradient() const noexcept { return input_.has_gradient(); }

  REQUANT_LAZY std::span<const float> numbers() {
    const std::span<const float> own = input_.numbers();
    if (sources_.empty()) return own;
    repeated_.resize(sources_.size());
    std::ranges::transform(sources_, repeated_.begin(), [&](std::int32_t source) { return own[source]; });
    return repeated_;
  }

  /// An element that was repeated gets the sum over its copies.
  REQUANT_LAZY void add_gradient(std::span<const float> gradient, float factor = 1) const {
    if (!has_gradient()) return;
    if (sources_.empty()) add_scaled(input_.gradient, gradient.data(), factor);
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      input_.gradient[sources_[i]] += factor * gradient[i];
    }
  }

 private:
  variable& input_;
  std::vector<std::int32_t> sources_;  ///< empty if nothing is repeated
  std::vector<float> repeated_;
};

/// Add and Sub.
REQUANT_LAZY action sum_gradient(const bound_node& bound) {
  const variable& y = bound.output();
  const broadcast_input a(bound.input(0), y.extents());
  const broadcast_input b(bound.input(1), y.extents());
  return behind_clamp(bound, [&y, a, b, sign = bound.source.is<ops::sub>() ? -1.0F : 1.0F] {
    a.add_gradient(y.gradient);
    b.add_gradient(y.gradient, sign);
  });
}

REQUANT_LAZY action product_gradient(const bound_node& bound) {
  const variable& y = bound.output();
  broadcast_input a(bound.input(0), y.extents());
  broadcast_input b(bound.input(1), y.extents());
  return behind_clamp(bound, [&y, a, b, part = std::vector<float>()]() mutable {
    for (const auto& [factor, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
      if (!factor->has_gradient()) continue;
      part = y.gradient;
      multiply_each(part, other->numbers().data());
      factor->add_gradient(part);
    }
  });
}

/// A central difference in double precision, which is exact to float's. It is 0 at a jump or a pole.
REQUANT_LAZY float slope_at(double x, function_ref<double(double)> function) {
  const double reach = 1e-6 * std::max(std::abs(x), 1e-3);
  const double above = function(x + reach);
  const double rise = above - function(x - reach);
  const bool is_smooth = std::isfinite(rise) && std::abs(rise) < 1e-3 * std::max(std::abs(above), 1.0);
  return is_smooth ? static_cast<float>(rise / (2 * reach)) : 0;
}

/// Remembers the slopes of a function, since a rounded input has few distinct numbers.
class slope_cache {
 public:
  REQUANT_LAZY explicit slope_cache(std::function<double(double)> function) : function_(std::move(function)) {}

  REQUANT_LAZY float at(float x) {
    constexpr std::uint32_t golden_ratio = 0x9E3779B9;
    entry& known = entries_[std::bit_cast<std::uint32_t>(x) * golden_ratio >> (32 - index_bits)];
    if (known.x != x) known = {x, slope_at(x, function_)};
    return known.slope;
  }

 private:
  static constexpr int index_bits = 12;

  struct entry {
    float x = std::numeric_limits<float>::quiet_NaN();
    float slope = 0;
  };

  std::function<double(double)> function_;
  std::vector<entry> entries_ = std::vector<entry>(1 << index_bits);
};

REQUANT_LAZY action unary_gradient(const bound_node& bound, std::function<double(double)> function) {
  return [&x = bound.input(0), &y = bound.output(), slopes = slope_cache(std::move(function))]() mutable {
    const std::span<const float> numbers = x.numbers();
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      x.gradient[i] += y.gradient[i] * slopes.at(numbers[i]);
    }
  };
}

REQUANT_LAZY action table_gradient(const bound_node& bound) {
  return unary_gradient(bound, function_of_body(bound.source.bodies.at(0), bound.operators));
}

/// Serves any operator that states its function of one or two numbers, a user's own among them.
REQUANT_LAZY action pointwise_gradient(const bound_node& bound) {
  const pointwise_function function = bound.operators.at(bound.source).pointwise(bound.source.attributes);
  if (!bound.source.has_input(1)) return unary_gradient(bound, [function](double x) { return function(x, x); });

  require(bound.input(0).is_real() && bound.input(1).is_real(), "there is no gradient with an integer operand");
  const variable& y = bound.output();
  broadcast_input a(bound.input(0), y.extents());
  broadcast_input b(bound.input(1), y.extents());
  return [&y, a, b, function]() mutable {
    const std::span<const float> left = a.numbers();
    const std::span<const float> right = b.numbers();
    std::vector<float> da(left.size());
    std::vector<float> db(left.size());
    for (std::size_t i = 0; i < left.size(); ++i) {
      if (a.has_gradient()) da[i] = y.gradient[i] * slope_at(left[i], [&](double x) { return function(x, right[i]); });
      if (b.has_gradient()) db[i] = y.gradient[i] * slope_at(right[i], [&](double x) { return function(left[i], x); });
    }
    a.add_gradient(da);
    b.add_gradient(db);
  };
}

}  // namespace requant::detail::train
