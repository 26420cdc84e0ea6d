// The sums of a static depthwise layer, whose registers run over the channels.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/static/layer.hpp>
#include <requant/kernels/static/taps.hpp>
#include <requant/kernels/static/weights.hpp>
#include <requant/simd/hints.hpp>
#include <requant/simd/word_primitives.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <kernels::static_layer Layer, class Code, quantized_type WeightType, class Sum, class Arch>
class depthwise_sums {
  using weight = storage_t<WeightType>;
  using primitives = word_primitives<Arch>;
  using walk = tap_walk<Layer.shape, Code>;

  static constexpr std::size_t channels = Layer.shape.output_channels;
  static constexpr std::size_t taps = Layer.shape.space.taps();
  static constexpr std::size_t row_length = Layer.row_length(WeightType::bits);
  static constexpr bool unpacks = WeightType::bits < 8;

  /// The pixels that share the setting up of their multipliers.
  static constexpr std::size_t block = std::clamp<std::size_t>(512 / channels, 2, 16);

 public:
  struct memory {
    std::array<Sum, block * channels> sums;
    std::array<const Code*, taps> sources;
    alignas(4) std::array<Code, walk::padding_size> padding;
    alignas(4) std::array<weight, unpacks ? taps * row_length : 0> weights;
  };

  /// As `patch_sums::run`.
  template <class Finish>
  static void run(std::span<const Code> x, std::int32_t zero_point, const weight* weights, std::size_t first_row,
                  std::size_t pixels, memory& held, const Finish& finish) noexcept {
    if constexpr (unpacks) {
      unpack_weights<WeightType::bits, primitives>(weights, held.weights.data(), held.weights.size());
      weights = held.weights.data();
    }
    walk windows(x, first_row, zero_point, held.padding.data());
    for (std::size_t first = 0; first < pixels; first += block) {
      const std::size_t count = std::min(block, pixels - first);
      for (std::size_t pixel = 0; pixel < count; ++pixel) {
        windows.next_pixel([&](std::size_t tap, const Code* codes) { held.sources[tap] = codes; });
        sum_pixel(held.sources.data(), weights, &held.sums[pixel * channels]);
      }
      finish(held.sums.data(), channels, first, count, 0, channels);
    }
  }

 private:
  REQUANT_NOINLINE static void sum_pixel(const Code* const* sources, const weight* weights, Sum* sums) noexcept {
    using several = typename primitives::template channel_sums<Code, weight, Sum>;
    constexpr std::size_t whole = channels - channels % several::count;
    sum_channels<several, 0, whole>(sources, weights, sums);
    sum_channels<plain_channel_sums<Code, weight, Sum, 1>, whole, channels>(sources, weights, sums);
  }

  template <class Sums, std::size_t First, std::size_t End>
  REQUANT_ALWAYS_INLINE static void sum_channels(const Code* const* sources, const weight* weights,
                                                 Sum* sums) noexcept {
    for (std::size_t next = First; next != End; next += Sums::count) {
      // Left to itself, g++ keeps a pointer for each tap, and spills them all.
      const std::size_t channel = opaque(next);
      const weight* const column = weights + channel;
      Sums some;
      REQUANT_UNROLL(9)
      for (std::size_t tap = 0; tap < taps; ++tap) {
        some.add_products(sources[tap] + channel, column + tap * row_length);
        if constexpr (cortex_m_architecture<Arch>) load_no_earlier();
      }
      some.store(sums + channel);
    }
  }
};

}  // namespace requant::detail::inline REQUANT_TARGET
