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
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/calibrate/observers.hpp>
#include <requant/passes/weighted_layers.hpp>
#include <requant/pipeline/dataflow.hpp>

namespace requant::detail {

/// Raises `peaks[c]` to the greatest finite magnitude in column c of `rows`.
inline void raise_peaks(std::span<float> peaks, std::span<const float> rows) noexcept {
  for (; !peaks.empty() && rows.size() >= peaks.size(); rows = rows.subspan(peaks.size())) {
    for (std::size_t c = 0; c < peaks.size(); ++c) {
      if (std::isfinite(rows[c])) peaks[c] = std::max(peaks[c], std::abs(rows[c]));
    }
  }
}

/// Watch some runs of a model with it, then `apply` it to that model.
class channel_smoother final : public value_observer {
 public:
  channel_smoother(graph model, const registry& operators) {
    const pattern_rewriter edit(model, operators);
    for (const node& current : model.nodes) {
      if (!is_normalisation(current) || !current.has_output(0)) continue;
      const std::vector<node*> products = products_of(current.outputs[0], edit);
      if (!products.empty()) peaks_[edit[current.outputs[0]].name].resize(channels_of(*products.front(), edit));
    }
  }

  bool has_work() const noexcept { return !peaks_.empty(); }

  void apply(graph& model, const registry& operators) const {
    pattern_rewriter edit(model, operators);
    for (node& current : edit.present_nodes()) {
      const auto found = current.has_output(0) ? peaks_.find(edit[current.outputs[0]].name) : peaks_.end();
      if (found != peaks_.end()) smooth(current, found->second, edit);
    }
    edit.finish();
  }

 private:
  void see(const std::string& name, const operand&, std::span<float> reals) override {
    if (const auto found = peaks_.find(name); found != peaks_.end()) raise_peaks(found->second, reals);
  }

  static std::size_t channels_of(const node& product, const rewriter& edit) {
    return static_cast<std::size_t>(edit.constant(product.inputs[1])->extents().back());
  }

  static std::vector<node*> products_of(value_id id, const pattern_rewriter& edit) {
    std::vector<node*> products;
    std::ranges::copy_if(edit.users(id), std::back_inserter(products), [&](const node* user) {
      return user->op == "Linear" && weighted_layer::matches(*user, edit);
    });
    return products;
  }

  static void smooth(node& normalisation, std::span<const float> peaks, pattern_rewriter& edit) {
    const std::vector<node*> products = products_of(normalisation.outputs[0], edit);
    std::vector<float> factors(peaks.size());  // 1 / s
    for (const node* product : products) {
      raise_peaks(factors, edit.constant(product->inputs[1])->values<float>());
    }
    // The floors keep a channel that is dead, on either side, from being scaled without limit.
    const float least_peak = std::ranges::max(peaks) / 256;
    const float least_weight = std::ranges::max(factors) / 16;
    if (!std::isnormal(least_peak) || !std::isnormal(least_weight)) return;
    std::ranges::transform(factors, peaks, factors.begin(), [&](float weight, float peak) {
      return std::sqrt(std::max(weight, least_weight) / std::max(peak, least_peak));
    });

    const value_id smoothed = scale_output(normalisation, vector_tensor(factors), products.size(), edit);
    for (node* product : products) {
      weighted_layer layer(*product, edit);
      layer.for_each_weight([&](float& weight, std::size_t, std::size_t input) { weight /= factors[input]; });
      std::move(layer).store(*product, edit);
      edit.set_input(*product, 0, smoothed);
    }
  }

  /// The factors join the normalisation's own scale and bias if only the products read it. Otherwise the products get a
  /// scaled copy, which also leaves a residual sum free to read the original at 16 bits.
  static value_id scale_output(node& normalisation, const tensor& factors, std::size_t products,
                               pattern_rewriter& edit) {
    const value_id result = normalisation.outputs[0];
    const auto is_row = [&](value_id id) {
      return edit.constant(id) != nullptr && edit.constant(id)->extents() == factors.extents();
    };
    const std::span parameters = std::span(normalisation.inputs).subspan(1);
    const bool folds = edit.users(result).size() == products && !edit.is_output(result) && !parameters.empty() &&
                       std::ranges::all_of(parameters, is_row);
    if (!folds) {
      const value_id constant = edit.add_constant(normalisation.name + ":smoothing", factors);
      return edit.add_node("Mul", {result, constant}, {}, edit.like(result, ":smoothed"));
    }
    for (std::size_t index = 1; index < normalisation.inputs.size(); ++index) {
      const value& parameter = edit[normalisation.inputs[index]];
      std::vector<float> scaled = to_vector<float>(*parameter.constant);
      std::ranges::transform(scaled, factors.values<float>(), scaled.begin(), std::multiplies{});
      edit.set_input(normalisation, index, edit.add_constant(parameter.name, vector_tensor(scaled)));
    }
    return result;
  }

  std::map<std::string, std::vector<float>> peaks_;  ///< of each channel, by the name of a normalisation's output
};

}  // namespace requant::detail
