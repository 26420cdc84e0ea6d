// Finding the rule that reads a layer.
#pragma once

#include <optional>
#include <string_view>

#include <requant/compass/ir/layer_import.hpp>
#include <requant/formats/common/rule_table.hpp>

namespace requant::detail::compass {

struct layer_reader {
  void (*import_float)(layer_import&);            ///< also serves the plain integers of a float model
  void (*import_exact)(layer_import&) = nullptr;  ///< the quantized layer, bit for bit; null if it is refused
  rule_names native = "";                         ///< the operators that are written as this layer
};

/// It has one name: the layer's type as Compass spells it.
using reader_rule = format_rule<layer_reader>;

/// `type` may be in any letter case.
REQUANT_API std::optional<reader_rule> reader_for(std::string_view type);

}  // namespace requant::detail::compass

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/compass/ir/readers.ipp>
#endif
