// Laying out the patches that a convolution multiplies, so that Linear can do the rest.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <requant/ops/movement/data_mover.hpp>
#include <requant/ops/targets/family.hpp>
#include <requant/ops/terms.hpp>
#include <requant/ops/transposed_window.hpp>

namespace requant {
namespace detail {

/// Which input each tap of each output reads, along one axis.
struct patch_axis {
  std::size_t inputs = 1;
  std::size_t taps = 1;
  std::vector<std::size_t> sources;  ///< [outputs, taps]; `inputs` or more for a tap that reads nothing

  std::size_t outputs() const noexcept { return sources.size() / taps; }
  std::span<const std::size_t> of(std::size_t output) const { return std::span(sources).subspan(output * taps, taps); }

  REQUANT_LAZY explicit patch_axis(const window_axis& axis) : inputs(axis.input), taps(axis.kernel) {
    for (std::size_t i = 0; i < axis.output * taps; ++i) {
      sources.push_back(axis.source(i / taps, i % taps));
    }
  }

  /// The taps are those of the flipped kernel.
  REQUANT_LAZY explicit patch_axis(const transposed_axis& axis)
      : inputs(static_cast<std::size_t>(axis.input)), taps(static_cast<std::size_t>(axis.kernel)) {
    for (std::int64_t output = 0; output < axis.output; ++output) {
      for (std::int64_t tap = axis.kernel; tap-- > 0;) {
        const std::int64_t spread = axis.position(output) - tap * axis.dilation;
        const bool meets_input = spread >= 0 && spread % axis.stride == 0;
        sources.push_back(meets_input ? static_cast<std::size_t>(spread / axis.stride) : inputs);
      }
    }
  }
};

/// x[N, spatial..., C] to y[N, output spatial..., taps * C]. A tap that reads nothing gives zeros: for codes, the zero
/// point.
class patch_copy {
 public:
  REQUANT_LAZY patch_copy(const operand& x, std::array<patch_axis, 3> axes)
      : axes_(std::move(axes)),
        pixel_bytes_(static_cast<std::size_t>(x.extents.back()) * size_of(x.type)),
        zero_(element_bytes::zero_of(x)) {}

  REQUANT_LAZY void operator()(const frame& run) const {
    const auto& [depth, height, width] = axes_;
    const std::size_t image_bytes = depth.inputs * height.inputs * width.inputs * pixel_bytes_;
    const std::size_t patch_bytes = depth.taps * height.taps * width.taps * pixel_bytes_;
    const std::span<std::byte> y = run.output(0);
    zero_.fill(y);
    for (std::size_t patch = 0; patch < y.size() / patch_bytes; ++patch) {
      const std::size_t row = patch / width.outputs();
      const std::size_t plane = row / height.outputs();
      copy_patch(run.input(0).subspan(plane / depth.outputs() * image_bytes),
                 {plane % depth.outputs(), row % height.outputs(), patch % width.outputs()}, &y[patch * patch_bytes]);
    }
  }

 private:
  REQUANT_LAZY void copy_patch(std::span<const std::byte> image, std::array<std::size_t, 3> place,
                               std::byte* target) const {
    const auto& [depth, height, width] = axes_;
    for (const std::size_t plane : depth.of(place[0])) {
      for (const std::size_t row : height.of(place[1])) {
        for (const std::size_t column : width.of(place[2])) {
          if (plane < depth.inputs && row < height.inputs && column < width.inputs) {
            const std::size_t pixel = (plane * height.inputs + row) * width.inputs + column;
            std::ranges::copy(image.subspan(pixel * pixel_bytes_, pixel_bytes_), target);
          }
          target += pixel_bytes_;
        }
      }
    }
  }

  std::array<patch_axis, 3> axes_;
  std::size_t pixel_bytes_;
  element_bytes zero_;
};

template <class Operator>
struct patch_operator : Operator, data_mover {
  /// `extents` is the output's shape with the input's channels.
  void set_patches(shape_context& context, shape extents) const {
    shape patch = this->kernel_shape;
    patch.push_back(extents.back());
    extents.back() = static_cast<std::int64_t>(element_count(patch));
    context.set_output(0, context.input(0).type, std::move(extents));
  }

  double terms(operand_shapes) const { return window_terms(this->kernel_shape); }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<im2row, Lazy> : detail::patch_operator<im2row> {
  void infer(shape_context& context) const {
    set_patches(context, window.place(context.input(0).extents, kernel_shape).output);
  }

  step prepare(auto, plan_context& context) const {
    using detail::patch_axis;
    const auto [depth, height, width] = window.place(context.input(0).extents, kernel_shape).space;
    return detail::patch_copy(context.input(0), {patch_axis(depth), patch_axis(height), patch_axis(width)});
  }
};

template <class Lazy>
struct definition<transposed_im2row, Lazy> : detail::patch_operator<transposed_im2row> {
  void infer(shape_context& context) const {
    const shape& x = context.input(0).extents;
    set_patches(context, detail::grown_extents(x, growth.axes(window, x, kernel_shape)));
  }

  step prepare(auto, plan_context& context) const {
    using detail::patch_axis;
    const auto [depth, height, width] = growth.axes(window, context.input(0).extents, kernel_shape);
    return detail::patch_copy(context.input(0), {patch_axis(depth), patch_axis(height), patch_axis(width)});
  }
};

}  // namespace ops
}  // namespace requant
