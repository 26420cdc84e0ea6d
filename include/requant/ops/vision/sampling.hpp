// Reading an image between its pixels, in double precision or in fixed point.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <requant/graph/operator.hpp>
#include <requant/ops/element_of.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/total_rescaler.hpp>
#include <requant/ops/vision/fixed_real.hpp>

namespace requant::detail {

/// No coordinate, and no extent of an image, is larger. That keeps every product within a `fixed_real`.
inline constexpr std::int64_t farthest_pixel = std::int64_t{1} << 20;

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
class coordinate_reader<centered> {
 public:
  explicit coordinate_reader(const operand& source, double factor = 1)
      : scale_(multiplier::nearest(source.map().scale * factor * fixed_real::one)) {
    require(scale_.shift >= 0, "a scale of ", source.map().scale, " is too coarse for coordinates");
  }

  fixed_real operator()(std::int64_t code) const noexcept {
    const auto exact =
        fixed_real::from_raw(shift_right_rounded(code * scale_.mantissa, std::min<int>(scale_.shift, 62)));
    return std::clamp<fixed_real>(exact, -farthest_pixel, farthest_pixel);
  }

 private:
  multiplier scale_;
};

/// The reverse: gives the element of an operand that stands for a real number.
template <class T>
class coordinate_writer {
 public:
  explicit coordinate_writer(const operand&) noexcept {}

  float operator()(double number) const noexcept { return static_cast<float>(number); }
};

template <>
class coordinate_writer<centered> {
 public:
  explicit coordinate_writer(const operand& target)
      : encode_(multiplier::nearest(1.0 / target.map().scale), rounding::ties_up) {}

  std::int32_t operator()(fixed_real number) const noexcept { return encode_(number.raw, fixed_real::fraction_bits); }

 private:
  total_rescaler encode_;
};

/// The function from a weighted sum of the elements of an input to an element of output 0.
template <class T>
auto sum_writer(const plan_context& context, std::size_t input = 0) {
  if constexpr (std::same_as<T, centered>) {
    const int bits = context.input(input).quantized->codes.bits();
    require(bits <= 16, "input ", input, " has codes of ", bits, " bits, past the limit of 16");
    return [encode = total_rescaler(context.input(input).map().scale, context)](fixed_real sum) {
      return encode(sum.raw, fixed_real::fraction_bits);
    };
  } else {
    return [](double sum) { return static_cast<float>(sum); };
  }
}

/// Image number `index` of a batch of `images`.
template <class Element>
const Element* image_of_batch(std::span<const Element> batch, std::int64_t images, std::int64_t index) {
  require(0 <= index && index < images, "a region is in image ", index, " of a batch of ", images);
  return batch.data() + batch.size() / static_cast<std::size_t>(images) * static_cast<std::size_t>(index);
}

struct pixel_interval {
  std::int64_t begin;
  std::int64_t end;
};

/// The mean or the maximum of each channel over a rectangle of an image that is `width` wide; 0 if it is empty.
template <class Real, class Element>
void pool_rectangle(const Element* image, std::int64_t width, pixel_interval rows, pixel_interval columns,
                    bool takes_mean, std::span<Real> results) noexcept {
  const bool is_empty = rows.begin >= rows.end || columns.begin >= columns.end;
  std::ranges::fill(results, takes_mean || is_empty ? Real{} : lowest_real<Real>());
  const auto join = [takes_mean](Real so_far, Element next) {
    return takes_mean ? so_far + static_cast<Real>(next) : std::max(so_far, static_cast<Real>(next));
  };
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    for (std::int64_t column = columns.begin; column < columns.end; ++column) {
      const std::span pixel(image + (row * width + column) * std::ssize(results), results.size());
      std::ranges::transform(results, pixel, results.begin(), join);
    }
  }
  if (!takes_mean || is_empty) return;
  const std::int64_t pixels = (rows.end - rows.begin) * (columns.end - columns.begin);
  std::ranges::transform(results, results.begin(), [pixels](Real sum) { return divided_by(sum, pixels); });
}

/// Neighbouring pixels along one axis, and their weights. A position outside the image reads as zero.
template <class Real>
struct axis_taps {
  std::size_t count = 1;
  std::array<std::int64_t, 4> positions{};
  std::array<Real, 4> weights{Real(1)};

  /// Ties go to the even pixel.
  static axis_taps nearest(Real x) noexcept {
    const Real raised = x + Real(1) / 2;
    const std::int64_t above = floor_of(raised);
    return {.positions = {raised == static_cast<Real>(above) ? above & ~std::int64_t{1} : above}};
  }

  static axis_taps linear(Real x) noexcept {
    const std::int64_t below = floor_of(x);
    const Real past = x - static_cast<Real>(below);
    return {2, {below, below + 1}, {1 - past, past}};
  }

  /// Keys' kernel with a = -3/4.
  static axis_taps cubic(Real x) noexcept {
    const auto inner = [](Real d) { return (5 * d - 9) * d * d / 4 + 1; };
    const auto outer = [](Real d) { return (((15 - 3 * d) * d - 24) * d + 12) / 4; };
    const std::int64_t below = floor_of(x);
    const Real past = x - static_cast<Real>(below);
    return {
        4, {below - 1, below, below + 1, below + 2}, {outer(1 + past), inner(past), inner(1 - past), outer(2 - past)}};
  }
};

/// Calls `visit(pixel, weight)` for each combination of taps, one from each axis, that lies inside the image.
template <class Real, class Visit>
void for_each_neighbour(std::span<const axis_taps<Real>> axes, std::span<const std::int64_t> extents, Real weight,
                        const Visit& visit, std::int64_t pixel = 0) {
  if (extents.empty()) return visit(static_cast<std::size_t>(pixel), weight);
  for (std::size_t tap = 0; tap < axes.front().count; ++tap) {
    const std::int64_t position = axes.front().positions[tap];
    if (position < 0 || position >= extents.front()) continue;
    for_each_neighbour(axes.subspan(1), extents.subspan(1), weight * axes.front().weights[tap], visit,
                       pixel * extents.front() + position);
  }
}

/// Adds `weight` times one interpolated pixel to `sums`. The image's pixels are `channels` apart.
template <class Real, class Element>
void add_sample(std::span<const axis_taps<Real>> axes, std::span<const std::int64_t> extents, const Element* image,
                std::size_t channels, Real weight, std::span<Real> sums) {
  for_each_neighbour(axes, extents, weight, [&](std::size_t pixel, Real share) {
    for (std::size_t channel = 0; channel < sums.size(); ++channel) {
      sums[channel] = sums[channel] + share * static_cast<Real>(image[pixel * channels + channel]);
    }
  });
}

}  // namespace requant::detail
