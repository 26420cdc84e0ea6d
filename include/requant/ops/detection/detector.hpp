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
#include <requant/kernels/detection/detect.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/real_operands.hpp>
#include <requant/ops/vision/sampling.hpp>

namespace requant::detail {

REQUANT_LAZY void refuse_bad_list(const list_fault& bad) {
  if (!bad) return;
  switch (bad->where) {
    case bad_list::part::groups: fail("a list with room for ", bad->limit, " classes cannot have ", bad->found);
    case bad_list::part::count: fail("a count of ", bad->found, " does not fit a list of ", bad->limit, " boxes");
    case bad_list::part::groups_of_output: fail(bad->found, " classes do not fit ", bad->limit, " counts");
    case bad_list::part::index: fail("the index ", bad->found, " is outside the boxes");
  }
}

/// The function from a real number to the element of `target` that stands for it.
template <class T>
auto coordinate_writer(const operand& target) {
  if constexpr (std::same_as<T, centered>) {
    return real_to_steps(target.map());
  } else {
    return [](double number) { return static_cast<float>(number); };
  }
}

/// Converts the real inputs, runs a stage, and converts the real outputs.
template <class T>
class image_step {
 public:
  using real = real_of<T>;
  using operands = detector_operands<real>;
  using stage_function = shared_function<list_fault(const operands&, std::span<std::byte> scratch)>;

  image_step(plan_context& context, std::size_t scratch_bytes, stage_function detect)
      : detect_(std::move(detect)),
        images_(static_cast<std::size_t>(context.input(0).extents.front())),
        area_(context.reserve<std::byte>(scratch_bytes)) {
    require(context.input_count() <= operands::most_inputs && context.output_count() <= operands::most_outputs,
            "it has too many operands");
    for (std::size_t index = 0; index < context.input_count(); ++index) {
      if (context.has_input(index) && holds_reals(context.input(index))) {
        sampler::require_reals(context, index);
        inputs_.push_back(
            {index, context.reserve<real>(context.input(index).size()), coordinate_reader<T>(context.input(index))});
      } else {
        context.read_as(index, dtype::int64);
        integer_inputs_.push_back(index);
      }
    }
    for (std::size_t index = 0; index < context.output_count(); ++index) {
      const operand& result = context.output(index);
      if (holds_reals(result)) {
        outputs_.push_back({index, context.reserve<real>(result.size()), coordinate_writer<T>(result)});
      } else {
        require(result.type == dtype::int64, "output ", index, " must be quantized, as input 0 is");
        integer_outputs_.push_back(index);
      }
    }
  }

  void operator()(const frame& run) const {
    operands all{.images = images_};
    for (const auto& [index, area, read] : inputs_) {
      std::ranges::transform(run.input<element_of<T>>(index), run.get(area).begin(), read);
      all.real_inputs[index] = run.get(area);
    }
    for (const auto& output : outputs_) {
      all.real_outputs[output.index] = run.get(output.area);
    }
    for (const std::size_t index : integer_inputs_) {
      all.integer_inputs[index] = run.input<std::int64_t>(index);
    }
    for (const std::size_t index : integer_outputs_) {
      all.integer_outputs[index] = run.output<std::int64_t>(index);
    }
    refuse_bad_list(detect_(all, run.get(area_)));
    for (const auto& [index, area, write] : outputs_) {
      std::ranges::transform(run.get(area), run.output<element_of<T>>(index).begin(), write);
    }
  }

 private:
  /// An operand that is kept as real numbers while the stage runs.
  template <class Conversion>
  struct real_operand {
    std::size_t index;
    scratch<real> area;
    Conversion convert;
  };

  stage_function detect_;
  std::size_t images_;
  scratch<std::byte> area_;
  std::vector<real_operand<coordinate_reader<T>>> inputs_;
  std::vector<real_operand<decltype(coordinate_writer<T>(operand{}))>> outputs_;
  std::vector<std::size_t> integer_inputs_;
  std::vector<std::size_t> integer_outputs_;
};

/// The definition gives `stage<Real>(context)`, one of `requant::detectors`. The first axis of input 0 counts the
/// images, and output 0 is real. Both forms hold real inputs to within +-`farthest_pixel`.
template <class Operator>
struct detector : Operator {
  using signatures = forms<signature<float>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    const auto stage = static_cast<const ops::definition<Operator>&>(*this).template stage<real_of<T>>(context);
    return image_step<T>(context, stage.room().bytes(),
                         [stage](const detector_operands<real_of<T>>& all, std::span<std::byte> area) {
                           return kernels::detect(stage, all, area);
                         });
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

/// The extent of one axis of an input.
REQUANT_LAZY std::size_t count_along(const shape_context& context, std::size_t index, std::size_t axis) {
  return static_cast<std::size_t>(context.input(index).extents[axis]);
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
