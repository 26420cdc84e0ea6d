// Packing a layer's constants for `kernels::static_convolution`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <span>
#include <vector>

#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/static/layer.hpp>
#include <requant/quant/word_rescaler.hpp>

namespace requant::detail::cpp {

struct packed_layer {
  kernels::static_layer form;
  int weight_bits = 8;
  std::vector<std::int32_t> weights{};  ///< the stored elements
  std::vector<std::int64_t> bias{};
  std::vector<std::int32_t> mantissas{};
  std::vector<std::int32_t> shifts{};

  /// None if the kernel does not take the shape, or if weights less their zero points need more than `most_bits`.
  REQUANT_LAZY static std::optional<packed_layer> of(const dense::layer& source, std::span<const multiplier> scales,
                                                     const dense::output_format& output, int most_bits) {
    if (source.shape.space.depth != window_axis{} || source.shape.input_size() == 0) return std::nullopt;
    const code_range held = dense::layer_bounds::of(source).weights;
    const int bits = code_range{std::min<std::int64_t>(held.min, -2), held.max}.bits();
    if (bits > most_bits) return std::nullopt;
    packed_layer packed{.form = {source.shape, output.encoding.codes}, .weight_bits = bits > 8 ? 16 : bits};
    packed.pack_weights(source);
    packed.fold_bias(source);
    packed.split_scales(scales, output.rounds);
    return packed;
  }

 private:
  REQUANT_LAZY void pack_weights(const dense::layer& source) {
    weights.resize(form.stored_size(weight_bits));
    const std::size_t length = form.row_length(weight_bits);
    for (std::size_t channel = 0; channel < form.shape.output_channels; ++channel) {
      const dense::channel_weights row = source.weights_of(channel);
      for (std::size_t term = 0; term < form.shape.terms(); ++term) {
        set_weight(form.shape.is_depthwise() ? term * length + channel : channel * length + term, row[term]);
      }
    }
  }

  REQUANT_LAZY void set_weight(std::size_t index, std::int32_t weight) {
    if (weight_bits >= 8) {
      weights[index] = weight;
      return;
    }
    const std::size_t first_bit = index * static_cast<std::size_t>(weight_bits);
    const std::int32_t bits = (weight & ((1 << weight_bits) - 1)) << first_bit % 8;
    weights[first_bit / 8] |= static_cast<std::int8_t>(bits);  // NOLINT(bugprone-signed-char-misuse): it is an int8
    weights[first_bit / 8 + 1] |= bits >> 8;
  }

  REQUANT_LAZY void fold_bias(const dense::layer& source) {
    const std::int32_t origin = form.origin(source.input.type);
    const std::int64_t largest_term = dense::magnitude(source.input.relative_to(origin));
    for (std::size_t channel = 0; channel < form.shape.output_channels; ++channel) {
      const dense::weight_totals totals = source.weights_of(channel).totals(form.shape.terms());
      bias.push_back(source.initial_sum(channel, origin));
      form.has_wide_sums |= std::abs(bias.back()) + (totals.positive - totals.negative) * largest_term > INT32_MAX;
    }
  }

  /// The kernel takes any multiplier beside wide sums.
  REQUANT_LAZY void split_scales(std::span<const multiplier> scales, rounding rounds) {
    const auto is_unfit = [&](multiplier scale) { return !for_word_rescaler(scale, rounds); };
    form.has_wide_sums |= has_word_rescaler(rounds) && std::ranges::any_of(scales, is_unfit);
    for (std::size_t channel = 0; channel < form.shape.output_channels; ++channel) {
      const multiplier given = scales[channel % scales.size()];
      const multiplier scale = form.has_wide_sums ? given : for_word_rescaler(given, rounds).value_or(given);
      mantissas.push_back(scale.mantissa);
      shifts.push_back(std::clamp<std::int32_t>(scale.shift, INT8_MIN, INT8_MAX));
    }
    form.amplifies = std::ranges::min(shifts) < least_plain_shift;
  }
};

}  // namespace requant::detail::cpp
