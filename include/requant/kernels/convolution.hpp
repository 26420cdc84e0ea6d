// Convolutions and matrix products with constant weights, from codes to codes, with exact sums.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include <requant/core/dtype.hpp>
#include <requant/core/qint.hpp>
#include <requant/kernels/dense/engine.hpp>
#include <requant/kernels/window.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::kernels::inline REQUANT_TARGET {

/// sum = bias + the sum over a window of (x - input_zero) * (weight - weight_zero), where padding adds nothing;
/// y = clamp(rescale(sum, scale) + output_zero) to `output_codes`.
template <quantized_type In, quantized_type Weight, quantized_type Out>
struct convolution_parameters {
  /// Biases have 32 bits beside 8-bit operands, and else up to 48.
  using bias_type = std::conditional_t<In::bits <= 8 && Weight::bits <= 8, std::int32_t, std::int64_t>;

  convolution_shape shape;                     ///< with an output that is not empty
  std::span<const storage_t<Weight>> weights;  ///< [output channels, taps, input channels of a group]
  std::span<const bias_type> bias;             ///< none, or one for each output channel
  std::span<const multiplier> scales;          ///< one, or one for each output channel
  std::int32_t input_zero = 0;
  std::int32_t output_zero = 0;
  std::span<const std::int32_t> weight_zeros;  ///< none, or one for each output channel
  code_range output_codes = Out::codes;        ///< narrower for a fused ReLU
  std::size_t threads = 1;                     ///< how many will share the tasks
};

/// A channel-last convolution of any `convolution_shape`, matrix products and depthwise ones among them.
///
/// The constructor picks the fastest kernel that no input can overflow, from the shape and the weights. The caller
/// packs the weights once, into memory of its own, and then runs every task, in any order and on any thread. The bits
/// depend on none of this, nor on `Arch`.
template <quantized_type In, quantized_type Weight, quantized_type Out, arithmetic_policy A = arithmetic::exact,
          architecture Arch = best_arch>
class convolution {
 public:
  using parameters = convolution_parameters<In, Weight, Out>;

  /// Keeps no reference to `given`.
  explicit convolution(const parameters& given) noexcept
      : shape_(given.shape),
        engine_(layer_of(given), {sizeof(storage_t<Out>), {given.output_zero, given.output_codes}, A::rounds}) {}

  /// The kernel that was chosen, such as "winograd-4x4".
  std::string_view name() const noexcept { return engine_.name(); }

  std::size_t packed_bytes() const noexcept { return engine_.packed_bytes() + alignment; }

  /// What each thread needs.
  std::size_t scratch_bytes() const noexcept { return engine_.scratch_bytes() + alignment; }

  std::size_t tasks() const noexcept { return engine_.tasks(); }

  /// `given` is what the constructor got. `packed` may start at any address, and must stay there.
  void pack(const parameters& given, std::span<std::byte> packed) const noexcept {
    REQUANT_ASSERT(given.shape == shape_ && packed.size() >= packed_bytes());
    engine_.pack(layer_of(given), given.scales, aligned(packed.data()));
  }

  void run(std::size_t task, std::span<const storage_t<In>> x, std::span<const std::byte> packed,
           std::span<storage_t<Out>> y, std::span<std::byte> scratch) const noexcept {
    REQUANT_ASSERT(task < tasks() && x.size() == shape_.input_size() && y.size() == shape_.output_size());
    REQUANT_ASSERT(packed.size() >= packed_bytes() && scratch.size() >= scratch_bytes());
    engine_.run(task, {std::as_bytes(x).data(), aligned(packed.data()), aligned(scratch.data())},
                std::as_writable_bytes(y).data(), [](const detail::dense::output_region&) {});
  }

  /// Runs every task on the calling thread.
  void run(std::span<const storage_t<In>> x, std::span<const std::byte> packed, std::span<storage_t<Out>> y,
           std::span<std::byte> scratch) const noexcept {
    for (std::size_t task = 0, count = tasks(); task < count; ++task) {
      run(task, x, packed, y, scratch);
    }
  }

 private:
  static constexpr std::size_t alignment = detail::dense::cache_line;

  template <class Byte>
  static Byte* aligned(Byte* memory) noexcept {
    return memory + (-reinterpret_cast<std::uintptr_t>(memory) % alignment);
  }

  static detail::dense::layer layer_of(const parameters& given) noexcept {
    [[maybe_unused]] const std::size_t channels = given.shape.output_channels;
    REQUANT_ASSERT(given.shape.output_size() > 0);
    REQUANT_ASSERT(given.weights.size() == given.shape.weight_size() && given.threads > 0);
    REQUANT_ASSERT(given.bias.empty() || given.bias.size() == channels);
    REQUANT_ASSERT(given.weight_zeros.empty() || given.weight_zeros.size() == channels);
    REQUANT_ASSERT(given.scales.size() == 1 || given.scales.size() == channels);
    REQUANT_ASSERT(In::codes.contains(given.input_zero));
    return {.shape = given.shape,
            .input = {dtype_of<storage_t<In>>, In::codes, given.input_zero},
            .weights = detail::dense::integer_view(given.weights),
            .weight_zero_points = given.weight_zeros,
            .bias = detail::dense::integer_view(given.bias),
            .threads = given.threads};
  }

  convolution_shape shape_;
  detail::dense::engine<Arch> engine_;
};

}  // namespace requant::kernels::inline REQUANT_TARGET
