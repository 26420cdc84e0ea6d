// Putting the nodes for one layer into a graph.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <requant/compass/ir/parse_layer.hpp>
#include <requant/compass/ir/print.hpp>
#include <requant/compass/ir/readers.hpp>
#include <requant/formats/common/splice.hpp>

namespace requant::detail::compass {

/// Appends one CompassLayer node, which runs `part` and keeps `source` so that it can be written again as it was.
REQUANT_LAZY std::vector<value_id> enclose(graph& model, graph part, const std::vector<value_id>& operands,
                                           const layer& source) {
  printer record(true);
  record.print(source, 0);
  tensor constants(dtype::uint8, {std::ssize(record.constants)});
  std::ranges::copy(record.constants, constants.bytes().begin());
  node added{.name = source.name, .op = std::string(ops::compass_layer::name), .inputs = operands};
  added.attributes = {{"text", std::move(record.lines)}, {"constants", share(std::move(constants))}};
  for (const value_id id : part.outputs) {
    value result = part.values[id];
    result.constant = nullptr;
    added.outputs.push_back(model.add_value(std::move(result)));
  }
  compact_values(part);
  added.bodies.push_back(std::move(part));
  return model.nodes.emplace_back(std::move(added)).outputs;
}

/// The layer that a CompassLayer node keeps. Its bottoms have only their names.
REQUANT_LAZY layer enclosed_layer(const node& subject) {
  const auto op = subject.as<ops::compass_layer>();
  const std::vector<section> sections = split_sections(op.text);
  const shared_tensor constants = op.constants ? op.constants : share(tensor());
  require(sections.size() == 1, "attribute 'text' does not hold one layer");
  constant_reader binary([&] { return constants->bytes(); });
  return parse_layer(sections.front(), binary);
}

/// Translates `source`, whose bottoms are `operands`, and returns its tops. In a quantized model a layer stays one
/// node: its rule's own operator if that is all it takes, and otherwise a CompassLayer.
REQUANT_LAZY std::vector<value_id> translate_layer(graph& model, const layer& source, const layer_reader& rule,
                                                   const std::vector<value_id>& operands,
                                                   const import_setting& setting) {
  std::vector<value> given;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    given.push_back(model.values[operands[i]]);
    given.back().extents = source.bottoms[i].extents;
  }
  graph part{.arithmetic = model.arithmetic};
  layer_import in(part, source, given, setting);
  (in.is_exact() ? rule.import_exact : rule.import_float)(in);
  in.close();

  const bool is_native =
      part.nodes.empty() || (part.nodes.size() == 1 && std::ranges::count(rule.native, part.nodes.front().op) > 0);
  if (!setting.is_quantized || is_native || in.has_subgraphs()) return splice(model, std::move(part), operands);
  return enclose(model, std::move(part), operands, source);
}

}  // namespace requant::detail::compass
