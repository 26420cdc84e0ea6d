// Finding import rules. An operator without one keeps its name, attributes and operands.
#pragma once

#include <initializer_list>
#include <string_view>

#include <requant/core/config.hpp>
#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// Every family of rules. Outside the default domain a row's name is qualified: "com.microsoft.QGemm".
REQUANT_API std::initializer_list<rule_table<node_reader>> import_rules();

/// Null if there is none.
REQUANT_API node_reader find_import_rule(std::string_view qualified_name);

}  // namespace requant::detail::onnx

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/onnx/import_rules.ipp>
#endif
