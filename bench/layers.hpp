// The layers that every contender runs, from ResNets, MobileNets and a small transformer, and their weights.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string_view>
#include <vector>

#include <requant/core/qint.hpp>
#include <requant/kernels/window.hpp>

namespace requant::bench {

struct named_layer {
  std::string_view kernel;
  std::string_view name;
  convolution_shape shape;

  /// Winograd's kernels are credited with the products of the direct convolution.
  constexpr std::size_t products() const noexcept { return shape.output_size() * shape.terms(); }
};

constexpr convolution_shape image_layer(std::size_t side, std::size_t kernel, std::size_t stride, std::size_t inputs,
                                        std::size_t outputs, std::size_t groups = 1) {
  const auto axis = window_axis::sliding(side, kernel, stride, kernel / 2, kernel / 2);
  return {1, {.height = axis, .width = axis}, inputs, outputs, groups};
}

inline constexpr named_layer layers[] = {
    // rows x depth x columns
    {"gemm", "256x256x256", convolution_shape::matrix_product(256, 256, 256)},
    {"gemm", "1024x1024x1024", convolution_shape::matrix_product(1024, 1024, 1024)},
    {"gemm", "128x384x1536", convolution_shape::matrix_product(128, 384, 1536)},
    {"gemm", "784x128x512", convolution_shape::matrix_product(784, 128, 512)},
    {"gemm", "12544x16x96", convolution_shape::matrix_product(12544, 16, 96)},
    {"gemm", "1x2048x2048", convolution_shape::matrix_product(1, 2048, 2048)},
    // window and stride - input - output channels
    {"convolution", "3x3-56x56x64-64", image_layer(56, 3, 1, 64, 64)},
    {"convolution", "3x3-14x14x256-256", image_layer(14, 3, 1, 256, 256)},
    {"convolution", "3x3-7x7x512-512", image_layer(7, 3, 1, 512, 512)},
    {"convolution", "3x3-32x32x16-16", image_layer(32, 3, 1, 16, 16)},
    {"convolution", "3x3s2-56x56x64-128", image_layer(56, 3, 2, 64, 128)},
    {"convolution", "3x3s2-224x224x3-32", image_layer(224, 3, 2, 3, 32)},
    {"convolution", "7x7s2-224x224x3-64", image_layer(224, 7, 2, 3, 64)},
    {"depthwise", "3x3-112x112x32", image_layer(112, 3, 1, 32, 32, 32)},
    {"depthwise", "3x3-14x14x576", image_layer(14, 3, 1, 576, 576, 576)},
    {"depthwise", "3x3-48x48x8", image_layer(48, 3, 1, 8, 8, 8)},
    {"depthwise", "3x3s2-112x112x96", image_layer(112, 3, 2, 96, 96, 96)},
    {"depthwise", "5x5-28x28x120", image_layer(28, 5, 1, 120, 120, 120)},
    {"depthwise", "5x5s2-56x56x72", image_layer(56, 5, 2, 72, 72, 72)},
};

/// The kernel that is chosen, and its speed, depend on how the weights are spread.
enum class spread : std::uint8_t { gaussian, laplace };

/// Seeded weights, each channel scaled so that its largest magnitude is the highest code.
template <quantized_type Weight>
std::vector<storage_t<Weight>> make_weights(const convolution_shape& shape, spread kind = spread::gaussian) {
  std::mt19937 engine(1);
  std::normal_distribution<double> normal;
  std::exponential_distribution<double> exponential;
  std::vector<double> channel(shape.terms());
  std::vector<storage_t<Weight>> codes;
  while (codes.size() < shape.weight_size()) {
    double largest = 0;
    for (double& weight : channel) {
      weight = kind == spread::gaussian ? normal(engine) : std::copysign(exponential(engine), normal(engine));
      largest = std::max(largest, std::abs(weight));
    }
    for (const double weight : channel) {
      codes.push_back(saturate<Weight>(std::lround(weight / largest * Weight::codes.max)));
    }
  }
  return codes;
}

/// Takes the sums of such weights to about the range of the input.
template <quantized_type Weight>
double output_ratio(const convolution_shape& shape) {
  return 0.5 / Weight::codes.max / std::sqrt(shape.terms());
}

}  // namespace requant::bench
