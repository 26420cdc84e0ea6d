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

#include <requant/kernels/detection/crops.hpp>
#include <requant/ops/detection/detector.hpp>
#include <requant/ops/detection/family.hpp>
#include <requant/ops/movement/data_mover.hpp>

namespace requant {
namespace detail {

/// Checks that input `index` holds images, and makes the output `count` crops of them.
REQUANT_LAZY void set_crops(const crop_size& size, shape_context& context, std::size_t index, std::int64_t count) {
  const operand& x = context.input(index);
  require(sampler::spatial_extents(x).size() == 2, "expected images but found the shape ", x.extents);
  require(std::max(size.output_height, size.output_width) <= farthest_pixel, "the crops are too large");
  context.set_output(0, x.type, {count, size.output_height, size.output_width, x.extents.back()});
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
    using element = detail::element_of<T>;
    context.read_as(2, dtype::int64);
    return [how = cropping<T>(context), read = detail::coordinate_reader<T>(context.input(1)),
            write = detail::sum_writer<T>(context),
            area = context.reserve<detail::real_of<T>>(detail::count_along(context, 0, 3))](const frame& run) {
      detail::refuse_bad_region(kernels::crop_and_resize(how, read, write, run.input<element>(0), run.input<element>(1),
                                                         run.input<std::int64_t>(2), run.output<element>(0),
                                                         run.get(area)));
    };
  }

  template <class T>
  box_cropping<detail::element_of<T>, detail::real_of<T>> cropping(const plan_context& context) const {
    const operand& x = context.input(0);
    const operand& boxes = context.input(1);
    const float outside =
        x.quantized ? std::clamp(std::round(extrapolation_value / context.output(0).map().scale), -0x1p30F, 0x1p30F)
                    : extrapolation_value;
    return {.size = {detail::images_of(x), output_height, output_width},
            .is_linear = mode == "linear",
            .outside = detail::convert_element<detail::element_of<T>>(outside),
            .slack = detail::real_from<detail::real_of<T>>(boxes.quantized ? boxes.map().scale / 2 + 0x1p-20 : 0)};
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
    return [size = crop_shape{detail::images_of(context.input(0)), output_height, output_width},
            read = detail::coordinate_reader<T>(context.input(1))](const frame& run) {
      kernels::sample_regions(size, read, run.input<element>(0), run.input<element>(1), run.output<element>(0));
    };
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
    using level = pyramid_level<real, detail::coordinate_reader<T>, decltype(detail::sum_writer<T>(context))>;
    std::vector<level> maps;
    for (std::size_t index = 1; index <= levels; ++index) {
      maps.push_back({detail::images_of(context.input(index)), detail::real_from<real>(first_area(index)),
                      detail::coordinate_reader<T>(context.input(0), scale_of(index)),
                      detail::sum_writer<T>(context, index)});
    }
    return [how = pooling(), maps, read = detail::coordinate_reader<T>(context.input(0)),
            area = context.reserve<real>(detail::count_along(context, 1, 3))](const frame& run) {
      const std::array x{run.input<element>(1), run.input<element>(2), run.input<element>(3), run.input<element>(4)};
      detail::refuse_bad_region(kernels::pyramid_roi_align<element, level>(how, maps, read, run.input<element>(0), x,
                                                                           run.output<element>(0), run.get(area)));
    };
  }

  static constexpr std::size_t levels = 4;

  pyramid_pooling pooling() const {
    return {output_height, output_width, sampling_ratios[0], sampling_ratios[1], normalized, half_pixel};
  }

  // Of the map that is input `index`.
  float scale_of(std::size_t index) const { return normalized ? 1 : spatial_scales[index - 1]; }
  double first_area(std::size_t index) const {
    return (normalized ? 0.005978503 : 112 * 112 * (1 - 1.4e-6)) * (1 << (2 * index)) / 16;
  }
};

}  // namespace ops
}  // namespace requant
