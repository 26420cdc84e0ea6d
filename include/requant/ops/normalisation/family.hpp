// Operators that scale each row, or group, by a statistic of its own.
#pragma once

#include <requant/ops/normalisation/normalisation.hpp>
#include <requant/ops/normalisation/softmax.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using normalisation_family = family<softmax, log_softmax, layer_normalization, rms_normalization, group_normalization>;

}  // namespace requant::ops::inline REQUANT_TARGET
