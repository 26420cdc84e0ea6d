// The code that the manual shows for convolutions, alone and among other layers.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/kernels/add.hpp>
#include <requant/kernels/convolution.hpp>
#include <requant/kernels/pooling.hpp>
#include <requant/kernels/quantize.hpp>
#include <requant/kernels/softmax.hpp>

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

namespace network_of_the_manual {

using code = quint<8>;
using codes = std::vector<std::uint8_t>;

/// A convolution or a matrix product, with its memory.
class packed_layer {
 public:
  using kernel = kernels::convolution<code, qint<8>, code>;

  explicit packed_layer(const kernel::parameters& parameters)
      : kernel_(parameters), packed_(kernel_.packed_bytes()), scratch_(kernel_.scratch_bytes()) {
    kernel_.pack(parameters, packed_);
  }

  void operator()(const codes& x, codes& y) { kernel_.run(x, packed_, y, scratch_); }

 private:
  kernel kernel_;
  std::vector<std::byte> packed_;
  std::vector<std::byte> scratch_;
};

TEST_CASE("the manual's network") {
  const std::vector<float> image(8 * 8 * 16, 0.5F);
  std::vector<std::int8_t> filters(16 * 3 * 3 * 16);
  for (std::size_t channel = 0; channel < 16; ++channel) {
    filters[(channel * 9 + 4) * 16 + channel] = channel < 8 ? 32 : -32;  // the middle tap of its own channel, +-1/2
  }
  std::vector<std::int8_t> class_weights(2 * 16);
  std::fill_n(class_weights.begin(), 16, 8);  // 1/8 for the first class, and 0 for the second

  // Once: the encodings, and each layer's integers.
  const encoding features{{.scale = 1.0F / 64, .zero_point = 128}, code::codes};
  const encoding scores{{.scale = 1.0F / 16, .zero_point = 128}, code::codes};
  const affine shares{.scale = 1.0F / 256};
  const float weight_scale = 1.0F / 64;
  const std::vector to_features{arithmetic::exact::from_scales(features.map.scale, weight_scale, features.map.scale)};
  const std::vector to_scores{arithmetic::exact::from_scales(features.map.scale, weight_scale, scores.map.scale)};

  const auto axis = window_axis::sliding(8, 3, 1, 1, 1);
  packed_layer convolve(
      {.shape = {.space = {.height = axis, .width = axis}, .input_channels = 16, .output_channels = 16},
       .weights = filters,
       .scales = to_features,
       .input_zero = 128,
       .output_zero = 128,
       .output_codes = {128, 255}});  // a ReLU
  const addition residual(features, features, features);
  const auto pool = pooling_shape::global(/*batch*/ 1, /*pixels*/ 64, /*channels*/ 16);
  const auto mean = averaging::global(features, features);
  packed_layer classify({.shape = convolution_shape::matrix_product(1, 16, 2),
                         .weights = class_weights,
                         .scales = to_scores,
                         .input_zero = 128,
                         .output_zero = 128});
  const kernels::softmax<code, code> softmax(2, scores.map.scale, shares);

  codes x(8 * 8 * 16), y(8 * 8 * 16), pooled(16), logits(2);
  std::vector<std::int32_t> pool_scratch(pool.scratch_size());
  std::vector<float> probabilities(2);

  // For each image.
  kernels::quantize<code>(image, features.map, x);
  convolve(x, y);
  kernels::add<code>(x, y, residual, y);
  kernels::average_pool<code>(pool, y, mean, pooled, pool_scratch);
  classify(pooled, logits);
  softmax(logits, logits);
  kernels::dequantize<code>(logits, shares, probabilities);

  // Eight channels are 1/2 + 1/4 and eight are 1/2, so the scores are 10/8 and 0; 256 / (1 + e^-1.25) = 198.99.
  CHECK(probabilities == std::vector{199.0F / 256, 57.0F / 256});
}

}  // namespace network_of_the_manual
}  // namespace requant
