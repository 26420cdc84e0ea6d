// The rules for all the layers, by family.
#pragma once

#include <span>

#include <requant/io/compass/layer_rule.hpp>
#include <requant/io/compass/rules/attention.hpp>
#include <requant/io/compass/rules/blocks.hpp>
#include <requant/io/compass/rules/colour.hpp>
#include <requant/io/compass/rules/control.hpp>
#include <requant/io/compass/rules/conversion.hpp>
#include <requant/io/compass/rules/decoders.hpp>
#include <requant/io/compass/rules/detections.hpp>
#include <requant/io/compass/rules/elementwise.hpp>
#include <requant/io/compass/rules/formulas.hpp>
#include <requant/io/compass/rules/functions.hpp>
#include <requant/io/compass/rules/gathering.hpp>
#include <requant/io/compass/rules/linear.hpp>
#include <requant/io/compass/rules/logic.hpp>
#include <requant/io/compass/rules/movement.hpp>
#include <requant/io/compass/rules/normalisation.hpp>
#include <requant/io/compass/rules/patches.hpp>
#include <requant/io/compass/rules/pooling.hpp>
#include <requant/io/compass/rules/positions.hpp>
#include <requant/io/compass/rules/ranking.hpp>
#include <requant/io/compass/rules/rectifiers.hpp>
#include <requant/io/compass/rules/recurrent.hpp>
#include <requant/io/compass/rules/reduction.hpp>
#include <requant/io/compass/rules/resize.hpp>
#include <requant/io/compass/rules/sampling.hpp>
#include <requant/io/compass/rules/scatters.hpp>
#include <requant/io/compass/rules/softmax.hpp>
#include <requant/io/compass/rules/statistics.hpp>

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
