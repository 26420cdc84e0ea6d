// Running a float model and its integer model side by side, and comparing them layer by layer.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/evaluate/noise_meter.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/runtime/runner.hpp>

namespace requant::detail {

/// A node of the integer model whose first output the float model also has, under the name `value`.
struct compared_layer {
  const node* source = nullptr;
  std::string value;
  quantization codes;
};

/// The layers of `quantized` that can be compared with `reference`, in order. Those within bodies are left out.
REQUANT_LAZY std::vector<compared_layer> comparable_layers(const graph& reference, const graph& quantized) {
  std::set<std::string_view> floats;
  for (const value& held : reference.values) {
    if (!held.constant) floats.insert(held.name);
  }
  std::vector<compared_layer> layers;
  for (const node& current : quantized.nodes) {
    if (!current.has_output(0) || !current.has_input(0)) continue;
    const value& result = quantized.values[current.outputs[0]];
    if (!result.quantized || !result.quantized->is_per_tensor()) continue;
    std::string_view name = current.is<ops::quantize>() ? quantized.values[current.inputs[0]].name : result.name;
    if (constexpr std::string_view suffix = ":codes"; name.ends_with(suffix)) name.remove_suffix(suffix.size());
    if (floats.contains(name)) layers.push_back({&current, std::string(name), *result.quantized});
  }
  return layers;
}

/// Keeps a copy of each value that a run computes, by name.
class value_recorder final : public observer {
 public:
  void finished(const instruction& done, const frame& operands) override {
    for (std::size_t i = 0; i < done.output_ids.size(); ++i) {
      if (done.output_ids[i] == no_value) continue;
      values[done.model->values[done.output_ids[i]].name] = copy_out(done.results[i], operands.output(i));
    }
  }

  std::map<std::string, tensor, std::less<>> values;
};

/// How one layer's integer output differs from its float output.
struct layer_comparison {
  static constexpr std::size_t bins = 60;

  compared_layer layer;
  noise_meter accumulated{};  ///< in the real integer run
  noise_meter own{};          ///< when the layer is given the float model's inputs, rounded
  double rounding_noise = 0;  ///< the part of `own.noise` that is down to the output's steps
  double clipping_noise = 0;  ///< and to its range
  double product = 0;         ///< the sum of float * integer
  double integer_energy = 0;
  std::uint64_t elements = 0;
  std::uint64_t clipped = 0;
  std::array<std::uint64_t, bins> histogram{};  ///< of the float values over `histogram_range`; the ends hold the rest

  REQUANT_LAZY real_range range() const { return range_of(layer.codes); }

  /// The range of the codes, and a quarter of it on either side.
  REQUANT_LAZY real_range histogram_range() const {
    const auto [low, high] = range();
    return {low - (high - low) / 4, high + (high - low) / 4};
  }

  REQUANT_LAZY double cosine() const {
    const double energies = accumulated.signal * integer_energy;
    if (energies > 0) return product / std::sqrt(energies);
    return accumulated.noise == 0 ? 1 : 0;
  }

  double mean_squared_error() const { return elements == 0 ? 0 : accumulated.noise / static_cast<double>(elements); }

  REQUANT_LAZY void add_real_run(std::span<const float> expected, std::span<const float> actual) {
    accumulated.add(expected, actual);
    const auto [first, last] = histogram_range();
    const affine& map = layer.codes.per_tensor();
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (!std::isfinite(expected[i])) continue;
      const double x = expected[i];
      product += x * actual[i];
      integer_energy += static_cast<double>(actual[i]) * actual[i];
      const double error = x - map.dequantize(map.quantize(x, layer.codes.codes));
      const bool is_clipped = std::abs(error) > map.scale;
      (is_clipped ? clipping_noise : rounding_noise) += error * error;
      clipped += is_clipped ? 1 : 0;
      elements += 1;
      const double position = (x - first) / (last - first) * bins;
      histogram[static_cast<std::size_t>(std::clamp(position, 0.0, bins - 1.0))] += 1;
    }
  }
};

/// `reference` is the float model that `quantized` was made from, as in `quantize_result`.
REQUANT_LAZY class layer_comparer {
 public:
  REQUANT_LAZY layer_comparer(const graph& reference, const graph& quantized, const plan_options& options,
                              const registry& operators)
      : in_float_(runner::observed(reference, options, operators, floats_)),
        in_integers_(runner::observed(quantized, options, operators, real_run_)),
        layer_by_layer_(runner::observed(quantized, options, operators, corrected_run_)) {
    for (compared_layer& layer : comparable_layers(reference, quantized)) {
      index_[layer.source->name] = layers_.size();
      layers_.push_back({std::move(layer)});
    }
  }

  layer_comparer(const layer_comparer&) = delete;
  layer_comparer& operator=(const layer_comparer&) = delete;

  /// They point into the `quantized` that the constructor got.
  std::span<const layer_comparison> layers() const noexcept { return layers_; }

  REQUANT_LAZY void add(std::span<const tensor> inputs) {
    in_float_.run(inputs);
    in_integers_.run(inputs);
    layer_by_layer_.run(inputs);
  }

 private:
  struct integer_observer final : observer {
    integer_observer(layer_comparer& comparer, bool corrects_values) : owner(comparer), corrects(corrects_values) {}

    void finished(const instruction& done, const frame& operands) override { owner.see(done, operands, corrects); }

    layer_comparer& owner;
    bool corrects;  ///< whether each result is replaced by the float model's, so that no error is passed on
  };

  REQUANT_LAZY void see(const instruction& done, const frame& operands, bool corrects) {
    const auto found = done.source == nullptr ? index_.end() : index_.find(done.source->name);
    if (found == index_.end() || done.results.front().constant) return;
    layer_comparison& compared = layers_[found->second];
    const auto recorded = floats_.values.find(compared.layer.value);
    if (recorded == floats_.values.end() || recorded->second.extents() != done.results.front().extents) return;

    const std::vector<float> expected = to_vector<float>(recorded->second);
    const tensor actual = dequantize_tensor(copy_out(done.results.front(), operands.output(0)), compared.layer.codes);
    if (!corrects) return compared.add_real_run(expected, actual.values<float>());
    compared.own.add(expected, actual.values<float>());
    std::ranges::copy(quantize_tensor(recorded->second, compared.layer.codes).bytes(), operands.output(0).begin());
  }

  value_recorder floats_;
  integer_observer real_run_{*this, false};
  integer_observer corrected_run_{*this, true};
  runner in_float_;
  runner in_integers_;
  runner layer_by_layer_;
  std::vector<layer_comparison> layers_;
  std::map<std::string, std::size_t, std::less<>> index_;  ///< into `layers_`, by the name of the node
};

}  // namespace requant::detail
