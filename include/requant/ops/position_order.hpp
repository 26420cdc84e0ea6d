// The ways to number the elements of a channel-last map, which MaxPool and Unpool share.
#pragma once

#include <cstddef>
#include <string_view>

#include <requant/core/error.hpp>
#include <requant/kernels/pooled_positions.hpp>

namespace requant::detail {

/// `axes` lists those that a position counts through, outermost first; HW stands for all the spatial ones.
REQUANT_LAZY position_order position_order_named(std::string_view axes, std::size_t pixels, std::size_t channels) {
  if (axes == "HW") return {0, 1, 0};
  if (axes == "HWC") return {0, channels, 1};
  if (axes == "NHWC") return {pixels * channels, channels, 1};
  require(axes == "NCHW", "positions cannot count through '", axes, "': choose HW, HWC, NHWC or NCHW");
  return {pixels * channels, 1, pixels};
}

}  // namespace requant::detail
