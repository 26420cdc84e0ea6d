// One row of the table that maps Compass's layers to operators and back.
#pragma once

#include <string>
#include <string_view>

#include <requant/compass/ir/layer_import.hpp>
#include <requant/compass/ir/node_export.hpp>

namespace requant::detail::compass {

/// A null function means that there is no such translation, and the layer or node is refused by name.
struct layer_rule {
  std::string_view type;
  void (*import_float)(layer_import&) = nullptr;  ///< also serves the plain integers of a float model
  void (*import_exact)(layer_import&) = nullptr;  ///< the quantized layer, bit for bit
  std::string_view operators;                     ///< those that `write` takes, with spaces between
  void (*write)(node_export&) = nullptr;

  bool writes(std::string_view op) const {
    return text(" ", operators, " ").find(text(" ", op, " ")) != std::string::npos;
  }
};

}  // namespace requant::detail::compass
