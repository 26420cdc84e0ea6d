// The base of the operators that work on the boxes of one image at a time, as real numbers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/graph/shared_function.hpp>
#include <requant/ops/detection/real_math.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/real_operands.hpp>
#include <requant/ops/vision/sampling.hpp>

namespace requant::detail {

/// Where each real operand of a node is kept as `Real`s. The others have no room.
template <class Real>
struct real_areas {
  std::vector<scratch<Real>> inputs;
  std::vector<scratch<Real>> outputs;
  std::size_t images = 0;
};

/// One image's part of each operand. The outputs are all zeros at first.
template <class Real>
class image_frame {
 public:
  image_frame(const frame& run, const real_areas<Real>& areas, std::size_t image) noexcept
      : run_(run), areas_(areas), image_(image) {}

  std::span<const Real> input(std::size_t index) const noexcept { return part_of(run_.get(areas_.inputs[index])); }
  std::span<Real> output(std::size_t index) const noexcept { return part_of(run_.get(areas_.outputs[index])); }

  /// The `count` elements of an input that all the images may share.
  std::span<const Real> input(std::size_t index, std::size_t count) const noexcept {
    return areas_.inputs[index].count == count ? run_.get(areas_.inputs[index]) : input(index);
  }

  std::span<const std::int64_t> integer_input(std::size_t index) const noexcept {
    return part_of(run_.input<std::int64_t>(index));
  }

  std::span<std::int64_t> integer_output(std::size_t index) const noexcept {
    return part_of(run_.output<std::int64_t>(index));
  }

  template <class T>
  std::span<T> get(const scratch<T>& area) const noexcept {
    return run_.get(area);
  }

 private:
  template <class T>
  std::span<T> part_of(std::span<T> all) const noexcept {
    const std::size_t size = all.size() / areas_.images;
    return all.subspan(image_ * size, size);
  }

  const frame& run_;
  const real_areas<Real>& areas_;
  std::size_t image_;
};

template <class Real>
using image_function = shared_function<void(const image_frame<Real>&)>;

/// Converts the real inputs, calls a function for each image, and converts the real outputs.
template <class T>
class image_step {
 public:
  using real = real_of<T>;

  image_step(plan_context& context, image_function<real> detect) : detect_(std::move(detect)) {
    areas_.images = static_cast<std::size_t>(context.input(0).extents.front());
    areas_.inputs.resize(context.input_count());
    areas_.outputs.resize(context.output_count());
    for (std::size_t index = 0; index < context.input_count(); ++index) {
      if (context.has_input(index) && holds_reals(context.input(index))) {
        sampler::require_reals(context, index);
        areas_.inputs[index] = context.reserve<real>(context.input(index).size());
        readers_.emplace_back(index, coordinate_reader<T>(context.input(index)));
      } else {
        context.read_as(index, dtype::int64);
      }
    }
    for (std::size_t index = 0; index < context.output_count(); ++index) {
      if (!holds_reals(context.output(index))) {
        require(context.output(index).type == dtype::int64, "output ", index, " must be quantized, as input 0 is");
        continue;
      }
      areas_.outputs[index] = context.reserve<real>(context.output(index).size());
      writers_.emplace_back(index, coordinate_writer<T>(context.output(index)));
    }
  }

  void operator()(const frame& run) const {
    for (const auto& [index, read] : readers_) {
      std::ranges::transform(run.input<element_of<T>>(index), run.get(areas_.inputs[index]).begin(), read);
    }
    for (std::size_t index = 0; index < areas_.outputs.size(); ++index) {
      std::ranges::fill(run.output(index), std::byte{0});
      std::ranges::fill(run.get(areas_.outputs[index]), real{});
    }
    for (std::size_t image = 0; image < areas_.images; ++image) {
      detect_({run, areas_, image});
    }
    for (const auto& [index, write] : writers_) {
      std::ranges::transform(run.get(areas_.outputs[index]), run.output<element_of<T>>(index).begin(), write);
    }
  }

 private:
  image_function<real> detect_;
  real_areas<real> areas_;
  std::vector<std::pair<std::size_t, coordinate_reader<T>>> readers_;
  std::vector<std::pair<std::size_t, coordinate_writer<T>>> writers_;
};

/// The definition gives `template <class Real> image_function<Real> plan(plan_context&) const`. The first axis of input
/// 0 counts the images, and output 0 is real. Both forms hold real inputs to within +-`farthest_pixel`.
template <class Operator>
struct detector : Operator {
  using signatures = forms<signature<float>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    return image_step<T>(context,
                         static_cast<const ops::definition<Operator>&>(*this).template plan<real_of<T>>(context));
  }
};

/// Refuses an input that is not real, in the way that input 0 is, or that has not the shape `wanted`.
REQUANT_LAZY void expect_reals(const shape_context& context, std::size_t index, std::string_view role,
                               const shape& wanted) {
  sampler::require_reals(context, index);
  require(context.input(index).extents == wanted, "the ", role, " must have the shape ", wanted, " but have ",
          context.input(index).extents);
}

REQUANT_LAZY void expect_integers(const shape_context& context, std::size_t index, std::string_view role,
                                  const shape& wanted) {
  require(!holds_reals(context.input(index)), "the ", role, " must be integers");
  require(context.input(index).extents == wanted, "the ", role, " must have the shape ", wanted, " but have ",
          context.input(index).extents);
}

/// The shape of an input, which must have `rank` axes.
REQUANT_LAZY shape extents_of_rank(const shape_context& context, std::size_t index, std::string_view role,
                                   std::size_t rank) {
  const shape& extents = context.input(index).extents;
  require(extents.size() == rank, "the ", role, " must have ", rank, " axes but have the shape ", extents);
  return extents;
}

/// Constants get 16 bits.
REQUANT_LAZY void quantize_real_inputs(quantize_context& context) {
  for (std::size_t index = 0; index < context.current().inputs.size(); ++index) {
    if (context.is_real_input(index)) context.quantize_input(index, 16);
  }
}

/// 16 bits that reach +-`bound`, with a step that is a power of two so that whole numbers are exact.
///
/// What a detector gives is mostly padding, and may be nothing else in all the samples. So the bound is better taken
/// from the attributes than from calibration.
REQUANT_LAZY quantization wide_codes(float bound) {
  constexpr scheme wide{.bits = 16, .power_of_two = true};
  return {{wide.fit({-bound, bound})}, wide.codes()};
}

/// The largest magnitude that the codes of an input, which is quantized, stand for.
REQUANT_LAZY float held_magnitude(const quantize_context& context, std::size_t index) {
  const quantization& held = *context.input(index).quantized;
  const affine& map = held.per_tensor();
  return static_cast<float>(std::max(-map.dequantize(held.codes.min), map.dequantize(held.codes.max)));
}

}  // namespace requant::detail
