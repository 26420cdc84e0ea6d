// The targets' own operators, which lowering introduces. Those with weights are in ops/linear/target_layers.hpp.
#pragma once

#include <requant/ops/targets/ethos_u.hpp>
#include <requant/ops/targets/im2row.hpp>
#include <requant/ops/targets/special_cases.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using targets_family =
    family<ethosu_identity, ethosu_upscale_pool, im2row, transposed_im2row, relu6, swap_axes, vector_norm>;

}  // namespace requant::ops::inline REQUANT_TARGET
