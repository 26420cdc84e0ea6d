// Matching layers, and turning their settings into a recipe.
#pragma once

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include <requant/core/spelling.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quantize/layer_settings.hpp>
#include <requant/quantize/recipe.hpp>
#include <requant/runtime/registry.hpp>

namespace requant {
namespace detail {

REQUANT_API bool fits_wildcards(std::string_view wildcards, std::string_view name) {
  std::vector<bool> fits(name.size() + 1);  // whether the wildcards so far fit each start of the name
  fits[0] = true;
  for (const char wanted : wildcards) {
    bool shorter_fitted = fits[0];
    fits[0] = fits[0] && wanted == '*';
    for (std::size_t length = 1; length < fits.size(); ++length) {
      const bool fitted = fits[length];
      const bool takes_one = shorter_fitted && (wanted == '?' || wanted == name[length - 1]);
      fits[length] = wanted == '*' ? fitted || fits[length - 1] : takes_one;
      shorter_fitted = fitted;
    }
  }
  return fits.back();
}

struct layer_pattern {
  std::string wording;

  /// A table that stands for one function also goes by that function's type.
  REQUANT_LAZY bool operator()(const node& layer) const {
    const auto is_type = [&](const node& subject) { return spelling::plain(subject.op) == spelling::plain(wording); };
    const bool is_one_function = layer.is<ops::table>() && !layer.bodies.empty() && layer.bodies[0].nodes.size() == 1;
    return fits_wildcards(wording, layer.name) || is_type(layer) ||
           (is_one_function && is_type(layer.bodies[0].nodes[0]));
  }
};

/// Calls `action(layer, the graph that it is in)` for the inputs of a model, which are layers of the type "Input", for
/// its nodes, and for those of its branches and loops.
template <class Action>
void for_each_layer(const graph& model, const Action& action, bool is_body = false) {
  for (const value_id id : is_body ? std::vector<value_id>{} : model.inputs) {
    action(node{.name = model.values[id].name, .op = std::string(input_as_layer::name), .outputs = {id}}, model);
  }
  for (const node& layer : model.nodes) {
    action(layer, model);
    if (layer.is<ops::table>()) continue;
    for (const graph& body : layer.bodies) {
      for_each_layer(body, action, true);
    }
  }
}

/// Refuses a filter that `layers_matching` made and that picks nothing.
REQUANT_LAZY void require_match(const layer_filter& filter, const graph& model) {
  const auto* typed = filter.target<layer_pattern>();
  if (typed == nullptr) return;
  bool has_match = false;
  std::vector<std::string> names;
  std::set<std::string> types;
  for_each_layer(model, [&](const node& layer, const graph&) {
    has_match = has_match || filter(layer);
    names.push_back(layer.name);
    if (types.insert(layer.op).second) names.push_back(layer.op);
  });
  if (has_match || names.empty()) return;
  fail("no layer's name or type matches '", typed->wording, "'; the nearest is '",
       spelling::nearest(typed->wording, names), "'");
}

REQUANT_LAZY void check_scheme(const scheme& asked, std::string_view role) {
  require(asked.bits >= 2 && asked.bits <= 16, role, " have 2 to 16 bits, not ", asked.bits);
  require(asked.scales != granularity::per_block || asked.block_size > 0, role, " in blocks need the size of a block");
}

REQUANT_LAZY void check_settings(const layer_settings& settings) {
  check_scheme(settings.weights.value_or(scheme{}), "weights");
  check_scheme(settings.activations.value_or(scheme{}), "activations");
  check_scheme({.bits = settings.weight_bits.value_or(8)}, "weights");
  check_scheme({.bits = settings.activation_bits.value_or(8)}, "activations");
  require(!settings.weights || settings.weights->is_signed, "weights have signed codes");
  require(!settings.activations || settings.activations->scales == granularity::per_tensor,
          "activations have one scale for the whole tensor");
  const int table_bits = settings.table_bits.value_or(8);
  require(table_bits >= 2 && table_bits <= 16, "a table has 2 to 16 bits of index, not ", table_bits);
}

REQUANT_API bool asks_for(const quantize_options& options, calibrator_needs kind) {
  const auto asks = [&](const calibrator& method) { return method.choose && method.needs == kind; };
  return asks(options.calibration) || std::ranges::any_of(options.layers, asks, &layer_settings::calibration);
}

REQUANT_API void check_layer_settings(const quantize_options& options, const graph& model) {
  for (const refinement& method : options.refine) {
    within(method.name, [&] { require_match(method.layers, model); });
  }
  for (const layer_settings& settings : options.layers) {
    check_settings(settings);
    require_match(settings.layers, model);
    const auto* typed = settings.layers.target<layer_pattern>();
    if (typed == nullptr || !settings.weight_bits || settings.activation_bits) continue;
    bool has_weights = false;
    for_each_layer(model, [&](const node& layer, const graph& part) {
      const tensor* operand = layer.has_input(1) ? part.values[layer.inputs[1]].constant.get() : nullptr;
      const bool is_matrix = operand != nullptr && is_floating(operand->type()) && operand->rank() >= 2;
      has_weights = has_weights || (is_matrix && settings.layers(layer));
    });
    require(has_weights, "none of the layers that match '", typed->wording, "' has weights");
  }
}

/// Settings without a filter take the place of the model's scheme, so what they ask for may still be widened.
REQUANT_LAZY void set_everywhere(const layer_settings& settings, recipe& choices) {
  if (settings.weights) choices.weight_schemes.clear();
  if (settings.weights || settings.weight_bits) choices.fixed_weight_bits.clear();
  if (settings.activations) choices.value_schemes.clear();
  if (settings.activations || settings.activation_bits) choices.fixed_value_bits.clear();
  choices.weights = settings.weights.value_or(choices.weights);
  choices.weights.bits = settings.weight_bits.value_or(choices.weights.bits);
  choices.activations = settings.activations.value_or(choices.activations);
  choices.activations =
      choices.at_width(choices.activations, settings.activation_bits.value_or(choices.activations.bits));
  for (auto& [name, own] : choices.weight_schemes) {
    own.bits = settings.weight_bits.value_or(own.bits);
  }
  for (auto& [name, own] : choices.value_schemes) {
    own = choices.at_width(own, settings.activation_bits.value_or(own.bits));
  }
}

REQUANT_LAZY void fix_widths(const layer_settings& settings, const node& layer, const graph& part, recipe& choices) {
  if (settings.weights)
    choices.fixed_weight_bits[layer.name] = (choices.weight_schemes[layer.name] = *settings.weights).bits;
  if (settings.weight_bits) choices.fixed_weight_bits[layer.name] = *settings.weight_bits;
  for (const value_id id : layer.outputs) {
    if (id == no_value) continue;
    const std::string& name = part.values[id].name;
    if (settings.activations)
      choices.fixed_value_bits[name] = (choices.value_schemes[name] = *settings.activations).bits;
    if (settings.activation_bits) choices.fixed_value_bits[name] = *settings.activation_bits;
  }
}

REQUANT_LAZY void set_methods(const layer_settings& settings, const node& layer, const graph& part, recipe& choices) {
  if (settings.weight_calibration.choose) choices.weight_calibrators[layer.name] = settings.weight_calibration;
  if (settings.table_bits) choices.table_bits[layer.name] = *settings.table_bits;
  if (settings.keep_in_float == true && !layer.is<input_as_layer>()) choices.float_nodes.insert(layer.name);
  if (settings.keep_in_float == false) choices.float_nodes.erase(layer.name);
  for (const value_id id : layer.outputs) {
    if (id != no_value && settings.calibration.choose)
      choices.value_calibrators[part.values[id].name] = settings.calibration;
  }
}

/// A layer such as MaxPool or Reshape hands on the codes of its input. So what was asked of its output is asked of that
/// input, unless the input has a setting of its own.
REQUANT_LAZY void pass_settings_upstream(const graph& model, const registry& operators, recipe& choices) {
  for_each_graph(model, [&](const graph& part) {
    for (const node& layer : std::views::reverse(part.nodes)) {
      if (operators.at(layer).rule != quantize_rule::pass_through || !layer.has_input(0) || !layer.has_output(0))
        continue;
      const auto inherit = [&](auto& settings) {
        const auto found = settings.find(part.values[layer.outputs[0]].name);
        if (found != settings.end()) settings.try_emplace(part.values[layer.inputs[0]].name, found->second);
      };
      inherit(choices.fixed_value_bits);
      inherit(choices.value_schemes);
      inherit(choices.value_calibrators);
    }
  });
}

REQUANT_API void apply_layer_settings(const quantize_options& options, const graph& model, const registry& operators,
                                      recipe& choices) {
  choices.calibration = options.calibration;
  choices.weight_calibration = options.weight_calibration;
  choices.given_ranges = options.given_ranges;
  for (const layer_settings& settings : options.layers) {
    if (!settings.layers) set_everywhere(settings, choices);
    for_each_layer(model, [&](const node& layer, const graph& part) {
      if (settings.layers && !settings.layers(layer)) return;
      if (settings.layers) fix_widths(settings, layer, part, choices);
      set_methods(settings, layer, part, choices);
    });
  }
  pass_settings_upstream(model, operators, choices);
}

}  // namespace detail

REQUANT_API layer_filter layers_matching(std::string_view wording) {
  return detail::layer_pattern{std::string(detail::spelling::trimmed(wording))};
}

REQUANT_API layer_settings layer_settings_called(std::string_view assignment) {
  const std::size_t sign = assignment.rfind('=');
  detail::require(sign != std::string_view::npos && !detail::spelling::trimmed(assignment.substr(0, sign)).empty(),
                  "expected FILTER=WIDTHS, such as Conv=w4a8, but found '", assignment, "'");
  const std::string widths = detail::spelling::plain(assignment.substr(sign + 1));
  layer_settings settings{.layers = layers_matching(assignment.substr(0, sign)), .keep_in_float = widths == "float"};
  if (widths == "float") return settings;

  std::string_view rest = widths;
  const int weight_bits = detail::take_width(rest, 'w');
  const int block_size = detail::take_width(rest, 'b');
  const int activation_bits = detail::take_width(rest, 'a');
  const bool has_widths = std::min({weight_bits, block_size, activation_bits}) >= 0 && !widths.empty();
  detail::require(rest.empty() && has_widths && (block_size == 0 || weight_bits > 0), "'", assignment,
                  "' does not end in widths of the form w4a16, w8, w4b32, a16 or float");
  detail::require(block_size == 0 || weight_bits <= 8, "'", assignment, "' has blocks of weights wider than 8 bits");
  if (weight_bits > 0) settings.weight_bits = weight_bits;
  if (activation_bits > 0) settings.activation_bits = activation_bits;
  if (block_size > 0)
    settings.weights = {.bits = weight_bits, .scales = granularity::per_block, .block_size = block_size};
  detail::within(detail::text("'", assignment, "'"), [&] { detail::check_settings(settings); });
  return settings;
}

}  // namespace requant
