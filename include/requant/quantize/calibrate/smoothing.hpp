// Evening out the channels that a normalisation hands to matrix products.
//
// In a transformer a few of those channels are tens of times larger than the rest, and one 8-bit scale for them all is
// the greatest single source of noise. Dividing channel c by s[c] and multiplying the weights that read it by s[c]
// keeps the result; s = sqrt(peak of the channel / peak of its weights) splits the difficulty evenly (Xiao et al.,
// SmoothQuant).
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/weighted_layers.hpp>
#include <requant/quantize/calibrate/observers.hpp>

namespace requant::detail {

/// Raises `peaks[c]` to the greatest finite magnitude in column c of `rows`.
REQUANT_LAZY void raise_peaks(std::span<float> peaks, std::span<const float> rows) noexcept {
  for (; !peaks.empty() && rows.size() >= peaks.size(); rows = rows.subspan(peaks.size())) {
    for (std::size_t c = 0; c < peaks.size(); ++c) {
      if (std::isfinite(rows[c])) peaks[c] = std::max(peaks[c], std::abs(rows[c]));
    }
  }
}

/// The matrix products with constant weights that read the result of `source`.
REQUANT_LAZY std::vector<node*> products_reading(const node& source, const graph_editor& edit) {
  std::vector<node*> products;
  if (!source.has_output(0)) return products;
  std::ranges::copy_if(edit.users(source.outputs[0]), std::back_inserter(products), [&](const node* user) {
    return user->is<ops::linear>() && weighted_layer::matches(*user, edit);
  });
  return products;
}

/// The same, if `source` is a normalisation.
REQUANT_LAZY std::vector<node*> products_after(const node& source, const graph_editor& edit) {
  return edit.has(source, trait::normalises) ? products_reading(source, edit) : std::vector<node*>{};
}

/// Linear(Reshape(normalised)) becomes Reshape(Linear(normalised)), if the rows stay whole. Exporters flatten the
/// tokens for a Gemm, which would hide the product from its normalisation.
REQUANT_LAZY bool reshape_after_product(node& root, graph_editor& edit) {
  const node* flatten = edit.producer<ops::reshape>(root.inputs[0]);
  if (!root.is<ops::linear>() || flatten == nullptr || !weighted_layer::matches(root, edit)) return false;
  const value_id normalised = flatten->inputs[0];
  const node* source = edit.producer(normalised);
  std::optional<shape> target = edit.integers(*flatten, 1);
  if (source == nullptr || !edit.has(*source, trait::normalises) || !target || target->empty()) return false;
  const shape& weights = edit.constant(root.inputs[1])->extents();
  shape extents = edit[normalised].extents.value_or(shape{});
  if (extents.empty() || extents.back() != weights.back() || target->back() != weights.back()) return false;

  target->back() = extents.back() = weights.front();
  const value_id result = root.outputs[0];
  node reshape{root.name + ":reshape", std::string(ops::reshape::name), {}, {result}, flatten->attributes, {}};
  edit.set_output(root, 0, edit.add_value({.name = edit[result].name + ":rows", .extents = extents}));
  reshape.inputs = {root.outputs[0], edit.add_constant(reshape.name, vector_tensor(*target))};
  edit.add_node(std::move(reshape));
  edit.set_input(root, 0, normalised);
  return true;
}

/// The greatest magnitude among the weights of `products` that read each channel.
REQUANT_LAZY std::vector<float> weight_peaks(std::span<node* const> products, const rewriter& edit) {
  std::vector<float> peaks(static_cast<std::size_t>(edit.constant(products.front()->inputs[1])->extents().back()));
  for (const node* product : products) {
    raise_peaks(peaks, edit.constant(product->inputs[1])->values<float>());
  }
  return peaks;
}

/// 1 / s for each channel, where s = peak^strength / weight^(1 - strength).
REQUANT_LAZY std::vector<float> smoothing_factors(std::span<const float> peaks, std::span<const float> weights,
                                                  float strength) {
  // The floors keep a channel that is dead, on either side, from being scaled without limit.
  const float least_peak = std::ranges::max(peaks) / 256;
  const float least_weight = std::ranges::max(weights) / 16;
  std::vector<float> factors(peaks.size(), 1);
  if (!std::isnormal(least_peak) || !std::isnormal(least_weight)) return factors;
  std::ranges::transform(weights, peaks, factors.begin(), [&](float weight, float peak) {
    return std::pow(std::max(weight, least_weight), 1 - strength) / std::pow(std::max(peak, least_peak), strength);
  });
  return factors;
}

/// The factors join the normalisation's own scale and bias if only the products read it. Otherwise the products get a
/// scaled copy, which also leaves a residual sum free to read the original at 16 bits.
REQUANT_LAZY value_id scale_normalised(node& normalisation, const tensor& factors, std::size_t products,
                                       graph_editor& edit) {
  const value_id result = normalisation.outputs[0];
  const auto is_row = [&](value_id id) {
    return edit.constant(id) != nullptr && edit.constant(id)->extents() == factors.extents();
  };
  const std::span parameters = std::span(normalisation.inputs).subspan(1);
  const bool folds = edit.has(normalisation, trait::normalises) && edit.users(result).size() == products &&
                     !edit.is_output(result) && !parameters.empty() && std::ranges::all_of(parameters, is_row);
  if (!folds) {
    const value_id constant = edit.add_constant(normalisation.name + ":smoothing", factors);
    return edit.add_node(ops::mul::name, {result, constant}, {}, edit.like(result, ":smoothed"));
  }
  for (std::size_t index = 1; index < normalisation.inputs.size(); ++index) {
    const value& parameter = edit[normalisation.inputs[index]];
    std::vector<float> scaled = to_vector<float>(*parameter.constant);
    std::ranges::transform(scaled, factors.values<float>(), scaled.begin(), std::multiplies{});
    edit.set_input(normalisation, index, edit.add_constant(parameter.name, vector_tensor(scaled)));
  }
  return result;
}

/// Multiplies each channel that `normalisation` hands to `products` by its factor, and divides their weights by it.
REQUANT_LAZY void move_into_weights(node& normalisation, std::span<node* const> products,
                                    const std::vector<float>& factors, graph_editor& edit) {
  const value_id smoothed = scale_normalised(normalisation, vector_tensor(factors), products.size(), edit);
  for (node* product : products) {
    weighted_layer layer(*product, edit);
    layer.for_each_weight([&](float& weight, std::size_t, std::size_t input) { weight /= factors[input]; });
    std::move(layer).store(*product, edit);
    edit.set_input(*product, 0, smoothed);
  }
}

/// How many channels each value has that `smooth_channels` would even out.
REQUANT_LAZY std::map<std::string, std::size_t, std::less<>> smoothable_channels(graph model,
                                                                                 const registry& operators) {
  const graph_editor edit(model, operators);
  std::map<std::string, std::size_t, std::less<>> channels;
  for (const node& current : model.nodes) {
    const std::vector<node*> products = products_after(current, edit);
    if (products.empty()) continue;
    channels[edit[current.outputs[0]].name] =
        static_cast<std::size_t>(edit.constant(products.front()->inputs[1])->extents().back());
  }
  return channels;
}

/// What `seen` becomes if each channel is multiplied by a positive factor. The extrema follow exactly, and those of
/// single samples keep their proportion to them. The histogram is lost.
REQUANT_LAZY value_statistics scaled_by_channel(const value_statistics& seen, std::span<const float> factors) {
  value_statistics scaled{seen.is_real, seen.samples, seen.elements};
  float_summary whole;
  for (std::size_t c = 0; c < factors.size(); ++c) {
    scaled.channels.push_back({seen.channels[c].min * factors[c], seen.channels[c].max * factors[c]});
    whole.merge(scaled.channels.back());
  }
  const real_range before = seen.extrema();
  const float down = before.min == 0 ? 1 : whole.min / before.min;
  const float up = before.max == 0 ? 1 : whole.max / before.max;
  std::ranges::for_each(seen.highs.numbers(), [&](float high) { scaled.highs.add(high * up); });
  std::ranges::for_each(seen.negated_lows.numbers(), [&](float low) { scaled.negated_lows.add(low * down); });
  for (const auto& [sample, extent] : seen.recent) {
    scaled.add_recent({sample, {extent.min * down, extent.max * up}});
  }
  return scaled;
}

/// Rewrites `model`, and its `statistics` to match, so that the samples need not run again. Returns the names of the
/// values that are new or changed.
REQUANT_LAZY std::vector<std::string> smooth_channels(graph& model, const registry& operators,
                                                      model_statistics& statistics) {
  std::vector<std::string> changed;
  graph_editor edit(model, operators);
  for (node& current : edit.present_nodes()) {
    const std::vector<node*> products = products_after(current, edit);
    if (products.empty()) continue;
    const std::vector<float> weights = weight_peaks(products, edit);
    const auto seen = statistics.find(edit[current.outputs[0]].name);
    if (seen == statistics.end() || seen->second.channels.size() != weights.size()) continue;
    std::vector<float> peaks(weights.size());
    std::ranges::transform(seen->second.channels, peaks.begin(), &float_summary::peak);
    const std::vector<float> factors = smoothing_factors(peaks, weights, 0.5F);
    move_into_weights(current, products, factors, edit);
    changed.push_back(edit[products.front()->inputs[0]].name);
    statistics[changed.back()] = scaled_by_channel(seen->second, factors);
  }
  edit.finish();
  make_names_unique(model);
  return changed;
}

}  // namespace requant::detail
