// The ways in which a model's results are compared with the float model's.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/passes/tables.hpp>
#include <requant/passes/weighted_layers.hpp>
#include <requant/quantize/calibrate/calibration.hpp>
#include <requant/quantize/calibrate/scores.hpp>
#include <requant/quantize/precision/function_limits.hpp>

namespace requant::detail {

/// A row of so many numbers is taken for the scores of classes or of tokens.
inline constexpr std::size_t many_classes = 100;

/// One comparison of one tensor.
struct view {
  enum class kind : std::uint8_t {
    whole,          ///< every number as it is: probabilities, mostly
    varying,        ///< without what all samples share
    contrast,       ///< the same without the offset of each row, which a softmax cancels
    quiet_samples,  ///< the quarter of the samples that have least energy
    lead,           ///< how far the winner of each row is ahead of the next
  };

  kind is = kind::varying;
  std::size_t position = 0;             ///< among the model's outputs, and then the witnesses
  std::optional<std::size_t> output{};  ///< the one that it speaks for; none if it only helps to tell models apart
  std::int64_t axis = -1;               ///< of the rows
  bool least_wins = false;
  double weight = 1;           ///< in comparing models
  std::vector<float> gains{};  ///< if any, factors along the last axis
};

/// What a model is judged by.
struct view_list {
  std::vector<view> views;
  std::vector<std::string> witnesses;  ///< nodes whose input 0 is looked at
};

class view_finder {
 public:
  /// `first` holds the float outputs of one of the `samples` that are going to be judged.
  REQUANT_LAZY view_finder(const calibration& calibrated, std::span<const tensor> first, std::size_t samples)
      : model_(calibrated.fused()), links_(model_, calibrated.operators()), first_(first) {
    constexpr std::size_t enough_numbers = 256;
    const decisions decided(model_, calibrated.operators());
    std::size_t numbers = 0;
    for (std::size_t output = 0; output < calibrated.own_outputs(); ++output) {
      const std::vector<value_id> scores = decided.scores_behind(model_.outputs[output]);
      if (scores.empty()) add_result(output);
      std::ranges::for_each(scores, [&](value_id score) { add_score(score, output); });
    }
    weigh_caches_as_one(calibrated.own_outputs());
    std::ranges::for_each(first, [&](const tensor& result) { numbers += samples * result.size(); });
    if (numbers < enough_numbers) add_last_layer();
  }

  view_list found;

 private:
  REQUANT_LAZY const node* source_of(value_id id) const {
    const node* source = links_.producer(id);
    while (source != nullptr && links_.has(*source, trait::rearranges) && links_.is_float(source->inputs[0])) {
      source = links_.producer(source->inputs[0]);
    }
    return source;
  }

  /// Whether an output is an input with something appended.
  REQUANT_LAZY bool is_cache(std::size_t output) const {
    const node* source = source_of(model_.outputs[output]);
    const auto is_given = [&](value_id id) {
      const bool is_copy = links_.producer<ops::concat>(id) != nullptr && links_.producer(id)->inputs.size() == 1;
      const value_id origin = is_copy ? links_.producer(id)->inputs[0] : id;
      return links_.is_float(origin) && !links_[origin].constant && source_of(origin) == nullptr;
    };
    return source != nullptr && source->is<ops::concat>() && std::ranges::any_of(source->inputs, is_given);
  }

  /// A decoder's dozens of keys and values matter only for what they do to its results, and must not outvote those.
  REQUANT_LAZY void weigh_caches_as_one(std::size_t outputs) {
    std::vector<bool> caches;
    for (std::size_t output = 0; output < outputs; ++output) {
      caches.push_back(is_cache(output));
    }
    const auto count = static_cast<std::size_t>(std::ranges::count(caches, true));
    for (view& each : found.views) {
      if (count < outputs && each.output && caches[*each.output]) each.weight /= static_cast<double>(count);
    }
  }

  REQUANT_LAZY std::size_t witness(const node& reader) {
    found.witnesses.push_back(reader.name);
    return model_.outputs.size() + found.witnesses.size() - 1;
  }

  REQUANT_LAZY void add_result(std::size_t output) {
    constexpr std::size_t fewest_for_loudness = 8;
    using enum view::kind;
    if (!is_floating(first_[output].type())) return;
    const node* source = source_of(model_.outputs[output]);
    if (source != nullptr && source->is<ops::softmax>()) {
      // A Softmax hides the error on every sample that the model is sure of, and the few others are left to chance.
      const bool is_masked = source->has_input(1);
      found.views.push_back({.is = whole, .position = output, .output = output, .weight = is_masked ? 1 : 0.1});
      if (!is_masked) found.views.push_back({contrast, witness(*source), output, source->as<ops::softmax>().axis});
      return;
    }
    const bool is_bounded =
        source != nullptr && source->is<ops::table>() &&
        function_limits(function_of_body(source->bodies.at(0), links_.operators()), {-1, 1}).bounds();
    const shape& extents = first_[output].extents();
    const bool has_classes =
        (extents.size() == 2 || extents.size() == 3) && std::cmp_greater_equal(extents.back(), many_classes);
    found.views.push_back({is_bounded || has_classes ? whole : varying, output, output});
    if (is_bounded) return;
    if (has_classes) found.views.push_back({contrast, output, output});
    if (first_[output].size() >= fewest_for_loudness) found.views.push_back({quiet_samples, output, output});
  }

  REQUANT_LAZY void add_score(value_id score, std::size_t output) {
    const auto position = static_cast<std::size_t>(std::ranges::find(model_.outputs, score) - model_.outputs.begin());
    if (position == model_.outputs.size() || !is_floating(first_[position].type())) return;
    found.views.push_back({view::kind::varying, position, output});
    for (const node* reader : links_.users(score)) {
      if (!reader->is<ops::arg_max, ops::arg_min>()) continue;
      found.views.push_back(
          {view::kind::lead, position, output, reader->as<ops::arg_max>().axis, reader->is<ops::arg_min>()});
    }
  }

  /// Where the outputs are a handful of numbers, chance would decide between models. The input of the last layer has
  /// many more, and each counts as much as the weights that read it.
  REQUANT_LAZY void add_last_layer() {
    const auto layers = std::views::reverse(model_.nodes);
    const auto last =
        std::ranges::find_if(layers, [&](const node& layer) { return weighted_layer::matches(layer, links_); });
    if (last == layers.end() || !sums_input_channels(*last) || groups_of(*last) != 1) return;
    const tensor& weights = *links_.constant(last->inputs[1]);
    std::vector<float> gains(static_cast<std::size_t>(weights.extents().back()));
    for (std::size_t i = 0; const float weight : to_vector<float>(weights)) {
      gains[i++ % gains.size()] += weight * weight;
    }
    std::ranges::for_each(gains, [](float& gain) { gain = std::sqrt(gain); });
    found.views.push_back({.position = witness(*last), .gains = std::move(gains)});
  }

  graph model_;
  graph_editor links_;
  std::span<const tensor> first_;
};

}  // namespace requant::detail
