// Conversions, sums, products and pooling, on data that fits the second-level cache.
#include <benchmark/benchmark.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/kernels/add.hpp>
#include <requant/kernels/multiply.hpp>
#include <requant/kernels/pooling.hpp>
#include <requant/kernels/quantize.hpp>
#include <requant/kernels/requantize.hpp>

namespace {

using namespace requant;
using bytes = quint<8>;

constexpr std::size_t elements = 16384;

template <class T>
std::vector<T> varied(std::size_t count = elements) {
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = static_cast<T>(i * 7919 % 20011);
  }
  return values;
}

/// Times `kernel(y)`, which reads `count` elements.
template <class Out, class Kernel>
void measure(benchmark::State& state, const Kernel& kernel, std::size_t count = elements) {
  std::vector<Out> y(elements);
  while (state.KeepRunning()) {
    kernel(y);
    benchmark::DoNotOptimize(y.data());
    benchmark::ClobberMemory();
  }
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(count));
}

template <class Arch, class Arithmetic>
void requantize(benchmark::State& state) {
  const auto sums = varied<std::int32_t>();
  multiplier scale = Arithmetic::from_ratio(0.0123);
  benchmark::DoNotOptimize(scale);
  measure<std::uint8_t>(state, [&](auto& y) { kernels::requantize<bytes, Arithmetic, Arch>(sums, scale, 3, y); });
}

template <class Arch>
void quantize(benchmark::State& state) {
  const auto x = varied<float>();
  measure<std::uint8_t>(state, [&](auto& y) { kernels::quantize<bytes, Arch>(x, {81.3F, 3}, y); });
}

template <class Arch>
void dequantize(benchmark::State& state) {
  const auto x = varied<std::uint8_t>();
  measure<float>(state, [&](auto& y) { kernels::dequantize<bytes, Arch>(x, {0.3F, 3}, y); });
}

template <class Arch, class Q, arithmetic_kind Kind>
void add(benchmark::State& state) {
  const auto a = varied<storage_t<Q>>();
  const auto b = varied<storage_t<Q>>();
  const addition how({{0.02F, 0}, Q::codes}, {{0.03F, 0}, Q::codes}, {{0.045F, 0}, Q::codes}, Kind);
  measure<storage_t<Q>>(state, [&](auto& y) { kernels::add<Q, Q, Q, Arch>(a, b, how, y); });
}

template <class Arch, class Q>
void multiply(benchmark::State& state) {
  const auto a = varied<storage_t<Q>>();
  const auto b = varied<storage_t<Q>>();
  const multiplication how({{0.02F, 0}, Q::codes}, {{0.004F, 0}, Q::codes}, {{0.02F, 0}, Q::codes});
  measure<storage_t<Q>>(state, [&](auto& y) { kernels::multiply<Q, Q, Q, Arch>(a, b, how, y); });
}

template <class Arch>
void max_pool(benchmark::State& state) {
  constexpr auto axis = window_axis::sliding(32, 3, 2, 1, 1);
  constexpr pooling_shape pool{1, {.height = axis, .width = axis}, 64};
  const auto x = varied<std::uint8_t>(pool.input_size());
  std::vector<std::uint8_t> scratch(pool.scratch_size());
  measure<std::uint8_t>(state, [&](auto& y) { kernels::max_pool<bytes, Arch>(pool, x, y, scratch); }, x.size());
}

template <class Arch>
void global_average(benchmark::State& state) {
  constexpr auto pool = pooling_shape::global(1, 49, 1280);
  constexpr averaging how({{0.02F, 0}, bytes::codes}, {{0.01F, 0}, bytes::codes});
  const auto x = varied<std::uint8_t>(pool.input_size());
  std::vector<std::int32_t> scratch(pool.scratch_size());
  const auto kernel = [&](auto& y) {
    kernels::average_pool<bytes, bytes, Arch>(pool, x, how, std::span(y).first(pool.channels), scratch);
  };
  measure<std::uint8_t>(state, kernel, x.size());
}

template <class Arch>
void register_all(isa set) {
  const auto enter = [&](const std::string& name, void (*function)(benchmark::State&)) {
    benchmark::RegisterBenchmark((name + "/" + std::string(to_string(set))).c_str(), function);
  };
  enter("requantize/exact", requantize<Arch, arithmetic::exact>);
  enter("requantize/tflite", requantize<Arch, arithmetic::tflite>);
  enter("requantize/onnx", requantize<Arch, arithmetic::onnx>);
  enter("requantize/compass", requantize<Arch, arithmetic::compass>);
  enter("quantize", quantize<Arch>);
  enter("dequantize", dequantize<Arch>);
  enter("add/uint8", add<Arch, bytes, arithmetic_kind::exact>);
  enter("add/int8", add<Arch, qint<8>, arithmetic_kind::exact>);
  enter("add/int8-tflite", add<Arch, qint<8>, arithmetic_kind::tflite>);
  enter("add/int16", add<Arch, qint<16>, arithmetic_kind::exact>);
  enter("multiply/uint8", multiply<Arch, bytes>);
  enter("multiply/int16", multiply<Arch, qint<16>>);
  enter("max_pool/3x3s2-32x32x64", max_pool<Arch>);
  enter("global_average/7x7x1280", global_average<Arch>);
}

[[maybe_unused]] const bool registered = [] {
  for (const isa set : compiled_isas) {
    detail::visit_isa(set, [&]<class Arch>(Arch) { register_all<Arch>(set); });
  }
  return true;
}();

}  // namespace
