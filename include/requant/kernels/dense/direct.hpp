// The scalar convolution: the definition of the sums that every other kernel must equal.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/memory_layout.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Gathers the patch of each output pixel and multiplies it by the weights of each channel.
class direct_kernel {
 public:
  direct_kernel(const layer& source, const layer_bounds& bounds) noexcept
      : shape_(source.shape),
        input_(source.input),
        is_wide_(bounds.needs_int64()),
        weights_(packed_.add<std::int32_t>(shape_.weight_size())),
        bias_(packed_.add<std::int64_t>(shape_.output_channels)),
        patch_(scratch_.add<std::int32_t>(shape_.terms())),
        sums_(scratch_.add<std::int32_t>(task_pixels * shape_.output_channels)),
        highs_(scratch_.add<std::int32_t>(is_wide_ ? sums_.count : 0)) {}

  std::string_view name() const noexcept { return "direct"; }
  bool has_wide_sums() const noexcept { return is_wide_; }
  std::size_t group_columns() const noexcept { return shape_.output_channels; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return ceil_div(pixels(), task_pixels); }

  void set_rows(std::size_t rows, std::size_t) noexcept { shape_.space.width = {.input = rows, .output = rows}; }

  void pack(const layer& source, std::byte* packed) const noexcept {
    std::int32_t* weight = weights_.in(packed);
    for (std::size_t channel = 0; channel < shape_.output_channels; ++channel) {
      const channel_weights row = source.weights_of(channel);
      for (std::size_t term = 0; term < patch_.count; ++term) {
        *weight++ = row[term];
      }
      bias_.in(packed)[channel] = source.bias[channel];
    }
  }

  void run(std::size_t task, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const std::size_t first = task * task_pixels;
    const output_region region{first, std::min(task_pixels, pixels() - first), 0, shape_.output_channels};
    if (is_wide_) {
      sum<std::uint64_t>(region, memory);
    } else {
      sum<std::uint32_t>(region, memory);
    }
    consumer.store(
        {region, sums_.in(memory.scratch), shape_.output_channels, is_wide_ ? highs_.in(memory.scratch) : nullptr});
    consumer.finish(region);
  }

 private:
  static constexpr std::size_t task_pixels = 16;

  std::size_t pixels() const noexcept { return shape_.batch * shape_.space.output_pixels(); }

  /// `Sum` is unsigned so that partial sums may wrap.
  template <class Sum>
  void sum(const output_region& region, const task_memory& memory) const noexcept {
    const std::size_t terms = patch_.count;
    const std::size_t group_outputs = shape_.group_outputs();
    std::int32_t* patch = patch_.in(memory.scratch);
    std::int32_t* sums = sums_.in(memory.scratch);
    std::int32_t* highs = highs_.in(memory.scratch);
    for (std::size_t pixel = region.first_row; pixel < region.first_row + region.rows; ++pixel) {
      for (std::size_t group = 0; group < shape_.groups; ++group) {
        gather(memory.x, pixel, group, patch);
        for (std::size_t channel = group * group_outputs; channel < (group + 1) * group_outputs; ++channel) {
          const std::int32_t* weights = weights_.in(memory.packed) + channel * terms;
          auto total = static_cast<Sum>(bias_.in(memory.packed)[channel]);
          for (std::size_t term = 0; term < terms; ++term) {
            total += static_cast<Sum>(patch[term]) * static_cast<Sum>(weights[term]);
          }
          *sums++ = static_cast<std::int32_t>(total);
          if (is_wide_) *highs++ = static_cast<std::int32_t>(total >> 16);
        }
      }
    }
  }

  /// The terms of one output pixel, less the zero point.
  void gather(const std::byte* x, std::size_t pixel, std::size_t group, std::int32_t* patch) const noexcept {
    const auto& [depth, height, width] = shape_.space;
    const integer_view codes(x, input_.type);
    const std::size_t channels = shape_.group_inputs();
    const std::size_t row = pixel / width.output;
    const std::size_t plane = row / height.output;
    const std::size_t image = plane / depth.output;
    for (std::size_t tap_z = 0; tap_z < depth.kernel; ++tap_z) {
      const std::size_t z = depth.source(plane % depth.output, tap_z);
      for (std::size_t tap_y = 0; tap_y < height.kernel; ++tap_y) {
        const std::size_t y = height.source(row % height.output, tap_y);
        for (std::size_t tap_x = 0; tap_x < width.kernel; ++tap_x) {
          const std::size_t column = width.source(pixel % width.output, tap_x);
          const bool is_inside = z < depth.input && y < height.input && column < width.input;
          const std::size_t source = ((image * depth.input + z) * height.input + y) * width.input + column;
          const std::size_t first = source * shape_.input_channels + group * channels;
          for (std::size_t channel = 0; channel < channels; ++channel) {
            *patch++ = is_inside ? static_cast<std::int32_t>(codes[first + channel]) - input_.zero_point : 0;
          }
        }
      }
    }
  }

  convolution_shape shape_;
  input_format input_;
  bool is_wide_;
  memory_layout packed_;
  memory_layout scratch_;
  section<std::int32_t> weights_;
  section<std::int64_t> bias_;
  section<std::int32_t> patch_;
  section<std::int32_t> sums_;
  section<std::int32_t> highs_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
