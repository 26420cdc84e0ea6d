// A convolution that reads its weights where they lie, for devices that keep them in read-only memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <type_traits>

#include <requant/kernels/convolution_parameters.hpp>
#include <requant/kernels/requantize.hpp>
#include <requant/kernels/window_fold.hpp>
#include <requant/simd/primitives.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// The dot products of `Rows` patches, which follow one another, with one row of weights.
template <std::size_t Rows, class Sum, class Arch, class Term, class Weight>
REQUANT_ALWAYS_INLINE std::array<Sum, Rows> dot_patches(const Term* patches, const Weight* weights,
                                                        std::size_t terms) noexcept {
  std::array<Sum, Rows> sums{};
  std::size_t done = 0;
  if constexpr (vector_architecture<Arch> && sizeof(Sum) == 4) {
    using words = batch<std::int16_t, Arch>;
    std::array<int32_lanes<Arch>, Rows> partial;
    partial.fill(int32_lanes<Arch>(0));
    for (; done + words::size <= terms; done += words::size) {
      const words widened = load_int16(weights + done, Arch{});
      REQUANT_UNROLL(4)
      for (std::size_t row = 0; row < Rows; ++row) {
        add_in_place(partial[row], Arch::dot_pairs(words::load_unaligned(patches + row * terms + done), widened));
      }
    }
    REQUANT_UNROLL(4)
    for (std::size_t row = 0; row < Rows; ++row) {
      sums[row] = sum_lanes(partial[row]);
    }
  }
  for (; done < terms; ++done) {
    REQUANT_UNROLL(4)
    for (std::size_t row = 0; row < Rows; ++row) {
      sums[row] += Sum{patches[row * terms + done]} * weights[done];
    }
  }
  return sums;
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// Gives the bits of `convolution`, more slowly, with nothing to pack and a few kilobytes of scratch. It
/// keeps referring to the parameters' lists.
///
/// Sums have the width of `parameters::bias_type`. So with 8-bit operands |bias| + 2^16 * terms must be below 2^31.
template <quantized_type In, quantized_type Weight, quantized_type Out, arithmetic_policy A = arithmetic::exact,
          architecture Arch = best_arch>
class unpacked_convolution {
 public:
  using parameters = convolution_parameters<In, Weight, Out>;

  constexpr explicit unpacked_convolution(const parameters& given) noexcept : given_(given) {
    REQUANT_ASSERT(given.is_consistent());
  }

  static constexpr std::size_t scratch_bytes(const convolution_shape& shape) noexcept {
    const std::size_t terms =
        shape.is_depthwise() ? shape.weight_size() : std::min(block_pixels(shape), tile) * shape.terms();
    return block_pixels(shape) * shape.output_channels * sizeof(sum) + terms * sizeof(term);
  }

  /// `scratch` is aligned to 8 bytes.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y,
                  std::span<std::byte> scratch) const noexcept {
    const convolution_shape& shape = given_.shape;
    REQUANT_ASSERT(x.size() == shape.input_size() && y.size() == shape.output_size());
    REQUANT_ASSERT(scratch.size() >= scratch_bytes(shape));
    const std::size_t pixels = shape.batch * shape.space.output_pixels();
    const std::size_t block = block_pixels(shape);
    auto* sums = reinterpret_cast<sum*>(scratch.data());
    auto* terms = reinterpret_cast<term*>(sums + block * shape.output_channels);
    if (shape.is_depthwise()) transpose_weights(terms);
    for (std::size_t first = 0; first < pixels; first += block) {
      const std::size_t end = std::min(first + block, pixels);
      for (std::size_t pixel = first; pixel < end;) {
        pixel += sum_some(x.data(), pixel, end - pixel, terms, sums + (pixel - first) * shape.output_channels);
      }
      detail::rescale_columns<A::rounds, Arch, sum>({sums, (end - first) * shape.output_channels}, given_.scales,
                                                    {given_.output_zero, given_.output_codes},
                                                    &y[first * shape.output_channels]);
    }
  }

 private:
  using sum = typename parameters::bias_type;
  using term = std::conditional_t<sizeof(sum) == 4, std::int16_t, std::int32_t>;  // a code less its zero point

  static constexpr std::size_t tile = 4;           // pixels that share each load of weights
  static constexpr std::size_t block_sums = 1000;  // sums that share the setting up of their multipliers

  static constexpr std::size_t block_pixels(const convolution_shape& shape) noexcept {
    return std::min(shape.batch * shape.space.output_pixels(),
                    detail::round_up(block_sums / shape.output_channels + 1, tile));
  }

  sum bias_of(std::size_t channel) const noexcept { return given_.bias.empty() ? 0 : given_.bias[channel]; }

  std::int32_t weight_zero_of(std::size_t channel) const noexcept {
    return given_.weight_zeros.empty() ? 0 : given_.weight_zeros[channel];
  }

  /// Sums for up to `count` pixels from `pixel`. Returns how many it did.
  std::size_t sum_some(const storage_t<In>* x, std::size_t pixel, std::size_t count, term* terms,
                       sum* sums) const noexcept {
    if (given_.shape.is_depthwise()) return sum_depthwise(x, pixel, terms, sums);
    return count >= tile ? sum_patches<tile>(x, pixel, terms, sums) : sum_patches<1>(x, pixel, terms, sums);
  }

  template <std::size_t Rows>
  std::size_t sum_patches(const storage_t<In>* x, std::size_t pixel, term* patches, sum* sums) const noexcept {
    const std::size_t terms = given_.shape.terms();
    const std::size_t channels = given_.shape.output_channels;
    const std::size_t group_outputs = given_.shape.group_outputs();
    for (std::size_t group = 0; group < given_.shape.groups; ++group) {
      std::array<sum, Rows> totals{};
      for (std::size_t row = 0; row < Rows; ++row) {
        totals[row] = gather(x, pixel + row, group, patches + row * terms);
      }
      for (std::size_t channel = group * group_outputs; channel < (group + 1) * group_outputs; ++channel) {
        const auto dots = detail::dot_patches<Rows, sum, Arch>(patches, given_.weights.data() + channel * terms, terms);
        const sum bias = bias_of(channel);
        const sum weight_zero = weight_zero_of(channel);
        REQUANT_UNROLL(4)
        for (std::size_t row = 0; row < Rows; ++row) {
          sums[row * channels + channel] = dots[row] - weight_zero * totals[row] + bias;
        }
      }
    }
    return Rows;
  }

  /// Fills the patch of one pixel and group. Returns the sum of its terms, if weights have zero points.
  sum gather(const storage_t<In>* x, std::size_t pixel, std::size_t group, term* patch) const noexcept {
    const convolution_shape& shape = given_.shape;
    const std::size_t width = shape.group_inputs();
    const std::size_t terms = shape.space.taps() * width;
    std::fill_n(patch, terms, term{0});
    detail::for_each_tap(shape.space, pixel, [&](std::size_t tap, std::size_t source) {
      centre(x + source * shape.input_channels + group * width, given_.input_zero, width, patch + tap * width);
    });
    return given_.weight_zeros.empty() ? 0 : std::accumulate(patch, patch + terms, sum{0});
  }

  static void centre(const storage_t<In>* codes, std::int32_t zero_point, std::size_t count, term* terms) noexcept {
    std::size_t i = 0;
    if constexpr (vector_architecture<Arch> && sizeof(sum) == 4) {
      using words = detail::batch<std::int16_t, Arch>;
      for (; i + words::size <= count; i += words::size) {
        (detail::load_int16(codes + i, Arch{}) - words(static_cast<term>(zero_point))).store_unaligned(terms + i);
      }
    }
    for (; i < count; ++i) {
      terms[i] = static_cast<term>(codes[i] - zero_point);
    }
  }

  /// To [taps, channels], so that vectors can run over the channels.
  void transpose_weights(term* weights) const noexcept {
    const std::size_t channels = given_.shape.output_channels;
    const std::size_t taps = given_.shape.space.taps();
    for (std::size_t channel = 0; channel < channels; ++channel) {
      for (std::size_t tap = 0; tap < taps; ++tap) {
        weights[tap * channels + channel] =
            static_cast<term>(given_.weights[channel * taps + tap] - weight_zero_of(channel));
      }
    }
  }

  std::size_t sum_depthwise(const storage_t<In>* x, std::size_t pixel, const term* weights, sum* sums) const noexcept {
    const std::size_t channels = given_.shape.output_channels;
    std::fill(std::ranges::copy(given_.bias, sums).out, sums + channels, sum{0});
    detail::for_each_tap(given_.shape.space, pixel, [&](std::size_t tap, std::size_t source) {
      add_products(x + source * channels, given_.input_zero, weights + tap * channels, channels, sums);
    });
    return 1;
  }

  static void add_products(const storage_t<In>* codes, std::int32_t zero_point, const term* weights, std::size_t count,
                           sum* sums) noexcept {
    std::size_t i = 0;
    if constexpr (vector_architecture<Arch> && sizeof(sum) == 4) {
      const auto load = [](const auto* numbers) { return detail::load_int32(numbers, Arch{}); };
      for (constexpr std::size_t step = detail::int32_lanes<Arch>::size; i + step <= count; i += step) {
        (load(sums + i) + (load(codes + i) - zero_point) * load(weights + i)).store_unaligned(sums + i);
      }
    }
    for (; i < count; ++i) {
      sums[i] += sum{codes[i] - zero_point} * weights[i];
    }
  }

  parameters given_;
};

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
