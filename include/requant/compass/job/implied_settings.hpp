// The fields that stand for values of other fields.
#pragma once

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/job/source_model.hpp>

namespace requant::detail::cfg {

/// A value of `quant_type`. An empty member leaves its field as it is.
struct preset {
  std::string_view name;
  std::string_view weight_bits{};
  std::string_view float_mode{};
  std::string_view activation_bits{};
  std::string_view bias_bits{};
  std::string_view table_bits{};
};

inline constexpr auto presets = std::to_array<preset>({
    {"disable"},
    {"w8a8", "8", "", "8", "32", "8"},
    {"w16a16", "16", "", "16", "48", "10"},
    {"w4", "4", "float16_act_int_wht"},
    {"w8", "8", "float16_act_int_wht"},
    {"w4afp16", "4", "float16_act_int_wht"},
    {"w8afp16", "8", "float16_act_int_wht"},
    {"w4abfp16", "4", "bfloat16_act_int_wht"},
    {"w8abfp16", "8", "bfloat16_act_int_wht"},
    {"wfp4", "", "float16_act_fp4e2m1fn_wht"},
    {"wfp4afp16", "", "float16_act_fp4e2m1fn_wht"},
    {"wfp4abfp16", "", "bfloat16_act_fp4e2m1fn_wht"},
    {"wfp4afp32", "", "float32_act_fp4e2m1fn_wht"},
    {"fp16", "", "float16_preferred"},
    {"bf16", "", "bfloat16_preferred"},
    {"bfp16", "", "bfloat16_preferred"},
});

REQUANT_LAZY void apply_preset(const layer& subject, configuration& config) {
  const std::string& name = config.of(subject, "quant_type");
  if (name.find("afp8") != std::string::npos) {
    return config.warn(text("quant_type = ", name, " is not followed: activations of 8-bit floats are only simulated, ",
                            "by 'requant quantize --scheme fp8'"));
  }
  std::vector<std::string> names;
  std::ranges::transform(presets, std::back_inserter(names), [](const preset& each) { return std::string(each.name); });
  const preset& chosen = presets.at(spelling::choice(name, names));
  const auto set = [&](std::string_view field_name, std::string_view words) {
    if (!words.empty()) config.set_for_layer(subject.name, field_called(field_name), std::string(words));
  };
  set("weight_bits", chosen.weight_bits);
  set("trigger_float_op", chosen.float_mode);
  set("activation_bits", chosen.activation_bits);
  set("bias_bits", chosen.bias_bits);
  set("lut_items_in_bits", chosen.table_bits);
}

REQUANT_LAZY bool only_rearranges(const layer& subject) {
  constexpr auto types = std::to_array<std::string_view>(
      {"BatchToDepth", "BatchToSpace", "Crop", "DepthToSpace", "Flatten", "Pad", "Permute", "Repeat", "Reshape",
       "Slice", "SpaceToBatch", "SpaceToDepth", "Split", "Squeeze", "StridedSlice", "Tile", "Transpose", "Unsqueeze"});
  return std::ranges::count(types, subject.type) > 0;
}

/// `enable_pass_deeply_set_unquantifiable`: a layer that only rearranges a float layer's output stays in float too.
REQUANT_LAZY void spread_float_modes(configuration& config, const source_model& source) {
  const field& mode = field_called("trigger_float_op");
  std::map<std::string_view, std::string> spreading;  // by the name of a tensor
  for (const layer& each : source.document().main.layers) {
    const auto found = each.bottoms.empty() ? spreading.end() : spreading.find(each.bottom(0).name);
    const bool inherits = found != spreading.end() && only_rearranges(each) && config.of(each, mode.name) == "disable";
    if (inherits) config.set_for_layer(each.name, mode, found->second);
    const bool spreads = inherits || config.of(each, "enable_pass_deeply_set_unquantifiable") == "true";
    if (!spreads || config.of(each, mode.name) == "disable") continue;
    for (const compass::port& top : each.tops) {
      spreading[top.name] = config.of(each, mode.name);
    }
  }
}

/// The layers that the two `fake_quant_` fields pick. It is empty if neither is given.
REQUANT_LAZY layer_filter simulated_layers(configuration& config, const source_model& source) {
  std::vector<scope> scopes;
  for (const char* name : {"fake_quant_scopes_for_debug", "fake_quant_operators_for_debug"}) {
    const std::string& words = config[name];
    if (words.empty()) continue;
    within(name, [&] { scopes.emplace_back(words.starts_with('[') ? words : text("[", words, "]")); });
    config.warn_if_unused(name, scopes.back(), source.layers());
  }
  if (scopes.empty()) return {};
  return source.filter_where([&](const layer& each) {
    return std::ranges::any_of(scopes, [&](const scope& picker) { return picker.contains(each); });
  });
}

}  // namespace requant::detail::cfg
