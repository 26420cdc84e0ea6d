// The code that the manual shows for convolutions.
#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/kernels/convolution.hpp>

namespace requant {

TEST_CASE("the manual's convolution") {
  const std::vector<std::int8_t> weights(64 * 3 * 3 * 64, 1);
  const std::vector<std::int32_t> bias(64, 64);
  const std::vector multipliers{multiplier::nearest(1.0 / 64)};
  const std::vector<std::uint8_t> x(56 * 56 * 64, 13);
  std::vector<std::uint8_t> y(x.size());

  using layer = kernels::convolution<quint<8>, qint<8>, quint<8>>;  // input, weights, output
  const auto axis = window_axis::sliding(/*input*/ 56, /*kernel*/ 3, /*stride*/ 1, /*padding*/ 1, 1);
  const layer::parameters parameters{
      .shape = {.space = {.height = axis, .width = axis}, .input_channels = 64, .output_channels = 64},
      .weights = weights,  // [64][3][3][64]
      .bias = bias,
      .scales = multipliers,  // one, or one for each output channel
      .input_zero = 12};

  const layer conv(parameters);  // chooses a kernel: conv.name() is "winograd-4x4"
  std::vector<std::byte> packed(conv.packed_bytes());
  std::vector<std::byte> scratch(conv.scratch_bytes());
  conv.pack(parameters, packed);
  conv.run(x, packed, y, scratch);  // x and y are [56][56][64]

  CHECK(y[0] == 5);  // a corner sees four pixels of 64 ones, and the bias
  CHECK(y[57 * 64] == 10);
}

}  // namespace requant
