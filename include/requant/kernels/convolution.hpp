// Convolutions and matrix products with constant weights, from codes to codes, with exact sums.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include <requant/core/crc32.hpp>
#include <requant/core/dtype.hpp>
#include <requant/core/qint.hpp>
#include <requant/kernels/convolution_parameters.hpp>
#include <requant/kernels/dense/engine.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::kernels::inline REQUANT_TARGET {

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
        engine_(layer_of(given), {sizeof(storage_t<Out>), {given.output_zero, given.output_codes}, A::rounds}),
        stamp_(stamp_of(given)) {}

  /// The kernel that was chosen, such as "winograd-4x4".
  std::string_view name() const noexcept { return engine_.name(); }

  std::size_t packed_bytes() const noexcept { return stamp_bytes + engine_.packed_bytes(); }

  /// What each thread needs.
  std::size_t scratch_bytes() const noexcept { return engine_.scratch_bytes() + alignment; }

  std::size_t tasks() const noexcept { return engine_.tasks(); }

  /// `given` is what the constructor got. The bytes do not depend on their address, so they may be copied, moved and
  /// stored. `packed` is aligned to 8 bytes, as any allocation is; aligned to 64 it runs fastest.
  void pack(const parameters& given, std::span<std::byte> packed) const noexcept {
    REQUANT_ASSERT(stamp_of(given) == stamp_ && packed.size() >= packed_bytes());
    std::memset(packed.data(), 0, stamp_bytes);
    std::memcpy(packed.data(), &stamp_, sizeof(stamp_));
    engine_.pack(layer_of(given), given.scales, packed.data() + stamp_bytes);
  }

  /// Whether `packed` was made for these parameters, this architecture and this version of the library.
  bool is_packed(std::span<const std::byte> packed) const noexcept {
    return packed.size() >= packed_bytes() && std::memcmp(packed.data(), &stamp_, sizeof(stamp_)) == 0;
  }

  void run(std::size_t task, std::span<const storage_t<In>> x, std::span<const std::byte> packed,
           std::span<storage_t<Out>> y, std::span<std::byte> scratch) const noexcept {
    REQUANT_ASSERT(task < tasks() && x.size() == shape_.input_size() && y.size() == shape_.output_size());
    REQUANT_ASSERT(is_packed(packed) && scratch.size() >= scratch_bytes());
    engine_.run(task, {std::as_bytes(x).data(), packed.data() + stamp_bytes, aligned(scratch.data())},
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
  static constexpr std::size_t stamp_bytes = alignment;

  static std::byte* aligned(std::byte* memory) noexcept {
    return memory + (-reinterpret_cast<std::uintptr_t>(memory) % alignment);
  }

  /// A checksum of all that packed memory depends on. It is never 0, which is what fresh memory holds.
  std::uint64_t stamp_of(const parameters& given) const noexcept {
    std::uint32_t checksum = 0;
    const auto add = [&](const auto&... lists) {
      ((checksum = detail::crc32_of(std::as_bytes(std::span(lists)), checksum)), ...);
    };
    const auto settings = std::to_array<std::int64_t>(
        {In::codes.min, In::codes.max, given.input_zero, Out::bits, given.output_zero, given.output_codes.min,
         given.output_codes.max, static_cast<std::int64_t>(A::rounds), static_cast<std::int64_t>(given.threads)});
    add(REQUANT_VERSION, to_string(Arch::name), name(), settings, std::span(&given.shape, 1));
    add(given.weights, given.weight_zeros, given.bias, given.scales);
    return std::uint64_t{packed_bytes()} << 32 | checksum;
  }

  static detail::dense::layer layer_of(const parameters& given) noexcept {
    REQUANT_ASSERT(given.is_consistent());
    return {.shape = given.shape,
            .input = {dtype_of<storage_t<In>>, In::codes, given.input_zero},
            .weights = detail::dense::integer_view(given.weights),
            .weight_zero_points = given.weight_zeros,
            .bias = detail::dense::integer_view(given.bias),
            .threads = given.threads};
  }

  convolution_shape shape_;
  detail::dense::engine<Arch> engine_;
  std::uint64_t stamp_;
};

}  // namespace requant::kernels::inline REQUANT_TARGET
