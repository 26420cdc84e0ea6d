// Import rules for truth values and bits.
#pragma once

#include <array>

#include <requant/formats/onnx/rules/elementwise.hpp>

namespace requant::detail::onnx {

inline void import_pack(node_import& in) {
  translate_type(in, "output_type");
  in.keep();
}

inline constexpr auto logic_rules = std::to_array<import_rule>({
    {"And", import_broadcasting},
    {"Equal", import_broadcasting},
    {"Greater", import_broadcasting},
    {"Less", import_broadcasting},
    {"Or", import_broadcasting},
    {"Pack", import_pack},
    {"Xor", import_broadcasting},
});

}  // namespace requant::detail::onnx
