// Between an image and the patches that a sliding window sees of it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/kernels/patches.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/vision/family.hpp>
#include <requant/ops/vision/sampling.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<deformed_patches, Lazy> : deformed_patches, detail::sampler {
  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const std::ptrdiff_t axes = std::ssize(spatial_extents(x));
    const detail::placed_window placed = place(x.extents, detail::listed_integers(context, 2));
    const std::size_t widest =
        std::max({placed.padded.depth.input, placed.padded.height.input, placed.padded.width.input});
    detail::require(widest <= detail::farthest_pixel, "the padded image is wider than ", detail::farthest_pixel,
                    " pixels");
    const auto taps = static_cast<std::int64_t>(placed.space.taps());
    detail::require(0 < offset_group && offset_group <= x.extents.back() && x.extents.back() % offset_group == 0,
                    "attribute 'offset_group' does not divide the channels");
    const auto require_each_tap = [&](std::size_t index, std::int64_t numbers) {
      shape wanted = placed.output;
      wanted.back() = static_cast<std::int64_t>(detail::element_count(shape{offset_group, taps, numbers}));
      detail::require(context.input(index).extents == wanted, "input ", index, " must have the shape ", wanted);
      require_reals(context, index);
    };
    require_each_tap(1, axes);
    if (context.has_input(3)) require_each_tap(3, 1);
    context.set_output(
        0, x.type,
        {x.extents.front(), static_cast<std::int64_t>(placed.space.output_pixels()), taps, x.extents.back()});
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = detail::real_of<T>;
    using element = detail::element_of<T>;
    const auto channels = static_cast<std::size_t>(context.input(0).extents.back());
    const auto groups = static_cast<std::size_t>(offset_group);
    return [space = place(context.input(0).extents, context.integers(2)).space, groups,
            extents = spatial_extents(context.input(0)), read_offset = detail::coordinate_reader<T>(context.input(1)),
            read_mask = detail::coordinate_reader<T>(context.input(context.has_input(3) ? 3 : 1)),
            write = detail::sum_writer<T>(context), area = context.reserve<real>(channels / groups)](const frame& run) {
      kernels::deformed_patches(space, extents, groups, read_offset, read_mask, write, run.input<element>(0),
                                run.input<element>(1), run.input<element>(3), run.output<element>(0), run.get(area));
    };
  }
};

template <class Lazy>
struct definition<col2im, Lazy> : col2im {
  using signatures = forms<signature<float>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const window space = window_of(context);
    const auto taps = static_cast<std::int64_t>(space.taps());
    detail::require(x.rank() == 3 && x.extents[1] % taps == 0 && std::cmp_equal(x.extents[2], space.output_pixels()),
                    "the shape ", x.extents, " does not hold ", space.output_pixels(), " patches of ", taps, " taps");
    shape extents = context.integers(1);
    extents.insert(extents.begin(), {x.extents[0], x.extents[1] / taps});
    context.set_output(0, x.type, std::move(extents));
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = detail::real_of<T>;
    using element = detail::element_of<T>;
    const window space = window_of(context);
    return [space, write = detail::sum_writer<T>(context),
            area = context.reserve<real>(space.input_pixels())](const frame& run) {
      kernels::col2im(space, write, run.input<element>(0), run.output<element>(0), run.get(area));
    };
  }

  window window_of(shape_context& context) const {
    shape image = detail::listed_integers(context, 1);
    detail::element_count(image);
    image.insert(image.begin(), 1);
    image.push_back(1);
    return place(image, detail::listed_integers(context, 2)).space;
  }
};

}  // namespace requant::ops
