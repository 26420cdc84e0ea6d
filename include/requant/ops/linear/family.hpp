// Convolutions and matrix products.
#pragma once

#include <requant/ops/linear/conv.hpp>
#include <requant/ops/linear/conv_transpose.hpp>
#include <requant/ops/linear/matmul.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using linear_family = family<conv, conv_transpose, linear, matmul>;

}  // namespace requant::ops::inline REQUANT_TARGET
