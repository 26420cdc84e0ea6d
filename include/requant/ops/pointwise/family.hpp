// Functions of one number.
#pragma once

#include <requant/ops/pointwise/activations.hpp>
#include <requant/ops/pointwise/math.hpp>
#include <requant/ops/pointwise/small_floats.hpp>
#include <requant/ops/pointwise/table.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using pointwise_family =
    family<table, round_to_format, neg, abs, sign, round, reciprocal, ceil, floor, sqrt, exp, log, expm1, log1p, erf,
           sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh, relu, leaky_relu, thresholded_relu,
           elu, celu, selu, sigmoid, swish, hard_sigmoid, hard_swish, softplus, softsign, mish, shrink, gelu, clip>;

}  // namespace requant::ops::inline REQUANT_TARGET
