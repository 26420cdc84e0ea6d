// Cutting boxes (y1, x1, y2, x2) out of images, at a fixed size.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <requant/ops/detection/detector.hpp>
#include <requant/ops/detection/family.hpp>
#include <requant/ops/movement/data_mover.hpp>
#include <requant/ops/vision/regions.hpp>

namespace requant {
namespace detail {

/// Checks that input `index` holds images, and makes the output `count` crops of them.
REQUANT_LAZY void set_crops(const crop_size& size, shape_context& context, std::size_t index, std::int64_t count) {
  const operand& x = context.input(index);
  require(sampler::spatial_extents(x).size() == 2, "expected images but found the shape ", x.extents);
  require(std::max(size.output_height, size.output_width) <= farthest_pixel, "the crops are too large");
  context.set_output(0, x.type, {count, size.output_height, size.output_width, x.extents.back()});
}

/// Point `index` of `count`, from `start` to `end` inclusive, where 0 and 1 are the first and last of `extent` pixels.
template <class Real>
Real point_between(Real start, Real end, std::int64_t index, std::int64_t count, std::int64_t extent) noexcept {
  const Real share =
      count == 1 ? (start + end) / 2
                 : divided_by(start * static_cast<Real>(count - 1 - index) + end * static_cast<Real>(index), count - 1);
  return share * static_cast<Real>(extent - 1);
}

/// The taps of the point of an image that is nearest to x.
template <class Real>
axis_taps<Real> taps_within(Real x, std::int64_t extent) noexcept {
  return axis_taps<Real>::linear(std::clamp<Real>(x, 0, static_cast<Real>(extent - 1)));
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<crop_and_resize, Lazy> : crop_and_resize, detail::sampler {
  void infer(shape_context& context) const {
    const std::int64_t boxes = detail::extents_of_rank(context, 1, "boxes", 2).front();
    detail::expect_reals(context, 1, "boxes", {boxes, 4});
    detail::expect_integers(context, 2, "numbers of images", {boxes});
    detail::require_one_of("mode", mode, {"linear", "nearest"});
    detail::set_crops(*this, context, 0, boxes);
  }

  /// No crop goes beyond the range of the image and the value outside it.
  void quantize(quantize_context& context) const {
    context.quantize_input(1, 16);
    context.quantize_input(0);
    const real_range seen = context.range(context.input(0));
    const real_range all{std::min(seen.min, extrapolation_value), std::max(seen.max, extrapolation_value)};
    detail::require(std::isfinite(extrapolation_value), "attribute 'extrapolation_value' is not finite");
    const quantization calibrated = context.calibrated(0);
    const scheme wanted = context.activation_scheme();
    const bool serves = detail::covers(calibrated, {extrapolation_value, extrapolation_value});
    context.set_output(0, serves ? calibrated : quantization{{wanted.fit(all)}, wanted.codes()});
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = detail::real_of<T>;
    using element = detail::element_of<T>;
    context.read_as(2, dtype::int64);
    const operand& x = context.input(0);
    const operand& boxes = context.input(1);
    const auto outside = detail::convert_element<element>(
        x.quantized ? std::clamp(std::round(extrapolation_value / context.output(0).map().scale), -0x1p30F, 0x1p30F)
                    : extrapolation_value);
    // The code of a corner that lies on the image's edge may lie just past it.
    const real slack = detail::real_from<real>(boxes.quantized ? boxes.map().scale / 2 + 0x1p-20 : 0);
    return [*this, images = x.extents.front(), extents = spatial_extents(x), outside, slack,
            read = detail::coordinate_reader<T>(boxes), write = detail::sum_writer<T>(context),
            area = context.reserve<real>(static_cast<std::size_t>(x.extents.back()))](const frame& run) {
      const element* box = run.input<element>(1).data();
      element* y = run.output<element>(0).data();
      for (const std::int64_t index : run.input<std::int64_t>(2)) {
        const element* image = detail::image_of_batch(run.input<element>(0), images, index);
        for (std::int64_t point = 0; point < output_height * output_width; ++point, y += area.count) {
          const std::array taps{
              taps_of(read(box[0]), read(box[2]), point / output_width, output_height, extents[0], slack),
              taps_of(read(box[1]), read(box[3]), point % output_width, output_width, extents[1], slack)};
          if (taps[0].count == 0 || taps[1].count == 0) {
            std::fill_n(y, area.count, outside);
            continue;
          }
          std::ranges::fill(run.get(area), real{});
          detail::add_sample<real>(taps, extents, image, area.count, 1, run.get(area));
          std::ranges::transform(run.get(area), y, write);
        }
        box += 4;
      }
    };
  }

 private:
  /// None for a point outside the image.
  template <class Real>
  detail::axis_taps<Real> taps_of(Real start, Real end, std::int64_t index, std::int64_t count, std::int64_t extent,
                                  Real slack) const noexcept {
    const Real x = detail::point_between(start, end, index, count, extent);
    const auto last = static_cast<Real>(extent - 1);
    if (x < 0 - slack * last || x > last + slack * last) return {.count = 0};
    if (mode == "linear") return detail::taps_within(x, extent);
    return {.positions = {std::clamp<std::int64_t>(detail::floor_of(x + Real(1) / 2), 0, extent - 1)}};
  }
};

template <class Lazy>
struct definition<sample_regions, Lazy> : sample_regions, detail::sampler {
  void infer(shape_context& context) const {
    const std::int64_t images = detail::extents_of_rank(context, 0, "images", 4).front();
    const std::int64_t boxes = detail::extents_of_rank(context, 1, "boxes", 3)[1];
    detail::expect_reals(context, 1, "boxes", {images, boxes, 4});
    detail::set_crops(*this, context, 0, images * boxes);
  }

  void quantize(quantize_context& context) const { quantize_picking(context); }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using element = detail::element_of<T>;
    return [*this, x = context.input(0).extents, boxes = context.input(1).extents[1],
            read = detail::coordinate_reader<T>(context.input(1))](const frame& run) {
      element* y = run.output<element>(0).data();
      for (std::int64_t index = 0; index < x[0] * boxes; ++index) {
        const element* image = detail::image_of_batch(run.input<element>(0), x[0], index / boxes);
        const element* box = run.input<element>(1).data() + 4 * index;
        for (std::int64_t point = 0; point < output_height * output_width; ++point) {
          const std::int64_t row = pixel_of(read(box[0]), read(box[2]), point / output_width, output_height, x[1]);
          const std::int64_t column = pixel_of(read(box[1]), read(box[3]), point % output_width, output_width, x[2]);
          y = std::copy_n(image + (row * x[2] + column) * x[3], x[3], y);
        }
      }
    };
  }

 private:
  template <class Real>
  static std::int64_t pixel_of(Real start, Real end, std::int64_t index, std::int64_t count, std::int64_t extent) {
    const Real share = start + detail::divided_by((end - start) * static_cast<Real>(index), count);
    return std::clamp<std::int64_t>(detail::floor_of(share * static_cast<Real>(extent)) + index, 0, extent - 1);
  }
};

template <class Lazy>
struct definition<pyramid_roi_align, Lazy> : pyramid_roi_align, detail::sampler {
  void infer(shape_context& context) const {
    const shape boxes = detail::extents_of_rank(context, 0, "boxes", 3);
    detail::expect_reals(context, 0, "boxes", {boxes[0], boxes[1], 4});
    detail::require(sampling_ratios.size() == 2, "attribute 'sampling_ratios' needs 2 numbers");
    detail::require(spatial_scales.size() == levels, "attribute 'spatial_scales' needs ", levels, " numbers");
    const std::int64_t channels = detail::extents_of_rank(context, 1, "maps", 4).back();
    for (std::size_t index = 1; index <= levels; ++index) {
      const shape map = detail::extents_of_rank(context, index, "maps", 4);
      detail::expect_reals(context, index, "maps", {boxes[0], map[1], map[2], channels});
      detail::set_crops(*this, context, index, boxes[0] * boxes[1]);
    }
  }

  void quantize(quantize_context& context) const {
    context.quantize_input(0, 16);
    context.apply(quantize_rule::rescale);
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = detail::real_of<T>;
    using element = detail::element_of<T>;
    std::vector<level<T>> maps;
    for (std::size_t index = 1; index <= levels; ++index) {
      const double scale = normalized ? 1 : spatial_scales[index - 1];
      const double first_area = (normalized ? 0.005978503 : 112 * 112 * (1 - 1.4e-6)) * (1 << (2 * index)) / 16;
      maps.push_back({index, spatial_extents(context.input(index)), detail::real_from<real>(first_area),
                      detail::coordinate_reader<T>(context.input(0), scale), detail::sum_writer<T>(context, index)});
    }
    return [*this, maps, boxes = context.input(0).extents, read = detail::coordinate_reader<T>(context.input(0)),
            area = context.reserve<real>(static_cast<std::size_t>(context.input(1).extents.back()))](const frame& run) {
      element* y = run.output<element>(0).data();
      for (std::int64_t index = 0; index < boxes[0] * boxes[1]; ++index) {
        const element* box = run.input<element>(0).data() + 4 * index;
        const real size = (read(box[2]) - read(box[0])) * (read(box[3]) - read(box[1]));
        const level<T>& map = *std::find_if(maps.rbegin(), maps.rend() - 1,
                                            [&](const level<T>& next) { return size >= next.first_area; });
        const element* image = detail::image_of_batch(run.input<element>(map.input), boxes[0], index / boxes[1]);
        const std::array corners{map.read(box[0]), map.read(box[1]), map.read(box[2]), map.read(box[3])};
        for (std::int64_t bin = 0; bin < output_height * output_width; ++bin) {
          pool_bin(image, map.extents, corners, bin, run.get(area));
          y = std::ranges::transform(run.get(area), y, map.write).out;
        }
      }
    };
  }

 private:
  static constexpr std::size_t levels = 4;

  template <class T>
  struct level {
    std::size_t input;
    shape extents;
    detail::real_of<T> first_area;
    detail::coordinate_reader<T> read;
    decltype(detail::sum_writer<T>(std::declval<plan_context&>())) write;
  };

  template <class Real, class Element>
  void pool_bin(const Element* image, const shape& extents, const std::array<Real, 4>& box, std::int64_t bin,
                std::span<Real> results) const {
    std::ranges::fill(results, Real{});
    if (normalized) {
      const Real row = detail::point_between(box[0], box[2], bin / output_width, output_height, extents[0]);
      const Real column = detail::point_between(box[1], box[3], bin % output_width, output_width, extents[1]);
      const std::array taps{detail::taps_within(row, extents[0]), detail::taps_within(column, extents[1])};
      detail::add_sample<Real>(taps, extents, image, results.size(), 1, results);
    } else if (!half_pixel || (box[0] != box[2] && box[1] != box[3])) {
      const auto rows = detail::cut_region(box[0], box[2], {output_height, sampling_ratios[0], extents[0], half_pixel});
      const auto columns =
          detail::cut_region(box[1], box[3], {output_width, sampling_ratios[1], extents[1], half_pixel});
      detail::pool_region_bin(image, rows, columns, bin, true, results);
    }
  }
};

}  // namespace ops
}  // namespace requant
