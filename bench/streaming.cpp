// What one frame of a stream costs: early and late in the stream, and beside recomputing a window of 32 frames.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

#include <requant/passes/streaming.hpp>
#include <requant/runtime/context.hpp>

namespace requant::bench {
namespace {

constexpr std::int64_t window_frames = 32;

/// Four int8 layers on clips [1, T, pixels, channels], with 3 taps at dilations of 1, 2, 4 and 8: they see 31 frames.
graph temporal_network(std::int64_t pixels, std::int64_t channels) {
  constexpr std::int64_t taps = 3;
  const quantization activations{{affine{1.0F / 16}}, quint<8>::codes};
  const quantization weight_codes{{affine{1.0F / 1024}}, qint<8>::codes};
  std::mt19937 random(1);
  std::normal_distribution<float> bell(0, 35);

  graph model;
  value_id x = model.add_input("x", dtype::uint8, shape{1, window_frames, pixels, channels});
  model.values[x].quantized = activations;
  for (const std::int64_t dilation : {1, 2, 4, 8}) {
    tensor weights(dtype::int8, {channels, taps, 1, channels});
    std::ranges::generate(weights.values<std::int8_t>(),
                          [&] { return static_cast<std::int8_t>(std::clamp(bell(random), -127.0F, 127.0F)); });
    x = model.add_node(detail::text("layer", dilation), "Conv", {x, model.add_constant("w", weights, weight_codes)},
                       {{"dilations", shape{dilation, 1}}, {"pads", shape{(taps - 1) * dilation, 0, 0, 0}}});
    model.values[x].quantized = activations;
  }
  model.outputs = {x};
  return model;
}

void time_runs(benchmark::State& state, const graph& model, std::int64_t earlier_runs) {
  const plan planned(model, std::vector<shape>{*model.values[model.inputs[0]].extents});
  context stream(planned);
  for (std::int64_t run = 0; run < earlier_runs; ++run) {
    stream.run();
  }
  for ([[maybe_unused]] auto iteration : state) {
    stream.run();
  }
}

void window(benchmark::State& state) { time_runs(state, temporal_network(state.range(0), state.range(1)), 1); }

void frame(benchmark::State& state) {
  time_runs(state, streaming_form(temporal_network(state.range(0), state.range(1)), 1), state.range(2));
}

BENCHMARK(window)->ArgNames({"pixels", "channels"})->Args({1, 128})->Args({256, 32})->Unit(benchmark::kMicrosecond);

// A fixed count, so that the early frames are early.
BENCHMARK(frame)
    ->ArgNames({"pixels", "channels", "after"})
    ->Args({1, 128, 32})
    ->Args({1, 128, 20'000})
    ->Args({256, 32, 32})
    ->Args({256, 32, 20'000})
    ->Iterations(1000)
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace requant::bench
