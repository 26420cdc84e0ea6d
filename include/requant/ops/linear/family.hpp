// Convolutions, matrix products, and the layers that remember frames.
#pragma once

#include <requant/ops/linear/conv.hpp>
#include <requant/ops/linear/conv_transpose.hpp>
#include <requant/ops/linear/matmul.hpp>
#include <requant/ops/linear/streaming.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using linear_family = family<conv, conv_transpose, linear, matmul, fifo, buffer_temp_conv>;

}  // namespace requant::ops::inline REQUANT_TARGET
