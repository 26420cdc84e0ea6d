// Streams audio through a causal network, a frame at a time, in integers.
//
// The network is an envelope follower: the energy of each 10 ms frame, averaged over the last 80 ms.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <numbers>
#include <vector>

#include <requant/passes/streaming.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/context.hpp>

namespace {

constexpr std::int64_t frame_length = 160;  // 10 ms at 16 kHz
constexpr std::int64_t frames = 50;

/// Takes a clip [1, frames, frame_length], and gives [1, frames, 1].
requant::graph envelope_follower() {
  constexpr std::int64_t taps = 8;
  const std::vector<float> mean(taps * frame_length, 1.0F / (taps * frame_length));
  requant::graph model;
  const auto clip = model.add_input("clip", requant::dtype::float32, {{1, frames, frame_length}});
  const auto energy = model.add_node("energy", "Mul", {clip, clip});
  const auto weights = model.add_constant("mean", {{1, taps, frame_length}, mean});
  model.outputs = {model.add_node("envelope", "Conv", {energy, weights}, {{"pads", requant::shape{taps - 1, 0}}})};
  return model;
}

/// Half a second, with a 400 Hz tone from 200 ms to 400 ms.
std::vector<float> recording() {
  std::vector<float> audio(frames * frame_length);
  for (std::int64_t i = 20 * frame_length; i < 40 * frame_length; ++i) {
    audio[i] = static_cast<float>(std::sin(2 * std::numbers::pi * 400 * static_cast<double>(i) / 16000));
  }
  return audio;
}

}  // namespace

int main() {
  const std::vector<float> audio = recording();
  requant::sample_list clips({{requant::tensor({1, frames, frame_length}, audio)}});
  const requant::graph quantized = requant::quantize(envelope_follower(), clips).model;

  const std::vector<requant::shape> one_frame{{1, 1, frame_length}};
  const requant::plan planned(requant::streaming_form(quantized, /*time_axis=*/1), one_frame);
  requant::context stream(planned);  // one for each stream; a run allocates nothing

  bool was_loud = false;
  for (std::int64_t frame = 0; frame < frames; ++frame) {
    std::copy_n(&audio[frame * frame_length], frame_length, stream.input<float>(0).begin());
    stream.run();
    const bool is_loud = stream.output<float>(0)[0] > 0.22F;
    if (is_loud != was_loud) std::cout << (is_loud ? "sound at " : "silence at ") << 10 * frame << " ms\n";
    was_loud = is_loud;
  }
}
