// All the import rules, by family.
#pragma once

#include <span>

#include <requant/io/onnx/node_import.hpp>
#include <requant/io/onnx/rules/attention.hpp>
#include <requant/io/onnx/rules/control.hpp>
#include <requant/io/onnx/rules/einsum.hpp>
#include <requant/io/onnx/rules/elementwise.hpp>
#include <requant/io/onnx/rules/language.hpp>
#include <requant/io/onnx/rules/linear.hpp>
#include <requant/io/onnx/rules/logic.hpp>
#include <requant/io/onnx/rules/movement.hpp>
#include <requant/io/onnx/rules/normalisation.hpp>
#include <requant/io/onnx/rules/pooling.hpp>
#include <requant/io/onnx/rules/quantized.hpp>
#include <requant/io/onnx/rules/recurrent.hpp>
#include <requant/io/onnx/rules/reduction.hpp>
#include <requant/io/onnx/rules/sequence.hpp>
#include <requant/io/onnx/rules/signal.hpp>
#include <requant/io/onnx/rules/streaming.hpp>
#include <requant/io/onnx/rules/vision.hpp>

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
