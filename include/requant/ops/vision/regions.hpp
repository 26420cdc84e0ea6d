// Pooling regions of interest to a fixed size.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <requant/kernels/region_pooling.hpp>
#include <requant/ops/vision/family.hpp>
#include <requant/ops/vision/sampling.hpp>

namespace requant {
namespace detail {

/// Reads the image's number at the front of a region, which shares the scale of the coordinates.
template <class T>
coordinate_reader<T> image_number_reader(const operand& regions) {
  require(!regions.quantized || regions.map().scale <= 1, "the regions' scale is too coarse for an image's number");
  return coordinate_reader<T>(regions);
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
    using element = detail::element_of<T>;
    const operand& regions = context.input(1);
    const detail::coordinate_reader<T> read(regions, spatial_scale);
    const auto read_image = context.has_input(2) ? read : detail::image_number_reader<T>(regions);
    const auto channels = static_cast<std::size_t>(context.input(0).extents[3]);
    return [=, how = alignment(context.input(0)), write = detail::sum_writer<T>(context),
            area = context.reserve<detail::real_of<T>>(channels)](const frame& run) {
      detail::refuse_bad_region(kernels::roi_align(how, read, read_image, write, run.input<element>(0),
                                                   run.input<element>(1), run.input<std::int64_t>(2),
                                                   run.output<element>(0), run.get(area)));
    };
  }

  region_alignment alignment(const operand& x) const {
    const bool shifts_half_pixel = coordinate_transformation_mode == "half_pixel";
    return {x.extents[0],
            {output_height, sampling_ratio, x.extents[1], shifts_half_pixel},
            {output_width, width_sampling_ratio.value_or(sampling_ratio), x.extents[2], shifts_half_pixel},
            mode == "avg"};
  }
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
    const region_bins how{detail::images_of(context.input(0)), pooled_shape[0], pooled_shape[1], round_half_up};
    return [how, read_image = detail::image_number_reader<T>(context.input(1)),
            read = detail::coordinate_reader<T>(context.input(1), spatial_scale),
            write = detail::sum_writer<T>(context),
            area = context.reserve<detail::real_of<T>>(static_cast<std::size_t>(x[3]))](const frame& run) {
      detail::refuse_bad_region(kernels::max_roi_pool(how, read, read_image, write, run.input<element>(0),
                                                      run.input<element>(1), run.output<element>(0), run.get(area)));
    };
  }
};

}  // namespace ops
}  // namespace requant
