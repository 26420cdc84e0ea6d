// What the operators that read an image between its pixels share.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <requant/graph/operator.hpp>
#include <requant/kernels/sampling.hpp>
#include <requant/ops/element_of.hpp>
#include <requant/ops/operand_checks.hpp>

namespace requant::detail {

/// What the form for `T`, which is `float` or `centered`, computes in.
template <class T>
using real_of = std::conditional_t<std::same_as<T, centered>, fixed_real, double>;

/// The base of the operators that sample input 0, an image [N, spatial..., C], where their other inputs say.
struct sampler {
  using signatures = forms<signature<float>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  /// Coordinates need more bits than pixels do, and constant ones can have them.
  REQUANT_LAZY void quantize(quantize_context& context) const {
    for (std::size_t i = 1; i < context.current().inputs.size(); ++i) {
      if (context.is_real_input(i)) context.quantize_input(i, 16);
    }
    context.apply(quantize_rule::rescale);
  }

  /// For an operator that only picks among the pixels.
  REQUANT_LAZY static void quantize_picking(quantize_context& context) {
    context.quantize_input(1, 16);
    context.apply(quantize_rule::pass_through);
  }

  /// The extents of the image's spatial axes.
  REQUANT_LAZY static shape spatial_extents(const operand& image) {
    require(image.rank() >= 3 && image.rank() <= 5, "expected 1 to 3 spatial axes but the shape is ", image.extents);
    shape extents(image.extents.begin() + 1, image.extents.end() - 1);
    require(std::ranges::min(extents) > 0 && std::ranges::max(extents) <= farthest_pixel,
            "cannot sample an image of shape ", image.extents);
    return extents;
  }

  REQUANT_LAZY static void require_reals(const shape_context& context, std::size_t index) {
    const operand& given = context.input(index);
    require(context.input(0).quantized ? given.quantized.has_value() : is_floating(given.type), "input ", index,
            " must hold real numbers, as input 0 does");
  }
};

/// Gives the real number that an element of an operand stands for, times a factor, and at most `farthest_pixel`.
template <class T>
class coordinate_reader {
 public:
  explicit coordinate_reader(const operand&, double factor = 1) noexcept : factor_(factor) {}

  double operator()(float element) const noexcept {
    constexpr auto limit = static_cast<double>(farthest_pixel);
    return std::fmin(std::fmax(element * factor_, -limit), limit);  // NaN becomes -limit
  }

 private:
  double factor_;
};

template <>
class coordinate_reader<centered> : public steps_to_real {
 public:
  explicit coordinate_reader(const operand& source, double factor = 1) : steps_to_real(source.map(), factor) {
    require(is_usable(), "a scale of ", source.map().scale, " is too coarse for coordinates");
  }
};

/// The function from a weighted sum of the elements of an input to an element of output 0.
template <class T>
auto sum_writer(const plan_context& context, std::size_t input = 0) {
  if constexpr (std::same_as<T, centered>) {
    const int bits = context.input(input).quantized->codes.bits();
    require(bits <= 16, "input ", input, " has codes of ", bits, " bits, past the limit of 16");
    return sum_to_steps(context.input(input).map(), context.output(0).map(), context.arithmetic());
  } else {
    return [](double sum) { return static_cast<float>(sum); };
  }
}

REQUANT_LAZY image_batch images_of(const operand& x) { return {x.extents[0], x.extents[1], x.extents[2]}; }

REQUANT_LAZY void refuse_bad_region(const region_fault& bad) {
  if (!bad) return;
  require(!bad->has_too_many_samples, "a bin needs more than ", bad->limit, " samples along a side");
  fail("a region is in image ", bad->found, " of a batch of ", bad->limit);
}

}  // namespace requant::detail
