// Layers that get one frame a run, and remember the last few.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/graph/operator.hpp>
#include <requant/ops/linear/family.hpp>
#include <requant/ops/linear/layer_step.hpp>

namespace requant {
namespace detail {

/// The last `taps` frames of input 0 that lie `dilation` apart, in a context's state. No frame is ever moved.
///
/// Frame n only meets frames n - dilation, n - 2 * dilation and so on, so each remainder has a ring of its own. A frame
/// is written to its ring twice, `taps` slots apart, and any `taps` frames in a row can then be read without wrapping.
class frame_history {
 public:
  REQUANT_LAZY frame_history(plan_context& context, std::int64_t taps, std::int64_t dilation)
      : taps_(static_cast<std::size_t>(taps)),
        rings_(static_cast<std::size_t>(dilation)),
        frame_bytes_(context.input(0).bytes()),
        zero_(stored_zero(context.input(0))),
        frames_seen_(context.reserve_state<std::uint64_t>(1)),
        slots_(context.reserve_state<std::byte>(rings_ * 2 * taps_ * frame_bytes_)) {}

  /// Refuses a history that is empty, or larger than a tensor may be.
  REQUANT_LAZY static void check(const shape_context& context, std::int64_t taps, std::int64_t dilation) {
    require(taps > 0 && dilation > 0, "a history of ", taps, " frames, ", dilation, " apart, is empty");
    element_count(shape{2, taps, dilation, static_cast<std::int64_t>(context.input(0).size())});
  }

  /// Takes in the run's frame, and gives [taps, frame...], the oldest first. Frames before the first are zero.
  REQUANT_LAZY std::span<const std::byte> advance(const frame& run) const noexcept {
    const std::uint64_t index = run.get(frames_seen_).front()++;
    if (index == 0) fill_with_zeros(run.get(slots_));
    const std::span<std::byte> ring = run.get(slots_).subspan(index % rings_ * 2 * taps_ * frame_bytes_);
    const std::size_t slot = index / rings_ % taps_;
    std::ranges::copy(run.input(0), ring.subspan(slot * frame_bytes_).begin());
    std::ranges::copy(run.input(0), ring.subspan((slot + taps_) * frame_bytes_).begin());
    return ring.subspan((slot + 1) * frame_bytes_, taps_ * frame_bytes_);
  }

 private:
  REQUANT_LAZY static tensor stored_zero(const operand& x) {
    return converted(scalar_tensor(x.quantized ? x.map().zero_point : 0), x.type);
  }

  REQUANT_LAZY void fill_with_zeros(std::span<std::byte> slots) const noexcept {
    for (std::size_t first = 0; first < slots.size(); first += zero_.bytes().size()) {
      std::ranges::copy(zero_.bytes(), slots.subspan(first).begin());
    }
  }

  std::size_t taps_;
  std::size_t rings_;
  std::size_t frame_bytes_;
  tensor zero_;
  state<std::uint64_t> frames_seen_;
  state<std::byte> slots_;
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<fifo, Lazy> : fifo {
  static constexpr trait traits = trait::stateful;
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  void infer(shape_context& context) const {
    detail::frame_history::check(context, size, 1);
    shape extents = context.input(0).extents;
    extents.insert(extents.begin(), size);
    context.set_output(0, context.input(0).type, extents);
  }

  step prepare(auto, plan_context& context) const {
    return [history = detail::frame_history(context, size, 1)](const frame& run) {
      std::ranges::copy(history.advance(run), run.output(0).begin());
    };
  }
};

template <class Lazy>
struct definition<buffer_temp_conv, Lazy> : buffer_temp_conv {
  static constexpr trait traits = trait::weighted | trait::stateful;
  using signatures = forms<signature<any_quantized>, signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::weighted;

  void infer(shape_context& context) const {
    shape extents = context.input(0).extents;
    const shape& w = context.input(1).extents;
    const bool fits = w.size() == 3 && !extents.empty() && group > 0 && w.front() % group == 0 &&
                      extents.back() % group == 0 && extents.back() / group == w.back();
    detail::require(fits, "weights of shape ", w, " in ", group, " groups do not fit a frame of shape ", extents);
    detail::check_bias(context, w.front());
    detail::frame_history::check(context, w[1], dilation);
    extents.back() = w.front();
    context.set_output(0, context.input(0).type, extents);
  }

  step prepare(auto form, plan_context& context) const {
    const auto read = [&] { return detail::read_filter(form, context); };
    return [history = detail::frame_history(context, context.input(1).extents[1], dilation),
            compute = detail::plan_layer(form, context, {geometry_of(context), clamp, read})](const frame& run) {
      compute(run, history.advance(run), run.output(0));
    };
  }

 private:
  /// The history is an image with a row for each frame, which one window covers from top to bottom. With one pixel in
  /// a frame, that is a matrix-vector product.
  convolution_shape geometry_of(const plan_context& context) const {
    const auto outputs = static_cast<std::size_t>(context.input(1).extents[0]);
    const auto taps = static_cast<std::size_t>(context.input(1).extents[1]);
    const auto channels = static_cast<std::size_t>(context.input(0).extents.back());
    const std::size_t pixels = context.output(0).size() / outputs;
    if (pixels == 1 && group == 1) return convolution_shape::matrix_product(1, taps * channels, outputs);
    return {.space = {.height = window_axis::sliding(taps, taps), .width = window_axis::sliding(pixels, 1)},
            .input_channels = channels,
            .output_channels = outputs,
            .groups = static_cast<std::size_t>(group)};
  }
};

}  // namespace ops
}  // namespace requant
