// ConvTranspose, as an ordinary convolution whose channels are then spread over space.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include <requant/ops/linear/conv.hpp>
#include <requant/ops/linear/family.hpp>
#include <requant/ops/terms.hpp>
#include <requant/ops/transposed_window.hpp>

namespace requant {
namespace detail {

/// The inner convolution's channels are [group][phase][channel of the group].
struct phased_convolution {
  std::array<transposed_axis, 3> axes;
  std::int64_t groups = 1;
  std::int64_t group_outputs = 1;

  std::int64_t phases() const noexcept { return axes[0].stride * axes[1].stride * axes[2].stride; }

  REQUANT_LAZY filter spread(const filter& given) const {
    const std::int64_t group_inputs = given.weights->extents().back();
    const auto channels = static_cast<std::int64_t>(
        element_count(shape{groups, axes[0].stride, axes[1].stride, axes[2].stride, group_outputs}));
    tensor weights(given.weights->type(),
                   {channels, axes[0].inner_kernel(), axes[1].inner_kernel(), axes[2].inner_kernel(), group_inputs});
    tensor bias(given.bias ? given.bias->type() : dtype::float32, {channels});
    filter result;
    result.rounds = given.rounds;
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const std::int64_t source = channel / (phases() * group_outputs) * group_outputs + channel % group_outputs;
      if (given.bias) copy_run(*given.bias, source, bias, channel, 1);
      if (!given.scales.empty()) {
        result.scales.push_back(given.scales[source]);
        result.zero_points.push_back(given.zero_points[source]);
        fill_channel(weights, channel, given.zero_points[source]);
      }
      copy_taps(*given.weights, source, weights, channel);
    }
    result.weights = share(std::move(weights));
    result.bias = given.bias ? share(std::move(bias)) : nullptr;
    return result;
  }

  /// From the inner convolution's output to the node's.
  REQUANT_LAZY void interleave(std::span<const std::byte> phased, std::span<std::byte> y,
                               std::size_t element_bytes) const noexcept {
    const auto bytes = static_cast<std::size_t>(group_outputs) * element_bytes;
    const auto pixels = static_cast<std::int64_t>(y.size() / bytes) / groups;
    const std::array inner{axes[0].inner().output, axes[1].inner().output, axes[2].inner().output};
    std::byte* target = y.data();
    for (std::int64_t row = 0; row < pixels / axes[2].output; ++row) {
      const std::int64_t z = axes[0].position(row / axes[1].output % axes[0].output);
      const std::int64_t height = axes[1].position(row % axes[1].output);
      const std::int64_t image = row / axes[1].output / axes[0].output;
      const auto inner_row = (image * inner[0] + z / axes[0].stride) * inner[1] + height / axes[1].stride;
      const std::int64_t row_phase = z % axes[0].stride * axes[1].stride + height % axes[1].stride;
      for (std::int64_t x = axes[2].position(0), end = x + axes[2].output; x < end; ++x) {
        const auto pixel = inner_row * inner[2] + x / axes[2].stride;
        const std::int64_t phase = row_phase * axes[2].stride + x % axes[2].stride;
        for (std::int64_t group = 0; group < groups; ++group, target += bytes) {
          std::memcpy(target, phased.data() + ((pixel * groups + group) * phases() + phase) * bytes, bytes);
        }
      }
    }
  }

 private:
  /// Copies run `from` to run `to`, each of `length` elements.
  REQUANT_LAZY static void copy_run(const tensor& source, std::int64_t from, tensor& target, std::int64_t to,
                                    std::int64_t length) {
    const auto bytes = static_cast<std::size_t>(length) * size_of(source.type());
    std::ranges::copy(source.bytes().subspan(from * bytes, bytes), target.bytes().subspan(to * bytes).begin());
  }

  REQUANT_LAZY static void fill_channel(tensor& weights, std::int64_t channel, std::int32_t code) {
    const tensor element = converted(scalar_tensor(code), weights.type());
    const auto terms = static_cast<std::int64_t>(weights.size()) / weights.extents().front();
    for (std::int64_t term = 0; code != 0 && term < terms; ++term) {
      copy_run(element, 0, weights, channel * terms + term, 1);
    }
  }

  /// Copies the taps of channel `source` that belong to the phase of `channel`.
  REQUANT_LAZY void copy_taps(const tensor& given, std::int64_t source, tensor& weights, std::int64_t channel) const {
    const std::int64_t taps = axes[0].kernel * axes[1].kernel * axes[2].kernel;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const std::array index{tap / axes[2].kernel / axes[1].kernel, tap / axes[2].kernel % axes[1].kernel,
                             tap % axes[2].kernel};
      std::int64_t phase = 0;
      std::int64_t place = channel;
      for (std::size_t i = 0; i < axes.size(); ++i) {
        phase = phase * axes[i].stride + axes[i].phase_of(index[i]);
        place = place * axes[i].inner_kernel() + axes[i].inner_tap_of(index[i]);
      }
      if (phase != channel / group_outputs % phases()) continue;
      copy_run(given, source * taps + tap, weights, place, given.extents().back());
    }
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<conv_transpose, Lazy> : conv_transpose {
  static constexpr trait traits = trait::weighted | trait::keeps_rank;
  using signatures = forms<signature<any_quantized>, signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::weighted;

  void infer(shape_context& context) const {
    shape extents = detail::grown_extents(context.input(0).extents, axes_of(context));
    extents.back() = context.input(1).extents.front();
    context.set_output(0, detail::output_type(stated, context.input(0)), extents);
  }

  step prepare(auto form, plan_context& context) const {
    return plan(form, context, [&] { return detail::read_filter(form, context, stated); });
  }

  detail::phased_convolution phases_of(const plan_context& context) const {
    return {axes_of(context), attributes.group, context.output(0).extents.back() / attributes.group};
  }

  /// That of the inner convolution.
  convolution_shape geometry_of(const plan_context& context) const {
    const detail::phased_convolution phased = phases_of(context);
    const shape& y = context.output(0).extents;
    shape inner{y.front(), y.back()};
    shape spread_weights{y.back(), context.input(1).extents.back()};
    for (const detail::transposed_axis& axis : phased.axes) {
      inner.insert(inner.end(), {static_cast<std::int64_t>(axis.inner().output), axis.stride});
      spread_weights.insert(spread_weights.end(), {axis.inner_kernel(), axis.stride});
    }
    // These two refuse absurd sizes.
    detail::element_count(inner);
    detail::element_count(spread_weights);
    convolution_shape geometry = detail::geometry_of(
        attributes, context, {phased.axes[0].inner(), phased.axes[1].inner(), phased.axes[2].inner()});
    geometry.output_channels *= static_cast<std::size_t>(phased.phases());
    return geometry;
  }

  double terms(operand_shapes inputs) const { return detail::filter_terms(inputs); }

 protected:
  step plan(auto form, plan_context& context, function_ref<detail::filter()> read_given) const {
    const detail::phased_convolution phased = phases_of(context);
    const convolution_shape geometry = geometry_of(context);
    const std::size_t element_bytes = size_of(context.output(0).type);
    const auto area = context.reserve<std::byte>(geometry.output_size() * element_bytes);
    const auto read = [&] { return phased.spread(read_given()); };
    return [compute = detail::plan_layer(form, context, {geometry, attributes.clamp, read, false}), phased, area,
            element_bytes](const frame& run) {
      compute(run, run.input(0), run.get(area));
      phased.interleave(run.get(area), run.output(0), element_bytes);
    };
  }

 private:
  std::array<detail::transposed_axis, 3> axes_of(const shape_context& context) const {
    return growth.axes(attributes.window, context.input(0).extents, detail::kernel_of(attributes, context));
  }
};

}  // namespace ops
}  // namespace requant
