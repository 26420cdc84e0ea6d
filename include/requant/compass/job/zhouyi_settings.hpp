// From the fields of a configuration to the passes of the target `zhouyi`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/job/source_model.hpp>
#include <requant/compass/zhouyi/target.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::cfg {

/// "false", or a count.
REQUANT_LAZY std::optional<int> optional_count(const configuration& config, std::string_view name) {
  if (config[name] == "false") return std::nullopt;
  return within(name, [&] { return spelling::number_within(config[name], 1, 1024); });
}

REQUANT_LAZY layer_filter where_true(std::string_view name, const configuration& config, const source_model& source) {
  return source.filter_where([&](const layer& each) { return config.of(each, name) == "true"; });
}

/// Reads "(type,depth,threshold,choice)". Compass's scales are the reciprocals of the library's, and its depth of 0 has
/// no limit.
REQUANT_LAZY std::optional<unified_scales> unifying_rule(const std::vector<std::string>& parts) {
  constexpr std::array choices{shared_scale::smallest, shared_scale::largest, shared_scale::mean, shared_scale::output};
  constexpr int unlimited = std::numeric_limits<int>::max();
  require(parts.size() == 4, "expected (type,depth,threshold,choice) but found ", parts);
  const int depth = spelling::number_within(parts[1], 0, unlimited);
  const double threshold = spelling::number_within(parts[2], 0.0, 1e9);
  const std::size_t choice = spelling::choice(parts[3], {"max", "min", "avg", "out", "skip"});
  if (choice == choices.size()) return std::nullopt;
  return unified_scales{{}, choices.at(choice), depth == 0 ? unlimited : depth, threshold};
}

REQUANT_LAZY std::vector<unified_scales> unifying_rules(configuration& config, const source_model& source) {
  constexpr std::string_view name = "unify_scales_for_multi_inputs_operators";
  std::set<std::string> lists;
  for (const layer* each : source.layers()) {
    lists.insert(config.of(*each, name));
  }
  lists.erase("");
  std::vector<unified_scales> rules;
  for (const std::string& list : lists) {
    for (const std::string& tuple : spelling::items(list)) {
      const std::vector<std::string> parts = spelling::items(tuple, "()");
      std::optional<unified_scales> rule = unifying_rule(parts);
      const scope type(text("[", parts[0], "]"));
      config.warn_if_unused(name, type, source.layers());
      if (!rule) continue;
      rule->layers =
          source.filter_where([&](const layer& each) { return config.of(each, name) == list && type.contains(each); });
      rules.push_back(std::move(*rule));
    }
  }
  return rules;
}

/// Layers `first` to `last`, by id.
struct tiled_layers {
  std::int64_t first;
  std::int64_t last;
  int rows;
  int columns;
};

/// Reads "[(first,last,rows,columns),...]".
REQUANT_LAZY std::vector<tiled_layers> tiled_layers_of(const std::string& list) {
  std::vector<tiled_layers> spans;
  for (const std::string& tuple : list.empty() ? std::vector<std::string>{} : spelling::items(list)) {
    const std::vector<std::string> parts = spelling::items(tuple, "()");
    require(parts.size() == 4, "expected (first,last,rows,columns) but found ", tuple);
    spans.push_back({spelling::number<std::int64_t>(parts[0]), spelling::number<std::int64_t>(parts[1]),
                     spelling::number_within(parts[2], 1, 1024), spelling::number_within(parts[3], 1, 1024)});
  }
  return spans;
}

/// The first and the last node of `quantized` that stand for those layers.
REQUANT_LAZY tiled_span nodes_of(const tiled_layers& span, const graph& quantized, const source_model& source) {
  tiled_span nodes{.rows = span.rows, .columns = span.columns};
  for (const node& each : quantized.nodes) {
    const layer* origin = source.layer_of(each.name);
    const bool is_conversion = each.is<ops::quantize, ops::dequantize>();
    if (origin == nullptr || is_conversion || origin->id < span.first || origin->id > span.last) continue;
    if (nodes.first.empty()) nodes.first = each.name;
    nodes.last = each.name;
  }
  require(!nodes.first.empty(), "there is no layer to tile among the ids ", span.first, " to ", span.last);
  return nodes;
}

/// All but `tiling.spans`, which name the nodes of the quantized model.
REQUANT_LAZY zhouyi_options zhouyi_settings(configuration& config, const source_model& source) {
  const auto whole = [&](std::string_view name) { return static_cast<int>(config.count(name)); };
  return {.merge_matmul_mul = config.flag("enable_pass_merge_matmul_mul"),
          .split_qkv_fc = config.flag("enable_pass_split_qkv_fc_in_transformer"),
          .decomposed_activations = where_true("enable_pass_decompose_nonmonotonic_activations", config, source),
          .resizes_as_convolutions = where_true("enable_pass_convert_resize_to_convolution", config, source),
          .unify = within("unify_scales_for_multi_inputs_operators", [&] { return unifying_rules(config, source); }),
          .tiling = {.rows = whole("featuremap_splits_item_y"),
                     .columns = whole("featuremap_splits_item_x"),
                     .most_overlap = whole("featuremap_splits_overlap_rate") / 100.0,
                     .sram_bytes = config.count("featuremap_splits_sram_size") * 1024,
                     .most_joined = whole("featuremap_splits_concat_blk")}};
}

}  // namespace requant::detail::cfg
