// Between an image and the patches that a sliding window sees of it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/kernels/pooling_shape.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/vision/family.hpp>
#include <requant/ops/vision/sampling.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant {
namespace detail {

/// Where a tap of a window lies: its depth, row and column, which are outside the image if it is in the padding.
REQUANT_LAZY std::array<std::int64_t, 3> place_of_tap(const window& space, std::size_t pixel,
                                                      std::size_t tap) noexcept {
  const std::array axes{space.depth, space.height, space.width};
  std::array<std::int64_t, 3> place{};
  for (std::size_t i = axes.size(); i-- > 0; pixel /= axes[i].output, tap /= axes[i].kernel) {
    place[i] = static_cast<std::int64_t>(axes[i].source(pixel % axes[i].output, tap % axes[i].kernel));
  }
  return place;
}

}  // namespace detail

namespace ops {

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
    return [space = place(context.input(0).extents, context.integers(2)).space, channels, groups,
            extents = spatial_extents(context.input(0)), read_offset = detail::coordinate_reader<T>(context.input(1)),
            read_mask = detail::coordinate_reader<T>(context.input(context.has_input(3) ? 3 : 1)),
            write = detail::sum_writer<T>(context), area = context.reserve<real>(channels / groups)](const frame& run) {
      const std::span offsets = run.input<element>(1);
      const std::span mask = run.input<element>(3);
      const std::size_t axes = extents.size();
      std::array<detail::axis_taps<real>, 3> taps;
      for (std::size_t sample = 0; sample < offsets.size() / axes; ++sample) {
        const std::size_t tap = sample % space.taps();
        const std::size_t first_channel = sample / space.taps() % groups * area.count;
        const std::size_t pixel = sample / space.taps() / groups;  // counted through the whole batch
        const std::array centre = detail::place_of_tap(space, pixel, tap);
        for (std::size_t axis = 0; axis < axes; ++axis) {
          const real moved = static_cast<real>(centre[3 - axes + axis]) + read_offset(offsets[sample * axes + axis]);
          taps[axis] = detail::axis_taps<real>::linear(moved);
        }
        const std::size_t image = pixel / space.output_pixels() * space.input_pixels() * channels;
        std::ranges::fill(run.get(area), real{});
        detail::add_sample<real>(taps, extents, &run.input<element>(0)[image + first_channel], channels,
                                 mask.empty() ? 1 : read_mask(mask[sample]), run.get(area));
        std::ranges::transform(run.get(area),
                               &run.output<element>(0)[(pixel * space.taps() + tap) * channels + first_channel], write);
      }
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
      const std::span sums = run.get(area);
      const element* x = run.input<element>(0).data();
      for (std::span y = run.output<element>(0); !y.empty(); y = y.subspan(sums.size())) {
        std::ranges::fill(sums, real{});
        // From the last patch to the first, so that each pixel sums its terms in the order of their taps.
        for (std::size_t patch = space.output_pixels(); patch-- > 0;) {
          detail::for_each_tap(space, patch, [&](std::size_t tap, std::size_t pixel) {
            sums[pixel] = sums[pixel] + static_cast<real>(x[tap * space.output_pixels() + patch]);
          });
        }
        x += space.taps() * space.output_pixels();
        std::ranges::transform(sums, y.begin(), write);
      }
    };
  }

 private:
  window window_of(shape_context& context) const {
    shape image = detail::listed_integers(context, 1);
    detail::element_count(image);
    image.insert(image.begin(), 1);
    image.push_back(1);
    return place(image, detail::listed_integers(context, 2)).space;
  }
};

}  // namespace ops
}  // namespace requant
