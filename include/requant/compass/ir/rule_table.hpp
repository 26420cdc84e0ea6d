// The rules for all the layers, by family.
#pragma once

#include <span>

#include <requant/compass/ir/layer_rule.hpp>
#include <requant/compass/ir/rules/attention.hpp>
#include <requant/compass/ir/rules/blocks.hpp>
#include <requant/compass/ir/rules/colour.hpp>
#include <requant/compass/ir/rules/control.hpp>
#include <requant/compass/ir/rules/conversion.hpp>
#include <requant/compass/ir/rules/decoders.hpp>
#include <requant/compass/ir/rules/detections.hpp>
#include <requant/compass/ir/rules/elementwise.hpp>
#include <requant/compass/ir/rules/formulas.hpp>
#include <requant/compass/ir/rules/functions.hpp>
#include <requant/compass/ir/rules/gathering.hpp>
#include <requant/compass/ir/rules/linear.hpp>
#include <requant/compass/ir/rules/logic.hpp>
#include <requant/compass/ir/rules/movement.hpp>
#include <requant/compass/ir/rules/normalisation.hpp>
#include <requant/compass/ir/rules/patches.hpp>
#include <requant/compass/ir/rules/pooling.hpp>
#include <requant/compass/ir/rules/positions.hpp>
#include <requant/compass/ir/rules/ranking.hpp>
#include <requant/compass/ir/rules/rectifiers.hpp>
#include <requant/compass/ir/rules/recurrent.hpp>
#include <requant/compass/ir/rules/reduction.hpp>
#include <requant/compass/ir/rules/resize.hpp>
#include <requant/compass/ir/rules/sampling.hpp>
#include <requant/compass/ir/rules/scatters.hpp>
#include <requant/compass/ir/rules/softmax.hpp>
#include <requant/compass/ir/rules/statistics.hpp>

namespace requant::detail::compass {

inline constexpr std::span<const layer_rule> rule_table[] = {
    attention_rules,      //
    block_rules,          //
    colour_rules,         //
    control_rules,        //
    conversion_rules,     //
    decoder_rules,        //
    detection_rules,      //
    elementwise_rules,    //
    formula_rules,        //
    function_rules,       //
    gathering_rules,      //
    linear_rules,         //
    logic_rules,          //
    movement_rules,       //
    normalisation_rules,  //
    patch_rules,          //
    pooling_rules,        //
    position_rules,       //
    ranking_rules,        //
    rectifier_rules,      //
    recurrent_rules,      //
    reduction_rules,      //
    resize_rules,         //
    sampling_rules,       //
    scatter_rules,        //
    softmax_rules,        //
    statistics_rules,     //
};

}  // namespace requant::detail::compass
