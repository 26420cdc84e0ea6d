// A convolution that holds its own packed weights, for a program with memory to spare and no heap.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include <requant/kernels/convolution.hpp>
#include <requant/kernels/unpacked_convolution.hpp>

namespace requant::kernels::inline REQUANT_TARGET {

/// `convolution` for the constant `Given`, packed by the constructor. How much room that takes depends on the weights
/// and on `Arch`, so it reserves more than it will use, and belongs in static memory, which costs only the pages that
/// are written. A layer that still does not fit runs as `unpacked_convolution`.
template <quantized_type In, quantized_type Weight, quantized_type Out,
          const convolution_parameters<In, Weight, Out>& Given, arithmetic_policy A = arithmetic::exact,
          architecture Arch = best_arch>
class self_packing_convolution {
  using unpacked = unpacked_convolution<In, Weight, Out, A, Arch>;

 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): `pack` writes what is read
  self_packing_convolution() noexcept : tuned_(Given) {
    if (is_packed()) tuned_.pack(Given, packed_);
  }

  static constexpr std::size_t scratch_bytes() noexcept {
    const convolution_shape& shape = Given.shape;
    const std::size_t rows = shape.space.depth.reach() * (shape.space.height.reach() + 4);
    const std::size_t staged =
        4 * rows * (shape.space.width.reach() + 32 * shape.space.width.stride) * shape.input_channels;
    return (std::size_t{1} << 19) + staged + unpacked::scratch_bytes(shape);
  }

  bool is_packed() const noexcept {
    return tuned_.packed_bytes() <= packed_.size() && tuned_.scratch_bytes() <= scratch_bytes();
  }

  /// `scratch` is aligned to 8 bytes.
  void operator()(std::span<const storage_t<In>> x, std::span<storage_t<Out>> y,
                  std::span<std::byte> scratch) const noexcept {
    if (is_packed()) return tuned_.run(x, packed_, y, scratch);
    unpacked{Given}(x, y, scratch);
  }

 private:
  /// Columns are filled up to two vectors. Winograd's weights take 8 bytes each, and no others more than 4.
  static constexpr std::size_t room = [] {
    const convolution_shape& shape = Given.shape;
    const std::size_t columns = shape.is_depthwise() ? 2 * shape.output_channels + 256
                                                     : shape.groups * detail::round_up(shape.group_outputs(), 32);
    const std::size_t terms = shape.space.taps() * (shape.group_inputs() + 3) + 64;
    return 16384 + columns * terms * (shape.space.taps() >= 9 ? 8 : 4);
  }();

  convolution<In, Weight, Out, A, Arch> tuned_;
  alignas(64) std::array<std::byte, room> packed_;
};

}  // namespace requant::kernels::inline REQUANT_TARGET
