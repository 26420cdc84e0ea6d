// LayerNormalization, RMSNormalization and GroupNormalization. Each reads x, a scale and an optional bias.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/kernels/wide_rows.hpp>
#include <requant/ops/normalisation/family.hpp>
#include <requant/ops/normalisation/rows.hpp>

namespace requant {
namespace detail {

/// Calls `work(first, count)` for runs of the items of input 0, on the plan's threads.
REQUANT_LAZY void for_each_run_of_items(const frame& run, std::size_t items, std::size_t item_size,
                                        block_function work) {
  const std::size_t piece = rows_per_task(item_size);
  run.parallel_for(ceil_div(items, piece),
                   [&](std::size_t task, std::size_t) { work(task * piece, std::min(piece, items - task * piece)); });
}

/// A float scale or bias, broadcast to the channels: x's axes from `axis` on. It may also differ from item to item.
class float_channel_weights {
 public:
  REQUANT_LAZY float_channel_weights(plan_context& context, std::size_t index, std::size_t axis) {
    if (!context.has_input(index)) return;
    const shape& extents = context.input(index).extents;
    strided_view view{context.input(0).extents, broadcast_strides(extents, context.input(0).rank())};
    channels_ = element_count(std::span(view.extents).subspan(axis));
    if (std::ranges::all_of(std::span(view.strides).first(axis), [](std::int64_t stride) { return stride == 0; })) {
      std::fill_n(view.extents.begin(), axis, 1);
    } else {
      item_stride_ = channels_;
    }
    input_.emplace(context, index, view);
  }

  /// Null if the input is left out.
  REQUANT_LAZY const float* fetch(const frame& run) const noexcept {
    return input_ ? reinterpret_cast<const float*>(input_->fetch(run)) : nullptr;
  }

  const float* of_item(const float* fetched, std::size_t item) const noexcept { return fetched + item * item_stride_; }

 private:
  std::optional<dense_input> input_;
  std::size_t channels_ = 0;
  std::size_t item_stride_ = 0;
};

/// The base of the three. The definition gives `first_channel_axis(rank)` and `kernel_shape(extents)`.
template <class Operator>
struct normalising : Operator {
  using signatures = forms<signature<float>, signature<any_quantized>, signature<wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void quantize(quantize_context& context) const {
    if (is_variable(context, 1) || is_variable(context, 2) || context.is_real_output(1) || context.is_real_output(2)) {
      context.apply(quantize_rule::none);
      return;
    }
    context.quantize_input(0);
    quantize_finely(context, 1);
    quantize_finely(context, 2);
    context.set_output(0, context.calibrated(0));
  }

  step prepare(float_form auto, plan_context& context) const {
    const normalisation_shape geometry = self().kernel_shape(context.input(0).extents);
    const std::size_t first_axis = self().first_channel_axis(context.input(0).rank());
    const std::size_t items = context.input(0).size() / geometry.item_size();
    const float_channel_weights scale(context, 1, first_axis);
    const float_channel_weights bias(context, 2, first_axis);
    const auto kernel = kernels_for<normalisation_kernels>(context.instruction_set()).floats;
    return [=](const frame& run) {
      const float* scales = scale.fetch(run);
      const float* biases = bias.fetch(run);
      for_each_run_of_items(run, items, geometry.item_size(), [&](std::size_t first, std::size_t count) {
        for (std::size_t item = first; item < first + count; ++item) {
          const std::size_t start = item * geometry.item_size();
          const float_statistics found = kernel(geometry, &run.input<float>(0)[start], scale.of_item(scales, item),
                                                bias.of_item(biases, item), &run.output<float>(0)[start]);
          if (!run.output(1).empty()) run.output<float>(1)[item] = found.mean;
          if (!run.output(2).empty()) run.output<float>(2)[item] = found.inverse_deviation;
        }
      });
    };
  }

  step prepare(wide_form auto, plan_context& context) const {
    const normalisation_shape geometry = self().kernel_shape(context.input(0).extents);
    require(!context.has_output(1) && !context.has_output(2), "the wide form does not give its statistics");
    const auto constants = [&](std::size_t index) {
      const std::vector<float> reals = channel_constants(context, index);
      return std::vector<wide_real>(reals.begin(), reals.end());
    };
    const std::size_t items = context.input(0).size() / geometry.item_size();
    const auto kernel = kernels_for<wide_kernels>(context.instruction_set()).normalise_row;
    return [=, scale = constants(1), bias = constants(2)](const frame& run) {
      for_each_run_of_items(run, items, geometry.item_size(), [&](std::size_t first, std::size_t count) {
        const std::size_t start = first * geometry.item_size();
        normalise_wide_items(kernel, geometry, run.input<wide_real>(0).subspan(start, count * geometry.item_size()),
                             scale, bias, &run.output<wide_real>(0)[start]);
      });
    };
  }

  step prepare(quantized_form auto, plan_context& context) const {
    const operand& x = context.input(0);
    const operand& y = context.output(0);
    const normalisation_shape geometry = self().kernel_shape(x.extents);
    require(!context.has_output(1) && !context.has_output(2), "the integer form does not give its statistics");
    require(geometry.group_size() <= largest_group, "a group of ", geometry.group_size(),
            " elements is past the limit of ", largest_group);
    const std::vector<float> scale = channel_constants(context, 1);
    const std::vector<float> bias = channel_constants(context, 2);
    const std::size_t items = x.size() / geometry.item_size();
    const std::size_t x_bytes = x.bytes() / items;
    const std::size_t y_bytes = y.bytes() / items;
    const auto storage = std::make_shared<std::vector<std::int32_t>>(normalisation_storage(geometry.channels));
    const auto choose = kernels_for<normalisation_kernels>(context.instruction_set()).choose;
    const normalisation_kernel kernel =
        choose(geometry, stored_encoding_of(x), stored_encoding_of(y), scale, bias, *storage);
    require(kernel.is_representable, "the scale or bias is too large for an output scale of ", y.map().scale);
    return [=, kept_alive = storage](const frame& run) {
      for_each_run_of_items(run, items, geometry.item_size(), [&](std::size_t first, std::size_t count) {
        kernel.run(kernel.state, &run.input(0)[first * x_bytes], &run.output(0)[first * y_bytes], count);
      });
    };
  }

  /// The real value of an input for each channel; none if it is left out.
  std::vector<float> channel_constants(plan_context& context, std::size_t index) const {
    if (!context.has_input(index)) return {};
    shape channels = context.input(0).extents;
    std::fill_n(channels.begin(), self().first_channel_axis(channels.size()), 1);
    return to_vector<float>(broadcast_to(real_constant(context, index), channels));
  }

 protected:
  void infer_output(shape_context& context) const {
    require(this->epsilon >= 0 && std::isfinite(this->epsilon), "attribute 'epsilon' is ", this->epsilon);
    require_outputs(context, 1);
    const operand& x = context.input(0);
    for (const std::size_t index : {1, 2}) {
      if (index == 2 && !context.has_input(index)) continue;
      const std::string_view role = index == 1 ? "scale" : "bias";
      require_broadcasts(context, index, role);
      require(x.quantized || x.type == dtype::wide || is_floating(context.input(index).type), role,
              ": expected floats but found ", context.input(index).type);
    }
    context.set_output(0, x.type, x.extents);
  }

 private:
  const ops::definition<Operator>& self() const { return static_cast<const ops::definition<Operator>&>(*this); }
};

/// The base of those that normalise over all the axes from `axis` on.
template <class Operator, bool SubtractsMean>
struct normalising_rows : normalising<Operator> {
  std::size_t first_channel_axis(std::size_t rank) const { return resolve_axis(this->axis, rank); }

  normalisation_shape kernel_shape(const shape& extents) const {
    return {.channels = element_count(std::span(extents).subspan(first_channel_axis(extents.size()))),
            .epsilon = this->epsilon,
            .subtracts_mean = SubtractsMean};
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<layer_normalization, Lazy> : detail::normalising_rows<layer_normalization, true> {
  static constexpr trait traits = trait::normalises;

  void infer(shape_context& context) const {
    infer_output(context);
    shape statistics = context.input(0).extents;
    std::ranges::fill(std::span(statistics).subspan(first_channel_axis(statistics.size())), 1);
    detail::require(context.input(0).size() > 0 || detail::element_count(statistics) == 0, "the rows are empty");
    context.set_output(1, dtype::float32, statistics);
    context.set_output(2, dtype::float32, statistics);
  }
};

template <class Lazy>
struct definition<rms_normalization, Lazy> : detail::normalising_rows<rms_normalization, false> {
  static constexpr trait traits = trait::normalises;

  void infer(shape_context& context) const {
    first_channel_axis(context.input(0).rank());
    infer_output(context);
  }
};

template <class Lazy>
struct definition<group_normalization, Lazy> : detail::normalising<group_normalization> {
  static constexpr trait traits = trait::keeps_rank;

  void infer(shape_context& context) const {
    const shape& extents = context.input(0).extents;
    detail::require(extents.size() >= 2, "expected [N, spatial..., C] but found ", extents);
    detail::require(num_groups > 0 && extents.back() % num_groups == 0, "attribute 'num_groups' is ", num_groups,
                    ", which does not divide ", extents.back(), " channels");
    detail::require(context.input(1).rank() <= 1 && (!context.has_input(2) || context.input(2).rank() <= 1),
                    "the scale and bias must have one axis");
    infer_output(context);
  }

  std::size_t first_channel_axis(std::size_t rank) const { return rank - 1; }

  normalisation_shape kernel_shape(const shape& extents) const {
    return {.channels = static_cast<std::size_t>(extents.back()),
            .positions = detail::element_count(std::span(extents).subspan(1, extents.size() - 2)),
            .groups = static_cast<std::size_t>(num_groups),
            .epsilon = epsilon};
  }
};

}  // namespace ops
}  // namespace requant
