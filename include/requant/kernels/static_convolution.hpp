// A convolution whose shape is known when it is compiled, and whose weights were packed before that, for devices that
// keep them in read-only memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <type_traits>

#include <requant/kernels/static/depthwise.hpp>
#include <requant/kernels/static/layer.hpp>
#include <requant/kernels/static/output_stage.hpp>
#include <requant/kernels/static/patches.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::kernels::inline REQUANT_TARGET {

/// Gives the bits of `convolution`. Weights are signed and have no zero points; `static_layer` has their layout.
template <quantized_type In, quantized_type Weight, quantized_type Out, static_layer Layer,
          arithmetic_policy A = arithmetic::exact, architecture Arch = best_arch>
struct static_convolution {
  static_assert(Weight::is_signed && Layer.shape.space.depth == window_axis{} && Layer.shape.output_size() > 0);

  using sum = std::conditional_t<Layer.has_wide_sums, std::int64_t, std::int32_t>;

  std::span<const storage_t<Weight>, Layer.stored_size(Weight::bits)> weights;
  std::span<const sum, Layer.shape.output_channels> bias;

  /// Each channel's multiplier. With 32-bit sums and the rounding `ties_up` or `twice`, no mantissa is negative, shifts
  /// are from 3 to 62, and a shift is below 33 (31 for `twice`) only with a mantissa of at least 2^30.
  std::span<const std::int32_t, Layer.shape.output_channels> mantissas;
  std::span<const std::int8_t, Layer.shape.output_channels> shifts;

  std::int32_t input_zero = 0;
  std::int32_t output_zero = 0;

  /// The rows of the output, over the whole batch.
  static constexpr std::size_t rows = Layer.shape.batch * Layer.shape.space.height.output;

  static constexpr std::size_t scratch_bytes() noexcept { return sizeof(memory); }

  /// Makes the output's rows from `first_row` into `y`, as many as it has room for. `x` may hold fewer rows than the
  /// input has: row r is then at r modulo their count. `scratch` is aligned to 8 bytes.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y, std::span<std::byte> scratch,
                  std::size_t first_row = 0) const noexcept {
    constexpr std::size_t channels = Layer.shape.output_channels;
    REQUANT_ASSERT(!x.empty() && x.size() % (Layer.shape.space.width.input * Layer.shape.input_channels) == 0);
    REQUANT_ASSERT(y.size() % row_size == 0 && first_row + y.size() / row_size <= rows);
    REQUANT_ASSERT(scratch.size() >= scratch_bytes());
    const detail::channel_constants<sum> constants{bias.data(), mantissas.data(), shifts.data(), output_zero};
    const auto finish = [&](const sum* sums, std::size_t stride, std::size_t pixel, std::size_t pixels,
                            std::size_t channel, std::size_t count) {
      const detail::finished_sums<sum, storage_t<Out>> block{sums,     stride, &y[pixel * channels + channel],
                                                             channels, pixels, count};
      detail::encode_sums<Layer.output_codes, A::rounds, Layer.amplifies, words>(block, constants.from(channel));
    };
    method::run(x, input_zero, weights.data(), first_row, y.size() / channels, *new (scratch.data()) memory, finish);
  }

 private:
  using words = typename detail::word_primitives<Arch>::words;
  using method =
      std::conditional_t<Layer.shape.is_depthwise(), detail::depthwise_sums<Layer, storage_t<In>, Weight, sum, Arch>,
                         detail::patch_sums<Layer, storage_t<In>, Weight, sum, Arch>>;
  using memory = typename method::memory;

  static constexpr std::size_t row_size = Layer.shape.space.width.output * Layer.shape.output_channels;
};

}  // namespace requant::kernels::inline REQUANT_TARGET
