// What the benchmarks of the integer dense kernels share. Each times codes to codes, output stage included.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <requant/kernels/convolution.hpp>

namespace requant::bench {

/// The kernel that is chosen, and its speed, depend on how the weights are spread.
enum class spread : std::uint8_t { gaussian, laplace };

struct named_layer {
  const char* name;
  convolution_shape shape;
};

constexpr convolution_shape image_layer(std::size_t side, std::size_t kernel, std::size_t stride, std::size_t inputs,
                                        std::size_t outputs, std::size_t groups = 1) {
  const auto axis = window_axis::sliding(side, kernel, stride, kernel / 2, kernel / 2);
  return {1, {.height = axis, .width = axis}, inputs, outputs, groups};
}

/// Seeded weights, each channel scaled so that its largest magnitude is the highest code.
template <quantized_type Weight>
std::vector<storage_t<Weight>> make_weights(const convolution_shape& shape, spread kind) {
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

template <quantized_type Weight, quantized_type Code, architecture Arch>
void time_layer(benchmark::State& state, const convolution_shape& shape, spread kind) {
  const std::vector<storage_t<Weight>> weights = make_weights<Weight>(shape, kind);
  const multiplier scale = multiplier::nearest(0.5 / Weight::codes.max / std::sqrt(shape.terms()));
  const kernels::convolution_parameters<Code, Weight, Code> parameters{
      .shape = shape, .weights = weights, .scales = {&scale, 1}};
  const kernels::convolution<Code, Weight, Code, arithmetic::exact, Arch> kernel(parameters);
  std::vector<std::byte> packed(kernel.packed_bytes());
  std::vector<std::byte> scratch(kernel.scratch_bytes());
  kernel.pack(parameters, packed);

  std::vector<storage_t<Code>> x(shape.input_size());
  std::vector<storage_t<Code>> y(shape.output_size());
  std::ranges::generate(x, [engine = std::mt19937(2)]() mutable { return static_cast<storage_t<Code>>(engine()); });
  while (state.KeepRunning()) {
    kernel.run(x, packed, y, scratch);
    benchmark::DoNotOptimize(y.data());
  }
  // Winograd's kernels are credited with the products of the direct convolution.
  const auto products = static_cast<double>(shape.output_size() * shape.terms());
  state.counters["GMAC"] = benchmark::Counter(products * 1e-9, benchmark::Counter::kIsIterationInvariantRate);
  state.SetLabel(std::string(kernel.name()));
}

/// Registers FAMILY/LAYER/VARIANT/ISA for each layer and compiled instruction set.
template <quantized_type Weight, quantized_type Code>
void add_layers(const std::string& family, std::span<const named_layer> layers, const char* variant,
                spread kind = spread::gaussian) {
  for (const auto& [name, shape] : layers) {
    for (const isa set : compiled_isas) {
      const auto body = detail::visit_isa(set, []<class Arch>(Arch) { return &time_layer<Weight, Code, Arch>; });
      const std::string title = family + "/" + name + "/" + variant + "/" + std::string(to_string(set));
      benchmark::RegisterBenchmark(title.c_str(), body, shape, kind)->Unit(benchmark::kMicrosecond);
    }
  }
}

/// The same at each width.
inline bool add_every_width(const std::string& family, std::span<const named_layer> layers) {
  add_layers<qint<8>, quint<8>>(family, layers, "w8a8");
  add_layers<qint<8>, quint<8>>(family, layers, "w8a8-laplace", spread::laplace);
  add_layers<qint<4>, quint<8>>(family, layers, "w4a8");
  add_layers<qint<8>, quint<16>>(family, layers, "w8a16");
  add_layers<qint<16>, quint<16>>(family, layers, "w16a16");
  return true;
}

}  // namespace requant::bench
