// From a block of a static layer's sums to its codes.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/kernels/code_operands.hpp>
#include <requant/quant/word_rescaler.hpp>

namespace requant::detail {

/// Lists with an entry for each output channel.
template <class Sum>
struct channel_constants {
  const Sum* bias;
  const std::int32_t* mantissas;
  const std::int8_t* shifts;
  std::int32_t output_zero;

  channel_constants from(std::size_t channel) const noexcept {
    return {bias + channel, mantissas + channel, shifts + channel, output_zero};
  }
};

/// The sums of some pixels and channels, and where their codes go.
template <class Sum, class Out>
struct finished_sums {
  const Sum* sums;
  std::size_t sum_stride;
  Out* y;
  std::size_t y_stride;
  std::size_t pixels;
  std::size_t channels;
};

inline namespace REQUANT_TARGET {

/// The channels from `first`, while they fill registers. Returns where it stopped.
template <code_range Codes, rounding Mode, bool Amplifies, class Words, class Out>
REQUANT_ALWAYS_INLINE std::size_t encode_channels(finished_sums<std::int32_t, Out> block,
                                                  channel_constants<std::int32_t> constants,
                                                  std::size_t first) noexcept {
  const auto zero_point = Words::filled(constants.output_zero);
  const auto low = Words::filled(Codes.min);
  const auto high = Words::filled(Codes.max);
  const std::int32_t* const end = block.sums + block.pixels * block.sum_stride;
  for (; first + Words::count <= block.channels; first += Words::count) {
    const word_rescaler<Mode, Amplifies, Words> rescaler(Words::load(constants.mantissas + first),
                                                         Words::load(constants.shifts + first));
    const auto bias = Words::load(constants.bias + first);
    std::size_t place = first;
    for (const std::int32_t* sums = block.sums + first; sums < end; sums += block.sum_stride) {
      Words::store(block.y + place, Words::clamp(rescaler(Words::load(sums) + bias) + zero_point, low, high));
      place += block.y_stride;
    }
  }
  return first;
}

/// Layers with the same clamp share this function.
template <code_range Codes, rounding Mode, bool Amplifies, class Words, class Sum, class Out>
REQUANT_NOINLINE void encode_sums(const finished_sums<Sum, Out>& block,
                                  const channel_constants<Sum>& constants) noexcept {
  if constexpr (sizeof(Sum) == 4 && has_word_rescaler(Mode)) {
    const std::size_t done = encode_channels<Codes, Mode, Amplifies, Words>(block, constants, 0);
    if constexpr (Words::count > 1) encode_channels<Codes, Mode, Amplifies, plain_words>(block, constants, done);
  } else {
    const output_codes output{constants.output_zero, Codes};
    for (std::size_t channel = 0; channel < block.channels; ++channel) {
      const multiplier scale{constants.mantissas[channel], constants.shifts[channel]};
      for (std::size_t pixel = 0; pixel < block.pixels; ++pixel) {
        const Sum sum = block.sums[pixel * block.sum_stride + channel] + constants.bias[channel];
        block.y[pixel * block.y_stride + channel] = output.encode<Out>(rescale(sum, scale, Mode));
      }
    }
  }
}

}  // namespace REQUANT_TARGET
}  // namespace requant::detail
