// Pooling regions of interest to a fixed size.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <requant/ops/vision/family.hpp>
#include <requant/ops/vision/sampling.hpp>

namespace requant {
namespace detail {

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

/// How to cut one axis of every region.
struct region_cuts {
  std::int64_t bins;
  std::int64_t samples;  ///< in each bin; 0 is one for each pixel
  std::int64_t extent;   ///< of the image
  bool shifts_half_pixel;
};

template <class Real>
region_axis<Real> cut_region(Real start, Real end, const region_cuts& cuts) {
  constexpr std::int64_t most_samples = 1024;
  const Real length = cuts.shifts_half_pixel ? end - start : std::max<Real>(end - start, 1);
  const std::int64_t pixels = std::max<std::int64_t>(-floor_of(0 - length), 0);
  const std::int64_t samples = cuts.samples > 0 ? cuts.samples : ceil_div(pixels, cuts.bins);
  require(samples <= most_samples, "a bin needs more than ", most_samples, " samples along a side");
  return {cuts.shifts_half_pixel ? start - Real(1) / 2 : start, length, cuts.bins, samples, cuts.extent};
}

/// The mean of a bin's bilinear samples, or the largest of their weighted pixels.
template <class Real, class Element>
void pool_region_bin(const Element* image, const region_axis<Real>& rows, const region_axis<Real>& columns,
                     std::int64_t bin, bool takes_mean, std::span<Real> results) {
  const std::array extents{rows.extent, columns.extent};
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
      add_sample<Real>(taps, extents, image, results.size(), 1, results);
    } else if (taps[0].count == 0 || taps[1].count == 0) {
      keep_larger(0, 0);
    } else {
      for_each_neighbour<Real>(taps, extents, 1, keep_larger);
    }
  }
  if (!takes_mean || samples == 0) return;
  std::ranges::transform(results, results.begin(), [&](Real sum) { return divided_by(sum, samples); });
}

/// Reads the image's number at the front of a region. It shares the scale of the coordinates, so a code gives the
/// nearest whole number.
template <class T>
auto image_number_reader(const operand& regions) {
  require(!regions.quantized || regions.map().scale <= 1, "the regions' scale is too coarse for an image's number");
  return [read = coordinate_reader<T>(regions)](element_of<T> number) {
    return floor_of(read(number) + real_of<T>(1) / 2);
  };
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<roi_align, Lazy> : roi_align, detail::sampler {
  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const shape& given = context.input(1).extents;
    detail::require(spatial_extents(x).size() == 2, "expected images but found the shape ", x.extents);
    if (context.has_input(2)) {
      const operand& images = detail::index_input(context, 2);
      detail::require(given == shape{static_cast<std::int64_t>(images.size()), 4} && images.type == dtype::int64,
                      "expected 4 coordinates and one int64 for each region");
    } else {
      detail::require(given.size() == 2 && given[1] == 5, "expected 5 numbers for each region");
    }
    require_reals(context, 1);
    detail::require_one_of("mode", mode, {"avg", "max"});
    detail::require_one_of("coordinate_transformation_mode", coordinate_transformation_mode,
                           {"half_pixel", "output_half_pixel"});
    detail::require(std::max(output_height, output_width) <= detail::farthest_pixel, "there are too many bins");
    context.set_output(0, x.type, {given[0], output_height, output_width, x.extents.back()});
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = detail::real_of<T>;
    using element = detail::element_of<T>;
    const shape& x = context.input(0).extents;
    const operand& regions = context.input(1);
    const detail::region_cuts down{output_height, sampling_ratio, x[1], shifts_half_pixel()};
    const detail::region_cuts across{output_width, width_sampling_ratio.value_or(sampling_ratio), x[2],
                                     shifts_half_pixel()};
    const auto read_image =
        context.has_input(2) ? std::nullopt : std::optional(detail::image_number_reader<T>(regions));
    return [=, images = x[0], table = regions.extents, takes_mean = mode == "avg",
            read = detail::coordinate_reader<T>(regions, spatial_scale), write = detail::sum_writer<T>(context),
            area = context.reserve<real>(static_cast<std::size_t>(x[3]))](const frame& run) {
      element* y = run.output<element>(0).data();
      for (std::int64_t region = 0; region < table[0]; ++region) {
        const element* corners = run.input<element>(1).data() + region * table[1];
        const std::int64_t index = read_image ? (*read_image)(*corners++) : run.input<std::int64_t>(2).begin()[region];
        const element* image = detail::image_of_batch(run.input<element>(0), images, index);
        const auto rows = detail::cut_region(read(corners[1]), read(corners[3]), down);
        const auto columns = detail::cut_region(read(corners[0]), read(corners[2]), across);
        for (std::int64_t bin = 0; bin < down.bins * across.bins; ++bin) {
          detail::pool_region_bin(image, rows, columns, bin, takes_mean, run.get(area));
          y = std::ranges::transform(run.get(area), y, write).out;
        }
      }
    };
  }

 private:
  bool shifts_half_pixel() const { return coordinate_transformation_mode == "half_pixel"; }
};

template <class Lazy>
struct definition<max_roi_pool, Lazy> : max_roi_pool, detail::sampler {
  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const shape& regions = context.input(1).extents;
    detail::require(x.rank() == 4 && regions.size() == 2 && regions[1] == 5,
                    "expected images and regions of 5 numbers");
    detail::require(pooled_shape.size() == 2, "attribute 'pooled_shape' needs 2 numbers");
    require_reals(context, 1);
    context.set_output(0, x.type, {regions[0], pooled_shape[0], pooled_shape[1], x.extents[3]});
  }

  void quantize(quantize_context& context) const { quantize_picking(context); }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using element = detail::element_of<T>;
    const shape& x = context.input(0).extents;
    return [*this, x, read_image = detail::image_number_reader<T>(context.input(1)),
            read = detail::coordinate_reader<T>(context.input(1), spatial_scale),
            write = detail::sum_writer<T>(context),
            area = context.reserve<detail::real_of<T>>(static_cast<std::size_t>(x[3]))](const frame& run) {
      element* y = run.output<element>(0).data();
      for (std::span region = run.input<element>(1); !region.empty(); region = region.subspan(5)) {
        const element* image = detail::image_of_batch(run.input<element>(0), x[0], read_image(region[0]));
        for (std::int64_t bin = 0; bin < pooled_shape[0] * pooled_shape[1]; ++bin) {
          const auto rows = pixels_of(read(region[2]), read(region[4]), bin / pooled_shape[1], pooled_shape[0], x[1]);
          const auto columns =
              pixels_of(read(region[1]), read(region[3]), bin % pooled_shape[1], pooled_shape[1], x[2]);
          detail::pool_rectangle(image, x[2], rows, columns, false, run.get(area));
          y = std::ranges::transform(run.get(area), y, write).out;
        }
      }
    };
  }

 private:
  template <class Real>
  std::int64_t nearest_pixel(Real x) const noexcept {
    return x < 0 && !round_half_up ? -detail::floor_of(Real(1) / 2 - x) : detail::floor_of(Real(1) / 2 + x);
  }

  /// A region includes both of its ends, and a bin every pixel that it touches.
  template <class Real>
  detail::pixel_interval pixels_of(Real first, Real last, std::int64_t bin, std::int64_t bins,
                                   std::int64_t extent) const noexcept {
    const std::int64_t start = nearest_pixel(first);
    const std::int64_t length = std::max<std::int64_t>(nearest_pixel(last) - start + 1, 1);
    return {std::max<std::int64_t>(start + bin * length / bins, 0),
            std::min(start + detail::ceil_div((bin + 1) * length, bins), extent)};
  }
};

}  // namespace ops
}  // namespace requant
