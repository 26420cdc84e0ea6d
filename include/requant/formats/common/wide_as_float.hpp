// No other format has wide numbers. Floats hold them nearly as well.
#pragma once

#include <cstdint>
#include <string>

#include <requant/graph/structure.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail {

REQUANT_LAZY graph with_wide_as_float(graph model) {
  for_each_graph(model, [](graph& part) {
    for (node& current : part.nodes) {
      current.attributes.erase(std::string(same_bits_mark));
      const bool converts = current.is<ops::cast, ops::dequantize>() && current.has_output(0);
      if (converts && part.values[current.outputs[0]].type == dtype::wide) {
        current.attributes["to"] = static_cast<std::int64_t>(dtype::float32);
      }
    }
    for (value& held : part.values) {
      if (held.type != dtype::wide) continue;
      held.type = dtype::float32;
      if (held.constant) held.constant = share(converted(*held.constant, dtype::float32));
    }
  });
  return model;
}

}  // namespace requant::detail
