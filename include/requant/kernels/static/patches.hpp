// The sums of a static layer that is not depthwise: the windows of a few pixels are staged as patches of terms, and
// multiplied with the rows of weights in tiles of two by two.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <requant/kernels/static/layer.hpp>
#include <requant/kernels/static/taps.hpp>
#include <requant/kernels/static/weights.hpp>
#include <requant/simd/word_primitives.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// The channels whose sums are made before any is encoded.
inline constexpr std::size_t channels_at_once = 16;

/// Patches lie in groups of `Together`, which is 1 or 2, with their steps interleaved. Layers of the same depth share
/// these loops.
template <class Products, std::size_t Together, std::size_t Depth, std::size_t RowLength>
struct patch_product {
  using term = typename Products::term;

  /// sums[pixel][channel], with room for `channels_at_once` in a row.
  template <class Weight, class Sum>
  static void run(const term* patches, std::size_t pixels, const Weight* weights, std::size_t channels,
                  Sum* sums) noexcept {
    for (; pixels >= Together; pixels -= Together, patches += Together * Depth, sums += Together * channels_at_once) {
      strip<Together>(patches, weights, channels, sums);
    }
    if (pixels > 0) strip<1>(patches, weights, channels, sums);
  }

 private:
  /// An odd count of channels is rounded up.
  template <std::size_t Rows, class Weight, class Sum>
  REQUANT_NOINLINE static void strip(const term* patches, const Weight* weights, std::size_t channels,
                                     Sum* sums) noexcept {
    for (const Sum* const end = sums + channels; sums < end; sums += 2, weights += 2 * RowLength) {
      tile<Rows>(patches, weights, weights + RowLength, sums);
    }
  }

  template <std::size_t Rows, class Weight, class Sum>
  REQUANT_ALWAYS_INLINE static void tile(const term* patches, const Weight* first_row, const Weight* second_row,
                                         Sum* sums) noexcept {
    using partial_sum = typename Products::partial_sum;
    struct row_sums {
      partial_sum first = partial_sum(0);
      partial_sum second = partial_sum(0);
    };
    std::array<row_sums, Rows> partial;
    REQUANT_UNROLL(8)
    for (std::size_t step = 0; step < Depth / Products::step; ++step) {
      auto first = Products::next_weights(first_row);
      auto second = Products::next_weights(second_row);
      REQUANT_UNROLL(2)
      for (std::size_t row = 0; row < Rows; ++row) {
        auto terms = Products::next_terms(patches);
        partial[row].first = Products::add_products(partial[row].first, terms, first);
        partial[row].second = Products::add_products(partial[row].second, terms, second);
      }
      patches += (Together - Rows) * Products::step;
    }
    REQUANT_UNROLL(2)
    for (std::size_t row = 0; row < Rows; ++row) {
      sums[row * channels_at_once] = Products::total(partial[row].first);
      sums[row * channels_at_once + 1] = Products::total(partial[row].second);
    }
  }
};

template <kernels::static_layer Layer, class Code, quantized_type WeightType, class Sum, class Arch>
class patch_sums {
  using weight = storage_t<WeightType>;
  using primitives = word_primitives<Arch>;
  using products = typename primitives::template products<Code, weight, Sum>;
  using term = typename products::term;
  using walk = tap_walk<Layer.shape, Code>;

  static constexpr convolution_shape shape = Layer.shape;
  static constexpr std::size_t depth = round_up(shape.terms(), products::step);
  static constexpr std::size_t row_length = Layer.row_length(WeightType::bits);
  static constexpr bool unpacks = WeightType::bits < 8;

  /// Otherwise the codes of a patch are gathered first.
  static constexpr bool stages_taps = shape.group_inputs() % products::step == 0;

  /// The patches take about 2 kB, or twice that if the weights are unpacked for each block of them.
  static constexpr std::size_t block =
      std::min(std::clamp<std::size_t>((unpacks ? 2048 : 1024) / (depth * sizeof(term)), 1, 8) * 2,
               shape.output_size() / shape.output_channels);
  static constexpr std::size_t together = std::min<std::size_t>(block, 2);

 public:
  struct memory {
    std::array<Sum, block * channels_at_once> sums;
    alignas(4) std::array<term, round_up(block, together) * depth> patches;
    alignas(4) std::array<Code, stages_taps ? 0 : depth> gathered;
    alignas(4) std::array<Code, walk::padding_size> padding;
    alignas(4)
        std::array<weight, unpacks ? channels_at_once * row_length + kernels::static_layer::spare_weights : 0> weights;
  };

  /// Calls `finish(sums, stride, first pixel, pixels, first channel, channels)` for each block.
  template <class Finish>
  static void run(std::span<const Code> x, std::int32_t zero_point, const weight* weights, std::size_t first_row,
                  std::size_t pixels, memory& held, const Finish& finish) noexcept {
    // The weights that are read past a row meet terms of 0.
    if constexpr (!stages_taps)
      std::fill(&held.gathered[shape.terms() - 1] + 1, held.gathered.end(), middle_code<Code>);
    for (std::size_t group = 0; group < shape.groups; ++group) {
      walk taps(x, first_row, zero_point, held.padding.data());
      for (std::size_t first = 0; first < pixels; first += block) {
        const std::size_t count = std::min(block, pixels - first);
        for (std::size_t pixel = 0; pixel < count; ++pixel) {
          const std::size_t place = pixel % together;
          stage(taps, group * shape.group_inputs(), held.gathered.data(),
                &held.patches[(pixel - place) * depth + place * products::step]);
        }
        for (std::size_t done = 0; done < shape.group_outputs(); done += channels_at_once) {
          const std::size_t channel = group * shape.group_outputs() + done;
          const std::size_t channels = std::min(channels_at_once, shape.group_outputs() - done);
          patch_product<products, together, depth, row_length>::run(
              held.patches.data(), count, rows_of(weights, channel, channels, held), channels, held.sums.data());
          finish(held.sums.data(), channels_at_once, first, count, channel, channels);
        }
      }
    }
  }

 private:
  static const weight* rows_of(const weight* weights, std::size_t first, std::size_t count, memory& held) noexcept {
    weights += first * Layer.stored_length(WeightType::bits);
    if constexpr (unpacks) {
      unpack_weights<WeightType::bits, primitives>(weights, held.weights.data(), round_up(count, 2) * row_length);
      return held.weights.data();
    }
    return weights;
  }

  template <std::size_t Count>
  REQUANT_ALWAYS_INLINE static void stage_run(const Code* codes, term* terms) noexcept {
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < Count; i += products::step) {
      products::stage(codes + i, terms + i * together);
    }
  }

  REQUANT_ALWAYS_INLINE static void stage(walk& taps, std::size_t first_channel, Code* gathered, term* patch) noexcept {
    constexpr std::size_t width = shape.group_inputs();
    taps.next_pixel([=](std::size_t tap, const Code* codes) {
      if constexpr (stages_taps) {
        stage_run<width>(codes + first_channel, patch + tap * width * together);
      } else {
        std::memcpy(gathered + tap * width, codes + first_channel, width * sizeof(Code));
      }
    });
    if constexpr (!stages_taps) stage_run<depth>(gathered, patch);
  }
};

}  // namespace requant::detail::inline REQUANT_TARGET
