// Import rules for truth values and bits.
#pragma once

#include <requant/formats/onnx/import/elementwise.hpp>

namespace requant::detail::onnx {

inline void import_pack(node_import& in) {
  translate_type(in, "output_type");
  in.keep();
}

inline rule_table<node_reader> logic_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"And", import_broadcasting},  {"Equal", import_broadcasting}, {"Greater", import_broadcasting},
      {"Less", import_broadcasting}, {"Or", import_broadcasting},    {"Pack", import_pack},
      {"Xor", import_broadcasting},
  };
  return rules;
}

}  // namespace requant::detail::onnx
