// Convolutions, matrix products, and the layers that remember frames.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include <requant/graph/family.hpp>
#include <requant/ops/stated_multipliers.hpp>
#include <requant/ops/transposed_window.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant {
namespace detail {

/// The attributes of a fused Clip or ReLU.
struct layer_clamp {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  void fields(auto& visit) {
    visit("min", min);
    visit("max", max);
  }
};

/// The attributes of an integer layer whose output stage is not the one that its scales imply.
struct stated_stage {
  stated_multipliers multipliers;       ///< for each output channel
  bool keep_sums = false;               ///< the output is the sums as they are, in 48-bit codes
  std::optional<std::string> rounds{};  ///< "ties_up" or "twice", in place of the arithmetic's rounding

  void fields(auto& visit) {
    multipliers.fields(visit);
    visit("keep_sums", keep_sums);
    visit("rounding", rounds);
  }
};

/// What Conv and ConvTranspose share: x[N, spatial..., C], w[O, kernel..., C / group], and an optional bias[O].
struct convolution_attributes {
  window_attributes window;
  std::int64_t group = 1;
  layer_clamp clamp;

  void fields(auto& visit) {
    window.fields(visit);
    visit("group", group);
    clamp.fields(visit);
  }
};

}  // namespace detail

namespace ops {

/// y = clamp(x * w + bias, min, max), channel-last.
struct conv {
  static constexpr std::string_view name = "Conv";

  detail::convolution_attributes attributes;
  detail::stated_stage stated;

  void fields(auto& visit) {
    attributes.fields(visit);
    stated.fields(visit);
  }
};

/// Each input pixel adds a copy of the kernel, scaled by its channels, to the output. Operands are as for Conv.
struct conv_transpose {
  static constexpr std::string_view name = "ConvTranspose";

  detail::convolution_attributes attributes;
  detail::transposed_attributes growth;
  detail::stated_stage stated;

  void fields(auto& visit) {
    attributes.fields(visit);
    growth.fields(visit);
    stated.fields(visit);
  }
};

/// y[..., n] = clamp(the sum over k of x[..., k] * w[n, k] + bias[n], min, max)
struct linear {
  static constexpr std::string_view name = "Linear";

  detail::layer_clamp clamp;
  detail::stated_stage stated;

  void fields(auto& visit) {
    clamp.fields(visit);
    stated.fields(visit);
  }
};

/// y = alpha * a b. With `transpose_b` the last two axes of b are swapped first. An operand of rank 1 is a vector, and
/// the leading axes broadcast.
struct matmul {
  static constexpr std::string_view name = "MatMul";

  bool transpose_b = false;
  float alpha = 1;
  detail::stated_multipliers stated{};  ///< the one of the integer form, with alpha in it

  void fields(auto& visit) {
    visit("transpose_b", transpose_b);
    visit("alpha", alpha);
    stated.fields(visit);
  }
};

/// y[size, ...] holds the last `size` frames x[...], the oldest first.
struct fifo {
  static constexpr std::string_view name = "Fifo";

  std::int64_t size = 1;

  void fields(auto& visit) { visit("size", size); }
};

/// A causal convolution over time, of frames x[..., C] with w[O, T, C / group]:
///   y[..., o] = clamp(the sum over t and c of x_{now - (T - 1 - t) * dilation}[..., c] * w[o, t, c] + bias[o], min,
///   max)
struct buffer_temp_conv {
  static constexpr std::string_view name = "BufferTempConv";

  std::int64_t group = 1;
  std::int64_t dilation = 1;
  detail::layer_clamp clamp;

  void fields(auto& visit) {
    visit("group", group);
    visit("dilation", dilation);
    clamp.fields(visit);
  }
};

/// Linear, for one vector and weights with one scale.
struct fully_connected : linear {
  static constexpr std::string_view name = "FullyConnected";
};

/// ConvTranspose with its kernel stored in reverse, as a convolution over the spread-out input reads it.
struct flipped_conv_transpose : conv_transpose {
  static constexpr std::string_view name = "FlippedConvTranspose";
};

/// y = alpha * a b + beta * c, for matrices a and b. The inputs come in that order, and c is broadcast.
struct add_mm {
  static constexpr std::string_view name = "AddMm";

  float alpha = 1;
  float beta = 1;

  void fields(auto& visit) {
    visit("alpha", alpha);
    visit("beta", beta);
  }
};

using linear_family = family<conv, conv_transpose, linear, matmul, fifo, buffer_temp_conv, fully_connected,
                             flipped_conv_transpose, add_mm>;

}  // namespace ops
}  // namespace requant
