// Convolutions, matrix products, and the layers that remember frames.
#pragma once

#include <requant/ops/linear/conv.hpp>
#include <requant/ops/linear/conv_transpose.hpp>
#include <requant/ops/linear/matmul.hpp>
#include <requant/ops/linear/streaming.hpp>
#include <requant/ops/linear/target_layers.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using linear_family = family<conv, conv_transpose, linear, matmul, fifo, buffer_temp_conv, fully_connected,
                             flipped_conv_transpose, add_mm>;

}  // namespace requant::ops::inline REQUANT_TARGET
