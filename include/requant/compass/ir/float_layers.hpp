// For the layers that have lists as attributes, or their operands in another order than the operator.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/operands.hpp>

namespace requant::detail::compass {

/// An attribute that must be a list of `count`.
template <class Item>
std::vector<Item> sized(std::vector<Item> items, std::string_view key, std::size_t count) {
  require(items.size() == count, "'", key, "' needs ", count, " values but has ", items.size());
  return items;
}

REQUANT_LAZY shape integer_pair(const layer& source, std::string_view key) {
  return sized(source.integers(key), key, 2);
}

/// Makes output `order[i]` of a node the layer's top i.
REQUANT_LAZY void set_tops(layer_import& in, const std::vector<value_id>& outputs,
                           const std::vector<std::size_t>& order) {
  for (std::size_t i = 0; i < order.size() && i < in.layer.tops.size(); ++i) {
    in.set_top(i, outputs[order[i]]);
  }
}

/// Makes a top all zeros, if the layer has it.
REQUANT_LAZY void set_zero_top(layer_import& in, std::size_t index) {
  if (index < in.layer.tops.size()) in.set_top(index, in.constant(tensor(dtype::float32, in.layer.top(index).extents)));
}

REQUANT_LAZY std::vector<port> bottoms_at(const node_export& out, const std::vector<std::size_t>& indices) {
  std::vector<port> ports;
  for (const std::size_t index : indices) {
    ports.push_back(out.bottom(index));
  }
  return ports;
}

REQUANT_LAZY std::vector<port> tops_at(const node_export& out, const std::vector<std::size_t>& indices) {
  std::vector<port> ports;
  for (const std::size_t index : indices) {
    ports.push_back(out.top(index));
  }
  return ports;
}

/// A new tensor of int32.
REQUANT_LAZY port temporary_integers(const node_export& out, shape extents) {
  return out.temporary(plain_port(dtype::int32, std::move(extents)));
}

}  // namespace requant::detail::compass
