// What an operator says of itself, so that passes and formats need not know it by name.
#pragma once

#include <cstdint>
#include <span>

#include <requant/core/shape.hpp>

namespace requant {

/// An operator joins these with `|` in its static member `traits`. `registry::has` asks for them.
enum class trait : std::uint32_t {
  none = 0,

  /// The outputs have the rank of input 0.
  keeps_rank = 1U << 0,

  /// Each element of the result is a function of the operands' elements in its place, after broadcasting. An operator
  /// that has `apply` need not say so.
  elementwise = 1U << 1,

  /// A channel-last layer that is linear in input 1, its weights, whose axis 0 is the output channel. It adds input 2,
  /// an optional bias for each channel.
  weighted = 1U << 2,

  /// It computes nothing: every element of its results is one of its inputs', or padding.
  moves_data = 1U << 3,

  /// It moves data, and every element of its results is one of input 0.
  rearranges = 1U << 4 | moves_data,

  /// It rearranges, and output 0 has the elements of input 0 in their order.
  reshapes = 1U << 5 | rearranges,

  /// Its results follow from the shape of its input, whatever the elements.
  reads_shape = 1U << 6,

  /// It remembers earlier runs, so samples must come in order.
  stateful = 1U << 7,

  /// It steps through a sequence, with a state of its own.
  recurrent = 1U << 8,

  /// It divides each row, from the attribute `axis` on, by that row's own deviation.
  normalises = 1U << 9,

  /// It turns floats into quantized values.
  quantizes = 1U << 10,

  /// It turns quantized values into floats.
  dequantizes = 1U << 11,
};

constexpr trait operator|(trait a, trait b) noexcept {
  return static_cast<trait>(static_cast<std::uint32_t>(a) | static_cast<std::uint32_t>(b));
}

/// The shapes of a node's inputs. That of one which is left out is empty.
using operand_shapes = std::span<const shape>;

}  // namespace requant
