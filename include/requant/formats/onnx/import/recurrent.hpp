// Import rules for the recurrent layers.
#pragma once

#include <cstddef>

#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// Before opset 7 an attribute said whether Y was wanted, which the list of outputs tells as well.
inline void import_recurrent(node_import& in) {
  in.attributes.erase("output_sequence");
  in.keep();
  for (std::size_t index = 0; index < in.outputs.size(); ++index) {
    if (in.has_output(index)) in.builder().note_rank(in.outputs[index], index == 0 ? 4 : 3);
  }
}

inline rule_table<node_reader> recurrent_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"GRU", import_recurrent},
      {"LSTM", import_recurrent},
      {"RNN", import_recurrent},
  };
  return rules;
}

}  // namespace requant::detail::onnx
