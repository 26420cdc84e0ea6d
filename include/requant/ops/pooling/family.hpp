// Operators that change the number of pixels.
#pragma once

#include <requant/ops/pooling/pools.hpp>
#include <requant/ops/pooling/resize.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using pooling_family = family<max_pool, average_pool, global_max_pool, global_average_pool, resize>;

}  // namespace requant::ops::inline REQUANT_TARGET
