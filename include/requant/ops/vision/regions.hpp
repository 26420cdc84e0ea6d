// Pooling regions of interest to a fixed size.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <requant/ops/vision/sampling.hpp>

namespace requant {
namespace detail {

/// Image number `index` of a batch of `images`.
template <class Element>
const Element* image_of_batch(std::span<const Element> batch, std::int64_t images, std::int64_t index) {
  require(0 <= index && index < images, "a region is in image ", index, " of a batch of ", images);
  return batch.data() + batch.size() / static_cast<std::size_t>(images) * static_cast<std::size_t>(index);
}

/// One axis of a region, cut into `bins`, each of which is sampled at `samples` evenly spaced points.
template <class Real>
struct region_axis {
  Real start;
  Real length;
  std::int64_t bins;
  std::int64_t samples;
  std::int64_t extent;  ///< of the image

  /// A point up to a pixel outside the image reads its border, and one further out reads nothing.
  axis_taps<Real> taps(std::int64_t bin, std::int64_t sample) const noexcept {
    const Real x = start + divided_by(length * static_cast<Real>(bin), bins) +
                   divided_by(length * static_cast<Real>(2 * sample + 1), 2 * samples * bins);
    if (x < -1 || x > static_cast<Real>(extent)) return {.count = 0};
    axis_taps<Real> found = axis_taps<Real>::linear(std::clamp<Real>(x, 0, static_cast<Real>(extent - 1)));
    found.positions[1] = std::min(found.positions[1], extent - 1);
    return found;
  }
};

}  // namespace detail

namespace ops::inline REQUANT_TARGET {

/// x[N, H, W, C], regions[R, 4] as (left, top, right, bottom), images[R] -> [R, output_height, output_width, C]
///
/// Each bin is the mean of bilinear samples or, in mode "max", the largest of their weighted pixels.
struct roi_align : detail::sampler {
  static constexpr std::string_view name = "RoiAlign";

  std::string coordinate_transformation_mode = "half_pixel";
  std::string mode = "avg";
  std::int64_t output_height = 1;
  std::int64_t output_width = 1;
  std::int64_t sampling_ratio = 0;  ///< samples along each side of a bin; 0 is one for each pixel
  float spatial_scale = 1;

  void fields(auto& visit) {
    visit("coordinate_transformation_mode", coordinate_transformation_mode);
    visit("mode", mode);
    visit("output_height", output_height);
    visit("output_width", output_width);
    visit("sampling_ratio", sampling_ratio);
    visit("spatial_scale", spatial_scale);
  }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const auto regions = static_cast<std::int64_t>(context.input(2).size());
    detail::require(spatial_extents(x).size() == 2, "expected images but found the shape ", x.extents);
    detail::require(context.input(1).extents == shape{regions, 4} && context.input(2).type == dtype::int64,
                    "expected 4 coordinates and one int64 for each region");
    require_reals(context, 1);
    detail::require(mode == "avg" || mode == "max", "attribute 'mode' cannot be '", mode, "'");
    detail::require(shifts_half_pixel() || coordinate_transformation_mode == "output_half_pixel",
                    "attribute 'coordinate_transformation_mode' cannot be '", coordinate_transformation_mode, "'");
    detail::require(std::max(output_height, output_width) <= detail::farthest_pixel, "there are too many bins");
    context.set_output(0, x.type, {regions, output_height, output_width, x.extents.back()});
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = detail::real_of<T>;
    using element = detail::element_of<T>;
    return
        [*this, images = context.input(0).extents.front(), extents = spatial_extents(context.input(0)),
         read = detail::coordinate_reader<T>(context.input(1), spatial_scale), write = detail::sum_writer<T>(context),
         area = context.reserve<real>(static_cast<std::size_t>(context.input(0).extents.back()))](const frame& run) {
          const element* corners = run.input<element>(1).data();
          element* y = run.output<element>(0).data();
          for (const std::int64_t index : run.input<std::int64_t>(2)) {
            const element* image = detail::image_of_batch(run.input<element>(0), images, index);
            const auto rows = cut(read(corners[1]), read(corners[3]), output_height, extents[0]);
            const auto columns = cut(read(corners[0]), read(corners[2]), output_width, extents[1]);
            for (std::int64_t bin = 0; bin < output_height * output_width; ++bin) {
              pool_bin(image, extents, rows, columns, bin, run.get(area));
              y = std::ranges::transform(run.get(area), y, write).out;
            }
            corners += 4;
          }
        };
  }

 private:
  static constexpr std::int64_t most_samples = 1024;

  bool shifts_half_pixel() const { return coordinate_transformation_mode == "half_pixel"; }

  template <class Real>
  detail::region_axis<Real> cut(Real start, Real end, std::int64_t bins, std::int64_t extent) const {
    const Real length = shifts_half_pixel() ? end - start : std::max<Real>(end - start, 1);
    const std::int64_t pixels = std::max<std::int64_t>(-detail::floor_of(0 - length), 0);
    const std::int64_t samples = sampling_ratio > 0 ? sampling_ratio : detail::ceil_div(pixels, bins);
    detail::require(samples <= most_samples, "a bin needs more than ", most_samples, " samples along a side");
    return {shifts_half_pixel() ? start - Real(1) / 2 : start, length, bins, samples, extent};
  }

  template <class Real, class Element>
  void pool_bin(const Element* image, const shape& extents, const detail::region_axis<Real>& rows,
                const detail::region_axis<Real>& columns, std::int64_t bin, std::span<Real> results) const {
    const bool takes_mean = mode == "avg";
    const std::int64_t samples = rows.samples * columns.samples;
    bool is_first = true;
    const auto keep_larger = [&](std::size_t pixel, Real weight) {
      for (std::size_t channel = 0; channel < results.size(); ++channel) {
        const Real term = weight * static_cast<Real>(image[pixel * results.size() + channel]);
        results[channel] = is_first ? term : std::max(results[channel], term);
      }
      is_first = false;
    };
    std::ranges::fill(results, Real{});
    for (std::int64_t sample = 0; sample < samples; ++sample) {
      const std::array taps{rows.taps(bin / columns.bins, sample / columns.samples),
                            columns.taps(bin % columns.bins, sample % columns.samples)};
      if (takes_mean) {
        detail::add_sample<Real>(taps, extents, image, results.size(), 1, results);
      } else if (taps[0].count == 0 || taps[1].count == 0) {
        keep_larger(0, 0);
      } else {
        detail::for_each_neighbour<Real>(taps, extents, 1, keep_larger);
      }
    }
    if (!takes_mean || samples == 0) return;
    std::ranges::transform(results, results.begin(), [&](Real sum) { return detail::divided_by(sum, samples); });
  }
};

/// x[N, H, W, C], regions[R, 5] as (image, left, top, right, bottom) -> [R, pooled_shape..., C]
///
/// Each bin is the largest of its pixels, or 0 if it has none. There is no integer form, because the image's number
/// would have to share the scale of the coordinates.
struct max_roi_pool {
  static constexpr std::string_view name = "MaxRoiPool";
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  shape pooled_shape;
  float spatial_scale = 1;

  void fields(auto& visit) {
    visit("pooled_shape", pooled_shape);
    visit("spatial_scale", spatial_scale);
  }

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const shape& regions = context.input(1).extents;
    detail::require(x.rank() == 4 && regions.size() == 2 && regions[1] == 5,
                    "expected images and regions of 5 numbers");
    detail::require(pooled_shape.size() == 2, "attribute 'pooled_shape' needs 2 numbers");
    detail::sampler::require_reals(context, 1);
    context.set_output(0, x.type, {regions[0], pooled_shape[0], pooled_shape[1], x.extents[3]});
  }

  step prepare(auto, plan_context& context) const {
    return [*this, extents = context.input(0).extents,
            read = detail::coordinate_reader<float>(context.input(1), spatial_scale)](const frame& run) {
      const auto channels = static_cast<std::size_t>(extents[3]);
      float* y = run.output<float>(0).data();
      for (std::span region = run.input<float>(1); !region.empty(); region = region.subspan(5)) {
        const auto index = detail::convert_element<std::int64_t>(region[0]);
        const float* image = detail::image_of_batch(run.input<float>(0), extents[0], index);
        for (std::int64_t bin = 0; bin < pooled_shape[0] * pooled_shape[1]; ++bin, y += channels) {
          const auto rows =
              pixels_of(read(region[2]), read(region[4]), bin / pooled_shape[1], pooled_shape[0], extents[1]);
          const auto columns =
              pixels_of(read(region[1]), read(region[3]), bin % pooled_shape[1], pooled_shape[1], extents[2]);
          pool_bin(image, extents[2], rows, columns, {y, channels});
        }
      }
    };
  }

 private:
  struct interval {
    std::int64_t begin;
    std::int64_t end;
  };

  /// A region includes both of its ends, and a bin every pixel that it touches.
  static interval pixels_of(double first, double last, std::int64_t bin, std::int64_t bins, std::int64_t extent) {
    const std::int64_t start = std::llround(first);
    const std::int64_t length = std::max<std::int64_t>(std::llround(last) - start + 1, 1);
    return {std::max<std::int64_t>(start + bin * length / bins, 0),
            std::min(start + detail::ceil_div((bin + 1) * length, bins), extent)};
  }

  static void pool_bin(const float* image, std::int64_t width, interval rows, interval columns, std::span<float> y) {
    const bool is_empty = rows.begin >= rows.end || columns.begin >= columns.end;
    std::ranges::fill(y, is_empty ? 0.0F : -HUGE_VALF);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      for (std::int64_t column = columns.begin; column < columns.end; ++column) {
        const std::span pixel(image + (row * width + column) * std::ssize(y), y.size());
        std::ranges::transform(y, pixel, y.begin(), [](float a, float b) { return std::max(a, b); });
      }
    }
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant
