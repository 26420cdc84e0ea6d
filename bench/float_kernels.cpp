// The float convolution and matrix product, on the layers of ResNet-18, MobileNetV2 and a small transformer.
#include <benchmark/benchmark.h>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <requant/kernels/float_convolution.hpp>

namespace {

using requant::convolution_shape;

constexpr convolution_shape image_layer(std::size_t side, std::size_t kernel, std::size_t stride, std::size_t inputs,
                                        std::size_t outputs, std::size_t groups = 1) {
  const auto axis = requant::window_axis::sliding(side, kernel, stride, kernel / 2, kernel / 2);
  return {1, {.height = axis, .width = axis}, inputs, outputs, groups};
}

constexpr std::pair<const char*, convolution_shape> layers[] = {
    {"gemm/256x256x256", convolution_shape::matrix_product(256, 256, 256)},
    {"gemm/128x384x1536", convolution_shape::matrix_product(128, 384, 1536)},
    {"gemm/1x2048x2048", convolution_shape::matrix_product(1, 2048, 2048)},
    {"conv7x7s2/224x224x3-64", image_layer(224, 7, 2, 3, 64)},
    {"conv3x3/56x56x64-64", image_layer(56, 3, 1, 64, 64)},
    {"conv3x3/14x14x256-256", image_layer(14, 3, 1, 256, 256)},
    {"conv3x3/7x7x512-512", image_layer(7, 3, 1, 512, 512)},
    {"conv1x1/112x112x16-96", image_layer(112, 1, 1, 16, 96)},
    {"depthwise3x3/112x112x32", image_layer(112, 3, 1, 32, 32, 32)},
    {"depthwise3x3/14x14x576", image_layer(14, 3, 1, 576, 576, 576)},
};

template <class Arch>
void convolve(benchmark::State& state, const convolution_shape& geometry) {
  const requant::kernels::float_convolution<Arch> kernel(geometry, 0, 6);
  const std::vector<float> x(geometry.input_size(), 0.5F);
  std::vector<float> packed(kernel.packed_size());
  std::vector<float> scratch(kernel.scratch_size());
  std::vector<float> y(geometry.output_size());
  kernel.pack(std::vector<float>(geometry.weight_size(), 0.25F), {}, packed);

  while (state.KeepRunning()) {
    kernel.run(x, packed, y, scratch);
    benchmark::DoNotOptimize(y.data());
  }
  const auto products = static_cast<double>(geometry.output_size() * geometry.terms());
  state.counters["GMAC"] = benchmark::Counter(products * 1e-9, benchmark::Counter::kIsIterationInvariantRate);
}

[[maybe_unused]] const bool registered = [] {
  for (const auto& [name, geometry] : layers) {
    for (const requant::isa set : requant::compiled_isas) {
      const auto body = requant::detail::visit_isa(set, []<class Arch>(Arch) { return &convolve<Arch>; });
      const std::string title = "float/" + std::string(name) + "/" + std::string(to_string(set));
      benchmark::RegisterBenchmark(title.c_str(), body, geometry)->Unit(benchmark::kMicrosecond);
    }
  }
  return true;
}();

}  // namespace
