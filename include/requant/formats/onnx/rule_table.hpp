// All the import rules, by family.
#pragma once

#include <span>

#include <requant/formats/onnx/node_import.hpp>
#include <requant/formats/onnx/rules/attention.hpp>
#include <requant/formats/onnx/rules/control.hpp>
#include <requant/formats/onnx/rules/einsum.hpp>
#include <requant/formats/onnx/rules/elementwise.hpp>
#include <requant/formats/onnx/rules/language.hpp>
#include <requant/formats/onnx/rules/linear.hpp>
#include <requant/formats/onnx/rules/logic.hpp>
#include <requant/formats/onnx/rules/movement.hpp>
#include <requant/formats/onnx/rules/normalisation.hpp>
#include <requant/formats/onnx/rules/pooling.hpp>
#include <requant/formats/onnx/rules/quantized.hpp>
#include <requant/formats/onnx/rules/recurrent.hpp>
#include <requant/formats/onnx/rules/reduction.hpp>
#include <requant/formats/onnx/rules/sequence.hpp>
#include <requant/formats/onnx/rules/signal.hpp>
#include <requant/formats/onnx/rules/streaming.hpp>
#include <requant/formats/onnx/rules/vision.hpp>

namespace requant::detail::onnx {

inline constexpr std::span<const import_rule> rule_table[] = {
    attention_rules,      //
    control_rules,        //
    einsum_rules,         //
    elementwise_rules,    //
    language_rules,       //
    linear_rules,         //
    logic_rules,          //
    movement_rules,       //
    normalisation_rules,  //
    pooling_rules,        //
    quantized_rules,      //
    recurrent_rules,      //
    reduction_rules,      //
    sequence_rules,       //
    signal_rules,         //
    streaming_rules,      //
    vision_rules,         //
};

}  // namespace requant::detail::onnx
