// Sampling an image along a grid of coordinates.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include <requant/kernels/grid_sample.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/planned_only.hpp>
#include <requant/ops/vision/family.hpp>
#include <requant/ops/vision/sampling.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<grid_sample, Lazy> : grid_sample, detail::sampler {
  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    shape extents = context.input(1).extents;
    const std::ptrdiff_t axes = std::ssize(spatial_extents(x));
    detail::require(extents.size() == x.rank() && extents.front() == x.extents.front() && extents.back() == axes,
                    "a grid of shape ", extents, " does not fit an image of shape ", x.extents);
    require_reals(context, 1);
    extents.back() = x.extents.back();
    context.set_output(0, x.type, std::move(extents));
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = detail::real_of<T>;
    using element = detail::element_of<T>;
    const auto channels = static_cast<std::size_t>(context.input(0).extents.back());
    return [rules = parsed(), extents = spatial_extents(context.input(0)),
            read = detail::coordinate_reader<T>(context.input(1)), write = detail::sum_writer<T>(context),
            area = context.reserve<real>(channels)](const frame& run) {
      kernels::grid_sample(rules, extents, read, write, run.input<element>(0), run.input<element>(1),
                           run.output<element>(0), run.get(area));
    };
  }

  grid_rules parsed() const {
    constexpr auto modes = std::to_array<std::string_view>({"nearest", "linear", "cubic"});
    constexpr auto paddings = std::to_array<std::string_view>({"zeros", "border", "reflection"});
    return {static_cast<grid_rules::interpolation>(detail::position_among("mode", mode, modes)),
            static_cast<grid_rules::padding>(detail::position_among("padding_mode", padding_mode, paddings)),
            align_corners};
  }
};

template <class Lazy>
struct definition<pixel_centres, Lazy> : pixel_centres, detail::planned_only {
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const shape extents = context.integers(0);
    const auto pixels = static_cast<std::int64_t>(detail::element_count(extents));
    tensor rows(dtype::float32, {pixels, std::ssize(extents) + 1});
    auto entry = rows.values<float>().begin();
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      std::int64_t rest = pixel;
      for (std::size_t axis = extents.size(); axis-- > 0; rest /= extents[axis]) {
        *entry++ = centre(rest % extents[axis], extents[axis]);
      }
      *entry++ = 1;
    }
    context.set_constant(0, std::move(rows));
  }

 private:
  float centre(std::int64_t position, std::int64_t extent) const {
    const std::int64_t half_pixels = align_corners ? 2 * position : 2 * position + 1;
    const std::int64_t span = align_corners ? std::max<std::int64_t>(extent - 1, 1) : extent;
    return static_cast<float>(half_pixels - span) / static_cast<float>(span);
  }
};

}  // namespace requant::ops
