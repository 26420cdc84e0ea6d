// Table lookup, softmax, normalisation and division, on data that fits in the first-level cache.
#include <benchmark/benchmark.h>

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include <requant/kernels/divide.hpp>
#include <requant/kernels/float_normalise.hpp>
#include <requant/kernels/float_softmax.hpp>
#include <requant/kernels/lookup.hpp>
#include <requant/kernels/normalise.hpp>
#include <requant/kernels/softmax.hpp>
#include <requant/quant/math.hpp>
#include <requant/quant/table.hpp>

namespace {

using namespace requant;
using s8 = qint<8>;
using u8 = quint<8>;
using s16 = qint<16>;
using u16 = quint<16>;

/// Times `kernel(x, y)` on whole rows of `length` random elements.
template <class In, class Out, class Kernel>
void measure(benchmark::State& state, std::size_t length, const Kernel& kernel) {
  std::vector<In> x(detail::round_up<std::size_t>(6000, length));
  std::vector<Out> y(x.size());
  std::minstd_rand random;
  for (In& element : x) {
    element = static_cast<In>(std::is_integral_v<In> ? random() : random() % 16);
  }
  while (state.KeepRunning()) {
    kernel(std::span<const In>(x), std::span(y));
    benchmark::DoNotOptimize(y.data());
  }
  const double elements = static_cast<double>(x.size()) * 1e-9;
  state.counters["Gelements"] = benchmark::Counter(elements, benchmark::Counter::kIsIterationInvariantRate);
}

/// The codes of `Q` spread over a range of `width`.
template <class Q>
constexpr affine spanning(float width) {
  return {width / (1 << Q::bits)};
}

template <class In, class Out>
void lookup(benchmark::State& state) {
  const lookup_table<In, Out> table(math::gelu, spanning<In>(16), spanning<Out>(16));
  measure<storage_t<In>, storage_t<Out>>(state, 1,
                                         [&](auto x, auto y) { kernels::lookup<In, Out>(x, table.view(), y); });
}

template <class In, class Out>
void softmax(benchmark::State& state) {
  const auto length = static_cast<std::size_t>(state.range(0));
  const kernels::softmax<In, Out> kernel(length, spanning<In>(24).scale, spanning<Out>(1));
  measure<storage_t<In>, storage_t<Out>>(state, length, kernel);
}

template <class In, class Out>
void normalise(benchmark::State& state, const normalisation_shape& shape) {
  const std::vector<float> weights(shape.channels, 0.5F);
  std::vector<std::int32_t> storage(kernels::normalise<In, Out>::storage_size(shape));
  const kernels::normalise<In, Out> kernel(shape, spanning<In>(40), spanning<Out>(8), weights, weights, storage);
  measure<storage_t<In>, storage_t<Out>>(state, shape.item_size(), kernel);
}

void layer_norm_16_to_8(benchmark::State& state) { normalise<s16, s8>(state, {.channels = 384}); }
void group_norm_8(benchmark::State& state) {
  normalise<s8, s8>(state, {.channels = 64, .positions = 196, .groups = 8});
}

void divide_16(benchmark::State& state) {
  constexpr multiplier scale = multiplier::nearest(300);
  measure<std::int16_t, std::int16_t>(state, 1,
                                      [&](auto x, auto y) { kernels::divide<s16, s16, s16>(x, 0, x, 9, scale, 0, y); });
}

void square_root_16(benchmark::State& state) {
  constexpr multiplier scale = multiplier::nearest(255);
  measure<std::uint16_t, std::uint16_t>(state, 1,
                                        [&](auto x, auto y) { kernels::square_root<u16, u16>(x, 0, scale, 0, y); });
}

void float_softmax(benchmark::State& state) {
  measure<float, float>(state, 128, [](auto x, auto y) { kernels::float_softmax(x, 128, y); });
}

void float_layer_norm(benchmark::State& state) {
  const std::vector<float> weights(384, 0.5F);
  measure<float, float>(state, 384,
                        [&](auto x, auto y) { kernels::float_normalise({.channels = 384}, x, weights, weights, y); });
}

BENCHMARK_TEMPLATE(lookup, s8, s8);
BENCHMARK_TEMPLATE(lookup, s8, s16);
BENCHMARK_TEMPLATE(lookup, s16, s8);
BENCHMARK_TEMPLATE(lookup, s16, s16);
BENCHMARK_TEMPLATE(softmax, s8, u8)->Arg(128)->Arg(197)->Arg(1000);
BENCHMARK_TEMPLATE(softmax, s16, u8)->Arg(128);
BENCHMARK_TEMPLATE(softmax, s16, u16)->Arg(128);
BENCHMARK(layer_norm_16_to_8);
BENCHMARK(group_norm_8);
BENCHMARK(divide_16);
BENCHMARK(square_root_16);
BENCHMARK(float_softmax);
BENCHMARK(float_layer_norm);

}  // namespace
